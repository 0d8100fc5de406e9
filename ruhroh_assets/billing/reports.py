"""What keeps a provider's report by day from being the whole bill of a window.

A page may be missing, or the report was saved before its last day had ended: none says when it was
made. Each finding warns through `reconciled`: totals are shown, and billed figures are withheld.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.attribution import Attribution
from ruhroh_assets.billing.exports import IF_LATER
from ruhroh_assets.billing.rows import IN_SCOPE, IS_CHARGE, NONZERO, Bill, OpenDay, ReportPage
from ruhroh_assets.billing.shares import DAY, day_numbers
from ruhroh_assets.billing.usage import Usage, times_of
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import Numbers, doubles
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.technical.totals import Gap

_CHARGED = IN_SCOPE & NONZERO
_CLOCKS = timedelta(minutes=1)  # by which the provider's and the runs' may differ
_OF_DAY, _OF_TARGET = 0.05, 0.01  # a shortfall counts if it is above both shares
# OpenRouter's dashboard puts the UTC time of saving in the name by itself.
_SAVED = re.compile(
    r"(?i)(?<![a-z])(?:saved[-_ ]?|openrouter-activity-(?=\d{8}-\d{6}))(20\d\d)-?(\d\d)-?(\d\d)"
)
# A page after the first, as the guide names it.
_LATER_PAGE = re.compile(r"(.*saved-20\d\d-\d\d-\d\d-)(?:[2-9]|[1-9]\d)\.json")
_EVERY_PAGE = (
    "Save every page whole, in one folder, following `next_page` until `has_more` is false."
)

ChargedDays = Mapping[str, Sequence[datetime]]  # by file


def _saved_on(name: str) -> datetime | None:
    """Return the UTC day in a name such as `costs-saved-2026-08-02.csv`."""
    try:
        year, month, day = map(int, _SAVED.findall(name)[-1])
        return datetime(year, month, day, tzinfo=UTC)
    except (IndexError, ValueError):
        return None


def _how_to_finish(day: datetime) -> str:
    """Return the remedy for a day that may not have ended."""
    return (
        f"Export it after {day:%Y-%m-%d} (UTC), and put the date of that export in the file's "
        f"name, as in `saved-{day + timedelta(days=1):%Y-%m-%d}`."
    )


def charged_days(rows: pa.Table) -> ChargedDays:
    """Return the days on which each file has a charge, in scope or not."""
    rows = rows.select(["file", "started_at", "amount"]).filter(NONZERO)
    days = pa.table({"file": rows["file"], "day": pc.floor_temporal(rows[1], unit="day")})
    lines = days.group_by("file").aggregate([("day", "distinct")]).to_pylist()
    return {line["file"]: line["day_distinct"] for line in lines}


@dataclass(frozen=True)
class SavedReport:
    """A file of a report, with what its name, the study and the clock add."""

    page: ReportPage
    folder: str
    account: str | None  # as the study declares it
    scope: Window  # the source's `start` and `end`
    named: frozenset[str]  # the words of its rows' `account_hash`

    @classmethod
    def of(
        cls,
        page: ReportPage,
        folder: str,
        now: datetime,
        account: str | None,
        scope: Window,
        named: frozenset[str],
    ) -> "SavedReport":
        """Return the report, unfinished from the day on which it was saved if it has that day.

        That is today at the latest. A file's own time is no evidence, since copying changes it.
        """
        dated = _saved_on(page.file)
        saved = min(dated or now, now).replace(hour=0, minute=0, second=0, microsecond=0)
        starts = [page.unfinished_from]
        if saved < page.until and page.subject != "usage":
            starts.append(max(saved, page.since))
        if page.last_charge and dated and page.last_charge < dated <= now:
            page = replace(page, has_ended=True)
        elif page.has_ended is False:
            starts.append(page.last_charge)
        page = replace(page, unfinished_from=min(filter(None, starts), default=None))
        return cls(page, folder, account, scope, named)

    def is_like(self, other: "SavedReport") -> bool:
        """Return whether the other is another file of the same provider, account and subject."""
        ours, theirs = self.page, other.page
        subjects = {ours.subject, theirs.subject} - {None}
        same = (ours.provider, self.account) == (theirs.provider, other.account)
        return same and len(subjects) < 2 and ours.file != theirs.file

    def may_be_apart_from(self, other: "SavedReport") -> bool:
        """Return whether the two name only different projects, workspaces or keys."""
        ours, theirs, shared = (
            {word.partition("=")[0] for word in words}
            for words in (self.named, other.named, self.named & other.named)
        )
        return not self.account and bool(ours & theirs - shared)


@dataclass(frozen=True)
class Hole:
    """A time for which a report is incomplete."""

    fault: Fault
    start: datetime
    end: datetime | None
    is_idle: bool = False  # the report has those days, and so far no charge in scope on them

    def is_after(self, last_run: datetime | None) -> bool:
        """Return whether it is only idle days after the runs, which can't lack their charges."""
        return self.is_idle and last_run is not None and last_run + _CLOCKS < self.start

    def touches(self, window: Window) -> bool:
        begun = not window.end or self.start < window.end
        return begun and not (self.end and window.start and self.end <= window.start)


