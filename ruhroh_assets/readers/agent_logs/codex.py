"""Parses Codex's rollouts, and the event stream of `codex exec --json`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.readers.agent_logs.parser import (
    NOTHING,
    UNIQUE_LENGTH,
    Command,
    LogParser,
    changed_lines,
    decoded,
    model_name,
    session_name,
)
from ruhroh_assets.technical.model_usage import extras_text, unknown_fields, unknown_text
from ruhroh_assets.technical.sessions import (
    AgentCall,
    CommitCall,
    Edit,
    Mention,
    Parent,
    Record,
    Steering,
    SteeringKind,
    Total,
    Usage,
    record_id,
)
from ruhroh_assets.technical.usage_shapes import UsageError, count_of, price_tier, value_at

_BEGIN_PATCH = "*** Begin Patch"
_PATCH_HEADER = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_MOVE = re.compile(r"^\*\*\* Move to: (.+)$", re.MULTILINE)
_FIELDS = (
    *("input_tokens", "cached_input_tokens", "cache_write_input_tokens"),
    *("output_tokens", "reasoning_output_tokens", "total_tokens"),
)
_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-[0-9a-f-]{17}")
_EXIT_CODE = re.compile(r'(?:exited with code|Exit code:|"exit_code":) ?(-?\d{1,9})')
_RUNNING = re.compile(r"Process running with session ID (\d+)")
_REPLAY_PAUSE = timedelta(seconds=1)  # a replay is written at once, and a real call takes longer
_RESTATE_USAGE = {"thread_goal_updated", "item_completed", "task_complete", "turn_complete"}
_TOOL_USES = {"function_call", "custom_tool_call", "local_shell_call"}

_Counts = dict[str, Any]  # as the log has them


class _FileChange(Struct):
    type: str = ""
    content: str = ""
    unified_diff: str = ""
    move_path: str | None = None


class _FilePatch(NamedTuple):
    path: str
    added: list[str]
    removed: list[str]


class _Info(Struct):
    total_token_usage: _Counts
    last_token_usage: _Counts


class _Payload(Struct):
    """The fields of any kind of payload that matter. A completed item has the same ones."""

    type: str = ""
    id: str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    history_base: Any = None
    source: Any = None
    git: Any = None
    cwd: str | None = None
    model: str | None = None
    model_provider: str | None = None
    thread_settings: Any = None
    turn_id: str | None = None
    reason: Any = None
    new_thread_id: str | None = None
    info: _Info | None = None
    usage: _Counts | None = None
    response_id: str | None = None
    compaction_response_id: str | None = None
    action: Any = None
    call_id: str | None = None
    input: Raw = NOTHING
    arguments: Raw = NOTHING
    output: Raw = NOTHING
    success: bool | None = None
    status: Any = None
    changes: dict[str, _FileChange] | None = None
    exit_code: int | None = None
    aggregated_output: Raw = NOTHING
    item: "_Payload | None" = None


class _Line(Struct):
    type: str = ""
    timestamp: datetime | None = None
    payload: _Payload | None = None
    thread_id: str | None = None
    usage: _Counts | None = None


@dataclass(slots=True)
class _Tool:
    """A use of a tool. Codex logs the usage of its call afterwards."""

    call: int  # the position that this call will have
    command: Command | None = None
    has_patches: bool = False  # they are held


_LINE = msgspec.json.Decoder(_Line).decode


def _applied_patches(changes: Mapping[str, _FileChange]) -> list[_FilePatch]:
    """Return each file's lines from the record of an applied patch."""
    patches = []
    for path, change in changes.items():
        diff, whole = change.unified_diff, change.content.split("\n")
        added, removed = changed_lines(diff[max(diff.find("@@"), 0) :].split("\n"))
        if change.content:
            added, removed = ([], whole) if change.type == "delete" else (whole, [])
        patches.append(_FilePatch(change.move_path or path, added, removed))
    return patches


def _requested_patches(text: str) -> list[_FilePatch]:
    """Return each file's lines from the text of an `apply_patch`, which may be in a command."""
    patch = text.partition(_BEGIN_PATCH)[2].partition("\n*** End Patch")[0]
    _, *parts = _PATCH_HEADER.split(patch)
    return [
        _FilePatch([path, *_MOVE.findall(body)][-1].strip(), *changed_lines(body.split("\n")))
        for path, body in zip(parts[::2], parts[1::2], strict=True)
    ]


