"""One evaluation's logs as rows: each sample once, checked against the headers' totals."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from ruhroh_assets.core.canonical import canonical_json, sha256
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.readers.base import Item, LeftOut, SourceFile
from ruhroh_assets.readers.eval_logs import fingerprint, plain_name
from ruhroh_assets.readers.inspect.controls import controls_of
from ruhroh_assets.readers.inspect.log import Header, Log, Sample
from ruhroh_assets.readers.inspect.scores import chosen_scorer, score_of
from ruhroh_assets.readers.inspect.spending import (
    Spent,
    added,
    consumption,
    coverage,
    spent,
    unexplained,
)
from ruhroh_assets.readers.names import OTHER_ERROR
from ruhroh_assets.technical.runs import Run, Span

# An error's message is mostly the exception's `repr`.
_EXCEPTION = re.compile(r"(?:[A-Z][A-Za-z0-9]{0,60})?(?:Error|Exception|Timeout)(?=\()")
_LIMITS = ("context", "time", "working", "message", "token", "turn", "cost", "operator")
_NO_MODEL = "none/none"
_ENDINGS = {"started": "has not ended", "cancelled": "was cancelled", "error": "ended in an error"}


@dataclass(frozen=True)
class _Attempt:
    run_id: str
    log: Log
    place: str
    sample: Sample
    score: float | None
    controls: str
    used: list[Spent]

    @property
    def started_at(self) -> datetime:
        return self.sample.started_at or self.sample.first_event_at or self.log.header.started_at

    @property
    def error_type(self) -> str | None:
        if error := self.sample.error:
            named = _EXCEPTION.match(str(error.message))
            return named[0] if named else OTHER_ERROR
        if limit := self.sample.limit:
            return f"{limit.type if limit.type in _LIMITS else 'custom'}_limit"
        return None

    @property
    def shows_its_model(self) -> bool:
        """An agent that calls its model outside Inspect leaves only the grader's usage."""
        return self.log.header.eval.model in (_NO_MODEL, *(part.model for part in self.used))


def _attempts(log: Log, wanted: str | None, key: str | None) -> Iterator[_Attempt]:
    scorer = chosen_scorer(log, wanted)
    controls = controls_of(log.header, scorer, key)
    for place, sample in log.samples.items():
        run_id, score = sample.run_id(log.header.eval), score_of(log, place, scorer, key)
        yield _Attempt(run_id, log, place, sample, score, controls, spent(sample.model_usage))


