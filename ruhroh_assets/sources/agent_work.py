"""What became of the work in agent logs, and a window's part of it."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from operator import attrgetter

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.production.history import (
    History,
    Period,
    PullRequest,
    latest_snapshots,
    period_of,
    repositories_of,
)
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
from ruhroh_assets.analysis.production.tracing import trace_work
from ruhroh_assets.analysis.production.work import Link, Work
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import BLOCKING, Fault, InputError
from ruhroh_assets.core.tables import rows_sha256, storable, to_table, where
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.ledger import LogScope, WorkEvent
from ruhroh_assets.io import bucket
from ruhroh_assets.readers.base import LeftOut, Unit
from ruhroh_assets.readers.git import GitSettings, Known, Unusable, read_history
from ruhroh_assets.readers.github import SUFFIXES, GitHubReader, read_pull_requests
from ruhroh_assets.sources.listing import CORRECT_PATH, without
from ruhroh_assets.sources.log_files import load_cache, save_cache
from ruhroh_assets.sources.passed_over import passed_over, unread_fault
from ruhroh_assets.sources.reading import Reading, digest_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Source, Sources, computed_once
from ruhroh_assets.sources.vanished import reached_by
from ruhroh_assets.study.disk import CACHE, study_key
from ruhroh_assets.study.settings import STUDY_FILE
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets.technical.sessions import SOURCE_ID, Fingerprint

OTHER_REPOSITORY = "a pull request of another repository"
# Without fingerprints, so that a digest is the same under any key.
_IN_SPANS = attrgetter("id", "session", "at", "provider", "model", "usage", "final", "summed")


@dataclass(frozen=True)
class _Changes:
    """What the sources under `changes` hold."""

    histories: Sequence[History]
    pulls: Sequence[PullRequest]  # the project's, each once
    repositories: set[Fingerprint]
    faults: Sequence[Fault]
    left_out: Sequence[tuple[str, datetime | None]]


@computed_once
def _key(sources: Sources) -> bytes:
    """Return the key of the study's fingerprints. Raises `InputError` if its file is damaged."""
    return study_key(sources.study.folder)


def _history(sources: Sources, source: Source, pulls: Sequence[PullRequest]) -> History:
    """Return a clone's history. Only the commits that the cache doesn't have are read."""
    assert isinstance(source.settings, GitSettings)
    path, key = sources.study.resolve(source.settings.path), _key(sources)
    if bucket.is_remote(path):
        raise Unusable("is not on this machine", "Name a local clone, by its whole path.")
    logs = sources.agent_logs.logs
    forever = float("inf")
    period = period_of(logs) or Period(0 if logs.edits else forever, forever)
    cache = sources.study.folder / CACHE / f"{source.id}.history"
    known = load_cache(cache, key, Known) or Known()
    sources.report("Reading the git history")
    before = known.tip, known.start, len(known.diffs)
    history = read_history(path, source.settings, key, period, pulls, known)
    if before != (known.tip, known.start, len(known.diffs)):
        save_cache(cache, key, known)
    return history


def _snapshots(sources: Sources, source: Source) -> list[PullRequest | LeftOut | Fault]:
    try:
        files = sources.files(source)
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise Unusable(f"has a folder that can't be listed ({cause})", "Allow that.") from None
    found: list[PullRequest | LeftOut | Fault] = []
    wanted = without(files, source.settings.skip)
    saved = [file for file in wanted if file.suffix in SUFFIXES or len(files) == 1]
    for file in saved:
        try:
            found += read_pull_requests(file, _key(sources))
        except InputError as error:
            found += error.faults
        file.release()
    # A repository may have no pull request yet, and its list is then empty.
    if not files or (found and all(isinstance(item, LeftOut) for item in found)):
        raise Unusable("holds no GitHub pull requests", CORRECT_PATH)
    reader = GitHubReader()
    unread = passed_over(reader, wanted, [*map(Unit, saved)])
    return [*found, *(unread_fault(file.ref, reader) for file in unread)]


