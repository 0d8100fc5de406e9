"""The asset graph."""

from collections.abc import Mapping
from typing import Any

from ruhroh_assets.pipeline import (
    benchmark_claim,
    bill_gap,
    comparisons,
    cost_reconciliation,
    decision_context,
    decision_packet,
    economy_health,
    findings,
    intervention_ledger,
    outcome_frontier,
    provider_drift,
    provider_profiles,
    public_bundle,
    rebound,
    scale_analysis,
    technical_outcomes,
)
from ruhroh_assets.pipeline.exclusions import with_exclusions
from ruhroh_assets.pipeline.lineage import STUDY_FEED
from ruhroh_assets.pipeline.step import Feed, Step

# Each comes after those that it reads. The report keeps this order.
STEPS: Mapping[str, Step] = {
    module.STEP.name: with_exclusions(module.STEP)
    for module in (
        technical_outcomes,
        outcome_frontier,
        benchmark_claim,
        cost_reconciliation,
        comparisons,
        bill_gap,
        provider_drift,
        findings,
        scale_analysis,
        intervention_ledger,
        rebound,
        economy_health,
        provider_profiles,
        decision_context,
        decision_packet,
        public_bundle,
    )
}
FEEDS: Mapping[str, Feed[Any]] = {
    feed.name: feed for step in STEPS.values() for feed in (STUDY_FEED, *step.feeds)
}
