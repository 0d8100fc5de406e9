"""The files and processes that the FOCUS validator needs, kept outside the pure domain."""

import hashlib
import os
import re
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from ruhroh_assets.billing.focus import Unavailable
from ruhroh_assets.core.limits import VALIDATOR_BYTES, size_text

_TAIL_BYTES = 2**18
# A traceback's last frame, its indented source, and then the exception.
_RAISED = re.compile(rb", in ([\w<>]+)\n(?:    .*\n)*(?:\w+\.)*(\w+)(?::|$)", re.MULTILINE)


@dataclass(frozen=True)
class SubprocessRunner:
    """Runs programs without a shell. Whatever they print or write is gone once it is read."""

    folder: Path | None = None  # to run in
    timeout_setting: str = "runner.timeoutMs"

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def file_sha256(self, path: str) -> str | None:
        if not os.path.isfile(path):
            return None
        try:
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return None

    def probe(self, command: list[str], timeout_s: float) -> str:
        with TemporaryFile() as printed:
            if status := self._run("the version probe", command, timeout_s, printed):
                raise Unavailable(f"the version probe ended with status {status}")
            printed.seek(0)
            return printed.read(VALIDATOR_BYTES).decode(errors="replace")

    def validate(self, command: Callable[[str], list[str]], timeout_s: float) -> bytes:
        with TemporaryDirectory(prefix="focus-validate-") as folder, TemporaryFile() as printed:
            output = Path(folder, "results.xml")
            # The validator ends with 0 even when rules fail, so only its output decides.
            status = self._run("the validator", command(str(output)), timeout_s, printed)
            if not output.is_file():
                raise Unavailable(
                    f"the validator ended with status {status} and wrote no results"
                    f"{_crash(printed)}; run it by hand to see its messages"
                )
            if output.stat().st_size > VALIDATOR_BYTES:
                raise Unavailable(f"the validator wrote more than {size_text(VALIDATOR_BYTES)}")
            return output.read_bytes()

    def _run(self, name: str, command: list[str], timeout_s: float, printed: IO[bytes]) -> int:
        try:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                process_group=0,
            )
        except (OSError, ValueError):
            problem = f"{name} could not start; check its executable and arguments"
            raise Unavailable(problem) from None
        try:
            return process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            problem = f"{name} was stopped after {timeout_s:g} s; raise {self.timeout_setting}"
            raise Unavailable(problem) from None
        finally:
            # The whole group, since a launcher such as `uv run` leaves the real work to a child.
            # macOS answers with PermissionError where only finished processes are left.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _crash(printed: IO[bytes]) -> str:
    """Return the last exception's class and function. Its text may quote the bill, so not that."""
    printed.seek(max(0, printed.seek(0, os.SEEK_END) - _TAIL_BYTES))
    _, begun, trace = printed.read().rpartition(b"Traceback (most recent call last):")
    found = _RAISED.search(trace) if begun else None
    return f" ({found[2].decode()} in {found[1].decode()})" if found else ""
