"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import atexit
import gc
import os
import signal
import sys

from ruhroh_assets.cli.app import app
from ruhroh_assets.cli.terminal import cause_of, say
from ruhroh_assets.core.faults import INTERRUPTED

# Imports and results make a million objects that last, and Python would search them for garbage
# again and again. That takes a fifth of a run's time.
GC_THRESHOLD = 700_000


def _leave(status: int) -> None:
    """End the process before Python takes itself apart.

    An Arrow thread may still have to release a buffer that Python owns. If it asks for the GIL
    during that teardown, the process aborts, and a finished command looks as if it had crashed.
    """
    try:
        for stream in filter(None, (sys.stderr, sys.stdout)):
            stream.flush()
    except BrokenPipeError:
        status = 1  # silently, as Typer does
    except OSError as error:
        status = 1
        say(cause_of(error), "red", errors=True)
    os._exit(status)


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    # Nothing here multiplies matrices, and OpenBLAS's threads spin as NumPy and SciPy load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it is reported as Ctrl-C is
    status = 1
    atexit.register(lambda: _leave(status))  # first, so that it runs after the libraries' handlers
    try:
        app(prog_name="ruhroh-assets")
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        if status == 128 + signal.SIGINT:  # Typer's, where a command had not yet begun its work
            status = 1
            say(INTERRUPTED, "red", errors=True)
        raise
