"""An index of claims. Its counts, and whether a registry may take it, follow from its entries."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import ConfigDict, model_validator

from ruhroh_assets.analysis.claim.claim_v2 import Scope, TargetRuns, Totals, require_same
from ruhroh_assets.analysis.frontier.frontier_v1 import DOMINANCE, FrontierStatus, Label
from ruhroh_assets.core.contract import (
    Count,
    Json,
    OpenContract,
    Opt,
    RelativePath,
    SchemaUrl,
    StatedSchemaUrl,
    Text,
    Timestamp,
    require,
    require_distinct,
)
from ruhroh_assets.ruhroh.publication.claim_v1 import EvidenceCounts, TotalsV1


class IndexSource(OpenContract):
    input_path: Text
    html_path: Opt[Text] = None


class IndexedSuite(OpenContract):
    id: Text
    title: Opt[Text] = None
    suite_version: Opt[Text] = None


class _Entry(OpenContract):
    claim_path: RelativePath
    bundle_path: Opt[RelativePath] = None
    valid: bool
    publishable: bool
    suite: Opt[IndexedSuite] = None
    blockers: list[str]
    advisories: list[str]
    validation_errors: list[str]
    validation_warnings: list[str]

    @model_validator(mode="after")
    def _verdicts_are_earned(self) -> Self:
        require(not (self.valid and self.validation_errors), "valid allows no validationErrors")
        require(not (self.publishable and self.blockers), "publishable allows no blockers")
        return self


class _Index(OpenContract):
    schema_url: SchemaUrl = None
    generated_at: Timestamp
    source: IndexSource
    registry_ready: bool
    registry_blockers: list[str]
    claim_count: Count
    publishable_count: Count
    blocked_count: Count
    invalid_count: Count
    suite_count: Count
    total_runs: Count

    def check_claims(self, claims: Sequence[_Entry], totals: Json) -> None:
        valid = [claim for claim in claims if claim.valid]
        publishable = sum(claim.publishable for claim in valid)
        due = {
            "claimCount": len(claims),
            "publishableCount": publishable,
            "blockedCount": len(valid) - publishable,
            "invalidCount": len(claims) - len(valid),
            "suiteCount": len({claim.suite.id for claim in claims if claim.suite}),
        }
        require_same("", self.wire(), due | totals, "claims")
        require(
            self.registry_ready == (0 < publishable == len(claims)),
            "registryReady must say whether there are claims, and all are valid and publishable",
        )
        blocked = self.registry_ready and self.registry_blockers
        require(not blocked, "registryReady allows no registryBlockers")


class BenchmarkContext(OpenContract):
    streams: list[str]
    targets: list[str]
    harnesses: list[str]
    provider_paths: list[str]
    canonical_models: list[str]
    prompt_versions: list[str]
    environment_fingerprints: list[str]


class SourcePaths(OpenContract):
    results_path: Opt[Text] = None
    run_plan_path: Opt[Text] = None
    rerun_ledger_path: Opt[Text] = None
    suite_path: Opt[Text] = None


class IndexEntryV1(_Entry):
    scope: Opt[Scope] = None
    created_at: Opt[Timestamp] = None
    adapters: list[str]
    benchmark_context: BenchmarkContext
    summary: TotalsV1
    evidence: EvidenceCounts
    source_paths: SourcePaths


class ClaimIndexV1(_Index):
    version: Literal["ruhroh_claim_index_v1"]
    adapter_count: Count
    claims: list[IndexEntryV1]

    @model_validator(mode="after")
    def _follows_its_claims(self) -> Self:
        totals = {
            "adapterCount": len({name for claim in self.claims for name in claim.adapters}),
            "totalRuns": sum(claim.summary.total_runs for claim in self.claims),
        }
        self.check_claims(self.claims, totals)
        return self


class IndexedTarget(TargetRuns):
    model_config = ConfigDict(extra="forbid")

    execution_adapter_ids: list[Text]
    pareto_status: Label
    robust_status: Label


class IndexedFrontier(OpenContract):
    status: FrontierStatus
    objectives: list[Text]
    pareto_frontier_target_ids: list[Text]
    robust_frontier_target_ids: list[Text]


class IndexEntry(_Entry):
    scope: Scope
    created_at: Timestamp
    targets: list[IndexedTarget]
    summary: Totals
    frontier: IndexedFrontier
    evidence: Json
    source_paths: Json
    blockers: list[Text]
    advisories: list[Text]
    validation_errors: list[Text]
    validation_warnings: list[Text]

    @model_validator(mode="after")
    def _follows_its_targets(self) -> Self:
        targets, document = self.targets, self.wire()
        require_distinct((t.benchmark_target_id for t in targets), "targets must not repeat one")
        due = {
            "targetCount": len(targets),
            "totalRuns": sum(target.runs for target in targets),
            "totalAcceptedOutcomes": sum(target.accepted_outcomes for target in targets),
        }
        require_same("summary", document["summary"], due, "targets")
        for kind in DOMINANCE:
            key = f"{kind}FrontierTargetIds"
            on_it = (
                t["benchmarkTargetId"]
                for t in document["targets"]
                if t[f"{kind}Status"] == "pareto"
            )
            require(
                sorted(document["frontier"][key]) == sorted(on_it),
                f"frontier.{key} must list the targets whose {kind}Status is pareto",
            )
        fallback = any(target.is_fallback for target in targets)
        require(not (self.publishable and fallback), "publishable allows no fallback target")
        return self


class ClaimIndex(_Index):
    schema_url: StatedSchemaUrl
    version: Literal["ruhroh_claim_index_v2"]
    registry_blockers: list[Text]
    target_count: Count
    total_accepted_outcomes: Count
    claims: list[IndexEntry]

    @model_validator(mode="after")
    def _follows_its_claims(self) -> Self:
        targets = [target for claim in self.claims for target in claim.targets]
        totals = {
            "targetCount": len({target.benchmark_target_id for target in targets}),
            "totalRuns": sum(target.runs for target in targets),
            "totalAcceptedOutcomes": sum(target.accepted_outcomes for target in targets),
        }
        self.check_claims(self.claims, totals)
        return self
