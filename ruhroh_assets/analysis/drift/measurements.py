"""The four measurements of one target against its baseline, paired by task where they can be."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypedDict, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.difference import Design, Difference, Withheld
from ruhroh_assets.analysis.drift.rules import Metric
from ruhroh_assets.analysis.frontier.sample import within
from ruhroh_assets.analysis.paired import (
    design_for,
    pass_rate_difference,
    ratio,
    shared_tasks,
    side,
    sign_pairs,
)
from ruhroh_assets.analysis.resampling import Floats, UpperQuantile, draw_counts
from ruhroh_assets.analysis.standard_errors import mix_note, samples
from ruhroh_assets.analysis.task_sums import TaskSums
from ruhroh_assets.analysis.tasks import FEW_TASKS, clusters_of, effective_size
from ruhroh_assets.core.money import PUBLISHABLE_BASES
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.core.words import counted

if TYPE_CHECKING:
    import pandas as pd

_MIN_RUNS = 20  # with fewer, the p95 is just the slowest run
_DAY_SPREAD = 0.2  # of log wall time between days: assumed, until the runs show their own
_CELLS = 1 << 20  # rounds times runs in memory at once
_ONE_DAY = (
    "The runs of {} are undated or nearly all of one day, which may have been a busy or a quiet "
    "one, so the interval is wide. Spread the runs over several days."
)
_MILLION = 1e6
_QUANTITIES = ("cost", "total_tokens")


class Withholding(TypedDict):
    reason: str
    remedy: str


class MetricEntry(TypedDict, total=False):
    """One measurement, as `provider-drift.json` has it."""

    baseline: float
    current: float
    estimate: float
    tasks: int
    pValue: float
    ci95: dict[str, float]  # `lower` and `upper`
    unit: str
    note: str
    withheld: Withholding
    adjustedPValue: float


class PassRate(TypedDict):
    """One side's pass rate, as Ruhroh's `Metrics` has it."""

    passRate: float
    passRateCi95: dict[str, float]
    sampleCount: int


@overload
def rounded(value: float) -> float: ...
@overload
def rounded(value: None) -> None: ...
def rounded(value: float | None) -> float | None:
    """Return a float to nine digits, since libraries differ in the last ones."""
    return None if value is None else float(f"{value:.9g}")


class _Times:
    """One side's wall times. A task has its weight, however often it was tried."""

    def __init__(self, runs: pa.Table, weights: "pd.Series[float]", side: TaskSums) -> None:
        scenarios = side.scenarios.loc[weights.index].sort_values(kind="stable")
        self.strata = scenarios.value_counts().sort_index().tolist()
        columns = runs.select(["task", "scenario", "weight", "started_at"])
        frame = columns.append_column("time", within(runs["wall_time_ms"], 0)).to_pandas()
        frame["position"] = scenarios.index.get_indexer(frame["task"])
        frame = frame[frame["position"] >= 0]
        frame = frame.sort_values(["time", "position", "started_at", "weight"])
        # Counted from the first run, so that a sitting across midnight is one day.
        frame["day"] = (frame["started_at"] - frame["started_at"].min()).dt.days.fillna(-1)
        frame["weight"] /= frame.groupby("task")["weight"].transform("sum")
        frame["weight"] *= (weights / weights.max()).loc[frame["task"]].to_numpy()
        self.runs, self.times = frame, frame["time"].to_numpy()
        self.p95 = UpperQuantile(self.times, frame["weight"].to_numpy(), 0.95)

    def _log(self, times: Floats) -> Floats:
        # A wall time of 0 is one below the clock's resolution.
        return np.asarray(np.log(times.clip(self.times[self.times > 0][0])))

    def _rounds(self, batches: Iterable[Floats]) -> Floats:
        return self._log(np.concatenate([*map(self.p95.in_rounds, batches)]))

    def by_task(self, strata: Sequence[int]) -> Floats:
        """Return the log p95 of each round. Sides with the same tasks draw the same ones."""
        step, positions = max(1, _CELLS // len(self.times)), self.runs["position"].to_numpy()
        return self._rounds(
            counts[first : first + step].take(positions, axis=1)
            for counts in draw_counts(strata)
            for first in range(0, len(counts), step)
        )

    def by_run(self) -> Floats:
        return self._rounds(draw_counts([len(self.times)]))

    @property
    def logs(self) -> "pd.Series[float]":
        import pandas as pd

        return pd.Series(self._log(self.times), self.runs.index)

    @property
    def days(self) -> float:
        """The number of equally busy days that would be as precise."""
        weights = self.runs.groupby("day")["weight"].sum()
        return float(weights.sum() ** 2 / np.square(weights).sum())

    def day_variance(self, like: "_Times", by: str, *, by_run: bool) -> tuple[float, float]:
        """Return the assumed and the observed variance that the days add to the log p95.

        A run is slow or fast beside the runs of `like` that have the same `by`.
        """
        usual = like.logs.groupby(like.runs[by]).mean().loc[self.runs[by]].to_numpy()
        runs = self.runs.assign(excess=self.logs - usual)
        cells = runs if by_run else runs.groupby(["day", "task"], as_index=False)["excess"].mean()
        days, effects = self.days, cells.groupby("day")["excess"].mean()
        # The assumption counts as much as one more day would.
        observed = _between_days(cells) * (days - 1) / days**2
        # One very slow day can hold the whole tail, which an average over days doesn't show.
        slowest = (runs["day"] == effects.idxmax()).to_numpy()
        eased = self.times / np.where(slowest, math.exp(effects.max() - effects.median()), 1)
        without = UpperQuantile(eased, runs["weight"].to_numpy(), 0.95).value
        return (_DAY_SPREAD / days) ** 2, max(observed, math.log(self.p95.value / without) ** 2)


def _between_days(cells: "pd.DataFrame") -> float:
    """Return the variance of `excess` between days, by a one-way analysis of variance."""
    by_day, count = cells.groupby("day")["excess"], len(cells)
    if not 1 < by_day.ngroups < count:  # with a day to each, the bootstrap has it already
        return 0.0
    means, freedom = by_day.transform("mean"), by_day.ngroups - 1
    between = np.square(means - means.mean()).sum() / freedom
    noise = np.square(cells["excess"] - means).sum() / (count - by_day.ngroups)
    typical = (count - np.square(by_day.size()).sum() / count) / freedom
    return max(0.0, float((between - noise) / typical))


def _sampling_error(old: _Times, new: _Times, design: Design, by_run: bool) -> float:
    if by_run:
        return math.hypot(*(side.by_run().std(ddof=1) for side in (old, new)))
    if design == "unpaired":
        return math.hypot(*(side.by_task(side.strata).std(ddof=1) for side in (old, new)))
    tasks = [sum(old.strata)]
    return float((new.by_task(tasks) - old.by_task(tasks)).std(ddof=1))


def _p95_ratio(
    runs: Sequence[pa.Table],
    sides: Sequence[TaskSums],
    weights: Sequence["pd.Series[float]"],
    design: Design,
) -> Difference | Withheld:
    """Return the second side's p95 over the first's, on the tasks that have `weights`.

    It is no ratio of sums, so its error comes from a bootstrap. Runs of one day share the
    provider's load, so the error also has a part for the days.
    """
    # Paired sides order their tasks alike, whatever their scenarios are called.
    ordering = (sides[0], sides[0]) if design == "paired" else sides
    old, new = map(_Times, runs, weights, ordering)
    tasks = min(map(len, weights))
    if lacking := sum(int(np.isnan(times.times).sum()) for times in (old, new)):
        reason = f"There is no wall time on {counted(lacking, 'run')}."
        return Withheld("incomplete_coverage", reason, "Record it for every run.", tasks)
    first, second = old.p95.value, new.p95.value
    if not (first and second):
        return Withheld("zero_total", "The p95 wall time is 0.", "Record it in full.", tasks)
    if (fewest := min(len(old.times), len(new.times))) < _MIN_RUNS:
        reason = f"A p95 needs {_MIN_RUNS} runs in each window, and one has {fewest}."
        figures = first, second, second / first
        return Withheld("rests_on_one_task", reason, "Add runs.", tasks, *figures)

    by_run = design == "paired" and tasks < FEW_TASKS
    parts = [(_sampling_error(old, new, design, by_run) ** 2, (fewest if by_run else tasks) - 1.0)]
    for times, other in ((old, new), (new, old)):
        like, by = (other, "task") if design == "paired" else (times, "scenario")
        assumed, observed = times.day_variance(like, by, by_run=by_run)
        parts += [(assumed, math.inf), (observed, max(1, times.days - 1))]
    variance = sum(part for part, _ in parts)
    # Welch and Satterthwaite's. Where all of the variance is assumed, it is the normal's.
    freedom = 1 / max(1e-9, sum((part / variance) ** 2 / free for part, free in parts))
    found = Difference("ratio", tasks, first, second, math.sqrt(variance), freedom, design=design)
    brief = [sums.name for sums, times in zip(sides, (old, new), strict=True) if times.days < 2]
    note = _ONE_DAY.format(" and ".join(brief)) if brief else None
    return replace(found, unit="run" if by_run else "task", note=note)


@dataclass(frozen=True)
class Measurement:
    """One metric's change since the baseline, or why it is withheld."""

    found: Difference | Withheld
    pairs: int  # for the sign test

    @property
    def p_value(self) -> float | None:
        """The p-value against no change. If every task moved alike, it is the sign test's."""
        found = self.found
        if isinstance(found, Difference):
            return rounded(found.p_value)
        if found.code != "no_variance":
            return None
        return 1.0 if rounded(found.estimate) == 1 else 0.5 ** (self.pairs - 1)

    @property
    def bounds(self) -> dict[str, float] | None:
        """The interval to compare with a margin. If every task moved alike, it is that factor."""
        found = self.found
        if isinstance(found, Difference):
            lower, upper = found.interval(0.95)
        elif found.code == "no_variance" and found.estimate is not None:
            lower = upper = found.estimate
        else:
            return None
        return {"lower": rounded(lower), "upper": rounded(upper)}

    def entry(self, adjusted_p_value: float | None) -> MetricEntry:
        """Return the measurement as it is stored, without the figures that it lacks."""
        found, entry = self.found, MetricEntry()
        if found.a is not None:
            entry["baseline"] = rounded(found.a)
        if found.b is not None:
            entry["current"] = rounded(found.b)
        if found.estimate is not None:
            entry["estimate"] = rounded(found.estimate)
        entry["tasks"] = found.tasks
        if (p_value := self.p_value) is not None:
            entry["pValue"] = p_value
        if isinstance(found, Withheld):
            entry["withheld"] = {"reason": found.reason, "remedy": found.remedy}
        elif bounds := self.bounds:
            entry["ci95"], entry["unit"] = bounds, found.unit
            if found.note is not None:
                entry["note"] = found.note
        if adjusted_p_value is not None:
            entry["adjustedPValue"] = rounded(adjusted_p_value)
        return entry


@dataclass(frozen=True)
class Measured:
    """One target's four measurements."""

    metrics: dict[Metric, Measurement]
    pass_rates: tuple[PassRate, PassRate]
    currency: str | None  # of the price
    design: Design
    mix: str | None  # how the mix of scenarios changed, where the design is unpaired


def _weights(a: TaskSums, b: TaskSums, design: Design) -> list["pd.Series[float]"]:
    """Return each side's weight for every task that is compared."""
    import pandas as pd

    if design == "unpaired":
        return [pd.Series(sample.weights, sample.means.index) for sample in samples(a, b)]
    first, second = (sums.weights.loc[shared_tasks(a, b)] for sums in (a, b))
    return [(first / first.sum() + second / second.sum()) / 2] * 2


def _pass_rate(sums: TaskSums, weights: "pd.Series[float] | None") -> PassRate:
    """Return one side's rate as it is compared or, without `weights`, over all of its tasks."""
    import pandas as pd

    if weights is None:
        rates = sums.tasks["accepted"] / sums.tasks["runs"]
        weights = pd.Series(1 / len(rates), rates.index)
    else:
        rates = sums.means["accepted"].loc[weights.index]
    trials = sums.tasks["runs"].loc[weights.index]
    rate = round(float((rates * weights).sum()), 12)
    task = np.repeat(np.arange(len(trials)), trials.to_numpy(int))
    clusters = clusters_of(task, np.full(len(task), len(trials) > 1))
    size = effective_size(clusters, (weights / trials).to_numpy()[task], rates.to_numpy()[task])
    lower, upper = wilson(rate, size)
    return {
        "passRate": rounded(rate),
        "passRateCi95": {"lower": rounded(lower), "upper": rounded(upper)},
        "sampleCount": int(trials.sum()),
    }


def _price(
    runs: pa.Table, a: TaskSums, b: TaskSums, tasks: int, design: Design
) -> Difference | Withheld:
    """Return the ratio of the prices, with each side's per million tokens."""
    bases = runs["cost_basis"].filter(pc.is_valid(runs["cost"])).unique().to_pylist()
    if set(bases) - set(PUBLISHABLE_BASES):
        reason = "The cost is an estimate, which shows a price list and not what was charged."
        return Withheld("incomplete_coverage", reason, "Record each run's metered cost.", tasks)
    found = ratio(a, b, "cost", per="total_tokens", series=True, design=design)
    if found.a is None or found.b is None:
        return found
    return replace(found, a=found.a * _MILLION, b=found.b * _MILLION)


def measure(before: pa.Table, after: pa.Table, names: tuple[str, str]) -> Measured:
    """Return one target's measurements. `names` are the two windows', for messages."""
    a, b = side(before, names[0], _QUANTITIES), side(after, names[1], _QUANTITIES)
    design = design_for(a, b)
    quality = pass_rate_difference(a, b, series=True, design=design)
    weights = [] if quality.estimate is None else _weights(a, b, design)
    found: dict[Metric, Difference | Withheld] = {
        "quality": quality,
        "latency": _p95_ratio((before, after), (a, b), weights, design) if weights else quality,
        "consumption": ratio(a, b, "total_tokens", series=True, design=design),
        "price": _price(pa.concat_tables([before, after]), a, b, quality.tasks, design),
    }
    pairs = sign_pairs(a, b, design)
    priced = found["price"].estimate is not None
    old, new = weights or (None, None)
    return Measured(
        {metric: Measurement(result, pairs) for metric, result in found.items()},
        (_pass_rate(a, old), _pass_rate(b, new)),
        min(a.currencies) if priced else None,
        design,
        mix_note(a, b) if design == "unpaired" and weights else None,
    )
