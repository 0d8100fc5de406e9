import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.defs.definitions import build_definitions
from ruhroh_assets.defs.launch import open_instance
from ruhroh_assets.demo import ensure_demo
from ruhroh_assets.report.export import export, retire_exports
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.warehouse import rebuild_warehouse
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.ruhroh_folder import RuhrohFolder
from ruhroh_assets_tests.studies import (
    MONTHS,
    cli,
    compute,
    run_row,
    run_rows,
    table_study,
    write_csv,
    write_settings,
)

pytestmark = pytest.mark.integration

DOC = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")
BY_WINDOW = "SELECT window_id, count(*) FROM runs GROUP BY ALL ORDER BY ALL"


def opened(study):
    return Sources(Study.open(study))


def built(study):
    for window_id in (sources := opened(study)).windows:
        export(sources, compute(study, window_id))
    rebuild_warehouse(sources)
    return study


def query(study, sql):
    with duckdb.connect(study / "warehouse.duckdb", read_only=True) as connection:
        return connection.sql(sql).fetchall()


def two_months(folder):
    return table_study(folder, run_rows("a", months=(6, 7), tasks=3), windows=MONTHS)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    study = tmp_path_factory.mktemp("warehouse") / "my-study"
    ensure_demo(study)
    return built(study)


def test_it_holds_only_views_each_with_a_comment_a_window_and_a_line_in_the_docs(demo):
    assert query(demo, "FROM duckdb_tables()") == []
    listed = (
        "SELECT view_name, comment FROM duckdb_views() WHERE schema_name = 'main' AND NOT internal"
    )
    views = dict(query(demo, listed))
    assert set(views) == set(re.findall(r"^\| `(\w+)` \|", DOC, re.MULTILINE))
    for name, comment in views.items():
        assert comment
        assert {row[0] for row in query(demo, f"FROM {name}")} <= {"june", "july"}


def test_the_views_agree_with_the_run(demo):
    state = compute(demo, "july")
    summary, july = window_json(state), "WHERE window_id = 'july'"
    medium = summary["targets"]["medium"]
    of_medium = f"{july} AND target = 'medium'"
    [counted] = query(demo, f"SELECT count(*), count_if(accepted), sum(cost) FROM runs {of_medium}")
    assert counted == (medium["runs"], medium["accepted"], Decimal(medium["cost"]["totals"]["USD"]))
    assert query(demo, f"SELECT billed_per_accepted, billed_withheld FROM targets {of_medium}") == [
        (Decimal(medium["billed"]["per_accepted_outcome"]["USD"]), None)
    ]
    assert query(demo, f"SELECT sum(amount) FROM billed_amounts {july}") == [
        (Decimal(summary["bills"]["totals"]["USD"]),)
    ]
    advice = summary["recommendation"]
    chosen = f"SELECT target, clear, failure_cost_from FROM recommendations {july} AND is_main"
    assert query(demo, f"{chosen} AND chosen") == [
        (advice["target"], advice["clear"], Decimal(choice["from"]))
        for choice in advice["by_failure_cost"]
        if choice["target"] == "medium"
    ]
    work = summary["human_work"]
    assert query(demo, f"SELECT count(target), sum(minutes) FROM interventions {july}") == [
        (work["events"], work["minutes"])
    ]
    rebound = query(demo, f"SELECT resource, disposition FROM rebound {july}")
    assert sorted(rebound) == sorted(summary["rebound"].items())
    drift = query(demo, f"SELECT target, classifications FROM drift {july} AND metric = 'quality'")
    assert sorted(drift) == sorted(summary["drift"].items())
    checks = query(demo, f"SELECT asset, name, passed FROM checks {july}")
    assert sorted(checks) == sorted((c["asset"], c["name"], c["passed"]) for c in summary["checks"])
    pairs = state.current["comparisons"].json("comparisons.json")["pairs"]
    found = query(demo, f"SELECT a, b, estimate FROM pairs {july} AND scenario IS NULL")
    assert sorted(found) == sorted((pair["a"], pair["b"], pair["estimate"]) for pair in pairs)


