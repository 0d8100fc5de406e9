"""The `validate` command, and the contracts that it knows. Each is imported when first needed."""

from datetime import datetime
from pkgutil import resolve_name

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import WithDefaultSchema

from ruhroh_assets.core.contract import Contract, Json, compact, problems, schema_url

_MODELS = {
    "adapter-conformance-v1": "ruhroh_assets.technical.adapters:ConformanceReport",
    "adapter-manifest-v1": "ruhroh_assets.technical.adapters:AdapterManifest",
    "economic-trace-span-v1": "ruhroh_assets.technical.traces:TraceSpan",
    "economics-envelope-v1": "ruhroh_assets.technical.observations:Envelope",
    "economics-observation-v1": "ruhroh_assets.technical.observations:Observation",
    "resource-budget-outcome-v1": "ruhroh_assets.technical.budgets:BudgetOutcome",
    "resource-budgets-v1": "ruhroh_assets.technical.budgets:ResourceBudgets",
    "run-agent-result-v2": "ruhroh_assets.ruhroh.connector.protocol:RunAgentResult",
    "suite-v1": "ruhroh_assets.technical.suite:SuiteV1",
    "suite-v2": "ruhroh_assets.technical.suite:SuiteV2",
    "control-surface-v1": "ruhroh_assets.human.workload:ControlSurface",
    "intervention-ledger-v1": "ruhroh_assets.human.workload:InterventionLedger",
    "workload-binding-v1": "ruhroh_assets.human.workload:WorkloadBinding",
    "workload-profile-v1": "ruhroh_assets.human.workload:WorkloadProfile",
    "billing-mapping-profile-v1": "ruhroh_assets.ruhroh.billing_contracts:BillingMappingProfileV1",
    "billing-mapping-profile-v2": "ruhroh_assets.ruhroh.billing_contracts:BillingMappingProfileV2",
    "billing-source-manifest-v1": "ruhroh_assets.ruhroh.billing_contracts:BillingSourceManifestV1",
    "billing-source-manifest-v2": "ruhroh_assets.ruhroh.billing_contracts:BillingSourceManifestV2",
    "cost-reconciliation-v1": "ruhroh_assets.ruhroh.billing_contracts:CostReconciliationV1",
    "cost-reconciliation-v2": "ruhroh_assets.ruhroh.billing_contracts:CostReconciliationV2",
    "normalized-billing-row-v1": "ruhroh_assets.ruhroh.billing_contracts:NormalizedBillingRowV1",
    "normalized-billing-row-v2": "ruhroh_assets.ruhroh.billing_contracts:NormalizedBillingRowV2",
    "technical-economic-fact-v1": "ruhroh_assets.ruhroh.billing_contracts:TechnicalEconomicFact",
    "focus-attribution-profile-v1": "ruhroh_assets.ruhroh.focus_contracts:AttributionProfile",
    "focus-catalog-v1": "ruhroh_assets.ruhroh.focus_contracts:Catalog",
    "focus-conformance-profile-v1": "ruhroh_assets.ruhroh.focus_contracts:ConformanceProfile",
    "focus-conformance-report-v1": "ruhroh_assets.ruhroh.focus_contracts:ConformanceReport",
    "focus-dataset-bundle-v1": "ruhroh_assets.ruhroh.focus_contracts:DatasetBundle",
    "focus-import-report-v1": "ruhroh_assets.ruhroh.focus_contracts:ImportReport",
    "focus-mapping-pack-v1": "ruhroh_assets.ruhroh.focus_contracts:MappingPack",
    "focus-spec-lock-v1": "ruhroh_assets.ruhroh.focus_contracts:SpecLock",
    "focus-update-review-v1": "ruhroh_assets.ruhroh.focus_updates:UpdateReview",
    "benchmark-claim-v2": "ruhroh_assets.analysis.claim.claim_v2:ClaimDocument",
    "outcome-frontier-v1": "ruhroh_assets.analysis.frontier.frontier_v1:FrontierDocument",
    "findings-v1": "ruhroh_assets.analysis.findings.detectors:FindingsDocument",
    "provider-baseline-v1": "ruhroh_assets.analysis.drift.rules:ProviderBaseline",
    "provider-drift-report-v1": "ruhroh_assets.analysis.drift.rules:ProviderDriftReport",
    "scale-analysis-v1": "ruhroh_assets.analysis.scale.experiments:AnalysisDocument",
    "scale-experiment-v1": "ruhroh_assets.analysis.scale.experiments:ScaleExperiment",
    "benchmark-claim-v1": "ruhroh_assets.ruhroh.publication.claim_v1:BenchmarkClaimV1",
    "benchmark-summary-v1": "ruhroh_assets.ruhroh.publication.claim_v1:BenchmarkSummaryV1",
    "benchmark-summary-v2": "ruhroh_assets.ruhroh.publication.publish:BenchmarkSummary",
    "claim-index-v1": "ruhroh_assets.ruhroh.publication.index:ClaimIndexV1",
    "claim-index-v2": "ruhroh_assets.ruhroh.publication.index:ClaimIndex",
    "compare-v2": "ruhroh_assets.ruhroh.publication.publish:Compare",
    "publication-v2": "ruhroh_assets.ruhroh.publication.publish:PublicationRecord",
    "publish-bundle-v1": "ruhroh_assets.ruhroh.publication.publish:PublishBundleV1",
    "publish-bundle-v2": "ruhroh_assets.ruhroh.publication.publish:PublishBundle",
    "publish-check-v1": "ruhroh_assets.ruhroh.publication.publish:PublishCheckV1",
    "publish-check-v2": "ruhroh_assets.ruhroh.publication.publish:PublishCheck",
    "assets-comparisons-v1": (
        "ruhroh_assets.analysis.comparisons.comparisons_v1:ComparisonsDocument"
    ),
    "assets-public-comparison-v1": "ruhroh_assets.decision.public.comparison:PublicComparison",
    "decision-context-v1": "ruhroh_assets.decision.context:ContextDocument",
    "decision-packet-v1": "ruhroh_assets.decision.packet_v1:PacketDocument",
    "evidence-artifact-reference-v1": "ruhroh_assets.ruhroh.publication.publish:ArtifactReference",
    "product-engineering-decision-view-v1": "ruhroh_assets.decision.packet_v1:DecisionView",
}
# From a document's `version` to its contract's name, which is that of Ruhroh's schema file.
# Our own contracts begin with `assets-`, and have no such file.
NAMES = {f"ruhroh_{name.replace('-', '_')}": name for name in sorted(_MODELS)}
# Not Ruhroh's: its document is known by its top-level key.
REBOUND = "rebound-accounting-v0.1"
SCHEMAS = {
    **dict(sorted(_MODELS.items())),
    REBOUND: "ruhroh_assets.analysis.rebound.accounting:Document",
}


