"""The bills and what each target was billed, for people. It reads only the public statement."""

from ruhroh_assets.billing.statement import Statement, TargetEntry
from ruhroh_assets.billing.vocabulary import UNRESOLVED
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted
from ruhroh_assets.study.product import Figures, Panel


def _per_accepted(target: TargetEntry, ready: bool) -> str:
    if target.per_accepted_outcome:
        return show_total(target.per_accepted_outcome)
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
                show_total(own.totals) or "not on a bill",
                _per_accepted(own, statement.ready),
            ]
            for name, own in statement.targets.items()
        ],
    )
    bills = Figures(
        "Bills",
        ["Bill", "Rows", "Total"],
        [[bill.id, f"{bill.rows:,}", show_total(bill.totals)] for bill in statement.bills],
    )
    classes = Figures(
        "How rows joined",
        ["Join", "Rows", "Amount"],
        [
            [name, f"{rows:,}", show_total({c: own.by_match_class[name] for c, own in currencies})]
            for name, rows in counts.items()
            if rows
        ],
    )
    kinds = Figures(
        "Kinds of amount",
        ["Kind", "Amount"],
        [
            [kind, show_total({currency: amount})]
            for currency, own in currencies
            for kind, amount in own.by_kind.items()
            if amount != "0"
        ],
    )
    unresolved = sum(counts[name] for name in UNRESOLVED)
    headline = f"{counted(statement.rows, 'bill row')}, {show_total(statement.totals)}. "
    if not statement.targets:
        return Panel(headline + "No runs to join them to.", [bills, kinds], statement.rows)
    headline += "Every row has an owner." if statement.ready else "Not reconciled."
    numbers = {"rows": statement.rows, "unresolved_rows": unresolved}
    return Panel(headline, [targets, bills, classes, kinds], statement.rows, numbers)
