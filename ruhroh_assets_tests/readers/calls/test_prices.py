"""Synthetic logs of calls, where something beside the usage changes the price or its coverage."""

import json

import pyarrow as pa
import pytest

from ruhroh_assets.prices.price_list import RateBook
from ruhroh_assets.prices.usage import price_usage
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets_tests.readers.call_logs import calls, chat, message, otlp, read, span, write

TIME = {"created": 1793613600}
CHAT = chat(prompt_tokens=100_000, completion_tokens=1000) | TIME | {"model": "gpt-4o"}
CLAUDE = TIME | message(input_tokens=100_000, output_tokens=1000)
WRITES = CLAUDE | {"usage": CLAUDE["usage"] | {"cache_creation_input_tokens": 100_000}}
SEARCHES = CLAUDE | {"usage": CLAUDE["usage"] | {"server_tool_use": {"web_search_requests": 10}}}
MODEL = "gen_ai.request.model"
NO_READS = {"gen_ai.usage.cache_read.input_tokens": 0}


def figure(reading, **columns):
    spans = reading.table(Span)
    for name, value in columns.items():
        spans = spans.set_column(spans.schema.get_field_index(name), name, pa.array([value]))
    part = price_usage(reading.table(Run), spans, RateBook()).parts.to_pylist()[0]
    return part["cost"], part["coverage"]


def traced(attributes, **more):
    step = span(1, tokens=(100_000, 1000), **{MODEL: "gpt-4o"} | attributes | more)
    return otlp(step | {"startTimeUnixNano": str(TIME["created"] * 10**9)})


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ({"response": {"usage": {"inputTokens": 9}}}, "response.usage.inputTokens"),
        ({"type": "llm_call", "usage": {"seconds": "9"}}, "usage.seconds"),
        ({"meta": {"billed_units": {"search_units": 1}}}, "meta.billed_units.search_units"),
        ({"model": "m", "eval_count": 9}, "eval_count"),
        ({"error": "cut off", "minimax": [{"tokens_in": 9}]}, "minimax.tokens_in"),
        ({"msg": '{"output_tokens": 9}'}, "msg.output_tokens"),
        ({"request": {"max_tokens": 9}, "memory_usage": 9, "input_tokens": 0, "token": "7"}, None),
    ],
)
def test_a_skipped_line_with_usage_is_named(tmp_path, line, name):
    faults = read(write(tmp_path, [CHAT, line]), "responses").faults
    problem = f"has usage in no known shape (such as {name}) on 1 line"
    expected = [("line 2", problem, "coverage")] if name else []
    assert [(fault.place, fault.problem, fault.check) for fault in faults] == expected


@pytest.mark.parametrize(
    ("asked", "response", "expected"),
    [
        ({"service_tier": "priority"}, CHAT, ("0.442", "complete")),
        ({"service_tier": "priority"}, CHAT | {"service_tier": "default"}, ("0.26", "complete")),
        ({"inference_geo": "us"}, CLAUDE, ("0.3465", "complete")),
        ({"url": "https://eu.api.openai.com/v1"}, CHAT, ("0.26", "partial")),
        ({"cache_control": {"ttl": "1h"}}, WRITES, ("0.69", "partial")),
        ({}, WRITES, ("0.69", "complete")),
        ({}, CHAT | {"system_fingerprint": "fp_ollama"}, (None, "partial")),
    ],
)
def test_the_request_counts_where_the_response_is_silent(tmp_path, asked, response, expected):
    assert figure(read(write(tmp_path, [{"request": asked, "response": response}]))) == expected


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, ("0.26", "unknown")),
        (NO_READS, ("0.26", "complete")),
        ({"output.value": json.dumps(CHAT | {"service_tier": "priority"})}, ("0.442", "complete")),
        ({"output.value": json.dumps(SEARCHES), MODEL: CLAUDE["model"]}, ("0.415", "complete")),
        (
            {"ai.response.providerMetadata": '{"openai": {"cachedPromptTokens": 90000}}'},
            ("0.1475", "complete"),
        ),
        (
            NO_READS | {"ai.response.providerMetadata": '{"x": {"cacheCreationInputTokens": 9}}'},
            ("0.26", "partial"),
        ),
        (NO_READS | {"langfuse.observation.usage_details": '{"input": 9}'}, ("0.26", "partial")),
        (NO_READS | {"gen_ai.output.type": "speech"}, ("0.26", "partial")),
        (NO_READS | {"aws.bedrock.guardrail.id": "g"}, ("0.26", "partial")),
        ({MODEL: "gpt-4o-search-preview"}, ("0.26", "partial")),
        ({MODEL: "gpt-oss-120b", "server.address": "localhost"}, (None, "partial")),
    ],
)
def test_what_a_span_costs(tmp_path, attributes, expected):
    assert figure(read(write(tmp_path, [traced(attributes)]))) == expected


