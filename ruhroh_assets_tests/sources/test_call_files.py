"""What logs of provider responses add to a window."""

import gzip
import json
import zipfile

import pytest

from ruhroh_assets.core.tables import from_parquet
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets_tests.planes import failures_of, outcomes_of
from ruhroh_assets_tests.sources.call_studies import response, study_of
from ruhroh_assets_tests.studies import MONTHS, cli, compute, run_json


@pytest.mark.integration
def test_a_streamed_response_in_two_files_counts_once(tmp_path):
    logs = [[response(1, "r", (2000, 300), 0.007)], [response(1, "r", (2000, 2), 0.00402)]]
    result = run_json(study_of(tmp_path, logs))
    target, source = result["windows"]["all"]["targets"]["a"], result["sources"]["calls"]
    assert (target["tokens"]["total"], target["cost"]["totals"]) == (2300, {"USD": "0.007"})
    assert (source["read"], source["counted"], sum(source["deduplicated"].values())) == (2, 1, 1)


def test_a_failed_attempt_counts_in_the_window_of_its_run(tmp_path):
    logs = [[response(1, "r", (1000, 400), 0.006), response(2, "r", (1000, 300), 0.005)]]
    study = study_of(tmp_path, logs, month=6, windows=MONTHS)
    june = outcomes_of(study, "june").summary
    assert (june["calls"]["count"], june["targets"]["a"]["accepted"]) == (2, 1)
    assert june["targets"]["a"]["cost"]["totals"] == {"USD": "0.011"}
    assert "calls" not in outcomes_of(study, "july").summary


def test_a_call_without_a_price_is_not_free(tmp_path):
    logs = [[response(1, "r", (9, 9), 0.3), response(2, "s", (50_000, 5000), model="unpriced")]]
    outcomes = outcomes_of(study_of(tmp_path, logs, ("r", "s")))
    cost = outcomes.summary["targets"]["a"]["cost"]
    assert (cost["totals"], cost["coverage"]) == ({"USD": "0.3"}, "partial")
    assert "no complete cost on 1 of 2 runs" in failures_of(outcomes)["coverage"]


def test_a_torn_log_gives_a_lower_bound(tmp_path):
    study = study_of(tmp_path, [[response(1, "r", (10, 5), 0.1)]])
    with (tmp_path / "logs" / "0.jsonl").open("a") as log:
        log.write('{"id": "gen-2", "usa')
    assert outcomes_of(study).summary["targets"]["a"]["tokens"] == {
        "coverage": "partial",
        "total": 15,
    }


def test_calls_alone_are_a_study(tmp_path):
    state = compute(study_of(tmp_path, [[response(1, "r", (10, 5), 0.1)]], runs=[]))
    assert window_json(state)["calls"]["unattached"]["cost"]["totals"] == {"USD": "0.1"}
    assert state.get(TechnicalOutcomes).calls["run_id"].to_pylist() == [None]


def contents(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            parts = [archive.read(name) for name in archive.namelist()]
    else:
        parts = [path.read_bytes()]
    return [str(from_parquet(p).to_pylist() if p.startswith(b"PAR1") else p) for p in parts]


@pytest.mark.integration
def test_no_private_text_reaches_the_study(tmp_path):
    lines = [response(f"MARKER{key}", key, (10, 5), 0.1, "MARKER") for key in ("r", "MARKER")]
    study = study_of(tmp_path, [lines])
    result = run_json(study)
    assert result["windows"]["all"]["calls"]["unattached"]["calls"] == 1
    files = [path for path in study.rglob("*") if path.is_file()]
    assert [path for path in files if any("MARKER" in text for text in contents(path))] == []
    assert "MARKER" not in json.dumps(result)


def _with_older_log(folder, name):
    study = study_of(folder, [[response(1, "r", (9, 9), 0.25)], [response(2, "r", (9, 9), 0.5)]])
    older = folder / "logs/1.jsonl"
    content = older.read_bytes()
    older.rename(older.with_name(name)).write_bytes(
        gzip.compress(content) if name.endswith(".gz") else content
    )
    return study


@pytest.mark.parametrize(
    "ending", [".1", ".2026-07-01", ".2026-07-01_10-00-00", "-20260701", "-20260701.gz"]
)
def test_a_rotated_log_counts(tmp_path, ending):
    outcomes = outcomes_of(_with_older_log(tmp_path, f"0.jsonl{ending}"))
    cost = outcomes.summary["targets"]["a"]["cost"]
    assert (cost["totals"], cost["coverage"]) == ({"USD": "0.75"}, "complete")
    priced = json.loads(cli("price", tmp_path / "logs", "--json").stdout)
    assert priced["calls"] == 2


@pytest.mark.parametrize("name", ["0.jsonl.old", "0.jsonl.1.zst", "current"])
def test_a_log_under_another_name_leaves_a_lower_bound(tmp_path, name):
    outcomes = outcomes_of(_with_older_log(tmp_path, name))
    cost = outcomes.summary["targets"]["a"]["cost"]
    assert (cost["totals"], cost["coverage"]) == ({"USD": "0.25"}, "partial")
    assert name in failures_of(outcomes)["coverage"]


def test_other_files_beside_the_logs_change_nothing(tmp_path):
    study = study_of(tmp_path, [[response(1, "r", (9, 9), 0.25)]])
    others = {"0.jsonl.lock": "4242", "a.ipynb": '{"cells": []}', "a.ini": "[log]"}
    for name, text in others.items():
        (tmp_path / "logs" / name).write_text(text)
    assert outcomes_of(study).summary["targets"]["a"]["cost"]["coverage"] == "complete"
