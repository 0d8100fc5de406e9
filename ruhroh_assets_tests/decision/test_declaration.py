import re

import pytest
from pydantic import ValidationError

from ruhroh_assets.decision.context import EXAMPLE, DecisionSettings, StopRule
from ruhroh_assets.decision.stop_rules import Measure, RuleResult
from ruhroh_assets.study.yaml_file import YamlFile


def test_the_example_is_valid_once_its_blanks_are_filled():
    given = {"declared": "2026/6/20", "baseline": "18", "below": "15"}
    blank = r"(?m)^( +)(?!owners|indicator|stop_rules)(\w+):(?= *(#|$))"
    text = re.sub(blank, lambda m: f"{m[0]} {given.get(m[2], m[2])}", EXAMPLE)
    decision = DecisionSettings.model_validate(YamlFile.parse("", text.encode()).value["decision"])
    assert decision.declared.isoformat() == "2026-06-20T00:00:00+00:00"
    assert decision.stop_rules[1].condition == "cost_per_accepted_outcome is above 2.5 USD"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"metric": "interventions"}, "either above or below"),
        ({"metric": "interventions", "above": "1", "below": "2"}, "either above or below"),
        ({"metric": "pass_rate", "below": "80"}, "between 0 and 1"),
        ({"metric": "cost_per_accepted_outcome", "above": "2"}, "needs a currency"),
        ({"metric": "interventions", "above": "1e999999999"}, "30 digits"),
    ],
)
def test_a_rule_that_could_not_be_checked_is_refused(rule, message):
    with pytest.raises(ValidationError, match=message):
        StopRule.model_validate(rule | {"action": "stop"})


@pytest.mark.parametrize(
    ("side", "value", "final", "status"),
    [
        ("above", 3, True, "clear"),
        ("above", 4, True, "fired"),
        ("above", None, True, "unchecked"),
        ("above", 4, False, "fired"),
        ("above", 3, False, "unchecked"),
        ("below", 3, False, "clear"),
        ("below", 2, False, "unchecked"),
    ],
)
def test_a_lower_bound_settles_only_what_more_evidence_cannot_change(side, value, final, status):
    rule = StopRule.model_validate({"metric": "interventions", side: "3", "action": "stop"})
    assert RuleResult(rule, Measure(value, "", final)).status == status
