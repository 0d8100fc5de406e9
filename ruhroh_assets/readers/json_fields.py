"""What readers of other programs' JSON share: field types, safe names and usage columns."""

import contextlib
import json
import re
from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ruhroh_assets.core.canonical import canonical_json, sha256
from ruhroh_assets.core.contract import Json, compact, problems, require
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.json_text import decoded
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.technical.runs import Consumption
from ruhroh_assets.technical.usage_shapes import MAX_TOKENS, Tokens, settle

M = TypeVar("M", bound=BaseModel)
_SNIFFED_BYTES = 1 << 13
# No spaces, addresses, URLs or absolute paths.
_PLAIN = re.compile(r"(?!.*:/|.*@.*\.)\w[\w.:/+@=-]{0,159}")
# A class name or a code. Anything else may be a message, which may be private.
ERROR_TYPE = r"^[A-Za-z0-9_.:-]{1,80}$"
OTHER_ERROR = "other"
_RESTORE = "Restore the file as it was written, or check the source's `format`."


def _instant(moment: datetime) -> datetime:
    require(1 < moment.year < 9999, "must be a real date")
    return as_utc(moment)


def _whole(count: object) -> object:
    """Return a count such as 1200.0, as pandas and R write it, as an integer."""
    if isinstance(count, Decimal) and 0 <= count <= MAX_TOKENS and count == int(count):
        return int(count)
    return count


Name = Annotated[str, Field(pattern=r"\S", max_length=500)]
Label = Annotated[str, Field(max_length=500)]
Instant = Annotated[datetime, AfterValidator(_instant)]
TokenCount = Annotated[int, Field(ge=0, le=MAX_TOKENS, strict=True), BeforeValidator(_whole)]
Dollars = Annotated[Decimal, Field(ge=0, max_digits=100)]


class Part(BaseModel):
    """A part of another program's JSON, of which only the declared fields are read."""

    model_config = ConfigDict(
        allow_inf_nan=False, defer_build=True, hide_input_in_errors=True, protected_namespaces=()
    )


def opening(file: SourceFile) -> str:
    """Return the start of a JSON file, which is enough to tell its format."""
    start = file.start(_SNIFFED_BYTES) if file.suffix == ".json" else b""
    return decoded(start, errors="replace")


def reordered(file: SourceFile, keys: Collection[str]) -> Json:
    """Return a JSON file's object if it starts with one of `keys`, or else an empty one."""
    # A tool that saves a file again may change the order of its keys.
    first = re.match(r'\s*\{\s*"(\w+)"', opening(file))
    with contextlib.suppress(InputError):
        return dict(file.json(exact=False)) if first and first[1] in keys else {}
    return {}


def parsed(
    kind: type[M],
    document: object,
    file: SourceFile,
    within: str | None = None,
    remedy: str = _RESTORE,
) -> M:
    """Return the document as a model, or raise `InputError` with the place of its first fault."""
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        field, _, problem = problems(error)[0].rpartition(": ")
        place = ", ".join(filter(None, [within, field])) or None
        raise file.error(place, problem, remedy) from None


def fingerprint(*values: object) -> str:
    """Return a hash that tells whether these values changed, and holds none of their text."""
    return sha256(json.dumps(values, sort_keys=True, default=str))


def plain_name(text: str) -> str:
    """Return a name as it is, or a hash if it may be a prompt, a path or a URL."""
    return text if _PLAIN.fullmatch(text) else f"id-{fingerprint(text)[:16]}"


def error_type(text: str) -> str:
    """Return an error's class name or code, or `other` for anything that may be a message."""
    return text if re.fullmatch(ERROR_TYPE, text) else OTHER_ERROR


def known_text(document: Mapping[str, object]) -> str | None:
    """Return a run's `identity`, `controls` or `audit` as it is stored, without unknown values."""
    known = compact(dict(document))
    return canonical_json(known).decode() if known else None


def set_estimate(row: Consumption, amount: Decimal) -> None:
    """Give a row the harness's own figure, which is in USD and never more than an estimate."""
    row.cost, row.currency, row.cost_basis = money_text(amount), "USD", "estimated"


def set_tokens(row: Consumption, tokens: Tokens) -> None:
    for name, count in tokens.reported().items():
        setattr(row, name, count)


def logged_tokens(given: int | None, output: int | None, **others: int | None) -> Tokens:
    """Return the counts, with the cache added to the input unless the total lacks room for it."""
    sides = {"input_tokens": given or 0, "output_tokens": output or 0}
    cache = (others["cached_input_tokens"] or 0) + (others["cache_write_tokens"] or 0)
    inside = None if 0 < (others["total_tokens"] or 0) < sum(sides.values()) + cache else False
    return settle(sides | others, cache_inside=inside, reasoning_inside=None, usually_inside=True)


def without_zeros(tokens: Tokens) -> Tokens:
    """Return the counts without the zeros that these logs write for what they weren't told."""
    sides = ("input_tokens", "output_tokens") if tokens.input_tokens else ()
    return Tokens(**{name: n for name, n in tokens.reported().items() if n or name in sides})
