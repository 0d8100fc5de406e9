"""A log's calls as one table, and reading a log that has grown from where it last ended."""

import io
import itertools
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Generic, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.tables import codes_of, lean, schema_of, take, to_table
from ruhroh_assets.io.files import Prefix, RunningHash
from ruhroh_assets.readers.base import Batch, Item, LeftOut, Progress, SourceFile, Unit
from ruhroh_assets.readers.calls.call import (
    COPIED,
    Call,
    CallSettings,
    ContentIds,
    Found,
    counted_once,
)
from ruhroh_assets.readers.calls.records import Lines, Record, spans_lines
from ruhroh_assets.readers.tabular.files import log_text
from ruhroh_assets.technical.calls import with_column
from ruhroh_assets.technical.runs import Span
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS, Tokens, price_tier

S = TypeVar("S", bound=CallSettings)

_CALLS_AT_A_TIME = 16_384


def _table(calls: Sequence[Call], settings: CallSettings) -> pa.Table:
    """Return a span for each record of a call."""
    tokens = [call.tokens for call in calls]
    columns = {name: list(map(operator.attrgetter(name), calls)) for name in COPIED}
    columns |= {name: list(map(operator.attrgetter(name), tokens)) for name in TOKEN_FIELDS}
    columns["cost"] = [None if cost is None else money_text(cost) for cost in columns["cost"]]
    tiers = {tier: price_tier(settings.price_tier or tier) for tier in {*columns["price_tier"]}}
    for row, kind in enumerate(columns["kind"]):
        if kind == "inference":
            columns["provider"][row] = settings.provider or columns["provider"][row]
            columns["price_tier"][row] = tiers[columns["price_tier"][row]]
    columns["summed"] = [False] * len(calls)
    traces = columns.pop("trace_id")
    schema = schema_of(Span)
    arrays = [
        pa.array(values, kind)
        if any(map(operator.is_not, values := columns.get(name, []), itertools.repeat(None)))
        else pa.nulls(len(calls), kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    table = pa.table(arrays, schema=schema)
    ids = table["span_id"]  # a span that is in no trace is a trace of its own
    traced = pc.coalesce(pa.array(traces, pa.string()), ids) if any(traces) else ids
    return lean(with_column(table, "trace_id", traced))


def _calls(table: pa.RecordBatch) -> list[Call]:
    """Return what `_table` was given."""
    values = {name: table[name].to_pylist() for name in COPIED}
    values["cost"] = [cost and Decimal(cost) for cost in values["cost"]]
    pairs = zip(values["trace_id"], values["span_id"], strict=True)
    values["trace_id"] = [None if trace == span else trace for trace, span in pairs]
    values["tokens"] = map(Tokens, *(table[name].to_pylist() for name in TOKEN_FIELDS))
    return list(map(Call, *(values[name] for name in Call.__match_args__)))


@dataclass
class _Gathered:
    """What a reader has yielded so far."""

    settings: CallSettings
    table: pa.Table = field(default_factory=lambda: to_table(Span))
    faults: list[Fault] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    def add(self, found: Iterable[Found]) -> None:
        calls, tables = list[Call](), [self.table]
        for item in found:
            if isinstance(item, Call):
                calls.append(item)
                if len(calls) == _CALLS_AT_A_TIME:
                    tables.append(_table(calls, self.settings))
                    calls.clear()
            elif isinstance(item, Fault):
                self.faults.append(item)
            else:
                self.left_out.append(item)
        self.table = pa.concat_tables([*tables, _table(calls, self.settings)])


def _each_call(records: pa.Table) -> Iterator[Found]:
    """Yield the one call that each id's records show. They must follow each other."""
    calls = (call for part in records.to_batches(_CALLS_AT_A_TIME) for call in _calls(part))
    for _, same in itertools.groupby(calls, operator.attrgetter("span_id")):
        for item in counted_once(same):
            if isinstance(item, Call) and item.tokens.unexplained > 0:
                problem = "has a total above its input plus output, so some tokens can't be priced"
                yield item.doubt(problem, "Log the cached and the reasoning tokens too.")
            yield item


def _merged(records: pa.Table, settings: CallSettings) -> tuple[pa.Table, list[Fault | LeftOut]]:
    """Return one row for each id, and what else the records show."""
    ids = codes_of(records["span_id"])
    sides = pc.add(records["input_tokens"], records["output_tokens"])
    has_more = pc.greater(records["total_tokens"], sides).fill_null(False)
    # Only the records of these calls need to be looked at one by one.
    unusual = (np.bincount(ids)[ids] > 1) | np.asarray(has_more)
    if not unusual.any():
        return records, []
    rows = np.flatnonzero(unusual)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    merged = _Gathered(settings)
    merged.add(_each_call(take(records, rows)))
    table = pa.concat_tables([take(records, np.flatnonzero(~unusual)), merged.table])
    return table, [*merged.faults, *merged.left_out]


def _items(gathered: _Gathered, unit: Unit, sums: Collection[str] = ()) -> Iterator[Item]:
    spans, remarks = _merged(gathered.table, gathered.settings)
    yield from (*gathered.faults, *gathered.left_out, *remarks)
    if unit.others:
        spans = with_column(spans, "file", pa.repeat(unit.main.ref, len(spans)))
    if sums:
        spans = with_column(spans, "summed", pc.is_in(spans["span_id"], pa.array(list(sums))))
    if len(spans):
        yield Batch(Span, spans)


def rows(
    found: Iterable[Found], unit: Unit, settings: CallSettings, sums: Collection[str] = ()
) -> Iterator[Item]:
    """Yield a span for each call's id, and whatever is not a call. `sums` has summed spans' ids."""
    gathered = _Gathered(settings)
    try:
        gathered.add(found)
    except InputError as error:
        raise InputError(*gathered.faults, *error.faults) from None
    yield from _items(gathered, unit, sums)


@dataclass
class Log(Generic[S]):
    """One format's reading of a log. Its fields are all that earlier lines leave for later ones.

    They are cached, so they hold no text of the log but the names and hashes that spans do.
    """

    lines: Lines = field(default_factory=Lines)
    ids: ContentIds = field(default_factory=ContentIds)

    def read(self, records: Iterable[Record], settings: S) -> Iterator[Found]:
        """Yield what the next records show."""
        raise NotImplementedError

    def end(self, file: SourceFile, settings: S) -> Iterable[Found]:
        """Yield what only the whole log shows."""
        return ()

    def rest(self, file: SourceFile, text: bytes, settings: S) -> Iterator[Found]:
        """Yield what the text shows from where reading stopped."""
        yield from self.read(self.lines.read(file, text, len(text)), settings)
        yield from self.lines.faults(file)
        yield from self.end(file, settings)


class _Notes(msgspec.Struct):
    prefix: Prefix  # of the text
    faults: list[Fault]
    left_out: list[LeftOut]
    log: msgspec.Raw


def read_log(kind: type[Log[S]], unit: Unit, settings: S) -> Iterator[Item]:
    """Yield a log's rows. Lines that an earlier reading has seen unchanged are not parsed again."""
    file, text = unit.main, log_text(unit.main)
    if spans_lines(text):
        yield from rows(kind().rest(file, text, settings), unit, settings)
        return
    log, gathered, digest = kind(), _Gathered(settings), RunningHash(io.BytesIO())
    if unit.earlier:
        notes = msgspec.json.decode(unit.earlier.notes, type=_Notes)
        if start := notes.prefix.verified_in(io.BytesIO(text)):
            log, digest = msgspec.json.decode(notes.log, type=kind), start
            gathered = _Gathered(settings, unit.earlier.table, notes.faults, notes.left_out)
    size = text.rfind(b"\n") + 1  # the last line may be half written
    digest.update(memoryview(text)[log.lines.size : size])
    try:
        gathered.add(log.read(log.lines.read(file, text, size), settings))
        if not log.ids.need_whole_file:
            state = msgspec.Raw(msgspec.json.encode(log))
            notes = _Notes(digest.prefix, gathered.faults, gathered.left_out, state)
            yield Progress(gathered.table, msgspec.json.encode(notes))
        gathered.add(log.rest(file, text, settings))
    except InputError as error:
        raise InputError(*gathered.faults, *error.faults) from None
    del text
    file.release()  # merging needs the memory
    yield from _items(gathered, unit)
