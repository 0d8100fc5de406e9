"""Providers' reports by day, from files to the reconciliation. All values are synthetic."""

import json
import os
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.rows import BillRow, ReportedUsage
from ruhroh_assets.core.money import exact_sum, money_text
from ruhroh_assets.sources.bills import bill_files
from ruhroh_assets.sources.discovery import discover
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.studies import compute, run_row, write_csv, write_settings
from ruhroh_assets_tests.support import FIXTURES

JULY, DAY = 1782864000, 86400
NOW = datetime(2026, 10, 1, tzinfo=UTC)
DAILY = "Date,Slug,Usage,BYOK Usage,API Key\n"
DAYS = [{"id": f"d{n}", "start": f"2026-07-0{n}", "end": f"2026-07-0{n + 1}"} for n in (1, 2, 3)]


def fixture(name):
    return (FIXTURES / "bills" / f"synthetic-{name}").read_text()


def costs(*rows):
    """Return OpenAI's cost CSV of (day, amount, line item, project)."""
    lines = (
        f'{JULY + (day - 1) * DAY},{JULY + day * DAY},{cost},{cost and "usd"},"{item}",{owner}\n'
        for day, cost, item, owner in ((*row, "", "")[:4] for row in rows)
    )
    return "start_time,end_time,amount_value,amount_currency,line_item,project_id\n" + "".join(
        lines
    )


def tokens(inputs, model="gpt-5"):
    header = "start_time,end_time,num_model_requests,model,input_tokens,output_tokens\n"
    return f"{header}{JULY},{JULY + DAY - 1},2.0,{model},{inputs}.0,1000.0\n"


def bucket(day, *results):
    times = {
        "starting_at": f"2026-07-{day:02}T00:00:00Z",
        "ending_at": f"2026-07-{day + 1:02}T00:00:00Z",
    }
    return times | {"results": [{"amount": x} if isinstance(x, str) else x for x in results]}


def page(day, *results, more=False):
    return {"data": [bucket(day, *results)], "has_more": more}


@pytest.fixture
def study(tmp_path):
    def study(name, files, now=NOW, settings=None, **options):
        for file, content in files.items():
            (path := tmp_path / "bills" / file).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
            os.utime(path, (JULY, JULY))  # which is no evidence
        bills = [{"path": "bills", "format": name} | options]
        write_settings(tmp_path, **{"runs": [], "bills": bills} | (settings or {}))
        return Sources(Study.open(tmp_path), now)

    return study


def found(sources, window="all"):
    """Return the total, and the faults as one text."""
    bills = bill_files.load(sources, sources.window(window))
    amounts = [amount for bill in bills.bills.bills for amount in bill.rows["amount"].to_pylist()]
    total = money_text(exact_sum(map(Decimal, amounts))) if amounts else None
    return total, " ".join(f"{fault.check}: {fault}" for fault in bills.faults)


@pytest.mark.parametrize(
    ("file", "total"),
    [
        ("openai-costs.csv", "1203.8425"),
        ("openai-costs.json", "1203.8125"),
        ("openai-usage.csv", None),
        ("anthropic-costs.json", "12.37567891"),
        ("anthropic-usage.json", None),
        ("openrouter-daily.csv", "1203.625022"),
    ],
)
def test_each_export_is_recognised_and_totalled_and_usage_is_no_bill(study, tmp_path, file, total):
    name = file.partition("-")[0]
    assert found(study(name, {file: fixture(file)}, end="2026-07-14")) == (total, "")
    assert [source.reader.name for source in discover([tmp_path / "bills"], False).sources] == [
        name
    ]


def test_a_line_item_gives_the_model_and_type_of_token(study):
    items = {
        "gpt-5, cached input": ("gpt-5", "cache_read"),
        "batch | gpt-5, output": ("gpt-5", "output"),
        "web search tool calls | gpt-4o mini, med": (None, None),
        "dall-e 3, standard, 1024x1024": ("dall-e 3", None),
    }
    sources = study("openai", {"a.csv": costs(*((1, "0E-6176", item) for item in items))})
    rows = sources.evidence("bills").table(BillRow).to_pydict()
    assert list(zip(rows["model"], rows["token_type"], strict=True)) == list(items.values())
    assert found(sources) == ("0", "")


