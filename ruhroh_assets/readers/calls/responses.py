"""Logs of the responses of providers, gateways and local servers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.folding import matches, per_value
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.readers.base import Item, LeftOut, SourceFile, Unit
from ruhroh_assets.readers.calls.bodies import BEDROCK, Body, bodies
from ruhroh_assets.readers.calls.call import (
    REPLAYED,
    Call,
    CallSettings,
    Found,
    add_unknown,
    call_id,
    content_of,
    vendor_of,
    with_usage,
)
from ruhroh_assets.readers.calls.log import Log, LogReader, read_logs
from ruhroh_assets.readers.calls.lookalikes import (
    Steps,
    refuse_agent_logs,
    says_cumulative,
    series_of,
    usage_in,
)
from ruhroh_assets.readers.calls.records import (
    Record,
    Rule,
    hash_of,
    holds_runs,
    id_of,
    log_files,
    name_of,
    record_at,
    sample,
    starts,
    text_of,
    time_of,
)
from ruhroh_assets.readers.systems import LOCAL, region_at, served_locally
from ruhroh_assets.technical.model_usage import NO_CACHE_LIFETIME, read_usage
from ruhroh_assets.technical.usage_shapes import (
    UsageError,
    first_at,
    openrouter_cost,
    price_tier,
    region_of,
    value_at,
)

_HOLDERS = ("request", "request_body", "params", "kwargs")
_ADDRESSES = ("url", "base_url", "api_base", "endpoint")
_HOUR = re.compile(r"\bttl\W{1,8}1h\b")
_LLAMA_BUILD = re.compile(r"b\d+-[0-9a-f]{7,}")  # llama.cpp's `system_fingerprint`
_CLOUD_MESSAGE = ("msg_bdrk_", "msg_vrtx_")  # Claude's ids on Bedrock and on Vertex
_is_local = per_value(lru_cache(1024)(served_locally))
_BEDROCK_MODEL = ("trace.promptRouter.invokedModelId", "modelId", "request.modelId")

_IDS = ("id", "responseId", "response_id")
_FINGERPRINTS = ("system_fingerprint", "modelVersion", "model_version")
_REQUEST_IDS = (
    *("request_id", "requestId", "_request_id"),
    *("headers.x-request-id", "headers.request-id"),
    *("ResponseMetadata.RequestId", "$metadata.requestId"),
)
_PARENTS = ("parent_id", "parentId")
_TIMES = (
    *("created", "created_at", "createTime", "create_time"),
    *("timestamp", "@timestamp", "started_at", "time", "ts"),
)
_FINISHED = ("candidates.0.finishReason", "candidates.0.finish_reason")
_STATUSES = {"failed": "error", "cancelled": "cancelled"}
_BY_MAPPING = "Use `format: mapped`, and name its fields."
_TO_ITS_END = "Log each stream to its end, with a `request_id` on every line if streams overlap."


def _layers(body: Body) -> list[Json]:
    """Return the objects that may hold the request's settings, the nearest first."""
    layers = [body.value, *body.wrappers]
    for names in (_HOLDERS, ("body", "extra_body")):
        layers += [layer[n] for layer in layers for n in names if isinstance(layer.get(n), dict)]
    return layers


def _word(layers: list[Json], *names: str) -> str | None:
    found = (first_at(layer, names) for layer in layers)
    return next((text for text in found if isinstance(text, str) and text[:1].isalpha()), None)


def _on_its_host(call: Call, body: Body, address: str | None) -> Call:
    """Return the call with the provider that served it, where that is not the model's vendor."""
    mark = call.fingerprint or ""
    is_llama = matches(_LLAMA_BUILD, mark) or value_at(body.value, "timings.predicted_n")
    if mark == "fp_ollama" or is_llama or body.host == LOCAL or _is_local(call.model, address):
        return call if call.provider == "openrouter" else replace(call, provider=LOCAL)
    on_cloud = starts(body.value.get("id"), *_CLOUD_MESSAGE)
    if (on_cloud or body.host == BEDROCK) and (model := name_of(body.around(*_BEDROCK_MODEL))):
        # The end of an ARN is the model or profile, and its start holds the account's number.
        return replace(call, provider=BEDROCK, model=model.rpartition("/")[2])
    call = replace(call, provider=body.host or call.provider)
    if on_cloud:  # a regional endpoint costs more than the vendor's rate
        add_unknown(call, "cloud_region")
    return call


