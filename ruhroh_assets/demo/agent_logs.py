"""The demo of agent logs: seeded, synthetic Claude Code sessions, their git history and a bill."""

import json
import random
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.demo import OPUS, SONNET, Model, bill_csv, write_demo
from ruhroh_assets.io.git import Git, GitFailed, GitMissing

DEFAULT_FOLDER = "demo-agent-logs"
STORY = """\
The demo's logs, history and bill are synthetic. As first written, they show that:
  - reverted work, abandoned work and talk add much to what an accepted change costs;
  - the dearer model was given the larger changes, so neither model is recommended."""

_HISTORY, _PROJECT, _OTHER_PROJECT = "synthetic-history.git", "/synthetic/shop", "/synthetic/blog"
_START, _DAYS = datetime(2026, 6, 1, 9, tzinfo=UTC), 61
# Each model's sessions go through these in turn, so that no month is worse by chance.
_FATES = (
    *("kept", "kept", "abandoned", "kept", "talk", "kept", "kept", "reverted", "kept"),
    *("elsewhere", "kept", "abandoned", "kept", "talk", "kept", "kept"),
)
_CALL = timedelta(seconds=40)


@dataclass(frozen=True)
class _Session:
    id: str
    start: datetime
    model: Model
    fate: str
    file: str
    code: Sequence[str]
    calls: Sequence[tuple[int, int, int]]  # input, the cached part of it, and output

    @property
    def folder(self) -> str:
        return _OTHER_PROJECT if self.fate == "elsewhere" else _PROJECT


def _sessions(draw: random.Random) -> Iterator[_Session]:
    days = (_START + timedelta(days=day) for day in range(_DAYS))
    starts = [day + timedelta(hours=h) for day in days if day.weekday() < 5 for h in (0, 3, 6)]
    fates = {model: cycle(_FATES) for model in (OPUS, SONNET)}
    for number, start in enumerate(starts):
        size = draw.lognormvariate(0, 0.6)
        model = OPUS if size * draw.uniform(0.7, 1.3) > 1.1 else SONNET
        code = [f"value_{number}_{n} = synthetic({n})" for n in range(8 + round(40 * size))]
        contexts = [150_000 + draw.randrange(40_000) for _ in range(3 + round(9 * size))]
        calls = [(given, given * 9 // 10, draw.randrange(2_000, 9_000)) for given in contexts]
        name = str(uuid.UUID(int=draw.getrandbits(128), version=4))
        yield _Session(name, start, model, next(fates[model]), f"part_{number}.py", code, calls)


def _user(content: object) -> Json:
    return {"type": "user", "message": {"role": "user", "content": content}}


def _records(session: _Session) -> Iterator[Json]:
    """Yield a session's prompts and calls. Its last call writes its file."""
    for number, (given, cached, output) in enumerate(session.calls):
        name = f"{session.id[:8]}_{number}"
        if number and number % 8 == 0:
            yield _user([{"type": "text", "text": "[Request interrupted by user]"}])
        if number % 4 == 0:
            yield _user("A synthetic prompt.")
        writes = session.fate != "talk" and number == len(session.calls) - 1
        path, text = f"{session.folder}/{session.file}", "\n".join(session.code) + "\n"
        file = {"file_path": path, "content": text}
        tool = {"type": "tool_use", "id": f"toolu_{name}", "name": "Write", "input": file}
        message = {
            "id": f"msg_{name}",
            "role": "assistant",
            "model": session.model.name,
            "content": [tool if writes else {"type": "text", "text": "A synthetic answer."}],
            "stop_reason": "tool_use" if writes else "end_turn",
            "usage": {
                "input_tokens": given - cached,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": output,
            },
        }
        yield {"type": "assistant", "requestId": f"req_{name}", "message": message}
        if writes:
            result = {"type": "tool_result", "tool_use_id": tool["id"], "content": "Written."}
            created = {"type": "create", "filePath": path, "content": text}
            yield _user([result]) | {"toolUseResult": created}


def _log(session: _Session) -> bytes:
    common = {"sessionId": session.id, "cwd": session.folder, "version": "2.1.0"}
    lines = (
        common
        | {"uuid": f"{session.id}-{n}", "timestamp": format_instant(session.start + n * _CALL)}
        | record
        for n, record in enumerate(_records(session))
    )
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


def _commits(sessions: Sequence[_Session]) -> Iterator[tuple[datetime, str, Sequence[str]]]:
    """Yield each commit's time and file, and the lines that the file then has."""
    yield _START - timedelta(days=1), "README", ["A synthetic project."]
    for number, session in enumerate(sessions):
        landed = session.start + timedelta(hours=2)
        if session.fate in ("kept", "reverted"):
            yield landed, session.file, session.code
        if session.fate == "reverted":
            yield landed + timedelta(days=1, minutes=5), session.file, []
        elif session.fate == "kept" and number % 3 == 0:  # a person rewrites a part
            third = len(session.code) // 3
            mended = [f"mended_{line}" for line in session.code[:third]]
            yield landed + timedelta(days=4), session.file, [*mended, *session.code[third:]]


def _import_script(sessions: Sequence[_Session]) -> Iterator[str]:
    """Yield the history as lines for `git fast-import`."""
    for at, file, lines in sorted(_commits(sessions)):
        yield "commit refs/heads/main"
        yield f"committer Synthetic <synthetic@example.com> {at.timestamp():.0f} +0000"
        yield from ("data <<END", "A synthetic commit", "END")
        yield from (f"M 644 inline {file}", "data <<END", *lines, "END") if lines else [f"D {file}"]


def _write_history(folder: Path, sessions: Sequence[_Session]) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # so that it appears whole
        (made := Path(scratch, _HISTORY).resolve()).mkdir()
        git = Git(made)
        try:
            git.text("init", "--quiet", "--bare", "--template=")
            git.text("symbolic-ref", "HEAD", "refs/heads/main")
            list(git.lines("fast-import", "--quiet", given=_import_script(sessions)))
        except (GitMissing, GitFailed):
            problem, remedy = "could not be written by git", "Install git, and put it on PATH."
            raise InputError(Fault(str(folder / _HISTORY), None, problem, remedy)) from None
        made.rename(folder / _HISTORY)


def _bill(sessions: Sequence[_Session]) -> bytes:
    return bill_csv(
        (f"{session.start:%Y-%m-%d}", "claude-code", session.model, call)
        for session in sessions
        for call in session.calls
    )


def ensure_demo(folder: Path) -> Path:
    """Write the demo's missing files, keep any edits to the others, and return the folder."""
    sessions = list(_sessions(random.Random(2026)))
    files = {f"synthetic-logs/{session.id}.jsonl": _log(session) for session in sessions}
    write_demo(folder, "agent_logs.yaml", files | {"synthetic-bill.csv": _bill(sessions)})
    if not (folder / _HISTORY).exists():
        _write_history(folder, sessions)
    return folder
