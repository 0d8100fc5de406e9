"""Rates: what a model cost on a day, and the user's own table of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, time
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, TypeAlias, TypedDict

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.money import money_text
from ruhroh_assets.technical.model_usage import Extra

# The name of each rate in a price table, and in `Rates`.
RATE_NAMES = {
    "in": "input",
    "cachedIn": "cached_input",
    "cacheWrite5m": "cache_write_5m",
    "cacheWrite1h": "cache_write_1h",
    "out": "output",
    "reasoning": "reasoning",
}
# The same for `Rates.extras`. A search is in USD each.
EXTRA_NAMES: dict[str, Extra] = {
    "webSearch": "web_searches",
    "fileSearch": "file_searches",
    "audioIn": "input_audio_tokens",
    "imageIn": "input_image_tokens",
    "videoIn": "input_video_tokens",
    "cachedAudioIn": "cached_audio_tokens",
    "cachedImageIn": "cached_image_tokens",
    "cachedVideoIn": "cached_video_tokens",
    "audioOut": "output_audio_tokens",
    "imageOut": "output_image_tokens",
    "videoOut": "output_video_tokens",
}
TABLE = "table"
_KEYS = ", ".join(RATE_NAMES)
_DIGITS = 30  # on either side of the point, so that exact sums stay small
_MOST_TIERS = 20
_SNAPSHOT = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")

# Rates in the form of a price table: decimal text by name, with `regions` and `above` nested.
RateEntry: TypeAlias = dict[str, "str | dict[str, str] | dict[str, RateEntry]"]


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
    extras: tuple[tuple[Extra, Decimal], ...] = ()  # sorted
    regions: tuple[tuple[str, Decimal], ...] = ()  # sorted; what multiplies the price of tokens
    # Ascending. A prompt of more tokens than the threshold pays those rates for the whole call.
    long_context: tuple[tuple[int, "Rates"], ...] = ()

    def for_text(self) -> "Rates":
        """Return the rates without those of extras and regions."""
        longer = tuple((above, rates.for_text()) for above, rates in self.long_context)
        return replace(self, extras=(), regions=(), long_context=longer)

    def wire(self) -> RateEntry:
        known = {key: getattr(self, name) for key, name in RATE_NAMES.items()}
        known |= {key: dict(self.extras).get(name) for key, name in EXTRA_NAMES.items()}
        found: RateEntry = {k: money_text(rate) for k, rate in known.items() if rate is not None}
        if self.per_call:
            found["perCall"] = money_text(self.per_call)
        if self.regions:
            found["regions"] = {name: money_text(factor) for name, factor in self.regions}
        if self.long_context:
            found["above"] = {str(above): rates.wire() for above, rates in self.long_context}
        return found


class Item(NamedTuple):
    """What was bought, as the source names it."""

    model: str
    provider: str | None = None
    tier: str | None = None


@dataclass(frozen=True)
class Quote:
    """An item's rates on one UTC day, or that the source has none."""

    source: str  # "table", or the price list and its version
    matched: str | None = None  # the name that the source has it under
    rates: Rates | None = None  # from midnight
    later: tuple[tuple[time, Rates], ...] = ()  # ascending, where the hour changes the price
    near: str | None = None  # a listed model whose name is only like the item's
    varies: bool = False  # for undated usage: other days or hours have other rates

    def for_text(self) -> "Quote":
        later = tuple((start, rates.for_text()) for start, rates in self.later)
        return replace(self, rates=self.rates and self.rates.for_text(), later=later)


Quotes = dict[tuple[Item, date | None], Quote]  # `None` is undated usage


class ItemNames(TypedDict, total=False):
    model: str
    provider: str
    tier: str


def item_names(model: str | None, provider: str | None, tier: str | None) -> ItemNames:
    names = ItemNames()
    if model is not None:
        names["model"] = model
    if provider is not None:
        names["provider"] = provider
    if tier is not None:
        names["tier"] = tier
    return names


class _Terms(TypedDict, total=False):
    matched: str
    near: str
    rates: RateEntry
    later: dict[str, RateEntry]  # by the time of day that each starts at
    varies: bool


class QuoteEntry(ItemNames, _Terms):
    """An `Item` and its `Quote`, as documents have them."""

    source: str
    days: list[str]  # dates, or "undated"


def _terms(quote: Quote) -> _Terms:
    terms = _Terms()
    if quote.matched is not None:
        terms["matched"] = quote.matched
    if quote.near is not None:
        terms["near"] = quote.near
    if quote.rates:
        terms["rates"] = quote.rates.wire()
    if quote.later:
        terms["later"] = {start.isoformat(): rates.wire() for start, rates in quote.later}
    if quote.varies:
        terms["varies"] = True
    return terms


def wire_quotes(quotes: Quotes) -> list[QuoteEntry]:
    """Return an entry for each item and price, with its days."""
    days: dict[tuple[Item, Quote], list[str]] = {}
    for (item, day), quote in quotes.items():
        days.setdefault((item, quote), []).append(day.isoformat() if day else "undated")
    entries: list[QuoteEntry] = [
        {**item_names(*item), "source": quote.source, **_terms(quote), "days": sorted(its_days)}
        for (item, quote), its_days in days.items()
    ]
    return sorted(entries, key=lambda entry: (entry["model"], entry["days"], str(entry)))


# An entry's rates from each UTC day on, ascending. Without `from`, they start at `date.min`.
Periods = tuple[tuple[date, Rates], ...]


