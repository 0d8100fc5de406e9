"""Runs against the budgets that a study declares, and those that their runtime enforced.

A declared budget is checked after the fact, so it stopped nothing. No status changes an outcome.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, TypedDict, get_args

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator

from ruhroh_assets.core.contract import Settings
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import EXACT, CostBasis, money_text
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.budgets import BudgetStatus, limit_status, worst
from ruhroh_assets.technical.calls import with_column
from ruhroh_assets.technical.runs import (
    PUBLISHABLE_BASES,
    accepted,
    is_among,
    source_of,
    weakest_basis,
)
from ruhroh_assets.technical.totals import split_by

# A comma could be either mark, and `$` is the sign of many currencies.
_AMOUNT = r"(?P<amount>\d{1,15}(\.\d{1,15})?)"
_CURRENCY = r"(?P<currency>[A-Z]{3})"
STATUSES: tuple[BudgetStatus, ...] = get_args(BudgetStatus)  # best first
NOT_ENFORCED = "The study's budgets were checked after the fact, and not enforced."
# `limit_status` needs only the side of the limit that a figure is on, and whether the work was
# finished. So it is asked once for each case, and whole columns look their answers up.
_CASES = pa.array(
    limit_status(0, side, "complete", finished=finished)
    for side, finished in itertools.product((-1, 0, 1), (False, True))
)
_NO_FIGURE = limit_status(0, None, "unavailable", finished=True)
_USED_UP = "Find out why those runs used so much, or raise the budget."
_FAILURES: dict[BudgetStatus, tuple[str, str]] = {
    "overrun": ("overran", _USED_UP),
    "exhausted": ("exhausted", _USED_UP),
    "unobservable": (
        "had no complete figure for",
        "Record the figure on every run, and cost in the budget's currency. A missing figure "
        "can't show that a run stayed within a budget.",
    ),
}


class DeclaredLimit(NamedTuple):
    resource: Literal["cost", "totalTokens", "wallTimeMs"]  # by Ruhroh's names
    max: Decimal
    currency: str | None = None


class BudgetSettings(Settings):
    """The most that one run may use."""

    cost: str | None = None
    tokens: Annotated[int, Field(ge=0, le=10**15)] | None = None
    wall_time_s: Annotated[Decimal, Field(ge=0, le=10**9, decimal_places=3)] | None = None

    @field_validator("cost", mode="before")
    @classmethod
    def _amount_and_currency(cls, cost: object) -> str:
        for pattern in (rf"{_AMOUNT}\s*{_CURRENCY}", rf"{_CURRENCY}\s*{_AMOUNT}"):
            if found := re.fullmatch(pattern, str(cost).strip().upper()):
                return f"{money_text(Decimal(found['amount']))} {found['currency']}"
        raise ValueError("must be an amount and its currency, such as 2.50 USD")

    def limits(self) -> list[DeclaredLimit]:
        limits = []
        if self.cost is not None:
            amount, currency = self.cost.split()
            limits.append(DeclaredLimit("cost", Decimal(amount), currency))
        if self.tokens is not None:
            limits.append(DeclaredLimit("totalTokens", Decimal(self.tokens)))
        if self.wall_time_s is not None:
            limits.append(DeclaredLimit("wallTimeMs", EXACT.multiply(self.wall_time_s, 1000)))
        return limits


def limits_of(*blocks: BudgetSettings | None) -> list[DeclaredLimit]:
    """Return the blocks' limits. A later one replaces an earlier one on the same resource."""
    by_resource = {limit.resource: limit for block in blocks if block for limit in block.limits()}
    return list(by_resource.values())


class ExampleRun(TypedDict):
    runId: str
    file: str


class LimitTerms(TypedDict, total=False):
    """A declared limit. The runtime's own budget has none of these."""

    resource: str
    max: str
    currency: str
    costBasis: CostBasis


class BudgetTally(LimitTerms):
    """How one target's runs fared under one budget."""

    enforced: bool
    runs: dict[BudgetStatus, int]
    examples: dict[BudgetStatus, ExampleRun]  # of each status other than `within`


