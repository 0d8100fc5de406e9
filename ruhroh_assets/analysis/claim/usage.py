"""What runs used. Any cost in USD is shown, but only billed or metered cost gives a ratio."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.coverage import Coverage, roll_up


def shown_cost(runs: pa.Table) -> pa.ChunkedArray:
    """Each run's cost in USD as a double, whatever its basis."""
    own = pc.if_else(pc.equal(runs["currency"], "USD"), runs["cost"], None)
    mixed = runs["other_costs"].drop_null().unique()
    dollars = pa.array([json.loads(text).get("USD") for text in mixed.to_pylist()], pa.string())
    other = dollars.take(pc.index_in(runs["other_costs"], mixed))
    return pc.coalesce(own, other).cast(pa.float64())


@dataclass(frozen=True)
class Metric:
    """One figure over some runs."""

    status: Coverage
    runs: int
    observed: int
    complete: int
    total: float

    @classmethod
    def of(cls, values: pa.ChunkedArray, coverage: pa.ChunkedArray) -> "Metric":
        known = values.drop_null()
        return cls(
            roll_up(coverage.unique().to_pylist()),
            len(values),
            len(known),
            pc.sum(pc.equal(coverage, "complete")).as_py(),
            math.fsum(known.to_numpy().tolist()),  # exactly rounded, so row order doesn't matter
        )

    @classmethod
    def pooled(cls, parts: Sequence["Metric"]) -> "Metric":
        return cls(
            roll_up(part.status for part in parts),
            sum(part.runs for part in parts),
            sum(part.observed for part in parts),
            sum(part.complete for part in parts),
            math.fsum(part.total for part in parts),
        )

    @property
    def coverage(self) -> Json:
        return {
            "status": self.status,
            "observedRuns": self.observed,
            "completeRuns": self.complete,
            "totalRuns": self.runs,
        }

    @property
    def mean(self) -> float | None:
        return self.total / self.observed if self.observed else None

    def per(self, accepted: int) -> float | None:
        return self.total / accepted if self.status == "complete" and accepted else None


def usage(runs_with_usage: int, cost: Metric, tokens: Metric, accepted: int) -> Json:
    return compact(
        {
            "runsWithUsage": runs_with_usage,
            "runsWithCost": cost.observed,
            "runsWithTokens": tokens.observed,
            "coverage": {"cost": cost.coverage, "totalTokens": tokens.coverage},
            "totalCostUsd": cost.total if cost.observed else None,
            "meanCostUsd": cost.mean,
            "costPerPass": cost.per(accepted),
            "costPerAcceptedOutcome": cost.per(accepted),
            "totalTokens": int(tokens.total) if tokens.observed else None,
            "meanTotalTokens": tokens.mean,
            "tokensPerPass": tokens.per(accepted),
            "tokensPerAcceptedOutcome": tokens.per(accepted),
        }
    )
