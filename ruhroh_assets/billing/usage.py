"""The runs and calls that may have caused a window's bill rows, under the price list's names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Protocol, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.rows import TokenType
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import (
    Numbers,
    among,
    appended,
    counts_of,
    distinct,
    flags_of,
    only,
    storable,
    sums,
    to_table,
)
from ruhroh_assets.prices.price_list import canonical_model, canonical_provider, slug
from ruhroh_assets.prices.usage import PricedUsage
from ruhroh_assets.technical.calls import IS_CALL, with_call_totals
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import Run

_GATEWAYS = ("litellm", "litellm_proxy")  # say how a model was called, and not who served it
_ON_VERTEX = re.compile(r"claude-.*@20\d{6}")  # only Vertex AI puts an @ before the date
_SNAPSHOT = re.compile(r"[-@ ]20\d\d-?\d\d-?\d\d$")
# A private model's name can hold its account, and the gap shows these names in the report.
_ACCOUNT = re.compile(
    r"^arn:(?:[^:]*:){4}|(?:^|(?<=/))(?:accounts|projects|subscriptions)/[^/]+/"
    r"|(?<=^ft:)([^:]+:)[^:]+"
)
TOKEN_TYPES: tuple[TokenType, ...] = get_args(TokenType)
_BUCKETS: dict[TokenType, tuple[str, ...]] = {
    "input": ("in",),
    "cache_read": ("cachedIn",),
    "cache_write_5m": ("cacheWrite5m",),
    "cache_write_1h": ("cacheWrite1h",),
    "output": ("out", "reasoning"),
}
# The columns of `Parts.weights`: each type's cost, then the whole cost, then each type's tokens.
WHOLE_COST = len(TOKEN_TYPES)
TOKENS = WHOLE_COST + 1


class _Served(NamedTuple):
    model: str | None  # the same whoever served it
    provider: str | None  # None where the source doesn't say
    maker: str | None  # None where the list doesn't know the model


def served(model: str | None, provider: str | None) -> _Served:
    """Return a model and its provider under the price list's names.

    `vertex_ai/claude-opus-4-6` is Google's to bill, and the same model as `Claude Opus 4.6`.
    """
    stated = provider.strip().lower() if provider else None
    stated = "azure" if stated == "microsoft" else stated  # as Azure's FOCUS exports name it
    host = canonical_provider(stated) or stated if stated and stated not in _GATEWAYS else None
    if not model:
        return _Served(None, host, None)
    name = model.strip().lower().removeprefix("litellm_proxy/")
    while (parts := name.partition("/"))[2] and (prefix := canonical_provider(parts[0])):
        name, host = parts[2], host or prefix
    if not host and _ON_VERTEX.fullmatch(name):
        host = canonical_provider("vertex_ai")
    undated = _SNAPSHOT.sub("", name)
    maker, known = canonical_model(name) or canonical_model(undated) or (None, None)
    if not known and host:
        _, known = canonical_model(name, host) or (None, None)
    return _Served(known or slug(_ACCOUNT.sub(r"\1", undated)), host, maker)


def canonical_names(models: pa.ChunkedArray, providers: pa.ChunkedArray) -> pa.Table:
    """Return the fields of `_Served` for each row. Each distinct pair is looked up once."""
    pairs, positions = distinct(pa.table({"model": models, "provider": providers}))
    found = [served(**pair)._asdict() for pair in pairs.to_pylist()]
    schema = pa.schema([(name, pa.string()) for name in _Served._fields])
    return pa.Table.from_pylist(found, schema).take(positions)


def times_of(records: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Return the first and last microsecond of each run or call.

    A run that states no end lasted as long as it says, or else no time.
    """
    start, end = (records[name].cast(pa.int64()) for name in ("started_at", "ended_at"))
    if "duration_ms" in records.column_names:
        length = pc.multiply(pc.coalesce(records["duration_ms"], records["wall_time_ms"]), 1000)
        end = pc.coalesce(end, pc.add(start, length.cast(pa.int64(), safe=False)))
    latest = pc.max_element_wise(start, pc.subtract(end, 1))
    return {"earliest": start, "latest": only(latest, start.is_valid())}


def row_times(rows: pa.Table, margin: int) -> dict[str, pa.ChunkedArray]:
    """Return the first and last microsecond of each bill row. A moment gets `margin` each way."""
    start, end = (rows[name].cast(pa.int64()) for name in ("started_at", "ended_at"))
    return {
        "earliest": pc.if_else(end.is_valid(), start, pc.subtract(start, margin)),
        "latest": pc.coalesce(pc.subtract(end, 1), pc.add(start, margin)),
    }


