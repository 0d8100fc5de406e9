"""Each target's cost per accepted outcome, its full cost and its range, or why it is withheld."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    VIEWS,
    BenchmarkCost,
    Bounds,
    ComparisonsDocument,
    Cost,
    FullCost,
    HumanTime,
    Target,
    View,
)
from ruhroh_assets.analysis.cost_views import ASSUMPTION, HARNESS, PRICES
from ruhroh_assets.analysis.frontier.frontier_v1 import COST
from ruhroh_assets.analysis.full_cost import TO_COVER, only
from ruhroh_assets.analysis.subscriptions.document import PARTLY_COVERED, PROVISIONAL, UNSETTLED
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.money import show_cost, show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.prices.call_cost import CACHELESS
from ruhroh_assets.report.view import Axis, Chart, Mark, Point, Span, TextTable
from ruhroh_assets.report.views.rates import price_notes, source_names

_MOST_NAMED = 3
_MOST_PLOTTED = 12
_FAR_APART = 30  # times
_NEVER_PUBLISHED = "A range is never published."
_SEE_THE_NOTE = "The note under Cost by target has the cause and the remedy."
_WITHHELD = {
    "none accepted": ("no run was accepted", "Find out why they fail, and run them again."),
    "not reconciled": ("the bill is not reconciled", "Settle what the `reconciled` check lists."),
    "not all billed": ("the bill covers only some runs", "Add the rest of it under `bills:`."),
    PROVISIONAL: ("the declared fee is provisional", "Run again once its period has ended."),
    PARTLY_COVERED: ("a subscription covers only some runs", "Align the windows with its dates."),
    UNSETTLED: ("the declared fee is not spread", "Settle what the `fee_spread` check lists."),
    "no price": ("a model has no price", "Add the model's rates under `prices:` in study.yaml."),
    "no cache count": (
        "without a count of cached tokens, the estimate may be too high",
        "Record each run's cached tokens, 0 if there were none, or its cost.",
    ),
    "may be too high": ("the estimate may be too high", _SEE_THE_NOTE),
    "not all priced": ("some usage could not be priced", _SEE_THE_NOTE),
}
_UNRECORDED = (
    "some runs have no complete cost",
    "Record the cost, or the tokens and a priced model, of every run.",
)
_TO_PUBLISH = (
    "An estimate can't be published, and stays out of the claim and the packet. For a cost "
    "that can, add the provider's bill under `bills:` in study.yaml."
)
_DECLARED = (
    "A declared fee can't be published. The estimate beside it is what the same runs would cost "
    "without the subscription, and was not charged."
)
_ORIGINS = {HARNESS: "the harness", PRICES: "priced tokens"}


class CostRow(NamedTuple):
    """A target's cost in one view, as text."""

    target: str  # or the calls that belong to no run
    view: View
    total: str
    per_accepted: str  # or why it is withheld
    origin: str


class _BestCost(NamedTuple):
    """A target's cost per accepted outcome, in the strongest view that has one."""

    name: str
    view: View
    each: dict[str, str]


@dataclass(frozen=True)
class Withheld:
    """Why a cost is not shown, and what would supply it."""

    reason: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.reason} {self.remedy}"


def _show_bounds(bounds: Bounds) -> str:
    """Return `1.20 to 1.35 USD`, or one amount if both ends read the same."""
    lower, upper = show_total(bounds.lower), show_total(bounds.upper)
    if lower == upper:
        return f"about {lower}"
    return f"{lower.removesuffix(f' {only(bounds.lower)}')} to {upper}"


def _rank(view: View, amounts: dict[str, str]) -> tuple[int, list[tuple[str, Decimal]]]:
    """Return the key that sorts costs by view, and then the cheapest first."""
    return VIEWS.index(view), [(code, Decimal(amount)) for code, amount in amounts.items()]


def _shown_views(target: Target) -> dict[View, Cost]:
    """Return the views with a figure. If none is complete, the estimate may say why not."""
    views = target.views
    settled = any(cost.coverage == "complete" for cost in views.values())
    shown = {view: cost for view, cost in views.items() if cost.totals or view == "declared"}
    wanting = not settled and (not shown or views["estimated"].unpriced_models)
    return {"estimated": views["estimated"], **shown} if wanting else shown


def why_withheld(target: Target, view: View) -> str:
    """Say in a few words why one of a target's views has no cost per accepted outcome."""
    cost = target.views[view]
    if cost.coverage == "complete":
        return "not reconciled" if target.accepted else "none accepted"
    if view == "declared" and cost.doubts:
        return cost.doubts[0]
    if view == "billed":
        return "not all billed"
    if cost.unpriced_models:
        return "no price"
    if cost.coverage == "unknown" and cost.totals and cost.doubts:
        return "no cache count" if CACHELESS.reason in cost.doubts else "may be too high"
    recorded = cost.runs_with_cost or sum((cost.runs_by_source or {}).values())
    if lacking := target.runs - recorded:
        return f"{lacking:,} unrecorded"
    return "not all priced" if cost.doubts else "incomplete"


