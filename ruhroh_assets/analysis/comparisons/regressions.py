"""Each target against its earlier self. `docs/comparisons.md` has the method."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    ALPHA,
    COST,
    FULL_COST,
    PASS_RATE,
    TOKENS,
    VIEWS,
    Change,
    Metric,
    Series,
    View,
)
from ruhroh_assets.analysis.cost_views import ONE_MISSING_IN
from ruhroh_assets.analysis.difference import Design, Difference, Withheld
from ruhroh_assets.analysis.drift.configuration import changes
from ruhroh_assets.analysis.drift.measurements import Measurement, rounded
from ruhroh_assets.analysis.full_cost import TO_COVER, pooled_error, with_pooled_errors
from ruhroh_assets.analysis.paired import (
    NEW_TARGET,
    SAME_RUNS,
    compared_tasks,
    design_for,
    paired_runs,
    pass_rate_difference,
    ratio,
    shared_tasks,
    side,
    sign_pairs,
)
from ruhroh_assets.analysis.standard_errors import mix_note
from ruhroh_assets.analysis.task_sums import TaskSums
from ruhroh_assets.analysis.tasks import FEW_TASKS
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import build, compact
from ruhroh_assets.core.stats import holm
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.window import Margins
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.identity import Declared, conflicting_targets
from ruhroh_assets.technical.runs import COVERAGE, lacks
from ruhroh_assets.technical.totals import split_by

_Summed = tuple[list[pa.Table], list[TaskSums]]  # both sides' runs, and their sums

_GONE = "This window has no runs of this target."
_SAME_FACTOR = "Every task moved by the same factor, so the sign test judges it."
_AT_LEAST = "This is the least rise: such runs count as the dearest before, and as free now."
_MOST_REPLACED = 0.25  # of the runs
_ONE_VIEW = "Record every run's cost in the same way in both windows."


@dataclass(frozen=True)
class Period:
    """One window's runs, or several windows', and the `run_costs` of each view."""

    id: str
    runs: pa.Table
    costs: Mapping[View, pa.Table]
    mixed: frozenset[str]  # the targets whose runs in one window are of several systems
    full: Mapping[View, pa.Table] = field(default_factory=dict)  # `costs` with human time added

    @classmethod
    def of(
        cls,
        window_id: str,
        runs: pa.Table,
        costs: Mapping[View, pa.Table],
        full: Mapping[View, pa.Table] | None = None,
    ) -> "Period":
        return cls(window_id, runs, costs, frozenset(conflicting_targets(runs)), full or {})

    @cached_property
    def at_full_cost(self) -> "Period":
        return replace(self, costs=self.full, full={})

    @cached_property
    def targets(self) -> dict[str, pa.Table]:
        return split_by(self.runs, "target")

    @cached_property
    def views(self) -> dict[View, dict[str, pa.Table]]:
        return {view: split_by(runs, "target") for view, runs in self.costs.items()}


def pooled(periods: Sequence[Period]) -> Period:
    """Return the periods as one, without a target's runs where they are of several systems."""
    runs = pa.concat_tables(period.runs for period in periods)
    ids = runs["run_id"].combine_chunks()
    first = np.asarray(pc.index_in(ids, ids)) == np.arange(len(ids))  # windows may overlap
    mixed = [pc.is_in(p.runs["target"], pa.array(p.mixed, pa.string())) for p in periods]
    kept = first & ~np.concatenate(mixed)

    def joined(each: Sequence[Mapping[View, pa.Table]]) -> dict[View, pa.Table]:
        return {view: pa.concat_tables(x[view] for x in each).filter(kept) for view in each[0]}

    costs, full = joined([p.costs for p in periods]), joined([p.full for p in periods])
    name = f"{periods[0].id} to {periods[-1].id}" if periods[1:] else periods[0].id
    return Period(name, runs.filter(kept), costs, mixed=frozenset(), full=full)


