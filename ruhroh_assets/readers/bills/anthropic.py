"""Anthropic: the Console's exports, and saved pages of the cost and usage reports."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.rows import TokenType
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.bills.reader import (
    BillSettings,
    as_typed,
    bill_items,
    dollars,
    from_cents,
    outside_scope,
    rounded_to,
    unknown_amounts,
)
from ruhroh_assets.readers.bills.reports import (
    DAY,
    FIRST_BUCKET,
    Buckets,
    Pages,
    ReportReader,
    days_spanned,
    load_report,
    refuse_repeats,
    stated_accounts,
    subject_of,
    whole_days,
)
from ruhroh_assets.readers.tabular import Column, sniff
from ruhroh_assets.readers.tabular.grid import read_header, wanted_keys

_PROVIDER = "anthropic"
_CONSOLE_DAY = Column("usage_date_utc", "time", required=True)
_CONSOLE_ACCOUNTS = ("workspace", "api_key")
_CONSOLE_COLUMNS = (
    _CONSOLE_DAY,
    Column("cost_usd", "money", required=True),
    *map(Column, ("model", "token_type", *_CONSOLE_ACCOUNTS)),
)
_CONSOLE_INPUTS = tuple(
    f"usage_input_tokens_{kind}"
    for kind in ("no_cache", "cache_read", "cache_write_5m", "cache_write_1h")
)
_CONSOLE_TOKEN_COLUMNS = (
    _CONSOLE_DAY,
    *(Column(name, "integer", True) for name in (*_CONSOLE_INPUTS, "usage_output_tokens")),
    Column("model", aliases=("model_version",)),
    *map(Column, _CONSOLE_ACCOUNTS),
)
# A row of any other type, or of none, is still a charge for its day.
_TOKEN_TYPES: dict[str, TokenType] = {
    "input_no_cache": "input",
    "input_cache_read": "cache_read",
    "input_cache_write_5m": "cache_write_5m",
    "input_cache_write_1h": "cache_write_1h",
    "output": "output",
    # The same, as the cost report names them.
    "uncached_input_tokens": "input",
    "cache_read_input_tokens": "cache_read",
    "cache_creation.ephemeral_5m_input_tokens": "cache_write_5m",
    "cache_creation.ephemeral_1h_input_tokens": "cache_write_1h",
    "output_tokens": "output",
}
_PERIOD = (Column("starting_at", "time", True), Column("ending_at", "time", True))
_COST_COLUMNS = (
    *_PERIOD,
    Column("amount", "money"),
    *map(Column, ("currency", "model", "token_type", "workspace_id")),
)
_CACHE_COUNTS = (
    "cache_read_input_tokens",
    "cache_creation.ephemeral_5m_input_tokens",
    "cache_creation.ephemeral_1h_input_tokens",
    "cache_creation_input_tokens",
)
_ACCOUNTS = ("workspace_id", "api_key_id")
_USAGE_COLUMNS = (
    *_PERIOD,
    *(Column(n, "integer") for n in ("uncached_input_tokens", "output_tokens", *_CACHE_COUNTS)),
    *map(Column, ("model", "service_tier", *_ACCOUNTS)),
)


def _console_tokens(file: SourceFile, settings: BillSettings) -> Iterator[Item]:
    table = load_report(file, settings, _CONSOLE_TOKEN_COLUMNS)
    starts = table.values["usage_date_utc"].combine_chunks()
    ends = pc.add(pc.floor_temporal(starts, unit="day"), DAY)
    buckets = Buckets(table, _PROVIDER, starts, ends, pa.repeat(False, len(starts)), None)
    inputs = functools.reduce(pc.add, map(buckets.counts, _CONSOLE_INPUTS))
    return buckets.usage(settings, inputs, buckets.counts("usage_output_tokens"), _CONSOLE_ACCOUNTS)


def _console_costs(file: SourceFile, settings: BillSettings) -> Iterator[Item]:
    table = load_report(file, settings, _CONSOLE_COLUMNS)
    days = whole_days(table, "Write it like 2026-07-01.")
    # Real exports have several rows for one item, and a removed column may have told them apart.
    if {"model", "token_type", "api_key"} <= table.headers.keys():
        refuse_repeats(table, "cost_usd", by_chance=0)
    columns = {
        "started_at": days,
        "ended_at": pc.add(days, DAY),
        "amount": table.values["cost_usd"],
        "currency": dollars(table, "cost_usd"),
        "provider": _PROVIDER,
        "model": table.meanings("model", as_typed),
        "token_type": table.meanings("token_type", lambda name: _TOKEN_TYPES.get(name.lower())),
        "resolution": rounded_to(table.values["cost_usd"], places=2),
        "account_hash": stated_accounts(table, _CONSOLE_ACCOUNTS),
        "unknown_column": unknown_amounts(table, known=["list_price_usd"]),
    }
    yield from (replace(page, may_be_regrouped=False) for page in days_spanned(table, _PROVIDER))
    yield from bill_items(table, settings, columns)


def _costs(pages: Pages, settings: BillSettings) -> Iterator[Item]:
    buckets = Buckets.load(_PROVIDER, pages, settings, _COST_COLUMNS)
    table = buckets.table
    foreign = pc.not_equal(pc.utf8_upper(table.values["currency"]), "USD")
    problem = "is not USD, so the amount's unit is unknown"
    table.refuse(foreign, "currency", problem, "Write the amounts as a `table` bill.")
    yield from buckets.costs(
        settings,
        from_cents(buckets.figures("amount", "0")),
        currency="USD",
        model=table.meanings("model", as_typed),
        token_type=table.meanings("token_type", _TOKEN_TYPES.get),
        account_hash=stated_accounts(table, ["workspace_id"]),
    )


def _usage(pages: Pages, settings: BillSettings) -> Iterator[Item]:
    buckets = Buckets.load(_PROVIDER, pages, settings, _USAGE_COLUMNS)
    table = buckets.table
    read, short, long, written = (buckets.counts(name, optional=True) for name in _CACHE_COUNTS)
    writes = pc.max_element_wise(pc.add(short, long), written)
    inputs = functools.reduce(pc.add, (buckets.counts("uncached_input_tokens"), read, writes))
    yield from buckets.usage(settings, inputs, buckets.counts("output_tokens"), _ACCOUNTS)
    elsewhere = outside_scope(table, buckets.starts, buckets.scoped(settings))
    priority = pc.and_not(pc.equal(table.values["service_tier"], "priority"), elsewhere)
    days = pc.floor_temporal(buckets.starts.filter(priority), unit="day")
    for day in days.drop_null().unique().to_pylist():
        problem = f"has Priority Tier usage on {day:%Y-%m-%d}, which the cost report leaves out"
        remedy = "Add its invoice as a `table` bill, and scope this source with `only`."
        yield Fault(table.file.ref, None, problem, remedy, "coverage", day)


class AnthropicReader(ReportReader):
    name = _PROVIDER
    title = "Anthropic cost and usage exports"
    columns = (*_CONSOLE_COLUMNS, *_CONSOLE_TOKEN_COLUMNS)
    signs = (FIRST_BUCKET + '"(starting_at|ending_at|results|cost)"', '"(starting|ending)_at"')

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, self.columns)
        is_table = header.fits(_CONSOLE_COLUMNS) or header.fits(_CONSOLE_TOKEN_COLUMNS)
        return {} if is_table or self.is_answer(file) else None

    def read(self, unit: Unit, settings: BillSettings) -> Iterator[Item]:
        file = unit.main
        if not self.is_json(file):
            header = read_header(file, wanted_keys(self.columns))
            has_money = header.has(settings.columns.get("cost_usd", "cost_usd"))
            is_usage = header.has("usage_output_tokens") and not has_money
            return (_console_tokens if is_usage else _console_costs)(file, settings)
        pages = Pages.read(file, "starting_at", "ending_at")
        money, tokens = (name in pages.fields for name in ("amount", "uncached_input_tokens"))
        if not (subject := subject_of(file, money=money, tokens=tokens, idle=not pages.fields)):
            problem = "has results with neither `amount` nor `uncached_input_tokens`"
            raise file.error(None, problem, "Save the cost report, or the messages usage report.")
        return _costs(pages, settings) if subject == "costs" else _usage(pages, settings)
