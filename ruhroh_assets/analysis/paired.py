"""Two sides compared task by task. `docs/statistics.md` has the method.

    sides = task_sums(runs)                  # by target; for cost, pass one view's `run_costs`
    a, b = sides["one"], sides["other"]      # or one target's sums in two windows

    pass_rate_difference(a, b)               # b - a
    ratio(a, b, "cost")                      # b / a of cost per accepted outcome
    ratio(a, b, "cost", per="total_tokens")  # or of any two sums, such as "wall_time_ms" per "runs"

These are paired: they use the shared tasks, each weighing the same on both sides, or as the run
plan says, however often it was tried. Pass `design=design_for(a, b)` to compare sides that share
few tasks unpaired, within the scenarios that both have. `mix_note(a, b)` then says how their mix of
work differs.

Each gives a `Difference` or a `Withheld`. Both have `tasks` (the shared ones or, unpaired, those of
the smaller side), each side's own figure as `a` and `b`, and `estimate`; in a `Withheld` the last
three may be None.

    found.interval(0.95)                     # (lower, upper): finite, and never of zero width
    found.p_value                            # two-sided, against no difference
    found.p_above(1.1), found.p_below(-0.05) # one-sided: small if the truth is beyond that margin
    withheld.code, .reason, .remedy          # the texts name the sides by `TaskSums.name`

Pass `series=True` when both sides are one target at two times. A few shared tasks with many trials
(even one) are then judged run by run, which `Difference.unit` shows. A ratio that is the same on
every task is withheld as `no_variance`, with its exact `estimate`; pass rates always have an
interval, then with a `note`. Correct a family of p-values with `core.stats.holm`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.difference import Design, Difference, Withheld
from ruhroh_assets.analysis.resampling import Floats
from ruhroh_assets.analysis.standard_errors import (
    FEWEST_TASKS,
    Sample,
    Side,
    error_by_run,
    in_shared_scenarios,
    log_ratio_by_task,
    log_ratio_error,
    rate_error,
    rates_by_task,
    samples,
)
from ruhroh_assets.analysis.task_sums import SEVERAL, TaskSums, task_sums
from ruhroh_assets.analysis.tasks import FEW_TASKS
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.words import counted, listed

SAME_RUNS = "Both windows hold the same runs of this target."
NEW_TARGET = "The baseline has no runs of this target."

_ROUNDING = 1e-9  # a smaller error comes from the arithmetic, not from the runs
_BY_RUN = "Judged run by run, so it speaks of these tasks and no others."
_UNVARIED = "No variance: every task differs by the same amount, so the interval is a minimum."
_NOUNS = {"total_tokens": "token count", "wall_time_ms": "wall time"}
_NEGLIGIBLE = 1e-75  # a total below it is none, so no quotient overflows


@dataclass(frozen=True)
class _Sum:
    """One quantity of one side, for each task that is compared."""

    side: str
    quantity: str
    values: Floats
    design: Design

    @property
    def tasks(self) -> str:
        return counted(len(self.values), "shared task" if self.design == "paired" else "task")

    @property
    def noun(self) -> str:
        return _NOUNS.get(self.quantity, self.quantity.replace("_", " "))

    @property
    def is_zero(self) -> bool:
        return bool(self.values.sum() < _NEGLIGIBLE)

    def over(self, other: "_Sum") -> float | None:
        if other.is_zero:
            return None
        return 0.0 if self.is_zero else float(self.values.sum() / other.values.sum())


@dataclass(frozen=True, eq=False)
class _Paired(Side):
    """One side's shared tasks. Their weights are the same on both sides."""

    whole: TaskSums

    def rate_variances(self, prior: float) -> Floats:
        """Return what each task's trials add to the variance of the pass rate.

        `prior` passes and as many failures are spread over the tasks. Agresti and Caffo take 1.
        """
        rates = (self.means["accepted"] / self.means["runs"]).to_numpy()
        added = prior / len(rates)
        rate = (rates * self.trials + added) / (self.trials + 2 * added)
        return np.asarray(rate * (1 - rate) / (self.trials - 1) * np.square(self.weights))

    def log_ratio_variances(self, of: str, per: str) -> Floats:
        """Return what each task's trials add to the variance of the logarithm of `of / per`."""
        runs = self.whole.runs
        pull = runs[of] / self.parts(of).sum() - runs[per] / self.parts(per).sum()
        spread = pull.sort_values().groupby("task").var().loc[self.means.index]
        return np.asarray(spread * np.square(self.weights) / self.trials)


