import numpy as np
import pytest
from scipy.stats import binomtest

from ruhroh_assets.core.stats import holm, percentile, runs_to_reach, wilson


@pytest.mark.parametrize("runs", [1, 2, 5, 16, 445, 100_000])
def test_wilson_agrees_with_scipy(runs):
    for passes in {0, 1, runs // 3, runs - 1, runs}:
        theirs = binomtest(passes, runs).proportion_ci(method="wilson")
        assert wilson(passes / runs, runs) == pytest.approx(tuple(theirs), rel=1e-9, abs=1e-12)


def test_wilson_of_no_runs_is_empty():
    assert wilson(0, 0) == (0, 0)


def test_runs_to_reach_is_the_fewest():
    assert runs_to_reach(0.8) == 16
    for floor in [*np.linspace(0.01, 0.999, 200), *(wilson(1, n)[0] for n in range(1, 200))]:
        runs = runs_to_reach(floor)
        assert wilson(1, runs - 1)[0] < floor <= wilson(1, runs)[0]


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_percentile_agrees_with_numpy(size):
    values = np.random.default_rng(size).normal(size=size)
    for p in (0, 0.025, 0.5, 0.975, 1):
        assert percentile(values, p) == pytest.approx(np.quantile(values, p))


def test_holm_steps_down_never_falls_and_stops_at_one():
    assert holm([0.04, 0.01, 0.035, 0.6, 0.7]) == pytest.approx([0.14, 0.05, 0.14, 1, 1])
    assert holm([]) == []
