"""Joins the records of many agent logs, so that each counts once, and checks stated totals."""

import functools
import operator
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TypeVar, cast

import msgspec
from msgspec.structs import force_setattr, replace

from ruhroh_assets.core.faults import UPGRADE, Fault
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.model_usage import NO_CACHE_LIFETIME, extra_counts, extras_text
from ruhroh_assets.technical.sessions import (
    AgentCall,
    AgentLogs,
    CommitCall,
    Edit,
    Event,
    Fingerprint,
    Folder,
    Gap,
    Mention,
    Parent,
    Record,
    Spawn,
    Steering,
    Total,
    Usage,
    record_id,
    session_ref,
)

E = TypeVar("E", bound=Event)
_NEVER = datetime.max.replace(tzinfo=UTC)
_LOWER_BOUND = "Totals are lower bounds."
_RESTORE = "Restore the log, if you have a copy."
_GAPS = {
    "damaged": ("is damaged, and may have held a call", _RESTORE),
    "unknown_usage": ("has usage of a kind that isn't known", UPGRADE),
    "failed_turn": ("is a failed turn, whose usage isn't stated", "Add the session's rollout."),
    "running_total": ("has a running total above the calls that are logged", _RESTORE),
}


def _time(event: Event) -> datetime:
    return event.at or _NEVER


def _size(call: AgentCall) -> tuple[int, bool, int]:
    return call.usage.output_tokens or 0, call.final, call.usage.total_tokens or 0


def _rank(event: Event) -> tuple[object, ...]:
    """Return what orders the copies of one record, with the one to keep first."""
    content = msgspec.msgpack.encode(event)
    size = [-n for n in _size(event)] if isinstance(event, AgentCall) else []
    replayed = isinstance(event, AgentCall) and event.subagent is not None
    # A record that is read again from a grown file may have gained fields, such as its call.
    return size, event.copied, replayed, _time(event), -len(content), content


class Records:
    """The best copy of each session's records. Neither their order nor their repeats matter."""

    def __init__(self) -> None:
        self.sessions: dict[str, dict[str, Event]] = defaultdict(dict)
        self.folders: dict[Fingerprint, Folder] = {}

    def add(self, record: Record) -> bool:
        """Keep the record unless as good a copy is here, and return whether it was kept."""
        if isinstance(record, Folder):
            folder = self.folders.get(record.id)
            if kept := folder is None or (record.repository or 0) > (folder.repository or 0):
                self.folders[record.id] = record
            return kept
        events = self.sessions[record.session]
        known = events.get(record.id)
        if known is not None and (known == record or _rank(known) < _rank(record)):
            return False
        # A million calls would each hold a copy of these texts.
        force_setattr(record, "session", sys.intern(record.session))
        if isinstance(record, AgentCall):
            force_setattr(record, "model", record.model and sys.intern(record.model))
            force_setattr(record, "provider", record.provider and sys.intern(record.provider))
        events[record.id] = record
        return True

    def __iter__(self) -> Iterator[Event]:
        return (event for events in self.sessions.values() for event in events.values())


def _once(records: Records) -> list[Event]:
    """Return the events without those that a resumed or forked session copied from another."""
    first: dict[str, Event] = {}
    shared: dict[str, list[Event]] = {}
    for event in records:
        if (known := first.setdefault(event.id, event)) is not event:
            shared.setdefault(event.id, [known]).append(event)

    @functools.cache
    def went_on(session: str) -> list[datetime]:
        """Return when the session first did what no other has. The original does so first."""
        events = records.sessions[session].values()
        return sorted(e.at for e in events if e.at and e.id not in shared)[:1]

    for name, copies in shared.items():
        original = min(copies, key=lambda e: (e.copied, _time(e), went_on(e.session), e.session))
        if isinstance(original, AgentCall):
            fullest = min((e for e in copies if isinstance(e, AgentCall)), key=_rank)
            original = replace(original, usage=fullest.usage, final=fullest.final)
        first[name] = original
    return sorted(first.values(), key=lambda event: (event.at or _NEVER, event.id))


def _ancestors(session: str, parents: dict[str, Parent], *, subagents: bool = False) -> list[str]:
    """Return the sessions above this one, nearest first. `subagents` stops at a fork."""
    line = [session]
    while (link := parents.get(line[-1])) and link.parent not in line:
        if subagents and not link.subagent:
            break
        line.append(link.parent)
    return line[1:]


