"""The value of `cost_reconciliation`: plane 3, the window's bill rows joined to its runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.agreement import compare_with_records
from ruhroh_assets.billing.attribution import Attribution, attribute
from ruhroh_assets.billing.focus_evidence import (
    FocusEntry,
    FocusFiles,
    FocusFindings,
    examine_focus,
)
from ruhroh_assets.billing.last_days import unproven
from ruhroh_assets.billing.readiness import (
    NO_RUNS,
    blockers,
    coverage_gaps,
    missing_provider_bills,
    undated_rows,
    unknown_amounts,
)
from ruhroh_assets.billing.rows import OpenDay, WindowBills
from ruhroh_assets.billing.statement import (
    References,
    Statement,
    TargetEntry,
    build_statement,
    finance_csv,
)
from ruhroh_assets.billing.traffic import ALL_SEEN, unchecked_days, unseen_traffic
from ruhroh_assets.billing.usage import OtherRuns, UsagePrices, usage_of
from ruhroh_assets.core.artifact import Artifact, blocking_verdicts
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Json, Ref
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import totals_text
from ruhroh_assets.core.tables import storable, to_parquet
from ruhroh_assets.core.window import Window
from ruhroh_assets.technical.gaps import Gap
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True)
class Billed:
    """What one target's usage was charged, before credits and tax.

    Without complete coverage, `totals` is only a part of it.
    """

    totals: dict[str, Decimal]  # by currency
    coverage: Coverage
    per_accepted_outcome: dict[str, Decimal] | None  # None unless ready, complete and accepted
    after_credits: "Billed | None" = None  # what was paid, where that differs
    unseparated: str | None = None  # why its share of the rows can't be relied on


def _billed(
    totals: Mapping[str, str], coverage: Coverage, each: Mapping[str, str] | None
) -> Billed:
    amounts, ratios = ({c: Decimal(x) for c, x in texts.items()} for texts in (totals, each or {}))
    return Billed(amounts, coverage, ratios or None)


class BillTotals(TypedDict):
    rows: int
    totals: dict[str, str]
    ready: bool
    # Without runs to bear them out: each file's last day that may be unfinished.
    open_days: NotRequired[dict[str, str]]


class ChargedSummary(TypedDict):
    totals: dict[str, str]
    per_accepted_outcome: NotRequired[dict[str, str]]


class BilledSummary(TypedDict):
    coverage: Coverage
    totals: dict[str, str]
    per_accepted_outcome: NotRequired[dict[str, str]]
    before_credits: NotRequired[ChargedSummary]


class TargetSummary(TypedDict):
    billed: BilledSummary


class ReconciliationSummary(TypedDict, total=False):
    bills: BillTotals
    targets: dict[str, TargetSummary]
    artifacts: dict[str, str]
    focus: Mapping[str, object]  # a `FocusEntry`


class ReconciliationDetails(TypedDict, total=False):
    supplied: bool  # the study names a bill. Only a window without bill rows says.


class CostReconciliation(Artifact):
    """A window's bills, and what each run and target owes of them."""

    ASSET = "cost_reconciliation"
    FILE = "cost-reconciliation.json"
    FINANCE = "billed-by-target.csv"
    JOINS = "restricted/bill-joins.parquet"
    SHARES = "restricted/bill-shares.parquet"

    summary: ReconciliationSummary
    details: ReconciliationDetails

    @property
    def has_bill(self) -> bool:
        """Whether the window has a bill row."""
        return self.has(self.FILE)

    @cached_property
    def document(self) -> Statement | None:
        """The public statement, or None without a bill row."""
        return Statement.model_validate(self.json(self.FILE)) if self.has_bill else None

    @cached_property
    def joins(self) -> pa.Table | None:
        """Every bill row, with how it joined and whose it is."""
        return self.table(self.JOINS) if self.has_bill else None

    @cached_property
    def shares(self) -> pa.Table | None:
        """The `amount` that each run or target owes, by `SHARE_KEYS`. They sum to the bills."""
        return self.table(self.SHARES) if self.has_bill else None

    @cached_property
    def focus(self) -> FocusEntry | None:
        """What the FOCUS files show besides charges. A window without bill rows may have it."""
        entry = self.summary.get("focus")
        return FocusEntry.model_validate(entry) if entry else None

    @property
    def ready(self) -> bool:
        """Whether there is a bill, and nothing keeps it from being taken as whole."""
        return self.document is not None and self.document.ready

    @cached_property
    def billed_view(self) -> dict[str, Billed]:
        """What each target with runs was charged. It is empty without a bill."""
        view = {}
        for name, entry in (self.document.targets if self.document else {}).items():
            charges = entry.charges
            charged = _billed(charges.totals, entry.coverage, charges.per_accepted_outcome)
            paid = _billed(totals_text(entry.totals), entry.coverage, entry.per_accepted_outcome)
            credited = paid if entry.before_credits else None
            view[name] = replace(charged, after_credits=credited, unseparated=entry.unseparated)
        return view

    @property
    def unseparated(self) -> dict[str, str]:
        """By target, why its share of a ready reconciliation can't be relied on."""
        targets = self.billed_view.items() if self.ready else ()
        return {name: bill.unseparated for name, bill in targets if bill.unseparated}

    @property
    def fully_billed(self) -> frozenset[str]:
        """The targets whose whole cost a ready reconciliation establishes."""
        targets = self.billed_view.items() if self.ready else ()
        covered = frozenset(name for name, bill in targets if bill.coverage == "complete")
        return covered.difference(self.unseparated)


