"""Among many targets only some pairs are reported, and none is the more certain for it."""

import random
from dataclasses import replace

import pytest

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.claim.groups import groups_of
from ruhroh_assets.analysis.claim.pairs import compare_pairs
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.pairs import Focus, compare, measures_of
from ruhroh_assets.cli.plan import plan_of
from ruhroh_assets.core import stats
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.decision.bundle import PublicBundle
from ruhroh_assets.report.views import view_of
from ruhroh_assets.review.verify import verify_bundle
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.analysis.claim.claims import EVERYTHING, claim_of, controls
from ruhroh_assets_tests.analysis.comparisons.rivals import rows_of
from ruhroh_assets_tests.analysis.frontier.cohorts import runs_of, terms_for
from ruhroh_assets_tests.decision.samples import DECISION
from ruhroh_assets_tests.review.signed import bundle_of, write
from ruhroh_assets_tests.studies import compute, table_study

COST = "cost_per_accepted_outcome"


@pytest.fixture
def few_are_many(monkeypatch):
    """Return a function after which four targets are too many for all their pairs."""

    def lower():
        for module in ("claim.pairs", "claim.readiness", "comparisons.pairs"):
            monkeypatch.setattr(f"ruhroh_assets.analysis.{module}.EVERY_PAIR_UP_TO", 3)
        monkeypatch.setattr(stats, "EVERY_PAIR_UP_TO", 3)

    return lower


def ladder(count, **fields):
    """`t0` passes most often and costs the most, and the last one the least."""
    noise = random.Random(0)
    runs = [
        run
        for n in range(count)
        for run in runs_of(f"t{n}", 30, failed=3 * n, scale=0.5**n, **fields)
    ]
    return [replace(run, cost=f"{float(run.cost) * noise.uniform(0.9, 1.1):.6f}") for run in runs]


def compared(runs, focus=None, doubts=None):
    table = to_table(Run, runs)
    return compare(measures_of(table, {"billed": table}, doubts)[:2], {}, focus=focus)


def test_the_pairs_grow_as_the_targets_do():
    counts = [len(stats.chosen_pairs(range(n), [0, 9])) for n in (40, 100, 200, 400)]
    assert counts == [780, 293, 593, 1193]


def test_a_part_of_a_family_is_never_more_significant_than_all_of_it():
    draw = random.Random(0)
    for _ in range(200):
        every = [draw.random() ** 6 for _ in range(12)]
        part, whole = draw.sample(range(12), 5), stats.holm(every)
        adjusted = stats.holm([every[n] for n in part], 12)
        assert all(p >= whole[n] for p, n in zip(adjusted, part, strict=True))
    assert stats.holm([0.001, 0.004], 10) == pytest.approx([0.01, 0.036])


def test_chosen_pairs_keep_their_figures_and_gain_no_certainty(few_are_many):
    every = compared(ladder(8))
    few_are_many()
    found = compared(ladder(8), Focus({"t1", "t2", "t5"}, "t3"))
    assert every.selection is None
    assert found.selection.references == {
        "t1": ["highest pass rate"],
        "t5": ["lowest billed cost"],
        "t3": ["the decision's target"],
    }
    names = {(pair.a, pair.b) for pair in found.pairs}
    assert len(found.pairs) == 2 * len(names) == 2 * 19
    assert {("t6", "t7"), ("t0", "t3"), ("t5", "t7")} <= names and ("t0", "t7") not in names
    before = {(pair.a, pair.b, pair.metric): pair for pair in every.pairs}
    for pair in found.pairs:
        twin = before[pair.a, pair.b, pair.metric]
        assert (pair.estimate, pair.lower, pair.p_value) == (
            twin.estimate,
            twin.lower,
            twin.p_value,
        )
        assert pair.adjusted_p_value >= twin.adjusted_p_value
    surest = min(found.pairs, key=lambda pair: pair.p_value)
    assert surest.adjusted_p_value == pytest.approx(28 * surest.p_value, abs=0)


def test_a_cost_that_few_targets_have_keeps_all_its_pairs(few_are_many):
    few_are_many()
    bare = {"cost": None, "cost_coverage": "unavailable"}
    runs = [r if r.target in ("t1", "t3", "t5") else replace(r, **bare) for r in ladder(7)]
    costs = [pair for pair in compared(runs).pairs if pair.metric == COST]
    assert [(p.a, p.b) for p in costs if p.pass_rates] == [("t1", "t3"), ("t1", "t5"), ("t3", "t5")]


def test_targets_of_another_benchmark_are_compared_with_each_other(few_are_many):
    few_are_many()
    runs = [
        replace(run, scenario="other", task=f"other-{run.task}") if run.target[1] in "14" else run
        for run in ladder(6)
    ]
    assert ("t1", "t4") in {(pair.a, pair.b) for pair in compared(runs).pairs}


