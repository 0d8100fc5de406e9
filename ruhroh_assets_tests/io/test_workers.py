import os
import subprocess
import time
from functools import partial

import pytest

from ruhroh_assets.io import workers

pytestmark = pytest.mark.integration


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)


def results(jobs, returns=None):
    return [result() for result in workers.spread(jobs, 2, returns)]


@pytest.mark.parametrize("returns", [None, int])
def test_results_come_in_order_from_other_processes(returns):
    assert results([partial(pow, n, 2) for n in range(150)], returns) == [n * n for n in range(150)]
    assert os.getpid() not in results([os.getpid] * 4, returns)


def test_what_a_worker_prints_as_it_starts_is_no_answer(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('[site] ready', flush=True)")
    monkeypatch.syspath_prepend(tmp_path)
    assert os.getpid() not in results([os.getpid] * 4)


def cores():
    return workers.cores()


def test_a_worker_starts_no_workers():
    assert results([cores] * 2) == [1, 1]


def test_jobs_run_here_if_no_worker_can_start(monkeypatch):
    def refuse(*_, **__):
        raise OSError("Too many open files")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    assert results([os.getpid] * 3) == [os.getpid()] * 3


def test_a_failed_job_raises_here_and_ends_the_workers():
    spread = workers.spread([os.getpid, partial(int, "x"), *[partial(time.sleep, 600)] * 4], 2)
    worker = next(spread)()
    with pytest.raises(ValueError, match="invalid literal"):
        next(spread)()
    spread.close()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def die_unless_in(process):
    return os.getpid() == process or os._exit(1)


def test_the_jobs_of_a_process_that_dies_are_done_here():
    assert results([partial(die_unless_in, os.getpid())] * 5) == [True] * 5
