"""Every pair of targets, on the tasks that the two share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.contract import verdict_of
from ruhroh_assets.analysis.comparisons.measures import Measure
from ruhroh_assets.analysis.paired import (
    Difference,
    Withheld,
    pass_rate_difference,
    ratio,
    task_sums,
)
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.order import collated
from ruhroh_assets.core.stats import holm

# Pairs grow with the square of the targets.
MOST_TARGETS = 100
_TOO_MANY = {
    "code": "too_many_targets",
    "reason": f"Pairs are compared among at most {MOST_TARGETS} targets.",
    "remedy": "Put the targets that you want to compare in a study of their own.",
}
_MOST_SCENARIOS = 5
_FEWEST_TASKS = 10  # for a scenario to be compared alone

Found = dict[tuple[str, str], Difference | Withheld]


def _differences(measure: Measure, names: Sequence[str]) -> Found:
    if len(names) < 2:
        return {}
    column = measure.column
    runs = measure.runs.filter(pc.field("target").isin(pa.array(names)))
    sides = task_sums(runs, [column] if column else [])
    return {
        (a.name, b.name): ratio(a, b, column) if column else pass_rate_difference(a, b)
        for a, b in combinations(sides.values(), 2)
    }


def _judged(measure: Measure, found: Found, pass_rates: Found) -> list[Json]:
    tested = {key: own for key, own in found.items() if isinstance(own, Difference)}
    p_values = [own.p_value for own in tested.values()]
    pairs = []
    for ((a, b), own), p, adjusted in zip(tested.items(), p_values, holm(p_values), strict=True):
        lower, upper = own.interval()
        verdict, rates = verdict_of(measure.metric, own.estimate, adjusted), pass_rates[a, b]
        pair = {"a": a, "b": b} | measure.label
        pair |= {"estimate": own.estimate, "lower": lower, "upper": upper, "sharedTasks": own.tasks}
        pair |= {"pValue": p, "adjustedPValue": adjusted, "verdict": verdict}
        if rates.a is not None and rates.b is not None:
            pair["passRates"] = [rates.a, rates.b]
            if measure.column and verdict != "indistinguishable":
                # A warning needs no proof: any lower rate counts, beyond rounding error.
                gain = rates.b - rates.a if verdict == "b_lower" else rates.a - rates.b
                pair["cheaperPassesLess"] = gain < -1e-12
        pairs.append(compact(pair | {"note": own.note}))
    return pairs


def compare(measures: Sequence[Measure], barred: Mapping[str, Json]) -> Json:
    """`pairs` and `unjudged`. The first measure is the pass rate, and `barred` has reasons."""
    names = sorted(measures[0].runs["target"].unique().to_pylist(), key=collated)
    pairs: list[Json] = []
    unjudged: list[Json] = []
    pass_rates: Found = {}
    if len(names) > MOST_TARGETS:
        barred = dict.fromkeys(names, _TOO_MANY)
    for measure in measures if names[1:] else ():
        apart = measure.incomplete() | dict(barred)
        found = _differences(measure, [name for name in names if name not in apart])
        pass_rates = found if measure is measures[0] else pass_rates
        pairs += _judged(measure, found, pass_rates)
        unjudged += [{"targets": [n]} | measure.label | apart[n] for n in names if n in apart]
        unjudged += [
            {"targets": list(key)}
            | measure.label
            | {"code": own.code, "reason": own.reason, "remedy": own.remedy}
            | {"sharedTasks": own.tasks}
            for key, own in found.items()
            if isinstance(own, Withheld)
        ]
    return {"pairs": pairs, "unjudged": unjudged}


def fuller_scenarios(
    measures: Sequence[Measure], barred: Mapping[str, Json]
) -> dict[str, list[Measure]]:
    """Where more targets have a complete figure than in the whole, with the measures concerned.

    They are chosen by coverage alone, never by their results. The fullest comes first.
    """
    runs = measures[0].runs
    sizes = runs.group_by("scenario").aggregate([("task", "count_distinct")])
    large = set(
        sizes.filter(pc.field("task_count_distinct") >= _FEWEST_TASKS)["scenario"].to_pylist()
    )
    gains: dict[str, list[tuple[int, Measure]]] = {}
    for measure in measures[1:] if len(sizes) > 1 and large else ():
        counts = [
            own for own in measure.counts("scenario", "target") if own["target"] not in barred
        ]
        lacking = {own["target"] for own in counts if own["lacking"]}
        whole = [own for own in counts if not own["lacking"] and own["scenario"] in large]
        gained = {own["scenario"] for own in whole if own["target"] in lacking}
        for scenario, targets in Counter(own["scenario"] for own in whole).items():
            if scenario in gained and targets > 1:
                gains.setdefault(scenario, []).append((targets, measure))
    order = sorted(gains, key=lambda name: (-max(n for n, _ in gains[name]), collated(name)))
    return {
        name: [own.within(name) for own in (measures[0], *(m for _, m in gains[name]))]
        for name in order[:_MOST_SCENARIOS]
    }
