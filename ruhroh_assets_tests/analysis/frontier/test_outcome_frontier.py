import json
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import bootstrap

from ruhroh_assets.analysis.frontier.outcome_frontier import build_frontier
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.analysis.frontier.cohorts import frontier_of, runs_of, target_of, terms_for
from ruhroh_assets_tests.support import assert_fits_ruhroh_schema, needs_shared


def standings(frontier):
    return {
        t["benchmarkTargetId"]: (t["paretoStatus"], t["robustStatus"]) for t in frontier["targets"]
    }


def test_failed_work_stays_in_the_numerator():
    cost, tokens, time = target_of(runs_of("a", failed=2))["objectives"]
    assert (tokens["totalConsumption"], tokens["weightedAcceptedOutcomes"]) == (1045, 8)
    assert (cost["value"], tokens["value"], time["value"]) == (1.30625, 130.625, 109_000)


def test_weights_shape_the_rate_the_ratio_and_the_p95():
    runs = runs_of("a", 5, failed=1)
    runs[0].weight = 96.0
    target = target_of(runs)
    (result,) = target["quality"]["scenarioResults"]
    assert result["passRate"] == pytest.approx(0.04)
    assert result["passRateCi95"]["lower"] == pytest.approx(wilson(0.04, 100**2 / 9220)[0])
    _, tokens, time = target["objectives"]
    assert (tokens["value"], time["value"]) == ((9600 + 410) / 4, 100_000)


def test_the_ratio_interval_agrees_with_scipy():
    runs = runs_of("a", 300, failed=90)
    data = np.array([[run.total_tokens, run.score] for run in runs]).T

    def ratio(tokens, scores, axis):
        return tokens.sum(axis) / scores.sum(axis)

    theirs = bootstrap(data, ratio, paired=True, method="percentile", random_state=0)
    ours = target_of(runs)["objectives"][1]["ci95"]
    assert (ours["lower"], ours["upper"]) == pytest.approx(theirs.confidence_interval, rel=0.01)


def test_differences_between_scenarios_do_not_widen_the_interval():
    runs = runs_of("a", total_tokens=10) + runs_of("a", total_tokens=1000, scenario="fix")
    interval = target_of(runs)["objectives"][1]["ci95"]
    assert (interval["lower"], interval["upper"]) == (505, 505)


def test_labels():
    frontier = frontier_of(
        runs_of("best")
        + runs_of("close", scale=1.01)
        + runs_of("Dear", scale=3)
        + runs_of("fast", scale=9, wall_time_ms=5.0)
        + runs_of("guessed", scale=0.5, cost_basis="estimated")
        + runs_of("weak", scale=0.1, failed=6)
    )
    assert list(standings(frontier).items()) == [
        ("best", ("pareto", "pareto")),
        ("close", ("dominated", "pareto")),
        ("Dear", ("dominated", "dominated")),
        ("fast", ("pareto", "pareto")),
        ("guessed", ("indeterminate", "indeterminate")),
        ("weak", ("ineligible", "ineligible")),
    ]
    assert frontier["targets"][2]["robustDominatedByTargetIds"] == ["best", "close"]
    assert (frontier["status"], frontier["reasonCodes"]) == ("available", [])


@pytest.mark.parametrize("count", range(6, 14))
def test_rounding_error_dominates_nothing(count):
    runs = runs_of("a", 5, cost="0.1") + runs_of("b", count, cost="0.1")
    assert set(standings(frontier_of(runs, objectives=["cost"])).values()) == {("pareto", "pareto")}


@pytest.mark.parametrize(
    ("fields", "status", "reason", "observed"),
    [
        ({"cost_basis": "estimated"}, "partial", "metric_coverage_partial", 10),
        ({"currency": "EUR"}, "partial", "metric_coverage_partial", 0),
        ({"other_costs": '{"EUR":"1"}'}, "partial", "metric_coverage_partial", 10),
        ({"cost": "9" * 300}, "partial", "metric_coverage_partial", 10),
        ({"cost_coverage": "unknown"}, "unavailable", "metric_coverage_unknown", 10),
        ({"cost": None, "cost_coverage": "unavailable"}, "unavailable", "metric_unavailable", 0),
    ],
)
def test_cost_without_the_evidence_is_withheld(fields, status, reason, observed):
    cost, tokens, _ = target_of(runs_of("a", **fields))["objectives"]
    assert (cost["status"], cost["reasonCodes"]) == (status, [reason])
    assert cost["coverage"]["observedRuns"] == observed
    assert not {"value", "totalConsumption", "ci95"} & set(cost)
    assert tokens["status"] == "available"


