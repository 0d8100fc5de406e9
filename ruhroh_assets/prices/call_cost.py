"""What one call costs. It loads no table library, so an agent can call it."""

import decimal
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import NamedTuple

from ruhroh_assets.core.contract import Coverage, Json
from ruhroh_assets.core.money import EXACT, exact_sum
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.prices.price_list import RateBook
from ruhroh_assets.prices.rates import EXTRA_NAMES, Item, Quote, Rates
from ruhroh_assets.technical.model_usage import (
    NO_CACHE_COUNT,
    NO_CACHE_LIFETIME,
    NO_FINAL_OUTPUT,
    REFUSAL,
    USAGE_KEYS,
    Extra,
    ModelUsage,
    read_usage,
)
from ruhroh_assets.technical.usage_shapes import Shape, Tokens, first_at, price_tier

# What is paid for, by the name of its rate in a price table.
BUCKETS = ("in", "cachedIn", "cacheWrite5m", "cacheWrite1h", "out", "reasoning", "perCall")


class Doubt(NamedTuple):
    """Why a cost is not complete. It is a lower bound unless it may be too high."""

    reason: str
    too_high: bool = False


CACHELESS = Doubt("no count of cached tokens", too_high=True)
UNDATED = Doubt("no date, at rates that vary", too_high=True)
LONG_PROMPTS = Doubt("no size for each prompt, where long ones cost more")
UNEXPLAINED = Doubt("a `total_tokens` above input plus output")
LIFETIMES = Doubt("no lifetime for cache writes")
UNFINISHED = Doubt(NO_FINAL_OUTPUT)
SEARCH_FEES = Doubt("unpriced usage in `web_search`")
_REFUSED = Doubt("a refusal that may not be charged", too_high=True)
_OVERLAP = Doubt("audio, image or video tokens that don't fit in their counts", too_high=True)

_TABLE_NAMES = {extra: name for name, extra in EXTRA_NAMES.items()}
_SAVING = re.compile(r"(?i)cached|cache[\w.]*(read|hit)|discount|credit|refund|saved")
_FEES: tuple[Extra, ...] = ("web_searches", "file_searches")
_INPUTS: tuple[tuple[Extra, Extra], ...] = (
    ("input_audio_tokens", "cached_audio_tokens"),
    ("input_image_tokens", "cached_image_tokens"),
    ("input_video_tokens", "cached_video_tokens"),
)
_OUTPUTS: tuple[Extra, ...] = ("output_audio_tokens", "output_image_tokens", "output_video_tokens")


def _second(clock: time) -> int:
    return clock.hour * 3600 + clock.minute * 60 + clock.second


def steps_of(quote: Quote) -> list[tuple[int, int, Rates]]:
    """Return the rates with the second of the day and the prompt size that each starts at.

    The last that fits applies.
    """
    periods = [(time(), quote.rates), *quote.later] if quote.rates else []
    return [
        (_second(start), above, step)
        for start, rates in periods
        for above, step in [(-1, rates), *rates.long_context]
    ]


def unit_prices(rates: Rates) -> list[Decimal | None]:
    """Return the price of one of each bucket."""
    reasoning = rates.output if rates.reasoning is None else rates.reasoning
    cache = rates.cached_input, rates.cache_write_5m, rates.cache_write_1h
    millions = rates.input, *cache, rates.output, reasoning
    each = (None if rate is None else rate.scaleb(-6, EXACT) for rate in millions)
    return [*each, rates.per_call]


def rates_for(quote: Quote, prompt: int, at: datetime) -> Rates | None:
    """Return the rates at that hour for a prompt of that size."""
    second = _second(as_utc(at).time())
    fitting = [step for start, above, step in steps_of(quote) if second >= start and prompt > above]
    return fitting[-1] if fitting and fitting[-1] != Rates() else None


def call_cost(quote: Quote, tokens: Tokens, at: datetime, calls: int = 1) -> Decimal | None:
    """Return exact USD with every token as text. `response_cost` adds what else is charged.

    None where a count or a needed rate is missing, or the counts contradict.
    """
    given, output = tokens.input_tokens, tokens.output_tokens
    if given is None or output is None:
        return None
    if (rates := rates_for(quote, given if calls == 1 else 0, at)) is None:
        return None
    read, hour = tokens.cached_input_tokens or 0, tokens.cache_write_1h_tokens or 0
    written = hour if tokens.cache_write_tokens is None else tokens.cache_write_tokens
    thought = tokens.reasoning_tokens or 0
    counts = given - read - written, read, written - hour, hour, output - thought, thought, calls
    bought = [(n, price) for n, price in zip(counts, unit_prices(rates), strict=True) if n]
    amounts = [EXACT.multiply(n, price) for n, price in bought if n > 0 and price is not None]
    return exact_sum(amounts) if len(amounts) == len(bought) else None


def most_cost(quote: Quote, given: int, output: int, *, hour_cache: bool) -> Decimal | None:
    """Return the most that a call within these counts can cost, at any hour and with any cache."""
    bounds = []
    for _, above, rates in steps_of(quote):
        if given <= above:
            continue
        plain, read, minutes, hour, said, thought, fee = unit_prices(rates)
        if plain is None or (output and said is None) or (hour_cache and hour is None):
            return None
        dearest_in = max(p or 0 for p in (plain, read, minutes, hour if hour_cache else None))
        dearest_out = max(said or 0, thought or 0)
        sides = EXACT.multiply(given, dearest_in), EXACT.multiply(output, dearest_out)
        bounds.append(exact_sum([*sides, fee or Decimal()]))
    return max(bounds, default=None)


def cache_is_cheaper(rates: Rates) -> bool:
    return rates.cached_input is not None and rates.cached_input < (rates.input or 0)


