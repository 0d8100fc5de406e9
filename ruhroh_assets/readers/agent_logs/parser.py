"""What both agents' parsers share: the pass over a log's lines, and text turned to fingerprints."""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Self, TypedDict, TypeVar

import msgspec

from ruhroh_assets.core import limits
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.readers.calls.lookalikes import usage_in
from ruhroh_assets.technical.model_usage import ResponseUsage, usage_columns
from ruhroh_assets.technical.sessions import (
    CommitCall,
    Edit,
    Fingerprint,
    Folder,
    Gap,
    GapKind,
    Mention,
    Record,
    Spawn,
    Usage,
    fingerprint_branch,
    fingerprint_line,
    fingerprint_path,
    fingerprint_repository,
    fingerprint_suffixes,
    fingerprint_text,
    path_parts,
    record_id,
)
from ruhroh_assets.technical.usage_shapes import MAX_TOKENS, UsageError

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_TOKENS)]
MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)
NOTHING = msgspec.Raw(b"null")
UNIQUE_LENGTH = 20  # a gateway's shorter ids come again in other sessions
_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")
_GIT_COMMIT = re.compile(
    r"""\bgit(\.exe)?(\s+(-[cC]\s+("[^"]*"|'[^']*'|\S+)|--[\w-]+(=\S+)?)){0,9}\s+commit(?![\w-])"""
)
_NEW_PULL_REQUEST = re.compile(r"\bgh\s+pr\s+create\b")
_COMMIT_LINE = re.compile(r"^\[[^\]\n]{1,300} ([0-9a-f]{7,64})\] ", re.MULTILINE)
_PULL_URL = re.compile(r"https://[\w.-]+/([\w.-]+/[\w.-]+)/pull/(\d{1,9})\b", re.ASCII)
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]")
_TOKEN_COUNT = re.compile(rb'"(?:input|output|prompt|completion)_?[tT]okens":\s*[1-9]')


def decoded(decode: Callable[[bytes | msgspec.Raw], T], content: bytes | msgspec.Raw) -> T:
    """Return `decode(content)`, also where the agent cut a text in the middle of a character."""
    try:
        return decode(content)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeError):
        text = bytes(content).decode(errors="replace").encode()
        return decode(_ESCAPE.sub(lambda found: b"?" if found[1] else found[0], text))


@functools.lru_cache(1 << 10)
def session_name(text: str) -> str:
    """Return a session's id, or a hash of anything that isn't one."""
    return text if re.fullmatch(r"[\w-]{1,64}", text, re.ASCII) else record_id(text)


@functools.lru_cache(1 << 10)
def model_name(text: str | None) -> str | None:
    """Return a model's or provider's name, without a folder or account that may name a person."""
    name = re.sub(r"^([/~\\]|[A-Za-z]:[/\\]|arn:)(.*[/\\])?", "", (text or "").strip())
    return name if 0 < len(name) <= 200 and name.isprintable() else None


def usage_from(stated: ResponseUsage) -> Usage:
    columns = usage_columns(stated.parts)
    return Usage(
        **columns.tokens.reported(),
        price_tier=stated.price_tier,
        region=stated.region,
        extras=columns.extras,
        unknown_usage=columns.unknown_usage,
        usage_by_model=columns.usage_by_model,
    )


