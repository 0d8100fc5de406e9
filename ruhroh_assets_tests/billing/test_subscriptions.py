"""A declared fee spread over its usage, beside list prices. All data is synthetic."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from unittest import mock

import duckdb
import pytest

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.analysis.subscriptions.shares import period_parts
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.decision.bundle import PublicBundle
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.prices.rates import PriceTable
from ruhroh_assets.report.answer import answer_of
from ruhroh_assets.report.views import view_of
from ruhroh_assets.review.open_items import open_items
from ruhroh_assets.sources.prices import WindowPrices, price_table
from ruhroh_assets.sources.signatures import basis_inputs
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.subscriptions import subscription_files
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.analysis.production.test_production import DECISION
from ruhroh_assets_tests.logged_work import logged_study, write_study
from ruhroh_assets_tests.readers.agent_logs import logs
from ruhroh_assets_tests.studies import MONTHS, cli, compute, run_row, table_study, write_csv

PRICE = WindowPrices.price
LATER = datetime(2026, 9, 10, tzinfo=UTC)
MID_JULY = datetime(2026, 7, 20, tzinfo=UTC)
INVOICE = b"%PDF-1.7 \xff synthetic invoice"
PLAN = {
    "id": "team",
    "fee": "100",
    "currency": "USD",
    "seats": 5,
    "start": "2026-07-01",
    "end": "2026-08-01",
    "invoice": "invoice.pdf",
    "covers": {"sources": ["table"]},
}


def run(target, task, dollars=1, **changes):
    """A run whose tokens come to so many dollars at the study's prices."""
    usage = {"input_tokens": dollars * 10**6, "cached_input_tokens": 0, "output_tokens": 0}
    unpaid = {"cost": "", "currency": "", "cost_basis": "", "model": "m"}
    return run_row(target, task, **(unpaid | usage | changes))


def study(folder, rows=None, plan=(), **settings):
    terms = {key: value for key, value in (PLAN | dict(plan)).items() if value is not None}
    rows = rows or [run("a", 0), run("a", 1, passed=False), run("b", 27, 6)]
    defaults = {"subscriptions": [terms], "prices": {"m": {"in": "1", "out": "1"}}}
    table_study(folder, rows, **(defaults | settings))
    (folder / "invoice.pdf").write_bytes(INVOICE)
    return folder


def fees_of(folder, window="all", now=LATER):
    return compute(folder, window, now, "subscription_fees").get(SubscriptionFees)


def team(folder, window="all", now=LATER):
    return fees_of(folder, window, now).document["subscriptions"]["team"]


def digest(folder, window="all", now=LATER):
    sources = Sources(Study.open(folder), now)
    return subscription_files.load(sources, sources.window(window)).digest


def said(folder, window="all", now=LATER):
    return view_of("subscription_fees", compute(folder, window, now, "subscription_fees")).headline


def failures(artifact):
    return " ".join(verdict.message for verdict in artifact.verdicts if not verdict.passed)


@pytest.mark.parametrize(
    ("key", "a", "b"),
    [("list_price", "25", "75"), ("tokens", "25", "75"), ("runs", "66.666666667", "33.333333333")],
)
def test_the_fee_is_spread_exactly_by_its_key(tmp_path, key, a, b):
    fees = fees_of(study(tmp_path, plan={"spread_by": key}))
    assert [fee["totals"] for fee in fees.targets.values()] == [{"USD": a}, {"USD": b}]
    assert sum(map(Decimal, fees.run_fees["amount"].to_pylist())) == 100
    entry = fees.document["subscriptions"]["team"]
    assert [ref["sha256"] for ref in entry["invoices"]] == [sha256(INVOICE)]
    assert entry["declared"]["per_accepted_outcome"] == {"USD": "50"}
    assert entry["list_price"]["per_accepted_outcome"] == {"USD": "4"}
    assert entry["cheaper"] == "list_price"
    assert entry["unused_seats"] is entry["unused_seats_fee"] is None


