"""The contracts of Ruhroh's decision packet, and of its view."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Coverage,
    Distinct,
    NonNegative,
    Opt,
    Ordinal,
    SchemaUrl,
    Text,
    Timestamp,
    VersionedRef,
    require,
)
from ruhroh_assets.decision.context import Action
from ruhroh_assets.human.workload import Binding

Conclusion = Literal["supported", "not_supported", "inconclusive", "not_assessed"]
EvidenceLevel = Literal["declared", "measured", "independently_verified"]
BudgetStatus = Literal["within", "exhausted", "overrun", "unobservable", "not_assessed"]
Readiness = Literal["draft", "review_required", "decision_ready"]


class Tier(Contract):
    conclusion: Conclusion
    evidence_level: EvidenceLevel
    reasons: Annotated[list[Text], Field(min_length=1)]
    evidence_refs: Distinct[VersionedRef]

    @model_validator(mode="after")
    def _support_has_evidence(self) -> "Tier":
        if self.conclusion == "supported":
            require(self.evidence_level != "declared", "can't be supported by declaration alone")
            require(self.evidence_refs, "can't be supported without evidenceRefs")
        return self


class Tiers(Contract):
    technical_outcome: Tier
    autonomous_deflection: Tier
    business_value: Tier

    @property
    def by_title(self) -> dict[str, Tier]:
        return {
            "Technical outcome": self.technical_outcome,
            "Autonomous deflection": self.autonomous_deflection,
            "Business value": self.business_value,
        }


class Amount(Contract):
    amount: NonNegative
    currency: Text


class UnitEconomics(Contract):
    status: Conclusion
    coverage: Coverage
    cost_per_accepted_outcome: Opt[Amount] = None
    tokens_per_accepted_outcome: Opt[NonNegative] = None
    reasons: list[Text]

    @model_validator(mode="after")
    def _ratios_are_covered(self) -> "UnitEconomics":
        ratios = (self.cost_per_accepted_outcome, self.tokens_per_accepted_outcome)
        allowed = self.coverage == "complete" or ratios == (None, None)
        require(allowed, "a ratio per accepted outcome needs complete coverage")
        return self


class Containment(Contract):
    budget_status: BudgetStatus
    reasons: list[Text]


class TraceFindings(Contract):
    confirmed: Count
    candidate: Count
    not_observable: Count


class TechnicalEvidence(Contract):
    unit_economics: UnitEconomics
    containment: Containment
    trace_findings: TraceFindings


class HumanWork(Contract):
    coverage_complete: bool
    observation_window_complete: bool
    disqualifying_interventions: Count
    passive_oversight_events: Count
    attributable_rework_events: Count
    attributable_rework_minutes: NonNegative
    rework_window_days: Ordinal


class SourceRefs(Contract):
    benchmark_claim: VersionedRef
    intervention_ledger: Opt[VersionedRef] = None
    cost_reconciliation: Opt[VersionedRef] = None
    economics_envelope: Opt[VersionedRef] = None
    budget_outcome: Opt[VersionedRef] = None
    findings: Opt[VersionedRef] = None


class SignedDecision(Contract):
    action: Action
    signer_role: Literal["accountable_decision_owner"]
    signed_at: Timestamp
    signature_ref: VersionedRef
    rationale: Text


class PacketDocument(Contract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_decision_packet_v1"]
    packet_id: Text
    created_at: Timestamp
    context_ref: VersionedRef
    workload_binding: Binding
    source_refs: SourceRefs
    tiers: Tiers
    human_work: HumanWork
    technical_evidence: TechnicalEvidence
    readiness: Readiness
    unresolved_evidence: Distinct[Text]
    decision: Opt[SignedDecision] = None

    @model_validator(mode="after")
    def _deflection_is_earned(self) -> "PacketDocument":
        work = self.human_work
        earned = (
            self.tiers.technical_outcome.conclusion == "supported"
            and work.coverage_complete
            and work.observation_window_complete
            and not work.disqualifying_interventions
        )
        require(
            earned or self.tiers.autonomous_deflection.conclusion != "supported",
            "tiers.autonomousDeflection can be supported only by technical success, and by "
            "humanWork with a closed window, complete coverage and no intervention",
        )
        return self

    @model_validator(mode="after")
    def _readiness_is_earned(self) -> "PacketDocument":
        if self.readiness == "decision_ready":
            evidence = self.technical_evidence
            statuses = (evidence.unit_economics.status, evidence.containment.budget_status)
            require(self.decision, "decision_ready needs a signed decision")
            require(not self.unresolved_evidence, "decision_ready allows no unresolvedEvidence")
            require(
                "not_assessed" not in statuses,
                "decision_ready needs assessed unitEconomics and containment in technicalEvidence",
            )
        return self


class ViewedContainment(Contract):
    budget_status: BudgetStatus
    intervention_count: Count


class ViewedRework(Contract):
    coverage_complete: bool
    events: Count
    minutes: NonNegative


# The view of a packet that product and engineering review.
class DecisionView(Contract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_product_engineering_decision_view_v1"]
    packet_id: Text
    readiness: Readiness
    workload_binding: Binding
    quality_eligibility: Tier
    autonomy: Tier
    business_value: Tier
    unit_economics: UnitEconomics
    containment: ViewedContainment
    trace_findings: TraceFindings
    rework: ViewedRework
    unresolved_evidence: Distinct[Text]
    decision: Opt[SignedDecision] = None
