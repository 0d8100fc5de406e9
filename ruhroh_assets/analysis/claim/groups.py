"""Each target's runs of each scenario: their conditions, usage and unweighted figures."""

import bisect
import functools
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.claim.claim_v2 import FALLBACK, RunCoverage, UsageCoverage
from ruhroh_assets.analysis.claim.wire import WireInterval, WireUsage, interval
from ruhroh_assets.analysis.frontier.frontier_v1 import COST, TOKENS
from ruhroh_assets.analysis.frontier.sample import frontier_columns, within
from ruhroh_assets.analysis.resampling import mean_interval
from ruhroh_assets.analysis.tasks import Tally, clusters_of, effective_size, task_numbers
from ruhroh_assets.core.canonical import collated, plain
from ruhroh_assets.core.contract import Coverage, build, roll_up
from ruhroh_assets.core.money import PUBLISHABLE_BASES
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.core.words import listed
from ruhroh_assets.technical.identity import UNKNOWN, Declared, RunAudit
from ruhroh_assets.technical.suite import SuiteTerms
from ruhroh_assets.technical.totals import split_by

INLINE_RUNS = 10_000  # beyond this, a claim refers to its sample ids and seeds
_MOST_RESAMPLED = 100

# A claim's cohort lists, in its order, and what each is called in a message.
NOUNS = {
    "scenarioVersions": "scenario version",
    "adapterVersions": "connector version",
    "executionAdapterIds": "connector",
    "benchmarkStreams": "benchmark stream",
    "benchmarkTargets": "benchmark target",
    "harnesses": "harness",
    "providerPaths": "provider path",
    "agentModels": "agent model",
    "agentCanonicalModels": "canonical agent model",
    "agentPromptVersions": "agent prompt version",
    "evaluatorModels": "evaluator model",
    "evaluatorPromptVersions": "evaluator prompt version",
    "evaluatorInputSignatures": "evaluator input",
    "judgeIdentities": "judge",
    "environmentFingerprints": "environment fingerprint",
    "effectiveBudgetHashes": "budget",
    "effectiveCapabilitiesHashes": "connector capabilities",
}


def distinct(values: Iterable[str | None]) -> list[str]:
    """Return the values once each and in order, with `unknown` for a missing one."""
    return sorted({value or UNKNOWN for value in values}, key=plain)


def in_words(names: Iterable[str]) -> str:
    """Return the nouns for some of a cohort's lists."""
    return listed((NOUNS[name] for name in names), len(NOUNS))


@dataclass(frozen=True)
class Controls:
    """The conditions of a group's runs. It is comparable if each is one known value."""

    lists: dict[str, list[str]]
    declared: list[str]  # the lists in which the study's word stands in for what some run recorded
    locked_version: str | None  # of the scenario, by the suite

    @classmethod
    def of(
        cls,
        recorded: Sequence[Mapping[str, str]],
        declared: Declared,
        target: str,
        locked_version: str | None,
        known: Mapping[str, list[str]],
    ) -> "Controls":
        """Return the conditions that were recorded or declared.

        `recorded` has each distinct `RunControls` of a group, and `known` its other lists.
        """
        added = [declared.controls_of(target, run) for run in recorded]
        runs = [{**run, **more} for run, more in zip(recorded, added, strict=True)]
        lists = {name: distinct(run.get(name) for run in runs) for name in NOUNS}
        filled = [name for name in NOUNS if any(name in more for more in added)]
        return cls({**lists, **known}, filled, locked_version)

    def known(self, name: str) -> list[str]:
        return [value for value in self.lists[name] if value != UNKNOWN]

    @property
    def unknown(self) -> list[str]:
        return [name for name, values in self.lists.items() if UNKNOWN in values]

    @property
    def mixed(self) -> list[str]:
        return [name for name in self.lists if self.known(name)[1:]]

    @property
    def off_lock(self) -> bool:
        versions = self.known("scenarioVersions")
        return bool(self.locked_version) and any(v != self.locked_version for v in versions)

    @property
    def warnings(self) -> list[str]:
        found = []
        if unknown := self.unknown:
            found.append(f"not recorded: {in_words(unknown)}")
        if mixed := self.mixed:
            found.append(f"runs differ in {in_words(mixed)}")
        if self.off_lock:
            found.append(f"the suite locks this scenario at version {self.locked_version}")
        return found