def _missing_first_page(report: SavedReport, every_report: Sequence[SavedReport]) -> Iterator[Hole]:
    """Yield a hole before a later page that has no first. Only a page's name gives its number."""
    ours = report.page
    if not (numbered := _LATER_PAGE.fullmatch(ours.file)):
        return
    pages = [other.page for other in every_report if report.is_like(other)]
    if any(page.file == f"{numbered[1]}1.json" for page in pages):
        return
    ends = (page.until for page in pages if page.since < ours.since)
    if (start := max(ends, default=EPOCH)) < ours.since:
        problem = f"is incomplete: the report's pages before {ours.since:%Y-%m-%d} are missing"
        yield Hole(Fault(ours.file, None, problem, _EVERY_PAGE, "coverage"), start, ours.since)


def _missing_page(
    report: SavedReport, others: Sequence[SavedReport], charged: ChargedDays
) -> Iterator[Hole]:
    ours = report.page
    if not (start := ours.more_from):
        return
    # Another folder may hold another project's pages for the same days.
    pages = [other.page for other in others if other.folder == report.folder]
    lacking = {ours.file} | {page.file for page in pages if page.more_from == start}
    going_on = {page.file for page in pages if page.since <= start < page.until} - lacking
    if saved := _saved_on(ours.file):  # an earlier request may have ended sooner
        going_on = {file for file in going_on if (_saved_on(file) or saved) >= saved}
    # So may this one. Files whose charges count side by side each need a next page of their own.
    separate = {
        file
        for file in lacking | going_on
        if any(ours.since <= day < start for day in charged.get(file, ()))
    }
    separate |= set() if ours.last_charge else {ours.file}
    if len(going_on) < max(len(separate), 1):
        problem = f"is incomplete: the report's next page, from {start:%Y-%m-%d}, is missing"
        problem += ", or that of another report in its folder" if going_on else ""
        end = min((page.since for page in pages if page.since > start), default=None)
        yield Hole(Fault(ours.file, None, problem, _EVERY_PAGE, "coverage"), start, end)


def _unfinished(
    report: SavedReport, others: Sequence[SavedReport], rows: pa.Table, replaced: ChargedDays
) -> Iterator[Hole]:
    page = report.page
    if not (start := page.unfinished_from):
        return
    # Where its last charges still count, no other export has taken their place.
    late = _CHARGED & (pc.field("file") == page.file) & (pc.field("started_at") >= start)
    if is_idle := not len(rows.filter(late)):
        start += timedelta(days=start in replaced.get(page.file, ()))
        alike = (other.page for other in others if not report.may_be_apart_from(other))
        for other in sorted(alike, key=lambda other: other.since):
            if other.subject != "usage" and other.since <= start:
                start = max(start, other.unfinished_from or other.until)
    if start < page.until:
        day = f"{start:%Y-%m-%d}"
        problem = (
            f"may be incomplete from {day}, a UTC day that may not have ended when it was saved"
        )
        remedy = f"{_how_to_finish(start)} Or leave the day out: `end: {day}` on this source."
        remedy += f" {IF_LATER}" if is_idle and any(map(report.may_be_apart_from, others)) else ""
        yield Hole(Fault(page.file, None, problem, remedy, "coverage"), start, page.until, is_idle)


def holes_in(
    reports: Sequence[SavedReport],
    every_report: Sequence[SavedReport],
    rows: pa.Table,
    charged: ChargedDays,
    replaced: ChargedDays,
) -> list[Hole]:
    """Return what one source's reports lack in its scope. `rows` are those of its that count."""
    holes = []
    for report in reports:
        found = [*_missing_first_page(report, every_report)]
        if report.page.more_from or report.page.unfinished_from:
            others = [other for other in every_report if report.is_like(other)]
            found += _missing_page(report, others, charged)
            found += _unfinished(report, others, rows, replaced)
        holes += [hole for hole in found if hole.touches(report.scope)]
    return holes


def open_days(
    reports: Sequence[SavedReport], every_report: Sequence[SavedReport], rows: pa.Table
) -> list[OpenDay]:
    """Return the last days that count for one source, and that nothing shows to have ended."""
    if not reports:
        return []
    in_scope, found = charged_days(rows.filter(IN_SCOPE)), set()
    for report in reports:
        page, day = report.page, report.page.last_charge
        if page.has_ended or not day or day not in in_scope.get(page.file, ()):
            continue
        has_later_charges = page.more_from and any(
            other.page.last_charge and other.page.since >= page.until
            for other in every_report
            if other.folder == report.folder and report.is_like(other)
        )
        if not has_later_charges:
            found.add(OpenDay(page.file, day, page.until))
    return sorted(found)


def _file_faults(rows: pa.Table, problem: str, remedy: str) -> list[Fault]:
    files = sorted(rows["file"].unique().to_pylist())
    return [Fault(file, None, problem, remedy, "coverage") for file in files]


