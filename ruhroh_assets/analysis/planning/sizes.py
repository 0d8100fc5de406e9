"""Sample sizes. `docs/statistics.md` has the method."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

from scipy.special import ndtri, stdtr, stdtrit

from ruhroh_assets.core.stats import Z_95, wilson

POWER = 0.8
MOST = 1_000_000  # of tasks or runs; a larger number is no plan
MOST_TRIALS = 100


def _fewest(enough: Callable[[int], bool], most: int = MOST) -> int | None:
    """The least count from 1 to `most` that is enough."""
    count = 1 + bisect.bisect_left(range(1, most + 1), True, key=enough)
    return count if count <= most else None


@dataclass(frozen=True)
class OpenPair:
    """A difference so far. For a ratio, its `estimate`, `error` and `margin` are logarithms."""

    estimate: float
    error: float
    freedom: float
    margin: float  # an interval that lies within it says that the two are alike
    alpha: float

    def chance(self, error: float, freedom: float) -> float:
        """Of a verdict, once more runs have brought the error down to this.

        The runs so far stay in the result, and the estimate may move by as much as is still
        unknown. Ordinary power takes it as true, and promises too much just short of a verdict.
        """
        if error >= self.error:
            return 0.0
        movement = math.sqrt(self.error**2 - error**2)
        clear = float(stdtrit(freedom, 1 - self.alpha / 2)) * error
        alike = min(clear, max(0.0, self.margin - float(stdtrit(freedom, 0.975)) * error))

        def within(bound: float) -> float:
            low, high = ((end - self.estimate) / movement for end in (-bound, bound))
            return float(stdtr(self.freedom, high) - stdtr(self.freedom, low))

        return 1 - within(clear) + within(alike)

    def more_tasks(self, tasks: int) -> int | None:
        """New tasks for both sides, tried as often as the others."""

        def enough(more: int) -> bool:
            growth = 1 + more / tasks
            return self.chance(self.error / math.sqrt(growth), self.freedom * growth) >= POWER

        return _fewest(enough)

    def more_trials(self, trials: float, trial_variance: float) -> int | None:
        """More trials of each shared task. They can't shrink how the tasks themselves differ."""
        shrinking = min(trial_variance, self.error**2)

        def enough(more: int) -> bool:
            variance = self.error**2 - shrinking * more / (trials + more)
            return self.chance(math.sqrt(variance), self.freedom) >= POWER

        return _fewest(enough, MOST_TRIALS)


def more_runs_at_best(rate: float, runs: float, floor: float) -> int | None:
    """Runs that would lift the Wilson lower bound to the floor, were they all accepted."""
    return _fewest(
        lambda more: wilson((rate * runs + more) / (runs + more), runs + more)[0] >= floor
    )


def more_runs_at_rate(rate: float, runs: float, floor: float) -> int | None:
    """Runs that would put the Wilson interval on the rate's side of the floor, were it true."""
    spread = Z_95 * math.sqrt(floor * (1 - floor))
    spread += float(ndtri(POWER)) * math.sqrt(rate * (1 - rate))
    return _fewest(lambda more: abs(rate - floor) * math.sqrt(runs + more) >= spread)
