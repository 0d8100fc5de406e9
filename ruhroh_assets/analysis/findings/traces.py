"""Each target's calls, in order and split into conversations. Every span is visited once."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.tables import codes_of, look_up, schema_of, take, where, with_column
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.runs import Span

NO_RUN = "(calls in no run)"  # stands in for their target
DATED = r"[-_@]20\d\d-?\d\d-?\d\d(-v\d+(:\d+)?)?$"
FAILED = ("error", "timeout")
_TOTALS = "totals"  # the kind of a row that holds a run's own figures
_DELEGATING = ("child_agent", "tool")


@dataclass(slots=True, kw_only=True)
class Move(Span):
    """A span, with what only a trajectory knows about it."""

    TABLE: ClassVar[str] = "moves"

    position: int | None = None  # in its trajectory
    thread: str | None = None  # the agent that made it, where a run has several
    action: str | None = None  # the hash of the tools that it called and what they returned
    changes: int | None = None  # to files
    undone: int | None = None  # those of them that were reverted or replaced later
    alike: int | None = None  # how many lone calls it stands for


class Call(NamedTuple):
    """A row of the table of moves. Times are in microseconds."""

    row: int
    kind: str
    status: str
    model: str | None
    fingerprint: str | None
    input_tokens: int | None
    cached_input_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    total_tokens: int | None
    started_at: int | None
    ended_at: int | None
    summed: bool | None
    position: int | None
    thread: str | None
    action: str | None
    changes: int | None
    undone: int | None
    trace_id: str
    span_id: str
    parent_span_id: str | None

    @property
    def tokens(self) -> int:
        return self.total_tokens or (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def failed(self) -> bool:
        return self.status in FAILED

    def follows(self, earlier: "Call") -> bool:
        """Return whether it came after the other. Calls that overlap are not one conversation."""
        return not (self.started_at and earlier.ended_at and self.started_at < earlier.ended_at)


@dataclass(slots=True)
class Trace:
    """A run, or a trace of calls that are in no run."""

    id: str
    file: str
    spans: list[Call]
    calls: list[Call] = field(default_factory=list)  # single or summed
    totals: Call | None = None
    # One agent's single calls to one model, in order. Empty unless the order of all is known.
    conversations: list[list[Call]] = field(default_factory=list)
    retried: frozenset[int] = frozenset()  # the rows of calls that a `retry` span announces
    whole: bool = False  # its calls hold all the tokens that the run used
    count: int = 1  # how many traces it stands for


class Version(NamedTuple):
    dated: bool
    key: str  # the same however a date is spelled
    name: str


@functools.lru_cache(4096)
def family(model: str | None) -> str:
    """Return a model's name without its host or version."""
    return re.sub(f"{DATED}|-latest$", "", (model or "").lower().rpartition("/")[2])


@functools.lru_cache(4096)
def versions(model: str | None, fingerprint: str | None) -> list[Version]:
    """Return the versions that a call names. A fingerprint that only repeats the name is none."""
    name = (model or "").rpartition("/")[2]
    marks = [name] if re.search(DATED, name) else (fingerprint or "").split(",")
    dates = {mark: re.search(DATED, f"-{mark}") for mark in marks}
    return [
        Version(bool(date), re.sub(r"\D", "", date[0]) if date else mark, mark)
        for mark, date in dates.items()
        if date or mark not in ("", name)
    ]


def with_lone_calls_summed(spans: pa.Table) -> pa.Table:
    """Return the spans with one row for each kind of lone call, and their number as `alike`.

    A call that is in no run and alone in its trace shows only its reasoning, which adds up, and its
    model's version. Where a model has several versions, each call may be at stake, and is kept.
    """
    names, sums = ["model", "fingerprint"], ["output_tokens", "reasoning_tokens"]
    traces = codes_of(spans["trace_id"])
    rows = spans.select([*names, *sums, "run_id", "kind", "status", "summed"])
    rows = rows.append_column("alone", pa.array(np.bincount(traces)[traces] == 1))
    rows = rows.append_column("row", pa.arange(0, len(spans)))
    rows = where(rows, IS_CALL & pc.field("run_id").is_null())
    by_family: dict[str, set[Version]] = defaultdict(set)
    for named in (models := rows.group_by(names).aggregate([])).to_pylist():
        by_family[family(named["model"])].update(versions(*map(named.get, names)))
    moved = [m for m in models["model"].to_pylist() if len(by_family[family(m)]) > 1]
    lone = pc.field("alone") & (pc.field("status") == "ok") & ~pc.field("summed")
    rows = where(rows, lone & ~pc.field("model").isin(pa.array(moved, pa.string())))
    rows = rows.append_column("reasons", rows["reasoning_tokens"].is_valid())
    figures = [("row", "min"), ("row", "count"), *((name, "sum") for name in sums)]
    kinds = rows.group_by([*names, "reasons"]).aggregate(figures).sort_by("row_min")
    summed = take(spans, kinds["row_min"]).append_column("alike", kinds["row_count"])
    for name in sums:
        summed = with_column(summed, name, kinds[f"{name}_sum"])
    kept = take(spans, np.delete(np.arange(len(spans)), np.asarray(rows["row"])))
    return pa.concat_tables([kept, summed], promote_options="default")


def _as_moves(rows: pa.Table, **fixed: str | bool) -> pa.Table:
    schema = schema_of(Move)
    columns = {name: pa.repeat(value, len(rows)) for name, value in fixed.items()}
    columns = {name: rows[name] for name in rows.column_names} | columns
    return pa.table([columns.get(f.name, pa.nulls(len(rows), f.type)) for f in schema], schema)


def _of_run(rows: pa.Table, runs: pa.Table, column: str) -> pa.Array:
    return look_up(rows["run_id"], runs["run_id"], runs[column])


