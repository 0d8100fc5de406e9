"""A window's recommendation: who takes part on each set of like-for-like tasks, and the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.pairs import Lack, not_one_system
from ruhroh_assets.analysis.cost_views import ONE_MISSING_IN
from ruhroh_assets.analysis.frontier.frontier_v1 import ScenarioQuality
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.frontier.reasons import REASONS
from ruhroh_assets.analysis.frontier.sample import comparable_targets
from ruhroh_assets.analysis.full_cost import CostRates, HumanCosts
from ruhroh_assets.analysis.production.planes import IS_AGENT_WORK
from ruhroh_assets.analysis.recommendation.choice import (
    ALIKE,
    Leader,
    best_at,
    cascade_of,
    choices,
    unsettled,
)
from ruhroh_assets.analysis.recommendation.document import (
    Answer,
    LeftOut,
    LeftOutCode,
    Recommendation,
    RecommendationDocument,
    RecommendationSummary,
    TargetFigures,
)
from ruhroh_assets.analysis.recommendation.figures import (
    ByTask,
    Cohort,
    Costed,
    PairedTargets,
    Runs,
    Unit,
    cohort_of,
    cost_figures,
    money,
    outcome_figures,
)
from ruhroh_assets.analysis.tasks import FEW_TASKS
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

_FEWEST_RUNS = 10
_FEW_RUNS = 20  # fewer are a handful too, beside a target with over twice as many
_MOST_BENCHMARKS = 20
_NOT_LIKE_FOR_LIKE = (
    "The targets did not run the same tasks, so a difference may come from the work that each "
    "was given. Run them on the same tasks."
)
_ALL_LEFT_OUT = {
    "floor": "No target clears the quality floor.",
    "no_cost": "No target has enough runs with a cost of their own.",
    "few_runs": "No target has enough runs yet.",
    "not_run": "No target ran every scenario.",
}


@dataclass(frozen=True)
class _Standards:
    """What a target must meet, with each target's results against the floor."""

    barred: Mapping[str, Lack]  # those that can't be compared on anything
    min_runs: int
    floor: float | None  # None where the suite has none
    quality: Mapping[str, Sequence[ScenarioQuality]]


@dataclass(frozen=True)
class _Entrants:
    """The targets on some of a window's scenarios."""

    runs: dict[str, Runs]  # of each target that ran all of those scenarios
    names: list[str]  # of those that take part
    left_out: list[LeftOut]
    unit: Unit | None
    unshared: bool  # there are targets to compare, and no two ran enough of the same tasks


def _has_cost(runs: Runs, unit: Unit) -> bool:
    """Return whether the runs have a cost, or at least a range."""
    return runs.missing(unit) * ONE_MISSING_IN <= len(runs)


def _left_out(target: str, code: LeftOutCode, reason: str, remedy: str) -> LeftOut:
    return {"target": target, "code": code, "reason": reason, "remedy": remedy}


def _below_floor(name: str, scenarios: set[str], standards: _Standards) -> LeftOut | None:
    """Return why a target doesn't clear the floor in these scenarios, or None if it does."""
    if standards.floor is None:
        return None
    for result in standards.quality[name]:
        if result.scenario_id not in scenarios or not result.runs:
            continue
        if result.floor_status == "failed":
            reason = (
                f"It passes {result.pass_rate:.1%} of {result.scenario_id}, and the lower 95% "
                f"bound, {result.pass_rate_ci95.lower:.1%}, is below the floor of "
                f"{standards.floor * 100:g}%."
            )
            lucky = result.pass_rate > standards.floor
            remedy = "Run it on more tasks." if lucky else "Improve it, or lower `quality_floor`."
            return _left_out(name, "floor", reason, remedy)
        if result.floor_status != "passed":
            code = result.reason_codes[0]
            kind: LeftOutCode = "few_runs" if code == "minimum_runs_not_met" else "not_comparable"
            return _left_out(name, kind, REASONS[code].meaning, REASONS[code].remedy)
    return None


