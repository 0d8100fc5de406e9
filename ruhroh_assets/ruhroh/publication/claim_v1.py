"""The claim and summary of v1. They name connectors, not targets, and state no coverage."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ruhroh_assets.analysis.claim.claim_v2 import (
    Publication,
    Scope,
    Statement,
    is_quotient,
    require_same,
    usage_totals,
)
from ruhroh_assets.core.contract import (
    Bounds,
    Json,
    NonNegative,
    OpenContract,
    Opt,
    Positive,
    Rate,
    Sha256,
    StatedSchemaUrl,
    Text,
    require,
    require_distinct,
)
from ruhroh_assets.technical.suite import Confidence

Method = Literal[
    "wilson_pass_rate_ci",
    "normal_approximation_pass_rate_delta_ci",
    "fisher_exact_two_sided",
    "pass_at_k",
    "bootstrap_mean_score_ci",
]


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


class ResultModel(OpenContract):
    model: Text
    provider: Opt[Text] = None
    canonical_id: Opt[Text] = None
    protocol: Opt[Text] = None
    version: Opt[Text] = None
    prompt_version: Opt[Text] = None


class ResultTarget(OpenContract):
    target_id: Text
    stream: Literal[
        "harness-controlled", "model-controlled", "native-stack", "recommended-stack", "custom"
    ]
    adapter_id: Opt[Text] = None
    harness: Opt[Json] = None
    requested_model: ResultModel
    actual_model: ResultModel
    provider_path: Opt[Text | Json] = None
    recommended_stack: Opt[bool | Json] = None


class InventoryItem(OpenContract):
    name: Text
    path: Text
    available: bool
    size_bytes: Opt[NonNegative] = None
    sha256: Opt[Sha256] = None
    error: Opt[Literal["missing", "not_file", "unreadable"]] = None


class ResultArtifact(OpenContract):
    path: Text
    sha256: Sha256
    scenario_id: Text
    adapter: Text
    run_id: Opt[Text] = None
    sample_id: Opt[Text] = None
    scenario_version: Opt[Text] = None
    benchmark_target: Opt[ResultTarget] = None
    artifact_inventory: Opt[list[InventoryItem]] = None


class ClaimSource(OpenContract):
    results_path: Opt[Text] = None
    suite_path: Opt[Text] = None
    suite_sha256: Opt[Sha256] = None
    run_plan_path: Opt[Text] = None
    run_plan_sha256: Opt[Sha256] = None
    rerun_ledger_path: Opt[Text] = None
    rerun_ledger_sha256: Opt[Sha256] = None
    html_path: Opt[Text] = None
    benchmark_claim_path: Opt[Text] = None
    result_artifacts: Opt[list[ResultArtifact]] = None


class ClaimSuite(OpenContract):
    id: Text
    title: Text
    suite_version: Text
    scenario_ids: list[str]
    scenario_versions: dict[str, Text]
    min_runs: Positive
    retry_policy: Text


class MethodologyV1(OpenContract):
    confidence_level: Confidence
    statistical_methods: Annotated[list[Method], Field(min_length=1)]
    min_runs: Opt[Positive] = None
    retry_policy: Opt[Text] = None


class _ScenarioCoverage(OpenContract):
    expected_scenarios: NonNegative
    covered_scenarios: NonNegative
    missing_scenario_ids: list[str]
    min_runs_satisfied: bool

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        within = self.covered_scenarios <= self.expected_scenarios
        require(within, "coveredScenarios must not exceed expectedScenarios")
        return self


class AdapterCoverage(_ScenarioCoverage):
    adapter: Text
    scenario_runs: dict[str, NonNegative]
    warnings: list[str]


class SuiteCoverage(_ScenarioCoverage):
    adapters: list[AdapterCoverage]


class EvidenceCounts(OpenContract):
    run_plan_present: bool
    artifact_validation_errors: NonNegative
    artifact_completeness_warnings: NonNegative
    required_review_items: NonNegative


class EvidenceV1(EvidenceCounts):
    run_plan_warnings: list[str]
    artifact_validation_warnings: NonNegative
    review_queue_items: NonNegative
    recommended_review_items: NonNegative


class _Results(Statement):
    summary: SummaryV1
    readiness: Publication

    def check_rows(self, rows: Sequence[ScenarioResultV1], at: str) -> None:
        self.check_verdict(self.readiness, "readiness")
        require_distinct(
            ((row.scenario_id, row.adapter) for row in rows),
            f"{at} must not repeat a scenario and adapter",
        )
        due = {
            "scenarioCount": len({row.scenario_id for row in rows}),
            "adapterCount": len({row.adapter for row in rows}),
            "totalRuns": sum(row.runs for row in rows),
            "totalPasses": sum(row.passes for row in rows),
        }
        require_same("summary", self.summary.wire(), due, "its rows")


def _check_adapter(adapter: AdapterSummaryV1, rows: Sequence[ScenarioResultV1], at: str) -> None:
    due = {
        "scenarioCount": len(rows),
        "runs": sum(row.runs for row in rows),
        "passes": sum(row.passes for row in rows),
    }
    require_same(at, adapter.wire(), due, "its rows")
    totals = usage_totals([row.usage.wire() for row in rows])
    require_same(f"{at}.usage", adapter.usage.wire(), totals, "its rows")
    require(
        is_quotient(adapter.mean_scenario_pass_rate, sum(row.pass_rate for row in rows), len(rows)),
        f"{at}.meanScenarioPassRate must be the mean of its rows' passRate",
    )


class BenchmarkClaimV1(_Results):
    version: Literal["ruhroh_benchmark_claim_v1"]
    source: Opt[ClaimSource] = None
    suite: Opt[ClaimSuite] = None
    methodology: MethodologyV1
    adapter_summaries: list[AdapterSummaryV1]
    suite_coverage: Opt[SuiteCoverage] = None
    scenario_results: list[ScenarioResultV1]
    pairwise_comparisons: list[PairV1]
    evidence: EvidenceV1

    @model_validator(mode="after")
    def _totals_equal_their_rows(self) -> Self:
        self.check_rows(self.scenario_results, "scenarioResults")
        by_adapter: dict[str, list[ScenarioResultV1]] = {}
        for row in self.scenario_results:
            by_adapter.setdefault(row.adapter, []).append(row)
        require(
            sorted(item.adapter for item in self.adapter_summaries) == sorted(by_adapter),
            "adapterSummaries must have each adapter of scenarioResults once",
        )
        for index, item in enumerate(self.adapter_summaries):
            _check_adapter(item, by_adapter[item.adapter], f"adapterSummaries[{index}]")
        due = {"pairwiseComparisonCount": len(self.pairwise_comparisons)}
        require_same("summary", self.summary.wire(), due, "pairwiseComparisons")
        return self


class SummaryRowV1(ScenarioResultV1):
    suite_id: Opt[Text] = None
    suite_version: Opt[Text] = None
    scope: Scope
    publishable: bool


class BenchmarkSummaryV1(_Results):
    schema_url: StatedSchemaUrl
    version: Literal["ruhroh_benchmark_summary_v1"]
    claim_version: Literal["ruhroh_benchmark_claim_v1"]
    source: Opt[Json] = None
    suite: Opt[Json] = None
    evidence: Json
    rows: list[SummaryRowV1]

    @model_validator(mode="after")
    def _totals_equal_their_rows(self) -> Self:
        self.check_rows(self.rows, "rows")
        verdict = {"scope": self.scope, "publishable": self.publishable}
        for index, row in enumerate(self.rows):
            require_same(f"rows[{index}]", row.wire(), verdict, "the summary as a whole")
        return self
