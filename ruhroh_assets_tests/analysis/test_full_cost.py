"""Full cost, from study.yaml and a log of human work to the pairs, regression and rebound."""

from decimal import Decimal

import pytest

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import FULL_COST
from ruhroh_assets.analysis.rebound.verdict import Rebound
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.report.views import view_of
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.review.making import review
from ruhroh_assets_tests.studies import MONTHS, compute, run_row, table_study, write_csv

COSTS = {"currency": "USD", "human_per_hour": 90}
YEAR = {"start": "2026-01-01", "end": "2027-01-01"}
TWO_MONTHS = [MONTHS[0], MONTHS[1] | {"baseline": "june"}]


def runs(target, cost, month=7, **changes):
    """Twenty runs at that mean cost, of which sixteen pass."""
    costs = [Decimal(cost) * Decimal("1.1" if (n + len(target)) % 2 else "0.9") for n in range(20)]
    return [
        run_row(target, n, month=month, passed=n % 5 > 0, cost=costs[n], **changes)
        for n in range(20)
    ]


def fix(row, minutes=6, **changes):
    event = {"started_at": row["started_at"], "kind": "correction", "minutes": minutes}
    return event | {"run_id": row["run_id"], "target": ""} | changes


CHEAP, STRONG = runs("cheap", "0.1"), runs("strong", "1")
FIXES = [fix(row) for row in CHEAP[:16]]


def study_with(folder, rows, work, complete=YEAR, **settings):
    log = {"path": "human.csv", "format": "ledger"} | ({"complete": complete} if complete else {})
    study = table_study(folder, rows, **{"human_work": [log], "costs": COSTS} | settings)
    write_csv(study / "human.csv", work)
    return study


def compared(folder, work=FIXES, rows=CHEAP + STRONG, window="all", **settings):
    state = compute(study_with(folder, rows, work, **settings), window, until="comparisons")
    return state.get(Comparisons), view_of("comparisons", state)


def full(value, target="cheap"):
    return value.summary["targets"][target]["full_cost"]


def test_human_time_reverses_which_target_is_cheaper(tmp_path):
    value, view = compared(tmp_path)
    cost = full(value)
    assert cost["per_accepted_outcome"] == {"USD": "9.125"}  # (2 + 16 * 9) / 16
    assert cost["parts"] == {"agent": {"USD": "0.125"}, "human": {"USD": "9"}}
    assert (cost["view"], cost["basis"]) == ("reported", "metered")
    lower, upper = (float(cost["interval"][end]["USD"]) for end in ("lower", "upper"))
    assert 6 < lower < 9.125 < upper < 14
    assert full(value, "strong")["per_accepted_outcome"] == {"USD": "1.25"}
    pairs = {p.metric: p for p in value.document.pairs if p.view == "reported"}
    assert pairs["cost_per_accepted_outcome"].verdict == "b_higher"
    assert pairs[FULL_COST].verdict == "b_lower"
    assert pairs[FULL_COST].estimate == pytest.approx(1.25 / 9.125)
    costs = value.run_costs.to_pandas().query("target == 'cheap' and view == 'reported'")
    assert sorted(costs["human_cost"]) == ["0"] * 4 + ["9"] * 16
    assert view.lines[0].startswith("Full cost per accepted outcome: strong 1.25 USD")
    [chart] = (chart for chart in view.charts if chart.title == "The parts of full cost")
    assert [(p.start, p.x.value) for p in chart.points] == [(1.25, 1.25), (0.125, 9.125)]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("settings", "reason", "least"),
    [
        ({"complete": None}, "covers 20 of 20 runs", "9.125"),
        ({"complete": YEAR | {"end": "2026-07-19"}}, "covers 2 of 20 runs", "9.125"),
        ({"work": [*FIXES, fix(CHEAP[19], "")]}, "1 event without minutes", "9.125"),
        ({"human_work": []}, "No log of human work", "0.125"),
    ],
)
def test_time_that_the_log_lacks_is_unknown_and_not_zero(tmp_path, settings, reason, least):
    value, _ = compared(tmp_path, **settings)
    cost = full(value)
    assert "per_accepted_outcome" not in cost and cost["at_least"] == {"USD": least}
    assert reason in cost["reason"] and value.run_costs["human_cost"].null_count
    assert not any(pair.metric == FULL_COST for pair in value.document.pairs)


@pytest.mark.integration
def test_time_of_no_target_is_shown_apart(tmp_path):
    loose = [fix(CHEAP[0], 20, run_id=""), fix(CHEAP[1], 20, run_id="mistyped")]
    value, view = compared(tmp_path, [*FIXES, *loose])
    assert full(value)["per_accepted_outcome"] == {"USD": "9.125"}
    assert value.summary["unassigned_time"]["totals"] == {"USD": "60"}
    assert any("40 minutes of human time (60.00 USD) belong to no" in x for x in view.lines)


