"""The two comparisons, and what the evidence must be to carry them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ruhroh_assets.analysis.paired import errors
from ruhroh_assets.analysis.paired.results import Difference, Withheld
from ruhroh_assets.analysis.paired.sums import TaskSums


def _shared(a: TaskSums, b: TaskSums) -> tuple[pd.DataFrame, pd.DataFrame]:
    return a.tasks.align(b.tasks, join="inner", axis=0)


def pass_rate_difference(
    a: TaskSums, b: TaskSums, *, series: bool = False
) -> Difference | Withheld:
    x, y = _shared(a, b)
    if len(x) < 2:
        return Withheld("one_task" if len(x) else "no_shared_tasks", "Too few.", "Add.", len(x))
    p, q = ((s["accepted"] / s["runs"]).to_numpy() for s in (x, y))
    error = errors.of_rate_difference(q - p, 1 / min(x["runs"].mean(), y["runs"].mean()))
    return Difference("difference", len(x), float(p.mean()), float(q.mean()), *error)


def ratio(
    a: TaskSums, b: TaskSums, of: str, per: str = "accepted", *, series: bool = False
) -> Difference | Withheld:
    x, y = _shared(a, b)
    lacking = Withheld("one_task" if len(x) else "no_shared_tasks", "Too few.", "Add.", len(x))
    if len(x) < 2:
        return lacking
    sums = [s[c].to_numpy() for s in (x, y) for c in (of, per)]
    if any(np.isnan(s).any() for s in sums):
        return replace(lacking, code="incomplete_coverage")
    if any(np.count_nonzero(s) < 2 for s in sums):
        return replace(lacking, code="no_accepted_outcome")
    first, second = float(sums[0].sum() / sums[1].sum()), float(sums[2].sum() / sums[3].sum())
    error = errors.of_log_ratio(*sums)
    if error[0] < 1e-12:
        return replace(lacking, code="no_variance", a=first, b=second, estimate=second / first)
    return Difference("ratio", len(x), first, second, *error)
