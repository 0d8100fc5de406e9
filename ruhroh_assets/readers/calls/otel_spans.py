"""Reads OTLP spans, by the attributes of GenAI, OpenInference, Vercel's AI SDK or Langfuse."""

import base64
import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, TypeVar

from pydantic.alias_generators import to_snake

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.calls.bodies import Body
from ruhroh_assets.readers.calls.call import Call, CallSettings, call_id, vendor_of
from ruhroh_assets.readers.calls.lookalikes import counts_in
from ruhroh_assets.readers.calls.records import (
    Record,
    hash_of,
    name_of,
    opaque_id,
    text_of,
    time_of,
)
from ruhroh_assets.readers.systems import LOCAL, region_at, served_locally
from ruhroh_assets.technical.model_usage import (
    NO_CACHE_COUNT,
    SEARCH_MODEL,
    Extra,
    ModelUsage,
    ResponseUsage,
    extras_text,
    read_usage,
    unknown_fields,
    unknown_text,
)
from ruhroh_assets.technical.usage_shapes import (
    TIER_FIELDS,
    UsageError,
    amount_of,
    count_among,
    count_of,
    first_at,
    price_tier,
    region_of,
    settle,
    shape_of,
    value_at,
)

_RESPONSE = "output.value"  # OpenInference's
_METADATA = "ai.response.providerMetadata"  # the AI SDK's
_CACHE_READS = "openai.cachedPromptTokens"
_CHARGED = re.compile(r"(?i)cache(?!.*(miss|ephemeral))|search|audio")
_CHOICES = (*TIER_FIELDS, "inference_geo")
_LANGFUSE = "langfuse.observation.usage_details"
# Langfuse's own keys. A token is under one of them only, so the cache is beside `input`.
_LANGFUSE_COUNTS = {
    "input_tokens": ("input",),
    "cached_input_tokens": ("input_cache_read", "input_cached_tokens", "cache_read_input_tokens"),
    "cache_write_tokens": ("input_cache_creation", "cache_creation_input_tokens"),
    "cache_write_5m_tokens": ("input_cache_creation_5m",),
    "cache_write_1h_tokens": ("input_cache_creation_1h",),
    "output_tokens": ("output",),
    "reasoning_tokens": ("output_reasoning", "output_reasoning_tokens"),
    "total_tokens": ("total",),
}
_OUTPUT_MEDIA: dict[str, Extra] = {"image": "output_image_tokens", "speech": "output_audio_tokens"}

Counts = dict[str, int | None]  # by the names in `usage_shapes.COUNTS`
N = TypeVar("N", bound=str)


def _names(gen_ai: str, open_inference: str = "", ai_sdk: str = "") -> list[str]:
    groups = {"gen_ai.usage": gen_ai, "llm.token_count": open_inference, "ai.usage": ai_sdk}
    return [f"{prefix}.{name}" for prefix, names in groups.items() for name in names.split()]


