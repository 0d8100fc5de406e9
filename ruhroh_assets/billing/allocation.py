"""Coarse rows, shared among whatever ran in their period in proportion to its priced usage.

Rows that would be shared alike form a *group*, whose sum is divided once. The usage that fits a
group's model, provider, target and period is its *pool*. docs/bills.md states the rules.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing import engine
from ruhroh_assets.billing.amounts import NOT_FOR_USE, USAGE_KINDS
from ruhroh_assets.billing.rows import NONZERO, unitemised
from ruhroh_assets.billing.shares import (
    ALWAYS,
    SHARE_KEYS,
    apportion,
    decimal_places,
    sum_by,
    whole_units,
)
from ruhroh_assets.billing.usage import TOKEN_TYPES, TOKENS, WHOLE_COST, Parts, Usage
from ruhroh_assets.core.tables import Numbers, appended, distinct, only, sums, with_column

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Why a row that fits several runs is not shared among them.
Obstacle = Literal["not_asked", "no_model", "no_date", "no_usage", "no_price"]
# Why the weights of a shared row may not follow what was charged.
Doubt = Literal["no_cache_counts", "not_recorded"]
_POOL = ["bill", "target", "model", "provider", "earliest", "latest"]
_ANY_MODEL = ""


class Split(NamedTuple):
    """Charges that several systems share."""

    payers: frozenset[str | None]  # the targets that ran. None stands for calls in no run.
    currency: str
    amount: str
    doubt: Doubt | None


@dataclass(frozen=True)
class _Allocation:
    shared: Numbers  # for each row
    shares: pa.Table  # of those rows
    obstacles: pa.Array  # for each row; null where it was shared, or fits nothing
    causes: dict[Obstacle, list[str]]  # the runs or models behind each obstacle
    billed: Numbers  # for each owner, whether all its use is in shared rows
    splits: list[Split]


def _grouped(rows: pa.Table, keys: list[str]) -> tuple[pa.Table, Numbers]:
    groups, of_row = distinct(rows.select([*keys, "currency", "kind"]))
    amounts = appended(rows.select(["currency", "amount"]), group=of_row)
    totals = sum_by(amounts, "group", "currency")
    return appended(groups, **{name: totals[name] for name in ("group", "amount", "rows")}), of_row


def _meeting(groups: pa.Table, condition: pc.Expression) -> Numbers:
    """Return whether each group meets the condition."""
    return np.isin(np.arange(len(groups)), np.asarray(groups.filter(condition)["group"]))


def _shares(groups: pa.Table, claims: pa.Table, weights: Numbers) -> pa.Table:
    """Return the groups' amounts divided among the claims. A row counts once for each target."""
    parts = apportion(groups["amount"], claims, weights)
    of_rows = groups.select(["bill", "currency", "kind", "rows"]).take(parts["group"])
    columns = {name: of_rows[name] for name in ("bill", "currency", "kind")}
    columns |= {name: parts[name] for name in ("target", "run_id", "amount")}
    columns["match_class"] = pa.repeat("allocated", len(parts))
    columns["rows"] = pc.if_else(parts["first_of_target"], of_rows["rows"], 0)
    return pa.table(columns).select([*SHARE_KEYS, "amount", "rows"])


def _bounds(table: pa.Table) -> tuple[Numbers, Numbers]:
    """Return each row's first and last moment. What has no date may be at any time."""
    earliest, latest = table["earliest"].fill_null(-ALWAYS), table["latest"].fill_null(ALWAYS)
    return np.asarray(earliest), np.asarray(latest)


def _pairs(
    connection: "DuckDBPyConnection", pools: pa.Table, parts: pa.Table, usage: Usage
) -> tuple[Numbers, Numbers]:
    """Return each pool with each part that fits it. Without a model, the provider decides."""
    facts = parts.select(["model", "provider", "earliest", "latest"])
    if pools["model"].null_count:
        # `gpt-5` is not on Anthropic's bill merely because its run names no provider.
        hosts = pc.coalesce(parts["provider"], parts["maker"])
        columns = [pa.repeat(_ANY_MODEL, len(parts)), hosts, parts["earliest"], parts["latest"]]
        facts = pa.concat_tables([facts, pa.table(columns, facts.column_names)])

    def asked(table: pa.Table) -> engine.Columns:
        earliest, latest = map(pa.array, _bounds(table))
        return {"earliest": earliest, "latest": latest, "provider": table["provider"]}

    count, models = max(len(parts), 1), pools["model"].fill_null(_ANY_MODEL)
    owners = pa.array(np.arange(len(facts)) % count)
    found = engine.join(
        connection,
        {"allocated": pa.repeat(False, len(pools)), "identity": models, **asked(pools)},
        {"owner": owners, "identity": facts["model"], **asked(facts)},
        candidates=True,
    )["candidates"].combine_chunks()
    codes = np.asarray(found.value_parent_indices()) * count + np.asarray(found.flatten())
    pool, part = np.divmod(np.unique(codes), count)
    ran_as = usage.owners["ran_as"].take(parts["owner"].take(part)).fill_null("")
    fits = np.asarray(pc.equal(pools["target"].take(pool), ran_as).fill_null(True))
    return pool[fits], part[fits]


