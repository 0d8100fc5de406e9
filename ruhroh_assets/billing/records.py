"""A bill given inline, as text or records, turned into normalized rows by a mapping profile."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ruhroh_assets.billing.amounts import parse_amount
from ruhroh_assets.billing.contracts import (
    BillingMappingProfileV1,
    BillingMappingProfileV2,
    is_distinct,
)
from ruhroh_assets.core.canonical import canonical_json, json_sha256, sha256
from ruhroh_assets.core.contract import Json, require
from ruhroh_assets.core.money import money_text

_DOUBLE = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def row_sha256(record: Mapping[str, Any]) -> str:
    """The hash of a whole raw record, as canonical JSON."""
    if all(type(cell) is str for cell in record.values()) and "".join(record).isascii():
        return sha256(_encode(record))  # the same bytes, several times faster
    try:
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


def _text_v2(cell: object) -> str:
    return cell.strip() if isinstance(cell, str) else ""


def _text_v1(cell: Any) -> str:
    if type(cell) in (int, float):
        return canonical_json(float(cell)).decode()
    return _text_v2(cell)


def _double(text: str) -> float:
    require(_DOUBLE.fullmatch(text), "must be a number or decimal text")
    return float(text)


def _decimal(text: str) -> str:
    return money_text(parse_amount(text))


def normalize(
    records: Sequence[Json], profile: BillingMappingProfileV1 | BillingMappingProfileV2
) -> Iterator[Json]:
    """Each record as a normalized row on the wire, which its contract has yet to check."""
    text: Callable[[Any], str]
    read: Callable[[str], float | str]
    if isinstance(profile, BillingMappingProfileV1):
        version, amount, text, read = "v1", "amount", _text_v1, _double
    else:
        version, amount, text, read = "v2", "amountDecimal", _text_v2, _decimal
    columns = profile.fields.wire().items()
    kinds = {value: kind for kind, values in profile.kind_values.items() for value in values}
    for index, record in enumerate(records):
        place = ""
        try:
            row: Json = {
                "version": f"ruhroh_normalized_billing_row_{version}",
                "sourceRowSha256": row_sha256(record),
            }
            for name, column in columns:
                if column in record and (cell := text(record[column])):
                    row[name] = cell
            place = f".{amount}"
            row[amount] = read(row.get(amount, ""))
            place = ".kind"
            require(row.get("kind") in kinds, "must be one of the profile's kindValues")
            row["kind"] = kinds[row["kind"]]
        except ValueError as error:
            raise ValueError(f"billing.records[{index}]{place}: {error}") from None
        yield row
