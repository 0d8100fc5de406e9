import contextlib
import json
import os
import shutil
import threading
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.defs import build_definitions, sensor
from ruhroh_assets.defs.keys import STUDY_TAG, STUDY_VARIABLE, study_id
from ruhroh_assets.defs.launch import dagster_home, open_instance
from ruhroh_assets.defs.session import sharing
from ruhroh_assets.defs.status import Shown
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.decision.samples import DECISION
from ruhroh_assets_tests.economy.ledgers import turns, write_lines
from ruhroh_assets_tests.histories import code
from ruhroh_assets_tests.logged_work import logged_study, write_session
from ruhroh_assets_tests.servers import eventually
from ruhroh_assets_tests.studies import (
    MONTHS,
    compute,
    run_row,
    run_rows,
    table_study,
    write_csv,
    write_settings,
)
from ruhroh_assets_tests.support import FIXTURES

pytestmark = pytest.mark.integration


class Daemon:
    """Ticks the sensor and carries out what it asks, with a clock that runs ahead."""

    def __init__(self, study, instance):
        self.instance, self.cursor, self.ahead = instance, None, timedelta(seconds=10)
        self.study, self.defs = study, build_definitions(study)

    def clock(self):
        try:
            return sharing(Sources(Study.open(self.study), datetime.now(UTC) + self.ahead))
        except InputError:
            return contextlib.nullcontext()

    def run(self, window, assets=None):
        with self.clock():
            return self.defs.resolve_job_def("evidence").execute_in_process(
                instance=self.instance,
                partition_key=window,
                asset_selection=assets,
                raise_on_error=False,
            )

    def review(self, action, subject):
        form = {"window": "all", "action": action, "subject": subject, "reason": "Seen"}
        config = {"ops": {"form": {"config": form}}}
        self.defs.resolve_job_def("review").execute_in_process(config, self.instance)

    def latest(self, check, asset="technical_outcomes"):
        """Return the description that a check's page opens on."""
        key = dg.AssetCheckKey(dg.AssetKey(asset), check)
        found = self.instance.event_log_storage.get_latest_asset_check_execution_by_key([key])
        return found[key].evaluation and found[key].evaluation.description

    def tick(self, launch=True):
        context = dg.build_sensor_context(
            self.instance, self.cursor, definitions=self.defs, instance_ref=self.instance.get_ref()
        )
        with self.clock():
            result = self.defs.resolve_sensor_def("new_evidence").evaluate_tick(context)
        self.cursor, self.reason = result.cursor or self.cursor, result.skip_message
        self.assets = {key.path[-1] for run in result.run_requests for key in run.asset_selection}
        for request in result.run_requests if launch else ():
            self.run(request.partition_key, request.asset_selection)
        return [request.partition_key for request in result.run_requests]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(sensor, "BUDGET_SECONDS", 600)  # a busy machine mustn't split a tick


@pytest.fixture
def daemon(tmp_path):
    table_study(tmp_path, run_rows(months=(6, 7)), windows=MONTHS)
    with open_instance(tmp_path) as instance:
        yield Daemon(tmp_path, instance)


def test_a_change_runs_its_window_once_also_when_it_is_undone(tmp_path, daemon):
    assert daemon.tick() == ["june", "july"]
    first, second = run_rows(months=(6, 7)), [*run_rows(months=(6, 7)), run_row("a", 50)]
    for rows in (second, first, second):
        assert daemon.tick() == []
        write_csv(tmp_path / "runs.csv", rows)
        assert daemon.tick() == ["july"]
    assert daemon.tick() == daemon.tick() == []
    assert daemon.reason == "No source has changed."


def test_a_new_window_becomes_a_partition(tmp_path, daemon):
    daemon.tick()
    write_settings(tmp_path, windows=[*MONTHS, {"id": "summer", "start": "2026-06-21"}])
    assert daemon.tick() == ["summer"]
    assert daemon.instance.get_dynamic_partitions("windows") == ["june", "july", "summer"]
    write_settings(tmp_path, windows=MONTHS[:1])
    assert daemon.tick() == []
    assert daemon.instance.get_dynamic_partitions("windows") == ["june"]
    assert [path.name for path in (tmp_path / "evidence").iterdir()] == ["june"]


def test_a_run_that_achieves_nothing_is_tried_twice_and_then_named(daemon):
    assert daemon.tick(launch=False) == daemon.tick(launch=False) == ["june", "july"]
    assert daemon.tick() == daemon.tick() == []
    assert "The runs of june and july failed" in daemon.reason


