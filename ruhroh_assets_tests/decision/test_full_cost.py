"""Full cost in the stop rules and the packet, and not in the bundle."""

import pytest

from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.report.answer import answer_of
from ruhroh_assets.report.views import view_of
from ruhroh_assets_tests.analysis.test_full_cost import CHEAP, FIXES, STRONG, fix, runs, study_with
from ruhroh_assets_tests.review.signed import SEPTEMBER, bundle_of
from ruhroh_assets_tests.studies import MONTHS, compute

pytestmark = pytest.mark.integration

RULE = {"metric": "full_cost_per_accepted_outcome", "currency": "USD", "action": "stop"}
DECISION = {
    "target": "cheap",
    "alternative": "strong",
    "declared": "2026-05-01",
    "hypothesis": "It saves time.",
    "indicator": {"name": "minutes", "unit": "minutes", "below": 15},
    "owners": dict.fromkeys(
        ["technical", "product", "financial", "governance", "accountable"], "x"
    ),
    "stop_rules": [RULE | {"above": above} for above in (5, 10, 20)],
}


def decided(folder, rows=CHEAP + STRONG, work=FIXES, **settings):
    study = study_with(folder, rows, work, **{"windows": MONTHS, "decision": DECISION} | settings)
    return compute(study, "july", SEPTEMBER)


def late(**changes):
    """Return rework in July's rework period, which would add 3 USD to an accepted outcome."""
    event = {"started_at": "2026-08-02T10:00:00Z", "kind": "rework", "run_id": ""}
    return fix(CHEAP[0], 32) | event | changes


@pytest.mark.parametrize("decision", [DECISION, None])
def test_the_packet_has_it_and_the_bundle_does_not(tmp_path, decision):
    state = decided(tmp_path, decision=decision)
    packet = state.get(DecisionPacket)
    if decision:
        assert [rule["status"] for rule in packet.stop_rules["rules"]] == ["fired", *["clear"] * 2]
        assert packet.stop_rules["fullCost"]["perAcceptedOutcome"] == {"USD": "9.125"}
        assert packet.stop_rules["againstAlternative"][-1]["metric"] == RULE["metric"]
        assert packet.remarks("The full cost per accepted outcome is 9.12 USD: 0.125 USD for the")
    else:
        assert packet.document.targets["cheap"].full_cost.per_accepted_outcome == {"USD": "9.125"}
    for content in bundle_of(state).values():
        assert not any(word in content for word in (b"9.12", b"fullCost", b"full cost"))


@pytest.mark.parametrize(
    ("settings", "statuses"),
    [
        ({"complete": None}, "fired unchecked unchecked"),
        ({"work": [*FIXES, fix(CHEAP[0], 32, run_id="")]}, "fired unchecked clear"),  # 3 USD more
        ({"work": [*FIXES, late(target="cheap")]}, "fired unchecked clear"),
        ({"work": [*FIXES, late()]}, "fired unchecked clear"),
        ({"work": [*FIXES, late(target="chep")]}, "fired unchecked clear"),
        ({"work": [*FIXES, late(run_id="mistyped")]}, "fired unchecked clear"),
        ({"work": [*FIXES, late(minutes="")]}, "fired unchecked unchecked"),
        ({"work": [*FIXES, late(target="strong")]}, "fired clear clear"),
        ({"work": [*FIXES, late(run_id=CHEAP[0]["run_id"])]}, "fired fired clear"),
        ({"costs": {"currency": "EUR", "human_per_hour": 90}}, "unchecked unchecked unchecked"),
        ({"costs": None}, "unchecked unchecked unchecked"),
    ],
)
def test_a_rule_is_clear_only_if_unknown_time_could_not_fire_it(tmp_path, settings, statuses):
    rules = decided(tmp_path, **settings).get(DecisionPacket).stop_rules["rules"]
    assert [rule["status"] for rule in rules] == statuses.split()


def test_the_report_says_what_late_rework_leaves_out(tmp_path):
    view = view_of("comparisons", decided(tmp_path, work=[*FIXES, late(target="cheap")]))
    assert any("after the window may have been for cheap, and" in line for line in view.lines)


@pytest.mark.parametrize(
    ("settings", "finding", "remedy"),
    [
        ({"decision": DECISION | {"target": "chep"}}, "has no runs", "`decision.target`"),
        ({"suite": {"objectives": []}}, "no objective", "`objectives`"),
    ],
)
def test_the_answer_says_that_a_decision_was_not_assessed(tmp_path, settings, finding, remedy):
    answer = answer_of(decided(tmp_path, **settings))
    [item] = (item for item in answer.standing if item.label == "Decision")
    assert item.alert and item.text.startswith("Not assessed") and finding in item.text
    assert remedy in answer.next_step.what


def test_an_estimate_gives_the_packet_no_full_cost(tmp_path):
    packet = decided(tmp_path, runs("cheap", "0.1", cost_basis="estimated")).get(DecisionPacket)
    assert {rule["status"] for rule in packet.stop_rules["rules"]} == {"unchecked"}
    assert not any(b"9.12" in content for content in packet.files.values())
