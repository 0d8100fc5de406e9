import json
import os
import shutil

import pytest

from ruhroh_assets.readers.harbor import HarborReader
from ruhroh_assets.readers.run_table import RunTableReader
from ruhroh_assets.sources.runs import run_files
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.studies import (
    MONTHS,
    cli,
    run_row,
    run_rows,
    table_study,
    write_csv,
    write_settings,
)
from ruhroh_assets_tests.support import FIXTURES


def runs_of(study):
    return Sources(Study.open(study)).evidence("runs").table(Run)


def test_only_a_changed_file_is_parsed_again(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "harbor", tmp_path / "jobs")
    write_settings(tmp_path, runs=[{"path": "jobs", "format": "harbor"}])
    first, parsed, read = runs_of(tmp_path), [], HarborReader.read
    monkeypatch.setattr(
        HarborReader, "read", lambda *args: parsed.append(args[1].main.ref) or read(*args)
    )
    changed = first["file"][0].as_py()
    with (tmp_path / changed.replace("sources/harbor", "jobs")).open("a") as file:
        file.write("\n")
    assert runs_of(tmp_path) == first
    assert parsed == [changed]


def test_changed_bytes_are_seen_though_size_and_time_are_the_same(tmp_path):
    table = table_study(tmp_path, [run_row("a", 1, cost="0.25")]) / "runs.csv"
    assert runs_of(tmp_path)["cost"].to_pylist() == ["0.25"]
    before = table.stat()
    table.write_bytes(table.read_bytes().replace(b"0.25", b"0.75"))
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert runs_of(tmp_path)["cost"].to_pylist() == ["0.75"]


def test_a_damaged_cache_is_an_empty_one(tmp_path):
    first = runs_of(table_study(tmp_path))
    (tmp_path / ".cache/table.zip").write_bytes(b"PK")
    assert runs_of(tmp_path) == first


@pytest.mark.integration
def test_no_flipped_bit_in_a_caches_list_of_members_changes_the_rows(tmp_path):
    first = runs_of(table_study(tmp_path))
    whole = (cache := tmp_path / ".cache/table.zip").read_bytes()
    for place in range(whole.index(b"PK\x01\x02"), len(whole)):
        cache.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert runs_of(tmp_path) == first, place


@pytest.mark.integration
def test_running_out_of_memory_names_the_file_and_stores_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(RunTableReader, "read", lambda *_: [bytes(1 << 62)])
    message = cli("run", table_study(tmp_path), exits=1).stderr
    assert "sources/table/runs.csv" in message and "memory" in message
    assert not (tmp_path / "store/windows/all.json").exists()


def test_a_command_that_runs_out_of_memory_says_so(monkeypatch):
    monkeypatch.setattr("ruhroh_assets.cli.economics.read_argument", lambda *_: bytes(1 << 62))
    assert "memory" in cli("economics", "validate", "large.json", exits=1).stderr


def test_a_table_is_read_whatever_its_name(tmp_path):
    (tmp_path / "runs").mkdir()
    write_csv(tmp_path / "runs/a.csv", run_rows("a"))
    write_csv(tmp_path / "runs/part-0001", run_rows("b"))
    (tmp_path / "runs/README.md").write_text("# Each target has a task, and a score")
    write_settings(tmp_path, runs=[{"path": "runs", "format": "table"}])
    evidence = Sources(Study.open(tmp_path)).evidence("runs")
    assert (len(evidence.readings[0].tables["runs"]), evidence.faults) == (24, [])


@pytest.mark.parametrize("path", ["~nobody-at-all/runs.csv", "/no/such/folder/runs.csv"])
def test_a_missing_path_is_named_without_the_folders_of_this_machine(tmp_path, path):
    write_settings(tmp_path, runs=[{"path": path, "format": "table"}])
    [fault] = Sources(Study.open(tmp_path)).evidence("runs").faults
    assert "runs.csv does not exist" in fault.problem and "/no/such" not in str(fault)


def test_a_plan_that_begins_in_another_window_changes_the_data_version(tmp_path):
    shutil.copytree(FIXTURES / "ruhroh", tmp_path / "ruhroh")
    late = shutil.move(tmp_path / "ruhroh/results/fix-bug/large/2-of-3", tmp_path / "later")
    plan = json.loads((path := tmp_path / "ruhroh/ruhroh-run-plan.json").read_text())
    path.write_text(json.dumps(plan | {"samples": plan["samples"][1:]}))
    results = {"path": "ruhroh/results", "format": "ruhroh", "plan": "ruhroh/ruhroh-run-plan.json"}
    runs = [{"path": "runs.csv", "format": "table"}, results]
    table_study(tmp_path, run_rows(months=(6,)), runs=runs, windows=MONTHS)

    def june():
        sources = Sources(Study.open(tmp_path))
        return run_files.load(sources, sources.window("june"))

    before = june()
    shutil.move(late, tmp_path / "ruhroh/results/fix-bug/large/2-of-3")
    assert not before.samples_elsewhere and june().samples_elsewhere
    assert june().digest != before.digest
