"""The value of an asset in one window: its files and its check results."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, final

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import BLOCKING, Fault, Verdict

if TYPE_CHECKING:
    import pyarrow as pa


class FileRef(TypedDict):
    """A file, by its path and hash."""

    path: str
    sha256: str


class WindowFileRef(FileRef):
    """A file of another window's evidence."""

    window: str


@final  # so that a test for "sha256" tells it from a `FileRef`
class RowsRef(TypedDict):
    """A source's file that grows across windows, by the hash of one window's rows."""

    path: str
    rows: int
    rowsSha256: str


SourceRef = FileRef | RowsRef


def file_ref(path: str, content: bytes) -> FileRef:
    return {"path": path, "sha256": sha256(content)}


@dataclass(frozen=True, eq=False)
class HashedFiles(Mapping[str, bytes]):
    """Files whose hashes are known, and whose bytes are read only when asked for."""

    hashes: Mapping[str, str]
    read: Callable[[str, str], bytes]  # from a path and its hash

    def __getitem__(self, path: str) -> bytes:
        return self.read(path, self.hashes[path])

    def __contains__(self, path: object) -> bool:
        return path in self.hashes

    def __iter__(self) -> Iterator[str]:
        return iter(self.hashes)

    def __len__(self) -> int:
        return len(self.hashes)


class PathsSummary(TypedDict, total=False):
    """The summary of an asset that only names its files."""

    artifacts: dict[str, str]


@dataclass(frozen=True)
class Artifact:
    """What an asset returns, and what the IO manager loads.

    Each asset has a subclass that adds typed properties over the files, and no fields. So a value
    that was loaded is the same as the one that was computed.
    """

    ASSET: ClassVar[str]

    # By path in `evidence/<window>/`. What must not be published goes under `restricted/`.
    files: Mapping[str, bytes] = field(default_factory=dict)
    verdicts: Sequence[Verdict] = ()
    # Merged into the window's part of `run --json`. Paths under "artifacts" are keys of `files`.
    summary: Mapping[str, object] = field(default_factory=dict)
    # What its view needs and no file has, as JSON values. It stays in the store's manifest.
    details: Mapping[str, object] = field(default_factory=dict)
    withheld: str | None = None  # why the asset isn't materialized

    @cached_property
    def hashes(self) -> Mapping[str, str]:
        """Each file's SHA-256, by path."""
        if isinstance(self.files, HashedFiles):
            return self.files.hashes
        return {path: sha256(content) for path, content in self.files.items()}

    @cached_property
    def digest(self) -> str:
        """The data version, which changes whenever any part of the value does."""
        verdicts = [vars(verdict) for verdict in self.verdicts]
        parts = [self.hashes, verdicts, self.summary, self.details, self.withheld]
        return sha256(json.dumps(parts, sort_keys=True))

    @property
    def blocked(self) -> bool:
        """Whether a blocking check failed, so that nothing may be computed from this value."""
        return any(verdict.blocks for verdict in self.verdicts)

    def has(self, path: str) -> bool:
        return path in self.files

    def ref(self, path: str) -> FileRef:
        """Return a file's path and hash, as other artifacts refer to it."""
        return {"path": path, "sha256": self.hashes[path]}

    def json(self, path: str) -> Any:
        """Parse a JSON file. Call it from a property that declares the type."""
        return json.loads(self.files[path])

    def table(self, path: str, columns: Sequence[str] | None = None) -> "pa.Table":
        """Read a Parquet file."""
        from ruhroh_assets.core.tables import from_parquet

        return from_parquet(self.files[path], columns)


def blocking_verdicts(faults: Sequence[Fault], passed: Mapping[str, str]) -> list[Verdict]:
    """Return a verdict for each check in `passed`, which has what to say when nothing is wrong.

    If one blocks, the asset returns these verdicts alone, and nothing of the evidence.
    """
    if unjudged := {fault.check for fault in faults if fault.check in BLOCKING} - set(passed):
        raise AssertionError(f"no check reports faults of {sorted(unjudged)}")
    return [Verdict.of(name, faults, otherwise) for name, otherwise in passed.items()]
