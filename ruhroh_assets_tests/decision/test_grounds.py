"""What the packet takes from the other assets, on studies of nothing but CSV and YAML."""

import json

import pytest

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.decision.bundle import (
    PACKET,
    PublicBundle,
)
from ruhroh_assets.decision.context import DecisionContext
from ruhroh_assets.decision.grounds import RECORD_ROWS, Upstream
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets_tests.analysis.findings.trajectories import harbor, shell
from ruhroh_assets_tests.decision.samples import (
    LOG,
    SEPTEMBER,
    full_study,
    packet,
    references,
)
from ruhroh_assets_tests.studies import compute, failed, table_study
from ruhroh_assets_tests.support import assert_fits_ruhroh_schema, needs_shared


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return compute(full_study(tmp_path_factory.mktemp("full")), "july", SEPTEMBER)


def test_no_evidence_is_missing_without_any_json(full):
    assert packet(full)["unresolvedEvidence"] == []
    assert {tier["conclusion"] for tier in packet(full)["tiers"].values()} == {"supported"}


def test_the_context_and_the_packet_meet_ruhrohs_contracts(full):
    assert full.get(DecisionContext).document.version == "ruhroh_decision_context_v1"
    assert full.get(DecisionPacket).document.version == "ruhroh_decision_packet_v1"


def test_the_packet_and_the_bundle_have_an_edge_from_each_asset_that_they_read(full):
    read = {artifact.ASSET for artifact in Upstream.among(full.get)}
    assert len(read) == 12
    assert read <= set(full.lineage["decision_packet"]) & set(full.lineage["public_bundle"])


@needs_shared
def test_the_full_packet_fits_ruhrohs_schema(full):
    assert_fits_ruhroh_schema(packet(full))


def test_it_carries_billed_cost_containment_findings_and_drift(full):
    evidence = packet(full)["technicalEvidence"]
    assert evidence["unitEconomics"]["costPerAcceptedOutcome"] == {"amount": 0.6, "currency": "USD"}
    assert evidence["containment"]["budgetStatus"] == "overrun"
    assert evidence["containment"]["reasons"][:2] == ["6 runs: overrun.", "6 runs: within."]
    assert evidence["traceFindings"] == {"confirmed": 0, "candidate": 0, "notObservable": 6}
    assert (
        "Drift against june: inconclusive." in packet(full)["tiers"]["technicalOutcome"]["reasons"]
    )


def test_a_fired_rule_is_in_the_packet_and_its_bound_is_not(full):
    reasons = packet(full)["tiers"]["technicalOutcome"]["reasons"]
    assert "Stop rule 2, on cost_per_accepted_outcome, fired: modify." in reasons
    assert "Clear: 1 of 2 stop rules." in reasons
    assert "0.543" not in json.dumps(packet(full))


def test_the_bundle_holds_what_it_refers_to(full):
    bundle = full.current["public_bundle"]
    public = (path for path in bundle.hashes if path.startswith("public/"))
    contents = {path.removeprefix("public/"): bundle.files[path] for path in public}
    held = {(path, sha256(content)) for path, content in contents.items()}
    behind = {
        (ref["path"], ref["sha256"]) for ref in bundle.json(PublicBundle.MANIFEST)["notIncluded"]
    }

    def named_in(*paths):
        found = references([json.loads(contents[path]) for path in paths])
        return {(p, h) for window, p, h in found if not window and not p.startswith("sources/")}

    assert named_in(*contents) <= held | behind
    assert named_in("findings.json") <= held
    assert {path for path, _ in named_in(PACKET) & held} >= {
        "benchmark-claim.json",
        "budget-outcomes.json",
        "cost-reconciliation.json",
        "findings.json",
        "provider-drift.json",
        "scale-analysis.json",
    }
    private = {"decision-context.json", "intervention-ledger.json", "stop-rules.json", RECORD_ROWS}
    assert {path for path, _ in named_in(PACKET) - held} == private
    assert {"comparisons.json", "findings-advice.json"} <= {path for path, _ in behind}


@pytest.mark.integration
def test_a_bill_that_is_not_ready_gives_no_cost_and_the_remedy_is_not_another_bill(tmp_path):
    with (full_study(tmp_path) / "bill.csv").open("a") as bill:
        bill.write("no-such-run,2026-07-03T12:00:00Z,9,USD\n")
    state = compute(tmp_path, "july", SEPTEMBER)
    economics = packet(state)["technicalEvidence"]["unitEconomics"]
    assert "costPerAcceptedOutcome" not in economics
    assert economics["reasons"][1] == "An accepted outcome took 12,060 tokens."
    message = failed(window_json(state))["decision_ready"]
    assert "the check `reconciled`" in message and "bills:" not in message


@pytest.mark.integration
def test_open_items_say_what_to_write(tmp_path):
    full_study(tmp_path, human_work=[LOG], suite={"min_runs": "20"})
    message = failed(window_json(compute(tmp_path, "july", SEPTEMBER)))["decision_ready"]
    assert "The pass rate can't be judged" in message
    assert "`complete: {start: 2026-07-01, end: 2026-08-08}`" in message


@pytest.mark.integration
def test_each_target_has_its_own_findings_and_the_bundle_none_of_their_text(tmp_path):
    harbor(tmp_path, *[shell("make")] * 3)
    sources = [{"path": "jobs", "format": "harbor"}, {"path": "runs.csv", "format": "table"}]
    table_study(tmp_path, runs=sources)
    state = compute(tmp_path)
    counts = [target["traceFindings"] for target in packet(state)["targets"].values()]
    judged = state.current["findings"].json("findings.json")["counts"]
    assert sum(count["candidate"] for count in counts) == judged["candidate"] > 0
    assert {"confirmed": 0, "candidate": 0, "notObservable": 6} in counts
    bundle = state.current["public_bundle"]
    assert b"secret" not in bundle.files["public/findings-evidence.json"]
