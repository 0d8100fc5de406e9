"""A bill's exports, and how far the rows of two of them agree."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.rows import IN_SCOPE, NONZERO, Delivery, ReportPage
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import exact_sum
from ruhroh_assets.core.tables import Numbers, appended

_NEWER, _OLDER = pc.field("newer"), pc.field("older")
# The accounts whose rows don't count, by side and reason.
Dropped = dict[tuple[Literal["newer", "older"], str], list[str]]
LAYOUT = 6  # the first characters of a fingerprint, which stand for its columns

COPY = "a copy of another"
REPLACED = "replaced by a later export"
_FATES = (None, COPY, REPLACED)
SEPARATE = "If they are separate charges, list each as a source with a different `account`."
IF_LATER = "If the later one replaces the earlier, give both the same `account: NAME`."
UNCLEAR = (
    f"Remove the one that is out of date. {SEPARATE} If they are pieces of one export, put them "
    "in one source with `parts: true`."
)
# Why two exports are refused, and the remedy.
NO_ACCOUNT = (
    "with other amounts, and nothing shows whether they are of one account",
    f"{UNCLEAR} {IF_LATER}",
)
NOT_LATER = "with other amounts, and neither is clearly a later export of the other", UNCLEAR
ONLY_AMOUNTS = (
    "with equal amounts that it describes otherwise, so they may be other charges",
    UNCLEAR,
)
OTHER_SCOPE = (
    "whose scope leaves out rows that are in its own",
    "Use the same export for each `only` and `target`, or give both exports the same scope.",
)


def span_of(rows: pa.Table) -> tuple[datetime, datetime]:
    """Return the first and last start of rows that have dates."""
    bounds = pc.min_max(rows["started_at"]).as_py()
    return bounds["min"], bounds["max"]


@dataclass(frozen=True)
class Side:
    """The rows of one export."""

    rows: pa.Table

    @cached_property
    def _accounts(self) -> pa.DictionaryArray:
        return self.rows["account_hash"].fill_null("").combine_chunks().dictionary_encode()

    @cached_property
    def identity(self) -> frozenset[str]:
        """The columns that name its accounts. They vary even between one provider's exports."""
        words = " ".join(self._accounts.dictionary.to_pylist()).split()
        return frozenset(word.partition("=")[0] for word in words)

    def by_account(self, columns: frozenset[str]) -> pa.Table:
        """Return the rows, with an `account` as far as these columns tell it."""
        names = [
            " ".join(sorted(word for word in text.split() if word.partition("=")[0] in columns))
            for text in self._accounts.dictionary.to_pylist()
        ]
        return self.rows.append_column("account", pa.array(names).take(self._accounts.indices))

    def states(self, column: str) -> bool:
        return bool(self.rows[column].null_count < len(self.rows))

    def is_comparable(self, other: "Side", column: str) -> bool:
        """Return whether both have this fingerprint, and from the same columns."""
        ours, theirs = (
            set(pc.utf8_slice_codeunits(side.rows[column], 0, LAYOUT).unique().to_pylist())
            for side in (self, other)
        )
        return bool(ours & theirs - {None})


@dataclass(frozen=True)
class Likeness:
    """Counts of rows, for an account that both exports bill for the same thing at the same time."""

    account: str
    newer: int
    older: int
    repeats: int  # that both have, amount and all
    twins: int  # repeats other than zero
    detailed_twins: int  # those of them that are described alike too
    reversals: int  # of the older's, which the newer has with the opposite sign and the older not
    settled: int  # of the older's: not zero, and before its last start, which may be incomplete
    settled_repeats: int
    uncovered: int  # of the older's, for which the newer has nothing of any amount
    scoped_in_older: int  # for what the newer has as other traffic alone
    scoped_in_newer: int

    @property
    def only_amounts_repeat(self) -> bool:
        return self.twins > 0 and not self.detailed_twins


