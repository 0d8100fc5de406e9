"""A default branch's commits and pull requests without their text, and the changes they make up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from ruhroh_assets.technical.sessions import AgentLogs, Fingerprint

Seconds = float  # since 1970
SHORT_SHA = 7
DAY = 86_400
REACH = 21 * DAY  # from an edit to its commit
LONG_REACH = 90 * DAY  # the same for a large match, such as the squash of a branch that waited
CLOCK_SLACK = 120  # between a log's clock and a commit's
_ONE_REBASE = 10  # seconds between the first and last commit that a rebase writes
_FIXED = ("created", "branch", "base_branch", "author")  # a pull request keeps these for good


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


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    """One snapshot of a pull request. What the snapshot leaves out is None."""

    repository: Fingerprint
    number: int
    state: Literal["open", "closed", "merged"] | None = None  # None in a list of its reviews
    as_of: Seconds = 0  # the latest time that it states
    created: Seconds | None = None
    closed: Seconds | None = None  # or merged
    merge_sha: str | None = None
    head_sha: str | None = None
    branch: Fingerprint | None = None
    base_branch: Fingerprint | None = None
    authored: tuple[int, ...] | None = None  # the author time of each commit
    commits: int | None = None
    files: int | None = None
    added: int | None = None
    removed: int | None = None
    author: Fingerprint | None = None
    reviews: frozenset[tuple[str, Fingerprint | None]] | None = None  # a version, and its reviewer

    @property
    def key(self) -> tuple[Fingerprint, int]:
        return self.repository, self.number

    @property
    def review_rounds(self) -> int | None:
        """The number of versions that others reviewed. To GitHub, a reply is a review too."""
        if self.reviews is None:
            return None
        return len({version for version, by in self.reviews if not by or by != self.author})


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


def _age(pull: PullRequest) -> tuple[bool, Seconds, bool]:
    """Order snapshots. A merge is final, whichever times a snapshot leaves out."""
    return pull.state == "merged", pull.as_of, pull.state == "closed"


def _filled(pull: PullRequest, earlier: PullRequest) -> PullRequest:
    """Return a snapshot with its gaps filled by what can't have changed since an earlier one."""
    is_same = earlier.state == pull.state and (
        pull.state == "merged" or earlier.as_of == pull.as_of
    )
    names = [item.name for item in fields(pull)] if is_same else _FIXED
    gaps = (name for name in names if getattr(pull, name) is None)
    return replace(pull, **{name: getattr(earlier, name) for name in gaps})


def latest_snapshots(snapshots: Iterable[PullRequest]) -> list[PullRequest]:
    """Return each pull request's latest snapshot, with any reviews that were saved apart."""
    ordered, found = sorted(snapshots, key=_age), dict[tuple[Fingerprint, int], PullRequest]()
    for pull in (pull for pull in ordered if pull.state):
        found[pull.key] = _filled(pull, found.get(pull.key, pull))
    for review in (pull for pull in ordered if not pull.state and pull.key in found):
        pull = found[review.key]
        reviews = frozenset([*(pull.reviews or ()), *(review.reviews or ())])
        found[pull.key] = replace(pull, reviews=reviews)
    return sorted(found.values(), key=lambda pull: (pull.number, pull.as_of))


def landed_by(history: History, pulls: Iterable[PullRequest]) -> dict[str, PullRequest]:
    """Return the merged pull request of each landing that has one, by the landing's id."""
    numbered: dict[int | None, list[Landing]] = defaultdict(list)
    for landing in history.landings:
        numbered[landing.pull_request].append(landing)
    tips, found = {landing.id for landing in history.landings}, {}
    for pull in (pull for pull in pulls if pull.state == "merged"):
        if pull.merge_sha in tips:
            found[pull.merge_sha] = pull
            continue
        # Every repository has a #12, so the time must fit too.
        slack = DAY if pull.repository in history.repositories else 60
        for landing in numbered[pull.number]:
            if pull.closed is not None and abs(landing.at - pull.closed) <= slack:
                found.setdefault(landing.id, pull)
    return found


def repositories_of(histories: Sequence[History], pulls: Sequence[PullRequest]) -> set[Fingerprint]:
    """Return the names that the study's repositories have or had."""
    if not histories:
        counts = Counter(pull.repository for pull in pulls)
        return {repository for repository, _ in counts.most_common(1)}
    known: set[Fingerprint] = set()
    for history in histories:
        known |= history.repositories
        known |= {pull.repository for pull in landed_by(history, pulls).values()}
        known |= {pull.repository for pull in pulls if pull.head_sha in history.landing_of}
    return known


def _was_rebased_with(earlier: Landing, last: Landing, pull: PullRequest) -> bool:
    if len(earlier.commits) > 1 or len(last.tip.parents) > 1:
        return False
    if pull.authored:  # a rebase keeps the author times, and a squash doesn't
        return {earlier.tip.authored, last.tip.authored} <= set(pull.authored)
    is_rewritten = earlier.tip.authored < earlier.at and last.tip.authored < last.at
    return is_rewritten and not earlier.pull_request and abs(last.at - earlier.at) <= _ONE_REBASE


def with_pull_requests(history: History, pulls: Sequence[PullRequest]) -> History:
    """Return the history with pull requests' numbers, and each rebased one as a single landing."""
    landed = landed_by(history, pulls)
    landings: list[Landing] = []
    for landing in history.landings:
        if pull := landed.get(landing.id):
            landing = replace(landing, pull_request=pull.number)
            while (
                landings
                and landings[-1].id == landing.base
                and landing.base not in landed
                and len(landing.commits) != pull.commits
                and _was_rebased_with(landings[-1], landing, pull)
            ):
                earlier = landings.pop()
                landing = Landing(earlier.commits + landing.commits, earlier.base, pull.number)
        landings.append(landing)
    return replace(history, landings=landings)
