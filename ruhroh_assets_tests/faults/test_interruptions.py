"""However a run ends, readers see the old or the new whole, and the next run sets all right."""

import errno
import itertools
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ruhroh_assets.core.faults import INTERRUPTED
from ruhroh_assets.decision.signature import NAMESPACE
from ruhroh_assets.defs.window_asset import WindowAsset
from ruhroh_assets.io import ssh_keygen
from ruhroh_assets.report import export
from ruhroh_assets.sources.reviews import append_reviews, read_reviews
from ruhroh_assets.study.decisions import Revision
from ruhroh_assets.technical.reviews import Review
from ruhroh_assets_tests.bad_input.test_fuzz import REVIEW
from ruhroh_assets_tests.faults import disks
from ruhroh_assets_tests.review import signed
from ruhroh_assets_tests.studies import cli

pytestmark = pytest.mark.integration


def assert_whole(change):
    (old, old_views, _), (new, new_views, _) = change.before, change.after
    for window, found in disks.exports(change.study).items():
        assert found in (old[window], new.get(window))
    only_july = [[row for row in rows if row[0] == "july"] for rows in old_views]
    assert disks.warehouse(change.study) in (old_views, only_july, new_views)
    for stored in disks.state_of(change.study).current.values():
        assert all(stored.files[path] == new["july"][path] for path in stored.hashes)


def assert_nothing_lost(change):
    now = disks.files(change.study)
    replaced = ("evidence/", "store/windows/", "store/rates/", ".cache/", "warehouse")
    assert all(now[n] == own for n, own in change.start.items() if not n.startswith(replaced))


def kills(study, action):
    """What a kill would leave at each moment, also between a file's creation and its bytes."""
    moments = []

    def note(event, path):
        moments.append(disks.files(study))
        if event == "open" and not path.endswith(".lock"):
            moments.append(moments[-1] | {Path(path).relative_to(study).as_posix(): b""})

    with disks.before_each_change(study, note):
        action()
    return moments


def in_sight(moment):
    """Readers open no hidden draft, and no object that nothing names yet."""
    drafts = (".partial", ".new/", ".old/", "store/objects/")
    return {name: own for name, own in moment.items() if not any(d in name for d in drafts)}


@pytest.fixture
def remembering(change, monkeypatch):
    """Hundreds of runs compute the same. Only what writes nothing is skipped."""
    values, compute, rates = {}, WindowAsset.compute, change.study / "store/rates/july.json"
    reports, render = {}, export.render_report

    def compute_once(asset, *arguments):
        key = asset.name, rates.read_bytes()
        values[key] = values.get(key) or compute(asset, *arguments)
        return values[key] if rates.read_bytes() == key[1] else values.pop(key)

    def render_once(sources, state):
        key = str({name: value.digest for name, value in state.current.items()})
        return reports.get(key) or reports.setdefault(key, render(sources, state))

    monkeypatch.setattr(WindowAsset, "compute", compute_once)
    monkeypatch.setattr(export, "render_report", render_once)


