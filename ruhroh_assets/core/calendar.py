"""Days, ISO weeks and months in a time zone, as windows."""

import bisect
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from operator import methodcaller
from typing import Literal

import pyarrow as pa

from ruhroh_assets.core.window import Window

Every = Literal["day", "week", "month"]


@dataclass(frozen=True)
class Calendar:
    """Counts in local dates, never in hours: where clocks change, a day has 23 or 25."""

    every: Every
    zone: tzinfo = UTC

    def name(self, day: date) -> str:
        """The id of the period that has this day. Ids sort as their periods do."""
        if self.every == "week":
            year, week, _ = day.isocalendar()
            return f"{year:04}-W{week:02}"
        return day.isoformat() if self.every == "day" else day.isoformat()[:7]

    def is_name(self, text: str) -> bool:
        first_day = {"day": text, "week": f"{text}-1", "month": f"{text}-01"}[self.every]
        try:
            return self.name(date.fromisoformat(first_day)) == text
        except ValueError:
            return False

    def period(self, moment: datetime) -> Window:
        window = self._period_of(day := moment.astimezone(self.zone).date())
        # Clocks that go back across midnight show yesterday's date once more.
        return window if window.holds(moment) else self._period_of(day + timedelta(days=1))

    def periods(self, moments: pa.Array) -> Iterator[Window]:
        """Those that hold any of these moments, earliest first."""
        ordered, at = moments.drop_null().sort(), 0
        while at < len(ordered):
            moment, at = ordered[at], at + 1
            # A period at the very edge of the calendar has no bound, so it is no window.
            with contextlib.suppress(OverflowError):
                window = self.period(moment.as_py())
                assert window.end
                at = bisect.bisect_left(ordered, window.end, at, key=methodcaller("as_py"))
                yield window

    def _period_of(self, day: date) -> Window:
        if self.every == "month":
            first = day.replace(day=1)
            following = (first + timedelta(days=31)).replace(day=1)
        elif self.every == "week":
            first = day - timedelta(days=day.weekday())
            following = first + timedelta(days=7)
        else:
            first, following = day, day + timedelta(days=1)
        return Window(self.name(first), self._midnight(first), self._midnight(following))

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)
