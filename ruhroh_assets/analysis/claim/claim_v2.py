"""Ruhroh's benchmark claim v2, and what its summary shares with it.

Counts must equal their rows, ratios their totals, and a figure that is stated twice itself.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ruhroh_assets.analysis.frontier.frontier_v1 import (
    FloorStatus,
    FrontierDocument,
    Label,
    MetricCoverage,
)
from ruhroh_assets.core.contract import (
    Bounds,
    Count,
    Json,
    NonNegative,
    OpenContract,
    Opt,
    Ordinal,
    Positive,
    Rate,
    SchemaUrl,
    Text,
    Timestamp,
    field_path,
    require,
    require_distinct,
)
from ruhroh_assets.technical.suite import Confidence, Objective

_TOLERANCE = 1e-6
# Starts the id under which runs that name no target are shown.
FALLBACK = "legacy_execution_adapter:"
_ADDITIVE = ("runsWithUsage", "runsWithCost", "runsWithTokens", "totalCostUsd", "totalTokens")
Scope = Literal["suite", "ad_hoc_compare"]
# Stable names for the kinds of blocker, at the same places in `blockerCodes` as in `blockers`.
BlockerCode = Literal[
    "plan_departure",
    "too_few_runs",
    "scenario_version",
    "target_not_named",
    "mixed_conditions",
    "conditions_not_recorded",
    "review_required",
    "status_and_score_disagree",
    "incomplete_results",
    "too_many_pairs",
    "confounded_pair",
    "pass_rates_not_separated",
    "weak_evaluation",
    "unexcused_exclusion",
    "different_tasks",
    "different_weights",
]


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def agrees(one: object, other: object) -> bool:
    """Return whether two JSON values are equal, but for rounding."""
    match one, other:
        case dict(left), dict(right):
            return left.keys() == right.keys() and all(agrees(left[k], right[k]) for k in left)
        case list(left), list(right):
            return len(left) == len(right) and all(map(agrees, left, right))
        case (int(a) | float(a), int(b) | float(b)) if _is_number(a) and _is_number(b):
            try:
                return math.isclose(a, b, rel_tol=1e-12, abs_tol=_TOLERANCE)
            except OverflowError:
                return False
    return type(one) is type(other) and one == other


def is_quotient(stated: float, total: float, count: float) -> bool:
    """Return whether `stated` is `total` over `count`, or 0 where `count` is."""
    try:
        return agrees(stated, total / count if count else 0)
    except OverflowError:
        return False


def require_same(at: str, stated: Mapping[str, object], due: Mapping[str, object], of: str) -> None:
    """Require that `stated` has all that is `due`, which comes from `of`. Quote only numbers."""
    for key, value in due.items():
        if not agrees(stated.get(key), value):
            path = f"{at}.{field_path((key,))}".removeprefix(".")
            figure = f"{str(value).removesuffix('.0')}, " if _is_number(value) else ""
            raise ValueError(f"{path} must be {figure}as in {of}")


class ConfidenceInterval(Bounds, OpenContract):
    method: str
    confidence_level: Confidence


class RunCoverage(MetricCoverage):
    model_config = ConfigDict(extra="allow")


class UsageCoverage(OpenContract):
    cost: RunCoverage
    total_tokens: RunCoverage


class Usage(OpenContract):
    runs_with_usage: Count
    runs_with_cost: Count
    runs_with_tokens: Count
    coverage: UsageCoverage
    total_cost_usd: Opt[NonNegative] = None
    mean_cost_usd: Opt[NonNegative] = None
    cost_per_pass: Opt[NonNegative] = None
    cost_per_accepted_outcome: Opt[NonNegative] = None
    total_tokens: Opt[NonNegative] = None
    mean_total_tokens: Opt[NonNegative] = None
    tokens_per_pass: Opt[NonNegative] = None
    tokens_per_accepted_outcome: Opt[NonNegative] = None

    def check_against(self, runs: int, accepted: int) -> None:
        """Require that it follows from its row's counts."""
        counted = max(self.runs_with_usage, self.runs_with_cost, self.runs_with_tokens)
        require(counted <= runs, "usage must not count more runs than the row has")
        stated = self.wire()
        for noun, total, coverage in (
            ("cost", "totalCostUsd", self.coverage.cost),
            ("tokens", "totalTokens", self.coverage.total_tokens),
        ):
            require(coverage.total_runs == runs, "usage.coverage must have totalRuns equal to runs")
            for ratio in (f"{noun}PerAcceptedOutcome", f"{noun}PerPass"):
                if ratio not in stated:
                    continue
                require(coverage.status == "complete", f"usage.{ratio} needs complete coverage")
                require(accepted, f"usage.{ratio} needs an accepted outcome")
                require(
                    total in stated and is_quotient(stated[ratio], stated[total], accepted),
                    f"usage.{ratio} must be {total} over acceptedOutcomes",
                )


def usage_totals(usages: Sequence[Json]) -> dict[str, float]:
    """Return the sum of each figure that some row has."""
    figures = {key: [usage[key] for usage in usages if key in usage] for key in _ADDITIVE}
    return {key: sum(values) for key, values in figures.items() if values}


