"""The JSON records of a log, and the few kinds of value that are copied from them."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, TypeVar

from ruhroh_assets.core import limits
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.folding import map_folded, per_value
from ruhroh_assets.core.json_text import Decoder, JsonPastLimit, checked, exact_number, load_exact
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.run_table import RunTableReader
from ruhroh_assets.readers.tabular.cells import BadCell
from ruhroh_assets.readers.tabular.columns import DateOrder
from ruhroh_assets.readers.tabular.files import log_text
from ruhroh_assets.readers.tabular.times import parse_time
from ruhroh_assets.technical.usage_shapes import UsageError

T = TypeVar("T")

_NAME = re.compile(r"\.(json|jsonl|ndjson|log|out|txt|sse)(\.\d+)?(\.gz)?$", re.IGNORECASE)
_DECODER = Decoder(exact_number)
_SPANS_LINES = re.compile(rb"\s*(\[\s*[\[{\]]|\{\s*\n|\{.*[,\[{]\s*\n[ \t])")
_LINE = re.compile(rb"[^\r\n]*")
_FOLDER = re.compile(r"^([/~\\]|[A-Za-z]:[/\\])(.*[/\\])?")
_SPACE = re.compile(r"\s*")
_STREAM_FRAMING = re.compile(r"\s*($|:|event:|id:|retry:|data: *\[DONE\])")
_STAMP = re.compile(r"\[?(\d{4}-\d\d-\d\d[T ][\d:.,]+(Z|[+-][\d:]+)?)")
_TORN = "Calls may be missing, so totals are lower bounds. Copy the log again when it is complete."
_SAMPLED = 200
_PIECE_BYTES, _FOLDED_RECORDS = 4 * limits.MIB, 8192  # the most that is parsed at a time
_as_text, _hashed = per_value(lambda value: str(value)), per_value(sha256)
_ID_ENCODER = json.JSONEncoder(sort_keys=True, default=str)
_OUTCOMES = {"score", "reward", "resolved", "passed", "pass_rate", "accepted", "target"}


@dataclass(slots=True)
class Record:
    file: SourceFile
    place: str
    value: Json
    stamp: str | None = None  # the time that a logger wrote before the JSON
    offset: int | None = None  # of its line in the log's text

    def fault(self, error: UsageError) -> Fault:
        return Fault(self.file.ref, self.place, error.problem, error.remedy)


def is_log(file: SourceFile) -> bool:
    return bool(_NAME.search(file.name))


def log_files(files: Sequence[SourceFile]) -> list[SourceFile]:
    """Return the one file that the study names, or a folder's logs."""
    return [file for file in files if len(files) == 1 or _NAME.search(file.name)]


def _damage(file: SourceFile, place: str) -> Fault:
    return Fault(file.ref, place, "is cut short, or is not a JSON object", _TORN, "coverage")


def _objects(file: SourceFile, place: str, value: Any) -> Iterator[Record | Fault]:
    several = isinstance(value, list)
    for number, item in enumerate(value if several else [value], 1):
        where = f"{place}, item {number}" if several else place
        yield Record(file, where, item) if isinstance(item, dict) else _damage(file, where)


def _documents(file: SourceFile, content: bytes) -> Iterator[Record | Fault]:
    try:
        text, end, counted, line = checked(content.decode(errors="replace")), 0, 0, 1
    except JsonPastLimit as error:
        raise error.at(file.ref) from None
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except JsonPastLimit as error:
            raise error.at(file.ref, f"line {line}") from None
        except json.JSONDecodeError as error:
            yield _damage(file, f"line {error.lineno}")
            return
        yield from _objects(file, f"line {line}", value)


def _line(file: SourceFile, number: int, line: bytes, offset: int) -> Record | Fault | None:
    """Return the line's object, which may follow a logger's own words, or None if it needs none."""
    place, stamp = f"line {number}", None
    if not line.startswith(b"{"):
        words = line.decode(errors="replace")
        if _STREAM_FRAMING.match(words):
            return None
        if b"{" not in line:
            return _damage(file, place)
        stamp, line = _STAMP.match(words), line[line.index(b"{") :]
    try:
        return Record(file, place, load_exact(line), stamp and stamp[1], offset)
    except JsonPastLimit as error:
        raise error.at(file.ref, place) from None
    except ValueError:
        return _damage(file, place)


@dataclass
class Lines:
    """What a log's text has shown so far, beside its records."""

    size: int = 0  # in bytes
    count: int = 0
    has_records: bool = False
    damage: list[Fault] = field(default_factory=list)
    more_damage: int = 0

    def items(self, file: SourceFile, text: bytes, end: int) -> Iterator[Record | Fault]:
        """Yield what the text has from where reading stopped to `end`. A list gives its items."""
        if spans_lines(text):
            yield from _documents(file, text)
            return
        while self.size < end:
            cut = text.find(b"\n", self.size + _PIECE_BYTES, end) + 1 or end
            for line in text[self.size : cut].splitlines(keepends=True):
                self.count += 1
                if item := _line(file, self.count, line, self.size):
                    yield item
                self.size += len(line)

    def read(self, file: SourceFile, text: bytes, end: int) -> Iterator[Record]:
        """Yield the records among the next items, and keep the damage for `faults`."""
        for item in self.items(file, text, end):
            if isinstance(item, Record):
                self.has_records = True
                yield item
            elif len(self.damage) < limits.DAMAGED_LINES:
                self.damage.append(item)
            else:
                self.more_damage += 1

    def faults(self, file: SourceFile) -> Iterator[Fault]:
        """Yield a fault for each damaged line, or raise `InputError` if there is no other."""
        if self.damage and not self.has_records:
            remedy = "Check the source's format, or export the file again."
            raise file.error(self.damage[0].place, "is cut short, or holds no JSON object", remedy)
        yield from self.damage
        if count := self.more_damage:
            yield Fault(file.ref, None, f"has {count:,} more damaged lines", _TORN, "coverage")


