"""The document's fields, from two windows' planes and the study's terms. It judges nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.comparisons_v1 import View
from ruhroh_assets.analysis.drift.configuration import changes
from ruhroh_assets.analysis.rebound.accounting import (
    DIMENSIONS,
    PERIODS,
    RESOURCES,
    Accounting,
    Dimension,
    Resource,
)
from ruhroh_assets.analysis.rebound.figures import show
from ruhroh_assets.analysis.rebound.samples import (
    Samples,
    comparable_scenarios,
    period_frame,
    repeats_tasks,
)
from ruhroh_assets.analysis.rebound.sides import (
    COLUMNS,
    Side,
    Sides,
    Usage,
    labels,
    lacking,
    on_covered_days,
)
from ruhroh_assets.analysis.rebound.verdict import ReboundTerms, Switch
from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import FILLS, Declared
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.totals import Totals, split_by

_TASK = ["target", "scenario", "task"]
_STRONGEST_FIRST: tuple[View, ...] = ("billed", "reported", "estimated")
_CRITERIA = (*FILLS["evaluator"], *FILLS["benchmark"])
_DECLARED_ONLY: tuple[Resource, ...] = ("compute_seconds", "energy_kwh")
_NO_VIEW = (
    "No one view of cost covers every run of both windows. Record each run's cost or tokens, or "
    "add a bill for both."
)

_Fields = dict[str, object]  # of one block of the document


def _reruns(runs: pa.Table) -> int | None:
    """Return the runs that follow a task's failure.

    None where a task is run again once it is accepted: its runs are then trials, or a schedule.
    """
    passed = accepted(runs)
    flags = runs.select([*_TASK, "started_at"]).append_column("accepted", passed)
    flags = flags.append_column("accepted_at", pc.if_else(passed, runs["started_at"], None))
    sums = [("accepted", "sum"), ("accepted_at", "min"), ("started_at", "max")]
    tasks = flags.group_by(_TASK).aggregate(sums)
    ran_on = pc.field("accepted_at_min") < pc.field("started_at_max")
    again = ran_on | (pc.field("accepted_sum") > 1)
    return None if len(tasks.filter(again)) else len(runs) - len(tasks)


@dataclass(frozen=True)
class RetryDelta:
    """The bounds on how many more retries a window has than its baseline.

    Runs that don't count their retries leave one bound open.
    """

    least: Decimal | None = None
    most: Decimal | None = None

    @classmethod
    def of(cls, old: pa.Table, new: pa.Table, scale: Fraction, *, planned: bool) -> "RetryDelta":
        """Count them. `scale` makes the baseline as long as the window. A plan retries nothing."""
        sides = (old, new)
        reruns = [] if planned else [count for x in sides if (count := _reruns(x)) is not None]
        reruns = reruns if len(reruns) == len(sides) else [0, 0]
        before, now = (
            count + pc.sum(x["retry_attempts"], min_count=0).as_py()
            for x, count in zip(sides, reruns, strict=True)
        )
        delta = Decimal(round((now - before * scale) * 100)).scaleb(-2)
        if any(reruns) and not any(pc.count(x["retry_attempts"]).as_py() for x in sides):
            return cls(delta, delta)
        least, most = (None if x["retry_attempts"].null_count else delta for x in sides)
        return cls(least, most)

    @property
    def shown(self) -> Decimal | None:
        return self.least if self.least == self.most else None

    def contradicts(self, declared: Decimal | None) -> bool:
        if declared is None:
            return False
        too_low = self.least is not None and declared <= self.least - 1
        return too_low or (self.most is not None and declared >= self.most + 1)

    def over(self, declared: Decimal | None) -> Decimal | None:
        """Return the runs' figure, or else the declared one unless they contradict it."""
        return self.shown if self.shown is not None or self.contradicts(declared) else declared

    def __str__(self) -> str:
        if self.shown is not None:
            return show(self.shown)
        if self.least is None:
            return f"at most {show(self.most)}"
        return f"at least {show(self.least)}"


@dataclass(frozen=True)
class _Money:
    """The strongest view that is complete in both windows, in one currency. Views never mix."""

    view: View | None = None
    currency: str | None = None
    reason: str | None = None

    @classmethod
    def of(cls, sides: Sides) -> "_Money":
        flaw = None
        for view in _STRONGEST_FIRST:
            if all(view in s.costs and not lacking(s.costs[view], "cost_coverage") for s in sides):
                codes = sorted({code for s in sides for code in Totals.of(s.costs[view]).cost})
                if any(pc.any(pc.starts_with(s.costs[view]["cost"], "-")).as_py() for s in sides):
                    flaw = flaw or f"Credits exceed the {view} cost of a run. Leave them out."
                elif len(codes) == 1:
                    return cls(view, codes[0])
                flaw = flaw or f"The {view} cost is in {listed(codes)}, which are never converted."
        return cls(reason=flaw or _NO_VIEW)


def _text(amount: Decimal | int | None) -> str | None:
    return None if amount is None else money_text(Decimal(amount))


