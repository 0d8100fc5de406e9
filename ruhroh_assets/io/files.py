"""Reads a supplied file within a limit, checks that it has only grown, and writes one whole."""

import contextlib
import functools
import hashlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import MIB, PastLimit, too_large

_CHECK = "Check that it exists and that you may read it."


@contextlib.contextmanager
def _opening(name: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = "not a path"
        if isinstance(error, OSError):
            cause = error.strerror or type(error).__name__  # S3's errors have no `strerror`
        raise InputError(Fault(name, None, f"can't be opened ({cause})", remedy)) from None


def check_file(path: Path, name: str, most: int, remedy: str = _CHECK) -> None:
    """Raise `InputError` unless the path is a plain file or folder of at most `most` bytes."""
    # It is not opened: a pipe would wait for a writer, and a device may never end.
    with _opening(name, remedy):
        status = path.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        problem = "is a pipe, a socket or a device, and only plain files are read"
        raise PastLimit(Fault(name, None, problem, "Save its content to a file, and name that."))
    if status.st_size > most:
        raise too_large(name, most)


def read_file(path: Path, name: str, most: int, remedy: str = _CHECK) -> bytes:
    """Return the file's bytes, or raise an `InputError` that calls it `name`.

    `remedy` is for a file that can't be opened.
    """
    check_file(path, name, most, remedy)
    with _opening(name, remedy):
        return path.read_bytes()


def read_argument(path: Path, most: int) -> bytes:
    """Return the bytes of a command's one document, which may also come through a pipe."""
    name, remedy, content = str(path), "Check the path.", bytearray()
    if not path.is_fifo():
        return read_file(path, name, most, remedy)
    with _opening(name, remedy), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        os.set_blocking(pipe.fileno(), True)  # a pipe without a writer now reads as empty
        while len(content) <= most and (piece := pipe.read(MIB)):
            content += piece
    if len(content) > most:
        raise too_large(name, most)
    if not content:
        raise InputError(Fault(name, None, "is a pipe that gave nothing", "Name a plain file."))
    return bytes(content)


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write the file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb", opener=functools.partial(os.open, mode=mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # a full disk names no file, and the partial one means nothing
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


class Prefix(NamedTuple):
    """The start of a file that may grow, as it was when it was read."""

    size: int
    sha256: str

    def verified_in(self, stream: IO[bytes]) -> "RunningHash | None":
        """Read this many bytes, and return their hash to go on with, or None if any differs."""
        read = RunningHash(stream, self.size)
        return read if read.prefix == self else None


class RunningHash:
    """The hash of what has been read of a file. It starts with a stream's next `size` bytes."""

    def __init__(self, stream: IO[bytes], size: int = 1 << 62) -> None:
        self.size, self._hash = 0, hashlib.sha256()
        while piece := stream.read(min(size - self.size, MIB)):
            self.update(piece)

    def update(self, content: bytes | memoryview) -> None:
        self.size += len(content)
        self._hash.update(content)

    @property
    def prefix(self) -> Prefix:
        return Prefix(self.size, self._hash.hexdigest())
