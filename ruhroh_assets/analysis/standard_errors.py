"""Standard errors of paired and unpaired comparisons, each with its degrees of freedom."""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from ruhroh_assets.analysis.resampling import Floats
from ruhroh_assets.analysis.task_sums import TaskSums
from ruhroh_assets.analysis.tasks import task_rates
from ruhroh_assets.core.words import counted, listed

FEWEST_TASKS = 5  # on each side
_NOTABLE_SHIFT = 0.1  # of the tasks, from one scenario to another
_LEAST_LEFT = 1e-15  # of a total, once a task is left out

Error = tuple[float, float]  # a standard error, and its degrees of freedom


def _least_rate_error(difference: float, tasks: float, trials: float) -> float:
    """Return what one run, or one typical task, would move the mean by if it went the other way.

    Outcomes are coarse, so a few tasks often agree by chance. Five that agree then prove nothing
    at 5% and six do, as in the exact sign test.
    """
    return max(1 / trials, 2 * abs(difference)) / tasks


def rates_by_task(differences: Floats, weights: Floats, trials: float) -> Error:
    """Return the jackknife's error, down to a floor. With equal weights, it is the t test's."""
    tasks, effective = len(differences), 1 / float(np.square(weights).sum())
    mean = float((weights * differences).sum())
    moves = weights * (mean - differences) / (1 - weights).clip(1e-15)
    # Sides that never differ show nothing of how far a task might, so it may be a whole task.
    least = _least_rate_error(mean, effective, trials if differences.any() else 1)
    return max(float(moves.std()) * math.sqrt(tasks - 1), least), max(1.0, round(effective, 9) - 1)


def log_ratio_by_task(top_a: Floats, bottom_a: Floats, top_b: Floats, bottom_b: Floats) -> Error:
    """Return the jackknife's error: how far the logarithm moves as each task is left out.

    Where a few tasks make up most of the totals, the freedom is that of so few.
    """
    a, per_a, b, per_b = (x / x.sum() for x in (top_a, bottom_a, top_b, bottom_b))
    moves = np.log((1 - b) / (1 - per_b) / ((1 - a) / (1 - per_a)))
    tasks, effective = len(moves), 1 / float(np.square((a + b) / 2).sum())
    return float(moves.std()) * math.sqrt(tasks - 1), min(tasks - 1, effective + 1)


def error_by_run(variances: list[Floats], trials: list[Floats]) -> Error:
    """Return the error of independent parts added up, with Welch and Satterthwaite's freedom."""
    parts, freedoms = np.concatenate(variances), np.concatenate(trials) - 1
    if not (total := float(parts.sum())):
        return 0.0, 1.0
    return math.sqrt(total), 1 / float((np.square(parts / total) / freedoms).sum())


@dataclass(frozen=True, eq=False)
class Side:
    """The tasks of one side that are compared."""

    means: pd.DataFrame
    trials: Floats
    weights: Floats  # each task's share of the whole

    def parts(self, quantity: str) -> Floats:
        """Return what each task adds to the weighted mean of a quantity."""
        return np.asarray(self.weights * self.means[quantity].to_numpy())

    @property
    def rates(self) -> Floats:
        accepted, runs = (self.means[name].to_numpy() for name in ("accepted", "runs"))
        return task_rates(accepted, runs, self.weights)

    @property
    def pass_rate(self) -> float:
        return float(self.parts("accepted").sum() / self.parts("runs").sum())


@dataclass(frozen=True, eq=False)
class Sample(Side):
    """One side of an unpaired comparison: its tasks in the scenarios that both have.

    Each scenario weighs the same on both sides, so a change in the mix of work is no difference.
    """

    stratum: NDArray[np.intp]  # each task's scenario, as a number
    within: Floats  # each task's share of its scenario

    @property
    def size(self) -> float:
        """The number of equally weighted tasks that would be as precise."""
        return 1 / float(np.square(self.weights).sum())

    def shifts(self, values: Floats) -> Floats:
        """Return how far the weighted mean moves as each task is left out of its scenario."""
        centre = np.bincount(self.stratum, self.within * values)[self.stratum]
        # A task that is alone in its scenario is compared with the mean of all.
        alone = self.within >= 1
        centre = np.where(alone, (self.weights * values).sum(), centre)
        return np.asarray(self.weights * (centre - values) / np.where(alone, 1, 1 - self.within))

    def jackknife(self, moves: Floats) -> "pd.Series[float]":
        """Return a term for each task, whose squares add up to the stratified jackknife's."""
        peers = np.bincount(self.stratum)[self.stratum]
        centred = moves - np.bincount(self.stratum, moves)[self.stratum] / peers
        terms = np.where(peers > 1, centred * np.sqrt((peers - 1) / peers), moves)
        return pd.Series(terms, self.means.index)

    def freedom(self, shares: Floats) -> float:
        """Return the degrees of freedom, which are few where a few tasks hold most of `shares`."""
        strata = int(np.count_nonzero(np.bincount(self.stratum) > 1))
        return max(1.0, min(len(shares) - max(1, strata), 1 + 1 / float(np.square(shares).sum())))


