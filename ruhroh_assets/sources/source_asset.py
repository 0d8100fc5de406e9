"""Source assets: what the graph reads from outside, one window at a time."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from ruhroh_assets.analysis.findings.counter_cases import CounterCases
from ruhroh_assets.core.window import Window
from ruhroh_assets.readers.base import Section
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.technical.budgets import BudgetSettings
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.suite import SuiteSettings


class Versioned(Protocol):
    @property
    def digest(self) -> str:
        """The data version, which changes exactly when the value does."""


V = TypeVar("V", bound=Versioned, covariant=True)


@dataclass(frozen=True)
class SourceAsset(Generic[V]):
    """An external asset, with the function that reads one window's part of it.

    That function returns bad input as faults for a check to report, and doesn't raise.
    """

    name: str
    description: str
    gather: Callable[[Sources, Window], V]
    section: Section | None = None  # the sources in study.yaml that it stands for

    def load(self, sources: Sources, window: Window) -> V:
        """Return the window's value, which is computed once."""
        return sources.gather(self.gather, window)


def source_asset(
    section: Section | None = None,
) -> Callable[[Callable[[Sources, Window], V]], SourceAsset[V]]:
    """Make a function a source asset of that name. Its docstring is the description."""

    def decorate(gather: Callable[[Sources, Window], V]) -> SourceAsset[V]:
        description = " ".join((inspect.getdoc(gather) or "").split())
        return SourceAsset(gather.__name__, description, gather, section)

    return decorate


@dataclass(frozen=True)
class StudyFile:
    """The window, and the settings that no other source asset carries."""

    window: Window
    suite: SuiteSettings | str
    budgets: BudgetSettings | None
    declared: Declared
    counter_cases: CounterCases
    names_runs: bool  # the study has a source of runs
    digest: str


@source_asset()
def study_file(sources: Sources, window: Window) -> StudyFile:
    """study.yaml: the window's bounds, the suite, the budgets and what is declared of the runs."""
    settings = sources.study.settings
    suite, names_runs = settings.suite, bool(settings.runs or settings.agent_logs)
    if settings.agent_logs and not settings.runs and isinstance(suite, SuiteSettings):
        suite = suite.of_agent_logs()
    parts = suite, settings.budgets, settings.declare, settings.counter_cases
    # The baseline and its margins belong to `baseline_window`, and change no plane.
    digest = digest_of(parts, names_runs, window.id, window.start, window.end)
    declared = settings.declare or Declared()
    return StudyFile(
        window, suite, settings.budgets, declared, settings.counter_cases, names_runs, digest
    )
