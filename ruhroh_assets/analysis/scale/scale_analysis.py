"""The value of `scale_analysis`: a window's experiments, from scale files and from run tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import ClassVar, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.scale.experiments import (
    SIZES,
    AnalysisDocument,
    Design,
    ScaleExperiment,
    ScaleObservation,
    TargetAnalysis,
    misfit,
)
from ruhroh_assets.analysis.scale.fitting import Growth, analyze_experiment, growth_of
from ruhroh_assets.core.artifact import Artifact, FileRef, SourceRef, blocking_verdicts, file_ref
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Contract, compact
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import Row
from ruhroh_assets.core.time import EPOCH, format_instant
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import Run, accepted
from ruhroh_assets.technical.totals import split_by

MOST_SESSIONS = 10_000  # in a window; Ruhroh's bootstrap draws them one by one
_PASSED = {
    "readable": "Every scale file was read.",
    "consistent": "Every observation fits its experiment, and none is repeated.",
}
_UNCHECKED = "A run table can't show that sessions were fresh, or that batches were prefix-nested."
_LEVEL_IDS = {n: f"n-{n}" for n in SIZES}
_AT_A_LEVEL = pc.field("n").isin(SIZES)


@dataclass(slots=True, kw_only=True)
class ExperimentRow(Row):
    TABLE: ClassVar[str] = "scale_experiments"

    document: str  # JSON of a `ScaleExperiment`


@dataclass(slots=True, kw_only=True)
class SessionRow(Row):
    TABLE: ClassVar[str] = "scale_sessions"

    document: str  # JSON of a `ScaleObservation`
    started_at: datetime | None = None


@dataclass
class Series:
    """One experiment, with the sessions that were observed under it."""

    design: Design
    contract: ScaleExperiment | None = None  # None where a run table stands in for it
    sessions: list[ScaleObservation] = field(default_factory=list)
    latest: datetime | None = None


@dataclass
class Joined:
    """Experiments and their observations, matched by id, since a file may have either or both."""

    series: dict[str, Series] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)  # the file of each repeated session

    @classmethod
    def of(cls, experiments: Sequence[ExperimentRow], sessions: Sequence[SessionRow]) -> "Joined":
        joined = cls()
        joined.faults = [*joined._declare(experiments), *joined._observe(sessions)]
        return joined

    def _declare(self, rows: Sequence[ExperimentRow]) -> Iterator[Fault]:
        for row in rows:
            given = ScaleExperiment.model_validate_json(row.document)
            if self.series.setdefault(given.id, Series(Design.of(given), given)).contract != given:
                problem = "has the id of another experiment, with other terms"
                remedy = "Remove one of them, or give each experiment its own id."
                yield Fault(row.file, row.place, problem, remedy, "consistent")

    def _observe(self, rows: Sequence[SessionRow]) -> Iterator[Fault]:
        seen: dict[tuple[str, ...], SessionRow] = {}
        for row in rows:
            item = ScaleObservation.model_validate_json(row.document)
            series = self.series.get(item.experiment_id)
            key = (item.experiment_id, item.target_id, item.level_id, item.sample_id)
            first = seen.setdefault(key, row)
            if not (series and series.contract):
                problem = "has observations of an experiment that no source declares"
                remedy = "Add the experiment's file under `scale:`, or correct `experimentId`."
                yield Fault(row.file, None, problem, remedy, "consistent")
            elif departure := misfit(series.contract, item):
                remedy = "Correct the observation, or the experiment's levels."
                yield Fault(row.file, row.place, departure, remedy, "consistent")
            elif first is row:
                series.sessions.append(item)
                series.latest = max(filter(None, [series.latest, row.started_at]), default=None)
            elif first.file != row.file and first.document == row.document:
                self.copies.append(row.file)
            else:
                problem = f"sampleId: is also in {first.file}, {first.place}"
                remedy = "Remove one of them, or give each session its own sampleId."
                yield Fault(row.file, row.place, problem, remedy, "consistent")


@dataclass(frozen=True)
class WindowExperiments:
    """The study's experiments, with the observations of one window."""

    series: Sequence[Series]
    refs: Sequence[SourceRef]  # of the files
    faults: Sequence[Fault]
    undated: int  # observations that a window with bounds can't have


