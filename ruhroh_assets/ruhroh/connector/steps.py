"""The four steps of `connector check`. Each judges what a connector recorded or did."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Literal

from ruhroh_assets.core.canonical import document_bytes, json_sha256, sha256
from ruhroh_assets.core.contract import Contract, build
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.time import EPOCH, parse_instant
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.ruhroh.connector.protocol import (
    OUTPUT,
    TURNS,
    Evidence,
    Execution,
    Outcome,
    Recording,
    RunAgentResult,
    observations_of,
    spans_of,
)
from ruhroh_assets.technical.adapters import AdapterManifest, Capability, Enforcement, check_adapter
from ruhroh_assets.technical.budgets import Limit, LimitOutcome, ResourceBudgets, preflight
from ruhroh_assets.technical.observations import (
    RESOURCES,
    RUNTIME_RESOURCES,
    Envelope,
    Normalized,
    Resource,
    build_envelope,
    normalize,
)

Run = Sequence[RunAgentResult]
_AGREE = "Correct the connector's records or its manifest, so that they agree."

_CLOCK_SLACK = timedelta(seconds=60)  # a gateway on another machine may stamp the spans
_SPAN_KINDS: dict[Resource, str] = {
    "modelCalls": "inference",
    "toolCalls": "tool",
    "retryAttempts": "retry",
    "childAgents": "child_agent",
}

_AMPLE = 1_000_000_000  # so that no refusal is for want of room
_REFUSE = (
    "Compare the request's budgets with the manifest before any call, and refuse with one "
    "policy_blocked turn that has no usage."
)


class _ShownRun(Contract):
    status: str
    envelope: Envelope


class _Conformance(Contract):
    version: Literal["ruhroh_assets_connector_conformance_v1"]
    manifest: AdapterManifest
    fixture_sha256: str
    observed: list[Resource]
    enforced: dict[Resource, Enforcement]
    runs: list[_ShownRun]


class _Refusals(Contract):
    version: Literal["ruhroh_assets_connector_refusals_v1"]
    manifest_sha256: str
    refused_without_provider_call: list[Limit]
    called_provider_without_budget: bool


def judge_privacy(fixture: Recording) -> Outcome:
    """Judge whether the fixture has observations and spans, and nothing private."""
    if fixture.faults:
        return Outcome.of(fixture.faults)
    observations, spans = observations_of(fixture.turns), spans_of(fixture.turns)
    if not observations or not spans:
        finding = f"{fixture.name}: has no {'span' if observations else 'observation'} to check."
        return Outcome.failed(finding, "Record a run that calls a model.")
    sizes = f"{counted(len(observations), 'observation')} and {counted(len(spans), 'span')}"
    finding = f"The fixture's {sizes} break no privacy rule."
    return Outcome.passed(finding, Evidence("fixture.jsonl", fixture.content))


def _claims(manifest: AdapterManifest) -> dict[Resource, Capability]:
    """Return what the connector has to show. Wall time and iterations are the runtime's."""
    declared = sorted(manifest.resources.items())
    return {name: c for name, c in declared if c.observable and name not in RUNTIME_RESOURCES}


def _contradictions(manifest: AdapterManifest, run: Run) -> Iterator[str]:
    """Yield where one run is at odds with itself or with the manifest."""
    if manifest.result_protocol != "ruhroh_run_agent_result_v2":
        yield "has v2 results, and the manifest's resultProtocol is v1"
    for turn in run:
        if turn.adapter_manifest not in (None, manifest):
            yield "adapterManifest: is not the manifest that is being checked"
        if turn.adapter_version not in (None, manifest.adapter_version):
            yield "adapterVersion: is not the manifest's"
    if any(
        s.agent and s.agent.adapter_id not in (None, manifest.adapter_id) for s in spans_of(run)
    ):
        yield "a span's agent.adapterId is not the manifest's"
    request = {"manifest": manifest, "observations": observations_of(run), "spans": spans_of(run)}
    for check in check_adapter(request, EPOCH)["checks"]:
        # `manifest` asks for proof of a claim, which another run may have.
        if check["status"] == "failed" and check["name"] != "manifest":
            yield check["details"]


def _limits(run: Run, resource: Resource) -> Iterator[LimitOutcome]:
    for turn in run:
        limits = turn.resource_budget_outcome.limits if turn.resource_budget_outcome else []
        yield from (limit for limit in limits if limit.resource == resource)


