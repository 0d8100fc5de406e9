"""A table's declared columns, as typed values."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.tabular import numbers, times
from ruhroh_assets.readers.tabular.cells import Converted, convert_each, parse_boolean, unless
from ruhroh_assets.readers.tabular.columns import (
    Column,
    DecimalMark,
    Header,
    TableSettings,
    header_key,
)
from ruhroh_assets.readers.tabular.files import read_grid, wanted_keys
from ruhroh_assets.readers.tabular.grid import Grid

T = TypeVar("T")
_NO_TEXT = ["", "NULL"]
_NO_VALUE = [*_NO_TEXT, "null", "Null", "None", "none", "N/A", "n/a", "NA", "#N/A", "NaN", "nan"]
_NO_VALUE += ["NaT", "<NA>", "\\N", "-", "\u2013", "\u2014"]
_NUMERIC = ("integer", "number", "money")


@dataclass
class Table:
    """`values`, `raw` and `places` have the same rows. Empty rows are not among them.

    A reader adds its own rules with `refuse`, then yields `faults` and the `sound` rows.
    """

    file: SourceFile
    values: pa.Table  # every declared column; all null where the file lacks it
    raw: pa.Table  # every column of the file as trimmed text, under its own header; empty is null
    places: pa.Array  # "row 7"
    headers: dict[str, str]  # our name to the file's, for the declared columns that it has
    faults: list[Fault] = field(default_factory=list)
    _times: pa.Array | None = None
    _refused: pa.Array | None = None

    def cells(self, header: str) -> pa.ChunkedArray | None:
        """A column of `raw`, by any spelling of its header."""
        positions = Header(self.raw.column_names).positions(header)
        return self.raw.column(positions[0]) if positions else None

    def refuse(self, rows: pa.Array, column: str, problem: str, remedy: str) -> None:
        """A fault for each row where `rows` is true, unless the row already has one."""
        self._refuse(rows, column, lambda _: (problem, remedy))

    def sound(self, table: pa.Table) -> pa.Table:
        """Of a table with these same rows, those without a fault."""
        return table if self._refused is None else table.filter(pc.invert(self._refused))

    def currencies(self, amount: str, column: str, default: str | None) -> pa.Array:
        """Each row's currency: from `column`, the amount's own sign, or else the study.

        An amount with none of them, or with two that disagree, is refused.
        """
        stated = convert_each(_whole(self.values[column]), numbers.currency_code, pa.string())
        self._report(column, stated)
        if amount not in self.headers:
            return stated.values
        written = numbers.currencies_written(_whole(self.cells(self.headers[amount])))
        written = unless(_whole(self.values[amount]).is_null(), written)
        codes = pc.coalesce(stated.values, written, pa.scalar(default, pa.string()))
        problem = "has the sign of another currency than its row's"
        self.refuse(pc.not_equal(codes, written), amount, problem, "Correct one of them.")
        remedy = "Add a currency column, or set `currency` on this source, such as `currency: USD`."
        bare = pc.and_(self.values[amount].is_valid(), codes.is_null())
        self.refuse(bare, amount, "has no currency", remedy)
        return codes

    def _report(self, column: str, converted: Converted) -> None:
        if (problem_of := converted.problem_of) is not None:
            problems = converted.problems
            self._refuse(problem_of.is_valid(), column, lambda i: problems[problem_of[i].as_py()])

    def _refuse(self, rows: pa.Array, column: str, why: Callable[[int], tuple[str, str]]) -> None:
        rows = _whole(rows).fill_null(False)
        if self._refused is not None:
            rows = pc.and_not(rows, self._refused)
        if not rows.true_count:
            return
        self._refused = rows if self._refused is None else pc.or_(rows, self._refused)
        indices, name = pc.indices_nonzero(rows), self.headers.get(column, column)
        for index in indices[:LISTED_FAULTS].to_pylist():
            at = None if self._times is None else self._times[index].as_py()
            place = f"{self.places[index]}, column {name}"
            self.faults.append(Fault(self.file.ref, place, *why(index), at=at))
        if len(indices) > LISTED_FAULTS:  # these could lie in any window
            problem = f"has faults in {counted(len(indices) - LISTED_FAULTS, 'more row')}"
            remedy = why(indices[LISTED_FAULTS].as_py())[1]
            self.faults.append(Fault(self.file.ref, f"column {name}", problem, remedy))


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _without(cells: pa.Array, spellings: Sequence[str]) -> pa.Array:
    if (pc.min(pc.binary_length(cells)).as_py() or 0) > max(map(len, spellings)):
        return cells
    return unless(pc.is_in(cells, pa.array(spellings)), cells)


def _tidy(grid: Grid) -> tuple[pa.Table, pa.Array]:
    """Trim cells, and drop empty rows and the header repeated where files were joined."""
    columns = grid.columns
    for index, cells in enumerate(columns):  # in place, so that a large file is not held twice
        columns[index] = _without(pc.utf8_trim(cells, " \t\r\n\xa0\u200b\ufeff"), [""])
    raw = pa.table(columns, names=grid.header)
    if not columns:
        return raw, grid.numbers
    empty = functools.reduce(pc.and_, (cells.is_null() for cells in columns))
    named = [(cells, name) for cells, name in zip(columns, grid.header, strict=True) if name]
    again = [pc.equal(cells, name).fill_null(False) for cells, name in named[:3]]
    skipped = _whole(pc.or_(empty, functools.reduce(pc.and_, again or [empty])))
    if not skipped.true_count:
        return raw, grid.numbers
    return raw.filter(pc.invert(skipped)), grid.numbers.filter(pc.invert(skipped))


def _is_total(row: list[str | None]) -> bool:
    """The sum that people put under a table: one word for it, and otherwise only amounts."""
    label, *rest = filter(None, row)
    is_label = header_key(label) in ("total", "totals", "grandtotal", "sum")
    return is_label and not any(re.search(r"[a-z]|\d[-/]\d", cell) for cell in rest)


def _locate(
    file: SourceFile, header: Header, settings: TableSettings, columns: Sequence[Column]
) -> dict[str, int]:
    known = [column.name for column in columns]
    if unknown := sorted(settings.columns.keys() - set(known)):
        problem = f"`columns` maps {listed(unknown)}, which this format doesn't have"
        raise file.error(None, problem, f"Use these names: {', '.join(known)}.")
    mapped = {index for name in settings.columns.values() for index in header.positions(name)}
    located, missing = {}, []
    for column in columns:
        if theirs := settings.columns.get(column.name):
            positions = header.positions(theirs)
        else:
            positions = header.positions(column.name, *column.aliases)
            positions = [index for index in positions if index not in mapped]
        if positions[1:]:
            problem = f"has {len(positions)} columns named {header.names[positions[0]]}"
            raise file.error("header", problem, "Rename or remove all but one.")
        if positions:
            located[column.name] = positions[0]
        elif theirs or column.required:
            missing.append((column.name, theirs or column.name))
    if missing:
        problem = f"has no column {listed(theirs for _, theirs in missing)}"
        example = f"`columns: {{{missing[0][0]}: THEIR_HEADER}}`"
        raise file.error("header", problem, f"Add it, or name it on this source: {example}.")
    return located


def _settled(*evidence: Callable[[], set[T]]) -> T | None:
    """The first source of evidence that has any decides, provided that it agrees with itself."""
    shown = next(filter(None, (look() for look in evidence)), set())
    return next(iter(shown)) if len(shown) == 1 else None


def _convert(
    column: Column, texts: dict[Column, pa.Array], settings: TableSettings, separator: str | None
) -> Converted:
    cells = texts[column]
    if column.kind == "text":
        return Converted(cells)
    if column.kind == "boolean":
        return convert_each(cells, parse_boolean, pa.bool_())
    if column.kind == "time":
        if (instants := times.iso_times(cells, settings.timezone)) is not None:
            return Converted(instants)
        order = settings.date_order or _settled(
            lambda: times.orders_shown([cells]),
            lambda: times.orders_shown(texts[other] for other in texts if other.kind == "time"),
        )
        return times.convert_times(cells, order, settings.timezone)
    mark = settings.decimal_mark
    commas = numbers.may_hold(cells, b",")
    if not mark and (commas or numbers.may_hold(cells, b".")):
        # Where commas separate cells, a column with no comma in it has decimal points.
        usual: set[DecimalMark] = {"point"} if separator == "," and not commas else set()
        mark = _settled(
            lambda: numbers.marks_shown([cells]),
            lambda: numbers.marks_shown(texts[other] for other in texts if other.kind in _NUMERIC),
            lambda: usual,
            lambda: numbers.marks_of_counts(cells) if column.kind == "integer" else set(),
        )
    return numbers.convert_numbers(
        cells, column.kind, mark, declared=bool(settings.decimal_mark), native=not separator
    )


def load_table(
    file: SourceFile,
    settings: TableSettings,
    columns: Sequence[Column],
    others: Iterable[str] | None = None,
) -> Table:
    """Raises `InputError` if the file as a whole can't be used. A bad cell is null, with a fault.

    The first time column places a row's faults in a window. A reader of wide files names the
    `others` that it needs in `raw`, and the rest may then be missing there.
    """
    wanted = wanted_keys(columns, settings.columns.values())
    keep = None if others is None else wanted | set(map(header_key, others))
    grid = read_grid(file, wanted, settings.sheet, keep)
    try:
        located = _locate(file, Header(grid.header), settings, columns)
    except InputError as error:  # broken rows may be why a column is missing
        raise InputError(*grid.faults, *error.faults) from None
    raw, row_numbers = _tidy(grid)
    if len(raw) > 1 and _is_total([cells[-1].as_py() for cells in raw.columns]):
        raw, row_numbers = raw[:-1], row_numbers[:-1]
    absent = pa.nulls(len(raw), pa.string())
    texts = {
        column: _without(
            _whole(raw.column(located[column.name])),
            _NO_TEXT if column.kind == "text" else _NO_VALUE,
        )
        if column.name in located
        else absent
        for column in columns
    }
    converted = {column: _convert(column, texts, settings, grid.separator) for column in columns}
    table = Table(
        file,
        pa.table({column.name: result.values for column, result in converted.items()}),
        raw,
        pc.binary_join_element_wise(grid.noun, row_numbers.cast(pa.string()), " "),
        {name: grid.header[index] for name, index in located.items()},
        grid.faults,
        next((converted[column].values for column in columns if column.kind == "time"), None),
    )
    for column, result in converted.items():
        table._report(column.name, result)
        if column.required:
            remedy = "Fill it in, or remove the row if it is a note or a total."
            table.refuse(texts[column].is_null(), column.name, "is empty", remedy)
    return table
