"""From observations to the figures of a run's row, and of its spans' rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.core.contract import Json, require
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.core.money import money_text, totals_text
from ruhroh_assets.core.time import parse_instant
from ruhroh_assets.readers.ruhroh.result import LARGEST_COUNT, LegacyUsage
from ruhroh_assets.technical.envelope import Envelope, legacy_envelope
from ruhroh_assets.technical.observations import Observation, Resource, UsageField, normalize
from ruhroh_assets.technical.runs import COST_BASES, CostBasis, Run, Span
from ruhroh_assets.technical.traces import TraceSpan

_TOKENS: dict[str, UsageField] = {
    "input_tokens": "inputTokens",
    "cached_input_tokens": "cachedInputTokens",
    "output_tokens": "outputTokens",
    "reasoning_tokens": "reasoningTokens",
    "total_tokens": "totalTokens",
}
_CALLS: dict[str, UsageField] = {
    "model_calls": "modelCalls",
    "tool_calls": "toolCalls",
    "retry_attempts": "retryAttempts",
}
# An amount set in the environment was typed by someone, whatever it calls itself.
_SOURCE_BASES: dict[str, CostBasis] = {"environment": "manual", "legacy": "legacy"}


def instant(text: str | None) -> datetime | None:
    return parse_instant(text) if text else None


def _whole(value: float | None, name: str) -> int | None:
    if value is None:
        return None
    require(value % 1 == 0 and value <= LARGEST_COUNT, f"{name} must be a whole number up to 2^53")
    return int(value)


def _counts(usage: Mapping[UsageField, float], columns: Mapping[str, UsageField]) -> Json:
    return {column: _whole(usage.get(field), field) for column, field in columns.items()}


def _weakest_basis(observations: Iterable[Observation]) -> CostBasis:
    """The envelope's own total has the strongest kind, so it can't say what may be published."""
    labels = {
        label
        for item in observations
        if item.exclusive and item.cost
        for label in (item.cost.kind, item.source.quality, _SOURCE_BASES.get(item.source.kind))
    }
    return next(basis for basis in reversed(COST_BASES) if basis in labels)


def _cost(amounts: Mapping[str, Decimal], basis: CostBasis) -> Json:
    currency = "USD" if "USD" in amounts else min(amounts)
    others = totals_text({name: amount for name, amount in amounts.items() if name != currency})
    return {
        "cost": money_text(amounts[currency]),
        "currency": currency,
        "cost_basis": basis,
        "other_costs": canonical_json(others).decode() if others else None,
    }


def _coverage(envelope: Envelope | None, resource: Resource, has_total: bool) -> Coverage:
    """Checkpoints alone make a resource complete in the envelope, and give it no total."""
    if envelope is None:
        return "unknown"
    status = envelope.status(resource)
    return "partial" if status == "complete" and not has_total else status


def run_figures(envelope: Envelope | None, shown: LegacyUsage) -> Json:
    """The envelope's figures, and for display the manifest's where it has none.

    Raises `ValueError` for a count that is not one.
    """
    given = {field: getattr(shown, column, None) for column, field in _TOKENS.items()}
    fallback = legacy_envelope({k: v for k, v in given.items() if v is not None}, shown.cost_usd)
    own = (envelope or fallback).normalized
    figures = _counts(fallback.normalized.usage | own.usage, _TOKENS | _CALLS)
    priced = envelope if envelope and own.charges else fallback
    if amounts := priced.normalized.exact_costs:
        basis = "legacy" if priced.legacy else _weakest_basis(priced.observations)
        figures |= _cost(amounts, basis)
    return figures | {
        "token_coverage": _coverage(envelope, "totalTokens", "totalTokens" in own.usage),
        "cost_coverage": _coverage(envelope, "cost", bool(own.charges)),
        "wall_time_ms": envelope.observed("wallTimeMs") if envelope else None,
    }


def _own_observations(
    spans: Sequence[TraceSpan], observations: Iterable[Observation]
) -> dict[str, list[Observation]]:
    """By span id. A delta belongs to the one call that cites it, or else to the one span."""
    citing: dict[str, list[TraceSpan]] = defaultdict(list)
    for span in spans:
        for ref in span.resource_observation_refs or []:
            citing[ref].append(span)
    own: dict[str, list[Observation]] = defaultdict(list)
    for item in observations:
        citers = citing[item.observation_id]
        owners = [span for span in citers if span.kind == "inference"] or citers
        if len(owners) == 1 and item.exclusive and item.aggregation == "delta":
            own[owners[0].span_id].append(item)
    return own


def _span_figures(observations: Sequence[Observation]) -> Json:
    found = normalize(observations)
    figures = _counts(found.usage, _TOKENS)
    if len(amounts := found.exact_costs) == 1:  # a span's row has room for one currency
        figures |= _cost(amounts, _weakest_basis(observations))
        del figures["other_costs"]
    return figures


def span_rows(run: Run, spans: Sequence[TraceSpan], envelope: Envelope | None) -> Iterator[Span]:
    own = _own_observations(
        spans, envelope.observations if envelope and not envelope.legacy else []
    )
    for span in spans:
        call = span.inference
        yield Span(
            file=run.file,
            run_id=run.run_id,
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_span_id=span.parent_span_id,
            kind=span.kind,
            status=span.status,
            started_at=instant(span.started_at),
            ended_at=instant(span.ended_at),
            iteration=_whole(span.iteration, "a span's iteration"),
            depth=_whole(span.agent.depth if span.agent else None, "a span's depth"),
            provider=call.provider if call else None,
            model=call.model if call else None,
            fingerprint=call.model_version if call else None,
            request_id_hash=call.request_id_hash if call else None,
            **(_span_figures(own[span.span_id]) if span.span_id in own else {}),
        )
