"""The spend log of LiteLLM's proxy, from its API or its table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Self

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.folding import per_value
from ruhroh_assets.readers.base import Item, LeftOut, SourceFile, Unit
from ruhroh_assets.readers.calls.call import (
    REPLAYED,
    Call,
    CallSettings,
    Found,
    Gathered,
    call_id,
    content_of,
    rows,
    with_usage,
)
from ruhroh_assets.readers.calls.log import Log, LogReader, read_logs
from ruhroh_assets.readers.calls.records import (
    Record,
    Rule,
    hash_of,
    is_log,
    json_in,
    name_of,
    opaque_id,
    sample,
    spans_lines,
    time_of,
)
from ruhroh_assets.readers.systems import provider_and_model
from ruhroh_assets.readers.tabular import Column, TableSettings, load_table, sniff
from ruhroh_assets.technical.model_usage import (
    NO_CACHE_COUNT,
    ResponseUsage,
    read_usage,
    unknown_fields,
)
from ruhroh_assets.technical.usage_shapes import (
    UsageError,
    amount_of,
    price_tier,
    region_of,
    shape_of,
    value_at,
)

_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_BESIDE_TOKENS = ("tool_usage_cost", "guardrail_cost", "additional_costs")
_COLUMNS = (
    Column("request_id", required=True),
    Column("call_type"),
    Column("spend", "money", required=True),
    *(Column(name, "integer") for name in _COUNTS),
    *(Column(name, "time") for name in ("startTime", "endTime")),
    *map(Column, ("model", "custom_llm_provider", "cache_hit", "status", "metadata")),
)
_SIGNS = ("request_id", "call_type", "spend", "prompt_tokens")
_PAGE = re.compile(rb'"data"\s*:\s*\[')
_LIMIT = 10_000  # the rows that /spend/logs returns, and that /spend/logs/v2 counts


class SpendLogSettings(CallSettings, TableSettings):
    """The settings of tables apply to a dump of the proxy's table."""


def is_spend_row(record: Json) -> bool:
    return record.keys() >= set(_SIGNS)


def _is_page(record: Json) -> bool:
    return isinstance(record.get("data"), list)


def _is_summary(record: Json) -> bool:
    return record.keys() >= {"startTime", "spend", "models"} and "request_id" not in record


def _is_known(record: Json) -> bool:
    """Return whether the proxy's API or table gave this. The last of its pages may be empty."""
    if not _is_page(record):
        return is_spend_row(record) or _is_summary(record)
    first = next(iter(record["data"]), None)
    return is_spend_row(first) if isinstance(first, dict) else "total_is_capped" in record


def _metadata(row: Json) -> Json:
    stated = row.get("metadata")
    try:
        metadata = json_in(stated) if stated and isinstance(stated, str) else stated
    except ValueError:
        raise UsageError("has `metadata` that is not JSON") from None
    return metadata if isinstance(metadata, dict) else {}


def _usage(row: Json, metadata: Json) -> ResponseUsage:
    stated = (metadata.get(name) for name in ("usage_object", "additional_usage_values"))
    details = [usage for usage in stated if isinstance(usage, dict)]
    counts = {name: row.get(name) for name in _COUNTS}
    if details and (shape := shape_of(details[0])):
        usage = read_usage(shape, details[0])
    else:
        usage = read_usage("openai_chat", (details[-1] if details else {}) | counts)
    main, *others = usage.parts
    costs = {name: value_at(metadata, f"cost_breakdown.{name}") for name in _BESIDE_TOKENS}
    if "web_searches" in main.extras:
        del costs["tool_usage_cost"]
    unknown = (*main.unknown, *unknown_fields(costs, ()), *[NO_CACHE_COUNT] * (not details))
    tier = "batch" if "batch" in str(row["call_type"]) else usage.price_tier
    return ResponseUsage(
        (replace(main, unknown=unknown), *others),
        price_tier(tier, value_at(metadata, "cost_breakdown.service_tier")),
        usage.region or region_of(value_at(metadata, "cost_breakdown.data_residency")),
    )


@per_value
def _is_replay(cache_hit: object, request_id: object) -> bool:
    return str(cache_hit).lower() == "true" or "_cache_hit" in str(request_id)


