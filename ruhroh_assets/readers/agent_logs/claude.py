"""Parses Claude Code's transcripts, and its headless JSON and stream output."""

import functools
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from ruhroh_assets.readers.agent_logs.parser import (
    NOTHING,
    UNIQUE_LENGTH,
    Command,
    Count,
    LogParser,
    changed_lines,
    decoded,
    model_name,
    session_name,
    usage_from,
)
from ruhroh_assets.technical.model_usage import extras_text, read_usage
from ruhroh_assets.technical.sessions import (
    AgentCall,
    Record,
    Steering,
    SteeringKind,
    Total,
    Usage,
    record_id,
)
from ruhroh_assets.technical.usage_shapes import price_tier, region_of

T = TypeVar("T")
_EDITORS = {"Edit", "MultiEdit", "Write", "NotebookEdit"}
_SHELLS = {"Bash", "PowerShell"}
# They may count tokens, as a compaction's notice does, but are no calls.
_NO_CALLS = {"system", "attachment", "progress", "summary", "file-history-snapshot"}
_CONTEXT = re.compile(r"(\s*<(ide_\w+|system-reminder)>.*?</\2>)*\s*", re.DOTALL)
_NOT_TYPED = ("<local-command-", "<bash-std", "<task-notification", "<teammate-message")
_COMMANDS = ("<command-name>", "<command-message>", "<bash-input>")
_ROLE, _REJECTED = b'"message":{"role":"', "The user doesn't want to proceed"
_HEAD, _TAIL = 1000, 2500  # bytes of a line
_tier, _region = functools.lru_cache(price_tier), functools.lru_cache(region_of)


class _Known(Struct, gc=False, frozen=True, forbid_unknown_fields=True):
    pass


class _Lifetimes(_Known, frozen=True):
    ephemeral_5m_input_tokens: Count = 0
    ephemeral_1h_input_tokens: Count = 0


class _NoSearches(_Known, frozen=True):
    web_search_requests: Literal[0] = 0
    web_fetch_requests: Count = 0


class _Counts(_Known, frozen=True):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count
    cache_creation_input_tokens: Count
    cache_creation: _Lifetimes | None = None

    @property
    def prompt(self) -> int:
        return self.input_tokens + self.cache_read_input_tokens + self.cache_creation_input_tokens


class _Step(_Counts, frozen=True):
    type: Literal["message"] | None = None


class _PlainUsage(_Counts, frozen=True):
    """The usage of nearly every call. `read_usage` gives the same, in twenty times as long."""

    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    server_tool_use: _NoSearches | None = None
    iterations: tuple[_Step, ...] | None = None


class _ModelTotal(Struct, rename="camel"):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    web_search_requests: Count = 0


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Raw = NOTHING
    content: Raw = NOTHING


class _Line(Struct, gc=False, rename="camel"):
    type: str = ""
    uuid: str | None = None
    timestamp: datetime | None = None
    session_id: str | None = None
    request_id: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    message: _Message | str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    forked_from: Any = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    prompt_source: str | None = None
    entrypoint: str | None = None
    origin: Any = None
    tool_use_result: Raw = NOTHING
    data: Raw = NOTHING
    attachment: Raw = NOTHING
    pr_number: int | None = None
    pr_repository: str | None = None
    usage: Raw = NOTHING
    model_usage: dict[str, _ModelTotal] | None = None
    # Headless output spells its keys differently.
    stream_session: str | None = field(default=None, name="session_id")
    stream_parent: str | None = field(default=None, name="parent_tool_use_id")
    stream_result: Raw = field(default=NOTHING, name="tool_use_result")


class _Progress(Struct, rename="camel"):
    type: str = ""
    agent_id: str | None = None
    message: _Line | str | None = None


class _Attachment(Struct, rename="camel"):
    type: str = ""
    command_mode: str | None = None


class _Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Raw = NOTHING
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Raw = NOTHING


class _Input(Struct):
    command: str = ""
    file_path: str = ""
    content: str = ""
    old_string: str = ""
    new_string: str = ""
    edits: list["_Input"] = []
    notebook_path: str = ""
    new_source: str = ""


class _Hunk(Struct):
    lines: list[str] = []


class _Result(Struct, rename="camel"):
    structured_patch: list[_Hunk] = []
    git_operation: Any = None
    agent_id: str | None = None
    total_tokens: int | None = None
    status: Any = None


