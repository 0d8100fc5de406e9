"""The two comparisons."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ruhroh_assets.analysis.paired import errors, reasons
from ruhroh_assets.analysis.paired.results import Difference, Withheld
from ruhroh_assets.analysis.paired.sums import TaskSums
from ruhroh_assets.analysis.resampling import Floats

FEW_TASKS = 10  # with fewer, a series that repeats its tasks is judged run by run
_ROUNDING = 1e-9  # a smaller error comes from the arithmetic, not from the runs
_BY_RUN = "Judged run by run, so it speaks of these tasks and no others."
_UNVARIED = "No variance: every task differs by the same amount, so the interval is a minimum."


@dataclass(frozen=True)
class _Side:
    whole: TaskSums
    tasks: pd.DataFrame  # the shared ones
    trials: Floats

    def balanced(self) -> "_Side":
        return replace(self, tasks=self.tasks.div(self.trials, axis=0))

    def log_ratio_variances(self, of: str, per: str) -> Floats:
        return errors.log_ratio_variances(self.whole.runs, self.tasks, of, per, self.trials)


def _shared(a: TaskSums, b: TaskSums) -> list[_Side]:
    frames = a.tasks.align(b.tasks, join="inner", axis=0)
    return [_Side(s, own, own["runs"].to_numpy()) for s, own in zip((a, b), frames, strict=True)]


def _repeated(sides: list[_Side]) -> bool:
    return all(side.trials.min() > 1 for side in sides)


def _by_run(sides: list[_Side], series: bool) -> bool:
    return series and len(sides[0].tasks) < FEW_TASKS and _repeated(sides)


def pass_rate_difference(
    a: TaskSums, b: TaskSums, *, series: bool = False
) -> Difference | Withheld:
    """`b - a` of the mean pass rate of the shared tasks, each counting the same."""
    sides = _shared(a, b)
    if not (tasks := len(sides[0].tasks)):
        return reasons.no_shared_tasks(a, b)
    p, q = (side.tasks["accepted"].to_numpy() / side.trials for side in sides)
    rates, trials = (float(p.mean()), float(q.mean())), [side.trials for side in sides]
    if _by_run(sides, series):
        error = errors.by_run([errors.rate_variances(side.tasks, 1) for side in sides], trials)
        return Difference("difference", tasks, *rates, *error, "run", _BY_RUN)
    if tasks == 1:
        lacking = reasons.one_task(a, b, series)
        return replace(lacking, a=rates[0], b=rates[1], estimate=rates[1] - rates[0])
    error = errors.rates_by_task(q - p, min(float(own.mean()) for own in trials))
    note = _UNVARIED if np.ptp(q - p) < _ROUNDING else None
    return Difference("difference", tasks, *rates, *error, "task", note)


def ratio(
    a: TaskSums, b: TaskSums, of: str, per: str = "accepted", *, series: bool = False
) -> Difference | Withheld:
    """`b / a`, where each side is its sum of `of` over its sum of `per` on the shared tasks."""
    sides = _shared(a, b)
    if not (tasks := len(sides[0].tasks)):
        return reasons.no_shared_tasks(a, b)
    sides = [side.balanced() for side in sides] if series else sides
    sums = [
        reasons.Sum(side.whole.name, name, side.tasks[name].to_numpy())
        for side in sides
        for name in (of, per)
    ]
    if lacking := reasons.incomplete(sums) or reasons.mixed_currencies(a, b, sums):
        return lacking
    first, second = (top.over(bottom) for top, bottom in (sums[:2], sums[2:]))
    if not (first and second):
        return replace(reasons.nothing_to_divide(sums), a=first, b=second)

    if by_run := _by_run(sides, series):
        variances = [side.log_ratio_variances(of, per) for side in sides]
        error = errors.by_run(variances, [side.trials for side in sides])
    elif lacking := reasons.one_task(a, b, series) if tasks == 1 else reasons.lopsided(sums):
        return replace(lacking, a=first, b=second, estimate=second / first)
    else:
        error = errors.log_ratio_by_task(*(item.values for item in sums))
    if error[0] < _ROUNDING:
        return replace(reasons.no_variance(tasks), a=first, b=second, estimate=second / first)
    found = Difference("ratio", tasks, first, second, *error)
    return replace(found, unit="run", note=_BY_RUN) if by_run else found


def shared_runs(a: TaskSums, b: TaskSums) -> list[int]:
    """How many runs each side has on the shared tasks."""
    return [int(side.trials.sum()) for side in _shared(a, b)]


def trial_variance(a: TaskSums, b: TaskSums, of: str | None = None) -> float | None:
    """The part of a `Difference`'s squared error that more trials of the same tasks would shrink.

    It is that of `of` per accepted outcome, or else of the pass rate. None unless every shared
    task was tried twice.
    """
    sides = _shared(a, b)
    if not _repeated(sides):
        return None
    if of is None:
        return float(sum(errors.rate_variances(side.tasks, 0).sum() for side in sides))
    return float(sum(side.log_ratio_variances(of, "accepted").sum() for side in sides))