def test_anthropics_input_includes_the_cache(study):
    sources = study("anthropic", {"a.json": fixture("anthropic-usage.json")})
    assert sources.evidence("bills").table(ReportedUsage)["input_tokens"].to_pylist() == [5320, 0]


def test_an_idle_day_is_zero(study):
    noted = costs((1, "1"), (2, "")).replace("\n", ",note\n")
    sources = study("openai", {"a.csv": noted}, settings={"windows": DAYS})
    assert [found(sources, day)[0] for day in ("d1", "d2", "d3")] == ["1", "0", None]


WHOLE = costs((1, "3.751"), (2, "1.002"))


@pytest.mark.parametrize(
    ("other", "total"),
    [
        (
            costs((1, "1.251", "gpt-5, input"), (1, "2.5000000000000004", "gpt-5, output")),
            "4.7530000000000004",
        ),
        (costs((1, "3", "", "a"), (1, "0.751", "", "b")), "4.753"),
        (costs((2, "1.002"), (3, "2")), "6.753"),
        (costs((1, "3.751"), (2, "1.5"), (3, "2")), "7.251"),
        (costs((1, ""), (2, "")), "4.753"),
    ],
)
def test_the_same_money_counts_once(study, other, total):
    assert found(study("openai", {"a.csv": WHOLE, "b.csv": other})) == (total, "")


def test_projects_add_up_but_a_part_beside_the_whole_is_refused(study):
    files = {"a.csv": costs((1, "3", "", "a")), "b.csv": costs((1, "3", "", "b"))}
    assert found(study("openai", files)) == ("6", "")
    faults = found(study("openai", {"b.csv": WHOLE}))[1]
    assert all(text in faults for text in ("consistent", "a.csv", "b.csv", "total on 2026-07-01"))


def test_exports_that_scope_one_day_differently_are_refused(study, tmp_path):
    study("openai", {"a.csv": WHOLE, "b.csv": costs((1, "3", "", "a"), (1, "0.751", "", "b"))})
    scoped = {"path": "bills/b.csv", "format": "openai", "only": {"project_id": "a"}}
    write_settings(tmp_path, runs=[], bills=[{"path": "bills/a.csv", "format": "openai"}, scoped])
    assert "whose scope leaves out" in found(Sources(Study.open(tmp_path)))[1]


@pytest.mark.parametrize(("daily", "refused"), [("0.751201", False), ("0.8", True)])
def test_days_and_calls_of_openrouter_count_once(study, daily, refused):
    calls = "generation_id,created_at,cost_total,api_key_name\n"
    calls += "g1,2026-07-01 10:00,0.5,k\ng2,2026-07-01 11:00,0.2512,k\n"
    files = {"calls.csv": calls, "days.csv": f"{DAILY}2026-07-01,m,{daily},0,sk-or-k\n"}
    total, faults = found(study("openrouter", files))
    assert (
        "consistent" in faults if refused else (total, "consistent" in faults) == ("0.7512", False)
    )


def test_the_console_and_the_cost_report_count_once(study):
    console = "usage_date_utc,workspace,cost_usd\n2026-07-01,Default,12.35\n"
    files = {"a.csv": console, "b.json": page(1, "1234.6")}
    assert found(study("anthropic", files)) == ("12.346", "")


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({"1.json": page(1, "100", more=True), "2.json": page(2)}, False),
        ({"1.json": [page(1, "100", more=True), page(1, "100", more=True), page(2)]}, False),
        ({"1.json": [bucket(1, "100"), bucket(2)]}, False),
        ({"1.json": page(1, "100", more=True)}, True),
        ({"1.json": page(1, "100", more="false")}, True),
        ({"1.json": {"data": [bucket(1, "100")]}}, True),
        ({"1.json": page(1, "100", more=True), "3.json": page(3)}, True),
        ({"1.json": page(1, "100", more=True), "other/2.json": page(2)}, True),
        ({"1.json": [bucket(1, "100"), bucket(3)]}, True),
        (dict.fromkeys(("1.json", "copy.json"), (bucket(1, "100"), bucket(3))), True),
    ],
)
def test_a_missing_page_is_a_hole_from_its_first_day(study, files, missing):
    sources = study("anthropic", files, settings={"windows": DAYS})
    assert found(sources, "d1") == ("1", "")
    assert ("from 2026-07-02, is missing" in found(sources, "d2")[1]) == missing


