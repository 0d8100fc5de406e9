import json
import os
import re
import shutil

import pytest

from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets_tests.servers import BIN, browser_page, eventually, graphql, serving
from ruhroh_assets_tests.studies import (
    MONTHS,
    cli,
    keep_history,
    run_json,
    run_row,
    run_rows,
    table_study,
    write_csv,
    write_settings,
)
from ruhroh_assets_tests.support import ROOT

pytestmark = pytest.mark.slow
ROWS = run_rows(months=(6, 7))


def runs(url):
    query = "{ runsOrError { ... on Runs { results { status tags { key value } } } } }"
    return sorted(
        (tag["value"], run["status"])
        for run in graphql(url, query)["runsOrError"]["results"]
        for tag in run["tags"]
        if tag["key"] == "dagster/partition"
    )


def last_skip(url):
    query = """{ repositoriesOrError { ... on RepositoryConnection { nodes { sensors {
        sensorState { ticks(limit: 1) { skipReason } } } } } } }"""
    [repository] = graphql(url, query)["repositoriesOrError"]["nodes"]
    ticks = repository["sensors"][0]["sensorState"]["ticks"]
    return ticks and ticks[0]["skipReason"]


def test_the_sensor_updates_only_the_window_of_a_new_run(tmp_path):
    name = "<b>a|b</b>"
    sources = [{"path": "*.csv", "format": "table"}]
    study = table_study(tmp_path, run_rows((name, "b"), (6, 7)), runs=sources, windows=MONTHS)
    run_json(keep_history(study))
    with serving(BIN / "ruhroh-assets", "ui", study) as url:
        eventually(lambda: last_skip(url) == "No source has changed.")
        write_csv(study / "new.csv", [run_row("b", 50)])
        eventually(lambda: runs(url).count(("july", "SUCCESS")) == 2)
        eventually(lambda: last_skip(url) == "No source has changed.")
        assert runs(url) == [("july", "SUCCESS"), ("july", "SUCCESS"), ("june", "SUCCESS")]
        plane = json.loads((study / "evidence/july/technical-outcomes.json").read_text())
        assert plane["targets"]["b"]["runs"] == 13
        with browser_page() as page:
            page.goto(f"{url}/assets/technical_outcomes?view=events")
            page.get_by_role("cell", name=name, exact=True).first.wait_for()


class Ui:
    """One server and one browser for a study of June and July, which the tests change in turn."""

    def __init__(self, study, url, start, page):
        self.study, self.url, self.start, self.page = study, url, start, page

    def settle(self):
        ended = {"SUCCESS", "FAILURE"}
        before = len(runs(self.url))
        eventually(lambda: len(runs(self.url)) > before)
        eventually(lambda: {status for _, status in runs(self.url)} <= ended)
        eventually(lambda: last_skip(self.url) == "No source has changed.")

    def shows(self, address, text, picture=None):
        self.page.goto(address if "://" in address else self.url + address)
        self.page.get_by_text(text).first.wait_for()
        if picture:
            self.page.screenshot(path=self.study.parent / f"{picture}.png")

    def node(self, asset, fields):
        query = f'{{ assetNodeOrError(assetKey: {{path: ["{asset}"]}}) {{ ... on AssetNode {{'
        return graphql(self.url, f"{query} {fields} }} }} }}")["assetNodeOrError"]

    def failing_checks(self, asset):
        fields = """assetChecksOrError { ... on AssetChecks { checks { name partitionStatuses {
            ... on AssetCheckDefaultPartitionStatuses { failedPartitions } } } } }"""
        checks = self.node(asset, fields)["assetChecksOrError"]["checks"]
        found = {check["name"]: check["partitionStatuses"]["failedPartitions"] for check in checks}
        return {name: windows for name, windows in found.items() if windows}

    def failed(self, asset):
        fields = "assetPartitionStatuses { ... on DefaultPartitionStatuses { failedPartitions } }"
        return self.node(asset, fields)["assetPartitionStatuses"]["failedPartitions"]


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    study = table_study(tmp_path_factory.mktemp("ui") / "agents", ROWS, windows=MONTHS)
    cli(
        "review",
        keep_history(study),
        "--window",
        "june",
        "--accept",
        "decision_ready",
        "--reason",
        "Seen",
    )
    run_json(study)
    with (
        (printed := study.parent / "printed.txt").open("w") as out,
        serving(BIN / "ruhroh-assets", "ui", study, stdout=out) as url,
        browser_page(1280, 800) as page,
    ):
        eventually(lambda: last_skip(url) == "No source has changed.")
        yield Ui(study, url, re.search(r"Open (\S+)", printed.read_text())[1], page)


