"""Why a reconciliation is not ready, or a target has no billed figure, and what to do about it."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.shares import sum_by
from ruhroh_assets.billing.statement import Statement
from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted, listed


class Gap(NamedTuple):
    finding: str  # public, so it names files, counts and dates, and no cell of a row
    remedy: str


def _describe(rows: pa.Table, cause: str) -> Iterator[str]:
    sums = sum_by(rows, "file", "currency").to_pylist()
    dates = [("started_at", "min"), ("started_at", "max"), ("amount", "count")]
    for line in rows.group_by("file").aggregate(dates).sort_by("file").to_pylist():
        own = (part for part in sums if part["file"] == line["file"])
        amounts = listed(show_money(Decimal(part["amount"]), part["currency"]) for part in own)
        days = {
            f"{line[end]:%Y-%m-%d}" for end in ("started_at_min", "started_at_max") if line[end]
        }
        dated = f", {' to '.join(sorted(days))}" if days else ""
        yield f"{line['file']}: {counted(line['amount_count'], 'row')} ({amounts}{dated}) {cause}."


def blockers(joins: pa.Table, has_runs: bool, until: datetime | None) -> list[Gap]:
    """While any row belongs to nobody, every target's total may be short."""
    if not has_runs:
        remedy = "To learn what each target was billed, add this period's results under `runs:`."
        return [Gap("There are no runs to join the bill to.", remedy)]
    match_class, run, target = map(pc.field, ("match_class", "run_id", "target"))
    unmatched = match_class == "unmatched"
    causes = [
        (
            match_class == "ambiguous",
            "fitting several runs",
            "Give those rows a run id, a request id or a target.",
        ),
        (
            unmatched & run.is_valid(),
            "naming a run that is not among this window's",
            "Correct the run ids, add those runs to the study, or take their rows off the bill.",
        ),
        (
            unmatched & run.is_null() & target.is_valid(),
            "naming a target that has no runs in this window",
            "Spell each target as the table of runs does, or take its rows off the bill.",
        ),
        (
            unmatched & run.is_null() & target.is_null(),
            "fitting no run",
            "Give those rows a run id, a request id or a target, or the model and time of a run. "
            "Take other traffic off the bill.",
        ),
    ]
    if until:
        outlasting = match_class.isin(["bounded", "allocated"]) & (pc.field("ended_at") > until)
        remedy = "Align the windows with the bill's periods, or export the bill by day."
        causes.append((outlasting, "for a period that goes on after this window", remedy))
    return [
        Gap(finding, remedy)
        for condition, cause, remedy in causes
        for finding in _describe(joins.filter(condition), cause)
    ]


def undated_rows(count: int) -> list[Gap]:
    finding = f"Without a date or a known run, and so in no dated window: {counted(count, 'row')}."
    return [Gap(finding, "Give the bill a date column.")] if count else []


def coverage_gaps(statement: Statement) -> list[Gap]:
    remedy = (
        "Add the bill for the other runs. A row with only a date covers that day; "
        "give it an end if it covers more."
    )
    return [
        Gap(f"{name}: {own.billed_runs:,} of {counted(own.runs, 'run')} fully billed.", remedy)
        for name, own in statement.targets.items()
        if own.coverage != "complete"
    ]
