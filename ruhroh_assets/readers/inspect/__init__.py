"""Inspect's evaluation logs."""

from ruhroh_assets.readers.inspect.reader import InspectReader

__all__ = ["InspectReader"]
