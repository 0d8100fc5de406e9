"""Ruhroh's benchmark claim v2. Counts must equal their rows, and ratios their totals."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ruhroh_assets.analysis.frontier.contract import FloorStatus, MetricCoverage, OutcomeFrontier
from ruhroh_assets.analysis.frontier.dominance import Label
from ruhroh_assets.core.contract import (
    Count,
    Json,
    NonNegative,
    OpenContract,
    Opt,
    Ordinal,
    Rate,
    SchemaUrl,
    Text,
    Timestamp,
    require,
)
from ruhroh_assets.technical.suite import Confidence
from ruhroh_assets.technical.terms import Objective

# Starts the id under which runs that name no target are shown.
FALLBACK = "legacy_execution_adapter:"

Scope = Literal["suite", "ad_hoc_compare"]


def _is_quotient(stated: float, total: float, count: int) -> bool:
    try:
        due = total / count if count else 0
    except OverflowError:
        return False
    return math.isclose(stated, due, rel_tol=1e-9, abs_tol=1e-6)


def _require_counts(at: str, stated: Mapping[str, object], due: Mapping[str, int]) -> None:
    for key, count in due.items():
        require(stated[key] == count, f"{at}.{key} must be {count}, as in its rows")


class Tool(OpenContract):
    name: Text
    version: Opt[Text] = None


class ConfidenceInterval(OpenContract):
    method: str
    confidence_level: Confidence
    lower: float
    upper: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        require(self.lower <= self.upper, "lower must not be above upper")
        return self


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
                    total in stated and _is_quotient(stated[ratio], stated[total], accepted),
                    f"usage.{ratio} must be {total} over acceptedOutcomes",
                )


class _Row(OpenContract):
    benchmark_target_id: Text
    identity_status: Literal["declared", "legacy_execution_adapter_fallback"]
    execution_adapter_ids: list[str]
    runs: Count
    accepted_outcomes: Count
    usage: Usage
    quality_floor_status: FloorStatus

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(self.accepted_outcomes <= self.runs, "acceptedOutcomes must not exceed runs")
        require(
            self.identity_status == "declared" or self.benchmark_target_id.startswith(FALLBACK),
            f"the benchmarkTargetId of a fallback must start with {FALLBACK}",
        )
        self.usage.check_against(self.runs, self.accepted_outcomes)
        return self


class ScenarioResult(_Row):
    scenario_id: Text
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
        agrees = _is_quotient(self.pass_rate, self.accepted_outcomes, self.runs)
        require(agrees, "passRate must be acceptedOutcomes over runs")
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
        agrees = _is_quotient(self.run_weighted_pass_rate, self.accepted_outcomes, self.runs)
        require(agrees, "runWeightedPassRate must be acceptedOutcomes over runs")
        return self

    def check_against(self, rows: Sequence[ScenarioResult], at: str) -> None:
        due = {
            "scenarioCount": len(rows),
            "runs": sum(row.runs for row in rows),
            "acceptedOutcomes": sum(row.accepted_outcomes for row in rows),
        }
        _require_counts(at, self.wire(), due)
        rates = math.fsum(row.pass_rate for row in rows)
        require(
            _is_quotient(self.mean_scenario_pass_rate, rates, len(rows)),
            f"{at}.meanScenarioPassRate must be the mean of its rows' passRate",
        )


class Summary(OpenContract):
    scenario_count: Count
    target_count: Count
    total_runs: Count
    total_accepted_outcomes: Count
    run_weighted_pass_rate: Rate
    run_weighted_pass_rate_ci95: ConfidenceInterval
    review_required: Count
    review_recommended: Count
    pairwise_comparison_count: Count

    @model_validator(mode="after")
    def _rate_follows(self) -> Self:
        require(
            _is_quotient(
                self.run_weighted_pass_rate, self.total_accepted_outcomes, self.total_runs
            ),
            "runWeightedPassRate must be totalAcceptedOutcomes over totalRuns",
        )
        return self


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


class BenchmarkClaim(OpenContract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_benchmark_claim_v2"]
    created_at: Timestamp
    tool: Tool
    source: Opt[Json] = None
    scope: Scope
    publishable: bool
    suite: Opt[Json] = None
    methodology: ClaimMethodology
    summary: Summary
    target_summaries: list[TargetSummary]
    scenario_results: list[ScenarioResult]
    pairwise_comparisons: list[Pair]
    outcome_frontier: OutcomeFrontier
    readiness: Readiness
    evidence: Json

    @model_validator(mode="after")
    def _totals_equal_their_rows(self) -> Self:
        rows, known = self.scenario_results, {t.benchmark_target_id for t in self.target_summaries}
        require(
            len(known) == len(self.target_summaries), "targetSummaries must not repeat a target"
        )
        groups = {(row.scenario_id, row.benchmark_target_id) for row in rows}
        require(len(groups) == len(rows), "scenarioResults must not repeat a scenario and target")
        by_target = defaultdict(list)
        for index, row in enumerate(rows):
            require(
                row.benchmark_target_id in known,
                f"scenarioResults[{index}].benchmarkTargetId must be in targetSummaries",
            )
            by_target[row.benchmark_target_id].append(row)
        for index, target in enumerate(self.target_summaries):
            target.check_against(by_target[target.benchmark_target_id], f"targetSummaries[{index}]")
        for index, pair in enumerate(self.pairwise_comparisons):
            sides = {pair.baseline_benchmark_target_id, pair.contender_benchmark_target_id}
            require(
                len(sides & known) == 2,
                f"pairwiseComparisons[{index}] must name two of the targets in targetSummaries",
            )
        due = {
            "scenarioCount": len({row.scenario_id for row in rows}),
            "targetCount": len(known),
            "totalRuns": sum(row.runs for row in rows),
            "totalAcceptedOutcomes": sum(row.accepted_outcomes for row in rows),
            "reviewRequired": sum(row.review_required for row in rows),
            "pairwiseComparisonCount": len(self.pairwise_comparisons),
        }
        _require_counts("summary", self.summary.wire(), due)
        return self

    @model_validator(mode="after")
    def _agrees_with_the_frontier(self) -> Self:
        frontier, objectives = self.outcome_frontier, self.methodology.objectives
        require(
            self.readiness.efficiency_frontier.ready == (frontier.status == "available"),
            "readiness.efficiencyFrontier.ready must say whether outcomeFrontier is available",
        )
        require(
            sorted(objectives) == sorted(frontier.methodology.objectives)
            if frontier.methodology
            else len(set(objectives)) == len(objectives),
            "methodology.objectives must match outcomeFrontier.methodology.objectives, once each",
        )
        if frontier.methodology is None:
            return self
        judged = {target.benchmark_target_id: target for target in frontier.targets}
        declared = [t for t in self.target_summaries if t.identity_status == "declared"]
        require(
            judged.keys() == {target.benchmark_target_id for target in declared},
            "outcomeFrontier.targets must be the declared targets of targetSummaries",
        )
        shared = ("runs", "accepted_outcomes", "pareto_status", "robust_status")
        for target in declared:
            twin = judged[target.benchmark_target_id]
            require(
                all(getattr(target, name) == getattr(twin, name) for name in shared)
                and target.quality_floor_status == twin.quality.floor_status,
                "targetSummaries must have the counts and statuses of outcomeFrontier.targets",
            )
        return self

    @model_validator(mode="after")
    def _publishable_is_earned(self) -> Self:
        publication = self.readiness.publication
        require(publication.scope == self.scope, "readiness.publication.scope must match scope")
        require(
            publication.publishable == self.publishable,
            "readiness.publication.publishable must match publishable",
        )
        fallback = any(t.benchmark_target_id.startswith(FALLBACK) for t in self.target_summaries)
        require(not (self.publishable and fallback), "publishable allows no fallback target")
        return self
