"""The verdict of a publish check: its blockers, a remedy for each, and what it checked."""

from collections.abc import Sized
from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.analysis.claim.agreement import require_same
from ruhroh_assets.analysis.publication.compare import Compare
from ruhroh_assets.analysis.publication.parts import ResultsSource, StatedSchemaUrl
from ruhroh_assets.core.contract import Count, Json, OpenContract, Opt, SchemaUrl, Text, require

VerificationVersion = Literal["ruhroh_claim_source_verification_v1"]


class CheckSource(ResultsSource):
    benchmark_claim_path: Opt[Text] = None
    benchmark_summary_path: Opt[Text] = None
    html_path: Opt[Text] = None
    summary_markdown_path: Opt[Text] = None
    bundle_path: Opt[Text] = None


class _Check(OpenContract):
    schema_url: SchemaUrl = None
    source: CheckSource
    publishable: bool
    blocker_count: Count
    advisory_count: Count

    def check_lists(self, blockers: Sized, remediation: Sized, advisories: Sized) -> None:
        stated = {"blockerCount": self.blocker_count, "advisoryCount": self.advisory_count}
        require_same("", stated, {"blockerCount": len(blockers)}, "blockers")
        require_same("", stated, {"advisoryCount": len(advisories)}, "advisories")
        require(len(remediation) == len(blockers), "remediation must have one entry per blocker")
        require(not (self.publishable and len(blockers)), "publishable allows no blockers")


class RemediationV1(OpenContract):
    code: Text
    category: Text
    message: Text
    blocker: Opt[Text] = None
    action: Text
    docs: Opt[Text] = None


class CompareV1(OpenContract):
    version: Literal["ruhroh_compare_v1"]
    artifact_validation: Json
    claim_readiness: Json
    benchmark_claim: Opt[Json] = None
    benchmark_summary: Opt[Json] = None


class VerificationV1(OpenContract):
    version: Opt[VerificationVersion] = None
    checked: Opt[bool] = None
    errors: Opt[list[str]] = None
    warnings: Opt[list[str]] = None


class PublishCheckV1(_Check):
    version: Literal["ruhroh_publish_check_v1"]
    blockers: list[str]
    remediation: list[RemediationV1]
    advisories: list[str]
    compare: CompareV1
    source_verification: Opt[VerificationV1] = None

    @model_validator(mode="after")
    def _verdict_follows(self) -> Self:
        self.check_lists(self.blockers, self.remediation, self.advisories)
        verdicts = (self.compare.claim_readiness, self.compare.benchmark_claim or {})
        refused = any(verdict.get("publishable") is False for verdict in verdicts)
        unverified = self.source_verification and self.source_verification.errors
        require(
            not (self.publishable and (refused or unverified)),
            "publishable needs a publishable claim in compare, and no sourceVerification.errors",
        )
        return self


class Remediation(OpenContract):
    code: Text
    category: Literal[
        "suite",
        "run_plan",
        "artifacts",
        "review",
        "statistics",
        "source_verification",
        "claim",
        "comparison",
    ]
    severity: Literal["blocker", "advisory"]
    blocker: Text
    action: Text
    docs: Text


class Verification(OpenContract):
    version: VerificationVersion
    checked: bool
    checks: list[Json]
    errors: list[Text]
    warnings: list[Text]


class PublishCheck(_Check):
    schema_url: StatedSchemaUrl
    version: Literal["ruhroh_publish_check_v2"]
    blockers: list[Text]
    remediation: list[Remediation]
    advisories: list[Text]
    compare: Compare
    source_verification: Opt[Verification] = None

    @model_validator(mode="after")
    def _verdict_follows(self) -> Self:
        self.check_lists(self.blockers, self.remediation, self.advisories)
        verified = not (self.source_verification and self.source_verification.errors)
        earned = self.compare.benchmark_claim.publishable and verified and not self.blockers
        require(
            self.publishable == earned,
            "publishable must say whether compare.benchmarkClaim is publishable, "
            "with no blockers and no sourceVerification.errors",
        )
        return self
