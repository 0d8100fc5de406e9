import json

import pytest

from ruhroh_assets.analysis.scale import experiments, scale_analysis
from ruhroh_assets.analysis.scale.experiments import SIZES
from ruhroh_assets.analysis.scale.fitting import analyze_scale
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.report.views import view_of
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets_tests.analysis.scale.samples import EXPERIMENT, LINEAR, REQUEST, sample
from ruhroh_assets_tests.studies import (
    MONTHS,
    cli,
    compute,
    failed,
    run_json,
    run_row,
    table_study,
    write_settings,
)
from ruhroh_assets_tests.support import FIXTURES, assert_fits_ruhroh_schema, needs_shared

NOISY = [sample(n, 100 * n + 90 * k, sampleId=f"s{-k}") for n in SIZES for k in range(3)]


def batches(tokens=lambda n: 1000 * n, sizes=SIZES, trials=2, target="a", **changes):
    used = {"input_tokens": "", "output_tokens": ""}
    return [
        run_row(target, n, trial=k, n=n, total_tokens=tokens(n) + k, **used | changes)
        for n in sizes
        for k in range(trials)
    ]


def at_16(**changes):
    return [row | changes if row["n"] == 16 else row for row in batches()]


def said(state):
    view = view_of("scale_analysis", state)
    return " ".join([view.headline, *view.lines])


@pytest.fixture
def of_runs(tmp_path):
    def run(rows, **settings):
        state = compute(table_study(tmp_path, rows, **settings), until="scale_analysis")
        experiments.AnalysisDocument.model_validate(
            state.current["scale_analysis"].json(ScaleAnalysis.FILE)
        )
        return window_json(state)["scale"], said(state)

    return run


@pytest.fixture
def of_files(tmp_path):
    def run(*documents, window="all", source=None, **settings):
        (tmp_path / "in").mkdir(exist_ok=True)
        for number, document in enumerate(documents):
            text = document if isinstance(document, str) else json.dumps(document)
            (tmp_path / f"in/{number}.json").write_text(text)
        scale = [{"path": "in", "format": "ruhroh-scale"} | (source or {})]
        write_settings(tmp_path, runs=[], scale=scale, **settings)
        return compute(tmp_path, window, until="scale_analysis")

    return run


@pytest.mark.integration
def test_a_new_user_gets_each_targets_curve(tmp_path):
    cli("init", tmp_path, FIXTURES / "scale")
    targets = run_json(tmp_path)["windows"]["all"]["scale"]["runs"]
    curves = {name: target["best_fit"] for name, target in targets.items()}
    assert curves == {"synthetic-rereading": "T(n_k)", "synthetic-steady": "T(n)"}


@pytest.mark.parametrize(
    ("rows", "status", "reason"),
    [
        (batches(sizes=[1, 2, 4]), "insufficient_scales", "no samples at n = 8 and 16"),
        (batches(sizes=[3, 5]), "insufficient_scales", "Left out: 4 runs at n = 3 and 5"),
        (at_16(status="failed", score=0), "quality_ineligible", "at n = 16"),
        (at_16(critical_regressions=1), "quality_ineligible", "critical regression, at n = 16"),
        (at_16(total_tokens=""), "incomplete_coverage", "no token count at n = 16"),
        (at_16(status="failed", score=0, changes_passed=15), "eligible", "closest to linear"),
        (batches(trials=1), "eligible", "stability is unknown"),
        (batches(lambda n: 1000 * n**2), "eligible", "255.9 times the tokens of one. No"),
        (at_16(total_tokens=0), "incomplete_coverage", "no token count at n = 16"),
        ([*batches(), run_row("a", 50)], "eligible", "1 run without an n"),
    ],
)
@pytest.mark.integration
def test_the_design_decides_what_is_fitted(of_runs, rows, status, reason):
    scale, text = of_runs(rows)
    assert scale["runs"]["a"]["status"] == status
    assert reason in text
    named = "stability" in scale["runs"]["a"] and scale["runs"]["a"]["error"] <= 0.25
    assert named == ("% of resamples" in text)


@pytest.mark.parametrize("trials", [1, 2, 6])
@pytest.mark.integration
def test_no_curve_is_named_where_two_fit_about_as_well(of_runs, trials):
    # Between logarithmic and linear growth, with sessions on either side of that.
    middle = dict(zip(SIZES, [1200, 2200, 3400, 5000, 8200], strict=True))
    rows = batches(middle.get, trials=trials)
    for number, row in enumerate(rows if trials > 1 else []):
        row["total_tokens"] = round(row["total_tokens"] * (0.7, 1.3)[number % 2])
    scale, text = of_runs(rows)
    assert not {"best_fit", "runner_up"} & scale["runs"]["a"].keys()
    assert "can't tell" in text and "closest" not in text and "clear for 0 of 1" in text


@pytest.mark.integration
def test_a_declared_budget_shows_as_containment_and_keeps_the_session(of_runs):
    rows = at_16(status="failed", score=0, changes_passed=12)
    scale, text = of_runs(rows, budgets={"tokens": 16_000})
    assert scale["runs"]["a"]["budgets"] == {"exhausted": 1, "overrun": 1, "within": 8}
    assert "1 session exhausted a budget, at n = 16" in text
    assert scale["runs"]["a"]["best_fit"] == "T(n)"


