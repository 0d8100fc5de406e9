"""Tables move as Arrow. A table's columns are declared once, as a dataclass of one row."""

import dataclasses
import functools
import hashlib
import itertools
import operator
import typing
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from ruhroh_assets.core import limits

Cells = dict[str, Any]  # a row by its columns' names, where code chooses the columns
Numbers = NDArray[Any]
Column: TypeAlias = pa.Array | pa.ChunkedArray

_BATCH_ROWS, _GROUP_ROWS, _BLOCK_ROWS = 1 << 15, 1 << 18, 1 << 20
_LEAN_ROWS = 1 << 10  # in a smaller table, saving memory is not worth the time
_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", "UTC"),
}
_SHAREABLE = set(_TYPES.values()) - {pa.float64()}  # 0.0 equals -0.0

_UNSTORED = ("place", "system")  # they serve only while the sources are read and checked


@dataclasses.dataclass(slots=True, kw_only=True)
class Row:
    """One row of a table.

    A field is `str`, a `Literal` of text, `int`, `float`, `bool` or `datetime`, and may be `None`.
    """

    TABLE: ClassVar[str]

    file: str  # sources/<source id>/<path within it>
    place: str | None = None  # such as "row 7", for messages; not stored, so order doesn't matter


def _arrow_type(hint: Any) -> pa.DataType:
    if typing.get_origin(hint) is Literal:
        return pa.string()
    return _TYPES[hint] if hint in _TYPES else _arrow_type(typing.get_args(hint)[0])


@functools.cache
def schema_of(kind: type[Row]) -> pa.Schema:
    hints = typing.get_type_hints(kind)
    return pa.schema([(f.name, _arrow_type(hints[f.name])) for f in dataclasses.fields(kind)])


@functools.cache
def _no_rows(kind: type[Row]) -> pa.Table:
    return schema_of(kind).empty_table()  # type: ignore[arg-type]


def to_table(kind: type[Row], rows: Sequence[Row] = ()) -> pa.Table:
    empty = _no_rows(kind)  # type: ignore[arg-type]  # the class is hashable, unlike its rows
    if not rows:
        return empty
    schema = empty.schema
    columns = [list(map(operator.attrgetter(name), rows)) for name in schema.names]
    return pa.table(columns, schema=schema)


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pyarrow.parquet.ParquetWriter(sink, table.schema, compression="zstd") as writer:
        for start in range(0, len(table) or 1, _GROUP_ROWS):
            # One chunk, so that the bytes don't depend on how the rows arrived.
            writer.write_table(table.slice(start, _GROUP_ROWS).combine_chunks())
    return bytes(sink.getvalue())


def arrow_file(content: bytes | memoryview) -> pa.BufferReader:
    """Return a file for Arrow's readers, over a copy of the bytes that Arrow owns."""
    # An Arrow thread that releases Python's bytes needs the GIL, and aborts an exiting process.
    sink = pa.BufferOutputStream()
    sink.write(content)
    return pa.BufferReader(sink.getvalue())


