"""The agent logs that `price` is given. They are large, so only their usage is read."""

import contextlib
import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from pydantic import ValidationError

from ruhroh_assets.core.contract import Json, problems
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import MIB
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.io.workers import spread
from ruhroh_assets.readers.agent_logs.reader import (
    AgentLogReader,
    AgentLogSettings,
    ClaudeCodeReader,
    CodexReader,
)
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.sources.listing import size_of
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.session_records import Records, settled
from ruhroh_assets.technical.sessions import SOURCE_ID, Record, call_spans

if TYPE_CHECKING:
    from ruhroh_assets.sources.intake import IntakeCounts

_READERS = ClaudeCodeReader(), CodexReader()
_WORTH_A_PROCESS = 400 * MIB  # of logs, whose usage takes as long to read as it does to start


class FoundUsage(NamedTuple):
    runs: pa.Table
    spans: pa.Table
    faults: list[Fault]  # they make it incomplete
    sources: "dict[str, IntakeCounts]"


def with_settings(source: Json, given: Sequence[str]) -> Json:
    """Return the source with each `key=value` set, or `key.name=value` within a mapping."""
    for setting in given:
        keys, _, value = setting.partition("=")
        key, _, name = keys.partition(".")
        earlier = source.get(key)
        source[key] = (
            (earlier if isinstance(earlier, dict) else {}) | {name: value} if name else value
        )
    return source


def settings_error(error: ValidationError) -> InputError:
    remedy = "Write KEY=VALUE, with a setting that this format has in study.yaml."
    wrong = (re.sub(r"^\w+\[\d+\]\.?", "", problem) for problem in problems(error))
    return InputError(*(Fault("--set", None, problem, remedy) for problem in wrong))


def _reader_of(file: SourceFile) -> AgentLogReader | None:
    return next((reader for reader in _READERS if reader.recognise(file) is not None), None)


def only_agent_logs(files: Sequence[SourceFile]) -> bool:
    """Return whether there are agent logs, and no file that could be another source."""

    others = (file for file in files if not any(reader.keeps(file) for reader in _READERS))
    return all(map(_reader_of, others)) and any(map(_reader_of, files))


def logged_usage(files: Sequence[SourceFile], given: Sequence[str]) -> FoundUsage:
    """Return each call of the agent logs among these files once. `given` holds each `--set`."""
    try:
        settings = AgentLogSettings.model_validate(
            with_settings({"path": ".", "format": ""}, given)
        )
    except ValidationError as error:
        raise settings_error(error) from None
    logs = [(reader, file) for file in files if (reader := _reader_of(file))]
    jobs = [functools.partial(reader.records, file, None) for reader, file in logs]
    records, size = Records(), sum(size_of(file) for _, file in logs)
    with contextlib.closing(spread(jobs, list[Record], size // _WORTH_A_PROCESS)) as results:
        for (_, file), result in zip(logs, results, strict=True):
            try:
                for record in result():
                    records.add(record)
            except InputError as error:
                raise InputError(replace(error.faults[0], file=str(file.path))) from None
    found = settled(records)
    calls = list(map(settings.complete, found.calls)) if any(settings.facts) else found.calls
    counts: IntakeCounts = {
        "format": ", ".join(sorted({reader.name for reader, _ in logs})),
        "files": len(logs),
        "record": "call",
        "read": len(calls),
        "counted": len(calls),
        "deduplicated": {},
        "left_out": {},
    }
    return FoundUsage(to_table(Run), call_spans(calls), list(found.faults), {SOURCE_ID: counts})