@dataclass(frozen=True)
class Charges:
    rows: pa.Table
    accounts: list[Likeness]

    def rows_of(self, side: Literal["newer", "older"], accounts: Sequence[str]) -> pa.Table:
        of_accounts = pc.field("account").isin(pa.array(accounts, pa.string()))
        return self.rows.filter(pc.field(side) & of_accounts)

    def is_lowered(self, account: str) -> bool:
        """Return whether the newer export has less for the account than the older."""
        amounts = (self.rows_of(side, [account])["amount"] for side in ("newer", "older"))
        newer, older = (exact_sum(map(Decimal, column.to_pylist())) for column in amounts)
        return newer < older

    def remove(self, found: "Overlaps", dropped: Dropped) -> None:
        for (side, reason), accounts in dropped.items():
            found.remove(self.rows_of(side, accounts)["row"], reason)


def _together(newer: pa.Table, older: pa.Table) -> pa.Table:
    side = pa.chunked_array([pa.repeat(True, len(newer)), pa.repeat(False, len(older))])
    return appended(pa.concat_tables([newer, older]), newer=side, older=pc.invert(side))


def _sums(rows: pa.Table, keys: Sequence[str], terms: Mapping[str, pc.Expression]) -> pa.Table:
    """Return each term's sum by key. A true condition counts as 1, and null is a key too."""
    from pyarrow import acero  # slow to import, and needed only where exports overlap

    columns = [*map(pc.field, keys), *(term.cast(pa.int64()) for term in terms.values())]
    totals = [(name, "hash_sum", None, name) for name in terms]
    steps = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(rows)),
        acero.Declaration("project", acero.ProjectNodeOptions(columns, [*keys, *terms])),
        acero.Declaration("aggregate", acero.AggregateNodeOptions(totals, keys)),
    ]
    return acero.Declaration.from_sequence(steps).to_table(use_threads=False)


def _carried(*names: str) -> dict[str, pc.Expression]:
    return {name: pc.field(name) for name in names}


_COUNTS = _carried("newer", "older") | {
    "newer_in_scope": _NEWER & IN_SCOPE,
    "older_in_scope": _OLDER & IN_SCOPE,
}


def _scoped_only_in(side: str, other: str) -> pc.Expression:
    left_out = (pc.field(other) > 0) & (pc.field(f"{other}_in_scope") == 0)
    return left_out & (pc.field(f"{side}_in_scope") > 0)


def _subject(newer: Side, older: Side) -> list[str]:
    """Return the columns that say what a row bills, as far as both exports break it down."""
    finer = [name for name in ("model", "token_type") if newer.states(name) and older.states(name)]
    # A source's `target` is set only on rows in its scope, so it would hide their twins.
    scoped = any(pc.any(side.rows["other_traffic"]).as_py() for side in (newer, older))
    owner = ["run_id"] if scoped else ["run_id", "target"]
    item = ["item_hash"] if newer.is_comparable(older, "item_hash") else []
    return ["started_at", "currency", "kind", "provider", *finer, *owner, *item]


def without_other_invoices(rows: pa.Table, other: pa.Table) -> pa.Table:
    """Return the rows, less those where the other export has another invoice in their place.

    A row without an invoice may have got one since, so it can be the twin of any.
    """
    invoice = pc.field("invoice_hash")
    if not all(pc.count(table["invoice_hash"]).as_py() for table in (rows, other)):
        return rows

    def keys(table: pa.Table, names: Sequence[str]) -> pa.Array:
        texts = (table[name].cast(pa.string()).fill_null("") for name in names)
        return pc.binary_join_element_wise(*texts, " ").combine_chunks()

    def among(table: pa.Table, *names: str) -> pa.Array:
        return pc.is_in(keys(rows, names), keys(table, names))

    invoiced, still_open = other.filter(invoice.is_valid()), other.filter(invoice.is_null())
    rivals = invoiced.filter(~invoice.isin(rows["invoice_hash"].unique()))
    all_invoiced = pc.and_not(among(invoiced, "started_at"), among(still_open, "started_at"))
    has_rival = pc.or_(all_invoiced, among(rivals, "started_at", "amount"))
    unshared = pc.and_not(rows["invoice_hash"].is_valid(), among(invoiced, "invoice_hash"))
    return rows.filter(pc.invert(pc.and_(unshared, has_rival)))


