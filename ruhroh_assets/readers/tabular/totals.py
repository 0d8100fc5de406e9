"""Finds the rows that are totals of other rows.

Arithmetic finds them. Whether such a row is a total or a coincidence is then judged by how it
differs from the rows that it adds up, and what stays in doubt is reported.
"""

import re
from calendar import monthrange
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ruhroh_assets.readers.tabular.columns import (
    NUMERIC,
    Column,
    Converted,
    convert_each,
    header_key,
)

Figures = NDArray[np.float64]  # a row for each of the table's; NaN is missing
Mask = NDArray[np.bool_]
Verdict = Literal["total", "doubt", "record"]

_OPEN_GROUPS = 12  # how many subtotals back a total may reach, unless it reaches the first row
_LONGEST_STRIDE = 1 << 15
# A label never makes a total by itself. It settles a row that the arithmetic leaves in doubt.
_TOTAL = r"(sub-?|grand)?tota(l|ls|le|al|ux)|gesamt\pL*|\pL*summe|sous-total|итого|[合小総总][計计]"
_HINT = r"sum|suma|somme|somma|soma|razem|due|overall|average|avg|mean|Σ"
_AROUND = r"(?i)^(\S+ ){0,2}(WORD)([ :(].{0,30})?$"
_TOTAL_LABEL, _ANY_LABEL = (_AROUND.replace("WORD", w) for w in (_TOTAL, f"{_TOTAL}|{_HINT}"))
_ANY_LABEL += r"|^\(?all( \pL+s)?\)?$"
_DEEPEST_PIVOT = 4
_UNLIKELY_DIGITS = 4
_COMPARED_ROWS = 200
_SMALL_TABLE = 2_000
_EQUALS = "equals the sum or mean of other rows, so it could be their total or a row of its own"
_UNEQUAL = "looks like a total, but is not the sum of other rows"


@dataclass(frozen=True)
class _Sum:
    row: int
    parts: NDArray[np.intp]  # the rows that it adds up
    terms: int  # the most non-zero figures that one of its cells adds up
    digits: int  # significant ones, in its sums of unequal figures: each makes chance less likely
    is_mean: bool  # one of its cells is the mean of unequal figures
    agrees: bool  # each of its cells is a sum or a mean


def _close(stated: Figures, computed: Figures, loose: Mask | np.bool_) -> Mask:
    """Return where a total fits, if rounded to cents. A `loose` one may add up unrounded rows."""
    size = np.abs(stated)
    rounded = (np.abs(size - size.round(2)) < 1e-9) & (loose | (size >= 1))
    slack = 0.0051 * rounded + size * np.where(loose, 2e-3, 1e-9)
    return np.asarray(np.abs(stated - computed) <= slack)


def _sum(figures: Figures, row: int, parts: NDArray[np.intp], loose: np.bool_) -> _Sum | None:
    stated, above = figures[row], figures[parts]
    totals, counts = np.nansum(above, axis=0), (~np.isnan(above)).sum(axis=0)
    adds = _close(stated, totals, loose)
    averages = _close(stated, totals / np.maximum(counts, 1), np.True_)
    varied = np.fmax.reduce(above) > np.fmin.reduce(above)
    terms = int(((np.nan_to_num(above) != 0).sum(axis=0) * adds).max())
    is_mean = bool((averages & varied & (stated != 0)).any())
    if not terms and not is_mean:
        return None
    written = (f"{value:.9e}".partition("e")[0] for value in np.abs(stated[adds & varied]))
    digits = sum(len(text.replace(".", "").strip("0")) for text in written)
    return _Sum(
        row, parts, terms, digits, is_mean, bool((adds | averages | np.isnan(stated)).all())
    )


