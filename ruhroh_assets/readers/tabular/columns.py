"""What a reader asks of a table: its headers and units matched, and its text turned to values."""

import json
import operator
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field

from ruhroh_assets.core.contract import Text, ZoneName
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.json_text import known_encoding
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.base import SourceFile, SourceSettings

Kind = Literal["text", "integer", "number", "money", "boolean", "time"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
TimeUnit = Literal["ms", "s", "min", "h"]
# What a column's figures are. A time's unit is the one that its values are given in.
Measure = Literal["money", "count", "share", "other", TimeUnit]

NUMERIC = ("integer", "number", "money")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("ja", "oui", "sí", "✓", "✔", "✅"), True),
    **dict.fromkeys(("nein", "non", "✗", "✘", "❌"), False),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso"), False),
}
MILLISECONDS: dict[str, int] = {"ms": 1, "s": 1_000, "min": 60_000, "h": 3_600_000}
TIME_UNITS: dict[str, TimeUnit] = {
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), "ms"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), "min"),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "h"),
}
SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS"}
SIGNS |= {"₴": "UAH", "₫": "VND", "฿": "THB", "₦": "NGN", "₱": "PHP", "₸": "KZT"}
SIGNS |= {"₡": "CRC", "₵": "GHS", "₾": "GEL", "₼": "AZN", "US$": "USD", "R$": "BRL"}
SIGNS |= {"CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD", "NZ$": "NZD", "HK$": "HKD"}
_DOLLARS = ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "BRL", "ARS", "CLP", "COP")
# These signs stand for several currencies each. They name none, but rule out the rest.
SHARED_SIGNS = {"$": _DOLLARS, "¥": ("JPY", "CNY"), "¢": (*_DOLLARS, "EUR")}
# Not every code, since `all`, `top` and `sum` are words too.
_CODES = {*SIGNS.values(), *_DOLLARS, "JPY", "CNY", "CHF", "SEK", "NOK", "DKK", "PLN", "CZK"}
_CODES |= {"HUF", "RON", "ZAR", "AED", "SAR", "IDR", "MYR", "PHP", "PKR", "EGP", "KES"}
_CURRENCY_WORDS = {"euro": "€", "euros": "€", "dollar": "$", "dollars": "$", "pence": "£"}
_CURRENCY_WORDS |= dict.fromkeys(("cent", "cents", "ct"), "¢")
_MULTIPLES = dict.fromkeys(("k", "thousand", "thousands", "000", "000s", "1000", "1000s"), 3)
_MULTIPLES |= dict.fromkeys(("m", "mn", "mio", "million", "millions"), 6)
_POWERS: dict[str, dict[str, int]] = {
    "count": _MULTIPLES,
    "share": dict.fromkeys(("%", "percent", "pct"), -2),
    "money": _MULTIPLES
    | dict.fromkeys(("¢", "cent", "cents", "ct", "pence"), -2)
    | {"milli": -3, "micro": -6, "micros": -6, "nano": -9, "nanos": -9},
}
_ATTACHES = re.compile(r"['\u2019/@]|per|\d+")
_WORD = re.compile(r"[A-Z]{0,2}\$|[A-Z]{2,}(?![a-z])|[^\W_][^\W_A-Z]*|[^\w\s]")


class TableSettings(SourceSettings):
    columns: dict[str, Text] = {}  # our name to the file's header
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    timezone: ZoneName = "UTC"  # of times that have no offset
    date_timezone: ZoneName | None = None  # of dates without a time, if it is another
    sheet: Text | None = None
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    possible_totals: Literal["skip", "count"] | None = None  # rows that may or may not be totals
    ignore_columns: list[Text] = []  # headers of columns that change no figure

    @property
    def day_zone(self) -> str:
        """Return the zone in which a date without a time is a day."""
        return self.date_timezone or self.timezone


class RecordSettings(TableSettings):
    """The settings of a table whose rows may lack ids."""

    # Rows that another file has too. Left out of a dump while unset, as `skip` is.
    repeated_rows: Literal["skip", "count"] | None = Field(None, exclude_if=operator.not_)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "text"
    required: bool = False  # the file has the column, and every row has a value in it
    aliases: tuple[str, ...] = ()  # other headers that mean the same, the likeliest first
    # Headers that come before the aliases, and are as likely as each other. Several are a question.
    rivals: tuple[str, ...] = ()
    stems: tuple[str, ...] = ()  # more rivals, but only with a unit, as in `Wall time (min)`
    filled: bool = False  # if the file has the column, every row has a value in it
    # Of figures in a table kept by hand. Their unit is read, and their sums show rows of totals.
    measure: Measure | None = None
    any_name: bool = False  # its cells name things, and a thing may be named `total`
    words: frozenset[str] = frozenset()  # by `header_key`: a row with one is a kind of record
    negating: frozenset[str] = frozenset()  # those of them whose rows lower a total
    identifies: bool = False  # a dated row with a value in it is for one run or call
    months: bool = False  # a time may be a whole month

    @property
    def headers(self) -> tuple[str, ...]:
        return (self.name, *self.rivals, *self.aliases)


