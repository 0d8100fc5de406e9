"""Finds, opens and reads the files of `claude-code` and `codex`, and their collected form.

A log's path may name a person, so nothing here returns or quotes one.
"""

import codecs
import contextlib
import functools
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, ClassVar, Literal, cast

import msgspec
import zstandard
from msgspec.structs import replace

from ruhroh_assets.core import limits
from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.core.faults import NEWER, UPGRADE, Fault, InputError
from ruhroh_assets.io.files import Prefix, RunningHash, check_file
from ruhroh_assets.readers.agent_logs.claude import ClaudeParser
from ruhroh_assets.readers.agent_logs.codex import CodexParser
from ruhroh_assets.readers.agent_logs.parser import MALFORMED, LogParser, decoded
from ruhroh_assets.readers.base import Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.calls.lookalikes import agent_of
from ruhroh_assets.technical.model_usage import NO_CACHE_LIFETIME
from ruhroh_assets.technical.sessions import AgentCall, Record, session_ref
from ruhroh_assets.technical.usage_shapes import price_tier

_VERSION = "ruhroh_assets_collected_v1"
SUFFIX = ".agent-logs.gz"
_RECORD = msgspec.json.Decoder(Record)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TEXT_FILE = re.compile(r"(?i)\.(json|jsonl|ndjson|log|out|txt)(\.gz|\.zst)?$")
_SAMPLED = 500  # lines; a resumed transcript starts with many that hold no message
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, zstandard.ZstdError)
_BUFFER = 1 << 16  # a larger one is mapped anew for each file, which costs more than it saves
_DOCUMENT = re.compile(rb"\s*(\[\s*\{|\{\s*\n)")
_BETWEEN = re.compile(r"[\s\[\],]*")
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # as PowerShell's `>` writes


class AgentLogSettings(SourceSettings):
    """What the logs of one agent don't say. It holds for all of them, and for their collections."""

    model: Text | None = None  # of usage that names none, as in the output of `codex exec`
    provider: Text | None = None
    price_tier: Text | None = None  # of calls that state none
    cache_lifetime: Literal["5m", "1h"] | None = None  # of writes that only a total shows

    @property
    def facts(self) -> tuple[str | None, ...]:
        return self.model, self.provider, self.price_tier, self.cache_lifetime

    def complete(self, call: AgentCall) -> AgentCall:
        """Return the call with these settings where it lacks them."""
        usage = replace(call.usage, price_tier=call.usage.price_tier or price_tier(self.price_tier))
        if self.cache_lifetime and usage.unknown_usage == NO_CACHE_LIFETIME:
            hour = usage.cache_write_tokens if self.cache_lifetime == "1h" else 0
            usage = replace(usage, cache_write_1h_tokens=hour, unknown_usage=None)
        model, provider = call.model or self.model, self.provider or call.provider
        return replace(call, usage=usage, model=model, provider=provider)


class _Header(msgspec.Struct):
    version: str
    key: str = ""  # its id


def collection_bytes(records: Iterable[Record], key_id: str) -> bytes:
    """Return a file of these records. The same records give the same bytes."""
    encoder = msgspec.json.Encoder()
    lines = [encoder.encode(_Header(_VERSION, key_id)), *sorted(map(encoder.encode, records)), b""]
    return gzip.compress(b"\n".join(lines), compresslevel=6, mtime=0)


def collected_records(content: bytes, name: str, key_id: str) -> Iterator[Record]:
    """Yield a file's records. Raises `InputError`, which calls the file `name`."""
    most = limits.unpacked_limit(len(content))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            header = msgspec.json.decode(file.readline(limits.MIB), type=_Header)
            if header.version != _VERSION:
                raise InputError(Fault(name, None, NEWER, UPGRADE))
            if header.key != key_id:
                problem = "was collected with another key, so its edits would match no commit"
                remedy = (
                    "Everyone who collects needs the same fingerprint.key. Copy that of the study "
                    "that made it, or share yours and have those logs collected again."
                )
                raise InputError(Fault(name, None, problem, remedy))
            while line := file.readline(limits.LINE_BYTES):
                if (most := most - len(line)) < 0:
                    raise EOFError
                yield _RECORD.decode(line)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, UnicodeError):
        remedy = "Copy it again or restore it. Without it, its sessions may be missing."
        raise InputError(Fault(name, None, "is damaged or cut short", remedy)) from None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[io.BufferedReader, int | None]]:
    """Yield the file's unpacked bytes, and how many an archive may have."""
    check_file(path, "", 1 << 60)  # a pipe would wait for ever
    with path.open("rb", buffering=0) as file:
        stream: IO[bytes] | gzip.GzipFile = file
        if path.suffix.lower() == ".gz":
            stream = gzip.GzipFile(fileobj=file)
        elif path.suffix.lower() == ".zst":
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        packed = None if stream is file else path.stat().st_size
        most = packed and limits.unpacked_limit(packed, limits.LOG_ARCHIVE)
        yield io.BufferedReader(cast(io.RawIOBase, stream), _BUFFER), most