# Under `gen_ai.usage.`: the convention's name, its older ones, and those of OpenLLMetry, OpenLIT,
# Sentry and Strands.
_COUNTS = {
    "input_tokens": _names(
        "input_tokens prompt_tokens", "prompt", "inputTokens promptTokens tokens"
    ),
    "cached_input_tokens": _names(
        "cache_read.input_tokens cache_read_input_tokens input_tokens.cached"
        " prompt_tokens_details.cached_tokens",
        "prompt_details.cache_read",
        "cachedInputTokens inputTokenDetails.cacheReadTokens",
    ),
    "cache_write_tokens": _names(
        "cache_creation.input_tokens cache_write.input_tokens cache_creation_input_tokens"
        " cache_write_input_tokens input_tokens.cache_write"
        " prompt_tokens_details.cache_creation_tokens",
        "prompt_details.cache_write",
        "inputTokenDetails.cacheWriteTokens",
    ),
    "cache_write_5m_tokens": _names("cache_creation.ephemeral_5m_input_tokens"),
    "cache_write_1h_tokens": _names("cache_creation.ephemeral_1h_input_tokens"),
    "output_tokens": _names(
        "output_tokens completion_tokens", "completion", "outputTokens completionTokens"
    ),
    "reasoning_tokens": [
        *_names(
            "reasoning.output_tokens reasoning_tokens output_tokens.reasoning"
            " completion_tokens_details.reasoning_tokens",
            "completion_details.reasoning",
            "reasoningTokens outputTokenDetails.reasoningTokens",
        ),
        "llm.usage.reasoning_tokens",
    ],
    "total_tokens": [*_names("total_tokens", "total", "totalTokens"), "llm.usage.total_tokens"],
}
_EXTRAS: dict[Extra, list[str]] = {
    "input_audio_tokens": _names("audio.input_tokens", "prompt_details.audio"),
    "cached_audio_tokens": _names("audio.cache_read.input_tokens"),
    "output_audio_tokens": _names("audio.output_tokens", "completion_details.audio"),
    "input_image_tokens": _names("image.input_tokens"),
    "cached_image_tokens": _names("image.cache_read.input_tokens"),
    "output_image_tokens": _names("image.output_tokens"),
    "web_searches": _names("server_tool_use.web_search_requests"),
}
_COSTS = ("llm.cost.total", *_names("cost total_cost cost_usd"))
# Parts of another count or cost that have no rate of their own.
_PARTS = _names(
    "text.input_tokens text.cache_read.input_tokens text.output_tokens input_cost output_cost",
    ai_sdk="inputTokenDetails.noCacheTokens outputTokenDetails.textTokens",
)
_KNOWN = {
    *(name for names in (*_COUNTS.values(), *_EXTRAS.values()) for name in names),
    *_COSTS,
    *_PARTS,
    _LANGFUSE,  # `_copied_usage` names what it can't read in it
}
_USAGE = re.compile(
    r"(gen_ai|llm|ai|openai|anthropic)\.(\w+\.)?(usage|token_count)\b|.*usage_details$"
)
# Anyone's own count of tokens, but not a limit on them or a part of a message.
_TOKENS = re.compile(
    r"(?i)(?!.*(max|limit|budget|remaining|request|message|context|estimat)).*tokens$"
)
_CHOICE = re.compile(r"(.*\.)?(service_tier|speed|traffic_type|inference_geo)$")
_SERVER_TOOL = re.compile(r"""['"]server_tool_call['"]""")
_ADDRESSES = ("server.address", "gen_ai.openai.api_base")

_OPERATIONS_BY_KIND = {
    "inference": "chat text_completion generate_content llm generation",
    "embedding": "embeddings embedding ai.embed ai.embed.doembed ai.embedmany ai.embedmany.doembed",
    "tool": "execute_tool tool ai.toolcall",
    # The AI SDK's four go around a loop of calls and tools.
    "agent_turn": """invoke_agent agent
        ai.generatetext ai.streamtext ai.generateobject ai.streamobject""",
    "retrieval": "retrieval retriever",
}
_KINDS = {name: kind for kind, names in _OPERATIONS_BY_KIND.items() for name in names.split()}
OTHER = "other"
# Operations that may name a model without calling it. Any other one that names a model is a call.
_UNPAID = re.compile("create_agent|invoke_workflow|fetch_response|plan|chain|prompt|.*memory.*")
_OPERATIONS = (
    *("gen_ai.operation.name", "openinference.span.kind"),
    *("ai.operationId", "langfuse.observation.type"),
)
# OpenInference takes any LangChain step with "agent" in its name for one. These call no model.
_LANGCHAIN_PLUMBING = re.compile(r"Runnable(?:Assign|Parallel)<.*|\w+Parser")
# The AI SDK adds the API to a provider's name.
_API = re.compile(r"\.(?:chat|completion|responses|messages|embeddings?)$")
_MODELS = (
    "gen_ai.response.model",
    "llm.model_name",
    "gen_ai.request.model",
    "embedding.model_name",
    "reranker.model_name",
    "ai.model.id",
    "langfuse.observation.model.name",
)
_PROVIDERS = (
    "gen_ai.provider.name",
    "llm.provider",
    "gen_ai.system",
    "llm.system",
    "ai.model.provider",
)
_HOSTS = {"openrouter.ai": "openrouter", ".openai.azure.com": "azure"}
_FINGERPRINTS = (
    "openai.response.system_fingerprint",
    "gen_ai.openai.response.system_fingerprint",
    "gen_ai.openai.system_fingerprint",
)
_snake = functools.cache(to_snake)


