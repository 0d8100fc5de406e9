"""Drift, for people. It reads only the stored document."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.window import Margins
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.study.product import Figures, Panel

_LABELS = {
    "quality": "pass rate",
    "latency": "p95 wall time",
    "consumption": "tokens per accepted outcome",
    "price": "price per million tokens",
}
_METRIC_OF = {
    "quality_regression": "quality",
    "latency_regression": "latency",
    "consumption_change": "consumption",
    "price_change": "price",
}
_STATES = {"no_drift": "without drift", "inconclusive": "inconclusive", "confounded": "confounded"}
_LINES = 8


def _figure(metric: str, value: float | None, currency: str | None) -> str:
    if value is None:
        return ""
    return {
        "quality": f"{value:.0%}",
        "latency": f"{value / 1000:,.4g} s" if value < 1e6 else f"{value / 1000:,.0f} s",
        "consumption": f"{value:,.0f}",
        "price": f"{value:,.4g} {currency}",
    }[metric]


def _sides(metric: str, target: Json) -> list[str]:
    """Each side has a pass rate, also where they share no task."""
    return [
        _figure(metric, value, target.get("currency"))
        for side in ("baseline", "current")
        for value in [
            target[side]["passRate"]
            if metric == "quality"
            else target["measurements"][metric].get(side)
        ]
    ]


def _change(metric: str, found: Json) -> str:
    form, unit = ("{:+.1%}", "") if metric == "quality" else ("{:,.3f}", " times")
    if "estimate" not in found:
        return "not tested"
    estimate = form.format(found["estimate"]) + unit
    if "ci95" not in found:
        return f"{estimate} (no interval)"
    lower, upper = (form.format(found["ci95"][end]) for end in ("lower", "upper"))
    return f"{estimate} ({lower} to {upper})".replace("%", " points", 1).replace("%", "")


def _movement(metric: str, target: Json) -> str:
    return "the {} went from {} to {}".format(_LABELS[metric], *_sides(metric, target))


def in_short(name: str, target: Json) -> str:
    report, moved = target["report"], target["moved"]
    metrics = [_METRIC_OF[found] for found in moved if found in _METRIC_OF]
    parts = ["the model fingerprint changed"] * ("identity_drift" in moved)
    if target["changes"]:
        first, *others = target["changes"]
        also = f" Also changed: {listed([each['noun'] for each in others], 3)}." if others else ""
        parts += (_movement(metric, target) for metric in dict.fromkeys(["quality", *metrics]))
        return f"{name} is confounded: {listed(parts)}. {first['message']}{also}"
    if moved:
        return f"{name}: {listed([*parts, *(_movement(metric, target) for metric in metrics)])}."
    return f"{name}: {report['classification'].replace('_', ' ')}. {report['evidence'][0]}"


def _measurements(targets: Json) -> Iterator[list[str]]:
    for name, target in targets.items():
        tests = target["report"]["multipleTesting"]["results"]
        adjusted = {test["metric"]: test["holmAdjustedPValue"] for test in tests}
        for metric, found in target["measurements"].items():
            p = adjusted.get(metric)
            shown = "" if p is None else "below 0.001" if p < 0.001 else f"{p:.3f}"
            why = found.get("withheld")
            remark = f"{why['reason']} {why['remedy']}" if why else found.get("note", "")
            figures = [*_sides(metric, target), _change(metric, found)]
            yield [name, _LABELS[metric], *figures, shown, remark]


def drift_panel(targets: Json, baseline: str, margins: Margins) -> Panel:
    reports = {name: target["report"] for name, target in targets.items()}
    states = Counter(_STATES.get(each["classification"], "changed") for each in reports.values())
    tally = listed(f"{count:,} {state}" for state, count in sorted(states.items()))
    verdicts = [
        [name, listed(each["classifications"]), " ".join(each["confounders"] + each["evidence"])]
        for name, each in reports.items()
    ]
    note = (
        "On the tasks that both windows ran, each weighing the same. Margins: a fall of "
        "{quality:g} in the pass rate, and ratios of {latency:g} for wall time, {consumption:g} "
        "for tokens and {price:g} for price."
    ).format(**asdict(margins))
    columns = ["Target", "Measure", "Baseline", "Now", "Change (95% interval)", "Holm p", "Remark"]
    # What moved comes first, and a target with nothing to say is left to the table.
    notable = [name for name, target in targets.items() if target["moved"] or target["changes"]]
    notable.sort(key=lambda name: not targets[name]["moved"])
    lines = [in_short(name, targets[name]) for name in (notable or list(targets))[:_LINES]]
    return Panel(
        f"{counted(len(targets), 'target')} against {baseline}: {tally}.",
        [
            Figures("Verdicts", ["Target", "Verdict", "Why"], verdicts),
            Figures("Measurements", columns, list(_measurements(targets)), note),
        ],
        len(targets),
        {"Targets that moved": sum(bool(target["moved"]) for target in targets.values())},
        lines,
    )
