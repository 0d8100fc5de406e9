"""The `comparisons` document.

It has estimates, so it never enters a packet or a bundle.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sized
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ruhroh_assets.analysis.difference import Design, Difference
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.billing.amounts import CanonicalAmount
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Coverage,
    Currency,
    NonNegative,
    OpenContract,
    Opt,
    Ordinal,
    Rate,
    Ref,
    RelativePath,
    Sha256,
    Text,
    require,
)
from ruhroh_assets.core.money import CostBasis, totals_by_currency, totals_text

View = Literal["billed", "reported", "declared", "estimated"]
VIEWS: tuple[View, ...] = ("billed", "reported", "declared", "estimated")  # strongest first
PUBLISHABLE_VIEWS: tuple[View, ...] = ("billed", "reported")
Metric = Literal[
    "pass_rate",
    "cost_per_accepted_outcome",
    "tokens_per_accepted_outcome",
    "full_cost_per_accepted_outcome",
]
PASS_RATE: Metric = "pass_rate"
COST: Metric = "cost_per_accepted_outcome"
TOKENS: Metric = "tokens_per_accepted_outcome"
FULL_COST: Metric = "full_cost_per_accepted_outcome"
PairVerdict = Literal["b_lower", "b_higher", "indistinguishable"]
Quality = Literal["no_worse", "worse", "unclear"]
ChangeVerdict = Literal["regressed", "within_margin", "inconclusive", "not_judged"]
CostSource = Literal["harness", "prices"]  # of an estimate
Amounts = dict[Currency, CanonicalAmount]
ALPHA = 0.05


def verdict_of(metric: Metric, estimate: float, adjusted_p: float) -> PairVerdict:
    """Return which side of a pair is lower, if the adjusted p-value shows one to be."""
    if adjusted_p >= ALPHA:
        return "indistinguishable"
    return "b_lower" if estimate < (0 if metric == PASS_RATE else 1) else "b_higher"


def cheaper_quality(
    verdict: PairVerdict, rates: Difference, rate_verdict: PairVerdict, margin: float, pairs: int
) -> Quality | None:
    """Return how the pass rate of the side that `verdict` finds cheaper compares with the other's.

    `no_worse` is non-inferiority: a fall of `margin` is ruled out at 2.5%, shared among the `pairs`
    of pass rates that were compared.
    """
    if verdict == "indistinguishable":
        return None
    inferior = rates.p_above(-margin) if verdict == "b_lower" else rates.p_below(margin)
    if inferior * pairs < ALPHA / 2:
        return "no_worse"
    return "worse" if rate_verdict == verdict else "unclear"


def family_size(targets: int, unjudged: Iterable[Sized]) -> int:
    """Return how many pairs the tests of one measure are corrected for: all, reported or not.

    Only what is known to have no test is taken off. `unjudged` has each such target, or pair.
    """
    sizes = Counter(map(len, unjudged))
    return math.comb(targets - sizes[1], 2) - sizes[2]


def _require_label(metric: Metric, view: View | None) -> None:
    require((metric in (COST, FULL_COST)) == bool(view), "view belongs to a cost, which needs one")


class Pair(Contract):
    """Two targets compared: `b - a` for the pass rate, and `b / a` for the others."""

    a: Text
    b: Text
    metric: Metric
    view: Opt[View] = None
    design: Design
    estimate: float
    lower: float  # 95%, for this pair alone
    upper: float
    standard_error: NonNegative  # of a ratio's logarithm
    degrees_of_freedom: Annotated[int, Field(ge=0)] | NonNegative
    shared_tasks: Count
    tasks: list[Ordinal] = Field(min_length=2, max_length=2)  # of `a` and `b` that were compared
    left_out: Opt[Ordinal] = None  # tasks of either side that weren't
    p_value: Rate
    adjusted_p_value: Rate  # by Holm's method, among all pairs of this metric and view
    verdict: PairVerdict
    note: Opt[Text] = None
    pass_rates: Opt[list[Rate]] = Field(None, min_length=2, max_length=2)  # of `a` and `b`
    cheaper_quality: Opt[Quality] = None  # where one side uses less per accepted outcome

    @model_validator(mode="after")
    def _follows_from_its_figures(self) -> Self:
        _require_label(self.metric, self.view)
        require(self.lower <= self.estimate <= self.upper, "estimate must lie in lower to upper")
        require(self.lower < self.upper, "lower must be below upper")
        require(self.p_value <= self.adjusted_p_value, "adjustedPValue must not be below pValue")
        due = verdict_of(self.metric, self.estimate, self.adjusted_p_value)
        require(self.verdict == due, f"verdict must be {due}")
        return self


class Unjudged(Contract):
    """Why a pair was not compared or, with one target, why none of its pairs was."""

    targets: list[Text] = Field(min_length=1, max_length=2)
    metric: Metric
    view: Opt[View] = None
    code: Text
    reason: Text
    remedy: Text

    @model_validator(mode="after")
    def _cost_is_labelled(self) -> Self:
        _require_label(self.metric, self.view)
        return self


class Cost(Contract):
    """What some runs cost in one view, by currency."""

    coverage: Coverage
    totals: Amounts
    per_accepted_outcome: Opt[Amounts] = None
    runs_with_cost: Opt[Count] = None
    runs_by_source: Opt[dict[CostSource, Count]] = None
    unpriced_models: Opt[list[str]] = None
    doubts: Opt[list[str]] = None  # why priced tokens or a fee give no complete cost

    @model_validator(mode="after")
    def _coverage_carries_the_ratio(self) -> Self:
        whole = self.coverage == "complete"
        require(whole or not self.per_accepted_outcome, "perAcceptedOutcome needs full coverage")
        return self


class Bounds(Contract):
    """The ends of a cost per accepted outcome, by currency."""

    lower: Amounts
    upper: Amounts


class CostRange(Bounds):
    """Where a cost per accepted outcome lies if a few runs lack theirs. It is never published."""

    view: View
    missing: Ordinal  # runs without a complete cost
    assumption: Text


class BenchmarkCost(Contract):
    """One target on one benchmark: its cost in the strongest complete view, or else a range."""

    runs: Ordinal
    accepted: Count
    view: Opt[View] = None
    per_accepted_outcome: Opt[Amounts] = None
    cost_range: Opt[CostRange] = None


class HumanTime(Contract):
    """Logged events, whose minutes and cost are a lower bound if some are untimed."""

    events: Count
    untimed: Count
    minutes: NonNegative
    totals: Amounts


class FullCost(Contract):
    """One view's cost of the agent plus human time, per accepted outcome."""

    view: View
    basis: Opt[CostBasis | Literal["declared"]] = None  # the weakest; a log without rows declares
    coverage: Coverage
    per_accepted_outcome: Opt[Amounts] = None
    at_least: Opt[Amounts] = None  # in its place, where a part is not all known
    interval: Opt[Bounds] = None  # 95%
    parts: dict[Literal["agent", "human"], Amounts]  # empty where nothing is known
    human_time: Opt[HumanTime] = None
    late_time: Opt[HumanTime] = None  # rework after the window that may be for its runs: not in it
    human_is_unknown: Opt[bool] = None  # in part or in whole
    log_is_empty: Opt[bool] = None  # so only a declaration says that no one helped
    minutes_are_declared: Opt[bool] = None  # for events in agent logs
    rework_is_open: Opt[bool] = None  # the log ends before the last run's rework days do
    reason: Opt[Text] = None  # why there is no figure

    @model_validator(mode="after")
    def _coverage_carries_the_ratio(self) -> Self:
        whole = self.coverage == "complete"
        require(whole or not self.per_accepted_outcome, "perAcceptedOutcome needs full coverage")
        return self