def test_windows_divide_a_period_and_unused_seats_are_a_part_of_the_fee(tmp_path):
    rows = [run("a", 0, month=6), run("a", 20, month=6), run("a", 1, 2), run("a", 20)]
    plan = {"start": "2026-06-15", "end": "2026-07-15", "seats_in_use": 3}
    study(tmp_path, rows, plan | {"fee": None, "fee_per_seat": "20"}, windows=MONTHS)
    june, july = team(tmp_path, "june"), team(tmp_path, "july")
    assert (june["lines"], july["lines"]) == (
        {"target": "33.333333333"},
        {"target": "66.666666667"},
    )
    assert (july["unused_seats"], july["unused_seats_fee"]) == (2, "26.6666666668")
    # The run after the period's end is not covered, so the fee is not the target's whole cost.
    assert fees_of(tmp_path, "july").targets["a"]["withheld"] == "not all covered"


def test_periods_renew_on_the_same_day_and_an_idle_one_between_others_counts(tmp_path):
    plan = {"start": "2026-05-31", "end": "2026-08-31", "every": "month"}
    entry = team(study(tmp_path, [run("a", 0, month=6), run("a", 20, month=8)], plan))
    assert [p["start"] for p in entry["periods"]] == ["2026-05-31", "2026-06-30", "2026-07-31"]
    assert entry["lines"] == {"no_usage": "100", "target": "200"}
    assert entry["declared"]["per_accepted_outcome"] == {"USD": "150"}
    assert said(tmp_path).endswith("Unused in team: periods that cost 100.00 USD.")


@pytest.mark.parametrize(("end", "apart"), [(None, "600"), ("2026-09-01", "700")])
def test_periods_before_and_after_all_records_are_shown_but_not_compared(tmp_path, end, apart):
    rows = [run("a", 0, 70), run("a", 27, 80)]
    entry = team(study(tmp_path, rows, {"start": "2026-01-01", "end": end, "every": "month"}))
    assert entry["lines"] == {"no_records": apart, "target": "100"}
    assert said(tmp_path) == (
        "The team plan is cheaper than list prices: a declared 50.00 USD per accepted outcome, "
        f"against 75.00 USD. Not compared: a declared {apart}.00 USD of team, for periods "
        "without recorded usage."
    )
    assert digest(tmp_path) == digest(tmp_path, now=LATER.replace(year=2027))


@pytest.mark.parametrize(
    ("dollars", "now", "verdict"),
    [
        (16, LATER, {"cheaper": "list_price"}),  # 32 in 10 days is 99.20 in 31
        (17, LATER, {"cheaper_at_this_pace": "subscription"}),
        (16, MID_JULY, {"cheaper_at_this_pace": "list_price"}),
        (17, MID_JULY, {"cheaper_at_this_pace": "subscription"}),
    ],
)
def test_records_of_a_part_of_a_period_are_judged_at_their_pace(tmp_path, dollars, now, verdict):
    entry = team(study(tmp_path, [run("a", 2, dollars), run("a", 11, dollars)]), now=now)
    assert {key: value for key, value in entry.items() if key.startswith("cheaper")} == verdict
    assert ("span 10 of 31 days" in said(tmp_path, now=now)) == ("cheaper" not in verdict)


def test_a_period_begins_and_ends_at_its_zones_midnight_whatever_the_clocks_do(tmp_path):
    times = ["09-30T21:59", "09-30T22:00", "10-31T22:59", "10-31T23:00"]
    rows = [run("a", n, 2**n, started_at=f"2026-{at}:00Z") for n, at in enumerate(times)]
    plan = {"start": "2026-10-01", "end": "2026-11-01", "timezone": "Europe/Berlin"}
    entry = team(study(tmp_path, rows, plan), now=LATER.replace(month=12))
    assert entry["list_price"]["totals"] == {"USD": "6"}
    assert entry["periods"][0]["recorded_days"] == 31


def test_new_usage_changes_no_window_of_a_finished_period(tmp_path):
    def digests(*later):
        rows = [run("a", 0), run("a", 20), *later]
        study(tmp_path, rows, {"end": None, "every": "month"}, windows={"every": "day"})
        return [digest(tmp_path, day) for day in ("2026-07-01", "2026-07-21")]

    before = digests()
    assert before == digests(run("a", 3, month=8)) == digests(run("b", 3, month=9))
    assert team(tmp_path, "2026-09-04")["fee_in_no_window"] == "100"  # August
    assert not set(before) & set(digests(run("a", 25)))


