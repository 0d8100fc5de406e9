"""Each line of the checklist passes on sound evidence, and fails on evidence that breaks it."""

import copy
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.report.views.decision import checklist_table
from ruhroh_assets.review.checklist import answers, checklist_entries
from ruhroh_assets_tests.decision.samples import DECISION, LOG, SEPTEMBER
from ruhroh_assets_tests.review.signed import new_key, ready_study, sign
from ruhroh_assets_tests.ruhroh_folder import PLAN, SUITE, RuhrohFolder
from ruhroh_assets_tests.studies import (
    MONTHS,
    compute,
    run_json,
    run_row,
    run_rows,
    table_study,
    write_csv,
    write_settings,
)

COMPLETE = LOG | {"complete": {"start": "2026-07-01", "end": "2026-08-08"}}
OBSERVED = {"value": "12", "unit": "minutes", "file": "tickets.csv"}


def decided(
    folder, work="2026-07-03,passive oversight,5", log=COMPLETE, observed=OBSERVED, now=SEPTEMBER
):
    """`b` lacks one run's figures, and has a pass with half the score."""
    rows = [*run_rows(), run_row("b", 20, score=0.5, cost="", input_tokens="", output_tokens="")]
    decision = DECISION | {"observed": {"july": observed} if observed else {}}
    bills = [{"path": "bill.csv", "format": "table"}]
    table_study(folder, rows, windows=MONTHS, human_work=[log], decision=decision, bills=bills)
    charge = {"date": "2026-07-01", "amount": "1", "currency": "USD", "run_id": "a-7-0-0"}
    write_csv(folder / "bill.csv", [charge])
    (folder / "log.csv").write_text(f"date,kind,minutes\n{work}\n")
    (folder / "tickets.csv").write_text("time_to_close\n12\n")
    return compute(folder, "july", now)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return decided(tmp_path_factory.mktemp("sound"))


def results(state):
    return {name: answer.result for name, answer in answers(state).items()}


def failure(state, name):
    answer = answers(state)[name]
    assert (answer.result, bool(answer.remedy)) == ("failed", True), answer
    return answer.reason


def with_file(state, asset, path, content):
    """As if the asset had written other bytes."""
    stored = state.current[asset]
    state.store.keep(content)
    changed = replace(stored, files={**stored.files, path: content})
    return replace(state, current={**state.current, asset: changed}, _typed={})


def test_sound_evidence(sound):
    found = answers(sound)
    assert {name for name in found if found[name].result != "passed"} == {"privacy", "preflight"}
    assert "20 accepted outcomes. Not among them: 1 pass without" in found["accepted"].reason
    assert "5 runs not accepted" in found["failed_work"].reason
    assert [row[1] for row in checklist_table(checklist_entries(sound)).rows[4:6]] == [
        "passed",
        "not applicable",
    ]


def _b(document):
    targets = document.get("targetSummaries") or document["targets"]
    return targets["b"] if isinstance(targets, dict) else targets[1]


CLAIM = ("benchmark_claim", "benchmark-claim.json")
FRONTIER = ("outcome_frontier", "outcome-frontier.json")
BILLS = ("cost_reconciliation", "cost-reconciliation.json")
COSTS = ("comparisons", "comparisons.json")
RATIO = {"perAcceptedOutcome": {"USD": "1"}}


@pytest.mark.parametrize(
    ("line", "artifact", "change", "said"),
    [
        ("references", CLAIM, lambda b: b.update(warnings=["x"]), "refers to benchmark-claim.json"),
        ("accepted", CLAIM, lambda b: b.update(acceptedOutcomes=11), "accepts 11 of b's runs"),
        ("accepted", BILLS, lambda b: b.update(accepted=11), "but 10 qualify"),
        ("failed_work", FRONTIER, lambda b: b.update(runs=10), "total runs"),
        ("failed_work", CLAIM, lambda b: b["usage"].update(totalCostUsd=2.3), "total cost"),
        ("failed_work", CLAIM, lambda b: b["usage"].update(totalTokens=9), "total tokens"),
        ("coverage", CLAIM, lambda b: b["usage"].update(costPerAcceptedOutcome=1), "b's cost"),
        ("coverage", FRONTIER, lambda b: b["objectives"][1].update(value=1), "b's tokens"),
        ("coverage", COSTS, lambda b: b["views"]["reported"].update(RATIO), "partial coverage"),
        ("coverage", COSTS, lambda b: b["views"]["estimated"].update(RATIO), "estimated cost"),
        ("coverage", BILLS, lambda b: b.update(RATIO), "billed cost"),
    ],
)
def test_an_artifact_that_departs_from_the_runs(sound, line, artifact, change, said):
    document = sound.current[artifact[0]].json(artifact[1])
    change(_b(document))
    assert said in failure(with_file(sound, *artifact, document_bytes(document)), line)


