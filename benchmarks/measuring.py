"""What a whole process costs. CPU seconds, because they vary least on a shared machine."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

PROGRAM = Path(sys.executable).with_name("ruhroh-assets")


class Cost(NamedTuple):
    seconds: float  # user and system, of every thread
    peak_mib: int
    printed: bytes


def measure(
    *command: str | Path, folder: Path | None = None, exits: tuple[int, ...] = (0,)
) -> Cost:
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors) as child:
            printed = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        errors.seek(0)
        assert os.waitstatus_to_exitcode(status) in exits, (command, errors.read().decode())
    per_mib = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // per_mib, printed)
