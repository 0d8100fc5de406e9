"""A run in the terminal, briefly: the answer, a small table, what changed and the next step."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from rich.cells import cell_len, set_cell_size

from ruhroh_assets.cli.collect import collection_notes
from ruhroh_assets.cli.show import on_this_machine, report_path
from ruhroh_assets.cli.terminal import (
    console,
    nearby,
    plain,
    print_lines,
)
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.answer import (
    Advice,
    Answer,
    Failure,
    answer_of,
    failures_of,
    latest_of,
    remedy_for,
)
from ruhroh_assets.report.lead import Lead
from ruhroh_assets.report.overview import overview_path
from ruhroh_assets.report.window_json import fatal_by_window, fatal_checks
from ruhroh_assets.sources.intake import Strays
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState

_WIDTH = 100
_MOST_LINES = 28  # and two of progress
_MOST_ROWS, _FEWEST_ROWS = 8, 3
_NARROWEST = 12


class Need(IntEnum):
    """How much a line is needed. The least needed go first when there is no room."""

    EXTRA = 0
    USEFUL = 1
    WANTED = 2
    ALWAYS = 3


@dataclass(frozen=True)
class Line:
    """A line to print, which may wrap."""

    text: str = ""
    style: str = ""
    need: Need = Need.ALWAYS
    is_command: bool = False  # never cut or wrapped, so that it can be pasted

    @property
    def printed(self) -> tuple[str, str, bool]:
        return self.text, self.style, self.is_command

    @property
    def height(self) -> int:
        """How many lines it takes, whether it is wrapped at words or at the edge."""
        return max(len(textwrap.wrap(self.text, _WIDTH)), -(-cell_len(self.text) // _WIDTH), 1)


def _clipped(text: str, lines: int) -> str:
    """Return text that fits so many lines: its first sentences, or else its start and its end."""
    text = " ".join(plain(text).plain.split())
    while Line(text).height > lines:
        text = text.removesuffix("; …")
        start = text[: max(text.rfind(". "), text.rfind("; "), 0)]
        if len(start) < _WIDTH // 2:
            return _shortened(text, lines * (_WIDTH - 15))
        text = f"{start}." if text[len(start)] == "." else f"{start}; …"
    return text


def _shortened(text: str, width: int) -> str:
    """Cut in the middle, since names tend to differ at their end, and findings end in the cause."""
    if cell_len(text) <= width:
        return text
    start = width // 2
    return f"{set_cell_size(text, start)}…{set_cell_size(text[::-1], width - start - 1)[::-1]}"


def _table_lines(lead: Lead, most: int) -> Iterator[Line]:
    if not lead.rows:
        return
    table = lead.table(most)
    grid = [[" ".join(plain(c).plain.split()) for c in row] for row in (table.columns, *table.rows)]
    columns = [column for column in zip(*grid, strict=True) if any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    room = min(console().width, _WIDTH) - 2 * (len(widths) - 1)
    while sum(widths) > room and max(widths) > _NARROWEST:
        widths[0 if widths[0] > 2 * _NARROWEST else widths.index(max(widths))] -= 1
    styles = ["dim", *("bold" if row.chosen else "" for row in lead.rows)]
    yield Line()
    for cells, style in zip(zip(*columns, strict=True), styles, strict=False):
        padded = []
        for column, cell, width in zip(columns, cells, widths, strict=True):
            short = _shortened(cell, width)
            gap = " " * (width - cell_len(short))
            is_figure = column is not columns[0] and column[1][:1].isdigit()
            padded.append(gap + short if is_figure else short + gap)
        yield Line("  ".join(padded).rstrip(), style)
    if table.note:
        yield Line(_clipped(table.note, 2), "dim")


def _error_lines(sources: Sources, failure: Failure, lines: int, where: str = "") -> Iterator[Line]:
    verdict = failure.verdict
    first, *others = (on_this_machine(sources, finding) for finding in verdict.findings)
    label = "ERROR" if verdict.is_error else "FAILED"
    yield Line(_clipped(f"{label} {verdict.name}{where}: {first}", lines), "red", Need.WANTED)
    yield from (Line(f"  {_clipped(text, 2)}", "red", Need.EXTRA) for text in others)


def _check_lines(sources: Sources, answer: Answer) -> Iterator[Line]:
    fatal = [failure for failure in answer.failures if failure.fatal]
    for failure in fatal:
        yield from _error_lines(sources, failure, 2 if answer.lead.rows else 6)
    warnings = [
        failure.verdict.name + (" (accepted)" if failure.accepted else "")
        for failure in answer.failures
        if not failure.fatal
    ]
    if warnings:
        yield Line(f"Warnings: {', '.join(dict.fromkeys(warnings))}.", "yellow")


def _advice(sources: Sources, advice: Advice, window_id: str, is_explained: bool) -> Iterator[Line]:
    yield Line()
    if advice.why and not is_explained:
        yield Line(_clipped(on_this_machine(sources, advice.why), 2), need=Need.WANTED)
    yield Line(_clipped(f"Next: {on_this_machine(sources, advice.what)}", 3), "bold cyan")
    study = nearby(sources.study.folder)
    if advice.action and (command := advice.action.command(window_id, study)):
        yield Line(f"    {command}", need=Need.WANTED, is_command=True)
    elif advice.lines:
        yield Line("The report has the lines to paste.", "dim", Need.USEFUL)


def failed_line(states: Sequence[WindowState], fail_on: Collection[str]) -> str | None:
    """Return which checks make `run` exit 3, and in which windows."""
    failed = fatal_by_window(reversed(states), fail_on)
    every = dict.fromkeys(name for checks in failed.values() for name in checks)
    where = f"{'windows' if len(failed) > 1 else 'window'} {listed(failed, 3)}"
    return f"Failed: {', '.join(every)}, in {where}." if failed else None


def _ending(
    sources: Sources,
    states: Sequence[WindowState],
    state: WindowState,
    answer: Answer,
    fail_on: Collection[str],
) -> Iterator[Line]:
    """Yield what changed, what failed, the next step and where the rest is."""
    yield Line()
    for item in [*answer.changes, *answer.standing]:
        if not any(f.fatal and f.verdict.name == item.label.lower() for f in answer.failures):
            style, need = ("yellow", Need.WANTED) if item.alert else ("", Need.USEFUL)
            yield Line(_clipped(f"{item.label}: {item.text}", 2 if item.alert else 3), style, need)
    for note in Strays.of(sources).notes:
        yield Line(_clipped(note, 2), "yellow", Need.USEFUL)
    for note in collection_notes(sources):
        yield Line(_clipped(note, 3), "yellow", Need.WANTED)
    yield from _check_lines(sources, answer)
    advice, window_id = answer.next_step, state.window.id
    failing = [other for other in states if fatal_checks(other, fail_on)]
    if failing and not fatal_checks(state, fail_on):
        failure, window_id = failures_of(failing[-1], fail_on)[0], failing[-1].window.id
        yield from _error_lines(sources, failure, 2, f", in {window_id}")
        advice = remedy_for(failure)
    yield from _advice(sources, advice, window_id, is_explained=bool(failing))
    yield Line(f"Report: {report_path(sources, state)} (`run --verbose` prints more)")
    if overview := overview_path(sources.study.folder):
        yield Line(f"All windows: {nearby(sources.study.folder / overview)}", need=Need.WANTED)
    if failed := failed_line(states, fail_on):
        yield Line(failed, "bold red")


def _height(lines: Sequence[Line]) -> int:
    return sum(line.height for line in lines)


def _without(lines: Sequence[Line], need: Need) -> list[Line]:
    """Drop lines of this need, the last first, until the rest fit."""
    kept = list(lines)
    for place in reversed(range(len(kept))):
        if kept[place].need == need and _height(kept) > _MOST_LINES:
            del kept[place]
    return kept


def brief_lines(
    sources: Sources, states: Sequence[WindowState], fail_on: Collection[str] = ()
) -> list[Line]:
    """Return the latest window's answer and every window's fatal checks, cut to fit a screen."""
    state = latest_of(states)
    answer, window = answer_of(state, fail_on), state.window
    title = f"Window {window.id}" + (f", against {window.baseline}" if window.baseline else "")
    title += f" (the latest of {counted(len(states), 'window')})" if states[1:] else ""
    opening = [Line(title, "dim"), Line(_clipped(answer.lead.headline, 4), "bold")]
    opening += [
        Line(_clipped(text, 3), need=Need.USEFUL if place < 2 else Need.EXTRA)
        for place, text in enumerate(answer.lead.lines[:4])
    ]
    ending = [*_ending(sources, states, state, answer, fail_on)]
    for rows in range(_MOST_ROWS, _FEWEST_ROWS - 1, -1):
        lines = _without([*opening, *_table_lines(answer.lead, rows), *ending], Need.EXTRA)
        if _height(lines) <= _MOST_LINES:
            break
    return _without(_without(lines, Need.USEFUL), Need.WANTED)


def show_brief(sources: Sources, states: Sequence[WindowState]) -> None:
    """Print the answer."""
    print_lines(line.printed for line in brief_lines(sources, states))
