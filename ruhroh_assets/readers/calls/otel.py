"""Reads OpenTelemetry traces (OTLP JSON, Tempo's, a console's), and counts each call once."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Self

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.readers.base import Item, LeftOut, SourceFile, Unit
from ruhroh_assets.readers.calls.call import (
    Call,
    Found,
    add_unknown,
    counted_once,
)
from ruhroh_assets.readers.calls.log import Log, LogReader, packed, read_logs, unpacked
from ruhroh_assets.readers.calls.otel_console import PRINTED_SPAN, from_python, printed_spans
from ruhroh_assets.readers.calls.otel_spans import (
    OTHER,
    OtelSettings,
    StatedSpan,
    logged_calls,
    plain_id,
    resources,
    stated_spans,
)
from ruhroh_assets.readers.calls.records import (
    Record,
    Rule,
    is_log,
    log_files,
    sample,
)
from ruhroh_assets.technical.model_usage import (
    NO_CACHE_COUNT,
    NO_CACHE_LIFETIME,
    unknown_names,
    unknown_text,
)
from ruhroh_assets.technical.usage_shapes import Tokens, UsageError, settle

_TRACE_ID = re.compile(rb"""\btrace(?:Id|_id)"?\s*:\s*["']([^"']+)""")
_LEAST_CACHED = 1024  # tokens: providers cache no shorter prompt
_SIGNALS = {"resourceLogs", "resourceMetrics"}
_REPEATS = "spans that repeat the usage of calls"
_CALL_KINDS = ("inference", "embedding")
_DELEGATING = ("agent_turn", "child_agent", "tool")
_NAMES = ("provider", "model", "fingerprint", "price_tier", "region", "request_id_hash")


@dataclass
class _Below:
    """The calls under a span."""

    tokens: Tokens = field(default_factory=Tokens)
    calls: bool = False  # whether there are any
    direct: list[Call] = field(default_factory=list)  # those with no agent or tool in between
    every: list[Call] = field(default_factory=list)


def _top_down(spans: Mapping[str, Call]) -> list[Call]:
    """Return the spans with parents before children, without those in a cycle of parents."""
    children: dict[str | None, list[Call]] = defaultdict(list)
    for span in spans.values():
        children[span.parent_span_id if span.parent_span_id in spans else None].append(span)
    ordered = children[None]
    for span in ordered:
        ordered += children[span.span_id]
    return ordered


def _readings(tokens: Tokens) -> tuple[set[int], set[int]]:
    """Return the input with and without the cache, and the output likewise for reasoning."""
    given, output = tokens.input_tokens, tokens.output_tokens
    cache = (tokens.cached_input_tokens or 0) + (tokens.cache_write_tokens or 0)
    return (
        set() if given is None else {given, given - cache},
        set() if output is None else {output, output - (tokens.reasoning_tokens or 0)},
    )


def _same(outer: Tokens, inner: Tokens) -> bool:
    pairs = [(a, b) for a, b in zip(_readings(outer), _readings(inner), strict=True) if a and b]
    return all(a & b for a, b in pairs) if pairs else outer.total_tokens == inner.total_tokens


def _repeats(span: Call, below: _Below, paid: Sequence[Call]) -> bool:
    """Return whether a span's usage is that of all calls under it, its direct ones, or one."""
    each = [call.tokens for call in paid]
    if any(_same(span.tokens, part) for part in (below.tokens, sum(each, Tokens()), *each)):
        return True
    if span.kind in _CALL_KINDS:
        return any(span.request_id_hash == (call.request_id_hash or "") for call in paid)
    return bool(paid) and not span.tokens.beyond(below.tokens).total_tokens


def _is_separate(span: Call, below: _Below, paid: Sequence[Call]) -> bool:
    """Return whether a span can't be a sum of the calls under it and others that are missing."""
    if below.tokens.beyond(span.tokens).total_tokens:
        return True
    ids = span.request_id_hash and all(call.request_id_hash for call in paid)
    return span.kind in _CALL_KINDS and bool(ids or not paid)


