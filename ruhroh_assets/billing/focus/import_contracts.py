"""What a FOCUS import reads and writes. Only the report is public."""

from decimal import Decimal
from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.billing.amounts import CanonicalAmount
from ruhroh_assets.billing.contracts import is_distinct
from ruhroh_assets.billing.focus.contracts import Dataset, ReleaseStatus
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Currency,
    Opt,
    Ref,
    Text,
    Timestamp,
    require,
)
from ruhroh_assets.core.money import EXACT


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


class RelationshipCoverage(Contract):
    relationship: Literal[
        "cost_to_invoice_detail", "cost_to_billing_period", "cost_to_contract_commitment"
    ]
    referenced: Count
    matched: Count
    missing: Count
    ambiguous: Count

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        whole = self.referenced == self.matched + self.missing + self.ambiguous
        require(whole, "matched, missing and ambiguous must sum to referenced")
        return self

    @property
    def resolved(self) -> bool:
        return self.matched == self.referenced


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
            once = is_distinct(own.dataset for own in self.datasets)
            require(once, "blockers must not be empty when datasets repeats a dataset")
            resolved = all(own.resolved for own in self.relationships)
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
        once = is_distinct(own.currency for own in self.currencies)
        require(once, "currencies must not repeat a currency")
        faults = {
            "a preview releaseStatus": self.release_status != "ratified",
            "blockers": bool(self.blockers),
            "rejectedRows": any(own.rejected_rows for own in self.datasets),
            "unknownColumns": any(own.unknown_columns for own in self.datasets),
            "a differenceDecimal": any(own.difference_decimal != "0" for own in self.currencies),
            "unresolved references": not all(own.resolved for own in self.relationship_coverage),
        }
        for fault, found in faults.items():
            require(
                self.readiness != "ready" or not found, f"readiness can't be ready with {fault}"
            )
        return self
