"""A window's bill rows joined to its runs: what each run owes, and which are fully billed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing import engine
from ruhroh_assets.billing.allocation import Obstacle, Split, share_as_charged, share_by_usage
from ruhroh_assets.billing.amounts import NOT_FOR_USE, OTHER_TRAFFIC, RESOLVED, USAGE_KINDS
from ruhroh_assets.billing.rows import IN_SCOPE, IS_CHARGE, IS_OWNED, NONZERO, Bill, unitemised
from ruhroh_assets.billing.shares import SHARE_KEYS, before_credits, shares_of, sum_by
from ruhroh_assets.billing.usage import (
    Usage,
    call_keys,
    canonical_names,
    outlasting,
    parts_of,
    row_times,
    times_of,
)
from ruhroh_assets.core.tables import Numbers, among, appended, flags_of, look_up, only, with_column
from ruhroh_assets.prices.usage import PricedUsage

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

GATEWAY = "openrouter"
# The first test is apart from the second so that the many rows of single runs join by equality.
_UNPAID = """
SELECT position FROM fees f
WHERE NOT EXISTS (FROM charges c WHERE c.run_id = f.run_id AND {fits})
    AND NOT EXISTS (
        FROM charges c WHERE c.run_id IS NULL AND coalesce(c.target = f.target, true) AND {fits}
    )
    AND NOT EXISTS (FROM charges c WHERE f.run_id IS NULL AND c.target = f.target AND {fits})
ORDER BY position
""".format(
    fits="coalesce(c.provider = f.provider, true) AND coalesce(c.model = f.model, true) "
    "AND coalesce(c.earliest <= f.latest AND f.earliest <= c.latest, true)"
)
_SUBJECT = ("bill", "model", "token_type", "target", "run_id", "currency")
_PERIOD = ("started_at", "ended_at")
_KEPT = ("bill", "target", "run_id", "request_id_hash", "token_type", "currency", "kind", "amount")


@dataclass(frozen=True)
class Attribution:
    # The bills' rows, with `bill`, `match_class`, `obstacle`, and the `owner_target` and
    # `owner_run_id` that the whole row belongs to. A row that is shared has no one run.
    joins: pa.Table
    shares: pa.Table  # what each run or target owes. They sum to the bills.
    billed: pa.ChunkedArray  # for each run of the cohort, whether all its use is on a bill
    causes: dict[Obstacle, list[str]]  # the runs or models behind each obstacle
    splits: list[Split]
    unpaid: pa.Table  # the gateway's rows in `joins` whose inference is on no bill
    cohort: pa.Table

    @cached_property
    def charges(self) -> pa.Table:
        """The shares that belong to the usage, before credits and tax."""
        return before_credits(self.shares)

    @cached_property
    def target_charges(self) -> pa.Table:
        """Those of the `charges` that a target pays."""
        return self.charges.filter(pc.field("target").is_valid())

    @cached_property
    def unbilled(self) -> pa.Table:
        """The runs of the cohort with some use that is on no bill."""
        return self.cohort.filter(pc.invert(self.billed))

    @cached_property
    def unbilled_targets(self) -> set[str]:
        return set(self.unbilled["target"].unique().to_pylist())


@dataclass(frozen=True)
class _Routes:
    """The gateway's rows whose inference another provider bills."""

    # `position` among the bills' rows, the other `provider`, `earliest` and `latest`, and what the
    # row is joined to: a call's `request_id_hash` and `model`, a `run_id`, a `target`.
    fees: pa.Table

    def _providers(self, records: pa.Table, usage: Usage) -> pa.ChunkedArray:
        """Return who bills the inference of each run or call."""
        uncalled = self.fees.filter(pc.field("request_id_hash").is_null())
        keys = {
            "target": (
                usage.owners["target"].take(usage.owner_of(records["run_id"])),
                uncalled.filter(pc.field("run_id").is_null()),
            ),
            "run_id": (records["run_id"], uncalled),
        }
        if "request_id_hash" in records.column_names:
            keys["request_id_hash"] = records["request_id_hash"], self.fees
        providers = records["provider"]
        for name, (values, fees) in keys.items():
            stated = look_up(values, fees[name], fees["provider"])
            providers = pc.if_else(among(values, fees[name]), stated, providers)
        return providers

    def usage(self, usage: Usage) -> Usage:
        """Return the runs and calls as the other providers' bills see them."""
        records = (usage.cohort, usage.left_out, usage.spans)
        return Usage(*(with_column(t, "provider", self._providers(t, usage)) for t in records))

    def priced(self, priced: PricedUsage, usage: Usage) -> PricedUsage:
        """Return the priced usage as the other providers' bills see it. No price changes."""
        calls = usage.calls
        requests = look_up(call_keys(priced.parts), call_keys(calls), calls["request_id_hash"])
        records = priced.parts.select(["run_id", "provider"])
        providers = self._providers(records.append_column("request_id_hash", requests), usage)
        return replace(priced, parts=with_column(priced.parts, "provider", providers))

    def unpaid(self, connection: "DuckDBPyConnection", matched: pa.Table) -> pa.Table:
        """Return the `fees` for whose provider, model, time and owner no bill has a charge.

        `matched` is the bills' rows under canonical names, with their times, class and owner.
        """
        provider = pc.field("provider")
        elsewhere = provider.is_null() | (provider != GATEWAY)
        charges = matched.filter(pc.field("kind").isin(USAGE_KINDS) & IS_OWNED & elsewhere)
        charges = charges.filter(~unitemised(charges, "model"))  # a fee is not the inference
        guessed = pc.not_equal(charges["match_class"], "exact")
        columns = {name: only(charges[name], guessed) for name in ("earliest", "latest")}
        columns |= {name: charges[name] for name in ("provider", "model")}
        columns |= {name: charges[f"owner_{name}"] for name in ("run_id", "target")}
        tables = {"fees": self.fees, "charges": pa.table(columns)}
        positions = engine.query(connection, _UNPAID, ["position"], **tables)["position"]
        return self.fees.filter(among(self.fees["position"], positions))


