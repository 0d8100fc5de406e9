"""The view of `cost_reconciliation`. It shows nothing restricted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ruhroh_assets.billing.amounts import OTHER_TRAFFIC, UNRESOLVED
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.focus import DATASET_OF, RULE_STATUSES, FileValidation
from ruhroh_assets.billing.focus_evidence import FocusEntry
from ruhroh_assets.billing.statement import Statement
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, TextTable, words
from ruhroh_assets.store.state import WindowState


def _note(statement: Statement) -> str:
    notes = []
    if statement.rows_by_match_class["allocated"]:
        notes.append("An allocated amount was billed for a period, and not for one run.")
    if statement.no_target.rows:
        amount = show_total(statement.no_target.totals)
        notes.append(f"No target pays the {amount} of calls in no run and of runs left out.")
    return " ".join([*notes, "billed-by-target.csv has the exact amounts, for finance."])


def _credited(statement: Statement) -> list[TextTable]:
    """Return the table of both figures, if any target paid other than it was charged."""
    rows = [
        [
            name,
            show_total(charges.totals) or "none",
            show_total(charges.per_accepted_outcome or {}) or "withheld",
            show_total(entry.totals),
            show_total(entry.per_accepted_outcome or {}) or "withheld",
        ]
        for name, entry in statement.targets.items()
        if (charges := entry.before_credits)
    ]
    columns = ["Target", "Charged", "Charged per accepted", "Paid", "Paid per accepted"]
    note = "Comparisons, regression and rebound use what was charged, and the packet what was paid."
    return [TextTable("Before and after credits and tax", columns, rows, note)] if rows else []


def _by_target(statement: Statement) -> TextTable:
    rows = [
        [
            name,
            f"{target.billed_runs:,} of {target.runs:,}",
            show_total(target.totals) or "not on a bill",
            show_total(target.per_accepted_outcome or {})
            or f"withheld: {statement.withheld(name)}",
        ]
        for name, target in statement.targets.items()
    ]
    columns = ["Target", "Runs billed", "Billed", "Billed per accepted"]
    return TextTable("Billed by target", columns, rows, _note(statement))


def _statement_view(statement: Statement) -> AssetView:
    currencies, counts = statement.currencies.items(), statement.rows_by_match_class
    rows = [[bill.id, f"{bill.rows:,}", show_total(bill.totals)] for bill in statement.bills]
    bills = TextTable("Bills", ["Bill", "Rows", "Total"], rows)
    rows = [
        [words(name), f"{n:,}", show_total({c: t.by_match_class[name] for c, t in currencies})]
        for name, n in counts.items()
        if n
    ]
    classes = TextTable("How rows joined", ["Join", "Rows", "Amount"], rows)
    rows = [
        [kind, show_total({currency: amount})]
        for currency, total in currencies
        for kind, amount in total.by_kind.items()
        if amount != "0"
    ]
    kinds = TextTable("Kinds of amount", ["Kind", "Amount"], rows)
    headline = f"{counted(statement.rows, 'bill row')}, {show_total(statement.totals)}"
    other = show_total(statement.of_class(OTHER_TRAFFIC))
    headline += f", of which {other} is other traffic." if other else "."
    if not statement.targets:
        return AssetView(headline, [bills, kinds], statement.rows)
    headline += " Reconciled." if statement.ready else " Not reconciled."
    numbers = {"rows": statement.rows, "unresolved_rows": sum(counts[name] for name in UNRESOLVED)}
    tables = [_by_target(statement), *_credited(statement), bills, classes, kinds]
    return AssetView(headline, tables, statement.rows, numbers)


def _validation_text(file: FileValidation) -> str:
    if not file.rules:
        return f"{file.status}: {file.reason}"
    counts = (f"{file.rules[status]:,} {status}" for status in RULE_STATUSES if file.rules[status])
    return f"{file.status} under FOCUS {file.focus_version} (rules: {', '.join(counts)})"


def _focus_tables(entry: FocusEntry) -> Iterator[TextTable]:
    supporting = [counted(rows, f"{name} row") for name, rows in entry.supporting_rows.items()]
    note = "A validator's result is not a certification."
    if supporting:
        note = f"Supporting evidence, not counted as charges: {listed(supporting)}. {note}"
    files = [[file.path, file.dataset, _validation_text(file)] for file in entry.files]
    yield TextTable("FOCUS files", ["File", "Dataset", "Validation"], files, note)
    references = [
        [DATASET_OF[counts.relationship]]
        + [f"{n:,}" for n in (counts.referenced, counts.matched, counts.missing, counts.ambiguous)]
        for counts in entry.relationships
    ]
    if references:
        columns = ["To", "References", "Matched", "Missing", "Ambiguous"]
        yield TextTable("References from charges", columns, references)


def view(bills: CostReconciliation, state: WindowState) -> AssetView:
    """Return the bills' totals, what each target was billed, and what any FOCUS files show."""
    if bills.document:
        shown = _statement_view(bills.document)
        if days := sorted(set(bills.summary["bills"].get("open_days", {}).values())):
            doubt = (
                f"That may be short: nothing shows that {listed(days)} had ended when the export "
                "was saved. If it had, put `saved-` and the date of saving in the file's name."
            )
            shown = replace(shown, headline=f"{shown.headline} {doubt}")
    elif bills.details["supplied"]:
        shown = AssetView("No bill rows in this window.")
    else:
        return AssetView("Not supplied: the study names no bill.", idle=True)
    if bills.focus is None:
        return shown
    statuses = sorted(Counter(file.status for file in bills.focus.files).items())
    judged = listed(f"{count:,} {status}" for status, count in statuses)
    headline = f"{shown.headline} FOCUS files: {judged}."
    return replace(shown, headline=headline, tables=[*shown.tables, *_focus_tables(bills.focus)])
