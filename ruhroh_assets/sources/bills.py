"""The bill rows that belong to a window, each charge once, and the runs that they paid for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.exports import COPY, REPLACED, Export, Overlaps
from ruhroh_assets.billing.overlaps import find_overlaps
from ruhroh_assets.billing.reports import (
    ChargedDays,
    Hole,
    SavedReport,
    charged_days,
    holes_in,
    open_days,
    own_key_days,
    split_days,
)
from ruhroh_assets.billing.rows import (
    Bill,
    BillRow,
    Delivery,
    OpenDay,
    ReportedUsage,
    ReportPage,
    WindowBills,
)
from ruhroh_assets.billing.traffic import repeated_usage
from ruhroh_assets.billing.usage import OtherRuns, TracedRuns, outlasting, times_of
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import look_up, rows_sha256, storable, to_table, with_column
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted
from ruhroh_assets.readers.base import LeftOut
from ruhroh_assets.readers.bills.reader import BillSettings
from ruhroh_assets.sources.reading import Evidence, Reading, digest_of
from ruhroh_assets.sources.runs import all_calls, all_runs, call_files, run_files
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import EVERYTHING, Sources, computed_once
from ruhroh_assets.sources.subscriptions import covered_ids
from ruhroh_assets.study.settings import STUDY_FILE
from ruhroh_assets.technical.outcomes import spans_of
from ruhroh_assets.technical.runs import Run, Span

_UNDATED = "undated"
_BILLED_AT = "billed_at"


@dataclass(frozen=True)
class _DistinctBill:
    reading: Reading  # with the rows that count
    removed: Mapping[str, pa.Table]  # the others, by reason
    reports: Sequence[SavedReport] = ()  # its files that are a provider's report by period
    holes: Sequence[Hole] = ()
    open_days: Sequence[OpenDay] = ()

    @property
    def replaced_days(self) -> ChargedDays:
        """The days of its reports that a later export has replaced."""
        return charged_days(self.removed[REPLACED]) if self.reports and self.removed else {}


def _reports(sources: Sources, reading: Reading) -> list[SavedReport]:
    """Return the source's reports by period, with where and when each was saved."""
    settings, pages = reading.settings, reading.table(ReportPage).to_pylist()
    assert isinstance(settings, BillSettings)
    declared = (source for source in sources.declared if pages and source.id == reading.id)
    files = {file.ref: file for source in declared for file in sources.files(source)}
    named = defaultdict[str, set[str]](set)
    if pages:
        accounts = reading.table(BillRow).group_by(["file", "account_hash"]).aggregate([])
        for row in accounts.to_pylist():
            named[row["file"]].update((row["account_hash"] or "").split())
    return [
        SavedReport.of(
            ReportPage(**page),
            str(files[page["file"]].path.parent),
            sources.now,
            settings.account,
            Window(reading.id, settings.start, settings.end),
            frozenset(named[page["file"]]),
        )
        for page in pages
    ]


def _exports(reading: Reading, first_row: int, reports: Sequence[SavedReport]) -> Iterator[Export]:
    settings, rows = reading.settings, reading.table(BillRow)
    assert isinstance(settings, BillSettings)
    rows = rows.append_column("row", pa.arange(first_row, first_row + len(rows)))
    digests = {unit: list(files.values()) for unit, files in sorted(reading.hashes.items())}
    deliveries = {row["file"]: Delivery(**row) for row in reading.table(Delivery).to_pylist()}
    pages: dict[str, list[ReportPage]] = defaultdict(list)
    for report in reports:
        pages[report.page.file].append(report.page)
    if settings.parts and len(digests) > 1:
        # Providers put each delivery of FOCUS data in a folder of its own.
        folders: dict[str, list[str]] = defaultdict(list)
        whole = f"sources/{reading.id}"
        for file in digests:
            folders[file.rpartition("/")[0] if settings.format == "focus" else whole].append(file)
        for folder, files in folders.items():
            digest = digest_of(*(digests[file] for file in files))
            if len(part := rows.filter(pc.field("file").isin(files))):
                marks = [deliveries[file] for file in files if file in deliveries]
                spans = [page for file in files for page in pages[file]]
                yield Export(folder, digest, settings.account, part, whole, marks, spans)
        return
    offset = 0
    for entry in rows["file"].value_counts().to_pylist():  # a reading is sorted by file
        file, count = entry["values"], entry["counts"]
        part, marks = rows.slice(offset, count), [deliveries[file]] if file in deliveries else []
        digest = digest_of(digests[file])
        yield Export(file, digest, settings.account, part, None, marks, pages[file])
        offset += count


def _empty_scope(reading: Reading, index: int) -> list[Fault]:
    """Return a warning if the bill's scope matches no row: a key may have no charges yet."""
    remedy = (
        "Compare `only`, `start` and `end` with the export, which must be grouped by the columns "
        "in `only`. Letter case matters in a value."
    )
    for kind, what in ((BillRow, "row"), (ReportedUsage, "row of usage")):
        if pc.all(outside := reading.table(kind)["other_traffic"]).as_py():
            rows = counted(len(outside), "row")
            problem = f"its scope matches no {what}, which leaves {rows} as other traffic"
            return [Fault(STUDY_FILE, f"bills[{index}]", problem, remedy, "coverage")]
    return []


