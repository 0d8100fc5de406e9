"""Rates and model names from the list that genai-prices bundles, and the rates that are kept.

Only its data is used. Its own sums give zero, or the standard rate, wherever it lacks a rate.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, TypedDict

import genai_prices
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import (
    ClauseAnd,
    ClauseContains,
    ClauseEndsWith,
    ClauseEquals,
    ClauseOr,
    ClauseRegex,
    ClauseStartsWith,
    MatchLogic,
    ModelInfo,
    ModelPrice,
    Provider,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

from ruhroh_assets.core.contract import require
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.prices.rates import (
    Item,
    PriceTable,
    Quote,
    QuoteEntry,
    Quotes,
    Rates,
    parse_rates,
    wire_quotes,
)
from ruhroh_assets.technical.model_usage import Extra

LIST_VERSION = f"genai-prices {genai_prices.__version__}"
_KEPT_VERSION, _FIRST_VERSION = "ruhroh_assets_kept_rates_v2", "ruhroh_assets_kept_rates_v1"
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
_EXTRA_KEYS: dict[Extra, str] = {
    "web_searches": "web_searches_kcount",
    "file_searches": "storage_searches_kcount",
    "input_audio_tokens": "input_audio_mtok",
    "input_image_tokens": "input_image_mtok",
    "input_video_tokens": "input_video_mtok",
    "cached_audio_tokens": "cache_audio_read_mtok",
    "cached_image_tokens": "cache_image_read_mtok",
    "cached_video_tokens": "cache_video_read_mtok",
    "output_audio_tokens": "output_audio_mtok",
    "output_image_tokens": "output_image_mtok",
    "output_video_tokens": "output_video_mtok",
}
_TIER_KEYS = ("processing", "service_tier", "speed")
# The list lacks this: https://platform.claude.com/docs/en/manage-claude/data-residency
_REGIONS = {"anthropic": (("us", Decimal("1.1")),)}
# How OpenTelemetry's and LiteLLM's names for a provider start, where the list misreads them.
_HOSTS = {"gcp": "google", "az": "azure", "azure": "azure", "x": "x-ai", "fireworks": "fireworks"}
_MONTH, _DAY = "(0[1-9]|1[0-2])", "[0-3][0-9]"
_DATES = rf"20\d\d-?\d\d-?\d\d|{_MONTH}-?{_DAY}|{_MONTH}-20\d\d|2\d{_MONTH}|00\d"
# A snapshot, Bedrock's version, Claude Code's mark of the long window, and Azure's of a fine-tune.
_VERSION = re.compile(rf"([-@]({_DATES}|latest|default)|(-v\d)?:\d|-v1|@\d{{8}}|\[1m\]|\.ft-.*)+$")
# Bedrock's prefix for a geography. The list has an entry of its own where that changes the price.
_GEOGRAPHY = re.compile(r"^((us|eu|apac|au|jp|ca|in)\.)?(anthropic\.)?")
_FINE_TUNE = re.compile(r"^(ft:[^:]+):.*")


def slug(name: str) -> str:
    return re.sub(r"[\s._-]+", "-", name.lower())


def _stem(name: str) -> str:
    """Return a name without its path, its version, or the owner of a fine-tune."""
    name = _FINE_TUNE.sub(r"\1", _GEOGRAPHY.sub("", name.lower().rpartition("/")[2]))
    return slug(_VERSION.sub("", name.rstrip("-@:")))


def _aliases(clause: MatchLogic, name: str) -> Iterator[str]:
    match clause:
        case ClauseOr(or_=inner) | ClauseAnd(and_=inner):
            yield from (alias for each in inner for alias in _aliases(each, name))
        case (
            ClauseEquals(equals=text)
            | ClauseStartsWith(starts_with=text)
            | ClauseEndsWith(ends_with=text)
            | ClauseContains(contains=text)
        ):
            yield text
        case ClauseRegex(regex=pattern) if not re.search(r"(?<!\\)\.[*+]", pattern):
            # A pattern names only the text that it spells out.
            if found := re.search(pattern, name):
                yield found[0]


def _names_exactly(name: str, model: ModelInfo) -> bool:
    """Return whether the name is the model's id or an alias, but for a date or version."""
    return _stem(name) in map(_stem, (model.id, *_aliases(model.match, name.lower())))


