"""Economic traces: spans of numbers, hashes and opaque ids, which form a forest."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from ruhroh_assets.core import limits
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    NonNegative,
    Opt,
    Ordinal,
    RelativePath,
    RepeatedKey,
    Sha256,
    Text,
    Timestamp,
    describe,
    field_path,
    require_distinct,
)
from ruhroh_assets.core.faults import CheckName
from ruhroh_assets.core.json_text import Decoder, JsonPastLimit
from ruhroh_assets.core.privacy import breaches, breaches_in_fragment
from ruhroh_assets.technical.observations import Observation

SpanId = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{8,128}$")]
EventType = Annotated[str, Field(pattern=r"^[A-Za-z0-9._:-]{1,128}$")]
_DECODER = Decoder(distinct_keys=True)


class SpanAgent(Contract):
    adapter_id: Opt[Text] = None
    agent_id_hash: Opt[Sha256] = None
    parent_agent_id_hash: Opt[Sha256] = None
    depth: Opt[Count] = None


class SpanInference(Contract):
    provider: Opt[Text] = None
    model: Opt[Text] = None
    model_version: Opt[Text] = None
    route_hash: Opt[Sha256] = None
    request_id_hash: Opt[Sha256] = None


class SpanEvidence(Contract):
    artifact: RelativePath
    sha256: Sha256


class TraceSpan(Contract):
    """One step of a run. The contract is closed, so a prompt or a payload has nowhere to go."""

    version: Literal["ruhroh_economic_trace_span_v1"]
    trace_id: SpanId
    span_id: SpanId
    parent_span_id: Opt[SpanId] = None
    links: Opt[list[SpanId]] = None
    kind: Literal[
        "agent_turn",
        "inference",
        "tool",
        "retrieval",
        "embedding",
        "route_decision",
        "retry",
        "fallback",
        "child_agent",
    ]
    status: Literal["ok", "error", "timeout", "cancelled", "unknown"]
    started_at: Timestamp
    ended_at: Opt[Timestamp] = None
    duration_ms: Opt[NonNegative] = None
    iteration: Opt[Ordinal] = None
    agent: Opt[SpanAgent] = None
    inference: Opt[SpanInference] = None
    resource_observation_refs: Opt[list[Text]] = None
    evidence_refs: Opt[list[SpanEvidence]] = None
    event_types: Opt[list[EventType]] = None

    @model_validator(mode="after")
    def _lists_have_no_repeats(self) -> Self:
        lists = {
            "links": self.links or [],
            "resourceObservationRefs": self.resource_observation_refs or [],
            "eventTypes": self.event_types or [],
        }
        for name, items in lists.items():
            require_distinct(items, f"{name}: must not repeat an entry")
        return self


def _cycles(parents: dict[int, int]) -> Iterator[int]:
    """Yield one position on each cycle. Every span is visited once, however long the chains."""
    reached_from: dict[int, int] = {}
    for start in parents:
        position = start
        while position in parents and position not in reached_from:
            reached_from[position] = start
            position = parents[position]
        if reached_from.get(position) == start:
            yield position


def graph_errors(spans: Sequence[TraceSpan], *, partial: bool = False) -> list[tuple[int, str]]:
    """Return each broken rule, with its span's position. A partial trace may lack relatives."""
    errors, parents = [], {}
    positions: dict[str, int] = {}
    for position, span in enumerate(spans):
        if positions.setdefault(span.span_id, position) != position:
            errors.append((position, "spanId: repeats an earlier one"))
    for position, span in enumerate(spans):
        if span.parent_span_id in positions:
            parents[position] = positions[span.parent_span_id]
            if spans[parents[position]].trace_id != span.trace_id:
                errors.append((position, "parentSpanId: names a span of another trace"))
        elif span.parent_span_id and not partial:
            errors.append((position, "parentSpanId: names no span"))
        if not partial and any(link not in positions for link in span.links or []):
            errors.append((position, "links: names a span that is not there"))
    errors += [(position, "parentSpanId: closes a cycle") for position in _cycles(parents)]
    return sorted(errors)


def unresolved_refs(spans: Sequence[TraceSpan], observations: Iterable[Observation]) -> list[int]:
    """Return the positions of the spans that cite an observation which is not there."""
    known = {item.observation_id for item in observations}
    cited = (span.resource_observation_refs or [] for span in spans)
    return [position for position, refs in enumerate(cited) if not known.issuperset(refs)]


@dataclass(frozen=True)
class TraceError:
    line: int
    problem: str
    check: CheckName


@dataclass
class Trace:
    spans: list[TraceSpan] = field(default_factory=list)
    errors: list[TraceError] = field(default_factory=list)
    partial: bool = False  # its last line was cut off

    def refuse(self, line: int, problems: Iterable[object], check: CheckName) -> None:
        self.errors += [TraceError(line, str(problem), check) for problem in problems]


def _add_span(trace: Trace, line: int, document: object) -> None:
    if private := list(breaches(document)):
        return trace.refuse(line, private, "privacy")
    try:
        trace.spans.append(TraceSpan.model_validate(document))
    except ValidationError as error:
        for item in error.errors(include_url=False, include_input=False):
            location, problem = item["loc"], describe(item)
            # A stray key, or text where an id, hash, time or path belongs, may be private.
            leak = item["type"] in ("string_pattern_mismatch", "value_error") and bool(location)
            if item["type"] == "extra_forbidden":
                location, problem, leak = location[:-1], "has a key that no span may have", True
            message = f"{field_path(location)}: {problem}".removeprefix(": ")
            trace.refuse(line, [message], "privacy" if leak else "readable")


def parse_trace(content: bytes) -> Trace:
    """Read a span from each line. A cut-off last line makes the trace partial."""
    trace = Trace()
    for number, line in enumerate(io.BytesIO(content), 1):
        if len(trace.errors) > limits.DAMAGED_LINES:
            break
        try:
            document = _DECODER.load(line)
        except JsonPastLimit as error:
            trace.refuse(number, breaches_in_fragment(line), "privacy")
            trace.refuse(number, [error], "readable")
        except ValueError as error:
            trace.refuse(number, breaches_in_fragment(line), "privacy")
            if not line.endswith(b"\n") and not isinstance(error, RepeatedKey):
                trace.partial = True
            else:
                problem = "is not JSON with each key once" if line.strip() else "is blank"
                trace.refuse(number, [problem], "readable")
        else:
            _add_span(trace, number, document)
    if not trace.errors:
        for position, problem in graph_errors(trace.spans, partial=trace.partial):
            trace.refuse(position + 1, [problem], "consistent")
    return trace