def _subject_keys(rows: pa.Table, subject: Sequence[str]) -> pa.ChunkedArray:
    cells = [rows[name].fill_null("") for name in subject]
    cells += [rows[name].cast(pa.int64()).cast(pa.string()).fill_null("") for name in _PERIOD]
    return pc.binary_join_element_wise(*cells, "\n")


def _with_corrections_charged(rows: pa.Table, marked: pa.Table) -> pa.Table:
    """Return `marked`, with each correction of usage as a charge if it leaves some charged."""
    if not len(rows.filter(pc.field("corrects_use") & IN_SCOPE)):
        return marked
    # A correction may come in a later bill, so the provider stands for the bill.
    keys = _subject_keys(rows, ["provider", *_SUBJECT[1:]])
    use = IN_SCOPE & (pc.field("corrects_use") | IS_CHARGE)
    net = sum_by(rows.append_column("key", keys).filter(use), "key", "currency")
    left = net.filter(~pc.starts_with(pc.field("amount"), "-") & NONZERO)
    covered = among(keys, left["key"])
    corrects = pc.and_not(pc.and_(rows["corrects_use"], covered), rows["other_traffic"])
    return with_column(marked, "kind", pc.if_else(corrects, "charge", marked["kind"]))


def _with_credits_marked(rows: pa.Table) -> pa.Table:
    """Return the rows, with each negative charge in scope as a credit unless it is a correction.

    Many exports have no column for the kind, so only the sign shows a credit. A correction exactly
    reverses a row and leaves another charge for the same thing; without one, the use was made free.
    """
    charge = pc.and_not(pc.equal(rows["kind"], "charge"), rows["other_traffic"].fill_null(False))
    negative = pc.and_(charge, pc.starts_with(rows["amount"], "-"))
    if not pc.any(negative).as_py():
        return rows
    subjects = _subject_keys(rows, _SUBJECT).combine_chunks()
    keys = pc.binary_join_element_wise(subjects, pc.utf8_ltrim(rows["amount"], "-"), "\n")
    positive = pc.and_not(charge, negative)
    reverses = pc.and_(negative, among(keys, keys.filter(positive)))
    subject = np.asarray(subjects.dictionary_encode().indices)
    left = np.bincount(subject, np.asarray(positive)) - np.bincount(subject, np.asarray(reverses))
    credit = pc.and_not(negative, pc.and_(reverses, pa.array(left[subject] > 0)))
    return with_column(rows, "kind", pc.if_else(credit, "credit", rows["kind"]))


