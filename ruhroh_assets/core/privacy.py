"""What may not be in public evidence. A breach names its position and rule, never the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ruhroh_assets.core.contract import field_path

MAX_DEPTH = 32
_BANNED = {
    "prompts and message content": "prompt prompts message messages content",
    "tool payloads and raw output": "arguments toolArguments toolResult result output raw",
    "people's ids": "principalId userId",
    "raw request ids": "requestId",
}
BANNED_KEYS = {key.casefold(): held for held, keys in _BANNED.items() for key in keys.split()}
_QUOTED_KEY = re.compile(rf'"({"|".join(BANNED_KEYS)})"\s*:'.encode(), re.IGNORECASE)


@dataclass(frozen=True)
class Breach:
    position: str  # such as `agent.userId`
    rule: str

    def __str__(self) -> str:
        return f"{self.position}: {self.rule}"


def _banned(location: tuple[int | str, ...], key: str) -> Breach:
    return Breach(field_path((*location, key)), f"{BANNED_KEYS[key.casefold()]} are private")


def breaches(value: object, location: tuple[int | str, ...] = ()) -> Iterator[Breach]:
    """Banned keys at any depth and in any letter case, and nesting too deep to check."""
    if not isinstance(value, dict | list):
        return
    if len(location) >= MAX_DEPTH:
        yield Breach(field_path(location[:1]), f"is nested more than {MAX_DEPTH} levels deep")
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, str) and key.casefold() in BANNED_KEYS:
            yield _banned(location, key)
        else:
            yield from breaches(item, (*location, key))


def breaches_in_fragment(fragment: bytes) -> list[Breach]:
    """Banned keys in JSON text that can't be parsed, such as a line that was cut off."""
    return [_banned((), key.decode()) for key in dict.fromkeys(_QUOTED_KEY.findall(fragment))]
