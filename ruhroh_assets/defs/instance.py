"""A study's own Dagster instance, so that runs from the command line show in its UI."""

from pathlib import Path

import dagster as dg
from filelock import FileLock

from ruhroh_assets.pipeline.graph import STEPS
from ruhroh_assets.pipeline.state import WindowState
from ruhroh_assets.study.disk import DAGSTER_HOME, write_atomically

STUDY_VARIABLE = "RUHROH_STUDY"
_SETTINGS = b"""\
# Dagster's settings for this study. Edits are kept.
telemetry: {enabled: false}
nux: {enabled: false}
concurrency: {runs: {max_concurrent_runs: 2}}
"""


def open_instance(study_folder: Path) -> dg.DagsterInstance:
    home = study_folder / DAGSTER_HOME
    # Two first runs at once would both create the databases.
    with FileLock(home / "setup.lock"):
        if not (home / "dagster.yaml").exists():
            write_atomically(home / "dagster.yaml", _SETTINGS)
        return dg.DagsterInstance.from_config(str(home))


def needs_run(instance: dg.DagsterInstance, state: WindowState) -> bool:
    """Also where the store is up to date, but this instance has nothing to show for it."""
    shown = instance.get_materialized_partitions(dg.AssetKey(next(iter(STEPS))))
    return state.window.id not in shown or not state.up_to_date
