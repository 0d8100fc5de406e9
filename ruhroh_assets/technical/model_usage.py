"""A model's usage: token counts, what else is paid for, and what isn't understood."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from pydantic.alias_generators import to_snake

from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.folding import matches, per_value
from ruhroh_assets.technical.usage_shapes import (
    FIELDS,
    GEMINI_FIELDS,
    TIER_FIELDS,
    Shape,
    Tokens,
    count_among,
    count_of,
    first_at,
    price_tier,
    region_of,
    tokens_of,
    uses_own_key,
    value_at,
)

# Searches are requests. The others are tokens that are also in the input or output count, and
# cached ones are also in `cached_input_tokens` and in their medium's input count.
Extra = Literal[
    "web_searches",
    "file_searches",
    "input_audio_tokens",
    "input_image_tokens",
    "input_video_tokens",
    "cached_audio_tokens",
    "cached_image_tokens",
    "cached_video_tokens",
    "output_audio_tokens",
    "output_image_tokens",
    "output_video_tokens",
]
# Beside fields' names, `unknown_usage` may hold what a source fails to say.
NO_CACHE_COUNT = "no cache count"  # for one call, where its absence doesn't mean zero
NO_CACHE_LIFETIME = "cache_lifetime"  # of writes that may be for an hour
NO_FINAL_OUTPUT = "no final output count"  # the call was logged before its answer ended
REFUSAL = "a refusal"  # before any output, which is charged only in some cases
SEARCH_MODEL = re.compile("-search-(?:preview|api)|:online$")  # each call may pay for a search
_FIELD_NAME = re.compile(r"[\w.-]{1,80}", re.ASCII)
_MODEL_NAME = re.compile(r"[\w.:@/-]{1,200}")
_ZERO = re.compile(r"\s*0*\.?0*\s*")
_DEEPEST = 8
_json_text = per_value(json.dumps)


@dataclass(frozen=True, slots=True)
class ModelUsage:
    """What one model used, in one call or in several. The fields are those of `Consumption`."""

    tokens: Tokens = field(default_factory=Tokens)
    model: str | None = None  # None is the model of the run or call
    provider: str | None = None
    extras: Mapping[Extra, int] = field(default_factory=dict)
    unknown: tuple[str, ...] = ()
    calls: int | None = None  # how many calls the counts add up, if that is known

    def wire(self) -> dict[str, str | int]:
        names = {"model": self.model, "provider": self.provider, "model_calls": self.calls}
        return compact(names | {"extras": extras_text(self.extras)}) | self.tokens.reported()


class UsageColumns(NamedTuple):
    """Several models' usage as the columns of one `Consumption`."""

    tokens: Tokens
    extras: str | None
    unknown_usage: str | None
    usage_by_model: str | None


def extras_text(extras: Mapping[Extra, int | None]) -> str | None:
    """Return the value of `Consumption.extras`."""
    used = {name: count for name in sorted(extras) if (count := extras[name])}
    return _json_text(used) if used else None


def extra_counts(text: str | None) -> dict[Extra, int]:
    return dict(json.loads(text)) if text else {}


def unknown_text(names: Iterable[str]) -> str | None:
    """Return the value of `Consumption.unknown_usage`."""
    return ",".join(sorted(set(names))) or None


def unknown_names(text: str | None) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()


def usage_columns(parts: Sequence[ModelUsage]) -> UsageColumns:
    """Return the sum of these parts, and the parts themselves where the sum can't be priced."""
    extras = Counter[Extra]()
    for part in parts:
        extras.update(part.extras)
    split = len(parts) > 1 or any(part.model or (part.calls or 1) > 1 for part in parts)
    return UsageColumns(
        sum((part.tokens for part in parts), Tokens()),
        extras_text(extras),
        unknown_text(name for part in parts for name in part.unknown),
        _json_text([part.wire() for part in parts]) if split else None,
    )


def unknown_fields(usage: Mapping[str, object], known: Collection[str]) -> tuple[str, ...]:
    """Return the dotted names of the fields that hold something and aren't `known`.

    `known` names each field that is priced, part of another count, or free. The items of a list go
    by the list's name, and an object is known only field by field. Null, zero, false and empty
    text hold nothing.
    """
    names = {name for name, value in _leaves(usage) if name not in known and _holds(value)}
    return tuple(sorted(names))