def compare_charges(newer: Side, older: Side, older_ends: datetime | None) -> Charges:
    """Count how the rows of two exports agree, for each account that both bill."""
    common = newer.identity & older.identity
    rows = _together(newer.by_account(common), older.by_account(common))
    subject = ["account", *_subject(newer, older)]
    repeats, started = pc.min_element_wise(_NEWER, _OLDER), pc.field("started_at")
    line = [*subject, "ended_at", "amount"]
    detail = ["detail_hash"] if newer.is_comparable(older, "detail_hash") else []
    described = _sums(rows, [*line, *detail], _COUNTS)
    lines = _sums(described, line, _carried(*_COUNTS) | {"detailed": repeats})
    sizes = lines.append_column("size", pc.utf8_ltrim(lines["amount"], "-"))
    negative = pc.starts_with(pc.field("amount"), "-")
    signs = {"taken_back": negative & (_NEWER > _OLDER), "charged": ~negative & (_OLDER > 0)}
    signed = _sums(sizes, [*subject, "size"], signs)
    reversing = (pc.field("taken_back") > 0) & (pc.field("charged") > 0)
    reversals = Counter(signed.filter(reversing)["account"].to_pylist())
    early = started < pa.scalar(older_ends, rows["started_at"].type)
    settled = pc.coalesce(early & NONZERO, False)
    counts = {
        "repeats": repeats,
        "twins": pc.if_else(NONZERO, repeats, 0),
        "detailed_twins": pc.if_else(NONZERO, pc.field("detailed"), 0),
        "settled": pc.if_else(settled, _OLDER, 0),
        "settled_repeats": pc.if_else(settled, repeats, 0),
    }
    subjects = _sums(lines, subject, _carried(*_COUNTS) | counts)
    # Undated rows have no time to share, so only their amounts can show an overlap.
    shared = (_NEWER > 0) & (_OLDER > 0) & (started.is_valid() | (pc.field("repeats") > 0))
    totals = _carried("newer", "older", *counts) | {
        "uncovered": pc.if_else(_NEWER == 0, _OLDER, 0),
        "scoped_in_older": _scoped_only_in("older", "newer"),
        "scoped_in_newer": _scoped_only_in("newer", "older"),
        "shared": shared,
    }
    accounts = _sums(subjects, ["account"], totals).filter(pc.field("shared") > 0)
    found = accounts.drop_columns("shared").sort_by("account").to_pylist()
    return Charges(rows, [Likeness(**line, reversals=reversals[line["account"]]) for line in found])


def compare_requests(newer: pa.Table, older: pa.Table) -> tuple[pa.ChunkedArray, int]:
    """Return the numbers of the rows that repeat a request, and how many requests are disputed.

    A call's rows may be split by type of token, and its refund may be in a later export.
    """
    rows = _together(newer, older).filter(pc.field("request_id_hash").is_valid())
    call = pc.binary_join_element_wise(rows["request_id_hash"], rows["kind"], " ")
    rows = rows.append_column("call", call)
    lines = _sums(rows, ["call", "currency", "amount"], _COUNTS)
    calls = _sums(lines, ["call"], _carried(*_COUNTS) | {"differing": _NEWER != _OLDER})
    calls = calls.filter((_NEWER > 0) & (_OLDER > 0))

    def among(calls: pa.Table) -> pc.Expression:
        return pc.field("call").isin(calls["call"].combine_chunks())

    owned = rows.filter(among(calls) & IN_SCOPE).group_by("call")
    owners = owned.aggregate([("target", "count_distinct"), ("invoice_hash", "count_distinct")])
    invoices = pc.field("invoice_hash_count_distinct")
    contested = owners.filter((pc.field("target_count_distinct") > 1) | (invoices > 1))
    disputed = calls.filter((pc.field("differing") > 0) | among(contested))
    keeps_older = among(calls.filter(_scoped_only_in("older", "newer")))
    return rows.filter(among(calls) & (keeps_older == _NEWER))["row"], len(disputed)


