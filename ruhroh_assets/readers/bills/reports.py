"""What providers' reports by period share: saved API pages as a table, and what a file spans."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import MAXYEAR, datetime, timedelta
from decimal import Decimal
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import are_distinctive
from ruhroh_assets.billing.rows import ReportedUsage, ReportPage, Subject
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.readers.base import Item, LeftOut, SourceFile, Unit
from ruhroh_assets.readers.bills.reader import (
    BillReader,
    BillSettings,
    account_word,
    as_typed,
    bill_items,
    outside_scope,
    row_items,
    unknown_amounts,
)
from ruhroh_assets.readers.calls.records import Record, records, time_of
from ruhroh_assets.readers.tabular import Column, Table, header_key, load_table
from ruhroh_assets.readers.tabular.columns import text_for_each_row
from ruhroh_assets.readers.tabular.grid import Grid, read_grid, read_jsonl, wanted_keys
from ruhroh_assets.technical.usage_shapes import UsageError

DAY = timedelta(days=1)
_SAVE_AGAIN = "Save the provider's answer again, unchanged."
FIRST_BUCKET = r'(^[\s\[]*|"data"\s*:\s*\[\s*)\{\s*'  # what comes before its first field
_JSON_NAME = re.compile(r"(?i)\.(json|jsonl|ndjson)$")
_APART = "Save each export, or each request's pages, in files of their own."
_SNIFFED_BYTES = 1 << 16
_SECOND = timedelta(seconds=1)


class ReportReader(BillReader):
    """A provider's bills, as its dashboard's tables and as saved answers of its API."""

    signs: ClassVar[Sequence[str]]  # patterns that the start of every such answer has

    def is_answer(self, file: SourceFile) -> bool:
        """Return whether the file looks like an answer of the API, even one that is cut short."""
        if not _JSON_NAME.search(file.name):
            return False
        # Without zero bytes, the ASCII of UTF-16 is plain. Windows PowerShell saves that.
        start = file.start(_SNIFFED_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
        return all(re.search(sign, start) for sign in self.signs)

    def is_json(self, file: SourceFile) -> bool:
        """Return whether to read the file as answers of the API, and not as a table."""
        return file.suffix == ".json" or self.is_answer(file)

    def units(self, files: Sequence[SourceFile], settings: BillSettings) -> Iterable[Unit]:
        # Among nothing but pages, one that is empty or an error must not go unnoticed.
        only_pages = all(map(self.is_json, files))
        tables = {unit.main.ref for unit in super().units(files, settings)}
        return [Unit(f) for f in files if only_pages or f.ref in tables or self.is_answer(f)]


def documents(file: SourceFile) -> Iterator[Record]:
    """Yield the file's JSON objects: one, a list's items, or one after another."""
    for record in records(file):
        if isinstance(record, Fault):
            raise file.error(record.place, record.problem, _SAVE_AGAIN)
        if record.value.get("error"):
            remedy = "Check the key and the dates of the request, and save the page again."
            raise file.error(record.place, "is the API's `error`, and no report", remedy)
        yield record


def objects_at(record: Record, holder: Json, name: str) -> list[Json]:
    """Return the list of objects in a field, or raise `InputError` that names it."""
    found = holder.get(name)
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        problem = f"has no list of objects in `{name}`, so it is an unknown kind of report"
        raise record.file.error(record.place, problem, _SAVE_AGAIN)
    return found


def grid_of(file: SourceFile, results: Iterable[Json]) -> Grid:
    """Return JSON objects as a table's cells, with inner fields under dotted names."""
    lines = "".join(f"{json.dumps(result, default=str)}\n" for result in results)
    return replace(read_jsonl(file, lines.encode()), noun="result")


def twice(file: SourceFile, place: str | None, problem: str) -> InputError:
    """Return the error for a file that has some money twice."""
    return InputError(Fault(file.ref, place, problem, _APART, "consistent"))


