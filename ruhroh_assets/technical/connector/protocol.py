"""A connector's description, what its command is asked, and how the command ended."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, field_validator

from ruhroh_assets.core.contract import Contract, Opt, Ordinal, Settings, Text, require
from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.budgets import ResourceBudgets

TURNS = 2


class Connector(Settings):
    """The YAML file. Validate it with `strict=False`, as the manifest's scalars arrive as text."""

    version: Literal["1"]
    manifest: AdapterManifest
    fixture: Text
    command: Annotated[list[str], Field(min_length=1)]
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120

    @field_validator("version", mode="before")
    @classmethod
    def _known_version(cls, version: object) -> object:
        require(version == "1", "must be 1; a higher one needs a newer ruhroh-assets")
        return version

    @field_validator("command", mode="before")
    @classmethod
    def _is_no_shell_line(cls, command: object) -> object:
        require(isinstance(command, list), "must be a list such as [python3, agent.py]")
        return command


class Request(Contract):
    """What the command finds on its standard input."""

    version: Literal["ruhroh_assets_connector_request_v1"]
    run_id: Text
    turns: Ordinal
    budgets: Opt[ResourceBudgets] = None
    provider_url: Opt[Text] = None  # stands in for every provider


@dataclass(frozen=True)
class Execution:
    """One run of the command, as seen from outside."""

    run_id: str
    started_at: datetime
    ended_at: datetime
    printed: bytes = b""
    failure: str | None = None  # completes "The command ..."
    remedy: str = ""
    reached_provider: bool = False
