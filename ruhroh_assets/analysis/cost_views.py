"""The views of cost, and a range where a few runs lack theirs. No view stands in for another."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import VIEWS, BenchmarkCost, CostRange, View
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.analysis.frontier.outcome_frontier import build_frontier
from ruhroh_assets.analysis.tasks import large_scenarios
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.shares import SHARE_KEYS, apportion, before_credits, sum_by
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.money import (
    EXACT,
    PUBLISHABLE_BASES,
    CostBasis,
    exact_sum,
    per_unit,
    totals_text,
)
from ruhroh_assets.core.tables import look_up, with_column
from ruhroh_assets.prices.usage import CURRENCY, PricedUsage
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import lacks
from ruhroh_assets.technical.suite import SuiteTerms
from ruhroh_assets.technical.totals import Totals, split_by

Pricer = Callable[[pa.Table, pa.Table], PricedUsage]  # from runs and spans
_Columns = dict[str, pa.Array | pa.ChunkedArray]

# The `cost_source` of a run in the estimated view.
HARNESS: Final = "harness"
PRICES: Final = "prices"
_FIGURE = ("cost", "currency", "other_costs", "cost_basis")
_RESOLUTION = 10**12  # of the key that divides a charge, as whole numbers
ONE_MISSING_IN = 10  # runs, at most, for the dearest of the others to stand in
ASSUMPTION = (
    "The lower end takes the runs without a cost as free, and the upper end as the dearest run "
    "seen. They may have cost more."
)


@dataclass(frozen=True)
class CostEvidence:
    """A window's runs, with all that says what they cost."""

    runs: pa.Table
    priced: PricedUsage
    shares: pa.Table | None = None  # of the bills
    fully_billed: frozenset[str] = frozenset()  # targets that a ready reconciliation covers
    # Why a target's share of the bills can't be relied on. It is then not `fully_billed`.
    doubts: Mapping[str, str] = field(default_factory=dict)
    fees: pa.Table | None = None  # each run's share of a subscription, from `run_fees`


def cost_evidence(
    outcomes: TechnicalOutcomes, bills: CostReconciliation, price: Pricer
) -> CostEvidence:
    """Return a window's runs with their usage priced, and with their shares of its bills."""
    priced = price(outcomes.runs, outcomes.spans)
    if not bills.billed_view:
        return CostEvidence(outcomes.runs, priced)
    return _spread_over_runs(
        CostEvidence(outcomes.runs, priced, bills.shares, bills.fully_billed, bills.unseparated)
    )


def run_costs(view: View, evidence: CostEvidence) -> pa.Table:
    """Return the runs in their order, with the view's figure as their cost, and `cost_source`.

    So whatever takes runs, such as `Totals`, applies the one coverage rule to any view.
    """
    builders: dict[View, Callable[[CostEvidence], _Columns]] = {
        "estimated": _estimated,
        "declared": _declared,
        "reported": partial(_recorded, publishable=True),
        "billed": _billed,
    }
    runs, columns = evidence.runs, builders[view](evidence)
    for name in (*_FIGURE, "cost_coverage"):
        runs = with_column(runs, name, columns[name])
    source = pc.if_else(runs["cost"].is_valid(), columns.get("cost_source", view), None)
    return runs.append_column("cost_source", source)


def frontier_on(costs: pa.Table, terms: SuiteTerms) -> FrontierDocument:
    """Return the frontier on one view's `run_costs`. Like Ruhroh's, it knows only USD."""
    usd = pc.and_(pc.equal(costs["currency"], "USD"), costs["other_costs"].is_null())
    values = pc.if_else(usd, costs["cost"].cast(pa.float64()), None)
    return build_frontier(costs, terms, (values, costs["cost_coverage"]))


def _recorded(evidence: CostEvidence, *, publishable: bool) -> _Columns:
    """Return the costs that the runs record, of the kind that may or may not be published."""
    runs = evidence.runs
    kind = pc.equal(pc.is_in(runs["cost_basis"], pa.array(PUBLISHABLE_BASES)), publishable)
    has_figure = pc.and_(kind, runs["cost"].is_valid())
    columns = {name: pc.if_else(has_figure, runs[name], None) for name in _FIGURE}
    return columns | {"cost_coverage": pc.if_else(has_figure, runs["cost_coverage"], "unavailable")}


def _estimated(evidence: CostEvidence) -> _Columns:
    """Return the harness's figure, unless there is none or only the priced tokens are complete."""
    harness, priced = _recorded(evidence, publishable=False), evidence.priced.runs
    lacking = pc.not_equal(harness["cost_coverage"], "complete")
    better = pc.and_(lacking, pc.equal(priced["coverage"], "complete"))
    by_tokens, known = pc.or_(harness["cost"].is_null(), better), priced["cost"].is_valid()
    figures = {
        "cost": priced["cost"],
        "currency": pc.if_else(known, CURRENCY, None),
        "other_costs": None,
        "cost_basis": pc.if_else(known, "estimated", None),
        "cost_coverage": priced["coverage"],
    }
    columns = {name: pc.if_else(by_tokens, figures[name], harness[name]) for name in figures}
    return columns | {"cost_source": pc.if_else(by_tokens, PRICES, HARNESS)}


