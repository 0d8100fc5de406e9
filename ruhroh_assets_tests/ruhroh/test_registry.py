import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from ruhroh_assets.ruhroh.dispatch import NAMES, json_schema
from ruhroh_assets_tests.ruhroh.samples import ask
from ruhroh_assets_tests.ruhroh_documents import envelope, observation


@pytest.mark.parametrize(("version", "name"), NAMES.items())
def test_each_name_leads_to_the_contract_of_its_version(version, name):
    schema = json_schema(name)
    Draft202012Validator.check_schema(schema)
    assert schema["properties"]["version"]["const"] == version
    answer = ask("validate", {"version": version})
    assert (answer["contractVersion"], answer["output"]["supported"]) == (version, True)
    assert answer["errors"][0].endswith(": is required")


def test_a_schema_allows_absence_but_not_null():
    schema, document = json_schema("economics-envelope-v1"), envelope(observation("a", usd=1))
    assert Draft202012Validator(schema).is_valid(document)
    assert not Draft202012Validator(schema).is_valid(document | {"traceRef": None})
    assert "default" not in schema["properties"]["traceRef"]


@pytest.mark.integration
def test_validating_any_contract_imports_nothing_heavy(tmp_path):
    program = """
import json, pathlib, sys
from ruhroh_assets.cli import app
from ruhroh_assets.ruhroh.dispatch import NAMES
for version in NAMES:
    pathlib.Path("in.json").write_text(json.dumps({"version": version}))
    assert app(["economics", "validate", "in.json"], standalone_mode=False) == 1
print({"dagster", "duckdb", "numpy", "pandas", "pyarrow", "scipy"} & set(sys.modules))
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "set()"
