"""Each asset's view, which the terminal, the report and the Dagster UI all show."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Generic, TypeVar

from ruhroh_assets.analysis.bill_gap import BillGap
from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift
from ruhroh_assets.analysis.findings.wasted_work import Findings
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.production.figures import Production
from ruhroh_assets.analysis.production.planes import OBSERVED
from ruhroh_assets.analysis.rebound.verdict import Rebound
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.bundle import PublicBundle
from ruhroh_assets.decision.context import DecisionContext
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.economy.artifacts import EconomyHealth, ProviderProfiles
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.report.view import AssetView, runs_of
from ruhroh_assets.report.views import (
    benchmark_claim,
    bill_gap,
    comparisons,
    cost_reconciliation,
    decision,
    economy,
    findings,
    intervention_ledger,
    outcome_frontier,
    production,
    provider_drift,
    rebound,
    recommendation,
    scale_analysis,
    subscription_fees,
    technical_outcomes,
)
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

A = TypeVar("A", bound=Artifact)
BASELINE_EXCLUSIONS = "baseline_exclusions"  # in `details`: by window, then by target
_BY_TARGET = (Comparisons, CostReconciliation, OutcomeFrontier, DecisionPacket, PublicBundle)
_WITHOUT_FEES = (Production, ProviderDrift, Rebound)


@dataclass(frozen=True)
class Section(Generic[A]):
    """An asset's title, and the function that makes its view from its value."""

    kind: type[A]
    title: str
    view: Callable[[A, WindowState], AssetView]


# In the order in which the terminal prints them.
_SECTIONS: tuple[Section[Any], ...] = (
    Section(Production, "Changes", production.view),
    Section(TechnicalOutcomes, "Runs", technical_outcomes.view),
    Section(OutcomeFrontier, "Frontier", outcome_frontier.view),
    Section(BenchmarkClaim, "Claim", benchmark_claim.view),
    Section(CostReconciliation, "Bills", cost_reconciliation.view),
    Section(SubscriptionFees, "Subscriptions", subscription_fees.view),
    Section(Comparisons, "Cost", comparisons.view),
    Section(Recommendation, "Recommendation", recommendation.view),
    Section(BillGap, "Bill against records", bill_gap.view),
    Section(ProviderDrift, "Drift", provider_drift.view),
    Section(Findings, "Findings", findings.view),
    Section(ScaleAnalysis, "Scale", scale_analysis.view),
    Section(InterventionLedger, "Human work", intervention_ledger.view),
    Section(Rebound, "Rebound", rebound.view),
    Section(EconomyHealth, "Economy", economy.health_view),
    Section(ProviderProfiles, "Provider profiles", economy.profiles_view),
    Section(DecisionContext, "Terms of the decision", decision.context_view),
    Section(DecisionPacket, "Decision", decision.packet_view),
    Section(PublicBundle, "Public bundle", decision.bundle_view),
)
SECTIONS: Mapping[str, Section[Any]] = {section.kind.ASSET: section for section in _SECTIONS}


def view_of(name: str, state: WindowState) -> AssetView:
    """Return an asset's view, or one that says why the asset has no value."""
    artifact = state.get(SECTIONS[name].kind)
    return view_of_value(artifact, state) if artifact else AssetView(state.absence(name))


def view_of_value(artifact: Artifact, state: WindowState) -> AssetView:
    """Return the view of a value whose upstream assets are current in `state`."""
    if failed := [verdict.name for verdict in artifact.verdicts if verdict.blocks]:
        return AssetView(f"Blocked by the failed check {listed(failed)}. Nothing else was stored.")
    if artifact.withheld:
        return AssetView(f"Withheld: {artifact.withheld}")
    view = SECTIONS[artifact.ASSET].view(artifact, state)
    if isinstance(artifact, _BY_TARGET):
        view = _beside_changes(view, state, sizes=isinstance(artifact, Comparisons))
    if isinstance(artifact, _WITHOUT_FEES) and subscription_fees.has_fee(state) and not view.idle:
        view = replace(view, lines=[subscription_fees.WITHOUT_FEE, *view.lines])
    outcomes = state.get(TechnicalOutcomes)
    if not outcomes or outcomes.ASSET not in state.lineage.get(artifact.ASSET, ()):
        return view
    # Here, so that no new view can show figures without the runs that were excluded from them.
    counts = {"Excluded": outcomes.excluded}
    if isinstance(earlier := artifact.details.get(BASELINE_EXCLUSIONS), dict):
        counts |= {f"Excluded in {window_id}": found for window_id, found in earlier.items()}
    tables = [
        replace(t, note=_note(t.note, chain([t.title], *t.rows), counts, leads=not place))
        for place, t in enumerate(view.tables)
    ]
    charts = [replace(c, note=_note(c.note, (), counts, leads=True)) for c in view.charts]
    return replace(view, tables=tables, charts=charts)


def _beside_changes(view: AssetView, state: WindowState, *, sizes: bool) -> AssetView:
    """Add what figures by target mean where the runs are agents' everyday work."""
    if view.idle or not ((document := state.document(Production)) and document["targets"]):
        return view
    lines, tables = [production.apart_from_talk(document)], []
    if document["targets"][1:]:
        lines.append(OBSERVED)
        tables = [production.targets_table(document)] if sizes else []
    return replace(view, lines=[*filter(None, lines), *view.lines], tables=[*tables, *view.tables])


def _note(
    note: str | None, cells: Iterable[str], counts: Mapping[str, Mapping[str, int]], *, leads: bool
) -> str | None:
    """Add the exclusions to a note: all of them if it leads, else those of the targets named."""
    text, notes = "\n".join(cells), []
    for label, excluded in counts.items():
        named = {
            target: count
            for target, count in excluded.items()
            if leads or re.search(rf"(?<![\w-]){re.escape(target)}(?![\w-])", text)
        }
        notes += [f"{label}: {listed(runs_of(named), len(named))}."] if named else []
    return " ".join(filter(None, [*notes, note])) or None
