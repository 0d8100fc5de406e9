"""`intervention_ledger`, plane 2: a window's human work, gathered from all of a study's logs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import ClassVar, NotRequired, TypedDict, cast

import pyarrow as pa

from ruhroh_assets.core.artifact import Artifact, FileRef, SourceRef, blocking_verdicts, file_ref
from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import Row, storable, to_parquet, to_table
from ruhroh_assets.core.time import format_instant, parse_instant
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.work import EARLIEST, KINDS, LATEST, Kind, LogBasis, Period, Work, WorkLog
from ruhroh_assets.technical.duplicates import COPY


def target_hash(name: str) -> str:
    return sha256(name.casefold())


@dataclass(slots=True, kw_only=True)
class WorkEvent(Row):
    """Something that a person did. Who it was, and why, is never read."""

    TABLE: ClassVar[str] = "human_work"

    event_hash: str | None = None  # of the log's own id for it, which may be free text
    kind: Kind
    started_at: datetime
    ended_at: datetime | None = None
    minutes: float | None = None
    # These are only compared. In a log, "Agent" may be a person and "Run" a remark.
    run_hash: str | None = None
    target_hash: str | None = None

    @property
    def work(self) -> Work:
        return Work(self.kind, self.started_at, self.ended_at, self.minutes)


@dataclass(slots=True, kw_only=True)
class LogScope(Row):
    """What one file says about itself. Without a period, it may concern any window."""

    TABLE: ClassVar[str] = "human_work_logs"

    complete: bool
    covers_from: datetime | None = None
    covers_until: datetime | None = None
    verification: LogBasis = "measured"
    workload: str | None = None

    @property
    def period(self) -> Period:
        return Period(self.covers_from or EARLIEST, self.covers_until or LATEST)


def _distinct_events(events: Iterable[WorkEvent]) -> list[WorkEvent]:
    """Drop the copies that an id proves. Equal rows without one may be two people's work."""
    by_identity = {
        (event.event_hash or index, event.work, event.run_hash, event.target_hash): event
        for index, event in enumerate(events)
    }
    return list(by_identity.values())


class Tally(TypedDict):
    """Events and their minutes, which are a lower bound if some are untimed, absent if all are."""

    events: int
    untimed: int
    minutes: NotRequired[float]


def _tally(events: Sequence[WorkEvent]) -> Tally:
    timed = [event.minutes for event in events if event.minutes is not None]
    counts = Tally(events=len(events), untimed=len(events) - len(timed))
    if timed:
        counts["minutes"] = math.fsum(timed)
    return counts


def _tally_by_kind(events: Sequence[WorkEvent]) -> dict[Kind, Tally]:
    groups = {kind: [event for event in events if event.kind == kind] for kind in KINDS}
    return {kind: _tally(group) for kind, group in groups.items() if group}


@dataclass(frozen=True)
class Ledger:
    """Events of human work, and the logs that they come from."""

    events: Sequence[WorkEvent]
    logs: Sequence[LogScope]

    def complete_over(self, period: Period) -> bool:
        """Return whether complete logs span the period, and no incomplete one may concern it."""
        gaps = [log.period for log in self.logs if not log.complete]
        if any(gap.start < period.end and period.start < gap.end for gap in gaps):
            return False
        return period.covered_by(log.period for log in self.logs if log.complete)

    @property
    def is_declared(self) -> bool:
        """Whether some of its minutes are declared, and not timed."""
        return any(log.verification == "declared" for log in self.logs)

    def of_workload(self, workload: str | None) -> "Ledger":
        """Return the ledger without the logs that say they are about another workload."""
        logs = [log for log in self.logs if not workload or log.workload in (None, workload)]
        files = {log.file for log in logs}
        return Ledger([event for event in self.events if event.file in files], logs)

    def of_target(self, target: str, target_of_run: Mapping[str, str]) -> "Ledger":
        """Return the work that is not known to be another target's.

        So a mistyped name or run id can't make a target look autonomous.
        """
        others = set(map(target_hash, set(target_of_run.values()))) - {target_hash(target)}
        named = any(event.run_hash for event in self.events)
        owners = {sha256(run): owner for run, owner in target_of_run.items()} if named else {}

        def counts(event: WorkEvent) -> bool:
            if event.run_hash and event.run_hash in owners:
                return owners[event.run_hash] == target
            return event.target_hash not in others

        return Ledger(list(filter(counts, self.events)), self.logs)

    def work_log(self, period: Period, target: str, target_of_run: Mapping[str, str]) -> WorkLog:
        """Return the target's work. Only a row, about any target, shows that a log was kept."""
        kept = not self.is_declared and any(event.work.touches(period) for event in self.events)
        verified = {log.verification for log in self.logs} == {"independently_verified"}
        return WorkLog(
            [event.work for event in self.of_target(target, target_of_run).events],
            [period] if self.complete_over(period) else [],
            "declared" if not kept else "independently_verified" if verified else "measured",
        )


