"""The conformance step: the fixture shows all that the manifest declares, and no more."""

import math
from collections.abc import Iterator, Sequence

from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.core.words import listed
from ruhroh_assets.technical.adapters import AdapterManifest, Capability
from ruhroh_assets.technical.agent_result import RunAgentResult
from ruhroh_assets.technical.budgets import LimitOutcome
from ruhroh_assets.technical.conformance import check_adapter
from ruhroh_assets.technical.connector.report import Evidence, Outcome
from ruhroh_assets.technical.connector.turns import Recording, observations_of, spans_of
from ruhroh_assets.technical.envelope import Envelope, build_envelope
from ruhroh_assets.technical.observations import RUNTIME_RESOURCES, Resource

Run = Sequence[RunAgentResult]
AGREE = "Correct the connector's records or its manifest, so that they agree."


def claims(manifest: AdapterManifest) -> dict[Resource, Capability]:
    """What the connector has to show. Wall time and iterations are the runtime's."""
    declared = sorted(manifest.resources.items())
    return {name: c for name, c in declared if c.observable and name not in RUNTIME_RESOURCES}


def contradictions(manifest: AdapterManifest, run: Run) -> Iterator[str]:
    """Where one run is at odds with itself or with the manifest."""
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
        # `manifest` asks for proof of a claim, which another run may hold.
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
    """Work that continues after a turn has used up the limit was not stopped by it."""
    before = build_envelope(observations_of(run[:-1])).observed(limit.resource, limit.currency)
    return before is not None and before >= limit.limit and bool(observations_of(run[-1:]))


def _unproven(
    resource: Resource, claim: Capability, runs: Sequence[tuple[Run, Envelope]]
) -> tuple[str, str] | None:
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
    if fixture.faults or not observations_of(fixture.turns):
        return Outcome.not_run("It needs a usable fixture.", "Correct the fixture first.")
    runs = fixture.runs()
    faults = [
        Fault(fixture.name, f"run {number}", problem, AGREE)
        for number, run in enumerate(runs, 1)
        for problem in contradictions(manifest, run)
    ]
    if faults:
        return Outcome.of(faults)
    totalled = [(run, build_envelope(observations_of(run))) for run in runs]
    declared = claims(manifest)
    for resource, claim in declared.items():
        if found := _unproven(resource, claim, totalled):
            faults.append(Fault(fixture.name, resource, *found))
    if faults:
        return Outcome.of(faults)
    enforced = {
        name: c.enforcement for name, c in declared.items() if c.enforcement != "unsupported"
    }
    record = {
        "version": "ruhroh_assets_connector_conformance_v1",
        "manifest": manifest.wire(),
        "fixtureSha256": sha256(fixture.content),
        "observed": list(declared),
        "enforced": enforced,
        "runs": [
            {"status": run[-1].status, "envelope": envelope.wire()} for run, envelope in totalled
        ],
    }
    stops = listed((f"{name} ({how})" for name, how in enforced.items()), 12) or "nothing"
    finding = f"It observes {listed(declared, 12)}, and enforces {stops}."
    return Outcome.passed(finding, Evidence("conformance.json", document_bytes(record)))
