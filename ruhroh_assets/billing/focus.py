"""FOCUS, the FinOps billing format: its datasets and references, and what its validator says."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypedDict, TypeVar, get_args
from xml.etree import ElementTree

from pydantic import model_validator

from ruhroh_assets.billing.amounts import Kind, cell_text
from ruhroh_assets.core.canonical import plain
from ruhroh_assets.core.contract import Contract, Count, Opt, RelativePath, Text, require

Dataset = Literal["BillingPeriod", "ContractCommitment", "CostAndUsage", "InvoiceDetail"]
DATASETS: tuple[Dataset, ...] = get_args(Dataset)
# For each field of a billing row, the column that holds it.
COLUMNS = {
    "amount": "BilledCost",
    "currency": "BillingCurrency",
    "kind": "ChargeCategory",
    "occurred_at": "ChargePeriodStart",
    "sku": "SkuId",
}
# FOCUS has no category for a refund, commitment, prepayment or capacity, and none is inferred.
KIND_OF_CATEGORY: Mapping[str, Kind] = {
    "Usage": "charge",
    "Purchase": "charge",
    "Tax": "tax",
    "Credit": "credit",
    "Adjustment": "adjustment",
}
# The cells of some columns, and how many rows have them, so that no loop visits each row.
Groups = Iterable[tuple[Sequence[object], int]]
Key = tuple[str | None, ...]
_K = TypeVar("_K", bound=Hashable)

RuleStatus = Literal["passed", "failed", "skipped", "error"]
RULE_STATUSES: tuple[RuleStatus, ...] = get_args(RuleStatus)
_SUITES = ("testsuites", "testsuite")
# Worst first: a test with several marks takes the first of these.
_MARKS: dict[str, RuleStatus] = {"error": "error", "failure": "failed", "skipped": "skipped"}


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


@dataclass(frozen=True)
class Relationship:
    """A reference from CostAndUsage to a supporting dataset."""

    name: str
    dataset: str
    key_columns: tuple[str, ...]  # in `dataset`
    json_column: str | None = None  # where a cost row holds its keys, if not in the same columns

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return (self.json_column,) if self.json_column else self.key_columns

    def coverage(self, costs: Groups, targets: Groups) -> RelationshipCoverage:
        """Count the references in `costs` (by `cost_columns`) to `targets` (by `key_columns`)."""
        return self.count(self.references(costs), complete_keys(targets))

    def references(self, costs: Groups) -> Counter[Key]:
        """Count the keys that the rows refer to."""
        if self.json_column:
            costs = (
                ([element.get(name) for name in self.key_columns], rows)
                for (cell,), rows in costs
                for element in _elements(cell)
            )
        return complete_keys(costs)

    def count(self, references: Counter[_K], known: Counter[_K]) -> RelationshipCoverage:
        """Count the references that find no record, one or several. Keys may be hashes."""
        found: Counter[int] = Counter()
        for key, rows in references.items():
            found[min(known[key], 2)] += rows
        counts = {"missing": found[0], "matched": found[1], "ambiguous": found[2]}
        return RelationshipCoverage.model_validate(
            {"relationship": self.name, "referenced": found.total(), **counts}
        )


RELATIONSHIPS = (
    Relationship("cost_to_invoice_detail", "InvoiceDetail", ("InvoiceId", "InvoiceDetailId")),
    Relationship(
        "cost_to_billing_period",
        "BillingPeriod",
        ("InvoiceIssuerName", "BillingPeriodStart", "BillingPeriodEnd"),
    ),
    Relationship(
        "cost_to_contract_commitment",
        "ContractCommitment",
        ("ContractId", "ContractCommitmentId"),
        json_column="ContractApplied",
    ),
)
DATASET_OF = {relationship.name: relationship.dataset for relationship in RELATIONSHIPS}


def complete_keys(groups: Groups) -> Counter[Key]:
    """Count the keys, as text. An incomplete one refers to nothing, and is left out."""
    keys: Counter[Key] = Counter()
    for cells, rows in groups:
        if all(key := tuple(map(cell_text, cells))):
            keys[key] += rows
    return keys


def json_cell(cell: object) -> object:
    """Return the value of a JSON cell, given inline or as text, or None if it is not JSON."""
    try:
        return json.loads(cell, parse_int=float) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        return None


def _elements(cell: object) -> Iterator[dict[str, object]]:
    """Yield the objects in a cell: one, a list, or FOCUS 1.4's `{"Elements": [...]}`."""
    value = json_cell(cell)
    if isinstance(value, dict):
        value = value.get("Elements", value)
    items = value if isinstance(value, list) else [value]
    return (item for item in items if isinstance(item, dict))


