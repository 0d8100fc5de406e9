"""A window's part of the work in agent logs: for `production`, and as rows of the planes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from operator import attrgetter

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.production.planes import (
    CALLS_REF,
    RUNS_REF,
    STEERING_REF,
    AgentWork,
    ByDay,
    PlacedWork,
    interventions_of,
    placed_work,
    runs_of,
    spans_of,
)
from ruhroh_assets.analysis.production.work import Link, Work
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import BLOCKING, Fault, InputError
from ruhroh_assets.core.tables import rows_sha256, storable, to_table, where
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.ledger import LogScope, WorkEvent
from ruhroh_assets.readers.base import LeftOut
from ruhroh_assets.sources.agent_logs import all_agent_logs
from ruhroh_assets.sources.changes import all_work
from ruhroh_assets.sources.reading import Reading, digest_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.vanished import reached_by
from ruhroh_assets.technical.runs import Run, Span

# Without fingerprints, so that a digest is the same under any key.
_IN_SPANS = attrgetter("id", "session", "at", "provider", "model", "usage", "final", "summed")


def _work(sources: Sources) -> Work:
    """Return the study's work, or none where it has no logs to trace."""
    if not sources.study.settings.agent_logs:
        return Work()
    try:
        return all_work(sources)
    except InputError as error:
        return Work(faults=error.faults)


def _all_pieces(sources: Sources) -> list[PlacedWork]:
    return sources.once(_all_pieces, lambda: placed_work(_work(sources), all_agent_logs(sources)))


def all_agent_runs(sources: Sources) -> pa.Table:
    """Return the study's changes and abandoned work as runs, whatever their window."""
    return sources.once(all_agent_runs, lambda: runs_of(_all_pieces(sources)))


def all_agent_calls_in_no_run(sources: Sources) -> pa.Table:
    """Return the spans of the study's other work, whatever their window."""
    return spans_of([piece for piece in _all_pieces(sources) if not piece.run])


def _declared_minutes(sources: Sources) -> dict[str, Decimal]:
    costs = sources.study.settings.costs
    return dict(costs.minutes_per) if costs and costs.minutes_per else {}


def _reached_by_losses(sources: Sources) -> list[Fault]:
    lost = sources.agent_logs.lost
    if lost is None or not len(lost):
        return []
    return [*reached_by(lost, _work(sources), sources.windows.values())]


class _Index:
    """The study's work, arranged so that a window looks only at its part."""

    def __init__(self, sources: Sources) -> None:
        work, logs = _work(sources), all_agent_logs(sources)
        faults = dict.fromkeys([*logs.faults, *work.faults, *_reached_by_losses(sources)])
        self.faults = ByDay([*faults], lambda fault: [fault.at])
        self.pieces = ByDay(_all_pieces(sources), PlacedWork.times)
        self.left_out = ByDay(work.left_out, lambda item: [item[1]])
        self.links = defaultdict[str, list[Link]](list)  # by change
        for link in work.links:
            self.links[link.change_id].append(link)


def _index(sources: Sources) -> _Index:
    return sources.once(_Index, lambda: _Index(sources))


def _faults(sources: Sources, window: Window) -> list[Fault]:
    faults = _index(sources).faults.near(window)
    return [fault for fault in faults if fault.at is None or window.holds(fault.at)]


@source_asset(section="agent_logs")
def agent_work(sources: Sources, window: Window) -> AgentWork:
    """Coding agents' logs and the git history: each piece of work, with its calls, its steering
    and what became of it. It holds no prompt, code, message, path or name.
    """
    settings, index = sources.study.settings, _index(sources)
    pieces = [*filter(None, (piece.within(window) for piece in index.pieces.near(window)))]
    links = [link for piece in pieces if piece.change for link in index.links[piece.change.id]]
    links.sort(key=lambda link: (link.commit_sha, link.session_id))
    reasons = (reason for reason, at in index.left_out.near(window) if not at or window.holds(at))
    left_out = dict(sorted(Counter(reasons).items()))
    spans, minutes = spans_of(pieces), _declared_minutes(sources)
    damage = [*{f.finding: f for f in _faults(sources, window) if f.check == "coverage"}.values()]
    facts = [
        (p.id, p.kind, p.session, p.started_at, len(p.calls), p.change, p.run, p.steering)
        for p in pieces
    ]
    named = bool(settings.agent_logs), bool(settings.changes)
    notes = damage, left_out, [piece.clone_ends_at for piece in pieces]
    calls = [_IN_SPANS(call) for piece in pieces for call in piece.calls]
    digest = sha256(msgspec.json.encode((named, facts, calls, links, minutes, notes)))
    return AgentWork(named[0], pieces, spans, links, named[1], minutes, damage, left_out, digest)


def _readings(
    sources: Sources,
    ref: str,
    tables: Mapping[str, pa.Table],
    faults: Sequence[Fault] = (),
    left_out: Sequence[LeftOut] = (),
) -> list[Reading]:
    """Return rows as a reading of the logs, named by their hash: logs grow, move and go."""
    rows = [rows_sha256(storable(table)) for table in tables.values() if len(table)]
    hashes = {ref: {ref: sha256("".join(rows))}} if rows else {}
    return [
        replace(logs, tables=tables, hashes=hashes, faults=faults, left_out=left_out)
        for logs in sources.evidence("agent_logs").readings
    ]


def agent_run_readings(sources: Sources, window: Window) -> list[Reading]:
    """Return the window's runs with their calls, and any fault that blocks, if it has logs."""
    work = agent_work.load(sources, window)
    spans = where(work.spans, pc.field("run_id").is_valid())
    faults = [fault for fault in _faults(sources, window) if fault.check in BLOCKING]
    tables = {Run.TABLE: runs_of(work.pieces), Span.TABLE: spans}
    return _readings(sources, RUNS_REF, tables, faults)


def agent_call_readings(sources: Sources, window: Window) -> list[Reading]:
    """Return the window's calls that are in no run, and where its logs lack usage."""
    work = agent_work.load(sources, window)
    spans = where(work.spans, pc.field("run_id").is_null())
    return _readings(sources, CALLS_REF, {Span.TABLE: spans}, work.damage)


def talk_sha256(sources: Sources, window: Window) -> str | None:
    """Return a hash of which calls are talk without edits, if any are.

    They are in no run but in the cost of a change, and the history decides which they are.
    """
    pieces = agent_work.load(sources, window).pieces
    calls = sorted(call.id for piece in pieces if piece.kind == "no_edits" for call in piece.calls)
    return digest_of(calls) if calls else None


def steering_readings(sources: Sources, window: Window) -> list[Reading]:
    """Return the window's prompts, interrupts and rejections as a log of human work."""
    work = agent_work.load(sources, window)
    if not work.pieces:
        return []
    # Logs show no review or rework, so they are all of the work only by declaration.
    scope = LogScope(file=STEERING_REF, complete=bool(work.minutes), verification="declared")
    if work.minutes and sources.study.settings.human_work:  # those logs say what is covered
        scope = replace(scope, covers_from=EPOCH, covers_until=EPOCH)
    tables = {
        WorkEvent.TABLE: to_table(WorkEvent, [*interventions_of(work.pieces, work.minutes)]),
        LogScope.TABLE: to_table(LogScope, [scope]),
    }
    others = sum(len(piece.steering) for piece in work.pieces if piece.kind == "other_projects")
    left_out = [LeftOut("about another project", others)] if others else []
    return _readings(sources, STEERING_REF, tables, left_out=left_out)
