"""Which runs count, and where they depart from the plan. Any departure blocks publication."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Required, TypedDict

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator

from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import (
    Excerpt,
    Opt,
    Ordinal,
    Positive,
    Sha256,
    Text,
    require_distinct,
)
from ruhroh_assets.core.tables import is_among
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.duplicates import repeated_values, split_off
from ruhroh_assets.technical.reviews import Review, Rulings
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.suite import SuiteTerms

SECOND_RESULT = "a second result for a sample"
_BY_LEDGER = "rerun-ledger"
_UNPLANNED = "no plan has a ledger entry's sample"


class Harness(Excerpt):
    name: Text
    version: Opt[Text] = None


class Model(Excerpt):
    model: Text
    provider: Opt[Text] = None
    canonical_id: Opt[Text] = None
    version: Opt[Text] = None
    protocol: Opt[Text] = None
    prompt_version: Opt[Text] = None


class ProviderPath(Excerpt):
    provider: Opt[Text] = None
    protocol: Opt[Text] = None
    gateway: Opt[Text] = None
    base_url: Opt[Text] = None


class PlannedTarget(Excerpt):
    target_id: Text
    requested_model: Model
    stream: Opt[Text] = None
    adapter_id: Opt[Text] = None
    harness: Opt[Harness] = None
    provider_path: Opt[Text | ProviderPath] = None


class PlannedSample(Excerpt):
    sample_id: Text
    scenario_id: Text
    adapter: Text  # the target's id, despite its name
    sample_seed: Text
    run_index: Ordinal
    run_count: Ordinal
    weight: Opt[Positive] = None  # older plans have none
    benchmark_target: Opt[PlannedTarget] = None


class SuiteSource(Excerpt):
    suite_sha256: Opt[Sha256] = None


class PlannedSuite(Excerpt):
    id: Text
    suite_version: Text
    source: Opt[SuiteSource] = None


class RunPlan(Excerpt):
    """Ruhroh's run plan: what was meant to be run."""

    version: Literal["ruhroh_run_plan_v1"]
    suite: Opt[PlannedSuite] = None
    samples: list[PlannedSample]

    @field_validator("samples")
    @classmethod
    def _distinct(cls, samples: list[PlannedSample]) -> list[PlannedSample]:
        require_distinct((sample.sample_id for sample in samples), "a sampleId is repeated")
        return samples


class LedgerEntry(Excerpt):
    sample_id: Text
    decision: Literal["exclude", "rerun"]
    reason_kind: Literal["infrastructure", "invalid_artifact", "operator_error", "other"]
    reason: Text
    decided_by: Text
    decided_at: Text

    @property
    def excuses(self) -> bool:
        """Whether it excuses its sample. Another reason would let a target shed its failures."""
        return self.decision == "exclude" and self.reason_kind == "infrastructure"


class RerunLedger(Excerpt):
    """Ruhroh's rerun ledger: why some of a plan wasn't run, or doesn't count."""

    version: Literal["ruhroh_rerun_ledger_v1"]
    entries: list[LedgerEntry]


def _unlike(planned: Any, actual: Any, path: str) -> Iterator[str]:
    """Yield the paths at which `actual` lacks or changes something that `planned` states."""
    if isinstance(planned, dict) and isinstance(actual, dict):
        for key, value in planned.items():
            yield from _unlike(value, actual.get(key), f"{path}.{key}")
    elif planned != actual:
        yield path


def _target_departures(planned: PlannedTarget, identity: dict[str, Any]) -> list[str]:
    """Return the fields in which a result's `benchmarkTarget` is not the planned one."""
    requested, actual = planned.requested_model.wire(), identity.get("actualModel")
    return [
        *_unlike(planned.wire(), identity or None, "benchmarkTarget"),
        *_unlike(requested, actual, "actualModel"),
    ]


class AcceptedExclusion(TypedDict, total=False):
    """A planned sample that the rerun ledger excuses, or a run that a review does."""

    sampleId: str
    runId: str
    reasonKind: Required[str]
    decidedAt: Required[str]
    review: int


@dataclass(frozen=True)
class Cohort:
    """The runs that count, and what became of the others."""

    runs: pa.Table
    left_out: dict[str, int]  # by reason, in words
    excluded: dict[str, int]  # what the ledger or a review excuses, by target
    accepted_exclusions: list[AcceptedExclusion]
    plan_warnings: list[str]  # they name samples and files, so they are not for publication
    plan_departures: list[str]  # the same as counts of each kind
    # The excluded and withdrawn runs, with `excluded_by`, `review`, `accepted` and `lost`.
    removed: pa.Table
    without_result: dict[str, int]  # the samples that the ledger excuses and no run has, by target


