"""One target's pass rate and costs, with their intervals."""

import math
from decimal import Decimal

import numpy as np

from ruhroh_assets.analysis.recommendation.document import Amount, TargetFigures
from ruhroh_assets.analysis.recommendation.runs import ByTask, Costed
from ruhroh_assets.analysis.resampling import Floats, significant, tail_factor, widened
from ruhroh_assets.analysis.tasks import effective_size
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.stats import t_quantile, wilson


def money(estimate: float) -> str:
    """Return an estimate as decimal text, without the digits that rounding leaves in doubt."""
    return money_text(Decimal(f"{estimate:.9g}"))


def _ratio(costs: Floats, per: Floats, shares: Floats, hidden: float) -> Amount:
    """Return one total over another, with the jackknife's t interval on its logarithm.

    `hidden` is a standard error of the mean cost that the tasks don't show.
    """
    top, bottom = shares * costs, shares * per
    value = float(top.sum() / bottom.sum())
    if min(np.count_nonzero(top), np.count_nonzero(bottom)) < 2:
        return {"value": money(value)}
    unseen = hidden / float(top.sum())
    top, bottom = top / top.sum(), bottom / bottom.sum()
    moves = np.log((1 - top).clip(1e-15) / (1 - bottom).clip(1e-15))
    freedom = min(len(top) - 1, 1 + 1 / float(np.square(top).sum()))
    half = t_quantile(freedom, 0.975) * math.hypot(moves.std() * math.sqrt(len(top) - 1), unseen)
    lower, upper = widened(
        (value / math.e, value * math.e), value, (half, half * tail_factor(costs, top - bottom))
    )
    return {"value": money(value), "lower": money(lower), "upper": money(upper)}


def outcome_figures(name: str, by_task: ByTask, shares: Floats) -> TargetFigures:
    """Return the figures that need no cost, as those of a target that takes no part."""
    passed = 1 - by_task.runs.failed
    rate = min(1.0, significant(float((shares * by_task.means(passed, shares)).sum())))
    clusters = by_task.places if len(shares) > 1 else np.arange(len(passed))
    size = effective_size(clusters, (shares / by_task.trials)[by_task.places], passed)
    lower, upper = map(significant, wilson(rate, size))
    return {
        "target": name,
        "takes_part": False,
        "on_frontier": False,
        "runs": len(passed),
        "tasks": len(shares),
        "pass_rate": {"value": rate, "lower": lower, "upper": upper},
    }


def cost_figures(target: Costed, shares: Floats, *, human: bool) -> TargetFigures:
    """Return a target's figures, with any run that lacks its cost taken as the dearest."""
    by_task = target.by_task
    figures = outcome_figures(target.name, by_task, shares)
    tries, passes = (by_task.sums(x) for x in (np.ones(len(by_task.runs)), 1 - by_task.runs.failed))
    least, most = by_task.sums(target.least), by_task.sums(target.most)

    def amount(per: Floats) -> tuple[Amount, str]:
        found = _ratio(most, per, shares, target.pooled_error)
        lowest = _ratio(least, per, shares, target.pooled_error) if target.missing else found
        if "lower" in found:  # the interval spans both ends
            found["lower"] = min(found["lower"], lowest.get("lower", "0"), key=Decimal)
        return found, lowest["value"]

    figures["cost_per_task"], lowest = amount(tries)
    if target.missing:
        figures["missing"] = {"runs": target.missing, "least_per_task": lowest}
    if passes.any():
        figures["cost_per_accepted_outcome"], lowest = amount(passes)
        if target.missing:
            figures["missing"]["least_per_accepted_outcome"] = lowest
    if human:
        figures["human_per_task"] = money((shares * by_task.means(target.human, shares)).sum())
    return figures
