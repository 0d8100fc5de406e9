"""A `rebound_accounting` v0.1 document and its assessment. What v0.1 lacks is an extension.

Only the version and the baseline volume are required. Anything else that is left out is missing
evidence, never zero. For a list, `[]` says that there is none, and leaving it out says nothing.
"""

import decimal
import re
from decimal import Decimal
from typing import Annotated, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from ruhroh_assets.core.contract import Contract, Coverage, Currency, Json, Ref, require
from ruhroh_assets.core.money import money_text

KEY = "rebound_accounting"
_MAX_DIGITS = 60  # on each side of the point

Resource = Literal[
    "dollars",
    "tokens",
    "compute_seconds",
    "energy_kwh",
    "wall_clock_seconds",
    "human_review_minutes",
]
Dimension = Literal[
    "task_class", "complexity", "risk_tier", "route", "repository", "tool_surface", "retry_count"
]
Disposition = Literal[
    "unit_gain_total_gain",
    "rebound_below_100",
    "strict_rebound",
    "resource_substitution",
    "inconclusive",
]
Overall = Literal["promoted", "promoted_with_scope", "hold", "reject", "needs_evidence"]
Period = Literal["baseline", "observed"]
# In the order of the specification.
Condition = Literal[
    "savings_offset",
    "review_queue",
    "downstream_burden",
    "quality_decline",
    "cost_per_outcome_rose",
    "window_too_short",
    "not_comparable",
    "unreviewed_authority",
]
# Only figures that come with their samples can be inconclusive overall.
Judgement = Overall | Literal["inconclusive"]
Causality = Literal["no_rebound", "not_demand", "rebound_shaped", "evidence_cited"]

RESOURCES: tuple[Resource, ...] = get_args(Resource)
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
PERIODS: tuple[Period, ...] = get_args(Period)
# What the specification's template has where nothing was filled in yet.
_UNFILLED = ("", "|".join(get_args(Disposition)), "|".join(get_args(Overall)))
# What people type where they have no answer.
_NOTHING = ("none", "no", "false", "n/a", "na", "unknown", "tbd", "?", "_")


