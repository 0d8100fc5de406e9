"""One evaluation's logs as rows: each sample once, checked against the headers' totals."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.readers.base import Item, LeftOut, SourceFile
from ruhroh_assets.readers.inspect.conditions import GRADER_FAILED, Judge, controls_of, identity_of
from ruhroh_assets.readers.inspect.log import Header, Log, Sample
from ruhroh_assets.readers.inspect.spending import (
    Spent,
    added,
    beyond,
    by_rate,
    only_grades,
    sample_usage,
    set_consumption,
    set_coverage,
    summed,
    total,
)
from ruhroh_assets.readers.json_fields import OTHER_ERROR, fingerprint, plain_name
from ruhroh_assets.technical.runs import Run, Span, status_for
from ruhroh_assets.technical.usage_shapes import Tokens

CANCELLED = "CancelledError"
_ENDINGS = {"started": "has not ended", "cancelled": "was cancelled", "error": "ended in an error"}
# An error's message is mostly the exception's `repr`.
_EXCEPTION = re.compile(r"(?:[A-Z][A-Za-z0-9]{0,60})?(?:Error|Exception|Timeout)(?=\()")
_LIMITS = ("context", "time", "working", "message", "token", "turn", "cost", "operator")


@dataclass(frozen=True)
class _Attempt:
    """One record of a sample and epoch, in one log."""

    run_id: str
    log: Log
    place: str
    sample: Sample
    judge: Judge
    score: float | None
    controls: str | None
    used: list[Spent]
    coverage: Coverage
    superseded: tuple["_Attempt", ...] = ()  # the same sample and epoch, in earlier logs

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
        return GRADER_FAILED if self.judge.failed_on(self.sample) else None

    @property
    def all_used(self) -> list[Spent]:
        earlier = (part for attempt in self.superseded for part in attempt.used)
        return [*self.used, *(replace(part, failed=True) for part in earlier)]

    @property
    def retries(self) -> int:
        """Return how many attempts failed before this one. Inspect counts no cancelled one."""
        return max(len(self.sample.error_retries or ()), self._failures_kept)

    @property
    def retries_lost(self) -> int:
        """Return how many of its retries have their usage in no sample."""
        return self.retries - self._failures_kept

    @property
    def _failures_kept(self) -> int:
        return sum(bool(a.sample.error) and a.error_type != CANCELLED for a in self.superseded)

    @property
    def replayed(self) -> bool:
        """Return whether every answer of its agent came from the cache, at the first try."""
        replayed = {call.replayed for call in self.sample.calls if not call.grading}
        return replayed == {True} and not self.retries

    @property
    def answer_hash(self) -> str | None:
        """Return a hash of the agent's answers, if all of them went through the cache."""
        answers = [call.answer for call in self.sample.calls if not call.grading]
        task = self.log.header.eval.task, str(self.sample.id)
        return fingerprint(task, answers) if answers and all(answers) else None


def _attempts_in(log: Log, judge: Judge) -> Iterator[_Attempt]:
    header, controls = log.header, controls_of(log.header, judge)
    for place, sample in log.samples.items():
        run_id, score = sample.run_id(header.eval), judge.score(log, place)
        used, coverage = sample_usage(header, sample)
        yield _Attempt(run_id, log, place, sample, judge, score, controls, used, coverage)


def _standing_copy(first: _Attempt, second: _Attempt) -> _Attempt | None:
    """Return the copy that was judged last, or None if they contradict each other."""
    one, other = (added(p for p in copy.used if not p.grading) for copy in (first, second))
    if one != other:
        return None
    copies = [copy for copy in (first, second) if copy.judge.scorer] or [first]
    times = {at: copy for copy in copies if (at := copy.sample.judged_at)}
    if len(times) == 2:
        return times[max(times)]
    invalidated = [copy for copy in copies if copy.sample.invalidation]
    scored = [copy for copy in copies if copy.score is not None]
    if not invalidated and len({copy.score for copy in scored}) > 1:
        return None
    return (invalidated or scored or copies)[0]


