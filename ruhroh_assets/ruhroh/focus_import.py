"""The command `focus-import`: FOCUS 1.4 datasets in; billing v2 rows, a bundle and a report out.

Blockers are published in the report, so they name rows and columns and never quote a cell.
"""

import base64
import binascii
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field

from ruhroh_assets.billing.amounts import cell_text, parse_amount
from ruhroh_assets.billing.focus import (
    COLUMNS,
    DATASETS,
    KIND_OF_CATEGORY,
    RELATIONSHIPS,
    Dataset,
    Groups,
    RelationshipCoverage,
    json_cell,
)
from ruhroh_assets.core.canonical import plain, sha256
from ruhroh_assets.core.contract import Json, OpenContract, Opt, Ref, Text, Timestamp, compact
from ruhroh_assets.core.money import EXACT, money_text, totals_by_currency
from ruhroh_assets.core.time import format_instant, parse_instant
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.ruhroh.billing_records import CURRENCY, csv_table, raw_sha256, row_sha256
from ruhroh_assets.ruhroh.focus_contracts import (
    AttributionProfile,
    Catalog,
    CatalogColumn,
    ConformanceReport,
    MappingPack,
    SourceSelector,
    SpecLock,
)

_VERSION = "1.4"
_COSTS = "CostAndUsage"
_PAYLOAD = {"csv": "text", "records": "records", "parquet": "bytesBase64"}


class _Source(OpenContract):
    dataset: Dataset
    source_ref: Ref


class _Csv(_Source):
    format: Literal["csv"]
    text: str

    def read(self) -> tuple[str, list[str], list[Json]]:
        return sha256(self.text), *csv_table(self.text, None)


class _Records(_Source):
    format: Literal["records"]
    records: list[Json]

    def read(self) -> tuple[str, list[str], list[Json]]:
        columns = dict.fromkeys(name for record in self.records for name in record)
        return raw_sha256(self.records), list(columns), self.records


class _Parquet(_Source):
    format: Literal["parquet"]
    bytes_base64: str

    def read(self) -> tuple[str, list[str], list[Json]]:
        from ruhroh_assets.ruhroh.focus_parquet import parquet_table  # imports pyarrow

        try:
            content = base64.b64decode("".join(self.bytes_base64.split()), validate=True)
        except binascii.Error:
            raise ValueError("is not base64") from None
        return sha256(content), *parquet_table(content)


Source = Annotated[_Csv | _Records | _Parquet, Field(discriminator="format")]


@dataclass(frozen=True)
class _Table:
    source: Source
    sha256: str  # of what was given, which may not be what `source` claims
    columns: list[str]
    records: list[Json]
    identities: list[dict[str, str]]  # one for each record

    def heading(self) -> Json:
        source = self.source
        return {
            "dataset": source.dataset,
            "format": source.format,
            "sourceRef": source.source_ref.wire(),
        }

    def preserved(self) -> Json:
        pairs = enumerate(zip(self.identities, self.records, strict=True), 1)
        rows = [{**ids, "ordinal": ordinal, "record": record} for ordinal, (ids, record) in pairs]
        return {**self.heading(), "rows": rows}


def _read_table(source: Source, place: str) -> _Table:
    try:
        digest, columns, records = source.read()
        identities = [_identity(source, ordinal, row) for ordinal, row in enumerate(records, 1)]
    except ValueError as error:
        raise ValueError(f"{place}.{_PAYLOAD[source.format]}: {error}") from None
    return _Table(source, digest, columns, records, identities)


def _identity(source: Source, ordinal: int, record: Json) -> dict[str, str]:
    """Return a row's id and hash. The ordinal keeps identical rows apart, as separate charges."""
    digest = row_sha256(record)
    row_id = sha256(f"{source.dataset}\n{source.source_ref.sha256}\n{ordinal}\n{digest}")
    return {"sourceRowId": row_id, "sourceRowSha256": digest}


