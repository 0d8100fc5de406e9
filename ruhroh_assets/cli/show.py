"""A window in the terminal."""

import os
import re
from pathlib import Path

from rich import box
from rich.table import Table

from ruhroh_assets.cli.terminal import console, plain, say
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.pipeline.graph import STEPS
from ruhroh_assets.pipeline.state import WindowState
from ruhroh_assets.study.product import Figures
from ruhroh_assets.study.sources import Sources

# The other assets get a line here, and their tables in the report.
_WITH_TABLE = ("technical_outcomes", "comparisons")
_WARNING_LINES = 5


def nearby(path: Path) -> str:
    """As a person in this folder would type it."""
    return min(os.path.relpath(path), os.path.normpath(path), key=len)


def show_table(figures: Figures) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in figures.columns:
        table.add_column(plain(column), overflow="fold")
    for row in figures.rows:
        table.add_row(*map(plain, row))
    say()
    console().print(table)
    if figures.note:
        say(figures.note, "dim")


def on_this_machine(sources: Sources, text: str) -> str:
    """Artifacts say `sources/<id>/`, which a person can't open."""
    roots = {source.id: f"{nearby(sources.root(source))}/" for source in sources.declared}
    return re.sub(r"(?<!\S)sources/([\w.-]+)/", lambda found: roots.get(found[1], found[0]), text)


def _show_failure(sources: Sources, asset: str, verdict: Verdict) -> None:
    label, colour = ("ERROR", "red") if verdict.is_error else ("WARN", "yellow")
    say(f"\n{label} {verdict.name}, on {asset}", f"bold {colour}")
    shown = verdict.findings if verdict.is_error else verdict.findings[:_WARNING_LINES]
    for finding in shown:
        say(on_this_machine(sources, finding), indent=2)
    if shown != verdict.findings:
        say("The report lists more.", "dim", indent=2)
    for remedy in verdict.remedies:
        say(f"To do: {remedy}", "cyan", indent=2)


def show_window(sources: Sources, state: WindowState) -> None:
    against = f", against {state.window.baseline}" if state.window.baseline else ""
    say(f"\nWindow {state.window.id}{against}", "bold underline")
    lines = Table.grid(padding=(0, 2))
    lines.add_column(style="bold", no_wrap=True)
    lines.add_column(overflow="fold")
    for name, step in STEPS.items():
        panel = state.current[name].entry.panel if name in state.current else None
        lines.add_row(step.title, plain(panel.headline if panel else state.absence(name)))
        for line in panel.lines if panel else ():
            lines.add_row("", plain(f"- {line}"))
        for figures in panel.tables[:1] if panel and name in _WITH_TABLE else ():
            show_table(figures)
    say()
    console().print(lines)
    failures = [(asset, verdict) for asset, verdict in state.verdicts if not verdict.passed]
    for asset, verdict in sorted(failures, key=lambda failure: failure[1].is_error):
        _show_failure(sources, asset, verdict)
    passed = len(state.verdicts) - len(failures)
    report = nearby(sources.study.folder / state.summary()["artifacts"]["report"])
    say(f"\n{passed} of {len(state.verdicts)} checks passed. Report: {report}")
