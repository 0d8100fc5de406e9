"""Synthetic sides for paired comparisons."""

import numpy as np

from ruhroh_assets.analysis.task_sums import task_sums
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.technical.runs import Run


def run(task, passed=True, cost=1.0, target="a", **changes):
    fields = {
        "file": "runs.csv",
        "run_id": "",
        "target": target,
        "scenario": "tickets",
        "task": f"task-{task:04}",
        "status": "passed" if passed else "failed",
        "score": float(passed),
        "cost": repr(float(cost)),
        "currency": "USD",
        "cost_coverage": "complete",
    }
    return Run(**fields | changes)


def side_of(runs):
    (sums,) = task_sums(to_table(Run, runs)).values()
    return sums


def side(passed, costs=1.0, target="a", **changes):
    """From outcomes and costs with a row for each task, and perhaps a column for each trial."""
    passed, costs = np.broadcast_arrays(passed, costs)
    places = np.ndindex(passed.shape)
    return side_of([run(at[0], passed[at], costs[at], target, **changes) for at in places])


def noisy(seed, tasks=30, trials=3, factor=0.8, spread=0.2):
    """Two sides' outcomes and costs. `spread` is how far the sides differ from task to task."""
    random = np.random.default_rng(seed)
    size, ease = random.lognormal(0, 0.6, (tasks, 1)), random.uniform(0.4, 1, (tasks, 1))
    for scale in (1, factor):
        noise = random.lognormal(0, spread, size.shape) * random.lognormal(0, 0.3, (tasks, trials))
        yield random.random((tasks, trials)) < ease, scale * size * noise
