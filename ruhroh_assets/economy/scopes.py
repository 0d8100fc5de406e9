"""The session, run and turn that a call belongs to."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Scope:
    session_id: str
    run_id: str | None = None
    turn_id: str | None = None
    task_type: str | None = None  # for calls that don't state their own
    blocks: frozenset[str] = frozenset()  # those that it is in: "session", "run" and "turn"


class Scopes:
    def __init__(self, session_id: str) -> None:
        self._outermost = Scope(session_id)
        self._current: ContextVar[Scope] = ContextVar("scope")
        self._open: list[str] = []  # the blocks of every thread and task

    @property
    def current(self) -> Scope:
        return self._current.get(self._outermost)

    @contextmanager
    def within(self, block: str, **changes: Any) -> Iterator[Scope]:
        scope = replace(self.current, **changes, blocks=self.current.blocks | {block})
        token = self._current.set(scope)
        self._open.append(block)
        try:
            yield scope
        finally:
            self._open.remove(block)
            self._current.reset(token)

    def missed(self) -> set[str]:
        """Blocks that are open elsewhere and not here, as in a thread that one of them started."""
        return set(self._open) - self.current.blocks


@dataclass(slots=True)
class RunHandle:
    """Set `accepted` before the block ends. A run that is left unjudged is not accepted."""

    id: str
    accepted: bool | None = None
