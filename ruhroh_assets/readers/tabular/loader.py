"""A table's declared columns, as typed values."""

import functools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.words import counted
from ruhroh_assets.readers.base import LeftOut, SourceFile
from ruhroh_assets.readers.tabular import numbers, times
from ruhroh_assets.readers.tabular.columns import (
    NUMERIC,
    SHARED_SIGNS,
    Column,
    Converted,
    DecimalMark,
    Header,
    HeaderUnit,
    TableSettings,
    convert_each,
    header_key,
    locate,
    parse_boolean,
    unit_of,
    unless,
)
from ruhroh_assets.readers.tabular.grid import Grid, read_grid, wanted_keys
from ruhroh_assets.readers.tabular.totals import totals_in

T = TypeVar("T")
_NO_TEXT = ["", "NULL"]
_NO_VALUE = [*_NO_TEXT, "null", "Null", "None", "none", "N/A", "n/a", "NA", "#N/A", "NaN", "nan"]
_NO_VALUE += ["NaT", "<NA>", "\\N", "-", "\u2013", "\u2014"]
_ABOVE_ONE = r"^([2-9]|1\d|1[.,]0*[1-9])"
_DOUBT = (
    "If it is a total, set `possible_totals: skip` on this source, or remove the row. "
    "If not, set `possible_totals: count`."
)
_MOST_NOTES = 20
_PROSE = re.compile(r"[^\W\d]{2,}\W+[^\W\d]{2,}")
_NOTE = re.compile(
    r"(?i)[#*©]|(report )?(generated|exported|printed|downloaded)\b|(notes?|source):"
)
_SCALE = re.compile(
    r"(?i)(\bin |\()(\S{1,3} )?(thousands?|millions?|cents?|pence|micros|tausend|tsd|mio)\b"
    r"|\b(thousands|millions) of\b|(?<![\d.,])(?<!\d[ '])000s?\b"
    r"|\b[kt](usd|eur)\b|\bk[$€£]|[$€£]k\b"
)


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
    left_out: list[LeftOut] = field(default_factory=list)  # its rows of totals
    _times: pa.Array | None = None
    _refused: pa.Array | None = None
    ignored: Sequence[str] = ()  # the headers that the study declares harmless

    def unread(self) -> dict[str, pa.Array]:
        """Return the filled columns that are neither declared nor ignored, by header."""
        names = Header(self.raw.column_names).without(self.ignored).names
        return {
            name: _without(_whole(cells), _NO_VALUE)
            for name, cells in zip(names, self.raw.columns, strict=True)
            if name and name not in self.headers.values() and cells.null_count < len(cells)
        }

    def leave_out(self, rows: pa.Array, reason: str) -> None:
        """Keep these rows from the `sound` ones, and count them."""
        if count := (rows := rows.fill_null(False)).true_count:
            self._refused = rows if self._refused is None else pc.or_(rows, self._refused)
            self.left_out.append(LeftOut(reason, count))

    def cells(self, header: str) -> pa.ChunkedArray | None:
        """Return a column of `raw`, by any spelling of its header."""
        positions = Header(self.raw.column_names).positions(header)
        return self.raw.column(positions[0]) if positions else None

    def written(self, column: str) -> pa.Array:
        """Return a declared column's cells as text. All are null if the file lacks it."""
        cells = self.cells(self.headers[column]) if column in self.headers else None
        return pa.nulls(len(self.raw), pa.string()) if cells is None else _whole(cells)

    def meanings(self, column: str, meaning: Callable[[str], str | None]) -> pa.Array:
        """Return what each word in a column of text means. Each is looked up once."""
        return convert_each(_whole(self.values[column]), meaning, pa.string()).values

    def refuse(self, rows: pa.Array, column: str, problem: str, remedy: str) -> None:
        """Add a fault for each row where `rows` is true, unless the row already has one."""
        self._refuse(rows, column, lambda _: (problem, remedy))

    def sound(self, table: pa.Table) -> pa.Table:
        """Return the rows without a fault, of a table that has these same rows."""
        return table if self._refused is None else table.filter(pc.invert(self._refused))

    def currencies(self, amount: str, column: str, default: str | None) -> pa.Array:
        """Return each row's currency: from the amount's header or sign, `column`, or the study.

        An amount with none of them, or with two that disagree, is refused.
        """
        stated = convert_each(_whole(self.values[column]), numbers.currency_code, pa.string())
        heading = unit_of(self.headers.get(amount, ""), "money").currency
        named = None if heading in SHARED_SIGNS else heading
        if named and self._has_other_amount(amount):  # which `column` is then about
            stated = Converted(pa.nulls(len(self.values), pa.string()))
        self._report(column, stated)
        if amount not in self.headers:
            return stated.values
        given = _whole(self.values[amount]).is_valid()
        cells = unless(pc.invert(given), self.written(amount))
        header, written = pa.scalar(named, pa.string()), numbers.currencies_written(cells)
        codes = pc.coalesce(stated.values, header, written, pa.scalar(default, pa.string()))
        problem = f"is in {named} by its header, and the row names another currency"
        remedy = "Correct the header, or remove the currency column if it is about something else."
        self.refuse(pc.and_(given, pc.not_equal(codes, header)), amount, problem, remedy)
        remedy = "Add a currency column, or set `currency` on this source, such as `currency: USD`."
        self.refuse(pc.and_(given, codes.is_null()), amount, "has no currency", remedy)
        problem = "has the sign of another currency than its row's"
        self.refuse(pc.not_equal(codes, written), amount, problem, "Correct one of them.")
        signs = numbers.shared_signs(cells)
        for sign, users in SHARED_SIGNS.items():
            if (signed := given if heading == sign else pc.equal(signs, sign)).true_count:
                foreign = pc.and_not(signed, pc.is_in(codes, pa.array(users)))
                self.refuse(foreign, amount, problem, "Correct one of them.")
        return codes

    def _has_other_amount(self, amount: str) -> bool:
        others = (name.casefold() for name in self.raw.column_names if name != self.headers[amount])
        return any(word in name for name in others for word in ("amount", "cost", "price", "total"))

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
    """Trim cells, and drop empty rows, a code fence, and the header where files were joined."""
    columns = grid.columns
    for index, cells in enumerate(columns):  # in place, so that a large file is not held twice
        columns[index] = _without(pc.utf8_trim(cells, " \t\r\n\xa0\u200b\ufeff"), [""])
    raw = pa.table(columns, names=grid.header)
    if not columns:
        return raw, grid.numbers
    empty = functools.reduce(pc.and_, (cells.is_null() for cells in columns))
    empty = pc.or_(empty, pc.equal(columns[0], "```").fill_null(False))
    named = [(cells, name) for cells, name in zip(columns, grid.header, strict=True) if name]
    again = [pc.equal(cells, name).fill_null(False) for cells, name in named[:3]]
    skipped = _whole(pc.or_(empty, functools.reduce(pc.and_, again or [empty])))
    if not skipped.true_count:
        return raw, grid.numbers
    return raw.filter(pc.invert(skipped)), grid.numbers.filter(pc.invert(skipped))


