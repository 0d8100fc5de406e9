"""The runs that would settle each scenario that has neither cleared its floor nor missed it."""

from collections.abc import Iterator

from ruhroh_assets.analysis.frontier.reasons import REASONS
from ruhroh_assets.analysis.planning.costs import cost_of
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


def _plan(name: str, result: Json, floor: float, min_runs: int, targets: Json) -> Json:
    if faults := [REASONS[code] for code in result["reasonCodes"] if code not in _MET_BY_RUNS]:
        return {"withheld": {"reason": faults[0].meaning, "remedy": faults[0].remedy}}

    def option(more: int | None) -> Json | None:
        if more is None:
            return None
        runs = max(more, min_runs - result["runs"])
        return {"runs": runs, "cost": cost_of({name: runs}, targets)}

    rate, runs = result["passRate"], _effective_runs(result)
    plan = {"atBest": option(more_runs_at_best(rate, runs, floor))}
    if runs and (likely := option(more_runs_at_rate(rate, runs, floor))):
        plan["atThisRate"] = likely | {"outcome": "above" if rate >= floor else "below"}
    return compact(plan)


def open_floors(frontier: Json, floor: float, min_runs: int, targets: Json) -> Iterator[Json]:
    for target in frontier["targets"]:
        name, results = target["benchmarkTargetId"], target["quality"]["scenarioResults"]
        # A target that is clearly below the floor in one scenario has nothing to gain in another.
        if any(
            r["floorStatus"] == "failed" and r["passRateCi95"]["upper"] < floor for r in results
        ):
            continue
        for result in results:
            if result["floorStatus"] != "passed":
                yield {
                    "target": name,
                    "scenario": result["scenarioId"],
                    "floor": floor,
                    "runs": result["runs"],
                    "accepted": result["acceptedOutcomes"],
                } | _plan(name, result, floor, min_runs, targets)
