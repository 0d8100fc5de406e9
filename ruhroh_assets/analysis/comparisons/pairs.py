"""Every pair of targets: on the tasks that the two share or, where those are few, unpaired."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    FULL_COST,
    PASS_RATE,
    VIEWS,
    Metric,
    Pair,
    PairVerdict,
    Quality,
    Unjudged,
    View,
    cheaper_quality,
    verdict_of,
)
from ruhroh_assets.analysis.frontier.reasons import REASONS
from ruhroh_assets.analysis.full_cost import TO_COVER, pooled_error, widened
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
    with_task_keys,
)
from ruhroh_assets.analysis.paired.sums import COVERAGE
from ruhroh_assets.analysis.production.planes import IS_AGENT_WORK, OBSERVED
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.stats import holm
from ruhroh_assets.core.window import Margins
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.calls import with_column
from ruhroh_assets.technical.identity import conflicting_targets
from ruhroh_assets.technical.totals import split_by

# Pairs grow with the square of the targets.
MOST_TARGETS = 100
_MOST_SCENARIOS = 5
_FEWEST_TASKS = 10  # for a scenario to be compared alone
_BY_KEY = "Record each run's cache counts or its gap cost, or bill each target apart."

_REMEDIES = {
    "billed": "Supply a bill that covers every run, and settle what `reconciled` reports.",
    "reported": "Record what the provider charged for every run, failed ones too.",
    "declared": "Declare a subscription that covers every run, and wait until its period ends.",
    "estimated": "Record the cost, or the tokens and a priced model, of every run.",
    None: "Record the tokens of every run, failed ones too.",
}


class Lack(NamedTuple):
    """Why a target is left out of the pairs."""

    code: str
    reason: str
    remedy: str


_TOO_MANY = Lack(
    "too_many_targets",
    f"Pairs are compared among at most {MOST_TARGETS} targets.",
    "Put the targets that you want to compare in a study of their own.",
)


class _Gaps(NamedTuple):
    """How many of a target's runs lack a complete figure."""

    target: str
    runs: int
    lacking: int
    scenario: str = ""  # where they are counted by scenario


def not_one_system(runs: pa.Table) -> dict[str, Lack]:
    """Return the targets that can't be compared on anything, with the reason."""
    undeclared = runs["target"].filter(pc.invert(runs["target_declared"])).unique().to_pylist()
    codes = dict.fromkeys(undeclared, "runs_missing_benchmark_target_id")
    codes |= dict.fromkeys(conflicting_targets(runs), "conflicting_benchmark_target_identity")
    return {
        name: Lack(code, REASONS[code].meaning, REASONS[code].remedy)
        for name, code in codes.items()
    }


@dataclass(frozen=True)
class Measure:
    """What targets are compared on, with the runs that have its figures."""

    metric: Metric
    runs: pa.Table  # for a cost, with the view's figures
    column: str | None = None  # what is used per accepted outcome
    view: View | None = None
    # Targets that these figures can't tell from any other, whatever they are, with the reason.
    doubts: Mapping[str, str] = field(default_factory=dict)
    pooled_errors: Mapping[str, float] = field(default_factory=dict)  # of full cost, by target

    @cached_property
    def of_agent_logs(self) -> set[str]:
        """The targets whose work people chose for them."""
        return set(self.runs.select(["file", "target"]).filter(IS_AGENT_WORK)["target"].to_pylist())

    def within(self, scenario: str) -> "Measure":
        """Return the measure on one scenario's runs."""
        return replace(self, runs=self.runs.filter(pc.field("scenario") == scenario))

    def gaps(self, *keys: str) -> list[_Gaps]:
        """Count the runs without a complete figure, by `target` and perhaps by `scenario`."""
        assert self.column
        lacking = pc.or_(
            pc.not_equal(self.runs[COVERAGE[self.column]], "complete"),
            self.runs[self.column].is_null(),
        )
        groups = self.runs.select(keys).append_column("lacking", lacking).group_by(keys)
        counts = groups.aggregate([([], "count_all"), ("lacking", "sum")])
        return [
            _Gaps(**row) for row in counts.rename_columns([*keys, "runs", "lacking"]).to_pylist()
        ]

    def incomplete(self) -> dict[str, Lack]:
        """Return the targets with a run that lacks the figure. Such runs are often the dearest."""
        noun = f"{self.view} cost" if self.view else "token count"
        remedy = _REMEDIES[self.view]
        if self.metric == FULL_COST:
            noun, remedy = f"{noun} and human time", f"{remedy} {TO_COVER}"
        return {
            gap.target: Lack(
                "incomplete_coverage",
                f"No complete {noun} on {gap.lacking:,} of {counted(gap.runs, 'run')}.",
                remedy,
            )
            for gap in (self.gaps("target") if self.column else ())
            if gap.lacking
        }


