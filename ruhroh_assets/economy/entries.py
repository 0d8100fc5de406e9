"""The lines of the ledger and the egress log, and how they are read back.

A call is two lines: a `reservation` before it is sent, and a `call` once it has ended. A line
without a `kind` is a call, so a ledger with only the specification's fields is readable.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    PlainSerializer,
    Tag,
    TypeAdapter,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from ruhroh_assets.core.contract import Text, problems
from ruhroh_assets.core.faults import NEWER, UPGRADE, Fault
from ruhroh_assets.core.limits import DAMAGED_LINES, LEDGER_LINE_BYTES, size_text
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import EPOCH, format_instant
from ruhroh_assets.technical.model_usage import Extra
from ruhroh_assets.technical.usage_shapes import MAX_TOKENS, Tokens

VERSION = "ruhroh_assets_call_ledger_v1"
LEDGER, EGRESS, BRIEFS, PROFILES = "cloud-ledger.jsonl", "egress.jsonl", "briefs", "profiles"

Tier = Literal["local", "cloud"]
Status = Literal["ok", "error", "timeout", "cancelled"]
Basis = Literal["metered", "estimated"]  # at rates declared as contracted, or at list prices
Usd = Annotated[Decimal, Field(ge=0, max_digits=60), PlainSerializer(money_text, when_used="json")]
Instant = Annotated[AwareDatetime, PlainSerializer(format_instant, when_used="json")]
TokenCount = Annotated[int, Field(ge=0, le=MAX_TOKENS)]

# pydantic reads a JSON number as a float, and so would round it.
_BARE_AMOUNT = re.compile(rb'(Usd"\s*:\s*)(\d[\d.eE+-]*)')
_LATER_VERSION = re.compile(rb'"version"\s*:\s*"ruhroh_assets_(call_ledger|egress)_v(?!1")\d+"')
_LAST = datetime(9000, 1, 1, tzinfo=UTC)
_TORN = "Totals are lower bounds. If the file was being written, read it again."
_CORRECT = "Correct the line: docs/economy/governor.md lists its fields."


class Record(BaseModel):
    """A stored JSON object. Unknown keys are dropped, so a host's prompts have no way in."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
    )


class Usage(Record):
    """A call's tokens. The first four don't overlap, and `None` is not reported."""

    uncached_in: TokenCount | None = None
    cache_write: TokenCount | None = None
    cache_read: TokenCount | None = None
    out: TokenCount | None = None
    cache_write_1h: TokenCount | None = Field(None, alias="cacheWrite1h")  # within `cache_write`
    reasoning: TokenCount | None = None  # within `out`
    unexplained: TokenCount | None = None  # in the provider's total, and in none of the parts


class Distillation(Record):
    """What the brief saved, and a hash for each section of its stable prefix, in order."""

    raw_tokens: TokenCount
    brief_tokens: TokenCount
    prefix_tokens: TokenCount
    prefix: dict[str, str]


class _Line(Record):
    version: Literal["ruhroh_assets_call_ledger_v1"] = "ruhroh_assets_call_ledger_v1"
    ts: Instant
    session_id: Text | None = None
    run_id: Text | None = None
    turn_id: Text | None = None


class _Attempt(_Line):
    call_id: Text | None = None
    provider: Text
    model: Text
    tier: Tier
    task_type: Text
    brief_hash: Text | None = None  # of the request itself, where it was not distilled
    trigger: str = ""
    distilled: bool | None = None
    distillation: Distillation | None = None
    batch: bool = False
    estimate_usd: Usd | None = None  # the most that it can cost
    token_estimate_usd: Usd | None = None  # that of its tokens alone, if it may cost more
    # The other turns whose caps it counts against, each as a session's id and a turn's.
    outer_turns: tuple[tuple[Text, Text], ...] | None = None


class Reservation(_Attempt):
    """A call about to be sent. Until a `Call` follows it, its estimate stays charged."""

    kind: Literal["reservation"] = "reservation"
    call_id: Text


class Call(_Attempt):
    """One attempt. `ts` is when it was reserved, so its day is the one that admitted it."""

    kind: Literal["call"] = "call"
    status: Status = "ok"
    http_status: int | None = None
    duration_ms: TokenCount | None = None
    usage: Usage | None = None
    cost_usd: Usd | None = None  # unknown is not free: the caps then charge the estimate
    cost_basis: Basis | None = None
    served_model: Text | None = None
    fingerprint: Text | None = None
    request_id: Text | None = None  # the provider's, which a bill may name
    price_tier: Text | None = None  # such as `batch` or `priority`
    charged_usd: Usd | None = None  # what the caps charge, if more than its cost or estimate
    region: Text | None = None
    extras: dict[Extra, TokenCount] | None = None
    unknown_usage: tuple[Text, ...] | None = None  # names of what `usage` and `extras` leave out

    @property
    def counted_usd(self) -> Decimal | None:
        """Return what the caps charge for it."""
        amounts = self.charged_usd, self.cost_usd, self.estimate_usd
        return next((amount for amount in amounts if amount is not None), None)


class Judgement(_Line):
    """What the verifier made of a call's output."""

    kind: Literal["judgement"] = "judgement"
    call_id: Text
    verified: bool


class Run(_Line):
    """One task. It is written as it starts and as it ends, so a killed run still counts."""

    kind: Literal["run"] = "run"
    run_id: Text
    target: Text
    task: Text
    scenario: Text | None = None
    status: Literal["started", "ended", "error", "refused"]
    accepted: bool | None = None  # `None` is not judged


