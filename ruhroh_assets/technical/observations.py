"""Observations of usage and cost, the normalizer that adds them up, and a run's envelope."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Coverage,
    Currency,
    NonNegative,
    Opt,
    Ordinal,
    SchemaUrl,
    Sha256,
    Text,
    Timestamp,
    compact,
    require,
)
from ruhroh_assets.core.money import totals_by_currency
from ruhroh_assets.technical.usage_shapes import Tokens

_Additive = Literal[
    "modelCalls",
    "failedModelCalls",
    "retryAttempts",
    "toolCalls",
    "inputTokens",
    "outputTokens",
    "cachedInputTokens",
    "reasoningTokens",
    "totalTokens",
    "childAgents",
]
UsageField = Literal[_Additive, "maxAgentDepth"]
RuntimeResource = Literal["wallTimeMs", "implementationIterations"]
Resource = Literal[_Additive, "agentDepth", RuntimeResource, "cost"]
CostKind = Literal["billed", "metered", "estimated", "manual"]  # strongest first
Usage = dict[UsageField, NonNegative]

RESOURCES: tuple[Resource, ...] = get_args(Resource)
RUNTIME_RESOURCES: tuple[RuntimeResource, ...] = get_args(RuntimeResource)
_CHECKPOINT_WARNING = (
    "Inclusive checkpoints are kept for reconciliation, and add nothing to totals."
)
_LEGACY_WARNING = "Legacy usage is the last turn's snapshot, so its coverage is unknown."


def _resource_of(field: UsageField) -> Resource:
    return "agentDepth" if field == "maxAgentDepth" else field


class Cost(Contract):
    amount: NonNegative
    currency: Currency
    kind: CostKind


class ObservationCoverage(Contract):
    status: Literal["complete", "partial", "unknown"]
    missing_reasons: Opt[list[Text]] = None


class ObservationSource(Contract):
    kind: Literal[
        "provider_api", "gateway", "sdk", "adapter", "runtime", "invoice", "environment", "legacy"
    ]
    name: Text
    quality: Literal["billed", "metered", "reported", "estimated", "manual", "legacy"]
    observed_at: Opt[Timestamp] = None
    price_basis_id: Opt[Text] = None


class Observation(Contract):
    """What one source saw being used: since its last report (delta), or so far (cumulative)."""

    version: Literal["ruhroh_economics_observation_v1"]
    observation_id: Text
    series_id: Text
    sequence: Ordinal
    scope: Literal["model_call", "turn", "session", "run"]
    aggregation: Literal["delta", "cumulative"]
    accounting: Literal["exclusive", "inclusive_checkpoint"]
    coverage: ObservationCoverage
    source: ObservationSource
    usage: Opt[Annotated[Usage, Field(min_length=1)]] = None
    cost: Opt[Cost] = None

    @model_validator(mode="after")
    def _observes_something(self) -> Self:
        require(self.usage or self.cost, "needs usage or cost")
        return self

    @property
    def exclusive(self) -> bool:
        """Whether it is a leaf. A checkpoint repeats what its leaves have already reported."""
        return self.accounting == "exclusive"

    @property
    def resources(self) -> list[Resource]:
        observed = [_resource_of(field) for field in self.usage or {}]
        return [*observed, "cost"] if self.cost else observed


class MetricCoverage(Contract):
    status: Coverage
    observation_count: Count
    complete_observation_count: Count

    @classmethod
    def of(cls, statuses: Sequence[Coverage], *, faulty: bool = False) -> Self:
        status: Coverage = "complete"
        if not statuses:
            status = "unavailable"
        elif faulty or "partial" in statuses:
            status = "partial"
        elif "unknown" in statuses:
            status = "unknown"
        counts = {
            "observationCount": len(statuses),
            "completeObservationCount": statuses.count("complete"),
        }
        return cls.model_validate({"status": status} | counts)


@dataclass(frozen=True)
class Normalized:
    """What observations add up to. A field that nobody reported is absent, not zero."""

    usage: dict[UsageField, float]
    charges: list[Cost]  # the parts of the cost totals
    coverage: dict[Resource, MetricCoverage]
    errors: list[str]
    warnings: list[str]

    @property
    def costs(self) -> list[Cost]:
        """Ruhroh's totals: doubles, each with its strongest kind, which can hide a weak part."""
        totals: dict[str, Cost] = {}
        for charge in self.charges:
            if earlier := totals.get(charge.currency):
                kind = min(earlier.kind, charge.kind, key=get_args(CostKind).index)
                amount = earlier.amount + charge.amount
                charge = charge.model_copy(update={"amount": amount, "kind": kind})
            totals[charge.currency] = charge
        return [totals[currency] for currency in sorted(totals)]

    @property
    def exact_costs(self) -> dict[str, Decimal]:
        """The amounts as they were written, added without rounding."""
        parts = ((charge.currency, Decimal(repr(charge.amount))) for charge in self.charges)
        return totals_by_currency(parts)


