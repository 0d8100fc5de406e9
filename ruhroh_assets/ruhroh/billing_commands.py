"""The commands `billing-reconcile` and `billing-reconcile-v2`: JSON in, JSON out.

Bad input raises `ValueError`, of which pydantic's `ValidationError` is one.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from ruhroh_assets.billing.amounts import KINDS, KINDS_V1
from ruhroh_assets.core.canonical import plain
from ruhroh_assets.core.contract import (
    Json,
    OpenContract,
    Opt,
    Ref,
    Text,
    Timestamp,
    VersionedRef,
    require,
)
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.ruhroh.billing_contracts import (
    TOLERANCE,
    AssignedTarget,
    BillingMappingProfileV1,
    BillingMappingProfileV2,
    BillingSourceManifestV1,
    BillingSourceManifestV2,
    N,
    NormalizedBillingRowV1,
    NormalizedBillingRowV2,
    Part,
    Tally,
    TechnicalEconomicFact,
    WeightedTarget,
    currency_entries,
    is_within,
    require_balance,
    tally,
)
from ruhroh_assets.ruhroh.billing_records import (
    Line,
    csv_records,
    line_of,
    lines_v1,
    lines_v2,
    ndjson_records,
)

R = TypeVar("R", NormalizedBillingRowV1, NormalizedBillingRowV2)
Target = TypeVar("Target", WeightedTarget, AssignedTarget)

_REASONS = {
    "exact": "one fact has this request id",
    "bounded": "one fact has these fields within the time window",
    "allocated": "the mapping profile allocates this row",
    "ambiguous": "several facts fit this row equally well",
    "unmatched": "no fact fits this row, and it has no allocation",
}
_NO_BLENDING = ["foreign_exchange_conversion", "cross_currency_blended_total"]


class _Text(OpenContract):
    format: Literal["csv", "ndjson"]
    text: str


class _Records(OpenContract):
    format: Literal["records"]
    records: list[Json]


class _Rows(OpenContract, Generic[R]):
    format: Literal["normalized_rows"]
    rows: list[R]


class _Request(OpenContract):
    reconciliation_id: Text
    created_at: Opt[Timestamp] = None
    technical_facts: list[TechnicalEconomicFact]


class _RequestV1(_Request):
    benchmark_claim_ref: VersionedRef
    billing_source: BillingSourceManifestV1
    billing_source_ref: VersionedRef
    mapping_profile: BillingMappingProfileV1
    mapping_profile_ref: VersionedRef
    billing: Annotated[
        _Text | _Records | _Rows[NormalizedBillingRowV1], Field(discriminator="format")
    ]


class _RequestV2(_Request):
    benchmark_claim_ref: Ref
    billing_source: BillingSourceManifestV2
    billing_source_ref: Ref
    mapping_profile: BillingMappingProfileV2
    mapping_profile_ref: Ref
    billing: Annotated[_Records | _Rows[NormalizedBillingRowV2], Field(discriminator="format")]


_AnyRequest = _RequestV1 | _RequestV2


def _sorted(ids: list[str]) -> list[str]:
    return sorted(set(ids), key=plain) if len(ids) > 1 else ids


def _require_distinct_rows(values: Sequence[str], field: str) -> None:
    first: dict[str, int] = {}
    for index, value in enumerate(values):
        if (earlier := first.setdefault(value, index)) != index:
            raise ValueError(f"billing: rows [{earlier}] and [{index}] have the same {field}")


def _joins(
    request: _AnyRequest, rows: Sequence[Line[N]], allocations: Mapping[str, Sequence[Target]]
) -> Iterator[tuple[Line[N], Target | None, Json]]:
    """Yield each join's row, its allocation target if any, and the fields of both versions."""
    from ruhroh_assets.ruhroh.billing_facts import match_facts  # imports DuckDB

    _require_distinct_rows([row.source_row_id for row in rows], "sourceRowId")
    facts = request.technical_facts
    fact_ids, workload_ids = [f.fact_id for f in facts], [f.workload_id for f in facts]
    of_workload = defaultdict(list)
    for index, workload in enumerate(workload_ids):
        of_workload[workload].append(index)
    matches = match_facts(rows, facts, request.mapping_profile.matching, allocations)
    for row, (match_class, found) in zip(rows, matches, strict=True):
        targets: Sequence[Target | None] = allocations.get(row.source_row_id, (None,))
        for target in targets:
            matched = of_workload[target.workload_id] if target else found or []
            workloads = [target.workload_id] if target else [workload_ids[i] for i in matched]
            join = {
                "sourceRowSha256": row.source_row_sha256,
                "matchClass": match_class,
                "currency": row.currency,
                "kind": row.kind,
                "technicalFactIds": _sorted([fact_ids[i] for i in matched]),
                "workloadIds": _sorted(workloads),
                "reason": _REASONS[match_class],
            }
            yield row, target, join


def _blockers(request: _AnyRequest, rows: Sequence[Line[N]], totals: Tally[N]) -> Iterator[str]:
    source, ids = request.billing_source, {row.source_row_id for row in rows}
    if source.row_count != len(rows):
        yield f"the bill has {counted(len(rows), 'row')}, and its manifest says {source.row_count}"
    if set(source.currencies) != set(totals.currencies):
        yield "the bill's currencies are not those of its manifest"
    if totals.unresolved:
        yield f"ambiguous or unmatched: {counted(totals.unresolved, 'row')}"
    for index, row_id in enumerate(a.source_row_id for a in request.mapping_profile.allocations):
        if row_id not in ids:
            yield f"allocations[{index}] names a row that is not on the bill"


