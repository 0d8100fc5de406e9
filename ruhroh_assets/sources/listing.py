"""Which files a source's path stands for."""

import glob
import itertools
import operator
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ruhroh_assets.io import bucket
from ruhroh_assets.readers.base import SourceFile

_HIDDEN = (".", "~$")  # `~$` marks the lock file of a workbook that is open in Excel
_NAME = operator.attrgetter("name")


@dataclass
class RemoteFile(SourceFile):
    status: bucket.Status  # from the listing, which spares a request for each file


def size_of(file: SourceFile) -> int:
    """Return a listed file's size, or 0 where reading it will say what is wrong."""
    try:
        return file.status[0] if isinstance(file, RemoteFile) else file.path.stat().st_size
    except OSError:
        return 0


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
        names = (name for name in (*folders, *files) if name.startswith(_HIDDEN))
        hidden += [os.path.relpath(os.path.join(parent, name), folder) for name in names]
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
    return sorted(hidden)


def list_files(path: Path, source_id: str, skip: Collection[Path] = ()) -> list[SourceFile]:
    """Return the files of a file, folder or pattern, by name, without hidden ones and `skip`."""
    if bucket.is_remote(path):
        return _in_bucket(path, source_root(path), source_id, skip)
    names = sorted(local_names(path, skip).items(), key=operator.itemgetter(1))
    return [SourceFile(Path(name), source_id, relative) for name, relative in names]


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


def _in_bucket(path: Path, root: Path, source_id: str, skip: Collection[Path]) -> list[SourceFile]:
    from fsspec.utils import glob_translate

    if status := bucket.status(path):
        return [RemoteFile(path, source_id, path.name, status)]
    parts = path.parts[len(root.parts) :]
    # What a pattern matches may be a folder, which stands for all that is in it.
    pattern = re.compile(glob_translate("/".join(parts) or "**"))
    start, skipped = f"{str(root).rstrip('/')}/", tuple(f"{folder}/" for folder in skip)
    return [
        RemoteFile(root / name, source_id, name, status)
        for name, status in bucket.below(root).items()
        if any(map(pattern.match, itertools.accumulate(name.split("/"), "{}/{}".format)))
        and not any(part.startswith(_HIDDEN) and part not in parts for part in name.split("/"))
        and not f"{start}{name}/".startswith(skipped)
    ]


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
        if entry.name.startswith(_HIDDEN):
            continue
        if entry.is_dir():
            _walk(entry.path, seen, found)
        elif entry.is_file() or entry.is_symlink():
            found.append(entry.path)
