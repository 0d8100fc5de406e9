"""Works out a window's packet: its tiers, its open items, and its signature and reviews."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from pydantic.alias_generators import to_camel

from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import (
    VersionedRef,
    build,
)
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.decision.bundle import PACKET
from ruhroh_assets.decision.context import ContextDocument, DecisionSettings, DecisionTerms, Gap
from ruhroh_assets.decision.grounds import (
    Grounds,
    ObservedValue,
    Upstream,
    grounds_of,
    value_evidence,
    work_log,
)
from ruhroh_assets.decision.packet import (
    DecisionPacket,
    DecisionSummary,
    DraftPacket,
    DraftTarget,
    PacketDetails,
    PacketSummary,
    ReviewsDocument,
    SignatureSummary,
    signature_sentence,
)
from ruhroh_assets.decision.packet_v1 import (
    Conclusion,
    PacketDocument,
    Tiers,
)
from ruhroh_assets.decision.ruhroh_packet import NO_LEDGER, PacketInput, assemble, human_work, tier
from ruhroh_assets.decision.signature import (
    OPEN_ITEMS,
    SIGNATURE,
    Signatures,
    Signed,
    lapse,
    signed_packet,
    signed_readiness,
)
from ruhroh_assets.decision.stop_rules import (
    CheckedRule,
    LoggedWork,
    RuleResult,
    StatedRule,
    StopRulesDocument,
    fired_finding,
    measure_for,
    rule_remarks,
)
from ruhroh_assets.decision.subject import Alternative, Subject
from ruhroh_assets.human.work import Clock, WorkLog
from ruhroh_assets.technical.reviews import Standing, WindowReviews

LATE_TERMS = Gap(
    "The terms are dated after the window's first run, so they were not declared beforehand.",
    "Judge them on a window that starts after `decision.declared`.",
)
UNDATED_RUNS = Gap(
    "Some runs have no date, so the terms can't be shown to have been declared beforehand.",
    "Give every run its start time, or give the window a start and an end.",
)
UNSEEN_BUDGET = Gap(
    "Not every run could be held against a budget.",
    "Give every run a budget, and record the figure that it limits. The check `budget` has more.",
)
NO_FLOOR = "The suite has no quality floor."
NO_RUNS = Gap("There are no runs to decide on.", "Add runs under `runs:` in study.yaml.")
NOT_SIGNED = "The decision is not signed."
REWORK_REMEDY = "Fill in the minutes of all rework in the log."
_READY = "decision_ready"


@dataclass(frozen=True)
class _Assessment:
    """A packet in the making, with the files that it refers to."""

    packet: PacketDocument | DraftPacket  # without its signature
    gaps: Sequence[Gap]
    files: Mapping[str, bytes] = field(default_factory=dict)
    summary: DecisionSummary = field(default_factory=DecisionSummary)
    details: PacketDetails = field(default_factory=PacketDetails)
    signed: Signed | None = None  # a signature that still holds

    @property
    def content(self) -> bytes:
        """The packet as it is stored."""
        unsigned = document_bytes(self.packet.wire())
        if not (signed := self.signed):
            return unsigned
        return signed_packet(unsigned, signed.statement.predicate, signed.files[SIGNATURE])


def _ref(files: Mapping[str, bytes], path: str) -> VersionedRef:
    return VersionedRef(path=path, sha256=sha256(files[path]))


def _late_terms(decision: DecisionSettings, first_run: datetime | None) -> Gap | None:
    if not first_run:
        return UNDATED_RUNS
    return LATE_TERMS if decision.declared > first_run else None


def _logged_work(context: ContextDocument, log: WorkLog, now: datetime) -> LoggedWork:
    untimed = sum(
        event.kind == "rework" and event.minutes is None and event.touches(context.attribution)
        for event in log.events
    )
    return LoggedWork(human_work(context, log, now), log.verification != "declared", untimed)


def _subject_gaps(subject: Subject, work: LoggedWork | None) -> Iterator[Gap]:
    if subject.unit_economics().status == "inconclusive":
        yield Gap(subject.why_no_cost, subject.cost_remedy)
    if (containment := subject.containment()) and containment.budget_status == "unobservable":
        yield UNSEEN_BUDGET
    if work and (untimed := work.untimed_rework):
        finding = f"Rework minutes are a lower bound: {counted(untimed, 'event')} had none."
        yield Gap(finding, REWORK_REMEDY)


def _rule_gaps(rules: Sequence[RuleResult], subject: Subject) -> Iterator[Gap]:
    for number, result in enumerate(rules, 1):
        # Without an accepted outcome no further evidence can supply a ratio.
        hopeless = result.rule.metric.endswith("outcome") and not subject.totals.accepted
        if result.status == "unchecked" and not hopeless:
            yield Gap(result.remark(number), result.measure.remedy)


def _declared(
    grounds: Grounds,
    decision: DecisionSettings,
    context: ContextDocument,
    log: WorkLog | None,
    observed: ObservedValue,
) -> _Assessment:
    """Return Ruhroh's packet, unsigned."""
    subject, envelope = grounds.subjects[decision.target], context.quality_envelope
    work = _logged_work(context, log, grounds.created_at) if log else None
    rules = [RuleResult(rule, measure_for(rule, subject, work)) for rule in decision.stop_rules]
    alternative = Alternative.of(decision.target, decision.alternative, grounds.compared)
    checked, full_cost = [result.wire() for result in rules], subject.full_cost
    stop_rules = build(
        StopRulesDocument,
        version="ruhroh_assets_stop_rules_v1",
        context_ref=grounds.refs["decisionContext"],
        target=decision.target,
        alternative=decision.alternative,
        against_alternative=alternative.stated,
        rules=[*map(StatedRule.model_validate, checked)],
        full_cost=full_cost,
    )
    conclusion, reasons = subject.quality(
        envelope.minimum_pass_rate_wilson_lower, envelope.maximum_p95_implementation_wall_time_ms
    )

    late, record = _late_terms(decision, grounds.first_run), observed.record
    value, gaps = value_evidence(decision.indicator, record, late) if record else (None, [])
    # Ruhroh's rules say it already of a value whose terms came after the window.
    if late and not (value and decision.declared > context.observation_window.period.end):
        gaps.append(late)
    if subject.rebound_gap:
        gaps.append(subject.rebound_gap)
    if conclusion == "inconclusive":
        gaps.append(Gap(reasons[-1], subject.quality_remedy))
    gaps += [*_subject_gaps(subject, work), *_rule_gaps(rules, subject)]

    reasons += [*rule_remarks(rules), alternative.finding, *subject.remarks]
    if full_cost:
        reasons.append(full_cost.remark)
    files = {DecisionPacket.STOP_RULES: document_bytes(stop_rules.wire())}
    refs = [*grounds.technical_refs, _ref(files, DecisionPacket.STOP_RULES)]
    given = build(
        PacketInput,
        packet_id=f"packet-{grounds.window_id}",
        context=context,
        context_ref=grounds.refs["decisionContext"],
        technical_outcome=tier(conclusion, "measured", reasons, refs),
        intervention_ledger_ref=grounds.refs.get("interventionLedger"),
        cost_reconciliation_ref=grounds.refs.get("costReconciliation"),
        budget_outcome_ref=grounds.refs.get("budgetOutcome"),
        findings_ref=grounds.refs["findings"],
        unit_economics=subject.unit_economics(),
        containment_evidence=subject.containment(),
        trace_findings=subject.trace_findings(),
        business_value_evidence=value,
    )
    packet, gaps = assemble(given, log, grounds.created_at, gaps)
    files |= record.files if record else {}
    summary = DecisionSummary(target=decision.target, stop_rules=checked)
    details = PacketDetails()
    if work:
        details["work"] = {
            "has_rows": work.has_rows,
            "count_is_final": work.count_is_final,
            "minutes_are_final": work.minutes_are_final,
        }
    gaps = [*filter(None, [observed.gap]), *gaps]
    return _Assessment(packet, gaps, files, summary, details)


