"""Reads the commits and diffs of a local clone's default branch, as fingerprints."""

import codecs
import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from ruhroh_assets.analysis.production.history import (
    CLOCK_SLACK,
    Between,
    Commit,
    Diff,
    FileDiff,
    History,
    Period,
    PullRequest,
    landings_of,
    needed_diffs,
    with_pull_requests,
)
from ruhroh_assets.analysis.production.work import REWORK_DAYS
from ruhroh_assets.core.contract import Text
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.io.git import Git, GitFailed, GitMissing, git_folder
from ruhroh_assets.readers.base import Reader, SourceSettings
from ruhroh_assets.technical.sessions import (
    Fingerprint,
    fingerprint_branch,
    fingerprint_line,
    fingerprint_path,
    fingerprint_repository,
    fingerprint_text,
)

_MOST_LINES = 50_000  # fingerprints for one file of one diff; beyond that it is data
_LAST_SECOND = 253_402_300_799  # of the year 9999
_MERGED = re.compile(r"Merge pull request #(\d{1,9}) ")
_SQUASHED = re.compile(r" \(#(\d{1,9})\)$")
_BRANCH = re.compile(
    r"Merge (?:remote-tracking )?branch '(?:refs/(?:heads|remotes)/)?(?:origin/|upstream/)?(.+?)'"
    r"(?: of \S+)?(?: into '?(.+?)'?)?$"
)
_REVERTS = re.compile(r"This\s+reverts\s+commit\s+([0-9a-f]{7,64})\b")
_REVERTS_PULL = re.compile(r"^Reverts (?:[\w.-]+/[\w.-]+)?#(\d{1,9})\b", re.MULTILINE)
_REVERTS_SUBJECT = re.compile(r'Revert "(.+)"$|[Rr]evert: "?(.+?)"?$')
_DIFF = ("-r", "-p", "-U0", "-M", "-l1000", "--root", "--always", "--no-ext-diff", "--no-textconv")
_PLUS, _MINUS = ord("+"), ord("-")
_FILE_START = b"diff --git "
_COMMIT_START = re.compile(rb"[0-9a-f]{40,64}\n")
_USUAL_NAMES = ("main", "master", "trunk")
_LOCAL, _ORIGIN = "refs/heads/", "refs/remotes/origin/"
_COPIES = (_ORIGIN, _LOCAL, "refs/remotes/upstream/")  # if they have diverged, the first counts


class GitSettings(SourceSettings):
    branch: Text | None = None
    rework_days: Annotated[int, Field(ge=1, le=365)] = REWORK_DAYS


class GitReader(Reader[GitSettings]):
    """The format's entry in the registry. A clone has no files to list: `read_history` reads it."""

    name, title, section = "git", "git history", "changes"
    settings = GitSettings


