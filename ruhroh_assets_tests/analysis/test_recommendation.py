"""Which target to use, on synthetic studies whose answer can be worked out by hand."""

import math
from statistics import NormalDist, fmean

import pytest

from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.report.charts import pictures
from ruhroh_assets.report.lead import lead_of
from ruhroh_assets.report.views import view_of
from ruhroh_assets.report.views.recommendation import sentences, view
from ruhroh_assets_tests.studies import compute, run_row, table_study, write_csv

ESTIMATED = {"cost_basis": "estimated"}


def ran(target, passes, cost, tasks=range(100), **changes):
    """Runs that pass `passes` in ten, and cost `cost` on average."""
    return [
        run_row(target, task, passed=task % 10 < passes)
        | {"cost": f"{cost * (1.1 if task // 10 % 2 else 0.9):.6f}"}
        | changes
        for task in tasks
    ]


def on(scenario, rows):
    names = ("run_id", "task")
    return [r | {n: f"{scenario}-{r[n]}" for n in names} | {"scenario": scenario} for r in rows]


def without_cost(rows, count):
    return [row | {"cost": "", "cost_basis": "", "currency": ""} for row in rows[:count]] + rows[
        count:
    ]


@pytest.fixture
def recommend(tmp_path):
    def recommended(rows, per_failure=None, **settings):
        if per_failure is not None:
            settings["costs"] = {"currency": "USD", "per_failure": per_failure} | settings.get(
                "costs", {}
            )
        settings = {"suite": {"objectives": ["cost"]}} | settings
        state = compute(table_study(tmp_path, rows, **settings), until="recommendation")
        found = state.get(Recommendation)
        assert view(found, state).headline == sentences(found)[0]
        return found

    return recommended


def steps(answer):
    return [(choice["target"], choice["to"]) for choice in answer["by_failure_cost"]]


def left_out(answer):
    return {entry["target"]: entry["code"] for entry in answer["left_out"]}


PAIR = ran("cheap", 5, 0.1) + ran("strong", 8, 1)


def test_the_choice_changes_at_the_break_even(recommend):
    found = recommend(PAIR + ran("wasteful", 6, 2))
    assert steps(found.summary["recommendation"]) == [("cheap", "3"), ("strong", None)]
    assert "target" not in found.main and "clear" not in found.main
    assert sentences(found)[0] == (
        "Use cheap while a failure costs you less than 3.00 USD, and strong above that."
    )
    below, above = (choice["clear_within"] for choice in found.main["by_failure_cost"])
    assert below["from"] == "0" and float(below["to"]) < 3 < float(above["from"])
    assert [t["on_frontier"] for t in found.main["targets"]] == [True, True, False]
    [chart] = view(found, None).charts
    assert [point.label for point in chart.points] == ["cheap", "strong"]


@pytest.mark.integration
def test_the_break_even_chart_is_drawn(recommend):
    [chart] = view(recommend(PAIR, 20), None).charts
    assert "strong: more than 3.00 USD" in pictures(chart)[0]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("per_failure", "target", "clear", "saving"),
    [(0, "cheap", True, 0.9), (20, "strong", True, 5.1), (3.5, "strong", False, 0.15)],
)
def test_a_cost_of_failure_names_a_target(recommend, per_failure, target, clear, saving):
    answer = recommend(PAIR, per_failure).main
    assert (answer["target"], answer["clear"]) == (target, clear)
    assert float(answer["lead"]["saving"]["value"]) == pytest.approx(saving)
    assert (float(answer["lead"]["saving"]["lower"]) > 0) == clear
    assert ("experiment" in answer) != clear


@pytest.mark.integration
def test_the_experiment_is_priced_and_settles_it(recommend):
    plan = recommend(PAIR, 4).main["experiment"]
    assert (plan["kind"], plan["runs"]) == ("new_tasks", 2 * plan["count"])
    assert float(plan["cost"]) == pytest.approx(1.1 * plan["count"])
    tasks = range(100 + plan["count"])
    assert recommend(ran("cheap", 5, 0.1, tasks) + ran("strong", 8, 1, tasks), 4).main["clear"]


@pytest.mark.integration
def test_a_lead_must_be_wider_among_more_targets(recommend):
    assert recommend(PAIR, 4.6).main["clear"]
    crowd = [row for number in range(8) for row in ran(f"dear-{number}", 5, 9)]
    assert recommend(PAIR + crowd, 4.6).main["lead"]["rivals"] == ["cheap"]