def test_one_missing_figure_withholds_the_objective():
    runs = runs_of("a")
    runs[3].wall_time_ms = None
    time = target_of(runs)["objectives"][2]
    assert (time["status"], time["coverage"]["completeRuns"]) == ("partial", 9)
    assert "value" not in time


def test_no_accepted_outcome_leaves_a_total_and_a_p95():
    _, tokens, time = target_of(runs_of("a", failed=10))["objectives"]
    assert (tokens["status"], tokens["reasonCodes"]) == ("unavailable", ["zero_accepted_outcomes"])
    assert (tokens["totalConsumption"], time["status"]) == (1045, "available")


def test_one_accepted_outcome_has_a_value_and_no_interval():
    tokens = target_of(runs_of("a", failed=9))["objectives"][1]
    assert (tokens["status"], tokens["value"]) == ("indeterminate", 1045)
    assert tokens["validBootstrapSamples"] == pytest.approx(1000 * (1 - 0.9**10), abs=50)
    assert tokens["reasonCodes"] == ["fewer_than_950_valid_bootstrap_samples"]


def test_a_missing_scenario_outranks_a_failed_one_and_stops_the_bootstrap():
    target = target_of(runs_of("a", failed=7), scenarios=["fix", "edit"])
    missing, failed = target["quality"]["scenarioResults"]
    assert missing["reasonCodes"] == ["minimum_runs_not_met", "scenario_missing"]
    assert failed["floorStatus"] == "failed"
    assert target["reasonCodes"] == ["quality_floor_indeterminate"]
    assert [o["validBootstrapSamples"] for o in target["objectives"]] == [0, 0, 0]


@pytest.mark.parametrize(("lost", "word"), [(1, "partial"), (10, "unknown")])
def test_lost_weights_show_plain_counts_and_no_value(lost, word):
    runs = runs_of("a", failed=2, weight=3.0)
    for run in runs[:lost]:
        run.weight, run.audit = None, '{"weightAliasOnly":true}'
    target = target_of(runs)
    (result,) = target["quality"]["scenarioResults"]
    assert result["passRate"] == 0.8
    assert result["reasonCodes"] == ["run_plan_weight_coverage_incomplete"]
    for objective in target["objectives"]:
        assert objective["status"] == "indeterminate"
        assert "value" not in objective
        assert objective["reasonCodes"] == [
            "legacy_plan_weight_alias_is_not_authoritative",
            f"run_plan_weight_coverage_{word}",
        ]


@pytest.mark.parametrize(
    ("status", "score", "mismatch"),
    [("passed", 0.5, True), ("passed", None, True), ("review", 1, True), ("unscored", None, False)],
)
def test_status_and_score_must_agree(status, score, mismatch):
    target = target_of(runs_of("a") + runs_of("a", 1, status=status, score=score))
    assert target["acceptedOutcomes"] == 10
    assert ("accepted_outcome_invariant_mismatch" in target["reasonCodes"]) == mismatch


def test_unknown_identity_is_no_reason_and_nothing_is_invented():
    target = target_of(runs_of("a"))
    assert (target["identity"], target["executionAdapterIds"]) == ({"targetId": "a"}, [])
    assert target["reasonCodes"] == []


def test_conflicting_identity_shows_the_first_runs():
    runs = runs_of("a", file="B", identity='{"m":"x"}') + runs_of(
        "a", 1, file="a", identity='{"m":"y"}'
    )
    target = target_of(runs)
    assert target["identity"] == {"targetId": "a", "m": "y"}
    assert target["reasonCodes"] == ["conflicting_benchmark_target_identity"]


