"""Ruhroh's FOCUS contracts: what pins a release, and what validation and import report."""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ruhroh_assets.billing.amounts import CanonicalAmount
from ruhroh_assets.billing.focus import DATASETS, Dataset, RelationshipCoverage, RuleStatus
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Currency,
    Opt,
    Ref,
    Sha256,
    Text,
    Timestamp,
    is_distinct,
    require,
    require_distinct,
)
from ruhroh_assets.core.money import EXACT

ReleaseStatus = Literal["ratified", "preview"]

_COMMIT = r"^[a-f0-9]{40}$"
CommitSha = Annotated[str, Field(pattern=_COMMIT)]


class ReleaseAsset(Ref):
    name: Text
    upstream_digest: Sha256


class Specification(Contract):
    repository: Text
    ref: Text
    commit_sha: CommitSha
    release_assets: Annotated[list[ReleaseAsset], Field(min_length=1)]
    model: Ref


class ValidatorIdentity(Contract):
    repository: Text
    version: Text
    commit_sha: CommitSha


class SpecLock(Contract):
    """One release of the specification and of its validator, by commit and hash."""

    version: Literal["ruhroh_focus_spec_lock_v1"]
    profile_id: Text
    focus_version: Text
    release_status: ReleaseStatus
    specification: Specification
    validator: ValidatorIdentity
    datasets: list[Dataset]
    retrieved_at: Timestamp

    @model_validator(mode="after")
    def _pins_a_whole_release(self) -> Self:
        require(
            tuple(sorted(self.datasets)) == DATASETS,
            "datasets must list each of the four FOCUS datasets once",
        )
        ref = self.specification.ref
        if self.release_status == "ratified":
            require(ref.startswith("v"), "specification.ref must be a release tag, like v1.4")
        else:
            require(
                re.fullmatch(_COMMIT, ref),
                "specification.ref of a preview must be a 40-digit commit hash",
            )
        return self


class CatalogColumn(Contract):
    column_id: Text
    data_type: Text
    requirement: Literal["mandatory", "conditional", "optional"]
    applicability_criteria: list[str]
    rule_ids: list[str]


class CatalogDataset(Contract):
    dataset: Text
    columns: list[CatalogColumn]
    rule_ids: list[str]

    @model_validator(mode="after")
    def _columns_are_distinct(self) -> Self:
        require_distinct(
            (column.column_id for column in self.columns), "columns[].columnId must not repeat"
        )
        return self


class Catalog(Contract):
    """The datasets, columns and rules of one release."""

    version: Literal["ruhroh_focus_catalog_v1"]
    catalog_id: Text
    focus_version: Text
    model_ref: Ref
    datasets: list[CatalogDataset]

    @model_validator(mode="after")
    def _datasets_are_distinct(self) -> Self:
        require_distinct(
            (entry.dataset for entry in self.datasets), "datasets[].dataset must not repeat"
        )
        return self


class ColumnMapping(Contract):
    source_column: Text
    disposition: Literal["mapped", "preserved_only", "unsupported"]
    destination_field: Opt[Literal["amountDecimal", "currency", "kind", "occurredAt", "sku"]] = None
    transform: Opt[
        Literal["decimal_string", "currency_code", "charge_category_to_kind", "timestamp", "string"]
    ] = None
    requirement_ids: list[str]
    fixture_ids: list[str]
    economically_material: bool
    reason: Opt[str] = None

    @model_validator(mode="after")
    def _mapped_has_a_destination(self) -> Self:
        require(
            self.disposition != "mapped" or (self.destination_field and self.transform),
            "a mapped column needs destinationField and transform",
        )
        return self


class MappingPack(Contract):
    """What becomes of each CostAndUsage column."""

    version: Literal["ruhroh_focus_mapping_pack_v1"]
    mapping_pack_id: Text
    focus_version: Literal["1.4"]
    dataset: Literal["CostAndUsage"]
    spec_lock_ref: Ref
    catalog_ref: Ref
    mappings: Annotated[list[ColumnMapping], Field(min_length=1)]
    unsupported_concepts: list[str]

    @model_validator(mode="after")
    def _one_disposition_per_column(self) -> Self:
        require_distinct(
            (item.source_column for item in self.mappings),
            "mappings[].sourceColumn must not repeat",
        )
        return self


class AllowedSkip(Contract):
    rule_id: Text
    reason: Text
    review_ref: Ref


class ConformanceProfile(Contract):
    """Which conditional rules apply, and which rules a reviewer has allowed to be skipped."""

    version: Literal["ruhroh_focus_conformance_profile_v1"]
    profile_id: Text
    focus_version: Literal["1.4"]
    model_sha256: Sha256
    applicability_criteria: list[str]
    allowed_skips: list[AllowedSkip]


class ReportedValidator(ValidatorIdentity):
    executable: Text


