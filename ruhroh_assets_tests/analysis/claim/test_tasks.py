"""The floor, the frontier, the claim and the plan compare like with like, and count tasks."""

import json
import random
from dataclasses import fields, replace

import pytest
from scipy.stats import ttest_rel

from ruhroh_assets.analysis.claim.benchmark_claim import build_claim
from ruhroh_assets.analysis.claim.claim_v2 import ClaimDocument
from ruhroh_assets.analysis.claim.readiness import Origin
from ruhroh_assets.analysis.frontier.frontier_v1 import (
    COST,
    FrontierDocument,
    FrontierTarget,
)
from ruhroh_assets.analysis.planning import _new_tasks
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.review.bundle_files import ClaimDetails, Documents
from ruhroh_assets.review.figures import Recount, _claim, _frontier
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.analysis.claim.claims import EVERYTHING, INDEX, blockers, claim_of
from ruhroh_assets_tests.analysis.frontier.cohorts import frontier_of, runs_of, target_of, terms_for


def tried(target, tasks, trials=1, *, failed=0, **fields):
    """Each task is tried `trials` times, of which the first `failed` fail."""
    return [
        run
        for task in tasks
        for run in runs_of(target, trials, failed=failed, task=f"secret-{task}", **fields)
    ]


def codes(claim):
    return claim["readiness"]["publication"]["blockerCodes"]


def labels(frontier):
    return {target["benchmarkTargetId"]: target["paretoStatus"] for target in frontier["targets"]}


def floor_row(runs, **suite):
    return target_of(runs, **suite)["quality"]["scenarioResults"][0]


def easy_half():
    good = tried("good", range(10), cost="0.2") + tried("good", range(10, 20), cost="2")
    return good + tried("bad", range(10), cost="0.4")


def uneven():
    hard = [run for name in ("once", "thrice") for run in tried(name, range(12, 20), failed=1)]
    return tried("once", range(12), cost="1") + tried("thrice", range(12), 3, cost="1") + hard


def mixed_trials():
    return [
        run
        for name, worst in (("a", 2), ("b", 5))
        for task in range(30)
        for run in tried(name, [task], 4, failed=task % worst)
    ]


def test_a_target_that_ran_the_easy_half_is_compared_on_that_half():
    frontier = frontier_of(easy_half(), objectives=["cost"])
    assert labels(frontier) == {"bad": "dominated", "good": "pareto"}
    good = FrontierDocument.model_validate(frontier).targets[1]
    assert (good.values[COST], good.values_on_all_runs[COST]) == (0.2, 1.1)
    claim = claim_of(easy_half())
    assert "10 and 20 tasks, of which they share 10" in blockers(claim)
    assert "different_tasks" in codes(claim)
    assert "secret" not in json.dumps(claim)


def test_more_trials_of_easy_tasks_neither_dominate_nor_lift_the_floor():
    frontier = frontier_of(uneven(), objectives=["cost"])
    assert set(labels(frontier).values()) == {"pareto"}
    once, thrice = (t["quality"]["scenarioResults"][0] for t in frontier["targets"])
    assert thrice["passRateCi95"] == pytest.approx(once["passRateCi95"])
    claim = claim_of(uneven())
    assert "different_weights" in codes(claim)
    assert claim["pairwiseComparisons"][0]["passRateDelta"] == 0


def test_twice_the_trials_of_every_task_is_the_same_weights():
    assert claim_of(tried("a", range(10)) + tried("b", range(10), 2, failed=2))["publishable"]


def test_another_mix_of_scenarios_dominates_nothing():
    runs = [
        run
        for name, trials in (("a", (9, 1)), ("b", (1, 9)))
        for scenario, cost, count in zip("xy", "19", trials, strict=True)
        for run in tried(name, range(5), count, scenario=scenario, cost=cost)
    ]
    assert set(labels(frontier_of(runs, objectives=["cost"])).values()) == {"pareto"}


def test_a_target_that_lacks_a_few_tasks_is_compared_and_one_that_ran_a_few_is_not():
    runs = tried("a", range(40)) + tried("b", range(40), scale=2)
    runs += tried("most", range(37), scale=3) + tried("few", range(6), scale=0.1)
    frontier = frontier_of(runs + tried("weak", range(25), failed=1))
    assert labels(frontier) == {
        "a": "pareto",
        "b": "dominated",
        "few": "indeterminate",
        "most": "dominated",
        "weak": "ineligible",
    }
    assert frontier["targets"][0]["quality"]["sharedTasks"]["tasks"] == 37


@pytest.mark.parametrize("start", [30, 27])
def test_targets_that_share_next_to_no_task_are_not_ranked(start):
    runs = tried("a", range(30)) + tried("b", range(start, 60), scale=5)
    frontier = frontier_of(runs)
    assert set(labels(frontier).values()) == {"indeterminate"}
    assert frontier["reasonCodes"] == ["no_two_targets_share_enough_tasks"]
    assert "different_tasks" in codes(claim_of(runs))