def shared_tasks(a: TaskSums, b: TaskSums) -> pd.Index:
    """Return the tasks that both sides ran."""
    return a.tasks.index.intersection(b.tasks.index)


def _shared(a: TaskSums, b: TaskSums) -> list[_Paired]:
    tasks = shared_tasks(a, b)
    rows = [side.tasks.index.get_indexer(tasks) for side in (a, b)]
    planned = [side.weights.to_numpy()[at] for side, at in zip((a, b), rows, strict=True)]
    weights = sum(each / each.sum() for each in planned) / 2 if len(tasks) else planned[0]
    return [
        _Paired(side.means.take(at), side.tasks["runs"].to_numpy()[at], np.asarray(weights), side)
        for side, at in zip((a, b), rows, strict=True)
    ]


def _repeated(sides: list[_Paired]) -> bool:
    return all(side.trials.min() > 1 for side in sides)


def _by_run(sides: list[_Paired], series: bool) -> bool:
    return series and len(sides[0].means) < FEW_TASKS and _repeated(sides)


def _unpaired_samples(a: TaskSums, b: TaskSums) -> list[Sample] | Withheld:
    apart = f"{a.name} and {b.name} share no task"
    if not (sides := samples(a, b)):
        remedy = (
            "Run both on the same tasks, named alike. If they did the same kind of work, give "
            "their sources the same `scenario` in study.yaml."
        )
        return Withheld("no_shared_tasks", f"{apart} and no scenario.", remedy, 0)
    if (tasks := min(len(side.means) for side in sides)) < FEWEST_TASKS:
        reason = f"{apart}, and one has only {counted(tasks, 'task')} in the scenarios of both."
        remedy = f"Run both on the same tasks, or each on at least {FEWEST_TASKS}."
        return Withheld("too_few_tasks", reason, remedy, tasks)
    return sides


def design_for(a: TaskSums, b: TaskSums) -> Design:
    """Return `paired` if at least half of the smaller side's tasks are shared, else `unpaired`.

    A few shared tasks are still paired where nothing else could be compared.
    """
    shared = len(shared_tasks(a, b))
    if 2 * shared >= min(len(a.tasks), len(b.tasks)):
        return "paired"
    return "paired" if shared and isinstance(_unpaired_samples(a, b), Withheld) else "unpaired"


def pass_rate_difference(
    a: TaskSums, b: TaskSums, *, series: bool = False, design: Design = "paired"
) -> Difference | Withheld:
    """Return `b - a` of the tasks' mean pass rate."""
    if lacking := _lost_weights(a, b):
        return lacking
    if design == "unpaired":
        return _unpaired_pass_rate(a, b)
    sides = _shared(a, b)
    if not (tasks := len(sides[0].means)):
        return _no_shared_tasks(a, b)
    first, second = (side.pass_rate for side in sides)
    trials = [side.trials for side in sides]
    if _by_run(sides, series):
        error = error_by_run([side.rate_variances(prior=1) for side in sides], trials)
        return Difference("difference", tasks, first, second, *error, "run", _BY_RUN)
    if tasks == 1:
        return replace(_one_task(a, b, series), a=first, b=second, estimate=second - first)
    differences = sides[1].rates - sides[0].rates
    error = rates_by_task(differences, sides[0].weights, min(float(n.mean()) for n in trials))
    note = _UNVARIED if np.ptp(differences) < _ROUNDING else None
    return Difference("difference", tasks, first, second, *error, "task", note)


def _unpaired_pass_rate(a: TaskSums, b: TaskSums) -> Difference | Withheld:
    if isinstance(sides := _unpaired_samples(a, b), Withheld):
        return sides
    first, second = (side.pass_rate for side in sides)
    tasks, error = min(len(side.means) for side in sides), rate_error(sides)
    return Difference("difference", tasks, first, second, *error, design="unpaired")


