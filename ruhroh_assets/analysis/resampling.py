"""The seeded bootstrap. A round is how often each row was drawn, so statistics are weighted sums.

The same rows give the same bits on any machine. NumPy keeps the raw PCG64 stream stable, which it
doesn't promise for `Generator` methods, and `@` is avoided because BLAS kernels round differently.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ruhroh_assets.core.stats import MIN_VALID_ROUNDS, ROUNDS, Z_95, percentile, t_quantile

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

_SEED = 1
_MOST_TAIL_FACTOR = 2.0  # a mix of small and large work fits no log-normal
_MOST_LOG_RATIO = 100  # keeps a widened bound within a double
_DRAWS_PER_BATCH = 1 << 15  # even, and small enough for the processor's cache


def significant(value: float) -> float:
    """Round to 12 significant digits.

    The last bits differ between processors, and of two equal targets neither may win on them.
    """
    return float(f"{value:.12g}")


def sums_by(groups: Indices, values: Floats | Flags) -> Floats:
    """Return the sum of the values of each group, for groups numbered from 0."""
    return np.asarray(np.bincount(groups, values), np.float64)


def draw_counts(strata: Sequence[int]) -> Iterator[Floats]:
    """Yield `ROUNDS` rounds, in batches of shape (rounds, rows).

    Rows lie stratum after stratum, and `strata` has their sizes. Each stratum is redrawn to its own
    size with equal odds. Sort the rows by their values first, and their given order won't matter.
    """
    rows = sum(strata)
    batch = min(ROUNDS, max(1, _DRAWS_PER_BATCH // rows))
    sizes = np.repeat(strata, strata)
    starts = np.repeat(np.cumsum(strata) - strata, strata) + rows * np.arange(batch)[:, None]
    bits = np.random.PCG64(_SEED)
    for done in range(0, ROUNDS, batch):
        rounds = min(batch, ROUNDS - done)
        # Bytes stay in the cache. The odds of drawing one row 256 times are below 1e-500.
        counts = np.zeros(rounds * rows, np.uint8)
        for first in range(0, rows, _DRAWS_PER_BATCH):
            width = min(_DRAWS_PER_BATCH, rows - first)
            block = slice(first, first + width)
            # Each word makes two draws, of 32 bits read as a fraction of the stratum's size.
            words = bits.random_raw((rounds, (width + 1) // 2)).astype("<u8", copy=False)
            drawn = words.view("<u4")[:, :width].astype(np.int64)
            drawn *= sizes[block]
            drawn >>= 32
            drawn += starts[:rounds, block]
            np.add.at(counts, drawn.ravel(), np.uint8(1))
        yield counts.astype(np.float64).reshape(rounds, rows)


def shuffled(count: int) -> Indices:
    """Return the numbers below `count` in a seeded, random order."""
    return np.argsort(np.random.PCG64(_SEED).random_raw(count), kind="stable")


class Total:
    """The sum of the drawn values."""

    def __init__(self, values: Floats) -> None:
        self._values = values
        self._exact = not (values % 1).any() and np.abs(values).max() * len(values) < 2**53

    def in_rounds(self, counts: Floats) -> Floats:
        """Return the sum in each round."""
        # einsum is faster, and may add in any order, which only whole numbers don't notice.
        if self._exact:
            return np.asarray(np.einsum("ij,j->i", counts, self._values))
        return np.asarray((counts * self._values).sum(axis=1))


class UpperQuantile:
    """The first value, in ascending order, whose running weight reaches `p` of the total."""

    def __init__(
        self, values: Floats, weights: Floats, p: float, units: Indices | None = None
    ) -> None:
        # `units` has the drawn row that each value belongs to, where a row has several.
        order = np.argsort(values, kind="stable")
        self._order = order if units is None else units[order]
        self._total = Total(weights if units is None else sums_by(units, weights))
        self._ascending, self._ordered_weights, self._p = values[order], weights[order], p
        running = self._ordered_weights.cumsum()
        self.value = float(self._ascending[np.searchsorted(running, p * running[-1])])
        self._tail = int(np.searchsorted(running, (2 * p - 1) * running[-1]))

    def in_rounds(self, counts: Floats) -> Floats:
        """Return the quantile in each round."""
        totals = self._total.in_rounds(counts)[:, None]
        # With many rows the answer lies in the tail, which saves walking through the rest.
        for start in (self._tail, 0):
            drawn = counts.take(self._order[start:], axis=1) * self._ordered_weights[start:]
            running = drawn.cumsum(axis=1)
            needed = self._p * totals - (totals - running[:, -1:])
            if (needed > 0).all():
                break
        return np.asarray(self._ascending[start + (running >= needed).argmax(axis=1)])


def percentile_interval(valid_rounds: Sequence[float]) -> tuple[float, float] | None:
    """Return the middle 95% of a statistic's rounds, or None if too few of them were valid."""
    if len(valid_rounds) < MIN_VALID_ROUNDS:
        return None
    return percentile(valid_rounds, 0.025), percentile(valid_rounds, 0.975)


