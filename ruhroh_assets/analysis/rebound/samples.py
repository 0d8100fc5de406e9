"""The runs behind a filled document, and how far their noise may move each change.

Runs are alike within a task and within a day, so each error has a part for both.
benchmarks/verdicts/rebound.py tests them.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.paired import design_for
from ruhroh_assets.analysis.rebound.accounting import Dimension
from ruhroh_assets.analysis.rebound.figures import FINDING_LEVEL, Quantity, StratumKey
from ruhroh_assets.analysis.rebound.sides import UNLISTED, Days, Side, governed, named_scenarios
from ruhroh_assets.analysis.resampling import Flags, Floats, Indices, sums_by
from ruhroh_assets.analysis.task_sums import task_sums
from ruhroh_assets.core.stats import t_quantile
from ruhroh_assets.core.tables import with_column

if TYPE_CHECKING:
    import pandas as pd

_FEW_TASKS = 5
_LEAST_CLUSTERS = 3
_NOTABLE_SHIFT = 0.1  # of the runs
# Rounding, such as a bill's to cents, moves figures that have no other noise.
_LEAST_HALF_WIDTH = 0.005
_MOST_MATERIAL_STRATA = 20
_OF_RUNS: tuple[Quantity, ...] = ("dollars", "tokens", "wall_clock_seconds")
_COLUMNS = ("cost", "total_tokens", "wall_time_ms")
# Quantities, each with its multiple.
_Terms = tuple[tuple[Quantity, float], ...]
_RUNS: _Terms = (("runs", 1.0),)


@dataclass(frozen=True)
class _Error:
    """Independent parts of a variance, each with its degrees of freedom."""

    parts: tuple[tuple[float, float], ...] = ()

    def __add__(self, other: "_Error") -> "_Error":
        return _Error(self.parts + other.parts)

    def half_width(self, level: float) -> float:
        """Return the half-width of the interval that has `level` in each tail."""
        return math.hypot(*(t_quantile(df, level) * math.sqrt(part) for part, df in self.parts))


_UNKNOWN = _Error(((math.inf, 1),))


def _codes(keys: Indices) -> Indices:
    return np.unique(keys, return_inverse=True)[1]


def _squares(codes: Indices, values: Floats) -> float:
    return float(np.square(sums_by(codes, values)).sum())


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of both periods: runs, and human work that names no run."""

    period: Indices  # 0 in the baseline, and 1 in the observation
    task: Indices
    day: Indices  # no day is in both periods
    runs: Floats  # 1 for a run

    @cached_property
    def has_same_tasks(self) -> bool:
        old, new = (np.unique(self.task[(self.period == p) & (self.runs > 0)]) for p in (0, 1))
        return bool(np.array_equal(old, new))

    @cached_property
    def cluster(self) -> Indices:
        """Return each row's task. A few fixed tasks are the whole work, so there it is the row."""
        is_fixed = self.has_same_tasks and self.fewest(self.task) < _FEW_TASKS
        return np.arange(len(self.task)) if is_fixed else _codes(self.task)

    @cached_property
    def cell(self) -> Indices:
        return _codes(self.cluster * (self.day.max() + 1) + self.day)

    def by_period(self, values: Floats) -> Floats:
        return np.array([values[self.period == p].sum() for p in (0, 1)])

    def shares(self, values: Floats) -> Floats:
        """Return each row's share of its period's total."""
        return np.asarray(values / self.by_period(values)[self.period])

    def by_cluster(self, values: Floats) -> list[Floats]:
        return [sums_by(self.cluster, values * (self.period == p)) for p in (0, 1)]

    def fewest(self, codes: Indices) -> int:
        """Return the number of groups with runs, in the period that has fewer."""
        counts = (sums_by(codes, self.runs * (self.period == p)) for p in (0, 1))
        return min(int(np.count_nonzero(count)) for count in counts)


