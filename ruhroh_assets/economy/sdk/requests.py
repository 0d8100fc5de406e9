"""Which requests are paid for, and the most that each can use."""

import base64
import math
import re
import struct
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.economy.attempts import Attempt, Refused
from ruhroh_assets.economy.sdk.fields import (
    BODY,
    CHOICES,
    IMAGE_FIELDS,
    KINDS,
    NESTED,
    VALUES,
    Meaning,
)
from ruhroh_assets.technical.usage_shapes import Shape, Tokens, first_at, tier_of, value_at

_PAID: dict[str, Shape] = {
    "/chat/completions": "openai_chat",
    "/embeddings": "openai_chat",
    "/responses": "openai_responses",
    "/v1/messages": "anthropic",
}
_FREE = re.compile(
    r"/(count_tokens|input_tokens|moderations|cancel|oauth/token|(v1|openai)/files"
    r"|uploads(/[^/]+/(parts|complete))?|conversations(/[^/]+(/items)?)?)$"
)
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")

# No token is shorter than a byte. These allow for the text that a provider adds to a prompt.
_FRAME, _TOOL_PROMPT, _BUILT_IN_TOOL = 100, 1000, 5000
_MANY_IMAGE_TOKENS = 200_000  # beyond this, the context window is the better bound
_SEARCHING_MODEL = re.compile("-search-(preview|api)|:online$")

_REMEMBERED = 10_000  # conversations, and reasoning items

# The most input tokens that one image is charged as, by the providers' published rules.
_CLAUDE = 5_000  # it scales an image down to 4,784 tokens
# OpenAI counts patches of 32 pixels, times a factor of the model: at most 6,144 patches at low
# detail, and 30,000 at any other.
_LOW_DETAIL, _ANY_DETAIL = 10_000, 50_000
_PATCH, _DEAREST_FACTOR = 32, 2.5
_TILED = 2_500  # what a model that counts tiles may charge for an image of any size
_MINI_LOW_DETAIL = 2_833  # gpt-4o-mini counts tiles, at 33 times the tokens
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)


def paid_shape(method: str, path: str) -> Shape | None:
    """Return the request's API, or None if it is free. Refuse one that we can't price."""
    if method in ("GET", "HEAD", "DELETE") or _FREE.search(path):
        return None
    if shape := next((shape for end, shape in _PAID.items() if path.endswith(end)), None):
        return shape
    raise ungoverned(f"{method} {path}")


def check_only_stores(conversation: Json) -> None:
    """Refuse a conversation with more than OpenAI's fields: elsewhere, one runs a model."""
    if other := sorted(conversation.keys() - {"items", "metadata"}):
        raise ungoverned(f"A conversation with `{other[0]}`")


def ungoverned(what: str) -> Refused:
    return Refused(
        "ungoverned",
        f"{what} may be charged for, and the governor can't price it.",
        "Make this call with the unwrapped client, or use a provider's `submit` for a batch.",
    )


def _whole(value: object) -> int | None:
    return value if type(value) is int and value >= 0 else None


def _size(encoded: str) -> tuple[int, int] | None:
    """Return the two sides of a PNG or JPEG in base64."""
    with suppress(ValueError, struct.error):
        image = base64.b64decode(encoded)
        if image.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", image, 16)
        offset = 2
        while image.startswith(b"\xff\xd8"):
            mark, kind, length = struct.unpack_from(">BBH", image, offset)
            if mark != 0xFF or kind == 0xFF:
                break
            if kind in _JPEG_FRAMES:
                return struct.unpack_from(">HH", image, offset + 5)
            offset += 2 + length
    return None


def _most_image_tokens(provider: str, model: str, detail: object, encoded: str) -> int | None:
    """Return the bound, or None where only the context window gives one.

    `encoded` is the image in base64, or empty where the request only refers to it.
    """
    if "claude" in model:
        return _CLAUDE
    if "gpt-4o-mini" in model:
        return _MINI_LOW_DETAIL if detail == "low" else _ANY_DETAIL
    bounds = []
    if provider in ("openai", "azure") or "gpt-" in model:
        bounds.append(_LOW_DETAIL if detail == "low" else _ANY_DETAIL)
    if size := _size(encoded):
        patches = math.prod(math.ceil(side / _PATCH) for side in size)
        bounds.append(max(_TILED, math.ceil(patches * _DEAREST_FACTOR)))
    return min(bounds, default=None)


