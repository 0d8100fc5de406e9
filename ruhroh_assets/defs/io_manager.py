"""The IO manager: stores each asset's value, and loads only what is current and not blocked."""

import contextlib
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, get_origin

import dagster as dg
from dagster_duckdb import DuckDBResource
from pydantic import Field, PrivateAttr

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.bundle import PublicBundle
from ruhroh_assets.defs.assets import ASSETS, LINEAGE
from ruhroh_assets.defs.keys import INTERNAL, PARTITION_TAG, STUDY_TAG, StudyKeys
from ruhroh_assets.defs.session import Blocked, Session, as_failure
from ruhroh_assets.defs.source_assets import observe_sources
from ruhroh_assets.defs.status import Shown
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.io.bucket import locate
from ruhroh_assets.sources.baseline import BaselineWindow, ReferenceWindows, without_runs
from ruhroh_assets.sources.catalog import SOURCE_ASSETS
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

# A database file would make concurrent runs wait for each other.
DUCKDB = DuckDBResource(
    database=":memory:", connection_config={"autoinstall_known_extensions": False}
)
# The first three planes and what they read. None of them reads a baseline in turn.
PLANES = (
    "technical_outcomes",
    "outcome_frontier",
    "benchmark_claim",
    "cost_reconciliation",
    "intervention_ledger",
)


def load_source(name: str, sources: Sources, window: Window) -> object:
    """Return the value that an asset gets for a source asset."""
    match value := SOURCE_ASSETS[name].load(sources, window):
        case BaselineWindow(window=Window() as earlier):
            return sources.gather(_baseline, earlier)
        case BaselineWindow(window=reason):
            return reason
        case ReferenceWindows(windows=windows):
            planes = (sources.gather(_baseline, earlier) for earlier in windows)
            return [found for found in planes if isinstance(found, Baseline)]
    return value


def _baseline(sources: Sources, window: Window) -> Baseline | NoBaseline:
    """Load a window's planes from the store.

    Those that aren't current are computed, so that a backfill may run windows in any order. Their
    files go to the store, but the window's manifest is left to its own run.
    """
    state, planes = WindowState.of(sources, window), dict[str, Artifact]()
    for asset in map(ASSETS.__getitem__, PLANES):
        value = state.get(asset.value_type)
        if not (value and state.store.is_intact(value)):
            inputs = {n: planes.get(n) or load_source(n, sources, window) for n in asset.inputs}
            value = asset.compute(inputs, DUCKDB)
            state.store.put(value)
        if failed := [f"{asset.name}.{check.name}" for check in value.verdicts if check.blocks]:
            reason = f"The baseline {window.id} is blocked by the failed check {listed(failed)}."
            return NoBaseline(reason, f"Run window {window.id}, and do what that check says.")
        planes[asset.name] = value
    outcomes, *_, bills, work = planes.values()
    assert isinstance(outcomes, TechnicalOutcomes) and isinstance(bills, CostReconciliation)
    assert isinstance(work, InterventionLedger)
    return Baseline(window, outcomes, bills, work) if outcomes.has_runs else without_runs(window.id)


