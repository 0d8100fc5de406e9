"""Regressions, for people. It reads only the stored document."""

from collections.abc import Iterator
from decimal import Decimal

from ruhroh_assets.analysis.comparisons.contract import PASS_RATE, Change, Regressions, Series
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.study.product import Figures

_VERDICTS = {
    "regressed": "regressed",
    "inconclusive": "too little evidence",
    "not_judged": "not judged",
    "within_margin": "within the margin",
}


def _noun(change: Change) -> str:
    return "pass rate" if change.metric == PASS_RATE else "cost" if change.view else "tokens"


def _subject(change: Change) -> str:
    if change.metric == PASS_RATE:
        return "pass rate"
    view = f"{change.view} " if change.view and change.baseline is not None else ""
    return f"{view}{_noun(change)} per accepted outcome"


def _figure(change: Change, value: float | None) -> str:
    if value is None:
        return ""
    if change.currency:
        return show_total({change.currency: Decimal(str(value))})
    return f"{value:.0%}" if change.metric == PASS_RATE else f"{value:,.0f}"


def _movement(change: Change) -> str:
    """`-12.0 points (-20.1 to -3.9)` or `+30.0% (+21.2% to +39.4%)`."""
    rate = change.metric == PASS_RATE
    shown = [
        f"{100 * value:+.1f}" if rate else f"{value - 1:+,.1%}"
        for value in (change.estimate, change.lower, change.upper)
        if value is not None
    ]
    interval = f" ({shown[1]} to {shown[2]})" if shown[1:] else ""
    return f"{shown[0]}{' points' if rate else ''}{interval}" if shown else ""


def _margin(found: Regressions, rate: bool) -> str:
    if rate:
        return f"{100 * found.quality_margin:g} points"
    return f"{100 * (found.consumption_margin - 1):.6g}%"


def _worse(found: Regressions, series: Series, change: Change) -> str:
    rate = change.metric == PASS_RATE
    old, new = (_figure(change, value) for value in (change.baseline, change.current))
    if rate and series.runs and series.accepted:
        old += f" ({series.accepted[0]:,}/{series.runs[0]:,})"
        new += f" ({series.accepted[1]:,}/{series.runs[1]:,})"
    moved = f"{_subject(change)} {'fell' if rate else 'rose'} from {old} to {new}"
    return f"{moved}, which is {_movement(change)} and past the margin of {_margin(found, rate)}"


def _having(series: Series, *verdicts: str) -> list[Change]:
    return [change for change in series.changes if change.verdict in verdicts]


def findings(found: Regressions) -> list[str]:
    """One for each target that regressed."""
    lines = []
    for name, series in found.targets.items():
        if worse := _having(series, "regressed"):
            said = "; ".join(_worse(found, series, change) for change in worse)
            tasks = counted(worse[0].shared_tasks, "task")
            also = f" Changed with it: {listed(series.set_up, 3)}." if series.set_up else ""
            lines.append(f"{name}, on {tasks} shared with {found.baseline_id}: {said}.{also}")
    return lines


def in_brief(found: Regressions) -> list[str]:
    """For each target that regressed, one measure: its cost, if that is among them."""
    lines = []
    for name, series in found.targets.items():
        if worse := _having(series, "regressed"):
            change = min(worse, key=lambda own: not own.view)
            old, new = (_figure(change, value) for value in (change.baseline, change.current))
            lines.append(f"{name}: {_subject(change)} went from {old} to {new}.")
    return lines


def _open(name: str, series: Series) -> str:
    return f"{name} ({', '.join(map(_noun, _having(series, 'inconclusive', 'not_judged')))})"


def tally(found: Regressions) -> str:
    """It never lets a lack of evidence pass for a clean result."""
    targets, since = found.targets, f"since {found.baseline_id}"
    worse = [name for name, own in targets.items() if _having(own, "regressed")]
    rest = {name: own for name, own in targets.items() if name not in worse}
    unsure = [
        _open(n, own) for n, own in rest.items() if _having(own, "inconclusive", "not_judged")
    ]
    apart = [name for name, own in rest.items() if own.reason]
    parts = [
        f"Regressed {since}: {listed(worse)}." if worse else f"No regression is shown {since}."
    ]
    if unsure:
        parts.append(f"Too little evidence to rule one out for {listed(unsure, 3)}.")
    if apart:
        reasons = {rest[name].reason for name in apart}
        why = reasons.pop() if len(reasons) == 1 else "The report says why."
        parts.append(f"Not compared: {listed(apart, 3)}. {why}")
    if steady := len(rest) - len(unsure) - len(apart):
        parts.append(f"{counted(steady, 'target')} stayed within the margins.")
    return " ".join(parts)


def _rows(name: str, series: Series) -> Iterator[list[str]]:
    if series.reason:
        yield [name, *[""] * 5, _VERDICTS["not_judged"], series.reason]
    for change in series.changes:
        p = change.adjusted_p_value
        shown = "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
        sides = [_figure(change, value) for value in (change.baseline, change.current)]
        verdict = _VERDICTS[change.verdict]
        yield [name, _subject(change), *sides, _movement(change), shown, verdict, change.note or ""]


def changes_table(found: Regressions) -> Figures:
    ordered = sorted(found.targets.items(), key=lambda item: not _having(item[1], "regressed"))
    columns = ["Target", "Measure", "Baseline", "Now", "Change (95% interval)", "Adjusted p"]
    note = (
        "On the tasks that both windows ran, each weighing the same. The margins are a fall of "
        f"{_margin(found, True)} and a rise of {_margin(found, False)}. A regression is past its "
        "margin with p < 0.05, after Holm's correction for all rows. Where there is too little "
        "evidence, run more tasks or trials in both windows."
    )
    rows = [row for name, series in ordered for row in _rows(name, series)]
    return Figures(f"Against {found.baseline_id}", [*columns, "Verdict", "Remark"], rows, note)