def ratio(
    a: TaskSums,
    b: TaskSums,
    of: str,
    per: str = "accepted",
    *,
    series: bool = False,
    design: Design = "paired",
) -> Difference | Withheld:
    """Return `b / a`, where each side is its tasks' mean of `of` over their mean of `per`."""
    if lacking := _lost_weights(a, b):
        return lacking
    paired = _shared(a, b) if design == "paired" else []
    if paired and paired[0].means.empty:
        return _no_shared_tasks(a, b)
    if isinstance(unpaired := [] if paired else _unpaired_samples(a, b), Withheld):
        return unpaired
    sides: list[Side] = [*paired, *unpaired]
    tasks = min(len(side.means) for side in sides)
    sums = [
        _Sum(whole.name, name, side.parts(name), design)
        for whole, side in zip((a, b), sides, strict=True)
        for name in (of, per)
    ]
    if lacking := _incomplete(sums) or _mixed_currencies(a, b, sums):
        return lacking
    first, second = (top.over(bottom) for top, bottom in (sums[:2], sums[2:]))
    if not (first and second):
        return replace(_nothing_to_divide(sums), a=first, b=second)

    if by_run := bool(paired) and _by_run(paired, series):
        variances = [side.log_ratio_variances(of, per) for side in paired]
        error = error_by_run(variances, [side.trials for side in paired])
    elif lacking := _one_task(a, b, series) if tasks == 1 else _lopsided(sums):
        return replace(lacking, a=first, b=second, estimate=second / first)
    elif paired:
        error = log_ratio_by_task(*(item.values for item in sums))
    else:
        error = log_ratio_error(unpaired, of, per)
    if error[0] < _ROUNDING:
        return replace(_no_variance(tasks), a=first, b=second, estimate=second / first)
    found = Difference("ratio", tasks, first, second, *error, design=design)
    return replace(found, unit="run", note=_BY_RUN) if by_run else found


def compared_tasks(a: TaskSums, b: TaskSums, design: Design) -> list[pd.DataFrame]:
    """Return each side's sums for the tasks that a comparison of this design uses."""
    if design == "paired":
        return [side.tasks.loc[shared_tasks(a, b)] for side in (a, b)]
    first, second = in_shared_scenarios(a, b)
    return [a.tasks[first], b.tasks[second]]


def trial_variance(a: TaskSums, b: TaskSums, of: str | None = None) -> float | None:
    """Return the part of a paired error's square that more trials of the same tasks would shrink.

    It is that of `of` per accepted outcome, or else of the pass rate. None unless every shared
    task was tried twice.
    """
    sides = _shared(a, b)
    if not _repeated(sides):
        return None
    if of is None:
        return float(sum(side.rate_variances(prior=0).sum() for side in sides))
    return float(sum(side.log_ratio_variances(of, "accepted").sum() for side in sides))


