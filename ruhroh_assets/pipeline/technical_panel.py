"""The table of targets: the first thing that a person sees."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted
from ruhroh_assets.study.product import Figures, Panel
from ruhroh_assets.technical.call_totals import CallTotals
from ruhroh_assets.technical.runs import PUBLISHABLE_BASES
from ruhroh_assets.technical.totals import Totals

_ESTIMATES = (
    "Only billed or metered cost may be published or enter the frontier. To get there, add the "
    "provider's bill under `bills:` in study.yaml."
)


def _amounts(amounts: Mapping[str, Decimal]) -> str:
    return " + ".join(show_money(amount, currency) for currency, amount in amounts.items())


def _withheld(total: Totals, complete: bool, recorded: int) -> str:
    if not recorded:
        return "not recorded"
    if complete:
        return "withheld: none accepted"
    if recorded < total.runs:
        return f"withheld: {total.runs - recorded:,} unrecorded"
    return "withheld: incomplete"


def _row(target: str, total: Totals) -> list[str]:
    cost, tokens = total.cost_per_accepted_outcome, total.tokens_per_accepted_outcome
    cost_complete = total.cost_coverage == "complete"
    return [
        target,
        f"{total.runs:,}",
        f"{total.accepted:,} ({total.accepted / total.runs:.0%})",
        f"{'' if cost_complete else '≥ '}{_amounts(total.cost)}" if total.cost else "not recorded",
        _amounts(cost) if cost else _withheld(total, cost_complete, total.runs_with_cost),
        total.cost_basis or "",
        f"{tokens:,.0f}"
        if tokens is not None
        else _withheld(total, total.token_coverage == "complete", total.runs_with_tokens),
    ]


def with_loose_calls(panel: Panel, loose: CallTotals) -> Panel:
    """Calls that belong to no run are in no target's figures, so they are shown beside them."""
    if not loose.calls:
        return panel
    tokens = cost = "not recorded"
    if loose.tokens is not None:
        tokens = f"{'' if loose.token_coverage == 'complete' else '≥ '}{loose.tokens:,}"
    if loose.cost:
        cost = f"{'' if loose.cost_coverage == 'complete' else '≥ '}{_amounts(loose.cost)}"
    row = [f"{loose.calls:,}", tokens, cost, loose.cost_basis or ""]
    note = "To attach calls, set their source's `run_key` to the field that holds the run's id."
    table = Figures("Calls in no run", ["Calls", "Tokens", "Cost", "Basis"], [row], note)
    headline = f"{panel.headline} In no run: {counted(loose.calls, 'call')}"
    headline += f" (tokens {tokens}, cost {cost})."
    return replace(panel, headline=headline, tables=[*panel.tables, table])


def technical_panel(totals: Mapping[str, Totals], left_out: Mapping[str, int]) -> Panel:
    runs = sum(total.runs for total in totals.values())
    accepted = sum(total.accepted for total in totals.values())
    errors = sum(total.errors for total in totals.values())
    headline = f"{counted(runs, 'run')} of {counted(len(totals), 'target')}, {accepted:,} accepted."
    headline += f" {errors:,} had an error, and count like any other." if errors else ""
    headline += "".join(f" Left out: {count:,} ({reason})." for reason, count in left_out.items())
    bases = {total.cost_basis for total in totals.values()} - {None, *PUBLISHABLE_BASES}
    table = Figures(
        "Targets",
        ["Target", "Runs", "Accepted", "Cost", "Cost per accepted", "Basis", "Tokens per accepted"],
        [_row(target, total) for target, total in totals.items()],
        _ESTIMATES if bases else None,
    )
    return Panel(headline, [table], runs, {"runs": runs, "accepted": accepted})
