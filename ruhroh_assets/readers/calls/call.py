"""A call as one record shows it, and the one row that all its records come to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from ruhroh_assets.core.contract import Text
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.folding import matches, per_value
from ruhroh_assets.core.money import CostBasis
from ruhroh_assets.readers.base import LeftOut, SourceSettings
from ruhroh_assets.readers.calls.records import Record, id_of, opaque_id, text_of
from ruhroh_assets.readers.systems import provider_and_model
from ruhroh_assets.technical.model_usage import (
    ResponseUsage,
    unknown_names,
    unknown_text,
    usage_columns,
)
from ruhroh_assets.technical.observations import latest
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS, Tokens, price_tier

REPLAYED = "answers from a gateway's own cache, which cost nothing"
_REPEATED = "further records of one call"
_SHORT_ID = re.compile(r"(chat)?cmpl-\d{1,3}")


class CallSettings(SourceSettings):
    """What every source of calls may set. `Span.run_id` gets the hash of `run_key`'s text."""

    run_key: Text | None = None  # an attribute, or a dotted field
    provider: Text | None = None  # for every call, where the log doesn't say or is misleading
    price_tier: Text | None = None  # such as batch or flex


@dataclass(slots=True)
class Call:
    """A call, or a span around calls, as one record shows it. Its fields are those of `Span`."""

    file: str
    place: str
    span_id: str
    tokens: Tokens = field(default_factory=Tokens)
    cost: Decimal | None = None
    currency: str | None = None
    cost_basis: CostBasis | None = None
    kind: str = "inference"
    status: str = "ok"
    trace_id: str | None = None
    parent_span_id: str | None = None
    run_id: str | None = None
    request_id_hash: str | None = None
    provider: str | None = None
    model: str | None = None
    fingerprint: str | None = None
    price_tier: str | None = None
    region: str | None = None
    extras: str | None = None
    unknown_usage: str | None = None
    usage_by_model: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None

    def fault(self, problem: str, remedy: str) -> Fault:
        return Fault(self.file, self.place, problem, remedy, at=self.started_at)

    def doubt(self, problem: str, remedy: str) -> Fault:
        """Return a fault that lets the call count, and makes totals lower bounds."""
        return replace(self.fault(problem, remedy), check="coverage")


COPIED = [item.name for item in fields(Call) if item.name != "tokens"]
Found = Call | Fault | LeftOut


def with_usage(call: Call, usage: ResponseUsage) -> Call:
    """Return the call with this usage in place of any that it had."""
    columns = usage_columns(usage.parts)
    return replace(
        call,
        tokens=Tokens(*map(columns.get, TOKEN_FIELDS)),
        price_tier=price_tier(call.price_tier, usage.price_tier),
        region=usage.region or call.region,
        extras=columns.get("extras"),
        unknown_usage=columns.get("unknown_usage"),
        usage_by_model=columns.get("usage_by_model"),
    )


def add_unknown(call: Call, name: str) -> None:
    call.unknown_usage = unknown_text([*unknown_names(call.unknown_usage), name])


def call_id(response_id: object) -> str | None:
    """Return a call's id, which is the same in every file and format, or None if it has none."""
    # Ollama's ids have under 1,000 values, and are no use.
    text = text_of(response_id)
    return None if not text or matches(_SHORT_ID, text) else id_of("call", text)


@dataclass
class ContentIds:
    """Ids for one file's calls that have none. Equal records in it are separate calls."""

    seen: dict[str, int] = field(default_factory=dict)
    need_whole_file: bool = False  # some id will change as the file grows

    def next(self, record: Record, at: datetime | None) -> str:
        # Without a time, an equal record elsewhere is the same call only in a copy of the file.
        content = opaque_id(record.value, at or record.file.sha256)
        self.need_whole_file |= at is None
        self.seen[content] = self.seen.get(content, 0) + 1
        return opaque_id(content, self.seen[content])


@per_value
@lru_cache(1024)
def vendor_of(model: str | None) -> str | None:
    """Return the vendor that a model's name shows. The API doesn't: others serve the same ones."""
    if named := re.fullmatch(r"(claude|gemini)-[\w.-]+", model or ""):
        return "anthropic" if named[1] == "claude" else "google"
    return provider_and_model(f"openai/{model}")[0]


def _merged(records: Sequence[Call]) -> Call | Fault:
    """Return the one call that these records show, or a fault if their counts disagree."""
    # A stream's counts only grow, so its order is theirs, whatever the order of the lines.
    ordered = sorted(
        records,
        key=lambda call: (
            call.tokens.output_tokens or 0,
            sum(call.tokens.reported().values()),
            call.cost or 0,
            call.status != "ok",
            str(call.ended_at),
        ),
    )
    counts = [t for t in dict.fromkeys(call.tokens for call in ordered) if t.reported()]
    if (tokens := counts[0] if len(counts) == 1 else latest(counts)) is None:
        problem = "has the id of another record, and counts that can't be those of one call"
        return ordered[-1].fault(problem, "Give each call an id of its own.")
    known: dict[str, Any] = {
        name: value
        for call in ordered
        for name in COPIED
        if (value := getattr(call, name)) is not None
    }
    known["started_at"] = min(filter(None, (call.started_at for call in records)), default=None)
    unknown = (name for call in records for name in unknown_names(call.unknown_usage))
    known["unknown_usage"] = unknown_text(unknown)
    return Call(**known, tokens=tokens)


def counted_once(calls: Iterable[Call]) -> Iterator[Found]:
    """Yield one call for each id, and the number of records that repeated it."""
    by_id: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_id[call.span_id].append(call)
    for records in by_id.values():
        yield (one := _merged(records) if len(records) > 1 else records[0])
        if len(records) > 1 and isinstance(one, Call):
            yield LeftOut(_REPEATED, len(records) - 1, one.started_at, duplicate=True)
