"""The user's own price table: a model's name to its rates, in USD per million tokens."""

from decimal import Decimal, InvalidOperation
from typing import Any

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.prices.rates import RATE_NAMES, Rates

_KEYS = ", ".join(RATE_NAMES)
_LIMIT = 30  # digits on either side of the point, so that exact sums stay small


def parse_table(document: object, file: str) -> dict[str, Rates]:
    if not isinstance(document, dict):
        remedy = 'Write it as {"MODEL": {"in": 2, "out": 10}}.'
        raise InputError(Fault(file, None, "it is not a table of prices", remedy))
    return {str(model): parse_rates(rates, file, str(model)) for model, rates in document.items()}


def parse_rates(entry: object, file: str, place: str) -> Rates:
    """The reverse of `Rates.as_json`."""

    def refuse(problem: str, remedy: str) -> InputError:
        return InputError(Fault(file, place, problem, remedy))

    def amount(key: str, value: object) -> Decimal:
        try:
            rate = Decimal(str(value))
        except InvalidOperation:
            rate = Decimal("NaN")
        if not rate.is_finite() or rate < 0 or abs(rate.adjusted()) > _LIMIT:
            raise refuse(f"`{key}` is not a price", "Write a number of 0 or more, such as 2.5.")
        return rate

    if not isinstance(entry, dict):
        raise refuse("it has no rates", f"Give it an object with any of {_KEYS}.")
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        if key not in (*RATE_NAMES, "perCall", "above"):
            raise refuse(f"`{key}` is not a known rate", f"Use {_KEYS}, perCall or above.")
        if value is None:
            continue
        if key != "above":
            fields[RATE_NAMES.get(key, "per_call")] = amount(key, value)
        elif isinstance(value, dict) and all(_is_tier(*tier) for tier in value.items()):
            fields["long_context"] = tuple(
                (int(size), parse_rates(value[size], file, f"{place}, above {size}"))
                for size in sorted(value, key=int)
            )
        else:
            remedy = 'Write it as {"200000": {"in": 4, "out": 15}}.'
            raise refuse("`above` does not map prompt sizes to rates", remedy)
    return Rates(**fields)


def _is_tier(size: object, rates: object) -> bool:
    counted = str(size).isdecimal() and len(str(size)) <= _LIMIT
    return counted and isinstance(rates, dict) and "above" not in rates
