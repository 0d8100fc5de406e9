"""Stops a brief that holds a credential. A finding has the place and the kind, never the text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from ruhroh_assets.core.contract import field_path
from ruhroh_assets.core.words import listed
from ruhroh_assets.economy.brief.contract import Brief
from ruhroh_assets.economy.errors import Refused

# What detect-secrets misses. The last is an unquoted setting, as a log or a shell script has it.
_EXTRA = {
    "Anthropic key": r"\bsk-ant-[\w-]{20}",
    "OpenRouter key": r"\bsk-or-[\w-]{20}",
    "OpenAI key": r"\bsk-(?:(?:proj|svcacct|admin)-[\w-]{20}|[A-Za-z0-9]{32})",
    "Google key": r"\bAIza[\w-]{35}",
    "GitHub token": r"\bgithub_pat_\w{22}",
    "Hugging Face token": r"\bhf_[A-Za-z0-9]{30}",
    "Bearer token": r"\bBearer +(?=[\w.~+/-]*\d)[\w.~+/-]{20}",
    # A slice may start below the line that says what a key is.
    "Body of a key": r"^\s*(?=\S*[g-z])(?=\S*[G-Z])(?=\S*\d)[A-Za-z0-9+/]{64,76}\s*$",
    "Secret setting": r"(?:PASSWORD|SECRET|TOKEN|API_KEY)=(?=[\w+/-]*\d)[\w+/-]{8}",
}
# An address is no credential. A bare hex string is nearly always a hash, and a named one is
# still found by its keyword.
_NOT_USED = {"IPPublicDetector", "HexHighEntropyString"}


def refuse_secrets(brief: Brief) -> None:
    places = [
        f"{place}, line {number} ({kind})"
        for place, file, first, text in _texts(brief)
        for number, line in enumerate(text.split("\n"), first)
        if (kind := secret_in(line, file))
    ]
    if places:
        problem = f"The brief was not sent, since it seems to hold a secret: {listed(places)}."
        raise Refused("secret", problem, "Remove it, or delegate paths that don't hold it.")


def secret_in(line: str, file: str = "") -> str | None:
    """Plugins are asked directly, so no comment in the text can allow a secret."""
    from detect_secrets.filters import heuristic

    for kind, pattern in _EXTRA.items():
        if re.search(pattern, line):
            return kind
    placeholders = (
        heuristic.is_templated_secret,
        heuristic.is_prefixed_with_dollar_sign,
        heuristic.is_not_alphanumeric_string,
    )
    for plugin in _plugins():
        for value in _candidates(plugin, line, file):
            guessed = not hasattr(plugin, "denylist")  # by keyword or entropy, not by its shape
            if not (guessed and any(test(value) for test in placeholders)):
                return str(plugin.secret_type)
    return None


def _candidates(plugin: Any, line: str, file: str) -> Iterator[str]:
    """Never `analyze_line`: under a host's global settings it would try a key at its vendor."""
    from detect_secrets.filters.heuristic import is_sequential_string
    from detect_secrets.plugins import keyword
    from detect_secrets.util.filetype import determine_file_type

    if isinstance(plugin, keyword.KeywordDetector):
        rules = keyword.REGEX_BY_FILETYPE.get(determine_file_type(file))
        yield from plugin.analyze_string(line, rules)
    elif hasattr(plugin, "entropy_limit"):
        for value in plugin.analyze_string(line):
            random = plugin.calculate_shannon_entropy(value) > plugin.entropy_limit
            if random and not is_sequential_string(value):
                yield value
    else:
        yield from plugin.analyze_string(line)


@cache
def _plugins() -> list[Any]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    kinds: dict[str, Any] = get_mapping_from_secret_type_to_class()
    return [kind() for _, kind in sorted(kinds.items()) if kind.__name__ not in _NOT_USED]


def _texts(brief: Brief) -> Iterator[tuple[str, str, int, str]]:
    """Every string of the brief: its place, the file that it is from, its first line and itself."""
    fields = brief.fields.model_dump(mode="json", by_alias=True)
    for number, own in enumerate(fields["repoContext"]["files"]):
        place = f"repoContext.files[{number}].text" if secret_in(own["path"]) else own["path"]
        yield place, own["path"], own["startLine"], own.pop("text")
    yield from ((field_path(location), "", 1, text) for location, text in _strings(fields, ()))


def _strings(value: Any, at: tuple[int | str, ...]) -> Iterator[tuple[tuple[int | str, ...], str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, (*at, key))
