"""The exact price of usage at given rates."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from ruhroh_assets.core.money import EXACT, exact_sum, money_text

# The name of each rate in a price table, and in `Rates`.
RATE_NAMES = {
    "in": "input",
    "cachedIn": "cached_input",
    "cacheWrite5m": "cache_write_5m",
    "cacheWrite1h": "cache_write_1h",
    "out": "output",
    "reasoning": "reasoning",
}


class Usage(Protocol):
    """Token counts as runs and spans hold them: the first of each group includes the rest."""

    input_tokens: int | None
    cached_input_tokens: int | None
    cache_write_tokens: int | None
    cache_write_1h_tokens: int | None

    output_tokens: int | None
    reasoning_tokens: int | None


@dataclass(frozen=True, kw_only=True)
class Rates:
    """USD per million tokens. `None` is unknown, and zero is a price."""

    input: Decimal | None = None
    cached_input: Decimal | None = None
    cache_write_5m: Decimal | None = None
    cache_write_1h: Decimal | None = None
    output: Decimal | None = None
    reasoning: Decimal | None = None  # only where it differs from `output`
    per_call: Decimal = Decimal()  # USD
    # Ascending. A prompt of more tokens than the threshold pays those rates for the whole call.
    long_context: tuple[tuple[int, "Rates"], ...] = ()

    def for_prompt(self, tokens: int) -> "Rates":
        return next((rates for above, rates in reversed(self.long_context) if tokens > above), self)

    def as_json(self) -> dict[str, Any]:
        known = {key: getattr(self, name) for key, name in RATE_NAMES.items()}
        found: dict[str, Any] = {k: money_text(v) for k, v in known.items() if v is not None}
        if self.per_call:
            found["perCall"] = money_text(self.per_call)
        if self.long_context:
            found["above"] = {str(above): rates.as_json() for above, rates in self.long_context}
        return found


def price_usage(usage: Usage, rates: Rates, *, calls: int | None = 1) -> Decimal | None:
    """The cost in USD, or None where a count or a needed rate is missing or counts conflict.

    Usage summed over several calls is not one prompt, so its mean prompt chooses the
    long-context tier. Where the number of calls is unknown, the base rates apply.
    """
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    if calls:
        rates = rates.for_prompt(-(-usage.input_tokens // calls))
    elif rates.per_call:
        return None
    read, written_1h = usage.cached_input_tokens or 0, usage.cache_write_1h_tokens or 0
    written = written_1h if usage.cache_write_tokens is None else usage.cache_write_tokens
    reasoning = 0 if rates.reasoning is None else usage.reasoning_tokens or 0
    parts = []
    for tokens, rate in (
        (usage.input_tokens - read - written, rates.input),
        (read, rates.cached_input),
        (written - written_1h, rates.cache_write_5m),
        (written_1h, rates.cache_write_1h),
        (usage.output_tokens - reasoning, rates.output),
        (reasoning, rates.reasoning),
    ):
        if tokens < 0 or (tokens and rate is None):
            return None
        parts.append(EXACT.multiply(rate or 0, tokens))
    return EXACT.fma(rates.per_call, calls or 0, exact_sum(parts).scaleb(-6, EXACT))
