"""The public comparison, on synthetic studies whose truth is known."""

import json
import random

import pytest

from ruhroh_assets.decision.public.comparison import FILE
from ruhroh_assets.report.views import view_of
from ruhroh_assets.review.verify import verify_bundle
from ruhroh_assets_tests.review.making import review
from ruhroh_assets_tests.review.signed import bundle_of, edited, write
from ruhroh_assets_tests.studies import cli, compute, run_row, table_study, write_csv

DECLARED = {"stream": "native-stack", "benchmark": "b@1", "harness": "h@1", "model": "m@1"}
DECLARED |= dict.fromkeys(("provider", "prompt", "evaluator", "environment", "budget"), "v1")
BILL = [{"path": "bill.csv", "format": "table"}]


def rows_of(tasks=300, saving=0.5, passes=lambda task: task % 10 != 0, **changes):
    """`dear` passes nine tasks in ten. `passes` and `changes` are of `lean`."""
    draw = random.Random(1)

    def cost(mean):
        return f"{mean * draw.uniform(0.8, 1.2):.4f}"

    return [
        row
        for task in range(tasks)
        for row in (
            run_row("dear", task, passed=task % 10 != 0, cost=cost(1)),
            run_row("lean", task, passed=passes(task), cost=cost(1 - saving), **changes),
        )
    ]


def bundle_for(folder, rows, **settings):
    state = compute(table_study(folder, rows, **{"declare": DECLARED} | settings))
    files = bundle_of(state)
    assert not verify_bundle(write(folder / "bundle", files)).errors
    return state, files


def blockers(files, part="claims"):
    return [entry["blockers"] for entry in json.loads(files[FILE])[part]]


def write_bill(folder, rows, factors):
    lines = [
        {key: row[key] for key in ("run_id", "started_at", "currency")}
        | {"amount": f"{float(row['cost']) * factors.get(row['target'], 1):.4f}"}
        for row in rows
    ]
    write_csv(folder / "bill.csv", lines)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("good"), rows_of()
    write_bill(folder, rows, {})
    return bundle_for(folder, rows, bills=BILL)


def test_cheaper_at_equal_quality_is_publishable_though_the_claim_is_not(good, tmp_path):
    state, files = good
    claim = json.loads(files["benchmark-claim.json"])
    assert claim["readiness"]["publication"]["blockerCodes"] == ["pass_rates_not_separated"]
    found = json.loads(files[FILE])
    assert [(c["cheaper"], c["than"], c["view"], c["publishable"]) for c in found["claims"]] == [
        ("lean", "dear", view, True) for view in ("billed", "reported")
    ]
    assert found["claims"][0]["lower"] < 0.5 < found["claims"][0]["upper"]
    assert blockers(files, "costs") == [[]] * 4
    [line] = view_of("public_bundle", state).lines
    assert line.startswith("lean is cheaper than dear at no worse quality") and "billed" in line
    assert line in " ".join(cli("verify", write(tmp_path / "bundle", files)).stdout.split())


def test_its_tests_are_those_of_the_comparisons(good):
    state, files = good
    pairs = state.current["comparisons"].json("comparisons.json")["pairs"]
    by_measure = {(pair["metric"], pair.get("view")): pair for pair in pairs}
    for pair in json.loads(files[FILE])["pairs"]:
        due = by_measure[pair["metric"], pair.get("view")]
        assert pair.keys() == due.keys()
        assert all(pair[key] == pytest.approx(due[key]) for key in pair)


