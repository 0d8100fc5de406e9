"""What a connector says that it can observe and enforce."""

from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.core.contract import Contract, Opt, Text, require
from ruhroh_assets.technical.observations import RUNTIME_RESOURCES, Resource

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
    """The runtime itself stops a run on wall time and iterations. The rest is the connector's."""
    runtime = Capability(observable=True, enforcement="preemptive", source="runtime")
    return (manifest.resources if manifest else {}) | dict.fromkeys(RUNTIME_RESOURCES, runtime)