def reconcile(
    given: WindowBills,
    focus_files: FocusFiles,
    outcomes: TechnicalOutcomes,
    other_runs: OtherRuns,
    prices: UsagePrices,
    *,
    window: Window,
    names_runs: bool,
    claim_ref: Json | None,
    is_accepted: Callable[[Verdict], bool],
    connect: Callable[[], AbstractContextManager["DuckDBPyConnection"]],
) -> CostReconciliation:
    """Join the window's bill rows to its runs, and say whether the result can be relied on.

    `names_runs` says whether the study has any source of runs, and `is_accepted` whether a review
    accepts a warning.
    """
    bills, has_runs = given.bills, outcomes.has_runs
    needs_prices = len(given.usage) or any(has_runs or bill.allocate for bill in bills)
    read = "Every bill row was read." if given.supplied else "There is no bill."
    verdicts = blocking_verdicts(
        [*given.faults, *(prices.faults if needs_prices else ())],
        {"readable": read, "consistent": "No charge is counted from two exports."},
    )
    if any(verdict.blocks for verdict in verdicts):
        return CostReconciliation(verdicts=verdicts)
    focus = examine_focus(focus_files, bills)
    gaps = [*undated_rows(given.undated), *focus.gaps]
    gaps += [
        Gap(fault.finding, fault.remedy) for fault in given.faults if fault.check == "coverage"
    ]
    if not bills:
        if len(given.usage):
            usage = usage_of(outcomes, other_runs)
            gaps += unseen_traffic(given.usage, usage, prices.price(usage.runs, usage.spans))
        run_ids = set(outcomes.runs["run_id"].to_pylist() if has_runs else ())
        needs_rows = bool(run_ids.difference(other_runs.subscribed_runs))
        verdicts.append(_without_rows(gaps, focus, given, needs_rows))
        details = {"supplied": given.supplied}
        return CostReconciliation(focus.files, verdicts, _summary(None, focus), details)

    usage = usage_of(outcomes, other_runs)
    price = cache(partial(prices.price, usage.runs, usage.spans))
    with connect() as connection:
        found = attribute(connection, bills, usage, window.end, price)
    gaps += unknown_amounts(found.joins)
    if names_runs:  # bills alone are a whole study, whose rows need no owner
        gaps += blockers(found, window.end)
    doubts, unseparated = list[Gap](), dict[str, str]()
    if len(usage.cohort) and not gaps:
        doubts, unseparated = compare_with_records(bills, found, usage, price())
    if len(given.usage) and not gaps:
        doubts += unseen_traffic(given.usage, usage, price())
    tables = _tables(found)
    refs = References(
        Ref.model_validate(claim_ref) if claim_ref else None,
        Ref.model_validate(tables.ref(tables.JOINS)),
        Ref.model_validate(tables.ref(tables.SHARES)),
        focus.entry,
    )
    stated = partial(build_statement, bills, found, usage, unseparated, refs)
    findings = [gap.finding for gap in (*gaps, *doubts)]
    open_days = [] if has_runs else [day for bill in bills for day in bill.open_days]
    short = [unproven(open_days)] if open_days else []
    statement = stated(findings if has_runs else [*findings, NO_RUNS, *(g.finding for g in short)])
    if not gaps:  # rows that belong to nobody may well be the unbilled runs', so they come first
        unbilled = usage.cohort.filter(pc.invert(found.billed))
        gaps = doubts + missing_provider_bills(found)
        gaps += coverage_gaps(statement, unbilled, window.end)
    joined = "Every row in scope has an owner, and every run is billed."
    joined += f" {ALL_SEEN}{unchecked_days(given.usage, bills)}" if len(given.usage) else ""
    totalled = " ".join(["The bills are totalled.", *(f"{g.finding} {g.remedy}" for g in short)])
    verdict = _reconciled(gaps, focus, joined if has_runs else totalled)
    # The verdict keeps its findings, since the review applies only while they stay the same.
    if doubts and is_accepted(verdict):
        statement = stated([])
    finance = finance_csv(statement, found.shares, window)
    content = document_bytes(statement.wire())
    files = {tables.FILE: content, **tables.files, tables.FINANCE: finance, **focus.files}
    return CostReconciliation(files, [*verdicts, verdict], _summary(statement, focus, open_days))


