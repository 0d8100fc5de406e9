"""Cost in its three views, and the differences between targets and windows."""

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons, compare_window
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.full_cost import CostRates, HumanCosts
from ruhroh_assets.analysis.recommendation.answer import recommend
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import blocking_verdicts
from ruhroh_assets.defs.window_asset import window_asset
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.sources.prices import WindowPrices
from ruhroh_assets.sources.source_asset import StudyFile
from ruhroh_assets.technical.outcomes import TechnicalOutcomes


@window_asset(
    group_name="analysis",
    checks={
        "readable": "The study's own price table, if it has one, can be read.",
        "regression": "The window was compared with its baseline, if it has one. No target is "
        "shown to be worse than there, or than in the windows before it, by more than a margin in "
        "pass rate or in cost or tokens per accepted outcome.",
    },
)
def comparisons(
    technical_outcomes: TechnicalOutcomes,
    outcome_frontier: OutcomeFrontier,
    cost_reconciliation: CostReconciliation,
    subscription_fees: SubscriptionFees,
    intervention_ledger: InterventionLedger,
    cost_rates: CostRates,
    price_table: WindowPrices,
    baseline_window: Baseline | NoBaseline,
    reference_windows: list[Baseline],
    study_file: StudyFile,
) -> Comparisons:
    """Each target's cost per accepted outcome in views that are never mixed: estimated from the
    harness or a price list, declared as a fee, as reported by the provider, and billed. Only the
    last two are published.
    Each view has its frontier, and each pair of targets is compared, on the same tasks
    where both ran them. So is each target with its earlier self. Full cost adds logged human time
    at the study's rate, and a target that lacks a few runs' cost gets a range.
    """
    passed = (
        "The price table was read." if price_table.table.entries else "There is no price table."
    )
    [readable] = blocking_verdicts(price_table.faults, {"readable": passed})
    if readable.blocks:
        return Comparisons(verdicts=[readable])
    return compare_window(
        study_file.window,
        technical_outcomes,
        outcome_frontier,
        cost_reconciliation,
        intervention_ledger,
        fees=subscription_fees,
        rates=cost_rates,
        baseline=baseline_window,
        earlier=reference_windows,
        declared=study_file.declared,
        price=price_table.price,
        price_earlier=price_table.price_earlier,
        table_ref=price_table.ref,
        readable=readable,
    )


@window_asset(group_name="analysis")
def recommendation(
    technical_outcomes: TechnicalOutcomes,
    outcome_frontier: OutcomeFrontier,
    comparisons: Comparisons,
    intervention_ledger: InterventionLedger,
    cost_rates: CostRates,
    study_file: StudyFile,
) -> Recommendation:
    """Which target to use: for every cost of a failure, the one with the lowest expected cost of
    a task, and whether its lead is clear. It may rest on estimates, so it is never published.
    """
    if not technical_outcomes.has_runs:
        return Recommendation()
    human = HumanCosts.of(technical_outcomes, intervention_ledger, study_file.window, cost_rates)
    return recommend(technical_outcomes, outcome_frontier, comparisons.run_costs, cost_rates, human)
