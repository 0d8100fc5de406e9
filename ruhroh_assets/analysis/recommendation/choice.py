"""The best target for each cost of a failure, or two in turn, and whether its lead is clear.

A target's expected cost of a task is a straight line in the cost of a failure. Where some of its
runs lack a cost, it leads at its dearest and follows at its cheapest, so that they decide nothing.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ruhroh_assets.analysis.comparisons.comparisons_v1 import ALPHA
from ruhroh_assets.analysis.planning import OpenPair
from ruhroh_assets.analysis.recommendation.document import (
    Amount,
    Cascade,
    Choice,
    Experiment,
    FailureCosts,
    Lead,
    Unsettled,
)
from ruhroh_assets.analysis.recommendation.figures import PairedTargets, money
from ruhroh_assets.analysis.resampling import (
    Flags,
    Floats,
    Indices,
    shuffled,
    significant,
    tail_factor,
)
from ruhroh_assets.core.stats import t_quantile

ALIKE = 0.05  # of the leader's expected cost
# The chance of a false lead. The promise is 5%, and on skewed costs a t test errs a little more.
_ALPHA = 0.04
_REACH = 4  # standard errors; with fewer, heavy tails give a dearer leader more than that chance
_NO_ERROR = 1e-150  # stands in for an error of zero, as between two free targets
_STEPS = 400  # at which a range of failure costs is searched for a clear lead
_CASCADE_TASKS = 20  # the fewest, for its two halves together
_CASCADE_LEVEL = ALPHA / 2  # one-sided, for the one pair that was fixed beforehand
_CASCADE_ASSUMPTION = (
    "It assumes that you detect every failure at no cost, that the second target starts afresh, "
    "and that only a task which both fail costs you a failure."
)


def _means(values: Floats, shares: Floats) -> Floats:
    """Return each row's weighted mean, rounded so that of two equal rows neither wins."""
    return np.array([significant(mean) for mean in (values * shares).sum(axis=1)])


def _cheapest(costs: Floats, failures: Floats, per_failure: float) -> int:
    """Return the row with the lowest expected cost. A tie goes to the one that fails less."""
    expected = np.array([significant(cost) for cost in costs + per_failure * failures])
    return int(np.lexsort((failures, expected))[0])


class _Range(NamedTuple):
    row: int
    start: float
    end: float


def _envelope(costs: Floats, failures: Floats) -> Iterator[_Range]:
    """Yield the rows that are cheapest in turn, as a failure costs more."""
    row, start = _cheapest(costs, failures, 0), 0.0
    while len(safer := np.flatnonzero(failures < failures[row])):
        crossings = (costs[safer] - costs[row]) / (failures[row] - failures[safer])
        end = float(money(crossings.min()))
        if end > start:
            yield _Range(row, start, end)
        row, start = int(safer[crossings.argmin()]), max(start, end)
    yield _Range(row, start, math.inf)


def _failure_costs(start: float, end: float) -> FailureCosts:
    return {"from": money(start), "to": money(end) if end < math.inf else None}


def _unseen(costs: Floats, shares: Floats) -> float:
    """Return the relative error of a mean cost that comes from dear tasks which the sample lacks.

    Such tasks would widen the gap between a dearer target and a cheaper one, so without them the
    dearer looks better than it is.
    """
    if not (total := float((shares * costs).sum())):
        return 0.0
    residuals = shares * (costs / total - 1)
    seen = math.sqrt(float(np.square(residuals).sum()))
    # How far up a mean's interval reaches when it is taken on the logarithm, as costs' are.
    upwards = math.expm1(_REACH * seen * tail_factor(costs, residuals)) / _REACH
    return math.sqrt(max(0.0, upwards**2 - seen**2))


