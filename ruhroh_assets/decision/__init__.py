"""Plane 4: what is being decided, by whom, and on what evidence."""
