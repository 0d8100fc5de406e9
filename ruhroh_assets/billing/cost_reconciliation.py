"""The value of `cost_reconciliation`, plane 3: the bills joined to the runs, and if they agree."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.agreement import MAYBE_ITS_CALLS, compare_with_records
from ruhroh_assets.billing.allocation import Obstacle
from ruhroh_assets.billing.amounts import UNRESOLVED
from ruhroh_assets.billing.attribution import Attribution, attribute
from ruhroh_assets.billing.focus_evidence import (
    FocusEntry,
    FocusFiles,
    FocusFindings,
    examine_focus,
)
from ruhroh_assets.billing.reports import unproven
from ruhroh_assets.billing.rows import IN_SCOPE, NONZERO, OpenDay, WindowBills
from ruhroh_assets.billing.shares import sum_by
from ruhroh_assets.billing.statement import (
    References,
    Statement,
    TargetEntry,
    build_statement,
    finance_csv,
)
from ruhroh_assets.billing.traffic import ALL_SEEN, unchecked_days, unseen_traffic
from ruhroh_assets.billing.usage import OtherRuns, UsagePrices, outlasting, usage_of
from ruhroh_assets.core.artifact import Artifact, FileRef, blocking_verdicts, file_ref
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Coverage, Ref
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import show_money, totals_text
from ruhroh_assets.core.tables import storable, to_parquet
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.totals import Gap

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NO_RUNS = "There are no runs to join the bill to."
_SCOPE = "If they are other traffic, scope the bill with `only`, `start` or `end` in study.yaml."
_SEPARATE = (
    "Record every run's `cached_input_tokens` and `cache_write_tokens`, with 0 for none. Or give "
    "each target its own key, and list the bill once for each, with `only` and `target`."
)
_LINK = "Give the calls their run's key, with `run_key` on their source, or remove that source."
_OBSTACLES: dict[Obstacle, tuple[str, str]] = {
    "not_asked": (
        "that no one run accounts for",
        "Set `allocate: true` on the bill in study.yaml, to share such rows among the runs by "
        "their priced usage. If it has other traffic, scope it with `only` too.",
    ),
    "no_model": (
        "that can't be shared, as runs of their period state no model",
        "Give those runs their model, or their provider if it didn't send this bill.",
    ),
    "no_date": (
        "that can't be shared, as usage of their model has no date",
        "Give those runs a start time, or use a window with a start and an end.",
    ),
    "no_usage": (
        "that can't be shared, for want of complete token counts",
        "Record those runs' input and output tokens, or give each target its own key or bill.",
    ),
    "no_price": (
        "that can't be shared, for want of a price",
        "Add those models' rates under `prices:` in study.yaml.",
    ),
}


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


def _describe(rows: pa.Table, cause: str) -> Iterator[str]:
    """Yield a finding for each file. It is public, so it has counts and dates, and no cell."""
    sums = sum_by(rows, "file", "currency").to_pylist()
    dates = [("started_at", "min"), ("started_at", "max"), ("amount", "count")]
    for line in rows.group_by("file").aggregate(dates).sort_by("file").to_pylist():
        of_file = (part for part in sums if part["file"] == line["file"])
        amounts = listed(show_money(Decimal(part["amount"]), part["currency"]) for part in of_file)
        days = {
            f"{line[end]:%Y-%m-%d}" for end in ("started_at_min", "started_at_max") if line[end]
        }
        dated = f", {' to '.join(sorted(days))}" if days else ""
        yield f"{line['file']}: {counted(line['amount_count'], 'row')} ({amounts}{dated}) {cause}."


def _unowned_causes(
    found: Attribution, until: datetime | None
) -> Iterator[tuple[pc.Expression, str, str]]:
    match_class, obstacle = pc.field("match_class"), pc.field("obstacle")
    for name, (cause, remedy) in _OBSTACLES.items():
        culprits = listed(found.causes.get(name, ()))
        condition = match_class.isin(UNRESOLVED) & (obstacle == name)
        yield condition, f"{cause}: {culprits}" if culprits else cause, remedy
    yield (
        (match_class == "ambiguous") & obstacle.is_null(),
        "fitting several runs",
        "Give those rows a run id, a request id or a target.",
    )
    unmatched = (match_class == "unmatched") & obstacle.is_null()
    run, target = pc.field("run_id"), pc.field("target")
    yield (
        unmatched & run.is_valid(),
        "naming a run that is not among this window's",
        f"Correct the run ids, or add those runs to the study. {_SCOPE}",
    )
    yield (
        unmatched & run.is_null() & target.is_valid(),
        "naming a target that has no runs in this window",
        f"Spell each target as the table of runs does. {_SCOPE}",
    )
    yield (
        unmatched & run.is_null() & target.is_null(),
        "fitting no run",
        f"Check that the runs state the model, provider and time of those rows. {_SCOPE}",
    )
    if until:
        yield (
            match_class.isin(["bounded", "allocated"]) & (pc.field("ended_at") > until),
            "for a period that goes on after this window",
            "Align the windows with the bill's periods, or export the bill by day. Providers' days "
            "are in UTC, so their windows must be too.",
        )


def blockers(found: Attribution, until: datetime | None) -> list[Gap]:
    """Return a gap for the rows that belong to nobody, since any target's total may be short."""
    read = ["file", "started_at", "ended_at", "currency", "amount", "run_id", "target"]
    rows = found.joins.select([*read, "match_class", "obstacle"]).filter(NONZERO)
    return [
        Gap(finding, remedy)
        for condition, cause, remedy in _unowned_causes(found, until)
        for finding in _describe(rows.filter(condition), cause)
    ]


