"""A document's figures as exact fractions, and how far a rounded one may be from the truth."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from math import isinf
from typing import Literal, Protocol, Self

from ruhroh_assets.analysis.rebound.accounting import (
    DIMENSIONS,
    PERIODS,
    RESOURCES,
    Accounting,
    Change,
    Dimension,
    Outcomes,
    Period,
    Resource,
    ResourceUse,
    Stratum,
    TotalCost,
    Use,
)
from ruhroh_assets.core.money import EXACT, per_unit

Quantity = Resource | Literal["runs", "governed", "reworked"]
StratumKey = tuple[Dimension, str]

# One-sided. A window's check rests on about ten such tests, which share 5% between them.
FINDING_LEVEL = 0.005
# One-sided, for the single test that quality held.
ASSURANCE_LEVEL = 0.05
# Of a figure's size: a program that wrote 0.30000000000000004 meant 0.3.
_DOUBLE_NOISE = Fraction(1, 10**15)


class Noise(Protocol):
    """The sampling noise of one quantity's change between the periods. A document has none."""

    def per(self, other: Self) -> Self:
        """Return the noise of this quantity divided by another."""

    def plus(self, other: Self, times: float) -> Self:
        """Return the noise of this quantity with a multiple of another added."""

    def factors(self, level: float) -> tuple[float, float]:
        """Return what to multiply the observed figure by for its lower and upper bound."""


# Gives a quantity's noise in a stratum, or in the whole.
NoiseSource = Callable[[Quantity, StratumKey | None], Noise]


def to_decimal(value: Fraction) -> Decimal:
    """Return a decimal: exact where the digits end, or else to 12 digits or a whole unit."""
    if pow(10, value.denominator.bit_length(), value.denominator) == 0:
        return EXACT.divide(value.numerator, value.denominator)
    if abs(value) >= 10**11:
        return Decimal(round(value))
    return per_unit(Decimal(value.numerator), value.denominator)


def show(value: Fraction | Decimal | None) -> str:
    """Return a figure for a person: two decimals, or four digits for less than 10."""
    if value is None:
        return "unknown"
    number = to_decimal(Fraction(value))
    text = f"{number:,.{max(2, 3 - number.adjusted())}f}"
    return text.rstrip("0").removesuffix(".")


def percent(share: Fraction) -> str:
    return f"{show(round(share * 100, 1) or share * 100)}%"


@dataclass(frozen=True)
class Rounded:
    """A figure that is within `slack` of the truth."""

    value: Fraction
    slack: Fraction = Fraction()

    @classmethod
    def of(cls, given: Decimal, times: Decimal = Decimal(1)) -> "Rounded":
        last_digit = Fraction(10) ** min(0, int(given.as_tuple().exponent))
        slack = last_digit / 2 + Fraction(given) * _DOUBLE_NOISE
        return cls(Fraction(given) * Fraction(times), slack * Fraction(times))

    def __add__(self, other: "Rounded") -> "Rounded":
        return Rounded(self.value + other.value, self.slack + other.slack)

    def agrees(self, other: "Rounded") -> bool:
        gap = abs(self.value - other.value)
        return gap < self.slack + other.slack or not gap


def is_complete(use: Use, period: Period) -> bool:
    coverage = getattr(use, f"{period}_coverage") if isinstance(use, ResourceUse) else None
    return coverage in (None, "complete")


def total_of(use: Use | None, period: Period, volume: Decimal | None) -> Rounded | None:
    """Return the stated total, unless volume times the figure per unit is more precise."""
    if use is not None and not is_complete(use, period):
        return None
    unit, total = (getattr(use, f"{period}_{name}", None) for name in ("per_unit", "total"))
    if volume == 0:
        return Rounded(Fraction())
    if unit is None or volume is None:
        return None if total is None else Rounded.of(total)
    product = Rounded.of(unit, volume)
    if total is None:
        return product
    gap = abs(Fraction(total) - product.value)
    noise = gap <= product.value * _DOUBLE_NOISE and len(unit.as_tuple().digits) < 12
    return product if noise or gap > product.slack else Rounded.of(total)


def accepted_of(outcomes: Outcomes, period: Period, volume: Decimal | None) -> Rounded | None:
    """Return a period's accepted outcomes: as counted, or else from the rate."""
    count = getattr(outcomes, f"accepted_{period}")
    if count is not None or volume == 0:
        return Rounded(Fraction(count or 0))
    return by_rate(getattr(outcomes, f"acceptance_rate_{period}"), volume)


def by_rate(rate: Decimal | None, volume: Decimal | None) -> Rounded | None:
    """Return the outcomes that a rounded rate stands for."""
    if rate is None or volume is None:
        return None
    # No one rounds a rate to a whole number.
    return Rounded.of(rate + Decimal("0.00") if rate in (0, 1) else rate, volume)


