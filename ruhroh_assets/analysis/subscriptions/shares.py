"""One period's fee, divided exactly among the runs and calls that it covers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import NotRequired, Protocol, TypedDict
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.cost_views import CostEvidence, run_costs
from ruhroh_assets.analysis.subscriptions.document import (
    Line,
)
from ruhroh_assets.billing.shares import apportion, decimal_places, whole_units
from ruhroh_assets.billing.subscriptions import (
    Key,
    PeriodUsage,
    Subscription,
    SubscriptionSettings,
)
from ruhroh_assets.billing.usage import TracedRuns, UsagePrices
from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.money import (
    PUBLISHABLE_BASES,
    CostBasis,
    exact_sum,
    money_text,
)
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.prices.rates import Quotes
from ruhroh_assets.prices.usage import CURRENCY, PricedUsage, unpriced_models
from ruhroh_assets.technical.totals import Gap

_UseId = tuple[str | None, str | None]  # a run's id, or else a call's


class SharedPrices(UsagePrices, Protocol):
    """A window's rates, which may be those of another window."""

    def has_quotes(self, quotes: Quotes) -> bool: ...


@dataclass(frozen=True)
class _Use:
    """A covered run, or a covered call in no run."""

    run_id: str | None
    ran_as: str | None
    cost: Decimal | None  # at list prices, in USD
    coverage: Coverage  # of that cost
    is_priced: bool  # each of its models has a price
    tokens: int | None
    token_coverage: Coverage
    is_charged: bool  # it records a charge of the provider's

    def weight(self, key: Key) -> Decimal | None:
        """Return what it weighs under a key, or None if that is not known."""
        if key == "list_price":
            return self.cost if self.is_priced and self.coverage != "unknown" else None
        if key == "tokens":
            return None if self.tokens is None else Decimal(self.tokens)
        return Decimal(self.run_id is not None)

    def is_bound(self, key: Key) -> bool:
        """Return whether that weight is only a lower bound, as where a log ends within a call."""
        return {"list_price": self.coverage, "tokens": self.token_coverage}.get(key) == "partial"


class _Recorded(TypedDict):
    """What a run or a call states of its own use."""

    cost: str | None
    cost_basis: CostBasis | None
    total_tokens: int | None
    target: NotRequired[str]  # a call has none


def _is_charged(record: _Recorded) -> bool:
    return record["cost_basis"] in PUBLISHABLE_BASES and record["cost"] not in (None, "0")


def _uses(covered: TracedRuns, priced: PricedUsage) -> dict[_UseId, _Use]:
    """Return the covered usage with its cost in the estimated view."""
    runs, calls = covered
    figures = run_costs("estimated", CostEvidence(runs, priced))
    figures = figures.select(["cost", "currency", "other_costs", "cost_coverage"]).to_pylist()
    facts = ["run_id", "cost", "cost_basis", "total_tokens"]
    records = calls.select([*facts, "span_id", "status"]).to_pylist()
    charged = {call["run_id"] for call in records if call["run_id"] and _is_charged(call)}
    unpriced = priced.parts.filter(pc.field("cost").is_null() & (pc.field("total_tokens") > 0))
    lacking = {(run_id, None if run_id else span_id) for run_id, span_id in _ids(unpriced)}
    uses: dict[_UseId, _Use] = {}

    def add(
        name: _UseId, record: _Recorded, cost: str | None, coverage: Coverage, counts: Coverage
    ) -> None:
        tokens = record["total_tokens"]
        if cost is None and tokens == 0 and counts == "complete":
            cost, coverage = "0", "complete"
        uses[name] = _Use(
            name[0],
            record.get("target"),
            None if cost is None else Decimal(cost),
            coverage if cost else "unavailable",
            name not in lacking or bool(name[0] and coverage == "complete"),
            tokens,
            counts,
            _is_charged(record) or name[0] in charged,
        )

    of_runs = runs.select([*facts, "target", "token_coverage"]).to_pylist()
    for run, figure in zip(of_runs, figures, strict=True):
        in_usd = figure["currency"] == CURRENCY and not figure["other_costs"]
        cost = figure["cost"] if in_usd else None
        add((run["run_id"], None), run, cost, figure["cost_coverage"], run["token_coverage"])
    wholes = priced.wholes.append_column("span_id", priced.parts["span_id"])
    loose = {w["span_id"]: w for w in wholes.filter(priced.parts["run_id"].is_null()).to_pylist()}
    for call in (call for call in records if call["run_id"] is None):
        if call["status"] != "ok" and call["total_tokens"] is None:  # it failed, and used nothing
            call["total_tokens"] = 0
        whole = loose[call["span_id"]]
        add((None, call["span_id"]), call, whole["cost"], whole["coverage"], "complete")
    return uses


def _ids(usage: pa.Table) -> list[_UseId]:
    return list(zip(usage["run_id"].to_pylist(), usage["span_id"].to_pylist(), strict=True))