def _without(runs: pa.Table, unwanted: pa.ChunkedArray) -> pa.Table:
    return runs.filter(pc.invert(unwanted)) if pc.any(unwanted).as_py() else runs


def _parted(runs: pa.Table, column: str, values: Collection[str]) -> tuple[pa.Table, pa.Table]:
    """Return the runs without one of these values, and those with one."""
    among = is_among(runs[column], values)
    return _without(runs, among), runs.filter(among)


def _removed(runs: pa.Table, reviews: Mapping[str, Review], lost: Collection[str]) -> pa.Table:
    """Return `runs` with who took each out. One that has no review left by the ledger."""
    ruled = [reviews.get(run_id) for run_id in runs["run_id"].to_pylist()]
    columns = {
        "excluded_by": pa.array([r.action if r else _BY_LEDGER for r in ruled], pa.string()),
        "review": pa.array([r.id if r else None for r in ruled], pa.int64()),
        "accepted": accepted(runs),
        "lost": is_among(runs["run_id"], lost),
    }
    for name, column in columns.items():
        runs = runs.append_column(name, column)
    return runs


def _exclusion(
    rulings: Rulings, run_id: str, sample_id: str | None, lost: bool
) -> AcceptedExclusion:
    """Return the record of a run that a review excludes."""
    review = rulings.excluded[run_id]
    exclusion = AcceptedExclusion(
        runId=run_id,
        reasonKind="infrastructure" if lost else "other",
        decidedAt=review.at,
        review=review.id,
    )
    return exclusion if sample_id is None else {"sampleId": sample_id, **exclusion}


def _one_result_each(runs: pa.Table) -> tuple[pa.Table, list[str]]:
    """Keep each sample's earliest result, so that a second try can't replace a failure."""
    if not len(repeated := repeated_values(runs["sample_id"])):
        return runs, []
    order = ["sample_id", "started_at", "run_id", "file"]
    suspects = runs.select(order).append_column("row", pa.arange(0, len(runs)))
    suspects = suspects.filter(pc.field("sample_id").isin(repeated))
    first: dict[str, str] = {}
    later, warnings = [], []
    for run in suspects.sort_by([(name, "ascending") for name in order]).to_pylist():
        sample, file = run["sample_id"], run["file"]
        if sample in first:
            later.append(run["row"])
            warnings.append(f"{sample} has a second result in {file}; {first[sample]} counts")
        first.setdefault(sample, file)
    return split_off(runs, later)[0], warnings


class _Checked(TypedDict):
    """The columns of a run that are compared with its plan."""

    file: str
    sample_id: str | None
    scenario: str
    target: str
    sample_seed: str | None
    weight: float | None
    identity: str | None
    audit: str | None


def _departures(sample: PlannedSample, run: _Checked) -> list[str]:
    audit = json.loads(run["audit"] or "{}")
    stated = {
        "scenario": (sample.scenario_id, run["scenario"]),
        "target": (sample.adapter, run["target"]),
        "seed": (sample.sample_seed, run["sample_seed"]),
        "index": (sample.run_index, audit.get("sampleIndex", sample.run_index)),
        "count": (sample.run_count, audit.get("sampleCount", sample.run_count)),
        "weight": (sample.weight or run["weight"], run["weight"]),
    }
    fields = [name for name, (planned, actual) in stated.items() if planned != actual]
    if sample.benchmark_target:
        fields += _target_departures(sample.benchmark_target, json.loads(run["identity"] or "{}"))
    return fields


def _result_warnings(
    runs: pa.Table, planned: Mapping[str, list[PlannedSample]]
) -> Iterator[tuple[str, str]]:
    """Yield each departure's kind, and its warning."""
    targets = {sample.adapter for samples in planned.values() for sample in samples}
    # A study may hold other sources beside the planned one, and the plan says nothing of those.
    covered = pc.or_(runs["sample_id"].is_valid(), is_among(runs["target"], targets))
    for run in runs.select(list(_Checked.__annotations__)).filter(covered).to_pylist():
        if run["sample_id"] not in planned:
            yield "a result is not a planned sample", f"{run['file']} is not a planned sample"
        # Plans of different periods reuse sample ids, so fitting one of them is enough.
        elif fields := min((_departures(s, run) for s in planned[run["sample_id"]]), key=len):
            differs = f"differs from the plan in {listed(fields)}"
            yield f"a result {differs}", f"{run['sample_id']} {differs} ({run['file']})"


def _suite_warnings(plan: RunPlan, terms: SuiteTerms, suite_sha256: str | None) -> Iterator[str]:
    if not (suite := plan.suite):
        return
    planned_sha256 = suite.source and suite.source.suite_sha256
    if (suite.id, suite.suite_version) != (terms.id, terms.suite_version):
        planned, used = f"{suite.id} {suite.suite_version}", f"{terms.id} {terms.suite_version}"
        yield f"the plan is for the suite {planned}, but the study uses {used}"
    elif planned_sha256 and suite_sha256 and planned_sha256 != suite_sha256:
        yield "the suite's file has changed since the plan was made"


