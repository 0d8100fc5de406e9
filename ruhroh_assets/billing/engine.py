"""The join engine: which fact caused which row of a bill. It never sees an amount.

The first rule that finds anything decides a row's class:

1. `allocated`: the row's owner was declared beforehand.
2. `exact`: a fact has the row's request id hash or run id.
3. `bounded`: a fact has the row's identity, overlaps it in time, and has no other provider.
4. `unmatched`.

Where rule 2 or 3 finds facts of several owners, the row is `ambiguous`.
"""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Columns = Mapping[str, pa.Array | pa.ChunkedArray]

_COMPARED = {
    "request_id_hash": pa.string(),
    "run_id": pa.string(),
    "identity": pa.string(),  # every field that a bounded join needs to be equal, as one text
    "provider": pa.string(),
    "earliest": pa.int64(),  # microseconds since 1970, both ends included
    "latest": pa.int64(),
}
ROW_COLUMNS = {"allocated": pa.bool_()} | _COMPARED
FACT_COLUMNS = {"owner": pa.int64()} | _COMPARED


def _table(columns: Columns, types: Mapping[str, pa.DataType]) -> pa.Table:
    length = len(next(iter(columns.values())))
    absent = {name: pa.nulls(length, kind) for name, kind in types.items() if name not in columns}
    return pa.table({"position": pa.arange(0, length), **columns, **absent})


def query(
    connection: "DuckDBPyConnection", sql: str, wanted: Sequence[str], **tables: pa.Table
) -> pa.Table:
    """Return the `wanted` columns of a query over these tables."""
    for name, table in tables.items():
        connection.register(name, table)
    try:
        return connection.sql(sql).select(*wanted).to_arrow_table()
    finally:
        for name in tables:
            connection.unregister(name)


def join(
    connection: "DuckDBPyConnection", rows: Columns, facts: Columns, *, candidates: bool = False
) -> pa.Table:
    """Return each row's `match_class`, and its `owner` if it has exactly one, in order.

    `rows` needs the column `allocated` and `facts` needs `owner`; the others may be left out.
    `candidates` adds a list of all the owners found, in any order and with repeats. On a coarse
    bill those lists are far larger than the bill.
    """
    tables = {"bill_rows": _table(rows, ROW_COLUMNS), "facts": _table(facts, FACT_COLUMNS)}
    sql = resources.files(__package__).joinpath("join.sql").read_text(encoding="utf-8")
    wanted = ["match_class", "owner", *(["candidates"] if candidates else [])]
    return query(connection, sql, wanted, **tables)
