"""Growth curves fitted to median tokens, and whether the sessions support the one that is best."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, NotRequired, Self, TypedDict

from pydantic import model_validator

from ruhroh_assets.analysis.scale.experiments import (
    AnalysisDocument,
    Candidate,
    Design,
    GrowthFit,
    LevelAnalysis,
    ScaleExperiment,
    ScaleMethodology,
    ScaleObservation,
    Status,
    TargetAnalysis,
    misfit,
)
from ruhroh_assets.core.canonical import plain
from ruhroh_assets.core.contract import Json, OpenContract, Opt, Timestamp, build, require
from ruhroh_assets.core.stats import ROUNDS, percentile
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import listed

# An observation's field, the name of its percentiles, and the name of its total if it adds up.
_METRICS = (
    ("total_tokens", "TotalTokens", "totalTokens"),
    ("model_calls", "ModelCalls", "totalModelCalls"),
    ("retry_attempts", "RetryAttempts", "totalRetryAttempts"),
    ("child_agent_max_depth", "ChildAgentDepth", None),
    ("child_agent_max_fanout", "ChildAgentFanout", None),
)
# What every level needs before anything is fitted. The first need that is unmet gives the status.
_NEEDS: tuple[tuple[str, Status, str], ...] = (
    ("samples", "insufficient_scales", "there are no samples at n = {}. Run those batches."),
    (
        "quality_eligible",
        "quality_ineligible",
        "the quality floor is missed, or a change is a critical regression, at n = {}. "
        "Get those batches to pass first.",
    ),
    (
        "complete_token_coverage",
        "incomplete_coverage",
        "a sample has no token count at n = {}. Report totalTokens for every sample.",
    ),
)
_CAVEAT = (
    "The best fit describes five batch sizes and proves no complexity class. "
    "An exhausted budget shows that work was contained, not that it was unbounded."
)
_POOR_ERROR = 0.25  # above it, no curve fits well
_STABLE = 0.95  # the share of resamples that the best fit must win
_RESAMPLED = 5  # sessions at each size; with fewer, resamples vary too little to be trusted
_LEAD = 2.5  # how many times the best fit's error its rival must then have
_CURVES = {
    "T(1)": "constant",
    "T(log_n)": "logarithmic",
    "T(n)": "linear",
    "T(n_k)": "n times calls",
    "T(n_k_a)": "n times calls times fan-out",
}


class _Point(NamedTuple):
    """The medians of one level."""

    n: int
    tokens: float
    calls: float | None
    fanout: float | None


class _Fit(NamedTuple):
    candidate: Candidate
    coefficient: float
    normalized_rmse: float
    leave_one_scale_out_error: float


class Growth(TypedDict):
    """One target's part of `run --json`."""

    status: Status
    budgets: dict[str, int]  # the number of sessions with each budget status
    best_fit: NotRequired[Candidate]
    runner_up: NotRequired[Candidate]
    reason: NotRequired[str]  # why no curve is named
    error: NotRequired[float]
    stability: NotRequired[float]


def _total(values: Iterable[float]) -> float:
    """Add from left to right. The built-in sum rounds differently, which can turn a tie."""
    result = 0.0
    for value in values:
        result += value
    require(math.isfinite(result), "observations: the counts are too extreme to analyze")
    return result


def _bases(point: _Point) -> dict[Candidate, float]:
    """Return the x of each candidate that this level has the medians for, simplest first."""
    n = point.n
    bases: dict[Candidate, float] = {"T(1)": 1, "T(log_n)": 1 + math.log2(n), "T(n)": n}
    if point.calls is not None:
        bases["T(n_k)"] = n * point.calls
        if point.fanout is not None:
            bases["T(n_k_a)"] = n * point.calls * max(1, point.fanout)
    return bases


def _slope(pairs: Sequence[tuple[float, float]]) -> float:
    """Return the least-squares slope through the origin."""
    divisor = _total(x * x for x, _ in pairs)
    return _total(x * y for x, y in pairs) / divisor if divisor else 0.0


def _fit(candidate: Candidate, pairs: list[tuple[float, float]]) -> _Fit:
    slope, count = _slope(pairs), len(pairs)
    residuals = [y - slope * x for x, y in pairs]
    rmse = math.sqrt(_total(residual * residual for residual in residuals) / count)
    held_out = _total(
        abs(y - _slope(pairs[:index] + pairs[index + 1 :]) * x) / max(y, 1)
        for index, (x, y) in enumerate(pairs)
    )
    mean = _total(y for _, y in pairs) / count
    return _Fit(candidate, slope, rmse / max(mean, 1), held_out / count)


def _ranked_fits(points: Sequence[_Point]) -> list[_Fit]:
    """Return the candidates that every level can measure, best first. The simpler wins a tie."""
    levels = [(_bases(point), point.tokens) for point in points]
    fits = [
        _fit(candidate, [(bases[candidate], tokens) for bases, tokens in levels])
        for candidate in levels[0][0]
        if all(candidate in bases for bases, _ in levels)
    ]
    return sorted(fits, key=lambda fit: (fit.leave_one_scale_out_error, fit.normalized_rmse))


