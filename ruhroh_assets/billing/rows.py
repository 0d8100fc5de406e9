"""A bill's rows, which every bill format is read into, and a window's bills."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import ClassVar, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import RESOLVED, Kind
from ruhroh_assets.core.artifact import SourceRef
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import Row, to_table

TokenType = Literal["input", "cache_read", "cache_write_5m", "cache_write_1h", "output"]
Subject = Literal["costs", "usage"]

IN_SCOPE = ~pc.field("other_traffic")
NONZERO = pc.field("amount") != "0"
IS_CHARGE = pc.field("kind") == "charge"
IS_OWNED = pc.field("match_class").isin(RESOLVED)  # of rows that have been joined


@dataclass(slots=True, kw_only=True)
class BillRow(Row):
    """One charge, or one amount given back. Identical rows of one export are separate charges."""

    TABLE: ClassVar[str] = "bill_rows"

    started_at: datetime | None = None
    ended_at: datetime | None = None  # exclusive, where the row covers a period such as a day
    amount: str  # canonical decimal text, with the sign as billed
    currency: str
    kind: Kind = "charge"
    provider: str | None = None
    model: str | None = None
    target: str | None = None
    run_id: str | None = None
    request_id_hash: str | None = None
    token_type: TokenType | None = None  # where the row is for one type of token alone
    resolution: str | None = None  # the unit that the provider rounded the amount to, as "0.01"
    other_traffic: bool = False  # outside the study's scope: counted, but joined to nothing
    # Whose charge it is, as `column=hash` words. It serves only to find overlaps, and a short name
    # can be guessed from its hash, so it is emptied before any asset sees the row.
    account_hash: str | None = None
    billing_period: datetime | None = None  # its start, where exports restate a whole period
    references: str | None = None  # to supporting FOCUS records, as `dataset=hash` words
    # Hashes that serve only to find overlaps too. Rows with another item are other charges. Rows
    # with other details, such as tags, may be other charges or the same ones described anew.
    item_hash: str | None = None
    detail_hash: str | None = None
    invoice_hash: str | None = None  # rows of two invoices are never copies
    corrects_use: bool = False  # the bill says that this negative amount is usage, not a credit
    partly_prepaid: bool = False  # an earlier purchase covered a part of its cost
    unknown_column: str | None = None  # with an amount that may not be a part of `amount`
    # With the user's own key, a gateway's `amount` is its fee, and another provider bills the rest.
    upstream_amount: str | None = None  # the gateway's estimate of that. It is never added.
    upstream_provider: str | None = None


@dataclass(slots=True, kw_only=True)
class ReportedUsage(Row):
    """The tokens that a provider counted in a period. They check the logs, and are no charge."""

    TABLE: ClassVar[str] = "reported_usage"

    started_at: datetime
    ended_at: datetime  # exclusive, and within the same UTC day
    provider: str
    model: str | None = None
    input_tokens: int  # includes cache reads and writes
    output_tokens: int
    other_traffic: bool = False
    account_hash: str | None = None  # as in `BillRow`, and emptied likewise


@dataclass(slots=True, kw_only=True)
class ReportPage(Row):
    """What one file of a provider's report by period spans, and what it shows to be missing."""

    TABLE: ClassVar[str] = "report_pages"

    provider: str
    subject: Subject | None  # None if every period is idle, which looks the same in both
    since: datetime
    until: datetime  # exclusive
    more_from: datetime | None = None  # where a further page starts
    unfinished_from: datetime | None = None  # the first day that may not have ended
    last_charge: datetime | None = None  # the last day with one. It shows that earlier days ended.
    # Whether that day had ended too. False is a presumption, which a date of saving overrules.
    has_ended: bool | None = None
    may_be_regrouped: bool = True  # if not, its rows can be compared with another such file's


@dataclass(slots=True, kw_only=True)
class Delivery(Row):
    """What shows when a FOCUS file was delivered. It serves only to find overlaps."""

    TABLE: ClassVar[str] = "deliveries"

    delivered_at: datetime | None = None
    invoiced: bool  # its last charges have an invoice


class OpenDay(NamedTuple):
    """A report's last day with charges, of which nothing shows whether it had ended."""

    file: str
    day: datetime
    until: datetime  # the report's end. Its later days are idle, or were yet to come.


@dataclass(frozen=True)
class Bill:
    """One source's rows in a window, with the settings that decide how they join."""

    id: str
    rows: pa.Table  # of `BillRow`
    match_within_seconds: float
    allocate: bool = False
    discount: Decimal = Decimal()  # the declared fraction off the runs' own cost
    format: str = "table"
    files: Sequence[SourceRef] = ()  # behind the rows
    open_days: Sequence[OpenDay] = ()


@dataclass(frozen=True)
class WindowBills:
    """What the study's bills have for one window, with each charge once."""

    bills: Sequence[Bill]  # those that have rows in it
    supplied: bool  # the study names a bill
    undated: int  # rows in scope that could belong to any window, and so are in none
    faults: Sequence[Fault]
    usage: pa.Table = field(default_factory=lambda: to_table(ReportedUsage))  # in scope, each once


def unitemised(rows: pa.Table, column: str) -> pc.Expression:
    """Return the condition for rows that lack what others of their `bill` state, as fees do."""
    stated = pc.field(column).is_valid()
    return ~stated & pc.field("bill").isin(rows.filter(stated)["bill"].unique())