def test_the_printed_link_has_the_whole_graph_and_leads_to_cost_and_report(ui):
    ui.shows(ui.start, "duckdb · computed", "start")
    for name in ASSETS:
        box = ui.page.locator("svg a", has_text=name).first.bounding_box()
        assert 0 <= box["x"] <= 1280 - box["width"] and 0 <= box["y"] <= 800 - box["height"]
    for link, text in (("Report", "Window july"), ("Cost per accepted", "Summary")):
        ui.page.goto(ui.start)
        ui.page.get_by_role("link", name=link).first.click()
        ui.page.get_by_text(text).first.wait_for()


def test_a_source_shows_its_files_and_hashes_for_each_window(ui):
    ui.shows("/assets/run_files?view=partitions&partition=june", "sources/table/runs.csv", "source")
    assert ui.page.get_by_text(re.compile("[0-9a-f]{64}")).count()


def test_a_review_is_revoked_by_a_link_and_one_button(ui):
    ui.shows("/assets/reviews?view=partitions&partition=june", "Revoke review 1", "reviews")
    with ui.page.context.expect_page() as opened:
        ui.page.get_by_role("link", name="action: revoke").click()
    opened.value.get_by_text("No errors").wait_for(timeout=90_000)
    opened.value.get_by_role("button", name="Launch Run").click()
    eventually(lambda: "revoke" in (ui.study / "reviews.yaml").read_text())
    opened.value.get_by_text("Success", exact=True).first.wait_for(timeout=180_000)
    opened.value.close()
    eventually(lambda: last_skip(ui.url) == "No source has changed.")


def test_a_typo_is_shown_with_its_line_until_it_is_fixed(ui):
    write_settings(ui.study, windws=MONTHS)
    ui.shows(ui.start, re.compile("line 1.*Did you mean windows"), "typo")
    checks = "assetChecksOrError { ... on AssetChecks { checks { executionForLatestMaterialization"
    status = f"{checks} {{ status }} }} }} }}"
    eventually(lambda: "FAILED" in str(ui.node("study_file", status)))
    ui.shows("/assets/study_file?view=checks", "Did you mean windows", "typo-check")
    write_settings(ui.study, windows=MONTHS)
    eventually(lambda: "SUCCEEDED" in str(ui.node("study_file", status)))


def test_a_blocked_window_looks_blocked_everywhere_and_recovers(ui):
    write_csv(ui.study / "runs.csv", [*ROWS, ROWS[0]])
    ui.settle()
    checks = "/assets/technical_outcomes?view=checks&checkDetail="
    ui.shows(f"{checks}coverage", "Skipped: window june is blocked", "skipped")
    write_csv(ui.study / "runs.csv", [*ROWS, ROWS[0], run_row("a", 50)])
    ui.settle()  # so that July's passes are the latest results of its runs
    assert ui.failed("technical_outcomes") == ui.failed("public_bundle") == ["june"]
    ui.shows(ui.start, "python · blocked", "blocked-start")
    ui.shows(f"{checks}consistent", "Window june:", "red-check")
    assert ui.failing_checks("technical_outcomes") == {"consistent": ["june"]}
    ui.shows(f"{checks}coverage", "Window july:")
    assert not ui.page.get_by_text("Execution failed").count()
    ui.shows("/assets/public_bundle?view=partitions&partition=june", "Withdrawn", "withdrawn")
    query = "{ runsOrError(filter: {statuses: [FAILURE]}) { ... on Runs { results { id } } } }"
    [run, *_] = graphql(ui.url, query)["runsOrError"]["results"]
    ui.shows(
        f"/runs/{run['id']}?logs=type%3ARUN_FAILURE", "is blocked by the check consistent", "run"
    )
    write_csv(ui.study / "runs.csv", [*ROWS, run_row("a", 50)])
    ui.settle()
    assert ui.failed("technical_outcomes") == ui.failed("public_bundle") == []


