"""Logged calls: each counts once, belongs to at most one run, and fills in what that run lacks."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.money import CostBasis, money_text, totals_by_currency, totals_text
from ruhroh_assets.core.tables import Cells, look_up, order_of, take, values_of, where, with_column
from ruhroh_assets.technical.runs import CostSums, TokenSums, cost_sums, token_sums, weakest_basis
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS

IS_CALL = pc.field("kind") == "inference"
# A streamed response is logged as it grows, so the record with the most in it is the last.
_FULLEST_FIRST = ("total_tokens", "output_tokens", "cost", "cached_input_tokens", "ended_at")
_NAMES = ("provider", "model")
_ROUNDING = Decimal("0.005")  # harnesses round cost, so this share of it is no disagreement


@dataclass(frozen=True)
class Attached:
    spans: pa.Table  # each once, with its run's own id or none; no key is kept
    copies: pa.Table  # the other records of those spans
    ambiguous: pa.Array  # ids of the spans that have no run because their key fits several


def _run_keys(runs: pa.Table) -> pa.Table:
    """Return the hash of each name that a run goes by, and that run, or null for several."""
    ids = runs["run_id"].to_pylist()
    owners: dict[str, str | None] = {}
    samples = (sample and sha256(sample) for sample in runs["sample_id"].to_pylist())
    for names in (samples, runs["alias_hash"].to_pylist()):
        for name, run_id in zip(names, ids, strict=True):
            if name is not None:
                owners[name] = run_id if owners.get(name, run_id) == run_id else None
    owners |= {sha256(run_id): run_id for run_id in ids}
    schema = pa.schema([("key", pa.string()), ("run_id", pa.string())])
    return pa.table([list(owners), list(owners.values())], schema=schema)


def _firsts(keys: pa.ChunkedArray) -> pa.Array:
    """Return, for each row, the first row with its key."""
    return look_up(keys, keys, pa.chunked_array([pa.arange(0, len(keys))]))


def _shared(spans: pa.Table, key: str, column: str) -> pa.ChunkedArray:
    """Return what any record of a span says, the fullest first."""
    if spans[column].null_count == len(spans):
        return spans[column]
    known = spans.select([key, column]).drop_null()
    return pc.coalesce(look_up(spans[key], known[key], known[column]), spans[column])


def _inherited(spans: pa.Table) -> pa.Array | pa.ChunkedArray:
    """Return the run of the nearest ancestor that has one. Each pass looks twice as far up."""
    if spans["parent_span_id"].null_count == len(spans):
        return spans["run_id"]
    runs = spans["run_id"].combine_chunks()
    above = pc.index_in(spans["parent_span_id"], spans["span_id"].combine_chunks(), skip_nulls=True)
    for _ in range(len(spans).bit_length()):  # enough for any chain, and an end to any cycle
        if above.null_count == len(above):
            break
        runs, above = pc.coalesce(runs, runs.take(above)), above.take(above)
    return runs


def _split(spans: pa.Table, repeats: pa.Array) -> tuple[pa.Table, pa.Table]:
    """Return the spans that are no repeats, and those that are."""
    is_repeat = np.asarray(repeats)
    return take(spans, np.flatnonzero(~is_repeat)), take(spans, np.flatnonzero(is_repeat))


def _without_echoes(spans: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Return the spans apart from those that repeat another source's call, and then those."""
    files = spans["file"].unique()
    sources = pc.list_element(pc.split_pattern(files, "/", max_splits=2), 1)
    if len(sources.unique()) == 1 and spans["run_id"].null_count == len(spans):
        return spans, spans[:0]
    # A trace and a response log give one call different span ids, but the same request id.
    request = pc.if_else(pc.equal(spans["kind"], "inference"), spans["request_id_hash"], None)
    source = pc.index_in(sources, sources).take(pc.index_in(spans["file"], files))
    echo = pc.not_equal(source, source.take(_firsts(request))).fill_null(False)
    owners = _shared(pa.table({"request": request, "run": spans["run_id"]}), "request", "run")
    return _split(with_column(spans, "run_id", pc.coalesce(spans["run_id"], owners)), echo)


def fullest_first(records: pa.Table) -> pa.Table:
    """Return the records in the order that `attach` needs. Ordered ones are not copied."""
    rest = [name for name in records.column_names if name not in (*_FULLEST_FIRST, "place")]
    order = [(name, "descending") for name in _FULLEST_FIRST] + [(n, "ascending") for n in rest]
    return take(records, order_of(records, order))


def attach(records: pa.Table, runs: pa.Table) -> Attached:
    """Give each span its run. The `run_id` of `records` is still the hash of a run key."""
    if not len(records):
        return Attached(records, records, pa.array([], pa.string()))
    records, keys = fullest_first(records), _run_keys(runs)
    several = keys.filter(pc.field("run_id").is_null())["key"].combine_chunks()
    ambiguous = where(records, pc.field("run_id").isin(several))["span_id"].unique()
    owners = look_up(records["run_id"], keys["key"], keys["run_id"])
    records = with_column(records, "run_id", owners)
    again = pc.not_equal(_firsts(records["span_id"]), pa.arange(0, len(records)))
    shared = ("run_id", "parent_span_id", "request_id_hash", "started_at")
    for column in shared if again.true_count else ():
        records = with_column(records, column, _shared(records, "span_id", column))
    firsts, copies = _split(with_column(records, "run_id", _inherited(records)), again)
    spans, echoes = _without_echoes(firsts)
    return Attached(spans, pa.concat_tables([copies, echoes]), ambiguous)


def _coverage(recorded: int, calls: int, torn: bool) -> Coverage:
    if not recorded:
        return "unavailable"
    return "complete" if recorded == calls and not torn else "partial"


