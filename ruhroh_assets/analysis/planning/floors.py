"""The runs that would settle each scenario that has neither cleared its floor nor missed it."""

from collections.abc import Callable, Iterator

from ruhroh_assets.analysis.frontier.reasons import REASONS
from ruhroh_assets.analysis.planning.costs import Spending, cost_of, withheld
from ruhroh_assets.analysis.planning.sizes import more_runs_at_best, more_runs_at_rate
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.stats import Z_95

_MET_BY_RUNS = ("scenario_missing", "minimum_runs_not_met")


def _effective_runs(result: Json) -> float:
    """Unequal weights count as fewer runs. The frontier keeps that number only in its interval."""
    if not result["runs"]:
        return 0
    rate = result["passRate"]
    bound = result["passRateCi95"]["lower" if rate > 0.5 else "upper"]
    return float(round(Z_95**2 * bound * (1 - bound) / (rate - bound) ** 2, 6))


def _plan(name: str, result: Json, floor: float, min_runs: int, spent: Spending) -> Json:
    if faults := [REASONS[code] for code in result["reasonCodes"] if code not in _MET_BY_RUNS]:
        return withheld(faults[0].meaning, faults[0].remedy)

    def option(more: int | None) -> Json | None:
        if more is None:
            return None
        runs = max(more, min_runs - result["runs"])
        return {"runs": runs, "cost": cost_of({name: runs}, spent)}

    rate, runs = result["passRate"], _effective_runs(result)
    plan = {"atBest": option(more_runs_at_best(rate, runs, floor))}
    if runs and (likely := option(more_runs_at_rate(rate, runs, floor))):
        plan["atThisRate"] = likely | {"outcome": "above" if rate >= floor else "below"}
    return compact(plan)


def _missed(result: Json, floor: float) -> bool:
    return bool(result["floorStatus"] == "failed" and result["passRateCi95"]["upper"] < floor)


def uncleared_floors(
    frontier: Json, floor: float, min_runs: int, spent_in: Callable[[str], Spending]
) -> Iterator[Json]:
    """Each is `open` or `missed`. Runs are priced by their scenario, as scenarios differ widely."""
    for target in frontier["targets"]:
        name, results = target["benchmarkTargetId"], target["quality"]["scenarioResults"]
        # A target that is clearly below the floor in one scenario has nothing to gain in another.
        missed = [result for result in results if _missed(result, floor)]
        for result in missed or [own for own in results if own["floorStatus"] != "passed"]:
            scenario = result["scenarioId"]
            entry = {"target": name, "scenario": scenario, "floor": floor}
            entry |= {"runs": result["runs"], "accepted": result["acceptedOutcomes"]}
            if missed:
                yield entry | {"status": "missed"}
            else:
                plan = _plan(name, result, floor, min_runs, spent_in(scenario))
                yield entry | {"status": "open"} | plan
