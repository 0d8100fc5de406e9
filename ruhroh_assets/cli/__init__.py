"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import gc

from ruhroh_assets.cli.app import app


def main() -> None:
    # Imports and results make a million objects that last, and Python would search them for
    # garbage again and again, last of all as it exits. That took a fifth of a run's time.
    gc.set_threshold(100_000)
    try:
        app(prog_name="ruhroh-assets")
    finally:
        gc.freeze()