def measures_of(
    runs: pa.Table,
    costs: Mapping[View, pa.Table],
    doubts: Mapping[str, str] | None = None,
) -> list[Measure]:
    """Return the pass rate, each view of cost and the tokens. `doubts` are of billed cost."""
    [runs] = with_task_keys(runs)
    cost_measures = [
        Measure(
            "cost_per_accepted_outcome",
            with_column(costs[view], "task", runs["task"]),
            "cost",
            view,
            doubts if doubts and view == "billed" else {},
        )
        for view in VIEWS
        if view in costs
    ]
    tokens = Measure("tokens_per_accepted_outcome", runs, "total_tokens")
    return [Measure(PASS_RATE, runs), *cost_measures, tokens]


def full_cost_measures(measures: Sequence[Measure], full: Mapping[View, pa.Table]) -> list[Measure]:
    """Return a measure of full cost for each of the measures of cost. `full` has its runs."""
    return [
        replace(
            measure,
            metric=FULL_COST,
            runs=with_column(full[view], "task", measure.runs["task"]),
            pooled_errors={
                name: pooled_error(runs) for name, runs in split_by(full[view], "target").items()
            },
        )
        for measure in measures
        if (view := measure.view) and view in full
    ]


@dataclass(frozen=True)
class _Tested:
    """One pair on one measure."""

    found: Difference
    shared: int  # tasks that both ran
    used: list[int]  # tasks of each side that it rests on
    left_out: int
    note: str | None


_Names = tuple[str, str]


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


def _all_pairs(measure: Measure, names: Sequence[str]) -> dict[_Names, _Tested | Withheld]:
    if len(names) < 2:
        return {}
    runs = measure.runs.filter(pc.field("target").isin(pa.array(names)))
    sides = task_sums(runs, [measure.column] if measure.column else [])
    return {(a.name, b.name): _tested(measure, a, b) for a, b in combinations(sides.values(), 2)}


def _pair(
    measure: Measure,
    names: _Names,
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


def compare(
    measures: Sequence[Measure], barred: Mapping[str, Lack], margin: float = Margins.quality
) -> Compared:
    """Return the pairs on each measure, corrected for their number.

    The first measure is the pass rate, and `margin` is the fall in it that counts as worse.
    `barred` has the reason for each target that can't be compared.
    """
    names = sorted(measures[0].runs["target"].unique().to_pylist(), key=collated)
    pairs: list[Pair] = []
    unjudged: list[Unjudged] = []
    rates: dict[_Names, tuple[Difference, PairVerdict]] = {}
    if len(names) > MOST_TARGETS:
        barred = dict.fromkeys(names, _TOO_MANY)
    for measure in measures if names[1:] else ():
        apart = measure.incomplete() | dict(barred)
        results = _all_pairs(measure, [name for name in names if name not in apart])
        tested = {key: result for key, result in results.items() if isinstance(result, _Tested)}
        p_values = holm([pair.found.p_value for pair in tested.values()])
        for (key, pair), adjusted_p in zip(tested.items(), p_values, strict=True):
            verdict, quality = verdict_of(measure.metric, pair.found.estimate, adjusted_p), None
            if not measure.column:
                rates[key] = pair.found, verdict
            elif key in rates:
                quality = cheaper_quality(verdict, *rates[key], margin, len(rates))
            rate = rates[key][0] if key in rates else None
            pairs.append(_pair(measure, key, pair, adjusted_p, rate, quality))
        unjudged += [_unjudged(measure, [name], apart[name]) for name in names if name in apart]
        unjudged += [
            _unjudged(measure, key, result)
            for key, result in results.items()
            if isinstance(result, Withheld)
        ]
    return Compared(pairs, unjudged)


def fuller_scenarios(
    measures: Sequence[Measure], barred: Mapping[str, Lack]
) -> dict[str, list[Measure]]:
    """Return the scenarios, and their measures, where more targets have a figure than overall.

    They are chosen by coverage alone, never by their results. The fullest comes first.
    """
    runs = measures[0].runs
    sizes = runs.group_by("scenario").aggregate([("task", "count_distinct")])
    large = set(
        sizes.filter(pc.field("task_count_distinct") >= _FEWEST_TASKS)["scenario"].to_pylist()
    )
    gains: dict[str, list[tuple[int, Measure]]] = {}
    for measure in measures[1:] if len(sizes) > 1 and large else ():
        gaps = [gap for gap in measure.gaps("scenario", "target") if gap.target not in barred]
        lacking = {gap.target for gap in gaps if gap.lacking}
        whole = [gap for gap in gaps if not gap.lacking and gap.scenario in large]
        gained = {gap.scenario for gap in whole if gap.target in lacking}
        for scenario, targets in Counter(gap.scenario for gap in whole).items():
            if scenario in gained and targets > 1:
                gains.setdefault(scenario, []).append((targets, measure))
    order = sorted(gains, key=lambda name: (-max(n for n, _ in gains[name]), collated(name)))
    return {
        name: [each.within(name) for each in (measures[0], *(m for _, m in gains[name]))]
        for name in order[:_MOST_SCENARIOS]
    }
