"""The user's own price table: a model's name to its rates, in USD per million tokens."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.prices.rates import RATE_NAMES, Item, Quote, Rates

TABLE = "table"
_KEYS = ", ".join(RATE_NAMES)
_DIGITS = 30  # on either side of the point, so that exact sums stay small
_MOST_TIERS = 20
_SNAPSHOT = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")


@dataclass(frozen=True)
class PriceTable:
    entries: dict[str, Rates] = field(default_factory=dict)  # by lowercase `model` or `model@tier`

    def quote(self, item: Item) -> Quote | None:
        """None unless the table names the model. If it does, the list fills none of its gaps.

        A log's name for a model may add a date or a provider to the name that a person writes.
        """
        given, suffix = item.model.strip().lower(), f"@{item.tier}" if item.tier else ""
        hosted = [f"{item.provider.lower()}/{given}"] if item.provider else []
        forms = [*hosted, given, given.rpartition("/")[2]]
        names = [name for form in forms for name in (form, _SNAPSHOT.sub("", form))]
        for name in names:
            if name + suffix in self.entries:
                return Quote(TABLE, name + suffix, self.entries[name + suffix])
        return next((Quote(TABLE, name) for name in names if name in self.entries), None)

    def unused(self, quotes: Iterable[Quote]) -> list[str]:
        """A misspelt name would otherwise leave its model to the list, unnoticed."""
        return sorted(self.entries.keys() - {q.matched for q in quotes if q.source == TABLE})


def parse_table(document: object, file: str, within: str = "") -> PriceTable:
    """`within` is the table's place in the file, if it is not all of it."""
    if not isinstance(document, dict) or not document:
        remedy = 'Write it as {"MODEL": {"in": 2, "out": 10}}, in USD per million tokens.'
        raise InputError(Fault(file, within or None, "is not a table of prices", remedy))
    entries: dict[str, Rates] = {}
    for model, entry in document.items():
        name, place = model.strip().lower(), f"{within}.{model[:100]}".removeprefix(".")
        if name in entries:
            raise InputError(Fault(file, place, "names a model a second time", "Keep one."))
        entries[name] = parse_rates(entry, file, place)
    return PriceTable(entries)


def parse_rates(entry: object, file: str, place: str) -> Rates:
    """The reverse of `Rates.wire`."""

    def refuse(problem: str, remedy: str) -> InputError:
        return InputError(Fault(file, place, problem, remedy))

    if not isinstance(entry, dict) or all(value is None for value in entry.values()):
        raise refuse("has no rates", f"Give it an object with any of {_KEYS}.")
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        if key not in (*RATE_NAMES, "perCall", "above"):
            raise refuse(f"`{key[:40]}` is not a known rate", f"Use {_KEYS}, perCall or above.")
        if value is None:
            continue
        if key != "above":
            if (rate := _rate(value)) is None:
                remedy = "Write a plain number of 0 or more, such as 2.5, with no sign or comma."
                raise refuse(f"`{key}` is not a price", remedy)
            fields[RATE_NAMES.get(key, "per_call")] = rate
        elif isinstance(value, dict) and _are_tiers(value):
            fields["long_context"] = tuple(
                (int(size), parse_rates(value[size], file, f"{place}, above {size}"))
                for size in sorted(value, key=int)
            )
        else:
            remedy = 'Write it as {"200000": {"in": 4, "out": 15}}.'
            raise refuse(f"`above` does not map up to {_MOST_TIERS} prompt sizes to rates", remedy)
    return Rates(**fields)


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
