"""What a brief tells of a check: a summary of tests, errors and places, or part of its output."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from ruhroh_assets.economy.brief.document import Verdict
from ruhroh_assets.economy.brief.files import is_source, source_paths, source_texts
from ruhroh_assets.economy.session import Outcome

_MAX_OUTCOMES = 5
MAX_CHARACTERS = 2_000
_MAX_LINE = 300
_LAST_LINES = 3
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_TELLING = re.compile(
    r"(?i:error|fail|exception|assert|expected|received|panic|traceback)"
    r"|^(?:E|>) |^\s*File \"|\.\w+:\d+"
)
_PASSING = re.compile(r"\bPASSED\b|\.\.\. ok$|^\s*(?:ok|PASS|✓) ")
_TOOL_WORD = re.compile(
    r"-m|run|exec|test|check|format|fmt|lint|build|vet|clippy|typecheck"
    r"|pytest|unittest|ruff|mypy|tsc|eslint|jest|vitest"
)

_MAX_FAILURES = 15
_MAX_PLACES = 3
_PARTS = {
    "PATH": r"(?:file://)?(?P<path>[\w@+./\[\]-]+\.\w+)",
    "LINE": r"(?P<line>\d{1,6})",
    "ERROR": r"(?:\w+\.)*(?P<kind>(?:[A-Z][A-Za-z]{0,40})?(?:Error|Exception)|SystemExit|Failed"
    r"|StopIteration|[A-Z][A-Za-z]*(?:Warning|NotFound|DoesNotExist|Expired))",
}
_CAPTURED = re.compile(r"^-+ Captured .*?(?=^(?:_+|=+) |\Z)", re.M | re.S)
_CODE = re.compile(r"^(?:error )?\[?(TS\d{4,5}|[A-Z]{1,5}\d{3,4})\]?[: ]|  \[([a-z-]+)\]$")
_LIBRARY = re.compile(r"(?:^|/)(?:site-packages|node_modules|\.\.)/")


@dataclass(frozen=True)
class _Form:
    """A line that a tool prints. One that `starts` opens a failure, and any other adds to it."""

    pattern: re.Pattern[str]
    starts: bool
    kind: str


def _form(pattern: str, kind: str = "", *, starts: bool = False) -> _Form:
    for name, part in _PARTS.items():
        pattern = pattern.replace(f"<{name}>", part)
    return _Form(re.compile(f"^{pattern}", re.M), starts, kind)


_FORMS = (
    # pytest, unittest and Python
    _form(r"_+ (?:ERROR at \w+ of )?(?P<python>[^\W_][\w.]*)(?:[\[ ].*)? _+$", starts=True),
    _form(r"_+ ERROR collecting <PATH> _+$", starts=True),
    _form(
        r"(?:FAILED|ERROR) <PATH>::(?P<python>[\w:]+)(?:\[.*?\])?(?: - <ERROR>(?::|$)| - |$)",
        starts=True,
    ),
    _form(r"(?:FAIL|ERROR): (?P<python>\w+) \(", starts=True),
    _form(r"(?=\S+\.py:)<PATH>:<LINE>:(?: <ERROR>\b| in \S+$| assert | ?$)"),
    _form(r'(?:E)? +File "(?P<path>[^"\n]+)", line <LINE>'),
    _form(r"E +assert ", "AssertionError"),
    _form(r"(?:E +| {4})?<ERROR>(?: \[\w+\])?(?::|$)"),
    # Ruff, mypy and tsc
    _form(r"<PATH>:<LINE>:\d+: (?P<kind>[A-Z]{1,5}\d{3,4}\b|[a-z]+(?:-[a-z]+)+(?=:))", starts=True),
    _form(
        r"(?P<kind>[A-Z]{1,5}\d{3,4}|[a-z]+(?:-[a-z]+)+|unformatted):? .*\n +--> <PATH>:<LINE>",
        starts=True,
    ),
    _form(r"Would reformat: <PATH>$", "unformatted", starts=True),
    _form(r"--- <PATH>\n\+\+\+ (?P=path)\n@@ -<LINE>", "unformatted", starts=True),
    _form(r"<PATH>:<LINE>(?::\d+)*: error: (?:.*  \[(?P<kind>[a-z-]+)\]$)?", starts=True),
    _form(r"<PATH>[(:]<LINE>[,:]\d+(?:\):| -) error (?P<kind>TS\d+):", starts=True),
    # Jest and Vitest
    _form(r" +● (?P<running>Console)$", starts=True),
    _form(r" +● (?!Console$)(?P<title>.+)", starts=True),
    _form(r" FAIL +(?:\|\S+\| +)?<PATH>(?: > (?P<title>.+)| \[)", starts=True),
    _form(r" +expect\(\S*\)\.(?:\w+\.)*(?P<kind>to[A-Z][A-Za-z]+)\("),
    _form(r" +(?:at|\u276f) (?:.* \(?)?<PATH>:<LINE>:\d+\)?$"),
    # Go
    _form(r"=== (?:RUN|CONT|NAME) +(?P<running>(?:Test|Example|Fuzz)\w*)", starts=True),
    _form(r" *--- FAIL: (?P<go>(?:Test|Example|Fuzz|Benchmark)\w*)[/ ]", starts=True),
    _form(r"\s(?= *\S+\.go:) *<PATH>:<LINE>(?:: | \+0x|$)"),
    _form(r"(?:vet: )?(?=\S+\.go:)<PATH>:<LINE>:\d+: ", "build error", starts=True),
    _form(r"panic: ", "panic"),
    # Cargo
    _form(r"error\[(?P<kind>E\d{4})\]: .*\n +--> <PATH>:<LINE>", starts=True),
    _form(r"error: .*\n +--> <PATH>:<LINE>", "build error", starts=True),
    _form(r"Diff in <PATH>(?::| at line )<LINE>", "unformatted", starts=True),
    _form(r"test (?P<rust>[\w:]+) (?:- should panic )?\.\.\. FAILED$", starts=True),
    _form(
        r"thread '(?P<rust>[\w:]+)' (?:\(\d+\) )?panicked at (?:'.*', )?<PATH>:<LINE>",
        "panic",
        starts=True,
    ),
)
# ESLint names a file once, above its problems.
_ESLINT_FILE = re.compile(
    r"^(\S.*\.(?:[cm]?[jt]sx?|vue|svelte))\n((?: +\d+:\d+ +(?:error|warning) .*\n?)+)", re.M
)
_ESLINT_PROBLEM = re.compile(r"^ +(\d+):\d+ +\w+ +.*?(?:  ([@a-z/-]+))?$", re.M)


@dataclass
class _Failure:
    test: str = ""
    kind: str = ""
    places: list[str] = field(default_factory=list)
    failed: bool = True

    def __str__(self) -> str:
        places = [p for p in self.places if not any(q.startswith(f"{p}:") for q in self.places)]
        if len(places := list(dict.fromkeys(places))) > _MAX_PLACES:
            places[1 : 1 - _MAX_PLACES] = []
        what = ": ".join(filter(None, [self.test, self.kind]))
        return " at ".join(filter(None, [what, ", ".join(places)]))


def rule_in(message: str) -> str:
    """Return the code of the rule in a diagnostic's message, such as `TS2345`, or nothing."""
    found = _CODE.search(message)
    return found[1] or found[2] if found else ""


