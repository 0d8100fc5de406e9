"""The parts of an Inspect log that are read, from JSON or a `.eval` archive.

A field of type `Any` is never copied as it is.
"""

import contextlib
import copy
import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import IO, Annotated, Any, Literal

import zstandard
from pydantic import (
    AliasChoices,
    BeforeValidator,
    Field,
    InstanceOf,
    field_validator,
    model_validator,
)

from ruhroh_assets.core import limits
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.json_text import JsonPastLimit, exact_number, load_json
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.json_fields import (
    Dollars,
    Instant,
    Label,
    Name,
    Part,
    TokenCount,
    fingerprint,
    logged_tokens,
    parsed,
    plain_name,
)
from ruhroh_assets.technical.model_usage import (
    USAGE_KEYS,
    ModelUsage,
    ResponseUsage,
    read_usage,
    unknown_fields,
)
from ruhroh_assets.technical.usage_shapes import Tokens, UsageError, first_at, shape_of, value_at

# Inspect writes "" for a time that hasn't come, and R an empty object as an empty list.
_Moment = Annotated[Instant | None, BeforeValidator(lambda value: value or None)]
_OR_EMPTY = BeforeValidator(lambda value: value or {})
_Object = Annotated[Json, _OR_EMPTY]
_Count = Annotated[int, Field(ge=0, lt=10**12)]

GRADER_ROLE = "grader"
_EFFORT = ("reasoning_effort", "reasoning_tokens", "effort", "verbosity")
# The second spelling is that of vitals, the R package.
_CACHE_READ = ("input_tokens_cache_read", "cache_read_input_tokens")
_CACHE_WRITE = ("input_tokens_cache_write", "cache_creation_input_tokens")
_COUNTS = ("input_tokens", "output_tokens", "total_tokens", "reasoning_tokens")
_KNOWN_USAGE = (*_COUNTS, *_CACHE_READ, *_CACHE_WRITE, "total_cost")
_REJECTIONS = ("model_length", "content_filter")
_SCORING = ("scorer", "scorers")
_JUDGING = ("score", "score_edit")
_CONVERT = "If you trust it, rewrite it with `inspect log convert --to json`."
_ZSTANDARD = 93
# The second is all that an evaluation has until it ends.
_HEADERS = ("header.json", "_journal/start.json")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,  # encryption, or an unknown ZIP version
    ValueError,
)


class Usage(Part):
    input_tokens: TokenCount | None = None
    output_tokens: TokenCount | None = None
    total_tokens: TokenCount | None = None
    reasoning_tokens: TokenCount | None = None
    cache_read: TokenCount | None = Field(None, validation_alias=AliasChoices(*_CACHE_READ))
    cache_write: TokenCount | None = Field(None, validation_alias=AliasChoices(*_CACHE_WRITE))
    total_cost: Dollars | None = None
    unknown: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_fields(cls, usage: Any) -> Any:
        if not isinstance(usage, dict):
            return usage
        return usage | {"unknown": unknown_fields(usage, _KNOWN_USAGE)}

    @property
    def tokens(self) -> Tokens:
        return logged_tokens(
            self.input_tokens,
            self.output_tokens,
            cached_input_tokens=self.cache_read,
            cache_write_tokens=self.cache_write,
            reasoning_tokens=self.reasoning_tokens,
            total_tokens=self.total_tokens,
        )


class Call(Part):
    """One model event, without its text."""

    model: Label | None = None
    started_at: _Moment = None
    usage: Usage | None = None
    grading: bool = False
    replayed: bool = False  # answered from Inspect's cache
    answer: str | None = None  # a hash of the output, where the cache was read or written
    answered: bool = False  # not failed, rejected or cut off
    served_by: Label | None = None  # the model that the provider says it used
    fallback: Label | None = None
    config: _Object = {}  # the generation settings that can change the price
    effort: _Object = {}  # those that say how hard the model works
    logged: InstanceOf[ResponseUsage] | None = None
    web_searches: TokenCount = 0
    other_tools: tuple[str, ...] = ()  # what else the provider ran, and may charge for

    @field_validator("usage")
    @classmethod
    def _counted(cls, usage: Usage | None) -> Usage | None:
        """Return the usage, or None for zeros: no call is free of tokens."""
        return usage if usage and usage.tokens.total_tokens else None


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _only(value: Any, *names: str) -> Json:
    return {name: value[name] for name in names if name in value} if isinstance(value, dict) else {}


