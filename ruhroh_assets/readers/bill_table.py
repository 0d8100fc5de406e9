"""A bill in any table, through a mapping of its columns."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import MAXYEAR, UTC, datetime, time, timedelta
from typing import Annotated, Self
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, model_validator

from ruhroh_assets.billing.contracts import is_distinct
from ruhroh_assets.billing.rows import BillRow
from ruhroh_assets.billing.vocabulary import KINDS, Kind
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Currency, Json, Text, require
from ruhroh_assets.core.tables import schema_of
from ruhroh_assets.readers.base import Batch, Item, Reader, SourceFile, Unit
from ruhroh_assets.readers.tabular import (
    Column,
    Table,
    TableSettings,
    header_key,
    load_table,
    sniff,
    table_units,
)
from ruhroh_assets.readers.tabular.cells import convert_each

_IN_DOLLARS = ("amount_usd", "cost_usd")
_STARTS = ("timestamp", "occurred_at", "created_at", "period_start", "start_time", "start_date")
_STARTS_ON = ("start", "usage_date", "date", "day", "time")
COLUMNS = (
    Column("amount", "money", True, ("billed_amount", "net_amount", "cost", *_IN_DOLLARS)),
    Column("currency", aliases=("currency_code",)),
    Column("started_at", "time", aliases=(*_STARTS, *_STARTS_ON)),
    Column("ended_at", "time", aliases=("period_end", "end_time", "end_date", "end")),
    Column("kind", aliases=("charge_type", "charge_category", "type")),
    Column("provider"),
    Column("model", aliases=("model_id", "model_name")),
    Column("target", aliases=("target_id",)),
    Column("run_id", aliases=("run",)),
    Column("request_id", aliases=("provider_request_id", "request")),
)
_USUAL_KINDS: dict[str, Kind] = {kind: kind for kind in KINDS}
_USUAL_KINDS |= {"usage": "charge", "purchase": "charge", "fee": "charge", "vat": "tax"}


class BillSettings(TableSettings):
    currency: Annotated[Currency, BeforeValidator(lambda code: str(code).upper())] | None = None
    kinds: dict[Kind, list[Text]] = {}  # the bill's own words for each kind
    target: Text | None = None  # of the rows that name none
    # How far the bill's clock may be from the runs'.
    match_within_seconds: Annotated[float, Field(ge=0, le=86_400)] = 60

    @model_validator(mode="after")
    def _one_kind_each(self) -> Self:
        words = (word for words in self.kinds.values() for word in set(map(header_key, words)))
        require(is_distinct(words), "kinds must not give one word two kinds")
        return self


def _kinds(table: Table, settings: BillSettings) -> pa.Array:
    own = {header_key(word): kind for kind, words in settings.kinds.items() for word in words}
    known, words = _USUAL_KINDS | own, table.values["kind"].fill_null("charge").combine_chunks()
    kinds = convert_each(words, lambda word: known.get(header_key(word)), pa.string()).values
    remedy = f"Write one of {', '.join(KINDS)}, or map it: `kinds: {{charge: [THEIR_WORD]}}`."
    table.refuse(kinds.is_null(), "kind", "is not a known kind of amount", remedy)
    return kinds


def _day_ends(starts: pa.Array, zone: str) -> pa.Array:
    """Where every time in a bill is a midnight, each row is for a day. Otherwise, nulls."""
    days = starts.drop_null().unique()
    for clock in (ZoneInfo(zone), UTC):
        if all(day.as_py().astimezone(clock).time() == time() for day in days):
            local: list[datetime] = [day.astimezone(clock) for day in days.to_pylist()]
            ends = [day + timedelta(days=day.year < MAXYEAR) for day in local]
            return pa.array(ends, starts.type).take(pc.index_in(starts, days))
    return pa.nulls(len(starts), starts.type)


def _ends(table: Table, settings: BillSettings) -> pa.Array:
    start, end = (table.values[name].combine_chunks() for name in ("started_at", "ended_at"))
    if "started_at" in table.headers:
        remedy = "Fill it in, or remove the row if it is a note or a total."
        table.refuse(start.is_null(), "started_at", "is empty", remedy)
    table.refuse(pc.less(end, start), "ended_at", "is before the row's start", "Correct it.")
    stated = pc.greater(end, start).fill_null(False)
    return pc.if_else(stated, end, _day_ends(start, settings.timezone))


def _refuse_totals(table: Table) -> None:
    """The loader drops a last line of totals. One among the rows would be counted as a charge."""
    pattern = r"^(sub-?|grand )?total:?$"
    totals = pc.match_substring_regex(table.raw.column(0), pattern, ignore_case=True)
    table.refuse(totals, "amount", "is a total of other rows", "Remove the row.")


class BillTableReader(Reader[BillSettings]):
    name = "table"
    title = "bill tables"
    section = "bills"
    settings = BillSettings
    appendable = True

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, COLUMNS)
        # A table of results has costs too, but nobody was billed for them.
        results = any(map(header.has, ("score", "passed", "task", "scenario")))
        is_bill = header.fits(COLUMNS) and len(header.found(COLUMNS)) > 1 and not results
        return {} if is_bill else None

    def units(self, files: Sequence[SourceFile], settings: BillSettings) -> Iterable[Unit]:
        return table_units(files, COLUMNS, settings)

    def read(self, unit: Unit, settings: BillSettings) -> Iterator[Item]:
        table = load_table(unit.main, settings, COLUMNS)
        values = table.values
        dollars = header_key(table.headers["amount"]) in map(header_key, _IN_DOLLARS)
        _refuse_totals(table)
        requests = values["request_id"].combine_chunks()
        columns = {name: values[name] for name in values.column_names} | {
            "file": pa.repeat(unit.main.ref, len(values)),
            "place": table.places,
            "ended_at": _ends(table, settings),
            "currency": table.currencies(
                "amount", "currency", "USD" if dollars else settings.currency
            ),
            "kind": _kinds(table, settings),
            "target": values["target"].fill_null(pa.scalar(settings.target, pa.string())),
            "request_id_hash": convert_each(requests, sha256, pa.string()).values,
        }
        yield from table.faults
        yield Batch(BillRow, table.sound(pa.table(columns, schema=schema_of(BillRow))))
