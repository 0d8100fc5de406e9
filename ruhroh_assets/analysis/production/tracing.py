"""Traces the work in agents' logs to the changes that it became."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ruhroh_assets.analysis.production.history import REACH, History, Landing, Seconds, period_of
from ruhroh_assets.analysis.production.linking import Linked, Linker, seconds
from ruhroh_assets.analysis.production.project import clones_of, project_of
from ruhroh_assets.analysis.production.pull_requests import PullRequest, landed_by
from ruhroh_assets.analysis.production.spend import pieces_of
from ruhroh_assets.analysis.production.survival import Rewrites, revert_targets, reverted, undoings
from ruhroh_assets.analysis.production.work import SETTLING, Change, ChangeState, Piece, Work
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.technical.sessions import AgentLogs, Fingerprint, Mention


def _instant(moment: Seconds) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def _opened(logs: AgentLogs) -> Iterator[tuple[int, Mention]]:
    """Yield the number of each pull request that a session opened, with the log's record."""
    for mention in logs.mentions:
        if mention.kind == "pull_request" and mention.value.isdecimal():
            yield int(mention.value), mention


@dataclass(frozen=True)
class _Authors:
    """Which sessions worked on a saved pull request."""

    openers: Mapping[tuple[Fingerprint | None, int], list[Mention]]
    on_branch: Mapping[Fingerprint, list[tuple[int, str, Seconds]]]  # edits, with sessions

    @classmethod
    def of(cls, logs: AgentLogs) -> "_Authors":
        openers, on_branch = defaultdict(list), defaultdict(list)
        for number, mention in _opened(logs):
            openers[mention.repository, number].append(mention)
        branches = {call.id: call.branch for call in logs.calls}
        for place, edit in enumerate(logs.edits):
            if edit.at and (branch := branches.get(edit.call or "")):
                on_branch[branch].append((place, edit.session, edit.at.timestamp()))
        return cls(openers, on_branch)

    def edits(self, pull: PullRequest) -> dict[int, str]:
        """Return the session of each edit that was made on its branch, by the edit's place."""
        if not pull.branch or pull.branch == pull.base_branch or pull.created is None:
            return {}
        start, end = pull.created - REACH, pull.closed or float("inf")
        edits = self.on_branch.get(pull.branch, ())
        return {place: session for place, session, at in edits if start <= at <= end}

    def sessions(self, pull: PullRequest) -> set[str]:
        opened = (mention.session for mention in self.openers.get(pull.key, ()))
        return {*opened, *self.edits(pull).values()}


def _link_pull_requests(
    linker: Linker,
    logs: AgentLogs,
    history: History,
    landed: Mapping[str, PullRequest],
    repositories: Collection[Fingerprint],
) -> None:
    """Link sessions to the changes whose pull request they opened, or made a commit of."""
    linked, numbered = linker.linked, {item.pull_request: item for item in history.landings}
    known = {(link.change_id, link.session_id) for link in linked.links.values()}

    def add(landing: Landing, session: str, call: str | None, *, is_sure: bool) -> None:
        edits = linker.edits_in(session, history.diff(landing), landing.at)
        if (landing.id, session) not in known:
            if not (is_sure or edits):
                return
            linked.add(landing.id, session, landing.id, "pull_request")
        for edit in edits:
            linked.kept.setdefault(edit, Counter({landing.id: 0}))
        if call:
            linked.finishing.setdefault(call, landing.id)

    linker.keep_drafts()
    ours = history.repositories | {pull.repository for pull in landed.values()}
    for number, mention in _opened(logs):
        landing, is_ours = numbered.get(number), mention.repository in ours
        # Under a name that we don't know, the repository may be this one before a renaming.
        may_be_ours = is_ours or mention.repository not in repositories
        if landing and may_be_ours and (seconds(mention) or 0) <= landing.at:
            add(landing, mention.session, mention.call, is_sure=is_ours)
    squashed = {at: sha for sha, pull in landed.items() for at in pull.authored or ()}
    for call, start, end in linker.commit_calls() if squashed else ():
        for at in range(int(start) + 1, int(min(end, start + 600)) + 1):
            if at in squashed:
                add(history.landing_of[squashed[at]], call.session, call.call, is_sure=False)


def _state(landed_at: datetime, is_reverted: bool, settled: datetime) -> ChangeState:
    if landed_at > settled:
        return "undecided"
    return "reverted" if is_reverted else "accepted"


def _changes(
    history: History, landed: Mapping[str, PullRequest], linked: Linked, settled: datetime
) -> Iterator[Change]:
    """Yield the changes of a history that a session is linked to.

    Reverting or restoring one of them is no further change, so its links are moved to that one.
    """
    written: Counter[str] = Counter()
    for link in linked.links.values():
        written[link.change_id] += link.lines
    targets, rewrites = revert_targets(history, written), Rewrites(history)
    undone, origins = reverted(history, targets), undoings(history, targets, written)
    linked.join(origins)
    revisited = {origin: _instant(history.landing_of[sha].at) for sha, origin in origins.items()}
    for landing in history.landings:
        if landing.id not in written or landing.id in origins:
            continue
        diff, pull = history.diffs.get(landing.between), landed.get(landing.id)
        state = _state(_instant(landing.at), landing.id in undone, settled)
        yield Change(
            id=landing.id,
            state=state,
            landed_at=_instant(landing.at),
            commits=len(landing.work),
            files=None if diff is None else len(diff),
            added=None if diff is None else sum(file.added_count for file in diff),
            removed=None if diff is None else sum(file.removed_count for file in diff),
            pull_request=landing.pull_request,
            review_rounds=pull.review_rounds if pull else None,
            rework=rewrites.of(landing) if state == "accepted" else None,
            revisited_at=revisited.get(landing.id),
        )