def _server_tools(event: Json, choices: list[Json]) -> Json:
    """Return the searches and other tools that the provider ran within the call."""
    parts = [part for choice in choices for part in _objects(value_at(choice, "message.content"))]
    searches, others = 0, set()
    for part in parts:
        kind = part.get("tool_type") if part.get("type") == "tool_use" else None
        if kind == "web_search":  # Inspect files the reading of a page under the same type
            reads = part.get("name") in ("web_fetch", "open_page", "find", "find_in_page")
            searches += not (reads or part.get("error"))
        elif kind not in (None, "mcp_call"):
            others.add(kind if kind == "code_execution" else "tool_use")
    stated = value_at(event, "output.metadata.num_search_queries")
    # Gemini's grounding may show only as citations.
    cited = any(part.get("citations") for part in parts)
    if cited and not searches and str(event.get("model")).startswith("google/"):
        others.add("web_search")
    return {"web_searches": searches if stated is None else stated, "other_tools": sorted(others)}


def _logged_usage(response: Any) -> ResponseUsage | None:
    """Return the provider's own account of a call. By default Inspect logs only the first few."""
    usage = first_at(response, USAGE_KEYS)
    if not isinstance(usage, dict) or not (shape := shape_of(usage)):
        return None
    try:
        return read_usage(shape, usage, response)
    except UsageError:
        return ResponseUsage((ModelUsage(unknown=("usage",)),))


def _call(event: Json, *, grading: bool) -> Json:
    choices = _objects(value_at(event, "output.choices"))
    failed = event.get("error") or event.get("pending") or value_at(event, "output.error")
    answers = (choice for choice in choices if choice.get("stop_reason") not in _REJECTIONS)
    return _server_tools(event, choices) | {
        "model": event.get("model"),
        "started_at": event.get("timestamp"),
        "usage": value_at(event, "output.usage") or None,
        "grading": grading,
        "replayed": event.get("cache") == "read",
        "answer": fingerprint(choices) if event.get("cache") else None,
        "answered": not failed and any(value_at(choice, "message.content") for choice in answers),
        "served_by": value_at(event, "output.model"),
        "fallback": value_at(event, "output.fallback.fallback_model"),
        "config": _only(event.get("config"), "batch", "extra_body", "modalities"),
        "effort": _only(event.get("config"), *_EFFORT),
        "logged": _logged_usage(value_at(event, "call.response")),
    }


def flagged_events(events: Any, *, grading: bool = False) -> Iterator[tuple[Json, bool]]:
    """Yield each event, and whether it is a scorer's.

    Newer logs say so on the event. Before that it shows in the spans, and before that in the steps.
    """
    spans: set[str] = set()  # the scorers' that are open
    in_step = False
    for event in _objects(events):
        kind, of_scorer = event.get("event"), event.get("type") in _SCORING
        if kind == "span_begin" and (of_scorer or str(event.get("parent_id")) in spans):
            spans.add(str(event.get("id")))
        elif kind == "span_end":
            spans.discard(str(event.get("id")))
        elif kind == "step" and of_scorer:
            in_step = event.get("action") != "end"
        marked = event.get("origin") == "scorer" or event.get("role") == GRADER_ROLE
        in_span = str(event["span_id"]) in spans if event.get("span_id") else bool(spans)
        scorers = grading or marked or in_step or in_span
        yield event, scorers
        # Older logs keep a tool's or a subtask's events inside its own.
        yield from flagged_events(event.get("events"), grading=scorers)


def _calls_in(events: Any) -> list[Json]:
    """Return the fields of a `Call` for each model event."""
    flagged = flagged_events(events)
    return [_call(e, grading=grading) for e, grading in flagged if e.get("event") == "model"]


def _has_audio(messages: Any) -> bool:
    parts = (part for message in _objects(messages) for part in _objects(message.get("content")))
    return any(part.get("type") == "audio" for part in parts)


def _fingerprints(events: Any) -> list[tuple[str, str]]:
    """Return each model with the `system_fingerprint`s in its logged responses."""
    found = set()
    for event in _objects(events):
        mark = value_at(event, "call.response.system_fingerprint")
        if mark and isinstance(mark, str):
            found.add((str(event.get("model")), plain_name(mark)))
    return sorted(found)


_Usages = Annotated[dict[Name, Usage], _OR_EMPTY]
_Calls = Annotated[list[Call], BeforeValidator(_calls_in), Field(validation_alias="events")]
_Fingerprints = Annotated[
    list[tuple[str, str]], BeforeValidator(_fingerprints), Field(validation_alias="events")
]
_HasAudio = Annotated[bool, BeforeValidator(_has_audio), Field(validation_alias="messages")]


