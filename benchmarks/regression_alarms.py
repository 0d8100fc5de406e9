"""How often the `regression` check fails on targets that didn't change, and on some that did.

python benchmarks/regression_alarms.py          synthetic targets
python benchmarks/regression_alarms.py STUDY    each task's trials, dealt at random to two windows
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from drift_alarms import window

from ruhroh_assets.analysis.comparisons.regressions import Period, regressions
from ruhroh_assets.core.window import Margins
from ruhroh_assets.study.settings import Study
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.technical.calls import with_column
from ruhroh_assets.technical.declared import Declared
from ruhroh_assets.technical.runs import Run

# Tasks, and the trials of each in the baseline and in the window.
SHAPES = [(3, 10, 10), (20, 1, 1), (20, 2, 8), (60, 4, 4)]
CASES = {
    "Unchanged": (200, {}),
    "Use up 10%, the margin": (100, {"use": Margins.consumption}),
    "Use up 50%": (40, {"use": 1.5}),
    "Pass rate down": (40, {"skill": -1.5}),
}
DEALS = 40


def period(name, runs):
    costs = runs.append_column("cost_source", pa.repeat("reported", len(runs)))
    return Period(name, runs, {"reported": costs})


def verdicts(before, after):
    found = regressions(period("old", before), period("new", after), Margins(), Declared())
    return [change["verdict"] for series in found.values() for change in series["changes"]]


def fails(random, shape, **change):
    count, before, after = shape
    tasks = np.array([random.normal(1, 1.5, count), random.lognormal(0, 1, count)])
    old = window(random, "old", tasks, before, 0.6).runs
    new = window(random, "new", tasks, after, 0.6, **change).runs
    named = (with_column(r, "target_declared", pa.repeat(True, len(r))) for r in (old, new))
    return "regressed" in verdicts(*named)


def synthetic():
    print("| Tasks | Trials |", " | ".join(CASES), "|")
    for shape in SHAPES:
        random = np.random.default_rng(shape)
        cells = [
            f"{sum(fails(random, shape, **change) for _ in range(studies))} of {studies}"
            for studies, change in CASES.values()
        ]
        print(f"| {shape[0]} | {shape[1]}, {shape[2]} |", " | ".join(cells), "|", flush=True)


def dealt(folder):
    runs = Sources(Study.open(folder)).evidence("runs").table(Run)
    keys, random = runs.select(["target", "task"]).to_pandas(), np.random.default_rng(0)
    alarms = tests = 0
    for _ in range(DEALS):
        turn = keys.sample(frac=1, random_state=random).groupby(["target", "task"]).cumcount()
        first = turn.sort_index().to_numpy() % 2 == 0
        found = verdicts(runs.filter(first), runs.filter(~first))
        alarms += "regressed" in found
        tests += len(found) - found.count("not_judged")
    print(f"{alarms} of {DEALS} deals failed the check, with {tests / DEALS:.0f} tests in each.")


if __name__ == "__main__":
    dealt(Path(sys.argv[1])) if sys.argv[1:] else synthetic()
