"""Logs of human work: a spreadsheet, or Ruhroh's intervention ledger."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError, model_validator

from ruhroh_assets.core.bound import Bound
from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.core.contract import Json, Settings, problems, require
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.human.contracts import InterventionLedger
from ruhroh_assets.human.events import LogScope, WorkEvent, target_hash
from ruhroh_assets.human.work import KINDS, Kind
from ruhroh_assets.readers.base import Item, Reader, SourceFile, Unit
from ruhroh_assets.readers.tabular import (
    Column,
    Table,
    TableSettings,
    header_key,
    load_table,
    sniff,
    table_units,
)

_CONTRACT = b'"ruhroh_intervention_ledger_v1"'
_MOST_MINUTES = 1_000_000
_END = Column("ended_at", "time", aliases=("finished_at", "end_time", "end"))
_TIME_TAKEN = ("duration", "time_spent", "effort")


def _with_unit(*units: str) -> tuple[str, ...]:
    """Headers such as `Duration (min)` and `Minutes spent`."""
    named = [f"{what}_{unit}" for what in (*_TIME_TAKEN, "time") for unit in units]
    return (*named, f"{units[0]}_spent", *(unit for unit in units[1:] if len(unit) > 1))


COLUMNS = (
    Column(
        "started_at",
        "time",
        required=True,
        aliases=("timestamp", "date", "day", "start_time", "start", "when", "time"),
    ),
    _END,
    Column("kind", required=True, aliases=("type", "activity", "category", "intervention")),
    Column("minutes", "number", aliases=_with_unit("minutes", "mins", "min")),
    Column("hours", "number", aliases=_with_unit("hours", "hrs", "h")),
    Column("run_id", aliases=("run", "trial_id")),
    Column("target", aliases=("agent",)),
    Column("event_id"),
)
_DURATIONS = {"minutes", "hours", "ended_at"}
_OTHER_TABLES = ("score", "reward", "pass_rate", "input_tokens", "cost", "cost_usd", "amount")
_KINDS: dict[str, Kind] = {header_key(kind): kind for kind in KINDS} | {
    "oversight": "passive_oversight",
    "passive": "passive_oversight",
}


class CompletePeriod(Settings):
    start: Bound
    end: Bound

    @model_validator(mode="before")
    @classmethod
    def _is_a_period(cls, value: object) -> object:
        example = "{start: 2026-07-01, end: 2026-08-08}"
        require(not isinstance(value, str), f"must be a period such as {example}, or be left out")
        return value

    @model_validator(mode="after")
    def _has_length(self) -> "CompletePeriod":
        require(self.start < self.end, "end must be after start")
        return self


class LedgerSettings(TableSettings):
    complete: CompletePeriod | None = None  # the log holds all human work of this period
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


def _load(file: SourceFile, settings: LedgerSettings) -> Table:
    # Beside a column of dates, "End" is a time of day.
    end = replace(_END, aliases=()) if sniff(file, COLUMNS).has("date") else _END
    table = load_table(file, settings, [end if column is _END else column for column in COLUMNS])
    if not table.headers.keys() & _DURATIONS:
        remedy = "Add one, or name it with its unit: `columns: {minutes: THEIR_HEADER}`."
        raise file.error("header", "has no column of minutes, hours or end times", remedy)
    values = table.values
    for unit, most in (("minutes", _MOST_MINUTES), ("hours", _MOST_MINUTES // 100)):
        outside = pc.or_(pc.less(values[unit], 0), pc.greater(values[unit], most))
        table.refuse(outside, unit, f"is not between 0 and {most:,}", "Correct it.")
    # Either the same time twice or, as in "1 h 30", two parts of it.
    unequal = pc.greater(
        pc.abs(pc.subtract(pc.multiply(values["hours"], 60), values["minutes"])), 1
    )
    table.refuse(unequal, "hours", "differs from the row's minutes", "Keep one of the two columns.")
    backwards = pc.less(values["ended_at"], values["started_at"])
    table.refuse(backwards, "ended_at", "is before the start", "Correct one of them.")
    return table


def _minutes(row: Json) -> float | None:
    """Stated time comes first, since it may be less than the time from start to end."""
    if row["minutes"] is not None:
        return float(row["minutes"])
    if row["hours"] is not None:
        return round(60 * float(row["hours"]), 9)
    if row["ended_at"]:
        return float((row["ended_at"] - row["started_at"]).total_seconds() / 60)
    return None


def _spreadsheet(file: SourceFile, settings: LedgerSettings) -> Iterator[Item]:
    table = _load(file, settings)
    words = _KINDS | {header_key(word): kind for word, kind in settings.kinds.items()}
    written = table.values["kind"].to_pylist()
    kinds = pa.array([words.get(header_key(word or "")) for word in written], pa.string())
    remedy = f"Use {', '.join(KINDS)}, or map your word on this source: `kinds: {{fix: rework}}`."
    table.refuse(kinds.is_null(), "kind", "is not a kind of human work", remedy)
    yield from table.faults

    period = settings.complete
    yield LogScope(
        file=file.ref,
        complete=period is not None,
        covers_from=period.start if period else None,
        covers_until=period.end if period else None,
    )
    for row in table.sound(table.values.append_column("known_kind", kinds)).to_pylist():
        yield WorkEvent(
            file=file.ref,
            event_hash=row["event_id"] and sha256(row["event_id"]),
            kind=row["known_kind"],
            started_at=row["started_at"],
            ended_at=row["ended_at"],
            minutes=_minutes(row),
            run_hash=row["run_id"] and sha256(row["run_id"]),
            target_hash=row["target"] and target_hash(row["target"]),
        )


class LedgerReader(Reader[LedgerSettings]):
    name = "ledger"
    title = "logs of human work"
    section = "human_work"
    settings = LedgerSettings
    appendable = True

    def recognise(self, file: SourceFile) -> Json | None:
        if file.suffix == ".json":
            return {} if _CONTRACT in file.content else None
        header = sniff(file, COLUMNS)
        # A table of runs or a bill may also have a date, a type and a duration.
        has_outcomes = header.positions("task", "task_id") and header.has("status")
        is_other = has_outcomes or header.positions(*_OTHER_TABLES)
        # A duration without its unit is recognised too, so that `run` can ask for the unit.
        is_timed = header.found(COLUMNS) & _DURATIONS or header.positions(*_TIME_TAKEN)
        return {} if header.fits(COLUMNS) and is_timed and not is_other else None

    def units(self, files: Sequence[SourceFile], settings: LedgerSettings) -> Iterable[Unit]:
        ledgers = [file for file in files if file.suffix == ".json"]
        tables = table_units(files, COLUMNS, settings)
        return [*(unit for unit in tables if unit.main.suffix != ".json"), *map(Unit, ledgers)]

    def read(self, unit: Unit, settings: LedgerSettings) -> Iterable[Item]:
        file = unit.main
        return _ruhroh_ledger(file) if file.suffix == ".json" else _spreadsheet(file, settings)
