"""Builds a brief, and masks its secrets. The same session, task and files give the same bytes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from ruhroh_assets.economy.brief.chunks import MAX_CHARACTERS, Chunk, Index, words
from ruhroh_assets.economy.brief.document import (
    PREAMBLE,
    Brief,
    CloudBrief,
    FileSlice,
    PlanState,
    RepoContext,
    Verdict,
    estimate_tokens,
    fenced,
    quoted,
)
from ruhroh_assets.economy.brief.failures import (
    Failures,
    excerpt,
    plain,
    recent_outcomes,
    rule_in,
    summarised,
)
from ruhroh_assets.economy.brief.files import is_source
from ruhroh_assets.economy.brief.secrets import Secret, merged, secrets_in
from ruhroh_assets.economy.session import Diagnostic, Outcome, Rule, Session, Task

# Fixed, not a share of the session: a budget that grew with it would reshuffle the prefix.
_STABLE_CODE_TOKENS = 2_000
_FURTHER_CODE_TOKENS = 1_000
_MAX_DIAGNOSTICS = 20

_MIN_REPEATED = 4
# To mask each `password` because one is a password would hide the code and nothing else.
_STAND_IN = re.compile(r"[a-z_ -]*(?:pass(?:word|wd)?|secret|token|key)s?", re.I)


def _without_long_lines(text: str) -> str:
    """Return the text with minified lines blanked: they are slow to scan, and in no chunk."""
    lines = text.split("\n")
    return "\n".join(" " * len(line) if len(line) > MAX_CHARACTERS else line for line in lines)


class Masks:
    """Puts a mark in place of each secret of one brief, and keeps what the marks stand for.

    Marks are numbered as they are met, so they say nothing of a value.
    """

    def __init__(self, files: Mapping[str, str]) -> None:
        self.marks: dict[str, str] = {}  # by the value
        self.places: list[str] = []
        self._files = files
        self._secrets: dict[str, list[Secret]] = {}
        self._known: dict[str, str] = {}  # the kind, by the value
        marks = (f"[secret-{number}]" for number in count(1))
        self._unused = (m for m in marks if not any(m in text for text in files.values()))

    def learn(self, text: str, path: str = "") -> list[Secret]:
        """Return the text's secrets, which from now on are masked wherever they are repeated."""
        secrets = secrets_in(text, path)
        for start, end, kind in secrets:
            if end - start >= _MIN_REPEATED and not _STAND_IN.fullmatch(text[start:end]):
                self._known.setdefault(text[start:end], kind)
        return secrets

    def learn_file(self, path: str) -> list[Secret]:
        """Return the secrets of a delegated file, which is scanned once."""
        if path not in self._secrets:
            self._secrets[path] = self.learn(_without_long_lines(self._files[path]), path)
        return self._secrets[path]

    def text(self, text: str, place: str) -> str:
        """Return the text masked. `place` names it in the note."""
        secrets = merged(self.learn(text) + self._repeats(text))
        self.places += [f"{place} ({secret.kind})" for secret in secrets]
        return self._masked(text, secrets)

    def chunk(self, chunk: Chunk) -> Chunk:
        """Return the chunk masked. Its whole file is scanned, as a key may start above it."""
        piece = chunk.slice
        path, whole = self.text(piece.path, "a file's name"), self._files[piece.path]
        above = sum(len(line) + 1 for line in whole.split("\n")[: piece.start_line - 1])
        if whole.startswith(piece.text, above) and _without_long_lines(piece.text) == piece.text:
            secrets = [
                Secret(max(start - above, 0), end - above, kind)
                for start, end, kind in self.learn_file(piece.path)
                if end > above and start < above + len(piece.text)
            ]
        else:  # a host's index wrote it
            secrets = self.learn(piece.text, piece.path)
        secrets = merged(secrets + self._repeats(piece.text, is_source(piece.path)))
        for secret in secrets:
            line = piece.start_line + piece.text.count("\n", 0, secret.start)
            self.places.append(f"{path}, line {line} ({secret.kind})")
        text = self._masked(piece.text, secrets)
        symbols = [
            symbol
            for symbol in chunk.symbols
            if symbol.path == piece.path
            and not (secrets_in(symbol.name) or self._repeats(symbol.name, source=True))
        ]
        return replace(
            chunk,
            slice=FileSlice(
                path=path, start_line=piece.start_line, end_line=piece.end_line, text=text
            ),
            symbols=tuple(symbol.model_copy(update={"path": path}) for symbol in symbols),
        )

    def _repeats(self, text: str, source: bool = False) -> list[Secret]:
        """Return where known values are. A plain word counts only whole, and not as code's name."""
        found = []
        for value, kind in self._known.items():
            if value not in text:
                continue
            pattern, word = re.escape(value), value.replace("_", "").isalpha()
            if word or value.isdigit() or len(value) < 8:
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
            for match in re.finditer(pattern, text):
                before = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
                if not (word and source) or re.search(r"""["'`#]|//""", before):
                    found.append(Secret(*match.span(), kind))
        return found

    def _masked(self, text: str, secrets: Sequence[Secret]) -> str:
        """Return the text with a mark for each line of a secret, so lines keep their numbers."""
        parts, done = [], 0
        for start, end, _ in secrets:
            parts += [text[done:start], re.sub(r"\S(?:.*\S)?", self._mark, text[start:end])]
            done = end
        return "".join(parts) + text[done:]

    def _mark(self, value: re.Match[str]) -> str:
        if value[0] not in self.marks:
            self.marks[value[0]] = next(self._unused)
        return self.marks[value[0]]


