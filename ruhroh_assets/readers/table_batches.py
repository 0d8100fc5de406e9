"""The columns of a run table whose runs are the sessions of a scale experiment."""

import pyarrow.compute as pc

from ruhroh_assets.readers.tabular import Column, Table

SCALE_COLUMNS = (
    Column("n", "integer"),
    Column("changes_passed", "integer"),
    Column("critical_regressions", "integer"),
    Column("child_agent_max_depth", "integer"),
    Column("child_agent_max_fanout", "integer"),
)


def check_batches(table: Table) -> None:
    passed, critical, n = (table.values[c] for c in ("changes_passed", "critical_regressions", "n"))
    remedy = "Correct it: each of the n changes passes, fails or is a critical regression."
    table.refuse(pc.greater(critical, n), "critical_regressions", "is more than n", remedy)
    beyond = pc.greater(passed, pc.subtract(n, critical.fill_null(0)))
    table.refuse(beyond, "changes_passed", "is more than n, less any critical regressions", remedy)