def _as_matched(rows: pa.Table, bills: Sequence[Bill]) -> pa.Table:
    """Return the rows under canonical names, and with the time that each covers."""
    names = canonical_names(rows["model"], rows["provider"])
    times = pa.concat_tables(
        pa.table(row_times(bill.rows, round(bill.match_within_seconds * 1e6))) for bill in bills
    )
    matched = appended(rows.select(_KEPT), model=names["model"], provider=names["provider"])
    return appended(matched, earliest=times["earliest"], latest=times["latest"])


def _facts(usage: Usage) -> pa.Table:
    """Return each run and call. Where a run's calls are dated, they say when it was paid for."""
    runs, calls = usage.runs, usage.calls
    owner = usage.owner_of(calls["run_id"])
    of_run = runs.select(["model", "provider"]).take(only(owner, calls["run_id"].is_valid()))
    traced = among(runs["run_id"], only(calls["run_id"], calls["started_at"].is_valid()))
    run_names = canonical_names(runs["model"], runs["provider"])
    call_names = canonical_names(*(pc.coalesce(calls[n], of_run[n]) for n in ("model", "provider")))
    of_runs = {
        "owner": pa.arange(0, len(runs)),
        "run_id": runs["run_id"],
        "identity": only(run_names["model"], pc.invert(traced)),
        "provider": run_names["provider"],
    }
    of_calls = {
        "owner": owner,
        "request_id_hash": calls["request_id_hash"],
        "identity": call_names["model"],
        "provider": call_names["provider"],
    }
    parts = [pa.table(of_runs | times_of(runs)), pa.table(of_calls | times_of(calls))]
    return pa.concat_tables(parts, promote_options="default")


def _join(connection: "DuckDBPyConnection", rows: pa.Table, facts: pa.Table) -> pa.Table:
    sides = (dict(zip(side.column_names, side.columns, strict=True)) for side in (rows, facts))
    return engine.join(connection, *sides)


def _routes(
    connection: "DuckDBPyConnection", fees: pa.Table, facts: pa.Table, usage: Usage
) -> _Routes:
    """Return the calls, runs and targets that a gateway's `fees` are for."""
    found = _join(connection, fees.select(engine.ROW_COLUMNS), facts)
    owners, calls = usage.owners.take(found["owner"]), usage.calls
    requests, hosts = fees["request_id_hash"], fees["upstream_provider"]
    # The gateway's own name for a model is often in no price list, so the call's is taken.
    models = look_up(requests, calls["request_id_hash"], calls["model"])
    routes = appended(
        fees.select(["position", "earliest", "latest"]),
        request_id_hash=only(requests, among(requests, calls["request_id_hash"])),
        model=canonical_names(models, hosts)["model"],
        provider=canonical_names(pa.nulls(len(hosts), pa.string()), hosts)["provider"],
        run_id=owners["run_id"],
        target=pc.if_else(fees["allocated"], fees["target"], owners["target"]),
    )
    is_owned = pc.is_in(found["match_class"].cast(pa.string()), pa.array(RESOLVED))
    return _Routes(routes.filter(is_owned).sort_by("provider"))