@dataclass(frozen=True)
class PriceTable:
    """The user's own rates, by model."""

    entries: dict[str, Periods] = field(default_factory=dict)  # by lowercase `model[@tier]`

    def quote(self, item: Item, day: date | None = None) -> Quote | None:
        """Return the table's rates if it names the model by that day. The list fills no gap.

        A log's name for a model may add a date or a provider to the name that a person writes.
        """
        given, suffix = item.model.strip().lower(), f"@{item.tier}" if item.tier else ""
        hosted = [f"{item.provider.lower()}/{given}"] if item.provider else []
        forms = [*hosted, given, given.rpartition("/")[2]]
        names = [name for form in forms for name in (form, _SNAPSHOT.sub("", form))]
        for name in names:
            if begun := self._begun(name + suffix, day):
                start, rates = begun[-1]
                return Quote(TABLE, name + suffix, rates, varies=not day and start > date.min)
        return next((Quote(TABLE, name) for name in names if self._begun(name, day)), None)

    def _begun(self, name: str, day: date | None) -> Periods:
        return tuple(entry for entry in self.entries.get(name, ()) if entry[0] <= (day or date.max))

    def unused(self, quotes: Iterable[Quote]) -> list[str]:
        """Return the entries that priced nothing, such as a misspelt name."""
        return sorted(self.entries.keys() - {q.matched for q in quotes if q.source == TABLE})


def parse_table(document: object, file: str, within: str = "") -> PriceTable:
    """Read a price table. `within` is its place in the file, if it is not all of it."""
    if not isinstance(document, dict) or not document:
        remedy = 'Write it as {"MODEL": {"in": 2, "out": 10}}, in USD per million tokens.'
        raise InputError(Fault(file, within or None, "is not a table of prices", remedy))
    entries: dict[str, Periods] = {}
    for model, entry in document.items():
        name, place = model.strip().lower(), f"{within}.{model[:100]}".removeprefix(".")
        if name in entries:
            raise InputError(Fault(file, place, "names a model a second time", "Keep one."))
        entries[name] = _periods(entry, file, place)
    return PriceTable(entries)


def _periods(entry: object, file: str, place: str) -> Periods:
    periods: dict[date, Rates] = {}
    for stated in entry if isinstance(entry, list) and entry else [entry]:
        rates = dict(stated) if isinstance(stated, dict) else {}
        try:
            start = date.fromisoformat(str(rates.pop("from", date.min)))
        except ValueError:
            remedy = "Write the first UTC day of these rates, such as 2026-07-01."
            raise InputError(Fault(file, place, "`from` is not a date", remedy)) from None
        if start in periods:
            remedy = "Give each its own `from` date. The first needs none."
            raise InputError(Fault(file, place, "has two sets of rates for one day", remedy))
        periods[start] = parse_rates(rates, file, place)
    return tuple(sorted(periods.items()))


def parse_rates(entry: object, file: str, place: str) -> Rates:
    """Read one set of rates, as `Rates.wire` writes them."""

    def refuse(problem: str, remedy: str) -> InputError:
        return InputError(Fault(file, place, problem, remedy))

    if not isinstance(entry, dict) or all(value is None for value in entry.values()):
        raise refuse("has no rates", f"Give it an object with any of {_KEYS}.")
    prices: dict[str, Decimal] = {}
    factors: dict[str, Decimal] = {}
    longer: list[tuple[int, Rates]] = []
    for key, value in entry.items():
        if key not in (*RATE_NAMES, *EXTRA_NAMES, "perCall", "regions", "above"):
            remedy = f"Use {_KEYS}, {', '.join(EXTRA_NAMES)}, regions, perCall or above."
            raise refuse(f"`{key[:40]}` is not a known rate", remedy)
        if value is None:
            continue
        if key == "regions":
            stated = value.items() if isinstance(value, dict) else ()
            factors = {name.lower(): _rate(factor) or Decimal() for name, factor in stated}
            if not (factors and all(factors.values())):
                raise refuse("`regions` does not map regions to factors", 'Write {"us": 1.1}.')
        elif key == "above":
            if not (isinstance(value, dict) and _are_tiers(value)):
                problem = f"`above` does not map up to {_MOST_TIERS} prompt sizes to rates"
                raise refuse(problem, 'Write it as {"200000": {"in": 4, "out": 15}}.')
            for size in sorted(value, key=int):
                longer.append((int(size), parse_rates(value[size], file, f"{place}, above {size}")))
        elif (rate := _rate(value)) is not None:
            prices[key] = rate
        else:
            remedy = "Write a plain number of 0 or more, such as 2.5, with no sign or comma."
            raise refuse(f"`{key}` is not a price", remedy)
    return Rates(
        **{name: prices.get(key) for key, name in RATE_NAMES.items()},
        per_call=prices.get("perCall", Decimal()),
        extras=tuple(sorted((name, prices[k]) for k, name in EXTRA_NAMES.items() if k in prices)),
        regions=tuple(sorted(factors.items())),
        long_context=tuple(longer),
    )


def _rate(value: object) -> Decimal | None:
    try:
        rate = Decimal(str(value))
    except InvalidOperation:
        return None
    exponent = rate.as_tuple().exponent  # a letter for NaN and infinity
    short = isinstance(exponent, int) and exponent >= -_DIGITS and rate.adjusted() < _DIGITS
    return rate if short and rate >= 0 else None


def _are_tiers(tiers: dict[str, Any]) -> bool:
    return len(tiers) <= _MOST_TIERS and all(
        re.fullmatch(r"[1-9][0-9]{0,14}", size) and isinstance(rates, dict) and "above" not in rates
        for size, rates in tiers.items()
    )
