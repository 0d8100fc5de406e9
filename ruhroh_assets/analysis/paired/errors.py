"""Standard errors, each with its degrees of freedom. benchmarks/paired_coverage.py tests them."""

import math

import numpy as np
import pandas as pd

from ruhroh_assets.analysis.resampling import Floats

Error = tuple[float, float]


def least_rate_error(difference: float, tasks: int, trials: float) -> float:
    """What one run, or one typical task, would move the mean by if it went the other way.

    Outcomes are coarse, so a few tasks often agree by chance. Five that agree then prove nothing
    at 5% and six do, as in the exact sign test.
    """
    return max(1 / trials, 2 * abs(difference)) / tasks


def rates_by_task(differences: Floats, trials: float) -> Error:
    """The paired t test's, down to a floor."""
    tasks = len(differences)
    # Sides that never differ show nothing of how far a task might, so it may be a whole task.
    least = least_rate_error(float(differences.mean()), tasks, trials if differences.any() else 1)
    return max(float(differences.std(ddof=1)) / math.sqrt(tasks), least), tasks - 1


def log_ratio_by_task(top_a: Floats, bottom_a: Floats, top_b: Floats, bottom_b: Floats) -> Error:
    """The jackknife: how far the logarithm moves as each task is left out.

    Where a few tasks make up most of the totals, the freedom is that of so few.
    """
    a, per_a, b, per_b = (x / x.sum() for x in (top_a, bottom_a, top_b, bottom_b))
    moves = np.log((1 - b) / (1 - per_b) / ((1 - a) / (1 - per_a)))
    tasks, effective = len(moves), 1 / float(np.square((a + b) / 2).sum())
    return float(moves.std()) * math.sqrt(tasks - 1), min(tasks - 1, effective + 1)


def rate_variances(tasks: pd.DataFrame, prior: float) -> Floats:
    """What each task's trials add to the variance of one side's mean rate.

    `prior` passes and as many failures are spread over the tasks, as Agresti and Caffo do with 1.
    """
    runs, added = tasks["runs"].to_numpy(), prior / len(tasks)
    rate = (tasks["accepted"].to_numpy() + added) / (runs + 2 * added)
    return np.asarray(rate * (1 - rate) / (runs - 1) / len(tasks) ** 2)


def log_ratio_variances(
    runs: pd.DataFrame, tasks: pd.DataFrame, of: str, per: str, trials: Floats
) -> Floats:
    """What each task's trials add to the variance of the logarithm of one side's `of / per`.

    `tasks` has the sums that were compared, and their `runs` says how much each task counts.
    """
    pull = runs[of] / tasks[of].sum() - runs[per] / tasks[per].sum()
    spread = pull.sort_values().groupby("task").var().loc[tasks.index]
    return np.asarray(spread * tasks["runs"] ** 2 / trials)


def by_run(variances: list[Floats], trials: list[Floats]) -> Error:
    """Independent parts added up, with Welch and Satterthwaite's freedom."""
    parts, freedoms = np.concatenate(variances), np.concatenate(trials) - 1
    if not (total := float(parts.sum())):
        return 0.0, 1.0
    return math.sqrt(total), 1 / float((np.square(parts / total) / freedoms).sum())
