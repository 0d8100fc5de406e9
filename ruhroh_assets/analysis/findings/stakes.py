"""What a finding's tokens cost: its calls as they were, less the same calls without the pattern."""

from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.findings.measured import Measured
from ruhroh_assets.core.money import EXACT
from ruhroh_assets.prices.usage import CURRENCY, PricedUsage, total_of
from ruhroh_assets.technical.calls import with_column

_CHANGED = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
)


def _calls(moves: pa.Table, rows: list[int]) -> pa.Table:
    """In no run and without a total, so that each is priced by its own counts alone."""
    calls = moves.take(pa.array(rows, pa.int64()))
    for name in ("run_id", "total_tokens"):
        calls = with_column(calls, name, pa.nulls(len(calls), calls[name].type))
    return with_column(calls, "kind", pa.repeat("inference", len(calls)))


def estimated_cost(
    found: Measured, moves: pa.Table, price: Callable[[pa.Table], PricedUsage]
) -> Decimal | None:
    """In USD. None unless every call has a price."""
    stakes = [stake for own in found.stakes.values() for stake in own]
    instead = [stake.instead for stake in stakes if stake.instead]
    after = _calls(moves, [call.row for call in instead])
    for name in _CHANGED:
        counts = pa.array([getattr(call, name) for call in instead], pa.int64())
        after = with_column(after, name, counts)
    hour = (after[name] for name in ("cache_write_1h_tokens", "cache_write_tokens"))
    after = with_column(
        after, "cache_write_1h_tokens", pc.min_element_wise(*hour, skip_nulls=False)
    )
    amounts = []
    for calls in (_calls(moves, [stake.call.row for stake in stakes]), after):
        totals, coverage = total_of(price(calls).parts) if len(calls) else ({}, "complete")
        if coverage != "complete":
            return None
        amounts.append(totals.get(CURRENCY, Decimal()))
    return EXACT.subtract(*amounts)
