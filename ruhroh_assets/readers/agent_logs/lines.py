"""The lines of a log, one at a time, since a log may be larger than memory."""

import codecs
import contextlib
import functools
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeVar, cast

import msgspec
import zstandard

from ruhroh_assets.core import limits
from ruhroh_assets.io.files import check_file

T = TypeVar("T")
UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, zstandard.ZstdError)
MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)
_BUFFER = 1 << 16  # a larger one is mapped anew for each file, which costs more than it saves
_DOCUMENT = re.compile(rb"\s*(\[\s*\{|\{\s*\n)")
_BETWEEN = re.compile(r"[\s\[\],]*")
_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def decoded(decode: Callable[[bytes | msgspec.Raw], T], content: bytes | msgspec.Raw) -> T:
    """Return `decode(content)`, also where the agent cut a text in the middle of a character."""
    try:
        return decode(content)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeError):
        text = bytes(content).decode(errors="replace").encode()
        return decode(_ESCAPE.sub(lambda found: b"?" if found[1] else found[0], text))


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


def start_of(path: Path) -> bytes:
    """Return the first bytes of a file's text. Raises one of `UNREADABLE`, or `InputError`."""
    with _opened(path) as (stream, _):
        start = stream.read(1 << 16)
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return start.decode("utf-16", "replace").encode() if wide else start


class Log:
    """An open log. Its methods raise one of `UNREADABLE`, or `InputError`."""

    def __init__(self, stream: io.BufferedReader, most: int | None) -> None:
        start, self._whole = stream.peek(), min(most or limits.FILE_BYTES, limits.FILE_BYTES)
        if wide := start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
            text = _whole(stream, self._whole).decode("utf-16").encode()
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
            yield from _documents(_whole(stream, self._whole).decode(errors="replace"))
            return
        # A longer line comes in pieces, which are damaged lines.
        for line in iter(functools.partial(stream.readline, limits.LINE_BYTES), b""):
            if most and stream.tell() > most:
                raise limits.too_large("", most, "unpacks to a size", "Save it uncompressed.")
            yield line
            if is_unfinished(line):
                return  # the rest of it, if written by now, would pass for a damaged line

    def line_at(self, offset: int) -> bytes:
        self.stream.seek(offset)
        return self.stream.readline(limits.LINE_BYTES)


def is_unfinished(line: bytes) -> bool:
    return not line.endswith(b"\n") and len(line) < limits.LINE_BYTES


@contextlib.contextmanager
def open_log(path: Path) -> Iterator[Log]:
    with _opened(path) as (stream, most):
        yield Log(stream, most)


def _whole(stream: IO[bytes], most: int) -> bytes:
    content = bytearray()
    while piece := stream.read(_BUFFER):
        content += piece
        if len(content) > most:
            raise limits.too_large("", most)
    return bytes(content)
