"""How many more runs would settle what is open, and what they would cost.

A plan is advice, so it is not stored. `docs/statistics.md` has the method.
"""

import bisect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Literal

from pydantic import ConfigDict

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    ALPHA,
    FULL_COST,
    VIEWS,
    ComparisonsDocument,
    Metric,
    Scope,
    Unjudged,
    View,
)
from ruhroh_assets.analysis.comparisons.pairs import Measure, measures_of
from ruhroh_assets.analysis.cost_views import CostEvidence, run_costs
from ruhroh_assets.analysis.difference import Design, Difference
from ruhroh_assets.analysis.frontier.frontier_v1 import Contender, ScenarioQuality, TaskCount
from ruhroh_assets.analysis.frontier.reasons import REASONS
from ruhroh_assets.analysis.paired import (
    compared_tasks,
    design_for,
    pass_rate_difference,
    ratio,
    trial_variance,
)
from ruhroh_assets.analysis.task_sums import TaskSums, task_sums
from ruhroh_assets.core.contract import Contract, Json
from ruhroh_assets.core.money import EXACT, per_unit, totals_by_currency, totals_text
from ruhroh_assets.core.stats import (
    Z_95,
    effective_runs,
    t_cdf,
    t_quantile,
    wilson,
    within_variance,
)
from ruhroh_assets.core.window import Margins, Window
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.totals import Totals, totals_by_target

_POWER = 0.8
_MOST = 1_000_000  # of tasks or runs; a larger number is no plan
_MOST_TRIALS = 100
_MET_BY_RUNS = ("scenario_missing", "minimum_runs_not_met")
# For each view from the strongest, the targets that have a cost on every run.
_Spending = Mapping[View, Mapping[str, Totals]]


class _Planned(Contract):
    model_config = ConfigDict(populate_by_name=True)  # a plan is only written, never read


class Obstacle(_Planned):
    reason: str
    remedy: str


class Unplanned(_Planned):
    """What stands in the place of a number that can't be given."""

    withheld: Obstacle


class PlannedCost(_Planned):
    view: View
    totals: dict[str, str]  # by currency


class MoreRuns(_Planned):
    """Runs of one target that would settle a floor."""

    runs: int
    cost: PlannedCost | Unplanned
    outcome: Literal["above", "below"] | None = None  # of the floor, at the present rate


class FloorPlan(_Planned):
    """A scenario in which a target has not cleared the floor."""

    target: str
    scenario: str
    floor: float
    runs: int
    accepted: int
    tasks: int | None  # where the scenario has several, so that each planned run is a new task
    status: Literal["open", "missed"]
    withheld: Obstacle | None = None
    at_best: MoreRuns | None = None
    at_this_rate: MoreRuns | None = None


class MoreWork(_Planned):
    """New tasks, or more trials of each task, that would settle a pair."""

    count: int
    runs: dict[str, int]  # by target
    cost: PlannedCost | Unplanned


class PairPlan(_Planned):
    """Two targets that can't be told apart. They are `alike` if no material difference is left."""

    a: str
    b: str
    metric: Metric
    view: View | None
    design: Design
    estimate: float
    lower: float
    upper: float
    shared_tasks: int
    margin: float
    status: Literal["open", "alike"]
    more_tasks: MoreWork | Unplanned | None
    more_trials: MoreWork | Unplanned | None
    scenario: str | None


