"""The sensor: runs each window whose evidence has changed, once."""

from collections.abc import Callable
from datetime import datetime

import dagster as dg
from pydantic import BaseModel

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.words import listed
from ruhroh_assets.defs.assets import WINDOWS
from ruhroh_assets.defs.instance import needs_run
from ruhroh_assets.defs.window_run import PARTITION_TAG
from ruhroh_assets.pipeline.graph import FEEDS
from ruhroh_assets.pipeline.state import WindowState, digests
from ruhroh_assets.study.reading import digest_of
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.study.watch import Snapshot

# Files are compared by size and time between ticks. Once in this while, by their bytes too.
_RECHECK_SECONDS = 600
_UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")
]


class _Cursor(BaseModel):
    """No run keys: they are spent for good, so content going A, B, A would get no third run."""

    settled: str | None = None  # the snapshot at which there was last nothing to do
    checked_at: datetime | None = None
    named_files: list[str] = []
    asked: dict[str, str] = {}  # by window, what its last run was asked for; a crash isn't retried


def _situation(sources: Sources, state: WindowState) -> str:
    feeds = [sources.gather(feed.gather, state.window).digest for feed in FEEDS.values()]
    return digest_of(feeds, digests(state.current))


def _tick(context: dg.SensorEvaluationContext, sources: Sources) -> dg.SensorResult:
    cursor, instance = _Cursor.model_validate_json(context.cursor or "{}"), context.instance
    snapshot = Snapshot.take(sources, cursor.named_files)
    since = (sources.now - (cursor.checked_at or sources.now)).total_seconds()
    if snapshot.digest == cursor.settled and since < _RECHECK_SECONDS:
        return dg.SensorResult(skip_reason="No source has changed.")
    if snapshot.being_written and since < _RECHECK_SECONDS:
        cursor.checked_at = cursor.checked_at or sources.now
        reason = "Files are being written. Waiting for them."
        return dg.SensorResult(skip_reason=reason, cursor=cursor.model_dump_json())

    running = instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
    busy = {run.tags.get(PARTITION_TAG) for run in running}
    due, waiting = [], []
    for window in sources.windows.values():
        state = WindowState.of(sources, window)
        if not needs_run(instance, state):
            cursor.asked.pop(window.id, None)
        elif window.id in busy:
            waiting.append(f"the run of {window.id}")
        elif unfinished := snapshot.half_written(window):
            waiting += unfinished
        elif cursor.asked.get(window.id) != (situation := _situation(sources, state)):
            cursor.asked[window.id] = situation
            due.append(window.id)
    cursor.settled = None if due or waiting else snapshot.digest
    cursor.checked_at, cursor.named_files = sources.now, sorted(map(str, sources.named_files))
    known = instance.get_dynamic_partitions(str(WINDOWS.name))
    new = [window_id for window_id in sources.windows if window_id not in known]
    reason = f"Waiting for {listed(dict.fromkeys(waiting))}." if waiting else "All is up to date."
    return dg.SensorResult(
        run_requests=[dg.RunRequest(partition_key=window_id) for window_id in due],
        skip_reason=None if due else reason,
        dynamic_partitions_requests=[WINDOWS.build_add_request(new)] if new else [],
        cursor=cursor.model_dump_json(),
    )


def evidence_sensor(job: object, open_sources: Callable[[], Sources]) -> dg.SensorDefinition:
    @dg.sensor(
        job=job,  # type: ignore[arg-type]  # Dagster doesn't export the type of an asset job
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Runs each window that new or changed runs, human work, bills or settings "
        "touch, once. A new window becomes a partition, and half-written files wait.",
    )
    def new_evidence(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        try:
            return _tick(context, open_sources())
        except InputError as error:
            return dg.SensorResult(skip_reason=str(error))

    return new_evidence
