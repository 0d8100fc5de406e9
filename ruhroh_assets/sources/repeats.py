"""Rows without ids that several tables have: copies of a file, and exports that overlap.

Equal rows within one file are separate records, so files are only compared with each other.
The columns that no reader stores may tell rows apart. They may have people's names, and even a hash
of a name can be guessed, so they are read again when needed and compared only in memory.
"""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.tables import Row
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.human.ledger import WorkEvent
from ruhroh_assets.human.work import is_date
from ruhroh_assets.readers.base import LeftOut, Section, SourceFile
from ruhroh_assets.readers.human_work import HumanWorkSettings, load_work
from ruhroh_assets.readers.run_table import DERIVED_ID, RunTableSettings, load_runs
from ruhroh_assets.readers.tabular import Table, header_key
from ruhroh_assets.sources.reading import Reading
from ruhroh_assets.technical.duplicates import COPY
from ruhroh_assets.technical.runs import Run

# By `header_key`: which trial, whose work, or what it was on.
_IDENTIFYING = re.compile(
    r"((random|rng|run)?seed|trial|epoch|attempt|repeat|repetition|rep|replicate|replica|sample"
    r"|rollout|iteration|fold|run|person|people|who|by|name|user|author|reviewer|approver|operator"
    r"|engineer|developer|employee|member|email|ticket|issue|pr)"
    r"(id|idx|index|no|nr|num|number|name|email)?"
)
_OF_THE_EXPORT = re.compile(
    r"(row|line)(id|idx|index|no|nr|num|number)?|index|idx|unnamed\d*|indexlevel\d+|"
    r"|(export|download|extract|sync|snapshot).*|asof(date)?"
    r"|(last)?(generated|updated|modified|retrieved|fetched|loaded|report)(at|on|date|time)"
)
_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+.*|1\d{9}(\d{3})?")
_REFORMATTED = re.compile(r"[-+]?\d+[-/.,:]\d.*")  # a fraction or a time, which saving may change

_RUN_FIGURES = ("ended_at", "wall_time_ms", "total_tokens", "cost")
# What saving a table again may keep of a time, in microseconds, and of each figure.
_TIME_STEPS = (60_000_000, 1_000_000, 1000, 1)
_DECIMAL_STEPS = tuple(Decimal(10) ** -places for places in range(13))
_MS_STEPS = tuple(1000 * step for step in _DECIMAL_STEPS)
_RUN_STEPS = (_TIME_STEPS, _TIME_STEPS, _MS_STEPS, (1,), _DECIMAL_STEPS)
_WORK_STEPS = (_TIME_STEPS, (1,))
_REMEDY = (
    "If one replaces the other, remove the older file. Otherwise set `repeated_rows` on the "
    "source of the first: `skip` counts equal rows once, and `count` counts them all."
)


def _plain(cell: str | None) -> str:
    """Return the cell without what saving it again may change: case, spaces and padding zeros."""
    text = "".join(unicodedata.normalize("NFKC", cell or "").casefold().split())
    return re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", text)


@dataclass(frozen=True)
class _UnreadColumn:
    cells: Mapping[str, str]  # by the row's place

    @property
    def first_number(self) -> int | None:
        """Where it starts, if it counts the rows."""
        cells = list(self.cells.values())
        if len(cells) < 2 or not re.fullmatch("[0-9]{1,18}", cells[0]):
            return None
        first = int(cells[0])
        return first if all(cell == str(n) for n, cell in enumerate(cells, first)) else None

    @property
    def is_of_the_export(self) -> bool:
        """Whether it numbers the rows from the top, or gives them all one time."""
        distinct = set(self.cells.values())
        is_stamp = len(distinct) == 1 and bool(_TIME.fullmatch(distinct.pop()))
        return is_stamp or self.first_number in (0, 1)


