"""A run's economics envelope: its observations, and totals that must follow from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.core.contract import (
    Contract,
    Count,
    NonNegative,
    Opt,
    SchemaUrl,
    Sha256,
    Text,
    compact,
    require,
)
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.technical.observations import (
    RUNTIME_RESOURCES,
    Cost,
    MetricCoverage,
    Normalized,
    Observation,
    Resource,
    Usage,
    UsageField,
    normalize,
    resource_of,
)

_LEGACY_WARNING = "Legacy usage is the last turn's snapshot, so its coverage is unknown."


class EnvelopeTotals(Contract):
    usage: Usage
    costs: list[Cost]


class Runtime(Contract):
    wall_time_ms: NonNegative
    implementation_iterations: Count


class TraceRef(Contract):
    artifact: Text  # may be a path inside the run's container
    sha256: Sha256
    span_count: Count
    coverage: Literal["complete", "partial", "unknown"]


def _coverage(found: Normalized, runtime: Runtime | None) -> dict[Resource, MetricCoverage]:
    measured = MetricCoverage.of(["complete"] if runtime else [])
    return found.coverage | dict.fromkeys(RUNTIME_RESOURCES, measured)


def _same(stated: float | None, derived: float | None) -> bool:
    """Doubles added in another order may differ in their last digits."""
    if stated is None or derived is None:
        return stated is derived
    return math.isclose(stated, derived, rel_tol=1e-12, abs_tol=1e-12)


class Envelope(Contract):
    """Everything that one run used."""

    schema_url: SchemaUrl = None
    version: Literal["ruhroh_economics_envelope_v1"]
    scope: Literal["run"]
    observations: list[Observation]
    totals: EnvelopeTotals
    runtime: Opt[Runtime] = None
    coverage: dict[Resource, MetricCoverage]
    trace_ref: Opt[TraceRef] = None
    legacy: bool
    warnings: list[Text]

    @cached_property
    def normalized(self) -> Normalized:
        return normalize(self.observations)

    def status(self, resource: Resource) -> Coverage:
        return self.coverage[resource].status if resource in self.coverage else "unavailable"

    def observed(self, resource: Resource, currency: str | None = None) -> float | None:
        """The run's total of one resource, which for cost is in one currency."""
        if resource == "cost":
            return next((c.amount for c in self.totals.costs if c.currency == currency), None)
        totals: dict[str, float] = {resource_of(k): v for k, v in self.totals.usage.items()}
        return (totals | (self.runtime.wire() if self.runtime else {})).get(resource)

    @model_validator(mode="after")
    def _follows_from_observations(self) -> Self:
        errors = self.normalized.errors or [*self._wrong_totals(), *self._wrong_coverage()]
        require(not errors, "; ".join(errors[:10]))
        return self

    def _wrong_totals(self) -> Iterator[str]:
        usage, costs = self.normalized.usage, self.normalized.costs
        for field in sorted({*usage, *self.totals.usage}):
            if not _same(self.totals.usage.get(field), usage.get(field)):
                yield f"totals.usage.{field}: does not follow from the observations"
        if [cost.currency for cost in self.totals.costs] != [cost.currency for cost in costs]:
            yield "totals.costs: must have one entry for each observed currency, in sorted order"
            return
        leaves = (item.cost for item in self.observations if item.exclusive and item.cost)
        kinds = {(cost.currency, cost.kind) for cost in leaves}
        for index, (stated, derived) in enumerate(zip(self.totals.costs, costs, strict=True)):
            if not _same(stated.amount, derived.amount):
                yield f"totals.costs[{index}].amount: does not follow from the observations"
            if (stated.currency, stated.kind) not in kinds:
                yield f"totals.costs[{index}].kind: is the kind of no observation"

    def _wrong_coverage(self) -> Iterator[str]:
        for resource, derived in _coverage(self.normalized, self.runtime).items():
            stated = self.coverage.get(resource) or MetricCoverage.of([])
            status = derived.status
            if self.legacy and status == "complete" and resource not in RUNTIME_RESOURCES:
                status = "unknown"
            # The runner may know of a gap that no observation shows.
            if stated.status not in (status, "partial"):
                reason = "legacy usage is" if status != derived.status else "the evidence is"
                yield f"coverage.{resource}.status: is {stated.status}, but {reason} {status}"
            elif stated != derived.model_copy(update={"status": stated.status}):
                yield f"coverage.{resource}: its counts do not follow from the observations"


def build_envelope(
    observations: Sequence[Observation], runtime: Runtime | None = None, *, legacy: bool = False
) -> Envelope:
    """Raises `ValueError` where the observations contradict each other."""
    found = normalize(observations)
    document = {
        "version": "ruhroh_economics_envelope_v1",
        "scope": "run",
        "observations": list(observations),
        "totals": {"usage": found.usage, "costs": found.costs},
        "runtime": runtime,
        "coverage": _coverage(found, runtime),
        "legacy": legacy,
        "warnings": found.warnings + [_LEGACY_WARNING] * legacy,
    }
    return Envelope.model_validate(compact(document))


def legacy_envelope(usage: Mapping[UsageField, float], cost_usd: float | None) -> Envelope:
    """A v1 result's usage. It stays readable, and can never carry a ratio."""
    cost = None if cost_usd is None else {"amount": cost_usd, "currency": "USD", "kind": "manual"}
    snapshot = {
        "version": "ruhroh_economics_observation_v1",
        "observationId": "legacy-usage-snapshot",
        "seriesId": "legacy-usage",
        "sequence": 1,
        "scope": "run",
        "aggregation": "cumulative",
        "accounting": "exclusive",
        "coverage": {"status": "unknown"},
        "source": {"kind": "legacy", "name": "ruhroh_run_agent_result_v1", "quality": "legacy"},
        "usage": dict(usage) or None,
        "cost": cost,
    }
    observations = [Observation.model_validate(compact(snapshot))] if usage or cost else []
    return build_envelope(observations, legacy=True)