def _draft(grounds: Grounds, floor: float | None, obstacle: Gap) -> _Assessment:
    """Return the packet of a window that has no context, which judges every target."""
    targets = {}
    for name, subject in grounds.subjects.items():
        conclusion: Conclusion = "not_assessed"
        reasons = [NO_FLOOR]
        if floor is not None:
            conclusion, reasons = subject.quality(floor, None)
        reasons += subject.remarks
        targets[name] = build(
            DraftTarget,
            technical_outcome=tier(conclusion, "measured", reasons, grounds.quality_refs),
            unit_economics=subject.unit_economics(),
            full_cost=subject.full_cost,
            containment=subject.containment(),
            trace_findings=subject.trace_findings(),
        )
    conclusions = [target.technical_outcome.conclusion for target in targets.values()]
    meeting = f"Targets that meet the floor: {conclusions.count('supported')} of {len(targets)}."
    technical = tier(
        conclusions[0] if len(set(conclusions)) == 1 else "inconclusive",
        "measured",
        [NO_FLOOR if floor is None else meeting],
        grounds.technical_refs,
    )
    unassessed = tier("not_assessed", "declared", [obstacle.finding], [])

    gaps = [obstacle] if "interventionLedger" in grounds.refs else [obstacle, NO_LEDGER]
    uncosted = [name for name, t in targets.items() if t.unit_economics.status == "inconclusive"]
    if uncosted:
        finding = f"There is no publishable cost for {counted(len(uncosted), 'target')}."
        gaps.append(Gap(finding, grounds.subjects[uncosted[0]].cost_remedy))
    gaps += dict.fromkeys(s.rebound_gap for s in grounds.subjects.values() if s.rebound_gap)
    packet = build(
        DraftPacket,
        version="ruhroh_assets_decision_packet_v1",
        packet_id=f"packet-{grounds.window_id}",
        created_at=format_instant(grounds.created_at),
        source_refs={str(role): ref for role, ref in grounds.refs.items()},
        tiers=build(
            Tiers,
            technical_outcome=technical,
            autonomous_deflection=unassessed,
            business_value=unassessed,
        ),
        targets=targets,
        readiness="draft",
        unresolved_evidence=[gap.finding for gap in gaps],
    )
    return _Assessment(packet, gaps)


