"""What a sample's agent and its graders used, call by call where the events show it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal

from ruhroh_assets.core.contract import Coverage, Json
from ruhroh_assets.core.money import EXACT, exact_sum
from ruhroh_assets.readers.inspect.conditions import grader_models, grader_roles, role_models
from ruhroh_assets.readers.inspect.log import Call, Header, Sample, Usage
from ruhroh_assets.readers.json_fields import plain_name, set_estimate, set_tokens, without_zeros
from ruhroh_assets.readers.systems import provider_and_model, region_at
from ruhroh_assets.technical.model_usage import Extra, ModelUsage, usage_columns
from ruhroh_assets.technical.runs import Consumption, Run
from ruhroh_assets.technical.usage_shapes import Tokens, price_tier, region_of, value_at

_NO_MODEL = "none/none"
# From here on, a missing cache count means that nothing was cached.
_COUNTS_THE_CACHE = (0, 3, 95)
# After a longer pause, Inspect asks Anthropic for one-hour cache entries, which cost more.
_LONGEST_PAUSE = timedelta(minutes=5)


@dataclass(frozen=True)
class Spent:
    """What one call used, or the sum of one model's calls."""

    model: str  # as it was asked for, which is how the log adds usage up
    tokens: Tokens
    cost: Decimal | None = None  # at the prices that Inspect was given
    single: bool = False
    grading: bool = False
    replayed: bool = False  # from Inspect's cache, so in none of the log's totals
    failed: bool = False  # of an attempt that was tried again or lost
    served_by: str | None = None  # another model, whose rates apply
    tier: str | None = None
    region: str | None = None
    extras: Mapping[Extra, int] = field(default_factory=dict)
    unknown: tuple[str, ...] = ()


def added(parts: Iterable[Spent]) -> Tokens:
    return sum((part.tokens for part in parts), Tokens())


def total(parts: Iterable[Spent]) -> int:
    return sum(part.tokens.total_tokens or 0 for part in parts)


def beyond(whole: Spent, parts: Sequence[Spent]) -> Spent | None:
    """Return what a sum holds that these parts of it don't, if it holds more tokens."""
    if not parts:
        return whole
    if total([whole]) <= total(parts):
        return None
    known = exact_sum(part.cost or Decimal() for part in parts)
    cost = whole.cost and max(EXACT.subtract(whole.cost, known), Decimal())
    return replace(whole, tokens=whole.tokens.beyond(added(parts)), cost=cost)


def _spent(header: Header, model: str, usage: Usage, config: Json) -> Spent:
    """Return usage at the tier, region and cache lifetime that were asked for."""
    args = header.eval.model_args if model == header.eval.model else {}
    asked = [config.get("extra_body"), args, args.get("extra_body")]
    service, speed, region = (
        next(filter(None, (value_at(place, name) for place in asked)), None)
        for name in ("service_tier", "speed", "inference_geo")
    )
    release = re.findall(r"\d{1,9}", str(header.eval.packages.get("inspect_ai")))
    tokens = usage.tokens
    if tokens.total_tokens and tuple(map(int, release)) >= _COUNTS_THE_CACHE:
        tokens = replace(tokens, cached_input_tokens=tokens.cached_input_tokens or 0)
    if args.get("cache_ttl") == "1h":
        tokens = replace(tokens, cache_write_1h_tokens=tokens.cache_write_tokens)
    return Spent(
        model,
        tokens,
        usage.total_cost or None,
        tier=price_tier("batch" if config.get("batch") else None, service, speed),
        region=region_of(region or region_at(header.endpoint_of(model))),
        unknown=(*usage.unknown, *(["modalities"] if config.get("modalities") else [])),
    )


