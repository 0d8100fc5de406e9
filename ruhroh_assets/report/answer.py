"""A window's answer, which the terminal, the report and the CI summary all show.

It picks from what the assets found, and judges nothing anew.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.regression_check import in_brief, tally
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift, in_short
from ruhroh_assets.analysis.production.figures import Production
from ruhroh_assets.analysis.rebound.verdict import Rebound
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.assessment import NO_RUNS
from ruhroh_assets.decision.context import NO_DECISION, DecisionContext, Gap
from ruhroh_assets.decision.packet import DecisionPacket, signature_sentence
from ruhroh_assets.report.lead import Lead, lead_of
from ruhroh_assets.report.views.decision import rules_sentence
from ruhroh_assets.report.views.rebound import strict_rebound
from ruhroh_assets.report.views.subscription_fees import has_fee
from ruhroh_assets.report.views.target_costs import withheld_costs
from ruhroh_assets.report.window_json import fatal_verdicts, next_steps
from ruhroh_assets.review.open_items import NextStep, OpenItem, accepted_note, open_items
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

# After errors: what overturns a decision, then what withholds a figure. Any other comes last.
_URGENT_FIRST = ("rebound", "regression", "drift", "budget", "reconciled", "fee_spread", "coverage")


@dataclass(frozen=True)
class Failure:
    """A failed check."""

    asset: str
    verdict: Verdict
    fatal: bool  # it makes `run` exit 3
    accepted: str | None  # by which review
    steps: Sequence[NextStep]


@dataclass(frozen=True)
class Item:
    """A labelled sentence or two."""

    label: str
    text: str
    section: str  # of the report, that has more
    alert: bool = False


@dataclass(frozen=True)
class Advice:
    """The one next step."""

    what: str
    why: str = ""
    action: NextStep | OpenItem | None = None  # has any command for it
    lines: str = ""  # of study.yaml


@dataclass(frozen=True)
class Answer:
    """What to use and what it costs, what changed, what failed and what to do next."""

    lead: Lead
    changes: Sequence[Item]  # since the baseline
    standing: Sequence[Item]  # of the decision and the claim
    failures: Sequence[Failure]  # the most urgent first
    next_step: Advice


def latest_of(states: Sequence[WindowState]) -> WindowState:
    """Return the latest window that has runs or is blocked, or else the latest."""

    def recency(state: WindowState) -> tuple[bool, float]:
        outcomes, start = state.get(TechnicalOutcomes), state.window.start
        matters = bool(state.blocked_by or (outcomes and outcomes.has_runs))
        return matters, start.timestamp() if start else 0

    return max(reversed(states), key=recency)


def failures_of(state: WindowState, fail_on: Collection[str] = ()) -> list[Failure]:
    """Return the failed checks, the most urgent first."""

    def urgency(failure: Failure) -> tuple[bool, bool, bool, bool, int]:
        verdict = failure.verdict
        rank = (*_URGENT_FIRST, verdict.name).index(verdict.name)
        mild = not verdict.blocks, not verdict.is_error, not failure.fatal
        return *mild, bool(failure.accepted), rank

    fatal = fatal_verdicts(state, fail_on)
    failures = (
        Failure(
            asset,
            verdict,
            verdict in fatal,
            accepted_note(verdict, state.reviews),
            next_steps(state, verdict),
        )
        for asset, verdict in state.verdicts
        if not verdict.passed
    )
    return sorted(failures, key=urgency)


def _first_of(findings: Sequence[str]) -> str:
    return f"{findings[0]} And {len(findings) - 1:,} more." if findings[1:] else findings[0]


def _changes(state: WindowState, failures: Sequence[Failure]) -> list[Item]:
    """Return what the checks against the baseline found or, if none failed, that they didn't."""
    if not state.window.baseline:
        return []
    compared, rebound = state.document(Comparisons), state.get(Rebound)
    regressions = compared.regressions if compared else None
    drifted = drift.targets if (drift := state.get(ProviderDrift)) else {}
    briefly = {
        "regression": in_brief(regressions) if regressions else [],
        "drift": [in_short(name, target) for name, target in drifted.items() if target["moved"]],
        "rebound": [*filter(None, [strict_rebound(rebound) if rebound else None])],
    }
    changes = [
        Item(name.capitalize(), _first_of(briefly[name] or verdict.findings), failure.asset, True)
        for failure in failures
        if (name := (verdict := failure.verdict).name) in briefly
    ]
    # Beside a target that drifted, "no regression" would read as its denial.
    if regressions and not any(item.label in ("Regression", "Drift") for item in changes):
        changes.append(Item("Regression", tally(regressions), Comparisons.ASSET))
    if changes and has_fee(state):
        text = "Regression, drift and rebound leave out the declared fee."
        changes.append(Item("Fee", text, SubscriptionFees.ASSET))
    return changes


def _unassessed(state: WindowState) -> Gap | None:
    """Return why a declared decision doesn't apply to a window's runs."""
    context, outcomes = state.get(DecisionContext), state.get(TechnicalOutcomes)
    if context and outcomes and outcomes.has_runs and context.gap != NO_DECISION:
        return context.gap
    return None