def changed_lines(diff: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the added and the removed lines of a diff's hunks."""
    lines = list(diff)
    added, removed = ([line[1:] for line in lines if line[:1] == sign] for sign in "+-")
    return added, removed


class Origin(TypedDict):
    """The fields that every event has, but for its id."""

    session: str
    at: datetime | None
    copied: bool


@dataclass(slots=True)
class Command:
    """A shell command that may commit or open a pull request."""

    id: str
    origin: Origin
    commits: bool
    opens_pull_request: bool

    @classmethod
    def of(cls, text: str, tool_id: str, origin: Origin) -> "Command | None":
        commits = "commit" in text and bool(_GIT_COMMIT.search(text))
        opens = "create" in text and bool(_NEW_PULL_REQUEST.search(text))
        return cls(tool_id, origin, commits, opens) if commits or opens else None


class LogParser(msgspec.Struct, dict=True):
    """Turns one log into records. Without a key it reads only usage, which is much faster.

    Its fields are cached, so that it can go on when the log has grown, and must hold no text of
    the log. What a later line needs is passed to `hold`, which saves only where it stood.
    """

    session: str  # from the file's name, until a line has one
    at: datetime | None = None  # of the latest line that has a time
    copied: bool = False
    folder: Fingerprint | None = None
    branch: Fingerprint | None = None
    records: list[Record] = []
    number: int = 0  # of the line
    offset: int = 0  # where that line starts, or between lines the next
    _held: dict[str, int] = {}  # the offset of each text's line
    _places: dict[Fingerprint, tuple[Fingerprint, Fingerprint | None]] = {}
    _gaps: int = 0
    # A damaged line's number and size, and whether it was written to its end.
    _torn: tuple[int, int, bool] | None = None

    def __post_init__(self) -> None:
        self.key: bytes | None = None
        self.texts: dict[str, Any] = {}
        self._place: tuple[str, str | None] | None = None

    def keyed(self, key: bytes | None) -> Self:
        self.key = key
        return self

    def take(self, line: bytes) -> None:
        """Add what a line shows. Raises one of `MALFORMED`, or `UsageError`."""
        raise NotImplementedError

    def hold(self, name: str, text: object) -> None:
        """Keep some of this line's text in `texts`. The line alone must give it again."""
        self.texts[name], self._held[name] = text, self.offset

    def release(self, name: str) -> Any:
        """Return a text that was held, or else None, and forget it."""
        self._held.pop(name, None)
        return self.texts.pop(name, None)

    def recall(self, line_at: Callable[[int], bytes]) -> None:
        """Read again the texts that a saved parser had held."""
        for name, offset in self._held.items():
            alone = type(self)(self.session).keyed(self.key)
            alone.feed([line_at(offset)])
            self.texts[name] = alone.texts[name]

    def feed(self, lines: Iterable[bytes]) -> None:
        """Take the log's next lines."""
        for line in lines:
            self.number += 1
            if not line.isspace():
                if self._torn:  # it is normal only as the last line, while the agent writes it
                    self.add_gap("damaged", *self._torn[:2])
                    self._torn = None
                try:
                    self.take(line)
                except (*MALFORMED, UsageError) as error:
                    is_json = isinstance(error, msgspec.ValidationError | UsageError)
                    if not (is_json and self._of_another_shape(line)):
                        self._torn = self.number, len(line), line.endswith((b"}\n", b"}\r\n"))
            self.offset += len(line)

    def finish(self) -> list[Record]:
        """Return the records, with what only the whole log shows. No line may follow."""
        if self._torn and self._torn[2]:
            self.add_gap("damaged", *self._torn[:2])
        return self.records

    def _of_another_shape(self, line: bytes) -> bool:
        """Note any usage in a line that has unexpected types, and return whether it is JSON."""
        try:
            self.check_unknown(line)
        except MALFORMED:
            return False
        return True

    def check_unknown(self, line: bytes) -> None:
        """Note a gap if a record of an unknown kind has any usage."""
        value: Any = decoded(msgspec.json.decode, line)
        if not isinstance(value, dict):
            self.add_gap("damaged", self.number, len(line))
        elif b'"input_tokens"' in line or usage_in(value):
            self.add_gap("unknown_usage", self.number, len(line))

    def check_known(self, line: bytes) -> None:
        """Note a gap if a kind of record that is no call has a call's counts."""
        if _TOKEN_COUNT.search(line):
            self.add_gap("unknown_usage", self.number, len(line))

    def add_gap(self, kind: GapKind, number: int, size: int) -> None:
        if self._gaps < limits.DAMAGED_LINES:
            self._gaps += 1
            name = record_id(kind, self.session, number, size)
            self.records.append(Gap(id=name, **self.origin(), kind=kind, line=number))

    def add_spawn(self, subagent: str) -> None:
        name = record_id("spawn", subagent)
        self.records.append(Spawn(id=name, **self.origin(), subagent=subagent))

    def origin(self) -> Origin:
        return {"session": self.session, "at": self.at, "copied": self.copied}

    def set_time(self, at: datetime | None) -> None:
        if at is not None and 2000 <= at.year < 3000:
            self.at = at if at.tzinfo is UTC else as_utc(at)

    def set_place(self, cwd: str, branch: str | None, remote: str | None = None) -> None:
        """Note the folder and the branch that the agent now works in."""
        if not (key := self.key) or (cwd, branch) == self._place:
            return
        self._place = cwd, branch
        if (place := fingerprint_text(key, repr(self._place))) not in self._places:
            parts = path_parts(cwd)
            parents = ("/".join(parts[:n]) for n in range(1, len(parts)))
            folder = Folder(
                id=fingerprint_path(key, cwd),
                names=tuple(fingerprint_path(key, part) for part in parts),
                parents=tuple(fingerprint_path(key, parent) for parent in parents),
                repository=fingerprint_repository(key, remote) if remote else None,
            )
            self.records.append(folder)
            named = fingerprint_branch(key, branch) if branch and branch != "HEAD" else None
            self._places[place] = folder.id, named
        self.folder, self.branch = self._places[place]
        self.hold("cwd", cwd)

    @property
    def cwd(self) -> str:
        return str(self.texts.get("cwd", ""))

    def whole_path(self, path: str) -> str:
        return path if _ABSOLUTE.match(path) else posixpath.join(self.cwd, path)

    def edit(self, name: str, path: str, new: Sequence[str], old: Sequence[str] = ()) -> Edit:
        """Return the edit that replaced the lines `old` with `new`. Lines in both aren't in it."""
        assert self.key
        key, path = self.key, self.whole_path(path)
        added, removed = (
            Counter(filter(None, (fingerprint_line(key, line) for line in side)))
            for side in (new, old)
        )
        parts, above = path_parts(path), path_parts(self.cwd)
        inside = self.cwd and len(parts) > len(above) and parts[: len(above)] == above
        return Edit(
            id=name,
            **self.origin(),
            path=fingerprint_suffixes(key, path),
            folder=self.folder,
            depth=len(parts) - len(above) if inside else None,
            lines=tuple((added - removed).elements()),
            removed=tuple((removed - added).elements()),
        )

    def ended(self, command: Command, output: str, failed: bool) -> list[CommitCall | Mention]:
        """Return what a command shows that has ended just now."""
        found: list[CommitCall | Mention] = []
        if command.commits:
            shas = _COMMIT_LINE.findall(output)
            found += (self.commit(sha, command.id) for sha in shas)
            found.append(
                CommitCall(
                    id=record_id("commit", command.id),
                    **command.origin,
                    ended_at=self.at,
                    failed=failed and not shas,
                    folder=self.folder,
                )
            )
        if command.opens_pull_request:
            # The command prints the new one last. What ran before it may have listed others.
            found += (self.pull_request(*url) for url in _PULL_URL.findall(output)[-1:])
        return found

    def commit(self, sha: str, tool_id: str) -> Mention:
        name = record_id("sha", tool_id, sha[:7])
        return Mention(id=name, **self.origin(), kind="commit", value=sha)

    def pull_request(self, repository: str | None, number: str) -> Mention:
        assert self.key
        return Mention(
            id=record_id("pull request", self.session, number),
            **self.origin(),
            kind="pull_request",
            value=number,
            repository=fingerprint_repository(self.key, repository) if repository else None,
        )
