"""The value of `recommendation`, and its document.

It has estimates, so it never enters a packet or a bundle. Money is decimal text in the answer's
currency.
"""

from functools import cached_property
from typing import Literal, NotRequired, TypedDict

from ruhroh_assets.analysis.comparisons.comparisons_v1 import View
from ruhroh_assets.core.artifact import Artifact, PathsSummary

# `from` is a keyword. `to` is None where there is no upper end.
FailureCosts = TypedDict("FailureCosts", {"from": str, "to": str | None})


class Choice(FailureCosts):
    """The target with the lowest expected cost of a task, while a failure costs so much."""

    target: str
    clear_within: NotRequired[FailureCosts]  # the part in which its lead is clear


class Unsettled(FailureCosts):
    """Where another target would be the choice, if its runs without a cost were free."""

    target: str


class Rate(TypedDict):
    """A share, with its 95% interval."""

    value: float
    lower: float
    upper: float


class Amount(TypedDict):
    """Money, with its 95% interval where there are enough tasks for one."""

    value: str
    lower: NotRequired[str]
    upper: NotRequired[str]


class Missing(TypedDict):
    """A target's runs without a cost. Its other figures take each as its dearest run."""

    runs: int
    least_per_task: str  # with those runs as free, or at their known part
    least_per_accepted_outcome: NotRequired[str]


class TargetFigures(TypedDict):
    """One target, on the shared tasks if it takes part, and otherwise on those that it ran."""

    target: str
    takes_part: bool
    on_frontier: bool  # it takes part, and no other that does is cheaper and passes as often
    runs: int
    tasks: int
    pass_rate: Rate
    cost_per_task: NotRequired[Amount]  # of one attempt, with human time if that is counted
    cost_per_accepted_outcome: NotRequired[Amount]
    human_per_task: NotRequired[str]  # the part of `cost_per_task` that is human time
    expected_cost: NotRequired[str]  # of a task, at `per_failure`
    missing: NotRequired[Missing]


LeftOutCode = Literal["not_comparable", "not_run", "few_runs", "floor", "no_cost", "other_tasks"]


class LeftOut(TypedDict):
    """A target that takes no part."""

    target: str
    code: LeftOutCode
    reason: str
    remedy: str


class Lead(TypedDict):
    """How much less a task is expected to cost than with the next best target."""

    over: str
    saving: Amount  # its interval allows for having picked the best of many
    rivals: list[str]  # those that it doesn't clearly beat, the nearest first
    alike: bool  # it has such rivals, and none can be over 5% cheaper


class Experiment(TypedDict):
    """The cheapest runs that would probably settle the choice."""

    kind: Literal["new_tasks", "more_trials", "missing_costs"]
    targets: list[str]
    count: int  # new tasks for each target, more trials of each task, or runs to repeat
    runs: int
    cost: str  # the agents' alone


class Cascade(TypedDict):
    """Try `first`, and `then` if it fails. The figures are from tasks that didn't choose them."""

    first: str
    then: str
    per_failure: str  # at which it was judged: the study's, or else the last break-even
    chosen_on: int  # tasks
    scored_on: int
    pass_rate: float
    cost_per_task: str
    over: str  # the best single target on those tasks
    saving: Amount
    assumption: str
    routing: str  # Python, for the cloud economy


Status = Literal["compared", "only_one", "none_eligible", "not_like_for_like"]


class Answer(TypedDict):
    """The recommendation on one set of like-for-like tasks."""

    benchmark: str | None  # None for all of the suite's scenarios together
    status: Status
    reason: NotRequired[str]  # why there is no comparison
    view: View | None  # None where no target has a cost
    currency: str | None
    tasks: int  # that those who take part share
    human_cost: Literal["counted", "unknown", "no_rate"]
    by_failure_cost: list[Choice]  # in rising order; empty without a recommendation
    unsettled: list[Unsettled]
    targets: list[TargetFigures]  # those that take part first, each group from the cheapest
    left_out: list[LeftOut]
    notes: list[str]
    human_doubt: NotRequired[str]  # why time that isn't counted could change the choice
    # With `costs.per_failure`:
    per_failure: NotRequired[str]
    target: NotRequired[str]
    clear: NotRequired[bool]
    lead: NotRequired[Lead]
    experiment: NotRequired[Experiment]
    cascade: NotRequired[Cascade]


class RecommendationDocument(TypedDict):
    """recommendation.json."""

    version: Literal["ruhroh_assets_recommendation_v1"]
    benchmarks: list[Answer]  # the main one first


class RecommendationSummary(PathsSummary, total=False):
    # The main `Answer` without its `targets`, and any others alike as `other_benchmarks`.
    recommendation: dict[str, object]


class Recommendation(Artifact):
    """Which target to use in a window."""

    ASSET = "recommendation"
    FILE = "recommendation.json"

    summary: RecommendationSummary

    @cached_property
    def document(self) -> RecommendationDocument | None:
        """The recommendation, or None if the window has no runs."""
        return self.json(self.FILE) if self.has(self.FILE) else None

    @property
    def main(self) -> Answer | None:
        """The answer that `run --json` gives, or None if the window has no runs."""
        return self.document["benchmarks"][0] if self.document else None