def _leaves(
    value: object, path: tuple[str, ...] = (), depth: int = 0
) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping) and depth < _DEEPEST:
        for key, item in value.items():
            # The name is shown and stored, and a key with other marks may be private text.
            name = key if isinstance(key, str) and _FIELD_NAME.fullmatch(key) else "?"
            yield from _leaves(item, (*path, name), depth + 1)
    elif isinstance(value, list | tuple) and depth < _DEEPEST:
        for item in value:
            yield from _leaves(item, path, depth + 1)
    else:
        yield ".".join(path), value


def _holds(value: object) -> bool:
    if isinstance(value, int | float | Decimal | None):
        return bool(value)
    return not (isinstance(value, str) and matches(_ZERO, value))


# What follows reads a provider's response against lists of known fields.
# A known field is priced, is part of another count, or is free. Any other is named as unknown.
# A logger may keep the provider's own usage beside a copy in its own words.
USAGE_KEYS = ("usage_raw", "usage", "usageMetadata", "usage_metadata")
_SEARCHES = ("server_tool_use.web_search_requests", "server_tool_use_details.web_search_requests")


def _media(prompt: str, answer: str) -> dict[Extra, tuple[str, ...]]:
    return {
        "web_searches": (*_SEARCHES, f"{prompt}.web_search_requests"),
        "input_audio_tokens": (f"{prompt}.audio_tokens",),
        "input_image_tokens": (f"{prompt}.image_tokens",),
        "input_video_tokens": (f"{prompt}.video_tokens",),
        "cached_audio_tokens": (f"{prompt}.cached_tokens_details.audio_tokens",),
        "cached_image_tokens": (f"{prompt}.cached_tokens_details.image_tokens",),
        "output_audio_tokens": (f"{answer}.audio_tokens",),
        "output_image_tokens": (f"{answer}.image_tokens",),
        "output_video_tokens": (f"{answer}.video_tokens",),
    }


def _inside(prompt: str, answer: str) -> set[str]:
    return {
        *(f"{prompt}.text_tokens", f"{prompt}.cached_tokens_details.text_tokens"),
        f"{prompt}.cache_write_tokens_details.ttl_30m_tokens",  # the lifetime of the listed rate
        f"{answer}.text_tokens",
        *(f"{answer}.accepted_prediction_tokens", f"{answer}.rejected_prediction_tokens"),
    }


_CHAT = "prompt_tokens_details", "completion_tokens_details"
_RESPONSES = "input_tokens_details", "output_tokens_details"
_EXTRAS: dict[Shape, dict[Extra, tuple[str, ...]]] = {
    "openai_chat": _media(*_CHAT),
    "openai_responses": _media(*_RESPONSES),
    "anthropic": {"web_searches": _SEARCHES},
}
_FREE_ANYWHERE = {
    *TIER_FIELDS,
    "inference_geo",
    *("server_tool_use.web_fetch_requests", "server_tool_use.tool_search_requests"),
    # What a gateway says that the same usage cost.
    *("cost", "is_byok", "estimated_cost", "cost_in_usd_ticks"),
    *(
        f"cost_details.upstream_inference{part}_cost"
        for part in ("", "_prompt", "_completions", "_input", "_output")
    ),
}
_FREE: dict[Shape, set[str]] = {
    "openai_chat": {
        *_inside(*_CHAT),
        "prompt_cache_miss_tokens",
        "prompt_tokens_details.cache_creation_token_details.ephemeral_5m_input_tokens",
        "cache_creation.ephemeral_5m_input_tokens",
        *("queue_time", "prompt_time", "completion_time", "total_time"),  # Groq's, in seconds
    },
    "openai_responses": _inside(*_RESPONSES),
    "anthropic": set(),
}
_KNOWN = {
    shape: _FREE_ANYWHERE.union(free, *FIELDS[shape].values(), *_EXTRAS[shape].values())
    for shape, free in _FREE.items()
}
_ITERATION = _KNOWN["anthropic"].difference(TIER_FIELDS) | {"type", "model"}
_NO_CREDIT = {f"fallback_credit.status.{key}" for key in ("type", "reason", "remove_to_redeem")}

