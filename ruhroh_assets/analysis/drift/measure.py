"""The four measurements of one target against its baseline, on the tasks that both ran."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.drift.contracts import Metric
from ruhroh_assets.analysis.drift.latency import p95_ratio
from ruhroh_assets.analysis.paired import (
    Difference,
    TaskSums,
    Withheld,
    pass_rate_difference,
    ratio,
)
from ruhroh_assets.analysis.paired.series import side, sign_pairs
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.technical.runs import PUBLISHABLE_BASES

_MILLION = 1e6
_QUANTITIES = ("cost", "total_tokens", "wall_time_ms")


def rounded(value: float | None) -> float | None:
    """Libraries differ in a float's last digits, and the same evidence must give the same bytes."""
    return None if value is None else float(f"{value:.9g}")


@dataclass(frozen=True)
class Measurement:
    found: Difference | Withheld
    pairs: int  # for the sign test

    @property
    def p_value(self) -> float | None:
        """Against no change. Where every task moved by the same factor, it is the sign test's."""
        found = self.found
        if isinstance(found, Difference):
            return rounded(found.p_value)
        if found.code != "no_variance":
            return None
        return 1.0 if rounded(found.estimate) == 1 else 0.5 ** (self.pairs - 1)

    @property
    def bounds(self) -> Json | None:
        """What the rules hold against a margin. For that same case, it is the factor itself."""
        found = self.found
        if isinstance(found, Difference):
            return dict(zip(("lower", "upper"), map(rounded, found.interval(0.95)), strict=True))
        same = found.code == "no_variance"
        return dict.fromkeys(("lower", "upper"), rounded(found.estimate)) if same else None

    def wire(self) -> Json:
        found = self.found
        figures = {"baseline": found.a, "current": found.b, "estimate": found.estimate}
        document: Json = {name: rounded(value) for name, value in figures.items()}
        document |= {"tasks": found.tasks, "pValue": self.p_value}
        if isinstance(found, Difference):
            return compact(document | {"ci95": self.bounds, "unit": found.unit, "note": found.note})
        why = {"reason": found.reason, "remedy": found.remedy}
        return compact(document | {"withheld": why})


@dataclass(frozen=True)
class Measured:
    metrics: dict[Metric, Measurement]
    pass_rates: tuple[Json, Json]  # each side's, as Ruhroh's `Metrics` has them
    currency: str | None  # of the price


def _pass_rate(own: TaskSums, other: TaskSums) -> Json:
    """Tasks weigh the same, so uneven trials count as fewer runs: Kish's effective number."""
    shared = own.tasks[own.tasks.index.isin(other.tasks.index)]
    tasks = shared if len(shared) else own.tasks
    rate = float((tasks["accepted"] / tasks["runs"]).mean())
    lower, upper = wilson(rate, len(tasks) ** 2 / float((1 / tasks["runs"]).sum()))
    return {
        "passRate": rounded(rate),
        "passRateCi95": {"lower": rounded(lower), "upper": rounded(upper)},
        "sampleCount": int(tasks["runs"].sum()),
    }


def _price(runs: pa.Table, a: TaskSums, b: TaskSums, tasks: int) -> Difference | Withheld:
    """Per million tokens."""
    bases = runs["cost_basis"].filter(pc.is_valid(runs["cost"])).unique().to_pylist()
    if set(bases) - set(PUBLISHABLE_BASES):
        reason = "The cost is an estimate, which shows a price list and not what was charged."
        return Withheld("incomplete_coverage", reason, "Record each run's metered cost.", tasks)
    found = ratio(a, b, "cost", per="total_tokens", series=True)
    if found.a is None or found.b is None:
        return found
    return replace(found, a=found.a * _MILLION, b=found.b * _MILLION)


def measure(before: pa.Table, after: pa.Table, names: tuple[str, str]) -> Measured:
    """`names` are the two windows', for messages."""
    a, b = side(before, names[0], _QUANTITIES), side(after, names[1], _QUANTITIES)
    quality = pass_rate_difference(a, b, series=True)
    found: dict[Metric, Difference | Withheld] = {
        "quality": quality,
        "latency": p95_ratio(a, b),
        "consumption": ratio(a, b, "total_tokens", series=True),
        "price": _price(pa.concat_tables([before, after]), a, b, quality.tasks),
    }
    pairs = sign_pairs(a, b)
    priced = found["price"].estimate is not None
    return Measured(
        {metric: Measurement(result, pairs) for metric, result in found.items()},
        (_pass_rate(a, b), _pass_rate(b, a)),
        min(a.currencies) if priced else None,
    )
