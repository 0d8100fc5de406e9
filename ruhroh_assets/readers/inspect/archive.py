"""A `.eval` file: a ZIP of JSON documents, compressed with deflate or Zstandard."""

import contextlib
import copy
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import zstandard

from ruhroh_assets.core import limits
from ruhroh_assets.core.json_text import JsonPastLimit, exact_number, load_json
from ruhroh_assets.readers.base import SourceFile

_CONVERT = "If you trust it, rewrite it with `inspect log convert --to json`."
_ZSTANDARD = 93
# The second is all that an evaluation has until it ends.
_HEADERS = ("header.json", "_journal/start.json")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,  # encryption, or an unknown ZIP version
    ValueError,
)


class Archive:
    def __init__(self, file: SourceFile, stream: IO[bytes]) -> None:
        self._file = file
        with self._reading(None):
            self._zip = zipfile.ZipFile(stream)
        # A sample that was logged again has two entries, and the last one stands.
        self._entries = {entry.filename: entry for entry in self._zip.infolist()}
        sizes = [entry.file_size for entry in self._entries.values()]
        allowed = limits.unpacked_limit(stream.seek(0, 2), limits.LOG_ARCHIVE)
        if sum(sizes) > allowed:
            raise limits.too_large(file.ref, allowed, "unpacks to a size", _CONVERT)
        if max(sizes, default=0) > limits.FILE_BYTES:
            raise limits.too_large(file.ref, limits.FILE_BYTES, "has an entry", _CONVERT)

    def header(self) -> Any:
        for name in _HEADERS:
            if name in self._entries:
                return self._json(self._entries[name], name)
        raise self._file.error(None, "has no header.json", "Check that it is an Inspect log.")

    def samples(self) -> Iterator[tuple[str, Any]]:
        """Each with its place. An entry's name holds the sample's id, which may be private."""
        names = (n for n in self._entries if n.startswith("samples/") and n.endswith(".json"))
        for number, name in enumerate(names, 1):
            place = f"sample {number}"
            yield place, self._json(self._entries[name], place)

    def _json(self, entry: zipfile.ZipInfo, place: str) -> Any:
        with self._reading(place):
            return load_json(self._unpacked(entry), exact_number)

    def _unpacked(self, entry: zipfile.ZipInfo) -> bytes:
        """Never more than the stated size, so an entry that understates it is only damaged."""
        if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._zip.open(entry) as stream:
                return stream.read(entry.file_size + 1)
        if entry.compress_type != _ZSTANDARD:
            raise zipfile.BadZipFile
        # zipfile knows Zstandard only from Python 3.14, so it is asked for the bytes as stored.
        stored = copy.copy(entry)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
        del stored.CRC
        frames = self._zip.read(stored)
        reader = zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True)
        content = reader.read(entry.file_size + 1)
        if (len(content), zlib.crc32(content)) != (entry.file_size, entry.CRC):
            raise zipfile.BadZipFile
        return content

    @contextlib.contextmanager
    def _reading(self, place: str | None) -> Iterator[None]:
        try:
            yield
        except JsonPastLimit as error:
            raise error.at(self._file.ref, place) from None
        except _DAMAGE:
            remedy = "Copy the log again once its evaluation has ended, or take it out."
            raise self._file.error(place, "is damaged or cut short", remedy) from None
