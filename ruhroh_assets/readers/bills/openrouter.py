"""OpenRouter's activity: a row for each call, or for each day and model."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.attribution import GATEWAY
from ruhroh_assets.billing.exports import COPY
from ruhroh_assets.billing.rows import BillRow
from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.base import Batch, Item, LeftOut, SourceFile, Unit
from ruhroh_assets.readers.bills.reader import (
    BillSettings,
    bill_items,
    dollars,
    hashes,
    rounded_to,
    unknown_amounts,
)
from ruhroh_assets.readers.bills.reports import (
    DAY,
    ReportReader,
    days_spanned,
    documents,
    grid_of,
    load_report,
    objects_at,
    refuse_repeats,
    stated_accounts,
    whole_days,
)
from ruhroh_assets.readers.tabular import Column, Table, load_table, sniff
from ruhroh_assets.readers.tabular.columns import unless
from ruhroh_assets.readers.tabular.grid import Grid

_ACTIVITY_COLUMNS = (
    Column("generation_id", required=True),
    Column("created_at", "time", required=True),
    Column("cost_total", "money", required=True),
    Column("model", aliases=("model_permaslug",)),
    Column("api_key", aliases=("api_key_name",)),  # so that `only` may use either name
    Column("byok_usage_inference", "money"),
    Column("provider_name"),
    Column("cost_web_search", "money"),
    Column("cost_file_processing", "money"),
)
_DAILY_COLUMNS = (
    Column("date", "time", required=True),
    Column("usage", "money", required=True),
    Column("model", aliases=("Slug", "model_permaslug")),
    Column("byok_usage_inference", "money", aliases=("BYOK Usage",)),
    *map(Column, ("provider_name", "api_key", "workspace_id")),
)
_FINISHED_DAYS = 30  # that the API answers with. A day more is the one in progress.
_ROUNDING = 2e-6  # of a part and of the total


def _refuse_contradictions(table: Table) -> None:
    values = table.values
    total = values["cost_total"].cast(pa.float64())  # only to compare
    for name in ("cost_web_search", "cost_file_processing"):
        larger = pc.greater(values[name].cast(pa.float64()), pc.add(total, _ROUNDING))
        remedy = "Correct `cost_total` to all that the call was charged."
        table.refuse(larger, name, "is more than `cost_total`, which should include it", remedy)
    first = pc.index_in(values["generation_id"], values["generation_id"].combine_chunks())
    differs = pc.not_equal(values["cost_total"], values["cost_total"].take(first))
    problem = "is in an earlier row too, with another cost"
    table.refuse(differs, "generation_id", problem, "Remove the row that is out of date.")


def _each_call_once(batch: Batch) -> Iterator[Item]:
    """Yield the first row of each call. Exports that were pasted together repeat some."""
    rows, ids = batch.table, batch.table["request_id_hash"].combine_chunks()
    first = pc.equal(pc.index_in(ids, ids), pa.arange(0, len(ids)))
    for start in rows["started_at"].filter(pc.invert(first)).to_pylist():
        yield LeftOut(COPY, at=start, duplicate=True)
    yield Batch(BillRow, rows.filter(first))


def _calls(file: SourceFile, settings: BillSettings) -> Iterator[Item]:
    table = load_table(file, settings, _ACTIVITY_COLUMNS)
    _refuse_contradictions(table)
    inference = table.values["byok_usage_inference"]
    on_user_key = pc.not_equal(inference, "0")
    columns = {
        "started_at": table.values["created_at"],
        "amount": table.values["cost_total"],
        "currency": dollars(table, "cost_total"),
        "provider": GATEWAY,  # `provider_name` served the call, but didn't send this bill
        "model": table.values["model"],
        "request_id_hash": hashes(table.values["generation_id"]),
        "resolution": rounded_to(table.values["cost_total"], places=6),
        "detail_hash": None,  # the id tells calls apart
        "unknown_column": unknown_amounts(table, known=["cost_cache"]),
        "upstream_amount": pc.if_else(on_user_key, inference, None),
        "upstream_provider": pc.if_else(on_user_key, table.values["provider_name"], None),
    }
    for item in bill_items(table, settings, columns):
        yield from _each_call_once(item) if isinstance(item, Batch) else [item]


def _answered(file: SourceFile) -> Grid | None:
    """Return the rows of the API's answers, or None if there is none.

    Equal rows of one answer are separate charges, so answers that share a day are refused.
    """
    rows, seen = list[Json](), set[str]()
    for record in documents(file):
        if "date" in record.value:
            rows.append(record.value)
            continue
        answer = objects_at(record, record.value, "data")
        if seen & (days := {str(row.get("date"))[:10] for row in answer}):
            problem = "has a day that an earlier answer in the file has too"
            raise file.error(record.place, problem, "Save each answer in a file of its own.")
        if record.value.get("has_more") or record.value.get("next_page"):
            problem = "has `has_more` or `next_page`, which the activity report doesn't"
            raise file.error(record.place, problem, "Save the answer of /api/v1/activity.")
        rows, seen = rows + answer, seen | days
    return grid_of(file, rows) if rows else None


def _dates(table: Table, *, is_answer: bool) -> pa.Array:
    """Return the days, and refuse rows for minutes, hours or months, whose header may be alike."""
    remedy = "Export the period 1 Month, which has a row for each day."
    days = whole_days(table, remedy)
    firsts = pc.all(pc.equal(pc.day(days), 1)).as_py()
    if firsts and pc.count_distinct(days).as_py() > 1 and not is_answer:
        problem = "has only firsts of months, so its rows may be months and not days"
        raise table.file.error(f"column {table.headers['date']}", problem, remedy)
    return days


def _days(file: SourceFile, settings: BillSettings, grid: Grid | None) -> Iterator[Item]:
    table = load_report(file, settings, _DAILY_COLUMNS, grid)
    days = _dates(table, is_answer=bool(grid))
    inference = table.values["byok_usage_inference"].combine_chunks()
    if table.cells("prompt_tokens"):  # a day and model may have several rows, but not such alike
        refuse_repeats(table, "usage", by_chance=1 if grid else 0)
    credits_only = pc.equal(inference, "0").fill_null(True)
    columns = {
        "started_at": days,
        "ended_at": pc.add(days, DAY),
        "amount": table.values["usage"],
        "currency": dollars(table, "usage"),
        "provider": GATEWAY,
        "model": table.values["model"],
        "resolution": rounded_to(table.values["usage"], places=6),
        "account_hash": stated_accounts(table, ["workspace_id", "api_key"], unknown="Unknown"),
        "unknown_column": unknown_amounts(table, known=[]),
        "upstream_amount": unless(credits_only, inference),
        "upstream_provider": unless(credits_only, table.values["provider_name"]),
    }
    for page in days_spanned(table, GATEWAY):
        # The dashboard's export runs up to the moment at which it was made. The API's answer
        # should not, but has been seen to.
        is_open = not grid or page.until - page.since > _FINISHED_DAYS * DAY
        yield replace(page, has_ended=False if is_open else None)
    yield from bill_items(table, settings, columns)


class OpenRouterReader(ReportReader):
    name = "openrouter"
    title = "OpenRouter activity exports"
    columns = (*_ACTIVITY_COLUMNS, *_DAILY_COLUMNS)
    signs = (r'"date"\s*:', r'"byok_usage_inference"\s*:', r'"requests"\s*:')

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, self.columns)
        is_daily = header.has("date") and (
            "byok_usage_inference" in header.found(_DAILY_COLUMNS) or header.has("Slug", "Usage")
        )
        return {} if is_daily or header.fits(_ACTIVITY_COLUMNS) or self.is_answer(file) else None

    def read(self, unit: Unit, settings: BillSettings) -> Iterator[Item]:
        file = unit.main
        if self.is_json(file):
            return _days(file, settings, grid) if (grid := _answered(file)) else iter(())
        header = sniff(file, self.columns)
        summed = any(map(header.has, ("requests", "usage", "total_usage", "spend", "slug")))
        if summed and not header.has(settings.columns.get("generation_id", "generation_id")):
            return _days(file, settings, None)
        return _calls(file, settings)
