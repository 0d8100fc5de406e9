"""The value of `outcome_frontier`, and how it is computed from a cohort of runs."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.frontier.frontier_v1 import (
    UNITS,
    WALL_TIME,
    Contender,
    EstimateStatus,
    FrontierDocument,
    FrontierFloor,
    FrontierStatus,
    Interval,
    Methodology,
    ObjectiveEstimate,
    Quality,
    Ranking,
    ScenarioQuality,
    SharedTasksUsed,
    TaskCount,
    worst_floor,
)
from ruhroh_assets.analysis.frontier.reasons import applying
from ruhroh_assets.analysis.frontier.sample import (
    CostView,
    Sample,
    SharedTasks,
    frontier_columns,
    shared_tasks,
)
from ruhroh_assets.analysis.resampling import (
    Floats,
    Indices,
    Total,
    UpperQuantile,
    draw_counts,
    percentile_interval,
    significant,
    small_sample_factor,
    sums_by,
    tail_factor,
    widened,
)
from ruhroh_assets.analysis.tasks import clusters_of, effective_size, trial_divisors
from ruhroh_assets.core.artifact import Artifact, PathsSummary
from ruhroh_assets.core.canonical import collated, document_bytes, plain
from ruhroh_assets.core.contract import Json, build, schema_url
from ruhroh_assets.core.stats import MIN_VALID_ROUNDS, ROUNDS, wilson
from ruhroh_assets.technical.identity import conflicting_targets
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.suite import (
    Aggregation,
    Bootstrap,
    Denominator,
    Efficiency,
    Objective,
    SuiteTerms,
)
from ruhroh_assets.technical.totals import split_by

_P95 = 0.95
# Ruhroh's contract wants an entry in each list, and a study may have none.
_NOT_DECLARED = "Not declared."


class OutcomeFrontier(Artifact):
    """A window's frontier, on cost as the runs report it."""

    ASSET = "outcome_frontier"
    FILE = "outcome-frontier.json"

    summary: PathsSummary

    @cached_property
    def document(self) -> FrontierDocument | None:
        """The frontier, or None if the window has no runs."""
        if not self.has(self.FILE):
            return None
        return FrontierDocument.model_validate(self.json(self.FILE))


def _interval(
    method: Literal["wilson", "bootstrap_percentile"], lower: float, upper: float
) -> Interval:
    return build(Interval, method=method, confidence_level=0.95, lower=lower, upper=upper)


def _pass_rate(scenario: str, sample: Sample, rows: slice) -> tuple[float, TaskCount]:
    """Return a scenario's pass rate and what it rests on. Trials add no weight to a task."""
    weights, accepted, tasks = sample.weights[rows], sample.accepted[rows], sample.tasks[rows]
    # Scaled so that equal weights give exactly the plain counts.
    weights = np.ones(len(tasks)) if np.isnan(weights).any() else weights / weights.max()
    clusters = clusters_of(tasks, sample.by_task[rows])
    _, places, trials = np.unique(clusters, return_inverse=True, return_counts=True)
    divisors = trial_divisors(trials, sums_by(places, accepted))
    weights = weights * (divisors.min() / divisors[places])
    count = build(
        TaskCount,
        scenario_id=scenario,
        tasks=len(trials),
        effective_runs=effective_size(clusters, weights, accepted.astype(np.float64)),
        equal_trials=bool(trials.min() == trials.max()),
    )
    return math.fsum(weights[accepted]) / math.fsum(weights), count


def _scenario(
    name: str, sample: Sample, rows: slice, min_runs: int, floor: float
) -> tuple[ScenarioQuality, TaskCount | None]:
    """Return a scenario's figures against the floor, with its count of tasks if it has several."""
    accepted = sample.accepted[rows]
    rate, count = _pass_rate(name, sample, rows) if len(accepted) else (0.0, None)
    lower, upper = wilson(rate, count.effective_runs if count else 0)
    reasons = applying(
        scenario_missing=not len(accepted),
        minimum_runs_not_met=len(accepted) < min_runs,
        run_plan_weight_coverage_incomplete=np.isnan(sample.weights[rows]).any(),
        accepted_outcome_invariant_mismatch=sample.mismatch[rows].any(),
    )
    result = build(
        ScenarioQuality,
        scenario_id=name,
        runs=len(accepted),
        accepted_outcomes=int(accepted.sum()),
        pass_rate=rate,
        pass_rate_ci95=_interval("wilson", lower, upper),
        floor_status="indeterminate" if reasons else "passed" if lower >= floor else "failed",
        reason_codes=reasons,
    )
    return result, count if sample.by_task[rows].any() else None


