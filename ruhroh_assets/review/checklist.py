"""The review checklist: ten things to confirm before a window's evidence is relied on.

It trusts nothing of the assets that wrote the artifacts, so it recounts without their contracts.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Required, TypedDict, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.claim.claim_v2 import agrees
from ruhroh_assets.analysis.claim.groups import Metric, shown_cost
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.frontier.frontier_v1 import COST, TOKENS
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.privacy import is_public
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.assessment import LATE_TERMS
from ruhroh_assets.decision.bundle import FOLDER, PublicBundle, role_of
from ruhroh_assets.decision.context import NO_DECISION, DecisionContext
from ruhroh_assets.decision.grounds import TYPED_ONLY
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.decision.packet_v1 import PacketDocument
from ruhroh_assets.decision.ruhroh_packet import (
    EMPTY_LOG,
    NO_CONTAINMENT,
    NO_LEDGER,
    NO_VALUE,
    stepped_in,
)
from ruhroh_assets.decision.subject import EXCLUSION_REMEDY
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.review.bundle_files import Reference, references_in
from ruhroh_assets.store.listing import ChecklistEntry, ChecklistResult
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.budgets import NOT_ENFORCED, runs_with_budget
from ruhroh_assets.technical.cohort import SECOND_RESULT
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.totals import reported_cost, split_by

_COLUMNS = (
    *("target", "status", "score", "total_tokens", "token_coverage"),
    *("cost", "currency", "other_costs", "cost_basis", "cost_coverage"),
)
# Each artifact that has an entry for every target, and the key of those entries.
_STATED = {
    TechnicalOutcomes.FILE: "targets",
    OutcomeFrontier.FILE: "targets",
    BenchmarkClaim.FILE: "targetSummaries",
    CostReconciliation.FILE: "targets",
    Comparisons.FILE: "targets",
}
# Sources are hashed on every run, and signed revisions are checked by their signature.
_NOT_DERIVED = ("sources/", "decisions/")
# The index names only sources, and a bundle has references of its own, which `verify` follows.
_NOT_FOLLOWED = (TechnicalOutcomes.RUN_INDEX, f"{FOLDER}/")

A = TypeVar("A", bound=Artifact)

_RUNS, _CLAIM, _PACKET = TechnicalOutcomes.ASSET, BenchmarkClaim.ASSET, DecisionPacket.ASSET
_MOST_FINDINGS = 3
_RECOMPUTE = (
    "Delete the window's file in store/windows and run it again. If this stays, it is a fault in "
    "ruhroh-assets: don't rely on the figure."
)
_CONNECTOR = (
    "Have the runtime enforce the limits, and test it with `ruhroh-assets connector check`."
)
_DECLARE = "To claim it, declare a `decision:` in study.yaml."
_SUPPLY = "The check `decision_ready` says what to supply."


@dataclass(frozen=True)
class Answer:
    """The result of one line of the checklist."""

    result: ChecklistResult
    reason: str
    remedy: str | None = None


_NO_RUNS = Answer("not_applicable", "This window has no runs.")


@dataclass(frozen=True)
class _Count:
    """One target's runs, counted again."""

    runs: int
    accepted: int
    passed: int
    tokens: Metric
    dollars: Metric  # its total is of any basis, and its status that of cost as reported

    @classmethod
    def of(cls, runs: pa.Table) -> "_Count":
        return cls(
            len(runs),
            pc.sum(accepted(runs)).as_py(),
            pc.sum(pc.equal(runs["status"], "passed")).as_py(),
            Metric.of(runs["total_tokens"], runs["token_coverage"]),
            Metric.of(shown_cost(runs), reported_cost(runs)[1]),
        )


class _Ratios(TypedDict, total=False):
    costPerAcceptedOutcome: object
    tokensPerAcceptedOutcome: object


class _Usage(_Ratios, total=False):
    totalTokens: float
    totalCostUsd: float


class _Cost(TypedDict, total=False):
    coverage: Coverage
    perAcceptedOutcome: object


class _Objective(TypedDict, total=False):
    objective: Required[str]
    value: float


class _Entry(_Ratios, _Cost, total=False):
    """What an artifact states of one target. Each has its own choice of these keys."""

    runs: Required[int]
    accepted: int
    acceptedOutcomes: int
    usage: _Usage
    objectives: list[_Objective]
    views: dict[str, _Cost]


def _ratios(entry: _Entry) -> Iterator[str]:
    """Yield which of `cost`, as reported, and `tokens` an entry gives per accepted outcome."""
    valued = {each["objective"] for each in entry.get("objectives", ()) if "value" in each}
    ratios: _Ratios = entry.get("usage", entry)
    if "costPerAcceptedOutcome" in ratios or COST in valued:
        yield "cost"
    if "tokensPerAcceptedOutcome" in ratios or TOKENS in valued:
        yield "tokens"
    if "perAcceptedOutcome" in entry.get("views", {}).get("reported", {}):
        yield "cost"


