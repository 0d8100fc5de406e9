"""A rebound document, filled from the planes of a window and its baseline."""
