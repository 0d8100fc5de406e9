"""The review checklist: ten things to confirm before a window's evidence is relied on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict, TypeVar

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.privacy import is_public
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.assessment import LATE_TERMS
from ruhroh_assets.decision.bundle import FOLDER, PublicBundle, role_of
from ruhroh_assets.decision.context import NO_DECISION, DecisionContext
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.decision.packet_v1 import PacketDocument
from ruhroh_assets.decision.ruhroh_packet import EMPTY_LOG, NO_CONTAINMENT, NO_LEDGER, NO_VALUE
from ruhroh_assets.decision.subject import EXCLUSION_REMEDY
from ruhroh_assets.decision.value import TYPED_ONLY
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.review.audit import Audit
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.cohort import SECOND_RESULT
from ruhroh_assets.technical.declared_budgets import NOT_ENFORCED, runs_with_budget
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

A = TypeVar("A", bound=Artifact)
Result = Literal["passed", "failed", "not_applicable", "not_assessed"]

_RUNS = TechnicalOutcomes.ASSET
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

    result: Result
    reason: str
    remedy: str | None = None


class ChecklistEntry(TypedDict):
    """A line with its answer, as `run --json` gives it."""

    name: str
    line: str
    result: Result
    reason: str
    remedy: NotRequired[str]


_NO_RUNS = Answer("not_applicable", "This window has no runs.")


def _judged(findings: Iterable[str], remedy: str, otherwise: str) -> Answer:
    if not (found := list(dict.fromkeys(findings))):
        return Answer("passed", otherwise)
    more = [f"And {len(found) - _MOST_FINDINGS:,} more."] if found[_MOST_FINDINGS:] else []
    return Answer("failed", " ".join([*found[:_MOST_FINDINGS], *more]), remedy)


def _current(state: WindowState, kind: type[A]) -> A:
    value = state.get(kind)
    assert value  # or else the line has been answered as unavailable
    return value


def _failure(state: WindowState, name: str) -> Answer | None:
    """Return the answer that a failed check of the runs gives."""
    verdicts = (verdict for asset, verdict in state.verdicts if asset == _RUNS)
    if not (verdict := next((v for v in verdicts if v.name == name and not v.passed), None)):
        return None
    return _judged(verdict.findings, " ".join(verdict.remedies[:_MOST_FINDINGS]), "")


def _unavailable(state: WindowState, asset: str) -> Answer | None:
    if asset in state.blocked_by or (asset in state.current and state.current[asset].blocked):
        names = listed(
            dict.fromkeys(verdict.name for _, verdict in state.verdicts if verdict.blocks)
        )
        return Answer("not_assessed", f"Blocked by the failed check {names}.", "Settle that first.")
    if asset not in state.current:
        reason = "It wasn't computed from the sources as they are now."
        return Answer("not_assessed", reason, "Run the whole window.")
    return None


def _without(state: WindowState, asset: str) -> Answer | None:
    """Return the answer where an asset that follows from the runs has nothing to check."""
    if absent := _unavailable(state, _RUNS):
        return absent
    has_runs = _current(state, TechnicalOutcomes).has_runs
    return _unavailable(state, asset) if has_runs else _NO_RUNS


def _references(state: WindowState, audit: Audit) -> Answer:
    passed = f"Checked {counted(len(audit.homes), 'artifact')}, and each reference between them."
    stored = _judged(audit.broken_references(), _RECOMPUTE, passed)
    if stored.result == "failed":
        return stored
    return _failure(state, "hashes") or _unavailable(state, "decision_packet") or stored


def _identity(state: WindowState, audit: Audit) -> Answer:
    if answer := _without(state, _RUNS) or _failure(state, "target_identity"):
        return answer
    targets = counted(len(audit.counts), "target")
    return Answer("passed", f"Every run names its target, and none mixes systems ({targets}).")


def _accepted(state: WindowState, audit: Audit) -> Answer:
    if absent := _without(state, "benchmark_claim"):
        return absent
    counts = audit.counts.values()
    accepted = sum(count.accepted for count in counts)
    passed = f"A recount gives the stated {counted(accepted, 'accepted outcome')}."
    if lesser := sum(count.passed for count in counts) - accepted:
        passed += f" Not among them: {counted(lesser, 'pass', 'passes')} without a score of 1."
    return _judged(audit.miscounted_outcomes(), _RECOMPUTE, passed)


def _failed_work(state: WindowState, audit: Audit) -> Answer:
    if absent := _without(state, "benchmark_claim"):
        return absent
    left_out = _current(state, TechnicalOutcomes).document["leftOut"]
    if repeats := left_out.get(SECOND_RESULT):
        reason = f"The totals lack what {counted(repeats, 'run')} used, each {SECOND_RESULT}."
        return Answer("failed", reason, "Give every attempt a sample of its own in the run plan.")
    exclusions = _current(state, BenchmarkClaim).exclusions
    if exclusions and (count := exclusions.unexcused):
        reason = f"The totals lack {counted(count, 'run')} not known as lost to the infrastructure."
        return Answer("failed", reason, EXCLUSION_REMEDY)
    failed = sum(count.runs - count.accepted for count in audit.counts.values())
    passed = f"A recount gives the stated totals, with {counted(failed, 'run')} not accepted."
    passed += "".join(f" Left out: {count:,} ({why})." for why, count in left_out.items())
    return _judged(audit.missing_work(), _RECOMPUTE, passed)


def _coverage(state: WindowState, audit: Audit) -> Answer:
    if absent := _without(state, "benchmark_claim"):
        return absent
    passed = "Each figure per accepted outcome rests on complete coverage."
    if _failure(state, "coverage"):
        passed += " The check `coverage` says what is lacking."
    return _judged(audit.uncovered_ratios(), _RECOMPUTE, passed)


def _privacy(state: WindowState, audit: Audit) -> Answer:
    if answer := _failure(state, "privacy") or _unavailable(state, _RUNS):
        return answer
    path = TechnicalOutcomes.SPANS
    if path not in audit.homes or not (spans := len(audit.homes[path].table(path, ["kind"]))):
        return Answer("not_applicable", "This window has no traces or logged calls.")
    return Answer("passed", f"There is none of these in {counted(spans, 'span')}.")


def _preflight(state: WindowState, audit: Audit) -> Answer:
    """Judge the preflight by the limits that runs couldn't observe, since no source records it."""
    if absent := _without(state, _RUNS):
        return absent
    targets = _current(state, TechnicalOutcomes).budgets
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