def test_the_days_of_a_period_share_one_spread_while_their_rates_agree(tmp_path):
    study(tmp_path, [run("a", n) for n in range(3)], windows={"every": "day"})
    sources = Sources(Study.open(tmp_path), LATER)

    def amount(window, prices):
        [plan] = subscription_files.load(sources, window).subscriptions
        [part] = period_parts(plan, prices, window, (), ())
        return part.amount

    days = [(window, price_table.load(sources, window)) for window in sources.select()]
    with mock.patch.object(WindowPrices, "price", autospec=True, side_effect=PRICE) as price:
        assert sum(amount(*day) for day in days) == 100
        assert price.call_count == 1
        window, prices = days[0]
        assert amount(window, replace(prices, table=PriceTable())) is None  # without m's rates


def test_a_fee_without_usage_is_seen_where_a_rule_makes_no_window(tmp_path):
    plan = {"start": "2026-06-01", "end": "2026-09-01", "every": "month"}
    study(tmp_path, plan=plan, windows={"every": "month", "timezone": "Europe/Berlin"})
    entry = team(tmp_path, "2026-07")
    assert (entry["lines"], entry["fee_in_no_window"]) == ({"target": "100"}, "200")


@pytest.mark.parametrize(("fee", "cheaper"), [("100", None), ("7", "subscription")])
def test_an_open_period_is_provisional_and_settles_only_a_saving(tmp_path, fee, cheaper):
    state = compute(study(tmp_path, plan={"fee": fee}), now=MID_JULY, until="comparisons")
    entry = state.get(SubscriptionFees).document["subscriptions"]["team"]
    assert (entry["provisional"], entry.get("cheaper")) == (True, cheaper)
    declared = state.get(Comparisons).document.targets["a"].views["declared"]
    assert (declared.per_accepted_outcome, declared.doubts) == (None, ["provisional"])
    assert "(provisional)" in view_of("subscription_fees", state).headline


def test_the_source_changes_when_a_period_ends_and_not_before(tmp_path):
    study(tmp_path)
    first, last = (digest(tmp_path, now=MID_JULY.replace(day=day)) for day in (20, 31))
    assert first == last != digest(tmp_path)


@pytest.mark.parametrize(("fee", "cheaper"), [("100", None), ("3", "subscription")])
def test_a_lower_bound_at_list_prices_settles_only_a_saving(tmp_path, fee, cheaper):
    rows = [run("a", 0, 5), run("a", 1, model="unlisted")]
    fees = fees_of(study(tmp_path, rows, {"fee": fee}))
    entry = fees.document["subscriptions"]["team"]
    assert (entry["list_price"]["coverage"], entry.get("cheaper")) == ("partial", cheaper)
    assert entry["lines"] == {"not_spread": fee}
    assert "spread_by: tokens" in failures(fees)
    assert fees.run_fees is None


def test_no_exchange_rate_is_applied(tmp_path):
    assert "exchange rate" in team(study(tmp_path, plan={"currency": "eur"}))["withheld"]
    assert "cheaper than list prices if 1 EUR is worth less than 0.0800 USD" in said(tmp_path)


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"model": "unlisted"}, "Add the rates of unlisted"),
        ({"input_tokens": "", "cached_input_tokens": "", "output_tokens": ""}, "spread_by: runs"),
        ({"model": "claude-sonnet-4-6", "cached_input_tokens": ""}, "cached tokens"),
    ],
)
def test_the_remedy_for_a_missing_key_fits_its_cause(tmp_path, changes, remedy):
    assert remedy in failures(fees_of(study(tmp_path, [run("a", 0), run("a", 1, **changes)])))


def test_an_accepted_outcome_does_not_pay_for_runs_outside_the_cohort(tmp_path):
    rows = [run("a", 0), run("a", 1, 3, scenario="other")]
    entry = team(study(tmp_path, rows, suite={"scenarios": ["tickets"]}))
    assert entry["lines"] == {"no_target": "75", "target": "25"}
    each = [entry[side]["per_accepted_outcome"] for side in ("declared", "list_price")]
    assert each == [{"USD": "25"}, {"USD": "1"}]