@dataclass
class _Contents:
    """What a request holds that its bytes don't bound."""

    provider: str
    model: str
    unbounded: list[str] = field(default_factory=list)
    unseen: bool = False
    hour_cache: bool = False
    built_in_tools: int = 0
    image_tokens: int = 0
    image_bytes: int = 0

    def add_fields(self, fields: Json, meanings: Mapping[str, Meaning]) -> None:
        for name, value in fields.items():
            meaning = meanings.get(name, "unbounded")
            if value is None or value == []:
                continue
            if meaning == "plain":
                self._add(value)
            elif meaning == "unseen":
                self.unseen = True
            elif meaning == "unbounded":
                self.unbounded.append(name)

    def _add(self, value: object) -> None:
        if isinstance(value, list):
            for item in value:
                self._add(item)
        elif isinstance(value, dict):
            self._add_part(value)

    def _add_part(self, part: Json) -> None:
        kind = part.get("type")
        meaning = "plain" if kind is None else KINDS.get(str(kind), "unbounded")
        if kind == "document" and value_at(part, "source.type") in ("text", "content"):
            meaning = "plain"
        elif kind == "shell" and value_at(part, "environment.type") == "local":
            meaning = "built_in"
        self.hour_cache |= "1h" in (part.get("ttl"), value_at(part, "cache_control.ttl"))
        self.unseen |= meaning == "unseen" or part.keys() - {"type"} == {"id"}
        self.built_in_tools += meaning == "built_in"
        if meaning == "plain":
            self.add_fields(part, NESTED)
        elif meaning == "image":
            self._add_image(part)
        elif meaning == "unbounded":
            self.unbounded.append(str(kind))

    def _add_image(self, part: Json) -> None:
        inner = first_at(part, ("image_url", "source"))
        image = part | (inner if isinstance(inner, dict) else {"url": inner})
        self.unbounded += sorted(n for n in image.keys() - IMAGE_FIELDS if image[n] is not None)
        url = str(image.get("url"))
        inline = url.partition(";base64,")[2] if url.startswith("data:") else ""
        encoded = str(image.get("data") or inline)
        tokens = _most_image_tokens(self.provider, self.model, image.get("detail"), encoded)
        self.image_bytes += len(encoded)
        if tokens is None or self.image_tokens > _MANY_IMAGE_TOKENS:
            self.unseen = True
        else:
            self.image_tokens += tokens


def _kinds(tools: object) -> list[str]:
    kinds = (value_at(tool, "type") for tool in tools) if isinstance(tools, list) else ()
    return [str(kind) for kind in kinds if kind]


def _only_chosen(body: Json) -> list[str]:
    """Return the kinds of tool without a bound that `tool_choice` names and `tools` doesn't."""
    choice = body.get("tool_choice")
    allowed = _kinds(first_at(choice, ("tools", "allowed_tools.tools")))
    named = [choice] if isinstance(choice, str) else _kinds([choice]) + allowed
    kinds = set(named) - CHOICES - set(_kinds(body.get("tools")))
    return sorted(kind for kind in kinds if KINDS.get(kind, "unbounded") == "unbounded")


def _contents(shape: Shape, body: Json, provider: str, model: str) -> _Contents:
    contents = _Contents(provider, model)
    contents.add_fields(body, BODY[shape])
    contents.unbounded += [kind for kind in _only_chosen(body) if kind not in contents.unbounded]
    for path, bounded in VALUES.items():
        if value_at(body, path) not in (None, *bounded) and path not in contents.unbounded:
            contents.unbounded.append(path)
    if body.get("n") is not None and _whole(body["n"]) is None:
        contents.unbounded.append("n")
    if _SEARCHING_MODEL.search(model) and "web_search_options" not in contents.unbounded:
        contents.unbounded.append("web_search_options")
    contents.unseen |= bool(first_at(body, ("resumption.token", "prompt")))
    return contents


def _output_limit(shape: Shape, body: Json) -> int | None:
    stated = (_whole(body.get(key)) for key in _OUTPUT_LIMITS if key in BODY[shape])
    # Some compatible servers take a limit of zero as none.
    limits = [n for n in stated if n or (n == 0 and shape == "anthropic")]
    return max(limits, default=None)