def _without_replays(calls: Sequence[AgentCall], parents: dict[str, Parent]) -> list[AgentCall]:
    """Return the calls without Codex's replays. Its call's id is `<running total>.<session>`."""
    alike: dict[str, list[AgentCall]] = defaultdict(list)
    for call in calls if parents else ():
        if call.agent == "codex":
            alike[call.id.partition(".")[0]].append(call)
    replays = set[str]()
    for group in (group for group in alike.values() if len(group) > 1):
        # Unrelated sessions can reach the same total, as a script that is run twice does.
        sessions = {call.session for call in group}
        oldest = [c for c in group if sessions.isdisjoint(_ancestors(c.session, parents))] or group
        kept = {call.id for call in oldest if not call.copied} or {oldest[0].id}
        replays.update(call.id for call in group if call.id not in kept)
    return [call for call in calls if call.id not in replays]


def _without_streamed(calls: list[AgentCall]) -> list[AgentCall]:
    """Return the calls without those of headless output that a transcript has by another id."""
    streamed = {call.session for call in calls if not call.at}
    dated = {(c.session, c.usage.input_tokens) for c in calls if c.at and c.session in streamed}
    return [c for c in calls if c.at or (c.session, c.usage.input_tokens) not in dated]


def _counts(usages: Iterable[Usage]) -> list[int]:
    """Return the sums of plain input, cache reads, cache writes, output and searches."""
    sums = [0] * 5
    for usage in usages:
        read, written = usage.cached_input_tokens or 0, usage.cache_write_tokens or 0
        plain = (usage.input_tokens or 0) - read - written
        searches = extra_counts(usage.extras).get("web_searches", 0)
        counts = plain, read, written, usage.output_tokens or 0, searches
        sums = list(map(operator.add, sums, counts))
    return sums


def _tokens(usages: Iterable[Usage]) -> int:
    return sum(usage.total_tokens or 0 for usage in usages)


def _last_totals(totals: Iterable[Total]) -> list[Total]:
    """Return the last of each series of running totals. A resumed session may start another."""
    last: list[Total] = []
    for total in sorted(totals, key=lambda total: (_tokens(total.by_model.values()), total.id)):
        now = total.by_model.values()
        for earlier in reversed(last):
            before = earlier.by_model.values()
            grew = all(map(operator.ge, _counts(now), _counts(before)))
            if grew and _tokens(now) - _tokens(before) >= total.turn_tokens:
                last.remove(earlier)
                break
        last.append(total)
    return last


def _beyond(stated: Sequence[Usage], logged: Sequence[Usage]) -> Usage:
    """Return the usage that totals state and calls don't show."""
    pairs = zip(_counts(stated), _counts(logged), strict=True)
    plain, read, written, output, searches = (max(whole - part, 0) for whole, part in pairs)
    hours = [sum(usage.cache_write_1h_tokens or 0 for usage in side) for side in (stated, logged)]
    known = all(u.cache_write_1h_tokens is not None or not u.cache_write_tokens for u in stated)
    unknown = next((usage.unknown_usage for usage in stated if usage.unknown_usage), None)
    return replace(
        stated[0],
        input_tokens=plain + read + written,
        cached_input_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(max(hours[0] - hours[1], 0), written) if known else None,
        output_tokens=output,
        reasoning_tokens=None,
        total_tokens=plain + read + written + output,
        extras=extras_text({"web_searches": searches}),
        unknown_usage=unknown or (NO_CACHE_LIFETIME if written and not known else None),
    )


def _unlogged(totals: list[Total], calls: list[AgentCall]) -> tuple[list[AgentCall], bool]:
    """Return a summed call for what each model lacks, and whether the totals cover every call."""
    stated: dict[str, list[Usage]] = defaultdict(list)
    for total in _last_totals(totals):
        for model, usage in total.by_model.items():
            stated[model].append(usage)
    models = {call.model for call in calls}
    logged = {model: [call.usage for call in calls if call.model == model] for model in stated}
    if not models <= stated.keys():  # the two name them differently, so only the sums compare
        only = next(iter(models)) if len(models) == len(stated) == 1 else None
        stated = {only or "": [usage for usages in stated.values() for usage in usages]}
        logged = {only or "": [call.usage for call in calls]}
    total, last = totals[0], next((call for call in reversed(calls) if call.at), None)
    rest = [
        AgentCall(
            id=record_id("rest", total.session, model),
            session=total.session,
            at=last.at if last else total.at,
            agent=total.agent,
            usage=usage,
            model=model or None,
            provider=calls[0].provider if calls else None,
            summed=True,
            folder=last.folder if last else None,
            branch=last.branch if last else None,
        )
        for model in sorted(stated)
        if any(_counts([usage := _beyond(stated[model], logged[model])]))
    ]
    return rest, all(all(map(operator.ge, _counts(stated[m]), _counts(logged[m]))) for m in stated)


