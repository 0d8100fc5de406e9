"""Ruhroh's recorded answers for the packet, and for the human and decision contracts."""

import json
import runpy
from typing import get_args

import pytest
from pydantic import ValidationError

from ruhroh_assets.core.roles import PUBLICITY, ArtifactReference
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.decision.context import DecisionContext
from ruhroh_assets.decision.contracts import DecisionPacket, DecisionView
from ruhroh_assets.decision.packet import build_packet
from ruhroh_assets.human.contracts import InterventionLedger, WorkloadBinding
from ruhroh_assets.human.workload import ControlSurface, WorkloadProfile
from ruhroh_assets_tests.support import SHARED, assert_fits_ruhroh_schema, needs_shared

pytestmark = needs_shared
MODELS = (ArtifactReference, ControlSurface, DecisionContext, DecisionPacket, DecisionView)
MODELS += (InterventionLedger, WorkloadBinding, WorkloadProfile)
BY_VERSION = {get_args(model.model_fields["version"].annotation)[0]: model for model in MODELS}


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(str(SHARED / "tools" / "conformance.py"))


def cases(tool, command):
    for name in (command, "divergences"):
        lines = (SHARED / "ruhroh" / "cases" / f"{name}.jsonl").read_text().split("\n")[:-1]
        recorded = (case for case in map(json.loads, lines) if case["command"] == command)
        yield from map(tool["inline_files"], recorded)


def attempt(function, *arguments):
    try:
        return function(*arguments).wire()
    except ValidationError:
        return None


def test_packets(tool):
    recorded = list(cases(tool, "decision-packet"))
    assert len(recorded) > 50
    for case in recorded:
        packet = attempt(build_packet, case["input"], EPOCH)
        assert bool(packet) == case["expect"]["ok"], case["name"]
        if packet:
            want = case["expect"]["output"]
            assert not list(tool["differences"](want, packet, case["name"], "upstream" in case))
    assert_fits_ruhroh_schema(build_packet(recorded[0]["input"], EPOCH).wire())


def test_validation(tool):
    seen = set()
    for case in cases(tool, "validate"):
        document = case["input"]
        if isinstance(document, dict) and (model := BY_VERSION.get(str(document.get("version")))):
            expected = document if case["expect"]["ok"] else None
            assert attempt(model.model_validate, document) == expected, case["name"]
            seen.add(model)
    assert seen == set(MODELS)


def test_every_role_has_a_publicity():
    schema = SHARED / "ruhroh" / "schemas" / "evidence-artifact-reference-v1.schema.json"
    assert set(PUBLICITY) == set(json.loads(schema.read_text())["properties"]["role"]["enum"])
