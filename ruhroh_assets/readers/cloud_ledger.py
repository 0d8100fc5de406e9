"""The governor's ledger, with the egress log beside it: as runs, or as calls alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, TypeVar

from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.tables import Row, to_table
from ruhroh_assets.economy import entries
from ruhroh_assets.economy.entries import (
    EGRESS,
    LEDGER,
    Call,
    Egress,
    Entry,
    attempts_of,
    fingerprint_of,
    parse_entry,
    read_lines,
    tokens_of,
)
from ruhroh_assets.economy.health import Mismatch, mismatches
from ruhroh_assets.readers.base import Batch, Item, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.calls.records import ROTATED, hash_of, name_of, opaque_id
from ruhroh_assets.readers.json_fields import set_tokens
from ruhroh_assets.technical.calls import with_call_totals
from ruhroh_assets.technical.model_usage import extras_text, unknown_text
from ruhroh_assets.technical.runs import Run, Span, status_for
from ruhroh_assets.technical.usage_shapes import region_of

FORMAT = "cloud-ledger"
_LOG = re.compile(rf"(?i)\.(jsonl|ndjson){ROTATED}")
_RUN_LINE = re.compile(rb'"kind"\s*:\s*"run"')
_SNIFFED_BYTES = 10_000
_PRIVATE = {"trigger", "request_id", "details"}
_ERRORS = {"started": "unfinished", "error": "error", "refused": "refused"}
S = TypeVar("S", bound=SourceSettings)


@dataclass(slots=True, kw_only=True)
class LedgerRow(Row):
    TABLE: ClassVar[str] = "ledger"

    started_at: datetime
    line: str  # without its free text
    has_egress_log: bool


@dataclass(slots=True, kw_only=True)
class MismatchRow(Row):
    TABLE: ClassVar[str] = "egress_mismatches"

    started_at: datetime
    finding: str


@dataclass(frozen=True)
class Records:
    """A ledger's entries, and where its egress log contradicts them."""

    entries: list[Entry]
    mismatches: list[Mismatch] | None  # None without an egress log
    torn: list[Fault]

    @classmethod
    def of(cls, unit: Unit) -> "Records":
        ledger = read_lines(unit.main.ref, _whole_text(unit.main), parse_entry)
        logs = [read_lines(f.ref, _whole_text(f), Egress.model_validate_json) for f in unit.others]
        if bad := ledger.bad + [fault for log in logs for fault in log.bad]:
            raise InputError(*bad[:LISTED_FAULTS])
        found = mismatches(ledger.entries, logs[0].entries) if logs else None
        return cls(ledger.entries, found, ledger.torn)


def with_egress_log(ledger: SourceFile) -> Unit:
    """Return the ledger as a unit, with the egress log if one lies beside it."""
    relative = f"{ledger.folder}/{EGRESS}".removeprefix("/")
    log = SourceFile(ledger.path.with_name(EGRESS), ledger.source_id, relative)
    return Unit(ledger, [log] if log.path.is_file() else [])


def _whole_text(file: SourceFile) -> bytes:
    """Return a log as valid UTF-8. A line that was torn within a character spoils only itself."""
    return file.log_text().decode(errors="replace").encode()


def _is_ledger(file: SourceFile) -> bool:
    if file.name == LEDGER or not _LOG.search(file.name):
        return file.name == LEDGER
    start = file.log_text()[:_SNIFFED_BYTES]
    keys = (b'"ts"', b'"tier"', b'"taskType"')
    return entries.VERSION.encode() in start or all(key in start for key in keys)


def _spans(calls: Sequence[Call], file: str, owners: Mapping[str, str | None]) -> Iterator[Span]:
    """Yield a span for each call. `owners` maps the ledger's run ids to those of our rows."""
    seen: Counter[str] = Counter()
    for call in calls:
        content = opaque_id(call.call_id or call.model_dump_json())
        seen[content] += 1
        span_id, cost = opaque_id(content, seen[content]), call.cost_usd
        took = None if call.duration_ms is None else timedelta(milliseconds=call.duration_ms)
        span = Span(
            file=file,
            run_id=owners.get(call.run_id or ""),
            trace_id=opaque_id(call.run_id) if call.run_id else span_id,
            span_id=span_id,
            kind="inference",
            status=call.status,
            started_at=call.ts,
            ended_at=None if took is None else call.ts + took,
            provider=name_of(call.provider),
            model=name_of(call.model),
            fingerprint=name_of(fingerprint_of(call)),
            price_tier="batch" if call.batch else call.price_tier,
            region=region_of(call.region),
            extras=extras_text(call.extras or {}),
            unknown_usage=unknown_text(call.unknown_usage or ()),
            request_id_hash=hash_of(call.request_id),
        )
        set_tokens(span, tokens_of(call))
        if cost is not None:
            span.cost, span.currency = money_text(cost), "USD"
            span.cost_basis = call.cost_basis or "estimated"
        yield span


