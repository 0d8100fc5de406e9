"""`run` and `price` on synthetic logs of calls: the first time, after one more line, and at scale.

python benchmarks/calls.py [ROW...]      of plain, mixed, litellm, mapped, large, daily and windows
"""

import json
import random
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import PROGRAM, Cost, measure

CALLS, MANY, DAYS = 200_000, 2_000_000, 365
START = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
GPT = ("gpt-5", "gpt-5-mini", "gpt-4.1")
CLAUDE = ("claude-sonnet-4-6", "claude-haiku-4-5")
FIELDS = {
    "id": "call_id",
    "model": "model",
    "started_at": "timestamp",
    "cost": "cost_usd",
    "input_tokens": "tokens.in",
    "cached_input_tokens": "tokens.cached",
    "output_tokens": "tokens.out",
}
# Selects each daily window's calls and hashes them, as a run does to see which have changed.
WINDOWS = """
import gc, sys
from pathlib import Path
from ruhroh_assets.cli import GC_THRESHOLD
from ruhroh_assets.sources.runs import call_files
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
gc.set_threshold(GC_THRESHOLD)
sources = Sources(Study.open(Path(sys.argv[1])))
sizes = [len(call_files.load(sources, window).spans) for window in sources.windows.values()]
print(len(sizes), sum(sizes))
"""

Line = Callable[[int, int, random.Random], tuple[dict, int]]  # a record, and its tokens


def plain(number: int, second: int, draw: random.Random) -> tuple[dict, int]:
    """Return one of OpenAI's responses, with no more than its usual fields."""
    given = 1000 + number % 977
    usage = {"prompt_tokens": given, "completion_tokens": 200, "total_tokens": given + 200}
    message = {"role": "assistant", "content": "x" * 200}
    return {
        "id": f"chatcmpl-{number:024}",
        "object": "chat.completion",
        "created": second,
        "model": "gpt-5",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": usage,
    }, given + 200


