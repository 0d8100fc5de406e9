"""Each resource's disposition, why its total moved, and the strata that moved against it."""

import decimal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial
from math import isinf

from ruhroh_assets.analysis.rebound.accounting import (
    PERIODS,
    RESOURCES,
    Decomposition,
    Dimension,
    Disposition,
    Margins,
    Resource,
    ResourceResult,
    Reversal,
)
from ruhroh_assets.analysis.rebound.figures import (
    Figures,
    Pair,
    Work,
    is_complete,
    percent,
    to_decimal,
)
from ruhroh_assets.core.money import EXACT, exact_sum
from ruhroh_assets.core.words import listed

COST, _QUALITY = "dollars_per_governed_outcome", "governed_rate"
_EFFECTS = ("volume", "mix", "unit_efficiency")
_DIGITS = 12  # of the larger total, to which each effect is rounded
_LOGS = decimal.Context(prec=40)


def assess_resource(figures: Figures, resource: Resource) -> ResourceResult:
    """Return one resource's disposition and figures. Resources are never added together."""
    disposition, reason = _classify(figures, resource)
    whole, unit = figures.whole, figures.whole.per_unit(resource)
    savings, both = _savings(whole, resource), unit.both
    return ResourceResult(
        disposition=disposition,
        reason=reason,
        per_unit=unit.change(),
        total=whole.totals[resource].change(),
        per_governed_outcome=whole.per_outcome(resource).change(),
        unit_efficiency_ratio=float(both[0] / both[1]) if both and both[1] else None,
        expected_saving=savings and to_decimal(savings[0]),
        actual_saving=savings and to_decimal(savings[1]),
        decompositions=_decompositions(figures, resource),
    )


def _classify(figures: Figures, resource: Resource) -> tuple[Disposition, str]:
    """Return a resource's disposition, and the reason in words."""
    whole, unit = figures.whole, figures.whole.per_unit(resource)
    if not unit.both:
        return "inconclusive", _why_unknown(figures, resource)
    fraction = rebound_fraction(whole, resource)
    if fraction is None:
        fallen = [other for other in RESOURCES if whole.per_unit(other).fell()]
        if unit.rose() and fallen:
            return "resource_substitution", f"Use per unit rose, while {listed(fallen)} fell."
        if unit.rise and not unit.rose():
            return "inconclusive", f"Use per unit {within_noise(unit)}."
        how = "rose" if unit.rose() else "is the same"
        return "inconclusive", f"There is no unit gain to rebound from: use per unit {how}."
    gain = f"Use per unit fell by {percent(-unit.rise / unit.both[0])}"
    total = whole.totals[resource]
    if total.rise and not total.moved():
        return "inconclusive", f"{gain}. The total {within_noise(total)}."
    if fraction <= 0:
        return "unit_gain_total_gain", f"{gain}, and no added volume took the saving back."
    if fraction < 1 and not whole.volume.rose():
        volume = within_noise(whole.volume)
        return "unit_gain_total_gain", f"{gain}, and the total fell too. Volume {volume}."
    if fraction < 1:
        return "rebound_below_100", f"{gain}. Added volume took back {percent(fraction)} of that."
    if fraction == 1:
        return "inconclusive", f"{gain}. Added volume took back exactly all of that."
    more = percent(total.rise / (total.baseline or 1))
    return "strict_rebound", f"{gain}, yet the total rose by {more}."


def _why_unknown(figures: Figures, resource: Resource) -> str:
    use, total = figures.accounting.resources.get(resource), figures.whole.totals[resource]
    if use and use.reason:
        return use.reason
    if use and (incomplete := [period for period in PERIODS if not is_complete(use, period)]):
        return f"The {listed(incomplete)} figures don't cover all of the work."
    if use and not figures.whole.volume.observed:
        return "There is no observed volume, so no figure per unit."
    lacking = [period for period in PERIODS if getattr(total, period) is None]
    return "Not measured." if len(lacking) != 1 else f"There is no {lacking[0]} figure."


