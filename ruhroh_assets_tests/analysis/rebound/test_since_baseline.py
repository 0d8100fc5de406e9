import json
import random
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from ruhroh_assets.analysis.rebound.verdict import Rebound
from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.report.views import view_of
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.terms import rebound_settings
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.analysis.rebound.months import (
    COMPLETE,
    JULY,
    JUNE,
    LOG,
    WINDOWS,
    daily,
    found,
    july,
    message,
    month,
    promotable,
    remarks,
)
from ruhroh_assets_tests.studies import (
    MONTHS,
    cli,
    failed,
    run_json,
    table_study,
    write_csv,
)

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("trials", "disposition"),
    [(2, "unit_gain_total_gain"), (3, "rebound_below_100"), (6, "strict_rebound")],
)
def test_half_the_use_per_run_at_more_runs(tmp_path, trials, disposition):
    summary = window_json(july(tmp_path, month(6, 2, 40) + month(7, trials, 20)))
    assert summary["rebound"] == {
        **dict.fromkeys(["dollars", "tokens"], disposition),
        **dict.fromkeys(
            ["compute_seconds", "energy_kwh", "wall_clock_seconds", "human_review_minutes"],
            "inconclusive",
        ),
    }
    assert ("rebound" in failed(summary)) == (disposition == "strict_rebound")


def test_a_gain_within_the_margin_raises_no_warning(tmp_path):
    summary = window_json(july(tmp_path, month(6, 2, 100) + month(7, 4, 99)))
    assert summary["rebound"]["tokens"] == "strict_rebound"
    assert "rebound" not in failed(summary)


def test_the_exit_status_and_the_receipt_of_a_run(tmp_path):
    study = table_study(tmp_path, month(6, 1, 40) + month(7, 3, 20), windows=WINDOWS)
    windows = run_json(study, "--fail-on", "rebound", exits=3)["windows"]
    assert "rebound" not in windows["june"]
    document, assessment, receipt = (
        study / windows["july"]["artifacts"][name]
        for name in ("rebound", "rebound_arithmetic", "rebound_receipt")
    )
    stated, output = json.loads(receipt.read_text()), json.loads(assessment.read_text())
    assert stated["input_sha256"] == sha256(document.read_bytes())
    assert stated["output_sha256"] == json_sha256(output)
    assert stated["independent_review"]["status"] == "not reviewed"
    assert json.loads(cli("rebound", "check", document, "--json").stdout)["output"] == output


def test_windows_of_unequal_length_are_rates_unless_the_volume_was_planned(tmp_path):
    windows = [MONTHS[0] | {"end": "2026-06-11"}, WINDOWS[1] | {"end": "2026-07-31"}]
    rows = month(6, 1, 40) + daily(7, range(1, 31), 1, 20)
    as_rates = found(july(tmp_path / "a", rows, windows=windows))
    assert as_rates["resources"]["dollars"]["total"] == {"baseline": "12", "observed": "6"}
    planned = found(july(tmp_path / "b", rows, windows=windows, rebound={"volume": "planned"}))
    assert planned["resources"]["dollars"]["total"] == {"baseline": "4", "observed": "6"}
    assert (as_rates["causality"], planned["causality"]) == ("no_rebound", "not_demand")


def test_a_harness_s_volume_is_not_demand(tmp_path):
    runs = [{"path": str(Path(__file__).parents[3] / "fixtures/harbor"), "format": "harbor"}]
    windows = [{"id": "june"}, {"id": "july", "baseline": "june"}]
    assert found(july(tmp_path, None, windows=windows, runs=runs))["causality"] == "not_demand"


def test_a_figure_that_one_run_lacks_is_withheld(tmp_path):
    rows = month(6, 1, 40) + month(7, 3, 20)
    rows[0] |= {"input_tokens": "", "output_tokens": "", "wall_time_ms": ""}
    rows[-1] |= {"currency": "EUR"}
    resources = found(july(tmp_path, rows))["resources"]
    assert {each["disposition"] for each in resources.values()} == {"inconclusive"}
    assert "In june, there is no full token count on 1 of 10 runs" in resources["tokens"]["reason"]
    assert "no wall time on 1 of 10" in resources["wall_clock_seconds"]["reason"]
    assert "EUR and USD" in resources["dollars"]["reason"]


def test_views_of_cost_are_never_mixed(tmp_path):
    rows = month(6, 1, 40, cost_basis="estimated") + month(7, 3, 20)
    assert "No one view" in found(july(tmp_path, rows))["resources"]["dollars"]["reason"]