def _distinct(reading: Reading, first_row: int, found: Overlaps) -> _DistinctBill:
    rows = reading.table(BillRow)
    for name in ("account_hash", "item_hash", "detail_hash", "invoice_hash"):
        rows = with_column(rows, name, pa.nulls(len(rows), pa.string()))
    marks = (Delivery.TABLE, ReportPage.TABLE)
    tables = {name: table for name, table in reading.tables.items() if name not in marks}
    reading = replace(reading, tables=tables)
    numbers = pa.arange(first_row, first_row + len(rows))
    if (counting := found.counts(numbers)).all():
        return _DistinctBill(reading.with_table(BillRow, rows), {})
    removed = {why: rows.filter(found.removed(numbers, why)) for why in (COPY, REPLACED)}
    return _DistinctBill(reading.with_table(BillRow, rows.filter(counting)), removed)


def _with_usage_once(readings: Sequence[Reading]) -> Iterator[Reading]:
    """Yield the readings without the tokens that another usage export has too."""
    tables = [reading.table(ReportedUsage) for reading in readings]
    accounts = [getattr(reading.settings, "account", None) for reading in readings]
    repeated = repeated_usage(tables, accounts)
    for reading, rows, copies in zip(readings, tables, repeated, strict=True):
        if not len(rows):
            yield reading
            continue
        kept = with_column(rows, "account_hash", pa.nulls(len(rows), pa.string())).filter(~copies)
        days = pc.floor_temporal(rows["started_at"].filter(copies), unit="day").value_counts()
        left_out = [LeftOut(COPY, day["counts"], day["values"], True) for day in days.to_pylist()]
        reading = reading.with_table(ReportedUsage, kept)
        yield replace(reading, left_out=[*reading.left_out, *left_out])


@computed_once
def _distinct_bills(sources: Sources) -> list[_DistinctBill]:
    """Return the study's bills with each charge once, before any window selects from them."""
    readings = [*_with_usage_once(sources.evidence("bills").readings)]
    firsts = accumulate((len(reading.table(BillRow)) for reading in readings), initial=0)
    saved = [_reports(sources, reading) for reading in readings]
    numbered = list(zip(readings, firsts, saved, strict=False))
    found = find_overlaps([export for source in numbered for export in _exports(*source)])
    every_report = [report for reports in saved for report in reports]
    bills = []
    for index, (reading, first_row, reports) in enumerate(numbered):
        overlaps = [fault for fault in found.faults if fault.file.split("/")[1] == reading.id]
        faults = [*reading.faults, *overlaps, *_empty_scope(reading, index)]
        bill = _distinct(replace(reading, faults=faults), first_row, found)
        bills.append(replace(bill, reports=reports))
    counted_rows = [bill.reading.table(BillRow) for bill in bills]
    charged = charged_days(pa.concat_tables(counted_rows)) if every_report else {}
    return [
        replace(
            bill,
            holes=holes_in(bill.reports, every_report, rows, charged, bill.replaced_days),
            open_days=open_days(bill.reports, every_report, rows),
        )
        for bill, rows in zip(bills, counted_rows, strict=True)
    ]


def _least(keys: pa.ChunkedArray, table: pa.Table, key: str, value: str) -> pa.Array:
    """Return each key's value. Of a repeated key it is the least, whatever the table's order."""
    pairs = table.select([key, value]).drop_null().sort_by(value)
    return look_up(keys, pairs[key], pairs[value])


def _place(sources: Sources, rows: pa.Table) -> pa.Table:
    starts = rows["started_at"]
    if pc.count(rows["run_id"]).as_py() or pc.count(rows["request_id_hash"]).as_py():
        spans = pa.concat_tables([sources.evidence("runs").table(Span), all_calls(sources)])
        callers = _least(rows["request_id_hash"], spans, "request_id_hash", "run_id")
        run_ids = pc.coalesce(rows["run_id"], callers)
        starts = pc.coalesce(_least(run_ids, all_runs(sources), "run_id", "started_at"), starts)
    return with_column(rows.append_column(_BILLED_AT, rows["started_at"]), "started_at", starts)


@computed_once
def _placed(sources: Sources) -> list[_DistinctBill]:
    """Return the bills, with each row that names a run or request dated at that run's start."""
    return [
        replace(
            bill,
            reading=bill.reading.with_table(BillRow, _place(sources, bill.reading.table(BillRow))),
            removed={reason: _place(sources, rows) for reason, rows in bill.removed.items()},
        )
        for bill in _distinct_bills(sources)
    ]


def placing_times_of_bills(sources: Sources) -> pa.ChunkedArray:
    """Return the time by which each distinct row finds its windows."""
    tables = [bill.reading.table(BillRow) for bill in _placed(sources)] or [to_table(BillRow)]
    return pa.concat_tables(table.select(["started_at"]) for table in tables)["started_at"]


