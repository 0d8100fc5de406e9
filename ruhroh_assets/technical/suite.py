"""The terms that runs are judged by, whether a Ruhroh suite or `study.yaml` states them."""

import math
import re
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import (
    Contract,
    Distinct,
    OpenContract,
    Opt,
    Ordinal,
    Positive,
    Rate,
    SchemaUrl,
    Settings,
    Text,
    build,
    require,
)
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.core.time import parse_instant

Objective = Literal[
    "cost_per_accepted_outcome", "tokens_per_accepted_outcome", "p95_implementation_wall_time_ms"
]
ObjectiveName = Literal["cost", "tokens", "p95_wall_time"]
OBJECTIVES: dict[ObjectiveName, Objective] = {
    "cost": "cost_per_accepted_outcome",
    "tokens": "tokens_per_accepted_outcome",
    "p95_wall_time": "p95_implementation_wall_time_ms",
}


class Efficiency(Contract):
    quality_floor: Rate  # for the Wilson lower bound of each scenario's pass rate
    objectives: list[Objective]
    suitable_workloads: list[Text]
    required_evidence: list[Text]
    hidden_work: list[Text]
    gaming_risks: list[Text]


class SuiteTerms(Contract):
    """What runs are judged by. Unlike Ruhroh's suite, it needs no owner or governance record."""

    version: Literal["ruhroh_assets_suite_v1"]
    id: Text
    title: Text
    suite_version: Text
    scenario_ids: list[Text]
    scenario_versions: dict[str, Text]  # the suite's lock; empty where nothing is locked
    min_runs: Ordinal
    retry_policy: Opt[Text] = None
    efficiency: Opt[Efficiency] = None  # absent from a v1 suite, which judges quality only
    chosen_after_runs: bool


class SuiteSettings(Settings):
    """The `suite:` block."""

    quality_floor: Annotated[float, Field(ge=0, lt=1)] = 0.3
    min_runs: Annotated[int, Field(ge=1)] = 5
    objectives: list[ObjectiveName] = list(OBJECTIVES)  # without any, only quality is judged
    scenarios: Annotated[list[Text], Field(min_length=1)] | None = None
    suitable_workloads: list[Text] = []
    required_evidence: list[Text] = []
    hidden_work: list[Text] = []
    gaming_risks: list[Text] = []
    chosen_after_runs: bool = True

    def of_agent_logs(self) -> Self:
        """Return the suite, by default on tokens alone: logs state no cost and no wall time."""
        objectives = self.objectives if "objectives" in self.model_fields_set else ["tokens"]
        hidden = [*self.hidden_work, "Talk without edits is in no run, so in no target's figures."]
        return self.model_copy(update={"objectives": objectives, "hidden_work": hidden})

    def terms(self, scenarios_seen: Iterable[str]) -> SuiteTerms:
        """Return the terms that this block states. By default, every scenario seen counts."""
        scenarios = self.scenarios or sorted(scenarios_seen, key=collated)
        objectives = [OBJECTIVES[name] for name in dict.fromkeys(self.objectives)]
        return build(
            SuiteTerms,
            version="ruhroh_assets_suite_v1",
            id="study",
            title="The suite in study.yaml",
            suite_version="unversioned",
            scenario_ids=list(dict.fromkeys(scenarios)),
            scenario_versions={},
            min_runs=self.min_runs,
            efficiency=_efficiency(self.quality_floor, objectives, self) if objectives else None,
            chosen_after_runs=self.chosen_after_runs,
        )


def _date_or_time(text: str) -> str:
    try:
        date.fromisoformat(text) if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else parse_instant(text)
    except ValueError:
        raise ValueError("must be a real date like 2026-07-01, or a time with an offset") from None
    return text


Id = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]+$")]
Statements = Annotated[list[Text], Field(min_length=1)]
Objectives = Annotated[Distinct[Objective], Field(min_length=1)]
Confidence = Annotated[float, Field(ge=0.95, le=0.95)]
DateOrTime = Annotated[str, AfterValidator(_date_or_time)]


class Denominator(Contract):
    id: Literal["accepted_scenario_outcome"]
    predicate: Literal["score_1_and_eval_passed"]
    failed_work: Literal["included_in_resource_numerator"]


class Aggregation(Contract):
    weighting: Literal["run_plan"]
    failed_work: Literal["included_in_resource_numerator"]


