"""The files that the user delegated, and the code in others that must stay here."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ruhroh_assets.economy.errors import Refused

MAX_FILES = 5_000
MAX_FILE_BYTES = 500_000
MAX_BYTES = 20_000_000
_NOT_SOURCE = {"node_modules", "__pycache__", "venv", "site-packages", "dist", "build", "target"}


def delegated_files(workspace: Path, delegated: Sequence[str | Path]) -> dict[str, str]:
    """By path from the workspace, in order. Large and binary files are left out."""
    root = workspace.resolve()
    found: dict[Path, int] = {}
    total = 0
    for given in delegated:
        for path in _files(_checked(root, given)):
            if path not in found and (size := path.stat().st_size) <= MAX_FILE_BYTES:
                found[path] = size
                total += size
            if len(found) > MAX_FILES or total > MAX_BYTES:
                problem = f"More than {MAX_FILES:,} files or {MAX_BYTES:,} bytes are delegated."
                raise Refused("delegation", problem, "Delegate only the folders that matter.")
    texts = {path.relative_to(root).as_posix(): _text(path) for path in found}
    return {name: text for name, text in sorted(texts.items()) if text}


def undelegated_texts(workspace: Path, output: str, delegated: Mapping[str, str]) -> Iterator[str]:
    """Of the other files that `output` names. By name alone, as a check may run in any folder."""
    names = {word.rstrip(".") for word in re.findall(r"[\w.+@-]+", output)}
    names = {name for name in names if "." in name}
    for path in _files(workspace) if names else ():
        own = path.relative_to(workspace).as_posix()
        if path.name.rpartition(" ")[2] in names and own not in delegated:
            with suppress(Refused):  # the check could not read it either
                yield (_text(path) or "") if path.stat().st_size <= MAX_FILE_BYTES else ""


def _checked(root: Path, given: str | Path) -> Path:
    """Were a delegated path a link, it would send files under a name that is not theirs."""
    path = Path(os.path.normpath(root / given))
    if not path.is_relative_to(root):
        problem, remedy = "is outside the workspace", "Name a path inside it."
    elif not path.exists():
        problem, remedy = "does not exist", "Paths start at the workspace."
    elif path.resolve() != path:
        problem, remedy = "goes through a link", "Delegate the path that the link leads to."
    else:
        return path
    raise Refused("delegation", f"The delegated path {given} {problem}.", remedy)


def _files(path: Path) -> Iterator[Path]:
    """No link is followed. Hidden files, such as `.env`, count only when they are named."""
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SOURCE]
        files = (Path(folder, name) for name in names if name[0] != ".")
        yield from (file for file in files if not file.is_symlink() and file.is_file())


def _text(path: Path) -> str | None:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        problem = f"The delegated file {path} can't be read: {error.strerror}."
        raise Refused("delegation", problem, "Allow it to be read, or leave it out.") from None
    return None if "\0" in text else text