class _Sums:
    """Finds totals from the top down. A row that is taken for one is left out of those below."""

    def __init__(self, figures: Figures, marked: Mask) -> None:
        """`marked` rows show by more than their figures that they may be totals."""
        self.figures, self.marked = figures, marked
        self._above = np.zeros((len(figures) + 1, figures.shape[1]), order="F")
        for column, sums in zip(figures.T, self._above.T, strict=True):
            np.nancumsum(column, out=sums[1:])

    def _next(self, start: int, bases: Figures, suspects: Mask) -> int | None:
        """Return the first suspect from `start` on that is marked, or has a group's sum."""
        stride = 32
        while start < len(self.figures):
            rows = start + np.flatnonzero(suspects[start : start + stride])
            stated = self.figures[rows]
            # Looser than `_close`, and much quicker.
            adds = (np.abs(self._above[rows] - stated - bases[:, None]) < 0.006) & (stated != 0)
            if len(hits := rows[adds.any(axis=(0, 2)) | self.marked[rows]]):
                return int(hits[0])
            start, stride = start + stride, min(2 * stride, _LONGEST_STRIDE)
        return None

    def find(self, suspects: Mask, accepts: Callable[[_Sum], bool]) -> Iterator[_Sum]:
        """Yield the suspects that add up the rows since the top, or since an earlier total."""
        figures, row = self.figures, 0
        is_part, skipped = np.ones(len(figures), bool), np.zeros(figures.shape[1])
        groups = [(0, skipped)]  # where each starts, and the sum of the parts above it
        # Only a table with a great many marked rows that are no totals uses this up.
        effort = 20 * len(figures) + 1_000_000
        while effort > 0:
            bases = np.array([base for _, base in groups]) + skipped
            if (hit := self._next(row + 1, bases, suspects)) is None:
                return
            row = hit
            for depth, (start, _) in reversed(list(enumerate(groups))):
                parts = start + np.flatnonzero(is_part[start:row])
                found = _sum(figures, row, parts, self.marked[row]) if len(parts) else None
                if found and accepts(found):
                    is_part[row], skipped = False, skipped + np.nan_to_num(figures[row])
                    groups[depth + 1 :] = [(row + 1, self._above[row + 1] - skipped)]
                    del groups[1:-_OPEN_GROUPS]
                    yield found
                    break
                effort -= len(parts) + 1_000


@dataclass(frozen=True)
class _Rows:
    """What tells a total from a record. Every array has an entry for each row."""

    figures: Figures
    texts: Sequence[pa.ChunkedArray]  # the columns that hold neither figures nor times
    times: pa.Array
    incomplete: Mask  # it lacks what a record must have
    bare: Mask  # it is incomplete only in having figures alone, which no reader refuses
    known: Mask  # it has one of the format's words for a kind of record, or a date and an id
    titled: Mask  # by `_TOTAL_LABEL`
    labelled: Mask  # by `_ANY_LABEL`
    named: Mask  # by `_ANY_LABEL`, but where any name may stand, such as a task's
    is_bill: bool  # every row must have an amount, so a total must add up

    @property
    def marked(self) -> Mask:
        return self.incomplete | self.labelled | self.named

    def upside_down(self) -> "_Rows":
        arrays = vars(self).keys() - {"texts", "is_bill"}
        masks = {name: getattr(self, name)[::-1] for name in arrays}
        return replace(self, texts=[cells[::-1] for cells in self.texts], **masks)


@dataclass
class Totals:
    rows: list[int] = field(default_factory=list)
    doubts: dict[int, str] = field(default_factory=dict)  # each row's problem


@dataclass(frozen=True)
class _Likeness:
    """Of a row to those that it adds up. `task-3` is like `task-1`."""

    gap: bool  # they all have a cell that it lacks
    shared: bool  # it has a cell like one of theirs
    novel: bool  # it has a cell like none of theirs


def _likeness(rows: _Rows, found: _Sum) -> _Likeness:
    picked = [*found.parts[-_COMPARED_ROWS:].tolist(), found.row]
    *dates, date = (rows.times[index].is_valid for index in picked)
    gap, shared, novel = all(dates) and not date, date, False
    for column in rows.texts:
        *above, cell = (re.sub(r"\d+", "0", column[index].as_py() or "") for index in picked)
        gap |= all(above) and not cell
        if cell and not (re.fullmatch("[A-Z]{3}", cell) and cell in above):  # such as a currency
            shared |= cell in above
            novel |= cell not in above
    return _Likeness(gap, shared or bool(rows.known[found.row]), novel)


def _is_certain(rows: _Rows, found: _Sum) -> bool:
    if rows.labelled[found.row]:
        repeats = found.agrees and found.row == len(rows.figures) - 1  # one line, then Amount due
        return bool(rows.titled[found.row]) or found.terms > 1 or found.is_mean or repeats
    return bool(rows.incomplete[found.row]) and found.terms > 1