def test_another_reports_page_does_not_stand_in_for_a_missing_one(study):
    def of(day, workspace, more=False):
        return page(day, {"amount": "100", "workspace_id": workspace}, more=more)

    files = {"a-1.json": of(1, "a", more=True), "b.json": [of(1, "b", more=True), of(2, "b")]}
    assert "from 2026-07-02, is missing" in found(study("anthropic", files))[1]
    files |= {"b.json": of(1, "b", more=True), "b-2.json": of(2, "b")}
    assert "from 2026-07-02, is missing" in found(study("anthropic", files))[1]
    assert found(study("anthropic", {"a-2.json": of(2, "a")})) == ("4", "")


def of_organization(text):
    return text.replace("\n", ",org\n").replace("org", "organization_id", 1)


@pytest.mark.parametrize(
    "files",
    [
        [of_organization(costs((1, "3"))), of_organization(costs((1, "5"), (2, "4")))],
        [costs((1, "3", "o3, input", "p")), costs(*((n, "5", "o1, input", "p") for n in (1, 2)))],
        [costs((1, "3", "o3, input", "p")), costs((1, "3", "o1, input", "p"))],
    ],
)
def test_a_filtered_export_is_not_dropped_for_another(study, files):
    assert (
        "consistent" in found(study("openai", dict(zip(("a.csv", "b.csv"), files, strict=True))))[1]
    )


def test_pasted_exports_of_other_days_add_up(study):
    assert found(study("openai", {"a.csv": WHOLE + costs((3, "1"))})) == ("5.753", "")


def test_a_day_is_unfinished_until_an_export_from_after_it_has_it(study):
    files = {"saved-2026-07-02.csv": costs((1, "1.001"), (2, "1"), (3, ""))}
    assert "may be incomplete from 2026-07-02" in found(study("openai", files))[1]
    assert found(study("openai", files, end="2026-07-02")) == ("2.001", "")
    files["b.csv"] = costs((1, "1.001"), (2, "4"), (3, ""))
    assert found(study("openai", files)) == ("5.001", "")


def test_a_dated_export_replaces_the_last_day_of_an_undated_one(study):
    files = {"a.csv": WHOLE, "b-saved-2026-07-03.csv": costs((1, "3.751"), (2, "2"))}
    assert found(study("openai", files)) == ("5.751", "")


def test_today_is_unfinished_whatever_the_name_says(study):
    files, now = {"saved-2026-07-09.csv": WHOLE}, datetime(2026, 7, 2, 9, tzinfo=UTC)
    assert "may be incomplete from 2026-07-02" in found(study("openai", files, now))[1]


@pytest.mark.parametrize(("last", "unfinished"), [(30, False), (31, True)])
def test_openrouters_last_day_is_open_unless_the_api_gave_finished_days(study, last, unfinished):
    row = {"usage": 2.5, "byok_usage_inference": 0, "requests": 1}
    rows = [row | {"date": f"2026-07-{day:02}"} for day in (1, 1, last)]
    total, faults = found(study("openrouter", {"a.json": {"data": rows}}))
    assert (total, "may be incomplete" in faults) == ("7.5", unfinished)
    assert (
        "from 2026-08-05"
        in found(study("openrouter", {"b.csv": f"{DAILY}2026-08-05,m,1,0,k\n"}))[1]
    )


