"""A provider's response, found within whatever a logger or a batch job wrapped around it."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.folding import matches, per_value
from ruhroh_assets.readers.calls.call import Call, add_unknown
from ruhroh_assets.readers.calls.records import json_in, name_of, starts
from ruhroh_assets.readers.systems import LOCAL, region_at, served_locally
from ruhroh_assets.technical.model_usage import NO_CACHE_LIFETIME, USAGE_KEYS
from ruhroh_assets.technical.usage_shapes import (
    Shape,
    first_at,
    price_tier,
    region_of,
    shape_of,
    value_at,
)

_MAX_WRAPPERS = 6
# A prompt or a tool's result may quote a response.
_CONTENT = {"request", "messages", "input", "content", "prompt", "toolUseResult"}
_AS_TEXT = {"response", "body", "message", "msg"}
_LITELLM = {"litellm_call_id", "response_cost"}
_OBJECTS: dict[str, Shape] = {
    "chat.completion": "openai_chat",
    "chat.completion.chunk": "openai_chat",
    "text_completion": "openai_chat",
    "response": "openai_responses",
}


_HOLDERS = ("request", "request_body", "params", "kwargs")
_ADDRESSES = ("url", "base_url", "api_base", "endpoint")
_HOUR = re.compile(r"\bttl\W{1,8}1h\b")
_LLAMA_BUILD = re.compile(r"b\d+-[0-9a-f]{7,}")  # llama.cpp's `system_fingerprint`
_CLOUD_MESSAGE = ("msg_bdrk_", "msg_vrtx_")  # Claude's ids on Bedrock and on Vertex
_is_local = per_value(lru_cache(1024)(served_locally))
_BEDROCK = "aws"
_BEDROCK_MODEL = ("trace.promptRouter.invokedModelId", "modelId", "request.modelId")
# Converse's counts mean what Anthropic's do. Nova's InvokeModel body has the second spellings.
_BEDROCK_COUNTS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "totalTokens": "total_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheReadInputTokenCount": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
    "cacheWriteInputTokenCount": "cache_creation_input_tokens",
}


@dataclass(frozen=True)
class Body:
    """A response or a chunk of one, in the shape of OpenAI, Anthropic or Gemini."""

    value: Json
    wrappers: Sequence[Json]  # the nearest first
    host: str | None = None  # the provider, where the response's first shape was its own

    @property
    def usage(self) -> Json:
        usage = first_at(self.value, USAGE_KEYS)
        return usage if isinstance(usage, dict) else {}

    @property
    def marked(self) -> Shape | None:
        """Return the API that the body says it is from."""
        if self.value.get("type") in ("message", "message_delta"):
            return "anthropic" if "usage" in self.value else None
        if self.value.keys() & {"usageMetadata", "candidates"}:
            return "gemini"
        if "choices" in self.value:
            return "openai_chat"
        kind = self.value.get("object")
        return _OBJECTS.get(kind) if isinstance(kind, str) else None

    @property
    def shape(self) -> Shape | None:
        """Return the shape of the usage. Its names lead: a gateway may mix two APIs."""
        named = shape_of(self.usage)
        if named == "openai_responses" and self.marked == "anthropic":
            return "anthropic"
        return named or self.marked

    @property
    def in_batch(self) -> bool:
        """Return whether it is a batch's result: OpenAI's, Anthropic's, Gemini's or Vertex's."""
        return any(
            ("custom_id" in line and line.keys() & {"response", "result"})
            or line.keys() == {"key", "response"}
            or line.keys() & {"inlinedResponses", "inlined_responses"}
            or line.keys() >= {"processed_time", "response"}
            for line in self.wrappers
        )

    @property
    def replayed(self) -> bool:
        """Return whether LiteLLM answered from its own cache, and paid nothing."""
        # In other logs, `cache_hit` speaks of the provider's prompt cache.
        layers = (self.value, *self.wrappers, self.value.get("_hidden_params"))
        marks = (
            layer.get("cache_hit")
            for layer in layers
            if isinstance(layer, dict) and layer.keys() & _LITELLM
        )
        return any(mark is True or mark == "True" for mark in marks)

    def around(self, *paths: str) -> Any:
        """Return the first of these fields in the body, or else in the nearest wrapper."""
        found = (first_at(layer, paths) for layer in (self.value, *self.wrappers))
        return next((value for value in found if value is not None), None)


