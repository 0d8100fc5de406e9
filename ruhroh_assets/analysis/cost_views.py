"""The views of cost. A figure of one kind never stands in for another."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import View
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.analysis.frontier.outcome_frontier import build_frontier
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.shares import SHARE_KEYS, apportion, before_credits, sum_by
from ruhroh_assets.prices.usage import CURRENCY, PricedUsage
from ruhroh_assets.technical.calls import look_up, with_column
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import PUBLISHABLE_BASES
from ruhroh_assets.technical.suite import SuiteTerms
from ruhroh_assets.technical.totals import split_by

_RESOLUTION = 10**12  # of the key, as whole numbers

Pricer = Callable[[pa.Table, pa.Table], PricedUsage]  # from runs and spans
Columns = dict[str, pa.Array | pa.ChunkedArray]
_FIGURE = ("cost", "currency", "other_costs", "cost_basis")
# The `cost_source` of a run in the estimated view.
HARNESS: Final = "harness"
PRICES: Final = "prices"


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
    builders = {
        "estimated": _estimated,
        "declared": _declared,
        "reported": _reported,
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


def _recorded(runs: pa.Table, *, publishable: bool) -> Columns:
    """Return the costs that the runs record, of the kind that may or may not be published."""
    kind = pc.equal(pc.is_in(runs["cost_basis"], pa.array(PUBLISHABLE_BASES)), publishable)
    has_figure = pc.and_(kind, runs["cost"].is_valid())
    columns = {name: pc.if_else(has_figure, runs[name], None) for name in _FIGURE}
    return columns | {"cost_coverage": pc.if_else(has_figure, runs["cost_coverage"], "unavailable")}


def _reported(evidence: CostEvidence) -> Columns:
    return _recorded(evidence.runs, publishable=True)


def _estimated(evidence: CostEvidence) -> Columns:
    """Return the harness's figure, unless there is none or only the priced tokens are complete."""
    harness, priced = _recorded(evidence.runs, publishable=False), evidence.priced.runs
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


def _unavailable(runs: pa.Table) -> Columns:
    nothing = dict.fromkeys(_FIGURE, pa.nulls(len(runs), pa.string()))
    return nothing | {"cost_coverage": pa.repeat("unavailable", len(runs))}


def _declared(evidence: CostEvidence) -> Columns:
    """Return each run's share of a subscription's fee."""
    runs, fees = evidence.runs, evidence.fees
    if fees is None:
        return _unavailable(runs)
    cost, currency = (
        look_up(runs["run_id"], fees["run_id"], fees[name]) for name in ("amount", "currency")
    )
    return _unavailable(runs) | {
        "cost": cost,
        "currency": currency,
        "cost_basis": pc.if_else(cost.is_valid(), "manual", None),
        "cost_coverage": pc.if_else(cost.is_valid(), "complete", "unavailable"),
    }


def _billed(evidence: CostEvidence) -> Columns:
    """Return each run's charges before credits and tax.

    Where a target owes a charge that is no one run's, its runs' shares are only a part.
    """
    runs, shares = evidence.runs, evidence.shares
    if shares is None:
        return _unavailable(runs)
    shares, has_run = before_credits(shares), pc.field("run_id").is_valid()
    owed = sum_by(shares.filter(has_run), "run_id", "currency")
    cost, currency = (
        look_up(runs["run_id"], owed["run_id"], owed[name]) for name in ("amount", "currency")
    )
    first = np.asarray(pc.index_in(owed["run_id"], owed["run_id"].combine_chunks()))
    others: dict[str, dict[str, str]] = {}
    for line in owed.filter(first != np.arange(len(owed))).to_pylist():
        others.setdefault(line["run_id"], {})[line["currency"]] = line["amount"]
    ids, texts = (
        pa.chunked_array([x], pa.string()) for x in ([*others], [*map(json.dumps, others.values())])
    )
    whole = evidence.fully_billed - set(shares.filter(~has_run)["target"].to_pylist())
    complete = pc.is_in(runs["target"], pa.array(whole, pa.string()))
    coverage = pc.if_else(complete, "complete", "partial")
    return {
        "cost": cost,
        "currency": currency,
        "other_costs": look_up(runs["run_id"], ids, texts),
        "cost_basis": pc.if_else(cost.is_valid(), "billed", None),
        "cost_coverage": pc.if_else(cost.is_valid(), coverage, "unavailable"),
    }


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