def test_a_run_that_the_infrastructure_lost_leaves_the_claim_publishable():
    lost, *runs = tried("a", range(12)) + tried("b", range(12), failed=1)
    assert codes(claim_of(runs)) == ["different_tasks"]
    origin = Origin("2026-07-01T00:00:00Z", {"runIndex": INDEX}, [], [], lost=to_table(Run, [lost]))
    frontier = FrontierDocument.model_validate(frontier_of(runs))
    given = to_table(Run, runs), terms_for(runs), frontier, Declared(**EVERYTHING)
    assert json.loads(build_claim(*given, origin))["publishable"]


def test_trials_that_agree_count_as_their_task_but_one_task_keeps_its_runs():
    assert floor_row(tried("a", range(5), 20))["passRateCi95"]["lower"] == wilson(1, 5)[0]
    assert floor_row(tried("a", [0], 20))["passRateCi95"]["lower"] == wilson(1, 20)[0]
    narrow, _ = frontier_of(tried("a", [0], 20) + tried("b", range(5)))["targets"]
    assert narrow["quality"]["taskCounts"][0]["effectiveRuns"] == 1


def test_one_failed_trial_does_not_make_five_tasks_a_hundred():
    runs = tried("a", range(4), 20) + tried("a", [4], 20, failed=1)
    assert floor_row(runs)["passRateCi95"]["lower"] < wilson(1, 5)[0]


def test_trials_that_differ_count_for_more_than_their_task():
    (count,) = target_of(tried("a", range(50), 4, failed=2))["quality"]["taskCounts"]
    assert (count["tasks"], count["effectiveRuns"]) == (50, 200)


def test_copies_of_a_trial_do_not_narrow_the_frontiers_intervals():
    runs = runs_of("a", 20, failed=4)
    once, often = (target_of(runs * n)["objectives"] for n in (1, 8))
    assert [o["ci95"] for o in often] == [pytest.approx(o["ci95"]) for o in once]


def test_one_task_failed_twenty_times_separates_nothing():
    runs = tried("a", range(5), 20) + tried("b", range(4), 20) + tried("b", [4], 20, failed=20)
    assert codes(claim_of(runs)) == ["pass_rates_not_separated"]


def test_a_pair_of_many_tasks_is_near_the_paired_t_test():
    runs = runs_of("a", 400, failed=100) + runs_of("b", 400, failed=160)
    runs = [replace(run, task=f"t{(n + 90 * (n // 400)) % 400}") for n, run in enumerate(runs)]
    scores = [[r.score for r in sorted(runs, key=lambda r: r.task) if r.target == t] for t in "ba"]
    interval = claim_of(runs)["pairwiseComparisons"][0]["passRateDeltaCi95"]
    due = ttest_rel(*scores).confidence_interval()
    assert (interval["lower"], interval["upper"]) == pytest.approx(due, abs=3e-4)


def test_the_number_of_pairs_is_allowed_for():
    pair = runs_of("a") + runs_of("b", failed=6)
    assert claim_of(pair)["pairwiseComparisons"][0]["conclusion"] == "baseline_higher"
    crowd = [run for name in "cdef" for run in runs_of(name, failed=3)]
    assert claim_of(pair + crowd)["pairwiseComparisons"][0]["conclusion"] == "inconclusive"


def recount_of(claim, runs):
    """Return a recount of a bundle that has only the claim, its frontier and the suite."""
    document = ClaimDocument.model_validate(claim)
    given = {
        "claim": document,
        "claim_details": ClaimDetails.model_validate(claim),
        "frontier": document.outcome_frontier,
        "suite": terms_for(runs),
    }
    return Recount(Documents(**{field.name: given.get(field.name) for field in fields(Documents)}))


@pytest.mark.parametrize("cohort", [easy_half, uneven, mixed_trials])
def test_verify_recomputes_the_figures_whatever_the_order_of_runs(cohort):
    runs = cohort()
    claim = claim_of(runs)
    assert claim == claim_of(random.Random(1).sample(runs, len(runs)))
    count = recount_of(claim, runs)
    _claim(count)
    _frontier(count)
    assert not count.faults


def test_verify_notices_another_sample_size_or_conclusion():
    claim = claim_of(runs := mixed_trials())
    claim["scenarioResults"][1]["effectiveRuns"] += 5
    claim["pairwiseComparisons"][0]["conclusion"] = "contender_higher"
    count = recount_of(claim, runs)
    _claim(count)
    assert len(count.faults) == 2


def test_the_planned_new_tasks_are_the_fewest_that_clear_the_floor():
    runs = [run for run in mixed_trials() if run.target == "a"]
    quality = FrontierTarget.model_validate(target_of(runs)).quality
    more, _ = _new_tasks(quality.scenario_results[0], quality.task_counts[0], 0.85)
    rows = [
        floor_row(runs + tried("a", range(-n, 0)), quality_floor=0.85) for n in (more - 1, more)
    ]
    assert [row["floorStatus"] for row in rows] == ["failed", "passed"]