def split_days(rows: pa.Table, window: Window) -> list[Fault]:
    """Return a fault where the window starts or ends within a period of charges or of tokens."""
    used = _CHARGED if "amount" in rows.column_names else IN_SCOPE & (pc.field("input_tokens") > 0)
    remedy = "Give the windows UTC days: remove their `timezone`, or the offsets of their bounds."
    return [
        fault
        for verb, bound in (("starts", window.start), ("ends", window.end))
        if bound
        for fault in _file_faults(
            rows.filter(used & (pc.field("started_at") < bound) & (pc.field("ended_at") > bound)),
            f"counts by UTC day, and this window {verb} within one, at {bound:%Y-%m-%d %H:%M} UTC. "
            "The whole day goes to the window in which it starts",
            remedy,
        )
    ]


def own_key_days(rows: pa.Table) -> list[Fault]:
    """Return a fault for a gateway's days with calls that another provider bills."""
    mixed = IN_SCOPE & pc.field("upstream_amount").is_valid() & pc.field("ended_at").is_valid()
    problem = "has days with calls on your own key, and doesn't say which runs made them"
    remedy = "Use the export with a row for each call, and add that provider's bill."
    return _file_faults(rows.filter(mixed), problem, remedy)


@dataclass(frozen=True)
class _Dated:
    """Amounts, each with its first and last UTC day."""

    amounts: Numbers
    first: Numbers
    last: Numbers

    def within(self, days: Iterable[OpenDay]) -> Numbers:
        """Return which of them touch any of these days, or the idle ones that follow it."""
        touch = np.zeros(len(self.amounts), bool)
        for day in days:
            start, end = (moment.timestamp() * 1e6 / DAY for moment in (day.day, day.until))
            touch |= (start <= self.last) & (self.first < end)
        return touch


@dataclass(frozen=True)
class _TargetAccount:
    """A target's charges and its runs' own costs."""

    charges: _Dated
    records: _Dated
    are_whole: Numbers  # which records have all of their run's cost

    def rate(self, open_days: Sequence[OpenDay]) -> float | None:
        """Return what a recorded dollar is charged on the days that have ended, if any have."""
        charged, recorded = (
            float(x.amounts[~x.within(open_days)].sum()) for x in (self.charges, self.records)
        )
        return charged / recorded if recorded else None

    def bears_out(self, day: OpenDay, rate: float, rounding: float) -> bool:
        """Return whether the day's runs are billed at this rate."""
        if not (late := self.records.within([day])).any():
            return True
        if not (self.are_whole[late].all() and (recorded := self.records.amounts[late].sum())):
            return False
        charges = self.charges.amounts
        lacking = recorded * rate - charges[self.charges.within([day])].sum() - rounding
        return bool(lacking <= max(_OF_DAY * recorded * rate, _OF_TARGET * charges.sum()))


def _target_accounts(
    bill: Bill, found: Attribution, usage: Usage, records: Numbers, are_whole: Numbers
) -> Iterator[_TargetAccount]:
    """Yield the account of each target that owes a part of the bill and has every run billed."""
    shares = found.target_charges
    first, last = map(day_numbers, times_of(usage.runs).values())
    payers = set(shares.filter(pc.field("bill") == bill.id)["target"].to_pylist())
    for name in payers - found.unbilled_targets:
        owed = shares.filter(pc.field("target") == name)
        if owed["run_id"].null_count:  # billed as a whole, so only its rows have days
            runs, ends = np.flatnonzero(pc.equal(usage.runs["target"], name)), first
            rows = found.joins.filter((pc.field("owner_target") == name) & IS_CHARGE)
            days = day_numbers(rows["started_at"])
            charges = _Dated(doubles(rows["amount"]), days, days)
        else:
            owners = np.asarray(usage.owner_of(owed["run_id"]))
            runs, ends = np.unique(owners), last
            charges = _Dated(doubles(owed["amount"]), first[owners], last[owners])
        yield _TargetAccount(
            charges, _Dated(records[runs], first[runs], ends[runs]), are_whole[runs]
        )


def unproven(days: Sequence[OpenDay], why: str = "so the total may be short") -> Gap:
    """Return the gap for last days of which nothing shows that they had ended."""
    files = listed(f"{last.file} ({last.day:%Y-%m-%d})" for last in days)
    finding = f"Nothing shows that the last day of {files} had ended when it was saved, {why}."
    return Gap(finding, _how_to_finish(max(last.day for last in days)))


def unproven_last_days(
    bills: Sequence[Bill], found: Attribution, usage: Usage, records: Numbers, are_whole: Numbers
) -> list[Gap]:
    """Return a gap for each open day that is short. `records` are the runs' costs in dollars."""
    gaps, open_days = [], [day for bill in bills for day in bill.open_days]
    for bill in (bill for bill in bills if bill.open_days):
        rates = [
            (account, account.rate(open_days) or float(1 - bill.discount))
            for account in _target_accounts(bill, found, usage, records, are_whole)
        ]
        for last in bill.open_days:
            rows = bill.rows.filter((pc.field("started_at") == last.day) & IN_SCOPE)
            rounding = np.nansum(doubles(rows["resolution"])) / 2
            if not all(account.bears_out(last, rate, rounding) for account, rate in rates):
                gaps.append(unproven([last], "and the runs' own costs don't bear its charges out"))
    return gaps
