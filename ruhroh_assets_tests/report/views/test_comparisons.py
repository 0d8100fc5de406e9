"""What `comparisons` tells a person, on good evidence and on thin."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from ruhroh_assets.report.views import view_of
from ruhroh_assets.ruhroh.dispatch import json_schema
from ruhroh_assets_tests.analysis.comparisons.rivals import THIN, rows_of
from ruhroh_assets_tests.ruhroh.samples import ask
from ruhroh_assets_tests.studies import compute, table_study


def told(folder, rows, asset="comparisons", **settings):
    state = compute(table_study(folder, rows, **settings), until="comparisons")
    document = state.current["comparisons"].json("comparisons.json")
    assert ask("validate", document)["errors"] == []
    return "\n".join(view_of(asset, state).lines), document


@pytest.mark.parametrize(("rows", "code", "words"), THIN.values(), ids=THIN)
@pytest.mark.integration
def test_thin_evidence_gives_a_reason_and_no_interval(tmp_path, rows, code, words):
    text, document = told(tmp_path, rows)
    assert words in text
    assert "is cheaper" not in text
    assert not [pair for pair in document["pairs"] if "view" in pair]
    assert [entry["code"] for entry in document["unjudged"] if "view" in entry] == [code] * bool(
        code
    )
    assert all(pair["lower"] < pair["upper"] for pair in document["pairs"])
    assert not re.search(r"\b(nan|inf|infinity)\b", text + json.dumps(document), re.IGNORECASE)


def test_it_says_who_is_cheaper_who_is_level_and_who_lacks_the_evidence(tmp_path):
    rows = rows_of("cheap", 0.2, fails=12) + rows_of("one") + rows_of("two") + rows_of("patchy")
    rows[-1] |= dict.fromkeys(("cost", "currency", "cost_basis"), "")
    text, document = told(tmp_path, rows)
    assert "on 30 shared tasks: a clear difference in 2 of 3 pairs of 3 targets." in text
    assert re.search(r"cheap \(.*60% accepted\) is cheaper than (one and two|two and one) by", text)
    assert "but passed less often than each of them." in text
    assert "Can't be told apart: one and two (the second costs 0." in text
    assert "Lacking the evidence, as runs have no complete reported cost: patchy." in text
    assert not re.search("best|winner|cheapest", text)
    Draft202012Validator(json_schema("assets-comparisons-v1")).validate(document)


@pytest.mark.parametrize(
    ("tasks", "fails", "said"),
    [
        (30, 1, "; a fall in quality is neither shown nor ruled out (97% against 100%)."),
        (30, 12, ", but passed less often (60% against 100%)."),
        (200, 1, ", at no worse quality (99.5% against 100.0%)."),
    ],
)
@pytest.mark.integration
def test_what_a_saving_does_to_quality_is_tested(tmp_path, tasks, fails, said):
    rows = rows_of("cheap", 0.2, tasks, fails) + rows_of("dear", 1, tasks)
    assert said in told(tmp_path, rows)[0]


def test_an_unpaired_comparison_says_so_and_how_the_mix_differs(tmp_path):
    def tickets(target, factor, easy, hard):
        rows = rows_of(target, factor, easy, scenario="easy")
        rows += rows_of(target, 5 * factor, hard, scenario="hard")
        return [row | {"task": row["run_id"]} for row in rows]

    text, _ = told(tmp_path, tickets("a", 1, 80, 20) + tickets("b", 0.5, 20, 80))
    assert "unpaired on 100 tasks each: a clear difference." in text
    assert "The mix of work differs: easy is 80% of the tasks of a and 20% of those of b." in text
    assert re.search(r"b \(.*\) is cheaper than a by (4[5-9]|5[0-5])%", text)


def test_an_estimate_is_called_one_and_never_compared_with_a_charge(tmp_path):
    rows = rows_of("a", cost_basis="estimated") + rows_of("b", 0.5, cost_basis="estimated")
    text, document = told(tmp_path, rows + rows_of("c", 0.1))
    assert text.startswith("Estimated cost per accepted outcome")
    assert [(pair["a"], pair["b"]) for pair in document["pairs"] if "view" in pair] == [("a", "b")]


@pytest.mark.integration
def test_many_targets_still_take_few_lines(tmp_path):
    rows = [row for n in range(14) for row in rows_of(f"t{n}", 1.5**n, fails=14 - n)]
    text, _ = told(tmp_path, rows)
    assert "91 pairs of 14 targets" in text
    assert len(text.splitlines()) <= 11


def test_a_floor_that_the_runs_cannot_reach_is_said(tmp_path):
    text, _ = told(
        tmp_path, rows_of("a", tasks=15), "outcome_frontier", suite={"quality_floor": 0.8}
    )
    assert "out of reach for a" in text
    assert "a floor of 80% needs at least 16 of 16" in text
