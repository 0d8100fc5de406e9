"""The parts of a claim as we write them.

Ruhroh's contract leaves these open, and checks only what every claim has. A key whose value is None
is left out.
"""

from typing import Literal, NotRequired, TypedDict

from ruhroh_assets.analysis.claim.claim_v2 import BlockerCode, Section, UsageCoverage
from ruhroh_assets.analysis.frontier.frontier_v1 import FloorStatus, Label, ObjectiveEstimate
from ruhroh_assets.core.contract import Contract
from ruhroh_assets.technical.cohort import AcceptedExclusion

Conclusion = Literal["contender_higher", "baseline_higher", "inconclusive"]


class WireInterval(TypedDict):
    method: str
    confidenceLevel: float
    lower: float
    upper: float


def interval(method: str, lower: float, upper: float) -> WireInterval:
    """Return a 95% interval."""
    return {"method": method, "confidenceLevel": 0.95, "lower": lower, "upper": upper}


class WireUsage(TypedDict):
    runsWithUsage: int
    runsWithCost: int
    runsWithTokens: int
    coverage: UsageCoverage
    totalCostUsd: float | None
    meanCostUsd: float | None
    costPerPass: float | None
    costPerAcceptedOutcome: float | None
    totalTokens: int | None
    meanTotalTokens: float | None
    tokensPerPass: float | None
    tokensPerAcceptedOutcome: float | None


class WireIdentity(TypedDict):
    benchmarkTargetId: str
    identityStatus: Literal["declared", "legacy_execution_adapter_fallback"]
    executionAdapterIds: list[str]


class _Row(WireIdentity):
    runs: int
    acceptedOutcomes: int
    usage: WireUsage
    qualityFloorStatus: FloorStatus


class WireScenario(_Row):
    scenarioId: str
    passRate: float
    passRateCi95: WireInterval
    effectiveRuns: float | None
    tasks: int | None
    passAtK: dict[str, float]
    scoredRuns: int | None
    meanScore: float
    meanScoreCi95: WireInterval
    reviewRequired: int
    statisticalWarnings: list[str]
    cohort: dict[str, object]  # a list for each of `NOUNS`, and the samples


class WirePooledRate(TypedDict):
    runWeightedPassRate: float
    runWeightedPassRateCi95: WireInterval
    effectiveRuns: float | None  # the interval's sample size, unless that is the runs


class WireTarget(_Row, WirePooledRate):
    scenarioCount: int
    meanScenarioPassRate: float
    objectives: list[ObjectiveEstimate]
    paretoStatus: Label
    robustStatus: Label
    warnings: list[str]


class WireSummary(WirePooledRate):
    scenarioCount: int
    targetCount: int
    totalRuns: int
    totalAcceptedOutcomes: int
    reviewRequired: int
    reviewRecommended: int
    pairwiseComparisonCount: int


class WireEvidence(TypedDict):
    runPlanPresent: bool
    runPlanWarnings: list[str]
    acceptedExclusions: list[AcceptedExclusion]
    artifactValidationErrors: int
    artifactValidationWarnings: int
    artifactCompletenessWarnings: int
    reviewQueueItems: int
    requiredReviewItems: int
    recommendedReviewItems: int


class WireSharedTasks(TypedDict):
    tasks: int
    # With two tasks or more:
    baselinePassRate: NotRequired[float]
    contenderPassRate: NotRequired[float]
    standardError: NotRequired[float]
    degreesOfFreedom: NotRequired[float]


class WireSignificance(TypedDict):
    method: str
    alpha: float
    pValue: float
    adjustedPValue: NotRequired[float]
    significant: bool


class WireTest(TypedDict):
    passRateDelta: NotRequired[float]  # unless the targets share too few tasks
    sharedTasks: NotRequired[WireSharedTasks]  # where the scenario has several
    passRateDeltaCi95: WireInterval
    significance: WireSignificance
    conclusion: Conclusion


class WireVariable(TypedDict):
    baseline: list[str]
    contender: list[str]
    changed: bool
    known: bool


class WirePair(WireTest):
    scenarioId: str
    baselineAdapter: str
    contenderAdapter: str
    baselineRuns: int
    contenderRuns: int
    baselinePasses: int
    contenderPasses: int
    baselinePassRate: float
    contenderPassRate: float
    comparisonVariables: dict[str, WireVariable | list[str]]
    warnings: list[str]
    baselineBenchmarkTargetId: str
    contenderBenchmarkTargetId: str


class WirePublication(TypedDict):
    scope: Literal["suite"]
    publishable: bool
    blockers: list[str]
    blockerCodes: list[BlockerCode]
    remedies: list[str]
    advisories: list[str]


class WireReadiness(TypedDict):
    publication: WirePublication
    outcomeComparison: Section
    pairwiseSuperiority: Section
    efficiencyFrontier: Section


def as_json(value: object) -> object:
    """Return a part as JSON values, without the keys whose value is None."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return value.wire() if isinstance(value, Contract) else value
