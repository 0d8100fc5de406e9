"""The view of a frontier: where each target stands, and what would fill each gap."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ruhroh_assets.analysis.frontier.frontier_v1 import (
    COST,
    TOKENS,
    WALL_TIME,
    FrontierDocument,
    FrontierTarget,
    ObjectiveEstimate,
)
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.frontier.reasons import (
    REASONS,
    Reason,
    floor_out_of_reach,
    target_reasons,
)
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import (
    AssetView,
    Axis,
    Chart,
    Mark,
    Point,
    Span,
    TextTable,
    show_number,
)
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.suite import Efficiency, Objective, SuiteTerms

_COLUMNS = {COST: "Cost per accepted", TOKENS: "Tokens per accepted", WALL_TIME: "p95 wall time"}
_NOUNS = {COST: "cost", TOKENS: "tokens", WALL_TIME: "wall time"}
_BEST_FIRST = ("pareto", "dominated", "indeterminate", "ineligible")
_MARKS: dict[str, Mark] = {"pareto": "solid", "ineligible": "alert"}
_KEY: tuple[tuple[Mark, str], ...] = (
    ("solid", "on the frontier"),
    ("hollow", "not on it"),
    ("alert", "ineligible"),
)


def _standing(target: FrontierTarget, floor: float, comparable: int) -> str:
    match target.pareto_status:
        case "pareto":
            return "on the frontier" if comparable > 1 else "the only comparable target"
        case "dominated" if target.robust_status == "dominated":
            return f"dominated by {listed(target.robust_dominated_by_target_ids, 3)}"
        case "dominated":
            better = listed(target.pareto_dominated_by_target_ids, 3)
            return f"dominated by {better}, but intervals overlap"
        case "indeterminate":
            codes = target.objectives[0].reason_codes
            return "not comparable" + (": other tasks" if "too_few_shared_tasks" in codes else "")
    return f"ineligible: {listed(reason.label for reason in target_reasons(target, floor))}"


def _quality(target: FrontierTarget, floor: float) -> str:
    results, weakest = target.quality.scenario_results, target.weakest_scenario
    where = f" in {weakest.scenario_id}" if results[1:] else ""
    if not weakest.runs:
        return f"no runs{where}"
    lower = weakest.pass_rate_ci95.lower
    bound = f"{lower:.1%} {'≥' if lower >= floor else '<'} {floor * 100:g}%"
    return f"{weakest.pass_rate:.0%}{where} (lower bound {bound})"


def _amount(objective: str, value: float) -> tuple[str, str]:
    """Return a value's number and its unit."""
    if objective == COST:
        return show_number(repr(value)), " USD"
    if objective == TOKENS:
        return f"{value:,.0f}", ""
    return f"{value / 1000:,.{1 if value >= 1000 else 3}f}", " s"


def _figure(estimate: ObjectiveEstimate, costed: str) -> str:
    objective, coverage = estimate.objective, estimate.coverage
    if estimate.value is not None:
        value = "".join(_amount(objective, estimate.value))
        if not (interval := estimate.ci95):
            return f"{value} (no interval)"
        lower, upper = (_amount(objective, end)[0] for end in (interval.lower, interval.upper))
        return f"{value} ({lower} to {upper})"
    if coverage.status == "partial":
        runs = f"{coverage.complete_runs:,} of {counted(coverage.total_runs, 'run')}"
        return f"withheld: {runs} {costed if objective == COST else 'complete'}"
    return f"withheld: {listed(REASONS[code].label for code in estimate.reason_codes)}"


def _gaps(frontier: FrontierDocument, floor: float) -> list[list[str]]:
    """Return a row for each reason, with all that it applies to."""
    subjects: dict[tuple[Reason, str], list[str]] = defaultdict(list)
    for code in frontier.reason_codes:
        subjects[REASONS[code], ""].append("the frontier")
    for target in frontier.targets:
        for reason in target_reasons(target, floor):
            subjects[reason, ""].append(target.benchmark_target_id)
        for estimate in target.objectives:
            for code in estimate.reason_codes:
                noun = _NOUNS[estimate.objective]
                subjects[REASONS[code], noun].append(target.benchmark_target_id)
    places: dict[Reason, list[str]] = defaultdict(list)
    for (reason, noun), names in subjects.items():
        places[reason].append(f"{noun} of {listed(names, 3)}" if noun else listed(names, 3))
    return [
        [reason.label, "; ".join(where), reason.meaning, reason.remedy]
        for reason, where in places.items()
    ]


