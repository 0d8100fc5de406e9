"""The value of `decision_packet`: Ruhroh's packet for a declared decision, and else a draft."""

from functools import cached_property
from typing import Literal, NotRequired, TypedDict

from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.contract import (
    Contract,
    OpenContract,
    Opt,
    Ref,
    Text,
    Timestamp,
)
from ruhroh_assets.decision.bundle import PACKET
from ruhroh_assets.decision.context import Gap
from ruhroh_assets.decision.packet_v1 import (
    Conclusion,
    Containment,
    PacketDocument,
    Readiness,
    Tier,
    Tiers,
    TraceFindings,
    UnitEconomics,
)
from ruhroh_assets.decision.signature import (
    SignedFacts,
)
from ruhroh_assets.decision.stop_rules import (
    CheckedRule,
    StopRulesDocument,
)
from ruhroh_assets.decision.subject import PacketFullCost
from ruhroh_assets.technical.reviews import StandingEntry


class DraftTarget(OpenContract):
    technical_outcome: Tier
    unit_economics: UnitEconomics
    full_cost: Opt[PacketFullCost] = None
    containment: Opt[Containment] = None
    trace_findings: TraceFindings


class DraftPacket(Contract):
    """The packet of a window without a context. It needs no owners, and can't be signed."""

    version: Text
    packet_id: Text
    created_at: Timestamp
    source_refs: dict[str, Ref]
    tiers: Tiers
    targets: dict[str, DraftTarget]
    readiness: Literal["draft"]
    unresolved_evidence: list[Text]


class StopRules(TypedDict):
    """What summaries and reports read of stop-rules.json."""

    target: str
    alternative: str
    rules: list[CheckedRule]


class ReviewsDocument(TypedDict):
    version: Literal["ruhroh_assets_reviews_v1"]
    window: str
    reviews: list[StandingEntry]


class SignatureSummary(SignedFacts):
    folder: str
    holds: bool
    changes: NotRequired[list[str]]  # since it was signed


class DecisionSummary(TypedDict, total=False):
    readiness: Readiness
    tiers: dict[str, Conclusion]
    target: str
    stop_rules: list[CheckedRule]
    signature: SignatureSummary


class PacketSummary(TypedDict, total=False):
    decision: DecisionSummary
    artifacts: dict[str, str]


class WorkDetails(TypedDict):
    has_rows: bool
    count_is_final: bool
    minutes_are_final: bool


class PacketDetails(TypedDict, total=False):
    gaps: list[list[str]]  # each finding and its remedy
    work: WorkDetails  # if there is a ledger
    signed_evidence: str  # the hash that the latest signature covers


class DecisionPacket(Artifact):
    """What a window's evidence supports, and what a decision on it still lacks."""

    ASSET = "decision_packet"
    FILE = PACKET
    STOP_RULES = "stop-rules.json"
    REVIEWS = "reviews.json"
    NAMED = {"decision_packet": FILE, "stop_rules": STOP_RULES, "reviews": REVIEWS}  # in `--json`

    summary: PacketSummary
    details: PacketDetails

    @cached_property
    def document(self) -> PacketDocument | DraftPacket | None:
        """Ruhroh's packet, a draft if the window has no context, or None if it has no runs."""
        if not self.has(self.FILE):
            return None
        model = PacketDocument if self.has(self.STOP_RULES) else DraftPacket
        return model.model_validate(self.json(self.FILE))

    @cached_property
    def stop_rules(self) -> StopRules | None:
        """The rules' results, or None if the window has no context."""
        rules: StopRules | None = self.json(self.STOP_RULES) if self.has(self.STOP_RULES) else None
        return rules

    @property
    def full_cost(self) -> PacketFullCost | None:
        """The full cost of the decision's target, if the study has a rate for human time."""
        if not self.stop_rules:
            return None
        return StopRulesDocument.model_validate(self.stop_rules).full_cost

    @property
    def fired(self) -> list[CheckedRule]:
        """The stop rules that fired."""
        rules = self.stop_rules["rules"] if self.stop_rules else []
        return [rule for rule in rules if rule["status"] == "fired"]

    @property
    def gaps(self) -> list[Gap]:
        """What is still open."""
        return [Gap(*gap) for gap in self.details.get("gaps", [])]

    @property
    def signature(self) -> SignatureSummary | None:
        """The latest signature, whether or not it still holds."""
        return self.summary.get("decision", {}).get("signature")

    def remarks(self, *starts: str) -> list[str]:
        """Return the technical tier's reasons that start with one of these."""
        reasons = self.document.tiers.technical_outcome.reasons if self.document else []
        return [reason for reason in reasons if reason.startswith(starts)]


def signature_sentence(signature: SignatureSummary) -> str:
    said = f'Signed "{signature["action"]}" on {signature["signed_at"][:10]}'
    return f"{said}." if signature["holds"] else f"{said}, but the evidence has changed since."
