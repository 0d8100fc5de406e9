import functools
import operator

import pytest
from pydantic import ValidationError

from ruhroh_assets.analysis.claim.claim_v2 import agrees
from ruhroh_assets.core.contract import problems
from ruhroh_assets.ruhroh.publication import claim_v1, index, publish
from ruhroh_assets_tests.ruhroh.publication.documents import document
from ruhroh_assets_tests.support import assert_fits_ruhroh_schema, needs_shared

MODELS = {
    "benchmark-claim-v1": claim_v1.BenchmarkClaimV1,
    "benchmark-summary-v1": claim_v1.BenchmarkSummaryV1,
    "benchmark-summary-v2": publish.BenchmarkSummary,
    "compare-v2": publish.Compare,
    "publication-v2": publish.PublicationRecord,
    "publish-bundle-v1": publish.PublishBundleV1,
    "publish-bundle-v2": publish.PublishBundle,
    "publish-check-v1": publish.PublishCheckV1,
    "publish-check-v2": publish.PublishCheck,
    "claim-index-v1": index.ClaimIndexV1,
    "claim-index-v2": index.ClaimIndex,
}
REMEDY = {"code": "c", "category": "suite", "severity": "blocker", "message": "m"}
REMEDY |= {"blocker": "b", "action": "a", "docs": "d"}
BLOCKED = {"blockers": ["b"], "blockerCount": 1, "remediation": [REMEDY]}
UNVERIFIED = {"version": "ruhroh_claim_source_verification_v1", "checked": True, "checks": []}
UNVERIFIED |= {"errors": ["a hash differs"], "warnings": []}
CHECK_EDITS = [
    ({"blockerCount": 1}, "blockerCount must be 0"),
    ({"advisories": ["x"]}, "advisoryCount must be 1"),
    ({"remediation": [REMEDY]}, "one entry per blocker"),
    (BLOCKED, "publishable allows no blockers"),
    (BLOCKED | {"publishable": False}, None),
    ({"sourceVerification": UNVERIFIED}, "sourceVerification.errors"),
]
BUNDLE_EDITS = [
    ({"files.1.role": "manifest"}, "must not repeat a role"),
    ({"files.1.role": "normalized-billing-row-v2"}, "files[1]: the role"),
    ({"files.1.role": "intervention-ledger"}, "may not enter a public bundle"),
    ({"files.1.path": "a\\..\\b"}, "files[1].path"),
    ({"blockerCount": 1}, "publishable needs blockerCount 0"),
]
NOT_READY = {"registryReady": False, "publishableCount": 0}
INDEX_EDITS = [
    ({"claimCount": 2}, "claimCount must be 1"),
    ({"suiteCount": 0}, "suiteCount must be 1"),
    ({"totalRuns": 19}, "totalRuns must be 20,"),
    ({"registryReady": False}, "registryReady must say"),
    ({"registryBlockers": ["x"]}, "allows no registryBlockers"),
    ({"claims.0.publishable": False}, "publishableCount must be 0"),
    (NOT_READY | {"claims.0.publishable": False}, "blockedCount must be 1"),
    (NOT_READY | {"claims.0.publishable": False, "blockedCount": 1}, None),
    (NOT_READY | {"claims.0.valid": False}, "invalidCount must be 1"),
    ({"claims.0.valid": False, "publishableCount": 0, "invalidCount": 1}, "registryReady"),
    ({"claims.0.blockers": ["x"]}, "publishable allows no blockers"),
    ({"claims.0.validationErrors": ["x"]}, "valid allows no validationErrors"),
    ({"claims.0.claimPath": "/claim.json"}, "claims[0].claimPath"),
    ({"claims.0.summary.runWeightedPassRate": 0.5}, "runWeightedPassRate"),
]
# Each edit, and what is said of it. None: the document is still valid.
EDITS = {
    "benchmark-claim-v1": [
        ({"readiness.blockers": ["x"]}, "allows no blockers"),
        ({"publishable": False}, "readiness.publishable must match"),
        ({"summary.adapterCount": 3}, "summary.adapterCount must be 2"),
        ({"pairwiseComparisons": []}, "pairwiseComparisonCount must be 0"),
        ({"scenarioResults.1.passRate": 0.41}, "scenarioResults[1]: passRate"),
        ({"scenarioResults.1.passRate": 0.4000001}, None),
        ({"scenarioResults.1.adapter": "a"}, "must not repeat"),
        ({"scenarioResults.0.usage.costPerPass": 99}, "costPerPass must be totalCostUsd over"),
        ({"scenarioResults.0.passRateCi95.upper": 0}, "lower must not be above"),
        ({"adapterSummaries.0.adapter": "c"}, "each adapter of scenarioResults once"),
        ({"adapterSummaries.0.scenarioCount": 2}, "adapterSummaries[0].scenarioCount must be 1"),
        ({"adapterSummaries.0.usage.runsWithCost": 2}, "usage.runsWithCost must be 10,"),
        ({"adapterSummaries.0.meanScenarioPassRate": 0.5}, "meanScenarioPassRate"),
    ],
    "benchmark-summary-v1": [
        ({"summary.totalRuns": 28, "summary.runWeightedPassRate": 0.5}, "totalRuns must be 20,"),
        ({"rows.0.publishable": False}, "rows[0].publishable"),
        ({"scope": "ad_hoc_compare"}, "readiness.scope must match"),
    ],
    "benchmark-summary-v2": [
        ({"targetRows.0.scenarioCount": 2}, "targetRows[0].scenarioCount must be 1"),
        ({"targetRows.1.robustStatus": "pareto"}, "targetRows[1].robustStatus"),
        ({"scenarioRows.0.benchmarkTargetId": "c"}, "must be in targetRows"),
        ({"summary.scenarioCount": 2}, "summary.scenarioCount must be 1"),
        ({"publishable": False}, "must match publishable"),
    ],
    "compare-v2": [
        ({"createdAt": "2026-07-02T00:00:00Z"}, "createdAt must be as in benchmarkClaim"),
        ({"pairwiseComparisons": []}, "pairwiseComparisons must be as in"),
        ({"outcomeFrontier.targets.0.identity": {"x": 1}}, "outcomeFrontier must be as in"),
        ({"benchmarkSummary.tool.name": "other"}, "benchmarkSummary.tool"),
        ({"benchmarkSummary.scenarioRows.0.meanScore": 0.5}, "benchmarkSummary.scenarioRows"),
        ({"groups.0.passes": 9}, "groups[0].passes must be 10"),
        ({"groups.0.executionAdapterIds": ["x"]}, "groups[0].executionAdapterIds"),
        ({"groups.0.benchmarkTargetId": "b"}, "groups must not repeat"),
        ({"groups": []}, "groups must be those of"),
        ({"claimReadiness.scope": "ad_hoc_compare"}, "claimReadiness.scope"),
        ({"claimReadiness.blockers": ["x"]}, "allows no blockers"),
        ({"claimReadiness.publishable": False}, "needs claimReadiness.publishable"),
    ],
    "publication-v2": [
        ({"artifacts.0.contractVersion": "ruhroh_compare_v2"}, "must be ruhroh_publish_bundle_v2"),
        ({"artifacts.0.path": "../manifest.json"}, "artifacts[0].path"),
        ({"artifacts": []}, "must include bundle-manifest"),
        (
            {"artifacts.6.role": "compare", "artifacts.6.contractVersion": "ruhroh_compare_v2"},
            "no role but economic-trace",
        ),
    ],
    "publish-bundle-v1": BUNDLE_EDITS,
    "publish-bundle-v2": [*BUNDLE_EDITS, ({"files.0.role": "findings"}, "must include manifest")],
    "publish-check-v1": [
        *CHECK_EDITS,
        ({"compare.claimReadiness.publishable": False}, "needs a publishable claim"),
    ],
    "publish-check-v2": [*CHECK_EDITS, ({"publishable": False}, "publishable must say")],
    "claim-index-v1": [*INDEX_EDITS, ({"adapterCount": 1}, "adapterCount must be 2")],
    "claim-index-v2": [
        *INDEX_EDITS,
        ({"targetCount": 1}, "targetCount must be 2"),
        ({"totalAcceptedOutcomes": 1}, "totalAcceptedOutcomes must be 14"),
        ({"claims.0.targets.0.runs": 11}, "summary.totalRuns must be 21"),
        ({"claims.0.targets.1.benchmarkTargetId": "a"}, "must not repeat"),
        ({"claims.0.targets.1.benchmarkTargetId": "legacy_execution_adapter:b"}, "no fallback"),
        ({"claims.0.frontier.robustFrontierTargetIds": ["c"]}, "robustFrontierTargetIds"),
    ],
}


