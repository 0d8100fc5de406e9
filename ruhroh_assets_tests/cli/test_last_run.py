"""A run with nothing to do repeats the last answer, and any change ends that."""

import json
import os
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest

from ruhroh_assets.cli.run import run_study
from ruhroh_assets.demo import ensure_demo
from ruhroh_assets.demo.agent_logs import ensure_demo as ensure_logs_demo
from ruhroh_assets.report.export import export
from ruhroh_assets.sources.catalog import SOURCE_ASSETS
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.watch import local_inputs
from ruhroh_assets.store.last_run import Inputs, standing_answer
from ruhroh_assets.study.disk import WRITTEN_PATHS
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.histories import Repo
from ruhroh_assets_tests.studies import compute, run_rows, table_study, write_csv, write_settings


def answered(study, window=None):
    """Run the study's assets without Dagster, and keep the answer as `run` does."""
    time.sleep(0.03)  # a file that is younger could change within one tick of the clock
    export(Sources(Study.open(study)), compute(study))
    (study / ".dagster").mkdir(exist_ok=True)
    (study / ".dagster/history").touch()
    return run_study(study, window, unchanged=True)


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "study"
    (folder / "runs").mkdir(parents=True)
    write_csv(folder / "runs/one.csv", run_rows())
    (folder / "prices.json").write_text('{"some-model": {"in": 1, "out": 2}}')
    write_settings(folder, runs=[{"path": "runs", "format": "table"}], prices="prices.json")
    return folder


def change_a_byte(path):
    """Keep the size and the modification time, as a careful forger would."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "a byte of a source": lambda study: change_a_byte(study / "runs/one.csv"),
    "a byte of a named file": lambda study: change_a_byte(study / "prices.json"),
    "a byte of the settings": lambda study: change_a_byte(study / "study.yaml"),
    "a new file": lambda study: write_csv(study / "runs/two.csv", run_rows()),
    "a lost file": lambda study: (study / "runs/one.csv").unlink(),
    "a first review": lambda study: (study / "reviews.yaml").touch(),
    "an edited report": lambda study: change_a_byte(study / "evidence/all/report.html"),
    "a damaged object": lambda study: change_a_byte(next(study.glob("store/objects/*/*"))),
    "a deleted history": lambda study: shutil.rmtree(study / ".dagster"),
    "a damaged answer": lambda study: change_a_byte(study / ".cache/last-run.json"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_ends_the_answer(study, change):
    answered(study)
    assert standing_answer(study, None)["document"]["windows"]["all"]["targets"]
    CHANGES[change](study)
    assert standing_answer(study, None) is None


def test_the_answer_is_of_one_folder_and_one_choice_of_windows(study, tmp_path):
    answered(study, "all")
    assert standing_answer(study / "study.yaml", "all")
    assert standing_answer(study, "all") and not standing_answer(study, None)
    assert not standing_answer(shutil.copytree(study, tmp_path / "copy"), "all")


def test_the_answer_ends_with_the_window(tmp_path):
    end = datetime.now(UTC) + timedelta(minutes=5)
    window = {"id": "all", "start": "2020-01-01", "end": end.isoformat()}
    study = table_study(tmp_path, windows=[window])
    answered(study)
    assert standing_answer(study, None)
    with mock.patch("time.time", return_value=end.timestamp()):
        assert standing_answer(study, None) is None


def test_no_answer_is_kept_of_a_file_that_changed_during_the_run(study):
    time.sleep(0.03)
    assert not Inputs.of(study, [study / "runs"], time.time()).may_have_changed
    started, sources = time.time(), Sources(Study.open(study))
    change_a_byte(study / "prices.json")
    sources.file("prices.json", "prices")
    assert Inputs.of(study, [], started).with_files(sources.named_files).may_have_changed


def pull_a_decision(study):
    (study / "decisions/all/1").mkdir(parents=True)
    (study / "decisions/all/1/decision.json").write_text("{}")


@pytest.mark.parametrize("change", [pull_a_decision, lambda s: (s / "prices.json").unlink()])
def test_a_change_after_the_reading_ends_the_answer(study, change):
    with mock.patch("ruhroh_assets.cli.run.brief_lines", lambda *_: change(study) or []):
        answered(study)
    assert standing_answer(study, None) is None


def watched(study):
    """Return a function that says whether the study's inputs are still as they are now."""
    paths = local_inputs(Sources(Study.open(study)))
    before = Inputs.of(study, paths, 0)
    return lambda: Inputs.of(study, paths, 0) == before


@pytest.mark.parametrize("path", ["bills", "bills/june/part.csv", "bills/*/*.csv"])
def test_the_manifest_beside_a_bill_is_watched(tmp_path, path):
    (tmp_path / "bills/june").mkdir(parents=True)
    (tmp_path / "bills/june/part.csv").touch()
    write_settings(tmp_path, bills=[{"path": path, "format": "focus"}])
    is_unchanged = watched(tmp_path)
    assert is_unchanged()
    (tmp_path / "bills/june/manifest.json").touch()
    assert not is_unchanged()


@pytest.mark.integration
def test_the_way_to_a_clone_is_watched(tmp_path):
    first, second = Repo(tmp_path / "first"), Repo(tmp_path / "second")
    first.commit(0, {"a.py": ["a"]})
    first.git("worktree", "add", "--detach", str(tmp_path / "tree"))
    logs = [{"path": "logs", "format": "codex"}]
    write_settings(tmp_path, agent_logs=logs, changes=[{"path": "clone", "format": "git"}])
    (link := tmp_path / "clone").symlink_to(second.path)
    is_unchanged = watched(tmp_path)
    link.unlink(), link.symlink_to(tmp_path / "tree")
    assert not is_unchanged()
    is_unchanged = watched(tmp_path)
    assert is_unchanged()
    shutil.rmtree(tmp_path / "tree")
    assert not is_unchanged()


def test_no_answer_is_kept_of_a_blocked_window(study):
    (study / "runs/two.csv").write_text("not,a\ntable,of runs\n")
    assert answered(study) == 3
    assert standing_answer(study, None) is None


_opened = []
sys.addaudithook(lambda event, details: event == "open" and _opened and _opened.append(details[0]))


@pytest.mark.integration
@pytest.mark.parametrize("write", [ensure_demo, ensure_logs_demo])
def test_every_file_that_is_read_is_watched(tmp_path, write):
    sources = Sources(Study.open(write(tmp_path / "demo")))
    _opened.append(None)
    for window in sources.windows.values():
        for source in SOURCE_ASSETS.values():
            source.load(sources, window)
    names = {name for name in _opened if isinstance(name, str | Path)}
    _opened.clear()
    folder = sources.study.folder
    read = {
        str(path)
        for path in map(Path, names)
        if path.is_relative_to(folder) and path.relative_to(folder).parts[0] not in WRITTEN_PATHS
        if path.is_file()
    }
    watched = Inputs.of(folder, local_inputs(sources), 0).with_files(sources.named_files)
    assert len(read) > 2 and read <= watched.statuses.keys()


@pytest.mark.integration
def test_a_run_with_nothing_to_do_loads_no_large_library(tmp_path):
    def run(*options):
        program = Path(sys.executable).with_name("ruhroh-assets")
        command = [sys.executable, "-X", "importtime", program, "run", tmp_path, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        return done.stdout, loaded & {"dagster", "pandas", "pyarrow"}

    table_study(tmp_path)
    first, loaded = run()
    assert "dagster" in loaded
    assert run() == (first, set())
    document, loaded = run("--json")
    assert json.loads(document)["windows"]["all"]["targets"] and not loaded
    assert "dagster" not in run("--verbose")[1]
