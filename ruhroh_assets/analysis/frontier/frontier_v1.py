"""Ruhroh's outcome frontier v1. A stored label must follow from the numbers."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Coverage,
    Json,
    NonNegative,
    OpenContract,
    Opt,
    Ordinal,
    Positive,
    Rate,
    SchemaUrl,
    Text,
    build,
    require,
)
from ruhroh_assets.core.stats import MIN_VALID_ROUNDS, ROUNDS
from ruhroh_assets.technical.suite import (
    Aggregation,
    Bootstrap,
    Confidence,
    Denominator,
    Objective,
    Objectives,
    QualityFloor,
    Statements,
)

Label = Literal["pareto", "dominated", "ineligible", "indeterminate"]
Dominance = Literal["pareto", "robust"]  # by the values, or by the ends of their intervals
DOMINANCE: tuple[Dominance, ...] = ("pareto", "robust")

COST: Objective = "cost_per_accepted_outcome"
TOKENS: Objective = "tokens_per_accepted_outcome"
WALL_TIME: Objective = "p95_implementation_wall_time_ms"
Unit = Literal["usd_per_accepted_outcome", "tokens_per_accepted_outcome", "milliseconds"]
UNITS: dict[Objective, Unit] = {
    COST: "usd_per_accepted_outcome",
    TOKENS: "tokens_per_accepted_outcome",
    WALL_TIME: "milliseconds",
}

FloorStatus = Literal["passed", "failed", "indeterminate"]
FrontierStatus = Literal["available", "quality_only", "unavailable"]
EstimateStatus = Literal["available", "partial", "unavailable", "indeterminate"]


def worst_floor(statuses: Iterable[FloorStatus]) -> FloorStatus:
    """Return the worst of the statuses, which is `indeterminate` if there are none."""
    worst_last = ("passed", "failed", "indeterminate")
    return max(statuses, key=worst_last.index, default="indeterminate")


class FrontierFloor(QualityFloor):
    threshold: Rate  # a study may set 0, to compare every target


class Methodology(Contract):
    suite_id: Text
    suite_version: Text
    accepted_outcome: Denominator
    aggregation: Aggregation
    suitable_workloads: Statements
    required_evidence: Statements
    hidden_work: Statements
    gaming_risks: Statements
    quality_floor: FrontierFloor
    objectives: Objectives
    bootstrap: Bootstrap
    dominance: Literal["pareto_minimize_with_robust_ci_v1"]


class Interval(Contract):
    method: Literal["wilson", "bootstrap_percentile"]
    confidence_level: Confidence
    lower: NonNegative
    upper: NonNegative

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        require(self.lower <= self.upper, "lower must not be above upper")
        require(self.method != "wilson" or self.upper <= 1, "upper must not be above 1")
        return self


class MetricCoverage(Contract):
    status: Coverage
    observed_runs: Count
    complete_runs: Count
    total_runs: Count

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        require(
            self.complete_runs <= self.observed_runs <= self.total_runs,
            "completeRuns must not exceed observedRuns, nor observedRuns totalRuns",
        )
        require(
            self.status != "complete" or self.complete_runs == self.total_runs,
            "status complete needs completeRuns to equal totalRuns",
        )
        return self


class ScenarioQuality(Contract):
    scenario_id: Text
    runs: Count
    accepted_outcomes: Count
    pass_rate: Rate
    pass_rate_ci95: Interval
    floor_status: FloorStatus
    reason_codes: list[Text]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(self.accepted_outcomes <= self.runs, "acceptedOutcomes must not exceed runs")
        require(self.pass_rate_ci95.method == "wilson", "passRateCi95.method must be wilson")
        return self


class TaskCount(Contract):
    """What the pass rate of a scenario of several tasks rests on."""

    scenario_id: Text
    tasks: Ordinal
    effective_runs: Positive  # the sample size of its Wilson interval
    equal_trials: bool  # otherwise the rate, in which tasks weigh alike, isn't accepted over runs


class SharedTasksUsed(Contract):
    """The tasks that the compared targets share, where the objectives are taken on those alone."""

    tasks: Ordinal
    tasks_run: Ordinal  # by this target
    runs: Ordinal
    on_all_runs: dict[Objective, NonNegative]


class Quality(OpenContract):
    floor_status: FloorStatus
    scenario_results: list[ScenarioQuality]
    task_counts: Opt[list[TaskCount]] = None
    shared_tasks: Opt[SharedTasksUsed] = None

    @model_validator(mode="after")
    def _follows_scenarios(self) -> Self:
        results = self.scenario_results
        ids = {result.scenario_id for result in results}
        require(len(ids) == len(results), "scenarioResults must not repeat a scenario")
        require(
            not results or self.floor_status == worst_floor(r.floor_status for r in results),
            "floorStatus must be the worst among scenarioResults",
        )
        return self


class ObjectiveEstimate(Contract):
    objective: Objective
    status: EstimateStatus
    unit: Unit
    accepted_outcomes: Count
    coverage: MetricCoverage
    plan_weight_coverage: MetricCoverage
    value: Opt[NonNegative] = None
    total_consumption: Opt[NonNegative] = None
    weighted_accepted_outcomes: Opt[NonNegative] = None
    ci95: Opt[Interval] = None
    valid_bootstrap_samples: Annotated[Count, Field(le=ROUNDS)]
    reason_codes: list[Text]

    @model_validator(mode="after")
    def _evidence_carries_the_value(self) -> Self:
        require(self.unit == UNITS[self.objective], f"unit must be {UNITS[self.objective]}")
        if self.status == "available":
            require(self.value is not None and self.ci95, "status available needs value and ci95")
        if self.ci95:
            require(self.value is not None, "ci95 needs a value")
            require(self.ci95.method != "wilson", "ci95.method must be bootstrap_percentile")
            require(
                self.valid_bootstrap_samples >= MIN_VALID_ROUNDS,
                f"ci95 needs at least {MIN_VALID_ROUNDS} validBootstrapSamples",
            )
        if self.value is None:
            return self
        require(self.coverage.status == "complete", "value needs complete coverage")
        require(
            self.plan_weight_coverage.status == "complete",
            "value needs complete planWeightCoverage",
        )
        if self.objective != WALL_TIME:
            total, outcomes = self.total_consumption, self.weighted_accepted_outcomes
            require(self.accepted_outcomes and outcomes != 0, "value needs an accepted outcome")
            if total is not None and outcomes:
                require(
                    math.isclose(self.value, total / outcomes, rel_tol=1e-6, abs_tol=1e-6),
                    "value must be totalConsumption over weightedAcceptedOutcomes",
                )
        return self


class Contender(Contract):
    """A target's evidence, before it is ranked."""

    benchmark_target_id: Text
    execution_adapter_ids: list[Text]
    identity: Json  # whatever its runs state
    runs: Count
    accepted_outcomes: Count
    quality: Quality
    objectives: list[ObjectiveEstimate]
    reason_codes: list[Text]

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        require(self.accepted_outcomes <= self.runs, "acceptedOutcomes must not exceed runs")
        return self

    @property
    def is_eligible(self) -> bool:
        """Whether it clears the floor on sound evidence."""
        return self.quality.floor_status == "passed" and not self.reason_codes

    @property
    def is_comparable(self) -> bool:
        """Whether it is eligible, with a value and an interval for every objective."""
        return self.is_eligible and all(o.status == "available" for o in self.objectives)

    @property
    def values(self) -> dict[Objective, float]:
        """The objectives that have a value, on the tasks that it was compared on."""
        return {o.objective: o.value for o in self.objectives if o.value is not None}

    @property
    def values_on_all_runs(self) -> dict[Objective, float]:
        """The objectives that have a value, on all its runs."""
        return shared.on_all_runs if (shared := self.quality.shared_tasks) else self.values

    @property
    def weakest_scenario(self) -> ScenarioQuality:
        """The scenario whose pass rate has the least lower bound."""
        return min(self.quality.scenario_results, key=lambda result: result.pass_rate_ci95.lower)

    def task_count(self, scenario: str) -> TaskCount | None:
        """Return what a scenario's pass rate rests on, or None if it has only one task."""
        counts = self.quality.task_counts or ()
        return next((count for count in counts if count.scenario_id == scenario), None)


