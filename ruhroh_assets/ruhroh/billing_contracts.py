"""Ruhroh's billing contracts, from a bill to its reconciliation. v1 is in doubles, and v2 exact."""

import decimal
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import Field, model_validator

from ruhroh_assets.billing.amounts import (
    KINDS,
    KINDS_V1,
    MATCH_CLASSES,
    UNRESOLVED,
    CanonicalAmount,
    Kind,
    KindV1,
    MatchClass,
)
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Currency,
    Distinct,
    NonNegative,
    Opt,
    Ref,
    SchemaUrl,
    Sha256,
    Text,
    Timestamp,
    VersionedRef,
    require,
    require_distinct,
)
from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets.core.time import parse_instant

# What adding doubles may lose, whatever tolerance a profile states.
_ROUNDING = 1e-9
# A v1 reconciliation doesn't carry its profile's tolerance, so it is held to this one.
TOLERANCE = 1e-6

Weight = Annotated[float, Field(gt=0, le=1)]
# Billing v1 is specified in doubles, added left to right.
N = TypeVar("N", float, Decimal)


class BillingPeriod(Contract):
    started_at: Timestamp
    ended_at: Timestamp

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        ordered = parse_instant(self.started_at) < parse_instant(self.ended_at)
        require(ordered, "endedAt must be after startedAt")
        return self


class _SourceManifest(Contract):
    source_id: Text
    external_schema_version: Text
    billing_period: BillingPeriod
    row_count: Count
    privacy_classification: Literal["internal", "restricted"]


class BillingSourceManifestV1(_SourceManifest):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_billing_source_manifest_v1"]
    format: Literal["csv", "ndjson", "records"]
    currencies: Annotated[Distinct[Currency], Field(min_length=1)]
    source_ref: VersionedRef


class BillingSourceManifestV2(_SourceManifest):
    version: Literal["ruhroh_billing_source_manifest_v2"]
    format: Literal["csv", "parquet", "records", "normalized_rows"]
    currencies: Distinct[Currency]
    source_ref: Ref


class _Fields(Contract):
    """For each field of a row, the column that holds it."""

    source_row_id: Text
    currency: Text
    kind: Text
    occurred_at: Opt[Text] = None
    provider_request_id: Opt[Text] = None
    principal_ref: Opt[Text] = None
    workload_id: Opt[Text] = None
    model: Opt[Text] = None
    sku: Opt[Text] = None


class FieldsV1(_Fields):
    amount: Text


class FieldsV2(_Fields):
    amount_decimal: Text

    @model_validator(mode="after")
    def _row_id_is_publishable(self) -> Self:
        require(
            self.source_row_id not in (self.provider_request_id, self.principal_ref),
            "sourceRowId is published, so it must not be the request id or principal column",
        )
        return self


class Matching(Contract):
    bounded_window_seconds: NonNegative
    bounded_fields: Distinct[Literal["principalRef", "workloadId", "model", "sku"]]


class WeightedTarget(Contract):
    workload_id: Text
    weight: Weight


class AssignedTarget(Contract):
    workload_id: Text
    assigned_amount_decimal: CanonicalAmount
    weight_decimal: Opt[CanonicalAmount] = None  # only a note


class AllocationV1(Contract):
    source_row_id: Text
    targets: Annotated[list[WeightedTarget], Field(min_length=1)]


class AllocationV2(Contract):
    source_row_id: Text
    targets: Annotated[list[AssignedTarget], Field(min_length=1)]


class _MappingProfile(Contract):
    profile_id: Text
    provider: Text
    external_schema_version: Text
    matching: Matching


def _check_mapping(
    kind_values: Iterable[list[str]], allocations: Sequence[AllocationV1 | AllocationV2]
) -> None:
    values = (value for values in kind_values for value in set(values))
    require_distinct(values, "kindValues must not give one value two kinds")
    rows = (allocation.source_row_id for allocation in allocations)
    require_distinct(rows, "allocations must not repeat a sourceRowId")
    for index, allocation in enumerate(allocations):
        workloads = (target.workload_id for target in allocation.targets)
        require_distinct(workloads, f"allocations[{index}].targets repeat a workloadId")


class BillingMappingProfileV1(_MappingProfile):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_billing_mapping_profile_v1"]
    fields: FieldsV1
    kind_values: Mapping[KindV1, Annotated[Distinct[Text], Field(min_length=1)]]
    allocations: list[AllocationV1]
    tolerance: NonNegative

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_mapping(self.kind_values.values(), self.allocations)
        for index, allocation in enumerate(self.allocations):
            excess = abs(sum(target.weight for target in allocation.targets) - 1)
            rule = f"the weights of allocations[{index}] must sum to 1"
            require(excess <= max(self.tolerance, _ROUNDING), rule)
        return self


