"""Which rows of a study's bills another export also has. docs/formats/bills.md has the rules.

Rows are only ever compared between exports: identical rows within one are separate charges.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.daily_totals import Days, compare_days, refuse_renamed
from ruhroh_assets.billing.exports import (
    COPY,
    NO_ACCOUNT,
    NOT_LATER,
    ONLY_AMOUNTS,
    OTHER_SCOPE,
    REPLACED,
    SEPARATE,
    UNCLEAR,
    Charges,
    Dropped,
    Export,
    Likeness,
    Overlaps,
    Side,
    compare_charges,
    compare_requests,
    span_of,
    without_other_invoices,
)
from ruhroh_assets.billing.rows import IN_SCOPE, IS_CHARGE, NONZERO
from ruhroh_assets.billing.usage import canonical_names
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import only, with_column
from ruhroh_assets.core.words import counted

# A delivery either overwrites the earlier ones or is appended to them, and may come in parts. No
# column says which, or when it was made, so only what the rows prove is decided here.
_START = pc.field("started_at")
_WITHDRAWN = "but only one has some charges, which a later delivery may have withdrawn", UNCLEAR
_OTHER_COLUMNS = "with equal amounts, but other columns, so they may be other charges", UNCLEAR
_ENDS_EARLIER = "which was delivered later, and lacks its last charges", UNCLEAR
_ID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_YEAR_FIRST = re.compile(r"(?<![\d.])20\d\d[-_./]?[01]\d[-_./]?[0-3]\d")
_STRAY = (
    "Remove the earlier delivery with all its parts. Or put each delivery in a folder of its own, "
    f"in one source with `parts: true`. {SEPARATE}"
)


@dataclass(frozen=True)
class _Succession:
    """A delivery that took the place of an earlier one."""

    newer: Export
    older: Export
    rows: pa.Table  # the older's that no longer count
    until: datetime  # the last start among them


def _per_provider(rows: pa.Table) -> Side:
    """Return the rows with their provider in their account: two providers may use one id."""
    names = pc.replace_substring_regex(rows["provider"].fill_null(""), r"\s", "_")
    words = pc.binary_join_element_wise(rows["account_hash"].fill_null(""), names, " provider=")
    return Side(with_column(rows, "account_hash", words))


def _billing_account(account: str) -> list[str]:
    return [word for word in account.split() if not word.startswith(("SubAccountId=", "provider="))]


def _lacks_an_account(charges: Charges, later: bool) -> bool:
    """Return whether a sub-account or provider of a repeated billing account is on one side."""
    compared = {alike.account for alike in charges.accounts}
    repeated = [_billing_account(alike.account) for alike in charges.accounts if alike.twins]
    rows = charges.rows.filter(NONZERO & pc.field("older") if later else NONZERO)
    alone = set(rows["account"].unique().to_pylist()) - compared
    return any(_billing_account(account) in repeated for account in alone)


def _is_cut_by_date(early: pa.Table, rest: pa.Table) -> bool:
    """Return whether an export lacks the `early` rows because it is for a later range of dates.

    It is if they cover several days or hours of something that the `rest` goes on to bill.
    """
    continued = early.filter(pc.is_in(early["item_hash"], rest["item_hash"].combine_chunks()))
    return len(continued["started_at"].unique()) > 1


def _overwrites(alike: Likeness) -> bool:
    """Return whether a delivery repeats the settled rows, as parts and appended rows don't."""
    repeated = alike.settled_repeats > 0 and 2 * alike.settled_repeats >= alike.settled
    return repeated and not alike.reversals


def _order_of_names(one: str, other: str) -> bool | None:
    """Return whether the first name has the later date or counter. None if they don't show it."""
    paths = [_ID.sub("", name.split("/", 2)[-1]) for name in (one, other)]
    if len({re.sub(r"\d+", "0", path) for path in paths}) > 1:
        return None
    numbers = zip(*(map(int, re.findall(r"\d+", path)) for path in paths), strict=True)
    later = [ours > theirs for ours, theirs in numbers if ours != theirs]
    is_clear = len(set(later)) == 1 or (later and _YEAR_FIRST.search(paths[0]))
    return later[0] if is_clear else None


