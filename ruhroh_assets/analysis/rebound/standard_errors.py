"""How far noise may move a change between two periods, on the scale of logarithms.

Runs are alike within a task and within a day, so each error has a part for both.
benchmarks/verdicts/rebound.py tests them.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ruhroh_assets.analysis.resampling import Floats, Indices, sums_by
from ruhroh_assets.core.stats import t_quantile

_FEW_TASKS = 5
_LEAST_CLUSTERS = 3


@dataclass(frozen=True)
class Error:
    """Independent parts of a variance, each with its degrees of freedom."""

    parts: tuple[tuple[float, float], ...] = ()

    def __add__(self, other: "Error") -> "Error":
        return Error(self.parts + other.parts)

    def half_width(self, level: float) -> float:
        """Return the half-width of the interval that has `level` in each tail."""
        return math.hypot(*(t_quantile(df, level) * math.sqrt(part) for part, df in self.parts))


UNKNOWN = Error(((math.inf, 1),))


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


def _by_task(rows: Rows, top: Floats, bottom: Floats) -> Error:
    """Return the jackknife's error. A task leaves both periods at once, which pairs shared ones."""
    (a, b), (per_a, per_b) = rows.by_cluster(top), rows.by_cluster(bottom)
    clusters = rows.fewest(rows.cluster)
    if clusters < _LEAST_CLUSTERS or max(x.max() for x in (a, b, per_a, per_b)) > 1 - 1e-12:
        return UNKNOWN
    moves = np.log((1 - b) / (1 - per_b) / ((1 - a) / (1 - per_a)))
    # Where a few tasks make up most of the totals, the freedom is that of so few.
    effective = 1 / float(np.square((a + b) / 2).sum())
    tasks = int(np.count_nonzero(a + b + per_a + per_b))
    freedom = min(tasks - 1, 2 * clusters - 2, effective + 1)
    return Error(((float(moves.var()) * (len(moves) - 1), freedom),))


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


def ratio_error(rows: Rows, top: Floats, bottom: Floats) -> Error:
    """Return the error of the change in `top / bottom`. Both have a total in both periods."""
    top, bottom = rows.shares(top), rows.shares(bottom)
    if (error := _by_task(rows, top, bottom)) is UNKNOWN:
        return error
    pull = _within_tasks(rows, top - bottom)
    by_cell = np.array([_squares(rows.cell, pull * (rows.period == p)) for p in (0, 1)])
    # A small period may by chance have no failure or dear run, so it borrows the other's spread.
    runs = rows.by_period(rows.runs)
    pooled = float((by_cell * runs**2).sum() / runs.prod())
    error += Error(((max(0.0, pooled - by_cell.sum()), runs.sum() - 2),))
    if (days := rows.fewest(rows.day)) > 1:
        by_day = _squares(rows.day, pull) * days / (days - 1)
        error += Error(((max(0.0, by_day - by_cell.sum()), 2 * days - 2),))
    return error


def chance_of_none(rows: Rows, values: Floats) -> float:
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


def volume_error(rows: Rows, calendar: Calendar) -> tuple[float, Error]:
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
        return 0.0, Error((by_task,)) if is_batch else UNKNOWN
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
    return shift, Error(((by_day, freedom), across_days))
