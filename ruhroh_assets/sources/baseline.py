"""Earlier windows as source assets. Dagster has no edge from one dynamic partition to another."""

from dataclasses import dataclass

from ruhroh_assets.analysis.baseline import NoBaseline
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.sources.bills import bill_files, other_runs
from ruhroh_assets.sources.focus import focus_evidence
from ruhroh_assets.sources.human_work import human_work_files
from ruhroh_assets.sources.prices import price_table
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.reviews import reviews
from ruhroh_assets.sources.runs import call_files, run_files
from ruhroh_assets.sources.source_asset import SourceAsset, Versioned, source_asset, study_file
from ruhroh_assets.sources.study_sources import Sources

_REFERENCE_WINDOWS = 8
# All that the first three planes are computed from. A test compares it with the graph.
PLANE_SOURCES: tuple[SourceAsset[Versioned], ...] = (
    study_file,
    run_files,
    call_files,
    reviews,
    bill_files,
    focus_evidence,
    other_runs,
    price_table,
    human_work_files,
)


@dataclass(frozen=True)
class BaselineWindow:
    """The window whose planes the IO manager loads as a `Baseline`."""

    window: Window | NoBaseline
    digest: str


@dataclass(frozen=True)
class ReferenceWindows:
    """The windows before the baseline, oldest first. They load as a list of `Baseline`."""

    windows: tuple[Window, ...]
    digest: str


def without_runs(window_id: str) -> NoBaseline:
    remedy = "Name a window that has runs as the baseline."
    return NoBaseline(f"The baseline {window_id} has no runs.", remedy)


def compared_with(sources: Sources, earlier: Window) -> list[str]:
    """Return the windows that read this one, as their baseline or in their reference."""
    return [
        window.id
        for window in sources.windows.values()
        if window.baseline == earlier.id
        or earlier in reference_windows.load(sources, window).windows
    ]


def _plane_digests(sources: Sources, window: Window) -> list[str]:
    return [source.load(sources, window).digest for source in PLANE_SOURCES]


def _cycle(sources: Sources, window: Window) -> list[str]:
    """Return the windows whose baselines lead from this one back to it."""
    chain, earlier = {window.id: window}, window.baseline
    while earlier and earlier in sources.windows and earlier not in chain:
        chain[earlier] = sources.windows[earlier]
        earlier = chain[earlier].baseline
    return list(chain) if earlier == window.id else []


@source_asset()
def baseline_window(sources: Sources, window: Window) -> BaselineWindow:
    """The planes of the window's baseline, if it has one."""
    if window.baseline is None:
        return BaselineWindow(NoBaseline("This window has no baseline."), digest_of(window.margins))
    if window.baseline not in sources.windows:  # a rule makes no window where nothing ran
        digest = digest_of(window.baseline, window.margins)
        return BaselineWindow(without_runs(window.baseline), digest)
    if cycle := _cycle(sources, window):
        reason = f"The baselines of {listed(cycle)} form a cycle."
        remedy = "Take `baseline` off the earliest of them in study.yaml."
        return BaselineWindow(NoBaseline(reason, remedy), digest_of(cycle, window.margins))
    earlier = sources.window(window.baseline)
    return BaselineWindow(earlier, digest_of(_plane_digests(sources, earlier), window.margins))


@source_asset()
def reference_windows(sources: Sources, window: Window) -> ReferenceWindows:
    """The planes of the windows before the baseline, which show a slow slide."""
    chain = [window]
    while len(chain) < _REFERENCE_WINDOWS + 2 and (name := chain[-1].baseline) in sources.windows:
        # An accepted regression sets a new level, so the reference starts there.
        accepted = reviews.load(sources, chain[-1]).acceptances("regression")
        if (chain[1:] and accepted) or name in (link.id for link in chain):
            break
        chain.append(sources.window(name))
    earlier = tuple(reversed(chain[2:]))
    return ReferenceWindows(earlier, digest_of([_plane_digests(sources, w) for w in earlier]))
