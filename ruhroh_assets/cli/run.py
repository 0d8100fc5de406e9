"""`run`: progress, then the answer."""

import contextlib
import difflib
from collections.abc import Collection, Sequence
from pathlib import Path

import typer
from rich.status import Status

from ruhroh_assets.cli.brief import failed_line, show_brief
from ruhroh_assets.cli.show import show_table, show_window
from ruhroh_assets.cli.terminal import EXPECTED, cause_of, console, plain, print_json, say
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.words import counted
from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.launch import run_windows
from ruhroh_assets.report.export import retire_exports
from ruhroh_assets.report.overview import overview_path
from ruhroh_assets.report.source_tables import intake_table
from ruhroh_assets.report.summary import error_summary, run_summary
from ruhroh_assets.report.window_json import fatal_checks, window_json
from ruhroh_assets.review.checklist import checklist_entries
from ruhroh_assets.sources.agent_logs import collection_notes
from ruhroh_assets.sources.baseline import compared_with
from ruhroh_assets.sources.intake import Strays, intakes
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.settings import Study

CHECK_FAILED = 3
CHECKS = sorted({name for asset in ASSETS.values() for name in asset.checks})


def check_names(options: Sequence[str]) -> set[str]:
    """Return the checks that `--fail-on` names."""
    # An empty name is refused too: a CI variable that isn't set must not let everything pass.
    names = [name.strip().lower() for option in options for name in option.split(",")]
    for name in names:
        if name not in CHECKS:
            close = difflib.get_close_matches(name, CHECKS, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            problem = f"{name[:64]!r} is not a check.{hint} The checks are {', '.join(CHECKS)}."
            raise typer.BadParameter(problem, param_hint="--fail-on")
    return set(names)


def _progress(text: str) -> Status:
    """Return a spinner. A log gets the first text alone, however often it is updated."""
    out = console(errors=True)
    if not out.is_terminal:
        say(text, errors=True)
    return out.status(plain(text))


def computed_windows(
    sources: Sources, window_id: str | None, reprice: bool = False
) -> list[WindowState]:
    """Bring one window or all up to date, and return their states."""
    with _progress("Reading the sources") as spinner:
        sources.report = lambda text: spinner.update(plain(text))
        intakes(sources)
    try:
        windows = sources.select(window_id)
    except InputError:
        retire_exports(sources)  # the window may be gone because its runs are
        raise
    for window in windows if reprice else ():
        Store(sources.study.folder).forget_rates(window.id, compared_with(sources, window))
    states, pending = [], run_windows(sources, windows)
    running = f"Running {counted(len(windows), 'window')}"
    with contextlib.closing(pending), _progress(running) as spinner:
        for number, window in enumerate(windows, 1):
            spinner.update(plain(f"Running window {window.id} ({number} of {len(windows)})"))
            states.append(next(pending))
    return states


def _write(summary: Path, text: str) -> None:
    """Write in place, because CI may hand over a file that it has already opened."""
    summary.parent.mkdir(parents=True, exist_ok=True)
    summary.write_text(text, encoding="utf-8", errors="backslashreplace")


def _print_json(sources: Sources, states: list[WindowState], failed: dict[str, list[str]]) -> None:
    summaries = {s.window.id: {**window_json(s), "checklist": checklist_entries(s)} for s in states}
    by_source = {intake.reading.id: intake.wire() for intake in intakes(sources)}
    document: dict[str, object] = {"windows": summaries, "held_by": failed, "sources": by_source}
    if sources.study.settings.agent_logs:
        document["uncollected_sessions"] = len(sources.agent_logs.uncollected)
    overview = {"overview": path} if (path := overview_path(sources.study.folder)) else {}
    print_json({**document, **overview, **Strays.of(sources).wire()})


def _show_all(sources: Sources, states: list[WindowState], fail_on: Collection[str]) -> None:
    show_table(intake_table(intakes(sources)))
    for note in (*Strays.of(sources).notes, *collection_notes(sources)):
        say(note, "yellow")
    for state in states:
        show_window(sources, state)
    if failed := failed_line(states, fail_on):
        say(f"\n{failed}", "bold red")


def run_study(
    folder: Path,
    window_id: str | None = None,
    as_json: bool = False,
    *,
    reprice: bool = False,
    fail_on: Collection[str] = (),
    summary: Path | None = None,
    verbose: bool = False,
) -> int:
    """Run a study, print its answer and return the exit status."""
    try:
        sources = Sources(Study.open(folder))
        states = computed_windows(sources, window_id, reprice)
    except EXPECTED as error:
        if summary:
            _write(summary, error_summary(cause_of(error)))
        raise
    if summary:
        _write(summary, run_summary(states, fail_on, Strays.of(sources).notes))
    failed = {s.window.id: names for s in states if (names := fatal_checks(s, fail_on))}
    if as_json:
        _print_json(sources, states, failed)
    else:
        (_show_all if verbose else show_brief)(sources, states, fail_on)
    return CHECK_FAILED if failed else 0
