"""Links sessions to the project and its commits: by their folders, lines and commit calls."""

import bisect
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ruhroh_assets.analysis.production.history import (
    CLOCK_SLACK,
    LONG_REACH,
    REACH,
    SHORT_SHA,
    Between,
    Commit,
    Diff,
    FileDiff,
    History,
    Landing,
    Seconds,
)
from ruhroh_assets.analysis.production.work import Link, LinkMethod
from ruhroh_assets.technical.sessions import AgentLogs, CommitCall, Edit, Event, Fingerprint, Folder

_TELLING_FILES = 3  # any project may have a README.md and a src/main.rs
_TELLING_LINES = 3
_FEWEST_LINES = 3
_MANY_LINES = 10
_FAIR_SHARE = 0.2  # of the commit, or of what the session wrote in its files; less is chance
_COMMON_FILES = 4  # a line that was written in this many files says little about who wrote it
_MANY_WRITERS = 8
_ROUNDING = 1  # git's times are whole seconds
_ELSEWHERE = -1  # stands for any path that the repository never had


@dataclass(frozen=True)
class Project:
    """The folders and files of a study's repositories."""

    folders: Collection[Fingerprint] | None  # None if there is no clone to tell them by
    paths: Collection[Fingerprint]

    def has_folder(self, folder: Fingerprint | None) -> bool:
        """Return whether a folder is the project's. One that the log doesn't state may be."""
        return folder is None or self.folders is None or folder in self.folders

    def has_file(self, edit: Edit) -> bool:
        """Return whether an edit is of the project, and not of a plan or a scratch file."""
        if edit.folder is None or (edit.depth and self.has_folder(edit.folder)):
            return True
        is_outside = not edit.depth and self.has_folder(edit.folder)
        return is_outside and any(suffix in self.paths for suffix in edit.path[1:])


def _roots(logs: AgentLogs, depths: Mapping[int, int]) -> dict[Fingerprint, Fingerprint]:
    """Return the top folder of each copy in which committed lines were written, with its name."""
    folders, roots = {folder.id: folder for folder in logs.folders}, {}
    for place, depth in depths.items():
        edit = logs.edits[place]
        if edit.depth and edit.folder in folders:
            folder, up = folders[edit.folder], depth - edit.depth
            above = (*folder.parents, folder.id)
            if 0 <= up < min(len(above), len(folder.names)):
                roots[above[-1 - up]] = folder.names[-1 - up]
    return roots


def _has_our_files(
    edits: Sequence[Edit], paths: Collection[Fingerprint], lines: Collection[Fingerprint]
) -> bool | None:
    """Return whether a folder's edits changed the repository's files, or None if they don't say."""
    existing = [edit for edit in edits if edit.depth and edit.removed]
    created = {edit.path for edit in edits if not edit.removed}
    files = {edit.path[(edit.depth or 1) - 1 :] for edit in existing if edit.path not in created}
    known = {file for file in files if any(suffix in paths for suffix in file)}
    ours = [edit for edit in existing if any(suffix in paths for suffix in edit.path)]
    replaced = {line for edit in ours for line in edit.removed}
    if len(known) < len(files) / 2:
        return False
    if sum(line in lines for line in replaced) >= max(_TELLING_LINES, len(replaced) / 2):
        return True
    nested = {edit.path for edit in ours if any(suffix in paths for suffix in edit.path[1:])}
    return True if len(nested) >= _TELLING_FILES else None