@pytest.mark.integration
def test_scenarios_are_pooled_only_where_each_is_one_size(of_runs):
    assert list(of_runs([r | {"scenario": f"of-{r['n']}"} for r in batches()])[0]) == ["runs"]
    flat = [r | {"run_id": f"{r['run_id']}x"} for r in batches(lambda n: 900, scenario="docs")]
    scale, _ = of_runs([*batches(), *flat])
    curves = {name: targets["a"]["best_fit"] for name, targets in scale.items()}
    assert curves == {"runs:docs": "T(1)", "runs:tickets": "T(n)"}


@pytest.mark.integration
def test_row_order_changes_no_byte(tmp_path):
    rows = batches(lambda n: 3 * n, trials=5)
    first, second = (
        compute(table_study(tmp_path / name, order)).current["scale_analysis"].hashes
        for name, order in (("a", rows), ("b", rows[::-1]))
    )
    assert first == second and ScaleAnalysis.FILE in first


def test_more_changes_than_were_asked_for_are_refused(tmp_path):
    state = compute(table_study(tmp_path, at_16(changes_passed=16, critical_regressions=1)))
    assert "row 10, column changes_passed: is more than n" in failed(window_json(state))["readable"]


def test_too_many_sessions_are_not_analyzed(tmp_path, monkeypatch):
    monkeypatch.setattr(scale_analysis, "MOST_SESSIONS", 9)
    assert "10 sessions are more than the limit" in said(compute(table_study(tmp_path, batches())))


@pytest.mark.parametrize(
    "documents",
    [
        [{"experiment": EXPERIMENT, "observations": NOISY}],
        [NOISY, EXPERIMENT, EXPERIMENT, NOISY, {"unrelated": True}],
        [EXPERIMENT, "\n".join(json.dumps(item | {"prompt": "private"}) for item in NOISY)],
    ],
)
def test_an_experiment_gives_what_the_dispatcher_gives(of_files, documents):
    stored = of_files(*documents).current["scale_analysis"]
    assert stored.json(ScaleAnalysis.FILE) == analyze_scale(
        REQUEST | {"observations": NOISY}, EPOCH
    )
    [entry] = stored.json(ScaleAnalysis.INDEX)["experiments"]
    assert entry["analysisRef"]["sha256"] == sha256(stored.files[ScaleAnalysis.FILE])


@pytest.mark.integration
def test_init_joins_files_that_are_named_one_by_one(tmp_path):
    (tmp_path / "e.json").write_text(json.dumps(EXPERIMENT, indent=2))
    (tmp_path / "o.jsonl").write_text("\n".join(map(json.dumps, LINEAR)))
    cli("init", tmp_path / "study", tmp_path / "e.json", tmp_path / "o.jsonl")
    assert "closest to linear" in said(compute(tmp_path / "study"))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("documents", "check", "message"),
    [
        ([LINEAR], "consistent", "no source declares"),
        ([EXPERIMENT, [*LINEAR, LINEAR[0]]], "consistent", "item 6: sampleId: is also in"),
        ([REQUEST, sample(1, 7)], "consistent", "sampleId: is also in"),
        ([EXPERIMENT, sample(2, 7) | {"n": 4}], "consistent", "n: must be its level's, 2"),
        (
            [REQUEST, EXPERIMENT | {"suite": {"id": "x", "suiteVersion": "1"}}],
            "consistent",
            "id of",
        ),
        ([EXPERIMENT | {"levels": EXPERIMENT["levels"][:4]}, LINEAR], "readable", "8 and 16"),
        ([EXPERIMENT, "\n".join(map(json.dumps, LINEAR))[:-9]], "readable", "line 5: is cut short"),
        ([EXPERIMENT, sample(1, -1)], "readable", "totalTokens"),
    ],
)
def test_bad_files_block_the_asset(of_files, documents, check, message):
    state = of_files(*documents)
    assert list(failed(window_json(state))) == [check]
    assert message in failed(window_json(state))[check]
    assert not state.current["scale_analysis"].hashes


@pytest.mark.parametrize(("tokens", "reason"), [(0, "no token count"), (1e308, "overflow")])
def test_counts_that_mean_nothing_give_a_reason(of_files, tokens, reason):
    assert reason in said(of_files(EXPERIMENT, [sample(n, tokens) for n in SIZES]))


def test_a_date_places_observations_in_a_window(of_files):
    assert "5 observations without a date" in said(of_files(REQUEST, window="july", windows=MONTHS))
    dated = {"windows": MONTHS, "source": {"date": "2026-07-14"}}
    assert "closest to linear" in said(of_files(REQUEST, window="july", **dated))
    assert "Not supplied" in said(of_files(REQUEST, window="june", **dated))


@needs_shared
def test_a_tables_analysis_fits_ruhrohs_schema(tmp_path):
    stored = compute(table_study(tmp_path, batches())).current["scale_analysis"]
    assert_fits_ruhroh_schema(stored.json(ScaleAnalysis.FILE))
