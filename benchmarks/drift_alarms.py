"""How often the `drift` check fails on synthetic targets, unchanged and changed.

python benchmarks/drift_alarms.py [STUDIES]
"""

import sys

import numpy as np
import pyarrow as pa

from ruhroh_assets.analysis.drift.assess import Evidence, Terms, assess
from ruhroh_assets.core.tables import schema_of, to_table
from ruhroh_assets.core.window import Margins
from ruhroh_assets.technical.declared import Declared
from ruhroh_assets.technical.runs import Run, Span

# Tasks, and the trials of each in the baseline and in the window.
SHAPES = [(1, 30, 30), (3, 10, 10), (10, 2, 2), (20, 1, 1), (20, 2, 8), (60, 4, 4), (500, 1, 1)]
CHANGES = {
    "quality_regression": {"skill": -1.5},
    "latency_regression": {"time": 2},
    "consumption_change": {"use": 1.5},
    "price_change": {"price": 1.2},
}


def window(random, name, tasks, trials, *, skill=0, time=1, use=1, price=1):
    """`tasks` has each task's ease and size. Tokens and time are heavy-tailed within a task too."""
    task = np.repeat(np.arange(tasks.shape[1]), trials)
    (ease, size), count = tasks[:, task], len(task)
    passed = random.random(count) < 1 / (1 + np.exp(-ease - skill))
    work = size * random.lognormal(0, 0.6, count) * np.where(passed, 1, 1.5)
    tokens = (5e4 * use * work).round()
    given = {
        "run_id": [f"{name}-{row}" for row in range(count)],
        "task": task,
        "status": np.where(passed, "passed", "failed"),
        "score": passed,
        "total_tokens": tokens,
        "cost": tokens * 2e-6 * price * random.lognormal(0, 0.15, count),
        "wall_time_ms": 6e4 * time * work * random.lognormal(0, 0.3, count),
    }
    same = {"target": "a", "scenario": "s", "currency": "USD", "cost_basis": "metered"}
    same |= dict.fromkeys(("cost_coverage", "token_coverage"), "complete")
    columns = {
        field.name: pa.array(given[field.name]).cast(field.type)
        if field.name in given
        else pa.repeat(pa.scalar(same.get(field.name), field.type), count)
        for field in schema_of(Run)
    }
    return Evidence(pa.table(columns), to_table(Span))


def study(random, shape, **change):
    count, before, after = shape
    tasks = np.array([random.normal(1, 1.5, count), random.lognormal(0, 1, count)])
    sides = window(random, "old", tasks, before), window(random, "new", tasks, after, **change)
    return assess(*sides, Terms("old", "new", Margins(), Declared()))["a"]


def significant(target):
    return any(test["significant"] for test in target["report"]["multipleTesting"]["results"])


def main(studies):
    print("| Tasks | Trials | False alarms | Any test significant |", " | ".join(CHANGES), "|")
    for shape in SHAPES:
        random = np.random.default_rng(shape)
        unchanged = [study(random, shape) for _ in range(studies)]
        shares = [[bool(target["moved"]) for target in unchanged], [*map(significant, unchanged)]]
        found = [
            [name in study(random, shape, **change)["moved"] for _ in range(studies // 10)]
            for name, change in CHANGES.items()
        ]
        cells = [f"{np.mean(s):.1%}" for s in shares] + [f"{np.mean(s):.0%}" for s in found]
        print(f"| {shape[0]} | {shape[1]}, {shape[2]} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
