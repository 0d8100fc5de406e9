"""Ruhroh's recorded answers and schemas, and the places where we are stricter."""

import json
import runpy

import pytest
from jsonschema import Draft202012Validator

from ruhroh_assets.cli.economics import summary
from ruhroh_assets.core.privacy import PUBLICITY
from ruhroh_assets.ruhroh import COMMANDS
from ruhroh_assets.ruhroh.dispatch import NAMES, json_schema, model_of
from ruhroh_assets_tests.ruhroh.samples import ask
from ruhroh_assets_tests.support import SHARED, assert_fits_ruhroh_schema, needs_shared

pytestmark = [needs_shared, pytest.mark.integration]
RUHROH = SHARED / "ruhroh"


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.chdir(RUHROH)  # the paths in the cases start there
    return runpy.run_path(str(SHARED / "tools" / "conformance.py"))


def cases(tool, name):
    lines = (RUHROH / "cases" / f"{name}.jsonl").read_bytes().splitlines()
    assert lines
    return [tool["inline_files"](json.loads(line)) for line in lines]


@pytest.mark.parametrize("name", [*COMMANDS, "divergences"])
def test_every_case_gets_its_answer(tool, name):
    faults = {c["name"]: tool["faults"](c, subset="upstream" in c) for c in cases(tool, name)}
    assert {name: found for name, found in faults.items() if found} == {}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_output_has_a_summary_and_is_a_valid_contract(tool, command):
    outputs = [ask(command, case["input"]).get("output") for case in cases(tool, command)]
    for output in filter(None, outputs):
        assert summary(command, output) or output.get("supported") is False
        for document in (output, output.get("bundle"), output.get("report")):
            if document and document.get("version") in NAMES:
                assert ask("validate", document)["errors"] == []
    if (first := next(filter(None, outputs))).get("version") in NAMES:
        assert_fits_ruhroh_schema(first)


def test_valid_documents_fit_our_schemas_and_are_written_back_unchanged(tool):
    schemas = {version: Draft202012Validator(json_schema(name)) for version, name in NAMES.items()}
    for document in (case["input"] for case in cases(tool, "validate") if case["expect"]["ok"]):
        schemas[document["version"]].validate(document)
        assert model_of(NAMES[document["version"]]).model_validate(document).wire() == document


def test_validate_knows_the_contracts_that_ruhroh_does():
    names = {path.name.removesuffix(".schema.json") for path in (RUHROH / "schemas").iterdir()}
    assert {name for name in NAMES.values() if not name.startswith("assets-")} <= names
    assert names - set(NAMES.values()) == {
        "benchmark-target-config-v1",
        "eval-calibration-report-v1",
        "eval-result-v1",
        "loop-result-v1",
        "rerun-ledger-v1",
        "run-manifest-v1",
        "run-plan-v1",
        "scenario-v2",
        "workspace-summary-v1",
    }


def test_every_role_has_a_publicity():
    schema = RUHROH / "schemas" / "evidence-artifact-reference-v1.schema.json"
    assert set(PUBLICITY) == set(json.loads(schema.read_text())["properties"]["role"]["enum"])
