"""Each target's runs as arrays, their means by task, and its pass rate and costs with intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import VIEWS, View
from ruhroh_assets.analysis.frontier.sample import within
from ruhroh_assets.analysis.paired import with_task_keys
from ruhroh_assets.analysis.recommendation.document import Amount, TargetFigures
from ruhroh_assets.analysis.resampling import (
    Flags,
    Floats,
    Indices,
    significant,
    sums_by,
    tail_factor,
    widened,
)
from ruhroh_assets.analysis.tasks import (
    divisors_by_scenario,
    effective_size,
    task_numbers,
    task_rates,
)
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.stats import t_quantile, wilson
from ruhroh_assets.technical.runs import accepted

Unit = tuple[View, str]  # a view of cost and a currency, which are never mixed
_LEAST_WEIGHT = 1e-75  # as for the frontier


@dataclass(frozen=True, eq=False)
class Runs:
    """Some runs. NaN is missing."""

    parts: Indices  # each run's place among `Cohort.parts`
    tasks: Indices  # the numbers rise by part
    weights: Floats
    failed: Floats  # 1 or 0
    agent_costs: Mapping[Unit, Floats]
    partial_costs: Mapping[Unit, Floats]  # the known part of an agent's cost that is missing
    human_costs: Floats
    # The standard error, in a run's mean, of human cost that names no run. Even shares hide it.
    pooled_error: float = 0

    def __len__(self) -> int:
        return len(self.tasks)

    def take(self, rows: Flags | Indices) -> "Runs":
        return Runs(
            self.parts[rows],
            self.tasks[rows],
            self.weights[rows],
            self.failed[rows],
            {unit: values[rows] for unit, values in self.agent_costs.items()},
            {unit: values[rows] for unit, values in self.partial_costs.items()},
            self.human_costs[rows],
            self.pooled_error,
        )

    def missing(self, unit: Unit) -> int:
        """Return how many have no complete cost."""
        return int(np.isnan(self.agent_costs[unit]).sum())


@dataclass(frozen=True)
class Cohort:
    """A window's runs by target, in collated order."""

    targets: dict[str, Runs]
    parts: list[list[str]]  # the scenarios, with those that share a task as one
    units: list[Unit]  # the strongest view first


def _joined_scenarios(runs: pa.Table) -> list[list[str]]:
    """Return the scenarios, joined where they share a task: one may be just a source's name."""
    group = {name: {name} for name in runs["scenario"].unique().to_pylist()}
    if len(group) > 1:
        homes = runs.group_by("task").aggregate([("scenario", "distinct")])["scenario_distinct"]
        shared = homes.filter(pc.greater(pc.list_value_length(homes), 1)).to_pylist()
        for names in set(map(frozenset, shared)):
            joined = set().union(*(group[name] for name in names))
            group |= dict.fromkeys(joined, joined)
    distinct = {tuple(sorted(names, key=collated)) for names in group.values()}
    return sorted(map(list, distinct), key=lambda names: collated(names[0]))


def _places(values: pa.ChunkedArray, names: Sequence[str]) -> Indices:
    return np.asarray(pc.index_in(values, pa.array(names, pa.string())), np.int64)


def _figures(rows: pa.Table, column: str, run_ids: pa.ChunkedArray) -> Floats:
    places = pc.index_in(run_ids, rows["run_id"].combine_chunks())
    return np.asarray(within(rows[column], 0).take(places).to_numpy())


