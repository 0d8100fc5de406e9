"""Reads a bundle's folder, and parses each file by its contract."""

import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from pydantic import ValidationError, model_validator

from ruhroh_assets.analysis.claim import exclusions
from ruhroh_assets.analysis.claim.claim_v2 import ClaimDocument
from ruhroh_assets.analysis.claim.exclusions import Exclusions
from ruhroh_assets.analysis.claim.pairs import TaskDifference
from ruhroh_assets.analysis.drift.rules import ProviderDriftReport
from ruhroh_assets.analysis.findings.detectors import FindingsDocument
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.billing.statement import RowsRef, Statement, TargetEntry
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Excerpt,
    Json,
    OpenContract,
    Opt,
    Ordinal,
    Rate,
    Ref,
    RepeatedKey,
    Text,
    Timestamp,
    problems,
    require,
)
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.json_text import JsonPastLimit, load_json
from ruhroh_assets.core.limits import BUNDLE_BYTES, BUNDLE_FILE_BYTES, too_large
from ruhroh_assets.core.privacy import PUBLICITY, contract_of
from ruhroh_assets.decision.bundle import CLAIM, MANIFEST, PACKET, role_of
from ruhroh_assets.decision.packet import DraftPacket
from ruhroh_assets.decision.packet_v1 import PacketDocument
from ruhroh_assets.decision.public import comparison
from ruhroh_assets.decision.public.comparison import ClaimVerdict, PublicComparison
from ruhroh_assets.decision.public.fields import RECONCILIATION
from ruhroh_assets.ruhroh.dispatch import NAMES, model_of
from ruhroh_assets.technical.budgets import STATUSES, BudgetStatus
from ruhroh_assets.technical.reviews import Action, Status
from ruhroh_assets.technical.suite import SuiteTerms

C = TypeVar("C", bound=Contract)

FRONTIER, SUITE, FINDINGS = "outcome-frontier.json", "suite.json", "findings.json"
BILLS, BUDGETS, REVIEWS = "cost-reconciliation.json", "budget-outcomes.json", "reviews.json"
REQUIRED = (PACKET, CLAIM, FRONTIER, SUITE, FINDINGS, "run-index.json")

_FRESH_COPY = "Ask its sender for a fresh copy."
_SMALLER = "It was not read. Ask its sender for the bundle of a shorter window."


def fault(file: str, problem: str, remedy: str = _FRESH_COPY) -> Fault:
    return Fault(file, None, problem, remedy)


def _refusals(path: Path) -> Iterator[Fault]:
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        problem = "is a link, which could lead out of the bundle, and was not followed"
        yield fault(path.name, problem)
    elif not stat.S_ISREG(status.st_mode):
        yield fault(path.name, "is not a plain file, and a bundle holds nothing else")
    elif status.st_size > BUNDLE_FILE_BYTES:
        yield from too_large(path.name, BUNDLE_FILE_BYTES, remedy=_SMALLER).faults


def read_folder(folder: Path) -> dict[str, bytes]:
    """Return every file by name. A bundle is someone else's, so only plain files are read."""
    # Nothing is opened by a name that the bundle's own text supplies.
    try:
        paths = sorted(folder.iterdir())
        if folder / MANIFEST not in paths:
            remedy = "Name a bundle, such as STUDY/evidence/WINDOW/public, or get a fresh copy."
            raise InputError(fault(str(folder), f"has no {MANIFEST}", remedy))
        if refused := [refusal for path in paths for refusal in _refusals(path)]:
            raise InputError(*refused)
        if sum(path.lstat().st_size for path in paths) > BUNDLE_BYTES:
            raise too_large(str(folder), BUNDLE_BYTES, remedy=_SMALLER)
        return {path.name: path.read_bytes() for path in paths}
    except OSError as error:
        remedy = "Name the bundle's folder, unpacked, and check that you may read it."
        problem = f"can't be opened ({error.strerror})"
        raise InputError(fault(str(error.filename or folder), problem, remedy)) from None


