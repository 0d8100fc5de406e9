"""What a window's files of runs and of calls say, before any review or suite is applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.artifact import FileRef, SourceRef
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import where
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.cohort import RerunLedger, RunPlan
from ruhroh_assets.technical.declared_budgets import BudgetSettings
from ruhroh_assets.technical.gaps import Gap
from ruhroh_assets.technical.suite import SuiteTerms

SET_RUN_KEY = "Set `run_key` to a field that holds the run's own id."


@dataclass
class Method:
    """The files that say what was meant to be run."""

    terms: SuiteTerms | None = None  # where the suite is a file
    plans: list[RunPlan] = field(default_factory=list)
    ledgers: list[RerunLedger] = field(default_factory=list)
    refs: dict[str, list[FileRef]] = field(default_factory=dict)  # by role


@dataclass(frozen=True)
class RunFiles:
    """The value of the source asset `run_files`."""

    runs: pa.Table  # each once
    spans: pa.Table  # of the runs' own traces
    copies: pa.Table
    replays: pa.Table
    method: Method
    samples_elsewhere: Sequence[str]  # planned samples that ran in another window
    budgets: Mapping[str, BudgetSettings | None]  # by the id of each source of runs
    left_out: Mapping[str, int]  # records that gave no run, by reason
    refs: Sequence[SourceRef]
    faults: Sequence[Fault]
    digest: str


@dataclass(frozen=True)
class CallFiles:
    """The value of the source asset `call_files`."""

    spans: pa.Table  # each once
    copies: pa.Table
    ambiguous: int  # calls whose key fits several runs
    keyless: Sequence[Gap]  # sources whose `run_key` attaches none of their calls
    refs: Sequence[SourceRef]
    faults: Sequence[Fault]
    digest: str

    @property
    def damage(self) -> list[Fault]:
        """The places where a log is torn, which leave no run's total complete."""
        return [fault for fault in self.faults if fault.check == "coverage"]


def spans_of(run_files: RunFiles, call_files: CallFiles, runs: pa.Table) -> pa.Table:
    """Return the spans of these runs and those of no run, from traces and from logs of calls."""
    run = pc.field("run_id")
    # A run whose own trace has its calls keeps those alone, or they would be priced twice.
    traced = run_files.spans.filter(IS_CALL)["run_id"].drop_null().unique()
    spans = pa.concat_tables([run_files.spans, where(call_files.spans, ~run.isin(traced))])
    return where(spans, run.is_null() | run.isin(runs["run_id"].combine_chunks()))