def documented(study, monkeypatch):
    """Run the docs' examples beside the study, and return their variables."""
    monkeypatch.chdir(study.parent)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names, examples = {}, re.findall(r"```python\n(.*?)```", DOC, re.DOTALL)
    assert len([line for line in examples[0].splitlines() if line]) <= 5
    for example in examples:
        exec(example, names)
    return names


def test_the_documented_examples_give_floats_to_plot_and_exact_totals(demo, monkeypatch):
    names, targets = documented(demo, monkeypatch), window_json(compute(demo, "july"))["targets"]
    medium = names["results"].to_dict("index")["july", "medium", "billed", "USD"]
    for column, key in (("cost", "billed"), ("full_cost", "full_cost")):
        each = float(targets["medium"][key]["per_accepted_outcome"]["USD"])
        assert medium[column] * 1.2 == pytest.approx(each * 1.2)
    assert medium["full_lower"] < medium["full_cost"] < medium["full_upper"]
    total = sum(Decimal(target["billed"]["totals"]["USD"]) for target in targets.values())
    assert ("july", "USD", total) in names["totals"]


def test_the_documented_plot_has_every_target(tmp_path, monkeypatch):
    rows = [run_row("gap", task, cost="1" if task else "") for task in range(10)]
    rows += [run_row("none", 0, cost="", cost_basis="", currency=""), run_row("whole", 0)]
    study = built(table_study(tmp_path / "my-study", rows))
    labels = documented(study, monkeypatch)["axes"][0].get_yticklabels()
    assert sorted(label.get_text().split(", ")[1] for label in labels) == ["gap", "none", "whole"]
    columns = "target, cost, cost_withheld, range_lower, range_upper"
    assert query(study, f"SELECT {columns} FROM results ORDER BY ALL") == [
        ("gap", None, "1 unrecorded", 0.9, 1),
        ("none", None, "no cost", None, None),
        ("whole", 0.2, None, None, None),
    ]


def test_the_released_recipe_still_gives_exact_money(demo):
    with duckdb.connect(demo / "warehouse.duckdb", read_only=True) as warehouse:
        table = warehouse.sql("FROM targets WHERE currency = 'USD'").to_arrow_table()
    targets = table.to_pandas(types_mapper=pd.ArrowDtype)
    by_window = targets.pivot(index="target", columns="window_id", values="billed_per_accepted")
    assert isinstance(by_window.loc["medium", "july"], Decimal)


def test_money_is_exact_and_a_withheld_figure_is_null_with_its_reason(tmp_path):
    tiny = "0.0000000000000000000000000001"
    rows = [
        *(run_row("it's", task, cost="0.1") for task in range(3)),
        run_row("gap", 0, cost=tiny),
        run_row("gap", 1, cost=""),
        run_row("lost", 0, passed=False, cost="1234567.0012345678901234567"),
        run_row("two", 0, cost="2"),
        run_row("two", 1, cost="4", currency="EUR"),
    ]
    study = built(table_study(tmp_path, rows))
    columns = "target, currency, reported_total, reported_per_accepted, reported_withheld"
    assert query(study, f"SELECT {columns} FROM targets ORDER BY ALL") == [
        ("gap", "USD", 0, None, "1 unrecorded"),
        ("it's", "USD", Decimal("0.3"), Decimal("0.1"), None),
        ("lost", "USD", Decimal("1234567.0012345678901234567"), None, "none accepted"),
        ("two", "EUR", 4, 2, None),
        ("two", "USD", 2, 1, None),
    ]
    assert query(study, "SELECT DISTINCT billed_total, billed_withheld FROM targets") == [
        (None, "no billed cost")
    ]
    assert query(study, "SELECT cost_text FROM runs WHERE target = 'gap' ORDER BY ALL") == [
        (tiny,),
        (None,),
    ]


def test_windows_with_the_same_bytes_each_have_their_rows(tmp_path):
    RuhrohFolder({"large": 1}, runs=2).write(tmp_path)
    runs = [{"path": "results", "format": "ruhroh"}]
    write_settings(tmp_path, runs=runs, windows=[{"id": "2026-07-01"}, {"id": "again"}])
    assert query(built(tmp_path), BY_WINDOW.replace("runs", "spans")) == [
        ("2026-07-01", 4),
        ("again", 4),
    ]