@dataclass(frozen=True)
class Export:
    """One file, or the files of a source that are parts of one export."""

    name: str  # for messages
    digest: str  # of its bytes
    account: str | None  # as the study declares it
    rows: pa.Table  # of `BillRow`, with a column `row` of numbers that are unique in the study
    part_of: str | None = None  # the source, if the study declares its files to be parts
    deliveries: Sequence[Delivery] = ()  # one for each FOCUS file
    pages: Sequence[ReportPage] = ()  # if it is a provider's, by day

    def is_apart_from(self, other: "Export") -> bool:
        return bool(self.account and other.account) and self.account != other.account

    def is_of_account_of(self, other: "Export") -> bool:
        """Return whether the study declares the same account for both."""
        return self.account is not None and self.account == other.account

    def is_copy_of(self, other: "Export") -> bool:
        """Return whether an export with the same bytes is a copy, and not read otherwise."""
        return not self.is_apart_from(other) and self.rows["amount"].equals(other.rows["amount"])

    @cached_property
    def is_report(self) -> bool:
        """Whether it is a provider's report, whose days may be split in several ways."""
        return any(page.may_be_regrouped for page in self.pages)

    @cached_property
    def has_ended(self) -> bool:
        """Whether it is known to have been saved after its last day with charges."""
        return bool(self.pages) and all(page.has_ended for page in self.pages if page.last_charge)

    @cached_property
    def span(self) -> tuple[datetime, datetime] | None:
        """Its first and last start."""
        return span_of(self.rows) if Side(self.rows).states("started_at") else None

    @cached_property
    def has_requests(self) -> bool:
        return Side(self.rows).states("request_id_hash")

    @cached_property
    def identity(self) -> frozenset[str]:
        """The columns that name its accounts."""
        return Side(self.rows).identity

    @cached_property
    def is_delivery(self) -> bool:
        """Whether it is FOCUS data, where a later export may withdraw a charge."""
        return not (self.rows["item_hash"].null_count and self.rows["billing_period"].null_count)

    @cached_property
    def periods(self) -> dict[datetime | None, "Export"]:
        column = self.rows["billing_period"]
        masks = {p.as_py(): pc.is_in(column, pa.array([p])) for p in column.unique()}
        return {start: replace(self, rows=self.rows.filter(mask)) for start, mask in masks.items()}


@dataclass
class Overlaps:
    """The rows that don't count, by their numbers, and the overlaps that are unclear."""

    faults: list[Fault] = field(default_factory=list)
    _fates: Numbers = field(default_factory=lambda: np.zeros(0, np.int8))  # places in `_FATES`

    def _places(self, numbers: Sequence[int]) -> Numbers:
        places = np.asarray(numbers, np.int64)
        if (lacking := places.max(initial=-1) + 1 - len(self._fates)) > 0:
            self._fates = np.pad(self._fates, (0, lacking))
        return places

    def remove(self, numbers: Sequence[int], reason: str) -> None:
        places = self._places(numbers)
        self._fates[places] = _FATES.index(reason)

    def removed(self, numbers: Sequence[int], reason: str | None) -> Numbers:
        """Return which of these rows were removed for the reason."""
        places = self._places(numbers)
        return np.asarray(self._fates[places] == _FATES.index(reason))

    def counts(self, numbers: Sequence[int]) -> Numbers:
        return self.removed(numbers, None)

    def kept(self, rows: pa.Table) -> pa.Table:
        return rows if (counting := self.counts(rows["row"])).all() else rows.filter(counting)

    def refuse(self, one: Export, other: Export, problem: str, remedy: str) -> None:
        fault = Fault(one.name, None, f"overlaps {other.name}, {problem}", remedy, "consistent")
        if fault not in self.faults:
            self.faults.append(fault)