def spans_lines(text: bytes) -> bool:
    """Return whether the text is of whole documents, and not of a record on each line."""
    return bool(_SPANS_LINES.match(text))


def records(file: SourceFile) -> Iterator[Record | Fault]:
    """Yield a log's objects, from single lines or whole documents, and then its damage."""
    lines, text = Lines(), log_text(file)
    yield from lines.read(file, text, len(text))
    yield from lines.faults(file)


def record_at(file: SourceFile, text: bytes, offset: int) -> Record:
    """Return an earlier line's record again, without its number."""
    line = _LINE.match(text, offset)
    record = line and _line(file, 0, line[0], offset)
    assert isinstance(record, Record)
    return record


def read_each(rule: Callable[[Record], T], found: Iterable[Record]) -> Iterator[tuple[Record, T]]:
    """Yield each record with what the rule makes of it. Like records are read together."""

    def batch_of(entry: tuple[int, Record]) -> tuple[SourceFile, int]:
        number, record = entry
        at = record.offset
        return record.file, number // _FOLDED_RECORDS if at is None else at // _PIECE_BYTES

    def read(file: SourceFile, fields: tuple[str, Json, str | None]) -> T:
        place, value, stamp = fields
        return rule(Record(file, place, value, stamp))

    for (file, _), entries in itertools.groupby(enumerate(found), batch_of):
        batch: list[Record] = []
        try:
            batch.extend(record for _, record in entries)
        finally:  # the records before a line that is past a limit still come first
            fields = [(record.place, record.value, record.stamp) for record in batch]
            yield from zip(batch, map_folded(functools.partial(read, file), fields), strict=True)


def sample(file: SourceFile, sign: str) -> list[Json]:
    """Return some records for `recognise`, from where the text first has the pattern `sign`."""
    text = log_text(file) if _NAME.search(file.name) else b""
    if not (found := re.search(sign.encode(), text)):
        return []
    lines = Lines(size=text.rfind(b"\n", 0, found.start()) + 1)
    items = itertools.islice(lines.items(file, text, len(text)), _SAMPLED)
    return [item.value for item in items if isinstance(item, Record)]


def holds_runs(file: SourceFile, values: Iterable[Json]) -> bool:
    """Return whether the file is a table of runs and outcomes, whatever usage it also has."""
    outcomes = any(key.lower() in _OUTCOMES for value in values for key in value)
    return outcomes and RunTableReader().recognise(file) is not None


@per_value
def json_in(text: str) -> Any:
    """Return the JSON that a field holds as text, or raise `ValueError`."""
    return load_exact(text.encode())


def text_of(value: object) -> str | None:
    if isinstance(value, str):
        return value or None
    is_number = isinstance(value, int | Decimal) and not isinstance(value, bool)
    return _as_text(value) if is_number else None


@per_value
def starts(value: object, *prefixes: str) -> bool:
    return isinstance(value, str) and value.startswith(prefixes)


def hash_of(value: object) -> str | None:
    text = text_of(value)
    return text and _hashed(text)


def name_of(value: object) -> str | None:
    """Return a model, provider or fingerprint without its folder, which may name a user."""
    return _name(value) if isinstance(value, str) else None


@per_value
@functools.lru_cache(256)
def _name(text: str) -> str | None:
    is_name = len(text) <= 200 and text.isprintable()
    return (_FOLDER.sub("", text.strip()) or None) if is_name else None


def opaque_id(*parts: object) -> str:
    return sha256(f"[{', '.join(map(_ID_ENCODER.encode, parts))}]")[:32]


id_of = per_value(opaque_id)


def time_of(value: object, order: DateOrder | None = None) -> datetime | None:
    """Return a time in UTC, or None if none is stated. Raises `UsageError`."""
    text = text_of(value)
    return None if not text or text == "0" else _moment(text, order)


@per_value
def _moment(text: str, order: DateOrder | None) -> datetime:
    # The two usual forms are read first, and quickly.
    if len(text) == 10 and text.isascii() and text.isdigit():
        return datetime.fromtimestamp(int(text), UTC)
    if text[4:5] == "-":
        with contextlib.suppress(ValueError, OverflowError):
            if (moment := datetime.fromisoformat(text)).tzinfo:
                return moment.astimezone(UTC)
    try:
        return parse_time(text, order, UTC)
    except BadCell as bad:
        raise UsageError(f"has a time that {bad.args[0]}", bad.args[1]) from None
