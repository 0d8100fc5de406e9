import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from decimal import Decimal

import pytest

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.economy import Governor, Refused
from ruhroh_assets.economy.attempts import Outcome
from ruhroh_assets.technical.usage_shapes import Tokens
from ruhroh_assets_tests.economy.governed import (
    Clock,
    committed,
    costing,
    costing_up_to,
    governor_in,
    lines,
    spend,
)
from ruhroh_assets_tests.economy.mock_provider import MODEL, RATES


def refusal(governor, attempt):
    with pytest.raises(Refused) as raised:
        governor.reserve(attempt)
    return raised.value


def settled(governor, tokens, **facts):
    return governor.settle(governor.reserve(costing_up_to("1", **facts)), Outcome(tokens=tokens))


@pytest.mark.parametrize(
    ("tokens", "usd"),
    [
        (Tokens(10_000, 8_000, output_tokens=500), "0.0106"),
        (Tokens(10_500, 0, 10_000, 6_000, 100), "0.036"),
        (Tokens(1, 1, output_tokens=0), "0.0000002"),  # rounding would make it free
    ],
)
def test_cost_is_exact_and_knows_the_cache(tmp_path, tokens, usd):
    governor = governor_in(tmp_path)
    settled(governor, tokens)
    assert f'"costUsd":"{usd}"' in (tmp_path / "cloud-ledger.jsonl").read_text()
    assert committed(governor) == Decimal(usd)


def test_only_rates_declared_as_contracted_are_metered(tmp_path):
    tokens, contracted = Tokens(1_000, output_tokens=10), governor_in(tmp_path, contracted=True)
    assert settled(contracted, tokens).cost_basis == "metered"
    assert settled(contracted, tokens, model="gpt-5").cost_basis == "estimated"
    assert settled(governor_in(tmp_path), tokens).cost_basis == "estimated"


@pytest.mark.parametrize(
    ("rate", "usd"), [(None, None), ("0.002", "0.002"), (0, "0"), ({"in": 1, "out": 2}, "0.00102")]
)
def test_a_local_call_costs_its_declared_rate_and_meets_no_cap(tmp_path, rate, usd):
    governor = governor_in(tmp_path, local_rate=rate, session_usd=0, daily_usd=0)
    call = settled(governor, Tokens(1_000, 900, output_tokens=10), tier="local")
    assert call.cost_usd == (usd and Decimal(usd))
    assert committed(governor) == 0
    assert (tmp_path / "egress.jsonl").read_text() == ""


def test_each_threshold_is_notified_once_whoever_shares_the_ledger(tmp_path):
    notices, clock = [], Clock()
    options = {"daily_usd": 10, "weekly_usd": 22, "notifier": notices.append, "clock": clock}
    for usd in ("4.99", "0.01", "1", "2", "1", "1"):
        spend(governor_in(tmp_path, **options), usd)
    clock.at = "2026-03-10T12:00:00Z"
    spend(governor_in(tmp_path, **options), "8")
    assert [(n.details["period"], n.details["percent"]) for n in notices] == [
        *(("2026-03-09", percent) for percent in ("50", "80", "100")),
        *(("2026-03-10", percent) for percent in ("50", "80")),
        *(("2026-W11", percent) for percent in ("50", "80")),
    ]
    assert notices[0].text.endswith("$5.00 is spent of $10.00.")


def test_a_failing_notifier_loses_no_call(tmp_path, caplog):
    governor = governor_in(tmp_path, daily_usd=2, notifier=lambda notice: 1 / 0)
    assert spend(governor, "1").cost_usd == 1
    assert "50%" in caplog.text


def test_over_budget_every_call_needs_its_own_consent(tmp_path):
    cards, answers = [], iter([False, True, "no"])
    governor = governor_in(
        tmp_path, daily_usd=1, consent=lambda card: cards.append(card) or next(answers)
    )
    spend(governor, "1")
    assert "locally" in str(refusal(governor, costing_up_to("0.25")))
    spend(governor, "0.25")
    assert refusal(governor, costing_up_to("0.25")).rule == "consent"
    assert "Over budget" in str(cards[0]) and "at most $0.25" in str(cards[0])
    assert len(lines(governor, "reservation")) == 2
    assert [e.name for e in lines(governor, "event")][3:] == ["refused", "consent", "refused"]


@pytest.mark.parametrize(
    ("terminal", "typed", "sent"),
    [(True, "Send\n", True), (True, "\n", False), (True, "", False), (False, "s\n", False)],
)
def test_the_default_consent_asks_only_on_a_terminal(tmp_path, monkeypatch, terminal, typed, sent):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: terminal})
    monkeypatch.setattr(sys, "stdin", stream(typed))
    monkeypatch.setattr(sys, "stderr", shown := stream())
    governor = governor_in(tmp_path, daily_usd=0, notifier=lambda notice: None)
    if sent:
        assert spend(governor, "1").cost_usd == 1
    else:
        assert refusal(governor, costing_up_to("1")).rule == "consent"
    assert ("Send anyway?" in shown.getvalue()) == terminal


