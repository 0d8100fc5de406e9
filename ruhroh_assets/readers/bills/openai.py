"""OpenAI's costs and completions usage, from the dashboard's exports or saved pages of the API."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import NOISE
from ruhroh_assets.billing.rows import TokenType
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.bills.reader import BillSettings, as_typed
from ruhroh_assets.readers.bills.reports import (
    FIRST_BUCKET,
    Buckets,
    Pages,
    ReportReader,
    load_report,
    refuse_repeats,
    repeats,
    stated_accounts,
    subject_of,
    twice,
)
from ruhroh_assets.readers.tabular import Column, Header, header_key, sniff
from ruhroh_assets.readers.tabular.grid import read_header, wanted_keys

_PROVIDER = "openai"
# One file's ISO columns have times with and without an offset, so Unix time comes first.
_PERIOD = tuple(Column(name, "time", True, (f"{name}_iso",)) for name in ("start_time", "end_time"))
_ACCOUNTS = ("organization_id", "project_id", "api_key_id", "user_id")
_COST_COLUMNS = (
    *_PERIOD,
    Column("amount_value", "money"),
    *map(Column, ("amount_currency", "line_item", *_ACCOUNTS)),
)
_USAGE_COLUMNS = (
    *_PERIOD,
    Column("input_tokens", "integer"),  # includes cache reads and writes
    Column("output_tokens", "integer"),
    *map(Column, ("model", *_ACCOUNTS)),
)
_TOKEN_TYPES: dict[str, TokenType] = {
    "input": "input",
    "cached input": "cache_read",
    "cache write": "cache_write_5m",  # the price list's rate for a write of the usual lifetime
    "cache writes": "cache_write_5m",
    "output": "output",
}
_FEE = re.compile(r"(?i)\b(tool|calls|storage|sessions?|containers?|interpreter|web search)\b")
_GROUPINGS = ("line_item", "project_id", "api_key_id", "user_id")
_MEDIUM = re.compile(r" (text|audio|image)$")


def _model_and_token_type(line_item: str) -> tuple[str | None, TokenType | None]:
    """Return the model and token type of an item such as `batch | gpt-5, cached input`.

    A tool's fee has neither. Any other item names a model, so no run pays for it by default.
    """
    name, *details = (part.strip() for part in as_typed(line_item).rpartition("|")[2].split(","))
    token_type = next(filter(None, (_TOKEN_TYPES.get(word.lower()) for word in details)), None)
    if not token_type and _FEE.search(line_item):
        return None, None
    return _MEDIUM.sub("", name) or None, token_type


def _refuse_two_groupings(buckets: Buckets, amounts: pa.Array, grouping: str) -> None:
    """Refuse a day's rows that aren't split in this way, if those that are add up to them."""
    table, noise = buckets.table, float(NOISE)
    whole = table.values[grouping].combine_chunks().is_null()
    if not (whole.true_count and whole.false_count):
        return
    sizes = amounts.cast(pa.float64())  # only to compare
    rows = pa.table({"start": buckets.starts, "rest": pc.if_else(whole, sizes, pc.negate(sizes))})
    days = rows.group_by("start").aggregate([("rest", "sum")])
    even = days["start"].filter(pc.less(pc.abs(days["rest_sum"]), noise)).combine_chunks()
    again = pc.and_(pc.is_in(buckets.starts, even), pc.and_(whole, pc.greater(sizes, 100 * noise)))
    if len(places := table.places.filter(again)):
        problem = f"is the sum of that day's rows with a {grouping}, so the file has the day twice"
        raise twice(table.file, places[0].as_py(), problem)


def _pasted(buckets: Buckets, amounts: pa.Array) -> Iterator[Fault]:
    """Refuse or doubt a day that a table has twice. An export has one row for each of its sums."""
    table = buckets.table
    for grouping in _GROUPINGS:
        _refuse_two_groupings(buckets, amounts, grouping)
    if not {"line_item", "project_id"} <= table.headers.keys():  # they may have told rows apart
        return
    refuse_repeats(table, "amount_value")
    again = repeats(table, "amount_value", apart_from=("amount_value", "quantity"))
    for day in buckets.starts.filter(again).drop_null().unique().to_pylist():
        problem = f"has two amounts for one item on {day:%Y-%m-%d}, so one may include the other"
        remedy = "Save each export in a file of its own, or put separate charges' sum in one row."
        yield Fault(table.file.ref, None, problem, remedy, "coverage", day)


def _costs(source: SourceFile | Pages, settings: BillSettings) -> Iterator[Item]:
    buckets = Buckets.load(_PROVIDER, source, settings, _COST_COLUMNS)
    table, amounts = buckets.table, buckets.figures("amount_value", "0")
    yield from () if buckets.pages else _pasted(buckets, amounts)
    currencies = table.currencies("amount_value", "amount_currency", settings.currency)
    # An idle day is zero in the currency of the others.
    usual = pc.min(currencies).as_py() or settings.currency or "USD"
    yield from buckets.costs(
        settings,
        amounts,
        currency=currencies.cast(pa.string()).fill_null(usual),
        model=table.meanings("line_item", lambda item: _model_and_token_type(item)[0]),
        token_type=table.meanings("line_item", lambda item: _model_and_token_type(item)[1]),
        account_hash=stated_accounts(table, _ACCOUNTS),
    )


def _usage(source: SourceFile | Pages, settings: BillSettings) -> Iterator[Item]:
    buckets = Buckets.load(_PROVIDER, source, settings, _USAGE_COLUMNS)
    inputs, outputs = buckets.counts("input_tokens"), buckets.counts("output_tokens")
    return buckets.usage(settings, inputs, outputs, _ACCOUNTS)


def _has_only_times(header: Header) -> bool:
    """Return whether it is the header of an export in which every period is idle."""
    return set(map(header_key, filter(None, header.names))) == wanted_keys(_PERIOD)


class OpenAiReader(ReportReader):
    name = _PROVIDER
    title = "OpenAI cost and usage exports"
    columns = (*_COST_COLUMNS, *_USAGE_COLUMNS)
    signs = (
        FIRST_BUCKET + '"(object|start_time|end_time|results)',
        r'"(start|end)_time"\s*:',
        r'"results"\s*:',
        r'"object"\s*:\s*"(bucket|organization\.)|"(has_more|line_item|num_model_requests)"',
    )

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, self.columns)
        costs = header.has("amount_value") or header.has("line_item", "organization_id")
        usage = header.has("num_model_requests", "output_tokens")
        is_table = header.fits(_PERIOD) and (costs or usage or _has_only_times(header))
        return {} if is_table or self.is_answer(file) else None

    def read(self, unit: Unit, settings: BillSettings) -> Iterator[Item]:
        file, pages = unit.main, None
        if self.is_json(file):
            pages = Pages.read(file, "start_time", "end_time")
            header = Header(pages.grid().header)
            idle = not pages.fields
        else:
            header = read_header(file, wanted_keys(self.columns))
            idle = _has_only_times(header)
        money = header.has(settings.columns.get("amount_value", "amount_value"))
        tokens = header.has("input_tokens", "output_tokens")
        if subject := subject_of(file, money=money, tokens=tokens, idle=idle):
            return (_costs if subject == "costs" else _usage)(pages or file, settings)
        # Loading it raises the better error for what is no table at all.
        load_report(file, settings, _PERIOD, pages.grid() if pages else None)
        amount = "amount.value" if pages else "amount_value"
        problem = f"has neither `{amount}` nor `input_tokens` with `output_tokens`"
        raise file.error(None, problem, "Export the costs, or the usage of completions.")
