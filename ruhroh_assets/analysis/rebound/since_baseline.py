"""Rebound between a window's three planes and its baseline's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.comparisons.comparisons_v1 import VIEWS, View
from ruhroh_assets.analysis.cost_views import Pricer, cost_evidence, run_costs
from ruhroh_assets.analysis.rebound.accounting import (
    KEY,
    Accounting,
    Assessment,
    ResourceUse,
    Stratum,
)
from ruhroh_assets.analysis.rebound.checking import receipt
from ruhroh_assets.analysis.rebound.filling import Filling
from ruhroh_assets.analysis.rebound.lookalikes import Assessor
from ruhroh_assets.analysis.rebound.overall import Contradiction, assess, completed
from ruhroh_assets.analysis.rebound.sides import (
    UNLISTED,
    Days,
    Side,
    Sides,
    show_period,
    unlisted_tasks,
)
from ruhroh_assets.analysis.rebound.verdict import (
    PublicVerdict,
    Rebound,
    ReboundContext,
    ReboundDetails,
    ReboundSummary,
    Switch,
    rebound_verdict,
)
from ruhroh_assets.billing.amounts import USAGE_KINDS
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import FileRef, blocking_verdicts
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import problems
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import exact_sum, show_money
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.human.ledger import InterventionLedger, Ledger
from ruhroh_assets.human.work import Clock, Period
from ruhroh_assets.technical.cohort import SECOND_RESULT
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import source_of

_NO_ESTIMATE = "The cost is an estimate, which is never published. Add a bill for both windows."
_FIGURE = "Check the runs' figures and their units."
_SETTINGS = "Correct `rebound` in study.yaml."


@dataclass(frozen=True)
class StrataTable:
    """The study's table of tasks to strata, if it has one."""

    tasks: pa.Table | None = None
    ref: FileRef | None = None
    faults: tuple[Fault, ...] = ()
    digest: str = ""


@dataclass(frozen=True)
class Planes:
    """A window with its runs, bills and human work."""

    window: Window
    outcomes: TechnicalOutcomes
    bills: CostReconciliation
    human_work: InterventionLedger

    @property
    def runs_by_target(self) -> dict[str, int]:
        return {name: target["runs"] for name, target in self.outcomes.document["targets"].items()}


@dataclass(frozen=True)
class ReboundInputs:
    """All that the comparison needs beside the two windows' planes."""

    context: ReboundContext
    strata: StrataTable
    declared: Declared
    clock: Clock  # the window's
    # Both windows use the later one's kept rates, so that an upgrade of the price list is no gain.
    price: Pricer | None


def assess_rebound(now: Planes, baseline: Baseline | NoBaseline, given: ReboundInputs) -> Rebound:
    """Fill a rebound document from two windows and assess it, or say why that can't be done."""
    passed = "The table of strata was read." if given.strata.ref else "No table of strata is used."
    readable = blocking_verdicts(given.strata.faults, {"readable": passed})
    if any(verdict.blocks for verdict in readable):
        return Rebound(verdicts=readable)
    if isinstance(rebound := _compared(now, baseline, given), NoBaseline):
        # A baseline that can't be read already fails `drift`.
        verdict = rebound.verdict("rebound", required=given.context.asked)
        rebound = Rebound(verdicts=[verdict], details=ReboundDetails(not_assessed=rebound.finding))
    return replace(rebound, verdicts=[*readable, *rebound.verdicts])


def _compared(
    now: Planes, baseline: Baseline | NoBaseline, given: ReboundInputs
) -> Rebound | NoBaseline:
    """Return the window's rebound against its baseline, or why they can't be compared."""
    if not now.outcomes.has_runs:
        return NoBaseline("This window has no runs.")
    if isinstance(baseline, NoBaseline):
        return baseline
    before = Planes(
        baseline.window,
        baseline.technical_outcomes,
        baseline.cost_reconciliation,
        baseline.intervention_ledger,
    )
    context, terms = given.context, given.context.terms
    subject = terms.of(now.window.id).subject or terms.subject
    if subject and (absent := _absent(subject, before, now)):
        return absent
    sides = (
        _side(before, context.baseline_period, subject, given),
        _side(now, given.clock.observed, subject, given),
    )
    obstacles = list(_obstacles(sides, subject, now, given))
    filling = Filling(
        sides, subject, terms, given.strata.tasks, given.declared, obstacles, context.rate_currency
    )
    if slips := list(_slips(filling, context)):
        return NoBaseline(" ".join(slips), _SETTINGS)
    try:
        return _assessed(filling, before, now, given)
    except Contradiction as error:
        return NoBaseline(f"What the study declares doesn't hold together. {error}", _SETTINGS)
    except ValidationError as error:  # such as a total of more digits than the document allows
        return NoBaseline(f"A figure can't be accounted for. {problems(error)[0]}.", _FIGURE)


