"""Removes what nothing refers to. To be safe, any hash in a kept file is a reference."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.io import bucket
from ruhroh_assets.sources.parsing import is_outdated
from ruhroh_assets.sources.reviews import reviews_lock
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.listing import LISTING
from ruhroh_assets.store.store import Store
from ruhroh_assets.store.warehouse import view_definitions, warehouse_lock
from ruhroh_assets.study.disk import CACHE, DECISIONS, EXPORT, STORE, discard, manifest_paths

_HASH = re.compile(rb"[0-9a-f]{64}")
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_SET_ASIDE = re.compile(r"\..+\.(new|old)")

_Sizes = Mapping[Path, int]


@dataclass(frozen=True)
class Pruned:
    artifacts: _Sizes
    leftovers: _Sizes  # of writes that were cut off
    caches: _Sizes


def _files(folder: Path) -> _Sizes:
    if bucket.is_remote(folder):
        return {folder / name: size for name, (size, *_) in bucket.below(folder).items()}
    sizes = {}
    for path in sorted(folder.rglob("*")):
        with contextlib.suppress(FileNotFoundError):  # a cache is written without a lock
            if path.is_file():
                sizes[path] = path.stat().st_size
    return sizes


def _roots(folder: Path, store: Store) -> Iterator[bytes]:
    for manifest in manifest_paths(folder):
        store.manifest(manifest.stem)  # one that can't be read may refer to anything
        yield manifest.read_bytes()
    yield from (path.read_bytes() for path in (folder / EXPORT).glob(f"[!.]*/{LISTING}"))
    for path in _files(folder / DECISIONS):
        yield (content := path.read_bytes())
        yield sha256(content).encode()
    yield view_definitions(folder).encode()


def _unreferenced(objects: Iterable[Path], roots: Iterable[bytes]) -> Iterable[Path]:
    """Return the objects that no root reaches, even through another, such as a baseline's."""
    left = {path.name.encode(): path for path in objects if _HASH.fullmatch(path.name.encode())}
    reached: list[Path] = []

    def follow(content: bytes) -> None:
        names = () if content.startswith(b"PAR1") else _HASH.finditer(content)
        reached.extend(left.pop(name[0]) for name in names if name[0] in left)

    for content in roots:
        follow(content)
    while left and reached:
        follow(reached.pop().read_bytes())
    return left.values()


def _leftovers(folder: Path, stored: _Sizes) -> Iterator[tuple[Path, int]]:
    """Yield what cut-off writes left, but never in `decisions/`: even a draft holds a signature."""
    yield from ((path, size) for path, size in stored.items() if _PARTIAL.fullmatch(path.name))
    for path in (*folder.glob(".*.partial"), *(folder / EXPORT).glob(".*.partial")):
        if _PARTIAL.fullmatch(path.name):
            yield path, path.stat().st_size
    for path in (folder / EXPORT).glob(".*"):
        if _SET_ASIDE.fullmatch(path.name) and path.is_dir():
            yield path, sum(_files(path).values())


def _unused(sources: Sources, store: Store) -> Pruned:
    folder, ids = sources.study.folder, {source.id for source in sources.declared}
    stored, cached = _files(folder / STORE), _files(folder / CACHE)
    objects = (path for path in stored if path == store.object_path(path.name))
    return Pruned(
        {path: stored[path] for path in _unreferenced(objects, _roots(folder, store))},
        dict(_leftovers(folder, {**stored, **cached})),
        {path: size for path, size in cached.items() if is_outdated(path, ids)},
    )


def prune(sources: Sources, *, dry_run: bool = False) -> Pruned:
    """Remove what is unused, and return it. It waits for runs under way, and new ones wait."""
    folder = sources.study.folder
    store = Store(folder)
    # A bucket has no lock files, which would show a window in its first run.
    with (
        store.paused(sources.windows if bucket.is_remote(folder) else ()),
        warehouse_lock(folder),
        reviews_lock(folder),
    ):
        found = _unused(sources, store)
        for path in () if dry_run else (*found.artifacts, *found.leftovers, *found.caches):
            discard(path)
    return found
