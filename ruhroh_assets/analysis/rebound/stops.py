"""The eight conditions that stop a promotion, each checked against a document's figures."""

from dataclasses import dataclass, replace
from fractions import Fraction

from ruhroh_assets.analysis.rebound.accounting import Condition, Resource, StopCondition
from ruhroh_assets.analysis.rebound.figures import (
    ASSURANCE_LEVEL,
    Cost,
    Figures,
    Pair,
    percent,
    show,
)
from ruhroh_assets.analysis.rebound.resources import quality_fell
from ruhroh_assets.core.words import listed

_SPENT: tuple[Resource, ...] = ("dollars", "tokens", "compute_seconds", "energy_kwh")
_ACCEPTANCE = "quality_and_value: give the acceptance rate of both periods."
_RATE = "cost_scope.dollars_per_human_minute: declare a rate, to weigh minutes against money."


@dataclass(frozen=True)
class Stop:
    """One stop condition's findings. `clear` is what to say if it has none."""

    name: Condition
    clear: str
    fired: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()  # the rest of the work may still be promoted
    is_local: bool = False  # it fired for some strata, and not for the route
    doubts: tuple[str, ...] = ()  # it would fire on the figures, but they are within the noise

    def stated(self) -> StopCondition:
        if self.fired:
            return StopCondition(name=self.name, status="fired", finding=" ".join(self.fired))
        if unknown := (*self.doubts, *self.lacks):
            return StopCondition(name=self.name, status="unknown", finding=" ".join(unknown))
        return StopCondition(name=self.name, status="clear", finding=self.clear)

    def with_doubts(self, exact: "Stop") -> "Stop":
        """Return the stop with what fires only on the bare figures as its doubts."""
        doubts = tuple(f"{x} That may be noise." for x in exact.fired if x not in self.fired)
        return replace(self, doubts=doubts, limits=self.limits + (doubts if exact.is_local else ()))


def _where(*cases: tuple[object, str]) -> tuple[str, ...]:
    return tuple(text for applies, text in cases if applies)


def _unmeasured(figures: Figures, *deltas: str) -> tuple[str, ...]:
    absent = (name for name in deltas if getattr(figures.accounting.downstream, name) is None)
    return tuple(f"downstream.{name}: give it, with 0 for no change." for name in absent)


def stop_conditions(figures: Figures, cost: Cost) -> dict[Condition, Stop]:
    """Return all eight conditions, in the order of the specification."""
    stops = (
        _savings_offset(figures),
        _review_queue(figures),
        _downstream_burden(figures, cost),
        _quality_decline(figures),
        _cost_rose(figures, cost),
        _window_too_short(figures),
        _not_comparable(figures),
        _unreviewed_authority(figures),
    )
    return {stop.name: stop for stop in stops}


def _savings_offset(figures: Figures) -> Stop:
    """Test whether rejected output or retries take back a saving."""
    accounting, whole, fired = figures.accounting, figures.whole, []
    retries, counted = accounting.downstream.retry_delta, accounting.cost_scope.includes_retries
    for name in _SPENT:
        unit = whole.per_unit(name)
        if not (unit.both and unit.fell(accounting.margins.cost) and whole.volume.observed):
            continue
        gain = f"{name} per unit fell by {percent(-unit.rise / unit.both[0])}"
        with_retries = unit.both[1] * (1 + Fraction(retries or 0) / whole.volume.observed)
        if whole.governed_rate.fell() and not whole.per_outcome(name).exact.fell():
            fired.append(
                f"Rejected output offsets the saving: {gain}, but not per governed outcome."
            )
        elif not counted and with_retries >= unit.both[0]:
            fired.append(f"Retries offset the saving: {gain}, with {show(retries)} more retries.")
    lacks = _where((not whole.governed.both, _ACCEPTANCE))
    if not counted:
        lacks += _unmeasured(figures, "retry_delta")
    clear = "No saving is lost to rejected output or retries."
    return Stop("savings_offset", clear, tuple(fired), lacks)


