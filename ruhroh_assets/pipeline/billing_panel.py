"""The bills and what each target was billed, for people. It reads only the public statement."""

from collections.abc import Mapping
from decimal import Decimal

from ruhroh_assets.billing.statement import Statement, TargetEntry
from ruhroh_assets.billing.vocabulary import UNRESOLVED
from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted
from ruhroh_assets.study.product import Figures, Panel


def _amounts(amounts: Mapping[str, Decimal] | Mapping[str, str]) -> str:
    return " + ".join(show_money(Decimal(amount), code) for code, amount in amounts.items())


def _per_accepted(target: TargetEntry, ready: bool) -> str:
    if target.per_accepted_outcome:
        return _amounts(target.per_accepted_outcome)
    if not ready:
        return "withheld: not reconciled"
    if target.coverage != "complete":
        return f"withheld: {target.runs - target.billed_runs:,} unbilled"
    return "withheld: none accepted"


def billing_panel(statement: Statement) -> Panel:
    currencies, counts = statement.currencies.items(), statement.rows_by_match_class
    targets = Figures(
        "Billed by target",
        ["Target", "Runs billed", "Billed", "Billed per accepted"],
        [
            [
                name,
                f"{own.billed_runs:,} of {own.runs:,}",
                _amounts(own.totals) or "not on a bill",
                _per_accepted(own, statement.ready),
            ]
            for name, own in statement.targets.items()
        ],
    )
    bills = Figures(
        "Bills",
        ["Bill", "Rows", "Total"],
        [[bill.id, f"{bill.rows:,}", _amounts(bill.totals)] for bill in statement.bills],
    )
    classes = Figures(
        "How rows joined",
        ["Join", "Rows", "Amount"],
        [
            [name, f"{rows:,}", _amounts({c: own.by_match_class[name] for c, own in currencies})]
            for name, rows in counts.items()
            if rows
        ],
    )
    kinds = Figures(
        "Kinds of amount",
        ["Kind", "Amount"],
        [
            [kind, _amounts({currency: amount})]
            for currency, own in currencies
            for kind, amount in own.by_kind.items()
            if amount != "0"
        ],
    )
    unresolved = sum(counts[name] for name in UNRESOLVED)
    headline = f"{counted(statement.rows, 'bill row')}, {_amounts(statement.totals)}. "
    if not statement.targets:
        return Panel(headline + "No runs to join them to.", [bills, kinds], statement.rows)
    headline += "Every row has an owner." if statement.ready else "Not reconciled."
    numbers = {"rows": statement.rows, "unresolved_rows": unresolved}
    return Panel(headline, [targets, bills, classes, kinds], statement.rows, numbers)
