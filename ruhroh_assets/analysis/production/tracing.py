"""Traces the work in agents' logs to the changes that it became, and to what became of those."""

import bisect
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ruhroh_assets.analysis.production.history import (
    DAY,
    REACH,
    SHORT_SHA,
    Between,
    Commit,
    Diff,
    FileDiff,
    History,
    Landing,
    PullRequest,
    Seconds,
    landed_by,
    period_of,
)
from ruhroh_assets.analysis.production.linking import Linked, Linker, clones_of, project_of, seconds
from ruhroh_assets.analysis.production.spend import pieces_of
from ruhroh_assets.analysis.production.work import (
    SETTLING,
    Change,
    ChangeState,
    Piece,
    Rework,
    Work,
)
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.technical.sessions import AgentLogs, Fingerprint, Mention

_RESTORED = 0.8  # the share of a revert's lines that must come back for the work to count again
_Effect = frozenset[tuple[Fingerprint, int]]


def _stated_reverts(history: History) -> dict[str, list[str]]:
    """Return the earlier commits that each commit's message says it reverts, by its SHA."""
    shas: dict[str, list[str]] = defaultdict(list)
    subjects: dict[Fingerprint | None, str] = {}
    numbers: dict[int | None, str] = {}
    found = {}
    for landing in history.landings:
        for commit in landing.commits:
            named = [
                sha
                for start in commit.reverts
                for sha in shas.get(start[:SHORT_SHA], ())
                if sha.startswith(start)
            ]
            # A rebase or a squash has changed the SHA, or the message never had one.
            other = numbers.get(commit.reverts_pull_request) or subjects.get(commit.reverts_subject)
            if named or other:
                found[commit.sha] = named or [str(other)]
            shas[commit.sha[:SHORT_SHA]].append(commit.sha)
            subjects[commit.subject] = commit.sha
        if landing.pull_request:
            numbers[landing.pull_request] = landing.id
    return found


def _effects(diff: Diff) -> tuple[_Effect, _Effect]:
    """Return a value that is equal for equal diffs, and that of the opposite diff."""
    sums = [(file.path, net) for file in diff if (net := sum(file.added) - sum(file.removed))]
    return frozenset(sums), frozenset((path, -net) for path, net in sums)


def _unstated_reverts(
    history: History, stated: Mapping[str, list[str]], written: Mapping[str, int]
) -> Iterator[tuple[Landing, Landing]]:
    """Yield each landing whose lines undo an earlier one, with that one."""
    effects: dict[_Effect, Landing] = {}
    reach = history.rework_days * DAY
    reverts: list[tuple[Landing, set[Fingerprint]]] = []  # with the lines that each took out
    for landing in history.landings:
        diff = history.diff(landing)
        is_revert = any(
            history.landing_of[sha] is not landing
            for commit in landing.commits
            for sha in stated.get(commit.sha, ())
        )
        reverts = [item for item in reverts if landing.at - item[0].at <= reach]
        added = {line for file in diff for line in file.added} if reverts else set()
        back = [item for item in reverts if len(item[1] & added) >= _RESTORED * len(item[1])]
        for revert, lines in back:
            reverts.remove((revert, lines))
            if written.get(landing.id, 0) < len(lines) / 2:  # or else it was done anew
                yield landing, revert
        effect, opposite = _effects(diff)
        earlier = effects.get(opposite)
        if earlier and not back and landing.at - earlier.at <= reach:
            is_revert = True
            yield landing, earlier
        if effect:
            effects[effect] = landing
        if is_revert and (lines := {line for file in diff for line in file.removed}):
            reverts.append((landing, lines))


def _revert_targets(history: History, written: Mapping[str, int]) -> dict[str, list[str]]:
    """Return the earlier commits that each commit reverts, by its SHA.

    `written` has the number of lines that sessions wrote for each landing.
    """
    targets = _stated_reverts(history)
    for landing, earlier in list(_unstated_reverts(history, targets, written)):
        targets.setdefault(landing.id, []).append(earlier.id)
    return targets


def _undoings(
    history: History, targets: Mapping[str, list[str]], written: Mapping[str, int]
) -> dict[str, str]:
    """Return the landings that only revert or restore one of `written`, each with that one."""
    found: dict[str, str] = {}
    for landing in history.landings:
        is_merged_revert = landing.id in targets and len(landing.tip.parents) > 1
        commits = [landing.tip] if is_merged_revert else landing.work
        if not all(commit.sha in targets for commit in commits):
            continue
        earlier = {history.landing_of[sha].id for c in commits for sha in targets[c.sha]}
        origins = {found.get(name, name) for name in earlier}
        if len(origins) == 1 and (origin := origins.pop()) in written and origin != landing.id:
            found[landing.id] = origin
    return found


