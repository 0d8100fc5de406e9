"""The value of `findings`: all six detectors on every target, with what is at stake."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Literal, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.cost_views import Pricer
from ruhroh_assets.analysis.findings import patterns
from ruhroh_assets.analysis.findings.counter_cases import (
    CaseResult,
    Comparison,
    CounterCase,
    absent,
    try_counter_case,
)
from ruhroh_assets.analysis.findings.detectors import (
    ADVICE,
    DETECTORS,
    Assessment,
    DetectorId,
    FindingEvidence,
    FindingsDocument,
    Measurements,
    Status,
    findings_of,
)
from ruhroh_assets.analysis.findings.patterns import Measured
from ruhroh_assets.analysis.findings.traces import (
    NO_RUN,
    Move,
    Trace,
    moves_table,
    traces_by_target,
    with_lone_calls_summed,
)
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.canonical import collated, document_bytes, sha256
from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets.core.tables import to_table, with_column
from ruhroh_assets.core.time import EPOCH, format_instant
from ruhroh_assets.core.words import listed
from ruhroh_assets.prices.usage import CURRENCY, total_of
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.totals import split_by

DETECTORS_RAN = "Detectors that ran:"
_EXAMPLES = 5
_CHANGED = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
)
Outcome = Status | Literal["clear"]


class TraceCounts(TypedDict):
    all: int
    measured: int
    found: int


class Example(TypedDict):
    id: str
    file: str
    tokens: int


class CounterCaseEntry(Comparison):
    target: str
    reasons: list[str]  # why it doesn't confirm


class AtStake(TypedDict):
    tokens: int
    estimatedCost: NotRequired[dict[str, str]]  # by currency


class DetectorEntry(TypedDict):
    """What one detector measured on one target."""

    detector: DetectorId
    target: str
    observed: NotRequired[str]
    traces: TraceCounts
    examples: NotRequired[list[Example]]
    counterCase: NotRequired[CounterCaseEntry]
    # The advice adds these to the evidence, and always has a status.
    status: NotRequired[Outcome]
    missing: NotRequired[str]
    remedy: NotRequired[str]
    atStake: NotRequired[AtStake]
    experiment: NotRequired[str]


class FindingsSummary(TypedDict, total=False):
    artifacts: dict[str, str]
    findings: dict[str, dict[DetectorId, Outcome]]  # by target


class FindingsDetails(TypedDict, total=False):
    unused_counter_cases: list[str]  # why each was not used


class Findings(Artifact):
    """Patterns of wasted work in a window's runs and calls."""

    ASSET = "findings"
    FILE = "findings.json"
    EVIDENCE = "findings-evidence.json"
    ADVICE = "findings-advice.json"  # has estimates, so nothing that is signed refers to it

    summary: FindingsSummary
    details: FindingsDetails

    @cached_property
    def document(self) -> FindingsDocument | None:
        """Ruhroh's findings, without any money. None where there are no runs or calls."""
        if not self.has(self.FILE):
            return None
        return FindingsDocument.model_validate(self.json(self.FILE))

    @cached_property
    def entries(self) -> list[DetectorEntry]:
        """Every detector's result on every target, also where it saw nothing."""
        return self.json(self.ADVICE)["results"] if self.has(self.ADVICE) else []


@dataclass
class Result:
    """One detector on one target."""

    detector: DetectorId
    target: str
    found: Measured
    traces: Sequence[Trace]
    size: int  # how many runs, or traces in no run, the target has
    against: str | None = None  # the target that is its counter-case
    verdict: CaseResult | None = None

    @property
    def observable(self) -> bool:
        return bool(self.found.observed) and not self.found.missing

    @property
    def has_signature(self) -> bool:
        measured = Measurements.model_validate(self.found.measurements)
        reading = DETECTORS[self.detector].read(measured)
        return bool(reading and reading.has_signature)

    def evidence(self) -> DetectorEntry:
        """Return what was measured, and the runs with the most at stake."""
        tokens = self.found.tokens_by_trace if self.has_signature else {}
        entry: DetectorEntry = {
            "detector": self.detector,
            "target": self.target,
            "observed": self.found.observed,
            "traces": {
                "all": self.size,
                "measured": sum(t.count for t in self.traces if t.id in self.found.examined),
                "found": len(tokens),
            },
        }
        if not self.found.observed:
            del entry["observed"]
        shown = (trace for trace in self.traces if trace.id in tokens)
        if largest := heapq.nlargest(_EXAMPLES, shown, key=lambda trace: tokens[trace.id]):
            entry["examples"] = [
                {"id": trace.id, "file": trace.file, "tokens": tokens[trace.id]}
                for trace in largest
            ]
        if self.against and (verdict := self.verdict):
            entry["counterCase"] = CounterCaseEntry(
                target=self.against, reasons=verdict.reasons, **verdict.figures
            )
        return entry


