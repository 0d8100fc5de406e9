"""What the governor takes from its host. Each has a default."""

import logging
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Protocol

from ruhroh_assets.economy.caps import dollars
from ruhroh_assets.economy.entries import Egress

LOG = logging.getLogger("ruhroh_assets.economy")
_TERMINAL = threading.Lock()


@dataclass(frozen=True)
class Notice:
    name: str  # that of its event in the ledger
    text: str
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ConsentCard:
    reason: str
    provider: str
    model: str
    estimate_usd: Decimal | None

    def __str__(self) -> str:
        cost = "unknown" if self.estimate_usd is None else f"at most {dollars(self.estimate_usd)}"
        return f"{self.reason}. The cost at {self.provider} {self.model} is {cost}. Send anyway?"


class Notifier(Protocol):
    def __call__(self, notice: Notice, /) -> None: ...


class Consent(Protocol):
    def __call__(self, card: ConsentCard, /) -> bool:
        """True sends this one call. Anything else refuses it, so that it can run locally."""
        ...


class EgressLog(Protocol):
    def __call__(self, egress: Egress, /) -> None:
        """Told of each cloud request before it leaves. If it raises, the request stays here."""
        ...


class Breaker(Protocol):
    def __call__(self, provider: str, /) -> bool:
        """True while the provider is not to be called."""
        ...


class Clock(Protocol):
    def __call__(self) -> datetime: ...


def system_clock() -> datetime:
    return datetime.now(UTC)


def log_notice(notice: Notice) -> None:
    LOG.warning("%s", notice.text)


def ask_on_terminal(card: ConsentCard) -> bool:
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return False
    with _TERMINAL:
        print(f"{card} [s]end, or run [L]ocally instead: ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("s", "send", "y", "yes")
