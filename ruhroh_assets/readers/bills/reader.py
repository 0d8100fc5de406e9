"""What the bill formats share: their settings, their scope, and the way to `BillRow`s."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, model_validator

from ruhroh_assets.billing.amounts import Kind
from ruhroh_assets.billing.exports import LAYOUT
from ruhroh_assets.billing.focus import json_cell
from ruhroh_assets.billing.rows import BillRow
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Currency, Text, require, require_distinct
from ruhroh_assets.core.json_text import Decoder
from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets.core.tables import Row, to_table
from ruhroh_assets.core.time import Bound
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.base import Batch, Item, Reader, SourceFile, Unit
from ruhroh_assets.readers.tabular import (
    Column,
    Header,
    Table,
    TableSettings,
    header_key,
    table_units,
)
from ruhroh_assets.readers.tabular.columns import BadCell, convert_each
from ruhroh_assets.readers.tabular.numbers import currencies_written

_DECODER = Decoder(str, parse_int=str)
_INVOICE_ID = (
    r"(invoice|receipt|rechnungs?|factur[ae]|(inv|bill)(?=.))"
    r"(id|no|nr|num|number|nummer|ref|reference)?"
)
# What stands for an invoice that isn't issued yet, or for a number that a spreadsheet cut short.
_NO_INVOICE = re.compile(
    r"|na|nan|null|none|tb[acd]|yes|no|y|n|true|false|open|(un)?(paid|billed|invoiced|known)"
    r"|(draft|pending|upcoming|not).*|\d+e\d\d"
)
# Figures, times and marks of the export itself, which may differ between two exports of a charge.
_CHANGEABLE = re.compile(
    r"(cost|price|quantity|rate|amount|usd|time|timestamp|(?<!^invoice)date|edat|start|end)$"
    rf"|^x?{_INVOICE_ID}$|invoice(d|status|state|total)$|export|deliver|ingest|^xsource"
)
_MONEY_WORDS = {"cost", "costs", "usd", "fee", "fees", "charge", "charges", "surcharge", "amount"}
_MONEY_WORDS |= {"price", "spend", "tax", "vat", "credit", "credits", "discount", "refund", "byok"}
_MONEY_WORDS |= {"usage", "upstream"}
_OTHER_WORDS = {"date", "id", "type", "center", "centre", "tokens", "requests", "count"}
_NONZERO = r"^(?:USD)?[^\pL1-9]*[1-9][^\pL]*(?:[eE][-+]?\d+|USD)?$"
_OneOrMore = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]


def _fraction(given: object) -> Decimal:
    """Return a discount that is written as `0.3` or as `30%`."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?|\.\d+)\s*(%?)", str(given).strip())
    fraction = Decimal(found[1]) / (100 if found[2] else 1) if found else Decimal(1)
    require(fraction < 1, "must be below 100%, and written like 30% or 0.3")
    return fraction


class BillSettings(TableSettings):
    currency: Annotated[Currency, BeforeValidator(lambda code: str(code).upper())] | None = None
    kinds: dict[Kind, list[Text]] = {}  # the bill's own words for each kind
    target: Text | None = None  # of the rows in scope that name none
    # How far the bill's clock may be from the runs'.
    match_within_seconds: Annotated[float, Field(ge=0, le=86_400)] = 60
    allocate: bool = False  # share a row among the runs that fit it
    # How far the bill's rates are below those behind the runs' own cost. It changes no amount.
    discount: Annotated[Decimal, BeforeValidator(_fraction)] = Decimal()
    # The scope. Rows outside it are other traffic. The values of `only` are private.
    only: Annotated[dict[Text, _OneOrMore], Field(min_length=1)] | None = Field(None, repr=False)
    start: Bound | None = None
    end: Bound | None = None
    # For telling whether exports overlap.
    account: Text | None = Field(None, repr=False)
    parts: bool = False  # the source's files are pieces of one export

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        words = (word for words in self.kinds.values() for word in set(map(header_key, words)))
        require_distinct(words, "kinds must not give one word two kinds")
        require(not (self.start and self.end) or self.start < self.end, "end must be after start")
        return self

    @property
    def kind_by_word(self) -> dict[str, Kind]:
        """The kind that each of the bill's own words stands for, by its `header_key`."""
        return {header_key(word): kind for kind, words in self.kinds.items() for word in words}


class BillReader(Reader[BillSettings]):
    section = "bills"
    settings = BillSettings
    appendable = True
    columns: ClassVar[Sequence[Column]]

    def units(self, files: Sequence[SourceFile], settings: BillSettings) -> Iterable[Unit]:
        return table_units(files, self.columns, settings)


