"""The ledger against the egress log: two records of what left this machine."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from ruhroh_assets.core.time import format_instant
from ruhroh_assets.economy.entries import Call, Egress, Entry
from ruhroh_assets.economy.history import attempts_of

REMEDY = "Send every cloud call through the governor, and restore any line that was removed."


@dataclass(frozen=True, order=True)
class Mismatch:
    at: datetime
    finding: str


def _facts(line: Call | Egress) -> tuple[str, str, str | None]:
    return line.provider, line.model, line.brief_hash


def _mismatch(line: Call | Egress, problem: str) -> Mismatch:
    name = f"Call {line.call_id}" if line.call_id else "A call"
    where = f"{line.provider}/{line.model} at {format_instant(line.ts)}"
    return Mismatch(line.ts, f"{name} to {where} {problem}.")


def _compared(entries: Sequence[Entry], egress: Iterable[Egress]) -> Iterator[Mismatch]:
    calls = [call for call in attempts_of(entries) if call.tier == "cloud"]
    named = {call.call_id: call for call in calls if call.call_id}
    unsent = dict(named)
    loose: dict[object, deque[Egress]] = defaultdict(deque)
    for line in sorted(egress, key=lambda line: line.ts):
        if not line.call_id or line.call_id not in named:
            loose[_facts(line)].append(line)
        elif not (call := unsent.pop(line.call_id, None)):
            yield _mismatch(line, "is in the egress log more than once")
        elif _facts(call) != _facts(line):
            yield _mismatch(call, "has another provider, model or brief in the egress log")
    settled = {line.call_id for line in entries if isinstance(line, Call)}
    for call in (call for call in calls if not call.call_id or call.call_id in unsent):
        waiting = loose[_facts(call)]
        if waiting and not (waiting[0].call_id and call.call_id):
            waiting.popleft()
        elif call.call_id in settled:  # one that was only reserved may never have been sent
            yield _mismatch(call, "is in the ledger, and not in the egress log")
    for line in (line for waiting in loose.values() for line in waiting):
        yield _mismatch(line, "is in the egress log, and is no cloud call of the ledger")


def mismatches(entries: Sequence[Entry], egress: Iterable[Egress]) -> list[Mismatch]:
    """By call id or, where a side has none, by provider, model and brief hash."""
    return sorted(_compared(entries, egress))
