"""Readers of traces and logs of model calls. Each yields `Span` rows."""
