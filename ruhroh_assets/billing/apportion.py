"""An amount in proportional parts that sum exactly to it: the method of largest remainders."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.groups import distinct, sums
from ruhroh_assets.billing.shares import decimal_places
from ruhroh_assets.core.money import EXACT
from ruhroh_assets.prices.amounts import Amounts, Numbers

PLACES = 9  # of a part, unless an amount has more


def whole_units(amounts: pa.ChunkedArray, places: int) -> Numbers:
    """As Python's integers, which have no limit."""
    return np.array([int(Decimal(t).scaleb(places, EXACT)) for t in amounts.to_pylist()], object)


def _divide(totals: Numbers, groups: Numbers, weights: Numbers) -> Numbers:
    """`groups` ascend. Among equal remainders, the earlier part gets the spare unit."""
    divisors = np.maximum(sums(weights, groups, len(totals)), 1)[groups]
    products = totals[groups] * weights
    parts = products // divisors
    remainders = ((products - parts * divisors) * 2**62 // divisors).astype(np.int64)
    spare = (totals - sums(parts, groups, len(totals)))[groups].astype(np.int64)
    rank = np.empty(len(groups), np.int64)
    rank[np.lexsort((-remainders, groups))] = np.arange(len(groups)) - groups.searchsorted(groups)
    return np.asarray(parts + (rank < spare))


def apportion(amounts: pa.ChunkedArray, claims: pa.Table, weights: Numbers) -> pa.Table:
    """Each distinct claim, with its `amount`. A claim is a `group`, a `target` and a `run_id`.

    `amounts[group]` is divided among the targets first, so that rounding among a target's runs
    can't move its total. A refund is divided as the same charge would be. Some weight in each
    group with claims must be above zero.
    """
    runs, of_claim = distinct(claims.select(["group", "target", "run_id"]))
    targets, of_run = distinct(runs.select(["group", "target"]))
    by_run = sums(weights.astype(object), of_claim, len(runs))
    places = max(PLACES, decimal_places(amounts))
    totals = whole_units(amounts, places)
    by_target = _divide(
        np.abs(totals), np.asarray(targets["group"]), sums(by_run, of_run, len(targets))
    )
    units = _divide(by_target, of_run, by_run)
    text = Amounts(units, places, np.ones(len(units), bool)).text()
    negative = (totals < 0)[np.asarray(runs["group"])] & (units > 0)
    signed = pc.if_else(negative, pc.binary_join_element_wise("-", text, ""), text)
    firsts = of_run.searchsorted(of_run) == np.arange(len(runs))
    return runs.append_column("amount", signed).append_column("first_of_target", [firsts])
