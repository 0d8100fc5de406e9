"""The report's first screen. It picks from what the assets found, and judges nothing anew."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruhroh_assets.analysis.comparisons.contract import Regressions
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted
from ruhroh_assets.pipeline import comparisons
from ruhroh_assets.pipeline.comparisons_charts import BestCost, Withheld, best_costs, strongest_view
from ruhroh_assets.pipeline.decision_panel import TIERS
from ruhroh_assets.pipeline.offers import Offer
from ruhroh_assets.pipeline.regressions_panel import tally
from ruhroh_assets.pipeline.state import WindowState
from ruhroh_assets.study.product import Panel

_MOST_TARGETS = 6
_ADD_RUNS = "Add runs under `runs:` in study.yaml."
# After errors: what overturns a decision, then what withholds a figure. Any other comes last.
_URGENT_FIRST = ("rebound", "regression", "drift", "budget", "reconciled", "coverage")


@dataclass(frozen=True)
class Cost:
    target: str
    figure: str
    view: str
    accepted: str
    caveat: str


@dataclass(frozen=True)
class Item:
    label: str
    text: str
    section: str  # the id of the section that has more
    alert: bool = False


@dataclass(frozen=True)
class NextStep:
    what: str
    why: str = ""
    offer: Offer | None = None


@dataclass(frozen=True)
class Answer:
    costs: Sequence[Cost]
    cost_notes: Sequence[str]
    withheld: Sequence[Withheld]
    changes: Sequence[Item]
    decision: Sequence[Item]
    claims: Sequence[Item]
    next_step: NextStep


def failures(state: WindowState) -> list[tuple[str, Verdict]]:
    """The failed checks, most urgent first."""

    def urgency(own: tuple[str, Verdict]) -> tuple[bool, bool, bool, int]:
        verdict = own[1]
        rank = (*_URGENT_FIRST, verdict.name).index(verdict.name)
        accepted = bool(state.reviews.acceptance(verdict))
        return not verdict.blocks, not verdict.is_error, accepted, rank

    return sorted((own for own in state.verdicts if not own[1].passed), key=urgency)


def _panel(state: WindowState, name: str) -> Panel:
    return state.current[name].entry.panel if name in state.current else Panel(state.absence(name))


def _outcome(state: WindowState) -> Json:
    packet = state.current.get("decision_packet")
    outcome: Json = packet.entry.summary.get("decision", {}) if packet else {}
    return outcome


def _fired(state: WindowState) -> list[Json]:
    return [rule for rule in _outcome(state).get("stop_rules", []) if rule["status"] == "fired"]


def _cost(cost: BestCost, mixed: Sequence[str]) -> Cost:
    accepted, runs = cost.target["accepted"], cost.target["runs"]
    said = f"{accepted / runs:.0%} of {counted(runs, 'run')} accepted"
    said += f", {cost.target['excluded']:,} excluded" if "excluded" in cost.target else ""
    caveat = "quality floor not cleared" if cost.below_floor else ""
    caveat = "runs of several systems" if cost.name in mixed else caveat
    return Cost(cost.name, show_total(cost.each), cost.view, said, caveat)


def _fullest_scenario(document: Json, known: int) -> Iterator[str]:
    counts = {
        name: sum(bool(strongest_view(target)) for target in scope["targets"].values())
        for name, scope in document["scenarios"].items()
    }
    if counts and counts[name := max(counts, key=counts.__getitem__)] > known:
        yield f"Within {name} alone, {counts[name]:,} targets have a cost. They are under Cost."


def _costs(state: WindowState, document: Json) -> tuple[list[Cost], list[str], list[Withheld]]:
    if not document.get("targets"):
        lack = Withheld("Withheld: this window has no runs.", _ADD_RUNS)
        if "comparisons" not in state.current or state.current["comparisons"].held:
            held = any(verdict.blocks for _, verdict in state.verdicts)
            lack = Withheld(_panel(state, "comparisons").headline, "Put that right first." * held)
        return [], [], [lack]
    costs, withheld = best_costs(document)
    subject = _outcome(state).get("target")
    first = sorted(costs, key=lambda cost: (cost.name != subject, cost.below_floor))
    shown, notes = [cost for cost in costs if cost in first[:_MOST_TARGETS]], []
    if rest := len(costs) - len(shown):
        notes.append(f"The chart under Cost has {counted(rest, 'more target')}.")
    if any(cost.view == "estimated" for cost in shown):
        notes.append("An estimate can't be published. A bill under `bills:` gives a cost that can.")
    notes += _fullest_scenario(document, len(costs))
    mixed = state.current["technical_outcomes"].entry.summary.get("mixed_targets", [])
    return [_cost(cost, mixed) for cost in shown], notes, withheld


def _changes(state: WindowState, document: Json) -> Iterator[Item]:
    if not state.window.baseline:
        return
    failed = {verdict.name for _, verdict in failures(state)}
    if regressions := document.get("regressions"):
        said = tally(Regressions.model_validate(regressions))
        yield Item("Regression", said, "comparisons", "regression" in failed)
    for label, name in (("Drift", "provider_drift"), ("Rebound", "rebound")):
        panel, alert = _panel(state, name), label.lower() in failed
        said = panel.lines[0] if alert and panel.lines else panel.headline
        yield Item(label, said, name, alert)


def _decision(state: WindowState) -> Iterator[Item]:
    if not _outcome(state):
        yield Item("", _panel(state, "decision_packet").headline, "decision_packet")
        return
    terms = _panel(state, "decision_context")
    if not terms.idle:
        yield Item("", terms.headline, "decision_context")
    yield Item("", _panel(state, "decision_packet").headline, "decision_packet", any(_fired(state)))
    for verdict in (own for _, own in failures(state) if own.name == "rebound"):
        yield Item("Rebound", verdict.findings[0], "rebound", alert=True)


def _claims(state: WindowState) -> Iterator[Item]:
    """`alert` marks what can't be claimed."""
    for tier, found in _outcome(state).get("tiers", {}).items():
        yield Item(TIERS[tier], found.replace("_", " "), "decision_packet", found != "supported")
    claim = _panel(state, "benchmark_claim")
    if "blockers" in claim.numbers:
        count = int(claim.numbers["blockers"])
        said = f"has {counted(count, 'blocker')}" if count else "publishable"
        yield Item("Public claim", said, "benchmark_claim", bool(count))


