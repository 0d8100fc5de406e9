"""Which files a source's path stands for."""

import glob
import itertools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.study import bucket

_HIDDEN = (".", "~$")  # `~$` marks the lock file of a workbook that is open in Excel


@dataclass
class RemoteFile(SourceFile):
    status: bucket.Status  # from the listing, which spares a request for each file


def source_root(path: Path) -> Path:
    """The folder that the names of a source's files start from."""
    if path.exists():
        return path if path.is_dir() else path.parent
    if bucket.is_remote(path):
        return next(folder for folder in path.parents if not glob.has_magic(str(folder)))
    return Path(*itertools.takewhile(lambda part: not glob.has_magic(part), path.parts))


def list_files(path: Path, source_id: str, skip: Collection[Path] = ()) -> list[SourceFile]:
    """The files of a file, folder or glob pattern, by name, without hidden ones and `skip`."""
    root = source_root(path)
    if bucket.is_remote(path):
        return _in_bucket(path, root, source_id, skip)
    if path.exists():
        matches = [path]
    else:
        pattern = str(path.relative_to(root))
        matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]
    seen = {_identity(folder) for folder in skip if folder.is_dir()}
    own = tuple(f"{os.path.normpath(folder)}{os.sep}" for folder in skip)
    names = {name for match in sorted(matches) for name in _walk(str(match), seen)}
    start = len(os.path.join(root, ""))
    return [
        SourceFile(Path(name), source_id, _printable(name[start:].replace(os.sep, "/")))
        for name in sorted(names)
        if not f"{os.path.normpath(name)}{os.sep}".startswith(own)
    ]


def _in_bucket(path: Path, root: Path, source_id: str, skip: Collection[Path]) -> list[SourceFile]:
    from fsspec.utils import glob_translate

    if status := bucket.status(path):
        return [RemoteFile(path, source_id, path.name, status)]
    parts = path.parts[len(root.parts) :]
    # What a pattern matches may be a folder, which stands for all that is in it.
    pattern = re.compile(glob_translate("/".join(parts) or "**"))
    start, own = f"{str(root).rstrip('/')}/", tuple(f"{folder}/" for folder in skip)
    return [
        RemoteFile(root / name, source_id, name, status)
        for name, status in bucket.below(root).items()
        if any(map(pattern.match, itertools.accumulate(name.split("/"), "{}/{}".format)))
        and not any(part.startswith(_HIDDEN) and part not in parts for part in name.split("/"))
        and not f"{start}{name}/".startswith(own)
    ]


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def _identity(folder: Path | str) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def _walk(path: str, seen: set[tuple[int, int]]) -> Iterator[str]:
    """Follows links, since a linked job is still a job, but enters no folder twice."""
    if not os.path.isdir(path):
        yield path
    elif (identity := _identity(path)) not in seen:
        seen.add(identity)
        with os.scandir(path) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(_HIDDEN)]
        for entry in sorted(visible, key=lambda entry: entry.name):
            if entry.is_dir():
                yield from _walk(entry.path, seen)
            elif entry.is_file() or entry.is_symlink():
                yield entry.path
