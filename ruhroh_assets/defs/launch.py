"""Runs windows in the study's own Dagster instance, so that the command line's runs show in its UI.

Each window is a run of the study's job. Where many are due, Dagster's multiprocess executor first
works through batches of them side by side.
"""

import contextlib
import gc
import multiprocessing
import os
import resource
import signal
import sqlite3
import sys
import threading
from collections.abc import Iterator, Sequence
from datetime import datetime
from multiprocessing import resource_tracker
from pathlib import Path

import dagster as dg
import pyarrow as pa
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from ruhroh_assets.core.faults import INTERRUPTED, Fault, InputError, RunFailed
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.defs.keys import STUDY_TAG, StudyKeys, study_id
from ruhroh_assets.defs.runs import ending_on_interrupt, run_in_turn
from ruhroh_assets.defs.source_assets import observe_sources
from ruhroh_assets.defs.sqlite_dialect import sharing_connections
from ruhroh_assets.defs.status import QUIET, Shown, batches_lock
from ruhroh_assets.io.bucket import is_remote, locate
from ruhroh_assets.io.locks import lock
from ruhroh_assets.report.export import rebuild_across_windows, retire_exports
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.disk import DAGSTER_HOME, write_atomically
from ruhroh_assets.study.settings import Study

_SETTINGS = b"""\
# Dagster's settings for this study. Edits are kept.
telemetry: {enabled: false}
nux: {enabled: false}
concurrency: {runs: {max_concurrent_runs: 2}}
"""
_QUIET_WORKERS = {
    # A worker process would announce itself in the terminal.
    "python_logs": {"python_log_level": "WARNING"},
    # No step prints. Capturing starts four processes for each run, which Ctrl-C ends in tracebacks.
    "compute_logs": {
        "module": "dagster.core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}


def dagster_home(study_folder: Path) -> Path:
    """Return the instance's folder: in the study, or $DAGSTER_HOME for a shared one in S3."""
    if not is_remote(study_folder):
        return study_folder / DAGSTER_HOME
    home = os.environ.get("DAGSTER_HOME")
    if not home or not Path(home, "dagster.yaml").is_file():
        problem = "must name a folder with the cluster's dagster.yaml, for a study in S3"
        raise InputError(Fault("DAGSTER_HOME", None, problem, "See docs/deployment.md."))
    return Path(home).absolute()


@contextlib.contextmanager
def _history_errors(study_folder: Path) -> Iterator[None]:
    """Turn SQLite's errors into a message. It is often the first to meet a full disk."""
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        if not isinstance(cause := getattr(error, "orig", error), sqlite3.Error):
            raise
        problem = f"can't keep Dagster's history ({cause})"
        remedy = (
            "Check that the disk has room and that you may write there, then run again. "
            "If that folder is damaged, delete it: it holds no evidence."
        )
        raise InputError(Fault(str(dagster_home(study_folder)), None, problem, remedy)) from None


@contextlib.contextmanager
def open_instance(study_folder: Path) -> Iterator[dg.DagsterInstance]:
    """Open the study's instance, which is created on first use."""
    with _history_errors(study_folder), sharing_connections(), _instance(study_folder) as instance:
        yield instance


def _instance(study_folder: Path) -> dg.DagsterInstance:
    home = dagster_home(study_folder)
    if is_remote(study_folder):
        # Dagster would retry a database that is down, and end in a traceback. This says why.
        with lock(study_folder / DAGSTER_HOME):
            return dg.DagsterInstance.local_temp(str(home), _QUIET_WORKERS)
    if "?" in str(home.absolute()):  # Dagster's SQLite address would end there
        problem = "has a question mark in its path, where Dagster can't keep its history"
        raise InputError(Fault(str(study_folder), None, problem, "Rename that folder."))
    # Two first runs at once would both create the databases.
    with FileLock(home / "setup.lock"):
        if not (home / "dagster.yaml").exists():
            write_atomically(home / "dagster.yaml", _SETTINGS)
        return dg.DagsterInstance.local_temp(str(home), _QUIET_WORKERS)


_SMALLEST_BATCH = 4  # windows; a process takes as long to start as two of them take to run
_MEMORY = 2 * 2**30  # for all the processes together
_DAGSTER_MEMORY = 200 * 2**20  # what running windows adds to reading the sources
_FAILURES = (InputError, RunFailed, OSError)


@contextlib.contextmanager
def _starting_workers() -> Iterator[None]:
    """Make new processes hold Ctrl-C back until their step, or it would print a traceback."""
    resource_tracker.ensure_running()  # starting it later would undo the mask
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _end_with_parent() -> None:
    """Wait until the command is killed, and end this worker. The store takes no harm from that."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def batches_job(
    folder: str, now: str, gc_threshold: int, batches: Sequence[Sequence[str]]
) -> dg.JobDefinition:
    """Return the job with a step for each batch of windows. Its processes call this too."""

    def batch_op(number: int, window_ids: Sequence[str]) -> dg.OpDefinition:
        @dg.op(name=f"batch_{number}", description=f"Runs {listed(window_ids)}.")
        def batch() -> None:
            threading.Thread(target=_end_with_parent, daemon=True).start()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
            gc.set_threshold(gc_threshold)
            # The command runs what is left, and so says what failed.
            with contextlib.suppress(*_FAILURES):
                sources = Sources(Study.open(locate(Path(folder))), datetime.fromisoformat(now))
                with open_instance(sources.study.folder) as instance:
                    shown = Shown(instance, StudyKeys(), sources)
                    run_in_turn(shown, [sources.window(name) for name in window_ids])

        return batch

    @dg.job(
        name="windows_side_by_side",
        description="`ruhroh-assets run` on many windows. Each window is a run of its own.",
        tags={STUDY_TAG: study_id(locate(Path(folder)))},
        executor_def=dg.multiprocess_executor.configured({"max_concurrent": len(batches)}),
    )
    def job() -> None:
        for number, window_ids in enumerate(batches, 1):
            batch_op(number, window_ids)()

    return job


def _peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _batches(window_ids: Sequence[str]) -> list[Sequence[str]]:
    """Return a batch of neighbours, which share baselines, for each process that has room."""
    used = _peak_memory()  # each of them reads the sources, as this one has
    room = (_MEMORY - used) // (used + _DAGSTER_MEMORY)
    count, size = min(pa.cpu_count(), len(window_ids) // _SMALLEST_BATCH, room), len(window_ids)
    return [window_ids[size * at // count : size * (at + 1) // count] for at in range(count)]


@contextlib.contextmanager
def _reporting(shown: Shown, count: int) -> Iterator[None]:
    """Report how many windows other processes have run, while this one waits for them."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    since = dg.RunsFilter(job_name=shown.keys.job, statuses=ended, created_after=shown.sources.now)
    stop = threading.Event()

    def report() -> None:
        while not stop.wait(2 + count / 50):
            done = len(shown.instance.get_run_records(since, limit=count))
            shown.sources.report(f"Running windows side by side ({done} of {count} done)")

    (reporter := threading.Thread(target=report)).start()
    try:
        yield
    finally:
        stop.set()
        reporter.join()


def _side_by_side(shown: Shown, windows: Sequence[Window]) -> None:
    """Run the windows that are stale in several processes, if that is quicker."""
    sources, folder = shown.sources, shown.sources.study.folder.resolve()
    stale = [window.id for window in windows if not WindowState.of(sources, window).complete]
    if len(batches := _batches(stale)) < 2:
        return
    arguments = {
        "folder": str(folder),
        "now": sources.now.isoformat(),
        "gc_threshold": gc.get_threshold()[0],
        "batches": batches,
    }
    job = dg.build_reconstructable_job(
        __name__, batches_job.__name__, reconstructable_kwargs=arguments
    )
    with (
        lock(batches_lock(folder)),
        _reporting(shown, len(stale)),  # first, so that its thread still takes Ctrl-C
        ending_on_interrupt(),
        _starting_workers(),
        dg.execute_job(job, shown.instance, QUIET) as result,
    ):
        if result.dagster_run.status == dg.DagsterRunStatus.CANCELED:
            raise RunFailed(INTERRUPTED)


def run_windows(sources: Sources, windows: Sequence[Window]) -> list[WindowState]:
    """Bring the windows, their exports and the warehouse up to date, and return their states."""
    with open_instance(sources.study.folder) as instance:
        shown = Shown(instance, StudyKeys(), sources)
        shown.sync_partitions()
        for stale in retire_exports(sources, but=[window.id for window in windows]):
            observe_sources(instance, shown.keys, sources, stale)  # so that Dagster shows it too
        try:
            _side_by_side(shown, windows)
            states = run_in_turn(shown, windows)
        except (*_FAILURES, KeyboardInterrupt) as error:
            with contextlib.suppress(*_FAILURES):
                if isinstance(error, _FAILURES) and str(error) != INTERRUPTED:
                    retire_exports(sources)  # of the windows that the failure keeps from running
            with contextlib.suppress(*_FAILURES):  # for the windows that did run
                rebuild_across_windows(sources)
            raise
    rebuild_across_windows(sources)
    return states
