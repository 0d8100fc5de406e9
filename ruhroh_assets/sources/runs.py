"""The source assets of runs and of logged calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from ruhroh_assets.core.contract import problems
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.tables import look_up, rows_sha256, take, where
from ruhroh_assets.core.window import TimeIndex, Window
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.sources.agent_work import agent_call_readings, agent_run_readings, all_agent_runs
from ruhroh_assets.sources.reading import Evidence, digest_of, ref_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources, computed_once
from ruhroh_assets.technical.calls import IS_CALL, Attached, attach
from ruhroh_assets.technical.cohort import RerunLedger, RunPlan
from ruhroh_assets.technical.duplicates import DistinctRuns, distinct_runs, with_late_verdicts
from ruhroh_assets.technical.identity import with_identities_across_files
from ruhroh_assets.technical.outcomes import SET_RUN_KEY, CallFiles, Method, RunFiles
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets.technical.sessions import SOURCE_ID
from ruhroh_assets.technical.suite import parse_suite, terms_of
from ruhroh_assets.technical.totals import Gap

T = TypeVar("T")


@dataclass
class _MethodFiles:
    method: Method = field(default_factory=Method)
    faults: list[Fault] = field(default_factory=list)

    def load(self, role: str, file: SourceFile, parse: Callable[[Any], T]) -> list[T]:
        """Return the file's parsed content, or nothing once its faults are noted."""
        remedy = "Correct the file, or its path in study.yaml."
        try:
            parsed = parse(file.json(exact=False))
        except InputError as error:
            self.faults += error.faults
        except ValidationError as error:
            self.faults += [Fault(file.ref, None, problem, remedy) for problem in problems(error)]
        except ValueError as error:
            self.faults.append(Fault(file.ref, None, str(error), remedy))
        else:
            self.method.refs.setdefault(role, []).append(ref_of(file))
            return [parsed]
        return []


@computed_once
def _read_method(sources: Sources) -> _MethodFiles:
    """Read the suite, run plans and rerun ledgers that the study names."""
    files, suite = _MethodFiles(), sources.study.settings.suite
    if isinstance(suite, str):
        for parsed in files.load("suite", sources.file(suite, "suite"), parse_suite):
            files.method.terms = terms_of(parsed)
    for source in sources.declared:
        if plan := getattr(source.settings, "plan", None):
            file = sources.file(plan, source.id)
            files.method.plans += files.load("runPlan", file, RunPlan.model_validate)
        if ledger := getattr(source.settings, "rerun_ledger", None):
            file = sources.file(ledger, source.id)
            files.method.ledgers += files.load("rerunLedger", file, RerunLedger.model_validate)
    return files


@computed_once
def _distinct(sources: Sources) -> DistinctRuns:
    return distinct_runs(sources.evidence("runs").table(Run))


def all_runs(sources: Sources) -> pa.Table:
    """Return each of the study's runs once, whatever its window."""
    runs = _distinct(sources).runs
    return pa.concat_tables([runs, agents]) if len(agents := all_agent_runs(sources)) else runs


@computed_once
def run_evidence(sources: Sources, window: Window) -> Evidence:
    """Return what each source of runs has in the window, copies included."""
    return sources.evidence("runs").within(window)


@source_asset(section="runs")
def run_files(sources: Sources, window: Window) -> RunFiles:
    """Benchmark results as their harness wrote them, with any suite, run plan and rerun ledger.
    With agent logs, also each change and each abandoned piece of work.
    """
    agents, distinct = Evidence(agent_run_readings(sources, window)), _distinct(sources)
    evidence = Evidence([*run_evidence(sources, window).readings, *agents.readings])
    files = _read_method(sources)
    runs, copies, replays = map(window.select, (distinct.runs, distinct.copies, distinct.replays))
    planned = {sample.sample_id for plan in files.method.plans for sample in plan.samples}
    here, anywhere = (set(t["sample_id"].unique().to_pylist()) for t in (runs, distinct.runs))
    elsewhere = sorted(planned & anywhere - here)
    begun = [any(s.sample_id in anywhere for s in plan.samples) for plan in files.method.plans]
    repeats = [fault for fault in distinct.faults if fault.at is None or window.holds(fault.at)]
    faults = [*files.faults, *evidence.faults, *repeats]
    runs = with_late_verdicts(runs, replays)
    if agents.refs:
        runs = pa.concat_tables([runs, agents.table(Run)])
    # Agent logs may hold no run yet, and that is no gap.
    sources_of_runs = [part for part in evidence.readings if agents.refs or part.id != SOURCE_ID]
    identified = with_identities_across_files(runs)
    return RunFiles(
        runs=identified,
        spans=where(evidence.table(Span), ~pc.field("file").isin(copies["file"].unique())),
        copies=copies,
        replays=replays,
        method=files.method,
        samples_elsewhere=elsewhere,
        budgets={reading.id: reading.settings.budgets for reading in sources_of_runs},
        left_out=evidence.left_out,
        refs=evidence.refs,
        faults=faults,
        digest=digest_of(
            evidence.digest,
            files.method.refs,
            faults,
            # Without samples of its own, a window needs only to know which plans have begun.
            elsewhere if pc.count(runs["sample_id"]).as_py() else begun,
            # The hash of a growing file's rows leaves out their `system`.
            None if identified is runs else rows_sha256(identified.select(["run_id", "identity"])),
            # A file of another window can hold the original of a result here.
            *sorted(replays["run_id"].to_pylist()),
        ),
    )


