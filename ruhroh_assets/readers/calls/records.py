"""The JSON records of a log, and the few kinds of value that are copied from them."""

import contextlib
import functools
import itertools
import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, TypeVar

from ruhroh_assets.core import limits
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.folding import Folded, map_folded, per_value
from ruhroh_assets.core.json_text import Decoder, JsonPastLimit, checked, exact_number, load_exact
from ruhroh_assets.io.workers import cores, spread
from ruhroh_assets.readers.base import WORTH_A_PROCESS, SourceFile
from ruhroh_assets.readers.run_table import RunTableReader
from ruhroh_assets.readers.tabular.columns import BadCell, DateOrder
from ruhroh_assets.readers.tabular.times import parse_time
from ruhroh_assets.technical.usage_shapes import UsageError

T = TypeVar("T")

ROTATED = r"([._-]\d[\d._:tz+-]*)?(\.gz)?$"  # rotation adds a number or a date to a log's name
_NAME = re.compile(rf"(?i)\.(json|jsonl|ndjson|log|out|txt|sse){ROTATED}")
_DECODER = Decoder(exact_number)
_SPANS_LINES = re.compile(rb"\s*(\[\s*[\[{\]]|\{\s*\n|\{.*[,\[{]\s*\n[ \t])")
_LINE = re.compile(rb"[^\r\n]*")
_FOLDER = re.compile(r"^([/~\\]|[A-Za-z]:[/\\])(.*[/\\])?")
_SPACE = re.compile(r"\s*")
_STREAM_FRAMING = re.compile(r"\s*($|:|event:|id:|retry:|data: *\[DONE\])")
_STAMP = re.compile(r"\[?(\d{4}-\d\d-\d\d[T ][\d:.,]+(Z|[+-][\d:]+)?)")
_TORN = "Calls may be missing, so totals are lower bounds. Copy the log again when it is complete."
_SAMPLED = 200
_MOST_PROCESSES = 4  # for one file; more would only wait for the one that puts its lines in order
_PIECE_BYTES, _FOLDED_RECORDS = 4 * limits.MIB, 8192  # the most that is parsed at a time
_as_text, _hashed = per_value(lambda value: str(value)), per_value(sha256)
_ID_ENCODER = json.JSONEncoder(sort_keys=True, default=str)
_OUTCOMES = {"score", "reward", "resolved", "passed", "pass_rate", "accepted", "target"}


@dataclass(slots=True)
class Record:
    """One JSON object of a log, and where it stands."""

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
    return [file for file in files if len(files) == 1 or is_log(file)]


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


@dataclass(frozen=True)
class Rule(Generic[T]):
    """What a record says by itself. It has no side effects, and can be pickled."""

    read: Callable[[Record], T]
    folds: bool = True  # it is written so that `core.folding` can give it like records together

    def _on_fields(self, file: SourceFile, fields: tuple[str, Json, str | None]) -> T:
        place, value, stamp = fields
        return self.read(Record(file, place, value, stamp))

    def each(self, found: Iterable[Record]) -> Iterator[tuple[Record, T]]:
        """Yield each record with what it says."""

        def batch_of(entry: tuple[int, Record]) -> tuple[SourceFile, int]:
            number, record = entry
            at = record.offset
            return record.file, number // _FOLDED_RECORDS if at is None else at // _PIECE_BYTES

        if not self.folds:
            yield from ((record, self.read(record)) for record in found)
            return
        for (file, _), entries in itertools.groupby(enumerate(found), batch_of):
            batch: list[Record] = []
            try:
                batch.extend(record for _, record in entries)
            finally:  # the records before a line that is past a limit still come first
                results = map_folded(functools.partial(self._on_fields, file), _fields(batch))
                yield from zip(batch, results, strict=True)

    def folded(self, file: SourceFile, batch: Sequence[Record]) -> Folded[T]:
        """Return what all of one file's records say, in the form that is quickest to send."""
        read = functools.partial(self._on_fields, file)
        results = Folded.of(read, _fields(batch)) if self.folds else Folded[T](len(batch))
        results.alone = {position: self.read(batch[position]) for position in results.unread}
        return results


def _fields(batch: Iterable[Record]) -> list[tuple[str, Json, str | None]]:
    return [(record.place, record.value, record.stamp) for record in batch]


