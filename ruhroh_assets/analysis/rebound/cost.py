"""Total cost per accepted governed outcome. Minutes become money only at a declared rate."""

from dataclasses import dataclass
from fractions import Fraction

from ruhroh_assets.analysis.rebound.figures import Figures, Pair
from ruhroh_assets.analysis.rebound.result import TotalCost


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
