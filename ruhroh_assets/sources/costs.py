"""The source asset of `costs:` in study.yaml."""

from dataclasses import astuple, replace

from ruhroh_assets.analysis.full_cost import CostRates
from ruhroh_assets.core.window import Window
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources


@source_asset()
def cost_rates(sources: Sources, window: Window) -> CostRates:
    """`costs:` in study.yaml: what an hour of a person's time and a failed task cost, and the
    decision's target and workload, for which costs are compared.
    """
    settings = sources.study.settings
    costs, per_hour = settings.costs, settings.human_per_hour
    rates = CostRates(
        costs.currency if costs else None,
        per_hour,
        costs.per_failure if costs else None,
        settings.decision.workload if settings.decision and per_hour is not None else None,
        settings.decision.target if settings.decision else None,
    )
    return replace(rates, digest=digest_of(astuple(rates)))
