"""Synthetic responses, priced as a log and one by one. The two ways must agree."""

import json
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import show_cost
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.prices.call_cost import response_cost
from ruhroh_assets.prices.price_list import RateBook, kept_document, listed_quote, parse_kept
from ruhroh_assets.prices.rates import Item, parse_table
from ruhroh_assets.prices.usage import price_usage, total_of
from ruhroh_assets.readers.registry import readers_of
from ruhroh_assets.technical.model_usage import ModelUsage, unknown_fields, usage_columns
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets.technical.usage_shapes import Tokens
from ruhroh_assets_tests.prices.usage import RATES, call, costs, priced, run, tables
from ruhroh_assets_tests.readers.run_sources import read_source

AT = datetime(2026, 12, 1, 12, tzinfo=UTC)
EXTRAS = {"webSearch": 0.01, "fileSearch": 0.002, "audioIn": 30, "audioOut": 60, "cachedAudioIn": 3}
TABLE = {"m": RATES | EXTRAS | {"regions": {"us": 1.1}}, "big": {"in": 20, "out": 100}}
SIDES = {"input_tokens": 1_000, "output_tokens": 100}  # 0.003 at the rates of `m`
CHAT_SIDES = {"prompt_tokens": 1_000, "completion_tokens": 100}


def message(**usage):
    return "anthropic", {"id": "r", "type": "message", "model": "m", "usage": SIDES | usage}


def chat(**usage):
    return "openai_chat", {"id": "r", "choices": [], "model": "m", "usage": CHAT_SIDES | usage}


def response(**usage):
    return "openai_responses", {
        "id": "r",
        "object": "response",
        "model": "m",
        "usage": SIDES | usage,
    }


def gemini(**usage):
    sides = {"promptTokenCount": 1_000, "candidatesTokenCount": 100}
    return "gemini", {"responseId": "r", "modelVersion": "m", "usageMetadata": sides | usage}


def around(case, **fields):
    return case[0], case[1] | fields


def step(kind, **fields):
    return {"type": kind} | SIDES | fields


def medium(name, count):
    return [{"modality": name, "tokenCount": count}]


def both_ways(shape, body, table=TABLE):
    book = RateBook(parse_table(table, "prices")) if table else RateBook()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log.jsonl")).write_text(json.dumps(body | {"ts": AT.isoformat()}))
        reading = read_source(readers_of("calls")["responses"], path)
    assert not [fault for fault in reading.faults if fault.check != "coverage"]
    totals, coverage = total_of(price_usage(to_table(Run), reading.table(Span), book).unattached)
    single = response_cost(shape, body, book, AT)
    assert (single.usd, single.coverage) == (totals.get("USD"), coverage)
    return single


SEARCH = {"type": "web_search_call", "action": {"type": "search"}}
GROUNDED = [{"groundingMetadata": {"webSearchQueries": ["a", "b"]}}]
FULL = {
    "searches": (
        message(server_tool_use={"web_search_requests": 10, "web_fetch_requests": 2}),
        "0.103",
    ),
    "region": (message(inference_geo="us", server_tool_use={"web_search_requests": 1}), "0.0133"),
    "anywhere": (
        message(inference_geo="not_available", cache_creation={}, speed="standard"),
        "0.003",
    ),
    "advisor": (
        message(iterations=[step("message"), step("advisor_message", model="big")]),
        "0.033",
    ),
    "compaction": (message(iterations=[step("compaction"), step("message")]), "0.006"),
    "fallback": (
        message(iterations=[step("message", model="big"), step("fallback_message", model="m")]),
        "0.033",
    ),
    "audio": (
        chat(
            prompt_tokens_details={"audio_tokens": 500},
            completion_tokens_details={"audio_tokens": 50, "rejected_prediction_tokens": 5},
        ),
        "0.0195",
    ),
    "images": (chat(prompt_tokens_details={"image_tokens": 500}, queue_time=0.1), "0.003"),
    "gateway": (chat(cost=1, is_byok=False, cost_details={"upstream_inference_cost": 1}), "0.003"),
    "tools": (
        around(
            response(input_tokens_details={"cached_tokens": 0}, output_tokens_details={}),
            output=[SEARCH, SEARCH, {"type": "file_search_call"}, {"type": "function_call"}],
        ),
        "0.025",
    ),
    "billable": (
        around(response(), output=[SEARCH], tool_usage={"web_search": {"num_requests": 3}}),
        "0.033",
    ),
    "cached audio": (
        gemini(
            cachedContentTokenCount=200,
            promptTokensDetails=medium("AUDIO", 500) + medium("TEXT", 500),
            cacheTokensDetails=medium("AUDIO", 200),
            trafficType="ON_DEMAND",
        ),
        "0.0116",
    ),
    "grounding": (around(gemini(), candidates=GROUNDED), "0.023"),
}


