"""Reviews in the terminal, in CI and in Dagster."""

import json
import re
import shlex

import dagster as dg
import pytest

from ruhroh_assets.defs.definitions import build_definitions
from ruhroh_assets.defs.launch import open_instance
from ruhroh_assets.report.window_json import next_steps, window_json
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.watch import Snapshot
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.review.making import lost, mixed_study, review, verdict, with_lost_runs
from ruhroh_assets_tests.servers import BIN, browser_page, eventually, serving
from ruhroh_assets_tests.studies import cli, compute, keep_history, run_json, run_rows, table_study


@pytest.mark.integration
def test_the_printed_command_settles_the_check_whatever_the_names(tmp_path):
    name = "-it's $(a)  `b`c"
    study = mixed_study(tmp_path / "my study", name=name)
    summary = tmp_path / "summary.md"
    printed = cli("run", study, "--verbose", "--summary", summary, exits=3).stdout
    [command] = re.findall(r"^ +(ruhroh-assets review .* --withdraw .*)$", printed, re.MULTILINE)
    assert shlex.join(["--withdraw", name]) in summary.read_text()
    kept = [file for folder in ("store", "evidence") for file in (study / folder).rglob("*")]
    assert not any(b"my study" in file.read_bytes() for file in [summary, *kept] if file.is_file())

    assert f"Review 1 withdraws {name} (reviewer: " in cli(*shlex.split(command)[1:]).stdout
    assert (study / "evidence/all/public/reviews.json").exists()
    [listed] = json.loads(cli("review", study, "--list", "--json").stdout)["reviews"]
    assert (listed["subject"], listed["status"]) == (name, "in_force")


@pytest.mark.integration
def test_an_accepted_warning_passes_fail_on_and_is_still_shown(tmp_path):
    study, summary = table_study(tmp_path, with_lost_runs()), tmp_path / "summary.md"
    printed = cli("review", study, "--accept", "coverage", "--reason", "<b>Known</b>").stdout
    assert "coverage (accepted)" in printed
    printed = cli("run", study, "--verbose").stdout
    assert "ACCEPTED coverage" in printed and "WARN coverage" not in printed
    document = run_json(study, "--fail-on", "coverage", "--summary", summary)
    [check] = (
        entry for entry in document["windows"]["all"]["checks"] if entry["name"] == "coverage"
    )
    assert (check["passed"], check["accepted_by"], document["held_by"]) == (False, 1, {})
    assert "- Accepted: `coverage`." in summary.read_text()
    assert "reviewer: &lt;b&gt;Known" in (study / "evidence/all/report.html").read_text()


@pytest.mark.integration
def test_a_plan_says_what_was_excluded(tmp_path):
    review(table_study(tmp_path, with_lost_runs()), "exclude-error", "SandboxError")
    assert "Excluded by review: 2 runs of a." in cli("plan", tmp_path).stdout


def test_a_suggested_exclusion_says_whose_runs_they_are(tmp_path):
    state = compute(table_study(tmp_path, [*with_lost_runs(), lost(20, "b", "DiskError")]))
    purposes = [step.purpose for step in next_steps(state, verdict(state, "coverage"))]
    assert purposes[0].startswith("Exclude 2 runs with SandboxError (of a), ")
    assert purposes[1].startswith("Exclude 1 run with DiskError (of b), ")


@pytest.mark.integration
def test_warnings_are_accepted_as_fail_on_lists_them(tmp_path):
    state = review(table_study(tmp_path, with_lost_runs()), "accept", "coverage, decision_ready")
    assert [entry.review.subject for entry in state.standings] == ["coverage", "decision_ready"]