def _within_allocations(
    connection: "DuckDBPyConnection", runs: pa.Table, allocated: pa.Table
) -> pa.ChunkedArray:
    """Return whether a row of each run's target spans the run, or has no date."""
    periods = allocated.group_by(["target", "earliest", "latest"]).aggregate([])
    found = engine.join(
        connection,
        {"allocated": pa.repeat(False, len(runs)), "identity": runs["target"], **times_of(runs)},
        {"owner": pa.arange(0, len(periods)), "identity": periods["target"]}
        | {name: periods[name] for name in ("earliest", "latest")},
    )
    undated = only(periods["target"], periods["earliest"].is_null())
    return pc.or_(pc.not_equal(found["match_class"], "unmatched"), among(runs["target"], undated))


def _billed(
    connection: "DuckDBPyConnection", joins: pa.Table, usage: Usage, until: datetime | None
) -> pa.ChunkedArray:
    """Return whether all the use of each run of the cohort is in the rows joined to it."""
    runs, calls = usage.cohort, usage.calls
    use = joins.filter(~pc.field("kind").isin(NOT_FOR_USE) & IS_OWNED)
    per_call = among(use["request_id_hash"], calls["request_id_hash"])
    exact = pc.equal(use["match_class"], "exact")

    def owning(rows: pa.ChunkedArray) -> pa.ChunkedArray:
        return among(runs["run_id"], only(use["owner_run_id"], rows))

    # A run that is billed call by call needs a row for each call that succeeded.
    absent = pc.invert(among(calls["request_id_hash"], use["request_id_hash"]))
    lacking = only(calls["run_id"], pc.and_(absent, pc.equal(calls["status"], "ok")))
    by_calls = pc.and_not(owning(per_call), among(runs["run_id"], lacking))
    by_name = owning(pc.and_not(exact, per_call))
    allocated = use.filter(pc.field("match_class") == "allocated")
    by_time = pc.or_(owning(pc.invert(exact)), _within_allocations(connection, runs, allocated))
    return pc.or_(pc.or_(by_calls, by_name), pc.and_not(by_time, outlasting(runs, until)))


def _beside_charges(asked: pa.Table, open_rows: Numbers, in_scope: Numbers) -> Numbers:
    """Return which rows have no model and are no charge, beside charges in their currency."""
    charge = flags_of(pc.equal(asked["kind"], "charge"))
    beside = open_rows & ~charge & flags_of(asked["model"].is_null())
    if beside.any():
        ledgers = pc.binary_join_element_wise(asked["bill"], asked["currency"], " ")
        beside &= flags_of(among(ledgers, ledgers.filter(charge & in_scope)))
    return np.asarray(beside)


