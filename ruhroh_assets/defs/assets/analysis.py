"""What the planes show together: production, comparisons, diagnostics and rebound."""

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons, compare_window
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift, compare_with_baseline
from ruhroh_assets.analysis.findings.wasted_work import Findings, find_wasted_work
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.full_cost import CostRates, HumanCosts
from ruhroh_assets.analysis.production.figures import Production, compute_production
from ruhroh_assets.analysis.production.planes import AgentWork
from ruhroh_assets.analysis.rebound.since_baseline import (
    Planes,
    ReboundInputs,
    StrataTable,
    assess_rebound,
)
from ruhroh_assets.analysis.rebound.verdict import Rebound, ReboundContext
from ruhroh_assets.analysis.recommendation.answer import recommend
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis, analyze_window
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import blocking_verdicts
from ruhroh_assets.defs.window_asset import window_asset
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.human.work import Clock
from ruhroh_assets.sources.diagnostics import ScaleFiles, Trajectories
from ruhroh_assets.sources.prices import WindowPrices
from ruhroh_assets.sources.source_asset import StudyFile
from ruhroh_assets.technical.outcomes import (
    TechnicalOutcomes,
)


@window_asset(group_name="analysis")
def production(
    agent_work: AgentWork,
    cost_reconciliation: CostReconciliation,
    price_table: WindowPrices,
    cost_rates: CostRates,
) -> Production:
    """The cost of an accepted change, from coding agents' logs and the git history. Each call is
    in one kind of spend: accepted, reverted, abandoned, no edits, undecided or other projects.
    It may hold estimates, so it is in neither the packet nor the bundle.
    """
    if agent_work.pieces and price_table.faults:  # `comparisons` reports them
        return Production(withheld="the price table can't be read.")
    return compute_production(agent_work, cost_reconciliation, price_table.price, cost_rates)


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


@window_asset(
    group_name="analysis",
    checks={
        "drift": "A target can be compared with the baseline, and since then none has "
        "a new model fingerprint or has moved past a margin.",
    },
)
def provider_drift(
    technical_outcomes: TechnicalOutcomes,
    baseline_window: Baseline | NoBaseline,
    study_file: StudyFile,
) -> ProviderDrift:
    """Each target against the window's baseline: quality, latency, consumption, price and identity.
    A change of set-up is confounded, and behaviour alone is never laid on the provider.
    """
    return compare_with_baseline(
        technical_outcomes, baseline_window, study_file.window, study_file.declared
    )


@window_asset(group_name="analysis")
def findings(
    technical_outcomes: TechnicalOutcomes,
    trajectories: Trajectories,
    price_table: WindowPrices,
    study_file: StudyFile,
) -> Findings:
    """Six patterns of wasted work, measured from each run's calls: context amplification, retries
    and loops, unnecessary reasoning, cache misuse, rework and unpinned model aliases. Only a
    counter-case of equal quality confirms one.
    """
    price = None if price_table.faults else price_table.price  # `comparisons` reports the faults
    return find_wasted_work(technical_outcomes, trajectories.read, study_file.counter_cases, price)


@window_asset(
    group_name="analysis",
    checks={
        "readable": "Every scale file can be read, and fits Ruhroh's contracts.",
        "consistent": "Every observation fits its experiment's levels, and none is repeated.",
    },
)
def scale_analysis(technical_outcomes: TechnicalOutcomes, scale_files: ScaleFiles) -> ScaleAnalysis:
    """How a target's tokens grow over batches of 1, 2, 4, 8 and 16 changes: the curve that fits
    best, its runner-up, error and stability, or why none can be fitted.
    """
    return analyze_window(technical_outcomes, scale_files.experiments)


@window_asset(
    group_name="analysis",
    checks={
        "readable": "The table of tasks to strata, if the study has one, can be read.",
        "rebound": "No resource that is clearly cheaper per run is dearer in total, and "
        "nothing stands against promoting the route.",
    },
)
def rebound(
    technical_outcomes: TechnicalOutcomes,
    cost_reconciliation: CostReconciliation,
    intervention_ledger: InterventionLedger,
    baseline_window: Baseline | NoBaseline,
    clock: Clock,
    price_table: WindowPrices,
    strata_table: StrataTable,
    rebound_settings: ReboundContext,
    study_file: StudyFile,
) -> Rebound:
    """Whether a lower cost for each run lowered the total since the baseline: money, tokens, time
    and human work, each on its own. It splits each change into volume, task mix and unit
    efficiency, and tests the conditions for promoting a route. It changes no route.
    """
    planes = Planes(study_file.window, technical_outcomes, cost_reconciliation, intervention_ledger)
    price = None if price_table.faults else price_table.price  # `comparisons` reports the faults
    given = ReboundInputs(rebound_settings, strata_table, study_file.declared, clock, price)
    return assess_rebound(planes, baseline_window, given)
