"""Reads a local clone. This is the one module that runs `git`.

Only the list of branches and remotes is asked of the clone itself. Commits are read through an
empty repository of ours that borrows the clone's objects, so none of the clone's settings,
attributes, hooks, grafts or replacements applies, and there is no remote to fetch from.
"""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

_ISOLATED = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_FLUSH": "0",
    "LC_ALL": "C",
}
_INHERITED = ("PATH", "SYSTEMROOT")


class GitMissing(Exception):
    """The git program is not on PATH."""


class GitFailed(Exception):
    """Git refused. What it said is dropped, since that may name paths and branches."""


def _points_to(file: Path, prefix: str = "") -> Path:
    return file.parent / os.fsdecode(file.read_bytes()).removeprefix(prefix).strip()


def git_folder(path: Path) -> Path | None:
    """Return the folder with the objects and branches of a clone, a worktree or a bare clone."""
    try:
        folder = path / ".git" if (path / ".git").exists() else path
        if folder.is_file() and folder.name == ".git":
            folder = _points_to(folder, "gitdir:")
        if (folder / "commondir").is_file():
            folder = _points_to(folder / "commondir")
        is_one = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    except (OSError, ValueError):
        return None
    return folder.resolve() if is_one else None


def branch_paths(path: Path) -> list[Path]:
    """Return the files and folders of a clone among which one changes whenever a branch does."""
    if not (folder := git_folder(path)):
        return []
    names = ("HEAD", "config", "shallow", "packed-refs", "reftable", "refs/heads", "refs/remotes")
    # A link may come to lead to another clone, and a worktree may be removed from its own.
    ways = [way for way in (path / ".git", path / ".git/HEAD", path / "HEAD") if way.is_file()]
    return [*ways, *(folder / name for name in names)]


@dataclass(frozen=True)
class Git:
    """Runs git in one repository, without the user's or the system's configuration."""

    folder: Path
    objects: Path | None = None  # another repository's

    def lines(self, *arguments: str, given: Iterable[str] = ()) -> Iterator[bytes]:
        """Yield the lines of a command's output as they come. `given` is its input, by line."""
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        if self.objects:
            environment["GIT_OBJECT_DIRECTORY"] = str(self.objects)
        command = ["git", "--no-pager", f"--git-dir={self.folder}", *arguments]
        with tempfile.TemporaryFile() as stdin:  # a pipe would fill while the output is unread
            stdin.writelines(f"{line}\n".encode() for line in given)
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    command,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    cwd=self.folder,
                    env=environment | _ISOLATED,
                )
            except (FileNotFoundError, PermissionError):
                raise GitMissing from None
            with process:
                yield from process.stdout or ()
        if process.returncode:
            raise GitFailed

    def text(self, *arguments: str) -> str:
        return b"".join(self.lines(*arguments)).decode(errors="replace")

    def answer(self, *arguments: str) -> str | None:
        """Return the output of a command that fails to say no, or else None."""
        try:
            return self.text(*arguments).strip()
        except GitFailed:
            return None

    @contextlib.contextmanager
    def objects_only(self, *, sha256: bool) -> Iterator["Git"]:
        """Yield a repository that has this one's objects, and nothing else of it."""
        with tempfile.TemporaryDirectory() as name:
            kind = ["--object-format=sha256"] if sha256 else []
            Git(Path(name)).text("init", "--quiet", "--bare", "--template=", *kind)
            yield Git(Path(name), self.folder / "objects")
