"""Judges a table of runs by their budgets, and tallies each target's statuses."""

import itertools
from collections.abc import Mapping, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.tables import counts_by_value, is_among, with_column
from ruhroh_assets.technical.budgets import (
    STATUSES,
    BudgetStatus,
    BudgetTally,
    DeclaredLimit,
    ExampleRun,
    LimitTerms,
    TargetBudgets,
    limit_status,
    worst,
)
from ruhroh_assets.technical.runs import accepted, source_of, weakest_basis
from ruhroh_assets.technical.totals import split_by

# `limit_status` needs only the side of the limit that a figure is on, and whether the work was
# finished. So it is asked once for each case, and whole columns look their answers up.
_CASES = pa.array(
    limit_status(0, side, "complete", finished=finished)
    for side, finished in itertools.product((-1, 0, 1), (False, True))
)
_NO_FIGURE = limit_status(0, None, "unavailable", finished=True)


def _figures(runs: pa.Table, limit: DeclaredLimit) -> pa.ChunkedArray:
    """Return each run's figure if it is complete. A cost must be in the limit's currency alone."""
    if limit.resource == "wallTimeMs":
        return runs["wall_time_ms"]
    if limit.resource == "totalTokens":
        return pc.if_else(pc.equal(runs["token_coverage"], "complete"), runs["total_tokens"], None)
    alone = pc.and_(pc.equal(runs["currency"], limit.currency), runs["other_costs"].is_null())
    whole = pc.and_(alone, pc.equal(runs["cost_coverage"], "complete"))
    return pc.if_else(whole, runs["cost"], None)


def _against_limit(figures: pa.ChunkedArray, limit: Decimal) -> pa.Array:
    """Return -1 below the limit, 0 at it and 1 above. Where doubles tie, exact figures decide."""
    exact = figures.combine_chunks()
    sides = pc.sign(pc.subtract(exact.cast(pa.float64(), safe=False), float(limit)))
    tied = pc.equal(sides, 0).fill_null(False)
    settled = [int(Decimal(str(text)).compare(limit)) for text in exact.filter(tied).to_pylist()]
    return pc.replace_with_mask(sides.cast(pa.int8()), tied, pa.array(settled, pa.int8()))


def limit_statuses(runs: pa.Table, limit: DeclaredLimit) -> pa.Array:
    """Return each run's status under a limit. The work of an accepted run is finished."""
    finished = accepted(runs).combine_chunks().cast(pa.int8())
    side = _against_limit(_figures(runs, limit), limit.max)
    case = pc.add(pc.multiply(pc.add(side, 1), 2), finished)
    return _CASES.take(case).fill_null(_NO_FIGURE)


def _declared_statuses(
    runs: pa.Table, by_source: Mapping[str, Sequence[DeclaredLimit]]
) -> dict[DeclaredLimit, pa.Array]:
    """Return every run's status under each limit: null where its source has no such limit."""
    limits = sorted({limit for source_limits in by_source.values() for limit in source_limits})
    if not limits:
        return {}
    source = source_of(runs).combine_chunks()
    statuses = {}
    for limit in limits:
        bound = (name for name, source_limits in by_source.items() if limit in source_limits)
        statuses[limit] = pc.if_else(is_among(source, bound), limit_statuses(runs, limit), None)
    return statuses


def _status_counts(statuses: pa.ChunkedArray) -> dict[BudgetStatus, int]:
    counts = counts_by_value(statuses)
    return {status: counts[status] for status in STATUSES if status in counts}


def _limit_terms(limit: DeclaredLimit, judged_bases: pa.ChunkedArray) -> LimitTerms:
    terms = LimitTerms(resource=limit.resource, max=money_text(limit.max))
    if limit.currency:
        terms["currency"] = limit.currency
        if basis := weakest_basis(judged_bases.unique().to_pylist()):
            terms["costBasis"] = basis
    return terms


def _tally(runs: pa.Table, column: str, limit: DeclaredLimit | None) -> BudgetTally:
    """Return a budget's outcome on a target's runs. Without a `limit`, it is the runtime's."""
    statuses = runs[column]
    counts = _status_counts(statuses)
    first = {status: pc.index(statuses, status).as_py() for status in counts if status != "within"}
    examples: dict[BudgetStatus, ExampleRun] = {
        status: ExampleRun(runId=runs["run_id"][row].as_py(), file=runs["file"][row].as_py())
        for status, row in first.items()
    }
    judged_bases = runs["cost_basis"].filter(pc.not_equal(statuses, _NO_FIGURE))
    terms = _limit_terms(limit, judged_bases) if limit else LimitTerms()
    return {**terms, "enforced": limit is None, "runs": counts, "examples": examples}


def _target_budgets(runs: pa.Table, limits: Mapping[str, DeclaredLimit | None]) -> TargetBudgets:
    counts = _status_counts(runs["budget_status"])
    budgets = [_tally(runs, column, limit) for column, limit in limits.items()]
    return {
        "status": worst(counts),
        "runs": counts,
        "runsWithoutBudget": runs["budget_status"].null_count,
        "budgets": [budget for budget in budgets if budget["runs"]],
    }


def judge_budgets(
    runs: pa.Table, by_source: Mapping[str, Sequence[DeclaredLimit]]
) -> tuple[pa.Table, dict[str, TargetBudgets]]:
    """Return the runs, each with the worst of its statuses, and the targets' outcomes."""
    columns: dict[DeclaredLimit | None, pa.Array] = {None: runs["budget_status"]}
    columns.update(_declared_statuses(runs, by_source).items())
    if all(statuses.null_count == len(runs) for statuses in columns.values()):
        return runs, {}
    order = pa.array(STATUSES)
    ranks = pc.max_element_wise(*(pc.index_in(statuses, order) for statuses in columns.values()))
    runs = with_column(runs, "budget_status", order.take(ranks))
    table = runs.select(["target", "run_id", "file", "cost_basis", "budget_status"])
    limits = {f"budget {number}": limit for number, limit in enumerate(columns)}
    for name, limit in limits.items():
        table = table.append_column(name, columns[limit])
    targets = {
        name: _target_budgets(part, limits) for name, part in split_by(table, "target").items()
    }
    return runs, {name: target for name, target in targets.items() if target["runs"]}
