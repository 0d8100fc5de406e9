"""A run in a few lines of Markdown, for a pull request. Its length doesn't grow with the study."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.time import show_instant
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.answer import Advice, Answer, answer_of, latest_of
from ruhroh_assets.report.lead import Lead
from ruhroh_assets.report.markdown import escape, markdown_table, with_code
from ruhroh_assets.report.view import TextTable
from ruhroh_assets.report.window_json import REPORT, fatal_by_window, fatal_checks
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.disk import EXPORT

_MOST_ROWS = 8
_MOST_LINES = 3
_LONGEST_LINE = 500
_LONGEST_CELL = 80


def _cut(text: str, longest: int = _LONGEST_LINE) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _bullets(lines: Sequence[str], remedies: Sequence[str] = ()) -> str:
    items = [escape(_cut(line)) for line in lines[:_MOST_LINES]]
    items += ["The report lists more."] if lines[_MOST_LINES:] else []
    items += [f"To do: {with_code(_cut(remedy))}" for remedy in remedies[:_MOST_LINES]]
    return "\n".join(f"- {item}" for item in items)


def _table(table: TextTable) -> str:
    rows = [[_cut(cell, _LONGEST_CELL) for cell in row] for row in table.rows]
    return markdown_table(replace(table, rows=rows, note=_cut(table.note or "")))


def _lead(lead: Lead, findings: str) -> Iterator[str]:
    yield f"**{with_code(_cut(lead.headline))}**"
    yield " ".join(with_code(_cut(line)) for line in lead.lines[:_MOST_LINES])
    # The rows that the findings name come right after the chosen, so that they aren't cut.
    words = {word.strip(".,:;'\"`()") for word in findings.split()}
    rows = sorted(lead.rows, key=lambda row: (not row.chosen, row.name not in words))
    if rows:
        yield _table(replace(lead, rows=rows).table(_MOST_ROWS))


def _heading(state: WindowState) -> str:
    window = state.window
    facts = [
        f"from {show_instant(window.start)}" if window.start else "",
        f"before {show_instant(window.end)}" if window.end else "",
        f"against {window.baseline}" if window.baseline else "",
    ]
    return f"**Window {escape(window.id)}** {escape(', '.join(filter(None, facts)))}".strip()


def _checks(state: WindowState, answer: Answer, fail_on: Collection[str]) -> Iterator[str]:
    fatal = [failure for failure in answer.failures if failure.fatal]
    for failure in fatal:
        yield f"**Failed: `{failure.verdict.name}`**"
        yield _bullets(failure.verdict.findings, failure.verdict.remedies)
        steps = [*failure.steps[:-1][:2], *failure.steps[-1:]]
        yield from _as_code([step.command(state.window.id) for step in steps])
    others = [_brief(found.verdict, found.accepted) for found in answer.failures if not found.fatal]
    # A check that was asked for says why it passed, which may be for lack of evidence.
    others += [_brief(v, None) for _, v in state.verdicts if v.passed and v.name in fail_on]
    judged = {verdict.name for _, verdict in state.verdicts}
    others += [f"- Not assessed: `{name}`." for name in sorted({*fail_on} - judged)]
    if others:
        yield "**Other checks**" if fatal else "**Checks**"
        yield "\n".join(dict.fromkeys(others))


def _as_code(commands: Sequence[str]) -> Iterator[str]:
    """Yield indented code, which no name can close. A command too long to show is left out."""
    if whole := [f"    {x}" for x in commands if x.isprintable() and len(x) <= _LONGEST_LINE]:
        yield "To act on it, in the study's folder:"
        yield "\n".join(whole)


def _next(state: WindowState, advice: Advice) -> Iterator[str]:
    yield f"**Next:** {with_code(_cut(advice.what))}"
    if advice.action and (command := advice.action.command(state.window.id)):
        yield from _as_code([command])


def _brief(verdict: Verdict, accepted: str | None) -> str:
    finding = escape(_cut(" ".join(verdict.findings), _LONGEST_LINE // 2))
    if accepted:
        return f"- Accepted: `{verdict.name}`. {finding} {escape(_cut(accepted))}"
    return f"- {'Passed' if verdict.passed else 'Warning'}: `{verdict.name}`. {finding}"


def _window(state: WindowState, fail_on: Collection[str]) -> Iterator[str]:
    answer = answer_of(state, fail_on)
    fatal = [failure.verdict for failure in answer.failures if failure.fatal]
    yield _heading(state)
    yield from _lead(answer.lead, " ".join(line for verdict in fatal for line in verdict.findings))
    # A change that fails a check is told under that check.
    items = [*(item for item in answer.changes if not item.alert), *answer.standing]
    yield "\n".join(f"- {escape(_cut(f'{item.label}: {item.text}'))}" for item in items)
    yield from _checks(state, answer, fail_on)
    if reviews := [each.sentence for each in state.reviews.of_runs if each.status != "revoked"]:
        yield f"**Reviews**\n\n{_bullets(reviews)}"
    if not fatal:  # or else it is their remedy
        yield from _next(state, answer.next_step)
    yield f"The full report is `{EXPORT}/{state.window.id}/{REPORT}` in the study."


def _other_windows(states: Sequence[WindowState], fail_on: Collection[str]) -> Iterator[str]:
    failed = fatal_by_window(reversed(states), fail_on)
    if rows := [[window_id, ", ".join(names)] for window_id, names in failed.items()]:
        more = f"And {len(rows) - _MOST_ROWS:,} more." if rows[_MOST_ROWS:] else None
        yield _table(TextTable("", ["Other window", "Failed"], rows[:_MOST_ROWS], more))
    if clear := len(states) - len(rows):
        yield f"{counted(clear, 'other window')} passed."


def _document(title: str, blocks: Sequence[str]) -> str:
    return "\n\n".join(filter(None, [f"## ruhroh-assets: {title}", *blocks])) + "\n"


def run_summary(
    states: Sequence[WindowState], fail_on: Collection[str], notes: Sequence[str]
) -> str:
    """Return one window in detail, the last that failed or else the latest, and tally the rest."""
    failed = [state for state in states if fatal_checks(state, fail_on)]
    shown = failed[-1] if failed else latest_of(states)
    names = dict.fromkeys(f"`{name}`" for state in failed for name in fatal_checks(state, fail_on))
    others = _other_windows([state for state in states if state is not shown], fail_on)
    title = f"failed {listed(names)}" if failed else "passed"
    return _document(title, [*_window(shown, fail_on), *others, _bullets(notes)])


def error_summary(message: str) -> str:
    """Return why the study could not run, so that no earlier summary is taken for this one."""
    lines = message.splitlines()[: _MOST_LINES + 1]
    return _document("could not run", ["\n".join(f"- {with_code(_cut(line))}" for line in lines)])