def faults(name, edits):
    edited = document(name)
    for path, value in edits.items():
        *parents, key = (int(part) if part.isdigit() else part for part in path.split("."))
        functools.reduce(operator.getitem, parents, edited)[key] = value
    try:
        MODELS[name].model_validate(edited)
    except ValidationError as error:
        return " ".join(problems(error))
    return None


@pytest.mark.parametrize("name", MODELS)
def test_a_valid_document_is_read_without_loss(name):
    assert MODELS[name].model_validate(document(name)).wire() == document(name)


@needs_shared
@pytest.mark.parametrize("name", MODELS)
def test_the_synthetic_documents_fit_ruhrohs_schemas(name):
    assert_fits_ruhroh_schema(document(name))


@pytest.mark.parametrize(
    ("name", "edits", "said"), [(name, *edit) for name, edits in EDITS.items() for edit in edits]
)
def test_each_rule_names_what_breaks_it(name, edits, said):
    found = faults(name, edits)
    assert said in found if said else found is None


def test_a_check_is_publishable_only_if_its_claim_is():
    claim, summary = "compare.benchmarkClaim", "compare.benchmarkSummary"
    places = [f"{at}{end}" for at in (claim, summary) for end in ("", ".readiness.publication")]
    edits = {f"{place}.publishable": False for place in places}
    assert "compare.benchmarkClaim is publishable" in faults("publish-check-v2", edits)
    assert faults("publish-check-v2", edits | {"publishable": False}) is None


def test_agreement_allows_rounding_and_nothing_else():
    assert agrees({"a": [1, None]}, {"a": [1.0000001, None]})
    for one, other in [(1, True), (1, 1.00001), ([1], [1, 1]), ({}, {"a": 1}), (10**400, 1.0)]:
        assert not agrees(one, other)