@dataclass
class Pages:
    """The buckets of one file of saved pages."""

    file: SourceFile
    start_field: str
    end_field: str
    buckets: dict[tuple[datetime, datetime], list[Json]] = field(default_factory=dict)
    continued: set[datetime] = field(default_factory=set)  # where a further page should start
    repeats: int = 0

    @classmethod
    def read(cls, file: SourceFile, start_field: str, end_field: str) -> "Pages":
        """Return the buckets of pages, or of a bare list. A repeated bucket counts once."""
        pages, listed = cls(file, start_field, end_field), list[datetime]()
        for record in documents(file):
            page = record.value
            if start_field in page:
                listed.append(pages._add(record, page))
                continue
            ends = [pages._add(record, bucket) for bucket in objects_at(record, page, "data")]
            # The dashboard's own JSON is a `list`, which has no pages.
            if page.get("has_more", page.get("object") != "list") is not False:
                if not ends:
                    problem = "has no buckets, and its `has_more` is not false"
                    raise file.error(record.place, problem, _SAVE_AGAIN)
                pages.continued.add(max(ends))
        if not pages.buckets:
            raise file.error(None, "has no buckets", "Check the dates of the request.")
        for (_, end), (start, _) in itertools.pairwise(sorted(pages.buckets)):
            if start < end:
                raise twice(file, None, f"has buckets that overlap on {start:%Y-%m-%d}")
        # A bare list has lost its paging flags, but every period has a bucket, so a hole shows.
        pages.continued |= set(listed) - {max(end for _, end in pages.buckets)}
        pages.continued -= {start for start, _ in pages.buckets}
        return pages

    def _add(self, record: Record, bucket: Json) -> datetime:
        """Keep a bucket's results, and return its end."""
        results = objects_at(record, bucket, "results")
        try:
            start, end = (time_of(bucket.get(name)) for name in (self.start_field, self.end_field))
        except UsageError as error:
            raise InputError(record.fault(error)) from None
        if not start or start.year >= MAXYEAR:
            problem = f"has a bucket without a time in `{self.start_field}`"
            raise self.file.error(record.place, problem, _SAVE_AGAIN)
        period = start, end or start + DAY
        self.repeats += len(results) * (period in self.buckets)
        if self.buckets.setdefault(period, results) != results:
            problem = f"has the bucket of {start:%Y-%m-%d} twice, with other results"
            raise twice(self.file, record.place, problem)
        return period[1]

    @property
    def fields(self) -> set[str]:
        """The names of its results' fields."""
        return {name for results in self.buckets.values() for result in results for name in result}

    def grid(self) -> Grid:
        """Return a row for each result, and one with only the times for an idle bucket."""
        rows = (
            result | {self.start_field: start.isoformat(), self.end_field: end.isoformat()}
            for (start, end), results in self.buckets.items()
            for result in results or [{}]
        )
        return grid_of(self.file, rows)


def _refuse_pasted(table: Table, grid: Grid) -> None:
    """Refuse exports that were pasted together, header and all, if they share a period."""
    header = table.headers[table.values.column_names[0]]
    cells = grid.columns[grid.header.index(header)].combine_chunks()
    if not len(breaks := grid.numbers.filter(pc.equal(pc.utf8_trim_whitespace(cells), header))):
        return
    numbers = pc.replace_substring_regex(table.places, r"\D", "").cast(pa.int64())
    parts = pa.table({"start": table.values[0], "part": np.searchsorted(breaks, numbers)})
    periods = parts.drop_null().group_by("start").aggregate([("part", "count_distinct")])
    if start := pc.min(periods.filter(pc.field("part_count_distinct") > 1)["start"]).as_py():
        problem = f"is a second header, and the exports around it both have {start:%Y-%m-%d}"
        raise twice(table.file, f"row {breaks[0]}", problem)


def repeats(table: Table, amount: str, apart_from: Sequence[str] = ()) -> pa.Array:
    """Return which charges are like an earlier row in every column, except those named."""
    columns = dict(zip(table.values.column_names, table.values.columns, strict=True))
    columns |= {header_key(name): cells for name, cells in table.unread().items()}
    texts = [x.cast(pa.string()).fill_null("") for n, x in columns.items() if n not in apart_from]
    keys = pc.binary_join_element_wise(*texts, "\n").combine_chunks()
    later = pc.not_equal(pc.index_in(keys, keys), pa.arange(0, len(keys)))
    return pc.and_(later, pc.not_equal(table.values[amount].combine_chunks(), "0")).fill_null(False)


