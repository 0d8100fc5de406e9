"""The growth curve that a scale analysis names. A false finding is any curve but the true one."""

from collections.abc import Iterator

import numpy as np

from benchmarks.verdicts import Kind, Result, draw
from benchmarks.verdicts.synthetic import table
from ruhroh_assets.analysis.scale.experiments import SIZES
from ruhroh_assets.analysis.scale.fitting import analyze_target, clear_fit
from ruhroh_assets.analysis.scale.scale_analysis import series_of

_CURVES = {"T(1)": np.ones_like, "T(log_n)": lambda n: 1 + np.log2(n), "T(n)": lambda n: n}
# Sessions at each size, the spread of log tokens, and the least power.
_DESIGNS = {
    "1 session at each size": ((1,) * 5, 0.15, 0.5),
    "balanced": ((5,) * 5, 0.3, 0.5),
    "unbalanced": ((6, 4, 3, 2, 1), 0.15, 0.5),
    "heavy-tailed": ((9,) * 5, 0.8, 0.1),
    "heavy-tailed, 2 sessions": ((2,) * 5, 0.8, 0),
}


def _named(random: np.random.Generator, curve: str, sessions: tuple[int, ...], spread: float):
    n = np.repeat(SIZES, sessions)
    tokens = np.ceil(5e4 * _CURVES[curve](n) * random.lognormal(0, spread, len(n)))
    given = {"target": "a", "scenario": "work", "task": "batch", "status": "passed", "score": 1}
    runs = table(run_id=np.arange(len(n)), n=n, total_tokens=tokens, **given)
    [series] = series_of(runs, 1)
    return clear_fit(analyze_target(series.design, "a", series.sessions))


def simulate(studies: int) -> Iterator[Result]:
    for name, (sessions, spread, least_power) in _DESIGNS.items():
        result = Result("Scale: growth curve", name, least_power=least_power)
        for number, study in enumerate(draw(Kind(name), max(1, studies // 4))):
            curve = list(_CURVES)[number % len(_CURVES)]
            named = _named(study.random, curve, sessions, spread)
            result.false_findings.append(named not in (None, curve))
            result.power.append(named == curve)
            result.withheld.append(named is None)
        yield result
