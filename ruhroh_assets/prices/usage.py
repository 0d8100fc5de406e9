"""What each run and each call costs at a book's rates, and what had no price."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Coverage, roll_up_cost
from ruhroh_assets.core.money import exact_sum
from ruhroh_assets.core.tables import (
    Cells,
    Numbers,
    counts_of,
    days_of,
    distinct,
    flags_of,
    lean,
    sums,
    take,
    values_of,
    where,
)
from ruhroh_assets.prices import call_cost
from ruhroh_assets.prices.amounts import NO_TOKENS, Amounts, Bucket, PricedRows, price_rows
from ruhroh_assets.prices.call_cost import Doubt
from ruhroh_assets.prices.price_list import RateBook
from ruhroh_assets.prices.rates import (
    Item,
    ItemNames,
    PriceTable,
    Quote,
    QuoteEntry,
    Quotes,
    item_names,
    wire_quotes,
)
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.model_usage import (
    SEARCH_MODEL,
    ModelUsage,
    extra_counts,
    unknown_names,
    unknown_text,
)
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS, Tokens

CURRENCY = "USD"
_UNQUOTED = Quote("")  # for usage that names no model or counts no tokens
_BEYOND_TEXT = pc.field("extras").is_valid() | pc.field("region").is_valid()
_FACTS = ("run_id", "span_id", "model", "provider", "price_tier", "started_at")
_USAGE = (*TOKEN_FIELDS, "region", "extras", "unknown_usage", "usage_by_model")
_OF_A_MODEL = (*TOKEN_FIELDS, "extras", "model_calls")
_ROWS_AT_A_TIME = 10_000


class _Parts(NamedTuple):
    table: pa.Table
    owners: Numbers  # the position of each part's run, or -1
    wholes: Numbers  # the same number for the parts of one call or run


def _joined(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.coalesce(pc.binary_join_element_wise(first, second, ","), first, second)


def _unknown_beside_calls(runs: pa.Table, calls: pa.Table) -> pa.ChunkedArray:
    """Return what each run states that pricing its calls would miss."""
    with_extras = calls.filter(pc.field("extras").is_valid())["run_id"].combine_chunks()
    missed = pc.and_not(runs["extras"].is_valid(), pc.is_in(runs["run_id"], with_extras))
    return _joined(runs["unknown_usage"], pc.if_else(missed, "extras", None))


def _calls_or_runs(runs: pa.Table, spans: pa.Table) -> tuple[pa.Table, Numbers]:
    calls = where(spans.select([*_FACTS, *_USAGE, "kind", "summed"]), IS_CALL)
    owner = pc.index_in(calls["run_id"], runs["run_id"].combine_chunks(), skip_nulls=True)
    owners = np.asarray(owner.fill_null(-1))
    # A trace that only times its calls has nothing to price. The spare place is for -1.
    by_calls = np.zeros(len(runs) + 1, bool)
    by_calls[owners[np.asarray(calls["input_tokens"].is_valid())]] = True
    by_calls[-1] = True

    of_run = runs.select(["model", "provider", "started_at", "price_tier", "region"]).take(owner)
    model, summed = pc.coalesce(calls["model"], of_run["model"]), calls["summed"].fill_null(False)
    same = pc.equal(model, of_run["model"])
    unknown = _unknown_beside_calls(runs, calls).take(owner)
    filled = {
        "model": model,
        "provider": pc.coalesce(calls["provider"], pc.if_else(same, of_run["provider"], None)),
        "started_at": pc.coalesce(calls["started_at"], of_run["started_at"]),
        "model_calls": pc.if_else(summed, None, 1),
        "unknown_usage": _joined(calls["unknown_usage"], unknown),
    }
    for name in ("price_tier", "region"):  # one call has its own, but a sum has its run's
        inherited = pc.if_else(pc.and_(summed, same), of_run[name], None)
        filled[name] = pc.coalesce(calls[name], inherited)
    names = [*_FACTS, *_USAGE, "model_calls"]
    single = lean(pa.table({n: filled[n] if n in filled else calls[n] for n in names}))
    whole = runs.append_column("span_id", pa.nulls(len(runs), pa.string())).select(names)
    kept, rest = by_calls[owners], ~by_calls[:-1]
    parts = pa.concat_tables([take(single, np.flatnonzero(kept)), whole.filter(rest)])
    return parts, np.concatenate([owners[kept], np.flatnonzero(rest)])


def _by_model(row: Cells) -> list[Cells]:
    entries, unknown = json.loads(row["usage_by_model"]), unknown_names(row["unknown_usage"])
    sides = (entry.get(name, 0) for entry in entries for name in ("input_tokens", "output_tokens"))
    if (row["total_tokens"] or 0) > sum(sides):
        unknown += ("total_tokens",)
    if row["extras"] and not any("extras" in entry for entry in entries):
        unknown += ("extras",)
    return [
        row
        | {name: entry.get(name) for name in _OF_A_MODEL}
        | {name: entry[name] for name in ("model", "provider") if name in entry}
        | {"unknown_usage": None if place else unknown_text(unknown)}
        for place, entry in enumerate(entries)
    ]


def _parts_of(runs: pa.Table, spans: pa.Table) -> _Parts:
    """Return each call, and each run without calls, split by model where it has several."""
    table, owners = _calls_or_runs(runs, spans)
    split = np.asarray(table["usage_by_model"].is_valid())
    if not split.any():
        return _Parts(table, owners, np.arange(len(table)))
    pieces = list(map(_by_model, table.filter(split).to_pylist()))
    more = pa.Table.from_pylist([row for rows in pieces for row in rows], table.schema)
    repeated = np.repeat(np.flatnonzero(split), list(map(len, pieces)))
    wholes = np.concatenate([np.flatnonzero(~split), repeated])
    unsplit = take(table, np.flatnonzero(~split))
    return _Parts(pa.concat_tables([unsplit, more]), owners[wholes], wholes)


class _Near(TypedDict, total=False):
    near: str  # a listed model whose name is like this one's


class Unpriced(ItemNames, _Near):
    """How many parts have no cost, for one model and reason."""

    reason: str
    count: int


class _DoubtEntry(TypedDict):
    reason: str
    effect: Literal["may_be_too_high", "lower_bound"]
    models: list[str]
    count: int


class PriceExplanation(TypedDict):
    """`prices`, in comparisons.json and in `price --json`."""

    sources: list[str]
    rates: list[QuoteEntry]
    unpriced: list[Unpriced]
    unused: list[str]  # the table's entries that priced nothing
    cacheless: int
    doubts: list[_DoubtEntry]


@dataclass(frozen=True)
class PricedUsage:
    """What runs and their parts cost. A `cost` is decimal text in USD, or null.

    With `partial` coverage it is a lower bound, and with `unknown` it may be too high. `all_priced`
    says that nothing is missing from it, even so.
    """

    runs: pa.Table  # run_id, cost, coverage and all_priced, in the order of the runs
    # What was priced: each call, and each run that went by its own totals (with no `span_id`), in
    # one part for each model. `_FACTS`, `TOKEN_FIELDS`, cost, coverage, `gap` (why it has no cost),
    # `key` (in `keys`) and `part` (its position).
    parts: pa.Table
    wholes: pa.Table  # beside `parts`: cost, coverage and all_priced of its whole call or run
    keys: list[tuple[Item, date | None] | None]
    quotes: Quotes
    table: PriceTable
    buckets: dict[str, Bucket]  # beside `parts`, by the rate's name; one that none used is absent
    doubts: Mapping[Doubt, Numbers]  # the positions of the parts whose cost each one affects

    @property
    def unattached(self) -> pa.Table:
        """The calls that belong to no run."""
        return where(self.parts, pc.field("run_id").is_null())

    def explain(self, parts: pa.Table) -> PriceExplanation:
        """Return the rates behind some parts, and what among them has no price or is in doubt."""
        keys = filter(None, (self.keys[key] for key in parts["key"].unique().to_pylist()))
        quotes = {key: self.quotes[key] for key in keys}
        varied = {self.keys[key] for key in parts.filter(_BEYOND_TEXT)["key"].unique().to_pylist()}
        used = {key: q if key in varied else q.for_text() for key, q in quotes.items() if q.rates}
        near = {(item.model, item.provider): quote.near for (item, _), quote in quotes.items()}
        doubts = list(self.doubts_among(parts))
        cacheless = (d["count"] for d in doubts if d["reason"] == call_cost.CACHELESS.reason)
        return {
            "sources": sorted({quote.source for quote in quotes.values()}),
            "rates": wire_quotes(used),
            "unpriced": list(_unpriced(parts, near)),
            "unused": self.table.unused(quotes.values()),
            "cacheless": sum(cacheless),
            "doubts": doubts,
        }

    def doubts_among(self, parts: pa.Table) -> Iterator[_DoubtEntry]:
        """Yield each reason why some of these parts' costs are not complete."""
        for doubt, positions in sorted(self.doubts.items()):
            if len(models := parts["model"].filter(np.isin(np.asarray(parts["part"]), positions))):
                yield {
                    "reason": doubt.reason,
                    "effect": "may_be_too_high" if doubt.too_high else "lower_bound",
                    "models": sorted(models.unique().to_pylist()),
                    "count": len(models),
                }


