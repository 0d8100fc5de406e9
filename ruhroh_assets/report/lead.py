"""What a window's answer leads with: a headline, a small table and its charts.

Each kind of study has a function that returns its `Lead`. `lead_of` takes the first that applies.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import ComparisonsDocument, Target
from ruhroh_assets.analysis.production.figures import Production
from ruhroh_assets.analysis.recommendation import document as advice
from ruhroh_assets.analysis.recommendation.document import Recommendation, TargetFigures
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.money import show_cost, show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.economy.artifacts import EconomyHealth
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.report.view import (
    AssetView,
    Axis,
    Chart,
    Mark,
    Point,
    Span,
    TextTable,
    runs_of,
    show_number,
)
from ruhroh_assets.report.views import view_of
from ruhroh_assets.report.views.recommendation import (
    break_even_chart,
    least_costs,
    money_of,
    sentences,
)
from ruhroh_assets.report.views.subscription_fees import WITHOUT_FEE, has_fee, plan_answers
from ruhroh_assets.report.views.target_costs import full_cost_charts
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

# Why a target takes no part, in the order of the table: a handful of runs comes last.
_LEFT_OUT: dict[advice.LeftOutCode, str] = {
    "floor": "floor not cleared",
    "no_cost": "no comparable cost",
    "other_tasks": "ran other tasks",
    "not_comparable": "not comparable",
    "few_runs": "too few runs",
    "not_run": "not run",
}
_WITHOUT_RUNS: Sequence[type[Artifact]] = (EconomyHealth, CostReconciliation, InterventionLedger)


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[str]
    remark: str = ""
    chosen: bool = False


@dataclass(frozen=True)
class Lead:
    """The first thing that a reader is told. Rows and lines come in order of importance."""

    headline: str
    asset: str  # that has its figures
    lines: Sequence[str] = ()
    columns: Sequence[str] = ()  # of the names, and then of the cells
    rows: Sequence[Row] = ()
    note: str = ""
    charts: Sequence[Chart] = ()  # a `frontier` that comes first stands beside the table

    def draws(self, chart: Chart) -> bool:
        """Say whether a view's chart is among these, whatever its note."""
        return any((c.title, c.points) == (chart.title, chart.points) for c in self.charts)

    def table_note(self, most: int) -> str:
        """Return the note under a table that is cut to `most` rows."""
        rest = len(self.rows[most:])
        return " ".join(filter(None, [f"And {rest:,} more." * bool(rest), self.note]))

    def table(self, most: int) -> TextTable:
        """Return the first rows, with a column for their remarks if they have any."""
        shown = self.rows[:most]
        width = len(self.columns) + any(row.remark for row in shown)
        rows = [[row.name, *row.cells, row.remark][:width] for row in shown]
        return TextTable(
            "The answer", [*self.columns, "Remark"][:width], rows, self.table_note(most)
        )


def _cost(amount: advice.Amount | None, least: str | None, benchmark: advice.Answer) -> str:
    """Return a cost, or its range where some runs have none."""
    if not amount:
        return ""
    is_range = least is not None and show_number(least) != show_number(amount["value"])
    start = f"{show_number(least)} to " if least and is_range else ""
    return start + money_of(benchmark, amount["value"])


def _costs(figures: TargetFigures, benchmark: advice.Answer) -> tuple[str, str]:
    """Return a target's cost per task and per accepted outcome."""
    least_per_task, least_each = least_costs(figures)
    return (
        _cost(figures.get("cost_per_task"), least_per_task, benchmark),
        _cost(figures.get("cost_per_accepted_outcome"), least_each, benchmark),
    )


def _in_another_view(target: Target | None) -> str:
    """Return a target's strongest cost per accepted outcome, labelled, or nothing."""
    costs = target.costs if target else {}
    return next((f"{show_total(each)} ({view})" for view, each in costs.items()), "")


def _when(choice: advice.Choice, benchmark: advice.Answer) -> str:
    if choice["to"] is None:
        return f"use above {money_of(benchmark, choice['from'])} a failure"
    start = f"at {show_number(choice['from'])} to" if Decimal(choice["from"]) else "below"
    return f"use {start} {money_of(benchmark, choice['to'])} a failure"


