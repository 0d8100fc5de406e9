"""What each run and each call costs at a book's rates, and what had no price."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.coverage import Coverage, roll_up
from ruhroh_assets.core.money import exact_sum
from ruhroh_assets.prices.amounts import (
    NO_TOKENS,
    Amounts,
    Bucket,
    Numbers,
    counts_of,
    price_rows,
)
from ruhroh_assets.prices.book import RateBook
from ruhroh_assets.prices.rates import Item, Quote, Quotes, wire_quotes
from ruhroh_assets.prices.table import PriceTable
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS

CURRENCY = "USD"
_FACTS = ("run_id", "span_id", "model", "provider", "price_tier", "started_at")
_UNQUOTED = Quote("")  # for usage that names no model or counts no tokens


@dataclass(frozen=True)
class PricedUsage:
    """`cost` is decimal text in USD, or null. Without complete `coverage` it is a lower bound."""

    runs: pa.Table  # run_id, cost and coverage, in the order of the runs
    # What was priced: each call, and each run that went by its own totals (with no `span_id`).
    # `_FACTS`, `TOKEN_FIELDS`, cost, coverage, `gap` (why it has no cost) and `key` (in `keys`).
    parts: pa.Table
    keys: list[tuple[Item, date | None] | None]
    quotes: Quotes
    table: PriceTable
    buckets: dict[str, Bucket]  # beside `parts`, by the rate's name; one that none used is absent

    @property
    def unattached(self) -> pa.Table:
        """The calls that belong to no run."""
        return self.parts.filter(pc.field("run_id").is_null())

    def explain(self, parts: pa.Table) -> Json:
        """The rates behind some of the parts, and what among them had no price."""
        keys = filter(None, (self.keys[key] for key in parts["key"].unique().to_pylist()))
        quotes = {key: self.quotes[key] for key in keys}
        # A provider leaves out a count of zero. A harness that leaves it out may not have asked.
        cacheless = pc.field("span_id").is_null() & pc.field("cached_input_tokens").is_null()
        cacheless &= pc.field("cost").is_valid()
        return {
            "sources": sorted({quote.source for quote in quotes.values()}),
            "rates": wire_quotes({key: quote for key, quote in quotes.items() if quote.rates}),
            "unpriced": unpriced(parts),
            "unused": self.table.unused(quotes.values()),
            "cacheless": len(parts.filter(cacheless)),
        }


def unpriced(parts: pa.Table) -> list[Json]:
    """How many parts have no cost, for each model and reason."""
    names = {"model": "model", "provider": "provider", "price_tier": "tier", "gap": "reason"}
    groups = parts.filter(pc.field("gap").is_valid()).group_by(list(names))
    counts = groups.aggregate([([], "count_all")]).sort_by([(n, "ascending") for n in names])
    return list(map(compact, counts.rename_columns(names | {"count_all": "count"}).to_pylist()))


def unpriced_models(parts: pa.Table) -> list[str]:
    """Those whose tokens were counted, and could not be priced."""
    lacking = parts.filter(pc.field("gap") != NO_TOKENS)
    return sorted(lacking["model"].drop_null().unique().to_pylist())


def total_of(*tables: pa.Table) -> tuple[dict[str, Decimal], Coverage]:
    """Of tables of runs or parts."""
    costs = [text for table in tables for text in table["cost"].drop_null().to_pylist()]
    coverage = roll_up(word for table in tables for word in table["coverage"].unique().to_pylist())
    return {CURRENCY: exact_sum(map(Decimal, costs))} if costs else {}, coverage


def _parts(runs: pa.Table, spans: pa.Table) -> tuple[pa.Table, Numbers]:
    """What there is to price, and the position of each part's run, or -1."""
    calls = spans.select([*_FACTS, *TOKEN_FIELDS, "kind", "summed"]).filter(IS_CALL)
    owner = pc.index_in(calls["run_id"], runs["run_id"].combine_chunks(), skip_nulls=True)
    owners = np.asarray(owner.fill_null(-1))
    # A trace that only times its calls has nothing to price. The spare place is for -1.
    by_calls = np.zeros(len(runs) + 1, bool)
    by_calls[owners[np.asarray(calls["input_tokens"].is_valid())]] = True
    by_calls[-1] = True

    of_run = runs.select(["model", "provider", "started_at"]).take(owner)
    model = pc.coalesce(calls["model"], of_run["model"])
    host = pc.if_else(pc.equal(model, of_run["model"]), of_run["provider"], None)
    filled = {
        "model": model,
        "provider": pc.coalesce(calls["provider"], host),
        "started_at": pc.coalesce(calls["started_at"], of_run["started_at"]),
        "model_calls": pc.if_else(calls["summed"].fill_null(False), None, 1),
    }
    names = [*_FACTS, *TOKEN_FIELDS, "model_calls"]
    single = pa.table({name: filled[name] if name in filled else calls[name] for name in names})
    whole = runs.append_column("span_id", pa.nulls(len(runs), pa.string())).select(names)
    kept, rest = by_calls[owners], ~by_calls[:-1]
    parts = pa.concat_tables([single.filter(kept), whole.filter(rest)])
    return parts, np.concatenate([owners[kept], np.flatnonzero(rest)])


