"""What the warehouse and the overview know of a window.

The export keeps it, so the two go stale as one. Money is decimal text.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from ruhroh_assets.analysis.comparisons.comparisons_v1 import View
from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.study.disk import EXPORT, read_if_there

LISTING = ".warehouse.json"
VERSION = "ruhroh_assets_warehouse_v2"

ChecklistResult = Literal["passed", "failed", "not_applicable", "not_assessed"]


class CheckJson(TypedDict):
    """A check's result, as `run --json` also gives it."""

    asset: str
    name: str
    passed: bool
    message: str
    accepted_by: NotRequired[int]  # the review's id
    commands: NotRequired[list[str]]


class ChecklistEntry(TypedDict):
    """A line of the review checklist with its answer, as `run --json` gives it."""

    name: str
    line: str
    result: ChecklistResult
    reason: str
    remedy: NotRequired[str]


class ListedFile(TypedDict):
    asset: str
    path: str
    sha256: str


class ListedCost(TypedDict, total=False):
    """A target's cost in one view and currency."""

    total: str | None
    coverage: Coverage
    per_accepted: str | None
    withheld: str | None  # why there is no cost per accepted outcome


class ListedFullCost(TypedDict):
    """Full cost per accepted outcome, with its parts and its 95% interval."""

    view: View
    basis: str | None
    per_accepted: str | None
    agent: str | None
    human: str | None
    lower: str | None
    upper: str | None
    withheld: str | None


class ListedRange(TypedDict):
    """The range of a cost per accepted outcome where a few runs lack theirs."""

    view: View
    missing: int
    lower: str | None
    upper: str | None


class ListedTarget(TypedDict):
    """A target in one currency, or in none if it has no cost."""

    target: str
    runs: int
    accepted: int
    excluded: int
    tokens: int | None
    token_coverage: Coverage
    tokens_per_accepted: float | None
    currency: str | None
    views: dict[View, ListedCost]
    cost_view: View | None  # the strongest that has a cost per accepted outcome
    paid: ListedCost  # billed, after credits and tax
    full_cost: ListedFullCost | None
    cost_range: ListedRange | None


class ListedHash(TypedDict):
    """The hash by which a log of human work names a target."""

    target_hash: str
    target: str


class ListedChoice(TypedDict):
    """The target to use on a benchmark, while a failure costs so much."""

    benchmark: str | None
    is_main: bool
    target: str
    failure_cost_from: str
    failure_cost_to: str | None
    cost_view: View | None
    currency: str | None
    chosen: bool | None  # at the study's cost of a failure; None without one
    clear: bool | None  # of the chosen target's lead
    status: NotRequired[str]  # `only_one` where it has no rival
    ever_clear: NotRequired[bool]  # in some part of this range


class ListedDecision(TypedDict):
    target: str
    fired: list[str]  # the actions of the stop rules that fired
    signed: str | None  # the action of the latest signature
    signature_holds: bool


class ListedChanges(TypedDict):
    """The cost of an accepted change, in a window that has agent logs."""

    view: View
    per_accepted: dict[str, str]  # by currency; empty unless it is complete


class Listing(TypedDict):
    """What the warehouse, the overview and the start page know of a window."""

    version: str
    window_id: str
    starts_at: str | None
    ends_at: str | None
    baseline: str | None
    held_by: list[str]  # the checks that failed with an error
    not_computed: list[str]
    artifacts: list[ListedFile]
    checks: list[CheckJson]
    checklist: list[ChecklistEntry]  # so that `run` needn't audit every window again
    targets: list[ListedTarget]
    target_hashes: list[ListedHash]
    recommendations: list[ListedChoice]
    publishable: bool | None  # None without a claim
    decision: ListedDecision | None
    changes: NotRequired[ListedChanges]


def listing_files(study_folder: Path, window_ids: Iterable[str]) -> Iterator[bytes]:
    """Yield the listing of each of these windows that this version has exported."""
    for window_id in window_ids:
        # An export that is being replaced is absent for a moment. Its run rebuilds after this one.
        content = read_if_there(study_folder / EXPORT / window_id / LISTING)
        if content and VERSION.encode() in content:
            yield content


def exported_listings(study_folder: Path, window_ids: Iterable[str] | None = None) -> list[Listing]:
    """Return the listings of these windows, or of every export, in the order of their starts."""
    if window_ids is None:
        window_ids = (path.parent.name for path in (study_folder / EXPORT).glob(f"[!.]*/{LISTING}"))
    listings: list[Listing] = list(map(json.loads, listing_files(study_folder, window_ids)))
    return sorted(listings, key=lambda listing: (listing["starts_at"] or "", listing["window_id"]))
