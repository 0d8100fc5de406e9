import json
import math
import random

import numpy as np
import pytest

from ruhroh_assets.analysis.scale.experiments import SIZES, AnalysisDocument
from ruhroh_assets.analysis.scale.fitting import _draws, analyze_scale
from ruhroh_assets_tests.analysis.documents import NOW, changed, refusal
from ruhroh_assets_tests.analysis.scale.samples import EXPERIMENT, LINEAR, REQUEST, sample


def targets(observations, experiment=EXPERIMENT):
    analysis = analyze_scale({"experiment": experiment, "observations": observations}, NOW)
    AnalysisDocument.model_validate(analysis)
    return analysis["targets"]


def stability(target):
    return {fit["candidate"]: fit["bootstrapBestFitStability"] for fit in target["fits"]}


@pytest.mark.parametrize(
    ("candidate", "basis"),
    [
        ("T(1)", lambda n: 1),
        ("T(log_n)", lambda n: 1 + math.log2(n)),
        ("T(n)", lambda n: n),
        ("T(n_k)", lambda n: n * (n + 1)),
        ("T(n_k_a)", lambda n: n * (n + 1) * max(1, n - 1)),
    ],
)
def test_each_curve_is_recovered(candidate, basis):
    runs = [sample(n, 50 * basis(n), modelCalls=n + 1, childAgentMaxFanout=n - 1) for n in SIZES]
    (target,) = targets(runs)
    assert target["bestFitCandidate"] == candidate
    assert target["fits"][0]["coefficient"] == pytest.approx(50)
    assert stability(target)[candidate] == 1


def test_errors_agree_with_numpy():
    x, y = np.array(SIZES, float), np.array([130, 190, 420, 770, 1700.0])
    (target,) = targets([sample(n, float(t)) for n, t in zip(SIZES, y, strict=True)])
    kept = [np.arange(5) != i for i in range(5)]
    slope, *others = (np.linalg.lstsq(x[k, None], y[k])[0][0] for k in [x > 0, *kept])
    fit = target["fits"][0]
    assert fit["coefficient"] == pytest.approx(slope)
    assert fit["normalizedRmse"] == pytest.approx(np.mean((y - slope * x) ** 2) ** 0.5 / y.mean())
    assert fit["leaveOneScaleOutError"] == pytest.approx(np.mean(abs(y - others * x) / y))


def test_the_simpler_curve_wins_a_tie():
    (target,) = targets([sample(n, 0, modelCalls=0, childAgentMaxFanout=0) for n in SIZES])
    assert list(stability(target)) == ["T(1)", "T(log_n)", "T(n)", "T(n_k)", "T(n_k_a)"]


@pytest.mark.parametrize(("field", "fits"), [("modelCalls", 3), ("childAgentMaxFanout", 4)])
def test_a_curve_without_its_medians_at_one_level_is_left_out(field, fits):
    runs = [sample(n, 100 * n, modelCalls=n, childAgentMaxFanout=n) for n in SIZES]
    assert len(targets(changed(runs, f"2.{field}", ...))[0]["fits"]) == fits


def test_a_round_counts_calls_only_if_every_drawn_sample_has_them():
    runs = [sample(n, n * n, modelCalls=n) for n in SIZES] + [sample(4, 16, sampleId="second")]
    (target,) = targets(runs)
    assert target["bestFitCandidate"] == "T(n_k)"
    assert stability(target)["T(n_k)"] == pytest.approx(1 / 4, abs=0.05)


def test_draws_start_from_the_published_fnv_hash():
    assert next(_draws("foobar")) * 2**32 == (1664525 * 0xBF9CF968 + 1013904223) % 2**32


def test_rounds_follow_the_declared_order_with_a_stream_for_each_target():
    runs = [sample(n, n**p * 100, sampleId=str(p)) for n in SIZES for p in (0.4, 0.75, 1)]
    (alone,) = targets(runs)
    upper, lower = targets([{**run, "targetId": "Zed"} for run in runs] + runs)
    (backwards,) = targets(runs, {**EXPERIMENT, "levels": EXPERIMENT["levels"][::-1]})
    assert (upper["targetId"], lower) == ("Zed", alone)
    assert backwards["levels"] == alone["levels"]
    assert stability(backwards) != stability(alone) != stability(upper)
    assert sum(stability(alone).values()) == pytest.approx(1)