@pytest.mark.integration
def test_copies_of_a_trial_add_no_certainty_and_no_weight(recommend):
    easy = [row for row in PAIR if row["target"] == "cheap" and row["score"]]
    copies = [row | {"run_id": f"{row['run_id']}-{n}"} for n in range(4) for row in PAIR + easy]
    copies = [row | {"run_id": f"run-{n}", "wall_time_ms": n + 1} for n, row in enumerate(copies)]
    answer = recommend(copies, 4).main
    assert steps(answer)[0] == ("cheap", "3") and not answer["clear"]


def test_a_dearer_target_needs_a_wider_lead_where_a_few_tasks_cost_most(recommend):
    def costing(target, passes, factor):
        sizes = [math.exp(1.7 * NormalDist().inv_cdf((task + 0.5) / 100)) for task in range(100)]
        rows = zip(ran(target, passes, 1), sizes, strict=True)
        return [row | {"cost": f"{factor * size / fmean(sizes):.6f}"} for row, size in rows]

    # A plain paired t test calls this lead clear.
    answer = recommend(costing("cheap", 5, 0.1) + costing("strong", 8, 1), 6).main
    assert (answer["target"], answer["clear"]) == ("strong", False)


def test_targets_that_are_as_good_need_no_experiment(recommend):
    found = recommend(ran("a", 8, 1) + ran("b", 8, 1), 1)
    assert not found.main["clear"] and "experiment" not in found.main
    assert sentences(found)[0].endswith("b may be as good, but not over 5% cheaper.")


def test_targets_are_compared_on_the_tasks_that_they_share(recommend):
    answer = recommend(PAIR + ran("cheap", 10, 0.001, range(100, 160))).main
    assert answer["tasks"] == 100 and steps(answer)[0] == ("cheap", "3")


@pytest.mark.integration
def test_each_target_that_is_left_out_has_its_reason(recommend):
    others = [
        *ran("weak", 2, 0.01),
        *ran("lucky", 10, 0.01, range(12)),
        *ran("guessed", 9, 0.01, **ESTIMATED),
        *ran("euros", 9, 0.01, currency="EUR"),
        *ran("elsewhere", 9, 0.01, range(200, 300)),
        *without_cost(ran("gaps", 9, 0.01), 11),
    ]
    answer = recommend(PAIR + others).main
    assert (answer["view"], answer["currency"]) == ("reported", "USD")
    assert steps(answer) == [("cheap", "3"), ("strong", None)]
    assert left_out(answer) == {
        "weak": "floor",
        "lucky": "few_runs",
        "elsewhere": "other_tasks",
    } | (dict.fromkeys(("guessed", "euros", "gaps"), "no_cost"))


def test_an_estimate_is_labelled(recommend):
    assert "(estimated, on 100 tasks)" in sentences(recommend([r | ESTIMATED for r in PAIR]))[1]


@pytest.mark.parametrize(
    ("rows", "status", "said"),
    [
        (ran("a", 2, 1) + ran("b", 1, 1), "none_eligible", "No target clears the quality floor."),
        (ran("a", 8, 1) + ran("b", 1, 1), "only_one", "Only a clears the quality floor"),
        (ran("a", 8, 1), "only_one", "a is the only target"),
        (ran("a", 10, 1, range(6)), "none_eligible", "No target has enough runs yet."),
        (without_cost(ran("a", 8, 1), 100), "none_eligible", "a cost of their own"),
        (ran("a", 8, 1) + ran("b", 9, 1, range(100, 200)), "not_like_for_like", "same tasks"),
        (ran("a", 8, 1) + ran("b", 1, 1, range(100, 200)), "not_like_for_like", "same tasks"),
        (on("x", ran("a", 8, 1)) + on("y", ran("b", 9, 1)), "not_like_for_like", "same tasks"),
    ],
)
@pytest.mark.integration
def test_without_a_comparison_it_says_why(recommend, rows, status, said):
    found = recommend(rows, 5)
    assert found.main["status"] == status and said in sentences(found)[0]
    assert bool(found.main["by_failure_cost"]) == ("target" in found.main) == (status == "only_one")
    assert not found.main.get("clear")


