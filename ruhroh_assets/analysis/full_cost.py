"""Full cost: one view's cost of the agent, plus logged human time at the study's rate."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ruhroh_assets.analysis.comparisons.comparisons_v1 import Bounds, FullCost, HumanTime, View
from ruhroh_assets.analysis.difference import Difference, Withheld
from ruhroh_assets.analysis.resampling import Floats
from ruhroh_assets.analysis.standard_errors import FEWEST_TASKS, log_ratio_by_task
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.money import (
    EXACT,
    exact_sum,
    money_text,
    per_unit,
    totals_by_currency,
    totals_text,
)
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted
from ruhroh_assets.human.ledger import InterventionLedger, Ledger, WorkEvent, target_hash
from ruhroh_assets.human.work import EARLIEST, LATEST, Period, after
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.totals import Totals, split_by

MINUTES_PER_HOUR = 60
TO_COVER = (
    "Under `human_work` in study.yaml, give a log with the minutes of every event, and declare it "
    "`complete` for the dates of the runs. For agent logs, declare `costs.minutes_per`."
)
_ROUNDING = 1e-9  # a smaller error comes from the arithmetic, not from the runs


def _minutes_of(events: Sequence[WorkEvent]) -> Decimal:
    """Return the minutes of the events that have any."""
    return exact_sum(Decimal(str(event.minutes)) for event in events if event.minutes is not None)


def _untimed(events: Sequence[WorkEvent]) -> int:
    return sum(event.minutes is None for event in events)


@dataclass(frozen=True)
class TimeSpent:
    """A window's human work, with each event in one place. Rows are those of the window's runs."""

    by_row: Mapping[int, Sequence[WorkEvent]]
    by_target: Mapping[str, Sequence[WorkEvent]]  # that name no run
    unassigned: Sequence[WorkEvent]  # that belong to no target
    covered: NDArray[np.bool_]  # for each row, a complete log spans the run
    has_log: bool = False
    has_rows: bool = False  # without one, only a declaration says that a log was kept
    is_declared: bool = False  # some minutes are declared, and not timed
    rework_is_covered: bool = False  # no work that the log lacks can still count for these runs
    late: Sequence[WorkEvent] = ()  # rework after the window that names no run, so it may be theirs
    excluded: Sequence[WorkEvent] = ()  # on runs that were excluded, or a target that has none left


def _moment(time: datetime) -> np.datetime64:
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None), "us")


def _covered(ledger: Ledger, runs: pa.Table, window: Window) -> NDArray[np.bool_]:
    """Return which runs start where the log is complete. An undated run needs the whole window."""
    starts = runs["started_at"].to_numpy()
    complete, doubted = np.zeros(len(runs), bool), np.zeros(len(runs), bool)
    for log in ledger.logs:
        spanned = complete if log.complete else doubted
        spanned |= (_moment(log.period.start) <= starts) & (starts < _moment(log.period.end))
    whole = ledger.complete_over(Period(window.start or EARLIEST, window.end or LATEST))
    return np.where(np.isnat(starts), whole, complete & ~doubted)


def _time_spent(
    plane: InterventionLedger, outcomes: TechnicalOutcomes, window: Window, workload: str | None
) -> TimeSpent:
    """Give each event to the run that it names, or else to its target.

    An event that names no run counts in the window where it starts, so that no minute counts
    twice. One that names nothing belongs to a window's only target. Work on an excluded run
    counts for no target, just as that run's cost and outcome don't.
    """
    runs, ledger = outcomes.runs, plane.ledger and plane.ledger.of_workload(workload)
    if not (ledger and ledger.logs and len(runs)):
        return TimeSpent({}, {}, [], np.zeros(len(runs), bool))
    ids = runs["run_id"].to_pylist() if any(event.run_hash for event in ledger.events) else []
    rows = {sha256(run): row for row, run in enumerate(ids)}
    removed = runs[:0] if outcomes.removed is None else outcomes.removed
    removed_runs = set(map(sha256, removed["run_id"].to_pylist()))
    present = set(runs["target"].unique().to_pylist())
    names: list[str] = list(present.union(removed["target"].to_pylist()))
    named: dict[str | None, list[str]] = {}
    for name in names:  # a hash ignores case, so it may fit several
        named.setdefault(target_hash(name), []).append(name)
    by_row: dict[int, list[WorkEvent]] = {}
    by_target: dict[str, list[WorkEvent]] = {}
    unassigned, late, excluded = [], [], []
    for event in ledger.events:
        if event.run_hash and event.run_hash in rows:
            by_row.setdefault(rows[event.run_hash], []).append(event)
        elif event.run_hash in removed_runs:
            excluded.append(event)
        elif window.holds(event.started_at):
            is_bare = not (event.run_hash or event.target_hash)
            owners = names if is_bare else named.get(event.target_hash, [])
            if len(owners) != 1:
                unassigned.append(event)
            elif owners[0] in present:
                by_target.setdefault(owners[0], []).append(event)
            else:
                excluded.append(event)
        elif event.kind == "rework" and window.end and event.started_at >= window.end:
            late.append(event)
    last = pc.max(runs["started_at"]).as_py()
    rework = Period(last, after(last, days=plane.rework_days)) if last else Period(EARLIEST, LATEST)
    return TimeSpent(
        by_row,
        by_target,
        unassigned,
        _covered(ledger, runs, window),
        has_log=True,
        has_rows=bool(ledger.events),
        is_declared=ledger.is_declared,
        rework_is_covered=not rows or ledger.complete_over(rework),
        late=late,
        excluded=excluded,
    )


@dataclass(frozen=True)
class CostRates:
    """What a person's hour and a failed task cost. It is the value of `cost_rates`."""

    currency: str | None = None  # None if the study names none: a rate is then in the agent's
    human_per_hour: Decimal | None = None
    per_failure: Decimal | None = None
    workload: str | None = None  # of the decision, whose human work alone counts
    subject: str | None = None  # the decision's target, which is compared with every other
    digest: str = ""

    def are_in(self, currency: str | None) -> bool:
        """Return whether the rates may be added to an amount in this currency."""
        return self.currency in (None, currency)