def _changes_without_a_clone(
    logs: AgentLogs, pulls: Sequence[PullRequest], linked: Linked, settled: datetime
) -> Iterator[Change]:
    """Link sessions to merged pull requests, and yield those. No revert or rework can be seen."""
    authors, by_session = _Authors.of(logs), defaultdict(list)
    for place, edit in enumerate(logs.edits):
        by_session[edit.session].append((place, edit.at or EPOCH))
    for pull in sorted(pulls, key=lambda pull: pull.closed or 0):
        if pull.state != "merged" or not (sessions := authors.sessions(pull)):
            continue
        name, at = (
            pull.merge_sha or f"pull-request-{pull.number}",
            _instant(pull.closed or pull.as_of),
        )
        for session in sorted(sessions):
            linked.add(name, session, name, "pull_request")
        edits = list(authors.edits(pull))
        for mention in authors.openers.get(pull.key, ()):
            edits += [
                place for place, made in by_session[mention.session] if made <= (mention.at or at)
            ]
            if mention.call:
                linked.finishing[mention.call] = name
        for place in edits:
            linked.kept.setdefault(place, Counter({name: 0}))
        size = pull.commits, pull.files, pull.added, pull.removed
        yield Change(name, _state(at, False, settled), at, *size, pull.number, pull.review_rounds)


def _waiting(
    logs: AgentLogs, histories: Sequence[History], pulls: Sequence[PullRequest]
) -> tuple[set[str], set[str]]:
    """Return the sessions whose edits may land or have landed unseen, and those of closed pulls."""
    authors, newest = _Authors.of(logs), max((item.latest for item in histories), default=0)
    oldest_first = sorted(histories, key=lambda history: history.latest)
    ends = {name: history.latest for history in oldest_first for name in history.repositories}
    waiting: set[str] = set()
    closed: set[str] = set()
    for pull in pulls:
        is_later = (pull.closed or 0) > ends.get(pull.repository, newest) + 60
        if pull.state == "closed":
            closed |= authors.sessions(pull)
        elif pull.state == "open" or (histories and is_later):
            waiting |= authors.sessions(pull)
    if not histories:
        waiting |= {edit.session for edit in logs.edits} - closed
    return waiting, closed


def _beyond_the_clones(
    logs: AgentLogs,
    pieces: Sequence[Piece],
    histories: Sequence[History],
    given_up: Collection[str],
) -> dict[str, datetime]:
    """Return the sessions whose work seems abandoned, but may have landed since the last fetch,
    each with the time of its repository's newest commit.

    The sign is such work after that commit. The clone's last week is then in doubt too.
    """
    if not any(history.has_remote for history in histories):
        return {}
    ends = {
        piece.sessions[0]: piece.ended_at
        for piece in pieces
        if piece.kind == "abandoned" and piece.ended_at and piece.sessions[0] not in given_up
    }
    unseen: dict[str, datetime] = {}
    for clones, sessions in clones_of(logs, histories, ends):
        newest = _instant(clones[0].latest)
        if any(clone.has_remote for clone in clones) and any(ends[s] > newest for s in sessions):
            unseen |= {name: newest for name in sessions if ends[name] > newest - SETTLING}
    return unseen


def _each_once(histories: Sequence[History]) -> list[History]:
    """Return the histories without the landings that another clone of the repository has."""
    seen: set[str] = set()
    distinct = []
    for history in sorted(histories, key=lambda history: -history.latest):
        fresh = [item for item in history.landings if seen.isdisjoint(c.sha for c in item.commits)]
        distinct.append(replace(history, landings=fresh))
        seen.update(distinct[-1].landing_of)
    return distinct


def trace_work(
    logs: AgentLogs,
    histories: Sequence[History],
    pulls: Sequence[PullRequest] = (),
    repositories: Collection[Fingerprint] = (),
) -> Work:
    """Return what became of the logs' work, given the project's histories and pull requests."""
    period, clones, histories = period_of(logs), histories, _each_once(histories)
    times = [*(period or ()), *(item.latest for item in histories), *(pull.as_of for pull in pulls)]
    latest = _instant(max(times)) if times else None
    settled = (latest or EPOCH) - SETTLING
    linker = Linker(logs, histories)
    linked = linker.linked
    linker.link_lines()
    project = project_of(logs, histories, repositories, linker.paths, linked.depths)
    linker.link_commit_calls(project.has_folder)
    linker.link_shas()
    changes = [] if histories else list(_changes_without_a_clone(logs, pulls, linked, settled))
    for history in histories:
        landed = landed_by(history, pulls)
        _link_pull_requests(linker, logs, history, landed, repositories)
        changes += _changes(history, landed, linked, settled)
    by_id = {change.id: change for change in changes}
    waiting, closed = _waiting(logs, histories, pulls)
    pieces = pieces_of(logs, linked, project, by_id, settled, waiting)
    if unseen := _beyond_the_clones(logs, pieces, clones, closed):
        pieces = [
            replace(piece, clone_ends_at=unseen[piece.sessions[0]])
            if piece.kind == "undecided" and not piece.change and piece.sessions[0] in unseen
            else piece
            for piece in pieces_of(logs, linked, project, by_id, settled, {*waiting, *unseen})
        ]
    links = [link for _, link in sorted((linked.of_subagents | linked.links).items())]
    return Work(pieces, links, latest, has_history=bool(histories))