def canonical_model(name: str, provider: str | None = None) -> tuple[str, str] | None:
    """Return the list's provider and model id for an API name or a display name."""
    found = _find(name, provider)
    return (found[0].id, found[1].id) if found else None


def canonical_provider(name: str) -> str | None:
    """Return the list's id for a provider, such as `google` for `vertex_ai`."""
    return host.id if (host := _host(name)) else None


@lru_cache(maxsize=256)
def provider_at(url: str) -> str | None:
    """Return the list's id for the provider that serves this URL."""
    return next((p.id for p in get_snapshot().providers if re.match(p.api_pattern, url)), None)


def listed_context(item: Item) -> int | None:
    """Return the model's context window, in tokens."""
    found = _find(item.model, item.provider)
    return found[1].context_window if found else None


def listed_quote(item: Item, day: date | None) -> Quote:
    """Return the item's rates, or else any listed name that is like its own."""
    if not (found := _find(item.model, item.provider)):
        like = _find(item.model, item.provider, exactly=False)
        return Quote(LIST_VERSION, near=like and f"{like[0].id}/{like[1].id}")
    host, model = found
    unpriced = Quote(LIST_VERSION, f"{host.id}/{model.id}")
    # A host may borrow a maker's standard rates. That says nothing of the host's other tiers.
    if item.tier and not any(model is hosted for hosted in host.models):
        return unpriced
    starts = _changes_in_a_day(model)
    moments = [datetime.combine(day, start, UTC) for start in starts] if day else [_UNDATED]
    periods = [rates for at in moments if (rates := _rates_at(model, item.tier, at))]
    if len(periods) < len(moments):
        return unpriced
    periods = [_on_host(rates, host) for rates in periods]
    later = tuple(zip(starts[1:], periods[1:], strict=False))
    return replace(unpriced, rates=periods[0], later=later, varies=not day and _varies(model))


def _varies(model: ModelInfo) -> bool:
    """Return whether the day or the hour changes what ordinary input or output costs."""
    periods = model.prices if isinstance(model.prices, list) else []
    return len({(r.input, r.output) for r in (_for_prompt(p.prices, 0) for p in periods)}) > 1


def _on_host(rates: Rates, host: Provider) -> Rates:
    """Return the rates with what the list leaves unsaid about this provider."""
    extras = dict(rates.extras)
    if host.id == "google" and "input_audio_tokens" not in extras:  # one rate for every medium
        audio: dict[Extra, Decimal | None]
        audio = {"input_audio_tokens": rates.input, "cached_audio_tokens": rates.cached_input}
        extras |= {name: rate for name, rate in audio.items() if rate is not None}
    return replace(
        rates,
        extras=tuple(sorted(extras.items())),
        regions=_REGIONS.get(host.id, ()),
        long_context=tuple((n, _on_host(longer, host)) for n, longer in rates.long_context),
    )


def _changes_in_a_day(model: ModelInfo) -> list[time]:
    """Return midnight, and each UTC time at which peak hours start or end."""
    prices = model.prices if isinstance(model.prices, list) else []
    rules = [p.constraint for p in prices] + [v.constraint for v in model.price_variants or ()]
    hours = (rule for rule in rules if isinstance(rule, TimeOfDateConstraint))
    bounds = (datetime.combine(_UNDATED, t) for h in hours for t in (h.start_time, h.end_time))
    return sorted({time(), *(as_utc(bound).time() for bound in bounds)})


