"""The files that the user delegated, without those that must stay here."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self

from ruhroh_assets.economy.attempts import Refused

if TYPE_CHECKING:
    from pathspec import Pattern


MAX_FILES = 5_000
MAX_FILE_BYTES = 500_000
_MAX_BYTES = 20_000_000
_NOT_SOURCE = {"node_modules", "__pycache__", "venv", "site-packages", "dist", "build", "target"}
_SOURCE = re.compile(
    r"\.(?:pyi?|pyx|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|cs|swift|rb|php|dart|lua"
    r"|[ch](?:pp|xx)?|cc)"
)
# Scripts, pages and manuals about credentials are scanned like any other code.
_CODE_OR_MANUAL = re.compile(
    r"\.(?:tf|sh|bash|ps1|sql|r|pl|exs?|proto|html?|s?css|mdx?|rst)$", re.I
)
_STAGE = r"(?:dev|development|prod|production|stage|staging|local|live|test|qa|uat|ci)"
# These two match the whole path.
_CREDENTIALS = re.compile(
    rf"""\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|tfvars|tfstate|kubeconfig
        |secrets?|token|creds|htpasswd)(?:\.(?:json|backup|bak|old|txt))?$
    | (?:^|/)(?:id_(?:rsa|dsa|ecdsa|ed25519)[^/]*|_?netrc|pgpass(?:\.conf)?|htpasswd|shadow
        |kubeconfig[^/]*|(?:service[-_]?account|client_secret|[^/]*-adminsdk)[^/]*\.json
        |local\.settings\.json|userlist\.txt|(?:private|secret)[^/]*\.(?:asc|gpg)|env\.{_STAGE})$
    | (?:^|[/._-])(?:{_STAGE}\.env|cookies?(?:[-_]?jar)?\.txt|vault[-_]?pass)$
    | (?:^|/)secrets/""",
    re.X | re.I,
)
_NAMED_FOR_CREDENTIALS = re.compile(
    rf"""(?:^|[/._-])(?:credentials?|creds|secrets?|passwords?|passwd
        |(?:api|access|secret|private|master)[-_]?keys?)(?:[._-]{_STAGE})?
        (?:\.(?:json|ya?ml|toml|ini|cfg|conf|env|txt|csv|xml|properties))?$
    | (?:^|[/._-])(?:pass|pwd|token)(?:[._-]{_STAGE})?\.txt$
    | (?:^|/)(?:auth|token)\.json$
    | (?:^|/)credentials/""",
    re.X | re.I,
)
# A translation, a form or a message has such a name too.
_ABOUT_CREDENTIALS = re.compile(
    r"""(?:^|/)(?:i18n|l10n|locales?|lang|translations?)/
    | (?:^|/)(?:templates?|views?|layouts?|emails?)/.*password[^/]*$
    | (?:^|[/._-])(?:reset|change|forgot|confirm|update|edit|rotate|external)[-_]
        (?:password|secret)[^/]*$""",
    re.X | re.I,
)


def delegated_files(workspace: Path, delegated: Sequence[str | Path]) -> dict[str, str]:
    """Return each file's text by its path from the workspace, without large and binary files."""
    root = workspace.resolve()
    found: dict[Path, int] = {}
    total = 0
    for given in delegated:
        for path in _files(_checked(root, given), root):
            if path not in found and (size := path.stat().st_size) <= MAX_FILE_BYTES:
                found[path] = size
                total += size
            if len(found) > MAX_FILES or total > _MAX_BYTES:
                problem = f"More than {MAX_FILES:,} files or {_MAX_BYTES:,} bytes are delegated."
                raise Refused("delegation", problem, "Delegate only the folders that matter.")
    texts = {path.relative_to(root).as_posix(): _text(path) for path in found}
    return {name: text for name, text in sorted(texts.items()) if text}


def is_source(path: str) -> bool:
    """Return whether it is in a programming language, where a bare word is a name and no value."""
    return bool(_SOURCE.fullmatch(PurePosixPath(path).suffix.lower()))


def holds_credentials(path: str) -> bool:
    """Return whether a file of that name exists to hold credentials."""
    if is_source(path) or _CODE_OR_MANUAL.search(path):
        return False
    named = _NAMED_FOR_CREDENTIALS.search(path) and not _ABOUT_CREDENTIALS.search(path)
    return bool(named or _CREDENTIALS.search(path))


def source_paths(workspace: Path) -> list[Path]:
    """Return the workspace's source files, delegated or not."""
    return [path for path in _files(workspace, workspace) if is_source(path.name)]