def _sums_up_a_dated_bill(rows: _Rows, found: _Sum) -> bool:
    """Return whether the last row has the sum of all the others, to more digits than by chance."""
    is_last, is_dated = found.row == len(rows.figures) - 1, rows.times[found.row].is_valid
    by_chance = found.digits < _UNLIKELY_DIGITS or rows.known[found.row]
    return bool(rows.is_bill and is_last and is_dated and not by_chance)


def _is_possible(rows: _Rows, found: _Sum, least_terms: int) -> bool:
    if rows.incomplete[found.row] or _is_certain(rows, found):
        return True
    # A total may have a median or a count beside its sums.
    if not found.agrees and found.digits < _UNLIKELY_DIGITS:
        return False
    if rows.labelled[found.row]:
        return True
    if rows.named[found.row]:
        return found.terms > 1 or found.is_mean
    if found.terms < least_terms:
        return False
    like = _likeness(rows, found)
    return like.gap or like.novel or not like.shared or _sums_up_a_dated_bill(rows, found)


def _closes_a_period(rows: _Rows, found: _Sum) -> bool:
    """Return whether it is dated as a total would be: like the last row, or at a month's end."""
    moment, before = (rows.times[index].as_py() for index in (found.row, int(found.parts[-1])))
    return bool(moment == before or moment.day == monthrange(moment.year, moment.month)[1])


def _verdict(rows: _Rows, found: _Sum, chain: Sequence[_Sum], *, closed: bool) -> Verdict:
    """Return what the row is. `chain` has all the sums, and is `closed` if the last row is one."""
    if _is_certain(rows, found):
        return "total"
    unlikely = found.agrees and found.digits >= _UNLIKELY_DIGITS
    if rows.named[found.row] and not rows.incomplete[found.row]:
        # One for each target: figures that differ are each a chance of their own.
        alike = (other for other in chain if rows.named[other.row] and other.agrees)
        digits = {rows.figures[other.row].tobytes(): other.digits for other in alike}
        return "total" if found.agrees and sum(digits.values()) >= _UNLIKELY_DIGITS else "doubt"
    last = chain[-1]
    if closed and _is_certain(rows, last) and found.row > last.parts[0]:
        return "total"  # the table's own total leaves it out
    if rows.labelled[found.row] and not rows.incomplete[found.row]:
        return "doubt"
    if rows.incomplete[found.row]:
        return "doubt" if rows.bare[found.row] else "record"  # which is then refused
    like, unlikely = _likeness(rows, found), unlikely and found.terms > 1
    if not closed:
        return "doubt" if like.gap or unlikely else "record"
    certain = unlikely and found.terms > 2
    confirmed = len(chain) > 1 and last.terms > 1 and chain[-2].terms > 1
    if like.gap or not like.shared:
        return "total" if confirmed or certain else "doubt" if last.terms > 1 else "record"
    if confirmed or found.terms > 2:
        return "doubt"
    # A run's small figures often add up by chance, and its task has a name of its own.
    is_dated = rows.times[found.row].is_valid
    stands_out = rows.is_bill or (is_dated and _closes_a_period(rows, found))
    suspect = found.digits >= _UNLIKELY_DIGITS or (stands_out and not rows.known[found.row])
    return "doubt" if found.terms > 1 and suspect else "record"


def _chain(rows: _Rows, *, by_hand: bool) -> tuple[list[_Sum], bool]:
    """Return the simplest reading in which the last row is a total, and whether there is one."""
    marked = rows.marked
    sums, last = _Sums(rows.figures, marked), len(marked) - 1
    while last and np.isnan(rows.figures[last]).all():
        last -= 1
    everyone, plain = np.ones(len(marked), bool), marked.copy()
    plain[last] |= by_hand

    def read(suspects: Mask, least_terms: int) -> list[_Sum]:
        return list(sums.find(suspects, lambda found: _is_possible(rows, found, least_terms)))

    def closes(chain: list[_Sum]) -> bool:
        return bool(chain) and chain[-1].row == last

    simplest = read(plain, 2)
    if closes(simplest) or not by_hand:
        return simplest, closes(simplest)
    if closes(fuller := read(everyone, 2)) and fuller[-1].parts[0] == 0:
        return fuller, True
    # A subtotal of one row only repeats it, so it takes a total of all the rows to show it.
    fullest = read(everyone, 1) if last < _SMALL_TABLE else []
    if closes(fullest) and fullest[-1].terms > 1 and fullest[-1].parts[0] == 0:
        return fullest, True
    if closes(fuller):
        return fuller, True
    # A coincidence among the rows must not hide a total that is marked as one.
    return fuller if {s.row for s in simplest} <= {s.row for s in fuller} else simplest, False