def _apart(before: pa.Table, after: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Return both sides without the runs that they share, since windows may overlap."""
    later = after.filter(~pc.field("run_id").isin(before["run_id"].unique()))
    if len(later):
        return before, later
    return before.filter(~pc.field("run_id").isin(after["run_id"].unique())), after


def with_task_keys(*sides: pa.Table) -> list[pa.Table]:
    """Return the runs with the scenario added to each task name that several scenarios use.

    A scenario may be just a source's name, so other tasks pair across scenarios.
    """
    groups = (runs.group_by(["target", "task"]) for runs in sides)
    counts = [group.aggregate([("scenario", "count_distinct")]) for group in groups]
    reused = pa.concat_tables(counts).filter(pc.field("scenario_count_distinct") > 1)["task"]

    def keys(runs: pa.Table) -> pa.ChunkedArray:
        in_full = pc.binary_join_element_wise(runs["scenario"], runs["task"], "/")
        return pc.if_else(pc.is_in(runs["task"], reused.unique()), in_full, runs["task"])

    return [with_column(runs, "task", keys(runs)) for runs in sides]


def paired_runs(before: pa.Table, after: pa.Table) -> list[pa.Table]:
    """Return the runs to compare. The first side is empty if both windows have the same runs."""
    return with_task_keys(*_apart(before, after))


def side(runs: pa.Table, name: str, quantities: Sequence[str]) -> TaskSums:
    """Return one target's sums, named after their window for messages."""
    [sums] = task_sums(runs, quantities).values()
    return replace(sums, name=name)


def sign_pairs(a: TaskSums, b: TaskSums, design: Design = "paired") -> int:
    """Return the number of tasks compared or, where a few are judged run by run, pairs of runs."""
    first, second = (tasks["runs"].to_numpy() for tasks in compared_tasks(a, b, design))
    if design == "unpaired":
        return min(len(first), len(second))
    trials = np.minimum(first, second)
    return int(trials.sum()) if len(trials) < FEW_TASKS and (trials > 1).all() else len(trials)


# Why a comparison is withheld.


def _no_shared_tasks(a: TaskSums, b: TaskSums) -> Withheld:
    reason = f"{a.name} and {b.name} share no task."
    return Withheld("no_shared_tasks", reason, "Run both on the same tasks, named alike.", 0)


def _lost_weights(a: TaskSums, b: TaskSums) -> Withheld | None:
    """Return a reason if a planned run has lost its weight."""
    if not (names := [side.name for side in (a, b) if side.weights.hasnans]):
        return None
    reason = f"A planned run of {listed(names)} has lost its weight."
    return Withheld("lost_weights", reason, "Give each result the weight that its plan has.", 0)


def _one_task(a: TaskSums, b: TaskSums, series: bool) -> Withheld:
    why = "and one side ran it once" if series else "which says nothing of how tasks vary"
    remedy = "Run both on more of the same tasks" + (", or repeat this one." if series else ".")
    return Withheld("one_task", f"{a.name} and {b.name} share only one task, {why}.", remedy, 1)


def _incomplete(sums: Sequence[_Sum]) -> Withheld | None:
    """Return a reason if a task lacks a complete figure."""
    gaps = [(item, count) for item in sums if (count := int(np.isnan(item.values).sum()))]
    if not gaps:
        return None
    reason = " ".join(
        f"{item.side} lacks a complete {item.noun} on {count:,} of {item.tasks}."
        for item, count in gaps
    )
    remedy = f"Record the {gaps[0][0].noun} of every run, failed ones too."
    return Withheld("incomplete_coverage", reason, remedy, len(sums[0].values))


def _mixed_currencies(a: TaskSums, b: TaskSums, sums: Sequence[_Sum]) -> Withheld | None:
    """Return a reason if costs are compared, and are not all in one currency."""
    codes = a.currencies | b.currencies
    several = SEVERAL in codes
    if all(item.quantity != "cost" for item in sums) or not (several or len(codes) > 1):
        return None
    named = "several currencies" if several else listed(sorted(codes))
    reason = f"The costs of {a.name} and {b.name} are in {named}, which are never converted."
    remedy = "State every cost in one currency, or compare tokens."
    return Withheld("mixed_currencies", reason, remedy, len(sums[0].values))


def _nothing_to_divide(sums: Sequence[_Sum]) -> Withheld:
    """Return why there is no ratio, where one of the sums is zero."""
    tasks, empty = len(sums[0].values), [item for item in sums if item.is_zero]
    shared = empty[0].tasks
    if sides := [item.side for item in empty if item.quantity == "accepted"]:
        reason = f"No run of {' or '.join(sides)} was accepted on the {shared}."
        remedy = "Compare the pass rates, or add tasks that both can solve."
        return Withheld("no_accepted_outcome", reason, remedy, tasks)
    reason = f"The {empty[0].noun} of {empty[0].side} is zero on the {shared}, so it has no ratio."
    return Withheld("zero_total", reason, "Compare the totals, or another measure.", tasks)


def _lopsided(sums: Sequence[_Sum]) -> Withheld | None:
    """Return a reason if leaving one task out would leave nothing of a sum."""
    for item in sums:
        if item.values.max() >= item.values.sum():
            what = "accepted outcomes" if item.quantity == "accepted" else item.noun
            reason = f"One task has all the {what} of {item.side}."
            remedy = "Run both on more of the same tasks."
            return Withheld("rests_on_one_task", reason, remedy, len(item.values))
    return None


def _no_variance(tasks: int) -> Withheld:
    reason = "The ratio is the same on every shared task, so there is no variance to judge it by."
    remedy = "Check that each run's figure was measured, and not copied or fixed."
    return Withheld("no_variance", reason, remedy, tasks)