def cohort_of(runs: pa.Table, run_costs: pa.Table, pooled_errors: Mapping[str, float]) -> Cohort:
    """Return the `runs` with their costs, from the table that `comparisons` stores."""
    [runs] = with_task_keys(runs)
    groups = _joined_scenarios(runs)
    part_of = {name: place for place, names in enumerate(groups) for name in names}
    parts = np.array([*part_of.values()])[_places(runs["scenario"], [*part_of])]
    known = run_costs.filter(pc.field("agent_cost").is_valid())
    seen = known.group_by(["view", "currency"]).aggregate([]).drop_null().to_pylist()
    units: list[Unit] = [(row["view"], row["currency"]) for row in seen]
    units.sort(key=lambda unit: (VIEWS.index(unit[0]), unit[1]))

    def costs(column: str, view: View, currency: str) -> Floats:
        rows = run_costs.filter((pc.field("view") == view) & (pc.field("currency") == currency))
        return _figures(rows, column, runs["run_id"])

    timed = run_costs.filter(pc.field("human_cost").is_valid())
    every = Runs(
        parts,
        task_numbers(parts, runs["task"])[0],
        within(runs["weight"], _LEAST_WEIGHT).to_numpy(),
        1 - accepted(runs).to_numpy().astype(np.float64),
        {unit: costs("agent_cost", *unit) for unit in units},
        {unit: costs("partial_cost", *unit) for unit in units},
        _figures(timed, "human_cost", runs["run_id"]),
    )
    names = sorted(runs["target"].unique().to_pylist(), key=collated)
    owners = _places(runs["target"], names)
    rows = np.split(np.lexsort((every.tasks, owners)), np.bincount(owners).cumsum()[:-1])
    targets = {
        name: replace(every.take(at), pooled_error=pooled_errors.get(name, 0) / len(at))
        for name, at in zip(names, rows, strict=True)
    }
    return Cohort(targets, groups, units)


class ByTask:
    """One target's runs, grouped by task. Trials add no weight to a task."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self.tasks, self.places, self.trials = np.unique(
            runs.tasks, return_inverse=True, return_counts=True
        )
        weights = np.nan_to_num(runs.weights, nan=1)
        self.weights = sums_by(self.places, weights) / self.trials
        self._within = weights / self.weights[self.places]
        parts = runs.parts[np.searchsorted(runs.tasks, self.tasks)]
        passes = sums_by(self.places, 1 - runs.failed)
        self._divisors = divisors_by_scenario(parts, self.trials, passes)

    @property
    def retried(self) -> bool:
        """Whether tasks were tried until they passed, so that a task's mean isn't one try's."""
        return bool((self._divisors != self.trials).any())

    def sums(self, values: Floats) -> Floats:
        """Return each task's sum of the runs' values, over its trials unless it was retried."""
        return sums_by(self.places, self._within * values) / self._divisors

    def means(self, values: Floats, shares: Floats) -> Floats:
        """Return each task's part in the mean of a run, where the tasks have these `shares`."""
        return task_rates(self.sums(values), self.trials / self._divisors, shares)

    def trial_variance(self, values: Floats, shares: Floats) -> float | None:
        """Return the variance of that mean which more trials shrink, if every task was repeated."""
        if self.trials.min() < 2:
            return None
        centred = values - (sums_by(self.places, values) / self.trials)[self.places]
        variances = sums_by(self.places, centred**2) / (self.trials - 1)
        return float((shares**2 * variances / self.trials).sum())


@dataclass(frozen=True, eq=False)
class Costed:
    """One target's runs with their cost in one unit, at both ends where some lack it."""

    name: str
    by_task: ByTask
    missing: int
    least: Floats  # of each run, with a missing agent cost as its known part
    most: Floats  # and as that of the dearest run
    human: Floats  # the part of both that is human time
    pooled_error: float  # of their mean, which no task shows

    @classmethod
    def of(cls, name: str, runs: Runs, kept: Flags, unit: Unit, *, human: bool) -> "Costed":
        """Return the `kept` runs. The dearest run is that of all the `runs`."""
        costs = runs.agent_costs[unit]
        known = np.nan_to_num(np.fmax(costs, runs.partial_costs[unit]))
        ends, runs = (known, np.nan_to_num(costs, nan=known.max())), runs.take(kept)
        time = runs.human_costs if human else np.zeros(len(runs))
        least, most = (end[kept] + time for end in ends)
        error = runs.pooled_error if human else 0
        return cls(name, ByTask(runs), runs.missing(unit), least, most, time, error)


