"""The artifacts that a bundle holds, and the fields of each that may leave the study."""

from ruhroh_assets.analysis.frontier.frontier_v1 import COST
from ruhroh_assets.core.contract import Json
from ruhroh_assets.decision.public.redaction import (
    DIGEST,
    MESSAGE,
    NAME,
    OPAQUE,
    OUT,
    PLAIN,
    REF,
    RUN_ID,
    SCENARIO,
    Keyed,
    Leaf,
    Prepared,
    Pseudonyms,
    Reference,
    Rule,
    Sorted,
    each,
    fixed,
    plain,
)
from ruhroh_assets.decision.signature import LAPSE
from ruhroh_assets.decision.subject import FULL_COST_REMARK
from ruhroh_assets.technical.budgets import STATUSES

# These blockers hold only counts and targets. The others may quote runs, tasks or a source's text.
_PUBLIC_BLOCKERS = {
    "unexcused_exclusion",
    "target_not_named",
    "mixed_conditions",
    "conditions_not_recorded",
    "status_and_score_disagree",
    "too_many_pairs",
}
_REWORDED_BLOCKERS = {
    "plan_departure": "The runs depart from their plan.",
    "too_few_runs": "A target has fewer runs in a scenario than the suite needs.",
    "scenario_version": "A scenario's version is not the one that the suite locks.",
    "review_required": "A person must review runs that have no settled verdict.",
    "weak_evaluation": "The evaluation is weak.",
    "incomplete_results": "Results are incomplete.",
    "confounded_pair": "A pair of targets is not like for like.",
    "different_tasks": "The targets didn't run the same tasks.",
    "different_weights": "The targets' tasks don't have the same weights.",
    "pass_rates_not_separated": "The pass rates of a pair of targets can't be told apart.",
}
_COSTS = ("totalCostUsd", "meanCostUsd", "costPerPass", "costPerAcceptedOutcome")
RECONCILIATION = "ruhroh_assets_public_reconciliation_v1"
_BY_CODE = Keyed(PLAIN, PLAIN)
_BOUNDS = plain("lower upper")


def _with_public_blockers(_: Pseudonyms, publication: Json) -> Json:
    blockers = [
        text
        if code in _PUBLIC_BLOCKERS
        else _REWORDED_BLOCKERS.get(code, f"{code.replace('_', ' ').capitalize()}.")
        for code, text in zip(publication["blockerCodes"], publication["blockers"], strict=True)
    ]
    advisories = [text for text in publication["advisories"] if not text.startswith(_COSTS)]
    return publication | {"blockers": blockers, "advisories": advisories}


def _without_estimates(_: Pseudonyms, claim: Json) -> Json:
    """Return the claim with a target's cost only where all of it is billed or metered."""
    measured = {
        row["benchmarkTargetId"]
        for row in claim["targetSummaries"]
        if row["usage"]["coverage"]["cost"]["status"] == "complete"
    }

    def public(row: Json) -> Json:
        if row["benchmarkTargetId"] in measured:
            return row
        return row | {"usage": {k: v for k, v in row["usage"].items() if k not in _COSTS}}

    rows = ("targetSummaries", "scenarioResults")
    return claim | {key: list(map(public, claim[key])) for key in rows}


def _without_partial_cost(_: Pseudonyms, estimate: Json) -> Json:
    partial = estimate["objective"] == COST and estimate["coverage"]["status"] != "complete"
    return estimate | {"totalConsumption": None} if partial else estimate


_INTERVAL = plain("method confidenceLevel lower upper")
_COVERAGE = plain("status observedRuns completeRuns totalRuns")
_STATEMENTS = each(NAME, "suitableWorkloads requiredEvidence hiddenWork gamingRisks")
_METHOD: dict[str, Rule] = _STATEMENTS | {
    "aggregation": plain("weighting failedWork"),
    "qualityFloor": plain("metric rule threshold scope"),
    "objectives": PLAIN,
}
_OBJECTIVE = Prepared(
    _without_partial_cost,
    plain("objective status unit acceptedOutcomes value totalConsumption weightedAcceptedOutcomes")
    | plain("validBootstrapSamples reasonCodes")
    | {"coverage": _COVERAGE, "planWeightCoverage": _COVERAGE, "ci95": _INTERVAL},
)
_MODEL = each(NAME, "provider model canonicalId version protocol") | {"promptVersion": OPAQUE}
_IDENTITY: dict[str, Rule] = each(NAME, "targetId stream adapterId") | {
    "harness": each(NAME, "name version"),
    "providerPath": each(NAME, "provider protocol"),
    "requestedModel": _MODEL,
    "actualModel": _MODEL,
    "settings": OUT,  # may have the hash of a prompt, which could be guessed
}

