"""How often the paired 95% intervals hold the true value, on synthetic runs.

python benchmarks/paired_coverage.py [STUDIES_PER_ROW]
"""

import math
import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from frontier import synthetic_runs
from scipy.special import expit, stdtrit

from ruhroh_assets.analysis.paired import (
    Difference,
    TaskSums,
    pass_rate_difference,
    ratio,
    task_sums,
)


@dataclass(frozen=True)
class World:
    """The first three are standard deviations of the logarithm of cost."""

    task: float = 1.2  # between tasks
    own: float = 0.3  # of what a task costs one target and not the other
    trial: float = 0.5
    ease: float = 0.0  # the log odds of passing a middling task


HEAVY = World()
OTHERS = {
    "Extreme costs": World(task=2.0, own=0.5, trial=0.8),
    "Even costs": World(task=0.3, own=0.1, trial=0.2),
    "Few pass": World(ease=-3.5),
    "Nearly all pass": World(ease=5.0),
}


def draw(random, world, tasks, trials, changed=True):
    """Each side's cost and outcome by task and trial. Dear tasks are hard, and failing is dear.

    Changed, the second side is another target, a fifth cheaper and a little better.
    """
    size = random.normal(0, 1, (tasks, 1))
    odds = world.ease + random.normal(0, 2, size.shape) - 0.8 * size
    for factor, skill in ((1, 0), (0.8, 0.4) if changed else (1, 0)):
        own_odds, own_cost = random.normal(0, 1, (2, tasks, 1)) * changed
        passed = random.random((tasks, trials)) < expit(odds + skill + 0.8 * own_odds)
        noise = random.normal(0, world.trial, passed.shape)
        cost = factor * np.exp(world.task * size + world.own * own_cost + noise)
        yield np.where(passed, cost, 1.5 * cost), passed.astype(float)


def side(cost, passed):
    figures = {"runs": np.ones_like(cost), "accepted": passed, "cost": cost}
    index = pd.RangeIndex(len(cost), name="task")
    tasks = pd.DataFrame({name: x.sum(axis=1) for name, x in figures.items()}, index)
    runs = pd.DataFrame({n: x.ravel() for n, x in figures.items()}, index.repeat(cost.shape[1]))
    return TaskSums("side", tasks, runs, frozenset({"USD"}))


def truth(world):
    a, b = draw(np.random.default_rng(0), world, 4_000_000, 1)
    return b[0].sum() / b[1].sum() / (a[0].sum() / a[1].sum()), b[1].mean() - a[1].mean()


def rivals(a, b, found):
    """The delta method's interval and the plain jackknife's, both with t on tasks - 1."""
    cost_a, passed_a, cost_b, passed_b = (x.sum(axis=1) / x.sum() for x in (*a, *b))
    delta = (cost_b - passed_b - cost_a + passed_a).std(ddof=1) * math.sqrt(found.tasks)
    t = stdtrit(found.tasks - 1, 0.975)
    return [found.estimate * np.exp([-t * error, t * error]) for error in (delta, found.error)]


def percent(flags):
    return f"{100 * np.mean(flags):.1f}" if flags else "-"


def coverage(world, true, tasks, trials, studies):
    random, held = np.random.default_rng([tasks, trials]), [[], [], [], []]
    for _ in range(studies):
        drawn = [*draw(random, world, tasks, trials)]
        a, b = (side(*one) for one in drawn)
        lower, upper = pass_rate_difference(a, b).interval()
        held[0].append(lower <= true[1] <= upper)
        if isinstance(found := ratio(a, b, "cost"), Difference):
            intervals = [found.interval(), *rivals(*drawn, found)]
            for flags, (lower, upper) in zip(held[1:], intervals, strict=True):
                flags.append(lower <= true[0] <= upper)
    return [*map(percent, held), f"{100 - 100 * len(held[1]) / studies:.0f}"]


def false_alarms(tasks, trials, studies):
    random, alarms = np.random.default_rng([tasks, trials]), [[], []]
    for _ in range(studies):
        a, b = (side(*one) for one in draw(random, HEAVY, tasks, trials, changed=False))
        results = pass_rate_difference(a, b, series=True), ratio(a, b, "cost", series=True)
        for flags, found in zip(alarms, results, strict=True):
            flags.append(isinstance(found, Difference) and found.p_value < 0.05)
    return map(percent, alarms)


def cpu_seconds(count=1_000_000, targets=40, trials=5):
    runs = synthetic_runs(count, targets, 1)
    tasks = pa.array(np.arange(count) // (targets * trials)).cast(pa.string())
    runs = runs.set_column(runs.schema.get_field_index("task"), "task", tasks)
    started = time.process_time()
    sides = [*task_sums(runs).values()]
    summed = time.process_time()
    for number, a in enumerate(sides):
        for b in sides[:number]:
            found = pass_rate_difference(a, b), ratio(a, b, "cost"), ratio(a, b, "total_tokens")
            assert all(isinstance(one, Difference) for one in found)
    return summed - started, time.process_time() - summed


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(studies):
    columns = ["Pass rate", "Cost ratio", "Delta method", "Plain jackknife", "Ratio withheld"]
    row("Runs", "Tasks", "Trials", *columns)
    row(*["---"] * 8)
    sizes = [(tasks, trials) for tasks in (5, 10, 20, 50, 100, 500) for trials in (1, 5)]
    for name, world in ({"Heavy-tailed costs": HEAVY} | OTHERS).items():
        true = truth(world)
        for size in sizes if world is HEAVY else [(20, 1), (20, 5), (100, 1)]:
            row(name, *size, *coverage(world, true, *size, studies))
    print()
    row("Tasks", "Trials", "Pass rate", "Cost ratio")
    row(*["---"] * 4)
    for size in [(1, 10), (1, 50), (3, 5), (9, 2), (9, 5), (20, 1), (20, 5), (100, 3)]:
        row(*size, *false_alarms(*size, studies))
    sums, pairs = cpu_seconds()
    print(f"\n1,000,000 runs of 40 targets, CPU s: sums {sums:.1f}, all pairs {pairs:.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