class BillingMappingProfileV2(_MappingProfile):
    version: Literal["ruhroh_billing_mapping_profile_v2"]
    fields: FieldsV2
    kind_values: Mapping[Kind, list[Text]]
    allocations: list[AllocationV2]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_mapping(self.kind_values.values(), self.allocations)
        return self


class _NormalizedRow(Contract):
    source_row_id: Text
    source_row_sha256: Sha256
    currency: Currency
    occurred_at: Opt[Timestamp] = None
    provider_request_id: Opt[Text] = None
    principal_ref: Opt[Text] = None
    workload_id: Opt[Text] = None
    model: Opt[Text] = None
    sku: Opt[Text] = None


class NormalizedBillingRowV1(_NormalizedRow):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_normalized_billing_row_v1"]
    amount: float
    kind: KindV1


class NormalizedBillingRowV2(_NormalizedRow):
    version: Literal["ruhroh_normalized_billing_row_v2"]
    amount_decimal: CanonicalAmount
    kind: Kind


class TechnicalEconomicFact(Contract):
    """Something that a run did, and that a provider may have charged for."""

    version: Literal["ruhroh_technical_economic_fact_v1"]
    fact_id: Text
    run_id: Text
    benchmark_target_id: Text
    workload_id: Text
    occurred_at: Timestamp
    provider_request_id_hash: Opt[Sha256] = None
    principal_ref: Opt[Text] = None
    model: Opt[Text] = None
    sku: Opt[Text] = None
    evidence_ref: VersionedRef


class Part(NamedTuple, Generic[N]):
    """The part of a row that one join assigns. Only an allocated row has several."""

    row: str
    match_class: str
    currency: str
    kind: str
    source: N
    assigned: N


@dataclass
class CurrencyTotals(Generic[N]):
    source: N
    assigned: N
    by_match_class: dict[str, N]
    by_kind: dict[str, N]

    @property
    def difference(self) -> N:
        with decimal.localcontext(EXACT):
            return self.assigned - self.source


@dataclass(frozen=True)
class Tally(Generic[N]):
    currencies: dict[str, CurrencyTotals[N]]
    rows: dict[str, int]  # by match class
    unassigned: dict[str, N]  # what is left of each row that its parts don't sum to

    @property
    def coverage(self) -> dict[str, int]:
        return {f"{name}Rows": count for name, count in self.rows.items()}

    @property
    def unresolved(self) -> int:
        return sum(self.rows[name] for name in UNRESOLVED)


def tally(parts: Iterable[Part[N]], kinds: Sequence[str], zero: N) -> Tally[N]:
    """Add up the joins' parts. This both builds a reconciliation's totals and checks them."""
    currencies: dict[str, CurrencyTotals[N]] = {}
    rows: dict[str, int] = dict.fromkeys(MATCH_CLASSES, 0)
    left: dict[str, N] = {}
    with decimal.localcontext(EXACT):
        for row, match_class, currency, kind, source, assigned in parts:
            if currency not in currencies:
                currencies[currency] = CurrencyTotals(
                    zero, zero, dict.fromkeys(rows, zero), dict.fromkeys(kinds, zero)
                )
            totals = currencies[currency]
            if row not in left:
                left[row] = source
                totals.source += source
                rows[match_class] += 1
            left[row] -= assigned
            totals.assigned += assigned
            totals.by_match_class[match_class] += assigned
            totals.by_kind[kind] += assigned
    unassigned = {row: amount for row, amount in left.items() if amount}
    return Tally(dict(sorted(currencies.items())), rows, unassigned)


class ReconciledSource(Contract):
    source_id: Text
    billing_period: BillingPeriod
    row_count: Count


class RowCoverage(Contract):
    exact_rows: Count
    bounded_rows: Count
    allocated_rows: Count
    ambiguous_rows: Count
    unmatched_rows: Count


class _Join(Contract):
    source_row_sha256: Sha256
    match_class: MatchClass
    currency: Currency
    reason: Text


class JoinV1(_Join):
    kind: KindV1
    technical_fact_ids: Distinct[Text]
    workload_ids: Distinct[Text]
    source_amount: float
    assigned_amount: float
    allocation_weight: Weight


class JoinV2(_Join):
    source_row_id: Text
    kind: Kind
    technical_fact_ids: list[Text]
    workload_ids: list[Text]
    source_amount_decimal: CanonicalAmount
    assigned_amount_decimal: CanonicalAmount
    weight_decimal: Opt[CanonicalAmount] = None


class CurrencyV1(Contract):
    currency: Currency
    source_total: float
    assigned_total: float
    difference: float
    by_match_class: Mapping[MatchClass, float]
    by_fact_kind: Mapping[KindV1, float]


class CurrencyV2(Contract):
    currency: Currency
    source_total_decimal: CanonicalAmount
    assigned_total_decimal: CanonicalAmount
    difference_decimal: CanonicalAmount
    by_match_class: Mapping[MatchClass, CanonicalAmount]
    by_fact_kind: Mapping[Kind, CanonicalAmount]


