"""Full cost with its parts, and the ranges of targets that lack a few runs' cost."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    VIEWS,
    BenchmarkCost,
    Bounds,
    ComparisonsDocument,
    FullCost,
    HumanTime,
    View,
)
from ruhroh_assets.analysis.cost_range import ASSUMPTION
from ruhroh_assets.analysis.full_cost import TO_COVER, only
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import Axis, Chart, Point, Span, TextTable

_MOST_NAMED = 3
_MOST_PLOTTED = 12
_FAR_APART = 30  # times
_NEVER_PUBLISHED = "A range is never published."


def show_bounds(bounds: Bounds) -> str:
    """Return `1.20 to 1.35 USD`, or one amount if both ends read the same."""
    lower, upper = show_total(bounds.lower), show_total(bounds.upper)
    if lower == upper:
        return f"about {lower}"
    return f"{lower.removesuffix(f' {only(bounds.lower)}')} to {upper}"


def _figure(cost: FullCost) -> dict[str, str]:
    return cost.per_accepted_outcome or cost.at_least or {}


def _shown(cost: FullCost) -> str:
    return show_total(_figure(cost), whole=not cost.at_least) or "unknown"


def _label(cost: FullCost) -> str:
    if cost.log_is_empty:
        return f"{cost.view}; the log has no rows"
    if cost.minutes_are_declared:
        return f"{cost.view}; minutes as declared"
    return cost.basis or cost.view


def full_costs(document: ComparisonsDocument) -> dict[str, FullCost]:
    """Return the targets' full costs: complete ones first, then by view, then cheapest first."""

    def order(name: str) -> tuple[bool, int, list[tuple[str, Decimal]]]:
        cost = costs[name]
        amounts = [(code, Decimal(amount)) for code, amount in _figure(cost).items()]
        return not cost.per_accepted_outcome, VIEWS.index(cost.view), amounts

    costs = {name: each.full_cost for name, each in document.targets.items() if each.full_cost}
    return {name: costs[name] for name in sorted(costs, key=order)}


def _minutes(time: HumanTime) -> str:
    return f"{'≥ ' * bool(time.untimed)}{time.minutes:,.0f}"


def _spent(time: HumanTime) -> str:
    cost = f" ({show_total(time.totals, whole=not time.untimed)})" if time.totals else ""
    return f"{_minutes(time)} minutes of human time{cost}"


def _caveats(document: ComparisonsDocument, costs: dict[str, FullCost]) -> Iterator[str]:
    unknown = {name: cost for name, cost in costs.items() if cost.human_is_unknown}
    if unknown:
        whom, why = listed(unknown, _MOST_NAMED), next(iter(unknown.values())).reason
        yield f"Human time is not all known for {whom}. {why} {TO_COVER}"
    if document.unassigned_time:
        yield (
            f"{_spent(document.unassigned_time)} belong to no target, and are in no full cost. "
            "Give those events a `run_id` or a `target`."
        )
    if document.excluded_time:
        yield (
            f"{_spent(document.excluded_time)} went to excluded runs. Like those runs' agent cost, "
            "they are in no full cost."
        )
    if any(cost.rework_is_open for cost in costs.values()):
        yield "The log ends before the rework period does, so later rework may add to the cost."
    if any(len(_figure(cost)) > 1 for cost in costs.values()):
        yield "Currencies are never added. For one figure, give `costs` in the agent's currency."


def full_cost_lines(document: ComparisonsDocument) -> list[str]:
    """Return the lowest full costs in a sentence, and what they leave out."""
    costs = full_costs(document)
    known = [
        f"{name} {_shown(cost)} ({_label(cost)}, {show_total(cost.parts['human'])} of it human)"
        for name, cost in costs.items()
        if cost.per_accepted_outcome
    ]
    lines = [f"Full cost per accepted outcome: {listed(known, _MOST_NAMED)}."] if known else []
    return [*lines, *_caveats(document, costs)]


def range_lines(document: ComparisonsDocument) -> list[str]:
    """Return a sentence on the targets that have a range in place of a figure."""
    ranges = [
        f"{name} {show_bounds(target.cost_range)} ({target.cost_range.view})"
        for name, target in document.targets.items()
        if target.cost_range and not target.costs
    ]
    said = f"A range, as a few runs lack their cost: {listed(ranges, _MOST_NAMED)}. {ASSUMPTION}"
    return [said] if ranges else []


def _full_cost_table(document: ComparisonsDocument, costs: dict[str, FullCost]) -> TextTable:
    rows = [
        [
            name,
            _shown(cost),
            show_bounds(cost.interval) if cost.interval else "",
            show_total(cost.parts["agent"]) or "unknown",
            show_total(cost.parts["human"], whole=not cost.human_is_unknown) or "unknown",
            _minutes(cost.human_time) if cost.human_time else "unknown",
            _label(cost),
            cost.reason or "",
        ]
        for name, cost in costs.items()
    ]
    columns = ["Target", "Full cost", "95% interval", "Agent", "Human", "Minutes in all", "Basis"]
    method = "The agent's cost plus logged human time at the study's rate, failed runs included."
    note = " ".join([method, *_caveats(document, costs)])
    return TextTable("Full cost per accepted outcome", [*columns, "Remark"], rows, note)


def _benchmark_row(benchmark: str, name: str, cost: BenchmarkCost) -> list[str]:
    start, span = [benchmark, name, f"{cost.accepted:,} of {cost.runs:,}"], cost.cost_range
    if span:
        return [*start, show_bounds(span), span.view, f"{span.missing:,}"]
    if cost.view and cost.per_accepted_outcome:
        return [*start, show_total(cost.per_accepted_outcome), cost.view, "0"]
    return [*start, "withheld", "", "over a tenth" if cost.accepted else ""]


def full_cost_tables(document: ComparisonsDocument) -> Iterator[TextTable]:
    """Yield the tables of full cost, of ranges and of cost by benchmark, where they have rows."""
    if costs := full_costs(document):
        yield _full_cost_table(document, costs)
    targets, note = document.targets.items(), f"{ASSUMPTION} {_NEVER_PUBLISHED}"
    ranges = [
        [name, show_bounds(span), span.view, f"{span.missing:,} of {counted(target.runs, 'run')}"]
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


def full_cost_numbers(document: ComparisonsDocument) -> dict[str, float]:
    """Return the full costs to plot across windows, by their labels."""
    return {
        f"Full cost ({cost.view}) in {code} per accepted outcome: {name}": float(amount)
        for name, cost in sorted(full_costs(document).items())[:_MOST_PLOTTED]
        for code, amount in (cost.per_accepted_outcome or {}).items()
    }


def full_cost_charts(document: ComparisonsDocument) -> Iterator[Chart]:
    """Yield a chart of full cost's parts for each view and currency, which never share an axis."""
    groups: dict[tuple[View, str], list[Point]] = defaultdict(list)
    withheld = []
    for name, cost in full_costs(document).items():
        if not (cost.per_accepted_outcome and (code := only(cost.per_accepted_outcome))):
            withheld.append(f"{name}: {cost.reason or 'Its parts are in different currencies.'}")
            continue
        ends = [cost.interval.lower, cost.interval.upper] if cost.interval else []
        span = Span(*(float(each[code]) for each in (cost.per_accepted_outcome, *ends)))
        agent = float(cost.parts["agent"][code])
        text = f"{_shown(cost)}, {1 - agent / span.value:.0%} human" if span.value else _shown(cost)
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
