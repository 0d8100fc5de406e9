"""The packet from which a person decides whether to adopt another FOCUS release."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.billing.focus.contracts import ReleaseStatus
from ruhroh_assets.core.contract import Contract, Opt, Ref, Text, Timestamp, require


class Change(Contract):
    id: Text
    classification: Literal[
        "editorial",
        "additive_optional",
        "additive_conditional",
        "additive_mandatory",
        "type_scale_unit_currency_nullability_applicability",
        "rename_deprecation_removal",
        "normative",
        "dataset",
        "validator",
    ]
    source_path: Text
    summary: Text
    impacted_mappings: list[str]
    requires_human_review: bool

    @model_validator(mode="after")
    def _meaning_needs_review(self) -> Self:
        require(
            self.requires_human_review or self.classification == "editorial",
            "requiresHumanReview must be true unless the change is editorial",
        )
        return self


class Verification(Contract):
    name: Text
    status: Literal["passed", "failed", "not_run"]
    evidence: Opt[Ref] = None


def nothing_to_review(
    candidate: ReleaseStatus, changes: Sequence[object], verification: Sequence[Verification]
) -> bool:
    failed = any(check.status == "failed" for check in verification)
    return candidate == "ratified" and not changes and not failed


class UpdateReview(Contract):
    version: Literal["ruhroh_focus_update_review_v1"]
    review_id: Text
    created_at: Timestamp
    from_spec_lock_ref: Ref
    to_spec_lock_ref: Ref
    candidate_release_status: ReleaseStatus
    changes: list[Change]
    generated_refs: list[Ref]
    unresolved_decisions: list[str]
    verification: list[Verification]
    recommendation: Literal["no_change", "review_required", "reject"]

    @model_validator(mode="after")
    def _no_change_is_earned(self) -> Self:
        require(
            self.recommendation != "no_change"
            or nothing_to_review(self.candidate_release_status, self.changes, self.verification),
            "recommendation no_change needs a ratified candidateReleaseStatus, no changes and "
            "no failed verification",
        )
        return self
