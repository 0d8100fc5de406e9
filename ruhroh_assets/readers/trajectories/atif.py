"""The steps of a Harbor trial's ATIF trajectory."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import AliasChoices, Field, ValidationError

from ruhroh_assets.analysis.findings.traces import DATED, Move, family
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.eval_logs import fingerprint, plain_name
from ruhroh_assets.readers.fields import Instant, Label, Part, Tokens
from ruhroh_assets.readers.harbor import HarborReader, HarborSettings
from ruhroh_assets.readers.harbor_trial import Trial
from ruhroh_assets.readers.trajectories.changes import Changes

_UNPARSED = "Previous response had parsing errors:"  # how Harbor's own agents refuse a reply


class _OtherCounts(Part):
    cache_creation_input_tokens: Tokens | None = None
    reasoning: Tokens | None = Field(
        None, validation_alias=AliasChoices("reasoning_tokens", "reasoning_output_tokens")
    )


class _Metrics(Part):
    prompt_tokens: Tokens | None = None
    completion_tokens: Tokens | None = None
    cached_tokens: Tokens | None = None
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


def _move(file: SourceFile, trial: Trial, step: _Step, position: int) -> Move:
    move = Move(
        file=file.ref,
        run_id=trial.id,
        trace_id=trial.id,
        span_id=str(position),
        position=position,
        thread="side" if (step.extra or {}).get("is_sidechain") else None,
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


def _moves(file: SourceFile, trial: Trial, steps: Sequence[_Step]) -> list[Move]:
    moves, changes = [], Changes()
    for position, step in enumerate(steps, 1):
        if step.source != "agent" or step.is_copied_context:
            continue
        moves.append(move := _move(file, trial, step, position))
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
    def units(self, files: Sequence[SourceFile], settings: HarborSettings) -> Iterator[Unit]:
        return (unit for unit in super().units(files, settings) if unit.others)

    def read(self, unit: Unit, settings: HarborSettings) -> Iterator[Item]:
        # Other formats go by the same name. The detectors then say what they lack.
        with contextlib.suppress(InputError, ValidationError):
            steps = _Trajectory.model_validate(unit.others[0].json()).steps
            yield from _moves(unit.main, Trial.model_validate(unit.main.json()), steps)
