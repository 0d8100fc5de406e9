"""The source asset of human work: the logs, narrowed to a window and its rework period."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import pyarrow.compute as pc

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.core.window import Window
from ruhroh_assets.decision.context import REWORK_DAYS
from ruhroh_assets.human.ledger import HumanWorkFiles, LogScope, WorkEvent
from ruhroh_assets.human.work import EARLIEST, LATEST, Day, Period, is_date
from ruhroh_assets.readers.base import LeftOut
from ruhroh_assets.readers.tabular import TableSettings
from ruhroh_assets.sources.agent_work import steering_readings
from ruhroh_assets.sources.reading import Evidence, Reading, digest_of
from ruhroh_assets.sources.runs import all_runs
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources, computed_once


def rework_days(sources: Sources) -> int:
    """Return how many days after a window its rework still counts."""
    decision = sources.study.settings.decision
    return decision.rework_days if decision else REWORK_DAYS


def _runs_elsewhere(sources: Sources, window: Window, evidence: Evidence) -> set[str]:
    """Return the hashes of the runs that events name, and that started in another window."""
    named = set(evidence.table(WorkEvent)["run_hash"].drop_null().to_pylist())
    if not named:
        return set()
    runs = all_runs(sources).filter(pc.field("started_at").is_valid() & ~window.condition)
    return named.intersection(map(sha256, runs["run_id"].to_pylist()))


def _in_period(
    events: list[WorkEvent], zone: ZoneInfo, window: Window, period: Period
) -> tuple[list[WorkEvent], list[Fault]]:
    """Return the events of the period, and a fault for each whose date leaves that open."""
    inside, faults = [], []
    for event in events:
        # Ruhroh's ledger has exact times, and its events have no place.
        last = event.ended_at or event.started_at
        if not (event.place and is_date(event.started_at, zone) and is_date(last, zone)):
            inside += [event] * event.work.touches(period)
        elif any(Day(event.started_at).is_cut_by(edge) for edge in (window.start, window.end)):
            problem = (
                f"has a date without a time, and the window {window.id} starts or ends that day"
            )
            remedy = (
                "Add the time. If the window's bounds are midnights where the log was kept, "
                "set `timezone` on this source, such as `timezone: Europe/Berlin`."
            )
            faults.append(Fault(event.file, event.place, problem, remedy))
        elif Day(event.started_at).noon < period.end and period.start <= Day(last).noon:
            inside.append(event)
    return inside, faults


def _narrowed(reading: Reading, window: Window, period: Period, elsewhere: set[str]) -> Reading:
    """Cut a source's events and scopes to the period, so that a later month changes nothing."""
    logged = [WorkEvent(**row) for row in reading.table(WorkEvent).to_pylist()]
    settings, here = reading.settings, [e for e in logged if e.run_hash not in elsewhere]
    zone = ZoneInfo(settings.day_zone if isinstance(settings, TableSettings) else "UTC")
    events, undecided = _in_period(here, zone, window, period)
    moved = sum(window.holds(e.started_at) and e.run_hash in elsewhere for e in logged)
    left_out = [LeftOut("about a run of another window", moved)] if moved else []
    used, logs = {event.file for event in events}, []
    for log in (LogScope(**row) for row in reading.table(LogScope).to_pylist()):
        start, end = max(log.period.start, period.start), min(log.period.end, period.end)
        if start < end:
            start_at, end_at = log.covers_from and start, log.covers_until and end
            logs.append(replace(log, covers_from=start_at, covers_until=end_at))
        elif log.file in used:
            logs.append(replace(log, complete=False, covers_from=None, covers_until=None))
    tables = {
        WorkEvent.TABLE: to_table(WorkEvent, events),
        LogScope.TABLE: to_table(LogScope, logs),
    }
    hashes = {log.file: reading.hashes[log.file] for log in logs}
    faults = [f for f in reading.faults if f.at is None or period.start <= f.at <= period.end]
    faults += undecided
    return replace(
        reading, tables=tables, hashes=hashes, faults=faults, left_out=left_out, partial=True
    )


@computed_once
def work_evidence(sources: Sources, window: Window) -> Evidence:
    """Return what each source of human work has in the window and its rework period."""
    evidence = sources.evidence("human_work")
    if not window.bounded:
        return evidence
    period = Period(window.start or EARLIEST, window.end or LATEST).extended(rework_days(sources))
    elsewhere = _runs_elsewhere(sources, window, evidence)
    return Evidence([_narrowed(part, window, period, elsewhere) for part in evidence.readings])


@source_asset(section="human_work")
def human_work_files(sources: Sources, window: Window) -> HumanWorkFiles:
    """Logs of what people did around the agent: spreadsheets, or Ruhroh's intervention ledgers.
    With agent logs, also their prompts, interrupts and rejections.
    """
    readings = [*work_evidence(sources, window).readings, *steering_readings(sources, window)]
    evidence, days = Evidence(readings), rework_days(sources)
    logs = evidence.table(LogScope)
    return HumanWorkFiles(
        supplied=evidence.supplied,
        events=evidence.table(WorkEvent),
        logs=logs,
        rework_days=days,
        left_out=evidence.left_out,
        refs=evidence.refs,
        faults=evidence.faults,
        digest=digest_of(evidence.digest, logs.to_pylist(), days),
    )
