"""The source assets of the diagnostics: the steps within runs, and scale experiments."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from ruhroh_assets.analysis.findings.traces import Move
from ruhroh_assets.analysis.scale.scale_analysis import (
    ExperimentRow,
    Joined,
    SessionRow,
    WindowExperiments,
)
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.core.window import Window
from ruhroh_assets.readers.trajectories import TRAJECTORY_READERS
from ruhroh_assets.sources.parsing import parse_source
from ruhroh_assets.sources.reading import Evidence, digest_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources, computed_once
from ruhroh_assets.study.disk import CACHE


@dataclass(frozen=True)
class Trajectories:
    """The steps of the study's runs. They are large, so they are parsed only when asked for."""

    read: Callable[[], pa.Table]  # rows of `Move`, to be matched with the window's runs
    digest: str


@computed_once
def _moves(sources: Sources) -> pa.Table:
    tables = [to_table(Move)]
    for source in sources.declared:
        if source.section == "runs" and (reader := TRAJECTORY_READERS.get(source.settings.format)):
            cache = sources.study.folder / CACHE / "trajectories" / f"{source.id}.zip"
            read = parse_source(source.id, source.settings, reader, sources.files(source), cache)
            tables.append(read.table(Move))
    return pa.concat_tables(tables)


@source_asset()
def trajectories(sources: Sources, window: Window) -> Trajectories:
    """Each run's calls and changes to files, from Harbor's trajectories and Inspect's events."""
    # Reading the runs has already hashed the files that have their trajectories.
    readings = (
        reading.within(window)
        for reading in sources.evidence("runs").readings
        if reading.settings.format in TRAJECTORY_READERS
    )
    digest = digest_of([reading.digest for reading in readings if not reading.is_empty])
    return Trajectories(lambda: _moves(sources), digest)


@dataclass(frozen=True)
class ScaleFiles:
    """What was read, and the experiments that it makes up."""

    evidence: Evidence
    joined: Joined
    experiments: WindowExperiments
    digest: str


@source_asset(section="scale")
def scale_files(sources: Sources, window: Window) -> ScaleFiles:
    """Scale experiments and the observations of their sessions, in Ruhroh's contracts."""
    everything = sources.evidence("scale")
    evidence = everything.within(window)
    joined = Joined.of(
        [ExperimentRow(**row) for row in evidence.table(ExperimentRow).to_pylist()],
        [SessionRow(**row) for row in evidence.table(SessionRow).to_pylist()],
    )
    # An experiment has no date, so a window with bounds has it only with its sessions.
    declared = (joined.series[name] for name in sorted(joined.series))
    series = [each for each in declared if each.sessions or not window.bounded]
    # What an unreadable file leaves unmatched is no second fault.
    faults = evidence.faults or list(dict.fromkeys(joined.faults))
    undated = everything.table(SessionRow)["started_at"].null_count if window.bounded else 0
    digest = digest_of(evidence.digest, undated, [each.design.id for each in series])
    experiments = WindowExperiments(series, evidence.refs, faults, undated)
    return ScaleFiles(evidence, joined, experiments, digest)
