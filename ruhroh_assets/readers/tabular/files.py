"""Which format a table is in. Its first bytes decide, since names are often wrong."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from ruhroh_assets.core import limits
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.json_text import decoded
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.tabular import grid
from ruhroh_assets.readers.tabular.columns import Column, Header, TableSettings, header_key
from ruhroh_assets.readers.tabular.grid import Grid

_TABLE_NAME = re.compile(
    r"\.(csv|tsv|tab|txt|jsonl|ndjson|parquet|xls[xm]?|ods)(\.gz)?$", re.IGNORECASE
)
_GZIP, PARQUET, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_LIST_OF_RECORDS = re.compile(rb"\s*\[\s*\{")
_SNIFFED_BYTES = 1 << 16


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


def unpacked(file: SourceFile) -> bytes:
    """Return the bytes. An archive is measured first, so one past the limit takes no memory."""
    if not file.content.startswith(_GZIP):
        return file.content
    packed, size = io.BytesIO(file.content), 0
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while piece := stream.read(limits.MIB):
                limits.check_unpacked(file.ref, size := size + len(piece), packed.tell())
            stream.seek(0)
            return stream.read(size)
    except (OSError, EOFError, zlib.error):
        raise file.error(None, "is a damaged or cut-short archive", grid.EXPORT_AGAIN) from None


def log_text(file: SourceFile) -> bytes:
    """Return a log as UTF-8, in which a line may be torn within a character."""
    content = unpacked(file)
    if not _LIST_OF_RECORDS.match(content):  # one document, whose lines mean nothing
        limits.check_lines(file.ref, content)
    is_plain = json.detect_encoding(content) == "utf-8"  # a large log is then not copied
    return content if is_plain else decoded(content, errors="replace").encode()


def whole_text(file: SourceFile) -> bytes:
    """Return a log as valid UTF-8. A line that was torn within a character spoils only itself."""
    return log_text(file).decode(errors="replace").encode()


def read_grid(
    file: SourceFile,
    wanted: Collection[str],
    settings: TableSettings,
    keep: Collection[str] | None = None,
) -> Grid:
    """Return the cells below the header that has `wanted`. Only `keep` are sure to be read."""
    content = unpacked(file)
    if content.startswith(PARQUET):
        return grid.read_parquet(file, content, keep)
    if content.startswith((_ZIP, _OLD_EXCEL)):
        return grid.read_workbook(file, content, wanted, settings.sheet)
    limits.check_lines(file.ref, content)
    if not _is_jsonl(file, content):
        grid.check_cells(file, content, wanted, keep)
    text = _utf8(file, content, settings.encoding)
    if _is_jsonl(file, text):
        return grid.read_jsonl(file, text)
    return grid.read_delimited(file, text, wanted, keep)


def sniff(file: SourceFile, columns: Sequence[Column]) -> Header:
    """Return the header, from the file's start. It is empty if the file is no table."""
    return read_header(file, wanted_keys(columns)) if _TABLE_NAME.search(file.name) else Header([])


def read_header(file: SourceFile, wanted: Collection[str]) -> Header:
    """Return the header that has most of `wanted`. It is empty if the file can't be read."""
    try:
        head = file.start(_SNIFFED_BYTES)
        if head.startswith(PARQUET):
            return Header(grid.parquet_header(file))
        if head.startswith(_ZIP):
            return Header(grid.workbook_header(file, wanted))
        if head.startswith(_GZIP):
            head = zlib.decompressobj(wbits=31).decompress(head, _SNIFFED_BYTES)
        text = decoded(head, errors="replace").encode()
        if _is_jsonl(file, text):
            return Header(grid.jsonl_header(text))
        return Header(grid.find_layout(text, wanted).header)
    except limits.PastLimit:
        raise
    except (InputError, OSError, ValueError, zlib.error, pa.ArrowException):
        return Header([])