def call_keys(calls: pa.Table) -> pa.ChunkedArray:
    """Return a text for each call that tells it from those of every run."""
    return pc.binary_join_element_wise(calls["run_id"].fill_null(""), calls["span_id"], "\n")


def outlasting(runs: pa.Table, until: datetime | None) -> pa.ChunkedArray:
    """Return whether each run's use is partly dated at or after `until`."""
    end = pa.scalar(until, pa.timestamp("us", "UTC")).cast(pa.int64())
    return pc.greater_equal(times_of(runs)["latest"], end).fill_null(False)


@dataclass(frozen=True)
class Usage:
    """The runs and calls that may have caused a window's bill rows.

    An *owner* is a position in `runs`. The one after the last stands for the calls in no run.
    """

    cohort: pa.Table
    left_out: pa.Table  # runs that were paid for, but count for no target in this window
    spans: pa.Table
    subscribed: pa.Table | None = None  # the runs of targets that a subscription pays for wholly
    under_fee: Sequence[str] = ()  # the ids of the runs that one pays for, wholly or in part

    @cached_property
    def runs(self) -> pa.Table:
        return pa.concat_tables([self.cohort, self.left_out.select(self.cohort.column_names)])

    @cached_property
    def calls(self) -> pa.Table:
        run = pc.field("run_id")
        known = run.is_null() | run.isin(self.runs["run_id"].combine_chunks())
        return self.spans.filter(IS_CALL & known)

    @cached_property
    def owners(self) -> pa.Table:
        """Each owner's `run_id`, the target that it `ran_as`, and the `target` that pays for it."""
        names = self.runs.select(["run_id", "target"]).rename_columns({"target": "ran_as"})
        pays = only(names["ran_as"], np.arange(len(names)) < len(self.cohort))
        names = appended(names, target=pays)
        return pa.concat_tables([names, pa.Table.from_pylist([{}], names.schema)])

    def owner_of(self, run_ids: pa.ChunkedArray) -> pa.ChunkedArray:
        found = pc.index_in(run_ids, self.runs["run_id"].combine_chunks(), skip_nulls=True)
        return found.cast(pa.int64()).fill_null(len(self.runs))

    def ends_of(self, parts: pa.Table) -> pa.ChunkedArray:
        """Return the last microsecond of each priced part. A call's is that of its start."""
        runs = only(self.owner_of(parts["run_id"]), parts["span_id"].is_null())
        ends = times_of(self.runs)["latest"].take(runs)
        return pc.coalesce(ends, parts["started_at"].cast(pa.int64()))


class TracedRuns(NamedTuple):
    """Runs as they were read, with their spans."""

    runs: pa.Table
    spans: pa.Table


@dataclass(frozen=True)
class OtherRuns:
    """The runs that a window's bill may have paid for, whether or not they are in its cohort."""

    starting: TracedRuns  # all that start in the window
    earlier: TracedRuns  # still going when the window began
    digest: str
    # The ids of what a subscription pays for: runs, and calls in no run.
    subscribed_runs: Sequence[str] = ()
    subscribed_calls: Sequence[str] = ()
    partly_subscribed_runs: Sequence[str] = ()


class UsagePrices(Protocol):
    """A window's rates. Nothing may be priced while they have faults."""

    @property
    def faults(self) -> Sequence[Fault]: ...

    def price(self, runs: pa.Table, spans: pa.Table) -> PricedUsage: ...


def _outside_cohort(traced: TracedRuns, cohort: pa.Table) -> TracedRuns:
    """Return the runs that the cohort lacks, with their calls' totals, as it would have them."""
    runs = traced.runs.filter(pc.invert(among(traced.runs["run_id"], cohort["run_id"])))
    spans = traced.spans.filter(among(traced.spans["run_id"], runs["run_id"]))
    return TracedRuns(with_call_totals(storable(runs), spans, torn=False)[0], storable(spans))


def usage_of(outcomes: TechnicalOutcomes, other_runs: OtherRuns) -> Usage:
    """Return the window's cohort, the other runs that its bill may hold, and all their calls."""
    cohort = outcomes.runs if outcomes.has_runs else storable(to_table(Run))
    others = [_outside_cohort(runs, cohort) for runs in (other_runs.starting, other_runs.earlier)]
    spans = outcomes.spans.select(others[0].spans.column_names)
    usage = Usage(
        cohort,
        pa.concat_tables(traced.runs for traced in others),
        pa.concat_tables([spans, *(traced.spans for traced in others)]),
    )
    under_fee = [*other_runs.subscribed_runs, *other_runs.partly_subscribed_runs]
    if under_fee or other_runs.subscribed_calls:
        return _without_subscribed(usage, other_runs, under_fee)
    return usage


