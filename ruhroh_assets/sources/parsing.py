"""Runs a reader over a source's files. Every file is hashed; only changed ones are parsed.

A reader that yields its `Progress` gets it back once the file changes, and may go on from there.
"""

import contextlib
import hashlib
import io
import zipfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ruhroh_assets.core.faults import NO_MEMORY, Fault, InputError, RunFailed
from ruhroh_assets.core.tables import Row, from_parquet, order_of, take, to_parquet, to_table, where
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.readers.base import Batch, LeftOut, Progress, Reader, SourceFile, SourceSettings
from ruhroh_assets.sources.reading import Reading, digest_of
from ruhroh_assets.sources.variants import with_variants
from ruhroh_assets.study.disk import code_version, write_atomically

_ROWS_PER_BATCH = 50_000
_NOT_PARSED = {"path", "id", "skip", "variants"}  # these settings change no unit's rows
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
    for unit in units:
        name, faults, left_out = unit.main.ref, len(found.faults), len(found.left_out)
        progress, batch = None, None
        try:
            hashes[name] = {file.ref: file.sha256 for file in (unit.main, *unit.others)}
            key = digest_of(recipe, hashes[name], unit.facts)
            if (parsed := earlier.index.units.get(name)) and parsed.key == key:
                reused.append(name)
                found.left_out += parsed.left_out
                found.faults += parsed.warnings
            else:
                parsed = None
                for item in reader.read(replace(unit, earlier=earlier.progress_of(name)), settings):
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
        tables["runs"], strays = with_variants(tables["runs"], source_id, settings.variants)
        faults_once += strays
    # The cache gives UTC back as another class, which would change the reading's digest.
    omitted = [replace(item, at=item.at and as_utc(item.at)) for item in found.left_out]
    faults_once = [replace(fault, at=fault.at and as_utc(fault.at)) for fault in faults_once]
    return Reading(source_id, settings, reader, tables, hashes, faults_once, omitted)


def without(files: Sequence[SourceFile], names: Sequence[str]) -> list[SourceFile]:
    """Return the files that are not named, and lie in no folder that is."""
    starts = tuple(f"{PurePosixPath(name)}/" for name in names)
    return [file for file in files if not f"{file.relative}/".startswith(starts)]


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