class Target(Contract):
    """One target's runs, with their cost in each view."""

    runs: Ordinal
    accepted: Count
    tokens_per_accepted_outcome: Opt[NonNegative] = None
    views: dict[View, Cost]
    excluded: Opt[Ordinal] = None  # in the whole window, by the rerun ledger or a review
    cost_range: Opt[CostRange] = None
    by_benchmark: Opt[dict[Text, BenchmarkCost]] = None
    full_cost: Opt[FullCost] = None  # where the study has a rate for human time

    @property
    def pass_rate(self) -> float:
        return self.accepted / self.runs

    @property
    def costs(self) -> dict[View, dict[str, str]]:
        """Its cost per accepted outcome by currency, in each view that has one, strongest first."""
        views = ((view, self.views[view]) for view in VIEWS if view in self.views)
        return {view: each for view, cost in views if (each := cost.per_accepted_outcome)}

    def cost_in(self, metric: Metric, view: View) -> dict[str, str]:
        """Return its agent cost or its full cost per accepted outcome in a view, if it has one."""
        agent, full = self.costs.get(view, {}), self.full_cost
        if metric != FULL_COST:
            return agent
        if not (agent and full and full.per_accepted_outcome):
            return {}
        if view == full.view:
            return full.per_accepted_outcome
        parts = (item for part in (agent, full.parts["human"]) for item in part.items())
        return totals_text(totals_by_currency((code, Decimal(x)) for code, x in parts))


