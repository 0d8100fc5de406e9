"""Turns as a connector prints them, one on each line, and the privacy step."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import ValidationError

from ruhroh_assets.core.contract import is_relative_path, problems
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.json_text import JsonPastLimit, load_json
from ruhroh_assets.core.limits import DAMAGED_LINES, RECORDING_BYTES, too_large
from ruhroh_assets.core.privacy import breaches, breaches_in_fragment
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.agent_result import RunAgentResult
from ruhroh_assets.technical.connector.report import Evidence, Outcome
from ruhroh_assets.technical.observations import Observation
from ruhroh_assets.technical.traces import TraceSpan, parse_trace

OUTPUT = "The command's output"
_REMOVE = "Have the connector leave that out, or write only its hash."
_FORMAT = "Write one ruhroh_run_agent_result_v2 on each line, in UTF-8, and nothing else."


def observations_of(turns: Sequence[RunAgentResult]) -> list[Observation]:
    return [item for turn in turns for item in turn.economics_observations or []]


def spans_of(turns: Sequence[RunAgentResult]) -> list[TraceSpan]:
    return [span for turn in turns for span in turn.economic_trace_spans or []]


def _private(document: object) -> list[str]:
    if found := list(breaches(document)):
        return list(map(str, found))
    spans = document.get("economicTraceSpans") if isinstance(document, dict) else None
    if not isinstance(spans, list):
        return []
    trace = parse_trace("".join(f"{json.dumps(span)}\n" for span in spans).encode())
    leaks = (error for error in trace.errors if error.gate == "privacy")
    return [f"economicTraceSpans[{leak.line - 1}]: {leak.problem}" for leak in leaks]


def _loose_text(turn: RunAgentResult) -> Iterator[str]:
    """A result's contract is open, so it has room for text that a span has not."""
    if turn.model_extra:
        yield "has a key outside the result's contract, which could hold anything"
    if not all(map(is_relative_path, (turn.artifacts or {}).values())):
        yield "artifacts: has a path that is not relative"


@dataclass
class Recording:
    """A fixture, or what a command printed."""

    name: str
    content: bytes
    turns: list[RunAgentResult] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Recording":
        found = cls(name, content)
        if len(content) > RECORDING_BYTES:
            found.faults += too_large(name, RECORDING_BYTES, remedy="Keep a few short runs.").faults
            return found
        for number, line in enumerate(content.splitlines(), 1):
            if line.strip() and len(found.faults) < DAMAGED_LINES:
                found._add(f"line {number}", line)
        if not found.turns and not found.faults:
            found._refuse(None, ["has no turn"], _FORMAT)
        return found

    def _refuse(self, place: str | None, found: Sequence[object], remedy: str) -> None:
        self.faults += [Fault(self.name, place, str(problem), remedy) for problem in found]

    def _add(self, place: str, line: bytes) -> None:
        try:
            document = load_json(line, distinct_keys=True)
        except JsonPastLimit as error:
            return self._refuse(place, [error], error.remedy)
        except ValueError:
            self._refuse(place, breaches_in_fragment(line), _REMOVE)
            return self._refuse(place, ["is not JSON with each key once"], _FORMAT)
        if private := _private(document):
            return self._refuse(place, private, _REMOVE)
        try:
            self.turns.append(turn := RunAgentResult.model_validate(document))
        except ValidationError as error:
            return self._refuse(place, problems(error), _FORMAT)
        return self._refuse(place, list(_loose_text(turn)), _REMOVE)

    def runs(self) -> list[list[RunAgentResult]]:
        """The turns of each `runId`, in the order that they were written."""
        runs: dict[str | None, list[RunAgentResult]] = {}
        for turn in self.turns:
            runs.setdefault(turn.run_id, []).append(turn)
        return list(runs.values())


def judge_privacy(fixture: Recording) -> Outcome:
    if fixture.faults:
        return Outcome.of(fixture.faults)
    observations, spans = observations_of(fixture.turns), spans_of(fixture.turns)
    if not observations or not spans:
        finding = f"{fixture.name}: has no {'span' if observations else 'observation'} to check."
        return Outcome.failed(finding, "Record a run that calls a model.")
    sizes = f"{counted(len(observations), 'observation')} and {counted(len(spans), 'span')}"
    finding = f"The fixture's {sizes} break no privacy rule."
    return Outcome.passed(finding, Evidence("fixture.jsonl", fixture.content))
