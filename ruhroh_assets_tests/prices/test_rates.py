from datetime import UTC, datetime
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.prices.price_list import canonical_model, listed_rates
from ruhroh_assets.prices.rates import price_usage
from ruhroh_assets.prices.table import parse_rates
from ruhroh_assets.technical.runs import Consumption

TABLE = {"in": 2, "cachedIn": 0.2, "cacheWrite5m": 2.5, "cacheWrite1h": 4, "out": 10}


def rates(entry):
    return parse_rates(entry, "prices.json", "model")


def used(tokens_in, tokens_out, **parts):
    return Consumption(
        file="calls.jsonl", input_tokens=tokens_in, output_tokens=tokens_out, **parts
    )


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        (used(10_000, 500, cached_input_tokens=8_000), "0.0106"),
        (used(1_000, 2_000, reasoning_tokens=1_800), "0.022"),
        (used(10_500, 100, cache_write_tokens=10_000, cache_write_1h_tokens=6_000), "0.036"),
    ],
)
def test_each_token_is_priced_once(usage, cost):
    assert price_usage(usage, rates(TABLE)) == Decimal(cost)


def test_unknown_is_not_zero():
    assert price_usage(used(1, 1), rates({"in": 0, "out": 0})) == 0
    assert price_usage(used(1, 1), rates({"in": 2})) is None
    assert price_usage(used(1, None), rates(TABLE)) is None
    assert price_usage(used(1, 1, cached_input_tokens=2), rates(TABLE)) is None


def test_the_mean_prompt_chooses_the_tier():
    tiered = rates({"in": 1, "above": {"500000": {"in": 2}}})
    costs = [price_usage(used(1_000_000, 0), tiered, calls=calls) for calls in (1, 2, None)]
    assert costs == [2, 1, 1]
    assert rates(tiered.as_json()) == tiered


@pytest.mark.parametrize("entry", [3, {"input": 1}, {"in": -1}, {"in": True}, {"above": {"x": {}}}])
def test_bad_rates_are_refused(entry):
    with pytest.raises(InputError, match=r"prices\.json, model"):
        rates(entry)


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gemini-2.5-pro", "gpt-4o"])
@pytest.mark.parametrize("prompt", [200_000, 200_001])
def test_listed_rates_agree_with_the_library(model, prompt):
    at = datetime(2026, 1, 5, tzinfo=UTC)
    usage = Usage(input_tokens=prompt, cache_read_tokens=900, output_tokens=70)
    ours = price_usage(used(prompt, 70, cached_input_tokens=900), listed_rates(model, at=at))
    assert ours == calc_price(usage, model, genai_request_timestamp=at).total_price


def test_price_tiers():
    name = "claude-sonnet-4-5"
    assert listed_rates(name, tier="batch").output * 2 == listed_rates(name).output
    assert listed_rates(name, tier="flex") is None


def test_names():
    assert canonical_model("Claude Opus 4.8") == ("anthropic", "claude-opus-4-8")
    assert canonical_model("openai/gpt-4o-2024-08-06") == ("openai", "gpt-4o")
    assert canonical_model("my-own-model") is None
