"""The six detectors: what each must have measured, and the pattern that it looks for."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from ruhroh_assets.analysis.findings.contracts import DetectorId, Measurements
from ruhroh_assets.core.words import counted


class Reading(NamedTuple):
    has_signature: bool
    description: str


class Detector(NamedTuple):
    read: Callable[[Measurements], Reading | None]  # None without the measurements that it needs
    needs: str
    experiment: str


def _context(measured: Measurements) -> Reading | None:
    turns, repeated = measured.turn_input_tokens or [], measured.repeated_input_tokens
    if len(turns) < 2:
        return None
    rising = all(earlier <= later for earlier, later in pairwise(turns))
    trend = f"Input tokens {'never fell' if rising else 'fell'} over {len(turns):,} turns."
    repeats = "not measured" if repeated is None else f"{repeated:,.15g}"
    return Reading(rising and bool(repeated), f"{trend} Repeated input tokens: {repeats}.")


def _retries(measured: Measurements) -> Reading | None:
    retries, same = measured.retry_count, measured.equivalent_retry_count
    if retries is None or same is None:
        return None
    return Reading(same > 0, f"Retries that repeated an attempt: {same:,.15g} of {retries:,.15g}.")


def _reasoning(measured: Measurements) -> Reading | None:
    used, lower = measured.reasoning_tokens, measured.lower_reasoning_tokens
    if used is None or lower is None:
        return None
    return Reading(lower < used, f"Reasoning tokens: {used:,.15g}; at lower effort: {lower:,.15g}.")


def _cache(measured: Measurements) -> Reading | None:
    eligible, cached = measured.cache_eligible_input_tokens, measured.cached_input_tokens
    if eligible is None or cached is None:
        return None
    description = f"Input tokens read from the cache: {cached:,.15g} of {eligible:,.15g} eligible."
    return Reading(eligible > 0 and cached == 0, description)


def _rework(measured: Measurements) -> Reading | None:
    undone = measured.reverted_or_replaced_changes
    if undone is None:
        return None
    return Reading(undone > 0, f"Changes reverted or replaced: {undone:,.15g}.")


def _alias(measured: Measurements) -> Reading | None:
    distinct = len(set(measured.observed_model_fingerprints or ()))
    if not distinct:
        return None
    return Reading(distinct > 1, f"The runs show {counted(distinct, 'model fingerprint')}.")


DETECTORS: dict[DetectorId, Detector] = {
    "context_amplification": Detector(
        _context,
        "turnInputTokens for two or more turns",
        "Run the same tasks with the context compacted between turns.",
    ),
    "retry_loop_amplification": Detector(
        _retries,
        "retryCount and equivalentRetryCount",
        "Run the same tasks with a limit on retries that change nothing.",
    ),
    "unnecessary_reasoning": Detector(
        _reasoning,
        "reasoningTokens and lowerReasoningTokens",
        "Run the same tasks at a lower reasoning effort.",
    ),
    "cache_misuse": Detector(
        _cache,
        "cacheEligibleInputTokens and cachedInputTokens",
        "Run the same tasks with caching on and the start of the prompt kept fixed.",
    ),
    "rework": Detector(
        _rework,
        "revertedOrReplacedChanges",
        "Run the same tasks with each change checked before it is applied.",
    ),
    "unpinned_model_alias": Detector(
        _alias,
        "observedModelFingerprints",
        "Run the same tasks on a dated model version in place of the alias.",
    ),
}
