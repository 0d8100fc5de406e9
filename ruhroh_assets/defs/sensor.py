"""The sensor: runs the assets that changed evidence has made stale, window by window."""

import contextvars
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

import dagster as dg
from pydantic import BaseModel

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.defs.keys import PARTITION_TAG, StudyKeys
from ruhroh_assets.defs.session import open_sources
from ruhroh_assets.defs.source_assets import observe_sources, report_study_file
from ruhroh_assets.defs.status import Shown
from ruhroh_assets.report.export import is_exported, retire_exports
from ruhroh_assets.sources.catalog import SOURCE_ASSETS
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.study_sources import EVERYTHING, Sources
from ruhroh_assets.sources.watch import Snapshot
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.disk import code_version
from ruhroh_assets.study.settings import Recurrence

# Dagster ends a tick after 60 seconds. Waiting for the scan and asking Dagster each get this long.
BUDGET_SECONDS = 20.0
# Files are compared by size and time between ticks. Once in this while, by their bytes too.
_RECHECK_SECONDS = 600
_PATIENCE_SECONDS = 30  # for files that never stop changing
_ATTEMPTS = 2  # a run may have been interrupted, but one that crashes would do so for ever


class _Cursor(BaseModel):
    """The sensor's memory. Run keys won't do: content going A, B, A would get no third run."""

    settled: str | None = None  # the snapshot at which there was last nothing to do
    checked_at: datetime | None = None
    writing_since: datetime | None = None
    named_files: list[str] = []
    confirmed: dict[str, str] = {}  # by window, the situation that Dagster was last compared with
    last_run_at: datetime | None = None  # by Dagster's clock
    asked: dict[str, list[str]] = {}  # by window, the situations that its last runs were for
    stuck: list[str] = []
    error: str | None = None  # why the study can't be opened

    def reason(self, otherwise: str) -> str:
        stuck = f"The runs of {listed(self.stuck)} failed. Their pages have the cause."
        return stuck if self.stuck else otherwise


@dataclass(frozen=True)
class _WindowScan:
    state: WindowState
    situation: str  # a digest of its sources and artifacts
    exported: bool
    half_written: list[str]


@dataclass
class _Scan:
    """The study as it was found. It asks Dagster nothing, so it may outlast a tick."""

    sources: Sources
    version: str  # of the files, and of the runs that have failed
    skip_reason: str | None = None
    being_written: bool = False
    windows: list[_WindowScan] = field(default_factory=list)


def _scan_window(sources: Sources, window: Window, half_written: list[str]) -> _WindowScan:
    state = WindowState.of(sources, window)
    versions = [source.load(sources, window).digest for source in SOURCE_ASSETS.values()]
    situation = digest_of(
        code_version(), versions, [value.digest for value in state.current.values()]
    )
    return _WindowScan(state, situation[:16], is_exported(sources, state), half_written)


def _scan(folder: Path, cursor: _Cursor, last_failed_run: str | None) -> _Scan:
    sources = open_sources(folder)
    snapshot = Snapshot.take(sources, cursor.named_files)
    scan = _Scan(sources, digest_of(snapshot.digest, last_failed_run))

    def seconds_since(moment: datetime | None) -> float:
        return (sources.now - (moment or sources.now)).total_seconds()

    by_rule = isinstance(sources.study.settings.windows, Recurrence)
    if scan.version == cursor.settled and seconds_since(cursor.checked_at) < _RECHECK_SECONDS:
        scan.skip_reason = cursor.reason("No source has changed.")
    elif snapshot.being_written and seconds_since(cursor.writing_since) < _PATIENCE_SECONDS:
        scan.skip_reason, scan.being_written = "Files are being written. Waiting for them.", True
    elif by_rule and (unfinished := snapshot.half_written(EVERYTHING)):
        # Without a file's runs a rule would make other windows, so none is made or dropped yet.
        scan.skip_reason = f"Waiting for {listed(dict.fromkeys(unfinished))}."
    else:
        retire_exports(sources, but=sources.windows)
        for window in sources.windows.values():
            scan.windows.append(_scan_window(sources, window, snapshot.half_written(window)))
    return scan


def _forget_confirmed(instance: dg.DagsterInstance, cursor: _Cursor) -> None:
    """Have each window that has run since the last tick compared again, whoever ran it."""
    since = dg.RunsFilter(updated_after=cursor.last_run_at)
    records = instance.get_run_records(since, limit=None if cursor.last_run_at else 1)
    for record in records:
        cursor.confirmed.pop(record.dagster_run.tags.get(PARTITION_TAG, ""), None)
    cursor.last_run_at = max((r.update_timestamp for r in records), default=cursor.last_run_at)