def test_a_doubtful_share_of_the_bill_still_concerns_every_target(few_are_many):
    few_are_many()
    found = compared(ladder(6), doubts={"t2": "it has no key"})
    named = {n for entry in found.unjudged if entry.code == "allocation_key" for n in entry.targets}
    assert len(named) == 6


def test_the_claim_ranks_by_the_leader_and_the_neighbours(few_are_many):
    runs = [run for n in range(5) for run in runs_of(f"t{n}", 60, failed=13 * (3 * n % 5))]
    assert claim_of(runs)["publishable"]
    few_are_many()
    claim = claim_of(runs)
    pairs = [p["baselineAdapter"] + p["contenderAdapter"] for p in claim["pairwiseComparisons"]]
    assert pairs == ["t0t1", "t0t2", "t0t3", "t0t4", "t1t3", "t1t4", "t2t4"]
    assert claim["publishable"]
    assert "Reported: 7 of 10 pairs." in " ".join(claim["readiness"]["publication"]["advisories"])


def test_two_targets_of_one_model_block_the_claim_wherever_they_rank(few_are_many):
    few_are_many()
    runs = [
        replace(run, controls=controls(agentCanonicalModels=run.target.replace("t4", "t1")))
        for run in ladder(6)
    ]
    claim = claim_of(runs, EVERYTHING | {"stream": "model-controlled"})
    assert "confounded_pair" in claim["readiness"]["publication"]["blockerCodes"]


def test_lost_runs_excuse_no_pair_that_the_leader_hides(few_are_many):
    few_are_many()
    runs = ladder(6)
    last = {run.target: run for run in runs}
    # t0 lost its last task and t4 finished it, but the others were never set it.
    kept = [run for run in runs if run.task != "task-29" or run.target == "t4"]
    lost = [last[name] for name in ("t0", "t3", "t5")]
    groups = groups_of(to_table(Run, kept), terms_for(kept), Declared(), to_table(Run, lost))
    assert [p.label for p in compare_pairs(groups) if p.mismatch == "tasks"] == [
        "t1 and t4 on edit"
    ]


@pytest.mark.integration
def test_a_study_of_many_targets_says_what_it_reports_and_verifies(tmp_path):
    rows = [row for n in range(41) for row in rows_of(f"t{n:02}", 1 + n, tasks=8, fails=n % 4)]
    decision = DECISION | {"target": "t22", "alternative": "t07"}
    state = compute(table_study(tmp_path, rows, decision=decision))
    claim, compared = state.get(BenchmarkClaim), state.get(Comparisons).document
    assert len(claim.document.pairwise_comparisons) == 2 * 41 - 3
    assert len(claim.files[claim.FILE]) < 20_000 * 41
    assert len(compared.pairs) + len(compared.unjudged) == 3 * (40 + 39 + 37)
    assert compared.selection.references == {
        "t00": ["highest pass rate", "lowest reported cost", "fewest tokens"],
        "t22": ["the decision's target"],
    }
    packet = " ".join(view_of("decision_packet", state).lines)
    assert "The alternative is t07." in packet and "t22's reported cost per accepted" in packet
    lines = " ".join(view_of("comparisons", state).lines)
    assert "References: t00 (highest pass rate" in lines
    assert "of 116 pairs of 41 targets, chosen from 820." in lines
    assert plan_of(Sources(Study.open(tmp_path)), state).selection == compared.selection.rule

    bundle = state.get(PublicBundle)
    assert "corrected for all possible pairs" in bundle.comparison.selection
    stated = {(p.a, p.b, p.metric): p.adjusted_p_value for p in compared.pairs}
    for pair in bundle.comparison.pairs:
        assert pair.adjusted_p_value == pytest.approx(stated[pair.a, pair.b, pair.metric])
    assert verify_bundle(write(tmp_path / "bundle", bundle_of(state))).errors == []


@pytest.mark.integration
def test_no_target_leads_for_want_of_the_pair_that_undercuts_it(tmp_path, few_are_many):
    prices = {"t1": 20, "t2": 10, "t3": 20, "t4": 2, "t5": 20}  # t2 is cheaper than its neighbours
    rows = [*rows_of("cheap", 0.1, tasks=60, fails=45), *rows_of("top", 90, tasks=60, fails=0)]
    rows += [row for name in prices for row in rows_of(name, prices[name], tasks=60, fails=20)]
    few_are_many()
    state = compute(table_study(tmp_path, rows, suite={"quality_floor": 0.1}))
    lines = view_of("comparisons", state).lines
    assert [line.split()[0] for line in lines if ") is cheaper than" in line] == ["cheap", "t4"]
