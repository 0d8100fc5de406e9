"""Names that run formats share: of errors, and of models."""

import re

# A class name or a code. Anything else may be a message, which may be private.
ERROR_TYPE = r"^[A-Za-z0-9_.:-]{1,80}$"
OTHER_ERROR = "other"
# Prefixes that say how a model is called, and not who serves it.
_PROTOCOLS = ("openai", "litellm_proxy", "hosted_vllm")


def error_type(text: str) -> str:
    return text if re.fullmatch(ERROR_TYPE, text) else OTHER_ERROR


def provider_and_model(name: str, *, own_endpoint: bool) -> tuple[str | None, str]:
    """Split LiteLLM's `provider/model`. `openai/glm-5` is not served by OpenAI."""
    prefix, slash, model = name.partition("/")
    if not slash:
        return None, name
    from_openai = prefix == "openai" and re.match(r"gpt-\d|o\d|codex|chatgpt", model)
    known = not own_endpoint and (from_openai or prefix not in _PROTOCOLS)
    return prefix if known else None, model
