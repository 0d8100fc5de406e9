"""Tables in the terminal, and all of a window, as `--verbose` prints it."""

import re

from rich import box
from rich.table import Table
from rich.text import Text

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.production.figures import Production
from ruhroh_assets.cli.terminal import console, nearby, plain, say
from ruhroh_assets.core.words import listed
from ruhroh_assets.report.answer import Failure, failures_of
from ruhroh_assets.report.view import TextTable
from ruhroh_assets.report.views import SECTIONS, production, view_of
from ruhroh_assets.report.views.target_costs import cost_table
from ruhroh_assets.report.views.technical_outcomes import targets_table
from ruhroh_assets.report.window_json import REPORT
from ruhroh_assets.review.open_items import open_items
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.disk import EXPORT
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

_WARNING_LINES = 3


def show_table(figures: TextTable) -> None:
    """Print a table, without its empty columns."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    filled = [i for i in range(len(figures.columns)) if any(row[i] for row in figures.rows)]
    for index in filled:
        table.add_column(plain(figures.columns[index]), overflow="fold")
    for row in figures.rows:
        table.add_row(*(plain(row[index]) for index in filled))
    say()
    console().print(table)
    if figures.note:
        say(figures.note, "dim")


def on_this_machine(sources: Sources, text: str) -> str:
    """Return text with each `sources/<id>/` replaced by a path that a person can open."""
    by_path = (source for source in sources.declared if source.section != "agent_logs")
    roots = {source.id: f"{nearby(sources.root(source))}/" for source in by_path}
    return re.sub(r"(?<!\S)sources/([\w.-]+)/", lambda found: roots.get(found[1], found[0]), text)


def report_path(sources: Sources, state: WindowState) -> str:
    """Return where a window's report is."""
    return nearby(sources.study.folder / EXPORT / state.window.id / REPORT)


def _show_failure(sources: Sources, state: WindowState, failure: Failure) -> None:
    asset, verdict = failure.asset, failure.verdict
    if accepted := failure.accepted:
        say(f"\nACCEPTED {verdict.name}, on {asset}", "bold")
        say(on_this_machine(sources, verdict.findings[0]), "dim", indent=2)
        say(accepted, indent=2)
        return
    label, colour = ("ERROR", "red") if verdict.is_error else ("WARN", "yellow")
    say(f"\n{label} {verdict.name}, on {asset}", f"bold {colour}")
    shown = verdict.findings if verdict.is_error else verdict.findings[:_WARNING_LINES]
    for finding in shown:
        say(on_this_machine(sources, finding), indent=2)
    if shown != verdict.findings:
        say("The report lists more.", "dim", indent=2)
    for remedy in verdict.remedies:
        say(f"To do: {remedy}", "cyan", indent=2)
    for step in failure.steps:
        say(f"{step.purpose}:", "cyan", indent=2)
        # Without `indent`, which would wrap it.
        say(f"    {step.command(state.window.id, nearby(sources.study.folder))}")


def _show_item(title: str, text: str, style: str = "") -> None:
    out = console()
    line = Text.assemble((f"{title}: ", "bold"), plain(text), style=style)
    out.print(line, soft_wrap=not out.is_terminal)


def _show_assets(state: WindowState) -> None:
    """Print each asset's headline and lines. Those with nothing to say share a line."""
    idle: list[str] = []
    absent: dict[str, list[str]] = {}
    say()
    for name, section in SECTIONS.items():
        if name not in state.current:
            absent.setdefault(state.absence(name), []).append(section.title)
        elif (view := view_of(name, state)).idle:
            idle.append(section.title)
        else:
            _show_item(section.title, view.headline)
            for line in view.lines:
                say(f"- {line}", indent=2)
    for reason, titles in absent.items():
        _show_item(listed(titles, 3), reason)
    if idle:
        _show_item("Nothing to go on yet", f"{', '.join(idle)}. The report says why.", "dim")


def _show_open_items(sources: Sources, state: WindowState) -> None:
    if items := open_items(state):
        say("\nBefore you can publish or sign", "bold")
    for item in items:
        say(on_this_machine(sources, f"- {item.missing} {item.remedy}"), indent=2)
        command = item.command(state.window.id, nearby(sources.study.folder))
        for line in filter(None, [*item.lines.splitlines(), command]):
            say(f"    {line}", "cyan")


def show_window(sources: Sources, state: WindowState) -> None:
    """Print a window's targets, its assets, what is open and each failed check."""
    against = f", against {state.window.baseline}" if state.window.baseline else ""
    say(f"\nWindow {state.window.id}{against}", "bold underline")
    if changes := state.document(Production):
        show_table(production.spend_table(changes))
    if changes and changes["targets"]:
        show_table(production.targets_table(changes))
    if (outcomes := state.get(TechnicalOutcomes)) and outcomes.has_runs:
        show_table(targets_table(outcomes))
    if compared := state.document(Comparisons):
        show_table(cost_table(compared))
    if changes and (note := production.apart_from_talk(changes)):
        say(note, "dim")
    _show_assets(state)
    _show_open_items(sources, state)
    failures = failures_of(state)
    for failure in reversed(failures):  # the end stays on the screen, so the most urgent is last
        _show_failure(sources, state, failure)
    passed = f"{len(state.verdicts) - len(failures)} of {len(state.verdicts)} checks passed"
    accepted = sum(bool(failure.accepted) for failure in failures)
    also = f", {accepted} accepted" if accepted else ""
    say(f"\n{passed}{also}. Report: {report_path(sources, state)}")
