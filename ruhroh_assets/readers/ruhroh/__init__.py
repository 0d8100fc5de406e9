"""Ruhroh result folders."""

from ruhroh_assets.readers.ruhroh.reader import RuhrohReader, RuhrohSettings

__all__ = ["RuhrohReader", "RuhrohSettings"]
