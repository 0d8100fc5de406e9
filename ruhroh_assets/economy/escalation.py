"""Requests for the stronger model. A typed one is honoured, and any other is only logged."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta

from ruhroh_assets.economy.session import Turn

LOGGED_PER_HOUR = 5

_REQUEST = re.compile(
    r"\b(?:(?:use|try|ask|switch to|escalate to) (?:the |a |your )?"
    r"(?:better|best|stronger|strongest|bigger|smarter|cloud) model"
    r"|escalate (?:this |it )?to (?:the )?cloud)\b".replace(" ", r"\s+"),
    re.IGNORECASE,
)
# In doubt, a sentence is no request: a missed one costs a retry, and a false one costs money.
_DOUBT = re.compile(r"\b(?:not|no|never|dont|stop|avoid|without|why|if|unless)\b|n['\u2019]t\b")
_PASTED = re.compile(r'```.*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|^>[^\n]*', re.S | re.M)


def typed_request(text: str) -> bool:
    """What is quoted or fenced was pasted, not typed."""
    sentences = re.split(r"[.!?;\n]", _PASTED.sub(" ", text).lower())
    return any(_REQUEST.search(own) and not _DOUBT.search(own) for own in sentences)


class Requests:
    """Of one session. `log` takes an event's name and details, which never quote the text."""

    def __init__(
        self, log: Callable[[str, dict[str, str]], object], clock: Callable[[], datetime]
    ) -> None:
        self._log, self._clock = log, clock
        self._turns: dict[int, Turn] = {}  # by identity, since the same words may be typed again
        self._files: dict[str, str] = {}
        self._logged: list[datetime] = []

    def honoured(self, turns: Sequence[Turn], files: Mapping[str, str]) -> bool:
        """Whether the user's latest turn asks for it. A turn or a file is heard once."""
        new = [turn for turn in turns if id(turn) not in self._turns]
        changed = {path: text for path, text in files.items() if self._files.get(path) != text}
        self._turns = {id(turn): turn for turn in turns}
        self._files |= changed
        borne = [(t.role, t.source or "", t.text) for t in new if t.role not in ("user", "system")]
        for origin, source, text in borne + [("file", *file) for file in changed.items()]:
            if _REQUEST.search(text):
                self._ignore(origin, source)
        typed = [turn.text for turn in new if turn.role == "user"]
        if asked := bool(typed) and typed_request(typed[-1]):
            self._log("escalation_request", {"origin": "user", "honoured": "true"})
        return asked

    def _ignore(self, origin: str, source: str) -> None:
        """The limit keeps a planted phrase from filling the ledger."""
        now = self._clock()
        self._logged = [at for at in self._logged if now - at < timedelta(hours=1)]
        if len(self._logged) < LOGGED_PER_HOUR:
            self._logged.append(now)
            details = {"origin": origin, "source": source[:200], "honoured": "false"}
            if len(self._logged) == LOGGED_PER_HOUR:
                details["rateLimited"] = "true"
            self._log("escalation_request", details)
