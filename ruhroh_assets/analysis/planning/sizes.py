"""Sample sizes. Each gives four chances in five of a verdict, if the runs so far are typical."""

import bisect
import math
from collections.abc import Callable

from scipy.special import ndtri, stdtrit

from ruhroh_assets.analysis.paired import Difference
from ruhroh_assets.core.stats import Z_95, wilson

POWER = 0.8
MOST = 1_000_000  # of tasks or runs; a larger number is no plan
MOST_TRIALS = 100


def _fewest(enough: Callable[[int], bool], most: int = MOST) -> int | None:
    """The least count from 1 to `most` that is enough."""
    count = 1 + bisect.bisect_left(range(1, most + 1), True, key=enough)
    return count if count <= most else None


def _shows(effect: float, variance: float, freedom: float, alpha: float) -> bool:
    spans = float(stdtrit(freedom, 1 - alpha / 2) + stdtrit(freedom, POWER))
    return effect >= spans * math.sqrt(variance)


def more_tasks(found: Difference, effect: float, alpha: float) -> int | None:
    """New tasks for both sides, tried as often as the others. A ratio's `effect` is a logarithm."""

    def enough(more: int) -> bool:
        growth = 1 + more / found.tasks
        return _shows(effect, found.error**2 / growth, found.freedom * growth, alpha)

    return _fewest(enough)


def more_trials(
    found: Difference, effect: float, alpha: float, trials: float, trial_variance: float
) -> int | None:
    """More trials of each shared task. They can't shrink how the tasks themselves differ."""
    shrinking = min(trial_variance, found.error**2)

    def enough(more: int) -> bool:
        variance = found.error**2 - shrinking * more / (trials + more)
        return _shows(effect, variance, found.freedom, alpha)

    return _fewest(enough, MOST_TRIALS)


def more_runs_at_best(rate: float, runs: float, floor: float) -> int | None:
    """Runs that would lift the Wilson lower bound to the floor, were they all accepted."""
    return _fewest(
        lambda more: wilson((rate * runs + more) / (runs + more), runs + more)[0] >= floor
    )


def more_runs_at_rate(rate: float, runs: float, floor: float) -> int | None:
    """Runs after which the Wilson interval would lie wholly on the rate's side of the floor."""
    spread = Z_95 * math.sqrt(floor * (1 - floor)) + ndtri(POWER) * math.sqrt(rate * (1 - rate))
    return _fewest(lambda more: abs(rate - floor) * math.sqrt(runs + more) >= spread)
