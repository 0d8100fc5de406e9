"""Plane 1: the runs, with their frontier and claim."""

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim, claim_for
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier, reported_frontier
from ruhroh_assets.defs.window_asset import window_asset
from ruhroh_assets.sources.source_asset import StudyFile
from ruhroh_assets.technical.outcomes import (
    CallFiles,
    RunFiles,
    TechnicalOutcomes,
    compute_outcomes,
)
from ruhroh_assets.technical.reviews import WindowReviews


@window_asset(
    group_name="planes",
    checks={
        "readable": "Every source file can be read in its format.",
        "hashes": "Every hash that a result states matches the bytes on disk.",
        "privacy": "Traces hold no prompts, payloads, people's ids or raw request ids.",
        "consistent": "No run is repeated, and stated totals follow from their observations.",
        "target_identity": "All runs of a target are of one system. Otherwise the target is not "
        "comparable, and no public bundle is written.",
        "coverage": "Every run has the figures that the suite's objectives need. "
        "Otherwise the figure per accepted outcome is withheld.",
        "budget": "Every run that has a budget is known to have stayed within it.",
    },
)
def technical_outcomes(
    run_files: RunFiles, call_files: CallFiles, reviews: WindowReviews, study_file: StudyFile
) -> TechnicalOutcomes:
    """Every run of the window, once: its outcome, and the cost, tokens and time that it used.
    Failed runs stay in, and a missing figure stays missing.
    """
    return compute_outcomes(
        run_files, call_files, reviews, study_file.window, study_file.suite, study_file.budgets
    )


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
