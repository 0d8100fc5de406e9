"""Files that lie in a source and aren't read, although they may hold its records."""

import contextlib
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.readers.base import LIST_OF_RECORDS, Reader, SourceFile, Unit
from ruhroh_assets.sources.listing import size_of

REMEDY = "Unpack it, or save it like the other files. Or list it under `skip` on this source."
_ARCHIVE = re.compile(r"(?i)(\.(zip|7z|tar|tgz|gz|bz2|xz|zst|lz4))+$")
_ONCE_A_LOG = re.compile(r"(?i)\.(jsonl|ndjson|log|out|sse)[^a-z]")
_STARTS_AS_JSON = re.compile(rb'\s*\[?\s*\{\s*"')
_JSON = (".json", ".jsonl", ".ndjson")


def _is_unpacked(archive: SourceFile, files: Sequence[SourceFile]) -> bool:
    """Return whether what an archive holds also lies in the source."""
    with (
        contextlib.suppress(OSError, zipfile.BadZipFile),
        archive.path.open("rb") as stream,
        zipfile.ZipFile(stream) as packed,
    ):
        present = {(file.name, size_of(file)) for file in files}
        members = (member for member in packed.infolist() if not member.is_dir())
        return all((PurePosixPath(m.filename).name, m.file_size) in present for m in members)
    start = f"{_ARCHIVE.sub('', archive.relative)}/"
    return any(f"{file.relative}/".startswith(start) for file in files)


def _is_misnamed(file: SourceFile, reader: Reader[Any]) -> bool:
    """Return whether the file seems to hold the reader's records, under another name or form."""
    if not (start := file.start(256)):
        return False
    if file.suffix in _JSON:  # no reader of tables takes a list of records
        return not reader.by_folder and bool(LIST_OF_RECORDS.match(start))
    if _ONCE_A_LOG.search(file.name) and _STARTS_AS_JSON.match(start):
        return True
    for suffix in (".jsonl", ".json", ".csv"):
        with contextlib.suppress(InputError):
            if reader.recognise(replace(file, relative=file.relative + suffix)) is not None:
                return True
    return False


def _is_copy(file: SourceFile, read: Sequence[SourceFile]) -> bool:
    alike = (replace(other) for other in read if size_of(other) == size_of(file))
    with contextlib.suppress(InputError):
        return any(other.sha256 == file.sha256 for other in alike)
    return False


def passed_over(
    reader: Reader[Any], files: Sequence[SourceFile], units: Collection[Unit]
) -> Iterator[SourceFile]:
    """Yield the archives and misnamed files that are in none of a source's units."""
    read = [file for unit in units for file in (unit.main, *unit.others)]
    refs = {file.ref for file in read}
    # A harness keeps much else further down, such as what an agent wrote.
    near = {"", *(unit.main.folder for unit in units if not unit.facts)}
    for file in files if units else ():
        if file.ref in refs or (reader.by_folder and file.folder not in near):
            continue
        if _ARCHIVE.search(file.name):
            if not _is_unpacked(file, files):
                yield file
        elif _is_misnamed(file, reader) and not _is_copy(replace(file), read):
            yield file


def unread_fault(name: str, reader: Reader[Any]) -> Fault:
    """Return the fault for a file that was passed over. It takes the label `complete` away."""
    fault = Fault(name, None, f"may hold {reader.title}, but is not read", REMEDY)
    # Those two planes have no warning that would withhold their figures, so it blocks them.
    return fault if reader.section in ("human_work", "scale") else replace(fault, check="coverage")
