"""The last run's answer, which stands until a file changes or a window's time comes.

It imports little, so that a run with nothing to do ends at once. Files are compared as git does
it: by size, inode, and the change time that the system sets on every write.
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import ruhroh_assets
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.io import bucket
from ruhroh_assets.io.files import file_status, local_names
from ruhroh_assets.study.disk import CACHE, DECISIONS, WRITTEN_PATHS, write_atomically

_VERSION = "ruhroh_assets_last_run_v1"
_FILE = f"{CACHE}/last-run.json"
_SECOND = 10**9
_Statuses = dict[str, bucket.Status]


class Printed(TypedDict):
    """What `run` printed, or would have with or without `--json`."""

    asked: str  # its options, and what else the text depends on
    status: int
    document: object
    lines: list[tuple[str, str, bool]]  # text, style, and whether it is a command


class _LastRun(TypedDict):
    version: str
    window: str | None
    inputs: list[str]  # files, folders and patterns
    digest: str  # of their files' statuses, the outputs' and the program's
    since: float
    until: float
    printed: Printed


@dataclass(frozen=True)
class Inputs:
    """The files that a run reads, as they were before it read them."""

    folder: Path  # the study's
    paths: Sequence[Path]  # files, folders and patterns
    statuses: _Statuses
    started: float

    @classmethod
    def of(cls, folder: Path, paths: Sequence[Path], started: float) -> "Inputs":
        written = [folder / name for name in WRITTEN_PATHS if name != DECISIONS]  # by runs
        statuses = _Statuses()
        try:
            for path in paths:
                statuses |= {file: file_status(file) for file in local_names(path, written)}
        except OSError:  # reading the source reports it
            return cls(folder, (), {}, started)
        return cls(folder, paths, statuses, started)

    def with_files(self, files: Mapping[Path, bucket.Status | None]) -> "Inputs":
        """Return these and the files that the run came to read. One in S3 leaves no paths."""
        more = {str(file): status for file, status in files.items() if status}
        paths = [*self.paths, *sorted(files)] if len(more) == len(files) else []
        return replace(self, paths=paths, statuses=more | self.statuses)

    @property
    def may_have_changed(self) -> bool:
        """Whether a write during the run could have left a file's change time as it is."""

        def tick(changed: int) -> int:  # of FAT's clock, or of Linux's
            return 2 * _SECOND if changed % (_SECOND // 100) == 0 else _SECOND // 50

        times = (changed for *_, changed in self.statuses.values())
        return any(changed + tick(changed) > self.started * _SECOND for changed in times)


def _below(paths: Iterable[Path]) -> _Statuses:
    """Return the status of each of these files, and of each file in these folders."""
    found = _Statuses()
    for path in map(os.path.abspath, paths):
        found |= {} if os.path.isdir(path) else {path: file_status(path)}
        for parent, folders, names in os.walk(path):
            folders[:] = [name for name in folders if name != "__pycache__"]
            files = (os.path.join(parent, name) for name in names if not name.endswith(".lock"))
            found |= {file: file_status(file) for file in files}
    return found


def _digest(inputs: Inputs) -> str:
    """Return a hash of the inputs, of what runs have written and of what is installed."""
    outputs = [inputs.folder / name for name in WRITTEN_PATHS if name != CACHE]
    ours = _below([*outputs, Path(ruhroh_assets.__file__).parent])
    # A folder's time shows that a package or a program was installed in it.
    places = [*sys.path, *os.get_exec_path()]
    installed = {place: file_status(place) for place in places if os.path.isabs(place)}
    home = os.path.expanduser("~")
    return sha256(json.dumps([inputs.statuses, ours, installed, home], sort_keys=True))


def record_answer(inputs: Inputs, window: str | None, until: float, printed: Printed) -> None:
    """Keep a run's answer, unless a change of its inputs could go unseen."""
    if not inputs.paths or inputs.may_have_changed:
        return
    last = _LastRun(
        version=_VERSION,
        window=window,
        inputs=list(map(str, inputs.paths)),
        digest=_digest(inputs),
        since=inputs.started,
        until=until,
        printed=printed,
    )
    body = json.dumps(last)
    with contextlib.suppress(OSError):  # the next run only takes longer
        write_atomically(inputs.folder / _FILE, f"{sha256(body)}{body}".encode())


def forget_answer(folder: Path) -> None:
    (folder / _FILE).unlink(missing_ok=True)


def standing_answer(folder: Path, window: str | None) -> Printed | None:
    """Return what the last run printed, if it was of the same windows and nothing has changed."""
    folder = folder.parent if folder.name == "study.yaml" else folder
    try:
        content = (folder / _FILE).read_bytes()
    except OSError:
        return None
    if content[:64] != sha256(content[64:]).encode():
        return None
    last: _LastRun = json.loads(content[64:])
    if last["version"] != _VERSION or last["window"] != window:
        return None
    if not last["since"] <= (now := time.time()) < last["until"]:
        return None
    inputs = Inputs.of(folder.resolve(), [*map(Path, last["inputs"])], now)
    return last["printed"] if _digest(inputs) == last["digest"] else None
