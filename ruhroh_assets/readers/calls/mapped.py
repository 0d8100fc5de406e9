"""Logs of calls in any shape, read through the study's `fields`."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Literal, Self

from pydantic import model_validator

from ruhroh_assets.core.contract import Currency, Json, Text, require
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.folding import matches, per_value
from ruhroh_assets.core.money import EXACT, CostBasis
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.base import Item, LeftOut, SourceFile, Unit
from ruhroh_assets.readers.calls.call import (
    Call,
    CallSettings,
    Found,
    call_id,
    content_of,
    settled,
    vendor_of,
    with_usage,
)
from ruhroh_assets.readers.calls.litellm import is_spend_row
from ruhroh_assets.readers.calls.log import Log, LogReader, packed, read_logs, unpacked
from ruhroh_assets.readers.calls.lookalikes import (
    SERIES,
    Steps,
    refuse_agent_logs,
    says_cumulative,
    series_of,
)
from ruhroh_assets.readers.calls.records import (
    Record,
    Rule,
    hash_of,
    holds_runs,
    id_of,
    log_files,
    name_of,
    opaque_id,
    sample,
    time_of,
)
from ruhroh_assets.readers.tabular import header_key
from ruhroh_assets.readers.tabular.columns import DateOrder
from ruhroh_assets.technical import usage_shapes
from ruhroh_assets.technical.model_usage import (
    NO_CACHE_COUNT,
    NO_CACHE_LIFETIME,
    Extra,
    ModelUsage,
    ResponseUsage,
    extras_text,
    read_usage,
    unknown_fields,
    unknown_names,
    unknown_text,
)
from ruhroh_assets.technical.observations import latest
from ruhroh_assets.technical.usage_shapes import (
    COUNTS,
    TIER_FIELDS,
    Shape,
    Tokens,
    UsageError,
    shape_of,
    value_at,
)

# What a study may map, each with other names that logs give it.
_FIELDS: dict[str, tuple[str, ...]] = {
    "model": ("model_id", "model_name"),
    "provider": (),
    "fingerprint": ("system_fingerprint",),
    "started_at": ("timestamp", "start_time", "created_at", "created", "time", "ts"),
    "ended_at": ("end_time",),
    "id": ("call_id", "message_id", "response_id", "span_id"),
    "parent_id": ("parent_call_id", "parent_span_id"),
    "request_id": (),
    "series": ("series_id",),
    "usage": (),
    "input_tokens": ("prompt_tokens", "tokens_in", "cumulative_input_tokens"),
    "cached_input_tokens": (
        "cached_tokens",
        "cache_read_input_tokens",
        "cache_read_tokens",
        "cache_read",
        "cumulative_cached_tokens",
    ),
    "cache_write_tokens": (
        *("cache_creation_input_tokens", "cache_creation_tokens", "cache_creation"),
        *("cache_write_input_tokens", "cache_write"),
    ),
    "cache_write_5m_tokens": ("ephemeral_5m_input_tokens",),
    "cache_write_1h_tokens": ("ephemeral_1h_input_tokens",),
    "output_tokens": ("completion_tokens", "tokens_out", "cumulative_output_tokens"),
    "reasoning_tokens": ("thinking_tokens", "reasoning_output_tokens"),
    "total_tokens": (),
    "cost": ("cost_usd",),
    "currency": (),
    "price_tier": ("service_tier",),
}
_DEPTH = 4
_OF_A_CALL = {"usage", "cost", "model", "parent_id", "request_id", *COUNTS}
_RUNNING = "Set `running_totals` to true or false on this source."
_CACHE_FIELDS = {name for name in COUNTS if "cache" in name}
_CACHE_COUNT = re.compile(r"(?i)(?=.*cach).*(token|read|writ|creat)")
_MAP_THE_CACHE = "Name it in `fields.cached_input_tokens` or `fields.cache_write_tokens`."
_LIFETIMES = {"cache_write_5m_tokens", "cache_write_1h_tokens"}
_RUNNING_NAME = re.compile(
    r"(?i)cumul|running|total_?\w*usage|so_?far|to_?date|lifetime|session\w*[._]\w*(usage|token)"
)
_USAGE_OBJECT = re.compile(r"(?i)usage|token")
_USAGE_NAME = re.compile(r"(?i)token|cach|search|audio|image|video|reasoning|_units|credit|byok")
_NO_QUANTITY = re.compile(
    r"(?i)max|limit|budget|remaining|per_?s|first_?token|ratio|rate|cost|price|usd|window"
    r"|(_at|ms|time|_ids?|ttl)$|latency|duration|effort"
)
_TEXT_PARTS = re.compile(r"(?i)(text|prediction|miss|uncached)_?(input_?)?tokens$")
_COUNT_TEXT = re.compile(r"[\d.]+|True")


class MappedSettings(CallSettings):
    fields: dict[str, Text]  # our name to the record's dotted field
    shape: Shape | None = None  # of `fields.usage`
    input_includes_cache: bool | None = None
    output_includes_reasoning: bool | None = None
    running_totals: bool | None = None
    cache_lifetime: Literal["5m", "1h"] | None = None  # of writes, where single counts don't say
    uncached: bool = False  # nothing was cached, so no cache count is missing
    currency: Currency = "USD"
    cost_basis: Literal["metered", "estimated"] = "estimated"
    date_order: DateOrder | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        names, counts = self.fields.keys(), self.fields.keys() & COUNTS
        require(names <= _FIELDS.keys(), f"`fields` may only name {listed(_FIELDS, 30)}")
        require(counts or names & {"usage", "cost"}, "`fields` needs `usage`, counts or `cost`")
        require(not (counts and "usage" in names), "`fields` takes `usage` or counts, not both")
        require(self.shape or "usage" not in names, "`fields.usage` needs a `shape`")
        return self


def _paths(record: Json, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in record.items():
        # The proposal is written to the study, and a key with other marks may be private text.
        if value is not None and key.replace("_", "").replace(".", "").isalnum():
            yield (*above, key), value
            if isinstance(value, dict) and len(above) < _DEPTH:
                yield from _paths(value, (*above, key))


def _usage_object(objects: dict[tuple[str, ...], list[Json]]) -> Json:
    """Return a mapping of the fullest object that is in one provider's shape throughout."""

    def fullness(path: tuple[str, ...]) -> tuple[int, int]:
        parts = {key for item in objects[path] for key in item if isinstance(item[key], dict)}
        return -len(parts), len(path)

    for path in sorted(objects, key=fullness):
        shapes = {shape_of(item) for item in objects[path]}
        if len(shapes) == 1 and None not in shapes:
            return {"fields": {"usage": ".".join(path)}, "shape": shapes.pop()}
    return {}