def _bill(reading: Reading, last_days: Sequence[OpenDay]) -> Bill:
    """Return a source's rows, with the times that the bill gave them."""
    settings, rows = reading.settings, reading.table(BillRow)
    assert isinstance(settings, BillSettings)
    if _BILLED_AT in rows.column_names:
        rows = with_column(rows, "started_at", rows[_BILLED_AT]).drop_columns(_BILLED_AT)
    terms = settings.match_within_seconds, settings.allocate, settings.discount
    return Bill(reading.id, rows, *terms, settings.format, reading.refs, last_days)


def _without_copies(part: Reading) -> Reading:
    left_out = [item for item in part.left_out if not item.duplicate]
    return part if len(left_out) == len(part.left_out) else replace(part, left_out=left_out)


@dataclass(frozen=True)
class BillFiles(Evidence):
    """The window's part of each of the study's bills."""

    open_days: Mapping[str, Sequence[OpenDay]] = field(default_factory=dict)  # by source, if any

    @cached_property
    def _without_copies(self) -> Evidence:
        """A further export repeats earlier days, and that changes nothing in their windows."""
        return Evidence([_without_copies(part) for part in self.readings])

    @property
    def digest(self) -> str:
        digest = self._without_copies.digest
        return digest_of(digest, self.open_days) if self.open_days else digest

    @property
    def bills(self) -> WindowBills:
        bills = [
            _bill(reading, self.open_days.get(reading.id, ()))
            for reading in self.readings
            if len(reading.table(BillRow))
        ]
        usage = self.table(ReportedUsage).filter(~pc.field("other_traffic"))
        return WindowBills(bills, self.supplied, self.left_out.get(_UNDATED, 0), self.faults, usage)


def _last_run(sources: Sources, window: Window) -> datetime | None:
    """Return when the window's last run ended, or None unless it has runs, and all are dated."""
    if sources.study.settings.agent_logs:  # their calls may be in no run
        return None
    ends = times_of(window.select(all_runs(sources)))["latest"]
    return None if ends.null_count else pc.max(ends.cast(pa.timestamp("us", "UTC"))).as_py()


def _within(
    bill: _DistinctBill, window: Window, names_runs: bool, last_run: datetime | None
) -> Reading:
    """Return a bill's part of a window, with what it lacks there and the rows that don't count."""
    part, rows = bill.reading.within(window), bill.reading.table(BillRow)
    undated = rows["started_at"].filter(pc.invert(rows["other_traffic"])).null_count
    counts = [LeftOut(_UNDATED, undated if window.bounded else 0)] + [
        LeftOut(reason, len(window.select(removed)), duplicate=True)
        for reason, removed in bill.removed.items()
    ]
    holes = (hole for hole in bill.holes if hole.touches(window) and not hole.is_after(last_run))
    faults = [*part.faults, *(hole.fault for hole in holes)]
    if bill.reports:
        faults += split_days(rows, window) + split_days(bill.reading.table(ReportedUsage), window)
        faults += own_key_days(part.table(BillRow)) if names_runs else []
    left_out = [*part.left_out, *(item for item in counts if item.count)]
    return replace(part, faults=list(dict.fromkeys(faults)), left_out=left_out)


@source_asset(section="bills")
def bill_files(sources: Sources, window: Window) -> BillFiles:
    """Bills as the provider or the finance team exported them."""
    bills = _placed(sources) if window.bounded else _distinct_bills(sources)
    names_runs = bool(sources.study.settings.runs)
    last_run = _last_run(sources, window) if any(bill.holes for bill in bills) else None
    last_days = {
        bill.reading.id: days
        for bill in bills
        if (days := [last for last in bill.open_days if window.holds(last.day)])
    }
    return BillFiles([_within(bill, window, names_runs, last_run) for bill in bills], last_days)


def _traced(sources: Sources, window: Window, runs: pa.Table) -> TracedRuns:
    """Return some of the window's runs with their spans."""
    if not len(runs):
        return TracedRuns(to_table(Run), to_table(Span))
    spans = spans_of(run_files.load(sources, window), call_files.load(sources, window), runs)
    return TracedRuns(runs, spans.filter(pc.field("run_id").is_valid()))


@source_asset()
def other_runs(sources: Sources, window: Window) -> OtherRuns:
    """Runs that are on the window's bill but count for no target: those that the cohort leaves
    out, and those still going when the window began.
    """
    earlier = _traced(sources, window, to_table(Run))
    if not sources.study.settings.bills:
        return OtherRuns(earlier, earlier, digest_of())
    if window.start:
        runs = all_runs(sources).filter(pc.field("started_at") < window.start)
        earlier = _traced(sources, EVERYTHING, runs.filter(outlasting(runs, window.start)))
    given, calls = run_files.load(sources, window), call_files.load(sources, window)
    hashes = [rows_sha256(storable(table)) for table in earlier]
    subscribed = covered_ids(sources, [TracedRuns(given.runs, calls.spans), earlier])
    digest = digest_of(hashes, given.digest, calls.digest, *subscribed)
    return OtherRuns(_traced(sources, window, given.runs), earlier, digest, *subscribed)
