import pytest

from ruhroh_assets.technical.suite import parse_suite, terms_of


def suite(floor=0.5, methodology=None, **changes):
    failed_work = {"failedWork": "included_in_resource_numerator"}
    outcome = {"id": "accepted_scenario_outcome", "predicate": "score_1_and_eval_passed"}
    rule = {"metric": "pass_rate", "rule": "wilson_lower_bound_gte", "scope": "each_scenario"}
    rounds = {"resamples": 1000.0, "minValidResamples": 950}
    efficiency = {
        "denominator": outcome | failed_work,
        "aggregation": {"weighting": "run_plan"} | failed_work,
        "suitableWorkloads": ["Tickets."],
        "requiredEvidence": ["Usage."],
        "hiddenWork": ["Retries."],
        "gamingRisks": ["Early exits."],
        "qualityFloor": rule | {"threshold": floor},
        "objectives": ["tokens_per_accepted_outcome"],
        "bootstrap": rounds | {"confidenceLevel": 0.95, "stratification": "scenario"},
    }
    texts = ["owner", "contaminationReview", "rewardHackingReview", "deprecationPolicy"]
    lists = ["changelog", "acceptanceCriteria", "reviewChecklist"]
    return {
        "version": "ruhroh_suite_v2",
        "id": "tickets",
        "title": "Tickets",
        "suiteVersion": "2",
        "description": "Synthetic.",
        "scenarioIds": ["fix", "edit"],
        "scenarioVersions": {"edit": "1", "fix": "3"},
        "methodology": {
            "minRuns": 16,
            "aggregationUnit": "scenario_benchmark_target",
            "reportPolicy": "pass_rate_ci_pass_at_k_outcome_frontier",
            "confidenceLevel": 0.95,
            "retryPolicy": "None.",
            "efficiency": efficiency,
        }
        | (methodology or {}),
        "governance": dict.fromkeys(texts, "x") | {key: ["x"] for key in lists},
    } | changes


def test_v2_terms():
    terms = terms_of(parse_suite(suite(notes="further keys are allowed")))
    assert (terms.scenario_ids, terms.min_runs) == (["fix", "edit"], 16)
    assert (terms.efficiency.quality_floor, terms.efficiency.hidden_work) == (0.5, ["Retries."])
    assert not terms.chosen_after_runs


def test_v1_has_no_efficiency_and_may_have_a_fractional_minimum():
    v1 = {"aggregationUnit": "scenario_adapter", "reportPolicy": "pass_rate_ci_pass_at_k"}
    terms = terms_of(parse_suite(suite(0.5, v1 | {"minRuns": 2.5}, version="ruhroh_suite_v1")))
    assert (terms.efficiency, terms.min_runs) == (None, 3)


def test_a_floor_must_be_reachable_by_the_minimum():
    assert terms_of(parse_suite(suite(0.8))).min_runs == 16
    for floor, runs in [(0.8, 15), (1, 10**400)]:
        with pytest.raises(ValueError, match="out of reach"):
            parse_suite(suite(floor, {"minRuns": runs}))


def test_governance_dates_are_real_dates_or_times():
    def dated(text):
        return suite(governance=suite()["governance"] | {"createdAt": text})

    for text in ("2026-02-28", "2026-02-28T10:00:00+01:00"):
        assert parse_suite(dated(text)).governance.created_at == text
    for text in ("2026-02-30", "20260228", "2026-02-28T10:00:00"):
        with pytest.raises(ValueError, match="real date"):
            parse_suite(dated(text))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "is not a suite"),
        (suite(version=["ruhroh_suite_v2"]), "is not a suite"),
        (suite(id="a/b"), "pattern"),
        (suite(scenarioIds=["fix", "edit", "fix"]), "must not repeat"),
        (suite(scenarioVersions={"fix": "1"}), "lacks edit"),
        (suite(scenarioIds=["fix"]), "not in scenarioIds"),
        (suite(0), "greater than 0"),
        (suite(0.1, {"minRuns": True}), "minRuns"),
        (suite(0.1, {"confidenceLevel": 0.9}), "confidenceLevel"),
    ],
)
def test_refusals(document, message):
    with pytest.raises(ValueError, match=message):
        parse_suite(document)
