"""Normalized rows and technical facts, put through the join engine."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.csv
from pydantic.alias_generators import to_snake

from ruhroh_assets.billing import engine
from ruhroh_assets.billing.amounts import MatchClass
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.tables import arrow_file
from ruhroh_assets.core.time import EPOCH, parse_instant
from ruhroh_assets.ruhroh.billing_contracts import Matching, TechnicalEconomicFact
from ruhroh_assets.ruhroh.billing_records import Line

_MICROSECOND = timedelta(microseconds=1)
_FOREVER_SECONDS = 1e12  # longer than the calendar, and still within the engine's integers


def _arrow(columns: Mapping[str, list[Any]], types: Mapping[str, pa.DataType]) -> engine.Columns:
    """Return the columns as Arrow, by way of CSV: `pa.array` would spend 0.5 s importing pandas."""
    rows = zip(*(map(str, column) for column in columns.values()), strict=True)
    text = "\n".join(map(",".join, [columns, *rows])) + "\n"
    table = pyarrow.csv.read_csv(
        arrow_file(text.encode()),
        pyarrow.csv.ReadOptions(use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=types, null_values=["None"], strings_can_be_null=True
        ),
    )
    return {name: table[name] for name in columns}


def _identities(items: Sequence[object], fields: Sequence[str]) -> Iterable[tuple[Any, ...]]:
    if not fields:
        return [(None,)] * len(items)
    return zip(*(map(operator.attrgetter(to_snake(name)), items) for name in fields), strict=True)


def _times(moments: Iterable[datetime | None], margin: int) -> dict[str, list[int | None]]:
    times = [(moment - EPOCH) // _MICROSECOND if moment else None for moment in moments]
    return {
        "earliest": [None if time is None else time - margin for time in times],
        "latest": [None if time is None else time + margin for time in times],
    }


def match_facts(
    rows: Sequence[Line[Any]],
    facts: Sequence[TechnicalEconomicFact],
    matching: Matching,
    allocated: Collection[str],
) -> list[tuple[MatchClass, list[int] | None]]:
    """Return each row's class, and the positions of its facts. `allocated` has row ids."""
    margin = round(min(matching.bounded_window_seconds, _FOREVER_SECONDS) * 1e6)
    of_rows, of_facts = (list(_identities(side, matching.bounded_fields)) for side in (rows, facts))
    numbers = {identity: number for number, identity in enumerate(of_facts) if all(identity)}
    requests = (row.provider_request_id for row in rows)
    row_columns: dict[str, list[Any]] = {
        "allocated": [row.source_row_id in allocated for row in rows],
        "request_id_hash": [request and sha256(request) for request in requests],
        "identity": list(map(numbers.get, of_rows)),
        **_times((row.occurred_at for row in rows), margin),
    }
    fact_columns: dict[str, list[Any]] = {
        "owner": list(range(len(facts))),
        "request_id_hash": [fact.provider_request_id_hash for fact in facts],
        "identity": list(map(numbers.get, of_facts)),
        **_times((parse_instant(fact.occurred_at) for fact in facts), 0),
    }
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as connection:
        joined = engine.join(
            connection,
            _arrow(row_columns, engine.ROW_COLUMNS),
            _arrow(fact_columns, engine.FACT_COLUMNS),
            candidates=True,
        )
    classes, found = (joined[name].to_pylist() for name in ("match_class", "candidates"))
    return list(zip(classes, found, strict=True))