class BadCell(Exception):
    """Its arguments are the problem and the remedy. Only digits and marks may be quoted."""


@dataclass
class Converted:
    values: pa.Array
    # For each cell that has no value, the index of its entry in `problems`.
    problem_of: pa.Array | None = None
    problems: list[tuple[str, str]] = field(default_factory=list)

    def filter(self, rows: pa.Array) -> "Converted":
        problem_of = None if self.problem_of is None else self.problem_of.filter(rows)
        return Converted(self.values.filter(rows), problem_of, self.problems)


def unless(mask: pa.Array, cells: pa.Array) -> pa.Array:
    """Return the cells, with null wherever `mask` is true."""
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if pc.any(mask).as_py() else cells


def convert_each(cells: pa.Array, parse: Callable[[str], object], kind: pa.DataType) -> Converted:
    """Parse each distinct text once."""
    encoded = cells.dictionary_encode()
    values, indices, problems = [], list[int | None](), list[tuple[str, str]]()
    for text in encoded.dictionary.to_pylist():
        try:
            values.append(parse(text))
            indices.append(None)
        except BadCell as bad:
            values.append(None)
            indices.append(len(problems))
            problems.append(bad.args)
    problem_of = pa.array(indices, pa.int64()).take(encoded.indices) if problems else None
    return Converted(pa.array(values, kind).take(encoded.indices), problem_of, problems)


def text_for_each_row(
    table: pa.Table, describe: Callable[[dict[str, Any]], str | None]
) -> pa.Array:
    """Call `describe` once for each distinct row."""
    codes = pa.repeat(0, len(table))
    for column in table.columns:
        if column.null_count < len(column):
            cells = column.combine_chunks().dictionary_encode(null_encoding="encode")
            pairs = pc.add(pc.multiply(codes, len(cells.dictionary)), cells.indices)
            codes = pairs.dictionary_encode().indices.cast(pa.int64())
    # The codes count up from 0 in the order in which they first appear.
    distinct = table.take(pc.index_in(codes.unique(), codes)).to_pylist()
    return pa.array(map(describe, distinct), pa.string()).take(codes)


def truth_of(text: str) -> bool | None:
    return _BOOLEANS.get(text.casefold().rstrip("\ufe0f"))


def parse_boolean(text: str) -> bool:
    if (value := truth_of(text)) is None:
        raise BadCell("is neither true nor false", "Write true, false, yes or no.")
    return value


@dataclass(frozen=True)
class HeaderUnit:
    stem: str  # the header without its unit
    power: int = 0  # of ten, that each figure is multiplied by
    currency: str | None = None  # a code, or one of `SHARED_SIGNS`
    time: TimeUnit | None = None

    @property
    def is_stated(self) -> bool:
        return bool(self.power or self.currency or self.time)


def _currency(word: str) -> str | None:
    sign = _CURRENCY_WORDS.get(word, word).upper()
    return sign if sign in _CODES or sign in SHARED_SIGNS else SIGNS.get(sign)


def _unit_with_word(unit: HeaderUnit, word: str, measure: Measure) -> HeaderUnit | None:
    """Return the unit with what the word adds to it, or None if the word is no unit."""
    if measure in MILLISECONDS:
        return replace(unit, time=TIME_UNITS[word]) if word in TIME_UNITS else None
    power = _POWERS.get(measure, {}).get(word, 0)
    currency = _currency(word) if measure == "money" else None
    if not power and not currency:
        return None
    named = unit.currency and unit.currency not in SHARED_SIGNS
    currency = unit.currency if named or not currency else currency
    return replace(unit, power=power or unit.power, currency=currency)


def unit_of(header: str, measure: Measure | None) -> HeaderUnit:
    """Return the unit among the header's words, of those that suit the measure."""
    if not measure:
        return HeaderUnit(header)
    unit, stem = HeaderUnit(""), list[str]()
    text = unicodedata.normalize("NFKC", header)
    text = re.sub(r"(?i)\bmm?:ss\b", "s", re.sub(r"(?i)\bhh?:mm(:ss)?\b", "h", text))
    for word in map(str.casefold, _WORD.findall(text)):
        # Not the `s` of "Person's time", nor the `m` of "Cost / m" or "Cost at 1M".
        is_attached = len(word) == 1 and word.isalpha() and _ATTACHES.fullmatch("".join(stem[-1:]))
        if not is_attached and (more := _unit_with_word(unit, word, measure)):
            unit = more
            continue
        stem.append(word)
    return replace(unit, stem=" ".join(word for word in stem if word != "in"))


def header_key(text: str) -> str:
    """Return what `Run ID`, `run_id` and `runId` have in common."""
    return re.sub(r"[\W_]+", "", text.casefold())


def header_words(text: str) -> set[str]:
    """Return the words of `toolCost (USD)`: tool, cost and usd."""
    return set(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).casefold()))