def _by_task(rows: Rows, top: Floats, bottom: Floats) -> _Error:
    """Return the jackknife's error. A task leaves both periods at once, which pairs shared ones."""
    (a, b), (per_a, per_b) = rows.by_cluster(top), rows.by_cluster(bottom)
    clusters = rows.fewest(rows.cluster)
    if clusters < _LEAST_CLUSTERS or max(x.max() for x in (a, b, per_a, per_b)) > 1 - 1e-12:
        return _UNKNOWN
    moves = np.log((1 - b) / (1 - per_b) / ((1 - a) / (1 - per_a)))
    # Where a few tasks make up most of the totals, the freedom is that of so few.
    effective = 1 / float(np.square((a + b) / 2).sum())
    tasks = int(np.count_nonzero(a + b + per_a + per_b))
    freedom = min(tasks - 1, 2 * clusters - 2, effective + 1)
    return _Error(((float(moves.var()) * (len(moves) - 1), freedom),))


def _within_tasks(rows: Rows, pull: Floats) -> Floats:
    """Return the rows' pull without what a task has in both periods, which cancels."""
    weight = rows.shares(rows.runs)
    old, new = rows.by_cluster(weight)
    shared = (old > 0) & (new > 0)
    usual = np.divide(sums_by(rows.cluster, pull), old + new, out=np.zeros(len(old)), where=shared)
    cells = sums_by(rows.cluster, 1 / np.bincount(rows.cell)[rows.cell])
    # Taking out a mean of n cells leaves (n - 1) / n of their variance.
    restore = np.sqrt(np.divide(cells, cells - 1, out=np.ones(len(old)), where=shared))
    return np.asarray((pull - weight * usual[rows.cluster]) * restore[rows.cluster])


def ratio_error(rows: Rows, top: Floats, bottom: Floats) -> _Error:
    """Return the error of the change in `top / bottom`. Both have a total in both periods."""
    top, bottom = rows.shares(top), rows.shares(bottom)
    if (error := _by_task(rows, top, bottom)) is _UNKNOWN:
        return error
    pull = _within_tasks(rows, top - bottom)
    by_cell = np.array([_squares(rows.cell, pull * (rows.period == p)) for p in (0, 1)])
    # A small period may by chance have no failure or dear run, so it borrows the other's spread.
    runs = rows.by_period(rows.runs)
    pooled = float((by_cell * runs**2).sum() / runs.prod())
    error += _Error(((max(0.0, pooled - by_cell.sum()), runs.sum() - 2),))
    if (days := rows.fewest(rows.day)) > 1:
        by_day = _squares(rows.day, pull) * days / (days - 1)
        error += _Error(((max(0.0, by_day - by_cell.sum()), 2 * days - 2),))
    return error


def _chance_of_none(rows: Rows, values: Floats) -> float:
    """Return how likely it is that only one period has any of `values`, were both alike."""
    period = int(rows.by_period(values).argmax())
    runs = rows.by_period(rows.runs)
    clusters = np.count_nonzero(sums_by(rows.cluster, values))
    return float((runs[period] / runs.sum()) ** clusters)


@dataclass(frozen=True, eq=False)
class Calendar:
    """The covered days of both periods, with those that had no run."""

    period: Indices
    weekday: Indices
    length: Floats  # in days


def volume_error(rows: Rows, calendar: Calendar) -> tuple[float, _Error]:
    """Return what the mix of weekdays hides of the change in runs a day, and its error."""
    period, length = calendar.period, calendar.length
    counts = np.bincount(rows.day, rows.runs, len(period)).astype(np.float64)
    signed = rows.shares(rows.runs) * (2 * rows.period - 1)
    by_task = _squares(rows.cluster, signed), max(1, 2 * rows.fewest(rows.cluster) - 2)
    # With every weekday in both periods, like is compared with like.
    is_weekly = len(np.unique(period * 7 + calendar.weekday)) == 14
    kinds, kind = (7, calendar.weekday) if is_weekly else (1, np.zeros_like(period))
    if rows.fewest(rows.day) < 2 or (freedom := len(period) - kinds - 1) < 2:
        # The same tasks, run as one batch in each period, vary only in how often each is tried.
        is_batch = rows.has_same_tasks and np.ptp(sums_by(period, length)) < 0.5
        return 0.0, _Error((by_task,)) if is_batch else _UNKNOWN
    group = period * kinds + kind
    exposure = sums_by(group, length)[group]
    week = sums_by(period, counts / exposure)
    relative = counts / week[period]
    usual = (sums_by(kind, relative) / sums_by(kind, length))[kind]
    pull = (relative - usual * length) / exposure
    by_day = float(np.square(pull).sum()) * len(period) / freedom
    # Days off say nothing of the spread.
    freedom = max(1, int(np.count_nonzero(usual)) - len(np.unique(kind[usual > 0])) - 1)
    # The trials of one task may fall on many days.
    across_days = max(0.0, by_task[0] - _squares(rows.cell, signed)), by_task[1]
    plain = sums_by(period, counts) / sums_by(period, length)
    shift = math.log(week[1] / week[0] / (plain[1] / plain[0]))
    return shift, _Error(((by_day, freedom), across_days))


