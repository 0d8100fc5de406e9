"""The parts of Ruhroh's loop result that are read, and the controls and audit that they give."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from ruhroh_assets.core.contract import Count, Excerpt, Json, NonNegative, Text, Timestamp
from ruhroh_assets.technical.identity import RunAudit
from ruhroh_assets.technical.runs import Status
from ruhroh_assets.technical.usage_shapes import value_at

RESULT = "ruhroh-loop-result.json"
# By their keys in `artifactPaths`.
REQUIRED_FILES = {
    "result": RESULT,
    "runManifest": "ruhroh-run-manifest.json",
    "evalResult": "ruhroh-loop-eval.json",
    "workspaceSummary": "ruhroh-workspace-summary.json",
    "implementationRuns": "ruhroh-loop-iterations.jsonl",
    "journey": "ruhroh-loop-journey.json",
    "evalInput": "ruhroh-loop-eval-input.json",
}
_VERDICTS: tuple[Status, ...] = ("passed", "failed", "review")
# Tables hold 64-bit integers, and Ruhroh's own numbers are doubles.
LARGEST_COUNT = 2**53
_Tally = Annotated[Count, Field(le=LARGEST_COUNT)]


class _Model(Excerpt):
    provider: Text | None = None
    model: Text | None = None
    canonical_id: Text | None = None
    version: Text | None = None
    prompt_version: Text | None = None


class _Judge(Excerpt):
    kind: Text | None = None
    model: Text | None = None
    version: Text | None = None


class _Evidenced(Excerpt):
    evidence_refs: list[Any] = []


class _Vote(_Evidenced):
    status: Any = None


class _Agreement(Excerpt):
    unanimous: bool | None = None


class _Command(Excerpt):
    exit_code: float | None = None


class _Evaluation(_Evidenced):
    status: Any = None
    confidence: Any = None
    unmet_criteria: list[Any] = []
    commands_run: list[_Command] = []
    final_summary: str = ""
    criteria_results: list[_Evidenced] = []
    judge: _Judge | None = None
    judge_votes: list[_Vote] = []
    judge_agreement: _Agreement | None = None


class _InputSummary(Excerpt):
    scenario_context_count: Count | None = None
    goal_rubric_count: Count | None = None
    evidence_guidance_count: Count | None = None
    calibration_case_count: Count | None = None
    private_asset_count: Count | None = None
    private_asset_path_hashes: list[Text] = []


class _Evaluator(Excerpt):
    model: _Model = Field(default_factory=_Model)
    judge: _Judge = Field(default_factory=_Judge)
    input_summary: _InputSummary = Field(default_factory=_InputSummary)


class _Fingerprint(Excerpt):
    method: Text | None = None
    sha256: Text | None = None


class _Environment(Excerpt):
    fingerprint: _Fingerprint = Field(default_factory=_Fingerprint)


class Sample(Excerpt):
    id: Text | None = None
    seed: Text | None = None
    index: _Tally | None = None
    count: _Tally | None = None
    weight: float | None = None
    plan_weight: Any = None


class _Scenario(Excerpt):
    scenario_version: Text | None = None


class _Timing(Excerpt):
    started_at: Timestamp | None = None
    ended_at: Timestamp | None = None


class LegacyUsage(Excerpt):
    cost_usd: NonNegative | None = None
    input_tokens: _Tally | None = None
    output_tokens: _Tally | None = None
    total_tokens: _Tally | None = None


class _Agent(Excerpt):
    adapter_id: Text | None = None
    adapter_version: Text | None = None
    model: _Model = Field(default_factory=_Model)


class _Manifest(Excerpt):
    run_id: Text | None = None
    scenario: _Scenario = Field(default_factory=_Scenario)
    timing: _Timing = Field(default_factory=_Timing)
    sample: Sample = Field(default_factory=Sample)
    run_agent: _Agent = Field(default_factory=_Agent)
    evaluator: _Evaluator = Field(default_factory=_Evaluator)
    environment: _Environment = Field(default_factory=_Environment)
    usage: LegacyUsage = Field(default_factory=LegacyUsage)
    benchmark_target: Any = None  # a malformed one stays inspectable, as no target
    effective_budget_sha256: Text | None = None
    effective_capabilities_sha256: Text | None = None


class LoopResult(Excerpt):
    version: Literal["ruhroh_loop_result_v1"]
    run_id: Text | None = None
    adapter: Text
    run_agent_adapter_id: Text | None = None
    scenario_id: Text
    score: float
    failure_kind: str | None = Field(None, alias="failure_kind")
    failure_bucket: str | None = None
    iterations_used: _Tally | None = None
    implementation_iterations_used: _Tally | None = None
    duration_ms: NonNegative | None = Field(None, alias="duration_ms")
    run_manifest: _Manifest = Field(default_factory=_Manifest)
    eval_result: _Evaluation = Field(default_factory=_Evaluation)
    artifact_paths: Json = {}


def text_at(value: object, path: str) -> str | None:
    found = value_at(value, path)
    return found if isinstance(found, str) and found.strip() else None


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))


def _versioned(version: str | None, *name: str | None) -> str | None:
    """Return `provider/model@version`, or None for a version alone, which names nothing."""
    return _joined("@", _joined("/", *name), version) if any(name) else None


def _provider_path(path: object) -> str:
    if isinstance(path, str):
        return path.strip() and path
    return _joined("/", *(text_at(path, k) for k in ("provider", "protocol", "gateway", "baseUrl")))


def _input_signature(summary: _InputSummary) -> str | None:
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


def controls_of(manifest: _Manifest) -> dict[str, str]:
    """Return what must stay the same for runs to be comparable, by the keys of `RunControls`."""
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
        "providerPaths": _provider_path(value_at(target, "providerPath")),
        "evaluatorModels": _versioned(grader.version, grader.provider, grader.model),
        "evaluatorPromptVersions": grader.prompt_version,
        "evaluatorInputSignatures": _input_signature(evaluator.input_summary),
        "judgeIdentities": _versioned(judge.version, judge.kind, judge.model),
        "environmentFingerprints": fingerprint.sha256
        and _joined(":", fingerprint.method, fingerprint.sha256),
        "effectiveBudgetHashes": manifest.effective_budget_sha256,
        "effectiveCapabilitiesHashes": manifest.effective_capabilities_sha256,
    }
    return {name: value for name, value in values.items() if value}


def status_of(result: LoopResult) -> Status:
    status = result.eval_result.status
    return next((known for known in _VERDICTS if known == status), "infra_failed")


def bucket_of(result: LoopResult) -> str | None:
    """Return the failure's code. A message in its place could be private, so it is `other`."""
    bucket = result.failure_bucket or result.failure_kind
    return bucket if not bucket or re.fullmatch(r"[\w.:-]{1,64}", bucket, re.ASCII) else "other"


