"""Normalized rows and technical facts, put through the join engine."""

import json
import operator
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.json
from pydantic.alias_generators import to_snake

from ruhroh_assets.billing import engine
from ruhroh_assets.billing.contracts import (
    Matching,
    NormalizedBillingRowV1,
    NormalizedBillingRowV2,
    TechnicalEconomicFact,
)
from ruhroh_assets.billing.vocabulary import MatchClass
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.time import EPOCH, parse_instant

Rows = Sequence[NormalizedBillingRowV1 | NormalizedBillingRowV2]
Facts = Sequence[TechnicalEconomicFact]

_MICROSECOND = timedelta(microseconds=1)
_FOREVER_SECONDS = 1e12  # longer than the calendar, and still within the engine's integers


def _arrow(columns: Mapping[str, list[Any]], types: Mapping[str, pa.DataType]) -> engine.Columns:
    """By way of JSON, because `pa.array` imports pandas, which takes longer than the join."""
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    table = pyarrow.json.read_json(
        pa.BufferReader(("\n".join(map(json.dumps, rows)) + "\n").encode()),
        pyarrow.json.ReadOptions(use_threads=False),
        pyarrow.json.ParseOptions(pa.schema({name: types[name] for name in columns})),
    )
    return {name: table[name] for name in columns}


def _bounds(items: Rows | Facts, fields: Sequence[str], margin: int) -> dict[str, list[Any]]:
    if not fields:
        return {}
    values = zip(*(map(operator.attrgetter(to_snake(f)), items) for f in fields), strict=True)
    times = [
        (parse_instant(item.occurred_at) - EPOCH) // _MICROSECOND if item.occurred_at else None
        for item in items
    ]
    return {
        "identity": [sha256(repr(own)) if all(own) else None for own in values],
        "earliest": [None if time is None else time - margin for time in times],
        "latest": [None if time is None else time + margin for time in times],
    }


def match_facts(
    rows: Rows, facts: Facts, matching: Matching, allocated: Collection[str]
) -> list[tuple[MatchClass, list[TechnicalEconomicFact]]]:
    """Each row's class, and the facts that it matched. `allocated` holds row ids."""
    margin = round(min(matching.bounded_window_seconds, _FOREVER_SECONDS) * 1e6)
    requests = (row.provider_request_id for row in rows)
    row_columns: dict[str, list[Any]] = {
        "allocated": [row.source_row_id in allocated for row in rows],
        "request_id_hash": [request and sha256(request) for request in requests],
        **_bounds(rows, matching.bounded_fields, margin),
    }
    fact_columns: dict[str, list[Any]] = {
        "owner": list(range(len(facts))),
        "request_id_hash": [fact.provider_request_id_hash for fact in facts],
        **_bounds(facts, matching.bounded_fields, 0),
    }
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as connection:
        joined = engine.join(
            connection,
            _arrow(row_columns, engine.ROW_COLUMNS),
            _arrow(fact_columns, engine.FACT_COLUMNS),
            candidates=True,
        )
    found = ([facts[i] for i in owners or ()] for owners in joined["candidates"].to_pylist())
    return list(zip(joined["match_class"].to_pylist(), found, strict=True))
