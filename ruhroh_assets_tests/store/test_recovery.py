"""What the manual calls rebuildable can be lost or damaged."""

import os
import shutil

import duckdb
import pytest

from ruhroh_assets_tests.review import signed
from ruhroh_assets_tests.studies import MONTHS, cli, run_json, run_rows, table_study

pytestmark = pytest.mark.integration


def test_one_window_runs_after_the_objects_are_lost(tmp_path):
    study = table_study(tmp_path, run_rows(months=(6, 7)), windows=MONTHS)
    before = run_json(study)["windows"]["july"]
    shutil.rmtree(study / "store/objects")
    (study / "log.csv").write_text("date,kind,minutes\n2026-06-12,passive oversight,5\n")
    settings = (study / "study.yaml").read_text()
    log = '"human_work": [{"path": "log.csv", "format": "ledger"}], "runs"'
    (study / "study.yaml").write_text(settings.replace('"runs"', log))
    after = run_json(study, "--window", "july")["windows"]["july"]
    assert after["targets"] == before["targets"]
    assert not (study / "evidence/june/public").exists()
    assert (study / "evidence/july/public").is_dir()


@pytest.mark.parametrize("kept", [0, 5000, 300_000])
def test_a_damaged_warehouse_is_rebuilt(tmp_path, kept):
    study = table_study(tmp_path, run_rows(tasks=2))
    cli("run", study)
    os.truncate(study / "warehouse.duckdb", kept)
    cli("prune", study)
    cli("run", study)
    with duckdb.connect(study / "warehouse.duckdb", read_only=True) as warehouse:
        assert warehouse.sql("SELECT count(*) FROM runs").fetchall() == [(4,)]


@pytest.mark.parametrize(("export", "windows"), [(True, ["july", "june"]), (False, ["july"])])
def test_the_warehouse_has_a_window_whole_or_not_at_all(tmp_path, export, windows):
    unrelated = [window | {"baseline": None} for window in MONTHS]
    study = table_study(tmp_path, run_rows(months=(6, 7), tasks=4), windows=unrelated)
    cli("run", study)
    shutil.rmtree(study / "store/objects")
    if not export:
        shutil.rmtree(study / "evidence/june/restricted")
    cli("run", study, "--window", "july")
    with duckdb.connect(study / "warehouse.duckdb", read_only=True) as warehouse:
        for view in ("runs", "targets", "pairs"):
            found = warehouse.sql(f"SELECT DISTINCT window_id FROM {view} ORDER BY 1").fetchall()
            assert [window for (window,) in found] == windows


def test_nothing_is_signed_while_the_warehouse_cannot_be_replaced(tmp_path):
    study, key = signed.ready_study(tmp_path), signed.new_key(tmp_path, "key")
    cli("run", study)
    (study / "warehouse.duckdb").unlink()
    with duckdb.connect(study / "warehouse.duckdb") as mine:
        mine.execute("CREATE TABLE notes (note TEXT)")
    options = "--window", "july", "--action", "continue", "--rationale", "Fine.", "--key", key
    assert "Move that file" in cli("sign", study, *options, exits=1).stderr
    assert not (study / "decisions").exists()
