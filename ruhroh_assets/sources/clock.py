"""Time as a source asset. It changes only when a window ends, and when its rework period does."""

from datetime import UTC, datetime, time

import pyarrow.compute as pc

from ruhroh_assets.core.window import Window
from ruhroh_assets.human.work import LATEST, Clock, Period, after
from ruhroh_assets.sources.human_work import rework_days
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.runs import all_runs
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources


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
