"""Basic statistics. Contracts check figures with them, so SciPy is imported only on use."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Final

Z_95 = 1.959963984540054
ROUNDS: Final = 1000  # of a bootstrap
MIN_VALID_ROUNDS: Final = 950  # with fewer, its interval is withheld
EVERY_PAIR_UP_TO = 40  # targets: their 780 pairs are about as many as are chosen among 200
# Variance added between tasks. A few tasks, or a few failures, can't show that trials are unlike.
_DOUBT = 1.0


def t_quantile(freedom: float, p: float) -> float:
    """Return the value that Student's t stays below with the chance `p`."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, p))


def t_cdf(freedom: float, t: float) -> float:
    """Return the chance that Student's t is below `t`."""
    from scipy.special import stdtr

    return float(stdtr(freedom, t))


def wilson(p: float, n: float) -> tuple[float, float]:
    """Return the Wilson 95% interval of the rate `p` in `n` runs. `n` may be fractional."""
    if n <= 0:
        return 0.0, 0.0
    spread = Z_95**2 / n
    centre = p + spread / 2
    margin = Z_95 * math.sqrt((p * (1 - p) + spread / 4) / n)
    # Rounding would leave the ends a hair away from 0 and 1.
    lower = max(0.0, (centre - margin) / (1 + spread)) if p > 0 else 0.0
    upper = min(1.0, (centre + margin) / (1 + spread)) if p < 1 else 1.0
    return lower, upper


def effective_runs(rate: float, tasks: float, within: float) -> float:
    """Return how many independent runs a pass rate over `tasks` is worth: `tasks` or more.

    `within` is the sum of p(1 - p) over the tasks' own pass rates: the part of the variance that
    more trials average out. It is 0 where a task's trials always agree.
    """
    total = tasks * rate * (1 - rate)
    return tasks * (total + _DOUBT) / (max(0.0, total - within) + _DOUBT)


def within_variance(rate: float, tasks: float, effective: float) -> float:
    """Return the `within` for which `effective_runs` gives `effective`."""
    return (tasks * rate * (1 - rate) + _DOUBT) * (1 - tasks / effective)


def effective_count(sessions: Sequence[Sequence[bool]]) -> float:
    """Return how many independent outcomes a rate is worth, where a session's are alike.

    A lone session's outcomes count in full, so a verdict then speaks of that session and no other.
    """
    count = sum(map(len, sessions))
    if len(sessions) in (1, count):
        return count
    clusters = count**2 / sum(len(outcomes) ** 2 for outcomes in sessions)
    within = math.fsum(sum(outcomes) * (1 - sum(outcomes) / len(outcomes)) for outcomes in sessions)
    rate = sum(map(sum, sessions)) / count
    return min(count, effective_runs(rate, clusters, clusters * within / count))


def runs_to_reach(floor: float) -> int:
    """Return the fewest runs, all accepted, whose Wilson lower bound reaches a floor below 1."""
    runs = max(1, math.floor(Z_95**2 * floor / (1 - floor)))
    return runs if wilson(1, runs)[0] >= floor else runs + 1


def percentile(values: Iterable[float], p: float) -> float:
    """Return the value at `(n - 1) * p` among the sorted values, by linear interpolation."""
    ordered = sorted(values)
    position = (len(ordered) - 1) * p
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def chosen_pairs(ranked: Sequence[int], references: Iterable[int]) -> set[tuple[int, int]]:
    """Return the pairs of numbered targets to test, each with its lower number first.

    That is every pair of a few. Of many, it is each with its neighbours and with the `references`.
    """
    pairs: Iterable[tuple[int, int]] = itertools.combinations(ranked, 2)
    if len(ranked) > EVERY_PAIR_UP_TO:
        pairs = [*itertools.pairwise(ranked), *itertools.product(references, ranked)]
    return {(min(a, b), max(a, b)) for a, b in pairs if a != b}


def holm(p_values: Sequence[float], family: int = 0) -> list[float]:
    """Return Holm's adjusted p-values for one family of tests, in the order given.

    If the `family` has more tests, the others count as p = 1. No result is then more significant
    than with all of them, so those given may be chosen by looking at the data.
    """
    adjusted, highest, family = list(p_values), 0.0, max(family, len(p_values))
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (family - rank))
        adjusted[index] = min(1.0, highest)
    return adjusted
