import json
import shutil
from decimal import Decimal

import duckdb
import pytest

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.production.figures import Production
from ruhroh_assets.analysis.production.planes import OBSERVED
from ruhroh_assets.decision.bundle import PublicBundle
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.demo.agent_logs import ensure_demo
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.report.answer import answer_of
from ruhroh_assets.report.views import view_of
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets.review.open_items import open_items
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets_tests.histories import Repo, code
from ruhroh_assets_tests.logged_work import SECRET, logged_study, write_session, write_study
from ruhroh_assets_tests.review.signed import new_key, run, sign
from ruhroh_assets_tests.studies import cli, compute, failed, run_rows, write_csv

pytestmark = pytest.mark.integration
SPEND = {
    "accepted": "1",
    "reverted": "2",
    "abandoned": "4",
    "no_edits": "8",
    "undecided": "16",
    "other_projects": "32",
}
MINUTES = {"prompt": 2, "interrupt": 3, "rejection": 1}
DECISION = {
    "target": "claude-code/m",
    "alternative": "writing it by hand",
    "declared": "2026-05-01",
    "hypothesis": "Changes land sooner.",
    "indicator": {"name": "days", "unit": "days", "below": 3},
    "owners": dict.fromkeys(
        ("technical", "product", "financial", "governance", "accountable"), "x"
    ),
    "stop_rules": [{"metric": "pass_rate_lower_bound", "below": 0.01, "action": "stop"}],
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    logged_study(folder := tmp_path_factory.mktemp("logged"))
    return folder


@pytest.fixture
def study(original, tmp_path):
    return shutil.copytree(original, tmp_path / "study")


def figures(study, window="all"):
    return compute(study, window, until="production").get(Production).document


def spend(document):
    return {kind: amounts.get("USD") for kind, amounts in document["spend"].items()}


def test_every_call_is_in_one_kind_of_spend_and_decided_work_is_a_run(study):
    state = compute(study)
    window, outcomes = window_json(state), state.get(TechnicalOutcomes)
    found = window["production"]
    assert spend(found) == SPEND
    assert found["changes"] == {"accepted": 1, "reverted": 1, "undecided": 1}
    assert (found["per_accepted_change"], found["coverage"]) == ({"USD": "15"}, "complete")
    assert (found["calls"], found["prompts"], found["prompts_per_accepted_change"]) == (6, 6, 4)
    assert found["unlinked_share"] == pytest.approx(12 / 31)
    assert "interval" not in found and "steering" not in found
    target = window["targets"]["claude-code/m"]
    assert (target["runs"], target["accepted"], target["tokens"]["total"]) == (3, 1, 7_000_000)
    assert outcomes.unattached_calls["tokens"]["total"] == 56_000_000
    assert window["human_work"] == {"events": 5, "untimed": 5}
    assert failed(window).keys() == {"decision_ready"}
    assert "recommendation" not in window
    assert answer_of(state).lead.headline == "An accepted change costs 15.00 USD (estimated)."
    assert "an accepted change costs 15.00 USD" in view_of("comparisons", state).lines[0]


def test_windows_by_rule_lose_no_call(study):
    write_study(study, windows={"every": "week"})
    first, last = figures(study, "2026-W23"), figures(study, "latest")
    assert spend(first) == SPEND | {"undecided": "0"}
    assert spend(last) == dict.fromkeys(SPEND, "0") | {"undecided": "16"}
    assert last["changes"]["undecided"] == 1 and "per_accepted_change" not in last


def test_logs_without_a_history_are_a_study(study):
    write_study(study, changes=[])
    state = compute(study)
    window, answer = window_json(state), answer_of(state)
    assert sum(map(Decimal, spend(window["production"]).values())) == 63
    assert "per_accepted_change" not in window["production"] and "coverage" not in failed(window)
    assert answer.lead.headline.startswith("6 calls cost 63.00 USD (estimated). Without a git")
    assert "`changes:" in answer.next_step.what


def test_steering_is_time_only_as_declared(study):
    write_study(study, costs={"currency": "USD", "human_per_hour": 60})
    untimed = window_json(compute(study, until="comparisons"))["targets"]["claude-code/m"]
    assert "per_accepted_outcome" not in untimed["full_cost"]
    write_study(study, costs={"currency": "USD", "human_per_hour": 60, "minutes_per": MINUTES})
    state = compute(study, until="comparisons")
    window = window_json(state)
    full = window["targets"]["claude-code/m"]["full_cost"]
    assert (full["per_accepted_outcome"], full["minutes_are_declared"]) == ({"USD": "13"}, True)
    assert window["production"]["steering"]["per_accepted_change"] == {"USD": "8"}
    assert state.get(InterventionLedger).ledger.is_declared


@pytest.mark.parametrize(
    ("days", "basis", "each"),
    [((2, 3, 5, 6, 7, 28), "billed", "13.5"), ((2, 3, 5), "estimated", "15")],
)
def test_a_bill_gives_the_figure_only_if_it_covers_all_the_work(study, days, basis, each):
    listed = {2: 1, 3: 2, 5: 4, 6: 8, 7: 32, 28: 16}
    rows = [
        {"started_at": f"2026-06-{n:02}", "model": "m", "amount": listed[n] * Decimal("0.9")}
        | {"currency": "USD"}
        for n in days
    ]
    write_csv(study / "bill.csv", rows)
    bill = {"path": "bill.csv", "format": "table", "allocate": True, "discount": 0.1}
    write_study(study, bills=[bill])
    found = figures(study)
    assert (found["basis"], found["per_accepted_change"]) == (basis, {"USD": each})


def test_missing_usage_and_prices_make_a_lower_bound_and_never_a_zero(study):
    write_session(study, 4, 4, "dropped", is_final=False)
    write_session(study, 8, 5, models=["unlisted"])
    state = compute(study, until="production")
    found = state.get(Production).document
    assert (found["coverage"], found["spend"]["no_edits"]) == ("partial", {})
    assert found["unpriced_models"] == ["unlisted"]
    assert "at least 7.00 USD" in view_of("production", state).headline


def test_mixed_work_says_so_and_benchmark_runs_stay_apart(study):
    write_session(study, 1, 1, "kept", models=["m", "n"])
    write_csv(study / "runs.csv", run_rows())
    write_study(study, runs=[{"path": "runs.csv", "format": "table"}])
    window = window_json(compute(study, until="recommendation"))
    assert window["targets"].keys() == {"a", "b", "claude-code/m", "claude-code/mixed"}
    assert window["production"]["per_accepted_change"] == {"USD": "16"}
    assert {choice["target"] for choice in window["recommendation"]["by_failure_cost"]} <= {
        "a",
        "b",
    }


def test_vanished_logs_block_the_window(study):
    figures(study)
    (study / "logs/session-4.jsonl").unlink()
    window = window_json(compute(study))
    assert "session-4" in failed(window)["consistent"] and "production" not in window


def test_a_later_log_that_vanishes_blocks_the_window_where_its_change_began(tmp_path):
    repo = Repo(tmp_path / "clone")
    repo.commit(-5.5, {"early.py": code("early")})
    repo.commit(9, {"first.py": code("first"), "second.py": code("second")})
    repo.commit(30)
    for usd, at, writes in ((1, -6, "early"), (2, 5, "first"), (4, 8, "second")):
        write_session(tmp_path, usd, at, writes)
    write_study(tmp_path, windows={"every": "week"})
    assert figures(tmp_path, "2026-W23")["per_accepted_change"] == {"USD": "6"}
    (tmp_path / "logs/session-4.jsonl").unlink()
    assert "session-4" in failed(window_json(compute(tmp_path, "2026-W23")))["consistent"]
    assert figures(tmp_path, "2026-W22")["per_accepted_change"] == {"USD": "1"}


def test_losing_the_latest_evidence_blocks_the_window_that_it_had_decided(study):
    write_session(study, 64, 40)
    write_study(study, windows={"every": "month"})
    assert figures(study, "2026-06")["changes"]["accepted"] == 2
    (study / "logs/session-64.jsonl").unlink()
    assert "session-64" in failed(window_json(compute(study, "2026-06")))["consistent"]


def test_work_after_the_last_fetch_is_not_abandoned(tmp_path):
    origin, study = Repo(tmp_path / "shop"), tmp_path / "study"
    origin.commit(11, {"first.py": code("first")})
    origin.git("clone", ".", str(study / "clone"))
    origin.commit(13, {"second.py": code("second")})
    origin.commit(16, {"third.py": code("third")})
    for usd, at, name in ((1, 1, "dropped"), (2, 9, "first"), (4, 10, "second"), (8, 15, "third")):
        write_session(study, usd, at, name)
    write_session(study, 16, 40)
    write_study(study)
    state = compute(study)
    found, answer = window_json(state)["production"], answer_of(state)
    assert (spend(found)["abandoned"], spend(found)["undecided"]) == ("1", "28")
    assert "newest commit is of 2026-06-12" in " ".join(answer.lead.lines)
    assert "`git fetch`" in answer.next_step.what
    origin.git("-C", str(study / "clone"), "fetch")
    found = figures(study)
    assert found["per_accepted_change"] == {"USD": "5"} and "clone_ends_at" not in found


def test_a_fault_of_the_clone_does_not_name_its_folder(study):
    (study / "clone/.git/shallow").touch()
    (study / "clone").rename(study / SECRET)
    write_study(study, changes=[{"path": SECRET, "format": "git"}])
    message = failed(window_json(compute(study)))["readable"]
    assert "shallow" in message and SECRET not in message


def test_open_items_speak_of_logged_work(study):
    said = " ".join(f"{item.missing} {item.remedy}" for item in open_items(compute(study)))
    assert "`costs.minutes_per`" in said and "`bills:`" in said
    assert not any(word in said for word in ("scenario", "harness", "frontier", "metered"))


def test_a_signature_lapses_when_the_history_or_its_settings_change_a_figure(study, tmp_path):
    def changes():
        return run(study, "all").get(DecisionPacket).signature.get("changes")

    (study / "logs/session-16.jsonl").unlink()
    write_session(study, 64, 26)
    write_study(study, decision=DECISION)
    sign(study, run(study, "all"), new_key(tmp_path, "owner"))
    shorter = [{"path": "clone", "format": "git", "rework_days": 5}]
    write_study(study, decision=DECISION, changes=shorter)
    assert changes() == ["the setting `rework_days of source changes` changed."]
    write_study(study, decision=DECISION)
    clone = Repo.at(study / "clone")
    clone.commit(28)
    assert not changes()
    clone.commit(40)
    assert figures(study)["per_accepted_change"] == {"USD": "79"}
    assert changes() == ["sources/agent-logs/talk-without-edits changed."]


def test_a_signature_outlasts_the_logs_but_not_other_work(study, tmp_path):
    write_study(study, decision=DECISION)
    key = new_key(tmp_path, "owner")
    sign(study, run(study, "all"), key)
    cli("collect", study)
    shutil.rmtree(study / "logs")
    assert run(study, "all").get(DecisionPacket).signature["holds"]
    write_session(study, 64, 8, "more")
    assert not run(study, "all").get(DecisionPacket).signature["holds"]


def test_a_run_stores_no_text_and_lists_the_links(study):
    said = cli("run", study).output
    assert "Not yet collected" in said and "Talk without edits" in said
    with duckdb.connect(study / "warehouse.duckdb", read_only=True) as warehouse:
        links = warehouse.sql("SELECT window_id, session_id, method FROM change_links").fetchall()
        costs = warehouse.sql("FROM change_costs").fetchall()
    assert costs == [("all", "USD", "estimated", 15)]
    assert sorted(links) == [("all", f"session-{usd}", "lines") for usd in (1, 16, 2)]
    for name in ("clone", "logs"):
        shutil.rmtree(study / name)
    stored = b"".join(path.read_bytes() for path in study.rglob("*") if path.is_file())
    for text in (SECRET, "compute_kept", "kept.py", "/home/dev", "Zed Person", "zed@"):
        assert text.encode() not in stored


def test_the_demo_is_billed_and_claims_no_cheaper_model(tmp_path):
    state = compute(ensure_demo(tmp_path / "demo"), "2026-07")
    found = state.get(Production).document
    lower, upper = (Decimal(found["interval"][end]["USD"]) for end in ("lower", "upper"))
    assert (
        found["basis"] == "billed" and lower < Decimal(found["per_accepted_change"]["USD"]) < upper
    )
    assert all(Decimal(amount) for amount in spend(found).values()) and found["rework"]["share"]
    sizes = {target["target"]: target["median_lines"] for target in found["targets"]}
    assert sizes["claude-code/claude-opus-4-6"] > 1.5 * sizes["claude-code/claude-sonnet-4-6"]
    pairs = state.get(Comparisons).document.pairs
    assert pairs and all(p.design == "unpaired" and OBSERVED in p.note for p in pairs)
    bundle = state.get(PublicBundle)
    assert bundle.comparison.claims and not bundle.comparison.published
    public = json.dumps([bundle.json(path) for path in bundle.files if path.startswith("public/")])
    runs = state.get(TechnicalOutcomes).runs["run_id"].to_pylist()
    assert not any(run_id[:12] in public for run_id in runs)
    assert failed(window_json(state)).keys() == {"decision_ready"}
    assert "`decision:`" in answer_of(state).next_step.what
