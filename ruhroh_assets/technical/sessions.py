"""What coding agents' logs show, without their text: calls, steering, edits and commits.

Code, paths and branches appear only as keyed fingerprints, which never enter an artifact.
`collect` stores these records, so their names and fields are a versioned format.
"""

import hashlib
import operator
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa
from msgspec import Struct

from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import schema_of
from ruhroh_assets.technical.model_usage import NO_FINAL_OUTPUT, unknown_names, unknown_text
from ruhroh_assets.technical.runs import Span

Agent = Literal["claude-code", "codex"]
SteeringKind = Literal[
    "prompt", "interrupt", "rejection", "queued_prompt", "command", "plan_approval"
]
GapKind = Literal["damaged", "unknown_usage", "running_total", "failed_turn"]
Fingerprint = int  # 63 bits, so that it fits an Arrow int64
_SHORTEST_LINE = 10  # characters, without the space around them; shorter lines are too common
SOURCE_ID = "agent-logs"  # in references, whichever folder or collection a session came from


def _fingerprint(key: bytes, kind: bytes, text: str) -> Fingerprint:
    content = text.encode(errors="replace")
    digest = hashlib.blake2b(content, digest_size=8, key=key, person=kind).digest()
    return int.from_bytes(digest) >> 1


def fingerprint_line(key: bytes, text: str) -> Fingerprint | None:
    """Return the fingerprint of a line without the space around it, or None if it is short."""
    line = text.strip()
    return _fingerprint(key, b"line", line) if len(line) >= _SHORTEST_LINE else None


def path_parts(path: str) -> list[str]:
    """Return the names in a POSIX or Windows path."""
    return [part for part in posixpath.normpath(path.replace("\\", "/")).split("/") if part]


def fingerprint_path(key: bytes, path: str) -> Fingerprint:
    """Return the fingerprint of a path, such as `src/shop.py`. A leading slash doesn't count."""
    return _fingerprint(key, b"path", "/".join(path_parts(path)))


def fingerprint_suffixes(key: bytes, path: str) -> tuple[Fingerprint, ...]:
    """Return `fingerprint_path` of the path's last name, of its last two, and so on."""
    parts = path_parts(path)
    return tuple(_fingerprint(key, b"path", "/".join(parts[-n - 1 :])) for n in range(len(parts)))


def fingerprint_branch(key: bytes, name: str) -> Fingerprint:
    return _fingerprint(key, b"branch", name)


def fingerprint_text(key: bytes, text: str) -> Fingerprint:
    """Return the fingerprint of other text that is only compared, such as a commit's subject."""
    return _fingerprint(key, b"text", text)


def fingerprint_repository(key: bytes, address: str) -> Fingerprint:
    """Return the fingerprint of `owner/name`, given that or any URL of the repository."""
    names = re.split("[/:]", address.lower().rstrip("/").removesuffix(".git"))
    return _fingerprint(key, b"repository", "/".join(names[-2:]))