def billed(folder, rows, bill, **settings):
    write_csv(folder / "bill.csv", bill)
    bills = [{"path": "bill.csv", "format": "table", "currency": "USD"} | settings]
    return july(folder, rows, bills=bills)


def test_a_credit_is_shown_and_is_no_saving(tmp_path):
    rows = month(6, 1, 40, cost="") + month(7, 1, 40, cost="")
    bill = [{"run_id": r["run_id"], "started_at": r["started_at"], "amount": 1} for r in rows]
    state = billed(tmp_path, rows, [*bill, bill[-1] | {"amount": -6, "kind": "credit"}])
    assert found(state)["total_cost"]["view"] == "billed"
    assert found(state)["resources"]["dollars"]["total"] == {"baseline": "10", "observed": "10"}
    assert "july was charged 10.00 USD, and paid 4.00 USD" in remarks(state)


def test_a_month_s_invoice_is_not_the_cost_of_ten_days_of_runs(tmp_path):
    model = {"model": "claude-sonnet-4-6", "cost_basis": "estimated"}
    rows = daily(6, JUNE[20:], 2, 40, **model) + daily(7, JULY, 2, 40, **model)
    bill = [
        {"start": f"2026-0{n}-01", "end": f"2026-0{n + 1}-01", "model": model["model"], "amount": 8}
        for n in (6, 7)
    ]
    state = billed(tmp_path, rows, bill, allocate=True)
    assert found(state)["total_cost"]["view"] == "estimated"
    assert window_json(state)["rebound"]["dollars"] == "inconclusive"


def test_a_credit_that_exceeds_a_run_s_cost_withholds_money(tmp_path):
    rows = month(6, 1, 40, cost="") + month(7, 1, 20, cost="")
    bill = [{"run_id": r["run_id"], "started_at": r["started_at"], "amount": 1} for r in rows]
    bill[-1] |= {"amount": -20, "kind": "capacity"}  # a credit would be left out
    dollars = found(billed(tmp_path, rows, bill))["resources"]["dollars"]
    assert dollars["reason"].startswith("Credits exceed the billed cost of a run.")


def test_no_estimate_reaches_the_packet_or_the_bundle(tmp_path):
    def public(name, july_cost):
        rows = month(6, 1, 40, cost_basis="estimated")
        state = july(
            tmp_path / name, rows + month(7, 3, 20, cost_basis="estimated", cost=july_cost)
        )
        packet = state.current["decision_packet"].json("decision-packet.json")
        verdict = state.current["public_bundle"].json(f"public/{Rebound.VERDICT}")
        return found(state), verdict, packet["targets"]["a"]["technicalOutcome"]["reasons"]

    (cheap, *said), (dear, *also) = public("cheap", "0.2"), public("dear", "0.9")
    assert cheap["total_cost"]["view"] == "estimated"
    assert cheap["disposition_by_resource"]["dollars"] != dear["disposition_by_resource"]["dollars"]
    assert said == also
    assert said[1][-1].endswith("Cheaper per run and dearer in total: tokens.")


def test_a_switch_counts_both_targets_in_both_windows(tmp_path):
    rows = month(6, 2, 40, "old") + month(6, 2, 30, "new") + month(7, 4, 30, "new")
    rows += month(7, 1, 90, "other")
    state = july(tmp_path, rows, rebound={"subject": {"from": "old", "to": "new"}})
    assert found(state)["volume"] == {"baseline": "40", "observed": "40"}
    assert found(state)["resources"]["dollars"]["per_unit"] == {
        "baseline": "0.35",
        "observed": "0.3",
    }
    assert window_json(state)["rebound"]["dollars"] == "unit_gain_total_gain"
    assert "count the runs of old and of new" in view_of("rebound", state).lines[-1]
    assert "rebound.observed.july.hard_gates: list" in message(state)


@pytest.mark.parametrize(
    ("more", "changes", "said"),
    [
        (month(7, 1, 40, "old"), {}, "The switch isn't complete: old has 10 runs in july"),
        ([], {"now": datetime(2026, 7, 20, tzinfo=UTC)}, "july isn't over"),
    ],
)
def test_part_of_the_volume_is_no_saving(tmp_path, more, changes, said):
    rows = month(6, 2, 40, "old") + month(7, 1, 20, "new") + more
    state = july(tmp_path, rows, rebound={"subject": {"from": "old", "to": "new"}}, **changes)
    assert found(state)["overall_disposition"] == "needs_evidence"
    assert said in message(state)


