"""Govern an agent's paid calls, and record them as evidence."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AnthropicProvider",
    "CallFailed",
    "Commands",
    "Economy",
    "Governor",
    "LocalProvider",
    "OpenAIProvider",
    "Refused",
    "Request",
    "Task",
]

if TYPE_CHECKING:
    from ruhroh_assets.economy.attempts import CallFailed, Refused, Request
    from ruhroh_assets.economy.cascade import Economy
    from ruhroh_assets.economy.governor import Governor
    from ruhroh_assets.economy.providers import AnthropicProvider, LocalProvider, OpenAIProvider
    from ruhroh_assets.economy.session import Task
    from ruhroh_assets.economy.verifier import Commands
else:
    _MODULES = {
        "attempts": ("CallFailed", "Refused", "Request"),
        "cascade": ("Economy",),
        "governor": ("Governor",),
        "providers": ("AnthropicProvider", "LocalProvider", "OpenAIProvider"),
        "session": ("Task",),
        "verifier": ("Commands",),
    }

    def __getattr__(name: str) -> type:
        """Import a class when it is first used. A study's run reads ledgers, and needs none."""
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
