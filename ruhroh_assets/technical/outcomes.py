"""`technical_outcomes`, plane 1: its inputs, the window's cohort, and how it is computed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.artifact import Artifact, FileRef, SourceRef, blocking_verdicts, file_ref
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.faults import Fault, Verdict
from ruhroh_assets.core.tables import storable, to_parquet, to_table, where
from ruhroh_assets.core.time import EPOCH, format_instant, parse_instant
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.budget_statuses import judge_budgets
from ruhroh_assets.technical.budgets import BudgetSettings, TargetBudgets, budget_verdict, limits_of
from ruhroh_assets.technical.calls import IS_CALL, CallSums, CallTotals, with_call_totals
from ruhroh_assets.technical.cohort import (
    AcceptedExclusion,
    Cohort,
    RerunLedger,
    RunPlan,
    select_cohort,
)
from ruhroh_assets.technical.duplicates import COPY, REPLAY
from ruhroh_assets.technical.identity import conflicting_targets, identity_verdict
from ruhroh_assets.technical.reviews import WindowReviews, likely_infrastructure, targets_with
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets.technical.suite import SuiteSettings, SuiteTerms
from ruhroh_assets.technical.totals import Gap, RunSums, Totals, coverage_verdict, totals_by_target

SET_RUN_KEY = "Set `run_key` to a field that holds the run's own id."
_PASSED = {
    "readable": "Every source file was read.",
    "hashes": "Every hash that a result states matches the bytes on disk.",
    "privacy": "No trace holds a prompt, a payload, a person's id or a raw request id.",
    "consistent": "No run is repeated, and stated totals follow from their observations.",
}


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


class OutcomesDocument(TypedDict):
    """technical-outcomes.json."""

    version: str
    createdAt: str
    targets: dict[str, RunSums]
    leftOut: dict[str, int]  # by reason
    excluded: dict[str, int]  # by target
    acceptedExclusions: list[AcceptedExclusion]
    reviews: NotRequired[list[str]]  # what each review in force did, in words fit to publish
    planWarnings: list[str]  # they name samples and files, so they are not for publication
    planDepartures: list[str]  # the same, as counts of each kind
    excusedWithoutResult: dict[str, int]  # by target
    method: dict[str, list[FileRef]]  # the refs of any `suite`, `runPlan` and `rerunLedger` files
    artifacts: list[FileRef]


class LoggedCalls(TypedDict):
    count: int
    unattached: CallSums  # those that belong to no run


class OutcomesSummary(TypedDict, total=False):
    targets: dict[str, RunSums]
    left_out: dict[str, int]
    artifacts: dict[str, str]
    harness_tokens_in_no_run: int
    calls: LoggedCalls
    # What a review could settle:
    likely_infrastructure: dict[str, int]  # runs, by error type
    targets_by_error: dict[str, list[str]]
    mixed_targets: list[str]
    undeclared_targets: list[str]


class OutcomesDetails(TypedDict, total=False):
    supplied: bool  # the study has a source of runs
    runs_with_cost: dict[str, int]  # by target
    runs_with_tokens: dict[str, int]
    caveats: list[str]  # all that the sources leave in doubt, of which `coverage` lists some


class TechnicalOutcomes(Artifact):
    """Every run of a window, once, with its calls and the suite that it is judged by."""

    ASSET = "technical_outcomes"
    FILE = "technical-outcomes.json"
    CALLS = "calls.json"
    BUDGETS = "budget-outcomes.json"
    RUN_INDEX = "run-index.json"
    SUITE = "suite.json"
    RUNS = "restricted/runs.parquet"
    REMOVED = "restricted/excluded-runs.parquet"
    SPANS = "restricted/spans.parquet"

    summary: OutcomesSummary
    details: OutcomesDetails

    @property
    def has_runs(self) -> bool:
        """Whether the cohort has a run. Only then are there `terms` and a `document`."""
        return self.has(self.FILE)

    @cached_property
    def runs(self) -> pa.Table:
        """The cohort, one row for each run, with the columns of `Run` other than `place`."""
        return self.table(self.RUNS) if self.has_runs else storable(to_table(Run))

    @cached_property
    def spans(self) -> pa.Table:
        """The window's calls and other spans, which it may have without any run."""
        return self.table(self.SPANS) if self.has(self.SPANS) else storable(to_table(Span))

    @cached_property
    def calls(self) -> pa.Table:
        """The spans that are calls to a model."""
        return where(self.spans, IS_CALL)

    @cached_property
    def removed(self) -> pa.Table | None:
        """The excluded and withdrawn runs, if there are any."""
        return self.table(self.REMOVED) if self.has(self.REMOVED) else None

    @cached_property
    def totals(self) -> dict[str, Totals]:
        """What each target's runs add up to, with exact money."""
        return totals_by_target(self.runs) if self.has_runs else {}

    @cached_property
    def budgets(self) -> dict[str, TargetBudgets]:
        """The budget outcomes of each target that has a run with a budget."""
        return dict(self.json(self.BUDGETS)["targets"]) if self.has(self.BUDGETS) else {}

    @property
    def unattached_calls(self) -> CallSums | None:
        """What the logged calls of no run add up to, or None if the window has no logged call."""
        return self.summary["calls"]["unattached"] if "calls" in self.summary else None

    @cached_property
    def terms(self) -> SuiteTerms:
        """The suite that the runs are judged by."""
        return SuiteTerms.model_validate(self.json(self.SUITE))

    @cached_property
    def document(self) -> OutcomesDocument:
        document: OutcomesDocument = self.json(self.FILE)
        return document

    @property
    def excluded(self) -> dict[str, int]:
        """By target, the runs and planned samples that the rerun ledger or a review excuses."""
        return dict(self.document["excluded"]) if self.has_runs else {}

    @property
    def created_at(self) -> datetime:
        """The latest time in the evidence, or 1970 if it has none."""
        return parse_instant(self.document["createdAt"])


