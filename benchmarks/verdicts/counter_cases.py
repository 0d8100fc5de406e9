"""A finding that a counter-case confirms. It is false if the pattern fell by only a quarter."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from benchmarks.verdicts import KINDS, Agent, Result, draw
from ruhroh_assets.analysis.findings.counter_cases import LEAST_FALL, CounterCase, try_counter_case
from ruhroh_assets.analysis.findings.patterns import Measured, Stake

# Quality has a wide margin here, so that the fall in the pattern alone decides.
_CASE = CounterCase(detector="context_amplification", target="a", against="b", quality_margin=0.5)


def _measured(runs: pa.Table) -> Measured:
    """Return a pattern that takes half of each run's tokens."""
    found = Measured()
    for run in runs.select(["run_id", "total_tokens"]).to_pylist():
        found.saw(run["run_id"], complete=True)
        found.stakes[run["run_id"]] = [Stake(None, run["total_tokens"] // 2)]
    return found


def _confirms(a: pa.Table, b: pa.Table) -> bool:
    trial = try_counter_case(_CASE, {"a": a, "b": b}, {"a": _measured(a), "b": _measured(b)}, 5)
    return all(trial.flags.values())


def simulate(studies: int) -> Iterator[Result]:
    # A counter-case needs the same tasks, so unpaired data confirms nothing.
    for kind in (replace(kind, tasks=100) for kind in KINDS if kind.paired):
        result = Result("Finding confirmed", kind.name)
        for study in draw(kind, max(1, studies // 2)):
            a = study.runs("a", side=0)
            at_margin, cut = (
                study.runs("b", Agent(tokens=n), side=1) for n in (1 - LEAST_FALL, 0.4)
            )
            result.false_findings.append(_confirms(a, at_margin))
            result.power.append(_confirms(a, cut))
        yield result
