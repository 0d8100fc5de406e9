"""The quality floor, the claim's pairs and robust dominance, with their intervals."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from benchmarks.verdicts import CLUSTERED, KINDS, Agent, Kind, Result, draw, truth
from ruhroh_assets.analysis.claim.groups import groups_of
from ruhroh_assets.analysis.claim.pairs import compare_pairs
from ruhroh_assets.analysis.frontier.outcome_frontier import build_frontier, quality_of
from ruhroh_assets.analysis.frontier.sample import Sample, frontier_columns
from ruhroh_assets.core.contract import Json
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.suite import SuiteSettings, SuiteTerms

# With so few tasks, or a rate so near 1, the methods widen their intervals on purpose. These rows
# are held to the limit on false findings, and power is shown for a far larger change.
FEW = [
    replace(CLUSTERED, name=f"{tasks} tasks, 10 trials", tasks=tasks, trials=10)
    for tasks in (5, 10, 20)
]
NEAR_ONE = replace(CLUSTERED, name="clustered, 95% pass", tasks=200)


def _terms(kind: Kind) -> SuiteTerms:
    suite = SuiteSettings(quality_floor=0, objectives=["cost"])
    return suite.terms([scenario.name for scenario in kind.scenarios])


def _covers(interval: Json, true: float) -> bool:
    return bool(interval["lower"] <= true <= interval["upper"])


def _floor(kind: Kind, studies: int, rate: float, better: float) -> Result:
    """Put the floor at the true rate of the first scenario."""
    result, terms = Result("Quality floor", kind.name, most_false=0.025), _terms(kind)
    floor = float(Agent(rate).pass_rates(kind)[0])

    def judged(runs: pa.Table) -> Json:
        sample = Sample.of(frontier_columns(runs, terms.scenario_ids, None), len(kind.scenarios))
        results = quality_of(sample, terms, floor).wire()["scenarioResults"]
        return next(r for r in results if r["scenarioId"] == kind.scenarios[0].name)

    for number, study in enumerate(draw(kind, studies)):
        at_floor = judged(study.runs("a", Agent(rate), side=number))
        result.false_findings.append(at_floor["floorStatus"] == "passed")
        result.power.append(judged(study.runs("b", Agent(better)))["floorStatus"] == "passed")
        if kind in KINDS:
            result.coverage.append(_covers(at_floor["passRateCi95"], floor))
    return result


def _separation(kind: Kind, studies: int, rate: float, worse: float) -> Result:
    """A false finding is any among the three pairs of three equal targets."""
    result, terms = Result("Claim: pass rates differ", kind.name), _terms(kind)

    def pairs(*runs: pa.Table) -> list[Json]:
        groups = groups_of(pa.concat_tables(runs), terms, Declared())
        return [pair.wire for pair in compare_pairs(groups)]

    for study in draw(kind, studies):
        a, b, c = (study.runs(name, Agent(rate)) for name in "abc")
        result.false_findings.append(any(p["conclusion"] != "inconclusive" for p in pairs(a, b, c)))
        (pair,) = pairs(a, study.runs("d", Agent(worse)))
        result.power.append(pair["conclusion"] == "baseline_higher")
        if kind in KINDS:
            result.coverage.append(_covers(pair["passRateDeltaCi95"], worse - rate))
    return result


def _dominance(kind: Kind, studies: int, tokens: float) -> Result:
    """Cost is the only objective, which makes dominance easiest to find by chance."""
    result, terms = Result("Frontier: robust dominance", kind.name), _terms(kind)
    for study in draw(kind, studies):
        runs = [study.runs("a"), study.runs("b"), study.runs("c", Agent(tokens=tokens))]
        frontier = build_frontier(pa.concat_tables(runs), terms).wire()
        a, b, _ = frontier["targets"]
        beaten_by = [target["robustDominatedByTargetIds"] for target in (a, b)]
        result.false_findings.append("b" in beaten_by[0] or "a" in beaten_by[1])
        result.withheld.append(frontier["status"] != "available")
        if kind.paired:  # targets that share no task are never ranked
            result.power.append("c" in beaten_by[0])
        if kind in KINDS:
            cost = truth(kind, mix=kind.mixes[0]).cost
            result.coverage.append(_covers(a["objectives"][0]["ci95"], cost))
    return result


def simulate(studies: int) -> Iterator[Result]:
    for kind in KINDS:
        yield _floor(kind, studies, 0.7, 0.85)
    for kind in FEW:
        yield _floor(kind, studies, 0.4, 0.95)
    yield _floor(NEAR_ONE, studies, 0.95, 0.99)
    for kind in (kind for kind in KINDS if kind.paired):
        yield _separation(kind, studies, 0.7, 0.5)
    for kind in FEW:
        yield _separation(kind, studies, 0.9, 0.05)
    yield _separation(NEAR_ONE, studies, 0.95, 0.88)
    for kind in KINDS:
        yield _dominance(kind, studies, 0.15 if kind.spreads[0] > 1 else 0.5)
    for kind in FEW:
        yield _dominance(kind, studies, 0.05)