def find_wasted_work(
    outcomes: TechnicalOutcomes,
    read_trajectories: Callable[[], pa.Table],
    cases: Sequence[CounterCase],
    price: Pricer | None,
) -> Findings:
    """Run every detector on every target. Without `price`, what is at stake is only in tokens."""
    runs, spans, has_runs = outcomes.runs, outcomes.spans, outcomes.has_runs
    steps = read_trajectories() if has_runs else to_table(Move)
    moves = moves_table(runs, with_lone_calls_summed(spans), steps)
    results = measure(runs, moves, cases, outcomes.terms.min_runs if has_runs else 0)
    if not results:
        return Findings()

    behind = (outcomes.RUN_INDEX, outcomes.CALLS, outcomes.SPANS)
    evidence = document_bytes(
        {
            "version": "ruhroh_assets_findings_evidence_v1",
            "sourceRefs": [outcomes.ref(path) for path in behind if outcomes.has(path)],
            "results": [result.evidence() for result in results],
        }
    )
    created_at = outcomes.created_at if has_runs else pc.max(spans["started_at"]).as_py() or EPOCH
    judged = judge(results, sha256(evidence), created_at)
    statuses = {(f.detector_id, f.scope.benchmark_target_id): f.status for f in judged.findings}
    entries = [
        _advice(result, statuses.get((result.detector, result.target), "clear"), moves, price)
        for result in results
    ]
    advice = {"version": "ruhroh_assets_findings_advice_v1", "results": entries}
    files = {
        Findings.FILE: document_bytes(judged.wire()),
        Findings.EVIDENCE: evidence,
        Findings.ADVICE: document_bytes(advice),
    }
    by_target: dict[str, dict[DetectorId, Outcome]] = {}
    for entry in entries:
        by_target.setdefault(entry["target"], {})[entry["detector"]] = entry["status"]
    summary: FindingsSummary = {
        "artifacts": {"findings": Findings.FILE, "findings_advice": Findings.ADVICE},
        "findings": by_target,
    }
    unused = [absent(c.target, list(by_target)) for c in cases if c.target not in by_target]
    return Findings(files, summary=summary, details=FindingsDetails(unused_counter_cases=unused))


def _measures(runs: pa.Table) -> dict[DetectorId, Callable[[Sequence[Trace]], Measured]]:
    retried = runs.select(["run_id", "retry_attempts"]).filter(pc.field("retry_attempts") > 0)
    stated = dict(zip(*retried.to_pydict().values(), strict=True))
    return {
        "context_amplification": patterns.context,
        "retry_loop_amplification": lambda traces: patterns.retries(traces, stated),
        "unnecessary_reasoning": patterns.reasoning,
        "cache_misuse": patterns.cache,
        "rework": patterns.rework,
        "unpinned_model_alias": patterns.alias,
    }


def measure(
    runs: pa.Table, moves: pa.Table, cases: Sequence[CounterCase], min_runs: int
) -> list[Result]:
    """Return the results by target, and then in the order of the detectors."""
    traces, by_target = traces_by_target(moves, runs), split_by(runs, "target")
    sizes = {name: len(by_target[name]) for name in sorted(by_target, key=collated)}
    sizes |= {NO_RUN: sum(t.count for t in traces[NO_RUN])} if NO_RUN in traces else {}
    measures = _measures(runs)
    results = {
        (detector, name): Result(detector, name, of(target_traces), target_traces, size)
        for name, size in sizes.items()
        for target_traces in [traces.get(name, [])]
        for detector, of in measures.items()
    }
    tried = [(c, results[c.detector, c.target]) for c in cases if c.target in by_target]
    for case, result in tried:
        found = {name: results[case.detector, name].found for name in by_target}
        result.against = case.against
        result.verdict = try_counter_case(case, by_target, found, min_runs)
    # Only now, since a target may also be another's counter-case.
    for case, result in tried:
        if case.detector == "unnecessary_reasoning" and result.verdict and result.verdict.per_run:
            used, lower = result.verdict.per_run
            patterns.against_lower_effort(result.found, round(used, 2), round(lower, 2))
    return list(results.values())


def _assessment(result: Result, refs: Mapping[tuple[str, str], FindingEvidence]) -> Assessment:
    """Return a result as Ruhroh's rules take it. `refs` are by detector and target."""
    found, shown = result.found, result.has_signature
    tokens = found.tokens_by_trace if shown else {}
    at_stake = {"tokensAtStake": total} if (total := sum(tokens.values())) else {}
    assessment: dict[str, object] = {
        "detectorId": result.detector,
        "scope": {
            "benchmarkTargetId": result.target,
            "runIds": [] if result.target == NO_RUN else list(tokens),
        },
        "measurements": {**found.measurements, **at_stake},
        "evidenceRefs": [refs[result.detector, result.target]],
        "confounders": [ADVICE[result.detector].confounder] if shown else [],
    }
    if result.against and result.verdict:
        theirs = refs.get((result.detector, result.against))
        assessment["counterEvidence"] = result.verdict.reasons
        assessment["controlledCountercase"] = {
            **result.verdict.flags,
            "evidenceRefs": [theirs] if theirs else [],
        }
    return Assessment.model_validate(assessment)