def _keys(parts: pa.Table) -> tuple[list[tuple[Item, date | None] | None], Numbers]:
    """The distinct items and days, and each part's among them."""
    columns = {
        "model": pc.if_else(parts["input_tokens"].is_valid(), parts["model"], None),
        "provider": parts["provider"],
        "tier": parts["price_tier"],
        "day": parts["started_at"].cast(pa.timestamp("us")).cast(pa.date32()),
    }
    rows = pa.table(columns | {"row": pa.arange(0, len(parts))})
    groups = rows.group_by(list(columns), use_threads=False).aggregate([("row", "list")])
    members, positions = groups["row_list"].combine_chunks(), np.zeros(len(parts), np.int64)
    positions[np.asarray(members.flatten())] = np.asarray(members.value_parent_indices())
    facts: Iterator[tuple[str | None, str | None, str | None, date | None]]
    facts = zip(*(groups[name].to_pylist() for name in columns), strict=True)
    keys = [(Item(model, host, tier), day) if model else None for model, host, tier, day in facts]
    return keys, positions


def _coverage(complete: Numbers, used: Numbers) -> pa.Array:
    words: list[Coverage] = ["unavailable", "partial", "complete"]
    return pa.array(words).take(np.where(complete, 2, used))


def _run_costs(
    runs: pa.Table, amounts: Amounts, owners: Numbers, tokens: Numbers, complete: Numbers
) -> pa.Table:
    """Complete where every part is, and the parts hold all the tokens that the run used."""
    counted, lacking = np.zeros(len(runs) + 1, np.int64), np.zeros(len(runs) + 1, bool)
    np.add.at(counted, owners, tokens)
    lacking[owners[~complete]] = True
    whole = np.asarray(pc.equal(runs["token_coverage"], "complete").fill_null(False))
    whole = whole & ~lacking[:-1] & (counted[:-1] >= counts_of(runs["total_tokens"]))
    costs = amounts.summed(owners, len(runs))
    coverage = _coverage(whole, costs.known | (counted[:-1] > 0))
    return pa.table({"run_id": runs["run_id"], "cost": costs.text(), "coverage": coverage})


def price_usage(runs: pa.Table, spans: pa.Table, book: RateBook) -> PricedUsage:
    """A run with calls is priced call by call, and any other by its own totals."""
    parts, owners = _parts(runs, spans)
    keys, positions = _keys(parts)
    quotes = {key: book.quote(*key) for key in keys if key}
    amounts, gaps, buckets = price_rows(
        parts, [quotes[k] if k else _UNQUOTED for k in keys], positions
    )
    sides = counts_of(parts["input_tokens"]) + counts_of(parts["output_tokens"])
    tokens = np.maximum(sides, counts_of(parts["total_tokens"]))
    complete = amounts.known & (tokens == sides)  # the rest of a total has no rate
    results = {
        "cost": amounts.text(),
        "coverage": _coverage(complete, amounts.known | (tokens > 0)),
        "gap": gaps,
        "key": positions,
    }
    return PricedUsage(
        _run_costs(runs, amounts, owners, tokens, complete),
        pa.table({name: parts[name] for name in (*_FACTS, *TOKEN_FIELDS)} | results),
        keys,
        quotes,
        book.table,
        buckets,
    )