class OtelSettings(CallSettings):
    input_includes_cache: bool | None = None
    output_includes_reasoning: bool | None = None
    cache_lifetime: Literal["5m", "1h"] | None = None  # of the writes whose span doesn't say
    uncached: bool = False  # nothing was cached where a span has no cache count


@dataclass(slots=True)
class StatedSpan:
    """A span, with what is needed to settle its tokens against the other spans."""

    call: Call  # without tokens yet
    stated: Counts
    cache_inside: bool | None  # where a copy of the provider's usage shows it
    response: str | None  # the call's id, where the provider's is known
    resource_run: str | None
    library: str  # a hash of its name
    sampled: bool  # only some of the traces were kept

    @property
    def writer(self) -> tuple[str, str | None]:
        """Return what spans share when they count in the same way."""
        return self.library, self.call.provider


def _counts(attributes: Json, keys_by_name: Mapping[N, Iterable[str]]) -> dict[N, int | None]:
    """Return each count as it is stated under any of its keys."""
    return {
        name: count_among((attributes[key] for key in keys if key in attributes), name)
        for name, keys in keys_by_name.items()
    }


def _json_attribute(attributes: Json, name: str) -> Json:
    """Return the object that an attribute holds as text, or an empty one."""
    text = attributes.get(name)
    if isinstance(text, str) and text.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):  # it may have been cut to a length
            return dict(json.loads(text))
    return {}


def _server_address(attributes: Json) -> str:
    return str(first_at(attributes, _ADDRESSES) or "")


def _stated_cost(attributes: Json) -> Decimal | None:
    """Return the library's own estimate in USD. Zero stands for a model without a price."""
    total = _json_attribute(attributes, "langfuse.observation.cost_details").get("total")
    return amount_of(first_at(attributes, _COSTS) or total) or None


def _is_usage(name: str) -> bool:
    return bool(_USAGE.match(name))


def _unknown_usage(
    attributes: Json, stated: Counts, paid: dict[Extra, int | None]
) -> Iterator[str]:
    """Yield the names of the attributes that may be paid for, and that nothing here reads."""
    # An application may repeat a count under a name of its own.
    repeated = {str(count) for count in stated.values() if count}
    others = {
        name: value
        for name, value in attributes.items()
        if not _CHOICE.match(name)
        and (_is_usage(name) or (repeated and _TOKENS.match(name) and str(value) not in repeated))
    }
    yield from unknown_fields(others, _KNOWN)
    ran_tool = _SERVER_TOOL.search(str(attributes.get("gen_ai.output.messages", "")))
    if ran_tool and repeated and paid["web_searches"] is None:
        yield "server_tool_call"
    if repeated and attributes.get("aws.bedrock.guardrail.id"):  # charged by its own units
        yield "aws.bedrock.guardrail.id"
    medium = _OUTPUT_MEDIA.get(str(attributes.get("gen_ai.output.type")))
    if repeated and medium and paid[medium] is None:
        yield "gen_ai.output.type"


