"""The spend log of LiteLLM's proxy, from its API or its table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.folding import per_value
from ruhroh_assets.readers.base import Item, LeftOut, Reader, SourceFile, Unit
from ruhroh_assets.readers.calls.call import (
    REPLAYED,
    Call,
    CallSettings,
    Found,
    call_id,
    with_usage,
)
from ruhroh_assets.readers.calls.log import Log, read_log, rows
from ruhroh_assets.readers.calls.records import (
    Record,
    hash_of,
    is_log,
    json_in,
    name_of,
    read_each,
    records,
    sample,
    spans_lines,
    time_of,
)
from ruhroh_assets.readers.systems import provider_and_model
from ruhroh_assets.readers.tabular import Column, TableSettings, load_table, sniff
from ruhroh_assets.readers.tabular.files import log_text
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
    if "batch" in str(row["call_type"]):
        usage = replace(usage, price_tier="batch")
    return ResponseUsage(
        (replace(main, unknown=unknown), *others),
        price_tier(usage.price_tier, value_at(metadata, "cost_breakdown.service_tier")),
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
    call = Call(
        file=record.file.ref,
        place=record.place,
        span_id=call_id(row["request_id"]) or "",
        run_id=settings.run_key
        and hash_of(value_at(row | {"metadata": metadata}, settings.run_key)),
        request_id_hash=hash_of(row["request_id"]),
        status="error" if failed else "ok",
        provider=provider,
        model=model,
        cost=cost,
        currency="USD" if cost else None,
        cost_basis="estimated" if cost else None,
        started_at=time_of(start),
        ended_at=time_of(row.get("endTime")),
    )
    return with_usage(call, usage)


@dataclass
class _Query:
    """The saved pages of the requests to /spend/logs/v2 that state the same totals."""

    first: Record
    # By number, each different page's request ids and its count of rows.
    pages: defaultdict[int, dict[frozenset[str], int]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def add(self, page: Json) -> None:
        number = page["page"] if isinstance(page.get("page"), int) else 1
        ids = frozenset(str(row.get("request_id")) for row in page["data"] if isinstance(row, dict))
        self.pages[number][ids] = len(page["data"])

    def _going_on(self, number: int) -> int:
        """Return how many of the pages with this number need a next one."""
        page, sizes = self.first.value, self.pages[number].values()
        size, count = page.get("page_size"), page.get("total_pages")
        if page.get("total_is_capped") or page.get("total") == _LIMIT:  # a short page is the end
            return sum(not isinstance(size, int) or rows >= size for rows in sizes)
        last = max(self.pages) if count is None else count
        return 0 if isinstance(last, int) and number >= last else len(sizes)

    @property
    def is_whole(self) -> bool:
        page, numbers = self.first.value, range(1, len(self.pages) + 1)
        if self.pages.keys() != {*numbers} or page.get("has_more"):
            return False
        ids = set[str]().union(*(ids for alike in self.pages.values() for ids in alike))
        if isinstance(total := page.get("total"), int) and len(ids) < total:
            return False
        # Two requests may state the same totals, so each page needs a next one of its own.
        following = ((n, self.pages.get(n + 1, {}).values()) for n in numbers)
        return all(
            sum(map(bool, sizes)) <= self._going_on(n) <= len(sizes) for n, sizes in following
        )


def _json_rows(files: Sequence[SourceFile]) -> Iterator[Record | Fault]:
    """Yield the rows of lists, lines and pages, and a fault for what they show to be missing."""
    queries: dict[str, _Query] = {}
    for file in files:
        listed = 0
        for record in records(file):
            if isinstance(record, Fault) or not _is_page(page := record.value):
                listed += ", item " in (record.place or "")
                yield record
                continue
            key = str([page.get(name) for name in ("total", "total_pages", "page_size")])
            queries.setdefault(key, _Query(record)).add(page)
            for number, row in enumerate(page["data"], 1):
                place = f"{record.place}, row {number}"
                yield Record(file, place, row if isinstance(row, dict) else {})
        if listed == _LIMIT:
            problem = f"has {_LIMIT:,} rows, where /spend/logs cuts its list, so it is incomplete"
            remedy = "Save the pages of /spend/logs/v2, or dump the table."
            yield Fault(file.ref, None, problem, remedy, "coverage")
    for query in queries.values():
        if not query.is_whole:
            problem = "is one of several pages, and some are missing, so it is incomplete"
            remedy = (
                "Save every page until one is short, for dates that have passed, and name their "
                "folder as one source."
            )
            yield Fault(query.first.file.ref, query.first.place, problem, remedy, "coverage")


def _table_rows(file: SourceFile, settings: SpendLogSettings) -> Iterator[Record | Fault]:
    """Yield the rows of a dump of the table. Its prompts and addresses are not even loaded."""
    key = (settings.run_key or "").partition(".")[0]
    table = load_table(file, settings, _COLUMNS, [key])
    values = table.values.append_column("place", table.places)
    if key and key not in values.column_names and (cells := table.cells(key)) is not None:
        values = values.append_column(key, cells)
    yield from table.faults
    for row in table.sound(values).to_pylist():
        times = {name: row[name] and row[name].isoformat() for name in ("startTime", "endTime")}
        yield Record(file, row["place"], row | times | {"spend": Decimal(row["spend"])})


def _is_table(file: SourceFile) -> bool:
    return not is_log(file) and sniff(file, _COLUMNS).has("request_id", "spend")


def _is_answer(text: bytes) -> bool:
    """Return whether the text may hold a list or a page from the API, and not only rows."""
    return spans_lines(text) or bool(_PAGE.search(text))


def _row(record: Record, settings: CallSettings) -> Found:
    if _is_summary(record.value):
        problem = "has a day's `spend` and `models`, and no requests"
        remedy = "Ask /spend/logs with `summarize=false`, or save /spend/logs/v2."
        raise record.file.error(record.place, problem, remedy)
    try:
        if absent := [name for name in _SIGNS if name not in record.value]:
            raise UsageError(f"is no row of LiteLLM's spend log: it lacks `{absent[0]}`")
        return _call(record, settings)
    except UsageError as error:
        return record.fault(error)


class _Log(Log[SpendLogSettings]):
    def read(self, records: Iterable[Record], settings: SpendLogSettings) -> Iterator[Found]:
        for record, found in read_each(partial(_row, settings=settings), records):
            if isinstance(found, Call) and not found.span_id:
                found.span_id = self.ids.next(record, found.started_at)
            yield found


def _calls(found: Iterable[Record | Fault], settings: SpendLogSettings) -> Iterator[Found]:
    faults: list[Fault] = []

    def sound() -> Iterator[Record]:
        for item in found:
            if isinstance(item, Fault):
                faults.append(item)
            else:
                yield item

    yield from _Log().read(sound(), settings)
    yield from faults


def _has_pages(file: SourceFile) -> bool:
    found = b'"total_pages"' in file.content
    file.release()
    return found


class LiteLlmReader(Reader[SpendLogSettings]):
    name = "litellm"
    title = "LiteLLM spend logs"
    section = "calls"
    settings = SpendLogSettings
    appendable = True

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
            found = _table_rows(unit.main, settings)
        elif unit.others or _is_answer(log_text(unit.main)):
            found = _json_rows((unit.main, *unit.others))
        else:
            return read_log(_Log, unit, settings)
        return rows(_calls(found, settings), unit, settings)
