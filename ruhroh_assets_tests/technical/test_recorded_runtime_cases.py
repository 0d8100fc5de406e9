"""The runtime contracts against Ruhroh's recorded answers."""

import json

from pydantic import ValidationError

from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.budgets import BudgetOutcome, ResourceBudgets
from ruhroh_assets.technical.envelope import Envelope
from ruhroh_assets.technical.observations import Observation, normalize
from ruhroh_assets.technical.traces import TraceSpan, graph_errors
from ruhroh_assets_tests.support import SHARED, needs_shared

pytestmark = needs_shared
CONTRACTS = {
    "ruhroh_economics_observation_v1": Observation,
    "ruhroh_economics_envelope_v1": Envelope,
    "ruhroh_economic_trace_span_v1": TraceSpan,
    "ruhroh_resource_budgets_v1": ResourceBudgets,
    "ruhroh_resource_budget_outcome_v1": BudgetOutcome,
    "ruhroh_adapter_manifest_v1": AdapterManifest,
}


def inline(value):
    if "$file" not in value:
        return value
    return json.loads((SHARED / "ruhroh" / value["$file"]).read_text())


def cases(*names):
    for name in names:
        for line in (SHARED / "ruhroh/cases" / f"{name}.jsonl").read_text().splitlines():
            yield json.loads(line, object_hook=inline)


def accepts(document):
    try:
        return CONTRACTS[document["version"]].model_validate(document).wire() == document
    except ValidationError:
        return False


def test_validation():
    own = [
        case
        for case in cases("validate", "divergences")
        if isinstance(case["input"], dict) and str(case["input"].get("version")) in CONTRACTS
    ]
    assert len(own) >= 37
    assert [c["name"] for c in own if accepts(c["input"]) != c["expect"]["ok"]] == []


def test_the_normalizer_and_the_graph_decide_as_conformance_did():
    rules = {
        "economics": ("observations", Observation, lambda items: normalize(items).errors),
        "trace": ("spans", TraceSpan, graph_errors),
    }
    compared = 0
    for case in cases("conformance"):
        for check in case["expect"].get("output", {}).get("checks", []):
            if check["name"] in rules and case["name"] != "spans-without-protocol":
                key, model, errors = rules[check["name"]]
                items = [model.model_validate(item) for item in case["input"][key]]
                assert (not errors(items)) == (check["status"] == "passed"), case["name"]
                compared += 1
    assert compared >= 25
