"""A provider's response, found within whatever a logger or a batch job wrapped around it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.calls.records import (
    json_in,
    starts,
)
from ruhroh_assets.readers.systems import LOCAL
from ruhroh_assets.technical.model_usage import USAGE_KEYS
from ruhroh_assets.technical.usage_shapes import (
    Shape,
    first_at,
    shape_of,
    value_at,
)

_MAX_WRAPPERS = 6
_OBJECTS: dict[str, Shape] = {
    "chat.completion": "openai_chat",
    "chat.completion.chunk": "openai_chat",
    "text_completion": "openai_chat",
    "response": "openai_responses",
}
# A prompt or a tool's result may quote a response.
_CONTENT = {"request", "messages", "input", "content", "prompt", "toolUseResult"}
_AS_TEXT = {"response", "body", "message", "msg"}
_LITELLM = {"litellm_call_id", "response_cost"}
BEDROCK = "aws"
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
            return Body(_from_converse(value), wrappers, BEDROCK)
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
