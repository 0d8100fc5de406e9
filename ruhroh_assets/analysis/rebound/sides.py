"""The subject in a window and in its baseline, each on the days that its evidence covers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import View
from ruhroh_assets.analysis.rebound.accounting import Dimension, Resource
from ruhroh_assets.analysis.rebound.days import Days, covered_days
from ruhroh_assets.analysis.rebound.declarations import OF_TASKS, WindowFacts
from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.money import EXACT, exact_sum, per_unit
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.human.ledger import Ledger, WorkEvent
from ruhroh_assets.human.work import Period
from ruhroh_assets.technical.calls import look_up
from ruhroh_assets.technical.runs import accepted, is_among, source_of
from ruhroh_assets.technical.totals import Totals

# What `Usage.of` reads. The strata are split from these alone, which is far less to copy.
COLUMNS = (
    *("run_id", "status", "score", "error_type", "wall_time_ms", "total_tokens", "token_coverage"),
    *("cost", "currency", "other_costs", "cost_basis", "cost_coverage"),
)
UNLISTED = "not listed"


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


def _minutes(event: WorkEvent) -> Decimal:
    return Decimal(f"{event.minutes:.6f}")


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
        return Review(
            f"there are no minutes on {counted(untimed, 'event')} of human work. Add them"
        )
    of_runs, of_days = defaultdict[str, Decimal](Decimal), defaultdict[int, Decimal](Decimal)
    for run, event in events:
        if run:
            of_runs[run] += _minutes(event)
        else:
            of_days[days.day_of(event.started_at)] += _minutes(event)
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
