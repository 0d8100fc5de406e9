"""Ruhroh's results: any folder that holds a loop result is one run, whatever its name."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.core.contract import Coverage, Json, Text, describe, field_path, require
from ruhroh_assets.core.faults import LISTED_FAULTS, CheckName, Fault, InputError
from ruhroh_assets.core.limits import check_lines
from ruhroh_assets.core.money import CostBasis, money_text, totals_text
from ruhroh_assets.core.privacy import breaches
from ruhroh_assets.core.time import parse_instant
from ruhroh_assets.readers.base import Item, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.ruhroh_result import (
    LARGEST_COUNT,
    REQUIRED_FILES,
    RESULT,
    LegacyUsage,
    LoopResult,
    Sample,
    audit_of,
    bucket_of,
    controls_of,
    status_of,
    text_at,
)
from ruhroh_assets.technical.budgets import BudgetOutcome
from ruhroh_assets.technical.observations import (
    Envelope,
    Observation,
    Resource,
    UsageField,
    legacy_envelope,
    normalize,
)
from ruhroh_assets.technical.runs import COST_BASES, Consumption, Run, Span
from ruhroh_assets.technical.traces import TraceSpan, parse_trace, unresolved_refs
from ruhroh_assets.technical.usage_shapes import value_at

TRACE = "ruhroh-economic-trace.jsonl"
M = TypeVar("M", bound=BaseModel)

_RESTORE = "Restore the run's files as Ruhroh wrote them, or run the sample again."
_REDACT = "Have the connector record only numbers, hashes and opaque ids, and run it again."
# The evaluator's verdicts on the work. Any other bucket says that something broke.
_VERDICT_BUCKETS = ("none", "goal_mismatch", "review_required")
_TOKENS: dict[str, UsageField] = {
    "input_tokens": "inputTokens",
    "cached_input_tokens": "cachedInputTokens",
    "output_tokens": "outputTokens",
    "reasoning_tokens": "reasoningTokens",
    "total_tokens": "totalTokens",
}
_CALL_COUNTS: dict[str, UsageField] = {
    "model_calls": "modelCalls",
    "tool_calls": "toolCalls",
    "retry_attempts": "retryAttempts",
}
# An amount set in the environment was typed by someone, whatever it calls itself.
_SOURCE_BASES: dict[str, CostBasis] = {"environment": "manual", "legacy": "legacy"}


def _instant(text: str | None) -> datetime | None:
    return parse_instant(text) if text else None


def _whole(value: float | None, name: str) -> int | None:
    if value is None:
        return None
    require(value % 1 == 0 and value <= LARGEST_COUNT, f"{name} must be a whole number up to 2^53")
    return int(value)


def _set_counts(
    row: Consumption, usage: Mapping[UsageField, float], columns: Mapping[str, UsageField]
) -> None:
    for column, field in columns.items():
        setattr(row, column, _whole(usage.get(field), field))


def _weakest_basis(observations: Iterable[Observation]) -> CostBasis:
    """Return the weakest basis of a cost's parts. The envelope's own total has the strongest."""
    labels = {
        label
        for item in observations
        if item.exclusive and item.cost
        for label in (item.cost.kind, item.source.quality, _SOURCE_BASES.get(item.source.kind))
    }
    return next(basis for basis in reversed(COST_BASES) if basis in labels)


def _set_cost(row: Consumption, amounts: Mapping[str, Decimal], basis: CostBasis) -> None:
    row.currency = "USD" if "USD" in amounts else min(amounts)
    row.cost, row.cost_basis = money_text(amounts[row.currency]), basis


def _coverage(envelope: Envelope | None, resource: Resource, has_total: bool) -> Coverage:
    """Return a resource's coverage, which is not complete without a total."""
    # Checkpoints alone make a resource complete in the envelope, and give it no total.
    if envelope is None:
        return "unknown"
    status = envelope.status(resource)
    return "partial" if status == "complete" and not has_total else status


def _set_consumption(run: Run, envelope: Envelope | None, shown: LegacyUsage) -> None:
    """Give the run the envelope's usage and cost, and for display the manifest's where it has none.

    Raises `ValueError` for a count that is not one.
    """
    given = {field: getattr(shown, column, None) for column, field in _TOKENS.items()}
    fallback = legacy_envelope({k: v for k, v in given.items() if v is not None}, shown.cost_usd)
    observed = (envelope or fallback).normalized
    _set_counts(run, fallback.normalized.usage | observed.usage, _TOKENS | _CALL_COUNTS)
    priced = envelope if envelope and observed.charges else fallback
    if amounts := priced.normalized.exact_costs:
        _set_cost(run, amounts, "legacy" if priced.legacy else _weakest_basis(priced.observations))
        if others := {name: amount for name, amount in amounts.items() if name != run.currency}:
            run.other_costs = canonical_json(totals_text(others)).decode()
    run.token_coverage = _coverage(envelope, "totalTokens", "totalTokens" in observed.usage)
    run.cost_coverage = _coverage(envelope, "cost", bool(observed.charges))
    run.wall_time_ms = envelope.observed("wallTimeMs") if envelope else None