@pytest.mark.parametrize("name", FULL)
def test_what_is_charged_beside_text_is_priced(name):
    case, usd = FULL[name]
    assert (cost := both_ways(*case)).coverage == "complete", cost.reasons
    assert cost.usd == Decimal(usd)


HALF_DAY = {"cache_write_tokens": 10, "cache_write_tokens_details": {"ttl_12h_tokens": 10}}
DECLINED = [step("message", model="big", output_tokens=0), step("fallback_message", model="m")]


@pytest.mark.parametrize(
    ("case", "coverage", "named"),
    [
        (message(server_tool_use={"code_execution_requests": 1}), "partial", "code_execution"),
        (message(inference_geo="moon"), "partial", "`moon`"),
        (message(iterations=[step("critic")]), "partial", "iterations.type"),
        (message(iterations=[step("message"), step("message")]), "partial", "`iterations`"),
        (message(iterations=[step("advisor_message", model="nobody")]), "partial", "`nobody`"),
        (message(iterations=DECLINED), "partial", "iterations.declined"),
        (message(total_tokens=5_000), "partial", "total_tokens"),
        (message(speed="fast", service_tier="priority"), "partial", "no price"),
        (around(message(), container={"id": "c"}), "partial", "container"),
        (around(message(output_tokens=0), stop_reason="refusal"), "unknown", "refusal"),
        (around(response(), service_tier="new-lane"), "partial", "no price"),
        (around(response(), output=[{"type": "image_generation_call"}]), "partial", "image_gen"),
        (response(input_tokens_details=HALF_DAY), "partial", "ttl_12h_tokens"),
        (chat(completion_tokens_details={"image_tokens": 10}), "partial", "`imageOut`"),
        (chat(cost=0.15, is_byok=True), "partial", "is_byok"),
        (chat(cost=0.15, cost_details={"upstream_inference_cost": 3}), "partial", "is_byok"),
        (chat(tokens_cached=800), "unknown", "tokens_cached"),
        (gemini(trafficType="PROVISIONED_THROUGHPUT"), "partial", "no price"),
        (gemini(promptTokensDetails=medium("SCENT", 5)), "partial", "modality"),
    ],
)
def test_what_has_no_rate_is_named(case, coverage, named):
    cost = both_ways(*case)
    assert cost.coverage == coverage
    assert named in " ".join(cost.reasons)


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item)


@pytest.mark.integration
@pytest.mark.parametrize("name", FULL)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    key=st.text(max_size=8).map("new{}".format),
    number=st.integers(1, 10**6) | st.floats(1e-6, 1e6) | st.integers(-9, -1),
    wrap=st.sampled_from([lambda n: n, str, lambda n: {"n": n}, lambda n: [{"n": n}]]),
)
def test_an_unknown_number_anywhere_in_usage_is_never_complete(name, key, number, wrap):
    (shape, body), _ = FULL[name]
    holder = "usageMetadata" if shape == "gemini" else "usage"
    for place in range(len(list(objects_in(body[holder])))):
        changed = json.loads(json.dumps(body))
        list(objects_in(changed[holder]))[place][key] = wrap(number)
        cost = both_ways(shape, changed)
        assert cost.coverage != "complete"
        assert cost.unknown


def test_an_empty_field_is_no_usage_and_private_text_is_no_name():
    usage = {"a": 0, "b": None, "c": "0.0", "d": {"e": False}, "f": [{"g": 1}], "to Ann": 2, "h": 3}
    assert unknown_fields(usage, {"h"}) == ("?", "f.g")


def test_the_list_has_rates_for_audio_searches_regions_and_new_tiers():
    audio = chat(
        prompt_tokens_details={"audio_tokens": 1_000},
        completion_tokens_details={"audio_tokens": 100},
    )
    pinned = message(inference_geo="us", server_tool_use={"web_search_requests": 1})
    cases = {
        "0.0384": around(audio, model="gpt-audio"),
        "0.01825": around(pinned, model="claude-opus-4-6"),
        "0.036": around(response(), model="gpt-6.2-astra", service_tier="ultrafast"),
        "0.036125": around(gemini(), modelVersion="gemini-2.5-pro", candidates=GROUNDED),
    }
    for usd, case in cases.items():
        cost = both_ways(*case, table=None)
        assert (cost.usd, cost.coverage) == (Decimal(usd), "complete")