@dataclass(frozen=True)
class Pair:
    """One quantity in both periods. What follows from an unknown figure is unknown.

    With `noise`, it rose or fell only where the change is clear of that noise too.
    """

    baseline: Fraction | None = None
    observed: Fraction | None = None
    noise: Noise | None = field(default=None, compare=False)

    @classmethod
    def of(cls, *figures: Decimal | Rounded | None) -> "Pair":
        plain = (x.value if isinstance(x, Rounded) else x for x in figures)
        baseline, observed = (None if x is None else Fraction(x) for x in plain)
        return cls(baseline, observed)

    def with_noise(self, noise: Noise | None) -> "Pair":
        return replace(self, noise=noise)

    @property
    def exact(self) -> "Pair":
        return self.with_noise(None)

    @property
    def both(self) -> tuple[Fraction, Fraction] | None:
        if self.baseline is None or self.observed is None:
            return None
        return self.baseline, self.observed

    def __truediv__(self, other: "Pair") -> "Pair":
        sides = ((self.baseline, other.baseline), (self.observed, other.observed))
        baseline, observed = (a / b if a is not None and b else None for a, b in sides)
        return Pair(baseline, observed, self.noise and other.noise and self.noise.per(other.noise))

    def plus(self, other: "Pair", times: Fraction = Fraction(1)) -> "Pair":
        sides = ((self.baseline, other.baseline), (self.observed, other.observed))
        baseline, observed = (None if a is None or b is None else a + b * times for a, b in sides)
        if self.noise and other.noise:
            return Pair(baseline, observed, self.noise.plus(other.noise, float(times)))
        return Pair(baseline, observed, self.noise)

    def scaled(self, scale: Fraction) -> "Pair":
        return replace(self, baseline=None if self.baseline is None else self.baseline * scale)

    def bounds(self, level: float = FINDING_LEVEL) -> tuple[float, float]:
        """Return the least and the most that the observed figure may be, against this baseline."""
        assert self.observed is not None
        low, high = self.noise.factors(level) if self.noise else (1.0, 1.0)
        return float(self.observed) * low, high if isinf(high) else float(self.observed) * high

    def rose(self, by_share: Decimal = Decimal()) -> bool:
        if not self.both or self.both[1] <= self.both[0] * (1 + Fraction(by_share)):
            return False
        return not self.noise or self.bounds()[0] > self.both[0]

    def fell(self, by_share: Decimal = Decimal()) -> bool:
        if not self.both or self.both[1] >= self.both[0] * (1 - Fraction(by_share)):
            return False
        return not self.noise or self.bounds()[1] < self.both[0]

    def moved(self, by_share: Decimal = Decimal()) -> bool:
        return self.rose(by_share) or self.fell(by_share)

    @property
    def rise(self) -> Fraction:
        """The change, or zero if a figure is unknown. Use it only to ask if a change is shown."""
        return self.both[1] - self.both[0] if self.both else Fraction()

    def change(self) -> Change:
        figures = (self.baseline, self.observed)
        baseline, observed = (x if x is None else to_decimal(x) for x in figures)
        return Change(baseline=baseline, observed=observed)

    def as_rates(self) -> str:
        assert self.both
        return f"from {percent(self.both[0])} to {percent(self.both[1])}"

    def __str__(self) -> str:
        return f"from {show(self.baseline)} to {show(self.observed)}"


@dataclass(frozen=True)
class Work:
    """The whole of the work, or one stratum, with the baseline scaled."""

    name: str
    volume: Pair
    accepted: Pair
    governed: Pair
    totals: dict[Resource, Pair]
    material: bool

    def per_unit(self, resource: Resource) -> Pair:
        return self.totals[resource] / self.volume

    def per_outcome(self, resource: Resource) -> Pair:
        return self.totals[resource] / self.governed

    @property
    def governed_rate(self) -> Pair:
        return self.governed / self.volume


def as_stratum(accounting: Accounting) -> Stratum:
    """Return the whole as a stratum, so that one rule serves it and its parts."""
    outcomes = {name: getattr(accounting.quality_and_value, name) for name in Outcomes.model_fields}
    return Stratum.model_construct(
        name="all",
        baseline_volume=accounting.demand.baseline_volume,
        observed_volume=accounting.demand.observed_volume,
        resources={name: use for name, use in accounting.resources.items() if use},
        **outcomes,
    )