_SUITE: dict[str, Rule] = {
    **plain("version minRuns chosenAfterRuns"),
    **each(NAME, "id title suiteVersion retryPolicy"),
    "scenarioIds": Sorted(SCENARIO),
    "scenarioVersions": Keyed(SCENARIO, NAME),
    "efficiency": plain("qualityFloor objectives") | _STATEMENTS,
}

_SCENARIO_QUALITY: dict[str, Rule] = {
    **plain("runs acceptedOutcomes passRate floorStatus reasonCodes"),
    "scenarioId": SCENARIO,
    "passRateCi95": _INTERVAL,
}
_TASK_COUNT: dict[str, Rule] = plain("tasks effectiveRuns equalTrials") | {"scenarioId": SCENARIO}
_FRONTIER: dict[str, Rule] = {
    **plain("$schema version status reasonCodes paretoFrontierTargetIds robustFrontierTargetIds"),
    "methodology": {
        **_METHOD,
        **each(NAME, "suiteId suiteVersion"),
        "acceptedOutcome": plain("id predicate failedWork"),
        "bootstrap": plain("resamples minValidResamples confidenceLevel stratification"),
        "dominance": PLAIN,
    },
    "coverage": plain("targetCount qualityEligibleTargetCount comparableTargetCount")
    | plain("paretoFrontierTargetCount robustFrontierTargetCount"),
    "targets": {
        **plain("benchmarkTargetId runs acceptedOutcomes reasonCodes paretoStatus robustStatus"),
        **plain("paretoDominatedByTargetIds robustDominatedByTargetIds"),
        "executionAdapterIds": NAME,
        "identity": _IDENTITY,
        "quality": {
            "floorStatus": PLAIN,
            "scenarioResults": Sorted(_SCENARIO_QUALITY, "scenarioId"),
            "taskCounts": Sorted(_TASK_COUNT, "scenarioId"),
            "sharedTasks": plain("tasks tasksRun runs") | {"onAllRuns": _BY_CODE},
        },
        "objectives": _OBJECTIVE,
    },
}