def _documents(text: str) -> Iterator[bytes]:
    """Yield a line for each object of indented JSON or of a list, and last whatever isn't one."""
    decoder, end = json.JSONDecoder(), 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        try:
            end = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            yield from text[start:].encode().splitlines()[:2]
            return
        yield text[start:end].encode()


def _start_of(path: Path) -> bytes:
    """Return the first bytes of a file's text. Raises one of `_UNREADABLE`, or `InputError`."""
    with _opened(path) as (stream, _):
        start = stream.read(1 << 16)
    return start.decode("utf-16", "replace").encode() if start.startswith(_UTF_16) else start


def _whole(stream: IO[bytes], most: int | None) -> bytes:
    """Return the rest of the stream, within the limits of a file and of its archive."""
    content, most = bytearray(), min(most or limits.FILE_BYTES, limits.FILE_BYTES)
    while piece := stream.read(_BUFFER):
        content += piece
        if len(content) > most:
            raise limits.too_large("", most)
    return bytes(content)


def _is_unfinished(line: bytes) -> bool:
    return not line.endswith(b"\n") and len(line) < limits.LINE_BYTES


class _Log:
    """An open log. Its methods raise one of `_UNREADABLE`, or `InputError`."""

    def __init__(self, stream: io.BufferedReader, most: int | None) -> None:
        start = stream.peek()
        if wide := start.startswith(_UTF_16):
            text = _whole(stream, most).decode("utf-16").encode()
            stream = io.BufferedReader(cast(io.RawIOBase, io.BytesIO(text)))
        elif start.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        self.stream, self._most = stream, most
        self._is_document = bool(_DOCUMENT.match(stream.peek()))
        # Only then are its lines the file's own bytes, so that it can be read from any of them.
        self.is_plain = most is None and not (wide or self._is_document)

    def __iter__(self) -> Iterator[bytes]:
        """Yield each further record's JSON."""
        stream, most = self.stream, self._most
        if self._is_document:
            yield from _documents(_whole(stream, most).decode(errors="replace"))
            return
        # A longer line comes in pieces, which are damaged lines.
        for line in iter(functools.partial(stream.readline, limits.LINE_BYTES), b""):
            if most and stream.tell() > most:
                raise limits.too_large("", most, "unpacks to a size", "Save it uncompressed.")
            yield line
            if _is_unfinished(line):
                return  # the rest of it, if written by now, would pass for a damaged line

    def line_at(self, offset: int) -> bytes:
        self.stream.seek(offset)
        return self.stream.readline(limits.LINE_BYTES)


def session_in_name(file: SourceFile) -> str:
    """Return the session's id in a log's name or its folder's: all that may be kept of its path."""
    return str([*re.findall(_UUID, "/".join(file.path.parts[-3:])), "unnamed"][-2:][0])


def _first_records(path: Path) -> Iterator[Json]:
    with _opened(path) as (stream, most):
        for line in itertools.islice(_Log(stream, most), _SAMPLED):
            with contextlib.suppress(*MALFORMED):
                value: Any = decoded(msgspec.json.decode, line)
                if isinstance(value, dict):
                    yield value


@contextlib.contextmanager
def _reading(file: SourceFile) -> Iterator[_Log]:
    """Yield the open log, and turn what goes wrong into an `InputError` without its path."""
    try:
        with _opened(file.path) as (stream, most):
            yield _Log(stream, most)
        return
    except InputError as error:
        problem, remedy = error.faults[0].problem, error.faults[0].remedy
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or "it is damaged"
        problem, remedy = f"can't be read ({cause})", "Restore it, or move it away."
    raise InputError(Fault(session_ref(session_in_name(file)), None, problem, remedy))


class Bookmark(msgspec.Struct, frozen=True):
    """How far a log was read: to its last finished line, or all of it if it isn't plain lines."""

    prefix: Prefix
    parser: bytes  # as it was there

    def is_all_of(self, file: SourceFile) -> bool:
        """Return whether the file has exactly the bytes that were read."""
        try:
            check_file(file.path, "", self.prefix.size)
            return _prefix_of(file) == self.prefix
        except (OSError, InputError):
            return False


