"""A synthetic decision about target `a` in July."""

import json

from ruhroh_assets_tests.support import FIXTURES

ROLES = ("technical", "product", "financial", "governance", "accountable")
DECISION = {
    "target": "a",
    "alternative": "b",
    "declared": "2026-06-20",
    "hypothesis": "Tickets close sooner.",
    "indicator": {"name": "time_to_close", "unit": "minutes", "baseline": "18", "below": "15"},
    "owners": {role: f"{role}-lead" for role in ROLES},
    "stop_rules": [{"metric": "pass_rate", "below": "0.5", "action": "stop"}],
}


def ref(path):
    return {"path": path, "sha256": "0" * 64}


def ruhroh_ledger():
    return json.loads((FIXTURES / "human" / "intervention-ledger.json").read_text())