def _against_margin(measured: Measurement, margins: Margins) -> tuple[float, bool] | None:
    """Return the p-value of being worse by more than the margin, and if that is ruled out."""
    found, bounds, most = measured.found, measured.bounds, margins.consumption
    if bounds is None:
        return None
    if isinstance(found, Withheld):  # one factor on every task, so all signs agree
        signs, worse = 0.5**measured.pairs, bounds["lower"] > most
        return (signs, False) if worse else (1.0, signs < ALPHA)
    if found.kind == "difference":
        return found.p_below(-margins.quality), bounds["lower"] >= -margins.quality
    return found.p_above(most), bounds["upper"] <= most


@dataclass(frozen=True)
class _Measured:
    metric: Metric
    view: View | None
    found: Difference | Withheld
    currency: str | None = None
    at_least: Difference | Withheld | None = None  # where some runs lack the figure

    @property
    def is_whole(self) -> bool:
        """Whether every run on both sides has the figure."""
        return isinstance(self.found, Difference) or self.found.code != "incomplete_coverage"


def _change(measured: _Measured, pairs: int, shared: int, margins: Margins) -> Change:
    """Return a change, whose verdict stands unless it is significant within the whole family."""
    found, least = measured.found, measured.at_least
    if isinstance(found, Withheld) and least is not None:
        # A least value can show a rise, and never rule one out.
        bound = _change(replace(measured, found=least, at_least=None), pairs, shared, margins)
        if bound.p_value is not None and bound.p_value < ALPHA:
            return bound.model_copy(update={"note": f"{found.reason} {_AT_LEAST}"})
    measurement = Measurement(found, pairs)
    tested = _against_margin(measurement, margins)
    p, within = tested or (None, False)
    if isinstance(found, Difference):
        bounds, note = measurement.bounds, found.note
    else:
        bounds, note = None, _SAME_FACTOR if tested else f"{found.reason} {found.remedy}"
    return build(
        Change,
        metric=measured.metric,
        view=measured.view,
        currency=measured.currency,
        verdict="within_margin" if within else "inconclusive" if tested else "not_judged",
        baseline=rounded(found.a),
        current=rounded(found.b),
        estimate=rounded(found.estimate),
        p_value=rounded(p),
        lower=bounds["lower"] if bounds else None,
        upper=bounds["upper"] if bounds else None,
        note=note,
        shared_tasks=shared,
    )


def _origins(runs: pa.Table) -> set[str]:
    return set(runs["cost_source"].drop_null().unique().to_pylist())


@dataclass(frozen=True)
class _Sides:
    """One target's runs in two periods."""

    name: str
    periods: tuple[Period, Period]
    without: pd.Index | None = None  # tasks to leave out
    _summed: dict[View | None, _Summed] = field(default_factory=dict, init=False)

    def _runs(self, view: View | None) -> list[pa.Table]:
        tables = (period.views[view] if view else period.targets for period in self.periods)
        sides = paired_runs(*(by_target[self.name] for by_target in tables))
        if self.without is None:
            return sides
        kept = ~pc.field("task").isin(pa.array(self.without.tolist(), pa.string()))
        return [runs.filter(kept) for runs in sides]

    def sums(self, runs: Sequence[pa.Table], *quantities: str) -> list[TaskSums]:
        ids = (period.id for period in self.periods)
        return [side(table, name, quantities) for table, name in zip(runs, ids, strict=True)]

    def summed(self, view: View | None) -> _Summed:
        """Return both sides' runs with a view's cost, and their sums unless a side has no run."""
        if view not in self._summed:
            runs = self._runs(view)
            sums = self.sums(runs, "cost", "total_tokens") if len(runs[0]) else []
            self._summed[view] = runs, sums
        return self._summed[view]

    def views(self) -> list[list[View]]:
        """Return the views in which each period has any figure, the strongest first."""
        return [
            [view for view in VIEWS if view in views and _origins(views[view][self.name])]
            for views in (period.views for period in self.periods)
        ]


def _filled(runs: pa.Table, quantity: str, *, dearest: bool) -> pa.Table | None:
    """Return the runs with each missing figure as its known part, or as the dearest run's."""
    coverage, values = COVERAGE[quantity], runs[quantity].cast(pa.float64())
    lacking = lacks(runs, quantity)
    if dearest and pc.sum(lacking).as_py() * ONE_MISSING_IN > len(runs):
        return None
    # A figure of unknown coverage may be too high, so only a partial one is a lower bound.
    least = pc.if_else(pc.equal(runs[coverage], "partial"), values, 0.0).fill_null(0)
    values = pc.if_else(lacking, pc.max(values) if dearest else least, values)
    whole = with_column(runs, coverage, pa.repeat("complete", len(runs)))
    return whole.drop_columns(quantity).append_column(quantity, values)