def quality_of(sample: Sample, terms: SuiteTerms, floor: float) -> Quality:
    """Return a target's pass rate in each scenario, against the floor."""
    bounds = itertools.pairwise(itertools.accumulate(sample.strata, initial=0))
    results, task_counts = [], []
    for scenario, rows in zip(terms.scenario_ids, itertools.starmap(slice, bounds), strict=True):
        result, count = _scenario(scenario, sample, rows, terms.min_runs, floor)
        results.append(result)
        if count:  # Ruhroh's rows are closed, so the counts lie beside them
            task_counts.append(count)
    return build(
        Quality,
        floor_status=worst_floor(result.floor_status for result in results),
        scenario_results=results,
        task_counts=task_counts or None,
    )


def _estimate(
    sample: Sample,
    objective: Objective,
    value: float | None,
    rounds: list[float],
    factors: tuple[float, float] | None,
) -> ObjectiveEstimate:
    coverage, weights = sample.coverage[objective].status, sample.weight_coverage.status
    is_ratio, accepted = objective != WALL_TIME, int(sample.accepted.sum())
    bounds = percentile_interval(rounds)
    if bounds and value and factors:
        bounds = widened(bounds, value, factors)
    status: EstimateStatus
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
    return build(
        ObjectiveEstimate,
        objective=objective,
        status=status,
        unit=UNITS[objective],
        accepted_outcomes=accepted,
        coverage=sample.coverage[objective],
        plan_weight_coverage=sample.weight_coverage,
        value=None if value is None else significant(value),
        total_consumption=total,
        weighted_accepted_outcomes=outcomes,
        ci95=_interval("bootstrap_percentile", *map(significant, bounds)) if bounds else None,
        valid_bootstrap_samples=len(rounds),
        reason_codes=applying(
            metric_coverage_partial=coverage == "partial",
            metric_coverage_unknown=coverage == "unknown",
            metric_unavailable=coverage == "unavailable",
            run_plan_weight_coverage_unknown=weights == "unknown",
            run_plan_weight_coverage_partial=weights == "partial",
            legacy_plan_weight_alias_is_not_authoritative=sample.has_weight_alias,
            zero_accepted_outcomes=is_ratio and not accepted,
            fewer_than_950_valid_bootstrap_samples=value is not None and not bounds,
        ),
    )


def _units(sample: Sample) -> tuple[Indices, list[int], bool]:
    """Return the unit that each run is redrawn with, each scenario's units, and if any is a task.

    A unit is a task, or a run where the scenario has only one task here.
    """
    units, strata, of_tasks = [], list[int](), False
    for tasks in sample.by_scenario(sample.tasks):
        _, first, places = np.unique(tasks, return_index=True, return_inverse=True)
        several = len(first) > 1
        # In the order of their first runs, which is that of their figures.
        numbers = np.argsort(np.argsort(first))[places] if several else np.arange(len(tasks))
        units.append(sum(strata) + numbers)
        strata.append(len(first) if several else len(tasks))
        of_tasks |= several
    return np.concatenate(units), strata, of_tasks


def _values(sample: Sample, objectives: Sequence[Objective]) -> dict[Objective, float]:
    """Return the value of each objective that the evidence can carry."""
    values, weights = {}, sample.weights
    for objective in filter(sample.is_complete, objectives):
        figures = sample.values[objective]
        if objective == WALL_TIME:
            values[objective] = UpperQuantile(figures, weights, _P95).value
        elif sample.accepted.any():
            values[objective] = math.fsum(weights * figures) / math.fsum(weights[sample.accepted])
    return values


def _residuals(sample: Sample, objective: Objective, value: float) -> Floats:
    """Return each run's pull on an objective, up to a common factor."""
    figures = sample.values[objective]
    if objective == WALL_TIME:
        return sample.weights * ((figures > value) - (1 - _P95))
    return sample.weights * (figures - value * sample.accepted)