def _proposed_mapping(records: Sequence[Json]) -> Json | None:
    """Return the mapping that `init` proposes. It never decides what a count includes."""
    objects: dict[tuple[str, ...], list[Json]] = defaultdict(list)
    leaves = set()
    for path, value in (entry for record in records for entry in _paths(record)):
        if isinstance(value, dict):
            objects[path].append(value)
        elif not isinstance(value, list):
            leaves.add(path)
    usage, fields = _usage_object(objects), dict[str, str]()
    nearest = sorted(leaves, key=lambda path: (len(path), path))
    for name, aliases in _FIELDS.items():
        if name == "usage" or (usage and name in (*COUNTS, "price_tier")):
            continue
        # A nested id or time may be a user's or a session's.
        nested = name in (*COUNTS, "model", "cost", "price_tier")
        for alias in map(header_key, (name, *aliases)):
            for path in nearest:
                if header_key(path[-1]) == alias and (nested or len(path) == 1):
                    fields.setdefault(name, ".".join(path))
    if "model" not in fields or not (usage or fields.keys() >= {"input_tokens", "output_tokens"}):
        return None
    amounts = [path for name, path in fields.items() if name in (*COUNTS, "cost")]
    fields |= usage.get("fields", {})
    named = not usage and all("cumulative" in path.lower() for path in amounts)
    counted = fields.get("usage") or fields["input_tokens"]
    if named or all(says_cumulative(r) for r in records if value_at(r, counted) is not None):
        tops = {header_key(path[0]): path[0] for path in nearest if len(path) == 1}
        for key in filter(tops.__contains__, map(header_key, SERIES)):
            fields.setdefault("series", tops[key])
        usage["running_totals"] = True
    return usage | {"fields": fields}