def _origin(view: View, cost: Cost) -> str:
    if view == "declared":
        return "a subscription's fee"
    if view != "estimated":
        return "the bill" if view == "billed" else "the provider's charges"
    used = {_ORIGINS[source]: runs for source, runs in (cost.runs_by_source or {}).items() if runs}
    return ", ".join(f"{origin} ({n:,})" if len(used) > 1 else origin for origin, n in used.items())


def _total(cost: Cost) -> str:
    return show_cost(cost.totals, cost.coverage) or "unknown"


def cost_rows(document: ComparisonsDocument) -> list[CostRow]:
    """Return each target's rows, one for each view worth showing, and then the calls in no run."""
    rows = []
    for name, target in document.targets.items():
        for view, cost in _shown_views(target).items():
            each = show_total(cost.per_accepted_outcome or {})
            if target.cost_range and target.cost_range.view == view:
                each = f"{_show_bounds(target.cost_range)}: {why_withheld(target, view)}"
            each = each or f"withheld: {why_withheld(target, view)}"
            rows.append(CostRow(name, view, _total(cost), each, _origin(view, cost)))
    if loose := document.unattached:
        name, cost = f"({counted(loose.calls, 'call')} in no run)", loose.views["estimated"]
        origin = _ORIGINS[PRICES] if cost.totals else ""
        rows.append(CostRow(name, "estimated", _total(cost), "", origin))
    return rows


def _needs_a_bill(target: Target) -> bool:
    if "declared" in target.views:
        return False
    billed = target.views.get("billed")
    return target.views["reported"].coverage != "complete" and not (billed and billed.totals)


def cost_note(document: ComparisonsDocument) -> str | None:
    """Return the note under `cost_rows`: where prices came from, and what to do about gaps."""
    prices, targets = document.prices, document.targets.values()
    notes = [f"Prices are from {sources}."] if (sources := source_names(prices)) else []
    # A target that needs no estimate needs no price.
    estimates = [_shown_views(target).get("estimated") for target in targets]
    estimates += document.unattached.views.values() if document.unattached else ()
    named = {model for cost in estimates if cost for model in cost.unpriced_models or ()}
    unpriced = [entry for entry in prices.unpriced if entry.model in named]
    relevant = prices.model_copy(update={"unpriced": unpriced})
    notes += price_notes(relevant, "under `prices:` in study.yaml")
    if any(map(_needs_a_bill, targets)):
        notes.append(_TO_PUBLISH)
    if any("declared" in target.views for target in targets):
        notes.append(_DECLARED)
    return " ".join(notes) or None


def cost_table(document: ComparisonsDocument) -> TextTable:
    """Return `cost_rows` and `cost_note` as a table."""
    columns = ["Target", "View", "Cost", "Cost per accepted", "From"]
    rows = [list(row) for row in cost_rows(document)]
    return TextTable("Cost by target", columns, rows, cost_note(document))


def _best_costs(document: ComparisonsDocument) -> list[_BestCost]:
    """Return the targets that have a cost per accepted outcome: by view, then cheapest first."""
    costs = (
        _BestCost(name, view, each)
        for name, target in document.targets.items()
        for view, each in islice(target.costs.items(), 1)
    )
    return sorted(costs, key=lambda cost: _rank(cost.view, cost.each))


def withheld_costs(document: ComparisonsDocument) -> list[Withheld]:
    """Return why the other targets have none, the commonest reason first."""
    lacking: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, target in document.targets.items():
        if not target.costs:
            view = min(_shown_views(target) or target.views, key=VIEWS.index)
            lacking[_WITHHELD.get(why_withheld(target, view), _UNRECORDED)].append(name)
    withheld = []
    for (why, remedy), names in sorted(lacking.items(), key=lambda item: -len(item[1])):
        whom = f"{len(names):,} targets" if names[3:] else listed(names)  # the table names them all
        withheld.append(Withheld(f"No exact cost for {whom}: {why}.", remedy))
    return withheld


def _span(document: ComparisonsDocument, cost: _BestCost, currency: str) -> Span:
    """Return a cost with the frontier's interval, unless a plan's weights make that another's."""
    value = float(cost.each[currency])
    spans = (
        Span(value, estimate.ci95.lower, estimate.ci95.upper)
        for entry in document.frontiers
        if entry.view == cost.view and currency == "USD"
        for target in entry.frontier.targets
        if target.benchmark_target_id == cost.name
        for estimate in target.objectives
        if estimate.objective == COST and estimate.ci95 and estimate.value is not None
        if math.isclose(estimate.value, value, abs_tol=1e-6)
    )
    return next(spans, Span(value))