class Selection(Contract):
    """Which pairs are reported where there are too many targets to report all, and why."""

    rule: Text
    references: dict[Text, list[Text]]  # the targets that all are compared with, and the reasons


class Scope(Contract):
    """The whole window, or one of its scenarios."""

    targets: dict[Text, Target]
    pairs: list[Pair]
    unjudged: list[Unjudged]
    selection: Opt[Selection] = None

    @model_validator(mode="after")
    def _names_its_targets(self) -> Self:
        named = {name for pair in self.pairs for name in (pair.a, pair.b)}
        named.update(name for entry in self.unjudged for name in entry.targets)
        require(named <= self.targets.keys(), "pairs and unjudged must name only known targets")
        return self

    def unreported(self, metric: Metric, view: View | None) -> int:
        """Return how many pairs of a measure the `selection` leaves out."""
        if not self.selection:
            return 0
        apart = (e.targets for e in self.unjudged if (e.metric, e.view) == (metric, view))
        reported = sum((pair.metric, pair.view) == (metric, view) for pair in self.pairs)
        return family_size(len(self.targets), apart) - reported


class ViewFrontier(Contract):
    """The frontier on one view of cost."""

    view: View
    publishable_cost: bool
    frontier: FrontierDocument

    @model_validator(mode="after")
    def _an_estimate_says_so(self) -> Self:
        due = self.view in PUBLISHABLE_VIEWS
        require(
            self.publishable_cost == due,
            "publishableCost is false exactly for an estimate or a declared fee",
        )
        return self


class Unattached(Contract):
    """The calls that belong to no run."""

    calls: Ordinal
    views: dict[Literal["estimated"], Cost]


class Rates(OpenContract):
    """Prices as decimal text, under the names that a price table gives them."""

    __pydantic_extra__: dict[str, str] = Field(init=False)
    regions: Opt[dict[str, str]] = None  # a factor for each
    above: "Opt[dict[str, Rates]]" = None  # by the size of the prompt

    @property
    def amounts(self) -> dict[str, str]:
        """Each price, by its name."""
        return self.__pydantic_extra__


class UsedRates(Contract):
    """The rates of one model on some days."""

    model: str
    provider: Opt[str] = None
    tier: Opt[str] = None
    source: str
    matched: str  # the name that it was priced as
    near: Opt[str] = None
    rates: Rates
    later: Opt[dict[str, Rates]] = None  # by the time of day from which they apply
    varies: Opt[bool] = None
    days: list[str]


class Unpriced(Contract):
    """The calls or runs of one model that have no cost, for one reason."""

    model: Opt[str] = None
    provider: Opt[str] = None
    tier: Opt[str] = None
    reason: str
    count: Count
    near: Opt[str] = None  # the nearest name that has a price


class PriceDoubt(Contract):
    """Why some priced costs are not complete."""

    reason: str
    effect: Literal["lower_bound", "may_be_too_high"]
    models: list[str]
    count: Count