def _usage(counts: _Counts, tier: str | None = None, searches: int = 0) -> Usage:
    """Return Codex's counts, whose input has the cache and whose output has the reasoning."""
    given, read, written, output, thought, _ = (count_of(counts.get(n), n) or 0 for n in _FIELDS)
    if read + written > given or thought > output:
        raise UsageError("has a part above its whole")
    unknown = unknown_fields(counts, _FIELDS) if counts.keys() - _FIELDS else ()
    return Usage(
        input_tokens=given,
        cached_input_tokens=read,
        cache_write_tokens=written or None,
        output_tokens=output,
        reasoning_tokens=thought,
        total_tokens=given + output,
        price_tier=tier,
        extras=extras_text({"web_searches": searches}),
        unknown_usage=unknown_text(unknown),
    )


def _vector(usage: Usage) -> tuple[int | None, ...]:
    return usage.input_tokens, usage.cached_input_tokens, usage.output_tokens


def _made_at(name: str | None) -> datetime | None:
    """Return the time in the id of a session or a turn, which a replay leaves as it was."""
    found = _UUID_7.fullmatch(name or "")
    moment = int(found[1] + found[2], 16) if found else 0
    return EPOCH + timedelta(milliseconds=moment) if 10**12 < moment < 10**13 else None


def _texts(value: Any) -> str:
    """Return a tool's arguments or output as text, from any of the shapes that they have had."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = decoded(msgspec.json.decode, value.encode())
        except msgspec.DecodeError:
            return str(value)
    if isinstance(value, dict):
        status = value_at(value, "metadata.exit_code")
        parts = (value.get(key) for key in ("cmd", "command", "input", "output", "text"))
        return "\n".join([f"Exit code: {status}", *map(_texts, parts)])
    if isinstance(value, list):
        return " ".join(map(_texts, value))
    return value if isinstance(value, str) else ""


def _text_in(*parts: Raw) -> str:
    return "".join(_texts(decoded(msgspec.json.decode, part)) for part in parts)


class CodexParser(LogParser):
    _calls: list[AgentCall] = []
    _made: list[tuple[int, Edit | CommitCall | Mention]] = []  # with the call's position
    _uncounted: dict[str | None, tuple[Usage, int]] = {}  # by response, with its line
    # The rest is of one thread.
    _thread: str | None = None
    _above: str | None = None  # the oldest thread that it replays
    _scripted: bool = False
    _inherits: bool = False
    _model: str | None = None
    _provider: str | None = None
    _tier: str | None = None
    _turn: str | None = None
    _written: datetime | None = None
    _total: Usage | None = None
    _searches: int = 0
    _last_tool: int = 0
    _prompts: dict[tuple[str | None, str], int] = {}  # by turn and kind of record
    _tools: dict[str | None, _Tool] = {}
    _running: dict[str, Command] = {}

    def _start(self, thread: str) -> None:
        self._thread = self._above = thread
        self._model = self._tier = self._turn = self._written = self._total = None
        self._searches = self._last_tool = 0
        self._prompts, self._tools, self._running = {}, {}, {}
        self.copied = False

    def take(self, line: bytes) -> None:
        plain_item = b'"type":"response_item"' in line[:100] and b"web_search" not in line[:200]
        if not self.key and plain_item and line.endswith(b"}\n") and b'okens":' not in line[-500:]:
            return
        record = decoded(_LINE, line)
        if (payload := record.payload) is None:
            self._take_stream(record, line)
            return
        self._keep_time(record, payload)
        if record.type == "session_meta" and payload.id:
            self._take_meta(session_name(payload.id), payload)
        elif record.type == "turn_context":
            self._model = model_name(payload.model) or self._model
            if payload.cwd:
                self.set_place(payload.cwd, self.texts.get("branch"))
        elif record.type == "event_msg":
            self._take_event(payload, line)
        elif record.type == "response_item":
            self._take_item(payload, line)
        elif record.type == "token_usage_record" and payload.usage:
            self._uncounted[payload.response_id] = _usage(payload.usage, self._tier), self.number
        elif record.type == "compacted":
            # The running total leaves a compaction out.
            if found := self._uncounted.pop(payload.compaction_response_id or "", None):
                self._add_call(record_id(payload.compaction_response_id), found[0])
        else:
            self.check_unknown(line)

    def _take_stream(self, record: _Line, line: bytes) -> None:
        if record.type == "thread.started" and record.thread_id:
            self.session = session_name(record.thread_id)
        elif record.type == "turn.completed" and record.usage:
            usage = _usage(record.usage)
            name = record_id("total", self.session, _vector(usage))
            total = Total(id=name, **self.origin(), agent="codex", by_model={"": usage})
            self.records.append(total)
        elif record.type == "turn.failed":
            self.add_gap("failed_turn", self.number, len(line))
        elif not record.type.startswith("item."):
            self.check_unknown(line)

    def _keep_time(self, record: _Line, payload: _Payload) -> None:
        """Note the line's time, and where a fork's replay of its parent ends."""
        before = self._written
        self.set_time(record.timestamp)
        self._written = self.at
        if payload.turn_id and (record.type == "turn_context" or payload.type == "task_started"):
            self._turn = payload.turn_id
        if not (self.copied and self._thread):
            return
        began, forked = _made_at(self._turn), _made_at(self._thread)
        if began and forked:
            self.copied = began < forked
        elif before and self.at:
            self.copied = self.at - before < _REPLAY_PAUSE
        if not self.copied:
            self.session = self._thread
        elif began:
            self.at = began

    def _take_meta(self, thread: str, meta: _Payload) -> None:
        if thread == self._thread:
            return
        if self._above and (self.copied or not self._total):  # the start of a parent's replay
            self._add_parent(self._above, thread, subagent=False)
            self.session, self.copied = self.session if self.copied else thread, True
            self._above = thread
            return
        self._start(thread)
        self.session, self._provider = thread, model_name(meta.model_provider)
        subagent = isinstance(meta.source, dict) and "custom" not in meta.source
        self._scripted = subagent or meta.source == "exec"
        spawner = value_at(meta.source, "subagent.thread_spawn.parent_thread_id")
        parent = meta.parent_thread_id or spawner or meta.forked_from_id
        self._inherits = bool(parent or meta.history_base)
        if isinstance(parent, str):
            self._add_parent(thread, session_name(parent), subagent)
        branch, remote = (value_at(meta.git, key) for key in ("branch", "repository_url"))
        self.hold("branch", branch := branch if isinstance(branch, str) else None)
        if meta.cwd:
            self.set_place(meta.cwd, branch, remote if isinstance(remote, str) else None)
        if meta.forked_from_id:
            self.session, self.copied = session_name(meta.forked_from_id), True

    def _add_parent(self, child: str, parent: str, subagent: bool) -> None:
        name = record_id("parent", child, parent, subagent)
        self.records.append(Parent(id=name, session=child, parent=parent, subagent=subagent))

    def _take_event(self, event: _Payload, line: bytes) -> None:
        item = event.item if event.type == "item_completed" and event.item else event
        tool_id = item.call_id or item.id
        if event.type == "token_count":
            if event.info:
                self._take_count(event.info, line)
            else:
                self.check_known(line)
        elif event.type == "thread_settings_applied":
            self._tier = price_tier(value_at(event.thread_settings, "service_tier"))
        elif event.type == "collab_agent_spawn_end" and event.new_thread_id:
            self.add_spawn(session_name(event.new_thread_id))
        elif item.type in ("user_message", "UserMessage"):
            position = self._prompts.get((self._turn, item.type), 0) + 1
            self._prompts[self._turn, item.type] = position
            self._add_steering("prompt", self._turn, position)
        elif event.type == "turn_aborted" and event.reason == "interrupted":
            turn = event.turn_id or self._turn
            self._add_steering("interrupt", turn, None if turn else sum(self._prompts.values()))
        elif item.type in ("patch_apply_end", "FileChange") and self.key:
            tool = self._tools.pop(tool_id, None) or _Tool(self._last_tool)
            requested = self._patches(tool_id, tool)
            if item.success or item.status == "completed":
                patches = _applied_patches(item.changes) if item.changes else requested
                self._add_edits(tool_id, tool.call, patches)
        elif item.type in ("exec_command_end", "CommandExecution"):
            if (use := self._tools.get(tool_id)) and use.command:
                output = _text_in(item.aggregated_output)
                self._add_command(use.call, use.command, output, bool(item.exit_code))
        elif event.type not in _RESTATE_USAGE and b"oken" in line:
            self.check_unknown(line)

    def _take_count(self, info: _Info, line: bytes) -> None:
        total, before = _usage(info.total_token_usage), self._total
        usage = _usage(info.last_token_usage, self._tier, self._searches)
        self._total = total
        # The same counts come again with each update of the rate limits, and after a compaction.
        if not usage.total_tokens or (before and _vector(before) == _vector(total)):
            return
        logged = usage.total_tokens + (before.total_tokens or 0 if before else 0)
        if (total.total_tokens or 0) > logged and (before or not self._inherits):
            self.add_gap("running_total", self.number, len(line))
        self._searches = 0
        for response, (stated, _) in list(self._uncounted.items()):
            if _vector(stated) == _vector(usage):
                del self._uncounted[response]
        self._add_call(f"{record_id(_vector(total))}.{record_id(self.session)[:8]}", usage)

    def _add_call(self, name: str, usage: Usage) -> None:
        call = AgentCall(
            id=name,
            **self.origin(),
            agent="codex",
            usage=usage,
            model=self._model,
            provider=self._provider,
            folder=self.folder,
            branch=self.branch,
        )
        self._calls.append(call)

    def _unique(self, name: str | None) -> str:
        """Return an id that is the same in a replay, and nowhere else."""
        return name if name and len(name) >= UNIQUE_LENGTH else f"{name} {self.session}"

    def _add_steering(self, kind: SteeringKind, turn: str | None, position: int | None) -> None:
        if self.key and not self._scripted:
            name = record_id(kind, self._unique(turn), position)
            self.records.append(Steering(id=name, **self.origin(), kind=kind))

    def _take_item(self, item: _Payload, line: bytes) -> None:
        if item.type == "web_search_call":
            self._searches += value_at(item.action, "type") in (None, "search")
        elif item.usage:
            self.check_unknown(line)
        elif not self.key:
            return
        elif item.type in _TOOL_USES:
            self._take_tool_use(item, line)
        elif item.type.endswith("_output") and (tool := self._tools.get(item.call_id)):
            output = _text_in(item.output)
            code = _EXIT_CODE.search(output)
            failed = bool(code and int(code[1]))
            if (patches := self._patches(item.call_id, tool)) and "Success. Updated" in output:
                self._add_edits(item.call_id, tool.call, patches)
            if tool.command:
                self._add_command(tool.call, tool.command, output, failed)
                self._running.update(dict.fromkeys(_RUNNING.findall(output), tool.command))

    def _take_tool_use(self, item: _Payload, line: bytes) -> None:
        self._last_tool = len(self._calls)
        if self._running and (polled := re.search(rb'session_id\\":\s*(\d+)', line)):
            if command := self._running.pop(polled[1].decode(), None):
                self._tools[item.call_id] = _Tool(self._last_tool, command)
        elif b"commit" in line or b"create" in line or _BEGIN_PATCH.encode() in line:
            text = _text_in(item.input, item.arguments) + _texts(item.action)
            patches = _requested_patches(text)
            # A patch's own text may mention a command.
            around = text.partition(_BEGIN_PATCH)[0] + text.partition("*** End Patch")[2]
            command = Command.of(around, self._unique(item.call_id), self.origin())
            self._tools[item.call_id] = _Tool(self._last_tool, command, bool(patches))
            if patches:
                self.hold(f"patches {item.call_id!r}", patches)

    def _patches(self, tool_id: str | None, tool: _Tool) -> list[_FilePatch]:
        """Return the patches that a use of a tool asked for, only once."""
        patches = self.release(f"patches {tool_id!r}")
        return patches if patches and tool.has_patches else []

    def _add_edits(self, tool_id: str | None, call: int, patches: list[_FilePatch]) -> None:
        for number, patch in enumerate(sorted(patches, key=lambda p: self.whole_path(p.path))):
            name = record_id("edit", self._unique(tool_id), number)
            self._made.append((call, self.edit(name, *patch)))

    def _add_command(self, call: int, command: Command, output: str, failed: bool) -> None:
        self._made += ((call, event) for event in self.ended(command, output, failed))

    def finish(self) -> list[Record]:
        super().finish()
        calls = self._calls
        # A command that runs long is reported several times, and the last report has its end.
        made = {event.id: (call, event) for call, event in self._made}
        self.records += calls
        self.records += (
            replace(event, call=calls[call].id) if call < len(calls) else event
            for call, event in made.values()
        )
        # The last one's `token_count` may be yet to come.
        for _, number in list(self._uncounted.values())[: -1 if calls else None]:
            self.add_gap("unknown_usage", number, 0)
        return self.records