def cost_charts(document: ComparisonsDocument) -> Iterator[Chart]:
    """Yield a chart of costs for each view and currency, which never share an axis."""
    below_floor, withheld = document.below_floor, withheld_costs(document)
    groups: dict[tuple[View, str], list[Point]] = defaultdict(list)
    for cost in _best_costs(document):
        for code in cost.each:
            text = show_total(cost.each) if len(cost.each) == 1 else f"of {show_total(cost.each)}"
            mark: Mark = "alert" if below_floor.get(cost.name) else "solid"
            point = Point(cost.name, text, _span(document, cost, code), mark)
            groups[cost.view, code].append(point)
    title = "Cost per accepted outcome"
    for (view, code), points in groups.items():
        lines = " Lines are 95% intervals." * any(p.x.lower is not None for p in points)
        yield Chart(
            title,
            "bars",
            tuple(points),
            Axis(f"{code} per accepted outcome"),
            key=(("alert", "has not cleared the quality floor"),),
            view=view,
            note=f"Each cost includes the runs that failed.{lines}",
            withheld=tuple(map(str, withheld)),
        )
        withheld = []
    if withheld:
        yield Chart(title, "bars", (), withheld=tuple(map(str, withheld)))


def _full_amounts(cost: FullCost) -> dict[str, str]:
    return cost.per_accepted_outcome or cost.at_least or {}


def _show_full(cost: FullCost) -> str:
    return show_total(_full_amounts(cost), whole=not cost.at_least) or "unknown"


def _full_label(cost: FullCost) -> str:
    if cost.log_is_empty:
        return f"{cost.view}; the log has no rows"
    if cost.minutes_are_declared:
        return f"{cost.view}; minutes as declared"
    return cost.basis or cost.view


def _full_costs(document: ComparisonsDocument) -> dict[str, FullCost]:
    """Return the targets' full costs: complete ones first, then by view, then cheapest first."""
    costs = [(name, each.full_cost) for name, each in document.targets.items() if each.full_cost]
    costs.sort(key=lambda item: _rank(item[1].view, _full_amounts(item[1])))
    return dict(sorted(costs, key=lambda item: not item[1].per_accepted_outcome))


def _minutes(time: HumanTime) -> str:
    return f"{'≥ ' * bool(time.untimed)}{time.minutes:,.0f}"


def _spent(time: HumanTime) -> str:
    cost = f" ({show_total(time.totals, whole=not time.untimed)})" if time.totals else ""
    return f"{_minutes(time)} minutes of human time{cost}"


def _full_cost_caveats(document: ComparisonsDocument, costs: dict[str, FullCost]) -> Iterator[str]:
    unknown = {name: cost for name, cost in costs.items() if cost.human_is_unknown}
    if unknown:
        whom, why = listed(unknown, _MOST_NAMED), next(iter(unknown.values())).reason
        yield f"Human time is not all known for {whom}. {why} {TO_COVER}"
    if document.unassigned_time:
        yield (
            f"{_spent(document.unassigned_time)} belong to no target, and are in no full cost. "
            "Give those events a `run_id` or a `target`."
        )
    if late := [name for name, cost in costs.items() if cost.late_time]:
        yield (
            f"Rework after the window may have been for {listed(late, _MOST_NAMED)}, and is in no "
            "full cost here. Give each event the `run_id` that it was for."
        )
    if document.excluded_time:
        yield (
            f"{_spent(document.excluded_time)} went to excluded runs. Like those runs' agent cost, "
            "they are in no full cost."
        )
    if any(cost.rework_is_open for cost in costs.values()):
        yield "The log ends before the rework period does, so later rework may add to the cost."
    if any(len(_full_amounts(cost)) > 1 for cost in costs.values()):
        yield "Currencies are never added. For one figure, give `costs` in the agent's currency."


def cost_lines(document: ComparisonsDocument) -> Iterator[str]:
    """Yield the lowest full costs, what they leave out, and the ranges that stand for a figure."""
    costs = _full_costs(document)
    known = [
        f"{name} {_show_full(cost)} ({_full_label(cost)}, "
        f"{show_total(cost.parts['human'])} of it human)"
        for name, cost in costs.items()
        if cost.per_accepted_outcome
    ]
    if known:
        yield f"Full cost per accepted outcome: {listed(known, _MOST_NAMED)}."
    yield from _full_cost_caveats(document, costs)
    ranges = [
        f"{name} {_show_bounds(target.cost_range)} ({target.cost_range.view})"
        for name, target in document.targets.items()
        if target.cost_range and not target.costs
    ]
    if ranges:
        yield f"A range, as a few runs lack their cost: {listed(ranges, _MOST_NAMED)}. {ASSUMPTION}"


