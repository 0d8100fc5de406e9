"""A log reads the same in one go, a line at a time, and again after it has grown or been edited."""

import gzip
import json
import random
from unittest import mock

import pytest

from ruhroh_assets.core import folding
from ruhroh_assets.io import workers
from ruhroh_assets.readers.calls import records
from ruhroh_assets.sources import parsing
from ruhroh_assets.sources.listing import list_files
from ruhroh_assets.sources.parsing import parse_source
from ruhroh_assets.technical.runs import Span
from ruhroh_assets_tests.readers.call_logs import CALLS, chat, message

FIELDS = {"id": "id", "model": "model", "started_at": "at", "cost": "cost"}
FIELDS |= {"input_tokens": "in", "output_tokens": "out"}


def chat_usage(draw):
    given, output = draw.randrange(50, 99), draw.randrange(50, 99)
    usage = {"prompt_tokens": given, "completion_tokens": output}
    return usage | draw.choice(
        [
            {"prompt_tokens_details": {"cached_tokens": draw.choice([0, 7, 9, None])}},
            {"prompt_tokens_details": {"audio_tokens": draw.randrange(3)}},
            {"total_tokens": given + output + draw.choice([0, 0, 5])},
            {"new_tokens": draw.randrange(2), "cost": draw.choice([0, 0.25, 0.5])},
        ]
    )


def response(draw, n):
    """Return the lines of a call. Those of a stream may be mixed with later calls'."""
    at, model = 1_780_000_000 + n * 4000, draw.choice(["gpt-5", "claude-sonnet-4-6"])
    whole = chat(f"{draw.choice(['c', 'gen-'])}{n}", **chat_usage(draw)) | {"created": at}
    whole["model"] = model
    opening = message(f"m{n}", input_tokens=n + 1, cache_read_input_tokens=5, output_tokens=1)
    wrapper = {"request_id": f"r{n}", "timestamp": at}
    delta = wrapper | {"type": "message_delta", "usage": {"output_tokens": 9 + n}}
    chunk = whole | {"object": "chat.completion.chunk", "id": draw.choice([f"s{n}", "cmpl-1"])}
    counts = {"promptTokenCount": 10 + n, "thoughtsTokenCount": draw.randrange(3)}
    written = {"input_tokens": 3, "cache_creation_input_tokens": n, "output_tokens": 4}
    asked = {"request": {"ttl": draw.choice(["1h", "5m"]), "service_tier": "flex"}}
    return draw.choice(
        [
            *[[whole]] * 3,
            [whole, whole],
            [wrapper | {"response": draw.choice([whole, json.dumps(whole)])}],
            [wrapper | asked | {"response": message(f"m{n}", **written)}],
            [wrapper | {"type": "message_start", "message": opening}, *[delta] * draw.randrange(3)],
            [chunk | {"usage": None}, chunk],
            [whole | {"id": None, "created": 1_780_000_000}] * 2,
            [{"responseId": f"g{n}", "modelVersion": "gemini-2.5-pro", "usageMetadata": counts}],
            [{"error": {"code": n}}, {"note": str(n)}, {"meter": {"tokens": n}}],
        ]
    )


def spend(draw, n):
    usage = chat_usage(draw)
    row = {"request_id": draw.choice([f"c{n}", f"c{n}", "", f"{n}_cache_hit"]), "model": "gpt-5"}
    row |= {"call_type": "acompletion", "spend": draw.choice([0, 0.5, 1.25]), "prompt_tokens": 9}
    row |= {
        "status": draw.choice(["success", "failure"]),
        "startTime": f"2026-07-01T10:{n % 60:02}Z",
    }
    metadata = {"usage_object": usage}
    return [row | {"metadata": draw.choice([metadata, json.dumps(metadata)])}] * draw.choice([1, 2])


def mapped(draw, n):
    row = {"id": draw.choice([n, n, None]), "model": "m", "at": 1_780_000_000 + n, "cost": n / 8}
    row |= {"in": draw.randrange(99), "out": draw.randrange(99), "cached": draw.choice([0, 0, 3])}
    return draw.choice([[row], [row], [row, row], [{"note": n}]])


def timeless(lines):
    return lambda draw, n: [line | {"at": None} for line in lines(draw, n)]


def running(draw, n):
    row = {"id": draw.choice([n, "session", None]), "model": "m", "cost": n / 8, "in": 9 * n}
    row |= {"out": 2 * n, "thread": draw.randrange(3), "at": 1_780_000_000 + n}
    return draw.choice([[row], [row], [row], [{"note": n}]])


def page(draw, n):
    rows = [*spend(draw, n), *spend(draw, 1000 + n)]
    return [{"data": rows, "page": n + 1, "total_pages": 30, "page_size": 4, "total": 40}]


