"""What a command costs, with the processes that it starts.

With $MEMORY_CAP_MIB, a command is killed once they hold more than that together.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

PROGRAM = Path(sys.executable).with_name("ruhroh-assets")
CAP_MIB = int(os.environ.get("MEMORY_CAP_MIB", sys.maxsize))


class Cost(NamedTuple):
    seconds: float  # user and system, which vary least on a shared machine
    wall_seconds: float
    peak_mib: int
    printed: bytes


def resident_mib(pid: int) -> int:
    """Return the memory of a process and all those below it."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="]).splitlines()
    processes, family = [tuple(map(int, row.split())) for row in table], [pid]
    for member in family:
        family += [child for child, parent, _ in processes if parent == member]
    # A child that has yet to start its program shows its parent's pages, so equal sizes count once.
    return sum({kib for process, _, kib in processes if process in family}) >> 10


def measure(
    *command: str | Path, folder: Path | None = None, exits: tuple[int, ...] = (0,)
) -> Cost:
    peaks, ended, started = [0], threading.Event(), time.monotonic()

    def watch() -> None:
        while not ended.wait(0.2):
            peaks.append(resident_mib(child.pid))
            if peaks[-1] > CAP_MIB:
                child.kill()

    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors) as child:
            (watcher := threading.Thread(target=watch, daemon=True)).start()
            printed = child.stdout.read()
            ended.set()
            watcher.join()
            _, status, usage = os.wait4(child.pid, 0)
        errors.seek(0)
        peak = max(*peaks, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10))
        assert peak <= CAP_MIB, f"{command} took {peak:,} MiB, which is over the cap"
        assert os.waitstatus_to_exitcode(status) in exits, (command, errors.read().decode())
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, peak, printed)