@pytest.mark.parametrize("every", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_killed_at_any_moment(change, remembering, every):
    moments = kills(change.study, lambda: cli("run", change.study))
    assert disks.result(change.study) == change.after
    distinct = [list(same)[-1] for _, same in itertools.groupby(moments, in_sight)]
    assert len(distinct) > 20
    for number, moment in enumerate(distinct):
        disks.restore(change.study, moment)
        assert_whole(change)
        if number % every == 0:
            disks.run(change.study)
            assert disks.result(change.study) == change.after


def failing(first, code):
    """The disk refuses from that change on, though a full one still removes."""
    count = itertools.count()

    def act(event, path):
        takes_room = event in ("open", "os.rename") and not path.endswith(".lock")
        if (takes_room or code == errno.EROFS) and next(count) >= first:
            raise OSError(code, os.strerror(code), path)

    return act


@pytest.mark.slow
def test_each_write_fails_in_turn(change, remembering):
    for first in itertools.count():
        disks.restore(change.study, change.start)
        try:
            with disks.before_each_change(change.study, failing(first, errno.ENOSPC)):
                disks.run(change.study)
        except OSError as error:
            assert error.errno == errno.ENOSPC
        else:
            break
        assert_whole(change)
        assert_nothing_lost(change)
        disks.run(change.study)
        assert disks.result(change.study) == change.after
    assert first > 60


@pytest.mark.parametrize(
    ("first", "code"),
    [(0, errno.EROFS), (15, errno.ENOSPC), pytest.param(85, errno.ENOSPC, marks=pytest.mark.slow)],
)
def test_a_full_or_read_only_disk_is_named_and_loses_nothing(change, first, code):
    with disks.before_each_change(change.study, failing(first, code)):
        message = cli("run", change.study, exits=1).stderr
    assert os.strerror(code) in message and str(change.study) in message
    assert "Check that the disk has room and that you may write there" in message
    assert_whole(change)
    assert_nothing_lost(change)


@pytest.mark.slow
@pytest.mark.parametrize("most", [0, 30_000, 400_000])
def test_the_system_refuses_to_grow_a_file(change, most):
    """This reaches the writes that Python doesn't make itself: SQLite's and DuckDB's."""
    done = subprocess.run(
        [*disks.COMMAND, "run", change.study],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
    )
    assert done.returncode == 1 and "Check that the disk has room" in done.stderr, done.stderr
    assert "Traceback" not in done.stderr
    # A run that fails midway exports the artifacts that it has, and a report that says so.
    exported, new = disks.exports(change.study).get("july", {}), change.after[0]["july"]
    if exported in ({}, change.before[0]["july"], new):
        assert_whole(change)
    else:
        assert b"Out of date" in exported.pop("report.html")
        assert all(new[name] == content for name, content in exported.items() if name[0] != ".")
    assert_nothing_lost(change)
    cli("run", change.study)
    assert disks.result(change.study) == change.after


@pytest.mark.slow
@pytest.mark.parametrize(
    "sign",
    [".dagster/history/runs.db", ".dagster/history/runs/*-*.db", "manifest", "evidence/.july.*"],
)
def test_really_killed(change, sign):
    """As soon as the run shows that sign of its progress."""
    manifest = change.study / (name := "store/windows/july.json")

    def seen():
        changed = manifest.read_bytes() != change.start[name]
        return changed if sign == "manifest" else any(change.study.glob(sign))

    with subprocess.Popen([*disks.COMMAND, "run", change.study], stderr=subprocess.DEVNULL) as run:
        while not seen():
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.002)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    assert_whole(change)
    cli("run", change.study)
    assert disks.result(change.study) == change.after


@pytest.mark.slow
def test_sigterm_is_an_interruption_and_no_fault(change):
    manifest = change.study / (name := "store/windows/july.json")
    command = [*disks.COMMAND, "run", change.study]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while manifest.read_bytes() == change.start[name]:
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.002)
        run.terminate()
        said = run.communicate()[1]
    assert run.returncode == 1 and "was interrupted" in said, said
    assert "fault" not in said and "Traceback" not in said
    cli("run", change.study)
    assert disks.result(change.study) == change.after


def test_a_review_is_recorded_whole_or_not_at_all(tmp_path):
    reviews = [Review.model_validate(REVIEW | {"id": number}) for number in (1, 2, 3)]
    append_reviews(tmp_path, reviews[:1])
    moments = kills(tmp_path, lambda: append_reviews(tmp_path, reviews[1:]))
    assert moments and read_reviews(tmp_path) == reviews
    for moment in moments:
        disks.restore(tmp_path, moment)
        assert read_reviews(tmp_path) in (reviews[:1], reviews)


def test_a_decision_is_frozen_whole_or_not_at_all(tmp_path):
    study, key = signed.ready_study(tmp_path), signed.new_key(tmp_path, "owner")
    proposal = signed.propose(study, signed.run(study))
    signature = ssh_keygen.sign(proposal.content, key, NAMESPACE)
    seen = []
    with disks.before_each_change(study, lambda *_: seen.append(Revision.latest(study, "july"))):
        proposal.record(signature)
    assert len(seen) > 20 and set(seen) == {None}
    assert Revision.latest(study, "july").open().statement == proposal.statement


def test_sigterm_while_the_sources_are_read_is_reported(change):
    program = (
        "import signal; from ruhroh_assets.cli import main, run;"
        "run.intakes = lambda *_: signal.raise_signal(signal.SIGTERM); main()"
    )
    command = [sys.executable, "-c", program, "run", change.study, "--json"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)) == (1, {"errors": [INTERRUPTED]})


def test_sigterm_before_a_command_begins_is_reported():
    program = (
        "import signal, sys; from ruhroh_assets.cli import main;"
        "sys.modules['ruhroh_assets.cli.app'].reporting_errors = "
        "lambda *_: signal.raise_signal(signal.SIGTERM); main()"
    )
    done = subprocess.run([sys.executable, "-c", program, "verify", "."], capture_output=True)
    assert (done.returncode, done.stderr.decode().strip()) == (1, INTERRUPTED)
