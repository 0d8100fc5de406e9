"""Runs windows in this process, for the command line and the review job.

These runs have the study's assets, edges and checks, but in one step. Dagster records two events
for every input of every step, which would take longer than all else in a small window.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from ruhroh_assets.core.faults import INTERRUPTED, RunFailed
from ruhroh_assets.core.window import Window
from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.io_manager import DUCKDB, StudyStore
from ruhroh_assets.defs.keys import STUDY_TAG, StudyKeys, study_id
from ruhroh_assets.defs.session import Blocked, sharing
from ruhroh_assets.defs.source_assets import source_specs
from ruhroh_assets.defs.status import QUIET, Shown
from ruhroh_assets.defs.window_asset import WindowAsset
from ruhroh_assets.report.export import mend_export
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.disk import code_version


def evidence_job(folder: Path, keys: StudyKeys) -> Any:  # Dagster doesn't export the type
    """Return the job that materializes a window."""
    return dg.define_asset_job(
        keys.job,
        [keys.asset(name) for name in ASSETS],
        description="One window, from its source files to its public bundle.",
        tags={STUDY_TAG: study_id(folder)},  # a backfill would leave out `run_tags`
        # The UI has every event. The terminal that serves it needs only what went wrong.
        config={"loggers": {"console": {"config": {"log_level": "WARNING"}}}},
        # A process for each step would take ten times as long as the steps do.
        executor_def=dg.in_process_executor,
    )


def _internal_fault(name: str, message: str) -> str:
    return (
        f"{name} failed, through a fault in ruhroh-assets: {message.strip()} "
        "`ruhroh-assets ui` shows the details."
    )


def _materialize(
    asset: WindowAsset, context: dg.AssetExecutionContext, keys: StudyKeys
) -> Iterator[Any]:
    """Yield an asset's results, loading and storing as Dagster does around a step of its own."""
    store: StudyStore = getattr(context.resources, keys.store)
    inputs = {name: store.load(name, context.partition_key) for name in asset.inputs}
    for result in asset.results(context, keys, inputs):
        if isinstance(result, dg.MaterializeResult):
            store.save(result.value, context.partition_key)
            yield dg.MaterializeResult(
                asset_key=result.asset_key,
                metadata=result.metadata,
                data_version=result.data_version,
                tags=result.tags,
            )
        else:
            yield result


def _in_one_step(keys: StudyKeys) -> dg.AssetsDefinition:
    specs = [
        dg.AssetSpec(
            keys.asset(name),
            deps=map(keys.asset, asset.inputs),
            partitions_def=keys.windows,
            code_version=code_version(),
            skippable=True,
        )
        for name, asset in ASSETS.items()
    ]

    @dg.multi_asset(
        name=keys.name("window"),
        specs=specs,
        check_specs=[spec for asset in ASSETS.values() for spec in asset.check_specs(keys)],
        can_subset=True,
        required_resource_keys={keys.store, keys.duckdb},
    )
    def window(context: dg.AssetExecutionContext) -> Iterator[Any]:
        failures: list[dg.Failure] = []
        for name, asset in ASSETS.items():
            try:
                if keys.asset(name) in context.selected_asset_keys:
                    yield from _materialize(asset, context, keys)
            except dg.Failure as failure:  # those downstream fail to load it, and the others go on
                failures.append(failure)
            except Exception as error:
                message = _internal_fault(name, f"{type(error).__name__}: {error}")
                raise dg.Failure(message, allow_retries=False) from error
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, Blocked))

    return window


def _one_step_job(shown: Shown) -> dg.JobDefinition:
    folder = shown.sources.study.folder
    keys = StudyKeys(shown.keys.prefix, known_windows=tuple(shown.sources.windows))
    store = StudyStore(folder=str(folder), key_prefix=list(keys.prefix), rebuilds_warehouse=False)
    return dg.Definitions(
        assets=[*source_specs(keys), _in_one_step(keys)],
        jobs=[evidence_job(folder, keys)],
        resources={keys.store: store, keys.duckdb: DUCKDB},
    ).resolve_job_def(keys.job)


def cause_of_failure(result: dg.ExecuteInProcessResult | dg.JobExecutionResult | None) -> str:
    """Return the innermost error of the first step that failed, other than by a check."""
    for event in result.all_events if result else ():
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name not in ("Failure", Blocked.__name__):
            error = error.cause
        if error and error.cls_name == "Failure":
            return str(error.message.partition(": ")[2].strip())
        if error and error.cls_name == "DagsterExecutionInterruptedError":
            return INTERRUPTED
        if error and error.cls_name != Blocked.__name__:
            return _internal_fault(event.step_key or "The run", error.message)
    return "Another run changed the window at the same time. Run it again."


@contextlib.contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """Raise if Ctrl-C or SIGTERM came meanwhile. Dagster drops one that misses a step."""
    if threading.current_thread() is not threading.main_thread():  # the only one that gets any
        yield
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    earlier = signal.set_wakeup_fd(writing)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        os.close(writing)
        with open(reading, "rb") as pipe:
            received = {*pipe.read()}
    if received & {signal.SIGINT, signal.SIGTERM}:
        raise RunFailed(INTERRUPTED)


def run_in_turn(shown: Shown, windows: Sequence[Window]) -> list[WindowState]:
    """Materialize each window's assets that are due, export it, and return its state."""
    sources, states, job = shown.sources, [], None
    store = Store(sources.study.folder)
    for number, window in enumerate(windows, 1):
        sources.report(f"Running window {window.id} ({number} of {len(windows)})")
        with store.lock(window.id):
            if shown.has_run(state := WindowState.of(sources, window)):
                mend_export(sources, state)  # a person may have edited it
                states.append(state)
                continue
        result = None
        if due := shown.due_assets(state, shown.other_results(state)):
            job = job or _one_step_job(shown)
            with sharing(sources), ending_on_interrupt():
                result = job.execute_in_process(
                    QUIET,
                    shown.instance,
                    partition_key=window.id,
                    asset_selection=None if len(due) == len(ASSETS) else due,
                    raise_on_error=False,
                )
        with store.lock(window.id):
            states.append(state := WindowState.of(sources, window))
            if not state.up_to_date:
                raise RunFailed(cause_of_failure(result))
            mend_export(sources, state)  # Dagster only logs a run's failure to export
    return states