def test_overlapping_windows_and_a_new_judge_are_not_comparable(tmp_path):
    rows = month(6, 1, 40, evaluator_model="strict") + month(7, 1, 20, evaluator_model="lenient")
    windows = [MONTHS[0], WINDOWS[1] | {"start": "2026-06-09"}]
    claimed = {"observed": {"july": {"criteria": "unchanged"}}}
    said = message(july(tmp_path, rows, windows=windows, rebound=claimed))
    assert "The windows share 2 runs" in said
    assert "Acceptance criteria were changed" in said


@pytest.mark.parametrize(
    ("rebound", "said"),
    [
        ({"subject": "b"}, "june has no runs of b, only of a"),
        ({"observed": {"July": {"delivered_value": 1}}}, "names July, but no window has that id"),
        ({"observed": {"july": {"runs_failing_gates": ["x"]}}}, "names x, which the subject"),
        ({"observed": {"july": {"pricing": {"kind": "free_tier"}}}}, "Give expires or capacity"),
    ],
)
def test_settings_that_fit_nothing_are_named(tmp_path, rebound, said):
    state = july(tmp_path, month(6, 1, 40) + month(7, 1, 20), rebound=rebound)
    assert said in message(state)
    assert "rebound" not in window_json(state)


@pytest.mark.parametrize(
    ("rebound", "said"),
    [
        ({"subject": {"form": "a", "to": "b"}}, "Did you mean from?"),
        ({"observed": {"july": {"energy_kwh": -1}}}, "july.energy_kwh: must not be negative"),
        ({"observed": {"july": {"downstream": {"retry_delt": 1}}}}, "Did you mean retry_delta?"),
    ],
)
def test_a_mistyped_setting(tmp_path, rebound, said):
    output = cli("run", table_study(tmp_path, rebound=rebound), exits=1).output
    assert said in " ".join(output.split())


def test_declared_figures_and_runs_that_fail_a_gate(tmp_path):
    observed = {
        "june": {"energy_kwh": "10"},
        "july": {"energy_kwh": "12.5", "runs_failing_gates": ["a-7-0-0", "a-7-1-0", "a-7-9-2"]},
    }
    rows = month(6, 1, 40) + month(7, 3, 20)
    rows[-1] |= {"status": "failed", "score": 0}
    result = found(july(tmp_path, rows, rebound={"observed": observed}))
    assert result["governed_outcomes"]["observed"] == "27"
    assert result["disposition_by_resource"]["energy_kwh"] == "strict_rebound"


def minutes(folder, events, log=COMPLETE, **settings):
    columns = ("started_at", "run_id", "kind", "minutes")
    write_csv(folder / "work.csv", [dict(zip(columns, event, strict=True)) for event in events])
    rows = month(6, 1, 40) + month(7, 1, 20) + month(7, 1, 20, "b")
    state = july(folder, rows, human_work=[log], **settings)
    return state.current["rebound"].json(Rebound.FILE)["rebound_accounting"]


def test_each_minute_of_human_work_counts_in_one_window(tmp_path):
    events = [
        ("2026-06-10", "", "approval", 1),
        ("2026-07-02", "a-6-0-0", "rework", 20),  # of a run in June
        ("2026-07-03", "", "guidance", 300),  # in June's rework period too
        ("2026-07-04", "b-7-0-0", "correction", 4000),  # not the subject's
        ("2026-08-03", "a-7-0-0", "approval", 50000),
    ]
    document = minutes(tmp_path, events, rebound={"subject": "a"})
    use, quality = document["resources"]["human_review_minutes"], document["quality_and_value"]
    assert (use["baseline_total"], use["observed_total"]) == ("21", "50300")
    assert [ref["path"] for ref in use["refs"]] == [
        f"{window}/intervention-ledger.json" for window in ("june", "july")
    ]
    assert (quality["rework_rate_baseline"], quality["rework_rate_observed"]) == ("0.1", "0")


@pytest.mark.parametrize(
    ("log", "length", "said"),
    [(LOG, 5, "complete: {start: 2026-06-01, end: 2026-07-01}"), (COMPLETE, "", "no minutes on 1")],
)
def test_minutes_that_may_be_too_few_are_withheld(tmp_path, log, length, said):
    events = [("2026-06-10", "", "approval", length), ("2026-07-10", "", "approval", 5)]
    use = minutes(tmp_path, events, log)["resources"]["human_review_minutes"]
    assert list(use) == ["reason"]
    assert said in use["reason"]


