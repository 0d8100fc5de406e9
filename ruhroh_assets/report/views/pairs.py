"""The pairs of targets in sentences, tables and charts: who is cheaper, and who lacks evidence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    FULL_COST,
    PASS_RATE,
    VIEWS,
    Metric,
    Pair,
    Quality,
    Scope,
    Selection,
    Target,
    Unjudged,
    View,
)
from ruhroh_assets.analysis.comparisons.pairs import KINDS
from ruhroh_assets.analysis.difference import Design
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import Axis, Chart, Mark, Point, Span, TextTable

_MOST_LINES = 6
_MOST_PAIRS = 15
_METHOD = "Clear means p < 0.05 after Holm's correction for the number of pairs."
_UNPAIRED = (
    "Unpaired targets ran different tasks, so a difference may come from the work that each "
    "was given."
)
_TO_SETTLE = "`ruhroh-assets plan` says what it would take."
_CAUSES = {
    "conflicting_benchmark_target_identity": "the runs are of more than one system",
    "runs_missing_benchmark_target_id": "the runs name no target",
}
_QUALITY: dict[Quality | None, str] = {
    "no_worse": ", at no worse quality",
    "worse": ", but passed less often",
    "unclear": "; a fall in quality is neither shown nor ruled out",
    None: "",
}
# For each target, the scenarios in which it has not cleared the quality floor.
_BelowFloor = Mapping[str, set[str]]


@dataclass
class Standing:
    """One target against each of the others, best first, with the pair that says so."""

    name: str
    target: Target
    better_than: dict[str, Pair] = field(default_factory=dict)  # uses less, or passes more often
    worse_than: dict[str, Pair] = field(default_factory=dict)
    level_with: dict[str, Pair] = field(default_factory=dict)

    def cheaper_at(self, quality: Quality) -> list[str]:
        """Return the targets that it is cheaper than at that quality."""
        return [name for name, pair in self.better_than.items() if pair.cheaper_quality == quality]

    @property
    def is_undercut(self) -> bool:
        """Whether another is cheaper, and isn't shown to pass less often."""
        return any(pair.cheaper_quality != "worse" for pair in self.worse_than.values())


@dataclass(frozen=True)
class Family:
    """The pairs that were corrected together."""

    metric: Metric
    view: View | None
    scenario: str | None
    pairs: list[Pair]
    unjudged: list[Unjudged]
    standings: list[Standing]  # of the targets in `pairs`, by their own figure
    unreported: int  # pairs
    selection: Selection | None  # if there are such pairs

    @property
    def frontier(self) -> list[Standing]:
        """The standings that pass more often than all that use less, by the figures alone."""
        leading = self.standings[:1]
        for standing in self.standings:
            if standing.target.pass_rate > leading[-1].target.pass_rate:
                leading.append(standing)
        return leading


def _order(target: Target, metric: Metric, view: View | None) -> list[tuple[str, Decimal | float]]:
    if view:
        each = target.cost_in(metric, view)
        return [(currency, Decimal(amount)) for currency, amount in each.items()]
    if metric == PASS_RATE:
        return [("", -target.pass_rate)]
    return [("", target.tokens_per_accepted_outcome or 0)]


def _family(scope: Scope, scenario: str | None, metric: Metric, view: View | None) -> Family:
    pairs = [pair for pair in scope.pairs if (pair.metric, pair.view) == (metric, view)]
    names = sorted(
        {name for pair in pairs for name in (pair.a, pair.b)},
        key=lambda name: (_order(scope.targets[name], metric, view), collated(name)),
    )
    rank = {name: place for place, name in enumerate(names)}
    pairs.sort(key=lambda pair: sorted((rank[pair.a], rank[pair.b])))
    standings = {name: Standing(name, scope.targets[name]) for name in names}
    for pair in pairs:
        a, b = standings[pair.a], standings[pair.b]
        if pair.verdict == "indistinguishable":
            a.level_with[b.name] = b.level_with[a.name] = pair
        else:
            b_is_better = pair.verdict == ("b_higher" if metric == PASS_RATE else "b_lower")
            better, worse = (b, a) if b_is_better else (a, b)
            better.better_than[worse.name] = worse.worse_than[better.name] = pair
    unjudged = [entry for entry in scope.unjudged if (entry.metric, entry.view) == (metric, view)]
    unreported = scope.unreported(metric, view)
    chosen = unreported, scope.selection if unreported else None
    return Family(metric, view, scenario, pairs, unjudged, list(standings.values()), *chosen)