def _json_field(texts: pa.ChunkedArray, key: str) -> pa.ChunkedArray:
    """Return the text under `key` in each JSON object. Each distinct one is parsed only once."""
    unique = texts.drop_null().unique()
    values = pa.array([json.loads(text).get(key) for text in unique.to_pylist()], pa.string())
    return values.take(pc.index_in(texts, unique))


def shown_cost(runs: pa.Table) -> pa.ChunkedArray:
    """Return each run's cost in USD as a double, whatever its basis."""
    first = pc.if_else(pc.equal(runs["currency"], "USD"), runs["cost"], None)
    return pc.coalesce(first, _json_field(runs["other_costs"], "USD")).cast(pa.float64())


@dataclass(frozen=True)
class Metric:
    """One figure over some runs."""

    status: Coverage
    runs: int
    observed: int
    complete: int
    total: float

    @classmethod
    def of(cls, values: pa.ChunkedArray, coverage: pa.ChunkedArray) -> "Metric":
        known = values.drop_null()
        return cls(
            roll_up(coverage.unique().to_pylist()),
            len(values),
            len(known),
            pc.sum(pc.equal(coverage, "complete")).as_py(),
            math.fsum(known.to_numpy().tolist()),  # exactly rounded, so row order doesn't matter
        )

    @classmethod
    def pooled(cls, parts: Sequence["Metric"]) -> "Metric":
        return cls(
            roll_up(part.status for part in parts),
            sum(part.runs for part in parts),
            sum(part.observed for part in parts),
            sum(part.complete for part in parts),
            math.fsum(part.total for part in parts),
        )

    @property
    def coverage(self) -> RunCoverage:
        return build(
            RunCoverage,
            status=self.status,
            observed_runs=self.observed,
            complete_runs=self.complete,
            total_runs=self.runs,
        )

    @property
    def mean(self) -> float | None:
        return self.total / self.observed if self.observed else None

    def per(self, accepted: int) -> float | None:
        return self.total / accepted if self.status == "complete" and accepted else None


@dataclass(frozen=True)
class Remarks:
    """What a person should look at before a group's runs are relied on."""

    review_required: int
    review_recommended: int
    mismatches: int  # passed without score 1, or the reverse
    eval_warnings: Counter[str]
    artifact_warnings: Counter[str]


@dataclass(frozen=True)
class Group:
    """One target's runs of one scenario."""

    scenario: str
    name: str  # the target's, or the connector's where the runs name no target
    target_id: str
    runs: int
    accepted: int
    by_task: bool  # the scenario has several tasks
    tally: Tally
    attempted: Tally  # with the runs that the infrastructure lost; its tasks have other numbers
    scored: int
    mean_score: float
    mean_score_interval: WireInterval
    runs_with_usage: int
    cost: Metric
    tokens: Metric
    shows_estimates: bool
    controls: Controls
    samples: dict[str, list[str]] | None  # their ids and seeds, unless there are too many
    remarks: Remarks
    warnings: list[str]

    @property
    def label(self) -> str:
        return f"{self.scenario}/{self.name}"

    @property
    def is_named(self) -> bool:
        """Whether its runs name a benchmark target."""
        return not self.target_id.startswith(FALLBACK)

    @property
    def pass_rate(self) -> float:
        return self.accepted / self.runs

    @property
    def pass_at_k(self) -> dict[str, float]:
        failed, runs = self.runs - self.accepted, self.runs
        ks = range(1, min(5, runs) + 1)
        return {f"pass@{k}": 1 - math.comb(failed, k) / math.comb(runs, k) for k in ks}


def _count(mask: pa.ChunkedArray) -> int:
    return int(pc.sum(mask, min_count=0).as_py())


