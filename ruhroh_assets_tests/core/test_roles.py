import pytest
from pydantic import ValidationError

from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.privacy import contract_of, is_public
from ruhroh_assets.decision.bundle import holds_host_path
from ruhroh_assets.ruhroh.publication.publish import ArtifactReference
from ruhroh_assets_tests.decision.samples import ref


@pytest.mark.parametrize(
    ("role", "contract", "public"),
    [
        ("findings", "ruhroh_findings_v1", True),
        ("suite", "ruhroh_suite_v2", True),
        ("cost-reconciliation-v2", "ruhroh_cost_reconciliation_v2", True),
        ("provider-drift", "ruhroh_provider_drift_report_v1", True),
        ("decision-context", "ruhroh_decision_context_v1", False),
        ("focus-source-dataset", "focus_source_dataset_raw", False),
    ],
)
def test_a_role_fixes_its_contract_and_publicity(role, contract, public):
    assert (contract_of(role), is_public(role)) == (contract, public)
    document = ref("a.json") | {"role": role, "contractVersion": contract}
    document |= {"version": "ruhroh_evidence_artifact_reference_v1", "classification": "public"}
    if public:
        assert ArtifactReference.model_validate(document).wire() == document
    else:
        with pytest.raises(ValidationError, match="can't be public"):
            ArtifactReference.model_validate(document)


def test_a_host_path_is_told_from_a_relative_one_and_from_a_url():
    assert holds_host_path(b'"vllm//home/someone/model"') and holds_host_path(rb'"C:\\models"')
    assert not holds_host_path(b'"sources/runs/tmp/a.json" "https://example.com/home/" "/v1/chat"')


@pytest.mark.parametrize(
    "text", ["/mnt/models/a", "hosted_vllm//data/a", "at /srv/x/y", "file:///opt/a", "D:/models"]
)
def test_any_absolute_path_is_a_host_path(text):
    assert holds_host_path(document_bytes({"model": text}))


def test_a_json_pointer_is_no_host_path():
    assert not holds_host_path(document_bytes({"pointer": "/observations/0"}))