class Evaluation:
    """A log, with its copies in either format and the retries that go on from it."""

    def __init__(self, main: SourceFile, logs: Sequence[Log], scenario: str) -> None:
        self._file, self._scenario = main, scenario
        self._logs = sorted(logs, key=lambda log: (log.header.eval.created, _has_ended(log.header)))
        self._header = self._logs[-1].header

    def items(self, scorer: str | None, key: str | None) -> Iterator[Item]:
        distinct: dict[str, _Attempt] = {}
        for attempt in (a for log in self._logs for a in _attempts(log, scorer, key)):
            first = distinct.setdefault(attempt.run_id, attempt)
            if first is attempt:
                continue
            if first.score is None and attempt.score is not None:  # scored afterwards
                distinct[attempt.run_id] = attempt
            elif attempt.score not in (None, first.score) or attempt.used != first.used:
                problem = f"has another score or usage than its copy in {first.log.file.ref}"
                remedy = "Take out the log that shouldn't count."
                yield Fault(attempt.log.file.ref, attempt.place, problem, remedy, "consistent")
            yield LeftOut("a copy of another", at=attempt.started_at, duplicate=True)
        yield from self._reconciled(list(distinct.values()))

    def _reconciled(self, attempts: list[_Attempt]) -> Iterator[Item]:
        headers = [log.header for log in self._logs]
        logged = [part for attempt in attempts for part in attempt.used]
        rest = unexplained(headers, logged)
        held = {(str(attempt.sample.id), attempt.sample.epoch) for attempt in attempts}
        missing = max(0, self._header.planned - len(held))
        # An evaluation states its totals as it ends. Until then they can't be checked.
        ended = {header.eval.run_id for header in headers if _has_ended(header)}
        unchecked = any(header.eval.run_id not in ended for header in headers)
        totalled = any(header.stats.model_usage for header in headers)
        # A sample that was tried again keeps only its last attempt's usage.
        retried = [attempt for attempt in attempts if attempt.sample.error_retries]
        owner = retried[0] if len(retried) == 1 and not missing else None
        for attempt in attempts:
            doubted = (rest or not totalled) if attempt.sample.error_retries else rest and not owner
            whole = not (doubted or unchecked) and attempt.shows_its_model
            yield from self._rows(attempt, rest if attempt is owner else [], whole)
        if not owner:
            yield from self._spans(rest, None, self._header, self._header.started_at)
        yield from self._gaps(logged, rest, missing, held=len(held))

    def _gaps(
        self, logged: list[Spent], rest: list[Spent], missing: int, held: int
    ) -> Iterator[Item]:
        header = self._header
        if missing:
            yield LeftOut("a sample that its log doesn't hold", missing, header.started_at)
        if header.status != "success":
            remedy = "Finish it with `inspect eval-retry`, or take the log out."
            yield self._gap(f"is of an evaluation that {_ENDINGS[header.status]}", remedy)
        if not held or (missing and not (header.results and header.results.early_stopping)):
            of = f" of its {counted(header.planned, 'sample')}" if missing else " samples"
            yield self._gap(f"holds {held:,}{of}", "Use the whole log, with `log_samples` on.")
        if rest:
            tokens = counted(added(rest).total_tokens or 0, "token")
            remedy = (
                "Attempts that were retried or cancelled are in no sample's usage. "
                "For complete totals, let the evaluation end, without `retry_on_error`."
            )
            yield self._gap(f"counts {tokens} in its header that no sample shows", remedy)
        unpriced = sorted({plain_name(part.model) for part in logged if not part.cost})
        if unpriced and any(part.cost for part in logged):
            remedy = "Give Inspect a price for every model, or use the estimated view."
            yield self._gap(f"has no cost for {listed(unpriced)}", remedy)

    def _gap(self, problem: str, remedy: str) -> Fault:
        return Fault(self._file.ref, None, problem, remedy, "coverage", self._header.started_at)

    def _rows(self, attempt: _Attempt, rest: list[Spent], whole: bool) -> Iterator[Item]:
        header, sample, score = attempt.log.header, attempt.sample, attempt.score
        target, parts = plain_name(header.eval.model), attempt.used + rest
        marks = (mark for model, mark in sample.fingerprints if model == header.eval.model)
        yield Run(
            file=self._file.ref,
            place=attempt.place if attempt.log.file is self._file else None,
            run_id=attempt.run_id,
            alias_hash=sha256(str(sample.id).encode(errors="replace")),
            target=target,
            connector="inspect",
            scenario=self._scenario,
            task=f"{plain_name(header.eval.task)}/{plain_name(str(sample.id))}",
            started_at=attempt.started_at,
            ended_at=sample.completed_at,
            status="unscored" if score is None else "passed" if score == 1 else "failed",
            score=score,
            error_type=attempt.error_type,
            retry_attempts=None if sample.error_retries is None else len(sample.error_retries),
            wall_time_ms=sample.solving_ms,
            duration_ms=None if sample.total_time is None else round(sample.total_time * 1000, 3),
            identity=canonical_json({"requestedModel": {"model": target}}).decode(),
            controls=attempt.controls,
            fingerprint=",".join(marks) or None,
            **consumption(parts, header),
            **coverage(parts, whole=whole),
        )
        if parts[1:]:
            yield from self._spans(parts, attempt.run_id, header, attempt.started_at)

    def _spans(
        self, parts: list[Spent], run_id: str | None, header: Header, at: datetime
    ) -> Iterator[Span]:
        trace = fingerprint(run_id or (header.eval.run_id, header.eval.task_id))[:32]
        for part in parts:
            yield Span(
                file=self._file.ref,
                run_id=run_id,
                trace_id=trace,
                span_id=fingerprint(trace, part.model, part.in_a_sample)[:16],
                kind="inference",
                status="ok" if part.in_a_sample else "error",
                started_at=at,
                summed=True,
                **consumption([part], header),
            )


def _has_ended(header: Header) -> bool:
    return header.status != "started"