def _draws(seed: str) -> Iterator[float]:
    """Yield Ruhroh's stream in [0, 1): a linear congruential generator, seeded by FNV-1a."""
    state = 2166136261
    for character in seed:
        state = (state ^ ord(character)) * 16777619 % 2**32
    while True:
        state = (1664525 * state + 1013904223) % 2**32
        yield state / 2**32


def _median_of_all(values: Sequence[float | None]) -> float | None:
    reported = [value for value in values if value is not None]
    return percentile(reported, 0.5) if len(reported) == len(values) else None


def _redrawn(samples: Sequence[ScaleObservation], draws: Iterator[float]) -> _Point:
    drawn = [samples[int(next(draws) * len(samples))] for _ in samples]
    tokens = _median_of_all([sample.total_tokens for sample in drawn])
    assert tokens is not None, "only levels with complete token coverage are fitted"
    calls = _median_of_all([sample.model_calls for sample in drawn])
    fanout = _median_of_all([sample.child_agent_max_fanout for sample in drawn])
    return _Point(samples[0].n, tokens, calls, fanout)


def _bootstrap_wins(levels: Sequence[Sequence[ScaleObservation]], seed: str) -> Counter[Candidate]:
    """Count the rounds in which each candidate ranks first, with every level's samples redrawn."""
    draws = _draws(seed)
    rounds = Counter(tuple(_redrawn(level, draws) for level in levels) for _ in range(ROUNDS))
    wins: Counter[Candidate] = Counter()
    for points, count in rounds.items():
        wins[_ranked_fits(points)[0].candidate] += count
    return wins


def _summary(
    level_id: str, n: int, samples: Sequence[ScaleObservation], floor: float
) -> LevelAnalysis:
    """Return the outcomes of one batch size, and the totals and percentiles of its usage."""
    batches = [[change.status for change in sample.change_results] for sample in samples]
    statuses = Counter(status for batch in batches for status in batch)
    rate = statuses["passed"] / max(1, statuses.total())
    critical = statuses["critical_regression"]
    whole = sum(set(batch) == {"passed"} for batch in batches)
    budgets = Counter(sample.resource_budget_status or "unreported" for sample in samples)
    summary: dict[str, object] = {
        "levelId": level_id,
        "n": n,
        "samples": len(samples),
        "completedChanges": statuses["passed"],
        "requestedChanges": statuses.total(),
        "perChangeCompletionRate": rate,
        "criticalRegressions": critical,
        "fullBatchSuccessRate": whole / max(1, len(samples)),
        "qualityEligible": bool(samples) and rate >= floor and not critical,
        "completeTokenCoverage": bool(samples) and all(s.total_tokens is not None for s in samples),
    }
    for field, name, total_name in _METRICS:
        if values := [value for s in samples if (value := getattr(s, field)) is not None]:
            if total_name:
                summary[total_name] = _total(values)
            summary[f"p50{name}"] = percentile(values, 0.5)
            summary[f"p95{name}"] = percentile(values, 0.95)
    summary["budgetStatusCounts"] = dict(sorted(budgets.items()))
    return LevelAnalysis.model_validate(summary)


def _medians(level: LevelAnalysis) -> _Point:
    assert level.p50_total_tokens is not None, "only levels with complete token coverage are fitted"
    calls, fanout = level.p50_model_calls, level.p50_child_agent_fanout
    return _Point(int(level.n), level.p50_total_tokens, calls, fanout)


def analyze_target(
    design: Design, target_id: str, observations: Sequence[ScaleObservation]
) -> TargetAnalysis:
    """Return one target's levels and, if it meets the floor and has all its tokens, its fits.

    The order of its `observations` decides the bootstrap's draws.
    """
    samples = {n: [o for o in observations if o.n == n] for n in design.level_ids}
    levels = [_summary(design.level_ids[n], n, samples[n], design.floor) for n in sorted(samples)]
    for need, status, reason in _NEEDS:
        if unmet := [f"{level.n:g}" for level in levels if not getattr(level, need)]:
            return build(
                TargetAnalysis,
                target_id=target_id,
                levels=levels,
                classification_status=status,
                fits=[],
                caveat=f"No growth curve is fitted: {reason.format(listed(unmet))}",
            )
    wins = _bootstrap_wins(list(samples.values()), f"{design.id}\0{target_id}")
    fits = [
        build(
            GrowthFit,
            **fit._asdict(),
            bootstrap_best_fit_stability=wins[fit.candidate] / ROUNDS,
            observable=True,
        )
        for fit in _ranked_fits([_medians(level) for level in levels])
    ]
    return build(
        TargetAnalysis,
        target_id=target_id,
        levels=levels,
        classification_status="eligible",
        best_fit_candidate=fits[0].candidate,
        runner_up_candidate=fits[1].candidate,
        fits=fits,
        caveat=_CAVEAT,
    )


