"""Exact sums over tables whose `amount` is decimal text."""

import itertools
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.money import exact_sum, money_text

SHARE_KEYS = ("bill", "target", "run_id", "currency", "kind", "match_class")
_ARROW_DIGITS = 38


def _most(numbers: pa.ChunkedArray) -> int:
    return pc.max(numbers).as_py() or 0


def decimal_places(amounts: pa.ChunkedArray) -> int:
    """The most that any has."""
    point = pc.find_substring(amounts, ".")
    after = pc.subtract(pc.binary_length(amounts), pc.add(point, 1))
    return _most(pc.if_else(pc.less(point, 0), 0, after))


def _summable(amounts: pa.ChunkedArray) -> pa.DataType | None:
    """A decimal type that no sum of these overflows, which Arrow would do in silence."""
    point, places = pc.find_substring(amounts, "."), decimal_places(amounts)
    before = _most(pc.if_else(pc.less(point, 0), pc.binary_length(amounts), point))
    fits = before + places + len(str(len(amounts))) <= _ARROW_DIGITS
    return pa.decimal128(_ARROW_DIGITS, places) if fits else None


def sum_by(table: pa.Table, *keys: str) -> pa.Table:
    """The `keys` in order, with their `amount` and number of `rows`. Currency must be a key."""
    assert "currency" in keys
    counts = ("rows", "sum") if "rows" in table.column_names else ("amount", "count")
    number = _summable(table["amount"])
    table = table.append_column("number", table["amount"].cast(number or pa.string()))
    amounts = ("number", "sum" if number else "list")
    groups = table.group_by(keys, use_threads=False).aggregate([amounts, counts])
    groups = groups.sort_by([(key, "ascending") for key in keys])
    found = groups["_".join(amounts)].combine_chunks()
    if number:
        sums = found.to_pylist()
    else:
        each = map(Decimal, found.flatten().to_pylist())
        sums = [exact_sum(itertools.islice(each, n)) for n in found.value_lengths().to_pylist()]
    return (
        groups.select(keys)
        .append_column("amount", pa.array(map(money_text, sums), pa.string()))
        .append_column("rows", groups["_".join(counts)])
    )


def shares_of(joins: pa.Table) -> pa.Table:
    """What whole rows come to for each run or target, and for nobody."""
    owned = joins.drop_columns(["target", "run_id"])
    owned = owned.rename_columns({"owner_target": "target", "owner_run_id": "run_id"})
    return sum_by(owned, *SHARE_KEYS)