def _head(request: _AnyRequest, now: datetime) -> Json:
    source = request.billing_source
    return {
        "reconciliationId": request.reconciliation_id,
        "createdAt": request.created_at or format_instant(now),
        "benchmarkClaimRef": request.benchmark_claim_ref.wire(),
        "billingSourceRef": request.billing_source_ref.wire(),
        "mappingProfileRef": request.mapping_profile_ref.wire(),
        "source": {
            "sourceId": source.source_id,
            "billingPeriod": source.billing_period.wire(),
            "rowCount": source.row_count,
        },
    }


def _scaled(targets: list[WeightedTarget]) -> list[WeightedTarget]:
    """Return the weights scaled to sum to 1. Three times 0.33 would lose money."""
    whole = math.fsum(target.weight for target in targets)
    return [target.model_copy(update={"weight": target.weight / whole}) for target in targets]


def billing_reconcile(document: object, now: datetime) -> Json:
    """Reconcile a bill by billing v1, in doubles. `now` stands in for a missing `createdAt`."""
    request = _RequestV1.model_validate(document)
    billing, profile = request.billing, request.mapping_profile
    if isinstance(billing, _Text):
        decode = csv_records if billing.format == "csv" else ndjson_records
        rows = lines_v1(decode(billing.text), profile)
    elif isinstance(billing, _Records):
        rows = lines_v1(billing.records, profile)
    else:
        rows = [line_of(row, row.amount) for row in billing.rows]
        # A v1 join names its row by the hash alone.
        _require_distinct_rows([row.source_row_sha256 for row in rows], "sourceRowSha256")
    allocations = {
        item.source_row_id: _scaled(item.targets) if profile.tolerance > TOLERANCE else item.targets
        for item in profile.allocations
    }
    joins, parts = [], []
    for row, target, join in _joins(request, rows, allocations):
        weight = target.weight if target else 1
        assigned = row.amount * weight
        join.update(sourceAmount=row.amount, assignedAmount=assigned, allocationWeight=weight)
        joins.append(join)
        key = row.source_row_id, join["matchClass"], row.currency, row.kind
        parts.append(Part(*key, row.amount, assigned))
    totals = tally(parts, KINDS_V1, 0.0)
    blockers = list(_blockers(request, rows, totals))
    for currency, total in totals.currencies.items():
        if not is_within(total.assigned, total.source, profile.tolerance):
            blockers.append(f"the assigned total in {currency} is outside the tolerance")
    return {
        "version": "ruhroh_cost_reconciliation_v1",
        **_head(request, now),
        "joins": joins,
        "currencies": currency_entries(totals, _finite),
        "coverage": totals.coverage,
        "ready": not blockers,
        "blockers": blockers,
        "unsupportedConcepts": [*_NO_BLENDING, "raw_billing_publication"],
    }


def _finite(total: float) -> float:
    require(math.isfinite(total), "billing: a total is too large for a double; use billing v2")
    return total


def _require_publishable_ids(rows: Sequence[Line[Decimal]]) -> None:
    """Refuse row ids that copy the request id or the principal, although their columns differ."""
    problem = "would be published. Map sourceRowId to another column"
    for index, row in enumerate(rows):
        if row.source_row_id == row.provider_request_id:
            raise ValueError(f"billing: the id of row [{index}] is its request id, and {problem}")
    # Row 7 may belong to user 7 by chance, so only a whole column counts as a copy.
    same = [row.source_row_id == row.principal_ref for row in rows if row.principal_ref]
    require(not (same and all(same)), f"billing: each row's id is its principal, and {problem}")


def billing_reconcile_v2(document: object, now: datetime) -> Json:
    """Reconcile a bill by billing v2, exactly. `now` stands in for a missing `createdAt`."""
    request = _RequestV2.model_validate(document)
    billing, profile = request.billing, request.mapping_profile
    if isinstance(billing, _Records):
        rows = lines_v2(billing.records, profile)
    else:
        rows = [line_of(row, Decimal(row.amount_decimal)) for row in billing.rows]
    _require_publishable_ids(rows)
    allocations = {item.source_row_id: item.targets for item in profile.allocations}
    joins, parts = [], []
    for row, target, join in _joins(request, rows, allocations):
        source = money_text(row.amount)
        assigned = target.assigned_amount_decimal if target else source
        join.update(sourceAmountDecimal=source, assignedAmountDecimal=assigned)
        if target and target.weight_decimal:
            join["weightDecimal"] = target.weight_decimal
        joins.append({"sourceRowId": row.source_row_id, **join})
        key = row.source_row_id, join["matchClass"], row.currency, row.kind
        parts.append(Part(*key, row.amount, Decimal(assigned) if target else row.amount))
    totals = tally(parts, KINDS, Decimal())
    require_balance(totals)
    blockers = list(_blockers(request, rows, totals))
    blockers += [f"the allocation of {row} does not sum to the row" for row in totals.unassigned]
    unsupported = [*_NO_BLENDING, "implicit_billing_fact_inference", "raw_billing_publication"]
    return {
        "version": "ruhroh_cost_reconciliation_v2",
        **_head(request, now),
        "joins": joins,
        "currencies": currency_entries(totals, money_text, "Decimal"),
        "coverage": totals.coverage,
        "ready": not blockers,
        "blockers": blockers,
        "unsupportedConcepts": unsupported,
    }