def _unit(runs: Sequence[Runs], units: Sequence[Unit], currency: str | None) -> Unit | None:
    """Return the unit in which most have a cost: of equals, the strongest in `currency`."""
    counts = {unit: sum(_has_cost(target_runs, unit) for target_runs in runs) for unit in units}
    return max(units, key=lambda unit: (counts[unit], unit[1] == currency), default=None)


def _without_cost(name: str, runs: Runs, unit: Unit | None) -> LeftOut:
    remedy = "Record every run's cost, or its tokens and a priced model, or name it in a bill."
    if unit is None:
        return _left_out(name, "no_cost", "Its runs have no cost.", remedy)
    if other := next((other for other in runs.agent_costs if _has_cost(runs, other)), None):
        reason = (
            f"Its cost is {other[0]}, in {other[1]}, and the others' is {unit[0]}, in {unit[1]}. "
            "Views and currencies are never mixed."
        )
        return _left_out(name, "no_cost", reason, "Record every target's cost in the same way.")
    reason = (
        f"It has no complete {unit[0]} cost in {unit[1]} on {runs.missing(unit):,} of "
        f"{counted(len(runs), 'run')}, which is more than a tenth."
    )
    return _left_out(name, "no_cost", reason, remedy)


def _sharing(runs: Mapping[str, Runs]) -> list[str]:
    if len(runs) < 2:
        return list(runs)
    return comparable_targets(
        {n: np.split(r.tasks, np.flatnonzero(np.diff(r.parts)) + 1) for n, r in runs.items()}
    )


