"""What a set of calls or runs costs, with the rates used and what had no price."""

from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from ruhroh_assets.core.coverage import Coverage, roll_up
from ruhroh_assets.core.money import EXACT, totals_text
from ruhroh_assets.prices.price_list import LIST_VERSION, canonical_model, listed_rates
from ruhroh_assets.prices.rates import Rates, price_usage
from ruhroh_assets.technical.runs import Run, Span


def tally(
    rows: Iterable[Run | Span], table: Mapping[str, Rates] | None, *, whole: bool
) -> dict[str, Any]:
    """A table replaces the list. `whole` is false where some records could not be read."""
    totals: dict[str, Decimal] = {}
    unpriced: set[str] = set()
    coverages: set[Coverage] = set()
    counts: Counter[str] = Counter()
    used: dict[tuple[str, str | None, str | None, Rates], None] = {}
    for row in rows:
        counts["runs" if isinstance(row, Run) else "calls"] += 1
        rates, matched = _rates_of(row, table)
        calls = row.model_calls if isinstance(row, Run) else 1
        cost = price_usage(row, rates, calls=calls) if rates else None
        if rates is None or cost is None:
            unpriced.add(row.model or "unknown")
            coverages.add("partial")
            counts["unpriced"] += 1
            continue
        totals["USD"] = EXACT.add(totals.get("USD", 0), cost)
        coverages.add("partial" if isinstance(row, Run) and _lacks_tokens(row) else "complete")
        used[row.model or "unknown", matched, row.price_tier, rates] = None
    entries = [
        {"model": model, "matched": matched, "price_tier": tier, "rates": rates.as_json()}
        for model, matched, tier, rates in used
    ]
    return {
        "version": 1,
        "basis": "estimated",
        "calls": counts["calls"],
        "runs": counts["runs"],
        "coverage": roll_up(coverages if whole else {*coverages, "partial"}),
        "totals": totals_text(totals),
        "unpriced": counts["unpriced"],
        "unpriced_models": sorted(unpriced),
        "prices": LIST_VERSION if table is None else "table",
        "rates": sorted(entries, key=str),
    }


def _lacks_tokens(run: Run) -> bool:
    return run.token_coverage != "complete"


def _rates_of(
    row: Run | Span, table: Mapping[str, Rates] | None
) -> tuple[Rates | None, str | None]:
    """The rates, and the name that they were found under."""
    if row.model is None:
        return None, None
    if table is not None:
        name = f"{row.model}@{row.price_tier}" if row.price_tier else row.model
        return table.get(name), name
    if not (known := canonical_model(row.model, row.provider)):
        return None, None
    return listed_rates(row.model, row.provider, row.started_at, row.price_tier), "/".join(known)
