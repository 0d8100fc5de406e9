"""Which files a source's path stands for."""

import itertools
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ruhroh_assets.io import bucket
from ruhroh_assets.io.files import HIDDEN, local_names, source_root
from ruhroh_assets.readers.base import SourceFile

CORRECT_PATH = "Correct the path, which starts at the study's folder, or the format."


@dataclass
class RemoteFile(SourceFile):
    status: bucket.Status  # from the listing, which spares a request for each file


def size_of(file: SourceFile) -> int:
    """Return a listed file's size, or 0 where reading it will say what is wrong."""
    try:
        return file.status[0] if isinstance(file, RemoteFile) else file.path.stat().st_size
    except OSError:
        return 0


def list_files(path: Path, source_id: str, skip: Collection[Path] = ()) -> list[SourceFile]:
    """Return the files of a file, folder or pattern, by name, without hidden ones and `skip`."""
    if bucket.is_remote(path):
        return _in_bucket(path, source_root(path), source_id, skip)
    names = sorted(local_names(path, skip).items(), key=operator.itemgetter(1))
    return [SourceFile(Path(name), source_id, relative) for name, relative in names]


def without(files: Sequence[SourceFile], names: Sequence[str]) -> list[SourceFile]:
    """Return the files that are not named, and lie in no folder that is."""
    starts = tuple(f"{PurePosixPath(name)}/" for name in names)
    return [file for file in files if not f"{file.relative}/".startswith(starts)]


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
        and not any(part.startswith(HIDDEN) and part not in parts for part in name.split("/"))
        and not f"{start}{name}/".startswith(skipped)
    ]
