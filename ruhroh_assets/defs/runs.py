"""Runs a window in this process, for the command line and the review job."""

import dagster as dg

from ruhroh_assets.core.faults import RunFailed
from ruhroh_assets.core.window import Window
from ruhroh_assets.defs.session import Blocked, sharing
from ruhroh_assets.defs.status import Shown
from ruhroh_assets.report.export import mend_export
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store

INTERRUPTED = "The run was interrupted. What was stored is unharmed, and the next run carries on."
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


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
            return (
                f"{event.step_key or 'The run'} failed, through a fault in ruhroh-assets: "
                f"{error.message.strip()} `ruhroh-assets ui` shows the details."
            )
    return "Another run changed the window at the same time. Run it again."


def run_window(definitions: dg.Definitions, shown: Shown, window: Window) -> WindowState:
    """Materialize the window's assets that are due, and export it."""
    result, sources, instance = None, shown.sources, shown.instance
    if due := shown.due_assets(WindowState.of(sources, window)):
        job = definitions.resolve_job_def(shown.keys.job)
        with sharing(sources):
            result = job.execute_in_process(
                QUIET, instance, partition_key=window.id, asset_selection=due, raise_on_error=False
            )
    with Store(sources.study.folder).lock(window.id):
        state = WindowState.of(sources, window)
        if not state.up_to_date:
            raise RunFailed(cause_of_failure(result))
        # Dagster only logs a run's failure to export, and a person may have edited an export.
        mend_export(sources, state)
    return state