def project_of(
    logs: AgentLogs,
    histories: Sequence[History],
    repositories: Collection[Fingerprint],
    paths: Collection[Fingerprint],
    depths: Mapping[int, int],
) -> Project:
    """Return the project, given its files' paths and `Linked.depths`."""
    if not histories:
        return Project(None, paths)
    roots = _roots(logs, depths)
    tops = {*roots, *(history.folder for history in histories)}
    names = set(roots.values()).union(*(history.names for history in histories))
    remotes = {folder.repository for folder in logs.folders if folder.id in roots}
    remotes = {*remotes, *repositories} - {None}
    edits = defaultdict(list)
    for edit in logs.edits:
        edits[edit.folder].append(edit)
    unsure = (edit for folder in edits.keys() - tops for edit in edits[folder])
    wanted = {line for edit in unsure for line in edit.removed}
    diffs = (diff for history in histories for diff in history.diffs.values() if wanted)
    lines = {
        line
        for diff in diffs
        for file in diff
        for line in wanted.intersection(file.added + file.removed)
    }

    def is_copy(folder: Folder) -> bool:
        if folder.id in tops or folder.repository in remotes:
            return True
        by_files = _has_our_files(edits[folder.id], paths, lines)
        if by_files is not None:
            return by_files
        return not (folder.repository and remotes) and not names.isdisjoint(folder.names[-1:])

    tops |= {folder.id for folder in logs.folders if is_copy(folder)}
    within = {item.id for item in logs.folders if not tops.isdisjoint((item.id, *item.parents))}
    return Project(within | {top for top in tops if top}, paths)


def _repositories(histories: Sequence[History]) -> list[list[History]]:
    """Return the clones of each repository, and the repositories, with the newest first."""
    groups: list[list[History]] = []
    for clone in sorted(histories, key=lambda history: -history.latest):
        for group in groups:
            shares = not clone.landing_of.keys().isdisjoint(group[0].landing_of)
            if shares or clone.repositories & group[0].repositories:
                group.append(clone)
                break
        else:
            groups.append([clone])
    return groups


def _fit(edit: Edit, folder: Folder | None, clone: History) -> tuple[bool, int]:
    """Return whether an edit was made in a copy of a clone, and how much of its path that has."""
    is_copy = folder is not None and (
        clone.folder in (folder.id, *folder.parents)
        or folder.repository in clone.repositories
        or not clone.names.isdisjoint(folder.names)
    )
    return is_copy, max((n for n, end in enumerate(edit.path, 1) if end in clone.paths), default=0)


def clones_of(
    logs: AgentLogs, histories: Sequence[History], sessions: Collection[str]
) -> Iterator[tuple[list[History], list[str]]]:
    """Yield each repository's clones, newest first, with the sessions that mostly edited it.

    Where nothing tells, that is the repository with the newest commit.
    """
    groups, folders = _repositories(histories), {folder.id: folder for folder in logs.folders}
    votes = {session: Counter({0: 0}) for session in sessions}
    for edit in (edit for edit in logs.edits if edit.session in votes):
        folder = folders.get(edit.folder or 0)
        fits = [max(_fit(edit, folder, clone) for clone in group) for group in groups]
        if any(best := max(fits)):
            votes[edit.session][fits.index(best)] += 1
    for place, group in enumerate(groups):
        yield group, [name for name, ours in votes.items() if ours.most_common(1)[0][0] == place]


def seconds(event: Event) -> Seconds | None:
    return event.at.timestamp() if event.at else None


def _marks(edit: Edit) -> set[Fingerprint]:
    """Return the lines that show an edit in a diff. A removed line is the complement of itself.

    Any rewrite of the same code removes the same lines, so those count only for a pure deletion.
    """
    return set(edit.lines) or {~line for line in edit.removed}


class _Match(NamedTuple):
    """Lines of an edit that a commit has."""

    edit: int  # its place in the logs
    path: Fingerprint
    lines: set[Fingerprint]


def _count(matches: Sequence[_Match]) -> int:
    """Return the number of distinct lines in each file, added up."""
    if len(matches) == 1:
        return len(matches[0].lines)
    return len({(match.path, line) for match in matches for line in match.lines})


def _union(sets: Iterable[Iterable[Fingerprint]]) -> set[Fingerprint]:
    return set(itertools.chain.from_iterable(sets))


