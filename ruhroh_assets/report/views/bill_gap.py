"""The view of `bill_gap`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal

from ruhroh_assets.analysis.bill_gap import Absence, BillGap, TargetCost, TargetGap
from ruhroh_assets.billing.gap import PARTS, Cell, Gap, added, by_currency
from ruhroh_assets.billing.recorded import OWN, PRICES
from ruhroh_assets.core.money import show_cost, show_money
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, Axis, Chart, Mark, Point, Span, TextTable
from ruhroh_assets.store.state import WindowState

_MOST_LINES = 31
_WORST = 10
_SOURCES = {OWN: "own figures", PRICES: "priced usage"}
_OTHER_TRAFFIC = (
    "More is unexplained than was recorded. If the bill has other traffic, scope it with `only` "
    "in study.yaml, or the targets pay for it."
)
_ABSENT: dict[Absence, AssetView] = {
    "no_bill": AssetView("Nothing to compare: this window has no bill.", idle=True),
    "no_records": AssetView("Nothing to compare: this window has no runs or calls.", idle=True),
    "no_prices": AssetView("Not compared: the price table can't be read."),
    "all_other_traffic": AssetView("Nothing to compare: the bill is all other traffic."),
}
_Lines = Mapping[Cell, Gap]


def _day(cell: Cell) -> str:
    return " to ".join(dict.fromkeys(map(str, cell.period))) if cell.period else "(any day)"


def _model(cell: Cell) -> str:
    return cell.model or "(any model)"


def _day_and_model(cell: Cell) -> str:
    return f"{_day(cell)}, {_model(cell)}"


def _number(amount: Decimal, sign: bool = False) -> str:
    text = show_money(amount, "").strip() if amount else "0"
    return f"+{text}" if sign and amount > 0 else text


def _cells(gap: Gap, parts: Sequence[str]) -> list[str]:
    billed = _number(gap.billed) if gap.rows else "no rows"
    if gap.difference is None:
        recorded = f"≥ {_number(gap.recorded)}" if gap.has_figure else "unknown"
        return [billed, recorded, "withheld", *[""] * len(parts)]
    recorded = _number(gap.recorded) if gap.has_figure else "no calls"
    amounts = (_number(gap.parts[name], sign=True) if gap.parts[name] else "" for name in parts)
    return [billed, recorded, _number(gap.difference, sign=True), *amounts]


def _table(title: str, heading: str, gaps: Mapping[str, Gap], note: str | None = None) -> TextTable:
    """Return a table of gaps, with a column for each part that any of them has."""
    parts = [name for name in PARTS if any(gap.parts.get(name) for gap in gaps.values())]
    columns = [heading, "Billed", "Recorded", "Difference", *map(PARTS.__getitem__, parts)]
    return TextTable(title, columns, [[n, *_cells(gap, parts)] for n, gap in gaps.items()], note)


def _summed(lines: _Lines, name: Callable[[Cell], str]) -> dict[str, Gap]:
    """Sum the lines by name. Of too many, all but the largest differences become one line."""
    groups = defaultdict(list)
    for cell, gap in lines.items():
        groups[name(cell)].append(gap)
    gaps = {label: added(groups[label]) for label in sorted(groups, key=lambda n: (n[0] == "(", n))}
    if len(gaps) <= _MOST_LINES:
        return gaps
    rest = sorted(gaps, key=lambda n: -abs(gaps[n].billed - gaps[n].recorded))[_MOST_LINES - 1 :]
    others = added(gaps.pop(label) for label in rest)
    return gaps | {f"({len(rest):,} more)": others}


def _note(lines: _Lines, total: Gap) -> str:
    sources = (f"{_SOURCES[s]} ({total.records[s]:,})" for s in _SOURCES if total.records[s])
    notes = [f"Runs and calls are recorded from {listed(sources)}."] if total.records else []
    if total.lacking:
        models = listed(sorted({_model(cell) for cell, gap in lines.items() if gap.lacking}))
        notes.append(
            f"No complete figure for {counted(total.lacking, 'run or call', 'runs or calls')} of "
            f"{models}, so their differences are withheld. Record their cost, or their usage and "
            "a rate under `prices:` in study.yaml."
        )
    if any(gap.parts.get("mispricedUsage") for gap in lines.values()):
        notes.append(
            "Usage is mispriced where the bill agrees with its tokens at this study's prices, and "
            "not with its own figure. The harness may have old rates, or no discount for the cache."
        )
    if any(gap.parts.get("unexplained") for gap in lines.values()):
        notes.append(
            "For what is unexplained, check the rates and whether cached input was recorded, "
            "and look for unlogged calls and other traffic on the same day and model."
        )
    return " ".join(notes)


def _tables(currency: str, lines: _Lines) -> Iterator[TextTable]:
    total = added(lines.values())
    few = len(lines) <= _MOST_LINES
    heading, name = ("Day and model", _day_and_model) if few else ("Model", _model)
    gaps = _summed(lines, name) | ({"Total": total} if len(lines) > 1 else {})
    yield _table(f"Gap by {heading.lower()}, in {currency}", heading, gaps, _note(lines, total))
    days = _summed(lines, _day)
    if not few or 1 < len(days) < len(lines):  # otherwise the first table says the same
        yield _table(f"Gap by day, in {currency}", "Day", days)
    if few:
        return
    open_cells = [cell for cell, gap in lines.items() if gap.parts.get("unexplained")]
    if worst := sorted(open_cells, key=lambda c: -abs(lines[c].parts["unexplained"]))[:_WORST]:
        gaps = {_day_and_model(cell): lines[cell] for cell in worst}
        note = "bill-gap.json has every day and model."
        yield _table(f"Most unexplained, in {currency}", "Day and model", gaps, note)


def _cost(cost: TargetCost, otherwise: str) -> str:
    return show_cost(cost["totals"], cost["coverage"]) or otherwise


def _target(name: str, target: TargetGap) -> list[str]:
    shown = []
    for code, text in target.get("difference", {}).items():
        amount, estimate = Decimal(text), Decimal(target["estimated"]["totals"][code])
        share = f" ({amount / estimate:+.1%})" if estimate > 0 else ""
        shown.append(f"{_number(amount, sign=True)} {code}{share}")
    sides = _cost(target["billed"], "not on a bill"), _cost(target["estimated"], "unknown")
    return [name, *sides, ", ".join(shown) or "withheld"]


def _headline(currency: str, lines: _Lines) -> str:
    complete = [gap for gap in lines.values() if not gap.lacking]
    if not complete:
        return f"Not compared in {currency}: the records lack figures."
    total = added(complete)
    billed = show_money(total.billed, currency) if total.rows else "Nothing"
    recorded = show_money(total.recorded, currency) if total.has_figure else "nothing"
    parts = (
        f"{PARTS[n].lower()} {_number(part, sign=True)}" for n, part in total.parts.items() if part
    )
    text = f"{billed} billed against {recorded} recorded"
    if len(complete) < len(lines):
        text += f", on the {len(complete):,} of {len(lines):,} lines that lack no figure"
    text += f": {', '.join(parts) or 'no gap'}."
    return f"{text} {_OTHER_TRAFFIC}" if total.parts["unexplained"] > total.recorded > 0 else text


def _chart(currency: str, lines: _Lines) -> Chart:
    """Return a waterfall from the records to the bill, of the lines that lack no figure."""
    title, complete = "From the estimate to the bill", [g for g in lines.values() if not g.lacking]
    withheld = (
        f"Withheld for {len(lines) - len(complete):,} of {counted(len(lines), 'line')}: runs or "
        "calls lack a figure. Record their cost, or their usage and a rate under `prices:`.",
    ) * (len(complete) < len(lines))
    if not complete:
        return Chart(title, "bars", (), withheld=withheld)
    total = added(complete)
    level = float(total.recorded)
    recorded = show_money(total.recorded, currency) if total.has_figure else "no calls"
    points = [Point("Recorded by runs and calls", recorded, Span(level))]
    for name, part in ((name, part) for name, part in total.parts.items() if part):
        start, level = level, level + float(part)
        mark: Mark = "alert" if name == "unexplained" else "hollow"
        points.append(Point(PARTS[name], _number(part, sign=True), Span(level), mark, start=start))
    billed = show_money(total.billed, currency) if total.rows else "no rows"
    points.append(Point("Billed", billed, Span(float(total.billed))))
    basis = "estimated to billed"
    return Chart(title, "bars", tuple(points), Axis(currency), view=basis, withheld=withheld)


def view(gap: BillGap, state: WindowState) -> AssetView:
    """Return the whole gap, and then where to look. The artifact has every line."""
    if gap.document is None:
        return _ABSENT[gap.details["absent"]]
    lines, targets = gap.lines, gap.document["targets"]
    currencies = by_currency(lines).items()
    tables = [table for code, part in currencies for table in _tables(code, part)]
    if targets:
        columns = ["Target", "Billed", "Estimated", "Difference"]
        rows = [_target(name, target) for name, target in targets.items()]
        lacking = any("difference" not in target for target in targets.values())
        note = "A difference needs both totals complete, and in the same currency."
        tables.append(
            TextTable("Billed against estimated", columns, rows, note if lacking else None)
        )
    headline = " ".join(_headline(code, part) for code, part in currencies)
    gaps = {code: added(part.values()).difference for code, part in currencies}
    numbers = {f"Billed less recorded, {c}": float(x) for c, x in gaps.items() if x is not None}
    charts = [_chart(code, part) for code, part in currencies]
    return AssetView(headline, tables, len(lines), numbers, charts=charts)
