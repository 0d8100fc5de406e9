"""`run`: progress, then each window's figures and failed checks."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ruhroh_assets.cli.show import show_table, show_window
from ruhroh_assets.cli.terminal import console, plain, print_json, say
from ruhroh_assets.defs.launch import run_windows
from ruhroh_assets.pipeline.intake import Strays, intake_table, intakes
from ruhroh_assets.study.settings import Study
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.study.store import Store

GATE_HELD = 3


@contextlib.contextmanager
def _progress(text: str) -> Iterator[None]:
    out = console(errors=True)
    if not out.is_terminal:
        say(text, errors=True)
    with out.status(plain(text)):
        yield


def run_study(
    folder: Path, window_id: str | None = None, as_json: bool = False, *, reprice: bool = False
) -> int:
    sources = Sources(Study.open(folder))
    windows = [*sources.windows.values()] if window_id is None else [sources.window(window_id)]
    with _progress("Reading the sources"):
        read = intakes(sources)
    for window in windows if reprice else ():
        Store(sources.study.folder).forget_rates(window.id)
    states, pending = [], run_windows(sources, windows)
    with contextlib.closing(pending):
        for number, window in enumerate(windows, 1):
            with _progress(f"Running window {window.id} ({number} of {len(windows)})"):
                states.append(next(pending))
    strays = Strays.of(sources)
    if as_json:
        summaries = {state.window.id: state.summary() for state in states}
        outside = {"runs_outside_windows": strays.count, "left_out_of_windows": strays.left_out}
        by_source = {intake.reading.id: intake.wire() for intake in read}
        calls = {"calls_outside_windows": strays.calls}
        print_json({"windows": summaries, "sources": by_source} | outside | calls)
    else:
        show_table(intake_table(read))
        for note in strays.notes:
            say(note, "yellow")
        for state in states:
            show_window(sources, state)
    return GATE_HELD if any(v.is_error for state in states for _, v in state.verdicts) else 0
