"""What a study's FOCUS files show besides their charges: references, and the validator's result."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.focus import (
    DATASET_OF,
    RELATIONSHIPS,
    Dataset,
    FileValidation,
    Key,
    Relationship,
    RelationshipCoverage,
    complete_keys,
    not_validated,
)
from ruhroh_assets.billing.rows import IN_SCOPE, Bill, BillRow
from ruhroh_assets.core.artifact import file_ref
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Contract, Count, Opt, Ref, compact
from ruhroh_assets.core.tables import Row, to_parquet, to_table
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.totals import Gap

SUPPORTING = "restricted/focus-supporting.parquet"


@dataclass(slots=True, kw_only=True)
class SupportingRecord(Row):
    """A row of BillingPeriod, InvoiceDetail or ContractCommitment. It is never a charge."""

    TABLE: ClassVar[str] = "focus_records"

    dataset: str
    key: str | None = None  # as in `BillRow.references`
    category: str | None = None
    amount: str | None = None  # canonical decimal text
    currency: str | None = None
    record: str  # the row's FOCUS key columns, as JSON


class FocusEntry(Contract):
    """Part of the public statement, so it holds no key and no amount."""

    files: list[FileValidation]
    supporting_rows: Mapping[Dataset, Count]
    relationships: list[RelationshipCoverage]  # to the datasets that were supplied
    supporting_ref: Opt[Ref] = None


@dataclass(frozen=True)
class FocusFile:
    """A FOCUS file, and the way to validate it if its source names a validator."""

    path: str
    dataset: str
    validate: Callable[[], FileValidation] | None  # slow, so it runs only when an asset asks


@dataclass(frozen=True)
class FocusFiles:
    """The FOCUS files with charges in a window, and all supporting ones."""

    files: Sequence[FocusFile]
    records: pa.Table  # of `SupportingRecord`
    digest: str


@dataclass(frozen=True)
class FocusFindings:
    """What a window's FOCUS files add to its reconciliation. Without any, that is nothing."""

    entry: FocusEntry | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    gaps: Sequence[Gap] = ()  # these keep the reconciliation from being ready
    warnings: Sequence[Gap] = ()  # these don't: few real bills pass every rule


def _reference_word(relationship: Relationship, key: Key) -> str:
    return f"{relationship.dataset}={sha256(repr(key))[:16]}"


def references_of(row: Mapping[str, Any]) -> str | None:
    """Return `BillRow.references` for a row with the relationships' cost columns."""
    words: list[str] = []
    for link in RELATIONSHIPS:
        keys = link.references([([row[name] for name in link.cost_columns], 1)])
        words += (_reference_word(link, key) for key in keys.elements())
    return " ".join(sorted(words)) or None


def key_of(relationship: Relationship, record: Mapping[str, Any]) -> str | None:
    """Return `SupportingRecord.key`, or None if a part of the record's key is missing."""
    keys = complete_keys([([record[name] for name in relationship.key_columns], 1)])
    return next((_reference_word(relationship, key) for key in keys), None)


def _records_by_key(records: pa.Table) -> Counter[str]:
    """Count each key's records: one if deliveries repeat it, and several if one file does."""
    known: Counter[str] = Counter()
    for line in records.group_by(["file", "key"]).aggregate([("key", "count")]).to_pylist():
        known[line["key"]] = max(known[line["key"]], line["key_count"])
    return known


def _coverage(references: pa.ChunkedArray, records: pa.Table) -> Iterator[RelationshipCoverage]:
    """Yield how the references resolve, for each dataset among the `SupportingRecord`s."""
    supplied, known = records["dataset"].unique().to_pylist(), _records_by_key(records)
    for relationship in (r for r in RELATIONSHIPS if r.dataset in supplied):
        words = pc.list_flatten(pc.split_pattern(references, " "))
        words = words.filter(pc.starts_with(words, f"{relationship.dataset}="))
        counts = {line["values"]: line["counts"] for line in words.value_counts().to_pylist()}
        yield relationship.count(Counter(counts), known)


def _broken_references(counts: RelationshipCoverage) -> Gap:
    dataset = DATASET_OF[counts.relationship]
    return Gap(
        f"Of {counted(counts.referenced, 'reference')} to {dataset}, {counts.missing:,} found no "
        f"record and {counts.ambiguous:,} found several.",
        f"Supply the {dataset} files of the same accounts and periods as the charges, with "
        "each record once.",
    )


def _drawdowns(rows: pa.Table) -> Iterator[Gap]:
    """Yield a gap for prepaid use, whose billed cost of 0 says nothing of what it cost."""
    wholly = (pc.field("kind") == "prepaid") & (pc.field("amount") == "0")
    if count := len(rows.filter(wholly | pc.field("partly_prepaid"))):
        yield Gap(
            f"Paid for in advance, and so billed at 0 or in part: {counted(count, 'row')} of use.",
            "To spread prepayments over their use, set `columns: {amount: EffectiveCost}` on the "
            "bill. To count them when they were paid, set `columns: {amount: BilledCost}`.",
        )


def _warning(result: FileValidation) -> Gap:
    if failed := result.failed_rules:
        finding = f"fails {counted(len(failed), 'rule')} of the validator: {listed(failed)}"
        remedy = "Run the FOCUS validator by hand to see the rows. No figure is withheld for this."
    else:
        finding = f"not validated: {result.reason}"
        remedy = "Mend or remove `validator` on the bill. No figure is withheld for this."
    return Gap(f"{result.path}: {finding}.", remedy)


def _validation(file: FocusFile) -> FileValidation:
    if file.validate:
        return file.validate()
    unasked = not_validated("the study names no validator")
    return FileValidation.model_validate({"path": file.path, "dataset": file.dataset, **unasked})


def examine_focus(focus: FocusFiles, bills: Sequence[Bill]) -> FocusFindings:
    """Validate the files, and check the charges' references and prepayments."""
    if not focus.files:
        return FocusFindings()
    results = [_validation(file) for file in focus.files]
    asked = (result for file, result in zip(focus.files, results, strict=True) if file.validate)
    warnings = [_warning(result) for result in asked if result.status != "passed"]
    tables = [to_table(BillRow), *(bill.rows for bill in bills if bill.format == "focus")]
    columns = ["kind", "amount", "partly_prepaid", "references", "other_traffic"]
    rows = pa.concat_tables(table.select(columns) for table in tables).filter(IN_SCOPE)
    relationships = list(_coverage(rows["references"], focus.records))
    files = {SUPPORTING: to_parquet(focus.records)} if len(focus.records) else {}
    entry = {
        "files": results,
        "supportingRows": dict(sorted(Counter(focus.records["dataset"].to_pylist()).items())),
        "relationships": relationships,
        "supportingRef": file_ref(SUPPORTING, files[SUPPORTING]) if files else None,
    }
    gaps = [_broken_references(counts) for counts in relationships if not counts.resolved]
    gaps += _drawdowns(rows)
    return FocusFindings(FocusEntry.model_validate(compact(entry)), files, gaps, warnings)
