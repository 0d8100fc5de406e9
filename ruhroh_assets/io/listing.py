"""Which local files a path or pattern stands for, and whether one of them has changed."""

import glob
import itertools
import operator
import os
from collections.abc import Collection
from pathlib import Path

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
