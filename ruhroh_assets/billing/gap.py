"""Why a bill differs from what the runs and calls recorded, by UTC day, model and currency."""

import decimal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import NOT_FOR_USE, Kind
from ruhroh_assets.billing.recorded import OWN, PRICES
from ruhroh_assets.billing.shares import sum_by
from ruhroh_assets.billing.usage import canonical_names
from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.money import EXACT, exact_sum, money_text
from ruhroh_assets.core.tables import Cells, Column, among, days_of, look_up, only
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
    """The days, model and currency that a line of the gap is for."""

    period: Period  # None for what has no date
    model: str | None  # None for what names none, and where the bill doesn't tell models apart
    currency: str


class _RecordedCost(TypedDict):
    coverage: Coverage
    amount: NotRequired[str]
    bySource: dict[str, int]
    lacking: int


class GapAmounts(TypedDict):
    """A `Gap` as it is stored."""

    rows: int
    billed: str
    recorded: _RecordedCost
    difference: NotRequired[str]
    parts: NotRequired[dict[str, str]]


@dataclass(frozen=True)
class Gap:
    """The two sides of one cell or of several, in one currency, and the parts of the difference."""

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
        """Whether anything was recorded. A run across midnight is in its first day's `records`."""
        return bool(self.records or self.recorded)

    @property
    def coverage(self) -> Coverage:
        if not self.lacking:
            return "complete"
        return "partial" if self.has_figure else "unavailable"

    def wire(self) -> GapAmounts:
        sources = {source: self.records[source] for source in (OWN, PRICES)}
        recorded: _RecordedCost = {
            "coverage": self.coverage,
            "amount": money_text(self.recorded),
            "bySource": sources,
            "lacking": self.lacking,
        }
        if self.coverage == "unavailable":
            del recorded["amount"]
        stored = GapAmounts(rows=self.rows, billed=money_text(self.billed), recorded=recorded)
        if self.difference is not None:
            stored["difference"] = money_text(self.difference)
            stored["parts"] = {name: money_text(amount) for name, amount in self.parts.items()}
        return stored

    @classmethod
    def from_wire(cls, stored: GapAmounts) -> "Gap":
        recorded = stored["recorded"]
        return cls(
            stored["rows"],
            Decimal(stored["billed"]),
            +Counter(recorded["bySource"]),
            recorded["lacking"],
            Decimal(recorded.get("amount", 0)),
            {name: Decimal(amount) for name, amount in stored.get("parts", {}).items()},
        )


def added(gaps: Iterable[Gap]) -> Gap:
    """Return the sum of gaps in one currency."""
    terms = list(gaps)
    lacking = sum(gap.lacking for gap in terms)
    return Gap(
        sum(gap.rows for gap in terms),
        exact_sum(gap.billed for gap in terms),
        sum((gap.records for gap in terms), Counter()),
        lacking,
        exact_sum(gap.recorded for gap in terms),
        {} if lacking else {name: exact_sum(gap.parts[name] for gap in terms) for name in PARTS},
    )


def by_currency(lines: dict[Cell, Gap]) -> dict[str, dict[Cell, Gap]]:
    codes = sorted({cell.currency for cell in lines})
    return {code: {c: gap for c, gap in lines.items() if c.currency == code} for code in codes}


@dataclass(frozen=True)
class _Group:
    """Rows or records that the gap doesn't tell apart, summed."""

    day: date | None
    model: str | None
    provider: str | None
    target: str | None
    linked: bool  # to the other side, by a run or a request
    has_request: bool
    amount: Decimal
    count: int


@dataclass(frozen=True)
class _Rows(_Group):
    currency: str
    last_day: date | None
    kind: Kind
    owned: bool  # by a target, or by a run that has several days or models
    stray: bool  # names a run or target that isn't there
    resolution: str | None


@dataclass(frozen=True)
class _Records(_Group):
    currency: str | None  # None where they have no figure, and `amount` means nothing
    source: str | None
    complete: bool
    repriced: Decimal  # `amount`, with priced usage in place of their own figures


def _summed_groups(columns: dict[str, Column], **summed: Column) -> list[Cells]:
    lines: list[Cells] = sum_by(pa.table(columns | summed), *columns).to_pylist()
    for line in lines:
        line.update(amount=Decimal(line["amount"]), count=line.pop("rows"))
    return lines


def _run_cells(records: pa.Table) -> pa.Table:
    """Return each run's first day, and its day and model if it has only one of each."""
    every = pc.CountOptions("all")
    cells = records.group_by("run_id").aggregate(
        [(name, "min") for name in ("day", "model")]
        + [(name, "count_distinct", every) for name in ("day", "model")]
    )
    single = pc.and_(*(pc.equal(cells[f"{name}_count_distinct"], 1) for name in ("day", "model")))
    columns = {"day": cells["day_min"], "model": cells["model_min"], "single": single}
    return pa.table({"run_id": cells["run_id"]} | columns)


