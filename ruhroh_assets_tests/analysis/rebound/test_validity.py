import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from ruhroh_assets.analysis.rebound.accounting import DIMENSIONS, RESOURCES
from ruhroh_assets.analysis.rebound.checking import check
from ruhroh_assets.ruhroh.dispatch import REBOUND, json_schema
from ruhroh_assets_tests.analysis.rebound.documents import (
    FOLDER,
    assessed,
    bare,
    edited,
    errors,
    evidenced,
    load,
)
from ruhroh_assets_tests.ruhroh.samples import ask

VALID = {
    "1": ("promoted", "dollars", "rebound_below_100"),
    "2": ("hold", "tokens", "strict_rebound"),
    "3": ("reject", "human_review_minutes", "resource_substitution"),
    "4": ("promoted", "dollars", "inconclusive"),
    "5": ("promoted_with_scope", "wall_clock_seconds", "resource_substitution"),
    "6": ("promoted_with_scope", "dollars", "unit_gain_total_gain"),
}
EVIDENCE = [{"method": "holdout team", "ref": "study 4", "confounders": ["hiring"]}]
# The field at fault, and a repair of that fault alone.
INVALID = {
    "01": ("demand.baseline_volume", {"demand.baseline_volume": 1000}),
    "02": ("baseline_unit_of_work", {"unit_of_work": "One  release"}),
    "03": ("cost_scope.includes_retries", {"cost_scope.includes_retries": True}),
    "04": ("resources.human_review_minutes", {"hard_gates.0.human": False}),
    "05": ("pricing", {"pricing.capacity_limit": "1,500 requests a day"}),
    "06": ("quality_and_value.criteria", {"quality_and_value.criteria": "unchanged"}),
    "07": ("claims[0]", {"claims.0.resource": "dollars"}),
    "08": ("claims[0]", {"demand.induced_demand_evidence": EVIDENCE}),
    "09": ("overall_disposition", {"stratification": load("valid/1")["stratification"]}),
    "10": ("claims[0]", {"control_changes.0.decision_ref": "decision 12"}),
}


@pytest.mark.parametrize("number", VALID)
def test_valid_fixtures(number):
    overall, resource, disposition = VALID[number]
    document = {"rebound_accounting": load(f"valid/{number}")}
    result = assessed(document)
    assert result.overall_disposition == overall
    assert result.disposition_by_resource[resource] == disposition
    assert bool(result.simpson_reversals) == (number == "6")
    assert ask("validate", document)["output"]["supported"]
    assert ask("validate", document)["ok"]


@pytest.mark.parametrize("number", INVALID)
def test_each_invalid_fixture_fails_for_its_own_reason(number):
    field, repair = INVALID[number]
    document = load(f"invalid/{number}")
    (error,) = errors(document)
    assert error.startswith(f"{field}: ")
    assert ask("validate", {"rebound_accounting": document})["errors"] == [error]
    assert errors(edited(document, repair)) == []


def test_no_fixture_is_untested():
    assert len(list(FOLDER.glob("*/*.yaml"))) == len(VALID) + len(INVALID)


