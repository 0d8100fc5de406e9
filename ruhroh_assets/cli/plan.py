"""`plan`: the runs that would settle what is still open, and their cost."""

import math
from collections.abc import Iterator
from pathlib import Path

import duckdb

from ruhroh_assets.cli.run import GATE_HELD, computed_windows
from ruhroh_assets.cli.show import show_table
from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.pipeline.planning import plan_of
from ruhroh_assets.pipeline.step import Inputs
from ruhroh_assets.study.product import Figures
from ruhroh_assets.study.settings import STUDY_FILE, Study
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.study.windows import LATEST

_MOST_ROWS = 10
_TITLES = {
    "cost_per_accepted_outcome": "Cost per accepted outcome",
    "pass_rate": "Pass rate",
    "tokens_per_accepted_outcome": "Tokens per accepted outcome",
}
_PAIR_OPTIONS = ("moreTasks", "moreTrials")


def _priced(what: str, option: Json) -> str:
    cost = option["cost"]
    if "withheld" in cost:
        return f"{what}, cost unknown"
    return f"{what}, {show_total(cost['totals'])} ({cost['view']})"


def _floor_row(entry: Json) -> list[str]:
    now = [entry["target"], entry["scenario"], f"{entry['accepted']:,} of {entry['runs']:,}"]
    best, likely = entry.get("atBest"), entry.get("atThisRate")
    if not best:
        return [*now, "withheld" if "withheld" in entry else "out of reach", ""]
    at_best = _priced(counted(best["runs"], "run"), best)
    if not likely:
        return [*now, at_best, "too close to call" if entry["runs"] else "no runs yet"]
    verdict = "clears it" if likely["outcome"] == "above" else "misses it"
    return [*now, at_best, _priced(f"{verdict} after {counted(likely['runs'], 'run')}", likely)]


def _pair_row(entry: Json) -> list[str]:
    ends = [entry[key] for key in ("estimate", "lower", "upper")]
    if entry["metric"] == "pass_rate":
        now = "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * end for end in ends))
    else:
        now = "{:.3g} times ({:.3g} to {:.3g})".format(*ends)
    now += f", {entry['view']}" if "view" in entry else ""
    where = f" in {entry['scenario']}" if "scenario" in entry else ""
    options = [
        "withheld" if "withheld" in entry[key] else _priced(f"{entry[key]['count']:,}", entry[key])
        for key in _PAIR_OPTIONS
    ]
    return [f"{entry['b']} against {entry['a']}{where}", now, f"{entry['sharedTasks']:,}", *options]


def _fewest_runs(entry: Json) -> float:
    options = [entry[key] for key in _PAIR_OPTIONS if "runs" in entry[key]]
    return min((sum(option["runs"].values()) for option in options), default=math.inf)


def _withheld(entry: Json) -> Iterator[str]:
    """Every reason in an entry, at any depth."""
    if "withheld" in entry:
        yield "{reason} {remedy}".format(**entry["withheld"])
    for part in entry.values():
        yield from _withheld(part) if isinstance(part, dict) else ()


def _section(title: str, columns: list[str], entries: list[Json]) -> list[Json]:
    """Prints the first entries, and returns them."""
    shown = entries[:_MOST_ROWS]
    rows = [_floor_row(entry) if "floor" in entry else _pair_row(entry) for entry in shown]
    rest = len(entries) - len(shown)
    say(f"\n{title}", "bold")
    show_table(Figures(title, columns, rows, f"--json has {rest:,} more." if rest else None))
    return shown


def _show(plan: Json) -> None:
    say(f"Window {plan['window']}", "bold underline")
    shown = []
    if floors := plan["floors"]:
        title = f"Quality floor of {floors[0]['floor'] * 100:g}%: {len(floors):,} open"
        columns = ["Target", "Scenario", "Accepted", "If all new runs pass", "At this pass rate"]
        shown += _section(title, columns, floors)
    pairs = [entry for entry in plan["comparisons"] if entry["status"] == "open"]
    for metric, title in _TITLES.items():
        if own := sorted((pair for pair in pairs if pair["metric"] == metric), key=_fewest_runs):
            columns = ["Pair", "So far", "Tasks", "New tasks", "Or more trials of each"]
            shown += _section(f"{title}: {counted(len(own), 'pair')} open", columns, own)
    say()
    if shown:
        say(
            "Each plan has four chances in five of a verdict, if the runs so far are typical. "
            "Rows can share runs, so don't add their costs. Run the whole number, then look."
        )
    else:
        say("Nothing is open that a number of runs can be planned for.")
    for reason in dict.fromkeys(reason for entry in shown for reason in _withheld(entry)):
        say(f"Withheld: {reason}", "yellow")
    if alike := len(plan["comparisons"]) - len(pairs):
        say(f"Settled as alike, with no difference that matters: {counted(alike, 'comparison')}.")
    causes: dict[str, list[Json]] = {}
    for entry in plan["unjudged"]:
        causes.setdefault(entry["remedy"], []).append(entry)
    for remedy, entries in causes.items():
        names = listed(dict.fromkeys(" against ".join(entry["targets"]) for entry in entries), 3)
        say(f"Lacking the evidence for a plan: {names}. {remedy}", "yellow")


def show_plan(folder: Path, window_id: str | None, as_json: bool) -> int:
    sources = Sources(Study.open(folder))
    [state] = computed_windows(sources, window_id or (LATEST if sources.select()[1:] else None))
    if obstacle := state.obstacle("comparisons"):
        message = f"No plan for window {state.window.id}. {obstacle} `ruhroh-assets run` says more."
        say(message, "red", errors=True)
        if as_json:
            print_json({"errors": [message]})
        return GATE_HELD
    plan = plan_of(Inputs(sources, state.window, sources.now, state.current, duckdb.connect))
    if plan is None:
        problem = f"window {state.window.id} has no runs to plan from"
        raise InputError(Fault(STUDY_FILE, None, problem, "Add some, or name another window."))
    (print_json if as_json else _show)(plan)
    return 0