@pytest.mark.integration
def test_pricing_a_response_loads_no_table_library():
    code = "import sys, ruhroh_assets.prices.call_cost; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"pandas", "dagster", "pyarrow"} & set(loaded.stdout.split())


def figure(result):
    return tuple(result.runs.to_pylist()[0][name] for name in ("cost", "coverage"))


def test_each_model_of_a_run_pays_its_own_rates():
    tokens = Tokens(1_000, 0, output_tokens=100, total_tokens=1_100)
    both = usage_columns([ModelUsage(tokens), ModelUsage(tokens, "big")])
    columns = both.tokens.reported() | {"usage_by_model": both.usage_by_model}
    result = priced(run(2_000, 200, **columns), call(10, 10, **columns), table=TABLE)
    assert figure(result) == ("0.033", "complete")
    assert result.wholes["cost"].to_pylist() == ["0.033"] * 4


def test_what_a_run_does_not_understand_outlasts_its_calls():
    result = priced(run(1_000, 100, unknown_usage="gpu_seconds"), call(1_000, 100, "r"))
    assert figure(result) == ("0.003", "partial")


def test_a_run_without_a_cache_count_is_no_lower_bound():
    cacheless = run(1_000, 100, cached_input_tokens=None)
    totals, coverage = total_of(priced(cacheless, run(1, 1, "other", model="nobody")).runs)
    assert show_cost(totals, coverage) == "0.00300 USD (may be too high)"
    assert figure(priced(cacheless, table={"m": {"in": 2, "out": 10}})) == ("0.003", "complete")


@pytest.mark.parametrize(("given", "coverage"), [(1_000, "complete"), (9_000, "partial")])
def test_summed_calls_that_may_hold_a_long_prompt_are_a_lower_bound(given, coverage):
    table = {"m": RATES | {"above": {"2000": {"in": 4, "out": 20}}}}
    cost, covered = figure(priced(run(given, 0, model_calls=2), table=table))
    assert (Decimal(cost), covered) == (Decimal(given * 2).scaleb(-6), coverage)


def test_undated_usage_is_not_complete_at_rates_that_have_changed():
    rows = run(10, 10, model="o3"), run(10, 10, "b", "2026-01-01T00:00Z", model="o3")
    result = price_usage(*tables(rows), RateBook())
    assert result.runs["coverage"].to_pylist() == ["unknown", "complete"]


def test_a_new_rate_leaves_earlier_days_alone():
    table = {"m": [{"from": "2026-07-01", "in": 1, "out": 0}, {"in": 2, "out": 0}]}
    rows = [call(10**6, 0, at=at) for at in ("2026-06-30T23:59Z", "2026-07-01T00:00Z")]
    assert costs(*rows, table=table) == ["2", "1"]
    for row in rows:
        row.model = "gpt-5"
    assert costs(*rows, table={"gpt-5": table["m"][0]}) == ["1.25", "1"]


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"from": "July", "in": 1}, "is not a date"),
        ([{"in": 1}, {"in": 2}], "two sets of rates"),
        ({"in": 1, "regions": {"us": "more"}}, "regions to factors"),
        ([], "has no rates"),
    ],
)
def test_a_bad_entry_is_refused(entry, problem):
    with pytest.raises(InputError) as error:
        parse_table({"m": entry}, "prices")
    assert problem in error.value.faults[0].problem


def test_rates_kept_in_the_first_format_open_without_their_loose_matches():
    rates = {"in": "1", "cachedIn": "0.1", "cacheWrite5m": "1.25", "cacheWrite1h": "2", "out": "5"}
    entry = {"source": "old", "matched": "anthropic/claude-haiku-4-5", "days": ["2026-12-01"]}
    kept_rates = {
        "claude-haiku-4-5": rates,
        "claude-haiku-4-5-max": rates,
        "claude-haiku-4-5-20251001": rates | {"in": "7"},
    }
    quotes = [entry | {"model": name, "rates": kept} for name, kept in kept_rates.items()]
    kept = parse_kept({"version": "ruhroh_assets_kept_rates_v1", "quotes": quotes}, "rates")
    same, loose, other = (kept[Item(name), date(2026, 12, 1)] for name in kept_rates)
    assert same.rates == listed_quote(Item("claude-haiku-4-5"), date(2026, 12, 1)).rates
    assert (loose.rates, loose.near) == (None, "anthropic/claude-haiku-4-5")
    assert other.rates.input == 7
    assert parse_kept(kept_document(kept), "rates") == kept
