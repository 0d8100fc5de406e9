"""Two exports of one provider, compared by each UTC day's total.

A report by day may be split by model, project or key, or not at all, and the same money may also
come call by call. No row of one is then like a row of the other, but the days' totals agree.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import compress, product

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import NOISE, are_distinctive, digits_of
from ruhroh_assets.billing.exports import (
    COPY,
    IF_LATER,
    OTHER_SCOPE,
    REPLACED,
    SEPARATE,
    Export,
    Overlaps,
)
from ruhroh_assets.billing.rows import IS_CHARGE, NONZERO
from ruhroh_assets.core.money import exact_sum
from ruhroh_assets.core.words import listed

_OWNER = ("day", "currency", "other_traffic", "target")
_USED = NONZERO | pc.field("upstream_amount").is_valid()
_NAMES = {"workspace", "api_key"}  # columns with what a person calls an account, not its id
_ORGANIZATION = {"organization_id"}
_IF_SAME = "If they are the same charges, list only one, or give both the same `account: NAME`."


@dataclass(frozen=True)
class _Line:
    """The rows of one export, day, currency, account, owner, model and type of token."""

    account: dict[str, str]  # by column, as far as the rows state it
    in_scope: bool
    target: str | None
    model: str | None
    token_type: str | None
    resolution: Decimal
    amounts: list[str]
    rows: list[int]

    def counting(self, found: Overlaps) -> "_Line":
        """Return the line with only the rows that still count."""
        kept = found.counts(self.rows)
        amounts, rows = compress(self.amounts, kept), compress(self.rows, kept)
        return self if kept.all() else replace(self, amounts=[*amounts], rows=[*rows])


_Lines = Sequence[_Line]
_Name = tuple[str, ...]  # of an account, by column
_Item = tuple[date, str | None, str | None]  # day, model and type of token
_Charge = tuple[date, str | None, str | None, str]  # and its amount


def accounts_of(words: str | None) -> dict[str, str]:
    """Return an `account_hash` by column."""
    return {word.partition("=")[0]: word for word in (words or "").split()}


@dataclass(frozen=True)
class Days:
    """An export by UTC day. It is summed once, however many others it is compared with."""

    export: Export
    spent: set[tuple[date, str]] = field(default_factory=set)  # seen to have no row that counts

    @cached_property
    def provider(self) -> str | None:
        """Its one provider, if it is a report or else has only rows within a day."""
        if self.export.is_report:
            return self.export.pages[0].provider
        rows = self.export.rows
        midnights = pc.add(pc.floor_temporal(rows["started_at"], unit="day"), timedelta(days=1))
        is_longer = pc.any(pc.greater(rows["ended_at"], midnights)).as_py()
        providers: list[str | None] = rows["provider"].unique().to_pylist()
        unfit = is_longer or midnights.null_count or self.export.is_delivery or providers[1:]
        return None if unfit else providers[0]

    def is_comparable(self, other: "Days") -> bool:
        """Return whether one is a provider's report, and the other too or of its days or calls."""
        reports = self.export.is_report + other.export.is_report
        return reports == 2 or (reports == 1 and self.provider == other.provider)

    def shared_days(self, other: "Days") -> tuple[date, date] | None:
        """Return the first and last day that both span, if they are of one provider."""
        ours, theirs = self.export.span, other.export.span
        if not (ours and theirs) or self.provider != other.provider:
            return None
        first, last = max(ours[0], theirs[0]).date(), min(ours[1], theirs[1]).date()
        return (first, last) if first <= last else None

    def _groups(self, condition: pc.Expression, *keys: str) -> pa.Table:
        rows = self.export.rows.filter(condition & IS_CHARGE)
        rows = rows.append_column("day", rows["started_at"].cast(pa.date32()))
        groups = rows.group_by([*_OWNER, *keys], use_threads=False)
        return groups.aggregate([("amount", "list"), ("row", "list")])

    @cached_property
    def charges(self) -> dict[tuple[date, str], list[_Line]]:
        """Its lines by day and currency."""
        days = defaultdict(list)
        groups = self._groups(_USED, "account_hash", "model", "token_type", "resolution")
        for x in groups.to_pylist():
            owner = accounts_of(x["account_hash"]), not x["other_traffic"], x["target"]
            item = x["model"], x["token_type"], Decimal(x["resolution"] or 0)
            line = _Line(*owner, *item, x["amount_list"], x["row_list"])
            days[x["day"], x["currency"]].append(line)
        return dict(days)

    @cached_property
    def zeros(self) -> dict[tuple[object, ...], list[int]]:
        """Its rows without a charge, by all that they say."""
        keys = ("account_hash", "model")
        groups = self._groups(~_USED, *keys).to_pylist()
        return {tuple(x[key] for key in (*_OWNER, *keys)): x["row_list"] for x in groups}

    @cached_property
    def rounded_away(self) -> dict[date, Decimal]:
        """The most that each day's rows of zero may stand for."""
        days = defaultdict[date, Decimal](Decimal)
        for x in self._groups(~_USED, "resolution").to_pylist():
            days[x["day"]] += Decimal(x["resolution"] or 0) * len(x["row_list"]) / 2
        return days

    @cached_property
    def by_name(self) -> dict[_Name, set[_Charge]]:
        """Its charges by account, where that has a name and not an id."""
        accounts: dict[_Name, set[_Charge]] = defaultdict(set)
        for (day, _), lines in self.charges.items():
            for x in (line for line in lines if _NAMES & line.account.keys()):
                charges = ((day, x.model, x.token_type, amount) for amount in x.amounts)
                accounts[tuple(sorted(x.account.values()))].update(charges)
        return accounts

    @cached_property
    def last_day(self) -> date:
        """The last with a charge."""
        return max(self.charges)[0]

    @cached_property
    def detail(self) -> tuple[bool, bool, bool, int]:
        """A key that is greater for the export whose rows join to runs more exactly."""
        export = self.export
        named, rounded = (pc.count(export.rows[n]).as_py() > 0 for n in ("model", "resolution"))
        return export.has_requests, named, not rounded, len(export.identity)

    def counting(self, key: tuple[date, str], found: Overlaps) -> _Lines:
        """Return the lines of a day and currency, as far as they still count."""
        lines = [kept for line in self.charges[key] if (kept := line.counting(found)).rows]
        if not lines:
            self.spent.add(key)
        return lines

    def is_finished(self, day: date) -> bool:
        starts = (page.unfinished_from for page in self.export.pages)
        return not any(start and start.date() <= day for start in starts)

    def has_ended(self, day: date) -> bool:
        """Return whether it is known to be from after the day, and not merely presumed to be."""
        return self.is_finished(day) and (day < self.last_day or self.export.has_ended)

    def knows_more(self, other: "Days", day: date) -> bool:
        """Return whether it is known to be from after the day, and the other isn't."""
        return self.has_ended(day) and not other.has_ended(day)

    def lacks_a_day_of(self, other: "Days") -> bool:
        """Return whether it shows a day as idle and over, on which the other has charges."""
        if not self.export.is_report or any(page.more_from for page in self.export.pages):
            return False
        first = min(page.since for page in self.export.pages).date()
        return any(first <= day < self.last_day for day, _ in other.charges.keys() - self.charges)


