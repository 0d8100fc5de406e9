"""Which of a window's stored artifacts are current. Every reader of the store goes through this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.sources.catalog import SOURCE_ASSETS
from ruhroh_assets.sources.reviews import reviews
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.store import Entry, Store
from ruhroh_assets.study.disk import code_version
from ruhroh_assets.technical.reviews import Standing, WindowReviews

A = TypeVar("A", bound=Artifact)
D = TypeVar("D", covariant=True)


class _Documented(Protocol[D]):
    @property
    def document(self) -> D | None: ...


def input_digests(
    names: Sequence[str], sources: Sources, window: Window, upstream: Mapping[str, Artifact]
) -> dict[str, str]:
    """Return the present data version of each named source asset and upstream asset."""
    return {
        name: (upstream.get(name) or SOURCE_ASSETS[name].load(sources, window)).digest
        for name in names
    }


def _is_current(
    entry: Entry, sources: Sources, window: Window, upstream: Mapping[str, Artifact]
) -> bool:
    """Say whether this code computed the entry from inputs that are still as they were."""
    return (
        entry.code == code_version()
        and all(name in upstream or name in SOURCE_ASSETS for name in entry.inputs)
        and entry.inputs == input_digests(list(entry.inputs), sources, window, upstream)
    )


@dataclass(frozen=True)
class WindowState:
    """A window's artifacts that follow from the sources as they are now."""

    window: Window
    store: Store
    lineage: Mapping[str, Sequence[str]]  # each asset's inputs, as Dagster's last run had them
    current: Mapping[str, Artifact]
    blocked_by: Mapping[str, list[str]]  # the failed checks above each asset that can't be computed
    reviews: WindowReviews
    _typed: dict[type[Artifact], Artifact] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, sources: Sources, window: Window, *, intact: bool = False) -> "WindowState":
        """Read a window's manifest. With `intact`, an artifact with a lost file isn't current."""
        store = Store(sources.study.folder)
        manifest = store.manifest(window.id)
        current: dict[str, Artifact] = {}
        blocked_by: dict[str, list[str]] = {}
        for name, inputs in manifest.lineage.items():
            checks = {check for parent in inputs for check in blocked_by.get(parent, [])}
            for parent in current.keys() & inputs:
                checks |= {f"{parent}.{v.name}" for v in current[parent].verdicts if v.blocks}
            entry = manifest.assets.get(name)
            if checks:
                blocked_by[name] = sorted(checks)
            elif entry and _is_current(entry, sources, window, current):
                value = store.load(entry)
                if not intact or store.is_intact(value):
                    current[name] = value
        ruled = reviews.load(sources, window)
        return cls(window, store, manifest.lineage, current, blocked_by, ruled)

    def get(self, kind: type[A]) -> A | None:
        """Return an asset's value as its own type, or None unless it is current."""
        if kind not in self._typed and (found := self.current.get(kind.ASSET)):
            fields = found.files, found.verdicts, found.summary, found.details, found.withheld
            self._typed[kind] = kind(*fields)
        return cast(A | None, self._typed.get(kind))

    def document(self, kind: type[_Documented[D]]) -> D | None:
        """Return an asset's main document, or None unless it is current and has one."""
        value: _Documented[D] | None = self.get(cast(Any, kind))
        return value.document if value else None

    @property
    def complete(self) -> bool:
        """Whether every asset is either current or blocked."""
        return bool(self.lineage) and len(self.current) + len(self.blocked_by) == len(self.lineage)

    @property
    def settled(self) -> set[str]:
        """The assets that a run would not change: those blocked, and those current and intact."""
        sound: set[str] = set()
        for name, artifact in self.current.items():
            parents = self.lineage.keys() & self.lineage[name]
            if parents <= sound and self.store.is_intact(artifact):
                sound.add(name)
        return sound | self.blocked_by.keys()

    @property
    def up_to_date(self) -> bool:
        """Whether running the window again would change nothing."""
        return bool(self.lineage) and self.settled == self.lineage.keys()

    @property
    def verdicts(self) -> list[tuple[str, Verdict]]:
        """Each check result, with the name of its asset."""
        return [(name, item) for name, found in self.current.items() for item in found.verdicts]

    @property
    def standings(self) -> list[Standing]:
        """Where each of the window's reviews stands."""
        return self.reviews.standings(verdict for _, verdict in self.verdicts)

    def absence(self, name: str) -> str:
        """Say why an asset isn't current."""
        if name in self.blocked_by:
            return f"Not computed, because of the failed check {listed(self.blocked_by[name])}."
        return "Not computed from the sources as they are now. Run the whole window."

    def obstacle(self, name: str) -> str | None:
        """Say why nothing may be computed from an asset, if that is so."""
        if name not in self.current:
            return self.absence(name)
        failed = [verdict for verdict in self.current[name].verdicts if verdict.blocks]
        return " ".join(f"Its check {item.name} failed: {item.message}" for item in failed) or None
