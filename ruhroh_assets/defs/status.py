"""Keeps what a Dagster instance shows of a study in step with the study's store."""

import contextlib
import json
import os
import shutil
import subprocess
import sysconfig
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

import dagster as dg

from ruhroh_assets.core.faults import InputError, Verdict
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.keys import PARTITION_TAG, RESULT_TAG, STUDY_TAG, StudyKeys, study_id
from ruhroh_assets.defs.window_asset import check_result
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.io.locks import is_locked
from ruhroh_assets.report.markdown import escape
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.listing import exported_listings
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.disk import STORE

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_Event = dg.AssetCheckEvaluation | dg.AssetObservation
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED]
_SILENT_SECONDS = 120  # longer than a run takes to start and lock its window
_LAUNCH_SECONDS = 3600  # a run launcher may have to wait for a worker or a container
_CANCEL = """mutation($ids: [String!]!) {
  terminateRuns(runIds: $ids, terminatePolicy: MARK_AS_CANCELED_IMMEDIATELY) { __typename }
}"""
_CANCEL_SECONDS = 15  # within what a sensor's tick has left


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
        if known and wanted:
            self._after_changed_windows({*known}, wanted)

    def _after_changed_windows(self, known: set[str], wanted: Sequence[str]) -> None:
        """Take a removed window's results off the checks, and put back a returning one's."""
        if known - {*wanted}:
            state = WindowState.of(self.sources, self.sources.window(wanted[-1]))
            for asset, verdict in state.verdicts:
                self._repeat(state, asset, verdict)
            self._repeat_failures(state.window.id, ASSETS)
        store = Store(self.sources.study.folder)
        for window_id in (new for new in wanted if new not in known and store.manifest(new).assets):
            state = WindowState.of(self.sources, self.sources.window(window_id))
            for asset, verdict in state.verdicts:
                if not (verdict.passed or state.reviews.acceptance(verdict)):
                    self._repeat(state, asset, verdict)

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

    def _shown_tags(self, name: str, state: WindowState) -> Mapping[str, str]:
        """Return the tags of the latest event that is of the kind that the asset's value gives."""
        value = state.current[name]
        wanted = dg.AssetRecordsFilter(self.keys.asset(name), asset_partitions=[state.window.id])
        if value.blocked or value.withheld:
            records = self.instance.fetch_observations(wanted, limit=1).records
        else:
            records = self.instance.fetch_materializations(wanted, limit=1).records
        event = records and (records[0].asset_observation or records[0].asset_materialization)
        return (event.tags or {}) if event else {}

    def other_results(self, state: WindowState) -> list[str]:
        """Return the assets whose result a review or another instance has changed since."""
        return [
            name
            for name, value in state.current.items()
            if ASSETS[name].result_tags(value, self.sources, state)[RESULT_TAG]
            != self._shown_tags(name, state).get(RESULT_TAG)
        ]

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

    def _unfinished_runs(self) -> Iterator[tuple[dg.DagsterRun, bool]]:
        """Yield each of the study's unfinished runs, and whether it may still be alive."""
        folder = self.sources.study.folder
        assets, store = {self.keys.asset(name) for name in ASSETS}, Store(folder)
        for record in self.instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
            run = record.dagster_run
            is_job = run.tags.get(STUDY_TAG) == study_id(folder)
            if not is_job and not assets.intersection(run.asset_selection or ()):
                continue  # another study's or the project's
            window_id = run.tags.get(PARTITION_TAG, "")
            # Only a run in one process holds its window's lock throughout, which shows it alive.
            in_one_process = is_job or self.keys.has_own_instance
            locked = window_id in self.sources.windows and store.is_locked(window_id)
            locked |= not window_id and is_locked(batches_lock(folder))
            starting = self._is_starting(run, record.update_timestamp)
            yield run, locked or starting or not in_one_process

    def busy_windows(self) -> set[str]:
        """Return the windows with a run under way."""
        return {run.tags.get(PARTITION_TAG, "") for run, alive in self._unfinished_runs() if alive}

    def cancel_dead_runs(self) -> None:
        """Cancel the runs whose process is gone, which would fill the run queue for ever."""
        # Dagster's one public way to do so is GraphQL, whose command needs $DAGSTER_HOME.
        dead = [run.run_id for run, alive in self._unfinished_runs() if not alive]
        beside_python = shutil.which("dagster-graphql", path=sysconfig.get_path("scripts"))
        if dead and "DAGSTER_HOME" in os.environ:
            options = ["--empty-workspace", "-t", _CANCEL, "-v", json.dumps({"ids": dead})]
            command = [beside_python or "dagster-graphql", *options]
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # a later tick retries
                subprocess.run(command, stdout=subprocess.DEVNULL, timeout=_CANCEL_SECONDS)

    def _is_starting(self, run: dg.DagsterRun, updated: datetime) -> bool:
        is_local = self.keys.has_own_instance and not is_remote(self.sources.study.folder)
        limit = _SILENT_SECONDS if is_local or run.status != _Status.STARTING else _LAUNCH_SECONDS
        return run.status == _Status.QUEUED or (self.sources.now - updated).total_seconds() <= limit

    def after_run(
        self, state: WindowState, computed: Collection[str], tried: Collection[str]
    ) -> None:
        """Report what Dagster would show wrongly of the assets that a run computed or tried."""
        blocked = {
            name: [f"{name}.{verdict.name}" for verdict in value.verdicts if verdict.blocks]
            for name, value in state.current.items()
            if name in computed and value.blocked
        }
        for name, checks in state.blocked_by.items():
            if name in tried or any(check.partition(".")[0] in computed for check in checks):
                blocked[name] = checks
        if blocked:
            self._report(
                [e for n, by in blocked.items() for e in self._blocked(state, n, listed(by))]
            )
        self._repeat_failures(state.window.id, {*computed, *blocked})

    def _report(self, events: Sequence[_Event]) -> None:
        """Record the events in a run of their own."""
        # Without a run, Dagster takes only one result for each check and partition, ever.

        @dg.op(name="report")
        def report() -> Iterator[Any]:
            yield from (*events, dg.Output(None))

        @dg.job(
            name=self.keys.name("skipped_checks"),
            description="Reports the checks that could not run in a blocked window.",
            tags={STUDY_TAG: study_id(self.sources.study.folder)},
        )
        def job() -> None:
            report()

        job.execute_in_process(QUIET, self.instance, raise_on_error=False)

    def _blocked(self, state: WindowState, name: str, blockers: str) -> Iterator[_Event]:
        """Yield what shows an asset as blocked, and its checks as skipped and not as crashed."""
        key, window_id = self.keys.asset(name), state.window.id
        reason = f"window {window_id} is blocked by the check {blockers}."
        judged = {verdict.name for asset, verdict in state.verdicts if asset == name}
        # With no target materialization, a result clears the status of its partition.
        for check in ASSETS[name].checks.keys() - judged:
            yield dg.AssetCheckEvaluation(
                asset_key=key,
                check_name=check,
                passed=False,
                severity=dg.AssetCheckSeverity.WARN,
                description=escape(f"Skipped: {reason}"),
                partition=window_id,
            )
        summary = f"{'Withdrawn' if name == 'public_bundle' else 'Blocked'}: {reason}"
        value = state.current.get(name)
        tags = ASSETS[name].result_tags(value, self.sources, state) if value else None
        yield dg.AssetObservation(key, summary, {"Summary": summary}, window_id, tags)

    def _failing_windows(self) -> dict[tuple[str, str], list[str]]:
        """Return the exported windows in which each check fails, by asset and check."""
        failing = defaultdict[tuple[str, str], list[str]](list)
        for listing in exported_listings(self.sources.study.folder):
            for check in listing["checks"] if listing["window_id"] in self.sources.windows else ():
                if not check["passed"] and not check.get("accepted_by"):
                    failing[check["asset"], check["name"]].append(listing["window_id"])
        return failing

    def _repeat_failures(self, window_id: str, assets: Collection[str]) -> None:
        """Report another window's failure again, since a red check opens on its latest result."""
        hidden = defaultdict[str, set[tuple[str, str]]](set)
        for (name, check), window_ids in self._failing_windows().items():
            if name in assets and window_id not in window_ids:
                hidden[window_ids[-1]].add((name, check))
        for other, checks in hidden.items():
            with contextlib.suppress(InputError):  # that window's own run reports it
                state = WindowState.of(self.sources, self.sources.window(other))
                for name, verdict in state.verdicts:
                    if (name, verdict.name) in checks:
                        self._repeat(state, name, verdict)

    def _repeat(self, state: WindowState, name: str, verdict: Verdict) -> None:
        value = state.get(ASSETS[name].value_type)
        assert value
        result = check_result(verdict, value, state, self.keys)
        # With a partition but no target materialization, it would clear that partition's status.
        evaluation = dg.AssetCheckEvaluation(
            asset_key=self.keys.asset(name),
            check_name=verdict.name,
            passed=result.passed,
            severity=result.severity,
            description=result.description,
            metadata=result.metadata,
        )
        self.instance.report_runless_asset_event(evaluation)
