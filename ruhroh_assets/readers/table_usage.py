"""A run table's usage beyond plain tokens: providers' names, tiers, searches, and the unknown."""

import re
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.tabular import Column, Table, header_key
from ruhroh_assets.readers.tabular.cells import text_for_each_row
from ruhroh_assets.readers.tabular.columns import header_words, ignoring, unit_of
from ruhroh_assets.readers.tabular.numbers import rough_figures
from ruhroh_assets.technical.model_usage import Extra, extras_text, unknown_text
from ruhroh_assets.technical.usage_shapes import FIELDS, price_tier, region_of

_COST = {"cost", "costs", "fee", "fees", "price", "spend", "charge", "charges", "surcharge"}
_COST |= {"billed", "credits", "discount", "refund"}
_TOKENS = {"token", "tokens", "tok", "toks"}
_USAGE = {"usage", "cache", "cached", "search", "searches", "audio", "images", "video", *_TOKENS}
# With one of these words, a column holds a limit, a rate or a statistic.
_NOT_USED = {"max", "min", "limit", "budget", "cap", "per", "rate", "ratio", "share", "percent"}
_NOT_USED |= {"pct", "avg", "average", "mean", "median", "peak", "cumulative", "running", "id"}
_NOT_USED |= {"ms", "time", "latency", "score", "remaining", "window", "version", "date"}
_NOT_USED |= {"memory", "cpu", "disk"}
_ANTHROPIC_CACHE = ("cachereadinputtokens", "cachecreationinputtokens")
# Columns with other uses too, and the cells that make them a tier.
_TIER_CELLS = {
    "speed": "fast",
    "tier": "batch|flex|priority",
    "batch": "true|yes",
    "isbatch": "true|yes|1",
}


def _nested(*names: str) -> tuple[str, ...]:
    return (*names, *(f"usage.{name}" for name in names))


def count_column(name: str, *aliases: str) -> Column:
    """Return a column of counts, which is also found under the providers' names for it."""
    theirs = (path for fields in FIELDS.values() for path in fields.get(name, ()))
    return Column(name, "integer", aliases=_nested(*aliases, *theirs), measure="count")


USAGE_COLUMNS = (
    count_column("cache_write_5m_tokens", "ephemeral_5m_input_tokens"),
    count_column("cache_write_1h_tokens", "ephemeral_1h_input_tokens"),
    count_column(
        "web_searches",
        "web_search_requests",
        "web_search_calls",
        "server_tool_use.web_search_requests",
    ),
    count_column("file_searches", "file_search_calls"),
    Column("service_tier", aliases=_nested("service_tier", "price_tier", "traffic_type")),
    Column("inference_geo", aliases=("usage.inference_geo",)),
)


def cache_writes(table: Table) -> pa.ChunkedArray:
    """Return the writes of both lifetimes."""
    short, long = (table.values[f"cache_write_{life}_tokens"] for life in ("5m", "1h"))
    stated = table.values["cache_write_tokens"]
    parts = pc.coalesce(pc.add(short, long), short, long)
    problem = "is less than the writes by lifetime, which it should include"
    remedy = "If it has only the 5-minute writes, name it `cache_write_5m_tokens` in `columns`."
    table.refuse(pc.less(stated, parts), "cache_write_tokens", problem, remedy)
    return pc.coalesce(stated, parts)


def input_excludes(table: Table, cache: pa.ChunkedArray) -> bool:
    """Return whether input leaves out the cache, as it does under Anthropic's own names.

    Other programs borrow those names and include it, so the counts must show which it is.
    """
    header = table.headers.get("cached_input_tokens") or table.headers.get("cache_write_tokens", "")
    given = table.values["input_tokens"]
    if not header_key(header).endswith(_ANTHROPIC_CACHE) or "input_tokens" not in table.headers:
        return False
    if header_key(table.headers["input_tokens"]) not in ("inputtokens", "usageinputtokens"):
        return False
    cached = pc.and_(pc.greater(cache, 0), given.is_valid())
    gap = pc.subtract(table.values["total_tokens"], pc.add(given, table.values["output_tokens"]))
    if pc.any(
        pc.and_(cached, pc.or_kleene(pc.greater(cache, given), pc.equal(gap, cache)))
    ).as_py():
        return True
    problem = f"may or may not include {header}"
    remedy = "Add `input_excludes_cache: true` to this source if it doesn't, or else `false`."
    unsure = pc.and_not(cached, pc.equal(gap, 0).fill_null(False))
    table.refuse(unsure, "input_tokens", problem, remedy)
    return False


