"""Runs a reader over a source's files. Every file is hashed; only changed ones are parsed.

A reader that yields its `Progress` gets it back once the file changes, and may go on from there.
"""

import contextlib
import functools
import hashlib
import io
import zipfile
from collections import defaultdict
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ruhroh_assets.core.faults import NO_MEMORY, Fault, InputError, RunFailed
from ruhroh_assets.core.tables import (
    Row,
    from_parquet,
    lean,
    order_of,
    take,
    to_parquet,
    to_table,
    where,
    with_column,
)
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.io.workers import cores, spread
from ruhroh_assets.readers.base import (
    WORTH_A_PROCESS,
    Batch,
    Item,
    LeftOut,
    Progress,
    Reader,
    SourceFile,
    SourceSettings,
    Unit,
)
from ruhroh_assets.sources.listing import size_of, without
from ruhroh_assets.sources.passed_over import passed_over, unread_fault
from ruhroh_assets.sources.reading import Reading, digest_of
from ruhroh_assets.study.disk import code_version, write_atomically

_ROWS_PER_BATCH = 50_000
_NOT_PARSED = {"path", "id", "skip", "variants"}  # these settings change no unit's rows
_MOST_PROCESSES = 8  # each holds a file and its rows
_SEAL = 64  # bytes


class _Parsed(BaseModel):
    key: str  # of all that the unit's rows depend on
    left_out: list[LeftOut]
    warnings: list[Fault]
    # The table that its `Progress` has the first rows of, and how many, where they are the same.
    progress_in: tuple[str, int] | None = None


class _Index(BaseModel):
    recipe: str = ""  # of all but the files that the rows depend on
    units: dict[str, _Parsed] = {}


def _members(unit: str) -> tuple[str, str]:
    """Return where the archive has the notes and the rows of a unit's `Progress`."""
    name = digest_of(unit)
    return f"notes/{name}", f"rows/{name}"


@dataclass
class _Cache:
    index: _Index = field(default_factory=_Index)
    tables: dict[str, pa.Table] = field(default_factory=dict)
    progress: dict[str, bytes] = field(default_factory=dict)  # by `_members`

    def progress_of(self, unit: str) -> Progress | None:
        if not self.progress:
            return None
        notes, rows = map(self.progress.get, _members(unit))
        if notes is None:
            return None
        if shared := self.index.units[unit].progress_in:
            return Progress(_rows_of(self.tables[shared[0]], [unit])[: shared[1]], notes)
        assert rows
        return Progress(from_parquet(rows), notes)

    def keep_progress(self, unit: str, progress: Progress, batch: Batch | None) -> None:
        notes, rows = _members(unit)
        self.progress[notes], count = progress.notes, len(progress.table)
        if batch and batch.table[:count].equals(progress.table):
            self.index.units[unit].progress_in = batch.kind.TABLE, count
        else:
            self.progress[rows] = to_parquet(progress.table)


@dataclass
class _Collector:
    tables: dict[str, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))
    faults: list[Fault] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    _rows: dict[type[Row], list[Row]] = field(default_factory=lambda: defaultdict(list))

    def add(self, item: Row | Batch | Fault | LeftOut) -> None:
        if isinstance(item, Row):
            self._rows[type(item)].append(item)
            if len(self._rows[type(item)]) >= _ROWS_PER_BATCH:
                self.flush()
        elif isinstance(item, Batch):
            self.tables[item.kind.TABLE].append(item.table)
        elif isinstance(item, Fault):
            self.faults.append(item)
        else:
            self.left_out.append(item)

    def flush(self) -> None:
        while self._rows:
            kind, rows = self._rows.popitem()
            self.tables[kind.TABLE].append(to_table(kind, rows))


_Sent = tuple[dict[str, str], list[Item]]  # a unit's hashes, and the items of those very bytes


def _hashes(unit: Unit) -> dict[str, str]:
    return {file.ref: file.sha256 for file in (unit.main, *unit.others)}


def _parse_unit(reader: Reader[Any], settings: SourceSettings, unit: Unit) -> _Sent | None:
    """Return a unit parsed, or None if that must be done again where the error can be reported."""
    with contextlib.suppress(InputError, MemoryError):
        return _hashes(unit), list(reader.read(unit, settings))
    return None


def _size(unit: Unit) -> int:
    return sum(map(size_of, (unit.main, *unit.others)))


