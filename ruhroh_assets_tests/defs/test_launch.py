"""Many windows from the command line: side by side, exported once, and shown in Dagster."""

import json
import os
import signal
import subprocess
import sys
import time
from unittest import mock

import dagster as dg
import pytest
import sqlalchemy as sa

from ruhroh_assets.core.faults import INTERRUPTED, RunFailed
from ruhroh_assets.defs import launch, session
from ruhroh_assets.defs.launch import open_instance
from ruhroh_assets.defs.sqlite_dialect import sharing_connections
from ruhroh_assets.report import export
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.studies import cli, compute, run_row, table_study

DAILY = {"every": "day", "baseline": "previous"}


def daily_study(folder, days):
    rows = [
        run_row("agent", 10 * day + n, started_at=f"2026-06-{day:02}T10:00:00Z")
        for day in range(1, days + 1)
        for n in range(6)
    ]
    return table_study(folder, rows, windows=DAILY)


@pytest.mark.parametrize(
    ("windows", "cores", "used_mib", "sizes"),
    [(7, 8, 300, [7]), (30, 2, 300, [15, 15]), (30, 64, 300, [10] * 3), (30, 8, 1200, [])],
)
def test_batches_fit_the_cores_and_the_memory(windows, cores, used_mib, sizes):
    names = list(map(str, range(windows)))
    with (
        mock.patch.object(launch.pa, "cpu_count", return_value=cores),
        mock.patch.object(launch, "_peak_memory", return_value=used_mib * 2**20),
    ):
        batches = launch._batches(names)
    assert list(map(len, batches)) == sizes
    assert not batches or [name for batch in batches for name in batch] == names


@pytest.mark.integration
def test_windows_side_by_side_give_the_same_bytes_and_a_run_each(tmp_path, capfd):
    sources = Sources(Study.open(daily_study(tmp_path / "together", 2)))
    ids = list(sources.windows)
    with mock.patch.object(launch, "_batches", return_value=[ids[:1], ids[1:]]):
        states = launch.run_windows(sources, sources.select())
    assert capfd.readouterr() == ("", "")
    alone = daily_study(tmp_path / "alone", 2)
    for state in states:
        expected = compute(alone, state.window.id).current
        assert {name: value.digest for name, value in state.current.items()} == {
            name: value.digest for name, value in expected.items()
        }
    with open_instance(sources.study.folder) as instance:
        runs = [record.dagster_run for record in instance.get_run_records()]
        key, windows = dg.AssetKey("public_bundle"), dg.DynamicPartitionsDefinition(name="windows")
        shown = instance.get_status_by_partition(key, ids, windows)
    assert sorted(run.tags.get("dagster/partition", run.job_name) for run in runs) == [
        *ids,
        "windows_side_by_side",
    ]
    assert all(run.is_success for run in runs)
    assert shown == dict.fromkeys(ids, dg.AssetPartitionStatus.MATERIALIZED)


@pytest.mark.integration
def test_each_window_is_exported_once_and_again_only_if_its_export_differs(tmp_path):
    def counts():
        with (
            mock.patch.object(export, "render_report", wraps=export.render_report) as report,
            mock.patch.object(export, "rebuild_warehouse") as warehouse,
        ):
            cli("run", study)
        return report.call_count, warehouse.call_count

    study = daily_study(tmp_path, 2)
    assert [counts(), counts()] == [(2, 1), (0, 1)]
    claim = study / "evidence/2026-06-01/benchmark-claim.json"
    content = claim.read_bytes()
    claim.write_bytes(content.replace(b"agent", b"Agent"))
    assert counts() == (1, 1) and claim.read_bytes() == content
    with (study / "runs.csv").open("a") as table:  # an undated run, which every report names
        table.write(",".join(map(str, run_row("agent", 99, started_at="").values())) + "\n")
    assert counts() == (2, 1)


_IN_TWO_BATCHES = """
import signal
from ruhroh_assets.cli import main
from ruhroh_assets.defs import launch
signal.signal(signal.SIGINT, signal.default_int_handler)
launch._batches = lambda ids: [ids[:4], ids[4:]]
main()
"""


@pytest.mark.integration
@pytest.mark.parametrize(
    ("once_there", "number"),
    [
        ("store/batches.lock", signal.SIGINT),
        ("store/windows/*.json", signal.SIGINT),
        ("store/windows/*.json", signal.SIGKILL),
    ],
)
def test_workers_end_with_the_command(tmp_path, once_there, number):
    command = [sys.executable, "-c", _IN_TWO_BATCHES, "run", daily_study(tmp_path, 8), "--json"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as run:
        while run.poll() is None and not any(tmp_path.glob(once_there)):
            time.sleep(0.1)
        time.sleep(0.5)  # after the lock, the workers take a while to start
        (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
        output, errors = run.communicate()  # which waits for the workers too
    assert "Traceback" not in errors and len(list(tmp_path.glob("store/windows/*.json"))) < 8
    assert number == signal.SIGKILL or json.loads(output) == {"errors": [INTERRUPTED]}


@pytest.mark.integration
def test_an_interrupt_after_a_windows_step_ends_the_run(tmp_path):
    sources = Sources(Study.open(daily_study(tmp_path, 2)))
    with (
        mock.patch.object(session, "export", lambda *_: signal.raise_signal(signal.SIGINT)),
        pytest.raises(RunFailed, match="interrupted"),
    ):
        launch.run_windows(sources, sources.select())
    assert [path.stem for path in tmp_path.glob("store/windows/*.json")] == ["2026-06-01"]


@pytest.mark.integration
def test_a_failure_leaves_no_later_window_with_a_stale_bundle(tmp_path):
    study = daily_study(tmp_path, 2)
    export.export(Sources(Study.open(study)), compute(study, "2026-06-02"))
    assert (claim := study / "evidence/2026-06-02/benchmark-claim.json").exists()
    with (study / "runs.csv").open("a") as table:
        row = run_row("agent", 99, started_at="2026-06-02T11:00:00Z")
        table.write(",".join(map(str, row.values())) + "\n")
    (study / "evidence/2026-06-01").mkdir()
    (study / "evidence/2026-06-01/mine.txt").touch()
    assert "didn't write" in cli("run", study, exits=1).stderr
    assert not claim.exists()


def test_engines_share_a_connection_but_no_transaction(tmp_path):
    def engine():
        return sa.create_engine(f"sqlite:///{tmp_path}/history.db", poolclass=sa.NullPool)

    count = sa.text("SELECT count(*) FROM events")
    with sharing_connections():
        with engine().begin() as first:
            first.execute(sa.text("CREATE TABLE events (id INTEGER)"))
            used = first.connection.dbapi_connection
        with engine().begin() as outer:
            assert outer.connection.dbapi_connection is used
            outer.execute(sa.text("INSERT INTO events VALUES (1)"))
            with engine().connect() as inner:
                assert inner.scalar(count) == 0
    with engine().connect() as later:
        assert later.connection.dbapi_connection is not used and later.scalar(count) == 1


def test_a_table_is_missing_until_it_is_created(tmp_path):
    with sharing_connections(), sa.create_engine(f"sqlite:///{tmp_path}/new.db").begin() as new:
        assert not sa.inspect(new).has_table("events")
        new.execute(sa.text("CREATE TABLE events (id INTEGER)"))
        assert sa.inspect(new).has_table("events")