def _reverted(history: History, targets: Mapping[str, list[str]]) -> set[str]:
    """Return the ids of the landings that stay reverted, wholly or for most of their lines."""
    undone: set[str] = set()  # commits, by a later landing
    cancelled: set[str] = set()  # by their own landing, which so never had them
    # The newest first, since a revert that is itself reverted undoes nothing.
    for landing in reversed(history.landings):
        for commit in reversed(landing.commits):
            if commit.sha in undone or commit.sha in cancelled:
                continue
            for sha in targets.get(commit.sha, ()):
                target = history.landing_of[sha]
                if target is landing:
                    cancelled |= {sha, commit.sha}
                elif sha == target.id and _names_all_of(commit, target):
                    undone.update(member.sha for member in target.commits)
                else:
                    undone.add(sha)

    def size(commit: Commit) -> int:
        diff = history.diffs.get(Between.of(commit), ())
        return max(1, sum(file.added_count + file.removed_count for file in diff))

    def is_mostly_undone(landing: Landing) -> bool:
        kept = (commit for commit in landing.work if commit.sha not in cancelled)
        return sum(size(commit) * (1 if commit.sha in undone else -1) for commit in kept) > 0

    touched = {history.landing_of[sha].id for sha in undone}
    return {sha for sha in touched if is_mostly_undone(history.landing_of[sha])}


def _names_all_of(revert: Commit, target: Landing) -> bool:
    """Return whether a revert of a landing's tip means more than a rebase's last commit."""
    return (
        len(target.tip.parents) > 1
        or not (revert.reverts or revert.reverts_subject)
        or (revert.reverts_pull_request is not None)
    )


class _Rewrites:
    """Follows lines through a history, across renames. Moving or indenting one is no rewrite."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._place = {landing.id: place for place, landing in enumerate(history.landings)}
        self._by_path: dict[Fingerprint, list[tuple[int, FileDiff]]] = defaultdict(list)
        for place, landing in enumerate(history.landings):
            for file in history.diff(landing):
                self._by_path[file.renamed_from or file.path].append((place, file))
        self._moved = functools.cache(self._moved_by)

    def _moved_by(self, place: int) -> set[Fingerprint]:
        diff = self._history.diff(self._history.landings[place])
        added = {line for file in diff for line in file.added}
        return {line for file in diff for line in file.removed if line in added}

    def _later(self, path: Fingerprint, place: int, end: float) -> Iterator[tuple[int, FileDiff]]:
        """Yield what happened to a file after the landing at `place`, up to the time `end`."""
        diffs = self._by_path.get(path, [])
        for index in range(bisect.bisect(diffs, place, key=lambda item: item[0]), len(diffs)):
            later, file = diffs[index]
            if self._history.landings[later].at > end:
                return
            yield later, file
            if file.path != path:
                yield from self._later(file.path, later, end)
                return

    def of(self, landing: Landing) -> Rework | None:
        """Return a landing's rework, or None if it added no line or the history ends too soon."""
        days, place = self._history.rework_days, self._place[landing.id]
        end, total, rewritten = landing.at + days * DAY, 0, 0
        if end > self._history.latest:
            return None
        for file in self._history.diff(landing):
            lines = list(itertools.filterfalse(self._moved(place).__contains__, file.added))
            ours, removed, restored = set(lines), list[Fingerprint](), list[Fingerprint]()
            for later, diff in self._later(file.path, place, end) if lines else ():
                if not (ours.isdisjoint(diff.removed) and ours.isdisjoint(diff.added)):
                    unmoved = ours - self._moved(later)
                    removed += filter(unmoved.__contains__, diff.removed)
                    restored += filter(unmoved.__contains__, diff.added)
            total += len(lines)
            if removed:
                rewritten += (Counter(lines) & (Counter(removed) - Counter(restored))).total()
        return Rework(total, rewritten, days) if total else None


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
        linked.keep(edits, landing.id)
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
    targets, rewrites = _revert_targets(history, written), _Rewrites(history)
    undone, origins = _reverted(history, targets), _undoings(history, targets, written)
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
        name = pull.merge_sha or f"pull-request-{pull.number}"
        at = _instant(pull.closed or pull.as_of)
        for session in sorted(sessions):
            linked.add(name, session, name, "pull_request")
        linked.keep(authors.edits(pull), name)
        for mention in authors.openers.get(pull.key, ()):
            edits, opened = by_session[mention.session], mention.at or at
            linked.keep((place for place, made in edits if made <= opened), name)
            if mention.call:
                linked.finishing[mention.call] = name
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
    """Return the sessions whose work seems abandoned, but may have landed since the last fetch.

    Each has the time of its repository's newest commit. The sign is such work after that commit,
    and the clone's last week is then in doubt too.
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
    return Work(pieces, links, latest)