def _gaps_by(rows: pa.Table, names: pa.ChunkedArray, cause: str, remedy: str) -> list[Gap]:
    """Return a gap for each file and each of the rows' `names`, which fills in the `cause`."""
    return [
        Gap(finding, remedy)
        for name in sorted(names.unique().to_pylist())
        for finding in _describe(rows.filter(pc.equal(names, name)), cause.format(name))
    ]


def _unknown_amounts(joins: pa.Table) -> list[Gap]:
    """Return a gap for each column whose amounts may have been charged on top of the rows'."""
    rows = joins.filter(pc.field("unknown_column").is_valid() & IN_SCOPE)
    remedy = (
        "If the row's total includes that amount, or it wasn't charged, list the column under "
        "`ignore_columns` on this source. Otherwise add it to the total first."
    )
    cause = "with a further amount in the unknown column {}"
    return _gaps_by(rows, rows["unknown_column"], cause, remedy)


def _missing_provider_bills(found: Attribution) -> list[Gap]:
    """Return a gap for each provider that bills a target's calls through a gateway, unseen."""
    rows = found.unpaid.filter(pc.field("owner_target").is_valid())
    cause = "with only the gateway's fee for calls on your own key. "
    cause += "No bill has what {} charged for them"
    remedy = (
        "Add that provider's bill for the same days, with `allocate: true` if its rows are daily. "
        "The fee and the inference then both count."
    )
    return _gaps_by(rows, rows["upstream_provider"].fill_null("the provider"), cause, remedy)


def _undated_rows(count: int) -> list[Gap]:
    """Return a gap if any row is in no dated window."""
    finding = f"Without a date or a known run, and so in no dated window: {counted(count, 'row')}."
    return [Gap(finding, "Give the bill a date column.")] if count else []


