"""What each target's runs add up to, task by task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ruhroh_assets.analysis.frontier.sample import within
from ruhroh_assets.analysis.resampling import Floats
from ruhroh_assets.analysis.tasks import divisors_by_scenario
from ruhroh_assets.core.tables import codes_of
from ruhroh_assets.technical.runs import COVERAGE, accepted
from ruhroh_assets.technical.totals import split_by

SEVERAL = "several"  # in place of the currency of a run that was paid in more than one


@dataclass(frozen=True, eq=False)
class TaskSums:
    """One side. The frames are indexed by task, with `runs`, `accepted` and each quantity.

    A run without a complete figure has NaN, and so has its task's sum.
    """

    name: str  # for messages; change it with `dataclasses.replace`
    tasks: pd.DataFrame  # a row for each task, in order
    runs: pd.DataFrame  # a row for each run
    currencies: frozenset[str]
    means: pd.DataFrame  # `tasks` over `trial_divisors`, under the plan's weights
    weights: "pd.Series[float]"  # of each task: the mean of its runs', or NaN if one was lost
    scenarios: "pd.Series[str]"  # of each task

    @cached_property
    def strata(self) -> tuple[NDArray[np.str_], NDArray[np.intp]]:
        """The scenarios' names in order, and each task's place among them."""
        return np.unique(self.scenarios.to_numpy(str), return_inverse=True)


def _figure(runs: pa.Table, column: str) -> pa.ChunkedArray:
    values = within(runs[column], 0)
    if column not in COVERAGE:
        return values
    return pc.if_else(pc.equal(runs[COVERAGE[column]], "complete"), values, None)


def task_sums(
    runs: pa.Table, quantities: Sequence[str] = ("cost", "total_tokens", "wall_time_ms")
) -> dict[str, TaskSums]:
    """Return each target's sums, in collated order. A quantity is any column of numbers."""
    paid = pc.if_else(runs["other_costs"].is_valid(), SEVERAL, runs["currency"])
    labels = runs.select(["target", "task", "scenario", "weight"]).append_column(
        "currency", pc.if_else(runs["cost"].is_valid(), paid, None)
    )
    figures = {"accepted": accepted(runs).cast(pa.float64())}
    figures |= {name: _figure(runs, name) for name in quantities}
    for name, values in figures.items():
        labels = labels.append_column(name, values)
    sides = split_by(labels, "target")
    return {name: _sums(name, side, [*figures]) for name, side in sides.items()}


def _sums(name: str, runs: pa.Table, quantities: Sequence[str]) -> TaskSums:
    runs = runs.sort_by([("task", "ascending"), ("scenario", "ascending")])
    task = codes_of(runs["task"])
    starts = np.flatnonzero(np.diff(task, prepend=-1))
    of_runs = pd.Index(runs["task"].to_pandas(), name="task")
    of_tasks, weight = of_runs[starts], runs["weight"].to_numpy()

    def by_task(figures: Floats) -> Floats:
        # Added in ascending order, so that the order of the runs can't change the last bit.
        ordered = [values[np.lexsort((values, task))] for values in figures]
        return np.add.reduceat(ordered, starts, axis=1)

    def frame(figures: Floats, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(figures.T, index, [*quantities, "runs"])

    figures = np.array([*(runs[column].to_numpy() for column in quantities), np.ones(len(runs))])
    sums = by_task(figures)
    weighted = sums if (weight == 1).all() else by_task(figures * weight)
    scenarios = runs["scenario"].take(starts)
    passes, trials = sums[0], sums[-1]
    strata = codes_of(scenarios).astype(np.int64)
    divisors = divisors_by_scenario(strata, trials.astype(np.int64), passes)
    return TaskSums(
        name,
        tasks=frame(sums, of_tasks),
        runs=frame(figures, of_runs),
        currencies=frozenset(runs["currency"].drop_null().unique().to_pylist()),
        means=frame(weighted / weighted[-1] * (trials / divisors), of_tasks),
        weights=pd.Series(weighted[-1] / trials, of_tasks),
        scenarios=scenarios.to_pandas().set_axis(of_tasks),
    )
