"""Each target against itself in the baseline. `docs/regression.md` has the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from ruhroh_assets.analysis.comparisons.contract import ALPHA, PASS_RATE, VIEWS, View
from ruhroh_assets.analysis.drift.configuration import changes
from ruhroh_assets.analysis.drift.measure import Measurement, rounded
from ruhroh_assets.analysis.frontier.contract import COST
from ruhroh_assets.analysis.paired import Difference, Withheld, pass_rate_difference, ratio
from ruhroh_assets.analysis.paired.series import (
    NEW_TARGET,
    SAME_RUNS,
    paired_runs,
    side,
    sign_pairs,
)
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.order import collated
from ruhroh_assets.core.stats import holm
from ruhroh_assets.core.window import Margins
from ruhroh_assets.technical.declared import Declared
from ruhroh_assets.technical.identity import conflicting_targets
from ruhroh_assets.technical.totals import split_by

_TOKENS = "tokens_per_accepted_outcome"
_GONE = "This window has no runs of this target."
_SAME_FACTOR = "Every shared task moved by the same factor, so the sign test judges it."
_ONE_VIEW = "Record every run's cost in the same way in both windows."


@dataclass(frozen=True)
class Period:
    """One window's runs, and the `run_costs` of each view that has any figure."""

    id: str
    runs: pa.Table
    costs: Mapping[View, pa.Table]

    @cached_property
    def targets(self) -> dict[str, pa.Table]:
        return split_by(self.runs, "target")

    @cached_property
    def views(self) -> dict[View, dict[str, pa.Table]]:
        return {view: split_by(runs, "target") for view, runs in self.costs.items()}

    @cached_property
    def mixed(self) -> set[str]:
        return set(conflicting_targets(self.runs))


def _against_margin(measured: Measurement, margins: Margins) -> tuple[float, bool] | None:
    """The p-value of being worse by more than the margin, and whether the runs rule that out."""
    found, bounds, most = measured.found, measured.bounds, margins.consumption
    if bounds is None:
        return None
    if isinstance(found, Withheld):  # one factor on every task, so all signs agree
        signs, worse = 0.5**measured.pairs, bounds["lower"] > most
        return (signs, False) if worse else (1.0, signs < ALPHA)
    if found.kind == "difference":
        return found.p_below(-margins.quality), bounds["lower"] >= -margins.quality
    return found.p_above(most), bounds["upper"] <= most


def _change(label: Json, found: Difference | Withheld, pairs: int, margins: Margins) -> Json:
    """Its verdict stands unless the whole family's correction leaves it significant."""
    figures = {"baseline": found.a, "current": found.b, "estimate": found.estimate}
    change = label | {"verdict": "not_judged", "sharedTasks": found.tasks}
    change |= {name: rounded(value) for name, value in figures.items()}
    measured = Measurement(found, pairs)
    if tested := _against_margin(measured, margins):
        p, within = tested
        change |= {"verdict": "within_margin" if within else "inconclusive", "pValue": rounded(p)}
    if isinstance(found, Difference):
        return compact(change | (measured.bounds or {}) | {"note": found.note})
    return compact(change | {"note": _SAME_FACTOR if tested else f"{found.reason} {found.remedy}"})


def _origins(runs: pa.Table) -> set[str]:
    return set(runs["cost_source"].drop_null().unique().to_pylist())


def _has(period: Period, name: str) -> list[View]:
    views = period.views
    return [view for view in VIEWS if view in views and _origins(views[view][name])]


def _cost(name: str, periods: Sequence[Period], tasks: int) -> tuple[Json, Difference | Withheld]:
    """In the strongest view that is complete in both windows, whatever the results are."""
    old, new = (_has(period, name) for period in periods)
    lacking: list[tuple[Json, Withheld]] = []
    for view in (view for view in new if view in old):
        label = {"metric": COST, "view": view}
        runs = paired_runs(*(period.views[view][name] for period in periods))
        a, b = (side(own, period.id, ["cost"]) for own, period in zip(runs, periods, strict=True))
        found = ratio(a, b, "cost", series=True)
        if isinstance(found, Withheld) and found.code == "incomplete_coverage":
            lacking.append((label, found))
        elif _origins(runs[0]) != _origins(runs[1]):
            reason = "The estimate is the harness's in one window, and priced tokens in the other."
            lacking.append((label, Withheld("incomplete_coverage", reason, _ONE_VIEW, tasks)))
        else:
            return label | {"currency": None if found.a is None else min(a.currencies)}, found
    if lacking:
        return lacking[0]
    had = (f"{period.id} has {next(iter(_has(period, name)), 'no')} cost" for period in periods)
    reason = " and ".join(had) + (", and views are never mixed." if old and new else ".")
    label = {"metric": COST, "view": (new or old or VIEWS)[-1]}
    return label, Withheld("incomplete_coverage", reason, _ONE_VIEW, tasks)


def _series(name: str, before: Period, after: Period, margins: Margins) -> Json:
    if name not in before.targets or name not in after.targets:
        return {"changes": [], "reason": _GONE if name in before.targets else NEW_TARGET}
    if mixed := next((period.id for period in (after, before) if name in period.mixed), None):
        return {"changes": [], "reason": f"Its runs in {mixed} are of more than one system."}
    old, new = paired_runs(before.targets[name], after.targets[name])
    if not len(old):
        return {"changes": [], "reason": SAME_RUNS}
    a, b = side(old, before.id, ["total_tokens"]), side(new, after.id, ["total_tokens"])
    rate = pass_rate_difference(a, b, series=True)
    if isinstance(rate, Withheld):
        return {"changes": [], "reason": f"{rate.reason} {rate.remedy}"}
    measured = [
        ({"metric": PASS_RATE}, rate),
        _cost(name, (before, after), rate.tasks),
        ({"metric": _TOKENS}, ratio(a, b, "total_tokens", series=True)),
    ]
    shared, pairs = a.tasks.align(b.tasks, join="inner", axis=0), sign_pairs(a, b)
    counts = {key: [int(own[key].sum()) for own in shared] for key in ("runs", "accepted")}
    return {"changes": [_change(*each, pairs, margins) for each in measured]} | counts


def regressions(before: Period, after: Period, margins: Margins, declared: Declared) -> Json:
    """A `Series` for each target of either window."""
    names = sorted(before.targets.keys() | after.targets.keys(), key=collated)
    targets = {name: _series(name, before, after, margins) for name in names}
    # One family, because one false alarm among them fails the whole check.
    tested = [own for series in targets.values() for own in series["changes"] if "pValue" in own]
    for change, adjusted in zip(tested, holm([own["pValue"] for own in tested]), strict=True):
        change["adjustedPValue"] = adjusted
        if adjusted < ALPHA:
            change["verdict"] = "regressed"
    for name, series in targets.items():
        if any(change["verdict"] == "regressed" for change in series["changes"]):
            runs = paired_runs(before.targets[name], after.targets[name])
            series["setUp"] = [change.noun for change in changes(runs[0], runs[1], declared)]
    return targets
