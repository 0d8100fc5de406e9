"""Drift's verdicts on synthetic windows whose truth is known."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.verdicts import BALANCED, UNPAIRED, Agent, draw
from ruhroh_assets.analysis.drift.provider_drift import Terms, WindowRuns, assess, in_short
from ruhroh_assets.core.tables import to_table, with_column
from ruhroh_assets.core.window import Margins
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.runs import Span


def windows(kind=BALANCED, **change):
    [study] = draw(kind, 1)
    return study.runs("a"), study.runs("a", Agent(**change), window=1)


def drift(*tables):
    sides = (WindowRuns(runs, to_table(Span)) for runs in tables)
    return assess(*sides, Terms("june", "july", Margins(), Declared()))


def filled(runs, column, value):
    return with_column(runs, column, pa.repeat(pa.scalar(value, runs[column].type), len(runs)))


def test_tickets_that_never_repeat_are_compared_unpaired():
    target = drift(*windows(UNPAIRED, pass_rate=0.4))["a"]
    assert target["report"]["classification"] == "quality_regression"
    assert in_short("a", target).startswith("a (unpaired): the pass rate went")


def test_a_harder_mix_of_work_is_named_and_is_no_drift():
    target = drift(*windows(UNPAIRED))["a"]
    assert target["assessed"] and not target["moved"] and not target["changes"]
    assert "The mix of work differs" in in_short("a", target)


def test_another_model_confounds_without_a_shared_task():
    before, after = windows(UNPAIRED)
    target = drift(filled(before, "model", "old"), filled(after, "model", "new"))["a"]
    assert target["report"]["confounders"] == ["The agent model changed from old to new."]


def test_the_correction_is_over_all_targets():
    pair = windows(tokens=1.5)
    tripled = (pa.concat_tables(filled(runs, "target", name) for name in "abc") for runs in pair)
    for targets, tests in ((drift(*pair), 4), (drift(*tripled), 12)):
        least = min(targets["a"]["measurements"].values(), key=lambda found: found["pValue"])
        assert least["adjustedPValue"] / least["pValue"] == pytest.approx(tests)


@pytest.mark.integration
@pytest.mark.parametrize(("time", "moved"), [(1.8, []), (4, ["latency_regression"])])
def test_one_sitting_proves_only_a_large_slowdown(time, moved):
    pair = [
        filled(runs, "fingerprint", "fp")
        for runs in windows(replace(BALANCED, tasks=400), time=time)
    ]
    assert drift(*pair)["a"]["moved"] == ["latency_regression"]
    target = drift(*(filled(runs, "started_at", runs["started_at"][0].as_py()) for runs in pair))[
        "a"
    ]
    assert target["moved"] == moved and target["report"]["classification"] != "no_drift"
    assert "Spread the runs" in target["measurements"]["latency"]["note"]


def test_one_very_slow_day_is_no_regression():
    before, after = windows(replace(BALANCED, tasks=400))
    day = after["started_at"].cast(pa.int64()).to_numpy() // (86_400 * 10**6) % 7
    first = after["started_at"].cast(pa.int64()).to_numpy().min()
    week = pa.array(first + day * 86_400 * 10**6).cast(after["started_at"].type)
    times = pa.array(after["wall_time_ms"].to_numpy() * np.where(day == 3, 6, 1))
    after = with_column(with_column(after, "started_at", week), "wall_time_ms", times)
    target = drift(before, after)["a"]
    assert target["measurements"]["latency"]["estimate"] > 2 and not target["moved"]