class PairedTargets:
    """Targets on the same tasks under the same weights. A row is a target, and a column a task."""

    def __init__(self, targets: Sequence[Costed], at_stake: Sequence[float] = ()) -> None:
        self.targets = targets
        # For each, the most that human time which isn't counted could add to a task.
        self.at_stake = at_stake or [0.0] * len(targets)
        self.names = [target.name for target in targets]
        weights = np.mean([target.by_task.weights for target in targets], axis=0)
        self.shares: Floats = weights / weights.sum()
        self.least = np.array([t.by_task.means(t.least, self.shares) for t in targets])
        self.most = np.array([t.by_task.means(t.most, self.shares) for t in targets])
        self.failed = np.array(
            [t.by_task.means(t.by_task.runs.failed, self.shares) for t in targets]
        )
        self.pooled = np.array([target.pooled_error**2 for target in targets])  # variances
        self.trials = np.array([target.by_task.trials.mean() for target in targets])


def money(estimate: float) -> str:
    """Return an estimate as decimal text, without the digits that rounding leaves in doubt."""
    return money_text(Decimal(f"{estimate:.9g}"))


def _ratio(costs: Floats, per: Floats, shares: Floats, hidden: float) -> Amount:
    """Return one total over another, with the jackknife's t interval on its logarithm.

    `hidden` is a standard error of the mean cost that the tasks don't show.
    """
    top, bottom = shares * costs, shares * per
    value = float(top.sum() / bottom.sum())
    if min(np.count_nonzero(top), np.count_nonzero(bottom)) < 2:
        return {"value": money(value)}
    unseen = hidden / float(top.sum())
    top, bottom = top / top.sum(), bottom / bottom.sum()
    moves = np.log((1 - top).clip(1e-15) / (1 - bottom).clip(1e-15))
    freedom = min(len(top) - 1, 1 + 1 / float(np.square(top).sum()))
    half = t_quantile(freedom, 0.975) * math.hypot(moves.std() * math.sqrt(len(top) - 1), unseen)
    lower, upper = widened(
        (value / math.e, value * math.e), value, (half, half * tail_factor(costs, top - bottom))
    )
    return {"value": money(value), "lower": money(lower), "upper": money(upper)}


def outcome_figures(name: str, by_task: ByTask, shares: Floats) -> TargetFigures:
    """Return the figures that need no cost, as those of a target that takes no part."""
    passed = 1 - by_task.runs.failed
    rate = min(1.0, significant(float((shares * by_task.means(passed, shares)).sum())))
    clusters = by_task.places if len(shares) > 1 else np.arange(len(passed))
    size = effective_size(clusters, (shares / by_task.trials)[by_task.places], passed)
    lower, upper = map(significant, wilson(rate, size))
    return {
        "target": name,
        "takes_part": False,
        "on_frontier": False,
        "runs": len(passed),
        "tasks": len(shares),
        "pass_rate": {"value": rate, "lower": lower, "upper": upper},
    }


def cost_figures(target: Costed, shares: Floats, *, human: bool) -> TargetFigures:
    """Return a target's figures, with any run that lacks its cost taken as the dearest."""
    by_task = target.by_task
    figures = outcome_figures(target.name, by_task, shares)
    tries, passes = (by_task.sums(x) for x in (np.ones(len(by_task.runs)), 1 - by_task.runs.failed))
    least, most = by_task.sums(target.least), by_task.sums(target.most)

    def amount(per: Floats) -> tuple[Amount, str]:
        found = _ratio(most, per, shares, target.pooled_error)
        lowest = _ratio(least, per, shares, target.pooled_error) if target.missing else found
        if "lower" in found:  # the interval spans both ends
            found["lower"] = min(found["lower"], lowest.get("lower", "0"), key=Decimal)
        return found, lowest["value"]

    figures["cost_per_task"], lowest = amount(tries)
    if target.missing:
        figures["missing"] = {"runs": target.missing, "least_per_task": lowest}
    if passes.any():
        figures["cost_per_accepted_outcome"], lowest = amount(passes)
        if target.missing:
            figures["missing"]["least_per_accepted_outcome"] = lowest
    if human:
        figures["human_per_task"] = money((shares * by_task.means(target.human, shares)).sum())
    return figures