def test_a_window_in_another_zone_says_that_it_splits_a_day(study):
    windows = {"every": "day", "timezone": "Europe/Berlin"}
    sources = study("openai", {"a.csv": WHOLE}, settings={"windows": windows})
    assert "this window ends within one, at 2026-07-01 22:00 UTC" in found(sources, "2026-07-01")[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("anthropic", {"data": [{"starting_at": "2026-07-01", "cost": "1"}]}, "`results`"),
        ("anthropic", page(1, {"cost": "1"}), "neither `amount` nor"),
        ("anthropic", page(1, {"amount": "1", "currency": "JPY"}), "column currency"),
        ("anthropic", page(1, "1", {"model": "m"}), "column amount: is empty"),
        ("anthropic", [page(1, "1"), page(1, "2")], "twice, with other results"),
        (
            "anthropic",
            [bucket(1, "1") | {"ending_at": "2026-07-01T14:00:00Z"}, bucket(1, "2")],
            "overlap on 2026-07-01",
        ),
        ("openai", WHOLE + WHOLE, "row 4: is a second header"),
        ("openrouter", f"{DAILY}2026-07-02,m,1,0,k\n" * 2, "both have 2026-07-02"),
        ("openai", costs((1, "3"), (1, "1", "o3, input"), (1, "2", "o3, output")), "day twice"),
        ("anthropic", {"error": {"type": "authentication_error"}}, "is the API's `error`"),
        (
            "anthropic",
            page(1, {"uncached_input_tokens": 1, "output_tokens": 1, "service_tier": "priority"}),
            "Priority Tier",
        ),
        ("openai", WHOLE.replace("amount_value", "amount_cents"), "neither `amount_value`"),
        ("openai", costs((1, "", "gpt-5, input")), "column amount_value: is empty"),
        ("openai", WHOLE.replace(str(JULY), "1.78E+09"), "column start_time"),
        ("openrouter", f"{DAILY}9999-12-31,m,1,0,k\n", "too far in the future"),
        ("openrouter", f"{DAILY}2026-07-01 10:00,m,1,0,k\n", "is not a whole UTC day"),
        ("openrouter", f"{DAILY}2026-06-01,m,1,0,k\n2026-07-01,m,1,0,k\n", "may be months"),
    ],
)
def test_an_unknown_variant_is_named(study, name, content, message):
    file = "a.csv" if isinstance(content, str) else "a.json"
    assert message in found(study(name, {file: content}))[1]


def reconciled(study, tmp_path, name, files, **options):
    """Return the reconciliation and its verdict, for two runs of 20,000 input tokens on 1 July."""
    usage = {"model": "gpt-5", "provider": name, "input_tokens": 10_000, "cached_input_tokens": 0}
    times = {"started_at": datetime(2026, 7, 1, 12, tzinfo=UTC).isoformat(), "cost": "0.5"}
    write_csv(tmp_path / "runs.csv", [run_row("a", task, **usage, **times) for task in (1, 2)])
    runs = {"runs": [{"path": "runs.csv", "format": "table"}]}
    study(name, files, settings=runs, allocate=True, **options)
    stored = compute(tmp_path, until="cost_reconciliation").get(CostReconciliation)
    return stored, next(v.message for v in stored.verdicts if v.name == "reconciled")


BILL = costs((1, "0.4", "gpt-5-2025-08-07, input"), (1, "0.6", "gpt-5-2025-08-07, output"), (2, ""))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("exports", "message"),
    [
        ([tokens(20_000), tokens(20_000, "")], "The logs have the traffic"),
        ([tokens(25_000)], "20% of its 25,000 input tokens, on 2026-07-01"),
        ([tokens(20_000, "gpt-4o")], "100% of its 20,000 input tokens"),
    ],
)
def test_the_billed_figure_needs_the_logs_to_have_the_counted_tokens(
    study, tmp_path, exports, message
):
    files = {"costs.csv": BILL} | {f"usage-{n}.csv": text for n, text in enumerate(exports)}
    stored, verdict = reconciled(study, tmp_path, "openai", files)
    assert message in verdict
    assert stored.summary["bills"]["totals"] == {"USD": "1"}
    each = stored.billed_view["a"].per_accepted_outcome
    assert each == ({"USD": Decimal("0.5")} if exports[1:] else None)