def test_a_broken_file_is_named_other_windows_go_on_and_a_backfill_gives_the_reason(ui):
    write_settings(ui.study, windows=MONTHS, runs=[{"path": "*.csv", "format": "table"}])
    write_csv(ui.study / "broken.csv", [run_row("a", 60, month=6, cost="plenty")])
    write_csv(ui.study / "sound.csv", [run_row("a", 61)])
    ui.settle()
    assert ui.failed("technical_outcomes") == ["june"]
    plane = json.loads((ui.study / "evidence/july/technical-outcomes.json").read_text())
    assert plane["targets"]["a"]["runs"] == 14
    ui.shows("/assets/technical_outcomes?view=checks&checkDetail=readable", "broken.csv", "broken")
    what = 'assetSelection: [{path: ["technical_outcomes"]}], partitionNames: ["june"]'
    launch = f"launchPartitionBackfill(backfillParams: {{{what}}})"
    answer = graphql(
        ui.url, f"mutation {{ {launch} {{ ... on LaunchBackfillSuccess {{ backfillId }} }} }}"
    )
    tag = f'{{key: "dagster/backfill", value: "{answer["launchPartitionBackfill"]["backfillId"]}"}}'
    failed = f"runsOrError(filter: {{tags: [{tag}], statuses: [FAILURE]}})"
    query = f"{{ {failed} {{ ... on Runs {{ results {{ id }} }} }} }}"
    eventually(lambda: graphql(ui.url, query)["runsOrError"]["results"])
    [run] = graphql(ui.url, query)["runsOrError"]["results"]
    reason = re.compile("blocked by the check readable.*broken.csv")
    ui.shows(f"/runs/{run['id']}?logs=type%3ARUN_FAILURE", reason, "backfill")
    for name in ("broken.csv", "sound.csv"):
        (ui.study / name).unlink()
    ui.settle()


def test_dagster_finds_stale_what_the_store_does(ui):
    def stale():
        return ui.node("technical_outcomes", "staleStatusByPartition")["staleStatusByPartition"]

    assert stale() == ["FRESH", "FRESH"]
    sensors = "{ repositoriesOrError { ... on RepositoryConnection { nodes { sensors {"
    found = graphql(ui.url, sensors + " sensorState { id } } } } } }")["repositoriesOrError"]
    state = found["nodes"][0]["sensors"][0]["sensorState"]["id"]
    graphql(ui.url, f'mutation {{ stopSensor(id: "{state}") {{ __typename }} }}')
    write_csv(ui.study / "runs.csv", [*ROWS, run_row("a", 50), run_row("a", 51, month=6)])
    cli("run", ui.study, "--window", "july")
    assert stale() == ["STALE", "FRESH"]


def test_plain_dagster_dev_runs_the_demo(tmp_path):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    environment = {key: value for key, value in os.environ.items() if key != "DAGSTER_HOME"}
    with serving(BIN / "dagster", "dev", cwd=tmp_path, env=environment) as url:
        eventually(lambda: ("july", "SUCCESS") in runs(url))
    assert (tmp_path / "demo-study/evidence/july/report.html").exists()