class TargetBudgets(TypedDict):
    status: BudgetStatus  # the worst of its runs'
    runs: dict[BudgetStatus, int]
    runsWithoutBudget: int
    budgets: list[BudgetTally]


def _figures(runs: pa.Table, limit: DeclaredLimit) -> pa.ChunkedArray:
    """Return each run's figure if it is complete. A cost must be in the limit's currency alone."""
    if limit.resource == "wallTimeMs":
        return runs["wall_time_ms"]
    if limit.resource == "totalTokens":
        return pc.if_else(pc.equal(runs["token_coverage"], "complete"), runs["total_tokens"], None)
    alone = pc.and_(pc.equal(runs["currency"], limit.currency), runs["other_costs"].is_null())
    whole = pc.and_(alone, pc.equal(runs["cost_coverage"], "complete"))
    return pc.if_else(whole, runs["cost"], None)


def _against_limit(figures: pa.ChunkedArray, limit: Decimal) -> pa.Array:
    """Return -1 below the limit, 0 at it and 1 above. Where doubles tie, exact figures decide."""
    exact = figures.combine_chunks()
    sides = pc.sign(pc.subtract(exact.cast(pa.float64(), safe=False), float(limit)))
    tied = pc.equal(sides, 0).fill_null(False)
    settled = [int(Decimal(str(text)).compare(limit)) for text in exact.filter(tied).to_pylist()]
    return pc.replace_with_mask(sides.cast(pa.int8()), tied, pa.array(settled, pa.int8()))


def limit_statuses(runs: pa.Table, limit: DeclaredLimit) -> pa.Array:
    """Return each run's status under a limit. The work of an accepted run is finished."""
    finished = accepted(runs).combine_chunks().cast(pa.int8())
    case = pc.add(
        pc.multiply(pc.add(_against_limit(_figures(runs, limit), limit.max), 1), 2), finished
    )
    return _CASES.take(case).fill_null(_NO_FIGURE)


def _declared_statuses(
    runs: pa.Table, by_source: Mapping[str, Sequence[DeclaredLimit]]
) -> dict[DeclaredLimit, pa.Array]:
    """Return every run's status under each limit: null where its source has no such limit."""
    limits = sorted({limit for source_limits in by_source.values() for limit in source_limits})
    if not limits:
        return {}
    source = source_of(runs).combine_chunks()
    statuses = {}
    for limit in limits:
        bound = (name for name, source_limits in by_source.items() if limit in source_limits)
        statuses[limit] = pc.if_else(is_among(source, bound), limit_statuses(runs, limit), None)
    return statuses


def _counts(statuses: pa.ChunkedArray) -> dict[BudgetStatus, int]:
    counts = {row["values"]: row["counts"] for row in pc.value_counts(statuses).to_pylist()}
    return {status: counts[status] for status in STATUSES if status in counts}


def _limit_terms(limit: DeclaredLimit, judged_bases: pa.ChunkedArray) -> LimitTerms:
    terms = LimitTerms(resource=limit.resource, max=money_text(limit.max))
    if limit.currency:
        terms["currency"] = limit.currency
        if basis := weakest_basis(judged_bases.unique().to_pylist()):
            terms["costBasis"] = basis
    return terms


def _budget(runs: pa.Table, column: str, limit: DeclaredLimit | None) -> BudgetTally:
    """Return a budget's outcome on a target's runs. Without a `limit`, it is the runtime's."""
    statuses = runs[column]
    counts = _counts(statuses)
    first = {status: pc.index(statuses, status).as_py() for status in counts if status != "within"}
    examples: dict[BudgetStatus, ExampleRun] = {
        status: ExampleRun(runId=runs["run_id"][row].as_py(), file=runs["file"][row].as_py())
        for status, row in first.items()
    }
    judged_bases = runs["cost_basis"].filter(pc.not_equal(statuses, _NO_FIGURE))
    terms = _limit_terms(limit, judged_bases) if limit else LimitTerms()
    return {**terms, "enforced": limit is None, "runs": counts, "examples": examples}


