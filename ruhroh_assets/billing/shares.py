"""A bill's amounts in tables: their exact sums, and their division into shares."""

import itertools
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import USAGE_KINDS
from ruhroh_assets.core.money import EXACT, exact_sum, money_text
from ruhroh_assets.core.tables import Numbers, appended, distinct, doubles, sums
from ruhroh_assets.prices.amounts import Amounts

SHARE_KEYS = ("bill", "target", "run_id", "currency", "kind", "match_class")
DAY, ALWAYS = 86_400_000_000, 2**58  # microseconds. No date is `ALWAYS` away from 1970.
_ARROW_DIGITS = 38
_PLACES = 9  # of a part, unless an amount has more


def day_numbers(times: pa.ChunkedArray) -> Numbers:
    """Return each time's UTC day since 1970, or NaN."""
    return doubles(pc.divide(times.cast(pa.int64()), DAY))


def day_text(day: float) -> str:
    """Return a day since 1970 as a date."""
    return str(np.datetime64(int(day), "D"))


def _most(numbers: pa.ChunkedArray) -> int:
    return pc.max(numbers).as_py() or 0


def decimal_places(amounts: pa.ChunkedArray) -> int:
    """Return the most decimal places that any amount has."""
    point = pc.find_substring(amounts, ".")
    after = pc.subtract(pc.binary_length(amounts), pc.add(point, 1))
    return _most(pc.if_else(pc.less(point, 0), 0, after))


def _summable(amounts: pa.ChunkedArray) -> pa.DataType | None:
    """Return a decimal type that no sum of these overflows, as Arrow would in silence, or None."""
    point, places = pc.find_substring(amounts, "."), decimal_places(amounts)
    before = _most(pc.if_else(pc.less(point, 0), pc.binary_length(amounts), point))
    fits = before + places + len(str(len(amounts))) <= _ARROW_DIGITS
    return pa.decimal128(_ARROW_DIGITS, places) if fits else None


def sum_by(table: pa.Table, *keys: str) -> pa.Table:
    """Return the `keys` in order, with their `amount` and `rows`. Currency must be a key."""
    assert "currency" in keys
    counts = ("rows", "sum") if "rows" in table.column_names else ("amount", "count")
    number = _summable(table["amount"])
    table = table.append_column("number", table["amount"].cast(number or pa.string()))
    amounts = ("number", "sum" if number else "list")
    groups = table.group_by(keys, use_threads=False).aggregate([amounts, counts])
    groups = groups.sort_by([(key, "ascending") for key in keys])
    found = groups["_".join(amounts)].combine_chunks()
    if number:
        totals = found.to_pylist()
    else:
        each = map(Decimal, found.flatten().to_pylist())
        totals = [exact_sum(itertools.islice(each, n)) for n in found.value_lengths().to_pylist()]
    texts = pa.array(map(money_text, totals), pa.string())
    return appended(groups.select(keys), amount=texts, rows=groups["_".join(counts)])


def shares_of(joins: pa.Table) -> pa.Table:
    """Return what whole rows come to for each run or target, and for nobody."""
    owned = joins.drop_columns(["target", "run_id"])
    owned = owned.rename_columns({"owner_target": "target", "owner_run_id": "run_id"})
    return sum_by(owned, *SHARE_KEYS)


def whole_units(amounts: pa.ChunkedArray, places: int) -> Numbers:
    """Return the amounts in units of the last place, as Python's integers, which have no limit."""
    return np.array([int(Decimal(t).scaleb(places, EXACT)) for t in amounts.to_pylist()], object)


def _divide(totals: Numbers, groups: Numbers, weights: Numbers) -> Numbers:
    """Divide each total by weight, with spare units to the largest remainders.

    `groups` ascend. Among equal remainders, the earlier part gets the spare unit.
    """
    divisors = np.maximum(sums(weights, groups, len(totals)), 1)[groups]
    products = totals[groups] * weights
    parts = products // divisors
    remainders = ((products - parts * divisors) * 2**62 // divisors).astype(np.int64)
    spare = (totals - sums(parts, groups, len(totals)))[groups].astype(np.int64)
    rank = np.empty(len(groups), np.int64)
    rank[np.lexsort((-remainders, groups))] = np.arange(len(groups)) - groups.searchsorted(groups)
    return np.asarray(parts + (rank < spare))


def apportion(amounts: pa.ChunkedArray, claims: pa.Table, weights: Numbers) -> pa.Table:
    """Return each distinct claim (a `group`, `target` and `run_id`) with its exact `amount`.

    `amounts[group]` is divided among the targets first, so that rounding among a target's runs
    can't move its total. A refund is divided as the same charge would be. Some weight in each group
    with claims must be above zero.
    """
    runs, of_claim = distinct(claims.select(["group", "target", "run_id"]))
    targets, of_run = distinct(runs.select(["group", "target"]))
    by_run = sums(weights.astype(object), of_claim, len(runs))
    places = max(_PLACES, decimal_places(amounts))
    totals = whole_units(amounts, places)
    by_target = _divide(
        np.abs(totals), np.asarray(targets["group"]), sums(by_run, of_run, len(targets))
    )
    units = _divide(by_target, of_run, by_run)
    text = Amounts(units, places, np.ones(len(units), bool)).text()
    negative = (totals < 0)[np.asarray(runs["group"])] & (units > 0)
    signed = pc.if_else(negative, pc.binary_join_element_wise("-", text, ""), text)
    firsts = of_run.searchsorted(of_run) == np.arange(len(runs))
    return appended(runs, amount=signed, first_of_target=firsts)


def before_credits(shares: pa.Table) -> pa.Table:
    """Return the shares that belong to the usage.

    An amount of another kind belongs only if its row names the run or call, and the run doesn't
    get back more than it was charged. A credit never does, since it may not come again. Nor does
    tax, which is levied after credits, and on top-ups.
    """
    kind = pc.field("kind")
    charged = kind.isin(USAGE_KINDS)
    named = ~charged & ~kind.isin(["credit", "tax"]) & (pc.field("match_class") == "exact")
    if len(shares.filter(named)):
        owed = sum_by(shares.filter(charged | named), "run_id", "currency")
        overpaid = owed["run_id"].filter(pc.starts_with(owed["amount"], "-"))
        named &= ~pc.field("run_id").isin(overpaid.drop_null().combine_chunks())
    return shares.filter(charged | named)
