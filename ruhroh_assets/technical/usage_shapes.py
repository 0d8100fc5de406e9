"""Providers' usage as our token fields, where input has the cache and output the reasoning."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any, Literal

from pydantic.alias_generators import to_snake

from ruhroh_assets.core.folding import per_value
from ruhroh_assets.core.money import exact_sum

Shape = Literal["openai_chat", "openai_responses", "anthropic", "gemini"]
MAX_TOKENS = 10**12
_STANDARD_TIERS = {
    *("", "auto", "default", "standard", "standard_only", "on_demand"),
    *("unspecified", "traffic_type_unspecified", "service_tier_unspecified"),
}
TIER_FIELDS = ("speed", "service_tier", "serviceTier", "trafficType", "traffic_type")
_ANYWHERE = {"", "global", "not_available"}


class UsageError(ValueError):
    """Counts that can't be used. The text names a field of ours, and never quotes a value."""

    def __init__(self, problem: str, remedy: str = "Correct the record, or remove it.") -> None:
        super().__init__(problem)
        self.problem, self.remedy = problem, remedy


@dataclass(frozen=True, slots=True)
class Tokens:
    """Token counts, named as in `Consumption`. `None` is not reported, which is never zero."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None

    def reported(self) -> dict[str, int]:
        return {name: n for name in TOKEN_FIELDS if (n := getattr(self, name)) is not None}

    @property
    def unexplained(self) -> int:
        """How far the stated total is above input plus output."""
        if self.input_tokens is None or self.output_tokens is None:
            return 0
        return (self.total_tokens or 0) - self.input_tokens - self.output_tokens

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*(_sum(getattr(self, n), getattr(other, n)) for n in TOKEN_FIELDS))

    def beyond(self, other: "Tokens") -> "Tokens":
        """Return what these counts have that `other` lacks."""
        known = other.reported()
        return Tokens(**{k: max(n - known.get(k, 0), 0) for k, n in self.reported().items()})


TOKEN_FIELDS = tuple(field.name for field in fields(Tokens))
# The counts that a source may state. The 5-minute writes only serve to complete the others.
COUNTS = (*TOKEN_FIELDS, "cache_write_5m_tokens")

FIELDS: dict[Shape, dict[str, tuple[str, ...]]] = {
    "openai_chat": {
        "input_tokens": ("prompt_tokens",),
        # The later names are those of DeepSeek, of LiteLLM and of other compatible servers.
        "cached_input_tokens": (
            "prompt_tokens_details.cached_tokens",
            "prompt_cache_hit_tokens",
            "cache_read_input_tokens",
            "cached_tokens",
            "num_cached_tokens",
        ),
        "cache_write_tokens": (
            "prompt_tokens_details.cache_write_tokens",
            "prompt_tokens_details.cache_creation_tokens",
            "cache_creation_input_tokens",
        ),
        "cache_write_1h_tokens": (
            "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
            "cache_creation.ephemeral_1h_input_tokens",
        ),
        "output_tokens": ("completion_tokens",),
        "reasoning_tokens": ("completion_tokens_details.reasoning_tokens", "reasoning_tokens"),
        "total_tokens": ("total_tokens",),
    },
    "openai_responses": {
        "input_tokens": ("input_tokens",),
        "cached_input_tokens": ("input_tokens_details.cached_tokens",),
        "cache_write_tokens": ("input_tokens_details.cache_write_tokens",),
        "output_tokens": ("output_tokens",),
        "reasoning_tokens": ("output_tokens_details.reasoning_tokens",),
        "total_tokens": ("total_tokens",),
    },
    "anthropic": {
        "input_tokens": ("input_tokens",),
        "cached_input_tokens": ("cache_read_input_tokens",),
        "cache_write_tokens": ("cache_creation_input_tokens",),
        "cache_write_5m_tokens": ("cache_creation.ephemeral_5m_input_tokens",),
        "cache_write_1h_tokens": ("cache_creation.ephemeral_1h_input_tokens",),
        "output_tokens": ("output_tokens",),
        "reasoning_tokens": ("output_tokens_details.thinking_tokens",),
        "total_tokens": ("total_tokens",),  # added by gateways
    },
}
_ANTHROPIC_CACHE = {"cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation"}
GEMINI_FIELDS = {
    "input_tokens": "prompt_token_count",
    "tool_tokens": "tool_use_prompt_token_count",
    "cached_input_tokens": "cached_content_token_count",
    "output_tokens": "candidates_token_count",
    "reasoning_tokens": "thoughts_token_count",
    "total_tokens": "total_token_count",
}


def value_at(record: Any, path: str) -> Any:
    """Return the value at a dotted path, or None. A key may have dots, and a list takes numbers."""
    if isinstance(record, list):
        record = {str(index): item for index, item in enumerate(record)}
    if not isinstance(record, dict):
        return None
    if path in record:
        return record[path]
    dot = -1
    while (dot := path.find(".", dot + 1)) >= 0:
        if path[:dot] in record:
            return value_at(record[path[:dot]], path[dot + 1 :])
    return None


def first_at(record: Any, paths: Iterable[str]) -> Any:
    for path in paths:
        if (value := value_at(record, path)) is not None:
            return value
    return None


def _sum(*counts: int | None) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known[1:], known[0]) if known else None


@per_value
def _number(value: object, name: str) -> Decimal | None:
    if value is None or value == "":
        return None
    try:
        number = Decimal(str(value) if isinstance(value, int | float | str | Decimal) else "")
        if 0 <= number <= MAX_TOKENS and number.adjusted() > -100:
            return number
    except ArithmeticError:
        pass
    raise UsageError(f"has {name} that is not a number from 0 to {MAX_TOKENS:,}")


def count_of(value: object, name: str) -> int | None:
    if value is None:
        return None
    if isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= MAX_TOKENS:
        return value
    return _whole_number(value, name)


@per_value
def _whole_number(value: object, name: str) -> int | None:
    number = _number(value, f"a count of {name}")
    # As text, 2.000 is two in some countries and two thousand in others.
    if number is not None and (number % 1 or (isinstance(value, str) and value[-4:-3] == ".")):
        raise UsageError(f"has a count of {name} that is not a plain whole number")
    return None if number is None else int(number)


def count_among(values: Iterable[object], name: str) -> int | None:
    """Return one count that has several names. A gateway writes zero under the unused ones."""
    stated = (count_of(value, name) for value in values if value is not None)
    counts = [count for count in stated if count is not None]
    return next(filter(None, counts[:-1]), counts[-1]) if counts else None


def amount_of(value: object) -> Decimal | None:
    """Return a cost, exact if the JSON was parsed with `Decimal`, or a float's shortest digits."""
    return _number(value, "a cost")


