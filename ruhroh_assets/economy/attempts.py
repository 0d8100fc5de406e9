"""One model call: its request and reply, what the governor is told of it, and how it fails."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple, Protocol, TypedDict

from ruhroh_assets.core.contract import Json
from ruhroh_assets.economy.entries import Basis, Distillation, Status, Tier, Usage
from ruhroh_assets.technical.model_usage import (
    Extra,
    ResponseUsage,
    extra_counts,
    unknown_names,
    usage_columns,
)
from ruhroh_assets.technical.usage_shapes import Shape, Tokens


class Refused(Exception):
    """This call was not sent. Later ones may be."""

    def __init__(self, rule: str, problem: str, remedy: str) -> None:
        super().__init__(rule, problem, remedy)
        self.rule, self.problem, self.remedy = rule, problem, remedy

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"


class CallFailed(Exception):
    """A call was sent and recorded, and brought no reply. The SDK's error is its cause."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a provider is asked to send."""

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
    """A model's answer, with what it used and cost."""

    text: str
    call_id: str
    provider: str
    model: str
    tier: Tier
    usage: Usage | None
    cost_usd: Decimal | None


class Provider(Protocol):
    """Where requests are sent: a vendor's API, or a local server."""

    @property
    def name(self) -> str: ...

    @property
    def tier(self) -> Tier: ...

    def send(self, request: Request) -> Reply:
        """Make one governed attempt. It raises `Refused` or `CallFailed`."""
        ...


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """The most that a call can use, as the governor is told before it is sent."""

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
    unseen_input: bool = False  # a file or a stored conversation
    unbounded: tuple[str, ...] = ()  # each use of a field or part that only `bounds` can bound


class BesideTokens(TypedDict, total=False):
    """The fields of a `Call` that keep its tokens from passing as all of its usage."""

    region: str | None
    extras: Mapping[Extra, int] | None
    unknown_usage: tuple[str, ...] | None


class Response(NamedTuple):
    """A provider's reply, and the usage that the readers' rules find in it."""

    shape: Shape
    body: Json
    usage: ResponseUsage

    def beside_tokens(self) -> BesideTokens:
        columns = usage_columns(parts := self.usage.parts)
        unknown = unknown_names(columns.unknown_usage)
        if any(part.model for part in parts):  # the ledger has one model for a call
            unknown += ("iterations.model",)
        return {
            "region": self.usage.region,
            "extras": extra_counts(columns.extras) or None,
            "unknown_usage": unknown or None,
        }


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a call ended, as the governor is told afterwards."""

    status: Status = "ok"
    tokens: Tokens | None = None
    seen: Tokens | None = None  # the largest counts stated, where `tokens` can't be trusted
    http_status: int | None = None
    duration_ms: int | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    request_id: str | None = None
    price_tier: str | None = None
    charge: tuple[Decimal, Basis] | None = None  # where the provider returned one
    unpriced_extra: bool = False  # then tokens times rates is not all of the cost
    response: Response | None = field(default=None, repr=False)  # priced in place of `tokens`
    billed: bool | None = None  # whether a failure is charged, where its status doesn't say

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
            unexplained=max(tokens.unexplained, 0) or None,
        )
