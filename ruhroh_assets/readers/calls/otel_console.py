"""The spans that the Python and JavaScript SDKs' console exporters print, as OTLP records."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.json_text import JsonPastLimit, exact_number, load_json
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.calls.records import Record
from ruhroh_assets.technical.usage_shapes import first_at, value_at

# Each span that a console exporter prints has one of these.
PRINTED_SPAN = re.compile(
    r'"context": *\{\s*"trace_id": *"0x|^  traceId: \'(?=\w+\',\r?\n  parent)', re.M
)
# An object on one line, or over several with only its own braces at the margin.
_BLOCK = re.compile(r"^(?:\{.*\}|\{\r?\n(?:[ \t].*+\n)++\})(?=\r?$)", re.M)
_COLOUR = re.compile(r"\x1b\[\d+m")
_TEXT = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|`(?:[^`\\\n]|\\.)*`"""
_TOKEN = re.compile(rf"({_TEXT})|([\w.$-]+(?:\+\d+)?)|([][{{}}:,])")
_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?(e[+-]?\d{1,2})?")
_WORDS = {"true": True, "false": False}


def _inspected(text: str) -> Json:
    """Return an object as Node.js prints it, with each value under its dotted path."""
    values: Json = {}
    keys: list[str] = []  # of the objects and lists that are open
    key, value = "", None
    for quoted, word, mark in (token.groups() for token in _TOKEN.finditer(text)):
        if quoted:  # a long text is printed in pieces
            value = (value if isinstance(value, str) else "") + quoted[1:-1]
        elif word:
            value = word if key == "" else _scalar(word, value)
        elif mark == ":":
            key, value = str(value), None
        elif mark in "[{":
            keys.append(key)
            key, value = "", None
        else:
            if key and value is not None:
                values[".".join([*keys[1:], key])] = value
            key, value = "", None
            if mark != ",":
                del keys[-1:]
    return values


def _scalar(word: str, earlier: Any) -> Any:
    if earlier is not None:  # the note after a text that was cut short
        return earlier
    return Decimal(word) if _NUMBER.fullmatch(word) else _WORDS.get(word)


def _under(values: Json, prefix: str) -> Json:
    return {key.removeprefix(prefix): v for key, v in values.items() if key.startswith(prefix)}


def _otlp(span: Json, attributes: object, resource: object, scope: object = None) -> Json:
    def pairs(given: object) -> list[Json]:
        items = given.items() if isinstance(given, dict) else ()
        return [{"key": key, "value": {"value": value}} for key, value in items]

    spans = {"scope": {"name": scope}, "spans": [span | {"attributes": pairs(attributes)}]}
    return {"resourceSpans": [{"resource": {"attributes": pairs(resource)}, "scopeSpans": [spans]}]}


def _from_javascript(text: str) -> Json:
    span = _inspected(text)
    start, duration = span.get("timestamp"), span.get("duration")  # in microseconds
    times = {}
    if isinstance(start, Decimal) and isinstance(duration, Decimal):
        times["startTimeUnixNano"] = int(start * 1000)
        times["endTimeUnixNano"] = int((start + duration) * 1000)
    fields = {
        "traceId": span.get("traceId"),
        "name": span.get("name"),
        "spanId": span.get("id"),
        "parentSpanId": span.get("parentSpanContext.spanId") or span.get("parentId"),
        "status": {"code": span.get("status.code")},
    }
    attributes, resource = _under(span, "attributes."), _under(span, "resource.attributes.")
    return _otlp(fields | times, attributes, resource, span.get("instrumentationScope.name"))


def from_python(span: Json) -> Json | None:
    """Return a span of Python's `to_json` as an OTLP document, or None for any other object."""
    if (span_id := value_at(span, "context.span_id")) is None:
        return None
    fields = {
        "traceId": value_at(span, "context.trace_id"),
        "spanId": span_id,
        "name": span.get("name"),
        "parentSpanId": span.get("parent_id"),
        "startTimeUnixNano": span.get("start_time"),
        "endTimeUnixNano": span.get("end_time"),
        "status": {"code": f"STATUS_CODE_{value_at(span, 'status.status_code')}"},
    }
    resource = first_at(span, ("resource.attributes", "resource"))
    return _otlp(fields, span.get("attributes"), resource)


def printed_spans(file: SourceFile, text: str) -> Iterator[Record | Fault]:
    """Yield the spans among a program's output, and a fault if some of them can't be read."""
    text = _COLOUR.sub("", text)
    unread, line, counted = len(PRINTED_SPAN.findall(text)), 1, 0
    for block in _BLOCK.finditer(text):
        if not (sign := PRINTED_SPAN.search(block[0])):
            continue
        line, counted = line + text.count("\n", counted, block.start()), block.start()
        try:
            printed = sign[0].startswith('"') and load_json(block[0], exact_number)
        except JsonPastLimit as error:
            raise error.at(file.ref, f"line {line}") from None
        except ValueError:
            continue
        if document := from_python(printed) if printed else _from_javascript(block[0]):
            unread -= len(PRINTED_SPAN.findall(block[0])) if printed else 1
            yield Record(file, f"line {line}", document)
    # A span that is cut before its ids has no sign.
    if unread > 0 or re.search(r"^\{\r?\n(?:[ \t].*+\n?)*+\Z", text, re.M):
        problem = "has printed spans that are cut short or mixed with other output"
        remedy = "Totals are lower bounds. Export the spans to a file of their own."
        yield Fault(file.ref, None, problem, remedy, "coverage")