def compute_outcomes(
    run_files: RunFiles,
    call_files: CallFiles,
    reviews: WindowReviews,
    window: Window,
    suite: SuiteSettings | str,
    budgets: BudgetSettings | None,
) -> TechnicalOutcomes:
    """Select the window's cohort, complete it from the logged calls, and check it."""
    verdicts = blocking_verdicts([*run_files.faults, *call_files.faults, *reviews.faults], _PASSED)
    if any(verdict.blocks for verdict in verdicts):
        return TechnicalOutcomes(verdicts=verdicts)

    terms = _terms(suite, run_files)
    cohort = _cohort(run_files, reviews, terms, window)
    torn = bool(call_files.damage)
    runs, disagreements = with_call_totals(cohort.runs, call_files.spans, torn)
    spans, gaps = spans_of(run_files, call_files, runs), _gaps(run_files, call_files, disagreements)
    if len(runs):
        limits = {name: limits_of(budgets, block) for name, block in run_files.budgets.items()}
        runs, budget_outcomes = judge_budgets(runs, limits)
        removed, _ = with_call_totals(cohort.removed, call_files.spans, torn)
        cohort = replace(cohort, runs=runs, removed=removed)
        outcomes = _with_runs(cohort, spans, terms, run_files, reviews, gaps, budget_outcomes)
    else:
        outcomes = _without_runs(cohort, spans, gaps, supplied=bool(run_files.budgets))

    files, summary = dict(outcomes.files), outcomes.summary.copy()
    in_no_run = pc.field("run_id").is_null()
    if tokens := pc.sum(run_files.spans.filter(in_no_run)["total_tokens"]).as_py():
        summary["harness_tokens_in_no_run"] = tokens
    if len(logged := call_files.spans):
        unattached = CallTotals.of(where(logged, in_no_run), torn).wire()
        calls = LoggedCalls(count=len(where(logged, IS_CALL)), unattached=unattached)
        document = {"version": "ruhroh_assets_calls_v1", **calls, "files": call_files.refs}
        files[TechnicalOutcomes.CALLS] = document_bytes(document)
        summary["calls"] = calls
        summary["artifacts"] = summary.get("artifacts", {}) | {"calls": TechnicalOutcomes.CALLS}
    summary |= _open_to_review(runs, reviews)
    return TechnicalOutcomes(files, [*verdicts, *outcomes.verdicts], summary, outcomes.details)


def _terms(suite: SuiteSettings | str, run_files: RunFiles) -> SuiteTerms:
    if isinstance(suite, SuiteSettings):
        return suite.terms(run_files.runs["scenario"].unique().to_pylist())
    assert run_files.method.terms  # or else `readable` has failed
    return run_files.method.terms


def _cohort(
    run_files: RunFiles, reviews: WindowReviews, terms: SuiteTerms, window: Window
) -> Cohort:
    """Return the cohort, whose `left_out` also has what the sources left out."""
    method = run_files.method
    cohort = select_cohort(
        storable(run_files.runs),
        terms,
        method.plans,
        method.ledgers,
        window,
        elsewhere=run_files.samples_elsewhere,
        suite_sha256=next((ref["sha256"] for ref in method.refs.get("suite", [])), None),
        rulings=reviews.rulings,
        lost=reviews.lost,
    )
    repeats = {COPY: len(run_files.copies), REPLAY: len(run_files.replays)}
    left_out = {**repeats, **run_files.left_out, **cohort.left_out}
    return replace(cohort, left_out={reason: n for reason, n in left_out.items() if n})


def _gaps(run_files: RunFiles, call_files: CallFiles, disagreements: Sequence[str]) -> list[Gap]:
    """Return what the sources leave in doubt."""
    damage = [fault for fault in run_files.faults if fault.check == "coverage"] + call_files.damage
    gaps = [*(Gap(fault.finding, fault.remedy) for fault in damage), *call_files.keyless]
    if call_files.ambiguous:
        finding = f"In no run: {counted(call_files.ambiguous, 'call')} whose key fits several runs."
        gaps.append(Gap(finding, SET_RUN_KEY))
    remedy = "The run's own figure was kept. Check which of the two misses some calls."
    return gaps + [Gap(finding, remedy) for finding in disagreements]