def _headline(frontier: FrontierDocument) -> str:
    if frontier.status != "available":
        # Of the reasons that follow from one another, the first cause.
        code = min(frontier.reason_codes, key=list(REASONS).index)
        return f"No frontier. {REASONS[code]}"
    counts = frontier.coverage
    headline = f"On the frontier: {listed(frontier.pareto_frontier_target_ids)}."
    best = set(frontier.pareto_frontier_target_ids)
    if close := [name for name in frontier.robust_frontier_target_ids if name not in best]:
        headline += f" Not ruled out, given the intervals: {listed(close)}."
    compared = f"{counts.comparable_target_count:,} of {counts.target_count:,} targets"
    return f"{headline} {compared} could be compared{_basis(frontier.targets)}."


def _basis(targets: list[FrontierTarget]) -> str:
    """Return what the targets were compared on, where that isn't all their runs."""
    shared = [used for target in targets if (used := target.quality.shared_tasks)]
    if not shared:
        return ""
    tasks, most = shared[0].tasks, max(used.tasks_run for used in shared)
    if tasks < most:
        return f", on the {counted(tasks, 'task')} that they share, of up to {most:,} run"
    return ", with each task weighing the same, as they tried them unequally often"


def _out_of_reach(targets: list[FrontierTarget], floor: float) -> list[str]:
    """Say who has too few runs for the floor, since that looks like poor quality."""
    short = [
        (result.runs, target.benchmark_target_id, reason)
        for target in targets
        for result in target.quality.scenario_results
        if (reason := floor_out_of_reach(target, result, floor))
    ]
    if not short:
        return []
    names = listed(dict.fromkeys(name for _, name, _ in short), 3)
    *_, why = max(short, key=lambda entry: entry[0])
    return [f"The floor is out of reach for {names}. {why} `ruhroh-assets plan` has the cost."]


def _note(targets: list[FrontierTarget], terms: SuiteTerms) -> str:
    note = "Lower is better, and failed work is counted. Ranges are 95% bootstrap intervals."
    if any(target.quality.task_counts for target in targets):
        note += " Trials of one task count as one cluster."
    if terms.scenario_ids[1:]:
        note += " The pass rate is that of the target's weakest scenario."
    if terms.chosen_after_runs:
        note += " The floor and objectives were chosen after the runs."
    if unknown := [t.benchmark_target_id for t in targets if list(t.identity) == ["targetId"]]:
        note += f" The runs don't state the harness or model of {listed(unknown, 3)}."
    return note


def frontier_view(
    frontier: FrontierDocument, terms: SuiteTerms, costed: str = "fully billed or metered"
) -> AssetView:
    """Return a frontier's view, without charts. `costed` describes a run whose cost counts."""
    if terms.efficiency is None:
        return AssetView(_headline(frontier))
    floor = terms.efficiency.quality_floor
    targets = sorted(frontier.targets, key=lambda t: _BEST_FIRST.index(t.pareto_status))
    comparable = frontier.coverage.comparable_target_count
    columns = ["Target", "Standing", "Pass rate"]
    columns += [_COLUMNS[objective] for objective in terms.efficiency.objectives]
    rows = [
        [
            target.benchmark_target_id,
            _standing(target, floor, comparable),
            _quality(target, floor),
            *(_figure(estimate, costed) for estimate in target.objectives),
        ]
        for target in targets
    ]
    tables = [TextTable("Frontier", columns, rows, _note(targets, terms))]
    if gaps := _gaps(frontier, floor):
        columns = ["Reason", "Affects", "Meaning", "Remedy"]
        tables.append(TextTable("What is missing", columns, gaps))
    numbers = {
        "comparable_targets": comparable,
        "frontier_targets": frontier.coverage.pareto_frontier_target_count,
    }
    lines = _out_of_reach(targets, floor)
    return AssetView(_headline(frontier), tables, len(targets), numbers, lines)


def _axis(objective: Objective) -> Axis:
    return Axis(f"{_COLUMNS[objective]}{_amount(objective, 0)[1].replace(' ', ', ')}", log=True)


def _span(estimate: ObjectiveEstimate) -> Span:
    assert estimate.value is not None
    size, interval = 1000 if estimate.objective == WALL_TIME else 1, estimate.ci95
    ends = [interval.lower / size, interval.upper / size] if interval else []
    return Span(estimate.value / size, *ends)


