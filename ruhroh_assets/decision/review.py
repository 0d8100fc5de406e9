"""A window's packet: Ruhroh's for a declared decision, and ours where there is none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.decision import stop_rules
from ruhroh_assets.decision.context import DecisionContext
from ruhroh_assets.decision.contracts import Conclusion
from ruhroh_assets.decision.declaration import DecisionSettings, Indicator, Observed
from ruhroh_assets.decision.packet import NO_LEDGER, Gap, PacketInput, assemble, human_work, tier
from ruhroh_assets.decision.stop_rules import RuleResult, check_rule
from ruhroh_assets.decision.subject import Subject
from ruhroh_assets.human.ledger import Ledger

_NO_FLOOR = "The suite has no quality floor."
# Ruhroh's `sourceRefs` has no place for these roles, so the technical tier refers to them.
_TECHNICAL_ROLES = ("providerDrift", "reboundVerdict", "scaleAnalysis", "scaleIndex")


@dataclass(frozen=True)
class Grounds:
    """What any packet rests on."""

    window_id: str
    created_at: datetime
    subjects: Mapping[str, Subject]  # by target
    refs: Mapping[str, Json]  # by the role's name on the wire, such as `benchmarkClaim`

    @property
    def quality_refs(self) -> list[Json]:
        return [self.refs["benchmarkClaim"], self.refs["outcomeFrontier"]]

    @property
    def technical_refs(self) -> list[Json]:
        return [*self.quality_refs, *(self.refs[r] for r in _TECHNICAL_ROLES if r in self.refs)]


@dataclass(frozen=True)
class Review:
    packet: Json
    gaps: Sequence[Gap]
    rules: Sequence[RuleResult] = ()
    untimed_rework: int = 0
    rules_document: Json | None = None  # the packet refers to it by hash


def value_evidence(indicator: Indicator, observed: Observed, record: Json | None) -> Json:
    """`record` refers to the outside file, if it could be read."""
    holds = indicator.crossed_by(observed.value)
    reason = (
        f"{indicator.name} was {money_text(observed.value)} {observed.unit}, "
        f"which is {'' if holds else 'not '}{indicator.bound}."
    )
    return {
        "indicatorId": indicator.name,
        "conclusion": "supported" if holds else "not_supported",
        "evidenceLevel": "measured" if record else "declared",
        "observedValue": float(observed.value),
        "unit": observed.unit,
        "evidenceRefs": [record] if record else [],
        "reasons": [reason],
    }


def _rule_gaps(rules: Sequence[RuleResult], subject: Subject) -> Iterator[Gap]:
    for number, result in enumerate(rules, 1):
        # Without an accepted outcome no further evidence can supply a ratio.
        hopeless = result.rule.metric.endswith("outcome") and not subject.totals.accepted
        if result.status == "unchecked" and not hopeless:
            finding = f"Stop rule {number}, on {result.rule.metric}, can't be checked."
            yield Gap(finding, result.measure.remedy)


def declared_review(
    grounds: Grounds,
    decision: DecisionSettings,
    context: DecisionContext,
    ledger: Ledger | None,
    value: Json | None,
) -> Review:
    """`ledger` holds the target's own human work."""
    subject, envelope = grounds.subjects[decision.target], context.quality_envelope
    log = ledger.work_log(context.attribution) if ledger else None
    work = human_work(context, log, grounds.created_at) if log else None
    untimed = sum(
        event.kind == "rework" and event.minutes is None and event.touches(context.attribution)
        for event in (log.events if log else ())
    )
    rules = [
        check_rule(rule, subject, work, rework_timed=not untimed) for rule in decision.stop_rules
    ]
    checked = {
        "version": "ruhroh_assets_stop_rules_v1",
        "contextRef": grounds.refs["decisionContext"],
        "target": decision.target,
        "alternative": decision.alternative,
        "rules": [result.wire() for result in rules],
    }
    economics = subject.unit_economics()
    conclusion, reasons = subject.quality(
        envelope.minimum_pass_rate_wilson_lower, envelope.maximum_p95_implementation_wall_time_ms
    )

    gaps = []
    if conclusion == "inconclusive":
        gaps.append(Gap(reasons[-1], subject.quality_remedy))
    if economics["status"] == "inconclusive":
        gaps.append(Gap(subject.why_no_cost, subject.cost_remedy))
    if untimed:
        finding = f"Rework minutes are a lower bound: {counted(untimed, 'event')} had none."
        gaps.append(Gap(finding, "Fill in the minutes of all rework in the log."))
    gaps += _rule_gaps(rules, subject)

    reasons += [*stop_rules.in_packet(rules), *subject.remarks]
    rules_ref = {"path": stop_rules.FILE, "sha256": sha256(document_bytes(checked))}
    refs = [*grounds.technical_refs, rules_ref]
    request = {
        "packetId": f"packet-{grounds.window_id}",
        "context": context,
        "contextRef": grounds.refs["decisionContext"],
        "technicalOutcome": tier(conclusion, "measured", reasons, refs),
        "interventionLedgerRef": grounds.refs.get("interventionLedger"),
        "costReconciliationRef": grounds.refs.get("costReconciliation"),
        "budgetOutcomeRef": grounds.refs.get("budgetOutcome"),
        "findingsRef": grounds.refs["findings"],
        "unitEconomics": economics,
        "containmentEvidence": subject.containment(),
        "traceFindings": subject.trace_findings(),
        "businessValueEvidence": value,
    }
    given = PacketInput.model_validate(compact(request))
    packet, gaps = assemble(given, log, grounds.created_at, gaps)
    return Review(packet.wire(), gaps, rules, untimed, checked)


