"""Reading a team's synthetic agent logs and history, with a window for each day.

python benchmarks/agent_logs.py [DAYS]

A year is 5 GB of logs, 400,000 calls and 50,000 commits.
"""

import gc
import json
import random
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import PROGRAM, measure

START, HOME = datetime(2025, 1, 1, tzinfo=UTC), "/synthetic/shop"
SESSIONS, CALLS, EDITS, BY_HAND = 11, 100, 12, 29  # sessions and commits by hand are for a day
FILES, BLOCKS, LINES = 2000, 5, 12  # an edit replaces one block of a file
RUNS = 9 * EDITS + 2  # of a day: two sessions are abandoned
GIVEN, CACHED, OUTPUT = 900, 70_000, 400
FILLER = json.dumps("some synthetic output\n" * 470)
STUDY = {
    "version": 1,
    "agent_logs": [{"path": name, "format": name} for name in ("claude-code", "codex")],
    "changes": [{"path": "history.git", "format": "git"}],
    "windows": {"every": "day", "baseline": "previous"},
}
Patch = tuple[str, list[str], list[str]]  # a file, with the lines that it loses and gains


def hunk(patch: Patch) -> list[str]:
    return [f"-{line}" for line in patch[1]] + [f"+{line}" for line in patch[2]]


def claude_call(name: str, number: int, patch: Patch | None) -> Iterator[dict]:
    if number % 10 == 0:
        yield {"type": "user", "message": {"role": "user", "content": "A synthetic prompt."}}
    given = {"file_path": f"{HOME}/{patch[0] if patch else 'README'}"}
    use = {"type": "tool_use", "id": f"toolu_{name}{number}", "input": given}
    usage = {"input_tokens": GIVEN, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
    message = {"id": f"msg_{name}{number}", "role": "assistant", "model": "claude-sonnet-4-6"}
    message["content"] = [use | {"name": "Edit" if patch else "Read"}]
    message |= {"stop_reason": "tool_use", "usage": usage | {"cache_creation_input_tokens": 0}}
    yield {"type": "assistant", "message": message}
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": "FILLER"}
    details = {"structuredPatch": [{"lines": hunk(patch)}]} if patch else {}
    message = {"role": "user", "content": [result]}
    yield {"type": "user", "message": message, "toolUseResult": details}


def codex_call(name: str, number: int, patch: Patch | None) -> Iterator[dict]:
    def record(kind: str, /, **payload: object) -> dict:
        return {"type": kind, "payload": payload}

    def counts(calls: int) -> dict[str, int]:
        given = {"input_tokens": (GIVEN + CACHED) * calls, "cached_input_tokens": CACHED * calls}
        return given | {"output_tokens": OUTPUT * calls}

    if not number:
        yield record("session_meta", id=name, cwd=HOME, source="cli", model_provider="openai")
    if number % 10 == 0:
        yield record("turn_context", turn_id=f"{name}{number}", cwd=HOME, model="gpt-5")
        yield record("event_msg", type="user_message", message="A synthetic prompt.")
    call = {"call_id": f"call_{name}{number}"}
    yield record("response_item", type="function_call", **call, arguments="{}")
    if patch:
        changes = {patch[0]: {"type": "update", "unified_diff": "\n".join(["@@", *hunk(patch)])}}
        yield record("event_msg", type="patch_apply_end", **call, success=True, changes=changes)
    yield record("response_item", type="function_call_output", **call, output="FILLER")
    info = {"total_token_usage": counts(number + 1), "last_token_usage": counts(1)}
    yield record("event_msg", type="token_count", info=info)


class Team:
    """Writes a study day by day. Its last session can go on."""

    def __init__(self, study: Path) -> None:
        self.study, self.draw, self.script = study, random.Random(1), []
        self.files = {f"part{n % 40}/file{n}.py": [[]] * BLOCKS for n in range(FILES)}
        self.names = list(self.files)
        self.days = self.calls = self.commits = 0
        for source in STUDY["agent_logs"]:
            (study / source["path"]).mkdir(parents=True)
        (study / "study.yaml").write_text(json.dumps(STUDY))
        self.git("init", "--quiet", "--bare", "--initial-branch=main")

    def git(self, *arguments: str, given: str = "") -> None:
        command = ["git", f"--git-dir={self.study / 'history.git'}", *arguments]
        subprocess.run(command, input=given, text=True, check=True)

    def patch(self, lands: bool = True) -> Patch:
        name = self.names[int(FILES * self.draw.random() ** 2)]  # some files change far more often
        blocks, block, mark = self.files[name], self.draw.randrange(BLOCKS), self.draw.random()
        old, new = blocks[block], [f"    value_{n} = synthetic({mark})" for n in range(LINES)]
        if lands:
            blocks[block] = new
            self.at += timedelta(seconds=1)
            self.commit(name)
        return name, old, new

    def commit(self, name: str) -> None:
        self.script += ["commit refs/heads/main"]
        self.script += [f"committer Synthetic <s@example.com> {self.at.timestamp() + 9:.0f} +0000"]
        self.script += ["data <<END", f"Synthetic commit {self.commits}", "END"]
        if self.commits and len(self.script) == 5:
            self.script += ["from refs/heads/main^0"]
        lines = (line for block in self.files[name] for line in block)
        self.script += [f"M 644 inline {name}", "data <<END", *lines, "END"]
        self.commits += 1

    def push(self) -> None:
        self.git("fast-import", "--quiet", given="\n".join([*self.script, ""]))
        self.script = []

    def go_on(self, numbers: range, lands: bool = True) -> None:
        """Add these calls to the last session."""
        is_codex, lines = self.log.parent.name == "codex", []
        for number in numbers:
            patch = self.patch(lands) if number % (CALLS // EDITS) == 4 else None
            for record in (codex_call if is_codex else claude_call)(self.session, number, patch):
                self.at += timedelta(seconds=3)
                if not is_codex:
                    record |= {"sessionId": self.session, "cwd": HOME, "uuid": str(self.at)}
                record = {"timestamp": self.at.isoformat()} | record
                lines.append(json.dumps(record, separators=(",", ":")).replace('"FILLER"', FILLER))
        with self.log.open("a") as log:
            print(*lines, sep="\n", file=log)
        self.calls += len(numbers)

    def add_day(self) -> None:
        self.at = START + timedelta(days=self.days, hours=8)
        for _ in range(BY_HAND):
            self.patch()
        for number in range(SESSIONS):
            self.session = str(uuid.UUID(int=self.draw.getrandbits(128), version=4))
            name = "codex/rollout-" if number % 5 == 1 else "claude-code/"
            self.log = self.study / f"{name}{self.session}.jsonl"
            self.go_on(range(CALLS), lands=number % 5 != 3)
        self.days += 1


def read(study: Path) -> None:
    """Print what `run` learns before it runs a window, and the CPU time of the digests."""
    from ruhroh_assets.cli import GC_THRESHOLD
    from ruhroh_assets.sources.catalog import SOURCE_ASSETS
    from ruhroh_assets.sources.intake import Strays, intakes
    from ruhroh_assets.sources.runs import all_runs
    from ruhroh_assets.sources.study_sources import Sources
    from ruhroh_assets.study.settings import Study

    gc.set_threshold(GC_THRESHOLD)
    sources = Sources(Study.open(study))
    [logs] = intakes(sources)
    runs, strays, before = all_runs(sources), Strays.of(sources), time.process_time()
    digests = {
        name: [asset.load(sources, window).digest for asset in SOURCE_ASSETS.values()]
        for name, window in sources.windows.items()
    }
    tokens = sum(logs.reading.tables["spans"]["total_tokens"].to_pylist())
    assert not (logs.reading.faults or strays.notes)
    found = {"calls": logs.rows, "tokens": tokens, "runs": len(runs), "digests": digests}
    print(json.dumps(found | {"seconds": time.process_time() - before}))


def main(days: int) -> None:
    with TemporaryDirectory() as folder:
        team, earlier = Team(Path(folder)), {}

        def row(title: str, most_changed: int) -> None:
            cost = measure(sys.executable, __file__, "--read", folder)
            found = json.loads(cost.printed)
            assert found["calls"] == team.calls and len(found["digests"]) == team.days
            assert found["tokens"] == team.calls * (GIVEN + CACHED + OUTPUT)
            assert 0 <= found["runs"] - (team.days - 8) * RUNS <= RUNS  # the last 7 are undecided
            changed = sum(earlier.get(name) != new for name, new in found["digests"].items())
            assert changed <= most_changed, changed
            earlier.update(found["digests"])
            times = f"{cost.seconds - found['seconds']:.1f} | {found['seconds']:.1f}"
            print(f"| {title} | {times} | {cost.peak_mib:,} | {changed} |", flush=True)

        for _ in range(days):
            team.add_day()
        team.push()
        size = sum(log.stat().st_size for log in team.study.rglob("*.jsonl"))
        print(f"{size / 1e9:.1f} GB, {team.calls:,} calls, {team.commits:,} commits, {days} days\n")
        print("| Work | Reading, CPU s | Every digest, CPU s | Peak MiB | Windows to run |")
        print("|---|---|---|---|---|")
        row("First time", days)
        row("Nothing new", 0)
        team.go_on(range(CALLS, CALLS + 1))
        team.push()
        # Work settles after 7 days, which later windows compare with, and gets its rework after 21.
        row("One more call and commit", 10)
        team.add_day()
        team.push()
        row("One more day", 10)
        day = f"{START + timedelta(days=days - 10):%Y-%m-%d}"
        cost = measure(PROGRAM, "run", folder, "--window", day, "--json")
        production = json.loads(cost.printed)["windows"][day]["production"]
        assert production["calls"] == SESSIONS * CALLS
        assert production["changes"]["accepted"] == RUNS - 2
        print(f"\nThen `run` of one window: {cost.seconds:.1f} CPU s, {cost.peak_mib:,} MiB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        read(Path(sys.argv[2]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 365)
