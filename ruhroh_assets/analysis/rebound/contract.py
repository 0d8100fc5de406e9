"""A `rebound_accounting` v0.1 document. What the specification lacks is an optional extension.

Only the version and the baseline volume are required. Anything else that is left out is missing
evidence, never zero. For a list, `[]` says that there is none, and leaving it out says nothing.
"""

from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from ruhroh_assets.analysis.rebound.fields import (
    Amount,
    AnyCase,
    Block,
    Capitals,
    Delta,
    Dimension,
    Disposition,
    Length,
    Overall,
    Resource,
    Share,
)
from ruhroh_assets.core.contract import Currency, Ref, require
from ruhroh_assets.core.coverage import Coverage

KEY = "rebound_accounting"
Reference = Ref | str


class Periods(Block):
    """With both lengths, the baseline is scaled to the length of the observation."""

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
    """Either figure of a period gives the other."""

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
    criteria: Annotated[Literal["unchanged", "changed", "weakened"], AnyCase] | None = None


class Stratum(Outcomes):
    """One part of the work. A dimension's strata add up to the whole."""

    name: str
    baseline_volume: Amount | None = None
    observed_volume: Amount | None = None
    resources: dict[Resource, Use] = {}
    material: bool = False  # however small it is; every risk tier is


def _named(value: Any) -> Any:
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
    """Of the observed route."""

    kind: Annotated[Literal["paid", "free_tier", "promotional", "local"], AnyCase]
    expires: str | None = None
    capacity_limit: str | None = None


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
    """The block extends a receipt, whose other fields are not ours to judge."""

    model_config = ConfigDict(extra="allow")

    rebound_accounting: Accounting
