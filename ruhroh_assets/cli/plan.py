"""`plan`: the runs that would settle what is still open, and their cost."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import PASS_RATE, Unjudged
from ruhroh_assets.analysis.cost_views import cost_evidence
from ruhroh_assets.analysis.planning import (
    FloorPlan,
    MoreWork,
    Obstacle,
    PairPlan,
    Plan,
    PlannedCost,
    Unplanned,
    plan_for,
)
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.cli.run import CHECK_FAILED, computed_windows
from ruhroh_assets.cli.show import show_table
from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.contract import Contract
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import TextTable, runs_of, words
from ruhroh_assets.report.views.pairs import show_ratio
from ruhroh_assets.sources.prices import price_table
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.settings import LATEST, STUDY_FILE, Study
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

_Entry = TypeVar("_Entry", FloorPlan, PairPlan)
_MOST_ROWS = 5
_MOST_CAUSES = 3
_TITLES = {
    "cost_per_accepted_outcome": "Cost per accepted outcome",
    "pass_rate": "Pass rate",
    "tokens_per_accepted_outcome": "Tokens per accepted outcome",
}

_ON_PAIRS = (
    "Each plan has four chances in five of showing a clear difference, or that there is none that "
    "matters. Run the whole number before you look. Rows can share runs, so don't add their costs."
)
_ON_MANY = "Among many pairs, a clear difference takes more than one pair's 95% interval."


def _priced(what: str, cost: PlannedCost | Unplanned) -> str:
    if isinstance(cost, Unplanned):
        return f"{what}, cost unknown"
    return f"{what}, {show_total(cost.totals)} ({cost.view})"


def _floor_row(floor: FloorPlan) -> list[str]:
    now = [floor.target, floor.scenario, f"{floor.accepted:,} of {floor.runs:,}"]
    best, likely = floor.at_best, floor.at_this_rate
    if not best:
        return [*now, "withheld" if floor.withheld else "out of reach", ""]
    noun = "more run" if floor.tasks is None else "new task"
    at_best = _priced(counted(best.runs, noun), best.cost)
    if not likely:
        return [*now, at_best, "too close to call" if floor.runs else "no runs yet"]
    verdict = "to clear it" if likely.outcome == "above" else "to rule it out"
    return [*now, at_best, _priced(f"{counted(likely.runs, noun)} {verdict}", likely.cost)]


def _pair_row(pair: PairPlan) -> list[str]:
    ends = pair.estimate, pair.lower, pair.upper
    if pair.metric == PASS_RATE:
        now = "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * end for end in ends))
    else:
        now = "{} times ({} to {})".format(*map(show_ratio, ends))
    now += f", {pair.view}" if pair.view else ""
    where = f" in {pair.scenario}" if pair.scenario else ""
    options = [
        _priced(counted(more.count, noun), more.cost) if isinstance(more, MoreWork) else ""
        for more, noun in ((pair.more_tasks, "new task"), (pair.more_trials, "more trial"))
    ]
    return [f"{pair.b} against {pair.a}{where}", now, f"{pair.shared_tasks:,}", *options]


def _fewest_runs(pair: PairPlan) -> float:
    options = [more for more in (pair.more_tasks, pair.more_trials) if isinstance(more, MoreWork)]
    return min((sum(option.runs.values()) for option in options), default=math.inf)


def _obstacles(part: object) -> Iterator[str]:
    """Yield the reason and remedy of everything that a part of the plan withholds."""
    if isinstance(part, Obstacle):
        yield f"{part.reason} {part.remedy}"
    elif isinstance(part, Contract):
        for _, value in part:
            yield from _obstacles(value)


def _section(
    title: str, columns: list[str], entries: list[_Entry], row: Callable[[_Entry], list[str]]
) -> list[_Entry]:
    """Print the first entries, and return them."""
    shown: list[_Entry] = entries[:_MOST_ROWS]
    rest = len(entries) - len(shown)
    note = f"These take the fewest runs. --json has {rest:,} more." if rest else None
    say(f"\n{title}", "bold")
    show_table(TextTable(title, columns, [*map(row, shown)], note))
    return shown


def _show_pairs(comparisons: list[PairPlan]) -> list[PairPlan]:
    """Print the open pairs of the whole window and then of scenarios, and return those shown."""
    scopes = dict.fromkeys(entry.scenario for entry in comparisons)
    places = {scope: place for place, scope in enumerate(scopes)}
    pairs = [entry for entry in comparisons if entry.status == "open"]
    pairs.sort(key=lambda entry: (places[entry.scenario], _fewest_runs(entry)))
    columns = ["Pair", "So far (95% interval)", "Tasks", "To settle it", "Or, of each task"]
    shown: list[PairPlan] = []
    for metric, title in _TITLES.items():
        if on_metric := [pair for pair in pairs if pair.metric == metric]:
            heading = f"{title}: {counted(len(on_metric), 'pair')} can't be told apart yet"
            shown += _section(heading, columns, on_metric, _pair_row)
    return shown


def _show_floors(floors: list[FloorPlan]) -> list[FloorPlan]:
    if not (due := [entry for entry in floors if entry.status == "open"]):
        return []
    due.sort(key=lambda entry: entry.at_this_rate.runs if entry.at_this_rate else math.inf)
    title = f"Quality floor of {due[0].floor * 100:g}%: {len(due):,} not settled yet"
    columns = ["Target", "Scenario", "Accepted", "If all new runs pass", "At this pass rate"]
    return _section(title, columns, due, _floor_row)


def _settled(plan: Plan) -> Iterator[str]:
    if excluded := runs_of(plan.excluded):
        yield f"Excluded by review: {listed(excluded, len(excluded))}."
    if alike := sum(entry.status == "alike" for entry in plan.comparisons):
        yield f"Settled as alike, with no difference that matters: {counted(alike, 'comparison')}."
    if missed := [entry.target for entry in plan.floors if entry.status == "missed"]:
        names = listed(dict.fromkeys(missed), 3)
        yield f"Clearly below the quality floor, so more runs are unlikely to help: {names}."


def _lacking(plan: Plan) -> Iterator[str]:
    if len(plan.targets) == 1:
        yield "With one target there is no pair to compare."
    if plan.selection:
        yield f"Other pairs may be open too, since not all were compared. {plan.selection}"
    causes: dict[str, list[Unjudged]] = {}
    for entry in sorted(plan.unjudged, key=lambda entry: list(_TITLES).index(entry.metric)):
        causes.setdefault(entry.remedy, []).append(entry)
    for remedy, entries in list(causes.items())[:_MOST_CAUSES]:
        metrics = listed(dict.fromkeys(e.metric.split("_per_")[0] for e in entries))
        names = dict.fromkeys(" against ".join(entry.targets) for entry in entries)
        reason = f"{entries[0].reason} " if len(names) == 1 else ""
        start = f"Lacking the evidence to plan for {words(metrics)}"
        yield f"{start}: {listed(names, 3)}. {reason}{remedy}"
    if (more := len(causes) - _MOST_CAUSES) > 0:
        yield f"`unjudged` in --json has {counted(more, 'more cause')}."


def print_plan(plan: Plan) -> None:
    """Print a plan for a person."""
    say(f"Window {plan.window}", "bold underline")
    pairs, floors = _show_pairs(plan.comparisons), _show_floors(plan.floors)
    say()
    if pairs:
        say(f"{_ON_PAIRS} {_ON_MANY}" if plan.targets[2:] else _ON_PAIRS)
    elif not floors:
        say("Nothing is open that a number of runs can be planned for.")
    for line in _settled(plan):
        say(line)
    reasons = dict.fromkeys(reason for entry in (*pairs, *floors) for reason in _obstacles(entry))
    for line in (*reasons, *_lacking(plan)):
        say(line, "yellow")


def plan_of(sources: Sources, state: WindowState) -> Plan | None:
    """Return the plan of a window whose comparisons are current, or None if it has no runs."""
    outcomes, bills = state.get(TechnicalOutcomes), state.get(CostReconciliation)
    compared = state.document(Comparisons)
    if not (outcomes and outcomes.has_runs and bills and compared):
        return None
    evidence = cost_evidence(outcomes, bills, price_table.load(sources, state.window).price)
    if fees := state.get(SubscriptionFees):
        evidence = replace(evidence, fees=fees.run_fees)
    return plan_for(state.window, outcomes, compared, evidence)


def show_plan(folder: Path, window_id: str | None, as_json: bool) -> int:
    """Print a window's plan, and return the exit status."""
    sources = Sources(Study.open(folder))
    [state] = computed_windows(sources, window_id or (LATEST if sources.select()[1:] else None))
    if obstacle := state.obstacle("comparisons"):
        message = f"No plan for window {state.window.id}. {obstacle} `ruhroh-assets run` says more."
        say(message, "red", errors=True)
        if as_json:
            print_json({"errors": [message]})
        return CHECK_FAILED
    plan = plan_of(sources, state)
    if plan is None:
        problem = f"window {state.window.id} has no runs to plan from"
        raise InputError(Fault(STUDY_FILE, None, problem, "Add some, or name another window."))
    if as_json:
        print_json(plan.wire())
    else:
        print_plan(plan)
    return 0