def attribute(
    connection: "DuckDBPyConnection",
    bills: Sequence[Bill],
    usage: Usage,
    until: datetime | None,
    price: Callable[[], PricedUsage],
) -> Attribution:
    """Join each row to its owner, or share it. `until` is the end of the rows' window."""
    rows = pa.concat_tables(
        bill.rows.append_column("bill", pa.repeat(bill.id, len(bill.rows))) for bill in bills
    )
    rows = _with_corrections_charged(rows, _with_credits_marked(rows))
    asked, in_scope = _as_matched(rows, bills), ~flags_of(rows["other_traffic"])
    # What a row names outranks any guess from its model and time, even where the name is unknown.
    by_request = among(rows["request_id_hash"], usage.calls["request_id_hash"])
    open_rows = in_scope & ~flags_of(pc.or_(rows["run_id"].is_valid(), by_request))
    untargeted = open_rows & flags_of(rows["target"].is_null())
    declared = open_rows & flags_of(among(rows["target"], usage.runs["target"]))
    allocates = np.repeat([bill.allocate for bill in bills], [len(bill.rows) for bill in bills])
    beside = _beside_charges(asked, open_rows, in_scope)
    is_period = pc.or_(rows["ended_at"].is_valid(), rows["started_at"].is_null())
    coarse = open_rows & flags_of(is_period) & ~beside
    by_usage, as_charged = coarse & allocates, beside & allocates

    wanted = pa.table(
        {"allocated": pa.array(declared), "identity": only(asked["model"], untargeted & ~by_usage)}
        | {name: only(asked[name], in_scope) for name in ("run_id", "request_id_hash")}
        | {name: asked[name] for name in ("provider", "earliest", "latest")}
    )
    facts, routes = _facts(usage), None
    if (is_fee := in_scope & flags_of(rows["upstream_amount"].is_valid())).any():
        fees = appended(wanted, position=pa.arange(0, len(rows)), target=rows["target"])
        fees = appended(fees, upstream_provider=rows["upstream_provider"])
        routes = _routes(connection, fees.filter(is_fee), facts, usage)
        facts = pa.concat_tables([facts, _facts(routes.usage(usage))])
    found = _join(connection, wanted, facts)
    classes = pc.if_else(in_scope, found["match_class"].cast(pa.string()), OTHER_TRAFFIC)
    owners = usage.owners.take(found["owner"])
    pays = declared & flags_of(among(rows["target"], usage.cohort["target"]))
    targets = pc.if_else(pays, rows["target"], owners["target"])

    def joined(table: pa.Table, classes: pa.ChunkedArray) -> pa.Table:
        owner = {"owner_target": targets, "owner_run_id": owners["run_id"]}
        return appended(table, match_class=classes, **owner)

    whole = joined(asked, classes)
    billed = _billed(connection, whole, usage, until)
    # Without `allocate`, these are the rows that it would help.
    vague = flags_of(pc.equal(classes, "ambiguous")) | flags_of(asked["earliest"].is_null())
    vague |= flags_of(asked["model"].is_null())
    wanting = (coarse | beside) & untargeted & ~allocates & vague
    obstacles = only(pa.repeat("not_asked", len(rows)), wanting)
    shared, parts, causes = np.zeros(len(rows), bool), [], dict[Obstacle, list[str]]()
    splits: list[Split] = []
    if by_usage.any():
        used = parts_of(usage, routes.priced(price(), usage) if routes else price())
        first = share_by_usage(connection, asked.filter(by_usage), usage, used, flags_of(billed))
        shared[by_usage], causes, splits = first.shared, first.causes, first.splits
        obstacles = only(pc.replace_with_mask(obstacles, by_usage, first.obstacles), untargeted)
        classes = pc.if_else(by_usage & flags_of(obstacles.is_valid()), "ambiguous", classes)
        billed = pc.or_(billed, first.billed[: len(usage.cohort)])
        parts.append(first.shares)
    if as_charged.any():
        charges = pa.concat_tables([shares_of(whole.filter(~shared)), *parts])
        charges = charges.filter(IS_CHARGE & IS_OWNED)
        shared[as_charged], shares = share_as_charged(asked.filter(as_charged), charges)
        parts.append(shares)

    classes = pc.if_else(shared, "allocated", classes)
    joins = joined(rows, classes)
    unpaid = joins[:0]
    if routes:
        fees = routes.unpaid(connection, joined(asked, classes))
        unpaid = joins.take(fees["position"])
        of_targets = only(fees["target"], fees["run_id"].is_null())
        billed = pc.and_not(billed, among(usage.cohort["run_id"], fees["run_id"]))
        billed = pc.and_not(billed, among(usage.cohort["target"], of_targets))
    if usage.under_fee:  # a bill is not the whole cost of a run that a fee pays for too
        billed = pc.and_not(billed, pc.is_in(usage.cohort["run_id"], pa.array(usage.under_fee)))
    unshared = joins.filter(~shared) if parts else joins
    shares = sum_by(pa.concat_tables([shares_of(unshared), *parts]), *SHARE_KEYS)
    joins = joins.append_column("obstacle", obstacles)
    return Attribution(joins, shares, billed, causes, splits, unpaid, usage.cohort)
