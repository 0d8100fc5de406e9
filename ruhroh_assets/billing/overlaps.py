"""Which rows of a study's bills another export also has. docs/formats/bills.md has the rules.

Rows are only ever compared between exports: identical rows within one are separate charges.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.likeness import Likeness, Side, compare_charges, compare_requests
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.words import counted

COPY = "a copy of another"
REPLACED = "replaced by a later export"
_SEPARATE = "If they are separate charges, list each as a source with a different `account`."
_UNCLEAR = (
    f"Remove the one that is out of date. {_SEPARATE} If they are pieces of one export, put them "
    "in one source with `parts: true`."
)
_UNKNOWN_ACCOUNT = (
    f"{_UNCLEAR} If the later one replaces the earlier, give both the same `account: NAME`."
)
_SCOPES = "Use the same export for each `only` and `target`, or give both exports the same scope."


@dataclass(frozen=True)
class Export:
    """One file, or the files of a source that are parts of one export."""

    name: str  # for messages
    digest: str  # of its bytes
    account: str | None  # as the study declares it
    rows: pa.Table  # of `BillRow`, with a column `row` of numbers that are unique in the study

    def is_apart_from(self, other: "Export") -> bool:
        return bool(self.account and other.account) and self.account != other.account

    def is_copy_of(self, other: "Export") -> bool:
        """Of two with the same bytes. Two mappings may read different columns of one file."""
        return not self.is_apart_from(other) and self.rows["amount"].equals(other.rows["amount"])

    @cached_property
    def span(self) -> tuple[datetime, datetime] | None:
        """Its first and last start."""
        bounds = pc.min_max(self.rows["started_at"]).as_py()
        return bounds["min"] and (bounds["min"], bounds["max"])

    @cached_property
    def has_requests(self) -> bool:
        return bool(self.rows["request_id_hash"].null_count < len(self.rows))

    @cached_property
    def periods(self) -> dict[datetime | None, "Export"]:
        column = self.rows["billing_period"]
        return {
            period.as_py(): replace(
                self, rows=self.rows.filter(pc.is_in(column, pa.array([period])))
            )
            for period in column.unique()
        }


@dataclass
class Overlaps:
    removed: dict[str, list[pa.Array]] = field(default_factory=lambda: defaultdict(list))
    faults: list[Fault] = field(default_factory=list)

    def rows(self, *reasons: str) -> pa.Array:
        """The numbers of the rows that don't count, for these reasons."""
        parts = [part for reason in reasons for part in self.removed.get(reason, ())]
        return pa.chunked_array(parts, pa.int64()).combine_chunks()

    def remove(self, rows: pa.Table, reason: str) -> None:
        self.removed[reason] += rows["row"].chunks

    def kept(self, rows: pa.Table) -> pa.Table:
        gone = self.rows(COPY, REPLACED)
        return rows.filter(pc.invert(pc.is_in(rows["row"], gone))) if len(gone) else rows

    def refuse(self, one: Export, other: Export, problem: str, remedy: str) -> None:
        fault = Fault(one.name, None, f"overlaps {other.name}, {problem}", remedy, "consistent")
        if fault not in self.faults:
            self.faults.append(fault)


def _merge_copy(kept: Export, copy: Export, found: Overlaps) -> Export:
    """One file may be listed under several scopes. A row stays with the scope that has it."""
    ours, theirs = (pc.invert(export.rows["other_traffic"]) for export in (kept, copy))
    disputed = pc.not_equal(*(export.rows["target"].fill_null("") for export in (kept, copy)))
    if pc.any(pc.and_(pc.and_(ours, theirs), disputed)).as_py():
        remedy = f"Narrow `only`, so that each row is in one scope. {_SEPARATE}"
        found.refuse(copy, kept, "and gives the same rows to another target", remedy)
    moves = pc.and_not(theirs, ours)
    stays = pc.invert(moves)
    found.remove(pa.concat_tables([kept.rows.filter(moves), copy.rows.filter(stays)]), COPY)
    # Back in the file's order, for the next copy.
    order = pa.concat_arrays([pc.indices_nonzero(mask) for mask in (stays, moves)])
    rows = pa.concat_tables([kept.rows.filter(stays), copy.rows.filter(moves)])
    return replace(kept, rows=rows.take(pc.sort_indices(order)))


def _distinct(exports: Sequence[Export], found: Overlaps) -> list[Export]:
    by_bytes: dict[str, list[Export]] = defaultdict(list)
    for export in sorted(exports, key=lambda export: (export.account is None, export.name)):
        alike = by_bytes[export.digest]
        index = next((i for i, kept in enumerate(alike) if export.is_copy_of(kept)), None)
        if index is None:
            alike.append(export)
        else:
            alike[index] = _merge_copy(alike[index], export, found)
    return [export for alike in by_bytes.values() for export in alike]


