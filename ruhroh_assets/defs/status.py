"""Keeps what a Dagster instance shows of a study in step with the study's store."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from pathlib import Path

import dagster as dg

from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.keys import DATA_VERSION_TAG, PARTITION_TAG, STUDY_TAG, StudyKeys, study_id
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.io.locks import is_locked
from ruhroh_assets.report.markdown import escape
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.listing import exported_listings
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.disk import STORE

_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED]
_RECENT_RUNS = 20
_SILENT_SECONDS = 120  # longer than a run takes to start and lock its window
_LAUNCH_SECONDS = 3600  # a run launcher may have to wait for a worker or a container


def batches_lock(study_folder: Path) -> Path:
    """Return the lock that shows the run of batches of windows to be alive."""
    return study_folder / STORE / "batches.lock"


@dataclass(frozen=True)
class Shown:
    """A study's partitions and runs in a Dagster instance. Partition statuses are read once."""

    instance: dg.DagsterInstance
    keys: StudyKeys
    sources: Sources
    _statuses: dict[str, Mapping[str, dg.AssetPartitionStatus | None]] = field(default_factory=dict)

    def sync_partitions(self) -> None:
        """Make one partition for each window, in the windows' order, and drop the others."""
        name, wanted = self.keys.name("windows"), list(self.sources.windows)
        known = self.instance.get_dynamic_partitions(name)
        kept = [window_id for window_id in known if window_id in self.sources.windows]
        # Dagster lists partitions in the order of their adding, so those after a late window are
        # added anew. That keeps their history, but a run under way could miss its partition.
        if kept != wanted[: len(kept)] and not self.busy_windows():
            del kept[next(at for at, window_id in enumerate(kept) if window_id != wanted[at]) :]
        for window_id in {*known} - {*kept}:
            self.instance.delete_dynamic_partition(name, window_id)
        self.instance.add_dynamic_partitions(name, [item for item in wanted if item not in kept])

    def _status(self, name: str, window: Window) -> dg.AssetPartitionStatus | None:
        if name not in self._statuses:
            key, ids = self.keys.asset(name), list(self.sources.windows)
            found = self.instance.get_status_by_partition(key, ids, self.keys.windows)
            self._statuses[name] = found or {}
        return self._statuses[name].get(window.id)

    def has_run(self, state: WindowState) -> bool:
        """Return whether the window is up to date, and its first and last asset show as such."""
        ends = itemgetter(0, -1)(list(state.current)) if state.up_to_date else ()
        return bool(ends) and not any(self._shows_otherwise(state, name) for name in ends)

    def _shows_otherwise(self, state: WindowState, name: str) -> bool:
        status = self._status(name, state.window)
        materialized, value = status == dg.AssetPartitionStatus.MATERIALIZED, state.current[name]
        if value.blocked:
            return materialized or status is None
        if value.withheld:
            return materialized
        return not materialized and status != dg.AssetPartitionStatus.IN_PROGRESS

    def other_versions(self, state: WindowState) -> list[str]:
        """Return the assets that another instance has materialized since this one did."""
        names = []
        for name, value in state.current.items():
            wanted = dg.AssetRecordsFilter(
                self.keys.asset(name), asset_partitions=[state.window.id]
            )
            for record in self.instance.fetch_materializations(wanted, limit=1).records:
                tags = (record.asset_materialization and record.asset_materialization.tags) or {}
                stored = not (value.blocked or value.withheld)
                names += [name] if stored and tags.get(DATA_VERSION_TAG) != value.digest else []
        return names

    def due_assets(self, state: WindowState, also: Collection[str] = ()) -> list[dg.AssetKey]:
        """Return the assets that are stale or wrongly shown, and all that is downstream of them."""
        due = ASSETS.keys() - state.settled | {*also}
        due |= {name for name in state.current if self._shows_otherwise(state, name)}
        for name, asset in ASSETS.items():
            parents = due.intersection(asset.inputs)
            if name in state.blocked_by:  # it can only fail, which it must show when newly blocked
                parents = {parent for parent in parents if state.obstacle(parent)}
            due |= {name} if parents else set()
        return [self.keys.asset(name) for name in ASSETS if name in due]

    def busy_windows(self) -> set[str]:
        """Return the windows with a run under way, and end those runs whose process is gone."""
        busy, store = set(), Store(self.sources.study.folder)
        assets = {self.keys.asset(name) for name in ASSETS}
        for record in self.instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
            run = record.dagster_run
            is_job = run.tags.get(STUDY_TAG) == study_id(self.sources.study.folder)
            if not is_job and not assets.intersection(run.asset_selection or ()):
                continue  # another study's or the project's
            window_id = run.tags.get(PARTITION_TAG, "")
            # Only a run in one process holds its window's lock throughout, which shows it alive.
            in_one_process = is_job or self.keys.has_own_instance
            locked = window_id in self.sources.windows and store.is_locked(window_id)
            locked |= not window_id and is_locked(batches_lock(self.sources.study.folder))
            if locked or not in_one_process or self._is_starting(run, record.update_timestamp):
                busy.add(window_id)
            else:
                self.instance.report_run_failed(run, "Its process ended without finishing the run.")
        return busy

    def _is_starting(self, run: dg.DagsterRun, updated: datetime) -> bool:
        is_local = self.keys.has_own_instance and not is_remote(self.sources.study.folder)
        limit = _SILENT_SECONDS if is_local or run.status != _Status.STARTING else _LAUNCH_SECONDS
        return run.status == _Status.QUEUED or (self.sources.now - updated).total_seconds() <= limit

    def after_run(self, state: WindowState, computed: Collection[str]) -> None:
        """Report what a run that computed these assets leaves Dagster to show wrongly."""
        blocked = {
            name: [f"{name}.{verdict.name}" for verdict in value.verdicts if verdict.blocks]
            for name, value in state.current.items()
            if name in computed and value.blocked
        }
        for name, checks in state.blocked_by.items():
            if any(check.partition(".")[0] in computed for check in checks):
                blocked[name] = checks
        for name, checks in blocked.items():
            self._report_blocked(state, name, listed(checks))
        self._repeat_failures(state.window.id, {*computed, *blocked})

    def _report_blocked(self, state: WindowState, name: str, blockers: str) -> None:
        """Mark the checks that could not run as skipped, and not as "Execution failed"."""
        key, window_id = self.keys.asset(name), state.window.id
        reason = f"window {window_id} is blocked by the check {blockers}."
        judged = {verdict.name for asset, verdict in state.verdicts if asset == name}
        # With no target materialization, a result clears the status of its partition.
        for check in ASSETS[name].checks.keys() - judged:
            skipped = dg.AssetCheckEvaluation(
                asset_key=key,
                check_name=check,
                passed=False,
                severity=dg.AssetCheckSeverity.WARN,
                description=escape(f"Skipped: {reason}"),
                partition=window_id,
            )
            self.instance.report_runless_asset_event(skipped)
        summary = f"{'Withdrawn' if name == 'public_bundle' else 'Blocked'}: {reason}"
        observation = dg.AssetObservation(key, summary, {"Summary": summary}, window_id)
        self.instance.report_runless_asset_event(observation)

    def _failing_windows(self) -> dict[tuple[str, str], list[str]]:
        """Return the exported windows in which each check fails, by asset and check."""
        failing = defaultdict[tuple[str, str], list[str]](list)
        for listing in exported_listings(self.sources.study.folder):
            for check in listing["checks"] if listing["window_id"] in self.sources.windows else ():
                if not check["passed"] and not check.get("accepted_by"):
                    failing[check["asset"], check["name"]].append(listing["window_id"])
        return failing

    def _evaluations(self, window_id: str) -> Iterator[dg.AssetCheckEvaluation]:
        """Yield the check results of a window's recent runs, latest first."""
        wanted = dg.RunsFilter(tags={PARTITION_TAG: window_id})
        kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
        for run in self.instance.get_run_records(wanted, limit=_RECENT_RUNS):
            events = self.instance.get_records_for_run(run.dagster_run.run_id, of_type=kind)
            yield from filter(
                None, (e.event_log_entry.asset_check_evaluation for e in events.records)
            )

    def _repeat_failures(self, window_id: str, assets: Collection[str]) -> None:
        """Report another window's failure again, since a red check opens on its latest result."""
        hidden = defaultdict[str, set[dg.AssetCheckKey]](set)
        for (name, check), window_ids in self._failing_windows().items():
            if name in assets and window_id not in window_ids:
                hidden[window_ids[-1]].add(dg.AssetCheckKey(self.keys.asset(name), check))
        for other, checks in hidden.items():
            for evaluation in self._evaluations(other):
                if evaluation.asset_check_key in checks:
                    checks.remove(evaluation.asset_check_key)
                    self.instance.report_runless_asset_event(evaluation)
                if not checks:
                    break
