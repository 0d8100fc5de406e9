"""A study on disk: its settings, windows, sources and evidence store."""