class RuleCounts(Contract):
    evaluated: Count
    passed: Count
    failed: Count
    skipped: Count
    errors: Count


class RuleResult(Contract):
    rule_id: Text
    status: RuleStatus
    count: Count
    message: Opt[Annotated[str, Field(max_length=240)]] = None


class ConformanceReport(Contract):
    """The validator's verdict on one dataset: rule ids and results, without its text.

    A report that says `passed` beside a failed rule is well formed. An import reads the rules
    too, and marks such a dataset for review.
    """

    version: Literal["ruhroh_focus_conformance_report_v1"]
    report_id: Text
    created_at: Timestamp
    focus_version: Text
    release_status: ReleaseStatus
    dataset: Dataset
    input_ref: Ref
    spec_lock_ref: Ref
    conformance_profile_ref: Ref
    validator: ReportedValidator
    status: Literal["passed", "failed", "unavailable"]
    requirements: RuleCounts
    rules: list[RuleResult]
    blockers: list[str]

    @model_validator(mode="after")
    def _passed_has_no_blockers(self) -> Self:
        require(
            self.status != "passed" or not self.blockers,
            "blockers must be empty when status is passed",
        )
        return self


class SourceSelector(Contract):
    source_column: Text
    destination: Literal["providerRequestId", "workloadId", "principalRef", "model"]
    transform: Literal["identity", "sha256", "tag_value"]


class AttributionProfile(Contract):
    """Which of a provider's columns tie a row to a run."""

    version: Literal["ruhroh_focus_attribution_profile_v1"]
    profile_id: Text
    provider: Text
    focus_version: Literal["1.4"]
    source_selectors: list[SourceSelector]
    privacy_classification: Literal["restricted"]


class BundledDataset(Contract):
    dataset: Dataset
    format: Literal["csv", "parquet", "records"]
    source_ref: Ref
    row_count: Count


class DatasetBundle(Contract):
    version: Literal["ruhroh_focus_dataset_bundle_v1"]
    bundle_id: Text
    focus_version: Literal["1.4"]
    created_at: Timestamp
    datasets: list[BundledDataset]
    relationships: list[RelationshipCoverage]
    privacy_classification: Literal["restricted"]
    blockers: list[str]

    @model_validator(mode="after")
    def _faults_are_blockers(self) -> Self:
        if not self.blockers:
            once = is_distinct(entry.dataset for entry in self.datasets)
            require(once, "blockers must not be empty when datasets repeats a dataset")
            resolved = all(entry.resolved for entry in self.relationships)
            require(resolved, "blockers must not be empty when a reference is missing or ambiguous")
        return self


class DatasetRows(Contract):
    dataset: Dataset
    source_rows: Count
    accepted_rows: Count
    rejected_rows: Count
    unknown_columns: list[str]

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        whole = self.source_rows == self.accepted_rows + self.rejected_rows
        require(whole, "acceptedRows and rejectedRows must sum to sourceRows")
        return self


class CurrencyAmounts(Contract):
    currency: Currency
    source_amount_decimal: CanonicalAmount
    normalized_amount_decimal: CanonicalAmount
    difference_decimal: CanonicalAmount

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        total = EXACT.add(Decimal(self.source_amount_decimal), Decimal(self.difference_decimal))
        rule = "differenceDecimal must be the normalized amount minus the source amount"
        require(total == Decimal(self.normalized_amount_decimal), rule)
        return self


class ImportReport(Contract):
    version: Literal["ruhroh_focus_import_report_v1"]
    report_id: Text
    created_at: Timestamp
    focus_version: Text
    release_status: ReleaseStatus
    bundle_ref: Ref
    spec_lock_ref: Ref
    mapping_pack_ref: Ref
    conformance_report_refs: list[Ref]
    datasets: list[DatasetRows]
    currencies: list[CurrencyAmounts]
    normalized_rows_ref: Opt[Ref] = None
    relationship_coverage: list[RelationshipCoverage]
    readiness: Literal["draft", "review_required", "ready"]
    blockers: list[str]

    @model_validator(mode="after")
    def _readiness_is_earned(self) -> Self:
        once = is_distinct(entry.currency for entry in self.currencies)
        require(once, "currencies must not repeat a currency")
        faults = {
            "a preview releaseStatus": self.release_status != "ratified",
            "blockers": bool(self.blockers),
            "rejectedRows": any(entry.rejected_rows for entry in self.datasets),
            "unknownColumns": any(entry.unknown_columns for entry in self.datasets),
            "a differenceDecimal": any(
                entry.difference_decimal != "0" for entry in self.currencies
            ),
            "unresolved references": not all(
                entry.resolved for entry in self.relationship_coverage
            ),
        }
        for fault, found in faults.items():
            require(
                self.readiness != "ready" or not found, f"readiness can't be ready with {fault}"
            )
        return self
