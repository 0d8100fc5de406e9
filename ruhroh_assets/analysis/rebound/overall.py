"""From a document to its assessment: the disposition, its grounds and its limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruhroh_assets.analysis.rebound.accounting import (
    KEY,
    PERIODS,
    RESOURCES,
    Accounting,
    Assessment,
    Causality,
    Condition,
    Judgement,
    Resource,
    ResourceResult,
    Reversal,
)
from ruhroh_assets.analysis.rebound.figures import (
    Cost,
    Figures,
    NoiseSource,
    Pair,
    show,
    to_decimal,
    total_cost,
)
from ruhroh_assets.analysis.rebound.invariants import Problem, contradictions, unfounded
from ruhroh_assets.analysis.rebound.resources import (
    COST,
    assess_resource,
    rebound_fraction,
    reversals,
    within_noise,
)
from ruhroh_assets.analysis.rebound.stops import Stop, stop_conditions
from ruhroh_assets.core.contract import Json

_CAUSALITY: dict[Causality, str] = {
    "not_demand": "A benchmark plan fixed the volume, so its change is not demand.",
    "rebound_shaped": (
        "This is rebound-shaped only. To say that the gain caused the added volume takes evidence "
        "of induced demand, with its confounders."
    ),
    "evidence_cited": "Evidence of induced demand is cited. A reviewer must judge it.",
}


class Contradiction(ValueError):
    """The figures or claims of a document disagree."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


@dataclass(frozen=True)
class _Grounds:
    figures: Figures
    cost: Cost
    resources: dict[Resource, ResourceResult]
    stops: dict[Condition, Stop]
    reversals: Sequence[Reversal]
    exact: "_Grounds | None" = None  # the same without their noise, where they have any

    @property
    def value(self) -> Pair:
        quality = self.figures.accounting.quality_and_value
        value = Pair.of(quality.delivered_value_baseline, quality.delivered_value_observed)
        # One declared figure shows no noise, so it takes that of the outcomes which deliver it.
        return value.scaled(self.figures.scale).with_noise(self.figures.noise("governed"))

    def having(self, disposition: str) -> list[Resource]:
        return [name for name in RESOURCES if self.resources[name].disposition == disposition]

    def mix_reverses_cost(self, aggregate: str) -> list[str]:
        strict = (x for x in self.reversals if x.measure == COST and x.every_stratum)
        return [reversal.finding for reversal in strict if reversal.aggregate == aggregate]


def assess(accounting: Accounting) -> Assessment:
    """Return a document's assessment, or raise `Contradiction`."""
    figures = Figures(accounting)
    if problems := list(contradictions(figures)):
        raise Contradiction(problems)
    assessment = _assessment(figures)
    if problems := list(unfounded(accounting, assessment)):
        raise Contradiction(problems)
    return assessment


def assess_samples(accounting: Accounting, samples: NoiseSource) -> Assessment:
    """Return the assessment of a valid document in which only changes clear of the noise count."""
    return _assessment(Figures(accounting, samples))


def completed(
    accounting: Accounting, assessment: Assessment, shown: Assessment | None = None
) -> Json:
    """Return the document with its figures per unit, rates and dispositions filled in.

    With `shown`, the assessment of its samples, it claims only the dispositions that both give.
    """
    shown = shown or assessment
    body, whole = accounting.wire(), Figures(accounting).whole
    for period in PERIODS:
        for name in RESOURCES:
            if accounting.resources.get(name):
                _fill(body["resources"][name], f"{period}_per_unit", whole.per_unit(name), period)
        rate = whole.accepted / whole.volume
        _fill(body["quality_and_value"], f"acceptance_rate_{period}", rate, period)
    body["disposition_by_resource"] = {
        name: disposition
        for name, disposition in assessment.disposition_by_resource.items()
        if disposition == shown.disposition_by_resource[name]
    }
    if assessment.overall_disposition == shown.overall_disposition:
        body["overall_disposition"] = assessment.overall_disposition
    return {KEY: {key: body[key] for key in Accounting.model_fields if key in body}}