def _standing_attempts(attempts: Iterable[_Attempt]) -> tuple[list[_Attempt], list[Item]]:
    """Return the last attempt at each sample and epoch, and what was left out or is at fault.

    `attempts` are in the order of their logs, the oldest first.
    """
    distinct: dict[str, _Attempt] = {}
    remarks: list[Item] = []
    for attempt in attempts:
        first = distinct.setdefault(attempt.run_id, attempt)
        if first is attempt:
            continue
        remarks.append(LeftOut("a copy of another", at=attempt.started_at, duplicate=True))
        if standing := _standing_copy(first, attempt):
            distinct[attempt.run_id] = standing
        else:
            problem = f"has another score or usage than its copy in {first.log.file.ref}"
            file, remedy = attempt.log.file.ref, "Take out the log that shouldn't count."
            remarks.append(Fault(file, attempt.place, problem, remedy, "consistent"))
    latest: dict[tuple[str, int], _Attempt] = {}
    for attempt in distinct.values():
        key = str(attempt.sample.id), attempt.sample.epoch
        if other := latest.get(key):
            earlier, later = sorted((other, attempt), key=lambda tried: tried.started_at)
            latest[key] = replace(later, superseded=(*other.superseded, earlier))
            reason = "an attempt that was retried, and counts in its retry"
            remarks.append(LeftOut(reason, at=earlier.started_at, duplicate=True))
        else:
            latest[key] = attempt
    return list(latest.values()), remarks