def tiers_and_searches(table: Table) -> dict[str, pa.Array]:
    """Return each run's price tier, region and searches."""
    tiers = {"service_tier": table.values["service_tier"]}
    for name, cells in table.unread().items():
        key = header_key(name).removeprefix("usage")
        if words := _TIER_CELLS.get(key):
            is_tier = pc.match_substring_regex(cells, f"(?i)^({words})$")
            tiers[name] = pc.if_else(is_tier, "batch" if "batch" in key else cells, None)
    searches = table.values.select(["web_searches", "file_searches"])
    return {
        "price_tier": text_for_each_row(pa.table(tiers), lambda row: price_tier(*row.values())),
        "region": table.meanings("inference_geo", region_of),
        "extras": text_for_each_row(searches, lambda row: extras_text(cast(dict[Extra, int], row))),
    }


@dataclass(frozen=True)
class Unknown:
    """A column that is named like usage or cost, and that we don't read."""

    header: str
    rows: pa.Array  # where it isn't zero
    is_cost: bool
    is_tokens: bool


def _is_cost(header: str) -> bool:
    return bool(_COST & header_words(header) or unit_of(header, "money").currency)


def _unknown_columns(table: Table) -> list[Unknown]:
    """Return them without copies of a column that is read, and costs that add up to `cost`."""
    read = [table.written(name) for name in table.headers if name.endswith("_tokens")]
    figures = {
        name: np.asarray(rough_figures(cells).fill_null(0))
        for name, cells in table.unread().items()
        if _NOT_USED.isdisjoint(words := header_words(name))
        if _is_cost(name) or _USAGE & words
        if not any(map(cells.equals, read))
    }
    cost = np.asarray(table.values["cost"].cast(pa.float64()).fill_null(0))
    figures = {n: f for n, f in figures.items() if not (_is_cost(n) and np.array_equal(f, cost))}
    parts = sum((figures[name] for name in filter(_is_cost, figures)), np.zeros(len(cost)))
    beyond = ~np.isclose(parts, cost, rtol=1e-3, atol=1e-6) | (sum(map(_is_cost, figures)) < 2)
    found = []
    for name, column in figures.items():
        is_cost = _is_cost(name)
        if (rows := (column != 0) & (beyond | (not is_cost))).any():
            is_tokens = not is_cost and bool(_TOKENS & header_words(name))
            found.append(Unknown(name, pa.array(rows), is_cost, is_tokens))
    return found


def with_unknown_usage(table: Table, runs: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Return the runs' columns, with each figure that an unread column may add to as partial."""
    if not (unknown := _unknown_columns(table)):
        return runs
    runs, felt = dict(runs), []
    to_price = pc.and_(runs["cost"].is_null(), runs["input_tokens"].is_valid())
    for column in unknown:
        costs = pc.and_(runs["cost"].is_valid(), column.is_cost)
        tokens = pc.and_not(
            runs["total_tokens"].is_valid(), table.values["total_tokens"].is_valid()
        )
        tokens = pc.and_(tokens, column.is_tokens)
        for name, rows in (("cost_coverage", costs), ("token_coverage", tokens)):
            runs[name] = pc.if_else(pc.and_(column.rows, rows), "partial", runs[name])
        if pc.any(pc.and_(column.rows, pc.or_(to_price, pc.or_(costs, tokens)))).as_py():
            felt.append(column.header)
    if felt:
        problem = f"has usage or cost in {listed(felt)}, which no figure includes"
        remedy = (
            "Add it to the cost or tokens, or name it in `columns`. Once it is part of them, or if "
            f"it is not the agent's, add {ignoring(*felt)} to this source."
        )
        table.faults.append(Fault(table.file.ref, "header", problem, remedy, "coverage"))
    flags = pa.table({re.sub(r"[^\w.-]+", "_", c.header)[:80]: c.rows for c in unknown})
    names = text_for_each_row(flags, lambda row: unknown_text(filter(row.get, row)))
    return runs | {"unknown_usage": names}
