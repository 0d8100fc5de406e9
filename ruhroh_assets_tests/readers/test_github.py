"""Saved pull requests, and what they add to a history."""

import json

import pytest

from ruhroh_assets.analysis.production.history import PullRequest, latest_snapshots
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.github import read_pull_requests
from ruhroh_assets_tests.histories import KEY, Logs, Repo, code, day, kinds, links, pull

ADDRESS = "https://github.com/acme/shop/pull/7"


@pytest.fixture
def read(tmp_path):
    def read(*records, text=None, encoding="utf-8"):
        (file := tmp_path / "pulls.json").write_text(
            json.dumps(records) if text is None else text, encoding=encoding
        )
        items = read_pull_requests(SourceFile(file, "changes", file.name), KEY)
        return [item for item in items if isinstance(item, PullRequest)]

    return read


def review(sha, login="ann"):
    when = day(2).isoformat()
    return {"author": {"login": login}, "submittedAt": when, "commit": {"oid": sha * 40}}


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_snapshot_replaces_an_earlier_one(read, order):
    records = [pull(7, "CLOSED", 1, additions=3), pull(7, "OPEN", 2), pull(7, "MERGED", 3)]
    (reopened,) = latest_snapshots(read(*records[:2][::order]))
    assert (reopened.state, reopened.closed, reopened.added) == ("open", None, None)
    sized = pull(7, "MERGED", 2.5, additions=90)
    assert latest_snapshots(read(*[*records, sized][::order]))[0].added == 90
    assert [found.state for found in latest_snapshots(read(*records[::order]))] == ["merged"]


def test_times_and_numbers_as_other_tools_save_them(read):
    saved = pull(7, "MERGED", 1, additions=3, deletions=2)
    respelt = {"additions": 3.0, "deletions": "2", "mergedAt": "2026-06-02 02:00:00+0200"}
    assert read(saved | respelt) == read(saved)


def test_a_round_is_a_version_that_someone_else_reviewed(read):
    reviews = [
        review("a"),
        review("a", "bob"),
        review("b"),
        review("c", "zed"),
        {"state": "PENDING"},
    ]
    found = read(pull(7, "OPEN", 3, author={"login": "zed"}, reviews=reviews), pull(8, "OPEN", 3))
    assert [item.review_rounds for item in found] == [2, None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_pages_of_the_rest_api_with_reviews(read, encoding):
    rest = {"number": 7, "html_url": ADDRESS, "state": "closed", "merge_commit_sha": "f" * 40}
    rest |= {"merged_at": None, "user": {"login": "zed"}}
    reviews = [
        {
            "html_url": f"{ADDRESS}#pullrequestreview-1",
            "commit_id": sha * 40,
            "user": {"login": login},
            "submitted_at": "2026-06-02T00:00:00Z",
        }
        for sha, login in (("a", "ann"), ("b", "zed"))
    ]
    pages = json.dumps([rest]) + json.dumps(reviews) + "\r\n"
    (found,) = latest_snapshots(read(text=pages, encoding=encoding))
    assert (found.state, found.merge_sha, found.review_rounds) == ("closed", None, 1)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "is empty"),
        ('[{"number": 7', "line 1, column 14: is not valid JSON"),
        ('{"number": 7, "mergedAt": "2026-06-02T00:00:00Z"}', "record 1: has no `url`"),
        (json.dumps({"url": ADDRESS}), "has no `state`"),
        (json.dumps(pull(7, "OPEN", 1) | {"createdAt": "May"}), "has a time that is not like"),
    ],
)
def test_a_file_that_cannot_be_used(read, text, problem):
    with pytest.raises(InputError, match=problem):
        read(text=text)


@pytest.mark.integration
@pytest.mark.parametrize("lists_commits", [False, True])
def test_a_rebased_pull_request_is_one_change(read, tmp_path, lists_commits):
    repo, logs = Repo(tmp_path / "clone"), Logs()
    repo.commit(0)
    repo.git("switch", "-c", "topic")
    for at, name in ((1, "a"), (2, "b")):
        logs.edit(name, at - 0.1, f"{name}.py", code(name))
        repo.commit(at, {f"{name}.py": code(name)})
    repo.git("switch", "main")
    repo.commit(3, {"other.py": code("other")})
    repo.git("cherry-pick", "main..topic", at=3)
    listed = {"commits": [{"authoredDate": day(at).isoformat()} for at in (1, 2)]}
    saved = pull(7, "MERGED", 3, mergeCommit={"oid": repo.head}, reviews=[review("a")])
    pulls = read(saved | (listed if lists_commits else {}))
    repo.revert(4, "HEAD")
    repo.commit(40)
    work = logs.work(repo, pulls=pulls)
    (change,) = work.changes
    assert (change.commits, change.added, change.review_rounds) == (2, 16, 1)
    assert (change.state, len(work.links)) == ("accepted", 2)


@pytest.mark.integration
@pytest.mark.parametrize("has_clone", [True, False])
def test_open_closed_and_merged(read, tmp_path, has_clone):
    repo, logs = Repo(tmp_path / "clone"), Logs()
    repo.git("remote", "add", "origin", "git@github.com:Acme/shop.git")
    squash = repo.commit(3, {"made.py": code("made")}, "Work (#1)")
    repo.commit(30)
    expected = {
        logs.opened("merged", 1, 1): "accepted",
        logs.edit("closed", 1, "a.py", code("a"), branch="topic-2"): "abandoned",
        logs.edit("open", 1, "b.py", code("b"), branch="topic-3"): "undecided",
        logs.opened("elsewhere", 1, 1, "acme/blog"): "no_edits",
    }
    other = pull(1, "MERGED", 2.9) | {"url": "https://github.com/acme/blog/pull/1"}
    merged = pull(1, "MERGED", 3, mergeCommit={"oid": squash})
    pulls = read(other, merged, pull(2, "CLOSED", 3), pull(3, "OPEN", 30))
    work = logs.work(*[repo] * has_clone, pulls=pulls)
    assert kinds(work) == expected
    assert links(work) == {(squash, "merged"): "pull_request"}