def _requests(shown: Shown, scan: _Scan, cursor: _Cursor) -> tuple[list[dg.RunRequest], list[str]]:
    """Return the runs that are due, and what the other windows wait for."""
    deadline = time.monotonic() + BUDGET_SECONDS
    shown.cancel_dead_runs()
    _forget_confirmed(shown.instance, cursor)
    busy = shown.busy_windows()
    requests, waiting, cursor.stuck, compared = [], [], [], 0
    for found in scan.windows:
        window = found.state.window
        if window.id in busy or found.half_written:
            waiting += found.half_written or [f"the run of {window.id}"]
            continue
        if not (found.state.complete and found.exported):  # its run may have ended since the scan
            found = _scan_window(scan.sources, window, [])
        situation = found.situation
        outdated = [] if found.exported else ["public_bundle"]  # any run exports the window
        if cursor.confirmed.get(window.id) != situation:
            if compared and time.monotonic() > deadline:
                waiting.append("the next tick, which carries on")
                continue
            observe_sources(shown.instance, shown.keys, scan.sources, found.state)
            compared += 1
            if not (other_results := shown.other_results(found.state)):
                cursor.confirmed[window.id] = situation
            outdated += other_results
        asked = cursor.asked.pop(window.id, [])
        if due := shown.due_assets(found.state, outdated):
            cursor.asked[window.id] = [*asked, situation][-_ATTEMPTS:]
            if asked.count(situation) == _ATTEMPTS:
                cursor.stuck.append(window.id)
            else:
                requests.append(dg.RunRequest(partition_key=window.id, asset_selection=due))
    return requests, waiting


def _result(shown: Shown, scan: _Scan, cursor: _Cursor) -> dg.SensorResult:
    sources = scan.sources
    cursor.writing_since = (cursor.writing_since or sources.now) if scan.being_written else None
    if scan.skip_reason:
        return dg.SensorResult(skip_reason=scan.skip_reason, cursor=cursor.model_dump_json())
    shown.sync_partitions()
    for window_id in {*cursor.asked, *cursor.confirmed} - sources.windows.keys():
        cursor.asked.pop(window_id, None)
        cursor.confirmed.pop(window_id, None)
    requests, waiting = _requests(shown, scan, cursor)
    cursor.settled = None if requests or waiting else scan.version
    cursor.checked_at, cursor.named_files = sources.now, sorted(map(str, sources.named_files))
    idle = cursor.reason("All is up to date.")
    reason = f"Waiting for {listed(dict.fromkeys(waiting))}." if waiting else idle
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else reason,
        cursor=cursor.model_dump_json(),
    )


def _last_failed_run(instance: dg.DagsterInstance) -> str | None:
    ended = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED])
    return next((r.dagster_run.run_id for r in instance.get_run_records(ended, limit=1)), None)


def evidence_sensor(job: object, folder: Path, keys: StudyKeys) -> dg.SensorDefinition:
    """Return the sensor that requests runs of `job` for the study in `folder`."""
    scanner = ThreadPoolExecutor(1)
    under_way: list[Future[_Scan]] = []

    @dg.sensor(
        name=keys.name("new_evidence"),
        job=job,  # type: ignore[arg-type]  # Dagster doesn't export the type of an asset job
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Runs the assets that new or changed runs, human work, bills or settings "
        "touch. A new window becomes a partition, and half-written files wait.",
    )
    def new_evidence(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor, instance = _Cursor.model_validate_json(context.cursor or "{}"), context.instance
        if not under_way:
            work = partial(_scan, folder, cursor, _last_failed_run(instance))
            under_way.append(scanner.submit(contextvars.copy_context().run, work))
        if not wait(under_way, BUDGET_SECONDS).done:
            return dg.SensorResult(skip_reason="Reading the sources. The next tick carries on.")
        try:
            scan = under_way.pop().result()
            if not (scan.skip_reason or scan.windows):
                Shown(instance, keys, scan.sources).sync_partitions()
                scan.sources.select()  # raises the reason why a rule makes no window
        except InputError as error:
            if cursor.error == str(error):
                raise dg.Failure(cursor.error) from None
            # A failed tick keeps no cursor, so this one only turns the check red.
            report_study_file(instance, keys, str(error))
            cursor.error = str(error)
            return dg.SensorResult(skip_reason=cursor.error, cursor=cursor.model_dump_json())
        if cursor.error or not context.cursor:
            report_study_file(instance, keys, None)
            cursor.error = None
        return _result(Shown(instance, keys, scan.sources), scan, cursor)

    return new_evidence