_CONTROLS: dict[str, Rule] = {
    **each(NAME, "scenarioVersions adapterVersions executionAdapterIds benchmarkStreams harnesses"),
    **each(NAME, "benchmarkTargets agentModels agentCanonicalModels evaluatorModels"),
    "providerPaths": OPAQUE,  # may have a gateway's address
    # Often the hash of a prompt or of a few settings, which could be guessed.
    **each(OPAQUE, "agentPromptVersions evaluatorPromptVersions evaluatorInputSignatures"),
    **each(OPAQUE, "judgeIdentities environmentFingerprints"),
    **each(OPAQUE, "effectiveBudgetHashes effectiveCapabilitiesHashes"),
}
_ROW: dict[str, Rule] = {
    **plain("benchmarkTargetId identityStatus runs acceptedOutcomes qualityFloorStatus"),
    "effectiveRuns": PLAIN,
    "executionAdapterIds": NAME,
    "usage": {
        **plain("runsWithUsage runsWithCost runsWithTokens totalTokens meanTotalTokens"),
        **plain("tokensPerPass tokensPerAcceptedOutcome"),
        **dict.fromkeys(_COSTS, PLAIN),
        "coverage": {"cost": _COVERAGE, "totalTokens": _COVERAGE},
    },
}
_TARGET_SUMMARY: dict[str, Rule] = _ROW | {
    **plain("scenarioCount runWeightedPassRate meanScenarioPassRate paretoStatus robustStatus"),
    "runWeightedPassRateCi95": _INTERVAL,
    "objectives": _OBJECTIVE,
    # The codes alone. Each sentence starts with a scenario's name, and is in its row too.
    "warnings": Leaf(lambda _, text: text if text.isidentifier() else None),
}
_SCENARIO_RESULT: dict[str, Rule] = _ROW | {
    **plain("passRate tasks scoredRuns meanScore reviewRequired"),
    **each(_INTERVAL, "passRateCi95 meanScoreCi95"),
    "scenarioId": SCENARIO,
    "passAtK": _BY_CODE,
    "statisticalWarnings": MESSAGE,
    "cohort": {
        **_CONTROLS,
        **each(Sorted(RUN_ID), "sampleIds sampleSeeds"),
        "samplesRef": REF,
        "declared": PLAIN,
        "comparabilityWarnings": MESSAGE,
    },
}
_PAIR: dict[str, Rule] = {
    **plain("baselineAdapter baselineBenchmarkTargetId baselineRuns baselinePasses"),
    **plain("contenderAdapter contenderBenchmarkTargetId contenderRuns contenderPasses"),
    **plain("baselinePassRate contenderPassRate passRateDelta conclusion"),
    "scenarioId": SCENARIO,
    "passRateDeltaCi95": _INTERVAL,
    "significance": plain("method alpha pValue adjustedPValue significant"),
    "sharedTasks": plain("tasks baselinePassRate contenderPassRate standardError degreesOfFreedom"),
    "comparisonVariables": plain("varied controlled unknown")
    | {
        name: plain("changed known") | each(rule, "baseline contender")
        for name, rule in _CONTROLS.items()
    },
    "warnings": MESSAGE,
}
_SECTION: dict[str, Rule] = {"ready": PLAIN} | each(MESSAGE, "blockers advisories")
_READINESS: dict[str, Rule] = {
    "publication": Prepared(
        _with_public_blockers,
        plain("scope publishable blockerCodes")
        | each(MESSAGE, "blockers advisories")
        | {"remedies": OUT},
    ),
    "outcomeComparison": _SECTION,
    "pairwiseSuperiority": _SECTION,
    "efficiencyFrontier": _SECTION | {"blockers": PLAIN},
}
_EXCLUDED_RUN = plain("reasonKind decidedAt review") | each(RUN_ID, "sampleId runId")
_CLAIM = Prepared(
    _without_estimates,
    {
        **plain("$schema version createdAt scope publishable"),
        "tool": plain("name version"),
        "source": each(REF, "runIndex suiteTerms suite runPlan rerunLedger exclusions"),
        "suite": _SUITE,
        "methodology": _METHOD
        | plain("confidenceLevel acceptedOutcome statisticalMethods minRuns")
        | {"retryPolicy": NAME},
        "summary": plain("scenarioCount targetCount totalRuns totalAcceptedOutcomes effectiveRuns")
        | plain("runWeightedPassRate reviewRequired reviewRecommended pairwiseComparisonCount")
        | {"runWeightedPassRateCi95": _INTERVAL},
        "targetSummaries": _TARGET_SUMMARY,
        "scenarioResults": Sorted(_SCENARIO_RESULT, "scenarioId"),
        "pairwiseComparisons": Sorted(_PAIR, "scenarioId"),
        "outcomeFrontier": _FRONTIER,
        "readiness": _READINESS,
        "evidence": {
            **plain("runPlanPresent artifactValidationErrors artifactValidationWarnings"),
            **plain("artifactCompletenessWarnings reviewQueueItems requiredReviewItems"),
            "recommendedReviewItems": PLAIN,
            "runPlanWarnings": fixed(_REWORDED_BLOCKERS["plan_departure"]),
            "acceptedExclusions": Sorted(Sorted(_EXCLUDED_RUN, "runId"), "sampleId"),
        },
    },
)

_FIGURES = plain("runs accepted passRate") | each(_BY_CODE, "cost costPerAcceptedOutcome")
_EXCLUSIONS: dict[str, Rule] = {
    "version": PLAIN,
    "targets": {
        **plain("target samplesWithoutResult"),
        **each(_FIGURES, "before after"),
        "exclusions": plain("by review runs accepted lostToInfrastructure"),
    },
}


def _open_item(pseudonyms: Pseudonyms, text: str) -> str | None:
    if lapse := LAPSE.match(text):
        return f"{lapse.group()}the evidence has changed."
    return MESSAGE.text(pseudonyms, text)


def _reconciled_only(_: Pseudonyms, statement: Json) -> Json:
    """Return the statement with established amounts only. The others may be other traffic's."""
    no_amounts: Json = {"currencies": {}, "beforeCredits": None}
    targets = {
        name: target if statement["ready"] and "unseparated" not in target else target | no_amounts
        for name, target in statement["targets"].items()
    }
    return statement | {"version": RECONCILIATION, "targets": targets}


def _with_public_subject(pseudonyms: Pseudonyms, review: Json) -> Json:
    rule = RUN_ID if review["action"] == "exclude-run" else NAME
    return review | {"subject": rule.text(pseudonyms, review["subject"])}


def _without_full_cost(_: Pseudonyms, tier: Json) -> Json:
    """Return the tier without its full cost, which would give away the rate of human time."""
    return tier | {"reasons": [x for x in tier["reasons"] if not x.startswith(FULL_COST_REMARK)]}