class Event(_Line):
    """A threshold that was notified, a consent, a refusal or a request to escalate."""

    kind: Literal["event"] = "event"
    name: Text
    details: dict[str, str] = {}


class Egress(Record):
    """A line of the egress log: one cloud request that left this machine."""

    version: Literal["ruhroh_assets_egress_v1"] = "ruhroh_assets_egress_v1"
    ts: Instant
    call_id: Text | None = None
    provider: Text
    model: Text
    brief_hash: Text | None = None
    bytes_sent: TokenCount | None = None


Entry = Reservation | Call | Judgement | Run | Event
T = TypeVar("T", bound=Entry | Egress)


def _kind(line: Any) -> Any:
    return line.get("kind", "call") if isinstance(line, dict) else None


@cache
def _any_entry() -> TypeAdapter[Entry]:
    return TypeAdapter(
        Annotated[
            Annotated[Reservation, Tag("reservation")]
            | Annotated[Call, Tag("call")]
            | Annotated[Judgement, Tag("judgement")]
            | Annotated[Run, Tag("run")]
            | Annotated[Event, Tag("event")],
            Discriminator(_kind),
        ]
    )


def parse_entry(line: bytes | str) -> Entry:
    """Parse one line of the ledger, or raise pydantic's `ValidationError`."""
    text = line.encode() if isinstance(line, str) else line
    return _any_entry().validate_json(_BARE_AMOUNT.sub(rb'\1"\2"', text))


def is_newer(error: ValidationError, line: bytes) -> bool:
    """Return whether a later release wrote the line. Its kinds and fields may all be new."""
    return error.errors()[0]["type"] != "json_invalid" and bool(_LATER_VERSION.search(line))


def line_of(record: Record) -> bytes:
    return record.model_dump_json(by_alias=True, exclude_none=True).encode() + b"\n"


@dataclass
class Lines(Generic[T]):
    """A file's lines: those that were read, those that are wrong and those that were cut short."""

    entries: list[T] = field(default_factory=list)
    bad: list[Fault] = field(default_factory=list)
    torn: list[Fault] = field(default_factory=list)


def _was_cut(line: bytes, error: ValidationError) -> bool:
    """Return whether it is only the start of a line, as a killed writer leaves one."""
    first = error.errors()[0]
    unended = first["type"] == "json_invalid" and "EOF while parsing" in first["msg"]
    return unended and line.startswith(b"{")


def read_lines(name: str, text: bytes, parse: Callable[[bytes], T]) -> Lines[T]:
    """Parse each line of the file called `name`, and name those that can't be read."""
    found: Lines[T] = Lines()
    for number, line in enumerate(text.splitlines(), 1):
        place, content = f"line {number}", line.removeprefix(BOM_UTF8).strip()
        if len(found.bad) >= DAMAGED_LINES:
            break
        if len(content) > LEDGER_LINE_BYTES:
            problem = f"is longer than the limit of {size_text(LEDGER_LINE_BYTES)}"
            found.bad.append(Fault(name, place, problem, _CORRECT))
        elif len(found.torn) > DAMAGED_LINES:
            problem = f"comes after more than the limit of {DAMAGED_LINES:,} cut lines"
            found.bad.append(Fault(name, place, problem, _CORRECT))
            break
        elif content:
            try:
                entry = parse(content)
            except ValidationError as error:
                if _was_cut(content, error):
                    at = found.entries[-1].ts if found.entries else None
                    found.torn.append(Fault(name, place, "is cut short", _TORN, "coverage", at))
                elif is_newer(error, content):
                    found.bad.append(Fault(name, place, NEWER, UPGRADE))
                    break
                else:
                    found.bad.append(Fault(name, place, _problem(error), _CORRECT))
            else:
                if EPOCH <= entry.ts < _LAST:
                    found.entries.append(entry)
                else:
                    found.bad.append(Fault(name, place, "ts: is out of range", _CORRECT))
    return found


def _problem(error: ValidationError) -> str:
    if error.errors()[0]["type"] in ("json_invalid", "union_tag_not_found"):
        return "is not one JSON object"
    return "; ".join(text.removeprefix("call.") for text in problems(error)[:3])


def attempts_of(entries: Iterable[Entry]) -> list[Call]:
    """Return each attempt once, oldest first.

    A reservation that was never settled is a cancelled call of unknown cost.
    """
    once: dict[object, Call | Reservation] = {}
    for position, line in enumerate(entries):
        if isinstance(line, Call | Reservation):
            key = line.call_id or position
            if not isinstance(once.get(key), Call):
                once[key] = line
    cut_off = {"kind": "call", "status": "cancelled"}
    calls = (
        line if isinstance(line, Call) else Call(**dict(line) | cut_off) for line in once.values()
    )
    return sorted(calls, key=lambda call: call.ts)


def tokens_of(call: Call) -> Tokens:
    """Return the call's tokens. One that was cut off may have used more, so it has no total."""
    if not (usage := call.usage):
        return Tokens()
    given = usage.uncached_in
    if given is not None:
        given += (usage.cache_read or 0) + (usage.cache_write or 0)
    ended = call.status == "ok" or call.cost_usd is not None
    output = usage.out if ended else None
    beyond = usage.unexplained or 0
    return Tokens(
        input_tokens=given,
        cached_input_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        output_tokens=output,
        reasoning_tokens=usage.reasoning if ended else None,
        total_tokens=None if given is None or output is None else given + output + beyond,
    )


def fingerprint_of(call: Call) -> str | None:
    """Return what identifies the model that answered: its dated name and any fingerprint."""
    served = call.served_model if call.served_model != call.model else None
    return " ".join(filter(None, [served, call.fingerprint])) or None