def _call(record: Record, settings: CallSettings) -> Call | LeftOut:
    """Return the row's call, whose `span_id` is empty if it has no usable id."""
    row, start = record.value, record.value.get("startTime")
    if _is_replay(row.get("cache_hit"), row["request_id"]):
        return LeftOut(REPLAYED, 1, time_of(start))
    metadata = _metadata(row)
    failed = "failure" in (row.get("status"), metadata.get("status"))
    if failed and not amount_of(row["spend"]):
        return LeftOut("failed requests, which cost nothing", 1, time_of(start))
    model, provider = name_of(row.get("model")), name_of(row.get("custom_llm_provider"))
    if model and provider:
        model = str(model).removeprefix(f"{provider}/")
        provider = provider_and_model(f"{provider}/{model}")[0]
    usage, cost = _usage(row, metadata), amount_of(row["spend"]) or None  # zero stands for no price
    key = settings.run_key
    call = Call(
        file=record.file.ref,
        place=record.place,
        span_id=call_id(row["request_id"]) or "",
        run_id=key and hash_of(value_at(row | {"metadata": metadata}, key)),
        request_id_hash=hash_of(row["request_id"]),
        status="error" if failed else "ok",
        provider=provider,
        model=model,
        started_at=time_of(start),
        ended_at=time_of(row.get("endTime")),
    )
    call.set_cost(cost)
    return with_usage(call, usage)


@dataclass(frozen=True)
class _Page:
    """A saved answer of /spend/logs/v2, without its rows."""

    file: str
    place: str
    query: str  # a hash of the totals that it states
    number: int
    ids: frozenset[str]  # hashed
    rows: int
    size: int | None
    total: int | None
    last: int | None  # the number of the last page, if it is stated as one
    states_last: bool
    is_capped: bool
    has_more: bool

    @classmethod
    def of(cls, record: Record) -> "_Page":
        page = record.value

        def whole(name: str) -> int | None:
            return int(value) if isinstance(value := page.get(name), int) else None

        ids = (str(row.get("request_id")) for row in page["data"] if isinstance(row, dict))
        return cls(
            record.file.ref,
            record.place,
            opaque_id(str([page.get(name) for name in ("total", "total_pages", "page_size")])),
            1 if (number := whole("page")) is None else number,
            frozenset(map(opaque_id, ids)),
            len(page["data"]),
            whole("page_size"),
            whole("total"),
            whole("total_pages"),
            page.get("total_pages") is not None,
            bool(page.get("total_is_capped")) or page.get("total") == _LIMIT,
            bool(page.get("has_more")),
        )


def _are_all(pages: Sequence[_Page]) -> bool:
    """Return whether no page is missing among those of requests that state the same totals."""
    first = pages[0]
    # By number, each different page's request ids and its count of rows.
    saved: dict[int, dict[frozenset[str], int]] = defaultdict(dict)
    for page in pages:
        saved[page.number][page.ids] = page.rows

    def going_on(number: int) -> int:
        """Return how many of the pages with this number need a next one."""
        if first.is_capped:  # a short page is the end
            return sum(first.size is None or rows >= first.size for rows in saved[number].values())
        last = first.last if first.states_last else max(saved)
        return 0 if last is not None and number >= last else len(saved[number])

    numbers = range(1, len(saved) + 1)
    if saved.keys() != {*numbers} or first.has_more:
        return False
    if first.total is not None and len(set[str]().union(*(p.ids for p in pages))) < first.total:
        return False
    # Two requests may state the same totals, so each page needs a next one of its own.
    following = ((n, saved.get(n + 1, {}).values()) for n in numbers)
    return all(sum(map(bool, sizes)) <= going_on(n) <= len(sizes) for n, sizes in following)


def _is_table(file: SourceFile) -> bool:
    return not is_log(file) and sniff(file, _COLUMNS).has("request_id", "spend")


def _is_answer(text: bytes) -> bool:
    """Return whether the text may hold a list or a page from the API, and not only rows."""
    return spans_lines(text) or bool(_PAGE.search(text))


def _row(record: Record, settings: CallSettings) -> tuple[Found, str]:
    """Return what a row shows, and its content if it has no id."""
    if _is_summary(record.value):
        problem = "has a day's `spend` and `models`, and no requests"
        remedy = "Ask /spend/logs with `summarize=false`, or save /spend/logs/v2."
        raise record.file.error(record.place, problem, remedy)
    try:
        if absent := [name for name in _SIGNS if name not in record.value]:
            raise UsageError(f"is no row of LiteLLM's spend log: it lacks `{absent[0]}`")
        found = _call(record, settings)
    except UsageError as error:
        return record.fault(error), ""
    return found, content_of(record, found) if isinstance(found, Call) else ""


def _rule(settings: CallSettings) -> Rule[tuple[Found, str]]:
    return Rule(partial(_row, settings=settings))


