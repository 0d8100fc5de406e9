"""Runs a connector's command without a shell, and watches what it does. It judges nothing."""

import os
import select
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.limits import RECORDING_BYTES, size_text
from ruhroh_assets.ruhroh.connector.protocol import (
    TURNS,
    Connector,
    Execution,
    Request,
)
from ruhroh_assets.technical.budgets import ResourceBudgets

# What a program needs in order to start. Keys and proxies are among what is left out.
_PASSED_ON = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "VIRTUAL_ENV")
_POLL_S = 0.01
_BY_HAND = "Run it by hand to see its messages, as docs/connectors.md shows."

Failure = tuple[str | None, str]  # with its remedy


def _request(budgets: ResourceBudgets | None = None, provider_url: str | None = None) -> Request:
    fields = {
        "version": "ruhroh_assets_connector_request_v1",
        "runId": uuid.uuid4().hex,
        "turns": TURNS,
        "budgets": budgets,
        "providerUrl": provider_url,
    }
    return Request.model_validate(compact(fields))


def _called(provider: socket.socket | None) -> bool:
    """Return whether anything has connected to the stand-in provider."""
    # The kernel queues a connection for a listening socket, even if its caller is gone.
    return provider is not None and bool(select.select([provider], [], [], 0)[0])


@dataclass(frozen=True)
class ConnectorRunner:
    connector: Connector
    folder: Path  # to run in

    def live(self) -> Execution:
        """Run the command with the user's environment, and no budget."""
        return self._execute(_request(), os.environ, None)

    def watched(self, budgets: ResourceBudgets | None) -> Execution:
        """Run the command without keys, against a stand-in provider. Its first call ends it."""
        with socket.create_server(("127.0.0.1", 0)) as provider:
            url = f"http://127.0.0.1:{provider.getsockname()[1]}"
            environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
                "OPENAI_BASE_URL": f"{url}/v1",
                "OPENAI_API_KEY": "stand-in",
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": "stand-in",
            }
            execution = self._execute(_request(budgets, url), environment, provider)
            return replace(execution, reached_provider=_called(provider))

    def _execute(
        self, request: Request, environment: Mapping[str, str], provider: socket.socket | None
    ) -> Execution:
        # Files, not pipes: a command that never reads, or a child that outlives it, can't block.
        with TemporaryFile() as asked, TemporaryFile() as printed:
            asked.write(canonical_json(request.wire()) + b"\n")
            asked.seek(0)
            started = datetime.now(UTC)
            try:
                process = subprocess.Popen(
                    self.connector.command,
                    cwd=self.folder,
                    env=environment,
                    stdin=asked,
                    stdout=printed,
                    stderr=subprocess.DEVNULL,  # it may quote prompts or keys
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else "an unusable argument"
                remedy = "Correct `command`: its first item is the program, the rest its arguments."
                failure = f"could not start ({cause})"
                return Execution(request.run_id, started, started, b"", failure, remedy)
            try:
                ending = self._wait(process, printed, provider)
            finally:
                # The whole group, so that no child goes on spending.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            printed.seek(0)
            output = printed.read(RECORDING_BYTES + 1)
            return Execution(request.run_id, started, datetime.now(UTC), output, *ending)

    def _wait(
        self, process: subprocess.Popen[bytes], printed: IO[bytes], provider: socket.socket | None
    ) -> Failure:
        """Wait until the command ends, calls the provider or passes a limit. Return any failure."""
        limit = self.connector.timeout_seconds
        deadline = time.monotonic() + limit
        while (status := process.poll()) is None and not _called(provider):
            if os.fstat(printed.fileno()).st_size > RECORDING_BYTES:
                return (
                    f"printed more than {size_text(RECORDING_BYTES)}",
                    "Send logs to standard error.",
                )
            if time.monotonic() > deadline:
                return f"was stopped after {limit:g} s", f"Raise `timeout_seconds`. {_BY_HAND}"
            time.sleep(_POLL_S)
        if not status:
            return None, ""
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return how, _BY_HAND