@pytest.mark.integration
def test_agent_logs_lead_with_the_plan_and_the_cost_of_a_change_under_it(tmp_path):
    logged_study(tmp_path)  # 63 USD at list prices, of which 15 are for the one accepted change
    (tmp_path / "invoice.pdf").write_bytes(INVOICE)
    plan = PLAN | {"fee": "21", "start": "2026-06-01", "covers": {"sources": "claude-code"}}
    write_study(tmp_path, subscriptions=[plan])
    state = compute(tmp_path, now=LATER)
    answer = answer_of(state)
    assert answer.lead.headline == (
        "The team plan is cheaper than list prices: a declared 5.00 USD per accepted outcome, "
        "against 15.00 USD."
    )
    assert answer.lead.lines[0].startswith("Without the plan: An accepted change costs 15.00 USD")
    assert "leave out the declared fee" in answer.lead.note
    assert "leave out the declared fee" in view_of("production", state).lines[0]
    assert "bill" not in answer.next_step.what


@pytest.mark.integration
def test_the_answer_says_which_figures_leave_out_the_fee(tmp_path):
    rows = [run(target, n, month=month) for target in "ab" for n in range(12) for month in (6, 7)]
    windows = [MONTHS[0], MONTHS[1] | {"baseline": "june"}]
    rule = {"metric": "cost_per_accepted_outcome", "above": 2, "currency": "USD", "action": "stop"}
    decision = DECISION | {"target": "a", "alternative": "b", "stop_rules": [rule]}
    study(tmp_path, rows, {"covers": {"targets": "a"}}, windows=windows, decision=decision)
    compute(tmp_path, "june", LATER, "intervention_ledger")
    answer = answer_of(state := compute(tmp_path, "july", LATER))
    assert answer.lead.headline.endswith("That is at list prices, without the declared fee.")
    assert answer.lead.lines[0].startswith("The team plan is dearer than list prices")
    assert "team covers 12 of 24 runs" in answer.lead.lines[1]
    assert [item.label for item in answer.changes] == ["Regression", "Fee"]
    assert answer.standing[0].text.endswith("No stop rule uses the declared fee.")
    assert not [item for item in open_items(state) if "billed or metered cost" in item.remedy]


def test_calls_in_no_run_take_their_share(tmp_path):
    call = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1783000000,
        "model": "m",
        "usage": {"prompt_tokens": 2 * 10**6, "completion_tokens": 0, "total_tokens": 2 * 10**6},
    }
    (tmp_path / "calls.jsonl").write_text(json.dumps(call))
    plan = {"covers": {"sources": ["runs.csv", "./calls.jsonl"]}}
    study(tmp_path, plan=plan, calls=[{"path": "calls.jsonl", "format": "responses"}])
    assert team(tmp_path)["lines"] == {"no_target": "20", "target": "80"}


def test_each_of_two_plans_pays_for_its_own_calls_of_a_run(tmp_path):
    for name, millions in (("x", 1), ("y", 3)):
        usage = {"prompt_tokens": millions * 10**6, "completion_tokens": 0}
        call = {"id": f"chatcmpl-{name}", "object": "chat.completion", "model": "m", "usage": usage}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(call | {"run": "a-7-0-0"}))
    calls = [{"id": n, "path": f"{n}.jsonl", "format": "responses", "run_key": "run"} for n in "xy"]
    plans = [PLAN | {"id": name, "covers": {"sources": name}} for name in "xy"]
    fees = fees_of(study(tmp_path, [run("a", 0, 4)], calls=calls, subscriptions=plans))
    prices = [entry["list_price"]["totals"] for entry in fees.document["subscriptions"].values()]
    assert (prices, failures(fees)) == ([{"USD": "1"}, {"USD": "3"}], "")
    assert fees.run_fees["amount"].to_pylist() == ["200"]
    one = fees_of(study(tmp_path, [run("a", 0, 4)], calls=calls, subscriptions=plans[:1]))
    assert one.targets["a"]["withheld"] == "not all covered"


def test_a_plan_covers_only_its_own_agents_logs(tmp_path):
    logs.write(tmp_path / "claude/one.jsonl", logs.claude_sample())
    logs.write(tmp_path / "codex/rollout.jsonl", logs.codex_sample())
    both = [{"path": "claude", "format": "claude-code"}, {"path": "codex", "format": "codex"}]
    plan = {"start": "2026-06-01", "end": "2026-07-01", "covers": {"sources": "claude-code"}}
    prices = {logs.CLAUDE: {"in": "1000", "out": "1000"}}
    entry = team(study(tmp_path, plan=plan, runs=[], agent_logs=both, prices=prices))
    assert entry["list_price"]["totals"] == {"USD": "0.33"}  # three calls of 110 tokens
    assert entry["lines"] == {"no_target": "100"}


