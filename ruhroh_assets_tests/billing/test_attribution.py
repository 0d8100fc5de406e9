from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import duckdb
from hypothesis import given, settings
from hypothesis import strategies as st

from ruhroh_assets.billing.attribution import Bill, attribute
from ruhroh_assets.billing.readiness import blockers
from ruhroh_assets.billing.rows import BillRow
from ruhroh_assets.billing.shares import shares_of
from ruhroh_assets.billing.vocabulary import KINDS
from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.technical.runs import Run, Span

CONNECTION = duckdb.connect()


def at(minutes):
    return datetime(2026, 7, 1, tzinfo=UTC) + timedelta(minutes=minutes)


def run(name, start, target="a", **more):
    fields = {"started_at": at(start), "ended_at": at(start + 10), "model": "small"} | more
    return Run(
        file="runs", run_id=name, target=target, scenario="s", task=name, status="passed", **fields
    )


def call(run_id, start, request=None, status="ok"):
    ids = {"run_id": run_id, "trace_id": run_id, "span_id": str(start), "request_id_hash": request}
    return Span(file="runs", kind="inference", status=status, started_at=at(start), **ids)


def row(start=None, end=None, **more):
    times = {"started_at": start and at(start), "ended_at": end and at(end)}
    return BillRow(**{"file": "bill", "amount": "1", "currency": "USD"} | times | more)


def joined(rows, runs, calls=(), until=None):
    bill = Bill("bill", to_table(BillRow, rows), 60)
    return attribute(CONNECTION, [bill], to_table(Run, runs), to_table(Span, calls), until)


def owners(*arguments):
    lines = joined(*arguments).joins.to_pylist()
    return [(line["match_class"], line["owner_run_id"] or line["owner_target"]) for line in lines]


def billed(*arguments, **options):
    return joined(*arguments, **options).billed.to_pylist()


def test_a_name_outranks_model_and_time():
    near = {"start": 105, "model": "small"}
    rows = [
        row(run_id="r2", target="a", **near),
        row(request_id_hash="q", target="a", **near),
        row(run_id="r1", request_id_hash="q"),
        row(target="b", request_id_hash="unknown", **near),
        row(run_id="elsewhere", target="a", **near),
        row(target="unknown", **near),
        row(request_id_hash="unknown", **near),
    ]
    assert owners(rows, [run("r1", 100), run("r2", 200, "b")], [call("r2", 201, "q")]) == [
        ("exact", "r2"),
        ("exact", "r2"),
        ("ambiguous", None),
        ("allocated", "b"),
        ("unmatched", None),
        ("unmatched", None),
        ("bounded", "r1"),
    ]


def test_a_moment_has_an_allowance_and_a_period_has_none():
    runs = [run("r1", 100, ended_at=None, wall_time_ms=600_000), run("r2", 200)]
    rows = [row(*span, model="Small") for span in [(111,), (111.1,), (50, 200), (50, 200.1)]]
    classes = [match_class for match_class, _ in owners(rows, runs)]
    assert classes == ["bounded", "unmatched", "bounded", "ambiguous"]


def test_calls_tell_concurrent_runs_apart():
    calls = [call("r1", 101), call("r1", 101.5), call("r2", 108)]
    rows = [row(101, model="small"), row(108, model="small")]
    found = owners(rows, [run("r1", 100), run("r2", 100)], calls)
    assert found == [("bounded", "r1"), ("bounded", "r2")]


def test_another_provider_is_not_matched():
    rows = [row(101, model="small", provider=name) for name in ("Acme", "other", None)]
    classes = [name for name, _ in owners(rows, [run("r1", 100, provider="acme")])]
    assert classes == ["bounded", "unmatched", "bounded"]


def test_a_run_billed_by_request_needs_every_successful_call():
    calls = [call("r1", 1, "q1"), call("r1", 2, "q2"), call("r1", 3, "q3", "error")]
    rows = [row(request_id_hash="q1", run_id="r1"), row(request_id_hash="q2")]
    assert billed(rows, [run("r1", 0)], calls) == [True]
    assert billed(rows[:1], [run("r1", 0)], calls) == [False]


def test_a_target_s_row_covers_its_runs_in_the_period():
    runs = [run("r1", 100), run("r2", 300), run("r3", 100, "b")]
    assert billed([row(50, 200, target="a")], runs) == [True, False, False]
    assert billed([row(target="a")], runs) == [True, True, False]


def test_tax_and_credit_do_not_make_a_run_billed():
    rows = [row(run_id="r1", kind="tax"), row(target="a", kind="credit")]
    assert billed(rows, [run("r1", 100)]) == [False]


def test_what_outlasts_the_window_carries_no_figure():
    runs, until = [run("r1", 100)], at(105)
    assert billed([row(101, model="small")], runs, until=until) == [False]
    assert billed([row(101, run_id="r1")], runs, until=until) == [True]
    for end, count in ((105, 0), (106, 1)):
        assert len(blockers(joined([row(1, end, target="a")], runs).joins, True, until)) == count


amounts = st.builds(
    lambda digits, power: money_text(Decimal(digits).scaleb(power, EXACT)),
    st.integers(-(10**45), 10**45),
    st.integers(-60, 20),
)
any_row = st.builds(
    row,
    start=st.none() | st.integers(1, 40),
    amount=amounts,
    currency=st.sampled_from(["USD", "EUR"]),
    kind=st.sampled_from(KINDS),
    model=st.sampled_from([None, "small"]),
    target=st.sampled_from([None, None, "a", "unknown"]),
    run_id=st.sampled_from([None, None, "r0", "r1"]),
)


@settings(max_examples=15)
@given(st.lists(any_row, min_size=5), st.lists(st.integers(0, 40), max_size=4), st.randoms())
def test_shares_sum_exactly_to_the_bill_in_any_row_order(rows, starts, random):
    runs = [run(f"r{index}", start, "ab"[index % 2]) for index, start in enumerate(starts)]
    shares = shares_of(joined(rows, runs).joins)
    left = Counter()
    for charge in rows:
        left[charge.currency, charge.kind] += Fraction(charge.amount)
    for share in shares.to_pylist():
        left[share["currency"], share["kind"]] -= Fraction(share["amount"])
    assert not any(left.values())
    assert sum(shares["rows"].to_pylist()) == len(rows)
    assert shares_of(joined(random.sample(rows, len(rows)), runs[::-1]).joins) == shares
