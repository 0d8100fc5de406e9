"""Which target to use: a clear lead among 2, 5 and 20 targets, and two targets in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks.verdicts import (
    BALANCED,
    CLUSTERED,
    HEAVY_TAILED,
    Agent,
    Kind,
    Result,
    Study,
    draw,
    truth,
)
from ruhroh_assets.analysis.recommendation.choice import Leader, best_at, cascade_of
from ruhroh_assets.analysis.recommendation.figures import (
    Costed,
    PairedTargets,
    cohort_of,
    cost_figures,
)

_SIZES = (2, 5, 20)
_PER_FAILURE = 0.3  # a run costs about 0.1
_DEAR_FAILURE = 2.0  # at which a second target is well worth trying
_EQUAL = [Agent()] * max(_SIZES)
_BETTER = Agent(pass_rate=0.9, tokens=0.6)
_CHEAP, _STRONG = Agent(pass_rate=0.5, tokens=0.3), Agent(pass_rate=0.85)


def _targets(study: Study, agents: Sequence[Agent]) -> list[Costed]:
    runs = pa.concat_tables(study.runs(f"t{n:02}", agent) for n, agent in enumerate(agents))
    costs = {name: runs[name] for name in ("run_id", "currency")} | {
        "view": pa.repeat("reported", len(runs)),
        "agent_cost": runs["cost"],
        "partial_cost": pa.nulls(len(runs), pa.string()),
        "human_cost": pa.nulls(len(runs), pa.string()),
    }
    cohort = cohort_of(runs, pa.table(costs), {})
    return [
        Costed.of(name, ran, np.ones(len(ran), np.bool_), cohort.units[0], human=False)
        for name, ran in cohort.targets.items()
    ]


def _clear_choice(field: PairedTargets, per_failure: float) -> int | None:
    row = best_at(field, per_failure)
    return None if Leader(field, row).lead(per_failure)["rivals"] else row


def _break_even(kind: Kind) -> float:
    cheap, strong = truth(kind, _CHEAP), truth(kind, _STRONG)
    dearer = strong.cost * strong.pass_rate - cheap.cost * cheap.pass_rate
    return dearer / (strong.pass_rate - cheap.pass_rate)


def _no_gain_at(kind: Kind) -> float:
    """Return the cost of a failure at which a second, equal target saves just what it costs."""
    # A task's size is independent of its ease, so leaving its spread out only removes noise.
    [study] = draw(replace(kind, tasks=50_000, spreads=(0, 0, 0)), 1, seed=1)
    field = PairedTargets(_targets(study, [Agent()] * 2))
    first, second = field.failed
    return float((first * field.most[1]).sum() / (first * (1 - second)).sum())


def _leads(kind: Kind, studies: int) -> Iterator[Result]:
    verdict, least = "Recommendation: clear", 0.25 if kind is HEAVY_TAILED else 0.5
    leads = [Result(verdict, f"{kind.name}, {n} targets", least_power=least) for n in _SIZES]
    level = Result(verdict, f"{kind.name}, at a break-even", least_power=least)
    break_even, true_cost = _break_even(kind), truth(kind).cost
    for number, study in enumerate(draw(kind, studies)):
        sizes = _SIZES if number % 4 == 0 else _SIZES[:1]  # many targets are slow
        better, cheap, strong, *equal = _targets(
            study, [_BETTER, _CHEAP, _STRONG, *_EQUAL[: sizes[-1]]]
        )
        for size, lead in zip(sizes, leads, strict=False):
            lead.false_findings.append(
                _clear_choice(PairedTargets(equal[:size]), _PER_FAILURE) is not None
            )
            lead.power.append(
                _clear_choice(PairedTargets([better, *equal[1:size]]), _PER_FAILURE) == 0
            )
        field = PairedTargets([cheap, strong])
        level.false_findings.append(_clear_choice(field, break_even) is not None)
        level.power.append(_clear_choice(field, 4 * break_even) == 1)
        cost = cost_figures(equal[0], field.shares, human=False)["cost_per_accepted_outcome"]
        leads[0].coverage.append(float(cost["lower"]) <= true_cost <= float(cost["upper"]))
    yield from (*leads, level)


def _cascades(kind: Kind, studies: int) -> Iterator[Result]:
    """Only half of the tasks score a pair, so these studies have five times as many."""
    rows = [Result("Recommendation: two in turn", f"{kind.name}, {n} targets") for n in _SIZES]
    no_gain = _no_gain_at(kind)
    for study in draw(replace(kind, tasks=5 * kind.tasks), max(1, studies // 2)):
        equal = _targets(study, _EQUAL)
        for size, row in zip(_SIZES, rows, strict=True):
            field = PairedTargets(equal[:size])
            row.false_findings.append(bool(cascade_of(field, no_gain)))
            row.power.append(bool(cascade_of(field, _DEAR_FAILURE)))
    yield from rows


def simulate(studies: int) -> Iterator[Result]:
    for rows in (_leads, _cascades):
        for kind in (BALANCED, CLUSTERED, HEAVY_TAILED):
            yield from rows(kind, studies)
