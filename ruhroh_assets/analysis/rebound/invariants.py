"""What makes a document invalid: figures that disagree, and claims that don't follow from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from ruhroh_assets.analysis.rebound.accounting import (
    DIMENSIONS,
    PERIODS,
    RESOURCES,
    Accounting,
    Assessment,
    Claim,
    Period,
    Stratum,
    says_nothing,
)
from ruhroh_assets.analysis.rebound.figures import (
    Figures,
    Rounded,
    accepted_of,
    as_stratum,
    by_rate,
    is_complete,
    to_decimal,
    total_of,
)
from ruhroh_assets.core.contract import Location, field_path
from ruhroh_assets.core.money import money_text

OF_ONE_RESOURCE = "a rebound is of one resource, never of an aggregate."
_QUALITY = ("quality_and_value",)
_WITHHOLDING = ("hold", "reject", "needs_evidence")
_REMEDY = "Correct the claim, or leave it out."


@dataclass(frozen=True)
class Problem:
    location: Location  # within `rebound_accounting`
    message: str  # what is wrong, then the remedy

    def __str__(self) -> str:
        return f"{field_path(self.location)}: {self.message}".removeprefix(": ")


def contradictions(figures: Figures) -> Iterator[Problem]:
    """Yield what makes a document invalid before anything is concluded from it."""
    accounting, whole = figures.accounting, as_stratum(figures.accounting)
    for period in PERIODS:
        yield from _arithmetic(whole, period, (), _QUALITY)
    for dimension in DIMENSIONS:
        parts = accounting.stratification.get(dimension) or []
        yield from _dimension(whole, parts, ("stratification", dimension))
    yield from _comparison(figures)
    yield from _completeness(accounting)


def _text(figure: Rounded) -> str:
    return money_text(to_decimal(figure.value))


def _arithmetic(
    part: Stratum, period: Period, at: Location, quality: Location
) -> Iterator[Problem]:
    """Yield the figures of the whole, or of one stratum, that contradict each other."""
    volume: Decimal | None = getattr(part, f"{period}_volume")
    if volume is None:
        return
    for name in filter(part.resources.__contains__, RESOURCES):
        use, key = part.resources[name], f"{period}_total"
        unit, total = getattr(use, f"{period}_per_unit"), getattr(use, key)
        if total is None or not is_complete(use, period):
            continue
        if total and not volume:
            message = "is above 0 with no work in that period. Correct it or the volume."
            yield Problem((*at, "resources", name, key), message)
        elif unit is not None and not Rounded.of(total).agrees(due := Rounded.of(unit, volume)):
            message = (
                f"is {total:f}, but {volume:f} units at {unit:f} each make {_text(due)}. "
                "Correct one of them, or leave one out."
            )
            yield Problem((*at, "resources", name, key), message)

    count, governed = (getattr(part, f"{name}_{period}") for name in ("accepted", "governed"))
    rated = by_rate(getattr(part, f"acceptance_rate_{period}"), volume)
    if count is not None and count > volume:
        yield Problem((*quality, f"accepted_{period}"), "is more than the volume. Correct it.")
    elif count is not None and rated and not rated.agrees(Rounded(Fraction(count))):
        message = f"is not {count:f} accepted of {volume:f}. Correct it, or leave it out."
        yield Problem((*quality, f"acceptance_rate_{period}"), message)
    accepted = accepted_of(part, period, volume) or Rounded(Fraction(volume))
    if governed is not None and governed > min(accepted.value + accepted.slack, Fraction(volume)):
        message = "is more than were accepted, and only those can be governed. Correct it."
        yield Problem((*quality, f"governed_{period}"), message)


def _amounts(part: Stratum, period: Period) -> dict[str, Rounded | None]:
    volume, governed = getattr(part, f"{period}_volume"), getattr(part, f"governed_{period}")
    return {
        "volume": None if volume is None else Rounded(Fraction(volume)),
        "accepted outcomes": accepted_of(part, period, volume),
        "governed outcomes": None if governed is None else Rounded(Fraction(governed)),
        **{name: total_of(part.resources.get(name), period, volume) for name in RESOURCES},
    }


def _dimension(whole: Stratum, parts: Sequence[Stratum], at: Location) -> Iterator[Problem]:
    """Yield what is wrong within a dimension's strata, and the sums that miss the whole."""
    seen = set()
    for index, part in enumerate(parts):
        if part.name in seen:
            yield Problem((*at, index, "name"), "repeats another stratum's. Merge the two.")
        seen.add(part.name)
        for period in PERIODS:
            yield from _arithmetic(part, period, (*at, index), (*at, index))
    for period in PERIODS if parts else ():
        amounts = [_amounts(part, period) for part in parts]
        for name, due in _amounts(whole, period).items():
            known = [figure for amount in amounts if (figure := amount[name])]
            found = sum(known, Rounded(Fraction()))
            # Where some strata lack the figure, the others can only be too much.
            is_whole = len(known) == len(parts)
            if due and not found.agrees(due) and (is_whole or found.value > due.value):
                message = (
                    f"the strata's {period} {name} add up to {_text(found)}, but the whole has "
                    f"{_text(due)}. Put each unit of work in exactly one stratum."
                )
                yield Problem(at, message.replace("volume add up", "volume adds up"))
                break  # the other sums of this period are wrong for the same reason


