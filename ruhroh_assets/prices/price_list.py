"""Rates and model names from the list that genai-prices bundles.

Only its data is used. Its own sums give zero, or the standard rate, wherever it lacks a rate.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache, lru_cache

import genai_prices
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import (
    ModelInfo,
    ModelPrice,
    Provider,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

from ruhroh_assets.core.time import as_utc
from ruhroh_assets.prices.rates import Item, Quote, Rates

LIST_VERSION = f"genai-prices {genai_prices.__version__}"
# Undated usage pays the list's newest rates as of noon UTC, whatever today's date is.
_UNDATED = datetime(9000, 1, 1, 12, tzinfo=UTC)
_PRICE_KEYS = {
    "input": "input_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write_5m": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "output": "output_mtok",
    "reasoning": "output_reasoning_mtok",
}
# How OpenTelemetry's and LiteLLM's names for a provider start, where the list misreads them.
_HOSTS = {"gcp": "google", "az": "azure", "azure": "azure", "x": "x-ai", "fireworks": "fireworks"}


def canonical_model(name: str, provider: str | None = None) -> tuple[str, str] | None:
    """The list's provider and model id for an API name or a display name."""
    found = _find(name, provider)
    return (found[0].id, found[1].id) if found else None


def canonical_provider(name: str) -> str | None:
    """The list's id for a provider, such as `google` for `vertex_ai`."""
    return host.id if (host := _host(name)) else None


@lru_cache(maxsize=256)
def provider_at(url: str) -> str | None:
    """The list's id for the provider that serves this URL."""
    return next((p.id for p in get_snapshot().providers if re.match(p.api_pattern, url)), None)


def listed_context(item: Item) -> int | None:
    """The model's context window, in tokens."""
    found = _find(item.model, item.provider)
    return found[1].context_window if found else None


def listed_quote(item: Item, day: date | None) -> Quote:
    """The list matches some names by prefix, so the quote says which model it took."""
    if not (found := _find(item.model, item.provider)):
        return Quote(LIST_VERSION)
    host, model = found
    unpriced = Quote(LIST_VERSION, f"{host.id}/{model.id}")
    # A host may borrow a maker's standard rates. That says nothing of the host's other tiers.
    if item.tier and not any(model is own for own in host.models):
        return unpriced
    starts = _changes_in_a_day(model)
    moments = [datetime.combine(day, start, UTC) for start in starts] if day else [_UNDATED]
    periods = [rates for at in moments if (rates := _rates_at(model, item.tier, at))]
    if len(periods) < len(moments):
        return unpriced
    later = tuple(zip(starts[1:], periods[1:], strict=False))
    return Quote(LIST_VERSION, unpriced.matched, periods[0], later)


def _changes_in_a_day(model: ModelInfo) -> list[time]:
    """Midnight, and each UTC time at which peak hours start or end."""
    prices = model.prices if isinstance(model.prices, list) else []
    rules = [p.constraint for p in prices] + [v.constraint for v in model.price_variants or ()]
    hours = (rule for rule in rules if isinstance(rule, TimeOfDateConstraint))
    bounds = (datetime.combine(_UNDATED, t) for h in hours for t in (h.start_time, h.end_time))
    return sorted({time(), *(as_utc(bound).time() for bound in bounds)})


def _rates_at(model: ModelInfo, tier: str | None, at: datetime) -> Rates | None:
    standard = _rates(model.get_prices(at))
    if not tier:
        return standard
    variants = [v for v in model.price_variants or () if list(v.when.values()) == [tier]]
    if active := [v for v in variants if v.constraint is None or v.constraint.active(at)]:
        return _rates(model.get_prices(at, {key: tier for v in active for key in v.when}))
    # The list dates most tiers from when it began to record them, long after they were offered.
    # They hold for earlier calls too, as far back as the standard rates are the same.
    dated = [v.constraint for v in variants if isinstance(v.constraint, StartDateConstraint)]
    if not dated:
        return None
    first = datetime.combine(min(rule.start_date for rule in dated), at.timetz())
    return _rates_at(model, tier, first) if _rates(model.get_prices(first)) == standard else None


def _rates(prices: ModelPrice) -> Rates | None:
    tiered = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
    starts = sorted({step.start for price in tiered for step in price.tiers})
    rates = _for_prompt(prices, 0, tuple((n, _for_prompt(prices, n + 1)) for n in starts))
    return None if rates.input is None and rates.output is None else rates


def _for_prompt(
    prices: ModelPrice, prompt: int, above: tuple[tuple[int, Rates], ...] = ()
) -> Rates:
    def rate(key: str) -> Decimal | None:
        price: Decimal | TieredPrices | None = getattr(prices, key)
        if isinstance(price, TieredPrices):
            return next((t.price for t in reversed(price.tiers) if prompt > t.start), price.base)
        return price

    rates = {name: rate(key) for name, key in _PRICE_KEYS.items()}
    if rates["cached_input"] is not None and rates["cache_write_5m"] is None:
        rates["cache_write_5m"] = rates["input"]  # a cache that charges nothing extra to fill
    per_call = (rate("requests_kcount") or Decimal()).scaleb(-3)
    return Rates(**rates, per_call=per_call, long_context=above)


def _host(name: str) -> Provider | None:
    stem = re.split(r"[._]", name.lower())[0]
    return find_provider_by_id(get_snapshot().providers, _HOSTS.get(stem, name))


@lru_cache(maxsize=4096)
def _find(name: str, provider: str | None) -> tuple[Provider, ModelInfo] | None:
    snapshot, name = get_snapshot(), name.strip().removeprefix("models/")
    host = _host(provider) if provider else None
    if provider and not host and provider.lower() != "litellm":
        return None  # another host's rates would be a guess
    prefix, _, rest = name.partition("/")
    if rest and (named := _host(prefix)) and (host is None or host is named):
        name, host = rest, named
    host_id = host.id if host else None
    if " " not in name:
        with suppress(LookupError):
            return snapshot.find_provider_model(name, None, host_id, None)
    # A display name is its maker's, unless the source says who served the model.
    with suppress(LookupError):
        host = snapshot.find_provider(_slug(name), host_id, None)
        if model := _display_names(host.id).get(_slug(name)):
            return host, model
    return None


@cache
def _display_names(provider: str) -> dict[str, ModelInfo]:
    models = get_snapshot().find_provider(None, provider, None).models
    return {_slug(m.name): m for m in models if m.name} | {_slug(m.id): m for m in models}


def _slug(name: str) -> str:
    return re.sub(r"[\s._-]+", "-", name.lower())
