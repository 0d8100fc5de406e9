"""What passes between the cascade and a provider."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from ruhroh_assets.economy.entries import Distillation, Tier, Usage


@dataclass(frozen=True, kw_only=True)
class Request:
    model: str
    prefix: str  # the same from call to call, so that the provider's cache hits
    tail: str
    max_output_tokens: int
    task_type: str
    trigger: str
    cache_key: str
    brief_hash: str
    distillation: Distillation | None = None


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str
    call_id: str
    provider: str
    model: str
    tier: Tier
    usage: Usage | None
    cost_usd: Decimal | None


class Provider(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def tier(self) -> Tier: ...

    def send(self, request: Request) -> Reply:
        """One governed attempt. It raises `Refused` or `CallFailed`."""
        ...
