"""What a set of runs adds up to, whether that can carry a ratio, and the `coverage` check."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import Coverage, roll_up
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import PUBLISHABLE_BASES, CostBasis, per_unit, totals_by_currency
from ruhroh_assets.core.tables import counts_by_value
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.runs import (
    CostSums,
    TokenSums,
    accepted_count,
    cost_sums,
    token_sums,
    weakest_basis,
)
from ruhroh_assets.technical.suite import OBJECTIVES, ObjectiveName, SuiteTerms

# What each objective needs of a run, in words, and which runs lack it.
_NEEDS: dict[ObjectiveName, tuple[str, pc.Expression]] = {
    "cost": ("cost", pc.field("cost_coverage") != "complete"),
    "tokens": ("token count", pc.field("token_coverage") != "complete"),
    "p95_wall_time": ("wall time", pc.field("wall_time_ms").is_null()),
}
_SHOWN = ["target", "run_id", "file", "error_type", "model", "cost_coverage"]
_MOST_ALIKE = 5


def split_by(runs: pa.Table, column: str) -> dict[str, pa.Table]:
    """Return the runs by a column's value, in collated order. Each part keeps its row order."""
    positions = pa.table({"key": runs[column], "row": pa.arange(0, len(runs))})
    groups = positions.group_by("key", use_threads=False).aggregate([("row", "list")])
    rows = dict(zip(groups["key"].to_pylist(), groups["row_list"], strict=True))
    whole = runs.combine_chunks()
    return {key: whole.take(rows[key].values) for key in sorted(rows, key=collated)}