def families(scope: Scope, scenario: str | None = None) -> list[Family]:
    """Return the families of the pass rate, each view of cost from the strongest, and tokens."""
    entries: list[Pair | Unjudged] = [*scope.pairs, *scope.unjudged]
    present = {(entry.metric, entry.view) for entry in entries}
    return [_family(scope, scenario, *kind) for kind in KINDS if kind in present]


def full_cost_family(scope: Scope) -> Family | None:
    """Return the family of full cost with the most pairs, in the strongest view on a tie."""
    found = [_family(scope, None, FULL_COST, view) for view in VIEWS]
    present = [family for family in found if family.pairs or family.unjudged]
    return max(present, key=lambda family: len(family.pairs), default=None)


def _subject(family: Family) -> str:
    """Return a family's title, such as `Estimated cost per accepted outcome in gaia alone`."""
    used = f"{family.view.capitalize()} cost" if family.view else "Tokens"
    used = f"Full cost ({family.view})" if family.metric == FULL_COST else used
    what = "Pass rate" if family.metric == PASS_RATE else f"{used} per accepted outcome"
    return f"{what} in {family.scenario} alone" if family.scenario else what


def _figure(family: Family, target: Target) -> str:
    """Return what a target uses per accepted outcome, in the family's measure."""
    if family.view:
        return show_total(target.cost_in(family.metric, family.view))
    return f"{target.tokens_per_accepted_outcome or 0:,.0f} tokens"


def show_ratio(value: float) -> str:
    """Return a ratio with two decimals or, if it is small, two digits."""
    return f"{value:,.2f}" if value >= 0.1 else f"{value:#.2g}"


def show_p_value(p: float) -> str:
    """Return a p-value with three decimals, or say that it is below them."""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _percent(share: float) -> str:
    """Return a share as a percentage that is never rounded to nothing, or to everything."""
    return f"{min(share, 0.999):.1%}" if not 0.01 <= abs(share) <= 0.99 else f"{share:.0%}"


def _saving(pair: Pair) -> list[float]:
    """Return what the cheaper side saves, and then its interval."""
    if pair.verdict == "b_lower":
        return [1 - value for value in (pair.estimate, pair.upper, pair.lower)]
    return [1 - 1 / value for value in (pair.estimate, pair.lower, pair.upper)]


def _basis(pairs: Sequence[Pair]) -> str:
    """Return what the pairs rest on, such as `on 40 shared tasks`."""

    def tasks(design: Design) -> str | None:
        counts = [count for pair in pairs if pair.design == design for count in pair.tasks]
        return _span(f"{min(counts):,}", f"{max(counts):,}") if counts else None

    paired, unpaired = tasks("paired"), tasks("unpaired")
    bases = {f"on {paired} shared tasks": paired, f"unpaired on {unpaired} tasks each": unpaired}
    return " or ".join(text for text, used in bases.items() if used)


def _tally(family: Family) -> str:
    """Say how many of a family's pairs clearly differ."""
    start, pairs = f"{_subject(family)}, {_basis(family.pairs)}", len(family.pairs)
    differ = sum(pair.verdict != "indistinguishable" for pair in family.pairs)
    if pairs == 1:
        return f"{start}: {'a clear' if differ else 'no clear'} difference."
    among = f"{pairs:,} pairs of {len(family.standings):,} targets"
    chosen = f", chosen from {pairs + family.unreported:,}" if family.unreported else ""
    return f"{start}: a clear difference in {differ:,} of {among}{chosen}."


def _which_pairs(selection: Selection) -> str:
    named = [f"{name} ({', '.join(why)})" for name, why in selection.references.items()]
    return f"{selection.rule} References: {listed(named, len(named)) or 'none'}."


def _quality(standing: Standing) -> str:
    """Return the clause that says what the saving does to the pass rate."""
    others, worse = standing.better_than, standing.cheaper_at("worse")
    if len(others) == 1:
        [pair] = others.values()
        if not pair.pass_rates:
            return ""
        rates = pair.pass_rates if standing.name == pair.a else pair.pass_rates[::-1]
        places = 1 if 0 < abs(rates[0] - rates[1]) <= 0.01 else 0
        shown = f"{rates[0]:.{places}%} against {rates[1]:.{places}%}"
        return f"{_QUALITY[pair.cheaper_quality]} ({shown})"
    if worse:
        whom = f"{len(worse)} of them" if worse[2:] else listed(worse)
        return f"{_QUALITY['worse']} than {'each of them' if len(worse) == len(others) else whom}"
    is_no_worse = len(standing.cheaper_at("no_worse")) == len(others)
    return _QUALITY["no_worse" if is_no_worse else "unclear"]


