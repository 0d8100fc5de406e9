"""The record of a decision's indicator: a table, of which a window reads its own rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property

import pyarrow as pa

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.window import Window
from ruhroh_assets.decision.context import DecisionSettings, Observed
from ruhroh_assets.human.work import Period, after
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.tabular import Column, Table, TableSettings, header_key, load_table
from ruhroh_assets.readers.tabular.columns import BadCell, DateOrder, Kind, Measure
from ruhroh_assets.readers.tabular.times import month_of, orders_shown, parse_time

_PERIODS = (
    *("window", "month", "week", "date", "day", "period_start", "week_start", "week_of"),
    *("closed_at", "resolved_at", "completed_at", "started_at", "created_at", "timestamp"),
)
_WEEK = re.compile(r"(\d{4})[- ]?W(\d\d?)", re.IGNORECASE)
_PERCENT = ("%", "percent", "pct")
_NAME_PERIOD = "Name the column that dates the rows, beside `file`: `columns: {period: HEADER}`."


def _load(file: SourceFile, decision: DecisionSettings, observed: Observed) -> Table:
    """Load a table with a column for the indicator, or one with a row for each of several."""
    name, unit = decision.indicator.name, decision.indicator.unit
    options = observed.model_dump(
        include={"columns", "decimal_mark", "sheet", "encoding", "possible_totals"}
    )
    settings = TableSettings(path=observed.file, format="table", **options)

    def load(kind: Kind) -> Table:
        # `recorded` is no likely header, so the indicator's name comes before a bare `value`.
        headers = (name, f"{name} {unit}", f"{name} in {unit}")
        measure: Measure | None = None if kind == "text" else "other"
        columns = [
            Column("recorded", kind, aliases=headers, measure=measure),
            Column("value", kind, measure=measure),
            Column("period", aliases=_PERIODS),
            Column("indicator", aliases=("metric", "kpi", "measure"), any_name=True),
            Column("target", aliases=("agent",)),
            Column("unit"),
        ]
        return load_table(file, settings, columns)

    texts = load("text").values
    cells = [*texts["recorded"].to_pylist(), *texts["value"].to_pylist()]
    return load("number" if any("%" in cell for cell in cells if cell) else "money")


def _noon(moment: datetime) -> datetime:
    """Return a date's noon, which lies in its window in nearly every time zone."""
    return after(moment, days=0.5) if moment.time() == time() else moment


def _span(label: str, order: DateOrder | None) -> Period:
    """Return the first and last day of a month or an ISO week, or else the moment itself."""
    if week := _WEEK.fullmatch(label):
        first = datetime.fromisocalendar(int(week[1]), int(week[2]), 1).replace(tzinfo=UTC)
        last = after(first, days=6)
    elif month := month_of(label):
        first = datetime.combine(month, time(), UTC)
        last = after(first, days=31).replace(day=1) - timedelta(days=1)
    else:
        first = last = parse_time(label, order, UTC)
    return Period(_noon(first), _noon(last))


def _labels(table: Table, window: Window) -> list[str | None] | None:
    """Return the cells that date the rows: a column that says so, or else one that looks it."""
    if "period" in table.headers:
        return list(table.values["period"].to_pylist())
    for cells in (column.to_pylist() for column in table.raw.columns):
        texts = [cell for cell in cells if cell]
        is_named = any(header_key(text) == header_key(window.id) for text in texts)
        is_dated = all(re.search(r"\b20\d\d-[\dW]|[-/. ]20\d\d\b", text) for text in texts)
        if texts and (is_named or is_dated):
            return list(cells)
    return None


def _subject_rows(table: Table, decision: DecisionSettings) -> list[int]:
    """Return the rows that aren't known to be of another indicator or target."""
    rows = list(range(len(table.values)))
    for column, name in (("indicator", decision.indicator.name), ("target", decision.target)):
        keys = [header_key(cell or "") for cell in table.values[column].to_pylist()]
        if header_key(name) in keys:
            rows = [row for row in rows if keys[row] == header_key(name)]
    return rows


def _value_column(table: Table, name: str, observed: Observed) -> str:
    named = {header_key(cell) for cell in table.values["indicator"].to_pylist() if cell}
    if "recorded" in table.headers and "value" not in observed.columns:
        return "recorded"
    if "value" in table.headers and ("value" in observed.columns or header_key(name) in named):
        return "value"
    remedy = "Attach a table that has one, or name yours beside `file`: `columns: {value: HEADER}`."
    raise table.file.error(None, f"has no column {name}", remedy)


