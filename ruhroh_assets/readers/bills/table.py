"""A bill in any table, through a mapping of its columns."""

from collections.abc import Iterator
from datetime import MAXYEAR, UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.vocabulary import KINDS, Kind
from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.bills.base import (
    BillReader,
    BillSettings,
    account_hashes,
    bill_items,
    hashes,
)
from ruhroh_assets.readers.tabular import Column, Table, header_key, load_table, sniff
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
    Column("account", aliases=("account_id", "billing_account_id")),
    Column("api_key", aliases=("api_key_id", "api_key_name")),
)
_USUAL_KINDS: dict[str, Kind] = {kind: kind for kind in KINDS}
_USUAL_KINDS |= {"usage": "charge", "purchase": "charge", "fee": "charge", "vat": "tax"}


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


class BillTableReader(BillReader):
    name = "table"
    title = "bill tables"
    columns = COLUMNS

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, COLUMNS)
        # A table of results has costs too, but nobody was billed for them.
        results = any(map(header.has, ("score", "passed", "task", "scenario")))
        is_bill = header.fits(COLUMNS) and len(header.found(COLUMNS)) > 1 and not results
        return {} if is_bill else None

    def read(self, unit: Unit, settings: BillSettings) -> Iterator[Item]:
        table = load_table(unit.main, settings, COLUMNS)
        values = table.values
        dollars = header_key(table.headers["amount"]) in map(header_key, _IN_DOLLARS)
        _refuse_totals(table)
        columns = {name: values[name] for name in values.column_names} | {
            "ended_at": _ends(table, settings),
            "currency": table.currencies(
                "amount", "currency", "USD" if dollars else settings.currency
            ),
            "kind": _kinds(table, settings),
            "request_id_hash": hashes(values["request_id"]),
            "account_hash": account_hashes(table, ["account", "api_key"]),
        }
        return bill_items(table, settings, columns)