def _demote(span: Call) -> None:
    """Make a span one that is no call, without usage."""
    span.kind = OTHER if span.kind in _CALL_KINDS else span.kind
    span.tokens, span.extras, span.unknown_usage = Tokens(), None, None
    span.set_cost(None)
    for name in _NAMES:
        setattr(span, name, None)


def _hand_down(span: Call, call: Call) -> None:
    """Give a call what only the span that repeats it knows."""
    for name in _NAMES:
        setattr(call, name, getattr(call, name) or getattr(span, name))
    if not _same(span.tokens, call.tokens):
        return
    if len(span.tokens.reported()) > len(call.tokens.reported()):
        call.tokens = span.tokens
        if span.tokens.cached_input_tokens is not None:
            others = {*unknown_names(call.unknown_usage)} - {NO_CACHE_COUNT}
            call.unknown_usage = unknown_text(others)
    call.extras = call.extras or span.extras
    if call.cost is None:
        call.cost, call.currency, call.cost_basis = span.cost, span.currency, span.cost_basis


def _keep_doubts(span: Call, calls: Sequence[Call]) -> None:
    """Keep on a call what a span around it says was paid for, where no call says so."""
    if not (span.unknown_usage or span.extras):
        return
    names = list(unknown_names(span.unknown_usage))
    stated = {name for call in calls for name in json.loads(call.extras or "{}")}
    names += [name for name in json.loads(span.extras or "{}") if name not in stated]
    if any(call.tokens.cache_write_1h_tokens is not None for call in calls):
        names = [name for name in names if name != NO_CACHE_LIFETIME]
    if any(call.tokens.reported() for call in calls):  # each has its own doubt, by its own size
        names = [name for name in names if name != NO_CACHE_COUNT]
    if first := next((call for call in calls if call.kind == "inference"), None):
        add_unknown(first, *names)


def _decide(span: Call, below: _Below) -> Iterator[Fault | LeftOut]:
    """Settle whether a span is a call, given those under it, and add it to them if so."""
    paid = [call for call in below.direct if call.tokens.reported()]
    if not span.tokens.reported():
        # A delegate ran, and its usage is unknown. One that names no model may only pass work on.
        silent = span.kind == "child_agent" and (span.model or not below.calls)
        unread = span.unknown_usage and not below.calls
        if (span.kind in _CALL_KINDS or silent or unread) and not below.direct:
            span.kind, below.direct = "inference", [span]
            return
        if span.kind in _CALL_KINDS and len(below.direct) == 1:
            _hand_down(span, below.direct[0])
        _keep_doubts(span, below.every)
        _demote(span)
        return
    if below.tokens.reported():
        if _repeats(span, below, paid):
            if len(paid) == 1 and _same(span.tokens, paid[0].tokens):
                _hand_down(span, paid[0])
            yield LeftOut(_REPEATS, 1, span.started_at, duplicate=True)
            _keep_doubts(span, paid or below.every)
            _demote(span)
            return
        if not _is_separate(span, below, paid):
            problem = "has more usage than the calls under it, so only the excess is counted"
            yield span.doubt(problem, "Export every span of the trace.")
            span.tokens, span.extras = span.tokens.beyond(below.tokens), None
            span.set_cost(None)
    if not paid:  # the calls under it have no usage of their own, and this is theirs
        for call in below.direct:
            if len(below.direct) == 1:
                _hand_down(call, span)
            span.kind = "inference"
            _keep_doubts(call, [span])
            _demote(call)
    span.kind, below.direct = "inference", [*paid, span]
    below.tokens += span.tokens