_TIER: dict[str, Rule] = plain("conclusion evidenceLevel") | {
    "reasons": MESSAGE,
    "evidenceRefs": REF,
}
_TECHNICAL_EVIDENCE: dict[str, Rule] = {
    "unitEconomics": plain("status coverage tokensPerAcceptedOutcome")
    | {"costPerAcceptedOutcome": plain("amount currency"), "reasons": NAME},
    "containment": {"budgetStatus": PLAIN, "reasons": MESSAGE},
    "traceFindings": plain("confirmed candidate notObservable"),
}
_PACKET: dict[str, Rule] = {
    **plain("$schema version packetId createdAt readiness"),
    "contextRef": REF,
    "workloadBinding": plain("version experimentId")
    | each(NAME, "workloadId projectId")
    | {"workflowInstanceId": RUN_ID, "hierarchyRef": REF},
    "sourceRefs": Keyed(PLAIN, REF),
    "tiers": {
        "technicalOutcome": Prepared(_without_full_cost, _TIER),
        "autonomousDeflection": _TIER,
        "businessValue": _TIER | {"reasons": NAME},
    },
    "humanWork": plain("coverageComplete observationWindowComplete disqualifyingInterventions")
    | plain("passiveOversightEvents attributableReworkEvents attributableReworkMinutes")
    | plain("reworkWindowDays"),
    "technicalEvidence": _TECHNICAL_EVIDENCE,
    "targets": Keyed(PLAIN, _TECHNICAL_EVIDENCE | {"technicalOutcome": _TIER, "fullCost": OUT}),
    "unresolvedEvidence": Leaf(_open_item),
    "decision": OUT,  # a bundle takes it from the signed statement
}

# A whole bill has other traffic, and so may whatever of it belongs to no target.
_WHOLE_BILL = each(OUT, "rows rowsByMatchClass currencies")
_RECONCILIATION = Prepared(
    _reconciled_only,
    {
        **plain("version ready"),
        **_WHOLE_BILL,
        **each(REF, "benchmarkClaimRef joinsRef sharesRef"),
        "blockers": fixed("The bill is not reconciled. The reasons stay with the study."),
        "bills": _WHOLE_BILL | {"id": OPAQUE, "format": PLAIN, "files": Sorted(REF, "path")},
        "targets": Keyed(
            PLAIN,
            {
                **plain("runs billedRuns accepted coverage rows"),
                **each(_BY_CODE, "perAcceptedOutcome rowsByMatchClass"),
                "unseparated": fixed("The allocation can't tell its share from another's."),
                "beforeCredits": each(_BY_CODE, "totals perAcceptedOutcome"),
                "currencies": Keyed(PLAIN, plain("total") | each(_BY_CODE, "byKind byMatchClass")),
            },
        ),
        "noTarget": OUT,
        "focus": {
            "files": plain("dataset status validatorVersion focusVersion failedRules")
            | each(OUT, "path sha256 reason")
            | {"rules": _BY_CODE},
            "relationships": plain("relationship referenced matched missing ambiguous"),
            "supportingRows": OUT,
            "supportingRef": REF,
        },
    },
)

_BUDGET: dict[str, Rule] = plain("resource max currency costBasis enforced") | {
    "runs": _BY_CODE,
    "examples": OUT,
}
_BUDGET_OUTCOMES: dict[str, Rule] = {
    "version": PLAIN,
    "targets": Keyed(
        PLAIN, plain("status runsWithoutBudget") | {"runs": _BY_CODE, "budgets": _BUDGET}
    ),
}

_FINDINGS: dict[str, Rule] = {
    **plain("$schema version createdAt"),
    "counts": plain("confirmed candidate not_observable"),
    "findings": {
        **plain("version detectorId detectorVersion status confidence"),
        **each(MESSAGE, "signature counterEvidence confounders suggestedExperiment"),
        "id": NAME,
        "scope": {"benchmarkTargetId": PLAIN, "scenarioId": SCENARIO, "runIds": Sorted(RUN_ID)},
        "measurements": {
            **plain("turnInputTokens repeatedInputTokens equivalentRetryCount retryCount"),
            **plain("reasoningTokens lowerReasoningTokens cacheEligibleInputTokens"),
            **plain("cachedInputTokens revertedOrReplacedChanges tokensAtStake"),
            "observedModelFingerprints": NAME,
        },
        "evidenceRefs": REF,
        "confirmationChecks": plain("signatureObserved controlledCountercase equalQuality")
        | plain("relevantCoverageComplete"),
    },
}
_FINDINGS_EVIDENCE: dict[str, Rule] = {
    "version": PLAIN,
    "sourceRefs": REF,
    "results": {
        **plain("detector target"),
        "observed": MESSAGE,
        "traces": plain("all measured found"),
        "examples": {"id": RUN_ID, "file": OUT, "tokens": PLAIN},
        "counterCase": plain("target sharedTasks patternPerRun tokensPerRun qualityMargin")
        | {"passRateDifferenceCi95": PLAIN, "reasons": MESSAGE},
    },
}

