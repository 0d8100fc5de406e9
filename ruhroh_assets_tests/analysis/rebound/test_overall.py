import pytest

from ruhroh_assets_tests.analysis.rebound.documents import assessed, edited, evidenced, stratified

WIDER = {"description": "Merges on its own.", "widens_authority": True}


def outcome(document):
    result = assessed(document)
    return result.overall_disposition, [stop.name for stop in result.fired]


def test_with_all_the_evidence_each_condition_is_clear():
    result = assessed(evidenced())
    assert result.overall_disposition == "promoted"
    assert [stop.status for stop in result.stop_conditions] == ["clear"] * 8


@pytest.mark.parametrize(
    ("changes", "overall", "fired"),
    [
        (
            {"cost_scope.includes_retries": None, "downstream.retry_delta": 1200},
            "hold",
            "savings_offset",
        ),
        ({"service_levels.0.observed": 25}, "hold", "review_queue"),
        ({"downstream.coordination_minutes_delta": 7201}, "hold", "downstream_burden"),
        ({"downstream.defect_or_incident_exposure_delta": 2}, "hold", "quality_decline"),
        (
            {"resources.human_review_minutes.observed_per_unit": 9},
            "reject",
            "cost_per_outcome_rose",
        ),
        ({"periods.minimum_days": 31}, "needs_evidence", "window_too_short"),
        ({"quality_and_value.criteria": "changed"}, "needs_evidence", "not_comparable"),
        ({"control_changes": [WIDER]}, "hold", "unreviewed_authority"),
    ],
)
def test_each_condition_fires_alone(changes, overall, fired):
    assert outcome(evidenced(changes)) == (overall, [fired])


@pytest.mark.parametrize(
    ("changes", "overall"),
    [
        ({"hard_gates.0.passed": False}, "reject"),
        ({"quality_and_value.delivered_value_observed": 700}, "hold"),
        ({"downstream.coordination_minutes_delta": 7200}, "promoted_with_scope"),
        ({"downstream.unresolved_output_delta": 30}, "promoted_with_scope"),
        ({"pricing": {"kind": "promotional", "expires": "2026-12-31"}}, "promoted_with_scope"),
        ({"resources.tokens.observed_per_unit": 390000}, "promoted_with_scope"),
        ({"control_changes": [WIDER | {"decision_ref": "decision 12"}]}, "promoted"),
        ({"service_levels.0.observed": 24}, "promoted"),
    ],
)
def test_what_decides_without_a_stop_condition(changes, overall):
    assert outcome(evidenced(changes)) == (overall, [])


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *((path, None) for path in ("hard_gates", "control_changes", "stratification")),
        *(
            (path, None)
            for path in ("unit_of_work", "periods.minimum_days", "periods.baseline_days")
        ),
        ("cost_scope.includes_verification", None),
        ("downstream.maintenance_liability_delta", None),
        ("demand.demand_change_explanation", None),
        ("quality_and_value.delivered_value_metric", None),
        ("stratification", {"task_class": ["bug fix", "feature"]}),
        ("resources.human_review_minutes", {"reason": "There is no log."}),
    ],
)
def test_missing_evidence_is_named_and_withholds_promotion(path, value):
    result = assessed(evidenced({path: value}))
    assert result.overall_disposition == "needs_evidence"
    assert [line.partition(":")[0] for line in result.missing_evidence] == [path]


@pytest.mark.parametrize(
    "changes", [{"resources.dollars.view": "estimated"}, {"demand.fixed_by_plan": True}]
)
def test_neither_an_estimate_nor_a_benchmark_promotes(changes):
    assert outcome(evidenced(changes)) == ("needs_evidence", [])


def test_total_cost_has_review_and_verification_over_governed_outcomes():
    changes = {
        "cost_scope.includes_verification": False,
        "cost_scope.verification_baseline": 600,
        "cost_scope.verification_observed": 300,
        "quality_and_value.governed_observed": 750,
    }
    cost = assessed(evidenced(changes)).total_cost.per_governed_outcome
    assert cost.baseline == (4000 + 5000 + 600) / 800
    assert cost.observed == (2400 + 4800 + 300) / 750


def test_without_a_rate_minutes_stay_minutes_and_a_trade_is_not_decided():
    result = assessed(evidenced({"cost_scope.dollars_per_human_minute": None}, "valid/3"))
    assert result.total_cost.per_governed_outcome.observed == 3
    assert result.overall_disposition == "needs_evidence"
    assert result.missing_evidence[0].startswith("cost_scope.dollars_per_human_minute")


def test_a_rise_on_incomplete_cost_holds_and_does_not_reject():
    document = evidenced({"cost_scope.includes_verification": None}, "valid/3")
    assert outcome(document) == ("hold", ["cost_per_outcome_rose"])


@pytest.mark.parametrize("accepted", [0, 200])
def test_cheap_rejected_output_is_no_saving(accepted):
    strata = [(name, (500, 500), (2000, 1000), (400, accepted)) for name in "ab"]
    fired = ["savings_offset", "quality_decline", "cost_per_outcome_rose"]
    assert outcome(stratified(evidenced(), *strata)) == ("reject", fired)


def test_a_saving_from_the_mix_alone_is_held():
    easy, hard = (
        ("easy", (500, 900), (500, 918), (500, 900)),
        ("hard", (500, 100), (5000, 1020), (500, 100)),
    )
    result = assessed(stratified(evidenced(), easy, hard))
    assert result.overall_disposition == "hold"
    assert {(x.aggregate, x.every_stratum) for x in result.simpson_reversals} == {
        ("improved", True)
    }


def test_a_rise_from_the_mix_alone_is_not_rejected():
    easy, hard = (
        ("easy", (900, 500), (918, 500), (900, 500)),
        ("hard", (100, 500), (1020, 5000), (100, 500)),
    )
    assert outcome(stratified(evidenced(), easy, hard)) == ("hold", ["cost_per_outcome_rose"])


def test_a_small_stratum_counts_only_if_it_is_material():
    usual = [(name, (490, 490), (2000, 1000), (400, 410)) for name in "ab"]
    document = stratified(evidenced(), *usual, ("rare", (20, 20), (80, 40), (18, 8)))
    assert outcome(document) == ("promoted", [])
    edited(document, {"stratification.task_class.2.material": True})
    assert outcome(document) == ("promoted_with_scope", ["quality_decline"])


def test_no_change_is_no_reason_to_promote():
    strata = [(name, (500, 500), (2000, 2000), (400, 400)) for name in "ab"]
    document = stratified(
        evidenced({"resources.human_review_minutes.observed_per_unit": 5}), *strata
    )
    assert outcome(document) == ("hold", [])
