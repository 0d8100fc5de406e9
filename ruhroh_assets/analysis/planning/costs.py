"""What more runs would cost, if they cost what the target's runs have cost on average."""

from collections.abc import Mapping, Sequence

from ruhroh_assets.analysis.comparisons.contract import View
from ruhroh_assets.analysis.comparisons.measures import Measure
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.money import EXACT, per_unit, totals_by_currency, totals_text
from ruhroh_assets.technical.totals import Totals, totals_by_target

# For each view from the strongest, the targets that have a cost on every run.
Spending = Mapping[View, Mapping[str, Totals]]


def withheld(reason: str, remedy: str) -> Json:
    return {"withheld": {"reason": reason, "remedy": remedy}}


def spending(measures: Sequence[Measure]) -> Spending:
    totals = {own.view: totals_by_target(own.runs) for own in measures if own.view}
    return {
        view: {name: total for name, total in targets.items() if total.cost_coverage == "complete"}
        for view, targets in totals.items()
    }


def cost_of(runs: Mapping[str, int], spent: Spending) -> Json:
    """Of so many runs of each target, in the strongest view that is complete for them all."""
    for view, targets in spent.items():
        if runs.keys() <= targets.keys():
            amounts = (
                (code, per_unit(EXACT.multiply(total, count), targets[name].runs))
                for name, count in runs.items()
                for code, total in targets[name].cost.items()
            )
            return {"view": view, "totals": totals_text(totals_by_currency(amounts))}
    return withheld(
        "Cost is unknown where the runs so far don't all have one, of the same kind.",
        "Record each run's cost, or price its model.",
    )
