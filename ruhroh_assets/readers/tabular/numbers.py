"""Numbers as people write them: `1,234.5`, `1.234,5`, `$0.25`, `(3.00)`, `1E-7` or `80%`."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets.readers.tabular.cells import BadCell, Converted, convert_each, unless
from ruhroh_assets.readers.tabular.columns import DecimalMark, Kind

# `$` and `¥` stand for several currencies each, so they name none.
_SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "US$": "USD", "R$": "BRL"}
_SIGNS |= {"CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD"}
_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩]|[A-Z]{3}"
_SHAPE = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-(])? ?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,200}[\d.,])?)(?P<exponent>[eE][-+]?\d{1,3})?"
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
_LARGEST = 10**15  # of a count, so that a double holds it and sums stay within 64 bits
_NOT_A_NUMBER = ("is not a number", "Write a number such as 1234.5. Optional cells may be empty.")


def may_hold(cells: pa.Array, mark: bytes) -> bool:
    """A search of the column's bytes, which is many times faster than one of each cell."""
    return cells.null_count < len(cells) and mark in cells.buffers()[2].to_pybytes()


def marks_shown(columns: Iterable[pa.Array]) -> set[DecimalMark]:
    """The decimal marks that some cell can only be read with."""
    return {
        mark
        for cells in columns
        for mark, pattern in _EVIDENCE.items()
        if may_hold(cells, b"." if mark == "point" else b",")
        if any(pc.match_substring_regex(part, pattern).true_count for part in (cells[:999], cells))
    }


def marks_of_counts(cells: pa.Array) -> set[DecimalMark]:
    """A count has no fraction, so `1,234` shows that the other mark is the decimal one."""
    groups: dict[DecimalMark, str] = {"point": ",", "comma": "."}
    return {
        mark
        for mark, group in groups.items()
        if pc.match_substring_regex(cells, rf"\d[{group}]0{{0,2}}[1-9]").true_count
    }


def _readings(digits: str) -> dict[DecimalMark, Decimal]:
    return {
        mark: Decimal(f"{re.sub(r'[^0-9]', '', match[1]) or 0}.{match[2] or 0}")
        for mark, pattern in _DIGITS.items()
        if (match := pattern.fullmatch(digits))
    }


def _magnitude(digits: str, kind: Kind, mark: DecimalMark | None, declared: bool) -> Decimal:
    readings = _readings(digits)
    if mark in readings:
        return readings[mark]
    if not readings:
        raise BadCell(*_NOT_A_NUMBER)
    if declared:
        raise BadCell(f"doesn't have a decimal {mark}", "Correct the cell or `decimal_mark`.")
    values = {value for value in readings.values() if kind != "integer" or value == int(value)}
    if len(values) > 1:
        either = " or ".join(map(money_text, sorted(values)))
        remedy = "Set `decimal_mark: point` or `decimal_mark: comma` on this source."
        raise BadCell(f"is {digits}, which could be {either}", remedy)
    return min(values or readings.values())


def _parse(text: str, kind: Kind, mark: DecimalMark | None, declared: bool) -> str | int | float:
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    shape = _SHAPE.fullmatch(text)
    if not shape or text.count("(") != text.count(")"):
        raise BadCell(*_NOT_A_NUMBER)
    minuses = [part for part in shape.group("open", "sign", "inner", "minus") if part]
    units = [unit for unit in shape.group("before", "after") if unit]
    if minuses[1:] or any(kind != ("number" if unit == "%" else "money") for unit in units):
        raise BadCell(*_NOT_A_NUMBER)
    power = int((shape["exponent"] or "e0")[1:]) - 2 * ("%" in units)
    value = _magnitude(shape["digits"], kind, mark, declared).scaleb(power, EXACT)
    value = value.copy_negate() if minuses not in ([], ["+"]) else value
    if abs(value) >= (10**100 if kind == "money" else _LARGEST):
        raise BadCell("is too large", "Correct the cell.")
    if kind == "integer" and value != int(value):
        raise BadCell("is not a whole number", "Correct the cell, or set `decimal_mark`.")
    return (
        money_text(value) if kind == "money" else int(value) if kind == "integer" else float(value)
    )


def _canonical(plain: pa.Array) -> pa.Array:
    """`money_text`, for a whole column of plain decimals."""
    trimmed = pc.ascii_rtrim(pc.ascii_rtrim(plain, "0"), ".")
    text = pc.if_else(pc.match_substring(plain, "."), trimmed, plain)
    return pc.if_else(pc.equal(text, "-0"), "0", text)


def convert_numbers(
    cells: pa.Array, kind: Kind, mark: DecimalMark | None, *, declared: bool, native: bool
) -> Converted:
    """With `native`, the format has numbers of its own, and a plain cell is one of those."""
    if cells.null_count == len(cells):
        return Converted(pa.nulls(len(cells), _TYPES[kind]))
    points = kind != "integer" and (native or mark == "point")
    is_plain = pc.match_substring_regex(cells, _PLAIN if points else _PLAIN_WHOLE)
    odd = pc.invert(is_plain)
    plain = unless(odd, cells)
    fast = _canonical(plain) if kind == "money" else plain.cast(_TYPES[kind])
    if not odd.true_count:
        return Converted(fast)

    def parse(text: str) -> str | int | float:
        own = native and re.fullmatch(r"-?\d+\.\d+([eE].*)?", text)
        return _parse(text, kind, "point" if own else mark, declared)

    result = convert_each(unless(is_plain, cells), parse, _TYPES[kind])
    result.values = pc.coalesce(fast, result.values)
    return result


def currency_code(text: str) -> str:
    code = _SIGNS.get(text.upper(), text.upper())
    if not re.fullmatch("[A-Z]{3}", code):
        raise BadCell("is not a currency's code", "Write a three-letter code such as USD.")
    return code


def currencies_written(amounts: pa.Array) -> pa.Array:
    """The currency that each amount's own sign or code names, if it names one."""
    if not pc.any(pc.greater(pc.binary_length(pc.ascii_trim(amounts, "-.0123456789")), 0)).as_py():
        return pa.nulls(len(amounts), pa.string())
    signs = "|".join(map(re.escape, _SIGNS))
    found = pc.extract_regex(amounts, rf"(?:^|[^A-Z])(?P<sign>{signs}|[A-Z]{{3}})")
    return convert_each(pc.struct_field(found, "sign"), currency_code, pa.string()).values