def _total(lines: Iterable[_Line]) -> Decimal:
    return exact_sum(Decimal(amount) for line in lines for amount in line.amounts)


def _split(ours: _Lines, theirs: _Lines, by: Callable[[_Line], object]) -> list[tuple[_Lines, ...]]:
    """Return both sides' lines for each value that either has."""
    parts: dict[object, tuple[list[_Line], ...]] = defaultdict(lambda: ([], []))
    for side, lines in enumerate((ours, theirs)):
        for line in lines:
            parts[by(line)][side].append(line)
    return [*parts.values()]


@dataclass(frozen=True)
class _Side:
    """One export's lines for a day and account that the other has too."""

    days: Days
    day: date
    lines: _Lines
    is_named: bool  # both exports name the project, workspace or key

    @property
    def in_scope(self) -> bool:
        return any(line.in_scope for line in self.lines)

    @property
    def models(self) -> set[str]:
        """Those that a report names. Other formats may spell them otherwise."""
        return {line.model for line in self.lines if line.model and self.days.export.is_report}

    def agrees(self, other: "_Side", parts: Iterable[tuple[_Lines, ...]]) -> bool:
        """Return whether both have the same total in each part, as far as rounding tells."""
        slack = NOISE + sum(side.days.rounded_away[side.day] for side in (self, other))
        return all(
            abs(_total(ours) - _total(theirs))
            <= slack + sum(line.resolution * len(line.rows) / 2 for line in (*ours, *theirs))
            for ours, theirs in parts
        )

    def agreed(self, other: "_Side") -> list[Decimal]:
        """Return the amounts, as finely as both break them down, or none if any differs."""
        itemised = self.models and other.models
        parts = _split(
            self.lines, other.lines, lambda x: bool(itemised) and (x.model, x.token_type)
        )
        if not self.agrees(other, parts):
            return []
        return [min(map(_total, part), key=digits_of) for part in parts]

    def remove(self, found: Overlaps, reason: str) -> None:
        found.remove([row for line in self.lines for row in line.rows], reason)

    def is_completed_by(self, other: "_Side") -> bool:
        """Return whether this is its last day, of which the other export has seen more."""
        ours, theirs, day = self.days, other.days, self.day
        later = theirs.last_day > day or theirs.is_finished(day) > ours.is_finished(day)
        later |= theirs.knows_more(ours, day)
        covered = other.in_scope or not self.in_scope
        covered &= not other.models or self.models <= other.models
        is_less = _total(self.lines) < _total(other.lines)
        return day == ours.last_day and later and covered and is_less


