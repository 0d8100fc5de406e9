"""Synthetic studies on disk, and ways to run them."""

import contextlib
import csv
import json
from unittest import mock

import dagster as dg
from typer.testing import CliRunner

from ruhroh_assets.cli.app import app
from ruhroh_assets.defs.assets import ASSETS, LINEAGE
from ruhroh_assets.defs.io_manager import DUCKDB, load_source
from ruhroh_assets.defs.launch import open_instance
from ruhroh_assets.defs.session import Session, sharing
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study

MONTHS = [
    {"id": "june", "start": "2026-06-01", "end": "2026-07-01"},
    {"id": "july", "start": "2026-07-01", "end": "2026-08-01"},
]


def run_row(target, task, *, month=7, trial=0, passed=True, **changes):
    return {
        "run_id": f"{target}-{month}-{task}-{trial}",
        "target": target,
        "scenario": "tickets",
        "task": f"task-{task}",
        "started_at": f"2026-{month:02}-{1 + task % 28:02}T12:00:00Z",
        "status": "passed" if passed else "failed",
        "score": int(passed),
        "cost": f"0.{20 + task % 7}",
        "currency": "USD",
        "cost_basis": "metered",
        "input_tokens": 9000 + 100 * task,
        "output_tokens": 500,
        "wall_time_ms": 60_000 + task,
    } | changes


def run_rows(targets=("a", "b"), months=(7,), tasks=12):
    return [
        run_row(target, task, month=month, passed=task % 6 != 0)
        for month in months
        for target in targets
        for task in range(tasks)
    ]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows(rows)


def write_settings(folder, **settings):
    document = {"version": 1, "runs": [{"path": "runs.csv", "format": "table"}]} | settings
    (folder / "study.yaml").write_text(json.dumps(document))


def table_study(folder, rows=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "runs.csv", rows or run_rows())
    write_settings(folder, **settings)
    return folder


_INSTANCES = {}


def _memory_instance(folder):
    """Return the folder's instance. Only the latest few are kept."""
    if folder not in _INSTANCES:
        while len(_INSTANCES) > 3:
            _INSTANCES.pop(next(iter(_INSTANCES))).dispose()
        _INSTANCES[folder] = dg.DagsterInstance.ephemeral()
    return _INSTANCES[folder]


def _open_instance(folder):
    """Dagster's history on disk doubles a small run's time, so it is kept only where asked for."""
    if (folder / ".dagster").exists() or is_remote(folder) or "?" in str(folder):
        return open_instance(folder)
    return contextlib.nullcontext(_memory_instance(folder.resolve()))


def keep_history(study):
    """Make `cli` keep this study's Dagster history on disk, as the installed command does."""
    (study / ".dagster").mkdir(exist_ok=True)
    return study


def cli(*arguments, exits=0):
    """Run the command in this process. An exception that escapes it fails the test."""
    with (
        mock.patch("ruhroh_assets.defs.launch.open_instance", _open_instance),
        # Neither other processes nor a kept answer would see what a test has patched.
        mock.patch("ruhroh_assets.defs.launch._side_by_side"),
        mock.patch("ruhroh_assets.cli.run._keep"),
    ):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def run_json(study, *options, exits=0):
    return json.loads(cli("run", study, "--json", *options, exits=exits).stdout)


def failed(window):
    """The failed checks' messages by name, from a window of `run --json`."""
    return {check["name"]: check["message"] for check in window["checks"] if not check["passed"]}


def compute(study, window_id="all", now=None, until=None):
    """Return the window's state after all its assets, or those up to `until`, without Dagster."""
    sources = Sources(Study.open(study), now)
    with sharing(sources):
        session = Session(study, LINEAGE)
        window = session.sources.window(window_id)
    for name, asset in ASSETS.items():
        if name not in (state := session.state(window)).blocked_by:
            inputs = {
                n: state.get(ASSETS[n].value_type)
                if n in ASSETS
                else load_source(n, sources, window)
                for n in asset.inputs
            }
            session.record(window, asset.compute(inputs, DUCKDB))
        if name == until:
            break
    return session.state(window)
