"""Two targets in one window: who is cheaper, who passes more often, and what a saving costs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks.verdicts import HEAVY_TAILED, KINDS, UNPAIRED, Agent, Kind, Result, draw, truth
from ruhroh_assets.analysis.comparisons.pairs import compare, measures_of
from ruhroh_assets.core.window import Margins

_CHANGED = Agent(pass_rate=0.5, tokens=0.3)
_SMALL = replace(HEAVY_TAILED, name="heavy-tailed, 20 tasks", tasks=20)
_LOPSIDED = replace(UNPAIRED, name="unpaired, heavy-tailed, 60 and 300", spreads=(1.2, 0.3, 0.5))


def _pairs(a: pa.Table, b: pa.Table) -> list[dict]:
    """Return the pair on pass rate and the pair on cost, each empty if it was withheld."""
    runs = pa.concat_tables([a, b])
    pairs = [p.wire() for p in compare(measures_of(runs, {"reported": runs})[:2], {}).pairs]
    return [next((p for p in pairs if ("view" in p) == cost), {}) for cost in (False, True)]


def _mix(kind: Kind, a: pa.Table, b: pa.Table) -> list[float]:
    """Return the weights that an unpaired comparison gives the scenarios."""
    first, second = (
        np.array([side["scenario"].to_pylist().count(each.name) for each in kind.scenarios])
        for side in (a, b)
    )
    return list(first * second / (first + second))


def _differences(kind: Kind, studies: int) -> Iterator[Result]:
    least_power = 0.25 if kind in (_SMALL, _LOPSIDED) else 0.5
    rate = Result("Pair: pass rate", kind.name, least_power=least_power)
    cost = Result("Pair: cost ratio", kind.name, least_power=least_power)
    for study in draw(kind, studies):
        a = study.runs("a", side=0)
        a = a.take(np.arange(0, len(a), 5)) if kind is _LOPSIDED else a
        same, changed = study.runs("b", side=1), study.runs("b", _CHANGED, side=1)
        old, new = (truth(kind, agent, _mix(kind, a, same)) for agent in (Agent(), _CHANGED))
        true = new.pass_rate - old.pass_rate, new.cost / old.cost
        found = zip((rate, cost), _pairs(a, same), _pairs(a, changed), true, strict=True)
        for result, level, moved, value in found:
            result.false_findings.append(level.get("verdict") in ("b_lower", "b_higher"))
            result.power.append(moved.get("verdict") == "b_lower")
            result.withheld.append(not moved)
            if moved:
                result.coverage.append(moved["lower"] <= value <= moved["upper"])
    yield from (rate, cost)


def _quality(kind: Kind, studies: int) -> Iterator[Result]:
    """A margin of five points takes many tasks, so these studies have ten times as many."""
    kind = replace(kind, tasks=10 * kind.tasks)
    no_worse = Result("Cheaper at no worse quality", kind.name)
    worse = Result("Cheaper, but passed less often", kind.name)
    for study in draw(kind, max(1, studies // 2)):
        a = study.runs("a", side=0)
        equal, at_margin, below = (
            _pairs(a, study.runs("b", Agent(0.7 - fall, 0.5), side=1))[1].get("cheaperQuality")
            for fall in (0, Margins.quality, 2 * Margins.quality)
        )
        no_worse.false_findings.append(at_margin == "no_worse")
        no_worse.power.append(equal == "no_worse")
        worse.false_findings.append(equal == "worse")
        worse.power.append(below == "worse")
    yield from (no_worse, worse)


def simulate(studies: int) -> Iterator[Result]:
    results = [row for kind in (*KINDS, _SMALL, _LOPSIDED) for row in _differences(kind, studies)]
    results += [row for kind in KINDS for row in _quality(kind, studies)]
    verdicts = list(dict.fromkeys(result.verdict for result in results))
    yield from sorted(results, key=lambda result: verdicts.index(result.verdict))