def _divide(fee: Decimal, uses: Mapping[_UseId, _Use], key: Key) -> dict[_UseId, Decimal]:
    """Return each use's exact share of a fee, or nothing if the key can't divide it."""
    weights = [weight for use in uses.values() if (weight := use.weight(key)) is not None]
    if len(weights) < len(uses) or not any(weights) or min(weights) < 0:
        return {}
    texts = pa.chunked_array([list(map(money_text, weights))])
    # A call in no run has no target, so its id can't be taken for a run's.
    claims = {
        "group": np.zeros(len(uses), np.int64),
        "target": pa.array([use.ran_as for use in uses.values()], pa.string()),
        "run_id": [run_id or span_id for run_id, span_id in uses],
    }
    units = whole_units(texts, decimal_places(texts))
    parts = apportion(pa.chunked_array([[money_text(fee)]]), pa.table(claims), units).to_pylist()
    ids = ((None, p["run_id"]) if p["target"] is None else (p["run_id"], None) for p in parts)
    return {name: Decimal(part["amount"]) for name, part in zip(ids, parts, strict=True)}


def _why_undivided(uses: Collection[_Use], key: Key, priced: PricedUsage) -> tuple[str, str]:
    """Return why a key can't divide a fee, and the remedy."""
    if not (lacking := [use for use in uses if use.weight(key) is None]):
        return "which is zero for its usage", "Choose another `spread_by`."
    usage = counted(len(lacking), "run or call", "runs or calls")
    if any(use.tokens is None for use in lacking):
        remedy = "Record their tokens, or set `spread_by: runs`."
        return f"for want of a {'token count' if key == 'tokens' else 'cost'} on {usage}", remedy
    remedy = "Record their model and cached tokens, 0 if there were none"
    if models := unpriced_models(priced.parts):
        remedy = f"Add the rates of {listed(models, 3)} under `prices:` in study.yaml"
    finding = f"for want of a reliable list price in USD on {usage}"
    return finding, f"{remedy}, or set `spread_by: tokens`."


@dataclass(frozen=True)
class _Spread:
    """A period's fee over all of its usage."""

    quotes: Quotes  # the rates that it rests on
    uses: Mapping[_UseId, _Use]
    amounts: Mapping[_UseId, Decimal]  # empty if there is a gap, or no usage
    gap: Gap | None = None
    bounds: int = 0  # uses that were weighed by a lower bound
    charged: int = 0  # uses that record a charge of the provider's


# A daily study has many windows in a period, and each would go through all of its usage again.
_SPREADS = WeakKeyDictionary[PeriodUsage, _Spread]()


def _spread(terms: SubscriptionSettings, entry: PeriodUsage, prices: SharedPrices) -> _Spread:
    if not len(entry.usage):
        return _Spread({}, {}, {})
    if (known := _SPREADS.get(entry)) and prices.has_quotes(known.quotes):
        return known
    priced, key, gap = prices.price(*entry.covered), terms.spread_by, None
    uses = _uses(entry.covered, priced)
    if not (amounts := _divide(terms.period_fee, uses, key)):
        why, remedy = _why_undivided(uses.values(), key, priced)
        fee = f"The fee of {terms.id} from {entry.period.first_day}"
        gap = Gap(f"{fee} can't be spread by {key}, {why}.", remedy)
    bounds = sum(use.is_bound(key) for use in uses.values()) if amounts else 0
    charged = sum(use.is_charged for use in uses.values())
    _SPREADS[entry] = spread = _Spread(priced.quotes, uses, amounts, gap, bounds, charged)
    return spread


@dataclass(frozen=True)
class Share:
    """One use's part of a fee."""

    use: _Use
    target: str | None  # that pays for it: none does for a run that the cohort leaves out
    amount: Decimal | None  # None if the fee could not be spread
    provisional: bool
    for_outcomes: bool  # it counts in the cost of an accepted outcome


@dataclass(frozen=True)
class PeriodPart:
    """A window's part of one period's fee."""

    of: PeriodUsage
    spread: _Spread
    shares: list[Share]
    amount: Decimal | None
    recorded_days: int
    unowned: Line | None  # why no share has the amount


def period_parts(
    found: Subscription,
    prices: SharedPrices,
    window: Window,
    cohort: Collection[str],
    other_work: Collection[str],
) -> Iterator[PeriodPart]:
    """Yield the window's part of each period's fee. `cohort` has the runs that targets pay for."""
    fee, starts = found.terms.period_fee, [entry.usage["started_at"] for entry in found.periods]
    ends = [end for times in starts if len(times) for end in pc.min_max(times).as_py().values()]
    for entry in found.periods:
        days = entry.period.days_within(min(ends), max(ends)) if ends else 0
        spread, here = _spread(found.terms, entry, prices), _ids(window.select(entry.usage))
        shares = [
            Share(
                use := spread.uses[run_id, span_id],
                use.ran_as if run_id in cohort else None,
                spread.amounts.get((run_id, span_id)),
                not entry.has_ended,
                run_id in cohort if run_id else span_id not in other_work,
            )
            for run_id, span_id in here
        ]
        amount: Decimal | None = exact_sum(share.amount for share in shares if share.amount)
        unowned: Line | None = None
        if not spread.uses:
            amount = entry.period.part_by_time(fee, window)
            unowned = "no_usage" if days else "no_records"
        elif spread.gap and here:
            # A window with all of the period's usage has the whole fee, under any key.
            amount, unowned = fee if len(here) == len(spread.uses) else None, "not_spread"
        yield PeriodPart(entry, spread, shares, amount, days, unowned)
