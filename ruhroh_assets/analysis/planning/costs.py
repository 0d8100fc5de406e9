"""What more runs would cost, if they cost what the target's runs have cost on average."""

from collections.abc import Mapping
from decimal import Decimal

from ruhroh_assets.analysis.comparisons.contract import VIEWS
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.money import EXACT, per_unit, totals_by_currency, totals_text
from ruhroh_assets.core.words import listed


def _complete(target: Json) -> list[str]:
    views = target["views"]
    return [view for view in VIEWS if views.get(view, {}).get("coverage") == "complete"]


def cost_of(runs: Mapping[str, int], targets: Json) -> Json:
    """Of so many runs of each target, in the strongest view that is complete for them all.

    `targets` is that part of the `comparisons` artifact.
    """
    complete = {name: _complete(targets[name]) for name in runs}
    for view in VIEWS:
        if all(view in views for views in complete.values()):
            amounts = (
                (code, per_unit(EXACT.multiply(Decimal(total), count), targets[name]["runs"]))
                for name, count in runs.items()
                for code, total in targets[name]["views"][view]["totals"].items()
            )
            return {"view": view, "totals": totals_text(totals_by_currency(amounts))}
    if unknown := [name for name, views in complete.items() if not views]:
        reason = f"Not every run of {listed(unknown)} has a cost."
    else:
        reason = f"No view of cost is complete for both {listed(runs)}."
    return {"withheld": {"reason": reason, "remedy": "Record each run's cost, or price its model."}}