def as_typed(name: str) -> str:
    """Return the name without no-break spaces or split accents. Letter case tells keys apart."""
    return unicodedata.normalize("NFKC", name).strip()


def _tag(cell: str, key: str) -> str | None:
    if cell.upper() == "NULL":
        return None
    try:
        tags = _DECODER.load(cell)
    except ValueError:
        raise BadCell from None
    if not isinstance(tags, dict):
        raise BadCell
    value = tags.get(key)
    return value if value is None or isinstance(value, str) else json.dumps(value)


def named_cells(file: SourceFile, raw: pa.Table, name: str, setting: str = "only") -> pa.Array:
    """Return a column or, for `tags.team`, the key `team` of the JSON objects in `tags`."""
    header, (outer, _, key) = Header(raw.column_names), name.partition(".")
    if positions := header.positions(name):
        return raw.column(positions[0]).combine_chunks()
    if not key or not (positions := header.positions(outer)):
        remedy = f"Use one of its columns: {listed(filter(None, header.names), 60)}."
        raise file.error("header", f"lacks a column that `{setting}` names", remedy)
    cells = raw.column(positions[0]).combine_chunks()
    tags = convert_each(cells, lambda cell: _tag(cell, key), pa.string())
    if tags.problems:
        problem = f"has cells that are not JSON objects, so `{setting}` can't look for a tag there"
        remedy = 'Write tags like {"team": "bench"}, or use another column.'
        raise file.error(f"column {header.names[positions[0]]}", problem, remedy)
    return tags.values


def _outside_only(file: SourceFile, raw: pa.Table, only: Mapping[str, Sequence[str]]) -> pa.Array:
    """Return which rows have, in some column, none of the values that `only` gives it."""
    inside = pa.repeat(True, len(raw))
    for name, values in only.items():
        cells = convert_each(named_cells(file, raw, name), as_typed, pa.string()).values
        inside = pc.and_(inside, pc.is_in(cells, pa.array(map(as_typed, values))))
    return pc.invert(inside)


def _outside_dates(starts: pa.Array, start: datetime | None, end: datetime | None) -> pa.Array:
    """Return which rows start outside the range. An undated row may be the study's."""
    early = pc.less(starts, pa.scalar(start, starts.type)).fill_null(False)
    return pc.or_(early, pc.greater_equal(starts, pa.scalar(end, starts.type)).fill_null(False))


def is_descriptive(header: str) -> bool:
    """Return whether a column of this name can say which charge a row is."""
    return bool(key := header_key(header)) and not _CHANGEABLE.search(key)


def _invoice_hash(cell: str) -> str | None:
    name = header_key(re.sub(r"\.0+$", "", as_typed(cell))).lstrip("0")
    return None if _NO_INVOICE.fullmatch(name) else sha256(name)


def _invoice_hashes(table: Table) -> pa.Array | None:
    """Return `BillRow.invoice_hash`, if the file has a column of invoice ids."""
    columns = {header_key(name): cells for name, cells in table.unread().items()}
    if not (keys := [key for key in columns if re.fullmatch(_INVOICE_ID, key)]):
        return None
    first = min(keys, key=lambda key: (not key.startswith("invoice"), key))
    return convert_each(columns[first], _invoice_hash, pa.string()).values


def _cell_hash(key: str, text: str) -> int:
    """Return the same hash for a JSON object as the sum for a column of each of its keys."""
    if text.startswith("{") and isinstance(tags := json_cell(text), dict):
        stated = ((name, tag) for name, tag in tags.items() if tag is not None)
        return sum(_cell_hash(key + header_key(name), str(tag)) for name, tag in stated) % 2**64
    if text in ("", "null"):
        return 0
    return int.from_bytes(hashlib.blake2b(f"{key}={text}".encode(), digest_size=8).digest())


def _cell_hashes(key: str, cells: pa.ChunkedArray) -> np.ndarray:
    """Return a 64-bit hash of each cell, and 0 for an empty one."""
    encoded = cells.combine_chunks().fill_null("").dictionary_encode()
    # Saving a file again may change spaces, letter case and the zeros after a decimal point.
    texts = pc.replace_substring_regex(pc.utf8_lower(encoded.dictionary), r"[\s\xa0]|\.0+$", "")
    numbers = np.array([_cell_hash(key, text) for text in texts.to_pylist()], np.uint64)
    return np.asarray(numbers[np.asarray(encoded.indices)])


def fingerprints(table: Table, headers: Iterable[str]) -> pa.Array | None:
    """Return `layout:number` for each row, from those of these columns that the file has.

    The layout stands for the columns, so numbers are comparable only under one layout.
    """
    found = {name: cells for name in headers if (cells := table.cells(name))}
    if not found:
        return None
    numbers = np.zeros(len(table.raw), np.uint64)
    for name, cells in found.items():
        numbers += _cell_hashes(header_key(name), cells)
    columns = {header_key(name.partition(".")[0]) for name in found}
    layout = sha256(" ".join(sorted(columns)))[:LAYOUT]
    return pc.binary_join_element_wise(layout, pa.array(numbers).cast(pa.string()), ":")