def conclusions(
    packet: PacketDocument, rules: Sequence[CheckedRule], upstream: Upstream
) -> dict[str, str]:
    """Return what a signature rests on: codes and figures, and no sentence that may be reworded.

    Signed decisions keep these keys and values. To change a value is to reopen all of them.
    """
    tiers, evidence, work = packet.tiers, packet.technical_evidence, packet.human_work
    cost = evidence.unit_economics.cost_per_accepted_outcome
    amount = f"{cost.amount:.6g} {cost.currency}" if cost else "withheld"
    totals = upstream.technical_outcomes.summary["targets"][packet.workload_binding.experiment_id]
    found = {
        "the technical outcome": tiers.technical_outcome.conclusion,
        "autonomous deflection": tiers.autonomous_deflection.conclusion,
        "business value": tiers.business_value.conclusion,
        "the evidence for autonomous deflection": tiers.autonomous_deflection.evidence_level,
        "the evidence for business value": tiers.business_value.evidence_level,
        "the cost per accepted outcome": amount,
        **{f"stop rule {number}": rule["status"] for number, rule in enumerate(rules, 1)},
        "the target's accepted runs": f"{totals['accepted']} of {totals['runs']}",
        "the budget": evidence.containment.budget_status,
        "the number of confirmed findings": evidence.trace_findings.confirmed,
        "the number of interventions": work.disqualifying_interventions,
        "the log of human work": "complete" if work.coverage_complete else "incomplete",
        "the rework period": "over" if work.observation_window_complete else "open",
        OPEN_ITEMS: len(packet.unresolved_evidence),
    }
    for artifact in sorted(upstream, key=lambda artifact: artifact.ASSET):
        for verdict in artifact.verdicts:
            result = "passed" if verdict.passed else "failed"
            found[f"the check {verdict.name} of {artifact.ASSET}"] = result
    return {name: str(value).replace("_", " ") for name, value in found.items()}


def _with_signature(
    unsigned: _Assessment, signatures: Signatures, upstream: Upstream, window_id: str
) -> _Assessment:
    """Add the latest signature if it still holds, and otherwise an open item that says why not."""
    command = (
        f"`ruhroh-assets sign STUDY --window {window_id} --action ACTION --rationale TEXT "
        "--key SSH_KEY`, where ACTION is continue, modify or stop."
    )
    if fault := signatures.fault:
        return _reopened(unsigned, signatures.latest, [fault.finding], fault.remedy)
    if not (signed := signatures.signed):
        gap = Gap(NOT_SIGNED, f"Its accountable owner runs {command}")
        return replace(unsigned, gaps=[*unsigned.gaps, gap])
    assert isinstance(unsigned.packet, PacketDocument)  # a draft is never signed
    decision = signed.statement.predicate
    found = conclusions(unsigned.packet, unsigned.summary["stop_rules"], upstream)
    changes = [*signatures.changed_inputs, *signed.basis.changed_conclusions(found)]
    facts = decision.facts(signed.key)
    signature = SignatureSummary(**facts, folder=signed.folder, holds=not changes, changes=changes)
    if not changes:
        del signature["changes"]
    noted = replace(
        unsigned,
        summary={**unsigned.summary, "signature": signature},
        details={**unsigned.details, "signed_evidence": decision.evidence_sha256},
    )
    if changes:
        remedy = f"Undo the change, or review it and sign again: {command}"
        return _reopened(noted, signatures.latest, changes, remedy)
    return replace(noted, signed=signed, files={**signed.files, **noted.files})