class _Revision(Part):
    commit: Name
    dirty: bool | None = None


class _Scorer(Part):
    name: str
    score_name: str | None = None
    options: Any = None


class Headline(Part):
    scorer: str | None = None
    score: str | None = None  # the scorer's name again, or one of its value's keys


class _Dataset(Part):
    sample_ids: list[Any] | None = None


class Spec(Part):
    run_id: Name
    task_id: Name
    created: Instant
    task: Name
    task_version: Any = 0
    task_args: Any = None
    solver_args: Any = None  # where the command line replaced the task's solver
    dataset: _Dataset = Field(default_factory=_Dataset)
    sandbox: Any = None
    model: Name
    model_base_url: Any = None
    model_args: _Object = {}
    model_generate_config: _Object = {}
    model_roles: _Object = {}
    config: _Object = {}
    revision: _Revision | None = None
    packages: _Object = {}
    scorers: list[_Scorer] | None = None
    headline_metric: Headline | None = None


class _Plan(Part):
    steps: list[_Object] = []
    config: _Object = {}


class _Results(Part):
    total_samples: _Count | None = None
    early_stopping: Any = None
    headline: Headline | None = None


class _Stats(Part):
    started_at: _Moment = None
    model_usage: _Usages = {}


class Header(Part):
    status: Literal["started", "success", "cancelled", "error"] = "started"
    eval: Spec
    plan: _Plan = Field(default_factory=_Plan)
    results: _Results | None = None
    stats: _Stats = Field(default_factory=_Stats)

    @property
    def started_at(self) -> datetime:
        return self.stats.started_at or self.eval.created

    @property
    def has_ended(self) -> bool:
        return self.status != "started"

    @property
    def generation(self) -> Json:
        """Return the model's generation settings, overridden by the task's and the command's."""
        return compact(self.eval.model_generate_config) | compact(self.plan.config)

    def endpoint_of(self, model: str) -> str | None:
        """Return the address that a model was called at. The log states only its own model's."""
        address = self.eval.model_base_url
        return str(address) if address and model == self.eval.model else None

    @property
    def planned(self) -> int:
        """Return the samples times the epochs, or 0 where the log doesn't say."""
        if self.results and self.results.total_samples:
            return self.results.total_samples
        epochs = self.eval.config.get("epochs")
        return len(self.eval.dataset.sample_ids or ()) * (epochs if isinstance(epochs, int) else 1)


class _Event(Part):
    event: str = ""
    timestamp: _Moment = None
    type: Any = None
    id: Any = None


class _Score(Part):
    value: Any = None
    reason: Any = None
    explanation: Any = None
    history: Annotated[bool, BeforeValidator(bool)] = False  # a person has edited it


class _Error(Part):
    message: Any = None


class _Limit(Part):
    type: Any = None


class _Retry(Part):
    calls: _Calls = []  # only the attempt's last call is kept


class _Invalidation(Part):
    timestamp: _Moment = None


class Sample(Part):
    id: Any
    epoch: _Count
    uuid: Name | None = None
    scores: Annotated[dict[str, _Score], _OR_EMPTY] = {}
    model_usage: _Usages = {}
    role_usage: _Usages = {}
    model_fallbacks: Any = None
    calls: _Calls = []
    has_audio: _HasAudio = False
    started_at: _Moment = None
    completed_at: _Moment = None
    total_time: Annotated[float, Field(ge=0, lt=10**12)] | None = None
    events: list[_Event] = []
    fingerprints: _Fingerprints = []
    error: _Error | None = None
    error_retries: list[_Retry] | None = None
    limit: _Limit | None = None
    invalidation: _Invalidation | None = None

    @field_validator("events")
    @classmethod
    def _landmarks(cls, events: list[_Event]) -> list[_Event]:
        """Keep the first event, the scores, and the steps or spans that begin or end a solver."""
        begun = [e.id for e in events if e.event == "span_begin" and e.type == "solver"]
        landmarks = (
            event
            for event in events
            if event.event in _JUDGING
            or (event.event == "step" and event.type == "solver")
            or (event.event in ("span_begin", "span_end") and event.id in begun)
        )
        return [*events[:1], *landmarks]

    @property
    def first_event_at(self) -> datetime | None:
        return self.events[0].timestamp if self.events else None

    @property
    def solving_ms(self) -> float | None:
        """Return the solvers' time, without set-up and scoring."""
        # vitals states no total time, and makes its stamps up.
        times = [e.timestamp for e in self.events[1:] if e.timestamp and e.event not in _JUDGING]
        if len(times) < 2 or self.total_time is None:
            return None
        return (max(times) - min(times)) / timedelta(milliseconds=1)

    @property
    def judged_at(self) -> datetime | None:
        """Return when it was last scored, edited or invalidated."""
        times = [event.timestamp for event in self.events if event.event in _JUDGING]
        invalidated_at = self.invalidation.timestamp if self.invalidation else None
        return max(filter(None, [*times, invalidated_at]), default=None)

    @property
    def rescored(self) -> bool:
        times = (event.timestamp for event in self.events if event.event == "score")
        return any(at and self.completed_at and at > self.completed_at for at in times)

    def run_id(self, spec: Spec) -> str:
        """Return an id that is the same in both formats, and in a retry that reuses the sample."""
        if self.uuid:
            return plain_name(self.uuid)
        attempt = self.first_event_at or spec.run_id
        return fingerprint(spec.task_id, spec.model, str(self.id), self.epoch, attempt)[:22]