def judge(
    results: Sequence[Result], evidence_sha256: str, created_at: datetime
) -> FindingsDocument:
    """Return Ruhroh's findings. Each points to its place among the `results` of the evidence.

    A detector that looked and saw nothing is left out: Ruhroh would count it as a candidate.
    """
    refs: dict[tuple[str, str], FindingEvidence] = {
        (result.detector, result.target): FindingEvidence(
            artifact=Findings.EVIDENCE, sha256=evidence_sha256, pointer=f"/results/{index}"
        )
        for index, result in enumerate(results)
    }
    open_ones = (result for result in results if result.has_signature or not result.observable)
    assessments = [_assessment(result, refs) for result in open_ones]
    return findings_of(assessments, format_instant(created_at))


def _experiment(result: Result) -> str:
    if result.target == NO_RUN:
        then = "Attach the calls to scored runs with a `run_key`, so that quality can be compared."
    else:
        then = "Name that target under `counter_cases` in study.yaml."
    return f"{DETECTORS[result.detector].experiment} {then}"


def _advice(
    result: Result, status: Outcome, moves: pa.Table, price: Pricer | None
) -> DetectorEntry:
    """Return a result's evidence with its status, what is at stake, and what to do next."""
    entry = result.evidence()
    entry["status"] = status
    found, advice = result.found, ADVICE[result.detector]
    if status == "not_observable":
        untried = result.detector == "unnecessary_reasoning" and found.missing
        entry["missing"] = found.missing or advice.needs
        entry["remedy"] = _experiment(result) if untried else advice.record
    elif status != "clear":
        if found.tokens:
            entry["atStake"] = {"tokens": found.tokens}
            if price and (cost := estimated_cost(found, moves, price)) is not None:
                entry["atStake"]["estimatedCost"] = {CURRENCY: money_text(cost)}
        if status == "candidate":
            entry["experiment"] = _experiment(result)
    return entry


def _calls(moves: pa.Table, rows: list[int]) -> pa.Table:
    """Return these moves in no run and without a total, so each is priced by its own counts."""
    calls = moves.take(pa.array(rows, pa.int64()))
    for name in ("run_id", "total_tokens"):
        calls = with_column(calls, name, pa.nulls(len(calls), calls[name].type))
    return with_column(calls, "kind", pa.repeat("inference", len(calls)))


def estimated_cost(found: Measured, moves: pa.Table, price: Pricer) -> Decimal | None:
    """Return what the calls cost in USD, less what they would without the pattern.

    It is None unless every call has a price.
    """
    stakes = [stake for each in found.stakes.values() for stake in each]
    instead = [stake.instead for stake in stakes if stake.instead]
    after = _calls(moves, [call.row for call in instead])
    for name in _CHANGED:
        counts = pa.array([getattr(call, name) for call in instead], pa.int64())
        after = with_column(after, name, counts)
    hour = "cache_write_1h_tokens"
    least = pc.min_element_wise(after[hour], after["cache_write_tokens"], skip_nulls=False)
    after = with_column(after, hour, least)
    amounts, no_runs = [], to_table(Run)
    for calls in (_calls(moves, [stake.call.row for stake in stakes]), after):
        totals, coverage = total_of(price(no_runs, calls).parts) if len(calls) else ({}, "complete")
        if coverage != "complete":
            return None
        amounts.append(totals.get(CURRENCY, Decimal()))
    return EXACT.subtract(*amounts)


def trace_noun(entry: DetectorEntry) -> str:
    return "trace" if entry["target"] == NO_RUN else "run"


def extent(entries: Sequence[DetectorEntry]) -> Iterator[str]:
    """Yield how many detectors ran, on how much, and which lacked evidence.

    Without it, finding nothing would be read as there being nothing.
    """
    titles: dict[tuple[int, int], list[str]] = defaultdict(list)
    for detector, advice in ADVICE.items():
        results = [entry for entry in entries if entry["detector"] == detector]
        seen = sum(r["traces"]["measured"] for r in results if r["status"] != "not_observable")
        titles[seen, sum(r["traces"]["all"] for r in results)].append(advice.title.lower())
    ran = sum(len(names) for (seen, _), names in titles.items() if seen)
    yield f"{DETECTORS_RAN} {ran} of {len(ADVICE)}."
    nouns = " and ".join(sorted({f"{trace_noun(entry)}s" for entry in entries}))
    for (seen, every), names in sorted(titles.items(), reverse=True):
        lead = f"Examined in {seen:,} of {every:,} {nouns}"
        yield f"{lead if seen else 'Not examined, for lack of evidence'}: {listed(names, 6)}."
