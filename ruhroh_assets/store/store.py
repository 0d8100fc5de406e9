"""The evidence store: immutable files by hash, and a manifest per window that names them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, model_validator

from ruhroh_assets.core.artifact import Artifact, HashedFiles
from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import RelativePath, Sha256
from ruhroh_assets.core.faults import Fault, InputError, Verdict
from ruhroh_assets.core.window import WINDOW_ID_RULE, is_window_id
from ruhroh_assets.io import locks
from ruhroh_assets.study.disk import (
    STORE,
    code_version,
    rates_path,
    read_if_there,
    write_atomically,
)

_FORMAT = "ruhroh_assets_store_v1"
_PAUSE = "pause.lock"


class Entry(BaseModel, frozen=True):
    """One asset in one window: its artifact by hash, and what that was computed from."""

    files: dict[RelativePath, Sha256]
    verdicts: list[Verdict]
    summary: dict[str, object]
    details: dict[str, object] = {}
    withheld: str | None = None
    inputs: dict[str, Sha256] = {}  # each input's data version
    code: Sha256  # the code version


class Manifest(BaseModel):
    version: Literal["ruhroh_assets_manifest_v2"] = "ruhroh_assets_manifest_v2"
    lineage: dict[str, list[str]] = {}  # each asset's inputs, upstream assets first
    assets: dict[str, Entry] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, document: Any) -> Any:
        """Keep a version 1 manifest's artifacts. Other code computed them, so a run renews them."""
        if not isinstance(document, dict) or document.get("version") != "ruhroh_assets_manifest_v1":
            return document
        return {"assets": _ManifestV1.model_validate(document).model_dump()["assets"]}


class _EntryV1(BaseModel):
    files: dict[RelativePath, Sha256]
    verdicts: list[Verdict]
    summary: dict[str, object]
    code: Sha256


class _ManifestV1(BaseModel):
    assets: dict[str, _EntryV1]


class Store:
    """A study's stored files and manifests, and the locks on them."""

    def __init__(self, study_folder: Path) -> None:
        self._root = study_folder / STORE
        self._marker = marker = self._root / "format.json"
        if (stated := read_if_there(marker)) is not None and f'"{_FORMAT}"'.encode() not in stated:
            remedy = "If a newer ruhroh-assets wrote this study, upgrade."
            raise InputError(Fault(str(marker), None, f"is not in the format {_FORMAT}", remedy))

    def _lock_path(self, window_id: str) -> Path:
        return self._manifest_path(window_id).with_suffix(".lock")

    @contextmanager
    def lock(self, window_id: str) -> Iterator[None]:
        """Hold a window as its only writer. It is freed if the writer is killed."""
        while True:
            with locks.lock(self._lock_path(window_id)):
                if not locks.is_locked(self._root / _PAUSE):
                    yield
                    return
            with locks.lock(self._root / _PAUSE):
                pass

    @contextmanager
    def paused(self, window_ids: Iterable[str] = ()) -> Iterator[None]:
        """Wait for every window's writer to end, and keep new ones waiting."""
        with locks.lock(self._root / _PAUSE):
            known = (path.stem for path in (self._root / "windows").glob("[!.]*"))
            for window_id in filter(is_window_id, {*known, *window_ids}):
                with locks.lock(self._lock_path(window_id)):
                    pass
            yield

    def is_locked(self, window_id: str) -> bool:
        """Say whether a writer has the window, or may be waiting for a pause to end."""
        return any(map(locks.is_locked, (self._lock_path(window_id), self._root / _PAUSE)))

    def load(self, entry: Entry) -> Artifact:
        """Return an entry's artifact. Every read of a file checks the bytes against its hash."""
        files = HashedFiles(entry.files, self._read)
        return Artifact(files, entry.verdicts, entry.summary, entry.details, entry.withheld)

    def is_intact(self, artifact: Artifact) -> bool:
        return all(self.get(digest) is not None for digest in artifact.hashes.values())

    def put(self, artifact: Artifact) -> None:
        """Write an artifact's files. They are named by their hash, so any window's lock will do."""
        if not self._marker.exists():
            write_atomically(self._marker, document_bytes({"version": _FORMAT}))
        for path, digest in artifact.hashes.items():
            if self.get(digest) is None:
                write_atomically(self.object_path(digest), artifact.files[path])

    def keep(self, content: bytes) -> Path:
        """Store bytes that belong to no asset, and return a path that will never hold others."""
        if self.get(digest := sha256(content)) is None:
            write_atomically(self.object_path(digest), content)
        return self.object_path(digest)

    def record(
        self,
        window_id: str,
        artifact: Artifact,
        inputs: Mapping[str, str],
        lineage: Mapping[str, Sequence[str]],
    ) -> None:
        """Store an artifact, with the data versions of its inputs and the graph that it is in."""
        self.put(artifact)  # before the manifest, so that a kill in between changes nothing
        entry = Entry(
            files=dict(artifact.hashes),
            verdicts=list(artifact.verdicts),
            summary=dict(artifact.summary),
            details=dict(artifact.details),
            withheld=artifact.withheld,
            inputs=dict(inputs),
            code=code_version(),
        )
        assets = self.manifest(window_id).assets | {artifact.ASSET: entry}
        manifest = Manifest(
            lineage={name: list(parents) for name, parents in lineage.items()},
            assets=dict(sorted(assets.items())),
        )
        content = manifest.model_dump_json(indent=1).encode()
        write_atomically(self._manifest_path(window_id), content)

    def forget_rates(self, window_id: str, later_windows: Iterable[str] = ()) -> None:
        """Drop a window's kept rates, and what it and the `later_windows` computed at them."""
        for stale in (*later_windows, window_id):
            with self.lock(stale):
                self.manifest(stale)  # refuses a newer one
                self._manifest_path(stale).unlink(missing_ok=True)
                if stale == window_id:  # last, so that nothing priced at them can stay current
                    rates_path(self._root.parent, window_id).unlink(missing_ok=True)

    def get(self, digest: str) -> bytes | None:
        """Return the bytes on disk, or None unless they have that hash."""
        content = read_if_there(self.object_path(digest))
        return content if content is not None and sha256(content) == digest else None

    def object_path(self, digest: str) -> Path:
        return self._root.joinpath("objects", digest[:2], digest)

    def _manifest_path(self, window_id: str) -> Path:
        if not is_window_id(window_id):
            remedy = f"A window's id is {WINDOW_ID_RULE}."
            raise InputError(Fault(repr(window_id), None, "is not a window's id", remedy))
        return self._root / "windows" / f"{window_id}.json"

    def manifest(self, window_id: str) -> Manifest:
        """Return all that is recorded for a window, current or not."""
        path = self._manifest_path(window_id)
        content = read_if_there(path)
        try:
            return Manifest() if content is None else Manifest.model_validate_json(content)
        except ValidationError:
            remedy = "Upgrade ruhroh-assets, or delete the file and run the window again."
            problem = "is damaged, or in a newer format"
            raise InputError(Fault(str(path), None, problem, remedy)) from None

    def _read(self, path: str, digest: str) -> bytes:
        if (content := self.get(digest)) is None:
            problem = "is missing from the store, or no longer has the hash that was recorded"
            remedy = "Run the whole window again, which writes it anew from the sources."
            raise InputError(Fault(path, None, problem, remedy, "hashes"))
        return content
