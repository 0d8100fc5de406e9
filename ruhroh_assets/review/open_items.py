"""What stands between a window and a publishable claim or a signature, and commands to mend it."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.production.planes import IS_AGENT_WORK
from ruhroh_assets.billing.agreement import BY_REVIEW
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.time import parse_instant
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.assessment import (
    NO_RUNS,
    NOT_SIGNED,
    REWORK_REMEDY,
    UNDATED_RUNS,
    UNSEEN_BUDGET,
)
from ruhroh_assets.decision.context import EXAMPLE, NO_DECISION, NO_FLOOR, DecisionContext, Gap
from ruhroh_assets.decision.packet import DecisionPacket, DraftPacket
from ruhroh_assets.decision.ruhroh_packet import (
    INCOMPLETE_LEDGER,
    NO_CONTAINMENT,
    NO_LEDGER,
    NO_UNIT_ECONOMICS,
    NO_VALUE,
    complete_setting,
    ledger_gaps,
)
from ruhroh_assets.decision.subject import RUNS_REMEDY
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.human.work import Period
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.identity import AS_RECORDED, FILLS, UNKNOWN
from ruhroh_assets.technical.outcomes import OutcomesSummary, TechnicalOutcomes
from ruhroh_assets.technical.reviews import Action, WindowReviews, signed

# What is kept or shared can't know where the study will lie, so its commands start in it.
_HERE = "."
_MOVED_BY_LOST_RUNS = ("coverage", "regression", "drift")
_MOST_ALIKE = 3
_CONDITIONS = {
    "benchmark": "its name and version",
    "stream": "model-controlled, harness-controlled or, if the targets differ in more, custom",
    "harness": "its name and version",
    "provider": "who served the model",
    "model": "its name and version",
    "prompt": "the version of the agent's prompt",
    "evaluator": "what judged the runs, and its version",
    "environment": "where the runs took place",
    "budget": "the limits that the runs had",
}
_BILL = """\
bills:
  - path:                # the provider's export
    format:              # openai, anthropic, openrouter, focus or table
    allocate: true       # shares its rows among the runs; `only:` sets other traffic aside"""

Goal = Literal["claim", "decision", "both"]


def command_line(name: str, study: str, window_id: str, *options: str) -> str:
    """Return a command on one window, quoted for a shell."""
    folder = f"./{study}" if study.startswith("-") else study
    return shlex.join(["ruhroh-assets", name, folder, "--window", window_id, *options])


@dataclass(frozen=True)
class NextStep:
    """A review that would settle a failed check, or else another run."""

    purpose: str
    action: Action | None = None  # None where no review can help
    subject: str = ""
    reason: str = ""  # true as it stands, though the reviewer's own words are better

    def command(self, window_id: str, study: str = _HERE) -> str:
        """Return the command to paste."""
        if not self.action:
            return command_line("run", study, window_id)
        options = f"--{self.action}", self.subject, "--reason", self.reason
        return command_line("review", study, window_id, *options)


@dataclass(frozen=True)
class OpenItem:
    """One thing that is missing, and how to supply it."""

    needed_for: Goal
    missing: str
    remedy: str
    # To merge into study.yaml. What only the user knows is blank, so it declares nothing unfilled.
    lines: str = ""
    review: NextStep | None = None
    signs: bool = False

    def command(self, window_id: str, study: str = _HERE) -> str | None:
        """Return the command to paste, if one settles the item."""
        if not self.signs:
            return self.review.command(window_id, study) if self.review else None
        options = "--action", "ACTION", "--rationale", "TEXT", "--key", "SSH_KEY"
        return command_line("sign", study, window_id, *options)


def _exclusion(purpose: str, error: str) -> NextStep:
    return NextStep(purpose, "exclude-error", error, f"Infrastructure failure: {error}")