def _unread_columns(table: Table) -> dict[str, _UnreadColumn]:
    """Return the unread columns by `header_key`, less those whose name is an export's mark."""
    places = table.places.to_pylist()
    return {
        key: _UnreadColumn(dict(zip(places, map(_plain, cells.to_pylist()), strict=True)))
        for name, cells in table.unread().items()
        if not _OF_THE_EXPORT.fullmatch(key := header_key(name))
    }


class _SharedColumns(NamedTuple):
    """The unread columns that two files have, by what a difference in them shows."""

    identifying: list[str]  # other records
    describing: list[str]  # other records, or the same ones described anew
    unsteady: list[str]  # nothing for sure: it may come from exporting, saving or filling in


def _shared_columns(*files: tuple[Mapping[str, _UnreadColumn], Collection[str]]) -> _SharedColumns:
    """Sort the columns of files, each given with the places of the rows that are compared."""
    found = _SharedColumns([], [], [])
    for key in sorted(set.intersection(*(set(columns) for columns, _ in files))):
        both = [columns[key] for columns, _ in files]
        cells = {columns[key].cells[place] for columns, places in files for place in places}
        if _IDENTIFYING.fullmatch(key):
            (found.identifying if all(cells) else found.unsteady).append(key)
        elif not all(column.is_of_the_export for column in both):
            counts_rows = any(column.first_number is not None for column in both)
            is_steady = all(cells) and not counts_rows and not any(map(_REFORMATTED.match, cells))
            (found.describing if is_steady else found.unsteady).append(key)
    return found


class _Record(NamedTuple):
    subject: Hashable  # what two records of one event agree on, however they were exported
    start: datetime | None
    figures: tuple[Decimal | None, ...]
    facts: tuple[object, ...]  # all that was read of it


class _Row(NamedTuple):
    number: int  # among the section's rows
    place: str


@dataclass(eq=False)
class _Export:
    """The rows of one file that another file may have too."""

    file: str
    content: tuple[str | None, ...]  # the hash of its bytes, and its sheet
    settings: RunTableSettings | HumanWorkSettings
    unread: Callable[[], dict[str, _UnreadColumn]]
    rows: dict[_Record, list[_Row]] = field(default_factory=lambda: defaultdict(list))
    has_ids: bool = False

    @cached_property
    def counts(self) -> Counter[_Record]:
        return Counter({record: len(rows) for record, rows in self.rows.items()})

    @cached_property
    def subjects(self) -> Counter[Hashable]:
        return Counter(record.subject for record in self.counts.elements())

    def sharing_subjects(self, other: "_Export") -> dict[_Record, list[_Row]]:
        return {r: rows for r, rows in self.rows.items() if r.subject in other.subjects}

    def split_by(self, keys: Sequence[str]) -> "_Export":
        """Return it with the cells of these unread columns as a part of each row's subject."""
        columns, split = [self.unread()[key] for key in keys], defaultdict(list)
        for record, rows in self.rows.items():
            for row in rows:
                subject = (record.subject, *(column.cells[row.place] for column in columns))
                split[record._replace(subject=subject)].append(row)
        return replace(self, rows=split)


# The later export's records that are copies, and whether the rest leave a doubt.
_Judge = Callable[[_Export, _Export], tuple[Counter[_Record], bool]]


def _has_time_of_day(record: _Record) -> bool:
    """Return whether its start is more than a date, which in any zone is a quarter hour."""
    start = record.start
    return bool(start and (start.minute % 15 or start.second or start.microsecond))