def test_a_source_can_declare_that_nothing_was_cached(tmp_path):
    assert figure(read(write(tmp_path, [traced({})]), uncached=True)) == ("0.26", "complete")


def test_calls_too_small_to_cache_are_not_doubted_for_their_sum(tmp_path):
    small = [span(n, parent=1, tokens=(900, 9)) for n in (2, 3)]
    trace = otlp(span(1, operation="invoke_agent", tokens=(1800, 18)), *small)
    spans = read(write(tmp_path, [trace])).table(Span).to_pylist()
    assert [row["unknown_usage"] for row in spans if row["kind"] == "inference"] == [None, None]


def test_a_search_model_lacks_its_fee_whichever_reader_gave_it(tmp_path):
    reading = read(write(tmp_path, [CHAT]))
    assert figure(reading, model="gpt-4o-search-preview") == ("0.26", "partial")


CLAUDE_ON_AWS = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
BEDROCK_MESSAGE = CLAUDE | {"id": "msg_bdrk_1", "model": "claude-sonnet-4-5-20250929"}
CONVERSE = {"stopReason": "end_turn", "usage": {"inputTokens": 100_000, "outputTokens": 1000}}


def converse(**usage):
    return CONVERSE | {"usage": CONVERSE["usage"] | usage}


@pytest.mark.parametrize(
    ("model", "response", "expected"),
    [
        # A regional profile costs a tenth more than the vendor's 3 and 15 USD per million.
        (CLAUDE_ON_AWS, BEDROCK_MESSAGE, ("0.3465", "complete")),
        (CLAUDE_ON_AWS.replace("us.", "global."), BEDROCK_MESSAGE, ("0.315", "complete")),
        (None, BEDROCK_MESSAGE, ("0.315", "partial")),
        (CLAUDE_ON_AWS, CONVERSE, ("0.3465", "complete")),
        (f"arn:aws:bedrock:us-east-1:1:x/{CLAUDE_ON_AWS}", CONVERSE, ("0.3465", "complete")),
        (
            CLAUDE_ON_AWS,
            converse(cacheReadInputTokens=50_000, cacheReadInputTokenCount=50_000),
            ("0.363", "complete"),
        ),
        (CLAUDE_ON_AWS, converse(newUnits=9), ("0.3465", "partial")),
        (CLAUDE_ON_AWS, CONVERSE | {"trace": {"guardrail": {"a": 1}}}, ("0.3465", "partial")),
        (CLAUDE_ON_AWS, CONVERSE | {"serviceTier": {"type": "reserved"}}, (None, "partial")),
        (CLAUDE_ON_AWS, CONVERSE | {"serviceTier": {"type": "default"}}, ("0.3465", "complete")),
        (
            CLAUDE_ON_AWS,
            CONVERSE | {"performanceConfig": {"latency": "optimized"}},
            (None, "partial"),
        ),
    ],
)
def test_what_a_bedrock_call_costs(tmp_path, model, response, expected):
    line = TIME | {"modelId": model, "response": response}
    assert figure(read(write(tmp_path, [line]))) == expected