def _for_identity(runs: OutcomesSummary) -> list[NextStep]:
    mixed, steps = "Its runs are of several systems", []
    for name in runs.get("mixed_targets", [])[:_MOST_ALIKE]:
        steps.append(NextStep(f"Split {name} into a target for each system", "split", name, mixed))
        steps.append(NextStep(f"Withdraw {name}", "withdraw", name, mixed))
    return steps + [
        NextStep(f"Withdraw {name}", "withdraw", name, "Its runs name no benchmark target")
        for name in runs.get("undeclared_targets", [])[:_MOST_ALIKE]
    ]


def next_steps_for(
    verdict: Verdict, runs: OutcomesSummary, reviews: WindowReviews
) -> list[NextStep]:
    """Return what a person can do about a check. `runs` is `technical_outcomes`' summary."""
    if verdict.passed or reviews.acceptance(verdict):
        return []
    if verdict.is_error:
        steps = _for_identity(runs) if verdict.name == "target_identity" else []
        purpose = "No review can settle this check. Once it is put right, run again"
        return steps or [NextStep(purpose)]
    lost = runs.get("likely_infrastructure", {}) if verdict.name in _MOVED_BY_LOST_RUNS else {}
    steps = []
    for error, count in list(lost.items())[: 2 * _MOST_ALIKE]:
        # With the targets, a person sees which figure the error bears on.
        targets = runs.get("targets_by_error", {}).get(error)
        whose = f" (of {listed(targets, _MOST_ALIKE)})" if targets else ""
        which = f"{counted(count, 'run')} with {error}{whose}"
        steps.append(_exclusion(f"Exclude {which}, likely lost to the infrastructure", error))
    accept = "Accept the warning, which restores no figure"
    if BY_REVIEW in " ".join(verdict.remedies):
        accept = "If the bill is right as it is, accept it, which releases its figures"
    if earlier := reviews.acceptances(verdict.name):
        accept = f"Review {earlier[-1].id} has lapsed, as the evidence has changed. Accept it anew"
    return [*steps, NextStep(accept, "accept", verdict.name, "Seen and accepted")]


def accepted_note(verdict: Verdict, reviews: WindowReviews) -> str | None:
    """Return which review accepts a warning, and to what effect, or None."""
    if review := reviews.acceptance(verdict):
        effect = "That restores no figure."
        if BY_REVIEW in " ".join(verdict.remedies):
            effect = "The bill is taken as it is."
        return f"Accepted in review {review.id} ({signed(review)}). {effect}"
    return None


def _key(name: str) -> str:
    """Return a user's name as a key of YAML."""
    is_plain = re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII) and name.lower() != "null"
    return name if is_plain else json.dumps(name, ensure_ascii=not name.isprintable())


def _blank(key: str, hint: str) -> str:
    return f"{key + ':':<24} # {hint}"


def _declaration(claim: BenchmarkClaim) -> str:
    """Return the `declare:` block with each condition that some runs don't record."""
    results = claim.json(claim.FILE)["scenarioResults"]
    lines, unnamed = ["declare:"], []
    for key, names in FILLS.items():
        lacking = [row for row in results if any(UNKNOWN in row["cohort"][name] for name in names)]
        nameless = [
            row["benchmarkTargetId"] for row in lacking if UNKNOWN in row["cohort"][names[0]]
        ]
        some_named = key in ("harness", "model") and len(nameless) < len(lacking)
        if some_named:
            lines.append(f"  {key}: {AS_RECORDED}")
        if key == "model" or some_named:
            unnamed += [(target, key) for target in dict.fromkeys(nameless)]
        elif lacking:
            lines.append(_blank(f"  {key}", _CONDITIONS[key]))
    lines += ["  targets:"] if unnamed else []
    for name in dict.fromkeys(target for target, _ in unnamed):
        lines.append(f"    {_key(name)}:")
        lines += [_blank(f"      {k}", _CONDITIONS[k]) for target, k in unnamed if target == name]
    return "\n".join(lines)


def _claim_items(claim: BenchmarkClaim, outcomes: TechnicalOutcomes) -> Iterator[OpenItem]:
    for code, finding, remedy in claim.blockers:
        lines = _declaration(claim) if code == "conditions_not_recorded" else ""
        yield OpenItem("claim", finding, remedy, lines)
        if code == "review_required":
            yield from _lost_runs(outcomes)