def _sides(joins: pa.Table, records: pa.Table) -> tuple[list[_Rows], list[_Records]]:
    """Return the rows and the records in groups.

    A row that is tied to a call or a run takes its day and model, so that the two meet.
    """
    names = canonical_names(joins["model"], joins["provider"])
    for_use = pc.invert(pc.is_in(joins["kind"], pa.array(NOT_FOR_USE)))
    requests = joins["request_id_hash"]
    joined = pc.is_in(joins["match_class"], pa.array(["exact", "bounded"]))
    run_ids = only(joins["owner_run_id"], joined)
    cells = _run_cells(records)
    by_call = among(requests, records["request_id_hash"])
    by_run = pc.and_not(run_ids.is_valid(), by_call)
    of_run = {n: look_up(run_ids, cells["run_id"], cells[n]) for n in ("day", "model", "single")}
    moved = pc.or_(by_call, of_run["single"].fill_null(False))

    def placed(name: str, stated: Column) -> Column:
        of_call = look_up(requests, records["request_id_hash"], records[name])
        return pc.if_else(by_call, of_call, pc.if_else(moved, of_run[name], stated))

    day = placed("day", pc.coalesce(days_of(joins["started_at"]), of_run["day"]))
    last = days_of(pc.subtract(joins["ended_at"].cast(pa.int64()), 1))
    named = pc.or_(joins["run_id"].is_valid(), joins["target"].is_valid())
    stray = pc.and_(named, pc.equal(joins["match_class"], "unmatched"))
    rows = {
        "day": day,
        "last_day": pc.if_else(moved, day, pc.max_element_wise(day, last)),
        "model": placed("model", names["model"]),
        "provider": names["provider"],
        "target": only(joins["target"], pc.invert(stray)),
        "linked": pc.or_(by_call, by_run),
        "has_request": requests.is_valid(),
        "owned": pc.and_not(pc.or_(by_run, pc.equal(joins["match_class"], "allocated")), moved),
        "stray": pc.and_(stray, pc.count(records["run_id"]).as_py() > 0),
    } | {name: joins[name] for name in ("currency", "kind", "resolution")}

    linked = pc.or_(
        among(records["request_id_hash"], requests.filter(for_use)),
        among(records["run_id"], run_ids.filter(pc.and_(by_run, for_use))),
    )
    kept = ("day", "model", "provider", "target", "currency", "source", "complete")
    recorded = {name: records[name] for name in kept}
    recorded |= {"linked": linked, "has_request": records["request_id_hash"].is_valid()}
    # A call on the user's own key is on two providers' bills.
    fees = joins.filter(pc.field("upstream_amount").is_valid())
    routed = pc.or_(
        among(records["request_id_hash"], fees["request_id_hash"]),
        among(records["run_id"], fees["owner_run_id"]),
    )
    recorded["provider"] = only(records["provider"], pc.invert(routed))
    stated, repriced = (
        _summed_groups(recorded, amount=records[name].fill_null("0"), rows=records["count"])
        for name in ("amount", "repriced")
    )
    return (
        [_Rows(**line) for line in _summed_groups(rows, amount=joins["amount"])],
        [_Records(**a, repriced=b["amount"]) for a, b in zip(stated, repriced, strict=True)],
    )


def _fits(rows: _Rows, records: _Records) -> bool:
    """Return whether rows may be the charge for records of their cell."""
    if rows.linked:
        return records.linked
    if rows.stray or (rows.has_request and records.has_request):
        return False
    same_provider = None in (rows.provider, records.provider) or rows.provider == records.provider
    return same_provider and rows.target in (None, records.target)


def _total(groups: Iterable[_Group]) -> Decimal:
    return exact_sum(group.amount for group in groups)


def _parts_of_difference(rows: Sequence[_Rows], records: Sequence[_Records]) -> dict[str, Decimal]:
    """Split one cell's difference into `PARTS`, which sum to it exactly."""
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


def _gap(rows: Sequence[_Rows], records: Sequence[_Records]) -> Gap:
    sources: Counter[str] = Counter()
    for record in records:
        if record.source:
            sources[record.source] += record.count
    lacking = sum(record.count for record in records if not record.complete)
    parts = {} if lacking else _parts_of_difference(rows, records)
    count = sum(row.count for row in rows)
    return Gap(count, _total(rows), sources, lacking, _total(records), parts)


def _periods(rows: Sequence[_Rows]) -> list[tuple[date, date]]:
    """Return the runs of days that a charge doesn't tell apart, with overlapping ones merged."""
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
    rows: Sequence[_Rows], records: Sequence[_Records]
) -> Callable[[_Group], tuple[Period, str | None]]:
    """Return the function that gives a group its period and model.

    They are widened wherever a row is known to pay for usage but has no one day and model.
    """
    owned = [row for row in rows if row.owned and row.kind == "charge"]
    unsure: list[_Group] = [*owned, *(record for record in records if not record.linked)]
    undated = bool(owned) and any(group.day is None for group in unsure)
    wide = _periods(rows)

    def period(group: _Group) -> Period:
        if undated or (day := group.day) is None:
            return None
        return next((span for span in wide if span[0] <= day <= span[1]), (day, day))

    blind = {period(group) for group in unsure if group.model is None} & set(map(period, owned))
    return lambda group: (period(group), None if period(group) in blind else group.model)


def explain(joins: pa.Table, recorded: pa.Table) -> dict[Cell, Gap]:
    """Return each cell's gap, in order. `joins` has no other traffic; see `recorded_costs`."""
    rows, records = _sides(joins, recorded)
    place = _placing(rows, records)
    cells: dict[Cell, tuple[list[_Rows], list[_Records]]] = defaultdict(lambda: ([], []))
    currencies = defaultdict(set)
    for row in rows:
        cells[Cell(*place(row), row.currency)][0].append(row)
        currencies[place(row)].add(row.currency)
    for record in records:
        # What has no figure may be any of its day's and model's charges.
        codes = [record.currency] if record.currency else currencies[place(record)] or [CURRENCY]
        for currency in codes:
            cells[Cell(*place(record), currency)][1].append(record)
    order = sorted(cells, key=lambda c: (c.period or (date.max,), not c.model, c.model, c.currency))
    return {cell: _gap(*cells[cell]) for cell in order}
