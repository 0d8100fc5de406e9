"""Judges a reply. The default runs the user's own commands."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Protocol

from ruhroh_assets.economy.session import Outcome

_KEPT_BYTES = 100_000  # of each end of a command's output
_SHELL_ONLY = re.compile(r"&&|\|\|?|;|&|<|\d?>>?(&\d)?")


class Verifier(Protocol):
    def __call__(self, text: str, /) -> Sequence[Outcome]:
        """Return an outcome for each check, or raise if the reply can't be judged."""
        ...


class Commands:
    """A verifier whose commands must each exit with 0.

    Each gets the reply on standard input, and has no shell. `apply` first puts the reply in place,
    and may reject it by raising `ValueError`.
    """

    def __init__(
        self,
        *commands: str | Sequence[str | Path],
        apply: Callable[[str], object] | None = None,
        cwd: str | Path = ".",
        timeout_seconds: float = 300,
    ) -> None:
        self._cwd, self._apply, self._timeout = Path(cwd).resolve(), apply, timeout_seconds
        if not commands:
            raise ValueError('Give at least one command, such as "pytest -q".')
        if not self._cwd.is_dir():
            raise ValueError(f"The verifier's folder {cwd} does not exist.")
        self._commands = [self._arguments(command) for command in commands]

    def __call__(self, text: str, /) -> list[Outcome]:
        applied = []
        if self._apply:
            try:
                self._apply(text)
            except ValueError as error:
                return [Outcome("apply", False, str(error))]
            applied = [Outcome("apply", True)]
        return applied + [self._run(command, text) for command in self._commands]

    def _arguments(self, command: str | Sequence[str | Path]) -> list[str]:
        """Return the command's arguments, or raise `ValueError` if it can't run."""
        # One that can't would fail every reply, and send every task to the cloud.
        arguments = shlex.split(command) if isinstance(command, str) else list(map(str, command))
        if isinstance(command, str) and any(map(_SHELL_ONLY.fullmatch, arguments)):
            raise ValueError(f"`{command}` needs a shell. Give each command apart, or a script.")
        program = arguments[0] if arguments else ""
        if not shutil.which(self._cwd / program if os.sep in program else program):
            raise ValueError(f"The verifier's program `{program}` was not found. Give its path.")
        return arguments

    def _run(self, command: list[str], text: str) -> Outcome:
        # The command runs what a model wrote, which has no use for the keys to more calls.
        environment = {k: v for k, v in os.environ.items() if not k.endswith("_API_KEY")}
        # Files, not pipes: a child that outlives the command can't block.
        with TemporaryFile() as given, TemporaryFile() as printed:
            given.write(text.encode(errors="replace"))
            given.seek(0)
            process = subprocess.Popen(
                command,
                cwd=self._cwd,
                env=environment,
                stdin=given,
                stdout=printed,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                passed, ending = process.wait(self._timeout) == 0, ""
            except subprocess.TimeoutExpired:
                passed, ending = False, f"\nFailed: it was stopped after {self._timeout:g} s."
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output = _ends(printed) + ending
        name = shlex.join([Path(command[0]).name, *command[1:]])
        folder = os.path.join(self._cwd, "")  # so that a brief is the same in any folder
        name, output = name.replace(folder, ""), output.replace(folder, "")
        return Outcome(name, passed, output, process.returncode)


def _ends(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= 2 * _KEPT_BYTES:
        return file.read().decode(errors="replace")
    head = file.read(_KEPT_BYTES).rpartition(b"\n")[0]
    file.seek(-_KEPT_BYTES, os.SEEK_END)
    tail = file.read().partition(b"\n")[2]
    return (head + b"\n...\n" + tail).decode(errors="replace")
