"""The `declare:` block: what a study says about its runs where their format is silent."""

from collections.abc import Mapping
from typing import Literal

from ruhroh_assets.core.contract import Settings, Text

UNKNOWN = "unknown"
# As a value: the first of a key's lists is recorded, and stands for the rest.
AS_RECORDED = "recorded"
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


class Declared(Declaration):
    """Keys at the top hold for every target, and those under `targets` take their place."""

    targets: dict[str, Declaration] = {}

    def controls_of(self, target: str, recorded: Mapping[str, str]) -> dict[str, str]:
        """What the study adds to the `RunControls` that one of the target's runs recorded."""
        own = self.targets.get(target, self)
        added: dict[str, str] = {}
        for key, names in FILLS.items():
            value = getattr(own, key) or getattr(self, key)
            if value and value.lower() == AS_RECORDED:
                value = recorded.get(names[0])
            if value:
                added |= {name: value for name in names if recorded.get(name, UNKNOWN) == UNKNOWN}
        return added
