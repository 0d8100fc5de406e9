"""Where rates come from: the user's table, then what the list said before, then the list."""

from dataclasses import dataclass, field
from datetime import date, time
from typing import Any

from ruhroh_assets.core.contract import Json, require
from ruhroh_assets.prices.price_list import listed_quote
from ruhroh_assets.prices.rates import Item, Quote, Quotes, wire_quotes
from ruhroh_assets.prices.table import PriceTable, parse_rates

_VERSION = "ruhroh_assets_kept_rates_v1"


@dataclass(frozen=True)
class RateBook:
    table: PriceTable = field(default_factory=PriceTable)
    kept: Quotes = field(default_factory=dict)  # each answer of the list, "no price" included

    def quote(self, item: Item, day: date | None) -> Quote:
        if own := self.table.quote(item):
            return own
        if (item, day) not in self.kept:
            self.kept[item, day] = listed_quote(item, day)
        return self.kept[item, day]


def kept_document(kept: Quotes) -> Json:
    return {"version": _VERSION, "quotes": wire_quotes(kept)}


def parse_kept(document: Any, file: str) -> Quotes:
    require(document["version"] == _VERSION, "is in another format")
    kept: Quotes = {}
    for entry in document["quotes"]:
        item = Item(entry["model"], entry.get("provider"), entry.get("tier"))
        rates = parse_rates(entry["rates"], file, item.model) if "rates" in entry else None
        later = tuple(
            (time.fromisoformat(start), parse_rates(own, file, item.model))
            for start, own in entry.get("later", {}).items()
        )
        for day in entry["days"]:
            key = item, None if day == "undated" else date.fromisoformat(day)
            kept[key] = Quote(entry["source"], entry.get("matched"), rates, later)
    return kept
