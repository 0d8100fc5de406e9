"""The subject in a window and in its baseline, each on the days that its evidence covers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import View
from ruhroh_assets.analysis.rebound.accounting import Dimension, Resource
from ruhroh_assets.analysis.rebound.verdict import OF_TASKS, WindowFacts
from ruhroh_assets.analysis.resampling import Indices
from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.money import EXACT, exact_sum, per_unit
from ruhroh_assets.core.tables import is_among, look_up
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.human.ledger import Ledger
from ruhroh_assets.human.work import Period
from ruhroh_assets.technical.runs import accepted, source_of
from ruhroh_assets.technical.totals import Totals

_DAY = timedelta(days=1)
# Days without a run are a hole if chance would leave them empty less often than this.
_CHANCE = 0.05
# However rarely the subject runs, nothing shows that the log goes on through so many empty days.
_LONGEST_AT_AN_END, _LONGEST_BETWEEN = 6, 13
# Runs are strays if, for a week or more, they are so many times fewer than on the other days.
_THIN, _SHORTEST_THIN, _THIN_BY_CHANCE = 4, 7, 1e-4
_BUSY_DAYS = 5  # fewer are a burst, and set no level
# What `Usage.of` reads. The strata are split from these alone, which is far less to copy.
COLUMNS = (
    *("run_id", "status", "score", "error_type", "wall_time_ms", "total_tokens", "token_coverage"),
    *("cost", "currency", "other_costs", "cost_basis", "cost_coverage"),
)
UNLISTED = "not listed"


@dataclass(frozen=True)
class Days:
    """A window in steps of 24 hours from its start. The last day takes what is left over."""

    period: Period
    left_out: frozenset[int] = frozenset()

    @property
    def count(self) -> int:
        return max(1, round((self.period.end - self.period.start) / _DAY))

    @property
    def kept(self) -> list[int]:
        return [day for day in range(self.count) if day not in self.left_out]

    def without(self, days: set[int]) -> "Days":
        return replace(self, left_out=self.left_out | days)

    def span(self, first: int, last: int) -> Period:
        start = self.period.start
        end = self.period.end if last == self.count - 1 else start + (last + 1) * _DAY
        return Period(start + first * _DAY, end)

    def spans(self, *, kept: bool = True) -> list[Period]:
        """Return the unbroken stretches of the days that are kept, or of those left out."""
        flags = [(day not in self.left_out) == kept for day in range(self.count)]
        return [self.span(days[0], days[-1]) for days in _stretches(flags)]

    @property
    def length(self) -> Decimal | None:
        """The length of the kept days, in days."""
        kept = sum((span.end - span.start for span in self.spans()), timedelta())
        return per_unit(Decimal(kept // timedelta(seconds=1)), 86_400) or None

    @property
    def share(self) -> Decimal:
        return per_unit(Decimal(len(self.kept)), self.count)

    def weekday(self, day: int) -> int:
        # At noon, so that a window which starts at another zone's midnight gets that zone's day.
        return ((self.period.start + _DAY / 2).weekday() + day) % 7

    def day_of(self, moment: datetime) -> int:
        return min(max((moment - self.period.start) // _DAY, 0), self.count - 1)

    def days_of(self, runs: pa.Table) -> Indices:
        """Return each run's day. A run without a date counts on the first."""
        started = runs["started_at"]
        start = pa.scalar(self.period.start, started.type)
        elapsed = np.asarray(pc.subtract(started.fill_null(start), start))
        return np.asarray(np.clip(elapsed // np.timedelta64(1, "D"), 0, self.count - 1), np.int64)

    def counts(self, runs: pa.Table) -> Indices:
        """Return the number of runs on each day."""
        return np.bincount(self.days_of(runs), minlength=self.count)

    def select(self, runs: pa.Table) -> pa.Table:
        return runs.filter(np.isin(self.days_of(runs), self.kept)) if self.left_out else runs


def _stretches(flags: list[bool]) -> Iterator[list[int]]:
    return (list(days) for flag, days in groupby(range(len(flags)), flags.__getitem__) if flag)


def _without_holes(days: Days, active: set[int], weekdays: set[int]) -> Days:
    working = {day for day in range(days.count) if days.weekday(day) in weekdays}
    gaps = _stretches([day not in active for day in range(days.count)])
    holes: set[int] = set()
    for gap in sorted(gaps, key=len, reverse=True):
        at_an_end = gap[0] == 0 or gap[-1] == days.count - 1
        total, empty = len(working) - len(working & holes), len(working.intersection(gap))
        # Were the idle days spread at random, so likely would they fill this gap.
        chance = math.comb(total - len(active), empty) / math.comb(total, empty)
        places, longest = (1, _LONGEST_AT_AN_END) if at_an_end else (len(active), _LONGEST_BETWEEN)
        if chance * places < _CHANCE or len(gap) > longest:
            holes.update(gap)
    if holes and max(active) - min(active) < 7:  # too short to show which days are days off
        holes.update(range(min(active)), range(max(active) + 1, days.count))
    return days.without(holes)


def covered_days(windows: list[Days], runs: list[pa.Table]) -> list[Days]:
    """Return each window without the stretches that are too long to have had no run by chance.

    A weekday on which neither window has a run is a day off, and no sign of a hole.
    """
    active = [set(np.unique(w.days_of(r)).tolist()) for w, r in zip(windows, runs, strict=True)]
    both = list(zip(windows, active, strict=True))
    weekdays = {window.weekday(day) for window, days in both for day in days}
    return [_without_holes(window, days, weekdays) for window, days in both]


def _thin(days: Days, counts: Indices, busy: int) -> Iterator[int]:
    from scipy.special import bdtr

    is_low = counts * _THIN <= min(busy, counts.max())
    usual = np.median(counts[~is_low])
    for stretch in _stretches(is_low.tolist()):
        if len(stretch) >= _SHORTEST_THIN and (kept := sorted(set(stretch) - days.left_out)):
            chance = bdtr(counts[kept].sum(), counts.sum(), len(kept) / len(days.kept))
            if counts[kept].mean() * _THIN <= usual and chance < _THIN_BY_CHANCE:
                yield from kept


def thin_days(windows: list[Days], runs: list[pa.Table]) -> list[set[int]]:
    """Return each window's kept days that lie in a long stretch of only stray runs."""
    counts = [window.counts(table) for window, table in zip(windows, runs, strict=True)]
    busy = int(np.sort(np.concatenate(counts))[-_BUSY_DAYS:][0])
    return [set(_thin(days, each, busy)) for days, each in zip(windows, counts, strict=True)]


@dataclass(frozen=True)
class Review:
    """The human work on a window's runs. With a `gap`, its minutes are not known."""

    gap: str | None = None
    of_runs: Mapping[str, Decimal] = field(default_factory=dict)  # minutes
    of_days: Mapping[int, Decimal] = field(default_factory=dict)  # of work that names no run
    reworked: frozenset[str] = frozenset()  # runs
    rework_rate: Decimal | None = None

    @property
    def minutes(self) -> Decimal | None:
        return None if self.gap else exact_sum([*self.of_runs.values(), *self.of_days.values()])

    @property
    def by_run(self) -> Mapping[str, Decimal] | None:
        """Return each run's minutes, if every event names one of the runs."""
        return None if self.gap or self.of_days else self.of_runs


def _dates_of(period: Period) -> list[str]:
    return [format_instant(at).removesuffix("T00:00:00.000Z") for at in (period.start, period.end)]


def show_period(period: Period) -> str:
    return " until ".join(_dates_of(period))


def _lag(ledger: Ledger, rework_days: int) -> int:
    """Return how many days after a run the log may still name it."""
    return rework_days if any(event.run_hash for event in ledger.events) else 0


def _unlogged_days(ledger: Ledger, days: Days, rework_days: int) -> set[int]:
    """Return the kept days whose human work the log may lack."""
    lag = _lag(ledger, rework_days)
    return {day for day in days.kept if not ledger.complete_over(days.span(day, day).extended(lag))}


def _review_of(
    ledger: Ledger | None, runs: pa.Table, days: Days | None, rework_days: int
) -> Review:
    """Return the human work on the kept days. `runs` are those of the whole window.

    Work that names a run goes with the run, also in the rework period. Other work goes by its
    start, so that no minute counts in two windows that follow each other.
    """
    if not ledger or not ledger.logs or not days:
        return Review("no log of human work covers it. Add one under `human_work`")
    if _unlogged_days(ledger, days, rework_days):
        needed = days.period.extended(_lag(ledger, rework_days))
        declaration = "`complete: {{start: {}, end: {}}}`".format(*_dates_of(needed))
        return Review(f"the log of human work may lack some. If it doesn't, give it {declaration}")
    names_runs = any(event.run_hash for event in ledger.events)
    ids = {sha256(run): run for run in runs["run_id"].to_pylist()} if names_runs else {}
    kept = days.select(runs)["run_id"]
    counted_runs, spans = set(kept.to_pylist()), days.spans()
    events = [
        (run, event)
        for event in ledger.events
        if (run := ids.get(event.run_hash or "")) in counted_runs
        or (run is None and any(span.start <= event.started_at < span.end for span in spans))
    ]
    if untimed := sum(event.minutes is None for _, event in events):
        count = counted(untimed, "event")
        return Review(f"there are no minutes on {count} of human work. Add them")
    of_runs, of_days = defaultdict[str, Decimal](Decimal), defaultdict[int, Decimal](Decimal)
    for run, event in events:
        minutes = Decimal(f"{event.minutes:.6f}")
        if run:
            of_runs[run] += minutes
        else:
            of_days[days.day_of(event.started_at)] += minutes
    reworked = {run for run, event in events if event.kind == "rework"}
    rate = None if None in reworked else per_unit(Decimal(len(reworked)), len(kept))
    return Review(None, dict(of_runs), dict(of_days), frozenset(filter(None, reworked)), rate)


@dataclass(frozen=True)
class Usage:
    """What a window's subject or one stratum used. Failed runs are in every total."""

    runs: int
    accepted: int
    governed: int
    totals: dict[Resource, Decimal] = field(default_factory=dict)  # those that are complete

    @classmethod
    def of(
        cls, runs: pa.Table, minutes: Mapping[str, Decimal] | None, failing: Sequence[str]
    ) -> "Usage":
        total, totals = Totals.of(runs), dict[Resource, Decimal]()
        if total.cost_coverage == "complete" and len(total.cost) == 1:
            [totals["dollars"]] = total.cost.values()
        if total.token_coverage == "complete" and total.tokens is not None:
            totals["tokens"] = Decimal(total.tokens)
        if not runs["wall_time_ms"].null_count:
            # Whole milliseconds add up exactly, so the strata add up to the whole.
            whole = pc.round(runs["wall_time_ms"]).to_pylist()
            totals["wall_clock_seconds"] = Decimal(sum(map(int, whole))).scaleb(-3, EXACT)
        if minutes is not None:
            named = runs["run_id"].filter(is_among(runs["run_id"], minutes)).to_pylist()
            totals["human_review_minutes"] = exact_sum(minutes[run] for run in named)
        count = pc.sum(governed(runs, failing), min_count=0).as_py()
        return cls(len(runs), total.accepted, count, totals)


def governed(runs: pa.Table, failing: Sequence[str]) -> pa.ChunkedArray:
    """Return whether each run was accepted, and is not among those that fail a hard gate."""
    return pc.and_not(accepted(runs), is_among(runs["run_id"], failing))


def lacking(runs: pa.Table, coverage: str) -> int:
    """Count the runs without a complete figure, by one of the columns of coverage."""
    return int(pc.sum(pc.not_equal(runs[coverage], "complete"), min_count=0).as_py())


@dataclass(frozen=True)
class Side:
    """The subject in one window."""

    window_id: str
    days: Days | None  # None if neither the window nor its runs have dates
    window_runs: pa.Table
    window_costs: Mapping[View, pa.Table]  # the same runs, with each view's figure as their cost
    facts: WindowFacts
    refs: Mapping[str, FileRef]  # of the planes, by the resource that they give
    ledger: Ledger | None = None
    rework_days: int = 0
    bill_periods: Sequence[Period] = ()  # of the rows that are shared among the runs
    planned: bool = False  # a benchmark chose how many runs there are
    all_attempts: bool = True  # the cohort left out no attempt of the subject's
    unlogged: frozenset[int] = frozenset()  # the days that are left out for the human log's sake
    other_runs: pa.Table | None = None  # of the targets that aren't the subject
    other_costs: Mapping[View, pa.Table] = field(default_factory=dict)

    def kept(self, runs: pa.Table) -> pa.Table:
        return self.days.select(runs) if self.days else runs

    @cached_property
    def runs(self) -> pa.Table:
        return self.kept(self.window_runs)

    @cached_property
    def costs(self) -> dict[View, pa.Table]:
        return {
            view: self.kept(costs)
            for view, costs in self.window_costs.items()
            if not (view == "billed" and self.bill_spans_a_hole)
        }

    @cached_property
    def review(self) -> Review:
        return _review_of(self.ledger, self.window_runs, self.days, self.rework_days)

    @property
    def holes(self) -> list[Period]:
        """The stretches that the runs don't cover."""
        if not self.days:
            return []
        return replace(self.days, left_out=self.days.left_out - self.unlogged).spans(kept=False)

    @cached_property
    def bill_spans_a_hole(self) -> bool:
        """Whether the runs share a charge for days whose runs are missing."""
        return any(
            min(row.end, hole.end) - max(row.start, hole.start) > timedelta(days=1)
            for hole in self.holes
            for row in self.bill_periods
        )

    @property
    def share(self) -> Decimal:
        """The share of the window's days that are compared."""
        return self.days.share if self.days else Decimal(1)

    def prorated(self, total: Decimal | None) -> Decimal | None:
        """Return the compared days' part of a total that the study declares for the window."""
        return None if total is None else EXACT.multiply(total, self.share)


Sides = tuple[Side, Side]


def _within_the_human_log(side: Side) -> Side | None:
    """Return the side on the days that its log covers, if those are half of them or more."""
    if not (side.ledger and side.days):
        return None
    unlogged = _unlogged_days(side.ledger, side.days, side.rework_days)
    if 2 * len(unlogged) > len(side.days.kept):
        return None
    narrow = replace(side, days=side.days.without(unlogged), unlogged=frozenset(unlogged))
    return narrow if len(narrow.runs) and not narrow.review.gap else None


def on_covered_days(old: Side, new: Side) -> Sides:
    """Return both sides without the days that the runs, or the log of human work, don't cover."""
    if not (old.days and new.days):
        return old, new
    covered = covered_days([old.days, new.days], [old.runs, new.runs])
    old, new = (
        side if side.facts.runs_complete else replace(side, days=days)
        for side, days in zip((old, new), covered, strict=True)
    )
    logged_old, logged_new = _within_the_human_log(old), _within_the_human_log(new)
    return (logged_old, logged_new) if logged_old and logged_new else (old, new)


def _keys(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["scenario"], table["task"], "\n")


def _rows(runs: pa.Table, tasks: pa.Table) -> pa.Array:
    """Return each run's row: the one that names its scenario too, or else one that names none."""
    tasks = tasks.append_column("row", pa.arange(0, len(tasks)))
    anywhere = tasks.filter(pc.field("scenario").is_null())
    return pc.coalesce(
        look_up(_keys(runs), _keys(tasks), tasks["row"]),
        look_up(runs["task"], anywhere["task"], anywhere["row"]),
    )


def unlisted_tasks(runs: pa.Table, tasks: pa.Table) -> set[str]:
    return set(runs["task"].filter(_rows(runs, tasks).is_null()).unique().to_pylist())


def named_scenarios(runs: pa.Table) -> pa.ChunkedArray:
    """Return each run's scenario, without one that is only its source's id, as by default."""
    return pc.if_else(pc.equal(runs["scenario"], source_of(runs)), UNLISTED, runs["scenario"])


def labels(runs: pa.Table, tasks: pa.Table | None) -> dict[Dimension, pa.ChunkedArray]:
    """Return each run's stratum by dimension. Without a task class, it is the scenario."""
    found: dict[Dimension, pa.ChunkedArray] = {"task_class": runs["scenario"]}
    if tasks is not None:
        rows = _rows(runs, tasks)
        for name in (name for name in OF_TASKS if pc.count(tasks[name]).as_py()):
            found[name] = tasks[name].take(rows).fill_null(UNLISTED)
    return found
