"""A study's agent logs: collected, handed over, cached, and never lost unnoticed."""

import gzip
import json
import random
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import zstandard
from msgspec import msgpack

from ruhroh_assets.cli.collect import collection_notes
from ruhroh_assets.core.tables import from_parquet
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.readers.agent_logs import logs
from ruhroh_assets_tests.studies import cli
from ruhroh_assets_tests.support import FIXTURES

PROJECT = "logs/projects/-home-secret-person-shop"


def make(study, **settings):
    formats = [{"path": "logs", "format": name} for name in ("claude-code", "codex")]
    logs.write(study / PROJECT / "one.jsonl", logs.claude_sample())
    logs.write(study / PROJECT / "two.jsonl", logs.claude_sample("two", 100, day=2))
    logs.write(study / "logs/secret.jsonl", logs.codex_sample())
    (study / "study.yaml").write_text(json.dumps({"version": 1, "agent_logs": formats} | settings))
    return study


def sources(study):
    return Sources(Study.open(study))


def read(study):
    return replace(sources(study).agent_logs.logs, uncollected=frozenset())


def test_init_names_the_folder_and_takes_nothing_else_in_it_for_a_source(tmp_path):
    make(tmp_path / "old")
    shutil.copy(FIXTURES / "tables/runs.csv", tmp_path / "old" / PROJECT)
    cli("init", tmp_path / "new", tmp_path / "old/logs")
    found = sources(tmp_path / "new")
    assert [source.settings.format for source in found.declared] == ["claude-code", "codex"]
    assert "secret" not in (tmp_path / "new/study.yaml").read_text()
    assert len(found.agent_logs.logs.calls) == 8


def test_what_is_collected_outlasts_the_logs_and_counts_once(tmp_path):
    before = read(make(tmp_path))
    assert "3 sessions" in collection_notes(sources(tmp_path))[0]
    assert "8 calls of 3 sessions" in cli("collect", tmp_path).stdout
    assert json.loads(cli("collect", tmp_path, "--json").stdout)["files"] == []
    assert (read(tmp_path), collection_notes(sources(tmp_path))) == (before, [])
    shutil.rmtree(tmp_path / "logs")
    shutil.rmtree(tmp_path / ".cache")
    assert read(tmp_path) == before and not before.faults


def test_collecting_a_log_as_it_grows_gives_what_reading_it_whole_does(tmp_path):
    whole, chance = read(make(tmp_path / "whole")), random.Random(1)
    study = make(tmp_path / "growing")
    shutil.copy(tmp_path / "whole/fingerprint.key", study)
    files = {path: path.read_bytes() for path in study.rglob("*.jsonl")}
    for share in [*sorted(chance.uniform(0.3, 1) for _ in range(8)), 1]:
        for path, content in files.items():
            path.write_bytes(content[: int(len(content) * share)])
        cli("collect", study)
        assert not read(study).faults
    assert read(study) == whole
    shutil.rmtree(study / "logs")
    assert read(study) == whole


def test_nothing_private_is_kept(tmp_path):
    (make(tmp_path) / PROJECT / "torn.jsonl").write_text("secret\n" + logs.text([logs.answer(9)]))
    (tmp_path / PROJECT / "agent-secret.jsonl").symlink_to("nowhere")
    cli("collect", tmp_path, exits=1)
    found = read(tmp_path)
    [collection] = (tmp_path / "collected").iterdir()
    cache = msgpack.decode((tmp_path / ".cache/agent-logs.records").read_bytes()[:-64])
    kept = [
        repr(found),
        repr(sources(tmp_path).evidence("agent_logs").refs),
        gzip.decompress(collection.read_bytes()),
        [(name, zstandard.decompress(kept["parser"])) for name, kept in cache.items()],
        from_parquet((tmp_path / "store/agent-logs-seen.parquet").read_bytes()).to_pylist(),
    ]
    assert len(found.faults) == 2 and all(kept) and "secret" not in str(kept)
    assert (tmp_path / "fingerprint.key").stat().st_mode & 0o777 == 0o600


