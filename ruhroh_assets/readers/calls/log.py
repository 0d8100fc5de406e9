"""Reads a unit's logs of calls, each from where it ended when it was last read."""

import io
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

import msgspec
import pyarrow as pa

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.io.files import Prefix, RunningHash
from ruhroh_assets.readers.base import Item, LeftOut, Progress, Reader, SourceFile, Unit
from ruhroh_assets.readers.calls.call import CallSettings, ContentIds, Found, Gathered, rows
from ruhroh_assets.readers.calls.records import Lines, spans_lines

S = TypeVar("S", bound=CallSettings)
T = TypeVar("T")
_PACKED = 4096  # values at a time


@dataclass
class Log(Generic[S]):
    """One format's reading of a log. Its fields are all that earlier lines leave for later ones.

    They are cached, so they hold no text of the log but the names and hashes that spans do.
    """

    lines: Lines = field(default_factory=Lines)
    ids: ContentIds = field(default_factory=ContentIds)

    @staticmethod
    def is_whole(text: bytes) -> bool:
        """Return whether the text can only be read in one go, and so not from where it ended."""
        return spans_lines(text) or b"\n" not in text

    def read(self, file: SourceFile, text: bytes, end: int, settings: S) -> Iterator[Found]:
        """Yield what the text shows from where reading stopped, up to `end`."""
        raise NotImplementedError

    def end(self, file: SourceFile, settings: S) -> Iterable[Found]:
        """Yield what only the whole log shows."""
        return ()

    @classmethod
    def together(cls, logs: Sequence[tuple[SourceFile, Self]], settings: S) -> Iterable[Found]:
        """Yield what only all of a unit's logs show."""
        return ()


class LogReader(Reader[S]):
    """A format of logs of calls."""

    section = "calls"
    appendable = spreads = True


def packed(values: Iterable[object]) -> Iterator[bytes]:
    """Yield the values in a compact form, in which a log can keep many for `together`."""
    each = iter(values)
    while some := list(itertools.islice(each, _PACKED)):
        yield zlib.compress(msgspec.json.encode(some), 1)


def unpacked(packs: Iterable[bytes], kind: type[T]) -> Iterator[T]:
    decoder = msgspec.json.Decoder(list[kind])  # type: ignore[valid-type]
    for pack in packs:
        yield from decoder.decode(zlib.decompress(pack))


class _Notes(msgspec.Struct):
    """Where the reading of one file ended. Its rows follow those of the files before it."""

    kind: str  # of its `Log`
    prefix: Prefix  # of the text
    is_whole: bool
    rows: int
    faults: list[Fault]
    left_out: list[LeftOut]
    log: msgspec.Raw


_Ended = tuple[_Notes, pa.Table]
L = TypeVar("L", bound=Log)  # type: ignore[type-arg]


def _earlier(progress: Progress | None) -> Iterator[tuple[str, _Ended]]:
    if progress:
        start = 0
        for ref, notes in msgspec.json.decode(progress.notes, type=dict[str, _Notes]).items():
            yield ref, (notes, progress.table.slice(start, notes.rows))
            start += notes.rows


def _read_file(
    kind: type[L], file: SourceFile, earlier: _Ended | None, settings: CallSettings
) -> tuple[L, Gathered, _Ended]:
    """Return a log read to its end, what it showed, and where the next reading can go on."""
    text = file.log_text()
    is_whole = kind.is_whole(text)
    size = len(text) if is_whole else text.rfind(b"\n") + 1  # the last line may be half written
    log, gathered, digest = kind(), Gathered(settings), RunningHash(io.BytesIO())
    if earlier:
        notes, table = earlier
        fits = (notes.kind, notes.is_whole) == (kind.__name__, is_whole)
        fits &= notes.prefix.size == size or not is_whole
        if fits and (start := notes.prefix.verified_in(io.BytesIO(text))):
            log, digest = msgspec.json.decode(notes.log, type=kind), start
            gathered = Gathered(settings, table, notes.faults, notes.left_out)
    if digest.size < size:
        digest.update(memoryview(text)[digest.size : size])
        gathered.add(log.read(file, text, size, settings))
    state, table = msgspec.Raw(msgspec.json.encode(log)), gathered.table
    remarks = gathered.faults.copy(), gathered.left_out.copy()
    notes = _Notes(kind.__name__, digest.prefix, is_whole, len(table), *remarks, state)
    last_line = log.read(file, text, len(text), settings) if size < len(text) else ()
    gathered.add(itertools.chain(last_line, log.lines.faults(file)))
    gathered.add(log.end(file, settings))
    file.release()  # merging needs the memory
    return log, gathered, (notes, table)


def read_logs(kind: type[Log[S]], unit: Unit, settings: S) -> Iterator[Item]:
    """Yield a unit's rows. What an earlier reading has seen unchanged is not parsed again."""
    earlier, ended = dict(_earlier(unit.earlier)), dict[str, _Ended]()
    logs, everything = [], Gathered(settings)
    for file in (unit.main, *unit.others):
        try:
            log, gathered, ended[file.ref] = _read_file(kind, file, earlier.get(file.ref), settings)
        except InputError as error:
            raise InputError(*everything.faults, *error.faults) from None
        logs.append((file, log))
        everything.extend(gathered)
    table = pa.concat_tables([table for _, table in ended.values()])
    yield Progress(table, msgspec.json.encode({ref: notes for ref, (notes, _) in ended.items()}))
    everything.add(kind.together(logs, settings))
    yield from rows(everything, unit)