def test_consent_lifts_no_hard_cap_that_was_reached_while_it_was_asked(tmp_path):
    def consent(card):
        spend(governor_in(tmp_path, session_id="s"), "0.6")
        return True

    governor = governor_in(tmp_path, daily_usd=0, session_usd=1, session_id="s", consent=consent)
    assert refusal(governor, costing_up_to("0.6")).rule == "session_cap"


def test_a_day_ends_at_the_users_midnight(tmp_path):
    clock = Clock("2026-03-09T14:50:00Z")
    tokyo = governor_in(tmp_path, daily_usd="5.00", timezone="Asia/Tokyo", clock=clock)
    reserved = tokyo.reserve(costing_up_to("4"))
    clock.at = "2026-03-09T15:10:00Z"
    tokyo.settle(reserved, costing("4"))
    spend(tokyo, "3")
    assert (tokyo.spending()["day"].period, committed(tokyo)) == ("2026-03-10", 3)
    assert committed(governor_in(tmp_path, clock=clock)) == 7
    clock.at = "2026-03-09T14:59:00Z"
    assert (tokyo.spending()["day"].period, committed(tokyo)) == ("2026-03-09", 4)


def test_turns_and_sessions_have_hard_caps_of_their_own(tmp_path):
    governor = governor_in(tmp_path, turn_usd="0.5", session_usd="0.9", consent=lambda card: True)
    assert refusal(governor, costing_up_to("0.51")).rule == "turn_cap"
    with governor.turn("1"):
        spend(governor, "0.5")
        assert refusal(governor, costing_up_to("0.01")).rule == "turn_cap"
    with governor.turn():
        assert refusal(governor, costing_up_to("0.41")).rule == "session_cap"
        spend(governor, "0.4")
    with governor.session(), governor.turn("1", task_type="plan"):
        assert spend(governor, "0.5").task_type == "plan"


@pytest.mark.parametrize("block", ["turn", "session"])
def test_a_thread_that_lost_its_scope_can_not_escape_a_hard_cap(tmp_path, block):
    governor, attempt = governor_in(tmp_path, **{f"{block}_usd": 1}), costing_up_to("0.6")
    with ThreadPoolExecutor(1) as pool:
        with governor.turn(), getattr(governor, block)():
            spend(governor, "0.6")
            assert pool.submit(refusal, governor, attempt).result().rule == "unscoped"
            passed_on = pool.submit(copy_context().run, refusal, governor, attempt)
            assert passed_on.result().rule == f"{block}_cap"
            assert pool.submit(spend, governor, "0.6", tier="local").result()
        assert pool.submit(refusal, governor, attempt).result().rule == f"{block}_cap"
    assert refusal(governor, attempt).rule == f"{block}_cap"
    with getattr(governor, block)():
        assert spend(governor, "0.6")


def test_a_call_that_misses_its_run_is_notified_once(tmp_path):
    governor = governor_in(tmp_path, notifier=(notices := []).append)
    with ThreadPoolExecutor(1) as pool, governor.run("task", target="agent"):
        spend(governor, "0.1")
        assert not notices
        calls = list(pool.map(spend, [governor] * 2, ["0.1"] * 2))
    assert [notice.name for notice in notices] == ["unscoped"]
    assert [e.details["callId"] for e in lines(governor, "event")] == [c.call_id for c in calls]


def test_a_model_without_a_price_is_never_free(tmp_path):
    unpriced = costing_up_to("1", model="unheard-of")
    hard = refusal(governor_in(tmp_path, session_usd=100), unpriced)
    assert hard.rule == "unpriced" and "unheard-of" in str(hard)
    assert refusal(governor_in(tmp_path, daily_usd=100), unpriced).rule == "consent"

    governor = governor_in(tmp_path, session_id="s")
    spend(governor, "0.30")
    call = settled(governor, Tokens(50_000, output_tokens=5_000), model="unheard-of")
    assert (call.cost_usd, call.usage.out) == (None, 5_000)
    day = governor.spending()["day"]
    assert (day.spent, day.unbounded, day.committed) == (Decimal("0.3"), 1, Decimal("0.6"))
    capped = governor_in(tmp_path, session_id="s", session_usd=100)
    assert "1 call of unknown cost" in str(refusal(capped, costing_up_to("1")))


def test_a_declared_price_of_zero_is_a_price(tmp_path):
    governor = governor_in(tmp_path, prices={MODEL: {"in": 0, "out": 0}}, session_usd=0)
    assert spend(governor, "1").cost_usd == 0