def _is_delivered_later(one: Export, other: Export) -> bool | None:
    """Return what manifests, invoices or else names show of the order. None if none does."""
    ours, theirs = (
        max(filter(None, (file.delivered_at for file in export.deliveries)), default=None)
        for export in (one, other)
    )
    if ours and theirs and ours != theirs:
        return ours > theirs
    invoiced = [any(file.invoiced for file in export.deliveries) for export in (one, other)]
    if invoiced[0] != invoiced[1]:
        return invoiced[0]
    return _order_of_names(one.name, other.name)


def _check_order(longer: Export, shorter: Export, found: Overlaps) -> None:
    """Add a fault unless the delivery that reaches further is the later one.

    The rows alone are the same whether the last ones were added or withdrawn.
    """
    extra = longer.rows.filter(NONZERO & (span_of(shorter.rows)[1] < _START))
    if not len(extra) or (is_later := _is_delivered_later(longer, shorter)):
        return
    if is_later is not None:
        found.refuse(longer, shorter, *_ENDS_EARLIER)
        return
    first, last = span_of(extra)
    goes_on = pc.any(pc.is_in(extra["item_hash"], shorter.rows["item_hash"].combine_chunks()))
    if last - first < timedelta(days=1) or not goes_on.as_py():
        problem = (
            f"has last charges that {shorter.name} lacks, and nothing shows which is the later "
            "delivery, so they may have been withdrawn"
        )
        remedy = "Keep only the later one, or put each delivery's date in its name."
        found.faults.append(Fault(longer.name, None, problem, remedy, "coverage", first))


def _compare_two_deliveries(newer: Export, older: Export, found: Overlaps) -> _Succession | None:
    new, old = (found.kept(export.rows) for export in (newer, older))
    if newer.has_requests and older.has_requests:  # then the ids have told
        new, old = (rows.filter(pc.field("request_id_hash").is_null()) for rows in (new, old))
    if not (len(new) and len(old)):
        return None
    (new_first, new_last), (old_first, old_last) = span_of(new), span_of(old)
    first, last, later = max(new_first, old_first), min(new_last, old_last), new_last > old_last
    if first > last:
        return None
    shared = [rows.filter((first <= _START) & (last >= _START)) for rows in (new, old)]
    if not all(map(len, shared)):
        return None
    identity = newer.identity
    one_account = identity == older.identity and bool(identity or newer.is_of_account_of(older))
    new_side, old_side = map(_per_provider, shared)
    charges = compare_charges(new_side, old_side, old_last)
    repeats = any(alike.twins for alike in charges.accounts)
    if newer.part_of and newer.part_of == older.part_of and not repeats:
        return None
    # A later delivery may add early rows. Any other early rows may have been withdrawn.
    longer, shorter = (old, new) if old_first < new_first or later else (new, old)
    early = longer.filter((first > _START) & NONZERO)
    withdrawn = _lacks_an_account(charges, later)
    withdrawn |= repeats and len(early) > 0 and not _is_cut_by_date(early, shorter)
    same_columns = not new_side.states("item_hash") or new_side.is_comparable(old_side, "item_hash")
    dropped: Dropped = defaultdict(list)
    for alike in charges.accounts:
        same = alike.repeats == alike.older == alike.newer
        contained = same or (later and alike.repeats == alike.older)
        if alike.only_amounts_repeat:
            found.refuse(older, newer, *ONLY_AMOUNTS)
        elif withdrawn:
            found.refuse(older, newer, *_WITHDRAWN)
        elif same and not (later or same_columns):
            found.refuse(older, newer, *_OTHER_COLUMNS)
        elif contained and not alike.scoped_in_older:
            dropped["older", COPY].append(alike.account)
        elif same and not alike.scoped_in_newer:
            dropped["newer", COPY].append(alike.account)
        elif alike.scoped_in_older:
            found.refuse(older, newer, *OTHER_SCOPE)
        elif not later and alike.repeats in (alike.older, alike.newer):
            found.refuse(older, newer, *_WITHDRAWN)
        elif not one_account:
            found.refuse(older, newer, *NO_ACCOUNT)
        elif later and not len(early) and _overwrites(alike):
            dropped["older", REPLACED].append(alike.account)
        else:
            found.refuse(older, newer, *NOT_LATER)
    charges.remove(found, dropped)
    gone = charges.rows_of("older", dropped["older", COPY] + dropped["older", REPLACED])
    if not (later and repeats and len(gone)):
        return None
    if len(found.kept(newer.rows.filter(old_last < _START))):
        _check_order(newer, older, found)
    return _Succession(newer, older, gone, old_last)


