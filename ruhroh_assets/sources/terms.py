"""The source assets of the study's terms: its rates, its clock, its strata and `rebound`."""

from dataclasses import astuple, replace
from datetime import UTC, datetime, time

import pyarrow.compute as pc

from ruhroh_assets.analysis.full_cost import MINUTES_PER_HOUR, CostRates
from ruhroh_assets.analysis.rebound.since_baseline import StrataTable
from ruhroh_assets.analysis.rebound.verdict import ReboundContext, ReboundTerms
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import per_unit
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.work import LATEST, Clock, Period, after
from ruhroh_assets.readers.strata import read_strata
from ruhroh_assets.sources.human_work import rework_days
from ruhroh_assets.sources.reading import digest_of, ref_of
from ruhroh_assets.sources.runs import all_runs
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


def _midnight(moment: datetime) -> datetime:
    return datetime.combine(moment.date(), time(), UTC)


def _observed(sources: Sources, window: Window) -> Period | None:
    """Return the window's period. An open side closes at the whole days of its runs."""
    if window.start and window.end:
        return Period(window.start, window.end)
    first, last = pc.min_max(window.select(all_runs(sources))["started_at"]).as_py().values()
    if first is None:
        return None
    # People log their work by the day.
    return Period(window.start or _midnight(first), window.end or after(_midnight(last), days=1))


@source_asset()
def clock(sources: Sources, window: Window) -> Clock:
    """Whether the window has ended, and whether its rework period has."""
    observed = _observed(sources, window)
    boundaries = [observed.end, observed.extended(rework_days(sources)).end] if observed else []
    passed = max((at for at in boundaries if sources.has_passed(at)), default=None)
    coming = min((at for at in boundaries if not sources.has_passed(at)), default=LATEST)
    return Clock(observed, passed, coming, digest_of(observed, passed, coming))


@source_asset()
def strata_table(sources: Sources, window: Window) -> StrataTable:
    """Each task's class, risk tier and other strata."""
    block = sources.study.settings.rebound
    if not (block and (settings := block.strata) and window.baseline):
        return StrataTable(digest=digest_of())
    file = sources.file(settings.path, "strata")
    try:
        tasks = sources.once("strata", lambda: read_strata(file, settings))
    except InputError as error:
        return StrataTable(faults=error.faults, digest=digest_of(error.faults))
    ref = ref_of(file)
    return StrataTable(tasks, ref, digest=digest_of(ref, settings.model_dump(exclude={"path"})))


@source_asset()
def rebound_settings(sources: Sources, window: Window) -> ReboundContext:
    """`rebound` in study.yaml, the rate of human time, the decision's workload, the baseline's
    days, and which sources of runs are benchmarks.
    """
    if not window.baseline:
        return ReboundContext(ReboundTerms(), digest=digest_of())
    settings, baseline = sources.study.settings, sources.windows.get(window.baseline)
    terms = settings.rebound or ReboundTerms()
    facts = {name: terms.of(name) for name in (window.baseline, window.id)}
    rates = cost_rates.load(sources, window)
    per_hour = rates.human_per_hour
    per_minute = None if per_hour is None else per_unit(per_hour, MINUTES_PER_HOUR)
    context = ReboundContext(
        terms.model_copy(update={"observed": facts, "dollars_per_human_minute": per_minute}),
        asked=settings.rebound is not None,
        unknown_windows=tuple(sorted(terms.observed.keys() - sources.windows.keys())),
        workload=settings.decision.workload if settings.decision else None,
        # A harness runs what it is told to. Only a table may be a log of work that was asked for.
        benchmark_sources=tuple(
            source.id
            for source in sources.declared
            if source.section == "runs" and source.settings.format != "table"
        ),
        baseline_period=clock.load(sources, baseline).observed if baseline else None,
        rate_currency=None if per_hour is None else rates.currency,
    )
    return replace(context, digest=digest_of(astuple(context)))