def _cheaper(family: Family, standing: Standing, below_floor: _BelowFloor) -> str:
    savings = sorted(map(_saving, standing.better_than.values()))
    by = _span(_percent(savings[0][0]), _percent(savings[-1][0]))
    if len(savings) == 1:
        by += f" (95% interval {_percent(savings[0][1])} to {_percent(savings[0][2])})"
    verb = "is cheaper" if family.view else "uses fewer"
    others = listed(standing.better_than) if len(savings) < 4 else f"{len(savings)} others"
    facts = f"{_figure(family, standing.target)}, {standing.target.pass_rate:.0%} accepted"
    missed = below_floor.get(standing.name, set())
    if family.scenario in missed if family.scenario else missed:
        facts += ", quality floor not cleared"
    return f"{standing.name} ({facts}) {verb} than {others} by {by}{_quality(standing)}."


def _level(family: Family, pairs: Sequence[Pair]) -> str:
    """Name the pairs that can't be told apart. A lone one has its interval, as it is no tie."""
    named = [f"{pair.a} and {pair.b}" for pair in pairs[:3]]
    if len(pairs) == 1:
        verb, ends = "costs" if family.view else "uses", (pairs[0].lower, pairs[0].upper)
        times = " to ".join(map(show_ratio, ends))
        return f"{named[0]} (the second {verb} {times} times as much)"
    return "; ".join(named + [counted(len(pairs) - 3, "more pair")] * bool(pairs[3:]))


def _verdicts(family: Family, below_floor: _BelowFloor) -> Iterator[str]:
    yield _tally(family)
    yield from [pair.note for pair in family.pairs if pair.design == "unpaired" and pair.note][:1]
    few = len(family.standings) <= _MOST_LINES
    rest = [] if few else [each.name for each in family.standings if each.is_undercut]
    # The pair that would show a target to be undercut may be unreported.
    leading = family.frontier if family.unreported else family.standings
    shown = [each for each in leading if each.better_than and each.name not in rest]
    yield from (_cheaper(family, each, below_floor) for each in shown[:_MOST_LINES])
    if more := [each.name for each in shown[_MOST_LINES:]]:
        yield f"Also ahead of some others, as the report shows: {listed(more, 3)}."
    if rest:
        verb = "More expensive" if family.view else "Using more tokens"
        yield f"{verb} than another target that isn't shown to pass less often: {listed(rest, 3)}."
    if level := [pair for pair in family.pairs if pair.verdict == "indistinguishable"]:
        yield f"Can't be told apart: {_level(family, level)}. {_TO_SETTLE}"


def _by_cause(family: Family) -> list[list[Unjudged]]:
    """Return what was not compared, grouped by its cause, the commonest first."""
    groups: dict[tuple[str, int], list[Unjudged]] = {}
    for entry in family.unjudged:
        groups.setdefault((entry.code, len(entry.targets)), []).append(entry)
    return sorted(groups.values(), key=len, reverse=True)


def _lacking(family: Family) -> Iterator[str]:
    where = f" in {family.scenario}" if family.scenario else ""
    for first, *others in _by_cause(family)[:3]:
        if len(first.targets) == 2:
            more = f", and {counted(len(others), 'more pair')}" if others else ""
            pair = " against ".join(first.targets)
            start = f"Lacking the evidence on {'cost' if family.view else 'tokens'}{where}"
            yield f"{start}: {pair}{more}. {first.reason} {first.remedy}"
            continue
        noun = f"{family.view} cost" if family.view else "token count"
        cause = _CAUSES.get(first.code, f"runs have no complete {noun}")
        names = listed((entry.targets[0] for entry in (first, *others)), 4)
        yield f"Lacking the evidence{where}, as {cause}: {names}. {first.remedy}"


def _pass_rate(family: Family) -> str:
    if family.pairs[1:]:
        return _tally(family)
    [pair] = family.pairs
    by, lower, upper = (f"{100 * value:+.1f}" for value in (pair.estimate, pair.lower, pair.upper))
    return f"{_tally(family)} {pair.b} against {pair.a}: {by} points ({lower} to {upper})."


def _telling(candidates: Sequence[Family]) -> list[Family]:
    """Return the families that compare a pair which no stronger view does."""
    told: set[tuple[str, str]] = set()
    chosen = []
    for family in candidates:
        if new := {(pair.a, pair.b) for pair in family.pairs} - told:
            told |= new
            chosen.append(family)
    return chosen