def _settled(*evidence: Callable[[], set[T]]) -> T | None:
    """Return what the first source of evidence that has any shows, if it agrees with itself."""
    shown = next(filter(None, (look() for look in evidence)), set())
    return next(iter(shown)) if len(shown) == 1 else None


def _column_text(raw: pa.Table, position: int, column: Column) -> pa.Array:
    return _without(_whole(raw.column(position)), _NO_TEXT if column.kind == "text" else _NO_VALUE)


def _join_dates_and_times(
    raw: pa.Table, located: dict[str, int], texts: dict[Column, pa.Array]
) -> None:
    """Put a start and an end together where a column has their date, and others their times."""
    header, timed = Header(raw.column_names), [column for column in texts if column.kind == "time"]
    if not timed or not (positions := header.positions("date", "day")):
        return
    start, dates = timed[0], _column_text(raw, positions[0], timed[0])
    named = (index for name in start.headers for index in header.positions(name))
    taken = {index for name, index in located.items() if name != start.name}
    others = (_column_text(raw, index, start) for index in named if index not in taken)
    clocks = next(filter(times.are_times_of_day, others), None)
    starts = pa.nulls(len(dates), pa.string())
    if clocks is not None and times.are_dates(dates) and texts[start] in (dates, clocks):
        starts = times.at_times_of_day(dates, clocks)
        texts[start] = pc.coalesce(starts, dates)
    for end in filter(lambda column: times.are_times_of_day(texts[column]), timed[1:]):
        texts[end] = unless(starts.is_null(), times.at_times_of_day(dates, texts[end]))