@pytest.mark.parametrize(
    ("facts", "usd"),
    [
        ({}, "0.0035"),  # all of the input may be written to the cache
        ({"hour_cache": True}, "0.005"),
        ({"choices": 3}, "0.0055"),
        ({"price_tier": "batch"}, "0.00175"),
        ({"price_tier": "priority"}, None),
        ({"max_output_tokens": None}, "0.1025"),
        ({"unseen_input": True}, "0.026"),
        ({"unbounded": ("a search",)}, None),
    ],
)
def test_the_estimate_is_the_worst_case(tmp_path, facts, usd):
    governor = governor_in(tmp_path, context_limits={MODEL: 10_000})
    attempt = costing_up_to("0.001", max_input_tokens=1_000, **facts)
    assert governor.estimate(attempt) == (usd and Decimal(usd))


def test_a_call_without_a_bound_passes_a_soft_cap_and_no_hard_one(tmp_path):
    attempt = costing_up_to("1", max_output_tokens=None)
    assert "Set a token limit" in str(refusal(governor_in(tmp_path, turn_usd=5), attempt))
    assert governor_in(tmp_path, daily_usd=5).reserve(attempt).estimate_usd is None


def test_a_cost_above_its_estimate_is_charged_and_notified(tmp_path):
    notices = []
    governor = governor_in(tmp_path, notifier=notices.append)
    reserved = governor.reserve(costing_up_to("1"))
    governor.settle(reserved, costing("2"))
    governor.settle(reserved, costing("2"))
    assert ([notice.name for notice in notices], committed(governor)) == (["overrun"], 2)


def test_the_breaker_follows_from_the_ledger(tmp_path):
    clock = Clock()
    governor, other = (governor_in(tmp_path, clock=clock) for _ in range(2))

    def fail(*statuses):
        for status in statuses:
            failed = Outcome(status="error", http_status=status)
            governor.settle(governor.reserve(costing_up_to("1")), failed)

    fail(500, 500, 400, 429, None)
    assert not other.breaker_is_open("openai")
    fail(503)
    assert refusal(other, costing_up_to("1")).rule == "breaker"
    assert not other.breaker_is_open("anthropic")
    clock.at = "2026-03-09T12:01:00Z"
    fail(500)
    assert other.breaker_is_open("openai")
    hosts = governor_in(tmp_path, clock=clock, breaker=lambda provider: provider == "anthropic")
    assert refusal(hosts, costing_up_to("1", provider="anthropic")).rule == "breaker"
    assert spend(hosts, "1").cost_usd == 1


def test_a_run_is_recorded_however_it_ends(tmp_path):
    governor = governor_in(tmp_path, turn_usd=1)
    with governor.run("t1", target="agent") as run:
        call = spend(governor, "1")
        governor.judge(call.call_id, True)
        run.accepted = True
    with pytest.raises(Refused), governor.run("t2", target="agent"):
        spend(governor, "2")
    with pytest.raises(KeyError), governor.run(3, target="agent"):
        raise KeyError
    runs = [(line.task, line.status, line.accepted) for line in lines(governor, "run")]
    assert runs[::2] == [(task, "started", None) for task in ("t1", "t2", "3")]
    assert runs[1::2] == [("t1", "ended", True), ("t2", "refused", None), ("3", "error", None)]
    assert call.run_id == lines(governor, "judgement")[0].run_id == run.id
    assert spend(governor, "1").run_id is None


def test_events_are_counted_by_session(tmp_path):
    governor = governor_in(tmp_path)
    assert [governor.note("asked"), governor.note("asked", {"by": "file"})] == [1, 2]
    with governor.session():
        assert governor.note("asked") == 1


def test_the_hosts_egress_log_is_told_beside_ours(tmp_path):
    told = []
    call = spend(governor_in(tmp_path, egress=told.append), "1")
    assert [line.call_id for line in told] == [call.call_id]
    assert call.call_id in (tmp_path / "egress.jsonl").read_text()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        *(({"daily_usd": bad}, "daily_usd") for bad in (-1, "5,00", "NaN", float("inf"), True)),
        ({"timezone": "Tokyo"}, "timezone"),
        ({"contracted": True}, "your own rates. Give them as `prices`"),
        ({"prices": "prices.json"}, "not a table of prices"),
        ({"prices": {MODEL: {"input": 2}}}, "not a known rate"),
        ({"local_rate": {"in": 1}}, "local_rate"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, options, named):
    with pytest.raises((ValueError, InputError), match=named):
        Governor(tmp_path, **options)


def test_a_long_prompt_is_reserved_at_its_own_rates(tmp_path):
    governor = governor_in(tmp_path, prices={MODEL: RATES | {"above": {999: {"in": 4, "out": 20}}}})
    assert governor.estimate(costing_up_to("0.001", max_input_tokens=1_000)) == Decimal("0.006")


@pytest.mark.integration
def test_governing_loads_nothing_heavy(tmp_path):
    program = (
        "import sys\n"
        "from ruhroh_assets_tests.economy.governed import governor_in, spend\n"
        "spend(governor_in(sys.argv[1]), '1', model='gpt-5')\n"
        "print({'dagster', 'pandas', 'pyarrow', 'openai', 'anthropic'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert printed == "set()\n"
