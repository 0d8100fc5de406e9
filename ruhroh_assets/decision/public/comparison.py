"""The public comparison: costs per accepted outcome, and "cheaper at no worse quality".

`judged` derives every verdict from the published figures, for the bundle and for `verify` alike.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Literal

from ruhroh_assets.analysis.claim.claim_v2 import FALLBACK
from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    PASS_RATE,
    Pair,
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
    Json,
    Opt,
    Ordinal,
    Rate,
    Ref,
    Text,
    compact,
)
from ruhroh_assets.core.money import per_unit, show_total, totals_text
from ruhroh_assets.core.stats import EVERY_PAIR_UP_TO, holm
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.public.redaction import MESSAGE, Rule, plain

FILE = "public-comparison.json"
VERSION = "ruhroh_assets_public_comparison_v1"
PublicView = Literal["billed", "reported"]
VIEW_NAMES = {"billed": "billed", "reported": "as reported"}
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


class TargetCost(Contract):
    target: Text
    view: PublicView
    runs: Ordinal
    accepted: Count
    totals: Opt[dict[Currency, CanonicalAmount]] = None  # only if complete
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


def standing(blockers: Sequence[str]) -> str:
    """Return whether a cost or claim is publishable, in words."""
    return f"No: {listed((_BLOCKERS[code] for code in blockers), 9)}" if blockers else "Yes"


def _is_public(entry: Json) -> bool:
    return entry["metric"] == PASS_RATE or (entry["metric"] == COST and entry["view"] in VIEW_NAMES)


def _costs(targets: Json) -> Iterator[Json]:
    for name, target in targets.items():
        for view in (view for view in VIEW_NAMES if view in target["views"]):
            cost = {"target": name, "view": view} | {k: target[k] for k in ("runs", "accepted")}
            stated = target["views"][view]
            yield cost | ({"totals": stated["totals"]} if "perAcceptedOutcome" in stated else {})


def public_figures(comparisons: Json) -> Json:
    """Return the figures of the `comparisons` artifact that rest on no estimate."""
    return {
        "qualityMargin": comparisons["qualityMargin"],
        "costs": list(_costs(comparisons["targets"])),
        "pairs": list(filter(_is_public, comparisons["pairs"])),
        "unjudged": [
            compact({key: entry.get(key) for key in NotCompared.model_fields})
            for entry in filter(_is_public, comparisons["unjudged"])
        ],
    }


def _difference(pair: Json) -> Difference:
    spread = {"error": pair["standardError"], "freedom": pair["degreesOfFreedom"]}
    if pair["metric"] == PASS_RATE:
        return Difference("difference", pair["sharedTasks"], 0, pair["estimate"], **spread)
    return Difference("ratio", pair["sharedTasks"], 1, pair["estimate"], **spread)


def _family_sizes(figures: Json) -> dict[str | None, int]:
    """Return how many pairs there could be in each view, and under None for the pass rate."""
    targets, unjudged = {cost["target"] for cost in figures["costs"]}, figures["unjudged"]
    return {
        view: family_size(len(targets), (e["targets"] for e in unjudged if e.get("view") == view))
        for view in (None, *VIEW_NAMES)
    }


def _tested(pairs: Sequence[Json], sizes: Mapping[str | None, int], margin: float) -> list[Json]:
    """Return the pairs with the intervals, tests and verdicts that follow from their errors."""
    families = defaultdict(list)
    for pair in pairs:
        families[pair.get("view")].append(pair)
    tested, rates = [], {}
    for view in (None, *VIEW_NAMES):  # the pass rates first
        found = list(map(_difference, families[view]))
        corrected = holm([difference.p_value for difference in found], sizes[view])
        for pair, difference, adjusted in zip(families[view], found, corrected, strict=True):
            names, (lower, upper) = (pair["a"], pair["b"]), difference.interval()
            verdict, quality = verdict_of(pair["metric"], pair["estimate"], adjusted), None
            if view is None:
                rates[names] = difference, verdict
            elif names in rates:
                quality = cheaper_quality(
                    verdict, *rates[names], margin, max(sizes[None], len(rates))
                )
            test = {"pValue": difference.p_value, "adjustedPValue": adjusted, "verdict": verdict}
            interval = {"lower": lower, "upper": upper}
            tested.append(compact(pair | interval | test | {"cheaperQuality": quality}))
    return tested


def _applying(**conditions: object) -> list[str]:
    return [code for code, applies in conditions.items() if applies]


def _verdict(blockers: list[str]) -> Json:
    return {"publishable": not blockers, "blockers": blockers}


def _judged_cost(cost: Json, unjudged: Sequence[Json], *, blocked: bool) -> Json:
    totals, each = cost.get("totals"), None
    if totals and cost["accepted"]:
        each = {code: per_unit(Decimal(total), cost["accepted"]) for code, total in totals.items()}
    unseparated = cost["view"] == "billed" and any(
        entry["code"] == "allocation_key" and cost["target"] in entry["targets"]
        for entry in unjudged
    )
    blockers = _applying(
        claim_blocked=blocked,
        cost_incomplete=cost["accepted"] and not totals,
        none_accepted=not cost["accepted"],
        allocation_key=unseparated,
    )
    return compact(cost | {"perAcceptedOutcome": each and totals_text(each)} | _verdict(blockers))


def _costs_less(cheaper: Json, dearer: Json) -> bool:
    less, more = (cost.get("perAcceptedOutcome", {}) for cost in (cheaper, dearer))
    return less.keys() == more.keys() and all(Decimal(less[c]) < Decimal(more[c]) for c in less)


def _saving(
    pair: Json,
    pairs: Mapping[tuple[str, str, str | None], Json],
    costs: Mapping[tuple[str, str], Json],
    floors: Mapping[str, str],
) -> Json:
    a, b, view = pair["a"], pair["b"], pair["view"]
    cheaper, than, ratio = b, a, [pair[key] for key in ("estimate", "lower", "upper")]
    if pair["estimate"] >= 1:
        cheaper, than, ratio = a, b, [1 / pair[key] for key in ("estimate", "upper", "lower")]
    sides = costs[cheaper, view], costs[than, view]
    separated, quality = pair["verdict"] != "indistinguishable", pair.get("cheaperQuality")
    billed = pairs.get((a, b, "billed"), pair)
    blockers = _applying(
        # The claim's own blockers cover shared tasks that are too few, or weigh differently.
        not_paired={pair["design"], pairs.get((a, b, None), pair)["design"]} != {"paired"},
        cost_not_separated=not separated,
        totals_disagree=separated and not _costs_less(*sides),
        bill_disagrees={billed["verdict"], pair["verdict"]} == {"b_lower", "b_higher"},
        quality_worse=quality == "worse",
        quality_unclear=separated and quality not in ("no_worse", "worse"),
        below_floor=floors[cheaper] == "failed",
    )
    inherited = [code for side in sides for code in side["blockers"]]
    return (
        {"cheaper": cheaper, "than": than, "view": view}
        | dict(zip(("ratio", "lower", "upper"), ratio, strict=True))
        | _verdict(list(dict.fromkeys([*inherited, *blockers])))
    )


def judged(figures: Json, claim: Json) -> Json:
    """Return the comparison that follows from `figures` and from the benchmark claim."""
    publication = claim["readiness"]["publication"]
    blocked = not (claim["publishable"] or set(publication["blockerCodes"]) == {_HARMLESS})
    floors = {
        row["benchmarkTargetId"].removeprefix(FALLBACK): row["qualityFloorStatus"]
        for row in claim["targetSummaries"]
    }
    costs = [_judged_cost(cost, figures["unjudged"], blocked=blocked) for cost in figures["costs"]]
    sizes = _family_sizes(figures)
    pairs = _tested(figures["pairs"], sizes, figures["qualityMargin"])
    is_chosen = sum("view" not in pair for pair in pairs) < sizes[None]
    by_target = {(cost["target"], cost["view"]): cost for cost in costs}
    by_names = {(pair["a"], pair["b"], pair.get("view")): pair for pair in pairs}
    return {
        "version": VERSION,
        "sourceRefs": figures["sourceRefs"],
        "qualityMargin": figures["qualityMargin"],
        "costs": costs,
        "claims": [_saving(pair, by_names, by_target, floors) for pair in pairs if "view" in pair],
        "pairs": pairs,
        "unjudged": figures["unjudged"],
        **({"selection": _SELECTION} if is_chosen else {}),
    }
