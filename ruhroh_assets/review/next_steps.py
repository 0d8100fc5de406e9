"""What a person can do about a failed check, as commands to paste."""

import shlex
from dataclasses import dataclass

from ruhroh_assets.billing.agreement import BY_REVIEW
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.outcomes import OutcomesSummary
from ruhroh_assets.technical.reviews import Action, WindowReviews, signed

# What is kept or shared can't know where the study will lie, so its commands start in it.
HERE = "."
_MOVED_BY_LOST_RUNS = ("coverage", "regression", "drift")
_MOST_ALIKE = 3


def command_line(name: str, study: str, window_id: str, *options: str) -> str:
    """Return a command on one window, quoted for a shell."""
    folder = f"./{study}" if study.startswith("-") else study
    return shlex.join(["ruhroh-assets", name, folder, "--window", window_id, *options])


@dataclass(frozen=True)
class NextStep:
    """A review that would settle a failed check, or else another run."""

    purpose: str
    action: Action | None = None  # None where no review can help
    subject: str = ""
    reason: str = ""  # true as it stands, though the reviewer's own words are better

    def command(self, window_id: str, study: str = HERE) -> str:
        """Return the command to paste."""
        if not self.action:
            return command_line("run", study, window_id)
        options = f"--{self.action}", self.subject, "--reason", self.reason
        return command_line("review", study, window_id, *options)


def _for_identity(runs: OutcomesSummary) -> list[NextStep]:
    mixed, steps = "Its runs are of several systems", []
    for name in runs.get("mixed_targets", [])[:_MOST_ALIKE]:
        steps.append(NextStep(f"Split {name} into a target for each system", "split", name, mixed))
        steps.append(NextStep(f"Withdraw {name}", "withdraw", name, mixed))
    return steps + [
        NextStep(f"Withdraw {name}", "withdraw", name, "Its runs name no benchmark target")
        for name in runs.get("undeclared_targets", [])[:_MOST_ALIKE]
    ]


def _whose(runs: OutcomesSummary, error: str) -> str:
    """Name the targets with an error, so that a person sees which figure it bears on."""
    targets = runs.get("targets_by_error", {}).get(error)
    return f" (of {listed(targets, _MOST_ALIKE)})" if targets else ""


def next_steps_for(
    verdict: Verdict, runs: OutcomesSummary, reviews: WindowReviews
) -> list[NextStep]:
    """Return what a person can do about a check. `runs` is `technical_outcomes`' summary."""
    if verdict.passed or reviews.acceptance(verdict):
        return []
    if verdict.is_error:
        steps = _for_identity(runs) if verdict.name == "target_identity" else []
        return steps or [
            NextStep("No review can settle this check. Once it is put right, run again")
        ]
    lost = runs.get("likely_infrastructure", {}) if verdict.name in _MOVED_BY_LOST_RUNS else {}
    steps = [
        NextStep(
            f"Exclude {counted(count, 'run')} with {name}{_whose(runs, name)}, "
            "likely lost to the infrastructure",
            "exclude-error",
            name,
            f"Infrastructure failure: {name}",
        )
        for name, count in list(lost.items())[: 2 * _MOST_ALIKE]
    ]
    accept = "Accept the warning, which restores no figure"
    if BY_REVIEW in " ".join(verdict.remedies):
        accept = "If the bill is right as it is, accept it, which releases its figures"
    if earlier := reviews.acceptances(verdict.name):
        accept = f"Review {earlier[-1].id} has lapsed, as the evidence has changed. Accept it anew"
    return [*steps, NextStep(accept, "accept", verdict.name, "Seen and accepted")]


def accepted_note(verdict: Verdict, reviews: WindowReviews) -> str | None:
    """Return which review accepts a warning, and to what effect, or None."""
    if review := reviews.acceptance(verdict):
        effect = "That restores no figure."
        if BY_REVIEW in " ".join(verdict.remedies):
            effect = "The bill is taken as it is."
        return f"Accepted in review {review.id} ({signed(review)}). {effect}"
    return None