@pytest.mark.integration
def test_time_on_an_excluded_run_counts_for_no_target_and_is_shown_apart(tmp_path):
    lost = run_row("cheap", 20, passed=False, cost="5")
    work = [*FIXES, fix(lost, 30, target="cheap"), fix(lost, 10)]
    study = study_with(tmp_path, [*CHEAP, *STRONG, lost], work)
    state = review(study, "exclude-run", lost["run_id"])
    value = state.get(Comparisons)
    assert full(value)["parts"] == {"agent": {"USD": "0.125"}, "human": {"USD": "9"}}
    assert value.summary["excluded_time"]["totals"] == {"USD": "60"}
    assert "unassigned_time" not in value.summary
    said = "40 minutes of human time (60.00 USD) went to excluded runs."
    assert any(said in line for line in view_of("comparisons", state).lines)


@pytest.mark.integration
def test_a_withdrawn_targets_time_does_not_pass_to_the_one_that_is_left(tmp_path):
    work = [*FIXES, fix(CHEAP[0], 4, run_id="", target="cheap"), fix(CHEAP[0], 20, run_id="")]
    state = review(study_with(tmp_path, CHEAP + STRONG, work), "withdraw", "cheap")
    value = state.get(Comparisons)
    assert full(value, "strong")["per_accepted_outcome"] == {"USD": "1.25"}
    assert value.summary["excluded_time"]["minutes"] == 16 * 6 + 4
    assert value.summary["unassigned_time"]["minutes"] == 20


def test_time_that_names_nothing_is_the_only_targets(tmp_path):
    value, _ = compared(tmp_path, [fix(CHEAP[0], 96, run_id="")], CHEAP)
    assert full(value)["per_accepted_outcome"] == {"USD": "9.125"}


def test_one_long_event_spread_over_runs_is_no_clear_difference(tmp_path):
    value, _ = compared(tmp_path, [fix(CHEAP[0], 96, run_id="", target="Cheap")])
    assert full(value)["per_accepted_outcome"] == {"USD": "9.125"}
    assert {p.verdict for p in value.document.pairs if p.metric == FULL_COST} == {
        "indistinguishable"
    }


def test_a_rate_in_another_currency_is_never_added(tmp_path):
    value, _ = compared(tmp_path, costs=COSTS | {"currency": "eur"})
    assert full(value)["per_accepted_outcome"] == {"EUR": "9", "USD": "0.125"}
    assert "interval" not in full(value)
    codes = {entry.code for entry in value.document.unjudged if entry.metric == FULL_COST}
    assert "mixed_currencies" in codes


def two_months(folder, **settings):
    june, july = runs("a", "1", month=6), runs("a", "1")
    work = [fix(june[0], 1), *(fix(row, 5 + n % 3) for n, row in enumerate(july))]
    study = study_with(folder, june + july, work, windows=TWO_MONTHS, **settings)
    return compute(study, "july", until="rebound")


def rate_in_rebound(state):
    return state.get(Rebound).accounting.cost_scope.dollars_per_human_minute


@pytest.mark.integration
def test_more_human_time_at_the_same_agent_cost_is_a_regression(tmp_path):
    state = two_months(tmp_path)
    [verdict] = (v for v in state.get(Comparisons).verdicts if v.name == "regression")
    assert not verdict.passed and "reported full cost per accepted outcome rose" in verdict.message
    assert rate_in_rebound(state) == Decimal("1.5")


@pytest.mark.integration
def test_rebound_leaves_minutes_alone_at_a_rate_in_another_currency(tmp_path):
    assert rate_in_rebound(two_months(tmp_path, costs=COSTS | {"currency": "EUR"})) is None


@pytest.mark.integration
def test_the_earlier_rate_per_minute_is_the_one_rate(tmp_path):
    state = two_months(tmp_path, costs=None, rebound={"dollars_per_human_minute": 1.5})
    assert rate_in_rebound(state) == Decimal("1.5")
    assert full(state.get(Comparisons), "a")["parts"]["human"] == {"USD": "11.15625"}  # 119 minutes


def test_two_rates_open_only_if_they_agree(tmp_path):
    study = table_study(tmp_path, costs=COSTS, rebound={"dollars_per_human_minute": "1.50"})
    assert Study.open(study).settings.human_per_hour == 90
    table_study(tmp_path, costs=COSTS, rebound={"dollars_per_human_minute": 1})
    with pytest.raises(InputError, match=r"of 90, but .* makes it 60.*delete the line"):
        Study.open(study)


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"per_failure": 20}, "needs its rates' currency"),
        (COSTS | {"currency": "$"}, "three-letter code"),
        (COSTS | {"human_per_hour": "$90"}, "plain amount"),
        (COSTS | {"human_per_hour": "87,50"}, "plain amount"),
        (COSTS | {"per_failure": -1}, "must not be negative"),
        (COSTS | {"human_per_hr": 1}, "Did you mean human_per_hour"),
    ],
)
def test_a_wrong_setting_says_what_to_write(tmp_path, costs, message):
    with pytest.raises(InputError, match=message):
        Study.open(table_study(tmp_path, costs=costs))