def as_yaml(header: str) -> str:
    """Return a header as it is typed in study.yaml."""
    return header if re.fullmatch(r"[^\W\d]\w*( \w+)*", header) else json.dumps(header)


def ignoring(*headers: str) -> str:
    """Return the line of study.yaml that declares these columns harmless."""
    return f"`ignore_columns: [{', '.join(map(as_yaml, headers))}]`"


@dataclass(frozen=True)
class Header:
    """A file's column names, as it spells them."""

    names: Sequence[str]

    def positions(self, *candidates: str) -> list[int]:
        """Return where the first name that the file has stands. Exact spelling wins a tie."""
        keys = [header_key(name) for name in self.names]
        for candidate in candidates:
            wanted = header_key(candidate)
            if alike := [index for index, key in enumerate(keys) if key == wanted]:
                return [index for index in alike if self.names[index] == candidate] or alike
        return []

    def without(self, names: Sequence[str]) -> "Header":
        """Return the header with these names blank, so that the others keep their positions."""
        keys = set(map(header_key, names))
        return Header(["" if header_key(name) in keys else name for name in self.names])

    def has(self, *names: str) -> bool:
        """Return whether all of them are there, in any spelling."""
        return all(self.positions(name) for name in names)

    def candidates(self, column: Column, declared: Sequence[Column]) -> list[int]:
        """Return where the column may stand: under its name, any rival, or its first alias."""
        if named := self.positions(column.name):
            return named
        rivals = [index for name in column.rivals for index in self.positions(name)]
        return rivals or self.positions(*column.aliases) or self._with_unit(column, declared)

    def _with_unit(self, column: Column, declared: Sequence[Column]) -> list[int]:
        if not column.measure:
            return []
        stems = set(map(header_key, (*column.headers, *column.stems)))
        taken = {header_key(name) for other in declared for name in other.headers}
        units = (unit_of(name, column.measure) for name in self.names)
        return [
            index
            for index, unit in enumerate(units)
            if unit.is_stated and header_key(unit.stem) in stems
            if header_key(self.names[index]) not in taken
        ]

    def found(self, columns: Sequence[Column]) -> set[str]:
        """Return the names of the declared columns that are there without a mapping."""
        return {column.name for column in columns if self.candidates(column, columns)}

    def fits(self, columns: Sequence[Column]) -> bool:
        return self.found(columns) >= {column.name for column in columns if column.required}


def _agree(column: Column, one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    """Return whether it makes no difference which is read, as with a task's id and its name."""
    if not column.any_name:
        return bool(one.equals(other))
    pairs = pa.table({"one": one, "other": other}).group_by(["one", "other"]).aggregate([])
    return all(pc.count_distinct(cells).as_py() == len(pairs) for cells in pairs.columns)


def _ambiguity(file: SourceFile, column: Column, names: Sequence[str]) -> Fault:
    def line(name: str) -> str:
        return f"`columns: {{{column.name}: {as_yaml(name)}}}`"

    problem = f"has {len(names)} columns that could be {column.name}: {listed(names)}"
    remedy = f"Which is it? Add {' or '.join(map(line, names))} to this source in study.yaml."
    return Fault(file.ref, "header", problem, remedy)


def locate(
    file: SourceFile, raw: pa.Table, settings: TableSettings, columns: Sequence[Column]
) -> dict[str, int]:
    """Return the position in `raw` of each declared column that it has."""
    header = Header(raw.column_names).without(settings.ignore_columns)
    known = [column.name for column in columns]
    if unknown := sorted(settings.columns.keys() - set(known)):
        problem = f"`columns` maps {listed(unknown)}, which this format doesn't have"
        raise file.error(None, problem, f"Use these names: {', '.join(known)}.")
    mapped = {index for name in settings.columns.values() for index in header.positions(name)}
    located, missing, questions = {}, [], []
    for column in columns:
        if theirs := settings.columns.get(column.name):
            positions = header.positions(theirs)
        else:
            positions = [i for i in header.candidates(column, columns) if i not in mapped]
        names = [header.names[index] for index in positions]
        if names[1:] and (theirs or len({name.casefold() for name in names}) < len(names)):
            problem = f"has {len(positions)} columns named {names[0]}"
            raise file.error("header", problem, "Rename or remove all but one.")
        filled = [index for index in positions if raw.column(index).null_count < len(raw)]
        if not all(_agree(column, raw.column(filled[0]), raw.column(i)) for i in filled[1:]):
            questions.append(_ambiguity(file, column, [header.names[index] for index in filled]))
        if positions:
            located[column.name] = (filled or positions)[0]
        elif theirs or column.required:
            missing.append((column.name, theirs or column.name))
    if missing:
        problem = f"has no column {listed(theirs for _, theirs in missing)}"
        example = f"`columns: {{{missing[0][0]}: THEIR_HEADER}}`"
        raise file.error("header", problem, f"Add it, or name it on this source: {example}.")
    if questions:
        raise InputError(*questions)
    return located
