"""Observations of usage and cost, and the one normalizer that adds them up."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Currency,
    NonNegative,
    Opt,
    Ordinal,
    Text,
    Timestamp,
    require,
)
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.core.money import totals_by_currency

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
CHECKPOINT_WARNING = "Inclusive checkpoints are kept for reconciliation, and add nothing to totals."


def resource_of(field: UsageField) -> Resource:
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
        """A leaf. A checkpoint repeats what its leaves have already reported."""
        return self.accounting == "exclusive"

    @property
    def resources(self) -> list[Resource]:
        observed = [resource_of(field) for field in self.usage or {}]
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
    """`series` is in sequence order, with each observation's position in the list."""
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
    """Every exclusive delta, then each cumulative series' last value per field and currency."""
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
    return Normalized(usage, charges, coverage, errors, [CHECKPOINT_WARNING] * checkpoints)