def _hashed(cell: object) -> str | None:
    text = cell_text(cell)
    return text and sha256(text)


def _tag_value(cell: object) -> str | None:
    tags = json_cell(cell)
    return cell_text(next(iter(tags.values()), None)) if isinstance(tags, dict) else None


_TRANSFORMS: Mapping[str, Callable[[Any], str | None]] = {
    "identity": cell_text,
    "sha256": _hashed,
    "tag_value": _tag_value,
}


def _billed(record: Json) -> tuple[str, Decimal]:
    """Return a row's currency and amount. A JSON number is refused: it may already be rounded."""
    amount, currency = record.get(COLUMNS["amount"]), cell_text(record.get(COLUMNS["currency"]))
    if not currency or not CURRENCY.fullmatch(currency):
        raise ValueError(f"{COLUMNS['currency']} must be three capital letters")
    try:
        return currency, parse_amount(amount.strip() if isinstance(amount, str) else "")
    except ValueError as error:
        raise ValueError(f"{COLUMNS['amount']} {error}") from None


def _billing_fields(record: Json, selectors: Iterable[SourceSelector]) -> Json:
    """Return a billing v2 row without its identity, mapped the same whatever the pack says.

    Its `ValueError` never quotes a cell.
    """
    currency, amount = _billed(record)
    category, at, sku = (cell_text(record.get(COLUMNS[n])) for n in ("kind", "occurred_at", "sku"))
    if not category or category not in KIND_OF_CATEGORY:
        raise ValueError(f"{COLUMNS['kind']} must be one of {listed(KIND_OF_CATEGORY)}")
    try:
        if at:
            parse_instant(at)
    except ValueError as error:
        raise ValueError(f"{COLUMNS['occurred_at']} {error}") from None
    fields = {
        "amountDecimal": money_text(amount),
        "currency": currency,
        "kind": KIND_OF_CATEGORY[category],
        "occurredAt": at,
        "sku": sku,
    }
    for selector in selectors:
        if value := _TRANSFORMS[selector.transform](record.get(selector.source_column)):
            fields[selector.destination] = value
    return compact(fields)


class _Request(OpenContract):
    bundle_id: Text
    report_id: Text
    created_at: Opt[Timestamp] = None
    spec_lock: SpecLock
    spec_lock_ref: Ref
    catalog: Catalog
    catalog_ref: Ref
    mapping_pack: MappingPack
    mapping_pack_ref: Ref
    bundle_ref: Ref
    conformance_reports: list[ConformanceReport]
    conformance_report_refs: list[Ref]
    attribution_profile: Opt[AttributionProfile] = None
    normalized_rows_ref: Opt[Ref] = None
    datasets: list[Source]

    def columns_of(self, dataset: str) -> list[CatalogColumn]:
        return next(
            (entry.columns for entry in self.catalog.datasets if entry.dataset == dataset), []
        )


