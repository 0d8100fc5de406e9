"""Answers a request for one of Ruhroh's commands, and finds each contract by its name.

A conclusion such as `confounded` is a success.
"""

import gc
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import from_json, to_json
from pydantic_core.core_schema import WithDefaultSchema

from ruhroh_assets.core.contract import (
    Contract,
    Json,
    Location,
    compact,
    field_path,
    problems,
    require,
    schema_url,
)
from ruhroh_assets.core.limits import DEPTH
from ruhroh_assets.ruhroh import COMMANDS, REQUEST_VERSION, RESULT_VERSION, Command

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

# Each is `function(input, now)`, and raises `ValueError` on bad input. The assets call them too.
_FUNCTIONS: dict[Command, str] = {
    "validate": "ruhroh_assets.ruhroh.dispatch:validate",
    "conformance": "ruhroh_assets.technical.adapters:check_adapter",
    "scale-analyze": "ruhroh_assets.analysis.scale.fitting:analyze_scale",
    "findings": "ruhroh_assets.analysis.findings.detectors:build_findings",
    "provider-drift": "ruhroh_assets.analysis.drift.rules:compare_drift",
    "decision-packet": "ruhroh_assets.decision.ruhroh_packet:build_packet",
    "billing-reconcile": "ruhroh_assets.ruhroh.billing_commands:billing_reconcile",
    "billing-reconcile-v2": "ruhroh_assets.ruhroh.billing_commands:billing_reconcile_v2",
    "focus-validate": "ruhroh_assets.ruhroh.focus_validate:validate_dataset",
    "focus-import": "ruhroh_assets.ruhroh.focus_import:import_datasets",
    "focus-check-update": "ruhroh_assets.ruhroh.focus_updates:check_update",
    "focus-propose-update": "ruhroh_assets.ruhroh.focus_updates:propose_update",
}

_LISTED_ERRORS = 100
_SURROGATE = re.compile("[\ud800-\udfff]")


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


class _NotJson(ValueError):
    """A value that JSON can't carry. Its message names the place, never the value."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.location: Location = ()

    def __str__(self) -> str:
        shown = field_path(self.location[:12]) + "..." * (len(self.location) > 12)
        return f"{shown or 'input'}: {self.args[0]}"


def _text(text: str) -> str:
    if not text.isascii() and _SURROGATE.search(text):
        raise _NotJson("has half of a surrogate pair, which is not Unicode text")
    return text


def _json_copy(value: object, depth: int = 0) -> Any:
    """Return a copy that shares no list or object with `value`, or raise `_NotJson`.

    The copy is plain JSON, and each of its numbers fits in a double.
    """
    if isinstance(value, str):
        return _text(value)
    if value is None:
        return None
    if isinstance(value, int | float):
        if not abs(value) <= sys.float_info.max:  # NaN fails every comparison
            raise _NotJson("must be a finite number that a double can hold")
        return value
    if not isinstance(value, dict | list):
        raise _NotJson(f"must be a JSON value, not a Python {type(value).__name__}")
    if depth >= DEPTH:
        raise _NotJson(f"is nested more than the limit of {DEPTH} levels deep")
    is_object = isinstance(value, dict)
    copy: Any = dict(value) if isinstance(value, dict) else list(value)
    entries: Any = copy.items() if is_object else enumerate(copy)
    for key, item in entries:
        if is_object and not isinstance(key, str):
            raise _NotJson("has a key that is not text")
        try:
            # Nearly every key and value is ASCII text, which is worth no call.
            if is_object and not key.isascii():
                _text(key)
            if not (isinstance(item, str) and item.isascii()):
                copy[key] = _json_copy(item, depth + 1)
        except _NotJson as error:
            error.location = (key, *error.location)
            raise
    return copy


@contextmanager
def without_collection() -> Iterator[None]:
    """Turn off the garbage collector for the block."""
    # JSON has no cycles, and looking for some again and again takes a fifth of the time.
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def result(command: str, errors: Sequence[str], output: Json | None = None) -> Json:
    """Return a command's result, in which `ok` is true exactly when there are no errors."""
    listed = list(errors[:_LISTED_ERRORS])
    if unlisted := len(errors) - len(listed):
        listed.append(f"and {unlisted:,} more")
    validation = output if output and command == "validate" else {}
    return compact(
        {
            "version": RESULT_VERSION,
            "command": command,
            "ok": not errors,
            "contractVersion": validation.get("contractVersion"),
            "errors": listed,
            "warnings": list(validation.get("warnings", [])),
            "output": output,
        }
    )


def _failures(command: Command, output: Json) -> list[str]:
    """Return the errors in an output. Three commands return their report also when it fails."""
    if command == "validate":
        return list(output["errors"])
    if command == "conformance":
        return [f"{c['name']}: {c['details']}" for c in output["checks"] if c["status"] != "passed"]
    if command == "focus-validate" and output["status"] != "passed":
        return output["blockers"] or [f"the validation is {output['status']}"]
    return []


def _output(command: Command, given: object, now: datetime, runner: Callable[[], object]) -> Json:
    require(command == "validate" or isinstance(given, dict), "input: must be an object")
    function = resolve_name(_FUNCTIONS[command])
    output = function(given, now, runner()) if command == "focus-validate" else function(given, now)
    document = output.wire() if isinstance(output, Contract) else output
    text = to_json(document)
    try:
        plain: Json = from_json(text, allow_inf_nan=False)
    except ValueError:
        raise OverflowError from None  # finite figures can add up to infinity
    return plain


@without_collection()
def dispatch(request: object, now: datetime, runner: Callable[[], object]) -> Json:
    """Answer the request with a JSON object, whatever it is.

    `now` stands in for a missing `createdAt`, and `runner` makes the FOCUS validator's runner.
    """
    if not isinstance(request, dict):
        return result("unknown", ["the request must be an object: version, command and input"])
    name, version = request.get("command"), request.get("version")
    command = next((known for known in COMMANDS if isinstance(name, str) and known == name), None)
    if command is None:
        return result("unknown", [f"command: must be one of {', '.join(COMMANDS)}"])
    if not isinstance(version, str) or version != REQUEST_VERSION:
        return result(command, [f"version: must be {REQUEST_VERSION}"])
    try:
        output = _output(command, _json_copy(request.get("input")), now, runner)
        return result(command, _failures(command, output), output)
    except ValidationError as error:
        return result(command, problems(error))
    except ValueError as error:
        return result(command, [str(error) or "input: is not valid"])
    except ArithmeticError:
        return result(command, ["input: its figures are too large or too small to compute with"])
    except Exception as error:
        # Only the kind is named: the text of an unforeseen error could quote private input.
        return result(command, [f"ruhroh-assets failed on this input ({type(error).__name__})"])