def _full_cost_table(document: ComparisonsDocument, costs: dict[str, FullCost]) -> TextTable:
    rows = [
        [
            name,
            _show_full(cost),
            _show_bounds(cost.interval) if cost.interval else "",
            show_total(cost.parts["agent"]) or "unknown",
            show_total(cost.parts["human"], whole=not cost.human_is_unknown) or "unknown",
            _minutes(cost.human_time) if cost.human_time else "unknown",
            _full_label(cost),
            cost.reason or "",
        ]
        for name, cost in costs.items()
    ]
    columns = ["Target", "Full cost", "95% interval", "Agent", "Human", "Minutes in all", "Basis"]
    method = "The agent's cost plus logged human time at the study's rate, failed runs included."
    note = " ".join([method, *_full_cost_caveats(document, costs)])
    return TextTable("Full cost per accepted outcome", [*columns, "Remark"], rows, note)


def _benchmark_row(benchmark: str, name: str, cost: BenchmarkCost) -> list[str]:
    start, span = [benchmark, name, f"{cost.accepted:,} of {cost.runs:,}"], cost.cost_range
    if span:
        return [*start, _show_bounds(span), span.view, f"{span.missing:,}"]
    if cost.view and cost.per_accepted_outcome:
        return [*start, show_total(cost.per_accepted_outcome), cost.view, "0"]
    return [*start, "withheld", "", "over a tenth" if cost.accepted else ""]


def cost_tables(document: ComparisonsDocument) -> Iterator[TextTable]:
    """Yield the table of costs, and those of full cost, ranges and benchmarks if they have rows."""
    yield cost_table(document)
    if costs := _full_costs(document):
        yield _full_cost_table(document, costs)
    targets, note = document.targets.items(), f"{ASSUMPTION} {_NEVER_PUBLISHED}"
    ranges = [
        [name, _show_bounds(span), span.view, f"{span.missing:,} of {counted(target.runs, 'run')}"]
        for name, target in targets
        if (span := target.cost_range)
    ]
    if ranges:
        columns = ["Target", "Cost per accepted", "View", "Without a cost"]
        yield TextTable("Cost ranges", columns, ranges, note)
    rows = [
        _benchmark_row(benchmark, name, cost)
        for name, target in targets
        for benchmark, cost in (target.by_benchmark or {}).items()
    ]
    if rows:
        columns = ["Benchmark", "Target", "Accepted", "Cost per accepted", "View", "Without a cost"]
        rows.sort(key=lambda row: collated(row[0]))
        yield TextTable("Cost by benchmark", columns, rows, note)


def cost_numbers(document: ComparisonsDocument) -> dict[str, float]:
    """Return the costs and the full costs to plot across windows, by their labels."""
    best = sorted(_best_costs(document))[:_MOST_PLOTTED]  # by name
    full = sorted(_full_costs(document).items())[:_MOST_PLOTTED]
    costs = [(view.capitalize(), name, each) for name, view, each in best]
    costs += [(f"Full cost ({c.view}) in", name, c.per_accepted_outcome or {}) for name, c in full]
    return {
        f"{what} {code} per accepted outcome: {name}": float(amount)
        for what, name, each in costs
        for code, amount in each.items()
    }


def full_cost_charts(document: ComparisonsDocument) -> Iterator[Chart]:
    """Yield a chart of full cost's parts for each view and currency, which never share an axis."""
    groups: dict[tuple[View, str], list[Point]] = defaultdict(list)
    withheld = []
    for name, cost in _full_costs(document).items():
        if not (cost.per_accepted_outcome and (code := only(cost.per_accepted_outcome))):
            withheld.append(f"{name}: {cost.reason or 'Its parts are in different currencies.'}")
            continue
        ends = [cost.interval.lower, cost.interval.upper] if cost.interval else []
        span = Span(*(float(each[code]) for each in (cost.per_accepted_outcome, *ends)))
        agent = float(cost.parts["agent"][code])
        text = (
            f"{_show_full(cost)}, {1 - agent / span.value:.0%} human"
            if span.value
            else _show_full(cost)
        )
        groups[cost.view, code].append(Point(name, text, span, start=agent))
    for (view, code), points in groups.items():
        # One dear target would squeeze the parts of all the others into a dot.
        is_log = 0 < _FAR_APART * min(p.start or 0 for p in points) < max(p.x.value for p in points)
        yield Chart(
            "The parts of full cost",
            "dots",
            tuple(points),
            Axis(f"{code} per accepted outcome", log=is_log, lines=() if is_log else ((0, ""),)),
            key=(("hollow", "the agent alone"), ("solid", "with human time")),
            view=view,
            note="Lines are 95% intervals of the full cost.",
            withheld=tuple(withheld[:_MOST_PLOTTED]),
        )
        withheld = []