def refuse_repeats(table: Table, amount: str, *, by_chance: int | None = None) -> None:
    """Refuse a table of sums that has one twice, as when exports are pasted together.

    Where rows may be equal `by_chance`, that many are let pass, and so are round amounts.
    """
    again = repeats(table, amount)
    amounts = table.values[amount].filter(again).unique().to_pylist()
    if len(amounts) <= (by_chance or 0):
        return
    if by_chance is None or are_distinctive(map(Decimal, amounts)):
        problem = "repeats an earlier row, so the file seems to have an export twice"
        remedy = f"{_APART} If they are separate charges, put their sum in one row."
        place = table.places.filter(again)[0].as_py()
        raise InputError(Fault(table.file.ref, place, problem, remedy, "consistent"))


def _refuse_endless(table: Table) -> None:
    """Refuse the times whose day could have no end."""
    for name in (f.name for f in table.values.schema if pa.types.is_timestamp(f.type)):
        endless = pc.equal(pc.year(table.values[name]), MAXYEAR)
        table.refuse(endless, name, "is too far in the future", "Correct the cell.")


def load_report(
    file: SourceFile, settings: BillSettings, columns: Sequence[Column], grid: Grid | None = None
) -> Table:
    """Return the table of a report in UTC, from `grid` or else from the file."""
    settings = settings.model_copy(update={"timezone": "UTC", "date_timezone": None})
    if grid:
        settings = settings.model_copy(update={"decimal_mark": None})
    grid = grid or read_grid(file, wanted_keys(columns, settings.columns.values()), settings)
    # A decimal type's zero may have an exponent of four digits, which no other amount needs.
    grid.columns = [pc.replace_substring_regex(c, r"^0[eE]-\d+$", "0") for c in grid.columns]
    table = load_table(file, settings, columns, grid=grid)
    _refuse_endless(table)
    _refuse_pasted(table, grid)
    return table


def stated_accounts(table: Table, names: Sequence[str], unknown: str | None = None) -> pa.Array:
    """Return `BillRow.account_hash`. An empty cell is no account: the report isn't split by it."""

    def words(row: Mapping[str, str | None]) -> str:
        stated = ((name, cell) for name, cell in row.items() if cell and cell != unknown)
        return " ".join(account_word(name, cell) for name, cell in stated)

    return text_for_each_row(table.values.select(names), words)


