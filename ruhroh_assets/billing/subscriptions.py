"""A subscription as study.yaml declares it: its periods, and the runs and calls that it covers."""

import calendar
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from ruhroh_assets.billing.usage import TracedRuns
from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.contract import CurrencySetting, MoneySetting, Settings, ZoneName, require
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import EXACT
from ruhroh_assets.core.tables import among, appended, only, rows_sha256, storable, with_column
from ruhroh_assets.core.time import Bound
from ruhroh_assets.core.window import WINDOW_ID_RULE, Window, is_window_id
from ruhroh_assets.technical.calls import with_call_totals
from ruhroh_assets.technical.totals import Gap
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS

Key = Literal["list_price", "tokens", "runs"]
ONE_PAYER = "Narrow the subscription's `covers` or dates to the usage that its fee pays for."
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_FIRST_YEAR, _LAST_YEAR = 2000, 2199


def _name(text: str) -> str:
    require(is_window_id(text), f"must be {WINDOW_ID_RULE}")
    return text


def _day(value: object) -> date:
    rule = "must be a day without a time, with the year first, like 2026-07-01"
    require(re.fullmatch(r"\d{4}[-/.]\d\d?[-/.]\d\d?", str(value).strip()), rule)
    try:
        day: date = TypeAdapter(Bound).validate_python(value).date()
    except ValueError:
        raise ValueError("is not a day of the calendar") from None
    require(_FIRST_YEAR <= day.year <= _LAST_YEAR, f"must be in {_FIRST_YEAR} to {_LAST_YEAR}")
    return day


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _word(value: object) -> object:
    return re.sub("[ -]", "_", value.strip().lower()) if isinstance(value, str) else value


_Day = Annotated[date, BeforeValidator(_day)]
_Names = Annotated[list[str], BeforeValidator(_as_list)]
_Every = Annotated[Literal["week", "month", "quarter", "year"], BeforeValidator(_word)]


class Covers(Settings):
    """The usage that a fee pays for. With both lists, usage must be in both."""

    sources: _Names = []  # by id, path or format
    targets: _Names = []

    @model_validator(mode="after")
    def _names_some(self) -> Self:
        require(self.sources or self.targets, "needs `sources` or `targets`")
        return self


class SubscriptionSettings(Settings):
    """One entry of `subscriptions:` in study.yaml."""

    id: Annotated[str, AfterValidator(_name)]
    fee: MoneySetting | None = None  # of one period, for all seats
    fee_per_seat: MoneySetting | None = None
    currency: CurrencySetting
    seats: Annotated[int, Field(ge=1, le=10**9)]
    seats_in_use: Annotated[int, Field(ge=0)] | None = None
    start: _Day
    end: _Day | None = None  # exclusive
    every: _Every | None = None
    timezone: ZoneName | None = None
    invoice: Annotated[_Names, Field(min_length=1)]
    covers: Covers
    spread_by: Annotated[Key, BeforeValidator(_word)] = "list_price"

    @model_validator(mode="after")
    def _is_one_plan(self) -> Self:
        one_fee = (self.fee is None) != (self.fee_per_seat is None)
        require(one_fee, "needs either `fee`, for all seats in one period, or `fee_per_seat`")
        require((self.seats_in_use or 0) <= self.seats, "has more `seats_in_use` than `seats`")
        require(self.end or self.every, "needs an `end`, or a recurrence such as `every: month`")
        if end := self.end:
            require(self.start < end, "end must be after start")
            due = next(day for day in self._renewals() if day >= end)
            short = "Give a period that was cut short an entry of its own, without `every`"
            require(due == end, f"must end on a day when it would renew, such as {due}. {short}")
        return self

    @property
    def period_fee(self) -> Decimal:
        if self.fee_per_seat is not None:
            return EXACT.multiply(self.fee_per_seat, self.seats)
        assert self.fee is not None
        return self.fee

    def _renewals(self) -> Iterator[date]:
        """Yield each period's end. A plan from the 31st renews on a shorter month's last day."""
        start = self.start
        if not self.every:
            yield from filter(None, [self.end])
            return
        for count in itertools.count(1):
            if self.every == "week":
                yield start + timedelta(weeks=count)
            else:
                years, month = divmod(start.month - 1 + count * _MONTHS[self.every], 12)
                year = start.year + years
                yield date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))

    def periods(self, zone: tzinfo, until: datetime) -> Iterator["FeePeriod"]:
        """Yield the periods that have begun by `until`, in order."""
        for days in itertools.pairwise(itertools.chain([self.start], self._renewals())):
            start, end = (datetime.combine(day, time(), zone).astimezone(UTC) for day in days)
            if start > until or days[0] == self.end or days[0].year > _LAST_YEAR:
                return
            yield FeePeriod(*days, start, end, zone)