def _unpriced(
    parts: pa.Table, near: Mapping[tuple[str, str | None], str | None]
) -> Iterator[Unpriced]:
    keys = ["model", "provider", "price_tier", "gap"]
    counts = parts.filter(pc.field("gap").is_valid()).group_by(keys).aggregate([([], "count_all")])
    for row in counts.sort_by([(key, "ascending") for key in keys]).to_pylist():
        names = item_names(row["model"], row["provider"], row["price_tier"])
        like = near.get((row["model"], row["provider"]))
        hint = _Near(near=like) if like else _Near()
        yield {**names, "reason": row["gap"], "count": row["count_all"], **hint}


def unpriced_models(parts: pa.Table) -> list[str]:
    """Return the models whose tokens were counted, and could not be priced."""
    lacking = parts.filter(pc.field("gap") != NO_TOKENS)
    return sorted(lacking["model"].drop_null().unique().to_pylist())


def total_of(*tables: pa.Table) -> tuple[dict[str, Decimal], Coverage]:
    """Return the total of some tables of runs or parts, and its coverage."""
    costs = [table["cost"].drop_null() for table in tables]
    amounts = (Decimal(text) for column in costs for text in values_of(column))
    coverage = roll_up_cost([w for table in tables for w in table["coverage"].unique().to_pylist()])
    return {CURRENCY: exact_sum(amounts)} if any(map(len, costs)) else {}, coverage