class Unusable(Exception):
    """A clone can't be read. Neither text names a branch or a path."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem, self.remedy = problem, remedy


class Known(Struct):
    """The commits and diffs that were read before, and need not be read again."""

    tip: str | None = None
    start: float | None = None  # if set, `commits` are all that reached `tip` from then on
    commits: dict[str, Commit] = {}
    diffs: dict[Between, Diff] = {}


def _pull_number(found: re.Match[str] | None) -> int | None:
    return int(found[1]) if found else None


def _parse_commit(key: bytes, header: str, message: str) -> Commit:
    sha, authored, committed, parents = header.split(",")
    subject = message.strip().partition("\n")[0].strip()
    title = _SQUASHED.sub("", subject)
    branch, reverts = _BRANCH.match(subject), _REVERTS_SUBJECT.match(title)
    undone = _SQUASHED.sub("", reverts[1] or reverts[2]) if reverts else None
    return Commit(
        sha=sha,
        parents=tuple(parents.split()),
        authored=min(int(authored or 0), _LAST_SECOND),
        committed=min(int(committed or 0), _LAST_SECOND),
        subject=fingerprint_text(key, title),
        pull_request=_pull_number(_MERGED.match(subject) or _SQUASHED.search(subject)),
        merged_branch=fingerprint_branch(key, branch[1]) if branch else None,
        merged_into=fingerprint_branch(key, branch[2]) if branch and branch[2] else None,
        reverts=tuple(_REVERTS.findall(message)),
        reverts_pull_request=_pull_number(_REVERTS_PULL.search(message)),
        reverts_subject=fingerprint_text(key, undone) if undone else None,
    )


def _read_commits(git: Git, key: bytes, shas: Sequence[str]) -> Iterator[Commit]:
    """Yield these commits, from one process."""
    if not shas:
        return
    options = ("--no-walk=unsorted", "--stdin", "-z", "--format=%H,%at,%ct,%P%n%B")
    for record in b"".join(git.lines("log", *options, given=shas)).split(b"\0")[:-1]:
        header, _, message = record.decode(errors="replace").partition("\n")
        yield _parse_commit(key, header, message)


def _unquoted(name: bytes) -> str:
    """Return a path as git prints it, which is in C's quotes if it has unusual characters."""
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return name.decode(errors="replace")