def import_datasets(document: object, now: datetime) -> Json:
    """Return the bundle, the report and the rows, or raise `ValueError` for malformed input.

    Evidence that falls short gives `review_required`.
    """
    request = _Request.model_validate(document)
    tables = [
        _read_table(source, f"datasets[{index}]") for index, source in enumerate(request.datasets)
    ]
    by_name = sorted(tables, key=lambda table: table.source.dataset)
    blockers = [*_pin_blockers(request), *_dataset_blockers(request, tables)]
    rows, summaries = [], []
    for table in by_name:
        accepted, rejections = _normalize(table, request.attribution_profile)
        rows += accepted
        rejected = sum(map(len, rejections.values()))
        unknown = _unknown_columns(request, table)
        blockers += _table_blockers(request, table, unknown)
        blockers += [
            f"{_COSTS} {_rows(ordinals)}: {problem}" for problem, ordinals in rejections.items()
        ]
        summaries.append(
            {
                "dataset": table.source.dataset,
                "sourceRows": len(table.records),
                "acceptedRows": len(table.records) - rejected,
                "rejectedRows": rejected,
                "unknownColumns": unknown,
            }
        )
    coverage = list(_coverage(tables))
    blockers += [
        f"{refs.relationship} has {refs.missing:,} missing "
        f"and {refs.ambiguous:,} ambiguous references"
        for refs in coverage
        if not refs.resolved
    ]
    currencies = list(_currencies(_records(tables, _COSTS), rows))
    blockers += [
        f"the normalized total in {total['currency']} is not the source total"
        for total in currencies
        if total["differenceDecimal"] != "0"
    ]
    created_at = request.created_at or format_instant(now)
    bundle = {
        "version": "ruhroh_focus_dataset_bundle_v1",
        "bundleId": request.bundle_id,
        "focusVersion": _VERSION,
        "createdAt": created_at,
        "datasets": [{**table.heading(), "rowCount": len(table.records)} for table in by_name],
        "relationships": [refs.wire() for refs in coverage],
        "privacyClassification": "restricted",
        "blockers": blockers,
    }
    report = {
        "version": "ruhroh_focus_import_report_v1",
        "reportId": request.report_id,
        "createdAt": created_at,
        "focusVersion": request.spec_lock.focus_version,
        "releaseStatus": request.spec_lock.release_status,
        "bundleRef": request.bundle_ref.wire(),
        "specLockRef": request.spec_lock_ref.wire(),
        "mappingPackRef": request.mapping_pack_ref.wire(),
        "conformanceReportRefs": [ref.wire() for ref in request.conformance_report_refs],
        "datasets": summaries,
        "currencies": currencies,
        "normalizedRowsRef": request.normalized_rows_ref and request.normalized_rows_ref.wire(),
        "relationshipCoverage": [refs.wire() for refs in coverage],
        "readiness": "review_required" if blockers else "ready",
        "blockers": list(blockers),
    }
    return {
        "bundle": bundle,
        "report": compact(report),
        "normalizedRows": rows,
        "preservedDatasets": [table.preserved() for table in tables],
    }


def _normalize(
    table: _Table, profile: AttributionProfile | None
) -> tuple[list[Json], dict[str, list[int]]]:
    """Return CostAndUsage's billing rows, and the ordinals of its rejected ones by cause."""
    if table.source.dataset != _COSTS:
        return [], {}
    selectors = profile.source_selectors if profile else []
    rows, rejections = [], defaultdict(list)
    for ordinal, (ids, record) in enumerate(zip(table.identities, table.records, strict=True), 1):
        try:
            fields = _billing_fields(record, selectors)
        except ValueError as error:
            rejections[str(error)].append(ordinal)
        else:
            rows.append({"version": "ruhroh_normalized_billing_row_v2", **ids, **fields})
    return rows, rejections


def _rows(ordinals: Sequence[int]) -> str:
    return f"{'row' if len(ordinals) == 1 else 'rows'} {listed(map(str, ordinals))}"


def _records(tables: Iterable[_Table], dataset: str) -> list[Json]:
    return [row for table in tables if table.source.dataset == dataset for row in table.records]


def _coverage(tables: Sequence[_Table]) -> Iterator[RelationshipCoverage]:
    def groups(dataset: str, columns: Sequence[str]) -> Groups:
        return ((list(map(record.get, columns)), 1) for record in _records(tables, dataset))

    for relationship in RELATIONSHIPS:
        yield relationship.coverage(
            groups(_COSTS, relationship.cost_columns),
            groups(relationship.dataset, relationship.key_columns),
        )


def _currencies(records: Iterable[Json], rows: Iterable[Json]) -> Iterator[Json]:
    """Yield each currency's totals. A rejected row counts as billed if its amount can be read."""
    amounts = []
    for record in records:
        with suppress(ValueError):
            amounts.append(_billed(record))
    totals = totals_by_currency((row["currency"], Decimal(row["amountDecimal"])) for row in rows)
    for currency, source in totals_by_currency(amounts).items():
        normalized = totals.get(currency, Decimal())
        yield {
            "currency": currency,
            "sourceAmountDecimal": money_text(source),
            "normalizedAmountDecimal": money_text(normalized),
            "differenceDecimal": money_text(EXACT.subtract(normalized, source)),
        }