def within_noise(pair: Pair) -> str:
    """Return the words for a change that the samples can't tell from none."""
    assert pair.both
    (baseline, observed), (low, high) = pair.both, pair.bounds()
    moved = f"moved by {float(observed / baseline - 1):+,.0%}" if baseline else "rose from 0"
    if isinf(high) or not baseline:
        return f"{moved}, on too few tasks or days to tell that from noise"
    ends = f"{low / baseline - 1:+,.0%} to {high / baseline - 1:+,.0%}"
    return f"{moved}, which is within the noise ({ends})"


def rebound_fraction(whole: Work, resource: Resource) -> Fraction | None:
    savings = _savings(whole, resource)
    return savings and (savings[0] - savings[1]) / savings[0]


def _savings(whole: Work, resource: Resource) -> tuple[Fraction, Fraction] | None:
    """Return the saving expected from the unit gain at baseline volume, and the actual one."""
    unit = whole.per_unit(resource)
    if not unit.fell() or whole.volume.baseline is None:
        return None
    return -unit.rise * whole.volume.baseline, -whole.totals[resource].rise


def _decompositions(figures: Figures, resource: Resource) -> list[Decomposition]:
    """Split a total's change by each dimension whose strata all have it, or else as a whole.

    This is the additive log-mean Divisia index, LMDI-I. A total is the sum over strata of volume,
    the stratum's share of it, and its use per unit. Each stratum's change is split in proportion to
    the logarithms of those three factors' ratios.
    """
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
    """Return a stratum's three effects. A factor that is zero in one period takes it all."""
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
    part_growth = volume[1] / volume[0]
    ratios = (growth, part_growth / growth, total[1] / total[0] / part_growth)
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
    left_over = EXACT.subtract(change, exact_sum(effects.values()))
    effects[largest] = EXACT.add(effects[largest], left_over)
    return Decomposition(dimension=dimension, change=change, **effects)


@dataclass(frozen=True)
class _Measure:
    name: str
    of: Callable[[Work], Pair]

    def worsening(self, work: Work) -> Fraction:
        """Return how much worse it got, or 0 where the change is within the noise."""
        pair = self.of(work)
        shown = pair.rise if pair.moved() else Fraction()
        return -shown if self.name == _QUALITY else shown

    def is_much_worse(self, work: Work, margins: Margins) -> bool:
        if self.name == _QUALITY:
            return quality_fell(work, margins)
        return self.of(work).rose(margins.cost)


_MEASURES = (
    _Measure(COST, partial(Work.per_outcome, resource="dollars")),
    _Measure(_QUALITY, lambda work: work.governed_rate),
    *(_Measure(f"{name}_per_unit", partial(Work.per_unit, resource=name)) for name in RESOURCES),
)


def quality_fell(work: Work, margins: Margins) -> bool:
    return -work.governed_rate.rise > Fraction(margins.quality) and work.governed_rate.fell()


def reversals(figures: Figures) -> list[Reversal]:
    """Return the Simpson reversals: the whole moved one way, and material strata the other."""
    return [
        reversal
        for dimension in figures.strata
        for measure in _MEASURES
        for reversal in _reversal(figures, dimension, measure)
    ]


def _reversal(figures: Figures, dimension: Dimension, measure: _Measure) -> Iterator[Reversal]:
    overall, parts = measure.worsening(figures.whole), figures.shared(dimension)
    against = [part for part in parts if overall and measure.worsening(part) * overall < 0]
    every = len(against) == len(parts) > 1
    if not every:
        margins = figures.accounting.margins
        against = [part for part in against if measure.is_much_worse(part, margins)]
    if not against:
        return
    names = [part.name for part in against]
    whole, strata = ("improved", "regressed") if overall < 0 else ("regressed", "improved")
    where = f"every material {dimension}" if every else f"{dimension} {listed(names)}"
    what = measure.name.replace("_", " ").capitalize()
    yield Reversal(
        dimension=dimension,
        measure=measure.name,
        aggregate="improved" if overall < 0 else "regressed",
        strata=names,
        every_stratum=every,
        finding=f"{what} {whole} overall, but {strata} in {where}.",
    )