def trace(draw, n):
    """Return the exports of an agent's span and of the call under it, which ends first."""

    def export(name, parent, **values):
        attributes = [
            {"key": f"gen_ai.{key}", "value": {"stringValue": str(value)}}
            for key, value in values.items()
        ]
        span = {"traceId": f"{n + 1:032x}", "spanId": name * 16, "parentSpanId": parent * 16}
        span |= {"startTimeUnixNano": f"{1_780_000_000 + n}000000000", "attributes": attributes}
        scope = {"scope": {"name": draw.choice(["one", "two"])}, "spans": [span]}
        return {"resourceSpans": [{"scopeSpans": [scope]}]}

    used = {"usage.input_tokens": 10 + n, "usage.output_tokens": draw.randrange(1, 9)}
    call = export("a", "b", **used, **{"request.model": "gpt-5", "operation.name": "chat"})
    agent = export("b", "", **draw.choice([used, {}]), **{"operation.name": "invoke_agent"})
    return draw.choice([[call, agent], [call, agent], [call], [agent], [{"resourceMetrics": []}]])


SEPARATE = {"fields": FIELDS, "running_totals": False}
SERIES = {"fields": FIELDS | {"series": "thread"}, "running_totals": True}
FORMATS = {
    "responses": (response, {}),
    "litellm": (spend, {}),
    "litellm pages": (page, {}),
    "mapped": (mapped, SEPARATE),
    "mapped without times": (timeless(mapped), SEPARATE),
    "mapped running totals without times": (timeless(running), SERIES),
    "mapped running totals": (running, SERIES),
    "otel": (trace, {}),
}


def log_of(name, draw, count):
    timed = [
        (n + step * draw.randrange(1, 4) + step * 4, line)
        for n in range(count)
        for step, line in enumerate(FORMATS[name][0](draw, n))
    ]
    lines = [json.dumps(line) for _, line in sorted(timed, key=lambda entry: entry[0])]
    lines[draw.randrange(1, len(lines))] += "torn"
    end = draw.choice(["\n", "\r\n"])
    return "".join(draw.choice(["", "", "data: "]) + line + end for line in lines).encode()


def read(name, path, cache):
    reader = CALLS[name.split()[0]]
    settings = reader.settings(path="log", format=reader.name, **FORMATS[name][1])
    reading = parse_source("s", settings, reader, list_files(path, "s"), cache)
    return reading.table(Span).to_pylist(), reading.faults, reading.left_out, reading.digest


def edited(text, draw):
    """Return the text with a digit changed, a line removed, or a line that can't be used."""
    digit = draw.choice([at for at, byte in enumerate(text) if byte in b"12345678"])
    lines = text.splitlines(keepends=True)
    at = draw.randrange(len(lines))
    bad = b'{"object": "response", "model": "m", "in": -1, "usage": {"input_tokens": -1}}\n'
    return draw.choice(
        [
            text[:digit] + bytes([text[digit] + 1]) + text[digit + 1 :],
            b"".join(lines[:at] + lines[at + 1 :]),
            b"".join([*lines[:at], bad, *lines[at:]]),
            text[:digit],
        ]
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FORMATS)
def test_a_log_that_changes_reads_as_it_would_the_first_time(tmp_path, name, seed):
    draw, path = random.Random(seed), tmp_path / "log.jsonl"
    whole = log_of(name, draw, 30)
    cuts = sorted(draw.sample(range(300, len(whole)), 4))  # nearly always within a line
    cuts[1] = whole.index(b"\n", cuts[1]) + draw.randrange(2)
    grown = [whole[:cut] for cut in (*cuts, None)]
    for step, text in enumerate([*grown, edited(whole, draw), whole, edited(whole, draw) + whole]):
        path.write_bytes(text)
        assert read(name, path, tmp_path / "kept") == read(name, path, tmp_path / f"new-{step}")


@pytest.mark.parametrize("name", FORMATS)
def test_like_lines_read_together_as_they_do_one_by_one(tmp_path, name):
    (path := tmp_path / "log.jsonl").write_bytes(log_of(name, random.Random(1), 400))
    together = read(name, path, tmp_path / "together")
    with mock.patch.object(folding, "_FEWEST", 10**9):
        assert read(name, path, tmp_path / "alone") == together
    assert len(together[0]) > 200


def counting(name):
    return mock.patch.object(records, name, wraps=getattr(records, name))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", FORMATS)
def test_only_the_new_lines_are_parsed(tmp_path, name, pack):
    lines = log_of(name, random.Random(2), 20).splitlines(keepends=True)
    (path := tmp_path / "log.jsonl").write_bytes(pack(b"".join(lines)))
    read(name, path, tmp_path / "kept")
    path.write_bytes(pack(b"".join([*lines, lines[0], b'{"half'])))
    with counting("_line") as parsed:
        _, faults, *_ = read(name, path, tmp_path / "kept")
    numbers = [call.args[1] for call in parsed.call_args_list]
    assert numbers == [len(lines) + 1, len(lines) + 2]
    assert f"line {len(lines) + 2}" in [fault.place for fault in faults]