def reported_cost(runs: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Return each run's publishable cost (a double in USD, or null), and its coverage.

    That is billed or metered cost in USD alone, since Ruhroh's fields hold no other currency.
    A complete figure of any other kind counts as partial.
    """
    basis = pc.is_in(runs["cost_basis"], pa.array(PUBLISHABLE_BASES))
    usd = pc.and_(pc.equal(runs["currency"], "USD"), pc.is_null(runs["other_costs"]))
    value = pc.if_else(pc.and_(basis, usd), runs["cost"].cast(pa.float64()), None)
    lacking = pc.and_(pc.equal(runs["cost_coverage"], "complete"), pc.is_null(value))
    return value, pc.if_else(lacking, "partial", runs["cost_coverage"])


def _amounts(runs: pa.Table) -> Iterator[tuple[str, Decimal]]:
    priced = runs.select(["currency", "cost"]).drop_null()
    costs = map(Decimal, priced["cost"].to_pylist())
    yield from zip(priced["currency"].to_pylist(), costs, strict=True)
    for others in runs["other_costs"].drop_null().to_pylist():
        yield from ((currency, Decimal(text)) for currency, text in json.loads(others).items())


class RunSums(TypedDict):
    """A target's totals, as documents have them."""

    runs: int
    accepted: int
    errors: int
    cost: CostSums
    tokens: TokenSums
    excluded: NotRequired[int]


@dataclass(frozen=True)
class Totals:
    """What some runs add up to, failed ones included. A partial sum is a lower bound."""

    runs: int
    accepted: int
    errors: int
    cost: dict[str, Decimal]
    cost_basis: CostBasis | None
    cost_coverage: Coverage
    runs_with_cost: int
    tokens: int | None
    token_coverage: Coverage
    runs_with_tokens: int

    @classmethod
    def of(cls, runs: pa.Table) -> "Totals":
        # An estimate that may be too high leaves the sum no lower bound.
        unsure = (pc.field("cost_coverage") == "unknown") & (pc.field("cost_basis") == "estimated")
        high = len(runs.select(["cost_coverage", "cost_basis"]).filter(unsure))
        cost_coverage = roll_up(runs["cost_coverage"].unique().to_pylist())
        return cls(
            runs=len(runs),
            accepted=accepted_count(runs),
            errors=pc.count(runs["error_type"]).as_py(),
            cost=totals_by_currency(_amounts(runs)),
            cost_basis=weakest_basis(runs["cost_basis"].unique().to_pylist()),
            cost_coverage="unknown" if high else cost_coverage,
            runs_with_cost=pc.count(runs["cost"]).as_py(),
            tokens=pc.sum(runs["total_tokens"]).as_py(),
            token_coverage=roll_up(runs["token_coverage"].unique().to_pylist()),
            runs_with_tokens=pc.count(runs["total_tokens"]).as_py(),
        )

    @property
    def cost_per_accepted_outcome(self) -> dict[str, Decimal] | None:
        """The cost of an accepted outcome, which is an estimate unless `cost_basis` is better."""
        if self.cost_coverage != "complete" or not self.accepted:
            return None
        return {currency: per_unit(total, self.accepted) for currency, total in self.cost.items()}

    @property
    def tokens_per_accepted_outcome(self) -> float | None:
        if self.token_coverage != "complete" or not self.accepted or self.tokens is None:
            return None
        return self.tokens / self.accepted

    def wire(self) -> RunSums:
        return {
            "runs": self.runs,
            "accepted": self.accepted,
            "errors": self.errors,
            "cost": cost_sums(self.cost, self.cost_basis, self.cost_coverage),
            "tokens": token_sums(self.tokens, self.token_coverage),
        }


def totals_by_target(runs: pa.Table) -> dict[str, Totals]:
    return {target: Totals.of(part) for target, part in split_by(runs, "target").items()}


@dataclass(frozen=True)
class Gap:
    """Something that the sources leave in doubt, and what to do about it."""

    finding: str
    remedy: str


def _some_of_each(gaps: Sequence[Gap]) -> list[str]:
    """Return a few findings of each kind, so that one kind doesn't crowd out the others."""
    findings = []
    for remedy in dict.fromkeys(gap.remedy for gap in gaps):
        alike = [gap.finding for gap in gaps if gap.remedy == remedy]
        findings += alike[:_MOST_ALIKE]
        if rest := len(alike[_MOST_ALIKE:]):
            findings.append(f"And {rest:,} more like these, under Caveats in the report.")
    return findings


def _lacking_finding(target: str, gaps: pa.Table, runs: int, noun: str) -> str:
    first = gaps.slice(0, 1).to_pylist()[0]
    errors = Counter(gaps["error_type"].drop_null().to_pylist()).most_common()
    causes = listed((f"{count:,} {name}" for name, count in errors), 2)
    unpriced = gaps.filter(pc.field("cost_coverage") == "unavailable") if noun == "cost" else None
    models = sorted(unpriced["model"].drop_null().unique().to_pylist()) if unpriced else []
    return (
        f"{target}: no complete {noun} on {len(gaps):,} of {counted(runs, 'run')}"
        f"{f' ({causes})' if errors else ''}, such as {first['run_id']} in {first['file']}."
        f"{f' Those without one used {listed(models, 3)}.' if models else ''}"
    )


def coverage_verdict(
    runs: pa.Table, terms: SuiteTerms, plan_warnings: Sequence[str], others: Sequence[Gap] = ()
) -> Verdict:
    """Return the result of the check `coverage`, which also lists the `others`."""
    sizes = counts_by_value(runs["target"])
    wanted = terms.efficiency.objectives if terms.efficiency else []
    findings, remedies = _some_of_each(others), [gap.remedy for gap in others]
    for name, (noun, is_lacking) in _NEEDS.items():
        lacking = runs.filter(is_lacking).select(_SHOWN)
        if OBJECTIVES[name] not in wanted or not len(lacking):
            continue
        gaps = split_by(lacking, "target")
        if bare := [target for target, part in gaps.items() if len(part) == sizes[target]]:
            findings.append(f"No run has a complete {noun} for {listed(bare, 8)}.")
        findings += [
            _lacking_finding(target, part, sizes[target], noun)
            for target, part in gaps.items()
            if target not in bare
        ]
        remedies.append(
            f"Record the {noun} on every run, failed ones too, "
            f"or take {name} out of the suite's objectives."
        )
    if plan_warnings:
        findings += [f"Run plan: {warning.rstrip('.')}." for warning in plan_warnings]
        remedies.append("Run the plan as written, and put lost samples in the rerun ledger.")
    if findings:
        return Verdict.failing("coverage", findings, remedies)
    return Verdict.passing("coverage", "Every run has the figures that the objectives need.")