@dataclass(frozen=True)
class FeePeriod:
    """The days that one fee pays for, and the same as instants. The ends are exclusive."""

    first_day: date
    end_day: date
    start: datetime
    end: datetime
    zone: tzinfo

    @property
    def days(self) -> int:
        return (self.end_day - self.first_day).days

    def days_within(self, first: datetime, last: datetime) -> int:
        """Return how many of its days are in a span, whose first and last day count whole."""
        start, end = (moment.astimezone(self.zone).date() for moment in (first, last))
        start, end = max(start, self.first_day), min(end + timedelta(days=1), self.end_day)
        return max((end - start).days, 0)

    def overlaps(self, window: Window) -> bool:
        return self.start < (window.end or self.end) and (window.start or self.start) < self.end

    def select(self, usage: pa.Table) -> pa.Table:
        """Return the rows that start in the period."""
        return Window("period", self.start, self.end).select(usage)

    def part_by_time(self, fee: Decimal, window: Window) -> Decimal:
        """Return the window's part of the fee. Adjoining windows' parts add up to it exactly."""
        places = max(9, -int(fee.as_tuple().exponent))
        units = int(fee.scaleb(places, EXACT))

        def accrued(moment: datetime) -> int:
            elapsed = min(max(moment, self.start), self.end) - self.start
            tick = timedelta.resolution
            return units * (elapsed // tick) // ((self.end - self.start) // tick)

        part = accrued(window.end or self.end) - accrued(window.start or self.start)
        return Decimal(part).scaleb(-places, EXACT)


def from_sources(table: pa.Table, source_ids: Collection[str]) -> pa.ChunkedArray:
    """Return whether each row was read from one of these sources."""
    names = pc.list_element(pc.split_pattern(table["file"], "/", max_splits=2), 1)
    return pc.is_in(names, pa.array(source_ids, pa.string()))


@dataclass(frozen=True)
class NamedUsage:
    """The runs and calls that a subscription's `covers` names, whatever their date."""

    runs: pa.Table
    calls: pa.Table
    mixed: pa.ChunkedArray  # for each run, whether only some of its calls are named

    @classmethod
    def of(cls, study: TracedRuns, whole: pa.ChunkedArray, logged: pa.ChunkedArray) -> Self:
        """Return the `whole` runs with all their calls, and the `logged` calls with their runs."""
        runs, calls = study
        named = pc.or_(logged, among(calls["run_id"], runs["run_id"].filter(whole)))
        inside, outside = (
            among(runs["run_id"], calls["run_id"].filter(side))
            for side in (named, pc.invert(named))
        )
        wanted = pc.or_(whole, inside)
        return cls(runs.filter(wanted), calls.filter(named), outside.filter(wanted))

    @cached_property
    def index(self) -> pa.Table:
        """Each run by `run_id` and each call in no run by `span_id`, with `started_at`."""
        runs = appended(self.runs.select(["run_id", "target", "started_at"]), mixed=self.mixed)
        loose = self.calls.filter(pc.field("run_id").is_null()).select(["span_id", "started_at"])
        return pa.concat_tables([runs, loose], promote_options="default")

    def records(self, index: pa.Table) -> TracedRuns:
        """Return some rows of the index with their usage. A mixed run has only its named calls'."""
        runs = storable(self.runs.filter(among(self.runs["run_id"], index["run_id"])))
        calls = self.calls
        loose = pc.and_(calls["run_id"].is_null(), among(calls["span_id"], index["span_id"]))
        calls = storable(calls.filter(pc.or_(loose, among(calls["run_id"], runs["run_id"]))))
        whole = pc.invert(among(runs["run_id"], self.runs["run_id"].filter(self.mixed)))
        for name in (*TOKEN_FIELDS, "model_calls", "cost", "currency", "other_costs", "cost_basis"):
            runs = with_column(runs, name, only(runs[name], whole))
        return TracedRuns(with_call_totals(runs, calls, torn=False)[0], calls)


def paid_units(usage: TracedRuns) -> pa.Table:
    """Return the `run_id` and a distinct `unit` of each call, and of each run without calls."""
    runs, calls = usage
    callless = runs.filter(pc.invert(among(runs["run_id"], calls["run_id"])))
    parts = [calls.select(["run_id", "span_id"]), callless.select(["run_id"])]
    ids = pa.concat_tables(parts, promote_options="default")
    units = pc.binary_join_element_wise(*ids.columns, "\n", null_handling="replace")
    return ids.append_column("unit", units)


@dataclass(frozen=True, eq=False)
class PeriodUsage:
    """A period, with all of its covered usage. The windows that it overlaps share one of these."""

    period: FeePeriod
    named: NamedUsage
    has_ended: bool

    @cached_property
    def usage(self) -> pa.Table:
        """The period's rows of `NamedUsage.index`."""
        return self.period.select(self.named.index)

    @cached_property
    def covered(self) -> TracedRuns:
        return self.named.records(self.usage)

    @cached_property
    def units(self) -> pa.Table:
        return paid_units(self.covered)

    @cached_property
    def hashes(self) -> list[str]:
        return [*map(rows_sha256, (storable(self.usage), *self.covered))] if len(self.usage) else []


@dataclass(frozen=True)
class Subscription:
    """A subscription's periods that overlap one window."""

    terms: SubscriptionSettings
    invoices: Sequence[FileRef]
    periods: Sequence[PeriodUsage]
    gaps: Sequence[Gap]  # why its shares can't be relied on
    # The fee of periods without usage beside this window, for which a rule made none.
    fee_in_no_window: Decimal


@dataclass(frozen=True)
class WindowSubscriptions:
    """The value of `subscription_files`."""

    supplied: bool  # the study declares a subscription
    subscriptions: Sequence[Subscription]
    other_work: Collection[str]  # the ids of agents' calls for undecided work and other projects
    faults: Sequence[Fault]
    digest: str
