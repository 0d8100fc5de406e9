"""Files that a source doesn't read never leave its totals looking whole. All are synthetic."""

import bz2
import gzip
import json
import shutil
import zipfile

import pytest

from ruhroh_assets.readers.registry import readers_of
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.runs import Span
from ruhroh_assets_tests.economy.ledgers import turns, write_lines
from ruhroh_assets_tests.logged_work import logged_study
from ruhroh_assets_tests.planes import outcomes_of
from ruhroh_assets_tests.readers.harbor_trials import READER, write_trial
from ruhroh_assets_tests.readers.run_sources import read_source
from ruhroh_assets_tests.sources.call_studies import response
from ruhroh_assets_tests.studies import cli
from ruhroh_assets_tests.support import FIXTURES

SAMPLES = [
    ("bills", "table", "bills/synthetic-bill.csv", "coverage"),
    ("bills", "anthropic", "bills/synthetic-anthropic-costs.json", "coverage"),
    ("calls", "litellm", "calls/litellm.csv", "coverage"),
    ("calls", "otel", "calls/otel.jsonl", "coverage"),
]


def unread(reader, folder, **options):
    faults = read_source(reader, folder, **options).faults
    return {f.file.removeprefix("sources/s/"): f.check for f in faults if "not read" in f.problem}


def zipped(path, name, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, content)


@pytest.mark.parametrize(("section", "name", "sample", "check"), SAMPLES)
def test_an_archive_counts_as_unread_until_it_is_unpacked(tmp_path, section, name, sample, check):
    reader, sample = readers_of(section)[name], FIXTURES / sample
    shutil.copy(sample, tmp_path)
    zipped(tmp_path / "download.zip", f"export/{sample.name}", sample.read_bytes())
    (tmp_path / f"{sample.name}.bz2").write_bytes(bz2.compress(sample.read_bytes()))
    assert unread(reader, tmp_path) == {}
    zipped(tmp_path / "june.zip", sample.name, "other rows")
    (tmp_path / "may.bz2").write_bytes(bz2.compress(b"other rows"))
    assert unread(reader, tmp_path) == {"june.zip": check, "may.bz2": check}
    assert unread(reader, tmp_path, skip=["june.zip", "may.bz2"]) == {}


@pytest.mark.parametrize(("section", "name", "sample", "check"), SAMPLES[1:])
def test_a_misnamed_file_counts_as_unread_unless_it_is_a_copy(
    tmp_path, section, name, sample, check
):
    reader, sample = readers_of(section)[name], FIXTURES / sample
    shutil.copy(sample, tmp_path)
    shutil.copy(sample, tmp_path / f"{sample.name}.bak")
    (tmp_path / "export").write_bytes(sample.read_bytes() + b"\n")
    assert unread(reader, tmp_path) == {"export": check}


def test_a_list_of_records_beside_logs_of_human_work_or_tables(tmp_path):
    shutil.copy(FIXTURES / "bills/synthetic-bill.csv", tmp_path)
    (tmp_path / "june.json").write_text(json.dumps([{"amount": 5}], indent=1))
    assert unread(readers_of("bills")["table"], tmp_path) == {"june.json": "coverage"}
    (logs := tmp_path / "logs").mkdir()
    (logs / "july.csv").write_text("date,kind,minutes\n2026-07-12,correction,5\n")
    zipped(logs / "june.zip", "june.csv", "other rows")
    assert unread(readers_of("human_work")["ledger"], logs) == {"june.zip": "readable"}


def test_a_packed_job_is_unread_and_what_an_agent_packed_is_not(tmp_path):
    (write_trial(tmp_path) / "agent/work.tar.gz").write_bytes(gzip.compress(b"work"))
    (tmp_path / "target.tar.gz").write_bytes(gzip.compress(b"unpacked beside it"))
    (tmp_path / "other.tar.gz").write_bytes(gzip.compress(b"trials"))
    assert unread(READER, tmp_path) == {"other.tar.gz": "coverage"}


def test_a_rotated_ledger_counts(tmp_path):
    calls = turns(4, 4)
    write_lines(tmp_path / "cloud-ledger.jsonl", calls[:1])
    write_lines(tmp_path / "cloud-ledger.jsonl-20260701", calls[1:])
    assert len(read_source(readers_of("calls")["cloud-ledger"], tmp_path).table(Span)) == len(calls)


def test_a_misnamed_session_is_counted_and_not_named(tmp_path):
    logged_study(tmp_path)
    first = next(tmp_path.rglob("session-4.jsonl"))
    first.rename(first.with_name("private-name.jsonl.bak"))
    [fault] = Sources(Study.open(tmp_path)).agent_logs.logs.faults
    assert fault.check == "coverage" and "not read (1)" in fault.problem
    assert "private" not in fault.finding


@pytest.mark.parametrize("earlier", [[], ["a.jsonl"], ["calls.jsonl-20260630"]])
def test_the_source_that_init_writes_follows_a_rotation(tmp_path, earlier):
    def log(name, number):
        (tmp_path / "logs" / name).write_text(json.dumps(response(number, "r", (9, 9))) + "\n")

    (tmp_path / "logs").mkdir()
    for number, name in enumerate(["calls.jsonl", *earlier]):
        log(name, number)
    cli("init", study := tmp_path / "study", tmp_path / "logs")
    (tmp_path / "logs/calls.jsonl").rename(tmp_path / "logs/calls.jsonl-20260701")
    log("calls.jsonl", 9)
    assert len(Study.open(study).settings.calls) == 1
    assert outcomes_of(study).summary["calls"]["count"] == len(earlier) + 2


@pytest.mark.parametrize("name", ["calls.log.old", "current", "2026-07-01.gz"])
def test_price_names_an_unread_log_once(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)  # so that a path is printed as relative
    for number, file in enumerate(["calls.log", name]):
        line = json.dumps(response(number, "r", (9, 9), model="gpt-4o")).encode()
        (tmp_path / file).write_bytes(gzip.compress(line) if file.endswith(".gz") else line)
    printed = cli("price", tmp_path).stdout
    assert "Coverage: partial" in printed and printed.count(f"{name}:") == 1


def test_a_gzipped_copy_of_calls_without_ids_or_times_counts_once(tmp_path):
    call = {k: v for k, v in response(1, "r", (9, 9)).items() if k not in ("id", "created")}
    (tmp_path / "calls.jsonl").write_bytes(content := f"{json.dumps(call)}\n".encode() * 3)
    (tmp_path / "calls.jsonl.1.gz").write_bytes(gzip.compress(content))
    assert json.loads(cli("price", tmp_path, "--json").stdout)["calls"] == 3