def repeats_tasks(old: pa.Table, new: pa.Table) -> bool:
    """Return whether the periods share enough tasks to be compared on those."""
    pooled = (with_column(x, "target", pa.repeat("all", len(x))) for x in (old, new))
    return design_for(*(task_sums(runs, ())["all"] for runs in pooled)) == "paired"


def comparable_scenarios(periods: Sequence[pa.Table]) -> list[pa.ChunkedArray]:
    """Return the runs' scenarios. A source stands for one only if both periods have the same."""
    named = [*map(named_scenarios, periods)]
    old, new = (
        set(runs["scenario"].filter(pc.equal(names, UNLISTED)).unique().to_pylist())
        for runs, names in zip(periods, named, strict=True)
    )
    return [runs["scenario"] for runs in periods] if old == new else named


def _fixed_weights(rows: Rows, kind: Indices) -> Floats:
    """Return each run's weight, such that a kind of work has the same share of both periods.

    A kind that one period lacks has none. Otherwise each period keeps its number of runs.
    """
    old, new = (np.bincount(kind, rows.runs * (rows.period == p)) for p in (0, 1))
    # Mantel and Haenszel's weights: a kind that one period hardly ran counts for little.
    share = old * new / np.maximum(old + new, 1)
    if not share.any():
        return np.zeros(len(kind))
    runs = np.maximum(np.where(rows.period, new[kind], old[kind]), 1)
    return np.asarray(share[kind] / share.sum() * rows.by_period(rows.runs)[rows.period] / runs)


def mix_change(periods: Sequence["pd.DataFrame"], columns: Sequence[str]) -> str | None:
    """Say which kind of work gained or lost the largest share of the runs, if that is notable."""
    import pandas as pd

    for column in columns:
        counts = (rows[column].value_counts(normalize=True) for rows in periods)
        shares = pd.concat(counts, axis=1, keys=["old", "new"]).fillna(0).sort_index()
        moved = (shares["new"] - shares["old"]).abs().round(9)
        if moved.max() >= _NOTABLE_SHIFT:
            old, new = shares.to_numpy()[moved.argmax()]
            return (
                f"The mix of work changed: {column.replace('_', ' ')} {moved.idxmax()} went from "
                f"{old:.0%} to {new:.0%} of the runs."
            )
    return None


def period_frame(
    side: Side, runs: pa.Table, strata: Mapping[Dimension, pa.ChunkedArray]
) -> "pd.DataFrame":
    """Return a row for each run, and one for each day's human work that names no run."""
    import pandas as pd

    days, review, failing = side.days, side.review, side.facts.runs_failing_gates
    figures = {
        name: runs[column].cast(pa.float64(), safe=False).fill_null(0)
        for name, column in zip(_OF_RUNS, _COLUMNS, strict=True)
    }
    keys = {name: runs[name] for name in ("run_id", "scenario", "task")}
    columns = [*keys.items(), *figures.items(), *strata.items()]
    frame = pa.table(dict(columns) | {"governed": governed(runs, failing)}).to_pandas()
    minutes = {run: float(spent) for run, spent in review.of_runs.items()}
    frame = frame.assign(
        day=days.days_of(runs) if days else 0,
        runs=1.0,
        governed=frame["governed"].astype(float),
        reworked=frame["run_id"].isin(review.reworked).astype(float),
        human_review_minutes=frame["run_id"].map(minutes).astype(float).fillna(0),
    )
    # Sums of doubles depend on their order.
    frame = frame.sort_values("run_id", ignore_index=True)
    unnamed = [
        {"day": day, "human_review_minutes": float(spent)}
        for day, spent in sorted(review.of_days.items())
    ]
    return pd.concat([frame, pd.DataFrame(unnamed)], ignore_index=True) if unnamed else frame