@per_value
def _asks_for_an_hour(layers: list[Json]) -> bool:
    return bool(_HOUR.search(str(layers)))


def _as_requested(call: Call, body: Body, usage: Json, opening: Body) -> Call:
    """Return the call at the tier, region and server that the line shows. The response leads.

    `opening` is the first chunk of the body's stream, or else the body.
    """
    layers = [usage, *_layers(body)]
    address = _word(layers, *_ADDRESSES)
    call = _on_its_host(call, opening, address)
    call.region = region_of(_word(layers, "inference_geo") or region_at(address)) or call.region
    if not body.in_batch:
        tier = _word(layers, "service_tier", "serviceTier", "serviceTier.type")
        speed = _word(layers, "speed", "performanceConfigLatency", "performanceConfig.latency")
        call.price_tier = price_tier(call.price_tier, tier, speed)
    unstated = call.tokens.cache_write_tokens and call.tokens.cache_write_1h_tokens is None
    if unstated and _asks_for_an_hour([body.value, *body.wrappers[-1:]]):
        add_unknown(call, NO_CACHE_LIFETIME)
    return call


def _from_openrouter(body: Body) -> bool:
    marks = body.usage.keys() & {"is_byok", "cost_details"} or "provider" in body.value
    return starts(body.value.get("id"), "gen-") or bool(marks and "cost" in body.usage)


def _with_usage(call: Call, body: Body, usage: Json) -> Call:
    if not usage:
        return call
    if not (shape := body.shape):
        raise UsageError("has usage in no provider's shape", _BY_MAPPING)
    call = with_usage(call, read_usage(shape, usage, {"model": call.model} | body.value))
    if not isinstance(usage.get("cost"), dict) and (cost := openrouter_cost(usage)):
        if _from_openrouter(body):
            call.set_cost(*cost)
        elif cost[0]:  # nothing says who worked this figure out
            call.set_cost(cost[0])
    return call


def _call(body: Body, record: Record, usage: Json, latest: Body, settings: CallSettings) -> Call:
    """Return the call that a body opens, as of its stream's latest body. It may lack an id."""
    model = name_of(body.around("model", "modelVersion", "model_version", "request.model"))
    routed, tier = _from_openrouter(body), price_tier(body.value.get("service_tier"))
    call = Call(
        file=record.file.ref,
        place=record.place,
        span_id="",
        status=_STATUSES.get(str(body.value.get("status")), "ok"),
        provider="openrouter" if routed else vendor_of(model),
        model=model,
        fingerprint=name_of(first_at(body.value, _FINGERPRINTS)),
        price_tier="batch" if body.in_batch else tier,
    )
    call = _as_requested(_with_usage(call, latest, usage), latest, usage, body)
    # Hashes come last, so that they aren't worked out again each time that folded records split.
    response_id, request = first_at(body.value, _IDS), body.around(*_REQUEST_IDS)
    named = call_id(response_id)
    call.span_id = named or call_id(request) or ""
    call.parent_span_id = call_id(body.around(*_PARENTS))
    call.run_id = _run_of(body, settings)
    call.request_id_hash = hash_of(response_id if routed else request or (named and response_id))
    call.started_at = time_of(body.around(*_TIMES) or record.stamp)
    if not call.span_id and says_cumulative(record.value):
        remedy = "Use `format: mapped`, with `running_totals: true`."
        raise UsageError("says that it is cumulative, and has no id to group it by", remedy)
    return call


def _run_of(body: Body, settings: CallSettings) -> str | None:
    return settings.run_key and hash_of(body.around(settings.run_key))


def _message_key(body: Body, settings: CallSettings) -> str:
    """Return what the events of one of Anthropic's streams share."""
    return id_of(hash_of(body.around(*_REQUEST_IDS)), _run_of(body, settings))


def _started(body: Body, settings: CallSettings) -> str | None:
    """Return the key of the message whose stream the body starts, if any."""
    is_start = body.wrappers and body.wrappers[0].get("type") == "message_start"
    return _message_key(body, settings) if is_start else None


