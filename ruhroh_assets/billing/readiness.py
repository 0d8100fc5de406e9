"""Why a reconciliation is not ready, or a target has no billed figure, and what to do about it."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.agreement import MAYBE_ITS_CALLS
from ruhroh_assets.billing.allocation import Obstacle
from ruhroh_assets.billing.amounts import UNRESOLVED
from ruhroh_assets.billing.attribution import Attribution
from ruhroh_assets.billing.shares import sum_by
from ruhroh_assets.billing.statement import Statement
from ruhroh_assets.billing.usage import outlasting
from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.gaps import Gap

NO_RUNS = "There are no runs to join the bill to."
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


def _causes(found: Attribution, until: datetime | None) -> Iterator[tuple[pc.Expression, str, str]]:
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
    rows = found.joins.select([*read, "match_class", "obstacle"]).filter(pc.field("amount") != "0")
    return [
        Gap(finding, remedy)
        for condition, cause, remedy in _causes(found, until)
        for finding in _describe(rows.filter(condition), cause)
    ]


def unknown_amounts(joins: pa.Table) -> list[Gap]:
    """Return a gap for each column whose amounts may have been charged on top of the rows'."""
    rows = joins.filter(pc.field("unknown_column").is_valid() & ~pc.field("other_traffic"))
    remedy = (
        "If the row's total includes that amount, or it wasn't charged, list the column under "
        "`ignore_columns` on this source. Otherwise add it to the total first."
    )
    return [
        Gap(finding, remedy)
        for name in sorted(rows["unknown_column"].unique().to_pylist())
        for finding in _describe(
            rows.filter(pc.field("unknown_column") == name),
            f"with a further amount in the unknown column {name}",
        )
    ]


def missing_provider_bills(found: Attribution) -> list[Gap]:
    """Return a gap for each provider that bills a target's calls through a gateway, unseen."""
    rows = found.unpaid.filter(pc.field("owner_target").is_valid())
    providers = rows["upstream_provider"].fill_null("the provider")
    remedy = (
        "Add that provider's bill for the same days, with `allocate: true` if its rows are daily. "
        "The fee and the inference then both count."
    )
    return [
        Gap(finding, remedy)
        for name in sorted(providers.unique().to_pylist())
        for finding in _describe(
            rows.filter(pc.equal(providers, name)),
            f"with only the gateway's fee for calls on your own key. No bill has what {name} "
            "charged for them",
        )
    ]


def undated_rows(count: int) -> list[Gap]:
    """Return a gap if any row is in no dated window."""
    finding = f"Without a date or a known run, and so in no dated window: {counted(count, 'row')}."
    return [Gap(finding, "Give the bill a date column.")] if count else []


def coverage_gaps(statement: Statement, unbilled: pa.Table, until: datetime | None) -> list[Gap]:
    """Return why each target of a ready reconciliation has no cost per accepted outcome."""
    remedy = (
        "Add the bill for the other runs, and check that they state their model and time. A row "
        "with only a date covers that day; give it an end if it covers more."
    )
    lacking = set(unbilled["target"].to_pylist())  # a subscription's targets need no bill
    gaps = [
        Gap(
            f"{name}: {target.billed_runs:,} of {counted(target.runs, 'run')} fully billed.", remedy
        )
        for name, target in statement.targets.items()
        if target.coverage != "complete" and name in lacking
    ]
    gaps += [
        Gap(
            f"{name}: its credits exceed its charges, so they say nothing of what it costs.",
            "If a credit is for another period, leave it out with `only`, `start` or `end`.",
        )
        for name, target in statement.targets.items()
        if any(Decimal(total) < 0 for total in target.charges.totals.values())
    ]
    gaps += [
        Gap(
            f"{name}: the bill has no charge for its usage, only amounts such as a prepayment.",
            "Add the export that says what the usage was charged.",
        )
        for name, target in statement.targets.items()
        if target.coverage == "complete" and not target.charges.totals
    ]
    gaps += [
        Gap(
            f"{name} has no billed cost per accepted outcome: {target.unseparated}.",
            _LINK if target.unseparated == MAYBE_ITS_CALLS else _SEPARATE,
        )
        for name, target in statement.targets.items()
        if target.unseparated
    ]
    if late := sorted(unbilled["run_id"].filter(outlasting(unbilled, until)).to_pylist()):
        finding = f"Still running at the window's end, so partly billed after it: {listed(late)}."
        gaps.append(Gap(finding, "End the window at a midnight that no run crosses."))
    return gaps
