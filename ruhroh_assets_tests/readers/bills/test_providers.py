import json
from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from ruhroh_assets.billing.rows import ReportPage
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.bills.reader import BillSettings
from ruhroh_assets.readers.registry import readers_of
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.studies import cli
from ruhroh_assets_tests.support import FIXTURES, SHARED, needs_shared

CONSOLE = FIXTURES / "bills" / "synthetic-anthropic-console.csv"
ACTIVITY = FIXTURES / "bills" / "synthetic-openrouter-activity.csv"


def read(path, name, **options):
    settings = BillSettings(path=path.name, format=name, **options)
    unit = Unit(SourceFile(path, "bills", path.name))
    *items, batch = readers_of("bills")[name].read(unit, settings)
    return batch.table.to_pydict(), [
        str(item) for item in items if not isinstance(item, ReportPage)
    ]


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "bill.csv").write_text(text, encoding="utf-8")
        return tmp_path / "bill.csv"

    return saved


def test_a_console_row_is_for_a_utc_day_and_a_type_of_token():
    rows, faults = read(CONSOLE, "anthropic", timezone="Asia/Tokyo")
    assert not faults
    assert rows["started_at"][0] == datetime(2026, 7, 13, tzinfo=UTC)
    assert rows["ended_at"][0] == datetime(2026, 7, 14, tzinfo=UTC)
    assert rows["amount"] == ["1.2", "0.07", "0.15", "0.85", "0.6", "0.03", "1204"]
    types = ["input", "cache_read", "cache_write_5m", "output", "cache_write_1h", None, "output"]
    assert rows["token_type"] == types
    facts = [set(rows[name]) for name in ("provider", "currency", "resolution")]
    assert facts == [{"anthropic"}, {"USD"}, {"0.01"}]


def test_a_console_export_needs_only_days_and_costs(saved):
    text = "Cost (USD),Usage Date (UTC)\n0.125,2026-07-01\n€1,2026-07-02\n1,2026-07-03 09:00\n"
    rows, faults = read(saved(text), "anthropic")
    assert (rows["amount"], rows["resolution"], rows["model"]) == (["0.125"], [None], [None])
    assert "row 4, column Usage Date (UTC): is not a whole UTC day" in faults[0]
    assert "row 3, column Cost (USD): is not in US dollars" in faults[1]


def test_no_break_spaces_change_no_model_scope_or_account(saved):
    line = "2026-07-01,Claude Haiku 4.5,my key,1\n"
    text = "usage_date_utc,model,api_key,cost_usd\n" + line + line.replace(" ", "\xa0")
    rows, _ = read(saved(text), "anthropic", only={"api_key": "my key"})
    assert (rows["model"], rows["other_traffic"]) == (["Claude Haiku 4.5"] * 2, [False] * 2)
    assert len(set(rows["account_hash"])) == 1


def test_an_activity_row_is_a_call_that_openrouter_billed():
    rows, faults = read(ACTIVITY, "openrouter")
    assert not faults
    assert rows["request_id_hash"][0] == sha256("gen-synthetic-3")
    assert rows["started_at"][0] == datetime(2026, 7, 14, 9, 12, 40, 250_000, tzinfo=UTC)
    assert rows["amount"] == ["0.0125", "0.00032", "0.001492"]
    assert (rows["provider"][0], rows["model"][0]) == ("openrouter", "example/large-1")


@pytest.mark.parametrize(
    ("scope", "inside"),
    [
        ({"only": {"api_key": "bench"}}, [1, 2]),
        ({"only": {"API Key Name": ["helpdesk", "bench"]}}, [0, 1, 2]),
        ({"only": {"api_key": "bench", "provider_name": "Host B"}}, [2]),
        ({"only": {"api_key": "Bench"}}, []),
        ({"start": "2026-07-14"}, [0]),
        ({"end": "2026-07-13T16:02:11.500Z"}, [2]),
    ],
)
def test_only_rows_in_scope_get_the_sources_target(scope, inside):
    rows, _ = read(ACTIVITY, "openrouter", target="a", **scope)
    assert rows["other_traffic"] == [index not in inside for index in range(3)]
    assert rows["target"] == ["a" if index in inside else None for index in range(3)]


def test_a_scope_may_be_a_tag(saved):
    text = 'cost_usd;Tags\n1;{"team": "bench", "n": 1.0}\n2;{"team": "web"}\n3;NULL\n4;\n'
    for only in ({"tags.team": "bench"}, {"tags.n": "1.0"}):
        rows, _ = read(saved(text), "table", only=only)
        assert rows["other_traffic"] == [False, True, True, True]
    with pytest.raises(InputError, match="column Tags: has cells that are not JSON objects"):
        read(saved(text + "5;team=bench\n"), "table", only={"tags.team": "bench"})


def test_a_scope_on_a_missing_column_lists_the_columns_but_not_the_value():
    with pytest.raises(InputError, match=r"lacks a column.*workspace, api_key") as caught:
        read(CONSOLE, "anthropic", only={"project": "SECRET"})
    assert "SECRET" not in str(caught.value)


def test_init_recognises_both_and_hints_at_the_scope(tmp_path):
    cli("init", tmp_path / "study", CONSOLE, ACTIVITY)
    bills = Study.open(tmp_path / "study").settings.bills
    assert [bill.format for bill in bills] == ["anthropic", "openrouter"]
    assert "`only: {api_key: NAME}`" in (tmp_path / "study" / "study.yaml").read_text()


@needs_shared
@pytest.mark.parametrize(
    ("folder", "name", "column"),
    [
        ("anthropic-console", "anthropic", "cost_usd"),
        ("openrouter-activity", "openrouter", "cost_total"),
    ],
)
def test_real_exports_give_their_reference_totals(folder, name, column):
    expected = json.loads((SHARED / "data" / folder / "expected.json").read_text())["files"]
    for file in (file for file in expected if file.endswith(".csv")):
        rows, faults = read(SHARED / "data" / folder / file, name)
        assert (len(rows["amount"]), faults) == (expected[file]["rows"], [])
        totals = defaultdict(Decimal)
        for amount, model, day in zip(
            rows["amount"], rows["model"], rows["started_at"], strict=True
        ):
            for key in ("total", model, str(day.date())):
                totals[key] += Decimal(amount)
        wanted = {"total": expected[file][column]["USD"]["total"]}
        for part in ("by_model", "by_day"):
            wanted |= expected[file].get(part, {}).get("USD", {})
        assert {key: totals[key] for key in wanted} == {k: Decimal(v) for k, v in wanted.items()}


def test_a_call_that_an_export_repeats_counts_once(saved):
    text = "generation_id,created_at,cost_total\n" + "gen-1,2026-07-01 09:00,1\n" * 2
    rows, (left_out,) = read(saved(text), "openrouter")
    assert rows["amount"] == ["1"]
    assert "a copy of another" in left_out
    _, faults = read(saved(text + "gen-1,2026-07-01 09:00,2\n"), "openrouter")
    assert "row 4, column generation_id: is in an earlier row too" in faults[0]


def test_a_total_below_one_of_its_parts_is_refused(saved):
    text = "generation_id,created_at,cost_total,cost_web_search\ngen-1,2026-07-01,0.01,0.02\n"
    assert "is more than `cost_total`" in read(saved(text), "openrouter")[1][0]


def test_a_summary_without_days_is_refused_by_the_column_that_it_lacks(saved):
    with pytest.raises(InputError, match="has no column date"):
        read(saved("Slug,Usage\nopenai/gpt-5,1\n"), "openrouter")