def test_a_window_that_is_blocked_again_shows_its_checks_as_skipped_again(tmp_path, daemon):
    rows = run_rows(months=(6, 7))
    daemon.tick(launch=False)
    for repeated in (0, 1):
        write_csv(tmp_path / "runs.csv", [*rows, rows[repeated]])
        daemon.run("june")
        assert daemon.latest("coverage").startswith("Skipped: window june is blocked")
        daemon.run("july")
        assert daemon.latest("consistent").startswith("Window june:")


def test_a_run_holds_its_lock_while_it_reports(tmp_path, daemon, monkeypatch):
    locked = []
    monkeypatch.setattr(
        Shown, "after_run", lambda *_: locked.append(Store(tmp_path).is_locked("june"))
    )
    daemon.tick()
    assert locked == [True, False]


def test_a_killed_run_does_not_hold_its_window_for_ever(tmp_path, daemon, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(dagster_home(tmp_path)))
    run = daemon.instance.create_run_for_job(
        daemon.defs.resolve_job_def("evidence"),
        status=dg.DagsterRunStatus.STARTED,
        tags={"dagster/partition": "july", STUDY_TAG: study_id(tmp_path)},
    )
    assert daemon.tick() == ["june"]
    daemon.ahead = timedelta(minutes=3)
    with Store(tmp_path).lock("july"):
        assert daemon.tick() == []
    assert not daemon.instance.get_run_by_id(run.run_id).is_finished
    assert daemon.tick() == ["july"]
    assert daemon.instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.CANCELED


@pytest.mark.parametrize(
    ("own_instance", "minutes", "asked"),
    [(False, 59, ["june"]), (False, 61, ["june", "july"]), (True, 3, ["june", "july"])],
)
def test_a_run_may_wait_an_hour_for_a_worker_but_not_on_one_machine(
    tmp_path, daemon, monkeypatch, own_instance, minutes, asked
):
    if own_instance:
        monkeypatch.setenv(STUDY_VARIABLE, str(tmp_path))
    daemon.instance.create_run_for_job(
        daemon.defs.resolve_job_def("evidence"),
        status=dg.DagsterRunStatus.STARTING,
        tags={"dagster/partition": "july", STUDY_TAG: study_id(tmp_path)},
    )
    daemon.ahead = timedelta(minutes=minutes)
    assert daemon.tick(launch=False) == asked


def test_a_half_written_result_waits_and_is_then_reported(tmp_path, daemon):
    shutil.copytree(FIXTURES / "harbor", tmp_path / "jobs")
    write_settings(tmp_path, runs=[{"path": "jobs", "format": "harbor"}])
    trial = next(tmp_path.glob("jobs/**/*__*/result.json"))
    trial.write_bytes(trial.read_bytes()[:200])
    daemon.ahead = timedelta()
    assert daemon.tick() == [] and "being written" in daemon.reason
    daemon.ahead = timedelta(seconds=5)
    os.utime(trial)
    assert daemon.tick() == [] and trial.parent.name in daemon.reason
    daemon.ahead = timedelta(seconds=40)
    assert daemon.tick() == ["all"]
    assert "Error: readable" in (tmp_path / "evidence/all/report.html").read_text()


def test_a_window_runs_again_when_its_rework_period_closes(tmp_path, daemon):
    today = datetime.now(UTC).date()
    start, end = (str(today + timedelta(days=days)) for days in (-9, -2))
    write_csv(tmp_path / "runs.csv", [r | {"started_at": f"{start}T12:00Z"} for r in run_rows()])
    (tmp_path / "log.csv").write_text(f"date,kind,minutes\n{start},passive oversight,5\n")
    log = {"path": "log.csv", "format": "ledger", "complete": {"start": start, "end": "2999-01-01"}}
    week = {"id": "week", "start": start, "end": end}
    write_settings(tmp_path, windows=[week], human_work=[log], decision=DECISION)

    def after(days):
        daemon.ahead = timedelta(days=days, minutes=1)
        asked = daemon.tick()
        assert daemon.tick() == []
        packet = json.loads((tmp_path / "evidence/week/decision-packet.json").read_text())
        return asked, packet["tiers"]["autonomousDeflection"]["conclusion"]

    assert after(0) == (["week"], "inconclusive")
    assert after(3) == ([], "inconclusive")
    assert after(5) == (["week"], "supported")
    assert after(30) == ([], "supported")


def test_a_typo_fails_the_tick_and_the_window_recovers_once_it_is_fixed(tmp_path, daemon):
    write_settings(tmp_path, windows=MONTHS[1:])
    assert daemon.tick() == ["july"] and daemon.tick() == []
    write_settings(tmp_path, windws=[])
    assert daemon.tick() == [] and "Did you mean windows?" in daemon.reason
    with pytest.raises(dg.Failure, match=r"line 1.*Did you mean windows"):
        daemon.tick()
    assert not daemon.run("july").success
    write_settings(tmp_path, windows=MONTHS[1:])
    assert daemon.tick() == ["july"] and daemon.tick() == []


