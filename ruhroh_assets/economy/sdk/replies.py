"""What a reply says of its own usage, whole or as a stream of events."""

import json
import re
from contextlib import suppress
from typing import Any

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.json_text import exact_number
from ruhroh_assets.economy.attempts import Outcome, Response
from ruhroh_assets.economy.entries import Status
from ruhroh_assets.technical.model_usage import USAGE_KEYS, read_usage
from ruhroh_assets.technical.usage_shapes import (
    FIELDS,
    Shape,
    Tokens,
    UsageError,
    count_of,
    first_at,
    openrouter_cost,
    price_tier,
    tier_of,
    value_at,
)

_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "message_stop")
_KEPT = (
    *("id", "model", "system_fingerprint", "service_tier", "status", "error"),
    *("output", "tools", "tool_usage", "container", "stop_reason"),  # these show other charges
)
_SAID = ("content", "text", "refusal", "reasoning", "reasoning_content", "thinking")
_CALLED = ("tool_calls", "function_call", "arguments", "input", "partial_json")


def json_object(content: bytes) -> Json:
    """Parse a JSON object, and return an empty one for anything else."""
    try:
        return _object(json.loads(content, parse_float=exact_number))
    except (ValueError, RecursionError):
        return {}


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def name_in(value: object) -> str | None:
    return value.strip()[:200] or None if isinstance(value, str) and value.isprintable() else None


def _has_output(value: Any, depth: int = 6) -> bool:
    """Return whether a reply, or an event of one, holds anything that the model wrote."""
    if not depth or not isinstance(value, list | dict):
        return False
    if isinstance(value, list):
        return any(_has_output(item, depth - 1) for item in value)
    inner = [value.get(key) for key in ("choices", "message", "delta", "output", "content")]
    said = any(value.get(key) and isinstance(value[key], str) for key in (*_SAID, "delta"))
    called = any(map(value.get, _CALLED))
    return said or called or any(_has_output(item, depth - 1) for item in inner)


def _largest_counts(shape: Shape, usage: Json, earlier: Tokens) -> Tokens:
    """Return the most input and output that any legible count shows, whatever the others say."""
    counts = dict.fromkeys(FIELDS[shape], 0)
    for name, paths in FIELDS[shape].items():
        for path in paths:
            with suppress(UsageError):
                counts[name] = max(counts[name], count_of(value_at(usage, path), name) or 0)
    cache = counts["cached_input_tokens"] + counts["cache_write_tokens"]
    given = counts["input_tokens"] + (cache if shape == "anthropic" else 0)
    output = max(
        counts["output_tokens"], counts["reasoning_tokens"], counts["total_tokens"] - given
    )
    return Tokens(
        input_tokens=max(given, cache, earlier.input_tokens or 0),
        output_tokens=max(output, earlier.output_tokens or 0),
    )


def _falls_short(tokens: Tokens, streamed: Tokens, has_output: bool) -> bool:
    """Return whether final counts leave out what the reply or its earlier events show."""
    if tokens.output_tokens is None:
        return bool(streamed.output_tokens)
    output = tokens.output_tokens + max(tokens.unexplained, 0)
    lost_input = bool(streamed.input_tokens) and not tokens.input_tokens
    return lost_input or output < max(streamed.output_tokens or 0, has_output)


