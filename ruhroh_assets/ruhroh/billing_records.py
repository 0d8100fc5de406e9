"""A bill given inline, as text or records, turned into normalized rows by a mapping profile."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from types import NoneType
from typing import Any, Generic, NamedTuple

from pydantic_core import to_json

from ruhroh_assets.billing.amounts import cell_text, parse_amount, trimmed_text
from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.core.contract import Json, require, require_distinct
from ruhroh_assets.core.time import parse_instant
from ruhroh_assets.ruhroh.billing_contracts import (
    BillingMappingProfileV1,
    BillingMappingProfileV2,
    N,
    NormalizedBillingRowV1,
    NormalizedBillingRowV2,
)

CURRENCY = re.compile("[A-Z]{3}")
_DOUBLE = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_OPTIONAL_TEXT = ("provider_request_id", "principal_ref", "workload_id", "model", "sku")


def raw_sha256(value: object) -> str:
    """Return the hash of raw records. In canonical JSON, a long integer becomes a double."""
    try:
        return json_sha256(json.loads(json.dumps(value), parse_int=float))
    except (ValueError, RecursionError):
        raise ValueError("has a number, text or nesting that JSON can't carry") from None


def row_sha256(record: Mapping[str, Any]) -> str:
    """Return the hash of a whole raw record, as canonical JSON."""
    if set(map(type, record.values())) <= {str, NoneType} and "".join(record).isascii():
        with suppress(ValueError):  # the slow way says what is wrong
            return sha256(to_json(dict(sorted(record.items()))))  # the same bytes, far faster
    return raw_sha256(record)


def csv_table(text: str, empty: str | None) -> tuple[list[str], list[Json]]:
    """Return the header and the records. `empty` stands for an empty or missing cell."""
    reader = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), strict=True)
    lines = (cells for cells in reader if "".join(cells).strip())
    records = []
    try:
        header = next(lines, [])
        require_distinct(header, "the header repeats a column")
        for cells in lines:
            fits = not any(cells[len(header) :])
            require(fits, f"line {reader.line_num} has more cells than the header")
            pairs = zip_longest(header, cells[: len(header)])
            records.append({name: cell or empty for name, cell in pairs})
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} is not CSV ({error})") from None
    return header, records


def csv_records(text: str) -> list[Json]:
    try:
        return csv_table(text, "")[1]
    except ValueError as error:
        raise ValueError(f"billing.text: {error}") from None


def ndjson_records(text: str) -> Iterator[Json]:
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            require(isinstance(record, dict), f"billing.text: line {number} is not a JSON object")
            yield record


class Line(NamedTuple, Generic[N]):
    """A normalized row of either version. Far cheaper to make than its contract."""

    source_row_id: str
    source_row_sha256: str
    amount: N
    currency: str
    kind: str
    occurred_at: datetime | None
    provider_request_id: str | None
    principal_ref: str | None
    workload_id: str | None
    model: str | None
    sku: str | None


def line_of(row: NormalizedBillingRowV1 | NormalizedBillingRowV2, amount: N) -> Line[N]:
    at = parse_instant(row.occurred_at) if row.occurred_at else None
    rest = (getattr(row, name) for name in _OPTIONAL_TEXT)
    return Line(row.source_row_id, row.source_row_sha256, amount, row.currency, row.kind, at, *rest)


def _double(text: str) -> float:
    require(_DOUBLE.fullmatch(text) and math.isfinite(float(text)), "must be a finite number")
    return float(text)


def lines_v1(records: Iterable[Json], profile: BillingMappingProfileV1) -> list[Line[float]]:
    return list(_lines(records, profile, profile.fields.amount, cell_text, _double))


def lines_v2(records: Iterable[Json], profile: BillingMappingProfileV2) -> list[Line[Decimal]]:
    return list(_lines(records, profile, profile.fields.amount_decimal, trimmed_text, parse_amount))


def _lines(
    records: Iterable[Json],
    profile: BillingMappingProfileV1 | BillingMappingProfileV2,
    amount_column: str,
    text: Callable[[Any], str | None],
    read_amount: Callable[[str], N],
) -> Iterator[Line[N]]:
    """Yield each record as a normalized row, or raise `ValueError` with the field at fault."""
    names: list[str] = ["source_row_id", "currency", "kind", "occurred_at", *_OPTIONAL_TEXT]
    columns: list[str] = [amount_column, *(getattr(profile.fields, name) for name in names)]
    kinds = {value: kind for kind, values in profile.kind_values.items() for value in values}
    for index, record in enumerate(records):
        field = ""
        try:
            digest = row_sha256(record)
            cells: list[str | None] = list(map(text, map(record.get, columns)))
            amount, row_id, currency, kind, at = cells[:5]
            field = ".sourceRowId"
            if not row_id:
                raise ValueError("is required")
            field = ".currency"
            if not currency or not CURRENCY.fullmatch(currency):
                raise ValueError("must be three capital letters")
            field = ".kind"
            if not kind or kind not in kinds:
                raise ValueError("must be one of the profile's kindValues")
            field = ".amount"
            value = read_amount(amount or "")
            field = ".occurredAt"
            moment = parse_instant(at) if at else None
        except ValueError as error:
            raise ValueError(f"billing.records[{index}]{field}: {error}") from None
        yield Line(row_id, digest, value, currency, kinds[kind], moment, *cells[5:])
