"""A cheap look at a study's files: whether any has changed, and which may be unfinished."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ruhroh_assets.core.window import Window
from ruhroh_assets.economy.entries import EGRESS
from ruhroh_assets.io import bucket
from ruhroh_assets.io.files import file_status, local_names
from ruhroh_assets.io.git import branch_paths
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.bills.focus import MANIFEST, FocusReader
from ruhroh_assets.readers.cloud_ledger import FORMAT as LEDGER_FORMAT
from ruhroh_assets.readers.registry import plugins
from ruhroh_assets.sources.listing import RemoteFile
from ruhroh_assets.sources.log_files import collections_in
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.reviews import REVIEWS_FILE
from ruhroh_assets.sources.study_sources import Source, Sources
from ruhroh_assets.sources.vanished import SEEN_FILE
from ruhroh_assets.study.disk import COLLECTED, DECISIONS, KEY_FILE, code_version, manifest_paths
from ruhroh_assets.study.settings import SECTIONS, STUDY_FILE

_QUIET_SECONDS = 3  # a file that is younger may be one of several that belong together
_PATIENCE_SECONDS = 30  # a broken file that is older is reported, not waited for
_READ_BESIDE = {LEDGER_FORMAT: EGRESS, FocusReader.name: MANIFEST}  # each file of these formats


def _status(path: Path) -> bucket.Status:
    return (bucket.status(path) or (-1, 0, 0)) if bucket.is_remote(path) else file_status(path)


def _watched_paths(sources: Sources, source: Source) -> list[Path]:
    """Return the files, folders and patterns in which a change of a local source would show."""
    path = sources.study.resolve(source.settings.path)
    if source.settings.format == "git":
        return branch_paths(path) or [path]
    beside = _READ_BESIDE.get(source.settings.format)
    return [path, path.parent / beside] if beside and not path.is_dir() else [path]


def local_inputs(sources: Sources) -> list[Path]:
    """Return all that a run reads but `named_files`, or nothing if some can't be watched."""
    names = (STUDY_FILE, REVIEWS_FILE, COLLECTED, DECISIONS)
    paths = [sources.study.folder / name for name in names]
    foreign = {reader.name for reader in plugins().readers}
    for source in sources.declared:
        # A validator or a plugin is a program, with files of its own.
        if getattr(source.settings, "validator", None) or source.settings.format in foreign:
            return []
        if bucket.is_remote(sources.study.resolve(source.settings.path)):
            return []
        paths += _watched_paths(sources, source)
    return [] if bucket.is_remote(sources.study.folder) else paths


def _statuses(sources: Sources, source: Source) -> dict[str, bucket.Status]:
    """Return the status of each file of a source, by its `ref`."""
    if bucket.is_remote(sources.study.resolve(source.settings.path)):
        return {f.ref: f.status for f in sources.files(source) if isinstance(f, RemoteFile)}
    start, is_clone = SourceFile(Path(), source.id, "").ref, source.settings.format == "git"
    return {
        file if is_clone else start + name: file_status(file)
        for path in _watched_paths(sources, source)
        for file, name in local_names(path, sources.study.written_paths).items()
    }


@dataclass(frozen=True)
class Snapshot:
    """The sizes and times of a study's files at one moment."""

    sources: Sources
    digest: str
    recent: dict[str, float]  # the age in seconds of each source file that changed lately

    @classmethod
    def take(cls, sources: Sources, named_files: Iterable[str]) -> "Snapshot":
        files: dict[str, bucket.Status] = {}
        for source in sources.declared:
            with contextlib.suppress(OSError):  # reading the source will report it
                files |= _statuses(sources, source)
        folder, now = sources.study.folder, sources.now.timestamp()
        kept = [folder / STUDY_FILE, folder / REVIEWS_FILE, *manifest_paths(folder)]
        signed = sorted(folder.glob(f"{DECISIONS}/*/*/*"))
        others = [*kept, *signed, *map(bucket.locate, named_files)]
        if sources.study.settings.agent_logs:
            others += [folder / KEY_FILE, folder / SEEN_FILE, *collections_in(folder)]
        digest = digest_of(code_version(), [*files], [*files.values(), *map(_status, others)])
        ages = ((ref, abs(now - status[2] / 1e9)) for ref, status in files.items())
        return cls(sources, digest, {ref: age for ref, age in ages if age < _PATIENCE_SECONDS})

    @property
    def being_written(self) -> bool:
        return any(age < _QUIET_SECONDS for age in self.recent.values())

    def half_written(self, window: Window) -> list[str]:
        """Return the recent files that can't be read, or don't yet have their stated hash."""
        return [
            fault.file
            for section in SECTIONS
            for fault in self.sources.evidence(section).within(window).faults
            if fault.check in ("readable", "hashes") and fault.file in self.recent
        ]