def test_a_level_pools_its_samples_and_skips_what_they_did_not_report():
    first = sample(2, 100, modelCalls=3, resourceBudgetStatus="exhausted")
    second = changed(sample(2, 300, sampleId="second"), "changeResults.1.status", "failed")
    level = targets([first, second])[0]["levels"][1]
    assert (level["perChangeCompletionRate"], level["fullBatchSuccessRate"]) == (0.75, 0.5)
    assert [level[f"{s}Tokens"] for s in ("total", "p50Total", "p95Total")] == [400, 200, 290]
    assert level["p50ModelCalls"] == 3
    assert "totalRetryAttempts" not in level
    assert level["budgetStatusCounts"] == {"exhausted": 1, "unreported": 1}


def test_the_status_is_the_first_unmet_need_and_names_its_level():
    runs = LINEAR
    for path, value, status, said in [
        ("3.changeResults.0.status", "failed", "eligible", "proves no"),  # exactly at the floor
        ("0.totalTokens", ..., "incomplete_coverage", "n = 1."),
        ("4.changeResults.0.status", "critical_regression", "quality_ineligible", "n = 16."),
        ("2.changeResults.0.status", "failed", "quality_ineligible", "n = 4 and 16."),
        ("1", ..., "insufficient_scales", "n = 2."),
    ]:
        (target,) = targets(runs := changed(runs, path, value))
        assert target["classificationStatus"] == status
        assert said in target["caveat"]


def test_a_declared_target_without_samples_is_listed():
    assert targets([])[0]["classificationStatus"] == "insufficient_scales"


def test_created_at_is_echoed_or_now():
    written = "2026-01-01T09:00:00+02:00"
    assert analyze_scale({**REQUEST, "createdAt": written}, NOW)["createdAt"] == written
    assert analyze_scale(REQUEST, NOW)["createdAt"] == "2026-09-01T00:00:00.000Z"


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("experiment.levels.2", ..., "levels must have n"),
        ("experiment.levels.2.id", "of-1", "repeat an id"),
        ("experiment.levels.2.requestIds.3", ..., "exactly n"),
        ("experiment.levels.4.requestIds.15", "c0", "levels[4].requestIds"),
        ("experiment.levels.1.requestIds", ["c1", "c0"], "levels[1].requestIds"),
        ("experiment.qualityFloor.zeroCriticalRegressions", 1, "zeroCriticalRegressions"),
        ("experiment.controls.sessionPolicy", "shared", "sessionPolicy"),
        ("observations.1", LINEAR[0], "observations[1].sampleId"),
        ("observations.1.experimentId", "other", "observations[1].experimentId"),
        ("observations.1.levelId", "other", "observations[1].levelId"),
        ("observations.1.n", 4, "observations[1].n"),
        ("observations.1.changeResults.0", ..., "observations[1].changeResults"),
        ("observations.1.changeResults.0.requestId", "c1", "observations[1].changeResults"),
        ("observations.1.changeResults.0.status", "critical", "changeResults[0].status"),
        *(("observations.1.totalTokens", v, "[1].totalTokens") for v in (-1, None, True, 10**400)),
    ],
)
def test_bad_input_is_refused_by_its_path(path, value, said):
    assert said in refusal(analyze_scale, changed(REQUEST, path, value), NOW)


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("runnerUpCandidate", ..., "first two fits"),
        ("bestFitCandidate", "T(1)", "first two fits"),
        ("classificationStatus", "quality_ineligible", "eligible"),
    ],
)
def test_a_stored_analysis_must_agree_with_itself(path, value, said):
    stored = changed(analyze_scale(REQUEST, NOW), f"targets.0.{path}", value)
    assert said in refusal(AnalysisDocument.model_validate, stored)


def test_extreme_numbers_give_a_refusal_or_a_finite_result():
    pick, outcomes = random.Random(1).choice, set()
    for _ in range(40):
        values = [1, pick([0, 5e-324, 1e-160, 1e70]), pick([1e100, 1e153, 1e200, 1.7e308])]
        fields = ("modelCalls", "childAgentMaxFanout")
        runs = [sample(n, pick(values), **{f: pick(values[:2]) for f in fields}) for n in SIZES]
        try:
            analysis = analyze_scale({**REQUEST, "observations": runs}, NOW)
        except ValueError as error:
            outcomes.add(str(error))
        else:
            json.dumps(analysis, allow_nan=False)
            outcomes.add("finite")
    assert outcomes == {"finite", "observations: the counts are too extreme to analyze"}