def _chosen(benchmark: advice.Answer) -> dict[str, str]:
    """Return the targets to use, each with when."""
    if benchmark["status"] != "compared":
        return {}
    if "target" in benchmark:
        return {benchmark["target"]: "best choice" if benchmark["clear"] else "leads, not clearly"}
    choices = benchmark["by_failure_cost"]
    sole = "best choice" if "clear_within" in choices[0] else "leads, not clearly"
    return {c["target"]: _when(c, benchmark) if choices[1:] else sole for c in choices}


def _rows(benchmark: advice.Answer, compared: ComparisonsDocument | None) -> list[Row]:
    chosen = _chosen(benchmark)
    left_out = {entry["target"]: entry["code"] for entry in benchmark["left_out"]}
    # Costs over the whole window don't belong in the table of one benchmark.
    whole = compared.targets if compared and benchmark["benchmark"] is None else {}
    ranks = [None, *_LEFT_OUT]

    def importance(figures: TargetFigures) -> tuple[int, bool, int, float]:
        name = figures["target"]
        place = [*chosen, name].index(name)
        rank = ranks.index(left_out.get(name))
        return place, not figures["on_frontier"], rank, -figures["pass_rate"]["value"]

    rows = []
    for figures in sorted(benchmark["targets"], key=importance):
        name, each = figures["target"], _costs(figures, benchmark)[1]
        each = each or _in_another_view(whole.get(name))
        each = each or ("unknown" if figures["pass_rate"]["value"] else "none accepted")
        cells = [f"{figures['runs']:,}", f"{figures['pass_rate']['value']:.0%}", each]
        remark = _LEFT_OUT[left_out[name]] if name in left_out else ""
        rows.append(Row(name, cells, chosen.get(name, remark), name in chosen))
    return rows


def _after_credits(names: Sequence[str], state: WindowState) -> Iterator[str]:
    """Yield what was paid, where that differs from the billed cost."""
    billed = bills.billed_view if (bills := state.get(CostReconciliation)) else {}
    paid = [
        f"{name} {show_total(bill.per_accepted_outcome or {}) or 'below zero'}"
        for name in names
        if name in billed and (bill := billed[name].after_credits)
    ]
    if paid:
        yield f"Billed cost is before credits and tax. After them: {listed(paid, 3)}."


def _below_floor(benchmark: advice.Answer) -> set[str]:
    return {entry["target"] for entry in benchmark["left_out"] if entry["code"] == "floor"}


def _differs_from_totals(benchmark: advice.Answer, state: WindowState) -> bool:
    """Return whether a compared target's figures aren't those of all its runs."""
    totals = compared.targets if (compared := state.document(Comparisons)) else {}
    return benchmark["benchmark"] is None and any(
        figures["runs"] != total.runs
        or not math.isclose(
            figures["pass_rate"]["value"], total.accepted / total.runs, abs_tol=1e-3
        )
        for figures in benchmark["targets"]
        if figures["takes_part"] and (total := totals.get(figures["target"]))
    )


def _note(benchmark: advice.Answer, names: Sequence[str], state: WindowState) -> str:
    view, notes = benchmark["view"], []
    if view:
        human = {"counted": " and human time", "unknown": " but not human time", "no_rate": ""}
        if "human_doubt" in benchmark:
            human["counted"] = " and only part of human time"
        notes.append(f"Costs are {view}, and include failed runs{human[benchmark['human_cost']]}.")
    if _differs_from_totals(benchmark, state):
        tasks = counted(benchmark["tasks"], "shared task")
        notes.append(f"Compared on {tasks}, so figures over all runs differ.")
    if view == "billed":
        notes += _after_credits(names, state)
    outcomes = state.get(TechnicalOutcomes)
    efficiency = outcomes.terms.efficiency if outcomes else None
    rates = (t["pass_rate"] for t in benchmark["targets"] if t["target"] in _below_floor(benchmark))
    if efficiency and any(rate["lower"] >= efficiency.quality_floor for rate in rates):
        notes.append("The quality floor applies to each scenario.")
    if outcomes and outcomes.excluded:
        notes.append(f"Excluded: {listed(runs_of(outcomes.excluded), 3)}.")
    return " ".join(notes)