class QualityFloor(Contract):
    metric: Literal["pass_rate"]
    rule: Literal["wilson_lower_bound_gte"]
    threshold: Annotated[float, Field(gt=0, le=1)]
    scope: Literal["each_scenario"]


class Bootstrap(Contract):
    resamples: Literal[1000]
    min_valid_resamples: Literal[950]
    confidence_level: Confidence
    stratification: Literal["scenario"]


class SuiteEfficiency(Contract):
    aggregation: Aggregation
    suitable_workloads: Statements
    required_evidence: Statements
    hidden_work: Statements
    gaming_risks: Statements
    objectives: Objectives
    bootstrap: Bootstrap
    denominator: Denominator
    quality_floor: QualityFloor


class _Methodology(OpenContract):
    confidence_level: Confidence
    retry_policy: Text


class MethodologyV1(_Methodology):
    min_runs: Positive
    aggregation_unit: Literal["scenario_adapter"]
    report_policy: Literal["pass_rate_ci_pass_at_k"]


class MethodologyV2(_Methodology):
    min_runs: Ordinal
    aggregation_unit: Literal["scenario_benchmark_target"]
    report_policy: Literal["pass_rate_ci_pass_at_k_outcome_frontier"]
    efficiency: SuiteEfficiency

    @model_validator(mode="after")
    def _floor_is_reachable(self) -> Self:
        floor = self.efficiency.quality_floor.threshold
        best, _ = wilson(1, min(self.min_runs, 2**53))
        require(
            best >= floor,
            f"efficiency.qualityFloor.threshold {floor} is out of reach at minRuns: if all of "
            f"them pass, the Wilson lower bound is {best:.6f}",
        )
        return self


class Governance(OpenContract):
    owner: Text
    created_at: Opt[DateOrTime] = None
    updated_at: Opt[DateOrTime] = None
    changelog: Statements
    acceptance_criteria: Statements
    contamination_review: Text
    reward_hacking_review: Text
    review_checklist: Statements
    deprecation_policy: Text


class _Suite(OpenContract):
    schema_url: SchemaUrl = None
    id: Id
    title: Text
    suite_version: Text
    description: Text
    scenario_ids: Annotated[Distinct[Id], Field(min_length=1)]
    scenario_versions: dict[str, Text]
    governance: Governance

    @model_validator(mode="after")
    def _scenarios_are_locked(self) -> Self:
        for scenario in self.scenario_ids:
            require(scenario in self.scenario_versions, f"scenarioVersions lacks {scenario}")
        require(
            len(self.scenario_versions) == len(self.scenario_ids),
            "scenarioVersions locks a scenario that is not in scenarioIds",
        )
        return self


class SuiteV1(_Suite):
    version: Literal["ruhroh_suite_v1"]
    methodology: MethodologyV1


class SuiteV2(_Suite):
    version: Literal["ruhroh_suite_v2"]
    methodology: MethodologyV2


Suite = SuiteV1 | SuiteV2


def parse_suite(document: Any) -> Suite:
    """Read a suite. Raises `ValueError`, which is a `ValidationError` once the version is known."""
    match document:
        case {"version": "ruhroh_suite_v1"}:
            return SuiteV1.model_validate(document)
        case {"version": "ruhroh_suite_v2"}:
            return SuiteV2.model_validate(document)
    raise ValueError("is not a suite: version must be ruhroh_suite_v1 or ruhroh_suite_v2")


def _efficiency(
    floor: float, objectives: list[Objective], stated: SuiteSettings | SuiteEfficiency
) -> Efficiency:
    return build(
        Efficiency,
        quality_floor=floor,
        objectives=objectives,
        suitable_workloads=stated.suitable_workloads,
        required_evidence=stated.required_evidence,
        hidden_work=stated.hidden_work,
        gaming_risks=stated.gaming_risks,
    )


def terms_of(suite: Suite) -> SuiteTerms:
    """Return the terms that a Ruhroh suite states."""
    efficiency = None
    if isinstance(suite, SuiteV2):
        stated = suite.methodology.efficiency
        efficiency = _efficiency(stated.quality_floor.threshold, stated.objectives, stated)
    return build(
        SuiteTerms,
        version="ruhroh_assets_suite_v1",
        id=suite.id,
        title=suite.title,
        suite_version=suite.suite_version,
        scenario_ids=suite.scenario_ids,
        scenario_versions=suite.scenario_versions,
        min_runs=math.ceil(suite.methodology.min_runs),
        retry_policy=suite.methodology.retry_policy,
        efficiency=efficiency,
        chosen_after_runs=False,
    )
