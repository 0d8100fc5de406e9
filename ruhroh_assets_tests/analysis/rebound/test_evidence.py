import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from ruhroh_assets.analysis.rebound.figures import FINDING_LEVEL
from ruhroh_assets.analysis.rebound.filling import RetryDelta
from ruhroh_assets.analysis.rebound.samples import Calendar, Rows, ratio_error, volume_error
from ruhroh_assets.analysis.rebound.sides import Days, covered_days
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.human.work import Period
from ruhroh_assets.technical.runs import Run

MONDAY = datetime(2026, 6, 1, tzinfo=UTC)
JUNE = Days(Period(MONDAY, MONDAY + timedelta(days=30)))
WEEKDAYS = [day for day in range(30) if day % 7 < 5]


def run(day, task="t", passed=True, retries=None):
    status, started = "passed" if passed else "failed", MONDAY + timedelta(days=day)
    names = {"run_id": f"{task}-{day}", "target": "a", "scenario": "s", "task": task, "file": "f"}
    return Run(
        **names, started_at=started, status=status, score=passed * 1.0, retry_attempts=retries
    )


def table(runs):
    return to_table(Run, list(runs))


@pytest.mark.parametrize(
    ("before", "now", "left_out"),
    [
        (WEEKDAYS, WEEKDAYS, []),
        (range(3, 30, 7), range(3, 30, 7), []),
        (range(30), range(0, 30, 3), []),
        (WEEKDAYS, WEEKDAYS[:15], range(19, 30)),
        (range(30), range(2, 30), range(2)),
        (range(30), [*range(10), *range(14, 30)], range(10, 14)),
        (range(30), [4], [*range(4), *range(5, 30)]),
    ],
)
def test_a_hole_is_a_gap_that_the_work_s_rhythm_doesn_t_explain(before, now, left_out):
    old, new = covered_days([JUNE, JUNE], [table(map(run, days)) for days in (before, now)])
    assert (old.left_out, new.left_out) == (set(), set(left_out))


def test_more_weekdays_are_not_more_demand():
    # 30 days from a Saturday have 20 working days, and from a Monday 22.
    weekday = np.concatenate([np.arange(5, 35), np.arange(30)]) % 7
    day = np.repeat(np.flatnonzero(weekday < 5), 100)
    rows = Rows(day // 30, np.arange(len(day)), day, np.ones(len(day)))
    shift, error = volume_error(rows, Calendar(np.arange(60) // 30, weekday, np.ones(60)))
    assert math.exp(shift) == pytest.approx(20 / 22)
    assert error.half_width(FINDING_LEVEL) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("alike", ["task", "day"])
def test_copies_within_a_task_or_a_day_add_no_certainty(alike):
    def half_width(copies):
        group = np.repeat(np.arange(20), copies)
        alone, period = np.arange(len(group)), group // 10
        task, day = (group, alone) if alike == "task" else (alone, group)
        cost = np.random.default_rng(0).lognormal(0, 0.5, 20)[group]
        rows = Rows(period, task, day, np.ones(len(group)))
        return ratio_error(rows, cost, rows.runs).half_width(FINDING_LEVEL)

    assert half_width(50) == pytest.approx(half_width(1), rel=0.2)


TICKET = [run(0, passed=False), run(1, passed=False), run(2)]


@pytest.mark.parametrize(
    ("before", "now", "declared", "used"),
    [
        ([run(0)], TICKET, 0, 2),
        ([run(0)], [run(0), run(1)], 7, 7),  # a schedule shows no retries
        ([run(0)], [run(0)], None, None),
        ([run(0, retries=1)], [run(0, retries=5), run(1, "u")], 0, None),
        ([run(0, retries=1)], [run(0, retries=5), run(1, "u")], 6, 6),
    ],
)
def test_a_declared_retry_delta_stands_only_where_the_runs_allow(before, now, declared, used):
    delta = RetryDelta.of(table(before), table(now), Fraction(1), planned=False)
    assert delta.over(None if declared is None else Decimal(declared)) == used
