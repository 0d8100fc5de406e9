"""Reads a study's agent logs and collections into one set of records, and collects new ones."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
import pyarrow as pa

from ruhroh_assets.core import limits
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.io.files import read_file
from ruhroh_assets.io.workers import cores, spread
from ruhroh_assets.readers.agent_logs.reader import (
    SUFFIX,
    AgentLogReader,
    AgentLogSettings,
    Bookmark,
    collected_records,
    collection_bytes,
    session_in_name,
)
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.registry import readers_of
from ruhroh_assets.sources.listing import CORRECT_PATH, list_files, size_of, without
from ruhroh_assets.sources.passed_over import REMEDY, passed_over
from ruhroh_assets.sources.reading import Reading, digest_of
from ruhroh_assets.sources.vanished import remember, seen_records, vanished
from ruhroh_assets.study.disk import (
    CACHE,
    COLLECTED,
    code_version,
    key_id,
    read_if_there,
    study_key,
    write_atomically,
)
from ruhroh_assets.study.settings import STUDY_FILE, Study
from ruhroh_assets.technical.runs import Span
from ruhroh_assets.technical.session_records import Records, settled
from ruhroh_assets.technical.sessions import (
    SOURCE_ID,
    AgentCall,
    AgentLogs,
    Record,
    call_spans,
    fingerprint_text,
    session_ref,
)

T = TypeVar("T")
Report = Callable[[str], None]  # is told how long work is getting on
_RECORDS_PER_FILE = 100_000
_SEAL = 64  # bytes
_WORTH_A_PROCESS = 64 * limits.MIB  # of logs, which take as long to parse as it does to start


def _seal(key: bytes, body: bytes, inputs: str) -> bytes:
    return digest_of(code_version(), key_id(key), inputs, sha256(body)).encode()


def load_cache(path: Path, key: bytes, kind: type[T], inputs: str = "") -> T | None:
    """Return what `save_cache` wrote, or None if that is absent, damaged or of other `inputs`."""
    with contextlib.suppress(OSError):
        content = read_if_there(path) or b""
        if content[-_SEAL:] == _seal(key, body := content[:-_SEAL], inputs):
            return msgspec.msgpack.decode(body, type=kind)
    return None


def save_cache(path: Path, key: bytes, value: object, inputs: str = "") -> None:
    body = msgspec.msgpack.encode(value)
    with contextlib.suppress(OSError):
        write_atomically(path, body + _seal(key, body, inputs))


def _parsed(
    logs: Sequence[tuple[AgentLogReader, SourceFile]], key: bytes, cache: Path, report: Report
) -> Iterator[tuple[list[Record], str] | InputError]:
    """Yield each log's records and a digest. Every byte is hashed, and only new ones are parsed."""
    earlier, reached = load_cache(cache, key, dict[int, Bookmark]) or {}, {}
    # The cache must hold no path.
    names = [
        fingerprint_text(key, f"{reader.name} {session_in_name(file)} {file.ref}")
        for reader, file in logs
    ]
    known = [earlier.get(name) for name in names]
    with ThreadPoolExecutor(cores()) as threads:  # hashing releases the GIL
        same = []
        for found in threads.map(lambda was, log: was and was.is_all_of(log[1]), known, logs):
            same.append(found)
            report(f"Checking agent logs ({len(same):,} of {len(logs):,})")
    changed = [(*log, was) for log, was, fits in zip(logs, known, same, strict=True) if not fits]
    jobs = [functools.partial(reader.read_on, file, key, was) for reader, file, was in changed]
    size = sum(abs(size_of(file) - (was.prefix.size if was else 0)) for _, file, was in changed)
    results = spread(jobs, size // _WORTH_A_PROCESS, tuple[Bookmark | None, bytes])
    with contextlib.closing(results):
        for place, ((reader, _), bookmark) in enumerate(zip(logs, known, strict=True)):
            report(f"Reading agent logs ({place + 1:,} of {len(logs):,})")
            try:
                if bookmark and same[place]:
                    parser = bookmark.parser
                else:
                    bookmark, parser = next(results)()
            except InputError as error:
                yield error
                continue
            if bookmark:
                reached[names[place]] = bookmark
            yield reader.restored(parser).finish(), sha256(parser)
    if reached != earlier:
        save_cache(cache, key, reached)


def collections_in(study_folder: Path) -> list[Path]:
    """Return the study's collected files. Teammates' may lie in folders of their own."""
    files = list_files(study_folder / COLLECTED, COLLECTED)
    return [file.path for file in files if file.name.endswith(SUFFIX)]


@dataclass
class StudyLogs:
    """A study's logs and collections as they are at one moment."""

    study: Study
    records: Records = field(default_factory=Records)
    _kept: list[Record] = field(default_factory=list)  # of the logs, each better than any before
    faults: list[Fault] = field(default_factory=list)  # of what can't be read
    empty: list[str] = field(default_factory=list)  # the places of sources without any log
    digests: list[str] = field(default_factory=list)  # of all that gave records
    key: bytes = b""
    seen: pa.Table | None = None  # by earlier runs

    @classmethod
    def read(cls, study: Study, report: Report = lambda _: None) -> "StudyLogs":
        found = cls(study)
        try:
            if study.settings.agent_logs:
                found.key = study_key(study.folder)
                found.seen = seen_records(study.folder)
                found._read_collections()
                found._read_logs(report)
        except InputError as error:
            found.faults += error.faults
        return found

    def _read_collections(self) -> None:
        for path in collections_in(self.study.folder):
            # A folder or a file that someone renamed may have that person's name.
            ours = re.search("[0-9a-f]{32}", path.name)
            name = f"{COLLECTED}/{ours[0] if ours else '*'}{SUFFIX}"
            try:
                content = read_file(path, name, limits.FILE_BYTES)
                for record in list(collected_records(content, name, key_id(self.key))):
                    self.records.add(record)
                self.digests.append(sha256(content))
            except InputError as error:
                self.faults += error.faults

    @cached_property
    def _sources(self) -> list[tuple[str, AgentLogReader, AgentLogSettings]]:
        readers, found = readers_of("agent_logs"), []
        for index, settings in enumerate(self.study.settings.agent_logs):
            reader = readers[settings.format]
            assert isinstance(reader, AgentLogReader) and isinstance(settings, AgentLogSettings)
            found.append((f"agent_logs[{index}]", reader, settings))
        return found

    def _read_logs(self, report: Report) -> None:
        folder, found = self.study.folder, list[tuple[AgentLogReader, SourceFile]]()
        collected = {event.agent for event in self.records if isinstance(event, AgentCall)}
        for place, reader, settings in self._sources:
            path = self.study.resolve(settings.path)
            try:
                files = list_files(path, place, self.study.written_paths)
            except OSError as error:
                problem = f"has a folder that can't be listed ({error.strerror or 'refused'})"
                self.faults.append(Fault(STUDY_FILE, place, problem, "Check its permissions."))
                continue
            files = without(files, settings.skip)
            logs = [file for file in files if reader.recognise(file) is not None]
            found += ((reader, file) for file in logs)
            if unread := len([*passed_over(reader, files, [*map(Unit, logs)])]):
                # Without their names, since a folder is named after a person's project.
                problem = f"has archives or misnamed logs that are not read ({unread:,})"
                self.faults.append(Fault(STUDY_FILE, place, problem, REMEDY, "coverage"))
            if not logs and reader.name in collected:
                self.empty.append(place)
            elif not logs:
                problem = f"holds no {reader.title}" if files or path.exists() else "does not exist"
                self.faults.append(Fault(STUDY_FILE, f"{place}.path", problem, CORRECT_PATH))
        for log in _parsed(found, self.key, folder / CACHE / f"{SOURCE_ID}.records", report):
            if isinstance(log, InputError):
                self.faults += log.faults
                continue
            self.digests.append(log[1])
            self._kept += filter(self.records.add, log[0])

    @property
    def fresh(self) -> list[Record]:
        """The records that are not collected yet."""
        best = {(getattr(record, "session", ""), record.id): record for record in self._kept}
        return list(best.values())

    @cached_property
    def uncollected(self) -> frozenset[str]:
        return frozenset(getattr(record, "session", "") for record in self._kept) - {""}

    def _settings_faults(self) -> Iterator[Fault]:
        first: dict[str, AgentLogSettings] = {}
        for place, reader, settings in self._sources:
            if first.setdefault(reader.name, settings).facts != settings.facts:
                problem = "differs from an earlier source of its format in what it says of calls"
                remedy = "Give both the same model, provider, price_tier and cache_lifetime."
                yield Fault(STUDY_FILE, place, problem, remedy)

    def missing(self, forget: bool = False) -> pa.Table | None:
        """Note the records as relied on, and return the earlier ones that are gone, if known."""
        if self.seen is None:
            return None
        return remember(self.study.folder, self.seen, self.records, forget)

    @cached_property
    def lost(self) -> pa.Table | None:
        """The records that earlier runs counted and that are gone, if known."""
        return self.missing()

    @cached_property
    def logs(self) -> AgentLogs:
        """Each record once. From now on the study relies on them, and notices their loss."""
        if not self.study.settings.agent_logs:
            return AgentLogs()
        logs = settled(self.records)
        stated = {reader.name: given for _, reader, given in self._sources if any(given.facts)}
        calls = [stated[c.agent].complete(c) if c.agent in stated else c for c in logs.calls]
        faults = [*self.faults, *self._settings_faults()]
        if self.lost is not None:
            faults += vanished(self.study, self.lost)
        faults = [*dict.fromkeys(faults), *logs.faults]
        return replace(logs, calls=calls, faults=faults, uncollected=self.uncollected)

    def readings(self) -> list[Reading]:
        """Return the calls as the spans of one source, since many are in several logs."""
        if not self._sources:
            return []
        (_, reader, settings), logs = self._sources[0], self.logs
        hashes, ordered = {}, sorted(logs.calls, key=lambda call: call.session)
        for ref, calls in itertools.groupby(ordered, lambda call: session_ref(call.session)):
            # Without fingerprints, so that it is the same under any key.
            facts = [(call.id, call.at, call.model, call.usage, call.final) for call in calls]
            hashes[ref] = {ref: sha256(msgspec.json.encode(facts))}
        formats = ", ".join(sorted({reader.name for _, reader, _ in self._sources}))
        settings = settings.model_copy(update={"format": formats})
        tables = {Span.TABLE: call_spans(logs.calls)}
        return [Reading(SOURCE_ID, settings, reader, tables, hashes, logs.faults)]

    def collect(self) -> list[Path]:
        """Write the records that no collection has to new files, and return those."""
        records, paths = iter(self.fresh), []
        # No file is ever changed, and each appears whole, so a kill or a repeat loses nothing.
        while batch := list(itertools.islice(records, _RECORDS_PER_FILE)):
            content = collection_bytes(batch, key_id(self.key))
            paths.append(self.study.folder / COLLECTED / f"{sha256(content)[:32]}{SUFFIX}")
            write_atomically(paths[-1], content)
        return paths