def _absent(subject: Switch, before: Planes, now: Planes) -> NoBaseline | None:
    for target, planes in ((subject.old, before), (subject.new, now)):
        if target not in (known := planes.runs_by_target):
            reason = f"{planes.window.id} has no runs of {target}, only of {listed(known)}."
            key = f"`rebound.observed.{now.window.id}.subject`"
            return NoBaseline(reason, f"Correct `rebound.subject`, or give this window {key}.")
    return None


def _side(
    planes: Planes, observed: Period | None, subject: Switch | None, given: ReboundInputs
) -> Side:
    """Return the subject's part of one window."""
    outcomes, context, window_id = planes.outcomes, given.context, planes.window.id
    targets = [subject.old, subject.new] if subject else []
    of_subject = pc.field("target").isin(targets) if subject else pc.scalar(True)
    runs, excluded = outcomes.runs.filter(of_subject), outcomes.excluded
    dropped = any(target in excluded for target in targets) if subject else bool(excluded)
    costs: dict[View, pa.Table] = {}
    if given.price:
        evidence = cost_evidence(outcomes, planes.bills, given.price)
        costs = {view: run_costs(view, evidence) for view in VIEWS}
    by_resource = (
        ("runs", outcomes, TechnicalOutcomes.FILE),
        ("billed", planes.bills, CostReconciliation.FILE),
        ("human_review_minutes", planes.human_work, InterventionLedger.FILE),
    )
    origins = source_of(runs).unique().to_pylist()
    return Side(
        window_id,
        Days(observed) if observed else None,
        runs,
        {view: table.filter(of_subject) for view, table in costs.items()},
        context.terms.of(window_id),
        refs={
            name: plane.ref(file) | {"path": f"{window_id}/{file}"}
            for name, plane, file in by_resource
            if plane.has(file)
        },
        ledger=_ledger(planes, context.workload, subject),
        rework_days=planes.human_work.rework_days,
        bill_periods=_bill_periods(planes.bills),
        planned=any(origin in context.benchmark_sources for origin in origins),
        all_attempts=not (dropped or SECOND_RESULT in outcomes.document["leftOut"]),
        other_runs=outcomes.runs.filter(~of_subject) if subject else None,
        other_costs={view: table.filter(~of_subject) for view, table in costs.items() if subject},
    )


def _ledger(planes: Planes, workload: str | None, subject: Switch | None) -> Ledger | None:
    """Return the human work on the subject."""
    ledger, everyone = planes.human_work.ledger, planes.outcomes.runs
    ledger = ledger and ledger.of_workload(workload)
    if not (ledger and subject):
        return ledger
    runs = zip(everyone["run_id"].to_pylist(), everyone["target"].to_pylist(), strict=True)
    targets = {run: subject.new if target == subject.old else target for run, target in runs}
    return ledger.of_target(subject.new, targets)


def _bill_periods(bills: CostReconciliation) -> list[Period]:
    if bills.joins is None:
        return []
    dated = pc.field("started_at").is_valid() & pc.field("ended_at").is_valid()
    charged = ~pc.field("other_traffic") & pc.field("kind").isin(USAGE_KINDS)
    periods = bills.joins.filter(dated & charged).group_by(["started_at", "ended_at"]).aggregate([])
    return [Period(row["started_at"], row["ended_at"]) for row in periods.to_pylist()]


def _obstacles(
    sides: Sides, subject: Switch | None, now: Planes, given: ReboundInputs
) -> Iterator[str]:
    """Yield why the two windows can't be compared."""
    old, new = sides
    if shared := pc.sum(pc.is_in(new.runs["run_id"], old.runs["run_id"].combine_chunks())).as_py():
        yield f"The windows share {counted(shared, 'run')}. Choose windows that don't overlap."
    if now.window.end and not given.clock.last_boundary:
        yield f"{new.window_id} isn't over, so its volume is still growing. Wait for its end."
    # While both targets work, a saving may be the old one's.
    if subject and subject.old != subject.new:
        left = now.runs_by_target.get(subject.old, 0)
        if left > given.context.terms.margins.stratum * (len(new.runs) - left):
            yield (
                f"The switch isn't complete: {subject.old} has {counted(left, 'run')} in "
                f"{new.window_id}. Leave out `subject` to compare all runs."
            )


def _slips(filling: Filling, context: ReboundContext) -> Iterator[str]:
    """Yield the settings that name something which isn't there, and so would be ignored."""
    if windows := context.unknown_windows:
        yield f"`rebound.observed` names {listed(windows)}, but no window has that id."
    for side in filling.sides:
        if named := set(side.facts.runs_failing_gates):
            key = f"`rebound.observed.{side.window_id}.runs_failing_gates`"
            if unknown := sorted(named.difference(side.window_runs["run_id"].to_pylist())):
                yield f"{key} names {listed(unknown)}, which the subject didn't run there."


