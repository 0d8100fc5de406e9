"""What `run --json` says of each window, and which failed checks make `run` exit 3."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NotRequired, TypedDict, cast

from ruhroh_assets.billing.cost_reconciliation import BilledSummary
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.review.open_items import NextStep, next_steps_for
from ruhroh_assets.store.listing import CheckJson
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.disk import EXPORT
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.reviews import StandingEntry
from ruhroh_assets.technical.totals import RunSums

REPORT = "report.html"


class TargetJson(RunSums):
    billed: NotRequired[BilledSummary]


class WindowJson(TypedDict):
    """A window's own keys. Each asset's summary, which has a type beside the asset, adds more."""

    checks: list[CheckJson]
    targets: dict[str, TargetJson]
    reviews: NotRequired[list[StandingEntry]]
    artifacts: dict[str, str]  # each one's path in the study
    checklist: NotRequired[Sequence[Mapping[str, object]]]  # `run` adds it


def fatal_verdicts(state: WindowState, fail_on: Collection[str]) -> list[Verdict]:
    """Return every failed error, and the failed warnings in `fail_on` that no review accepts."""
    failed = [verdict for _, verdict in state.verdicts if not verdict.passed]
    errors = [verdict for verdict in failed if verdict.is_error]
    warnings = [verdict for verdict in failed if not verdict.is_error and verdict.name in fail_on]
    return errors + [verdict for verdict in warnings if not state.reviews.acceptance(verdict)]


def fatal_checks(state: WindowState, fail_on: Collection[str]) -> list[str]:
    """Return the names of the fatal verdicts, each once."""
    return list(dict.fromkeys(verdict.name for verdict in fatal_verdicts(state, fail_on)))


def fatal_by_window(
    states: Iterable[WindowState], fail_on: Collection[str]
) -> dict[str, list[str]]:
    """Return the fatal checks of each window that has any."""
    return {state.window.id: names for state in states if (names := fatal_checks(state, fail_on))}


def next_steps(state: WindowState, verdict: Verdict) -> list[NextStep]:
    """Return what a person can do about a failed check."""
    runs = state.get(TechnicalOutcomes)
    return next_steps_for(verdict, runs.summary if runs else {}, state.reviews)


def _check(state: WindowState, asset: str, verdict: Verdict) -> CheckJson:
    check = CheckJson(
        asset=asset, name=verdict.name, passed=verdict.passed, message=verdict.message
    )
    if review := state.reviews.acceptance(verdict):
        check["accepted_by"] = review.id
    if commands := [step.command(state.window.id) for step in next_steps(state, verdict)]:
        check["commands"] = commands
    return check


def _merged(first: Mapping[str, object], second: Mapping[str, object]) -> dict[str, object]:
    merged = dict(first)
    for key, value in second.items():
        if isinstance(earlier := merged.get(key), dict) and isinstance(value, dict):
            value = _merged(earlier, value)
        merged[key] = value
    return merged


def window_json(state: WindowState) -> WindowJson:
    """Return the checks and reviews, with every current asset's summary merged in."""
    checks = [_check(state, asset, verdict) for asset, verdict in state.verdicts]
    summary: dict[str, object] = {"checks": checks, "targets": {}}
    if standings := state.standings:
        summary["reviews"] = [standing.wire() for standing in standings]
    for artifact in state.current.values():
        summary = _merged(summary, artifact.summary)
    paths = cast(dict[str, str], summary.pop("artifacts", {})) | {"report": REPORT}
    folder = f"{EXPORT}/{state.window.id}"
    summary["artifacts"] = {name: f"{folder}/{path}" for name, path in paths.items()}
    return cast(WindowJson, summary)