def _quote_keys(parts: pa.Table) -> tuple[list[tuple[Item, date | None] | None], Numbers]:
    """Return the distinct items and days, and each part's among them."""
    columns = {
        "model": pc.if_else(parts["input_tokens"].is_valid(), parts["model"], None),
        "provider": parts["provider"],
        "tier": parts["price_tier"],
        "day": days_of(parts["started_at"]),
    }
    groups, positions = distinct(pa.table(columns))
    facts: Iterator[tuple[str | None, str | None, str | None, date | None]]
    facts = zip(*(groups[name].to_pylist() for name in columns), strict=True)
    keys = [(Item(model, host, tier), day) if model else None for model, host, tier, day in facts]
    return keys, positions


def _with_extras(parts: pa.Table, rows: PricedRows) -> tuple[PricedRows, dict[Doubt, list[int]]]:
    """Return the rows with what they used beside text, and the doubts that this raises."""
    added, doubts = dict[int, Decimal](), defaultdict[Doubt, set[int]](set)
    priced = take(parts.drop_columns("started_at"), np.flatnonzero(rows.amounts.known))
    for batch in where(priced, _BEYOND_TEXT).to_batches(_ROWS_AT_A_TIME):
        for row in batch.to_pylist():
            extras, place = extra_counts(row["extras"]), row["part"]
            if extras or row["region"]:
                tokens = Tokens(*(row[name] for name in TOKEN_FIELDS))
                usage = ModelUsage(tokens, extras=extras, calls=row["model_calls"])
                rates, plain = rows.rates[rows.chosen[place]], rows.amounts.at(place)
                added[place], found = call_cost.surcharge(usage, row["region"], rates, plain)
                for doubt in found:
                    doubts[doubt].add(place)
    unknown = priced.select(["unknown_usage", "part"]).drop_null()
    unknown = unknown.append_column("rates", pa.array(rows.chosen[np.asarray(unknown["part"])]))
    groups = unknown.group_by(["unknown_usage", "rates"]).aggregate([("part", "list")])
    for group in groups.to_pylist():
        names, rates = unknown_names(group["unknown_usage"]), rows.rates[group["rates"]]
        for doubt in call_cost.unknown_doubts(names, rates):
            doubts[doubt].update(group["part_list"])
    return rows.plus(added), {doubt: sorted(places) for doubt, places in doubts.items()}