def _unnamed(
    connection: "DuckDBPyConnection", pools: pa.Table, parts: Parts, usage: Usage, billed: Numbers
) -> tuple[Numbers, Numbers]:
    """Return each pool with the usage that states no model, and so may or may not be in it."""
    unbilled = np.isin(np.asarray(parts.table["owner"]), np.flatnonzero(~billed))
    suspects = np.flatnonzero(unbilled & ~parts.idle & np.asarray(parts.table["model"].is_null()))
    asking = np.flatnonzero(pc.and_(pools["model"].is_valid(), pools["target"].is_null()))
    if not len(suspects) or not len(asking):
        return asking[:0], suspects[:0]
    blind = with_column(pools.take(asking), "model", pa.nulls(len(asking), pa.string()))
    pool, part = _pairs(connection, blind, parts.table.take(suspects), usage)
    return asking[pool], suspects[part]


def _within(pools: pa.Table, parts: Parts, pool: Numbers, part: Numbers) -> tuple[Numbers, Numbers]:
    """Return each pair's weights, and whether the part outlasts the pool and so counts by time."""
    (opens, closes), (starts, ends) = _bounds(pools), _bounds(parts.table)
    length = (ends - starts + 1)[part]
    inside = np.minimum(closes[pool], ends[part]) - np.maximum(opens[pool], starts[part]) + 1
    weights, cut = parts.weights[part], inside < length
    weights[cut] = -(-weights[cut].astype(object) * inside[cut, None] // length[cut, None])
    return weights, cut


def _basis(groups: pa.Table, totals: Numbers, doubted: Numbers, unpriced: Numbers) -> Numbers:
    """Return the column of weights that each group goes by, or -1."""
    kind = np.asarray(pc.index_in(groups["token_type"], pa.array(TOKEN_TYPES)).fill_null(-1))
    group, typed = np.arange(len(groups)), kind >= 0
    # Tokens of one model and type cost the same each, so they need no price.
    by_tokens = typed & np.asarray(groups["model"].is_valid()) & (totals[group, TOKENS + kind] > 0)
    rules: list[tuple[Numbers, Numbers | int]] = [
        (doubted, -1),
        (~unpriced & typed & (totals[group, kind] > 0), kind),
        (by_tokens, TOKENS + kind),
        (~unpriced & (totals[:, WHOLE_COST] > 0), WHOLE_COST),
    ]
    return np.select([applies for applies, _ in rules], [column for _, column in rules], -1)


def _doubts(groups: pa.Table, of_group: Numbers, basis: Numbers, cacheless: Numbers) -> pa.Array:
    """Return each group's `Doubt`, or null. `cacheless` says if its pool lacks cache counts."""
    token_type = pc.field("token_type")
    typed = _meeting(groups, token_type.is_valid())
    cache = _meeting(groups, pc.starts_with(token_type, "cache") & NONZERO)
    output = _meeting(groups, token_type == "output")
    # A bill by type of token that charges for no cache shows that none was used.
    maybe_cached = ~typed | np.isin(of_group, of_group[cache]) & ~output
    unrecorded = _meeting(groups, unitemised(groups, "token_type") | unitemised(groups, "model"))
    unrecorded |= typed & (basis == WHOLE_COST)
    uncounted = cacheless & maybe_cached
    doubts = np.where(uncounted, "no_cache_counts", "not_recorded")
    return pa.array(doubts, pa.string(), mask=~(uncounted | unrecorded))


def _splits(groups: pa.Table, names: pa.Table) -> list[Split]:
    """Return the charges that several systems share. `groups` have their `pool` and `doubt`."""
    ran = names.group_by("pool").aggregate([("ran_as", "distinct", pc.CountOptions("all"))])
    payers = {line["pool"]: frozenset(line["ran_as_distinct"]) for line in ran.to_pylist()}
    charges = groups.filter(pc.field("kind").isin(USAGE_KINDS) & NONZERO)
    return [
        Split(payers[line["pool"]], line["currency"], line["amount"], line["doubt"])
        for line in sum_by(charges, "pool", "currency", "doubt").to_pylist()
        if len(payers[line["pool"]]) > 1
    ]


def _reach(pools: pa.Table) -> tuple[Numbers, Numbers]:
    """Return the first and last moment of each pool's bill."""
    bills, of_pool = distinct(pools.select(["bill"]))
    first, last = np.full(len(bills), ALWAYS), np.full(len(bills), -ALWAYS)
    opens, closes = _bounds(pools)
    np.minimum.at(first, of_pool, opens)
    np.maximum.at(last, of_pool, closes)
    return first[of_pool], last[of_pool]


def _billed(pools: pa.Table, parts: Parts, pool: Numbers, part: Numbers, owners: int) -> Numbers:
    """Return whether each owner's usage is all in pools whose bill spans it."""
    (first, last), (starts, ends) = _reach(pools), _bounds(parts.table)
    reached = (first[pool] <= starts[part]) & (ends[part] <= last[pool])
    covered, owner = sums(reached, part, len(starts)), np.asarray(parts.table["owner"])
    return np.asarray(sums(covered, owner, owners) & ~sums(~covered & ~parts.idle, owner, owners))


def share_by_usage(
    connection: "DuckDBPyConnection", rows: pa.Table, usage: Usage, parts: Parts, billed: Numbers
) -> _Allocation:
    """Share rows among the runs and calls that fit them, by their priced usage.

    `rows` have the columns of `_POOL`, `token_type`, `currency`, `kind` and `amount`. `billed` says
    which runs of the cohort other rows already pay for.
    """
    groups, of_row = _grouped(rows, [*_POOL, "token_type"])
    pools, of_group = distinct(groups.select(_POOL))
    pool, part = _pairs(connection, pools, parts.table, usage)
    weights, cut = _within(pools, parts, pool, part)
    owner = np.asarray(parts.table["owner"])[part]
    lacks: dict[Obstacle, Numbers] = {
        "no_date": cut & np.asarray(parts.table["earliest"].is_null())[part],
        "no_usage": parts.lacks_usage[part],
        "no_price": parts.lacks_price[part],
    }
    lack = {name: sums(flags, pool, len(pools))[of_group] for name, flags in lacks.items()}
    totals = sums(weights, pool, len(pools))[of_group]
    basis = _basis(groups, totals, lack["no_date"] | lack["no_usage"], lack["no_price"])

    members, of_pair = distinct(pa.table({"pool": pool, "owner": owner}))
    names = usage.owners.take(members["owner"]).append_column("pool", members["pool"])
    payers = distinct(names.select(["pool", "target"]))[0]
    owner_count, payer_count = (
        np.bincount(np.asarray(table["pool"]), minlength=len(pools))[of_group]
        for table in (members, payers)
    )
    # A row that only one target fits is that target's, whether or not its runs can be weighed.
    shared = (basis >= 0) | (payer_count == 1)
    unsure_pool, unsure_part = _unnamed(connection, pools, parts, usage, billed)
    unsure = np.isin(of_group, unsure_pool)
    shared &= ~unsure
    wanted = pa.table({"group": groups["group"], "pool": of_group}).filter(shared)
    claims = wanted.join(names.append_column("member", pa.arange(0, len(names))), "pool")
    group, member = (np.asarray(claims[name]) for name in ("group", "member"))
    weighed = basis[group] >= 0
    claimed = np.where(weighed, sums(weights, of_pair, len(members))[member, basis[group]], 1)
    run_ids = only(claims["run_id"], weighed | (owner_count[group] == 1))
    claims = claims.select(["group", "target"]).append_column("run_id", run_ids)

    stuck = unsure | ~shared & (owner_count > 0)
    reason = np.select([unsure, *lack.values()], ["no_model", *lack], "no_usage")
    behind: dict[Obstacle, Numbers] = {"no_model": unsure_part}
    for name, flags in lacks.items():
        behind[name] = part[flags & sums(stuck & (reason == name), of_group, len(pools))[pool]]
    causes = {}
    for name, culprits in behind.items():
        found = parts.table.select(["owner", "as_named"]).take(culprits)
        labels = usage.owners["run_id"].take(found["owner"])
        labels = found["as_named"] if name == "no_price" else labels
        causes[name] = sorted(labels.drop_null().unique().to_pylist())
    bills_use = ~pc.field("kind").isin(NOT_FOR_USE) & ~unitemised(groups, "model")
    showing = sums(shared & _meeting(groups, bills_use), of_group, len(pools))[pool]
    cacheless = sums(parts.lacks_cache[part], pool, len(pools))[of_group]
    judged = appended(groups, doubt=_doubts(groups, of_group, basis, cacheless), pool=of_group)
    return _Allocation(
        shared[of_row],
        _shares(groups, claims, claimed),
        pa.array(reason, pa.string(), mask=~stuck).take(of_row),
        causes,
        _billed(pools, parts, pool[showing], part[showing], len(usage.owners)),
        _splits(judged.filter(shared), names),
    )


def share_as_charged(rows: pa.Table, charges: pa.Table) -> tuple[Numbers, pa.Table]:
    """Share tax and credits as their bill's `charges` are. Return which rows were, and how."""
    groups, of_row = _grouped(rows, ["bill", "target"])
    owed = sum_by(charges, "bill", "currency", "target", "run_id")
    weights = whole_units(owed["amount"], decimal_places(owed["amount"]))
    owed = owed.append_column("member", pa.arange(0, len(owed))).filter(weights > 0)
    named = groups.select(["group", "bill", "currency", "target"]).rename_columns({"target": "for"})
    claims = named.join(owed, ["bill", "currency"], join_type="inner")
    claims = claims.filter(pc.field("for").is_null() | (pc.field("for") == pc.field("target")))
    shared = np.isin(of_row, np.asarray(claims["group"]))
    return shared, _shares(groups, claims, weights[np.asarray(claims["member"])])