def _cost(currencies: Iterable[str | None], costs: Iterable[str | None]) -> dict[str, Decimal]:
    pairs = zip(currencies, costs, strict=True)
    return totals_by_currency((unit, Decimal(cost)) for unit, cost in pairs if unit and cost)


class CallSums(TypedDict):
    """What some calls add up to, as documents have it."""

    calls: int
    cost: CostSums
    tokens: TokenSums


@dataclass(frozen=True)
class CallTotals:
    calls: int
    tokens: int | None
    token_coverage: Coverage
    cost: dict[str, Decimal]
    cost_basis: CostBasis | None
    cost_coverage: Coverage

    @classmethod
    def of(cls, spans: pa.Table, torn: bool) -> "CallTotals":
        calls = where(spans, IS_CALL)
        priced = calls.select(["currency", "cost"]).drop_null()
        return cls(
            len(calls),
            pc.sum(calls["total_tokens"]).as_py(),
            _coverage(pc.count(calls["total_tokens"]).as_py(), len(calls), torn),
            _cost(*map(values_of, priced.columns)),
            weakest_basis(calls["cost_basis"].unique().to_pylist()),
            _coverage(pc.count(calls["cost"]).as_py(), len(calls), torn),
        )

    def wire(self) -> CallSums:
        return {
            "calls": self.calls,
            "cost": cost_sums(self.cost, self.cost_basis, self.cost_coverage),
            "tokens": token_sums(self.tokens, self.token_coverage),
        }


@dataclass(frozen=True)
class _Logged:
    """What one run's calls add up to."""

    calls: int
    with_tokens: int  # the calls that state their total
    with_cost: int
    tokens: dict[str, int | None]  # by field
    cost: dict[str, Decimal]  # by currency
    cost_basis: CostBasis | None
    names: dict[str, str | None]  # the provider and the model, where all the calls agree


def _logged_by_run(spans: pa.Table) -> dict[str, _Logged]:
    calls = where(spans, IS_CALL & pc.field("run_id").is_valid())
    sums = calls.group_by("run_id", use_threads=False).aggregate(
        [
            ([], "count_all"),
            *((name, "sum") for name in TOKEN_FIELDS),
            *((name, "count") for name in ("total_tokens", "cost")),
            *((name, "list") for name in ("currency", "cost")),
            *((name, "distinct", pc.CountOptions("all")) for name in (*_NAMES, "cost_basis")),
        ]
    )
    return {
        row["run_id"]: _Logged(
            calls=row["count_all"],
            with_tokens=row["total_tokens_count"],
            with_cost=row["cost_count"],
            tokens={name: row[f"{name}_sum"] for name in TOKEN_FIELDS},
            cost=_cost(row["currency_list"], row["cost_list"]),
            cost_basis=weakest_basis(row["cost_basis_distinct"]),
            names={n: row[f"{n}_distinct"][0] for n in _NAMES if len(row[f"{n}_distinct"]) == 1},
        )
        for row in sums.to_pylist()
    }


def _taken(run: Cells, logged: _Logged, torn: bool) -> Cells:
    """Return what a run takes from its calls. A figure comes whole from one or the other."""
    # A run that counted more than its calls show has calls that the logs lack.
    short = (run["total_tokens"] or 0) > (logged.tokens["total_tokens"] or 0)
    torn = torn or short or (run["model_calls"] or 0) > logged.calls
    taken: Cells = {name: value for name, value in logged.names.items() if run[name] is None}
    if run["model_calls"] is None:
        taken["model_calls"] = logged.calls
    if logged.with_tokens and all(run[name] is None for name in TOKEN_FIELDS):
        taken |= logged.tokens
        taken["token_coverage"] = _coverage(logged.with_tokens, logged.calls, torn)
    if logged.cost and run["cost"] is None:
        (currency, amount), *others = totals_text(logged.cost).items()
        taken |= {
            "cost": amount,
            "currency": currency,
            "other_costs": json.dumps(dict(others)) if others else None,
            "cost_basis": logged.cost_basis,
            "cost_coverage": _coverage(logged.with_cost, logged.calls, torn),
        }
    return taken


def _disagreements(run: Cells, logged: _Logged) -> Iterator[str]:
    """Yield where a run and its calls differ. A lower bound differs only by being higher."""

    def differs(
        stated: Decimal | int, total: Decimal | int, counted: int, slack: Decimal | int = 0
    ) -> bool:
        excess = Decimal(total) - stated
        return (abs(excess) if counted == logged.calls else excess) > slack

    name = f"Run {run['run_id']} in {run['file']}"
    own, summed = run["total_tokens"], logged.tokens["total_tokens"]
    if own is not None and summed is not None and differs(own, summed, logged.with_tokens):
        yield f"{name} states {own:,} tokens, and its calls add up to {summed:,}."
    if run["cost"] is not None and (unit := run["currency"]) in logged.cost:
        stated = Decimal(run["cost"])
        if differs(stated, logged.cost[unit], logged.with_cost, stated * _ROUNDING):
            total = money_text(logged.cost[unit])
            yield f"{name} states {run['cost']} {unit}, and its calls add up to {total}."


def with_call_totals(runs: pa.Table, spans: pa.Table, torn: bool) -> tuple[pa.Table, list[str]]:
    """Return the runs with what they lacked, and where their figures disagree with their calls."""
    by_run = _logged_by_run(spans)
    if not by_run:
        return runs, []
    rows, findings = runs.to_pylist(), list[str]()
    for run in rows:
        if logged := by_run.get(run["run_id"]):
            findings += _disagreements(run, logged)
            run.update(_taken(run, logged, torn))
    return pa.Table.from_pylist(rows, runs.schema), findings