def _convert_times(
    column: Column, texts: dict[Column, pa.Array], settings: TableSettings
) -> Converted:
    cells, zone, day_zone = texts[column], settings.timezone, settings.day_zone
    if zone != day_zone and times.are_dates(cells):
        zone = day_zone
    mixed = zone != day_zone and pc.match_substring(cells, ":").false_count
    if not mixed and (instants := times.iso_times(cells, zone)) is not None:
        return Converted(instants)
    order = settings.date_order or _settled(
        lambda: times.orders_shown([cells]),
        lambda: times.orders_shown(texts[other] for other in texts if other.kind == "time"),
    )
    return times.convert_times(cells, order, zone, day_zone, months=column.months)


def _decimal_mark(
    column: Column, texts: dict[Column, pa.Array], separator: str | None, unit: HeaderUnit
) -> DecimalMark | None:
    """Return the decimal mark that a column shows, or else the one that its file does."""
    cells = texts[column]
    commas = numbers.may_hold(cells, b",")
    if not commas and not numbers.may_hold(cells, b"."):
        return None

    def elsewhere() -> set[DecimalMark]:
        return numbers.marks_shown(texts[other] for other in texts if other.kind in NUMERIC)

    if column.kind != "integer" or unit.power:
        # Where commas separate cells, a column with no comma in it has decimal points.
        usual: set[DecimalMark] = {"point"} if separator == "," and not commas else set()
        return _settled(lambda: numbers.marks_shown([cells]), elsewhere, lambda: usual)
    # A cost of 0.42 doesn't make 12.000 tokens 12: other columns can only show that a mark groups.
    grouped: set[DecimalMark] = {"point"} if commas else {"comma"}
    counts = (texts[other] for other in texts if other.kind == "integer")
    return _settled(
        lambda: numbers.marks_shown([cells]),
        lambda: numbers.marks_of_counts(cells),
        lambda: grouped & elsewhere(),
        lambda: grouped & set().union(*map(numbers.marks_of_counts, counts)),
        lambda: grouped if commas and separator == "," else set(),
    )


def _convert(
    column: Column,
    texts: dict[Column, pa.Array],
    settings: TableSettings,
    separator: str | None,
    header: str,
) -> Converted:
    cells = texts[column]
    if column.kind == "text":
        if pc.string_is_ascii(cells).false_count:  # an accent may be a character of its own
            return convert_each(cells, functools.partial(unicodedata.normalize, "NFC"), pa.string())
        return Converted(cells)
    if column.kind == "boolean":
        return convert_each(cells, parse_boolean, pa.bool_())
    if column.kind == "time":
        return _convert_times(column, texts, settings)
    unit, declared = unit_of(header, column.measure), settings.decimal_mark
    mark = declared or _decimal_mark(column, texts, separator, unit)
    # A workbook stores 85% as 0.85, whatever the header says.
    is_percent = unit.power and column.measure == "share"
    if is_percent and not pc.match_substring_regex(cells, _ABOVE_ONE).true_count:
        unit = HeaderUnit(header)
    style = numbers.Style(mark, bool(declared), not separator, unit)
    return numbers.convert_numbers(cells, column, style)


def _notes_below(raw: pa.Table, numbers: pa.Array, times: Collection[int]) -> list[str]:
    """Return the last rows, if they are notes. `times` are the positions of the columns of times.

    A note stands alone in its row, below an empty one, and can't be a record that lost its figures.
    """
    notes: list[str] = []
    for row in range(len(raw) - 1, max(len(raw) - _MOST_NOTES, 0), -1):
        text, *others = (cells[row].as_py() for cells in raw.columns)
        if not text or not others or any(others):
            break
        if unit_of(text, "money").currency and re.search(r"\d", text):  # it may be a charge
            break
        if not (_NOTE.match(text) or (0 in times and _PROSE.search(text))):
            break
        notes.append(text)
        if numbers[row].as_py() > numbers[row - 1].as_py() + 1:
            return notes
    return []


