"""How the p95 wall time moved. It is no ratio of sums, so its error comes from a bootstrap."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ruhroh_assets.analysis.paired import Difference, TaskSums, Withheld
from ruhroh_assets.analysis.resampling import Floats, UpperQuantile, draw_counts
from ruhroh_assets.core.words import counted

MIN_RUNS = 20  # with fewer, the p95 is just the slowest run
MIN_TASKS = 10  # with fewer, runs are resampled and not tasks
_CELLS = 1 << 20  # rounds times runs in memory at once


class _Times:
    """One side's wall times. Each task weighs the same, however often it was tried."""

    def __init__(self, side: TaskSums, tasks: pd.Index) -> None:
        task = tasks.get_indexer(side.runs.index)
        task, times = task[task >= 0], side.runs["wall_time_ms"].to_numpy()[task >= 0]
        order = np.lexsort((task, times))
        self.task, self.times = task[order], times[order]
        self.p95 = UpperQuantile(self.times, 1 / np.bincount(task)[self.task], 0.95)

    def _logs(self, batches: Iterable[Floats]) -> Floats:
        # A wall time of 0 is one below the clock's resolution.
        least = self.times[self.times > 0][0]
        p95s: Floats = np.concatenate([*map(self.p95.in_rounds, batches)]).clip(least)
        return np.log(p95s)

    def by_task(self, tasks: int) -> Floats:
        """Both sides draw the same tasks in each round, which pairs them."""
        step = max(1, _CELLS // len(self.times))
        return self._logs(
            counts[first : first + step].take(self.task, axis=1)
            for counts in draw_counts([tasks])
            for first in range(0, len(counts), step)
        )

    def by_run(self) -> Floats:
        return self._logs(draw_counts([len(self.times)]))


def p95_ratio(a: TaskSums, b: TaskSums) -> Difference | Withheld:
    """`b / a` on the shared tasks."""
    shared = a.tasks.index.intersection(b.tasks.index)
    if not (tasks := len(shared)):
        reason = f"{a.name} and {b.name} share no task."
        return Withheld("no_shared_tasks", reason, "Run both on the same tasks.", 0)
    old, new = _Times(a, shared), _Times(b, shared)
    if lacking := sum(int(np.isnan(side.times).sum()) for side in (old, new)):
        reason = f"There is no wall time on {counted(lacking, 'run')}."
        return Withheld("incomplete_coverage", reason, "Record it for every run.", tasks)
    first, second = old.p95.value, new.p95.value
    if not (first and second):
        return Withheld("zero_total", "The p95 wall time is 0.", "Record it in full.", tasks)
    runs = min(len(old.times), len(new.times))
    reason = f"A p95 needs {MIN_RUNS} runs in each window, and one has {runs}."
    few = Withheld("rests_on_one_task", reason, "Add runs.", tasks, first, second, second / first)
    if runs < MIN_RUNS:
        return few
    if tasks >= MIN_TASKS:
        error = float((new.by_task(tasks) - old.by_task(tasks)).std(ddof=1))
        found = Difference("ratio", tasks, first, second, error, tasks - 1)
    else:
        error = float(np.hypot(old.by_run().std(ddof=1), new.by_run().std(ddof=1)))
        found = Difference("ratio", tasks, first, second, error, runs - 1, "run")
    if error < 1e-12:
        reason, remedy = "The ratio doesn't vary.", "Check that the wall times were measured."
        return replace(few, code="no_variance", reason=reason, remedy=remedy)
    return found