def test_two_connectors_in_one_target_are_not_comparable():
    target = target_of(runs_of("a", connector="x") + runs_of("a", connector="Y"))
    assert (target["executionAdapterIds"], target["paretoStatus"]) == (["Y", "x"], "ineligible")


def test_runs_without_a_target_are_left_out_and_void_the_frontier():
    frontier = frontier_of(runs_of("a") + runs_of("b") + runs_of("c", target_declared=False))
    assert list(standings(frontier)) == ["a", "b"]
    assert frontier["reasonCodes"] == ["runs_missing_benchmark_target_id"]


def test_runs_outside_the_suite_are_ignored():
    others = runs_of("a", scenario="other") + runs_of("b", scenario="other", target_declared=False)
    assert frontier_of(runs_of("a") + others, scenarios=["edit"]) == frontier_of(runs_of("a"))


def test_a_lone_target_is_labelled_though_there_is_no_frontier():
    frontier = frontier_of(runs_of("a"))
    assert (frontier["status"], frontier["paretoFrontierTargetIds"]) == ("unavailable", ["a"])
    assert "fewer_than_two_benchmark_targets" in frontier["reasonCodes"]


def test_no_runs():
    assert frontier_of([], scenarios=["edit"])["coverage"]["targetCount"] == 0


def test_a_suite_without_objectives_gives_no_targets():
    runs = runs_of("a")
    table, terms = to_table(Run, runs), terms_for(runs).model_copy(update={"efficiency": None})
    found = [build_frontier(table, suite).wire() for suite in (terms, None)]
    assert [(f["status"], f["reasonCodes"], f["targets"]) for f in found] == [
        ("quality_only", ["suite_has_no_efficiency_contract"], []),
        ("unavailable", ["suite_not_declared"], []),
    ]


def test_another_view_of_cost_changes_nothing_but_cost():
    runs = runs_of("a", failed=2, cost_basis="estimated")
    view = pa.chunked_array([[10.0 - i for i in range(10)]]), pa.chunked_array([["complete"] * 10])
    (target,) = build_frontier(to_table(Run, runs), terms_for(runs), view).wire()["targets"]
    assert target["objectives"][0]["value"] == 55 / 8
    assert target["objectives"][1:] == target_of(runs)["objectives"][1:]


def random_cohort(seed):
    pick = random.Random(seed)
    runs = [run for t in "abc" for s in "xy" for run in runs_of(t, 7, failed=1, scenario=s)]
    oddities = {
        "weight": [None, 0.1, 1e-300, 1e300],
        "cost": [None, "0", "123456789.123456789"],
        "total_tokens": [None, 0, 2**62],
        "wall_time_ms": [None, 0.0, float("inf")],
        "score": [None, 0.5],
        "target_declared": [False],
        "identity": ['{"harness":{"name":"h"}}', '{"actualModel":{"model":"m"}}'],
    }
    for field in pick.sample(sorted(oddities), 3):
        for run in pick.sample(runs, 2):
            setattr(run, field, pick.choice(oddities[field]))
    return runs


@pytest.mark.integration
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(25))
def test_odd_cohorts_give_valid_json_and_the_same_bytes_in_any_order(seed):
    runs = random_cohort(seed)
    shuffled = random.Random(seed).sample(runs, len(runs))
    assert document_bytes(frontier_of(runs)) == document_bytes(frontier_of(shuffled))


@needs_shared
@pytest.mark.parametrize("seed", range(4))
def test_a_study_that_declares_little_fits_ruhrohs_schema(seed):
    frontier = frontier_of(random_cohort(seed), quality_floor=0)
    assert frontier["methodology"]["gamingRisks"] == ["Not declared."]
    assert_fits_ruhroh_schema(json.loads(document_bytes(frontier)))


def test_retrying_until_a_pass_clears_no_floor_above_the_rate_of_a_run():
    tries = [1, 1, 2, 8] * 40
    runs = [
        replace(run, task=f"task-{task}")
        for task, count in enumerate(tries)
        for run in runs_of("a", count, failed=count - 1)
    ]
    [result] = target_of(runs, quality_floor=0.45)["quality"]["scenarioResults"]
    assert (result["passRate"], result["floorStatus"]) == (pytest.approx(1 / 3), "failed")