def _span(amount: advice.Amount) -> Span:
    ends = (amount.get("lower"), amount.get("upper"))
    return Span(float(amount["value"]), *(None if end is None else float(end) for end in ends))


def _point(figures: TargetFigures, benchmark: advice.Answer) -> Point:
    name, rate = figures["target"], figures["pass_rate"]
    mark: Mark = "solid" if figures["on_frontier"] else "hollow"
    mark = "chosen" if name in _chosen(benchmark) else mark if figures["takes_part"] else "apart"
    text = f"{rate['value']:.0%} accepted, {_costs(figures, benchmark)[0]} per task"
    passed = Span(100 * rate["value"], 100 * rate["lower"], 100 * rate["upper"])
    return Point(name, text, _span(figures["cost_per_task"]), mark, passed)


def _cost_against_pass_rate(benchmark: advice.Answer) -> Iterator[Chart]:
    """Yield the chart of those that take part or only miss the floor, or else of all."""
    below = _below_floor(benchmark)
    costed = [figures for figures in benchmark["targets"] if "cost_per_task" in figures]
    alike = [figures for figures in costed if figures["takes_part"] or figures["target"] in below]
    if not (drawn := alike or costed):
        return
    note = "Up and left is better. The line joins the best buys. Bars are 95% intervals."
    if absent := len(benchmark["targets"]) - len(drawn):
        note += f" Not drawn: {counted(absent, 'target')} left out."
    yield Chart(
        "Cost against pass rate",
        "frontier",
        tuple(_point(figures, benchmark) for figures in drawn),
        Axis(f"{benchmark['currency']} per task", log=True),
        Axis("Pass rate", "%"),
        (
            ("chosen", "recommended"),
            ("solid", "passes most for its cost"),
            ("hollow", "beaten on both"),
            ("apart", "quality floor not cleared" if alike else "left out"),
        ),
        benchmark["view"],
        note,
        artifact=Recommendation.FILE,
    )


def _charts(benchmark: advice.Answer, compared: ComparisonsDocument | None) -> Iterator[Chart]:
    yield from _cost_against_pass_rate(benchmark)
    if chart := break_even_chart(benchmark):
        yield replace(chart, artifact=Recommendation.FILE)
    if compared:
        yield from (replace(c, artifact=Comparisons.FILE) for c in full_cost_charts(compared))


def _sole_cost(benchmark: advice.Answer) -> Iterator[str]:
    """Yield what a target costs, where there is no other to choose."""
    if benchmark["status"] == "only_one" or len(benchmark["targets"]) == 1:
        figures = benchmark["targets"][0]
        where = f" on {benchmark['benchmark']}" if benchmark["benchmark"] else ""
        if each := _costs(figures, benchmark)[1]:
            yield f"{figures['target']} costs {each} per accepted outcome{where}."


def recommended(recommendation: Recommendation, state: WindowState) -> Lead | None:
    """Return which target to use and what each costs, or None if the window has no runs."""
    if not (benchmark := recommendation.main):
        return None
    compared = state.document(Comparisons)
    rows = _rows(benchmark, compared)
    headline, *lines = [*_sole_cost(benchmark), *sentences(recommendation)]
    return Lead(
        headline,
        recommendation.ASSET,
        lines,
        ["Target", "Runs", "Passed", "Cost per accepted"],
        rows,
        _note(benchmark, [row.name for row in rows], state),
        [*_charts(benchmark, compared)],
    )


def with_lead(view: AssetView, lead: Lead) -> AssetView:
    """Return an asset's view with the lead's headline, table and charts before the rest."""
    lines = [line for line in dict.fromkeys([*lead.lines, *view.lines]) if line != lead.headline]
    tables = [lead.table(len(lead.rows)), *view.tables]
    charts = [*lead.charts, *(chart for chart in view.charts if not lead.draws(chart))]
    return replace(view, headline=lead.headline, lines=lines, tables=tables, charts=charts)


