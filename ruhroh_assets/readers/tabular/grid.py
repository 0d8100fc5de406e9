"""A file's cells as text, before any has a meaning: from CSV, JSONL, Parquet or xlsx."""

import contextlib
import csv
import io
import itertools
import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ruhroh_assets.core import limits
from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.json_text import Decoder, JsonPastLimit, decoded
from ruhroh_assets.core.tables import arrow_file, check_parquet_size
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.readers.base import EXPORT_AGAIN, GZIP, SourceFile, Unit
from ruhroh_assets.readers.tabular.columns import Column, Header, TableSettings, header_key

_HEADER_ROWS = 50  # the header is among these
_BATCH_ROWS = 20_000
_EXCEL_ROWS = 1 << 20
_HEAD_BYTES = 1 << 18
_SNIFFED_BYTES = 1 << 16
_ONE_A_LINE = "Write one object on each line. If the file was cut short, export it again."
_TABLE_NAME = re.compile(
    r"\.(csv|tsv|tab|txt|jsonl|ndjson|parquet|xls[xm]?|ods)(\.gz)?$", re.IGNORECASE
)
PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A number keeps the digits that were written.
_DECODER = Decoder(str, parse_int=str, parse_constant=str)
_LONGEST_NAME = 1_000  # every inner field repeats it


@dataclass
class Grid:
    header: list[str]
    columns: list[pa.ChunkedArray]
    numbers: pa.Array  # of each row, as an editor or a spreadsheet shows it
    noun: str = "row"
    separator: str | None = None  # None where the format has numbers of its own
    faults: list[Fault] = field(default_factory=list)
    titles: Sequence[str] = ()  # the lines above the header


def _note_fault(faults: list[Fault], fault: Fault) -> None:
    """Keep a fault in a row's shape. A file with many of them is not worth reading on."""
    faults.append(fault)
    if len(faults) >= LISTED_FAULTS:
        raise InputError(*faults)


def _likeness(row: Sequence[str], wanted: Collection[str]) -> tuple[int, int]:
    """Return how much a row looks like the header: its wanted names, then its filled cells."""
    keys = {header_key(cell) for cell in row[: limits.COLUMNS]} - {""}
    return len(keys.intersection(wanted)), len(keys)


def _find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    return max(range(len(rows)), key=lambda index: _likeness(rows[index], wanted))


def _kept_columns(header: Sequence[str], keep: Collection[str] | None) -> list[int]:
    """Return the positions of the columns to read. The first has any title or total's label."""
    return [
        index
        for index, name in enumerate(header)
        if keep is None or not index or header_key(name) in keep
    ]


