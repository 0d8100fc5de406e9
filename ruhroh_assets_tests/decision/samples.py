"""A synthetic decision about target `a` in July."""

import json
from datetime import UTC, datetime

from ruhroh_assets.decision.bundle import PACKET, redacted_bundle, unsigned_evidence
from ruhroh_assets.decision.context import DecisionSettings, declared_context
from ruhroh_assets.decision.grounds import Upstream
from ruhroh_assets.decision.ruhroh_packet import tier
from ruhroh_assets.human.work import Period
from ruhroh_assets.sources.decision import public_names
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.studies import MONTHS, run_rows, table_study
from ruhroh_assets_tests.support import FIXTURES

JULY = Period(datetime(2026, 7, 1, tzinfo=UTC), datetime(2026, 8, 1, tzinfo=UTC))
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
SEPTEMBER = datetime(2026, 9, 1, tzinfo=UTC)
LOG = {"path": "log.csv", "format": "ledger"}
RULES = [
    {"metric": "pass_rate", "below": "0.5", "action": "stop"},
    {
        "metric": "cost_per_accepted_outcome",
        "above": "0.543",
        "currency": "USD",
        "action": "modify",
    },
]


def ref(path):
    return {"path": path, "sha256": "0" * 64}


def ruhroh_ledger():
    return json.loads((FIXTURES / "human" / "intervention-ledger.json").read_text())


def packet_request():
    ledger, decision = ruhroh_ledger(), DecisionSettings.model_validate(DECISION)
    context = declared_context(
        decision, "july", JULY, suite_id="s", quality_floor=0.3, claim_ref=ref("claim.json")
    )
    value = {"indicatorId": "time_to_close", "observedValue": 12}
    return {
        "packetId": "july",
        "context": context.wire() | {"workloadBinding": ruhroh_ledger()["workloadBinding"]},
        "contextRef": ref("context.json"),
        "technicalOutcome": tier("supported", "measured", ["Met."], [ref("claim.json")]).wire(),
        "interventionLedger": ledger,
        "interventionLedgerRef": ref("ledger.json"),
        "unitEconomics": {"status": "supported", "coverage": "complete", "reasons": []},
        "containmentEvidence": {"budgetStatus": "within", "reasons": []},
        "traceFindings": {"confirmed": 0, "candidate": 1, "notObservable": 0},
        "businessValueEvidence": value
        | tier("supported", "measured", ["Fell."], [ref("t.csv")]).wire(),
        "decision": {
            "action": "continue",
            "signerRole": "accountable_decision_owner",
            "signedAt": "2026-08-09T00:00:00Z",
            "signatureRef": ref("signature"),
            "rationale": "It works.",
        },
    }


def full_study(folder, **changes):
    """The runs' own cost is an estimate, and the bill charges 0.50 for each."""
    sizes = [1, 2, 4, 8, 16, 1]
    rows = [
        row
        | {"cost": f"0.4{index % 12 % 7}", "cost_basis": "estimated", "n": sizes[index % 12 // 2]}
        for index, row in enumerate(run_rows(months=(6, 7)))
    ]
    observed = {"july": {"value": "12", "unit": "minutes", "file": "tickets.csv"}}
    settings = {
        "windows": [MONTHS[0], MONTHS[1] | {"baseline": "june"}],
        "bills": [{"path": "bill.csv", "format": "table"}],
        "human_work": [LOG | {"complete": {"start": "2026-06-01", "end": "2026-08-08"}}],
        "budgets": {"tokens": "10000"},
        "decision": DECISION | {"observed": observed, "stop_rules": RULES},
    }
    table_study(folder, rows, **settings | changes)
    lines = [f"{row['run_id']},{row['started_at']},0.5,USD\n" for row in rows]
    (folder / "bill.csv").write_text("run_id,started_at,amount,currency\n" + "".join(lines))
    watched = "".join(f"2026-0{month}-12,passive oversight,5\n" for month in (6, 7))
    (folder / "log.csv").write_text(f"date,kind,minutes\n{watched}")
    (folder / "tickets.csv").write_text("month,time_to_close\n2026-07,12\n")
    return folder


def packet(state):
    return state.current["decision_packet"].json(PACKET)


def references(value):
    if isinstance(value, dict):
        if "sha256" in value and (path := value.get("path") or value.get("artifact")):
            yield value.get("window"), path, value["sha256"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from references(item)


def unclassified(study, state):
    """Return the fields that a window's artifacts have, and no rule knows."""
    evidence = unsigned_evidence([*Upstream.among(state.get), state.current["decision_packet"]])
    names = public_names.load(Sources(Study.open(study)), state.window).names
    return redacted_bundle(state.window.id, evidence, names).unclassified