def _assessed(filling: Filling, before: Planes, now: Planes, given: ReboundInputs) -> Rebound:
    """Return the asset's value: the filled document, its assessments and its check."""
    accounting = filling.accounting(given.strata.ref, Rebound.RECEIPT)
    arithmetic, assessor = assess(accounting), Assessor(filling)
    found = public = assessor.of(accounting)
    if filling.money.view == "estimated":
        public = assessor.of(_without_estimates(accounting))
    filled = completed(accounting, arithmetic, found)
    Accounting.model_validate(filled[KEY])  # a figure per unit may have too many digits to be read
    stored = document_bytes(filled)
    files = {
        Rebound.FILE: stored,
        Rebound.ASSESSMENT: document_bytes(found.wire()),
        Rebound.ARITHMETIC: document_bytes(arithmetic.wire()),
        Rebound.RECEIPT: document_bytes(receipt(stored, arithmetic)),
        Rebound.VERDICT: document_bytes(_publishable(accounting, public, filling.subject)),
    }
    summary: ReboundSummary = {
        "rebound": found.disposition_by_resource,
        "rebound_overall": found.overall_disposition,
        "artifacts": {
            "rebound": Rebound.FILE,
            "rebound_assessment": Rebound.ASSESSMENT,
            "rebound_arithmetic": Rebound.ARITHMETIC,
            "rebound_receipt": Rebound.RECEIPT,
        },
    }
    verdict = rebound_verdict(accounting, found, asked=given.context.asked)
    details = ReboundDetails(remarks=[*assessor.remarks(), *_remarks(filling, before, now)])
    return Rebound(files, [verdict], summary, details)


def _without_estimates(accounting: Accounting) -> Accounting:
    """Return the same document, as if no run had a cost."""

    def unpriced(part: Stratum) -> Stratum:
        others = {name: use for name, use in part.resources.items() if name != "dollars"}
        return part.model_copy(update={"resources": others})

    strata = {
        name: [*map(unpriced, parts or ())] for name, parts in accounting.stratification.items()
    }
    resources = {**accounting.resources, "dollars": ResourceUse(reason=_NO_ESTIMATE)}
    return accounting.model_copy(update={"resources": resources, "stratification": strata})


def _publishable(
    accounting: Accounting, found: Assessment, subject: Switch | None
) -> PublicVerdict:
    return {
        "version": "ruhroh_assets_rebound_verdict_v1",
        "subject": accounting.subject_ref,
        "target": subject.new if subject else None,
        "baselineId": accounting.baseline_period,
        "overallDisposition": found.overall_disposition,
        "dispositionByResource": found.disposition_by_resource,
        "firedConditions": [stop.name for stop in found.fired],
        "costView": found.total_cost.view,
    }


def _remarks(filling: Filling, before: Planes, now: Planes) -> Iterator[str]:
    """Yield what a reader should know of how the document was filled."""
    subject, tasks, window = filling.subject, filling.tasks, filling.sides[1]
    if subject and subject.old != subject.new:
        yield f"Both windows count the runs of {subject.old} and of {subject.new}."
    yield from _days_left_out(filling)
    yield from _about_bills(filling, before, now)
    if filling.retries.contradicts(window.facts.downstream.retry_delta):
        key = f"`rebound.observed.{window.window_id}.downstream.retry_delta`"
        yield f"{key} isn't used, since the runs show {filling.retries}. Take it out."
    if tasks is None:
        return
    if lacking := sorted(set().union(*(unlisted_tasks(s.runs, tasks) for s in filling.sides))):
        count = counted(len(lacking), "task")
        yield f'The strata lack {count} ({listed(lacking, 3)}), which count as "{UNLISTED}".'


def _days_left_out(filling: Filling) -> Iterator[str]:
    holes = [show_period(hole) for side in filling.sides for hole in side.holes]
    if holes:
        yield f"Days without runs are left out, in case the export lacks them: {listed(holes, 4)}."
    for side in filling.sides:
        if side.unlogged:
            days = counted(len(side.unlogged), "day")
            yield (
                f"The log of human work isn't declared complete for {days} of {side.window_id} "
                "and their rework, so those are left out. Extend its `complete`."
            )


def _about_bills(filling: Filling, before: Planes, now: Planes) -> Iterator[str]:
    view, currency = filling.money.view, filling.money.currency
    if view != "billed" or not currency:
        if view and any("billed" in side.refs for side in filling.sides):
            yield f"The bills don't fit the runs of both windows, so cost is the {view} figure."
        return
    subject = filling.subject
    for planes in (before, now):
        bills = planes.bills.billed_view.items()
        owed = [x for name, x in bills if not subject or name in (subject.old, subject.new)]
        charged = exact_sum(x.totals.get(currency, Decimal()) for x in owed)
        after = exact_sum((x.after_credits or x).totals.get(currency, Decimal()) for x in owed)
        if charged != after:
            yield (
                f"Billed cost is before credits and tax: {planes.window.id} was charged "
                f"{show_money(charged, currency)}, and paid {show_money(after, currency)}."
            )
