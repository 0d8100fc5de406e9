"""Remarks on how a run was judged and what it left behind, in our own words."""

import re
from collections.abc import Mapping, Sequence
from typing import cast

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.ruhroh.result import Evaluation, LoopResult, text_at
from ruhroh_assets.technical.provenance import RunAudit
from ruhroh_assets.technical.runs import Status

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


def status_of(result: LoopResult) -> Status:
    status = result.eval_result.status
    return cast(Status, status) if status in ("passed", "failed", "review") else "infra_failed"


def bucket_of(result: LoopResult) -> str | None:
    """A code. A message in its place could be private, so it becomes `other`."""
    bucket = result.failure_bucket or result.failure_kind
    return bucket if not bucket or re.fullmatch(r"[\w.:-]{1,64}", bucket, re.ASCII) else "other"


def _split(evaluation: Evaluation) -> bool:
    votes, agreement = evaluation.judge_votes, evaluation.judge_agreement
    stated = agreement is not None and agreement.unanimous is False
    return stated or any(vote.status != votes[0].status for vote in votes)


def _eval_warnings(evaluation: Evaluation) -> list[str]:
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
        "the judges' votes disagree": _split(evaluation),
        "the evaluation's summary is too short": len(evaluation.final_summary.strip()) < 20,
    }
    return [warning for warning, applies in conditions.items() if applies]


def file_warnings(beside: Mapping[str, SourceFile]) -> list[str]:
    """`beside` holds the files next to the result, by name."""
    warnings = []
    for name in REQUIRED_FILES.values():
        if name in beside and name.endswith(".json"):
            try:
                beside[name].json(exact=False)
            except InputError:
                warnings.append(f"{name} is not valid JSON")
        elif name not in beside and name != RESULT:
            warnings.append(f"{name} is missing")
    return warnings


def audit_of(result: LoopResult, on_files: Sequence[str]) -> RunAudit:
    evaluation, sample = result.eval_result, result.run_manifest.sample
    warnings = _eval_warnings(evaluation)
    paths = result.artifact_paths
    unlisted = [f"artifactPaths lacks {key}" for key in REQUIRED_FILES if not text_at(paths, key)]
    review = None
    if status_of(result) in ("review", "infra_failed") or _split(evaluation):
        review = "required"
    elif result.score == 0 or evaluation.unmet_criteria or warnings or unlisted:
        review = "recommended"
    remarks = {
        "failureBucket": bucket_of(result),
        "sampleIndex": sample.index,
        "sampleCount": sample.count,
        "weightAliasOnly": (sample.weight is None and sample.plan_weight is not None) or None,
        "evalWarnings": warnings or None,
        "artifactWarnings": [*unlisted, *on_files] or None,
        "review": review,
    }
    return cast(RunAudit, {name: value for name, value in remarks.items() if value is not None})
