"""A study's sources as they are at one moment. Each is read once, however many windows ask."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

import pyarrow as pa

from ruhroh_assets.core.faults import BLOCKING, LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.io import bucket
from ruhroh_assets.io.files import file_status, source_root
from ruhroh_assets.readers.base import Section, SourceFile, SourceSettings
from ruhroh_assets.readers.registry import readers_of
from ruhroh_assets.sources.listing import CORRECT_PATH, list_files
from ruhroh_assets.sources.log_files import Report, StudyLogs
from ruhroh_assets.sources.parsing import parse_source
from ruhroh_assets.sources.reading import Evidence, Reading
from ruhroh_assets.sources.repeats import without_repeats
from ruhroh_assets.study.disk import CACHE
from ruhroh_assets.study.settings import LATEST, SECTIONS, STUDY_FILE, Recurrence, Study
from ruhroh_assets.technical.calls import fullest_first
from ruhroh_assets.technical.runs import Run, Span

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
EVERYTHING = Window("everything")
# Where a broken source leaves nothing to date, this window carries the failed check.
_UNDATED = Window("undated")
_INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class _Timeline:
    """When a study's evidence began: what a rule makes windows from, and what `latest` goes by."""

    noun: str
    starts: pa.Array  # null for an undated record
    faults: Sequence[Fault]  # those that fail a blocking check

    @classmethod
    def of_runs(cls, runs: Evidence) -> "_Timeline":
        return cls._of("run", [runs.table(Run)], runs)

    @classmethod
    def of_records(cls, planes: Iterable[Evidence]) -> "_Timeline":
        evidence = Evidence([part for plane in planes for part in plane.readings])
        tables = [table for part in evidence.readings for table in part.tables.values()]
        return cls._of("record", [t for t in tables if "started_at" in t.column_names], evidence)

    @classmethod
    def _of(cls, noun: str, tables: Iterable[pa.Table], evidence: Evidence) -> "_Timeline":
        # A refused record counts too. In no window, it would fail no check.
        faults = [fault for fault in evidence.faults if fault.check in BLOCKING]
        refused = pa.array([fault.at for fault in faults if fault.at], _INSTANT)
        starts = [table["started_at"].cast(_INSTANT).combine_chunks() for table in tables]
        return cls(noun, pa.concat_arrays([refused, *starts]), faults)

    def windows(self, rule: Recurrence) -> list[Window]:
        return rule.windows(self.starts) or ([_UNDATED] if self.faults else [])

    def latest(self, windows: Iterable[Window]) -> Window | None:
        """Return the window with evidence that starts last, or else is listed last."""
        starts, earliest = pa.table({"started_at": self.starts}), datetime.min.replace(tzinfo=UTC)
        ordered = sorted(windows, key=lambda window: window.start or earliest)
        return next((window for window in reversed(ordered) if len(window.select(starts))), None)

    def error(self, problem: str, otherwise: str = "") -> InputError:
        """Return the error for a window that isn't there, with the likeliest cause."""
        if self.faults:
            cause = "Its sources have these faults:"
        elif not len(self.starts):
            cause = f"Its sources hold no {self.noun}s. {otherwise}"
        elif self.starts.null_count == len(self.starts):
            cause = (
                f"Its sources hold {counted(len(self.starts), self.noun)}, but no start time. "
                "Record one, or list a window without bounds: `windows: [{id: all}]`."
            )
        else:
            cause = f"Every {self.noun} lies outside the windows. Check their start and end."
        fault = Fault(STUDY_FILE, "windows", problem, cause.strip())
        return InputError(fault, *self.faults[:LISTED_FAULTS])


@dataclass(frozen=True)
class Source:
    """One source that study.yaml declares."""

    id: str
    section: Section
    settings: SourceSettings
    place: str  # in study.yaml
    stated: frozenset[str]  # the settings that study.yaml gives it

    def fault(self, problem: str, remedy: str) -> Fault:
        """Return a fault of the source as a whole."""
        path = Path(self.settings.path)
        # The verdict is stored and shown to others, so it holds no path of this machine.
        name = f".../{path.name}" if path.is_absolute() else self.settings.path
        return Fault(STUDY_FILE, self.place, f"{name} {problem}", remedy)


