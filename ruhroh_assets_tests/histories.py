"""Synthetic git histories, and the records of agents that worked on them."""

import itertools
import os
import subprocess
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from ruhroh_assets.analysis.production.history import latest_snapshots, period_of, repositories_of
from ruhroh_assets.analysis.production.tracing import trace_work
from ruhroh_assets.readers.git import GitSettings, Known, read_history
from ruhroh_assets.technical import sessions as rows

KEY = b"synthetic"
HOME = "/home/dev/shop"


def day(number):
    return datetime(2026, 6, 1, tzinfo=UTC) + timedelta(days=number)


def code(name, count=8):
    return [f"{name}_value_{n} = compute_{name}({n})" for n in range(count)]


class Repo:
    """A clone that git itself makes. Times are days since the first of June."""

    def __init__(self, path, *options):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-b", "main", *options)

    @classmethod
    def at(cls, path):
        """Return a clone that is there already."""
        repo = cls.__new__(cls)
        repo.path = path
        return repo

    def git(self, *arguments, at=0):
        who = {"NAME": "Zed Person", "EMAIL": "zed@example.com", "DATE": day(at).isoformat()}
        names = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()}
        names |= {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *arguments], cwd=self.path, env=names, capture_output=True)
        assert not done.returncode, done.stderr
        return done.stdout.decode().strip()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def commit(self, at, files=None, message="Work"):
        """Commit files, each given as its lines or as None to delete it."""
        for name, lines in (files or {}).items():
            (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if lines is None:
                file.unlink()
            else:
                file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", message, at=at)
        return self.head

    def revert(self, at, *what):
        self.git("revert", "--no-edit", *what, at=at)
        return self.head

    def history(self, period, pulls=(), known=None, **settings):
        settings = GitSettings(path=".", format="git", **settings)
        return read_history(self.path, settings, KEY, period, pulls, known or Known())


class Logs:
    """Records as the readers of agents' logs give them."""

    def __init__(self):
        self.records, self.folders, self._ids = defaultdict(list), {}, itertools.count()

    def _add(self, table, row, session, at, **fields):
        record = row(id=f"{table}-{next(self._ids)}", session=session, at=day(at), **fields)
        self.records[table].append(record)
        return record.id

    def _folder(self, path):
        names = rows.path_parts(path)
        ids = [rows.fingerprint_path(KEY, "/".join(names[: n + 1])) for n in range(len(names))]
        marks = tuple(rows.fingerprint_path(KEY, name) for name in names)
        self.folders[path] = rows.Folder(id=ids[-1], names=marks, parents=tuple(ids[:-1]))
        return ids[-1]

    def call(self, session, at, folder=HOME, branch="main"):
        fields = {"folder": self._folder(folder), "branch": rows.fingerprint_branch(KEY, branch)}
        usage = rows.Usage()
        return self._add("calls", rows.AgentCall, session, at, agent="codex", usage=usage, **fields)

    def steer(self, session, at, kind="prompt"):
        return self._add("steering", rows.Steering, session, at, kind=kind)

    def edit(self, session, at, name, lines, removed=(), folder=HOME, branch="main"):
        """Add an edit with its call, and return the call's id."""
        call, is_outside = self.call(session, at, folder, branch), name.startswith("/")
        added, removed = (
            tuple(filter(None, (rows.fingerprint_line(KEY, line) for line in side)))
            for side in (lines, removed)
        )
        fields = {
            "path": rows.fingerprint_suffixes(KEY, name if is_outside else f"{folder}/{name}"),
            "depth": None if is_outside else len(rows.path_parts(name)),
            "folder": self._folder(folder),
        }
        self._add(
            "edits", rows.Edit, session, at, call=call, lines=added, removed=removed, **fields
        )
        return call

    def commit(self, session, at, folder=HOME):
        call, second = self.call(session, at - 1e-4, folder), 1 / 86_400
        fields = {"call": call, "ended_at": day(at + second), "folder": self._folder(folder)}
        self._add("commits", rows.CommitCall, session, at - second, **fields)
        return call

    def opened(self, session, at, number, repository="acme/shop"):
        fields = {"value": str(number), "repository": rows.fingerprint_repository(KEY, repository)}
        call = self.call(session, at)
        self._add("mentions", rows.Mention, session, at, kind="pull_request", call=call, **fields)
        return call

    def work(self, *repos, pulls=(), **settings):
        """Return what became of the work, having checked that each record is in one piece."""
        tables = {name: sorted(all_, key=lambda r: r.at) for name, all_ in self.records.items()}
        logs, pulls = rows.AgentLogs(**tables, folders=[*self.folders.values()]), [*pulls]
        pulls = latest_snapshots(pulls)
        histories = [repo.history(period_of(logs), pulls, **settings) for repo in repos]
        ours = repositories_of(histories, pulls)
        work = trace_work(logs, histories, [p for p in pulls if p.repository in ours], ours)
        placed = [record for piece in work.pieces for record in (*piece.calls, *piece.steering)]
        assert sorted(placed) == sorted(record.id for record in (*logs.calls, *logs.steering))
        return work


def kinds(work):
    """Return each call's kind of spend, by its id."""
    return {call: piece.kind for piece in work.pieces for call in piece.calls}


def links(work):
    return {(link.commit_sha, link.session_id): link.method for link in work.links}


def pull(number, state, at, **fields):
    """Return a pull request as `gh` saves it."""
    when = day(at).isoformat()
    return {
        "number": number,
        "url": f"https://github.com/acme/shop/pull/{number}",
        "state": state,
        "headRefName": f"topic-{number}",
        "baseRefName": "main",
        "createdAt": day(1).isoformat(),
        "updatedAt": when,
        "closedAt": None if state == "OPEN" else when,
        "mergedAt": when if state == "MERGED" else None,
    } | fields
