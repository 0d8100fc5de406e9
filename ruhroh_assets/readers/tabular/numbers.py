"""Numbers and lengths of time as people write them: `1.234,5`, `$0.25`, `(3.00)` or `1h 30m`."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets.readers.tabular.columns import (
    MILLISECONDS,
    SIGNS,
    TIME_UNITS,
    BadCell,
    Column,
    Converted,
    DecimalMark,
    HeaderUnit,
    Kind,
    TimeUnit,
    convert_each,
    truth_of,
    unit_of,
    unless,
)

_CLOCK = re.compile(r"(?:(\d{1,4}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?")
_PART = re.compile(r"([\d.,]+) ?([a-z]*)\.?,? ?")
_NOT_A_DURATION = ("is not a length of time", "Write it like 90 min, 1.5 h or 1:30:00.")
_CURRENCY = rf"[A-Z]{{0,2}}\$|[¥¢{''.join(s for s in SIGNS if len(s) == 1)}]|[A-Z]{{3}}"
_POWERS = {"%": -2, "¢": -2, "k": 3, "K": 3, "M": 6}
_SHAPE = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-(])? ?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,200}[\d.,])?)(?P<exponent>[eE][-+]?\d{1,3})?"
    r" ?(?P<times>[kKM](?![A-Z]))?"
    rf"(?P<minus>-)?(?P<shut>\))? ?(?P<after>{_CURRENCY}|%)?(?P<close>\))?",
    re.ASCII,
)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_WHOLE = r"\d*|[1-9]\d{0,2}(?:[G' ]\d{3})+|[1-9]\d?(?:G\d\d)+G\d{3}"  # the last is Indian
_DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(rf"({_WHOLE.replace('G', ',')})(?:\.(\d*))?"),
    "comma": re.compile(rf"({_WHOLE.replace('G', re.escape('.'))})(?:,(\d*))?"),
}
# Cells that only one mark explains. `1.234` and `1,234` are not among them.
_ONLY = r"(^|[^\d.,])(0?D\d|\d{4,}D\d)|\dD(\d{1,2}|\d{4,})($|[^\d.,])|\dG\d{3}[.,]\d|D\d+[eE]"
_EVIDENCE: dict[DecimalMark, str] = {
    "point": _ONLY.replace("D", r"\.").replace("G", ","),
    "comma": _ONLY.replace("D", ",").replace("G", r"\."),
}
_PLAIN_WHOLE = r"^-?(0|[1-9]\d{0,14})$"
_PLAIN = r"^-?(0|[1-9]\d{0,14})(\.\d{1,100})?$"
_TYPES = {"integer": pa.int64(), "number": pa.float64(), "money": pa.string()}
_VERDICTS = {"pass": True, "passed": True, "fail": False, "failed": False}
_LARGEST = 10**15  # of a count, so that a double holds it and sums stay within 64 bits
_NOT_A_NUMBER = ("is not a number", "Write a number such as 1234.5. Optional cells may be empty.")


@dataclass(frozen=True)
class Style:
    """How a column's numbers are written."""

    mark: DecimalMark | None
    declared: bool  # the study states the mark
    native: bool  # the format has numbers of its own, and a plain cell is one of those
    unit: HeaderUnit


def may_hold(cells: pa.Array, mark: bytes) -> bool:
    """Return whether the column's bytes have the mark. It is far faster than a search by cell."""
    return cells.null_count < len(cells) and mark in cells.buffers()[2].to_pybytes()


def marks_shown(columns: Iterable[pa.Array]) -> set[DecimalMark]:
    """Return the decimal marks that some cell can only be read with."""
    return {
        mark
        for cells in columns
        for mark, pattern in _EVIDENCE.items()
        if may_hold(cells, b"." if mark == "point" else b",")
        if any(pc.match_substring_regex(part, pattern).true_count for part in (cells[:999], cells))
    }


def marks_of_counts(cells: pa.Array) -> set[DecimalMark]:
    """Return the decimal marks that counts show: `1,234` has no fraction, so it is the point."""
    groups: dict[DecimalMark, str] = {"point": ",", "comma": "."}
    return {
        mark
        for mark, group in groups.items()
        if may_hold(cells, group.encode())
        if pc.match_substring_regex(cells, rf"\d[{group}]0{{0,2}}[1-9]\d*$").true_count
    }