def billed_study(folder, **row):
    study(
        folder,
        plan={"covers": {"targets": "a"}},
        bills=[{"path": "bill.csv", "format": "table", "allocate": True}],
    )
    days = {"started_at": "2026-07-01", "ended_at": "2026-08-01"}
    write_csv(folder / "bill.csv", [days | {"amount": "6", "currency": "USD", "model": "m"} | row])
    return compute(folder, now=LATER, until="comparisons")


@pytest.mark.integration
def test_a_bill_is_shared_only_among_the_usage_that_no_fee_covers(tmp_path):
    state = billed_study(tmp_path)
    assert not failures(state.get(CostReconciliation)) + failures(state.get(SubscriptionFees))
    a, b = state.get(Comparisons).document.targets.values()
    assert a.costs == {"declared": {"USD": "100"}, "estimated": {"USD": "2"}}
    assert b.costs == {"billed": {"USD": "6"}, "estimated": {"USD": "6"}}


@pytest.mark.integration
@pytest.mark.parametrize("row", [{"target": "a"}, {"run_id": "a-7-0-0"}])
def test_a_bill_for_covered_usage_fails_the_check(tmp_path, row):
    state = billed_study(tmp_path, **row)
    assert "may be for usage that team covers" in failures(state.get(SubscriptionFees))
    assert [*state.get(Comparisons).document.targets["a"].costs] == ["estimated"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"rows": [run("a", 0, cost="1", currency="USD", cost_basis="metered")]}, "paid twice"),
        ({"subscriptions": [PLAN, PLAN | {"id": "again"}]}, "another subscription"),
        ({"rows": [run("a", 0), run("a", 1, started_at="")]}, "without a date"),
        ({"plan": {"covers": {"targets": ["a", "B"]}}}, "that no run has"),
    ],
)
def test_a_doubtful_fee_is_withheld(tmp_path, changes, finding):
    fees = fees_of(study(tmp_path, **changes))
    assert finding in failures(fees)
    assert fees.targets["a"] == {
        "coverage": "unavailable",
        "totals": {},
        "withheld": "fee not spread",
    }


@pytest.mark.parametrize(
    ("changes", "others"),
    [
        ({"cost": "1", "currency": "USD", "cost_basis": "metered"}, []),
        ({}, [PLAN | {"id": "next", "start": "2026-07-15"}]),
    ],
)
def test_usage_paid_twice_withholds_every_share_of_its_period(tmp_path, changes, others):
    rows, plans = [run("a", 0), run("a", 20, **changes)], [PLAN, *others]
    study(tmp_path, rows, subscriptions=plans, windows={"every": "day"})
    assert team(tmp_path, "2026-07-01")["withheld"] == "the check fee_spread failed"


@pytest.mark.integration
def test_a_bill_is_never_the_whole_cost_of_a_target_that_a_fee_pays_for_in_part(tmp_path):
    runs = [{"id": name, "path": f"{name}.csv", "format": "table"} for name in ("runs", "api")]
    bills = [{"path": "bill.csv", "format": "table", "allocate": True}]
    study(tmp_path, [run("a", 0)], {"covers": {"sources": "runs"}}, runs=runs, bills=bills)
    write_csv(tmp_path / "api.csv", [run("a", 0, 9, trial=1)])
    day = {"started_at": "2026-07-01", "ended_at": "2026-07-02"}
    write_csv(tmp_path / "bill.csv", [day | {"amount": "9", "currency": "USD", "model": "m"}])
    state = compute(tmp_path, now=LATER, until="comparisons")
    assert [*state.get(Comparisons).document.targets["a"].costs] == ["estimated"]


def test_invoices_of_one_name_are_kept_apart(tmp_path):
    study(tmp_path, plan={"invoice": ["invoice.pdf", "august/invoice.pdf"]})
    (tmp_path / "august").mkdir()
    (tmp_path / "august/invoice.pdf").write_text("another")
    assert len({ref["path"] for ref in team(tmp_path)["invoices"]}) == 2