def _refuse_strays(
    deliveries: Sequence[Export], successions: Sequence[_Succession], found: Overlaps
) -> None:
    """Refuse a file that may be a part of an overwritten delivery, or of the one that followed."""
    placed = {id(export) for step in successions for export in (step.newer, step.older)}
    for export in deliveries:
        if id(export) in placed or not len(rows := found.kept(export.rows).filter(NONZERO)):
            continue
        (first, last), accounts = span_of(rows), _per_provider(rows).rows["account_hash"]
        for step in successions:
            alike = pc.any(pc.is_in(accounts, step.rows["account_hash"].combine_chunks())).as_py()
            within = step.newer.span and step.newer.span[0] <= first and last <= step.until
            if alike and within and not export.is_apart_from(step.newer):
                problem = f"which replaces {step.older.name}, and may be a part of either"
                found.refuse(export, step.newer, problem, _STRAY)
                break


def _compare_deliveries(deliveries: Sequence[Export], found: Overlaps) -> None:
    """Add to `found` the rows that don't count, and the faults. The furthest reach comes first."""
    successions = [
        step
        for newer, older in itertools.combinations(deliveries, 2)
        if not newer.is_apart_from(older) and (step := _compare_two_deliveries(newer, older, found))
    ]
    _refuse_strays(deliveries, successions, found)


def _merge_copy(kept: Export, copy: Export, found: Overlaps) -> Export:
    """Merge a file that is listed under two scopes. A row stays with the scope that has it."""
    ours, theirs = (pc.invert(export.rows["other_traffic"]) for export in (kept, copy))
    disputed = pc.not_equal(*(export.rows["target"].fill_null("") for export in (kept, copy)))
    if pc.any(pc.and_(pc.and_(ours, theirs), disputed)).as_py():
        remedy = f"Narrow `only`, so that each row is in one scope. {SEPARATE}"
        found.refuse(copy, kept, "and gives the same rows to another target", remedy)
    moves = pc.and_not(theirs, ours)
    stays = pc.invert(moves)
    found.remove(pc.if_else(moves, kept.rows["row"], copy.rows["row"]), COPY)
    # Back in the file's order, for the next copy.
    order = pa.concat_arrays([pc.indices_nonzero(mask) for mask in (stays, moves)])
    rows = pa.concat_tables([kept.rows.filter(stays), copy.rows.filter(moves)])
    return replace(kept, rows=rows.take(pc.sort_indices(order)))


def _without_copied_files(exports: Sequence[Export], found: Overlaps) -> list[Export]:
    by_bytes: dict[str, list[Export]] = defaultdict(list)
    for export in sorted(exports, key=lambda x: (x.account is None, not x.has_ended, x.name)):
        alike = by_bytes[export.digest]
        index = next((i for i, kept in enumerate(alike) if export.is_copy_of(kept)), None)
        if index is None:
            alike.append(export)
        else:
            alike[index] = _merge_copy(alike[index], export, found)
    return [export for alike in by_bytes.values() for export in alike]


