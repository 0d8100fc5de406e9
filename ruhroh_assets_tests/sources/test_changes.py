"""A study with agents' logs, a clone and saved pull requests."""

import json

import pytest

from ruhroh_assets.readers import git
from ruhroh_assets.sources import agent_work
from ruhroh_assets.sources.agent_work import OTHER_REPOSITORY, all_work
from ruhroh_assets.sources.catalog import SOURCE_ASSETS
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.watch import Snapshot
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.histories import HOME, Repo, code, day, pull
from ruhroh_assets_tests.logged_work import logged_study, write_session
from ruhroh_assets_tests.readers.agent_logs.logs import write
from ruhroh_assets_tests.studies import cli

pytestmark = pytest.mark.integration
SECRET = "zqsecret"


def write_transcript(path):
    file = {"file_path": f"{HOME}/{SECRET}.py", "content": "\n".join(code(SECRET))}
    write = {"type": "tool_use", "id": "toolu_1", "name": "Write", "input": file}
    reply = {"id": "msg_1", "role": "assistant", "model": "m", "stop_reason": "tool_use"}
    reply |= {"content": [write], "usage": {"input_tokens": 9, "output_tokens": 1}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Done"}
    lines = [
        {"type": "assistant", "requestId": "req_1", "message": reply},
        {"type": "user", "message": {"role": "user", "content": [result]}},
    ]
    common = {"sessionId": "one", "cwd": HOME, "timestamp": day(1).isoformat(), "version": "2.1.0"}
    path.parent.mkdir(parents=True)
    records = (
        common | {"uuid": f"u{n}", "parentUuid": None} | line for n, line in enumerate(lines)
    )
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


@pytest.fixture
def repo(tmp_path):
    made = Repo(tmp_path / "in/clone")
    made.commit(0, {"runs.csv": ["target,task,score", "a,t,1"]})
    squash = made.commit(2, {f"{SECRET}.py": code(SECRET)}, f"{SECRET} (#1)")
    made.git("commit", "--allow-empty", "-m", f"Merge branch '{SECRET}'", at=40)
    write_transcript(tmp_path / "in/logs/one.jsonl")
    ours = pull(1, "MERGED", 2, mergeCommit={"oid": squash}, author={"login": SECRET}, reviews=[])
    other = pull(2, "OPEN", 2, url=f"https://github.com/{SECRET}/blog/pull/2")
    (tmp_path / "in/pulls").mkdir()
    (tmp_path / "in/pulls/saved.json").write_text(json.dumps([ours, other]))
    return made


@pytest.fixture
def study(tmp_path, repo):
    cli("init", tmp_path / "study", repo.path, tmp_path / "in/pulls", tmp_path / "in/logs")
    return tmp_path / "study"


def work_of(study):
    return all_work(Sources(Study.open(study)))


def test_init_finds_the_sources_and_no_text_is_kept(study):
    work = work_of(study)
    (change,) = work.changes
    assert (change.state, change.pull_request, change.review_rounds) == ("accepted", 1, 0)
    assert (work.faults, work.left_out) == ([], [(OTHER_REPOSITORY, day(1))])
    assert list(study.glob(".cache/*.history"))
    kept = b"".join(path.read_bytes() for path in study.rglob("*") if path.is_file())
    assert not any(text.encode() in kept for text in (SECRET, "Zed Person", "topic-1"))


@pytest.mark.parametrize(
    ("path", "formats"), [("in", {"claude-code", "git", "github"}), ("in/clone", {"table"})]
)
def test_a_clone_is_a_history_only_beside_logs(tmp_path, repo, path, formats):
    cli("init", tmp_path / "study", tmp_path / path)
    declared = Sources(Study.open(tmp_path / "study")).declared
    assert {source.settings.format for source in declared} == formats


def test_the_cache_spares_known_commits_and_changes_nothing(study, repo, monkeypatch):
    work_of(study)
    new, asked, read_diffs = repo.commit(41, {"new.py": code("new")}), [], git.read_diffs
    monkeypatch.setattr(git, "read_diffs", lambda *a: asked.extend(a[2]) or read_diffs(*a))
    warm = work_of(study)
    assert [pair.sha for pair in asked] == [new]
    (cache,) = study.glob(".cache/*.history")
    cache.write_bytes(cache.read_bytes()[1:])
    assert work_of(study) == warm


def test_a_broken_source_is_a_fault_without_this_machines_paths(study, repo, tmp_path):
    (repo.path / ".git/shallow").write_text(f"{repo.head}\n")
    (tmp_path / "in/pulls/torn.json").write_text("[{")
    torn, shallow = work_of(study).faults
    assert "is not valid JSON" in torn.problem and "is a shallow clone" in shallow.problem
    assert str(tmp_path) not in f"{torn}{shallow}"


def test_a_snapshot_sees_a_commit_and_not_the_work_tree(study, repo):
    def digest():
        return Snapshot.take(Sources(Study.open(study)), []).digest

    before = digest()
    (repo.path / "draft.py").write_text("unsaved = True\n")
    assert digest() == before
    repo.commit(41)
    assert digest() != before


def test_work_is_linked_again_only_when_a_log_a_commit_or_a_pull_request_is_new(
    study, repo, tmp_path, monkeypatch
):
    first, traced, trace = work_of(study), [], agent_work.trace_work
    monkeypatch.setattr(agent_work, "trace_work", lambda *given: traced.append(1) or trace(*given))
    assert (work_of(study), traced) == (first, [])
    log, saved = tmp_path / "in/logs/one.jsonl", tmp_path / "in/pulls/saved.json"
    log.write_text(log.read_text().replace('"one"', '"two"'))
    assert work_of(study).links[0].session_id == "two"
    saved.write_text(saved.read_text().replace('"reviews": []', '"reviews": null'))
    assert work_of(study).changes[0].review_rounds is None
    repo.revert(41, "HEAD~")
    assert work_of(study).changes[0].state == "reverted"


def test_a_new_day_changes_no_source_of_a_window_that_has_settled(tmp_path):
    sources = [{"path": "clone", "format": "git"}, {"path": "pulls", "format": "github"}]
    repo = logged_study(tmp_path, changes=sources, windows={"every": "day", "baseline": "previous"})

    def digests(at):
        other = {"url": f"https://github.com/acme/blog/pull/{at}", "createdAt": day(at).isoformat()}
        write(tmp_path / f"pulls/{at}.json", [pull(at, "OPEN", at, **other)])
        found = Sources(Study.open(tmp_path), day(100))
        return {
            (window.id, name): asset.load(found, window).digest
            for window in found.windows.values()
            for name, asset in SOURCE_ASSETS.items()
        }

    before = digests(27)
    write_session(tmp_path, 64, 35, "later")
    repo.commit(35.5, {"later.py": code("later"), "kept.py": code("rewritten")})
    changed = {window for (window, _), _ in digests(35).items() - before.items()}
    assert changed == {"2026-06-28", "2026-07-06"}  # the first was undecided until now
