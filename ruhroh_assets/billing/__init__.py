"""Plane 3: what was billed, and to which runs it belongs."""