@dataclass(frozen=True)
class Briefer:
    """Builds one task's briefs. `files` are read before the first attempt, so none is sliced."""

    session: Session
    task: Task
    rule: Rule
    files: Mapping[str, str]
    index: Index
    workspace: Path

    def build(self, questions: Sequence[str] = (), *, local: bool = False) -> Brief:
        """Return the brief. Only the local model's has secrets, and output that wasn't shared."""
        session, intent = self.session, _paragraph(self.task.intent)
        outcomes = recent_outcomes(session.outcomes)
        stable = self._slices(session.goal or intent, _STABLE_CODE_TOKENS, [])
        further = self._slices(f"{intent} {self._clues(outcomes)}", _FURTHER_CODE_TOKENS, stable)
        problems = _touching(session.diagnostics, stable + further)
        masks, whole = Masks(self.files), local or self.task.share_output
        if not local:
            for chunk in stable + further:
                masks.learn_file(chunk.slice.path)
            for text in (intent, *session.steps, *session.decisions, *session.open_questions):
                masks.learn(text)
            # The prefix first, so that its marks keep their numbers.
            stable, further = list(map(masks.chunk, stable)), list(map(masks.chunk, further))
        chunks = stable + further

        def told(text: str, place: str) -> str:
            return text if local else masks.text(text, place)

        def verdict(outcome: Outcome) -> Verdict:
            if whole:
                check, output = outcome.check, "" if outcome.passed else plain(outcome.output)
            else:
                summary = summarised(outcome, self._failures)
                check, output = summary.check, summary.output
            check, output = told(check, "a check's name"), told(output, "a check's output")
            return Verdict(check=check, passed=outcome.passed, output=excerpt(output))

        def diagnostic(problem: Diagnostic) -> Diagnostic:
            message = told(problem.message if whole else rule_in(problem.message), "a diagnostic")
            path = told(problem.path, "a file's name")
            return Diagnostic(path, problem.line, _paragraph(message))

        fields = CloudBrief(
            intent=told(intent, "the intent"),
            task_type=self.rule.task_type,
            repo_context=RepoContext(
                files=tuple(chunk.slice for chunk in chunks),
                symbols=tuple(symbol for chunk in chunks for symbol in chunk.symbols),
                diagnostics=tuple(dict.fromkeys(map(diagnostic, problems))),
            ),
            plan_state=PlanState(
                steps=tuple(_paragraph(told(step, "a step")) for step in session.steps),
                current_step=session.current_step,
                decisions=tuple(_paragraph(told(d, "a decision")) for d in session.decisions),
            ),
            recent_outcomes=tuple(map(verdict, outcomes)),
            open_questions=(
                *(_paragraph(told(question, "a question")) for question in session.open_questions),
                *(told(question, "a draft or its review") for question in questions),
            ),
            budget_class=self.rule.budget_class,
            est_tokens_in=0,
        )
        sections = {"preamble": PREAMBLE, "repoContext": _section("Code", map(_code, stable))}
        tail = _tail(fields, further)
        tokens = estimate_tokens("".join(sections.values()) + tail)
        raw = sum(estimate_tokens(text) for text in (intent, *(t.text for t in session.turns)))
        return Brief(
            fields.model_copy(update={"est_tokens_in": tokens}),
            sections,
            tail,
            raw,
            masked=tuple(dict.fromkeys(masks.places)),
            values={mark: value for value, mark in masks.marks.items()},
        )

    @cached_property
    def _failures(self) -> Failures:
        return Failures(self.workspace, self.files)

    @cached_property
    def _vocabulary(self) -> set[str]:
        names = {name for file in self.files.items() for name in re.findall(r"\w+", " ".join(file))}
        return set(words(" ".join(names)))

    def _clues(self, outcomes: Sequence[Outcome]) -> str:
        """Return the failures' words that the delegated files have too: an index may be remote."""
        output = " ".join(excerpt(outcome.output) for outcome in outcomes if not outcome.passed)
        return " ".join(word for word in words(output) if word in self._vocabulary)

    def _slices(self, query: str, room: int, taken: list[Chunk]) -> list[Chunk]:
        """Return the best chunks that fit, in file order: a change of rank alone moves nothing."""
        chosen = []
        query = Masks({}).text(query, "a query")
        for chunk in self.index.search(query, self.files) if self.files else ():
            size = estimate_tokens(_code(chunk))
            # A host's own index may know more files than were delegated.
            if size <= room and chunk.slice.path in self.files and chunk not in taken:
                chosen.append(chunk)
                room -= size
        return sorted(chosen, key=lambda chunk: (chunk.slice.path, chunk.slice.start_line))