@dataclass(frozen=True)
class Failures:
    """Reads the output of checks that ran in one workspace."""

    workspace: Path
    delegated: Mapping[str, str]

    def summary(self, output: str) -> list[str]:
        """Return a line for each failure, or none if the output is in no form that we know."""
        output = "\n".join(line[:1000] for line in _CAPTURED.sub("", output).splitlines())
        failures = [*self._failures(output), *self._lints(output)]
        lines = list(dict.fromkeys(filter(None, (str(f) for f in failures if f.failed))))
        if len(lines) > _MAX_FAILURES:
            lines[_MAX_FAILURES:] = [f"and {len(lines) - _MAX_FAILURES:,} more"]
        return lines

    def _failures(self, output: str) -> list[_Failure]:
        found = [(match, form) for form in _FORMS for match in form.pattern.finditer(output)]
        failures, named = [current := _Failure(failed=False)], dict[str, _Failure]()
        for match, form in sorted(found, key=lambda pair: pair[0].start()):
            parts = {name: part for name, part in match.groupdict().items() if part}
            place = self._place(parts.get("path", ""), parts.get("line"))
            if form.starts and "line" in parts and not place:
                parts.pop("kind", None)  # only a real file shows that a linter wrote the line
            if form.starts:
                test = self._test(parts)
                if test not in named:
                    failures.append(_Failure(test, failed=False))
                current = named.get(test, failures[-1])
                current.failed |= "running" not in parts
                if test:
                    named[test] = current
            # Of chained exceptions, the last is the one that failed the test.
            kind = parts.get("kind", form.kind)
            current.kind = (current.kind or kind) if form.starts else (kind or current.kind)
            current.places += place
        failures[0].failed = bool(failures[0].kind)  # a traceback outside any test
        return failures

    def _lints(self, output: str) -> Iterator[_Failure]:
        for path, problems in _ESLINT_FILE.findall(output):
            for line, rule in _ESLINT_PROBLEM.findall(problems):
                places = self._place(path, line)
                if places and places[0].endswith(f":{line}"):
                    yield _Failure(kind=rule, places=places)

    def _place(self, path: str, line: str | None) -> list[str]:
        """Return as much of the place as exists in the code: the rest may be a fixture's."""
        file = PurePosixPath(path)
        if file.is_relative_to(self.workspace):
            file = file.relative_to(self.workspace)
        known = is_source(path) or str(file) in self.delegated
        if not known or file.is_absolute() or _LIBRARY.search(str(file)):
            return []
        if (lines := self._line_count(file)) is None:
            return []
        return [f"{file}:{line}" if line and 0 < int(line) <= lines else str(file)]

    def _line_count(self, file: PurePosixPath) -> int | None:
        """Return None if there is no such file. A tool may name it from a folder further down."""
        counts = []
        if str(file) in self.delegated:
            counts.append(self.delegated[str(file)].count("\n") + 1)
        paths = [self.workspace / file]
        if not os.path.isfile(paths[0]):
            paths = [path for path in self._sources if path.as_posix().endswith(f"/{file}")]
        for path in paths:
            with suppress(OSError):
                counts.append(path.read_bytes().count(b"\n") + 1)
        return max(counts, default=None)

    @cached_property
    def _sources(self) -> list[Path]:
        return source_paths(self.workspace)

    def _test(self, parts: Mapping[str, str]) -> str:
        """Return as much of the name as the source spells out, since the rest came from data."""
        if title := parts.get("title"):
            titles = re.split(" [>\u203a] ", title)
            return " > ".join(title for title in titles if title in self._written)
        if name := parts.get("python") or parts.get("rust"):
            for segment in reversed(re.split(r"::|\.", name)):
                while segment and segment not in self._written:
                    segment = segment.rpartition("_")[0]
                if segment:
                    return segment
        return parts.get("go") or parts.get("running", "")

    @cached_property
    def _written(self) -> set[str]:
        """The names of functions, and the titles of tests, in the workspace's tests."""
        written = re.compile(
            r"""\b(?:def|fn) (\w+)|\b(?:describe|suite|it|test)(?:\.\w+)*\(\s*(["'`])(.+?)\2"""
        )
        texts = source_texts(self.workspace, re.compile(r"test|spec|\.rs$", re.I))
        return {name or title for text in texts for name, _, title in written.findall(text)}