def _from_rows(file: SourceFile, header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Grid:
    """Return a grid of numbered rows, each cut or padded to the header's width."""
    width, numbers, remaining = len(header), list[int](), iter(rows)
    chunks: list[list[pa.Array]] = [[] for _ in header]
    while batch := list(itertools.islice(remaining, _BATCH_ROWS)):
        numbers += (number for number, _ in batch)
        limits.check_shape(file.ref, len(numbers), width)
        even = (row[:width] + [""] * (width - len(row)) for _, row in batch)
        for column, cells in zip(chunks, zip(*even, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    columns = [pa.chunked_array(column, pa.string()) for column in chunks]
    return Grid(header, columns, pa.array(numbers, pa.int64()))


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    row: int  # the header's
    offset: int  # of the first byte below it


def _find_layout(text: bytes, wanted: Collection[str]) -> _Layout:
    """Return the separator and the row that give the best header."""
    lines = text[:_HEAD_BYTES].splitlines(keepends=True)
    declared = re.match(rb'"?sep=([ -~\t])', text, re.IGNORECASE)
    layouts = [_Layout(",", [], 0, 0)]
    for separator in declared[1].decode() if declared else ",;\t|":
        texts = (line.decode(errors="replace") for line in lines)
        rows = csv.reader(texts, delimiter=separator, skipinitialspace=separator != " ")
        with contextlib.suppress(csv.Error):
            for number, row in enumerate(itertools.islice(rows, _HEADER_ROWS), 1):
                offset = sum(map(len, lines[: rows.line_num]))
                layouts.append(_Layout(separator, [cell.strip() for cell in row], number, offset))
    return layouts[_find_header([layout.header for layout in layouts], wanted)]


def _count_rows(content: bytes) -> int:
    """Return the number of lines that aren't empty and don't end within quotes."""
    data, rows, quotes = np.frombuffer(content, np.uint8), 0, 0
    mark = ord("\n" if b"\n" in content else "\r")
    for start in range(0, len(data), 4 * limits.MIB):
        piece = data[start : start + 4 * limits.MIB]
        ends, opened = np.flatnonzero(piece == mark), np.flatnonzero(piece == ord('"'))
        outside = (quotes + np.searchsorted(opened, ends)) % 2 == 0
        before = data[start + ends - 1 - (data[start + ends - 1] == ord("\r"))]
        rows, quotes = rows + int((outside & (before != mark)).sum()), quotes + len(opened)
    return rows


def _check_cells(
    file: SourceFile, content: bytes, wanted: Collection[str], keep: Collection[str] | None
) -> None:
    """Raise `PastLimit` if delimited text has too many cells, before any of them is read."""
    lines = content.count(b"\n") or content.count(b"\r")
    if lines * limits.COLUMNS <= limits.CELLS:
        return
    layout = _find_layout(decoded(content[:_HEAD_BYTES], errors="replace").encode(), wanted)
    width = len(_kept_columns(layout.header, keep))
    if lines * width > limits.CELLS:
        limits.check_shape(file.ref, _count_rows(content) - layout.row, width)


def _read_delimited(
    file: SourceFile, text: bytes, wanted: Collection[str], keep: Collection[str] | None
) -> Grid:
    """Return the cells of CSV or TSV, whichever separator it has."""
    layout, faults = _find_layout(text, wanted), list[Fault]()
    if not layout.header:
        raise file.error(None, "has no header row", EXPORT_AGAIN)
    limits.check_shape(file.ref, 0, len(layout.header))
    kept = _kept_columns(layout.header, keep)
    if not (cells := _read_regular(text, layout, kept)):
        rows = _checked_rows(file, text, layout, faults)
        if keep is not None:
            rows = ((number, [row[i] for i in kept if i < len(row)]) for number, row in rows)
        cells = _from_rows(file, [layout.header[index] for index in kept], rows)
    cells.separator, cells.faults = layout.separator, faults
    cells.titles = text[: layout.offset].decode().splitlines()[: layout.row - 1]
    return cells


def _read_regular(text: bytes, layout: _Layout, kept: list[int]) -> Grid | None:
    """Return the grid quickly if each line is one whole row, or else None.

    Arrow forgives a quote that never closes and swallows the rows after it, hence the counts.
    """
    lines = text.count(b"\n", layout.offset) + (not text.endswith(b"\n"))
    # Arrow gives an empty line a cell in every column.
    too_many = lines * len(layout.header) > 2 * len(text) or lines * len(kept) > limits.CELLS
    if too_many or b"\n" not in text:
        return None
    if text.count(b'"', text.rfind(b"\n", 0, -1) + 1) % 2:
        return None
    names = [str(index) for index in range(len(layout.header))]
    try:
        table = pyarrow.csv.read_csv(
            arrow_file(memoryview(text)[layout.offset :]),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[index] for index in kept],
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != lines:
        return None
    if any(pc.any(pc.starts_with(cells, ' "')).as_py() for cells in table.columns):
        return None  # Arrow takes a quote after a space for text
    numbers = pa.arange(layout.row + 1, layout.row + 1 + len(table))
    return Grid([layout.header[index] for index in kept], table.columns, numbers)


def _checked_rows(
    file: SourceFile, text: bytes, layout: _Layout, faults: list[Fault]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each filled row with its number, and add to `faults` those of the wrong shape."""
    csv.field_size_limit(limits.LINE_BYTES)
    source = io.BytesIO(text)
    source.seek(layout.offset)
    lines = io.TextIOWrapper(source, encoding="utf-8", newline="")
    separator = layout.separator
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    width, number = len(layout.header), layout.row
    named = max((index for index, name in enumerate(layout.header, 1) if name), default=0)
    row: list[str] = []
    try:
        for number, row in enumerate(rows, layout.row + 1):
            if "".join(row[width:]).strip():
                problem = f"has {len(row)} cells, and the header has {width}"
                remedy = f"Put quotes around any cell that holds {separator!r}."
                _note_fault(faults, Fault(file.ref, f"row {number}", problem, remedy))
            elif "".join(row).strip():
                yield number, row
    except csv.Error:
        most = limits.size_text(limits.LINE_BYTES)
        problem = f"has a misplaced or unclosed quote, or a cell over the limit of {most}"
        remedy = "Mend the quotes. If the file was cut short, export it again."
        raise file.error(f"row {number + 1}", problem, remedy) from None
    # Some programs leave off a row's empty last cells. They still end the line.
    if "".join(row).strip() and len(row) < named and not text.endswith((b"\n", b"\r")):
        problem = f"ends after {counted(len(row), 'cell')} of {named}, so the file looks cut short"
        remedy = "Export it again, or complete the row and end the line."
        faults.append(Fault(file.ref, f"row {number}", problem, remedy))


def _json_text(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _flat(record: dict[str, object], prefix: str = "") -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if type(value) is str or value is None:
            cells[prefix + key] = value
        elif type(value) is dict and len(prefix) + len(key) < _LONGEST_NAME:
            cells |= _flat(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = _json_text(value)
    return cells


def _json_cells(line: bytes) -> dict[str, str | None] | None:
    try:
        record = _DECODER.load(line.decode())
    except (json.JSONDecodeError, UnicodeError):
        return None
    return _flat(record) if isinstance(record, dict) else None


def read_jsonl(file: SourceFile, text: bytes) -> Grid:
    """Return a row for each line. A nested field's column is named by its dotted path."""
    faults, numbers = list[Fault](), list[int]()
    lines = io.BytesIO(text if b"\n" in text else text.replace(b"\r", b"\n"))

    def records() -> Iterator[dict[str, str | None]]:
        for number, line in enumerate(lines, 1):
            try:
                record = _json_cells(line)
            except JsonPastLimit as error:
                raise error.at(file.ref, f"line {number}") from None
            if record is not None:
                numbers.append(number)
                yield record
            elif line.strip():
                problem = "is not a whole JSON object"
                _note_fault(faults, Fault(file.ref, f"line {number}", problem, _ONE_A_LINE))

    chunks: dict[str, list[pa.Array]] = {}
    remaining, least_rows = records(), text.count(b"\n{")
    while batch := list(itertools.islice(remaining, _BATCH_ROWS)):
        new = sorted(set().union(*batch) - chunks.keys())
        limits.check_shape(file.ref, max(len(numbers), least_rows), len(chunks) + len(new))
        chunks |= {name: [pa.nulls(len(numbers) - len(batch), pa.string())] for name in new}
        for name, column in chunks.items():
            column.append(pa.array([record.get(name) for record in batch], pa.string()))
    columns = [pa.chunked_array(column) for column in chunks.values()]
    return Grid(list(chunks), columns, pa.array(numbers, pa.int64()), "line", faults=faults)


def _unnested(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    if not pa.types.is_nested(column.type):
        return column.cast(pa.string())
    values = column.to_pylist(maps_as_pydicts="lossy")
    return pa.chunked_array([[None if v is None else _json_text(v) for v in values]], pa.string())


def _fields_to_read(schema: pa.Schema, keep: Collection[str] | None) -> list[str] | None:
    """Return the outer fields to read. What is kept may lie within any struct."""
    if keep is None:
        return None
    kept = _kept_columns(schema.names, keep)
    return [f.name for index, f in enumerate(schema) if index in kept or pa.types.is_struct(f.type)]


def _read_parquet(file: SourceFile, content: bytes, keep: Collection[str] | None) -> Grid:
    """Return the cells as text. A struct's fields become columns."""
    try:
        parquet = pyarrow.parquet.ParquetFile(arrow_file(content))
        fields = _fields_to_read(parquet.schema_arrow, keep)
        check_parquet_size(file.ref, content, fields)
        table = _unnested(parquet.read(fields, use_threads=False))
        columns = [_as_text(column) for column in table.columns]
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        problem = "is damaged, cut short, or has a Parquet column that can't be read as text"
        raise file.error(None, problem, EXPORT_AGAIN) from None
    return Grid(table.column_names, columns, pa.arange(1, len(table) + 1))


def _check_workbook_size(file: SourceFile, content: bytes) -> None:
    """Raise if a part unpacks past the limit or its stated size, before openpyxl reads it."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        limits.check_unpacked(file.ref, sum(part.file_size for part in members), len(content))
        for member in members:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            member.file_size += 1
            with archive.open(member) as stream:
                if sum(map(len, iter(partial(stream.read, limits.MIB), b""))) >= member.file_size:
                    raise zipfile.BadZipFile


@contextlib.contextmanager
def _sheets(file: SourceFile, content: bytes) -> Iterator[list[Any]]:
    import openpyxl  # slow to import, and most studies have no workbook

    try:
        _check_workbook_size(file, content)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            yield list(book.worksheets)
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its ZIP and XML parsers raise
        problem = "is damaged, cut short, or not an xlsx workbook"
        raise file.error(None, problem, "Save it again as xlsx or CSV.") from None


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state too small a range
    for row in sheet.iter_rows(values_only=True):
        yield ["" if value is None else str(value) for value in row[: limits.COLUMNS + 1]]


def _sheet_header(sheet: Any, wanted: Collection[str]) -> tuple[int, list[str]]:
    top = list(itertools.islice(_sheet_rows(sheet), _HEADER_ROWS)) or [[]]
    index = _find_header(top, wanted)
    return index + 1, [cell.strip() for cell in top[index]]


def _choose_sheet(
    file: SourceFile, sheets: list[Any], wanted: Collection[str], name: str | None
) -> Any:
    """Return the named sheet, or else the only one that could be the table."""
    if name:
        fitting = [sheet for sheet in sheets if header_key(sheet.title) == header_key(name)]
        problem = f"has no sheet {name!r}"
    else:
        scores = [_likeness(_sheet_header(sheet, wanted)[1], wanted)[0] for sheet in sheets]
        # A sheet with most of the best one's columns may hold more rows of the same table.
        best = max(scores)
        fitting = [sheet for sheet, n in zip(sheets, scores, strict=True) if 3 * n >= 2 * best]
        fitting = fitting if best else sheets[:1]
        problem = f"has {len(fitting)} sheets that could be the table"
    if len(fitting) != 1:
        titles = listed(repr(sheet.title) for sheet in fitting or sheets)
        remedy = f"Set `sheet` on this source to one of {titles}, with a source for each sheet."
        raise file.error(None, problem, remedy)
    return fitting[0]


def _filled_rows(
    file: SourceFile, rows: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that have text, within the limit: a workbook stores a repeated text once."""
    size = 0
    for number, row in rows:
        if length := sum(map(len, row)):
            limits.check_unpacked(file.ref, size := size + length, len(file.content))
            yield number, row


def _read_workbook(
    file: SourceFile, content: bytes, wanted: Collection[str], name: str | None
) -> Grid:
    """Return the cells of one sheet, below its header."""
    with _sheets(file, content) as sheets:
        sheet = _choose_sheet(file, sheets, wanted, name)
        row, header = _sheet_header(sheet, wanted)
        if not header:
            raise file.error(None, "has no header row", EXPORT_AGAIN)
        limits.check_shape(file.ref, 0, len(header))
        if len(header) * _EXCEL_ROWS > limits.CELLS:
            count = sum(map(any, itertools.islice(_sheet_rows(sheet), row, _EXCEL_ROWS)))
            limits.check_shape(file.ref, count, len(header))
        below = itertools.islice(enumerate(_sheet_rows(sheet), 1), row, _EXCEL_ROWS)
        cells = _from_rows(file, header, _filled_rows(file, below))
        cells.titles = [" ".join(title) for title in itertools.islice(_sheet_rows(sheet), row - 1)]
        return cells


def wanted_keys(columns: Sequence[Column], mapped: Iterable[str] = ()) -> set[str]:
    names = (name for column in columns for name in column.headers)
    return {header_key(name) for name in (*names, *mapped)}


def table_units(
    files: Sequence[SourceFile], columns: Sequence[Column], settings: TableSettings
) -> list[Unit]:
    """Return a unit for the one file that the study names, or for each of a folder's tables.

    A file whose name isn't a table's, such as `part-0001`, is one if its header says so.
    """
    wanted = wanted_keys(columns, settings.columns.values())

    def is_table(file: SourceFile) -> bool:
        try:
            return len(wanted.intersection(map(header_key, read_header(file, wanted).names))) > 1
        except limits.PastLimit:
            return False  # such as an archive that lies beside the tables

    return [Unit(f) for f in files if len(files) == 1 or _TABLE_NAME.search(f.name) or is_table(f)]


def _utf8(file: SourceFile, content: bytes, encoding: str | None) -> bytes:
    try:
        return decoded(content, encoding).encode()
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        remedy = (
            "Save it as CSV UTF-8, or name its encoding on this source: `encoding: cp1252` is "
            "Excel's plain CSV in Western Europe and the Americas."
        )
        raise file.error(f"line {line}", f"is not {encoding or 'UTF-8'} text", remedy) from None


def _is_jsonl(file: SourceFile, text: bytes) -> bool:
    return bool(re.match(rb"\s*\{", text) or re.search(r"(?i)\.(jsonl|ndjson)(\.gz)?$", file.name))


def read_grid(
    file: SourceFile,
    wanted: Collection[str],
    settings: TableSettings,
    keep: Collection[str] | None = None,
) -> Grid:
    """Return the cells below the header that has `wanted`. Only `keep` are sure to be read."""
    content = file.unpacked()
    if content.startswith(PARQUET):
        return _read_parquet(file, content, keep)
    if content.startswith((_ZIP, _OLD_EXCEL)):
        return _read_workbook(file, content, wanted, settings.sheet)
    limits.check_lines(file.ref, content)
    if not _is_jsonl(file, content):
        _check_cells(file, content, wanted, keep)
    text = _utf8(file, content, settings.encoding)
    if _is_jsonl(file, text):
        return read_jsonl(file, text)
    return _read_delimited(file, text, wanted, keep)


def sniff(file: SourceFile, columns: Sequence[Column]) -> Header:
    """Return the header, from the file's start. It is empty if the file is no table."""
    return read_header(file, wanted_keys(columns)) if _TABLE_NAME.search(file.name) else Header([])


def read_header(file: SourceFile, wanted: Collection[str]) -> Header:
    """Return the header that has most of `wanted`. It is empty if the file can't be read."""
    try:
        head = file.start(_SNIFFED_BYTES)
        if head.startswith(PARQUET):
            schema = pyarrow.parquet.read_schema(file.path)
            return Header(_unnested(schema.empty_table()).column_names)
        if head.startswith(_ZIP):
            with _sheets(file, file.content) as sheets:
                headers = [_sheet_header(sheet, wanted)[1] for sheet in sheets]
                return Header(headers[_find_header(headers, wanted)])
        if head.startswith(GZIP):
            head = zlib.decompressobj(wbits=31).decompress(head, _SNIFFED_BYTES)
        text = decoded(head, errors="replace").encode()
        if _is_jsonl(file, text):
            records = map(_json_cells, text.splitlines()[:_HEADER_ROWS])
            return Header(list(dict.fromkeys(key for record in records for key in record or ())))
        return Header(_find_layout(text, wanted).header)
    except limits.PastLimit:
        raise
    except (InputError, OSError, ValueError, zlib.error, pa.ArrowException):
        return Header([])