_GEMINI_MEDIA: dict[str, dict[str, Extra]] = {
    "prompt_tokens_details": {
        "audio": "input_audio_tokens",
        "image": "input_image_tokens",
        "video": "input_video_tokens",
    },
    "cache_tokens_details": {
        "audio": "cached_audio_tokens",
        "image": "cached_image_tokens",
        "video": "cached_video_tokens",
    },
    "candidates_tokens_details": {
        "audio": "output_audio_tokens",
        "image": "output_image_tokens",
        "video": "output_video_tokens",
    },
}
_GEMINI_MEDIA["tool_use_prompt_tokens_details"] = _GEMINI_MEDIA["prompt_tokens_details"]
_GEMINI_TEXT = ("text", "document", "modality_unspecified")
_GEMINI_KNOWN = {
    spelling
    for name in (
        *GEMINI_FIELDS.values(),
        *TIER_FIELDS,
        *(f"{details}.{key}" for details in _GEMINI_MEDIA for key in ("modality", "token_count")),
    )
    for spelling in (name, re.sub("_(.)", lambda found: found[1].upper(), name))
}
_GEMINI_OTHER_GROUNDING = {
    *("image_search_queries", "retrieval_queries", "google_maps_widget_context_token")
}
# Tools of the Responses API that the caller runs, or that cost only their tokens.
_FREE_CALLS = {
    *("function_call", "custom_tool_call", "computer_call", "local_shell_call"),
    *("apply_patch_call", "mcp_call", "tool_search_call"),
}


