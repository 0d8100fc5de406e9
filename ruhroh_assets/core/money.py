"""Exact money. An amount is a `Decimal` in memory and decimal text at rest, never a float."""

import decimal
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Literal

from ruhroh_assets.core.contract import Coverage

CostBasis = Literal["billed", "metered", "estimated", "manual", "legacy"]
PUBLISHABLE_BASES: tuple[CostBasis, ...] = ("billed", "metered")
# Python's default context rounds at 28 digits. This one adds and multiplies without rounding.
EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_QUOTIENT = decimal.Context(prec=12)


def money_text(amount: Decimal) -> str:
    """Return canonical text: no exponent, plus sign, padding zeros or `-0`."""
    return format(amount.normalize(EXACT), "f") if amount else "0"


def exact_sum(amounts: Iterable[Decimal]) -> Decimal:
    with decimal.localcontext(EXACT):
        return sum(amounts, Decimal())


def per_unit(amount: Decimal, units: int | Decimal) -> Decimal:
    """Return the quotient to 12 significant digits. Totals are exact; a ratio can't be."""
    return _QUOTIENT.divide(amount, units)


def totals_by_currency(amounts: Iterable[tuple[str, Decimal]]) -> dict[str, Decimal]:
    """Return each currency's exact total. Currencies are never converted or added together."""
    totals: dict[str, Decimal] = {}
    for currency, amount in amounts:
        totals[currency] = EXACT.add(totals.get(currency, 0), amount)
    return dict(sorted(totals.items()))


def totals_text(totals: Mapping[str, Decimal]) -> dict[str, str]:
    return {currency: money_text(amount) for currency, amount in sorted(totals.items())}


def show_money(amount: Decimal, currency: str) -> str:
    """Return the amount for a person: in cents, or to three significant digits below 1."""
    places = max(2, 2 - amount.adjusted()) if amount else 2
    return f"{amount:,.{min(places, 12)}f} {currency}"


def show_total(amounts: Mapping[str, Decimal] | Mapping[str, str], *, whole: bool = True) -> str:
    """Return each currency's amount, marked if it is a lower bound. Without any it is empty."""
    text = " + ".join(show_money(Decimal(amount), code) for code, amount in amounts.items())
    return text if whole or not text else f"≥ {text}"


def show_cost(amounts: Mapping[str, Decimal] | Mapping[str, str], coverage: Coverage) -> str:
    """Return a total, marked as a lower bound or as a figure that may be too high."""
    if coverage == "unknown" and amounts:
        return f"{show_total(amounts)} (may be too high)"
    return show_total(amounts, whole=coverage == "complete")