def _rates_at(model: ModelInfo, tier: str | None, at: datetime) -> Rates | None:
    standard = _rates(model.get_prices(at))
    if not tier:
        return standard
    asked = [{key: tier} for key in _TIER_KEYS]
    variants = [v for v in model.price_variants or () if v.when in asked]
    if active := [v for v in variants if v.constraint is None or v.constraint.active(at)]:
        return _rates(model.get_prices(at, {key: tier for v in active for key in v.when}))
    # The list dates most tiers from when it began to record them, long after they were offered.
    # They hold for earlier calls too, as far back as the standard rates are the same.
    dated = [v.constraint for v in variants if isinstance(v.constraint, StartDateConstraint)]
    if not dated:
        return None
    first = datetime.combine(min(rule.start_date for rule in dated), at.timetz())
    then = _rates(model.get_prices(first))
    same = then and standard and then.for_text() == standard.for_text()
    return _rates_at(model, tier, first) if same else None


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
    extras = tuple(
        (name, price.scaleb(-3) if key.endswith("_kcount") else price)
        for name, key in sorted(_EXTRA_KEYS.items())
        if (price := rate(key)) is not None
    )
    return Rates(**rates, per_call=per_call, extras=extras, regions=(), long_context=above)


def _host(name: str) -> Provider | None:
    stem = re.split(r"[._]", name.lower())[0]
    return find_provider_by_id(get_snapshot().providers, _HOSTS.get(stem, name))


@lru_cache(maxsize=4096)
def _find(
    name: str, provider: str | None, exactly: bool = True
) -> tuple[Provider, ModelInfo] | None:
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
            found = snapshot.find_provider_model(name, None, host_id, None)
            if not exactly or _names_exactly(name, found[1]):
                return found
    # A display name is its maker's, unless the source says who served the model.
    with suppress(LookupError):
        host = snapshot.find_provider(slug(name), host_id, None)
        if model := _display_names(host.id).get(slug(name)):
            return host, model
    return None


@cache
def _display_names(provider: str) -> dict[str, ModelInfo]:
    models = get_snapshot().find_provider(None, provider, None).models
    return {slug(m.name): m for m in models if m.name} | {slug(m.id): m for m in models}


@dataclass(frozen=True)
class RateBook:
    """Where rates come from: the user's table, then what the list said before, then the list."""

    table: PriceTable = field(default_factory=PriceTable)
    kept: Quotes = field(default_factory=dict)  # each answer of the list, "no price" included

    def quote(self, item: Item, day: date | None) -> Quote:
        if stated := self.table.quote(item, day):
            return stated
        if (item, day) not in self.kept:
            self.kept[item, day] = listed_quote(item, day)
        return self.kept[item, day]


class KeptRates(TypedDict):
    version: str
    quotes: list[QuoteEntry]


def kept_document(kept: Quotes) -> KeptRates:
    return {"version": _KEPT_VERSION, "quotes": wire_quotes(kept)}


def parse_kept(document: Any, file: str) -> Quotes:
    """Read the rates that a window has kept, in this format or the first."""
    require(document["version"] in (_KEPT_VERSION, _FIRST_VERSION), "is in another format")
    kept: Quotes = {}
    for entry in document["quotes"]:
        item = Item(entry["model"], entry.get("provider"), entry.get("tier"))
        rates = parse_rates(entry["rates"], file, item.model) if "rates" in entry else None
        later = tuple(
            (time.fromisoformat(start), parse_rates(stated, file, item.model))
            for start, stated in entry.get("later", {}).items()
        )
        for day in entry["days"]:
            key = item, None if day == "undated" else date.fromisoformat(day)
            quote = Quote(entry["source"], entry.get("matched"), rates, later, entry.get("near"))
            kept[key] = replace(quote, varies=entry.get("varies", False))
            if document["version"] == _FIRST_VERSION:
                kept[key] = _upgraded(kept[key], listed_quote(*key))
    return kept


def _upgraded(kept: Quote, listed: Quote) -> Quote:
    """Return a quote of the first format, which took siblings' rates and had only those of text."""
    if kept.matched and listed.near:
        return Quote(kept.source, near=kept.matched)
    text = listed.for_text()
    if kept.rates and (kept.rates, kept.later) == (text.rates, text.later):
        return replace(listed, source=kept.source)
    return replace(kept, varies=listed.varies)