def _tier_and_region(attributes: Json) -> tuple[str | None, str | None]:
    """Return what the response says of each, or else what was asked for."""
    sent = _json_attribute(attributes, "llm.invocation_parameters")
    sent |= _json_attribute(attributes, "langfuse.observation.model.parameters")
    asked = {f"request.{key}": value for key, value in sent.items()}
    chosen: dict[str, str] = {}
    stated = [pair for pair in (attributes | asked).items() if _CHOICE.match(pair[0])]
    for name, value in sorted(stated, key=lambda pair: ("request." in pair[0], pair[0])):
        # The speed of speech is a number.
        if isinstance(value, str) and value[:1].isalpha():
            chosen.setdefault(name.rpartition(".")[2], value)
    region = region_of(chosen.pop("inference_geo", region_at(_server_address(attributes))))
    return price_tier(*chosen.values()), region


@dataclass
class _Copied:
    """What a copy of the provider's usage on a span adds to the span's attributes."""

    counts: Mapping[str, int | None] = field(default_factory=dict)  # for those that the span lacks
    cache_inside: bool | None = None  # whether the input count is shown to include the cache
    choices: Json = field(default_factory=dict)  # tier and region, as attributes
    extras: dict[Extra, int] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)


def _from_response(response: Json, stated: Counts) -> _Copied:
    body = Body(response, ())
    if not (body.marked and body.shape and body.usage):
        return _Copied()
    main, *others = read_usage(body.shape, body.usage, body.value).parts
    layers = body.value | body.usage
    copied = _Copied(
        choices={f"{_RESPONSE}.{name}": layers[name] for name in _CHOICES if name in layers},
        extras=dict(main.extras),
        unknown=[*main.unknown, *(["iterations"] if others else [])],
    )
    tokens, given = main.tokens, stated["input_tokens"] or 0
    cache = (tokens.cached_input_tokens or 0) + (tokens.cache_write_tokens or 0)
    if tokens.input_tokens in (given, given + cache):
        copied.cache_inside = (tokens.input_tokens == given) if cache else None
        copied.counts = {
            "cached_input_tokens": tokens.cached_input_tokens or 0,
            "cache_write_tokens": tokens.cache_write_tokens,
            "cache_write_1h_tokens": tokens.cache_write_1h_tokens,
        }
    elif (tokens.input_tokens or 0) > given:
        copied.unknown.append(f"{_RESPONSE}.usage")
    return copied


def _from_metadata(metadata: Json, stated: Counts) -> _Copied:
    if isinstance(usage := value_at(metadata, "anthropic.usage"), dict):
        # Before version 6, the SDK's input count leaves Anthropic's cache out.
        container = value_at(metadata, "anthropic.container")
        return _from_response({"type": "message", "usage": usage, "container": container}, stated)
    reads = count_of(value_at(metadata, _CACHE_READS), "cached_input_tokens")
    repeated = {reads, *stated.values()}
    return _Copied(
        counts={"cached_input_tokens": reads},
        choices={f"{_METADATA}.service_tier": value_at(metadata, "openai.serviceTier")},
        unknown=[
            f"{_METADATA}.{path}"
            for path, count in counts_in(metadata)
            if _CHARGED.search(path) and count not in repeated
        ],
    )


def _langfuse_usage(details: Json) -> ResponseUsage:
    """Return Langfuse's usage, which is a provider's object or has keys of its own."""
    if shape := shape_of(details):
        return read_usage(shape, details)
    stated = _counts(details, _LANGFUSE_COUNTS)
    lifetimes = (stated["cache_write_5m_tokens"] or 0) + (stated["cache_write_1h_tokens"] or 0)
    if lifetimes:
        stated["cache_write_tokens"] = (stated["cache_write_tokens"] or 0) + lifetimes
    # Older versions left the parts inside, as their total shows.
    sides = (stated["input_tokens"] or 0) + (stated["output_tokens"] or 0)
    inside = None if stated["total_tokens"] == sides else False
    tokens = settle(stated, cache_inside=inside, reasoning_inside=inside, usually_inside=True)
    if lifetimes and lifetimes == tokens.cache_write_tokens:
        tokens = replace(tokens, cache_write_1h_tokens=tokens.cache_write_1h_tokens or 0)
    unknown = unknown_fields(details, {key for keys in _LANGFUSE_COUNTS.values() for key in keys})
    return ResponseUsage((ModelUsage(tokens, unknown=unknown),))


