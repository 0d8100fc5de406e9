"""The seeded bootstrap. A round is how often each row was drawn, so statistics are weighted sums.

The same rows give the same bits on any machine. NumPy keeps the raw PCG64 stream stable, which it
doesn't promise for `Generator` methods, and `@` is avoided because BLAS kernels round differently.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ruhroh_assets.core.stats import MIN_VALID_ROUNDS, ROUNDS, percentile

Floats = NDArray[np.float64]

_SEED = 1
_DRAWS_PER_BATCH = 1 << 15  # keeps a batch in the processor's cache


def draw_counts(strata: Sequence[int]) -> Iterator[NDArray[np.intp]]:
    """`ROUNDS` rounds, in batches of shape (rounds, rows).

    Rows lie stratum after stratum, and `strata` has their sizes. Each stratum is redrawn to its own
    size with equal odds. Sort the rows by their values first, and their given order won't matter.
    """
    rows = sum(strata)
    batch = min(ROUNDS, max(1, _DRAWS_PER_BATCH // rows))
    sizes = np.repeat(strata, strata).astype(np.uint64)
    starts = np.repeat(np.cumsum(strata) - strata, strata) + rows * np.arange(batch)[:, None]
    bits = np.random.PCG64(_SEED)
    for done in range(0, ROUNDS, batch):
        rounds = min(batch, ROUNDS - done)
        draws = bits.random_raw((rounds, rows))
        # 32 bits as a fraction of the stratum's size.
        draws >>= 32
        draws *= sizes
        draws >>= 32
        drawn = draws.view(np.int64)
        drawn += starts[:rounds]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(rounds, rows)


def weighted_quantile(ascending: Floats, weights: Floats, p: float) -> Floats:
    """For each row of `weights`, the first value whose running weight reaches `p` of the total."""
    running = weights.cumsum(axis=1)
    return np.asarray(ascending[(running >= p * running[:, -1:]).argmax(axis=1)])


def percentile_interval(valid_rounds: Floats) -> tuple[float, float] | None:
    """The middle 95% of a statistic's rounds, or None if too few of them were valid."""
    if len(valid_rounds) < MIN_VALID_ROUNDS:
        return None
    ordered = np.sort(valid_rounds).tolist()
    return percentile(ordered, 0.025), percentile(ordered, 0.975)


def mean_interval(values: Iterable[float]) -> tuple[float, float]:
    """The 95% bootstrap interval of the mean of one or more values, in any order."""
    ordered = np.sort(np.fromiter(values, np.float64))
    if ordered[0] == ordered[-1]:
        return float(ordered[0]), float(ordered[0])
    sums = [(counts * ordered).sum(axis=1) for counts in draw_counts([len(ordered)])]
    interval = percentile_interval(np.concatenate(sums) / len(ordered))
    assert interval  # every round has a mean
    return interval
