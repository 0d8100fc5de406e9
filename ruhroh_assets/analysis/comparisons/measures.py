"""What targets are compared on, and which of their pairs and scenarios are."""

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
    FULL_COST,
    PASS_RATE,
    VIEWS,
    Metric,
    Selection,
    View,
)
from ruhroh_assets.analysis.frontier.reasons import REASONS
from ruhroh_assets.analysis.full_cost import TO_COVER, pooled_error
from ruhroh_assets.analysis.paired.compare import (
    with_task_keys,
)
from ruhroh_assets.analysis.paired.sums import COVERAGE
from ruhroh_assets.analysis.production.planes import IS_AGENT_WORK
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.stats import EVERY_PAIR_UP_TO, chosen_pairs
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.calls import with_column
from ruhroh_assets.technical.identity import conflicting_targets
from ruhroh_assets.technical.totals import Totals, split_by, totals_by_target

Names = tuple[str, str]  # of a pair
_MOST_SCENARIOS = 5
_FEWEST_TASKS = 10  # for a scenario to be compared alone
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


def choose_pairs(
    measures: Sequence[Measure], eligible: Sequence[Sequence[str]], focus: Focus
) -> tuple[list[Names], Selection | None]:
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