@dataclass(frozen=True)
class ResponseUsage:
    parts: tuple[ModelUsage, ...]  # the answering model's first
    price_tier: str | None = None
    region: str | None = None


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _snake(value: object) -> Json:
    """Return one of Gemini's objects in its Python SDK's spelling."""
    return {to_snake(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def _with(part: ModelUsage, *unknown: str, **extras: int) -> ModelUsage:
    counts: dict[Any, int] = {**part.extras, **{name: n for name, n in extras.items() if n}}
    return replace(part, extras=counts, unknown=(*part.unknown, *unknown))


def _plain(shape: Shape, usage: Mapping[str, Any], known: set[str]) -> ModelUsage:
    extras = {
        name: count
        for name, paths in _EXTRAS[shape].items()
        if paths[0].partition(".")[0] in usage or name == "web_searches"
        if (count := count_among((value_at(usage, path) for path in paths), name))
    }
    unknown = unknown_fields(usage, known)
    if uses_own_key(usage):
        unknown += ("is_byok",)  # the gateway's fee comes on top of the tokens' price
    return ModelUsage(tokens_of(shape, usage), extras=extras, unknown=unknown, calls=1)


def _anthropic(usage: Mapping[str, Any]) -> Iterator[ModelUsage]:
    """Yield the top-level counts, then each iteration that is charged and that they leave out."""
    steps = _objects(usage.get("iterations"))
    top = {key: value for key, value in usage.items() if key != "iterations" or not steps}
    unredeemed = value_at(usage, "fallback_credit.status.type") == "not_applied"
    main = _plain("anthropic", top, _KNOWN["anthropic"] | (_NO_CREDIT if unredeemed else set()))
    fallback = next((s.get("model") for s in steps if s.get("type") == "fallback_message"), None)
    included, others, unknown = list[ModelUsage](), list[ModelUsage](), list[str]()
    for step in steps:
        part, kind, model = _plain("anthropic", step, _ITERATION), step.get("type"), None
        unknown += (f"iterations.{name}" for name in part.unknown)
        if isinstance(named := step.get("model"), str) and matches(_MODEL_NAME, named):
            model = named
        declined = kind == "message" and fallback and model != fallback
        if kind in ("message", "fallback_message") and not declined:
            included.append(part)
        elif (
            kind == "compaction"
            or (kind == "advisor_message" and model)
            or (declined and model and part.tokens.output_tokens)
        ):
            others.append(replace(part, model=model, unknown=()))
        else:  # an attempt that was declined before any output is charged only in some cases
            unknown.append("iterations.declined" if declined else "iterations.type")
    if sum(part.tokens.total_tokens or 0 for part in included) > (main.tokens.total_tokens or 0):
        unknown.append("iterations")
    yield replace(_with(main, *unknown), calls=len(included) or 1)
    yield from (part for part in others if part.tokens.reported())


def _gemini(usage: Mapping[str, Any]) -> ModelUsage:
    extras, named = Counter[Extra](), _snake(usage)
    unknown = list(unknown_fields(usage, _GEMINI_KNOWN))
    for details, media in _GEMINI_MEDIA.items():
        for entry in map(_snake, _objects(named.get(details))):
            medium = str(entry.get("modality") or "text").lower()
            count = count_of(entry.get("token_count"), details) or 0
            if medium in media:
                extras[media[medium]] += count
            elif count and medium not in _GEMINI_TEXT:
                unknown.append(f"{details}.modality")
    return ModelUsage(tokens_of("gemini", usage), extras=+extras, unknown=tuple(unknown), calls=1)


def _with_grounding(part: ModelUsage, response: Json) -> ModelUsage:
    queries, unknown = set[str](), list[str]()
    for candidate in map(_snake, _objects(response.get("candidates"))):
        grounding = _snake(candidate.get("grounding_metadata"))
        if isinstance(asked := grounding.get("web_search_queries"), list):
            queries.update(map(str, filter(None, asked)))
        unknown += (f"grounding_metadata.{k}" for k in _GEMINI_OTHER_GROUNDING if grounding.get(k))
        if grounding.get("grounding_chunks") and not asked:
            unknown.append("grounding_metadata.grounding_chunks")
    # Before Gemini 3, a grounded prompt is one charge however many searches it made.
    model = str(first_at(response, ("modelVersion", "model_version", "model")))
    searches = min(len(queries), 1) if re.search(r"gemini-[12]\b", model) else len(queries)
    return _with(part, *unknown, web_searches=searches)


def _with_hosted_tools(part: ModelUsage, response: Json) -> ModelUsage:
    kinds = Counter[str]()
    for item in _objects(response.get("output")):
        if value_at(item, "action.type") not in ("open_page", "find", "find_in_page"):
            local = value_at(item, "environment.type") in (None, "local")
            kind = str(item.get("type"))
            kinds["local_shell_call" if kind == "shell_call" and local else kind] += 1
    searches, files = kinds.pop("web_search_call", 0), kinds.pop("file_search_call", 0)
    billable = count_of(value_at(response, "tool_usage.web_search.num_requests"), "web searches")
    searches = part.extras.get("web_searches") or (searches if billable is None else billable)
    stated = {
        "output": {k: n for k, n in kinds.items() if k.endswith("_call") and k not in _FREE_CALLS},
        "tool_usage": response.get("tool_usage"),
    }
    unknown = unknown_fields(stated, {"tool_usage.web_search.num_requests"})
    # With a model that doesn't reason, the preview tool costs more than the listed rate.
    preview = any("search_preview" in str(t.get("type")) for t in _objects(response.get("tools")))
    if searches and preview and "gpt-4" in str(response.get("model")):
        unknown += ("tools.web_search_preview",)
    return _with(part, *unknown, web_searches=searches, file_searches=files)


def _with_tools(shape: Shape, part: ModelUsage, response: Json) -> ModelUsage:
    """Return the usage with the charges that only the rest of the response shows."""
    if shape == "gemini":
        return _with_grounding(part, response)
    if shape == "openai_responses":
        part = _with_hosted_tools(part, response)
    if first_at(response, ("container", "delta.container")):
        part = _with(part, "container")
    if response.get("stop_reason") == "refusal" and not part.tokens.output_tokens:
        part = _with(part, REFUSAL)
    notes = (value_at(c, "message.annotations") for c in _objects(response.get("choices")))
    cited = any(note.get("type") == "url_citation" for each in notes for note in _objects(each))
    searching = cited or SEARCH_MODEL.search(str(response.get("model")))
    return _with(part, "web_search") if searching and "web_searches" not in part.extras else part


def read_usage(shape: Shape, usage: Json, response: Json | None = None) -> ResponseUsage:
    """Return what a usage object states, with what the response around it adds.

    Raises `UsageError` for counts that are malformed or contradict each other.
    """
    response = response or {}
    if shape == "anthropic":
        main, *others = _anthropic(usage)
    else:
        main = _gemini(usage) if shape == "gemini" else _plain(shape, usage, _KNOWN[shape])
        others = []
    tiers = (layer.get(name) for layer in (usage, response) for name in TIER_FIELDS)
    return ResponseUsage(
        (_with_tools(shape, main, response), *others),
        price_tier(*tiers),
        region_of(usage.get("inference_geo")),
    )