def full_cost_verdicts(families: Sequence[Family], below_floor: _BelowFloor) -> list[str]:
    """Say who is cheaper once human time counts. `plan` doesn't plan for that."""
    lines = (line for each in families if each.pairs for line in _verdicts(each, below_floor))
    return [line.removesuffix(f" {_TO_SETTLE}") for line in lines]


def comparison_lines(
    whole: Sequence[Family], parts: Sequence[Family], below_floor: _BelowFloor
) -> list[str]:
    """Compare cost in the whole window, or else in its fullest scenario, or else tokens."""
    if not whole:
        return []
    rate, *costs, tokens = whole
    fuller = [family for family in parts if family.view and family.pairs]
    told = _telling(costs) or fuller[:1] or _telling([tokens])
    lines = []
    if not any(family.pairs for family in costs):
        nearest = min(
            costs, key=lambda family: sum(e.code == "incomplete_coverage" for e in family.unjudged)
        )
        lines.append(
            "Cost can't be compared over all scenarios, as too few targets have it on every run."
            if fuller
            else next(_lacking(nearest))
        )
    lines += [_which_pairs(each.selection) for each in (*told, rate) if each.selection][:1]
    for family in told:
        lines += _verdicts(family, below_floor)
    if told:
        lines += _lacking(max(told, key=lambda family: len(family.pairs)))
    if others := {f.scenario: len(f.standings) for f in fuller if f not in told}:
        where = listed(f"{name} ({count:,} targets)" for name, count in others.items())
        lines.append(f"The report also compares cost within {where}.")
    return [*lines, _pass_rate(rate)] if rate.pairs else lines


def _verdict(family: Family, pair: Pair) -> str:
    if pair.verdict == "indistinguishable":
        return "can't be told apart"
    lower, higher = (pair.b, pair.a) if pair.verdict == "b_lower" else (pair.a, pair.b)
    if family.metric == PASS_RATE:
        return f"{higher} passes more often"
    verb = "is cheaper" if family.view else "uses fewer"
    return f"{lower} {verb}{_QUALITY[pair.cheaper_quality]}"


def _tasks(pair: Pair) -> str:
    used = f"{pair.shared_tasks:,} shared"
    if pair.design == "unpaired":
        used = f"{pair.tasks[0]:,} and {pair.tasks[1]:,}, unpaired"
    return f"{used} ({pair.left_out:,} left out)" if pair.left_out else used


def _method(family: Family) -> str:
    unpaired = any(pair.design == "unpaired" for pair in family.pairs)
    chosen = [_which_pairs(family.selection)] if family.selection else []
    return " ".join([_METHOD, *chosen, *[_UNPAIRED] * unpaired])


def _pair_row(family: Family, pair: Pair) -> list[str]:
    value, lower, upper = (
        f"{100 * x:+.1f}" if family.metric == PASS_RATE else show_ratio(x)
        for x in (pair.estimate, pair.lower, pair.upper)
    )
    shown, p = f"{value} ({lower} to {upper})", show_p_value(pair.adjusted_p_value)
    return [pair.a, pair.b, _tasks(pair), shown, p, _verdict(family, pair)]


def _places(places: Iterable[int]) -> str:
    """Return row numbers as spans, such as `2, 4 to 9`."""
    spans: list[list[int]] = []
    for place in sorted(places):
        if spans and spans[-1][-1] == place - 1:
            spans[-1].append(place)
        else:
            spans.append([place])
    return ", ".join(f"{s[0]} to {s[-1]}" if s[2:] else ", ".join(map(str, s)) for s in spans)


def _by_target(family: Family) -> TextTable:
    row_of = {standing.name: place for place, standing in enumerate(family.standings, 1)}
    used = family.metric != PASS_RATE
    ahead = "Cheaper than rows" if family.view else "Uses fewer than rows"
    middle = ["Per accepted", ahead, "But passed less often than"]
    columns = ["Row", "Target", "Accepted", *(middle if used else ["Passes more often than rows"])]
    rows = []
    for standing in family.standings:
        better, but, level = (
            _places(row_of[name] for name in names)
            for names in (standing.better_than, standing.cheaper_at("worse"), standing.level_with)
        )
        start = [str(row_of[standing.name]), standing.name, f"{standing.target.pass_rate:.0%}"]
        cells = [_figure(family, standing.target), better, but] if used else [better]
        rows.append([*start, *cells, level])
    order = "Rows are in the order of this one figure, and no ranking."
    note = f"{_tally(family)} {_method(family)} {order}"
    return TextTable(_subject(family), [*columns, "Can't be told from"], rows, note)


