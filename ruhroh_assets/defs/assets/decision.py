"""Plane 4: the terms of a decision, its packet and its public bundle."""

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift
from ruhroh_assets.analysis.findings.wasted_work import Findings
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.rebound.verdict import Rebound
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.decision.assessment import build_decision_packet
from ruhroh_assets.decision.bundle import PublicBundle, build_bundle
from ruhroh_assets.decision.context import DecisionContext, DecisionTerms, build_context
from ruhroh_assets.decision.grounds import ObservedValue, Upstream
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.decision.signature import Signatures
from ruhroh_assets.defs.window_asset import window_asset
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.human.work import Clock
from ruhroh_assets.sources.decision import PublicNames
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.reviews import WindowReviews


@window_asset(group_name="planes")
def decision_context(
    benchmark_claim: BenchmarkClaim, decision_terms: DecisionTerms, clock: Clock
) -> DecisionContext:
    """The hypothesis, indicator, quality envelope, stop rules and owners that the study declares,
    bound to this window's claim. No owner or date is ever filled in for you.
    """
    return build_context(decision_terms, benchmark_claim, clock)


@window_asset(
    group_name="decision",
    checks={
        "decision_ready": "A decision is declared, no evidence for it is missing, and its "
        "accountable owner has signed. Otherwise the packet stays in review.",
    },
)
def decision_packet(
    technical_outcomes: TechnicalOutcomes,
    intervention_ledger: InterventionLedger,
    cost_reconciliation: CostReconciliation,
    decision_context: DecisionContext,
    outcome_frontier: OutcomeFrontier,
    benchmark_claim: BenchmarkClaim,
    provider_drift: ProviderDrift,
    rebound: Rebound,
    findings: Findings,
    scale_analysis: ScaleAnalysis,
    comparisons: Comparisons,
    subscription_fees: SubscriptionFees,
    decision_terms: DecisionTerms,
    clock: Clock,
    value_records: ObservedValue,
    reviews: WindowReviews,
    signatures: Signatures,
) -> DecisionPacket:
    """What the evidence supports, in three separate tiers: the technical outcome, autonomous
    deflection and business value. It checks the stop rules, says what is still missing, and refers
    to each plane and analysis by hash.
    """
    upstream = Upstream(
        technical_outcomes,
        intervention_ledger,
        cost_reconciliation,
        decision_context,
        outcome_frontier,
        benchmark_claim,
        provider_drift,
        rebound,
        findings,
        scale_analysis,
        comparisons,
        subscription_fees,
    )
    return build_decision_packet(
        upstream, decision_terms, clock, value_records, reviews, signatures
    )


@window_asset(group_name="decision")
def public_bundle(
    technical_outcomes: TechnicalOutcomes,
    intervention_ledger: InterventionLedger,
    cost_reconciliation: CostReconciliation,
    decision_context: DecisionContext,
    outcome_frontier: OutcomeFrontier,
    benchmark_claim: BenchmarkClaim,
    provider_drift: ProviderDrift,
    rebound: Rebound,
    findings: Findings,
    scale_analysis: ScaleAnalysis,
    comparisons: Comparisons,
    subscription_fees: SubscriptionFees,
    decision_packet: DecisionPacket,
    public_names: PublicNames,
    signatures: Signatures,
) -> PublicBundle:
    """The fields that may leave the study, a public comparison of cost and quality, and a manifest
    that hashes each file. Run ids and task names become pseudonyms. Estimates, bills, logs of human
    work and the decision's terms stay behind. It is withheld while any check fails with an error.
    """
    evidence = [
        technical_outcomes,
        intervention_ledger,
        cost_reconciliation,
        decision_context,
        outcome_frontier,
        benchmark_claim,
        provider_drift,
        rebound,
        findings,
        scale_analysis,
        comparisons,
        subscription_fees,
        decision_packet,
    ]
    return build_bundle(public_names.window_id, evidence, public_names.names, signatures.signed)