def from_parquet(content: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    file = pyarrow.parquet.ParquetFile(arrow_file(content))
    if file.metadata.num_rows <= _GROUP_ROWS:
        return lean(file.read(columns))
    whole = file.schema_arrow
    schema = pa.schema(map(whole.field, columns or whole.names), whole.metadata)
    return _lean_table(schema, (file.read([name])[0] for name in schema.names))


def rows_sha256(table: pa.Table) -> str:
    """Return the hash of the rows as CSV, whose bytes name no library version as Parquet's do."""
    # Times are written as microseconds since 1970, which is ten times as fast as spelling them out.
    fields = ((f.name, pa.int64() if f.type == _TYPES[datetime] else f.type) for f in table.schema)
    table = table.cast(pa.schema(fields))
    digest = hashlib.sha256()
    options = pyarrow.csv.WriteOptions(include_header=False)
    for batch in table.to_batches(max_chunksize=65_536):
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(batch, sink, options)
        digest.update(sink.getvalue())
    return digest.hexdigest()


def _varies(column: pa.ChunkedArray) -> bool:
    if column.null_count == len(column):
        return False
    parts = (column[:100], column)  # most columns differ within their first values
    return bool(column.null_count) or not all(pc.all(pc.equal(p, column[0])).as_py() for p in parts)


@functools.lru_cache(64)
def _block(value: pa.Scalar, size: int) -> pa.Array:
    return pa.repeat(value, size)


def _repeated(value: pa.Scalar, count: int) -> pa.ChunkedArray:
    """Return a column of one value, in memory that all such columns share."""
    block = _block(value, size := min(1 << (count - 1).bit_length(), _BLOCK_ROWS))
    return pa.chunked_array([block[: count - start] for start in range(0, count, size)])


def _lean_table(
    schema: pa.Schema, columns: Iterable[pa.ChunkedArray], rows: pa.Array | None = None
) -> pa.Table:
    """Return these rows of the columns, or else all. Constant and equal columns share memory."""
    given, made = list[pa.ChunkedArray](), list[pa.ChunkedArray]()
    arrays = []
    for column in columns:
        if column.type not in _SHAREABLE:
            arrays.append(column if rows is None else column.take(rows))
        elif not _varies(column):
            arrays.append(_repeated(column[0], len(column if rows is None else rows)))
        elif column in given:  # a call's trace often has the call's own id
            arrays.append(made[given.index(column)])
        else:
            given.append(column)
            made.append(column if rows is None else column.take(rows))
            arrays.append(made[-1])
        if len(column) > _GROUP_ROWS:  # Arrow would keep what it has freed for a while
            pa.default_memory_pool().release_unused()
    return pa.table(arrays, schema=schema)


def lean(table: pa.Table) -> pa.Table:
    """Return an equal table, whose constant and equal columns take no memory of their own."""
    return _lean_table(table.schema, table.columns) if len(table) >= _LEAN_ROWS else table


def take(table: pa.Table, rows: "pa.Array | NDArray[Any]") -> pa.Table:
    """Return the rows at these positions, and copy as little as possible."""
    if not len(rows):
        return table.schema.empty_table() if len(table) else table
    if len(table) < _LEAN_ROWS:
        return table.take(rows)
    steps = np.diff(positions := np.asarray(rows).astype(np.int64))
    if (steps == 1).all():
        return table.slice(positions[0], len(rows))
    if len(rows) > _GROUP_ROWS or (steps < 0).any():
        return _lean_table(table.schema, table.columns, rows)
    # Arrow would first join all the chunks of each column, however few rows are taken.
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    shares = np.split(positions, positions.searchsorted(starts[1:-1]))
    parts = zip(batches, shares, starts, strict=False)
    taken = [batch.take(share - start) for batch, share, start in parts if len(share)]
    return lean(pa.Table.from_batches(taken).combine_chunks())


def where(table: pa.Table, condition: pc.Expression) -> pa.Table:
    """Return `table.filter(condition)`, which always copies every column, as `take` would."""
    if len(table) < _LEAN_ROWS:
        return table.filter(condition) if len(table) else table
    from pyarrow import acero

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(table))
    plan = acero.Declaration("project", acero.ProjectNodeOptions([condition]), [source])
    return take(table, pc.indices_nonzero(plan.to_table(use_threads=False)[0]))


def values_of(column: pa.ChunkedArray) -> Iterator[Any]:
    """Yield the column's values, without holding them all."""
    for start in range(0, len(column), _BATCH_ROWS):
        yield from column.slice(start, _BATCH_ROWS).to_pylist()


def codes_of(column: pa.ChunkedArray) -> NDArray[np.int32]:
    """Return a number for each row, which counts the distinct values in order of appearance."""
    chunks = pc.dictionary_encode(column, null_encoding="encode").chunks
    return np.concatenate([np.zeros(0, np.int32), *(chunk.indices for chunk in chunks)])


def count_distinct(column: pa.ChunkedArray) -> int:
    """Return the number of distinct texts, null among them. Parts are counted one at a time."""
    ends = pc.utf8_slice_codeunits(column, -1).fill_null("")
    parts = (column.filter(pc.equal(ends, end)) for end in ends.unique())
    return sum(pc.count_distinct(part, "all").as_py() for part in parts)


def among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return whether each value is one of `others`. Null never is."""
    return pc.is_in(values, others.combine_chunks(), skip_nulls=True)


def is_among(column: pa.ChunkedArray, values: Iterable[str]) -> pa.ChunkedArray:
    """Return which cells of a column of text have one of these values, which may be none."""
    return pc.is_in(column, pa.array(list(values), pa.string()))


def only(values: pa.ChunkedArray, wanted: pa.ChunkedArray | Numbers) -> pa.ChunkedArray:
    """Return the values, with null wherever `wanted` is false."""
    return pc.if_else(wanted, values, pa.scalar(None, values.type))


def look_up(keys: pa.ChunkedArray, known: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.Array:
    """Return, for each key, the value beside its first place in `known`, or null."""
    found = pc.index_in(keys, known.combine_chunks(), skip_nulls=True)
    return values.take(found).combine_chunks()


def counts_by_value(column: pa.ChunkedArray) -> dict[str, int]:
    """Return how often a column of text has each value, in order of appearance."""
    return {row["values"]: row["counts"] for row in pc.value_counts(column).to_pylist()}


def counts_of(column: Column) -> Numbers:
    """Return a column as integers, with 0 for what is absent."""
    return np.asarray(column.cast(pa.int64()).fill_null(0))


def flags_of(column: Column) -> Numbers:
    """Return a column of booleans, with false for what is absent."""
    return np.asarray(column.fill_null(False))


def days_of(times: Column) -> Column:
    """Return the UTC day of each time."""
    return times.cast(pa.timestamp("us")).cast(pa.date32())


def doubles(cells: Column) -> Numbers:
    """Return numbers or decimal texts as doubles, which serve only to compare. Null is NaN."""
    return np.asarray(cells.cast(pa.float64()).fill_null(np.nan))


def distinct(table: pa.Table) -> tuple[pa.Table, Numbers]:
    """Return the distinct rows, sorted so that order can't matter, and each row's place there."""
    keys = table.column_names
    rows = table.append_column("row", pa.arange(0, len(table)))
    groups = rows.group_by(keys, use_threads=False).aggregate([("row", "list")])
    groups = groups.sort_by([(key, "ascending") for key in keys])
    members, positions = groups["row_list"].combine_chunks(), np.zeros(len(table), np.int64)
    positions[np.asarray(members.flatten())] = np.asarray(members.value_parent_indices())
    return groups.select(keys), positions


def sums(values: Numbers, groups: Numbers, count: int) -> Numbers:
    """Return the sum of each group's values. For flags, that is whether any is set."""
    totals = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(totals, groups, values)
    return totals