def _lost_runs(outcomes: TechnicalOutcomes) -> Iterator[OpenItem]:
    for error, count in outcomes.summary.get("likely_infrastructure", {}).items():
        step = _exclusion("Exclude them", error)
        missing = f"Likely lost to the infrastructure: {counted(count, 'run')} with {error}."
        yield OpenItem("claim", missing, "If so, exclude them in a review.", review=step)


def _budget(outcomes: TechnicalOutcomes) -> str:
    """Return a budget on a figure that every run has, since no other can be held against them."""
    totals = outcomes.totals.values()
    key, hint = "tokens", "the most that one run may use"
    if any(total.token_coverage != "complete" for total in totals):
        if not outcomes.runs["wall_time_ms"].null_count:
            key = "wall_time_s"
        elif all(total.cost_coverage == "complete" for total in totals):
            key, hint = "cost", f"{hint}, such as 2.50 USD"
        else:
            hint += "; every run must then record its tokens"
    return f"budgets:\n{_blank(f'  {key}', hint)}"


def _lines(gap: Gap, window_id: str, outcomes: TechnicalOutcomes, logged: Period | None) -> str:
    """Return the settings that close a gap, if any do."""
    if gap.finding == NO_DECISION.finding:
        return EXAMPLE.partition("\n  # observed:")[0]
    if gap == NO_LEDGER:
        complete = complete_setting(logged) if logged else "complete: {start: , end: }"
        path = _blank("  - path", "a table of started_at, kind and minutes, with at least one row")
        return f"human_work:\n{path}\n    format: ledger\n    {complete}"
    if gap.remedy == NO_VALUE.remedy:
        blanks = [
            _blank("      value", "the indicator in this window"),
            _blank("      unit", "as the indicator spells it"),
            _blank("      file", "a table with a column of the indicator's name"),
        ]
        return "\n".join(["decision:", "  observed:", f"    {_key(window_id)}:", *blanks])
    if gap == NO_CONTAINMENT:
        return _budget(outcomes)
    return _BILL if gap.remedy == NO_UNIT_ECONOMICS.remedy else ""


def _for_targets(gap: Gap, names: Sequence[str]) -> Iterator[Gap]:
    if names:
        yield Gap(f"For a decision on {listed(names, 3)}: {gap.finding}", gap.remedy)


def _gaps_ahead(
    state: WindowState, outcomes: TechnicalOutcomes, draft: DraftPacket, logged: Period | None
) -> Iterator[Gap]:
    """Yield what the packet will lack once the window has a context."""
    if outcomes.runs["started_at"].null_count:
        yield UNDATED_RUNS
    if not outcomes.terms.efficiency:
        yield NO_FLOOR
    unjudged = Gap("The pass rate can't be judged against the floor.", RUNS_REMEDY)
    targets = draft.targets.items()
    yield from _for_targets(
        unjudged, [name for name, t in targets if t.technical_outcome.conclusion == "inconclusive"]
    )
    if not all(target.containment for _, target in targets):
        yield NO_CONTAINMENT
    unseen = [
        n for n, t in targets if t.containment and t.containment.budget_status == "unobservable"
    ]
    yield from _for_targets(UNSEEN_BUDGET, unseen)
    human = state.get(InterventionLedger)
    ledger = human.ledger if human else None
    if logged:
        log = ledger.work_log(logged, "", {}) if ledger else None
        yield from ledger_gaps(logged, log, parse_instant(draft.created_at))
    if ledger and any(event.kind == "rework" and event.minutes is None for event in ledger.events):
        yield Gap("Some rework has no minutes.", REWORK_REMEDY)
    yield Gap("The decision will need its indicator's value in this window.", NO_VALUE.remedy)
    yield Gap(NOT_SIGNED, "")