@computed_once
def _attached(sources: Sources) -> Attached:
    return attach(sources.evidence("calls").table(Span), all_runs(sources))


def all_calls(sources: Sources) -> pa.Table:
    """Return each span of the study's call logs once, whatever its window."""
    return _attached(sources).spans


def placing_times(spans: pa.Table, runs: pa.Table) -> pa.ChunkedArray:
    """Return the time that places each span in a window: its run's start, or else its own."""
    of_run = look_up(spans["run_id"], runs["run_id"], runs["started_at"])
    return pc.if_else(pc.is_valid(spans["run_id"]), of_run, spans["started_at"])


@computed_once
def _by_time(sources: Sources) -> list[tuple[pa.Table, TimeIndex]]:
    """Return the spans and then their copies, each with the times that place them."""
    attached, runs = _attached(sources), all_runs(sources)
    parts = attached.spans, attached.copies
    return [(part, TimeIndex(placing_times(part, runs))) for part in parts]


@computed_once
def _window_calls(sources: Sources, window: Window) -> tuple[pa.Table, pa.Table, Evidence]:
    """Return the window's spans, their copies, and the records of both by source."""
    attached, evidence = _attached(sources), sources.evidence("calls")
    if not window.bounded:
        return attached.spans, attached.copies, evidence
    spans, copies = (take(part, index.rows(window)) for part, index in _by_time(sources))
    records = pa.concat_tables([spans, copies])
    readings = (r.narrowed(window, {Span.TABLE: r.rows_among(records)}) for r in evidence.readings)
    return spans, copies, Evidence(list(readings))


def call_evidence(sources: Sources, window: Window) -> Evidence:
    """Return what each source of calls has in the window, copies included."""
    *_, evidence = _window_calls(sources, window)
    return evidence


@computed_once
def _keyless(sources: Sources) -> list[Gap]:
    """Return a gap for each source whose `run_key` attaches none of its calls."""
    # It is judged on the whole study, as a window may hold few calls.
    attached, runs, gaps = _attached(sources), all_runs(sources), []
    for part in sources.evidence("calls").readings:
        key, records = getattr(part.settings, "run_key", None), part.table(Span)
        owners = (part.rows_among(spans)["run_id"] for spans in (attached.spans, attached.copies))
        if not (key and len(runs) and len(records)) or any(len(o.drop_null()) for o in owners):
            continue
        problem = "is on none of its records"
        if len(records["run_id"].drop_null()):
            problem = f"never holds one run's id, such as {pc.min(runs['run_id'])}"
        gaps.append(Gap(f"The `run_key` of {part.id}, `{key}`, {problem}.", SET_RUN_KEY))
    return gaps


@source_asset(section="calls")
def call_files(sources: Sources, window: Window) -> CallFiles:
    """Traces and logs of model calls, as they were recorded, and agents' calls in no run."""
    spans, copies, evidence = _window_calls(sources, window)
    if agents := agent_call_readings(sources, window):
        spans = pa.concat_tables([spans, Evidence(agents).table(Span)])
        evidence = Evidence([*evidence.readings, *agents])
    unsure = pc.field("run_id").is_null() & pc.field("span_id").isin(_attached(sources).ambiguous)
    ambiguous = len(where(spans, IS_CALL & unsure))
    keyless = _keyless(sources) if len(spans) else []
    owners = rows_sha256(spans.select(["span_id", "run_id"]))
    digest = digest_of(evidence.digest, owners, ambiguous, keyless)
    return CallFiles(spans, copies, ambiguous, keyless, evidence.refs, evidence.faults, digest)