def _next_step(state: WindowState, withheld: Sequence[Withheld]) -> NextStep:
    fired = _fired(state)
    unsettled = [own for _, own in failures(state) if not state.reviews.acceptance(own)]
    signed = _outcome(state).get("signature", {}).get("holds")
    if not any(verdict.is_error for verdict in unsettled):
        if not state.complete:
            why = "Some figures are not computed from the sources as they are now."
            return NextStep("Run this window again.", why, Offer("To run it"))
        if fired and not signed:
            rule = min(fired, key=lambda rule: rule["action"] != "stop")
            what = f"Take the decision to its accountable owner: a rule says {rule['action']}."
            return NextStep(what, f"{rule['condition']}.")
    if verdict := next((own for own in unsettled if own.remedies), None):
        # Accepting a warning restores no figure, so it is never the first advice.
        offer = next((own for own in state.offers(verdict) if own.action != "accept"), None)
        if verdict.name == "coverage" and withheld and _outcome(state):  # it lists caveats first
            return NextStep(withheld[0].remedy, withheld[0].reason, offer)
        why = f"The `{verdict.name}` check found: {verdict.findings[0]}"
        return NextStep(verdict.remedies[0], why, offer)
    if not _outcome(state):
        return NextStep(_ADD_RUNS, "A cost per outcome needs them.")
    claim = _panel(state, "benchmark_claim")
    if claim.numbers.get("blockers"):
        blocker, remedy = claim.tables[0].rows[0]
        return NextStep(remedy, f"The claim can't be published yet: {blocker}")
    return NextStep("Nothing is open. The public bundle can be shared.")


def answer(state: WindowState) -> Answer:
    stored = state.current.get("comparisons")
    document = stored.json(comparisons.FILE) if stored and stored.has(comparisons.FILE) else {}
    costs, notes, withheld = _costs(state, document)
    return Answer(
        costs,
        notes,
        withheld,
        [*_changes(state, document)],
        [*_decision(state)],
        [*_claims(state)],
        _next_step(state, withheld),
    )
