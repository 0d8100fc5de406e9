"""Chooses the tier and the model, before anything is generated."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ruhroh_assets.economy.profiles import Profile, ranked, unfit
from ruhroh_assets.economy.work import Rule


@dataclass(frozen=True, kw_only=True)
class Situation:
    failures: int = 0  # of the local model, in this task
    confidence: float | None = None
    asked: bool = False  # by the user, in their own words
    strong_local: bool = False  # the local model's profile has this task type as a strength


def cloud_trigger(rule: Rule, now: Situation) -> str | None:
    """Why the next attempt belongs in the cloud. `None` keeps it local."""
    if now.asked:
        return "user request"
    if rule.after_failures and now.failures >= rule.after_failures:
        return f"{now.failures} failed verifications"
    unsure = now.confidence is not None and now.confidence < (rule.below_confidence or 0)
    if unsure:
        return "low planner confidence"
    return "high stakes" if rule.high_stakes and not now.strong_local else None


@dataclass(frozen=True)
class Selection:
    profiles: list[Profile]  # the first is the choice, and the rest stand by for an outage
    passed_over: list[str]  # a sentence for each of the others


def select(
    profiles: Iterable[Profile],
    rule: Rule,
    tokens: tuple[int, int],  # in, and the most out
    floor: float,
    is_open: Callable[[Profile], bool],  # its provider's breaker
) -> Selection:
    selection = Selection([], [])
    floor = floor if rule.budget_class == "must-be-right" else 0
    for profile in ranked(profiles, rule.task_type, *tokens):
        reason = unfit(profile, rule.task_type, sum(tokens), floor)
        if not reason and is_open(profile):
            reason = "keeps failing, so its breaker is open"
        if reason:
            selection.passed_over.append(f"{profile.provider}/{profile.model} {reason}.")
        else:
            selection.profiles.append(profile)
    return selection
