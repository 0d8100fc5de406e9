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
HARDER = [
    ((3, 10, 10), {"spread": 1.2}),
    ((20, 2, 8), {"spread": 1.2}),
    ((60, 4, 4), {"load": 0.3}),
]
SCHEMA, NO_SPANS = schema_of(Run), to_table(Span)


def window(random, name, tasks, trials, spread, *, skill=0, time=1, use=1, price=1):
    """`tasks` has each task's ease and size. Tokens and time are heavy-tailed within a task too."""
    task = np.repeat(np.arange(tasks.shape[1]), trials)
    (ease, size), count = tasks[:, task], len(task)
    passed = random.random(count) < 1 / (1 + np.exp(-ease - skill))
    work = size * random.lognormal(0, spread, count) * np.where(passed, 1, 1.5)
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
        for field in SCHEMA
    }
    return Evidence(pa.table(columns), NO_SPANS)


def study(random, shape, spread=0.6, load=0, **change):
    count, before, after = shape
    tasks = np.array([random.normal(1, 1.5, count), random.lognormal(0, 1, count)])
    if load:  # one factor for a whole window, as on a busy day
        change["time"] = random.lognormal(0, load) / random.lognormal(0, load)
    old = window(random, "old", tasks, before, spread)
    new = window(random, "new", tasks, after, spread, **change)
    return assess(old, new, Terms("old", "new", Margins(), Declared()))["a"]


def significant(target):
    return any(test["significant"] for test in target["report"]["multipleTesting"]["results"])


def row(studies, shape, **harder):
    random = np.random.default_rng(shape)
    unchanged = [study(random, shape, **harder) for _ in range(studies)]
    shares = [[bool(target["moved"]) for target in unchanged], [*map(significant, unchanged)]]
    cells = [f"{np.mean(share):.1%}" for share in shares]
    cells += [f"{name} {value}" for name, value in harder.items()]
    for name, change in {} if harder else CHANGES.items():
        found = [name in study(random, shape, **change)["moved"] for _ in range(studies // 10)]
        cells.append(f"{np.mean(found):.0%}")
    print(f"| {shape[0]} | {shape[1]}, {shape[2]} |", " | ".join(cells), "|", flush=True)


def main(studies):
    head = "| Tasks | Trials | False alarms | Any test significant |"
    print(head, " | ".join(CHANGES), "|")
    for shape in SHAPES:
        row(studies, shape)
    print(f"\n{head} Harder in |")
    for shape, harder in HARDER:
        row(studies, shape, **harder)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