_DRIFT_SIDE: dict[str, Rule] = plain("runs accepted passRate sampleCount") | {
    "fingerprints": NAME,
    "passRateCi95": _BOUNDS,
}
_DRIFT_TARGET: dict[str, Rule] = {
    **plain("moved suspected currency assessed design"),
    "mix": MESSAGE,
    **each(_DRIFT_SIDE, "baseline current"),
    "report": {
        **plain("$schema version baselineId classification classifications"),
        "confounders": fixed("The set-up or the tasks changed, as `changes` lists."),
        "evidence": MESSAGE,
        "margins": plain("qualityPassRateDelta latencyRatio consumptionRatio priceRatio"),
        "multipleTesting": plain("method familySize alpha")
        | {"results": plain("metric rawPValue holmAdjustedPValue significant")},
    },
    "changes": {"what": Leaf(lambda _, what: what.partition(".")[0])} | each(OUT, "noun message"),
    "measurements": Keyed(
        PLAIN,
        plain("baseline current estimate tasks pValue adjustedPValue unit")
        | {"ci95": _BOUNDS, "note": MESSAGE, "withheld": {"reason": MESSAGE, "remedy": OUT}},
    ),
}

_SCALE_LEVEL: dict[str, Rule] = {
    **plain("n samples completedChanges requestedChanges perChangeCompletionRate"),
    **plain("criticalRegressions fullBatchSuccessRate qualityEligible completeTokenCoverage"),
    **plain("totalTokens p50TotalTokens p95TotalTokens totalModelCalls p50ModelCalls"),
    **plain("p95ModelCalls totalRetryAttempts p50RetryAttempts p95RetryAttempts"),
    **plain("p50ChildAgentDepth p95ChildAgentDepth p50ChildAgentFanout p95ChildAgentFanout"),
    "levelId": SCENARIO,
    "budgetStatusCounts": Keyed(Leaf(lambda _, text: text if text in STATUSES else None), PLAIN),
}
_SCALE_ANALYSIS: dict[str, Rule] = {
    **plain("$schema version createdAt"),
    "experimentId": NAME,
    "methodology": plain("finiteEmpiricalCandidateOnly qualityRule bootstrapSamples")
    | plain("crossValidation"),
    "targets": {
        **plain("targetId classificationStatus bestFitCandidate runnerUpCandidate"),
        "levels": _SCALE_LEVEL,
        "fits": plain("candidate coefficient normalizedRmse leaveOneScaleOutError")
        | plain("bootstrapBestFitStability observable"),
        "caveat": MESSAGE,
    },
    "errors": fixed("Some sessions don't fit the experiment. The details stay with the study."),
}

_REVIEW = plain("id at") | each(MESSAGE, "role reason")

# By role. An artifact of any other role stays behind.
FIELDS: dict[str, Rule] = {
    "benchmark-claim": _CLAIM,
    "budget-outcomes": _BUDGET_OUTCOMES,
    "cost-reconciliation": _RECONCILIATION,
    "decision-packet": _PACKET,
    "exclusions": _EXCLUSIONS,
    "findings": _FINDINGS,
    "findings-evidence": _FINDINGS_EVIDENCE,
    "outcome-frontier": _FRONTIER,
    "provider-drift": {
        "version": PLAIN,
        **each(REF, "baselineRef technicalOutcomesRef"),
        "targets": Keyed(PLAIN, _DRIFT_TARGET),
    },
    "rebound-verdict": {
        **plain("version target baselineId overallDisposition firedConditions costView"),
        "subject": NAME,
        "dispositionByResource": _BY_CODE,
    },
    "reviews": {
        **plain("version window"),
        "reviews": Prepared(
            _with_public_subject,
            _REVIEW
            | plain("window action subject status")
            | {"sha256": DIGEST, "runs": Sorted(RUN_ID), "warning": MESSAGE, "revocation": _REVIEW},
        ),
    },
    "run-index": {"version": PLAIN, "files": Sorted(Reference(to_runs=True), "path")},
    "scale-analysis": _SCALE_ANALYSIS,
    "scale-index": {
        "version": PLAIN,
        "files": Sorted(REF, "path"),
        "experiments": {"id": NAME, "perChangeCompletionRate": PLAIN}
        | each(REF, "experimentRef analysisRef"),
    },
    "suite": _SUITE,
}
