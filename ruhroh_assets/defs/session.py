"""One run's use of a study: its sources, read once, and its window's lock."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

import dagster as dg

from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.faults import NO_MEMORY, InputError, Refused, RunFailed, describe_os_error
from ruhroh_assets.core.window import Window
from ruhroh_assets.report.export import export, is_exported, rebuild_across_windows
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState, input_digests
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.settings import Study

_SHARED: ContextVar[Sources | None] = ContextVar("shared_sources", default=None)


@contextlib.contextmanager
def sharing(sources: Sources) -> Iterator[None]:
    """Make runs in this process use these sources, so that many windows read the files once."""
    token = _SHARED.set(sources)
    try:
        yield
    finally:
        _SHARED.reset(token)


def open_sources(folder: Path) -> Sources:
    """Return the study's sources as they are now, unless some are being shared."""
    return _SHARED.get() or Sources(Study.open(folder))


class Blocked(dg.Failure):
    """A step fails because of a check, so that its partition shows as failed, with the reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, allow_retries=False)


@contextlib.contextmanager
def as_failure() -> Iterator[None]:
    """Turn what a person can fix into the step's failure. A retry wouldn't help."""
    try:
        yield
    except (InputError, Refused, RunFailed) as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except OSError as error:
        raise dg.Failure(describe_os_error(error), allow_retries=False) from None
    except MemoryError:
        raise dg.Failure(NO_MEMORY, allow_retries=False) from None


class Session:
    """Locks a window when the run first needs it, and exports it when the run ends."""

    def __init__(self, folder: Path, lineage: Mapping[str, Sequence[str]]) -> None:
        self._folder, self._lineage = folder, lineage
        self._locks = contextlib.ExitStack()
        self._locked: set[str] = set()
        self._entered: dict[str, Window] = {}
        self._states: dict[str, WindowState] = {}  # of locked windows, until they are written
        self.computed: set[str] = set()  # the assets that it has recorded
        self.met_block = False  # whether a failed check kept it from loading an input

    @cached_property
    def sources(self) -> Sources:
        return open_sources(self._folder)

    def lock(self, window_id: str) -> None:
        """Take a window's lock until the session closes. It also shows the run to be alive."""
        if window_id not in self._locked:
            self._locks.enter_context(Store(self._folder).lock(window_id))
            self._locked.add(window_id)

    def enter(self, window_id: str) -> Window:
        """Return the window, which is locked now and exported when the session closes."""
        window = self.sources.window(window_id)
        self.lock(window.id)
        self._entered[window.id] = window
        return window

    def state(self, window: Window) -> WindowState:
        state = self._states.get(window.id) or WindowState.of(self.sources, window)
        if window.id in self._entered:
            self._states[window.id] = state
        return state

    def record(self, window: Window, value: Artifact) -> None:
        """Store an asset's value, with the data versions of what it was computed from."""
        state = self.state(window)
        inputs = input_digests(self._lineage[value.ASSET], self.sources, window, state.current)
        state.store.record(window.id, value, inputs, self._lineage)
        self._states.pop(window.id, None)
        self.computed.add(value.ASSET)

    @contextlib.contextmanager
    def closing(self, *, rebuild_warehouse: bool) -> Iterator[list[WindowState]]:
        """Export each locked window, yield their states, and then release the locks."""
        # The report is no asset, because it must be written also when a check blocks the graph.
        with self._locks:
            states = [WindowState.of(self.sources, w, intact=True) for w in self._entered.values()]
            for state in states:
                if self.computed or not is_exported(self.sources, state):
                    export(self.sources, state)
                    if rebuild_warehouse:
                        rebuild_across_windows(self.sources)
            yield states
