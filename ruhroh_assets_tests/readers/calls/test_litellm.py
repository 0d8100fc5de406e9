import gzip
import json

import pytest

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets_tests.readers.call_logs import calls, read, write
from ruhroh_assets_tests.support import FIXTURES


def row(name, **more):
    counts = {"prompt_tokens": 10, "completion_tokens": 0}
    return {"request_id": str(name), "call_type": "acompletion", "spend": 0.5} | counts | more


def page(number, names, total, **more):
    counts = {"total": total, "page": number, "page_size": 2, "total_pages": -(-total // 2)}
    return {"data": [*map(row, names)], "total_is_capped": False} | counts | more


def test_a_dump_of_the_table_gives_paid_calls_and_no_private_text():
    reading = read(FIXTURES / "calls/litellm.csv", run_key="session_id")
    found = calls(reading)
    assert [(c["cost"], c["cost_basis"]) for c in found] == [
        ("0.0035", "estimated"),
        ("0.000022", "estimated"),
    ]
    assert (found[0]["cached_input_tokens"], found[0]["run_id"]) == (
        800,
        sha256("synthetic-session"),
    )
    assert found[0]["started_at"].isoformat() == "2026-07-01T10:00:00.250000+00:00"
    assert len(reading.left_out) == 2
    assert not any(text in str(found) for text in ("prompt.", "192.0.2.7", "synthetic-user"))


@pytest.mark.parametrize(
    "free",
    [{"status": "failure"}, {"metadata": {"status": "failure"}}, {"request_id": "a_cache_hit17.2"}],
)
def test_failures_and_cache_hits_are_not_priced(tmp_path, free):
    assert len(calls(read(write(tmp_path, [row("a"), row("b", spend=0) | free])))) == 1


CAPPED = {"total_is_capped": True}


@pytest.mark.parametrize(
    ("pages", "count", "whole"),
    [
        ([page(1, "ab", 3), page(2, "c", 3)], 3, True),
        ([page(1, "ab", 3)], 2, False),
        ([page(2, "c", 3)], 1, False),
        ([page(1, "ab", 3), page(2, "b", 3)], 2, False),
        ([page(1, "ab", 2, **CAPPED)], 2, False),
        ([page(1, "ab", 2, **CAPPED), page(2, "", 2, **CAPPED)], 2, True),
        ([page(1, "ab", 3), page(2, "c", 3), page(1, "de", 3), page(2, "f", 3)], 6, True),
        ([page(1, "ab", 3), page(2, "c", 3), page(1, "de", 3)], 5, False),
        ([page(1, "ab", 3), page(2, "c", 3), page(2, "f", 3)], 4, False),
        ([page(n, x, 2, **CAPPED) for n, x in ((1, "ab"), (2, "c"), (1, "d"))], 4, True),
        ([page(n, x, 2, **CAPPED) for n, x in ((1, "ab"), (2, "c"), (1, "de"))], 5, False),
    ],
)
def test_pages_are_whole_only_together(tmp_path, pages, count, whole):
    for number, saved in enumerate(pages):
        write(tmp_path, [saved], f"{number}.json")
    reading = read(tmp_path, "litellm")
    assert len(calls(reading, faults=not whole)) == count
    assert all(fault.check == "coverage" for fault in reading.faults)


def test_a_list_at_the_apis_limit_is_incomplete(tmp_path):
    rows = [row(number, cache_hit="True") for number in range(10_000)]
    (tmp_path / "logs.json").write_text(json.dumps(rows))
    (fault,) = read(tmp_path / "logs.json", "litellm").faults
    assert (fault.check, "cuts its list" in fault.problem) == ("coverage", True)


def test_a_damaged_item_counts_towards_the_apis_limit(tmp_path):
    rows = [row(number, cache_hit="True") for number in range(9_999)]
    (tmp_path / "logs.json").write_text(json.dumps([*rows, None]))
    assert "cuts its list" in read(tmp_path / "logs.json", "litellm").faults[-1].problem


def test_a_page_that_is_saved_twice_counts_once_also_without_ids(tmp_path):
    saved = page(1, "a", 1) | {"data": [row("", startTime="2026-07-01T10:00:00.25Z")]}
    for name in ("first.json", "again.json"):
        write(tmp_path, [saved], name)
    assert len(calls(read(tmp_path, "litellm"))) == 1


def test_daily_summaries_are_refused_with_the_remedy(tmp_path):
    day = {"startTime": "2026-07-01", "spend": 1, "users": {"u": 1}, "models": {"m": 1}}
    assert "`summarize=false`" in read(write(tmp_path, [[day]], "logs.json")).faults[0].remedy


def test_gzipped_pages_are_whole_together(tmp_path):
    for number, saved in enumerate([page(1, "ab", 3), page(2, "c", 3)]):
        (tmp_path / f"{number}.json.gz").write_bytes(gzip.compress(json.dumps(saved).encode()))
    assert len(calls(read(tmp_path, "litellm"))) == 3
