"""Plane 1 as an asset: the window's cohort of runs, behind the four blocking gates."""

from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.tables import to_parquet
from ruhroh_assets.core.time import EPOCH, format_instant, parse_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.pipeline.run_files import RUN_FILES, RunFiles
from ruhroh_assets.pipeline.step import Inputs, Step, gate_verdicts, refusal
from ruhroh_assets.pipeline.technical_panel import technical_panel
from ruhroh_assets.study.product import Panel, Product
from ruhroh_assets.study.reading import storable
from ruhroh_assets.study.store import Stored
from ruhroh_assets.technical.cohort import select_cohort
from ruhroh_assets.technical.gaps import coverage_verdict
from ruhroh_assets.technical.identity import identity_verdict
from ruhroh_assets.technical.terms import SuiteSettings, SuiteTerms
from ruhroh_assets.technical.totals import totals_by_target

FILE = "technical-outcomes.json"
RUN_INDEX = "run-index.json"
SUITE = "suite.json"
RUNS = "restricted/runs.parquet"
SPANS = "restricted/spans.parquet"

_PASSED = {
    "readable": "Every source file was read.",
    "hashes": "Every hash that a result states matches the bytes on disk.",
    "privacy": "No trace holds a prompt, a payload, a person's id or a raw request id.",
    "consistent": "No run is repeated, and stated totals follow from their observations.",
}


@dataclass(frozen=True)
class TechnicalPlane:
    """The stored plane, as later steps read it."""

    stored: Stored
    runs: pa.Table  # the cohort, sorted by file; `Run` without `place`
    terms: SuiteTerms
    # Has `planWarnings`, `acceptedExclusions`, `leftOut`, `excluded`, and under `method` the refs
    # of the `suite`, `runPlan` and `rerunLedger` files (each a list, absent if there is none).
    document: Json

    @property
    def spans(self) -> pa.Table:
        return self.stored.table(SPANS)

    @property
    def created_at(self) -> datetime:
        """The latest time in the evidence, or 1970 if it has none."""
        return parse_instant(self.document["createdAt"])


def load(stored: Stored) -> TechnicalPlane | None:
    """None where the window has no runs."""
    if not stored.has(FILE):
        return None
    terms = SuiteTerms.model_validate(stored.json(SUITE))
    return TechnicalPlane(stored, stored.table(RUNS), terms, stored.json(FILE))


def _latest_time(runs: pa.Table) -> datetime:
    times = (pc.max(runs[column]).as_py() for column in ("started_at", "ended_at"))
    return max(filter(None, times), default=EPOCH)


def _without_runs(given: RunFiles, gates: list[Verdict], left_out: dict[str, int]) -> Product:
    identity = Verdict.passing("target_identity", "There are no runs.")
    if not given.evidence.supplied:
        coverage = Verdict.passing("coverage", "There are no runs.")
        return Product(
            Panel("Not supplied: the study names no runs."), {}, [*gates, identity, coverage]
        )
    findings = [f"Left out: {counted(n, 'run')}, {reason}." for reason, n in left_out.items()]
    remedy = "Check the window's start and end, and the suite's scenarios, against the runs."
    coverage = Verdict.failing("coverage", ["This window has no runs.", *findings], [remedy])
    return Product(Panel("No runs in this window."), {}, [*gates, identity, coverage])


def compute(inputs: Inputs) -> Product:
    given = inputs.read(RUN_FILES)
    gates = gate_verdicts(given.faults, _PASSED)
    if refused := refusal(gates):
        return refused

    suite, method = inputs.sources.study.settings.suite, given.method
    if isinstance(suite, SuiteSettings):
        terms = suite.terms(given.runs["scenario"].unique().to_pylist())
    else:
        assert method.terms  # or else `readable` has failed
        terms = method.terms
    cohort = select_cohort(
        storable(given.runs),
        terms,
        method.plans,
        method.ledgers,
        inputs.window,
        elsewhere=given.samples_elsewhere,
        suite_sha256=next((ref["sha256"] for ref in method.refs.get("suite", [])), None),
    )
    left_out = {"a copy of another": given.copies} | given.evidence.left_out | cohort.left_out
    left_out = {reason: count for reason, count in left_out.items() if count}
    runs = cohort.runs
    if not len(runs):
        return _without_runs(given, gates, left_out)

    run = pc.field("run_id")
    spans = given.spans.filter(run.is_null() | run.isin(runs["run_id"].combine_chunks()))
    index = {"version": "ruhroh_assets_run_index_v1", "files": given.evidence.refs}
    files = {
        RUNS: to_parquet(runs),
        SPANS: to_parquet(storable(spans)),
        RUN_INDEX: document_bytes(index),
        SUITE: document_bytes(terms.wire()),
    }
    totals = totals_by_target(runs)
    targets = {
        target: compact(total.wire() | {"excluded": cohort.excluded.get(target)})
        for target, total in totals.items()
    }
    document = {
        "version": "ruhroh_assets_technical_outcomes_v1",
        "createdAt": format_instant(_latest_time(runs)),
        "targets": targets,
        "leftOut": left_out,
        "excluded": cohort.excluded,
        "acceptedExclusions": cohort.accepted_exclusions,
        "planWarnings": cohort.plan_warnings,
        "method": method.refs,
        "artifacts": [{"path": path, "sha256": sha256(content)} for path, content in files.items()],
    }
    coverage = coverage_verdict(runs, terms, cohort.plan_warnings)
    return Product(
        technical_panel(totals, left_out),
        {FILE: document_bytes(document)} | files,
        [*gates, identity_verdict(runs), coverage],
        {"targets": targets, "left_out": left_out, "artifacts": {"technical_outcomes": FILE}},
    )


STEP = Step(
    name="technical_outcomes",
    title="Runs",
    group="planes",
    description="Every run of the window, once: its outcome, and the cost, tokens and time that it "
    "used. Failed runs stay in, and a missing figure stays missing.",
    compute=compute,
    feeds=(RUN_FILES,),
    checks={
        "readable": "Every source file can be read in its format.",
        "hashes": "Every hash that a result states matches the bytes on disk.",
        "privacy": "Traces hold no prompts, payloads, people's ids or raw request ids.",
        "consistent": "No run is repeated, and stated totals follow from their observations.",
        "target_identity": "All runs of a target are of one system. Otherwise the target is not "
        "comparable, and no public bundle is written.",
        "coverage": "Every run has the figures that the suite's objectives need. Otherwise the "
        "figure per accepted outcome is withheld.",
    },
)
