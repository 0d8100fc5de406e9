"""Spreads calls of a function over the machine's cores, in processes of this program.

`multiprocessing`'s own would run a caller's script again or fork its threads, are refused within
a Celery worker, and stay behind after a kill. These end when their pipe closes.
"""

import contextlib
import functools
import gc
import os
import pickle
import queue
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_MOST = 16  # each takes 100 MB
_AHEAD = 64  # jobs whose results may wait in memory
_IN_WORKER = "RUHROH_ASSETS_WORKER"


def cores() -> int:
    """Return how many cores to use. A worker has one, since the others have the rest."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return 1 if _IN_WORKER in os.environ else min(allowed or 1, _MOST)


@contextlib.contextmanager
def _worker() -> Iterator[tuple[Connection, Callable[[], None]]]:
    """Start a worker, and yield a connection to it and the way to kill it."""
    ours, theirs = Pipe()  # not its standard output, where start-up code may print
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    arguments = map(str, (theirs.fileno(), gc.get_threshold()[0]))
    with ours:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | settings | {_IN_WORKER: "1"},
            )
        with process:
            yield ours, process.kill


def spread(
    jobs: Sequence[Callable[[], T]], processes: int, returns: Any = None
) -> Generator[Callable[[], T], None, None]:
    """Yield for each job, in order, a function that returns its result or raises its error.

    Jobs and results are pickled, but msgspec sends results faster if `returns` is their type. A job
    that fails in another process is run again in this one, as all are with under two `processes`.
    """
    idle = queue.SimpleQueue[Connection]()
    decode = msgspec.msgpack.Decoder(returns).decode if returns else pickle.loads
    encode = msgspec.msgpack.encode if returns else pickle.dumps

    def ask(job: Callable[[], T]) -> Callable[[], T]:
        worker, answer = idle.get(), None
        try:
            with contextlib.suppress(OSError, EOFError):  # it has died
                worker.send_bytes(pickle.dumps((job, encode), pickle.HIGHEST_PROTOCOL))
                answer = worker.recv_bytes()
        finally:
            idle.put(worker)
        return functools.partial(decode, answer) if answer else job

    with contextlib.ExitStack() as stack:
        processes = min(processes, len(jobs), cores())
        # On the way out, workers are killed, then the threads end, and then the connections close.
        connections = stack.enter_context(contextlib.ExitStack())
        threads = ThreadPoolExecutor(max(processes, 1))
        stack.callback(threads.shutdown, cancel_futures=True)
        with contextlib.suppress(OSError):  # the machine allows no more
            for _ in range(processes if processes > 1 else 0):
                worker, kill = connections.enter_context(_worker())
                stack.callback(kill)
                idle.put(worker)
        if idle.empty():
            yield from jobs
            return
        asked = deque(threads.submit(ask, job) for job in jobs[:_AHEAD])
        for job in jobs[_AHEAD:]:
            yield asked.popleft().result()
            asked.append(threads.submit(ask, job))
        while asked:
            yield asked.popleft().result()


def _serve(parent: Connection) -> None:
    while True:  # until the parent kills it, or dies and so closes the connection
        (job, encode), answer = parent.recv(), b""
        with contextlib.suppress(Exception):
            answer = encode(job())
        parent.send_bytes(answer)


if __name__ == "__main__":
    gc.set_threshold(int(sys.argv[2]))  # the parent's, since parsing makes many objects
    _serve(Connection(int(sys.argv[1])))