@dataclass
class Linked:
    """The links, and the events behind them."""

    links: dict[tuple[str, str], Link] = field(default_factory=dict)  # by commit and session
    # A Codex subagent is a session with an id, but its spend is its parent's.
    of_subagents: dict[tuple[str, str], Link] = field(default_factory=dict)
    # For each edit that was kept, by its place in the logs: its lines in each change.
    kept: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # The calls that made a commit or a pull request, each with the change.
    finishing: dict[str, str] = field(default_factory=dict)
    # For each edit whose lines were found, how many names the file's path has in the repository.
    depths: dict[int, int] = field(default_factory=dict)

    def add(self, sha: str, session: str, change: str, method: LinkMethod, lines: int = 0) -> None:
        """Record a link, unless an earlier and so stronger method has."""
        self.links.setdefault((sha, session), Link(sha, session, change, method, lines))

    def keep(self, edits: Iterable[int], change: str) -> None:
        """Give a change the edits that no other has, though none of their lines was found in it."""
        for edit in edits:
            if edit not in self.kept:
                self.kept[edit][change] = 0

    def join(self, into: Mapping[str, str]) -> None:
        """Count the work on some changes as work on others, given each one's new id."""
        for links in (self.links, self.of_subagents):
            for pair, link in links.items():
                if link.change_id in into:
                    links[pair] = replace(link, change_id=into[link.change_id])
        for counts in self.kept.values():
            for change in [change for change in counts if change in into]:
                counts[into[change]] += counts.pop(change)
        self.finishing = {call: into.get(name, name) for call, name in self.finishing.items()}


