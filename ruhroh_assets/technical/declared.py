"""The `declare:` block: what a study says about its runs where their format is silent."""

from typing import Literal

from ruhroh_assets.core.contract import Settings, Text

# The cohort lists that each key fills. Together they are all of `RunControls`.
FILLS: dict[str, tuple[str, ...]] = {
    "benchmark": ("scenarioVersions",),
    "stream": ("benchmarkStreams",),
    "harness": ("harnesses", "adapterVersions", "effectiveCapabilitiesHashes"),
    "provider": ("providerPaths",),
    "model": ("agentModels", "agentCanonicalModels"),
    "prompt": ("agentPromptVersions",),
    "evaluator": (
        "evaluatorModels",
        "evaluatorPromptVersions",
        "evaluatorInputSignatures",
        "judgeIdentities",
    ),
    "environment": ("environmentFingerprints",),
    "budget": ("effectiveBudgetHashes",),
}
Stream = Literal[
    "harness-controlled", "model-controlled", "native-stack", "recommended-stack", "custom"
]


class Declaration(Settings):
    """Each value is a name or a version. None of them replaces what a run recorded."""

    benchmark: Text | None = None
    stream: Stream | None = None
    harness: Text | None = None
    provider: Text | None = None
    model: Text | None = None
    prompt: Text | None = None
    evaluator: Text | None = None
    environment: Text | None = None
    budget: Text | None = None

    def controls(self) -> dict[str, str]:
        given = {key: value for key in FILLS if (value := getattr(self, key))}
        return {name: value for key, value in given.items() for name in FILLS[key]}


class Declared(Declaration):
    """Keys at the top hold for every target, and those under `targets` take their place."""

    targets: dict[str, Declaration] = {}

    def controls_of(self, target: str) -> dict[str, str]:
        return self.controls() | self.targets.get(target, Declaration()).controls()