def _fill(block: Json, key: str, pair: Pair, period: str) -> None:
    if (figure := getattr(pair, period)) is not None:
        block.setdefault(key, format(to_decimal(figure), "f"))


def _grounds(figures: Figures) -> _Grounds:
    cost = total_cost(figures)
    resources = {name: assess_resource(figures, name) for name in RESOURCES}
    stops = stop_conditions(figures, cost)
    exact = _grounds(Figures(figures.accounting)) if figures.samples else None
    if exact:
        stops = {name: stop.with_doubts(exact.stops[name]) for name, stop in stops.items()}
    return _Grounds(figures, cost, resources, stops, reversals(figures), exact)


def _assessment(figures: Figures) -> Assessment:
    grounds = _grounds(figures)
    whole, cost, resources = figures.whole, grounds.cost, grounds.resources
    missing, causality = list(dict.fromkeys(_missing_evidence(grounds))), _causality(figures)
    overall, reasons = _decide(grounds, missing)
    fractions = {name: rebound_fraction(whole, name) for name in RESOURCES}
    return Assessment(
        overall_disposition=overall,
        reasons=reasons,
        disposition_by_resource={name: result.disposition for name, result in resources.items()},
        rebound_fraction={name: x if x is None else float(x) for name, x in fractions.items()},
        stop_conditions=[stop.stated() for stop in grounds.stops.values()],
        missing_evidence=missing,
        baseline_scale=float(figures.scale),
        volume=whole.volume.change(),
        volume_ratio=(both := whole.volume.both) and float(both[1] / both[0]),
        governed_outcomes=whole.governed.change(),
        total_cost=cost.stated,
        resources=resources,
        simpson_reversals=list(grounds.reversals),
        causality=causality,
        notes=list(_notes(figures, causality)),
    )


def _causality(figures: Figures) -> Causality:
    demand = figures.accounting.demand
    if demand.fixed_by_plan:
        return "not_demand"
    fractions = (rebound_fraction(figures.whole, name) or 0 for name in RESOURCES)
    if not (figures.whole.volume.rose() and any(fraction > 0 for fraction in fractions)):
        return "no_rebound"
    is_cited = any(evidence.confounders for evidence in demand.induced_demand_evidence)
    return "evidence_cited" if is_cited else "rebound_shaped"


def _notes(figures: Figures, causality: Causality) -> Iterator[str]:
    periods, dollars = figures.accounting.periods, figures.accounting.resources.get("dollars")
    if figures.scale != 1:
        yield (
            f"The periods are compared as rates: the baseline's {show(periods.baseline_days)} days "
            f"are scaled to {show(periods.observed_days)}."
        )
    if dollars and dollars.view:
        yield f"Money is from the {dollars.view} view."
    if causality in _CAUSALITY:
        yield _CAUSALITY[causality]


def _missing_evidence(grounds: _Grounds) -> Iterator[str]:
    accounting = grounds.figures.accounting
    yield from (remedy for stop in grounds.stops.values() for remedy in stop.lacks)
    if accounting.hard_gates is None:
        yield "hard_gates: list what every outcome must pass, with [] for nothing."
    for index, gate in enumerate(accounting.hard_gates or ()):
        if gate.passed is None:
            yield f"hard_gates[{index}].passed: test the gate."
    if not (grounds.value.both and accounting.quality_and_value.delivered_value_metric):
        yield "quality_and_value.delivered_value_metric: name it, and give both periods' values."
    if grounds.cost.stated.view == "estimated":
        yield "resources.dollars: an estimate can't promote a route. Use reported or billed cost."
    if grounds.figures.whole.per_unit("dollars").observed == 0 and not accounting.pricing:
        yield "pricing: say why the route costs nothing, and for how long."


