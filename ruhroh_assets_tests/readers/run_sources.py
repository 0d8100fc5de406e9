"""Reads runs from a path the way a study does, without the study."""

import tempfile
from decimal import Decimal
from pathlib import Path

from ruhroh_assets.study.listing import list_files
from ruhroh_assets.study.parsing import parse_source


def read_source(reader, path, **options):
    settings = reader.settings(path=str(path), format=reader.name, **options)
    with tempfile.TemporaryDirectory() as cache:
        return parse_source("s", settings, reader, list_files(path, "s"), Path(cache) / "s")


def recognised(reader, path):
    return reader.recognise(list_files(path, "s")[0])


def assert_totals_match(totals, expected):
    """Against reference totals, which count a recorded zero as a figure where we don't."""
    assert (totals.runs, totals.accepted) == (expected["runs"], expected["accepted"])
    assert totals.cost.get("USD", 0) == Decimal(expected["cost_total"] or 0)
    assert totals.runs_with_cost == expected["runs_with_cost"] - expected["runs_with_zero_cost"]
    assert (totals.tokens or 0) == (expected["total_tokens"] or 0)
    with_tokens = expected["runs_with_tokens"] - expected["runs_with_zero_tokens"]
    assert totals.runs_with_tokens == with_tokens