def _from_langfuse(details: Json, stated: Counts) -> _Copied:
    usage = _langfuse_usage(details)
    main, *others = usage.parts
    unknown = [f"{_LANGFUSE}.{name}" for name in (*main.unknown, *["iterations"] * bool(others))]
    reported = main.tokens.reported()
    if not details or any(n and reported.get(name, n) != n for name, n in stated.items()):
        return _Copied(unknown=[_LANGFUSE])
    choices = {"service_tier": usage.price_tier, "inference_geo": usage.region}
    return _Copied(reported, True, choices, dict(main.extras), unknown)


def _copied_usage(attributes: Json, stated: Counts) -> _Copied:
    """Return what bears on the price in the usage or response that a span holds as JSON text."""
    try:
        if attributes.get(_LANGFUSE) not in (None, "", "{}"):
            return _from_langfuse(_json_attribute(attributes, _LANGFUSE), stated)
        if not stated["input_tokens"]:
            return _Copied()
        if metadata := _json_attribute(attributes, _METADATA):
            return _from_metadata(metadata, stated)
        return _from_response(_json_attribute(attributes, _RESPONSE), stated)
    except UsageError:
        return _Copied(unknown=["response.usage"])


def _field(message: Any, *names: str) -> Any:
    """Return the first of these fields, in either of the spellings of protobuf's JSON."""
    return first_at(message, (key for name in names for key in (name, _snake(name))))


def _list(message: Any, *names: str) -> list[Json]:
    items = _field(message, *names) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise UsageError(f"has `{names[0]}` that is not a list of objects", "Export it again.")
    return items


def _attributes(message: Any) -> Json:
    """Return the attributes by key, each value out of the object that names its type."""
    pairs = ((item.get("key"), item.get("value")) for item in _list(message, "attributes"))
    return {
        str(key): next(iter(value.values()), None) if isinstance(value, dict) else value
        for key, value in pairs
    }


def plain_id(value: object) -> str | None:
    """Return an id in one spelling, from hex, Python's `0x` or protobuf's base64."""
    text = text_of(value) or ""
    if re.fullmatch("0x[0-9a-fA-F]+", text):
        text = text[2:]
    if text.endswith("="):
        with contextlib.suppress(ValueError):
            text = base64.b64decode(text, altchars="-_").hex()
    return (text.lower() if re.fullmatch("[0-9A-F]+", text) else text).lstrip("0") or None


def _ids(message: Json) -> tuple[str | None, str | None]:
    return plain_id(_field(message, "traceId")), plain_id(_field(message, "spanId"))


def resources(document: Json) -> list[Json] | None:
    """Return a trace's groups of spans, or None for any other document."""
    for holder in (document, document.get("trace")):  # the second is Tempo's newer API
        if _field(holder, "resourceSpans", "batches") is not None:
            return _list(holder, "resourceSpans", "batches")
    return None


def _provider(attributes: Json, model: str | None) -> str | None:
    name = _API.sub("", (name_of(first_at(attributes, _PROVIDERS)) or "openai").lower())
    address = _server_address(attributes)
    if served_locally(model, address):
        return LOCAL
    if name == "openai":  # also the name of a protocol
        return next((_HOSTS[host] for host in _HOSTS if host in address), None) or vendor_of(model)
    if name == "azure-openai":
        return "azure"
    return "google" if name.startswith(("gcp.", "gemini", "vertex")) else name


def _kind(span: Json, attributes: Json, *, calls_a_model: bool) -> str:
    operation = str(first_at(attributes, _OPERATIONS) or "").lower()
    if operation == "agent" and _LANGCHAIN_PLUMBING.fullmatch(str(span.get("name"))):
        return OTHER
    paid = calls_a_model and not _UNPAID.fullmatch(operation)
    return _KINDS.get(operation, "inference" if paid else OTHER)


