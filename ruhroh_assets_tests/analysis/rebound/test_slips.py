"""Documents as people type them."""

import pytest

from ruhroh_assets.analysis.rebound.checking import check
from ruhroh_assets_tests.analysis.rebound.documents import assessed, bare, edited, errors
from ruhroh_assets_tests.studies import cli

FAILED_GATE = {"hard_gates": [{"name": "privacy", "passed": False}]}


@pytest.mark.parametrize(
    ("path", "value", "remedy"),
    [
        ("retry_delta", 4, "It belongs under downstream."),
        ("minimum_days", 28, "It belongs under periods."),
        ("demand.hard_gates", [], "It belongs under rebound_accounting."),
        ("dollars", {}, "It belongs under resources."),
        ("resources.tokens.observed", 1, "See docs/rebound/document.md."),
        ("resources.tokens.observed_total", "n/a", "left blank if it isn't known"),
        ("quality_and_value.acceptance_rate_observed", "85%", "like 0.85 for 85%"),
        ("overall_disposition", "strict_rebound", "never of an aggregate"),
        ("disposition_by_resource", "Strict rebound", "never of an aggregate"),
        ("evidence_refs", "bill.csv", "[brackets]"),
        ("hard_gates", ["privacy"], "like [{name: privacy review, passed: true}]"),
        ("stratification.route", "a, b", "baseline_volume: 60"),
    ],
)
def test_a_slip_gets_what_to_type_instead(path, value, remedy):
    (error,) = errors(edited(bare(tokens=(2, 1)), {path: value}))
    assert error.startswith(path) and remedy in error


def test_words_and_currencies_may_be_typed_loosely():
    typed = {
        "disposition_by_resource.dollars": "Unit gain total gain",
        "overall_disposition": "needs-evidence",
        "resources.dollars.currency": "eur",
    }
    assert assessed(edited(bare(dollars=(2, 1)), typed)).total_cost.currency == "EUR"


@pytest.mark.parametrize("limit", ["n/a", "No", "false", "TBD", "-", "Never"])
def test_no_answer_is_no_limit_on_a_free_price(limit):
    (error,) = errors(bare(dollars=(2, 0)) | {"pricing": {"kind": "free tier", "expires": limit}})
    assert "doesn't last" in error


def test_a_misspelled_outer_key_is_the_only_error():
    expected = ["Rebound-Accounting: must be spelled rebound_accounting."]
    assert errors({"Rebound-Accounting": bare()}) == expected


def test_a_gate_that_lost_its_indent_is_named_with_its_line(tmp_path):
    file = tmp_path / "typed.yaml"
    file.write_text(
        "rebound_accounting:\n  version: v0.1\n  demand: {baseline_volume: 1}\n"
        "hard_gates: [{name: privacy, passed: false}]\n"
    )
    assert "line 4, hard_gates: is outside" in cli("rebound", "check", file, exits=1).stdout


@pytest.mark.parametrize("beside", [FAILED_GATE | {"route": "a"}, {"receipt_ref": "r-1"}])
def test_what_may_be_a_receipts_own_field_gets_a_warning(beside):
    checked = check({"rebound_accounting": bare()} | beside)
    assert checked.assessment.overall_disposition == "needs_evidence"
    (warning,) = checked.warnings
    assert warning.startswith(f"{next(iter(beside))}: is outside")