def _estimates(sample: Sample, objectives: Sequence[Objective]) -> list[ObjectiveEstimate]:
    """Return each objective's value and interval. Failed work is counted."""
    values, weights = _values(sample, objectives), sample.weights
    rounds: dict[Objective, list[float]] = {objective: [] for objective in objectives}
    factors: dict[Objective, tuple[float, float]] = {}
    if values and all(sample.strata):
        units, strata, of_tasks = _units(sample)
        used = {o: sums_by(units, weights * sample.values[o]) for o in values if o != WALL_TIME}
        ratios = {objective: Total(sums) for objective, sums in used.items()}
        divisor, p95 = Total(sums_by(units, weights * sample.accepted)), None
        if WALL_TIME in values:
            p95 = UpperQuantile(sample.values[WALL_TIME], weights, _P95, units)
        for counts in draw_counts(strata):
            if p95:
                rounds[WALL_TIME] += p95.in_rounds(counts).tolist()
            accepted = divisor.in_rounds(counts)
            valid = accepted > 0
            for objective, total in ratios.items():
                rounds[objective] += (total.in_rounds(counts)[valid] / accepted[valid]).tolist()
        for objective, value in values.items() if of_tasks else ():
            residuals = sums_by(units, _residuals(sample, objective, value))
            factor, tail = small_sample_factor(residuals, strata), 1.0
            if objective in used and value:
                sums = used[objective]
                tail = tail_factor(sums / sums_by(units, weights), residuals / math.fsum(sums))
            factors[objective] = factor, factor * tail
    return [_estimate(sample, o, values.get(o), rounds[o], factors.get(o)) for o in objectives]


def _methodology(terms: SuiteTerms, efficiency: Efficiency) -> Methodology:
    return build(
        Methodology,
        suite_id=terms.id,
        suite_version=terms.suite_version,
        accepted_outcome=build(
            Denominator,
            id="accepted_scenario_outcome",
            predicate="score_1_and_eval_passed",
            failed_work="included_in_resource_numerator",
        ),
        aggregation=build(
            Aggregation, weighting="run_plan", failed_work="included_in_resource_numerator"
        ),
        suitable_workloads=efficiency.suitable_workloads or [_NOT_DECLARED],
        required_evidence=efficiency.required_evidence or [_NOT_DECLARED],
        hidden_work=efficiency.hidden_work or [_NOT_DECLARED],
        gaming_risks=efficiency.gaming_risks or [_NOT_DECLARED],
        quality_floor=FrontierFloor(
            metric="pass_rate",
            rule="wilson_lower_bound_gte",
            threshold=efficiency.quality_floor,
            scope="each_scenario",
        ),
        objectives=efficiency.objectives,
        bootstrap=build(
            Bootstrap,
            resamples=ROUNDS,
            min_valid_resamples=MIN_VALID_ROUNDS,
            confidence_level=0.95,
            stratification="scenario",
        ),
        dominance="pareto_minimize_with_robust_ci_v1",
    )


def _identity(runs: pa.Table) -> Json:
    """Return the identity of the first run in collated path order, or none if no run has one."""
    identities = runs["identity"].drop_null().unique().to_pylist()
    if identities[1:]:
        known = runs.select(["file", "identity"]).drop_null()
        pairs = known.group_by(["file", "identity"]).aggregate([]).to_pylist()
        identities = [min((collated(pair["file"]), pair["identity"]) for pair in pairs)[1]]
    return dict(json.loads(identities[0])) if identities else {}


def _target(name: str, runs: pa.Table, sample: Sample, quality: Quality) -> Contender:
    """Return a target, as yet without objectives."""
    connectors = sorted(runs["connector"].drop_null().unique().to_pylist(), key=plain)
    return build(
        Contender,
        benchmark_target_id=name,
        execution_adapter_ids=connectors,
        identity={"targetId": name} | _identity(runs),
        runs=len(runs),
        accepted_outcomes=int(sample.accepted.sum()),
        quality=quality,
        objectives=[],
        reason_codes=applying(
            quality_floor_failed=quality.floor_status == "failed",
            quality_floor_indeterminate=quality.floor_status == "indeterminate",
            accepted_outcome_invariant_mismatch=sample.mismatch.any(),
            conflicting_benchmark_target_identity=conflicting_targets(runs),
        ),
    )


def _noted(estimate: ObjectiveEstimate, status: EstimateStatus, code: str) -> ObjectiveEstimate:
    codes = [*estimate.reason_codes, code]
    return estimate.model_copy(update={"status": status, "reason_codes": codes})


