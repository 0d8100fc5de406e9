"""The days of a window that its runs cover. An export may start late, end early or have a hole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.resampling import Indices
from ruhroh_assets.core.money import per_unit
from ruhroh_assets.human.work import Period

_DAY = timedelta(days=1)
# Days without a run are a hole if chance would leave them empty less often than this.
_CHANCE = 0.05
# However rarely the subject runs, nothing shows that the log goes on through so many empty days.
_LONGEST_AT_AN_END, _LONGEST_BETWEEN = 6, 13
# Runs are strays if, for a week or more, they are so many times fewer than on the other days.
_THIN, _SHORTEST_THIN, _THIN_BY_CHANCE = 4, 7, 1e-4
_BUSY_DAYS = 5  # fewer are a burst, and set no level


@dataclass(frozen=True)
class Days:
    """A window in steps of 24 hours from its start. The last day takes what is left over."""

    period: Period
    left_out: frozenset[int] = frozenset()

    @property
    def count(self) -> int:
        return max(1, round((self.period.end - self.period.start) / _DAY))

    @property
    def kept(self) -> list[int]:
        return [day for day in range(self.count) if day not in self.left_out]

    def without(self, days: set[int]) -> "Days":
        return replace(self, left_out=self.left_out | days)

    def span(self, first: int, last: int) -> Period:
        start = self.period.start
        end = self.period.end if last == self.count - 1 else start + (last + 1) * _DAY
        return Period(start + first * _DAY, end)

    def spans(self, *, kept: bool = True) -> list[Period]:
        """Return the unbroken stretches of the days that are kept, or of those left out."""
        flags = [(day not in self.left_out) == kept for day in range(self.count)]
        return [self.span(days[0], days[-1]) for days in _stretches(flags)]

    @property
    def length(self) -> Decimal | None:
        """The length of the kept days, in days."""
        kept = sum((span.end - span.start for span in self.spans()), timedelta())
        return per_unit(Decimal(kept // timedelta(seconds=1)), 86_400) or None

    @property
    def share(self) -> Decimal:
        return per_unit(Decimal(len(self.kept)), self.count)

    def weekday(self, day: int) -> int:
        # At noon, so that a window which starts at another zone's midnight gets that zone's day.
        return ((self.period.start + _DAY / 2).weekday() + day) % 7

    def day_of(self, moment: datetime) -> int:
        return min(max((moment - self.period.start) // _DAY, 0), self.count - 1)

    def days_of(self, runs: pa.Table) -> Indices:
        """Return each run's day. A run without a date counts on the first."""
        started = runs["started_at"]
        start = pa.scalar(self.period.start, started.type)
        elapsed = np.asarray(pc.subtract(started.fill_null(start), start))
        return np.asarray(np.clip(elapsed // np.timedelta64(1, "D"), 0, self.count - 1), np.int64)

    def counts(self, runs: pa.Table) -> Indices:
        """Return the number of runs on each day."""
        return np.bincount(self.days_of(runs), minlength=self.count)

    def select(self, runs: pa.Table) -> pa.Table:
        return runs.filter(np.isin(self.days_of(runs), self.kept)) if self.left_out else runs


def _stretches(flags: list[bool]) -> Iterator[list[int]]:
    return (list(days) for flag, days in groupby(range(len(flags)), flags.__getitem__) if flag)


def _without_holes(days: Days, active: set[int], weekdays: set[int]) -> Days:
    working = {day for day in range(days.count) if days.weekday(day) in weekdays}
    gaps = _stretches([day not in active for day in range(days.count)])
    holes: set[int] = set()
    for gap in sorted(gaps, key=len, reverse=True):
        at_an_end = gap[0] == 0 or gap[-1] == days.count - 1
        total, empty = len(working) - len(working & holes), len(working.intersection(gap))
        # Were the idle days spread at random, so likely would they fill this gap.
        chance = math.comb(total - len(active), empty) / math.comb(total, empty)
        places, longest = (1, _LONGEST_AT_AN_END) if at_an_end else (len(active), _LONGEST_BETWEEN)
        if chance * places < _CHANCE or len(gap) > longest:
            holes.update(gap)
    if holes and max(active) - min(active) < 7:  # too short to show which days are days off
        holes.update(range(min(active)), range(max(active) + 1, days.count))
    return days.without(holes)


def covered_days(windows: list[Days], runs: list[pa.Table]) -> list[Days]:
    """Return each window without the stretches that are too long to have had no run by chance.

    A weekday on which neither window has a run is a day off, and no sign of a hole.
    """
    active = [set(np.unique(w.days_of(r)).tolist()) for w, r in zip(windows, runs, strict=True)]
    both = list(zip(windows, active, strict=True))
    weekdays = {window.weekday(day) for window, days in both for day in days}
    return [_without_holes(window, days, weekdays) for window, days in both]


def _thin(days: Days, counts: Indices, busy: int) -> Iterator[int]:
    from scipy.special import bdtr

    is_low = counts * _THIN <= min(busy, counts.max())
    usual = np.median(counts[~is_low])
    for stretch in _stretches(is_low.tolist()):
        if len(stretch) >= _SHORTEST_THIN and (kept := sorted(set(stretch) - days.left_out)):
            chance = bdtr(counts[kept].sum(), counts.sum(), len(kept) / len(days.kept))
            if counts[kept].mean() * _THIN <= usual and chance < _THIN_BY_CHANCE:
                yield from kept


def thin_days(windows: list[Days], runs: list[pa.Table]) -> list[set[int]]:
    """Return each window's kept days that lie in a long stretch of only stray runs."""
    counts = [window.counts(table) for window, table in zip(windows, runs, strict=True)]
    busy = int(np.sort(np.concatenate(counts))[-_BUSY_DAYS:][0])
    return [set(_thin(days, each, busy)) for days, each in zip(windows, counts, strict=True)]