def outcome_of(
    shape: Shape, reply: Json, provider: str, events: "EventWatcher | None" = None
) -> Outcome:
    """Return a reply's outcome. Counts that make no sense give no cost, and raise no error."""
    usage, tokens, charge, response = _object(first_at(reply, USAGE_KEYS)), None, None, None
    streamed = events.seen if events else Tokens()
    has_output = _has_output(reply) or bool(events and events.has_output)
    with suppress(UsageError):
        stated = read_usage(shape, usage, reply)
        counts = sum((part.tokens for part in stated.parts), Tokens())
        if not _falls_short(counts, streamed, has_output):
            response, tokens = Response(shape, reply, stated), counts
    with suppress(UsageError):
        charge = openrouter_cost(usage) if provider == "openrouter" else None
    if charge and not charge[0] and not response:
        charge = None  # as doubtful as the counts beside it
    # A filter that stops a request has processed it, and usage of any kind may be charged.
    processed = value_at(reply, "error.code") == "content_filter" or (usage and not response)
    failed = not reply or reply.get("error") or reply.get("status") == "failed"
    return Outcome(
        status="error" if failed else "ok",
        tokens=tokens,
        seen=None if response else _largest_counts(shape, usage, streamed),
        charge=charge,
        served_model=name_in(reply.get("model")),
        fingerprint=name_in(reply.get("system_fingerprint")),
        price_tier=price_tier(tier_of(usage), tier_of(reply)),
        response=response,
        billed=True if processed else None,
    )


class EventWatcher:
    """Passes server-sent events on, and gathers the reply that they add up to."""

    def __init__(self, shape: Shape, *, hide_usage: bool) -> None:
        self.reply: Json = {}
        self.seen = Tokens()  # the largest counts of any event
        self.ended = self.has_output = False
        self._shape, self._hide_usage, self._rest, self._finishing = shape, hide_usage, b"", False
        self._waiting = b""

    def feed(self, chunk: bytes) -> bytes:
        *events, self._rest = _EVENT_END.split(self._rest + chunk)
        return b"".join(map(self._take, events))

    def flush(self) -> bytes:
        """Return what is left at the end of the body. Some servers send no `[DONE]`."""
        rest = self._take(self._rest) + self.release()
        self.ended |= self._finishing
        return rest

    def release(self) -> bytes:
        """Return the events that were waiting for the usage."""
        waiting, self._waiting = self._waiting, b""
        return waiting

    def cut_off(self, status: Status) -> Outcome:
        """Return the outcome of a stream that stopped early, whose cost is unknown."""
        return Outcome(
            status="error" if self.reply.get("error") else status,
            seen=self.seen,
            served_model=name_in(self.reply.get("model")),
            price_tier=price_tier(tier_of(self.reply.get("usage", {})), tier_of(self.reply)),
        )

    def _take(self, event: bytes) -> bytes:
        """Return what the caller is to see now."""
        data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
        found = json_object(data or event)
        whole = _object(found.get("response") or found.get("message")) or found
        for layer in (whole, _object(found.get("delta"))):
            self.reply |= {key: layer[key] for key in _KEPT if layer.get(key)}
        if notes := value_at(found, "choices.0.delta.annotations"):
            self.reply["choices"] = [{"message": {"annotations": notes}}]
        # Anthropic's later counts are totals, and leave out what only its first event says.
        usage = {key: n for key, n in _object(whole.get("usage")).items() if n is not None}
        if found.get("type") == "message_start":
            usage.pop("output_tokens", None)
        self.reply["usage"] = self.reply.get("usage", {}) | usage
        if usage:
            self.seen = _largest_counts(self._shape, self.reply["usage"], self.seen)
        self.has_output |= (speaks := _has_output(found))
        if found.get("type") == "error":
            self.reply["error"] = True
        choices = found["choices"] if isinstance(found.get("choices"), list) else []
        finishes = any(_object(choice).get("finish_reason") for choice in choices)
        self._finishing |= finishes
        done = data.strip() == b"[DONE]" and (self._finishing or not self.reply.get("error"))
        self.ended |= done or found.get("type") in _LAST_EVENTS
        if self._hide_usage and usage and not choices and not found.get("error"):
            return self.release()
        if usage or self.ended or self.reply.get("error"):
            return self.release() + event
        # A caller may stop at `finish_reason`, so that event waits for the usage that follows it.
        passed = self.release() if speaks else b""
        if finishes or self._waiting:
            self._waiting += event
            return passed
        return passed + event
