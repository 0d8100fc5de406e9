"""Each call belongs to one kind of spend."""

import pytest

from ruhroh_assets_tests.histories import Repo, code, day, kinds

pytestmark = pytest.mark.integration


def test_every_kind_of_spend(repo, logs):
    expected = {
        logs.edit("kept", 1, "kept.py", code("kept")): "accepted",
        logs.edit("undone", 2, "undone.py", code("undone")): "reverted",
        logs.edit("dropped", 4, "dropped.py", code("dropped")): "abandoned",
        logs.call("talk", 5): "no_edits",
        logs.edit("plan", 5, "/home/dev/.claude/plans/a.md", code("plan")): "no_edits",
        logs.edit("blog", 6, "base.py", code("blog"), folder="/home/dev/blog"): "other_projects",
        logs.edit("unfinished", 21, "next.py", code("next")): "undecided",
        logs.edit("recent", 26, "recent.py", code("recent")): "undecided",
    }
    repo.commit(1.5, {"kept.py": code("kept")})
    repo.revert(3, repo.commit(2.5, {"undone.py": code("undone")}))
    repo.commit(27, {"recent.py": code("recent")})
    work = logs.work(repo)
    assert kinds(work) == expected
    assert [change.state for change in work.changes] == ["accepted", "reverted", "undecided"]


def test_one_session_is_split_by_call(repo, logs):
    asked = logs.steer("s", 1.0)
    first = [logs.call("s", 1.01), logs.edit("s", 1.02, "a.py", code("draft"))]
    scratch = logs.edit("s", 1.03, "scratch.py", code("scratch"))
    first += [logs.edit("s", 1.04, "a.py", code("a")), logs.call("s", 1.05)]
    stopped = logs.steer("s", 1.06, "interrupt")
    logs.steer("s", 2.0)
    second = [logs.call("s", 2.01)]  # a turn of planning
    logs.steer("s", 2.1)
    second += [logs.edit("s", 2.11, "b.py", code("b"))]
    logs.steer("s", 3.0)
    dropped = [logs.call("s", 3.01), logs.edit("s", 3.02, "c.py", code("c")), logs.call("s", 3.03)]
    a, b = repo.commit(1.5, {"a.py": code("a")}), repo.commit(2.5, {"b.py": code("b")})
    repo.commit(40)
    pieces = {piece.id: piece for piece in logs.work(repo).pieces}
    expected = {a: first, b: second, "s-abandoned": [scratch, *dropped]}
    assert {name: list(piece.calls) for name, piece in pieces.items()} == expected
    assert pieces[a].steering == (asked, stopped)


def test_worktrees_subfolders_and_other_machines_are_the_project(repo, logs):
    logs.edit("kept", 1, "a.py", code("a"), folder="/home/dev/shop/src")
    repo.commit(2, {"src/a.py": code("a")})
    repo.commit(40)
    ours = [
        logs.edit("top", 3, "x.py", code("x")),
        logs.edit("inside", 3, "x.py", code("x"), folder="/home/dev/shop/.trees/one"),
        logs.edit("windows", 3, "x.py", code("x"), folder="C:\\Users\\ann\\shop"),
        logs.edit("renamed", 3, "src/a.py", code("x"), code("a"), folder="/srv/old-name"),
    ]
    others = [
        logs.edit("alike", 3, "src/a.py", code("x"), code("z"), folder="/home/dev/blog"),
        logs.edit("namesake", 3, "main.c", code("x"), code("z"), folder="/opt/shop"),
    ]
    found = kinds(logs.work(repo))
    assert [found[call] for call in ours] == ["abandoned"] * 4
    assert [found[call] for call in others] == ["other_projects"] * 2


def test_without_a_history_no_edit_is_called_abandoned(logs):
    edit, talk = logs.edit("a", 1, "a.py", code("a")), logs.call("b", 2)
    last = logs.call("c", 40)
    assert kinds(logs.work()) == {edit: "undecided", talk: "no_edits", last: "undecided"}


@pytest.mark.parametrize(("reverts", "state"), [(1, "reverted"), (2, "accepted"), (3, "reverted")])
def test_an_agents_revert_is_spend_on_the_change_and_no_other_change(repo, logs, reverts, state):
    calls = [logs.edit("first", 1, "a.py", code("a"))]
    first = repo.commit(2, {"a.py": code("a")})
    for at in range(3, 3 + reverts):
        repo.revert(at, "HEAD")
        calls.append(logs.commit(f"revert-{at}", at))
    repo.commit(40)
    [piece] = logs.work(repo).pieces
    assert (piece.id, piece.kind, list(piece.calls)) == (first, state, calls)


def test_undoing_a_persons_change_is_an_agents_change(repo, logs):
    repo.commit(2, {"a.py": code("a")})
    logs.call("s", 1)
    logs.commit("s", 3, folder=str(repo.path))
    revert = repo.revert(3, "HEAD")
    repo.commit(40)
    assert [(change.id, change.state) for change in logs.work(repo).changes] == [
        (revert, "accepted")
    ]


def test_each_repository_is_checked_for_being_behind(repo, logs, tmp_path):
    blog = Repo(tmp_path / "blog")
    blog.commit(10, {"post.py": code("post")})
    for name, clone in (("shop", repo), ("blog", blog)):
        clone.git("remote", "add", "origin", f"https://example.com/acme/{name}")
        logs.edit(name, 20, "new.py", code(name), folder=f"/home/dev/{name}")
    logs.edit("shop", 2, "old.py", code("old"))
    repo.commit(9)
    repo.git("clone", "--config=remote.fork.url=https://example.com/acme/shop", ".", "../older")
    repo.commit(40)
    work = logs.work(repo, blog, Repo.at(tmp_path / "older"))
    assert {piece.id: piece.clone_ends_at for piece in work.pieces} == {
        "shop-abandoned": None,
        "blog-undecided": day(10),
    }