@pytest.mark.parametrize("options", [{"allocate": True}, {"target": "a"}])
@pytest.mark.parametrize(
    ("file", "charges", "each"),
    [
        ("a.csv", ["1", "0.7"], None),
        ("a.csv", ["0.8"], None),
        ("a.csv", ["1"], "0.5"),
        ("a.csv", ["0.8", "0.8"], "0.4"),
        ("a-saved-2026-07-03.csv", ["1", "0.7"], "0.425"),
    ],
)
def test_an_undated_last_day_counts_only_if_the_runs_bear_it_out(
    study, tmp_path, options, file, charges, each
):
    usage = {"model": "gpt-5", "provider": "openai", "cost": "0.5", "cost_basis": "estimated"}
    usage |= {"input_tokens": 320_000, "output_tokens": 10_000, "cached_input_tokens": 0}
    runs = [run_row("a", day, trial=n, **usage) for day in range(len(charges)) for n in (0, 1)]
    write_csv(tmp_path / "runs.csv", runs)
    bill = costs(*enumerate(charges, 1), (len(charges) + 1, ""))
    study(
        "openai",
        {file: bill},
        settings={"runs": [{"path": "runs.csv", "format": "table"}]},
        **options,
    )
    stored = compute(tmp_path, until="cost_reconciliation").get(CostReconciliation)
    assert stored.billed_view["a"].per_accepted_outcome == (each and {"USD": Decimal(each)})
    assert any("don't bear its charges out" in v.message for v in stored.verdicts) == (not each)


@pytest.mark.parametrize(("file", "ready"), [("a.csv", False), ("saved-2026-07-02.csv", True)])
def test_openrouters_last_day_bills_its_runs_once_the_name_dates_the_export(
    study, tmp_path, file, ready
):
    files = {file: f"{DAILY}2026-07-01,openai/gpt-5,1,0,k\n"}
    stored, verdict = reconciled(study, tmp_path, "openrouter", files)
    assert (stored.ready, "`saved-2026-07-02`" in verdict) == (ready, not ready)


def test_an_unfinished_idle_day_matters_only_if_a_run_is_on_it(study, tmp_path):
    bill = costs((1, "1"), (2, ""))
    assert reconciled(study, tmp_path, "openai", {"saved-2026-07-02.csv": bill})[0].ready
    write_csv(tmp_path / "runs.csv", [run_row("a", 0), run_row("a", 1)])
    assert "may be incomplete from 2026-07-02" in found(Sources(Study.open(tmp_path)))[1]


def test_usage_alone_is_no_bill(study, tmp_path):
    stored, verdict = reconciled(study, tmp_path, "openai", {"usage.csv": tokens(20_000)})
    assert not stored.has_bill and "has tokens and no money" in verdict


@pytest.mark.parametrize("inference", ["0", "0.1"])
def test_a_gateways_day_bills_runs_unless_it_has_calls_on_the_users_key(study, tmp_path, inference):
    days = f"{DAILY}2026-07-02,openai/gpt-5,9,0,k\n2026-07-01,openai/gpt-5,1,{inference},k\n"
    stored, verdict = reconciled(study, tmp_path, "openrouter", {"a.csv": days}, end="2026-07-02")
    assert (stored.ready, "your own key" in verdict) == (inference == "0", inference != "0")


def test_an_unknown_amount_withholds_until_the_study_ignores_it(study, tmp_path):
    files = {"a.csv": costs((1, "1")).replace("project_id", "tool_fee").replace('"",', '"",2')}
    assert "unknown column tool_fee" in reconciled(study, tmp_path, "openai", files)[1]
    assert reconciled(study, tmp_path, "openai", files, ignore_columns=["tool_fee"])[0].ready