def _paragraph(text: str) -> str:
    return " ".join(text.split())


def _touching(diagnostics: list[Diagnostic], chunks: list[Chunk]) -> tuple[Diagnostic, ...]:
    touching = {
        problem
        for problem in diagnostics
        for piece in (chunk.slice for chunk in chunks)
        if problem.path == piece.path and piece.start_line <= problem.line <= piece.end_line
    }
    return tuple(sorted(touching)[:_MAX_DIAGNOSTICS])


def _section(title: str, parts: Iterable[str]) -> str:
    body = "\n".join(parts)
    return f"# {title}\n{body}\n\n" if body else ""


def _code(chunk: Chunk) -> str:
    piece = chunk.slice
    names = ", ".join(_paragraph(f"{symbol.kind} {symbol.name}") for symbol in chunk.symbols)
    heading = f"{quoted(piece.path)}, lines {piece.start_line}-{piece.end_line}"
    return f"{heading}{f' ({names})' if names else ''}\n{fenced(piece.text)}"


def _outcome(outcome: Verdict) -> str:
    verdict = f"- {quoted(outcome.check)} {'passed' if outcome.passed else 'failed'}"
    return f"{verdict}\n{fenced(outcome.output)}" if outcome.output else verdict


def _tail(fields: CloudBrief, further: list[Chunk]) -> str:
    plan, problems = fields.plan_state, fields.repo_context.diagnostics
    steps = (
        f"{number}. {step}{' (now)' if number == plan.current_step else ''}"
        for number, step in enumerate(plan.steps, 1)
    )
    sections = {
        "Further code": map(_code, further),
        "Diagnostics": (
            f"- {quoted(p.path)}, line {p.line}: {p.message}".removesuffix(": ") for p in problems
        ),
        "Plan": steps,
        "Decisions": (f"- {decision}" for decision in plan.decisions),
        "Outcomes": map(_outcome, fields.recent_outcomes),
        "Open questions": (f"- {question}" for question in fields.open_questions),
        f"Intent ({fields.task_type}, {fields.budget_class})": [fields.intent],
    }
    return "".join(_section(title, parts) for title, parts in sections.items())
