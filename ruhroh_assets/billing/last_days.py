"""Whether a report's last day is whole, where only the runs' records can show it.

No report says when it was made, so it may have been saved before its last day's runs had ended.
"""

from collections.abc import Iterator, Sequence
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
class _Account:
    """A target's charges and its runs' own costs, each with its UTC day."""

    charges: Numbers
    charge_days: Numbers
    records: Numbers
    record_days: Numbers

    def bears_out(self, day: float, rate: float, rounding: float) -> bool:
        """Return whether the day is billed as fully as the other days, or without any at `rate`."""
        late, billed_late = self.record_days == day, self.charge_days == day
        if not late.any():
            return True
        if not (recorded := self.records[late].sum()):
            return False
        if earlier := self.records[~late].sum():
            rate = self.charges[~billed_late].sum() / earlier
        lacking = recorded * rate - self.charges[billed_late].sum() - rounding
        return bool(lacking <= max(_OF_DAY * recorded * rate, _OF_TARGET * self.charges.sum()))


def _accounts(bill: Bill, found: Attribution, usage: Usage, records: Numbers) -> Iterator[_Account]:
    """Yield the account of each target that owes a part of the bill and has every run billed."""
    shares = before_credits(found.shares).filter(pc.field("target").is_valid())
    first, last = map(day_numbers, times_of(usage.runs).values())
    payers = set(shares.filter(pc.field("bill") == bill.id)["target"].to_pylist())
    for name in payers - set(usage.cohort["target"].filter(pc.invert(found.billed)).to_pylist()):
        owed = shares.filter(pc.field("target") == name)
        if owed["run_id"].null_count:  # billed as a whole, so only its rows have days
            runs = np.flatnonzero(pc.equal(usage.runs["target"], name))
            rows = found.joins.filter(
                (pc.field("owner_target") == name) & (pc.field("kind") == "charge")
            )
            charges = doubles(rows["amount"]), day_numbers(rows["started_at"])
            yield _Account(*charges, records[runs], first[runs])
        else:
            owners = np.asarray(usage.owner_of(owed["run_id"]))
            runs = np.unique(owners)
            yield _Account(doubles(owed["amount"]), last[owners], records[runs], last[runs])


def unproven(days: Sequence[OpenDay], why: str = "so the total may be short") -> Gap:
    """Return the gap for last days of which nothing shows that they had ended."""
    files = listed(f"{last.file} ({last.day:%Y-%m-%d})" for last in days)
    finding = f"Nothing shows that the last day of {files} had ended when it was saved, {why}."
    return Gap(finding, how_to_finish(max(last.day for last in days)))


def unproven_last_days(
    bills: Sequence[Bill], found: Attribution, usage: Usage, records: Numbers
) -> list[Gap]:
    """Return a gap for each open day that is short. `records` are the runs' costs in dollars."""
    gaps = []
    for bill in (bill for bill in bills if bill.open_days):
        accounts, rate = [*_accounts(bill, found, usage, records)], float(1 - bill.discount)
        for last in bill.open_days:
            rows = bill.rows.filter(
                (pc.field("started_at") == last.day) & ~pc.field("other_traffic")
            )
            day, rounding = (
                last.day.timestamp() * 1e6 // DAY,
                np.nansum(doubles(rows["resolution"])),
            )
            if not all(account.bears_out(day, rate, rounding / 2) for account in accounts):
                gaps.append(unproven([last], "and the runs' own costs don't bear its charges out"))
    return gaps