def _below(rows: _Rows, *, by_hand: bool) -> dict[int, Verdict]:
    chain, closed = _chain(rows, by_hand=by_hand)
    verdicts = {found.row: _verdict(rows, found, chain, closed=closed) for found in chain}
    return {row: verdict for row, verdict in verdicts.items() if verdict != "record"}


def _may_stand_above(rows: _Rows) -> bool:
    """Return whether a row is marked, or the first is large enough to be a sum of the next two."""
    first, *following = np.nan_to_num(rows.figures[:3])
    return bool(rows.marked.any() or ((first != 0) & (first >= 0.99 * sum(following))).any())


def _group_heads(amounts: Figures) -> list[int]:
    """Return a pivot table's rows that stand above their groups, given its total as the last row.

    Each level of groups adds the total once more, which shows how many there are.
    """
    *lines, total = np.nan_to_num(amounts).tolist()
    levels = round(sum(lines) / total) - 1 if abs(total) > 0.01 else 0
    heads: list[int] = []

    def end_of_group(row: int, stated: float, level: int) -> int | None:
        added, start = 0.0, row
        while row == start or abs(added - stated) > 0.0051:
            if row == len(lines):
                return None
            added += lines[row]
            heads.extend([row] if level else [])
            if (end := end_of_group(row + 1, lines[row], level - 1) if level else row + 1) is None:
                return None
            row = end
        while not level and row < len(lines) and not lines[row]:
            row += 1
        return row

    may_fit = 0 < levels <= _DEEPEST_PIVOT and len(set(lines)) > 1
    return heads if may_fit and end_of_group(0, total, levels) == len(lines) else []


def _repeats_the_only_line(rows: _Rows) -> bool:
    """Return whether the second of two rows has the first's amount, and nothing else like it."""
    if len(rows.figures) != 2 or not rows.figures[0, 0] == rows.figures[1, 0] != 0:
        return False
    like = _likeness(rows, _Sum(1, np.array([0]), 1, 0, is_mean=False, agrees=True))
    return like.novel and not like.shared and not rows.incomplete[1]


def _find_totals(rows: _Rows, *, by_hand: bool) -> Totals:
    """Return the totals below their rows or, failing that, above them.

    Unless the table is kept `by_hand`, only an incomplete row can be one. Unless it is a bill,
    a last row titled Total is one whatever its figures, which may be counts or medians.
    """
    last = len(rows.figures) - 1
    if not (verdicts := _below(rows, by_hand=by_hand)) and _may_stand_above(rows):
        above = _below(rows.upside_down(), by_hand=by_hand)
        verdicts = {last - row: verdict for row, verdict in above.items()}
    if rows.is_bill and rows.titled[last] and verdicts.get(last) != "total":
        if heads := _group_heads(rows.figures[:, 0]):
            verdicts = dict.fromkeys([*heads, last], "total")
    elif rows.is_bill and not verdicts and _repeats_the_only_line(rows):
        verdicts[last] = "doubt"
    stands_out = rows.incomplete[last] or rows.titled.sum() == 1
    if rows.titled[last] and stands_out and not rows.is_bill:
        verdicts[last] = "total"
    totals = Totals(sorted(row for row, verdict in verdicts.items() if verdict == "total"))
    totals.doubts = {row: _EQUALS for row, verdict in verdicts.items() if verdict == "doubt"}
    unexplained = np.flatnonzero(rows.titled).tolist()
    # A total that was typed in may have missed a late change.
    if rows.bare[last] and np.allclose(rows.figures[last], np.nansum(rows.figures[:last], 0), 0.1):
        unexplained.append(last)
    totals.doubts |= {row: _UNEQUAL for row in unexplained if row not in verdicts}
    return totals


