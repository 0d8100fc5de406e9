"""Each charge counts once, and an unfinished last day says so. All values are synthetic."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.rows import ReportedUsage
from ruhroh_assets.report.views import view_of
from ruhroh_assets.sources.bills import bill_files, other_runs
from ruhroh_assets.sources.discovery import discover
from ruhroh_assets_tests.readers.bills import test_reports
from ruhroh_assets_tests.readers.bills.test_reports import (
    DAILY,
    DAYS,
    bucket,
    costs,
    found,
    page,
    tokens,
)
from ruhroh_assets_tests.studies import compute, run_row, write_csv

study = test_reports.study
RUNS = {"runs": [{"path": "runs.csv", "format": "table"}]}
COUNTED = "Date,Slug,Usage,BYOK Usage,Requests,Prompt Tokens\n"


def console(*amounts, first=1):
    lines = (
        f"2026-07-{n:02},Claude Haiku 4.5,k,output,{x}\n" for n, x in enumerate(amounts, first)
    )
    return "usage_date_utc,model,api_key,token_type,cost_usd\n" + "".join(lines)


def pasted(*texts):
    return texts[0] + "".join(text.partition("\n")[2] for text in texts[1:])


def open_days(sources):
    days = bill_files.load(sources, sources.window("all")).open_days.values()
    return [last.day.day for of_source in days for last in of_source]


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ([(1, "3")], [(1, "3"), (2, "4")], "nothing shows that they are of one project"),
        ([(n, "0.1") for n in range(1, 8)], [(n, "0.1") for n in range(1, 9)], "of one project"),
        (
            [(1, "3.1234"), (2, ""), (3, "5")],
            [(1, "3.1234"), (2, "4")],
            "same total on 2026-07-01",
        ),
        (
            [(1, "1.1234", "o3, input"), (1, "2", "o3, output")],
            [(1, "2.1234", "o3, input"), (1, "1", "o3, output")],
            "other models or another total",
        ),
    ],
)
def test_equal_totals_of_what_may_be_two_projects_are_refused(study, one, other, message):
    faults = found(study("openai", {"a.csv": costs(*one), "b.csv": costs(*other)}))[1]
    assert all(text in faults for text in ("consistent", "a.csv", "b.csv", message))


def test_a_round_total_counts_once_for_a_named_project_or_a_declared_account(study):
    files = {"a.csv": costs((1, "3")), "b.csv": costs((1, "3"), (2, "4"))}
    assert found(study("openai", files, account="team")) == ("7", "")
    files = {"a.csv": costs((1, "3", "", "p")), "b.csv": costs((1, "3", "", "p"), (2, "4"))}
    assert found(study("openai", files)) == ("7", "")


@pytest.mark.parametrize("first", ["12.34", "12.35"])
@pytest.mark.parametrize("name", ["anthropic", "openrouter"])
def test_a_renamed_keys_charges_do_not_count_twice(study, name, first):
    def export(key, *amounts):
        days = "".join(f"2026-07-0{n},m,{x},0,k\n" for n, x in enumerate(amounts, 1))
        return (console(*amounts) if name == "anthropic" else DAILY + days).replace(",k", f",{key}")

    files = {"a.csv": export("old", "12.34", "5.6"), "b.csv": export("new", first, "5.6", "1")}
    assert ("under another name" in found(study(name, files))[1]) == (first == "12.34")


@pytest.mark.parametrize("last", ["5.67", "6.01"])
def test_a_key_whose_name_went_to_a_new_key_does_not_count_twice(study, last):
    rotated = pasted(console("12.34", last).replace(",k,", ",k-old,"), console("3.21", first=3))
    files = {"a.csv": console("12.34", "5.67"), "b.csv": rotated}
    assert "under another name" in found(study("anthropic", files))[1]


@pytest.mark.parametrize(
    ("old", "again", "total"),
    [
        ("a-saved-2026-07-03.csv", "3.55", None),
        ("a.csv", "4.10", None),
        ("a-saved-2026-07-03.csv", "4.10", "12.82"),
        ("a.csv", "1.10", "9.82"),
    ],
)
def test_one_shared_day_can_show_a_renamed_key(study, old, again, total):
    renamed = console(again, "2", first=2).replace(",k,", ",new,")
    answer, faults = found(study("anthropic", {old: console("3.17", "3.55"), "b.csv": renamed}))
    assert (answer, faults) == (total, "") if total else "under another name" in faults


def test_a_named_workspace_shows_whose_the_default_one_is(study):
    def day(number, default, named):
        return bucket(number, default, {"amount": named, "workspace_id": "w"})

    first = {"data": [day(1, "100", "200"), day(2, "50", "60")], "has_more": False}
    second = {"data": [day(2, "150", "160"), day(3, "100", "200")], "has_more": False}
    assert found(study("anthropic", {"a.json": first, "b.json": second})) == ("9.1", "")


def test_an_earlier_requests_page_does_not_stand_in_for_a_missing_one(study):
    files = {
        "saved-2026-07-03-1.json": page(1, "123.45", more=True),
        "saved-2026-07-03-2.json": page(2, "200"),
        "saved-2026-07-09-1.json": page(1, "123.45", more=True),
    }
    assert "07-09-1.json: is incomplete" in found(study("anthropic", files))[1]


@pytest.mark.parametrize(
    ("others", "options", "is_whole"),
    [
        ({}, {}, False),
        ({}, {"start": "2026-07-03"}, True),
        ({"saved-2026-07-09-1.json": page(2, "100", more=True)}, {}, True),
        ({"saved-2026-07-04-1.json": page(2, "100")}, {}, True),
        ({"saved-2026-07-04-1.json": page(1, "100")}, {}, False),
    ],
)
def test_a_later_page_needs_the_days_before_it(study, others, options, is_whole):
    files = {"saved-2026-07-09-2.json": page(3, "200")} | others
    faults = found(study("anthropic", files, **options))[1]
    assert not faults if is_whole else "pages before 2026-07-03 are missing" in faults


@pytest.mark.parametrize(("beside", "path"), [({}, "*.json"), ({"notes.txt": "x"}, "a.json")])
def test_init_expects_further_exports_in_a_providers_own_folder(study, tmp_path, beside, path):
    study("anthropic", {"a.json": page(1, "100")} | beside)
    assert [source.path.name for source in discover([tmp_path / "bills"], False).sources] == [path]


def test_a_usage_export_that_the_scope_leaves_out_is_not_passed_over(study):
    usage = tokens(5).replace("model,", "project_id,model,").replace("gpt-5", ",gpt-5")
    files = {"costs.csv": costs((1, "1", "", "p")), "usage.csv": usage}
    assert "no row of usage" in found(study("openai", files, only={"project_id": "p"}))[1]


def test_a_blank_key_is_no_account_of_its_own(study):
    by_key = pasted(console("12.34"), console("5.67").replace(",k,", ",other,"))
    files = {"a.csv": by_key, "b.csv": console("18.01").replace(",k,", ",,")}
    files = {name: text.replace("model,", "workspace,") for name, text in files.items()}
    assert "consistent: " in found(study("anthropic", files))[1]


@pytest.mark.parametrize(("again", "total"), [("9.50", "25.84"), ("5.00", None)])
def test_a_later_export_may_raise_the_only_shared_day_but_not_lower_it(study, again, total):
    files = {"a.csv": console("12.34", "9.00"), "b.csv": console(again, "4.00", first=2)}
    answer, faults = found(study("anthropic", files))
    assert (answer, faults) == (total, "") if total else "consistent: " in faults


def test_rows_that_the_console_rounds_to_zero_explain_a_difference_from_the_api(study):
    zeros = (console("0.00").replace("output", kind) for kind in ("input_no_cache", "other"))
    files = {"a.csv": pasted(console("12.34"), *zeros), "b.json": page(1, "1234.1", "0.4", "0.3")}
    assert found(study("anthropic", files)) == ("12.34", "")


@pytest.mark.parametrize(
    ("project", "options", "is_whole"),
    [("p", {}, True), ("other", {}, False), ("other", {"account": "team"}, True)],
)
def test_only_an_export_of_its_own_project_shows_a_day_to_be_idle(
    study, project, options, is_whole
):
    files = {
        "a-saved-2026-07-02.csv": costs((1, "5", "", "p"), (2, "")),
        "b-saved-2026-07-03.csv": costs((2, "5", "", project)),
    }
    total, faults = found(study("openai", files, **options))
    assert (total, not faults) == ("10", is_whole)
    assert is_whole or ("incomplete from 2026-07-02" in faults and "`account: NAME`" in faults)


def test_an_export_by_call_finishes_the_last_day_of_a_daily_one(study):
    calls = [(1, "1.234567"), (2, "1"), (2, "1"), (3, "2")]
    lines = (f"g{n},2026-07-0{day} 10:00:00,{cost}\n" for n, (day, cost) in enumerate(calls))
    files = {
        "daily.csv": f"{DAILY}2026-07-01,m,1.234567,0,k\n2026-07-02,m,1,0,k\n",
        "calls.csv": "generation_id,created_at,cost_total\n" + "".join(lines),
    }
    assert found(study("openrouter", files)) == ("5.234567", "")


def test_rolling_exports_agree_on_days_that_a_third_has_taken(study):
    days = list(enumerate(["1", "2", "3.1234", "4", "5"], 1))
    files = {f"{n}.csv": costs(*days[n : n + 3]) for n in range(3)}
    assert found(study("openai", files)) == ("15.1234", "")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("openai", pasted(costs((1, "3")), costs((1, "3.0"))), "row 3: repeats an earlier row"),
        ("openai", pasted(costs((1, "3")), costs((1, "1", "", "a"), (1, "2", "", "b"))), "twice"),
        ("openai", pasted(costs((1, "3")), costs((1, "4"))), "two amounts for one item on 2026"),
        ("anthropic", pasted(console("1.25", "0.75"), console("1.25", "0.75")), "row 4: repeats"),
        (
            "anthropic",
            console("10", "6.12") + console("9", "8", first=2),
            "row 4: is a second header",
        ),
        ("openrouter", COUNTED + "2026-07-02,m,0.001267,0,1,9475\n" * 2, "row 3: repeats"),
    ],
)
def test_exports_that_are_pasted_together_do_not_add_up(study, name, text, message):
    assert message in found(study(name, {"a.csv": text}))[1]


def test_answers_that_are_joined_into_one_list_do_not_add_up(study):
    row = {"date": "2026-07-01", "byok_usage_inference": 0, "requests": 1, "prompt_tokens": 9}
    rows = [row | {"usage": 0.1234}, row | {"usage": 0.5678}]
    assert found(study("openrouter", {"a.json": [*rows, rows[0]]})) == ("0.8146", "")
    assert "repeats an earlier row" in found(study("openrouter", {"a.json": rows * 2}))[1]


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (pasted(console("0.01"), console("0.01")), "0.02"),
        ("usage_date_utc,cost_usd\n" + "2026-07-01,12.34\n" * 2, "24.68"),
    ],
)
def test_console_rows_that_may_be_equal_by_chance_add_up(study, text, total):
    assert found(study("anthropic", {"a.csv": text})) == (total, "")


@pytest.mark.parametrize(("file", "is_open"), [("a.csv", True), ("saved-2026-07-03.csv", False)])
def test_without_runs_a_total_says_that_its_last_day_may_be_short(study, tmp_path, file, is_open):
    study("openai", {file: costs((1, "1"), (2, "2"), (3, ""))}, end="2026-07-03")
    state = compute(tmp_path, until="cost_reconciliation")
    stored = state.get(CostReconciliation)
    days = {"sources/bills/a.csv": "2026-07-02"} if is_open else None
    assert stored.summary["bills"].get("open_days") == days
    assert ("`saved-2026-07-03`" in stored.verdicts[-1].message) == is_open
    assert ("may be short" in view_of("cost_reconciliation", state).headline) == is_open


@pytest.mark.parametrize(
    ("file", "last", "each"),
    [("a.csv", "0.70", None), ("a.csv", "1.00", "1"), ("saved-2026-07-03.csv", "0.70", "0.85")],
)
def test_the_consoles_last_day_must_be_borne_out_or_dated(study, tmp_path, file, last, each):
    usage = {"model": "claude-haiku-4-5", "cost": "1", "cost_basis": "estimated"}
    usage |= {"input_tokens": 0, "output_tokens": 200_000}
    write_csv(tmp_path / "runs.csv", [run_row("a", day, **usage) for day in (0, 1)])
    study("anthropic", {file: console("1.00", last)}, settings=RUNS, allocate=True)
    stored = compute(tmp_path, until="cost_reconciliation").get(CostReconciliation)
    assert stored.billed_view["a"].per_accepted_outcome == (each and {"USD": Decimal(each)})


def paid(day, cost="10", **more):
    used = {"input_tokens": 0, "output_tokens": cost and int(Decimal(cost) * 100_000)}
    run = {"model": "gpt-5", "cost": cost, "cost_basis": "estimated", "wall_time_ms": 1000}
    return run_row("a", day - 1, trial=len(more), **run | used | more)


ITEM = "gpt-5, output"
PAST_MIDNIGHT = paid(2, started_at="2026-07-02T23:30:00Z", wall_time_ms=3_600_000)


@pytest.mark.parametrize(
    ("days", "runs", "options", "each"),
    [
        ([[(1, "7")], [(2, "7")]], [paid(1), paid(2)], {"allocate": True}, None),
        ([[(1, "10")], [(2, "10")]], [paid(1), paid(2)], {"allocate": True}, "10"),
        ([[(1, "7"), (2, "7")]], [paid(1), paid(2)], {"allocate": True}, "7"),
        (
            [[(1, "10"), (2, "13"), (3, "")]],
            [paid(1), paid(2), PAST_MIDNIGHT],
            {"allocate": True},
            None,
        ),
        (
            [[(1, "10"), (2, "20"), (3, "")]],
            [paid(1), paid(2), PAST_MIDNIGHT],
            {"allocate": True},
            "10",
        ),
        (
            [[(1, "0.04"), (2, "0.04"), (3, "")]],
            [paid(day, "0.04") for day in (1, 2, 3)],
            {"target": "a"},
            None,
        ),
        (
            [[(1, "10"), (2, "10")]],
            [paid(1), paid(2), paid(2, "", input_tokens="")],
            {"target": "a"},
            None,
        ),
    ],
)
def test_an_open_day_is_borne_out_only_by_all_its_runs_at_the_rate_of_days_that_ended(
    study, tmp_path, days, runs, options, each
):
    write_csv(tmp_path / "runs.csv", runs)
    files = {
        f"{n}.csv": costs(*((day, cost, cost and ITEM) for day, cost in rows))
        for n, rows in enumerate(days)
    }
    study("openai", files, settings=RUNS, **options)
    stored = compute(tmp_path, until="cost_reconciliation").get(CostReconciliation)
    assert stored.billed_view["a"].per_accepted_outcome == (each and {"USD": Decimal(each)})
    assert ("don't bear its charges out" in stored.verdicts[-1].message) == (not each)


def test_days_that_the_usage_export_lacks_are_said_to_be_unchecked(study, tmp_path):
    write_csv(tmp_path / "runs.csv", [paid(1), paid(2)])
    files = {"costs.csv": costs((1, "10", ITEM), (2, "10", ITEM)), "usage.csv": tokens(0)}
    study("openai", files, settings=RUNS, allocate=True)
    stored = compute(tmp_path, until="cost_reconciliation").get(CostReconciliation)
    assert "none of 2026-07-02, whose charges are unchecked" in stored.verdicts[-1].message


def test_the_consoles_today_is_unfinished_and_its_days_are_in_utc(study):
    files, now = {"a.csv": console("1", "2")}, datetime(2026, 7, 2, 9, tzinfo=UTC)
    assert "may be incomplete from 2026-07-02" in found(study("anthropic", files, now))[1]
    windows = {"windows": {"every": "day", "timezone": "Asia/Tokyo"}}
    assert (
        "counts by UTC day" in found(study("anthropic", files, settings=windows), "2026-07-02")[1]
    )


@pytest.mark.parametrize("last", ["2", "2.5"])
def test_a_dated_export_settles_the_last_day_of_an_undated_one(study, last):
    files = {"a.csv": console("1", "2"), "b-saved-2026-07-03.csv": console("1", last)}
    sources = study("anthropic", files)
    assert (found(sources), open_days(sources)) == ((str(1 + Decimal(last)), ""), [])


def test_openrouters_name_dates_its_export_and_its_api_does_not(study):
    files = {"openrouter-activity-20260704-014844.csv": f"{DAILY}2026-07-02,m,1,0,k\n"}
    sources = study("openrouter", files)
    assert (found(sources), open_days(sources)) == (("1", ""), [])
    row = {"date": "2026-07-09", "usage": 1, "byok_usage_inference": 0, "requests": 1}
    assert open_days(study("openrouter", {"a.json": {"data": [row]}})) == [9]


def test_the_consoles_token_export_is_usage_and_no_bill(study, tmp_path):
    kinds = ("no_cache", "cache_write_5m", "cache_write_1h", "cache_read")
    inputs = ",".join(f"usage_input_tokens_{kind}" for kind in kinds)
    text = (
        f"usage_date_utc,model_version,{inputs},usage_output_tokens\n2026-07-01,m,1,20,300,4000,5"
    )
    sources = study("anthropic", {"cost.csv": console("1"), "tokens.csv": text})
    (row,) = sources.evidence("bills").table(ReportedUsage).to_pylist()
    assert (row["model"], row["input_tokens"], row["output_tokens"]) == ("m", 4321, 5)
    assert found(sources) == ("1", "")
    assert [source.files for source in discover([tmp_path / "bills"], False).sources] == [2]


@pytest.mark.parametrize(("file", "first"), [("a.csv", 0), ("b.csv", 0), ("b.csv", 4)])
def test_a_further_day_changes_no_earlier_windows_digests(study, tmp_path, file, first):
    write_csv(tmp_path / "runs.csv", [run_row("a", day) for day in range(5)])
    days = list(enumerate(["1.1234", "", "3", "4", "5"], 1))

    def digests(files):
        sources = study("openai", files, settings=RUNS | {"windows": DAYS})
        windows = sources.windows.values()
        return [
            asset.load(sources, w).digest for w in windows for asset in (bill_files, other_runs)
        ]

    before = digests({"a.csv": costs(*days[:4])})
    assert digests({file: costs(*reversed(days[first:]))}) == before
