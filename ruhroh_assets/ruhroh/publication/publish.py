"""Ruhroh's publish check, the comparison that it rests on, and the lists of published files."""

from collections.abc import Collection, Sequence, Sized
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ruhroh_assets.analysis.claim.claim_v2 import (
    FALLBACK,
    ClaimDocument,
    Pair,
    Results,
    ScenarioResult,
    TargetSummary,
    require_same,
)
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Json,
    OpenContract,
    Opt,
    Ref,
    RelativePath,
    SchemaUrl,
    Sha256,
    StatedSchemaUrl,
    Text,
    Timestamp,
    require,
    require_distinct,
)
from ruhroh_assets.core.privacy import PUBLICITY, contract_of, is_public
from ruhroh_assets.core.words import listed

_RESULTS = ("publish-check", "compare", "benchmark-claim", "benchmark-summary", "outcome-frontier")
PUBLICATION_ROLES = ("bundle-manifest", *_RESULTS)
BUNDLE_ROLES = (
    "manifest",
    *_RESULTS,
    "publication",
    "compare-html",
    "review-json",
    "review-html",
    "eval-quality",
    "eval-quality-html",
    "readme",
)
_RENAMED_IN_SUMMARY = {"scenarioResults": "scenarioRows", "targetSummaries": "targetRows"}
VerificationVersion = Literal["ruhroh_claim_source_verification_v1"]


class ResultsSource(OpenContract):
    """Where results came from. Ruhroh writes the host's paths, so they need not be relative."""

    results_path: Text
    suite_id: Opt[Text] = None
    run_plan_path: Opt[Text] = None
    rerun_ledger_path: Opt[Text] = None
    evaluator_calibration_report_path: Opt[Text] = None


def _require_roles(roles: Collection[str], needed: Sequence[str], at: str) -> None:
    missing = [role for role in needed if role not in roles]
    require(not missing, f"{at} must include {listed(missing, len(needed))}")


class BundleSource(ResultsSource):
    bundle_path: Text


class BundleFile(OpenContract):
    role: Text
    path: RelativePath
    description: Text

    @model_validator(mode="after")
    def _may_be_published(self) -> Self:
        # A bundle also has roles of its own, such as `readme`.
        public = PUBLICITY.get(self.role, "public") == "public"
        require(public, f"the role {self.role} may not enter a public bundle")
        return self


class _Bundle(OpenContract):
    schema_url: SchemaUrl = None
    created_at: Timestamp
    source: BundleSource
    publishable: bool
    blocker_count: Count
    advisory_count: Count
    files: list[BundleFile]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_distinct((file.role for file in self.files), "files must not repeat a role")
        require(not (self.publishable and self.blocker_count), "publishable needs blockerCount 0")
        return self


class PublishBundleV1(_Bundle):
    version: Literal["ruhroh_publish_bundle_v1"]


class BundleContracts(Contract):
    publish_check: Literal["ruhroh_publish_check_v2"]
    compare: Literal["ruhroh_compare_v2"]
    benchmark_claim: Literal["ruhroh_benchmark_claim_v2"]
    benchmark_summary: Literal["ruhroh_benchmark_summary_v2"]
    outcome_frontier: Literal["ruhroh_outcome_frontier_v1"]


class PublishBundle(_Bundle):
    schema_url: StatedSchemaUrl
    version: Literal["ruhroh_publish_bundle_v2"]
    contracts: BundleContracts

    @model_validator(mode="after")
    def _complete(self) -> Self:
        _require_roles({file.role for file in self.files}, BUNDLE_ROLES, "files")
        return self


def _require_contract_of(role: str, stated: str) -> None:
    contract = contract_of(role)
    require(stated == contract, f"contractVersion must be {contract}")


class ArtifactReference(Contract):
    version: Literal["ruhroh_evidence_artifact_reference_v1"]
    role: Text
    contract_version: Text
    path: RelativePath
    sha256: Sha256
    classification: Literal["public", "internal", "restricted"]

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        require(self.role in PUBLICITY, "role is not one of Ruhroh's artifact roles")
        _require_contract_of(self.role, self.contract_version)
        allowed = self.classification != "public" or is_public(self.role)
        require(allowed, f"classification can't be public for the role {self.role}")
        return self