def test_a_new_bill_reruns_only_what_it_touches(tmp_path, daemon):
    (bill := tmp_path / "bill.csv").write_text("started_at,amount,currency\n2026-07-02,1,USD\n")
    write_settings(tmp_path, windows=MONTHS[1:], bills=[{"path": "bill.csv", "format": "table"}])
    daemon.tick()
    bill.write_text(bill.read_text() + "2026-07-03,2,USD\n")
    assert daemon.tick() == ["july"]
    assert daemon.assets == {
        *("cost_reconciliation", "subscription_fees", "bill_gap", "comparisons", "rebound"),
        *("production", "recommendation", "decision_packet", "public_bundle"),
    }
    assert daemon.tick() == []


def test_new_agent_logs_and_new_commits_are_picked_up(tmp_path, daemon):
    repo = logged_study(tmp_path)
    assert daemon.tick() == ["all"]
    write_session(tmp_path, 64, 9, "later")
    assert daemon.tick(launch=False) == ["all"]
    assert {"technical_outcomes", "intervention_ledger", "production"} <= daemon.assets
    daemon.run("all")
    assert daemon.tick() == []
    repo.commit(27.6, {"later.py": code("later")})
    assert daemon.tick(launch=False) == ["all"]


def test_a_broken_row_blocks_its_own_window_and_the_other_goes_on(tmp_path, daemon):
    write_csv(tmp_path / "runs.csv", [*run_rows(months=(6, 7)), run_row("a", 50, status="what")])
    daemon.ahead = timedelta(seconds=40)
    assert daemon.tick() == ["june", "july"] and daemon.tick() == []
    assert [path.parent.name for path in tmp_path.glob("evidence/*/public")] == ["june"]


def test_what_another_instance_computed_is_shown_here_too(tmp_path, daemon):
    write_settings(tmp_path, windows=MONTHS[1:])
    daemon.tick()
    write_csv(tmp_path / "runs.csv", [*run_rows(), run_row("a", 50)])
    with dg.DagsterInstance.ephemeral() as elsewhere:
        elsewhere.add_dynamic_partitions("windows", ["july"])
        assert Daemon(tmp_path, elsewhere).run("july").success
    assert daemon.tick() == ["july"] and daemon.tick() == []


def test_a_run_that_ends_during_the_scan_is_not_repeated(tmp_path, daemon, monkeypatch):
    write_settings(tmp_path, windows=MONTHS[1:])
    daemon.instance.add_dynamic_partitions("windows", ["july"])
    result = sensor._result

    def after_a_run(*arguments):
        assert daemon.run("july").success
        return result(*arguments)

    monkeypatch.setattr(sensor, "_result", after_a_run)
    assert daemon.tick() == []


def test_a_tick_that_runs_out_of_time_carries_on_in_the_next(daemon, monkeypatch):
    scan, may_end = sensor._scan, threading.Event()

    def slow_scan(*arguments):
        may_end.wait()
        return scan(*arguments)

    monkeypatch.setattr(sensor, "_scan", slow_scan)
    monkeypatch.setattr(sensor, "BUDGET_SECONDS", 0)
    assert daemon.tick() == [] and "next tick carries on" in daemon.reason
    may_end.set()
    first = eventually(lambda: daemon.tick(launch=False))
    assert first == ["june"]
    assert eventually(lambda: daemon.tick(launch=False)) == ["june", "july"]


def test_a_rule_makes_and_drops_partitions_as_runs_come_and_go(tmp_path, daemon):
    def tick_with(*months):
        write_csv(tmp_path / "runs.csv", run_rows(("a",), months, tasks=2))
        asked, ids = daemon.tick(), [f"2026-{month:02}" for month in months]
        assert daemon.instance.get_dynamic_partitions("windows") == ids
        assert sorted(path.name for path in (tmp_path / "evidence").glob("*/")) == ids
        assert daemon.tick() == []
        return asked

    write_settings(tmp_path, windows={"every": "month"})
    assert tick_with(5, 7) == ["2026-05", "2026-07"]
    assert tick_with(5, 6, 7) == ["2026-06"]
    assert tick_with(5, 7) == []
    assert tick_with(5, 6, 7) == ["2026-06"]

    (tmp_path / "runs.csv").write_text("run_id,tar")
    assert daemon.tick() == [] and "Waiting for sources/table/runs.csv" in daemon.reason
    assert len(daemon.instance.get_dynamic_partitions("windows")) == 3

    write_csv(tmp_path / "runs.csv", [run_row("a", 0, started_at="")])
    assert daemon.tick() == [] and "no start time" in daemon.reason
    assert daemon.instance.get_dynamic_partitions("windows") == []


