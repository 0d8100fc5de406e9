"""Ruhroh's descriptions of a kind of work, and of the surface through which an agent does it."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from ruhroh_assets.core.contract import Contract, Opt, SchemaUrl, Text, require


class Taxonomy(Contract):
    namespace: Annotated[str, Field(pattern=r"^.+:.+$")]
    version: Text


class Classification(Contract):
    id: Text
    label: Opt[Text] = None


class UnitOfWork(Contract):
    id: Text
    label: Text


class WorkloadProfile(Contract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_workload_profile_v1"]
    profile_id: Text
    taxonomy: Taxonomy
    archetype: Classification
    business_capability: Opt[Classification] = None
    task_purpose: Opt[Classification] = None
    unit_of_work: UnitOfWork
    denominator_card_ref: Opt[Text] = None


class ObservabilityCeiling(Contract):
    usage_grain: Literal["call", "run", "aggregate", "none"]
    billing_grain: Literal["request", "principal", "workload", "account", "none"]
    identity_grain: Literal["principal", "workload", "project", "none"]
    trace_access: Literal["full", "partial", "opaque"]
    enforcement: Literal["hard", "cooperative", "none"]


class ControlSurface(Contract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_control_surface_v1"]
    kind: Literal[
        "direct_api", "desktop", "cloud_brokered", "agent_tooling", "pass_through_saas", "custom"
    ]
    custom_kind: Opt[Text] = None
    observability_ceiling: ObservabilityCeiling

    @model_validator(mode="after")
    def _names_a_custom_kind(self) -> "ControlSurface":
        named = self.custom_kind is not None
        require(named == (self.kind == "custom"), "customKind goes with the kind custom, only")
        return self