@dataclass(frozen=True, eq=False)
class Samples:
    """The runs of both periods. Called, it returns a quantity's noise in a stratum or the whole."""

    periods: Sequence["pd.DataFrame"]  # each from `period_frame`
    days: Sequence[Days | None]
    dimensions: Sequence[Dimension]
    planned: bool  # so the volume has no noise
    kinds: Sequence[str]  # the columns whose mix a change per run must not rest on
    _parts: dict[StratumKey | None, "_Part"] = field(default_factory=dict)

    def __call__(self, quantity: Quantity, stratum: StratumKey | None) -> "_Sample":
        part = self._parts.setdefault(stratum, _Part(self, stratum))
        return _Sample(part, ((quantity, 1.0),))

    def as_mixed(self, quantity: Quantity, stratum: StratumKey | None) -> "_Sample":
        """Return the noise alone, which takes a change in the mix of work as real."""
        return replace(self(quantity, stratum), is_like_for_like=False)

    @cached_property
    def kind_codes(self) -> dict[str, Indices]:
        import pandas as pd

        return {name: pd.factorize(self.frame[name], sort=True)[0] + 1 for name in self.kinds}

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """Return both periods' rows, with tasks and days numbered across them."""
        import pandas as pd

        numbered, first = [], 0
        for period, (rows, days) in enumerate(zip(self.periods, self.days, strict=True)):
            kept = days.kept if days else [0]
            day = first + np.searchsorted(kept, rows["day"])
            numbered.append(rows.assign(period=period, day=day))
            first += len(kept)
        frame = pd.concat(numbered, ignore_index=True)
        task = frame.groupby(["scenario", "task"]).ngroup()
        # A day's human work that names no run is a cluster of its own.
        return frame.assign(task=task.fillna(len(frame) + frame["day"]).astype(np.int64))

    @cached_property
    def calendar(self) -> Calendar | None:
        if not all(self.days):
            return None
        rows = [
            (period, days.weekday(day), (span.end - span.start) / timedelta(days=1))
            for period, days in enumerate(filter(None, self.days))
            for day in days.kept
            for span in [days.span(day, day)]
        ]
        return Calendar(*map(np.array, zip(*rows, strict=True)))

    @cached_property
    def strata_count(self) -> int:
        counts = (self.frame[name].nunique() for name in self.dimensions)
        return sum(min(count, _MOST_MATERIAL_STRATA) for count in counts)

    def column(self, quantity: Quantity) -> Floats:
        """Return a quantity's value in each row.

        A declared total shows no noise, so it takes that of the runs' most uneven resource.
        """
        if quantity in self.frame:
            return np.nan_to_num(self.frame[quantity].to_numpy())
        return self.most_uneven

    @cached_property
    def most_uneven(self) -> Floats:
        known = [x for x in map(self.column, ("runs", *_OF_RUNS)) if self._in_both(x)]
        return max(known, key=lambda values: float(values.std() / values.mean()))

    def _in_both(self, values: Floats) -> bool:
        return bool(np.bincount(self.frame["period"], values).all())


