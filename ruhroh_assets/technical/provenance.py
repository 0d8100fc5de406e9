"""What a run's source says about how it was produced and judged.

Both are stored as JSON text in the run table: most formats have few of these facts, and runs
that share them share the text.
"""

from typing import Literal, TypedDict


class RunControls(TypedDict, total=False):
    """One value for each cohort list of a claim, spelled as there. A missing key is `unknown`."""

    scenarioVersions: str
    adapterVersions: str
    agentModels: str
    agentCanonicalModels: str
    agentPromptVersions: str
    benchmarkStreams: str
    harnesses: str
    providerPaths: str
    evaluatorModels: str
    evaluatorPromptVersions: str
    evaluatorInputSignatures: str
    judgeIdentities: str
    environmentFingerprints: str
    effectiveBudgetHashes: str
    effectiveCapabilitiesHashes: str


class RunAudit(TypedDict, total=False):
    """Remarks on one run, in our own words. A missing key is nothing to remark."""

    failureBucket: str
    sampleIndex: int
    sampleCount: int
    weightAliasOnly: bool  # the run has `planWeight` and no `weight`
    evalWarnings: list[str]
    artifactWarnings: list[str]
    review: Literal["required", "recommended"]
