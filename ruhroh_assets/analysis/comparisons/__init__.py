"""Targets side by side: paired differences, and what they say of each target."""
