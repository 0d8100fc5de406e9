"""The verdicts that still hold, and the part of a failure's output that explains it."""

import re
from collections.abc import Callable, Iterable, Sequence

from ruhroh_assets.economy.session import Outcome

MAX_OUTCOMES = 5
MAX_CHARACTERS = 2_000
_MAX_LINE = 300
_LAST_LINES = 3
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_TELLING = re.compile(
    r"(?i:error|fail|exception|assert|expected|received|panic|traceback)"
    r"|^(?:E|>) |^\s*File \"|\.\w+:\d+"
)
_PASSING = re.compile(r"\bPASSED\b|\.\.\. ok$|^\s*(?:ok|PASS|✓) ")
# What test runners and compilers put before a line of code: markers, and a line's number.
_GUTTER = re.compile(r"(?:E\s|[\s>|│❱:]|\d+(?=[\s|│:]))*")
WITHHELD = "[code that was not delegated]"


def recent_outcomes(
    outcomes: Sequence[Outcome], screen: Callable[[str], str]
) -> tuple[Outcome, ...]:
    """Each check's last verdict. Its earlier ones judged attempts that were dead ends."""
    latest: dict[str, Outcome] = {}
    for outcome in outcomes:
        latest.pop(outcome.check, None)
        latest[outcome.check] = outcome
    kept = sorted(latest.values(), key=lambda outcome: not outcome.passed)[-MAX_OUTCOMES:]
    return tuple(
        Outcome(o.check, o.passed, "" if o.passed else excerpt(o.output, screen)) for o in kept
    )


def without_code(output: str, private: Iterable[str], delegated: Iterable[str]) -> str:
    """A traceback quotes whatever it passes through. Each run of private lines becomes a mark."""
    if hidden := _code_lines(private):
        hidden -= _code_lines(delegated)
    shown: list[str] = []
    for line in filter(str.strip, output.splitlines()):
        if _bare(line) not in hidden:
            shown.append(line)
        elif shown[-1:] != [WITHHELD]:
            shown.append(WITHHELD)
    return "\n".join(shown)


def _code_lines(texts: Iterable[str]) -> set[str]:
    return {_bare(line) for text in texts for line in text.splitlines()} - {""}


def _bare(line: str) -> str:
    return _GUTTER.sub("", line, count=1).rstrip(" \t│")


def excerpt(output: str, screen: Callable[[str], str] = str) -> str:
    """Short output whole. Otherwise the end, then the lines that tell of a failure, in order."""
    output = screen(_ESCAPES.sub("", output))
    lines = [_clipped(line) for line in output.splitlines() if line.strip()]
    if sum(len(line) + 1 for line in lines) <= MAX_CHARACTERS:
        return "\n".join(lines)
    rows = range(len(lines))
    telling = [row for row in rows if _TELLING.search(lines[row])]
    telling = [row for row in telling if not _PASSING.search(lines[row])]
    beside = [near for row in telling for near in (row + 1, row - 1) if near in rows]
    kept: dict[str, int] = {}  # a line that repeats is kept once
    room = MAX_CHARACTERS
    for row in [*rows[-_LAST_LINES:], *(telling + beside or reversed(rows))]:
        if lines[row] not in kept:
            if (room := room - len(lines[row]) - len("\n…\n")) < 0:
                break
            kept[lines[row]] = row
    shown = set(kept.values())
    return "\n".join(
        lines[row] if row == 0 or row - 1 in shown else f"…\n{lines[row]}" for row in sorted(shown)
    )


def _clipped(line: str) -> str:
    """At a space: half of a key would no longer look like one to the scan for secrets."""
    if len(line) <= _MAX_LINE:
        return line.rstrip()
    return f"{line[:_MAX_LINE].rpartition(' ')[0]} …"
