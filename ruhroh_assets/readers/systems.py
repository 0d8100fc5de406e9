"""What tells one system from another: its server and its settings, in a form safe to store."""

import functools
import ipaddress
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from urllib.parse import SplitResult, urlsplit

from pydantic.alias_generators import to_snake

from ruhroh_assets.readers.json_fields import fingerprint, known_text

_SETTING = re.compile(r"(?:^|_)(?:api_base|api_host|base_url|endpoint|^url)$")
_VENDORS = re.compile(
    r"(?:(\w+)\.)?api\.openai\.com|api\.anthropic\.com|generativelanguage\.googleapis\.com"
)
_THIS_MACHINE = re.compile(r"(?:.*\.)?localhost|host\.docker\.internal|127(?:\.\d+){3}|[0.]+|::1?")
# Prefixes that say how a model is called, and not who serves it.
_PROTOCOLS = ("openai", "litellm_proxy", "hosted_vllm")
LOCAL = "local"  # as a provider, it has no rates but the user's
# Only their makers' hosts run these, so a local server of one is a proxy.
_CLOSED = re.compile(r"(?:^|[/.])(?:gpt-\d|o\d|codex|chatgpt|claude|gemini|grok-[3-9]|text-embed)")
# Who pays and how a call travels. These are left out whole: not even a hash of them is kept.
_ACCESS = re.compile(
    r"(?:^|_)(?:secrets?|password|passwd|passphrase|auth|authorization|oauth|bearer|credentials?"
    r"|cookies?|headers?|apikey|proxy|url|uri|host|endpoint|region|organization|account)(?:_|$)"
    r"|(?:^|_)(?:keys?|key_id|token|pat|pin|pwd|pass|dsn|api_base|port)$"
)
# How a job is run and logged, and what differs between repeats of one system.
_OPERATION = re.compile(
    r"(?:^|_)(?:seed|retries|concurrency|connections|verbose|debug|logs?|logging)(?:_|$)"
    r"|(?:^|_)(?:session_id|run_id|user_id|trial_id)$"
)
# A text is shown only under such a name, and only if it is one short word.
_CHOICE = re.compile(
    r"(?:^|_)(?:effort|verbosity|thinking|reasoning|level|mode|tier|type|summary)$"
)
_WORD = re.compile(r"[A-Za-z][A-Za-z_-]{0,15}")
_NUMBER = re.compile(r"-?\d{1,9}(?:\.\d{1,9})?")
_SCRATCH = re.compile(r"(?:/private)?(?:/tmp|/var/folders/[^/]+/[^/]+/T)/")
# The names that `mktemp`, Python's `tempfile` and ids give, which are new for each job.
_GENERATED = re.compile(
    r"tmp\.\w{6,}|tmp[a-z\d_]{8}(?:\.\w+)?|.*(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8}.*"
)
_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")

_snake = functools.lru_cache(1024)(to_snake)


def _split(address: str) -> SplitResult:
    try:
        return urlsplit(address if "://" in address else f"//{address}")
    except ValueError:
        return urlsplit("")


def _host(address: str | None) -> str:
    return _split((address or "").strip()).hostname or ""


def nested_settings(given: object) -> Iterator[tuple[str, object]]:
    """Yield each setting's name in snake case and its value, at any depth, the outermost first."""
    level = [given]
    while level := [item for item in level if isinstance(item, Mapping)]:
        pairs = [pair for item in level if isinstance(item, Mapping) for pair in item.items()]
        yield from ((_snake(str(name)), value) for name, value in pairs)
        level = [value for _, value in pairs]


def endpoints_in(settings: object) -> list[str]:
    """Return the addresses that these settings send calls to, the outermost first."""
    named = (value for name, value in nested_settings(settings) if _SETTING.search(name))
    return [value for value in named if value and isinstance(value, str)]


def _is_vendors(address: str | None) -> bool:
    """Return whether calls go where they would without an address, but for the region."""
    return not address or bool(_VENDORS.fullmatch(_host(address)))


def _is_local(address: str | None) -> bool:
    """Return whether the server is on the caller's machine or private network."""
    host = _host(address)
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return bool(_THIS_MACHINE.fullmatch(host)) or host.endswith((".local", ".internal", ".lan"))


