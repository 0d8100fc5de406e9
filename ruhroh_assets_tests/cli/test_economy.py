import gzip
import json

import pytest

from ruhroh_assets.economy.entries import parse_entry, read_lines
from ruhroh_assets_tests.economy.ledgers import row, turns, write_lines
from ruhroh_assets_tests.studies import cli


def report(path, exits=0):
    return json.loads(cli("economy", "report", path, "--json", exits=exits).stdout)


def test_the_fixed_keys_from_the_specifications_fields_alone(tmp_path):
    ledger = write_lines(tmp_path / "l.jsonl", turns(3, 2, usage=(100, 0, 300, 10)))
    found = report(ledger)
    assert (found["spendUsd"], found["cacheHitRate"], found["escalationRate"]) == ("0.3", 0.75, 0.6)
    assert [alert["kind"] for alert in found["alerts"]] == ["escalation_rate"]
    shown = cli("economy", "report", ledger).stdout
    assert "ALERT escalation_rate" in shown and "nothing was compared" in shown


def test_numbers_are_read_exactly(tmp_path):
    line = json.dumps(row(costUsd="X"))
    amounts = ("123456789012.1234567890123", "1e-6")
    (tmp_path / "l.jsonl").write_text("\n".join(line.replace('"X"', amount) for amount in amounts))
    assert report(tmp_path / "l.jsonl")["spendUsd"] == "123456789012.1234577890123"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_however_it_was_saved(tmp_path, save):
    clean = write_lines(tmp_path / "clean.jsonl", turns(1, 3))
    (tmp_path / "saved.jsonl").write_bytes(save(clean.read_text()))
    assert report(tmp_path / "saved.jsonl") == report(clean)


def test_bad_lines_are_named_and_not_quoted(tmp_path):
    rows = [row(), row(costUsd=-1), row("secret"), "secret", row(ts="2026-07-01T10:00:00")]
    ledger = write_lines(tmp_path / "l.jsonl", [*rows, row(ts="9999-12-31T23:59:59-10:00")])
    errors = report(ledger, exits=1)["errors"]
    starts = ["2: costUsd", "3: tier", "4: is not one JSON", "5: ts", "6: ts"]
    assert all(e.startswith(f"{ledger}, line {s}") for e, s in zip(errors, starts, strict=True))
    assert "secret" not in "".join(errors)
    assert "can't be opened" in report(tmp_path / "absent.jsonl", exits=1)["errors"][0]


def test_a_torn_last_line_makes_spend_a_lower_bound(tmp_path):
    ledger = write_lines(tmp_path / "l.jsonl", turns(2, 0))
    ledger.write_bytes(ledger.read_bytes()[:-30])
    found = report(ledger)
    assert [found[k] for k in ("spendUsd", "spendCoverage")] == ["0.1", "partial"]
    assert found["tornLines"] == ["line 2"]


def test_a_line_may_be_torn_anywhere_and_written_below():
    line = json.dumps(row(model="é…", batch=False, callId=None), ensure_ascii=False).encode()
    for size in range(1, len(line)):
        found = read_lines("l", line[:size] + b"\n" + line + b"\n", parse_entry)
        assert (len(found.entries), len(found.torn), found.bad) == (1, 1, []), line[:size]


def test_a_folder_stands_for_its_ledger_and_egress_log(tmp_path):
    write_lines(tmp_path / "cloud-ledger.jsonl", turns(1, 9))
    write_lines(tmp_path / "egress.jsonl", turns(2, 0))
    assert [alert["kind"] for alert in report(tmp_path)["alerts"]] == ["egress_mismatch"]