def recent_outcomes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return each check's last verdict. Its earlier ones judged attempts that were dead ends."""
    latest: dict[str, Outcome] = {}
    for outcome in outcomes:
        latest.pop(outcome.check, None)
        latest[outcome.check] = outcome
    return sorted(latest.values(), key=lambda outcome: not outcome.passed)[-_MAX_OUTCOMES:]


def summarised(outcome: Outcome, failures: Failures) -> Verdict:
    """Return the verdict with no free text: the check, its exit status, and what failed where."""
    lines = [] if outcome.passed else failures.summary(plain(outcome.output))
    if (status := outcome.exit_status) and not outcome.passed:
        lines.insert(0, f"exit status {status}" if status > 0 else "timed out, or was killed")
    return Verdict(check=_name(outcome), passed=outcome.passed, output="\n".join(lines))


def _name(outcome: Outcome) -> str:
    """Return the check without its arguments or parameters, which may be code or values."""
    if outcome.exit_status is None:
        return re.split(r"""[\[({"'=,\n]|: | -""", outcome.check)[0].strip() or "check"
    program, *arguments = outcome.check.split(" ")
    return " ".join([program, *takewhile(_TOOL_WORD.fullmatch, arguments)]).removesuffix(" -m")


def plain(output: str) -> str:
    """Return the output without a terminal's colours."""
    return _ESCAPES.sub("", output)


def excerpt(output: str) -> str:
    """Return short output whole, or else its end and the lines that tell of a failure."""
    lines = [_clipped(line) for line in plain(output).splitlines() if line.strip()]
    if sum(len(line) + 1 for line in lines) <= MAX_CHARACTERS:
        return "\n".join(lines)
    rows = range(len(lines))
    telling = [row for row in rows if _TELLING.search(lines[row])]
    telling = [row for row in telling if not _PASSING.search(lines[row])]
    beside = [near for row in telling for near in (row + 1, row - 1) if near in rows]
    kept: dict[str, int] = {}  # a line that repeats is kept once
    room = MAX_CHARACTERS
    for row in [*rows[-_LAST_LINES:], *(telling + beside or reversed(rows))]:
        if lines[row] not in kept:
            if (room := room - len(lines[row]) - len("\n…\n")) < 0:
                break
            kept[lines[row]] = row
    shown = set(kept.values())
    return "\n".join(
        lines[row] if row == 0 or row - 1 in shown else f"…\n{lines[row]}" for row in sorted(shown)
    )


def _clipped(line: str) -> str:
    """Return the line cut to length, at a space so that no mark is cut in two."""
    if len(line) <= _MAX_LINE:
        return line.rstrip()
    return f"{line[:_MAX_LINE].rpartition(' ')[0]} …"
