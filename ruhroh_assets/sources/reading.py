"""What was read from sources, and the part of it that belongs to a window."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.artifact import FileRef, RowsRef, SourceRef
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import Row, rows_sha256, storable, to_table, where
from ruhroh_assets.core.window import TimeIndex, Window
from ruhroh_assets.readers.base import LeftOut, Reader, SourceFile, SourceSettings
from ruhroh_assets.technical.runs import ADDED_COLUMNS, rows_of_source


def digest_of(*values: Any) -> str:
    """Return a hash that tells whether an input has changed. Others can't check it."""
    return sha256(json.dumps(values, sort_keys=True, default=str))


def ref_of(file: SourceFile) -> FileRef:
    return {"path": file.ref, "sha256": file.sha256}


def counts_by_reason(left_out: Iterable[LeftOut]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for item in left_out:
        counts[item.reason] += item.count
    return dict(sorted(counts.items()))


def _without_unused_additions(rows: pa.Table) -> pa.Table:
    """Return the rows without any empty new column. Signed decisions hold these rows' hash."""
    added = (name for name in (*ADDED_COLUMNS, "invoice_hash") if name in rows.column_names)
    return rows.drop_columns([name for name in added if rows[name].null_count == len(rows)])


@dataclass(frozen=True)
class Reading:
    """What was read from one source."""

    id: str
    settings: SourceSettings
    reader: Reader[Any]
    tables: Mapping[str, pa.Table] = field(default_factory=dict)  # by `Row.TABLE`
    hashes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # of each unit's files
    faults: Sequence[Fault] = ()
    left_out: Sequence[LeftOut] = ()
    partial: bool = False  # its files may also hold other windows' rows
    facts: Mapping[str, Json] = field(default_factory=dict)  # of the units that have any

    def table(self, kind: type[Row]) -> pa.Table:
        return self.tables[kind.TABLE] if kind.TABLE in self.tables else to_table(kind)

    def with_table(self, kind: type[Row], rows: pa.Table) -> "Reading":
        return replace(self, tables={**self.tables, kind.TABLE: rows})

    def rows_among(self, table: pa.Table) -> pa.Table:
        """Return the table's rows that came from this source."""
        return rows_of_source(table, self.id)

    def within(self, window: Window) -> "Reading":
        """Return the rows that start in the window. A run's spans go where the run goes."""
        if not window.bounded:
            return self
        tables = {
            name: window.select(table) if "started_at" in table.column_names else table
            for name, table in self.tables.items()
        }
        if "runs" in tables and "spans" in tables:
            run = pc.field("run_id")
            of_its_runs = run.isin(tables["runs"]["run_id"].combine_chunks())
            tables["spans"] = self.tables["spans"].filter(
                of_its_runs | run.is_null() & window.condition
            )
        return self.narrowed(window, {name: table for name, table in tables.items() if len(table)})

    def narrowed(self, window: Window, tables: Mapping[str, pa.Table]) -> "Reading":
        """Return what belongs to a window with bounds, given its rows."""
        used = {file for table in tables.values() for file in table["file"].unique().to_pylist()}
        undated, faults, left_out = self._remarks
        return replace(
            self,
            tables=tables,
            hashes={unit: files for unit, files in self.hashes.items() if unit in used},
            faults=[self.faults[n] for n in sorted([*undated, *faults.rows(window).to_pylist()])],
            left_out=[self.left_out[n] for n in left_out.rows(window).to_pylist()],
            partial=self.reader.appendable,
        )

    @cached_property
    def _remarks(self) -> tuple[list[int], TimeIndex, TimeIndex]:
        """The faults of every window, and the times of faults and of what is left out."""
        faults, left_out = (
            TimeIndex(pa.array([item.at for item in items], pa.timestamp("us", "UTC")))
            for items in (self.faults, self.left_out)
        )
        return [n for n, fault in enumerate(self.faults) if fault.at is None], faults, left_out

    @cached_property
    def refs(self) -> list[SourceRef]:
        """Each file behind the rows, by hash.

        A file that grows across windows is named with the hash of this window's rows instead,
        so that next week's rows don't change this week's evidence.
        """
        if not self.partial:
            files = {path: digest for unit in self.hashes.values() for path, digest in unit.items()}
            return [{"path": path, "sha256": files[path]} for path in sorted(files)]
        return [self._rows_ref(path) for path in sorted(self.hashes)]

    def _rows_ref(self, path: str) -> RowsRef:
        parts = [where(self.tables[name], pc.field("file") == path) for name in sorted(self.tables)]
        rows = (storable(_without_unused_additions(part)) for part in parts if len(part))
        digest = sha256("".join(map(rows_sha256, rows)))
        return {"path": path, "rows": sum(map(len, parts)), "rowsSha256": digest}

    @property
    def is_empty(self) -> bool:
        return not (self.hashes or self.faults or self.left_out)

    @cached_property
    def digest(self) -> str:
        options = self.settings.model_dump(mode="json", exclude={"path"})
        # What other files, such as a job's retries, say about the rows of these.
        facts = {unit: self.facts[unit] for unit in self.hashes if unit in self.facts}
        return digest_of(options, self.refs, self.faults, self.left_out, facts)


@dataclass(frozen=True)
class Evidence:
    """What was read from all the sources of one section."""

    readings: Sequence[Reading]

    @property
    def supplied(self) -> bool:
        return bool(self.readings)

    def within(self, window: Window) -> "Evidence":
        return Evidence([reading.within(window) for reading in self.readings])

    def table(self, kind: type[Row]) -> pa.Table:
        return pa.concat_tables([to_table(kind), *(part.table(kind) for part in self.readings)])

    @property
    def faults(self) -> list[Fault]:
        return [fault for reading in self.readings for fault in reading.faults]

    @property
    def refs(self) -> list[SourceRef]:
        return [ref for reading in self.readings for ref in reading.refs]

    @property
    def left_out(self) -> dict[str, int]:
        """The number of records that gave no row, by reason."""
        return counts_by_reason(item for reading in self.readings for item in reading.left_out)

    @property
    def digest(self) -> str:
        return digest_of(
            self.supplied, [part.digest for part in self.readings if not part.is_empty]
        )