@dataclass(frozen=True, eq=False)
class _Part:
    """The whole of the samples, or one stratum. It keeps the bounds that were computed on it."""

    samples: Samples
    stratum: StratumKey | None
    factors: dict[Hashable, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def _inside(self) -> Flags:
        frame = self.samples.frame
        if not self.stratum:
            return np.ones(len(frame), dtype=np.bool_)
        return np.asarray(frame[self.stratum[0]] == self.stratum[1])

    @cached_property
    def rows(self) -> Rows:
        period, task, day = (
            np.asarray(self.samples.frame[name])[self._inside] for name in ("period", "task", "day")
        )
        return Rows(period, task, day, self.values(_RUNS))

    def values(self, terms: _Terms) -> Floats:
        return np.asarray(sum(self.samples.column(q)[self._inside] * times for q, times in terms))

    @cached_property
    def weightings(self) -> list[Floats]:
        """Return the rows' weights for each mix that differs between the periods."""
        rows, found = self.rows, []
        use = self.samples.most_uneven[self._inside]
        for name, codes in self.samples.kind_codes.items():
            weights = _fixed_weights(rows, codes[self._inside])
            # New tasks, or ones that the table of strata lacks, may still be of the same scenario.
            if (weights.any() or name == "scenario") and not np.allclose(weights[rows.runs > 0], 1):
                # Human work that names no run is taken to follow the runs' use.
                totals = rows.by_period(use)
                follows = rows.by_period(use * weights) / np.where(totals, totals, 1)
                found.append(np.where(rows.runs, weights, follows[rows.period]))
        return found

    @cached_property
    def volume(self) -> tuple[float, _Error]:
        if self.samples.planned:
            return 0.0, _Error()
        calendar = self.samples.calendar
        return volume_error(self.rows, calendar) if calendar else (0.0, _UNKNOWN)


@dataclass(frozen=True)
class _Sample:
    """A total, or with `bottom` a ratio of totals, as the rules' `Noise`."""

    part: _Part
    top: _Terms
    bottom: _Terms | None = None
    is_like_for_like: bool = True  # a ratio's bounds also hold those with the mix fixed

    def per(self, other: "_Sample") -> "_Sample":
        return replace(self, bottom=other.top)

    def plus(self, other: "_Sample", times: float) -> "_Sample":
        return replace(self, top=(*self.top, *((name, x * times) for name, x in other.top)))

    def factors(self, level: float) -> tuple[float, float]:
        part, is_fixed = self.part, bool(self.bottom) and self.is_like_for_like
        key = (self.top, self.bottom, level, is_fixed)
        if key not in part.factors:
            shared = level / part.samples.strata_count if part.stratum else level
            if is_fixed:
                mixed = replace(self, is_like_for_like=False).factors(level)
                fixed = (self._weighted(weights, shared) for weights in part.weightings)
                lows, highs = zip(mixed, *fixed, strict=True)
                part.factors[key] = min(lows), max(highs)
            else:
                part.factors[key] = self._factors(shared)
        return part.factors[key]

    @property
    def rests_on_the_mix(self) -> bool:
        """Return whether the ratio's change is clear of the noise, but not like for like."""
        part = self.part
        top, per = (part.rows.by_period(part.values(x)) for x in (self.top, self.bottom or _RUNS))
        if not (top.all() and per.all()):
            return False
        unchanged = top[0] / per[0] / (top[1] / per[1])
        mixed, fixed = (
            replace(self, is_like_for_like=x).factors(FINDING_LEVEL) for x in (False, True)
        )
        return bool(fixed[0] <= unchanged <= fixed[1] and not mixed[0] <= unchanged <= mixed[1])

    def _weighted(self, weights: Floats, level: float) -> tuple[float, float]:
        """Return the factors that bound the ratio's change under these weights."""
        whole, kept = self.part.rows, weights > 0
        top, per = self.part.values(self.top), self.part.values(self.bottom or _RUNS)
        if not (whole.by_period(per * weights).all() and whole.runs[kept].any()):
            return 0.0, math.inf
        rows = Rows(whole.period[kept], whole.task[kept], whole.day[kept], whole.runs[kept])
        if not whole.by_period(top * weights).all():
            is_clear = not whole.by_period(top).all() and _chance_of_none(rows, top[kept]) < level
            return (1.0, 1.0) if is_clear else (0.0, math.inf)
        old, new = np.log(
            (whole.by_period(top * weights) / whole.by_period(per * weights))
            / (whole.by_period(top) / whole.by_period(per))
        )
        error = ratio_error(rows, (top * weights)[kept], (per * weights)[kept])
        return _around(new - old, error, level)

    def _factors(self, level: float) -> tuple[float, float]:
        part = self.part
        top, per = part.values(self.top), part.values(self.bottom or _RUNS)
        if not part.rows.by_period(per).all():
            return 0.0, math.inf
        if not part.rows.by_period(top).all():
            return (1.0, 1.0) if _chance_of_none(part.rows, top) < level else (0.0, math.inf)
        # A total is the volume times the use per run.
        shift, error = (0.0, _Error()) if self.bottom else part.volume
        if self.top != _RUNS:
            error += ratio_error(part.rows, top, per)
        return _around(shift, error, level)


def _around(shift: float, error: _Error, level: float) -> tuple[float, float]:
    width = max(error.half_width(level), _LEAST_HALF_WIDTH)
    if width > math.log(1000):
        return 0.0, math.inf
    return math.exp(shift - width), math.exp(shift + width)