def with_strata(folder, text):
    """Both tiers get dearer, and the work moves to the cheap one."""
    folder.mkdir(exist_ok=True)
    (folder / "strata.csv").write_bytes(text.encode())
    sizes = {6: [10] * 2 + [100] * 8, 7: [12] * 8 + [120] * 2}
    rows = [
        month(number, 8, size)[8 * index + trial]
        | {"task": "easy one" if size < 50 else "hard"}
        | {"started_at": f"2026-{number:02}-{1 + trial:02}T12:00:00Z"}
        for number in sizes
        for index, size in enumerate(sizes[number])
        for trial in range(8)
    ]
    return july(folder, rows, rebound={"strata": "strata.csv"})


@pytest.mark.parametrize(
    "text",
    [
        "task,risk_tier\neasy one,low\nhard,high\n",
        "\ufeffOur tasks\r\n\r\nTask ID;Risk;Owner\r\nhard ;High;x\r\n\r\n"
        "easy one;LOW;y\r\nhard;high;\r\n",
        "scenario\ttask\trisk tier\n\thard\tlow\ntickets\thard\thigh\n\teasy one\tlow\n",
    ],
)
def test_a_table_of_strata_shows_a_simpson_reversal(tmp_path, text):
    result = found(with_strata(tmp_path, text))
    reversal = next(r for r in result["simpson_reversals"] if r["measure"] == "dollars_per_unit")
    assert (reversal["dimension"], reversal["strata"]) == ("risk_tier", ["high", "low"])
    by_tier = result["resources"]["dollars"]["decompositions"][1]
    assert Decimal(by_tier["mix"]) < 0 < Decimal(by_tier["unit_efficiency"])


def test_a_task_that_the_table_lacks_is_said(tmp_path):
    state = with_strata(tmp_path, "task,risk_tier\neasy one,low\n")
    assert "The strata lack 1 task (hard)" in view_of("rebound", state).lines[-1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("task,risk_tier\nhard,low\nhard,high\n", "row 3, column task: is in other strata"),
        ("task,danger\nhard,low\n", "has no value under any of task_class"),
        ("name,risk_tier\nhard,low\n", "has no column task"),
        ("", "strata.csv"),
    ],
)
def test_a_broken_table_of_strata_blocks_the_packet(tmp_path, text, said):
    state = with_strata(tmp_path, text)
    assert said in failed(window_json(state))["readable"]
    assert state.blocked_by["decision_packet"] == ["rebound.readable"]


def test_the_same_evidence_gives_the_same_bytes(tmp_path):
    rows = month(6, 1, 40) + month(7, 3, 20) + month(7, 1, 33, "b", scenario="other")
    first, second = july(tmp_path / "a", rows), july(tmp_path / "b", rows[::-1])
    assert (
        first.current["rebound"].files[Rebound.RECEIPT]
        == second.current["rebound"].files[Rebound.RECEIPT]
    )


