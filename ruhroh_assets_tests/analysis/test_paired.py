import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ruhroh_assets.analysis.difference import Difference, Withheld
from ruhroh_assets.analysis.paired import pass_rate_difference, ratio
from ruhroh_assets.analysis.task_sums import task_sums
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.analysis.sides import noisy, run, side, side_of


def passing(count, of):
    return [True] * count + [False] * (of - count)


def test_the_pass_rate_agrees_with_the_paired_t_test():
    (x, _), (y, _) = noisy(1)
    found, p, q = pass_rate_difference(side(x), side(y)), x.mean(axis=1), y.mean(axis=1)
    theirs = stats.ttest_rel(q, p)
    assert found.p_value == pytest.approx(theirs.pvalue)
    assert found.interval(0.9) == pytest.approx(theirs.confidence_interval(0.9))
    for ours, alternative in ((found.p_above, "greater"), (found.p_below, "less")):
        one_sided = stats.ttest_1samp(q - p, -0.05, alternative=alternative)
        assert ours(-0.05) == pytest.approx(one_sided.pvalue)


def test_the_ratio_is_of_totals_and_its_error_is_the_jackknife():
    (x, cost_x), (y, cost_y) = noisy(2)

    def log_ratio(rows):
        return math.log(cost_y[rows].sum() / y[rows].sum() / (cost_x[rows].sum() / x[rows].sum()))

    found, rows = ratio(side(x, cost_x), side(y, cost_y), "cost"), np.arange(30)
    left_out = [log_ratio(np.delete(rows, row)) for row in rows]
    assert found.estimate == pytest.approx(math.exp(log_ratio(rows)), rel=1e-12)
    assert found.error == pytest.approx(np.std(left_out) * math.sqrt(29))
    lower, upper = found.interval()
    assert (found.p_above(lower), found.p_below(upper)) == pytest.approx((0.025, 0.025))


def test_one_task_against_itself_agrees_with_welch():
    draws = np.random.default_rng(3)
    x, y = draws.lognormal(0, 0.3, (1, 12)), draws.lognormal(0.4, 0.6, (1, 20))
    found = ratio(side(True, x), side(True, y), "cost", per="runs", series=True)
    theirs = stats.ttest_ind(
        *(v[0] / v.mean() + math.log(v.mean()) for v in (x, y)), equal_var=False
    )
    assert (found.unit, found.tasks) == ("run", 1)
    assert (found.p_value, found.freedom) == pytest.approx((theirs.pvalue, theirs.df))


@pytest.mark.parametrize("tasks", range(2, 9))
def test_tasks_that_all_agree_convince_when_the_exact_sign_test_does(tasks):
    found = pass_rate_difference(side([True] * tasks), side([False] * tasks))
    assert (found.p_value < 0.05) == (stats.binomtest(0, tasks).pvalue < 0.05)
    assert found.note.startswith("No variance")


def test_a_collapse_on_nine_tasks_is_found_and_a_fuller_one_no_less():
    after = side(passing(0, 9))
    eight, nine = (pass_rate_difference(side(passing(n, 9)), after) for n in (8, 9))
    assert round(nine.p_value, 12) <= round(eight.p_value, 12) < 0.01
    assert eight.interval() == pytest.approx((-1, -0.433), abs=1e-3)


@pytest.mark.parametrize("series", [False, True])
def test_a_fall_from_23_of_36_to_0_of_45_is_found(series):
    before = side([passing(count, 4) for count in (4, 4, 4, 4, 4, 3, 0, 0, 0)])
    found = pass_rate_difference(before, side([passing(0, 5)] * 9), series=series)
    assert found.estimate == pytest.approx(-23 / 36)
    assert found.p_below(-0.05) < 0.005


def test_one_task_speaks_only_for_a_series_that_repeats_it():
    before, after = side([passing(8, 9)]), side([passing(0, 9)])
    assert pass_rate_difference(before, after, series=True).p_value < 0.001
    assert (
        pass_rate_difference(side([passing(3, 3)]), side([passing(0, 3)]), series=True).p_value
        > 0.05
    )
    between = pass_rate_difference(before, after)
    assert (between.code, between.estimate) == ("one_task", pytest.approx(-8 / 9))
    assert pass_rate_difference(before, side([False]), series=True).code == "one_task"


def test_more_trials_of_a_task_are_no_change_in_a_series():
    runs = [run(task, task % 3 > 0, 1 + task) for task in range(12)]
    before, after = side_of(runs), side_of(runs + runs[-1:] * 20)
    assert pass_rate_difference(before, after, series=True).estimate == 0
    assert ratio(before, after, "cost", series=True).estimate == pytest.approx(1)


def test_more_trials_of_the_easy_tasks_make_no_target_cheaper():
    runs = [run(task, task < 6, 0.2 if task < 6 else 1 + task) for task in range(10)]
    assert ratio(side_of(runs), side_of(runs + runs[:6] * 2), "cost").estimate == pytest.approx(1)