def _review_queue(figures: Figures) -> Stop:
    """Test whether review is past a service level."""
    levels = figures.accounting.service_levels
    growth = figures.accounting.downstream.queue_depth_delta
    if not levels:
        remedy = "service_levels: declare the review queue's limits, and what was observed."
        known = growth <= 0 if growth is not None else levels == []
        return Stop("review_queue", "No review queue grew.", lacks=_where((not known, remedy)))
    fired = tuple(
        f"{level.name} is {show(level.observed)}, past its service level of {show(level.limit)}."
        for level in levels
        if level.observed is not None and level.observed > level.limit
    )
    lacks = tuple(
        f"service_levels[{index}].observed: measure it."
        for index, level in enumerate(levels)
        if level.observed is None
    )
    return Stop("review_queue", "Review is within its service levels.", fired, lacks)


def _downstream_burden(figures: Figures, cost: Cost) -> Stop:
    """Test whether added coordination and maintenance cost more than all else."""
    accounting, deltas = figures.accounting, figures.accounting.downstream
    unit, rate = deltas.maintenance_liability_unit, accounting.cost_scope.dollars_per_human_minute
    # Only what was added counts: a fall in one burden doesn't hide a rise in the other.
    upkeep = max(Fraction(deltas.maintenance_liability_delta or 0), Fraction())
    minutes = max(Fraction(deltas.coordination_minutes_delta or 0), Fraction())
    minutes += upkeep if unit == "minutes" else 0
    burden = minutes * Fraction(rate or 0) + (upkeep if unit == "dollars" else 0)
    lacks = _unmeasured(figures, "coordination_minutes_delta", "maintenance_liability_delta")
    lacks += _where(
        (upkeep and not unit, "downstream.maintenance_liability_unit: say minutes or dollars."),
        (minutes and rate is None, _RATE),
    )
    clear, rest = "Coordination and maintenance are not the dominant cost.", cost.total.observed
    if burden and rest is None:
        lacks += (cost.stated.lacks[0],)
    if not burden or rest is None:
        return Stop("downstream_burden", clear, lacks=lacks)
    added = (
        f"Coordination and maintenance added {show(burden)} {cost.stated.currency}, "
        f"against {show(rest)} for all else."
    )
    limits = _where((burden > rest * Fraction(accounting.margins.cost), added))
    return Stop("downstream_burden", clear, _where((burden > rest, added)), lacks, limits)


def _is_stratified(figures: Figures) -> bool:
    """Return whether a dimension has two or more material strata with figures in both periods."""
    return any(
        len(parts) > 1 and all(p.governed_rate.both and p.totals["dollars"].both for p in parts)
        for parts in map(figures.shared, figures.strata)
    )


def _quality_decline(figures: Figures) -> Stop:
    """Test whether quality or safety fell, overall or in a material stratum."""
    accounting, whole, margins = figures.accounting, figures.whole, figures.accounting.margins
    quality = accounting.quality_and_value
    rework = Pair.of(quality.rework_rate_baseline, quality.rework_rate_observed)
    exposure = accounting.downstream.defect_or_incident_exposure_delta
    broad, local = list[str](), list[str]()
    if quality_fell(whole, margins):
        broad.append(f"The share of governed outcomes fell {whole.governed_rate.as_rates()}.")
    reworked, runs = figures.noise("reworked"), whole.volume.noise
    rework = rework.with_noise(reworked and runs and reworked.per(runs))
    if rework.rise > Fraction(margins.quality) and rework.rose():
        broad.append(f"Rework rose {rework.as_rates()}.")
    if exposure and exposure > 0:
        broad.append(f"Exposure to defects or incidents rose by {show(exposure)}.")
    for dimension in figures.strata:
        parts = figures.shared(dimension)
        fallen = [part for part in parts if quality_fell(part, margins)]
        if fallen:
            where = listed(f"{part.name} {part.governed_rate.as_rates()}" for part in fallen)
            finding = f"By {dimension}, the share of governed outcomes fell in {where}."
            (broad if len(fallen) == len(parts) else local).append(finding)
    strata = (
        "stratification: split the work into two or more material strata, each with its volume, "
        "acceptance and dollars in both periods."
    )
    lacks = _where((not whole.governed.both, _ACCEPTANCE), (not _is_stratified(figures), strata))
    lacks += _unmeasured(figures, "defect_or_incident_exposure_delta")
    clear = "Quality and safety held in every material stratum."
    unproven = () if broad else _quality_unproven(figures)
    limits = (*local, *unproven)
    return Stop("quality_decline", clear, (*broad, *local), lacks, limits, not broad, unproven)


