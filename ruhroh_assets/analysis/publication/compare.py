"""A comparison holds a claim and its summary. The three must agree on all that they share."""

from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.analysis.claim.agreement import require_distinct, require_same
from ruhroh_assets.analysis.claim.contract import BenchmarkClaim, Pair, Results
from ruhroh_assets.analysis.claim.rows import FALLBACK, ScenarioResult, TargetSummary
from ruhroh_assets.analysis.frontier.contract import OutcomeFrontier
from ruhroh_assets.core.contract import (
    Count,
    Json,
    OpenContract,
    Opt,
    SchemaUrl,
    Text,
    Timestamp,
    require,
)

_RENAMED_IN_SUMMARY = {"scenarioResults": "scenarioRows", "targetSummaries": "targetRows"}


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
        """As the claim's rows have it. Without a target, a group is one connector's."""
        connector = self.adapter or "".join(self.execution_adapter_ids)
        return self.scenario_id, self.benchmark_target_id or FALLBACK + connector


class Compare(OpenContract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_compare_v2"]
    created_at: Timestamp
    groups: list[CompareGroup]
    pairwise_comparisons: list[Pair]
    claim_readiness: Json
    outcome_frontier: OutcomeFrontier
    benchmark_claim: BenchmarkClaim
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
        """The claim may have more blockers, such as a fallback target, but never fewer."""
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
