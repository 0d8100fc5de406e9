"""Planes 2 and 3: bills, fees and human work."""

from dagster_duckdb import DuckDBResource

from ruhroh_assets.analysis.bill_gap import BillGap, explain_bill
from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees
from ruhroh_assets.analysis.subscriptions.fees import spread_fees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation, reconcile
from ruhroh_assets.billing.focus_evidence import FocusFiles
from ruhroh_assets.billing.subscriptions import WindowSubscriptions
from ruhroh_assets.billing.usage import OtherRuns
from ruhroh_assets.defs.window_asset import window_asset
from ruhroh_assets.human.ledger import HumanWorkFiles, InterventionLedger, compute_ledger
from ruhroh_assets.sources.bills import BillFiles
from ruhroh_assets.sources.prices import WindowPrices
from ruhroh_assets.sources.source_asset import StudyFile
from ruhroh_assets.technical.outcomes import (
    TechnicalOutcomes,
)
from ruhroh_assets.technical.reviews import WindowReviews


@window_asset(
    group_name="planes",
    checks={
        "readable": "Every bill row's amount, currency, kind and time can be read.",
        "consistent": "Where exports overlap, it is clear which rows count.",
        "reconciled": "Every row in scope belongs to a run or target, or is shared among "
        "them, every run is on a bill, and the charges are near what the runs recorded. Otherwise "
        "the billed cost per accepted outcome is withheld.",
    },
)
def cost_reconciliation(
    technical_outcomes: TechnicalOutcomes,
    benchmark_claim: BenchmarkClaim,
    bill_files: BillFiles,
    focus_evidence: FocusFiles,
    other_runs: OtherRuns,
    price_table: WindowPrices,
    reviews: WindowReviews,
    study_file: StudyFile,
    duckdb: DuckDBResource,
) -> CostReconciliation:
    """Every row of the window's bills, joined to the run or target that caused it. Amounts are
    exact, keep their kind and sign, and are never added across currencies.
    """
    claim = benchmark_claim.FILE
    return reconcile(
        bill_files.bills,
        focus_evidence,
        technical_outcomes,
        other_runs,
        price_table,
        window=study_file.window,
        names_runs=study_file.names_runs,
        claim_ref=benchmark_claim.ref(claim) if benchmark_claim.has(claim) else None,
        is_accepted=lambda verdict: reviews.acceptance(verdict) is not None,
        connect=duckdb.get_connection,
    )


@window_asset(
    group_name="analysis",
    checks={
        "readable": "Every subscription's invoices can be read, and the sources it covers exist.",
        "fee_spread": "Each declared fee can be spread by its key, and nothing else pays for the "
        "usage that it covers. Otherwise the declared cost is withheld.",
    },
)
def subscription_fees(
    technical_outcomes: TechnicalOutcomes,
    cost_reconciliation: CostReconciliation,
    subscription_files: WindowSubscriptions,
    price_table: WindowPrices,
    study_file: StudyFile,
) -> SubscriptionFees:
    """Each subscription's declared fee, spread exactly over its period's usage, beside the same
    usage at list prices, with any unused seats. A declared fee is no bill, and is never published.
    """
    return spread_fees(
        subscription_files, technical_outcomes, cost_reconciliation, price_table, study_file.window
    )


@window_asset(group_name="analysis")
def bill_gap(
    technical_outcomes: TechnicalOutcomes,
    cost_reconciliation: CostReconciliation,
    other_runs: OtherRuns,
    price_table: WindowPrices,
    study_file: StudyFile,
) -> BillGap:
    """Why the bill differs from what the runs and calls recorded, by day and model: rows without
    calls, calls without rows, mispriced usage, rounding, tax and credits, and what is unexplained.
    It holds estimates, so it is in neither the packet nor the bundle.
    """
    return explain_bill(
        cost_reconciliation, technical_outcomes, other_runs, price_table, study_file.window
    )


@window_asset(
    group_name="planes",
    checks={
        "readable": "Every row of every log of human work can be read.",
    },
)
def intervention_ledger(
    human_work_files: HumanWorkFiles, study_file: StudyFile
) -> InterventionLedger:
    """What people did around the agent, in the window and its rework period: approval, guidance,
    correction, execution, recovery, passive oversight and rework. It holds no names and no free
    text.
    """
    return compute_ledger(human_work_files, study_file.window)
