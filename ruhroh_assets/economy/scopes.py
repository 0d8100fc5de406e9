"""The session, run and turn that a call belongs to."""

import uuid
from dataclasses import dataclass


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Scope:
    session_id: str
    run_id: str | None = None
    turn_id: str | None = None
    task_type: str | None = None  # for calls that don't state their own


@dataclass(slots=True)
class RunHandle:
    """Set `accepted` before the block ends. A run that is left unjudged is not accepted."""

    id: str
    accepted: bool | None = None
