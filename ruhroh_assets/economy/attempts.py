"""What the governor is told before a call is sent, and once it has ended."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from ruhroh_assets.economy.entries import Basis, Distillation, Tier, Usage
from ruhroh_assets.technical.usage_shapes import Tokens

Status = Literal["ok", "error", "timeout", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class Attempt:
    provider: str
    model: str
    max_input_tokens: int
    max_output_tokens: int | None  # for each choice; `None` leaves it to the context window
    tier: Tier = "cloud"
    task_type: str | None = None  # or else that of the turn
    trigger: str = ""
    brief_hash: str | None = None
    distillation: Distillation | None = None
    distilled: bool = False
    bytes_sent: int | None = None
    choices: int = 1
    price_tier: str | None = None
    hour_cache: bool = False
    unseen_input: bool = False  # an image, a file or a stored conversation
    unpriced_extra: str | None = None  # something charged beside tokens, such as a web search


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: Status = "ok"
    tokens: Tokens | None = None
    http_status: int | None = None
    duration_ms: int | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    request_id: str | None = None
    price_tier: str | None = None
    charge: tuple[Decimal, Basis] | None = None  # where the provider returned one
    unpriced_extra: bool = False  # then tokens times rates is not all of the cost

    @property
    def usage(self) -> Usage | None:
        if not (tokens := self.tokens) or not tokens.reported():
            return None
        cached = (tokens.cached_input_tokens or 0) + (tokens.cache_write_tokens or 0)
        return Usage(
            uncached_in=None if tokens.input_tokens is None else tokens.input_tokens - cached,
            cache_write=tokens.cache_write_tokens,
            cache_read=tokens.cached_input_tokens,
            out=tokens.output_tokens,
            cache_write_1h=tokens.cache_write_1h_tokens,
            reasoning=tokens.reasoning_tokens,
        )