@dataclass(frozen=True)
class _Audit:
    """A window's current artifacts, and what disagrees among them."""

    state: WindowState

    def value(self, kind: type[A]) -> A:
        value = self.state.get(kind)
        assert value  # or else the line has been answered as unavailable
        return value

    @cached_property
    def homes(self) -> dict[str, Artifact]:
        return {path: stored for stored in self.state.current.values() for path in stored.hashes}

    @cached_property
    def counts(self) -> dict[str, _Count]:
        runs = self.homes[TechnicalOutcomes.RUNS].table(TechnicalOutcomes.RUNS, _COLUMNS)
        return {target: _Count.of(part) for target, part in split_by(runs, "target").items()}

    @cached_property
    def _entries(self) -> list[tuple[str, str, _Entry]]:
        """Each file and target, with what the file states of that target."""
        entries = []
        for path, key in _STATED.items():
            if path in self.homes:
                rows = self.homes[path].json(path)[key]
                if not isinstance(rows, dict):
                    rows = {row["benchmarkTargetId"]: row for row in rows}
                entries += [(path, name, rows[name]) for name in self.counts if name in rows]
        return entries

    def broken_references(self) -> Iterator[str]:
        for path, stored in self.homes.items():
            if self.state.store.get(stored.hashes[path]) is None:
                yield f"{path} is missing from the store, or its bytes have changed."
            elif path.endswith(".json") and not path.startswith(_NOT_FOLLOWED):
                for ref in references_in(stored.json(path)):
                    if not self._resolves(ref):
                        yield f"{path} refers to {ref.path} by a hash that no such artifact has."

    def _resolves(self, ref: Reference) -> bool:
        if ref.sha256 is None or ref.path.startswith(_NOT_DERIVED):
            return True
        if ref.path in self.homes and ref.window is None:
            return self.homes[ref.path].hashes[ref.path] == ref.sha256
        return self.state.store.get(str(ref.sha256)) is not None  # a baseline's

    def miscounted_outcomes(self) -> Iterator[str]:
        for path, name, entry in self._entries:
            stated, due = entry.get("accepted", entry.get("acceptedOutcomes")), self.counts[name]
            if stated != due.accepted:
                yield f"{path} accepts {stated} of {name}'s runs, but {due.accepted:,} qualify."

    def missing_work(self) -> Iterator[str]:
        for path, name, entry in self._entries:
            due, usage = self.counts[name], entry.get("usage", {})
            figures = {
                "runs": (entry["runs"], due.runs),
                "tokens": (usage.get("totalTokens"), due.tokens.total),
                "cost": (usage.get("totalCostUsd"), due.dollars.total),
            }
            for noun, (stated, total) in figures.items():
                if stated is not None and not agrees(stated, total):
                    yield f"{path} doesn't give the total {noun} of all of {name}'s runs."

    def uncovered_ratios(self) -> Iterator[str]:
        for path, name, entry in self._entries:
            due = self.counts[name]
            coverage = {"cost": due.dollars.status, "tokens": due.tokens.status}
            stated = [(noun, coverage[noun]) for noun in _ratios(entry)]
            views: Mapping[str, _Cost] = entry.get("views", {"billed": entry})
            stated += [
                (f"{view} cost", cost["coverage"])
                for view, cost in views.items()
                if view != "reported" and "perAcceptedOutcome" in cost
            ]
            for noun, status in stated:
                if status != "complete":
                    yield f"{path} gives {name}'s {noun} per outcome on {status} coverage."


def _judged(findings: Iterable[str], remedy: str, otherwise: str) -> Answer:
    if not (found := list(dict.fromkeys(findings))):
        return Answer("passed", otherwise)
    more = [f"And {len(found) - _MOST_FINDINGS:,} more."] if found[_MOST_FINDINGS:] else []
    return Answer("failed", " ".join([*found[:_MOST_FINDINGS], *more]), remedy)


def _failure(state: WindowState, name: str) -> Answer | None:
    """Return the answer that a failed check of the runs gives."""
    verdicts = (verdict for asset, verdict in state.verdicts if asset == _RUNS)
    if not (verdict := next((v for v in verdicts if v.name == name and not v.passed), None)):
        return None
    return _judged(verdict.findings, " ".join(verdict.remedies[:_MOST_FINDINGS]), "")


def _unavailable(state: WindowState, asset: str) -> Answer | None:
    if asset in state.blocked_by or (asset in state.current and state.current[asset].blocked):
        names = listed(dict.fromkeys(v.name for _, v in state.verdicts if v.blocks))
        return Answer("not_assessed", f"Blocked by the failed check {names}.", "Settle that first.")
    if asset not in state.current:
        reason = "It wasn't computed from the sources as they are now."
        return Answer("not_assessed", reason, "Run the whole window.")
    return None


