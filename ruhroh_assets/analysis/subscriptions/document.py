"""The value of `subscription_fees`: declared fees spread over usage, beside list prices.

A fee is typed, and its invoice is only hashed. So it is never called billed, and never published.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.shares import sum_by
from ruhroh_assets.billing.subscriptions import Key
from ruhroh_assets.core.artifact import Artifact, FileRef
from ruhroh_assets.core.contract import Coverage

CHECK = "fee_spread"
PROVISIONAL, PARTLY_COVERED, UNSETTLED = "provisional", "not all covered", "fee not spread"
NO_USAGE = "this window has no usage that it covers"
SHARES = pa.schema(
    (name, pa.bool_() if name == "provisional" else pa.string())
    for name in (
        *("subscription", "period_start", "line", "target", "run_id"),
        *("currency", "amount", "provisional"),
    )
)
# Both `no_usage` and `no_records` are periods without usage. The first lies between two with some.
Line = Literal["target", "no_target", "no_usage", "no_records", "not_spread"]
Plan = Literal["subscription", "list_price", "neither"]


class Figure(TypedDict):
    """Money by currency. It is a lower bound if `partial`, and may be too high if `unknown`."""

    coverage: Coverage
    totals: dict[str, str]
    per_accepted_outcome: NotRequired[dict[str, str]]


class WhichIsCheaper(TypedDict, total=False):
    """Which plan is `cheaper`, or else why that is `withheld`."""

    cheaper: Plan
    withheld: str
    cheaper_at_this_pace: Plan  # if the days without records are as busy as those with them


class PlanComparison(WhichIsCheaper):
    """The same usage under the fee and at list prices.

    Totals have all of it. An accepted outcome doesn't pay for runs that the cohort leaves out,
    undecided work or other projects.
    """

    runs: int
    accepted: int
    declared: Figure
    list_price: Figure


class PeriodEntry(TypedDict):
    start: str
    end: str  # exclusive
    provisional: bool
    has_usage: bool
    recorded_days: int  # those from the first usage in the window's periods to the last
    in_window: str | None  # the window's part of the fee, if that is known


class SubscriptionEntry(PlanComparison):
    """One subscription in a window. Its amounts are in its `currency`."""

    currency: str
    fee: str  # of one period
    spread_by: Key
    lower_bound_weights: int  # runs and calls of these periods whose key is only a lower bound
    invoices: list[FileRef]
    seats: int
    unused_seats: int | None  # None is unknown
    unused_seats_fee: str | None  # a part of the window's fee, and not on top of it
    provisional: bool
    periods: list[PeriodEntry]
    lines: dict[Line, str]  # they add up to the window's fee
    fee_in_no_window: str
    targets: dict[str, PlanComparison]


class TargetFee(Figure):
    """A target's shares of all fees: its cost in the declared view."""

    withheld: NotRequired[str]  # why they are not its whole, final cost


class FeesDocument(TypedDict):
    version: str
    basis: Literal["declared"]
    subscriptions: dict[str, SubscriptionEntry]
    targets: dict[str, TargetFee]


class FeesDetails(TypedDict, total=False):
    supplied: bool  # the study declares a subscription. Only a window without a period says.


class SubscriptionFees(Artifact):
    """A window's part of each declared fee, and whose it is."""

    ASSET = "subscription_fees"
    FILE = "subscription-fees.json"
    SHARES = "restricted/fee-shares.parquet"

    details: FeesDetails

    @cached_property
    def document(self) -> FeesDocument | None:
        """The fees, or None if no period overlaps the window."""
        return self.json(self.FILE) if self.has(self.FILE) else None

    @property
    def targets(self) -> Mapping[str, TargetFee]:
        """The targets with a run that a subscription covers."""
        return self.document["targets"] if self.document else {}

    @property
    def pays_for_usage(self) -> bool:
        """Whether a subscription covers any of the window's runs or calls."""
        entries = self.document["subscriptions"].values() if self.document else ()
        return any(entry.get("withheld") != NO_USAGE for entry in entries)

    @cached_property
    def run_fees(self) -> pa.Table | None:
        """Each run's `amount`, for the targets whose whole, final cost is fees in one currency."""
        whole = [
            name
            for name, fee in self.targets.items()
            if fee["coverage"] == "complete" and len(fee["totals"]) == 1
        ]
        if not whole:
            return None
        shares = self.table(self.SHARES).filter(pc.field("target").isin(whole))
        return sum_by(shares, "run_id", "currency")