class Linker:
    """Finds the links between some logs and histories. A line of an edit is used once."""

    def __init__(self, logs: AgentLogs, histories: Sequence[History]) -> None:
        self.linked = Linked()
        self._logs = logs
        self._times = [seconds(edit) for edit in logs.edits]
        self._dated = [at for at in self._times if at is not None]  # in order, before the others
        self._subagents = {
            c.id: c.subagent for c in logs.calls if c.subagent and c.agent == "codex"
        }
        self._commits: list[tuple[Commit, Landing, Diff]] = sorted(
            (
                (commit, landing, history.diffs.get(Between.of(commit), ()))
                for history in histories
                for landing in history.landings
                for commit in landing.work
            ),
            key=lambda item: item[0].authored,
        )
        self.paths = {file.path for *_, diff in self._commits for file in diff}
        self.paths.update(*(history.paths for history in histories))
        # The edits that wrote each line of each file, until a commit has used them.
        self._unused: dict[Fingerprint, dict[Fingerprint, list[int]]] = defaultdict(dict)
        self._edits_of: dict[tuple[str, Fingerprint], list[int]] = defaultdict(list)
        self._taken: dict[str, list[tuple[Fingerprint, tuple[Fingerprint, ...]]]] = {}  # by commit
        files: dict[Fingerprint | None, list[Edit]] = defaultdict(list)
        for place, edit in enumerate(logs.edits):
            paths, marks = self._paths_of(edit), _marks(edit)
            files[next(iter(paths or edit.path), None)].append(edit)
            for path in paths:
                self._edits_of[edit.session, path].append(place)
            for path in paths or [_ELSEWHERE]:
                writers = self._unused[path]
                for line in marks:
                    writers.setdefault(line, []).append(place)
        files.pop(None, None)
        counts = Counter[Fingerprint]()
        for edits in files.values():
            counts.update(_union(map(_marks, edits)))
        self._common = {line for line, count in counts.items() if count >= _COMMON_FILES}

    def _paths_of(self, edit: Edit) -> list[Fingerprint]:
        """Return the repository's files that an edit may be of, wherever its folder lay."""
        known = [suffix for suffix in edit.path if suffix in self.paths]
        from_folder = edit.path[edit.depth - 1 : edit.depth] if edit.depth else ()
        return list(dict.fromkeys([*known[-1:], *(path for path in from_folder if path in known)]))

    def _is_before(self, edit: int, moment: Seconds, reach: Seconds = LONG_REACH) -> bool:
        at = self._times[edit]
        return at is None or moment - reach <= at <= moment + _ROUNDING

    def edits_in(self, session: str, diff: Diff, moment: Seconds) -> list[int]:
        """Return the session's edits of a diff's files, from the weeks before a moment."""
        paths = (path for file in diff for path in (file.path, file.renamed_from) if path)
        edits = (edit for path in paths for edit in self._edits_of.get((session, path), ()))
        return [edit for edit in edits if self._is_before(edit, moment, REACH)]

    def _matches(self, file: FileDiff, moment: Seconds) -> list[_Match]:
        """Return each unused writing of one of the file's lines, from before a moment."""
        first = bisect.bisect_left(self._dated, moment - LONG_REACH)
        end = bisect.bisect(self._dated, moment + _ROUNDING)
        spans = (first, end), (len(self._dated), len(self._times))

        def under(path: Fingerprint | None, lines: set[Fingerprint]) -> list[_Match]:
            if not path or not (writers := self._unused.get(path)):
                return []
            by_edit: dict[int, set[Fingerprint]] = defaultdict(set)
            for line in writers.keys() & lines:
                if len(edits := writers[line]) > _MANY_WRITERS:  # only those in reach are looked at
                    cuts = ([bisect.bisect_left(edits, at) for at in span] for span in spans)
                    edits = [edit for start, stop in cuts for edit in edits[start:stop]]
                for edit in edits:
                    by_edit[edit].add(line)
            return [
                _Match(edit, path, theirs)
                for edit, theirs in by_edit.items()
                if self._is_before(edit, moment)
            ]

        added = set(file.added)
        lines = added.union(map(operator.invert, file.removed))
        if found := under(file.path, lines) + under(file.renamed_from, lines):
            return found
        moved = under(_ELSEWHERE, added)  # the file may have got its name after it was written
        return moved if moved and _count(moved) >= max(_FEWEST_LINES, len(added) / 2) else []

    def _is_enough(self, matches: Sequence[_Match], commit: Commit, diff: Diff) -> bool:
        """Return whether one session's lines in a commit are more than chance."""
        edits, count = self._logs.edits, _count(matches)
        added = sum(len(set(file.added)) for file in diff)
        size = added or sum(len(set(file.removed)) for file in diff)
        rare = len(_union(match.lines for match in matches) - self._common)
        is_recent = any(
            (self._times[match.edit] or commit.authored) >= commit.authored - REACH
            for match in matches
        )
        if not is_recent:
            return rare >= _MANY_LINES or rare >= max(_FEWEST_LINES, size / 2)
        if count >= size / 2 and (rare or count >= size):
            return True
        written = len(_union(_marks(edits[match.edit]) for match in matches))
        if rare >= _FEWEST_LINES:
            return rare >= _MANY_LINES or count >= _FAIR_SHARE * min(size, written)
        # A small fix in a large squash is little of the commit, but much of the session's work.
        places = self.edits_in(edits[matches[0].edit].session, diff, commit.committed)
        theirs = {line for place in places for line in _marks(edits[place])} - self._common
        return rare > 0 and rare >= len(theirs) * (0.5 if count >= _FEWEST_LINES else 1)

    def _link_lines(self, commit: Commit, landing: Landing, diff: Diff, moment: Seconds) -> None:
        edits = self._logs.edits
        by_session: dict[str, list[_Match]] = defaultdict(list)
        for file in diff:
            for match in self._matches(file, moment):
                by_session[edits[match.edit].session].append(match)
        if not by_session:
            return
        linked = self._taken.setdefault(commit.sha, [])
        taken: dict[Fingerprint, set[Fingerprint]] = defaultdict(set)
        for path, lines in linked:
            taken[path].update(lines)

        # Where several wrote a line, it goes to the one that wrote most, and then to the latest.
        def rank(session: str) -> tuple[int, int]:
            return _count(by_session[session]), max(match.edit for match in by_session[session])

        for session in sorted(by_session, key=rank, reverse=True):
            left = ((edit, path, lines - taken[path]) for edit, path, lines in by_session[session])
            theirs = [_Match(*match) for match in left if match[2]]
            if not theirs or not self._is_enough(theirs, commit, diff):
                continue
            self.linked.add(commit.sha, session, landing.id, "lines", _count(theirs))
            helped: dict[str, list[_Match]] = defaultdict(list)
            for match in theirs:
                taken[match.path] |= match.lines
                linked.append((match.path, tuple(match.lines)))
                self._use(match, landing)
                if name := self._subagents.get(edits[match.edit].call or ""):
                    helped[name].append(match)
            for name, matches in helped.items():
                link = Link(commit.sha, name, landing.id, "lines", _count(matches), session)
                self.linked.of_subagents.setdefault((commit.sha, name), link)

    def _use(self, match: _Match, landing: Landing) -> None:
        writers, path = self._unused[match.path], self._logs.edits[match.edit].path
        for line in match.lines:
            if match.edit in (edits := writers.get(line, [])):
                edits.remove(match.edit)
                if not edits:
                    del writers[line]
        self.linked.kept[match.edit][landing.id] += len(match.lines)
        if match.path in path:
            self.linked.depths[match.edit] = path.index(match.path) + 1

    def link_lines(self) -> None:
        """Link each commit to the sessions that wrote its lines."""
        for commit, landing, diff in self._commits:
            self._link_lines(commit, landing, diff, commit.authored)
        # What is left may have been amended into a commit, or timed by a clock that is ahead.
        for commit, landing, diff in self._commits:
            self._link_lines(commit, landing, diff, commit.committed + CLOCK_SLACK)

    def _made_between(self, start: Seconds, end: Seconds) -> list[tuple[Commit, Landing, Diff]]:
        first = bisect.bisect_left(self._commits, start, key=lambda item: item[0].authored)
        last = bisect.bisect_right(self._commits, end, key=lambda item: item[0].authored)
        return self._commits[first:last]

    def commit_calls(self) -> Iterator[tuple[CommitCall, Seconds, Seconds]]:
        """Yield each call of `git commit`, with the first and last author time that it can give."""
        for call in self._logs.commits:
            if call.at and call.ended_at:
                yield call, call.at.timestamp() - _ROUNDING, call.ended_at.timestamp()

    def link_commit_calls(self, is_ours: Callable[[Fingerprint | None], bool]) -> None:
        """Link each commit to the session that was running `git commit` in the project then."""
        for call, start, end in self.commit_calls():
            made = self._made_between(start, end) if is_ours(call.folder) else []
            # A call can wait for hours to be approved, while others commit.
            edited = [item for item in made if self.edits_in(call.session, item[2], end)]
            for commit, landing, _ in edited or (made if end - start <= CLOCK_SLACK else []):
                self.linked.add(commit.sha, call.session, landing.id, "commit_call")
                if call.call:
                    self.linked.finishing[call.call] = landing.id

    def link_shas(self) -> None:
        """Link each commit to the session whose log shows it being made."""
        by_start = defaultdict(list)
        for commit, landing, _ in self._commits:
            by_start[commit.sha[:SHORT_SHA]].append((commit, landing))
        for mention in (mention for mention in self._logs.mentions if mention.kind == "commit"):
            for commit, landing in by_start.get(mention.value[:SHORT_SHA], ()):
                # A log may also show a commit that someone else made earlier.
                is_new = abs((seconds(mention) or 0) - commit.committed) <= CLOCK_SLACK
                if is_new and commit.sha.startswith(mention.value):
                    self.linked.add(commit.sha, mention.session, landing.id, "sha")
                    if mention.call:
                        self.linked.finishing[mention.call] = landing.id

    def keep_drafts(self) -> None:
        """Give each edit that left no line to its session's next linked commit of that file."""
        sessions = defaultdict(list)
        for sha, session in self.linked.links:
            sessions[sha].append(session)
        for amended in (False, True):
            for commit, landing, diff in self._commits:
                moment = commit.committed if amended else commit.authored
                for session in sessions.get(commit.sha, ()):
                    self.linked.keep(self.edits_in(session, diff, moment), landing.id)