def _coverage_gaps(statement: Statement, found: Attribution, until: datetime | None) -> list[Gap]:
    """Return why each target of a ready reconciliation has no cost per accepted outcome."""
    remedy = (
        "Add the bill for the other runs, and check that they state their model and time. A row "
        "with only a date covers that day; give it an end if it covers more."
    )
    targets, unbilled = statement.targets.items(), found.unbilled
    gaps = [
        Gap(f"{name}: {entry.billed_runs:,} of {counted(entry.runs, 'run')} fully billed.", remedy)
        for name, entry in targets
        # A subscription's targets need no bill.
        if entry.coverage != "complete" and name in found.unbilled_targets
    ]
    gaps += [
        Gap(
            f"{name}: its credits exceed its charges, so they say nothing of what it costs.",
            "If a credit is for another period, leave it out with `only`, `start` or `end`.",
        )
        for name, entry in targets
        if any(Decimal(total) < 0 for total in entry.charges.totals.values())
    ]
    gaps += [
        Gap(
            f"{name}: the bill has no charge for its usage, only amounts such as a prepayment.",
            "Add the export that says what the usage was charged.",
        )
        for name, entry in targets
        if entry.coverage == "complete" and not entry.charges.totals
    ]
    gaps += [
        Gap(
            f"{name} has no billed cost per accepted outcome: {entry.unseparated}.",
            _LINK if entry.unseparated == MAYBE_ITS_CALLS else _SEPARATE,
        )
        for name, entry in targets
        if entry.unseparated
    ]
    if late := sorted(unbilled["run_id"].filter(outlasting(unbilled, until)).to_pylist()):
        finding = f"Still running at the window's end, so partly billed after it: {listed(late)}."
        gaps.append(Gap(finding, "End the window at a midnight that no run crosses."))
    return gaps


def reconcile(
    given: WindowBills,
    focus_files: FocusFiles,
    outcomes: TechnicalOutcomes,
    other_runs: OtherRuns,
    prices: UsagePrices,
    *,
    window: Window,
    names_runs: bool,
    claim_ref: FileRef | None,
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
    warnings = (Gap(f.finding, f.remedy) for f in given.faults if f.check == "coverage")
    gaps = [*_undated_rows(given.undated), *focus.gaps, *warnings]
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
    gaps += _unknown_amounts(found.joins)
    if names_runs:  # bills alone are a whole study, whose rows need no owner
        gaps += blockers(found, window.end)
    doubts, unseparated = list[Gap](), dict[str, str]()
    if len(usage.cohort) and not gaps:
        doubts, unseparated = compare_with_records(bills, found, usage, price())
    if len(given.usage) and not gaps:
        doubts += unseen_traffic(given.usage, usage, price())
    tables = {
        CostReconciliation.JOINS: to_parquet(storable(found.joins)),
        CostReconciliation.SHARES: to_parquet(found.shares.drop_columns("rows")),
    }
    joins, shares = (Ref.model_validate(file_ref(*file)) for file in tables.items())
    claim = Ref.model_validate(claim_ref) if claim_ref else None
    refs = References(claim, joins, shares, focus.entry)
    stated = partial(build_statement, bills, found, usage, unseparated, refs)
    findings = [gap.finding for gap in (*gaps, *doubts)]
    open_days = [] if has_runs else [day for bill in bills for day in bill.open_days]
    short = [unproven(open_days)] if open_days else []
    statement = stated(findings if has_runs else [*findings, _NO_RUNS, *(g.finding for g in short)])
    if not gaps:  # rows that belong to nobody may well be the unbilled runs', so they come first
        gaps = doubts + _missing_provider_bills(found)
        gaps += _coverage_gaps(statement, found, window.end)
    joined = "Every row in scope has an owner, and every run is billed."
    joined += f" {ALL_SEEN}{unchecked_days(given.usage, bills)}" if len(given.usage) else ""
    totalled = " ".join(["The bills are totalled.", *(f"{g.finding} {g.remedy}" for g in short)])
    verdict = _reconciled(gaps, focus, joined if has_runs else totalled)
    # The verdict keeps its findings, since the review applies only while they stay the same.
    if doubts and is_accepted(verdict):
        statement = stated([])
    files = {CostReconciliation.FILE: document_bytes(statement.wire()), **tables}
    files[CostReconciliation.FINANCE] = finance_csv(statement, found.shares, window)
    files |= focus.files
    return CostReconciliation(files, [*verdicts, verdict], _summary(statement, focus, open_days))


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