def _pieces(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield where each piece of whole lines starts and ends."""
    while start < end:
        cut = text.find(b"\n", start + _PIECE_BYTES, end) + 1 or end
        yield start, cut
        start = cut


def _line_count(text: bytes, start: int, end: int) -> int:
    """Return how many lines `splitlines` finds in a piece that ends with a line feed."""
    if text.find(b"\r", start, end) < 0:
        return text.count(b"\n", start, end)
    return len(text[start:end].splitlines())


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
        yield from self._lines(file, text, 0, end)

    def _lines(
        self, file: SourceFile, text: bytes, start: int, end: int
    ) -> Iterator[Record | Fault]:
        """Yield the items of the next lines. `text` is the log's from the offset `start`."""
        for first, last in _pieces(text, self.size - start, end - start):
            for line in text[first:last].splitlines(keepends=True):
                self.count += 1
                if item := _line(file, self.count, line, self.size):
                    yield item
                self.size += len(line)

    def _records(self, items: Iterable[Record | Fault]) -> Iterator[Record]:
        for item in items:
            if isinstance(item, Record):
                self.has_records = True
                yield item
            elif len(self.damage) < limits.DAMAGED_LINES:
                self.damage.append(item)
            else:
                self.more_damage += 1

    def read(self, file: SourceFile, text: bytes, end: int) -> Iterator[Record]:
        """Yield the records among the next items, and keep the damage for `faults`."""
        return self._records(self.items(file, text, end))

    def read_each(
        self, rule: Rule[T], file: SourceFile, text: bytes, end: int
    ) -> Iterator[tuple[Record, T]]:
        """Yield the next records with what the rule makes of each, using every core if it pays.

        A record that another process has read comes without its value, which `record_at` has.
        """
        processes = min((end - self.size) // WORTH_A_PROCESS, cores(), _MOST_PROCESSES)
        if processes < 2 or spans_lines(text):
            yield from rule.each(self.read(file, text, end))
            return
        pieces, jobs, count = list(_pieces(text, self.size, end)), [], self.count
        named = SourceFile(Path(), file.source_id, file.relative)
        for first, last in pieces:
            piece = pickle.PickleBuffer(memoryview(text)[first:last])  # copied only as it is sent
            jobs.append(functools.partial(Lines(first, count)._read_piece, rule, named, piece))
            count += _line_count(text, first, last)
        with contextlib.closing(spread(jobs, processes)) as results:
            for (_, last), result in zip(pieces, results, strict=True):
                if (found := result()) is None:  # so that the error comes in its turn
                    yield from rule.each(self.read(file, text, last))
                    continue
                lines, places, offsets, folded = found
                self._go_on_with(lines)
                where = zip(places, offsets, strict=True)
                bare = (Record(file, place, {}, None, offset) for place, offset in where)
                yield from zip(bare, folded.unfolded(), strict=True)

    def _read_piece(
        self, rule: Rule[T], file: SourceFile, piece: pickle.PickleBuffer
    ) -> "tuple[Lines, list[str], list[int | None], Folded[T]] | None":
        """Return these lines read to the piece's end, or None if that raises `InputError`."""
        text, start = bytes(piece), self.size
        try:
            found = list(self._records(self._lines(file, text, start, start + len(text))))
            results = rule.folded(file, found)
        except InputError:
            return None
        return self, [item.place for item in found], [item.offset for item in found], results

    def _go_on_with(self, later: "Lines") -> None:
        damage = self.damage + later.damage
        self.damage = damage[: limits.DAMAGED_LINES]
        self.more_damage += later.more_damage + len(damage) - len(self.damage)
        self.size, self.count = later.size, later.count
        self.has_records |= later.has_records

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
    lines, text = Lines(), file.log_text()
    yield from lines.read(file, text, len(text))
    yield from lines.faults(file)


def record_at(file: SourceFile, text: bytes, offset: int) -> Record:
    """Return an earlier line's record again, without its number."""
    line = _LINE.match(text, offset)
    record = line and _line(file, 0, line[0], offset)
    assert isinstance(record, Record)
    return record


def sample(file: SourceFile, sign: str) -> list[Json]:
    """Return some records for `recognise`, from where the text first has the pattern `sign`."""
    text = file.log_text() if is_log(file) else b""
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
