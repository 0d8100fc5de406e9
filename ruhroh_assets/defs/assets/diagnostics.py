"""What the runs show of drift, wasted work and scale."""

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift, compare_with_baseline
from ruhroh_assets.analysis.findings.wasted_work import Findings, find_wasted_work
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis, analyze_window
from ruhroh_assets.defs.window_asset import window_asset
from ruhroh_assets.sources.diagnostics import ScaleFiles, Trajectories
from ruhroh_assets.sources.prices import WindowPrices
from ruhroh_assets.sources.source_asset import StudyFile
from ruhroh_assets.technical.outcomes import TechnicalOutcomes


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
