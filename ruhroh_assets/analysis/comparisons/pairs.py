"""Pairs of targets: which are compared, on what measures and tasks, and their tests."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    COST,
    FULL_COST,
    PASS_RATE,
    TOKENS,
    VIEWS,
    Metric,
    Pair,
    PairVerdict,
    Quality,
    Selection,
    Unjudged,
    View,
    cheaper_quality,
    family_size,
    verdict_of,
)
from ruhroh_assets.analysis.difference import Design, Difference, Withheld
from ruhroh_assets.analysis.frontier.reasons import REASONS
from ruhroh_assets.analysis.full_cost import TO_COVER, pooled_error, with_pooled_errors
from ruhroh_assets.analysis.paired import (
    compared_tasks,
    design_for,
    pass_rate_difference,
    ratio,
    shared_tasks,
    with_task_keys,
)
from ruhroh_assets.analysis.production.planes import IS_AGENT_WORK, OBSERVED
from ruhroh_assets.analysis.standard_errors import mix_note
from ruhroh_assets.analysis.task_sums import TaskSums, task_sums
from ruhroh_assets.analysis.tasks import FEW_TASKS, large_scenarios
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.stats import EVERY_PAIR_UP_TO, chosen_pairs, holm
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.window import Margins
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.identity import conflicting_targets
from ruhroh_assets.technical.runs import lacks
from ruhroh_assets.technical.totals import Totals, split_by, totals_by_target

_Names = tuple[str, str]  # of a pair
_MOST_SCENARIOS = 5
_RULE = (
    f"Among over {EVERY_PAIR_UP_TO} targets, each is compared with its neighbours in pass rate and "
    "with the references. Those lead on a measure, of the targets that clear the quality floor if "
    "any do. Verdicts are corrected for all possible pairs, so this choice makes none more certain."
)
_REMEDIES = {
    "billed": "Supply a bill that covers every run, and settle what `reconciled` reports.",
    "reported": "Record what the provider charged for every run, failed ones too.",
    "declared": "Declare a subscription that covers every run, and wait until its period ends.",
    "estimated": "Record the cost, or the tokens and a priced model, of every run.",
    None: "Record the tokens of every run, failed ones too.",
}
_BY_KEY = "Record each run's cache counts or its gap cost, or bill each target apart."
KINDS: list[tuple[Metric, View | None]] = [
    (PASS_RATE, None),
    *((COST, view) for view in VIEWS),
    (TOKENS, None),
]


class Lack(NamedTuple):
    """Why a target is left out of the pairs."""

    code: str
    reason: str
    remedy: str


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
        lacking = lacks(self.runs, self.column)
        groups = self.runs.select(keys).append_column("lacking", lacking).group_by(keys)
        counts = groups.aggregate([([], "count_all"), ("lacking", "sum")])
        counts = counts.rename_columns([*keys, "runs", "lacking"])
        return [_Gaps(**row) for row in counts.to_pylist()]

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
    runs: pa.Table, costs: Mapping[View, pa.Table], doubts: Mapping[str, str] | None = None
) -> list[Measure]:
    """Return the pass rate, each view of cost and the tokens. `doubts` are of billed cost."""
    [runs] = with_task_keys(runs)
    measures = [Measure(PASS_RATE, runs)]
    for view in (view for view in VIEWS if view in costs):
        keyed = with_column(costs[view], "task", runs["task"])
        in_doubt = doubts if doubts and view == "billed" else {}
        measures.append(Measure(COST, keyed, "cost", view, in_doubt))
    return [*measures, Measure(TOKENS, runs, "total_tokens")]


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


class Focus(NamedTuple):
    """The targets that matter most, where there are too many to compare every pair."""

    cleared: Set[str] = frozenset()  # the quality floor, in each scenario that they ran
    subject: str | None = None  # of the decision


def _leaders(
    measure: Measure, totals: Mapping[str, Totals], cleared: Set[str]
) -> Iterator[tuple[str, str]]:
    """Yield the target with the best figure, for a cost in each currency, and what it leads on."""
    lead = f"lowest {measure.view} {'full ' * (measure.metric == FULL_COST)}cost"
    figures: dict[str, dict[str, Decimal | float]] = {}
    for name, total in totals.items():
        each: Mapping[str, Decimal | float | None] = total.cost_per_accepted_outcome or {}
        if not measure.column:
            lead, each = "highest pass rate", {"": -total.accepted / total.runs}
        elif not measure.view:
            lead, each = "fewest tokens", {"": total.tokens_per_accepted_outcome}
        for unit, figure in each.items():
            if figure and len(each) == 1 and name not in measure.doubts:  # or it has no ratio
                figures.setdefault(unit, {})[name] = figure
    for rivals in figures.values():
        yield min(rivals, key=lambda name: (name not in cleared, rivals[name])), lead


def _references(
    measures: Sequence[Measure], eligible: Sequence[Sequence[str]], focus: Focus
) -> dict[str, list[str]]:
    """Return the targets that all others are compared with, and why."""
    found: list[tuple[str, str]] = []
    for measure, names in zip(measures, eligible, strict=True):
        if names[EVERY_PAIR_UP_TO:]:
            totals = totals_by_target(measure.runs)
            found += _leaders(measure, {name: totals[name] for name in names}, focus.cleared)
            # The bundle withholds a billed cost by its pairs, so each target needs one of these.
            found += [(n, "billed cost in doubt") for n in names if n in measure.doubts][:1]
    if focus.subject and focus.subject in eligible[0]:
        found.append((focus.subject, "the decision's target"))
    return {name: [why for other, why in found if other == name] for name, _ in found}


def _choose_pairs(
    measures: Sequence[Measure], eligible: Sequence[Sequence[str]], focus: Focus
) -> tuple[list[_Names], Selection | None]:
    """Return the pairs to compare, in order, and how they were chosen if they are not all.

    Every measure has the same pairs, so a saving always comes with its quality and its bill.
    """
    names, runs = eligible[0], measures[0].runs
    if not names[EVERY_PAIR_UP_TO:]:
        return list(combinations(names, 2)), None
    references, order = _references(measures, eligible, focus), {}
    for name, part in split_by(runs, "target").items():
        total = Totals.of(part)
        # Those that ran the same scenarios are neighbours, as they may share no task with the rest.
        order[name] = sorted(part["scenario"].unique().to_pylist()), -total.accepted / total.runs
    places = {name: place for place, name in enumerate(names)}
    chosen: set[tuple[int, int]] = set()
    for rivals in eligible:
        ranked = [places[name] for name in sorted(rivals, key=order.__getitem__)]
        chosen |= chosen_pairs(ranked, [places[name] for name in references if name in rivals])
    pairs = [(names[a], names[b]) for a, b in sorted(chosen)]
    return pairs, Selection(rule=_RULE, references=references)


def fuller_scenarios(
    measures: Sequence[Measure], barred: Mapping[str, Lack]
) -> dict[str, list[Measure]]:
    """Return the scenarios, and their measures, where more targets have a figure than overall.

    They are chosen by coverage alone, never by their results. The fullest comes first.
    """
    runs = measures[0].runs
    large = large_scenarios(runs) if len(runs["scenario"].unique()) > 1 else set()
    gains: dict[str, list[tuple[int, Measure]]] = {}
    for measure in measures[1:] if large else ():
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


def _sides(measure: Measure, names: Sequence[str]) -> dict[str, TaskSums]:
    """Return the sums of the named targets, or none if they make no pair."""
    if len(names) < 2:
        return {}
    runs = measure.runs.filter(pc.field("target").isin(pa.array(names)))
    return task_sums(runs, [measure.column] if measure.column else [])


def _difference(measure: Measure, a: TaskSums, b: TaskSums) -> Difference | Withheld:
    def in_design(design: Design) -> Difference | Withheld:
        if measure.column:
            errors = (measure.pooled_errors.get(side.name, 0) for side in (a, b))
            return with_pooled_errors(ratio(a, b, measure.column, design=design), *errors)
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


def _pair(
    measure: Measure,
    sides: tuple[TaskSums, TaskSums],
    found: Difference,
    adjusted_p: float,
    rates: Difference | None,
    quality: Quality | None,
) -> Pair:
    (a, b), (lower, upper) = sides, found.interval()
    shared = len(shared_tasks(a, b))
    if found.design == "paired":
        used, note = [shared, shared], found.note
    else:
        used, note = [*map(len, compared_tasks(a, b, "unpaired"))], mix_note(a, b)
        if measure.of_agent_logs & {a.name, b.name}:
            note = " ".join(filter(None, [OBSERVED, note]))
    return build(
        Pair,
        a=a.name,
        b=b.name,
        metric=measure.metric,
        view=measure.view,
        design=found.design,
        estimate=found.estimate,
        lower=lower,
        upper=upper,
        standard_error=found.error,
        degrees_of_freedom=found.freedom,
        shared_tasks=shared,
        tasks=used,
        left_out=len(a.tasks) + len(b.tasks) - sum(used) or None,
        p_value=found.p_value,
        adjusted_p_value=adjusted_p,
        verdict=verdict_of(measure.metric, found.estimate, adjusted_p),
        note=note,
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
    if not names[1:]:
        return Compared([], [])
    left_out = [measure.incomplete() | dict(barred) for measure in measures]
    eligible = [[name for name in names if name not in apart] for apart in left_out]
    chosen, selection = _choose_pairs(measures, eligible, focus or Focus())
    pairs: list[Pair] = []
    unjudged: list[Unjudged] = []
    rates: dict[_Names, tuple[Difference, PairVerdict]] = {}
    sizes = []
    for measure, apart, rivals in zip(measures, left_out, eligible, strict=True):
        unjudged += [_unjudged(measure, [name], apart[name]) for name in names if name in apart]
        sums = _sides(measure, rivals)
        sides = {(a, b): (sums[a], sums[b]) for a, b in chosen if a in sums and b in sums}
        tested: dict[_Names, Difference] = {}
        for key, (a, b) in sides.items():
            if isinstance(result := _difference(measure, a, b), Withheld):
                unjudged.append(_unjudged(measure, key, result))
            else:
                tested[key] = result
        sizes.append(family_size(len(rivals), sides.keys() - tested.keys()))
        p_values = holm([found.p_value for found in tested.values()], sizes[-1])
        for (key, found), adjusted_p in zip(tested.items(), p_values, strict=True):
            verdict, quality = verdict_of(measure.metric, found.estimate, adjusted_p), None
            if not measure.column:
                rates[key] = found, verdict
            elif key in rates:
                quality = cheaper_quality(verdict, *rates[key], margin, sizes[0])
            rate = rates[key][0] if key in rates else None
            pairs.append(_pair(measure, sides[key], found, adjusted_p, rate, quality))
    return Compared(pairs, unjudged, selection)