def _stopped_by(resource: Resource, claim: Capability, run: Run, envelope: Envelope) -> bool:
    outcome = run[-1].resource_budget_outcome
    if run[-1].status != "policy_blocked" or not outcome or envelope.status(resource) != "complete":
        return False
    # A preemptive stop may come short of the limit. Then only a sole limit is surely the cause.
    early = ["within"] if len(outcome.limits) == 1 else []
    stops = ["exhausted", *(early if claim.enforcement == "preemptive" else ["overrun"])]
    return any(
        limit.enforcement == claim.enforcement
        and limit.status in stops
        and (used := envelope.observed(resource, limit.currency)) is not None
        and math.isclose(used, limit.observed or 0)
        and not _went_on(limit, run)
        for limit in _limits(run[-1:], resource)
    )


def _went_on(limit: LimitOutcome, run: Run) -> bool:
    """Return whether work continued after a turn had used up the limit."""
    before = build_envelope(observations_of(run[:-1])).observed(limit.resource, limit.currency)
    return before is not None and before >= limit.limit and bool(observations_of(run[-1:]))


def _unproven(
    resource: Resource, claim: Capability, runs: Sequence[tuple[Run, Envelope]]
) -> tuple[str, str] | None:
    """Return the problem and the remedy if no run shows the claim."""
    if not any(envelope.status(resource) == "complete" for _, envelope in runs):
        problem = "is declared observable, and no run observes it completely"
        return problem, "Add a run that does to the fixture, or take the claim out of the manifest."
    limits = (limit for run, _ in runs for limit in _limits(run, resource))
    if claim.enforcement == "preemptive" and any(limit.status == "overrun" for limit in limits):
        return "is declared preemptive, and a run went past its limit", "Declare it boundary."
    if claim.enforcement == "unsupported" or any(_stopped_by(resource, claim, *r) for r in runs):
        return None
    return (
        f"is declared with {claim.enforcement} enforcement, and no run was stopped by its limit",
        "Add a run that ends policy_blocked, with a resourceBudgetOutcome that its observations "
        "bear out, or declare the enforcement unsupported.",
    )


def judge_conformance(manifest: AdapterManifest, fixture: Recording) -> Outcome:
    """Judge whether the fixture shows all that the manifest declares, and no more."""
    if fixture.faults or not observations_of(fixture.turns):
        return Outcome.not_run("It needs a usable fixture.", "Correct the fixture first.")
    runs = fixture.runs()
    faults = [
        Fault(fixture.name, f"run {number}", problem, _AGREE)
        for number, run in enumerate(runs, 1)
        for problem in _contradictions(manifest, run)
    ]
    if faults:
        return Outcome.of(faults)
    totalled = [(run, build_envelope(observations_of(run))) for run in runs]
    declared = _claims(manifest)
    for resource, claim in declared.items():
        if found := _unproven(resource, claim, totalled):
            faults.append(Fault(fixture.name, resource, *found))
    if faults:
        return Outcome.of(faults)
    enforced = {
        name: c.enforcement for name, c in declared.items() if c.enforcement != "unsupported"
    }
    record = build(
        _Conformance,
        version="ruhroh_assets_connector_conformance_v1",
        manifest=manifest,
        fixture_sha256=sha256(fixture.content),
        observed=list(declared),
        enforced=enforced,
        runs=[_ShownRun(status=run[-1].status, envelope=envelope) for run, envelope in totalled],
    )
    stops = listed((f"{name} ({how})" for name, how in enforced.items()), 12) or "nothing"
    finding = f"It observes {listed(declared, 12)}, and enforces {stops}."
    return Outcome.passed(finding, Evidence("conformance.json", document_bytes(record.wire())))


def _not_this_run(run: Run, execution: Execution) -> Iterator[str]:
    if len(run) != TURNS:
        yield f"has {counted(len(run), 'turn')}, not {TURNS}"
    for number, turn in enumerate(run, 1):
        if turn.run_id != execution.run_id:
            yield f"turn {number} does not have the request's runId"
        endings = ["goal_satisfied", "cannot_satisfy"] if number == len(run) else []
        if turn.status not in ["continue", *endings]:
            yield f"turn {number} ended with the status {turn.status}"
    first, last = execution.started_at - _CLOCK_SLACK, execution.ended_at + _CLOCK_SLACK
    if any(not first <= parse_instant(span.started_at) <= last for span in spans_of(run)):
        yield "has a span that did not start while the command ran"


def _turn_gaps(manifest: AdapterManifest, number: int, turn: RunAgentResult) -> Iterator[str]:
    """Yield where one turn's spans and observations fall short."""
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
    for resource, claim in _claims(manifest).items():
        if claim.enforcement != "unsupported" and resource not in reported:
            yield f"does not report {resource}, which the manifest says it enforces"


