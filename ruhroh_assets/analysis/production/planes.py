"""Agents' work as the planes have it: runs with their calls, and interventions.

A change or an abandoned piece of work is a run. Other work is in no run, and keeps its calls.
"""

import bisect
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.production.work import Change, Link, Piece, SpendKind, Work
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import to_table, with_column
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.ledger import WorkEvent, target_hash
from ruhroh_assets.human.work import Kind
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets.technical.sessions import (
    SOURCE_ID,
    AgentCall,
    AgentLogs,
    Steering,
    call_spans,
    session_ref,
)
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS

T = TypeVar("T")
RUNS_REF, CALLS_REF, STEERING_REF, TALK_REF = (
    f"sources/{SOURCE_ID}/{name}"
    for name in ("changes", "other-calls", "steering", "talk-without-edits")
)
IS_AGENT_WORK = pc.field("file") == RUNS_REF  # among runs
OBSERVED = (
    "People chose which target got which work, so a difference between targets is observed and "
    "not caused."
)
_INTERVENTIONS: Mapping[str, Kind] = {
    "prompt": "guidance",
    "interrupt": "correction",
    "rejection": "correction",
}
_RUN_KINDS = ("accepted", "reverted", "abandoned")
_SCENARIO, _MIXED = "changes", "mixed"
_TOKENS = operator.attrgetter(*(f"usage.{name}" for name in TOKEN_FIELDS))
_MAIN_SHARE = 0.9  # of the tokens, for work to be one agent's or one model's
_NO_TARGET = target_hash("\nin no run")  # an event without a target would go to a sole one


class ByDay(Generic[T]):
    """Finds the items that a window may hold, without a look at all the others."""

    def __init__(self, items: Sequence[T], times: Callable[[T], Iterable[datetime | None]]) -> None:
        self._items, self._places = items, defaultdict[date | None, list[int]](list)
        for place, item in enumerate(items):
            for day in {at and at.astimezone(UTC).date() for at in times(item)}:
                self._places[day].append(place)
        self._days = sorted(filter(None, self._places))

    def near(self, window: Window) -> list[T]:
        """Return, in order, the items with a time on one of the window's days or without any."""
        first = window.start.astimezone(UTC).date() if window.start else date.min
        last = window.end.astimezone(UTC).date() if window.end else date.max
        days = self._days[bisect.bisect_left(self._days, first) : bisect.bisect(self._days, last)]
        places = {place for day in (None, *days) for place in self._places[day]}
        return [self._items[place] for place in sorted(places)]


@dataclass(frozen=True)
class PlacedWork:
    """A piece of work with its records. In a window, one that is no run has only its part."""

    id: str
    kind: SpendKind
    session: str  # that made most of its calls
    started_at: datetime | None  # of its first call
    calls: Sequence[AgentCall]
    steering: Sequence[Steering]  # the interventions
    change: Change | None  # only in the window where the work began
    is_linked: bool
    run: Run | None
    clone_ends_at: datetime | None  # as in `Piece`

    def times(self) -> list[datetime | None]:
        """Return the times by which `within` goes."""
        events = () if self.run else (*self.calls, *self.steering)
        return [self.started_at, *(event.at for event in events if event.at)]

    def within(self, window: Window) -> "PlacedWork | None":
        """Return what belongs to a window: all of a run that starts there, or records by time."""
        if self.run or not window.bounded:
            return self if window.holds(self.started_at) else None
        calls = [call for call in self.calls if window.holds(call.at)]
        steering = [event for event in self.steering if window.holds(event.at)]
        if window.holds(self.started_at):
            return replace(self, calls=calls, steering=steering)
        if not (calls or steering):
            return None
        start = (calls or steering)[0].at
        return replace(self, started_at=start, calls=calls, steering=steering, change=None)


@dataclass(frozen=True)
class AgentWork:
    """The value of the source asset `agent_work`."""

    supplied: bool  # the study names agent logs
    pieces: Sequence[PlacedWork]
    spans: pa.Table  # their calls, with a run's id or none
    links: Sequence[Link]
    has_changes: bool  # the study names a history or pull requests
    minutes: Mapping[str, Decimal]  # as declared, by kind of steering
    damage: Sequence[Fault]  # where the logs lack usage
    left_out: Mapping[str, int]  # saved pull requests, by reason
    digest: str


def _main(tokens: Mapping[str, int]) -> str:
    name, most = max(sorted(tokens.items()), key=lambda item: item[1])
    return name if most >= _MAIN_SHARE * sum(tokens.values()) else _MIXED


