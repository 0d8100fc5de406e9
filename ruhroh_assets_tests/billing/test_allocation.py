from collections import Counter
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruhroh_assets.billing.amounts import KINDS
from ruhroh_assets.billing.cost_reconciliation import blockers
from ruhroh_assets.billing.shares import sum_by
from ruhroh_assets.billing.usage import TOKEN_TYPES
from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets_tests.billing.bills import DAY, at, call, joined, row, run

# Per million tokens of input and output: 1 and 5 USD, and 3 and 15.
HAIKU, SONNET = "claude-haiku-4-5", "claude-sonnet-4-6"


def tokens(given, output=0, model=HAIKU):
    counts = {"input_tokens": given, "output_tokens": output, "total_tokens": given + output}
    return counts | {"model": model}


def using(name, given, output=0, *, start=100, model=HAIKU, **more):
    """The target is the first letter of the run's name."""
    fields = tokens(given, output, model) | {"token_coverage": "complete"} | more
    return run(name, start, name[0], **fields)


def daily(amount, day=0, model="Claude Haiku 4.5", **more):
    period = day * DAY, (day + 1) * DAY
    return row(*period, amount=amount, model=model, provider="anthropic", **more)


def allocated(*arguments, **options):
    return joined(*arguments, allocate=True, **options)


def owed(found, by="run_id"):
    lines = sum_by(found.shares, by, "currency").to_pylist()
    return {line[by]: line["amount"] for line in lines}


def message(found):
    return " ".join(f"{gap.finding} {gap.remedy}" for gap in blockers(found, None))


@pytest.mark.integration
def test_a_row_is_shared_by_priced_usage_of_its_token_type():
    runs = [using("a", 1000, 600), using("b", 3000, 200)]
    for token_type, shares in {"input": "2 6", "output": "6 2", None: "4 4"}.items():
        found = allocated([daily("8", token_type=token_type)], runs)
        assert list(owed(found).values()) == shares.split()
        assert set(found.shares["match_class"].to_pylist()) == {"allocated"}
        assert (found.billed.to_pylist(), message(found)) == ([True, True], "")


def test_cached_tokens_weigh_on_their_own_row():
    runs = [using("a", 1000, cached_input_tokens=750), using("b", 1000, cached_input_tokens=250)]
    assert owed(allocated([daily("4", token_type="cache_read")], runs)) == {"a": "3", "b": "1"}
    assert owed(allocated([daily("4", token_type="input")], runs)) == {"a": "1", "b": "3"}


def test_a_token_type_that_no_run_recorded_goes_by_all_their_usage():
    runs = [using("a", 500, 100), using("b", 3000)]
    assert owed(allocated([daily("4", token_type="cache_write_5m")], runs)) == {"a": "1", "b": "3"}


@pytest.mark.parametrize("sign", ["", "-"])
def test_the_spare_unit_goes_to_the_largest_remainder_and_then_the_first_name(sign):
    def shares(*sizes):
        runs = [using(name, size) for name, size in zip("cba", sizes, strict=True)]
        return list(owed(allocated([daily(f"{sign}1")], runs)).values())

    assert shares(1, 1, 1) == [f"{sign}0.33333333{digit}" for digit in "433"]
    assert shares(2, 1, 0) == ["0", f"{sign}0.333333333", f"{sign}0.666666667"]


def test_rounding_among_a_target_s_runs_does_not_move_its_total():
    runs = [using(name, 1) for name in ("a1", "a2", "a3", "b1", "b2", "b3")]
    assert owed(allocated([daily("1")], runs), "target") == {"a": "0.5", "b": "0.5"}


def test_another_provider_s_run_takes_no_share():
    runs = [using("a", 1), using("b", 1, model=f"vertex_ai/{HAIKU}")]
    found = allocated([daily("1")], runs)
    assert (owed(found), found.billed.to_pylist()) == ({"a": "1"}, [True, False])


def test_calls_in_no_run_and_runs_left_out_take_shares_that_no_target_pays():
    left_out = [using("a2", 2000), run("a3", 100, model=HAIKU)]
    calls = [call(None, 50, **tokens(5000)), call(None, 51, status="error", model=HAIKU)]
    found = allocated([daily("8")], [using("a1", 1000)], calls, left_out=left_out)
    assert owed(found) == {"a1": "1", "a2": "2", None: "5"}
    assert (owed(found, "target"), message(found)) == ({"a": "1", None: "7"}, "")


def test_a_run_that_crosses_midnight_counts_on_each_day_by_its_time():
    runs = [using("a", 4000, start=DAY - 7.5), using("b1", 1000), using("b2", 1000, start=DAY + 9)]
    found = allocated([daily("4"), daily("20", day=1)], runs)
    assert owed(found) == {"a": "13", "b1": "1", "b2": "10"}
    assert found.billed.to_pylist() == [True, True, True]
    assert allocated([daily("4")], runs).billed.to_pylist() == [False, True, False]