class ExperimentEntry(TypedDict):
    """An experiment in the index. It has no `experimentRef` where a run table stands in for it."""

    id: str
    perChangeCompletionRate: float
    experimentRef: NotRequired[FileRef]
    analysisRef: NotRequired[FileRef]


class ScaleSummary(TypedDict, total=False):
    scale: dict[str, dict[str, Growth]]  # by experiment, and then by target
    artifacts: dict[str, str]


class ScaleDetails(TypedDict, total=False):
    notes: list[str]  # what was left out, and what a run table can't show


class ScaleAnalysis(Artifact):
    """How each target's tokens grow with the changes that one session is asked for."""

    ASSET = "scale_analysis"
    FILE = "scale-analysis.json"  # of the first experiment
    INDEX = "scale-index.json"

    summary: ScaleSummary
    details: ScaleDetails

    @cached_property
    def entries(self) -> list[ExperimentEntry]:
        return self.json(self.INDEX)["experiments"] if self.has(self.INDEX) else []

    @cached_property
    def results(self) -> list[tuple[ExperimentEntry, TargetAnalysis]]:
        """Each target's analysis, with its experiment's entry in the index."""
        return [
            (entry, target)
            for entry in self.entries
            for document in [self.json(entry["analysisRef"]["path"])]
            for target in AnalysisDocument.model_validate(document).targets
        ]


def analyze_window(outcomes: TechnicalOutcomes, given: WindowExperiments) -> ScaleAnalysis:
    """Analyze the experiments of the scale files, and the runs that have an `n`."""
    verdicts = blocking_verdicts(given.faults, _PASSED)
    if any(verdict.blocks for verdict in verdicts):
        return ScaleAnalysis(verdicts=verdicts)
    notes: list[str] = []
    analyzed = list(_analyses(_all_series(outcomes, given, notes), notes))
    if not analyzed:
        return ScaleAnalysis(verdicts=verdicts, details=ScaleDetails(notes=notes))
    summary: ScaleSummary = {
        "scale": {
            series.design.id: {target.target_id: growth_of(target) for target in analysis.targets}
            for series, analysis in analyzed
        },
        "artifacts": {"scale_analysis": ScaleAnalysis.FILE, "scale_index": ScaleAnalysis.INDEX},
    }
    return ScaleAnalysis(_files(analyzed, given.refs), verdicts, summary, ScaleDetails(notes=notes))


def _all_series(
    outcomes: TechnicalOutcomes, given: WindowExperiments, notes: list[str]
) -> list[Series]:
    if given.undated:
        notes.append(
            f"Left out: {counted(given.undated, 'observation')} without a date. Give their source "
            "a `date` in study.yaml, or add a window without a start and an end."
        )
    sized = outcomes.runs.filter(pc.field("n").is_valid())
    count = sum(len(series.sessions) for series in given.series) + len(sized.filter(_AT_A_LEVEL))
    if count > MOST_SESSIONS:
        problem = f"{count:,} sessions are more than the limit of {MOST_SESSIONS:,}"
        notes.append(f"Not analyzed: {problem}. Use shorter windows.")
        return []
    return [*given.series, *(_from_runs(outcomes, sized, notes) if len(sized) else [])]


def _from_runs(outcomes: TechnicalOutcomes, runs: pa.Table, notes: list[str]) -> list[Series]:
    floor = outcomes.terms.efficiency.quality_floor if outcomes.terms.efficiency else 1.0
    notes.append(f"At each n, at least {floor * 100:g}% of changes must pass. {_UNCHECKED}")
    if len(others := runs.filter(~_AT_A_LEVEL)):
        sizes = listed(map(str, sorted(others["n"].unique().to_pylist())))
        left_out = f"Left out: {counted(len(others), 'run')} at n = {sizes}."
        notes.append(f"{left_out} Only n = 1, 2, 4, 8 and 16 are analyzed.")
    if unsized := len(outcomes.runs) - len(runs):
        notes.append(f"Left out: {counted(unsized, 'run')} without an n.")
    return [replace(series, latest=outcomes.created_at) for series in series_of(runs, floor)]