@dataclass(slots=True)
class _Tool:
    """A use of a tool that awaits its result."""

    id: str
    call: str | None
    command: Command | None  # or else it is an edit, whose request is held


_PLAIN_USAGE = msgspec.json.Decoder(_PlainUsage)
_ANY_USAGE = msgspec.json.Decoder(dict[str, Any])
_LINE = msgspec.json.Decoder(_Line).decode
_CONTENT = msgspec.json.Decoder(str | list[_Block] | None).decode


def _plain_usage(content: Raw) -> Usage | None:
    try:
        usage = _PLAIN_USAGE.decode(content)
    except msgspec.DecodeError:
        return None
    prompt, written, split = usage.prompt, usage.cache_creation_input_tokens, usage.cache_creation
    total, steps = prompt + usage.output_tokens, usage.iterations or ()
    if (
        not total
        or (split and split.ephemeral_5m_input_tokens + split.ephemeral_1h_input_tokens > written)
        or len(steps) > 1
        or (steps and (not steps[0].type or steps[0].prompt + steps[0].output_tokens > total))
    ):
        return None
    return Usage(
        input_tokens=prompt,
        cached_input_tokens=usage.cache_read_input_tokens,
        cache_write_tokens=written,
        cache_write_1h_tokens=split.ephemeral_1h_input_tokens if split else None,
        output_tokens=usage.output_tokens,
        total_tokens=total,
        price_tier=_tier(usage.speed, usage.service_tier),
        region=_region(usage.inference_geo),
    )


def call_usage(content: Raw) -> Usage:
    """Return a message's usage. Raises `UsageError` or msgspec's errors if it is malformed."""
    if usage := _plain_usage(content):
        return usage
    return usage_from(read_usage("anthropic", decoded(_ANY_USAGE.decode, content)))


def _session_usage(models: dict[str, _ModelTotal], turn: Usage) -> dict[str, Usage]:
    """Return a session's usage by model. `turn` is that of its last turn, without subagents."""
    found: dict[str, Usage] = {}
    for name, total in models.items():
        # `[1m]` marks the long context window, and a call's own model doesn't have it.
        model = model_name(re.sub(r"\[\w+\]$", "", name)) or ""
        before = found.get(model, Usage())
        read = total.cache_read_input_tokens + (before.cached_input_tokens or 0)
        written = total.cache_creation_input_tokens + (before.cache_write_tokens or 0)
        output = total.output_tokens + (before.output_tokens or 0)
        prompt = total.input_tokens + total.cache_read_input_tokens + (before.input_tokens or 0)
        prompt += total.cache_creation_input_tokens
        hour = turn.cache_write_1h_tokens if written == turn.cache_write_tokens else None
        found[model] = Usage(
            input_tokens=prompt,
            cached_input_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=hour,
            output_tokens=output,
            total_tokens=prompt + output,
            price_tier=turn.price_tier,
            region=turn.region,
            extras=extras_text({"web_searches": total.web_search_requests}) or before.extras,
        )
    return found or ({"": replace(turn, usage_by_model=None)} if turn.total_tokens else {})


def _part(kind: type[T], content: Raw) -> T | None:
    """Return a part of a line that holds no call, or None if it has another shape."""
    try:
        return decoded(lambda text: msgspec.json.decode(text, type=kind), content)
    except msgspec.ValidationError:
        return None


def _blocks(content: Raw) -> list[_Block]:
    try:
        found: str | list[_Block] | None = decoded(_CONTENT, content)
    except msgspec.ValidationError:
        return []
    return [_Block("text", found)] if isinstance(found, str) else found or []


def _text(blocks: list[_Block]) -> str:
    return "\n".join(block.text for block in blocks if block.type == "text")


def _steering(line: _Line, text: str) -> SteeringKind | None:
    """Return what a person did, if a person wrote this text."""
    if text.startswith("[Request interrupted by user"):
        return "interrupt"
    author = line.origin.get("kind", "human") if isinstance(line.origin, dict) else "human"
    scripted = line.prompt_source in ("system", "sdk") or line.entrypoint == "sdk-cli"
    if line.is_meta or line.is_compact_summary or scripted or author != "human":
        return None
    context = _CONTEXT.match(text)
    if not (text := text[context.end() if context else 0 :]) or text.startswith(_NOT_TYPED):
        return None
    if text.startswith(_COMMANDS):
        return "command"
    return "plan_approval" if text.startswith("Implement the following plan") else "prompt"


