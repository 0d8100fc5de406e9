"""The packet as an asset: all four planes, brought to bear on one decision."""

from dataclasses import dataclass, replace

from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import InputError, Verdict
from ruhroh_assets.core.window import Window
from ruhroh_assets.decision.declaration import DecisionSettings, Observed
from ruhroh_assets.decision.packet import Gap
from ruhroh_assets.decision.review import (
    Grounds,
    Review,
    declared_review,
    undeclared_review,
    value_evidence,
)
from ruhroh_assets.decision.subject import Subject
from ruhroh_assets.human.ledger import Ledger
from ruhroh_assets.pipeline import (
    benchmark_claim,
    cost_reconciliation,
    decision_context,
    intervention_ledger,
    outcome_frontier,
    technical_outcomes,
)
from ruhroh_assets.pipeline.clock import CLOCK
from ruhroh_assets.pipeline.decision_panel import decision_panel
from ruhroh_assets.pipeline.step import Feed, Inputs, Step
from ruhroh_assets.pipeline.technical_outcomes import TechnicalPlane
from ruhroh_assets.study.product import Panel, Product
from ruhroh_assets.study.reading import digest_of
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.technical.totals import Totals, split_by

FILE = "decision-packet.json"
STOP_RULES = "stop-rules.json"

# Each step that is read: its role in the packet's references, and its file.
_READS = {
    "technical_outcomes": ("technicalOutcomes", technical_outcomes.FILE),
    "intervention_ledger": ("interventionLedger", intervention_ledger.FILE),
    "cost_reconciliation": ("costReconciliation", cost_reconciliation.FILE),
    "decision_context": ("decisionContext", decision_context.FILE),
    "outcome_frontier": ("outcomeFrontier", outcome_frontier.FILE),
    "benchmark_claim": ("benchmarkClaim", benchmark_claim.FILE),
}
_UNSIGNED = Gap("The decision is not signed.", "This version does not record signatures.")


@dataclass(frozen=True)
class ValueRecord:
    observed: Observed | None = None
    ref: Json | None = None
    gap: Gap | None = None

    @property
    def digest(self) -> str:
        return digest_of(self.observed, self.ref, self.gap)


def _value_record(sources: Sources, window: Window) -> ValueRecord:
    decision = sources.study.settings.decision
    if not decision or not (observed := decision.observed.get(window.id)):
        return ValueRecord()
    file = sources.file(observed.file, "observed")
    try:
        return ValueRecord(observed, {"path": file.ref, "sha256": file.sha256})
    except InputError as error:
        remedy = f"Correct `decision.observed.{window.id}.file` in study.yaml."
        return ValueRecord(observed, gap=Gap(error.faults[0].finding, remedy))


VALUE_RECORD = Feed(
    "value_records",
    "The outside record that shows the value of the decision's indicator in a window.",
    _value_record,
)


def _grounds(inputs: Inputs, plane: TechnicalPlane, ledger: Ledger | None) -> Grounds:
    upstream = inputs.upstream
    frontier = upstream["outcome_frontier"].json(outcome_frontier.FILE)
    entries = {entry["benchmarkTargetId"]: entry for entry in frontier["targets"]}
    billed = cost_reconciliation.billed_view(upstream["cost_reconciliation"]) or {}
    subjects = {
        target: Subject(
            Totals.of(runs),
            entries.get(target),
            billed[target].per_accepted_outcome if target in billed else None,
            runs["budget_status"].to_pylist(),
        )
        for target, runs in split_by(plane.runs, "target").items()
    }
    clock, logged = inputs.read(CLOCK), [e.started_at for e in ledger.events] if ledger else []
    # An event that is logged ahead of time must not close the window or its rework period.
    times = [plane.created_at, clock.last_boundary, *(t for t in logged if t < clock.next_boundary)]
    refs = {
        role: upstream[step].ref(file)
        for step, (role, file) in _READS.items()
        if upstream[step].has(file)
    }
    return Grounds(inputs.window.id, max(filter(None, times)), subjects, refs)


def _review(inputs: Inputs, plane: TechnicalPlane) -> Review:
    ledger = intervention_ledger.load(inputs.upstream["intervention_ledger"])
    grounds, context = _grounds(inputs, plane, ledger), decision_context.context_of(inputs)
    if isinstance(context, Gap):
        efficiency = plane.terms.efficiency
        return undeclared_review(grounds, efficiency.quality_floor if efficiency else None, context)
    decision, record = inputs.sources.study.settings.decision, inputs.read(VALUE_RECORD)
    assert decision  # or else there is no context
    if ledger:
        runs = (plane.runs[column].to_pylist() for column in ("run_id", "target"))
        target_of_run = dict(zip(*runs, strict=True))
        ledger = ledger.of_workload(decision.workload).of_target(decision.target, target_of_run)
    observed = record.observed
    value = value_evidence(decision.indicator, observed, record.ref) if observed else None
    review = declared_review(grounds, decision, context, ledger, value)
    return replace(review, gaps=[*filter(None, [record.gap]), *review.gaps, _UNSIGNED])


def _stop_rules(decision: DecisionSettings, review: Review, packet: bytes) -> Json:
    """Ruhroh's packet has no place for these."""
    return {
        "version": "ruhroh_assets_stop_rules_v1",
        "packetRef": {"path": FILE, "sha256": sha256(packet)},
        "target": decision.target,
        "alternative": decision.alternative,
        "rules": [result.wire() for result in review.rules],
    }


def compute(inputs: Inputs) -> Product:
    plane = technical_outcomes.load(inputs.upstream["technical_outcomes"])
    if not plane:
        verdict = Verdict.passing("decision_ready", "There are no runs to decide on.")
        return Product(Panel("No packet: this window has no runs."), {}, [verdict])
    review, decision = _review(inputs, plane), inputs.sources.study.settings.decision
    files, artifacts = {FILE: document_bytes(review.packet)}, {"decision_packet": FILE}
    outcome: Json = {
        "readiness": review.packet["readiness"],
        "tiers": {name: tier["conclusion"] for name, tier in review.packet["tiers"].items()},
    }
    if decision and review.rules:
        rules = _stop_rules(decision, review, files[FILE])
        files[STOP_RULES], artifacts["stop_rules"] = document_bytes(rules), STOP_RULES
        outcome |= {"target": decision.target, "stop_rules": rules["rules"]}
    verdict = Verdict.failing(
        "decision_ready", [gap.finding for gap in review.gaps], (gap.remedy for gap in review.gaps)
    )
    summary = {"decision": outcome, "artifacts": artifacts}
    return Product(decision_panel(review), files, [verdict], summary)


STEP = Step(
    name="decision_packet",
    title="Decision",
    group="decision",
    description="What the evidence supports, in three separate tiers: the technical outcome, "
    "autonomous deflection and business value. It checks the stop rules, says what is still "
    "missing, and refers to each plane by hash.",
    compute=compute,
    reads=tuple(_READS),
    feeds=(CLOCK, VALUE_RECORD),
    checks={
        "decision_ready": "A decision is declared, no evidence for it is missing, and its "
        "accountable owner has signed. Otherwise the packet stays in review."
    },
)
