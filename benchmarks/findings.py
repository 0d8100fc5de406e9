"""CPU time of the detectors alone, on synthetic runs whose prompts grow and are never cached.

python benchmarks/findings.py
"""

import time

import numpy as np
import pyarrow as pa

from ruhroh_assets.analysis.findings.traces import Move, moves_table
from ruhroh_assets.analysis.findings.wasted_work import judge, measure
from ruhroh_assets.core.tables import schema_of, to_table
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.technical.runs import Run, Span


def table(kind: type[Run | Span], count: int, /, **columns: object) -> pa.Table:
    schema, nothing = schema_of(kind), pa.nulls(count)
    return pa.table([pa.array(columns.get(f.name, nothing)).cast(f.type) for f in schema], schema)


def cpu_seconds(runs: int, calls: int) -> float:
    run, call = np.arange(runs), np.arange(calls)
    cohort = table(Run, runs, run_id=run, target=run % 4, file=run)
    spans = table(
        Span,
        calls,
        run_id=call % runs,
        span_id=call,
        kind=pa.repeat("inference", calls),
        started_at=(1_780_000_000 + call // runs) * 10**6,
        input_tokens=2000 + 500 * (call // runs),
        cached_input_tokens=0 * call,
    )
    started = time.process_time()
    results = measure(cohort, moves_table(cohort, spans, to_table(Move)), [], 5)
    judged = judge(results, "0" * 64, EPOCH)
    seconds = time.process_time() - started
    assert judged.counts.candidate == (2 * min(runs, 4) if calls else 0)
    return seconds


if __name__ == "__main__":
    print("| Runs | Calls | CPU s |\n|---|---|---|")
    for shape in ((500, 10**4), (5000, 10**5), (1, 10**5), (50_000, 10**6), (10**6, 0)):
        print(f"| {shape[0]:,} | {shape[1]:,} | {cpu_seconds(*shape):.2f} |", flush=True)
