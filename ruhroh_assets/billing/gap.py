"""Why a bill differs from what was recorded, by UTC day, model and currency."""

import decimal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa

from ruhroh_assets.billing.gap_sides import Group, Records, Rows, sides
from ruhroh_assets.billing.recorded import OWN, PRICES
from ruhroh_assets.billing.vocabulary import NOT_FOR_USE
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.core.money import EXACT, exact_sum, money_text
from ruhroh_assets.prices.usage import CURRENCY

PARTS = {
    "rowsWithoutCalls": "Rows without calls",
    "callsWithoutRows": "Calls without rows",
    "mispricedUsage": "Mispriced usage",
    "rounding": "Rounding",
    "taxAndCredits": "Tax and credits",
    "unexplained": "Unexplained",
}
Period = tuple[date, date] | None  # both days included


class Cell(NamedTuple):
    period: Period  # None for what has no date
    model: str | None  # None for what names none, and where the bill doesn't tell models apart
    currency: str


@dataclass(frozen=True)
class Gap:
    """Of one cell or of several, in one currency."""

    rows: int
    billed: Decimal
    records: Counter[str]  # runs and calls, by the source of their figure
    lacking: int  # those with no figure, or only a part of one
    recorded: Decimal  # a lower bound, if any is lacking
    parts: dict[str, Decimal] = field(default_factory=dict)  # empty, if any is lacking

    @property
    def difference(self) -> Decimal | None:
        return None if self.lacking else EXACT.subtract(self.billed, self.recorded)

    @property
    def has_figure(self) -> bool:
        """A run that crosses midnight is among the `records` of its first day alone."""
        return bool(self.records or self.recorded)

    @property
    def coverage(self) -> Coverage:
        if not self.lacking:
            return "complete"
        return "partial" if self.has_figure else "unavailable"

    def wire(self) -> Json:
        recorded = {
            "coverage": self.coverage,
            "amount": None if self.coverage == "unavailable" else money_text(self.recorded),
            "bySource": {source: self.records[source] for source in (OWN, PRICES)},
            "lacking": self.lacking,
        }
        document: Json = {"rows": self.rows, "billed": money_text(self.billed)}
        document["recorded"] = compact(recorded)
        if self.difference is None:
            return document
        parts = {name: money_text(amount) for name, amount in self.parts.items()}
        return document | {"difference": money_text(self.difference), "parts": parts}


def added(gaps: Iterable[Gap]) -> Gap:
    own = list(gaps)
    lacking = sum(gap.lacking for gap in own)
    return Gap(
        sum(gap.rows for gap in own),
        exact_sum(gap.billed for gap in own),
        sum((gap.records for gap in own), Counter()),
        lacking,
        exact_sum(gap.recorded for gap in own),
        {} if lacking else {name: exact_sum(gap.parts[name] for gap in own) for name in PARTS},
    )


def _fits(rows: Rows, records: Records) -> bool:
    """Whether rows may be the charge for records of their cell."""
    if rows.linked:
        return records.linked
    if rows.stray or (rows.has_request and records.has_request):
        return False
    same_provider = None in (rows.provider, records.provider) or rows.provider == records.provider
    return same_provider and rows.target in (None, records.target)


def _total(groups: Iterable[Group]) -> Decimal:
    return exact_sum(group.amount for group in groups)


def _parts(rows: Sequence[Rows], records: Sequence[Records]) -> dict[str, Decimal]:
    use = [row for row in rows if row.kind not in NOT_FOR_USE]
    paid = [row for row in use if any(_fits(row, record) for record in records)]
    charged = [record for record in records if any(_fits(row, record) for row in use)]
    with decimal.localcontext(EXACT):
        rest = _total(paid) - _total(charged)
        # Rounding to the nearest unit moves a row by half of it at most.
        bound = exact_sum(Decimal(row.resolution or 0) * row.count for row in paid) * Decimal("0.5")
        mispriced = exact_sum(record.repriced for record in charged) - _total(charged)
        # The records' figures are blamed only where the bill sides with their priced usage.
        if abs(rest) <= bound or 2 * abs(rest - mispriced) >= abs(rest):
            mispriced = Decimal()
        rest -= mispriced
        # Within a larger difference, not even the sign of the rounding is known.
        rounding = rest if abs(rest) <= bound else Decimal()
        amounts = (
            _total(use) - _total(paid),
            _total(charged) - _total(records),
            mispriced,
            rounding,
            _total(rows) - _total(use),
            rest - rounding,
        )
    return dict(zip(PARTS, amounts, strict=True))


def _gap(rows: Sequence[Rows], records: Sequence[Records]) -> Gap:
    sources: Counter[str] = Counter()
    for record in records:
        if record.source:
            sources[record.source] += record.count
    lacking = sum(record.count for record in records if not record.complete)
    parts = {} if lacking else _parts(rows, records)
    count = sum(row.count for row in rows)
    return Gap(count, _total(rows), sources, lacking, _total(records), parts)


def _periods(rows: Sequence[Rows]) -> list[tuple[date, date]]:
    """The days that a charge for usage doesn't tell apart. Periods that overlap are one."""
    periods: list[tuple[date, date]] = []
    spans = {
        (row.day, row.last_day)
        for row in rows
        if row.day and row.last_day and row.kind == "charge" and (row.model or row.owned)
    }
    for first, last in sorted(span for span in spans if span[0] < span[1]):
        if periods and first <= periods[-1][1]:
            periods[-1] = periods[-1][0], max(last, periods[-1][1])
        else:
            periods.append((first, last))
    return periods


def _placing(
    rows: Sequence[Rows], records: Sequence[Records]
) -> Callable[[Group], tuple[Period, str | None]]:
    """Day and model, widened wherever a row is known to pay for usage but can't be so placed."""
    owned = [row for row in rows if row.owned and row.kind == "charge"]
    unsure: list[Group] = [*owned, *(record for record in records if not record.linked)]
    undated = bool(owned) and any(group.day is None for group in unsure)
    wide = _periods(rows)

    def period(group: Group) -> Period:
        if undated or (day := group.day) is None:
            return None
        return next((span for span in wide if span[0] <= day <= span[1]), (day, day))

    blind = {period(group) for group in unsure if group.model is None} & set(map(period, owned))
    return lambda group: (period(group), None if period(group) in blind else group.model)


def explain(joins: pa.Table, recorded: pa.Table) -> dict[Cell, Gap]:
    """In order. `joins` has no other traffic, and `recorded` is from `recorded_costs`."""
    rows, records = sides(joins, recorded)
    place = _placing(rows, records)
    cells: dict[Cell, tuple[list[Rows], list[Records]]] = defaultdict(lambda: ([], []))
    currencies = defaultdict(set)
    for row in rows:
        cells[Cell(*place(row), row.currency)][0].append(row)
        currencies[place(row)].add(row.currency)
    for record in records:
        # What has no figure may be any of its day's and model's charges.
        own = [record.currency] if record.currency else currencies[place(record)] or [CURRENCY]
        for currency in own:
            cells[Cell(*place(record), currency)][1].append(record)
    order = sorted(cells, key=lambda c: (c.period or (date.max,), not c.model, c.model, c.currency))
    return {cell: _gap(*cells[cell]) for cell in order}


def by_currency(lines: dict[Cell, Gap]) -> dict[str, dict[Cell, Gap]]:
    codes = sorted({cell.currency for cell in lines})
    return {code: {c: gap for c, gap in lines.items() if c.currency == code} for code in codes}
