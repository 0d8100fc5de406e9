"""The files and processes behind `focus-validate`, kept outside the pure domain."""

import hashlib
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from ruhroh_assets.billing.focus.validate import Unavailable

MAX_OUTPUT_BYTES = 64 * 2**20


class SubprocessRunner:
    """Runs programs without a shell. Whatever they print or write is gone once it is read."""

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
            if status := _run("the version probe", command, timeout_s, printed):
                raise Unavailable(f"the version probe ended with status {status}")
            printed.seek(0)
            return printed.read(MAX_OUTPUT_BYTES).decode(errors="replace")

    def validate(self, command: Callable[[str], list[str]], timeout_s: float) -> bytes:
        with TemporaryDirectory(prefix="focus-validate-") as folder:
            output = Path(folder, "results.xml")
            # The validator ends with 0 even when rules fail, so only its output decides.
            status = _run("the validator", command(str(output)), timeout_s, subprocess.DEVNULL)
            if not output.is_file():
                raise Unavailable(
                    f"the validator ended with status {status} and wrote no results; "
                    "run it by hand to see its messages"
                )
            if output.stat().st_size > MAX_OUTPUT_BYTES:
                raise Unavailable(f"the validator wrote more than {MAX_OUTPUT_BYTES:,} bytes")
            return output.read_bytes()


def _run(name: str, command: list[str], timeout_s: float, printed: IO[bytes] | int) -> int:
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed, process_group=0
        )
    except (OSError, ValueError):
        raise Unavailable(f"{name} could not start; check its executable and arguments") from None
    try:
        return process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        raise Unavailable(
            f"{name} was stopped after {timeout_s:g} s; raise runner.timeoutMs"
        ) from None
    finally:
        # The whole group, since a launcher such as `uv run` leaves the real work to a child.
        # macOS answers with PermissionError where only finished processes are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
