"""A call as one record shows it, and the one row that all its records come to."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Text
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.folding import matches, per_value
from ruhroh_assets.core.money import CostBasis, money_text
from ruhroh_assets.core.tables import codes_of, lean, schema_of, take, to_table, with_column
from ruhroh_assets.readers.base import (
    Batch,
    Item,
    LeftOut,
    SourceFile,
    SourceSettings,
    Unit,
)
from ruhroh_assets.readers.calls.records import (
    Record,
    id_of,
    opaque_id,
    text_of,
)
from ruhroh_assets.readers.systems import provider_and_model
from ruhroh_assets.technical.model_usage import (
    ResponseUsage,
    unknown_names,
    unknown_text,
    usage_columns,
)
from ruhroh_assets.technical.observations import latest
from ruhroh_assets.technical.runs import Span
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS, Tokens, price_tier

REPLAYED = "answers from a gateway's own cache, which cost nothing"
_REPEATED = "further records of one call"
_SHORT_ID = re.compile(r"(chat)?cmpl-\d{1,3}")
_CALLS_AT_A_TIME = 16_384
_UNSETTLED = "?"


class CallSettings(SourceSettings):
    """What every source of calls may set. `Span.run_id` gets the hash of `run_key`'s text."""

    run_key: Text | None = None  # an attribute, or a dotted field
    provider: Text | None = None  # for every call, where the log doesn't say or is misleading
    price_tier: Text | None = None  # such as batch or flex


@dataclass(slots=True)
class Call:
    """A call, or a span around calls, as one record shows it. Its fields are those of `Span`."""

    file: str
    place: str
    span_id: str
    tokens: Tokens = field(default_factory=Tokens)
    cost: Decimal | None = None
    currency: str | None = None
    cost_basis: CostBasis | None = None
    kind: str = "inference"
    status: str = "ok"
    trace_id: str | None = None
    parent_span_id: str | None = None
    run_id: str | None = None
    request_id_hash: str | None = None
    provider: str | None = None
    model: str | None = None
    fingerprint: str | None = None
    price_tier: str | None = None
    region: str | None = None
    extras: str | None = None
    unknown_usage: str | None = None
    usage_by_model: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    summed: bool = False

    def set_cost(
        self, amount: Decimal | None, basis: CostBasis = "estimated", currency: str = "USD"
    ) -> None:
        """Give the call this cost, or none. Only a cost has a basis and a currency."""
        self.cost = amount
        self.cost_basis, self.currency = (None, None) if amount is None else (basis, currency)

    def fault(self, problem: str, remedy: str) -> Fault:
        return Fault(self.file, self.place, problem, remedy, at=self.started_at)

    def doubt(self, problem: str, remedy: str) -> Fault:
        """Return a fault that lets the call count, and makes totals lower bounds."""
        return replace(self.fault(problem, remedy), check="coverage")


_COPIED = [item.name for item in fields(Call) if item.name != "tokens"]
Found = Call | Fault | LeftOut


def with_usage(call: Call, usage: ResponseUsage) -> Call:
    """Return the call with this usage in place of any that it had."""
    columns = usage_columns(usage.parts)
    return replace(
        call,
        tokens=columns.tokens,
        price_tier=price_tier(call.price_tier, usage.price_tier),
        region=usage.region or call.region,
        extras=columns.extras,
        unknown_usage=columns.unknown_usage,
        usage_by_model=columns.usage_by_model,
    )


def add_unknown(call: Call, *names: str) -> None:
    call.unknown_usage = unknown_text([*unknown_names(call.unknown_usage), *names])


def call_id(response_id: object) -> str | None:
    """Return a call's id, which is the same in every file and format, or None if it has none."""
    # Ollama's ids have under 1,000 values, and are no use.
    text = text_of(response_id)
    return None if not text or matches(_SHORT_ID, text) else id_of("call", text)


@dataclass
class ContentIds:
    """Ids for one file's calls that have none. Equal records in it are separate calls."""

    seen: dict[str, int] = field(default_factory=dict)

    def next(self, content: str, at: datetime | None) -> str:
        """Return the id for a `content_of`. Without a time, it is yet to be `settled`."""
        self.seen[content] = self.seen.get(content, 0) + 1
        return ("" if at else _UNSETTLED) + opaque_id(content, self.seen[content])


def content_of(record: Record, call: Call) -> str:
    """Return the hash that stands for a call without an id, or else nothing."""
    return "" if call.span_id else id_of(record.value, call.started_at)


def settled(span_id: str, file: SourceFile) -> str:
    """Return a call's final id, once its file has been read to the end."""
    # Without a time, an equal record elsewhere is the same call only in a copy of the file.
    return opaque_id(span_id, file.unpacked_sha256) if span_id.startswith(_UNSETTLED) else span_id


@per_value
@lru_cache(1024)
def vendor_of(model: str | None) -> str | None:
    """Return the vendor that a model's name shows. The API doesn't: others serve the same ones."""
    if named := re.fullmatch(r"(claude|gemini)-[\w.-]+", model or ""):
        return "anthropic" if named[1] == "claude" else "google"
    return provider_and_model(f"openai/{model}")[0]