class StudyStore(dg.ConfigurableIOManager):
    """A study's evidence store. It keeps a failed blocking check in force across runs."""

    folder: str = Field(description="The study's folder, which may be s3://...")
    key_prefix: list[str] = Field(default_factory=list)
    rebuilds_warehouse: bool = Field(
        default=True, description="After each run. The command line does it once, after all."
    )

    _session: Session = PrivateAttr()
    _instance: dg.DagsterInstance | None = PrivateAttr(None)
    _run_window: str | None = PrivateAttr(None)

    @property
    def session(self) -> Session:
        return self._session

    @contextlib.contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["StudyStore"]:
        self._session = Session(locate(Path(self.folder)), LINEAGE)
        self._instance = context.instance
        self._run_window = context.run.tags.get(PARTITION_TAG) if context.run else None
        session, keys = self._session, StudyKeys(tuple(self.key_prefix))
        if self._run_window and context.instance:
            # Before any step, so that Dagster records the versions that the step reads.
            with contextlib.suppress(InputError, OSError):  # the first step reports it
                if context.run and context.run.tags.get(STUDY_TAG):
                    session.lock(self._run_window)  # first, since reading may take long
                state = session.state(session.sources.window(self._run_window))
                observe_sources(context.instance, keys, session.sources, state)
        try:
            yield self
        finally:
            with as_failure(), session.closing(rebuild_warehouse=self.rebuilds_warehouse) as states:
                for state in states:
                    if (session.computed or session.met_block) and context.instance:
                        wanted = context.run and context.run.asset_selection
                        tried = [n for n in ASSETS if not wanted or keys.asset(n) in wanted]
                        shown = Shown(context.instance, keys, session.sources)
                        shown.after_run(state, session.computed, tried if session.met_block else ())

    def handle_output(self, context: dg.OutputContext, obj: Artifact) -> None:
        self.save(obj, context.asset_partition_key)

    def save(self, value: Artifact, window_id: str) -> None:
        """Store an asset's value in one window."""
        with as_failure():
            self._session.record(self._session.enter(window_id), value)

    def load_input(self, context: dg.InputContext) -> object:
        """Return one window's value or, for several windows, a dict of them by window."""
        name, window_ids = context.asset_key.path[-1], context.asset_partition_keys
        if INTERNAL in context.definition_metadata:
            return self.load(name, context.asset_partition_key)
        is_own = context.has_partition_key and list(window_ids) == [context.partition_key]
        # An annotation decides, or else the type would change with the number of windows.
        hint = context.dagster_type.typing_type
        wants_one = is_own if hint is Any else (get_origin(hint) or hint) not in (dict, Mapping)
        with as_failure():
            if not (is_own and wants_one):
                self._require_partitions()
            if wants_one and len(window_ids) == 1:
                return self._for_project(name, window_ids[0])
            due = (window_id for window_id in window_ids if not self._is_void(name, window_id))
            return {window_id: self._for_project(name, window_id) for window_id in due}

    def _is_void(self, name: str, window_id: str) -> bool:
        """Return whether a value is withheld in a window without runs, such as next month."""
        state = self._session.state(self._window(window_id))
        value, outcomes = state.current.get(name), state.get(TechnicalOutcomes)
        return bool(value and value.withheld and outcomes and not outcomes.has_runs)

    def _require_partitions(self) -> None:
        """Raise unless every window is a partition, since a sum over some would pass for all."""
        keys = StudyKeys(tuple(self.key_prefix))
        name, instance = keys.name("windows"), self._instance
        known = instance.get_dynamic_partitions(name) if instance else ()
        if missing := [window for window in self._session.sources.windows if window not in known]:
            raise Blocked(
                f"Dagster has no partition yet for {listed(missing)}, so the study's windows can't "
                f"be read together. The sensor {keys.name('new_evidence')} adds them."
            )

    def _for_project(self, name: str, window_id: str) -> object:
        """Return a value for an asset that is not the study's, which may change or publish it."""
        value = self._load(name, window := self._window(window_id))
        if not isinstance(value, Artifact):
            return value
        if value.withheld:
            raise Blocked(f"{name} is withheld for window {window.id}: {value.withheld}")
        value = replace(value, summary=deepcopy(value.summary), details=deepcopy(value.details))
        return value.without_index() if isinstance(value, PublicBundle) else value

    def load(self, name: str, window_id: str) -> object:
        """Return an asset's or a source asset's value in one window."""
        with as_failure():
            return self._load(name, self._window(window_id))

    def _window(self, window_id: str) -> Window:
        if window_id == self._run_window:
            return self._session.enter(window_id)
        return self._session.sources.window(window_id)

    def _load(self, name: str, window: Window) -> object:
        if name not in ASSETS:
            return load_source(name, self._session.sources, window)
        state = self._session.state(window)
        if obstacle := state.obstacle(name):
            self._session.met_block |= name in state.current or name in state.blocked_by
            raise Blocked(f"{name} can't be read for window {window.id}. {obstacle}")
        return state.get(ASSETS[name].value_type)
