"""What a comparison gives: a difference with its error, or the reason why there is none."""

import math
from dataclasses import dataclass
from typing import Literal

from ruhroh_assets.core.stats import t_cdf, t_quantile

_LARGEST_LOG = 700.0  # beyond it, `exp` leaves the doubles
Code = Literal[
    "no_shared_tasks",
    "one_task",
    "incomplete_coverage",
    "mixed_currencies",
    "no_accepted_outcome",
    "zero_total",
    "rests_on_one_task",
    "no_variance",
    "too_few_tasks",
    "lost_weights",
    "shared_tasks_disagree",
    "allocation_key",
]
Design = Literal["paired", "unpaired"]


@dataclass(frozen=True)
class Withheld:
    """Why there is no interval or test, with the figures that the evidence does support."""

    code: Code
    reason: str
    remedy: str
    tasks: int
    a: float | None = None
    b: float | None = None
    estimate: float | None = None


@dataclass(frozen=True)
class Difference:
    """`b - a` of two rates, or `b / a`, with a t distribution (for a ratio, of its logarithm)."""

    kind: Literal["difference", "ratio"]
    tasks: int
    a: float
    b: float
    error: float  # the standard error
    freedom: float  # its degrees of freedom
    unit: Literal["task", "run"] = "task"  # by run, it speaks of these tasks and no others
    note: str | None = None  # what a reader should know about the interval
    design: Design = "paired"

    @property
    def estimate(self) -> float:
        return self.b / self.a if self.kind == "ratio" else self.b - self.a

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the confidence interval, which is finite and never of zero width."""
        half = t_quantile(self.freedom, (1 + level) / 2) * self.error
        if self.kind == "difference":
            return max(-1.0, self.estimate - half), min(1.0, self.estimate + half)
        centre = math.log(self.estimate)
        lower, upper = max(centre - half, -_LARGEST_LOG), min(centre + half, _LARGEST_LOG)
        return math.exp(lower), math.exp(upper)

    @property
    def p_value(self) -> float:
        """The two-sided p-value against no difference."""
        same = 1.0 if self.kind == "ratio" else 0.0
        return min(1.0, 2 * min(self.p_above(same), self.p_below(same)))

    def p_above(self, margin: float) -> float:
        """Return a p-value that is small if the true difference or ratio is above `margin`."""
        return t_cdf(self.freedom, -self._t(margin))

    def p_below(self, margin: float) -> float:
        """Return a p-value that is small if the true difference or ratio is below `margin`."""
        return t_cdf(self.freedom, self._t(margin))

    def _t(self, margin: float) -> float:
        if self.kind == "difference":
            return (self.estimate - margin) / self.error
        return math.log(self.estimate / margin) / self.error if margin > 0 else math.inf
