"""What has to stay the same between runs for them to be comparable."""

from typing import cast

from ruhroh_assets.readers.ruhroh.result import InputSummary, Manifest, dig, text_at
from ruhroh_assets.technical.provenance import RunControls


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))


def _versioned(version: str | None, *name: str | None) -> str | None:
    """`provider/model@version`. A version alone names nothing."""
    return _joined("@", _joined("/", *name), version) if any(name) else None


def _provider_path(path: object) -> str:
    if isinstance(path, str):
        return path.strip() and path
    return _joined("/", *(text_at(path, k) for k in ("provider", "protocol", "gateway", "baseUrl")))


def _input_signature(summary: InputSummary) -> str | None:
    counts = {
        "context": summary.scenario_context_count,
        "rubric": summary.goal_rubric_count,
        "evidence": summary.evidence_guidance_count,
        "calibration": summary.calibration_case_count,
        "privateAssets": summary.private_asset_count,
    }
    parts = [f"{name}={count}" for name, count in counts.items() if count is not None]
    hashes = "|".join(sorted(summary.private_asset_path_hashes)) or "none"
    return ";".join([*parts, f"privateAssetPathHashes={hashes}"]) if parts else None


def controls_of(manifest: Manifest) -> RunControls:
    target, evaluator = manifest.benchmark_target, manifest.evaluator
    agent, grader, judge = manifest.run_agent.model, evaluator.model, evaluator.judge
    fingerprint = manifest.environment.fingerprint
    values = {
        "scenarioVersions": manifest.scenario.scenario_version,
        "adapterVersions": manifest.run_agent.adapter_version,
        "agentModels": _versioned(agent.version, agent.provider, agent.model),
        "agentCanonicalModels": _versioned(agent.version, agent.canonical_id),
        "agentPromptVersions": agent.prompt_version,
        "benchmarkStreams": text_at(target, "stream"),
        "harnesses": _versioned(
            text_at(target, "harness.version"), text_at(target, "harness.name")
        ),
        "providerPaths": _provider_path(dig(target, "providerPath")),
        "evaluatorModels": _versioned(grader.version, grader.provider, grader.model),
        "evaluatorPromptVersions": grader.prompt_version,
        "evaluatorInputSignatures": _input_signature(evaluator.input_summary),
        "judgeIdentities": _versioned(judge.version, judge.kind, judge.model),
        "environmentFingerprints": fingerprint.sha256
        and _joined(":", fingerprint.method, fingerprint.sha256),
        "effectiveBudgetHashes": manifest.effective_budget_sha256,
        "effectiveCapabilitiesHashes": manifest.effective_capabilities_sha256,
    }
    return cast(RunControls, {name: value for name, value in values.items() if value})