def analyze_experiment(
    design: Design, observations: Sequence[ScaleObservation], created_at: str
) -> AnalysisDocument:
    """Return Ruhroh's analysis of one experiment."""
    observed: dict[str, list[ScaleObservation]] = {target: [] for target in design.target_ids}
    for item in observations:
        observed.setdefault(item.target_id, []).append(item)
    return build(
        AnalysisDocument,
        version="ruhroh_scale_analysis_v1",
        experiment_id=design.id,
        created_at=created_at,
        methodology=build(
            ScaleMethodology,
            finite_empirical_candidate_only=True,
            quality_rule="per_change_completion_floor_and_zero_critical_regressions",
            bootstrap_samples=ROUNDS,
            cross_validation="leave_one_scale_out",
        ),
        targets=[analyze_target(design, t, observed[t]) for t in sorted(observed, key=plain)],
        errors=[],
    )


class _Request(OpenContract):
    experiment: ScaleExperiment
    observations: list[ScaleObservation]
    created_at: Opt[Timestamp] = None

    @model_validator(mode="after")
    def _observations_fit_the_experiment(self) -> Self:
        first: dict[tuple[str, str, str], int] = {}
        for index, item in enumerate(self.observations):
            at, problem = f"observations[{index}]", misfit(self.experiment, item)
            require(not problem, f"{at}.{problem}")
            earlier = first.setdefault((item.target_id, item.level_id, item.sample_id), index)
            require(earlier == index, f"{at}.sampleId: repeats observations[{earlier}]")
        return self


def analyze_scale(request: Json, now: datetime) -> Json:
    """Run the command `scale-analyze`. `now` is the default `createdAt`."""
    given = _Request.model_validate(request)
    created_at = given.created_at or format_instant(now)
    return analyze_experiment(Design.of(given.experiment), given.observations, created_at).wire()


def _rival(target: TargetAnalysis) -> GrowthFit | None:
    """Return the next best fit. One with the very same error is the same curve at these sizes."""
    best, *others = target.fits
    for fit in others:
        errors = fit.leave_one_scale_out_error, best.leave_one_scale_out_error
        if not math.isclose(*errors, abs_tol=1e-9):
            return fit
    return None


def clear_fit(target: TargetAnalysis) -> Candidate | None:
    """Return the curve that fits well and is clear of the others."""
    if not target.fits or not (second := _rival(target)):
        return None
    best, error = target.fits[0], target.fits[0].leave_one_scale_out_error
    if min(level.samples for level in target.levels) >= _RESAMPLED:
        is_clear = best.bootstrap_best_fit_stability >= _STABLE
    else:
        is_clear = second.leave_one_scale_out_error >= _LEAD * error
    return best.candidate if is_clear and error <= _POOR_ERROR else None


def growth_of(target: TargetAnalysis) -> Growth:
    """Return the curve that a target's sessions support, or why they support none."""
    budgets = sum((Counter(level.budget_status_counts) for level in target.levels), Counter[str]())
    growth = Growth(status=target.classification_status, budgets=dict(sorted(budgets.items())))
    if not target.fits:
        return growth | {"reason": target.caveat}
    best, second = target.fits[:2]
    if clear_fit(target):
        growth |= {"best_fit": best.candidate, "runner_up": second.candidate}
    else:
        growth["reason"] = _why_unnamed(target)
    growth["error"] = best.leave_one_scale_out_error
    # A lone session is drawn every time, so the best fit would seem surer than it is.
    if all(level.samples > 1 for level in target.levels):
        growth["stability"] = best.bootstrap_best_fit_stability
    return growth


def curve_name(candidate: Candidate) -> str:
    return f"{_CURVES[candidate]}, {candidate}"


def _why_unnamed(target: TargetAnalysis) -> str:
    best = target.fits[0]
    if (error := best.leave_one_scale_out_error) > _POOR_ERROR:
        return (
            f"No candidate fits well: the best has an error of {error:.0%}, so don't extrapolate."
        )
    second = _rival(target) or target.fits[1]
    return (
        f"The sessions can't tell {curve_name(best.candidate)}, from "
        f"{curve_name(second.candidate)}. Run each batch more often."
    )


def describe_growth(target: TargetAnalysis) -> str:
    """Say how much the tokens grew, and then the curve or why none is named."""
    growth, first, last = growth_of(target), target.levels[0], target.levels[-1]
    if not (target.fits and first.p50_total_tokens and last.p50_total_tokens):
        return growth.get("reason", target.caveat)
    times = last.p50_total_tokens / first.p50_total_tokens
    measured = f"{last.n:g} changes take {times:,.1f} times the tokens of one."
    if "reason" in growth:
        return f"{measured} {growth['reason']}"
    stability = (
        f"It wins {growth['stability']:.0%} of resamples."
        if "stability" in growth
        else "Its stability is unknown: run each batch at least twice."
    )
    return (
        f"{measured} Growth is closest to {curve_name(growth['best_fit'])}, with an error of "
        f"{growth['error']:.0%}. {stability} The runner-up is {curve_name(growth['runner_up'])}."
    )