def _standing(state: WindowState) -> Iterator[Item]:
    if gap := _unassessed(state):
        text = f"Not assessed, and no stop rule was checked. {gap.finding}"
        yield Item("Decision", text, DecisionContext.ASSET, alert=True)
    if (packet := state.get(DecisionPacket)) and (rules := packet.stop_rules):
        signature = packet.signature
        signed = signature_sentence(signature) if signature else "It is not signed."
        if signature and (changes := signature.get("changes")):
            signed += f" {_first_of(changes)}"
        alert = bool(packet.fired or (signature and not signature["holds"]))
        text = f"{rules_sentence(rules['rules'])} {signed}"
        if (fees := state.get(SubscriptionFees)) and rules["target"] in fees.targets:
            text += " No stop rule uses the declared fee."
        yield Item(f"Decision on {rules['target']}", text, packet.ASSET, alert)
    is_everyday_work = state.document(Production) and not (packet and packet.stop_rules)
    if (claim := state.get(BenchmarkClaim)) and claim.document and not is_everyday_work:
        text = "Publishable."
        if claim.blockers:
            text = f"Not publishable yet: {counted(len(claim.blockers), 'blocker')}."
        elif any(verdict.is_error for _, verdict in state.verdicts):
            text = "Not publishable while a check fails with an error."
        yield Item("Claim", text, claim.ASSET)


def remedy_for(failure: Failure) -> Advice:
    """Return what to do about a failed check."""
    # Accepting a warning restores no figure, and excluding runs must not be the way to lose a
    # regression, so neither is the first advice.
    verdict = failure.verdict
    steps = failure.steps if verdict.is_error or verdict.name == "coverage" else ()
    step = next((step for step in steps if step.action not in (None, "accept")), None)
    what = f"{step.purpose}." if step else " ".join(verdict.remedies[:1])
    return Advice(what, verdict.findings[0], step)


def _for_warning(state: WindowState, failure: Failure) -> Advice:
    advice = remedy_for(failure)
    if failure.verdict.name != "coverage" or advice.action or state.document(Production):
        return advice
    # `coverage` lists its caveats first, and a missing cost matters more.
    if (compared := state.document(Comparisons)) and (withheld := withheld_costs(compared)):
        return Advice(withheld[0].remedy, withheld[0].reason)
    return advice


def _for_agent_logs(state: WindowState) -> Iterator[Advice]:
    """Yield what would give, complete or strengthen the cost of an accepted change."""
    if not (document := state.document(Production)):
        return
    if not document["has_changes"]:
        yield Advice("Name the project's clone in study.yaml: `changes: [{path: X, format: git}]`.")
    if "clone_ends_at" in document:
        why = "Work after its newest commit stays undecided until the branch has a later one."
        yield Advice("Run `git fetch` in the clone, and then run the study again.", why)
    if models := document["unpriced_models"]:
        yield Advice(f"Add the rates of {listed(models, 3)} under `prices:` in study.yaml.")
    # Lost logs can seldom be restored, and a bill has the full cost.
    failed = {verdict.name for _, verdict in state.verdicts if not verdict.passed}
    if failed - {"coverage", "decision_ready"}:
        return
    if not document["changes"]["accepted"]:
        yield Advice("Run the study again once this work has landed and stayed for a week.")
    if not (document["has_bill"] or has_fee(state)):
        what = (
            "Add the provider's bill under `bills:` in study.yaml, with `allocate: true`, or your "
            "plan's fee under `subscriptions:`."
        )
        yield Advice(what, "These costs are tokens at list prices, which may not be what you paid.")
    packet = state.get(DecisionPacket)
    if (document["basis"] == "billed" or has_fee(state)) and not (packet and packet.stop_rules):
        yield Advice("To act on this figure and sign it, add `decision:` to study.yaml.")


def _next_step(state: WindowState, failures: Sequence[Failure]) -> Advice:
    unsettled = [found for found in failures if not found.accepted and found.verdict.remedies]
    if unsettled and unsettled[0].fatal:
        return remedy_for(unsettled[0])
    if not state.complete:
        why = "Some figures are not computed from the sources as they are now."
        return Advice("Run this window again.", why, NextStep("To run it"))
    packet = state.get(DecisionPacket)
    if packet and packet.fired and not (packet.signature and packet.signature["holds"]):
        rule = min(packet.fired, key=lambda rule: rule["action"] != "stop")
        what = f"Take the decision to its accountable owner: a rule says {rule['action']}."
        return Advice(what, f"{rule['condition']}.")
    if advice := next(_for_agent_logs(state), None):
        return advice
    for failure in unsettled:
        if failure.verdict.name != "decision_ready":  # the open items have its findings
            return _for_warning(state, failure)
    if gap := _unassessed(state):
        return Advice(gap.remedy, gap.finding)
    if not ((outcomes := state.get(TechnicalOutcomes)) and outcomes.has_runs):
        return Advice(NO_RUNS.remedy, "A cost per accepted outcome needs runs.")
    for item in open_items(state)[:1]:
        return Advice(item.remedy, item.missing, item, item.lines)
    return Advice("Nothing is open. The public bundle can be shared.")


def answer_of(state: WindowState, fail_on: Collection[str] = ()) -> Answer:
    """Return a window's answer. The warnings in `fail_on` are as urgent as errors."""
    failures = failures_of(state, fail_on)
    changes, standing = _changes(state, failures), [*_standing(state)]
    return Answer(lead_of(state), changes, standing, failures, _next_step(state, failures))