def _inside(part: int, whole: int | None, gaps: tuple[int, ...], gap: int | None) -> bool | None:
    """Return whether the counts themselves show that `part` is within `whole`."""
    if not part or whole is None:
        return True
    if part > whole or gap in gaps:
        return False
    return True if gap == 0 else None


def settle(
    stated: Mapping[str, object],
    *,
    cache_inside: bool | None,
    reasoning_inside: bool | None,
    usually_inside: bool = False,
) -> Tokens:
    """Return stated `COUNTS` as `Tokens`.

    Where it isn't declared that a part is inside its whole, the counts must show it, by their total
    or by a part above its whole. Failing that it is an error, unless the format has a convention.
    """
    counts = {name: count_of(stated.get(name), name) for name in COUNTS}
    if not any(counts.values()):
        return Tokens()  # no call is free of tokens: these zeros stand for "not recorded"
    given, read, written, hour, output, thought, total, minutes = counts.values()
    lifetimes = _sum(minutes, hour)
    if written and (lifetimes or 0) > written:
        raise UsageError("has more cache writes by lifetime than in all")
    written = written or _sum(written, lifetimes)
    cache, reasoning = _sum(read, written) or 0, thought or 0
    gap = None if None in (given, output) or not total else total - (given or 0) - (output or 0)
    if cache_inside is None:
        cache_inside = _inside(cache, given, (cache, cache + reasoning), gap)
    if reasoning_inside is None:
        gap = gap - cache if gap and gap >= cache and cache_inside is False else gap
        reasoning_inside = _inside(reasoning, output, (reasoning, cache + reasoning), gap)
    for inside, setting, doubt in (
        (cache_inside, "input_includes_cache", "its input includes the cached tokens"),
        (reasoning_inside, "output_includes_reasoning", "its output includes the reasoning"),
    ):
        if inside is None and not usually_inside:
            remedy = f"Set `{setting}` to true or false on this source."
            raise UsageError(f"doesn't show whether {doubt}", remedy)
    if cache_inside is False and given is not None:
        given += cache
    if reasoning_inside is False and output is not None:
        output += reasoning
    if given is not None and cache > given:
        raise UsageError("has more cached tokens than the input that should include them")
    if output is not None and reasoning > output:
        raise UsageError("has more reasoning tokens than the output that should include them")
    if given is not None and output is not None:
        total = max(total or 0, given + output)
    return Tokens(given, read, written, hour, output, thought, total or None)


