"""What `rebound` reads: the table of strata, and its subject in a window's three planes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.contract import VIEWS, View
from ruhroh_assets.analysis.cost_views import run_costs
from ruhroh_assets.analysis.rebound_planes.filling import Side
from ruhroh_assets.analysis.rebound_planes.measures import Review, review_of
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.window import Window
from ruhroh_assets.pipeline import cost_reconciliation, intervention_ledger, technical_outcomes
from ruhroh_assets.pipeline.clock import CLOCK
from ruhroh_assets.pipeline.comparisons import cost_evidence
from ruhroh_assets.pipeline.human_work_files import rework_days
from ruhroh_assets.pipeline.pricing import PRICE_TABLE
from ruhroh_assets.pipeline.step import Feed, Inputs
from ruhroh_assets.readers.strata import ReboundSettings, read_strata
from ruhroh_assets.study.reading import digest_of
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.technical.cohort import SECOND_RESULT

# Each plane, by what it gives.
_PLANES = {
    "runs": ("technical_outcomes", technical_outcomes.FILE),
    "billed": ("cost_reconciliation", cost_reconciliation.FILE),
    "human_review_minutes": ("intervention_ledger", intervention_ledger.FILE),
}
READS = tuple(step for step, _ in _PLANES.values())


@dataclass(frozen=True)
class StrataTable:
    tasks: pa.Table | None = None
    ref: Json | None = None
    faults: tuple[Fault, ...] = ()

    @property
    def digest(self) -> str:
        return digest_of(self.ref, self.faults)


def terms_of(sources: Sources) -> ReboundSettings:
    return sources.study.settings.rebound or ReboundSettings()


def _strata(sources: Sources, window: Window) -> StrataTable:
    settings = terms_of(sources).strata
    if not settings or not window.baseline:
        return StrataTable()
    file = sources.file(settings.path, "strata")
    try:
        tasks = sources.once("strata", lambda: read_strata(file, settings))
        return StrataTable(tasks, {"path": file.ref, "sha256": file.sha256})
    except InputError as error:
        return StrataTable(faults=error.faults)


STRATA_TABLE = Feed("strata_table", "Each task's class, risk tier and other strata.", _strata)


def _costs(inputs: Inputs, current: Window) -> Iterator[tuple[View, pa.Table]]:
    """Both sides use the current window's kept list, so that an upgrade of the list is no gain."""
    if not inputs.read(PRICE_TABLE).faults:  # which `comparisons` reports
        evidence = cost_evidence(replace(inputs, window=current))
        yield from ((view, run_costs(view, evidence)) for view in VIEWS)


def _review(inputs: Inputs, everyone: pa.Table, runs: pa.Table, target: str | None) -> Review:
    ledger = intervention_ledger.load(inputs.upstream["intervention_ledger"])
    decision = inputs.sources.study.settings.decision
    ledger = ledger and ledger.of_workload(decision.workload if decision else None)
    if ledger and target:
        columns = (everyone[name].to_pylist() for name in ("run_id", "target"))
        ledger = ledger.of_target(target, dict(zip(*columns, strict=True)))
    return review_of(ledger, runs, inputs.read(CLOCK).observed, rework_days(inputs.sources))


def _from_a_benchmark(sources: Sources, runs: pa.Table) -> bool:
    """A harness runs what it is told to. Only a table may be a log of work that was asked for."""
    readings = sources.evidence("runs").readings
    files = runs.select(["file"])
    return any(len(each.rows_among(files)) for each in readings if each.settings.format != "table")


def side_of(inputs: Inputs, current: Window, target: str | None) -> Side:
    """`inputs` are those of `current` or of its baseline. The target has runs there."""
    plane, window_id = (
        technical_outcomes.load(inputs.upstream["technical_outcomes"]),
        inputs.window.id,
    )
    assert plane
    own = pc.field("target") == target if target else pc.scalar(True)
    runs, excluded = plane.runs.filter(own), plane.document["excluded"]
    dropped = (target in excluded if target else excluded) or SECOND_RESULT in plane.document[
        "leftOut"
    ]
    return Side(
        window_id,
        inputs.read(CLOCK).observed,
        runs,
        {view: costs.filter(own) for view, costs in _costs(inputs, current)},
        _review(inputs, plane.runs, runs, target),
        terms_of(inputs.sources).of(window_id),
        planned=_from_a_benchmark(inputs.sources, runs),
        all_attempts=not dropped,
        refs={
            name: inputs.upstream[step].ref(file) | {"path": f"{window_id}/{file}"}
            for name, (step, file) in _PLANES.items()
            if inputs.upstream[step].has(file)
        },
    )