def _values(table: Table, column: str, rows: Sequence[int], unit: str) -> list[Decimal]:
    cells, units = table.values[column].to_pylist(), table.values["unit"].to_pylist()
    written = table.written(column).to_pylist()
    values = []
    for row in rows:
        place = f"{table.places[row]}, column {table.headers[column]}"
        if cells[row] is None:
            if faults := [fault for fault in table.faults if fault.place == place]:
                raise InputError(*faults)
            raise table.file.error(place, "has no number", "Fill it in, or remove the row.")
        if (units[row] or unit).casefold() != unit.casefold():
            raise table.file.error(place, f"is not in {unit}", "Give it in the declared unit.")
        is_percent = "%" in written[row] and unit.casefold() in _PERCENT
        values.append(Decimal(str(cells[row])).scaleb(2 if is_percent else 0))
    return values


@dataclass(frozen=True)
class IndicatorRecord:
    """One window's view of the record. Its methods raise `InputError` where they can't tell."""

    file: SourceFile
    decision: DecisionSettings
    window: Window
    period: Period  # what the window observed
    window_ids: Collection[str] = ()  # of the whole study

    def values(self) -> list[Decimal]:
        """Return the indicator's values in the window's rows, of which there is at least one."""
        file, indicator, observed = self.file, self.decision.indicator, self._observed
        column = _value_column(self._table, indicator.name, observed)
        if (rows := self._dated_rows) is None:
            if sum(other.file == observed.file for other in self.decision.observed.values()) > 1:
                problem = "is attached to several windows, but has no dates"
                raise file.error(None, problem, _NAME_PERIOD)
            rows = dict.fromkeys(_subject_rows(self._table, self.decision))
        if not rows:
            remedy = f"Add the window's row. {_NAME_PERIOD}"
            raise file.error(None, f"has no row for the window {self.window.id}", remedy)
        # A month's row doesn't stand for a quarter. Weeks may leave a part of one at either end.
        spans = [span for span in rows.values() if span]
        if spans and (length := min(span.end - span.start for span in spans)):
            edges = min(spans).start - self.period.start, self.period.end - max(spans).end
            if max(edges) > length + timedelta(days=1):
                problem = f"has rows for only a part of the window {self.window.id}"
                raise file.error(None, problem, "Add the rest of them.")
        return _values(self._table, column, list(rows), indicator.unit)

    def cells(self) -> list[list[tuple[str, str]]] | None:
        """Return each of the window's rows as its filled cells and their headers, all sorted.

        Return None for a table without dates, which is the window's as a whole.
        """
        if (rows := self._dated_rows) is None:
            return None
        raw = self._table.raw.take(pa.array(list(rows), pa.int64()))
        by_row = zip(*(column.to_pylist() for column in raw.columns), strict=True)
        pairs = (zip(raw.column_names, row, strict=True) for row in by_row)
        return sorted(sorted((header, cell) for header, cell in row if cell) for row in pairs)

    @property
    def _observed(self) -> Observed:
        return self.decision.observed[self.window.id]

    @cached_property
    def _table(self) -> Table:
        return _load(self.file, self.decision, self._observed)

    @cached_property
    def _dated_rows(self) -> dict[int, Period | None] | None:
        """The window's rows with their days, unless they name it. None if no row has a date."""
        table, window, period = self._table, self.window, self.period
        if broken := [fault for fault in table.faults if "column" not in (fault.place or "")]:
            raise InputError(*broken)
        if (cells := _labels(table, window)) is None:
            return None
        labels = {row: cells[row] or "" for row in _subject_rows(table, self.decision)}
        if named := [row for row in labels if header_key(labels[row]) == header_key(window.id)]:
            return dict.fromkeys(named)
        shown = orders_shown([pa.array(labels.values(), pa.string())])
        order = self._observed.date_order or (shown.pop() if len(shown) == 1 else None)
        rows: dict[int, Period | None] = {}
        for row, label in labels.items():
            try:
                span = _span(label, order)
            except (BadCell, ValueError) as error:
                if label and header_key(label) in map(header_key, self.window_ids):
                    continue  # it names another window
                why = error.args if isinstance(error, BadCell) else ("is no week", "Correct it.")
                remedy = f"{why[1]} A month such as 2026-07, or the window's id, will do too."
                place = str(table.places[row])
                raise self.file.error(place, f"its period {why[0]}", remedy) from None
            overlaps = span.start < period.end and period.start <= span.end
            if overlaps and window.holds(span.start) and window.holds(span.end):
                rows[row] = span
        return rows
