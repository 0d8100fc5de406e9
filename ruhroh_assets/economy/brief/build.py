"""Builds a brief. The same session, task and files give the same bytes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ruhroh_assets.economy.brief.chunks import Chunk
from ruhroh_assets.economy.brief.contract import (
    PREAMBLE,
    Brief,
    CloudBrief,
    PlanState,
    RepoContext,
    estimate_tokens,
    fenced,
    quoted,
)
from ruhroh_assets.economy.brief.files import undelegated_texts
from ruhroh_assets.economy.brief.index import Index
from ruhroh_assets.economy.brief.outcomes import recent_outcomes, without_code
from ruhroh_assets.economy.session import Diagnostic, Outcome, Session, Task
from ruhroh_assets.economy.work import Rule

# Fixed, not a share of the session: a budget that grew with it would reshuffle the prefix.
STABLE_CODE_TOKENS = 2_000
FURTHER_CODE_TOKENS = 1_000
MAX_DIAGNOSTICS = 20


@dataclass(frozen=True)
class Briefer:
    """For one task. `files` are read before the first attempt, so no attempt is sliced."""

    session: Session
    task: Task
    rule: Rule
    files: Mapping[str, str]
    index: Index
    workspace: Path

    def build(self, questions: Sequence[str] = (), *, local: bool = False) -> Brief:
        session, intent = self.session, _paragraph(self.task.intent)
        outcomes = recent_outcomes(session.outcomes, str if local else self._screened)
        stable = self._slices(session.goal or intent, STABLE_CODE_TOKENS, [])
        now = " ".join([intent, *(outcome.output for outcome in outcomes)])
        further = self._slices(now, FURTHER_CODE_TOKENS, stable)
        chunks = stable + further
        fields = CloudBrief(
            intent=intent,
            task_type=self.rule.task_type,
            repo_context=RepoContext(
                files=tuple(chunk.slice for chunk in chunks),
                symbols=tuple(symbol for chunk in chunks for symbol in chunk.symbols),
                diagnostics=_touching(session.diagnostics, chunks),
            ),
            plan_state=PlanState(
                steps=tuple(map(_paragraph, session.steps)),
                current_step=session.current_step,
                decisions=tuple(map(_paragraph, session.decisions)),
            ),
            recent_outcomes=outcomes,
            open_questions=(*map(_paragraph, session.open_questions), *questions),
            budget_class=self.rule.budget_class,
            est_tokens_in=0,
        )
        sections = {"preamble": PREAMBLE, "repoContext": _section("Code", map(_code, stable))}
        tail = _tail(fields, further)
        tokens = estimate_tokens("".join(sections.values()) + tail)
        raw = sum(estimate_tokens(text) for text in (intent, *(t.text for t in session.turns)))
        return Brief(fields.model_copy(update={"est_tokens_in": tokens}), sections, tail, raw)

    def _screened(self, output: str) -> str:
        private = undelegated_texts(self.workspace, output, self.files)
        return without_code(output, private, self.files.values())

    def _slices(self, query: str, room: int, taken: list[Chunk]) -> list[Chunk]:
        """The best that fit, in the order of the files: a change of rank alone moves nothing."""
        chosen = []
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
        Diagnostic(problem.path, problem.line, _paragraph(problem.message))
        for problem in diagnostics
        for own in (chunk.slice for chunk in chunks)
        if problem.path == own.path and own.start_line <= problem.line <= own.end_line
    }
    return tuple(sorted(touching)[:MAX_DIAGNOSTICS])


def _section(title: str, parts: Iterable[str]) -> str:
    body = "\n".join(parts)
    return f"# {title}\n{body}\n\n" if body else ""


def _code(chunk: Chunk) -> str:
    own = chunk.slice
    names = ", ".join(_paragraph(f"{symbol.kind} {symbol.name}") for symbol in chunk.symbols)
    heading = f"{quoted(own.path)}, lines {own.start_line}-{own.end_line}"
    return f"{heading}{f' ({names})' if names else ''}\n{fenced(own.text)}"


def _outcome(outcome: Outcome) -> str:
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
        "Diagnostics": (f"- {quoted(p.path)}, line {p.line}: {p.message}" for p in problems),
        "Plan": steps,
        "Decisions": (f"- {decision}" for decision in plan.decisions),
        "Outcomes": map(_outcome, fields.recent_outcomes),
        "Open questions": (f"- {question}" for question in fields.open_questions),
        f"Intent ({fields.task_type}, {fields.budget_class})": [fields.intent],
    }
    return "".join(_section(title, parts) for title, parts in sections.items())
