"""Which rows of a synthetic record a window reads."""

from datetime import timedelta
from decimal import Decimal

import pytest

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.window import Window
from ruhroh_assets.decision.context import DecisionSettings
from ruhroh_assets.human.work import Period
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.indicator import IndicatorRecord
from ruhroh_assets_tests.decision.samples import DECISION, JULY


@pytest.fixture
def read(tmp_path):
    def values(text, period=JULY, unit="minutes", windows=("july",), **options):
        (tmp_path / "t.csv").write_text(
            text.replace("X", "time_to_close").replace("|", "\n") + "\n"
        )
        observed = dict.fromkeys(windows, {"value": "12", "unit": unit, "file": "t.csv"} | options)
        terms = {"observed": observed, "indicator": DECISION["indicator"] | {"unit": unit}}
        decision = DecisionSettings.model_validate(DECISION | terms)
        file = SourceFile(tmp_path / "t.csv", "observed", "t.csv")
        window = Window("july", period.start, period.end)
        return IndicatorRecord(file, decision, window, period).values()

    return values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("month,X|2026-06,41|2026-07,12", "12"),
        ("Month;Time to close (minutes)|June 2026;41|Jul 2026;12,5", "12.5"),
        ("month,X|06/2026,41|07/2026,12", "12"),
        ("month,X|June,41|July,12", "12"),
        ("Monat,X|2026-06,41|2026-07,12", "12"),
        ("month,X|2026-06,n/a|2026-07,12|2026-08,soon", "12"),
        ("ticket,closed_at,X|1,2026-06-30 23:59,41|2,2026-07-01,10|3,2026-07-31,14", "10 14"),
        ("date,X|30/06/2026,41|01/07/2026,12", "12"),
        ("week,X|2026-W27,41|2026-W28,1|2026-W29,2|2026-W30,3|2026-W31,41", "1 2 3"),
        ("month,target,X|2026-07,b,41|2026-07,a,12", "12"),
        ("month,metric,value|2026-07,tickets,41|2026-07,X,12", "12"),
        ("ticket,X|45123,10|45124,14", "10 14"),
    ],
)
def test_the_window_s_rows(read, text, values):
    assert read(text) == [Decimal(value) for value in values.split()]


def test_a_date_lies_in_its_window_west_of_greenwich(read):
    pacific = Period(JULY.start + timedelta(hours=7), JULY.end + timedelta(hours=7))
    assert read("month,X|2026-07-01,12|2026-08-01,41", pacific) == [12]


def test_other_headers_and_percentages(read):
    columns = {"value": "Median", "period": "Sprint"}
    assert read("Sprint,Median|june,41|july,12", columns=columns) == [12]
    assert read("X|57%", unit="percent") == [57]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("median|12", {}, "has no column time_to_close"),
        ("month,value|2026-07,12", {}, "has no column time_to_close"),
        ("month,X", {}, "has no row for the window july"),
        ("month,X|2026-06,12", {}, "has no row for the window july"),
        ("date,X|2026-07-01,12|2026-07-02,", {}, "row 3, column time_to_close: has no number"),
        ("date,X|2026-07-01,12|,41", {}, "row 3: its period is not a date"),
        ("date,X|07/06/2026,12", {}, "date_order"),
        ("week,X|2026-W28,12", {}, "only a part of the window"),
        ("month,X,unit|2026-07,12,hours", {}, "is not in minutes"),
        ("month,X|2026-07,12|2026-07,4,1", {}, "has 3 cells"),
        ("X|12", {"windows": ("june", "july")}, "attached to several windows"),
        ("month,X|2026-07,12", {"period": Period(JULY.start, JULY.start + timedelta(7))}, "no row"),
    ],
)
def test_a_record_that_does_not_show_the_window_s_value(read, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)