@pytest.mark.parametrize(
    ("rows", "settings", "due"),
    [
        (rows_of(passes=lambda task: task % 10 > 1), {}, "quality_worse"),
        (rows_of(40, passes=lambda task: task % 10 != 1), {}, "quality_unclear"),
        (rows_of(saving=0), {}, "cost_not_separated"),
        (rows_of(), {"declare": {}}, "claim_blocked"),
        (rows_of()[:-1], {}, "claim_blocked"),
        (rows_of(), {"suite": {"quality_floor": 0.95}}, "below_floor"),
        ([row | {"task": row["run_id"]} for row in rows_of()], {}, "not_paired"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.integration
def test_what_blocks_a_saving(tmp_path, rows, settings, due):
    state, files = bundle_for(tmp_path, rows, **settings)
    [found] = blockers(files)
    assert due in found and not view_of("public_bundle", state).lines


@pytest.mark.integration
def test_an_estimate_gives_no_cost_and_no_claim(tmp_path):
    _, files = bundle_for(tmp_path, rows_of(cost_basis="estimated"))
    assert blockers(files) == [] and blockers(files, "costs") == [[], ["cost_incomplete"]]
    assert "totals" not in json.loads(files[FILE])["costs"][1]
    assert b"estimated" not in files[FILE]


@pytest.mark.integration
def test_a_saving_as_reported_that_the_bill_reverses_is_blocked(tmp_path):
    write_bill(tmp_path, rows := rows_of(saving=0.05), {"lean": 1.06, "dear": 0.94})
    assert blockers(bundle_for(tmp_path, rows, bills=BILL)[1]) == [[], ["bill_disagrees"]]


@pytest.mark.integration
def test_a_bill_need_not_be_clear_to_block_the_opposite_saving(tmp_path):
    rows = rows_of(saving=0.05)
    lean = [float(row["cost"]) for row in rows if row["target"] == "lean"]
    dear = [float(row["cost"]) for row in rows if row["target"] == "dear"]
    write_bill(tmp_path, rows, {"lean": 1.002 * sum(dear) / sum(lean)})
    found = blockers(bundle_for(tmp_path, rows, bills=BILL)[1])
    assert found == [["cost_not_separated"], ["bill_disagrees"]]


@pytest.mark.parametrize(
    ("name", "path", "value", "cause"),
    [
        (FILE, "pairs", [], "the number of pairs left out is 2"),
        (FILE, "selection", "Some.", "whether it has a selection is True"),
        (FILE, "costs.0.perAcceptedOutcome.USD", "0.01", "costs[0].perAcceptedOutcome differs"),
        (FILE, "costs.0.totals.USD", "1", "totals differs from cost-reconciliation.json"),
        (FILE, "costs.1.totals.USD", "1", "totals is 1.0, but benchmark-claim.json gives"),
        (FILE, "costs.0.accepted", 300, "accepted is 300, but benchmark-claim.json gives 270"),
        (FILE, "costs.0.target", "other", "has a target or figure that the other files lack"),
        (FILE, "claims.0.ratio", 0.1, "claims[0].ratio is 0.1"),
        (FILE, "claims.0.cheaper", "dear", "claims[0].cheaper is dear"),
        (FILE, "claims", [], "the number of claims is 0"),
        (FILE, "qualityMargin", 0.0001, "claims[0].publishable is True"),
        (FILE, "pairs.0.standardError", 0.2, "claims[0].publishable is True"),
        (FILE, "pairs.0.standardError", 0, "has a target or figure"),
        (FILE, "pairs.1.sharedTasks", 30_000, "the tasks of pairs[1]"),
        (FILE, "pairs.1.passRates.0", 0.2, "the difference of pairs[1].passRates"),
        (FILE, "pairs.1.design", "unpaired", "claims[0].publishable is True"),
        ("benchmark-claim.json", "readiness.publication.blockerCodes.0", "plan_departure", "costs"),
        ("exclusions.json", "targets", [], "its list of targets differs"),
    ],
)
def test_verify_recomputes_it(good, tmp_path, name, path, value, cause):
    errors = verify_bundle(write(tmp_path / "b", edited(good[1], name, path, value))).errors
    assert any(cause in fault.finding for fault in errors), errors


@pytest.mark.integration
def test_an_exclusion_is_shown_with_its_figures_and_blocks_the_saving(tmp_path):
    compute(table_study(tmp_path, rows_of(), declare=DECLARED))
    files = bundle_of(review(tmp_path, "exclude-run", "lean-7-10-0"))
    lean = json.loads(files["exclusions.json"])["targets"][1]
    assert (lean["before"]["runs"], lean["after"]["runs"]) == (300, 299)
    assert "claim_blocked" in blockers(files)[0]
    assert not verify_bundle(write(tmp_path / "bundle", files)).errors
    hidden = edited(files, "exclusions.json", "targets.1.exclusions.0.review", 7)
    [fault] = verify_bundle(write(tmp_path / "bundle", hidden)).errors
    assert "the review of targets[1] is exclude-run, but reviews.json gives none" in fault.finding


@pytest.mark.integration
def test_a_run_that_the_infrastructure_lost_does_not_block_it(tmp_path):
    rows = rows_of()
    rows[3] |= {"status": "infra_failed", "score": ""}
    compute(table_study(tmp_path, rows, declare=DECLARED))
    files = bundle_of(review(tmp_path, "exclude-run", rows[3]["run_id"]))
    assert blockers(files) == [[]]
    assert not verify_bundle(write(tmp_path / "bundle", files)).errors


@pytest.mark.integration
def test_a_bill_shared_by_a_key_that_cant_tell_targets_apart_gives_no_cost(tmp_path):
    rows = [row | {"model": "claude-sonnet-4-6", "cost": ""} for row in rows_of(28)]
    amounts = {"input_no_cache": "0.03", "input_cache_read": "0.003", "output": "0.015"}
    bill = [
        {"usage_date_utc": day, "model": "Claude Sonnet 4.6", "token_type": kind, "cost_usd": usd}
        for day in sorted({row["started_at"][:10] for row in rows})
        for kind, usd in amounts.items()
    ]
    write_csv(tmp_path / "bill.csv", bill)
    bills = [{"path": "bill.csv", "format": "anthropic", "allocate": True}]
    _, files = bundle_for(tmp_path, rows, bills=bills)
    billed = [cost for cost in json.loads(files[FILE])["costs"] if cost["view"] == "billed"]
    assert ["allocation_key" in cost["blockers"] for cost in billed] == [True, True]
    assert b'"total"' not in files["cost-reconciliation.json"]