@dataclass(frozen=True)
class HumanCosts:
    """A window's human time at a rate. Every table given to it has the same runs in order."""

    runs: pa.Table
    time: TimeSpent
    per_hour: Decimal
    currency: str | None  # or else the agent's

    @classmethod
    def of(
        cls, outcomes: TechnicalOutcomes, work: InterventionLedger, window: Window, rates: CostRates
    ) -> "HumanCosts | None":
        """Return the costs, or None without a rate or runs."""
        if rates.human_per_hour is None or not outcomes.has_runs:
            return None
        time = _time_spent(work, outcomes, window, rates.workload)
        return cls(outcomes.runs, time, rates.human_per_hour, rates.currency)

    def _price(self, minutes: Decimal, runs: int = 1) -> Decimal:
        return per_unit(EXACT.multiply(minutes, self.per_hour), MINUTES_PER_HOUR * runs)

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        rows = pa.table({"target": self.runs["target"], "row": pa.arange(0, len(self.runs))})
        return {name: part["row"].to_pylist() for name, part in split_by(rows, "target").items()}

    def _events(self, target: str) -> list[WorkEvent]:
        named = (event for row in self._rows[target] for event in self.time.by_row.get(row, ()))
        return [*named, *self.time.by_target.get(target, ())]

    def _late(self, target: str) -> list[WorkEvent]:
        """Return the rework after the window that is not known to be another target's."""
        others = set(map(target_hash, self._rows)) - {target_hash(target)} if self.time.late else ()
        return [event for event in self.time.late if event.target_hash not in others]

    def loose(self, target: str) -> list[WorkEvent]:
        """Return the work that may have been for a target, and is in no run's cost."""
        return [*self.time.unassigned, *self._late(target)]

    def at_stake(self, target: str, *, is_counted: bool) -> float:
        """Return the most that logged time could add to the cost of a run. It may be infinite."""
        loose = self.loose(target)
        if _untimed(loose) or (not is_counted and (loose or self._events(target))):
            return math.inf
        return float(self._price(_minutes_of(loose), len(self._rows[target])))

    @cached_property
    def by_run(self) -> list[Decimal | None]:
        """Each run's cost, with an even share of its target's other time. None is unknown."""
        costs: list[Decimal | None] = [None] * len(self.runs)
        for target, rows in self._rows.items():
            if _untimed(pooled := self.time.by_target.get(target, ())):
                continue
            share = self._price(_minutes_of(pooled), len(rows))
            for row in rows:
                events = self.time.by_row.get(row, ())
                if self.time.covered[row] and not _untimed(events):
                    costs[row] = (
                        EXACT.add(share, self._price(_minutes_of(events))) if events else share
                    )
        return costs

    @cached_property
    def pooled_errors(self) -> dict[str, float]:
        """By target, the standard error of the money that names no run, which even shares hide."""
        per_minute = float(self.per_hour) / MINUTES_PER_HOUR
        return {
            target: per_minute * math.hypot(*sorted(event.minutes or 0 for event in events))
            for target, events in self.time.by_target.items()
        }

    def added_to(self, costs: pa.Table) -> pa.Table:
        """Return one view's `run_costs` with full cost as their cost, and `pooled_variance`.

        Human cost in another currency than the run's goes into `other_costs`.
        """
        if not pc.count(costs["cost"]).as_py():
            return costs.append_column("pooled_variance", pa.repeat(0.0, len(costs)))
        columns = {name: costs[name].to_pylist() for name in ("cost", "other_costs")}
        currencies = costs["currency"].to_pylist()
        for row, human in enumerate(self.by_run):
            if not human or (agent := columns["cost"][row]) is None:
                continue
            if self.currency in (None, currencies[row]):
                columns["cost"][row] = money_text(EXACT.add(Decimal(agent), human))
            else:
                others = json.loads(columns["other_costs"][row] or "{}")
                total = EXACT.add(Decimal(others.get(self.currency, 0)), human)
                others[self.currency] = money_text(total)
                columns["other_costs"][row] = json.dumps(others)
        for name, values in columns.items():
            costs = with_column(costs, name, pa.array(values, pa.string()))
        unknown = pa.array([human is None for human in self.by_run])
        lacking = pc.and_(unknown, pc.equal(costs["cost_coverage"], "complete"))
        coverage = pc.if_else(lacking, "partial", costs["cost_coverage"])
        variances = np.zeros(len(costs))
        for target, error in self.pooled_errors.items():
            variances[self._rows[target]] = error * error / len(self._rows[target])
        costs = with_column(costs, "cost_coverage", coverage)
        return costs.append_column("pooled_variance", pa.array(variances))

    def _time(self, events: Sequence[WorkEvent], currency: str | None) -> HumanTime:
        minutes = _minutes_of(events)
        cost = totals_text({currency: self._price(minutes)}) if currency else {}
        return HumanTime(
            events=len(events), untimed=_untimed(events), minutes=float(minutes), totals=cost
        )

    def apart(self, events: Sequence[WorkEvent], currency: str | None) -> HumanTime | None:
        """Return time that is in no target's cost, if there is any. `currency` is the agents'."""
        return self._time(events, self.currency or currency) if events else None

    def _gap(self, target: str) -> str | None:
        """Return why the target's human time is not all known, if it isn't."""
        rows = self._rows[target]
        if not self.time.has_log:
            return "No log of human work covers this window."
        if bare := len(rows) - int(self.time.covered[rows].sum()):
            return f"No complete log of human work covers {bare:,} of {counted(len(rows), 'run')}."
        if blank := _untimed(self._events(target)):
            return f"The log has {counted(blank, 'event')} without minutes."
        return None

    def full_cost(self, target: str, view: View, agent: Totals, full: pa.Table) -> FullCost:
        """Return a target's full cost from its totals in one view, and its rows of `added_to`."""
        currency = self.currency or only(agent.cost)
        events = self._events(target)
        gap = human_gap = self._gap(target)
        # Where nothing is known of the time, its cost is absent and not zero.
        is_known = not gap or any(event.minutes for event in events)
        human = {currency: self._price(_minutes_of(events))} if currency and is_known else {}
        if agent.cost_coverage != "complete":
            gap = gap or f"The agent's {view} cost is not complete."
        elif not currency:
            gap = gap or "The agent's cost is in several currencies, and the rate names none."

        def each(totals: Mapping[str, Decimal]) -> dict[str, str]:
            parts = totals.items() if agent.accepted else ()
            return totals_text({code: per_unit(total, agent.accepted) for code, total in parts})

        added = [(code, total) for code, total in human.items() if total]
        totals = totals_by_currency([*agent.cost.items(), *added])
        figure = each(totals) or None
        bounds = _interval(full, totals) if figure and not gap else None
        is_declared = not gap and (self.time.is_declared or not self.time.has_rows)
        is_declared |= view == "declared"
        is_bound = gap and agent.cost_coverage != "unknown"  # which may be too high
        return build(
            FullCost,
            view=view,
            basis="declared" if is_declared and view != "estimated" else agent.cost_basis,
            coverage="complete" if not gap else "partial" if is_bound and totals else "unknown",
            per_accepted_outcome=None if gap else figure,
            at_least=figure if is_bound else None,
            interval=bounds,
            parts={"agent": each(agent.cost), "human": each(human)},
            human_time=self._time(events, currency) if human else None,
            late_time=self.apart(self._late(target), currency),
            human_is_unknown=True if human_gap else None,
            log_is_empty=True if not (human_gap or self.time.has_rows) else None,
            minutes_are_declared=True if self.time.is_declared and human else None,
            rework_is_open=True if not human_gap and not self.time.rework_is_covered else None,
            reason=gap or (None if figure else "No outcome was accepted."),
        )


