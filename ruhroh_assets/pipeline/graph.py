"""The asset graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ruhroh_assets.core.window import Window
from ruhroh_assets.pipeline import (
    benchmark_claim,
    comparisons,
    cost_reconciliation,
    decision_context,
    decision_packet,
    intervention_ledger,
    outcome_frontier,
    public_bundle,
    technical_outcomes,
)
from ruhroh_assets.pipeline.step import Feed, Step
from ruhroh_assets.study.reading import digest_of
from ruhroh_assets.study.settings import SECTIONS
from ruhroh_assets.study.sources import Sources

# Each comes after those that it reads. The report keeps this order.
STEPS: Mapping[str, Step] = {
    module.STEP.name: module.STEP
    for module in (
        technical_outcomes,
        outcome_frontier,
        benchmark_claim,
        cost_reconciliation,
        comparisons,
        intervention_ledger,
        decision_context,
        decision_packet,
        public_bundle,
    )
}


@dataclass(frozen=True)
class _StudyPart:
    digest: str


def _study_part(sources: Sources, window: Window) -> _StudyPart:
    """Sources have their own feeds, and adding a window must not disturb the others."""
    settings = sources.study.settings
    rest = {name: value for name, value in settings if name not in (*SECTIONS, "windows")}
    return _StudyPart(digest_of(rest, window))


STUDY_FEED = Feed(
    "study_file", "study.yaml: the suite, the window and the declared decision.", _study_part
)
FEEDS: Mapping[str, Feed[Any]] = {
    feed.name: feed for step in STEPS.values() for feed in (STUDY_FEED, *step.feeds)
}


def feed_digests(step: Step, sources: Sources, window: Window) -> dict[str, str]:
    """Any step may read the study's settings, so each goes stale on them."""
    feeds: tuple[Feed[Any], ...] = (STUDY_FEED, *step.feeds)
    return {feed.name: sources.gather(feed.gather, window).digest for feed in feeds}
