"""Each target's runs as arrays, and the tasks on which targets are compared like with like."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ruhroh_assets.analysis.frontier.frontier_v1 import COST, TOKENS, WALL_TIME, MetricCoverage
from ruhroh_assets.analysis.resampling import Flags, Floats, Indices, sums_by
from ruhroh_assets.analysis.tasks import Tally, task_numbers, trial_divisors
from ruhroh_assets.core.contract import Coverage, build, roll_up
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.suite import Objective
from ruhroh_assets.technical.totals import reported_cost

# Two targets are compared if they share this many tasks, or half of those of the one with fewer.
_ENOUGH_SHARED = 20

# For each run, its cost as a double in USD (or null) and the coverage of that figure.
CostView = tuple[pa.ChunkedArray, pa.ChunkedArray]

T = TypeVar("T", bound=np.generic)

# No real figure or weight comes near this, and below it no sum or ratio overflows a double.
_LARGEST = 1e75


def within(values: pa.ChunkedArray, least: float) -> pa.ChunkedArray:
    """Return the values as doubles, with null for any too small or too large to be a figure."""
    values = values.cast(pa.float64(), safe=False)
    usable = pc.and_(pc.greater_equal(values, least), pc.less(values, _LARGEST))
    return pc.if_else(usable, values, None)


def _has_usd(runs: pa.Table) -> pa.ChunkedArray:
    first = pc.and_(pc.is_valid(runs["cost"]), pc.equal(runs["currency"], "USD"))
    return pc.or_kleene(first, pc.match_substring(runs["other_costs"], '"USD"')).fill_null(False)


def frontier_columns(runs: pa.Table, scenarios: list[str], cost: CostView | None) -> pa.Table:
    """Return what the frontier reads of each run in the suite's scenarios."""
    time = runs["wall_time_ms"]
    metrics = {
        COST: cost or reported_cost(runs),
        TOKENS: (runs["total_tokens"], runs["token_coverage"]),
        WALL_TIME: (time, pc.if_else(pc.is_valid(time), "complete", "unavailable")),
    }
    passed, scored = pc.equal(runs["status"], "passed"), pc.equal(runs["score"], 1).fill_null(False)
    kept = ["target", "target_declared", "connector", "identity"]
    kept += ["file", "audit", "task", "sample_id"]
    columns = {name: runs[name] for name in kept} | {
        "stratum": pc.index_in(runs["scenario"], pa.array(scenarios, pa.string())),
        "weight": within(runs["weight"], 1 / _LARGEST),
        "accepted": accepted(runs),
        "mismatch": pc.not_equal(passed, scored),
    }
    for objective, (given, coverage) in metrics.items():
        values = columns[objective] = within(given, 0)
        lacking = pc.and_(pc.equal(coverage, "complete"), pc.is_null(values))
        columns[f"{objective} coverage"] = pc.if_else(lacking, "partial", coverage)
        columns[f"{objective} observed"] = pc.is_valid(given)
    if cost is None:  # an estimate is observed, though it may not be published
        columns[f"{COST} observed"] = _has_usd(runs)
    cohort = pa.table(columns).filter(pc.field("stratum").is_valid())
    tasks, by_task = task_numbers(cohort["stratum"].to_numpy(), cohort["task"])
    cohort = cohort.drop_columns("task").append_column("task", pa.array(tasks))
    return cohort.append_column("by_task", pa.array(by_task))


@dataclass(frozen=True)
class Sample:
    """One target's runs, in an order that depends only on their figures. NaN is missing."""

    strata: list[int]  # how many runs each of the suite's scenarios has; they lie in that order
    tasks: Indices
    by_task: Flags  # the run's scenario has several tasks, for this target or another
    weights: Floats
    accepted: Flags
    mismatch: Flags  # passed without score 1, or the reverse
    values: dict[Objective, Floats]
    coverage: dict[Objective, MetricCoverage]
    weight_coverage: MetricCoverage
    has_weight_alias: bool

    @classmethod
    def of(cls, runs: pa.Table, scenarios: int) -> "Sample":
        """Return the sample of one target's `frontier_columns`."""
        # Cost comes last, so that every view of cost has the same intervals for the rest.
        keys = ["stratum", WALL_TIME, TOKENS, "accepted", "weight", "task", COST]
        order = [(key, "ascending") for key in keys]
        rows = runs.select([*keys, "mismatch", "by_task"]).sort_by(order)
        coverage = {}
        for objective in (COST, TOKENS, WALL_TIME):
            statuses = runs[f"{objective} coverage"]
            coverage[objective] = build(
                MetricCoverage,
                status=roll_up(statuses.unique().to_pylist()),
                observed_runs=pc.sum(runs[f"{objective} observed"]).as_py(),
                complete_runs=pc.sum(pc.equal(statuses, "complete")).as_py(),
                total_runs=len(runs),
            )
        weighted = pc.count(runs["weight"]).as_py()
        status: Coverage = "partial" if runs["weight"].null_count else "complete"
        audits = runs["audit"].filter(pc.is_null(runs["weight"])).drop_null().unique().to_pylist()
        return cls(
            strata=np.bincount(rows["stratum"].to_numpy(), minlength=scenarios).tolist(),
            tasks=rows["task"].to_numpy(),
            by_task=rows["by_task"].to_numpy(),
            weights=rows["weight"].to_numpy(),
            accepted=rows["accepted"].to_numpy(),
            mismatch=rows["mismatch"].to_numpy(),
            values={objective: rows[objective].to_numpy() for objective in coverage},
            coverage=coverage,
            weight_coverage=build(
                MetricCoverage,
                status=status if weighted else "unknown",
                observed_runs=weighted,
                complete_runs=weighted,
                total_runs=len(runs),
            ),
            has_weight_alias=any(json.loads(audit).get("weightAliasOnly") for audit in audits),
        )

    def by_scenario(self, column: NDArray[T]) -> list[NDArray[T]]:
        """Split one of its arrays by scenario."""
        return np.split(column, np.cumsum(self.strata)[:-1])

    def is_complete(self, objective: Objective) -> bool:
        """Return whether every run has its weight and a complete figure for the objective."""
        return self.coverage[objective].status == self.weight_coverage.status == "complete"

    def narrowed(self, rows: Flags, weights: Floats) -> "Sample":
        """Return some of the runs, under other weights. Coverage stays that of all the runs."""
        return replace(
            self,
            strata=[int(kept.sum()) for kept in self.by_scenario(rows)],
            tasks=self.tasks[rows],
            by_task=self.by_task[rows],
            weights=weights,
            accepted=self.accepted[rows],
            mismatch=self.mismatch[rows],
            values={objective: values[rows] for objective, values in self.values.items()},
        )


