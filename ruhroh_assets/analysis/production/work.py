"""Which piece of work each call of a coding agent paid for, and what became of that work.

Nothing here holds a fingerprint or any text, so all of it may enter an artifact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from ruhroh_assets.core.faults import Fault

ChangeState = Literal["accepted", "reverted", "undecided"]
SpendKind = Literal["accepted", "reverted", "abandoned", "no_edits", "undecided", "other_projects"]
LinkMethod = Literal["lines", "commit_call", "sha", "pull_request"]  # the strongest first

SETTLING = timedelta(days=7)  # work is undecided until it is this much older than the evidence
REWORK_DAYS = 21


@dataclass(frozen=True)
class Rework:
    """How many of a change's lines were rewritten or deleted within the rework period."""

    lines: int  # those that are long enough to follow; never 0
    rewritten: int
    days: int  # the period


@dataclass(frozen=True)
class Change:
    """A merge, a squash or a direct commit on the default branch."""

    id: str  # the SHA of the commit that landed it, or `pull-request-N` where none is known
    state: ChangeState
    landed_at: datetime
    commits: int | None  # the size is unknown only in a study that has no clone
    files: int | None
    added: int | None  # lines
    removed: int | None
    pull_request: int | None = None
    review_rounds: int | None = None  # None unless its saved pull request lists the reviews
    rework: Rework | None = None  # None unless it is accepted and the period has passed
    revisited_at: datetime | None = None  # when it was last reverted or restored


@dataclass(frozen=True)
class Link:
    """A session worked on a commit."""

    commit_sha: str
    session_id: str
    change_id: str
    method: LinkMethod
    lines: int  # of the commit's, that the session wrote
    parent_id: str | None = None  # of a Codex subagent; its parent's link has these lines too


@dataclass(frozen=True)
class Piece:
    """A change, or else all of one session's work that has the same kind of spend."""

    id: str  # the change's, or the session's id with a suffix
    kind: SpendKind
    sessions: tuple[str, ...]
    calls: tuple[str, ...]  # `AgentCall.id`; none where every call did more for another change
    steering: tuple[str, ...]  # `Steering.id`
    started_at: datetime | None  # of its first and last call or event
    ended_at: datetime | None
    change: Change | None = None
    clone_ends_at: datetime | None = None  # where it is undecided only for want of later commits


@dataclass(frozen=True)
class Work:
    """All the work in a study's logs. Each call and steering event is in exactly one piece."""

    pieces: Sequence[Piece] = ()  # in the order of their starts
    links: Sequence[Link] = ()
    latest: datetime | None = None  # the latest time in the evidence
    faults: Sequence[Fault] = ()  # of the sources under `changes`; they belong to every window
    # The reason and time of each saved record that isn't used. An undated one is in every window.
    left_out: Sequence[tuple[str, datetime | None]] = ()

    @property
    def changes(self) -> list[Change]:
        """The changes that a session is linked to. People's own changes are not among them."""
        return [piece.change for piece in self.pieces if piece.change]
