"""What a target uses per accepted outcome, and how long it takes. Failed work is counted."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ruhroh_assets.analysis.frontier.contract import UNITS, WALL_TIME, interval
from ruhroh_assets.analysis.frontier.reasons import applying
from ruhroh_assets.analysis.frontier.sample import Sample
from ruhroh_assets.analysis.resampling import (
    Floats,
    draw_counts,
    percentile_interval,
    weighted_quantile,
)
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.technical.terms import Objective


def _statistics(
    sample: Sample, objectives: Sequence[Objective], batches: Iterable[Floats]
) -> dict[Objective, Floats]:
    """Each objective in each valid round, where a round gives every run a weight."""
    rounds: dict[Objective, list[Floats]] = {objective: [] for objective in objectives}
    by_time = np.argsort(sample.values[WALL_TIME], kind="stable")
    times, accepted = sample.values[WALL_TIME][by_time], sample.accepted.astype(np.float64)
    for weights in batches:
        outcomes = (weights * accepted).sum(axis=1)
        valid = outcomes > 0
        for objective, found in rounds.items():
            if objective == WALL_TIME:
                found.append(weighted_quantile(times, weights.take(by_time, axis=1), 0.95))
            else:
                used = (weights * sample.values[objective]).sum(axis=1)
                found.append(used[valid] / outcomes[valid])
    return {objective: np.concatenate(found) for objective, found in rounds.items()}


def _rounded(value: float) -> float:
    """12 significant digits, so that of two equal targets neither wins on rounding error."""
    return float(f"{value:.12g}")


def _estimate(sample: Sample, objective: Objective, point: Floats, rounds: Floats) -> Json:
    coverage, weights = sample.coverage[objective]["status"], sample.weight_coverage["status"]
    is_ratio, accepted = objective != WALL_TIME, int(sample.accepted.sum())
    value = _rounded(point[0]) if len(point) else None
    bounds = percentile_interval(rounds)
    if coverage != "complete":
        status = "partial" if coverage == "partial" else "unavailable"
    elif weights == "complete" and value is None:
        status = "unavailable"
    else:
        status = "available" if bounds else "indeterminate"
    total = outcomes = None
    if weights == "complete":
        outcomes = math.fsum(sample.weights[sample.accepted])
        if is_ratio and coverage == "complete":
            total = math.fsum(sample.weights * sample.values[objective])
    estimate = {
        "objective": objective,
        "status": status,
        "unit": UNITS[objective],
        "acceptedOutcomes": accepted,
        "coverage": sample.coverage[objective],
        "planWeightCoverage": sample.weight_coverage,
        "value": value,
        "totalConsumption": total,
        "weightedAcceptedOutcomes": outcomes,
        "ci95": interval("bootstrap_percentile", *map(_rounded, bounds)) if bounds else None,
        "validBootstrapSamples": len(rounds),
        "reasonCodes": applying(
            metric_coverage_partial=coverage == "partial",
            metric_coverage_unknown=coverage == "unknown",
            metric_unavailable=coverage == "unavailable",
            run_plan_weight_coverage_unknown=weights == "unknown",
            run_plan_weight_coverage_partial=weights == "partial",
            legacy_plan_weight_alias_is_not_authoritative=sample.has_weight_alias,
            zero_accepted_outcomes=is_ratio and not accepted,
            fewer_than_950_valid_bootstrap_samples=value is not None and not bounds,
        ),
    }
    return compact(estimate)


def objectives_of(sample: Sample, objectives: Sequence[Objective]) -> list[Json]:
    covered = [
        objective
        for objective in objectives
        if sample.coverage[objective]["status"] == sample.weight_coverage["status"] == "complete"
    ]
    points = _statistics(sample, covered, [sample.weights[None, :]])
    valued = [objective for objective in covered if len(points[objective])]
    rounds = {}
    if valued and all(sample.strata):
        batches = (counts * sample.weights for counts in draw_counts(sample.strata))
        rounds = _statistics(sample, valued, batches)
    none = np.empty(0)
    return [_estimate(sample, o, points.get(o, none), rounds.get(o, none)) for o in objectives]