def _keep_paid_calls(ordered: Sequence[Call]) -> Iterator[Fault | LeftOut]:
    """Leave usage, and the kind `inference`, only on the spans that are calls."""
    under: dict[str | None, _Below] = defaultdict(_Below)
    for span in reversed(ordered):
        below, delegates = under.pop(span.span_id, None) or _Below(), span.kind in _DELEGATING
        yield from _decide(span, below)
        above = under[span.parent_span_id]
        above.tokens += below.tokens
        above.every += below.every
        above.every += [span] if span.kind == "inference" else []
        above.calls |= below.calls or bool(below.direct)
        if not delegates:
            above.direct += below.direct


def _drop_twins(spans: Sequence[Call], libraries: Mapping[str, str]) -> Iterator[LeftOut]:
    """Count a call once where two libraries traced it and neither span is under the other.

    The spans then have the same trace and counts, and one's time lies within the other's.
    """
    alike: dict[Hashable, list[tuple[datetime, datetime, Call]]] = defaultdict(list)
    for span in spans:
        tokens = span.tokens
        if span.kind == "inference" and tokens.total_tokens and span.started_at and span.ended_at:
            key = span.trace_id, tokens.input_tokens, tokens.output_tokens
            alike[key].append((span.started_at, span.ended_at, span))
    for group in alike.values():
        # By library, the spans that have begun and have no twin yet.
        waiting: dict[str, list[tuple[datetime, Call]]] = defaultdict(list)
        for start, end, span in sorted(group, key=lambda item: (item[0], item[0] - item[1])):
            library = libraries[span.span_id]
            for others in (begun for name, begun in waiting.items() if name != library):
                others[:] = [(until, outer) for until, outer in others if until >= start]
                twin = next((p for p in others if p[0] >= end and _may_be_one(p[1], span)), None)
                if twin:
                    others.remove(twin)
                    _hand_down(twin[1], span)
                    _keep_doubts(twin[1], [span])
                    _demote(twin[1])
                    yield LeftOut(_REPEATS, 1, start, duplicate=True)
                    break
            waiting[library].append((end, span))


def _may_be_one(first: Call, second: Call) -> bool:
    return len({first.request_id_hash, second.request_id_hash} - {None}) < 2


def _printed(text: bytes) -> str | None:
    """Return the text if it has spans that a console exporter printed."""
    if b'"trace_id"' not in text and b"traceId: '" not in text:  # a large log is not decoded
        return None
    words = text.decode(errors="replace")
    return words if PRINTED_SPAN.search(words) else None


def _console_output(text: bytes) -> str | None:
    words = _printed(text)
    return None if words and re.match(r"\s*\[\s*\{", words) else words  # a list is plain JSON


@dataclass
class _Document:
    """What one export request says by itself."""

    spans: list[StatedSpan] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)  # the spans whose usage it has in log records
    remark: Fault | LeftOut | None = None


def _document(record: Record, settings: OtelSettings) -> _Document:
    record, found = replace(record, value=from_python(record.value) or record.value), _Document()
    try:
        found.logged = list(logged_calls(record.value))
        if resources(record.value) is not None:
            found.spans += stated_spans(record, settings)
        elif record.value.keys() & _SIGNALS:
            found.remark = LeftOut("OTLP logs and metrics")
        elif record.value:
            raise UsageError("is not an OTLP trace", "Export it as OTLP JSON, or leave it out.")
    except UsageError as error:
        found.remark = record.fault(error)
    return found


def _writers_beside(found: Sequence[StatedSpan], whole: str, *parts: str) -> set[Hashable]:
    """Return the writers that put these parts beside their whole, as a larger part shows."""
    return {
        span.writer
        for span in found
        if (count := span.stated[whole]) is not None
        and sum(span.stated[part] or 0 for part in parts) > count
    }


def _settle_lifetime(span: StatedSpan, lifetime: str | None) -> None:
    """Give the span's cache writes the source's lifetime, or name them as not understood."""
    stated = span.stated
    written, hour = stated["cache_write_tokens"] or 0, stated["cache_write_1h_tokens"]
    if not written or hour is not None:
        return
    rest = written - (stated["cache_write_5m_tokens"] or 0)
    if lifetime or not rest:
        stated["cache_write_1h_tokens"] = max(rest, 0) if lifetime == "1h" else 0
    else:
        add_unknown(span.call, NO_CACHE_LIFETIME)