def _both(pattern: str, values: Sequence[Decimal | int | None]) -> _Fields:
    """Return a field for each period. `pattern` has `{}` for `baseline` or `observed`."""
    return compact({pattern.format(p): _text(v) for p, v in zip(PERIODS, values, strict=True)})


def _outcomes(used: list[Usage]) -> _Fields:
    accepted = _both("accepted_{}", [each.accepted for each in used])
    return accepted | _both("governed_{}", [each.governed for each in used])


def _stratum(name: str, used: list[Usage], measured: list[Resource]) -> _Fields:
    resources = {r: _both("{}_total", [each.totals[r] for each in used]) for r in measured}
    volumes = _both("{}_volume", [each.runs for each in used])
    return {"name": name} | volumes | _outcomes(used) | {"resources": resources}


def _describe(subject: Switch | None) -> str:
    if not subject:
        return "all runs"
    old, new = subject.old, subject.new
    return new if old == new else f"the switch from {old} to {new}"


@dataclass(frozen=True)
class Filling:
    """The document's fields, from two windows' planes and the study's terms."""

    windows: Sides  # the baseline and the window, whole
    subject: Switch | None
    terms: ReboundTerms
    tasks: pa.Table | None  # the table of tasks to strata
    declared: Declared
    obstacles: list[str]  # to comparing the two windows
    rate_currency: str | None = None  # of human time, or else the money's

    @property
    def planned(self) -> bool:
        volume = self.terms.volume
        return volume == "planned" if volume else any(side.planned for side in self.windows)

    @cached_property
    def sides(self) -> Sides:
        """Return what is compared. A plan's runs count whenever they ran."""
        return self.windows if self.planned else on_covered_days(*self.windows)

    @property
    def _lengths(self) -> list[Decimal | None]:
        return [side.days.length if side.days else None for side in self.sides]

    @property
    def scale(self) -> Fraction:
        """Return what makes the baseline as long as the window."""
        before, now = self._lengths
        is_rate = not self.planned
        return Fraction(now) / Fraction(before) if before and now and is_rate else Fraction(1)

    @cached_property
    def retries(self) -> RetryDelta:
        old, new = self.sides
        return RetryDelta.of(old.runs, new.runs, self.scale, planned=self.planned)

    @property
    def _covers_alike(self) -> bool:
        """Return whether totals for whole windows can be divided by the compared runs."""
        less, more = sorted(side.share for side in self.sides)
        return less >= more * (1 - self.terms.margins.cost)

    @cached_property
    def money(self) -> _Money:
        return _Money.of(self.sides)

    def _runs(self, side: Side) -> pa.Table:
        return side.costs[self.money.view] if self.money.view else side.runs

    def _whole(self, side: Side) -> Usage:
        used = Usage.of(self._runs(side).select(COLUMNS), None, side.facts.runs_failing_gates)
        others: dict[Resource, Decimal | None] = {"human_review_minutes": side.review.minutes}
        if self._covers_alike:
            others |= {name: side.prorated(getattr(side.facts, name)) for name in _DECLARED_ONLY}
        known = {name: total for name, total in others.items() if total is not None}
        return replace(used, totals=used.totals | known)

    def _gap(self, name: Resource, side: Side) -> str:
        if name == "human_review_minutes":
            return f"In {side.window_id}, {side.review.gap}."
        if name in _DECLARED_ONLY:
            if getattr(side.facts, name) is not None:
                return "Its totals are for whole windows, and the runs cover less. Add the rest."
            key = f"rebound.observed.{side.window_id}.{name}"
            return f"No plane holds it. If you measured it, give the total as {key}."
        noun, count = "wall time", side.runs["wall_time_ms"].null_count
        if name == "tokens":
            noun, count = "full token count", lacking(side.runs, "token_coverage")
        runs = f"{count:,} of {counted(len(side.runs), 'run')}"
        return f"In {side.window_id}, there is no {noun} on {runs}. Record it for every run."

    def _resource(self, name: Resource, used: list[Usage]) -> _Fields:
        if name == "dollars" and not self.money.view:
            return {"reason": self.money.reason}
        for side, each in zip(self.sides, used, strict=True):
            if name not in each.totals:
                return {"reason": self._gap(name, side)}
        entry = _both("{}_total", [each.totals[name] for each in used])
        if name == "dollars":
            entry |= {"view": self.money.view, "currency": self.money.currency}
        plane = self.money.view if name == "dollars" else name
        refs = [side.refs.get(str(plane), side.refs["runs"]) for side in self.sides]
        return entry if name in _DECLARED_ONLY else entry | {"refs": refs}

    def _labels(self, side: Side) -> dict[Dimension, pa.ChunkedArray]:
        found = labels(side.runs, self.tasks)
        if not self.subject:
            found["route"] = side.runs["target"]
        return found

    def samples(self) -> Samples:
        """Return the runs behind the document."""
        strata = [self._labels(side) for side in self.sides]
        scenarios = comparable_scenarios([side.runs for side in self.sides])
        frames = [
            period_frame(side, with_column(self._runs(side), "scenario", scenario), names)
            for side, scenario, names in zip(self.sides, scenarios, strata, strict=True)
        ]
        # A move to a cheaper route is a gain, and no change in the work.
        kinds = ["scenario", *(name for name in strata[0] if name != "route")]
        if self.tasks is None or not pc.count(self.tasks["task_class"]).as_py():
            kinds.remove("task_class")  # which is then the scenario
        if repeats_tasks(*(side.runs for side in self.sides)):
            kinds.append("task")
        days = [side.days for side in self.sides]
        return Samples(frames, days, list(strata[0]), self.planned, kinds)

    def _parts(self, side: Side) -> dict[str, dict[str, Usage]]:
        runs, failing = self._runs(side).select(COLUMNS), side.facts.runs_failing_gates
        return {
            dimension: {
                name: Usage.of(part, side.review.by_run, failing)
                for name, part in split_by(runs.append_column("stratum", names), "stratum").items()
            }
            for dimension, names in self._labels(side).items()
        }

    def _strata(self, measured: list[Resource]) -> Iterator[tuple[str, list[_Fields]]]:
        if any(side.review.by_run is None for side in self.sides):
            measured = [name for name in measured if name != "human_review_minutes"]
        absent = Usage(0, 0, 0, dict.fromkeys(measured, Decimal()))
        old, new = map(self._parts, self.sides)
        for dimension in (name for name in DIMENSIONS if name in new):
            names = sorted(old[dimension].keys() | new[dimension].keys(), key=collated)
            parts = {n: [side[dimension].get(n, absent) for side in (old, new)] for n in names}
            yield dimension, [_stratum(name, used, measured) for name, used in parts.items()]

    def _criteria(self) -> str | None:
        """Return what became of the criteria. What the runs record outweighs "unchanged"."""
        said = self.sides[1].facts.criteria
        seen = changes(self.sides[0].runs, self.sides[1].runs, self.declared)
        changed = any(change.what in _CRITERIA for change in seen)
        return "changed" if changed and said != "weakened" else said

    def _quality(self, used: list[Usage]) -> _Fields:
        return compact(
            _outcomes(used)
            | _both("rework_rate_{}", [side.review.rework_rate for side in self.sides])
            | _both("delivered_value_{}", [s.prorated(s.facts.delivered_value) for s in self.sides])
            | {"delivered_value_metric": self.terms.value_metric, "criteria": self._criteria()}
        )

    def _cost_scope(self) -> _Fields:
        # Currencies are never added, so at a rate in another one, minutes stay minutes.
        fits = self.rate_currency in (None, self.money.currency)
        rate = self.terms.dollars_per_human_minute if fits else None
        return compact(
            {
                "includes_failed_runs": True,
                "includes_retries": all(side.all_attempts for side in self.sides) or None,
                "includes_verification": self.terms.includes_verification,
                "dollars_per_human_minute": _text(rate),
            }
            | _both("verification_{}", [s.prorated(s.facts.verification_cost) for s in self.sides])
        )

    def accounting(
        self, strata_ref: FileRef | None = None, receipt: str | None = None
    ) -> Accounting:
        """Return the filled document, or raise `ValidationError` for an impossible figure."""
        terms, facts = self.terms, self.sides[1].facts
        used = [self._whole(side) for side in self.sides]
        resources = {name: self._resource(name, used) for name in RESOURCES}
        measured = [name for name in RESOURCES if "refs" in resources[name]]
        retries = self.retries.over(facts.downstream.retry_delta)
        demand = _both("{}_volume", [each.runs for each in used]) | {
            "fixed_by_plan": self.planned,
            "induced_volume_estimate": facts.induced_volume_estimate,
            "demand_change_explanation": facts.demand_change_explanation,
            "induced_demand_evidence": facts.induced_demand_evidence,
        }
        refs = [ref for side in self.sides for ref in side.refs.values()]
        document = {
            "version": "v0.1",
            "subject_ref": _describe(self.subject),
            "baseline_period": self.sides[0].window_id,
            "observation_period": self.sides[1].window_id,
            "unit_of_work": "one run",
            "accepted_outcome_definition": "passed with score 1, and past the hard gates",
            "demand": demand,
            "resources": resources,
            "downstream": facts.downstream.wire() | {"retry_delta": _text(retries)},
            "quality_and_value": self._quality(used),
            "stratification": dict(self._strata(measured)),
            "stop_or_circuit_breaker": terms.circuit_breaker,
            "evidence_refs": [*refs, strata_ref] if strata_ref else refs,
            "receipt_ref": receipt,
            "periods": _both("{}_days", self._lengths) | {"minimum_days": terms.minimum_days},
            "not_comparable": self.obstacles,
            "cost_scope": self._cost_scope(),
            "pricing": facts.pricing,
            "hard_gates": facts.hard_gates,
            "service_levels": facts.service_levels,
            "control_changes": facts.control_changes,
            "margins": terms.margins,
        }
        return Accounting.model_validate(document)