def _is_count(value: object) -> bool:
    return not isinstance(value, str | None) or bool(value and matches(_COUNT_TEXT, value))


@per_value
def _same_text(first: object, second: object) -> bool:
    return str(first) == str(second)


def _unmapped_usage(
    record: Json, fields: Mapping[str, str], tokens: Tokens, *, reasoning_inside: bool
) -> tuple[str, ...]:
    """Return the unmapped counts: all within an object of usage, and elsewhere by their names."""
    holders = (path.rpartition(".")[0] for name, path in fields.items() if name in COUNTS)
    objects = tuple(f"{holder}." for holder in holders if _USAGE_OBJECT.search(holder))
    found = []
    for path in unknown_fields(record, {*fields.values(), *TIER_FIELDS}):
        if not (path.startswith(objects) or _USAGE_NAME.search(path)):
            continue
        name, value = path.rpartition(".")[2], value_at(record, path)
        if _NO_QUANTITY.search(name) or _TEXT_PARTS.search(name):
            continue
        # Within a list there is no one value. Outside usage, a list is a prompt or an answer.
        if not (_is_count(value) or (value is None and path.startswith(objects))):
            continue
        if value is True and "cach" in name.lower() and tokens.cached_input_tokens:
            continue  # it only repeats that count
        is_total = "total" in name.lower() and _same_text(value, tokens.total_tokens)
        if not is_total and not (reasoning_inside and re.search("(?i)reason|think", name)):
            found.append(path)
    return tuple(found)


def _from_counts(record: Record, got: Json, settings: MappedSettings) -> ModelUsage:
    tokens = usage_shapes.settle(
        got,
        cache_inside=settings.input_includes_cache,
        reasoning_inside=settings.output_includes_reasoning,
    )
    inside = bool(settings.output_includes_reasoning)
    unknown = _unmapped_usage(record.value, settings.fields, tokens, reasoning_inside=inside)
    if not (settings.uncached or settings.fields.keys() & _CACHE_FIELDS):
        unknown += (NO_CACHE_COUNT,)
    if tokens.cache_write_tokens and not settings.fields.keys() & _LIFETIMES:
        if settings.cache_lifetime == "1h":
            tokens = replace(tokens, cache_write_1h_tokens=tokens.cache_write_tokens)
        elif settings.cache_lifetime is None:
            unknown += (NO_CACHE_LIFETIME,)
    return ModelUsage(tokens, unknown=unknown)


def _usage(record: Record, got: Json, settings: MappedSettings) -> ResponseUsage:
    usage = got.get("usage") or {}
    if not isinstance(usage, dict):
        raise UsageError("has usage that is not an object", "Correct `fields.usage`.")
    if settings.shape and usage:
        holder = settings.fields["usage"].rpartition(".")[0]
        response = value_at(record.value, holder) if holder else None
        response = response if isinstance(response, dict) else record.value
        stated = read_usage(settings.shape, usage, response)
    else:
        stated = ResponseUsage((_from_counts(record, got, settings),))
    tiers = got.get("price_tier"), stated.price_tier, usage_shapes.tier_of(record.value)
    region = stated.region or usage_shapes.region_of(record.value.get("inference_geo"))
    return ResponseUsage(stated.parts, usage_shapes.price_tier(*tiers), region)


def _cost(record: Record, got: Json, settings: MappedSettings) -> tuple[Decimal | None, CostBasis]:
    holder, _, name = settings.fields.get("cost", "").rpartition(".")
    beside = value_at(record.value, holder) if holder else record.value
    if name == "cost" and isinstance(beside, dict) and usage_shapes.uses_own_key(beside):
        return usage_shapes.openrouter_cost(beside) or (None, "estimated")
    cost = usage_shapes.amount_of(got.get("cost"))
    # A logger without a price writes zero.
    return cost if cost or settings.cost_basis == "metered" else None, settings.cost_basis


