"""Which rows of a bill are outside the study. No message here quotes a value of `only`."""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.json_text import Decoder
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.tabular import Header
from ruhroh_assets.readers.tabular.cells import BadCell, convert_each

_DECODER = Decoder(str, parse_int=str)


def as_typed(name: str) -> str:
    """A saved file may have no-break spaces or split accents. Letter case can tell keys apart."""
    return unicodedata.normalize("NFKC", name).strip()


def _tag(cell: str, key: str) -> str | None:
    if cell.upper() == "NULL":
        return None
    try:
        tags = _DECODER.load(cell)
    except ValueError:
        raise BadCell from None
    if not isinstance(tags, dict):
        raise BadCell
    value = tags.get(key)
    return value if value is None or isinstance(value, str) else json.dumps(value)


def named_cells(file: SourceFile, raw: pa.Table, name: str, setting: str = "only") -> pa.Array:
    """A column or, for `tags.team`, the key `team` of the JSON objects in the column `tags`."""
    header, (outer, _, key) = Header(raw.column_names), name.partition(".")
    if positions := header.positions(name):
        return raw.column(positions[0]).combine_chunks()
    if not key or not (positions := header.positions(outer)):
        remedy = f"Use one of its columns: {listed(filter(None, header.names), 60)}."
        raise file.error("header", f"lacks a column that `{setting}` names", remedy)
    cells = raw.column(positions[0]).combine_chunks()
    tags = convert_each(cells, lambda cell: _tag(cell, key), pa.string())
    if tags.problems:
        problem = f"has cells that are not JSON objects, so `{setting}` can't look for a tag there"
        remedy = 'Write tags like {"team": "bench"}, or use another column.'
        raise file.error(f"column {header.names[positions[0]]}", problem, remedy)
    return tags.values


def outside_only(file: SourceFile, raw: pa.Table, only: Mapping[str, Sequence[str]]) -> pa.Array:
    """A row is inside if every column has one of its values."""
    inside = pa.repeat(True, len(raw))
    for name, values in only.items():
        cells = convert_each(named_cells(file, raw, name), as_typed, pa.string()).values
        inside = pc.and_(inside, pc.is_in(cells, pa.array(map(as_typed, values))))
    return pc.invert(inside)


def outside_dates(starts: pa.Array, start: datetime | None, end: datetime | None) -> pa.Array:
    """An undated row may well be the study's, so it stays inside."""
    early = pc.less(starts, pa.scalar(start, starts.type)).fill_null(False)
    return pc.or_(early, pc.greater_equal(starts, pa.scalar(end, starts.type)).fill_null(False))