def test_a_bill_in_the_bundle_under_any_name(sound):
    rows = sound.current["cost_reconciliation"].files["restricted/bill-joins.parquet"]
    leaking = with_file(sound, "public_bundle", "public/findings.json", rows)
    assert "restricted/bill-joins.parquet" in failure(leaking, "bundle")


@pytest.mark.integration
def test_a_damaged_store_fails_one_line_and_passes_none_that_needs_it(tmp_path):
    state = compute(table_study(tmp_path))
    runs = state.current["technical_outcomes"]
    state.store.object_path(runs.hashes["restricted/runs.parquet"]).write_bytes(b"changed")
    assert "restricted/runs.parquet" in failure(state, "references")
    assert results(state)["accepted"] == "not_assessed"


def ruhroh(tmp_path, change):
    folder = RuhrohFolder({"large": 2}, runs=2, min_runs=2)
    change(folder)
    folder.write(tmp_path)
    write_settings(
        tmp_path, suite=SUITE, runs=[{"path": "results", "format": "ruhroh", "plan": PLAN}]
    )
    return compute(tmp_path)


def other_model(folder):
    folder.samples[0].manifest["benchmarkTarget"]["actualModel"]["model"] = "another"


def prompt(folder):
    folder.samples[0].trace[0]["prompt"] = "private"


def second_try(folder):
    again = copy.deepcopy(folder.samples[0])
    again.id += "-again"
    again.result["runId"] = again.manifest["runId"] = "again"
    again.trace = None
    folder.samples.append(again)


def budget(status, runs=None, **figures):
    limit = {"resource": "totalTokens", "limit": 10**6, "enforcement": "boundary", "status": status}
    outcome = {"version": "ruhroh_resource_budget_outcome_v1", "scope": "implementation"}
    outcome |= {"status": status, "limits": [limit | figures]}
    return lambda f: [s.result.update(resourceBudgetOutcome=outcome) for s in f.samples[:runs]]


@pytest.mark.parametrize(
    ("line", "change", "said"),
    [
        ("identity", other_model, "mixes 2 systems"),
        ("privacy", prompt, "prompts"),
        ("failed_work", second_try, "second result"),
        ("preflight", budget("unobservable", coverage="unavailable"), "couldn't be observed"),
    ],
)
@pytest.mark.integration
def test_faulty_results(tmp_path, line, change, said):
    assert said in failure(ruhroh(tmp_path, change), line)


@pytest.mark.integration
def test_traces_and_enforced_limits(tmp_path):
    found = results(ruhroh(tmp_path, budget("within", coverage="complete", observed=10)))
    unpassed = {name: result for name, result in found.items() if result != "passed"}
    assert unpassed == {"deflection": "not_applicable", "business_value": "not_applicable"}


@pytest.mark.parametrize(
    ("options", "deflection", "value"),
    [
        ({"work": "2026-07-03,rework,5", "observed": None}, "failed", "not_assessed"),
        ({"log": LOG, "observed": OBSERVED | {"unit": "hours"}}, "failed", "failed"),
        ({"now": datetime(2026, 8, 2, tzinfo=UTC)}, "not_assessed", "passed"),
        ({"work": "", "observed": OBSERVED | {"file": "log.csv"}}, "not_assessed", "not_assessed"),
        ({"observed": OBSERVED | {"value": "11"}}, "passed", "failed"),
    ],
)
@pytest.mark.integration
def test_the_claims_of_a_decision(tmp_path, options, deflection, value):
    found = results(decided(tmp_path, **options))
    assert (found["deflection"], found["business_value"]) == (deflection, value)


@pytest.mark.integration
def test_limits_on_some_runs_show_no_preflight(tmp_path):
    state = ruhroh(tmp_path, budget("within", runs=1, coverage="complete", observed=10))
    assert results(state)["preflight"] == "not_assessed"


@pytest.mark.integration
def test_a_signature_changes_no_result(tmp_path):
    before = compute(study := ready_study(tmp_path), "july", SEPTEMBER)
    after = results(sign(study, before, new_key(tmp_path, "owner")))
    assert after == results(before)
    assert after["references"] == after["bundle"] == "passed"


@pytest.mark.integration
def test_a_budget_checked_after_the_fact_shows_no_preflight(tmp_path):
    state = compute(table_study(tmp_path, budgets={"tokens": 10**6}))
    assert results(state)["preflight"] == "not_assessed"


@pytest.mark.integration
def test_a_blocked_window_passes_nothing_in_run_json(tmp_path):
    table_study(tmp_path, [run_row("a", 0, cost="much")])
    lines = run_json(tmp_path, exits=3)["windows"]["all"]["checklist"]
    assert [line["result"] for line in lines] == ["not_assessed"] * 10
    assert all("readable" in line["reason"] and line["remedy"] for line in lines)
