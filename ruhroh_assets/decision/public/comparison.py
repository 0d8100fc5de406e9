"""The public comparison: costs per accepted outcome, and "cheaper at no worse quality".

`judged` derives every verdict from the published figures, for the bundle and for `verify` alike.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Self

from ruhroh_assets.analysis.claim.claim_v2 import FALLBACK, TargetRuns
from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    PASS_RATE,
    ComparisonsDocument,
    Pair,
    PairVerdict,
    Unjudged,
    View,
    cheaper_quality,
    family_size,
    verdict_of,
)
from ruhroh_assets.analysis.difference import Difference
from ruhroh_assets.analysis.frontier.frontier_v1 import COST
from ruhroh_assets.billing.amounts import CanonicalAmount
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Currency,
    Excerpt,
    Opt,
    Ordinal,
    Rate,
    Ref,
    Text,
    build,
)
from ruhroh_assets.core.money import per_unit, show_total, totals_text
from ruhroh_assets.core.stats import EVERY_PAIR_UP_TO, holm
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.public.redaction import MESSAGE, REF, Redaction, Rule, plain

FILE = "public-comparison.json"
PublicView = Literal["billed", "reported"]
VIEW_NAMES: dict[PublicView, str] = {"billed": "billed", "reported": "as reported"}
PAIR_FIELDS: dict[str, Rule] = {
    **plain("a b metric view design estimate lower upper standardError degreesOfFreedom"),
    **plain("sharedTasks tasks leftOut pValue adjustedPValue verdict passRates cheaperQuality"),
    "note": MESSAGE,
}
# Two targets of equal quality always have this one. Any other blocks the comparison too.
_HARMLESS = "pass_rates_not_separated"
_SELECTION = (
    f"Among over {EVERY_PAIR_UP_TO} targets, each is compared with its neighbours in pass rate and "
    "with a few references, chosen after the runs. Verdicts are corrected for all possible pairs."
)
_BLOCKERS = {
    "claim_blocked": "the benchmark claim has a blocker other than equal pass rates",
    "cost_incomplete": "the cost is not complete, or the bill is not reconciled",
    "none_accepted": "no outcome was accepted",
    "allocation_key": "the bill's allocation can't tell the targets apart",
    "not_paired": "the targets didn't run the same tasks",
    "cost_not_separated": "the costs can't be told apart",
    "totals_disagree": "the totals don't show the same saving",
    "bill_disagrees": "the bill shows the opposite",
    "quality_worse": "the cheaper target passes less often",
    "quality_unclear": "a fall in quality beyond the margin is not ruled out",
    "below_floor": "the cheaper target misses the quality floor",
}


class _Publication(Excerpt):
    blockers: list[str]
    blocker_codes: list[str] = []


class _Readiness(Excerpt):
    publication: _Publication


class ClaimVerdict(Excerpt):
    """What a bundle repeats of its claim. Reading this much is quick, however many pairs it has."""

    publishable: bool
    readiness: _Readiness
    target_summaries: list[TargetRuns]


class StatedCost(Contract):
    target: Text
    view: PublicView
    runs: Ordinal
    accepted: Count
    totals: Opt[dict[Currency, CanonicalAmount]] = None  # only if complete


class TargetCost(StatedCost):
    per_accepted_outcome: Opt[dict[Currency, CanonicalAmount]] = None
    publishable: bool
    blockers: list[Text]


class Saving(Contract):
    """The claim that `cheaper` costs less per accepted outcome than `than`, at no worse quality."""

    cheaper: Text
    than: Text
    view: PublicView
    ratio: float  # of their costs, with its 95% interval
    lower: float
    upper: float
    publishable: bool
    blockers: list[Text]


class NotCompared(Contract):
    targets: list[Text]
    metric: Text
    view: Opt[PublicView] = None
    code: Text


class PublicComparison(Contract):
    version: Literal["ruhroh_assets_public_comparison_v1"]
    source_refs: list[Ref]
    quality_margin: Rate
    costs: list[TargetCost]
    claims: list[Saving]
    pairs: list[Pair]
    unjudged: list[NotCompared]
    selection: Opt[Text] = None  # which pairs are reported, if not all

    def sentence(self, claim: Saving) -> str:
        return (
            f"{claim.cheaper} is cheaper than {claim.than} at no worse quality: an accepted "
            f"outcome costs {1 - claim.ratio:.0%} less ({VIEW_NAMES[claim.view]}; 95% interval "
            f"{1 - claim.upper:.0%} to {1 - claim.lower:.0%}), and its pass rate is not "
            f"{self.quality_margin * 100:g} points or more lower."
        )

    @property
    def published(self) -> list[str]:
        """Return each publishable claim in words, for a pair on the strongest of its views."""
        pairs: dict[tuple[str, str], Saving] = {}
        for claim in sorted(self.claims, key=lambda claim: claim.view != "billed"):
            if claim.publishable:
                pairs.setdefault((claim.cheaper, claim.than), claim)
        return list(map(self.sentence, pairs.values()))

    @property
    def published_costs(self) -> list[str]:
        return [
            f"{cost.target}: {show_total(cost.per_accepted_outcome)} per accepted outcome "
            f"({VIEW_NAMES[cost.view]})."
            for cost in self.costs
            if cost.publishable and cost.per_accepted_outcome
        ]


_Costs = Mapping[tuple[str, View | None], TargetCost]  # by target and view
_Pairs = Mapping[tuple[str, str, View | None], Pair]  # by their two targets and view


def standing(blockers: Sequence[str]) -> str:
    """Return whether a cost or claim is publishable, in words."""
    return f"No: {listed((_BLOCKERS[code] for code in blockers), 9)}" if blockers else "Yes"


def _is_public(entry: Pair | Unjudged) -> bool:
    return entry.metric == PASS_RATE or (entry.metric == COST and entry.view in VIEW_NAMES)


def _costs(compared: ComparisonsDocument) -> Iterator[StatedCost]:
    for name, target in compared.targets.items():
        for view in VIEW_NAMES:
            if cost := target.views.get(view):
                totals = None if cost.per_accepted_outcome is None else cost.totals
                yield build(
                    StatedCost,
                    target=name,
                    view=view,
                    runs=target.runs,
                    accepted=target.accepted,
                    totals=totals,
                )


@dataclass(frozen=True)
class Figures:
    """What every verdict of a public comparison follows from, beside the claim."""

    source_refs: list[Ref]
    quality_margin: float
    costs: Sequence[StatedCost]
    pairs: list[Pair]
    unjudged: list[NotCompared]

    @classmethod
    def of(cls, compared: ComparisonsDocument, refs: list[Ref], redaction: Redaction) -> Self:
        """Return the figures that rest on no estimate, in their public form."""
        pairs = [pair.wire() for pair in compared.pairs if _is_public(pair)]
        unjudged = [
            entry.model_dump(include=set(NotCompared.model_fields), exclude_none=True)
            for entry in compared.unjudged
            if _is_public(entry)
        ]
        return cls(
            [*map(Ref.model_validate, redaction.copy([ref.wire() for ref in refs], REF, FILE))],
            compared.quality_margin,
            [*_costs(compared)],
            [*map(Pair.model_validate, redaction.copy(pairs, PAIR_FIELDS, FILE))],
            [*map(NotCompared.model_validate, unjudged)],
        )


def _possible_pairs(figures: Figures | PublicComparison, view: View | None) -> int:
    """Return how many pairs there could be in a view, or without one for the pass rate."""
    targets = {cost.target for cost in figures.costs}
    return family_size(len(targets), (e.targets for e in figures.unjudged if e.view == view))


def _difference(pair: Pair) -> Difference:
    spread = pair.standard_error, pair.degrees_of_freedom
    if pair.metric == PASS_RATE:
        return Difference("difference", pair.shared_tasks, 0, pair.estimate, *spread)
    return Difference("ratio", pair.shared_tasks, 1, pair.estimate, *spread)


def _tested(figures: Figures | PublicComparison) -> Iterator[Pair]:
    """Yield the pairs with the intervals, tests and verdicts that follow from their errors."""
    margin, possible_rates = figures.quality_margin, _possible_pairs(figures, None)
    rates: dict[tuple[str, str], tuple[Difference, PairVerdict]] = {}
    for view in (None, *VIEW_NAMES):  # the pass rates first
        family = [pair for pair in figures.pairs if pair.view == view]
        found = list(map(_difference, family))
        corrected = holm([each.p_value for each in found], _possible_pairs(figures, view))
        for pair, difference, adjusted in zip(family, found, corrected, strict=True):
            names, (lower, upper) = (pair.a, pair.b), difference.interval()
            verdict, quality = verdict_of(pair.metric, pair.estimate, adjusted), None
            if view is None:
                rates[names] = difference, verdict
            elif names in rates:
                compared = max(possible_rates, len(rates))
                quality = cheaper_quality(verdict, *rates[names], margin, compared)
            fields = dict(pair)
            fields.update(lower=lower, upper=upper, verdict=verdict, cheaper_quality=quality)
            fields.update(p_value=difference.p_value, adjusted_p_value=adjusted)
            yield build(Pair, **fields)


def _applying(**conditions: object) -> list[str]:
    return [code for code, applies in conditions.items() if applies]


def _judged_cost(cost: StatedCost, unjudged: Sequence[NotCompared], *, blocked: bool) -> TargetCost:
    each = None
    if cost.totals and cost.accepted:
        each = {code: per_unit(Decimal(sum_), cost.accepted) for code, sum_ in cost.totals.items()}
    unseparated = cost.view == "billed" and any(
        entry.code == "allocation_key" and cost.target in entry.targets for entry in unjudged
    )
    blockers = _applying(
        claim_blocked=blocked,
        cost_incomplete=cost.accepted and not cost.totals,
        none_accepted=not cost.accepted,
        allocation_key=unseparated,
    )
    return build(
        TargetCost,
        target=cost.target,
        view=cost.view,
        runs=cost.runs,
        accepted=cost.accepted,
        totals=cost.totals,
        per_accepted_outcome=totals_text(each) if each else None,
        publishable=not blockers,
        blockers=blockers,
    )


def _costs_less(cheaper: TargetCost, dearer: TargetCost) -> bool:
    less, more = (cost.per_accepted_outcome or {} for cost in (cheaper, dearer))
    return less.keys() == more.keys() and all(Decimal(less[c]) < Decimal(more[c]) for c in less)


def _is_billed_less(one: str, other: str, costs: _Costs) -> bool:
    sides = [
        cost
        for name in (one, other)
        if (cost := costs.get((name, "billed")))
        and cost.per_accepted_outcome
        and "allocation_key" not in cost.blockers
    ]
    return len(sides) == 2 and _costs_less(*sides)


def _saving(pair: Pair, pairs: _Pairs, costs: _Costs, floors: Mapping[str, str]) -> Saving:
    a, b, view = pair.a, pair.b, pair.view
    cheaper, than, ratio, lower, upper = b, a, pair.estimate, pair.lower, pair.upper
    if ratio >= 1:
        cheaper, than, ratio, lower, upper = a, b, 1 / ratio, 1 / upper, 1 / lower
    sides = costs[cheaper, view], costs[than, view]
    separated, quality = pair.verdict != "indistinguishable", pair.cheaper_quality
    # Not by the bill's verdict, which a correction for more pairs would take away.
    billed = pairs.get((a, b, "billed"), pair)
    is_reversed = (billed.estimate - 1) * (pair.estimate - 1) < 0
    is_reversed |= view != "billed" and _is_billed_less(than, cheaper, costs)
    of_the_pair = _applying(
        # The claim's own blockers cover shared tasks that are too few, or weigh differently.
        not_paired={pair.design, pairs.get((a, b, None), pair).design} != {"paired"},
        cost_not_separated=not separated,
        totals_disagree=separated and not _costs_less(*sides),
        bill_disagrees=separated and is_reversed,
        quality_worse=quality == "worse",
        quality_unclear=separated and quality not in ("no_worse", "worse"),
        below_floor=floors[cheaper] == "failed",
    )
    blockers = list(dict.fromkeys([*sides[0].blockers, *sides[1].blockers, *of_the_pair]))
    return Saving(
        cheaper=cheaper,
        than=than,
        view=sides[0].view,
        ratio=ratio,
        lower=lower,
        upper=upper,
        publishable=not blockers,
        blockers=blockers,
    )


def judged(figures: Figures | PublicComparison, claim: ClaimVerdict) -> PublicComparison:
    """Return the comparison that follows from `figures` and from the benchmark claim."""
    codes = set(claim.readiness.publication.blocker_codes)
    blocked = not (claim.publishable or codes == {_HARMLESS})
    floors = {
        row.benchmark_target_id.removeprefix(FALLBACK): row.quality_floor_status
        for row in claim.target_summaries
    }
    costs = [_judged_cost(cost, figures.unjudged, blocked=blocked) for cost in figures.costs]
    pairs = list(_tested(figures))
    is_chosen = sum(not pair.view for pair in pairs) < _possible_pairs(figures, None)
    by_target: _Costs = {(c.target, c.view): c for c in costs}
    by_names = {(pair.a, pair.b, pair.view): pair for pair in pairs}
    return build(
        PublicComparison,
        version="ruhroh_assets_public_comparison_v1",
        source_refs=figures.source_refs,
        quality_margin=figures.quality_margin,
        costs=costs,
        claims=[_saving(pair, by_names, by_target, floors) for pair in pairs if pair.view],
        pairs=pairs,
        unjudged=figures.unjudged,
        selection=_SELECTION if is_chosen else None,
    )