def _with_runs(
    cohort: Cohort,
    spans: pa.Table,
    terms: SuiteTerms,
    run_files: RunFiles,
    reviews: WindowReviews,
    gaps: Sequence[Gap],
    budgets: Mapping[str, TargetBudgets],
) -> TechnicalOutcomes:
    """Return the files, checks and summary of a window that has runs."""
    runs, index = cohort.runs, {"version": "ruhroh_assets_run_index_v1", "files": run_files.refs}
    files = {
        TechnicalOutcomes.RUNS: to_parquet(runs),
        TechnicalOutcomes.SPANS: to_parquet(storable(spans)),
        TechnicalOutcomes.RUN_INDEX: document_bytes(index),
        TechnicalOutcomes.SUITE: document_bytes(terms.wire()),
    }
    if len(cohort.removed):
        files[TechnicalOutcomes.REMOVED] = to_parquet(cohort.removed)
    totals = totals_by_target(runs)
    targets = {target: total.wire() for target, total in totals.items()}
    for target in targets.keys() & cohort.excluded:
        targets[target]["excluded"] = cohort.excluded[target]
    document: OutcomesDocument = {
        "version": "ruhroh_assets_technical_outcomes_v1",
        "createdAt": format_instant(_latest_time(runs)),
        "targets": targets,
        "leftOut": cohort.left_out,
        "excluded": cohort.excluded,
        "acceptedExclusions": cohort.accepted_exclusions,
        "reviews": [item.public_sentence for item in reviews.of_runs if item.status == "in_force"],
        "planWarnings": cohort.plan_warnings,
        "planDepartures": cohort.plan_departures,
        "excusedWithoutResult": cohort.without_result,
        "method": run_files.method.refs,
        "artifacts": [file_ref(path, content) for path, content in files.items()],
    }
    if not document["reviews"]:
        del document["reviews"]
    files = {TechnicalOutcomes.FILE: document_bytes(document)} | files
    artifacts = {"technical_outcomes": TechnicalOutcomes.FILE}
    if budgets:
        outcomes = {"version": "ruhroh_assets_budget_outcomes_v1", "targets": budgets}
        files[TechnicalOutcomes.BUDGETS] = document_bytes(outcomes)
        artifacts["budget_outcomes"] = TechnicalOutcomes.BUDGETS
    coverage = coverage_verdict(runs, terms, cohort.plan_warnings, gaps)
    return TechnicalOutcomes(
        files,
        [identity_verdict(runs), coverage, budget_verdict(budgets)],
        OutcomesSummary(targets=targets, left_out=cohort.left_out, artifacts=artifacts),
        OutcomesDetails(
            supplied=True,
            runs_with_cost={target: total.runs_with_cost for target, total in totals.items()},
            runs_with_tokens={target: total.runs_with_tokens for target, total in totals.items()},
            caveats=[gap.finding for gap in gaps],
        ),
    )


def _latest_time(runs: pa.Table) -> datetime:
    times = (pc.max(runs[column]).as_py() for column in ("started_at", "ended_at"))
    return max(filter(None, times), default=EPOCH)


def _without_runs(
    cohort: Cohort, spans: pa.Table, source_gaps: Sequence[Gap], *, supplied: bool
) -> TechnicalOutcomes:
    """Return the value of a window without runs, which may still have calls."""
    gaps = list(source_gaps)
    if supplied:
        findings = [f"Left out: {counted(n, 'run')}, {why}." for why, n in cohort.left_out.items()]
        remedy = "Check the window's start and end, and the suite's scenarios, against the runs."
        gaps += [Gap(finding, remedy) for finding in ("This window has no runs.", *findings)]
    if bare := len(where(spans, IS_CALL & pc.field("total_tokens").is_null())):
        finding = f"No token count on {counted(bare, 'call')}, so the totals are lower bounds."
        gaps.append(Gap(finding, "Record the usage of every call, streamed ones too."))
    coverage = Verdict.passing("coverage", "There are no runs.")
    if gaps:
        coverage = Verdict.failing("coverage", [g.finding for g in gaps], (g.remedy for g in gaps))
    return TechnicalOutcomes(
        {TechnicalOutcomes.SPANS: to_parquet(storable(spans))} if len(spans) else {},
        [Verdict.passing("target_identity", "There are no runs."), coverage, budget_verdict({})],
        details=OutcomesDetails(supplied=supplied),
    )


def _open_to_review(runs: pa.Table, reviews: WindowReviews) -> OutcomesSummary:
    """Return the runs and targets that a failed check may suggest a review of."""
    summary = OutcomesSummary()
    if lost := likely_infrastructure(runs, reviews.marked):
        summary["likely_infrastructure"] = lost
        summary["targets_by_error"] = {name: targets_with(runs, name) for name in lost}
    if mixed := list(conflicting_targets(runs)):
        summary["mixed_targets"] = mixed
    if undeclared := runs["target"].filter(pc.invert(runs["target_declared"])).unique().to_pylist():
        summary["undeclared_targets"] = sorted(undeclared)
    return summary