class Plan(_Planned):
    """What `plan --json` prints."""

    version: Literal["ruhroh_assets_plan_v1"] = "ruhroh_assets_plan_v1"
    window: str
    targets: list[str]
    excluded: dict[str, int]
    floors: list[FloorPlan]
    comparisons: list[PairPlan]
    unjudged: list[Unjudged]
    selection: str | None = None  # which pairs were compared, if not all

    def wire(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def _unplanned(reason: str, remedy: str) -> Unplanned:
    return Unplanned(withheld=Obstacle(reason=reason, remedy=remedy))


_TOO_MANY_TASKS = _unplanned(f"It would take more than {_MOST:,} tasks.", "Leave it open.")
_UNREPEATED = _unplanned(
    "What more trials would add is unknown where a task was tried only once.",
    "Try every task twice, and plan again.",
)
_UNPAIRED = _unplanned(
    "The two ran different tasks, and more trials don't make those alike.",
    "Run both on the same tasks, which usually takes fewer.",
)
_TOO_MANY_TRIALS = _unplanned(
    f"Where tasks differ this much, {_MOST_TRIALS} more trials of each would not settle it.",
    "Add tasks.",
)


def _fewest(enough: Callable[[int], bool], most: int = _MOST) -> int | None:
    """Return the least count from 1 to `most` that is enough."""
    count = 1 + bisect.bisect_left(range(1, most + 1), True, key=enough)
    return count if count <= most else None


@dataclass(frozen=True)
class OpenPair:
    """A difference so far. For a ratio, its `estimate`, `error` and `margin` are logarithms."""

    estimate: float
    error: float
    freedom: float
    margin: float  # an interval that lies within it says that the two are alike
    alpha: float

    def chance(self, error: float, freedom: float) -> float:
        """Return the chance of a verdict, once more runs have brought the error down to this.

        The runs so far stay in the result, and the estimate may move by as much as is still
        unknown. Ordinary power takes it as true, and promises too much just short of a verdict.
        """
        if error >= self.error:
            return 0.0
        movement = math.sqrt(self.error**2 - error**2)
        clear = t_quantile(freedom, 1 - self.alpha / 2) * error
        alike = min(clear, max(0.0, self.margin - t_quantile(freedom, 0.975) * error))

        def within(bound: float) -> float:
            low, high = ((end - self.estimate) / movement for end in (-bound, bound))
            return t_cdf(self.freedom, high) - t_cdf(self.freedom, low)

        return 1 - within(clear) + within(alike)

    def more_tasks(self, tasks: int) -> int | None:
        """Return the new tasks that both sides need, tried as often as the others."""

        def enough(more: int) -> bool:
            growth = 1 + more / tasks
            return self.chance(self.error / math.sqrt(growth), self.freedom * growth) >= _POWER

        return _fewest(enough)

    def more_trials(self, trials: float, trial_variance: float) -> int | None:
        """Return the further trials that each shared task needs. They can't make tasks alike."""
        shrinking = min(trial_variance, self.error**2)

        def enough(more: int) -> bool:
            variance = self.error**2 - shrinking * more / (trials + more)
            return self.chance(math.sqrt(variance), self.freedom) >= _POWER

        return _fewest(enough, _MOST_TRIALS)


def more_runs_at_best(rate: float, runs: float, floor: float) -> int | None:
    """Return the runs that would lift the Wilson lower bound to the floor, were all accepted."""
    return _fewest(
        lambda more: wilson((rate * runs + more) / (runs + more), runs + more)[0] >= floor
    )


def more_runs_at_rate(rate: float, runs: float, floor: float) -> int | None:
    """Return the runs that would put the interval on the rate's side of the floor, were it true."""
    spread = Z_95 * math.sqrt(floor * (1 - floor))
    spread += NormalDist().inv_cdf(_POWER) * math.sqrt(rate * (1 - rate))
    return _fewest(lambda more: abs(rate - floor) * math.sqrt(runs + more) >= spread)


def _spending(measures: Sequence[Measure]) -> _Spending:
    totals = {measure.view: totals_by_target(measure.runs) for measure in measures if measure.view}
    return {
        view: {name: total for name, total in targets.items() if total.cost_coverage == "complete"}
        for view, targets in totals.items()
    }


def _cost_of(runs: Mapping[str, int], spent: _Spending) -> PlannedCost | Unplanned:
    """Return what so many runs of each target cost on average, in the strongest common view."""
    for view, targets in spent.items():
        if runs.keys() <= targets.keys():
            amounts = (
                (code, per_unit(EXACT.multiply(total, count), targets[name].runs))
                for name, count in runs.items()
                for code, total in targets[name].cost.items()
            )
            return PlannedCost(view=view, totals=totals_text(totals_by_currency(amounts)))
    return _unplanned(
        "Cost is unknown where the runs so far don't all have one, of the same kind.",
        "Record each run's cost, or price its model.",
    )


def _effective_runs(result: ScenarioQuality) -> float:
    """Return the sample size of a scenario's interval, in which unequal weights count as fewer."""
    if not result.runs:
        return 0
    rate, interval = result.pass_rate, result.pass_rate_ci95
    bound = interval.lower if rate > 0.5 else interval.upper
    return round(Z_95**2 * bound * (1 - bound) / (rate - bound) ** 2, 6)


def _new_tasks(
    result: ScenarioQuality, count: TaskCount, floor: float
) -> tuple[int | None, int | None]:
    """Return the new tasks, tried once each, that settle a floor: at best, and at this rate."""
    rate, size = result.pass_rate, count.effective_runs
    runs = result.runs if count.equal_trials else size
    tasks = min(count.tasks, size)  # unequal weights count as fewer
    within = within_variance(rate, tasks, size)  # a task tried once adds nothing to it
    more_runs = more_runs_at_rate(rate, size, floor)

    def worth(rate: float, more: int) -> float:
        if_independent = (tasks + more) ** 2 / (tasks**2 / runs + more)
        return float(min(if_independent, effective_runs(rate, tasks + more, within)))

    def clears(more: int) -> bool:
        best = (rate * tasks + more) / (tasks + more)
        return wilson(best, worth(best, more))[0] >= floor

    def settles(more: int) -> bool:
        return bool(worth(rate, more) >= size + (more_runs or _MOST) - 1e-6)

    return _fewest(clears), _fewest(settles) if more_runs else None


def _settled_by(
    plan: FloorPlan,
    result: ScenarioQuality,
    count: TaskCount | None,
    min_runs: int,
    spent: _Spending,
) -> FloorPlan:
    """Return an open floor with the runs that would settle it, or with why runs can't."""
    if faults := [REASONS[code] for code in result.reason_codes if code not in _MET_BY_RUNS]:
        obstacle = Obstacle(reason=faults[0].meaning, remedy=faults[0].remedy)
        return plan.model_copy(update={"withheld": obstacle})

    def option(
        more: int | None, outcome: Literal["above", "below"] | None = None
    ) -> MoreRuns | None:
        if more is None:
            return None
        runs = max(more, min_runs - result.runs)
        return MoreRuns(runs=runs, cost=_cost_of({plan.target: runs}, spent), outcome=outcome)

    rate, floor = result.pass_rate, plan.floor
    if count:
        at_best, at_rate = _new_tasks(result, count, floor)
    else:
        runs = _effective_runs(result)
        at_best = more_runs_at_best(rate, runs, floor)
        at_rate = more_runs_at_rate(rate, runs, floor) if runs else None
    likely = option(at_rate, "above" if rate >= floor else "below")
    return plan.model_copy(update={"at_best": option(at_best), "at_this_rate": likely})


def _uncleared_floors(
    targets: Sequence[Contender], floor: float, min_runs: int, spent_in: Callable[[str], _Spending]
) -> Iterator[FloorPlan]:
    """Yield each floor that is open or missed. Runs are priced by scenario, as those differ."""
    of_several_tasks = {c.scenario_id for t in targets for c in t.quality.task_counts or ()}
    for target in targets:
        uncleared = [r for r in target.quality.scenario_results if r.floor_status != "passed"]
        # A target that is clearly below the floor in one scenario has nothing to gain in another.
        missed = [
            r for r in uncleared if r.floor_status == "failed" and r.pass_rate_ci95.upper < floor
        ]
        for result in missed or uncleared:
            scenario = result.scenario_id
            count = target.task_count(scenario)
            plan = FloorPlan(
                target=target.benchmark_target_id,
                scenario=scenario,
                floor=floor,
                runs=result.runs,
                accepted=result.accepted_outcomes,
                tasks=(count.tasks if count else 0) if scenario in of_several_tasks else None,
                status="missed" if missed else "open",
            )
            yield plan if missed else _settled_by(plan, result, count, min_runs, spent_in(scenario))


def _options(
    a: TaskSums, b: TaskSums, column: str | None, margin: float, alpha: float, spent: _Spending
) -> tuple[MoreWork | Unplanned, MoreWork | Unplanned]:
    """Return the new tasks, and else the further trials, that would settle a pair."""
    design = design_for(a, b)
    found = (
        ratio(a, b, column, design=design) if column else pass_rate_difference(a, b, design=design)
    )
    assert isinstance(found, Difference)  # it is among the artifact's pairs
    estimate = math.log(found.estimate) if column else found.estimate
    pair = OpenPair(estimate, found.error, found.freedom, margin, alpha)
    compared = zip((a.name, b.name), compared_tasks(a, b, design), strict=True)
    so_far = {name: int(tasks["runs"].sum()) for name, tasks in compared}

    def option(count: int, runs: dict[str, int]) -> MoreWork:
        return MoreWork(count=count, runs=runs, cost=_cost_of(runs, spent))

    tasks: MoreWork | Unplanned = _TOO_MANY_TASKS
    trials: MoreWork | Unplanned = _UNREPEATED
    if count := pair.more_tasks(found.tasks):
        runs = {name: math.ceil(count * ran / found.tasks) for name, ran in so_far.items()}
        tasks = option(count, runs)
    if design == "unpaired":
        trials = _UNPAIRED
    elif (variance := trial_variance(a, b, column)) is not None:
        count = pair.more_trials(max(so_far.values()) / found.tasks, variance)
        runs = dict.fromkeys(so_far, (count or 0) * found.tasks)
        trials = option(count, runs) if count else _TOO_MANY_TRIALS
    return tasks, trials


def _open_pairs(
    scope: Scope,
    scenario: str | None,
    measures: Sequence[Measure],
    margins: Margins,
    spent: _Spending,
) -> Iterator[PairPlan]:
    """Yield the pairs that can't be told apart. A cost is planned only in its strongest view."""
    seen: set[tuple[str, str, Metric]] = set()
    for measure in measures:
        column = measure.column
        family = [p for p in scope.pairs if (p.metric, p.view) == (measure.metric, measure.view)]
        level = [pair for pair in family if pair.verdict == "indistinguishable"]
        unsettled = len(level) + scope.unreported(measure.metric, measure.view)
        due = [pair for pair in level if (pair.a, pair.b, pair.metric) not in seen]
        seen |= {(pair.a, pair.b, pair.metric) for pair in family}
        sides = task_sums(measure.runs, [column] if column else []) if due else {}
        scaled, margin = (math.log, margins.consumption) if column else (float, margins.quality)
        for pair in due:
            alike = max(abs(scaled(pair.lower)), abs(scaled(pair.upper))) < scaled(margin)
            # Holm's threshold for whichever of the open pairs is settled first.
            alpha, a, b = ALPHA / unsettled, sides[pair.a], sides[pair.b]
            more = (None, None) if alike else _options(a, b, column, scaled(margin), alpha, spent)
            yield PairPlan(
                **pair.model_dump(include=set(PairPlan.model_fields)),
                margin=margin,
                status="alike" if alike else "open",
                more_tasks=more[0],
                more_trials=more[1],
                scenario=scenario,
            )


def plan_for(
    window: Window,
    outcomes: TechnicalOutcomes,
    compared: ComparisonsDocument,
    evidence: CostEvidence,
) -> Plan:
    """Return the plan of a window that has runs."""
    measures = measures_of(outcomes.runs, {view: run_costs(view, evidence) for view in VIEWS})

    @cache
    def spent_in(scenario: str) -> _Spending:
        return _spending([measure.within(scenario) for measure in measures])

    pairs = [*_open_pairs(compared, None, measures, window.margins, _spending(measures))]
    for name, scope in compared.scenarios.items():
        within = [measure.within(name) for measure in measures[1:]]
        pairs += _open_pairs(scope, name, within, window.margins, spent_in(name))
    floors: list[FloorPlan] = []
    if efficiency := outcomes.terms.efficiency:
        targets = compared.frontiers[0].frontier.targets  # quality is the same in each
        floor, least = efficiency.quality_floor, outcomes.terms.min_runs
        floors += _uncleared_floors(targets, floor, least, spent_in)
    return Plan(
        window=window.id,
        targets=[*compared.targets],
        excluded=outcomes.excluded,
        floors=floors,
        comparisons=pairs,
        unjudged=[entry for entry in compared.unjudged if entry.metric != FULL_COST],
        selection=compared.selection.rule if compared.selection else None,
    )
