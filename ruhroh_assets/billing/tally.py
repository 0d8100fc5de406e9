"""What a list of joins adds up to. It builds a reconciliation's totals, and it checks them."""

import decimal
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

from ruhroh_assets.billing.vocabulary import MATCH_CLASSES, UNRESOLVED
from ruhroh_assets.core.money import EXACT

# Billing v1 is specified in doubles, added left to right.
N = TypeVar("N", float, Decimal)


class Part(NamedTuple, Generic[N]):
    """The part of a row that one join assigns. Only an allocated row has several."""

    row: str
    match_class: str
    currency: str
    kind: str
    source: N
    assigned: N


@dataclass
class CurrencyTotals(Generic[N]):
    source: N
    assigned: N
    by_match_class: dict[str, N]
    by_kind: dict[str, N]

    @property
    def difference(self) -> N:
        with decimal.localcontext(EXACT):
            return self.assigned - self.source


@dataclass(frozen=True)
class Tally(Generic[N]):
    currencies: dict[str, CurrencyTotals[N]]
    rows: dict[str, int]  # by match class
    unassigned: dict[str, N]  # what is left of each row that its parts don't sum to

    @property
    def coverage(self) -> dict[str, int]:
        return {f"{name}Rows": count for name, count in self.rows.items()}

    @property
    def unresolved(self) -> int:
        return sum(self.rows[name] for name in UNRESOLVED)


def tally(parts: Iterable[Part[N]], kinds: Sequence[str], zero: N) -> Tally[N]:
    currencies: dict[str, CurrencyTotals[N]] = {}
    rows: dict[str, int] = dict.fromkeys(MATCH_CLASSES, 0)
    left: dict[str, N] = {}
    with decimal.localcontext(EXACT):
        for row, match_class, currency, kind, source, assigned in parts:
            if currency not in currencies:
                currencies[currency] = CurrencyTotals(
                    zero, zero, dict.fromkeys(rows, zero), dict.fromkeys(kinds, zero)
                )
            totals = currencies[currency]
            if row not in left:
                left[row] = source
                totals.source += source
                rows[match_class] += 1
            left[row] -= assigned
            totals.assigned += assigned
            totals.by_match_class[match_class] += assigned
            totals.by_kind[kind] += assigned
    unassigned = {row: amount for row, amount in left.items() if amount}
    return Tally(dict(sorted(currencies.items())), rows, unassigned)