class FrontierTarget(Contender):
    pareto_status: Label
    pareto_dominated_by_target_ids: list[Text]
    robust_status: Label
    robust_dominated_by_target_ids: list[Text]


class TargetCounts(Contract):
    target_count: Count
    quality_eligible_target_count: Count
    comparable_target_count: Count
    pareto_frontier_target_count: Count
    robust_frontier_target_count: Count


def _point(target: Contender, kind: Dominance) -> tuple[list[float], list[float]]:
    """Return a target's figure for each objective: when it would dominate, and when it would be."""
    ends = [
        (o.value, o.value) if kind == "pareto" else (o.ci95.upper, o.ci95.lower)
        for o in sorted(target.objectives, key=lambda o: o.objective)
        if o.value is not None and o.ci95
    ]
    return [ahead for ahead, _ in ends], [behind for _, behind in ends]


class Rank(NamedTuple):
    status: Label
    dominated_by: list[str]


class Ranking:
    """The labels that follow from the targets' figures, both to write them and to check them."""

    def __init__(self, targets: Sequence[Contender]) -> None:
        self._targets = targets
        self._dominated_by: dict[Dominance, dict[str, list[str]]] = {}
        for kind in DOMINANCE:
            points = {t.benchmark_target_id: _point(t, kind) for t in targets if t.is_comparable}
            # A rival dominates if it is no higher on any objective, and lower on one.
            self._dominated_by[kind] = {
                name: [
                    rival
                    for rival, (ahead, _) in points.items()
                    if ahead < behind and all(map(operator.le, ahead, behind))
                ]
                for name, (_, behind) in points.items()
                if behind
            }

    def rank(self, target: Contender, kind: Dominance) -> Rank:
        """Return a target's status, and those that dominate it."""
        if (better := self._dominated_by[kind].get(target.benchmark_target_id)) is None:
            return Rank("indeterminate" if target.is_eligible else "ineligible", [])
        return Rank("dominated" if better else "pareto", better)

    @property
    def labelled(self) -> list[FrontierTarget]:
        """The targets, each with both of its ranks."""
        return [
            build(
                FrontierTarget,
                **dict(target),
                pareto_status=(pareto := self.rank(target, "pareto")).status,
                pareto_dominated_by_target_ids=pareto.dominated_by,
                robust_status=(robust := self.rank(target, "robust")).status,
                robust_dominated_by_target_ids=robust.dominated_by,
            )
            for target in self._targets
        ]

    def frontier_ids(self, kind: Dominance) -> list[str]:
        """Return the comparable targets that no other dominates."""
        return [name for name, better in self._dominated_by[kind].items() if not better]

    @property
    def counts(self) -> TargetCounts:
        return build(
            TargetCounts,
            target_count=len(self._targets),
            quality_eligible_target_count=sum(target.is_eligible for target in self._targets),
            comparable_target_count=sum(target.is_comparable for target in self._targets),
            pareto_frontier_target_count=len(self.frontier_ids("pareto")),
            robust_frontier_target_count=len(self.frontier_ids("robust")),
        )