def region_at(address: str | None) -> str | None:
    """Return the region of one of OpenAI's regional hosts."""
    found = _VENDORS.fullmatch(_host(address))
    return found[1] if found else None


def _server_of(address: str) -> str:
    """Return what tells a server from another: not its credentials, query or a loopback port."""
    if _THIS_MACHINE.fullmatch(_host(address)):
        return "loopback"
    parts = _split(address.strip())
    path = parts.path.rstrip("/").removesuffix("/v1")
    return parts.netloc.rpartition("@")[2].lower() + path or address


def served_locally(model: str | None, endpoint: str | None) -> bool:
    """Return whether the model runs on a local server, and not behind a local proxy."""
    return _is_local(endpoint) and not _CLOSED.search(model or "")


def provider_and_model(name: str, endpoint: str | None = None) -> tuple[str | None, str]:
    """Return the parts of LiteLLM's `provider/model`. `openai/glm-5` is not served by OpenAI."""
    prefix, slash, model = name.partition("/")
    if served_locally(name, "localhost" if prefix == "hosted_vllm" else endpoint):
        return LOCAL, model or name
    if not slash:
        return None, name
    from_openai = prefix == "openai" and re.match(r"gpt-\d|o\d|codex|chatgpt", model)
    known = _is_vendors(endpoint) and (from_openai or prefix not in _PROTOCOLS)
    return prefix if known else None, model


def system_settings(given: Mapping[str, object]) -> dict[str, str]:
    """Return each setting that may change what a system does, by its dotted name.

    A setting that we don't know counts. Numbers, switches and choices such as `high` are shown;
    any other value is a short hash. Credentials, addresses and unset values are left out.
    A reader puts the result under `settings` in a run's identity, where `target_identity` sees it.
    """
    return dict(sorted(_leaves(given, "")))


def endpoint_setting(addresses: Iterable[str | None]) -> dict[str, str]:
    """Return a hash of the servers that calls go to: two may serve other models under one name."""
    servers = {_server_of(address) for address in addresses if address and not _is_vendors(address)}
    return {"endpoint": _hashed(sorted(servers))} if servers else {}


def identity_text(
    model: str | None, settings: Mapping[str, str], harness: Mapping[str, str] | None = None
) -> str | None:
    """Return a run's `identity`: the model that was asked for, its settings and its harness."""
    identity = {"harness": harness, "requestedModel": model and {"model": model}}
    return known_text(identity | {"settings": settings or None})


def harness_controls(
    harness: str | None, version: str | None, model: str | None
) -> dict[str, str | None]:
    """Return the `controls` that name a harness, its version and its model."""
    named = f"{harness}@{version}" if harness and version else harness
    return {"adapterVersions": version, "harnesses": named, "agentModels": model}


@functools.lru_cache(1024)
def _setting_name(key: str) -> str | None:
    """Return the name as it is stored, or None for a setting that is no part of the system."""
    name = _snake(key).replace("-", "_")
    if _ACCESS.search(name) or _OPERATION.search(name):
        return None
    return name if _NAME.fullmatch(name) else _hashed(name)


def _leaves(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if name := _setting_name(str(key)):
                yield from _leaves(item, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        if items := [sorted(_leaves(item, "")) for item in value]:
            yield path, _hashed(items)
    elif scratch := _SCRATCH.match(str(value)):
        names = str(value)[scratch.end() :].split("/")
        if chosen := [name for name in names if name and not _GENERATED.fullmatch(name)]:
            yield path, _hashed(chosen)
    elif value is not None:
        yield path, _text(str(value), path.rpartition(".")[2])


@functools.lru_cache(1024)
def _text(text: str, name: str) -> str:
    """Return a value in one spelling, since a command line gives `0.70` and `True` as text."""
    if text.lower() in ("true", "false"):
        return text.lower()
    if _NUMBER.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    return text if _CHOICE.search(name) and _WORD.fullmatch(text) else _hashed(text)


def _hashed(value: object) -> str:
    return f"#{fingerprint(value)[:8]}"