def _without(audit: _Audit, asset: str) -> Answer | None:
    """Return the answer where an asset that follows from the runs has nothing to check."""
    if absent := _unavailable(audit.state, _RUNS):
        return absent
    has_runs = audit.value(TechnicalOutcomes).has_runs
    return _unavailable(audit.state, asset) if has_runs else _NO_RUNS


def _references(audit: _Audit) -> Answer:
    passed = f"Checked {counted(len(audit.homes), 'artifact')}, and each reference between them."
    stored = _judged(audit.broken_references(), _RECOMPUTE, passed)
    if stored.result == "failed":
        return stored
    return _failure(audit.state, "hashes") or _unavailable(audit.state, _PACKET) or stored


def _identity(audit: _Audit) -> Answer:
    if answer := _failure(audit.state, "target_identity"):
        return answer
    targets = counted(len(audit.counts), "target")
    return Answer("passed", f"Every run names its target, and none mixes systems ({targets}).")


def _accepted(audit: _Audit) -> Answer:
    counts = audit.counts.values()
    accepted = sum(count.accepted for count in counts)
    passed = f"A recount gives the stated {counted(accepted, 'accepted outcome')}."
    if lesser := sum(count.passed for count in counts) - accepted:
        passed += f" Not among them: {counted(lesser, 'pass', 'passes')} without a score of 1."
    return _judged(audit.miscounted_outcomes(), _RECOMPUTE, passed)


def _failed_work(audit: _Audit) -> Answer:
    left_out = audit.value(TechnicalOutcomes).document["leftOut"]
    if repeats := left_out.get(SECOND_RESULT):
        reason = f"The totals lack what {counted(repeats, 'run')} used, each {SECOND_RESULT}."
        return Answer("failed", reason, "Give every attempt a sample of its own in the run plan.")
    exclusions = audit.value(BenchmarkClaim).exclusions
    if exclusions and (count := exclusions.unexcused):
        reason = f"The totals lack {counted(count, 'run')} not known as lost to the infrastructure."
        return Answer("failed", reason, EXCLUSION_REMEDY)
    failed = sum(count.runs - count.accepted for count in audit.counts.values())
    passed = f"A recount gives the stated totals, with {counted(failed, 'run')} not accepted."
    passed += "".join(f" Left out: {count:,} ({why})." for why, count in left_out.items())
    return _judged(audit.missing_work(), _RECOMPUTE, passed)


def _coverage(audit: _Audit) -> Answer:
    passed = "Each figure per accepted outcome rests on complete coverage."
    if _failure(audit.state, "coverage"):
        passed += " The check `coverage` says what is lacking."
    return _judged(audit.uncovered_ratios(), _RECOMPUTE, passed)


def _privacy(audit: _Audit) -> Answer:
    if answer := _failure(audit.state, "privacy") or _unavailable(audit.state, _RUNS):
        return answer
    path = TechnicalOutcomes.SPANS
    if path not in audit.homes or not (spans := len(audit.homes[path].table(path, ["kind"]))):
        return Answer("not_applicable", "This window has no traces or logged calls.")
    return Answer("passed", f"There is none of these in {counted(spans, 'span')}.")


def _preflight(audit: _Audit) -> Answer:
    """Judge the preflight by the limits that runs couldn't observe, since no source records it."""
    targets = audit.value(TechnicalOutcomes).budgets
    limits = [(name, budget) for name, target in targets.items() for budget in target["budgets"]]
    if not limits:
        return Answer("not_applicable", "No run has a budget.", NO_CONTAINMENT.remedy)
    blind = [
        f"{name}: a limit couldn't be observed on {counted(count, 'run')}."
        for name, budget in limits
        if (count := budget["runs"].get("unobservable"))
    ]
    if not blind and not all(budget["enforced"] for _, budget in limits):
        return Answer("not_assessed", NOT_ENFORCED, _CONNECTOR)
    runs = sum(count.runs for count in audit.counts.values())
    if not blind and (bare := runs - runs_with_budget(targets)):
        return Answer("not_assessed", f"{counted(bare, 'run')} had no budget.", _CONNECTOR)
    return _judged(blind, _CONNECTOR, "The runtime enforced each limit, and could observe it.")


def _declared_packet(audit: _Audit) -> PacketDocument | Answer:
    """Return the packet of a declared decision, or the answer where there is none."""
    if isinstance(packet := audit.value(DecisionPacket).document, PacketDocument):
        return packet
    gap = audit.value(DecisionContext).gap
    assert gap  # or else the packet is Ruhroh's
    if gap == NO_DECISION:
        return Answer("not_applicable", gap.finding, _DECLARE)
    return Answer("not_assessed", gap.finding, _SUPPLY)