class Block(Contract):
    """Keys are snake_case, a number may be text, and a blank or null value is one left out."""

    model_config = ConfigDict(strict=False, alias_generator=None, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {
            key: item
            for key, item in value.items()
            if item is not None and not (isinstance(item, str) and item.strip() in _UNFILLED)
        }

    def wire(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


def as_word(text: object) -> object:
    """Return a word of a fixed list as it is spelled, whatever its case, spaces or hyphens."""
    return re.sub(r"[\s-]+", "_", text.strip().lower()) if isinstance(text, str) else text


def says_nothing(text: object) -> bool:
    return as_word(str(text)) in _NOTHING


def _number(value: object) -> Decimal:
    """Parse a number. It keeps the digits that were given: they say how far it was rounded."""
    require(not says_nothing(value), "must be a number, or be left blank if it isn't known")
    try:
        number = Decimal(str(value))
    except decimal.InvalidOperation:
        number = Decimal("NaN")
    require(number.is_finite(), "must be a finite number like 1234.5, without a unit or commas")
    is_short = number.adjusted() < _MAX_DIGITS and -int(number.as_tuple().exponent) <= _MAX_DIGITS
    require(is_short, f"must have at most {_MAX_DIGITS} digits on each side of the point")
    return number


def _amount(value: object) -> Decimal:
    require((number := _number(value)) >= 0, "must not be negative")
    return number


def _share(value: object) -> Decimal:
    rule = "must be from 0 to 1, like 0.85 for 85%"
    require("%" not in str(value), rule)
    require((number := _amount(value)) <= 1, rule)
    return number


def _schema(**bounds: int) -> WithJsonSchema:
    return WithJsonSchema({"type": ["number", "string"], **bounds})


_AS_GIVEN = PlainSerializer(lambda number: format(number, "f"), when_used="json")
Delta = Annotated[Decimal, BeforeValidator(_number), _AS_GIVEN, _schema()]
Amount = Annotated[Decimal, BeforeValidator(_amount), _AS_GIVEN, _schema(minimum=0)]
Share = Annotated[Decimal, BeforeValidator(_share), _AS_GIVEN, _schema(minimum=0, maximum=1)]
Length = Annotated[Amount, Field(gt=0)]
# A computed amount, written as canonical decimal text.
Exact = Annotated[Decimal, PlainSerializer(money_text, when_used="json")]
AnyCase = BeforeValidator(as_word)
Capitals = BeforeValidator(lambda code: code.strip().upper() if isinstance(code, str) else code)
Criteria = Annotated[Literal["unchanged", "changed", "weakened"], AnyCase]
Reference = Ref | str


class Periods(Block):
    """The periods' lengths. With both, the baseline is scaled to the observation's."""

    baseline_days: Length | None = None
    observed_days: Length | None = None
    minimum_days: Length | None = None  # for maintenance and incidents to show


class DemandEvidence(Block):
    """Why the added volume is taken to come from the gain, and not from something else."""

    method: str  # such as a holdout group or a staged rollout
    ref: Reference
    confounders: list[str] = []  # other causes that were ruled out


class Demand(Block):
    baseline_volume: Amount
    observed_volume: Amount | None = None
    induced_volume_estimate: Amount | None = None
    demand_change_explanation: str | None = None
    # Extensions
    fixed_by_plan: bool = False  # a benchmark chose the volume, so it is neither demand nor a rate
    induced_demand_evidence: list[DemandEvidence] = []

    @field_validator("baseline_volume")
    @classmethod
    def _has_work(cls, volume: Decimal) -> Decimal:
        require(volume > 0, "must be above 0, since every ratio divides by it")
        return volume


class Use(Block):
    """A resource's use per unit and in total. Either figure of a period gives the other."""

    baseline_per_unit: Amount | None = None
    observed_per_unit: Amount | None = None
    baseline_total: Amount | None = None
    observed_total: Amount | None = None


class ResourceUse(Use):
    # Extensions. Figures without complete coverage are lower bounds, and decide nothing.
    baseline_coverage: Annotated[Coverage, AnyCase] | None = None
    observed_coverage: Annotated[Coverage, AnyCase] | None = None
    reason: str | None = None  # why figures are missing, and the remedy
    # For `dollars` alone. Without a currency it is USD.
    view: Annotated[Literal["reported", "billed", "estimated"], AnyCase] | None = None
    currency: Annotated[Currency, Capitals] | None = None
    refs: list[Reference] | None = None  # where the figures are kept, such as a ledger


class Downstream(Block):
    """What the observation period has beyond a baseline of the same length."""

    coordination_minutes_delta: Delta | None = None
    queue_depth_delta: Delta | None = None
    retry_delta: Delta | None = None
    maintenance_liability_delta: Delta | None = None
    defect_or_incident_exposure_delta: Delta | None = None
    unresolved_output_delta: Delta | None = None
    # Extension
    maintenance_liability_unit: Annotated[Literal["minutes", "dollars"], AnyCase] | None = None


class Outcomes(Block):
    acceptance_rate_baseline: Share | None = None
    acceptance_rate_observed: Share | None = None
    # Extensions: counts, which are exact where a rate is rounded.
    accepted_baseline: Amount | None = None
    accepted_observed: Amount | None = None
    # Accepted and past every hard gate. Without it, all that were accepted.
    governed_baseline: Amount | None = None
    governed_observed: Amount | None = None


class QualityAndValue(Outcomes):
    rework_rate_baseline: Share | None = None
    rework_rate_observed: Share | None = None
    delivered_value_metric: str | None = None
    delivered_value_baseline: Amount | None = None
    delivered_value_observed: Amount | None = None
    # Extension: what happened to the tests and criteria of acceptance between the periods.
    criteria: Criteria | None = None


class Stratum(Outcomes):
    """One part of the work. A dimension's strata add up to the whole."""

    name: str
    baseline_volume: Amount | None = None
    observed_volume: Amount | None = None
    resources: dict[Resource, Use] = {}
    material: bool = False  # however small it is; every risk tier is


def _named(value: object) -> object:
    return {"name": value} if isinstance(value, str | int | float) else value


NamedStratum = Annotated[
    Stratum, BeforeValidator(_named, json_schema_input_type=Stratum | str | float)
]


class CostScope(Block):
    """What the totals cover. Money is in the currency of `resources.dollars`."""

    includes_failed_runs: bool | None = None
    includes_retries: bool | None = None
    includes_verification: bool | None = None  # also true when none is required
    verification_baseline: Amount | None = None  # money, if `dollars` doesn't include it
    verification_observed: Amount | None = None
    dollars_per_human_minute: Amount | None = None  # without it, minutes stay minutes


class Pricing(Block):
    """How the observed route is priced."""

    kind: Annotated[Literal["paid", "free_tier", "promotional", "local"], AnyCase]
    expires: str | None = None
    capacity_limit: str | None = None

    @property
    def is_temporary(self) -> bool:
        return self.kind in ("free_tier", "promotional")


class HardGate(Block):
    name: str
    # True: every outcome counted as governed passed it. False: the route itself fails it.
    passed: bool | None = None
    human: bool = False  # a person reviews, so review minutes must be accounted for


class ServiceLevel(Block):
    """A ceiling on a review queue, such as its depth or the hours of waiting."""

    name: str
    limit: Amount
    observed: Amount | None = None


class ControlChange(Block):
    description: str
    widens_authority: bool
    decision_ref: Reference | None = None  # the separate decision that allowed it


class Claim(Block):
    """Something that the author asserts, for the check to test."""

    kind: Annotated[Literal["strict_rebound", "jevons", "wider_authority"], AnyCase]
    resource: Annotated[Resource, AnyCase] | None = None


Margin = Annotated[Share, Field(le=Decimal("0.25"))]


class Margins(Block):
    """The smallest changes that are material."""

    cost: Margin = Decimal("0.05")  # a share of the baseline
    quality: Margin = Decimal("0.05")  # a difference between two rates
    stratum: Margin = Decimal("0.05")  # a share of either period's volume


def _version(value: object) -> object:
    return "v0.1" if str(value).lower() in ("0.1", "v0.1", f"{KEY}.v0.1") else value


class Dispositions(Block):
    dollars: Annotated[Disposition, AnyCase] | None = None
    tokens: Annotated[Disposition, AnyCase] | None = None
    compute_seconds: Annotated[Disposition, AnyCase] | None = None
    energy_kwh: Annotated[Disposition, AnyCase] | None = None
    wall_clock_seconds: Annotated[Disposition, AnyCase] | None = None
    human_review_minutes: Annotated[Disposition, AnyCase] | None = None


class Accounting(Block):
    version: Annotated[Literal["v0.1"], BeforeValidator(_version)]
    subject_ref: str | None = None
    baseline_period: str | None = None
    observation_period: str | None = None
    unit_of_work: str | None = None
    accepted_outcome_definition: str | None = None
    demand: Demand
    resources: dict[Resource, ResourceUse | None] = {}
    downstream: Downstream = Downstream()
    quality_and_value: QualityAndValue = QualityAndValue()
    stratification: dict[Dimension, list[NamedStratum] | None] = {}
    # Claims, which must follow from the figures.
    disposition_by_resource: Dispositions | None = None
    overall_disposition: Annotated[Overall, AnyCase] | None = None
    stop_or_circuit_breaker: str | None = None
    reviewer_independence: str | None = None
    evidence_refs: list[Reference] = []
    receipt_ref: str | None = None
    # Extensions
    periods: Periods = Periods()
    baseline_unit_of_work: str | None = None  # if it isn't `unit_of_work`
    not_comparable: list[str] = []  # known reasons why the periods can't be compared
    cost_scope: CostScope = CostScope()
    pricing: Pricing | None = None
    hard_gates: list[HardGate] | None = None
    service_levels: list[ServiceLevel] | None = None
    control_changes: list[ControlChange] | None = None
    margins: Margins = Margins()
    claims: list[Claim] = []


class Document(Block):
    """A receipt that the block extends. Its other fields are not checked."""

    model_config = ConfigDict(extra="allow")

    rebound_accounting: Accounting


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def wire(self) -> Json:
        return self.model_dump(mode="json")


class Change(Result):
    baseline: Exact | None = None
    observed: Exact | None = None

    @property
    def relative(self) -> Decimal | None:
        """The change as a share of the baseline, if both are known and that isn't zero."""
        if not self.baseline or self.observed is None:
            return None
        return self.observed / self.baseline - 1


class Decomposition(Result):
    """Why a total moved. The three effects add up to `change` exactly."""

    dimension: Dimension | None  # None: no strata, so the mix is part of unit efficiency
    change: Exact
    volume: Exact
    mix: Exact
    unit_efficiency: Exact


class ResourceResult(Result):
    """One resource's result. Baseline totals are scaled by the assessment's `baseline_scale`."""

    disposition: Disposition
    reason: str
    per_unit: Change = Change()
    total: Change = Change()
    per_governed_outcome: Change = Change()
    unit_efficiency_ratio: float | None = None
    expected_saving: Exact | None = None
    actual_saving: Exact | None = None
    decompositions: list[Decomposition] = []  # one for each dimension that has the figures


class Reversal(Result):
    """The whole moved one way, and material strata the other."""

    dimension: Dimension
    measure: str  # `<resource>_per_unit`, `dollars_per_governed_outcome` or `governed_rate`
    aggregate: Literal["improved", "regressed"]
    strata: list[str]
    every_stratum: bool  # Simpson's paradox in the strict sense
    finding: str


class StopCondition(Result):
    name: Condition
    status: Literal["fired", "clear", "unknown"]
    finding: str  # if unknown, what to supply


class TotalCost(Result):
    """Money per accepted governed outcome, with failed runs, retries, review and verification."""

    currency: str
    view: str | None
    per_governed_outcome: Change
    includes_review: bool  # at the declared rate; otherwise see the resource's own minutes
    lacks: list[str]  # with any, the figures are lower bounds


class Assessment(Result):
    """All that follows from a document."""

    version: Literal["ruhroh_assets_rebound_assessment_v1"] = "ruhroh_assets_rebound_assessment_v1"
    overall_disposition: Judgement
    reasons: list[str]  # for that disposition; for `promoted_with_scope`, the limits of the scope
    disposition_by_resource: dict[Resource, Disposition]  # all six
    rebound_fraction: dict[Resource, float | None]  # None without a unit gain
    stop_conditions: list[StopCondition]  # all eight
    missing_evidence: list[str]  # each starts with the field to fill
    baseline_scale: float  # 1 unless the periods are compared as rates
    volume: Change
    volume_ratio: float | None
    governed_outcomes: Change
    total_cost: TotalCost
    resources: dict[Resource, ResourceResult]
    simpson_reversals: list[Reversal]
    causality: Causality
    notes: list[str]  # on rates, planned volume, the money's view and causality

    @property
    def fired(self) -> list[StopCondition]:
        return [stop for stop in self.stop_conditions if stop.status == "fired"]
