"""Whether a report's last day is whole, where only the runs' records can show it.

No report says when it was made, so it may have been saved before its last day's runs had ended.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from ruhroh_assets.billing.attribution import Attribution
from ruhroh_assets.billing.reports import how_to_finish
from ruhroh_assets.billing.rows import Bill, OpenDay
from ruhroh_assets.billing.shares import DAY, before_credits, day_numbers, doubles
from ruhroh_assets.billing.usage import Usage, times_of
from ruhroh_assets.core.words import listed
from ruhroh_assets.prices.amounts import Numbers
from ruhroh_assets.technical.gaps import Gap

_OF_DAY, _OF_TARGET = 0.05, 0.01  # a shortfall counts if it is above both shares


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
class _Account:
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


def _accounts(
    bill: Bill, found: Attribution, usage: Usage, records: Numbers, are_whole: Numbers
) -> Iterator[_Account]:
    """Yield the account of each target that owes a part of the bill and has every run billed."""
    shares = before_credits(found.shares).filter(pc.field("target").is_valid())
    first, last = map(day_numbers, times_of(usage.runs).values())
    payers = set(shares.filter(pc.field("bill") == bill.id)["target"].to_pylist())
    for name in payers - set(usage.cohort["target"].filter(pc.invert(found.billed)).to_pylist()):
        owed = shares.filter(pc.field("target") == name)
        if owed["run_id"].null_count:  # billed as a whole, so only its rows have days
            runs, ends = np.flatnonzero(pc.equal(usage.runs["target"], name)), first
            rows = found.joins.filter(
                (pc.field("owner_target") == name) & (pc.field("kind") == "charge")
            )
            days = day_numbers(rows["started_at"])
            charges = _Dated(doubles(rows["amount"]), days, days)
        else:
            owners = np.asarray(usage.owner_of(owed["run_id"]))
            runs, ends = np.unique(owners), last
            charges = _Dated(doubles(owed["amount"]), first[owners], last[owners])
        yield _Account(charges, _Dated(records[runs], first[runs], ends[runs]), are_whole[runs])


def unproven(days: Sequence[OpenDay], why: str = "so the total may be short") -> Gap:
    """Return the gap for last days of which nothing shows that they had ended."""
    files = listed(f"{last.file} ({last.day:%Y-%m-%d})" for last in days)
    finding = f"Nothing shows that the last day of {files} had ended when it was saved, {why}."
    return Gap(finding, how_to_finish(max(last.day for last in days)))


def unproven_last_days(
    bills: Sequence[Bill], found: Attribution, usage: Usage, records: Numbers, are_whole: Numbers
) -> list[Gap]:
    """Return a gap for each open day that is short. `records` are the runs' costs in dollars."""
    gaps, open_days = [], [day for bill in bills for day in bill.open_days]
    for bill in (bill for bill in bills if bill.open_days):
        rates = [
            (account, account.rate(open_days) or float(1 - bill.discount))
            for account in _accounts(bill, found, usage, records, are_whole)
        ]
        for last in bill.open_days:
            rows = bill.rows.filter(
                (pc.field("started_at") == last.day) & ~pc.field("other_traffic")
            )
            rounding = np.nansum(doubles(rows["resolution"])) / 2
            if not all(account.bears_out(last, rate, rounding) for account, rate in rates):
                gaps.append(unproven([last], "and the runs' own costs don't bear its charges out"))
    return gaps
