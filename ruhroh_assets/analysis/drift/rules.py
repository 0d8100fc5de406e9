"""Ruhroh's drift report and the rules that fill it, which the asset and `provider-drift` share."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Literal, Self, TypedDict

from pydantic import Field, model_validator

from ruhroh_assets.core.contract import (
    Bounds,
    Contract,
    Count,
    Distinct,
    Json,
    NonNegative,
    OpenContract,
    Opt,
    Positive,
    Rate,
    SchemaUrl,
    Sha256,
    Text,
    Timestamp,
    require,
)
from ruhroh_assets.core.stats import holm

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
_Crossing = tuple[Metric, Classification, str]  # with its evidence

_CONFOUNDED = (
    "The configuration changed, so no difference can be laid on the provider. "
    "Run the baseline's configuration again, or record a new baseline."
)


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
    """One side's measurements. Each ratio is the current value over the baseline's."""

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


class HolmEntry(TypedDict):
    metric: str
    rawPValue: float
    holmAdjustedPValue: float
    significant: bool


class FamilyEntry(TypedDict):
    method: str
    familySize: int
    alpha: float
    results: list[HolmEntry]


class ReportEntry(TypedDict):
    """A `ProviderDriftReport` as JSON values."""

    version: str
    baselineId: str
    classification: Classification
    classifications: list[Classification]
    confounders: list[str]
    evidence: list[str]
    margins: dict[str, float]
    multipleTesting: FamilyEntry


def holm_results(current: Metrics) -> list[HolmEntry]:
    """Return the tests that were run, corrected as one family."""
    raw = current.metric_test_p_values.wire() if current.metric_test_p_values else {}
    adjusted = dict(zip(raw, holm(list(raw.values())), strict=True))
    return [
        {"metric": name, "rawPValue": raw[name], "holmAdjustedPValue": p, "significant": p <= ALPHA}
        for name, p in sorted(adjusted.items())
    ]


def _past(what: str, ratio: str, margin: float) -> str:
    return f"{what} is {ratio} times the baseline's, past the margin of {margin:g}."


def _crossings(margins: Margins, after: Metrics, fall: float) -> Iterator[_Crossing]:
    """Yield each metric whose whole interval is past its margin."""
    if fall > (margin := margins.quality_pass_rate_delta):
        evidence = f"The pass rate fell by at least {fall:.3g}, past the margin of {margin:g}."
        yield "quality", "quality_regression", evidence
    wall_time = after.p95_implementation_wall_time_ratio_ci95
    if wall_time and wall_time.lower > (margin := margins.latency_ratio):
        evidence = _past("The p95 wall time", f"at least {wall_time.lower:.4g}", margin)
        yield "latency", "latency_regression", evidence
    tokens = after.token_ratio_ci95
    if tokens and tokens.lower > (margin := margins.consumption_ratio):
        evidence = _past("Token use", f"at least {tokens.lower:.4g}", margin)
        yield "consumption", "consumption_change", evidence
    price, margin = after.price_ratio_ci95, margins.price_ratio
    if price and (price.lower > margin or price.upper < 1 / margin):
        ends = dict.fromkeys(f"{end:.4g}" for end in (price.lower, price.upper))
        evidence = _past("The price", " to ".join(ends), margin)
        yield "price", "price_change", evidence


def _gaps(before: Metrics, after: Metrics) -> Iterator[str]:
    """Yield what is missing before anyone may say that nothing changed."""
    for side, metrics in (("baseline", before), ("current cohort", after)):
        if not metrics.observed_model_fingerprint:
            yield f"The {side} has no model fingerprint, so a change of model can't be ruled out."
        if not metrics.sample_count:
            yield f"The {side} has no samples."
    wall_time = after.p95_implementation_wall_time_ratio_ci95
    if not (wall_time or after.token_ratio_ci95 or after.price_ratio_ci95):
        yield "There is no interval for the ratio of wall time, tokens or price."


def classify(
    margins: Margins, before: Metrics, after: Metrics, fall: float, significant: Collection[str]
) -> tuple[list[Classification], list[str]]:
    """Return the classifications, the primary one first, and the evidence.

    A metric has drifted when its whole interval is past the margin and it is in `significant`.
    `fall` is the least that the pass rate fell by.
    """
    found: dict[Classification, str] = {}
    old, new = before.observed_model_fingerprint, after.observed_model_fingerprint
    if old and new and old != new:
        found["identity_drift"] = f"The model fingerprint changed from {old} to {new}."
    unproven = []
    for metric, classification, evidence in _crossings(margins, after, fall):
        if metric in significant:
            found[classification] = evidence
        else:
            unproven.append(f"{evidence} No significant test supports that.")
    if found:
        return list(found), [*found.values(), *unproven]
    if doubts := [*unproven, *_gaps(before, after)]:
        return ["inconclusive"], doubts
    return ["no_drift"], ["The model fingerprint is the same, and no interval is past its margin."]


def report(
    baseline_id: str,
    margins: Margins,
    classifications: list[Classification],
    evidence: list[str],
    tests: list[HolmEntry],
    confounders: Sequence[str] = (),
) -> ReportEntry:
    """Return Ruhroh's drift report."""
    return {
        "version": "ruhroh_provider_drift_report_v1",
        "baselineId": baseline_id,
        "classification": classifications[0],
        "classifications": classifications,
        "confounders": list(confounders),
        "evidence": evidence,
        "margins": margins.wire(),
        "multipleTesting": {
            "method": "holm",
            "familySize": len(tests),
            "alpha": ALPHA,
            "results": tests,
        },
    }


class _Request(OpenContract):
    baseline: ProviderBaseline
    current_controls: Controls
    current_metrics: Metrics


def compare_drift(request: Json, now: datetime) -> Json:
    """Run the command `provider-drift`. Its report carries no time, so `now` is not used."""
    given = _Request.model_validate(request)
    baseline, current = given.baseline, given.current_metrics
    confounders = [
        f"{field.alias} changed"
        for name, field in Controls.model_fields.items()
        if getattr(baseline.controls, name) != getattr(given.current_controls, name)
    ]
    found: list[Classification]
    if confounders:
        found, evidence, tests = ["confounded"], [_CONFOUNDED], []
    else:
        before, tests = baseline.metrics, holm_results(current)
        fall = before.pass_rate_ci95.lower - current.pass_rate_ci95.upper
        significant = [test["metric"] for test in tests if test["significant"]]
        found, evidence = classify(baseline.margins, before, current, fall, significant)
    return dict(report(baseline.baseline_id, baseline.margins, found, evidence, tests, confounders))