class Evaluation:
    """A log, with its copies in either format and the retries that go on from it."""

    def __init__(
        self,
        main: SourceFile,
        logs: Sequence[Log],
        judges: Sequence[Judge],
        scenario: str,
        changed_settings: Mapping[str, str],
    ) -> None:
        self._file, self._scenario = main, scenario
        judged = sorted(zip(logs, judges, strict=True), key=lambda pair: _age(pair[0].header))
        self._headers = [log.header for log, _ in judged]
        self._header = header = self._headers[-1]
        calls = (call for log in logs for sample in log.samples.values() for call in sample.calls)
        self._identity = identity_of(header, changed_settings, calls)
        self._attempts, self._remarks = _standing_attempts(
            attempt for log, judge in judged for attempt in _attempts_in(log, judge)
        )
        self._paid = [p for attempt in self._attempts for p in attempt.all_used if not p.replayed]
        self._missing = max(0, header.planned - len(self._attempts))
        # Early stopping skips samples on purpose, and they used nothing.
        stopped_early = header.results and header.results.early_stopping
        self._lacks_samples = self._missing and not stopped_early

    def items(self) -> Iterator[Item]:
        """Yield the runs, the spans of what is no run's, and the gaps in both."""
        yield from self._remarks
        unshown = self._unshown()
        rest = [part for part in unshown if not part.grading]
        shares = {} if self._lacks_samples else _shares(rest, self._attempts)
        unowned = [] if shares else rest
        # An evaluation states its totals as it ends. Until then they can't be checked.
        ended = {header.eval.run_id for header in self._headers if header.has_ended}
        unchecked = any(header.eval.run_id not in ended for header in self._headers)
        forgotten = self._forgets_an_earlier_log()
        for attempt in self._attempts:
            used = attempt.all_used + shares.get(attempt.run_id, [])
            graders = [part for part in used if part.grading and not part.replayed]
            yield from self._spans(graders, None, (attempt.run_id, "graders"), attempt.started_at)
            doubted = unowned or unchecked or forgotten or self._lost_usage(attempt, rest)
            agent = _paid_once([part for part in used if not part.grading])
            yield from self._rows(attempt, agent, "partial" if doubted else attempt.coverage)
        loose = [*unowned, *(part for part in unshown if part.grading)]
        spec = self._header.eval
        yield from self._spans(loose, None, (spec.run_id, spec.task_id), self._header.started_at)
        yield from self._gaps(total(unowned), forgotten=forgotten)

    def _unshown(self) -> list[Spent]:
        """Return what only the headers count. A retry's totals go on from those before it."""
        stated = [p for header in self._headers for p in summed(header, header.stats.model_usage)]
        largest = {part.model: part for part in sorted(stated, key=lambda part: total([part]))}
        unshown = []
        for model, whole in sorted(largest.items()):
            rest = beyond(whole, [part for part in self._paid if part.model == model])
            if rest and rest.tokens.total_tokens:
                grading = only_grades(self._header, model, self._paid)
                unshown.append(replace(rest, grading=grading, failed=True))
        return unshown

    def _forgets_an_earlier_log(self) -> bool:
        """Return whether samples were reused from a log that is gone, and not its totals.

        Older versions start a retry's totals from zero, so the failed attempts leave no trace.
        """
        by_run = {h.eval.run_id: total(summed(h, h.stats.model_usage)) for h in self._headers}
        reused = any(a.started_at < self._headers[0].eval.created for a in self._attempts)
        return reused and 0 < sum(by_run.values()) < total(p for p in self._paid if not p.grading)

    def _lost_usage(self, attempt: _Attempt, rest: Sequence[Spent]) -> bool:
        """Return whether an earlier attempt may have used more than is known."""
        if any(a.coverage != "complete" and a.used for a in attempt.superseded):
            return True
        if not attempt.retries_lost or rest:
            return False
        calls = (call for retry in attempt.sample.error_retries or () for call in retry.calls)
        paid = any(call.usage and not (call.replayed or call.grading) for call in calls)
        totalled = any(header.stats.model_usage for header in self._headers)
        return not totalled or (paid and not attempt.superseded)

    def _gaps(self, unowned_tokens: int, *, forgotten: bool) -> Iterator[Item]:
        """Yield what the evaluation's logs lack: samples, an end, usage or prices."""
        header, present = self._header, len(self._attempts)
        if self._missing:
            yield LeftOut("a sample that its log doesn't hold", self._missing, header.started_at)
        if header.status != "success":
            remedy = "Finish it with `inspect eval-retry`, or take the log out."
            yield self._gap(f"is of an evaluation that {_ENDINGS[header.status]}", remedy)
        if not present or self._lacks_samples:
            of = f" of its {counted(header.planned, 'sample')}" if self._missing else " samples"
            yield self._gap(f"holds {present:,}{of}", "Use the whole log, with `log_samples` on.")
        if unowned_tokens:
            tokens = counted(unowned_tokens, "token")
            remedy = (
                "Attempts that were cancelled are in no sample's usage. For complete totals, "
                "let the evaluation end, and keep its earlier logs with `--no-retry-cleanup`."
            )
            yield self._gap(f"counts {tokens} in its header that no sample shows", remedy)
        if forgotten:
            remedy = "Add the earlier log. `--no-retry-cleanup` keeps it."
            yield self._gap("is a retry that doesn't count what its failed attempts used", remedy)
        agent = [part for part in self._paid if not part.grading]
        priced = {part.model for part in agent if part.cost}
        if priced and (unpriced := sorted({part.model for part in agent} - priced)):
            remedy = "Give Inspect a price for every model, or use the estimated view."
            yield self._gap(f"has no cost for {listed(map(plain_name, unpriced))}", remedy)

    def _gap(self, problem: str, remedy: str) -> Fault:
        return Fault(self._file.ref, None, problem, remedy, "coverage", self._header.started_at)

    def _rows(self, attempt: _Attempt, parts: list[Spent], known: Coverage) -> Iterator[Item]:
        """Yield a sample's run and, if it was charged at several rates, a span for each."""
        header, sample, score = attempt.log.header, attempt.sample, attempt.score
        marks = (mark for model, mark in sample.fingerprints if model == header.eval.model)
        hurried = any(call.replayed and not call.grading for call in sample.calls)
        run = Run(
            file=self._file.ref,
            place=attempt.place if attempt.log.file is self._file else None,
            run_id=attempt.run_id,
            alias_hash=sha256(str(sample.id).encode(errors="replace")),
            target=plain_name(header.eval.model),
            connector="inspect",
            scenario=self._scenario,
            task=f"{plain_name(header.eval.task)}/{plain_name(str(sample.id))}",
            started_at=attempt.started_at,
            ended_at=sample.completed_at,
            status=status_for(score),
            score=score,
            error_type=attempt.error_type,
            retry_attempts=attempt.retries or (None if sample.error_retries is None else 0),
            answer_hash=attempt.answer_hash,
            replayed=attempt.replayed,
            wall_time_ms=None if hurried else sample.solving_ms,
            duration_ms=None if sample.total_time is None else round(sample.total_time * 1000, 3),
            identity=self._identity,
            controls=attempt.controls,
            fingerprint=",".join(marks) or None,
        )
        set_consumption(run, parts, header)
        set_coverage(run, parts, known)
        yield run
        if len(by_rate(parts)) > 1:
            yield from self._spans(parts, attempt.run_id, attempt.run_id, attempt.started_at)

    def _spans(
        self, parts: list[Spent], run_id: str | None, owner: object, at: datetime
    ) -> Iterator[Span]:
        for number, group in enumerate(by_rate(parts)):
            span = Span(
                file=self._file.ref,
                run_id=run_id,
                trace_id=fingerprint(owner)[:32],
                span_id=fingerprint(owner, number)[:16],
                kind="inference",
                status="error" if group[0].failed else "ok",
                started_at=at,
                summed=True,
            )
            set_consumption(span, group, self._header)
            yield span


