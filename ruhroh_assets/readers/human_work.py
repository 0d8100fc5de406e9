"""Logs of human work: a spreadsheet, or Ruhroh's intervention ledger."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Self
from zoneinfo import ZoneInfo

import pyarrow.compute as pc
from pydantic import ValidationError, model_validator

from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.core.contract import Json, Settings, problems, require
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.time import Bound
from ruhroh_assets.human.ledger import LogScope, WorkEvent, target_hash
from ruhroh_assets.human.work import KINDS, Kind, is_date
from ruhroh_assets.human.workload import InterventionLedger
from ruhroh_assets.readers.base import Item, Reader, SourceFile, Unit
from ruhroh_assets.readers.tabular import Column, Table, header_key, load_table, sniff, table_units
from ruhroh_assets.readers.tabular.columns import RecordSettings
from ruhroh_assets.readers.tabular.grid import read_header, wanted_keys
from ruhroh_assets.readers.tabular.times import are_times_of_day

_CONTRACT = b'"ruhroh_intervention_ledger_v1"'
_MOST_MINUTES = 1_000_000
_LONGEST_NIGHT = timedelta(hours=8)  # 9:00 to 5:00 is more likely a slip for 17:00
_TIME_TAKEN = ("duration", "time_spent", "time_taken", "effort")
_KIND = Column("kind", required=True, rivals=("type", "activity", "category", "intervention"))
_DURATION = Column("duration", "number", aliases=_TIME_TAKEN, stems=("time",), measure="min")


def _with_unit(*units: str) -> tuple[str, ...]:
    """Return headers such as `Duration (min)` and `Minutes spent`."""
    named = [f"{what}_{unit}" for what in (*_TIME_TAKEN, "time") for unit in units]
    return (*named, f"{units[0]}_spent", *(unit for unit in units[1:] if len(unit) > 1))


COLUMNS = (
    Column(
        "started_at",
        "time",
        required=True,
        aliases=("timestamp", "date", "day", "start_time", "start", "when", "time"),
    ),
    Column("ended_at", "time", aliases=("finished_at", "end_time", "end")),
    _KIND,
    Column("minutes", "number", rivals=_with_unit("minutes", "mins", "min"), measure="min"),
    Column("hours", "number", rivals=_with_unit("hours", "hrs", "h"), measure="h"),
    _DURATION,
    Column("run_id", aliases=("run", "trial_id")),
    Column("target", aliases=("agent", "agent_id")),
    Column("event_id"),
)
_DURATIONS = {"minutes", "hours", "duration", "ended_at"}
_OTHER_TABLES = ("score", "reward", "pass_rate", "input_tokens", "cost", "cost_usd", "amount")
_KINDS: dict[str, Kind] = {header_key(kind): kind for kind in KINDS} | {
    "oversight": "passive_oversight",
    "passive": "passive_oversight",
}


class _CompletePeriod(Settings):
    start: Bound
    end: Bound

    @model_validator(mode="before")
    @classmethod
    def _is_a_period(cls, value: object) -> object:
        example = "{start: 2026-07-01, end: 2026-08-08}"
        require(not isinstance(value, str), f"must be a period such as {example}, or be left out")
        return value

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        require(self.start < self.end, "end must be after start")
        return self


class HumanWorkSettings(RecordSettings):
    complete: _CompletePeriod | None = None  # the log holds all human work of this period
    kinds: dict[str, Kind] = {}  # the log's own words for them


def _ruhroh_ledger(file: SourceFile) -> Iterator[Item]:
    try:
        ledger = InterventionLedger.model_validate(file.json(exact=False))
    except ValidationError as error:
        remedy = "Correct it to fit ruhroh_intervention_ledger_v1."
        yield from (Fault(file.ref, None, problem, remedy) for problem in problems(error))
        return
    yield LogScope(
        file=file.ref,
        complete=ledger.coverage.complete,
        covers_from=ledger.coverage.period.start,
        covers_until=ledger.coverage.period.end,
        verification=ledger.verification,
        workload=ledger.workload_binding.workload_id,
    )
    for event in ledger.events:
        yield WorkEvent(
            file=file.ref,
            event_hash=json_sha256([event.workflow_instance_id, event.event_id]),
            run_hash=event.run_id and sha256(event.run_id),
            **vars(event.work),
        )


def _words(settings: HumanWorkSettings) -> dict[str, Kind]:
    return _KINDS | {header_key(word): kind for word, kind in settings.kinds.items()}


def load_work(file: SourceFile, settings: HumanWorkSettings) -> Table:
    """Load a spreadsheet of human work, and refuse the rows whose times are impossible."""
    words = _words(settings)
    header = read_header(file, wanted_keys(COLUMNS, settings.columns.values()))
    columns = [replace(c, words=frozenset(words)) if c is _KIND else c for c in COLUMNS]
    if {*settings.columns, *header.found(COLUMNS)} & {"minutes", "hours"}:
        columns.remove(_DURATION)  # "Effort" may then be a word such as "high"
    table = load_table(file, settings, columns)
    if not table.headers.keys() & _DURATIONS:
        remedy = "Add one, or name it with its unit: `columns: {minutes: THEIR_HEADER}`."
        raise file.error("header", "has no column of minutes, hours or end times", remedy)
    values = table.values
    ceilings = {"minutes": _MOST_MINUTES, "duration": _MOST_MINUTES, "hours": _MOST_MINUTES // 100}
    for unit in filter(table.headers.__contains__, ceilings):
        most = ceilings[unit]
        outside = pc.or_(pc.less(values[unit], 0), pc.greater(values[unit], most))
        table.refuse(outside, unit, f"is not between 0 and {most:,}", "Correct it.")
    # Either the same time twice or, as in "1 h 30", two parts of it.
    gap = pc.subtract(pc.multiply(values["hours"], 60), values["minutes"])
    unequal = pc.greater(pc.abs(gap), 1)
    table.refuse(unequal, "hours", "differs from the row's minutes", "Keep one of the two columns.")
    backwards = pc.less(values["ended_at"], values["started_at"])
    if are_times_of_day(table.written("ended_at")):  # 23:30 to 00:15 passes midnight
        next_day = pc.add(values["ended_at"], timedelta(days=1))
        overnight = pc.less(pc.subtract(next_day, values["started_at"]), _LONGEST_NIGHT)
        moved = pc.if_else(overnight, next_day, values["ended_at"])
        table.values = with_column(values, "ended_at", moved)
        backwards = pc.and_not(backwards, overnight)
    table.refuse(backwards, "ended_at", "is before the start", "Correct one of them.")
    return table


def _minutes(row: Json, zone: ZoneInfo) -> float | None:
    """Return the stated time, or else the time from start to end, which may be longer."""
    for name, minutes in (("minutes", 1), ("hours", 60), ("duration", 1)):
        if row.get(name) is not None:
            return round(minutes * float(row[name]), 9)
    start, end = row["started_at"], row["ended_at"]
    if not end or (is_date(start, zone) and is_date(end, zone)):  # days don't say how long it took
        return None
    return float((end - start).total_seconds() / 60)


def _spreadsheet(file: SourceFile, settings: HumanWorkSettings) -> Iterator[Item]:
    words, table = _words(settings), load_work(file, settings)
    kinds = table.meanings("kind", lambda word: words.get(header_key(word)))
    remedy = f"Use {', '.join(KINDS)}, or map your word on this source: `kinds: {{fix: rework}}`."
    table.refuse(kinds.is_null(), "kind", "is not a kind of human work", remedy)
    yield from table.faults
    yield from table.left_out

    period = settings.complete
    yield LogScope(
        file=file.ref,
        complete=period is not None,
        covers_from=period.start if period else None,
        covers_until=period.end if period else None,
    )
    rows = table.values.append_column("known_kind", kinds).append_column("place", table.places)
    for row in table.sound(rows).to_pylist():
        yield WorkEvent(
            file=file.ref,
            place=row["place"],
            event_hash=row["event_id"] and sha256(row["event_id"]),
            kind=row["known_kind"],
            started_at=row["started_at"],
            ended_at=row["ended_at"],
            minutes=_minutes(row, ZoneInfo(settings.day_zone)),
            run_hash=row["run_id"] and sha256(row["run_id"]),
            target_hash=row["target"] and target_hash(row["target"]),
        )


class HumanWorkReader(Reader[HumanWorkSettings]):
    name = "ledger"
    title = "logs of human work"
    section = "human_work"
    settings = HumanWorkSettings
    appendable = True

    def recognise(self, file: SourceFile) -> Json | None:
        if file.suffix == ".json":
            return {} if _CONTRACT in file.content else None
        header = sniff(file, COLUMNS)
        # A table of runs or a bill may also have a date, a type and a duration.
        has_outcomes = header.positions("task", "task_id") and header.has("status")
        is_other = has_outcomes or header.positions(*_OTHER_TABLES)
        is_timed = header.found(COLUMNS) & _DURATIONS
        return {} if header.fits(COLUMNS) and is_timed and not is_other else None

    def units(self, files: Sequence[SourceFile], settings: HumanWorkSettings) -> Iterable[Unit]:
        ledgers = [file for file in files if file.suffix == ".json"]
        tables = table_units(files, COLUMNS, settings)
        return [*(unit for unit in tables if unit.main.suffix != ".json"), *map(Unit, ledgers)]

    def read(self, unit: Unit, settings: HumanWorkSettings) -> Iterable[Item]:
        file = unit.main
        return _ruhroh_ledger(file) if file.suffix == ".json" else _spreadsheet(file, settings)
