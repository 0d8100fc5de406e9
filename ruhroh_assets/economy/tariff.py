"""What an attempt can cost at most, and what it did cost."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from ruhroh_assets.core.time import as_utc
from ruhroh_assets.economy.attempts import Attempt, Outcome
from ruhroh_assets.economy.caps import Amount, usd
from ruhroh_assets.economy.entries import Basis, Reservation
from ruhroh_assets.prices.book import RateBook
from ruhroh_assets.prices.call_cost import call_cost, most_cost
from ruhroh_assets.prices.price_list import listed_context
from ruhroh_assets.prices.rates import Item, Quote, Rates
from ruhroh_assets.prices.table import TABLE, PriceTable, parse_rates, parse_table

Prices = Mapping[str, Mapping[str, Any]] | PriceTable
LocalRate = Amount | Mapping[str, Any]


class Estimate(NamedTuple):
    usd: Decimal | None
    problem: str = ""  # why there is no bound
    remedy: str = ""
    priced: bool = True  # whether its tokens can be priced afterwards


def _as_json(value: object) -> object:
    """As a file would give it: Python may have numbers for keys."""
    if isinstance(value, Mapping):
        return {str(key): _as_json(own) for key, own in value.items()}
    return value


class Tariff:
    def __init__(
        self,
        prices: Prices | None,
        contracted: bool,
        local_rate: LocalRate | None,
        context_limits: Mapping[str, int],
    ) -> None:
        if not isinstance(prices, PriceTable):
            prices = parse_table(_as_json(prices), "prices") if prices else PriceTable()
        if contracted and not prices.entries and local_rate is None:
            raise ValueError("`contracted` speaks of your own rates. Give them as `prices`.")
        self._book, self._context_limits = RateBook(prices), context_limits
        self._own_basis: Basis = "metered" if contracted else "estimated"
        self._local: Quote | Decimal | None
        if isinstance(local_rate, Mapping):
            own = parse_rates(_as_json(local_rate), "local_rate", "")
            if own.input is None or own.output is None:
                raise ValueError("`local_rate` needs `in` and `out`, or one amount for each call.")
            read = own.input if own.cached_input is None else own.cached_input
            self._local = Quote(TABLE, rates=replace(own, cached_input=read))
        else:
            self._local = usd(local_rate, "local_rate")

    def estimate(self, attempt: Attempt, now: datetime) -> Estimate:
        model, tier = attempt.model, attempt.price_tier
        if attempt.tier == "local":
            return Estimate(None)
        # A provider may serve a request at the standard tier instead of the one asked for.
        tiers = {tier} if tier == "batch" else {tier, None}
        quotes = [self._quote(model, attempt.provider, own, now) for own in tiers]

        def most(given: int, output: int) -> Decimal | None:
            each = [most_cost(q, given, output, hour_cache=attempt.hour_cache) for q in quotes]
            return None if None in each else max(bound or Decimal() for bound in each)

        given, output = attempt.max_input_tokens, attempt.max_output_tokens
        unpriced = Estimate(
            None,
            f"`{model}{f'@{tier}' if tier else ''}` has no price, or lacks a rate that it needs",
            "Give its rates in `prices`.",
            priced=False,
        )
        if most(given, 1 if output is None else output) is None:
            return unpriced
        if attempt.unpriced_extra:
            problem = f"The request uses {attempt.unpriced_extra}, whose cost has no bound"
            return Estimate(None, problem, "Leave that out, or use a governor without a hard cap.")
        context = self._context_limits.get(model) or listed_context(Item(model, attempt.provider))
        if attempt.unseen_input:
            if not context:
                problem = "The request has input whose size it doesn't show"
                return Estimate(None, problem, f"Give `{model}` an entry in `context_limits`.")
            given = max(given, context)
        if (output := context if output is None else output) is None:
            return Estimate(None, "The request doesn't limit its output", "Set a token limit.")
        bound = most(given, output * attempt.choices)
        return unpriced if bound is None else Estimate(bound)

    def cost(self, reserved: Reservation, outcome: Outcome) -> tuple[Decimal, Basis] | None:
        if outcome.charge:
            return outcome.charge
        if reserved.tier == "cloud":
            tier = "batch" if reserved.batch else outcome.price_tier
            names = filter(None, (outcome.served_model, reserved.model))
            quotes = [self._quote(name, reserved.provider, tier, reserved.ts) for name in names]
            # The model that answered sets the price, but the user's table wins over the list.
            quote = min(quotes, key=lambda q: (q.source != TABLE, q.rates is None))
        elif isinstance(self._local, Quote):
            quote = self._local
        else:
            return None if self._local is None else (self._local, self._own_basis)
        tokens = outcome.tokens
        if not tokens or tokens.unexplained > 0:
            return None
        if (amount := call_cost(quote, tokens, reserved.ts)) is None:
            return None
        own = quote.source == TABLE and not outcome.unpriced_extra
        return amount, self._own_basis if own else "estimated"

    def rates(self, provider: str, model: str, at: datetime) -> Rates | None:
        return self._quote(model, provider, None, at).rates

    def _quote(self, model: str, provider: str, tier: str | None, at: datetime) -> Quote:
        return self._book.quote(Item(model, provider, tier), as_utc(at).date())