def test_a_run_that_ends_at_midnight_does_not_cross_it():
    found = allocated([daily("1")], [using("a", 1, start=DAY - 10)], until=at(DAY))
    assert found.billed.to_pylist() == [True]


def test_calls_place_a_run_s_usage_and_each_needs_a_row():
    runs = [using("a", 4000, start=DAY - 5), using("b", 1000)]
    calls = [call("a", DAY - 1, **tokens(1000)), call("a", DAY + 1, **tokens(3000, model=SONNET))]
    rows = [daily("2"), daily("9", day=1, model="Claude Sonnet 4.6")]
    found = allocated(rows, runs, calls)
    assert (owed(found), found.billed.to_pylist()) == ({"a": "10", "b": "1"}, [True, True])
    assert allocated(rows[:1], runs, calls).billed.to_pylist() == [False, True]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("lacking", "cause"),
    [
        (run("b", 100, "b", model=HAIKU), "complete token counts: b."),
        (using("b", 5, token_coverage="partial"), "complete token counts: b."),
        (using("b", 5, cached_input_tokens=9), "complete token counts: b."),
        (using("b", 5, started_at=None, ended_at=None), "has no date: b."),
    ],
)
def test_a_run_that_cannot_be_weighed_is_not_paid_for_by_another_target(lacking, cause):
    found = allocated([daily("1")], [using("a", 1000), lacking])
    assert owed(found, "match_class") == {"ambiguous": "1"}
    assert cause in message(found)


def test_a_run_without_a_model_is_not_paid_for_by_another_target():
    named = using("a", 1000)
    found = allocated([daily("1")], [named, using("b", 1000, model=None)])
    assert owed(found, "match_class") == {"ambiguous": "1"}
    assert "state no model: b." in message(found)
    for elsewhere in ({"provider": "openai"}, {"start": DAY + 1}):
        found = allocated([daily("1")], [named, using("b", 1000, model=None, **elsewhere)])
        assert owed(found) == {"a": "1"}
    rows = [daily("1"), row(amount="2", run_id="b")]
    assert owed(allocated(rows, [named, using("b", 1000, model=None)])) == {"a": "1", "b": "2"}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("on_bill", "model", "fits"),
    [
        ("Claude Sonnet 3.5 2024-10-22", "claude-3-5-sonnet-20241022", True),
        ("Claude Haiku 4.5", f"litellm_proxy/anthropic/{HAIKU}", True),
        ("Claude Haiku 4.5", f"litellm_proxy/vertex_ai/{HAIKU}", False),
        ("Claude Haiku 4.5", f"{HAIKU}@20251001", False),
        ("Claude Haiku 4.5", f"us.anthropic.{HAIKU}-20251001-v1:0", False),
        ("Claude Haiku 4.5", "openrouter/anthropic/claude-haiku-4.5", False),
    ],
)
def test_a_model_s_spelling_says_whose_bill_it_is_on(on_bill, model, fits):
    found = allocated([daily("1", model=on_bill)], [using("a", 1, model=model)])
    assert found.billed.to_pylist() == [fits]


def test_a_row_that_only_one_target_fits_needs_no_usage():
    bare = run("a2", 100, model=HAIKU)
    assert owed(allocated([daily("1")], [bare])) == {"a2": "1"}
    found = allocated([daily("1")], [using("a1", 1000), bare])
    assert (owed(found), owed(found, "target")) == ({None: "1"}, {"a": "1"})
    assert found.billed.to_pylist() == [True, True]


def test_without_a_price_only_a_row_of_one_token_type_is_shared():
    runs = [using("a", 1, 9, model="acme-1"), using("b", 3, 9, model="acme-1")]
    typed = daily("4", model="Acme 1", token_type="input")
    assert owed(allocated([typed], runs)) == {"a": "1", "b": "3"}
    assert "for want of a price: acme-1." in message(allocated([daily("4", model="Acme 1")], runs))


def test_tax_and_credit_follow_the_bill_s_charges_whatever_their_day():
    runs = [using("a", 1), using("b", 1, start=DAY + 1)]
    rows = [daily("10"), daily("30", day=1), daily("8", day=1, model=None, kind="tax")]
    found = allocated([*rows, row(9 * DAY, amount="-4", kind="credit")], runs)
    assert (owed(found), message(found)) == ({"a": "11", "b": "33"}, "")


