from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from ruhroh_assets.core.window import Calendar, TimeIndex, Window

at = datetime.fromisoformat


def periods(calendar, moments):
    return list(calendar.periods(pa.array(moments, pa.timestamp("us", "UTC"))))


@pytest.mark.parametrize(
    ("every", "zone", "moment", "name", "start", "hours"),
    [
        ("week", "UTC", "2025-12-29T00:00Z", "2026-W01", "2025-12-29T00:00Z", 168),
        ("week", "UTC", "2025-12-28T23:59:59.999999Z", "2025-W52", "2025-12-22T00:00Z", 168),
        ("week", "UTC", "2027-01-03T12:00Z", "2026-W53", "2026-12-28T00:00Z", 168),
        ("week", "Asia/Tokyo", "2027-01-03T15:00Z", "2027-W01", "2027-01-03T15:00Z", 168),
        ("week", "Europe/Berlin", "2026-03-29T21:59Z", "2026-W13", "2026-03-22T23:00Z", 167),
        ("week", "Europe/Berlin", "2026-03-29T22:00Z", "2026-W14", "2026-03-29T22:00Z", 168),
        ("week", "Europe/Berlin", "2026-10-25T22:59Z", "2026-W43", "2026-10-18T22:00Z", 169),
        ("day", "America/Santiago", "2026-09-06T04:00Z", "2026-09-06", "2026-09-06T04:00Z", 23),
        ("day", "America/Havana", "2026-11-01T05:30Z", "2026-11-01", "2026-11-01T04:00Z", 25),
        ("month", "America/New_York", "2027-01-01T04:59Z", "2026-12", "2026-12-01T05:00Z", 744),
        ("month", "UTC", "2028-02-29T23:00Z", "2028-02", "2028-02-01T00:00Z", 696),
    ],
)
def test_a_period_runs_between_local_midnights(every, zone, moment, name, start, hours):
    calendar = Calendar(every, ZoneInfo(zone))
    window = calendar.period(at(moment))
    assert (window.id, window.start) == (name, at(start))
    assert window.end - window.start == timedelta(hours=hours)
    assert calendar.is_name(name)


@pytest.mark.integration
@pytest.mark.parametrize("every", ["day", "week", "month"])
@pytest.mark.parametrize("zone", ["America/St_Johns", "Pacific/Apia", "Australia/Lord_Howe"])
def test_periods_leave_no_gap_where_clocks_go_back_across_midnight_or_skip_a_day(every, zone):
    moments = [at("2010-10-01T00:00Z") + timedelta(minutes=45 * n) for n in range(15_000)]
    calendar = Calendar(every, ZoneInfo(zone))
    windows = periods(calendar, moments[::-1])
    assert all(a.end == b.start and a.id < b.id for a, b in pairwise(windows))
    assert all(calendar.period(moment).holds(moment) for moment in moments)
    assert {calendar.period(moment) for moment in moments} == set(windows)


def test_only_periods_that_hold_a_moment_are_made():
    edge = datetime.max.replace(tzinfo=UTC)
    moments = [at("2026-07-01T00:00Z"), None, edge, at("1970-01-01T00:00Z")]
    assert [w.id for w in periods(Calendar("day"), moments)] == ["1970-01-01", "2026-07-01"]


def test_the_index_finds_the_rows_that_a_window_holds():
    days = [datetime(2026, 7, day, tzinfo=UTC) for day in (3, 1, 2, 3, 5)]
    starts, bounds = [*days[:2], None, *days[2:]], [None, *days]
    index = TimeIndex(pa.chunked_array([starts[:3], starts[3:]], pa.timestamp("us", "UTC")))
    for window in (Window("w", start, end) for start in bounds for end in bounds):
        assert index.rows(window).to_pylist() == [
            n for n, at in enumerate(starts) if window.holds(at)
        ]
