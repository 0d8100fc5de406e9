import pytest

from ruhroh_assets.billing.cost_reconciliation import blockers
from ruhroh_assets.billing.usage import served
from ruhroh_assets_tests.billing.bills import DAY, at, call, joined, row, run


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
    rows = [row(*span, model="Small") for span in [(110.9,), (111.1,), (50, 200), (50, 200.1)]]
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
        assert len(blockers(joined([row(1, end, target="a")], runs), until)) == count


@pytest.mark.parametrize(
    ("model", "provider", "fits"),
    [
        ("claude-opus-4-6", None, True),
        ("anthropic/claude-opus-4-6", "litellm", True),
        ("claude-opus-4-6", "Anthropic", True),
        ("vertex_ai/claude-opus-4-6", None, False),
        ("claude-opus-4-6", "bedrock", False),
        ("anthropic/claude-opus-4.6", "openrouter", False),
        ("reseller/claude-opus-4-6", None, False),
        ("claude-opus-4-5", None, False),
    ],
)
def test_a_display_name_fits_its_model_at_its_provider_alone(model, provider, fits):
    charge = row(0, DAY, model="Claude Opus 4.6", provider="anthropic")
    assert billed([charge], [run("r1", 100, model=model, provider=provider)]) == [fits]


def test_names_agree_across_hosts_and_without_the_price_list():
    assert served("anthropic/claude-opus-4.6", "OpenRouter") == (
        served("openrouter/anthropic/claude-opus-4-6", None)
    )
    assert served("Acme Large 2.1", None) == served("acme-large-2-1-20260101", None)


def test_other_traffic_is_joined_to_nothing_and_blocks_nothing():
    rows = [row(101, model="small", run_id="r1", target="a"), row(5000, model="other")]
    for charge in rows:
        charge.other_traffic = True
    found = joined(rows, [run("r1", 100)])
    assert owners(rows, [run("r1", 100)]) == [("other_traffic", None)] * 2
    assert (found.billed.to_pylist(), blockers(found, None)) == ([False], [])


def test_only_a_row_with_an_amount_can_leave_a_total_short():
    for amount, count in (("0", 0), ("0.01", 1)):
        found = joined([row(5000, model="small", amount=amount)], [run("r1", 100)])
        assert len(blockers(found, None)) == count


def test_a_row_of_a_run_that_is_left_out_is_no_target_s():
    found = joined(
        [row(run_id="r2"), row(target="b")], [run("r1", 0)], left_out=[run("r2", 0, "b")]
    )
    assert found.shares["target"].to_pylist() == [None, None]
    assert not blockers(found, None)