def _sharing_requests(exports: Sequence[Export]) -> list[tuple[int, ...]]:
    """Return the pairs of exports with a request in common, whatever their clocks say."""
    ids = [
        pa.table({"id": requests, "export": pa.repeat(index, len(requests))})
        for index, export in enumerate(exports)
        if len(requests := export.rows["request_id_hash"].drop_null())
    ]
    if len(ids) < 2:
        return []
    holders = pa.concat_tables(ids).group_by("id").aggregate([("export", "distinct")])
    lists = holders["export_distinct"]
    shared = lists.filter(pc.greater(pc.list_value_length(lists), 1)).to_pylist()
    groups = {tuple(sorted(group)) for group in shared}
    return sorted({pair for group in groups for pair in itertools.combinations(group, 2)})


def _repeated_calls(newer: Export, older: Export, found: Overlaps) -> None:
    copies, disputed = compare_requests(found.kept(newer.rows), found.kept(older.rows))
    found.remove(copies, COPY)
    if disputed:
        requests = counted(disputed, "request")
        problem = f"but they differ on the invoice, amount or target of {requests}"
        found.refuse(older, newer, problem, f"Remove the one that is out of date. {SEPARATE}")


def _restates(newer: Export, older: Export, alike: Likeness) -> bool:
    """Return whether the newer export replaces the older.

    Pieces of one export and other accounts' exports also share times, but few whole rows.
    """
    if not (newer.span and older.span):
        return False
    if (newer.span[1], newer.has_ended) <= (older.span[1], older.has_ended):
        return False
    return 2 * alike.settled_repeats >= alike.settled and not alike.uncovered


def _shared_time(one: Export, other: Export) -> pc.Expression | None:
    """Return the condition for rows that both may have, or None. Undated rows are of any time."""
    started = pc.field("started_at")
    if one.span and other.span:
        first, last = max(one.span[0], other.span[0]), min(one.span[1], other.span[1])
        if first <= last:
            return started.is_null() | (started >= first) & (started <= last)
    undated = all(export.rows["started_at"].null_count for export in (one, other))
    return started.is_null() if undated else None


def _named_alike(rows: pa.Table) -> pa.Table:
    """Return the rows with the price list's names, which are the same in every format."""
    names = canonical_names(rows["model"], rows["provider"])
    providers = only(names["provider"], rows["provider"].is_valid())
    return with_column(with_column(rows, "model", names["model"]), "provider", providers)


def _bill_one_provider(one: pa.Table, other: pa.Table) -> bool:
    """Return whether both have charges in scope of one provider, over times that overlap."""

    def reach(rows: pa.Table) -> dict[str, tuple[datetime, datetime]]:
        rows = _named_alike(rows.filter(IS_CHARGE & NONZERO & IN_SCOPE))
        ends = pc.coalesce(rows["ended_at"], rows["started_at"])
        times = rows.select(["provider", "started_at"]).append_column("end", ends).drop_null()
        lines = times.group_by("provider").aggregate([("started_at", "min"), ("end", "max")])
        return {x["provider"]: (x["started_at_min"], x["end_max"]) for x in lines.to_pylist()}

    ours, theirs = reach(one), reach(other)
    return any(
        ours[name][0] < theirs[name][1] and theirs[name][0] < ours[name][1]
        for name in ours.keys() & theirs.keys()
    )


def _refuse_two_views(newer: Export, older: Export, found: Overlaps) -> None:
    """Refuse what may be the same charges in two formats, whose rows can't be matched."""
    ours, theirs = newer.identity, older.identity
    unrelated = ours != theirs and not ours & theirs
    unrelated |= newer.is_delivery != older.is_delivery or newer.is_report or older.is_report
    if not unrelated or (newer.has_requests and older.has_requests):
        return
    if _bill_one_provider(found.kept(newer.rows), found.kept(older.rows)):
        problem = "which has charges of the same provider and time in another form"
        found.refuse(older, newer, problem, f"List only one of them. {SEPARATE}")


