"""The single calls inside a run's own files, for the detectors. Totals never come from these."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import AliasChoices, Field, ValidationError

from ruhroh_assets.analysis.findings.traces import DATED, Move, family
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import Item, Reader, SourceFile, Unit
from ruhroh_assets.readers.harbor import HarborReader, HarborSettings
from ruhroh_assets.readers.harbor_trial import Trial
from ruhroh_assets.readers.harbor_usage import trajectories
from ruhroh_assets.readers.inspect import InspectReader, InspectSettings
from ruhroh_assets.readers.inspect.log import Header, Sample, Usage, flagged_events, open_log
from ruhroh_assets.readers.json_fields import (
    Instant,
    Label,
    Part,
    TokenCount,
    fingerprint,
    plain_name,
    set_tokens,
)
from ruhroh_assets.readers.ruhroh import TRACE, RuhrohReader, RuhrohSettings
from ruhroh_assets.readers.systems import provider_and_model
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.traces import parse_trace
from ruhroh_assets.technical.usage_shapes import first_at

_UNPARSED = "Previous response had parsing errors:"  # how Harbor's own agents refuse a reply
_READ = ("model", "tool", "step", "span_begin")
_DELEGATING = ("agent", "handoff", "subtask", "tool")
_ATTACHED = "attachment://"  # long texts are kept apart, under the hash of their content
_UNDONE = {"change.reverted", "change.replaced"}
_PATH = ("file_path", "filePath", "path")
_OLD = ("old_string", "oldString", "old_str")
_NEW = ("new_string", "newString", "new_str")
_WRITERS = ("write", "write_file", "create_file")
_SHELL = ("keystrokes", "command", "cmd")
# A relative path may name another file after a `cd`, and `>>` adds to a file.
_TO_FILE = r"""> ?["']?(/(?!dev/)[\w./-]{1,300})["']?"""
_HERE = r"""<<-? ?["']?\w{1,80}["']?"""
_HEREDOC = re.compile(rf"\bcat (?:{_TO_FILE} ?{_HERE}|{_HERE} ?{_TO_FILE})(?=\s)")

_Edit = tuple[str, str] | None  # old and new text; None for a whole file


class _Changes:
    """Counts which of one run's changes to files did not last. No text leaves it.

    A change lasts until its file is written anew, or the edit is reversed.
    """

    def __init__(self) -> None:
        self._standing: dict[str, dict[_Edit, Move]] = defaultdict(dict)

    def add(self, move: Move, tool: str, arguments: Json) -> None:
        path, old, new = (first_at(arguments, names) for names in (_PATH, _OLD, _NEW))
        command = first_at(arguments, _SHELL)
        if not isinstance(path, str):
            for either in _HEREDOC.findall(command if isinstance(command, str) else ""):
                self._write(move, "".join(either))
        elif command == "create" or tool.lower() in _WRITERS:
            self._write(move, path)
        elif command == "undo_edit" and self._standing[path]:
            _undo(self._standing[path].popitem()[1])
        elif isinstance(old, str) and isinstance(new, str) and old != new:
            move.changes = (move.changes or 0) + 1
            if reversed_ := self._standing[path].pop((new, old), None):
                _undo(reversed_)
            else:
                self._standing[path][old, new] = move

    def _write(self, move: Move, path: str) -> None:
        move.changes = (move.changes or 0) + 1
        for earlier in self._standing[path].values():
            _undo(earlier)
        self._standing[path] = {None: move}


def _undo(move: Move) -> None:
    move.undone = (move.undone or 0) + 1


class _OtherCounts(Part):
    cache_creation_input_tokens: TokenCount | None = None
    reasoning: TokenCount | None = Field(
        None, validation_alias=AliasChoices("reasoning_tokens", "reasoning_output_tokens")
    )


class _Metrics(Part):
    prompt_tokens: TokenCount | None = None
    completion_tokens: TokenCount | None = None
    cached_tokens: TokenCount | None = None
    extra: _OtherCounts | None = None


class _ToolCall(Part):
    tool_call_id: Any = None
    function_name: str = ""
    arguments: Json = {}


class _Outcome(Part):
    source_call_id: Any = None
    content: Any = None
    extra: Json | None = None


class _Observation(Part):
    results: list[_Outcome] = []


class _Step(Part):
    source: str = ""
    timestamp: Instant | None = None
    model_name: Label | None = None
    metrics: _Metrics | None = None
    tool_calls: list[_ToolCall] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: Json | None = None


class _Trajectory(Part):
    schema_version: str = Field(pattern="^ATIF")
    steps: list[_Step]


def _step_move(file: SourceFile, trial: Trial, step: _Step, position: int, thread: str) -> Move:
    move = Move(
        file=file.ref,
        run_id=trial.graded_id,
        trace_id=trial.graded_id,
        span_id=str(position),
        position=position,
        thread=f"side{thread}" if (step.extra or {}).get("is_sidechain") else thread or None,
        kind="inference" if step.metrics else "tool",
        status="ok",
        started_at=step.timestamp,
        summed=(step.llm_call_count or 0) > 1,
        changes=0,
    )
    # A step names the model that answered, which for an alias is a dated one.
    if step.model_name and family(step.model_name) != family(trial.model_name):
        move.model = plain_name(step.model_name)
    elif step.model_name and re.search(DATED, step.model_name):
        move.fingerprint = plain_name(step.model_name.rpartition("/")[2])
    if (used := step.metrics) and used.prompt_tokens:
        other = used.extra or _OtherCounts()
        move.input_tokens, move.output_tokens = used.prompt_tokens, used.completion_tokens
        move.cached_input_tokens, move.reasoning_tokens = used.cached_tokens, other.reasoning
        move.cache_write_tokens = other.cache_creation_input_tokens
    return move


def _steps(unit: Unit, trial: Trial) -> Iterator[tuple[str, _Step]]:
    """Yield each step once, with a mark of its conversation. A resumed one repeats its past."""
    resumed, earlier = trial.config.agent.resume_trajectory, list[_Step]()
    for number, part in enumerate(trial.steps):
        logs = (_Trajectory.model_validate(f.json()) for f in trajectories(unit, part.step_name))
        steps = [step for log in logs for step in log.steps]
        marks = [
            [(s.source, s.timestamp) for s in side[: len(earlier)]] for side in (earlier, steps)
        ]
        repeated = len(earlier) if resumed and marks[0] == marks[1] else 0
        yield from (("" if resumed or not number else f"-{number}", s) for s in steps[repeated:])
        earlier = steps or earlier


def _trial_moves(unit: Unit, trial: Trial) -> list[Move]:
    """Return a move for each step that the agent took in a Harbor trial."""
    moves, changes = [], _Changes()
    for position, (thread, step) in enumerate(_steps(unit, trial), 1):
        if step.source != "agent" or step.is_copied_context:
            continue
        moves.append(move := _step_move(unit.main, trial, step, position, thread))
        tools, results = step.tool_calls or [], step.observation.results if step.observation else []
        if results:
            asked = [(tool.function_name, tool.arguments) for tool in tools]
            move.action = fingerprint(asked, [result.content for result in results])
            move.status = "error" if str(results[0].content).startswith(_UNPARSED) else "ok"
        refused = {
            str(result.source_call_id)
            for result in results
            if (result.extra or {}).get("tool_result_is_error")
        }
        for tool in tools:
            if str(tool.tool_call_id) not in refused:
                changes.add(move, tool.function_name, tool.arguments)
    return moves


class AtifReader(HarborReader):
    """Reads the steps of a Harbor trial's ATIF trajectory."""

    def units(self, files: Sequence[SourceFile], settings: HarborSettings) -> Iterator[Unit]:
        has_any = any(file.name.startswith("trajectory") for file in files)
        units = super().units(files if has_any else (), settings)
        return (unit for unit in units if unit.others and "regrade" not in unit.facts)

    def read(self, unit: Unit, settings: HarborSettings) -> Iterator[Item]:
        # Other formats go by the same name. The detectors then say what they lack.
        with contextlib.suppress(InputError, ValidationError):
            yield from _trial_moves(unit, Trial.model_validate(unit.main.json()))


class _Output(Part):
    model: Label | None = None
    usage: Usage | None = None


class _Event(Part):
    event: str
    id: Any = None
    parent_id: str | None = None
    span_id: str | None = None
    type: Any = None
    timestamp: Instant | None = None
    completed: Instant | None = None
    model: Label | None = None
    output: _Output | None = None
    cache: Any = None
    error: Any = None
    function: str = ""
    arguments: Any = None
    result: Any = None


def _model_move(
    file: SourceFile, run_id: str, header: Header, event: _Event, position: int
) -> Move:
    asked, output = plain_name(event.model or header.eval.model), event.output or _Output()
    provider, model = provider_and_model(asked, header.endpoint_of(asked))
    # An answer that only repeats the name that was asked for says nothing of a version.
    answered = output.model if output.model and not asked.endswith(output.model) else None
    move = Move(
        file=file.ref,
        run_id=run_id,
        trace_id=run_id,
        span_id=str(position),
        position=position,
        kind="inference",
        status="error" if event.error else "ok",
        started_at=event.timestamp,
        ended_at=event.completed,
        provider=provider,
        model=model,
        fingerprint=answered and plain_name(answered),
        changes=0,
    )
    if output.usage and (tokens := output.usage.tokens).input_tokens:
        set_tokens(move, tokens)
    return move


def _whole(arguments: Json, attachments: object) -> Json:
    texts = attachments if isinstance(attachments, dict) else {}
    return {
        name: texts.get(value.removeprefix(_ATTACHED), value) if isinstance(value, str) else value
        for name, value in arguments.items()
    }


def _sample_moves(file: SourceFile, run_id: str, header: Header, sample: Json) -> list[Move]:
    """Return a move for each model call in an Inspect sample, with what its tools did."""
    moves, changes = list[Move](), _Changes()
    agents: dict[str | None, str | None] = {}  # by span
    latest: dict[str | None, Move] = {}  # by agent
    callers: dict[str | None, str | None] = {}  # the agent that opened each tool's span
    flagged = flagged_events(sample.get("events"))
    wanted = (item for item, grading in flagged if not grading and item.get("event") in _READ)
    for position, event in enumerate(map(_Event.model_validate, wanted), 1):
        agent = agents.get(event.span_id)
        if event.event == "span_begin":
            name, above = str(event.id), agents.get(event.parent_id)
            agents[name] = str(position) if event.type in _DELEGATING else above
            callers[name] = above if event.type == "tool" else agents[name]
        elif event.event == "model" and event.cache != "read":  # a replay reached no provider
            moves.append(move := _model_move(file, run_id, header, event, position))
            move.thread, latest[agent] = agent, move
        elif event.event == "tool":
            if not (caller := latest.get(callers.get(event.span_id))):
                continue
            caller.action = fingerprint(
                caller.action, event.function, event.arguments, event.result, event.error
            )
            if isinstance(event.arguments, dict) and not event.error:
                arguments = _whole(event.arguments, sample.get("attachments"))
                changes.add(caller, event.function, arguments)
    return moves


class _EventReader(InspectReader):
    """Reads the model and tool events of an Inspect sample."""

    def read(self, unit: Unit, settings: InspectSettings) -> Iterator[Item]:
        runs: dict[str, list[Move]] = {}
        for file in (*unit.others, unit.main):
            header, samples = open_log(file)
            for _, sample in samples:
                # Events of an unknown shape cost the run its detectors, and not its place.
                with contextlib.suppress(ValueError):
                    run_id = Sample.model_validate(sample).run_id(header.eval)
                    if not runs.get(run_id):
                        runs[run_id] = _sample_moves(unit.main, run_id, header, sample)
        return (move for moves in runs.values() for move in moves)


class _ChangeReader(RuhrohReader):
    """Reads the spans of a Ruhroh trace whose `eventTypes` tell of changes to files."""

    def units(self, files: Sequence[SourceFile], settings: RuhrohSettings) -> Iterator[Unit]:
        for unit in super().units(files, settings):
            trace = next((file for file in unit.others if file.name == TRACE), None)
            if trace and b'"change.' in trace.content:
                yield unit
            if trace:
                trace.release()

    def read(self, unit: Unit, settings: RuhrohSettings) -> Iterator[Item]:
        run = next(iter(super().read(unit, settings)), None)
        trace = next(file for file in unit.others if file.name == TRACE)
        for span in parse_trace(trace.content).spans:
            events = set(span.event_types or ())
            if isinstance(run, Run) and events & {"change.applied", *_UNDONE}:
                yield Move(
                    file=run.file,
                    run_id=run.run_id,
                    trace_id=span.trace_id,
                    span_id=f"change {span.span_id}",
                    kind="change",
                    status="ok",
                    changes=int("change.applied" in events),
                    undone=len(events & _UNDONE),
                )


# By the format of the source.
TRAJECTORY_READERS: dict[str, Reader[Any]] = {
    reader.name: reader for reader in (AtifReader(), _EventReader(), _ChangeReader())
}
