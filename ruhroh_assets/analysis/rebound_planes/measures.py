"""What one window's runs used of each resource. A figure that some runs lack is withheld."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.rebound.fields import Resource
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.money import EXACT, exact_sum, per_unit
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.human.events import WorkEvent
from ruhroh_assets.human.ledger import Ledger
from ruhroh_assets.human.work import Period
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.totals import Totals

# What `Usage.of` reads. The strata are split from these alone, which is far less to copy.
COLUMNS = (
    *("run_id", "status", "score", "error_type", "wall_time_ms", "total_tokens", "token_coverage"),
    *("cost", "currency", "other_costs", "cost_basis", "cost_coverage"),
)


@dataclass(frozen=True)
class Review:
    """The human work on a window's runs. With a `gap`, its minutes are not known."""

    gap: str | None = None
    minutes: Decimal | None = None
    by_run: Mapping[str, Decimal] | None = None  # only if every event names one of the runs
    rework_rate: Decimal | None = None


def _minutes(event: WorkEvent) -> Decimal:
    return Decimal(f"{event.minutes:.6f}")


def _day(period: Period) -> list[str]:
    return [format_instant(at).removesuffix("T00:00:00.000Z") for at in (period.start, period.end)]


def review_of(ledger: Ledger | None, runs: pa.Table, period: Period | None, days: int) -> Review:
    """Work that names a run goes with the run, also in the `days` after the period.

    Other work goes by its start, so that no minute counts in two windows that follow each other.
    """
    if not ledger or not ledger.logs or not period:
        return Review("no log of human work covers it. Add one under `human_work`")
    names_runs = any(event.run_hash for event in ledger.events)
    needed = period.extended(days) if names_runs else period
    if not ledger.complete_over(needed):
        declaration = "`complete: {{start: {}, end: {}}}`".format(*_day(needed))
        return Review(f"the log of human work may lack some. If it doesn't, give it {declaration}")
    ids = {sha256(run): run for run in runs["run_id"].to_pylist()} if names_runs else {}
    events = [
        (ids.get(event.run_hash or ""), event)
        for event in ledger.events
        if event.run_hash in ids or period.start <= event.started_at < period.end
    ]
    if untimed := sum(event.minutes is None for _, event in events):
        return Review(
            f"there are no minutes on {counted(untimed, 'event')} of human work. Add them"
        )
    by_run: dict[str, Decimal] = defaultdict(Decimal)
    for run, event in events:
        by_run[run or ""] += _minutes(event)
    reworked = {run for run, event in events if event.kind == "rework"}
    return Review(
        minutes=exact_sum(by_run.values()),
        by_run=None if "" in by_run else dict(by_run),
        rework_rate=None if None in reworked else per_unit(Decimal(len(reworked)), len(runs)),
    )


@dataclass(frozen=True)
class Usage:
    """Of a window's subject, or of one stratum. Failed runs are in every total."""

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
            named = runs["run_id"].filter(_among(runs, list(minutes))).to_pylist()
            totals["human_review_minutes"] = exact_sum(minutes[run] for run in named)
        stopped = pc.sum(pc.and_(accepted(runs), _among(runs, failing)), min_count=0).as_py()
        return cls(len(runs), total.accepted, total.accepted - stopped, totals)


def _among(runs: pa.Table, ids: Sequence[str]) -> pa.ChunkedArray:
    return pc.is_in(runs["run_id"], pa.array(ids, pa.string()))


def lacking(runs: pa.Table, coverage: str) -> int:
    """The number of runs without a complete figure, by one of the columns of coverage."""
    return int(pc.sum(pc.not_equal(runs[coverage], "complete"), min_count=0).as_py())
