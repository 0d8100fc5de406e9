"""Ruhroh's contracts for a scale experiment, and the design that they declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Distinct,
    NonNegative,
    OpenContract,
    Opt,
    Ordinal,
    Positive,
    Rate,
    SchemaUrl,
    Sha256,
    Text,
    Timestamp,
    require,
    require_distinct,
)

SIZES = [1, 2, 4, 8, 16]
Candidate = Literal["T(1)", "T(log_n)", "T(n)", "T(n_k)", "T(n_k_a)"]  # simplest first
Status = Literal["eligible", "quality_ineligible", "incomplete_coverage", "insufficient_scales"]


def _true(value: object) -> object:
    """Accept only `true`, where pydantic would also take 1."""
    require(value is True, "must be true")
    return value


_True = Annotated[Literal[True], BeforeValidator(_true)]


class ExperimentSuite(Contract):
    id: Text
    suite_version: Text


class Variable(Contract):
    symbol: Literal["n"]
    name: Literal["ordered_change_requests"]
    unit: Literal["change_request"]


class Level(Contract):
    id: Text
    n: Ordinal
    scenario_id: Text
    scenario_version: Text
    fixture_sha256: Sha256
    request_ids: Distinct[Text]

    @model_validator(mode="after")
    def _has_n_requests(self) -> Self:
        require(len(self.request_ids) == self.n, "requestIds must list exactly n requests")
        return self


class Hypothesis(Contract):
    expected_class: Candidate
    rationale: Text


class ExperimentControls(Contract):
    target_ids: Annotated[Distinct[Text], Field(min_length=1)]
    frozen_baseline_sha256: Sha256
    prompt_template_sha256: Sha256
    evaluator_signature: Text
    fixed_request_order_sha256: Sha256
    session_policy: Literal["fresh_per_sample"]
    level_policy: Literal["prefix_nested"]


class ChangeFloor(Contract):
    per_change_completion_rate: Rate
    zero_critical_regressions: _True


class ScaleExperiment(Contract):
    """Batches of 1, 2, 4, 8 and 16 changes, each a prefix of the next, from one frozen start."""

    schema_url: SchemaUrl = None
    version: Literal["ruhroh_scale_experiment_v1"]
    id: Text
    suite: ExperimentSuite
    variable: Variable
    levels: list[Level]
    hypothesis: Hypothesis
    controls: ExperimentControls
    quality_floor: ChangeFloor
    resource_metric: Literal["totalTokens"]
    bootstrap_samples: Literal[1000]

    @model_validator(mode="after")
    def _levels_nest(self) -> Self:
        sizes = sorted(level.n for level in self.levels)
        require(sizes == SIZES, "levels must have n = 1, 2, 4, 8 and 16, once each")
        require_distinct((level.id for level in self.levels), "levels repeat an id")
        order = max((level.request_ids for level in self.levels), key=len)
        for index, level in enumerate(self.levels):
            require(
                level.request_ids == order[: level.n],
                f"levels[{index}].requestIds must be the first n requests of the largest level",
            )
        return self


class ChangeResult(OpenContract):
    request_id: Text
    status: Literal["passed", "failed", "critical_regression"]


class ScaleObservation(OpenContract):
    """One fresh session of one target at one level."""

    version: Literal["ruhroh_scale_observation_v1"]
    experiment_id: Text
    target_id: Text
    level_id: Text
    n: Ordinal
    sample_id: Text
    change_results: list[ChangeResult]
    total_tokens: Opt[NonNegative] = None
    model_calls: Opt[NonNegative] = None
    retry_attempts: Opt[NonNegative] = None
    child_agent_max_depth: Opt[NonNegative] = None
    child_agent_max_fanout: Opt[NonNegative] = None
    resource_budget_status: Opt[Text] = None


class ScaleMethodology(Contract):
    finite_empirical_candidate_only: _True
    quality_rule: Literal["per_change_completion_floor_and_zero_critical_regressions"]
    bootstrap_samples: Literal[1000]
    cross_validation: Literal["leave_one_scale_out"]


class LevelAnalysis(Contract):
    level_id: Text
    n: Annotated[Positive, PlainSerializer(lambda n: int(n) if n % 1 == 0 else n)]  # 4, not 4.0
    samples: Count
    completed_changes: Count
    requested_changes: Count
    per_change_completion_rate: Rate
    critical_regressions: Count
    full_batch_success_rate: Rate
    quality_eligible: bool
    complete_token_coverage: bool
    total_tokens: Opt[NonNegative] = None
    p50_total_tokens: Opt[NonNegative] = None
    p95_total_tokens: Opt[NonNegative] = None
    total_model_calls: Opt[NonNegative] = None
    p50_model_calls: Opt[NonNegative] = None
    p95_model_calls: Opt[NonNegative] = None
    total_retry_attempts: Opt[NonNegative] = None
    p50_retry_attempts: Opt[NonNegative] = None
    p95_retry_attempts: Opt[NonNegative] = None
    p50_child_agent_depth: Opt[NonNegative] = None
    p95_child_agent_depth: Opt[NonNegative] = None
    p50_child_agent_fanout: Opt[NonNegative] = None
    p95_child_agent_fanout: Opt[NonNegative] = None
    budget_status_counts: dict[Text, Count]


class GrowthFit(Contract):
    candidate: Candidate
    coefficient: float
    normalized_rmse: NonNegative
    leave_one_scale_out_error: NonNegative
    bootstrap_best_fit_stability: Rate
    observable: bool


class TargetAnalysis(Contract):
    target_id: Text
    levels: list[LevelAnalysis]
    classification_status: Status
    best_fit_candidate: Opt[Candidate] = None
    runner_up_candidate: Opt[Candidate] = None
    fits: list[GrowthFit]
    caveat: Text

    @model_validator(mode="after")
    def _only_eligible_has_fits(self) -> Self:
        named = [self.best_fit_candidate, self.runner_up_candidate]
        if self.classification_status == "eligible":
            require(
                named == [fit.candidate for fit in self.fits[:2]],
                "bestFitCandidate and runnerUpCandidate must name the first two fits",
            )
        else:
            require(
                not (self.fits or any(named)),
                "fits and candidates need the classificationStatus eligible",
            )
        return self


class AnalysisDocument(Contract):
    """The growth curve that best fits each target's tokens, where quality met the floor."""

    schema_url: SchemaUrl = None
    version: Literal["ruhroh_scale_analysis_v1"]
    experiment_id: Text
    created_at: Timestamp
    methodology: ScaleMethodology
    targets: list[TargetAnalysis]
    errors: Distinct[Text]


@dataclass(frozen=True)
class Design:
    """What the analysis needs of an experiment, whether a contract or a run table describes it."""

    id: str
    level_ids: Mapping[int, str]  # by n, in the order that the bootstrap visits them
    floor: float  # for the share of changes that pass, at each level
    target_ids: Sequence[str] = ()  # analyzed even without an observation

    @classmethod
    def of(cls, experiment: ScaleExperiment) -> "Design":
        return cls(
            experiment.id,
            {level.n: level.id for level in experiment.levels},
            experiment.quality_floor.per_change_completion_rate,
            experiment.controls.target_ids,
        )


def misfit(experiment: ScaleExperiment, item: ScaleObservation) -> str | None:
    """Return the field in which an observation departs from its experiment, and how."""
    level = next((level for level in experiment.levels if level.id == item.level_id), None)
    if item.experiment_id != experiment.id:
        return "experimentId: must equal experiment.id"
    if not level:
        return "levelId: is not a level of the experiment"
    if item.n != level.n:
        return f"n: must be its level's, {level.n}"
    if [change.request_id for change in item.change_results] != level.request_ids:
        return "changeResults: must list each of the level's requests once, in its order"
    return None
