"""Printing. Users' text is never read as markup, and can't send codes to the terminal."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ruhroh_assets.core.faults import (
    INTERRUPTED,
    NO_MEMORY,
    InputError,
    RunFailed,
    describe_os_error,
)

_WIDTH_WHEN_PIPED = 160
EXPECTED = (InputError, RunFailed, OSError, MemoryError)  # what a person can put right


def console(*, errors: bool = False) -> Console:
    stream: Any = sys.stderr if errors else sys.stdout
    stream.reconfigure(errors="backslashreplace")  # an ASCII locale is no reason to crash
    width = None if stream.isatty() else _WIDTH_WHEN_PIPED
    return Console(stderr=errors, width=width, highlight=False)


def plain(text: str, style: str = "") -> Text:
    """Return text without markup or control codes."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text), style)


def say(text: str = "", style: str = "", *, indent: int = 0, errors: bool = False) -> None:
    """Print text. In a pipe or a log it isn't wrapped, so that a path or command stays whole."""
    out = console(errors=errors)
    if out.is_terminal and indent:
        out.print(Padding.indent(plain(text, style), indent))
    else:
        out.print(plain(" " * indent + text, style), soft_wrap=True)


def print_lines(lines: Iterable[tuple[str, str, bool]]) -> None:
    """Print each text in its style. A command isn't wrapped, nor is anything in a pipe or a log."""
    out = console()
    for text, style, is_command in lines:
        out.print(plain(text, style), soft_wrap=is_command or not out.is_terminal)


def question(fail_on: Iterable[str]) -> str:
    """Return what the lines of an answer depend on, apart from the study."""
    return json.dumps([sorted({*fail_on}), console().width, os.getcwd()])


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def cause_of(error: Exception) -> str:
    """Return the message for one of the `EXPECTED` errors."""
    if isinstance(error, MemoryError):
        return NO_MEMORY
    return describe_os_error(error) if isinstance(error, OSError) else str(error)


@contextlib.contextmanager
def reporting_errors(as_json: bool = False) -> Iterator[None]:
    """Exit 1 with the cause, and no traceback."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (*EXPECTED, KeyboardInterrupt) as error:
        message = INTERRUPTED if isinstance(error, KeyboardInterrupt) else cause_of(error)
        say(message, "red", errors=True)
        if as_json:
            print_json({"errors": message.splitlines()})
        raise typer.Exit(1) from None


def nearby(path: Path) -> str:
    """Return a path as a person in this folder would type it."""
    from ruhroh_assets.io.bucket import is_remote  # here, so that every command starts quickly

    if is_remote(path):
        return str(path).rstrip("/")
    return min(os.path.relpath(path), os.path.normpath(path), key=len)