def _decide(grounds: _Grounds, missing: Sequence[str]) -> tuple[Judgement, list[str]]:
    """Return the overall disposition with its reasons. The first rule that has a reason decides."""
    stops, gates = grounds.stops, grounds.figures.accounting.hard_gates or ()
    dearer, short = stops["cost_per_outcome_rose"], stops["window_too_short"]
    is_settled = not (
        dearer.lacks
        or grounds.cost.stated.view == "estimated"
        or (grounds.exact or grounds).mix_reverses_cost("regressed")
    )
    broad = [stop for stop in stops.values() if stop is not short and not stop.is_local]
    rules: tuple[tuple[Judgement, Sequence[str]], ...] = (
        ("reject", [f"The hard gate {x.name} failed." for x in gates if x.passed is False]),
        ("needs_evidence", stops["not_comparable"].fired),
        ("reject", dearer.fired if is_settled else ()),
        ("hold", [finding for stop in broad for finding in stop.fired]),
        ("inconclusive", [] if short.fired else list(_no_clear_saving(grounds))),
        ("needs_evidence", [*short.fired, *missing]),
        ("hold", list(_no_case(grounds))),
        ("inconclusive", list(_doubts(grounds))),
        ("promoted_with_scope", list(_limits(grounds))),
        ("promoted", [f"No stop condition holds. {dearer.clear}"]),
    )
    return next((disposition, list(reasons)) for disposition, reasons in rules if reasons)


def _no_clear_saving(grounds: _Grounds) -> Iterator[str]:
    """Yield why the samples show no saving, loss or strict rebound."""
    cost = grounds.cost
    is_clear = cost.fell or cost.money.rose() or grounds.having("strict_rebound")
    if grounds.exact and cost.money.both and not is_clear:
        moved = within_noise(cost.money) if cost.money.rise else "is the same"
        yield f"Cost per governed outcome {moved}."


def _doubts(grounds: _Grounds) -> Iterator[str]:
    """Yield what would stop the route on the bare figures. Noise doesn't clear it."""
    if not (exact := grounds.exact):
        return
    for name, stop in exact.stops.items():
        if stop.fired and not stop.is_local:
            yield from grounds.stops[name].doubts
    yield from (f"{text} That may be noise." for text in exact.mix_reverses_cost("improved"))


def _no_case(grounds: _Grounds) -> Iterator[str]:
    """Yield why nothing speaks for the route, though nothing stops it."""
    value, margin = grounds.value, grounds.figures.accounting.margins.cost
    if not grounds.cost.fell:
        saving = "clear saving" if grounds.exact else "saving"
        yield f"There is no {saving}. {grounds.stops['cost_per_outcome_rose'].clear}"
    yield from grounds.mix_reverses_cost("improved")
    if value.fell(margin):
        yield f"Delivered value fell {value}."
    for name in grounds.having("strict_rebound"):
        total = grounds.figures.whole.totals[name]
        if not (value / total).both or (value / total).fell():
            yield f"The total of {name} rose {total}, and delivered value didn't keep up: {value}."


def _limits(grounds: _Grounds) -> Iterator[str]:
    accounting, whole = grounds.figures.accounting, grounds.figures.whole
    yield from (limit for stop in grounds.stops.values() for limit in stop.limits)
    yield from (item.finding for item in grounds.reversals if item.aggregate == "improved")
    for name in grounds.having("strict_rebound"):
        yield f"The total of {name} rose {whole.totals[name]}, so it needs a cap."
    for name in RESOURCES:
        if whole.per_unit(name).rose() and whole.per_outcome(name).rose(accounting.margins.cost):
            yield f"Each governed outcome takes more {name}: {whole.per_outcome(name)}."
    if (unresolved := accounting.downstream.unresolved_output_delta) and unresolved > 0:
        yield f"Unresolved output grew by {show(unresolved)}."
    if (pricing := accounting.pricing) and pricing.is_temporary:
        terms = {"until": pricing.expires, "within": pricing.capacity_limit}
        limits = " and ".join(f"{word} {limit}" for word, limit in terms.items() if limit)
        yield f"The price holds only {limits}."
