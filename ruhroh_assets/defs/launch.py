"""Runs windows in this process, for the command line."""

from collections.abc import Generator, Sequence

import dagster as dg

from ruhroh_assets.core.faults import RunFailed
from ruhroh_assets.core.window import Window
from ruhroh_assets.defs.definitions import JOB, build_definitions
from ruhroh_assets.defs.instance import needs_run, open_instance, sync_partitions
from ruhroh_assets.pipeline.state import WindowState
from ruhroh_assets.report.export import export, retire_exports
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.study.store import Store

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def _cause(result: dg.ExecuteInProcessResult) -> str:
    """The innermost error of the first step that failed for another reason than a gate."""
    for event in result.all_events:
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name != "Failure":
            error = error.cause
        if error and error.cls_name == "Failure":
            return str(error.message.partition(": ")[2].strip())
        if error and error.cls_name != "DagsterAssetCheckFailedError":
            return (
                f"{event.step_key or 'The run'} failed, through a fault in ruhroh-assets: "
                f"{error.message.strip()} `ruhroh-assets ui` shows the details."
            )
    return "Another run changed the window at the same time. Run it again."


def run_windows(sources: Sources, windows: Sequence[Window]) -> Generator[WindowState]:
    folder = sources.study.folder
    store = Store(folder)
    job = build_definitions(folder, lambda: sources).resolve_job_def(JOB)
    with open_instance(folder) as instance:
        sync_partitions(instance, sources)
        retire_exports(sources, but=[window.id for window in windows])
        for window in windows:
            result = None
            if needs_run(instance, WindowState.of(sources, window)):
                result = job.execute_in_process(
                    _QUIET, instance, partition_key=window.id, raise_on_error=False
                )
            with store.lock(window.id):
                state = WindowState.of(sources, window)
                if result and not state.up_to_date:
                    raise RunFailed(_cause(result))
                # The run has exported already, but Dagster only logs a failure to do so.
                export(sources, state)
            yield state