def _figures(found: Normalized) -> dict[str, float]:
    costs = {f"cost in {cost.currency}": cost.amount for cost in found.costs}
    return {str(name): value for name, value in found.usage.items()} | costs


def _total_gaps(run: Run, envelope: Envelope) -> Iterator[str]:
    """Yield the totals that are incomplete, or that the trace or a checkpoint contradicts."""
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
        points = (item for item in checkpoints if item.series_id == series)
        stated = normalize([item.model_copy(update={"accounting": "exclusive"}) for item in points])
        for name, value in _figures(stated).items():
            if name not in totals or not math.isclose(value, totals[name]):
                parts = f"{totals[name]:.15g}" if name in totals else "absent"
                yield f"{name} is {value:.15g} in the run's checkpoint and {parts} in its parts"


def judge_live_run(manifest: AdapterManifest, execution: Execution) -> Outcome:
    """Judge whether two fresh turns ran, whose observations and trace account for each other."""
    if execution.failure:
        return Outcome.failed(f"The command {execution.failure}.", execution.remedy)
    recording = Recording.parse(OUTPUT, execution.printed)
    run = recording.turns
    fresh = f"Have the command do {TURNS} new turns under the request's runId."
    faults = (
        recording.faults
        or [Fault(OUTPUT, None, problem, fresh) for problem in _not_this_run(run, execution)]
        or [Fault(OUTPUT, None, problem, _AGREE) for problem in _contradictions(manifest, run)]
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


def _budget(resource: Resource, how: Enforcement) -> ResourceBudgets:
    currency = "USD" if resource == "cost" else None
    limit = build(Limit, resource=resource, currency=currency, max=_AMPLE, required_enforcement=how)
    return build(
        ResourceBudgets,
        version="ruhroh_resource_budgets_v1",
        scope="implementation",
        on_unobservable="fail",
        limits=[limit],
    )


def unsupported_budgets(manifest: AdapterManifest) -> Iterator[ResourceBudgets]:
    """Yield, for each resource, the least demanding limit that the manifest can't keep."""
    for resource in RESOURCES:
        demands = _budget(resource, "boundary"), _budget(resource, "preemptive")
        if found := next((budget for budget in demands if preflight(budget, manifest)), None):
            yield found


def _not_refused(budget: ResourceBudgets, execution: Execution) -> Outcome | None:
    limit = budget.limits[0]
    asked = f"Asked for a {limit.required_enforcement} limit on {limit.resource}, the command"
    if execution.reached_provider:
        return Outcome.failed(f"{asked} called the provider.", _REFUSE)
    if execution.failure:
        return Outcome.failed(f"{asked} {execution.failure}.", execution.remedy)
    answer = Recording.parse(OUTPUT, execution.printed)
    if answer.faults:
        return Outcome.of(answer.faults)
    if [(t.status, t.run_id) for t in answer.turns] != [("policy_blocked", execution.run_id)]:
        return Outcome.failed(f"{asked} did not refuse under the request's runId.", _REFUSE)
    if observations_of(answer.turns) or any(s.kind != "agent_turn" for s in spans_of(answer.turns)):
        return Outcome.failed(f"{asked} refused, but only after it had recorded work.", _REFUSE)
    return None


def judge_refusal(
    manifest: AdapterManifest, watched: Callable[[ResourceBudgets | None], Execution]
) -> Outcome:
    """Judge whether the command refuses what it can't enforce, before it calls a provider.

    `watched` runs the command against a stand-in provider, and says if that was called.
    """
    budgets = list(unsupported_budgets(manifest))
    if not budgets:
        return Outcome.not_run(
            "The manifest claims preemptive enforcement of everything, so nothing can be refused.",
            "Declare only what the connector enforces.",
        )
    for budget in budgets:
        if failed := _not_refused(budget, watched(budget)):
            return failed
    # Silence at the stand-in means nothing unless the command's calls would have arrived there.
    control = watched(None)
    if not control.reached_provider:
        ending = f" It {control.failure}." if control.failure else ""
        return Outcome.failed(
            "With no budget the command did not call the stand-in provider either, so its "
            f"refusals don't show that nothing was spent.{ending}",
            "Send every provider call to the request's providerUrl when it has one.",
        )
    record = build(
        _Refusals,
        version="ruhroh_assets_connector_refusals_v1",
        manifest_sha256=json_sha256(manifest.wire()),
        refused_without_provider_call=[budget.limits[0] for budget in budgets],
        called_provider_without_budget=control.reached_provider,
    )
    return Outcome.passed(
        f"It refused {counted(len(budgets), 'unsupported budget')} with no call to the stand-in "
        "provider, which it did call when it had no budget.",
        Evidence("refusals.json", document_bytes(record.wire())),
    )