def test_the_specifications_own_fields_are_enough_with_blanks_left_in():
    figures = dict.fromkeys(["baseline_per_unit", "observed_total"])
    document = bare() | {
        "subject_ref": "",
        "resources": dict.fromkeys(RESOURCES, figures),
        "downstream": {"retry_delta": None, "queue_depth_delta": -3},
        "stratification": dict.fromkeys(DIMENSIONS, ()) | {"retry_count": [0, 1], "route": ["a"]},
        "overall_disposition": "promoted|promoted_with_scope|hold|reject|needs_evidence",
        "evidence_refs": [],
    }
    assert assessed(document).overall_disposition == "needs_evidence"


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("version", "v0.2", "must be 'v0.1'"),
        ("demand.baseline_volume", 0, "above 0"),
        ("demand.observed_volume", -1, "not be negative"),
        ("demand.induced_volume_estimate", 1201, "more than observed_volume"),
        *(
            ("resources.tokens.baseline_total", value, "finite number")
            for value in (float("nan"), "Infinity", ".inf", "1,000", "$4", True, [1])
        ),
        ("resources.tokens.baseline_total", "1e999999999", "at most 60 digits"),
        ("resources.tokens.baseline_total", 400_000_501, "make 400000000"),
        ("resources.gpu_hours", {}, "not a known resource"),
        ("disposition_by_resource.total", "strict_rebound", "not a known resource"),
        ("stratification.colour", [], "not a known dimension"),
        ("demand.observed_volme", 1, "Did you mean observed_volume?"),
        ("quality_and_value.acceptance_rate_observed", 80, "from 0 to 1"),
        ("quality_and_value.acceptance_rate_observed", 1, "is not 960 accepted of 1200"),
        ("quality_and_value.governed_observed", 961, "more than were accepted"),
        ("disposition_by_resource.tokens", "strict_rebound", "rebound_below_100 follows"),
        ("overall_disposition", "reject", "promoted follows"),
    ],
)
def test_bad_input_names_its_field(path, value, words):
    (error,) = errors(evidenced({"disposition_by_resource": {}, path: value}))
    assert error.startswith(f"{path}: ")
    assert words in error


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("observed_volume", 721, "observed volume adds up to 1201, but the whole has 1200"),
        ("accepted_baseline", 511, "baseline accepted outcomes add up to 801"),
        ("resources.dollars.baseline_total", 1202, "baseline dollars add up to 4002"),
        ("name", "feature", "repeats"),
    ],
)
def test_strata_must_add_up(path, value, words):
    (error,) = errors(evidenced({f"stratification.task_class.0.{path}": value}))
    assert error.startswith("stratification.task_class")
    assert words in error


def test_while_evidence_is_missing_a_hold_is_not_refuted_but_a_promotion_is():
    checked = check(bare(tokens=(2, 1)) | {"overall_disposition": "Hold"})
    assert checked.assessment.overall_disposition == "needs_evidence"
    assert "says hold" in checked.warnings[0]
    assert errors(bare(tokens=(2, 1)) | {"overall_disposition": "promoted_with_scope"})


def test_a_block_that_lost_its_indent_is_not_ignored():
    document = bare(tokens=(2, 1))
    outer = {"rebound_accounting": document, "route": "any field of a receipt"}
    assert errors(outer) == []
    assert "is outside" in errors(outer | {"resources": document.pop("resources")})[0]


def test_the_schema_describes_the_document():
    schema = Draft202012Validator(json_schema(REBOUND))
    schema.check_schema(schema.schema)
    document = bare(tokens=(2, "1.5")) | {"stratification": {"route": ["a", {"name": "b"}]}}
    assert schema.is_valid({"rebound_accounting": document})
    for fault in ({"resources.gpu": {}}, {"demand.baseline_volume": -1}):
        assert not schema.is_valid({"rebound_accounting": edited(bare(), fault)})


def paths(value, at=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{at}{key}"
            yield from paths(item, f"{at}{key}.")


@pytest.mark.parametrize("value", [None, 0, "1e-60", "9e59", [], {}])
@pytest.mark.integration
def test_any_one_field_can_be_odd_without_a_crash(value):
    for path in paths(load("valid/5")):
        checked = check(edited(load("valid/5"), {path: value}))
        assert bool(checked.assessment) != bool(checked.problems), path


@pytest.mark.integration
@given(st.lists(st.sampled_from([None, 0, 1, 3]), min_size=8, max_size=8))
def test_zeros_and_gaps_never_crash_or_promote(figures):
    changes = {
        "stratification": None,
        "demand.observed_volume": figures[0],
        "resources.dollars": {"baseline_per_unit": figures[1], "observed_per_unit": figures[2]},
        "quality_and_value.accepted_baseline": figures[3],
        "quality_and_value.accepted_observed": figures[4],
        "quality_and_value.delivered_value_baseline": figures[5],
        "cost_scope.dollars_per_human_minute": figures[6],
        "downstream.coordination_minutes_delta": figures[7],
    }
    checked = check(evidenced(changes))
    assert checked.problems or "promoted" not in checked.assessment.overall_disposition


@pytest.mark.parametrize(
    ("unit", "total", "used"), [("1", "140", "1.4"), ("0", "40", "0.4"), ("1", "101", None)]
)
def test_a_total_that_overrules_a_coarse_figure_per_unit_gets_a_warning(unit, total, used):
    document = edited(bare(dollars=("2", unit)), {"resources.dollars.observed_total": total})
    said = f"resources.dollars.observed_per_unit: is {unit}, but the total makes it {used}"
    assert [line.partition(", which")[0] for line in check(document).warnings] == [said] * bool(
        used
    )
