"""What many tests need: where things are, and Ruhroh's recorded material when it is present."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is absent")


def assert_fits_ruhroh_schema(document):
    """Validate against Ruhroh's own JSON Schema for the document's `version`."""
    from jsonschema import Draft202012Validator
    from referencing import Registry, Resource

    folder = SHARED / "ruhroh" / "schemas"
    schemas = {path.name: json.loads(path.read_text()) for path in folder.iterdir()}
    registry = Registry().with_resources(
        (schema["$id"], Resource.from_contents(schema)) for schema in schemas.values()
    )
    name = document["version"].removeprefix("ruhroh_").replace("_", "-") + ".schema.json"
    Draft202012Validator(schemas[name], registry=registry).validate(document)
