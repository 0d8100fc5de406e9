"""The HTML report of a window."""
