"""Growth curves fitted to the median tokens at each level, and how often each one wins."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ruhroh_assets.analysis.scale.contracts import Candidate, ScaleObservation
from ruhroh_assets.core.contract import require
from ruhroh_assets.core.stats import ROUNDS, percentile


class Point(NamedTuple):
    """The medians of one level."""

    n: int
    tokens: float
    calls: float | None
    fanout: float | None


class Fit(NamedTuple):
    candidate: Candidate
    coefficient: float
    normalized_rmse: float
    held_out_error: float


def total(values: Iterable[float]) -> float:
    """Added left to right: the built-in sum rounds differently, which can turn a tie."""
    result = 0.0
    for value in values:
        result += value
    require(math.isfinite(result), "observations: the counts are too extreme to analyze")
    return result


def _bases(point: Point) -> dict[Candidate, float]:
    """The x of each candidate that this level has the medians for, simplest first."""
    n = point.n
    bases: dict[Candidate, float] = {"T(1)": 1, "T(log_n)": 1 + math.log2(n), "T(n)": n}
    if point.calls is not None:
        bases["T(n_k)"] = n * point.calls
        if point.fanout is not None:
            bases["T(n_k_a)"] = n * point.calls * max(1, point.fanout)
    return bases


def _slope(pairs: Sequence[tuple[float, float]]) -> float:
    """Least squares through the origin."""
    divisor = total(x * x for x, _ in pairs)
    return total(x * y for x, y in pairs) / divisor if divisor else 0.0


def _fit(candidate: Candidate, pairs: list[tuple[float, float]]) -> Fit:
    slope, count = _slope(pairs), len(pairs)
    residuals = [y - slope * x for x, y in pairs]
    rmse = math.sqrt(total(residual * residual for residual in residuals) / count)
    held_out = total(
        abs(y - _slope(pairs[:index] + pairs[index + 1 :]) * x) / max(y, 1)
        for index, (x, y) in enumerate(pairs)
    )
    mean = total(y for _, y in pairs) / count
    return Fit(candidate, slope, rmse / max(mean, 1), held_out / count)


def ranked_fits(points: Sequence[Point]) -> list[Fit]:
    """The candidates that every level can measure, best first. The simpler one wins a tie."""
    levels = [(_bases(point), point.tokens) for point in points]
    fits = [
        _fit(candidate, [(bases[candidate], tokens) for bases, tokens in levels])
        for candidate in levels[0][0]
        if all(candidate in bases for bases, _ in levels)
    ]
    return sorted(fits, key=lambda fit: (fit.held_out_error, fit.normalized_rmse))


def _draws(seed: str) -> Iterator[float]:
    """Ruhroh's stream in [0, 1): a linear congruential generator, seeded by FNV-1a."""
    state = 2166136261
    for character in seed:
        state = (state ^ ord(character)) * 16777619 % 2**32
    while True:
        state = (1664525 * state + 1013904223) % 2**32
        yield state / 2**32


def _median_of_all(values: Sequence[float | None]) -> float | None:
    reported = [value for value in values if value is not None]
    return percentile(reported, 0.5) if len(reported) == len(values) else None


def _redrawn(samples: Sequence[ScaleObservation], draws: Iterator[float]) -> Point:
    drawn = [samples[int(next(draws) * len(samples))] for _ in samples]
    tokens = _median_of_all([sample.total_tokens for sample in drawn])
    assert tokens is not None, "only levels with complete token coverage are fitted"
    calls = _median_of_all([sample.model_calls for sample in drawn])
    fanout = _median_of_all([sample.child_agent_max_fanout for sample in drawn])
    return Point(samples[0].n, tokens, calls, fanout)


def bootstrap_wins(levels: Sequence[Sequence[ScaleObservation]], seed: str) -> Counter[Candidate]:
    """In how many rounds each candidate ranks first, with every level's samples redrawn."""
    draws = _draws(seed)
    rounds = Counter(tuple(_redrawn(level, draws) for level in levels) for _ in range(ROUNDS))
    wins: Counter[Candidate] = Counter()
    for points, count in rounds.items():
        wins[ranked_fits(points)[0].candidate] += count
    return wins