def source_texts(workspace: Path, wanted: re.Pattern[str]) -> Iterator[str]:
    """Yield the text of each source file that has `wanted` in its path, delegated or not."""
    for path in source_paths(workspace):
        if wanted.search(path.relative_to(workspace).as_posix()):
            with suppress(Refused):  # a check could not read it either
                yield (_text(path) or "") if path.stat().st_size <= MAX_FILE_BYTES else ""


def _checked(root: Path, given: str | Path) -> Path:
    """Return the delegated path, or refuse one that is missing, outside or through a link."""
    # A link would send files under a name that is not theirs.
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


def _files(path: Path, root: Path) -> Iterator[Path]:
    """Yield the path's files, following no link. A hidden, ignored or secret one must be named."""
    if path.is_file():
        yield path
        return
    outer = {path: _Ignored.above(path, root)}
    for name, folders, names in os.walk(path):
        ignored = outer.pop(folder := Path(name)).within(folder)
        folders[:] = [
            name
            for name in folders
            if name[0] != "."
            and name not in _NOT_SOURCE
            and not ignored.ignores(folder / name, folder=True)
        ]
        outer |= {folder / name: ignored for name in folders}
        for file in (folder / name for name in names if name[0] != "."):
            private = ignored.ignores(file) or holds_credentials(file.relative_to(root).as_posix())
            if not private and not file.is_symlink() and file.is_file():
                yield file


def _text(path: Path) -> str | None:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        problem = f"The delegated file {path} can't be read: {error.strerror}."
        raise Refused("delegation", problem, "Allow it to be read, or leave it out.") from None
    return None if "\0" in text else text


@dataclass(frozen=True)
class _Rule:
    text: str
    pattern: "Pattern"
    folders_only: bool

    def matches(self, path: str) -> bool:
        """Return whether it matches the path itself. pathspec also matches all that is inside."""
        parent, _, name = path.rpartition("/")
        if "/" not in self.text:
            return bool(self.pattern.match_file(name))
        if not self.pattern.match_file(path):
            return False
        at_any_depth = "**" in self.text and self.text.endswith("*")
        return at_any_depth or not (parent and self.pattern.match_file(parent))


@dataclass(frozen=True)
class _Ignored:
    """What git would ignore in one folder. Its files are read as text, and git is never run."""

    rules: tuple[tuple[Path, list[_Rule]], ...] = ()  # by their folder, outermost first

    @classmethod
    def above(cls, folder: Path, workspace: Path) -> Self:
        """Return the rules from the top of the repository, or else the workspace, to its parent."""
        tops = (top for top in (workspace, *workspace.parents) if (top / ".git").exists())
        top = next(tops, workspace)
        ignored = cls().within(top, ".git/info/exclude")
        for parent in reversed(folder.parents):
            if parent.is_relative_to(top):
                ignored = ignored.within(parent)
        return ignored

    def within(self, folder: Path, name: str = ".gitignore") -> Self:
        """Return these rules, and those of that folder."""
        if not (file := folder / name).is_file():
            return self
        try:
            lines = file.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        except OSError as error:
            problem = f"{file} can't be read: {error.strerror}."
            raise Refused("delegation", problem, "Allow it to be read.") from None
        return type(self)((*self.rules, (folder, list(_rules(lines)))))

    def ignores(self, path: Path, *, folder: bool = False) -> bool:
        """Return whether the last rule that matches it ignores it. Its folders are not judged."""
        for base, rules in reversed(self.rules):
            inside = path.relative_to(base).as_posix()
            for rule in reversed(rules):
                if (folder or not rule.folders_only) and rule.matches(inside):
                    return bool(rule.pattern.include)
        return False


def _rules(lines: list[str]) -> Iterator[_Rule]:
    from pathspec import GitIgnoreSpec  # of the `economy` extra, which a study doesn't need

    for line in lines:
        folders_only = line.rstrip().endswith("/")
        text = line.rstrip()[:-1] if folders_only else line
        text = re.sub(r"(?<!\\)\[[^\]]+\]", _without_backward_ranges, text)
        with suppress(ValueError, re.error):  # git too passes over a pattern that it can't parse
            for pattern in GitIgnoreSpec.from_lines([text]).patterns:
                if pattern.include is not None:
                    yield _Rule(text, pattern, folders_only)


def _without_backward_ranges(brackets: re.Match[str]) -> str:
    """Return `[a-Z]` as `[a]`, which is how git reads it."""
    return re.sub(r"([^\[])-([^\]])", lambda m: m[0] if m[1] <= m[2] else m[1], brackets[0])