def _target(runs: pa.Table, limits: Mapping[str, DeclaredLimit | None]) -> TargetBudgets:
    counts = _counts(runs["budget_status"])
    budgets = [_budget(runs, column, limit) for column, limit in limits.items()]
    return {
        "status": worst(status for status in STATUSES if status in counts),
        "runs": counts,
        "runsWithoutBudget": runs["budget_status"].null_count,
        "budgets": [budget for budget in budgets if budget["runs"]],
    }


def judge_budgets(
    runs: pa.Table, by_source: Mapping[str, Sequence[DeclaredLimit]]
) -> tuple[pa.Table, dict[str, TargetBudgets]]:
    """Return the runs, each with the worst of its statuses, and the targets' outcomes."""
    columns: dict[DeclaredLimit | None, pa.Array] = {None: runs["budget_status"]}
    columns.update(_declared_statuses(runs, by_source).items())
    if all(statuses.null_count == len(runs) for statuses in columns.values()):
        return runs, {}
    order = pa.array(STATUSES)
    ranks = pc.max_element_wise(*(pc.index_in(statuses, order) for statuses in columns.values()))
    runs = with_column(runs, "budget_status", order.take(ranks))
    table = runs.select(["target", "run_id", "file", "cost_basis", "budget_status"])
    limits = {f"budget {number}": limit for number, limit in enumerate(columns)}
    for name, limit in limits.items():
        table = table.append_column(name, columns[limit])
    targets = {name: _target(part, limits) for name, part in split_by(table, "target").items()}
    return runs, {name: target for name, target in targets.items() if target["runs"]}


def runs_with_budget(targets: Mapping[str, TargetBudgets]) -> int:
    return sum(sum(target["runs"].values()) for target in targets.values())


def budget_name(budget: BudgetTally) -> str:
    """Return a budget's name within a sentence, such as "the budget of 2 USD"."""
    if budget["enforced"]:
        return "the runtime's budget"
    most = Decimal(budget["max"])
    if budget["resource"] == "totalTokens":
        return f"the budget of {most:,} tokens"
    if budget["resource"] == "wallTimeMs":
        return f"the budget of {money_text(most / 1000)} s"
    basis = budget.get("costBasis")
    label = f" (cost is {basis})" if basis and basis not in PUBLISHABLE_BASES else ""
    return f"the budget of {most:,f} {budget['currency']}{label}"


def enforcement_notes(targets: Mapping[str, TargetBudgets]) -> list[str]:
    """Return the note that is due if any budget was only declared."""
    enforced = (budget["enforced"] for target in targets.values() for budget in target["budgets"])
    return [] if all(enforced) else [NOT_ENFORCED]


def budget_verdict(targets: Mapping[str, TargetBudgets]) -> Verdict:
    """Return the result of the check `budget`."""
    if not targets:
        return Verdict.passing("budget", "Not assessed. No run has a budget.")
    budgets = [(name, budget) for name, target in targets.items() for budget in target["budgets"]]
    notes, findings, remedies = enforcement_notes(targets), [], []
    for status, (verb, remedy) in _FAILURES.items():
        for target, budget in budgets:
            if count := budget["runs"].get(status):
                runs, example = sum(budget["runs"].values()), budget["examples"][status]
                findings.append(
                    f"{target}: {count:,} of {counted(runs, 'run')} {verb} {budget_name(budget)}, "
                    f"such as {example['runId']} in {example['file']}."
                )
                remedies.append(remedy)
    if findings:
        return Verdict.failing("budget", [*notes, *findings], remedies)
    names = listed(dict.fromkeys(budget_name(budget) for _, budget in budgets))
    within = f"{counted(runs_with_budget(targets), 'run')} with a budget stayed within {names}."
    return Verdict.passing("budget", " ".join([within, *notes]))
