"""What became of each source's records, so that none is dropped silently."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from ruhroh_assets.analysis.scale.scale_analysis import SessionRow
from ruhroh_assets.billing.rows import BillRow, ReportedUsage
from ruhroh_assets.core.tables import where
from ruhroh_assets.core.window import TimeIndex, Window
from ruhroh_assets.core.words import counted
from ruhroh_assets.human.ledger import WorkEvent
from ruhroh_assets.readers.base import LeftOut, Section
from ruhroh_assets.sources.agent_work import all_agent_calls_in_no_run
from ruhroh_assets.sources.bills import bill_files, placing_times_of_bills
from ruhroh_assets.sources.diagnostics import scale_files
from ruhroh_assets.sources.reading import Reading, counts_by_reason
from ruhroh_assets.sources.runs import (
    all_calls,
    all_runs,
    call_evidence,
    call_files,
    placing_times,
    run_evidence,
    run_files,
)
from ruhroh_assets.sources.study_sources import EVERYTHING, Sources
from ruhroh_assets.study.settings import SECTIONS, Recurrence
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.duplicates import COPY, REPLAY
from ruhroh_assets.technical.runs import Run, Span


class IntakeCounts(TypedDict):
    format: str
    files: int
    record: str
    read: int
    counted: int
    deduplicated: dict[str, int]  # by reason
    left_out: dict[str, int]


@dataclass(frozen=True)
class Intake:
    """One source's records: those read are those that count, are deduplicated or are left out."""

    reading: Reading
    noun: str
    rows: int
    copies: int  # among the rows
    replays: int = 0  # among them too

    def _reasons(self, duplicate: bool) -> dict[str, int]:
        repeats = [LeftOut(COPY, self.copies), LeftOut(REPLAY, self.replays)] if duplicate else []
        items = [*repeats, *(item for item in self.reading.left_out if item.duplicate == duplicate)]
        return counts_by_reason(item for item in items if item.count)

    def wire(self) -> IntakeCounts:
        return {
            "format": self.reading.settings.format,
            "files": len(self.reading.refs),
            "record": self.noun,
            "read": self.rows + sum(item.count for item in self.reading.left_out),
            "counted": self.rows - self.copies - self.replays,
            "deduplicated": self._reasons(duplicate=True),
            "left_out": self._reasons(duplicate=False),
        }


def _intakes(sources: Sources, window: Window, section: Section) -> Iterator[Intake]:
    if not getattr(sources.study.settings, section):  # agent logs also give runs and calls
        return
    if section == "runs":
        runs = run_files.load(sources, window)
        for part in run_evidence(sources, window).readings:
            copies, replays = (len(part.rows_among(rows)) for rows in (runs.copies, runs.replays))
            yield Intake(part, "run", len(part.table(Run)), copies, replays)
    elif section == "calls":
        calls = call_files.load(sources, window)
        for part in call_evidence(sources, window).readings:
            kept, copies = (
                len(where(part.rows_among(spans), IS_CALL)) for spans in (calls.spans, calls.copies)
            )
            yield Intake(part, "call", kept + copies, copies)
    elif section == "bills":
        for part in bill_files.load(sources, window).readings:
            yield Intake(part, "row", len(part.table(BillRow)) + len(part.table(ReportedUsage)), 0)
    elif section == "scale":
        scale = scale_files.load(sources, window)
        for part in scale.evidence.readings:
            copies = sum(file in part.hashes for file in scale.joined.copies)
            yield Intake(part, "observation", len(part.table(SessionRow)), copies)
    elif section != "changes":  # `production` says what became of those
        noun, kind = ("call", Span) if section == "agent_logs" else ("row", WorkEvent)
        for part in sources.evidence(section).within(window).readings:
            yield Intake(part, noun, len(part.table(kind)), 0)


def intakes(
    sources: Sources, window: Window = EVERYTHING, sections: Iterable[Section] = SECTIONS
) -> list[Intake]:
    """Return what became of each source's records in a window."""
    return [intake for section in sections for intake in _intakes(sources, window, section)]


def _outside(windows: Iterable[Window], starts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the starts that lie in none of the windows."""
    index, is_outside = TimeIndex(starts), np.ones(len(starts), bool)
    for window in windows:
        is_outside[np.asarray(index.rows(window))] = False
    return starts.filter(is_outside)


class StrayCounts(TypedDict):
    runs_outside_windows: int
    left_out_of_windows: dict[str, int]
    calls_outside_windows: int
    bill_rows_outside_windows: int


@dataclass(frozen=True)
class Strays:
    """The records that lie in no window."""

    count: int  # of runs
    undated: int
    left_out: dict[str, int]  # records that gave no row, by reason
    calls: int
    bill_rows: int
    by_rule: bool  # whether a rule makes the windows

    @classmethod
    def of(cls, sources: Sources) -> "Strays":
        return sources.once(cls._count, lambda: cls._count(sources))

    @classmethod
    def _count(cls, sources: Sources) -> "Strays":
        windows = sources.windows.values()
        if any(not window.bounded for window in windows):
            return cls(0, 0, {}, 0, 0, by_rule=False)
        spans = pa.concat_tables([all_calls(sources), all_agent_calls_in_no_run(sources)])
        times = placing_times(where(spans, IS_CALL), all_runs(sources))
        starts = times, all_runs(sources)["started_at"], placing_times_of_bills(sources)
        calls, runs, bills = (_outside(windows, column) for column in starts)
        items = (item for part in sources.evidence("runs").readings for item in part.left_out)
        reasons = counts_by_reason(i for i in items if not any(w.holds(i.at) for w in windows))
        by_rule = isinstance(sources.study.settings.windows, Recurrence)
        return cls(len(runs), runs.null_count, reasons, len(calls), len(bills), by_rule)

    def wire(self) -> StrayCounts:
        return {
            "runs_outside_windows": self.count,
            "left_out_of_windows": self.left_out,
            "calls_outside_windows": self.calls,
            "bill_rows_outside_windows": self.bill_rows,
        }

    @property
    def notes(self) -> list[str]:
        undated = f" ({self.undated:,} without a start time)" if self.undated else ""
        remedy = "widen a window in study.yaml, or add one without a start and an end"
        remedy = "record when each started" if self.by_rule else remedy
        runs = f"Outside every window: {counted(self.count, 'run')}{undated}."
        notes = [f"{runs} To include them, {remedy}."] if self.count else []
        for noun, count in (("call", self.calls), ("bill row", self.bill_rows)):
            if count:
                notes.append(f"Outside every window, or without a time: {counted(count, noun)}.")
        for reason, count in self.left_out.items():
            notes.append(f"Left out, and in no window: {counted(count, 'record')}, {reason}.")
        return notes
