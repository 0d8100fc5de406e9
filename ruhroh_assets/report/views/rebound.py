"""The view of `rebound`."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from ruhroh_assets.analysis.rebound.accounting import (
    Accounting,
    Assessment,
    Change,
    Resource,
    StopCondition,
)
from ruhroh_assets.analysis.rebound.figures import show
from ruhroh_assets.analysis.rebound.verdict import (
    Rebound,
    clear_gains,
    label,
    missing_in_study,
    overall,
    strict_rebounds,
)
from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, Axis, Chart, Mark, Point, Span, TextTable, words
from ruhroh_assets.store.state import WindowState

_UNITS = {
    "compute_seconds": " s",
    "wall_clock_seconds": " s",
    "energy_kwh": " kWh",
    "human_review_minutes": " min",
}
_SPLIT = (
    "The three effects add up to the change (LMDI). Each row of a resource splits the same one."
)


def view(value: Rebound, state: WindowState) -> AssetView:
    """Show the verdict, what got cheaper per run, and why each total moved."""
    accounting, found = value.accounting, value.assessment
    if not (accounting and found):
        is_idle = all(verdict.passed for verdict in value.verdicts)
        return AssetView(value.details["not_assessed"], idle=is_idle)
    demand = accounting.demand
    before = f"{counted(int(demand.baseline_volume), 'run')} in {accounting.baseline_period}"
    now = f"{demand.observed_volume:,} in {accounting.observation_period}"
    if found.baseline_scale != 1:  # or else the totals below wouldn't fit these counts
        before += f" ({show(found.volume.baseline)} over as many days)"
    headline = f"There were {before}, and {now}."
    if not (gains := clear_gains(accounting, found)):
        headline += " Nothing is clearly cheaper per run."
    if gains or found.overall_disposition not in ("needs_evidence", "inconclusive"):
        headline = f"{overall(accounting, found)} {headline}"
    if found.fired:
        headline += f" {counted(len(found.fired), 'stop condition')} fired."
    numbers = {
        f"Rebound fraction of {_words(name)}": fraction
        for name, fraction in found.rebound_fraction.items()
        if fraction is not None
    }
    lines = [*_lines(accounting, found), *_all_in(found)]
    # `label` gives the money's view, and the other notes qualify only what the lines say.
    notes = [note for note in found.notes if lines and not note.startswith("Money")]
    lines += filter(None, [" ".join([*value.details["remarks"], *notes])])
    tables, charts = _tables(accounting, found), [_chart(accounting, found)]
    return AssetView(headline, tables, len(found.resources), numbers, lines, charts=charts)


def _words(code: str) -> str:
    return words(code).replace("below 100", "below 100%")


def _amount(value: Decimal | None, name: Resource, found: Assessment, signed: bool = False) -> str:
    if value is None:
        return ""
    sign = "+" if signed and value > 0 else ""
    if name == "dollars":
        return sign + show_money(value, found.total_cost.currency)
    return f"{sign}{show(round(value, 0) if abs(value) >= 100 else value)}{_UNITS.get(name, '')}"


def _moved(change: Change, name: Resource, found: Assessment) -> str:
    if change.baseline is None or change.observed is None:
        return ""
    return f"{_amount(change.baseline, name, found)} to {_amount(change.observed, name, found)}"


def _resources(found: Assessment) -> TextTable:
    rows = [
        [
            label(name, found),
            *(_moved(x, name, found) for x in (r.per_unit, r.total, r.per_governed_outcome)),
            _words(r.disposition),
            r.reason,
        ]
        for name, r in found.resources.items()
    ]
    columns = ["Resource", "Per run", "Total", "Per governed outcome", "Disposition", "Why"]
    return TextTable("Each resource", columns, rows, " ".join(found.notes) or None)


def _decompositions(found: Assessment) -> TextTable:
    rows = [
        [
            label(name, found),
            _words(part.dimension or "no strata"),
            *(
                _amount(effect, name, found, signed=True)
                for effect in (part.change, part.volume, part.mix, part.unit_efficiency)
            ),
        ]
        for name, result in found.resources.items()
        for part in result.decompositions
    ]
    columns = ["Resource", "Mix by", "Change", "Volume", "Mix", "Unit efficiency"]
    return TextTable("Why the total moved", columns, rows, _SPLIT)


def _stop_finding(stop: StopCondition, found: Assessment) -> str:
    """Return the finding without the missing evidence, which has a table of its own."""
    finding = stop.finding
    for line in found.missing_evidence:
        finding = finding.replace(line, "")
    return finding.strip() or "See what is missing."


def _tables(accounting: Accounting, found: Assessment) -> list[TextTable]:
    window, missing = accounting.observation_period, missing_in_study(accounting, found)
    stops = [
        [_words(stop.name), stop.status, _stop_finding(stop, found)]
        for stop in found.stop_conditions
    ]
    reasons = [] if found.overall_disposition == "needs_evidence" else found.reasons
    tables = [
        _resources(found),
        TextTable("Reasons for the disposition", ["Reason"], [[r] for r in reasons]),
        _decompositions(found),
        TextTable("Simpson reversals", ["Finding"], [[r.finding] for r in found.simpson_reversals]),
        TextTable("Stop conditions", ["Condition", "Status", "Finding"], stops),
        TextTable(f"Missing before {window} can promote a route", ["What"], [[m] for m in missing]),
    ]
    return [replace(table, artifact=Rebound.ASSESSMENT) for table in tables if table.rows]


def _finding(name: Resource, found: Assessment) -> str:
    result = found.resources[name]
    per_run, total = (_moved(change, name, found) for change in (result.per_unit, result.total))
    if result.disposition == "inconclusive":
        return f"{label(name, found)} per run fell from {per_run}, but the total is inconclusive."
    went = "but the total rose" if result.disposition == "strict_rebound" else "and the total went"
    return f"{label(name, found)} per run fell from {per_run}, {went} from {total}."


def strict_rebound(value: Rebound) -> str | None:
    """Return what got cheaper per run and dearer in total, if anything did."""
    if not (value.accounting and value.assessment):
        return None
    strict = strict_rebounds(value.accounting, value.assessment)
    return _finding(strict[0], value.assessment) if strict else None


def _lines(accounting: Accounting, found: Assessment) -> Iterator[str]:
    """Yield what got cheaper per run, and why its total moved."""
    if not (gains := clear_gains(accounting, found)):
        return
    traded = [
        name for name, r in found.resources.items() if r.disposition == "resource_substitution"
    ]
    yield _finding(gains[0], found)
    split = found.resources[gains[0]].decompositions[0]
    effects = {
        "volume": split.volume,
        "task mix": split.mix,
        "unit efficiency": split.unit_efficiency,
    }
    parts = (
        f"{noun} {_amount(x, gains[0], found, signed=True)}" for noun, x in effects.items() if x
    )
    yield f"Why that total moved: {', '.join(parts)}."
    yield from (_finding(name, found) for name in gains[1:])
    if traded:
        yield f"In exchange, {listed(label(name, found).lower() for name in traded)} rose per run."
    yield from (reversal.finding for reversal in found.simpson_reversals[:1])


def _all_in(found: Assessment) -> Iterator[str]:
    cost = found.total_cost
    if not cost.lacks and (moved := _moved(cost.per_governed_outcome, "dollars", found)):
        review = (
            "with human work at the declared rate" if cost.includes_review else "before human work"
        )
        yield f"{label('dollars', found)} per governed outcome, {review}, went from {moved}."


def _chart(accounting: Accounting, found: Assessment) -> Chart:
    points, lacking = [], []
    for name, result in found.resources.items():
        per_run, in_total = result.per_unit.relative, result.total.relative
        if per_run is None or in_total is None:
            lacking.append(label(name, found).lower())
            continue
        each, total = float(100 * per_run), float(100 * in_total)
        mark: Mark = "alert" if result.disposition == "strict_rebound" else "solid"
        text = f"{each:+,.0f}% per run, {total:+,.0f}% in total"
        points.append(Point(label(name, found), text, Span(total), mark, start=each))
    withheld = (
        f"Not drawn: {listed(lacking, 6)}. A change needs a complete figure in both windows, and "
        "one above zero in the baseline. The table of resources says what each lacks."
    )
    return Chart(
        "Rebound by resource",
        "dots",
        tuple(points),
        Axis(f"Change since {accounting.baseline_period}", "%", signed=True, lines=((0, ""),)),
        key=(("hollow", "per run"), ("solid", "total"), ("alert", "total, a strict rebound")),
        view=found.total_cost.view,
        note="In a strict rebound each run uses less, and the total still rises.",
        withheld=(withheld,) if lacking else (),
        artifact=Rebound.ASSESSMENT,
    )
