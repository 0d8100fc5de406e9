"""A range for the cost per accepted outcome, where a few runs lack their cost."""

from collections.abc import Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    VIEWS,
    BenchmarkCost,
    CostRange,
    View,
)
from ruhroh_assets.analysis.paired.compare import FEW_TASKS
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.money import EXACT, exact_sum, per_unit, totals_text
from ruhroh_assets.technical.totals import Totals, split_by

ONE_MISSING_IN = 10  # runs, at most
ASSUMPTION = (
    "The lower end takes the runs without a cost as free, and the upper end as the dearest run "
    "seen. They may have cost more."
)


def lacks_cost(runs: pa.Table) -> pa.ChunkedArray:
    """Return which of a view's `run_costs` have no complete figure."""
    return pc.or_(pc.not_equal(runs["cost_coverage"], "complete"), runs["cost"].is_null())


def _dearest(runs: pa.Table, currency: str) -> Decimal:
    costs = runs.filter(pc.field("currency") == currency)["cost"].drop_null()
    return max(map(Decimal, costs.unique().to_pylist()), default=Decimal())


def _range(view: View, runs: pa.Table) -> CostRange | None:
    """Return the range of one target's `run_costs`, if few enough of them lack their cost."""
    lacking = lacks_cost(runs)
    missing = pc.sum(lacking).as_py()
    # No single run is the dearest where runs are paid in several currencies at once.
    if not 0 < missing * ONE_MISSING_IN <= len(runs) or pc.count(runs["other_costs"]).as_py():
        return None
    whole, passes = Totals.of(runs.filter(pc.invert(lacking))), Totals.of(runs).accepted
    # A figure of unknown coverage may be too high, so only a partial one is a lower bound.
    known = Totals.of(runs.filter(pc.field("cost_coverage") == "partial")).cost
    if not passes:
        return None
    lower, upper = {}, {}
    for code in whole.cost.keys() | known.keys():
        rest = whole.cost.get(code, Decimal())
        most = EXACT.multiply(max(_dearest(runs, code), Decimal()), missing)
        lower[code] = per_unit(exact_sum([rest, known.get(code, Decimal())]), passes)
        upper[code] = per_unit(exact_sum([rest, most]), passes)
    return CostRange(
        view=view,
        missing=missing,
        lower=totals_text(lower),
        upper=totals_text(upper),
        assumption=ASSUMPTION,
    )


def cost_range(views: Mapping[View, pa.Table]) -> CostRange | None:
    """Return a target's range in the strongest view that has one, unless a stronger is complete."""
    for view in (view for view in VIEWS if view in views):
        if not pc.any(lacks_cost(views[view])).as_py():
            return None
        if found := _range(view, views[view]):
            return found
    return None


def _on_benchmark(views: Mapping[View, pa.Table]) -> BenchmarkCost:
    totals = {view: Totals.of(views[view]) for view in VIEWS if view in views}
    view = next((view for view in totals if totals[view].cost_per_accepted_outcome), None)
    total = totals[view or next(iter(totals))]
    return build(
        BenchmarkCost,
        runs=total.runs,
        accepted=total.accepted,
        view=view,
        per_accepted_outcome=totals_text(total.cost_per_accepted_outcome or {}) or None,
        cost_range=None if view else cost_range(views),
    )


def by_benchmark(
    targets: Mapping[str, Mapping[View, pa.Table]],
) -> dict[str, dict[str, BenchmarkCost]]:
    """Return each target's cost on each of its benchmarks, where the whole window can't answer.

    That is where targets ran different ones, or one has no complete view. A benchmark is a
    scenario with ten or more tasks.
    """
    runs = {name: next(iter(views.values())) for name, views in targets.items()}
    ran = {frozenset(table["scenario"].unique().to_pylist()) for table in runs.values()}
    if len(frozenset().union(*ran)) < 2:
        return {}
    whole = all(
        any(not pc.any(lacks_cost(table)).as_py() for table in views.values())
        for views in targets.values()
    )
    if whole and len(ran) == 1:
        return {}
    sizes = pa.concat_tables(runs.values()).group_by("scenario")
    counts = sizes.aggregate([("task", "count_distinct")])
    large = counts.filter(pc.field("task_count_distinct") >= FEW_TASKS)["scenario"]
    found = {}
    for name, views in targets.items():
        parts = {
            view: split_by(
                table.filter(pc.field("scenario").isin(pa.array(large, pa.string()))), "scenario"
            )
            for view, table in views.items()
        }
        found[name] = {
            scenario: _on_benchmark({view: part[scenario] for view, part in parts.items()})
            for scenario in next(iter(parts.values()))
        }
    return found