def with_column(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Return the table with other values in one of its columns."""
    return table.set_column(table.column_names.index(name), name, values)


def appended(table: pa.Table, **columns: Column | Numbers) -> pa.Table:
    """Return the table with these further columns."""
    for name, values in columns.items():
        table = table.append_column(name, [values] if isinstance(values, np.ndarray) else values)
    return table


def order_of(table: pa.Table, keys: Sequence[tuple[str, str]]) -> pa.Array:
    """Return the rows' positions, sorted by these columns and directions."""
    # Sorting by a constant column changes nothing, and costs the most: every comparison is a tie.
    if len(table) >= _LEAN_ROWS:
        keys = [key for key in keys if _varies(table[key[0]])]
    return pc.sort_indices(table, keys) if keys else pa.arange(0, len(table))


def storable(table: pa.Table) -> pa.Table:
    """Return the rows sorted and without their places, so that file order can't matter."""
    rows = table.select([name for name in table.column_names if name not in _UNSTORED])
    return take(rows, order_of(rows, [(name, "ascending") for name in rows.column_names]))


def _text_bytes(values: pa.Array) -> int:
    """Return the size of the text, with each entry of a dictionary as often as it is used."""
    if isinstance(values, pa.ExtensionArray):
        return _text_bytes(values.storage)
    if pa.types.is_struct(values.type):
        return sum(map(_text_bytes, values.flatten()))
    if pa.types.is_nested(values.type):
        return _text_bytes(values.values)
    if pa.types.is_dictionary(values.type):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    return int(values.nbytes)


def _unpacked_sizes(
    content: bytes, footer: pyarrow.parquet.FileMetaData, columns: Sequence[int]
) -> Iterator[int]:
    """Yield what the columns take in memory, in pieces that are read one at a time."""
    source, groups = arrow_file(content), range(footer.num_row_groups)
    for index in columns:
        column = footer.schema.column(index)
        chunks = [footer.row_group(group).column(index) for group in groups]
        if column.physical_type != "BYTE_ARRAY":
            yield sum(chunk.num_values for chunk in chunks) * max(column.length, 8)
            continue
        # A repeated text is stored once, so it is read as a dictionary. Arrow can't do that for
        # deltas, where any value may be as long as its chunk.
        has_deltas = any("DELTA" in name for chunk in chunks for name in chunk.encodings)
        as_dictionary = None if has_deltas else [column.path]
        parquet = pyarrow.parquet.ParquetFile(
            source, metadata=footer, read_dictionary=as_dictionary
        )
        for group, chunk in enumerate(chunks):
            few = max(64, 256 * limits.MIB // max(chunk.total_uncompressed_size, 1))
            rows = min(few, _BATCH_ROWS) if has_deltas else _BATCH_ROWS
            for batch in parquet.iter_batches(rows, [group], [column.path], use_threads=False):
                yield sum(map(_text_bytes, batch.columns))


def check_parquet_size(file: str, content: bytes, fields: Collection[str] | None = None) -> None:
    """Raise `PastLimit` if reading these fields would pass a limit, or Arrow's error if damaged."""
    footer = pyarrow.parquet.read_metadata(arrow_file(content))
    limits.check_shape(file, footer.num_rows, footer.num_columns)
    wanted = ("",) if fields is None else tuple(f"{field}." for field in fields)
    paths = (f"{footer.schema.column(index).path}." for index in range(footer.num_columns))
    columns, stated = [index for index, path in enumerate(paths) if path.startswith(wanted)], 0
    for index in columns:
        chunks = [footer.row_group(group).column(index) for group in range(footer.num_row_groups)]
        limits.check_shape(file, sum(chunk.num_values for chunk in chunks), 1)  # a list's items
        stated += sum(chunk.total_uncompressed_size for chunk in chunks)
    limits.check_unpacked(file, stated, len(content))
    sizes = itertools.accumulate(_unpacked_sizes(content, footer, columns))
    if any(size > limits.FILE_BYTES for size in sizes):
        raise limits.too_large(file, limits.FILE_BYTES, "unpacks to a size")
