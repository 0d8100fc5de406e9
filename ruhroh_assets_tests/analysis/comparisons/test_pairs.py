"""Every pair of a cohort's targets, and what the pairs say of each target."""

import random
from dataclasses import replace

import pytest
from pydantic import ValidationError

from ruhroh_assets.analysis.comparisons.comparisons_v1 import Scope
from ruhroh_assets.analysis.comparisons.pairs import (
    compare,
    fuller_scenarios,
    measures_of,
    not_one_system,
)
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.report.views.pairs import families
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.analysis.sides import run

COST = "cost_per_accepted_outcome"


def runs_of(target, factor=1.0, tasks=30, fails=0, **changes):
    noise = random.Random(f"{target}{changes}")
    return [
        run(task, task >= fails, factor * (1 + task) * noise.uniform(0.9, 1.1), target, **changes)
        for task in range(tasks)
    ]


def measured(runs):
    table = to_table(Run, runs)
    return measures_of(table, {"reported": table}), not_one_system(table)


def stored(runs):
    found = compare(*measured(runs))
    return {key: [entry.wire() for entry in getattr(found, key)] for key in ("pairs", "unjudged")}


def compared(runs, key="pairs", metric=COST):
    return [entry for entry in stored(runs)[key] if entry["metric"] == metric]


def scope_of(runs):
    targets = {}
    for name in {one.target for one in runs}:
        side = [one for one in runs if one.target == name]
        accepted, total = sum(one.score == 1 for one in side), sum(float(one.cost) for one in side)
        cost = {"coverage": "complete", "totals": {"USD": str(round(total))}}
        cost["perAcceptedOutcome"] = {"USD": str(round(total / accepted))}
        targets[name] = {"runs": len(side), "accepted": accepted, "views": {"reported": cost}}
    return {"targets": targets} | stored(runs)


def test_the_estimate_is_of_the_totals_on_shared_tasks_alone():
    a, b = runs_of("a", tasks=40, fails=3), runs_of("b", 0.5, fails=5)
    [pair] = compared(a + b)
    each = [sum(float(r.cost) for r in side) / sum(r.score for r in side) for side in (a[:30], b)]
    assert pair["estimate"] == pytest.approx(each[1] / each[0], rel=1e-12)
    assert (pair["sharedTasks"], pair["verdict"], pair["view"]) == (30, "b_lower", "reported")
    assert pair["passRates"] == pytest.approx([27 / 30, 25 / 30])
    assert pair["cheaperQuality"] == "unclear"


def test_a_difference_that_is_clear_alone_may_not_be_among_many():
    [even] = compared(runs_of("a") + runs_of("b"))
    # Scaled so that the interval ends just short of 1.
    two = runs_of("a") + runs_of("b", 0.999 / even["upper"])
    [alone] = compared(two)
    assert (alone["verdict"], alone["adjustedPValue"]) == ("b_lower", alone["pValue"])
    among = compared(two + [one for name in "cdef" for one in runs_of(name, 0.98)])[0]
    assert (among["b"], among["pValue"], among["upper"]) == ("b", alone["pValue"], alone["upper"])
    assert among["verdict"] == "indistinguishable"


def test_one_name_in_two_scenarios_is_two_tasks():
    a = runs_of("a", scenario="fix") + runs_of("a", 50, scenario="test")
    [pair] = compared(a + runs_of("b", scenario="fix"))
    assert (pair["sharedTasks"], pair["estimate"]) == (30, pytest.approx(1, abs=0.05))


def test_sources_that_are_each_a_scenario_still_pair():
    [pair] = compared(runs_of("a", scenario="first") + runs_of("b", scenario="second"))
    assert pair["sharedTasks"] == 30


def renumbered(runs, start):
    return [replace(one, task=f"task-{start + n:04}") for n, one in enumerate(runs)]


def test_a_few_shared_tasks_do_not_push_out_the_rest():
    [pair] = compared(runs_of("a", tasks=60) + renumbered(runs_of("b", 0.25, tasks=60), 57))
    assert (pair["design"], pair["sharedTasks"], pair["tasks"]) == ("unpaired", 3, [60, 60])
    assert (pair["verdict"], pair["estimate"]) == ("b_lower", pytest.approx(0.25, rel=0.05))


def test_shared_tasks_can_show_that_the_others_are_not_alike():
    easy, hard = renumbered(runs_of("a", 0.1), 100), renumbered(runs_of("b", 10), 200)
    runs = runs_of("a", tasks=15) + runs_of("b", tasks=15) + easy + hard
    assert compared(runs) == []
    assert [entry["code"] for entry in compared(runs, "unjudged")] == ["shared_tasks_disagree"]


def test_one_run_without_a_cost_sets_its_target_apart_on_cost_alone():
    runs = runs_of("a") + runs_of("b") + runs_of("c")
    runs[-1].cost, runs[-1].cost_coverage = None, "unavailable"
    assert [(pair["a"], pair["b"]) for pair in compared(runs)] == [("a", "b")]
    [apart] = compared(runs, "unjudged")
    assert apart["targets"] == ["c"]
    assert apart["reason"] == "No complete reported cost on 1 of 30 runs."
    assert len(compared(runs, metric="pass_rate")) == 3


def test_runs_that_name_no_target_are_compared_on_nothing():
    runs = runs_of("a") + runs_of("b", target_declared=False)
    assert stored(runs)["pairs"] == []
    [apart] = compared(runs, "unjudged", "pass_rate")
    assert (apart["targets"], apart["code"]) == (["b"], "runs_missing_benchmark_target_id")


def test_a_scenario_is_compared_alone_where_more_targets_have_its_cost():
    runs = [one for name in "ab" for s in ("x", "y") for one in runs_of(name, scenario=s)]
    assert fuller_scenarios(*measured(runs)) == {}
    runs[-1].cost, runs[-1].cost_coverage = None, "unavailable"
    [(name, measures)] = fuller_scenarios(*measured(runs)).items()
    assert (name, [each.metric for each in measures]) == ("x", ["pass_rate", COST])


def test_the_order_of_runs_changes_nothing():
    runs = runs_of("a", fails=4) + runs_of("b", 0.7) + runs_of("C", 2, fails=9)
    assert compare(*measured(runs)) == compare(*measured(random.Random(1).sample(runs, len(runs))))


def test_standings_say_who_is_undercut_and_who_only_trades_quality():
    runs = runs_of("cheap", 0.2, fails=12) + runs_of("good") + runs_of("poor", 3, fails=2)
    _, cost, _ = families(Scope.model_validate(scope_of(runs)))
    cheap, good, poor = cost.standings
    assert [each.name for each in cost.standings] == ["cheap", "good", "poor"]
    assert cheap.cheaper_at("worse") == [*cheap.better_than] == ["good", "poor"]
    assert (cheap.is_undercut, good.is_undercut, poor.is_undercut) == (False, False, True)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"verdict": "b_higher"}, "verdict must be b_lower"),
        ({"lower": 0.9}, "estimate must lie"),
        ({"lower": 0.5, "estimate": 0.5, "upper": 0.5}, "lower must be below upper"),
        ({"upper": float("nan")}, "finite"),
        ({"b": "nobody"}, "only known targets"),
    ],
)
def test_the_contract_refuses_a_pair_that_does_not_follow(change, rule):
    scope = scope_of(runs_of("a") + runs_of("b", 0.5))
    scope["pairs"][1] |= change
    with pytest.raises(ValidationError, match=rule):
        Scope.model_validate(scope)