def _plans_of(
    window: Window, plans: Sequence[RunPlan], here: set[str], elsewhere: set[str]
) -> Iterator[RunPlan]:
    """Yield the window's plans. One that ran wholly in other windows owes this one nothing."""
    for plan in plans:
        ids = {sample.sample_id for sample in plan.samples}
        if not window.bounded or ids & here or not ids & elsewhere:
            yield plan


def select_cohort(
    runs: pa.Table,
    terms: SuiteTerms,
    plans: Sequence[RunPlan],
    ledgers: Sequence[RerunLedger],
    window: Window,
    elsewhere: Collection[str] = (),
    suite_sha256: str | None = None,
    rulings: Rulings | None = None,
    lost: Collection[str] = (),
) -> Cohort:
    """Return the runs that count.

    `elsewhere` are planned samples that ran in another window, and so aren't missing.
    A review excuses a run as the ledger excuses a planned sample, for a run of any format.
    `lost` are the runs that their format knows as lost to the infrastructure.
    """
    rulings = rulings or Rulings()
    planned: dict[str, list[PlannedSample]] = defaultdict(list)
    for sample in (sample for plan in plans for sample in plan.samples):
        planned[sample.sample_id].append(sample)
    here = set(runs["sample_id"].drop_null().to_pylist()) if plans else set()
    away, scenarios = set(elsewhere), set(terms.scenario_ids)
    window_plans = list(_plans_of(window, plans, here, away))
    due = {
        sample.sample_id: sample.adapter
        for plan in window_plans
        for sample in plan.samples
        if sample.scenario_id in scenarios and sample.sample_id not in away
        if sample.adapter not in rulings.withdrawn
    }
    entries = [entry for ledger in ledgers for entry in ledger.entries]
    excused = {e.sample_id: e for e in entries if e.excuses and e.sample_id in due}

    in_suite = _without(runs, pc.invert(is_among(runs["scenario"], scenarios)))
    entered, withdrawn = _parted(in_suite, "run_id", rulings.withdrawn_runs)
    unexcused, by_ledger = _parted(entered, "sample_id", excused)
    kept, by_review = _parted(unexcused, "run_id", rulings.excluded)
    cohort, repeats = _one_result_each(kept)

    of_suite = [w for plan in window_plans for w in _suite_warnings(plan, terms, suite_sha256)]
    missing = sorted(due.keys() - here - excused.keys())
    unplanned = [entry.sample_id for entry in entries if entry.sample_id not in planned]
    of_samples = [
        *(("a sample has a second result", warning) for warning in repeats),
        *(_result_warnings(cohort, planned) if plans else ()),
        *(("a sample has no result", f"{name} has no result") for name in missing),
        *((_UNPLANNED, f"the rerun ledger names {name}, which no plan has") for name in unplanned),
    ]
    kinds = Counter(kind for kind, _ in dict.fromkeys(of_samples))
    departures = [f"{kind} ({counted(count, 'time')})" for kind, count in kinds.items()]
    reviewed = _removed(by_review, rulings.excluded, lost)
    removed = [
        _removed(by_ledger, {}, lost),
        reviewed,
        _removed(withdrawn, rulings.withdrawn_runs, lost),
    ]
    left_out = {
        "outside the suite's scenarios": len(runs) - len(in_suite),
        "of a withdrawn target": len(withdrawn),
        "excluded by the rerun ledger": len(by_ledger),
        "excluded by a review": len(by_review),
        SECOND_RESULT: len(kept) - len(cohort),
    }
    by_target = Counter(due[name] for name in excused)
    by_target.update(rulings.renamed(by_review)["target"].to_pylist())
    # The ledger's prose and the name of who decided stay in the ledger.
    exclusions: list[AcceptedExclusion] = [
        {"sampleId": name, "reasonKind": entry.reason_kind, "decidedAt": entry.decided_at}
        for name, entry in sorted(excused.items())
    ]
    exclusions += [
        _exclusion(rulings, **run)
        for run in reviewed.select(["run_id", "sample_id", "lost"]).sort_by("run_id").to_pylist()
    ]
    return Cohort(
        rulings.renamed(cohort),
        {reason: count for reason, count in left_out.items() if count},
        {target: by_target[target] for target in sorted(by_target, key=collated)},
        exclusions,
        list(dict.fromkeys([*of_suite, *(warning for _, warning in of_samples)])),
        [*dict.fromkeys(of_suite), *departures],
        rulings.renamed(pa.concat_tables(removed)),
        dict(sorted(Counter(due[name] for name in excused.keys() - here).items())),
    )