def _doubt(event: Event, problem: str, remedy: str, place: str | None = None) -> Fault:
    remedy = f"{_LOWER_BOUND} {remedy}"
    return Fault(session_ref(event.session), place, problem, remedy, "coverage", event.at)


def _by_session(events: Iterable[E]) -> dict[str, list[E]]:
    groups: dict[str, list[E]] = defaultdict(list)
    for event in events:
        groups[event.session].append(event)
    return groups


def _checked(
    calls: list[AgentCall], totals: list[Total], spawns: list[Spawn], parents: dict[str, Parent]
) -> tuple[list[AgentCall], list[Fault]]:
    """Return the calls with what only stated totals show, and where calls are missing."""
    by_session, faults, whole = _by_session(calls), list[Fault](), set[str]()
    subagents = {call.subagent for call in calls if call.subagent} | parents.keys()
    # A fork's total starts at its parent's, and its rollout has checked itself.
    for session, stated in _by_session(t for t in totals if t.session not in parents).items():
        logged = by_session[session]
        exact = [total for total in stated if not total.inherits]
        rest, covers = _unlogged(exact or stated, logged)
        if covers and (exact or not rest):
            whole.add(session)
            logged[:] = [*(replace(call, final=True) for call in logged), *rest]
        elif rest:
            count = counted(_tokens(call.usage for call in rest), "token")
            problem = f"states a total that differs from its calls, with {count} that they lack"
            faults.append(_doubt(rest[0], problem, "Add any missing logs of its subagents."))
    lost = (s for s in spawns if s.subagent not in subagents and s.session not in whole)
    for spawn in lost:
        problem = "started a subagent whose log is missing"
        when = format_instant(spawn.at) if spawn.at else None
        faults.append(_doubt(spawn, problem, "Add it, if you have a copy.", when))
    return [call for group in by_session.values() for call in group], faults


def settled(records: Records) -> AgentLogs:
    """Return each record once, with a subagent's under the session that started it."""
    by_kind: dict[type[Event], list[Event]] = defaultdict(list)
    for event in _once(records):
        by_kind[type(event)].append(event)

    def of(kind: type[E]) -> list[E]:
        return cast(list[E], by_kind[kind])

    parents = {link.session: link for link in sorted(of(Parent), key=lambda link: link.subagent)}
    calls = _without_streamed(_without_replays(of(AgentCall), parents))
    calls, faults = _checked(calls, of(Total), of(Spawn), parents)
    logged = {call.session for call in calls if not call.summed}
    gaps = (gap for gap in of(Gap) if gap.kind != "failed_turn" or gap.session not in logged)
    faults += (_doubt(gap, *_GAPS[gap.kind], f"line {gap.line}") for gap in gaps)
    calls.sort(key=lambda call: (call.at or _NEVER, call.id))
    latest, known = {call.session: call.id for call in calls}, {call.id for call in calls}
    roots = {s: above[-1] for s in parents if (above := _ancestors(s, parents, subagents=True))}

    def placed(event: E) -> E:
        # Codex logs a call's usage after its tools, so the last one's may be yet to come.
        if isinstance(event, Edit | CommitCall) and event.call not in known:
            event = replace(event, call=latest.get(event.session))
        if event.session not in roots:
            return event
        marks = {"subagent": event.session} if isinstance(event, AgentCall) else {}
        return replace(event, session=roots[event.session], **marks)

    return AgentLogs(
        list(map(placed, calls)) if roots else calls,
        of(Steering),
        list(map(placed, of(Edit))),
        list(map(placed, of(CommitCall))),
        list(map(placed, of(Mention))),
        sorted(records.folders.values(), key=lambda folder: folder.id),
        list(dict.fromkeys(faults)),
    )
