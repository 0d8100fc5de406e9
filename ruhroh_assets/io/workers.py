"""Spreads calls of a function over the machine's cores, in processes of this program.

`multiprocessing` would run a caller's script again or fork its threads, is refused within a Celery
worker, and leaves its processes behind after a kill. These end when their pipe closes.
"""

import contextlib
import functools
import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_MOST = 16  # each takes 100 MB


def cores() -> int:
    """Return how many cores to use."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(allowed or 1, _MOST)


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )


def spread(
    jobs: Sequence[Callable[[], T]], returns: Any, processes: int
) -> Generator[Callable[[], T], None, None]:
    """Yield for each job, in order, a function that returns its result or raises its error.

    Jobs are pickled, and `returns` is the results' type for msgspec. A job that fails in another
    process is run again in this one, as all are with fewer than two `processes`.
    """
    if (processes := min(processes, len(jobs), cores())) < 2:
        yield from jobs
        return
    idle, decoder = queue.SimpleQueue[Any](), msgspec.msgpack.Decoder(returns)

    def ask(job: Callable[[], T]) -> Callable[[], T]:
        worker, answer = idle.get(), None
        try:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # it has died
                worker.stdin.write(pickle.dumps(job))
                worker.stdin.flush()
                answer = pickle.load(worker.stdout)
        finally:
            idle.put(worker)
        return functools.partial(decoder.decode, answer) if answer else job

    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(BrokenPipeError))
        workers = [stack.enter_context(_start()) for _ in range(processes)]
        threads = ThreadPoolExecutor(processes)
        stack.callback(threads.shutdown, cancel_futures=True)
        for worker in workers:
            stack.callback(worker.kill)
            idle.put(worker)
        yield from threads.map(ask, jobs)


def _serve() -> None:
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        job, answer = pickle.load(sys.stdin.buffer), None
        with contextlib.suppress(Exception):
            answer = msgspec.msgpack.encode(job())
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
