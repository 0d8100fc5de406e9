"""What an agent knows and wants, and the routing table for each class of work."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

TaskType = Literal["plan", "act", "review", "utility"]
BudgetClass = Literal["must-be-right", "cheap-ok"]

_MAX_INTENT_CHARACTERS = 2_000


@dataclass(frozen=True)
class Rule:
    """Where a class of work runs: locally, unless one of the three conditions is met."""

    task_type: TaskType
    budget_class: BudgetClass
    after_failures: int | None = None  # of the local model
    below_confidence: float | None = None  # of the local planner
    high_stakes: bool = False  # at once, unless the local model is declared strong at this


# This is the whole routing policy.
TABLE: dict[str, Rule] = {
    "exploration": Rule("utility", "cheap-ok"),
    "search": Rule("utility", "cheap-ok"),
    "summary": Rule("utility", "cheap-ok"),
    "title": Rule("utility", "cheap-ok"),
    "utility": Rule("utility", "cheap-ok"),
    "scaffolding": Rule("act", "cheap-ok"),
    "bulk": Rule("act", "cheap-ok"),
    "feature": Rule("act", "must-be-right", after_failures=2),
    "review": Rule("review", "must-be-right", after_failures=2, high_stakes=True),
    "planning": Rule("plan", "must-be-right", after_failures=2, below_confidence=0.5),
}


@dataclass(frozen=True)
class Outcome:
    """A verifier's verdict."""

    check: str
    passed: bool
    output: str = ""
    exit_status: int | None = field(default=None, compare=False)  # if `check` is a command line


@dataclass(frozen=True, order=True)
class Diagnostic:
    """A problem that a compiler or a linter found at one line."""

    path: str  # from the workspace
    line: int
    message: str


@dataclass(frozen=True)
class Turn:
    """One message of the conversation.

    Only `user` is text that a person typed. Anything pasted in for them is `file` or `tool`.
    """

    role: Literal["system", "user", "assistant", "tool", "file"]
    text: str = field(repr=False)
    source: str | None = None  # the file or the tool


@dataclass(kw_only=True)
class Session:
    """The state that a brief is built from."""

    goal: str = ""  # chooses the code in the stable prefix; by default, the first task's intent
    turns: list[Turn] = field(default_factory=list)  # measured, and never sent
    steps: list[str] = field(default_factory=list)
    current_step: int | None = None  # counted from 1
    decisions: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    open_questions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Task:
    """One thing that the user wants done."""

    intent: str  # one paragraph: what the user wants now
    work: str = "feature"  # a class in the routing table
    delegated: Sequence[str | Path] = ()  # files and folders that the user lets go to the cloud
    local_context: str = field(default="", repr=False)  # for the local model alone
    confidence: float | None = None  # of the local planner, from 0 to 1
    max_output_tokens: int = 4096
    share_output: bool = False  # lets the text of failed checks and diagnostics go to the cloud

    def __post_init__(self) -> None:
        if not 0 < len(self.intent.strip()) <= _MAX_INTENT_CHARACTERS:
            raise ValueError(
                f"An intent is one paragraph, of 1 to {_MAX_INTENT_CHARACTERS:,} characters. "
                "Put a transcript in the session's `turns`, and long text in `local_context`."
            )
        if self.work not in TABLE:
            raise ValueError(f"`work` is one of {', '.join(TABLE)}.")
        if isinstance(self.delegated, str | Path):
            raise ValueError('`delegated` is a list of paths, such as ["src"].')
        if self.confidence is not None and not 0 <= self.confidence <= 1:
            raise ValueError("`confidence` is a number from 0 to 1.")
        if self.max_output_tokens < 1:
            raise ValueError("`max_output_tokens` is 1 or more.")