def _call(record: Record, got: Json, settings: MappedSettings) -> Call:
    """Return the record's call, whose `span_id` is empty if it has no id."""
    usage, (cost, basis) = _usage(record, got, settings), _cost(record, got, settings)
    currency = str(got.get("currency") or settings.currency).upper()
    if not re.fullmatch("[A-Z]{3}", currency):
        raise UsageError("has a currency that is not a code such as USD")
    at = time_of(got.get("started_at") or record.stamp, settings.date_order)
    model, series = name_of(got.get("model")), hash_of(got.get("series"))
    call = Call(
        file=record.file.ref,
        place=record.place,
        span_id=call_id(got.get("id")) or call_id(got.get("request_id")) or "",
        trace_id=series and id_of("series", series),
        parent_span_id=call_id(got.get("parent_id")),
        run_id=settings.run_key and hash_of(value_at(record.value, settings.run_key)),
        request_id_hash=hash_of(got.get("request_id")),
        provider=name_of(got.get("provider")) or vendor_of(model),
        model=model,
        fingerprint=name_of(got.get("fingerprint")),
        started_at=at,
        ended_at=time_of(got.get("ended_at"), settings.date_order),
    )
    call.set_cost(cost, basis, currency)
    return with_usage(call, usage)


def _line(
    record: Record, settings: MappedSettings
) -> tuple[frozenset[str], Call | Fault | None, str | None, str]:
    """Return a record's mapped fields, its call and, if that has no id, its series and content."""
    if settings.running_totals is None and says_cumulative(record.value):
        raise record.file.error(record.place, "says that it is cumulative", _RUNNING)
    refuse_agent_logs(record.file, [record.value])
    if is_spend_row(record.value):
        problem = "is a LiteLLM spend log, whose cache counts and replays no mapping can read"
        raise record.file.error(None, problem, "Use `format: litellm`, without `fields`.")
    values = ((name, value_at(record.value, path)) for name, path in settings.fields.items())
    got: dict[str, Any] = {name: value for name, value in values if value is not None}
    names = frozenset(got)
    if not names & _OF_A_CALL:
        return names, None, None, ""
    try:
        call = _call(record, got, settings)
    except UsageError as error:
        return names, record.fault(error), None, ""
    is_named = names & {"id", "request_id"}
    series = None if is_named else call.trace_id or series_of(record.value)
    return names, call, series, content_of(record, call)


@dataclass
class _Log(Log[MappedSettings]):
    seen: set[str] = field(default_factory=set)  # the mapped fields that some record has
    unnamed: Steps = field(default_factory=Steps)
    others: int = 0
    has_unmapped_cache: bool = False

    def read(
        self, file: SourceFile, text: bytes, end: int, settings: MappedSettings
    ) -> Iterator[Found]:
        cacheless = "input_tokens" in settings.fields and not settings.fields.keys() & _CACHE_FIELDS
        rule = Rule(partial(_line, settings=settings))
        for record, (names, call, series, content) in self.lines.read_each(rule, file, text, end):
            self.seen |= names
            if call is None:
                self.others += 1
            elif isinstance(call, Fault):
                yield call
            else:
                call.span_id = call.span_id or self.ids.next(content, call.started_at)
                yield call
                if cacheless and not self.has_unmapped_cache and _counts_cache(call.unknown_usage):
                    self.has_unmapped_cache = True
                    problem = "has a count of cached tokens that isn't mapped"
                    yield Fault(call.file, record.place, problem, _MAP_THE_CACHE, "coverage")
                if series:
                    self.unnamed.add(series, call.tokens)

    def end(self, file: SourceFile, settings: MappedSettings) -> Iterator[Found]:
        if settings.running_totals is None and (likeness := self.unnamed.likeness):
            raise file.error(None, f"may hold {likeness}", f"{_RUNNING} Or map each call's `id`.")
        if self.others:
            yield LeftOut("lines that hold no call", self.others)
        needed = settings.fields.keys() & {"usage", "input_tokens", "output_tokens", "series"}
        if (self.seen or self.others) and (absent := sorted(needed - self.seen)):
            problem = f"has no record with {listed(settings.fields[name] for name in absent)}"
            yield Fault(file.ref, None, problem, "Correct `fields` on this source.", "coverage")