@dataclass(frozen=True)
class Buckets:
    """A report's table, whose first two columns are each row's start and end."""

    table: Table
    provider: str
    starts: pa.Array
    ends: pa.Array  # exclusive
    idle: pa.Array  # the row has its times and nothing else
    pages: Pages | None

    @classmethod
    def load(
        cls,
        provider: str,
        source: SourceFile | Pages,
        settings: BillSettings,
        columns: Sequence[Column],
    ) -> "Buckets":
        """Read a table or pages, and refuse any period that is not within one UTC day."""
        file, pages = (source.file, source) if isinstance(source, Pages) else (source, None)
        table = load_report(file, settings, columns, pages.grid() if pages else None)
        start, end = table.values.column_names[:2]
        starts, ends = (table.values[name].combine_chunks() for name in (start, end))
        midnights = pc.add(pc.floor_temporal(starts, unit="day"), DAY)
        ends = pc.if_else(pc.equal(pc.add(ends, _SECOND), midnights), midnights, ends)
        outside = pc.or_(pc.less_equal(ends, starts), pc.greater(ends, midnights))
        problem = "doesn't end a period within one UTC day"
        table.refuse(outside, end, problem, "Export it again by day, and leave the times alone.")
        times = {table.headers[start], table.headers[end]}
        # A person may add a column of notes to a table, but a result of unknown fields is not idle.
        telling = set(table.raw.column_names if pages else table.headers.values()) - times
        idle = pa.repeat(True, len(starts))
        for name, cells in zip(table.raw.column_names, table.raw.columns, strict=True):
            if name in telling:
                idle = pc.and_(idle, cells.combine_chunks().is_null())
        return cls(table, provider, starts, ends, idle, pages)

    def scoped(self, settings: BillSettings) -> BillSettings:
        """Return the settings, without `only` for an idle file, which may lack its columns."""
        return settings.model_copy(update={"only": None}) if self.is_idle else settings

    @property
    def is_idle(self) -> bool:
        return not self.idle.false_count

    def figures(self, name: str, zero: str | int) -> pa.Array:
        """Return a column that only an idle row may lack, where it is zero."""
        cells = self.table.values[name].combine_chunks()
        lacking = pc.and_not(cells.is_null(), self.idle)
        self.table.refuse(lacking, name, "is empty", "Export the report again, unchanged.")
        return cells.fill_null(zero)

    def _extent(self, subject: Subject, charged: pa.Array) -> Iterator[Item]:
        """Yield what the file spans, and where more follows. `charged` are its charges' starts."""
        if self.pages and self.pages.repeats:
            yield LeftOut("in a page that was saved twice", self.pages.repeats, duplicate=True)
        if self.table.faults or not len(self.starts):
            return
        first, last = pc.min(self.starts).as_py(), pc.max(self.ends).as_py()
        midnight = last.replace(hour=0, minute=0, second=0, microsecond=0)
        continued: Sequence[datetime | None] = sorted(self.pages.continued) if self.pages else []
        for more_from in continued or [None]:
            yield ReportPage(
                file=self.table.file.ref,
                provider=self.provider,
                subject=None if self.is_idle else subject,
                since=first,
                until=last,
                more_from=more_from,
                unfinished_from=midnight if subject == "costs" and midnight < last else None,
                last_charge=pc.max(pc.floor_temporal(charged, unit="day")).as_py(),
            )

    def costs(self, settings: BillSettings, amounts: pa.Array, **columns: object) -> Iterator[Item]:
        """Yield the rows of a cost report. `columns` are further fields of `BillRow`."""
        columns |= {"started_at": self.starts, "ended_at": self.ends, "provider": self.provider}
        columns |= {"amount": amounts, "unknown_column": unknown_amounts(self.table, known=[])}
        yield from self._extent("costs", self.starts.filter(pc.not_equal(amounts, "0")))
        yield from bill_items(self.table, self.scoped(settings), columns)

    def usage(
        self, settings: BillSettings, inputs: pa.Array, outputs: pa.Array, accounts: Sequence[str]
    ) -> Iterator[Item]:
        """Yield the rows of a usage report, which are tokens and never a charge."""
        table = self.table
        columns = {
            "started_at": self.starts,
            "ended_at": self.ends,
            "provider": self.provider,
            "model": table.meanings("model", as_typed),
            "input_tokens": inputs,
            "output_tokens": outputs,
            "other_traffic": outside_scope(table, self.starts, self.scoped(settings)),
            "account_hash": stated_accounts(table, accounts),
        }
        yield from self._extent("usage", self.starts[:0])
        yield from row_items(ReportedUsage, table, columns)

    def counts(self, name: str, *, optional: bool = False) -> pa.Array:
        """Return a column of token counts, and refuse the negative ones."""
        cells = self.table.values[name].combine_chunks()
        self.table.refuse(pc.less(cells, 0), name, "is negative", "Correct the cell.")
        return cells.fill_null(0) if optional else self.figures(name, 0)


def whole_days(table: Table, remedy: str) -> pa.Array:
    """Return a table's first column, and refuse its times that are no UTC midnight."""
    days = table.values[0].combine_chunks()
    timed = pc.not_equal(days, pc.floor_temporal(days, unit="day"))
    table.refuse(timed, table.values.column_names[0], "is not a whole UTC day", remedy)
    return days


def days_spanned(table: Table, provider: str) -> Iterator[ReportPage]:
    """Yield what a table spans that has rows only for days with use, in its first column."""
    if len(table.values) and not table.faults:
        first, last = pc.min_max(table.values[0]).as_py().values()
        span = {"since": first, "until": last + DAY, "last_charge": last}
        yield ReportPage(file=table.file.ref, provider=provider, subject="costs", **span)


def subject_of(file: SourceFile, *, money: bool, tokens: bool, idle: bool) -> Subject | None:
    """Return what a report is of, by its fields. Only its name tells of one without any result."""
    if idle:
        return "usage" if "usage" in file.name.lower() else "costs"
    return "costs" if money else "usage" if tokens else None
