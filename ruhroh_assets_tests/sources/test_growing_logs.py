"""A log that grows is parsed from where the last run stopped, with the result of a clean run."""

import codecs
import gzip
import json
import os
import random
import subprocess

import pytest
import zstandard
from msgspec import msgpack

from ruhroh_assets.io import workers
from ruhroh_assets.readers.agent_logs.parser import LogParser
from ruhroh_assets.readers.agent_logs.reader import ClaudeCodeReader, CodexReader
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.sources import log_files
from ruhroh_assets_tests.readers.agent_logs import logs
from ruhroh_assets_tests.sources.test_agent_logs import PROJECT, make, read, sources

ELSEWHERE = {"cwd": f"{logs.CWD}/secret-part", "gitBranch": "secret-other"}


def claude_log():
    use, result = logs.tool(20, "Write", {"file_path": "secret.py", "content": logs.CODE})
    del result["cwd"]  # so its path needs the folder of an earlier line
    nested = [
        logs.line("progress", 30, data={"type": "agent_progress", "message": line})
        for line in logs.tool(30, "Edit", {"file_path": "/secret.py", "new_string": logs.CODE})
    ]
    streamed = [logs.answer(10, used=logs.usage(output=n), stop=None) for n in (1, 5)]
    return [
        *logs.claude_sample(),
        *streamed,
        logs.answer(10),
        use,
        nested[0],
        logs.said(21, "a secret é prompt", **ELSEWHERE),
        result,
        nested[1],
        logs.line("new-kind", 40, usage=logs.usage()),
        *logs.claude_sample(start=50),
    ]


def codex_log():
    patch = f"*** Begin Patch\n*** Add File: secret.py\n+{logs.CODE}\n*** End Patch"
    commit, poll = (
        {"arguments": json.dumps(a)} for a in ({"cmd": "git commit"}, {"session_id": 7})
    )
    use, _ = logs.codex_tool(13, "", "custom_tool_call", input=patch)
    return [
        *logs.codex_sample(),
        logs.count(8, 2),
        *logs.turn(10),
        logs.rollout("event_msg", 11, type="user_message", message="a second secret"),
        use,
        logs.rollout("turn_context", 14, cwd=ELSEWHERE["cwd"]),
        logs.rollout("event_msg", 14, type="patch_apply_end", call_id="c13", success=True),
        *logs.codex_tool(15, "Process running with session ID 7", **commit),
        logs.rollout("token_usage_record", 17, response_id="r1", usage=logs.counts(1)),
        logs.count(17, 3),
        *logs.codex_tool(18, logs.COMMITTED, **poll),
        logs.count(20, 4),
        logs.meta(30, forked_from_id=logs.uuid7(0)),
        *logs.codex_sample(),
        *logs.turn(31),
        logs.count(33, 3),
    ]


FORMATS = pytest.mark.parametrize(
    ("reader", "lines"), [(ClaudeCodeReader(), claude_log()), (CodexReader(), codex_log())]
)


def same_as_clean(reader, path, content):
    """Read `content` with the cache of what the file held before, and return the records."""
    path.write_bytes(content)
    file, cache = SourceFile(path, "logs", path.name), path.with_name("cache")
    [(records, _)] = log_files._parsed([(reader, file)], logs.KEY, cache, lambda _: None)
    assert msgpack.encode(records) == msgpack.encode(reader.records(file, logs.KEY))
    [kept] = msgpack.decode(cache.read_bytes()[:-64]).values()
    assert b"secret" not in cache.read_bytes() + zstandard.decompress(kept["parser"])
    return records


@pytest.fixture
def parsed_lines(monkeypatch):
    taken, feed = [], LogParser.feed
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(
        LogParser, "feed", lambda self, lines: feed(self, [taken.append(n) or n for n in lines])
    )
    return taken


@FORMATS
def test_a_log_may_stop_after_any_line_and_only_the_next_is_parsed(
    tmp_path, reader, lines, parsed_lines
):
    for count in range(1, len(lines) + 1):
        parsed_lines.clear()
        records = same_as_clean(reader, tmp_path / "a.jsonl", logs.text(lines[:count]).encode())
        # Beside the clean run's lines: the new one, and those of a folder and of open edits.
        assert len(parsed_lines) - count <= 4
    kinds = [type(record).__name__ for record in records]
    assert kinds.count("Edit") >= 2 and kinds.count("Folder") == 2 and "Mention" in kinds
    parsed_lines.clear()
    same_as_clean(reader, tmp_path / "a.jsonl", logs.text(lines).encode())
    assert len(parsed_lines) == len(lines)


@FORMATS
@pytest.mark.parametrize("seed", range(12))
def test_any_growth_edit_or_cut_gives_the_bytes_of_a_clean_run(
    tmp_path, reader, lines, seed, parsed_lines
):
    draw, end = random.Random(seed), "\r\n" if seed % 3 == 0 else "\n"
    texts = [json.dumps(line, separators=(",", ":"), ensure_ascii=False) for line in lines]
    for _ in range(seed % 4):  # an agent that was killed within a line, and blank lines
        texts.insert(draw.randrange(len(texts)), draw.choice(texts)[: draw.choice([0, 50])])
    whole = bytearray(codecs.BOM_UTF8 * (seed % 2) + (end.join(texts) + end).encode())
    size = draw.randrange(4)
    while size < len(whole):
        same_as_clean(reader, tmp_path / "a.jsonl", whole[:size])
        step = draw.choices(["grow", "end the line", "edit", "cut"], [10, 4, 3, 1])[0]
        digits = [at for at in range(size) if chr(whole[at]) in "123456789"]
        if step == "edit" and digits:
            whole[draw.choice(digits)] = draw.choice(b'123456789"\n')
        if step == "cut":
            size -= draw.randrange(min(size, 1500) + 1)
        elif step == "end the line":
            size = whole.index(b"\n", size) + draw.randrange(2)
        else:
            size += draw.choice([0, 1, draw.randrange(1500), draw.randrange(1500)])
    assert same_as_clean(reader, tmp_path / "a.jsonl", whole)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.jsonl.gz", lambda lines: gzip.compress(logs.text(lines).encode())),
        ("a.jsonl", lambda lines: logs.text(lines).encode("utf-16")),
        ("a.json", lambda lines: b"[\n" + logs.text(lines).encode()),
    ],
)
def test_a_log_that_is_not_plain_lines_is_parsed_whole_when_it_changes(tmp_path, name, saved):
    for count in (0, 2, 2, 6):
        records = same_as_clean(ClaudeCodeReader(), tmp_path / name, saved(claude_log()[:count]))
    assert len(records) == 8


@pytest.mark.integration
def test_other_processes_give_the_same_records_and_faults(tmp_path, monkeypatch):
    (make(tmp_path) / PROJECT / "agent-gone.jsonl").symlink_to("nowhere")
    alone, told, started, start = read(tmp_path), [], [], subprocess.Popen
    (tmp_path / ".cache/agent-logs.records").unlink()
    monkeypatch.setattr(log_files, "_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    assert read(tmp_path) == alone and len(alone.faults) == 1
    assert [process.poll() is not None for process in started] == [True, True]
    found = sources(tmp_path)
    found.report = told.append
    assert found.windows and found.agent_logs and told[-1] == "Reading agent logs (4 of 4)"