@pytest.mark.integration
def test_a_range_takes_part_only_where_both_ends_agree(recommend):
    rows = without_cost(ran("gaps", 8, 1), 10)  # 0.91 to 1.02 a task
    answer = recommend(rows + ran("whole", 8, 2), 1).main
    assert (answer["target"], answer["clear"], answer["unsettled"]) == ("gaps", True, [])
    found = recommend(rows + ran("whole", 8, 0.95), 0)
    assert (found.main["target"], found.main["clear"]) == ("whole", False)
    assert found.main["unsettled"] == [{"from": "0", "to": None, "target": "gaps"}]
    assert (found.main["experiment"]["kind"], found.main["experiment"]["runs"]) == (
        "missing_costs",
        10,
    )


def test_rates_in_another_currency_are_not_used(recommend):
    answer = recommend(PAIR, 20, costs={"currency": "EUR"}).main
    assert "target" not in answer and "are in EUR" in answer["notes"][0]


@pytest.fixture
def with_work(tmp_path, recommend):
    def recommended(work, end="2026-09-01"):
        event = {"started_at": "2026-07-02T12:00:00Z", "kind": "correction"}
        write_csv(tmp_path / "human.csv", [event | each for each in work])
        log = {"path": "human.csv", "format": "ledger"}
        log["complete"] = {"start": "2026-07-01", "end": end}
        windows = [{"id": "all", "start": "2026-07-01", "end": "2026-08-01"}]
        rows = ran("cheap", 8, 0.1) + ran("strong", 8, 1)
        costs = {"currency": "USD", "human_per_hour": 60}
        return recommend(rows, 0, costs=costs, human_work=[log], windows=windows).main

    return recommended


@pytest.mark.integration
def test_human_time_counts_only_if_it_is_known_for_all(with_work):
    work = [{"minutes": 6, "run_id": f"cheap-7-{task}-0"} for task in range(0, 100, 2)]
    answer = with_work(work)
    assert (answer["target"], answer["human_cost"], answer["clear"]) == ("strong", "counted", True)
    assert answer["targets"][1]["human_per_task"] == "3"
    answer = with_work(work, end="2026-07-15")
    assert (answer["target"], answer["human_cost"]) == ("cheap", "unknown")
    assert not answer["clear"] and "Human time is not counted" in answer["human_doubt"]


def test_one_long_session_that_names_no_run_makes_no_clear_lead(with_work):
    answer = with_work([{"minutes": 300, "target": "cheap"}])
    assert (answer["target"], answer["clear"]) == ("strong", False)


LATE = {"kind": "rework", "started_at": "2026-08-03T12:00:00Z", "target": "cheap"}


@pytest.mark.integration
@pytest.mark.parametrize("event", [{}, {"run_id": "mistyped"}, LATE])
def test_a_clear_lead_survives_the_time_that_is_in_no_cost(with_work, event):
    # `cheap` saves 90 USD in all, and a minute costs 1 USD.
    answer = with_work([event | {"minutes": 600}])
    assert not answer["clear"] and "1 event of human work" in answer["human_doubt"]
    assert "clear_within" not in answer["by_failure_cost"][0] and "experiment" not in answer
    answer = with_work([event | {"minutes": 5}])
    assert answer["clear"] and "human_doubt" not in answer and "1 event" in answer["notes"][0]


@pytest.mark.integration
def test_late_rework_of_a_rival_leaves_a_lead_clear(with_work):
    assert with_work([LATE | {"minutes": 600, "target": "strong"}])["clear"]


def test_the_known_part_of_a_missing_cost_counts(recommend):
    rows = [row | {"judge_cost": ""} for row in ran("gaps", 8, 0.1) + ran("whole", 8, 1)]
    rows[:5] = [row | {"cost": "50", "judge_cost": "1"} for row in rows[:5]]
    answer = recommend(rows, 0).main
    assert answer["target"] == "whole"
    assert answer["targets"][1]["missing"]["least_per_task"] == "2.5955"


def test_a_target_that_never_passed_is_never_the_choice(recommend):
    found = recommend(PAIR + ran("idle", 0, 0.001), suite={"quality_floor": 0})
    assert (steps(found.main)[0], left_out(found.main)) == (("cheap", "3"), {"idle": "floor"})


def test_a_tie_is_not_told_as_a_choice(recommend):
    found = recommend(ran("a", 8, 1) + ran("b", 8, 1))
    assert sentences(found)[0] == "a leads whatever a failure costs you, but not clearly."