def _same(stored: object, due: object) -> bool:
    """Return whether two values are equal, taking lists of ids in any order."""
    if isinstance(stored, list) and isinstance(due, list):
        return sorted(stored) == sorted(due)
    return stored == due


class FrontierDocument(Contract):
    """The stored `outcome-frontier.json`."""

    schema_url: SchemaUrl = None
    version: Literal["ruhroh_outcome_frontier_v1"]
    status: FrontierStatus
    reason_codes: list[Text]
    methodology: Opt[Methodology] = None
    coverage: TargetCounts
    targets: list[FrontierTarget]
    pareto_frontier_target_ids: list[Text]
    robust_frontier_target_ids: list[Text]

    @model_validator(mode="after")
    def _targets_follow_the_methodology(self) -> Self:
        ids = {target.benchmark_target_id for target in self.targets}
        require(len(ids) == len(self.targets), "targets must not repeat a benchmarkTargetId")
        if self.methodology is None:
            require(not self.targets, "targets need a methodology")
            return self
        floor = self.methodology.quality_floor.threshold
        for index, target in enumerate(self.targets):
            require(
                _same([o.objective for o in target.objectives], self.methodology.objectives),
                f"targets[{index}].objectives must match methodology.objectives",
            )
            for place, result in enumerate(target.quality.scenario_results):
                due = "passed" if result.pass_rate_ci95.lower >= floor else "failed"
                require(
                    result.floor_status in (due, "indeterminate"),
                    f"targets[{index}].quality.scenarioResults[{place}].floorStatus must be {due}, "
                    "given passRateCi95.lower and the floor",
                )
        return self

    @model_validator(mode="after")
    def _labels_follow_the_numbers(self) -> Self:
        document, ranking = self.wire(), Ranking(self.targets)
        for index, target in enumerate(self.targets):
            for kind in DOMINANCE:
                keys = f"{kind}Status", f"{kind}DominatedByTargetIds"
                for key, due in zip(keys, ranking.rank(target, kind), strict=True):
                    require(
                        _same(document["targets"][index][key], due),
                        f"targets[{index}].{key} does not follow from the targets' figures",
                    )
        for kind in DOMINANCE:
            require(
                _same(document[f"{kind}FrontierTargetIds"], ranking.frontier_ids(kind)),
                f"{kind}FrontierTargetIds must list the targets whose {kind}Status is pareto",
            )
        for key, count in ranking.counts.wire().items():
            require(document["coverage"][key] == count, f"coverage.{key} must be {count}")
        return self

    @model_validator(mode="after")
    def _status_has_its_reasons(self) -> Self:
        if self.status == "available":
            require(not self.reason_codes, "status available allows no reasonCodes")
            require(
                self.coverage.comparable_target_count >= 2,
                "status available needs two comparable targets",
            )
        else:
            require(self.reason_codes, f"status {self.status} needs reasonCodes")
        return self
