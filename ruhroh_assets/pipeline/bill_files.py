"""The feed of the billing plane: the bill rows that belong to a window."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.rows import BillRow
from ruhroh_assets.core.window import Window
from ruhroh_assets.pipeline.call_files import all_calls
from ruhroh_assets.pipeline.run_files import all_runs
from ruhroh_assets.pipeline.step import Feed
from ruhroh_assets.readers.base import LeftOut
from ruhroh_assets.study.reading import Evidence, Reading
from ruhroh_assets.study.sources import EVERYTHING, Sources
from ruhroh_assets.technical.runs import Span

UNDATED = "undated"
_OWN_START = "billed_at"


def _lookup(keys: pa.ChunkedArray, table: pa.Table, key: str, value: str) -> pa.ChunkedArray:
    """Sorted first, so that the order of the table can't decide a repeated key."""
    pairs = table.select([key, value]).drop_null().sort_by(value)
    return pairs[value].take(pc.index_in(keys, pairs[key].combine_chunks()))


def _with_starts(rows: pa.Table, starts: pa.ChunkedArray) -> pa.Table:
    return rows.set_column(rows.column_names.index("started_at"), "started_at", starts)


def _place(sources: Sources, reading: Reading) -> Reading:
    rows = reading.table(BillRow)
    starts = rows["started_at"]
    if pc.count(rows["run_id"]).as_py() or pc.count(rows["request_id_hash"]).as_py():
        spans = pa.concat_tables([sources.evidence("runs").table(Span), all_calls(sources)])
        callers = _lookup(rows["request_id_hash"], spans, "request_id_hash", "run_id")
        run_ids = pc.coalesce(rows["run_id"], callers)
        starts = pc.coalesce(_lookup(run_ids, all_runs(sources), "run_id", "started_at"), starts)
    placed = _with_starts(rows.append_column(_OWN_START, rows["started_at"]), starts)
    return replace(reading, tables={BillRow.TABLE: placed})


def _placed(sources: Sources, _: Window) -> Evidence:
    """A row that names a run or a request goes where the run goes, as the run's spans do."""
    return Evidence([_place(sources, reading) for reading in sources.evidence("bills").readings])


def rows_of(reading: Reading) -> pa.Table:
    """The rows of one bill in the feed, with the times that the bill gave them."""
    rows = reading.table(BillRow)
    if _OWN_START not in rows.column_names:
        return rows
    return _with_starts(rows, rows[_OWN_START]).drop_columns(_OWN_START)


def _within(reading: Reading, window: Window) -> Reading:
    """An undated row could belong to any window, so each is told of it."""
    part, undated = reading.within(window), reading.table(BillRow)["started_at"].null_count
    return replace(part, left_out=[*part.left_out, LeftOut(UNDATED, undated)]) if undated else part


def _gather(sources: Sources, window: Window) -> Evidence:
    if not window.bounded:
        return sources.evidence("bills")
    readings = sources.gather(_placed, EVERYTHING).readings
    return Evidence([_within(reading, window) for reading in readings])


BILL_FILES = Feed(
    "bill_files", "Bills as the provider or the finance team exported them.", _gather, "bills"
)