def only(currencies: Collection[str]) -> str | None:
    """Return the currency if there is exactly one."""
    return next(iter(currencies)) if len(currencies) == 1 else None


def pooled_error(full: pa.Table) -> float:
    """Return the error that time without a run adds to the logarithm of the runs' full cost."""
    variance = math.fsum(full["pooled_variance"].to_numpy())
    total = math.fsum(full["cost"].cast(pa.float64()).fill_null(0).to_numpy()) if variance else 0
    return math.sqrt(variance) / total if total > 0 else 0.0


def with_pooled_errors(found: Difference | Withheld, *errors: float) -> Difference | Withheld:
    """Return a ratio of full costs with each side's `pooled_error` added to its error."""
    if isinstance(found, Withheld):
        return found
    return replace(found, error=math.hypot(found.error, *errors))


def _interval(full: pa.Table, totals: Mapping[str, Decimal]) -> Bounds | None:
    """Return the 95% interval of one currency's cost per accepted outcome, by task."""
    if not (currency := only(totals)):
        return None
    runs = full.select(["scenario", "task"]).append_column("cost", full["cost"].cast(pa.float64()))
    runs = runs.append_column("accepted", accepted(full)).sort_by(
        [(name, "ascending") for name in ("scenario", "task", "cost")]
    )
    groups = runs.group_by(["scenario", "task"], use_threads=False)
    tasks = groups.aggregate([("cost", "sum"), ("accepted", "sum")])
    costs, passes = (tasks[name].to_numpy().astype(float) for name in ("cost_sum", "accepted_sum"))
    ends = ratio_interval(costs, passes, pooled_error(full))
    return Bounds(lower={currency: ends[0]}, upper={currency: ends[1]}) if ends else None


def ratio_interval(costs: Floats, passes: Floats, more_error: float = 0) -> tuple[str, str] | None:
    """Return the 95% interval of cost over passes, given both for each independent cluster."""
    # The jackknife leaves out each cluster in turn, and something must remain.
    spread = all(x.min() >= 0 and x.max() < x.sum() * (1 - _ROUNDING) for x in (costs, passes))
    if len(costs) < FEWEST_TASKS or not spread:
        return None
    error, freedom = log_ratio_by_task(costs, costs, costs, passes)
    if (error := math.hypot(error, more_error)) < _ROUNDING:
        return None
    ratio = Difference("ratio", len(costs), 1, float(costs.sum() / passes.sum()), error, freedom)
    lower, upper = (money_text(Decimal(f"{end:.6g}")) for end in ratio.interval())
    return lower, upper
