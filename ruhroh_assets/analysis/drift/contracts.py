"""A target's baseline, and the report of comparing later runs with it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ruhroh_assets.core.contract import (
    Bounds,
    Contract,
    Count,
    Distinct,
    NonNegative,
    Opt,
    Positive,
    Rate,
    SchemaUrl,
    Sha256,
    Text,
    Timestamp,
    require,
)

ALPHA = 0.05
Metric = Literal["quality", "latency", "consumption", "price"]
Classification = Literal[
    "identity_drift",
    "quality_regression",
    "latency_regression",
    "consumption_change",
    "price_change",
    "inconclusive",
    "confounded",
    "no_drift",
]


class Controls(Contract):
    """What must stay the same for a comparison. Changes are reported in this order."""

    suite_id: Text
    suite_version: Text
    benchmark_target_id: Text
    harness_id: Text
    harness_version: Opt[Text] = None
    provider_path: Text
    prompt_hash: Sha256
    evaluator_signature: Text
    judge_identity: Text
    environment_policy_hash: Sha256
    scenario_versions: Annotated[dict[Text, Text], Field(min_length=1)]


class Margins(Contract):
    """The smallest changes that matter in practice."""

    quality_pass_rate_delta: Annotated[Positive, Field(le=1)]
    latency_ratio: Positive
    consumption_ratio: Positive
    price_ratio: Positive


class RateBounds(Bounds):
    lower: Rate
    upper: Rate


class PValues(Contract):
    quality: Opt[Rate] = None
    latency: Opt[Rate] = None
    consumption: Opt[Rate] = None
    price: Opt[Rate] = None


class Metrics(Contract):
    """Each ratio is the current value over the baseline's."""

    pass_rate: Rate
    pass_rate_ci95: RateBounds
    p95_implementation_wall_time_ms: Opt[NonNegative] = None
    p95_implementation_wall_time_ratio_ci95: Opt[Bounds] = None
    tokens_per_accepted_outcome: Opt[NonNegative] = None
    token_ratio_ci95: Opt[Bounds] = None
    price_per_million_tokens: Opt[NonNegative] = None
    price_ratio_ci95: Opt[Bounds] = None
    observed_model_fingerprint: Opt[Text] = None
    sample_count: Count
    metric_test_p_values: Opt[PValues] = None


class BaselineSource(Contract):
    path: Text  # may be a path on the machine that wrote it
    sha256: Sha256


class ProviderBaseline(Contract):
    """One target's configuration and results, with the margins declared for later comparisons."""

    schema_url: SchemaUrl = None
    version: Literal["ruhroh_provider_baseline_v1"]
    baseline_id: Text
    created_at: Timestamp
    controls: Controls
    margins: Margins
    metrics: Metrics
    source: BaselineSource


class HolmResult(Contract):
    metric: Metric
    raw_p_value: Rate
    holm_adjusted_p_value: Rate
    significant: bool

    @model_validator(mode="after")
    def _follows_alpha(self) -> Self:
        require(
            self.significant == (self.holm_adjusted_p_value <= ALPHA),
            "significant must say whether holmAdjustedPValue is at most alpha",
        )
        return self


class MultipleTesting(Contract):
    method: Literal["holm"]
    family_size: Count
    alpha: Annotated[float, Field(ge=ALPHA, le=ALPHA)]
    results: list[HolmResult]

    @model_validator(mode="after")
    def _lists_the_family(self) -> Self:
        require(self.family_size == len(self.results), "familySize must count the results")
        return self


class ProviderDriftReport(Contract):
    """What changed against a baseline, or why that can't be said."""

    schema_url: SchemaUrl = None
    version: Literal["ruhroh_provider_drift_report_v1"]
    baseline_id: Text
    classification: Classification
    classifications: Distinct[Classification]
    confounders: Distinct[Text]
    evidence: Annotated[list[Text], Field(min_length=1)]
    margins: Margins
    multiple_testing: MultipleTesting

    @model_validator(mode="after")
    def _classifications_agree(self) -> Self:
        found = self.classifications
        require(
            found[:1] == [self.classification], "classifications must start with classification"
        )
        require(
            len(found) == 1 or not {"inconclusive", "confounded", "no_drift"} & set(found),
            "classifications can't pair inconclusive, confounded or no_drift with another",
        )
        require(
            self.classification == "confounded" or not self.confounders,
            "classification must be confounded when there are confounders",
        )
        return self
