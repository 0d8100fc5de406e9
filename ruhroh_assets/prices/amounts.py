"""Tokens times rates for a whole table at once, in whole numbers, so that nothing is rounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.money import EXACT
from ruhroh_assets.core.tables import (
    Numbers,
    counts_of,
)
from ruhroh_assets.prices.call_cost import BUCKETS, steps_of, unit_prices
from ruhroh_assets.prices.rates import (
    Quote,
    Rates,
)
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS

NO_TOKENS, NO_MODEL = "no token counts", "no model name"
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Amounts:
    """USD, as whole numbers of 10 to the power of minus `places`."""

    units: Numbers  # 64-bit if their sum fits, or else Python's own integers
    places: int
    known: Numbers

    def summed(self, groups: Numbers, count: int) -> "Amounts":
        """Return each group's sum, known if any of its amounts is. Group -1 is left out."""
        units, known = np.zeros(count, self.units.dtype), np.zeros(count, bool)
        counted = self.known & (groups >= 0)
        np.add.at(units, groups[counted], self.units[counted])
        known[groups[counted]] = True
        return replace(self, units=units, known=known)

    def at(self, row: int) -> Decimal:
        return EXACT.scaleb(int(self.units[row]), -self.places)

    def text(self) -> pa.Array:
        """Return each amount as `money_text` writes it, or null."""
        wide = self.units.dtype == object
        whole = pa.array(list(map(str, self.units)) if wide else self.units, mask=~self.known)
        digits = pc.ascii_lpad(whole.cast(pa.string()), self.places + 1, "0")
        pointed = pc.binary_replace_slice(digits, -self.places, -self.places, ".")
        return pc.ascii_rtrim(pc.ascii_rtrim(pointed, "0"), ".")


class Bucket(NamedTuple):
    """One of the things that are paid for, in each row."""

    quantity: Numbers
    units: Numbers  # its part of the row's `Amounts`


def _choose_rates(
    usage: pa.Table, quotes: Sequence[Quote], quoted: Numbers
) -> tuple[list[Rates], Numbers]:
    """Return the distinct rates, and each row's among them. The first stands for no price."""
    steps, places = [steps_of(quote) for quote in quotes], {Rates(): 0}
    grid = np.full((max(map(len, steps), default=0), 3, len(quotes)), _SECONDS_A_DAY)
    for column, quote_steps in enumerate(steps):
        for level, (start, above, rates) in enumerate(quote_steps):
            grid[level, :, column] = start, above, places.setdefault(rates, len(places))
    second = counts_of(usage["started_at"]) // 10**6 % _SECONDS_A_DAY
    # Usage summed over several calls is not one prompt, so it pays the base rates.
    prompt = np.where(counts_of(usage["model_calls"]) == 1, counts_of(usage["input_tokens"]), 0)
    chosen = np.zeros(len(usage), np.int64)
    for starts, aboves, indices in grid:
        fits = (second >= starts[quoted]) & (prompt > aboves[quoted])
        chosen = np.where(fits, indices[quoted], chosen)
    return list(places), chosen


def _quantities(usage: pa.Table) -> list[Numbers]:
    """Return each bucket's quantities. Every token is in exactly one."""
    given, read, _, hour, output, reasoning, _ = (counts_of(usage[name]) for name in TOKEN_FIELDS)
    written = counts_of(pc.coalesce(usage["cache_write_tokens"], usage["cache_write_1h_tokens"]))
    calls = counts_of(usage["model_calls"])
    plain, said = given - read - written, output - reasoning
    return [plain, read, written - hour, hour, said, reasoning, calls]


class PricedRows(NamedTuple):
    amounts: Amounts
    gaps: pa.Array  # why a row has no cost
    buckets: dict[str, Bucket]
    rates: list[Rates]
    chosen: Numbers  # each row's place in `rates`

    def plus(self, added: Mapping[int, Decimal]) -> "PricedRows":
        """Return the rows with these amounts added to some, in a bucket of their own."""
        if not any(added.values()):
            return self
        exponents = (int(amount.normalize(EXACT).as_tuple().exponent) for amount in added.values())
        places = max(self.amounts.places, -min(exponents))
        scale = 10 ** (places - self.amounts.places)
        whole = [int(EXACT.scaleb(amount, places)) for amount in added.values()]
        bound = (int(np.abs(self.amounts.units).sum()) + 1) * scale + sum(map(abs, whole))
        units = np.zeros(len(self.chosen), np.int64 if bound < 2**62 else object)
        units[list(added)] = whole
        buckets = {
            name: Bucket(bucket.quantity, bucket.units.astype(units.dtype) * scale)
            for name, bucket in self.buckets.items()
        }
        buckets["extras"] = Bucket(np.zeros(len(units), np.int64), units)
        total = self.amounts.units.astype(units.dtype) * scale + units
        return self._replace(amounts=Amounts(total, places, self.amounts.known), buckets=buckets)


def price_rows(usage: pa.Table, quotes: Sequence[Quote], quoted: Numbers) -> PricedRows:
    """Price each row at `quotes[quoted[row]]`, or say why it has no cost."""
    rates, chosen = _choose_rates(usage, quotes, quoted)
    prices, quantities = list(zip(*map(unit_prices, rates), strict=True)), _quantities(usage)
    exponents = (int(price.as_tuple().exponent) for bucket in prices for price in bucket if price)
    places = -min([-1, *exponents])
    whole = [[int(EXACT.scaleb(price or 0, places)) for price in bucket] for bucket in prices]
    # Doubles only size the integers here, with room to spare.
    sizes = (np.abs(quantity).sum(dtype=float) + 1 for quantity in quantities)
    bound = sum(size * max(bucket) for size, bucket in zip(sizes, whole, strict=True))
    units = np.zeros(len(usage), np.int64 if bound < 2**62 else object)

    sides = (np.asarray(usage[name].is_null()) for name in ("input_tokens", "output_tokens"))
    has_fee = np.array([bool(fee) for fee in prices[-1]])[chosen]
    contradict = np.logical_or.reduce([quantity < 0 for quantity in quantities])
    gaps = {
        NO_TOKENS: np.logical_or(*sides),
        NO_MODEL: np.asarray(usage["model"].is_null()),
        "no price": chosen == 0,
        "token counts that contradict each other": contradict,
        "no number of calls": has_fee & (quantities[-1] == 0),
    }
    buckets = {}
    for name, quantity, bucket, each in zip(BUCKETS, quantities, prices, whole, strict=True):
        if quantity.any():
            lacking = np.array([price is None for price in bucket])[chosen]
            gaps[f"no `{name}` rate"] = lacking & (quantity > 0)
            bought = quantity.astype(units.dtype) * np.array(each, units.dtype)[chosen]
            buckets[name] = Bucket(quantity, bought)
            units += bought
    reason = np.select(list(gaps.values()), list(range(len(gaps))), -1)
    reasons = pa.array(list(gaps)).take(pa.array(reason, mask=reason < 0))
    return PricedRows(Amounts(units, places, reason < 0), reasons, buckets, rates, chosen)