def _point(target: FrontierTarget, objectives: list[Objective]) -> Point | None:
    values, estimates = target.values, {each.objective: each for each in target.objectives}
    if not all(objective in values for objective in objectives):
        return None
    text = ", ".join("".join(_amount(name, values[name])) for name in objectives)
    x, *y = (_span(estimates[name]) for name in objectives)
    mark = _MARKS.get(target.pareto_status, "hollow")
    return Point(target.benchmark_target_id, text, x, mark, y[0] if y else None)


def frontier_charts(
    frontier: FrontierDocument, efficiency: Efficiency, view: str
) -> Iterator[Chart]:
    """Yield a chart of the first objective against each other, if there is a frontier."""
    if frontier.status != "available":
        return
    first, *others = efficiency.objectives
    for objectives in [[first, other] for other in others] or [[first]]:
        points = {t.benchmark_target_id: _point(t, objectives) for t in frontier.targets}
        lacking = listed((name for name, point in points.items() if not point), 3)
        withheld = f"Not drawn, as a figure is withheld: {lacking}. Record it on every run."
        note = "Lower is better. Lines are 95% bootstrap intervals."
        if others[1:]:
            note += " A target may be on the frontier for the objective that isn't shown."
        names = [_COLUMNS[name].removesuffix(" per accepted").lower() for name in objectives]
        yield Chart(
            f"Frontier: {' and '.join(names)}",
            "scatter" if others else "dots",
            tuple(filter(None, points.values())),
            _axis(first),
            _axis(objectives[-1]),
            _KEY,
            view if COST in efficiency.objectives else None,
            note,
            (withheld,) if lacking else (),
        )


def _unreported_chart(frontier: FrontierDocument) -> Chart | None:
    """Return what stands in for a frontier that lacks cost as reported, as most studies do."""
    costs = [o for t in frontier.targets for o in t.objectives if o.objective == COST]
    lacking = sum(cost.coverage.status != "complete" for cost in costs)
    if frontier.status == "available" or not lacking:
        return None
    withheld = (
        f"Withheld: for {lacking:,} of {counted(len(costs), 'target')}, not every run has a billed "
        "or metered cost. Record what the provider charged for each run."
    )
    note = "Any frontier on estimated cost, or on a bill, is in `comparisons`, under Cost."
    return Chart("Frontier", "scatter", (), view="reported", note=note, withheld=(withheld,))


def _quality_chart(frontier: FrontierDocument, efficiency: Efficiency) -> Chart:
    floor, points, absent = efficiency.quality_floor, [], []
    for target in frontier.targets:
        name, result = target.benchmark_target_id, target.weakest_scenario
        if not result.runs:
            absent.append(name)
            continue
        rate, interval = result.pass_rate, result.pass_rate_ci95
        span = Span(100 * rate, 100 * interval.lower, 100 * interval.upper)
        where = f" in {result.scenario_id}" if target.quality.scenario_results[1:] else ""
        mark: Mark = "solid" if interval.lower >= floor else "alert"
        points.append(Point(name, f"{rate:.0%}{where}", span, mark))
    withheld = f"Withheld for {listed(absent, 3)}: a scenario has no runs. Run every scenario."
    return Chart(
        "Quality against its floor",
        "dots",
        tuple(sorted(points, key=lambda point: (point.mark == "alert", -point.x.value))),
        Axis("Pass rate", "%", lines=((100 * floor, f"floor of {100 * floor:g}%"),)),
        key=(("solid", "clears the floor"), ("alert", "does not")),
        note="In each target's weakest scenario. The whole 95% interval must clear the floor.",
        withheld=(withheld,) if absent else (),
    )


def view(value: OutcomeFrontier, state: WindowState) -> AssetView:
    """Return the view of the frontier on cost as reported."""
    frontier, outcomes = value.document, state.get(TechnicalOutcomes)
    if not (frontier and outcomes):
        return AssetView("No frontier: this window has no runs to compare.", idle=True)
    shown = frontier_view(frontier, outcomes.terms)
    if not (efficiency := outcomes.terms.efficiency):
        return shown
    charts = [*frontier_charts(frontier, efficiency, "reported"), _unreported_chart(frontier)]
    if frontier.status == "available":
        scope = (
            f"It ranks on {listed(_NOUNS[name] for name in efficiency.objectives)}, the suite's "
            "objectives. The recommendation also prices failures, so it may choose another target."
        )
        shown = replace(shown, lines=[scope, *shown.lines])
    return replace(shown, charts=[*filter(None, charts), _quality_chart(frontier, efficiency)])
