"""Every exclusion from a claim's runs, with each target's figures before and after.

The document is public, so it has no run id, task name, error name or estimated cost.
"""

from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ruhroh_assets.analysis.claim.claim_v2 import is_quotient
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Currency,
    Opt,
    Ordinal,
    Rate,
    Text,
    require,
    require_distinct,
)
from ruhroh_assets.core.money import per_unit, totals_text

FILE = "exclusions.json"
Amounts = dict[Currency, Annotated[str, Field(pattern=r"^-?\d+(\.\d+)?$")]]


class TargetFigures(Contract):
    """A target's runs and cost. Cost is stated only if every run's is billed or metered."""

    runs: Count
    accepted: Count
    pass_rate: Opt[Rate] = None
    cost: Opt[Amounts] = None
    cost_per_accepted_outcome: Opt[Amounts] = None

    @model_validator(mode="after")
    def _ratios_follow(self) -> Self:
        require(self.accepted <= self.runs, "accepted must not exceed runs")
        require((self.pass_rate is None) == (not self.runs), "passRate is stated exactly with runs")
        require(
            is_quotient(self.pass_rate or 0, self.accepted, self.runs),
            "passRate must be accepted over runs",
        )
        due = None
        if self.cost is not None and self.accepted:
            each = {code: per_unit(Decimal(x), self.accepted) for code, x in self.cost.items()}
            due = totals_text(each)
        require(
            self.cost_per_accepted_outcome == due,
            "costPerAcceptedOutcome must be cost over accepted",
        )
        return self


class Exclusion(Contract):
    """The runs of one target that one review, or the rerun ledger, took out."""

    by: Literal["rerun-ledger", "exclude-error", "exclude-run", "withdraw"]
    review: Opt[Ordinal] = None  # its id in reviews.json
    runs: Ordinal
    accepted: Count
    lost_to_infrastructure: Count  # as the runs' format knows it

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require(
            self.accepted + self.lost_to_infrastructure <= self.runs,
            "accepted and lostToInfrastructure together must not exceed runs",
        )
        require(
            (self.review is None) == (self.by == "rerun-ledger"), "only the ledger has no review"
        )
        return self

    @property
    def unexcused(self) -> int:
        return self.runs - self.lost_to_infrastructure


class TargetExclusions(Contract):
    target: Text  # as the packet names it, without the prefix of a fallback id
    before: TargetFigures
    after: TargetFigures  # those of the claim
    exclusions: list[Exclusion]
    samples_without_result: Count  # planned, and excused by the rerun ledger

    @model_validator(mode="after")
    def _nothing_else_left(self) -> Self:
        for name in ("runs", "accepted"):
            removed = sum(getattr(exclusion, name) for exclusion in self.exclusions)
            require(
                getattr(self.before, name) == getattr(self.after, name) + removed,
                f"before.{name} must be after.{name} plus those of the exclusions",
            )
        return self


class Exclusions(Contract):
    version: Literal["ruhroh_assets_exclusions_v1"]
    targets: list[TargetExclusions]  # all of the claim's, and those that have no run left

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct((row.target for row in self.targets), "targets must not repeat a target")
        return self

    @property
    def unexcused(self) -> int:
        """The excluded runs that the infrastructure didn't lose. Any blocks the claim."""
        return sum(exclusion.unexcused for row in self.targets for exclusion in row.exclusions)
