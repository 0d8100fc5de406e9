"""Which files a source's path stands for."""

import glob
import itertools
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ruhroh_assets.readers.base import SourceFile


def source_root(path: Path) -> Path:
    """The folder that the names of a source's files start from."""
    if path.exists():
        return path if path.is_dir() else path.parent
    return Path(*itertools.takewhile(lambda part: not glob.has_magic(part), path.parts))


def list_files(path: Path, source_id: str, skip: Collection[Path] = ()) -> list[SourceFile]:
    """The files of a file, folder or glob pattern, by name, without hidden ones and `skip`."""
    root = source_root(path)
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
            # `~$` marks the lock file of a workbook that is open in Excel.
            visible = [entry for entry in entries if not entry.name.startswith((".", "~$"))]
        for entry in sorted(visible, key=lambda entry: entry.name):
            if entry.is_dir():
                yield from _walk(entry.path, seen)
            elif entry.is_file() or entry.is_symlink():
                yield entry.path