def attempt_of(
    shape: Shape, body: Json, content: bytes, provider: str, *, embedding: bool = False
) -> Attempt:
    """Return the most that a request itself can use. `content` is `body` as it is sent."""
    model = str(body.get("model") or "").strip() or "unknown"
    contents = _contents(shape, body, provider, model)
    added = _FRAME + _BUILT_IN_TOOL * contents.built_in_tools
    if any(body.get(key) for key in ("tools", "functions", "output_config", "response_format")):
        added += _TOOL_PROMPT
    output = 0 if embedding else _output_limit(shape, body)
    if output and body.get("prediction"):  # predicted tokens that are rejected are output too
        output += len(content)
    return Attempt(
        provider=provider,
        model=model,
        max_input_tokens=len(content) - contents.image_bytes + contents.image_tokens + added,
        max_output_tokens=output,
        choices=_whole(body.get("n")) or 1,
        brief_hash=sha256(content),
        bytes_sent=len(content),
        price_tier=tier if (tier := tier_of(body)) != "batch" else None,
        hour_cache=contents.hour_cache,
        unseen_input=contents.unseen,
        unbounded=tuple(contents.unbounded),
    )


@dataclass(frozen=True)
class Conversation:
    """What a provider has stored of a conversation, up to one reply."""

    last_input: int | None = 0  # tokens; None once its size is unknown
    outputs: int = 0  # of every reply: reasoning that one prompt left out may be in the next
    unbounded: tuple[str, ...] = ()
    hour_cache: bool = False

    def after(self, attempt: Attempt, tokens: Tokens | None) -> "Conversation":
        """Return it with one more call, which used these tokens."""
        size, outputs = None, self.outputs
        # What a hosted tool brings in may be held without being counted.
        countable = self.last_input is not None and not attempt.unbounded
        if countable and tokens and tokens.output_tokens is not None:
            size, outputs = tokens.input_tokens, outputs + tokens.output_tokens + tokens.unexplained
        return Conversation(size, outputs, attempt.unbounded, attempt.hour_cache)


def _reasoning_id(item: object) -> str | None:
    found = value_at(item, "id") if value_at(item, "type") == "reasoning" else None
    return found if isinstance(found, str) else None


class Conversations:
    """The stored conversations, by provider and reply id, so that continuing one has a bound.

    It forgets the oldest.
    """

    def __init__(self) -> None:
        self._by_reply: dict[tuple[str, str], Conversation] = {}
        # By provider and item id: the ids of its reply's reasoning, and that reply's output.
        self._reasoning: dict[tuple[str, str], tuple[tuple[str, ...], int]] = {}
        self._lock = threading.RLock()

    def joined(self, attempt: Attempt, body: Json) -> tuple[Attempt, Conversation]:
        """Return the attempt with what the provider holds for it, and that conversation."""
        thread = value_at(body, "thread.previous_message_id")
        stored = Conversation()
        if previous := thread or body.get("previous_response_id"):
            unseen = Conversation(None, unbounded=("thread",))
            stored = self._by_reply.get((attempt.provider, str(previous)), unseen)
        if thread:  # it keeps the tools and the system prompt that it was created with
            extras = Counter(attempt.unbounded) | Counter(stored.unbounded)
            hour_cache = attempt.hour_cache or stored.hour_cache
            attempt = replace(attempt, unbounded=tuple(extras.elements()), hour_cache=hour_cache)
        if stored.last_input is None:
            attempt = replace(attempt, unseen_input=True)
        else:
            given = attempt.max_input_tokens + stored.last_input + stored.outputs
            attempt = replace(attempt, max_input_tokens=given)
        if body.get("context_management") or body.get("truncation") == "auto":
            stored = replace(stored, last_input=None)  # the reply may count less than is stored
        return attempt, stored

    def without_known_reasoning(self, provider: str, body: Json) -> tuple[Json, int]:
        """Return the body without reasoning items from replies seen here, and their most tokens."""
        if not isinstance(items := body.get("input"), list):
            return body, 0
        rest, replies, uses = [], set(), Counter[str]()
        for item in items:
            if (name := _reasoning_id(item)) and (reply := self._reasoning.get((provider, name))):
                replies.add(reply)
                uses[name] += 1
            else:
                rest.append(item)
        tokens = sum(output * max(uses[name] for name in names) for names, output in replies)
        return body | {"input": rest}, tokens

    def add_reasoning(self, provider: str, reply: Json, tokens: Tokens) -> None:
        if tokens.output_tokens is None or not isinstance(items := reply.get("output"), list):
            return
        names = tuple(filter(None, map(_reasoning_id, items)))
        output = tokens.output_tokens + max(tokens.unexplained, 0)
        with self._lock:
            self._reasoning |= {(provider, name): (names, output) for name in names}
            while len(self._reasoning) > _REMEMBERED:
                del self._reasoning[next(iter(self._reasoning))]

    def add(self, provider: str, reply_id: str, conversation: Conversation) -> None:
        with self._lock:
            self._by_reply[provider, reply_id] = conversation
            if len(self._by_reply) > _REMEMBERED:
                del self._by_reply[next(iter(self._by_reply))]