def small_sample_factor(residuals: Floats, strata: Sequence[int]) -> float:
    """Return how much too narrow a percentile interval is, given each row's pull on the statistic.

    The bootstrap takes the sample's spread as known. Student's t allows for its error, on
    Satterthwaite's degrees of freedom, which are few where a few rows hold most of the spread.
    """

    rows, freedom = len(residuals), float(len(residuals) - len(strata))
    stratum = np.repeat(np.arange(len(strata)), strata)
    centred = residuals - (np.bincount(stratum, residuals) / strata)[stratum]
    bias = math.sqrt(rows / freedom)
    if largest := np.abs(centred).max():
        squares = (centred / largest) ** 2
        if (excess := math.fsum(squares**2) / math.fsum(squares) ** 2 - 1 / rows) > 0:
            freedom = min(freedom, 2 / excess)
    return round(bias * t_quantile(freedom, 0.975) / Z_95, 6)


def tail_factor(means: Floats, residuals: Floats) -> float:
    """Return how much further an upper bound must reach for dear tasks that the sample lacks.

    No resample holds a task dearer than those seen. So where a log-normal fit to the upper half of
    the tasks' `means` has more spread than they have, the difference is added to that of the
    `residuals`, which are shares of the total.
    """
    paid, seen = means[means > 0], math.fsum(residuals**2)
    if len(paid) < 2 or not seen:
        return 1.0
    above = np.log(paid / np.median(paid)).clip(0)
    fitted = math.expm1(min(2 * math.fsum(above**2) / len(paid), _MOST_LOG_RATIO))
    if fitted <= 1:  # a light tail is seen well enough
        return 1.0
    sampled = len(paid) * math.fsum((paid / math.fsum(paid)) ** 2) - 1
    missing = max(0.0, fitted - sampled) / len(paid)
    return round(min(_MOST_TAIL_FACTOR, math.sqrt(1 + missing / seen)), 6)


def widened(
    bounds: tuple[float, float], value: float, factors: tuple[float, float]
) -> tuple[float, float]:
    """Return `bounds` with their ratios to `value` raised to the power of `factors`."""

    def moved(bound: float, factor: float) -> float:
        if not (bound and value):
            return bound
        return value * math.exp(min(factor * math.log(bound / value), _MOST_LOG_RATIO))

    return moved(bounds[0], factors[0]), moved(bounds[1], factors[1])


def mean_interval(values: Iterable[float]) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the mean of one or more values, in any order."""
    ordered = np.sort(np.fromiter(values, np.float64))
    if ordered[0] == ordered[-1]:
        return float(ordered[0]), float(ordered[0])
    totals = np.concatenate([*map(Total(ordered).in_rounds, draw_counts([len(ordered)]))])
    interval = percentile_interval((totals / len(ordered)).tolist())
    assert interval  # every round has a mean
    return interval