def _any(masks: Iterable[pa.Array], length: int) -> Mask:
    found = np.zeros(length, bool)
    for mask in masks:
        found |= mask.fill_null(False).to_numpy(zero_copy_only=False)
    return found


def _among(cells: pa.Array, keys: frozenset[str]) -> pa.Array:
    return convert_each(cells, lambda word: header_key(word) in keys, pa.bool_()).values


def _matches(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    if len(cells[:1000].unique()) > 100:
        return pc.match_substring_regex(cells, pattern)
    distinct = cells.unique()
    if not (hits := distinct.filter(pc.match_substring_regex(distinct, pattern))):
        return pa.repeat(False, len(cells))
    return pc.is_in(cells, hits)


def _matching(columns: Iterable[pa.ChunkedArray], pattern: str, rows: Mask) -> Mask:
    """Return which of `rows` have a cell that matches."""
    found = np.zeros(len(rows), bool)
    if count := int(rows.sum()):
        picked = (cells if count == len(rows) else cells.filter(rows) for cells in columns)
        found[rows] = _any((_matches(cells, pattern) for cells in picked), count)
    return found


def totals_in(
    raw: pa.Table, located: Mapping[str, int], converted: Mapping[Column, Converted]
) -> Totals:
    """Return the rows of `raw` that are totals, and those that may be."""
    values = {column: item.values for column, item in converted.items() if column.name in located}
    by_hand, length = any(column.measure for column in values), len(raw)
    measures = [c for c in values if (c.measure if by_hand else c.kind in NUMERIC)]
    needed = [c for c in values if (c.required or c.filled) and c.kind not in NUMERIC]
    times = [column for column in values if column.kind == "time"]
    unread = (converted[column].problem_of for column in times)
    incomplete = _any((values[column].is_null() for column in needed), length)
    incomplete |= _any((cells.is_valid() for cells in unread if cells is not None), length)
    if length < 2 or not measures or not (by_hand or incomplete.any()):
        return Totals()

    def cells(columns: Iterable[Column]) -> list[pa.ChunkedArray]:
        return [raw.column(located[column.name]) for column in columns]

    counted = {located[column.name] for column in values if column.kind in NUMERIC}
    others = {index: column for index, column in enumerate(raw.columns) if index not in counted}
    described = _any((column.is_valid() for column in others.values()), length)
    bare = ~described & (2 * described.sum() >= length)
    bare, incomplete = bare & ~incomplete, incomplete | bare
    # Where a record must name something, its notes are no label.
    naming = [column for column in needed if column.required and column.kind == "text"]
    free = [column for column in values if column.any_name]
    no_label = {located[column.name] for column in (*free, *times)}
    texts = [column for index, column in others.items() if index not in no_label]
    labels = cells(column for column in naming if column not in free) if naming else texts
    complete = ~incomplete & by_hand
    labelled = _matching(labels, _ANY_LABEL, complete)
    titled = _matching(labels, _TOTAL_LABEL, labelled)
    labelled |= _matching(others.values(), _ANY_LABEL, incomplete)
    titled |= _matching(others.values(), _TOTAL_LABEL, incomplete)
    if labelled.all():  # a table of totals, such as one for each month
        labelled[:] = titled[:] = False

    figures = np.empty((length, len(measures)), order="F")
    for index, column in enumerate(measures):
        figures[:, index] = values[column].cast(pa.float64()).to_numpy(zero_copy_only=False)
    credits = _any((_among(values[c], c.negating) for c in values if c.negating), length)
    figures[credits] = -np.abs(figures[credits])
    known = _any((_among(values[c], c.words) for c in values if c.words), length)
    if times:
        known |= _any((values[c].is_valid() for c in values if c.identifies), length)
    rows = _Rows(
        figures=figures,
        texts=[*texts, *cells(free)],
        times=values[times[0]] if times else pa.nulls(length),
        incomplete=incomplete,
        bare=bare,
        known=known,
        titled=titled,
        labelled=labelled,
        named=_matching(cells(free), _ANY_LABEL, complete),
        is_bill=by_hand and measures[0].required,
    )
    return _find_totals(rows, by_hand=by_hand)
