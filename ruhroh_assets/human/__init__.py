"""Plane 2: the human work around the runs."""