def _entrants_of(
    cohort: Cohort, parts: Sequence[int], standards: _Standards, currency: str | None
) -> _Entrants:
    """Return who takes part on these `parts` of the cohort. `currency` is that of the rates."""
    ran = {n: runs.take(np.isin(runs.parts, parts)) for n, runs in cohort.targets.items()}
    fullest = max(len(runs) for runs in ran.values())
    fewest = max(_FEWEST_RUNS, standards.min_runs, min(_FEW_RUNS, (fullest + 1) // 2))
    scenarios = {name for part in parts for name in cohort.parts[part]}
    lacking = {name: np.setdiff1d(parts, runs.parts) for name, runs in ran.items()}

    def unfit(name: str, runs: Runs) -> LeftOut | None:
        if lack := standards.barred.get(name):
            return _left_out(name, "not_comparable", lack.reason, lack.remedy)
        if len(lacking[name]):
            reason = f"It has no runs of {listed((cohort.parts[p][0] for p in lacking[name]), 3)}."
            return _left_out(name, "not_run", reason, REASONS["too_few_shared_tasks"].remedy)
        if len(runs) < fewest:
            reason = f"It has only {counted(len(runs), 'run')}."
            return _left_out(name, "few_runs", reason, f"Add runs until it has {fewest:,}.")
        if np.isnan(runs.weights).any():
            lost = REASONS["run_plan_weight_coverage_incomplete"]
            return _left_out(name, "not_comparable", lost.meaning, lost.remedy)
        below = _below_floor(name, scenarios, standards)
        if not below and runs.failed.all():  # whatever the floor, doing nothing costs less
            return _left_out(name, "floor", "None of its runs was accepted.", "Improve it.")
        return below

    out = {name: why for name, runs in ran.items() if (why := unfit(name, runs))}
    fit = {name: runs for name, runs in ran.items() if name not in out}
    unit = _unit([*(fit or ran).values()], cohort.units, currency)
    costed = {name: runs for name, runs in fit.items() if unit and _has_cost(runs, unit)}
    out |= {name: _without_cost(name, fit[name], unit) for name in fit if name not in costed}

    # Whatever the floor says: a target that was given easier work clears it more easily.
    rivals = {name: [runs.tasks] for name, runs in ran.items() if len(runs) >= fewest}
    apart = len(rivals) > 1 and not comparable_targets(rivals)
    names = [] if apart else _sharing(costed)
    for name in costed.keys() - names:
        reason = "It shares too few tasks with the others."
        out[name] = _left_out(name, "other_tasks", reason, "Run the targets on the same tasks.")
    return _Entrants(
        {name: runs for name, runs in ran.items() if not len(lacking[name])},
        names,
        [out[name] for name in ran if name in out],
        unit,
        unshared=apart or bool(costed and not names),
    )


def _on_shared_tasks(entrants: _Entrants, time: HumanCosts | None, *, human: bool) -> PairedTargets:
    unit = entrants.unit
    assert unit
    runs = {name: entrants.runs[name] for name in entrants.names}
    shared = reduce(np.intersect1d, (target_runs.tasks for target_runs in runs.values()))
    return PairedTargets(
        [Costed.of(n, r, np.isin(r.tasks, shared), unit, human=human) for n, r in runs.items()],
        [time.at_stake(name, is_counted=human) for name in runs] if time else (),
    )


def _cost(figures: TargetFigures) -> float:
    return float(figures["cost_per_task"]["value"]) if "cost_per_task" in figures else np.inf


def _taking_part(paired: PairedTargets, *, human: bool) -> list[TargetFigures]:
    targets = [cost_figures(target, paired.shares, human=human) for target in paired.targets]
    points = [(_cost(target), -target["pass_rate"]["value"]) for target in targets]
    for target, point in zip(targets, points, strict=True):
        beaten = any(p != point and p[0] <= point[0] and p[1] <= point[1] for p in points)
        target["takes_part"], target["on_frontier"] = True, not beaten
    return sorted(targets, key=_cost)


def _onlookers(entrants: _Entrants, *, human: bool) -> list[TargetFigures]:
    """Return the figures of those that take no part, with a cost where it is of the same kind."""
    found, unit = [], entrants.unit
    for name, runs in entrants.runs.items():
        if name in entrants.names:
            continue
        by_task = ByTask(runs)
        shares = by_task.weights / by_task.weights.sum()
        if unit and _has_cost(runs, unit) and not (human and np.isnan(runs.human_costs).any()):
            costed = Costed.of(name, runs, np.ones(len(runs), np.bool_), unit, human=human)
            found.append(cost_figures(costed, shares, human=human))
        else:
            found.append(outcome_figures(name, by_task, shares))
    return sorted(found, key=_cost)


def _why_not(entrants: _Entrants) -> str:
    """Return why fewer than two targets are compared."""
    codes = {entry["code"] for entry in entrants.left_out}
    if entrants.unshared:
        return _NOT_LIKE_FOR_LIKE
    if entrants.names:
        [name] = entrants.names
        if codes <= {"not_run"}:
            return f"{name} is the only target{' that ran these tasks' if codes else ''}."
        if codes == {"floor"}:
            return f"Only {name} clears the quality floor."
        return f"Only {name} has the runs, the pass rate and the cost data to take part."
    codes = codes - {"not_run"} or codes
    mixed = "No target is comparable, clears the quality floor and has a cost."
    return _ALL_LEFT_OUT.get(codes.pop(), mixed) if len(codes) == 1 else mixed


def _apply_rates(answer: Answer, entrants: _Entrants, rates: CostRates) -> Decimal | None:
    """Say in `answer` whether human time counts. Return the cost of a failure, if it applies."""
    if rates.human_per_hour is not None:
        answer["human_cost"] = "unknown"
    if not entrants.names or (rates.human_per_hour is None and rates.per_failure is None):
        return None
    if not rates.are_in(answer["currency"]):
        answer["notes"].append(
            f"The rates in `costs` are in {rates.currency} and the runs' cost is in "
            f"{answer['currency']}, so they are not used. Give them in {answer['currency']}."
        )
        return None
    if rates.human_per_hour is not None:
        untimed = [n for n in entrants.names if np.isnan(entrants.runs[n].human_costs).any()]
        if untimed:
            answer["notes"].append(
                "Human time is not counted for any target, since the log doesn't cover every run "
                f"of {listed(untimed, 3)}. Give every event its minutes, and declare the log "
                "`complete` for the dates of the runs."
            )
        else:
            answer["human_cost"] = "counted"
    return rates.per_failure


def _name_a_target(answer: Answer, paired: PairedTargets, per_failure: Decimal) -> None:
    """Add to `answer` what follows from knowing the cost of a failure."""
    cost, row = float(per_failure), best_at(paired, float(per_failure))
    answer["per_failure"], answer["target"] = money_text(per_failure), paired.names[row]
    for target in (target for target in answer["targets"] if target["takes_part"]):
        target["expected_cost"] = money(_cost(target) + cost * (1 - target["pass_rate"]["value"]))
    answer["clear"] = False
    if len(paired.names) > 1:
        leader = Leader(paired, row)
        answer["lead"] = leader.lead(cost)
        answer["clear"] = bool(leader.is_clear(np.array([cost]))[0])
        if experiment := leader.experiment(cost):
            answer["experiment"] = experiment


def _hangs_on_time(answer: Answer, paired: PairedTargets) -> bool:
    """Return whether human time that isn't counted could change what to use."""
    at_stake = dict(zip(paired.names, paired.at_stake, strict=True))
    figures = {target["target"]: target for target in answer["targets"]}
    if "lead" not in answer:
        names = (choice["target"] for choice in answer["by_failure_cost"])
        return any(at_stake[name] > ALIKE * _cost(figures[name]) for name in names)
    if not answer["lead"]["rivals"]:
        return not answer["clear"]
    return at_stake[answer["target"]] > ALIKE * float(figures[answer["target"]]["expected_cost"])


def _weigh_uncounted_time(answer: Answer, paired: PairedTargets, time: HumanCosts) -> None:
    """Say in `answer` what logged time it leaves out, and whether that could change it."""
    if not any(paired.at_stake):
        return
    if answer["human_cost"] == "counted":
        events = len({id(event) for name in paired.names for event in time.loose(name)})
        answer["notes"].append(
            f"Not counted: {counted(events, 'event')} of human work for no known target, or of "
            "rework after the window. Give each the `run_id` that it was for."
        )
    if len(paired.names) > 1 and _hangs_on_time(answer, paired):
        answer["human_doubt"] = answer["notes"].pop()
        answer.pop("experiment", None)  # more runs would not settle it
        if "lead" in answer:
            answer["lead"]["alike"] = False


def _answer(
    benchmark: str | None, entrants: _Entrants, rates: CostRates, time: HumanCosts | None
) -> Answer:
    """Return the recommendation among some entrants."""
    view, currency = entrants.unit or (None, None)
    answer: Answer = {
        "benchmark": benchmark,
        "status": "compared",
        "view": view,
        "currency": currency,
        "tasks": 0,
        "human_cost": "no_rate",
        "by_failure_cost": [],
        "unsettled": [],
        "targets": [],
        "left_out": entrants.left_out,
        "notes": [],
    }
    if len(entrants.names) < 2:
        answer["reason"] = _why_not(entrants)
        answer["status"] = "only_one" if entrants.names else "none_eligible"
    if entrants.unshared:
        answer["status"] = "not_like_for_like"
    per_failure = _apply_rates(answer, entrants, rates)
    human = answer["human_cost"] == "counted"
    answer["targets"] = _onlookers(entrants, human=human)
    if not entrants.names:
        return answer
    paired = _on_shared_tasks(entrants, time, human=human)
    answer["tasks"] = len(paired.shares)
    answer["targets"][:0] = _taking_part(paired, human=human)
    answer["by_failure_cost"], answer["unsettled"] = choices(paired), unsettled(paired)
    if per_failure is not None:
        _name_a_target(answer, paired, per_failure)
    if time:
        _weigh_uncounted_time(answer, paired, time)
    judged_at = answer.get("per_failure", answer["by_failure_cost"][-1]["from"])
    if "human_doubt" not in answer and (cascade := cascade_of(paired, float(judged_at))):
        answer["cascade"] = cascade
    return answer


def _size(answer: Answer) -> int:
    return sum(target["takes_part"] for target in answer["targets"])


def _benchmarks(cohort: Cohort) -> list[int]:
    """Return the parts that are large enough to stand alone, from the one that most targets ran."""
    ran = np.zeros(len(cohort.parts), np.int64)
    for runs in cohort.targets.values():
        of_tasks = runs.parts[np.unique(runs.tasks, return_index=True)[1]]
        ran += np.bincount(of_tasks, minlength=len(ran)) >= FEW_TASKS
    return [int(part) for part in np.argsort(-ran, kind="stable") if ran[part]]


def _ordered(whole: Answer, parts: list[Answer]) -> list[Answer]:
    """Return the answers that are worth giving, the main one first."""
    codes, size = {entry["code"] for entry in whole["left_out"]}, _size(whole)
    parts = sorted(parts, key=lambda answer: (-_size(answer), -answer["tasks"]))
    if "not_run" not in codes:
        # All ran the whole suite, so its answer leads, and another must compare many more targets.
        parts = [answer for answer in parts if _size(answer) >= 2 * max(1, size)]
        return [*parts, whole] if size < 2 and "no_cost" in codes else [whole, *parts]
    most = _size(parts[0]) if parts else 0
    if most < 2 and (size >= most or whole["status"] == "not_like_for_like"):
        return [whole, *parts]
    if size < 2:
        return parts
    return [whole, *parts] if 2 * size > most else [*parts, whole]


def _answers(
    cohort: Cohort, standards: _Standards, rates: CostRates, time: HumanCosts | None
) -> list[Answer]:
    """Return the answer on all scenarios and, where that leaves targets out, on each benchmark."""

    def on(parts: Sequence[int], name: str | None) -> Answer:
        return _answer(name, _entrants_of(cohort, parts, standards, rates.currency), rates, time)

    whole = on(range(len(cohort.parts)), None)
    if len(cohort.parts) < 2 or not whole["left_out"]:
        return [whole]
    found = _benchmarks(cohort)
    parts = [on([part], listed(cohort.parts[part], 3)) for part in found[:_MOST_BENCHMARKS]]
    answers = _ordered(whole, parts)
    if answers[1:] and found[_MOST_BENCHMARKS:]:
        note = f"Of {len(found):,} benchmarks, the {_MOST_BENCHMARKS} with most targets are used."
        answers[0]["notes"].append(note)
    return answers


def recommend(
    outcomes: TechnicalOutcomes,
    frontier: OutcomeFrontier,
    run_costs: pa.Table,
    rates: CostRates,
    human: HumanCosts | None,
) -> Recommendation:
    """Return which target to use in a window that has runs. `run_costs` are from `comparisons`."""
    terms, ranked = outcomes.terms, frontier.document
    runs = outcomes.runs.filter(pc.field("scenario").isin(terms.scenario_ids))
    runs = runs.filter(~IS_AGENT_WORK)  # people chose its targets, so none is shown to be better
    if not (len(runs) and ranked):
        return Recommendation()
    standards = _Standards(
        not_one_system(runs),
        terms.min_runs,
        terms.efficiency.quality_floor if terms.efficiency else None,
        {target.benchmark_target_id: target.quality.scenario_results for target in ranked.targets},
    )
    cohort = cohort_of(runs, run_costs, human.pooled_errors if human else {})
    answers = _answers(cohort, standards, rates, human)
    ran = {name for names in cohort.parts for name in names}
    if unrun := [name for name in terms.scenario_ids if name not in ran]:
        answers[0]["notes"].append(f"No target ran {listed(unrun, 3)}, so this says nothing of it.")
    document = RecommendationDocument(version="ruhroh_assets_recommendation_v1", benchmarks=answers)

    def brief(answer: Answer) -> dict[str, object]:
        return {key: value for key, value in answer.items() if key != "targets"}

    others = {"other_benchmarks": [*map(brief, answers[1:])]} if answers[1:] else {}
    summary: RecommendationSummary = {
        "recommendation": brief(answers[0]) | others,
        "artifacts": {"recommendation": Recommendation.FILE},
    }
    return Recommendation({Recommendation.FILE: document_bytes(document)}, summary=summary)