def _with_tokens(found: Sequence[StatedSpan], settings: OtelSettings) -> Iterator[Fault]:
    uncached = _writers_beside(found, "input_tokens", "cached_input_tokens", "cache_write_tokens")
    unreasoned = _writers_beside(found, "output_tokens", "reasoning_tokens")
    # Only a library that counts the cache somewhere is known to mean zero by its silence.
    counts = ("cached_input_tokens", "cache_write_tokens")
    caching = {span.writer for span in found if any(span.stated[n] is not None for n in counts)}
    for span in found:
        silent = not (settings.uncached or span.writer in caching or span.call.kind == "embedding")
        if silent and (span.stated["input_tokens"] or 0) >= _LEAST_CACHED:
            add_unknown(span.call, NO_CACHE_COUNT)
        cache, reasoning = settings.input_includes_cache, settings.output_includes_reasoning
        cache = cache if span.cache_inside is None else span.cache_inside
        cache = False if cache is None and span.writer in uncached else cache
        reasoning = False if reasoning is None and span.writer in unreasoned else reasoning
        if span.call.kind == "embedding" and span.stated["input_tokens"]:
            span.stated["output_tokens"] = span.stated["output_tokens"] or 0
        _settle_lifetime(span, settings.cache_lifetime)
        try:
            span.call.tokens = settle(
                span.stated, cache_inside=cache, reasoning_inside=reasoning, usually_inside=True
            )
        except UsageError as error:
            yield span.call.fault(error.problem, error.remedy)


def _drop_plain_estimate(call: Call) -> None:
    """Leave a call to our rates if it is more than plain text: a library's estimate may not be."""
    beyond_text = call.extras or call.unknown_usage or call.price_tier or call.region
    if beyond_text and call.tokens.reported():
        call.set_cost(None)


def _inherit(ordered: Sequence[Call], spans: dict[str, Call]) -> None:
    """Give each span its parent's run, and make an agent under another a child agent."""
    in_agent = set()
    for span in ordered:
        if parent := spans.get(span.parent_span_id or ""):
            span.run_id = span.run_id or parent.run_id
        if span.kind == "agent_turn" and span.parent_span_id in in_agent:
            span.kind = "child_agent"
        if span.kind == "agent_turn" or span.parent_span_id in in_agent:
            in_agent.add(span.span_id)


def _calls(
    found: Sequence[StatedSpan], file: SourceFile, settings: OtelSettings
) -> Iterator[Found]:
    """Yield the spans of whole traces, with usage only on those that are calls."""
    spans = {}
    yield from _with_tokens(found, settings)
    if sampled := next((span.call for span in found if span.sampled), None):
        problem = "is from a sample of the traces, so totals are lower bounds"
        yield replace(sampled.doubt(problem, "Export every trace."), at=None)
    for one in counted_once(span.call for span in found):
        if isinstance(one, Call):
            spans[one.span_id] = one
        else:
            yield one
    ordered = _top_down(spans)
    if len(ordered) < len(spans):
        raise file.error(None, "has spans that are their own ancestors", "Export it again.")
    _inherit(ordered, spans)
    responses = {span.call.request_id_hash: span.response for span in found}
    resource_runs = {span.call.span_id: span.resource_run for span in found}
    wrappers = {span.span_id for span in ordered if span.kind not in _CALL_KINDS}
    yield from _keep_paid_calls(ordered)
    yield from _drop_twins(ordered, {span.call.span_id: span.library for span in found})
    # A call takes the id that it has in a log of responses, so that it counts once across both.
    ids = {span.span_id: responses.get(span.request_id_hash) or span.span_id for span in ordered}
    for call in ordered:
        call.run_id = call.run_id or resource_runs[call.span_id]
        if call.span_id in wrappers and call.tokens.reported() and not call.request_id_hash:
            call.summed = True  # an agent's total that stands for its calls
        _drop_plain_estimate(call)
        call.span_id = ids[call.span_id]
        call.parent_span_id = ids.get(call.parent_span_id or "", call.parent_span_id)
        yield call


