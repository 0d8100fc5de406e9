"""The user's files: which a path stands for, bounded reads, signs of change, and whole writes."""

import contextlib
import functools
import glob
import hashlib
import itertools
import operator
import os
import stat
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import MIB, PastLimit, too_large
from ruhroh_assets.io import bucket

HIDDEN = (".", "~$")  # `~$` marks the lock file of a workbook that is open in Excel
_NAME = operator.attrgetter("name")


def file_status(path: Path | str) -> bucket.Status:
    """Return a file's size, version and change time. No program can set that time back."""
    try:
        status = os.stat(path)
    except OSError:
        return -1, 0, 0
    return status.st_size, f"{status.st_ino}-{status.st_mtime_ns}", status.st_ctime_ns


def source_root(path: Path) -> Path:
    """Return the folder that the names of a source's files start from."""
    if path.exists():
        return path if path.is_dir() else path.parent
    if bucket.is_remote(path):
        return next(folder for folder in path.parents if not glob.has_magic(str(folder)))
    return Path(*itertools.takewhile(lambda part: not glob.has_magic(part), path.parts))


def hidden_in(folder: Path) -> list[str]:
    """Return the names of the hidden files and folders that a listing of `folder` leaves out."""
    hidden = []
    for parent, folders, files in os.walk(folder):
        names = (name for name in (*folders, *files) if name.startswith(HIDDEN))
        hidden += [os.path.relpath(os.path.join(parent, name), folder) for name in names]
        folders[:] = [name for name in folders if not name.startswith(HIDDEN)]
    return sorted(hidden)


def local_names(path: Path, skip: Collection[Path]) -> dict[str, str]:
    """Return each file's path, with its name within the source."""
    # As text, since a `Path` for each costs as much as the walk.
    root = source_root(path)
    if path.exists():
        matches = [path]
    else:
        pattern = str(path.relative_to(root))
        matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]
    seen = {_identity(folder) for folder in skip if folder.is_dir()}
    skipped = tuple(f"{os.path.normpath(folder)}{os.sep}" for folder in skip)

    def is_skipped(name: str) -> bool:
        return f"{os.path.normpath(name)}{os.sep}".startswith(skipped)

    names: list[str] = []
    for match in itertools.filterfalse(is_skipped, map(str, sorted(matches))):
        if os.path.isdir(match):
            _walk(match, seen, names)
        else:
            names.append(match)
    # The walk has left out the folders in `skip`, and only its files remain to be.
    start, endings = len(os.path.join(root, "")), tuple(item.name for item in skip)
    return {
        name: _printable(name[start:].replace(os.sep, "/"))
        for name in names
        if not (name.endswith(endings) and is_skipped(name))
    }


def _printable(name: str) -> str:
    """Return the name's bytes as UTF-8, whatever the locale took them for."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _identity(folder: Path | str) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def _walk(folder: str, seen: set[tuple[int, int]], found: list[str]) -> None:
    """Add a folder's files to `found`. It follows links, but enters no folder twice."""
    if (identity := _identity(folder)) in seen:
        return
    seen.add(identity)
    for entry in sorted(os.scandir(folder), key=_NAME):
        if entry.name.startswith(HIDDEN):
            continue
        if entry.is_dir():
            _walk(entry.path, seen, found)
        elif entry.is_file() or entry.is_symlink():
            found.append(entry.path)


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
