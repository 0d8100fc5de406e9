"""What calls add up to, and what a run takes from its calls."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.core.money import money_text, totals_by_currency, totals_text
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.runs import COST_BASES, CostBasis
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS

_NAMES = ("provider", "model")
_ROUNDING = Decimal("0.005")  # harnesses round cost, so this share of it is no disagreement


def _coverage(recorded: int, calls: int, torn: bool) -> Coverage:
    if not recorded:
        return "unavailable"
    return "complete" if recorded == calls and not torn else "partial"


def _cost(currencies: Iterable[str | None], costs: Iterable[str | None]) -> dict[str, Decimal]:
    pairs = zip(currencies, costs, strict=True)
    return totals_by_currency((unit, Decimal(cost)) for unit, cost in pairs if unit and cost)


def _weakest(bases: Iterable[CostBasis | None]) -> CostBasis | None:
    return max(filter(None, bases), key=COST_BASES.index, default=None)


@dataclass(frozen=True)
class CallTotals:
    calls: int
    tokens: int | None
    token_coverage: Coverage
    cost: dict[str, Decimal]
    cost_basis: CostBasis | None
    cost_coverage: Coverage

    @classmethod
    def of(cls, spans: pa.Table, torn: bool) -> "CallTotals":
        calls = spans.filter(IS_CALL)
        return cls(
            len(calls),
            pc.sum(calls["total_tokens"]).as_py(),
            _coverage(pc.count(calls["total_tokens"]).as_py(), len(calls), torn),
            _cost(calls["currency"].to_pylist(), calls["cost"].to_pylist()),
            _weakest(calls["cost_basis"].unique().to_pylist()),
            _coverage(pc.count(calls["cost"]).as_py(), len(calls), torn),
        )

    def wire(self) -> Json:
        cost = {"coverage": self.cost_coverage, "basis": self.cost_basis}
        return {
            "calls": self.calls,
            "cost": compact(cost | {"totals": totals_text(self.cost)}),
            "tokens": compact({"coverage": self.token_coverage, "total": self.tokens}),
        }


def _sums_by_run(spans: pa.Table) -> dict[str, Json]:
    calls = spans.filter(IS_CALL & pc.field("run_id").is_valid())
    sums = calls.group_by("run_id", use_threads=False).aggregate(
        [
            ([], "count_all"),
            *((name, "sum") for name in TOKEN_FIELDS),
            *((name, "count") for name in ("total_tokens", "cost")),
            *((name, "list") for name in ("currency", "cost")),
            *((name, "distinct", pc.CountOptions("all")) for name in (*_NAMES, "cost_basis")),
        ]
    )
    return {row["run_id"]: row for row in sums.to_pylist()}


def _taken(run: Json, sums: Json, cost: dict[str, Decimal], torn: bool) -> Json:
    """Tokens and cost each come whole from the run or whole from its calls, never from both."""
    calls = sums["count_all"]
    # A run that counted more than its calls show has calls that the logs lack.
    short = (run["total_tokens"] or 0) > (sums["total_tokens_sum"] or 0)
    torn = torn or short or (run["model_calls"] or 0) > calls
    taken = {
        name: sums[f"{name}_distinct"][0]
        for name in _NAMES
        if run[name] is None and len(sums[f"{name}_distinct"]) == 1
    }
    if run["model_calls"] is None:
        taken["model_calls"] = calls
    if sums["total_tokens_count"] and all(run[name] is None for name in TOKEN_FIELDS):
        taken |= {name: sums[f"{name}_sum"] for name in TOKEN_FIELDS}
        taken["token_coverage"] = _coverage(sums["total_tokens_count"], calls, torn)
    if cost and run["cost"] is None:
        (currency, amount), *others = totals_text(cost).items()
        taken |= {
            "cost": amount,
            "currency": currency,
            "other_costs": json.dumps(dict(others)) if others else None,
            "cost_basis": _weakest(sums["cost_basis_distinct"]),
            "cost_coverage": _coverage(sums["cost_count"], calls, torn),
        }
    return taken


def _disagreements(run: Json, sums: Json, cost: dict[str, Decimal]) -> Iterator[str]:
    """Calls that lack a figure give a lower bound, which disagrees only by being higher."""

    def differs(own: Decimal | int, logged: Decimal | int, figure: str, slack: Decimal) -> bool:
        whole: bool = sums[f"{figure}_count"] == sums["count_all"]
        excess = Decimal(logged) - own
        return (abs(excess) if whole else excess) > slack

    name = f"Run {run['run_id']} in {run['file']}"
    own, logged = run["total_tokens"], sums["total_tokens_sum"]
    if None not in (own, logged) and differs(own, logged, "total_tokens", Decimal()):
        yield f"{name} states {own:,} tokens, and its calls add up to {logged:,}."
    if run["cost"] is not None and (unit := run["currency"]) in cost:
        stated = Decimal(run["cost"])
        if differs(stated, cost[unit], "cost", stated * _ROUNDING):
            total = money_text(cost[unit])
            yield f"{name} states {run['cost']} {unit}, and its calls add up to {total}."


def with_call_totals(runs: pa.Table, spans: pa.Table, torn: bool) -> tuple[pa.Table, list[str]]:
    """The runs with what they lacked, and where their own figures disagree with their calls."""
    by_run = _sums_by_run(spans)
    if not by_run:
        return runs, []
    rows, findings = runs.to_pylist(), list[str]()
    for run in rows:
        if sums := by_run.get(run["run_id"]):
            cost = _cost(sums["currency_list"], sums["cost_list"])
            findings += _disagreements(run, sums, cost)
            run.update(_taken(run, sums, cost, torn))
    return pa.Table.from_pylist(rows, runs.schema), findings