def _read_changes(sources: Sources) -> _Changes:
    declared = [source for source in sources.declared if source.section == "changes"]
    items: list[PullRequest | LeftOut | Fault] = []
    histories = []

    @contextlib.contextmanager
    def reporting(source: Source) -> Iterator[None]:
        try:
            yield
        except Unusable as error:
            # Without the path, since a clone's folder may be named after a person or a client.
            items.append(Fault(STUDY_FILE, source.place, error.problem, error.remedy))
        except InputError as error:
            items.extend(error.faults)

    for source in (source for source in declared if source.settings.format == "github"):
        with reporting(source):
            items += _snapshots(sources, source)
    pulls = latest_snapshots(item for item in items if isinstance(item, PullRequest))
    for source in (source for source in declared if source.settings.format == "git"):
        with reporting(source):
            histories.append(_history(sources, source, pulls))
    repositories = repositories_of(histories, pulls)
    ours = [pull for pull in pulls if pull.repository in repositories]
    left_out = [(item.reason, item.at) for item in items if isinstance(item, LeftOut)]
    # Each is in the window where it was opened, so that a new one leaves the others as they are.
    others = (pull.created or pull.as_of for pull in pulls if pull.repository not in repositories)
    left_out += (
        (OTHER_REPOSITORY, datetime.fromtimestamp(at, UTC) if at else None) for at in others
    )
    faults = list(dict.fromkeys(item for item in items if isinstance(item, Fault)))
    return _Changes(histories, ours, repositories, faults, left_out)


def _traced(sources: Sources, changes: _Changes) -> Work:
    """Return what became of the work, from the cache if no log, commit or pull request is new."""
    logs, key = sources.agent_logs.logs, _key(sources)
    # The commits' ids stand for their diffs.
    histories = [replace(history, diffs={}) for history in changes.histories]
    pulls = [(replace(pull, reviews=None), pull.review_rounds) for pull in changes.pulls]
    given = sources.agent_logs.digests, histories, pulls, changes.repositories
    digest = sha256(msgspec.msgpack.encode(given, order="deterministic"))
    cache = sources.study.folder / CACHE / f"{SOURCE_ID}.work"
    if work := load_cache(cache, key, Work, digest):
        return work
    sources.report("Linking sessions to changes")
    work = trace_work(logs, changes.histories, changes.pulls, changes.repositories)
    save_cache(cache, key, work, digest)
    return work


@computed_once
def all_work(sources: Sources) -> Work:
    """Return the whole study's work."""
    changes = _read_changes(sources)
    return replace(_traced(sources, changes), faults=changes.faults, left_out=changes.left_out)


def _work(sources: Sources) -> Work:
    """Return the study's work, or none where it has no logs to trace."""
    if not sources.study.settings.agent_logs:
        return Work()
    try:
        return all_work(sources)
    except InputError as error:
        return Work(faults=error.faults)


@computed_once
def _all_pieces(sources: Sources) -> list[PlacedWork]:
    return placed_work(_work(sources), sources.agent_logs.logs)


@computed_once
def all_agent_runs(sources: Sources) -> pa.Table:
    """Return the study's changes and abandoned work as runs, whatever their window."""
    return runs_of(_all_pieces(sources))


def all_agent_calls_in_no_run(sources: Sources) -> pa.Table:
    """Return the spans of the study's other work, whatever their window."""
    return spans_of([piece for piece in _all_pieces(sources) if not piece.run])


class _Index:
    """The study's work, arranged so that a window looks only at its part."""

    def __init__(self, sources: Sources) -> None:
        work, logs, lost = _work(sources), sources.agent_logs.logs, sources.agent_logs.lost
        reached = reached_by(lost, work, sources.windows.values()) if lost else ()
        faults = dict.fromkeys([*logs.faults, *work.faults, *reached])
        self.faults = ByDay([*faults], lambda fault: [fault.at])
        self.pieces = ByDay(_all_pieces(sources), PlacedWork.times)
        self.left_out = ByDay(work.left_out, lambda item: [item[1]])
        self.links = defaultdict[str, list[Link]](list)  # by change
        for link in work.links:
            self.links[link.change_id].append(link)


_index = computed_once(_Index)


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
    spans, costs = spans_of(pieces), settings.costs
    minutes = dict(costs.minutes_per) if costs and costs.minutes_per else {}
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