def _session(experiment_id: str, run: Run, *, is_accepted: bool) -> ScaleObservation:
    """Return a run as a session. Without `changes_passed`, an unaccepted run passed no change."""
    assert run.n
    n, critical, passed = run.n, run.critical_regressions or 0, run.changes_passed
    if passed is None:
        passed = n - critical if is_accepted else 0
    statuses = ["passed"] * passed + ["critical_regression"] * critical + ["failed"] * n
    # No session uses nothing: a harness writes 0 when it wasn't told.
    tokens = run.total_tokens if run.token_coverage == "complete" else None
    document = {
        "version": "ruhroh_scale_observation_v1",
        "experimentId": experiment_id,
        "targetId": run.target,
        "levelId": _LEVEL_IDS[n],
        "n": n,
        "sampleId": run.run_id,
        # Only the number with each status is known, and only that is used.
        "changeResults": [{"requestId": str(i), "status": statuses[i]} for i in range(n)],
        "totalTokens": tokens or None,
        "modelCalls": run.model_calls,
        "retryAttempts": run.retry_attempts,
        "childAgentMaxDepth": run.child_agent_max_depth,
        "childAgentMaxFanout": run.child_agent_max_fanout,
        "resourceBudgetStatus": run.budget_status,
    }
    return ScaleObservation.model_validate(compact(document))


def _series(experiment_id: str, runs: pa.Table, floor: float) -> Series:
    design = Design(experiment_id, _LEVEL_IDS, floor, runs["target"].unique().to_pylist())
    used = runs.filter(_AT_A_LEVEL).sort_by("run_id")
    sessions = [
        _session(experiment_id, Run(**columns), is_accepted=is_accepted)
        for columns, is_accepted in zip(used.to_pylist(), accepted(used).to_pylist(), strict=True)
    ]
    return Series(design, sessions=sessions)


def series_of(runs: pa.Table, floor: float) -> list[Series]:
    """Return the series of runs that all have an `n`.

    Scenarios that share a size are different work, and are not pooled. Where each size has a
    scenario of its own, as in Ruhroh's experiments, they are one series.
    """
    pairs = runs.group_by(["n", "scenario"]).aggregate([])
    if len(pairs) == len(runs["n"].unique()):
        return [_series("runs", runs, floor)] if len(runs) else []
    parts = split_by(runs, "scenario")
    return [_series(f"runs:{scenario}", part, floor) for scenario, part in parts.items()]


def _with_table_caveat(analysis: AnalysisDocument) -> AnalysisDocument:
    """Return the analysis, with what a run table can't show added to each fitted target."""
    targets = [
        target.model_copy(update={"caveat": f"{target.caveat} {_UNCHECKED}"})
        if target.fits
        else target
        for target in analysis.targets
    ]
    return analysis.model_copy(update={"targets": targets})


def _analyses(
    found: Sequence[Series], notes: list[str]
) -> Iterator[tuple[Series, AnalysisDocument]]:
    for series in found:
        created_at = format_instant(series.latest or EPOCH)
        try:
            analysis = analyze_experiment(series.design, series.sessions, created_at)
        except ValueError:
            name = series.design.id
            notes.append(f"Not analyzed: {name} has counts that overflow. Correct them.")
        else:
            yield series, analysis if series.contract else _with_table_caveat(analysis)


def _files(
    analyzed: Sequence[tuple[Series, AnalysisDocument]], sources: Sequence[SourceRef]
) -> dict[str, bytes]:
    """Return each experiment's files, and an index with the hashes of their sources."""
    files: dict[str, bytes] = {}

    def put(role: str, number: int, document: Contract) -> FileRef:
        path = f"{role}.json" if number == 1 else f"{role}.{number}.json"
        files[path] = document_bytes(document.wire())
        return file_ref(path, files[path])

    entries = []
    for number, (series, analysis) in enumerate(analyzed, 1):
        entry = ExperimentEntry(id=series.design.id, perChangeCompletionRate=series.design.floor)
        if series.contract:
            entry["experimentRef"] = put("scale-experiment", number, series.contract)
        entries.append(entry | {"analysisRef": put("scale-analysis", number, analysis)})
    index = {"version": "ruhroh_assets_scale_index_v1", "experiments": entries, "files": sources}
    return files | {ScaleAnalysis.INDEX: document_bytes(index)}