def _number(value: datetime | float | str | None) -> Decimal | None:
    if isinstance(value, datetime):
        return Decimal((value - EPOCH) // timedelta(microseconds=1))
    return None if value is None else Decimal(str(value))


def _coarsener(
    exports: Sequence[_Export], choices: Sequence[Sequence[int | Decimal]]
) -> Callable[[Counter[_Record]], Counter[_Record]]:
    """Return what rounds starts and figures to the precision of the coarser export."""

    def values(record: _Record) -> tuple[Decimal | None, ...]:
        return _number(record.start), *record.figures

    def step_of(numbers: Sequence[Decimal | None], steps: Sequence[int | Decimal]) -> Decimal:
        stated = [number for number in numbers if number]
        fitting = (s for s in steps if all(n / s == (n / s).to_integral_value() for n in stated))
        return Decimal(next(fitting, steps[-1]) if stated else steps[-1])

    columns = (zip(*map(values, export.rows), strict=True) for export in exports)
    steps = [
        max(step_of(numbers, choice) for numbers in both)
        for choice, *both in zip(choices, *columns, strict=True)
    ]
    # A time is cut short, and a number is rounded.
    modes = ["ROUND_FLOOR" if choice is _TIME_STEPS else "ROUND_HALF_UP" for choice in choices]

    def coarse(record: _Record) -> _Record:
        start, *figures = (
            value and (value / step).to_integral_value(mode)
            for value, step, mode in zip(values(record), steps, modes, strict=True)
        )
        return record._replace(subject=(record.subject, start), figures=tuple(figures))

    return lambda records: Counter(map(coarse, records.elements()))


def _figures(records: Counter[_Record]) -> set[tuple[Hashable, int, Decimal]]:
    """Return each non-zero figure, with its subject and its column."""
    return {
        (record.subject, column, figure)
        for record in records
        for column, figure in enumerate(record.figures)
        if figure
    }


def _alike(earlier: Counter[_Record], later: Counter[_Record]) -> list[_Record]:
    """Return the later runs that may be earlier ones, regraded or with other columns."""
    known = _figures(earlier)
    stated = {(subject, column) for subject, column, _ in known}
    subjects, found = {record.subject for record in earlier}, []
    for record in later.elements():
        matches = [
            (record.subject, column, figure) in known
            for column, figure in enumerate(record.figures)
            if figure and (record.subject, column) in stated
        ]
        # The first figure that both have decides. A cost comes last, since it may be repriced.
        if matches[0] if matches else _has_time_of_day(record) and record.subject in subjects:
            found.append(record)
    return found


def _judge_runs(earlier: _Export, later: _Export) -> tuple[Counter[_Record], bool]:
    same, coarse = earlier.counts & later.counts, _coarsener([earlier, later], _RUN_STEPS)
    ours, theirs = (
        Counter(r.subject for r in coarse(e.counts).elements()) for e in (earlier, later)
    )
    if not (shared := (ours & theirs).total()):
        return Counter(), False
    agree, measured = same.total() == shared, [r for r in same.elements() if any(r.figures)]
    if earlier.content == later.content and (measured or any(r.start for r in same)):
        return same, False
    # Trials that were launched together share a start, but not their figures too.
    copies = Counter(r for r in same.elements() if _has_time_of_day(r) and any(r.figures))
    if agree and all(map(_has_time_of_day, same)):
        copies = same
    unsure = [*(same - copies).elements()]
    alike = _alike(coarse(earlier.counts - same), coarse(later.counts - same))
    if any(map(_has_time_of_day, (*unsure, *alike))) or (agree and unsure):
        return copies, True
    # A few trials repeat a figure by chance, such as a timeout.
    suspects = sum(any(record.figures) for record in unsure) + len(alike)
    return copies, 3 * suspects >= shared


def _judge_work(earlier: _Export, later: _Export) -> tuple[Counter[_Record], bool]:
    same = earlier.counts & later.counts
    if earlier.content == later.content:
        return same, False
    coarse, zone = _coarsener([earlier, later], _WORK_STEPS), ZoneInfo(later.settings.day_zone)
    known = {(record.subject, record.figures) for record in coarse(earlier.counts)}
    alike = (r for r in coarse(later.counts) if (r.subject, r.figures) in known)
    if any(record.start and not is_date(record.start, zone) for record in alike):
        return Counter(), True
    # Two people may log one day alike. Exports of one log agree on all the days that both cover.
    starts = [record.start for record in same if record.start]
    during = (
        sum(bool(r.start and min(starts) <= r.start <= max(starts)) for r in e.counts.elements())
        for e in (earlier, later)
    )
    return Counter(), same.total() > 1 and 2 * same.total() > max(during)


def _in_several_files(rows: pa.Table, keys: list[str]) -> pa.Table:
    """Return the rows whose keys another file has too. Most studies have none."""
    groups = rows.group_by(keys).aggregate([("file", "count_distinct"), ("row", "list")])
    shared = groups.filter(pc.field("file_count_distinct") > 1)["row_list"]
    return rows.filter(pc.is_in(rows["row"], pc.list_flatten(shared).combine_chunks()))


def _run_records(rows: pa.Table) -> Iterator[tuple[str, _Row, _Record, bool]]:
    for run in _in_several_files(rows, ["target", "task", "minute"]).to_pylist():
        file, number, run_id, place = map(run.pop, ("file", "row", "run_id", "place"))
        scenario = run.pop("scenario")
        # A scenario that is only the source's id, or the one that `init` gives, tells nothing.
        named = None if scenario in (file.split("/")[1], "table") else scenario
        start, figures = run["started_at"], tuple(_number(run[name]) for name in _RUN_FIGURES)
        subject = (run["target"], run["task"], run["minute"], named)
        record = _Record(subject, start, figures, tuple(run.values()))
        yield file, _Row(number, place), record, not DERIVED_ID.fullmatch(run_id)


def _work_records(rows: pa.Table) -> Iterator[tuple[str, _Row, _Record, bool]]:
    for event in rows.filter(pc.field("event_hash").is_null()).to_pylist():
        file, number, place = map(event.pop, ("file", "row", "place"))
        subject = tuple(event[name] for name in ("kind", "minute", "run_hash", "target_hash"))
        figures = (_number(event["minutes"]),)
        record = _Record(subject, event["started_at"], figures, tuple(event.values()))
        yield file, _Row(number, place), record, False


def _unread(
    files_of: Callable[[str], Sequence[SourceFile]], reading: Reading, name: str
) -> dict[str, _UnreadColumn]:
    """Return the unread columns of a file, from the same bytes that gave its rows."""
    file, settings = next(f for f in files_of(reading.id) if f.ref == name), reading.settings
    if file.sha256 != reading.hashes[name][name]:
        raise file.error(None, "changed while it was being read", "Try again.")
    if isinstance(settings, RunTableSettings):
        return _unread_columns(load_runs(file, settings))
    assert isinstance(settings, HumanWorkSettings)
    return _unread_columns(load_work(file, settings))


class _Finding(NamedTuple):
    copies: frozenset[int] = frozenset()  # the numbers of the later export's rows
    is_doubtful: bool = False

    def __bool__(self) -> bool:
        return bool(self.copies) or self.is_doubtful


def _find(earlier: _Export, later: _Export, judge: _Judge, keys: Sequence[str] = ()) -> _Finding:
    """Return what the judge finds when these unread columns also tell rows apart."""
    if keys:
        earlier, later = earlier.split_by(keys), later.split_by(keys)
    if not earlier.subjects.keys() & later.subjects:
        return _Finding()
    found, is_doubtful = judge(earlier, later)
    rows = (row for record, n in found.items() for row in later.rows[record][:n])
    return _Finding(frozenset(row.number for row in rows), is_doubtful)


def _equal_rows(earlier: _Export, later: _Export) -> tuple[Counter[_Record], bool]:
    return earlier.counts & later.counts, False


def _compare(earlier: _Export, later: _Export, judge: _Judge, skips: bool) -> _Finding:
    """Return which rows are copies, by what was read and then by the other columns."""
    find = partial(_find, earlier, later, _equal_rows if skips else judge)
    if not (found := find()) or earlier.content == later.content:
        return found
    compared = {earlier: earlier.sharing_subjects(later), later: later.sharing_subjects(earlier)}
    places = {e: [row.place for rows in compared[e].values() for row in rows] for e in compared}
    identifying, describing, unsteady = _shared_columns(*((e.unread(), places[e]) for e in places))
    if identifying and not (found := find(identifying)):
        return found
    # Notes get edited, so they don't outweigh a run's figures or the very minute of some work.
    is_runs = isinstance(later.settings, RunTableSettings)
    is_marked = any(any(r.figures) if is_runs else _has_time_of_day(r) for r in compared[later])
    if describing and not is_marked and not find([*identifying, *describing]):
        return _Finding()
    if skips or not (describing or unsteady):
        return found
    strict = find([*identifying, *describing, *unsteady])
    return found if strict == found else _Finding(strict.copies, True)


def _repeats(exports: Sequence[_Export], judge: _Judge) -> tuple[set[int], dict[str, str]]:
    """Return the numbers of the rows that are copies, and each doubtful file's earlier rival."""
    copies, doubts = set[int](), dict[str, str]()
    for earlier, later in itertools.combinations(exports, 2):
        setting = later.settings.repeated_rows or earlier.settings.repeated_rows
        if later.has_ids or setting == "count":
            continue
        try:
            found = _compare(earlier, later, judge, skips=setting == "skip")
        except InputError:  # a file has changed since its rows were read
            found = _Finding(is_doubtful=True)
        copies |= found.copies
        if found.is_doubtful:
            doubts.setdefault(later.file, earlier.file)
    return copies, doubts


def without_repeats(
    section: Section, readings: Sequence[Reading], files_of: Callable[[str], Sequence[SourceFile]]
) -> Sequence[Reading]:
    """Return the readings with each run or piece of work once, and a fault where that's unclear."""
    files = {
        file: _Export(
            file,
            (*hashes.values(), settings.sheet),
            settings,
            cache(partial(_unread, files_of, reading, file)),
        )
        for reading in readings
        if isinstance(settings := reading.settings, RunTableSettings | HumanWorkSettings)
        for file, hashes in reading.hashes.items()
    }
    if len(files) < 2:
        return readings
    is_runs = section == "runs"
    kind: type[Row] = Run if is_runs else WorkEvent
    rows = pa.concat_tables(reading.table(kind) for reading in readings)
    rows = rows.append_column("row", pa.arange(0, len(rows)))
    rows = rows.filter(pc.field("file").isin(list(files)))
    if is_runs and not pc.any(pc.match_substring_regex(rows["run_id"], DERIVED_ID.pattern)).as_py():
        return readings
    rows = rows.append_column("minute", pc.floor_temporal(rows["started_at"], unit="minute"))
    for file, row, record, has_id in (_run_records if is_runs else _work_records)(rows):
        files[file].rows[record].append(row)
        files[file].has_ids |= has_id
    # A copy's name is longer than its original's, whose runs keep their ids.
    exports = sorted(files.values(), key=lambda e: (not e.has_ids, len(e.file), e.file))
    judge = _judge_runs if is_runs else _judge_work
    copies, doubts = _repeats([export for export in exports if export.rows], judge)
    settled, first, numbers = [], 0, pa.array(sorted(copies), pa.int64())
    for reading in readings:
        table = reading.table(kind)
        is_copy = pc.is_in(pa.arange(first, first := first + len(table)), numbers)
        if is_copy.true_count:
            starts = Counter(table["started_at"].filter(is_copy).to_pylist())
            left_out = (LeftOut(COPY, n, start, duplicate=True) for start, n in starts.items())
            reading = reading.with_table(kind, table.filter(pc.invert(is_copy)))
            reading = replace(reading, left_out=[*reading.left_out, *left_out])
        faults = [_doubt(file, doubts[file], is_runs) for file in reading.hashes if file in doubts]
        settled.append(replace(reading, faults=[*reading.faults, *faults]))
    return settled


def _doubt(file: str, other: str, is_runs: bool) -> Fault:
    noun, name = ("trials", "run_id") if is_runs else ("work", "event_id")
    problem = (
        f"has rows like those of {other}, and no `{name}` shows whether they are copies or "
        f"further {noun}"
    )
    return Fault(file, None, problem, _REMEDY, "consistent" if is_runs else "readable")