def unknown_doubts(names: Iterable[str], rates: Rates) -> Iterator[Doubt]:
    """Yield a doubt for each name in `unknown_usage` that could change the cost at these rates."""
    for name in names:
        if name == NO_CACHE_COUNT:
            yield from [CACHELESS] * cache_is_cheaper(rates)
        elif name == NO_CACHE_LIFETIME:
            yield from [LIFETIMES] * (rates.cache_write_1h not in (None, rates.cache_write_5m))
        elif name == NO_FINAL_OUTPUT:
            yield UNFINISHED
        elif name == REFUSAL:
            yield _REFUSED
        else:
            yield Doubt(f"unpriced usage in `{name}`", too_high=bool(_SAVING.search(name)))


def _media(usage: ModelUsage, rates: Rates) -> Iterator[tuple[dict[Extra, int], int, Decimal]]:
    """Yield each count's media tokens, its size, and the rate at which it was priced as text."""
    tokens, stated, listed = usage.tokens, usage.extras, dict(rates.extras)
    # Without a rate of their own, images and video in a prompt are ordinary input.
    inputs = [pair for pair in _INPUTS if pair[0] in listed or "audio" in pair[0]]
    read, written = tokens.cached_input_tokens or 0, tokens.cache_write_tokens or 0
    yield (
        {given: stated.get(given, 0) - stated.get(cached, 0) for given, cached in inputs},
        (tokens.input_tokens or 0) - read - written,
        rates.input or Decimal(),
    )
    yield {name: stated.get(name, 0) for _, name in inputs}, read, rates.cached_input or Decimal()
    said = (tokens.output_tokens or 0) - (tokens.reasoning_tokens or 0)
    yield {name: stated.get(name, 0) for name in _OUTPUTS}, said, rates.output or Decimal()


def surcharge(
    usage: ModelUsage, region: str | None, rates: Rates, plain: Decimal
) -> tuple[Decimal, list[Doubt]]:
    """Return what to add to `plain`, the cost with every token as text, and what has no rate.

    Whatever has no rate counts as free, so that the sum is a lower bound.
    """
    listed, doubts, added = dict(rates.extras), list[Doubt](), Decimal()

    def rate_of(name: Extra) -> Decimal:
        if name not in listed:
            doubts.append(Doubt(f"no `{_TABLE_NAMES[name]}` rate"))
        return listed.get(name, Decimal())

    with decimal.localcontext(EXACT):
        for media, room, text_rate in _media(usage, rates):
            if min(media.values()) < 0 or sum(media.values()) > room:
                doubts.append(_OVERLAP)
                continue
            for name, count in media.items():
                added += (count * (rate_of(name) - text_rate)).scaleb(-6) if count else 0
        if factor := dict(rates.regions).get(region or ""):
            added += (plain - rates.per_call * (usage.calls or 0) + added) * (factor - 1)
        elif region:
            doubts.append(Doubt(f"no rate for the region `{region}`"))
        added += sum(usage.extras[n] * rate_of(n) for n in _FEES if usage.extras.get(n))
    return added, doubts


@dataclass(frozen=True)
class ResponseCost:
    usd: Decimal | None  # of what could be priced
    coverage: Coverage  # `partial` is a lower bound, and `unknown` may be too high
    unknown: tuple[str, ...]  # the fields that aren't understood
    reasons: tuple[str, ...]  # why it is not complete


def _part_cost(
    part: ModelUsage, quote: Quote, region: str | None, at: datetime
) -> tuple[Decimal, list[Doubt]] | None:
    given = part.tokens.input_tokens or 0
    prompt = given if part.calls == 1 else 0
    rates, plain = rates_for(quote, prompt, at), call_cost(quote, part.tokens, at, part.calls or 1)
    if rates is None or plain is None:
        return None
    added, doubts = surcharge(part, region, rates, plain)
    doubts += unknown_doubts(part.unknown, rates)
    doubts += [LONG_PROMPTS] * (rates != rates_for(quote, given, at))
    doubts += [UNEXPLAINED] * (part.tokens.unexplained > 0)
    return exact_sum([plain, added]), doubts


def response_cost(
    shape: Shape,
    response: Json,
    book: RateBook,
    at: datetime,
    *,
    model: str | None = None,
    provider: str | None = None,
    batch: bool = False,
) -> ResponseCost:
    """Return the price of a response's usage, by the rules that price a log of it.

    `model` overrides the name in the response. Raises `UsageError` for malformed counts.
    """
    usage = first_at(response, USAGE_KEYS)
    stated = read_usage(shape, usage if isinstance(usage, dict) else {}, response)
    tier = price_tier("batch" if batch else None, stated.price_tier)
    model = model or str(first_at(response, ("model", "modelVersion", "model_version")))
    amounts, doubts = list[Decimal](), list[Doubt]()
    for part in stated.parts:
        quote = book.quote(item := Item(part.model or model, provider, tier), as_utc(at).date())
        if priced := _part_cost(part, quote, stated.region, at):
            amounts.append(priced[0])
            doubts += priced[1]
        else:
            doubts.append(Doubt(f"no price or no counts for `{item.model}`"))
    coverage: Coverage = "partial" if doubts else "complete"
    if any(doubt.too_high for doubt in doubts):
        coverage = "unknown"
    elif not any(part.tokens.reported() for part in stated.parts):
        coverage = "unavailable"
    return ResponseCost(
        exact_sum(amounts) if amounts else None,
        coverage,
        tuple(sorted({name for part in stated.parts for name in part.unknown})),
        tuple(dict.fromkeys(doubt.reason for doubt in doubts)),
    )
