"""Labels that follow from the numbers. The builder writes them, and the contract checks them."""

from collections.abc import Callable, Sequence
from typing import Literal

from ruhroh_assets.core.contract import Json

Label = Literal["pareto", "dominated", "ineligible", "indeterminate"]
# The two kinds of dominance, each with the figures that it takes from an objective: that of the
# target which would dominate, and that of the other.
KINDS: dict[str, Callable[[Json], tuple[float, float]]] = {
    "pareto": lambda objective: (objective["value"], objective["value"]),
    "robust": lambda objective: (objective["ci95"]["upper"], objective["ci95"]["lower"]),
}


def is_eligible(target: Json) -> bool:
    return target["quality"]["floorStatus"] == "passed" and not target["reasonCodes"]


def is_comparable(target: Json) -> bool:
    return is_eligible(target) and all(o["status"] == "available" for o in target["objectives"])


def _dominates(a: Sequence[tuple[float, float]], b: Sequence[tuple[float, float]]) -> bool:
    """Lower is better: no worse on every objective, and better on one."""
    pairs = [(ours, theirs) for (ours, _), (_, theirs) in zip(a, b, strict=True)]
    return all(x <= y for x, y in pairs) and any(x < y for x, y in pairs)


def labels(targets: Sequence[Json]) -> list[Json]:
    """For each target, its status and the targets that dominate it, by both kinds."""
    found: list[Json] = [{} for _ in targets]
    for kind, figures in KINDS.items():
        points = {
            target["benchmarkTargetId"]: [
                figures(o) for o in sorted(target["objectives"], key=lambda o: o["objective"])
            ]
            for target in filter(is_comparable, targets)
        }
        for target, label in zip(targets, found, strict=True):
            if own := points.get(target["benchmarkTargetId"]):
                better = [other for other, point in points.items() if _dominates(point, own)]
                status = "dominated" if better else "pareto"
            else:
                better, status = [], "indeterminate" if is_eligible(target) else "ineligible"
            label |= {f"{kind}Status": status, f"{kind}DominatedByTargetIds": better}
    return found


def frontier_ids(targets: Sequence[Json], kind: str) -> list[str]:
    return [t["benchmarkTargetId"] for t in targets if t[f"{kind}Status"] == "pareto"]


def target_counts(targets: Sequence[Json]) -> Json:
    return {
        "targetCount": len(targets),
        "qualityEligibleTargetCount": sum(map(is_eligible, targets)),
        "comparableTargetCount": sum(map(is_comparable, targets)),
        "paretoFrontierTargetCount": len(frontier_ids(targets, "pareto")),
        "robustFrontierTargetCount": len(frontier_ids(targets, "robust")),
    }
