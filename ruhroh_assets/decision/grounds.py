"""What the packet rests on: each target's evidence, the business value, and their hashes."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple, Protocol, Self, TypeVar, get_args

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import ComparisonsDocument, Scope
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift
from ruhroh_assets.analysis.findings.wasted_work import Findings, extent
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.rebound.verdict import Rebound, in_packet
from ruhroh_assets.analysis.scale.fitting import describe_growth
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact, FileRef, file_ref
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Contract, VersionedRef, build
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.context import (
    DecisionContext,
    DecisionSettings,
    Gap,
    Indicator,
    Observed,
)
from ruhroh_assets.decision.packet_v1 import Conclusion, EvidenceLevel
from ruhroh_assets.decision.ruhroh_packet import ValueEvidence
from ruhroh_assets.decision.subject import HumanCost, Subject
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.human.work import Clock, Period, WorkLog
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

RECORD_ROWS = "restricted/value-record.json"
TYPED_ONLY = "The value is only declared: it could not be read from the attached record."
_SHOWN_DIGITS = 12
_AGAINST_ROUTE = ("hold", "reject")

A = TypeVar("A", bound=Artifact)
# Ruhroh's `sourceRefs` has no place for these roles, so the technical tier refers to them.
_TechnicalRole = Literal["providerDrift", "reboundVerdict", "scaleAnalysis", "scaleIndex"]
Role = (
    Literal["technicalOutcomes", "budgetOutcome", "interventionLedger", "costReconciliation"]
    | Literal["decisionContext", "outcomeFrontier", "benchmarkClaim", "findings"]
    | _TechnicalRole
)


class _Rows(Contract):
    path: str
    rows_sha256: str


class _RecordRows(Contract):
    version: Literal["ruhroh_assets_value_record_v1"]
    record: _Rows


@dataclass(frozen=True)
class ValueRecord:
    """A window's typed value, and what its outside record holds."""

    observed: Observed
    ref: FileRef | None = None  # None if the file can't be opened
    values: Sequence[Decimal] = ()  # of the indicator, in the window's rows
    why_unread: str = ""  # with the remedy. It may quote the file, so it stays out of the packet.
    rows_sha256: str | None = None  # of the window's rows, in a file that dates them

    @property
    def files(self) -> dict[str, bytes]:
        """The artifact that stands for a file with dates, which later windows will add to."""
        if not (self.ref and self.rows_sha256):
            return {}
        rows = build(_Rows, path=self.ref["path"], rows_sha256=self.rows_sha256)
        document = _RecordRows(version="ruhroh_assets_value_record_v1", record=rows)
        return {RECORD_ROWS: document_bytes(document.wire())}

    @property
    def evidence_refs(self) -> list[FileRef]:
        """What a packet refers to. Ruhroh's references can only name a whole file."""
        if rows := self.files.get(RECORD_ROWS):
            return [file_ref(RECORD_ROWS, rows)]
        return [self.ref] if self.ref else []


@dataclass(frozen=True)
class ObservedValue:
    """What `decision.observed` gives for one window."""

    record: ValueRecord | None
    gap: Gap | None  # a slip in study.yaml
    digest: str


class _Judged(NamedTuple):
    conclusion: Conclusion
    level: EvidenceLevel
    reasons: list[str]
    gaps: list[Gap]


def _statistic(indicator: Indicator, values: Sequence[Decimal]) -> Decimal:
    if indicator.statistic == "sum":
        return sum(values, Decimal())
    return statistics.median(values) if indicator.statistic == "median" else statistics.mean(values)


def _rounds_to(recorded: Decimal, typed: Decimal) -> bool:
    last_place = min(0, int(typed.as_tuple().exponent))
    return 2 * abs(recorded - typed) <= Decimal(1).scaleb(last_place)


def _amount(value: Decimal, unit: str) -> str:
    return f"{money_text(Decimal(f'{value:.{_SHOWN_DIGITS}g}'))} {unit}"


def _against_goal(indicator: Indicator, value: Decimal, unit: str, verb: str) -> str:
    side = "" if indicator.crossed_by(value) else "not "
    return f"{indicator.name} {verb} {_amount(value, unit)}, which is {side}{indicator.bound}."


def _typed(indicator: Indicator, record: ValueRecord) -> _Judged:
    """Return the tier of a value that wasn't read. It can admit a miss, but support nothing."""
    value, unit = record.observed.value, record.observed.unit
    reasons = [TYPED_ONLY, _against_goal(indicator, value, unit, "is said to be")]
    if not indicator.crossed_by(value):
        return _Judged("not_supported", "declared", reasons[::-1], [])
    gaps = [Gap(TYPED_ONLY, record.why_unread)] if record.why_unread else []
    return _Judged("inconclusive", "declared", reasons, gaps)