def _by_pair(family: Family) -> TextTable:
    estimate = "B minus A, in points" if family.metric == PASS_RATE else "B over A"
    columns = ["A", "B", "Tasks", f"{estimate} (95% interval)", "Adjusted p", "Verdict"]
    rows = [_pair_row(family, pair) for pair in family.pairs]
    notes = dict.fromkeys(pair.note for pair in family.pairs if pair.note)
    return TextTable(_subject(family), columns, rows, " ".join([_method(family), *notes]))


def _unjudged_rows(family: Family) -> Iterator[list[str]]:
    for group in _by_cause(family):
        first, names = group[0], [" against ".join(entry.targets) for entry in group]
        reason = first.reason
        if any(entry.reason != reason for entry in group):
            reason = f"For {names[0]}: {reason}"
        count = counted(len(group), "pair" if first.targets[1:] else "target")
        yield [_subject(family), f"{count}: {listed(names)}", reason, first.remedy]


def pair_tables(families: Sequence[Family]) -> list[TextTable]:
    """Return a table for each family: by pair while those are few, and else by target."""
    tables = [
        _by_target(family) if family.pairs[_MOST_PAIRS:] else _by_pair(family)
        for family in families
        if family.pairs
    ]
    if rows := [row for family in families for row in _unjudged_rows(family)]:
        note = "`unjudged` in comparisons.json has each one."
        tables.append(TextTable("Not compared", ["On", "Affects", "Reason", "Remedy"], rows, note))
    return tables


def _scenario_chart(family: Family) -> Chart:
    """Return one scenario's costs, for when few targets have a cost over all scenarios."""
    assert family.view
    code = next(iter(family.standings[0].target.costs[family.view]))
    points = tuple(
        Point(
            each.name,
            f"{_figure(family, each.target)}, {each.target.pass_rate:.0%}",
            Span(float(cost[code])),
        )
        for each in family.standings
        if (cost := each.target.costs.get(family.view, {})).keys() == {code}
    )
    note = "Beside each cost is the share of runs that were accepted."
    axis = Axis(f"{code} per accepted outcome")
    return Chart(_subject(family), "bars", points, axis, view=family.view, note=note)


def _against(name: str, pair: Pair) -> Point:
    """Return the point of `name` against the other side of the pair."""
    figures = [pair.estimate, pair.lower, pair.upper]
    if pair.metric == PASS_RATE:
        value, *ends = (100 * x if name == pair.b else -100 * x for x in figures)
        text = f"{value:+.1f} points"
    else:
        value, *ends = (x if name == pair.b else 1 / x for x in figures)
        text = f"{show_ratio(value)} times"
    mark: Mark = "hollow" if pair.verdict == "indistinguishable" else "solid"
    return Point(name, text, Span(value, *sorted(ends)), mark)


def _paired_chart(family: Family) -> Chart:
    """Return a chart of each target against the one that leads."""
    references = family.selection.references if family.selection else {}
    leader = min(family.standings, key=lambda standing: standing.name not in references)
    rate = family.metric == PASS_RATE
    pairs = leader.better_than | leader.worse_than | leader.level_with
    paired = all(pair.design == "paired" for pair in pairs.values())
    basis = " on the shared tasks" if paired else ", unpaired where tasks differ"
    axis = Axis(f"Ratio{basis}", log=True, lines=((1, ""),))
    if rate:
        axis = Axis(f"Difference in points{basis}", signed=True, lines=((0, ""),))
    points = (_against(name, pair) for name, pair in pairs.items())
    return Chart(
        f"{_subject(family)}, against {leader.name}",
        "dots",
        tuple(sorted(points, key=lambda point: point.x.value, reverse=rate)),
        axis,
        key=(("solid", "a clear difference"), ("hollow", "can't be told apart")),
        view=family.view,
        note="Lines are 95% intervals. A verdict also allows for the number of pairs.",
    )


def pair_charts(whole: Sequence[Family], parts: Sequence[Family]) -> Iterator[Chart]:
    """Yield charts of the strongest measure of use, or of the fullest scenario, and pass rates."""
    used = [family for family in whole if family.pairs and family.metric != PASS_RATE]
    rates = [family for family in whole if family.pairs and family.metric == PASS_RATE]
    costed = [family for family in parts if family.pairs and family.view]
    if costed and not any(family.view for family in used):
        yield _scenario_chart(max(costed, key=lambda family: len(family.standings)))
    yield from map(_paired_chart, used[:1] + rates)
