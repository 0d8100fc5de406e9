"""Which requests are paid for, and the most that each can use."""

import re
from collections.abc import Iterator
from typing import Any

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.economy.attempts import Attempt
from ruhroh_assets.economy.errors import Refused
from ruhroh_assets.technical.usage_shapes import Shape, tier_of, value_at

_PAID: dict[str, Shape] = {
    "/chat/completions": "openai_chat",
    "/embeddings": "openai_chat",
    "/responses": "openai_responses",
    "/v1/messages": "anthropic",
}
_FREE = re.compile(
    r"/(count_tokens|input_tokens|moderations|cancel|oauth/token|(v1|openai)/files)$"
)
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")

# No token is shorter than a byte. These allow for the text that a provider adds to a prompt.
_FRAME, _TOOL_PROMPT, _BUILT_IN_TOOL = 100, 1000, 5000
# Tools that the provider defines and the caller runs.
_CALLERS_TOOLS = ("bash_", "text_editor_", "memory_", "computer", "local_shell", "apply_patch")
_OWN_TOOLS = (None, "function", "custom")
_STORED_INPUT = ("previous_response_id", "conversation", "prompt", "thread", "resumption")
_UNSEEN_PARTS = (
    *("image", "image_url", "input_image", "computer_screenshot", "document", "file", "input_file"),
    *("item_reference", "reasoning", "compaction", "container_upload"),
)
_EXTRAS = (
    *("web_search_options", "audio", "image", "mcp_servers", "container"),
    *("compaction", "fallbacks", "plugins", "models"),
)


def paid_shape(method: str, path: str) -> Shape | None:
    """None for a request that is free. One that we can't price is refused."""
    if method in ("GET", "HEAD", "DELETE") or _FREE.search(path):
        return None
    if shape := next((shape for end, shape in _PAID.items() if path.endswith(end)), None):
        return shape
    raise ungoverned(f"{method} {path}")


def ungoverned(what: str) -> Refused:
    return Refused(
        "ungoverned",
        f"{what} may be charged for, and the governor can't price it.",
        "Make this call with the unwrapped client, or use a provider's `submit` for a batch.",
    )


def _objects(value: Any) -> Iterator[Json]:
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)


def _whole(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None


def _extra(body: Json, kinds: list[Any], parts: list[Json]) -> str | None:
    tools = (kind for kind in kinds if kind not in _OWN_TOOLS)
    if hosted := next((kind for kind in tools if not str(kind).startswith(_CALLERS_TOOLS)), None):
        return f"the provider's tool `{hosted}`"
    uses = {key: body.get(key) is not None for key in _EXTRAS} | {
        "input_audio": any(part.get("type") == "input_audio" for part in parts),
        "context_management": "compact" in str(body.get("context_management")),
        "inference_geo": body.get("inference_geo") not in (None, "global"),
        "ttl: 12h": value_at(body, "prompt_cache_options.ttl") == "12h",
    }
    return next((f"`{name}`" for name, used in uses.items() if used), None)


def attempt_of(body: Json, content: bytes, provider: str, *, embedding: bool = False) -> Attempt:
    """`content` is `body` as it is sent."""
    tools = body.get("tools")
    kinds = [value_at(tool, "type") for tool in tools] if isinstance(tools, list) else []
    added = _FRAME + _BUILT_IN_TOOL * sum(kind not in _OWN_TOOLS for kind in kinds)
    if kinds or any(key in body for key in ("functions", "output_config", "response_format")):
        added += _TOOL_PROMPT
    parts = list(_objects([body.get("messages"), body.get("input")]))
    limits = [n for key in _OUTPUT_LIMITS if (n := _whole(body.get(key))) is not None]
    output = 0 if embedding else max(limits, default=None)
    if output and body.get("prediction"):  # predicted tokens that are rejected are output too
        output += len(content)
    return Attempt(
        provider=provider,
        model=str(body.get("model") or "").strip() or "unknown",
        max_input_tokens=len(content) + added,
        max_output_tokens=output,
        choices=_whole(body.get("n")) or 1,
        brief_hash=sha256(content),
        bytes_sent=len(content),
        price_tier=tier if (tier := tier_of(body)) != "batch" else None,
        hour_cache=any(part.get("ttl") == "1h" for part in _objects(body)),
        unseen_input=any(body.get(key) for key in _STORED_INPUT)
        or any(part.get("type") in _UNSEEN_PARTS or part.keys() == {"id"} for part in parts),
        unpriced_extra=_extra(body, kinds, parts),
    )
