"""The view of `provider_drift`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ruhroh_assets.analysis.drift.measurements import MetricEntry
from ruhroh_assets.analysis.drift.provider_drift import (
    METRIC_NAMES,
    METRIC_OF,
    ProviderDrift,
    TargetDrift,
    both_sides,
    in_short,
    notable,
    target_label,
)
from ruhroh_assets.core.window import Margins
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, Axis, Chart, Mark, Point, Span, TextTable
from ruhroh_assets.store.state import WindowState

_STATES = {"no_drift": "without drift", "inconclusive": "inconclusive", "confounded": "confounded"}
_LIKE_WORK = "On the tasks that both windows ran or, unpaired, within the scenarios that both have."
_LINES = 8


def view(value: ProviderDrift, state: WindowState) -> AssetView:
    """Show each target's verdict, its measurements, and a chart for each metric."""
    if not value.document:
        return AssetView(value.details["not_assessed"], idle=value.verdicts[0].passed)
    targets, baseline = value.targets, value.document["baselineRef"]["window"]
    margins = state.window.margins
    states = Counter(map(_state, targets.values()))
    tally = listed(f"{count:,} {word}" for word, count in sorted(states.items()))
    verdicts = [
        [
            name,
            listed(report["classifications"]) if target["assessed"] else _state(target),
            " ".join(report["confounders"] + report["evidence"]),
        ]
        for name, target in targets.items()
        for report in [target["report"]]
    ]
    note = (
        f"{_LIKE_WORK} Holm's correction is over all targets. Margins: a fall of "
        f"{margins.quality:g} in the pass rate, and ratios of {margins.latency:g} for wall time, "
        f"{margins.consumption:g} for tokens and {margins.price:g} for price."
    )
    columns = ["Target", "Measure", "Baseline", "Now", "Change (95% interval)", "Holm p", "Remark"]
    shown = notable(targets) or list(targets)
    lines = [in_short(name, targets[name]) for name in shown[:_LINES]]
    lines += [f"The report's table has {len(shown) - _LINES:,} more."] if shown[_LINES:] else []
    charts = [_chart(metric, targets, baseline, margins) for metric in METRIC_NAMES]
    return AssetView(
        f"{counted(len(targets), 'target')} against {baseline}: {tally}.",
        [
            TextTable("Verdicts", ["Target", "Verdict", "Why"], verdicts),
            TextTable("Measurements", columns, list(_measurements(targets)), note),
        ],
        len(targets),
        {"Targets that moved": sum(bool(target["moved"]) for target in targets.values())},
        lines,
        charts=[chart for chart in charts if chart.points or chart.withheld],
    )


def _state(target: TargetDrift) -> str:
    found = _STATES.get(target["report"]["classification"], "changed")
    return found if target["assessed"] else "not assessed"


def _measurements(targets: Mapping[str, TargetDrift]) -> Iterator[list[str]]:
    for name, target in targets.items():
        for metric, found in target["measurements"].items():
            p = found.get("adjustedPValue")
            shown = "" if p is None else "below 0.001" if p < 0.001 else f"{p:.3f}"
            why = found.get("withheld")
            remark = f"{why['reason']} {why['remedy']}" if why else found.get("note", "")
            figures = [*both_sides(metric, target), _change(metric, found)]
            yield [target_label(name, target), METRIC_NAMES[metric], *figures, shown, remark]


def _change(metric: str, found: MetricEntry) -> str:
    form, unit = ("{:+.1%}", "") if metric == "quality" else ("{:,.3f}", " times")
    if "estimate" not in found:
        return "not tested"
    estimate = form.format(found["estimate"]) + unit
    if "ci95" not in found:
        return f"{estimate} (no interval)"
    lower, upper = (form.format(found["ci95"][end]) for end in ("lower", "upper"))
    return f"{estimate} ({lower} to {upper})".replace("%", " points", 1).replace("%", "")


def _chart(
    metric: str, targets: Mapping[str, TargetDrift], baseline: str, margins: Margins
) -> Chart:
    points, lacking = [], defaultdict(list)
    for name, target in targets.items():
        found = target["measurements"].get(metric, MetricEntry())
        if "estimate" in found:
            points.append(_point(name, metric, target))
        elif why := found.get("withheld"):
            lacking[f"{why['reason']} {why['remedy']}"].append(name)
    margin = getattr(margins, metric)
    axis = Axis("Change", "%", signed=True, lines=((0, ""), (100 * (margin - 1), "margin")))
    if metric == "quality":
        axis = Axis("Change, in points", signed=True, lines=((0, ""), (-100 * margin, "margin")))
    return Chart(
        f"Change in {METRIC_NAMES[metric]} since {baseline}",
        "dots",
        tuple(points),
        axis,
        key=(("alert", "moved"), ("solid", "not shown to have moved"), ("hollow", "confounded")),
        view="reported" if metric == "price" and points else None,
        note=f"{_LIKE_WORK} Lines are 95% intervals." if points else None,
        withheld=tuple(f"Withheld for {listed(names, 3)}. {why}" for why, names in lacking.items()),
    )


def _point(name: str, metric: str, target: TargetDrift) -> Point:
    """Return a target's change: in points for the pass rate, and in percent for a ratio."""
    found = target["measurements"][metric]
    ends = [found["ci95"][end] for end in ("lower", "upper") if "ci95" in found]
    span = Span(*(100 * (x if metric == "quality" else x - 1) for x in (found["estimate"], *ends)))
    moved = metric in map(METRIC_OF.get, target["moved"])
    mark: Mark = "hollow" if target["changes"] else "alert" if moved else "solid"
    return Point(target_label(name, target), " → ".join(both_sides(metric, target)), span, mark)