def _target_of(calls: Sequence[AgentCall]) -> tuple[str, str]:
    """Return the agent and the model that did the work. An agent picks its subagents' models."""
    agents: dict[str, int] = defaultdict(int)
    models: dict[str, int] = defaultdict(int)
    for call in [call for call in calls if not call.subagent] or calls:
        agents[call.agent] += call.usage.total_tokens or 1
        models[call.model or "unknown"] += call.usage.total_tokens or 1
    return _main(agents), _main(models)


def _run_of(
    piece: Piece, calls: Sequence[AgentCall], dated_by: Sequence[AgentCall], is_torn: bool
) -> Run:
    """Return a piece as a run. `dated_by` are its calls or, without any, one that stands in."""
    agent, model = _target_of(dated_by)
    times = [call.at for call in dated_by if call.at]
    is_whole = not is_torn and all(c.final and c.usage.total_tokens is not None for c in calls)
    run = Run(
        file=RUNS_REF,
        run_id=piece.id,
        target=_MIXED if agent == _MIXED else f"{agent}/{model}",
        # A call without a model would be priced at its run's.
        model=model if model != _MIXED and all(call.model for call in dated_by) else None,
        scenario=_SCENARIO,
        task=piece.id,
        started_at=min(times, default=piece.started_at),
        ended_at=max(times, default=None),
        status="passed" if piece.kind == "accepted" else "failed",
        score=float(piece.kind == "accepted"),
        token_coverage="complete" if is_whole else "partial",
        model_calls=None if any(call.summed for call in calls) else len(calls),
    )
    columns = [*zip(*map(_TOKENS, calls), strict=True)] or [(0,)] * len(TOKEN_FIELDS)
    for name, counts in zip(TOKEN_FIELDS, columns, strict=True):
        setattr(run, name, sum(filter(None, counts)) if counts.count(None) < len(counts) else None)
    return run


def placed_work(work: Work, logs: AgentLogs) -> list[PlacedWork]:
    """Return every piece of work with its records, and its run if it is one."""
    by_id, events = {c.id: c for c in logs.calls}, {e.id: e for e in logs.steering}
    by_session = defaultdict[str, list[AgentCall]](list)
    for call in logs.calls:
        by_session[call.session].append(call)
    torn = {fault.file for fault in logs.faults if fault.check == "coverage"}
    placed = []
    for piece in work.pieces:
        dated_by = calls = [by_id[name] for name in piece.calls]
        if not calls and piece.change:  # each of its calls did more for another change
            theirs = [call for session in piece.sessions for call in by_session[session]]
            landed = piece.change.landed_at
            dated_by = [call for call in theirs if call.at and call.at <= landed][-1:] or theirs[:1]
        run = None
        if dated_by and piece.kind in _RUN_KINDS:
            is_torn = not torn.isdisjoint(map(session_ref, piece.sessions))
            run = _run_of(piece, calls, dated_by, is_torn)
        sessions = Counter(call.session for call in dated_by).most_common(1)
        steering = (events[name] for name in piece.steering)
        placed.append(
            PlacedWork(
                piece.id,
                piece.kind,
                sessions[0][0] if sessions else piece.sessions[0],
                min((call.at for call in dated_by if call.at), default=piece.started_at),
                calls,
                [event for event in steering if event.kind in _INTERVENTIONS],
                piece.change,
                piece.change is not None,
                run,
                piece.clone_ends_at,
            )
        )
    return placed


def runs_of(pieces: Sequence[PlacedWork]) -> pa.Table:
    return to_table(Run, [piece.run for piece in pieces if piece.run])


def spans_of(pieces: Sequence[PlacedWork]) -> pa.Table:
    """Return the pieces' calls in order, each with its run's id or none."""
    if not pieces:
        return to_table(Span)
    owners = [piece.run and piece.id for piece in pieces for _ in piece.calls]
    spans = call_spans([call for piece in pieces for call in piece.calls])
    return with_column(spans, "run_id", pa.array(owners, pa.string()))


def interventions_of(
    pieces: Sequence[PlacedWork], minutes: Mapping[str, Decimal]
) -> Iterator[WorkEvent]:
    """Yield the steering of this project's work, with minutes only where they are declared."""
    for piece in (piece for piece in pieces if piece.kind != "other_projects"):
        for event in piece.steering:
            yield WorkEvent(
                file=STEERING_REF,
                event_hash=sha256(event.id),
                kind=_INTERVENTIONS[event.kind],
                started_at=event.at or piece.started_at or EPOCH,
                minutes=float(minutes[event.kind]) if minutes else None,
                run_hash=sha256(piece.id) if piece.run else None,
                target_hash=target_hash(piece.run.target) if piece.run else _NO_TARGET,
            )