def shape_of(usage: Mapping[str, Any]) -> Shape | None:
    """Return the shape that has these field names, or None if `input_tokens` is ambiguous."""
    if "prompt_tokens" in usage:
        return "openai_chat"
    if "promptTokenCount" in usage or "prompt_token_count" in usage:
        return "gemini"
    if "input_tokens" not in usage:
        return None
    if usage.keys() & _ANTHROPIC_CACHE:
        return None if "input_tokens_details" in usage else "anthropic"
    # Without any part, both meanings agree.
    parts = any(word in key for key in usage for word in ("cach", "reason", "think", "_token_"))
    return "openai_responses" if "input_tokens_details" in usage or not parts else None


def _gemini(usage: Mapping[str, Any]) -> Tokens:
    named = {to_snake(key): value for key, value in usage.items()}  # the Python SDK's spelling
    counts = {name: count_of(named.get(key), name) for name, key in GEMINI_FIELDS.items()}
    counts["input_tokens"] = _sum(counts["input_tokens"], counts["tool_tokens"])
    if counts["output_tokens"] is None and (counts["total_tokens"] or counts["reasoning_tokens"]):
        counts["output_tokens"] = 0  # Gemini leaves a zero out
    return settle(counts, cache_inside=True, reasoning_inside=False)


def tokens_of(shape: Shape, usage: Mapping[str, Any]) -> Tokens:
    """Return a usage's counts. Raises `UsageError` if they are malformed or contradictory."""
    if shape == "gemini":
        return _gemini(usage)
    stated = {
        name: count_among((value_at(usage, path) for path in paths), name)
        for name, paths in FIELDS[shape].items()
    }
    if shape != "anthropic":
        if shape == "openai_chat" and stated["output_tokens"] is None:
            embedding = stated["input_tokens"] == stated["total_tokens"]
            stated["output_tokens"] = 0 if embedding else None
        # Some servers of OpenAI's shapes put reasoning beside the output, as their total shows,
        # and one that passes on Anthropic's names may pass on their meaning.
        inside = None if usage.keys() & _ANTHROPIC_CACHE else True
        return settle(stated, cache_inside=inside, reasoning_inside=None, usually_inside=True)
    tokens = settle(stated, cache_inside=False, reasoning_inside=True)
    steps = usage.get("iterations")
    for step in steps if isinstance(steps, list) else ():
        if value_at(step, "type") == "compaction":  # charged, but not in the top-level counts
            tokens += tokens_of(shape, step | {"iterations": None})
    return tokens


def _label(value: object) -> str:
    """Return a tier or a region as it is stored. Anything but a short name may be private text."""
    text = "" if value is None else str(value).strip().lower()
    return text if re.fullmatch(r"[a-z0-9_+-]{0,40}", text) else "other"


def price_tier(*stated: object) -> str | None:
    """Return the tier that a `speed`, `service_tier` or traffic type names, known to us or not.

    None is the standard tier. Two at once are joined by `+`, since neither's rates then hold.
    """
    labels = (_label(text) for text in stated if text is not None)
    names = {name.removeprefix("on_demand_") for label in labels for name in label.split("+")}
    return "+".join(sorted(names - _STANDARD_TIERS)) or None


def region_of(stated: object) -> str | None:
    """Return the region that inference was pinned to, as in `inference_geo`, or None."""
    return None if (name := _label(stated)) in _ANYWHERE else name


def tier_of(usage: Mapping[str, Any]) -> str | None:
    return price_tier(*map(usage.get, TIER_FIELDS))


def uses_own_key(usage: Mapping[str, Any]) -> bool:
    """Return whether OpenRouter's `cost` is only its fee, because the provider bills the user."""
    if (stated := usage.get("is_byok")) is not None:
        return str(stated).lower() not in ("false", "0")
    if "cost_details" not in usage:
        return False
    upstream = amount_of(value_at(usage, "cost_details.upstream_inference_cost"))
    return (upstream or 0) > (amount_of(usage.get("cost")) or 0)


def openrouter_cost(
    usage: Mapping[str, Any],
) -> tuple[Decimal, Literal["metered", "estimated"]] | None:
    """Return a call's cost in USD. With the user's own key, the provider's part is estimated."""
    charge = amount_of(usage.get("cost"))
    if charge is None:
        return None
    if not uses_own_key(usage):
        return charge, "metered"
    upstream = amount_of(value_at(usage, "cost_details.upstream_inference_cost"))
    return None if not upstream else (exact_sum([charge, upstream]), "estimated")
