"""CPU time of the frontier alone, on synthetic runs with three objectives.

python benchmarks/frontier.py [RUNS ...]
"""

import sys
import time

import numpy as np
import pyarrow as pa

from ruhroh_assets.analysis.frontier.outcome_frontier import build_frontier
from ruhroh_assets.core.tables import schema_of
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.suite import SuiteSettings

SHAPES = [(4, 5), (1, 1)]  # targets and scenarios; one large stratum is hardest on the cache


def synthetic_runs(count: int, targets: int, scenarios: int) -> pa.Table:
    random, row = np.random.default_rng(0), np.arange(count)
    passed, tokens = random.random(count) < 0.8, random.lognormal(10, 0.8, count).astype(int)
    varying = {
        "run_id": row,
        "target": row % targets,
        "scenario": row // targets % scenarios,
        "task": row // targets // scenarios,
        "status": np.where(passed, "passed", "failed"),
        "score": passed,
        "total_tokens": tokens,
        "cost": tokens / 500_000,
        "wall_time_ms": random.lognormal(11, 0.5, count).round(),
    }
    fixed = {
        "file": "sources/runs/runs.csv",
        "target_declared": True,
        "weight": 1.0,
        "currency": "USD",
        "cost_basis": "metered",
        "cost_coverage": "complete",
        "token_coverage": "complete",
    }
    schema = schema_of(Run)
    columns = [
        pa.array(varying[field.name]).cast(field.type)
        if field.name in varying
        else pa.repeat(pa.scalar(fixed.get(field.name), field.type), count)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def cpu_seconds(count: int, targets: int, scenarios: int) -> float:
    runs = synthetic_runs(count, targets, scenarios)
    terms = SuiteSettings().terms(runs["scenario"].unique().to_pylist())
    started = time.process_time()
    frontier = build_frontier(runs, terms)
    seconds = time.process_time() - started
    assert frontier.coverage.comparable_target_count == targets
    return seconds


if __name__ == "__main__":
    cpu_seconds(1000, 2, 2)  # loads what pyarrow imports on first use
    print("| Runs | Targets | Scenarios | CPU s |\n|---|---|---|---|")
    for count in [int(text) for text in sys.argv[1:]] or [10_000, 100_000, 1_000_000]:
        for targets, scenarios in SHAPES:
            seconds = cpu_seconds(count, targets, scenarios)
            print(f"| {count:,} | {targets} | {scenarios} | {seconds:.2f} |", flush=True)
