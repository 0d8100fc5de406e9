"""Small synthetic cohorts, and their frontier."""

from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.analysis.frontier.outcome_frontier import build_frontier
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.suite import SuiteSettings


def runs_of(target, count=10, *, failed=0, scale=1, **fields):
    """Run `i` costs `scale * (100 + i)` cents, and as many tokens and seconds."""
    runs = []
    for index in range(count):
        used, passed = round(scale * (100 + index)), index >= failed
        defaults = {
            "file": f"sources/runs/{target}/{index}.json",
            "run_id": f"{target}-{index}",
            "target": target,
            "scenario": "edit",
            "task": f"task-{index}",
            "status": "passed" if passed else "failed",
            "score": float(passed),
            "cost": str(used / 100),
            "currency": "USD",
            "cost_basis": "metered",
            "cost_coverage": "complete",
            "total_tokens": used,
            "token_coverage": "complete",
            "wall_time_ms": used * 1000.0,
        }
        runs.append(Run(**defaults | fields))
    return runs


def terms_for(runs, **suite):
    return SuiteSettings(**suite).terms({run.scenario for run in runs})


def frontier_of(runs, **suite):
    """Every frontier that a test builds must also pass the contract."""
    frontier = build_frontier(to_table(Run, runs), terms_for(runs, **suite)).wire()
    FrontierDocument.model_validate(frontier)
    return frontier


def target_of(runs, **suite):
    (target,) = frontier_of(runs, **suite)["targets"]
    return target
