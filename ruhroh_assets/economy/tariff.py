"""What an attempt can cost at most, and what it did cost."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from ruhroh_assets.core.money import EXACT, exact_sum
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.economy.attempts import Attempt, Outcome
from ruhroh_assets.economy.caps import Amount, usd
from ruhroh_assets.economy.entries import Basis, Reservation
from ruhroh_assets.prices.call_cost import (
    UNEXPLAINED,
    call_cost,
    most_cost,
    rates_for,
    response_cost,
)
from ruhroh_assets.prices.price_list import RateBook, listed_context
from ruhroh_assets.prices.rates import (
    TABLE,
    Item,
    PriceTable,
    Quote,
    Rates,
    parse_rates,
    parse_table,
)
from ruhroh_assets.technical.usage_shapes import Tokens

# The HTTP statuses of requests that are turned away without a charge. A 408 or a 5xx may come from
# a proxy after the model has run, and Azure charges for a 400 from its filter or its input limit.
_TURNED_AWAY = frozenset({401, 429})
_INVALID = _TURNED_AWAY | {400, 402, 403, 404, 413, 422}
_UNBILLED = {
    "openai": _INVALID,
    "anthropic": _INVALID | {529},
    "google": _INVALID,
    "openrouter": _INVALID,
    "azure": _TURNED_AWAY | {403, 404},
}
Prices = Mapping[str, Mapping[str, Any]] | PriceTable
LocalRate = Amount | Mapping[str, Any]


class Estimate(NamedTuple):
    """The most that an attempt can cost, or why that is unknown."""

    usd: Decimal | None
    problem: str = ""  # why there is no bound
    remedy: str = ""
    priced: bool = True  # whether its tokens can be priced afterwards
    of_tokens: Decimal | None = None  # where something is charged beside them


class Cost(NamedTuple):
    usd: Decimal | None = None  # None unless all of the usage has a price
    basis: Basis | None = None
    charged: Decimal | None = None  # what the caps charge, if more than the cost or the estimate


def is_unbilled(reserved: Reservation, outcome: Outcome) -> bool:
    """Return whether the call never left, or the provider turned it away without a charge."""
    if reserved.tier != "cloud" or outcome.status == "ok" or outcome.usage or outcome.charge:
        return False
    if outcome.billed is not None:
        return not outcome.billed
    unbilled = _UNBILLED.get(reserved.provider, _TURNED_AWAY)
    return outcome.status == "error" and outcome.http_status in unbilled


def _beyond_parts(quote: Quote, tokens: Tokens, at: datetime) -> Decimal | None:
    """Return the price, at the output rate, of the tokens that only the total shows."""
    if tokens.unexplained <= 0:
        return Decimal()
    rates = rates_for(quote, tokens.input_tokens or 0, at)
    if rates is None or rates.output is None:
        return None
    return EXACT.multiply(tokens.unexplained, rates.output).scaleb(-6, EXACT)


def _as_json(value: object) -> object:
    """Return the value with text for keys, as a file would give it."""
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    return value


class Tariff:
    """The rates and bounds that one governor prices calls with."""

    def __init__(
        self,
        prices: Prices | None,
        contracted: bool,
        local_rate: LocalRate | None,
        context_limits: Mapping[str, int],
        bounds: Mapping[str, Amount],
    ) -> None:
        if not isinstance(bounds, Mapping):
            raise ValueError('`bounds` must map names to USD, such as {"web_search": "0.10"}.')
        amounts = {name: usd(amount, f"bounds[{name!r}]") for name, amount in bounds.items()}
        self._bounds = {name: amount for name, amount in amounts.items() if amount is not None}
        if not isinstance(prices, PriceTable):
            prices = parse_table(_as_json(prices), "prices") if prices else PriceTable()
        if contracted and not prices.entries and local_rate is None:
            raise ValueError("`contracted` speaks of your own rates. Give them as `prices`.")
        self._book, self._context_limits = RateBook(prices), context_limits
        self._declared_basis: Basis = "metered" if contracted else "estimated"
        self._local: Quote | Decimal | None
        if isinstance(local_rate, Mapping):
            rates = parse_rates(_as_json(local_rate), "local_rate", "")
            if rates.input is None or rates.output is None:
                raise ValueError("`local_rate` needs `in` and `out`, or one amount for each call.")
            read = rates.input if rates.cached_input is None else rates.cached_input
            self._local = Quote(TABLE, rates=replace(rates, cached_input=read))
        else:
            self._local = usd(local_rate, "local_rate")

    def estimate(self, attempt: Attempt, now: datetime) -> Estimate:
        """Return the most that the attempt can cost."""
        model, tier = attempt.model, attempt.price_tier
        if attempt.tier == "local":
            return Estimate(None)
        # A provider may serve a request at the standard tier instead of the one asked for.
        tiers = {tier} if tier == "batch" else {tier, None}
        quotes = [self._quote(model, attempt.provider, candidate, now) for candidate in tiers]

        def most(given: int, output: int) -> Decimal | None:
            each = [most_cost(q, given, output, hour_cache=attempt.hour_cache) for q in quotes]
            return None if None in each else max(bound or Decimal() for bound in each)

        given, output = attempt.max_input_tokens, attempt.max_output_tokens
        unpriced = Estimate(
            None,
            f"`{model}{f'@{tier}' if tier else ''}` has no price, or lacks a rate that it needs",
            "Give its rates in `prices`"
            + (", or ask for another `service_tier` or `speed`." if tier else "."),
            priced=False,
        )
        if most(given, 1 if output is None else output) is None:
            return unpriced
        context = self._context_limits.get(model) or listed_context(Item(model, attempt.provider))
        if attempt.unseen_input:
            if not context:
                problem = "The request has input whose size it doesn't show"
                return Estimate(None, problem, f"Give `{model}` an entry in `context_limits`.")
            given = max(given, context)
        if (output := context if output is None else output) is None:
            return Estimate(None, "The request doesn't limit its output", "Set a token limit.")
        bound = most(given, output * attempt.choices)
        return unpriced if bound is None else self._with_extras(attempt, bound)

    def _with_extras(self, attempt: Attempt, of_tokens: Decimal) -> Estimate:
        extras = attempt.unbounded
        if missing := [name for name in dict.fromkeys(extras) if name not in self._bounds]:
            names = ", ".join(f"`{name}`" for name in missing)
            example = ", ".join(f'"{name}": "0.10"' for name in missing)
            return Estimate(
                None,
                f"The request uses {names}, whose cost has no bound",
                "Leave that out, or declare the most USD that each use adds (0 if it is free), "
                f"as in `Governor(..., bounds={{{example}}})`.",
                of_tokens=of_tokens,
            )
        bound = exact_sum([of_tokens, *(self._bounds[name] for name in extras)])
        return Estimate(bound, of_tokens=of_tokens if bound > of_tokens else None)

    def cost(self, reserved: Reservation, outcome: Outcome) -> Cost:
        """Return what a call cost. Usage that isn't all priced keeps at least its reservation."""
        if outcome.charge:
            return Cost(*outcome.charge)
        tokens, at = outcome.tokens or Tokens(), reserved.ts
        if reserved.tier == "local":
            if not isinstance(self._local, Quote):
                return Cost() if self._local is None else Cost(self._local, self._declared_basis)
            model, quote = reserved.model, self._local
        else:
            tier = "batch" if reserved.batch else outcome.price_tier
            model, quote = self._served(reserved, outcome, tier)
        if (response := outcome.response) and reserved.tier == "cloud":
            names: dict[str, Any] = {"model": model, "provider": reserved.provider}
            priced = response_cost(*response[:2], self._book, at, **names, batch=reserved.batch)
            amount, whole = priced.usd, set(priced.reasons) <= {UNEXPLAINED.reason}
        else:
            amount, whole = call_cost(quote, tokens, at), True
        beyond = _beyond_parts(quote, tokens, at)
        amount = None if amount is None or beyond is None else EXACT.add(amount, beyond)
        estimate, of_tokens = reserved.estimate_usd, reserved.token_estimate_usd
        if amount is None or not whole:
            seen = amount or self._of_counts(reserved, outcome)
            least = max(seen or Decimal(), of_tokens or Decimal())
            return Cost(charged=least if least > (estimate or 0) else None)
        exact = not outcome.unpriced_extra and of_tokens is None and tokens.unexplained <= 0
        basis = self._declared_basis if exact and quote.source == TABLE else "estimated"
        if estimate is None or of_tokens is None:
            return Cost(amount, basis)
        # A reply need not show what a declared field added, so the caps keep its bound.
        kept = min(EXACT.add(amount, EXACT.subtract(estimate, of_tokens)), estimate)
        return Cost(amount, basis, kept if kept > amount else None)

    def _served(
        self, reserved: Reservation, outcome: Outcome, tier: str | None
    ) -> tuple[str, Quote]:
        """Return the model whose rates apply: the one that answered, unless the table differs."""
        names = filter(None, (outcome.served_model, reserved.model))
        quotes = [(name, self._quote(name, reserved.provider, tier, reserved.ts)) for name in names]
        return min(quotes, key=lambda pair: (pair[1].source != TABLE, pair[1].rates is None))

    def _of_counts(self, reserved: Reservation, outcome: Outcome) -> Decimal | None:
        """Return a stand-in for the cost of counts that are doubtful, or lack a part or a rate."""
        tokens = outcome.seen or outcome.tokens
        if reserved.tier == "local" or not tokens or not tokens.reported():
            return None
        given = tokens.input_tokens or 0
        output = max(tokens.output_tokens or 0, (tokens.total_tokens or 0) - given)
        tiers = {"batch"} if reserved.batch else {outcome.price_tier, None}
        quotes = (self._served(reserved, outcome, tier)[1] for tier in tiers)
        costs = (most_cost(quote, given, output, hour_cache=False) for quote in quotes)
        return max(filter(None, costs), default=None)

    def rates(self, provider: str, model: str, at: datetime) -> Rates | None:
        return self._quote(model, provider, None, at).rates

    def _quote(self, model: str, provider: str, tier: str | None, at: datetime) -> Quote:
        return self._book.quote(Item(model, provider, tier), as_utc(at).date())