def _as_served(part: Spent, call: Call) -> Spent:
    """Return a call's usage as the provider's response states it, where that was logged."""
    if not call.logged:
        return part
    main, *others = call.logged.parts
    hour = min(main.tokens.cache_write_1h_tokens or 0, part.tokens.cache_write_tokens or 0)
    # Inspect adds other steps, such as an advisor's, to the model that was called or drops them.
    counted = sum(step.tokens.total_tokens or 0 for step in call.logged.parts) <= total([part])
    steps = ["iterations"] if others and (not counted or any(s.model for s in others)) else []
    return replace(
        part,
        tokens=replace(part.tokens, cache_write_1h_tokens=hour) if hour else part.tokens,
        tier=price_tier("batch" if call.config.get("batch") else None, call.logged.price_tier),
        region=call.logged.region or part.region,
        extras={**part.extras, **main.extras},
        unknown=(*part.unknown, *main.unknown, *steps),
    )


def summed(header: Header, usage: Mapping[str, Usage]) -> list[Spent]:
    """Return a sample's or a header's `model_usage`, one part for each model that used any."""
    parts = (
        _spent(header, model, used, header.generation if model == header.eval.model else {})
        for model, used in sorted(usage.items())
    )
    return [part for part in parts if part.tokens.total_tokens or part.cost]


def _served_by(call: Call, model: str) -> str | None:
    """Return the model that answered in place of the one that was asked for."""
    provider, _, name = model.partition("/")
    other = call.fallback
    if provider == "openrouter" and (served := call.served_by):
        other = None if served.startswith(name) or name.startswith(served) else served
    return other and f"{provider}/{other}"


def _single_calls(header: Header, calls: Sequence[Call]) -> Iterator[Spent]:
    """Yield the usage of each call that has any."""
    latest: dict[str, datetime] = {}
    paused: set[str] = set()
    for call in calls:
        model = call.model or header.eval.model
        if call.started_at:
            if call.started_at - latest.get(model, call.started_at) > _LONGEST_PAUSE:
                paused.add(model)
            latest[model] = call.started_at
        if not call.usage:
            continue
        part = _spent(header, model, call.usage, call.config)
        lifetime_known = call.logged or header.eval.model_args.get("cache_ttl") in ("5m", "1h")
        may_be_hour = model in paused and model.startswith("anthropic/") and not lifetime_known
        doubts = {
            "cache_ttl": may_be_hour and part.tokens.cache_write_tokens,
            "fallback": call.fallback,  # the attempt that was declined may be charged too
        }
        part = replace(
            part,
            single=True,
            grading=call.grading,
            replayed=call.replayed,
            served_by=_served_by(call, model),
            extras={"web_searches": call.web_searches},
            unknown=(*part.unknown, *call.other_tools, *filter(doubts.get, doubts)),
        )
        yield _as_served(part, call)


def only_grades(header: Header, model: str, parts: Iterable[Spent]) -> bool:
    """Return whether a model is a grader, and no part of the agent."""
    uses = {part.grading for part in parts if part.model == model}
    if model == header.eval.model or False in uses:
        return False
    return bool(uses) or model in grader_models(header)


def _grading_by_role(header: Header, sample: Sample) -> Iterator[Spent]:
    for role in grader_roles(header):
        model, *others = role_models(header, role) or [header.eval.model]
        if not others and (usage := sample.role_usage.get(role)):
            yield from (replace(p, grading=True) for p in summed(header, {model: usage}))


def _hides_a_grader(header: Header, sample: Sample) -> bool:
    """Return whether the tested model graded too, with nothing to tell its two uses apart."""
    graders = grader_models(header)
    graded = any(name.startswith("model_graded") for name in sample.scores)
    return header.eval.model in graders or (graded and not graders)