class Prices(Contract):
    """The rates behind the estimates, and what had none."""

    table_ref: Opt[Ref] = None
    sources: list[str]
    rates: list[UsedRates]
    unpriced: list[Unpriced]
    unused: list[str]
    cacheless: Count
    doubts: Opt[list[PriceDoubt]] = None


class Change(Contract):
    """One target since the baseline: `current - baseline` for the pass rate, else their ratio."""

    metric: Metric
    view: Opt[View] = None
    currency: Opt[Currency] = None
    verdict: ChangeVerdict
    baseline: Opt[NonNegative] = None  # each task weighs the same
    current: Opt[NonNegative] = None
    estimate: Opt[float] = None
    p_value: Opt[Rate] = None  # one-sided: small if it is worse by more than the margin
    lower: Opt[float] = None  # 95%, for this change alone
    upper: Opt[float] = None
    note: Opt[Text] = None  # if it is `not_judged`, the reason and the remedy
    shared_tasks: Count
    adjusted_p_value: Opt[Rate] = None  # by Holm's method, among all of the window's changes

    @model_validator(mode="after")
    def _follows_from_its_test(self) -> Self:
        _require_label(self.metric, self.view)
        shown = self.adjusted_p_value is not None and self.adjusted_p_value < ALPHA
        require(shown == (self.verdict == "regressed"), "verdict must follow from adjustedPValue")
        return self


class Series(Contract):
    """One target's changes since an earlier period."""

    changes: list[Change]
    design: Opt[Design] = None
    tasks: Opt[list[Count]] = None  # that were compared, earlier and now
    runs: Opt[list[Count]] = None  # on those tasks
    accepted: Opt[list[Count]] = None
    mix: Opt[Text] = None  # how the work itself changed
    unshared: "Opt[Series]" = None  # of a paired series: both sides' other tasks, unpaired
    set_up: Opt[list[Text]] = None  # for a target that regressed, what the team changed
    reason: Opt[Text] = None  # why there are no changes

    @property
    def parts(self) -> "list[Series]":
        """Itself, and the series of its other tasks if it has one."""
        return [self, self.unshared] if self.unshared else [self]

    def having(self, *verdicts: ChangeVerdict) -> list[Change]:
        """Return its changes that have one of these verdicts."""
        return [change for change in self.changes if change.verdict in verdicts]


class WindowRef(Contract):
    """A file of another window."""

    window: Text
    path: RelativePath
    sha256: Sha256


class Reference(Contract):
    """The windows before the baseline, taken together."""

    id: Text
    refs: list[WindowRef]
    targets: dict[Text, Series]  # those that it could be compared for


class Regressions(Contract):
    """Each target against the baseline, and against the windows before it."""

    baseline_id: Text
    baseline_ref: WindowRef
    quality_margin: Rate
    consumption_margin: NonNegative
    assessed: bool  # something was compared, and no work took the place of other work unseen
    targets: dict[Text, Series]
    reference: Opt[Reference] = None


class ComparisonsDocument(Scope):
    """The stored `comparisons.json`."""

    version: Literal["ruhroh_assets_comparisons_v1"]
    scenarios: dict[Text, Scope]  # where more targets have a complete figure than in the whole
    quality_margin: Rate
    frontiers: list[ViewFrontier]
    unattached: Opt[Unattached] = None
    unassigned_time: Opt[HumanTime] = None  # human time that belongs to no target
    excluded_time: Opt[HumanTime] = None  # that was spent on excluded runs
    regressions: Opt[Regressions] = None  # where the baseline could be read
    prices: Prices

    @property
    def below_floor(self) -> dict[str, set[str]]:
        """By target, the scenarios in which it has failed the quality floor."""
        return {
            target.benchmark_target_id: {
                result.scenario_id
                for result in target.quality.scenario_results
                if result.floor_status == "failed"
            }
            for entry in self.frontiers[:1]  # quality is the same in each
            for target in entry.frontier.targets
        }