@dataclass
class _Rows(Log[SpendLogSettings]):
    """A log with a row on each line."""

    def read(
        self, file: SourceFile, text: bytes, end: int, settings: SpendLogSettings
    ) -> Iterator[Found]:
        return self.with_ids(self.lines.read_each(_rule(settings), file, text, end))

    def with_ids(self, found: Iterable[tuple[Record, tuple[Found, str]]]) -> Iterator[Found]:
        for _, (item, content) in found:
            if isinstance(item, Call) and not item.span_id:
                item.span_id = self.ids.next(content, item.started_at)
            yield item


@dataclass
class _Answers(_Rows):
    """A file of the API's lists and pages, which show whether rows are missing."""

    pages: list[_Page] = field(default_factory=list)
    listed: int = 0

    def read(
        self, file: SourceFile, text: bytes, end: int, settings: SpendLogSettings
    ) -> Iterator[Found]:
        return self.with_ids(_rule(settings).each(self._rows(self.lines.read(file, text, end))))

    def _rows(self, found: Iterable[Record]) -> Iterator[Record]:
        for record in found:
            if not _is_page(record.value):
                self.listed += ", item " in record.place
                yield record
                continue
            self.pages.append(_Page.of(record))
            for number, row in enumerate(record.value["data"], 1):
                place = f"{record.place}, row {number}"
                yield Record(record.file, place, row if isinstance(row, dict) else {})

    def end(self, file: SourceFile, settings: SpendLogSettings) -> Iterator[Fault]:
        damaged = sum(", item " in (fault.place or "") for fault in self.lines.damage)
        if self.listed + damaged == _LIMIT:
            problem = f"has {_LIMIT:,} rows, where /spend/logs cuts its list, so it is incomplete"
            remedy = "Save the pages of /spend/logs/v2, or dump the table."
            yield Fault(file.ref, None, problem, remedy, "coverage")

    @classmethod
    def together(
        cls, logs: Sequence[tuple[SourceFile, Self]], settings: SpendLogSettings
    ) -> Iterator[Fault]:
        queries: dict[str, list[_Page]] = defaultdict(list)
        for page in (page for _, log in logs for page in log.pages):
            queries[page.query].append(page)
        for first, *others in queries.values():
            if not _are_all([first, *others]):
                problem = "is one of several pages, and some are missing, so it is incomplete"
                remedy = (
                    "Save every page until one is short, for dates that have passed, and name "
                    "their folder as one source."
                )
                yield Fault(first.file, first.place, problem, remedy, "coverage")


def _read_table(unit: Unit, settings: SpendLogSettings) -> Iterator[Item]:
    """Yield the rows of a dump of the table. Its prompts and addresses are not even loaded."""
    file, key = unit.main, (settings.run_key or "").partition(".")[0]
    table = load_table(file, settings, _COLUMNS, [key])
    values = table.values.append_column("place", table.places)
    if key and key not in values.column_names and (cells := table.cells(key)) is not None:
        values = values.append_column(key, cells)

    def record(row: Json) -> Record:
        times = {name: row[name] and row[name].isoformat() for name in ("startTime", "endTime")}
        return Record(file, row["place"], row | times | {"spend": Decimal(row["spend"])})

    found, gathered = map(record, table.sound(values).to_pylist()), Gathered(settings)
    gathered.add(_Rows().with_ids(_rule(settings).each(found)))
    gathered.add(table.faults)
    return rows(gathered, unit)


def _has_pages(file: SourceFile) -> bool:
    found = b'"total_pages"' in file.log_text()
    file.release()
    return found


class LiteLlmReader(LogReader[SpendLogSettings]):
    name = "litellm"
    title = "LiteLLM spend logs"
    settings = SpendLogSettings

    def recognise(self, file: SourceFile) -> Json | None:
        if _is_table(file):
            return {} if sniff(file, _COLUMNS).has(*_SIGNS) else None
        found = sample(file, '"(spend|total_is_capped)"')
        return {} if any(map(_is_known, found)) else None

    def units(self, files: Sequence[SourceFile], settings: SpendLogSettings) -> Iterable[Unit]:
        """Return a unit for each file, but one for a folder's pages, which are whole together."""
        if len(files) == 1:
            return [Unit(files[0])]
        groups: dict[tuple[bool, str], list[SourceFile]] = defaultdict(list)
        for file in files:
            if is_log(file) or _is_table(file):
                is_paged = is_log(file) and _has_pages(file)
                groups[is_paged, file.folder if is_paged else file.relative].append(file)
        return [Unit(first, others) for first, *others in groups.values()]

    def read(self, unit: Unit, settings: SpendLogSettings) -> Iterable[Item]:
        if _is_table(unit.main):
            return _read_table(unit, settings)
        has_answers = unit.others or _is_answer(unit.main.log_text())
        return read_logs(_Answers if has_answers else _Rows, unit, settings)