@pytest.mark.parametrize("hours", [8, 16])
def test_a_length_with_no_exact_decimal_in_days_keeps_a_fraction_of_1(tmp_path, hours):
    windows = [
        MONTHS[0] | {"end": "2026-06-02"},
        WINDOWS[1] | {"end": f"2026-07-01T{hours:02}:00:00Z"},
    ]
    rows = month(6, 3, 40, started_at="2026-06-01T01:00:00Z")
    rows += month(7, hours // 4, 20, started_at="2026-07-01T01:00:00Z")
    state = july(tmp_path, rows, windows=windows, rebound={"volume": "Demand"})
    assert found(state)["rebound_fraction"]["dollars"] == 1
    assert window_json(state)["rebound"]["dollars"] == "inconclusive"
    scaled = f"30 runs in june ({hours * 30 // 24} over as many days)"
    assert scaled in view_of("rebound", state).headline


def test_a_passed_check_says_when_cost_was_not_judged(tmp_path):
    state = july(tmp_path, month(6, 1, 40) + month(7, 1, 40, currency="EUR"))
    [verdict] = [each for _, each in state.verdicts if each.name == "rebound"]
    assert verdict.passed
    assert "Cost was not judged. The reported cost is in EUR and USD" in verdict.message


def noisy(rows, seed):
    draw = random.Random(seed)
    return [
        row | {"cost": f"{float(row['cost']) * draw.lognormvariate(0, 1):.4f}"}
        for row in rows
        if draw.random() < 0.8
    ]


def test_noise_gives_no_disposition_though_the_arithmetic_does(tmp_path):
    state = promotable(tmp_path, noisy(daily(6, JUNE, 8, 40) + daily(7, JULY, 8, 40), 1))
    summary, stored = window_json(state), state.current["rebound"]
    assert {*summary["rebound"].values(), summary["rebound_overall"]} == {"inconclusive"}
    assert "rebound" not in failed(summary)
    assert "within the noise" in found(state)["resources"]["dollars"]["reason"]
    assert stored.json(Rebound.ARITHMETIC)["overall_disposition"] != "inconclusive"
    assert "overall_disposition" not in stored.json(Rebound.FILE)["rebound_accounting"]


@pytest.mark.parametrize(("size", "overall"), [(15, "promoted"), (100, "reject")])
def test_a_change_that_is_clear_of_the_noise_decides(tmp_path, size, overall):
    rows = noisy(daily(6, JUNE, 10, 40) + daily(7, JULY, 10, size), 1)
    assert window_json(promotable(tmp_path, rows))["rebound_overall"] == overall


def test_a_fall_in_quality_that_may_be_noise_neither_holds_nor_promotes(tmp_path):
    rows = daily(6, JUNE, 10, 40) + daily(7, JULY, 10, 10)
    failure = {"status": "failed", "score": 0}
    rows = [r | failure if (r["task"], r["run_id"][:3]) == ("task-0", "a-7") else r for r in rows]
    state = promotable(tmp_path, rows)
    assert window_json(state)["rebound_overall"] == "inconclusive"
    assert "fell from 100% to 90%. That may be noise." in message(state)


@pytest.mark.parametrize(
    ("before", "now", "said"),
    [
        (JUNE, JULY[:10], "Observed for 10 days"),
        (JUNE, [*JULY[:10], *JULY[20:]], "Observed for 21 days"),
        (JUNE[20:], JULY, "The baseline covers 10 days"),
    ],
)
def test_days_without_runs_are_no_change_of_volume_and_promote_nothing(tmp_path, before, now, said):
    state = promotable(tmp_path, daily(6, before, 10, 40) + daily(7, now, 10, 30))
    assert found(state)["volume_ratio"] == 1
    assert window_json(state)["rebound"]["dollars"] == "unit_gain_total_gain"
    assert window_json(state)["rebound_overall"] == "needs_evidence"
    assert said in message(state)
    assert "Days without runs are left out" in remarks(state)


@pytest.mark.parametrize(("last_run", "log_ends"), [(20, "2026-08-08"), (31, "2026-07-21")])
def test_runs_and_human_work_are_compared_on_the_days_that_both_cover(tmp_path, last_run, log_ends):
    rows = daily(6, JUNE, 2, 40) + daily(7, JULY[:last_run], 2, 30)
    events = [f"2026-06-{day:02}" for day in JUNE] + [f"2026-07-{day:02}" for day in JULY]
    log = LOG | {"complete": {"start": "2026-06-01", "end": log_ends}}
    result = found(promotable(tmp_path, rows, log, [day for day in events if day < log_ends]))
    total = result["resources"]["human_review_minutes"]["total"]
    assert total == {"baseline": "100", "observed": "100"}
    assert result["volume"] == {"baseline": "40", "observed": "40"}
    assert result["overall_disposition"] == "needs_evidence"


def test_the_runs_retries_outweigh_a_declared_figure(tmp_path):
    rows = daily(6, JUNE, 2, 40, retry_attempts=1) + daily(7, JULY, 2, 30, retry_attempts=3)
    state = promotable(tmp_path, rows, retry_delta=0)
    document = state.current["rebound"].json(Rebound.FILE)["rebound_accounting"]
    assert document["downstream"]["retry_delta"] == "124"
    assert "retry_delta` isn't used, since the runs show 124" in remarks(state)


def test_only_what_it_reads_changes_the_settings_data_version(tmp_path):
    def digest(window="july", windows=None, **rebound):
        may = {"id": "may", "start": "2026-05-01", "end": "2026-06-01"}
        table_study(tmp_path, windows=[may, *(windows or WINDOWS)], rebound=rebound)
        sources = Sources(Study.open(tmp_path))
        return rebound_settings.load(sources, sources.window(window)).digest

    value = {"delivered_value": 1}
    assert digest() == digest(observed={"may": value})
    assert digest("june") == digest("june", minimum_days=7)
    changed = [
        digest(),
        digest(minimum_days=7),
        digest(observed={"june": value}),
        digest(observed={"july": value}),
        digest(observed={"July": value}),
        digest(windows=[WINDOWS[0] | {"start": "2026-06-02"}, WINDOWS[1]]),
    ]
    assert len(set(changed)) == len(changed)
