"""Grouping rows by number, for sums in whole numbers of any size."""

import numpy as np
import pyarrow as pa

from ruhroh_assets.prices.amounts import Numbers


def distinct(table: pa.Table) -> tuple[pa.Table, Numbers]:
    """The distinct rows, sorted so that the table's order can't matter, and each row's place."""
    keys = table.column_names
    rows = table.append_column("row", pa.arange(0, len(table)))
    groups = rows.group_by(keys, use_threads=False).aggregate([("row", "list")])
    groups = groups.sort_by([(key, "ascending") for key in keys])
    members, positions = groups["row_list"].combine_chunks(), np.zeros(len(table), np.int64)
    positions[np.asarray(members.flatten())] = np.asarray(members.value_parent_indices())
    return groups.select(keys), positions


def sums(values: Numbers, groups: Numbers, count: int) -> Numbers:
    """For flags, whether any in the group is set."""
    totals = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(totals, groups, values)
    return totals
