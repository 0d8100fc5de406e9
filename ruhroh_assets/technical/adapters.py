"""What a connector says that it can observe and enforce, and whether its output bears that out."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ruhroh_assets.core.canonical import json_sha256
from ruhroh_assets.core.contract import (
    Contract,
    Json,
    OpenContract,
    Opt,
    Sha256,
    Text,
    build,
    require,
)
from ruhroh_assets.core.words import listed
from ruhroh_assets.technical.observations import RUNTIME_RESOURCES, Observation, Resource, normalize
from ruhroh_assets.technical.traces import TraceSpan, graph_errors, unresolved_refs

Enforcement = Literal["preemptive", "boundary"]


class Capability(Contract):
    observable: bool
    enforcement: Literal[Enforcement, "unsupported"]
    source: Literal["runtime", "connector"]

    @model_validator(mode="after")
    def _enforces_only_what_it_sees(self) -> Self:
        require(
            self.observable or self.enforcement == "unsupported",
            "enforcement must be unsupported where the resource is not observable",
        )
        return self


class AdapterManifest(Contract):
    version: Literal["ruhroh_adapter_manifest_v1"]
    adapter_id: Text
    adapter_version: Text
    result_protocol: Literal["ruhroh_run_agent_result_v1", "ruhroh_run_agent_result_v2"]
    trace_protocol: Opt[Literal["ruhroh_economic_trace_span_v1"]] = None
    resources: dict[Resource, Capability]


def capabilities(manifest: AdapterManifest | None) -> dict[Resource, Capability]:
    """Return the connector's capabilities, and the runtime's own for wall time and iterations."""
    runtime = Capability(observable=True, enforcement="preemptive", source="runtime")
    return (manifest.resources if manifest else {}) | dict.fromkeys(RUNTIME_RESOURCES, runtime)


class Check(Contract):
    name: Text
    status: Literal["passed", "failed"]
    details: Text


class ConformanceReport(Contract):
    """Which of a manifest's claims its connector has shown."""

    version: Literal["ruhroh_adapter_conformance_v1"]
    adapter_id: Text
    adapter_version: Text
    manifest_sha256: Sha256
    passed: bool
    checks: Annotated[list[Check], Field(min_length=1)]

    @model_validator(mode="after")
    def _passes_when_its_checks_do(self) -> Self:
        due = all(check.status == "passed" for check in self.checks)
        require(self.passed == due, "passed: must be true exactly when every check passed")
        return self


class _Request(OpenContract):
    manifest: AdapterManifest
    observations: Opt[list[Observation]] = None
    spans: Opt[list[TraceSpan]] = None


def _unproven_claims(request: _Request) -> Iterator[str]:
    """Yield each claim to stop work at a limit on something that isn't fully measured."""
    complete = (item for item in request.observations or [] if item.coverage.status == "complete")
    measured = {resource for item in complete for resource in item.resources}
    for resource, claim in request.manifest.resources.items():
        claimed = claim.enforcement == "preemptive" and claim.source == "connector"
        if claimed and resource not in measured:
            yield (
                f"resources.{resource}: preemptive enforcement needs a complete observation "
                f"of {resource}; add one, or declare boundary"
            )


def _undeclared(manifest: AdapterManifest, observations: Sequence[Observation]) -> Iterator[str]:
    declared = {name for name, claim in manifest.resources.items() if claim.observable}
    observed = {resource for item in observations for resource in item.resources}
    for resource in sorted(observed - declared):
        yield f"{resource} is observed, but the manifest does not declare it observable"


def _trace_errors(request: _Request, spans: Sequence[TraceSpan]) -> Iterator[str]:
    if spans and not request.manifest.trace_protocol:
        yield "there are spans, but the manifest has no traceProtocol"
    yield from (f"spans[{position}].{problem}" for position, problem in graph_errors(spans))
    if request.observations is not None:
        for position in unresolved_refs(spans, request.observations):
            yield f"spans[{position}].resourceObservationRefs: names a missing observation"


def check_adapter(document: object, now: datetime) -> Json:
    """Answer the `conformance` command. A list that is left out is not checked."""
    request = _Request.model_validate(document)
    manifest = request.manifest
    errors = {"manifest": list(_unproven_claims(request))}
    if request.observations is not None:
        errors["economics"] = normalize(request.observations).errors
        errors["capabilities"] = list(_undeclared(manifest, request.observations))
    if request.spans is not None:
        errors["trace"] = list(_trace_errors(request, request.spans))
    checks = [
        Check(name=name, status="failed" if found else "passed", details=listed(found, 10) or "ok")
        for name, found in errors.items()
    ]
    return build(
        ConformanceReport,
        version="ruhroh_adapter_conformance_v1",
        adapter_id=manifest.adapter_id,
        adapter_version=manifest.adapter_version,
        manifest_sha256=json_sha256(manifest.wire()),
        passed=not any(errors.values()),
        checks=checks,
    ).wire()