def test_free_targets_need_no_experiment_where_a_failure_is_free(recommend):
    answer = recommend(ran("a", 6, 0) + ran("b", 8, 0), 0).main
    assert set(answer["lead"]["saving"].values()) == {"0"} and "experiment" not in answer


@pytest.mark.integration
def test_many_break_evens_make_a_short_headline_and_a_chart_that_shows_each(recommend):
    costs = zip("abcde", range(5, 10), (0.01, 0.05, 0.3, 2, 20), strict=True)
    found = recommend([row for target in costs for row in ran(*target)])
    assert sentences(found)[0] == (
        "Use e if a failure costs you more than 180.00 USD. "
        "Below that, one of 4 cheaper targets wins."
    )
    [chart] = view(found, None).charts
    assert chart.x.ends == (chart.points[0].start, chart.points[-1].x.value)
    assert "log scale" in pictures(chart)[0]


@pytest.mark.integration
def test_the_first_screen_shows_small_parts_and_leaves_the_word_frontier_to_its_section(tmp_path):
    write_csv(tmp_path / "human.csv", [LATE | {"started_at": "2026-07-02", "minutes": 10}])
    dates = {"start": "2026-07-01", "end": "2026-08-01"}
    study = table_study(
        tmp_path,
        ran("cheap", 5, 0.01) + ran("strong", 8, 20),
        suite={"objectives": ["cost"]},
        costs={"currency": "USD", "human_per_hour": 60},
        human_work=[{"path": "human.csv", "format": "ledger", "complete": dates}],
    )
    state = compute(study, until="recommendation")
    best_buys, _, parts = lead_of(state).charts
    assert "log scale" in pictures(parts)[0] and "frontier" not in best_buys.note
    assert "may choose another target" in view_of("outcome_frontier", state).lines[0]


def test_the_table_says_when_its_figures_are_not_those_of_all_runs(tmp_path):
    def note(rows):
        return lead_of(compute(table_study(tmp_path, rows), until="recommendation")).note

    assert "100 shared tasks" in note(PAIR + ran("cheap", 10, 0.001, range(100, 160)))
    assert "shared" not in note(PAIR)


def test_each_benchmark_gets_an_answer(recommend):
    rows = on("x", PAIR + ran("third", 6, 2)) + on("y", ran("cheap", 9, 0.1) + ran("fourth", 8, 1))
    found = recommend(rows)
    x, y = found.document["benchmarks"]
    assert (x["benchmark"], steps(x)[0], left_out(x)) == (
        "x",
        ("cheap", "3"),
        {"fourth": "not_run"},
    )
    assert (y["benchmark"], steps(y)) == ("y", [("cheap", None)])
    assert sentences(found)[-1] == "On y (as reported): Use cheap, whatever a failure costs you."


def test_the_whole_suite_leads_when_all_ran_it(recommend):
    rows = on("x", PAIR) + on("y", ran("cheap", 1, 0.1) + ran("strong", 8, 1))
    whole, x = recommend(rows).document["benchmarks"]
    assert (steps(whole), left_out(whole)) == ([("strong", None)], {"cheap": "floor"})
    assert (x["benchmark"], x["status"]) == ("x", "compared")


def test_sources_with_the_same_tasks_are_one_benchmark(recommend):
    rows = [row | {"scenario": f"{row['target']}.csv"} for row in PAIR]
    [answer] = recommend(rows).document["benchmarks"]
    assert steps(answer)[0] == ("cheap", "3")


@pytest.mark.integration
def test_a_cascade_is_shown_only_when_it_beats_every_single_target(recommend):
    found = recommend(ran("cheap", 5, 0.1, range(400)) + ran("strong", 8, 1, range(400)), 5)
    cascade = found.main["cascade"]
    assert (cascade["first"], cascade["then"], cascade["over"]) == ("cheap", "strong", "strong")
    assert cascade["chosen_on"] == cascade["scored_on"] == 200
    assert "local=(local_provider, 'cheap')" in cascade["routing"]
    assert any("try cheap and then strong" in sentence for sentence in sentences(found))
    assert "cascade" not in recommend(PAIR, 1).main
    # These two fail the same tasks, so the second rescues none.
    assert "cascade" not in recommend(ran("a", 6, 0.1) + ran("b", 6, 1), 20).main


@pytest.mark.integration
def test_the_order_of_the_runs_changes_no_byte(recommend):
    assert recommend(PAIR, 4).files == recommend(PAIR[::-1], 4).files