@dataclass(frozen=True)
class HumanWorkFiles:
    """The value of the source asset `human_work_files`: a window and its rework period."""

    supplied: bool  # the study has a source of human work
    events: pa.Table  # of `WorkEvent`, copies included
    logs: pa.Table  # of `LogScope`
    rework_days: int
    left_out: Mapping[str, int]  # by reason
    refs: Sequence[SourceRef]
    faults: Sequence[Fault]
    digest: str


class LogEntry(TypedDict):
    """A `LogScope`, as the document has it."""

    path: str
    complete: bool
    startedAt: NotRequired[str]
    endedAt: NotRequired[str]
    verification: LogBasis
    workloadId: NotRequired[str]


class LedgerDocument(TypedDict):
    """intervention-ledger.json."""

    version: str
    logs: list[LogEntry]
    withinWindow: dict[Kind, Tally]
    inReworkPeriod: dict[Kind, Tally]
    leftOut: dict[str, int]
    sources: Sequence[SourceRef]
    artifacts: list[FileRef]


class LedgerSummary(TypedDict, total=False):
    human_work: Tally
    artifacts: dict[str, str]


class LedgerDetails(TypedDict, total=False):
    supplied: bool
    rework_days: int


class InterventionLedger(Artifact):
    """What people did in a window, and in the rework period after it."""

    ASSET = "intervention_ledger"
    FILE = "intervention-ledger.json"
    EVENTS = "restricted/human-work.parquet"

    summary: LedgerSummary
    details: LedgerDetails

    @cached_property
    def document(self) -> LedgerDocument | None:
        """The totals, or None if no log concerns the window."""
        document: LedgerDocument | None = self.json(self.FILE) if self.has(self.FILE) else None
        return document

    @cached_property
    def events(self) -> pa.Table:
        """The work, one row for each event, with the columns of `WorkEvent` other than `place`."""
        return self.table(self.EVENTS) if self.has(self.EVENTS) else storable(to_table(WorkEvent))

    @cached_property
    def ledger(self) -> Ledger | None:
        """The events and their logs, or None if no log concerns the window."""
        if not self.document:
            return None
        events = [WorkEvent(**row) for row in self.events.to_pylist()]
        return Ledger(events, list(map(_log_scope, self.document["logs"])))

    @property
    def rework_days(self) -> int:
        """The length of the rework period."""
        return self.details["rework_days"]


def _log_entry(log: LogScope) -> LogEntry:
    entry = {
        "path": log.file,
        "complete": log.complete,
        "startedAt": log.covers_from and format_instant(log.covers_from),
        "endedAt": log.covers_until and format_instant(log.covers_until),
        "verification": log.verification,
        "workloadId": log.workload,
    }
    return cast(LogEntry, compact(entry))


def _log_scope(entry: LogEntry) -> LogScope:
    return LogScope(
        file=entry["path"],
        complete=entry["complete"],
        covers_from=parse_instant(entry["startedAt"]) if "startedAt" in entry else None,
        covers_until=parse_instant(entry["endedAt"]) if "endedAt" in entry else None,
        verification=entry["verification"],
        workload=entry.get("workloadId"),
    )


def compute_ledger(files: HumanWorkFiles, window: Window) -> InterventionLedger:
    """Count each event once, within the window or in the rework period after it."""
    verdicts = blocking_verdicts(files.faults, {"readable": "Every log was read."})
    if any(verdict.blocks for verdict in verdicts):
        return InterventionLedger(verdicts=verdicts)
    details = LedgerDetails(supplied=files.supplied, rework_days=files.rework_days)
    if not len(files.logs):
        return InterventionLedger(verdicts=verdicts, details=details)

    events = _distinct_events(WorkEvent(**row) for row in storable(files.events).to_pylist())
    table, end = to_parquet(storable(to_table(WorkEvent, events))), window.end
    copies = len(files.events) - len(events)
    document: LedgerDocument = {
        "version": "ruhroh_assets_intervention_ledger_v1",
        "logs": [_log_entry(LogScope(**row)) for row in storable(files.logs).to_pylist()],
        "withinWindow": _tally_by_kind([e for e in events if not end or e.started_at < end]),
        "inReworkPeriod": _tally_by_kind([e for e in events if end and e.started_at >= end]),
        "leftOut": {**({COPY: copies} if copies else {}), **files.left_out},
        "sources": files.refs,
        "artifacts": [file_ref(InterventionLedger.EVENTS, table)],
    }
    paths = {"intervention_ledger": InterventionLedger.FILE}
    return InterventionLedger(
        {InterventionLedger.FILE: document_bytes(document), InterventionLedger.EVENTS: table},
        verdicts,
        LedgerSummary(human_work=_tally(events), artifacts=paths),
        details,
    )