def _readings(digits: str) -> dict[DecimalMark, Decimal]:
    return {
        mark: Decimal(f"{re.sub(r'[^0-9]', '', match[1]) or 0}.{match[2] or 0}")
        for mark, pattern in _DIGITS.items()
        if (match := pattern.fullmatch(digits))
    }


def _magnitude(digits: str, mark: DecimalMark | None, *, declared: bool, whole: bool) -> Decimal:
    readings = _readings(digits)
    if mark in readings:
        return readings[mark]
    if not readings:
        raise BadCell(*_NOT_A_NUMBER)
    if declared:
        raise BadCell(f"doesn't have a decimal {mark}", "Correct the cell or `decimal_mark`.")
    values = {value for value in readings.values() if not whole or value == int(value)}
    if len(values) > 1:
        either = " or ".join(map(money_text, sorted(values)))
        remedy = "Set `decimal_mark: point` or `decimal_mark: comma` on this source."
        raise BadCell(f"is {digits}, which could be {either}", remedy)
    return min(values or readings.values())


def _decimal(text: str, kind: Kind, style: Style) -> Decimal:
    """Return the cell's value. A unit in the cell stands in for the header's."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    shape = _SHAPE.fullmatch(text)
    if not shape or text.count("(") != text.count(")"):
        raise BadCell(*_NOT_A_NUMBER)
    minuses = [part for part in shape.group("open", "sign", "inner", "minus") if part]
    units = [unit for unit in shape.group("before", "after") if unit]
    if minuses[1:] or any(kind != ("number" if unit == "%" else "money") for unit in units):
        raise BadCell(*_NOT_A_NUMBER)
    powers = [_POWERS[unit] for unit in (*units, shape["times"]) if unit in _POWERS]
    if units and not powers and style.unit.power < 0:
        problem = "has a currency's sign, and its header names a fraction of that currency"
        raise BadCell(problem, "Correct one of them.")
    power = int((shape["exponent"] or "e0")[1:]) + sum(powers or [style.unit.power])
    whole = kind == "integer" and not power
    # No program writes the count 12 as 12.000, but a person may type that into a workbook.
    is_native = style.native and re.fullmatch(r"-?\d+\.\d+([eE].*)?", text)
    typed = whole and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text)
    mark = "point" if is_native and not typed else style.mark
    value = _magnitude(shape["digits"], mark, declared=style.declared, whole=whole)
    value = value.scaleb(power, EXACT)
    return value.copy_negate() if minuses not in ([], ["+"]) else value


def _clock_milliseconds(match: re.Match[str], unit: TimeUnit | None) -> Decimal:
    days, first, second, third, fraction = match.groups()
    if third:
        seconds = ((24 * int(days or 0) + int(first)) * 60 + int(second)) * 60 + int(third)
    elif unit in ("h", "s") and not days:
        seconds = (int(first) * 60 + int(second)) * (60 if unit == "h" and not fraction else 1)
    else:
        problem = f"is {first}:{second}, which could be hours and minutes, or minutes and seconds"
        remedy = (
            f"Write {first}:{second}:00 or 0:{first:0>2}:{second}, or put h or s in the header."
        )
        raise BadCell(problem, remedy)
    return 1000 * (seconds + Decimal(f"0.{(fraction or '.0')[1:]}"))


def _milliseconds(
    text: str, unit: TimeUnit | None, clock: TimeUnit | None, number: Callable[[str], Decimal]
) -> Decimal:
    """Return the cell's length of time.

    A bare number is in `unit`. `1:30` has hours first if `clock` is h, and seconds last if it is s.
    """
    text = " ".join(text.casefold().split()).removeprefix("pt")
    if match := _CLOCK.fullmatch(text):
        return _clock_milliseconds(match, clock)
    if not re.search("[a-df-z]", text):
        value = number(text)
        if not unit:
            remedy = "Put it in the header, or name the column: `columns: {minutes: THEIR_HEADER}`."
            raise BadCell("has no unit", remedy)
        return value * MILLISECONDS[unit]
    total, last, position = Decimal(), None, 0
    while position < len(text):
        if not (part := _PART.match(text, position)):
            raise BadCell(*_NOT_A_DURATION)
        # In `1h30`, the minutes go without saying.
        name = TIME_UNITS.get(part[2] or ("min" if last == "h" else ""))
        if not name or (last and MILLISECONDS[name] >= MILLISECONDS[last]):
            raise BadCell(*_NOT_A_DURATION)
        total, last, position = total + number(part[1]) * MILLISECONDS[name], name, part.end()
    return total


def _time_unit(column: Column, style: Style) -> TimeUnit | None:
    """Return the unit of a bare number: the header's, or else the one in the column's own name."""
    return style.unit.time or unit_of(column.name, column.measure).time


def _value(text: str, column: Column, style: Style) -> Decimal:
    if column.measure == "share" and text.casefold() != "x" and not text[0].isdigit():
        truth = _VERDICTS.get(text.casefold(), truth_of(text))
        if truth is not None:
            return Decimal(truth)
    if column.measure not in MILLISECONDS:
        return _decimal(text, column.kind, style)
    # People log their own time in hours and minutes, and a program's in minutes and seconds.
    usual: TimeUnit = "h" if column.measure in ("min", "h") else "s"
    clock = "s" if style.unit.time == "ms" else style.unit.time or usual
    unit = _time_unit(column, style)
    length = _milliseconds(text, unit, clock, lambda digits: _decimal(digits, "number", style))
    return length / MILLISECONDS[column.measure]


def _parse(text: str, column: Column, style: Style) -> str | int | float:
    value, kind = _value(text, column, style), column.kind
    if abs(value) >= (10**100 if kind == "money" else _LARGEST):
        raise BadCell("is too large", "Correct the cell.")
    if kind == "integer" and value != int(value):
        raise BadCell("is not a whole number", "Correct the cell, or set `decimal_mark`.")
    if kind == "money":
        return money_text(value)
    return int(value) if kind == "integer" else float(value)


def _canonical(plain: pa.Array) -> pa.Array:
    """Return `money_text` of a whole column of plain decimals."""
    trimmed = pc.ascii_rtrim(pc.ascii_rtrim(plain, "0"), ".")
    text = pc.if_else(pc.match_substring(plain, "."), trimmed, plain)
    return pc.if_else(pc.equal(text, "-0"), "0", text)


def convert_numbers(cells: pa.Array, column: Column, style: Style) -> Converted:
    """Return the cells' values, in the column's own unit."""
    kind = column.kind
    if cells.null_count == len(cells):
        return Converted(pa.nulls(len(cells), _TYPES[kind]))
    parse = functools.partial(_parse, column=column, style=style)
    is_time = column.measure in MILLISECONDS
    if style.unit.power or (is_time and _time_unit(column, style) != column.measure):
        return convert_each(cells, parse, _TYPES[kind])
    points = kind != "integer" and (style.native or style.mark == "point")
    is_plain = pc.match_substring_regex(cells, _PLAIN if points else _PLAIN_WHOLE)
    odd = pc.invert(is_plain)
    plain = unless(odd, cells)
    fast = _canonical(plain) if kind == "money" else plain.cast(_TYPES[kind])
    if not odd.true_count:
        return Converted(fast)
    result = convert_each(unless(is_plain, cells), parse, _TYPES[kind])
    result.values = pc.coalesce(fast, result.values)
    return result


def rough_figures(cells: pa.Array) -> pa.Array:
    """Return a column that nobody declared as doubles, to compare it. Other text is null."""
    marks = marks_shown([cells])
    style = Style("comma" if marks == {"comma"} else "point", False, False, HeaderUnit(""))
    return convert_numbers(cells, Column("", "money"), style).values.cast(pa.float64())


def currency_code(text: str) -> str:
    """Return the code that a code or a sign stands for, or raise `BadCell`."""
    written = unicodedata.normalize("NFKC", text).upper().rstrip(".")
    code = SIGNS.get(written, written)
    if not re.fullmatch("[A-Z]{3}", code):
        raise BadCell("is not a currency's code", "Write a three-letter code such as USD.")
    return code


def _signs(amounts: pa.Array, pattern: str) -> pa.Array:
    if not pc.any(pc.greater(pc.binary_length(pc.ascii_trim(amounts, "-.0123456789")), 0)).as_py():
        return pa.nulls(len(amounts), pa.string())
    return pc.struct_field(pc.extract_regex(amounts, rf"(?:^|[^A-Z])(?P<sign>{pattern})"), "sign")


def currencies_written(amounts: pa.Array) -> pa.Array:
    """Return the currency that each amount's sign or code names, if it names one."""
    found = _signs(amounts, "|".join([*map(re.escape, SIGNS), "[A-Z]{3}"]))
    return convert_each(found, currency_code, pa.string()).values


def shared_signs(amounts: pa.Array) -> pa.Array:
    """Return each amount's sign, where it is one that several currencies use."""
    return _signs(amounts, "[$¥¢]")
