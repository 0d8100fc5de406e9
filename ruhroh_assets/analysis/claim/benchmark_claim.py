"""The value of `benchmark_claim`, and how it is computed from a cohort and its frontier."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import pyarrow as pa

from ruhroh_assets.analysis.claim import exclusions
from ruhroh_assets.analysis.claim.claim_v2 import ClaimDocument, ClaimMethodology
from ruhroh_assets.analysis.claim.exclusions import (
    Exclusion,
    Exclusions,
    TargetExclusions,
    TargetFigures,
)
from ruhroh_assets.analysis.claim.groups import (
    Group,
    distinct,
    effective_runs_of,
    groups_of,
    usage_of,
)
from ruhroh_assets.analysis.claim.pairs import METHOD, compare_pairs
from ruhroh_assets.analysis.claim.readiness import Blocker, Case, Origin, readiness_of
from ruhroh_assets.analysis.claim.wire import (
    WireEvidence,
    WireIdentity,
    WirePooledRate,
    WireScenario,
    WireSummary,
    WireTarget,
    as_json,
    interval,
)
from ruhroh_assets.analysis.frontier.frontier_v1 import (
    FloorStatus,
    FrontierDocument,
    FrontierTarget,
    Methodology,
)
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.core.artifact import Artifact, PathsSummary
from ruhroh_assets.core.canonical import collated, document_bytes
from ruhroh_assets.core.contract import build, schema_url
from ruhroh_assets.core.money import PUBLISHABLE_BASES, totals_text
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.technical.identity import Declared, conflicting_targets
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.suite import SuiteTerms
from ruhroh_assets.technical.totals import Totals, totals_by_target

_METHODS = [
    "wilson_pass_rate_ci",
    "normal_approximation_pass_rate_delta_ci",
    "fisher_exact_two_sided",
    "pass_at_k",
    "bootstrap_mean_score_ci",
]
_FRONTIER_METHODS = [
    "stratified_bootstrap_outcome_frontier_ci",
    "pareto_minimize",
    "robust_ci_dominance",
]


class BenchmarkClaim(Artifact):
    """A window's claim, and the runs that were excluded from it."""

    ASSET = "benchmark_claim"
    FILE = "benchmark-claim.json"
    EXCLUSIONS = exclusions.FILE

    summary: PathsSummary

    @cached_property
    def document(self) -> ClaimDocument | None:
        """The claim, or None if the window has no runs."""
        return ClaimDocument.model_validate(self.json(self.FILE)) if self.has(self.FILE) else None

    @cached_property
    def exclusions(self) -> Exclusions | None:
        """Each target's figures before and after its exclusions, or None without runs."""
        if not self.has(self.FILE):
            return None
        return Exclusions.model_validate(self.json(self.EXCLUSIONS))

    @property
    def blockers(self) -> list[Blocker]:
        """What keeps the claim from being published."""
        if self.document is None:
            return []
        stated = self.document.readiness.publication.wire()
        parts = (stated[key] for key in ("blockerCodes", "blockers", "remedies"))
        return [Blocker(*blocker) for blocker in zip(*parts, strict=True)]


def _pooled_rate(groups: Sequence[Group]) -> WirePooledRate:
    runs, size = sum(group.runs for group in groups), effective_runs_of(groups)
    rate = sum(group.accepted for group in groups) / runs
    return {
        "runWeightedPassRate": rate,
        "runWeightedPassRateCi95": interval("wilson", *wilson(rate, size)),
        "effectiveRuns": size if size < runs else None,
    }


def _identity(groups: Sequence[Group]) -> WireIdentity:
    first = groups[0]
    declared = first.target_id == first.name
    connectors = (name for g in groups for name in g.controls.lists["executionAdapterIds"])
    return {
        "benchmarkTargetId": first.target_id,
        "identityStatus": "declared" if declared else "legacy_execution_adapter_fallback",
        "executionAdapterIds": distinct(connectors),
    }


def _scenario_result(group: Group, floor_status: FloorStatus, origin: Origin) -> WireScenario:
    controls, rate = group.controls, _pooled_rate([group])
    return {
        "scenarioId": group.scenario,
        **_identity([group]),
        "runs": group.runs,
        "acceptedOutcomes": group.accepted,
        "passRate": group.pass_rate,
        "passRateCi95": rate["runWeightedPassRateCi95"],
        "effectiveRuns": rate["effectiveRuns"],
        "tasks": len(group.tally.tasks) if group.by_task else None,
        "passAtK": group.pass_at_k,
        "scoredRuns": group.scored if group.scored < group.runs else None,
        "meanScore": group.mean_score,
        "meanScoreCi95": group.mean_score_interval,
        "usage": usage_of([group]),
        "qualityFloorStatus": floor_status,
        "reviewRequired": group.remarks.review_required,
        "statisticalWarnings": group.warnings,
        "cohort": {
            **(group.samples or {"samplesRef": origin.source["runIndex"]}),
            **controls.lists,
            "declared": controls.declared or None,
            "comparabilityWarnings": controls.warnings,
        },
    }