class Reference(NamedTuple):
    """A hashed reference from one artifact to another, or to a source."""

    path: str
    sha256: object  # None where only some of the file's rows are hashed
    window: object  # None unless the file is another window's


def references_in(value: object) -> Iterator[Reference]:
    """Yield every reference in a JSON value, at any depth."""
    if isinstance(value, dict):
        path = value.get("path", value.get("artifact"))
        if isinstance(path, str) and ("sha256" in value or "rowsSha256" in value):
            yield Reference(path, value.get("sha256"), value.get("window"))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict | list):
                yield from references_in(item)


def parse(name: str, content: bytes) -> Json:
    """Return a JSON object, or raise with what is wrong with the file."""
    try:
        document = load_json(content.decode(), distinct_keys=True)
        if isinstance(document, dict):
            document_bytes(document)  # refuses NaN and infinity, which Python reads
            return document
        problem = "is not a JSON object"
    except (RepeatedKey, JsonPastLimit) as error:
        problem = str(error)
    except ValueError:
        problem = "is not valid JSON"
    raise InputError(fault(name, problem))


class _SharedTasks(OpenContract):
    tasks: Count
    # Absent with fewer than two tasks.
    baseline_pass_rate: float = 0
    contender_pass_rate: float = 0
    standard_error: float = 0
    degrees_of_freedom: float = 0

    @property
    def difference(self) -> TaskDifference:
        rates = self.baseline_pass_rate, self.contender_pass_rate
        return TaskDifference(self.tasks, *rates, self.standard_error, self.degrees_of_freedom)


class _ClaimedPair(OpenContract):
    scenario_id: Text
    baseline_benchmark_target_id: Text
    baseline_runs: Count
    baseline_passes: Count
    baseline_pass_rate: Rate
    contender_benchmark_target_id: Text
    contender_runs: Count
    contender_passes: Count
    contender_pass_rate: Rate
    pass_rate_delta: float
    shared_tasks: Opt[_SharedTasks] = None
    warnings: list[str] = []


class _ClaimEvidence(Excerpt):
    run_plan_present: bool = False
    accepted_exclusions: list[object] = []


class ClaimDetails(ClaimVerdict):
    """The parts of our claims that Ruhroh's contract leaves open."""

    pairwise_comparisons: list[_ClaimedPair]
    evidence: _ClaimEvidence


class PublicReconciliation(OpenContract):
    ready: bool
    blockers: list[Text]
    targets: dict[str, TargetEntry]


class _RunIndex(OpenContract):
    files: list[Ref | RowsRef]


class _Experiment(OpenContract):
    id: Text
    per_change_completion_rate: Rate
    experiment_ref: Opt[Ref] = None
    analysis_ref: Ref


class _ScaleIndex(_RunIndex):
    experiments: list[_Experiment]


class _Budgets(OpenContract):
    status: BudgetStatus
    runs: dict[BudgetStatus, Ordinal]
    runs_without_budget: Count
    budgets: list[OpenContract]

    @model_validator(mode="after")
    def _is_the_worst(self) -> Self:
        worst = max(self.runs, key=STATUSES.index, default=None)
        require(self.status == worst, "status must be the worst among runs")
        return self


class _BudgetOutcomes(OpenContract):
    targets: dict[str, _Budgets]


class _Traces(OpenContract):
    all: Count
    measured: Count
    found: Count


class _Measured(OpenContract):
    detector: Text
    target: Text
    traces: _Traces


class _FindingsEvidence(OpenContract):
    source_refs: list[Ref]
    results: list[_Measured]


class _BaselineRef(Ref):
    window: Text


class _Drifted(OpenContract):
    report: ProviderDriftReport


class _Drift(OpenContract):
    baseline_ref: _BaselineRef
    technical_outcomes_ref: Ref
    targets: dict[str, _Drifted]


class _ReboundVerdict(OpenContract):
    subject: Text
    baseline_id: Text
    overall_disposition: Text
    disposition_by_resource: dict[str, Text]
    fired_conditions: list[Text]