def _values(observation: Observation) -> Iterator[tuple[str, float]]:
    yield from (observation.usage or {}).items()
    if cost := observation.cost:
        yield f"cost in {cost.currency}", cost.amount


def _series_errors(series: Sequence[tuple[int, Observation]]) -> Iterator[str]:
    """Yield a series' errors. It is in sequence order, with each one's position in the list."""
    first, sequences = series[0][1], set()
    highest: dict[str, float] = {}
    for position, item in series:
        place = f"observations[{position}]"
        if item.aggregation != first.aggregation:
            yield f"{place}.aggregation: its series mixes delta and cumulative"
            return
        if item.aggregation == "delta":
            continue
        if item.sequence in sequences:
            yield f"{place}.sequence: repeats in a cumulative series"
        sequences.add(item.sequence)
        for name, value in _values(item):
            if value < highest.get(name, 0):
                yield f"{place}: {name} falls in a cumulative series"
            highest[name] = max(value, highest.get(name, 0))


def _counted(observations: Iterable[Observation]) -> tuple[list[Usage], list[Cost]]:
    """Return every exclusive delta, then each cumulative series' last value of each field."""
    leaves = [item for item in observations if item.exclusive]
    deltas = [item for item in leaves if item.aggregation == "delta"]
    running = [item for item in leaves if item.aggregation == "cumulative"]
    last_usage: dict[str, Usage] = {item.series_id: {} for item in running}
    last_cost: dict[str, dict[str, Cost]] = {series: {} for series in last_usage}
    for item in sorted(running, key=lambda item: item.sequence):
        last_usage[item.series_id] |= item.usage or {}
        if item.cost:
            last_cost[item.series_id][item.cost.currency] = item.cost
    usages = [item.usage for item in deltas if item.usage] + list(last_usage.values())
    charges = [item.cost for item in deltas if item.cost]
    return usages, charges + [cost for costs in last_cost.values() for cost in costs.values()]


def normalize(observations: Sequence[Observation]) -> Normalized:
    """Count each piece of work once. Any error makes every observed resource partial."""
    errors = []
    distinct: dict[str, Observation] = {}
    by_series: dict[str, list[tuple[int, Observation]]] = defaultdict(list)
    statuses: dict[Resource, list[Coverage]] = {resource: [] for resource in RESOURCES}
    for position, item in enumerate(observations):
        if item.observation_id in distinct:
            errors.append(f"observations[{position}].observationId: repeats an earlier one")
            continue
        distinct[item.observation_id] = item
        by_series[item.series_id].append((position, item))
        for resource in item.resources:
            statuses[resource].append(item.coverage.status)
    for series in by_series.values():
        errors += _series_errors(sorted(series, key=lambda entry: entry[1].sequence))

    usages, charges = _counted(distinct.values())
    usage: dict[UsageField, float] = {}
    for field, value in (entry for part in usages for entry in part.items()):
        earlier = usage.get(field, 0)
        usage[field] = max(earlier, value) if field == "maxAgentDepth" else earlier + value
    if not all(map(math.isfinite, [*usage.values(), sum(charge.amount for charge in charges)])):
        errors.append("observations: add up to more than a number can hold")

    coverage = {
        resource: MetricCoverage.of(seen, faulty=bool(errors))
        for resource, seen in statuses.items()
    }
    checkpoints = not all(item.exclusive for item in observations)
    return Normalized(usage, charges, coverage, errors, [_CHECKPOINT_WARNING] * checkpoints)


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
    """Return whether two sums agree. Doubles added in another order may differ a little."""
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
        """Return the run's total of one resource, which for cost is in one currency."""
        if resource == "cost":
            return next((c.amount for c in self.totals.costs if c.currency == currency), None)
        totals: dict[str, float] = {_resource_of(k): v for k, v in self.totals.usage.items()}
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
    """Add up a run's observations. Raises `ValueError` if they contradict each other."""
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
    """Return the envelope of a v1 result's usage, which can never carry a ratio."""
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


def latest(readings: Sequence[Tokens]) -> Tokens | None:
    """Return what running totals, in order, come to, or None if one of them falls."""
    counts: dict[str, int] = {}
    for stated in map(Tokens.reported, readings):
        if any(count < counts.get(name, 0) for name, count in stated.items()):
            return None
        counts |= stated
    return Tokens(**counts)