def _quality_unproven(figures: Figures) -> tuple[str, ...]:
    """Return a finding where the samples leave room for a material fall in quality."""
    rate = figures.whole.governed_rate
    if not (rate.noise and rate.both):
        return ()
    fall = float(rate.both[0]) - rate.bounds(ASSURANCE_LEVEL)[0]
    finding = (
        f"The runs can't rule out that the share of governed outcomes fell by {100 * fall:.0f} "
        "points. Keep measuring it."
    )
    return _where((fall > figures.accounting.margins.quality, finding))


def _cost_rose(figures: Figures, cost: Cost) -> Stop:
    """Test whether a governed outcome costs more than it did."""
    margin, governed = figures.accounting.margins.cost, figures.whole.governed
    money = f"Cost per governed outcome went {cost.money} {cost.stated.currency}"
    if cost.minutes.both:
        money += f", and review {cost.minutes} minutes"
    lacks = (*cost.stated.lacks, *_where((not governed.both, _ACCEPTANCE)))
    is_shown = not figures.samples or figures.whole.governed_rate.fell()
    if governed.observed == 0 and figures.whole.volume.observed and is_shown:
        return Stop("cost_per_outcome_rose", "", ("No observed outcome is governed.",), lacks)
    rose = cost.money.both and (cost.money.rose(margin) or cost.minutes.rose(margin))
    is_trade = rose and any(x.fell() or x.exact.fell(margin) for x in (cost.money, cost.minutes))
    lacks += _where(
        (is_trade, _RATE),
        (governed.baseline == 0, "quality_and_value: choose a baseline with a governed outcome."),
        (governed.observed == 0, "demand.observed_volume: observe some work."),
    )
    fired = _where((rose and not is_trade, f"{money}."))
    return Stop("cost_per_outcome_rose", f"{money}.", fired, lacks)


def _window_too_short(figures: Figures) -> Stop:
    """Test whether the periods are too short for maintenance and incidents to show."""
    days, least = figures.accounting.periods.observed_days, figures.accounting.periods.minimum_days
    finding = f"Observed for {show(days)} days, where maintenance and incidents need {show(least)}."
    lacks = _where(
        (not days, "periods.observed_days: give the length of the observation."),
        (not least, "periods.minimum_days: say how long maintenance and incidents take to show."),
    )
    before = figures.accounting.periods.baseline_days if figures.samples else None
    short_baseline = f"The baseline covers {show(before)} days, where the minimum is {show(least)}."
    fired = _where(
        (days and least and days < least, finding),
        (before and least and before < least, short_baseline),
    )
    return Stop("window_too_short", finding, fired, lacks)


def _not_comparable(figures: Figures) -> Stop:
    """Test whether the periods differ in what they count or how they judge it."""
    accounting, demand = figures.accounting, figures.accounting.demand
    criteria, days = accounting.quality_and_value.criteria, accounting.periods.baseline_days
    fired = (
        *accounting.not_comparable,
        *_where((criteria in ("changed", "weakened"), f"Acceptance criteria were {criteria}.")),
    )
    planned = demand.fixed_by_plan
    explained = demand.demand_change_explanation or demand.induced_demand_evidence or planned
    unexplained = figures.whole.volume.moved(accounting.margins.cost) and not explained
    terms = ("baseline_period", "observation_period", "unit_of_work", "accepted_outcome_definition")
    lacks = _where(
        *((not getattr(accounting, name), f"{name}: state it.") for name in terms),
        (not days, "periods.baseline_days: give the baseline's length."),
        (demand.observed_volume is None, "demand.observed_volume: count the observed work."),
        (planned, "demand: a plan fixed the volume, so observe the route in real use."),
        (unexplained, "demand.demand_change_explanation: say why the volume changed."),
    )
    return Stop("not_comparable", "The periods count the same unit of work.", fired, lacks)


def _unreviewed_authority(figures: Figures) -> Stop:
    """Test whether a control change widened authority without a decision."""
    changes = figures.accounting.control_changes
    fired = tuple(
        f"A control change widens authority without a separate decision: {change.description}"
        for change in changes or ()
        if change.widens_authority and not change.decision_ref
    )
    lacks = _where((changes is None, "control_changes: list them, with [] for none."))
    return Stop("unreviewed_authority", "No authority was widened without review.", fired, lacks)
