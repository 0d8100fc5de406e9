"""What the packet takes from the other assets: each target's evidence, and its hashes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self, get_type_hints

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import Scope
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift
from ruhroh_assets.analysis.findings.wasted_work import Findings, extent
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.rebound.verdict import Rebound, in_packet
from ruhroh_assets.analysis.scale.fitting import describe_growth
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.contract import VersionedRef
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.context import DecisionContext, Gap
from ruhroh_assets.decision.full_cost import HumanCost
from ruhroh_assets.decision.subject import Subject
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.human.work import Clock
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

_AGAINST_ROUTE = ("hold", "reject")
# Ruhroh's `sourceRefs` has no place for these roles, so the technical tier refers to them.
_TECHNICAL_ROLES = ("providerDrift", "reboundVerdict", "scaleAnalysis", "scaleIndex")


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
    def among(cls, get: Callable[[type[Artifact]], Artifact | None]) -> Self:
        """Collect the values from a window in which they are all current."""
        values: dict[str, Any] = {name: get(kind) for name, kind in get_type_hints(cls).items()}
        return cls(**values)

    def __iter__(self) -> Iterator[Artifact]:
        return iter(vars(self).values())

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for artifact in self for verdict in artifact.verdicts]

    @property
    def refs(self) -> dict[str, VersionedRef]:
        """The files that a packet refers to, by their role's name on the wire."""
        # The comparisons have estimates, so the packet takes some pairs from them and no hash.
        roles: dict[str, tuple[Artifact, str]] = {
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
    refs: Mapping[str, VersionedRef]  # by the role's name on the wire, such as `benchmarkClaim`
    compared: Scope  # the pairs of targets, estimates included

    @property
    def quality_refs(self) -> list[VersionedRef]:
        return [self.refs["benchmarkClaim"], self.refs["outcomeFrontier"]]

    @property
    def technical_refs(self) -> list[VersionedRef]:
        return [*self.quality_refs, *(self.refs[r] for r in _TECHNICAL_ROLES if r in self.refs)]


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


def _subjects(upstream: Upstream) -> dict[str, Subject]:
    outcomes, bills = upstream.technical_outcomes, upstream.cost_reconciliation
    frontier, exclusions = upstream.outcome_frontier.document, upstream.benchmark_claim.exclusions
    findings = upstream.findings.document
    compared = upstream.comparisons.document
    assert frontier and exclusions and findings and compared  # since there are runs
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
    created_at = _created_at(upstream, clock)
    return Grounds(window_id, created_at, first_run, _subjects(upstream), upstream.refs, compared)
