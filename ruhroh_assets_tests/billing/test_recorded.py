"""Ruhroh's recorded answers, and the places where we are stricter."""

import json
import runpy
from datetime import UTC, datetime

import pytest

from ruhroh_assets.billing import contracts, reconciliation
from ruhroh_assets.billing.commands import billing_reconcile, billing_reconcile_v2
from ruhroh_assets_tests.support import SHARED, needs_shared

COMMANDS = {"billing-reconcile": billing_reconcile, "billing-reconcile-v2": billing_reconcile_v2}
CONTRACTS = {
    "ruhroh_billing_source_manifest_v1": contracts.BillingSourceManifestV1,
    "ruhroh_billing_source_manifest_v2": contracts.BillingSourceManifestV2,
    "ruhroh_billing_mapping_profile_v1": contracts.BillingMappingProfileV1,
    "ruhroh_billing_mapping_profile_v2": contracts.BillingMappingProfileV2,
    "ruhroh_normalized_billing_row_v1": contracts.NormalizedBillingRowV1,
    "ruhroh_normalized_billing_row_v2": contracts.NormalizedBillingRowV2,
    "ruhroh_technical_economic_fact_v1": contracts.TechnicalEconomicFact,
    "ruhroh_cost_reconciliation_v1": reconciliation.CostReconciliationV1,
    "ruhroh_cost_reconciliation_v2": reconciliation.CostReconciliationV2,
}


def answer(command, document):
    """None where the input is refused."""
    try:
        if command == "validate":
            return CONTRACTS[document["version"]].model_validate(document)
        output = COMMANDS[command](document, datetime.now(UTC))
    except ValueError:
        return None
    CONTRACTS[output["version"]].model_validate(output)
    return output


@needs_shared
@pytest.mark.parametrize("name", [*COMMANDS, "validate", "divergences"])
def test_recorded_cases(name):
    tool = runpy.run_path(str(SHARED / "tools" / "conformance.py"))
    checked = 0
    for line in (SHARED / "ruhroh" / "cases" / f"{name}.jsonl").read_bytes().splitlines():
        case = tool["inline_files"](json.loads(line))
        command, document, expect = case["command"], case["input"], case["expect"]
        version = str(document.get("version")) if isinstance(document, dict) else None
        if command in COMMANDS or (command == "validate" and version in CONTRACTS):
            checked, output = checked + 1, answer(command, document)
            assert (output is not None) == expect["ok"], case["name"]
            if output and command in COMMANDS:
                found = tool["differences"](expect["output"], output, "", "upstream" in case)
                assert not list(found), case["name"]
    assert checked