def _read(indicator: Indicator, record: ValueRecord) -> _Judged:
    typed, unit = record.observed.value, record.observed.unit
    recorded, rows = _statistic(indicator, record.values), len(record.values)
    source = f"the {indicator.statistic} of {rows:,} rows" if rows > 1 else "one row"
    if _rounds_to(recorded, typed):
        conclusion: Conclusion = "supported" if indicator.crossed_by(recorded) else "not_supported"
        reasons = [
            _against_goal(indicator, recorded, unit, "was"),
            f"That is {source} of the attached record.",
        ]
        return _Judged(conclusion, "measured", reasons, [])
    finding = (
        f"The attached record contradicts the typed value: {indicator.name} is "
        f"{_amount(recorded, unit)} there ({source}), and not {money_text(typed)}."
    )
    remedy = "Correct the value under `decision.observed`, or attach the right file."
    if rows > 1:
        remedy += " `decision.indicator.statistic` says how rows combine: mean, median or sum."
    return _Judged("inconclusive", "declared", [finding], [Gap(finding, remedy)])


def value_evidence(
    indicator: Indicator, record: ValueRecord, late_terms: Gap | None
) -> tuple[ValueEvidence, list[Gap]]:
    """Return Ruhroh's `businessValueEvidence`, and what it leaves open."""
    conclusion, level, reasons, gaps = (_read if record.values else _typed)(indicator, record)
    if late_terms:
        conclusion, reasons = "inconclusive", [late_terms.finding, *reasons]
    evidence = build(
        ValueEvidence,
        indicator_id=indicator.name,
        conclusion=conclusion,
        evidence_level=level,
        observed_value=float(record.observed.value),
        unit=record.observed.unit,
        evidence_refs=[VersionedRef.model_validate(ref) for ref in record.evidence_refs],
        reasons=reasons,
    )
    return evidence, gaps


class _Lookup(Protocol):
    def __call__(self, kind: type[A], /) -> A | None: ...


@dataclass(frozen=True)
class Upstream:
    """The values of the assets that a packet reads."""

    technical_outcomes: TechnicalOutcomes
    intervention_ledger: InterventionLedger
    cost_reconciliation: CostReconciliation
    decision_context: DecisionContext
    outcome_frontier: OutcomeFrontier
    benchmark_claim: BenchmarkClaim
    provider_drift: ProviderDrift
    rebound: Rebound
    findings: Findings
    scale_analysis: ScaleAnalysis
    comparisons: Comparisons
    subscription_fees: SubscriptionFees

    @classmethod
    def among(cls, get: _Lookup) -> Self:
        """Collect the values from a window in which they are all current."""

        def current(kind: type[A]) -> A:
            value = get(kind)
            assert value
            return value

        return cls(
            current(TechnicalOutcomes),
            current(InterventionLedger),
            current(CostReconciliation),
            current(DecisionContext),
            current(OutcomeFrontier),
            current(BenchmarkClaim),
            current(ProviderDrift),
            current(Rebound),
            current(Findings),
            current(ScaleAnalysis),
            current(Comparisons),
            current(SubscriptionFees),
        )

    def __iter__(self) -> Iterator[Artifact]:
        return iter(vars(self).values())

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for artifact in self for verdict in artifact.verdicts]

    @property
    def refs(self) -> dict[Role, VersionedRef]:
        """The files that a packet refers to, by their role's name on the wire."""
        # The comparisons have estimates, so the packet takes some pairs from them and no hash.
        roles: dict[Role, tuple[Artifact, str]] = {
            "technicalOutcomes": (self.technical_outcomes, TechnicalOutcomes.FILE),
            "budgetOutcome": (self.technical_outcomes, TechnicalOutcomes.BUDGETS),
            "interventionLedger": (self.intervention_ledger, InterventionLedger.FILE),
            "costReconciliation": (self.cost_reconciliation, CostReconciliation.FILE),
            "decisionContext": (self.decision_context, DecisionContext.FILE),
            "outcomeFrontier": (self.outcome_frontier, OutcomeFrontier.FILE),
            "benchmarkClaim": (self.benchmark_claim, BenchmarkClaim.FILE),
            "providerDrift": (self.provider_drift, ProviderDrift.FILE),
            "reboundVerdict": (self.rebound, Rebound.VERDICT),
            "findings": (self.findings, Findings.FILE),
            "scaleAnalysis": (self.scale_analysis, ScaleAnalysis.FILE),
            "scaleIndex": (self.scale_analysis, ScaleAnalysis.INDEX),
        }
        return {
            role: VersionedRef.model_validate(value.ref(path))
            for role, (value, path) in roles.items()
            if value.has(path)
        }


@dataclass(frozen=True)
class Grounds:
    """What any packet rests on."""

    window_id: str
    created_at: datetime
    first_run: datetime | None  # None if a run has no date
    subjects: Mapping[str, Subject]  # by target
    refs: Mapping[Role, VersionedRef]
    compared: Scope  # the pairs of targets, estimates included

    @property
    def quality_refs(self) -> list[VersionedRef]:
        return [self.refs["benchmarkClaim"], self.refs["outcomeFrontier"]]

    @property
    def technical_refs(self) -> list[VersionedRef]:
        further = (ref for role, ref in self.refs.items() if role in get_args(_TechnicalRole))
        return [*self.quality_refs, *further]