def _observations_by_span(
    spans: Sequence[TraceSpan], observations: Iterable[Observation]
) -> dict[str, list[Observation]]:
    """Return each span's deltas: those cited by it as the one call, or else the one span."""
    citing: dict[str, list[TraceSpan]] = defaultdict(list)
    for span in spans:
        for ref in span.resource_observation_refs or []:
            citing[ref].append(span)
    by_span: dict[str, list[Observation]] = defaultdict(list)
    for item in observations:
        citers = citing[item.observation_id]
        owners = [span for span in citers if span.kind == "inference"] or citers
        if len(owners) == 1 and item.exclusive and item.aggregation == "delta":
            by_span[owners[0].span_id].append(item)
    return by_span


def _span_rows(run: Run, spans: Sequence[TraceSpan], envelope: Envelope | None) -> Iterator[Span]:
    observed = envelope.observations if envelope and not envelope.legacy else []
    by_span = _observations_by_span(spans, observed)
    for span in spans:
        call = span.inference
        row = Span(
            file=run.file,
            run_id=run.run_id,
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_span_id=span.parent_span_id,
            kind=span.kind,
            status=span.status,
            started_at=_instant(span.started_at),
            ended_at=_instant(span.ended_at),
            iteration=_whole(span.iteration, "a span's iteration"),
            depth=_whole(span.agent.depth if span.agent else None, "a span's depth"),
            provider=call.provider if call else None,
            model=call.model if call else None,
            fingerprint=call.model_version if call else None,
            request_id_hash=call.request_id_hash if call else None,
        )
        if observations := by_span.get(span.span_id):
            found = normalize(observations)
            _set_counts(row, found.usage, _TOKENS)
            if len(amounts := found.exact_costs) == 1:  # a span's row has room for one currency
                _set_cost(row, amounts, _weakest_basis(observations))
        yield row


def _file_warnings(beside: Mapping[str, SourceFile]) -> list[str]:
    """Return a warning for each required file that is missing or broken in `beside`, by name."""
    warnings = []
    for name in REQUIRED_FILES.values():
        if name in beside and name.endswith(".json"):
            try:
                beside[name].json(exact=False)
            except InputError:
                warnings.append(f"{name} is not valid JSON")
        elif name not in beside and name != RESULT:
            warnings.append(f"{name} is missing")
    return warnings


class _RunFolder:
    """One run's files, with their faults, which fail a check, and their warnings."""

    def __init__(self, unit: Unit) -> None:
        self.result = unit.main
        self.beside = {file.name: file for file in unit.others}
        self.document: Any = unit.main.json(exact=False)
        self.faults: list[Fault] = []
        self.warnings = _file_warnings(self.beside)
        self.started_at: datetime | None = None
        with contextlib.suppress(ValueError):  # the result's own contract reports it
            self.started_at = _instant(text_at(self.document, "runManifest.timing.startedAt"))

    def refuse(
        self, place: str | None, problem: str, check: CheckName, file: SourceFile | None = None
    ) -> None:
        name, remedy = (file or self.result).ref, _REDACT if check == "privacy" else _RESTORE
        self.faults.append(Fault(name, place or None, problem, remedy, check, self.started_at))

    def validated(self, model: type[M], value: object, *location: str) -> M | None:
        """Return the value as a model, or else note its faults."""
        # A wrong shape fails `readable`, and a broken rule across fields `consistent`.
        try:
            return model.model_validate(value)
        except ValidationError as error:
            for item in error.errors(include_url=False, include_input=False)[:LISTED_FAULTS]:
                across = item["type"] == "value_error" and not item["loc"]
                place = field_path((*location, *item["loc"]))
                self.refuse(place, describe(item), "consistent" if across else "readable")
            return None

    def embedded(self, model: type[M], key: str) -> M | None:
        """Return the first of the up to four copies that Ruhroh makes of a contract."""
        for holder in ("runAgent.", "runManifest.runAgent.", "runManifest.", ""):
            if (value := value_at(self.document, holder + key)) is not None:
                return self.validated(model, value, *(holder + key).split("."))
        return None

    def check_target(self, target: object) -> None:
        """Note each breach of the privacy rule in the target, which is published whole."""
        for breach in breaches(target):
            self.refuse(f"runManifest.benchmarkTarget.{breach.position}", breach.rule, "privacy")

    def spans(self, envelope: Envelope | None) -> list[TraceSpan]:
        """Return the trace's spans, and note where it doesn't match the envelope."""
        ref = envelope.trace_ref if envelope else None
        file = self.beside.get(re.split(r"[/\\]", ref.artifact)[-1] if ref else TRACE)
        if file is None:
            if ref:
                self.refuse("traceRef", "names a trace that is not beside the result", "hashes")
            elif envelope:
                self.warnings.append(f"{TRACE} is missing")
            return []
        earlier = len(self.faults)
        if ref and ref.sha256 != file.sha256:
            self.refuse(None, "does not match traceRef.sha256 in the result", "hashes", file)
        check_lines(file.ref, file.content)
        trace = parse_trace(file.content)
        # Privacy first, so that a flood of other errors can't push it off the list.
        errors = sorted(trace.errors, key=lambda error: error.check != "privacy")
        for error in errors[:LISTED_FAULTS]:
            self.refuse(f"line {error.line}", error.problem, error.check, file)
        if trace.partial:
            self.warnings.append("the trace is partial: its last line was cut off")
        elif ref and len(self.faults) == earlier and ref.span_count != len(trace.spans):
            self.refuse("traceRef.spanCount", "is not the trace's number of spans", "consistent")
        if envelope and unresolved_refs(trace.spans, envelope.observations):
            self.warnings.append("a span cites an observation that the envelope lacks")
        return trace.spans


