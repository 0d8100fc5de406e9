"""The `drift` check of a window with three targets, of which one changed.

A false finding is any movement of the other two. The change is, in turn, a pass rate that falls
from 70% to 45%, twice the wall time, 1.5 times the tokens and 1.2 times the price.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from benchmarks.verdicts import BALANCED, KINDS, Agent, Kind, Result, Study, bounds, draw
from ruhroh_assets.analysis.drift.provider_drift import Terms, WindowRuns, assess
from ruhroh_assets.core.tables import to_table, with_column
from ruhroh_assets.core.window import Margins
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.runs import Span

_CHANGES = {
    "quality_regression": Agent(pass_rate=0.45),
    "latency_regression": Agent(time=2),
    "consumption_change": Agent(tokens=1.5),
    "price_change": Agent(price=1.2),
}
_UNCHANGED = ("a", "b")
_TERMS, _NO_SPANS = Terms("before", "after", Margins(), Declared()), to_table(Span)
_DAY_US, _LOAD = 86_400 * 10**6, 0.3  # the spread of log wall time between days


@dataclass(frozen=True)
class _Case:
    kind: Kind
    days: int | None = None  # that each window's runs fall on, each with a load of its own
    least_power: float = 0.5


_CASES = [
    *map(_Case, KINDS),
    _Case(replace(BALANCED, name="3 tasks, 10 trials", tasks=3, trials=10), least_power=0.3),
    _Case(replace(BALANCED, name="busy days: 28 a window"), days=28),
    _Case(replace(BALANCED, name="busy days: 3 a window"), days=3),
    _Case(replace(BALANCED, name="busy days: 1 a window"), days=1),
]


def _window(study: Study, window: int, changed: Agent, days: int | None) -> WindowRuns:
    agents = dict.fromkeys(_UNCHANGED, Agent()) | {"changed": changed}
    runs = pa.concat_tables(
        study.runs(target, agent, window=window, side=window) for target, agent in agents.items()
    )
    if days:
        day, load = study.random.integers(days, size=len(runs)), study.random.normal(size=days)
        started = pa.array(int(bounds(window)[0].timestamp()) * 10**6 + day * _DAY_US)
        runs = with_column(runs, "started_at", started.cast(runs["started_at"].type))
        times = runs["wall_time_ms"].to_numpy() * np.exp(_LOAD * load[day])
        runs = with_column(runs, "wall_time_ms", pa.array(times))
    return WindowRuns(runs, _NO_SPANS)


def simulate(studies: int) -> Iterator[Result]:
    for case in _CASES:
        result = Result("Drift (coverage: p95 ratio)", case.kind.name, least_power=case.least_power)
        for number, study in enumerate(draw(case.kind, max(1, studies // 4))):
            finding, changed = list(_CHANGES.items())[number % len(_CHANGES)]
            before = _window(study, 0, Agent(), case.days)
            targets = assess(before, _window(study, 1, changed, case.days), _TERMS)
            result.false_findings.append(any(targets[name]["moved"] for name in _UNCHANGED))
            result.power.append(finding in targets["changed"]["moved"])
            result.withheld.append(not targets["changed"]["assessed"])
            if case.days != 1:  # one day's interval rests on an assumed spread
                interval = targets["a"]["measurements"]["latency"]["ci95"]
                result.coverage.append(interval["lower"] <= 1 <= interval["upper"])
        yield result
