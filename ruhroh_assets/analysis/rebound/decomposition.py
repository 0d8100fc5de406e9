"""Why a total moved: the additive log-mean Divisia index, LMDI-I.

A total is the sum over strata of volume, the stratum's share of it, and its use per unit. Each
stratum's change is split in proportion to the logarithms of those three factors' ratios.
"""

import decimal
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from ruhroh_assets.analysis.rebound.fields import Dimension, Resource
from ruhroh_assets.analysis.rebound.figures import Figures, Work, to_decimal
from ruhroh_assets.analysis.rebound.result import Decomposition
from ruhroh_assets.core.money import EXACT, exact_sum

_EFFECTS = ("volume", "mix", "unit_efficiency")
_DIGITS = 12  # of the larger total, to which each effect is rounded
_LOGS = decimal.Context(prec=40)


def decompositions(figures: Figures, resource: Resource) -> list[Decomposition]:
    """One for each dimension whose strata all have the resource, or else one for the whole."""
    whole = figures.whole
    if not (whole.totals[resource].both and whole.volume.both):
        return []
    return [
        _decompose(whole, parts, resource, dimension)
        for dimension, parts in figures.strata.items()
        if all(part.totals[resource].both for part in parts)
    ] or [_decompose(whole, [whole], resource, None)]


def _ln(ratio: Fraction) -> Fraction:
    if abs(ratio - 1) < Fraction(1, 10**20):  # nearer to 1 than the context could tell
        return ratio - 1
    return Fraction(_LOGS.divide(ratio.numerator, ratio.denominator).ln(_LOGS))


def _effects(part: Work, resource: Resource, growth: Fraction) -> tuple[Fraction, ...]:
    """A factor that is zero in one period takes the whole change, as it does in the limit."""
    total, volume, nothing = part.totals[resource].both, part.volume.both, Fraction()
    assert total and volume
    change = total[1] - total[0]
    if not growth:
        return change, nothing, nothing
    if not all(volume):
        return nothing, change, nothing
    if not all(total):
        return nothing, nothing, change
    weight = change / _ln(total[1] / total[0]) if change else total[0]
    own_growth = volume[1] / volume[0]
    ratios = (growth, own_growth / growth, total[1] / total[0] / own_growth)
    return tuple(weight * _ln(ratio) for ratio in ratios)


def _decompose(
    whole: Work, parts: Sequence[Work], resource: Resource, dimension: Dimension | None
) -> Decomposition:
    total, volume = whole.totals[resource].both, whole.volume.both
    assert total and volume
    before, after = map(to_decimal, total)
    change, places = EXACT.subtract(after, before), _DIGITS - 1 - max(before, after).adjusted()
    by_part = (_effects(part, resource, volume[1] / volume[0]) for part in parts)
    effects: dict[str, Decimal] = {
        name: exact_sum(to_decimal(round(x, places + 6)) for x in column)
        for name, column in zip(_EFFECTS, zip(*by_part, strict=True), strict=True)
    }
    effects = {name: to_decimal(round(Fraction(x), places)) for name, x in effects.items()}
    # Logarithms don't end, so the largest effect takes what rounding left over.
    largest = max(reversed(_EFFECTS), key=lambda name: effects[name].copy_abs())
    effects[largest] = EXACT.add(
        effects[largest], EXACT.subtract(change, exact_sum(effects.values()))
    )
    return Decomposition(dimension=dimension, change=change, **effects)