def _pin_blockers(request: _Request) -> Iterator[str]:
    lock, catalog, pack = request.spec_lock, request.catalog, request.mapping_pack
    if (lock.focus_version, lock.release_status) != (_VERSION, "ratified"):
        yield f"specLock must pin the ratified FOCUS {_VERSION}"
    if catalog.focus_version != lock.focus_version:
        yield "catalog.focusVersion is not that of specLock"
    if catalog.model_ref.sha256 != lock.specification.model.sha256:
        yield "catalog.modelRef is not the model that specLock pins"
    if pack.spec_lock_ref.sha256 != request.spec_lock_ref.sha256:
        yield "mappingPack was made for another lock than specLockRef"
    if pack.catalog_ref.sha256 != request.catalog_ref.sha256:
        yield "mappingPack was made for another catalog than catalogRef"
    if len(request.conformance_reports) != len(request.conformance_report_refs):
        yield "conformanceReportRefs must have one ref for each of conformanceReports"


def _dataset_blockers(request: _Request, tables: Sequence[_Table]) -> Iterator[str]:
    for name in DATASETS:
        given = [table for table in tables if table.source.dataset == name]
        reports = [report for report in request.conformance_reports if report.dataset == name]
        if len(given) != 1:
            yield f"{name} is {'given more than once' if given else 'missing'}"
        if len(reports) != 1:
            yield f"{name} has {counted(len(reports), 'conformance report')}, and needs one"
        elif given:
            faults = _report_faults(reports[0], request.spec_lock, given[0].source.source_ref)
            yield from (f"the conformance report of {name} {fault}" for fault in faults)


def _report_faults(report: ConformanceReport, lock: SpecLock, source: Ref) -> Iterator[str]:
    counts, validator = report.requirements, report.validator
    failed = any(rule.status in ("failed", "error") for rule in report.rules)
    if report.status != "passed":
        yield f"has the status {report.status}"
    elif failed or counts.failed or counts.errors:
        yield "says passed, but lists a failed rule"
    if (report.focus_version, report.release_status) != (lock.focus_version, lock.release_status):
        yield "is for another FOCUS release than specLock pins"
    if (validator.version, validator.commit_sha) != (
        lock.validator.version,
        lock.validator.commit_sha,
    ):
        yield "is from another validator than specLock pins"
    if report.input_ref.sha256 != source.sha256:
        yield "is about other bytes than its sourceRef"


def _unknown_columns(request: _Request, table: _Table) -> list[str]:
    known = {column.column_id for column in request.columns_of(table.source.dataset)}
    return sorted(set(table.columns) - known, key=plain)


def _table_blockers(request: _Request, table: _Table, unknown: Sequence[str]) -> Iterator[str]:
    name = table.source.dataset
    if table.sha256 != table.source.source_ref.sha256:
        yield f"{name} does not have the SHA-256 of its sourceRef"
    if unknown:
        yield f"{name} has columns outside the catalog: {listed(unknown)}"
    # Mandatory means present: FOCUS itself requires ChargeClass to be null on most rows.
    for column in (c.column_id for c in request.columns_of(name) if c.requirement == "mandatory"):
        if table.columns and column not in table.columns:
            yield f"{name} lacks the mandatory column {column}"
        elif lacking := [n for n, record in enumerate(table.records, 1) if column not in record]:
            yield f"{name} {_rows(lacking)}: the mandatory column {column} is absent"
    if name == _COSTS:
        packed = {mapping.source_column for mapping in request.mapping_pack.mappings}
        if unmapped := sorted(set(table.columns) - packed - set(unknown), key=plain):
            yield f"{name} has columns that mappingPack leaves out: {listed(unmapped)}"
