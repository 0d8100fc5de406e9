"""A valid synthetic document of each publication contract. All are publishable."""

import functools
import json

from ruhroh_assets.core.contract import schema_url
from ruhroh_assets.core.privacy import contract_of
from ruhroh_assets.ruhroh.publication.publish import BUNDLE_ROLES, PUBLICATION_ROLES
from ruhroh_assets_tests.analysis.claim.claims import claim_of, rivals

NOW = "2026-07-01T00:00:00.000Z"
SOURCE = {"resultsPath": "/srv/results", "bundlePath": "/srv/bundle"}
VERDICT = {"source": SOURCE, "publishable": True, "blockerCount": 0, "advisoryCount": 0}
CHECK = VERDICT | {"blockers": [], "remediation": [], "advisories": []}


def _pick(document, keys):
    return {key: document[key] for key in keys.split()}


def _without(document, keys):
    return {key: value for key, value in document.items() if key not in keys.split()}


def _named(name, body):
    return body | {"$schema": schema_url(name), "version": f"ruhroh_{name.replace('-', '_')}"}


def _index(entry, **totals):
    unblocked = {"blockers": [], "advisories": [], "validationErrors": [], "validationWarnings": []}
    common = {"claimPath": "a/claim.json", "valid": True, "sourcePaths": {}} | unblocked
    return {
        "generatedAt": NOW,
        "source": {"inputPath": "/srv/claims"},
        "registryReady": True,
        "registryBlockers": [],
        "claimCount": 1,
        "publishableCount": 1,
        "blockedCount": 0,
        "invalidCount": 0,
        "suiteCount": 1,
        "totalRuns": 20,
        "claims": [common | entry],
        **totals,
    }


def _bundle(roles):
    files = [{"role": role, "path": f"{role}.json", "description": role} for role in roles]
    return VERDICT | {"createdAt": NOW, "files": files}


def _current(claim):
    rows, targets = claim["scenarioResults"], claim["targetSummaries"]
    summary = _without(claim, "methodology scenarioResults targetSummaries pairwiseComparisons")
    summary |= {"claimVersion": claim["version"], "scenarioRows": rows, "targetRows": targets}
    shared = "scenarioId benchmarkTargetId executionAdapterIds runs usage meanScore"
    compare = _pick(claim, "createdAt pairwiseComparisons outcomeFrontier") | {
        "groups": [_pick(row, shared) | {"passes": row["acceptedOutcomes"]} for row in rows],
        "claimReadiness": claim["readiness"]["publication"],
        "benchmarkClaim": claim,
        "benchmarkSummary": _named("benchmark-summary-v2", summary),
    }
    indexed = """benchmarkTargetId identityStatus executionAdapterIds runs acceptedOutcomes
        qualityFloorStatus paretoStatus robustStatus"""
    labels = "status paretoFrontierTargetIds robustFrontierTargetIds"
    entry = _pick(claim, "publishable scope createdAt suite summary evidence") | {
        "targets": [_pick(target, indexed) for target in targets],
        "frontier": _pick(claim["outcomeFrontier"], labels) | {"objectives": []},
    }
    contracts = {
        "publishCheck": contract_of("publish-check"),
        "compare": contract_of("compare"),
        "benchmarkClaim": contract_of("benchmark-claim"),
        "benchmarkSummary": contract_of("benchmark-summary"),
        "outcomeFrontier": contract_of("outcome-frontier"),
    }
    refs = [
        {"role": role, "path": f"./{role}", "sha256": "0" * 64}
        | {"contractVersion": contract_of(role)}
        for role in (*PUBLICATION_ROLES, "economic-trace", "economic-trace")
    ]
    return {
        "benchmark-summary-v2": summary,
        "compare-v2": compare,
        "publish-check-v2": CHECK | {"compare": _named("compare-v2", compare)},
        "publish-bundle-v2": _bundle(BUNDLE_ROLES) | {"contracts": contracts},
        "publication-v2": {"createdAt": NOW, "publishable": True, "artifacts": refs},
        "claim-index-v2": _index(entry, targetCount=2, totalAcceptedOutcomes=14),
    }


def _archived(claim):
    def row_of(row):
        usage = _without(row["usage"], "coverage")
        renamed = {"adapter": row["benchmarkTargetId"], "passes": row["acceptedOutcomes"]}
        return _without(row, "benchmarkTargetId acceptedOutcomes") | renamed | {"usage": usage}

    rows = [row_of(row) for row in claim["scenarioResults"]]
    head = _pick(claim, "createdAt tool scope publishable evidence") | {
        "summary": claim["summary"] | {"adapterCount": 2, "totalPasses": 14},
        "readiness": claim["readiness"]["publication"],
    }
    contexts = """streams targets harnesses providerPaths canonicalModels promptVersions
        environmentFingerprints"""
    entry = _pick(head, "publishable summary evidence") | {
        "suite": {"id": "synthetic"},
        "adapters": ["a", "b"],
        "benchmarkContext": {key: [] for key in contexts.split()},
    }
    compare = {"version": "ruhroh_compare_v1", "artifactValidation": {}, "claimReadiness": {}}
    body = {
        "methodology": {"confidenceLevel": 0.95, "statisticalMethods": ["pass_at_k"]},
        "adapterSummaries": [row_of(target) for target in claim["targetSummaries"]],
        "scenarioResults": rows,
        "pairwiseComparisons": claim["pairwiseComparisons"],
    }
    flat = [row | _pick(head, "scope publishable") for row in rows]
    return {
        "benchmark-claim-v1": head | body,
        "benchmark-summary-v1": head | {"claimVersion": "ruhroh_benchmark_claim_v1", "rows": flat},
        "publish-check-v1": CHECK | {"compare": compare},
        "publish-bundle-v1": _bundle(["manifest", "readme"]),
        "claim-index-v1": _index(entry, adapterCount=2),
    }


@functools.cache
def _bodies():
    claim = claim_of(rivals())
    return _current(claim) | _archived(claim)


def document(name):
    """A fresh copy in which no two places share an object."""
    return json.loads(json.dumps(_named(name, _bodies()[name])))
