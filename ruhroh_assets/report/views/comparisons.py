"""The view of `comparisons`: costs, changes since the baseline, pairs and frontiers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    PASS_RATE,
    VIEWS,
    ComparisonsDocument,
    Regressions,
    Series,
)
from ruhroh_assets.analysis.comparisons.regression_check import (
    change_subject,
    show_level,
    show_margin,
    show_movement,
    tally,
)
from ruhroh_assets.analysis.frontier.frontier_v1 import COST
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, TextTable
from ruhroh_assets.report.views.outcome_frontier import frontier_charts, frontier_view
from ruhroh_assets.report.views.pairs import (
    comparison_lines,
    families,
    full_cost_family,
    full_cost_verdicts,
    pair_charts,
    pair_tables,
    show_p_value,
)
from ruhroh_assets.report.views.rates import rates_table
from ruhroh_assets.report.views.target_costs import (
    cost_charts,
    cost_lines,
    cost_numbers,
    cost_tables,
    full_cost_charts,
)
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.suite import SuiteTerms

_VERDICTS = {
    "regressed": "regressed",
    "inconclusive": "too little evidence",
    "not_judged": "not judged",
    "within_margin": "within the margin",
}


def _headline(document: ComparisonsDocument) -> str:
    targets = document.targets.values()
    if not targets:
        return "An estimate for calls that belong to no run, so with no cost per accepted outcome."
    having = [target.costs for target in targets]
    counts = Counter(view for views in having for view in views)
    known = sum(map(bool, having))
    ranges = sum(bool(target.cost_range and not target.costs) for target in targets)
    ranged = f" A range for {counted(ranges, 'target')}." if ranges else ""
    if not known:
        return f"No target has a{'n exact' * bool(ranges)} cost per accepted outcome.{ranged}"
    views = listed(v if counts[v] == known else f"{counts[v]:,} {v}" for v in VIEWS if counts[v])
    return (
        f"A cost per accepted outcome for {known:,} of {counted(len(having), 'target')}: {views}."
        f"{ranged}"
    )


def _with_frontiers(view: AssetView, document: ComparisonsDocument, terms: SuiteTerms) -> AssetView:
    """Add the lines, tables and charts of each frontier that `outcome_frontier` doesn't show."""
    # Unless cost is an objective, every view has the same frontier.
    if not terms.efficiency or COST not in terms.efficiency.objectives:
        return view
    lines, tables, charts = [*view.lines], [*view.tables], [*view.charts]
    for entry in document.frontiers:
        if entry.view == "reported":
            continue
        charts += frontier_charts(entry.frontier, terms.efficiency, entry.view)
        shown = frontier_view(entry.frontier, terms, "with a complete cost in USD")
        label = "" if entry.publishable_cost else ", which can't be published"
        said, table = f"By {entry.view} cost{label}. {shown.headline}", shown.tables[0]
        if entry.frontier.status == "available":
            lines.append(said)
        title = f"Frontier on {entry.view} cost"
        tables.append(replace(table, title=title, note=f"{said} {table.note}"))
    return replace(view, lines=lines, tables=tables, charts=charts)


def _change_rows(name: str, series: Series) -> Iterator[list[str]]:
    if series.reason:
        yield [name, *[""] * 5, _VERDICTS["not_judged"], series.reason]
    for change in series.changes:
        shown = "" if change.adjusted_p_value is None else show_p_value(change.adjusted_p_value)
        sides = [show_level(change, value) for value in (change.baseline, change.current)]
        verdict = _VERDICTS[change.verdict]
        remarks = [change.note]
        if change.metric == PASS_RATE:
            remarks += ["Unpaired." if series.design == "unpaired" else None, series.mix]
        remark = " ".join(filter(None, remarks))
        yield [name, change_subject(change), *sides, show_movement(change), shown, verdict, remark]
    if series.unshared:
        yield from _change_rows(f"{name}, on its other tasks", series.unshared)


def _changes_table(title: str, targets: Mapping[str, Series], note: str) -> TextTable:
    ordered = sorted(
        targets.items(), key=lambda item: not any(p.having("regressed") for p in item[1].parts)
    )
    columns = ["Target", "Measure", "Before", "Now", "Change (95% interval)", "Adjusted p"]
    rows = [row for name, series in ordered for row in _change_rows(name, series)]
    return TextTable(title, [*columns, "Verdict", "Remark"], rows, note)


def _regression_tables(found: Regressions) -> list[TextTable]:
    """Return the table against the baseline, and the one against the windows before it."""
    fall, rise = show_margin(found, rate=True), show_margin(found, rate=False)
    note = (
        "On the tasks that both windows ran or, unpaired, within the scenarios of both. The "
        f"margins are a fall of {fall} and a rise of {rise}. A regression is past its margin with "
        "p < 0.05, after Holm's correction for all tests. Where there is too little evidence, run "
        "more tasks or trials in both windows."
    )
    tables = [_changes_table(f"Against {found.baseline_id}", found.targets, note)]
    if reference := found.reference:
        note = "The windows before the baseline, taken together, show a slide of small steps."
        tables.append(_changes_table(f"Against {reference.id}", reference.targets, note))
    return tables


def view(value: Comparisons, state: WindowState) -> AssetView:
    """Return the view of a window's comparisons."""
    if not (document := value.document):
        return AssetView("No cost: this window has no runs or calls.", idle=True)
    lines, tables = [*cost_lines(document)], [*cost_tables(document)]
    if document.regressions:
        lines.append(tally(document.regressions))
        tables += _regression_tables(document.regressions)
    elif "not_assessed" in value.details:
        lines.append(f"Regression was not assessed. {value.details['not_assessed']}")

    whole = families(document)
    parts = [
        family
        for name, scope in document.scenarios.items()
        for family in families(scope, name)
        if family.metric != PASS_RATE
    ]
    lines += comparison_lines(whole, parts, document.below_floor)
    full = list(filter(None, [full_cost_family(document)]))
    lines += full_cost_verdicts(full, document.below_floor)
    tables += pair_tables([*full, *whole[1:], *parts, *whole[:1]])
    charts = [*cost_charts(document), *full_cost_charts(document), *pair_charts(whole, parts)]
    if len(document.targets) == 1:
        lines.append("With one target there is no pair to compare. Add another on the same tasks.")
    rows, numbers = len(document.targets), cost_numbers(document)
    shown = AssetView(_headline(document), tables, rows, numbers, lines, charts=charts)
    if rows != 1 and whole and (outcomes := state.get(TechnicalOutcomes)):
        shown = _with_frontiers(shown, document, outcomes.terms)
    rates = [rates_table(document.prices)] if document.prices.rates else []
    return replace(shown, tables=[*shown.tables, *rates])