class TargetRuns(OpenContract):
    benchmark_target_id: Text
    identity_status: Literal["declared", "legacy_execution_adapter_fallback"]
    execution_adapter_ids: list[str]
    runs: Count
    accepted_outcomes: Count
    quality_floor_status: FloorStatus

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(self.accepted_outcomes <= self.runs, "acceptedOutcomes must not exceed runs")
        require(
            self.identity_status == "declared" or self.is_fallback,
            f"the benchmarkTargetId of a fallback must start with {FALLBACK}",
        )
        return self

    @property
    def is_fallback(self) -> bool:
        return self.benchmark_target_id.startswith(FALLBACK)


class _Row(TargetRuns):
    usage: Usage
    effective_runs: Opt[Positive] = None  # the sample size of its interval, where not `runs`

    @model_validator(mode="after")
    def _usage_follows(self) -> Self:
        self.usage.check_against(self.runs, self.accepted_outcomes)
        return self


class ScenarioResult(_Row):
    scenario_id: Text
    tasks: Opt[Ordinal] = None  # where the scenario has several
    pass_rate: Rate
    pass_rate_ci95: ConfidenceInterval
    pass_at_k: Json
    mean_score: Rate
    mean_score_ci95: ConfidenceInterval
    review_required: Count
    statistical_warnings: list[str]
    cohort: Json

    @model_validator(mode="after")
    def _rate_follows(self) -> Self:
        follows = is_quotient(self.pass_rate, self.accepted_outcomes, self.runs)
        require(follows, "passRate must be acceptedOutcomes over runs")
        return self


class TargetSummary(_Row):
    scenario_count: Count
    run_weighted_pass_rate: Rate
    run_weighted_pass_rate_ci95: ConfidenceInterval
    mean_scenario_pass_rate: Rate
    objectives: list[Json]
    pareto_status: Label
    robust_status: Label
    warnings: list[str]

    @model_validator(mode="after")
    def _rate_follows(self) -> Self:
        follows = is_quotient(self.run_weighted_pass_rate, self.accepted_outcomes, self.runs)
        require(follows, "runWeightedPassRate must be acceptedOutcomes over runs")
        return self

    def check_against(self, rows: Sequence[ScenarioResult], at: str) -> None:
        """Require that it follows from its scenarios' rows."""
        due = {
            "scenarioCount": len(rows),
            "runs": sum(row.runs for row in rows),
            "acceptedOutcomes": sum(row.accepted_outcomes for row in rows),
        }
        require_same(at, self.wire(), due, "its rows")
        usages = [row.usage.wire() for row in rows]
        require_same(f"{at}.usage", self.usage.wire(), usage_totals(usages), "its rows")
        rates = math.fsum(row.pass_rate for row in rows)
        require(
            is_quotient(self.mean_scenario_pass_rate, rates, len(rows)),
            f"{at}.meanScenarioPassRate must be the mean of its rows' passRate",
        )


class Totals(OpenContract):
    scenario_count: Count
    target_count: Count
    total_runs: Count
    total_accepted_outcomes: Count
    run_weighted_pass_rate: Rate
    review_required: Count
    review_recommended: Count
    pairwise_comparison_count: Count

    @model_validator(mode="after")
    def _rate_follows(self) -> Self:
        require(
            is_quotient(self.run_weighted_pass_rate, self.total_accepted_outcomes, self.total_runs),
            "runWeightedPassRate must be totalAcceptedOutcomes over totalRuns",
        )
        return self


class Summary(Totals):
    effective_runs: Opt[Positive] = None
    run_weighted_pass_rate_ci95: ConfidenceInterval


class Tool(OpenContract):
    name: Text
    version: Opt[Text] = None


class Pair(OpenContract):
    baseline_benchmark_target_id: Text
    contender_benchmark_target_id: Text


class ClaimMethodology(OpenContract):
    confidence_level: Confidence
    accepted_outcome: Literal["score_1_and_eval_passed"]
    aggregation: Opt[Json] = None
    suitable_workloads: list[Text]
    required_evidence: list[Text]
    hidden_work: list[Text]
    gaming_risks: list[Text]
    statistical_methods: list[str]
    quality_floor: Opt[Json] = None
    objectives: Annotated[list[Objective], Field(json_schema_extra={"uniqueItems": True})]
    min_runs: Opt[Ordinal] = None
    retry_policy: Opt[Text] = None


class Section(OpenContract):
    ready: bool
    blockers: list[str]
    advisories: list[str]

    @model_validator(mode="after")
    def _unblocked(self) -> Self:
        require(not (self.ready and self.blockers), "ready allows no blockers")
        return self


class Publication(OpenContract):
    scope: Scope
    publishable: bool
    blockers: list[str]
    advisories: list[str]

    @model_validator(mode="after")
    def _unblocked(self) -> Self:
        require(not (self.publishable and self.blockers), "publishable allows no blockers")
        return self