def _provider(message_id: str, model: str | None) -> str | None:
    if message_id.startswith(("msg_bdrk_", "msg_vrtx_")):
        return "aws" if message_id.startswith("msg_bdrk_") else "google"
    return "anthropic" if model and model.startswith("claude-") else None


class ClaudeParser(LogParser):
    _calls: dict[str, AgentCall] = {}
    _tools: dict[str, _Tool] = {}

    def take(self, line: bytes) -> None:
        if not self.key and self._holds_no_usage(line):
            return
        record = decoded(_LINE, line)
        fork = record.forked_from
        session = fork.get("sessionId") if isinstance(fork, dict) else None
        if isinstance(session := session or record.session_id or record.stream_session, str):
            self.session = session_name(session)
        self.set_time(record.timestamp)
        if record.cwd and self.key:
            self.set_place(record.cwd, record.git_branch)
        subagent = record.stream_parent or (record.is_sidechain and (record.agent_id or "inline"))
        self._take(record, line, subagent or None)

    @staticmethod
    def _holds_no_usage(line: bytes) -> bool:
        """Return whether the line's two ends show a plain prompt or tool result: most of a log."""
        start = line.find(_ROLE, 0, _HEAD)
        if start <= 0 or not line.startswith(b'user"', start + len(_ROLE)):
            return False
        # Finding one byte is far quicker, and no key ends before a quote.
        keys = max(line.find(b'"', -_TAIL) - len("okens"), 0)
        return (
            line.endswith(b"}\n")
            and line.find(b'"assistant"', 0, start) < 0
            # A subagent's result has one of these, as has a call that follows a torn line.
            and line.find(b'okens"', keys) < 0
            and line.find(b'"outputFile"', keys) < 0
        )

    def _take(self, record: _Line, line: bytes, subagent: str | None) -> None:
        kind, message = record.type, record.message
        if kind == "assistant" and isinstance(message, _Message):
            call = self._add_call(record, message, subagent)
            if self.key and b'"tool_use"' in line:
                self._add_tool_uses(message, call)
        elif kind == "user" and isinstance(message, _Message):
            if message.usage != NOTHING or record.usage != NOTHING:
                self.check_known(line)
            self._add_user(record, message, line, subagent)
        elif kind == "progress" and (nested := _part(_Progress, record.data)):
            if nested.type == "agent_progress" and isinstance(nested.message, _Line):
                self.set_time(nested.message.timestamp)
                self._take(nested.message, line, nested.agent_id or "inline")
            else:
                self.check_known(line)
        elif kind in ("result", "cost-state"):
            self._add_total(record)
        elif kind == "pr-link" and record.pr_number and self.key:
            self.records.append(self.pull_request(record.pr_repository, str(record.pr_number)))
        elif kind in _NO_CALLS:
            self.check_known(line)
            note = _part(_Attachment, record.attachment) if kind == "attachment" else None
            if note == _Attachment("queued_command", "prompt") and not subagent:
                self._add_steering("queued_prompt", record.uuid)
        elif kind != "stream_event":  # the pieces of a message that follows whole
            self.check_unknown(line)

    def _unique(self, name: str | None) -> str:
        """Return an id that is the same in a copy of the log, and nowhere else."""
        if name and len(name) >= UNIQUE_LENGTH:
            return name
        return f"{name or self.number} {self.at or self.session}"

    def _subagent(self, name: str) -> str:
        return record_id(name, self.session if name == "inline" else None)

    def _add_call(self, record: _Line, message: _Message, subagent: str | None) -> str | None:
        """Add the call that a line is part of, and return its id."""
        if message.model == "<synthetic>":  # a notice of Claude Code's own
            return None
        if message.usage == NOTHING:
            self.add_gap("damaged", self.number, 0)
            return None
        usage, given = call_usage(message.usage), message.id or self._unique(record.uuid)
        # A side question replays messages under new request ids, and gateways send none.
        scope = None if len(given) >= UNIQUE_LENGTH else record.request_id or usage.input_tokens
        name, final = record_id(given, scope), message.stop_reason is not None
        if known := self._calls.get(name):
            # Each block of an answer has a line, with the counts as they were by then.
            grew = (usage.output_tokens or 0) >= (known.usage.output_tokens or 0)
            fullest = usage if grew and usage.total_tokens else known.usage
            self._calls[name] = replace(known, usage=fullest, final=final or known.final)
            return name
        model = model_name(message.model)
        self._calls[name] = AgentCall(
            id=name,
            session=self.session,
            at=self.at,
            agent="claude-code",
            usage=usage,
            model=model,
            provider=_provider(given, model),
            subagent=subagent and self._subagent(subagent),
            final=final,
            folder=self.folder,
            branch=self.branch,
        )
        return name

    def _add_total(self, record: _Line) -> None:
        turn = Usage() if record.usage == NOTHING else call_usage(record.usage)
        if by_model := _session_usage(record.model_usage or {}, turn):
            counts = sorted((model, usage.total_tokens) for model, usage in by_model.items())
            total = Total(
                id=record_id("total", self.session, record.uuid, counts),
                **self.origin(),
                agent="claude-code",
                by_model=by_model,
                turn_tokens=turn.total_tokens or 0,
                inherits=record.type != "result",
            )
            self.records.append(total)

    def _add_tool_uses(self, message: _Message, call: str | None) -> None:
        for block in _blocks(message.content):
            is_edit = block.name in _EDITORS
            if (is_edit or block.name in _SHELLS) and (given := _part(_Input, block.input)):
                name = self._unique(block.id)
                if is_edit:
                    self._tools[block.id] = _Tool(name, call, None)
                    self.hold(f"edit {block.id}", given)
                elif command := Command.of(given.command, name, self.origin()):
                    self._tools[block.id] = _Tool(name, call, command)

    def _add_user(
        self, record: _Line, message: _Message, line: bytes, subagent: str | None
    ) -> None:
        details = record.stream_result if record.stream_session else record.tool_use_result
        may_spawn = b'"totalTokens"' in line or b'"async_launched"' in line
        result = _part(_Result, details) if may_spawn else None
        spawned = result and (result.total_tokens or result.status == "async_launched")
        if result and spawned and not record.stream_session:
            self.add_spawn(self._subagent(result.agent_id or "inline"))
        if not self.key:
            return
        blocks = _blocks(message.content)
        by_person = not (subagent or record.stream_session)
        results = [block for block in blocks if block.type == "tool_result"]
        for block in results:
            tool = self._tools.pop(block.tool_use_id, None)
            request = self.release(f"edit {block.tool_use_id}")
            if block.is_error and by_person and _text(_blocks(block.content)).startswith(_REJECTED):
                self._add_steering("rejection", block.tool_use_id)
            elif tool:
                result = _part(_Result, details) if len(results) == 1 else None
                self._add_result(tool, tool.command or request, block, result or _Result())
        if by_person and not results and (kind := _steering(record, _text(blocks))):
            self._add_steering(kind, record.uuid)

    def _add_steering(self, kind: SteeringKind, name: str | None) -> None:
        event = Steering(id=record_id(kind, self._unique(name)), **self.origin(), kind=kind)
        self.records.append(event)

    def _add_result(
        self, tool: _Tool, request: Command | _Input, block: _Block, result: _Result
    ) -> None:
        if isinstance(request, Command):
            found = self.ended(request, _text(_blocks(block.content)), bool(block.is_error))
            match result.git_operation:
                case {"commit": {"sha": str(sha)}} if re.fullmatch("[0-9a-f]{7,64}", sha):
                    found.append(self.commit(sha, tool.id))
            self.records += (replace(event, call=tool.call) for event in found)
        elif not block.is_error and (path := request.file_path or request.notebook_path):
            # The patch has whole lines, where the request may start or end within one.
            new, old = changed_lines(line for h in result.structured_patch for line in h.lines)
            if not (new or old):
                steps = request.edits or [request]
                written = (step.content or step.new_string or step.new_source for step in steps)
                new = "\n".join(written).split("\n")
                old = "\n".join(step.old_string for step in steps).split("\n")
            edit = self.edit(record_id("edit", tool.id), path, new, old)
            self.records.append(replace(edit, call=tool.call))

    def finish(self) -> list[Record]:
        return [*super().finish(), *self._calls.values()]