def logged_calls(document: Json) -> Iterator[str]:
    """Yield the span id of each log record that has a call's usage."""
    for group in _list(document, "resourceLogs"):
        for scope in _list(group, "scopeLogs"):
            for entry in _list(scope, "logRecords"):
                if any(map(_is_usage, _attributes(entry))):
                    yield opaque_id(*_ids(entry))


def _stated_span(record: Record, resource: Json, scope: str, settings: OtelSettings) -> StatedSpan:
    span = record.value
    trace, span_id = _ids(span)
    if not span_id:
        raise UsageError("has no span id", "Export it again.")
    attributes, key = _attributes(span), settings.run_key
    parent, response = plain_id(_field(span, "parentSpanId")), attributes.get("gen_ai.response.id")
    model = name_of(first_at(attributes, _MODELS))
    stated, paid = _counts(attributes, _COUNTS), _counts(attributes, _EXTRAS)
    unknown = list(_unknown_usage(attributes, stated, paid))
    copied = _copied_usage(attributes, stated)
    stated |= {name: count for name, count in copied.counts.items() if stated[name] is None}
    extras = copied.extras | {name: n for name, n in paid.items() if n}
    unknown += copied.unknown
    kind = _kind(span, attributes, calls_a_model=bool(model or unknown))
    if SEARCH_MODEL.search(model or "") and kind == "inference" and "web_searches" not in extras:
        unknown.append("web_search")
    dropped = text_of(_field(span, "droppedAttributesCount")) not in (None, "0")
    if dropped and stated["input_tokens"] and stated["cached_input_tokens"] is None:
        unknown.append(NO_CACHE_COUNT)
    tier, region = _tier_and_region(attributes | copied.choices)
    failed = value_at(span, "status.code") in (2, "2", "STATUS_CODE_ERROR")
    failed |= bool(attributes.get("error.type"))
    cost = _stated_cost(attributes)
    call = Call(
        file=record.file.ref,
        place=record.place,
        trace_id=opaque_id("trace", trace),
        span_id=opaque_id(trace, span_id),
        parent_span_id=parent and opaque_id(trace, parent),
        run_id=key and hash_of(attributes.get(key)),
        kind=kind,
        status="error" if failed else "ok",
        request_id_hash=call_id(response) and hash_of(response),
        provider=_provider(attributes, model),
        model=model,
        fingerprint=name_of(first_at(attributes, _FINGERPRINTS)),
        price_tier=tier,
        region=region,
        extras=extras_text(extras),
        unknown_usage=unknown_text(unknown),
        started_at=time_of(_field(span, "startTimeUnixNano")),
        ended_at=time_of(_field(span, "endTimeUnixNano")),
    )
    call.set_cost(cost)
    run = key and hash_of(resource.get(key))
    sampled = bool(re.search(r"\bot=([^,]*;)?th:0*[1-9a-f]", str(_field(span, "traceState"))))
    return StatedSpan(call, stated, copied.cache_inside, call_id(response), run, scope, sampled)


def stated_spans(record: Record, settings: OtelSettings) -> Iterator[StatedSpan]:
    """Yield a document's spans. Raises `UsageError` at the first that can't be read."""
    number = 0
    for group in resources(record.value) or ():
        resource = _attributes(group.get("resource"))
        for scope in _list(group, "scopeSpans", "instrumentationLibrarySpans"):
            name = opaque_id(str(first_at(scope, ("scope.name", "instrumentationLibrary.name"))))
            for span in _list(scope, "spans"):
                number += 1
                placed = Record(record.file, f"{record.place}, span {number}", span)
                try:
                    yield _stated_span(placed, resource, name, settings)
                except UsageError as error:
                    raise UsageError(f"span {number} {error.problem}", error.remedy) from None