def _decision_items(state: WindowState, outcomes: TechnicalOutcomes) -> Iterator[OpenItem]:
    packet, context = state.get(DecisionPacket), state.get(DecisionContext)
    human = state.get(InterventionLedger)
    if not (packet and context and human):
        return
    observed, gaps = context.observed, packet.gaps
    logged = observed.extended(human.rework_days) if observed else None
    if isinstance(packet.document, DraftPacket):
        gaps += _gaps_ahead(state, outcomes, packet.document, logged)
    by_finding: dict[str, Gap] = {}
    for gap in gaps:
        by_finding.setdefault(gap.finding, gap)
    signing: list[str] = []
    for gap in by_finding.values():
        if gap.finding == NOT_SIGNED or "`ruhroh-assets sign " in gap.remedy:
            signing.append(gap.finding)
            continue
        remedy = gap.remedy
        if gap == NO_DECISION:
            remedy += " Terms fixed after a window's first run are judged on a later window."
        lines = _lines(gap, state.window.id, outcomes, logged)
        yield OpenItem("decision", gap.finding, remedy, lines)
    if signing:  # last, since any change to the rest reopens it
        remedy = "Its accountable owner signs, where ACTION is continue, modify or stop."
        yield OpenItem("decision", " ".join(signing[:3]), remedy, signs=True)


def _for_logged_work(item: OpenItem, has_minutes: bool) -> OpenItem:
    """Return an item in the terms of agent logs, which have no scenarios, costs or minutes."""
    if item.remedy == RUNS_REMEDY:
        remedy = "Wait until more of the target's work is decided, or use a longer window."
    elif item.remedy == NO_UNIT_ECONOMICS.remedy:
        remedy = "Add the provider's bill under `bills:` in study.yaml."
    elif item.missing == NO_CONTAINMENT.finding:
        remedy = "Declare the most that a change may use, such as `budgets: {tokens: 2000000}`."
    elif item.missing == INCOMPLETE_LEDGER and not has_minutes:
        remedy = (
            "Agent logs show no minutes. Declare them under `costs.minutes_per` in study.yaml, or "
            "add a complete log of the work under `human_work:`."
        )
    else:
        return item
    return replace(item, remedy=remedy)


def _logged_work_items(state: WindowState, outcomes: TechnicalOutcomes) -> Iterator[OpenItem]:
    """Yield the items of a window whose runs all come from agent logs."""
    if (claim := state.get(BenchmarkClaim)) and claim.blockers:
        missing = "This is everyday work, and it doesn't meet the terms of a benchmark claim."
        remedy = "A decision needs no claim. The report's section on the claim says what it lacks."
        yield OpenItem("claim", missing, remedy)
    human = state.get(InterventionLedger)
    events = human.ledger.events if human and human.ledger else ()
    has_minutes = any(event.minutes is not None for event in events)
    yield from (_for_logged_work(item, has_minutes) for item in _decision_items(state, outcomes))


def open_items(state: WindowState) -> list[OpenItem]:
    """Return what is missing, in the order in which to supply it.

    It includes what a decision will lack before one is declared. Only a blocking check, or a window
    without runs, hides what lies behind it.
    """
    outcomes, claim = state.get(TechnicalOutcomes), state.get(BenchmarkClaim)
    items = []
    for verdict in (verdict for _, verdict in state.verdicts if verdict.is_error):
        step = next_steps_for(verdict, outcomes.summary if outcomes else {}, state.reviews)[0]
        missing = f"The check `{verdict.name}` failed: {verdict.findings[0]}"
        items.append(OpenItem("both", missing, " ".join(verdict.remedies[:1]), review=step))
    if not state.complete:
        missing = "Some figures are not computed from the sources as they are now."
        items.append(OpenItem("both", missing, "Run this window again.", review=NextStep("Run it")))
    if not outcomes or outcomes.blocked:
        return items
    if not outcomes.has_runs:
        blanks = _blank("  - path", "the results"), _blank("    format", "such as table")
        lines = "\n".join(["runs:", *blanks])
        return [*items, OpenItem("both", NO_RUNS.finding, NO_RUNS.remedy, lines)]
    if not len(outcomes.runs.filter(~IS_AGENT_WORK)):
        return [*items, *_logged_work_items(state, outcomes)]
    items += _claim_items(claim, outcomes) if claim else ()
    return [*items, *_decision_items(state, outcomes)]
