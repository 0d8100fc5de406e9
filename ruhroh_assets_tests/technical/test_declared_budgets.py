import random
from decimal import Decimal

import pytest

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.budget_statuses import judge_budgets, limit_statuses
from ruhroh_assets.technical.budgets import BudgetSettings, DeclaredLimit, limit_status
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.planes import outcomes_of
from ruhroh_assets_tests.studies import run_row, table_study, write_csv

TWO_DOLLARS = DeclaredLimit("cost", Decimal(2), "USD")


def run(cost="1", *, passed=True, **changes):
    fields = {"cost": cost, "currency": "USD", "cost_basis": "metered", "cost_coverage": "complete"}
    outcome = {"status": "passed" if passed else "failed", "score": float(passed)}
    names = {"file": "sources/table/r.csv", "run_id": "r", "target": "a", "scenario": "s"}
    return Run(task="t", **names | fields | outcome | changes)


def judged(tmp_path, rows, **settings):
    outcomes = outcomes_of(table_study(tmp_path, rows, **settings))
    runs = outcomes.runs.sort_by("run_id")
    [verdict] = [verdict for verdict in outcomes.verdicts if verdict.name == "budget"]
    return outcomes, runs["budget_status"].to_pylist(), verdict


def test_columns_are_judged_as_single_runs_are():
    draw = random.Random(1)
    costs = [None, "0", "1.99", "2", "2.01", "2.00000000000000000001", "1.99999999999999999999"]
    runs = [
        run(
            draw.choice(costs),
            passed=draw.random() < 0.5,
            cost_coverage=draw.choice(["complete", "complete", "partial", "unknown"]),
        )
        for _ in range(300)
    ]
    due = [
        limit_status(2, r.cost and Decimal(r.cost), r.cost_coverage, finished=r.status == "passed")
        for r in runs
    ]
    assert len(set(due)) == 4
    assert limit_statuses(to_table(Run, runs), TWO_DOLLARS).to_pylist() == due


def test_cost_in_another_currency_is_unobservable():
    runs = to_table(Run, [run(currency="EUR"), run(other_costs='{"EUR": "50"}')])
    assert limit_statuses(runs, TWO_DOLLARS).to_pylist() == ["unobservable"] * 2


def test_a_declared_budget_never_improves_on_the_runtimes_outcome():
    given = [run(budget_status="exhausted"), run("3", budget_status="within")]
    runs, targets = judge_budgets(to_table(Run, given), {"table": [TWO_DOLLARS]})
    assert runs["budget_status"].to_pylist() == ["exhausted", "overrun"]
    assert [(budget["enforced"], budget["runs"]) for budget in targets["a"]["budgets"]] == [
        (True, {"within": 1, "exhausted": 1}),
        (False, {"within": 1, "overrun": 1}),
    ]


def test_each_run_has_its_worst_status_and_keeps_its_outcome(tmp_path):
    rows = [
        run_row("a", 0, wall_time_ms=900_000),
        run_row("a", 1, wall_time_ms=900_000, passed=False),
        run_row("a", 2, cost="2.5", cost_basis="estimated"),
        run_row("a", 3, cost="2.5", input_tokens=""),
    ]
    limits = {"cost": "2 USD", "tokens": 500_000, "wall_time_s": 900}
    outcomes, statuses, verdict = judged(tmp_path, rows, budgets=limits)
    assert statuses == ["within", "exhausted", "overrun", "unobservable"]
    assert outcomes.summary["targets"]["a"]["accepted"] == 3
    assert outcomes.budgets["a"]["status"] == "unobservable"
    assert not verdict.passed
    assert not verdict.is_error
    assert "2 of 4 runs overran the budget of 2 USD (cost is estimated)" in verdict.message
    assert "exhausted the budget of 900 s, such as a-7-1-0" in verdict.message
    assert "not enforced" in verdict.message


def test_a_source_replaces_only_the_limits_that_it_names(tmp_path):
    write_csv(tmp_path / "b.csv", [run_row("b", 0), run_row("b", 1, input_tokens=10**6)])
    sources = [
        {"path": "runs.csv", "format": "table"},
        {"path": "b.csv", "format": "table", "budgets": {"cost": "5 USD"}},
    ]
    limits = {"cost": "0.1 USD", "tokens": 20_000}
    _, statuses, _ = judged(tmp_path, [run_row("a", 0)], runs=sources, budgets=limits)
    assert statuses == ["overrun", "within", "overrun"]


def test_a_budget_that_was_kept_still_says_that_it_was_not_enforced(tmp_path):
    _, _, verdict = judged(tmp_path, None, budgets={"tokens": 20_000})
    assert verdict.passed
    assert "not enforced" in verdict.message


def test_without_a_budget_no_run_is_within_one(tmp_path):
    outcomes, statuses, verdict = judged(tmp_path, None)
    assert set(statuses) == {None}
    assert verdict.passed
    assert not outcomes.has(outcomes.BUDGETS)


@pytest.mark.parametrize("cost", ["2 USD", "2.00usd", "USD 2", " 2\xa0USD "])
def test_a_cost_as_people_type_it(cost):
    assert BudgetSettings(cost=cost).limits() == [TWO_DOLLARS]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"budgets": {"cost": c}}, "such as 2.50 USD") for c in ("2", "$2", "1,500 USD")),
        ({"budgets": {"tokens": -1}}, "budgets.tokens"),
        ({"budgets": {"wall_time": 9}}, "Did you mean wall_time_s"),
        ({"bills": [{"path": "b", "format": "table", "budgets": {"tokens": 1}}]}, "only runs"),
    ],
)
def test_a_wrong_budget_is_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        Study.open(table_study(tmp_path, **settings))