class _Savings:
    """What one way to do the tasks saves over each of its rivals, at any cost of a failure.

    Each is a paired t test by task, with the jackknife's error.
    """

    def __init__(
        self,
        ours: tuple[Floats, Floats],
        rivals: tuple[Floats, Floats],
        shares: Floats,
        trials: Floats,
        hidden: Floats,
    ) -> None:
        """Take each side's costs and failures, by task.

        For each pair, `trials` are those of a task, and `hidden` is a variance that no task shows.
        """
        differences = [theirs - mine for mine, theirs in zip(ours, rivals, strict=True)]
        self._cost, self._failures = (_means(each, shares)[:, None] for each in differences)
        self._tasks = round(1 / float(np.square(shares).sum()), 9)
        pull = shares / (1 - shares).clip(1e-15) * math.sqrt(1 - 1 / len(shares))
        moves = [
            (each - mean) * pull
            for each, mean in zip(differences, (self._cost, self._failures), strict=True)
        ]
        self._moves = self._squares(*(each - each.mean(axis=1)[:, None] for each in moves))
        self._moves[0] += hidden[:, None]
        sizes = [(mine + theirs) * shares for mine, theirs in zip(ours, rivals, strict=True)]
        self._sizes, self._totals = self._squares(*sizes), [x.sum(axis=1)[:, None] for x in sizes]
        # Sides that never differ show nothing of how far a task might, so it may be a whole task.
        self._one_run = np.where(differences[1].any(axis=1), 1 / trials, 1)[:, None]

    @staticmethod
    def _squares(costs: Floats, failures: Floats) -> list[Floats]:
        """Return the sum of `(costs + f * failures) ** 2` in each row, as coefficients of f."""
        return [x.sum(axis=1)[:, None] for x in (costs**2, 2 * costs * failures, failures**2)]

    def at(self, per_failure: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the saving, its error and its freedom, by rival and by cost of a failure."""
        f = per_failure
        saving = self._cost + f * self._failures
        variance, size = ((a + b * f + c * f**2).clip(0) for a, b, c in (self._moves, self._sizes))
        # Few tasks often agree by chance, so it is at least what one run or typical task would do.
        least = np.maximum(f * self._one_run, 2 * np.abs(saving)) / self._tasks
        error = np.maximum(np.sqrt(variance), least).clip(_NO_ERROR)
        # Where a few tasks make up most of the cost, the freedom is that of so few.
        weighty = (self._totals[0] + f * self._totals[1]) ** 2 / size.clip(1e-300)
        return saving, error, np.minimum(self._tasks - 1, weighty + 1).clip(1)

    def p_values(self, per_failure: Floats) -> Floats:
        """Return one-sided p-values, which are small where the saving is real."""
        from scipy.special import stdtr

        saving, error, freedom = self.at(per_failure)
        return np.asarray(stdtr(freedom, -saving / error))

    def pair(self, rival: int, per_failure: float, level: float, margin: float = 0) -> OpenPair:
        """Return the saving over one rival, which is clear at the one-sided `level`."""
        saving, error, freedom = (float(x[rival, 0]) for x in self.at(np.array([per_failure])))
        return OpenPair(saving, error, freedom, margin, 2 * level)


def _amount_of(pair: OpenPair) -> Amount:
    """Return a saving, with an interval that is above zero exactly where it is clear."""
    half = t_quantile(pair.freedom, 1 - pair.alpha / 2) * (pair.error - _NO_ERROR)
    lower, upper = money(pair.estimate - half), money(pair.estimate + half)
    return {"value": money(pair.estimate), "lower": lower, "upper": upper}


class Leader:
    """One target against all of the others."""

    def __init__(self, paired: PairedTargets, row: int) -> None:
        self._paired, self._row = paired, row
        self._rivals = np.delete(np.arange(len(paired.names)), row)
        # Any of the targets might have come first by luck, so they share that chance.
        self._level = _ALPHA / len(paired.names)
        self._savings = self._against(paired.most[row], paired.least)

    def _against(self, costs: Floats, rival_costs: Floats) -> _Savings:
        paired, rivals = self._paired, self._rivals
        trials = np.minimum(paired.trials[self._row], paired.trials[rivals])
        theirs = rival_costs[rivals], paired.failed[rivals]
        dearer = _means(costs - rival_costs[rivals], paired.shares).clip(0)
        hidden = paired.pooled[self._row] + paired.pooled[rivals]
        hidden = hidden + (dearer * _unseen(costs, paired.shares)) ** 2
        return _Savings((costs, paired.failed[self._row]), theirs, paired.shares, trials, hidden)

    def is_clear(self, per_failure: Floats) -> Flags:
        """Return where it clearly beats every rival, even if all uncounted time was its own."""
        paired, savings = self._paired, self._savings
        if (at_stake := paired.at_stake[self._row]) == math.inf:
            return np.zeros(len(per_failure), np.bool_)
        clear = savings.p_values(per_failure).max(axis=0) < self._level
        if at_stake:
            savings = self._against(paired.most[self._row] + at_stake, paired.least)
            clear &= savings.p_values(per_failure).max(axis=0) < self._level
        return np.asarray(clear)

    def clear_within(self, start: float, end: float) -> FailureCosts | None:
        """Return the longest stretch of these failure costs in which its lead is clear."""
        scale = float(self._paired.most.mean()) or 1.0
        reach = end - start if end < math.inf else 1e6 * max(start, scale)
        steps = np.geomspace(min(scale, reach) / 1e3, reach, _STEPS)
        steps = np.concatenate([steps, np.linspace(0, reach, _STEPS)])
        costs = np.unique([float(f"{cost:.3g}") for cost in start + steps])
        costs = costs[(start <= costs) & (costs <= end)]
        clear = self.is_clear(costs)
        edges = np.flatnonzero(np.diff(clear, prepend=False, append=False)).reshape(-1, 2)
        if not len(edges):
            return None
        first, after = edges[np.diff(edges).argmax()]
        return _failure_costs(costs[first], end if after == len(costs) else costs[after - 1])

    def _open(self, savings: _Savings, per_failure: float) -> dict[int, OpenPair]:
        """Return the rivals that it doesn't clearly beat, by row, the nearest first."""
        paired, at = self._paired, np.array([per_failure])
        expected = paired.most[self._row] + per_failure * paired.failed[self._row]
        margin = ALIKE * float((paired.shares * expected).sum())
        pairs = {
            int(self._rivals[place]): savings.pair(int(place), per_failure, self._level, margin)
            for place in np.flatnonzero(savings.p_values(at)[:, 0] >= self._level)
        }
        return dict(sorted(pairs.items(), key=lambda item: significant(item[1].estimate)))

    def lead(self, per_failure: float) -> Lead:
        """Return its lead. That is clear if no rivals are left."""
        names, unbeaten = self._paired.names, self._open(self._savings, per_failure)
        nearest = int(self._savings.at(np.array([per_failure]))[0].argmin())
        saving = _amount_of(self._savings.pair(nearest, per_failure, self._level))
        several = len(self._paired.shares) > 1
        return {
            "over": names[self._rivals[nearest]],
            "saving": saving if several else {"value": saving["value"]},
            "rivals": [names[row] for row in unbeaten],
            "alike": several and bool(unbeaten) and all(map(_is_alike, unbeaten.values())),
        }

    def experiment(self, per_failure: float) -> Experiment | None:
        """Return the cheapest runs that have an 80% chance to settle each open pair, if any do."""
        paired, unbeaten = self._paired, self._open(self._savings, per_failure)
        if len(paired.shares) < 2 or all(map(_is_alike, unbeaten.values())):
            return None
        rows = [self._row, *unbeaten]
        gaps = {row: paired.targets[row].missing for row in rows if paired.targets[row].missing}
        if gaps:
            # Runs of other tasks leave the gaps as they are, so first see whether those decide it.
            kindest = self._open(self._against(paired.least[self._row], paired.most), per_failure)
            if not kindest or any(pair.estimate < 0 for pair in unbeaten.values()):
                return self._planned("missing_costs", sum(gaps.values()), gaps)
        pairs = {row: pair for row, pair in unbeaten.items() if not _is_alike(pair)}
        rows, tasks, plans = [self._row, *pairs], len(paired.shares), []
        if count := _enough([pair.more_tasks(tasks) for pair in pairs.values()]):
            runs = {row: math.ceil(count * paired.trials[row]) for row in rows}
            plans.append(self._planned("new_tasks", count, runs))
        if count := _enough([self._more_trials(*item, per_failure) for item in pairs.items()]):
            plans.append(self._planned("more_trials", count, dict.fromkeys(rows, count * tasks)))
        return min(plans, key=lambda plan: (float(plan["cost"]), plan["runs"]), default=None)

    def _more_trials(self, rival: int, pair: OpenPair, per_failure: float) -> int | None:
        paired, variance = self._paired, 0.0
        for target in (paired.targets[self._row], paired.targets[rival]):
            values = target.most + per_failure * target.by_task.runs.failed
            if (part := target.by_task.trial_variance(values, paired.shares)) is None:
                return None
            variance += part
        return pair.more_trials(float(paired.trials[[self._row, rival]].mean()), variance)

    def _planned(
        self,
        kind: Literal["new_tasks", "more_trials", "missing_costs"],
        count: int,
        runs: dict[int, int],
    ) -> Experiment:
        targets = self._paired.targets
        cost = sum(n * (targets[row].most - targets[row].human).mean() for row, n in runs.items())
        return {
            "kind": kind,
            "targets": [targets[row].name for row in runs],
            "count": count,
            "runs": sum(runs.values()),
            "cost": money(cost),
        }


def _is_alike(pair: OpenPair) -> bool:
    half = t_quantile(pair.freedom, 0.975) * (pair.error - _NO_ERROR)
    return abs(pair.estimate) + half <= pair.margin


def _enough(counts: list[int | None]) -> int | None:
    """Return the count that is enough for every pair, unless one of them has none."""
    return None if None in counts else max(filter(None, counts))


def _lines(paired: PairedTargets) -> tuple[Floats, Floats]:
    """Return each target's mean cost of a task at its dearest, and its rate of failure."""
    return _means(paired.most, paired.shares), _means(paired.failed, paired.shares)


def best_at(paired: PairedTargets, per_failure: float) -> int:
    """Return the row of the target with the lowest expected cost of a task."""
    return _cheapest(*_lines(paired), per_failure)


def choices(paired: PairedTargets) -> list[Choice]:
    """Return the target to use for each cost of a failure, in rising order."""
    found = []
    for row, start, end in _envelope(*_lines(paired)):
        span = _failure_costs(start, end)
        choice: Choice = {"from": span["from"], "to": span["to"], "target": paired.names[row]}
        if len(paired.names) > 1 and (clear := Leader(paired, row).clear_within(start, end)):
            choice["clear_within"] = clear
        found.append(choice)
    return found


def unsettled(paired: PairedTargets) -> list[Unsettled]:
    """Return where a target would be the choice at the lower end of its cost, but not the upper."""
    least, (most, failures) = _means(paired.least, paired.shares), _lines(paired)
    sure = {row: (start, end) for row, start, end in _envelope(most, failures)}
    found: list[Unsettled] = []
    for row in np.flatnonzero(least < most).tolist():
        hopeful = np.where(np.arange(len(most)) == row, least, most)
        for _, start, end in (r for r in _envelope(hopeful, failures) if r.row == row):
            low, high = sure.get(row, (end, end))
            spans = [span for span in ((start, low), (high, end)) if span[0] < span[1]]
            found += [{**_failure_costs(*span), "target": paired.names[row]} for span in spans]
    return sorted(found, key=lambda span: float(span["from"]))


def _best_pair(paired: PairedTargets, tasks: Indices, per_failure: float) -> tuple[int, int]:
    """Return the two rows with the lowest expected cost on these tasks, in their order."""
    costs, failed, shares = paired.most[:, tasks], paired.failed[:, tasks], paired.shares[tasks]
    alone = costs + per_failure * failed
    after_failing = np.einsum("at,bt->ab", failed * shares, alone)
    expected = (costs * shares).sum(axis=1)[:, None] + after_failing
    np.fill_diagonal(expected, np.inf)
    # The first of the equals, since einsum may add in any order.
    first, then = np.argwhere(expected <= expected.min() * (1 + 1e-9))[0]
    return int(first), int(then)


def _routing(first: str, then: str) -> str:
    models = f"local=(local_provider, {first!r}), cloud=[(cloud_provider, {then!r})]"
    return f'Economy(governor, {models}).run(Task(intent, work="feature"), verifier)'


def cascade_of(paired: PairedTargets, per_failure: float) -> Cascade | None:
    """Return the pair that half of the tasks choose, if on the rest it beats every target."""
    tasks = len(paired.shares)
    if len(paired.names) < 2 or tasks < _CASCADE_TASKS:
        return None
    if any(target.by_task.retried for target in paired.targets):
        return None
    chosen_on, scored_on = np.split(shuffled(tasks), [tasks // 2])
    first, then = _best_pair(paired, chosen_on, per_failure)
    least, most, failed = (x[:, scored_on] for x in (paired.least, paired.most, paired.failed))
    shares = paired.shares[scored_on] / paired.shares[scored_on].sum()
    # By task, since what one target fails the other often fails too.
    ours = most[first] + failed[first] * most[then], failed[first] * failed[then]
    trials = np.minimum(paired.trials, paired.trials[[first, then]].min())
    pooled = paired.pooled + paired.pooled[[first, then]].sum()
    savings, at = _Savings(ours, (least, failed), shares, trials, pooled), np.array([per_failure])
    if savings.p_values(at).max() >= _CASCADE_LEVEL:
        return None
    best = int(savings.at(at)[0].argmin())
    cost, failures = _means(np.array(ours), shares)
    return {
        "first": paired.names[first],
        "then": paired.names[then],
        "per_failure": money(per_failure),
        "chosen_on": len(chosen_on),
        "scored_on": len(scored_on),
        "pass_rate": significant(1 - failures),
        "cost_per_task": money(cost),
        "over": paired.names[best],
        "saving": _amount_of(savings.pair(best, per_failure, _CASCADE_LEVEL)),
        "assumption": _CASCADE_ASSUMPTION,
        "routing": _routing(paired.names[first], paired.names[then]),
    }
