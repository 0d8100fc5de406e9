"""Splits each session's calls among the pieces of work that they led to."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ruhroh_assets.analysis.production.linking import Linked, Project
from ruhroh_assets.analysis.production.work import Change, Piece, SpendKind
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.technical.sessions import AgentCall, AgentLogs, Edit, Event, Steering

_STARTS_A_TURN = ("prompt", "command", "plan_approval")


class _Goal(NamedTuple):
    """What a call worked towards: a change, or else a kind of spend."""

    change: str | None = None
    kind: SpendKind = "accepted"


_DROPPED, _TALK = _Goal(kind="abandoned"), _Goal(kind="no_edits")
_ELSEWHERE = _Goal(kind="other_projects")


@dataclass
class _Session:
    calls: list[AgentCall] = field(default_factory=list)
    steering: list[Steering] = field(default_factory=list)
    edits: list[tuple[int, Edit]] = field(default_factory=list)  # with its place in the logs
    changes: list[Change] = field(default_factory=list)

    def turns(self) -> list[list[AgentCall]]:
        """Return the calls between each prompt and the next."""
        starts = [_time(event) for event in self.steering if event.kind in _STARTS_A_TURN]
        turns = itertools.groupby(self.calls, lambda call: bisect.bisect(starts, _time(call)))
        return [list(calls) for _, calls in turns]

    def call_at(self, event: Event, *, after: bool = False) -> AgentCall:
        """Return the last call before an event or the first one after it, or else the nearest."""
        if after:
            place = bisect.bisect_left(self.calls, _time(event), key=_time)
            return self.calls[min(place, len(self.calls) - 1)]
        return self.calls[max(bisect.bisect(self.calls, _time(event), key=_time) - 1, 0)]


def _time(event: Event) -> datetime:
    return event.at or EPOCH


def _stated_goals(session: _Session, linked: Linked, project: Project) -> dict[str, _Goal]:
    """Return the goal of each call that edited or committed, by the call's id."""
    ids = {call.id for call in session.calls}
    goals = {call: _Goal(linked.finishing[call]) for call in ids & linked.finishing.keys()}
    lines: dict[str, Counter[str]] = defaultdict(Counter)
    for place, edit in session.edits:
        call = edit.call if edit.call in ids else session.call_at(edit).id
        if place in linked.kept:
            lines[call].update(linked.kept[place])
        elif project.has_file(edit):
            goals.setdefault(call, _DROPPED)
        elif edit.depth:
            goals.setdefault(call, _ELSEWHERE)
    return goals | {call: _Goal(counts.most_common(1)[0][0]) for call, counts in lines.items()}


def _spread(goals: Sequence[_Goal | None]) -> list[_Goal | None]:
    """Fill each gap with the next goal, which it led up to, or else with the last one."""
    filled = list(goals)
    following = next(filter(None, reversed(goals)), None)
    for place in reversed(range(len(goals))):
        filled[place] = following = goals[place] or following
    return filled


def _goals(session: _Session, linked: Linked, project: Project) -> dict[str, _Goal]:
    """Return the goal of each of a session's calls, by the call's id."""
    stated = _stated_goals(session, linked, project)
    by_turn: list[_Goal | None] = []
    for turn in session.turns():
        goals = [stated.get(call.id) for call in turn]
        # Beside work that was kept, an edit that wasn't is a scratch file: it takes only its call.
        kept = [goal if goal and goal.change else None for goal in goals]
        spread = _spread(kept if any(kept) else goals)
        by_turn += [goal or near for goal, near in zip(goals, spread, strict=True)]
    found = {}
    for call, goal in zip(session.calls, _spread(by_turn), strict=True):
        if goal is None and session.changes:
            goal = _Goal(session.changes[0].id)
        if call.id not in stated and not (goal and goal.change):
            is_ours = project.has_folder(call.folder)
            goal = (_DROPPED if goal == _DROPPED else _TALK) if is_ours else _ELSEWHERE
        found[call.id] = goal or _TALK
    return found


def _events_by_goal(
    session: _Session, linked: Linked, project: Project
) -> dict[_Goal, list[Event]]:
    """Return the calls and steering of each of a session's goals."""
    if not session.calls:
        return {_TALK: list(session.steering)} if session.steering else {}
    goals, events = _goals(session, linked, project), defaultdict[_Goal, list[Event]](list)
    for call in session.calls:
        events[goals[call.id]].append(call)
    for event in session.steering:
        # A prompt asks for what follows it, and an interrupt stops what came before.
        call = session.call_at(event, after=event.kind not in ("interrupt", "rejection"))
        events[goals[call.id]].append(event)
    return events


def _sessions(
    logs: AgentLogs, linked: Linked, changes: Mapping[str, Change]
) -> dict[str, _Session]:
    sessions: dict[str, _Session] = defaultdict(_Session)
    for call in sorted(logs.calls, key=_time):
        sessions[call.session].calls.append(call)
    for event in sorted(logs.steering, key=_time):
        sessions[event.session].steering.append(event)
    for place, edit in enumerate(logs.edits):
        sessions[edit.session].edits.append((place, edit))
    for link in linked.links.values():
        sessions[link.session_id].changes.append(changes[link.change_id])
    return sessions


def pieces_of(
    logs: AgentLogs,
    linked: Linked,
    project: Project,
    changes: Mapping[str, Change],
    settled: datetime,
    waiting: Collection[str],
) -> list[Piece]:
    """Return the pieces of work, with each call and steering event in exactly one.

    Work that went on after `settled` is undecided, as are the unlinked edits of the sessions in
    `waiting`.
    """
    events: dict[str, list[Event]] = defaultdict(list)
    kinds: dict[str, SpendKind] = {change.id: change.state for change in changes.values()}
    sessions: dict[str, set[str]] = defaultdict(set)
    for link in linked.links.values():
        sessions[link.change_id].add(link.session_id)
    for name, session in _sessions(logs, linked, changes).items():
        for goal, theirs in _events_by_goal(session, linked, project).items():
            piece, kind = goal.change, goal.kind
            if not piece:
                is_settled = EPOCH < max(map(_time, theirs)) <= settled
                may_land = goal == _DROPPED and name in waiting
                if goal != _ELSEWHERE and (may_land or not is_settled):
                    kind = "undecided"
                kinds[piece := f"{name}-{kind.replace('_', '-')}"] = kind
            events[piece] += theirs
            sessions[piece].add(name)
    pieces = []
    for piece, kind in kinds.items():
        theirs = sorted(events[piece], key=lambda event: (_time(event), event.id))
        change, times = changes.get(piece), [event.at for event in theirs if event.at]
        times = times or ([change.landed_at] if change else [])
        pieces.append(
            Piece(
                id=piece,
                kind=kind,
                sessions=tuple(sorted(sessions[piece])),
                calls=tuple(event.id for event in theirs if isinstance(event, AgentCall)),
                steering=tuple(event.id for event in theirs if isinstance(event, Steering)),
                started_at=min(times, default=None),
                ended_at=max(times, default=None),
                change=change,
            )
        )
    return sorted(pieces, key=lambda piece: (piece.started_at or EPOCH, piece.id))