def _deflection(audit: _Audit) -> Answer:
    if isinstance(packet := _declared_packet(audit), Answer):
        return packet
    work = packet.human_work
    if count := work.disqualifying_interventions:
        return Answer("failed", stepped_in(count), "Don't describe this work as autonomous.")
    if InterventionLedger.FILE not in audit.homes:
        return Answer("not_assessed", NO_LEDGER.finding, NO_LEDGER.remedy)
    if not work.observation_window_complete:
        return Answer("not_assessed", "Rework may still be logged.", "Run it again after that.")
    if not work.coverage_complete:
        reason = "The log isn't complete over the window and its rework period."
        return Answer("failed", reason, "Once it holds all the work, declare it `complete`.")
    if EMPTY_LOG.finding in packet.unresolved_evidence:
        return Answer("not_assessed", EMPTY_LOG.finding, EMPTY_LOG.remedy)
    return Answer("passed", "A complete log shows no intervention or rework.")


def _value(audit: _Audit) -> Answer:
    if isinstance(packet := _declared_packet(audit), Answer):
        return packet
    tier = packet.tiers.business_value
    if LATE_TERMS.finding in packet.unresolved_evidence:
        return Answer("failed", LATE_TERMS.finding, LATE_TERMS.remedy)
    if tier.reasons[0] == TYPED_ONLY:
        return Answer("not_assessed", TYPED_ONLY, _SUPPLY)
    if NO_VALUE.finding in tier.reasons:
        return Answer("not_assessed", NO_VALUE.finding, NO_VALUE.remedy)
    return _judged(
        tier.reasons if tier.conclusion == "inconclusive" else (),
        _SUPPLY,
        " ".join(["It was judged as declared beforehand.", *tier.reasons]),
    )


def _bundle(audit: _Audit) -> Answer:
    stored, prefix = audit.value(PublicBundle), f"{FOLDER}/"
    if stored.withheld:
        return Answer("not_assessed", f"Withheld: {stored.withheld}", "Settle that first.")
    inside = {path.removeprefix(prefix): digest for path, digest in stored.hashes.items()}
    private = {
        home.hashes[path]: path
        for path, home in audit.homes.items()
        if path not in stored.hashes and not is_public(role_of(path))
    }
    findings = [f"It holds {private[digest]}." for digest in inside.values() if digest in private]
    findings += [
        f"It holds {file.path}, whose role isn't public."
        for file in stored.manifest.files
        if not is_public(file.role or role_of(file.path))
    ]
    if CostReconciliation.FILE in audit.homes.keys() - inside.keys():
        findings.append("It lacks the reconciliation of the bills.")
    passed = f"It has public artifacts only, and keeps {len(private):,} others back."
    return _judged(findings, _RECOMPUTE, passed)


class _Line(NamedTuple):
    text: str
    check: Callable[[_Audit], Answer]
    needs: str | None = None  # an asset that follows from the runs, without which it isn't checked


_LINES = {
    "references": _Line("Every reference leads to bytes with its hash", _references),
    "identity": _Line("Each target is named, and is one system", _identity, _RUNS),
    "accepted": _Line("Only a pass with score 1 is accepted", _accepted, _CLAIM),
    "failed_work": _Line("Failed work counts in the totals", _failed_work, _CLAIM),
    "coverage": _Line("No ratio rests on partial coverage", _coverage, _CLAIM),
    "privacy": _Line("Traces hold no prompts, payloads, people or raw request ids", _privacy),
    "preflight": _Line("The runtime could keep the limits that were required", _preflight, _RUNS),
    "deflection": _Line("A complete log shows that no one stepped in", _deflection, _PACKET),
    "business_value": _Line("Value is judged by the terms declared beforehand", _value, _PACKET),
    "bundle": _Line(
        "The bundle has reconciliations and hashes, and no raw bills", _bundle, PublicBundle.ASSET
    ),
}


def answers(state: WindowState) -> dict[str, Answer]:
    """Return each line's answer, by the line's name."""
    audit, given = _Audit(state), {}
    for name, (_, check, needs) in _LINES.items():
        try:
            given[name] = (needs and _without(audit, needs)) or check(audit)
        except InputError as error:  # a damaged artifact, which the first line reports
            given[name] = Answer("not_assessed", error.faults[0].finding, error.faults[0].remedy)
    return given


def checklist_entries(state: WindowState) -> list[ChecklistEntry]:
    """Return each line with its answer."""
    entries = []
    for name, answer in answers(state).items():
        line = _LINES[name].text
        entry = ChecklistEntry(name=name, line=line, result=answer.result, reason=answer.reason)
        if answer.remedy is not None:
            entry["remedy"] = answer.remedy
        entries.append(entry)
    return entries
