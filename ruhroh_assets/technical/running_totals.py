"""Running totals of tokens, put to the normalizer: a stream's records, or a session's."""

from collections.abc import Sequence

from ruhroh_assets.technical.observations import Observation, UsageField, normalize
from ruhroh_assets.technical.usage_shapes import Tokens

# An observation has no field for cache writes, so they form a second series of their own.
_SERIES: dict[str, dict[str, UsageField]] = {
    "tokens": {
        "input_tokens": "inputTokens",
        "cached_input_tokens": "cachedInputTokens",
        "output_tokens": "outputTokens",
        "reasoning_tokens": "reasoningTokens",
        "total_tokens": "totalTokens",
    },
    "writes": {"cache_write_tokens": "inputTokens", "cache_write_1h_tokens": "cachedInputTokens"},
}


def _observation(series: str, sequence: int, usage: dict[UsageField, int]) -> Observation:
    return Observation.model_validate(
        {
            "version": "ruhroh_economics_observation_v1",
            "observationId": str(sequence),
            "seriesId": series,
            "sequence": sequence,
            "scope": "model_call",
            "aggregation": "cumulative",
            "accounting": "exclusive",
            "coverage": {"status": "complete"},
            "source": {"kind": "provider_api", "name": "log", "quality": "reported"},
            "usage": usage,
        }
    )


def latest(readings: Sequence[Tokens]) -> Tokens | None:
    """What running totals, in order, come to. None if one of them falls."""
    counts: dict[str, int] = {}
    stated = [reading.reported() for reading in readings]
    for series, names in _SERIES.items():
        usages = [{names[k]: n for k, n in part.items() if k in names} for part in stated]
        if observed := [_observation(series, i, u) for i, u in enumerate(usages, 1) if u]:
            result = normalize(observed)
            if result.errors:
                return None
            counts |= {k: int(result.usage[f]) for k, f in names.items() if f in result.usage}
    return Tokens(**counts)