def _share_a_name(ours: _Lines, theirs: _Lines) -> bool:
    """Return whether both have one named workspace beside the default one, which has no id."""

    def name(line: _Line) -> frozenset[str]:
        return frozenset(word for key, word in line.account.items() if key not in _ORGANIZATION)

    return {frozenset()} < set(map(name, ours)) & set(map(name, theirs))


def _sides(
    new: Days, old: Days, day: date, ours: _Lines, theirs: _Lines
) -> Iterator[tuple[_Side, _Side]]:
    """Yield the two exports' lines of a day, for each account that both have."""
    # Another format may spell the same key otherwise, so only reports tell accounts apart.
    are_reports = new.export.is_report and old.export.is_report
    stated = set.intersection(*(set(line.account) for line in (*ours, *theirs)))
    columns = sorted(stated) if are_reports else []
    # An export may be filtered to a project without naming it, so the organization won't do.
    is_named = bool(set(columns) - _ORGANIZATION) or (are_reports and _share_a_name(ours, theirs))
    for one, other in _split(ours, theirs, lambda x: tuple(x.account[name] for name in columns)):
        if one and other:
            yield _Side(new, day, one, is_named), _Side(old, day, other, is_named)


def _are_of_one_account(new: Days, old: Days, shared: Iterable[tuple[date, str]]) -> bool:
    """Return whether the study says so, or the exports agree too well for it to be chance."""
    if new.export.is_of_account_of(old.export):
        return True
    agreed = (
        amount
        for key in shared
        for one, other in _sides(new, old, key[0], new.charges[key], old.charges[key])
        for amount in one.agreed(other)
    )
    return not (new.lacks_a_day_of(old) or old.lacks_a_day_of(new)) and are_distinctive(agreed)


def _copy_among(newer: _Side, older: _Side) -> _Side | None:
    """Return the side to drop of two with one total, or None if their scopes contradict.

    Between equals the older stays, so that a further export changes no earlier window's evidence.
    """
    if newer.in_scope != older.in_scope:
        return older if newer.in_scope else newer
    owners = _split(newer.lines, older.lines, lambda line: (line.in_scope, line.target))
    if not newer.agrees(older, owners):
        return None
    day = newer.day
    return min(
        newer, older, key=lambda x: (x.days.is_finished(day), x.days.detail, x.days.has_ended(day))
    )


