"""What happened to a change after it landed: reverts, and lines that were rewritten."""

import bisect
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ruhroh_assets.analysis.production.history import (
    DAY,
    Between,
    Commit,
    Diff,
    FileDiff,
    History,
    Landing,
)
from ruhroh_assets.analysis.production.work import Rework
from ruhroh_assets.technical.sessions import Fingerprint

_RESTORED = 0.8  # the share of a revert's lines that must come back for the work to count again
_SHORT_SHA = 7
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
                for sha in shas.get(start[:_SHORT_SHA], ())
                if sha.startswith(start)
            ]
            # A rebase or a squash has changed the SHA, or the message never had one.
            other = numbers.get(commit.reverts_pull_request) or subjects.get(commit.reverts_subject)
            if named or other:
                found[commit.sha] = named or [str(other)]
            shas[commit.sha[:_SHORT_SHA]].append(commit.sha)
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
    reverts: list[tuple[Landing, set[Fingerprint]]] = []  # with the lines that each took out
    for landing in history.landings:
        diff = history.diff(landing)
        is_revert = any(
            history.landing_of[sha] is not landing
            for commit in landing.commits
            for sha in stated.get(commit.sha, ())
        )
        reverts = [item for item in reverts if landing.at - item[0].at <= history.rework_days * DAY]
        added = {line for file in diff for line in file.added} if reverts else set()
        back = [item for item in reverts if len(item[1] & added) >= _RESTORED * len(item[1])]
        for revert, lines in back:
            reverts.remove((revert, lines))
            if written.get(landing.id, 0) < len(lines) / 2:  # or else it was done anew
                yield landing, revert
        effect, opposite = _effects(diff)
        earlier = effects.get(opposite)
        if earlier and not back and landing.at - earlier.at <= history.rework_days * DAY:
            is_revert = True
            yield landing, earlier
        if effect:
            effects[effect] = landing
        if is_revert and (lines := {line for file in diff for line in file.removed}):
            reverts.append((landing, lines))


def revert_targets(history: History, written: Mapping[str, int]) -> dict[str, list[str]]:
    """Return the earlier commits that each commit reverts, by its SHA.

    `written` has the number of lines that sessions wrote for each landing.
    """
    targets = _stated_reverts(history)
    for landing, earlier in list(_unstated_reverts(history, targets, written)):
        targets.setdefault(landing.id, []).append(earlier.id)
    return targets


def undoings(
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


def reverted(history: History, targets: Mapping[str, list[str]]) -> set[str]:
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


class Rewrites:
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