def _prefix_of(file: SourceFile) -> Prefix:
    with file.path.open("rb", buffering=0) as stream:
        return RunningHash(stream).prefix


def _saved(parser: LogParser) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(parser), 1)


class AgentLogReader(Reader[AgentLogSettings]):
    """A coding agent's logs. They give records, not rows, so they are read with `records`."""

    section = "agent_logs"
    settings = AgentLogSettings
    by_folder = True
    parser: ClassVar[type[LogParser]]
    log_name: ClassVar[re.Pattern[str]]  # of the logs that the agent itself writes
    sign: ClassVar[re.Pattern[bytes]]  # near the start of every log
    home: ClassVar[re.Pattern[str]]  # in the path of every file in the agent's own folders

    def keeps(self, file: SourceFile) -> bool:
        """Return whether a file lies among the agent's own, where none is another source."""
        return bool(self.home.search(file.path.as_posix()))

    def recognise(self, file: SourceFile) -> Json | None:
        if not _TEXT_FILE.search(file.name) or "tool-results" in file.folder.split("/"):
            return None
        named = bool(self.log_name.fullmatch(file.name))
        with contextlib.suppress(InputError, *_UNREADABLE):
            if named or self.sign.search(_start_of(file.path)):
                agent = next(filter(None, map(agent_of, _first_records(file.path))), None)
                if agent:
                    return {} if agent == self.name else None
        # Reading one that is empty or damaged says what is wrong with it.
        return {} if named and self.keeps(file) else None

    def units(self, files: Sequence[SourceFile], settings: AgentLogSettings) -> Iterable[Unit]:
        return ()

    def records(self, file: SourceFile, key: bytes | None) -> list[Record]:
        """Return a log's records: without a key, only those of usage. Raises `InputError`."""
        parser = self.parser(session_in_name(file)).keyed(key)
        with _reading(file) as log:
            parser.feed(log)
        return parser.finish()

    def restored(self, saved: bytes) -> LogParser:
        return msgspec.msgpack.decode(zstandard.decompress(saved), type=self.parser)

    def read_on(
        self, file: SourceFile, key: bytes, earlier: Bookmark | None
    ) -> tuple[Bookmark | None, bytes]:
        """Parse what a log has gained, or all of it if any earlier byte has changed.

        Return where to go on next time, and the saved parser at the log's very end.
        Raises `InputError`.
        """
        parser = self.parser(session_in_name(file)).keyed(key)
        with _reading(file) as log:
            if not log.is_plain:
                before = _prefix_of(file)
                parser.feed(log)
                saved = _saved(parser)
                return Bookmark(before, saved) if before == _prefix_of(file) else None, saved
            start = parser.offset = log.stream.tell()  # after any byte order mark
            log.stream.seek(0)
            read = earlier.prefix.verified_in(log.stream) if earlier else None
            if earlier and read and read.size > start:
                parser = self.restored(earlier.parser).keyed(key)
                parser.recall(log.line_at)
                log.stream.seek(read.size)
            else:
                log.stream.seek(0)
                read = RunningHash(log.stream, start)
            unfinished = []
            for line in log:
                if _is_unfinished(line):
                    unfinished.append(line)
                else:
                    read.update(line)
                    parser.feed([line])
        bookmark = Bookmark(read.prefix, _saved(parser))
        parser.feed(unfinished)
        return bookmark, _saved(parser) if unfinished else bookmark.parser


class ClaudeCodeReader(AgentLogReader):
    name, title, parser = "claude-code", "Claude Code logs", ClaudeParser
    log_name = re.compile(rf"({_UUID}|agent-[\w-]+)\.jsonl(\.gz|\.zst)?")
    sign = re.compile(rb'"(sessionId|parentUuid|leafUuid|session_id|num_turns)"')
    # A project's folder is named after its path. A worktree in `.claude` is the user's own.
    home = re.compile(r"/projects/(-|[A-Za-z]--)[^/]*/|/\.claude/(?!worktrees/)")


class CodexReader(AgentLogReader):
    name, title, parser = "codex", "Codex logs", CodexParser
    log_name = re.compile(r"rollout-[\w-]+\.jsonl(\.gz|\.zst)?")
    sign = re.compile(rb'"(session_meta|turn_context|event_msg|thread\.started|turn\.completed)"')
    home = re.compile(r"/sessions/\d{4}/\d\d/\d\d/|/\.codex/(?!worktrees/)")
