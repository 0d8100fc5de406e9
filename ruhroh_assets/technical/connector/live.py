"""The live step: two fresh turns, whose observations and trace account for each other."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.time import parse_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.agent_result import RunAgentResult
from ruhroh_assets.technical.connector.capabilities import AGREE, Run, claims, contradictions
from ruhroh_assets.technical.connector.protocol import TURNS, Execution
from ruhroh_assets.technical.connector.report import Evidence, Outcome
from ruhroh_assets.technical.connector.turns import OUTPUT, Recording, observations_of, spans_of
from ruhroh_assets.technical.envelope import Envelope, build_envelope
from ruhroh_assets.technical.observations import Normalized, Resource, normalize

CLOCK_SLACK = timedelta(seconds=60)  # a gateway on another machine may stamp the spans
_SPAN_KINDS: dict[Resource, str] = {
    "modelCalls": "inference",
    "toolCalls": "tool",
    "retryAttempts": "retry",
    "childAgents": "child_agent",
}


def _not_this_run(run: Run, execution: Execution) -> Iterator[str]:
    if len(run) != TURNS:
        yield f"has {counted(len(run), 'turn')}, not {TURNS}"
    for number, turn in enumerate(run, 1):
        if turn.run_id != execution.run_id:
            yield f"turn {number} does not have the request's runId"
        endings = ["goal_satisfied", "cannot_satisfy"] if number == len(run) else []
        if turn.status not in ["continue", *endings]:
            yield f"turn {number} ended with the status {turn.status}"
    first, last = execution.started_at - CLOCK_SLACK, execution.ended_at + CLOCK_SLACK
    if any(not first <= parse_instant(span.started_at) <= last for span in spans_of(run)):
        yield "has a span that did not start while the command ran"


def _turn_gaps(manifest: AdapterManifest, number: int, turn: RunAgentResult) -> Iterator[str]:
    spans, observations = spans_of([turn]), observations_of([turn])
    roots = [span for span in spans if not span.parent_span_id]
    if [(root.kind, root.iteration) for root in roots] != [("agent_turn", number)]:
        yield f"needs one root span, of kind agent_turn and with iteration {number}"
    calls = [span for span in spans if span.kind == "inference"]
    if not any(call.status == "ok" for call in calls):
        yield "has no inference span with the status ok"

    leaves = {item.observation_id for item in observations if item.exclusive}
    cited = Counter(ref for span in spans for ref in span.resource_observation_refs or [])
    if uncited := sum(not cited[leaf] for leaf in leaves):
        yield f"has {counted(uncited, 'observation')} that no span of the turn cites"
    if shared := sum(cited[leaf] > 1 for leaf in leaves):
        yield f"has {counted(shared, 'observation')} cited by more than one span"
    paid = {s.span_id for s in spans if leaves.intersection(s.resource_observation_refs or [])}
    if free := sum(paid.isdisjoint([call.span_id, call.parent_span_id]) for call in calls):
        yield f"has {counted(free, 'inference span')} with no observation"

    reported = {name for item in observations if item.exclusive for name in item.resources}
    for resource, claim in claims(manifest).items():
        if claim.enforcement != "unsupported" and resource not in reported:
            yield f"does not report {resource}, which the manifest says it enforces"


def _figures(found: Normalized) -> dict[str, float]:
    costs = {f"cost in {cost.currency}": cost.amount for cost in found.costs}
    return {str(name): value for name, value in found.usage.items()} | costs


def _total_gaps(run: Run, envelope: Envelope) -> Iterator[str]:
    for resource in envelope.coverage:
        if (status := envelope.status(resource)) in ("partial", "unknown"):
            yield f"the coverage of {resource} is {status}"
    spans = spans_of(run)
    traced = {name: sum(s.kind == kind for s in spans) for name, kind in _SPAN_KINDS.items()}
    failed = (s for s in spans if s.kind == "inference" and s.status in ("error", "timeout"))
    traced["failedModelCalls"] = len(list(failed))
    for resource, count in traced.items():
        if (observed := envelope.observed(resource)) not in (None, count):
            yield f"{resource} is {observed:.15g} in the observations and {count} in the trace"

    totals = _figures(envelope.normalized)
    checkpoints = [x for x in envelope.observations if x.scope == "run" and not x.exclusive]
    for series in dict.fromkeys(item.series_id for item in checkpoints):
        own = (item for item in checkpoints if item.series_id == series)
        stated = normalize([item.model_copy(update={"accounting": "exclusive"}) for item in own])
        for name, value in _figures(stated).items():
            if name not in totals or not math.isclose(value, totals[name]):
                parts = f"{totals[name]:.15g}" if name in totals else "absent"
                yield f"{name} is {value:.15g} in the run's checkpoint and {parts} in its parts"


def judge_live_run(manifest: AdapterManifest, execution: Execution) -> Outcome:
    if execution.failure:
        return Outcome.failed(f"The command {execution.failure}.", execution.remedy)
    recording = Recording.parse(OUTPUT, execution.printed)
    run = recording.turns
    fresh = f"Have the command do {TURNS} new turns under the request's runId."
    faults = (
        recording.faults
        or [Fault(OUTPUT, None, problem, fresh) for problem in _not_this_run(run, execution)]
        or [Fault(OUTPUT, None, problem, AGREE) for problem in contradictions(manifest, run)]
    )
    if faults:
        return Outcome.of(faults)
    envelope = build_envelope(observations_of(run))
    remedy = "Record every call in full, once as an observation and once as a span that cites it."
    for number, turn in enumerate(run, 1):
        gaps = _turn_gaps(manifest, number, turn)
        faults += [Fault(OUTPUT, f"turn {number}", gap, remedy) for gap in gaps]
    faults += [Fault(OUTPUT, None, gap, remedy) for gap in _total_gaps(run, envelope)]
    if faults:
        return Outcome.of(faults)
    return Outcome.passed(
        f"{TURNS} turns ran, and their {counted(len(envelope.observations), 'observation')} "
        f"reconcile with {counted(len(spans_of(run)), 'span')}.",
        Evidence("live-run.jsonl", execution.printed),
        Evidence("live-envelope.json", document_bytes(envelope.wire())),
    )