def _without_subscribed(usage: Usage, other_runs: OtherRuns, under_fee: Sequence[str]) -> Usage:
    """Return the usage without what a subscription pays for, which must take no share of a bill.

    A target that is covered in part keeps all its runs, or the rest would pass for its whole cost.
    """
    run = pc.field("run_id")
    covered = run.isin(pa.array(other_runs.subscribed_runs, pa.string()))
    billable = pc.field("target").isin(usage.cohort.filter(~covered)["target"].unique())
    cohort, left_out = usage.cohort.filter(billable), usage.left_out.filter(~covered)
    kept = pa.concat_arrays([runs["run_id"].combine_chunks() for runs in (cohort, left_out)])
    call = pc.field("span_id").isin(pa.array(other_runs.subscribed_calls, pa.string()))
    spans = usage.spans.filter(run.isin(kept) | run.is_null() & ~call)
    return Usage(cohort, left_out, spans, usage.cohort.filter(~billable), under_fee)


@dataclass(frozen=True)
class Parts:
    """Each call, at the moment that it started, and each run without calls, while it ran."""

    table: pa.Table  # owner, model, provider, maker, earliest, latest, and the model `as_named`
    weights: Numbers
    idle: Numbers  # a call that used nothing, such as one that failed
    lacks_usage: Numbers  # of a run whose token counts are missing or incomplete
    lacks_price: Numbers
    lacks_cache: Numbers  # of input that may have been cached, in part or whole


def _weights(priced: PricedUsage) -> Numbers:
    nothing = np.zeros(len(priced.parts), np.int64)
    by_type = [
        [priced.buckets[name] for name in _BUCKETS[kind] if name in priced.buckets]
        for kind in TOKEN_TYPES
    ]
    return np.column_stack(
        [
            *(sum((bucket.units for bucket in buckets), nothing) for buckets in by_type),
            sum((bucket.units for bucket in priced.buckets.values()), nothing),
            *(sum((bucket.quantity for bucket in buckets), nothing) for buckets in by_type),
        ]
    )


def _lacks_cache(usage: Usage, parts: pa.Table, owner: Numbers) -> Numbers:
    """Return whether each part has input without a count of cached tokens.

    Providers leave out a count of zero, so a call has one if any of its target's calls does.
    """
    is_call, counted = parts["span_id"].is_valid(), parts["cached_input_tokens"].is_valid()
    ran_as = usage.owners["ran_as"].take(owner).fill_null("")
    implied = pc.and_(is_call, among(ran_as, ran_as.filter(pc.and_(is_call, counted))))
    has_input = counts_of(parts["input_tokens"]) > 0
    return np.asarray(pc.and_not(has_input, pc.or_(counted, implied)))


def parts_of(usage: Usage, priced: PricedUsage) -> Parts:
    """Return the usage that rows are shared by. `priced` is of `usage.runs` and `usage.spans`."""
    parts, runs, weights = priced.parts, usage.runs, _weights(priced)
    owner = np.asarray(usage.owner_of(parts["run_id"]))
    is_call = np.asarray(parts["span_id"].is_valid())
    tokens = counts_of(parts["input_tokens"]) + counts_of(parts["output_tokens"])
    used = np.maximum(tokens, counts_of(parts["total_tokens"])) > 0
    sides = pc.and_(parts["input_tokens"].is_valid(), parts["output_tokens"].is_valid())
    unsound = used & (~np.asarray(sides) | (weights < 0).any(axis=1))
    whole = flags_of(pc.equal(runs["token_coverage"], "complete"))
    whole = whole & (sums(tokens, owner, len(runs) + 1)[:-1] >= counts_of(runs["total_tokens"]))
    in_cohort = owner < len(usage.cohort)

    times = {"earliest": parts["started_at"].cast(pa.int64()), "latest": usage.ends_of(parts)}
    table = canonical_names(parts["model"], parts["provider"])
    table = appended(table, owner=owner, as_named=parts["model"], **times)
    # What no target pays for counts with the tokens that it has. Excluding a run must be a remedy.
    kept = in_cohort | used
    return Parts(
        table.filter(kept),
        np.maximum(weights, 0)[kept],
        (is_call & ~used)[kept],
        (unsound | in_cohort & ~np.append(whole, True)[owner])[kept],
        (used & np.asarray(parts["cost"].is_null()))[kept],
        _lacks_cache(usage, parts, owner)[kept],
    )
