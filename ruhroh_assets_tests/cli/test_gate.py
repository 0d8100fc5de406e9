import re
from unittest import mock

import pytest

from ruhroh_assets.cli.run import check_names
from ruhroh_assets.defs.assets import CHECKS
from ruhroh_assets_tests.studies import cli, run_json, run_row, run_rows, table_study, write_csv
from ruhroh_assets_tests.support import ROOT

pytestmark = pytest.mark.integration

MONTHLY = {"every": "month", "baseline": "previous"}


def test_a_warning_fails_the_run_only_when_it_is_named_and_in_a_window_that_ran(tmp_path):
    rows = [*run_rows(("a",), (6, 7)), run_row("a", 50, month=6, cost="")]
    study, summary = table_study(tmp_path, rows, windows=MONTHLY), tmp_path / "out/summary.md"
    assert run_json(study, "--fail-on", "budget")["held_by"] == {}
    latest = run_json(study, "--window", "latest", "--fail-on", "coverage", "--summary", summary)
    assert list(latest["windows"]) == ["2026-07"]
    assert summary.read_text().startswith("## ruhroh-assets: passed")
    text = cli("run", study, "--fail-on", "budget,coverage", "--summary", summary, exits=3).stdout
    assert text.endswith("Failed: coverage, in window 2026-06.\n")
    assert summary.read_text().startswith("## ruhroh-assets: failed `coverage`")


def test_the_summary_is_written_when_a_check_blocks_and_when_nothing_can_run(tmp_path):
    study, summary = (
        table_study(tmp_path, [run_row("a", 0)] * 2, windows=MONTHLY),
        tmp_path / "s.md",
    )
    result = run_json(study, "--fail-on", "regression", "--summary", summary, exits=3)
    assert result["held_by"] == {"2026-07": ["consistent"]}
    assert "Remove one of them" in summary.read_text()
    assert "Not assessed: `regression`" in summary.read_text()
    write_csv(study / "runs.csv", [run_row("a", 0, started_at="")])
    cli("run", study, "--window", "latest", "--summary", summary, exits=1)
    assert "could not run" in summary.read_text() and "no start time" in summary.read_text()
    assert not (study / "evidence/2026-07").exists()


@pytest.mark.parametrize("names", ["regresion", "coverage,nope", "", "coverage,", "all"])
def test_an_unknown_name_is_wrong_usage(tmp_path, names):
    message = cli("run", table_study(tmp_path), "--fail-on", names, exits=2).stderr
    assert all(name in message for name in CHECKS)
    assert not (tmp_path / "store").exists()


def test_names_may_be_typed_loosely(tmp_path):
    with mock.patch("ruhroh_assets.cli.run.run_study", return_value=0) as run:
        cli("run", tmp_path, "--fail-on", "Drift, rebound", "--fail-on", "regression")
    assert run.call_args.kwargs["fail_on"] == {"drift", "rebound", "regression"}


def test_the_recipe_names_real_checks():
    options = re.findall(r"--fail-on ([a-z_,]+)", (ROOT / "docs/ci.md").read_text())
    assert "regression" in check_names(",".join(options).split(","))
