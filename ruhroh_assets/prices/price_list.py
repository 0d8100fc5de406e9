"""Rates and model names from the list that genai-prices bundles."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache

import genai_prices
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from ruhroh_assets.prices.rates import Rates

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


def canonical_model(name: str, provider: str | None = None) -> tuple[str, str] | None:
    """The list's provider and model id for an API name or a display name."""
    found = _find(name, provider)
    return (found[0].id, found[1].id) if found else None


def listed_rates(
    name: str, provider: str | None = None, at: datetime | None = None, tier: str | None = None
) -> Rates | None:
    """None for a model, or a price tier, that the list has no rates for.

    The list matches some names by prefix: record `canonical_model` beside the rates.
    """
    if not (found := _find(name, provider)):
        return None
    model, at, context = found[1], at or _UNDATED, {}
    if tier:
        # The library would silently give standard rates for a tier that it lacks.
        context = {
            key: tier
            for variant in model.price_variants or ()
            if variant.constraint is None or variant.constraint.active(at)
            for key, value in variant.when.items()
            if value == tier
        }
        if not context:
            return None
    prices = model.get_prices(at, context)
    tiered = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
    starts = sorted({step.start for price in tiered for step in price.tiers})
    rates = _rates(prices, 0, tuple((start, _rates(prices, start + 1)) for start in starts))
    return None if rates.input is None and rates.output is None else rates


def _rates(prices: ModelPrice, prompt: int, above: tuple[tuple[int, Rates], ...] = ()) -> Rates:
    def rate(key: str) -> Decimal | None:
        price: Decimal | TieredPrices | None = getattr(prices, key)
        if isinstance(price, TieredPrices):
            return next((t.price for t in reversed(price.tiers) if prompt > t.start), price.base)
        return price

    return Rates(
        **{name: rate(key) for name, key in _PRICE_KEYS.items()},
        per_call=(rate("requests_kcount") or Decimal()).scaleb(-3),
        long_context=above,
    )


@lru_cache(maxsize=4096)
def _find(name: str, provider: str | None) -> tuple[Provider, ModelInfo] | None:
    snapshot, name = get_snapshot(), name.strip()
    prefix, _, rest = name.partition("/")
    if rest and (named := find_provider_by_id(snapshot.providers, prefix)):
        host = find_provider_by_id(snapshot.providers, provider) if provider else named
        if host is named:
            name, provider = rest, named.id
    if " " not in name:
        with suppress(LookupError):
            return snapshot.find_provider_model(name, None, provider, None)
    # A display name is its maker's, unless the source says who served the model.
    with suppress(LookupError):
        host = snapshot.find_provider(_slug(name), provider, None)
        if model := _display_names(host.id).get(_slug(name)):
            return host, model
    return None


@cache
def _display_names(provider: str) -> dict[str, ModelInfo]:
    models = get_snapshot().find_provider(None, provider, None).models
    return {_slug(m.name): m for m in models if m.name} | {_slug(m.id): m for m in models}


def _slug(name: str) -> str:
    return re.sub(r"[\s._-]+", "-", name.lower())