@pytest.mark.parametrize("design", ["paired", "unpaired"])
def test_retries_until_a_pass_all_count(design):
    tries = [1, 1, 2, 8] * 10
    retried = side_of([run(t, n == k - 1) for t, k in enumerate(tries) for n in range(k)])
    once = side_of([run(task, cost=2 + task % 2) for task in range(40)])
    assert ratio(once, retried, "cost", design=design).b == pytest.approx(3)
    assert pass_rate_difference(once, retried, design=design).b == pytest.approx(1 / 3)


def test_a_pair_follows_the_weights_of_the_plan():
    weights = [6.0, 1.0, 1.0, 2.0]
    a = side_of([run(task, True, 1, weight=w) for task, w in enumerate(weights)])
    b = side_of([run(task, task > 0, 1 + task, weight=w) for task, w in enumerate(weights)])
    assert pass_rate_difference(a, b).estimate == pytest.approx(-0.6)
    assert ratio(a, b, "cost").estimate == pytest.approx((6 + 2 + 3 + 8) / 4)


def test_a_lost_weight_is_not_taken_for_one():
    lost = side_of([run(0), run(0, weight=None), run(1)])
    assert pass_rate_difference(side([True, True]), lost).code == "lost_weights"
    assert ratio(side([True, True]), lost, "cost").code == "lost_weights"


def test_copies_of_trials_add_no_certainty():
    once, often = (
        ratio(*(side(np.tile(x, copies), np.tile(c, copies)) for x, c in noisy(4)), "cost")
        for copies in (1, 5)
    )
    assert often.interval() == pytest.approx(once.interval())


def test_tasks_of_one_side_alone_are_left_out():
    a, b = ([run(task, cost=base + task**2) for task in range(6)] for base in (1, 9))
    extra = run(99, False, 1e6, cost_coverage="partial")
    for compare in (pass_rate_difference, lambda x, y: ratio(x, y, "cost")):
        assert compare(side_of([*a, extra]), side_of(b)) == compare(side_of(a), side_of(b))


def test_the_order_of_runs_changes_no_bit():
    draws = random.Random(5)
    runs = [
        run(task, draws.random() < 0.7, draws.lognormvariate(0, 6), target)
        for target in "ab"
        for task in [0, 1, 2] * 50
    ]
    results = set()
    for _ in range(10):
        draws.shuffle(runs)
        results.add(ratio(*task_sums(to_table(Run, runs)).values(), "cost", series=True))
    assert len(results) == 1


COSTS = [1.0, 2.0, 4.0]


@pytest.mark.parametrize(
    ("other", "code", "words"),
    [
        (side_of([run(7, target="b")]), "no_shared_tasks", "a and b share no task"),
        (side([True], target="b"), "one_task", "only one task"),
        (side(False, COSTS, "b"), "no_accepted_outcome", "No run of b was accepted"),
        (side(passing(1, 3), COSTS, "b"), "rests_on_one_task", "all the accepted outcomes of b"),
        (side(True, [0, 0, 0], "b"), "zero_total", "The cost of b is zero"),
        (side(True, [0.1, 0.2, 0.4], "b"), "no_variance", "the same on every shared task"),
        (side(True, COSTS, "b", currency="EUR"), "mixed_currencies", "in EUR and USD"),
        (side(True, COSTS, "b", other_costs='{"EUR":"1"}'), "mixed_currencies", "several"),
        (side(True, COSTS, "b", cost_coverage="partial"), "incomplete_coverage", "3 of 3"),
        (side(True, [1, 1e300, 1], "b"), "incomplete_coverage", "b lacks a complete cost on 1 of"),
    ],
)
def test_what_cannot_be_compared_has_a_reason(other, code, words):
    found = ratio(side(True, COSTS), other, "cost")
    assert found.code == code
    assert words in found.reason
    assert found.remedy


def test_sides_that_never_differ_still_have_a_width():
    same = side([[True] * 50] * 20)
    found = pass_rate_difference(same, same)
    assert found.p_value == 1
    assert found.interval()[1] > 0.1


def test_no_runs_give_no_sides():
    assert task_sums(to_table(Run)) == {}


amounts = st.sampled_from([0, 1e-320, 1e-70, 0.1, 0.3, 1, 7, 1e70, 1e200])
scenarios, weights = st.sampled_from("xyz"), st.sampled_from([1.0, 1.0, 1e-9, 3.0])
sides = st.sampled_from([3, 30]).flatmap(
    lambda most: st.lists(
        st.builds(
            run, st.integers(0, most), st.booleans(), amounts, scenario=scenarios, weight=weights
        ),
        min_size=most // 3,
        max_size=14,
    )
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.integration
@settings(max_examples=150, derandomize=True, deadline=None)
@given(sides, sides, st.booleans(), st.sampled_from(["paired", "unpaired"]))
def test_every_result_is_finite_and_has_a_width_or_a_reason(first, second, series, design):
    a, b, how = side_of(first), side_of(second), {"series": series, "design": design}
    for found in (pass_rate_difference(a, b, **how), ratio(a, b, "cost", **how)):
        assert all(x is None or math.isfinite(x) for x in (found.a, found.b, found.estimate))
        if isinstance(found, Difference):
            lower, upper = found.interval()
            assert -math.inf < lower <= found.estimate <= upper < math.inf
            assert lower < upper
            assert 0 <= found.p_value <= 1
        else:
            assert isinstance(found, Withheld) and found.reason and found.remedy