def test_a_converse_stream_states_its_cache_lifetimes_at_the_end(tmp_path):
    details = [{"ttl": "1h", "inputTokens": 30}, {"ttl": "5m", "inputTokens": 20}]
    usage = converse(cacheWriteInputTokens=50, cacheDetails=details, totalTokens=101_050)["usage"]
    end = {"metadata": {"usage": usage, "metrics": {"latencyMs": 9}}}
    [call] = calls(read(write(tmp_path, [{"messageStop": {"stopReason": "end_turn"}}, end])))
    names = ("input_tokens", "cache_write_tokens", "cache_write_1h_tokens", "unknown_usage")
    assert [call[name] for name in names] == [100_050, 50, 30, None]


OLLAMA = {"model": "gpt-oss", "created_at": "2026-07-01T00:00:00.123456789Z", "done": False}
OLLAMA_END = OLLAMA | {"done": True, "prompt_eval_count": 12, "eval_count": 3}
LLAMA = {"tokens_evaluated": 12, "tokens_predicted": 1, "stop": False}
LLAMA_END = LLAMA | {"tokens_predicted": 3, "stop": True, "model": "m", "timings": {"cache_n": 5}}
LLAMA_CHAT = chat(prompt_tokens=12, completion_tokens=3) | {"system_fingerprint": "b9222-0a1b2c3"}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([OLLAMA, OLLAMA, OLLAMA_END | {"prompt_eval_cached_count": 5}], [(12, 5, 3)]),
        ([OLLAMA_END, OLLAMA_END], [(12, None, 3)] * 2),
        ([OLLAMA_END, OLLAMA], [(12, None, 3), (None, None, None)]),
        ([LLAMA, LLAMA_END], [(12, 5, 3)]),
        ([LLAMA_CHAT], [(12, None, 3)]),
    ],
)
def test_a_local_servers_calls_are_counted_and_have_no_hosts_rates(tmp_path, lines, expected):
    found = calls(read(write(tmp_path, lines)))
    names = ("input_tokens", "cached_input_tokens", "output_tokens")
    assert [tuple(call[name] for name in names) for call in found] == expected
    assert {call["provider"] for call in found} == {"local"}


def langfuse(details, **more):
    named = {"type": "generation", "model.name": "gpt-4o", "usage_details": json.dumps(details)}
    attributes = {f"langfuse.observation.{key}": value for key, value in (named | more).items()}
    step = span(1, operation=None, **attributes)
    return otlp(step | {"startTimeUnixNano": str(TIME["created"] * 10**9)})


PLAIN = {"input": 100_000, "output": 1000, "input_cache_read": 0}
CACHED = {"input": 10_000, "output": 900, "input_cache_read": 90_000, "output_reasoning": 100}


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (langfuse(PLAIN), ("0.26", "complete")),
        (langfuse(CACHED), ("0.1475", "complete")),
        (langfuse(CACHED | {"total": 101_000}), ("0.1475", "complete")),
        (langfuse(PLAIN | {"input_cache_read": 90_000, "total": 101_000}), ("0.1475", "complete")),
        (
            langfuse(CHAT["usage"] | {"prompt_tokens_details": {"cached_tokens": 90_000}}),
            ("0.1475", "complete"),
        ),
        (langfuse(PLAIN | {"input_new": 9}), ("0.26", "partial")),
        (langfuse({"input": 100_000, "output": 1000}), ("0.26", "unknown")),
        (
            langfuse(PLAIN, **{"model.parameters": '{"service_tier": "priority"}'}),
            ("0.442", "complete"),
        ),
    ],
)
def test_what_a_langfuse_generation_costs(tmp_path, trace, expected):
    assert figure(read(write(tmp_path, [trace]))) == expected


def test_the_ai_sdks_input_count_may_leave_claudes_cache_out(tmp_path):
    usage = CLAUDE["usage"] | {"cache_read_input_tokens": 50_000}
    attributes = {
        MODEL: CLAUDE["model"],
        "gen_ai.system": "anthropic.messages",
        "ai.usage.cachedInputTokens": 50_000,
        "ai.response.providerMetadata": json.dumps({"anthropic": {"usage": usage}}),
    }
    assert figure(read(write(tmp_path, [traced(attributes)]))) == ("0.33", "complete")
