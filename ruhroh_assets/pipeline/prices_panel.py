"""The rates behind an estimate, and what had none, for people."""

from collections.abc import Iterator

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.prices.amounts import NO_MODEL, NO_TOKENS
from ruhroh_assets.prices.table import TABLE
from ruhroh_assets.study.product import Figures


def source_names(prices: Json) -> str:
    """`prices` is from `PricedUsage.explain`. Empty where nothing was priced."""
    sources = sorted({entry["source"] for entry in prices["rates"]}, key=TABLE.__ne__)
    return listed(map(_source, sources))


def _source(source: str) -> str:
    return "your table" if source == TABLE else source


def _item(entry: Json) -> str:
    return "@".join(filter(None, [entry["model"], entry.get("tier")]))


def _rates(rates: Json) -> str:
    own = ", ".join(f"{name} {rate}" for name, rate in rates.items() if name != "above")
    tiers = rates.get("above", {}).items()
    return own + "".join(f"; above {int(size):,} tokens: {_rates(tier)}" for size, tier in tiers)


def _row(entry: Json) -> list[str]:
    later = entry.get("later", {}).items()
    rates = [_rates(entry["rates"]), *(f"from {at[:5]} UTC: {_rates(own)}" for at, own in later)]
    dates = [day for day in entry["days"] if day != "undated"]
    period = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
    days = ", ".join(filter(None, [period, *entry["days"][len(dates) :]]))
    return [_item(entry), entry["matched"], _source(entry["source"]), days, "; ".join(rates)]


def rates_table(prices: Json) -> Figures:
    columns = ["Model", "Priced as", "From", "Days", "USD per million tokens"]
    return Figures("Rates", columns, list(map(_row, prices["rates"])))


def price_notes(prices: Json, where: str) -> Iterator[str]:
    """`where` says how to give a table."""
    by_reason: dict[str, dict[str, None]] = {}
    for entry in prices["unpriced"]:
        if entry["reason"] not in (NO_TOKENS, NO_MODEL):
            host = f" ({entry['provider']})" if "provider" in entry else ""
            by_reason.setdefault(entry["reason"], {})[_item(entry) + host] = None
    for reason, models in by_reason.items():
        yield f"{reason[0].upper()}{reason[1:]} for {listed(models, 10)}."
    if by_reason:
        yield f"Give your own rates {where}."
    if prices["unused"]:
        yield f"Nothing here was priced at your rates for {listed(prices['unused'])}."
    if runs := prices["cacheless"]:
        yield f"Priced as if nothing was cached: {counted(runs, 'run')} without a cache count."