class RuhrohSettings(SourceSettings):
    plan: Text | None = None
    rerun_ledger: Text | None = None


def _weight(sample: Sample, *, planned: bool) -> float | None:
    if sample.weight is not None:
        return sample.weight if sample.weight > 0 else None
    return None if planned or sample.id or sample.plan_weight is not None else 1.0


def _json_text(value: object) -> str:
    try:
        return canonical_json(value).decode()
    except ValueError:
        # The library's own message would quote the value.
        raise ValueError("runManifest has a number or text that JSON can't carry exactly") from None


def _run(folder: _RunFolder, result: LoopResult, envelope: Envelope | None, planned: bool) -> Run:
    manifest, bucket = result.run_manifest, bucket_of(result)
    agent, sample = manifest.run_agent, manifest.sample
    connector = agent.adapter_id or result.run_agent_adapter_id or result.adapter
    target = text_at(manifest.benchmark_target, "targetId")
    iterations = result.implementation_iterations_used
    run = Run(
        file=folder.result.ref,
        run_id=result.run_id or manifest.run_id or f"result-{folder.result.sha256[:16]}",
        target=target or connector,
        target_declared=target is not None,
        connector=connector,
        provider=agent.model.provider,
        model=agent.model.model,
        fingerprint=text_at(manifest.benchmark_target, "actualModel.version"),
        scenario=result.scenario_id,
        task=result.scenario_id,
        sample_id=sample.id,
        sample_seed=sample.seed,
        weight=_weight(sample, planned=planned),
        started_at=folder.started_at,
        ended_at=_instant(manifest.timing.ended_at),
        status=status_of(result),
        score=result.score,
        error_type=None if bucket in _VERDICT_BUCKETS else bucket or None,
        iterations=result.iterations_used if iterations is None else iterations,
        duration_ms=result.duration_ms,
        identity=_json_text(manifest.benchmark_target) if target else None,
        controls=_json_text(controls_of(manifest)),
        audit=_json_text(audit_of(result, folder.warnings)),
    )
    _set_consumption(run, envelope, manifest.usage)
    return run


class RuhrohReader(Reader[RuhrohSettings]):
    name = "ruhroh"
    title = "Ruhroh results"
    section = "runs"
    by_folder = True
    settings = RuhrohSettings

    def recognise(self, file: SourceFile) -> Json | None:
        return {} if file.name == RESULT else None

    def units(self, files: Sequence[SourceFile], settings: RuhrohSettings) -> Iterator[Unit]:
        beside: dict[str, list[SourceFile]] = defaultdict(list)
        for file in files:
            if file.name != RESULT:
                beside[file.folder].append(file)
        return (Unit(file, beside[file.folder]) for file in files if file.name == RESULT)

    def read(self, unit: Unit, settings: RuhrohSettings) -> Iterable[Item]:
        """Return a run and its spans, or only its faults, so that nothing of it is stored."""
        folder = _RunFolder(unit)
        result = folder.validated(LoopResult, folder.document)
        envelope = folder.embedded(Envelope, "economics")
        budget = folder.embedded(BudgetOutcome, "resourceBudgetOutcome")
        spans = folder.spans(envelope)
        if result:
            folder.check_target(result.run_manifest.benchmark_target)
        if result and not folder.faults:
            try:
                run = _run(folder, result, envelope, settings.plan is not None)
                run.budget_status = budget.status if budget else None
                return [run, *_span_rows(run, spans, envelope)]
            except ValueError as error:
                folder.refuse(None, str(error), "readable")
        return folder.faults