def _only_in(one: Days, other: Days, span: tuple[date, date]) -> dict[_Name, set[_Charge]]:
    """Return the charges of the shared days, for items that the other lacks under that name."""
    lacking = {}
    for name, charges in one.by_name.items():
        items = {charge[:3] for charge in other.by_name.get(name, ())}
        lacking[name] = {x for x in charges if span[0] <= x[0] <= span[1] and x[:3] not in items}
    return {name: charges for name, charges in lacking.items() if charges}


def _by_item(charges: Iterable[_Charge]) -> dict[_Item, Decimal]:
    amounts = defaultdict[_Item, list[Decimal]](list)
    for day, model, token_type, amount in charges:
        amounts[day, model, token_type].append(Decimal(amount))
    return {item: exact_sum(parts) for item, parts in amounts.items()}


def _may_be_the_same(gone: set[_Charge], come: set[_Charge], old: Days, new: Days) -> bool:
    """Return whether most of one key's charges are another's, or all may have grown into them."""
    twins = gone & come
    others = [day for day, *_ in gone - twins if old.has_ended(day)]
    if len(twins) > len(others) and are_distinctive(Decimal(amount) for *_, amount in twins):
        return True
    after = _by_item(come)
    return all(
        item in after
        and (after[item] == amount or (after[item] > amount and new.knows_more(old, item[0])))
        for item, amount in _by_item(gone).items()
    )


def refuse_renamed(new: Days, old: Days, found: Overlaps) -> None:
    """Add a fault if charges that a key has in only one export may be another's in the other."""
    if not (new.export.pages and old.export.pages and (span := new.shared_days(old))):
        return
    pairs = product(_only_in(old, new, span).values(), _only_in(new, old, span).values())
    if any(_may_be_the_same(gone, come, old, new) for gone, come in pairs):
        problem = "which seems to have the same charges under another name of a key or workspace"
        remedy = f"If it was renamed, list only one export of those days. {SEPARATE}"
        found.refuse(old.export, new.export, problem, remedy)


def compare_days(new: Days, old: Days, found: Overlaps) -> None:
    """Add to `found` the rows of days that both exports have, or a fault where that is unclear."""
    newer, older = new.export, old.export
    if not new.shared_days(old):
        return
    if newer.is_report and older.is_report:
        found.remove([row for key in new.zeros.keys() & old.zeros for row in new.zeros[key]], COPY)
    shared = new.charges.keys() & old.charges
    if not (unsettled := sorted(shared - new.spent - old.spent)):
        return
    one_account = _are_of_one_account(new, old, shared)
    differing, unproven = list[date](), list[date]()
    for key in unsettled:
        if not ((ours := new.counting(key, found)) and (theirs := old.counting(key, found))):
            continue
        for one, other in _sides(new, old, key[0], ours, theirs):
            is_same = one_account or one.is_named
            if not one.agreed(other):
                if is_same and other.is_completed_by(one):
                    other.remove(found, REPLACED)
                elif is_same and one.is_completed_by(other):
                    one.remove(found, REPLACED)
                else:
                    differing.append(one.day)
            elif not is_same:
                unproven.append(one.day)
            elif copy := _copy_among(one, other):
                copy.remove(found, COPY)
            else:
                found.refuse(older, newer, *OTHER_SCOPE)
    days = listed(map(str, dict.fromkeys(differing or unproven)))
    if differing:
        problem = f"with other models or another total on {days}"
        remedy = f"List only the one that is whole. {SEPARATE}"
        found.refuse(older, newer, problem, remedy if one_account else f"{remedy} {IF_LATER}")
    elif unproven:
        problem = f"with the same total on {days}, but nothing shows that they are of one project"
        found.refuse(older, newer, problem, f"{_IF_SAME} {SEPARATE}")
