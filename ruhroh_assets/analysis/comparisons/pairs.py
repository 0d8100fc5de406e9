"""Pairs of targets: on the tasks that the two share or, where those are few, unpaired."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    Pair,
    PairVerdict,
    Quality,
    Selection,
    Unjudged,
    cheaper_quality,
    family_size,
    verdict_of,
)
from ruhroh_assets.analysis.comparisons.measures import Focus, Lack, Measure, Names, choose_pairs
from ruhroh_assets.analysis.full_cost import widened
from ruhroh_assets.analysis.paired import (
    Design,
    Difference,
    TaskSums,
    Withheld,
    design_for,
    mix_note,
    pass_rate_difference,
    ratio,
    task_sums,
)
from ruhroh_assets.analysis.paired.compare import (
    FEW_TASKS,
    compared_tasks,
    shared_tasks,
)
from ruhroh_assets.analysis.production.planes import OBSERVED
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.stats import holm
from ruhroh_assets.core.window import Margins

_BY_KEY = "Record each run's cache counts or its gap cost, or bill each target apart."


@dataclass(frozen=True)
class _Tested:
    """One pair on one measure."""

    found: Difference
    shared: int  # tasks that both ran
    used: list[int]  # tasks of each side that it rests on
    left_out: int
    note: str | None


def _difference(measure: Measure, a: TaskSums, b: TaskSums) -> Difference | Withheld:
    def in_design(design: Design) -> Difference | Withheld:
        if measure.column:
            errors = (measure.pooled_errors.get(side.name, 0) for side in (a, b))
            return widened(ratio(a, b, measure.column, design=design), *errors)
        return pass_rate_difference(a, b, design=design)

    shared = len(shared_tasks(a, b))
    if name := min(measure.doubts.keys() & {a.name, b.name}, default=None):
        reason = f"The bill doesn't establish what {name} cost: {measure.doubts[name]}."
        return Withheld("allocation_key", reason, _BY_KEY, shared)
    found = in_design(design_for(a, b))
    if isinstance(found, Difference) and found.design == "unpaired" and shared >= FEW_TASKS:
        # The shared tasks are like for like, so they can show that the others are not.
        paired = in_design("paired")
        if _contradicts(paired, found.estimate):
            reason = (
                f"The {shared:,} tasks that {a.name} and {b.name} share give another answer than "
                "all their tasks do, so the others are not the same kind of work."
            )
            return Withheld("shared_tasks_disagree", reason, "Run both on the same tasks.", shared)
    return found


def _contradicts(paired: Difference | Withheld, estimate: float) -> bool:
    if isinstance(paired, Withheld):
        return paired.code == "no_variance" and not math.isclose(paired.estimate or 0, estimate)
    lower, upper = paired.interval(0.99)
    return not lower <= estimate <= upper


def _tested(measure: Measure, a: TaskSums, b: TaskSums) -> _Tested | Withheld:
    if isinstance(found := _difference(measure, a, b), Withheld):
        return found
    shared = len(shared_tasks(a, b))
    if found.design == "paired":
        used, note = [shared, shared], found.note
    else:
        used, note = [*map(len, compared_tasks(a, b, "unpaired"))], mix_note(a, b)
        if measure.of_agent_logs & {a.name, b.name}:
            note = " ".join(filter(None, [OBSERVED, note]))
    left_out = len(a.tasks) + len(b.tasks) - sum(used)
    return _Tested(found, shared, used, left_out, note)


def _results(
    measure: Measure, names: Sequence[str], pairs: Sequence[Names]
) -> dict[Names, _Tested | Withheld]:
    if len(names) < 2:
        return {}
    runs = measure.runs.filter(pc.field("target").isin(pa.array(names)))
    sides = task_sums(runs, [measure.column] if measure.column else [])
    return {
        (a, b): _tested(measure, sides[a], sides[b]) for a, b in pairs if a in sides and b in sides
    }


def _pair(
    measure: Measure,
    names: Names,
    pair: _Tested,
    adjusted_p: float,
    rates: Difference | None,
    quality: Quality | None,
) -> Pair:
    found = pair.found
    lower, upper = found.interval()
    return build(
        Pair,
        a=names[0],
        b=names[1],
        metric=measure.metric,
        view=measure.view,
        design=found.design,
        estimate=found.estimate,
        lower=lower,
        upper=upper,
        standard_error=found.error,
        degrees_of_freedom=found.freedom,
        shared_tasks=pair.shared,
        tasks=pair.used,
        left_out=pair.left_out or None,
        p_value=found.p_value,
        adjusted_p_value=adjusted_p,
        verdict=verdict_of(measure.metric, found.estimate, adjusted_p),
        note=pair.note,
        pass_rates=[rates.a, rates.b] if rates else None,
        cheaper_quality=quality,
    )


def _unjudged(measure: Measure, names: Sequence[str], why: Lack | Withheld) -> Unjudged:
    return build(
        Unjudged,
        targets=list(names),
        metric=measure.metric,
        view=measure.view,
        code=why.code,
        reason=why.reason,
        remedy=why.remedy,
    )


class Compared(NamedTuple):
    """The pairs of a `Scope`."""

    pairs: list[Pair]
    unjudged: list[Unjudged]
    selection: Selection | None = None


def compare(
    measures: Sequence[Measure],
    barred: Mapping[str, Lack],
    margin: float = Margins.quality,
    focus: Focus | None = None,
) -> Compared:
    """Return the pairs on each measure, corrected for the number that there could be.

    The first measure is the pass rate, and `margin` is the fall in it that counts as worse.
    `barred` has the reason for each target that can't be compared.
    """
    names = sorted(measures[0].runs["target"].unique().to_pylist(), key=collated)
    pairs: list[Pair] = []
    unjudged: list[Unjudged] = []
    rates: dict[Names, tuple[Difference, PairVerdict]] = {}
    if not names[1:]:
        return Compared([], [])
    lacks = [measure.incomplete() | dict(barred) for measure in measures]
    eligible = [[name for name in names if name not in apart] for apart in lacks]
    chosen, selection = choose_pairs(measures, eligible, focus or Focus())
    sizes = []
    for measure, apart, rivals in zip(measures, lacks, eligible, strict=True):
        results = _results(measure, rivals, chosen)
        tested = {key: result for key, result in results.items() if isinstance(result, _Tested)}
        sizes.append(family_size(len(rivals), results.keys() - tested.keys()))
        p_values = holm([pair.found.p_value for pair in tested.values()], sizes[-1])
        for (key, pair), adjusted_p in zip(tested.items(), p_values, strict=True):
            verdict, quality = verdict_of(measure.metric, pair.found.estimate, adjusted_p), None
            if not measure.column:
                rates[key] = pair.found, verdict
            elif key in rates:
                quality = cheaper_quality(verdict, *rates[key], margin, sizes[0])
            rate = rates[key][0] if key in rates else None
            pairs.append(_pair(measure, key, pair, adjusted_p, rate, quality))
        unjudged += [_unjudged(measure, [name], apart[name]) for name in names if name in apart]
        unjudged += [
            _unjudged(measure, key, result)
            for key, result in results.items()
            if isinstance(result, Withheld)
        ]
    return Compared(pairs, unjudged, selection)
