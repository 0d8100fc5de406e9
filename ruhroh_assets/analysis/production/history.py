"""A default branch's commits without their text, and the changes that they make up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from ruhroh_assets.technical.sessions import AgentLogs, Fingerprint

Seconds = float  # since 1970
DAY = 86_400
REACH = 21 * DAY  # from an edit to its commit
LONG_REACH = 90 * DAY  # the same for a large match, such as the squash of a branch that waited
CLOCK_SLACK = 120  # between a log's clock and a commit's


class Commit(Struct, frozen=True, gc=False, array_like=True):
    """A commit, and what its message says about other commits."""

    sha: str
    parents: tuple[str, ...]
    authored: int  # seconds since 1970
    committed: int
    subject: Fingerprint
    pull_request: int | None = None
    merged_branch: Fingerprint | None = None
    merged_into: Fingerprint | None = None
    reverts: tuple[str, ...] = ()  # the starts of SHAs
    reverts_pull_request: int | None = None
    reverts_subject: Fingerprint | None = None


class FileDiff(Struct, frozen=True, gc=False, array_like=True):
    """What changed in one file. Short lines are counted, but have no fingerprint."""

    path: Fingerprint
    renamed_from: Fingerprint | None
    added: tuple[Fingerprint, ...]
    removed: tuple[Fingerprint, ...]
    added_count: int
    removed_count: int


class Between(NamedTuple):
    """The two commits of a diff."""

    sha: str
    base: str | None  # None for the first commit

    @classmethod
    def of(cls, commit: Commit) -> "Between":
        return cls(commit.sha, commit.parents[0] if commit.parents else None)


Diff = tuple[FileDiff, ...]


@dataclass(frozen=True)
class Landing:
    """The commits that reached the default branch together."""

    commits: tuple[Commit, ...]  # parents first, so the last one landed them
    base: str | None  # the branch's commit before them
    pull_request: int | None

    @property
    def tip(self) -> Commit:
        return self.commits[-1]

    @property
    def id(self) -> str:
        return self.commits[-1].sha

    @property
    def at(self) -> Seconds:
        return self.commits[-1].committed

    @property
    def between(self) -> Between:
        return Between(self.id, self.base)

    @property
    def work(self) -> list[Commit]:
        """Its commits other than merges."""
        return [commit for commit in self.commits if len(commit.parents) < 2]


@dataclass(frozen=True)
class History:
    """The part of one repository's default branch that the logs can bear on."""

    landings: Sequence[Landing]  # in the branch's order
    latest: Seconds
    rework_days: int
    diffs: Mapping[Between, Diff] = field(default_factory=dict)  # only the `needed_diffs`
    paths: frozenset[Fingerprint] = frozenset()  # of the files that the branch has now
    repositories: frozenset[Fingerprint] = frozenset()  # of the clone's remotes
    folder: Fingerprint | None = None  # of the clone, as a `Folder.id`
    names: frozenset[Fingerprint] = frozenset()  # that the folder of a clone is likely to have
    has_remote: bool = False  # so the branch may have gone on where the clone doesn't see it

    @cached_property
    def landing_of(self) -> dict[str, Landing]:
        """Each commit's landing, by its SHA."""
        return {commit.sha: landing for landing in self.landings for commit in landing.commits}

    @cached_property
    def _diff_of(self) -> dict[str, Diff]:
        return {landing.id: self.diffs.get(landing.between, ()) for landing in self.landings}

    def diff(self, landing: Landing) -> Diff:
        return self._diff_of.get(landing.id, ())


class Period(NamedTuple):
    start: Seconds
    end: Seconds


def period_of(logs: AgentLogs) -> Period | None:
    """Return the first and last time in the logs, if they have one."""
    kinds = (logs.calls, logs.steering, logs.edits, logs.commits, logs.mentions)
    times: list[datetime] = [event.at for events in kinds for event in events if event.at]
    return Period(min(times).timestamp(), max(times).timestamp()) if times else None


def _branch_parents(commit: Commit, branch: Fingerprint) -> tuple[str, ...]:
    """Return the commit's parents that were on the default branch themselves.

    Merging the default branch into another, as `git pull` does, makes it the second parent.
    """
    if len(commit.parents) != 2 or commit.merged_branch != branch:
        return commit.parents[:1]
    return commit.parents if commit.merged_into in (None, branch) else commit.parents[1:]


def landings_of(commits: Sequence[Commit], branch: Fingerprint) -> list[Landing]:
    """Return what reached a branch, given its commits with parents first and its name."""
    left = {commit.sha: commit for commit in commits}
    order = {sha: place for place, sha in enumerate(left)}
    on_branch: list[Commit] = []
    waiting = [commit.sha for commit in commits[-1:]]
    while waiting:
        if commit := left.pop(waiting.pop(), None):
            on_branch.append(commit)
            waiting += _branch_parents(commit, branch)
    landings = []
    for tip in sorted(on_branch, key=lambda commit: order[commit.sha]):
        if len(bases := _branch_parents(tip, branch)) > 1:
            continue  # it only joins two copies of the branch
        members, waiting = [tip], list(tip.parents)
        while waiting:
            if commit := left.pop(waiting.pop(), None):
                members.append(commit)
                waiting += commit.parents
        members.sort(key=lambda commit: order[commit.sha])
        landings.append(Landing(tuple(members), next(iter(bases), None), tip.pull_request))
    return landings


def needed_diffs(landings: Sequence[Landing], logs: Period, rework_days: int) -> list[Between]:
    """Return the diffs that may hold the logs' edits, or that may revert or rework those."""
    start, needed, last = logs.start - CLOCK_SLACK, [], logs.end
    for landing in landings:
        for commit in landing.work:
            if commit.committed >= start and commit.authored <= logs.end + LONG_REACH:
                needed.append(Between.of(commit))
                last = max(last, landing.at)
    needed += [item.between for item in landings if item.at <= last + rework_days * DAY]
    return list(dict.fromkeys(needed))