def _check_scale(
    file: SourceFile, remarks: Iterable[str], columns: Iterable[Column], headers: Mapping[str, str]
) -> None:
    """Raise `InputError` if a remark says "in thousands" or the like, and no header does."""
    scaled = [c for c in columns if c.measure in ("money", "count") and c.name in headers]
    if not scaled or any(unit_of(headers[c.name], c.measure).power for c in scaled):
        return
    if any(map(_SCALE.search, remarks)):
        problem = "has a title or note that gives figures in thousands, millions or cents"
        remedy = (
            "Put that unit in the header of each column that it is about, as in "
            f"`{headers[scaled[0].name]} (thousands)`. If it is about none, remove the line."
        )
        raise file.error(None, problem, remedy)


def load_table(
    file: SourceFile,
    settings: TableSettings,
    columns: Sequence[Column],
    others: Iterable[str] | None = None,
    grid: Grid | None = None,
) -> Table:
    """Return the table, where a bad cell is null and has a fault, or raise `InputError`.

    The first time column places a row's faults in a window. A reader of wide files names the
    `others` that it needs in `raw`, and the rest may then be missing there. A `grid` stands in
    for the file's own cells.
    """
    wanted = wanted_keys(columns, settings.columns.values())
    keep = None if others is None else wanted | set(map(header_key, others))
    grid = grid or read_grid(file, wanted, settings, keep)
    raw, row_numbers = _tidy(grid)
    try:
        located = locate(file, raw, settings, columns)
    except InputError as error:  # broken rows may be why a column is missing
        raise InputError(*grid.faults, *error.faults) from None
    headers = {name: grid.header[index] for name, index in located.items()}
    timed = [located[c.name] for c in columns if c.kind == "time" and c.name in located]
    notes = _notes_below(raw, row_numbers, timed)
    _check_scale(file, [*grid.titles, *notes], columns, headers)
    raw, row_numbers = raw.slice(0, len(raw) - len(notes)), row_numbers[: len(raw) - len(notes)]
    absent = pa.nulls(len(raw), pa.string())
    texts = dict.fromkeys(columns, absent)
    texts |= {c: _column_text(raw, located[c.name], c) for c in columns if c.name in located}
    _join_dates_and_times(raw, located, texts)
    converted = {
        column: _convert(column, texts, settings, grid.separator, headers.get(column.name, ""))
        for column in columns
    }
    totals = totals_in(raw, located, converted)
    skipped = totals.rows + list(totals.doubts if settings.possible_totals == "skip" else ())
    doubts = {} if settings.possible_totals else dict(sorted(totals.doubts.items()))
    for row, problem in list(doubts.items())[:LISTED_FAULTS]:
        grid.faults.append(Fault(file.ref, f"{grid.noun} {row_numbers[row]}", problem, _DOUBT))
    if skipped or doubts:
        kept = pa.array(~np.isin(np.arange(len(raw)), [*skipped, *doubts]))
        raw, row_numbers = raw.filter(kept), row_numbers.filter(kept)
        converted = {column: result.filter(kept) for column, result in converted.items()}
    table = Table(
        file,
        pa.table({column.name: result.values for column, result in converted.items()}),
        raw,
        pc.binary_join_element_wise(grid.noun, row_numbers.cast(pa.string()), " "),
        headers,
        grid.faults,
        [LeftOut("a total of other rows", len(skipped), duplicate=True)] if skipped else [],
        next((converted[column].values for column in columns if column.kind == "time"), None),
        ignored=settings.ignore_columns,
    )
    for column, result in converted.items():
        table._report(column.name, result)
        if column.required or (column.filled and column.name in located):
            remedy = "Fill it in, or remove the row if it is a note or a total."
            table.refuse(result.values.is_null(), column.name, "is empty", remedy)
    return table