def test_a_baselines_new_evidence_reruns_the_windows_that_name_it(tmp_path, daemon):
    write_settings(tmp_path, windows=[MONTHS[0], MONTHS[1] | {"baseline": "june"}])
    assert daemon.tick() == ["june", "july"]
    result = tmp_path / "evidence/july/provider-drift.json"
    assert "task-50" not in result.read_text()
    write_csv(tmp_path / "runs.csv", [*run_rows(months=(6, 7)), run_row("a", 50, month=6)])
    assert daemon.tick() == ["june", "july"]
    assert "1 task dropped (task-50)" in result.read_text()
    assert daemon.tick() == []


@pytest.mark.parametrize(
    ("asset", "check"), [("technical_outcomes", "coverage"), ("economy_health", "economy")]
)
def test_a_review_in_another_instance_shows_here_too(tmp_path, daemon, asset, check):
    write_csv(tmp_path / "runs.csv", [*run_rows(), run_row("a", 50, cost="")])
    write_lines(tmp_path / "ledger.jsonl", turns(2, 2))
    calls = [{"path": "ledger.jsonl", "format": "cloud-ledger"}]
    write_settings(tmp_path, calls=calls, windows=[{"id": "all"}])
    daemon.tick()
    for action, accepted in ((("accept", check), True), (("revoke", "1"), False)):
        with dg.DagsterInstance.ephemeral() as elsewhere:
            Daemon(tmp_path, elsewhere).review(*action)
        assert daemon.tick() == ["all"] and daemon.tick() == []
        assert ("Accepted in review 1" in daemon.latest(check, asset)) == accepted
    daemon.review("accept", check)
    assert "Accepted in review 3" in daemon.latest(check, asset) and daemon.tick() == []


def test_another_blocker_that_another_instance_found_shows_here_too(tmp_path, daemon):
    rows = run_rows(months=(6, 7))
    write_csv(tmp_path / "runs.csv", [*rows, rows[0]])
    daemon.tick()
    write_csv(tmp_path / "runs.csv", [*rows, run_row("a", 50, month=6, cost="much")])
    compute(tmp_path, "june"), compute(tmp_path, "july")
    daemon.ahead = timedelta(minutes=1)  # a broken file that is younger may be half written
    assert "june" in daemon.tick() and daemon.tick() == []
    assert daemon.latest("readable").startswith("Window june:")
    assert "cost" in daemon.latest("readable")


def test_an_asset_that_is_run_in_a_blocked_window_shows_its_checks_as_skipped(tmp_path, daemon):
    rows = run_rows(months=(6, 7))
    write_csv(tmp_path / "runs.csv", [*rows, rows[0]])
    daemon.tick()
    assert not daemon.run("june", [dg.AssetKey("comparisons")]).success
    assert daemon.latest("regression", "comparisons").startswith("Skipped: window june")


def test_a_removed_windows_failure_is_no_longer_the_latest_result(tmp_path, daemon):
    rows = run_rows(months=(6, 7))
    july = MONTHS[1] | {"baseline": None}
    write_csv(tmp_path / "runs.csv", [*rows, rows[0]])
    write_settings(tmp_path, windows=[MONTHS[0], july])
    daemon.tick()
    assert daemon.latest("consistent").startswith("Window june:")
    write_settings(tmp_path, windows=[july])
    assert daemon.tick() == []
    assert daemon.latest("consistent").startswith("Window july:")
    write_settings(tmp_path, windows=[MONTHS[0], july])
    daemon.tick()
    assert daemon.latest("consistent").startswith("Window june:")


def test_a_run_here_that_another_instance_has_undone_is_run_again(tmp_path, daemon):
    write_settings(tmp_path, windows=MONTHS[1:])
    before = (tmp_path / "runs.csv").read_bytes()
    assert daemon.tick() == ["july"] and daemon.tick() == []
    write_csv(tmp_path / "runs.csv", run_rows(tasks=8))
    daemon.run("july")
    (tmp_path / "runs.csv").write_bytes(before)
    with dg.DagsterInstance.ephemeral() as elsewhere:
        elsewhere.add_dynamic_partitions("windows", ["july"])
        assert Daemon(tmp_path, elsewhere).run("july").success
    assert daemon.tick() == ["july"] and daemon.tick() == []