@dataclass
class _FileLines:
    """One file of a diff, while its lines arrive."""

    header: bytes  # `a/NAME b/NAME`
    renamed: dict[bytes, str] = field(default_factory=dict)  # under `from` and `to`
    lines: dict[int, list[Fingerprint]] = field(default_factory=lambda: {_PLUS: [], _MINUS: []})
    counts: dict[int, int] = field(default_factory=lambda: {_PLUS: 0, _MINUS: 0})
    in_hunks: bool = False

    def add(self, key: bytes, line: bytes) -> None:
        if self.in_hunks and (sign := line[0]) in self.counts:
            self.counts[sign] += 1
            if self.counts[sign] <= _MOST_LINES:
                mark = fingerprint_line(key, line[1:].decode(errors="replace"))
                if mark is not None:
                    self.lines[sign].append(mark)
        elif line.startswith(b"@@"):
            self.in_hunks = True
        elif line.startswith(b"rename "):
            _, side, name = line.rstrip(b"\n").split(b" ", 2)
            self.renamed[side] = _unquoted(name)

    def diff(self, key: bytes) -> FileDiff:
        # Unless the file was renamed, the header's two halves are equally long.
        path = self.renamed.get(b"to") or _unquoted(self.header[: len(self.header) // 2])[2:]
        earlier = self.renamed.get(b"from")
        return FileDiff(
            fingerprint_path(key, path),
            fingerprint_path(key, earlier) if earlier else None,
            tuple(self.lines[_PLUS]),
            tuple(self.lines[_MINUS]),
            self.counts[_PLUS],
            self.counts[_MINUS],
        )


def _parse_diffs(key: bytes, output: Iterable[bytes]) -> Iterator[Diff]:
    files: list[_FileLines] | None = None
    for line in output:
        if files and line[0] in (_PLUS, _MINUS):
            files[-1].add(key, line)
        elif _COMMIT_START.fullmatch(line):
            if files is not None:
                yield tuple(file.diff(key) for file in files)
            files = []
        elif files is not None and line.startswith(_FILE_START):
            files.append(_FileLines(line[len(_FILE_START) : -1]))
        elif files:
            files[-1].add(key, line)
    if files is not None:
        yield tuple(file.diff(key) for file in files)


def read_diffs(git: Git, key: bytes, wanted: Sequence[Between]) -> dict[Between, Diff]:
    """Return these diffs, from one process."""
    found: dict[Between, Diff] = {}
    left = list(wanted)
    while left:
        # Git keeps a base that it was given as the commit's parent, so a commit can come only once.
        batch = list({pair.sha: pair for pair in left}.values())
        given = (f"{sha} {base}" if base else sha for sha, base in batch)
        diffs = list(_parse_diffs(key, git.lines("diff-tree", "--stdin", *_DIFF, given=given)))
        if len(diffs) != len(batch):
            raise GitFailed
        found.update(zip(batch, diffs, strict=True))
        left = [pair for pair in left if pair not in found]
    return found


def _read_paths(git: Git, key: bytes, sha: str) -> frozenset[Fingerprint]:
    """Return the paths of a commit's files."""
    names = git.lines("ls-tree", "-r", "--name-only", "--full-tree", sha)
    return frozenset(fingerprint_path(key, _unquoted(name[:-1])) for name in names)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except GitMissing:
        raise Unusable("can't be read, since git is not on PATH", "Install git.") from None
    except GitFailed:
        raise Unusable(
            "is a partial or damaged clone, or needs a newer git",
            "Nothing is ever fetched for you. Clone it again without `--filter`, or see what "
            "`git fsck` says.",
        ) from None


def _clone_at(path: Path) -> Git:
    if not (folder := git_folder(path)):
        if not path.exists():
            remedy = "Correct the path, which starts at the study's folder."
            raise Unusable("does not exist", remedy)
        if any(git_folder(parent) for parent in path.resolve().parents):
            raise Unusable("lies inside a clone", "Name the clone's top folder.")
        raise Unusable("is not a git clone", "Name a folder that `git clone` made on this machine.")
    if (folder / "shallow").exists():
        raise Unusable(
            "is a shallow clone, so changes may be missing",
            "Run `git fetch --unshallow` in it. In GitHub Actions, set `fetch-depth: 0`.",
        )
    return Git(folder)


def _default_branch(clone: Git, tips: Mapping[str, str]) -> str | None:
    """Return the name of the default branch, which need not be the one that is checked out."""
    remote = (clone.answer("symbolic-ref", "-q", f"{_ORIGIN}HEAD") or "").removeprefix(_ORIGIN)
    current = (clone.answer("symbolic-ref", "-q", "HEAD") or "").removeprefix(_LOCAL)
    is_bare = clone.answer("config", "--local", "--bool", "core.bare") == "true"
    first = [current] if is_bare or current in _USUAL_NAMES else []
    names = (remote, *first, *_USUAL_NAMES, current)
    return next((name for name in names if any(at + name in tips for at in _COPIES)), None)


def _branch(clone: Git, named: str | None) -> tuple[str, list[str]]:
    """Return the default branch's name, and the last commit of each copy of it."""
    layout = "--format=%(refname) %(objectname)"
    listing = clone.text("for-each-ref", layout, _LOCAL, "refs/remotes")
    tips = dict(line.split(" ") for line in listing.split("\n") if line)
    if not tips:
        raise Unusable("has no branch with a commit", "Fetch its history, or name another clone.")
    if not (name := named or _default_branch(clone, tips)):
        raise Unusable("has no default branch", "Name it on the source, as in `branch: main`.")
    if copies := [tips[at + name] for at in _COPIES if at + name in tips]:
        return name, list(dict.fromkeys(copies))
    if tip := tips.get(f"refs/remotes/{name}"):
        return name.partition("/")[2], [tip]
    raise Unusable("doesn't have the source's `branch`", "Correct the name, or fetch the branch.")


def clone_faults(path: Path) -> list[Fault]:
    """Return why a clone can't be read, as far as that shows without reading its commits."""
    try:
        with _explained():
            _branch(_clone_at(path), None)
    except Unusable as error:
        return [Fault(str(path), None, error.problem, error.remedy)]
    return []


def _furthest(git: Git, tips: Sequence[str]) -> str:
    """Return the first tip, or one that has all its commits and more."""
    best = tips[0]
    for tip in tips[1:]:
        if git.answer("merge-base", "--is-ancestor", best, tip) is not None:
            best = tip
    return best


def _added(git: Git, tip: str, earlier: str) -> list[str] | None:
    """Return the commits since an earlier tip, or None unless the branch went on from that one."""
    chain = git.answer("rev-list", "--first-parent", "--parents", tip, f"^{earlier}") or ""
    if chain.rpartition("\n")[2].split()[1:2] != [earlier]:
        return None
    return git.text("rev-list", tip, f"^{earlier}").split()


def _walk(git: Git, key: bytes, tip: str, start: float, known: Known) -> None:
    """Leave in `known` the commits that reached the branch from `start` on."""
    if (known.tip, known.start) == (tip, start):
        return
    if known.tip and known.start == start and (added := _added(git, tip, known.tip)):
        shas = [*known.commits, *added]
    else:
        chain = [row.split() for row in git.lines("rev-list", "--first-parent", "--timestamp", tip)]
        # Times needn't rise along a branch, so the oldest commit that is recent enough decides.
        recent = [n for n, (at, _) in enumerate(chain) if int(at) >= start]
        older = [f"^{sha.decode()}" for _, sha in chain[max(recent, default=0) + 1 :][:1]]
        shas, known.start = git.text("rev-list", tip, *older).split(), start if recent else None
    new = [sha for sha in shas if sha not in known.commits]
    known.commits.update((commit.sha, commit) for commit in _read_commits(git, key, new))
    known.tip, known.commits = tip, {sha: known.commits[sha] for sha in shas}


def _parents_first(commits: Mapping[str, Commit], tip: str) -> list[Commit]:
    """Return the commits with each one after its parents, and its first parent's before others."""
    left, ordered = dict(commits), []
    path = [left.pop(tip)]
    while path:
        for parent in path[-1].parents:
            if parent in left:
                path.append(left.pop(parent))
                break
        else:
            ordered.append(path.pop())
    return ordered


def _named(history: History, clone: Git, path: Path, key: bytes) -> History:
    """Return the history with the names by which logs and pull requests may know it."""
    listing = clone.answer("config", "--local", "--get-regexp", r"^remote\..*\.url$") or ""
    urls = [line.partition(" ")[2] for line in listing.splitlines()]
    top = clone.folder.parent if clone.folder.name == ".git" else path.resolve()
    names = [re.split(r"[/:\\]", url.rstrip("/"))[-1] for url in (*urls, top.name)]
    return replace(
        history,
        repositories=frozenset(
            fingerprint_repository(key, url) for url in urls if re.match(r"[^/\\]{2,}:", url)
        ),
        folder=fingerprint_path(key, str(top)),
        names=frozenset(fingerprint_path(key, name.removesuffix(".git")) for name in names),
        has_remote=bool(urls),
    )


def read_history(
    path: Path,
    settings: GitSettings,
    key: bytes,
    logs: Period,
    pulls: Sequence[PullRequest],
    known: Known,
) -> History:
    """Return what reached a clone's default branch since the logs began, or raise `Unusable`.

    What it had to read is added to `known`.
    """
    with _explained():
        clone = _clone_at(path)
        name, tips = _branch(clone, settings.branch)
        with clone.objects_only(sha256=len(tips[0]) == 64) as git:
            tip = _furthest(git, tips)
            _walk(git, key, tip, logs.start - CLOCK_SLACK, known)
            commits = _parents_first(known.commits, tip)
            landings = landings_of(commits, fingerprint_branch(key, name))
            # Not the highest time of all: one commit with a wrong date would settle all work.
            history = History(landings, commits[-1].committed, settings.rework_days)
            history = with_pull_requests(_named(history, clone, path, key), pulls)
            needed = needed_diffs(history.landings, logs, settings.rework_days)
            unread = [pair for pair in needed if pair not in known.diffs]
            known.diffs |= read_diffs(git, key, unread)
            diffs = {pair: known.diffs[pair] for pair in needed}
            return replace(history, diffs=diffs, paths=_read_paths(git, key, tip))