def _declared_packet(state: WindowState) -> PacketDocument | Answer:
    """Return the packet of a declared decision, or the answer where there is none."""
    if absent := _without(state, DecisionPacket.ASSET):
        return absent
    if isinstance(packet := _current(state, DecisionPacket).document, PacketDocument):
        return packet
    gap = _current(state, DecisionContext).gap
    assert gap  # or else the packet is Ruhroh's
    if gap == NO_DECISION:
        return Answer("not_applicable", gap.finding, _DECLARE)
    return Answer("not_assessed", gap.finding, _SUPPLY)


def _deflection(state: WindowState, audit: Audit) -> Answer:
    if isinstance(packet := _declared_packet(state), Answer):
        return packet
    work = packet.human_work
    if count := work.disqualifying_interventions:
        reason = f"People stepped in {counted(count, 'time')}, rework included."
        return Answer("failed", reason, "Don't describe this work as autonomous.")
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


def _value(state: WindowState, audit: Audit) -> Answer:
    if isinstance(packet := _declared_packet(state), Answer):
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


def _bundle(state: WindowState, audit: Audit) -> Answer:
    if absent := _without(state, "public_bundle"):
        return absent
    stored, prefix = _current(state, PublicBundle), f"{FOLDER}/"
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


_LINES: dict[str, tuple[str, Callable[[WindowState, Audit], Answer]]] = {
    "references": ("Every reference leads to bytes with its hash", _references),
    "identity": ("Each target is named, and is one system", _identity),
    "accepted": ("Only a pass with score 1 is accepted", _accepted),
    "failed_work": ("Failed work counts in the totals", _failed_work),
    "coverage": ("No ratio rests on partial coverage", _coverage),
    "privacy": ("Traces hold no prompts, payloads, people or raw request ids", _privacy),
    "preflight": ("The runtime could keep the limits that were required", _preflight),
    "deflection": ("A complete log shows that no one stepped in", _deflection),
    "business_value": ("Value is judged by the terms declared beforehand", _value),
    "bundle": ("The bundle has reconciliations and hashes, and no raw bills", _bundle),
}


def answers(state: WindowState) -> dict[str, Answer]:
    """Return each line's answer, by the line's name."""
    audit, given = Audit(state.current, state.store), {}
    for name, (_, check) in _LINES.items():
        try:
            given[name] = check(state, audit)
        except InputError as error:  # a damaged artifact, which the first line reports
            given[name] = Answer("not_assessed", error.faults[0].finding, error.faults[0].remedy)
    return given


def checklist_entries(state: WindowState) -> list[ChecklistEntry]:
    """Return each line with its answer."""
    entries = []
    for name, answer in answers(state).items():
        line = _LINES[name][0]
        entry = ChecklistEntry(name=name, line=line, result=answer.result, reason=answer.reason)
        if answer.remedy is not None:
            entry["remedy"] = answer.remedy
        entries.append(entry)
    return entries