@dataclass(frozen=True)
class Figures:
    """A document's figures, for the whole and for each stratum."""

    accounting: Accounting
    samples: NoiseSource | None = None  # that the document was filled from

    def noise(self, quantity: Quantity, stratum: StratumKey | None = None) -> Noise | None:
        return self.samples(quantity, stratum) if self.samples else None

    @cached_property
    def scale(self) -> Fraction:
        """The factor that makes the baseline as long as the observation."""
        periods = self.accounting.periods
        days = Pair.of(periods.baseline_days, periods.observed_days).both
        if not days or self.accounting.demand.fixed_by_plan:
            return Fraction(1)
        return _in_seconds(days[1]) / _in_seconds(days[0])

    @cached_property
    def whole(self) -> Work:
        return self._work(as_stratum(self.accounting), None)

    @cached_property
    def strata(self) -> dict[Dimension, list[Work]]:
        """Each dimension's strata, by name. A dimension without figures is left out."""
        found = {}
        for dimension in DIMENSIONS:
            parts = self.accounting.stratification.get(dimension) or ()
            work = [self._work(part, dimension) for part in sorted(parts, key=lambda s: s.name)]
            if work and all(part.volume.both for part in work):
                found[dimension] = work
        return found

    def shared(self, dimension: Dimension) -> list[Work]:
        """Return the material strata that have work in both periods."""
        material = (part for part in self.strata[dimension] if part.material)
        return [part for part in material if part.volume.baseline and part.volume.observed]

    def _work(self, part: Stratum, dimension: Dimension | None) -> Work:
        material = part.material or dimension in (None, "risk_tier")
        stratum = (dimension, part.name) if dimension else None

        def sampled(pair: Pair, quantity: Quantity) -> Pair:
            return pair.scaled(self.scale).with_noise(self.noise(quantity, stratum))

        volumes = {period: getattr(part, f"{period}_volume") for period in PERIODS}
        accepted = [accepted_of(part, period, volumes[period]) for period in PERIODS]
        stated = (getattr(part, f"governed_{period}") for period in PERIODS)
        governed = (a if g is None else g for g, a in zip(stated, accepted, strict=True))
        totals = {
            name: Pair.of(*(total_of(part.resources.get(name), p, volumes[p]) for p in PERIODS))
            for name in RESOURCES
        }
        demand, volume = self.accounting.demand, Pair.of(*volumes.values())
        shares = volume / Pair.of(demand.baseline_volume, demand.observed_volume)
        return Work(
            part.name,
            sampled(volume, "runs"),
            Pair.of(*accepted).scaled(self.scale),
            sampled(Pair.of(*governed), "governed"),
            {name: sampled(total, name) for name, total in totals.items()},
            material or max(shares.both or (0,)) >= Fraction(self.accounting.margins.stratum),
        )


def _in_seconds(days: Fraction) -> Fraction:
    """Return days as seconds, whole where the digits allow: eight hours have no exact decimal."""
    seconds = days * 86_400
    return Fraction(round(seconds)) if abs(round(seconds) - seconds) < seconds / 10**11 else seconds


@dataclass(frozen=True)
class Cost:
    total: Pair  # money
    money: Pair  # per governed outcome
    minutes: Pair  # of review per governed outcome, unless `money` has them
    stated: TotalCost

    @property
    def fell(self) -> bool:
        return self.money.fell() or (self.minutes.fell() and not self.money.rose())


def total_cost(figures: Figures) -> Cost:
    """Return the cost per accepted governed outcome. Minutes are money only at a declared rate."""
    accounting, whole, scope = figures.accounting, figures.whole, figures.accounting.cost_scope
    total, minutes = whole.totals["dollars"], whole.totals["human_review_minutes"]
    verification = Pair.of(scope.verification_baseline, scope.verification_observed)
    if verification.both:
        total = total.plus(verification.scaled(figures.scale))
    priced = bool(minutes.both) and scope.dollars_per_human_minute is not None
    if priced:
        total = total.plus(minutes, Fraction(scope.dollars_per_human_minute or 0))
    needs = {
        "resources.dollars: give the money of both periods.": total.both,
        "resources.human_review_minutes: give both periods, with 0 where no one reviewed.": (
            minutes.both
        ),
        "cost_scope.includes_failed_runs: confirm that the totals do.": scope.includes_failed_runs,
        "cost_scope.includes_retries: confirm that the totals do.": scope.includes_retries,
        "cost_scope.includes_verification: confirm that the totals do, or give its cost.": (
            scope.includes_verification or verification.both
        ),
    }
    dollars, money = accounting.resources.get("dollars"), total / whole.governed
    stated = TotalCost(
        currency=(dollars.currency if dollars else None) or "USD",
        view=dollars.view if dollars else None,
        per_governed_outcome=money.change(),
        includes_review=priced,
        lacks=[remedy for remedy, met in needs.items() if not met],
    )
    return Cost(total, money, Pair() if priced else minutes / whole.governed, stated)