@dataclass(frozen=True)
class SharedTasks:
    """The tasks and weights on which targets are compared when theirs differ."""

    tasks: Indices
    weights: Floats  # of each task: the mean weight of its runs, however many trials it had

    def sample_of(self, sample: Sample) -> Sample:
        """Return a target's runs of these tasks, with a task's weight split among its trials."""
        rows = np.isin(sample.tasks, self.tasks)
        places = np.searchsorted(self.tasks, sample.tasks[rows])
        divisors = trial_divisors(np.bincount(places), sums_by(places, sample.accepted[rows]))
        return sample.narrowed(rows, self.weights[places] / divisors[places])


def _bits(tasks: Indices) -> int:
    """Return a set of tasks as the bits of a number, which intersect quickly."""
    return int.from_bytes(np.packbits(np.bincount(tasks) > 0, bitorder="little"), "little")


def comparable_targets(by_scenario: Mapping[str, Sequence[Indices]]) -> list[str]:
    """Return the two targets that share the most tasks, and each other that leaves half of those.

    So a target that lacks a few tasks is compared, and one that ran only a few doesn't drag the
    rest down to them. Every scenario must keep a task. `by_scenario` has each target's tasks.
    """
    ran = {name: _bits(np.concatenate(tasks)) for name, tasks in by_scenario.items()}
    if len(set(ran.values())) == 1:
        return list(ran)
    # Numbers rise by scenario, so a scenario's tasks are a span of bits.
    ends = [[tasks.max() for tasks in parts] for parts in by_scenario.values()]
    limits = [1 << int(end) + 1 for end in np.max(ends, axis=0)]
    scenarios = [high - low for low, high in itertools.pairwise([1, *limits])]

    def size(tasks: int) -> int:
        return tasks.bit_count() if all(tasks & scenario for scenario in scenarios) else 0

    def overlap(pair: tuple[str, str]) -> int:
        count, fewer = size(ran[pair[0]] & ran[pair[1]]), min(ran[n].bit_count() for n in pair)
        return count if count >= min(_ENOUGH_SHARED, fewer / 2) else 0

    pair = max(itertools.combinations(ran, 2), key=overlap)
    if not (most := overlap(pair)):
        return []
    chosen, shared = set(pair), ran[pair[0]] & ran[pair[1]]
    for name in sorted(ran, key=lambda name: -size(ran[name] & shared)):
        if size(ran[name] & shared) >= most / 2:
            chosen.add(name)
            shared &= ran[name]
    return [name for name in ran if name in chosen]


def shared_tasks(samples: Mapping[str, Sample]) -> tuple[list[str], SharedTasks | None]:
    """Return the targets that can be compared, and on what, unless that is all their runs.

    Each of the `samples` has runs in every scenario, and every weight.
    """
    if len(samples) < 2:
        return list(samples), None
    names = comparable_targets({name: s.by_scenario(s.tasks) for name, s in samples.items()})
    tallies = [Tally.of(s.tasks, s.weights, s.accepted) for s in map(samples.__getitem__, names)]
    if all(tally.same_weights(tallies[0]) for tally in tallies[1:]):
        return names, None
    tasks = np.flatnonzero(np.bincount(np.concatenate([t.tasks for t in tallies])) == len(names))
    means = [(t.weights / t.trials)[np.searchsorted(t.tasks, tasks)] for t in tallies]
    return names, SharedTasks(tasks, np.mean(means, axis=0))
