"""Is a target good enough? Each scenario's pass rate must clear the floor with 95% confidence."""

import itertools
import math

import numpy as np

from ruhroh_assets.analysis.frontier.contract import interval, worst_floor
from ruhroh_assets.analysis.frontier.reasons import applying
from ruhroh_assets.analysis.frontier.sample import Sample
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.technical.terms import SuiteTerms


def _scenario(sample: Sample, rows: slice, min_runs: int, floor: float) -> Json:
    weights, accepted = sample.weights[rows], sample.accepted[rows]
    runs, lost_weights = len(weights), bool(np.isnan(weights).any())
    rate = effective_runs = 0.0
    if runs:
        # Scaled so that equal weights give exactly the plain counts.
        weights = np.ones(runs) if lost_weights else weights / weights.max()
        total = math.fsum(weights)
        rate, effective_runs = math.fsum(weights[accepted]) / total, total**2 / (weights**2).sum()
    lower, upper = wilson(rate, float(effective_runs))
    reasons = applying(
        scenario_missing=not runs,
        minimum_runs_not_met=runs < min_runs,
        run_plan_weight_coverage_incomplete=lost_weights,
        accepted_outcome_invariant_mismatch=sample.mismatch[rows].any(),
    )
    return {
        "runs": runs,
        "acceptedOutcomes": int(accepted.sum()),
        "passRate": rate,
        "passRateCi95": interval("wilson", lower, upper),
        "floorStatus": "indeterminate" if reasons else "passed" if lower >= floor else "failed",
        "reasonCodes": reasons,
    }


def quality_of(sample: Sample, terms: SuiteTerms, floor: float) -> Json:
    bounds = itertools.pairwise(itertools.accumulate(sample.strata, initial=0))
    results: list[Json] = [
        {"scenarioId": scenario} | _scenario(sample, slice(*rows), terms.min_runs, floor)
        for scenario, rows in zip(terms.scenario_ids, bounds, strict=True)
    ]
    return {
        "floorStatus": worst_floor(result["floorStatus"] for result in results),
        "scenarioResults": results,
    }