def _from_converse(response: Json) -> Json:
    """Return a response of Bedrock's Converse API, or its stream's last event, as Anthropic's."""
    usage: Json = {}
    for name, count in response["usage"].items():
        key = _BEDROCK_COUNTS.get(name, name)
        usage[key] = usage.get(key) or count
    details = usage.get("cacheDetails")
    if isinstance(details, list):
        del usage["cacheDetails"]
        usage["cache_creation"] = {
            f"ephemeral_{value_at(part, 'ttl')}_input_tokens": value_at(part, "inputTokens")
            for part in details
        }
    usage["guardrail"] = bool(value_at(response, "trace.guardrail"))  # charged by its own units
    return response | {
        "type": "message",
        "usage": usage,
        "serviceTier": first_at(response, ("serviceTier.type", "serviceTier")),
        "speed": value_at(response, "performanceConfig.latency"),
    }


def _local_chunk(response: Json, *, last: bool, paths: tuple[str, str, str]) -> Json:
    """Return a local server's own response as OpenAI's. `paths` give input, cache and output."""
    given, cached, output = (value_at(response, path) for path in paths)
    usage = {"prompt_tokens": given, "cached_tokens": cached, "completion_tokens": output}
    # These servers give no id, so a stream is its chunks up to the one with the counts.
    return response | {
        "object": "chat.completion.chunk",
        "id": "cmpl-0",
        "usage": usage if last else None,
    }


def _body(value: Json, wrappers: Sequence[Json]) -> Body:
    """Return the object as a body, in a known shape if it is Bedrock's, Ollama's or llama.cpp's."""
    usage = value.get("usage")
    if isinstance(usage, dict) and "inputTokens" in usage:
        if "stopReason" in value or value_at(value, "metrics.latencyMs") is not None:
            return Body(_from_converse(value), wrappers, _BEDROCK)
    elif not usage and value.keys() >= {"model", "created_at", "done"}:
        if value.get("done_reason") not in ("load", "unload"):
            paths = ("prompt_eval_count", "prompt_eval_cached_count", "eval_count")
            return Body(_local_chunk(value, last=value["done"], paths=paths), wrappers, LOCAL)
    elif not usage and value.keys() >= {"tokens_evaluated", "tokens_predicted", "stop"}:
        paths = ("tokens_evaluated", "timings.cache_n", "tokens_predicted")
        return Body(_local_chunk(value, last=value["stop"], paths=paths), wrappers, LOCAL)
    return Body(value, wrappers)


def bodies(value: Any, wrappers: Sequence[Json] = (), depth: int = 0) -> Iterator[Body]:
    """Yield each response in a record, at any depth and in JSON held as text."""
    if depth > _MAX_WRAPPERS:
        return
    if isinstance(value, list):
        for item in value:
            yield from bodies(item, wrappers, depth + 1)
    if not isinstance(value, dict):
        return
    body = _body(value, wrappers)
    if body.marked:
        yield body
        return
    inner: list[Body] = []
    for key, item in value.items():
        if key in _AS_TEXT and isinstance(item, str) and starts(item, "{"):
            with contextlib.suppress(ValueError):
                inner += bodies(json_in(item), (value, *wrappers), depth + 1)
        elif key not in _CONTENT and isinstance(item, dict | list):
            inner += bodies(item, (value, *wrappers), depth + 1)
    # A wrapper may repeat its response's usage.
    named = body.usage and (value_at(value, "model") or "model_version" in value)
    yield from inner or ([body] if named else [])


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
    if (on_cloud or body.host == _BEDROCK) and (model := name_of(body.around(*_BEDROCK_MODEL))):
        # The end of an ARN is the model or profile, and its start holds the account's number.
        return replace(call, provider=_BEDROCK, model=model.rpartition("/")[2])
    call = replace(call, provider=body.host or call.provider)
    if on_cloud:  # a regional endpoint costs more than the vendor's rate
        add_unknown(call, "cloud_region")
    return call


@per_value
def _asks_for_an_hour(layers: list[Json]) -> bool:
    return bool(_HOUR.search(str(layers)))


def as_requested(call: Call, body: Body, usage: Json, opening: Body) -> Call:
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
