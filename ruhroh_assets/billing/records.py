"""A bill given inline, as text or records, turned into normalized rows by a mapping profile."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, NamedTuple

from pydantic_core import to_json

from ruhroh_assets.billing.amounts import parse_amount
from ruhroh_assets.billing.contracts import (
    BillingMappingProfileV1,
    BillingMappingProfileV2,
    NormalizedBillingRowV1,
    NormalizedBillingRowV2,
    is_distinct,
)
from ruhroh_assets.billing.tally import N
from ruhroh_assets.core.canonical import canonical_json, json_sha256, sha256
from ruhroh_assets.core.contract import Json, require
from ruhroh_assets.core.time import parse_instant

_CURRENCY = re.compile("[A-Z]{3}")
_DOUBLE = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def row_sha256(record: Mapping[str, Any]) -> str:
    """The hash of a whole raw record, as canonical JSON."""
    try:
        if set(map(type, record.values())) == {str} and "".join(record).isascii():
            return sha256(to_json(dict(sorted(record.items()))))  # the same bytes, far faster
        # Canonical JSON has only doubles, so a long integer is hashed as the nearest one.
        return json_sha256(json.loads(json.dumps(record), parse_int=float))
    except (ValueError, RecursionError):
        raise ValueError("has a number, text or nesting that JSON can't carry") from None


def csv_records(text: str) -> Iterator[Json]:
    reader = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), strict=True)
    lines = (cells for cells in reader if "".join(cells).strip())
    try:
        header = next(lines, [])
        require(is_distinct(header), "billing.text: the header repeats a column")
        for cells in lines:
            fits = not any(cells[len(header) :])
            require(fits, f"billing.text: line {reader.line_num} has more cells than the header")
            yield dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise ValueError(f"billing.text: line {reader.line_num} is not CSV ({error})") from None


def ndjson_records(text: str) -> Iterator[Json]:
    for number, line in enumerate(text.split("\n"), 1):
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


_OPTIONAL_TEXT = ("provider_request_id", "principal_ref", "workload_id", "model", "sku")


def line_of(row: NormalizedBillingRowV1 | NormalizedBillingRowV2, amount: N) -> Line[N]:
    at = parse_instant(row.occurred_at) if row.occurred_at else None
    rest = (getattr(row, name) for name in _OPTIONAL_TEXT)
    return Line(row.source_row_id, row.source_row_sha256, amount, row.currency, row.kind, at, *rest)


def _text_v2(cell: object) -> str | None:
    return cell.strip() or None if isinstance(cell, str) else None


def _text_v1(cell: Any) -> str | None:
    return canonical_json(float(cell)).decode() if type(cell) in (int, float) else _text_v2(cell)


def _double(text: str) -> float:
    require(_DOUBLE.fullmatch(text) and math.isfinite(float(text)), "must be a finite number")
    return float(text)


def lines_v1(records: Iterable[Json], profile: BillingMappingProfileV1) -> list[Line[float]]:
    return list(_lines(records, profile, profile.fields.amount, _text_v1, _double))


def lines_v2(records: Iterable[Json], profile: BillingMappingProfileV2) -> list[Line[Decimal]]:
    return list(_lines(records, profile, profile.fields.amount_decimal, _text_v2, parse_amount))


def _lines(
    records: Iterable[Json],
    profile: BillingMappingProfileV1 | BillingMappingProfileV2,
    amount_column: str,
    text: Callable[[Any], str | None],
    read_amount: Callable[[str], N],
) -> Iterator[Line[N]]:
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
            if not currency or not _CURRENCY.fullmatch(currency):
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