def test_undated_usage_is_not_taken_for_no_usage(tmp_path):
    entry = team(study(tmp_path, [run("a", 0, started_at="")]))
    assert (entry["withheld"], entry["list_price"]["totals"]) == ("the check fee_spread failed", {})


@pytest.mark.parametrize(
    ("plan", "finding"),
    [({"invoice": "gone.pdf"}, "gone.pdf"), ({"covers": {"sources": "log"}}, "has table")],
)
def test_a_missing_invoice_or_source_blocks(tmp_path, plan, finding):
    state = compute(study(tmp_path, plan=plan), now=LATER, until="subscription_fees")
    [verdict] = [verdict for _, verdict in state.verdicts if verdict.blocks]
    assert finding in verdict.message


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"fee_per_seat": "20"}, "either `fee`"),
        ({"fee": "$100"}, "plain amount"),
        ({"seats_in_use": 6}, "more `seats_in_use`"),
        ({"end": None}, "needs an `end`"),
        ({"every": "month", "end": "2026-07-31"}, "such as 2026-08-01"),
        ({"start": "2026-02-30"}, "not a day"),
        ({"covers": {}}, "needs `sources` or `targets`"),
        ({"seat": 1}, "Did you mean seats"),
    ],
)
def test_a_mistake_in_the_terms_is_named(tmp_path, plan, message):
    with pytest.raises(InputError, match=message):
        Study.open(study(tmp_path, plan=plan))


def test_a_signature_rests_on_the_fee_and_invoice_but_not_on_a_later_end(tmp_path):
    def basis(**plan):
        study(tmp_path, plan={"every": "month"} | plan, windows=MONTHS)
        (tmp_path / "invoice.pdf").write_text(plan.get("fee", "100"))
        sources = Sources(Study.open(tmp_path), LATER)
        return basis_inputs(sources, sources.window("july"))

    signed = basis(end=None)
    assert not [*basis(end="2026-09-01").changes_since(signed)]
    changes = " ".join(basis(fee="90").changes_since(signed))
    assert "invoice.pdf changed" in changes
    assert "subscriptions.team" in changes


def two_targets(folder):
    rows = [
        run(t, n, size + n % 3, passed=n != 3)
        for t, size in (("a", 1), ("b", 5))
        for n in range(12)
    ]
    return study(folder, rows, {"fee": "43.21"})


def test_a_fee_is_labelled_as_declared_and_never_published(tmp_path):
    state = compute(two_targets(tmp_path), now=LATER)
    document = state.get(Comparisons).document
    assert "declared" in {pair.view for pair in document.pairs}
    assert {f.view: f.publishable_cost for f in document.frontiers}["declared"] is False
    assert state.get(Recommendation).document["benchmarks"][0]["view"] == "declared"
    packet = state.get(DecisionPacket)
    economics = packet.document.targets["a"].unit_economics
    assert economics.status == "inconclusive"
    assert "declared subscription fee" in economics.reasons[0]
    fee = state.get(SubscriptionFees).targets["a"]
    secrets = [
        "43.21",
        "invoice.pdf",
        sha256(INVOICE),
        fee["totals"]["USD"][:6],
        fee["per_accepted_outcome"]["USD"][:6],
    ]
    files = [*packet.files.values(), *state.get(PublicBundle).files.values()]
    assert not [text for text in secrets for file in files if text.encode() in file]


@pytest.mark.integration
def test_the_terminal_and_the_warehouse_show_the_fee(tmp_path):
    shown = " ".join(cli("run", two_targets(tmp_path)).stdout.split())
    assert "The team plan is cheaper than list prices: a declared 1.96 USD" in shown
    with duckdb.connect(tmp_path / "warehouse.duckdb", read_only=True) as warehouse:

        def rows(query):
            return warehouse.sql(query).fetchall()

        assert rows("SELECT sum(amount) FROM declared_fees") == [(Decimal("43.21"),)]
        assert rows("SELECT DISTINCT cost_view, cost > 0 FROM results") == [("declared", True)]
        assert rows("SELECT count(*) FROM billed_amounts") == [(0,)]
        plans = rows("SELECT declared_total, list_price_usd, unused_seats FROM subscriptions")
        assert plans == [(Decimal("43.21"), 96, None)]