def hashes(cells: pa.ChunkedArray) -> pa.Array:
    return convert_each(cells.combine_chunks(), sha256, pa.string()).values


def dollars(table: Table, amount: str) -> str:
    """Return USD, and refuse the amounts to which a spreadsheet has added another sign."""
    cells = table.cells(table.headers[amount])
    assert cells is not None
    written = currencies_written(cells.combine_chunks())
    table.refuse(pc.not_equal(written, "USD"), amount, "is not in US dollars", "Correct the cell.")
    return "USD"


def from_cents(cents: pa.Array) -> pa.Array:
    def whole(text: str) -> str:
        return money_text(Decimal(text).scaleb(-2, EXACT))

    return convert_each(cents, whole, pa.string()).values


def rounded_to(amounts: pa.ChunkedArray, places: int) -> str | None:
    """Return `BillRow.resolution` for these decimal places, unless this file is finer."""
    finer = pc.any(pc.match_substring_regex(amounts, rf"\.\d{{{places + 1}}}")).as_py()
    return None if finer else money_text(Decimal(10) ** -places)


def unknown_amounts(table: Table, known: Sequence[str]) -> pa.Array:
    """Return `BillRow.unknown_column`: where a row has money that is neither read nor `known`."""
    understood = set(map(header_key, (*table.headers.values(), *known, *table.ignored)))
    found = pa.nulls(len(table.raw), pa.string())
    for name, cells in zip(table.raw.column_names, table.raw.columns, strict=True):
        words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
        is_money = _MONEY_WORDS.intersection(words) and _OTHER_WORDS.isdisjoint(words)
        if is_money and header_key(name) not in understood:
            nonzero = pc.match_substring_regex(cells.combine_chunks(), _NONZERO).fill_null(False)
            found = pc.coalesce(found, pc.if_else(nonzero, name, None))
    return found


def account_word(column: str, cell: str) -> str:
    """Return one of the words of `BillRow.account_hash`."""
    return f"{column}={sha256(as_typed(cell))[:16]}"


def account_hashes(table: Table, names: Sequence[str]) -> pa.Array | None:
    """Return `BillRow.account_hash`, from those of these declared columns that the file has."""
    words = []
    for name in (name for name in names if name in table.headers):
        cells = table.values[name].combine_chunks().fill_null("")
        words.append(convert_each(cells, partial(account_word, name), pa.string()).values)
    return pc.binary_join_element_wise(*words, " ") if words else None


def outside_scope(table: Table, starts: pa.Array, settings: BillSettings) -> pa.Array:
    """Return `BillRow.other_traffic`. `only` may use our name for a column, or the file's."""
    only = {table.headers.get(name, name): cells for name, cells in (settings.only or {}).items()}
    elsewhere = _outside_only(table.file, table.raw, only)
    return pc.or_(elsewhere, _outside_dates(starts, settings.start, settings.end))


def row_items(kind: type[Row], table: Table, columns: Mapping[str, object]) -> Iterator[Item]:
    """Yield the table's faults, then its sound rows.

    `columns` has fields of `kind`, each as an array or as one value for every row.
    """
    given = {"file": table.file.ref, "place": table.places, **columns}
    schema, count, fields = to_table(kind).schema, len(table.values), {}
    for field in schema:
        value = given.get(field.name)
        is_column = isinstance(value, pa.Array | pa.ChunkedArray)
        fields[field.name] = value if is_column else pa.repeat(pa.scalar(value, field.type), count)
    yield from table.faults
    yield Batch(kind, table.sound(pa.table(fields, schema=schema)))


def bill_items(
    table: Table, settings: BillSettings, columns: Mapping[str, object]
) -> Iterator[Item]:
    """Yield the `row_items` of a bill, with each row's scope and target."""
    given = {"kind": "charge", "corrects_use": False, "partly_prepaid": False, **columns}
    if "detail_hash" not in given:
        unread = (name for name in table.raw.column_names if name not in table.headers.values())
        given["detail_hash"] = fingerprints(table, filter(is_descriptive, unread))
    given["invoice_hash"] = _invoice_hashes(table)
    given["other_traffic"] = other = outside_scope(table, given["started_at"], settings)
    if settings.target:
        default = pc.if_else(other, None, settings.target)
        given["target"] = pc.coalesce(given["target"], default) if "target" in given else default
    yield from row_items(BillRow, table, given)