def _with_sums_marked(spans: pa.Table, runs: pa.Table) -> pa.Table:
    """Mark the spans that are a whole turn's, because their run counts more calls than spans."""
    counts = spans.filter(IS_CALL).group_by("run_id").aggregate([([], "count_all")])
    traced = look_up(spans["run_id"], counts["run_id"], counts["count_all"])
    same_file = pc.equal(spans["file"], _of_run(spans, runs, "file"))
    too_few = pc.greater(_of_run(spans, runs, "model_calls"), traced)
    sums = pc.and_(same_file, too_few).fill_null(False)
    return with_column(spans, "summed", pc.or_(spans["summed"].fill_null(False), sums))


def moves_table(runs: pa.Table, spans: pa.Table, steps: pa.Table) -> pa.Table:
    """Return all that the detectors read. A trajectory with token counts replaces a run's spans."""
    steps = steps.filter(pc.equal(steps["file"], _of_run(steps, runs, "file")))
    run, has_tokens = pc.field("run_id"), pc.field("input_tokens").is_valid()
    stepped = steps.filter(has_tokens)["run_id"].unique()
    spans = _with_sums_marked(spans.filter(~run.isin(stepped)), runs)
    traced = spans.filter(IS_CALL)["run_id"].unique()
    steps = steps.filter(~(IS_CALL & run.isin(traced)))
    telling = pc.match_substring_regex(pc.field("model"), DATED) | (pc.field("retry_attempts") > 0)
    telling |= pc.field("reasoning_tokens").is_valid() | pc.field("fingerprint").is_valid()
    totals = _as_moves(runs.filter(telling), kind=_TOTALS, status="ok", summed=True)
    rows = pa.concat_tables([_as_moves(spans), _as_moves(steps), totals])
    model = pc.coalesce(rows["model"], _of_run(rows, runs, "model"))
    same = pc.equal(model, _of_run(rows, runs, "model"))
    host = pc.coalesce(rows["provider"], pc.if_else(same, _of_run(rows, runs, "provider"), None))
    rows = with_column(with_column(rows, "model", model), "provider", host)
    rows = rows.append_column("owner", pc.coalesce(rows["run_id"], rows["trace_id"]))
    # Clocks are coarse. At one instant a `retry` precedes its call, and a prompt a longer one.
    rows = rows.append_column("is_call", pc.equal(rows["kind"], "inference"))
    order = ("owner", "position", "started_at", "iteration", "is_call", "input_tokens", "status")
    return rows.sort_by([(name, "ascending") for name in (*order, "span_id")])


def _agents(spans: list[Call]) -> dict[tuple[str, str | None], str | None]:
    """Return each span's nearest delegate at or above it. A cycle of parents ends the climb."""
    by_id: dict[tuple[str, str | None], Call] = {(s.trace_id, s.span_id): s for s in spans}
    found: dict[tuple[str, str | None], str | None] = {
        key: span.span_id for key, span in by_id.items() if span.kind in _DELEGATING
    }
    for key in by_id if found else ():
        climbed, above = [], key
        while above in by_id and above not in found:
            found[above] = None
            climbed.append(above)
            above = (above[0], by_id[above].parent_span_id)
        found.update(dict.fromkeys(climbed, found.get(above)))
    return found


def _converse(trace: Trace) -> None:
    """Split a trace's calls into conversations, and note those that a `retry` span announces."""
    agents, retried, announced = _agents(trace.spans), set(), set()
    threads: dict[tuple[str | None, str], list[Call]] = defaultdict(list)
    for span in trace.spans:
        agent = span.thread or agents.get((span.trace_id, span.span_id))
        if span.kind == "retry":
            announced.add(agent)
        elif span.kind == "inference":
            threads[agent, family(span.model)].append(span)
            if agent in announced:
                announced.remove(agent)
                retried.add(span.row)
    trace.conversations, trace.retried = list(threads.values()), frozenset(retried)


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    return [None] * len(column) if column.null_count == len(column) else column.to_pylist()


def _rows(moves: pa.Table, runs: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Yield each move's owner, target, file, its run's tokens if complete, `alike` and call."""
    complete = pc.equal(_of_run(moves, runs, "token_coverage"), "complete")
    tokens = pc.if_else(complete, _of_run(moves, runs, "total_tokens"), None)
    facts = (moves["owner"], _of_run(moves, runs, "target"), moves["file"], tokens, moves["alike"])
    columns = (_values(moves[name]) for name in Call._fields[1:])
    return zip(*map(_values, facts), map(Call, range(len(moves)), *columns), strict=True)


def traces_by_target(moves: pa.Table, runs: pa.Table) -> dict[str, list[Trace]]:
    """Return each target's traces. Those of calls in no run are under `NO_RUN`."""
    found: dict[str, list[Trace]] = defaultdict(list)
    for owner, group in groupby(_rows(moves, runs), itemgetter(0)):
        rows = list(group)
        _, target, file, tokens, alike, _ = rows[0]
        trace = Trace(owner, file, [row[-1] for row in rows], count=alike or 1)
        trace.calls = [span for span in trace.spans if span.kind == "inference"]
        trace.totals = next((span for span in trace.spans if span.kind == _TOTALS), None)
        paid = sum(span.tokens for span in trace.spans if span.kind != _TOTALS)
        trace.whole = tokens is not None and paid >= tokens
        single = not any(call.summed for call in trace.calls)
        ordered = all(call.position or call.started_at for call in trace.calls)
        # One call of a run is all of its conversation. One in no run may be part of any.
        alone = len(trace.calls) == 1
        if trace.calls and single and (target is not None if alone else ordered):
            _converse(trace)
        if target or any(not call.summed for call in trace.calls):
            found[target or NO_RUN].append(trace)
    return found
