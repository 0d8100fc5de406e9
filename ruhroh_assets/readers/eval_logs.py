"""What the logs of evaluation frameworks share: their first bytes, their names, their usage."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json, problems
from ruhroh_assets.core.money import money_text
from ruhroh_assets.readers.base import SourceFile

M = TypeVar("M", bound=BaseModel)
_SNIFFED_BYTES = 1 << 13
# No spaces, addresses, URLs or absolute paths.
_PLAIN = re.compile(r"(?!.*:/|.*@.*\.)\w[\w.:/+@=-]{0,159}")


def opening(file: SourceFile) -> str:
    """The start of a JSON file, which is enough to tell its format."""
    if file.suffix != ".json":
        return ""
    try:
        with file.path.open("rb") as stream:
            start = stream.read(_SNIFFED_BYTES)
    except OSError:
        return ""
    return start.decode(json.detect_encoding(start), "replace")


def parsed(kind: type[M], document: Any, file: SourceFile, within: str | None = None) -> M:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        field, _, problem = problems(error)[0].rpartition(": ")
        place = ", ".join(filter(None, [within, field])) or None
        remedy = "Restore the file as it was written, or check the source's `format`."
        raise file.error(place, problem, remedy) from None


def fingerprint(*values: Any) -> str:
    """Tells whether configuration has changed, without holding any of its text."""
    return sha256(json.dumps(values, sort_keys=True, default=str))


def plain_name(text: str) -> str:
    """A name as it is. People also put prompts, paths and URLs in names, and those are hashed."""
    return text if _PLAIN.fullmatch(text) else f"id-{fingerprint(text)[:16]}"


def estimated_cost(amount: Decimal) -> Json:
    return {"cost": money_text(amount), "currency": "USD", "cost_basis": "estimated"}


@dataclass(frozen=True)
class Tally:
    """Tokens as `Consumption` counts them: input includes the cache, and output the reasoning."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    total_tokens: int = 0

    @classmethod
    def stated(
        cls, given: int, output: int, *, read: int, written: int, reasoning: int, total: int
    ) -> "Tally":
        """Providers and versions differ on what input and output include. The total settles it."""
        cache = read + written
        readings = [
            (all_input, all_output)
            for all_input in (given + cache, given)
            for all_output in (output, output + reasoning)
            if all_input >= cache and all_output >= reasoning
        ]
        given, output = next((pair for pair in readings if sum(pair) == total), readings[0])
        return cls(given, read, written, output, reasoning, max(total, given + output))

    @classmethod
    def sum(cls, parts: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*(vars(part).values() for part in parts), strict=True)))

    def beyond(self, other: "Tally") -> "Tally":
        return Tally(*(max(0, count - vars(other)[name]) for name, count in vars(self).items()))

    @property
    def adds_up(self) -> bool:
        """False where the total has tokens that are neither input nor output, so have no price."""
        return self.total_tokens == self.input_tokens + self.output_tokens

    @property
    def columns(self) -> Json:
        """These logs write 0 for what they weren't told."""
        if not self.total_tokens:
            return {}
        sides = ("input_tokens", "output_tokens") if self.input_tokens else ()
        return {name: count for name, count in vars(self).items() if count or name in sides}