def _blocked(state: WindowState) -> Lead | None:
    failed = {verdict.name: asset for asset, verdict in state.verdicts if verdict.blocks}
    if not failed:
        return None
    checks = listed(f"`{name}`" for name in failed)
    noun = "checks" if len(failed) > 1 else "check"
    return Lead(f"No answer: blocked by the {checks} {noun}.", next(iter(failed.values())))


def _recommended(state: WindowState) -> Lead | None:
    recommendation = state.get(Recommendation)
    return recommended(recommendation, state) if recommendation else None


def _calls(state: WindowState) -> Iterator[Lead]:
    if (compared := state.document(Comparisons)) and (calls := compared.unattached):
        cost = calls.views["estimated"]
        total = show_cost(cost.totals, cost.coverage)
        said = f"cost an estimated {total}" if total else "could not be priced"
        yield Lead(f"{counted(calls.calls, 'logged call')} {said}.", Comparisons.ASSET)


def _as_lead(asset: str, view: AssetView) -> Lead:
    """Return an asset's view as it stands, with its first table."""
    table = view.tables[0] if view.tables else TextTable("", [], [])
    rows = [Row(name, cells) for name, *cells in table.rows]
    return Lead(view.headline, asset, view.lines, table.columns, rows)


def _without_runs(state: WindowState) -> Lead | None:
    """Return the figures of a ledger, bills, calls or human work, where there are no runs."""
    outcomes = state.get(TechnicalOutcomes)
    if not outcomes or outcomes.has_runs:
        return None
    values = filter(None, map(state.get, _WITHOUT_RUNS))
    leads = [_as_lead(value.ASSET, view_of(value.ASSET, state)) for value in values if value.hashes]
    if not any(lead.asset == EconomyHealth.ASSET for lead in leads):  # which has the calls' cost
        leads += _calls(state)
    if not leads:
        return None
    return replace(leads[0], lines=[*(lead.headline for lead in leads[1:]), *leads[0].lines])


def _changes(state: WindowState) -> Lead | None:
    """Return what an accepted change costs and where the money went, if there are agent logs."""
    if not state.document(Production):
        return None
    view = view_of(Production.ASSET, state)
    lead = _as_lead(Production.ASSET, view)
    lines = [*lead.lines, *(found.headline for found in [_recommended(state)] if found)]
    return replace(lead, lines=lines, note=view.tables[0].note or "", charts=view.charts)


def _with_plans(lead: Lead, state: WindowState) -> Lead:
    """Return the lead with which plan is cheaper first, so that no list price reads as a charge."""
    if not (plans := plan_answers(state.get(SubscriptionFees), state)):
        return lead
    lines = [plan.sentence for plan in plans] + [" ".join(plan.provisos for plan in plans).strip()]
    headline, note = lead.headline, lead.note
    if has_fee(state) and _is_estimated(lead, state):
        if lead.asset == Production.ASSET and plans[0].is_whole:
            headline, *lines = [*lines, f"Without the plan: {headline}"]
            note = f"{WITHOUT_FEE} {note}"
        else:
            headline += " That is at list prices, without the declared fee."
    lines += (line for line in lead.lines if line != WITHOUT_FEE)  # it was just said
    return replace(lead, headline=headline, lines=[*filter(None, lines)], note=note)


def _is_estimated(lead: Lead, state: WindowState) -> bool:
    """Return whether a lead's costs are estimates."""
    if lead.asset == Recommendation.ASSET and (found := state.get(Recommendation)) and found.main:
        return found.main["view"] == "estimated"
    return lead.asset in (Production.ASSET, Comparisons.ASSET)


def lead_of(state: WindowState) -> Lead:
    """Return what a window leads with."""
    if lead := _changes(state) or _recommended(state) or _without_runs(state) or _blocked(state):
        return _with_plans(lead, state)
    why = "has no runs" if state.complete else "is out of date"
    return Lead(f"No answer: this window {why}.", TechnicalOutcomes.ASSET)