def review_queue(runs: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Return which runs need a review and which should have one, by their source or outcome."""
    review = _json_field(runs["audit"], "review").fill_null("")
    unjudged = pc.is_in(runs["status"], pa.array(["review", "infra_failed", "unscored"]))
    required = pc.or_(pc.equal(review, "required"), unjudged)
    doubtful = pc.or_(pc.equal(review, "recommended"), pc.equal(runs["score"], 0).fill_null(False))
    return required, pc.and_not(doubtful, required)


def _columns(runs: pa.Table, terms: SuiteTerms) -> pa.Table:
    """Return what a group reads of each run. Outcome and coverage are the frontier's."""
    judged, cost = frontier_columns(runs, terms.scenario_ids, None), within(shown_cost(runs), 0)
    publishable = pc.is_in(runs["cost_basis"], pa.array(PUBLISHABLE_BASES))
    figures = [pc.is_valid(runs[f]) for f in ("total_tokens", "input_tokens", "output_tokens")]
    required, recommended = review_queue(runs)
    fallback = pc.binary_join_element_wise(FALLBACK, runs["target"], "")
    columns = {
        "target_id": pc.if_else(runs["target_declared"], runs["target"], fallback),
        **{name: judged[name] for name in ("accepted", "mismatch", "task", "by_task", "weight")},
        "cost": cost,
        "cost_coverage": judged[f"{COST} coverage"],
        "tokens": judged[TOKENS],
        "token_coverage": judged[f"{TOKENS} coverage"],
        "has_usage": functools.reduce(pc.or_, figures, pc.is_valid(runs["cost"])),
        "estimate": pc.and_not(cost.is_valid(), publishable),
        "required": required,
        "recommended": recommended,
    }
    # Long texts that many runs share are cheaper to regroup as codes.
    shared = {name: runs[name].dictionary_encode() for name in ("controls", "audit")}
    kept = ["scenario", "target", "target_declared", "connector", "score"]
    kept += ["sample_id", "sample_seed"] if len(runs) <= INLINE_RUNS else []
    return pa.table(columns | shared | {name: runs[name] for name in kept})


def _remarks(runs: pa.Table) -> Remarks:
    on_evaluation, on_artifacts = Counter[str](), Counter[str]()
    for item in pc.value_counts(runs["audit"]).to_pylist():
        audit: RunAudit = json.loads(item["values"] or "{}")
        on_evaluation.update(dict.fromkeys(audit.get("evalWarnings", ()), item["counts"]))
        on_artifacts.update(dict.fromkeys(audit.get("artifactWarnings", ()), item["counts"]))
    return Remarks(
        _count(runs["required"]),
        _count(runs["recommended"]),
        _count(runs["mismatch"]),
        on_evaluation,
        on_artifacts,
    )


def _score_interval(scores: list[float]) -> tuple[float, float]:
    """Return the bootstrap interval of the mean score.

    Redrawn scores of 0 and 1 have a binomial sum, so a large group of those needs no draws.
    """
    runs = len(scores)
    if runs <= _MOST_RESAMPLED or set(scores) != {0, 1}:
        return mean_interval(scores)
    from scipy.special import bdtr

    rate = sum(scores) / runs
    lower, upper = (
        bisect.bisect_left(range(runs), p, key=lambda k: float(bdtr(k, runs, rate)))
        for p in (0.025, 0.975)
    )
    return lower / runs, upper / runs


def _mean_score(runs: pa.Table) -> tuple[int, float, WireInterval]:
    """Return how many runs have a score, their mean, and its interval."""
    scored = runs.select(["score", "task", "by_task"]).drop_null()
    if not len(scored):
        return 0, 0, interval("bootstrap_percentile", 0, 1)
    # The contract keeps a mean score within [0, 1], and has no way to leave it out.
    scored = scored.sort_by("score")
    scores = scored["score"].to_numpy().clip(0, 1)
    clusters = clusters_of(scored["task"].to_numpy(), scored["by_task"].to_numpy())
    count, mean = len(scores), math.fsum(scores) / len(scores)
    if len(np.unique(clusters)) == count:
        return count, mean, interval("bootstrap_percentile", *_score_interval(scores.tolist()))
    size = effective_size(clusters, np.ones(count), scores)
    return count, mean, interval("wilson", *wilson(mean, size))


def effective_runs_of(groups: Sequence[Group]) -> float:
    """Return how many independent runs the groups' pooled pass rate is worth."""
    tallies = [group.tally for group in groups]
    trials = np.concatenate([tally.trials for tally in tallies])
    tasks = np.concatenate([tally.tasks for tally in tallies]).repeat(trials)
    rates = np.concatenate([tally.accepted / tally.trials for tally in tallies]).repeat(trials)
    by_task = np.repeat([group.by_task for group in groups], [group.runs for group in groups])
    # Runs that stand alone need their own outcomes, in any order.
    outcomes = np.concatenate([np.arange(group.runs) < group.accepted for group in groups])
    clusters = clusters_of(tasks, by_task)
    return effective_size(clusters, np.ones(len(tasks)), np.where(by_task, rates, outcomes))


def usage_of(groups: Sequence[Group]) -> WireUsage:
    """Return the groups' pooled usage. Only billed or metered cost gives a ratio."""
    cost = Metric.pooled([group.cost for group in groups])
    tokens = Metric.pooled([group.tokens for group in groups])
    accepted = sum(group.accepted for group in groups)
    return {
        "runsWithUsage": sum(group.runs_with_usage for group in groups),
        "runsWithCost": cost.observed,
        "runsWithTokens": tokens.observed,
        "coverage": build(UsageCoverage, cost=cost.coverage, total_tokens=tokens.coverage),
        "totalCostUsd": cost.total if cost.observed else None,
        "meanCostUsd": cost.mean,
        "costPerPass": cost.per(accepted),
        "costPerAcceptedOutcome": cost.per(accepted),
        "totalTokens": int(tokens.total) if tokens.observed else None,
        "meanTotalTokens": tokens.mean,
        "tokensPerPass": tokens.per(accepted),
        "tokensPerAcceptedOutcome": tokens.per(accepted),
    }


def _group(runs: pa.Table, terms: SuiteTerms, declared: Declared) -> Group:
    scenario, name = runs["scenario"][0].as_py(), runs["target"][0].as_py()
    controls = Controls.of(
        [json.loads(text or "{}") for text in runs["controls"].unique().to_pylist()],
        declared,
        name,
        terms.scenario_versions.get(scenario),
        {
            "executionAdapterIds": distinct(runs["connector"].drop_null().unique().to_pylist()),
            "benchmarkTargets": distinct([name if runs["target_declared"][0].as_py() else None]),
        },
    )
    samples = None
    if "sample_id" in runs.column_names:
        ids, seeds = (distinct(runs[key].to_pylist()) for key in ("sample_id", "sample_seed"))
        samples = {"sampleIds": ids, "sampleSeeds": seeds}
    scored, mean_score, score_interval = _mean_score(runs)
    tally = Tally.of(*(runs[key].to_numpy() for key in ("task", "weight", "accepted")))
    warnings = controls.warnings
    if not scored:
        warnings.insert(0, "no run has a score, so meanScore says nothing")
    if len(runs) < terms.min_runs:
        warnings.insert(0, f"only {len(runs)} of the {terms.min_runs} runs that the suite needs")
    return Group(
        scenario=scenario,
        name=name,
        target_id=runs["target_id"][0].as_py(),
        runs=len(runs),
        accepted=_count(runs["accepted"]),
        by_task=runs["by_task"][0].as_py(),
        tally=tally,
        attempted=tally,
        scored=scored,
        mean_score=mean_score,
        mean_score_interval=score_interval,
        runs_with_usage=_count(runs["has_usage"]),
        cost=Metric.of(runs["cost"], runs["cost_coverage"]),
        tokens=Metric.of(runs["tokens"], runs["token_coverage"]),
        shows_estimates=bool(_count(runs["estimate"])),
        controls=controls,
        samples=samples,
        remarks=_remarks(runs),
        warnings=warnings,
    )


def _attempted(runs: pa.Table, lost: pa.Table) -> dict[tuple[str, str], Tally]:
    """Return the tasks that each target was set in each scenario, lost runs included."""
    columns = ["scenario", "target", "task", "weight"]
    both = pa.concat_tables([runs.select(columns), lost.select(columns)])
    tasks, _ = task_numbers(np.zeros(len(both), np.int64), both["task"])
    return {
        (scenario, target): Tally.of(
            part["number"].to_numpy(), part["weight"].to_numpy(), np.zeros(len(part), np.bool_)
        )
        for scenario, rivals in split_by(both.append_column("number", [tasks]), "scenario").items()
        for target, part in split_by(rivals, "target").items()
    }


def groups_of(
    runs: pa.Table, terms: SuiteTerms, declared: Declared, lost: pa.Table | None = None
) -> list[Group]:
    """Return a cohort's groups, by scenario and then by name."""
    groups = [
        _group(part, terms, declared)
        for scenario in split_by(_columns(runs, terms), "scenario").values()
        for part in split_by(scenario, "target_id").values()
    ]
    if lost is not None:
        attempted = _attempted(runs, lost)
        groups = [replace(g, attempted=attempted[g.scenario, g.name]) for g in groups]
    return sorted(groups, key=lambda group: (collated(group.scenario), collated(group.name)))