def _paid_once(parts: list[Spent]) -> list[Spent]:
    """Return a run's usage without the answers that its retry read back from a failed attempt."""
    failed = total(part for part in parts if part.failed and not part.replayed)
    if total(part for part in parts if part.replayed) <= failed:
        return [part for part in parts if not part.replayed]
    return parts


def _shares(rest: Sequence[Spent], attempts: Sequence[_Attempt]) -> dict[str, list[Spent]]:
    """Return `rest` split evenly over the failed attempts that no sample shows, by their run."""
    shares: dict[str, list[Spent]] = {}
    for part in rest:
        remaining = sum(attempt.retries_lost for attempt in attempts)
        for attempt in (attempt for attempt in attempts if attempt.retries_lost):
            share, part = _split(part, attempt.retries_lost, remaining)
            remaining -= attempt.retries_lost
            # The header counts only tokens, so a lost attempt's fees are not known.
            if any(used.unknown or any(used.extras.values()) for used in attempt.used):
                share = replace(share, unknown=(*share.unknown, "error_retries"))
            if share.tokens.total_tokens:
                shares.setdefault(attempt.run_id, []).append(share)
    return shares


def _split(part: Spent, numerator: int, denominator: int) -> tuple[Spent, Spent]:
    """Return that fraction of the usage, and the rest. No token or cent is lost to rounding."""
    nothing = replace(part, tokens=Tokens(), cost=None)
    if numerator == denominator:
        return part, nothing
    counts = {k: n * numerator // denominator for k, n in part.tokens.reported().items()}
    counts["total_tokens"] = counts.get("input_tokens", 0) + counts.get("output_tokens", 0)
    cost = part.cost and Decimal(int(part.cost.scaleb(12)) * numerator // denominator).scaleb(-12)
    share = replace(part, tokens=Tokens(**counts), cost=cost)
    return share, beyond(part, [share]) or nothing


def _age(header: Header) -> tuple[datetime, bool, datetime, bool]:
    """Return the key that orders an evaluation's logs, the oldest first."""
    # A retry may keep the time of creation, and start within the same second.
    return header.eval.created, header.has_ended, header.started_at, header.status == "success"
