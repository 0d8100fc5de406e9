"""The two tables of the technical plane. Every run format is read into them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import ClassVar, Literal, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.money import CostBasis, totals_text
from ruhroh_assets.core.tables import Row, where

Status = Literal["passed", "failed", "review", "infra_failed", "unscored"]
# Strongest first. A total is as weak as its weakest part.
COST_BASES: tuple[CostBasis, ...] = ("billed", "metered", "estimated", "manual", "legacy")
COVERAGE = {"cost": "cost_coverage", "total_tokens": "token_coverage"}
# Columns that earlier releases lacked. While one is empty, it leaves the hash of the rows alone.
ADDED_COLUMNS = ("region", "extras", "unknown_usage", "usage_by_model", "answer_hash", "replayed")


@dataclass(slots=True, kw_only=True)
class Consumption(Row):
    """What a run or a call used. `None` is not recorded, which is never the same as zero.

    Its priced cost is complete only if all of it is understood and has a rate. So a reader states:

    - `price_tier` and `region` through `usage_shapes.price_tier` and `region_of`, known or not.
    - Searches, and audio, image and video tokens, in `extras`: see `model_usage.Extra`.
    - Any other usage in `unknown_usage`. `model_usage.unknown_fields` finds it from a list of the
      fields that the reader knows. The priced cost is then a lower bound that names them.
    - Several models in `usage_by_model`, each priced at its own rates. The row's counts are their
      sum, and its `model` stays the main one.
    - `cached_input_tokens` as 0 where the source says that nothing was cached. Without a count,
      the priced cost of a run may be too high, and its coverage is `unknown`. A call's missing
      count is zero, as providers mean it, unless `unknown_usage` has `NO_CACHE_COUNT`.

    `model_usage.usage_columns` gives the counts and those three columns from a `ModelUsage` each.
    """

    provider: str | None = None  # who serves the model, where the source says so
    model: str | None = None
    fingerprint: str | None = None  # the provider's own mark of what answered; several have commas
    price_tier: str | None = None  # such as batch or flex; None is the standard rate
    region: str | None = None  # where inference was pinned, such as us; None is anywhere
    input_tokens: int | None = None  # includes cache reads and writes
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None  # both lifetimes
    cache_write_1h_tokens: int | None = None
    output_tokens: int | None = None  # includes reasoning
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    extras: str | None = None  # JSON, from `extras_text`
    unknown_usage: str | None = None  # field names, from `unknown_text`
    usage_by_model: str | None = None  # JSON, from `usage_columns`
    cost: str | None = None  # canonical decimal text
    currency: str | None = None
    cost_basis: CostBasis | None = None  # the weakest among the figure's parts


@dataclass(slots=True, kw_only=True)
class Run(Consumption):
    """One attempt at one task by one target."""

    TABLE: ClassVar[str] = "runs"

    run_id: str  # unique in the study
    alias_hash: str | None = None  # of another name that a log of calls may know it by
    answer_hash: str | None = None  # of the request and its answer, where a harness caches them
    replayed: bool | None = None  # the answer came from the harness's cache
    target: str  # the planned target, or the connector's id where `target_declared` is false
    target_declared: bool = True
    connector: str | None = None
    scenario: str  # the unit of the quality floor
    task: str  # the unit of pairing
    sample_id: str | None = None  # joins to a run plan
    sample_seed: str | None = None
    weight: float | None = 1.0  # None where a planned run has lost its weight
    started_at: datetime | None = None
    ended_at: datetime | None = None
    status: Status
    score: float | None = None
    error_type: str | None = None  # a class name or code, never a message
    token_coverage: Coverage = "unavailable"  # of `total_tokens`
    cost_coverage: Coverage = "unavailable"  # of the figure, whatever its basis
    other_costs: str | None = None  # JSON: currency to amount, for a run paid in several
    model_calls: int | None = None
    tool_calls: int | None = None
    retry_attempts: int | None = None
    iterations: int | None = None
    n: int | None = None  # the changes that it was asked for, in a scale experiment
    changes_passed: int | None = None
    critical_regressions: int | None = None
    child_agent_max_depth: int | None = None
    child_agent_max_fanout: int | None = None
    wall_time_ms: float | None = None  # the agent's own time, without set-up and evaluation
    duration_ms: float | None = None  # with them
    budget_status: Literal["within", "exhausted", "overrun", "unobservable"] | None = None
    identity: str | None = None  # canonical JSON, shaped like Ruhroh's `benchmarkTarget`
    controls: str | None = None  # canonical JSON of `RunControls`
    audit: str | None = None  # canonical JSON of `RunAudit`
    system: str | None = None  # JSON: a table's model, agent and settings, to compare across files


@dataclass(slots=True, kw_only=True)
class Span(Consumption):
    """One step of a run. A paid call has the kind `inference`, and only its own usage."""

    TABLE: ClassVar[str] = "spans"

    run_id: str | None  # None for a call that belongs to no run
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    kind: str
    status: str
    started_at: datetime | None = None
    ended_at: datetime | None = None
    iteration: int | None = None
    depth: int | None = None
    request_id_hash: str | None = None
    summed: bool = False  # the usage of an unknown number of calls, so not of one prompt


def lacks(runs: pa.Table, quantity: str) -> pa.ChunkedArray:
    """Return which runs have no complete figure for a quantity of `COVERAGE`."""
    return pc.or_(pc.not_equal(runs[COVERAGE[quantity]], "complete"), runs[quantity].is_null())


def accepted(runs: pa.Table) -> pa.ChunkedArray:
    """Return which runs passed with score 1. An unscored run counts, and is not accepted."""
    both = pc.and_(pc.equal(runs["status"], "passed"), pc.equal(runs["score"], 1))
    return both.fill_null(False)


def accepted_count(runs: pa.Table) -> int:
    return int(pc.sum(accepted(runs), min_count=0).as_py())


def status_for(score: float | None) -> Status:
    """Return the status of a run that has only a score. It passes only with full marks."""
    return "unscored" if score is None else "passed" if score == 1 else "failed"


def source_of(table: pa.Table) -> pa.ChunkedArray:
    """Return the id of each row's source."""
    return pc.replace_substring_regex(table["file"], "(?s)^sources/([^/]+)/.*", r"\1")


def rows_of_source(table: pa.Table, source_id: str) -> pa.Table:
    """Return the rows that were read from one source."""
    return where(table, pc.starts_with(pc.field("file"), f"sources/{source_id}/"))


class CostSums(TypedDict):
    coverage: Coverage
    basis: NotRequired[CostBasis]  # the weakest among the figures
    totals: dict[str, str]  # decimal text, by currency


class TokenSums(TypedDict):
    coverage: Coverage
    total: NotRequired[int]


def cost_sums(
    totals: Mapping[str, Decimal], basis: CostBasis | None, coverage: Coverage
) -> CostSums:
    if basis is None:
        return {"coverage": coverage, "totals": totals_text(totals)}
    return {"coverage": coverage, "basis": basis, "totals": totals_text(totals)}


def token_sums(total: int | None, coverage: Coverage) -> TokenSums:
    return {"coverage": coverage} if total is None else {"coverage": coverage, "total": total}


def weakest_basis(bases: Iterable[CostBasis | None]) -> CostBasis | None:
    """Return the basis of a total whose parts have these."""
    return max(filter(None, bases), key=COST_BASES.index, default=None)