def model_of(name: str) -> type[Contract]:
    model: type[Contract] = resolve_name(SCHEMAS[name])
    return model


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        """Return a field's schema without a default of null: on the wire, absent is not null."""
        generated = super().default_schema(schema)
        return {k: v for k, v in generated.items() if k != "default" or v is not None}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema(name: str) -> Json:
    """Return the contract's shape. Rules across fields are beyond JSON Schema."""
    shape = model_of(name).model_json_schema(schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, **shape, "title": name}


def _errors(name: str, document: object) -> list[str]:
    try:
        model_of(name).model_validate(document)
    except ValidationError as error:
        return problems(error)
    return []


def validate(document: object, now: datetime) -> Json:
    """Check a document against the contract that its `version` names, and return the report."""
    fields = document if isinstance(document, dict) else {}
    stated = fields.get("version")
    version = stated if isinstance(stated, str) and stated.strip() else None
    warnings: list[str] = []
    is_rebound = version not in NAMES and "rebound_accounting" in fields
    if is_rebound:
        from ruhroh_assets.analysis.rebound.checking import check

        checked, version = check(document), "rebound_accounting.v0.1"
        errors, warnings = list(map(str, checked.problems)), list(checked.warnings)
    elif version is None:
        errors = ["the document must be an object with a version"]
    elif version not in NAMES:
        errors = ["version: is not a known contract; `ruhroh-assets schema` lists them"]
    else:
        errors, url = _errors(NAMES[version], document), schema_url(NAMES[version])
        if fields.get("$schema", url) != url and not version.startswith("ruhroh_assets_"):
            warnings.append(f"$schema: is not this contract's, which is {url}")
    return compact(
        {
            "version": "ruhroh_economics_contract_validation_v1",
            "contractVersion": version,
            "supported": is_rebound or version in NAMES,
            "errors": errors,
            "warnings": warnings,
        }
    )