def _target_summary(groups: Sequence[Group], judged: FrontierTarget | None) -> WireTarget:
    """Return a target's totals. `judged` is None if the frontier leaves it out."""
    warnings = [f"{group.scenario}: {warning}" for group in groups for warning in group.warnings]
    return {
        **_identity(groups),
        "scenarioCount": len(groups),
        "runs": sum(group.runs for group in groups),
        "acceptedOutcomes": sum(group.accepted for group in groups),
        **_pooled_rate(groups),
        "meanScenarioPassRate": math.fsum(group.pass_rate for group in groups) / len(groups),
        "usage": usage_of(groups),
        "qualityFloorStatus": judged.quality.floor_status if judged else "indeterminate",
        "objectives": judged.objectives if judged else [],
        "paretoStatus": judged.pareto_status if judged else "indeterminate",
        "robustStatus": judged.robust_status if judged else "indeterminate",
        "warnings": [*(judged.reason_codes if judged else ()), *warnings],
    }


def _methodology(
    terms: SuiteTerms, method: Methodology | None, groups: Sequence[Group]
) -> ClaimMethodology:
    by_task = [METHOD] if any(group.by_task for group in groups) else []
    return build(
        ClaimMethodology,
        confidence_level=0.95,
        accepted_outcome="score_1_and_eval_passed",
        aggregation=method.aggregation.wire() if method else None,
        suitable_workloads=method.suitable_workloads if method else [],
        required_evidence=method.required_evidence if method else [],
        hidden_work=method.hidden_work if method else [],
        gaming_risks=method.gaming_risks if method else [],
        statistical_methods=_METHODS + by_task + (_FRONTIER_METHODS if method else []),
        quality_floor=method.quality_floor.wire() if method else None,
        objectives=method.objectives if method else [],
        min_runs=terms.min_runs,
        retry_policy=terms.retry_policy,
    )


def _summary(case: Case) -> WireSummary:
    groups = case.groups
    return {
        "scenarioCount": len({group.scenario for group in groups}),
        "targetCount": len({group.target_id for group in groups}),
        "totalRuns": sum(group.runs for group in groups),
        "totalAcceptedOutcomes": sum(group.accepted for group in groups),
        **_pooled_rate(groups),
        "reviewRequired": sum(group.remarks.review_required for group in groups),
        "reviewRecommended": sum(group.remarks.review_recommended for group in groups),
        "pairwiseComparisonCount": len(case.pairs),
    }


def _evidence(case: Case, summary: WireSummary) -> WireEvidence:
    origin = case.origin
    incomplete = sum(group.remarks.artifact_warnings.total() for group in case.groups)
    return {
        "runPlanPresent": origin.has_plan,
        "runPlanWarnings": list(origin.plan_warnings),
        "acceptedExclusions": list(origin.accepted_exclusions),
        # An invalid artifact fails a blocking check, so it never gets as far as a claim.
        "artifactValidationErrors": 0,
        "artifactValidationWarnings": 0,
        "artifactCompletenessWarnings": incomplete,
        "reviewQueueItems": summary["reviewRequired"] + summary["reviewRecommended"],
        "requiredReviewItems": summary["reviewRequired"],
        "recommendedReviewItems": summary["reviewRecommended"],
    }


