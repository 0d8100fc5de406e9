"""`run`: progress, then the answer."""

import contextlib
import difflib
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import typer

from ruhroh_assets.cli.brief import brief_lines, failed_line
from ruhroh_assets.cli.collect import collection_notes
from ruhroh_assets.cli.show import show_table, show_window
from ruhroh_assets.cli.terminal import (
    EXPECTED,
    cause_of,
    console,
    plain,
    print_json,
    print_lines,
    question,
    say,
)
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.words import counted
from ruhroh_assets.report.export import is_exported, retire_exports
from ruhroh_assets.report.overview import overview_path
from ruhroh_assets.report.source_tables import intake_table
from ruhroh_assets.report.summary import error_summary, run_summary
from ruhroh_assets.report.window_json import WindowJson, fatal_by_window, window_json
from ruhroh_assets.review.checklist import checklist_entries
from ruhroh_assets.sources.baseline import compared_with
from ruhroh_assets.sources.intake import IntakeCounts, StrayCounts, Strays, intakes
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.watch import local_inputs
from ruhroh_assets.store.last_run import Inputs, Printed, forget_answer, record_answer
from ruhroh_assets.store.listing import exported_listings
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.settings import Study

CHECK_FAILED = 3
_LOG_SECONDS = 30


class _Extras(TypedDict, total=False):
    uncollected_sessions: int  # in a study of agent logs
    overview: str  # its path in the study


class _RunJson(_Extras, StrayCounts):
    """What `run --json` prints."""

    windows: dict[str, WindowJson]
    held_by: dict[str, list[str]]  # each window's fatal checks
    sources: dict[str, IntakeCounts]


def check_names(names: Sequence[str]) -> set[str]:
    """Return the checks that `--fail-on` names, or refuse one that is no check."""
    # An empty name is refused too: a CI variable that isn't set must not let everything pass.
    for name in names:
        from ruhroh_assets.defs.assets import CHECKS

        if name not in CHECKS:
            close = difflib.get_close_matches(name, CHECKS, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            problem = f"{name[:64]!r} is not a check.{hint} The checks are {', '.join(CHECKS)}."
            raise typer.BadParameter(problem, param_hint="--fail-on")
    return set(names)


@contextlib.contextmanager
def _progress(sources: Sources, text: str) -> Iterator[None]:
    """Show what the sources report on a spinner or, in a log, twice a minute."""
    out, logged = console(errors=True), time.monotonic()

    def report(news: str) -> None:
        nonlocal logged
        spinner.update(plain(news))
        if not out.is_terminal and time.monotonic() > logged + _LOG_SECONDS:
            logged = time.monotonic()
            say(news, errors=True)

    if not out.is_terminal:
        say(text, errors=True)
    with out.status(plain(text)) as spinner:
        sources.report = report
        yield


def computed_windows(
    sources: Sources, window_id: str | None, reprice: bool = False
) -> list[WindowState]:
    """Bring one window or all up to date, and return their states."""
    with _progress(sources, "Reading the sources"):
        intakes(sources)
    try:
        windows = sources.select(window_id)
    except InputError:
        retire_exports(sources)  # the window may be gone because its runs are
        raise
    for window in windows if reprice else ():
        Store(sources.study.folder).forget_rates(window.id, compared_with(sources, window))
    with _progress(sources, f"Running {counted(len(windows), 'window')}"):
        from ruhroh_assets.defs.launch import run_windows  # which loads Dagster

        return run_windows(sources, windows)


def _stored_windows(sources: Sources, window_id: str | None) -> list[WindowState] | None:
    """Return the windows' states, if all are up to date."""
    states = [WindowState.of(sources, window) for window in sources.select(window_id)]
    return states if all(state.up_to_date for state in states) else None


def _write(summary: Path, text: str) -> None:
    """Write in place, because CI may hand over a file that it has already opened."""
    summary.parent.mkdir(parents=True, exist_ok=True)
    summary.write_text(text, encoding="utf-8", errors="backslashreplace")


def _document(sources: Sources, states: list[WindowState], fail_on: Collection[str]) -> _RunJson:
    windows = {state.window.id: window_json(state) for state in states}
    listings = exported_listings(sources.study.folder, windows)
    audited = {listing["window_id"]: listing.get("checklist") for listing in listings}
    for state in states:
        checklist = audited.get(state.window.id) or checklist_entries(state)
        windows[state.window.id]["checklist"] = checklist
    by_source = {intake.reading.id: intake.wire() for intake in intakes(sources)}
    extras, strays = _Extras(), Strays.of(sources).wire()
    if sources.study.settings.agent_logs:
        extras["uncollected_sessions"] = len(sources.agent_logs.uncollected)
    if overview := overview_path(sources.study.folder):
        extras["overview"] = overview
    failed = fatal_by_window(states, fail_on)
    return {"windows": windows, "held_by": failed, "sources": by_source, **extras, **strays}


def _show_all(sources: Sources, states: list[WindowState], fail_on: Collection[str]) -> None:
    show_table(intake_table(intakes(sources)))
    for note in (*Strays.of(sources).notes, *collection_notes(sources)):
        say(note, "yellow")
    for state in states:
        show_window(sources, state)
    if failed := failed_line(states, fail_on):
        say(f"\n{failed}", "bold red")


def _keep(
    sources: Sources,
    states: list[WindowState],
    inputs: Inputs,
    window_id: str | None,
    printed: Printed,
) -> None:
    """Keep the answer for the next run."""
    # What blocks a window may pass by itself, such as a disk that couldn't be read.
    if inputs.paths and not any(value.blocked for s in states for value in s.current.values()):
        read = inputs.with_files(sources.named_files)
        record_answer(read, window_id, sources.valid_until.timestamp(), printed)
        if not all(is_exported(sources, state) for state in states):  # another run came between
            forget_answer(sources.study.folder)


def run_study(
    folder: Path,
    window_id: str | None = None,
    as_json: bool = False,
    *,
    reprice: bool = False,
    fail_on: Collection[str] = (),
    summary: Path | None = None,
    verbose: bool = False,
    unchanged: bool = False,
) -> int:
    """Run a study, print its answer and return the exit status.

    `unchanged` says that the last run's results all stand, so that Dagster has nothing to do.
    """
    try:
        started = time.time()
        sources = Sources(Study.open(folder))
        inputs = Inputs.of(sources.study.folder, local_inputs(sources), started)
        states = _stored_windows(sources, window_id) if unchanged else None
        states = states or computed_windows(sources, window_id, reprice)
    except EXPECTED as error:
        if summary:
            _write(summary, error_summary(cause_of(error)))
        raise
    if summary:
        _write(summary, run_summary(states, fail_on, Strays.of(sources).notes))
    document = _document(sources, states, fail_on)
    printed = Printed(
        asked=question(fail_on),
        status=CHECK_FAILED if document["held_by"] else 0,
        document=document,
        lines=[line.printed for line in brief_lines(sources, states, fail_on)],
    )
    _keep(sources, states, inputs, window_id, printed)
    if as_json:
        print_json(document)
    elif verbose:
        _show_all(sources, states, fail_on)
    else:
        print_lines(printed["lines"])
    return printed["status"]