def _run(file: str, lines: Sequence[entries.Run], first: Span | None, scenario: str) -> Run:
    """Return a run from the lines that start and end it. `first` is its first call."""
    start = next((line for line in lines if line.status == "started"), None)
    end = next((line for line in lines if line.status != "started"), None)
    last = end or lines[0]
    score = None if last.accepted is None else float(last.accepted)
    run = Run(
        file=file,
        run_id=last.run_id,
        target=last.target,
        scenario=last.scenario or scenario,
        task=last.task,
        started_at=(start or last).ts,
        ended_at=end.ts if end else None,
        status=status_for(score),
        score=score,
        error_type=_ERRORS.get(last.status),
        # The team chose where the route starts. Whether it escalates is the run's own doing.
        provider=first.provider if first else None,
        model=first.model if first else None,
    )
    if start and end and end.ts >= start.ts:
        run.wall_time_ms = (end.ts - start.ts) / timedelta(milliseconds=1)
    if not first and last.status == "refused":  # it is known to have used nothing
        run.model_calls = run.input_tokens = run.output_tokens = run.total_tokens = 0
        run.cost, run.currency, run.cost_basis = "0", "USD", "metered"
        run.cost_coverage = run.token_coverage = "complete"
    return run


def _runs(file: str, lines: Sequence[Entry], scenario: str) -> Iterator[Batch]:
    by_run: dict[str, list[entries.Run]] = {}
    for line in lines:
        if isinstance(line, entries.Run):
            by_run.setdefault(line.run_id, []).append(line)
    spans = list(_spans(attempts_of(lines), file, {run_id: run_id for run_id in by_run}))
    firsts = {span.run_id: span for span in reversed(spans)}
    runs = [_run(file, by_run[run_id], firsts.get(run_id), scenario) for run_id in by_run]
    calls = to_table(Span, spans)
    yield Batch(Span, calls)
    for unfinished in (False, True):  # one that is still going may yet make more calls
        some = to_table(Run, [run for run in runs if (run.ended_at is None) == unfinished])
        yield Batch(Run, with_call_totals(some, calls, torn=unfinished)[0])


class RunSettings(SourceSettings):
    scenario: Text | None = None  # for runs that name none


class _LedgerReader(Reader[S]):
    name = FORMAT
    title = "a governor's ledger"
    appendable = True
    by_folder = True

    def units(self, files: Sequence[SourceFile], settings: S) -> Iterable[Unit]:
        return [with_egress_log(file) for file in files if len(files) == 1 or _is_ledger(file)]

    def read(self, unit: Unit, settings: S) -> Iterator[Item]:
        records, file = Records.of(unit), unit.main.ref
        yield from records.torn
        for line in records.entries:
            text = line.model_dump_json(by_alias=True, exclude_none=True, exclude=_PRIVATE)
            yield LedgerRow(
                file=file, started_at=line.ts, line=text, has_egress_log=bool(unit.others)
            )
        for mismatch in records.mismatches or []:
            yield MismatchRow(file=file, started_at=mismatch.at, finding=mismatch.finding)
        yield from self._usage(unit.main, records.entries, settings)

    def _usage(self, file: SourceFile, lines: list[Entry], settings: S) -> Iterable[Item]:
        raise NotImplementedError


class LedgerRunsReader(_LedgerReader[RunSettings]):
    section = "runs"
    settings = RunSettings

    def recognise(self, file: SourceFile) -> Json | None:
        return {} if _is_ledger(file) and _RUN_LINE.search(file.log_text()) else None

    def _usage(self, file: SourceFile, lines: list[Entry], settings: RunSettings) -> Iterable[Item]:
        return _runs(file.ref, lines, settings.scenario or file.source_id)


class LedgerCallsReader(_LedgerReader[SourceSettings]):
    section = "calls"
    settings = SourceSettings

    def recognise(self, file: SourceFile) -> Json | None:
        return {} if _is_ledger(file) else None

    def _usage(self, file: SourceFile, lines: list[Entry], _: SourceSettings) -> Iterable[Item]:
        keys = {line.run_id: hash_of(line.run_id) for line in lines if line.run_id}
        return _spans(attempts_of(lines), file.ref, keys)