def _by_scenario(a: TaskSums, b: TaskSums) -> tuple[list[str], list[NDArray[np.intp]]]:
    """Return the scenarios of either side, and each side's tasks' places among them."""
    names = np.union1d(a.strata[0], b.strata[0])
    return names.tolist(), [names.searchsorted(side.strata[0])[side.strata[1]] for side in (a, b)]


def in_shared_scenarios(a: TaskSums, b: TaskSums) -> list[NDArray[np.bool_]]:
    """Return which tasks of each side are in a scenario that the other has too."""
    return [np.isin(x.strata[0], y.strata[0])[x.strata[1]] for x, y in ((a, b), (b, a))]


def samples(a: TaskSums, b: TaskSums) -> list[Sample]:
    """Return both sides' tasks in the scenarios that they share, or nothing if there are none."""
    (names, places), weights = _by_scenario(a, b), [side.weights.to_numpy() for side in (a, b)]
    totals = [np.bincount(*each, len(names)) for each in zip(places, weights, strict=True)]
    # Mantel and Haenszel's weights: a scenario that one side hardly ran counts for little.
    strata = totals[0] * totals[1] / (totals[0] + totals[1])
    if not strata.any():
        return []
    found = []
    for side, place, weight, total in zip((a, b), places, weights, totals, strict=True):
        kept = np.flatnonzero(strata[place])
        stratum, trials = place[kept], side.tasks["runs"].to_numpy()[kept]
        within = weight[kept] / total[stratum]
        shares = within * strata[stratum] / strata.sum()
        found.append(Sample(side.means.take(kept), trials, shares, stratum, within))
    return found


def _combined(
    sides: list[Sample], terms: list["pd.Series[float]"], least: list[float], shares: list[Floats]
) -> Error:
    """Return the error of the sides' difference, with Welch and Satterthwaite's freedom."""
    seen = [float(np.square(side_terms).sum()) for side_terms in terms]
    variances = [max(pair) for pair in zip(seen, least, strict=True)]
    small, large = sorted((0, 1), key=lambda index: sides[index].size)
    # A small sample has often missed the rare, dear tasks, so it borrows the larger one's spread.
    ratio = sides[large].size / sides[small].size
    variances[small] += min(1, ratio - 1) * max(0, seen[large] * ratio - variances[small])
    if not (total := sum(variances)):
        return 0.0, 1.0
    spread = sum(
        (variance / total) ** 2 / side.freedom(share)
        for side, variance, share in zip(sides, variances, shares, strict=True)
    )
    covariance = float(terms[0].mul(terms[1]).sum())  # of the tasks that both happened to run
    return math.sqrt(max(0.0, total - 2 * covariance)), 1 / spread


def _least_rate_variance(side: Sample) -> float:
    """Return Agresti and Caffo's variance, since a few tasks often agree by chance."""
    rate = float((side.weights * side.rates).sum())
    varies = np.ptp(side.rates) > 0
    runs = 1 / float((np.square(side.weights) / side.trials).sum()) if varies else side.size
    shrunk = (rate * runs + 1) / (runs + 2)
    return shrunk * (1 - shrunk) / runs


def rate_error(sides: list[Sample]) -> Error:
    """Return the error of the difference in pass rate."""
    terms = [side.jackknife(side.shifts(side.rates)) for side in sides]
    least = [*map(_least_rate_variance, sides)]
    return _combined(sides, terms, least, [side.weights for side in sides])


def log_ratio_error(sides: list[Sample], of: str, per: str) -> Error:
    """Return the error of the logarithm of one side's `of / per` over the other's."""

    def log_moves(side: Sample, quantity: str) -> Floats:
        left = 1 + side.shifts(side.means[quantity].to_numpy()) / side.parts(quantity).sum()
        return np.asarray(np.log(left.clip(_LEAST_LEFT)))

    terms = [side.jackknife(log_moves(side, of) - log_moves(side, per)) for side in sides]
    shares = [side.parts(of) / side.parts(of).sum() for side in sides]
    return _combined(sides, terms, [0.0, 0.0], shares)


def mix_note(a: TaskSums, b: TaskSums) -> str | None:
    """Say how the sides' mix of scenarios differs, where it does by more than chance."""
    names, places = _by_scenario(a, b)
    table = np.column_stack([np.bincount(place, minlength=len(names)) for place in places])
    shares, notes = table / table.sum(axis=0), []
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    chance = chdtrc(max(1, len(table) - 1), (np.square(table - expected) / expected).sum())
    moved = np.abs(shares[:, 1] - shares[:, 0])
    if moved.sum() / 2 >= _NOTABLE_SHIFT and chance < 0.05:
        most = int(moved.round(9).argmax())
        notes.append(
            f"The mix of work differs: {names[most]} is {shares[most, 0]:.0%} of the tasks "
            f"of {a.name} and {shares[most, 1]:.0%} of those of {b.name}. Each scenario is given "
            "the same weight on both sides."
        )
    if (one_sided := table.min(axis=1) == 0).any():
        tasks, alone = counted(int(table[one_sided].sum()), "task"), compress(names, one_sided)
        notes.append(f"Left out, as only one side ran {listed(list(alone), 3)}: {tasks}.")
    return " ".join(notes) or None