def _remarks(upstream: Upstream, target: str) -> Iterator[str]:
    """Yield what is known of the target's drift, scale, findings and rebound."""
    if drift := upstream.provider_drift.targets.get(target):
        report = drift["report"]
        found = listed(report["classifications"]) if drift["assessed"] else "not assessed"
        if moved := [kind for kind in drift["moved"] if kind not in report["classifications"]]:
            found += f", with {listed(moved)}"
        yield f"Drift against {report['baselineId']}: {found.replace('_', ' ')}."
    for experiment, analysis in upstream.scale_analysis.results:
        if analysis.target_id == target:
            yield f"Scale ({experiment['id']}): {describe_growth(analysis)}"
    if examined := [entry for entry in upstream.findings.entries if entry["target"] == target]:
        yield " ".join(extent(examined))
    yield from in_packet(upstream.rebound.public_verdict, target)


def _rebound_gap(rebound: Rebound, target: str) -> Gap | None:
    """Return the open item of a route that is held or rejected, or whose check failed."""
    public = rebound.public_verdict
    if public and public.get("target") not in (None, target):
        return None
    # The check's own words may hold estimates, so the packet doesn't repeat them.
    remedy = "Settle what the report's section on rebound names, or sign with this item open."
    if public and (overall := public["overallDisposition"]) in _AGAINST_ROUTE:
        return Gap(f'The rebound verdict on the route is "{overall}".', remedy)
    if rebound.summary.get("rebound_overall") in _AGAINST_ROUTE:
        return Gap("The rebound verdict is against the route once estimates count.", remedy)
    if any(verdict.name == "rebound" and not verdict.passed for verdict in rebound.verdicts):
        return Gap("The check `rebound` failed.", remedy)
    return None


def _session_budgets(scale: ScaleAnalysis, target: str) -> Counter[str]:
    """Count the target's sessions by budget status. A run table's are runs, and count as those."""
    statuses = Counter[str]()
    for experiment, analysis in scale.results:
        if analysis.target_id == target and "experimentRef" in experiment:
            for level in analysis.levels:
                statuses.update(level.budget_status_counts)
    return statuses


def _subjects(upstream: Upstream, compared: ComparisonsDocument) -> dict[str, Subject]:
    outcomes, bills = upstream.technical_outcomes, upstream.cost_reconciliation
    frontier, exclusions = upstream.outcome_frontier.document, upstream.benchmark_claim.exclusions
    findings = upstream.findings.document
    assert frontier and exclusions and findings  # since there are runs
    entries = {entry.benchmark_target_id: entry for entry in frontier.targets}
    unexcused = {row.target: sum(e.unexcused for e in row.exclusions) for row in exclusions.targets}
    subjects, unassigned = {}, compared.unassigned_time
    for target, totals in outcomes.totals.items():
        bill, full = bills.billed_view.get(target), compared.targets[target].full_cost
        subjects[target] = Subject(
            totals,
            entries.get(target),
            (bill.after_credits or bill).per_accepted_outcome if bill else None,
            charged=bill.per_accepted_outcome if bill else None,
            unexcused=unexcused.get(target, 0),
            has_bill=bills.has_bill,
            has_fee=target in upstream.subscription_fees.targets,
            budgets=outcomes.budgets.get(target),
            session_budgets=_session_budgets(upstream.scale_analysis, target),
            findings=[f.status for f in findings.findings if f.scope.benchmark_target_id == target],
            remarks=list(_remarks(upstream, target)),
            rebound_gap=_rebound_gap(upstream.rebound, target),
            human_cost=HumanCost.of(full, unassigned, totals.accepted) if full else None,
        )
    return subjects


def work_log(upstream: Upstream, decision: DecisionSettings, period: Period) -> WorkLog | None:
    """Return the human work on the decision's target, or None without a ledger."""
    if not (ledger := upstream.intervention_ledger.ledger):
        return None
    runs = upstream.technical_outcomes.runs
    targets = dict(zip(runs["run_id"].to_pylist(), runs["target"].to_pylist(), strict=True))
    return ledger.of_workload(decision.workload).work_log(period, decision.target, targets)


def _created_at(upstream: Upstream, clock: Clock) -> datetime:
    """Return the latest time in the evidence, or the last boundary that has passed if later."""
    ledger = upstream.intervention_ledger.ledger
    logged = [event.started_at for event in ledger.events] if ledger else []
    # A run or an event that is dated ahead must not close the window or its rework period.
    ran = min(
        upstream.technical_outcomes.created_at, clock.next_boundary - timedelta(milliseconds=1)
    )
    times = [ran, clock.last_boundary, *(time for time in logged if time < clock.next_boundary)]
    return max(filter(None, times))


def grounds_of(window_id: str, upstream: Upstream, clock: Clock, all_runs: pa.Table) -> Grounds:
    """Return the grounds of a window that has runs. `all_runs` has the excluded ones too."""
    first_run = pc.min(all_runs["started_at"], skip_nulls=False).as_py()
    compared = upstream.comparisons.document
    assert compared  # since there are runs
    created_at, subjects = _created_at(upstream, clock), _subjects(upstream, compared)
    return Grounds(window_id, created_at, first_run, subjects, upstream.refs, compared)