@lru_cache(256)
def _counts_cache(unknown_usage: str | None) -> bool:
    return any(map(_CACHE_COUNT.match, unknown_names(unknown_usage)))


def _increments(series: Sequence[Call]) -> Iterator[Found]:
    """Yield what each running total adds, at its own time and so in its own window."""
    if all(call.started_at for call in series):
        series = sorted(series, key=lambda c: (c.started_at, c.tokens.total_tokens or 0))
    so_far, spent, used = Tokens(), Decimal(), set[str]()
    extras = Counter[Extra]()
    for call in series:
        total = latest([so_far, call.tokens])
        if total is None or (call.cost is not None and call.cost < spent):
            remedy = "If a counter restarts there, name its series in `fields.series`."
            yield call.fault("has a running total that goes down", remedy)
            return
        cost = None if call.cost is None else EXACT.subtract(call.cost, spent)
        if total == so_far and not cost and (call.tokens.reported() or cost is not None):
            yield LeftOut("running totals that add nothing", 1, call.started_at, duplicate=True)
            continue
        # Records may share an id, such as their session's. Each increment is its own row.
        if (span_id := call.span_id) in used:
            span_id = opaque_id(span_id, total, call.cost)
        used.add(span_id)
        stated = Counter(json.loads(call.extras or "{}"))
        # A split by model is of the total so far, and says nothing of what this record adds.
        unknown = (*unknown_names(call.unknown_usage), *["iterations"] * bool(call.usage_by_model))
        yield replace(
            call,
            span_id=span_id,
            tokens=call.tokens.beyond(so_far),
            cost=cost,
            extras=extras_text(stated - extras),
            unknown_usage=unknown_text(unknown),
            usage_by_model=None,
        )
        extras |= stated
        so_far, spent = total, call.cost or spent


@dataclass
class _RunningTotals(_Log):
    """A log whose records give no call until their whole series is known."""

    totals: list[bytes] = field(default_factory=list)  # its records' calls, `packed`

    def read(
        self, file: SourceFile, text: bytes, end: int, settings: MappedSettings
    ) -> Iterator[Found]:
        calls = []
        for item in super().read(file, text, end, settings):
            if isinstance(item, Call):
                calls.append(item)
            else:
                yield item
        self.totals += packed(calls)

    @classmethod
    def together(
        cls, logs: Sequence[tuple[SourceFile, Self]], settings: MappedSettings
    ) -> Iterator[Found]:
        by_series: dict[object, list[Call]] = defaultdict(list)
        for file, log in logs:
            for call in unpacked(log.totals, Call):
                call.span_id = settled(call.span_id, file)
                by_series[call.trace_id or call.run_id].append(call)
        for series in by_series.values():
            yield from _increments(series)


class MappedReader(LogReader[MappedSettings]):
    name = "mapped"
    title = "JSON logs of calls"
    settings = MappedSettings

    def recognise(self, file: SourceFile) -> Json | None:
        values = sample(file, "(?i)token")
        refuse_agent_logs(file, values)
        return None if holds_runs(file, values) else _proposed_mapping(values)

    def units(self, files: Sequence[SourceFile], settings: MappedSettings) -> Iterable[Unit]:
        logs = log_files(files)
        # A series may go on in the next file.
        return [Unit(logs[0], logs[1:])] if settings.running_totals and logs else map(Unit, logs)

    def read(self, unit: Unit, settings: MappedSettings) -> Iterable[Item]:
        named = " ".join(settings.fields.values())
        if settings.running_totals is None and _RUNNING_NAME.search(named):
            raise unit.main.error(None, "may hold running totals, by its fields' names", _RUNNING)
        return read_logs(_RunningTotals if settings.running_totals else _Log, unit, settings)
