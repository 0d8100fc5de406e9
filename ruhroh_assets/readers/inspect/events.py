"""The model calls in a sample's events: whose they were, and what changes their price."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BeforeValidator,
    Field,
    InstanceOf,
    field_validator,
    model_validator,
)

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.json_fields import (
    Dollars,
    Instant,
    Label,
    Part,
    TokenCount,
    fingerprint,
    logged_tokens,
)
from ruhroh_assets.technical import usage_shapes
from ruhroh_assets.technical.model_usage import (
    USAGE_KEYS,
    ModelUsage,
    ResponseUsage,
    read_usage,
    unknown_fields,
)
from ruhroh_assets.technical.usage_shapes import value_at

# Inspect writes "" for a time that hasn't come, and R an empty object as an empty list.
Moment = Annotated[Instant | None, BeforeValidator(lambda value: value or None)]
Object = Annotated[Json, BeforeValidator(lambda value: value or {})]

GRADER_ROLE = "grader"
_EFFORT = ("reasoning_effort", "reasoning_tokens", "effort", "verbosity")
# The second spelling is that of vitals, the R package.
_CACHE_READ = ("input_tokens_cache_read", "cache_read_input_tokens")
_CACHE_WRITE = ("input_tokens_cache_write", "cache_creation_input_tokens")
_COUNTS = ("input_tokens", "output_tokens", "total_tokens", "reasoning_tokens")
_KNOWN_USAGE = (*_COUNTS, *_CACHE_READ, *_CACHE_WRITE, "total_cost")
_REJECTIONS = ("model_length", "content_filter")
_SCORING = ("scorer", "scorers")


class Usage(Part):
    input_tokens: TokenCount | None = None
    output_tokens: TokenCount | None = None
    total_tokens: TokenCount | None = None
    reasoning_tokens: TokenCount | None = None
    cache_read: TokenCount | None = Field(None, validation_alias=AliasChoices(*_CACHE_READ))
    cache_write: TokenCount | None = Field(None, validation_alias=AliasChoices(*_CACHE_WRITE))
    total_cost: Dollars | None = None
    unknown: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_fields(cls, usage: Any) -> Any:
        if not isinstance(usage, dict):
            return usage
        return usage | {"unknown": unknown_fields(usage, _KNOWN_USAGE)}

    @property
    def tokens(self) -> usage_shapes.Tokens:
        return logged_tokens(
            self.input_tokens,
            self.output_tokens,
            cached_input_tokens=self.cache_read,
            cache_write_tokens=self.cache_write,
            reasoning_tokens=self.reasoning_tokens,
            total_tokens=self.total_tokens,
        )


class Call(Part):
    """One model event, without its text."""

    model: Label | None = None
    started_at: Moment = None
    usage: Usage | None = None
    grading: bool = False
    replayed: bool = False  # answered from Inspect's cache
    answer: str | None = None  # a hash of the output, where the cache was read or written
    answered: bool = False  # not failed, rejected or cut off
    served_by: Label | None = None  # the model that the provider says it used
    fallback: Label | None = None
    config: Object = {}  # the generation settings that can change the price
    effort: Object = {}  # those that say how hard the model works
    logged: InstanceOf[ResponseUsage] | None = None
    web_searches: TokenCount = 0
    other_tools: tuple[str, ...] = ()  # what else the provider ran, and may charge for

    @field_validator("usage")
    @classmethod
    def _counted(cls, usage: Usage | None) -> Usage | None:
        """Return the usage, or None for zeros: no call is free of tokens."""
        return usage if usage and usage.tokens.total_tokens else None


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _only(value: Any, *names: str) -> Json:
    return {name: value[name] for name in names if name in value} if isinstance(value, dict) else {}


def _server_tools(event: Json) -> Json:
    """Return the searches and other tools that the provider ran within the call."""
    choices = _objects(value_at(event, "output.choices"))
    parts = [part for choice in choices for part in _objects(value_at(choice, "message.content"))]
    searches, others = 0, set()
    for part in parts:
        kind = part.get("tool_type") if part.get("type") == "tool_use" else None
        if kind == "web_search":  # Inspect files the reading of a page under the same type
            reads = part.get("name") in ("web_fetch", "open_page", "find", "find_in_page")
            searches += not (reads or part.get("error"))
        elif kind not in (None, "mcp_call"):
            others.add(kind if kind == "code_execution" else "tool_use")
    stated = value_at(event, "output.metadata.num_search_queries")
    # Gemini's grounding may show only as citations.
    cited = any(part.get("citations") for part in parts)
    if cited and not searches and str(event.get("model")).startswith("google/"):
        others.add("web_search")
    return {"web_searches": searches if stated is None else stated, "other_tools": sorted(others)}


def _logged_usage(response: Any) -> ResponseUsage | None:
    """Return the provider's own account of a call. By default Inspect logs only the first few."""
    usage = usage_shapes.first_at(response, USAGE_KEYS)
    if not isinstance(usage, dict) or not (shape := usage_shapes.shape_of(usage)):
        return None
    try:
        return read_usage(shape, usage, response)
    except usage_shapes.UsageError:
        return ResponseUsage((ModelUsage(unknown=("usage",)),))


def _call(event: Json, *, grading: bool) -> Json:
    choices = _objects(value_at(event, "output.choices"))
    failed = event.get("error") or event.get("pending") or value_at(event, "output.error")
    answers = (choice for choice in choices if choice.get("stop_reason") not in _REJECTIONS)
    return _server_tools(event) | {
        "model": event.get("model"),
        "started_at": event.get("timestamp"),
        "usage": value_at(event, "output.usage") or None,
        "grading": grading,
        "replayed": event.get("cache") == "read",
        "answer": fingerprint(choices) if event.get("cache") else None,
        "answered": not failed and any(value_at(choice, "message.content") for choice in answers),
        "served_by": value_at(event, "output.model"),
        "fallback": value_at(event, "output.fallback.fallback_model"),
        "config": _only(event.get("config"), "batch", "extra_body", "modalities"),
        "effort": _only(event.get("config"), *_EFFORT),
        "logged": _logged_usage(value_at(event, "call.response")),
    }


def flagged_events(events: Any, *, grading: bool = False) -> Iterator[tuple[Json, bool]]:
    """Yield each event, and whether it is a scorer's.

    Newer logs say so on the event. Before that it shows in the spans, and before that in the steps.
    """
    spans: set[str] = set()  # the scorers' that are open
    in_step = False
    for event in _objects(events):
        kind, of_scorer = event.get("event"), event.get("type") in _SCORING
        if kind == "span_begin" and (of_scorer or str(event.get("parent_id")) in spans):
            spans.add(str(event.get("id")))
        elif kind == "span_end":
            spans.discard(str(event.get("id")))
        elif kind == "step" and of_scorer:
            in_step = event.get("action") != "end"
        marked = event.get("origin") == "scorer" or event.get("role") == GRADER_ROLE
        in_span = str(event["span_id"]) in spans if event.get("span_id") else bool(spans)
        scorers = grading or marked or in_step or in_span
        yield event, scorers
        # Older logs keep a tool's or a subtask's events inside its own.
        yield from flagged_events(event.get("events"), grading=scorers)


def calls_in(events: Any) -> list[Json]:
    """Return the fields of a `Call` for each model event."""
    flagged = flagged_events(events)
    return [_call(e, grading=grading) for e, grading in flagged if e.get("event") == "model"]