class Usage(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a call used. The fields are those of `Span`."""

    input_tokens: int | None = None  # includes cache reads and writes
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    price_tier: str | None = None
    region: str | None = None
    extras: str | None = None
    unknown_usage: str | None = None
    usage_by_model: str | None = None


class Event(Struct, frozen=True, gc=False, omit_defaults=True, kw_only=True, tag=True):
    """Something that happened in a session."""

    id: str  # the same in every copy of the log, and under every key
    session: str  # of a subagent, the session that started it
    at: datetime | None = None  # None where headless output states no time
    copied: bool = False  # known only from a fork's replay, which has just its turn's time


class AgentCall(Event, frozen=True, kw_only=True):
    """One paid call of a model."""

    agent: Agent
    usage: Usage
    model: str | None = None
    provider: str | None = None
    subagent: str | None = None  # the id of the subagent that made it; Codex's is a session id
    final: bool = True  # without its final output count, its tokens and cost are lower bounds
    summed: bool = False  # an unknown number of calls, known only from a total that the log states
    folder: Fingerprint | None = None  # the `Folder.id` that the agent worked in
    branch: Fingerprint | None = None


class Steering(Event, frozen=True, kw_only=True):
    """A person stepped in.

    A `queued_prompt` was typed while the agent worked, and a `command` is a slash or shell command.
    """

    kind: SteeringKind


class Edit(Event, frozen=True, kw_only=True):
    """A successful edit of one file."""

    call: str | None = None  # the `AgentCall.id` that asked for it
    path: tuple[Fingerprint, ...]  # `fingerprint_suffixes` of the file's whole path
    folder: Fingerprint | None = None  # the `Folder.id` that the agent worked in
    depth: int | None = None  # `path[depth - 1]` starts at that folder; None for a file outside it
    lines: tuple[Fingerprint, ...] = ()  # of those that it added
    removed: tuple[Fingerprint, ...] = ()


class CommitCall(Event, frozen=True, kw_only=True):
    """A shell command with `git commit` in it, which ran from `at` to `ended_at`."""

    call: str | None = None
    ended_at: datetime | None = None
    failed: bool = False  # a later part of the command may be what failed
    folder: Fingerprint | None = None


class Mention(Event, frozen=True, kw_only=True):
    """A commit or a pull request that the session made, as its log shows it."""

    kind: Literal["commit", "pull_request"]
    value: str  # the start of a SHA, or a number
    call: str | None = None
    repository: Fingerprint | None = None  # of a pull request


class Folder(Struct, frozen=True, gc=False, omit_defaults=True, kw_only=True, tag=True):
    """A folder that an agent worked in."""

    id: Fingerprint  # `fingerprint_path` of its whole path
    names: tuple[Fingerprint, ...]  # `fingerprint_path` of each name in its path, from the root
    parents: tuple[Fingerprint, ...]  # the id of each folder above it, from the root
    repository: Fingerprint | None = None  # of its remote, which only Codex logs


class Total(Event, frozen=True, kw_only=True):
    """What the agent itself says that a session had used so far."""

    agent: Agent
    by_model: dict[str, Usage]  # under "" where it names no model
    turn_tokens: int = 0  # used since the total before, which tells a running total from a new one
    inherits: bool = False  # it may include another session's usage, so it is only compared


class Gap(Event, frozen=True, kw_only=True):
    """A place in a log where usage may be missing."""

    kind: GapKind
    line: int


class Spawn(Event, frozen=True, kw_only=True):
    """The start of a subagent, whose calls should be in some log."""

    subagent: str


class Parent(Event, frozen=True, kw_only=True):
    """The Codex session that this one was forked from, or that it is a subagent of."""

    parent: str
    subagent: bool = False


Record = AgentCall | Steering | Edit | CommitCall | Mention | Total | Gap | Spawn | Parent | Folder


def record_id(*parts: object) -> str:
    """Return an id that is the same for equal parts. They must not be private text."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class AgentLogs:
    """Each record of some logs once, in the order of time and id."""

    calls: Sequence[AgentCall] = ()
    steering: Sequence[Steering] = ()
    edits: Sequence[Edit] = ()
    commits: Sequence[CommitCall] = ()
    mentions: Sequence[Mention] = ()
    folders: Sequence[Folder] = ()
    # Those of `coverage` make totals lower bounds. One with `at` belongs to that time's windows.
    faults: Sequence[Fault] = ()
    uncollected: frozenset[str] = frozenset()  # the sessions that `collect` would add to


def session_ref(session: str) -> str:
    """Return a session's name in artifacts and faults. Its file's path may name a person."""
    return f"sources/{SOURCE_ID}/{session}"


def _unknown_usage(call: AgentCall) -> str | None:
    stated = call.usage.unknown_usage
    return stated if call.final else unknown_text([*unknown_names(stated), NO_FINAL_OUTPUT])


def call_spans(calls: Sequence[AgentCall]) -> pa.Table:
    """Return the calls as `Span` rows of no run, in the same order. A trace is a session."""
    # In parts, whose calls stay in the processor's cache from one column to the next.
    parts = [_stated(calls[at : at + 2048]) for at in range(0, len(calls) or 1, 2048)]
    stated, schema = pa.concat_tables(parts).combine_chunks(), schema_of(Span)
    nulls = {kind: pa.nulls(len(calls), kind) for kind in set(schema.types)}  # columns share them
    used = {name for name in stated.column_names if stated[name].null_count < len(calls)}
    return pa.table(
        [stated[f.name] if f.name in used else nulls[f.type] for f in schema], schema=schema
    )


def _stated(calls: Sequence[AgentCall]) -> pa.Table:
    usages, sessions = [call.usage for call in calls], [call.session for call in calls]
    refs = {session: session_ref(session) for session in set(sessions)}
    columns = {name: [*map(operator.attrgetter(name), usages)] for name in Usage.__struct_fields__}
    columns |= {
        "unknown_usage": list(map(_unknown_usage, calls)),
        "file": [refs[session] for session in sessions],
        "trace_id": sessions,
        "span_id": [call.id for call in calls],
        "provider": [call.provider for call in calls],
        "model": [call.model for call in calls],
        "started_at": [call.at for call in calls],
        "summed": [call.summed for call in calls],
        "kind": ["inference"] * len(calls),
        "status": ["ok"] * len(calls),
    }
    return pa.table(columns, pa.schema(map(schema_of(Span).field, columns)))
