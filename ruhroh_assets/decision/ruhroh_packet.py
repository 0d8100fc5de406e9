"""The rules that build Ruhroh's decision packet. No file is opened."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from pydantic import model_validator

from ruhroh_assets.core.contract import (
    OpenContract,
    Opt,
    Text,
    Timestamp,
    VersionedRef,
    build,
    require,
)
from ruhroh_assets.core.time import format_instant, parse_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.decision.context import ContextDocument, Gap
from ruhroh_assets.decision.packet_v1 import (
    Conclusion,
    Containment,
    EvidenceLevel,
    HumanWork,
    PacketDocument,
    SignedDecision,
    SourceRefs,
    TechnicalEvidence,
    Tier,
    Tiers,
    TraceFindings,
    UnitEconomics,
)
from ruhroh_assets.human.work import Period, WorkLog
from ruhroh_assets.human.workload import InterventionLedger

NO_LEDGER = Gap(
    "No ledger of human work is supplied with its hash.",
    "Add a log under `human_work:` in study.yaml, with the period over which it is `complete`.",
)
EMPTY_LOG = Gap(
    "The log of human work has no rows for this period, so zero touch is only declared.",
    "Log what people did in this period. If they only watched, log that as passive oversight.",
)
NO_VALUE = Gap(
    "No observed value of the indicator is supplied.",
    "Give the window's value, unit and file under `decision.observed` in study.yaml.",
)
NO_UNIT_ECONOMICS = Gap(
    "No unit economics are supplied.",
    "Add the provider's bill under `bills:` in study.yaml, or record metered cost for every run.",
)
NO_CONTAINMENT = Gap(
    "No outcome of a resource budget is supplied.",
    "Declare the most that a run may use in study.yaml, such as `budgets: {tokens: 2000000}`.",
)
_NO_FINDINGS = Gap("No trace findings are supplied.", "Supply the output of `findings`.")
INCOMPLETE_LEDGER = "The ledger is not complete over the whole window and its rework period."
_ONLY_STEERING = Gap(
    "Agent logs show steering, but no review or rework, and their minutes are only declared.",
    "To decide on the technical outcome and cost alone, accept `decision_ready` in a review.",
)


class ValueEvidence(OpenContract):
    indicator_id: Text
    conclusion: Conclusion
    evidence_level: EvidenceLevel
    observed_value: float
    unit: Opt[Text] = None
    evidence_refs: list[VersionedRef]
    reasons: list[Text]


class PacketInput(OpenContract):
    """The input of the `decision-packet` command."""

    packet_id: Text
    created_at: Opt[Timestamp] = None
    context: ContextDocument
    context_ref: VersionedRef
    technical_outcome: Tier
    intervention_ledger: Opt[InterventionLedger] = None
    intervention_ledger_ref: Opt[VersionedRef] = None
    cost_reconciliation_ref: Opt[VersionedRef] = None
    economics_envelope_ref: Opt[VersionedRef] = None
    budget_outcome_ref: Opt[VersionedRef] = None
    findings_ref: Opt[VersionedRef] = None
    unit_economics: Opt[UnitEconomics] = None
    containment_evidence: Opt[Containment] = None
    trace_findings: Opt[TraceFindings] = None
    business_value_evidence: Opt[ValueEvidence] = None
    decision: Opt[SignedDecision] = None

    @model_validator(mode="after")
    def _one_workload(self) -> "PacketInput":
        ledger = self.intervention_ledger
        require(
            not ledger or ledger.workload_binding == self.context.workload_binding,
            "interventionLedger.workloadBinding must equal context.workloadBinding",
        )
        return self


def _unchecked_tier(
    conclusion: Conclusion, level: EvidenceLevel, reasons: list[str], refs: Sequence[VersionedRef]
) -> Tier:
    """Return a tier for the packet to check, so that a fault names the tier."""
    return Tier.model_construct(
        conclusion=conclusion, evidence_level=level, reasons=reasons, evidence_refs=list(refs)
    )


def tier(
    conclusion: Conclusion, level: EvidenceLevel, reasons: list[str], refs: Sequence[VersionedRef]
) -> Tier:
    return build(
        Tier, conclusion=conclusion, evidence_level=level, reasons=reasons, evidence_refs=list(refs)
    )


def stepped_in(count: int) -> str:
    return f"People stepped in {counted(count, 'time')}, rework included."


def human_work(context: ContextDocument, log: WorkLog | None, now: datetime) -> HumanWork:
    """Count the logged work that falls in the window and its rework period."""
    period = context.attribution
    events = [event for event in log.events if event.touches(period)] if log else []
    passive = sum(event.kind == "passive_oversight" for event in events)
    rework = [event.minutes or 0 for event in events if event.kind == "rework"]
    return build(
        HumanWork,
        coverage_complete=log is not None and period.covered_by(log.complete_over),
        observation_window_complete=now >= period.end,
        disqualifying_interventions=len(events) - passive,
        passive_oversight_events=passive,
        attributable_rework_events=len(rework),
        attributable_rework_minutes=sum(rework),
        rework_window_days=context.intervention_policy.rework_window_days,
    )


def _day_or_time(moment: datetime) -> str:
    return format_instant(moment).removesuffix("T00:00:00.000Z")


def complete_setting(period: Period) -> str:
    """Return the setting which says that a log holds all the work of a period."""
    return f"complete: {{start: {_day_or_time(period.start)}, end: {_day_or_time(period.end)}}}"


def ledger_gaps(period: Period, log: WorkLog | None, now: datetime) -> Iterator[Gap]:
    """Yield what the log lacks for a window and its rework period."""
    if not log:
        yield NO_LEDGER
    if now < period.end:
        remedy = "Run the window again after that. Under `ruhroh-assets ui`, the sensor does."
        yield Gap(f"Rework may still be logged until {_day_or_time(period.end)}.", remedy)
    if log and not period.covered_by(log.complete_over):
        yield Gap(
            INCOMPLETE_LEDGER,
            "Once each log under `human_work:` holds all the work, say so: "
            f"`{complete_setting(period)}`.",
        )
    elif log and log.verification == "declared":
        yield _ONLY_STEERING if log.events else EMPTY_LOG


def _deflection(given: PacketInput, log: WorkLog | None, work: HumanWork, gaps: list[Gap]) -> Tier:
    technical, ref = given.technical_outcome, given.intervention_ledger_ref
    refs = [ref] if ref else []
    if technical.conclusion != "supported":
        reason = "Deflection needs a supported technical outcome."
        return _unchecked_tier("not_supported", technical.evidence_level, [reason], refs)
    level: EvidenceLevel = log.verification if log else "declared"
    if gaps:
        return _unchecked_tier("inconclusive", level, [gap.finding for gap in gaps], refs)
    if count := work.disqualifying_interventions:
        return _unchecked_tier("not_supported", level, [stepped_in(count)], refs)
    reason = "A complete ledger shows no intervention or rework."
    return _unchecked_tier("supported", level, [reason], refs)


def _value_gaps(context: ContextDocument, seen: ValueEvidence, now: datetime) -> Iterator[Gap]:
    end = context.observation_window.period.end
    remedy = "Supply the declared indicator in its declared unit, with the record that shows it."
    if seen.indicator_id != context.value.indicator_id:
        yield Gap("The observed value is not of the declared indicator.", remedy)
    if seen.unit not in (None, context.value.unit):
        in_unit = f"Give the observed value in {context.value.unit}, spelled as it was declared."
        yield Gap("The observed value is not in the declared unit.", in_unit)
    if not (seen.evidence_refs and seen.reasons):
        yield Gap("The observed value lacks outside evidence, or its reasons.", remedy)
    if now < end:
        yield Gap("The value was observed before the window's end.", "Wait for the window to end.")
    if parse_instant(context.authored_at) > end:
        yield Gap(
            "The decision was declared after the window, so its indicator was not predeclared.",
            "Judge business value on a later window.",
        )


def _business_value(given: PacketInput, now: datetime) -> tuple[Tier, list[Gap]]:
    context, seen = given.context, given.business_value_evidence
    if seen is None:
        is_open = now < context.observation_window.period.end
        conclusion: Conclusion = "not_assessed" if is_open else "inconclusive"
        return _unchecked_tier(conclusion, "declared", [NO_VALUE.finding], []), [NO_VALUE]
    level, refs = seen.evidence_level, seen.evidence_refs
    if gaps := list(_value_gaps(context, seen, now)):
        return _unchecked_tier("inconclusive", level, [gap.finding for gap in gaps], refs), gaps
    return _unchecked_tier(seen.conclusion, level, seen.reasons, refs), []


def _technical_evidence(given: PacketInput) -> tuple[TechnicalEvidence, list[Gap]]:
    """Return the evidence that was given, with a stand-in and a gap for each missing part."""
    gaps = []
    if not (economics := given.unit_economics):
        gaps.append(NO_UNIT_ECONOMICS)
        reasons = [NO_UNIT_ECONOMICS.finding]
        economics = UnitEconomics(status="not_assessed", coverage="unknown", reasons=reasons)
    if not (containment := given.containment_evidence):
        gaps.append(NO_CONTAINMENT)
        reasons = [NO_CONTAINMENT.finding]
        containment = build(Containment, budget_status="not_assessed", reasons=reasons)
    if not (findings := given.trace_findings):
        gaps.append(_NO_FINDINGS)
        findings = build(TraceFindings, confirmed=0, candidate=0, not_observable=0)
    evidence = build(
        TechnicalEvidence,
        unit_economics=economics,
        containment=containment,
        trace_findings=findings,
    )
    return evidence, gaps


def assemble(
    given: PacketInput, log: WorkLog | None, now: datetime, also_open: Sequence[Gap] = ()
) -> tuple[PacketDocument, list[Gap]]:
    """Return the packet and what it leaves open. `log` may come from a ledger of any format."""
    created_at = given.created_at or format_instant(now)
    now = parse_instant(created_at)
    work = human_work(given.context, log, now)
    value, value_gaps = _business_value(given, now)
    evidence, evidence_gaps = _technical_evidence(given)
    log_gaps = [NO_LEDGER] if log and not given.intervention_ledger_ref else []
    log_gaps += ledger_gaps(given.context.attribution, log, now)
    gaps = [*also_open, *log_gaps, *value_gaps, *evidence_gaps]
    refs = build(
        SourceRefs,
        benchmark_claim=given.context.benchmark_claim_ref,
        intervention_ledger=given.intervention_ledger_ref,
        cost_reconciliation=given.cost_reconciliation_ref,
        economics_envelope=given.economics_envelope_ref,
        budget_outcome=given.budget_outcome_ref,
        findings=given.findings_ref,
    )
    packet = PacketDocument.model_construct(
        version="ruhroh_decision_packet_v1",
        packet_id=given.packet_id,
        created_at=created_at,
        context_ref=given.context_ref,
        workload_binding=given.context.workload_binding,
        source_refs=refs,
        tiers=Tiers.model_construct(
            technical_outcome=given.technical_outcome,
            autonomous_deflection=_deflection(given, log, work, log_gaps),
            business_value=value,
        ),
        human_work=work,
        technical_evidence=evidence,
        readiness="decision_ready" if given.decision and not gaps else "review_required",
        unresolved_evidence=list(dict.fromkeys(gap.finding for gap in gaps)),
        decision=given.decision,
    )
    # Checked as it is written, since the command's errors name a place by the wire's keys.
    written = packet.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
    return PacketDocument.model_validate(written), gaps


def build_packet(request: object, now: datetime) -> PacketDocument:
    """Run the `decision-packet` command. `now` stands in for an absent `createdAt`.

    Raises `ValidationError` if the input, or the packet that follows from it, is invalid.
    """
    given = PacketInput.model_validate(request)
    ledger = given.intervention_ledger
    return assemble(given, ledger.log if ledger else None, now)[0]