class _Review(OpenContract):
    id: Ordinal
    at: Timestamp
    action: Action
    subject: Text
    role: Text
    reason: Text
    status: Status


class _Reviews(OpenContract):
    window: Text
    reviews: list[_Review]


# By role. Each one's version is `ruhroh_assets_<role>_v1`.
OUR_CONTRACTS: dict[str, type[Contract]] = {
    "budget-outcomes": _BudgetOutcomes,
    "cost-reconciliation": Statement,
    "decision-packet": DraftPacket,
    "exclusions": Exclusions,
    "findings-evidence": _FindingsEvidence,
    "provider-drift": _Drift,
    "public-comparison": PublicComparison,
    "rebound-verdict": _ReboundVerdict,
    "reviews": _Reviews,
    "run-index": _RunIndex,
    "scale-index": _ScaleIndex,
    "suite": SuiteTerms,
}
# Of Ruhroh's contracts, a bundle holds these.
_RUHROHS = {
    role: contract_of(role)
    for role in PUBLICITY
    if role not in OUR_CONTRACTS or role == "decision-packet"
}


def checked(name: str, contract: type[C], document: Json) -> C:
    """Return a file's document as its contract, or raise with each place that breaks it."""
    try:
        return contract.model_validate(document)
    except ValidationError as error:
        faults = (fault(name, f"breaks its contract: {problem}") for problem in problems(error))
        raise InputError(*faults) from None


def _contract_for(name: str, version: object) -> type[Contract]:
    """Return the contract that a file's name and version call for."""
    role = role_of(name)
    if role in OUR_CONTRACTS and version == f"ruhroh_assets_{role.replace('-', '_')}_v1":
        return OUR_CONTRACTS[role]
    if (role, version) == ("cost-reconciliation", RECONCILIATION):
        return PublicReconciliation
    if (known := _RUHROHS.get(role, "")) == version and known in NAMES:
        return model_of(NAMES[known])
    remedy = "If a newer ruhroh-assets wrote the bundle, upgrade."
    raise InputError(fault(name, "has a version that is not known for a file of that name", remedy))


@dataclass(frozen=True)
class Documents:
    """The documents of a bundle whose figures follow from one another."""

    packet: PacketDocument | DraftPacket
    claim: ClaimDocument
    claim_details: ClaimDetails
    frontier: FrontierDocument
    suite: SuiteTerms
    findings: FindingsDocument
    bills: PublicReconciliation | Statement | None  # the latter in an earlier version's bundle
    budgets: _BudgetOutcomes | None
    comparison: PublicComparison | None
    exclusions: Exclusions | None
    reviews: _Reviews | None

    @classmethod
    def of(cls, parsed: Mapping[str, Json]) -> Self:
        """Check every file against its contract, and raise with the faults of them all."""
        documents: dict[str, Contract] = {}
        faults: list[Fault] = []
        for name, document in parsed.items():
            try:
                contract = _contract_for(name, document.get("version"))
                documents[name] = checked(name, contract, document)
            except InputError as error:
                faults += error.faults
        if faults:
            raise InputError(*faults)

        def optional(name: str, contract: type[C]) -> C | None:
            return found if isinstance(found := documents.get(name), contract) else None

        def required(name: str, contract: type[C]) -> C:
            found = optional(name, contract)
            assert found  # it is among `REQUIRED`, and its name allows no other contract
            return found

        return cls(
            optional(PACKET, PacketDocument) or required(PACKET, DraftPacket),
            required(CLAIM, ClaimDocument),
            checked(CLAIM, ClaimDetails, parsed[CLAIM]),
            required(FRONTIER, FrontierDocument),
            required(SUITE, SuiteTerms),
            required(FINDINGS, FindingsDocument),
            optional(BILLS, PublicReconciliation) or optional(BILLS, Statement),
            optional(BUDGETS, _BudgetOutcomes),
            optional(comparison.FILE, PublicComparison),
            optional(exclusions.FILE, Exclusions),
            optional(REVIEWS, _Reviews),
        )
