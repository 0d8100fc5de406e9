"""The frontier, and the claim that embeds it."""

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim, claim_for
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier, reported_frontier
from ruhroh_assets.defs.window_asset import window_asset
from ruhroh_assets.sources.source_asset import StudyFile
from ruhroh_assets.technical.outcomes import TechnicalOutcomes


@window_asset(group_name="analysis")
def outcome_frontier(technical_outcomes: TechnicalOutcomes) -> OutcomeFrontier:
    """Among the targets that clear the quality floor, those that no other beats on every objective:
    cost and tokens per accepted outcome, and p95 wall time. Each figure has a 95% interval, or the
    reason why it is withheld.
    """
    return reported_frontier(technical_outcomes)


@window_asset(group_name="analysis")
def benchmark_claim(
    technical_outcomes: TechnicalOutcomes, outcome_frontier: OutcomeFrontier, study_file: StudyFile
) -> BenchmarkClaim:
    """Each target's pass rate and usage by scenario, its pairs compared, and the frontier, with
    whether they may be published and what stands in the way.
    """
    return claim_for(technical_outcomes, outcome_frontier, study_file.declared)