def undeclared_review(grounds: Grounds, floor: float | None, obstacle: Gap) -> Review:
    """Ruhroh's packet needs five owners. This one needs none, and can't be signed."""
    targets = {}
    for name, subject in grounds.subjects.items():
        conclusion: Conclusion = "not_assessed"
        reasons = [_NO_FLOOR]
        if floor is not None:
            conclusion, reasons = subject.quality(floor, None)
        reasons += subject.remarks
        target = {
            "technicalOutcome": tier(conclusion, "measured", reasons, grounds.quality_refs),
            "unitEconomics": subject.unit_economics(),
            "containment": subject.containment(),
            "traceFindings": subject.trace_findings(),
        }
        targets[name] = compact(target)
    conclusions = [target["technicalOutcome"]["conclusion"] for target in targets.values()]
    meeting = f"Targets that meet the floor: {conclusions.count('supported')} of {len(targets)}."
    technical = tier(
        conclusions[0] if len(set(conclusions)) == 1 else "inconclusive",
        "measured",
        [_NO_FLOOR if floor is None else meeting],
        grounds.technical_refs,
    )
    unassessed = tier("not_assessed", "declared", [obstacle.finding])

    gaps = [obstacle] if "interventionLedger" in grounds.refs else [obstacle, NO_LEDGER]
    uncosted = [
        name for name, t in targets.items() if t["unitEconomics"]["status"] == "inconclusive"
    ]
    if uncosted:
        finding = f"There is no publishable cost for {counted(len(uncosted), 'target')}."
        gaps.append(Gap(finding, grounds.subjects[uncosted[0]].cost_remedy))
    packet = {
        "version": "ruhroh_assets_decision_packet_v1",
        "packetId": f"packet-{grounds.window_id}",
        "createdAt": format_instant(grounds.created_at),
        "sourceRefs": dict(grounds.refs),
        "tiers": {
            "technicalOutcome": technical,
            "autonomousDeflection": unassessed,
            "businessValue": unassessed,
        },
        "targets": targets,
        "readiness": "draft",
        "unresolvedEvidence": [gap.finding for gap in gaps],
    }
    return Review(packet, gaps)
