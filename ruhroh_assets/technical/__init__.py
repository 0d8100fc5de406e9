"""Plane 1: what each run achieved and what it consumed."""
