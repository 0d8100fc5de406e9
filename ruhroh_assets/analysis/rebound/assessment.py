"""What follows from a rebound document. Amounts are decimal text, and ratios are numbers."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ruhroh_assets.analysis.rebound.accounting import (
    Dimension,
    Disposition,
    Exact,
    Overall,
    Resource,
)
from ruhroh_assets.core.contract import Json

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
