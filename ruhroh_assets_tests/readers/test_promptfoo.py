import json
from decimal import Decimal

import pytest

from ruhroh_assets.readers.promptfoo import PromptfooReader
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets.technical.totals import totals_by_target
from ruhroh_assets_tests.readers.eval_logs import (
    MARKER,
    example,
    gaps,
    stored_text,
    totals,
    write_json,
)
from ruhroh_assets_tests.readers.run_sources import assert_totals_match, read_source, recognised
from ruhroh_assets_tests.support import SHARED, needs_shared

READER = PromptfooReader()


def output_of(*changes):
    output = example("promptfoo")
    first = output["results"]["results"][0]
    rows = [first | {"id": f"r{n}"} | change for n, change in enumerate(changes)]
    output["results"] |= {"results": rows, "stats": {}}
    return output


def read(folder, output, **options):
    return read_source(READER, write_json(folder / "out.json", output), **options)


def test_a_replayed_row_is_a_run_whose_cost_was_not_spent_again(tmp_path):
    reading = read(tmp_path, example("promptfoo"))
    total = totals(reading)
    assert (total.runs, total.accepted, total.tokens) == (3, 2, 2600)
    assert (total.cost, total.cost_coverage) == ({"USD": Decimal("0.01")}, "partial")
    assert "0.00500 USD is left out" in gaps(reading)[0]
    assert reading.table(Span)["total_tokens"].to_pylist() == [100]


@pytest.mark.parametrize(
    ("sides", "details", "expected"),
    [
        ((10_000, 500, 10_500), {"cacheReadInputTokens": 8000}, (10_000, 8000, 500)),
        ((1000, 200, 3000), {"reasoning": 1800}, (1000, None, 2000)),
    ],
)
def test_cache_and_reasoning_count_once(tmp_path, sides, details, expected):
    usage = dict(
        zip(("prompt", "completion", "total"), sides, strict=True), completionDetails=details
    )
    [run] = read(tmp_path, output_of({"response": {"tokenUsage": usage}})).table(Run).to_pylist()
    assert (run["input_tokens"], run["cached_input_tokens"], run["output_tokens"]) == expected


def test_failed_and_errored_rows_count(tmp_path):
    total = totals(read(tmp_path, output_of({"success": False, "cost": 0.006}, {})))
    assert total.cost_per_accepted_outcome == {"USD": Decimal("0.011")}
    ends = [{}] * 6 + [{"success": False, "failureReason": n} for n in (1, 1, 2, 2)]
    total = totals(read(tmp_path, output_of(*(end | {"cost": 0.2} for end in ends))))
    assert (total.runs, total.accepted, total.errors) == (10, 6, 2)
    assert total.cost_per_accepted_outcome == {"USD": Decimal("0.333333333333")}


def test_a_model_without_a_price_is_named(tmp_path):
    reading = read(tmp_path, output_of({"cost": 0.3}, {"cost": 0, "provider": {"id": "acme:new"}}))
    assert gaps(reading) == ["has no cost for acme:new"]
    assert totals(reading).cost_per_accepted_outcome is None


def test_labels_and_prompts_tell_targets_apart(tmp_path):
    output = output_of(*({"provider": {"id": "openai:o3", "label": n}} for n in ("low", "high")))
    assert read(tmp_path, output).table(Run)["target"].to_pylist() == [
        "openai:o3::low",
        "openai:o3::high",
    ]
    runs = read(tmp_path, output_of({}, {"promptId": "other"}), by_prompt=True).table(Run)
    assert (len(runs["target"].unique()), len(runs["task"].unique())) == (2, 1)


def test_sorted_keys_are_recognised(tmp_path):
    path = write_json(tmp_path / "out.json", dict(sorted(example("promptfoo").items())))
    assert recognised(READER, path) == {}


def test_missing_rows_are_reported(tmp_path):
    output = example("promptfoo")
    del output["results"]["results"][1:]
    reading = read(tmp_path, output)
    assert gaps(reading)[0] == "holds 1 of its 3 results"
    assert totals(reading).token_coverage == "partial"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_encodings_are_recognised(tmp_path, encoding):
    (tmp_path / "out.json").write_text(json.dumps(example("promptfoo")), encoding)
    assert recognised(READER, tmp_path) == {}
    assert totals(read_source(READER, tmp_path)).runs == 3


def test_no_free_text_reaches_the_study_or_a_message(tmp_path):
    output = example("promptfoo")
    output["results"]["results"][1]["provider"]["id"] = f"https://host.example/{MARKER}"
    text = stored_text(tmp_path / "study", write_json(tmp_path / "out.json", output))
    assert "synthetic-1" in text
    assert MARKER not in text
    [fault] = read(tmp_path, output_of({"cost": MARKER})).faults
    assert fault.place == "results.results[0].cost"
    assert MARKER not in str(fault)


@needs_shared
def test_real_results_give_their_reference_totals():
    folder = SHARED / "data/promptfoo-nicheiq"
    runs = read_source(READER, folder / "results.json", count_replayed_cost=True).table(Run)
    spent = totals_by_target(read_source(READER, folder / "results.json").table(Run))
    assert len(runs["task"].unique()) == 8
    for target, expected in json.loads((folder / "expected.json").read_text())["targets"].items():
        assert_totals_match(totals_by_target(runs)[target], expected)
        assert (
            spent[target].runs_with_cost == expected["runs"] - expected["runs_replayed_from_cache"]
        )
