"""Which human work belongs to a period, and whether the record of that period is complete."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Literal, get_args

Kind = Literal[
    "approval", "guidance", "correction", "execution", "recovery", "passive_oversight", "rework"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
Verification = Literal["measured", "independently_verified"]
# Agent logs have events, but only a declaration gives them minutes and makes them all the work.
LogBasis = Literal[Verification, "declared"]

EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)
# An end at 23:59:59 leaves the day whole, and so does a change of the clocks.
_LEEWAY = timedelta(hours=1)


def after(moment: datetime, *, days: float = 0, minutes: float = 0) -> datetime:
    try:
        return moment + timedelta(days=days, minutes=minutes)
    except OverflowError:
        return LATEST


@dataclass(frozen=True, order=True)
class Period:
    """A stretch of time that includes both of its ends."""

    start: datetime
    end: datetime

    def extended(self, days: int) -> "Period":
        return Period(self.start, after(self.end, days=days))

    def covered_by(self, periods: Iterable["Period"]) -> bool:
        reached = self.start
        for period in sorted(periods):
            if period.start <= reached:
                reached = max(reached, period.end)
        return reached >= self.end


@dataclass(frozen=True)
class Clock:
    """The period that a window observes. Its boundaries are its end, and that of its rework."""

    observed: Period | None  # None if neither the window nor its runs have dates
    last_boundary: datetime | None  # of those that have passed
    next_boundary: datetime
    digest: str


@dataclass(frozen=True)
class Work:
    kind: Kind
    started_at: datetime
    ended_at: datetime | None
    minutes: float | None

    def touches(self, period: Period) -> bool:
        """Return whether it starts in the period, or runs into it by its end or its minutes."""
        if self.started_at >= period.start:
            return self.started_at <= period.end
        end = self.ended_at or after(self.started_at, minutes=self.minutes or 0)
        return end >= period.start


@dataclass(frozen=True)
class WorkLog:
    """A ledger, reduced to what a decision rests on."""

    events: Sequence[Work]
    complete_over: Sequence[Period]
    verification: LogBasis


def is_date(moment: datetime, zone: tzinfo) -> bool:
    """Return whether it is a midnight, which is how a date is read."""
    try:
        return moment.astimezone(zone).time() == time()
    except OverflowError:
        return False


@dataclass(frozen=True)
class Day:
    """A date without a time, which stands for its whole day."""

    start: datetime

    @property
    def noon(self) -> datetime:
        return after(self.start, days=0.5)

    def is_cut_by(self, edge: datetime | None) -> bool:
        """Return whether the day's work could lie on either side of the edge."""
        return edge is not None and timedelta() < edge - self.start < timedelta(days=1) - _LEEWAY
