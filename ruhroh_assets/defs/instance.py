"""A study's own Dagster instance, so that runs from the command line show in its UI."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.defs.sqlite_dialect import sharing_connections
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.io.locks import lock
from ruhroh_assets.study.disk import DAGSTER_HOME, write_atomically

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