def _on_shared(
    target: Contender, sample: Sample, shared: SharedTasks, objectives: Sequence[Objective]
) -> Contender:
    """Return the target with its objectives on the shared tasks, and those on all runs beside."""
    narrowed = shared.sample_of(sample)
    estimates = [
        _noted(estimate, estimate.status, "compared_on_shared_tasks")
        for estimate in _estimates(narrowed, objectives)
    ]
    used = build(
        SharedTasksUsed,
        tasks=len(shared.tasks),
        tasks_run=len(np.unique(sample.tasks)),
        runs=len(narrowed.tasks),
        on_all_runs=_values(sample, objectives),
    )
    quality = target.quality.model_copy(update={"shared_tasks": used})
    return target.model_copy(update={"objectives": estimates, "quality": quality})


def _with_objectives(
    targets: Mapping[str, Contender],
    samples: Mapping[str, Sample],
    objectives: Sequence[Objective],
    *,
    planned: bool,
) -> tuple[list[Contender], bool]:
    """Return the targets with objectives that compare like with like, and False if no two can be.

    `planned` runs are of scenarios of one task, under the weights that their plan gave them.
    """
    rivals = {
        name: sample
        for name, sample in samples.items()
        if targets[name].is_eligible and all(map(sample.is_complete, objectives))
    }
    compared, shared = (list(rivals), None) if planned else shared_tasks(rivals)
    found = []
    for name, target in targets.items():
        if shared and name in compared:
            found.append(_on_shared(target, samples[name], shared, objectives))
            continue
        estimates = _estimates(samples[name], objectives)
        if name in rivals and name not in compared:
            estimates = [_noted(e, "indeterminate", "too_few_shared_tasks") for e in estimates]
        found.append(target.model_copy(update={"objectives": estimates}))
    return found, bool(compared or not rivals)


def _document(
    status: FrontierStatus,
    reasons: list[str],
    ranking: Ranking,
    methodology: Methodology | None = None,
) -> FrontierDocument:
    return build(
        FrontierDocument,
        schema_url=schema_url("outcome-frontier-v1"),
        version="ruhroh_outcome_frontier_v1",
        status=status,
        reason_codes=reasons,
        methodology=methodology,
        coverage=ranking.counts,
        targets=ranking.labelled,
        pareto_frontier_target_ids=ranking.frontier_ids("pareto"),
        robust_frontier_target_ids=ranking.frontier_ids("robust"),
    )


def build_frontier(
    runs: pa.Table, terms: SuiteTerms | None, cost: CostView | None = None
) -> FrontierDocument:
    """Return a cohort's frontier.

    `cost` is a view of cost, row for row with `runs`. By default it is cost as reported.
    """
    if terms is None:
        return _document("unavailable", ["suite_not_declared"], Ranking([]))
    if (efficiency := terms.efficiency) is None:
        return _document("quality_only", ["suite_has_no_efficiency_contract"], Ranking([]))

    cohort = frontier_columns(runs, terms.scenario_ids, cost)
    declared = cohort.filter(pc.field("target_declared"))
    samples, targets = {}, {}
    for name, part in split_by(declared.drop_columns("sample_id"), "target").items():
        sample = samples[name] = Sample.of(part, len(terms.scenario_ids))
        quality = quality_of(sample, terms, efficiency.quality_floor)
        targets[name] = _target(name, part, sample, quality)
    planned = not (declared["sample_id"].null_count or pc.any(declared["by_task"]).as_py())
    contenders, alike = _with_objectives(targets, samples, efficiency.objectives, planned=planned)
    ranking = Ranking(contenders)
    counts = ranking.counts
    too_few = counts.comparable_target_count < 2
    reasons = applying(
        runs_missing_benchmark_target_id=len(declared) < len(cohort),
        fewer_than_two_benchmark_targets=counts.target_count < 2,
        fewer_than_two_targets_meet_quality_floor=counts.quality_eligible_target_count < 2,
        no_two_targets_share_enough_tasks=not alike,
        fewer_than_two_targets_have_complete_objectives=alike and too_few,
    )
    status: FrontierStatus = "unavailable" if reasons else "available"
    return _document(status, reasons, ranking, _methodology(terms, efficiency))


def reported_frontier(outcomes: TechnicalOutcomes) -> OutcomeFrontier:
    """Return a window's frontier on cost as reported."""
    if not outcomes.has_runs:
        return OutcomeFrontier()
    frontier = build_frontier(outcomes.runs, outcomes.terms)
    return OutcomeFrontier(
        {OutcomeFrontier.FILE: document_bytes(frontier.wire())},
        summary={"artifacts": {"outcome_frontier": OutcomeFrontier.FILE}},
    )