class Readiness(OpenContract):
    publication: Publication
    outcome_comparison: Section
    pairwise_superiority: Section
    efficiency_frontier: Section


class Statement(OpenContract):
    """How a claim or a summary of any version begins."""

    schema_url: SchemaUrl = None
    created_at: Timestamp
    tool: Tool
    scope: Scope
    publishable: bool

    def check_verdict(self, publication: Publication, at: str) -> None:
        """Require that `publication` agrees with the statement's scope and verdict."""
        require(publication.scope == self.scope, f"{at}.scope must match scope")
        same = publication.publishable == self.publishable
        require(same, f"{at}.publishable must match publishable")


class Results(Statement):
    """What a v2 claim and its summary share. They differ in what they call their rows."""

    source: Opt[Json] = None
    suite: Opt[Json] = None
    summary: Summary
    outcome_frontier: FrontierDocument
    readiness: Readiness
    evidence: Json

    @model_validator(mode="after")
    def _readiness_agrees(self) -> Self:
        self.check_verdict(self.readiness.publication, "readiness.publication")
        require(
            self.readiness.efficiency_frontier.ready
            == (self.outcome_frontier.status == "available"),
            "readiness.efficiencyFrontier.ready must say whether outcomeFrontier is available",
        )
        return self

    def check_rows(
        self,
        rows: Sequence[ScenarioResult],
        rows_at: str,
        targets: Sequence[TargetSummary],
        targets_at: str,
    ) -> None:
        """Require that the rows, the targets, the summary and the frontier agree."""
        known = {target.benchmark_target_id for target in targets}
        require(len(known) == len(targets), f"{targets_at} must not repeat a target")
        require_distinct(
            ((row.scenario_id, row.benchmark_target_id) for row in rows),
            f"{rows_at} must not repeat a scenario and target",
        )
        by_target = defaultdict(list)
        for index, row in enumerate(rows):
            require(
                row.benchmark_target_id in known,
                f"{rows_at}[{index}].benchmarkTargetId must be in {targets_at}",
            )
            by_target[row.benchmark_target_id].append(row)
        for index, target in enumerate(targets):
            target.check_against(by_target[target.benchmark_target_id], f"{targets_at}[{index}]")
        due = {
            "scenarioCount": len({row.scenario_id for row in rows}),
            "targetCount": len(known),
            "totalRuns": sum(row.runs for row in rows),
            "totalAcceptedOutcomes": sum(row.accepted_outcomes for row in rows),
            "reviewRequired": sum(row.review_required for row in rows),
        }
        require_same("summary", self.summary.wire(), due, "its rows")
        fallback = any(target.is_fallback for target in targets)
        require(not (self.publishable and fallback), "publishable allows no fallback target")
        if self.outcome_frontier.methodology:
            self._check_frontier(targets, targets_at)

    def _check_frontier(self, targets: Sequence[TargetSummary], at: str) -> None:
        judged = {target.benchmark_target_id: target for target in self.outcome_frontier.targets}
        declared = {n: t for n, t in enumerate(targets) if t.identity_status == "declared"}
        require(
            judged.keys() == {target.benchmark_target_id for target in declared.values()},
            f"outcomeFrontier.targets must be the declared targets of {at}",
        )
        shared = ("runs", "acceptedOutcomes", "paretoStatus", "robustStatus", "objectives")
        for index, target in declared.items():
            twin = judged[target.benchmark_target_id].wire()
            due = {key: twin[key] for key in shared}
            due["qualityFloorStatus"] = twin["quality"]["floorStatus"]
            require_same(f"{at}[{index}]", target.wire(), due, "outcomeFrontier.targets")


class ClaimDocument(Results):
    """The stored `benchmark-claim.json`."""

    version: Literal["ruhroh_benchmark_claim_v2"]
    methodology: ClaimMethodology
    target_summaries: list[TargetSummary]
    scenario_results: list[ScenarioResult]
    pairwise_comparisons: list[Pair]

    @model_validator(mode="after")
    def _totals_equal_their_rows(self) -> Self:
        targets, pairs = self.target_summaries, self.pairwise_comparisons
        self.check_rows(self.scenario_results, "scenarioResults", targets, "targetSummaries")
        known = {target.benchmark_target_id for target in targets}
        for index, pair in enumerate(pairs):
            sides = {pair.baseline_benchmark_target_id, pair.contender_benchmark_target_id}
            require(
                len(sides & known) == 2,
                f"pairwiseComparisons[{index}] must name two of the targets in targetSummaries",
            )
        due = {"pairwiseComparisonCount": len(pairs)}
        require_same("summary", self.summary.wire(), due, "pairwiseComparisons")
        return self

    @model_validator(mode="after")
    def _has_the_frontiers_objectives(self) -> Self:
        method, objectives = self.outcome_frontier.methodology, self.methodology.objectives
        require(
            sorted(objectives) == sorted(method.objectives if method else set(objectives)),
            "methodology.objectives must match outcomeFrontier.methodology.objectives, once each",
        )
        return self