def test_a_teammates_collection_counts_once_and_needs_the_same_key(tmp_path):
    ours, theirs = make(tmp_path / "ours"), make(tmp_path / "theirs")
    logs.write(theirs / PROJECT / "three.jsonl", logs.claude_sample("three", 200))
    cli("collect", theirs)
    shutil.copytree(theirs / "collected", ours / "collected/secret-person")
    [fault] = read(ours).faults
    assert "another key" in fault.problem and "secret" not in str(fault)
    shutil.copy(theirs / "fingerprint.key", ours)
    assert read(ours) == read(theirs)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda content: content[:-5], "cut short"),
        (lambda content: gzip.compress(gzip.decompress(content).replace(b"_v1", b"_v2")), "newer"),
    ],
)
def test_a_collection_that_cannot_be_read_blocks(tmp_path, change, problem):
    cli("collect", make(tmp_path))
    [path] = (tmp_path / "collected").iterdir()
    path.write_bytes(change(path.read_bytes()))
    [fault] = read(tmp_path).faults
    assert problem in fault.problem and fault.check == "readable"


def test_a_window_whose_logs_vanished_is_blocked_until_they_are_forgotten(tmp_path):
    assert list(sources(make(tmp_path, windows={"every": "day"})).windows) == [
        "2026-06-01",
        "2026-06-02",
    ]
    (tmp_path / PROJECT / "two.jsonl").unlink()
    shutil.rmtree(tmp_path / ".cache")
    assert "Gone before it was collected" in cli("collect", tmp_path).stdout
    found = sources(tmp_path)
    faults = [found.evidence("agent_logs").within(w).faults for w in found.windows.values()]
    assert [[(f.file, f.check) for f in each] for each in faults] == [
        [],
        [("sources/agent-logs/two", "consistent")],
    ]
    cli("collect", tmp_path, "--forget-missing")
    assert not read(tmp_path).faults


def test_a_log_that_was_moved_has_not_vanished_but_one_that_was_cut_has(tmp_path):
    before = read(make(tmp_path))
    moved = (tmp_path / PROJECT / "one.jsonl").rename(tmp_path / "logs/moved.jsonl")
    assert read(tmp_path) == before
    logs.write(moved, logs.claude_sample()[:-1])
    assert ["lost 1 call" in fault.problem for fault in read(tmp_path).faults] == [True]


def test_a_path_without_logs_is_a_fault_that_does_not_quote_it(tmp_path):
    make(tmp_path, agent_logs=[{"path": "secret", "format": "codex"}])
    assert str(read(tmp_path).faults[0]).startswith(
        "study.yaml, agent_logs[0].path: does not exist."
    )


KILLED_IN_ITS_SECOND_FILE = """
import os, pathlib, signal, sys
from ruhroh_assets.cli import main
from ruhroh_assets.sources import log_files

def kill(_):
    if any(pathlib.Path(sys.argv[2], "collected").glob("*.gz")):
        os.kill(os.getpid(), signal.SIGKILL)

log_files._RECORDS_PER_FILE, os.fsync = 5, kill
main()
"""


@pytest.mark.integration
def test_a_collect_that_is_killed_loses_nothing_and_counts_nothing_twice(tmp_path):
    before = read(make(tmp_path))
    done = subprocess.run([sys.executable, "-c", KILLED_IN_ITS_SECOND_FILE, "collect", tmp_path])
    left = sorted(path.suffix for path in (tmp_path / "collected").iterdir())
    assert (done.returncode, left) == (-signal.SIGKILL, [".gz", ".partial"])
    assert read(tmp_path) == before and sources(tmp_path).agent_logs.uncollected
    cli("collect", tmp_path)
    shutil.rmtree(tmp_path / "logs")
    assert read(tmp_path) == before