def _tables(found: Attribution) -> CostReconciliation:
    """Return a value that has only the joins and the shares, to which the statement refers."""
    joins, shares = storable(found.joins), found.shares.drop_columns("rows")
    tables = {CostReconciliation.JOINS: joins, CostReconciliation.SHARES: shares}
    return CostReconciliation({path: to_parquet(table) for path, table in tables.items()})


def _reconciled(gaps: Sequence[Gap], focus: FocusFindings, otherwise: str) -> Verdict:
    """Return the check's verdict, which fails on any gap or warning of the validator."""
    verdict = Verdict.failing("reconciled", [g.finding for g in gaps], (g.remedy for g in gaps))
    if focus.warnings:
        findings = [*verdict.findings, *(warning.finding for warning in focus.warnings)]
        remedies = [*verdict.remedies, *(warning.remedy for warning in focus.warnings)]
        return Verdict.failing("reconciled", findings, remedies)
    return verdict if gaps else Verdict.passing("reconciled", otherwise)


def _without_rows(
    gaps: list[Gap], focus: FocusFindings, given: WindowBills, has_runs: bool
) -> Verdict:
    """Return the verdict of `reconciled` for a window without bill rows."""
    if not given.supplied:
        return Verdict.passing("reconciled", "There is no bill.")
    if len(given.usage) and not gaps:
        finding = "A usage export has tokens and no money, so this window has no bill."
        gaps = [Gap(f"{ALL_SEEN} {finding}" if has_runs else finding, "Add the cost export.")]
    if has_runs and not gaps:
        remedy = "Add the bill for this period. If its rows are for UTC days, use windows in UTC."
        gaps = [Gap("This window has runs, but no bill rows.", remedy)]
    return _reconciled(gaps, focus, "This window has no bill rows, and no runs that need any.")


def _target_summary(entry: TargetEntry) -> TargetSummary:
    billed: BilledSummary = {"coverage": entry.coverage, "totals": totals_text(entry.totals)}
    if entry.per_accepted_outcome:
        billed["per_accepted_outcome"] = dict(entry.per_accepted_outcome)
    if charges := entry.before_credits:
        billed["before_credits"] = {"totals": dict(charges.totals)}
        if charges.per_accepted_outcome:
            billed["before_credits"]["per_accepted_outcome"] = dict(charges.per_accepted_outcome)
    return {"billed": billed}


def _summary(
    statement: Statement | None, focus: FocusFindings, open_days: Sequence[OpenDay] = ()
) -> ReconciliationSummary:
    summary: ReconciliationSummary = {}
    if statement:
        totals, targets = totals_text(statement.totals), statement.targets.items()
        summary = {
            "bills": {"rows": statement.rows, "totals": totals, "ready": statement.ready},
            "targets": {name: _target_summary(entry) for name, entry in targets if entry.rows},
            "artifacts": {
                "cost_reconciliation": CostReconciliation.FILE,
                "billed_by_target": CostReconciliation.FINANCE,
            },
        }
    if open_days:
        summary["bills"]["open_days"] = {last.file: f"{last.day:%Y-%m-%d}" for last in open_days}
    if focus.entry:
        summary["focus"] = focus.entry.wire()
    return summary
