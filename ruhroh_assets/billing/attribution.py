"""A study's bill rows joined to its runs, and which runs that leaves fully billed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing import engine

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# These change what was paid, but don't show that a run's own use is on the bill.
_NOT_FOR_USE = ("credit", "refund", "tax", "adjustment")


@dataclass(frozen=True)
class Bill:
    id: str
    rows: pa.Table  # of `BillRow`
    match_within_seconds: float


@dataclass(frozen=True)
class Attribution:
    # The bills' rows, with `bill`, `match_class`, and the `owner_target` and `owner_run_id` that
    # the row belongs to. An allocated row has no run; an unresolved one has neither.
    joins: pa.Table
    billed: pa.ChunkedArray  # for each run, whether all its use is on a bill


def _among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(values, others.combine_chunks(), skip_nulls=True)


def _only(values: pa.ChunkedArray, wanted: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(wanted, values, pa.scalar(None, values.type))


def _microseconds(times: pa.ChunkedArray) -> pa.ChunkedArray:
    return times.cast(pa.int64())


def _row_times(bill: Bill) -> pa.Table:
    """A period is matched as it stands. A moment gets the bill's allowance on both sides."""
    start, end = (_microseconds(bill.rows[name]) for name in ("started_at", "ended_at"))
    margin = round(bill.match_within_seconds * 1e6)
    earliest = pc.if_else(end.is_valid(), start, pc.subtract(start, margin))
    latest = pc.coalesce(pc.subtract(end, 1), pc.add(start, margin))
    return pa.table({"earliest": earliest, "latest": latest})


def _times(steps: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Of runs or calls. A run that states no end lasted as long as it says, or else no time."""
    start, end = (_microseconds(steps[name]) for name in ("started_at", "ended_at"))
    if "duration_ms" in steps.column_names:
        length = pc.multiply(pc.coalesce(steps["duration_ms"], steps["wall_time_ms"]), 1000)
        end = pc.coalesce(end, pc.add(start, length.cast(pa.int64(), safe=False)))
    return {"earliest": start, "latest": _only(pc.max_element_wise(start, end), start.is_valid())}


def _facts(runs: pa.Table, calls: pa.Table) -> engine.Columns:
    """Each run and each of its calls. Where a run's calls are dated, they say when it was paid."""
    owner = pc.index_in(calls["run_id"], runs["run_id"].combine_chunks()).cast(pa.int64())
    traced = _among(runs["run_id"], _only(calls["run_id"], calls["started_at"].is_valid()))
    model, provider = (pc.coalesce(calls[n], runs[n].take(owner)) for n in ("model", "provider"))
    of_runs = {
        "owner": pa.arange(0, len(runs)),
        "run_id": runs["run_id"],
        "identity": _only(pc.utf8_lower(runs["model"]), pc.invert(traced)),
        "provider": pc.utf8_lower(runs["provider"]),
    }
    of_calls = {
        "owner": owner,
        "request_id_hash": calls["request_id_hash"],
        "identity": pc.utf8_lower(model),
        "provider": pc.utf8_lower(provider),
    }
    parts = [pa.table(of_runs | _times(runs)), pa.table(of_calls | _times(calls))]
    facts = pa.concat_tables(parts, promote_options="default")
    return {name: facts[name] for name in facts.column_names}


def _within_allocations(
    connection: "DuckDBPyConnection", runs: pa.Table, allocated: pa.Table
) -> pa.ChunkedArray:
    """Whether a row of the run's target spans the run, or has no date: the join, turned round."""
    periods = allocated.group_by(["target", "earliest", "latest"]).aggregate([])
    found = engine.join(
        connection,
        {"allocated": pa.repeat(False, len(runs)), "identity": runs["target"], **_times(runs)},
        {"owner": pa.arange(0, len(periods)), "identity": periods["target"]}
        | {name: periods[name] for name in ("earliest", "latest")},
    )
    undated = _only(periods["target"], periods["earliest"].is_null())
    return pc.or_(pc.not_equal(found["match_class"], "unmatched"), _among(runs["target"], undated))


def _billed(
    connection: "DuckDBPyConnection",
    joins: pa.Table,
    runs: pa.Table,
    calls: pa.Table,
    until: datetime | None,
) -> pa.ChunkedArray:
    use = joins.filter(~pc.field("kind").isin(_NOT_FOR_USE))
    per_call = _among(use["request_id_hash"], calls["request_id_hash"])
    exact = pc.equal(use["match_class"], "exact")

    def owning(rows: pa.ChunkedArray) -> pa.ChunkedArray:
        return _among(runs["run_id"], _only(use["owner_run_id"], rows))

    # A run that is billed call by call needs a row for each call that succeeded.
    absent = pc.invert(_among(calls["request_id_hash"], use["request_id_hash"]))
    lacking = _only(calls["run_id"], pc.and_(absent, pc.equal(calls["status"], "ok")))
    by_calls = pc.and_not(owning(per_call), _among(runs["run_id"], lacking))
    by_name = owning(pc.and_not(exact, per_call))
    allocated = use.filter(pc.field("match_class") == "allocated")
    by_time = pc.or_(owning(pc.invert(exact)), _within_allocations(connection, runs, allocated))
    if until:  # the rest of such a run's use is dated in the next window
        outlasts = pc.greater(_times(runs)["latest"], pa.scalar(until).value).fill_null(False)
        by_time = pc.and_not(by_time, outlasts)
    return pc.or_(pc.or_(by_calls, by_name), by_time)


def attribute(
    connection: "DuckDBPyConnection",
    bills: Sequence[Bill],
    runs: pa.Table,
    spans: pa.Table,
    until: datetime | None,
) -> Attribution:
    """`until` is the end of the window that the rows were taken from."""
    rows = pa.concat_tables(
        bill.rows.append_column("bill", pa.repeat(bill.id, len(bill.rows))) for bill in bills
    )
    times = pa.concat_tables(map(_row_times, bills))
    own = pc.and_(pc.equal(spans["kind"], "inference"), _among(spans["run_id"], runs["run_id"]))
    calls = spans.filter(own)
    # What a row names outranks any guess from its model and time, even where the name is unknown.
    named = pc.or_(
        rows["run_id"].is_valid(), _among(rows["request_id_hash"], calls["request_id_hash"])
    )
    allocated = pc.and_not(_among(rows["target"], runs["target"]), named)
    unnamed = pc.and_(rows["run_id"].is_null(), rows["target"].is_null())
    asked = {
        "allocated": allocated,
        "request_id_hash": rows["request_id_hash"],
        "run_id": rows["run_id"],
        "identity": _only(pc.utf8_lower(rows["model"]), unnamed),
        "provider": pc.utf8_lower(rows["provider"]),
        "earliest": times["earliest"],
        "latest": times["latest"],
    }
    found = engine.join(connection, asked, _facts(runs, calls))
    owners = runs.select(["target", "run_id"]).take(found["owner"])
    joins = (
        rows.append_column("match_class", found["match_class"].cast(pa.string()))
        .append_column("owner_target", pc.if_else(allocated, rows["target"], owners["target"]))
        .append_column("owner_run_id", owners["run_id"])
    )
    timed = joins.append_column("earliest", times["earliest"])
    timed = timed.append_column("latest", times["latest"])
    return Attribution(joins, _billed(connection, timed, runs, calls, until))
