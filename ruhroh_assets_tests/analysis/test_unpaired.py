import math

import numpy as np
import pytest
from scipy import stats

from ruhroh_assets.analysis.paired import design_for, pass_rate_difference, ratio
from ruhroh_assets.analysis.standard_errors import mix_note
from ruhroh_assets_tests.analysis.sides import run, side_of


def work(first, passed, costs=1.0, **changes):
    passed, costs = np.broadcast_arrays(passed, costs)
    return [run(first + n, passed[n], costs[n], **changes) for n in range(len(passed))]


def test_one_scenario_agrees_with_welch():
    x, y = np.arange(200) < 110, np.arange(200) < 90
    found = pass_rate_difference(side_of(work(0, x)), side_of(work(500, y)), design="unpaired")
    theirs = stats.ttest_ind(y, x, equal_var=False)
    assert (found.p_value, found.freedom) == pytest.approx((theirs.pvalue, theirs.df))


def test_the_error_of_a_ratio_is_the_jackknife_of_both_sides():
    draws = np.random.default_rng(1)
    sides = [(draws.random(40) < 0.7, draws.lognormal(0, 1, 40)) for _ in range(2)]
    variance = 0
    for passed, costs in sides:
        left_out = [
            math.log((costs.sum() - costs[n]) / (passed.sum() - passed[n])) for n in range(40)
        ]
        variance += np.var(left_out) * 39
    a, b = (side_of(work(100 * n, *each)) for n, each in enumerate(sides))
    assert ratio(a, b, "cost", design="unpaired").error == pytest.approx(math.sqrt(variance))


def test_a_different_mix_of_the_same_scenarios_is_no_difference():
    def mix(first, easy, hard, target):
        cheap = work(first, np.arange(easy) % 10 > 0, 1, scenario="easy", target=target)
        dear = work(first + 500, np.arange(hard) % 2 > 0, 9, scenario="hard", target=target)
        return side_of(cheap + dear)

    a, b = mix(0, 90, 10, "a"), mix(1000, 10, 90, "b")
    assert pass_rate_difference(a, b, design="unpaired").estimate == pytest.approx(0)
    assert ratio(a, b, "cost", design="unpaired").estimate == pytest.approx(1)
    assert "easy is 90% of the tasks of a and 10% of those of b" in mix_note(a, b)
    assert mix_note(a, mix(1000, 87, 13, "b")) is None


def test_a_scenario_of_one_side_alone_is_left_out_and_named():
    a, b = work(0, [True] * 50), work(100, [True] * 50) + work(200, [False] * 2, scenario="new")
    assert pass_rate_difference(side_of(a), side_of(b), design="unpaired").estimate == 0
    assert mix_note(side_of(a), side_of(b)) == "Left out, as only one side ran new: 2 tasks."


def test_copies_of_trials_add_no_certainty():
    a, b = work(0, np.arange(20) < 15), work(100, np.arange(20) < 9)
    once, often = (
        pass_rate_difference(side_of(a * n), side_of(b * n), design="unpaired") for n in (1, 9)
    )
    assert often.interval() == pytest.approx(once.interval(), abs=0.001)


@pytest.mark.parametrize(
    ("first", "count", "design"),
    [
        (0, 40, "paired"),
        (0, 4, "paired"),
        (20, 40, "paired"),
        (21, 40, "unpaired"),
        (40, 40, "unpaired"),
        (39, 4, "paired"),
    ],
)
def test_sides_are_paired_where_half_of_the_smaller_is_shared(first, count, design):
    assert design_for(side_of(work(0, [True] * 40)), side_of(work(first, [True] * count))) == design
