"""The table of tasks to strata, for rebound accounting."""

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import model_validator

from ruhroh_assets.analysis.rebound.verdict import OF_TASKS, ReboundTerms
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.json_fields import plain_name
from ruhroh_assets.readers.run_table import TASK
from ruhroh_assets.readers.tabular import Column, TableSettings, load_table

_ALIASES = {"task_class": ("class", "category"), "risk_tier": ("risk",), "repository": ("repo",)}
_COLUMNS = [
    TASK,
    Column("scenario"),
    *(Column(name, aliases=_ALIASES.get(name, ())) for name in OF_TASKS),
]


class StrataSettings(TableSettings):
    format: str = "table"

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value


class ReboundSettings(ReboundTerms):
    strata: StrataSettings | None = None


def read_strata(file: SourceFile, settings: StrataSettings) -> pa.Table:
    """Return each task's strata, named as in the runs. `High` and `high` are one stratum."""
    table = load_table(file, settings, _COLUMNS)
    if not table.faults and not any(pc.count(table.values[name]).as_py() for name in OF_TASKS):
        remedy = "Fill one in, or name yours: `strata: {path: FILE, columns: {risk_tier: HEADER}}`."
        raise file.error(None, f"has no value under any of {listed(OF_TASKS)}", remedy)
    rows = [
        {name: row[name] and row[name].casefold() for name in OF_TASKS}
        | {"task": row["task"] and plain_name(row["task"]), "scenario": row["scenario"]}
        for row in table.values.to_pylist()
    ]
    first: dict[tuple[str, str], object] = {}
    differs = [first.setdefault((row["scenario"], row["task"]), row) != row for row in rows]
    problem = "is in other strata on an earlier row"
    table.refuse(pa.array(differs, pa.bool_()), "task", problem, "Keep one row for each task.")
    if table.faults:
        raise InputError(*table.faults)
    return pa.Table.from_pylist(rows, table.values.schema)
