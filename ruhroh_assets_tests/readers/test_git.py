"""Reading any clone, safely."""

import shutil

import pytest

from ruhroh_assets.analysis.production.history import Between, Period
from ruhroh_assets.io.git import Git
from ruhroh_assets.readers.git import Known, Unusable
from ruhroh_assets.technical.sessions import fingerprint_path
from ruhroh_assets_tests.histories import KEY, Repo, code, day

pytestmark = pytest.mark.integration
JUNE = Period(day(0).timestamp(), day(30).timestamp())


@pytest.fixture
def repo(tmp_path):
    made = Repo(tmp_path / "clone")
    made.commit(1, {"a.py": code("a")})
    made.commit(2, {"a.py": code("b")})
    return made


def cloned(repo, *options):
    repo.git("clone", *options, repo.path.as_uri(), "../copy")
    repo.path = repo.path.with_name("copy")
    return repo


def tips(repo, **settings):
    return [landing.id for landing in repo.history(JUNE, **settings).landings]


@pytest.mark.parametrize("option", ["--bare", "--mirror", "--separate-git-dir=../apart"])
def test_other_kinds_of_clone(repo, option):
    expected = repo.history(JUNE).diffs
    assert cloned(repo, option).history(JUNE).diffs == expected


def test_a_worktree_gives_the_default_branch(repo):
    expected = tips(repo)
    repo.git("worktree", "add", "-b", "topic", "../tree")
    repo.path = repo.path.with_name("tree")
    topic = repo.commit(3, {"c.py": code("c")})
    assert tips(repo) == expected
    assert tips(repo, branch="topic") == [*expected, topic]


def test_the_default_branch_is_the_remotes_and_its_furthest_copy_counts(repo):
    repo.git("switch", "-c", "develop")
    pushed = repo.commit(3)
    cloned(repo).git("branch", "main", "origin/main")
    repo.git("reset", "--hard", "HEAD~")
    assert tips(repo)[-1] == pushed
    repo.git("reset", "--hard", pushed)
    unpushed = repo.commit(4)
    assert tips(repo)[-1] == unpushed


def test_unusual_files_and_sha256(tmp_path):
    repo = Repo(tmp_path / "clone", "--object-format=sha256")
    names = ["a b.py", 'q"uote\t.py', "caf\u00e9/\u65e5.py", "b/x b/y.py"]
    lookalikes = ["++ b/other.py", "diff --git a/x b/x", "a" * 40, "@@ -1 +1 @@"]
    (repo.path / "image.png").write_bytes(b"\0\xff\n")
    first = repo.commit(1, dict.fromkeys(names, lookalikes))
    second = repo.commit(2, {names[2]: None, "\u00fc.py": lookalikes})
    history = repo.history(JUNE)
    counts = {fingerprint_path(KEY, name): 4 for name in names}
    counts[fingerprint_path(KEY, "image.png")] = 0
    assert {f.path: f.added_count for f in history.diffs[Between(first, None)]} == counts
    (moved,) = history.diffs[Between(second, first)]
    assert (moved.renamed_from, moved.added) == (fingerprint_path(KEY, names[2]), ())
    assert moved.path == fingerprint_path(KEY, "\u00fc.py") and moved.path in history.paths


def test_no_setting_runs_anything_or_changes_the_result(repo, tmp_path, monkeypatch):
    repo.commit(3, {".gitattributes": ["* diff=mine filter=mine"], "a.py": code("c")})
    expected, script = repo.history(JUNE), tmp_path / "script"
    repo.git("replace", "--graft", "HEAD")
    script.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    script.chmod(0o755)
    settings = f"""
        [core]\nfsmonitor = {script}\npager = {script}\nhooksPath = {tmp_path}\nbigFileThreshold = 1
        [diff]\nexternal = {script}\nnoprefix = true\nrenames = false
        [diff "mine"]\ntextconv = {script}\ncommand = {script}
        [filter "mine"]\nsmudge = {script}
        [log]\nshowSignature = true\n[gpg]\nprogram = {script}
        [i18n]\nlogOutputEncoding = UTF-16\n[color]\nui = always
    """
    with (repo.path / ".git/config").open("a") as config:
        config.write(settings)
    (repo.path / ".git/info/attributes").write_text("* -diff\n")
    (tmp_path / ".gitconfig").write_text(settings)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", str(script))
    monkeypatch.setenv("GIT_DIR", str(tmp_path))
    assert repo.history(JUNE) == expected
    assert not (tmp_path / "ran").exists()


def test_a_partial_clone_fetches_nothing(repo):
    repo.git("config", "uploadpack.allowFilter", "true")
    objects = cloned(repo, "--filter=blob:none").path / ".git/objects"
    before = sorted(objects.rglob("*"))
    with pytest.raises(Unusable, match="partial or damaged"):
        repo.history(JUNE)
    assert sorted(objects.rglob("*")) == before


def test_each_unusable_clone_says_why(repo, tmp_path, monkeypatch):
    def refuses(repo, problem, **settings):
        with pytest.raises(Unusable, match=problem):
            repo.history(JUNE, **settings)

    refuses(repo, "doesn't have the source's `branch`", branch="--all")
    refuses(empty := Repo(tmp_path / "empty"), "has no branch with a commit")
    shutil.rmtree(empty.path / ".git")
    refuses(empty, "is not a git clone")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(empty.path))
        refuses(repo, "git is not on PATH")
    refuses(cloned(repo, "--depth=1"), "shallow.*--unshallow")


def test_only_new_commits_near_the_logs_are_read(repo):
    near, far = repo.commit(11, {"c.py": code("c")}), repo.commit(200, {"d.py": code("d")})
    known, period = Known(), Period(day(10).timestamp(), day(12).timestamp())
    repo.history(period, known=known)
    assert known.commits.keys() == {near, far}
    assert [pair.sha for pair in known.diffs] == [near]
    blob = repo.git("rev-parse", "HEAD:c.py")
    (repo.path / ".git/objects" / blob[:2] / blob[2:]).unlink()  # so its diff can't be read again
    assert len(repo.history(period, known=known).diffs) == 1


def test_a_branch_is_walked_only_from_its_last_tip_and_gives_what_a_clean_read_does(
    repo, monkeypatch
):
    known, listed, lines = Known(), [], Git.lines

    def walked():
        """Return how many commits git lists for a read with the cache."""
        clean = repo.history(JUNE)
        listed.clear()
        assert repo.history(JUNE, known=known) == clean
        return len({row[:40] for command, row in listed if command == "rev-list"})

    def watched(git, command, *rest, **given):
        for row in lines(git, command, *rest, **given):
            listed.append((command, row.split()[-1] if "--timestamp" in rest else row))
            yield row

    monkeypatch.setattr(Git, "lines", watched)
    assert (walked(), walked()) == (2, 0)
    repo.git("checkout", "-b", "topic", "HEAD~")
    repo.commit(3, {"t.py": code("t")})
    repo.git("merge", "main", at=4)
    repo.git("checkout", "main")
    repo.git("merge", "--no-ff", "topic", at=5)
    assert walked() == 3
    repo.git("reset", "--hard", "HEAD~2")  # as after a forced push
    repo.commit(6, {"c.py": code("c")})
    assert walked() == len(known.commits) == 2