def _sharing_requests(exports: Sequence[Export]) -> list[tuple[int, ...]]:
    """The pairs of exports with a request in common, whatever their clocks say."""
    ids = [
        pa.table({"id": own, "export": pa.repeat(index, len(own))})
        for index, export in enumerate(exports)
        if len(own := export.rows["request_id_hash"].drop_null())
    ]
    if len(ids) < 2:
        return []
    holders = pa.concat_tables(ids).group_by("id").aggregate([("export", "distinct")])
    lists = holders["export_distinct"]
    shared = lists.filter(pc.greater(pc.list_value_length(lists), 1)).to_pylist()
    groups = {tuple(sorted(group)) for group in shared}
    return sorted({pair for group in groups for pair in itertools.combinations(group, 2)})


def _repeated_calls(newer: Export, older: Export, found: Overlaps) -> None:
    calls = compare_requests(found.kept(newer.rows), found.kept(older.rows))
    found.remove(calls.copies, COPY)
    if calls.disputed:
        problem = f"but they differ on the amount or target of {counted(calls.disputed, 'request')}"
        found.refuse(older, newer, problem, f"Remove the one that is out of date. {_SEPARATE}")


def _restates(newer: Export, older: Export, alike: Likeness, by_period: bool) -> bool:
    """Pieces of one export and other accounts' exports also share times, but few whole rows."""
    if not (newer.span and older.span and newer.span[1] > older.span[1]):
        return False
    if 2 * alike.settled_repeats < alike.settled:
        return False
    if by_period:
        return newer.span[0] <= older.span[0] and alike.settled_repeats > 0
    return not alike.uncovered


def _shared_time(one: Export, other: Export) -> pc.Expression | None:
    """Undated rows may be from any time. None if no row can be shared."""
    started = pc.field("started_at")
    if one.span and other.span:
        first, last = max(one.span[0], other.span[0]), min(one.span[1], other.span[1])
        if first <= last:
            return started.is_null() | (started >= first) & (started <= last)
    undated = all(export.rows["started_at"].null_count for export in (one, other))
    return started.is_null() if undated else None


def _repeated_charges(newer: Export, older: Export, by_period: bool, found: Overlaps) -> None:
    if (shared := _shared_time(newer, older)) is None:
        return
    if newer.has_requests and older.has_requests:  # then the ids have told
        shared &= pc.field("request_id_hash").is_null()
    new, old = (Side(found.kept(export.rows.filter(shared))) for export in (newer, older))
    if not (len(new.rows) and len(old.rows)):
        return
    declared = newer.account is not None and newer.account == older.account
    one_account = new.identity == old.identity and bool(declared or new.identity)
    charges = compare_charges(new, old, older.span and older.span[1])
    copies, own_copies, replaced = list[str](), list[str](), list[str]()
    for alike in charges.accounts:
        if alike.repeats == alike.older and not alike.scoped_in_older:
            copies.append(alike.account)
        elif alike.repeats == alike.newer and not alike.scoped_in_newer:
            own_copies.append(alike.account)
        elif alike.scoped_in_older:
            found.refuse(older, newer, "whose scope leaves out rows that are in its own", _SCOPES)
        elif not one_account:
            problem = "with other amounts, and nothing shows whether they are of one account"
            found.refuse(older, newer, problem, _UNKNOWN_ACCOUNT)
        elif _restates(newer, older, alike, by_period):
            replaced.append(alike.account)
        else:
            problem = "with other amounts, and neither is clearly a later export of the other"
            found.refuse(older, newer, problem, _UNCLEAR)
    found.remove(charges.rows_of("older", copies), COPY)
    found.remove(charges.rows_of("newer", own_copies), COPY)
    found.remove(charges.rows_of("older", replaced), REPLACED)


def _recency(export: Export) -> tuple[float, int, str, str]:
    last = export.span[1].timestamp() if export.span else float("-inf")
    return -last, -len(export.rows), export.digest, export.name


def _pairs(exports: Sequence[Export]) -> Iterator[tuple[Export, Export, bool]]:
    """Each newer export with each older one: by billing period, where both state it."""
    stating = [export for export in exports if not export.rows["billing_period"].null_count]
    stated = set(map(id, stating))
    by_period: dict[datetime | None, list[Export]] = defaultdict(list)
    for export in stating if stating[1:] else ():
        for period, part in export.periods.items():
            by_period[period].append(part)
    for parts in by_period.values():
        for newer, older in itertools.combinations(sorted(parts, key=_recency), 2):
            yield newer, older, True
    for newer, older in itertools.combinations(exports, 2):
        if not {id(newer), id(older)} <= stated:
            yield newer, older, False


def find_overlaps(exports: Sequence[Export]) -> Overlaps:
    """The order of `exports` doesn't matter. The rows of a lone export are never looked at."""
    found = Overlaps()
    if len(exports := _distinct(exports, found)) < 2:
        return found
    exports.sort(key=_recency)
    for first, second in _sharing_requests(exports):
        if not exports[first].is_apart_from(exports[second]):
            _repeated_calls(exports[first], exports[second], found)
    for newer, older, by_period in _pairs(exports):
        if not newer.is_apart_from(older):
            _repeated_charges(newer, older, by_period, found)
    return found
