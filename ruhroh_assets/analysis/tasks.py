"""Runs summed by task. Trials of one task are alike, so the task is what counts as independent."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.resampling import Flags, Floats, Indices, sums_by
from ruhroh_assets.core.stats import effective_runs

FEW_TASKS = 10  # with fewer, a series that repeats its tasks is judged run by run


def large_scenarios(runs: pa.Table) -> set[str]:
    """Return the scenarios with enough tasks to be compared alone."""
    sizes = runs.group_by("scenario").aggregate([("task", "count_distinct")])
    return set(sizes.filter(pc.field("task_count_distinct") >= FEW_TASKS)["scenario"].to_pylist())


def task_numbers(strata: Indices, names: pa.ChunkedArray) -> tuple[Indices, Flags]:
    """Return each run's task as a number, and whether the run's scenario has several tasks.

    The numbers start at 0 and rise by scenario and then by name, whatever the order of the runs.
    """
    coded = names.fill_null("").combine_chunks().dictionary_encode()
    ranks = pc.rank(coded.dictionary).to_numpy().astype(np.int64)[coded.indices.to_numpy()]
    span = len(coded.dictionary) + 1
    distinct, numbers = np.unique(strata.astype(np.int64) * span + ranks, return_inverse=True)
    return numbers, np.bincount(distinct // span)[strata] > 1


def clusters_of(tasks: Indices, by_task: Flags) -> Indices:
    """Return a number for each run's cluster: its task, or else the run alone.

    A scenario of one task is a statement about that task, and its trials are independent.
    """
    return np.where(by_task, tasks, -1 - np.arange(len(tasks)))


def trial_divisors(trials: Indices, accepted: Floats) -> Floats:
    """Return what to divide each task's sums by, so that every task weighs the same.

    That is its number of trials, unless tasks were retried until they passed. The retries are then
    part of a task's cost, and a mean of each task's trials would flatter the target.
    """
    retried = trials.min() == 1 and accepted.max() == 1 and (accepted[trials > 1] == 1).any()
    return np.full(len(trials), trials.mean()) if retried else trials.astype(np.float64)


def divisors_by_scenario(scenarios: Indices, trials: Indices, accepted: Floats) -> Floats:
    """Return `trial_divisors` within each scenario, since only some may retry their tasks."""
    divisors = trials.astype(np.float64)
    if np.ptp(trials):
        order = np.argsort(scenarios, kind="stable")
        for at in np.split(order, np.flatnonzero(np.diff(scenarios[order])) + 1):
            divisors[at] = trial_divisors(trials[at], accepted[at])
    return divisors


def task_rates(accepted: Floats, runs: Floats, weights: Floats) -> Floats:
    """Return each task's part in a pass rate: values with its weighted mean and its error.

    `accepted` and `runs` are sums over `trial_divisors`. Without retries, it is the task's rate.
    """
    if (runs == 1).all():
        return accepted
    mean_runs = float((weights * runs).sum() / weights.sum())
    rate = float((weights * accepted).sum() / weights.sum()) / mean_runs
    return np.asarray(rate + (accepted - rate * runs) / mean_runs)


def _equal_weights_worth(weights: Floats) -> float:
    """Return Kish's effective count. Scaling makes it exact for equal weights."""
    scaled = weights / weights.max()
    return math.fsum(scaled) ** 2 / math.fsum(scaled**2)


def effective_size(clusters: Indices, weights: Floats, outcomes: Floats) -> float:
    """Return how many independent runs the weighted mean of `outcomes`, in [0, 1], is worth."""
    runs = _equal_weights_worth(weights)
    distinct, places = np.unique(clusters, return_inverse=True)
    if len(distinct) == len(clusters):
        return runs
    totals = sums_by(places, weights)
    rates = sums_by(places, weights * outcomes) / totals
    shares, tasks = totals / math.fsum(totals), _equal_weights_worth(totals)
    within = tasks * math.fsum(shares * rates * (1 - rates))
    return min(runs, float(f"{effective_runs(math.fsum(shares * rates), tasks, within):.9g}"))


@dataclass(frozen=True)
class Tally:
    """One target's runs of each task that it ran, in the order of the tasks' numbers."""

    tasks: Indices
    trials: Indices
    accepted: Floats
    weights: Floats  # of all a task's trials together

    @classmethod
    def of(cls, tasks: Indices, weights: Floats, accepted: Flags) -> "Tally":
        """Return the tally of some runs. A lost weight, which is NaN, counts as 1."""
        distinct, places, trials = np.unique(tasks, return_inverse=True, return_counts=True)
        totals = sums_by(places, np.nan_to_num(weights, nan=1))
        return cls(distinct, trials, sums_by(places, accepted), totals)

    def same_tasks(self, other: "Tally") -> bool:
        return np.array_equal(self.tasks, other.tasks)

    def same_weights(self, other: "Tally") -> bool:
        """Return whether both ran the same tasks, each with the same share of the weight."""
        shares = (side.weights / side.weights.sum() for side in (self, other))
        return self.same_tasks(other) and np.allclose(next(shares), next(shares), 1e-9, 0)