def source_ids(entries: Sequence[tuple[Section, str, str | None]]) -> list[str]:
    """Return the id of each source, given its section, its format and any id that it declares."""
    taken, ids = {declared for *_, declared in entries} | {"suite"}, []
    for section, format_name, declared in entries:
        stem = format_name if section == "runs" else section.replace("_", "-")
        names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        ids.append(declared or next(name for name in names if name not in taken))
        taken.add(ids[-1])
    return ids


class Sources:
    """A study's evidence and windows, each read when it is first asked for."""

    def __init__(self, study: Study, now: datetime | None = None) -> None:
        self.study = study
        self.now = now or datetime.now(UTC)
        # Until when time alone changes nothing. A bill's last day ends at midnight.
        self.valid_until = datetime.combine(self.now.astimezone(UTC), time(), UTC) + timedelta(1)
        # What `file` was asked for, to be watched. A local one has its status from before reading.
        self.named_files: dict[Path, bucket.Status | None] = {}
        self.report: Report = lambda _: None  # set it to show the progress of long reading
        self._computed: dict[Hashable, Any] = {}

    def changes_at(self, moment: datetime) -> None:
        """Note that what is read now may read otherwise from that moment on."""
        if moment > self.now:
            self.valid_until = min(self.valid_until, moment)

    def has_passed(self, moment: datetime) -> bool:
        """Return whether the moment has come. Asking here ends a kept answer when it does."""
        self.changes_at(moment)
        return moment <= self.now

    @cached_property
    def declared(self) -> list[Source]:
        """Each source, with its id, which defaults to its kind."""
        # A default from the folder's name would tie the artifacts' bytes to the folder.
        entries = [
            (section, index, settings)
            for section in SECTIONS
            for index, settings in enumerate(getattr(self.study.settings, section))
        ]
        ids = source_ids(
            [(section, settings.format, settings.id) for section, _, settings in entries]
        )
        return [
            Source(
                name,
                section,
                self._in_calendar(settings),
                f"{section}[{index}].path",
                frozenset(settings.model_fields_set),
            )
            for name, (section, index, settings) in zip(ids, entries, strict=True)
        ]

    def _in_calendar(self, settings: SourceSettings) -> SourceSettings:
        """Return the settings with a table's plain dates as days of the windows' calendar."""
        rule = self.study.settings.windows
        if not isinstance(rule, Recurrence) or settings.format not in ("table", "ledger"):
            return settings
        if rule.timezone == "UTC" or settings.model_fields_set & {"timezone", "date_timezone"}:
            return settings
        return settings.model_copy(update={"date_timezone": rule.timezone})

    @cached_property
    def windows(self) -> dict[str, Window]:
        """The windows that the study lists or its rule makes, by id: perhaps none yet."""
        given = self.study.settings.windows
        if isinstance(given, Recurrence):
            return {window.id: window for window in self._timeline.windows(given)}
        return {entry.id: entry.window() for entry in given}

    def window(self, window_id: str) -> Window:
        """Return the window that a person names, by its id in any case or as `latest`."""
        known = self.select()
        if window_id in self.windows:
            return self.windows[window_id]
        ids = [window.id for window in known]
        if same := [name for name in ids if name.lower() == window_id.lower()]:  # at most one
            return self.windows[same[0]]
        # A rule's windows keep coming, and the newest are the ones that people ask for.
        remedy = f"Its windows are {listed(ids if len(ids) <= 12 else reversed(ids), 12)}."
        if window_id.lower() != LATEST:
            raise InputError(Fault(STUDY_FILE, None, f"has no window {window_id[:64]!r}", remedy))
        runs = self._timeline_of_runs
        if latest := runs.latest(known):
            return latest
        raise runs.error(f"none has runs, so none is `{LATEST}`", f"Name one instead. {remedy}")

    def select(self, window_id: str | None = None) -> list[Window]:
        """Return the window that is named, or else all of them. Raise if there is none."""
        if not self.windows:
            raise self._timeline.error("the rule has nothing to make a window from")
        return [*self.windows.values()] if window_id is None else [self.window(window_id)]

    @property
    def _timeline_of_runs(self) -> _Timeline:
        if self.study.settings.agent_logs:  # work starts with a call, and may be in no run
            return _Timeline.of_records([self.evidence("runs"), self.evidence("agent_logs")])
        return _Timeline.of_runs(self.evidence("runs"))

    @property
    def _timeline(self) -> _Timeline:
        if self.study.settings.runs or self.study.settings.agent_logs:
            return self._timeline_of_runs
        return _Timeline.of_records(map(self.evidence, SECTIONS))

    @cached_property
    def agent_logs(self) -> StudyLogs:
        return StudyLogs.read(self.study, self.report)

    def evidence(self, section: Section) -> Evidence:
        """Return what a section's sources hold. `.within(window)` narrows it."""
        return self.once(("evidence", section), lambda: Evidence(self._readings(section)))

    def _readings(self, section: Section) -> Sequence[Reading]:
        if section == "agent_logs":
            return self.agent_logs.readings()
        by_id = {source.id: source for source in self.declared if source.section == section}
        readings = [self._read(source) for source in by_id.values()]
        return without_repeats(section, readings, lambda name: self.files(by_id[name]))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, computed once for each key."""
        if key not in self._computed:
            self._computed[key] = compute()
        result: T = self._computed[key]
        return result

    def gather(self, function: Callable[["Sources", Window], T], window: Window) -> T:
        """Return `function(self, window)`, computed once."""
        return self.once((function, window), lambda: function(self, window))

    def file(self, path: str, source_id: str) -> SourceFile:
        """Return one file that the study names, such as a suite or a plan."""
        location = self.study.resolve(path)
        status = None if bucket.is_remote(location) else file_status(location)
        self.named_files.setdefault(location, status)
        return SourceFile(location, source_id, location.name)

    def files(self, source: Source) -> list[SourceFile]:
        """Return a source's files as copies, so that each caller hashes the bytes that it reads."""
        path, skip = self.study.resolve(source.settings.path), self.study.written_paths
        found = self.once(("files", source.id), lambda: list_files(path, source.id, skip))
        return [replace(file) for file in found]

    def root(self, source: Source) -> Path:
        """Return what `sources/<id>/` stands for on this machine."""
        path = self.study.resolve(source.settings.path)
        try:
            return source_root(path)
        except OSError:  # reading the source reports it
            return path

    def _read(self, source: Source) -> Reading:
        reader = readers_of(source.section)[source.settings.format]
        reading = Reading(source.id, source.settings, reader)
        if source.section == "changes":  # they give no rows: `all_work` reads them with the logs
            return reading
        try:
            files = self.files(source)
            cache = self.study.folder / CACHE / f"{source.id}.zip"
            reading = parse_source(source.id, source.settings, reader, files, cache)
            if source.section == "calls" and Span.TABLE in reading.tables:
                spans = fullest_first(reading.table(Span))  # now, or `attach` would hold them twice
                reading = reading.with_table(Span, spans)
            if not reading.is_empty:
                return reading
            exists = files or self.study.resolve(source.settings.path).exists()
            problem = f"holds no {reader.title}" if exists else "does not exist"
        except OSError as error:
            cause = error.strerror or type(error).__name__
            problem = f"has a folder that can't be listed ({cause})"
        return replace(reading, faults=[source.fault(problem, CORRECT_PATH)])


def computed_once(function: Callable[[Sources, *Ts], T]) -> Callable[[Sources, *Ts], T]:
    """Return the function, made to keep each result for as long as its `Sources` lasts."""

    @wraps(function)
    def kept(sources: Sources, /, *arguments: *Ts) -> T:
        return sources.once((function, *arguments), lambda: function(sources, *arguments))

    return kept