def _use(
    sides: _Sides, runs: list[pa.Table], sums: list[TaskSums], view: View | None, design: Design
) -> _Measured:
    """Return the change in a view's cost, or else in tokens, per accepted outcome.

    Where runs lack the figure, it also has the least value that the change can have.
    """
    (a, b), quantity = sums, "cost" if view else "total_tokens"
    found = ratio(a, b, quantity, series=True, design=design)
    measured = _Measured(COST if view else TOKENS, view, found)
    currency = min(a.currencies | b.currencies, default=None) if view else None
    if measured.is_whole:
        return measured if found.a is None else replace(measured, currency=currency)
    most = _filled(runs[0], quantity, dearest=True)
    least = _filled(runs[1], quantity, dearest=False)
    if most is None or least is None:
        return measured
    a, b = sides.sums([most, least], quantity)
    at_least = ratio(a, b, quantity, series=True, design=design)
    return replace(measured, currency=currency, at_least=at_least)


def _cost(sides: _Sides, design: Design) -> _Measured:
    """Return the change in the strongest view that is complete in both periods, if one is."""

    def unlike(view: View, reason: str) -> _Measured:
        return _Measured(COST, view, Withheld("incomplete_coverage", reason, _ONE_VIEW, 0))

    old, new = sides.views()
    lacking: list[_Measured] = []
    for view in (view for view in new if view in old):
        runs, sums = sides.summed(view)
        if _origins(runs[0]) != _origins(runs[1]):
            reason = "The estimate is the harness's in one window, and priced tokens in the other."
            lacking.append(unlike(view, reason))
        elif (use := _use(sides, runs, sums, view, design)).is_whole:
            return use
        else:
            lacking.append(use)
    if lacking:
        return min(lacking, key=lambda measured: measured.at_least is None)
    had = zip(sides.periods, (old, new), strict=True)
    reason = " and ".join(f"{p.id} has {views[0] if views else 'no'} cost" for p, views in had)
    reason += ", and views are never mixed." if old and new else "."
    return unlike((new or old or VIEWS)[-1], reason)


def _full_cost(sides: _Sides, design: Design, agent: _Measured) -> list[_Measured]:
    """Return the change in full cost, unless it has no rate or is just that of the `agent`."""
    before, after = sides.periods
    if not (before.full and after.full):
        return []
    full = _Sides(sides.name, (before.at_full_cost, after.at_full_cost), sides.without)
    measured = _cost(full, design)
    found, least = measured.found, measured.at_least
    if (found, least) == (agent.found, agent.at_least):
        return []
    if isinstance(found, Withheld) and agent.is_whole and not measured.is_whole:
        found = replace(found, reason="Some runs' human time is unknown.", remedy=TO_COVER)
    errors = [*map(pooled_error, full.summed(measured.view)[0])]
    at_least = None if least is None else with_pooled_errors(least, *errors)
    found = with_pooled_errors(found, *errors)
    return [replace(measured, metric=FULL_COST, found=found, at_least=at_least)]


def _series(name: str, before: Period, after: Period, margins: Margins) -> Series:
    if name not in before.targets or name not in after.targets:
        return Series(changes=[], reason=_GONE if name in before.targets else NEW_TARGET)
    if mixed := next((period.id for period in (after, before) if name in period.mixed), None):
        return Series(changes=[], reason=f"Its runs in {mixed} are of more than one system.")
    return _compared(_Sides(name, (before, after)), margins)