def test_calls_without_an_id_or_a_time_take_new_ids_as_the_file_grows(tmp_path):
    line, path = json.dumps(chat(None, prompt_tokens=5, completion_tokens=1)), tmp_path / "log"
    for count in (1, 2):
        path.write_text(f"{line}\n" * count)
        found = read("responses", path, tmp_path / "kept")
        assert found == read("responses", path, tmp_path / f"new-{count}")
        assert len(found[0]) == count


@pytest.mark.parametrize("name", ["litellm pages", "mapped running totals", "otel"])
def test_only_the_new_one_of_files_that_are_read_together_is_parsed(tmp_path, name):
    (logs := tmp_path / "logs").mkdir()
    draw = random.Random(4)
    lines = [json.dumps(line) for n in range(9) for line in FORMATS[name][0](draw, n)]
    for number in range(3):  # a trace lies in several, and none ends its last line
        (logs / f"{number}.json").write_text("\n".join(lines[number::3][: 1 if number else 9]))
        with counting("_line") as parsed:
            found = read(name, logs, tmp_path / "kept")
        assert found == read(name, logs, tmp_path / f"new-{number}") and found[0]
    assert "sources/s/1.json" not in {call.args[0].ref for call in parsed.call_args_list}


@pytest.fixture
def on_two_cores(monkeypatch):
    """Return a function after which even small logs are spread, and the jobs that then were."""

    def spreading(jobs, processes):
        for job, result in zip(jobs, workers.spread(jobs, processes), strict=True):
            sent.extend([result is not job] * (len(jobs) > 1))
            yield result

    def start(worth):
        monkeypatch.setattr(records, "_PIECE_BYTES", 1500)
        monkeypatch.setattr(workers, "cores", lambda: 2)
        for module in (records, parsing):
            monkeypatch.setattr(module, "WORTH_A_PROCESS", worth)
            monkeypatch.setattr(module, "cores", lambda: 2)
            monkeypatch.setattr(module, "spread", spreading)
        return sent

    sent = []
    return start


@pytest.mark.integration
@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"litellm pages"}))
def test_a_large_log_reads_on_several_cores_as_on_one(tmp_path, on_two_cores, name):
    whole, path = log_of(name, random.Random(5), 400), tmp_path / "log.jsonl"
    lines = whole.splitlines(keepends=True)
    deep = b'{"a":' * 200 + b"1" + b"}" * 200 + b"\n"
    texts = [whole[: len(whole) // 3], whole + b"torn\r" * 1200 + whole, b"".join([*lines, deep])]

    def each(cache):
        for step, text in enumerate(texts):
            path.write_bytes(text)
            yield read(name, path, tmp_path / cache(step))

    alone, sent = list(each(str)), on_two_cores(100)
    assert list(each(lambda _: "kept")) == alone
    assert len(sent) > 10 and all(sent)
    assert len(alone[1][0]) > 200, alone[1][1][-1]
    assert "nest" in str(alone[2][1][-1])


@pytest.mark.integration
def test_many_new_logs_read_on_several_cores_as_on_one(tmp_path, on_two_cores):
    (logs := tmp_path / "logs").mkdir()
    for day in range(9):
        (logs / f"{day}.jsonl").write_bytes(log_of("responses", random.Random(day), 30))
    (logs / "4.jsonl").write_text("no JSON\n")
    alone = read("responses", logs, tmp_path / "alone")
    sent = on_two_cores(max(path.stat().st_size for path in logs.iterdir()))
    assert read("responses", logs, tmp_path / "kept") == alone and sent == [True] * 9
    with (logs / "8.jsonl").open("a") as log:
        print(json.dumps(chat("new", prompt_tokens=5, completion_tokens=1)), file=log)
    with counting("_line") as parsed:
        grown = read("responses", logs, tmp_path / "kept")
    assert len(grown[0]) == len(alone[0]) + 1
    assert len([call for call in parsed.call_args_list if call.args[0].name == "8.jsonl"]) == 1


@pytest.mark.parametrize("name", ["responses", "litellm", "mapped"])
def test_the_rules_run_for_each_kind_of_line_and_not_for_each_line(tmp_path, name):
    draw = random.Random(3)
    kinds = [draw.random() for _ in range(25)]
    lines = [
        line
        for k in kinds
        for n in range(1, 81)
        for line in FORMATS[name][0](random.Random(k), n)[:1]
    ]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with mock.patch.object(
        records.Record, "__init__", autospec=True, side_effect=records.Record.__init__
    ) as made:  # one for each line, and one for each run of a rule
        read(name, path, tmp_path / "kept")
    assert len(lines) < made.call_count < len(lines) * 1.1
