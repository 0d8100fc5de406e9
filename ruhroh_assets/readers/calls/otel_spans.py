"""One OTLP span, with the GenAI or the OpenInference attributes."""

import base64
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_snake

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.calls.base import CallSettings
from ruhroh_assets.readers.calls.call import Call, call_id, vendor_of
from ruhroh_assets.readers.calls.records import (
    Record,
    hash_of,
    name_of,
    opaque_id,
    text_of,
    time_of,
)
from ruhroh_assets.technical import usage_shapes
from ruhroh_assets.technical.usage_shapes import UsageError, first_at

# Each count's names after `gen_ai.usage.`: the convention's, its older ones, and those of
# OpenLLMetry, OpenLIT, Sentry and Strands. Then OpenInference's, after `llm.token_count.`.
_NAMES = {
    "input_tokens": ("input_tokens prompt_tokens", "prompt"),
    "cached_input_tokens": (
        "cache_read.input_tokens cache_read_input_tokens input_tokens.cached"
        " prompt_tokens_details.cached_tokens",
        "prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "cache_creation.input_tokens cache_write.input_tokens cache_creation_input_tokens"
        " cache_write_input_tokens input_tokens.cache_write"
        " prompt_tokens_details.cache_creation_tokens",
        "prompt_details.cache_write",
    ),
    "output_tokens": ("output_tokens completion_tokens", "completion"),
    "reasoning_tokens": (
        "reasoning.output_tokens reasoning_tokens output_tokens.reasoning"
        " completion_tokens_details.reasoning_tokens",
        "completion_details.reasoning",
    ),
    "total_tokens": ("total_tokens", "total"),
}
_COUNTS = {
    name: [*(f"gen_ai.usage.{key}" for key in gen_ai.split()), f"llm.token_count.{other}"]
    for name, (gen_ai, other) in _NAMES.items()
}
_COUNTS["total_tokens"].append("llm.usage.total_tokens")  # OpenLLMetry's older name
_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm"), "inference"),
    **dict.fromkeys(("embeddings", "embedding"), "embedding"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent_turn"),
    **dict.fromkeys(("retrieval", "retriever"), "retrieval"),
}
OTHER = "other"
_MODELS = (
    "gen_ai.response.model",
    "llm.model_name",
    "gen_ai.request.model",
    "embedding.model_name",
)
_PROVIDERS = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_TIERS = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
_FINGERPRINTS = ("openai.response.system_fingerprint", "gen_ai.openai.response.system_fingerprint")
_SNAKE = {
    name: to_snake(name)
    for name in (
        *("resourceSpans", "scopeSpans", "instrumentationLibrarySpans", "traceId", "spanId"),
        *("parentSpanId", "startTimeUnixNano", "endTimeUnixNano"),
    )
}


class OtelSettings(CallSettings):
    input_includes_cache: bool | None = None
    output_includes_reasoning: bool | None = None


@dataclass(slots=True)
class Step:
    call: Call  # without tokens yet
    stated: Json
    response: str | None  # the call's id, where the provider's is known
    resource_run: str | None
    writer: str  # spans with the same one count in the same way


def _field(message: Any, *names: str) -> Any:
    """Protobuf's JSON has two spellings of each name."""
    return first_at(message, (key for name in names for key in (name, _SNAKE.get(name, name))))


def _list(message: Any, *names: str) -> list[Json]:
    items = _field(message, *names) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise UsageError(f"has `{names[0]}` that is not a list of objects", "Export it again.")
    return items


def _attributes(message: Any) -> Json:
    """An attribute's value is the one entry of an object, under the name of its type."""
    pairs = ((item.get("key"), item.get("value")) for item in _list(message, "attributes"))
    return {
        str(key): next(iter(value.values()), None) if isinstance(value, dict) else value
        for key, value in pairs
    }


def plain_id(value: object) -> str | None:
    """OTLP writes an id in hex, and protobuf's own JSON in base64."""
    text = text_of(value) or ""
    if text.endswith("="):
        with contextlib.suppress(ValueError):
            text = base64.b64decode(text, altchars="-_").hex()
    return (text.lower() if re.fullmatch("[0-9A-F]+", text) else text).lstrip("0") or None


def resources(document: Json) -> list[Json] | None:
    for holder in (document, document.get("trace")):  # the second is Tempo's newer API
        if _field(holder, "resourceSpans", "batches") is not None:
            return _list(holder, "resourceSpans", "batches")
    return None


def _provider(attributes: Json, model: str | None) -> str | None:
    name = (name_of(first_at(attributes, _PROVIDERS)) or "openai").lower()
    if name == "openai":  # also the name of a protocol
        return vendor_of(model)
    return "google" if name.startswith(("gcp.", "gemini", "vertex")) else name


def _step(record: Record, span: Json, resource: Json, scope: str, settings: OtelSettings) -> Step:
    trace, own = (plain_id(_field(span, name)) for name in ("traceId", "spanId"))
    if not own:
        raise UsageError("has no span id", "Export it again.")
    attributes, key = _attributes(span), settings.run_key
    parent, response = plain_id(_field(span, "parentSpanId")), attributes.get("gen_ai.response.id")
    model = name_of(first_at(attributes, _MODELS))
    operation = first_at(attributes, ("gen_ai.operation.name", "openinference.span.kind"))
    kind = _KINDS.get(str(operation).lower(), "inference" if model and not operation else OTHER)
    failed = first_at(span, ("status.code",)) in (2, "2", "STATUS_CODE_ERROR")
    cost = usage_shapes.amount_of(first_at(attributes, ("llm.cost.total", "gen_ai.usage.cost")))
    call = Call(
        file=record.file.ref,
        place=record.place,
        trace_id=opaque_id("trace", trace),
        span_id=opaque_id(trace, own),
        parent_span_id=parent and opaque_id(trace, parent),
        run_id=key and hash_of(attributes.get(key)),
        kind=kind,
        status="error" if failed else "ok",
        request_id_hash=call_id(response) and hash_of(response),
        provider=_provider(attributes, model),
        model=model,
        fingerprint=name_of(first_at(attributes, _FINGERPRINTS)),
        price_tier=usage_shapes.price_tier(*map(attributes.get, _TIERS)),
        cost=cost or None,
        currency="USD" if cost else None,
        cost_basis="estimated" if cost else None,
        started_at=time_of(_field(span, "startTimeUnixNano")),
        ended_at=time_of(_field(span, "endTimeUnixNano")),
    )
    stated = {
        name: usage_shapes.count_among((attributes[k] for k in keys if k in attributes), name)
        for name, keys in _COUNTS.items()
    }
    run = key and hash_of(resource.get(key))
    return Step(call, stated, call_id(response), run, f"{scope} {call.provider}")


def steps(record: Record, settings: OtelSettings) -> Iterator[Step]:
    """Raises `UsageError` at the first span that can't be read, and names it by its number."""
    number = 0
    for group in resources(record.value) or ():
        resource = _attributes(group.get("resource"))
        for scope in _list(group, "scopeSpans", "instrumentationLibrarySpans"):
            name = str(first_at(scope, ("scope.name", "instrumentationLibrary.name")))
            for span in _list(scope, "spans"):
                number += 1
                own = Record(record.file, f"{record.place}, span {number}", span)
                try:
                    yield _step(own, span, resource, name, settings)
                except UsageError as error:
                    raise UsageError(f"span {number} {error.problem}", error.remedy) from None