def _repeated_charges(newer: Export, older: Export, found: Overlaps) -> None:
    if (shared := _shared_time(newer, older)) is None:
        return
    if newer.has_requests and older.has_requests:  # then the ids have told
        shared &= pc.field("request_id_hash").is_null()
    both = [_named_alike(found.kept(export.rows.filter(shared))) for export in (newer, older)]
    new, old = (Side(without_other_invoices(*pair)) for pair in (both, both[::-1]))
    if not (len(new.rows) and len(old.rows)):
        return
    declared = newer.is_of_account_of(older)
    one_account = new.identity == old.identity and bool(declared or new.identity)
    charges = compare_charges(new, old, older.span and older.span[1])
    dropped: Dropped = defaultdict(list)
    for alike in charges.accounts:
        if alike.only_amounts_repeat:
            found.refuse(older, newer, *ONLY_AMOUNTS)
        elif alike.repeats == alike.older and not alike.scoped_in_older:
            dropped["older", COPY].append(alike.account)
        elif alike.repeats == alike.newer and not alike.scoped_in_newer:
            dropped["newer", COPY].append(alike.account)
        elif alike.scoped_in_older:
            found.refuse(older, newer, *OTHER_SCOPE)
        elif not one_account:
            found.refuse(older, newer, *NO_ACCOUNT)
        elif older.pages and not alike.settled_repeats and charges.is_lowered(alike.account):
            found.refuse(older, newer, *NOT_LATER)  # it may as well be a part of that day
        elif _restates(newer, older, alike):
            dropped["older", REPLACED].append(alike.account)
        else:
            found.refuse(older, newer, *NOT_LATER)
    charges.remove(found, dropped)


def _recency(export: Export) -> tuple[float, bool, int, str, str]:
    last = export.span[1].timestamp() if export.span else float("-inf")
    return -last, not export.has_ended, -len(export.rows), export.digest, export.name


def _by_period(deliveries: Sequence[Export]) -> Iterator[list[Export]]:
    """Yield the deliveries' parts for each billing period, or all whole if one states none."""
    if any(export.rows["billing_period"].null_count for export in deliveries):
        yield list(deliveries)
        return
    by_period: dict[datetime | None, list[Export]] = defaultdict(list)
    for export in deliveries if deliveries[1:] else ():
        for period, part in export.periods.items():
            by_period[period].append(part)
    for parts in by_period.values():
        yield sorted(parts, key=_recency)


def find_overlaps(exports: Sequence[Export]) -> Overlaps:
    """Return the rows that don't count, and the overlaps that are unclear.

    The order of `exports` doesn't matter. The rows of a lone export are never looked at.
    """
    found = Overlaps()
    if len(exports := _without_copied_files(exports, found)) < 2:
        return found
    exports.sort(key=_recency)
    for first, second in _sharing_requests(exports):
        if not exports[first].is_apart_from(exports[second]):
            _repeated_calls(exports[first], exports[second], found)
    for deliveries in _by_period([export for export in exports if export.is_delivery]):
        _compare_deliveries(deliveries, found)
    for new, old in itertools.combinations(map(Days, exports), 2):
        newer, older = new.export, old.export
        if newer.is_apart_from(older) or (newer.is_delivery and older.is_delivery):
            continue
        known, by_day = len(found.faults), new.is_comparable(old)
        if by_day:
            compare_days(new, old, found)
        else:
            _repeated_charges(newer, older, found)
        if len(found.faults) == known:
            if not by_day:
                _refuse_two_views(newer, older, found)
            if newer.identity == older.identity:
                refuse_renamed(new, old, found)
    return found
