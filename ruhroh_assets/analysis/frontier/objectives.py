"""What a target uses per accepted outcome, and how long it takes. Failed work is counted."""

import math
from collections.abc import Sequence

from ruhroh_assets.analysis.frontier.contract import UNITS, WALL_TIME, interval
from ruhroh_assets.analysis.frontier.reasons import applying
from ruhroh_assets.analysis.frontier.sample import Sample
from ruhroh_assets.analysis.resampling import (
    Total,
    UpperQuantile,
    draw_counts,
    percentile_interval,
)
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.technical.terms import Objective


def _rounded(value: float) -> float:
    """12 significant digits, so that of two equal targets neither wins on rounding error."""
    return float(f"{value:.12g}")


def _estimate(
    sample: Sample, objective: Objective, value: float | None, rounds: list[float]
) -> Json:
    coverage, weights = sample.coverage[objective]["status"], sample.weight_coverage["status"]
    is_ratio, accepted = objective != WALL_TIME, int(sample.accepted.sum())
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
        "value": None if value is None else _rounded(value),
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
    weights, outcomes = sample.weights, sample.weights * sample.accepted
    values: dict[Objective, float] = {}
    ratios: dict[Objective, Total] = {}
    p95 = None
    for objective in objectives:
        if {sample.coverage[objective]["status"], sample.weight_coverage["status"]} != {"complete"}:
            continue
        if objective == WALL_TIME:
            p95 = UpperQuantile(sample.values[objective], weights, 0.95)
            values[objective] = p95.value
        elif outcomes.any():
            used = weights * sample.values[objective]
            values[objective] = math.fsum(used) / math.fsum(outcomes)
            ratios[objective] = Total(used)

    rounds: dict[Objective, list[float]] = {objective: [] for objective in objectives}
    if values and all(sample.strata):
        divisor = Total(outcomes)
        for counts in draw_counts(sample.strata):
            if p95:
                rounds[WALL_TIME] += p95.in_rounds(counts).tolist()
            accepted = divisor.in_rounds(counts)
            valid = accepted > 0
            for objective, total in ratios.items():
                rounds[objective] += (total.in_rounds(counts)[valid] / accepted[valid]).tolist()
    return [_estimate(sample, o, values.get(o), rounds[o]) for o in objectives]