def build_claim(
    runs: pa.Table,
    terms: SuiteTerms,
    frontier: FrontierDocument,
    declared: Declared,
    origin: Origin,
) -> bytes:
    """Return the stored `ClaimDocument` of a cohort of one or more runs. It embeds `frontier`."""
    groups = groups_of(runs, terms, declared, origin.lost)
    pairs, conflicting = compare_pairs(groups), list(conflicting_targets(runs))
    case = Case(terms, declared, origin, groups, pairs, conflicting)
    judged = {target.benchmark_target_id: target for target in frontier.targets}
    floors = {
        (name, result.scenario_id): result.floor_status
        for name, target in judged.items()
        for result in target.quality.scenario_results
    }
    by_target = defaultdict(list)
    for group in groups:
        by_target[group.target_id].append(group)
    readiness, summary = readiness_of(case, frontier.reason_codes), _summary(case)
    suite = terms.model_dump(by_alias=True, exclude={"version", "efficiency"})
    document = {
        "$schema": schema_url("benchmark-claim-v2"),
        "version": "ruhroh_benchmark_claim_v2",
        "createdAt": origin.created_at,
        "tool": {"name": "ruhroh-assets"},  # no version, so an upgrade keeps the bytes
        "source": dict(origin.source),
        "scope": "suite",
        "publishable": readiness["publication"]["publishable"],
        "suite": suite | {"chosenAfterRuns": terms.chosen_after_runs or None},
        "methodology": _methodology(terms, frontier.methodology, groups),
        "summary": summary,
        "targetSummaries": [
            _target_summary(by_target[name], judged.get(name))
            for name in sorted(by_target, key=collated)
        ],
        "scenarioResults": [
            _scenario_result(g, floors.get((g.target_id, g.scenario), "indeterminate"), origin)
            for g in groups
        ],
        "pairwiseComparisons": [pair.wire for pair in pairs],
        "outcomeFrontier": frontier,
        "readiness": readiness,
        "evidence": _evidence(case, summary),
    }
    return document_bytes(as_json(document))


def _target_figures(totals: Totals | None) -> TargetFigures:
    if totals is None:
        return TargetFigures(runs=0, accepted=0)
    is_public = totals.cost_coverage == "complete" and totals.cost_basis in PUBLISHABLE_BASES
    each = totals.cost_per_accepted_outcome
    return build(
        TargetFigures,
        runs=totals.runs,
        accepted=totals.accepted,
        pass_rate=totals.accepted / totals.runs,
        cost=totals_text(totals.cost) if is_public else None,
        cost_per_accepted_outcome=totals_text(each) if is_public and each else None,
    )


def _exclusion_entries(removed: pa.Table) -> dict[str, list[Exclusion]]:
    keys = ["target", "excluded_by", "review"]
    sums = [([], "count_all"), ("accepted", "sum"), ("lost", "sum")]
    groups = removed.group_by(keys).aggregate(sums).to_pylist()
    entries: dict[str, list[Exclusion]] = {}
    for group in sorted(groups, key=lambda group: group["review"] or 0):
        entry = build(
            Exclusion,
            by=group["excluded_by"],
            review=group["review"],
            runs=group["count_all"],
            accepted=group["accepted_sum"],
            lost_to_infrastructure=group["lost_sum"],
        )
        entries.setdefault(group["target"], []).append(entry)
    return entries


def _exclusions(
    runs: pa.Table, removed: pa.Table | None, without_result: Mapping[str, int]
) -> Exclusions:
    """Return each target's figures before and after its runs were `removed`."""
    after = totals_by_target(runs)
    before, entries = dict(after), {}
    if removed is not None:
        entries = _exclusion_entries(removed)
        both = pa.concat_tables([runs, removed.select(runs.column_names)])
        before = totals_by_target(both)
    targets = [
        build(
            TargetExclusions,
            target=name,
            before=_target_figures(before.get(name)),
            after=_target_figures(after.get(name)),
            exclusions=entries.get(name, []),
            samples_without_result=without_result.get(name, 0),
        )
        for name in sorted({*before, *without_result}, key=collated)
    ]
    return Exclusions(version="ruhroh_assets_exclusions_v1", targets=targets)


def claim_for(
    outcomes: TechnicalOutcomes, frontier: OutcomeFrontier, declared: Declared
) -> BenchmarkClaim:
    """Return a window's claim and its exclusions."""
    if not (outcomes.has_runs and frontier.document):
        return BenchmarkClaim()
    cohort, removed = outcomes.document, outcomes.removed
    excluded = _exclusions(outcomes.runs, removed, cohort["excusedWithoutResult"])
    refs = {
        "runIndex": outcomes.ref(outcomes.RUN_INDEX),
        "suiteTerms": outcomes.ref(outcomes.SUITE),
    }
    origin = Origin(
        cohort["createdAt"],
        {**refs, **cohort["method"]},
        cohort["planDepartures"],
        cohort["acceptedExclusions"],
        cohort.get("reviews", []),
        excluded.targets,
        None if removed is None else removed.filter(removed["lost"]),
    )
    claim = build_claim(outcomes.runs, outcomes.terms, frontier.document, declared, origin)
    paths = {"benchmark_claim": BenchmarkClaim.FILE, "exclusions": BenchmarkClaim.EXCLUSIONS}
    files = {BenchmarkClaim.FILE: claim, BenchmarkClaim.EXCLUSIONS: document_bytes(excluded.wire())}
    return BenchmarkClaim(files, summary={"artifacts": paths})