def test_a_held_or_removed_window_leaves_nothing_stale(tmp_path):
    study = built(two_months(tmp_path))
    rows = run_rows("a", months=(6, 7), tasks=3)
    write_csv(study / "runs.csv", [*rows[:-1], rows[-1] | {"cost": "much"}])
    cli("run", study, "--window", "july", exits=3)
    assert ("july", 3) not in query(study, BY_WINDOW)
    assert query(study, "FROM targets WHERE window_id = 'july'") == []
    assert query(study, "SELECT held_by FROM windows WHERE window_id = 'july'") == [(["readable"],)]
    write_settings(study, windows=MONTHS[:1])
    retire_exports(opened(study))
    assert query(study, "FROM checks WHERE window_id = 'july'") == []


def test_a_run_that_dagster_starts_builds_it_and_a_run_with_nothing_to_do_restores_it(tmp_path):
    study = two_months(tmp_path)
    with open_instance(study) as instance:
        instance.add_dynamic_partitions("windows", ["june"])
        job = build_definitions(study).resolve_job_def("evidence")
        job.execute_in_process(instance=instance, partition_key="june")
    assert query(study, BY_WINDOW) == [("june", 3)]
    (study / "warehouse.duckdb").unlink()
    cli("run", study, "--window", "june")
    assert query(study, BY_WINDOW) == [("june", 3)]


def test_any_folder_from_any_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = built(two_months(Path('it\'s "a" [b]*? {c} é', "target=x")))
    monkeypatch.chdir("/")
    assert query(tmp_path / study, BY_WINDOW) == [("july", 3), ("june", 3)]
    assert query(tmp_path / study, "SELECT DISTINCT target FROM runs") == [("a",)]


@pytest.mark.parametrize("name", ["back\\slash [1]", "caf\udce9"])
def test_a_path_that_duckdb_cannot_read_fails_no_run(tmp_path, name):
    study = built(table_study(tmp_path / name, run_rows("a", tasks=1)))
    assert not (study / "warehouse.duckdb").exists()


def test_a_path_that_dagster_cannot_use_is_refused_before_anything_is_written_beside_it(tmp_path):
    assert "Rename that folder" in cli("run", table_study(tmp_path / "why?not"), exits=1).output
    assert [path.name for path in tmp_path.iterdir()] == ["why?not"]


ANALYST = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1])
connection.execute("CREATE TABLE mine AS SELECT 1")
for line in sys.stdin:
    print(connection.sql("SELECT count(*) FROM runs").fetchall()[0][0], flush=True)
"""


def test_rebuilds_at_once_while_an_analyst_has_it_open_for_writing(tmp_path):
    study = built(two_months(tmp_path))
    command = [sys.executable, "-c", ANALYST, study / "warehouse.duckdb"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    drawing = threading.Lock()
    with subprocess.Popen(command, **pipes) as analyst:

        def count():
            print(file=analyst.stdin, flush=True)
            return int(analyst.stdout.readline())

        def finish(state):
            with drawing:  # real runs are processes, and charts can't be drawn in two threads
                export(sources := opened(study), state)
            rebuild_warehouse(sources)

        assert count() == 6
        write_csv(study / "runs.csv", run_rows("a", months=(6, 7), tasks=5))
        with ThreadPoolExecutor() as pool:
            list(pool.map(finish, [compute(study, name) for name in ("june", "july")]))
        assert count() == 6
        assert query(study, BY_WINDOW) == [("july", 5), ("june", 5)]
    assert query(study, BY_WINDOW) == [("july", 5), ("june", 5)]


def test_it_is_no_source_and_replaces_no_file_of_the_users(tmp_path):
    study = built(table_study(tmp_path))
    write_settings(study, runs=[{"path": "*", "format": "table"}])
    everything = (sources := opened(study)).files(sources.declared[0])
    assert [file.name for file in everything] == ["runs.csv", "study.yaml"]
    (path := study / "warehouse.duckdb").unlink()
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE mine AS SELECT 1")
    mine = path.read_bytes()
    with pytest.raises(InputError, match="Move that file"):
        rebuild_warehouse(sources)
    assert path.read_bytes() == mine
