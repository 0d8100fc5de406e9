"""Exact sums over tables whose `amount` is decimal text."""

import itertools
from decimal import Decimal

import pyarrow as pa

from ruhroh_assets.core.money import exact_sum, money_text

SHARE_KEYS = ("bill", "target", "run_id", "currency", "kind", "match_class")


def sum_by(table: pa.Table, *keys: str) -> pa.Table:
    """The `keys` in order, with their `amount` and number of `rows`. Currency must be a key.

    The sums are Python's, since SQL's decimals round beyond 38 digits.
    """
    assert "currency" in keys
    counts = ("rows", "sum") if "rows" in table.column_names else ("amount", "count")
    groups = table.group_by(keys, use_threads=False).aggregate([("amount", "list"), counts])
    groups = groups.sort_by([(key, "ascending") for key in keys])
    lists = groups["amount_list"].combine_chunks()
    amounts = map(Decimal, lists.flatten().to_pylist())
    lengths = lists.value_lengths().to_pylist()
    sums = [money_text(exact_sum(itertools.islice(amounts, length))) for length in lengths]
    return (
        groups.select(keys)
        .append_column("amount", pa.array(sums, pa.string()))
        .append_column("rows", groups["_".join(counts)])
    )


def shares_of(joins: pa.Table) -> pa.Table:
    """What each run or target owes. With the shares that nobody owns, they sum to the bills."""
    owned = joins.drop_columns(["target", "run_id"])
    owned = owned.rename_columns({"owner_target": "target", "owner_run_id": "run_id"})
    return sum_by(owned, *SHARE_KEYS)
