"""Claude Code's logs: each call once, lower bounds where due, and what people and tools did."""

import gzip
import json
import random
import re
import subprocess
import sys
from collections import Counter

import msgspec
import pytest
import zstandard

from ruhroh_assets.readers.agent_logs.claude import call_usage
from ruhroh_assets.readers.agent_logs.parser import usage_from
from ruhroh_assets.technical.model_usage import read_usage
from ruhroh_assets.technical.sessions import fingerprint_line, fingerprint_path
from ruhroh_assets_tests.readers.agent_logs import logs
from ruhroh_assets_tests.readers.agent_logs.logs import (
    CLAUDE,
    CODE,
    CWD,
    KEY,
    answer,
    line,
    parsed,
    said,
    tokens,
    tool,
    usage,
)
from ruhroh_assets_tests.studies import cli


def result(turn, **models):
    by_model = {
        model: {"inputTokens": given, "outputTokens": output}
        for model, (given, output) in ({CLAUDE: turn} | models).items()
    }
    return {"type": "result", "session_id": "one", "usage": usage(*turn), "modelUsage": by_model}


def streamed(number):
    message = answer(number, used=usage(output=1), stop=None)["message"]
    return {"type": "assistant", "message": message, "parent_tool_use_id": None} | {
        "session_id": "one"
    }


def price(path, *options):
    return json.loads(cli("price", path, "--json", *options).stdout)


def test_a_call_counts_once_with_its_last_counts(tmp_path):
    first, last = answer(1, used=usage(output=2), stop=None), answer(1, 2, usage(output=50))
    nested = line("progress", 3, data={"type": "agent_progress", "message": answer(3)})
    subagent = [answer(3, isSidechain=True, agentId="a")]
    side_question = [last | {"requestId": "another", "isSidechain": True, "agentId": "b"}]
    notice = answer(9)
    notice["message"]["model"] = "<synthetic>"
    found = parsed(tmp_path, [first, last, nested, notice], subagent, side_question)
    assert [(c.usage.output_tokens, c.final, bool(c.subagent)) for c in found.calls] == [
        (50, True, False),
        (10, True, True),
    ]
    assert not found.faults


@pytest.mark.parametrize("resumed", ["a", "z"])
def test_a_resumed_copy_leaves_its_records_with_the_original(tmp_path, resumed):
    copy = [*logs.claude_sample(resumed), answer(60, session=resumed)]
    found = parsed(tmp_path, copy, logs.claude_sample())
    assert Counter(call.session for call in found.calls) == {"one": 3, resumed: 1}
    assert [e.session for e in (*found.steering, *found.edits, *found.commits)] == ["one"] * 3


def test_a_gateways_short_id_may_come_again(tmp_path):
    lines = [answer(1), answer(2)]
    for each in lines:
        each["message"]["id"] = "msg_1"
    assert len(parsed(tmp_path, lines).calls) == 2


def test_the_quick_reading_of_usage_equals_the_general_one():
    chance = random.Random(1)
    split = {"ephemeral_5m_input_tokens": 3, "ephemeral_1h_input_tokens": 4}
    options = {
        "cache_creation": [split, None],
        "service_tier": ["standard", "priority", None],
        "speed": ["standard", "fast"],
        "inference_geo": ["", "us", "not_available"],
        "server_tool_use": [{"web_search_requests": 0}, {"web_search_requests": 2}],
        "iterations": [[], *([usage(n) | {"type": "message"}] for n in (5, 900))],
        "new_tokens": [0, 7],
    }
    for _ in range(300):
        more = {name: chance.choice(v) for name, v in options.items() if chance.random() < 0.4}
        used = usage(cache_creation_input_tokens=7, cache_read_input_tokens=20, **more)
        quick = call_usage(msgspec.Raw(json.dumps(used).encode()))
        assert quick == usage_from(read_usage("anthropic", used))


def test_price_takes_a_folder_and_calls_an_unfinished_count_a_lower_bound(tmp_path):
    folder = tmp_path / "projects/-home-secret-shop"
    path = logs.write(folder / "a.jsonl", [answer(1, used=usage(100_000, 0))])
    (folder / "notes.csv").write_text("task,target,passed\na,b,1\n")
    assert (price(tmp_path)["totals"], price(tmp_path)["coverage"]) == ({"USD": "0.3"}, "complete")
    with path.open("a") as log:
        log.write(logs.text([answer(2, stop=None)]))
    assert price(tmp_path)["coverage"] == "partial"
    assert "no final output count" in cli("price", tmp_path).stdout


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_torn_line_is_normal_only_at_the_end(tmp_path, ending):
    whole, torn = logs.text([answer(1)]), logs.text([answer(2)])[:-40]
    (path := tmp_path / "a.jsonl").write_text(whole + torn + ending)
    assert (price(path)["calls"], price(path)["coverage"]) == (1, "complete")
    for damaged in (f"{torn}\n{whole}", f"{whole}{torn},}}\n"):
        path.write_text(damaged)
        assert (price(path)["calls"], price(path)["coverage"]) == (1, "partial")


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (line("new-kind", 2, spent={"tokens": 5}), "isn't known"),
        (line("system", 2, subtype="new", usage=usage()), "isn't known"),
        (answer(2, used=usage(-1)), "isn't known"),
        (said(2, toolUseResult={"agentId": "a", "totalTokens": 9}), "subagent"),
        (said(2, toolUseResult={"status": "async_launched", "outputFile": "f"}), "subagent"),
        (result((900, 90)) | {"type": "cost-state"}, "879 tokens"),
        (line("new-kind", 2, title="secret"), None),
        (line("system", 2, compactMetadata={"preTokens": 9}), None),
    ],
)
def test_usage_that_is_not_counted_makes_a_lower_bound(tmp_path, record, problem):
    found = parsed(tmp_path, [answer(1), record, answer(3, used=usage(1, 0))])
    assert tokens(found) == 111
    assert [(problem in f.problem, f.check) for f in found.faults] == [(True, "coverage")] * bool(
        problem
    )