def sample_usage(header: Header, sample: Sample) -> tuple[list[Spent], Coverage]:
    """Return all that a sample used, and whether that is known to be the agent's whole usage."""
    single = _single_calls(header, sample.calls)
    shown = list(single if sample.calls else _grading_by_role(header, sample))
    stated = {part.model: part for part in summed(header, sample.model_usage)}
    parts = [part for part in shown if part.replayed]
    # Some providers give no usage. Where no call has any, the sample's sum stands alone.
    uncounted = (c for c in sample.calls if c.answered and not c.usage)
    whole = not any(not call.grading and (call.replayed or shown) for call in uncounted)
    for model in sorted(stated.keys() | {part.model for part in shown}):
        calls = [part for part in shown if part.model == model and not part.replayed]
        by_agent, sums = [part for part in calls if not part.grading], stated.get(model)
        if not sums or total(by_agent) > total([sums]):
            whole = whole and not by_agent
            parts += [sums] if sums else calls
            continue
        if sums.cost and calls == by_agent and not any(part.cost for part in calls):
            costs = [sums.cost, *[Decimal()] * len(calls)]  # only their sum was priced
            calls = [replace(part, cost=cost) for part, cost in zip(calls, costs, strict=False)]
        parts += [replace(part, unknown=part.unknown + sums.unknown) for part in calls]
        if rest := beyond(sums, calls):
            # Scoring again removes the first grader's events, and keeps its usage.
            grading = only_grades(header, model, shown) or (sample.rescored and bool(shown))
            parts.append(replace(rest, grading=grading))
    doubts = {"audio": sample.has_audio, "fallback": sample.model_fallbacks and not sample.calls}
    parts = [replace(p, unknown=(*p.unknown, *filter(doubts.get, doubts))) for p in parts]
    # An agent that calls its model outside Inspect leaves only the grader's usage.
    agents = {_NO_MODEL, *(part.model for part in parts if not part.grading)}
    if not whole or header.eval.model not in agents:
        return parts, "partial"
    mixed = not (sample.calls or shown) and _hides_a_grader(header, sample)
    return parts, "unknown" if mixed else "complete"


def by_rate(parts: Sequence[Spent]) -> list[list[Spent]]:
    """Return the parts in groups that share a model, a tier, a region and a fate."""
    groups: dict[tuple[str, str, str, bool], list[Spent]] = defaultdict(list)
    for part in parts:
        model = part.served_by or part.model
        groups[model, part.tier or "", part.region or "", part.failed].append(part)
    return [groups[key] for key in sorted(groups)]


def _stated_costs(parts: Sequence[Spent]) -> list[Decimal | None]:
    """Return Inspect's figure for each part at standard rates. It knows no other rates."""
    return [None if part.tier or part.region else part.cost for part in parts]


def _model_usage(part: Spent, model: str | None) -> ModelUsage:
    calls = 1 if part.single else None
    return ModelUsage(part.tokens, model, extras=part.extras, unknown=part.unknown, calls=calls)


def set_consumption(row: Consumption, parts: Sequence[Spent], header: Header) -> None:
    """Give a row its usage and cost. Single calls stay apart, as a long prompt costs more."""
    set_tokens(row, without_zeros(tokens := added(parts)))
    if tokens.input_tokens and tokens.cached_input_tokens == 0:
        row.cached_input_tokens = 0
    if cost := exact_sum(filter(None, _stated_costs(parts))):
        set_estimate(row, cost)
    rates = {(part.tier, part.region) for part in parts}
    names = {part.served_by or part.model for part in parts} or {header.eval.model}
    if len(rates) == 1:
        row.price_tier, row.region = rates.pop()
    if len(names) == 1:
        name = names.pop()
        row.provider, row.model = provider_and_model(plain_name(name), header.endpoint_of(name))
    columns = usage_columns([_model_usage(p, row.model if p.single else None) for p in parts])
    row.extras, row.unknown_usage = columns.extras, columns.unknown_usage
    if len(by_rate(parts)) < 2:  # otherwise the run's spans have the split
        row.usage_by_model = columns.usage_by_model


def set_coverage(run: Run, parts: Sequence[Spent], known: Coverage) -> None:
    """Give a run its coverage, from how much of its usage the log is `known` to show."""
    if any(part.tokens.total_tokens for part in parts):
        counted = all(part.tokens.total_tokens and not part.tokens.unexplained for part in parts)
        run.token_coverage = known if counted else "partial"
    if any(costs := _stated_costs(parts)):
        # Inspect prices tokens alone.
        fees = any(part.unknown or any(part.extras.values()) for part in parts)
        run.cost_coverage = "partial" if fees or None in costs else known