class Unavailable(Exception):
    """Why there is no verdict. The text enters the report, so it never quotes the validator."""


def arguments(
    data_file: str, focus_version: str, dataset: str, rules: str | None, destination: str
) -> list[str]:
    """Return the validator's command line, for JUnit output and no downloads."""
    return [
        *("--data-file", data_file),
        *("--validate-version", focus_version),
        *("--focus-dataset", dataset),
        *(("--rule-set-path", rules) if rules else ()),
        "--block-download",
        *("--output-type", "unittest"),
        *("--output-destination", destination),
    ]


class Outcome(NamedTuple):
    rule_id: str
    status: RuleStatus


def read_outcomes(content: bytes) -> list[Outcome]:
    """Return each test's outcome, by rule id. Raise `ValueError` for output that proves nothing."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError):
        raise ValueError("it is not well-formed XML") from None
    require(root.tag in _SUITES, "it is not JUnit XML")
    outcomes = [_outcome(test) for test in root.iter("testcase")]
    require(outcomes, "it holds no tests")
    admits_faults = any(
        suite.get(count, "0") != "0"
        for suite in root.iter()
        if suite.tag in _SUITES
        for count in ("failures", "errors")
    )
    require(
        not admits_faults or any(item.status in ("failed", "error") for item in outcomes),
        "it counts failures or errors that none of its tests shows",
    )
    return sorted(outcomes, key=lambda item: (plain(item.rule_id), item.status))


def _outcome(test: ElementTree.Element) -> Outcome:
    rule_id = test.get("name", "").partition(" :: ")[0].strip()
    require(rule_id, "a test names no rule")
    marked = (status for tag, status in _MARKS.items() if test.find(tag) is not None)
    return Outcome(rule_id, next(marked, "passed"))


def outcomes_in(output: bytes) -> list[Outcome]:
    """Return the outcomes in the validator's output, or raise `Unavailable`."""
    try:
        return read_outcomes(output)
    except ValueError as fault:
        raise Unavailable(f"the validator's output can't be used: {fault}") from None


class FileValidation(Contract):
    """What the validator made of one of a study's files."""

    path: RelativePath
    dataset: Dataset
    status: Literal["passed", "failed", "not validated"]
    reason: Opt[Text] = None  # why it was not validated
    rules: Opt[Mapping[RuleStatus, Count]] = None
    failed_rules: Opt[list[Text]] = None  # with those that could not be evaluated
    sha256: Opt[Text] = None  # of the whole file that was judged
    validator_version: Opt[Text] = None
    focus_version: Opt[Text] = None


class _Judgement(TypedDict, total=False):
    """The fields of a `FileValidation` that follow from the validator's outcomes."""

    status: str
    reason: str
    rules: dict[RuleStatus, int]
    failedRules: list[str]


def not_validated(reason: str) -> _Judgement:
    return {"status": "not validated", "reason": reason}


def judged(outcomes: Sequence[Outcome]) -> _Judgement:
    """Return whether a file passed, with the number of rules of each status."""
    counts = Counter(outcome.status for outcome in outcomes)
    failed = [rule for rule, status in outcomes if status in ("failed", "error")]
    if not failed and not counts["passed"]:
        return not_validated("the validator skipped every rule")
    return {
        "status": "failed" if failed else "passed",
        "rules": {status: counts[status] for status in RULE_STATUSES},
        "failedRules": list(dict.fromkeys(failed)),
    }
