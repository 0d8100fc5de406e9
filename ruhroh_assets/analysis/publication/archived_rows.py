"""The rows of a v1 claim or summary. Its schemas let a count be any number from 0."""

from typing import Self

from pydantic import model_validator

from ruhroh_assets.analysis.claim.agreement import is_quotient
from ruhroh_assets.core.contract import Bounds, NonNegative, OpenContract, Opt, Rate, Text, require


class IntervalV1(Bounds, OpenContract):
    method: Text
    confidence_level: float


class UsageV1(OpenContract):
    runs_with_usage: NonNegative
    runs_with_cost: NonNegative
    runs_with_tokens: NonNegative
    total_cost_usd: Opt[NonNegative] = None
    mean_cost_usd: Opt[NonNegative] = None
    cost_per_pass: Opt[NonNegative] = None
    total_tokens: Opt[NonNegative] = None
    mean_total_tokens: Opt[NonNegative] = None
    tokens_per_pass: Opt[NonNegative] = None


class CohortV1(OpenContract):
    sample_ids: list[str]
    sample_seeds: list[str]
    scenario_versions: list[str]
    adapter_versions: list[str]
    benchmark_streams: list[str]
    benchmark_targets: list[str]
    harnesses: list[str]
    provider_paths: list[str]
    agent_models: list[str]
    agent_canonical_models: list[str]
    agent_prompt_versions: list[str]
    evaluator_models: list[str]
    evaluator_prompt_versions: list[str]
    evaluator_input_signatures: list[str]
    judge_identities: list[str]
    environment_fingerprints: list[str]
    comparability_warnings: list[str]


class _Row(OpenContract):
    adapter: Text
    runs: NonNegative
    passes: NonNegative
    usage: UsageV1

    def check_rates(self, rate: float, name: str) -> None:
        require(is_quotient(rate, self.passes, self.runs), f"{name} must be passes over runs")
        require(self.passes <= self.runs, "passes must not exceed runs")
        usage = self.usage.wire()
        for ratio, total in (("costPerPass", "totalCostUsd"), ("tokensPerPass", "totalTokens")):
            if ratio in usage:
                require(
                    total in usage and is_quotient(usage[ratio], usage[total], self.passes),
                    f"usage.{ratio} must be {total} over passes",
                )


class ScenarioResultV1(_Row):
    scenario_id: Text
    pass_rate: Rate
    pass_rate_ci95: IntervalV1
    pass_at_k: dict[str, Rate]
    mean_score: Rate
    mean_score_ci95: IntervalV1
    review_required: NonNegative
    statistical_warnings: list[str]
    cohort: Opt[CohortV1] = None

    @model_validator(mode="after")
    def _rates_follow(self) -> Self:
        self.check_rates(self.pass_rate, "passRate")
        return self


class AdapterSummaryV1(_Row):
    scenario_count: NonNegative
    run_weighted_pass_rate: Rate
    run_weighted_pass_rate_ci95: IntervalV1
    mean_scenario_pass_rate: Rate
    min_runs_satisfied: Opt[bool] = None
    warnings: list[str]

    @model_validator(mode="after")
    def _rates_follow(self) -> Self:
        self.check_rates(self.run_weighted_pass_rate, "runWeightedPassRate")
        return self


class TotalsV1(OpenContract):
    scenario_count: NonNegative
    adapter_count: NonNegative
    total_runs: NonNegative
    total_passes: NonNegative
    run_weighted_pass_rate: Rate
    review_recommended: NonNegative

    @model_validator(mode="after")
    def _rate_follows(self) -> Self:
        agrees = is_quotient(self.run_weighted_pass_rate, self.total_passes, self.total_runs)
        require(agrees, "runWeightedPassRate must be totalPasses over totalRuns")
        return self


class SummaryV1(TotalsV1):
    run_weighted_pass_rate_ci95: IntervalV1
    review_required: NonNegative
    pairwise_comparison_count: NonNegative


class Variable(OpenContract):
    baseline: list[str]
    contender: list[str]
    changed: bool
    known: bool


class Variables(OpenContract):
    benchmark_streams: Variable
    harnesses: Variable
    provider_paths: Variable
    agent_canonical_models: Variable
    agent_prompt_versions: Variable
    environment_fingerprints: Variable
    varied: list[str]
    controlled: list[str]
    unknown: list[str]


class PairV1(OpenContract):
    scenario_id: Opt[Text] = None
    baseline_adapter: Opt[Text] = None
    contender_adapter: Opt[Text] = None
    comparison_variables: Opt[Variables] = None
    warnings: Opt[list[str]] = None