def _reopened(unsigned: _Assessment, number: int, changes: list[str], remedy: str) -> _Assessment:
    lapses = [lapse(number, change) for change in changes]
    unresolved = [*lapses, *unsigned.packet.unresolved_evidence]
    packet = unsigned.packet.model_copy(update={"unresolved_evidence": unresolved})
    gaps = [*(Gap(finding, remedy) for finding in lapses), *unsigned.gaps]
    return replace(unsigned, packet=packet, gaps=gaps)


def _verdict(assessment: _Assessment) -> Verdict:
    rules, gaps = assessment.summary.get("stop_rules", []), assessment.gaps
    fired = [fired_finding(rule) for rule in rules if rule["status"] == "fired"]
    if gaps:
        findings = [*fired, *(gap.finding for gap in gaps)]
        return Verdict.failing(_READY, findings, (gap.remedy for gap in gaps))
    signed = signature_sentence(assessment.summary["signature"])
    return Verdict.passing(_READY, " ".join([*fired, signed]))


def reviews_bearing_on(verdicts: Sequence[Verdict], reviews: WindowReviews) -> list[Standing]:
    """Return where the reviews stand, without acceptances of checks that a packet doesn't read."""
    seen = {verdict.name for verdict in verdicts}
    return [
        standing
        for standing in reviews.standings(verdicts)
        if standing.review.action != "accept" or standing.review.subject in seen
    ]


def _with_reviews(
    assessment: _Assessment, standings: list[Standing], window_id: str
) -> _Assessment:
    """Add reviews.json, and cite it in the technical tier: Ruhroh's packet has no field for it."""
    # Lapsed and revoked ones too, since it is worth knowing that a review was tried.
    reviews = [standing.wire() for standing in standings]
    record = ReviewsDocument(version="ruhroh_assets_reviews_v1", window=window_id, reviews=reviews)
    files = {**assessment.files, DecisionPacket.REVIEWS: document_bytes(record)}
    said = [standing.sentence for standing in standings if standing.status == "in_force"]
    if rest := len(standings) - len(said):
        said.append(f"Lapsed or revoked: {counted(rest, 'review')}.")
    technical = assessment.packet.tiers.technical_outcome
    cited = tier(
        technical.conclusion,
        technical.evidence_level,
        [*technical.reasons, *said],
        [*technical.evidence_refs, _ref(files, DecisionPacket.REVIEWS)],
    )
    tiers = assessment.packet.tiers.model_copy(update={"technical_outcome": cited})
    packet = assessment.packet.model_copy(update={"tiers": tiers})
    return replace(assessment, packet=packet, files=files)


def build_decision_packet(
    upstream: Upstream,
    terms: DecisionTerms,
    clock: Clock,
    observed: ObservedValue,
    reviews: WindowReviews,
    signatures: Signatures,
) -> DecisionPacket:
    """Return a window's packet, with the verdict of `decision_ready`."""
    outcomes, context = upstream.technical_outcomes, upstream.decision_context
    if not outcomes.has_runs:
        return DecisionPacket(
            verdicts=[Verdict.failing(_READY, [NO_RUNS.finding], [NO_RUNS.remedy])]
        )
    grounds = grounds_of(terms.window_id, upstream, clock, reviews.runs)
    if context.gap:
        method = outcomes.terms.efficiency
        found = _draft(grounds, method.quality_floor if method else None, context.gap)
    else:
        assert terms.decision and context.document  # or else there is a gap
        log = work_log(upstream, terms.decision, context.document.attribution)
        found = _declared(grounds, terms.decision, context.document, log, observed)
        found = _with_signature(found, signatures, upstream, terms.window_id)
    verdict = _verdict(found)
    if standings := reviews_bearing_on([*upstream.verdicts, verdict], reviews):
        found = _with_reviews(found, standings, terms.window_id)

    files, packet = {PACKET: found.content, **found.files}, found.packet
    readiness = signed_readiness(packet.unresolved_evidence) if found.signed else packet.readiness
    tiers = {to_camel(name): judged.conclusion for name, judged in packet.tiers}
    summary: PacketSummary = {
        "decision": {"readiness": readiness, "tiers": tiers, **found.summary},
        "artifacts": {name: path for name, path in DecisionPacket.NAMED.items() if path in files},
    }
    details: PacketDetails = {**found.details, "gaps": [[g.finding, g.remedy] for g in found.gaps]}
    return DecisionPacket(files, [verdict], summary, details)