@dataclass
class _Log(Log[OtelSettings]):
    """One file's spans. None is a call until its whole trace is known."""

    spans: list[bytes] = field(default_factory=list)  # `packed`
    logged: dict[str, str] = field(default_factory=dict)  # the place of each span's log record

    @staticmethod
    def is_whole(text: bytes) -> bool:
        return Log.is_whole(text) or bool(_console_output(text))

    def read(
        self, file: SourceFile, text: bytes, end: int, settings: OtelSettings
    ) -> Iterator[Found]:
        rule, spans = Rule(partial(_document, settings=settings), folds=False), []
        printed = list(printed_spans(file, words)) if (words := _console_output(text)) else None
        if printed is None:
            documents = self.lines.read_each(rule, file, text, end)
        else:
            documents = rule.each(item for item in printed if isinstance(item, Record))
        for record, document in documents:
            spans += document.spans
            self.logged |= dict.fromkeys(document.logged, record.place)
            yield from filter(None, [document.remark])
        yield from (item for item in printed or () if isinstance(item, Fault))
        self.spans += packed(spans)

    @classmethod
    def together(
        cls, logs: Sequence[tuple[SourceFile, Self]], settings: OtelSettings
    ) -> Iterator[Found]:
        found = [span for _, log in logs for span in unpacked(log.spans, StatedSpan)]
        traced = {span.call.span_id for span in found}
        logged = {span: (file.ref, at) for file, log in logs for span, at in log.logged.items()}
        if alone := [where for span_id, where in logged.items() if span_id not in traced]:
            problem = "logs the usage of calls that have no span, so totals are lower bounds"
            yield Fault(*alone[0], problem, "Export their spans.", "coverage")
        yield from _calls(found, logs[0][0], settings)


def _trace_ids(file: SourceFile) -> set[str | None]:
    written: set[bytes] = set()
    with contextlib.suppress(InputError):  # reading it gives the message
        written = set(_TRACE_ID.findall(file.log_text()))
    file.release()
    return {plain_id(text.decode()) for text in written}


class OtelReader(LogReader[OtelSettings]):
    name = "otel"
    title = "OpenTelemetry traces"
    settings = OtelSettings

    def recognise(self, file: SourceFile) -> Json | None:
        if is_log(file) and _printed(file.log_text()):
            return {}
        documents = sample(file, r'"(scope_?[sS]pans|instrumentation_?[lL]ibrary_?[sS]pans)"')
        with contextlib.suppress(UsageError):
            return {} if any(map(resources, documents)) else None
        return None

    def units(self, files: Sequence[SourceFile], settings: OtelSettings) -> Iterable[Unit]:
        """Group the files that share a trace, since a call and its repeat may lie apart."""
        logs = log_files(files)
        first: dict[str | None, int] = {}
        joined = list(range(len(logs)))

        def leader(index: int) -> int:
            while joined[index] != index:
                joined[index] = joined[joined[index]]
                index = joined[index]
            return index

        for index, file in enumerate(logs if len(logs) > 1 else ()):
            for trace in _trace_ids(file):
                low, high = sorted((leader(first.setdefault(trace, index)), leader(index)))
                joined[high] = low
        groups: dict[int, list[SourceFile]] = defaultdict(list)
        for index, file in enumerate(logs):
            groups[leader(index)].append(file)
        return [Unit(main, others) for main, *others in groups.values()]

    def read(self, unit: Unit, settings: OtelSettings) -> Iterable[Item]:
        return read_logs(_Log, unit, settings)