def _doubts_of_counts(parts: pa.Table, rows: PricedRows, varying: Numbers) -> dict[Doubt, Numbers]:
    """Return which parts lack a fact that their rates depend on."""
    given = counts_of(parts["input_tokens"])
    # A provider leaves out a count of zero. A harness that leaves it out may not have asked.
    absent = [parts[n].is_null() for n in ("span_id", "cached_input_tokens", "cache_write_tokens")]
    cheaper = np.array(list(map(call_cost.cache_is_cheaper, rows.rates)))[rows.chosen]
    limits = np.array([r.long_context[0][0] if r.long_context else np.inf for r in rows.rates])
    sides = given + counts_of(parts["output_tokens"])
    searching = pc.and_not(
        pc.match_substring_regex(parts["model"], SEARCH_MODEL.pattern).fill_null(False),
        pc.match_substring(parts["extras"], "web_searches").fill_null(False),
    )
    feeless = np.array([not rates.per_call for rates in rows.rates])[rows.chosen]
    return {
        call_cost.SEARCH_FEES: np.asarray(searching) & feeless,
        call_cost.CACHELESS: np.all(list(map(np.asarray, absent)), axis=0) & cheaper & (given > 0),
        call_cost.LONG_PROMPTS: given > limits[rows.chosen],
        call_cost.UNEXPLAINED: counts_of(parts["total_tokens"]) > sides,
        call_cost.UNDATED: varying & (sides > 0),
    }


def _any(flags: Numbers, groups: Numbers, count: int) -> Numbers:
    """Return which groups have a flag. Group -1 is left out."""
    found = np.zeros(count + 1, bool)
    found[groups[flags]] = True
    return found[:-1]


def _figures(amounts: Amounts, used: Numbers, lacking: Numbers, high: Numbers) -> pa.Table:
    words: list[Coverage] = ["unknown", "complete", "partial", "unavailable"]
    coverage = pa.array(words).take(np.select([high, ~lacking, used | amounts.known], [0, 1, 2], 3))
    return pa.table({"cost": amounts.text(), "coverage": coverage, "all_priced": ~lacking})


def _summed(
    amounts: Amounts, flags: Sequence[Numbers], groups: Numbers, short: Numbers
) -> pa.Table:
    """Return the figures of groups of parts. `short` says which have more usage than these."""
    used, lacking, high = (_any(each, groups, len(short)) for each in flags)
    return _figures(amounts.summed(groups, len(short)), used, lacking | short, high)


def _short_of_tokens(runs: pa.Table, owners: Numbers, tokens: Numbers) -> Numbers:
    """Return which runs may have used more tokens than their parts hold."""
    counted = sums(tokens, owners, len(runs) + 1)[:-1]
    whole = flags_of(pc.equal(runs["token_coverage"], "complete"))
    return np.asarray(~whole | (counted < counts_of(runs["total_tokens"])))


def price_usage(runs: pa.Table, spans: pa.Table, book: RateBook) -> PricedUsage:
    """Price each run call by call, or by its own totals if it has no calls."""
    parts, owners, wholes = _parts_of(runs, spans)
    parts = parts.append_column("part", pa.arange(0, len(parts)))
    keys, positions = _quote_keys(parts)
    quotes = {key: book.quote(*key) for key in keys if key}
    quoted = [quotes[key] if key else _UNQUOTED for key in keys]
    rows, stated = _with_extras(parts, price_rows(parts, quoted, positions))
    amounts, varying = rows.amounts, np.array([quote.varies for quote in quoted], bool)[positions]

    doubts = {doubt: np.array(places) for doubt, places in stated.items()}
    for doubt, affected in _doubts_of_counts(parts, rows, varying).items():
        affected[stated.get(doubt, [])] = True
        doubts[doubt] = np.flatnonzero(affected & amounts.known)
    lacking, high = ~amounts.known, np.zeros(len(parts), bool)
    for doubt, places in doubts.items():
        (high if doubt.too_high else lacking)[places] = True

    sides = counts_of(parts["input_tokens"]) + counts_of(parts["output_tokens"])
    tokens = np.maximum(sides, counts_of(parts["total_tokens"]))
    flags = tokens > 0, lacking, high
    of_runs = _summed(amounts, flags, owners, _short_of_tokens(runs, owners, tokens))
    of_parts = of_wholes = _figures(amounts, *flags)
    if parts["usage_by_model"].null_count < len(parts):
        of_wholes = _summed(amounts, flags, wholes, np.zeros(len(parts), bool)).take(wholes)
    columns = {name: parts[name] for name in (*_FACTS, *TOKEN_FIELDS, "extras", "region", "part")}
    columns |= {name: of_parts[name] for name in ("cost", "coverage")}
    return PricedUsage(
        of_runs.add_column(0, "run_id", runs["run_id"]),
        pa.table(columns | {"gap": rows.gaps, "key": positions}),
        of_wholes,
        keys,
        quotes,
        book.table,
        rows.buckets,
        doubts,
    )