def counts(draw: random.Random) -> tuple[int, int, int, int]:
    """Return the input, its cached part, the output, and its reasoning."""
    given, output = draw.randrange(200, 90_000), draw.randrange(5, 4000)
    return given, draw.choice([0, draw.randrange(given)]), output, draw.choice([0, output // 2])


def chat_usage(draw: random.Random) -> dict:
    given, cached, output, thought = counts(draw)
    return {
        "prompt_tokens": given,
        "completion_tokens": output,
        "total_tokens": given + output,
        "prompt_tokens_details": {"cached_tokens": cached, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": thought, "audio_tokens": 0},
    }


def stamp(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat()


def mixed(number: int, second: int, draw: random.Random) -> tuple[dict, int]:
    """Return a response of one of three providers and six models, wrapped with its request."""
    text, (given, cached, output, thought) = "word " * draw.randrange(1, 60), counts(draw)
    tokens, provider = given + output, draw.random()
    if provider < 0.5:
        message = {"role": "assistant", "content": text, "refusal": None, "annotations": []}
        if draw.random() < 0.3:
            tool = {"name": "read", "arguments": json.dumps({"path": text})}
            message |= {"content": None, "tool_calls": [{"id": f"call_{number}", "function": tool}]}
        response = plain(number, second, draw)[0] | {
            "model": draw.choice(GPT),
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": (usage := chat_usage(draw)),
            "service_tier": "default",
            "system_fingerprint": f"fp_{draw.randrange(9)}",
        }
        tokens = usage["total_tokens"]
    elif provider < 0.85:
        written = draw.choice([0, (given - cached) // 2])
        usage = {
            "input_tokens": given - cached - written,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": cached,
            "cache_creation": {
                "ephemeral_5m_input_tokens": written,
                "ephemeral_1h_input_tokens": 0,
            },
            "output_tokens": output,
            "service_tier": "standard",
        }
        response = {"id": f"msg_{number:024}", "type": "message", "model": draw.choice(CLAUDE)}
        response |= {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        response["usage"] = usage
    else:
        usage = {"promptTokenCount": given, "candidatesTokenCount": output - thought}
        usage |= {"thoughtsTokenCount": thought, "totalTokenCount": tokens}
        usage["promptTokensDetails"] = [{"modality": "TEXT", "tokenCount": given}]
        candidate = {"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}
        response = {"candidates": [candidate], "usageMetadata": usage}
        response |= {"modelVersion": "gemini-2.5-pro", "responseId": f"g{number}"}
    turns = [{"role": "user", "content": "a question"}] * draw.randrange(1, 6)
    return {
        "timestamp": stamp(second),
        "request_id": f"req_{number}",
        "latency_ms": round(draw.random() * 9000, 1),
        "request": {"messages": turns, "stream": False},
        "response": response,
    }, tokens


def litellm(number: int, second: int, draw: random.Random) -> tuple[dict, int]:
    """Return a row of LiteLLM's spend log."""
    usage = chat_usage(draw)
    return {
        "request_id": f"chatcmpl-{number:024}",
        "call_type": "acompletion",
        "spend": round(draw.random() / 10 + 0.001, 7),
        **{name: usage[name] for name in ("prompt_tokens", "completion_tokens", "total_tokens")},
        "startTime": stamp(second),
        "endTime": stamp(second + draw.randrange(30)),
        "model": draw.choice(GPT),
        "custom_llm_provider": "openai",
        "cache_hit": "False",
        "status": "success",
        "metadata": {"user_api_key_alias": f"team-{draw.randrange(20)}", "usage_object": usage},
    }, usage["total_tokens"]


def mapped(number: int, second: int, draw: random.Random) -> tuple[dict, int]:
    """Return a record in a shape of its logger's own."""
    given, cached, output, _ = counts(draw)
    return {
        "call_id": f"call-{number}",
        "timestamp": stamp(second),
        "model": draw.choice(GPT + CLAUDE),
        "prompt": "word " * draw.randrange(1, 60),
        "tokens": {"in": given, "cached": cached, "out": output},
        "cost_usd": round(draw.random() / 10, 6),
    }, given + output


FORMATS: dict[Line, dict] = {
    plain: {"format": "responses"},
    mixed: {"format": "responses"},
    litellm: {"format": "litellm"},
    mapped: {"format": "mapped", "fields": FIELDS, "input_includes_cache": True},
}


def write(folder: Path, line: Line, numbers: range, of: int, daily: bool) -> int:
    """Append these of a year's `of` calls to the logs, and return their tokens."""
    draw, tokens, size = random.Random(numbers.start), 0, -(-of // DAYS)
    for first in range(numbers.start, numbers.stop, size):
        day = min(first // size, DAYS - 1)
        with open(folder / f"{day * daily:03}.jsonl", "a") as log:
            for number in range(first, min(first + size, numbers.stop)):
                second = START + day * 86_400 + number % size * 86_400 // size
                record, used = line(number, second, draw)
                print(json.dumps(record), file=log)
                tokens += used
    return tokens


def figures(cost: Cost) -> str:
    return f"{cost.seconds:.1f} | {cost.wall_seconds:.1f} | {cost.peak_mib:,}"


def rows(line: Line, count: int, daily: bool = False, windows: bool = False) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        study, logs = Path(folder), Path(folder, "logs")
        logs.mkdir()
        settings = {"version": 1, "calls": [{"path": "logs"} | FORMATS[line]]}
        settings |= {"windows": {"every": "day"}} if windows else {}
        (study / "study.yaml").write_text(json.dumps(settings))
        tokens = write(logs, line, range(count), count, daily)
        name = f"{count:,} calls, {line.__name__}, in {DAYS if daily else 1} file{'s' * daily}"
        if windows:
            cost = measure(sys.executable, "-c", WINDOWS, study)
            assert cost.printed.split() == [b"%d" % DAYS, b"%d" % count]
            yield f"| {name}: {DAYS} windows' sources | {figures(cost)} |"
            return
        if line is plain and not daily:
            cost = measure(PROGRAM, "price", logs, "--json")
            priced = json.loads(cost.printed)
            assert (priced["calls"], priced["tokens"]) == (count, tokens)
            yield f"| {name}: `price` | {figures(cost)} |"
        for work, calls in (("`run`", count), ("`run`, one line appended", count + 1)):
            tokens += write(logs, line, range(count, calls), count, daily)
            cost = measure(PROGRAM, "run", study, "--json")
            found = json.loads(cost.printed)["windows"]["all"]["calls"]["unattached"]
            assert (found["calls"], found["tokens"]["total"]) == (calls, tokens)
            yield f"| {name}: {work} | {figures(cost)} |"


ROWS = {
    **{line.__name__: lambda line=line: rows(line, CALLS) for line in FORMATS},
    "large": lambda: rows(plain, MANY),
    "daily": lambda: rows(plain, MANY, daily=True),
    "windows": lambda: rows(plain, MANY, windows=True),
}

if __name__ == "__main__":
    print("| Work | CPU s | Wall s | Peak MiB |\n|---|---|---|---|")
    for chosen in sys.argv[1:] or ROWS:
        for row in ROWS[chosen]():
            print(row, flush=True)