def _compared(sides: _Sides, margins: Margins) -> Series:
    # Outcomes and tokens are the same in every view, so take the one that cost will need.
    old_views, new_views = sides.views()
    runs, sums = sides.summed(next((view for view in new_views if view in old_views), None))
    if not sums:
        return Series(changes=[], reason=SAME_RUNS)
    a, b = sums
    design, shared = design_for(a, b), shared_tasks(a, b)
    rate = pass_rate_difference(a, b, series=True, design=design)
    if isinstance(rate, Withheld):
        return Series(changes=[], reason=f"{rate.reason} {rate.remedy}")
    tokens = _use(sides, runs, sums, None, design)
    cost = _cost(sides, design)
    measured = [_Measured(PASS_RATE, None, rate), cost, tokens, *_full_cost(sides, design, cost)]
    compared, pairs = compared_tasks(a, b, design), sign_pairs(a, b, design)
    series = Series(
        changes=[_change(each, pairs, len(shared), margins) for each in measured],
        design=design,
        tasks=[*map(len, compared)],
        runs=[int(tasks["runs"].sum()) for tasks in compared],
        accepted=[int(tasks["accepted"].sum()) for tasks in compared],
    )
    if design == "unpaired":
        return series.model_copy(update=compact({"mix": mix_note(a, b)}))
    # Recurring tasks that stay steady must not hide a fall in the rest of the work.
    if min(len(a.tasks), len(b.tasks)) - len(shared) >= FEW_TASKS:
        rest = _compared(replace(sides, without=shared), margins)
        if rest.changes:
            return series.model_copy(update={"unshared": rest})
    if new := len(b.tasks) - len(shared):
        mix = f"Left out: {counted(new, 'task')} that only {b.name} ran."
        return series.model_copy(update={"mix": mix})
    return series


def _is_assessed(found: Mapping[str, Series], before: Period, after: Period) -> bool:
    """Return whether anything was compared, and no work took the place of other work unseen.

    Adding work or retiring it leaves that so. Renaming a target or a scenario doesn't.
    """
    earlier, later = before.targets.keys(), after.targets.keys()
    if earlier - later and later - earlier:
        return False
    compared = [part.runs for series in found.values() for part in series.parts if part.runs]
    gone = 1 - sum(map(min, compared)) / len(before.runs)
    new = 1 - sum(runs[1] for runs in compared) / len(after.runs)
    return bool(compared) and min(gone, new) < _MOST_REPLACED


@dataclass(frozen=True)
class Changes:
    """A `Series` for each target, against the baseline and against the reference."""

    baseline: dict[str, Series]
    reference: dict[str, Series]
    assessed: bool


def _corrected(
    series: Series, adjusted: Iterator[float], set_up: Callable[[], list[str]]
) -> Series:
    """Return a series with its final verdicts. It takes a p-value from `adjusted` for each test."""

    def final(change: Change) -> Change:
        if change.p_value is None:
            return change
        p = next(adjusted)
        verdict = "regressed" if p < ALPHA else change.verdict
        return change.model_copy(update={"adjusted_p_value": p, "verdict": verdict})

    series = series.model_copy(update={"changes": [*map(final, series.changes)]})
    rest = {
        "unshared": series.unshared and _corrected(series.unshared, adjusted, set_up),
        "set_up": set_up() if series.having("regressed") else None,
    }
    return series.model_copy(update=compact(rest))


def regressions(
    baseline: Period, reference: Period | None, now: Period, margins: Margins, declared: Declared
) -> Changes:
    """Return how each target has changed, with all tests corrected as one family."""
    names = sorted(baseline.targets.keys() | now.targets.keys(), key=collated)
    recent = {name: _series(name, baseline, now, margins) for name in names}
    longer = {name: _series(name, reference, now, margins) for name in names} if reference else {}
    longer = {name: series for name, series in longer.items() if series.changes}
    # One false alarm among them fails the whole check.
    p_values = [
        change.p_value
        for series in (*recent.values(), *longer.values())
        for part in series.parts
        for change in part.changes
        if change.p_value is not None
    ]
    adjusted = iter(holm(p_values))

    def set_up(earlier: Period, name: str) -> list[str]:
        old, new = paired_runs(earlier.targets[name], now.targets[name])
        return [change.noun for change in changes(old, new, declared)]

    def corrected(earlier: Period, found: Mapping[str, Series]) -> dict[str, Series]:
        return {
            name: _corrected(series, adjusted, partial(set_up, earlier, name))
            for name, series in found.items()
        }

    return Changes(
        corrected(baseline, recent),
        corrected(reference, longer) if reference else {},
        _is_assessed(recent, baseline, now),
    )
