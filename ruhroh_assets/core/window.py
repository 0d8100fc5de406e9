"""Observation windows: half-open spans of time, listed one by one or cut from a calendar."""

import bisect
import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from operator import methodcaller
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # contracts import this module, and must load without pyarrow
    import pyarrow as pa
    import pyarrow.compute as pc

Every = Literal["day", "week", "month"]
WINDOW_ID_RULE = "letters, digits, '.', '_' and '-', starting with a letter or digit, up to 64"


def is_window_id(text: str) -> bool:
    """Return whether the text is safe as a window's id."""
    # An id becomes a folder's name, and Dagster accepts any text as a partition key.
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text)) and ".." not in text


@dataclass(frozen=True)
class Margins:
    """The smallest changes against a baseline that matter in practice."""

    quality: float = 0.05  # a fall in the pass rate; the others are ratios
    latency: float = 1.25  # of the p95 wall time
    consumption: float = 1.1  # of what an accepted outcome uses
    price: float = 1.05  # of money per token, up or down


@dataclass(frozen=True)
class Window:
    """What starts in [start, end). Without bounds it has everything, undated rows too."""

    id: str
    start: datetime | None = None
    end: datetime | None = None
    baseline: str | None = None
    margins: Margins = Margins()  # against that baseline

    @property
    def bounded(self) -> bool:
        return self.start is not None or self.end is not None

    def holds(self, moment: datetime | None) -> bool:
        """Return whether something that starts at this moment belongs to the window."""
        if moment is None:
            return not self.bounded
        return (not self.start or self.start <= moment) and (not self.end or moment < self.end)

    @property
    def condition(self) -> "pc.Expression":
        """Return `holds` as a filter for a table with a `started_at` column."""
        import pyarrow.compute as pc

        started, inside = pc.field("started_at"), pc.scalar(True)
        if self.start:
            inside &= started.is_valid() & (started >= self.start)
        if self.end:
            inside &= started.is_valid() & (started < self.end)
        return inside

    def select(self, table: "pa.Table") -> "pa.Table":
        """Return the rows that start in the window."""
        import pyarrow.compute as pc

        if not (self.bounded and len(table)):
            return table
        # A mask, since `condition` would start a query plan for each of many windows.
        tests = ((self.start, pc.greater_equal), (self.end, pc.less))
        masks = (compare(table["started_at"], bound) for bound, compare in tests if bound)
        return table.filter(functools.reduce(pc.and_, masks))


class TimeIndex:
    """Finds the rows that start in a window, without looking at the other windows' rows."""

    def __init__(self, starts: "pa.Array | pa.ChunkedArray") -> None:
        import pyarrow.compute as pc

        self._rows = pc.sort_indices(starts)  # undated ones last
        self._starts = starts.take(self._rows).drop_null()

    def rows(self, window: Window) -> "pa.Array":
        """Return their positions, ascending."""
        if not window.bounded:
            return self._rows.sort()
        first, end = (
            bisect.bisect_left(self._starts, bound, key=methodcaller("as_py")) if bound else default
            for bound, default in ((window.start, 0), (window.end, len(self._starts)))
        )
        return self._rows[first:end].sort()


@dataclass(frozen=True)
class Calendar:
    """Days, ISO weeks or months in a time zone, as windows.

    It counts in local dates, never in hours: where clocks change, a day has 23 or 25.
    """

    every: Every
    zone: tzinfo = UTC

    def name(self, day: date) -> str:
        """Return the id of the period that has this day. Ids sort as their periods do."""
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

    def periods(self, moments: "pa.Array") -> Iterator[Window]:
        """Yield the periods that have any of these moments, earliest first."""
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
