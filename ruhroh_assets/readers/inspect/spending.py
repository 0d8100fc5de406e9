"""What each model used, and what a header counts beyond its samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.money import EXACT, exact_sum
from ruhroh_assets.readers.eval_logs import estimated_cost, plain_name, token_columns
from ruhroh_assets.readers.inspect.log import Header, Usage
from ruhroh_assets.readers.names import provider_and_model
from ruhroh_assets.technical.usage_shapes import Tokens


@dataclass(frozen=True)
class Spent:
    """One model's calls, added up."""

    model: str
    tokens: Tokens
    cost: Decimal  # 0 stands for a model without a price
    in_a_sample: bool = True


def spent(usage: Mapping[str, Usage]) -> list[Spent]:
    parts = (Spent(name, u.tokens, u.total_cost or Decimal()) for name, u in sorted(usage.items()))
    return [part for part in parts if part.tokens.total_tokens or part.cost]


def added(parts: Iterable[Spent]) -> Tokens:
    return sum((part.tokens for part in parts), Tokens())


def unexplained(headers: Iterable[Header], logged: Sequence[Spent]) -> list[Spent]:
    """A retry's header goes on from the one before it, so the largest has the whole."""
    stated = [part for header in headers for part in spent(header.stats.model_usage)]
    stated.sort(key=lambda part: part.tokens.total_tokens or 0)
    largest = {part.model: part for part in stated}
    rest = []
    for model, whole in sorted(largest.items()):
        parts = [part for part in logged if part.model == model]
        tokens = whole.tokens.beyond(added(parts))
        if tokens.total_tokens:
            cost = EXACT.subtract(whole.cost, exact_sum(part.cost for part in parts))
            rest.append(Spent(model, tokens, max(cost, Decimal()), in_a_sample=False))
    return rest


def consumption(parts: Sequence[Spent], header: Header) -> Json:
    """The columns of `Consumption`. Several models have no one name, or one price would be used."""
    facts = token_columns(added(parts))
    if cost := exact_sum(part.cost for part in parts):
        facts |= estimated_cost(cost)
    name, *others = {part.model for part in parts} or {header.eval.model}
    if not others:
        own = name == header.eval.model and bool(header.eval.model_base_url)
        facts["provider"], facts["model"] = provider_and_model(plain_name(name), own_endpoint=own)
    return facts


def coverage(parts: Sequence[Spent], *, whole: bool) -> Json:
    facts = {}
    if any(part.tokens.total_tokens for part in parts):
        counted = all(part.tokens.total_tokens and not part.tokens.unexplained for part in parts)
        facts["token_coverage"] = "complete" if whole and counted else "partial"
    if any(part.cost for part in parts):
        priced = all(part.cost for part in parts)
        facts["cost_coverage"] = "complete" if whole and priced else "partial"
    return facts