@dataclass(frozen=True)
class Log:
    file: SourceFile
    header: Header
    samples: dict[str, Sample]  # by place


class _Body(Part):
    samples: list[Any] | None = None


class Archive:
    """A `.eval` file: a ZIP of JSON documents, compressed with deflate or Zstandard."""

    def __init__(self, file: SourceFile, stream: IO[bytes]) -> None:
        self._file = file
        with self._reading(None):
            self._zip = zipfile.ZipFile(stream)
        # A sample that was logged again has two entries, and the last one stands.
        self._entries = {entry.filename: entry for entry in self._zip.infolist()}
        sizes = [entry.file_size for entry in self._entries.values()]
        allowed = limits.unpacked_limit(stream.seek(0, 2), limits.LOG_ARCHIVE)
        if sum(sizes) > allowed:
            raise limits.too_large(file.ref, allowed, "unpacks to a size", _CONVERT)
        if max(sizes, default=0) > limits.FILE_BYTES:
            raise limits.too_large(file.ref, limits.FILE_BYTES, "has an entry", _CONVERT)

    def header(self) -> Any:
        for name in _HEADERS:
            if name in self._entries:
                return self._json(self._entries[name], name)
        raise self._file.error(None, "has no header.json", "Check that it is an Inspect log.")

    def samples(self) -> Iterator[tuple[str, Any]]:
        """Yield each sample with its place. An entry's name holds an id that may be private."""
        names = (n for n in self._entries if n.startswith("samples/") and n.endswith(".json"))
        for number, name in enumerate(names, 1):
            place = f"sample {number}"
            yield place, self._json(self._entries[name], place)

    def _json(self, entry: zipfile.ZipInfo, place: str) -> Any:
        with self._reading(place):
            return load_json(self._unpacked(entry), exact_number)

    def _unpacked(self, entry: zipfile.ZipInfo) -> bytes:
        """Return an entry's bytes, never more than its stated size."""
        if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._zip.open(entry) as stream:
                return stream.read(entry.file_size + 1)
        if entry.compress_type != _ZSTANDARD:
            raise zipfile.BadZipFile
        # zipfile knows Zstandard only from Python 3.14, so it is asked for the bytes as stored.
        stored = copy.copy(entry)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
        del stored.CRC
        frames = self._zip.read(stored)
        reader = zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True)
        content = reader.read(entry.file_size + 1)
        if (len(content), zlib.crc32(content)) != (entry.file_size, entry.CRC):
            raise zipfile.BadZipFile
        return content

    @contextlib.contextmanager
    def _reading(self, place: str | None) -> Iterator[None]:
        try:
            yield
        except JsonPastLimit as error:
            raise error.at(self._file.ref, place) from None
        except _DAMAGE:
            remedy = "Copy the log again once its evaluation has ended, or take it out."
            raise self._file.error(place, "is damaged or cut short", remedy) from None


def open_log(file: SourceFile) -> tuple[Header, Iterator[tuple[str, Any]]]:
    """Return a log's header, and each of its samples as JSON, with its place."""
    if file.suffix == ".eval":
        archive = Archive(file, io.BytesIO(file.content))
        return parsed(Header, archive.header(), file, "header"), archive.samples()
    whole = file.json()
    header, samples = parsed(Header, whole, file), parsed(_Body, whole, file).samples or []
    return header, ((f"sample {number}", item) for number, item in enumerate(samples, 1))


def read_log(file: SourceFile) -> Log:
    """Return a log's header and samples, or raise `InputError`."""
    header, documents = open_log(file)
    return Log(file, header, {at: parsed(Sample, item, file, at) for at, item in documents})