@dataclass(slots=True)
class _Response:
    """A response, or a chunk of one, as it reads without the lines before it."""

    call: Call
    stream: str | None  # what its chunks share, if they have no usable id
    is_last: bool  # of those chunks
    starts: str | None  # the key of the message whose stream it starts
    stops: bool  # it is a whole message
    series: str | None  # if nothing names it
    content: str  # for its id, if it has none


def _response(body: Body, record: Record, settings: CallSettings) -> _Response:
    call, stream, is_last = _call(body, record, body.usage, body, settings), None, False
    if not call.span_id:
        if body.value.get("object") == "chat.completion.chunk":
            stream, is_last = text_of(body.value.get("id")), bool(body.usage)
        elif body.value.get("candidates"):
            stream = text_of(first_at(body.usage, ("promptTokenCount", "prompt_token_count")))
            is_last = bool(first_at(body.value, _FINISHED))
    # llama.cpp names the model only on the last chunk.
    model = None if "tokens_predicted" in body.value else call.model
    named = first_at(body.value, _IDS) or body.around(*_REQUEST_IDS)
    return _Response(
        call,
        stream and id_of(stream, model, call.run_id),
        is_last,
        _started(body, settings),
        bool(body.value.get("stop_reason")),
        None if named or body.value.get("candidates") else series_of(record.value),
        content_of(record, call),
    )


def _bodies_in(record: Record) -> list[Body]:
    # Claude Code writes its own notices as messages of a model called <synthetic>.
    return [body for body in bodies(record.value) if body.around("model") != "<synthetic>"]


@dataclass(frozen=True)
class _NoResponse:
    failed: bool
    counts: frozenset[str]  # the names of any usage in it


def _parts(record: Record, settings: CallSettings) -> list[_Response | Body | Found] | _NoResponse:
    """Return what a line says by itself. A `Body` is one that needs the start of its stream."""
    refuse_agent_logs(record.file, [record.value])
    parts: list[_Response | Body | Found] = []
    try:
        for body in _bodies_in(record):
            if body.replayed:
                parts.append(LeftOut(REPLAYED))
            elif body.value.get("type") == "message_delta":
                parts.append(body)
            else:
                parts.append(_response(body, record, settings))
    except UsageError as error:
        parts.append(record.fault(error))
    if parts:
        return parts
    failed = bool(first_at(record.value, ("error", "response.body.error", "result.error")))
    if not failed and value_at(record.value, "usage") and "type" not in record.value:
        return [record.fault(UsageError("has usage, but is no provider's response", _BY_MAPPING))]
    # Bedrock repeats a stream's counts on its last event.
    is_stop = record.value.get("type") == "message_stop"
    return _NoResponse(failed, frozenset(() if is_stop else usage_in(record.value)))