@pytest.mark.parametrize(
    ("others", "total", "summed"),
    [
        ([], 220, 1),
        ([[answer(1), answer(2)]], 220, 0),
        ([[streamed(1), streamed(2)]], 220, 1),
        ([[streamed(1), streamed(2)], [answer(1), answer(2)]], 220, 0),
        ([[answer(1), answer(2), answer(3)]], 330, 0),  # the session went on
        ([[result((100, 10))]], 330, 1),  # another process, with a total of its own
        ([[result((100, 10), **{f"{CLAUDE}[1m]": (200, 20)})]], 330, 1),  # a running total
    ],
)
def test_a_stated_total_adds_only_what_the_calls_lack(tmp_path, others, total, summed):
    found = parsed(tmp_path, [result((200, 20))], *others)
    assert (tokens(found), sum(call.summed for call in found.calls)) == (total, summed)
    assert all(call.final for call in found.calls) and not found.faults


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.json", lambda lines: json.dumps(lines, indent=1).encode()),
        ("a.json", lambda lines: "".join(json.dumps(x, indent=2) for x in lines).encode()),
        ("a.txt", lambda lines: logs.text(lines).replace("\n", "\r\n").encode("utf-16")),
        ("a.jsonl", lambda lines: logs.text(lines).encode("utf-8-sig")),
        ("a.jsonl", lambda lines: logs.text(lines).replace("a secret", "\\ud83d ").encode()),
        ("a.jsonl.gz", lambda lines: gzip.compress(logs.text(lines).encode())),
        ("a.jsonl.zst", lambda lines: zstandard.compress(logs.text(lines).encode())),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved(logs.claude_sample()))
    assert logs.read(tmp_path / name) == parsed(tmp_path / "clean", logs.claude_sample())


def test_only_what_a_person_did_is_steering(tmp_path):
    refused = "The user doesn't want to proceed with this tool use."
    queued = {"type": "queued_command", "commandMode": "prompt"}
    lines = [
        said(0),
        said(1, "<system-reminder>x</system-reminder> go on"),
        said(2, "<ide_opened_file>x</ide_opened_file>"),
        said(3, isMeta=True),
        said(4, isSidechain=True),
        said(5, entrypoint="sdk-cli"),
        said(6, "<local-command-stdout>x"),
        said(7, "<command-name>/clear"),
        said(8, [{"type": "text", "text": "[Request interrupted by user]"}]),
        line("attachment", 9, attachment=queued),
        *tool(10, "Write", {"file_path": "a", "content": CODE}, refused, failed=True),
    ]
    found = parsed(tmp_path, lines)
    kinds = ["prompt", "prompt", "command", "interrupt", "queued_prompt", "rejection"]
    assert ([event.kind for event in found.steering], found.edits) == (kinds, [])


def test_edits_and_commits_belong_to_their_calls(tmp_path):
    patch = {"structuredPatch": [{"lines": [" kept = stays(1)", "-was = old(1234)", f"+\t{CODE}"]}]}
    url = "https://example.com/secret/shop/pull/7"
    found = parsed(
        tmp_path,
        [
            *tool(1, "Edit", {"file_path": f"{CWD}/src/a.py", "new_string": "add"}, details=patch),
            *tool(3, "Write", {"file_path": "/tmp/b.py", "content": f"{CODE}\n}}"}),
            *tool(5, "Write", {"file_path": "c.py", "content": CODE}, failed=True),
            *tool(7, "Bash", {"command": "git -C x commit -m y && gh pr create"}, url),
            *tool(9, "Bash", {"command": "git log --grep commit"}, logs.COMMITTED),
        ],
    )
    inside, outside = found.edits
    assert inside.lines == outside.lines == (fingerprint_line(KEY, CODE),)
    assert (inside.path[inside.depth - 1], outside.depth) == (
        fingerprint_path(KEY, "src/a.py"),
        None,
    )
    [commit], [mention] = found.commits, found.mentions
    assert [e.call for e in (inside, commit)] == [found.calls[0].id, found.calls[3].id]
    assert (commit.at.second, commit.ended_at.second, mention.value) == (7, 8, "7")


@pytest.mark.integration
def test_price_starts_in_a_new_process_without_the_other_readers(tmp_path):
    path = logs.write(tmp_path / "a.jsonl", [answer(1)])
    command = [sys.executable, "-X", "importtime", "-c", "import ruhroh_assets.cli as c; c.main()"]
    done = subprocess.run([*command, "price", path, "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["tokens"] == 110
    assert not re.search(rb"dagster|pandas\.core|scipy|duckdb|readers\.harbor", done.stderr)