def test_a_charge_without_a_model_goes_by_the_provider_s_usage_in_its_period():
    runs = [using("a", 1000), using("b", 1000, model=SONNET), using("c", 1000, model="gpt-5")]
    found = allocated([daily("4", model=None)], runs)
    assert (owed(found), found.billed.to_pylist()) == ({"a": "1", "b": "3"}, [True, True, False])
    # Beside rows that have a model it is a fee, which doesn't put the other model on the bill.
    found = allocated([daily("4", model=None), daily("1")], runs)
    assert found.billed.to_pylist() == [True, False, False]


def test_a_target_s_row_is_shared_among_its_own_runs():
    runs = [using("a1", 1000), using("a2", 3000), using("b", 1000)]
    rows = [row(amount="4", target="a"), row(amount="1", target="a", kind="tax")]
    assert owed(allocated(rows, runs)) == {"a1": "1.25", "a2": "3.75"}


def test_a_day_without_runs_is_not_spread_over_the_others():
    found = allocated([daily("1"), daily("2", day=1)], [using("a", 1)])
    assert owed(found, "match_class") == {"allocated": "1", "unmatched": "2"}
    assert "scope the bill with `only`" in message(found)


def test_allocation_is_suggested_only_where_it_would_help():
    runs = [using("a", 1), using("b", 1)]
    for helped in (daily("1"), daily("1", model=None, kind="tax")):
        assert "`allocate: true`" in message(joined([helped], runs))
    for other in (row(101, model=HAIKU), daily("1", day=5)):
        assert "allocate" not in message(joined([other], runs)) != ""


amounts = st.builds(
    lambda digits, power: money_text(Decimal(digits).scaleb(power, EXACT)),
    st.integers(-(10**4), 10**4) | st.integers(-(10**45), 10**45),
    st.just(-2) | st.integers(-60, 20),
)
models, moments = st.sampled_from([HAIKU, HAIKU, SONNET, "acme"]), st.integers(0, 2 * DAY)
counts = st.integers(0, 10**12)
any_row = st.builds(
    lambda period, **fields: row(*period, **fields),
    st.sampled_from([(0, DAY), (DAY, 2 * DAY), (0, 3 * DAY), ()]) | st.tuples(moments),
    amount=amounts,
    currency=st.sampled_from(["USD", "EUR"]),
    kind=st.just("charge") | st.sampled_from(KINDS),
    model=models | st.none(),
    token_type=st.none() | st.sampled_from(TOKEN_TYPES),
    target=st.sampled_from([*[None] * 6, "a", "unknown"]),
    run_id=st.sampled_from([*[None] * 8, "a0", "b1"]),
    other_traffic=st.sampled_from([*[False] * 6, True]),
)
any_use = st.fixed_dictionaries(
    {
        "given": counts,
        "output": counts,
        "start": moments | st.integers(DAY - 9, DAY),
        "model": st.sampled_from([*[HAIKU] * 5, SONNET, SONNET, "acme", "acme", None]),
        "token_coverage": st.sampled_from([*["complete"] * 7, "partial"]),
    }
)
any_call = st.builds(
    lambda run_id, start, used: call(run_id, start, **used),
    st.sampled_from([None, "a0"]),
    moments,
    st.builds(tokens, counts, counts, models),
)


@pytest.mark.integration
@settings(max_examples=40)
@given(
    st.lists(any_row, min_size=4, max_size=12),
    st.lists(any_use, max_size=7),
    st.lists(any_call, max_size=3),
    st.sampled_from([True, True, True, False]),
    st.randoms(),
)
def test_shares_sum_exactly_to_any_bill_in_any_order(rows, uses, calls, allocate, random):
    runs = [using(f"{'abc'[index % 3]}{index}", **use) for index, use in enumerate(uses)]
    calls = [span for span in calls if runs or not span.run_id]

    def shares(order):
        given = order(rows), order(runs[:5]), order(calls)
        return joined(*given, allocate=allocate, left_out=order(runs[5:])).shares

    found, left = shares(list), Counter()
    for charge in rows:
        kind = charge.kind
        if kind == "charge" and charge.amount.startswith("-") and not charge.other_traffic:
            reversed_row = replace(charge, amount=charge.amount[1:])
            kind = "charge" if reversed_row in rows else "credit"
        left[charge.currency, kind, charge.other_traffic] += Fraction(charge.amount)
    for share in found.to_pylist():
        other = share["match_class"] == "other_traffic"
        left[share["currency"], share["kind"], other] -= Fraction(share["amount"])
        assert share["amount"] == money_text(Decimal(share["amount"]))
    assert not any(left.values())
    assert shares(lambda items: random.sample(items, len(items))) == found


@pytest.mark.parametrize("digits", range(35, 41))
def test_sums_stay_exact_around_the_limit_of_fixed_decimals(digits):
    table = pa.table({"currency": ["USD"] * 30, "amount": ["9" * digits] * 30})
    assert sum_by(table, "currency")["amount"].to_pylist() == [str(30 * int("9" * digits))]
