"""What a detector found in one target's traces."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ruhroh_assets.analysis.findings.traces import Call
from ruhroh_assets.core.contract import Json


class Stake(NamedTuple):
    """A call that shows the pattern, and what it would have used without it."""

    call: Call
    tokens: int
    instead: Call | None = None  # None where it would not have been made


@dataclass
class Measured:
    observed: str = ""  # in plain words; empty if no trace could feed the detector
    missing: str | None = None  # why it can't be judged, though something was observed
    measurements: Json = field(default_factory=dict)  # as the dispatcher takes them
    fed: set[str] = field(default_factory=set)  # the traces that had what it needs
    complete: set[str] = field(default_factory=set)  # those that had it for all of their work
    stakes: dict[str, list[Stake]] = field(default_factory=lambda: defaultdict(list))  # by trace

    def saw(self, trace_id: str, *, complete: bool) -> None:
        self.fed.add(trace_id)
        if complete:
            self.complete.add(trace_id)

    @property
    def tokens_by_trace(self) -> dict[str, int]:
        return {name: sum(s.tokens for s in own) for name, own in self.stakes.items() if own}

    @property
    def tokens(self) -> int:
        return sum(self.tokens_by_trace.values())


def share(part: float, whole: float) -> str:
    """A percentage that is 0 or 100 only if it is exactly so."""
    text = f"{part / whole if whole else 0:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < part < whole else text