def _parse_elsewhere(
    reader: Reader[Any], settings: SourceSettings, units: Sequence[Unit], known: Collection[str]
) -> Generator[_Sent | None, None, None]:
    """Yield each unit as another process parsed it, where many are new, or else None."""
    new = [u for u in units if reader.spreads and u.main.ref not in known]
    sizes = {unit.main.ref: _size(unit) for unit in new if not is_remote(unit.main.path)}
    # A larger file is spread piece by piece, by its reader.
    sizes = {name: size for name, size in sizes.items() if size < 2 * WORTH_A_PROCESS}
    processes = min(sum(sizes.values()) // WORTH_A_PROCESS, len(sizes), cores(), _MOST_PROCESSES)
    if processes < 2:
        sizes = {}
    # Fresh copies have no bytes or hashes, which a reader may have left on the files.
    fresh = (Unit(replace(u.main), [*map(replace, u.others)]) for u in new if u.main.ref in sizes)
    jobs = [functools.partial(_parse_unit, reader, settings, unit) for unit in fresh]
    with contextlib.closing(spread(jobs, processes)) as results:
        for unit in units:
            sent = next(results)() if unit.main.ref in sizes else None
            yield sent and (sent[0], [*map(_made_lean, sent[1])])


def _made_lean(item: Item) -> Item:
    """Return the item in Arrow's own memory, which can be given back, with its columns shared."""
    if not isinstance(item, Batch):
        return item
    return replace(item, table=lean(item.table.take(pa.arange(0, len(item.table)))))


def parse_source(
    source_id: str,
    settings: SourceSettings,
    reader: Reader[Any],
    files: Sequence[SourceFile],
    cache: Path,
) -> Reading:
    """Return a source's rows and faults, taking from `cache` the units that haven't changed."""
    recipe = digest_of(code_version(), settings.model_dump(mode="json", exclude=_NOT_PARSED))
    earlier, kept = _load(cache), _Cache(_Index(recipe=recipe))
    if earlier.index.recipe != recipe:
        earlier = _Cache()
    found, hashes, reused = _Collector(), {}, []
    if settings.skip:
        files, skipped = without(files, settings.skip), files
        if count := len(skipped) - len(files):
            found.left_out.append(LeftOut("a file listed under `skip`", count))
    try:
        units = list(reader.units(files, settings))
    except InputError as error:
        return Reading(source_id, settings, reader, faults=error.faults)
    found.faults += (unread_fault(file.ref, reader) for file in passed_over(reader, files, units))
    elsewhere = _parse_elsewhere(reader, settings, units, earlier.index.units.keys())
    with contextlib.closing(elsewhere):
        for unit, sent in zip(units, elsewhere, strict=True):
            name, faults, left_out = unit.main.ref, len(found.faults), len(found.left_out)
            progress, batch = None, None
            try:
                hashes[name], items = sent or (_hashes(unit), None)
                key = digest_of(recipe, hashes[name], unit.facts)
                if (parsed := earlier.index.units.get(name)) and parsed.key == key:
                    reused.append(name)
                    found.left_out += parsed.left_out
                    found.faults += parsed.warnings
                else:
                    parsed, resumed = None, replace(unit, earlier=earlier.progress_of(name))
                    for item in reader.read(resumed, settings) if items is None else items:
                        if isinstance(item, Progress):
                            progress = item
                        else:
                            batch = item if isinstance(item, Batch) else batch
                            found.add(item)
            except InputError as error:
                found.faults += error.faults
                key = ""  # it was not read to its end
            except MemoryError:  # no fault of the evidence, so no verdict is stored
                raise RunFailed(f"{name}: {NO_MEMORY}") from None
            if key and all(fault.check == "coverage" for fault in found.faults[faults:]):
                kept.index.units[name] = parsed or _Parsed(
                    key=key, left_out=found.left_out[left_out:], warnings=found.faults[faults:]
                )
                if progress:
                    kept.keep_progress(name, progress, batch)
            for file in (unit.main, *unit.others):
                file.release()
    found.flush()
    for name in list(earlier.tables):
        found.tables[name].insert(0, _rows_of(earlier.tables.pop(name), reused))
    tables = {name: _by_file(found.tables.pop(name)) for name in list(found.tables)}
    faults_once = list(dict.fromkeys(found.faults))  # units may share a damaged file
    if kept.index != earlier.index and (kept.index.units or cache.exists()):
        # Rows of a unit with more than a warning are refused, so they aren't kept either.
        kept.tables = {name: _rows_of(t, list(kept.index.units)) for name, t in tables.items()}
        members = (m for name in reused for m in _members(name)) if earlier.progress else ()
        kept.progress |= {m: earlier.progress[m] for m in members if m in earlier.progress}
        _save(cache, kept)
    if settings.variants and "runs" in tables:
        tables["runs"], strays = _with_variants(tables["runs"], source_id, settings.variants)
        faults_once += strays
    # The cache gives UTC back as another class, which would change the reading's digest.
    omitted = [replace(item, at=item.at and as_utc(item.at)) for item in found.left_out]
    faults_once = [replace(fault, at=fault.at and as_utc(fault.at)) for fault in faults_once]
    facts = {unit.main.ref: unit.facts for unit in units if unit.facts}
    return Reading(source_id, settings, reader, tables, hashes, faults_once, omitted, facts=facts)


def _with_variants(
    runs: pa.Table, source_id: str, variants: Mapping[str, str]
) -> tuple[pa.Table, list[Fault]]:
    """Return the runs with their folder's variant in their target, and a fault for each stray.

    A stray lies in no listed folder, but its target does: it may belong to any of the variants.
    """
    names = {PurePosixPath(folder): name for folder, name in variants.items()}

    def variant(ref: str) -> str | None:
        path = PurePosixPath(ref.removeprefix(f"sources/{source_id}/"))
        return next((names[place] for place in (path, *path.parents) if place in names), None)

    files = runs["file"].combine_chunks().dictionary_encode()
    found = pa.array(map(variant, files.dictionary.to_pylist()), pa.string()).take(files.indices)
    split = runs["target"].filter(found.is_valid()).unique()
    strays = runs["file"].filter(pc.and_(found.is_null(), pc.is_in(runs["target"], split)))
    problem = "is in no folder under `variants`, which splits its target"
    remedy = "Add its folder to `variants` on this source, with the name of its system."
    named = pc.binary_join_element_wise(runs["target"], " (", found, ")", "")
    faults = [Fault(file, None, problem, remedy) for file in strays.unique().to_pylist()]
    return with_column(runs, "target", pc.coalesce(named, runs["target"])), faults


def _by_file(parts: list[pa.Table]) -> pa.Table:
    """Return the parts as one table in the order of their files, with no needless copy."""
    table = pa.concat_tables(parts)
    if not pc.all(pc.less_equal(table["file"][:-1], table["file"][1:]), min_count=0).as_py():
        return take(table, order_of(table, [("file", "ascending")]))
    return table if "span_id" in table.column_names else table.combine_chunks()


def _rows_of(table: pa.Table, units: list[str]) -> pa.Table:
    return where(table, pc.field("file").isin(pa.array(units, pa.string())))


def _seal(body: memoryview) -> bytes:
    """Return the archive's comment: a checksum that, unlike a zip's, covers its list of members."""
    return digest_of(code_version(), hashlib.sha256(body).hexdigest()).encode()


def _load(cache: Path) -> _Cache:
    """Return the cache's contents. One that is absent, damaged or outdated is empty."""
    content = b""
    with contextlib.suppress(OSError):
        content = cache.read_bytes()
    if content[-_SEAL:] != _seal(memoryview(content)[:-_SEAL]):
        return _Cache()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if name != "index"]
        return _Cache(
            _Index.model_validate_json(archive.read("index")),
            {name: from_parquet(archive.read(name)) for name in names if "/" not in name},
            {name: archive.read(name) for name in names if "/" in name},
        )


def is_outdated(cache: Path, source_ids: Collection[str]) -> bool:
    """Return whether this is a cache that no run would use."""
    if cache.suffix == ".history":
        return cache.stem not in source_ids
    return cache.suffix == ".zip" and (cache.stem not in source_ids or not _load(cache).index.units)


def _save(path: Path, cache: _Cache) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.comment = bytes(_SEAL)
        archive.writestr("index", cache.index.model_dump_json())
        for name, table in cache.tables.items():
            archive.writestr(name, to_parquet(table))
        for name, member in cache.progress.items():
            archive.writestr(name, member)
    with content.getbuffer() as view:
        view[-_SEAL:] = _seal(view[:-_SEAL])
    with contextlib.suppress(OSError):
        write_atomically(path, content.getvalue())
