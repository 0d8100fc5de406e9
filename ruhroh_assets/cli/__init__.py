"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

from ruhroh_assets.cli.app import app


def main() -> None:
    app(prog_name="ruhroh-assets")
