"""What would make a log's total wrong: lines that repeat usage, and usage that nothing reads."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.folding import per_value
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.calls.records import json_in
from ruhroh_assets.technical.sessions import Agent
from ruhroh_assets.technical.usage_shapes import Tokens, first_at

SERIES = ("session_id", "conversation_id", "thread_id", "run_id")
_SERIES_KEYS = (*SERIES, "sessionId", "conversationId", "threadId", "runId", "session", "series")
_CODEX = ("session_meta", "turn_context", "event_msg", "response_item")
_CLAUDE = ("assistant", "user", "progress", "system", "attachment", "result", "stream_event")
_COUNT_PATH = re.compile(r"(?i)tokens|token_?count|eval_count|billed|(^|\.)(\w*token_?)?usage")
_NO_COUNT = re.compile(
    r"(?i)logprobs|limits?\."
    r"|(max|limit|budget|remaining|per_?s|latency|duration)[^.]*$|(_at|_ms|time|_ids?)$"
)
_DIGITS = re.compile(r"[0-9]{1,15}")
_PLAIN_NAME = re.compile(r"[\w.-]{1,80}", re.ASCII)


def agent_of(record: Json) -> Agent | None:
    """Return the coding agent whose own log this record is from, if any."""
    kind, keys = record.get("type"), record.keys()
    if (kind in _CODEX and "payload" in keys) or (kind == "turn.completed" and "usage" in keys):
        return "codex"
    if kind == "thread.started" and "thread_id" in keys:
        return "codex"
    if kind in _CLAUDE and "sessionId" in keys and keys & {"uuid", "requestId", "parentUuid"}:
        return "claude-code"
    if "session_id" in keys and keys & {"parent_tool_use_id", "modelUsage", "num_turns"}:
        return "claude-code" if kind in _CLAUDE else None
    return "claude-code" if kind == "summary" and "leafUuid" in keys else None


def refuse_agent_logs(file: SourceFile, records: Iterable[Json]) -> None:
    """Raise `InputError` if a record is from a coding agent's own log, which repeats usage."""
    if agent := next(filter(None, map(agent_of, records)), None):
        remedy = f"List it under `agent_logs`, with `format: {agent}`."
        raise file.error(None, "is a coding agent's own log, which repeats usage", remedy)


def series_of(record: Json) -> str:
    """Return a hash of the session or thread that the record names, if any."""
    return _text_hash(first_at(record, _SERIES_KEYS))


@per_value
def _text_hash(value: object) -> str:
    return sha256(str(value))


@dataclass
class Steps:
    """How the counts change from each record without an id to the next one of its series."""

    last: dict[str, tuple[int, int]] = field(default_factory=dict)  # input and output, by series
    count: int = 0
    falls: int = 0
    rises: int = 0
    longer: int = 0  # the output alone rises
    shorter: int = 0

    def add(self, series: str, tokens: Tokens) -> None:
        if tokens.input_tokens is None or tokens.output_tokens is None:
            return
        if before := self.last.get(series):
            given, output = tokens.input_tokens - before[0], tokens.output_tokens - before[1]
            self.count += 1
            self.falls += min(given, output) < 0
            self.rises += min(given, output) > 0
            self.longer += not given and output > 0
            self.shorter += not given and output < 0
        self.last[series] = tokens.input_tokens, tokens.output_tokens

    @property
    def likeness(self) -> str | None:
        """What the records look like, if not separate calls."""
        # A call's output is as likely to be shorter than the last as longer. A counter may restart.
        if self.count > 1 and self.falls * 5 <= self.count <= self.rises * 2 + self.falls:
            return "running totals, since its counts keep growing"
        if self.longer > 1 and not self.shorter:
            return "a line for each part of a stream, since one prompt's output keeps growing"
        return None


def says_cumulative(record: Json) -> bool:
    """Return whether a record has a mark such as `"aggregation": "cumulative"`."""
    return any(
        (value is True and "cumulative" in key.lower()) or value in ("cumulative", "CUMULATIVE")
        for key, value in record.items()
    )


@per_value
def _parsed(text: str) -> object:
    """Return the object or the whole number that the text holds, or else None."""
    if text.startswith("{"):
        with contextlib.suppress(ValueError):
            return json_in(text)
    return int(text) if _DIGITS.fullmatch(text) else None


def counts_in(value: object, path: str = "") -> Iterator[tuple[str, int | Decimal | float]]:
    """Yield each number but zero with its dotted name, at any depth and in JSON held as text."""
    if isinstance(value, str):
        value = _parsed(value)
    if isinstance(value, dict):
        for key, item in value.items():
            name = key if _PLAIN_NAME.fullmatch(key) else "?"  # other keys may be private text
            yield from counts_in(item, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from counts_in(item, path)
    elif isinstance(value, int | Decimal | float) and value and value is not True:
        yield path, value


def usage_in(record: Json) -> set[str]:
    """Return the names of the counts of tokens or usage in a record of no known shape."""
    paths = (path for path, _ in counts_in(record))
    return {path for path in paths if _COUNT_PATH.search(path) and not _NO_COUNT.search(path)}