def currency_entries(
    totals: Tally[N], write: Callable[[N], object], suffix: str = ""
) -> list[dict[str, object]]:
    """Return `currencies` as it is written. v2 ends the name of each amount in `Decimal`."""
    return [
        {
            "currency": currency,
            f"sourceTotal{suffix}": write(total.source),
            f"assignedTotal{suffix}": write(total.assigned),
            f"difference{suffix}": write(total.difference),
            "byMatchClass": {name: write(amount) for name, amount in total.by_match_class.items()},
            "byFactKind": {name: write(amount) for name, amount in total.by_kind.items()},
        }
        for currency, total in totals.currencies.items()
    ]


def is_within(one: float, other: float, tolerance: float = TOLERANCE) -> bool:
    """Return whether two doubles agree within a tolerance, which is at most `TOLERANCE`."""
    return math.isclose(
        one, other, rel_tol=_ROUNDING, abs_tol=min(tolerance, TOLERANCE) + _ROUNDING
    )


def _agree(stated: object, summed: object) -> bool:
    if isinstance(stated, dict) and isinstance(summed, dict):
        return stated.keys() == summed.keys() and all(_agree(stated[k], summed[k]) for k in summed)
    if isinstance(stated, float) and isinstance(summed, float):
        return is_within(stated, summed)
    return stated == summed


class _Reconciliation(Contract):
    reconciliation_id: Text
    created_at: Timestamp
    source: ReconciledSource
    coverage: RowCoverage
    ready: bool
    blockers: list[Text]
    unsupported_concepts: list[Text]

    def _check(
        self,
        totals: Tally[N],
        stated: Sequence[CurrencyV1 | CurrencyV2],
        summed: Sequence[Mapping[str, object]],
        balanced: bool,
    ) -> None:
        """Raise `ValueError` unless the totals, the coverage and `ready` follow from the joins."""
        codes = sorted(entry.currency for entry in stated)
        require(codes == list(totals.currencies), "currencies must list those of the joins, once")
        expected = dict(zip(codes, summed, strict=True))
        for index, entry in enumerate(stated):
            for name, value in entry.wire().items():
                rule = f"currencies[{index}].{name} must follow from the joins"
                require(_agree(value, expected[entry.currency][name]), rule)
        require(self.coverage.wire() == totals.coverage, "coverage must count the joins' rows")
        ready = balanced and not self.blockers and not totals.unresolved
        rule = "ready must be true exactly when there is no blocker and every row is assigned"
        require(self.ready == ready, rule)


class CostReconciliationV1(_Reconciliation):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_cost_reconciliation_v1"]
    benchmark_claim_ref: VersionedRef
    billing_source_ref: VersionedRef
    mapping_profile_ref: VersionedRef
    joins: list[JoinV1]
    currencies: list[CurrencyV1]
    blockers: Distinct[Text]
    unsupported_concepts: Distinct[Text]

    @model_validator(mode="after")
    def _follows_from_joins(self) -> Self:
        weights: dict[str, float] = defaultdict(float)
        parts = []
        for join in self.joins:
            weights[join.source_row_sha256] += join.allocation_weight
            row = join.source_row_sha256, join.match_class, join.currency, join.kind
            parts.append(Part(*row, join.source_amount, join.assigned_amount))
        whole = all(_agree(weight, 1.0) for weight in weights.values())
        require(whole, "the allocationWeight of each row's joins must sum to 1")
        totals = tally(parts, KINDS_V1, 0.0)
        balanced = all(_agree(total.assigned, total.source) for total in totals.currencies.values())
        self._check(totals, self.currencies, currency_entries(totals, float), balanced)
        return self


def require_balance(totals: Tally[Decimal]) -> None:
    """Raise `ValueError` unless each currency's assigned total is its source total."""
    for currency, total in totals.currencies.items():
        require(
            not total.difference, f"the assigned total in {currency} must equal the source total"
        )


class CostReconciliationV2(_Reconciliation):
    version: Literal["ruhroh_cost_reconciliation_v2"]
    benchmark_claim_ref: Ref
    billing_source_ref: Ref
    mapping_profile_ref: Ref
    joins: list[JoinV2]
    currencies: list[CurrencyV2]

    @model_validator(mode="after")
    def _follows_from_joins(self) -> Self:
        parts = []
        for join in self.joins:
            row = join.source_row_id, join.match_class, join.currency, join.kind
            amounts = Decimal(join.source_amount_decimal), Decimal(join.assigned_amount_decimal)
            parts.append(Part(*row, *amounts))
        totals = tally(parts, KINDS, Decimal())
        summed = currency_entries(totals, money_text, "Decimal")
        self._check(totals, self.currencies, summed, not totals.unassigned)
        require_balance(totals)
        return self