def _one_call(records: Sequence[Call]) -> Call | Fault:
    """Return the one call that these records show, or a fault if their counts disagree."""
    # A stream's counts only grow, so its order is theirs, whatever the order of the lines.
    ordered = sorted(
        records,
        key=lambda call: (
            call.tokens.output_tokens or 0,
            sum(call.tokens.reported().values()),
            call.cost or 0,
            call.status != "ok",
            str(call.ended_at),
        ),
    )
    counts = [t for t in dict.fromkeys(call.tokens for call in ordered) if t.reported()]
    if (tokens := counts[0] if len(counts) == 1 else latest(counts)) is None:
        problem = "has the id of another record, and counts that can't be those of one call"
        return ordered[-1].fault(problem, "Give each call an id of its own.")
    known: dict[str, Any] = {
        name: value
        for call in ordered
        for name in _COPIED
        if (value := getattr(call, name)) is not None
    }
    known["started_at"] = min(filter(None, (call.started_at for call in records)), default=None)
    unknown = (name for call in records for name in unknown_names(call.unknown_usage))
    known["unknown_usage"] = unknown_text(unknown)
    return Call(**known, tokens=tokens)


def counted_once(calls: Iterable[Call]) -> Iterator[Found]:
    """Yield one call for each id, and the number of records that repeated it."""
    by_id: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_id[call.span_id].append(call)
    for records in by_id.values():
        yield (one := _one_call(records) if len(records) > 1 else records[0])
        if len(records) > 1 and isinstance(one, Call):
            yield LeftOut(_REPEATED, len(records) - 1, one.started_at, duplicate=True)


def _table(calls: Sequence[Call], settings: CallSettings) -> pa.Table:
    """Return a span for each record of a call."""
    tokens = [call.tokens for call in calls]
    columns = {name: list(map(operator.attrgetter(name), calls)) for name in _COPIED}
    columns |= {name: list(map(operator.attrgetter(name), tokens)) for name in TOKEN_FIELDS}
    columns["cost"] = [None if cost is None else money_text(cost) for cost in columns["cost"]]
    tiers = {tier: price_tier(settings.price_tier or tier) for tier in {*columns["price_tier"]}}
    for row, kind in enumerate(columns["kind"]):
        if kind == "inference":
            columns["provider"][row] = settings.provider or columns["provider"][row]
            columns["price_tier"][row] = tiers[columns["price_tier"][row]]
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
    values = {name: table[name].to_pylist() for name in _COPIED}
    values["cost"] = [cost and Decimal(cost) for cost in values["cost"]]
    pairs = zip(values["trace_id"], values["span_id"], strict=True)
    values["trace_id"] = [None if trace == span else trace for trace, span in pairs]
    values["tokens"] = map(Tokens, *(table[name].to_pylist() for name in TOKEN_FIELDS))
    return list(map(Call, *(values[name] for name in Call.__match_args__)))


@dataclass
class Gathered:
    """What a reader has yielded so far."""

    settings: CallSettings
    table: pa.Table = field(default_factory=lambda: to_table(Span))
    faults: list[Fault] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    def add(self, found: Iterable[Found]) -> None:
        """Keep what is found. An `InputError` is raised with the faults that came before it."""
        calls, tables = list[Call](), [self.table]
        try:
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
        except InputError as error:
            raise InputError(*self.faults, *error.faults) from None
        self.table = pa.concat_tables([*tables, _table(calls, self.settings)])

    def extend(self, other: "Gathered") -> None:
        self.table = pa.concat_tables([self.table, other.table])
        self.faults += other.faults
        self.left_out += other.left_out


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
    merged = Gathered(settings)
    merged.add(_each_call(take(records, rows)))
    table = pa.concat_tables([take(records, np.flatnonzero(~unusual)), merged.table])
    return table, [*merged.faults, *merged.left_out]


def _with_settled_ids(records: pa.Table, files: Sequence[SourceFile]) -> pa.Table:
    if not pc.any(pc.starts_with(records["span_id"], _UNSETTLED), min_count=0).as_py():
        return records
    by_ref = {file.ref: file for file in files}
    found = map(by_ref.__getitem__, records["file"].to_pylist())
    ids = pa.array(map(settled, records["span_id"].to_pylist(), found), pa.string())
    traces = pc.if_else(pc.equal(records["trace_id"], records["span_id"]), ids, records["trace_id"])
    return with_column(with_column(records, "span_id", ids), "trace_id", traces)


def rows(gathered: Gathered, unit: Unit) -> Iterator[Item]:
    """Yield a span for each call's id, and whatever is not a call."""
    records = _with_settled_ids(gathered.table, (unit.main, *unit.others))
    spans, remarks = _merged(records, gathered.settings)
    yield from (*gathered.faults, *gathered.left_out, *remarks)
    if unit.others:
        spans = with_column(spans, "file", pa.repeat(unit.main.ref, len(spans)))
    if len(spans):
        yield Batch(Span, spans)