def _judges_disagree(evaluation: _Evaluation) -> bool:
    votes, agreement = evaluation.judge_votes, evaluation.judge_agreement
    stated = agreement is not None and agreement.unanimous is False
    return stated or any(vote.status != votes[0].status for vote in votes)


def _eval_warnings(evaluation: _Evaluation) -> list[str]:
    criteria, votes, judge = evaluation.criteria_results, evaluation.judge_votes, evaluation.judge
    conditions = {
        "the evaluator asked for a human review": evaluation.status == "review",
        "the evaluator's confidence is low": evaluation.confidence == "low",
        "the evaluation cites no evidence": not evaluation.evidence_refs,
        "the evaluation has no criteria": not criteria,
        "the evaluation names no judge": judge is None,
        "a criterion cites no evidence": not all(item.evidence_refs for item in criteria),
        "a judge's vote cites no evidence": not all(vote.evidence_refs for vote in votes),
        "an evaluator's command failed": any(item.exit_code for item in evaluation.commands_run),
        "the model judge names no model": judge and judge.kind == "model" and not judge.model,
        "only one judge voted": len(votes) == 1,
        "the judges' votes disagree": _judges_disagree(evaluation),
        "the evaluation's summary is too short": len(evaluation.final_summary.strip()) < 20,
    }
    return [warning for warning, applies in conditions.items() if applies]


def audit_of(result: LoopResult, on_files: Sequence[str]) -> RunAudit:
    """Return remarks on how a run was judged and what it left behind, in our own words."""
    evaluation, sample = result.eval_result, result.run_manifest.sample
    warnings = _eval_warnings(evaluation)
    paths = result.artifact_paths
    unlisted = [f"artifactPaths lacks {key}" for key in REQUIRED_FILES if not text_at(paths, key)]
    audit = RunAudit()
    if status_of(result) in ("review", "infra_failed") or _judges_disagree(evaluation):
        audit["review"] = "required"
    elif result.score == 0 or evaluation.unmet_criteria or warnings or unlisted:
        audit["review"] = "recommended"
    if (bucket := bucket_of(result)) is not None:
        audit["failureBucket"] = bucket
    if sample.index is not None:
        audit["sampleIndex"] = sample.index
    if sample.count is not None:
        audit["sampleCount"] = sample.count
    if sample.weight is None and sample.plan_weight is not None:
        audit["weightAliasOnly"] = True
    if warnings:
        audit["evalWarnings"] = warnings
    if unlisted or on_files:
        audit["artifactWarnings"] = [*unlisted, *on_files]
    return audit