@dataclass
class _Log(Log[CallSettings]):
    """One file's calls. Some chunks of a stream have no id, and belong to an earlier line."""

    # Anthropic's streams, each as its call's id and the offset of the line that starts it.
    messages: dict[str, tuple[str, int | None]] = field(default_factory=dict)
    unended: dict[str, Fault] = field(default_factory=dict)  # by the call's id
    streams: dict[str, str] = field(default_factory=dict)  # the ids of others that are open
    unnamed: Steps = field(default_factory=Steps)
    known: bool = False  # some line is a provider's
    others: int = 0
    unread: int = 0  # the lines with usage in no known shape
    unread_place: str | None = None
    unread_names: set[str] = field(default_factory=set)  # only those that the fault shows

    def read(
        self, file: SourceFile, text: bytes, end: int, settings: CallSettings
    ) -> Iterator[Found]:
        opened: dict[str, Record] = {}  # the first records of open messages, to save parsing them
        rule = Rule(partial(_parts, settings=settings))
        for record, parts in self.lines.read_each(rule, file, text, end):
            if isinstance(parts, _NoResponse):
                yield from self._skip(record, parts)
                continue
            self.known = True
            for part in parts:
                if isinstance(part, _Response):
                    if part.starts:
                        opened[part.starts] = record
                    yield self._add(part, record)
                elif isinstance(part, Body):
                    try:
                        yield self._end_message(part, record, opened, text, settings)
                    except UsageError as error:
                        yield record.fault(error)
                else:
                    yield part

    def _add(self, response: _Response, record: Record) -> Call:
        call, stream = response.call, response.stream
        if not call.span_id:
            earlier = stream and self.streams.pop(stream, None)
            call.span_id = earlier or self.ids.next(response.content, call.started_at)
            if stream and not response.is_last:
                self.streams[stream] = call.span_id
        if response.starts:
            self.messages[response.starts] = call.span_id, record.offset
            problem = "starts a stream whose final counts are missing"
            self.unended[call.span_id] = call.doubt(problem, _TO_ITS_END)
        elif response.stops:
            self.unended.pop(call.span_id, None)
        if response.series:
            self.unnamed.add(response.series, call.tokens)
        return call

    def _end_message(
        self,
        delta: Body,
        record: Record,
        opened: dict[str, Record],
        text: bytes,
        settings: CallSettings,
    ) -> Call:
        if (key := _message_key(delta, settings)) not in self.messages:
            raise UsageError("ends a stream whose `message_start` is not before it")
        span_id, offset = self.messages[key]
        first = opened.get(key) if offset is None else opened.pop(key, None)
        if not (first and first.value):  # an earlier reading or another process has parsed it
            assert offset is not None  # a document is read in one go
            first = record_at(record.file, text, offset)
        *_, start = (body for body in _bodies_in(first) if _started(body, settings) == key)
        self.unended.pop(span_id, None)
        # Its counts are running totals, and lack what only the start has.
        call = _call(start, first, start.usage | compact(delta.usage), delta, settings)
        return replace(call, span_id=span_id, place=record.place)

    def _skip(self, record: Record, line: _NoResponse) -> Iterator[LeftOut]:
        self.known |= line.failed
        if line.counts:
            self.unread, self.unread_place = self.unread + 1, self.unread_place or record.place
            self.unread_names = {*sorted(self.unread_names | line.counts)[:3]}
        elif line.failed:
            yield LeftOut("error responses, which state no usage")
        else:
            self.others += 1

    def end(self, file: SourceFile, settings: CallSettings) -> Iterator[Found]:
        if self.unread:
            names, lines = listed(sorted(self.unread_names)), counted(self.unread, "line")
            problem = f"has usage in no known shape (such as {names}) on {lines}"
            remedy = "Totals are lower bounds. Put those lines in a file of their own."
            yield Fault(file.ref, self.unread_place, problem, f"{remedy} {_BY_MAPPING}", "coverage")
        if likeness := self.unnamed.likeness:
            remedy = "Log each call's id, or use `format: mapped` and set `running_totals`."
            raise file.error(None, f"has no ids, and may hold {likeness}", remedy)
        yield from self.unended.values()
        if self.others and not self.known:
            problem, remedy = "holds no response of a known provider", "Leave the file out."
            yield Fault(file.ref, None, problem, f"{remedy} Or: {_BY_MAPPING}", "coverage")
        elif self.others:
            yield LeftOut("lines that hold no response", self.others)


class ResponsesReader(LogReader[CallSettings]):
    name = "responses"
    title = "logs of provider responses"
    settings = CallSettings

    def recognise(self, file: SourceFile) -> Json | None:
        values = sample(file, r'"usage|"choices\\?"|"eval_count|"tokens_predicted')
        refuse_agent_logs(file, values)
        found = [body for value in values for body in bodies(value)]
        if holds_runs(file, values):
            return None
        # Without a mark or an id, the fields beside the usage are the user's own, to be mapped.
        bare = all(body.shape and not body.wrappers for body in found)
        plain = all(body.value.keys() <= {"model", "usage", *_IDS, *_TIMES} for body in found)
        mixed = len({body.shape for body in found}) > 1  # a mapping takes one shape
        if any(body.marked for body in found) or (found and bare and (plain or mixed)):
            return {}
        return None

    def units(self, files: Sequence[SourceFile], settings: CallSettings) -> Iterable[Unit]:
        return map(Unit, log_files(files))

    def read(self, unit: Unit, settings: CallSettings) -> Iterable[Item]:
        return read_logs(_Log, unit, settings)