def _comparison(figures: Figures) -> Iterator[Problem]:
    """Yield what makes the two periods unfit to compare."""
    accounting, demand = figures.accounting, figures.accounting.demand
    before, now = accounting.baseline_unit_of_work, accounting.unit_of_work
    if before and now and before.casefold().split() != now.casefold().split():
        message = (
            "differs from unit_of_work, so figures per unit can't be compared. "
            "Count both periods in one unit."
        )
        yield Problem(("baseline_unit_of_work",), message)
    acceptance = figures.whole.accepted / figures.whole.volume
    if accounting.quality_and_value.criteria == "weakened" and acceptance.rose():
        message = (
            "were weakened, so the higher acceptance rate shows no gain. "
            "Judge both periods by the baseline's criteria."
        )
        yield Problem((*_QUALITY, "criteria"), message)
    induced, at = demand.induced_volume_estimate, ("demand", "induced_volume_estimate")
    if induced and demand.observed_volume is not None and induced > demand.observed_volume:
        yield Problem(at, "is more than observed_volume. Correct it.")
    elif induced and demand.fixed_by_plan:
        yield Problem(at, "must be 0, since a plan fixed the volume. Correct it or fixed_by_plan.")


def _completeness(accounting: Accounting) -> Iterator[Problem]:
    """Yield the costs that are left out, counted twice, or taken as free for ever."""
    scope = accounting.cost_scope
    for key in ("includes_failed_runs", "includes_retries"):
        if getattr(scope, key) is False:
            what = key.removeprefix("includes_").replace("_", " ")
            message = f"totals without {what} make failure look free. Add what they used."
            yield Problem(("cost_scope", key), message)
    if scope.includes_verification and (scope.verification_baseline or scope.verification_observed):
        message = "is true, so the amounts of verification would count twice. Keep one."
        yield Problem(("cost_scope", "includes_verification"), message)
    if _review_is_omitted(accounting):
        message = (
            "is left out, though a hard gate needs a person. "
            "Give the minutes of both periods, or the reason why they are missing."
        )
        yield Problem(("resources", "human_review_minutes"), message)
    if _is_free_for_ever(accounting):
        message = "a free or promotional price doesn't last. Give expires or capacity_limit."
        yield Problem(("pricing",), message)
    for name in RESOURCES[1:]:
        use = accounting.resources.get(name)
        if use and (use.view or use.currency):
            yield Problem(("resources", name), "has a view or currency. Only dollars have one.")


def _review_is_omitted(accounting: Accounting) -> bool:
    use = accounting.resources.get("human_review_minutes")
    explained = use and (use.reason or not all(is_complete(use, period) for period in PERIODS))
    needed = any(gate.human for gate in accounting.hard_gates or ())
    given = use and all(
        getattr(use, f"{p}_total") is not None or getattr(use, f"{p}_per_unit") is not None
        for p in PERIODS
    )
    return needed and not given and not explained


def _is_free_for_ever(accounting: Accounting) -> bool:
    pricing = accounting.pricing
    if pricing is None or not pricing.is_temporary:
        return False
    limits = (pricing.expires, pricing.capacity_limit)
    return all(
        says_nothing(limit) or str(limit).lower() in ("never", "unlimited") for limit in limits
    )


def unfounded(accounting: Accounting, assessment: Assessment) -> Iterator[Problem]:
    """Yield each claim of the document that doesn't follow from its figures."""
    for name in RESOURCES:
        claimed = getattr(accounting.disposition_by_resource, name, None)
        found = assessment.resources[name]
        if claimed and claimed != found.disposition:
            message = f"claims {claimed}, but {found.disposition} follows. {found.reason} {_REMEDY}"
            yield Problem(("disposition_by_resource", name), message)
    for index, claim in enumerate(accounting.claims):
        if objection := _objection(claim, accounting, assessment):
            yield Problem(("claims", index), objection)
    claimed, overall = accounting.overall_disposition, assessment.overall_disposition
    # While evidence is missing, the figures can't refute a different way of saying "not now".
    is_open = assessment.missing_evidence and claimed in _WITHHOLDING and overall in _WITHHOLDING
    if claimed and claimed != overall and not is_open:
        why = " ".join(assessment.reasons[:3])
        message = f"claims {claimed}, but {overall} follows. {_REMEDY} The grounds: {why}"
        yield Problem(("overall_disposition",), message)


def _objection(claim: Claim, accounting: Accounting, assessment: Assessment) -> str | None:
    """Return why a claim doesn't follow, or None if it does."""
    if claim.kind == "wider_authority":
        widened = [change for change in accounting.control_changes or () if change.widens_authority]
        if widened and all(change.decision_ref for change in widened):
            return None
        return (
            "a safety control can't justify wider authority. "
            "Decide that separately, and cite it as the control change's decision_ref."
        )
    if claim.resource is None:
        return f"{OF_ONE_RESOURCE} Name the resource."
    if (found := assessment.disposition_by_resource[claim.resource]) != "strict_rebound":
        return f"needs a strict rebound, but {claim.resource} is {found}. Withdraw the claim."
    if claim.kind == "jevons" and assessment.causality != "evidence_cited":
        return (
            "arithmetic can't show that the gain caused the demand. Cite a study of real use, "
            "with its confounders, under demand.induced_demand_evidence."
        )
    return None