def test_a_blocking_check_suggests_only_to_run_again(tmp_path):
    table_study(tmp_path, [*run_rows(), run_rows()[0]])
    [commands] = (
        entry["commands"]
        for entry in window_json(compute(tmp_path))["checks"]
        if "commands" in entry
    )
    assert commands == ["ruhroh-assets run . --window all"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--withdraw", "a"], "needs a reason"),
        (["--reason", "Why"], "exactly one of"),
        (["--reason", "Why", "--withdraw", "a", "--accept", "coverage"], "exactly one of"),
        (["--reason", "Why", "--withdraw", "c"], "Targets: a and b."),
    ],
)
def test_wrong_usage_exits_2(tmp_path, options, message):
    result = cli("review", table_study(tmp_path), *options, "--json", exits=2)
    assert message in json.loads(result.stdout)["errors"][0]


def test_the_sensor_notices_a_review(tmp_path):
    compute(table_study(tmp_path))
    before = Snapshot.take(Sources(Study.open(tmp_path)), []).digest
    (tmp_path / "reviews.yaml").write_text("version: 1\n")
    assert Snapshot.take(Sources(Study.open(tmp_path)), []).digest != before


@pytest.mark.integration
def test_the_job_leaves_the_window_computed_and_the_check_green(tmp_path):
    definitions = build_definitions(table_study(tmp_path, with_lost_runs()))
    dg.Definitions.validate_loadable(definitions)
    job = definitions.resolve_job_def("review")
    form = {"window": "latest", "action": "accept", "subject": "coverage", "reason": "Known"}
    key = dg.AssetCheckKey(dg.AssetKey("technical_outcomes"), "coverage")
    with open_instance(tmp_path) as instance:

        def submit(**changes):
            config = {"ops": {"form": {"config": form | changes}}}
            return job.execute_in_process(config, instance, raise_on_error=False)

        [failure] = submit(subject="drift").get_step_failure_events()
        assert "Open warnings: coverage" in failure.event_specific_data.error.message
        assert not instance.get_latest_asset_check_evaluation_record(key).evaluation.passed
        with pytest.raises(dg.DagsterInvalidConfigError):
            submit(action="delete")
        assert submit().success
        check = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert check.passed and "reviewer: Known" in check.metadata["Accepted"].text
    assert (tmp_path / "evidence/all/public/reviews.json").exists()


@pytest.mark.integration
def test_a_review_outlives_its_window_as_lapsed(tmp_path):
    review(table_study(tmp_path), "withdraw", "a")
    table_study(tmp_path, windows=[{"id": "other"}])
    assert re.search(r"1 +all .* lapsed +withdraws a", cli("review", tmp_path, "--list").stdout)


@pytest.mark.slow
def test_from_a_red_check_through_the_form_to_a_green_one(tmp_path):
    study = mixed_study(tmp_path)
    run_json(keep_history(study), exits=3)
    with serving(BIN / "ruhroh-assets", "ui", study) as url, browser_page(1600, 900) as page:
        page.goto(f"{url}/assets/technical_outcomes?view=checks&checkDetail=target_identity")
        page.get_by_text("ruhroh-assets review . --window all --split m").wait_for()
        assert page.get_by_text("Failed", exact=True).count()
        page.screenshot(path=tmp_path / "review-check.png")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="action: split").click()
        form = opened.value
        form.set_default_timeout(90_000)
        form.locator(".CodeMirror-line", has_text="reason:").click()
        for key in ("End", "ArrowLeft"):
            form.keyboard.press(key)
        form.keyboard.type("The agent was upgraded midway")
        form.get_by_text("No errors").wait_for()
        form.wait_for_timeout(2000)  # the editor hands on its text after a pause
        form.screenshot(path=tmp_path / "review-form.png")
        form.get_by_role("button", name="Launch Run").click()
        eventually(lambda: (study / "evidence/all/public/reviews.json").exists())
        form.get_by_text("Success", exact=True).first.wait_for()
        page.reload()
        page.get_by_text("No target's runs disagree on what was run.").first.wait_for()
        assert not page.get_by_text("Failed", exact=True).count()
    assert "reason: The agent was upgraded midway" in (study / "reviews.yaml").read_text()