class PublishedRef(Ref):
    role: Literal[
        "publish-check",
        "bundle-manifest",
        "claim-index",
        "compare",
        "benchmark-claim",
        "benchmark-summary",
        "outcome-frontier",
        "economic-trace",
        "intervention-ledger",
        "cost-reconciliation",
        "decision-packet",
    ]
    contract_version: Text

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        _require_contract_of(self.role, self.contract_version)
        return self


class PublicationRecord(OpenContract):
    schema_url: StatedSchemaUrl
    version: Literal["ruhroh_publication_v2"]
    created_at: Timestamp
    publishable: bool
    artifacts: Annotated[list[PublishedRef], Field(json_schema_extra={"minItems": 6})]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        roles = [ref.role for ref in self.artifacts if ref.role != "economic-trace"]
        require_distinct(roles, "artifacts may repeat no role but economic-trace")
        _require_roles(roles, PUBLICATION_ROLES, "artifacts")
        return self


class BenchmarkSummary(Results):
    version: Literal["ruhroh_benchmark_summary_v2"]
    claim_version: Literal["ruhroh_benchmark_claim_v2"]
    scenario_rows: list[ScenarioResult]
    target_rows: list[TargetSummary]

    @model_validator(mode="after")
    def _totals_equal_their_rows(self) -> Self:
        self.check_rows(self.scenario_rows, "scenarioRows", self.target_rows, "targetRows")
        return self


class CompareGroup(OpenContract):
    scenario_id: Text
    benchmark_target_id: Opt[Text] = None
    adapter: Opt[Text] = None
    execution_adapter_ids: list[str]
    runs: Count
    passes: Count
    usage: Json

    @property
    def key(self) -> tuple[str, str]:
        """Its id in the claim's rows. Without a target, a group is one connector's."""
        connector = self.adapter or "".join(self.execution_adapter_ids)
        return self.scenario_id, self.benchmark_target_id or FALLBACK + connector


class Compare(OpenContract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_compare_v2"]
    created_at: Timestamp
    groups: list[CompareGroup]
    pairwise_comparisons: list[Pair]
    claim_readiness: Json
    outcome_frontier: FrontierDocument
    benchmark_claim: ClaimDocument
    benchmark_summary: BenchmarkSummary

    @model_validator(mode="after")
    def _agrees_with_its_claim(self) -> Self:
        document = self.wire()
        claim = document["benchmarkClaim"]
        shared = {k: claim[k] for k in ("createdAt", "pairwiseComparisons", "outcomeFrontier")}
        require_same("", document, shared, "benchmarkClaim")
        keys = {field.alias or name for name, field in Results.model_fields.items()} - {"$schema"}
        due = {key: claim.get(key) for key in sorted(keys)}
        due |= {theirs: claim[ours] for ours, theirs in _RENAMED_IN_SUMMARY.items()}
        require_same("benchmarkSummary", document["benchmarkSummary"], due, "benchmarkClaim")
        return self

    @model_validator(mode="after")
    def _groups_are_the_claims_rows(self) -> Self:
        rows = {
            (row.scenario_id, row.benchmark_target_id): row.wire()
            for row in self.benchmark_claim.scenario_results
        }
        keys = [group.key for group in self.groups]
        require_distinct(keys, "groups must not repeat a scenario and target")
        require(rows.keys() == set(keys), "groups must be those of benchmarkClaim.scenarioResults")
        for index, group in enumerate(self.groups):
            stated, row = group.wire(), rows[group.key]
            due = {key: row[key] for key in row if key in stated}
            due["passes"] = row["acceptedOutcomes"]
            require_same(f"groups[{index}]", stated, due, "benchmarkClaim.scenarioResults")
        return self

    @model_validator(mode="after")
    def _readiness_is_the_claims(self) -> Self:
        # The claim may have more blockers, such as a fallback target, but never fewer.
        stated, claim = self.claim_readiness, self.benchmark_claim
        same_scope = stated.get("scope", claim.scope) == claim.scope
        require(same_scope, "claimReadiness.scope must be as in benchmarkClaim")
        publishable = stated.get("publishable", claim.publishable) is True
        require(
            not (publishable and stated.get("blockers")),
            "claimReadiness.publishable allows no blockers",
        )
        require(
            publishable or not claim.publishable,
            "benchmarkClaim.publishable needs claimReadiness.publishable",
        )
        return self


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