def _owed(
    runs: pa.Table, owed: pa.Table | None, basis: CostBasis, coverage: str | pa.ChunkedArray
) -> _Columns:
    """Return each run's first amount among those `owed`. A run without one has no figure."""
    cost = currency = nothing = pa.nulls(len(runs), pa.string())
    if owed is not None:
        cost, currency = (
            look_up(runs["run_id"], owed["run_id"], owed[name]) for name in ("amount", "currency")
        )
    return {
        "cost": cost,
        "currency": currency,
        "other_costs": nothing,
        "cost_basis": pc.if_else(cost.is_valid(), basis, None),
        "cost_coverage": pc.if_else(cost.is_valid(), coverage, "unavailable"),
    }


def _declared(evidence: CostEvidence) -> _Columns:
    """Return each run's share of a subscription's fee."""
    return _owed(evidence.runs, evidence.fees, "manual", "complete")


def _billed(evidence: CostEvidence) -> _Columns:
    """Return each run's charges before credits and tax.

    Where a target owes a charge that is no one run's, its runs' shares are only a part.
    """
    runs, shares = evidence.runs, evidence.shares
    if shares is None:
        return _owed(runs, None, "billed", "unavailable")
    shares, has_run = before_credits(shares), pc.field("run_id").is_valid()
    owed = sum_by(shares.filter(has_run), "run_id", "currency")
    first = np.asarray(pc.index_in(owed["run_id"], owed["run_id"].combine_chunks()))
    others: dict[str, dict[str, str]] = {}
    for line in owed.filter(first != np.arange(len(owed))).to_pylist():
        others.setdefault(line["run_id"], {})[line["currency"]] = line["amount"]
    ids, texts = (
        pa.chunked_array([x], pa.string()) for x in ([*others], [*map(json.dumps, others.values())])
    )
    whole = evidence.fully_billed - set(shares.filter(~has_run)["target"].to_pylist())
    complete = pc.is_in(runs["target"], pa.array(whole, pa.string()))
    columns = _owed(runs, owed, "billed", pc.if_else(complete, "complete", "partial"))
    return columns | {"other_costs": look_up(runs["run_id"], ids, texts)}


def _keys(evidence: CostEvidence) -> list[dict[str, pa.Table]]:
    """Return each target's `run_id` and `key`, by reported cost, by estimate and by tokens."""

    def complete(runs: pa.Table, column: str, coverage: str) -> dict[str, pa.Table]:
        key = pc.if_else(pc.equal(runs[coverage], "complete"), runs[column], None)
        keyed = runs.select(["target", "run_id"]).append_column("key", key.cast(pa.float64()))
        return split_by(keyed, "target")

    costs = (run_costs("reported", evidence), run_costs("estimated", evidence))
    by_cost = [complete(runs, "cost", "cost_coverage") for runs in costs]
    return [*by_cost, complete(evidence.runs, "total_tokens", "token_coverage")]


def _spread_over_runs(evidence: CostEvidence) -> CostEvidence:
    """Return the evidence, with each charge that only names a target divided among its runs.

    The target's total stays exact, and its runs' records say how it varies between tasks. A target
    whose records are incomplete keeps the charge whole, since an even split would hide that noise.
    """
    if evidence.shares is None:
        return evidence
    shares = before_credits(evidence.shares)
    whole = pc.field("run_id").is_null() & pc.field("target").is_valid()
    if not len(pooled := shares.filter(whole)):
        return evidence
    parts, keys = [shares.filter(~whole)], _keys(evidence)
    for target, charges in split_by(sum_by(pooled, *SHARE_KEYS), "target").items():
        keyed = (key[target] for key in keys if target in key)
        usable = (r for r in keyed if not r["key"].null_count and pc.sum(r["key"]).as_py() > 0)
        runs = next(usable, None)
        parts.append(charges if runs is None else _divided(charges, runs))
    columns = [*SHARE_KEYS, "amount"]
    return replace(evidence, shares=pa.concat_tables(part.select(columns) for part in parts))


def _divided(charges: pa.Table, runs: pa.Table) -> pa.Table:
    key = runs["key"].to_numpy().clip(0)
    weights = np.tile((key / key.max() * _RESOLUTION).round().astype(np.int64), len(charges))
    claims = runs.take(np.tile(np.arange(len(runs)), len(charges)))
    claims = claims.append_column("group", [np.arange(len(charges)).repeat(len(runs))])
    parts = apportion(charges["amount"], claims, weights)
    lines = charges.drop_columns(["run_id", "amount"]).take(parts["group"])
    return lines.append_column("run_id", parts["run_id"]).append_column("amount", parts["amount"])


def _is_complete(runs: pa.Table) -> bool:
    return not pc.any(lacks(runs, "cost")).as_py()


def _dearest(runs: pa.Table, currency: str) -> Decimal:
    costs = runs.filter(pc.field("currency") == currency)["cost"].drop_null()
    return max(map(Decimal, costs.unique().to_pylist()), default=Decimal())


def _range(view: View, runs: pa.Table) -> CostRange | None:
    """Return the range of one target's `run_costs`, if few enough of them lack their cost."""
    lacking = lacks(runs, "cost")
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
        if _is_complete(views[view]):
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
    if len(ran) == 1 and all(any(map(_is_complete, views.values())) for views in targets.values()):
        return {}
    large = pa.array(large_scenarios(pa.concat_tables(runs.values())), pa.string())
    in_large, found = pc.field("scenario").isin(large), {}
    for name, views in targets.items():
        parts = {view: split_by(rows.filter(in_large), "scenario") for view, rows in views.items()}
        found[name] = {
            scenario: _on_benchmark({view: part[scenario] for view, part in parts.items()})
            for scenario in next(iter(parts.values()))
        }
    return found
