"""Synthetic bills whose amounts may not be the whole cost."""

import json

import pytest

from ruhroh_assets.analysis.bill_gap import BillGap
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets_tests.focus_bills import charge, focus_study
from ruhroh_assets_tests.studies import compute, write_csv, write_settings

pytestmark = pytest.mark.integration

NOON = "2026-07-01T12:00:00Z"


def outcome(study):
    """Each target's billed cost per accepted outcome, and what `reconciled` says."""
    stored = compute(study).get(CostReconciliation)
    view = stored.billed_view
    figures = {name: (bill.per_accepted_outcome or {}).get("USD") for name, bill in view.items()}
    (verdict,) = (item for item in stored.verdicts if item.name == "reconciled")
    return {name: figure and str(figure) for name, figure in figures.items()}, verdict.message


def gateway_study(folder, console=None, *, targets="a", calls=True, fee="0.15", **columns):
    """Each target makes one call on the user's own key, of 3.00 at list prices."""
    usage = {"prompt_tokens": 100_000, "completion_tokens": 180_000, "total_tokens": 280_000}
    usage |= {"cost": float(fee), "is_byok": True, "cost_details": {"upstream_inference_cost": 3}}
    usage |= {"prompt_tokens_details": {"cached_tokens": 0}}
    model = "anthropic/claude-sonnet-4.6"
    response = {"object": "chat.completion", "created": 1782907200, "model": model, "usage": usage}
    run = {"task": "t", "status": "passed", "started_at": NOON}
    run |= {} if calls else {"model": model, "provider": "openrouter"}
    write_csv(folder / "runs.csv", [run | {"run_id": name, "target": name} for name in targets])
    lines = ({"run": name, "response": response | {"id": f"gen-{name}"}} for name in targets)
    (folder / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)))
    row = {"created_at": NOON, "cost_total": fee, "byok_usage_inference": "3"}
    row |= {"model_permaslug": model, "provider_name": "Anthropic"} | columns
    write_csv(folder / "activity.csv", [row | {"generation_id": f"gen-{n}"} for n in targets])
    bills = [{"path": "activity.csv", "format": "openrouter"}]
    if console:
        day = {"usage_date_utc": "2026-07-01", "model": "Claude Sonnet 4.6"}
        file = "console.csv" if calls else "console-saved-2026-07-02.csv"  # no cost bears it out
        write_csv(folder / file, [day | console])
        bills.append({"path": file, "format": "anthropic", "allocate": len(targets) > 1})
    logs = [{"path": "calls.jsonl", "format": "responses", "run_key": "run"}]
    write_settings(folder, bills=bills, calls=logs if calls else [])
    return folder


@pytest.mark.parametrize("calls", [True, False])
@pytest.mark.parametrize("fee", ["0.15", "0"])
def test_a_gateways_fee_is_not_the_whole_cost(tmp_path, calls, fee):
    figures, message = outcome(gateway_study(tmp_path, calls=calls, fee=fee))
    assert figures == {"a": None}
    assert "activity.csv" in message
    assert "No bill has what Anthropic charged" in message


@pytest.mark.parametrize(("targets", "calls"), [("a", True), ("a", False), ("ab", True)])
def test_the_fee_and_the_providers_bill_each_count_once(tmp_path, targets, calls):
    gateway_study(tmp_path, {"cost_usd": 3 * len(targets)}, targets=targets, calls=calls)
    assert outcome(tmp_path)[0] == dict.fromkeys(targets, "3.15")


def test_the_gap_sets_a_call_against_both_bills(tmp_path):
    state = compute(gateway_study(tmp_path, {"cost_usd": 6}, targets="ab"))
    total = state.get(BillGap).document["totals"]["USD"]
    assert (total["billed"], set(total["parts"].values())) == ("6.3", {"0"})


def test_another_providers_bill_does_not_stand_in(tmp_path):
    gateway_study(tmp_path, {"cost_usd": 3}, provider_name="Amazon Bedrock")
    assert outcome(tmp_path)[0] == {"a": None}


def test_a_providers_bill_far_below_the_gateways_figure_is_not_whole(tmp_path):
    figures, message = outcome(gateway_study(tmp_path, {"cost_usd": "0.4"}, calls=False))
    assert figures == {"a": None}
    assert "far below the gateway's figure" in message


@pytest.mark.parametrize(("amount", "figure"), [("0", "3.15"), ("", "3.15"), ("2e-2", None)])
@pytest.mark.parametrize("on_console", [True, False])
def test_an_amount_in_an_unknown_column_is_not_free(tmp_path, amount, figure, on_console):
    extra = {"cost_sandbox": amount}
    console = {"cost_usd": 3, "list_price_usd": 4} | (extra if on_console else {})
    figures, message = outcome(gateway_study(tmp_path, console, **({} if on_console else extra)))
    assert figures == {"a": figure}
    assert ("unknown column cost_sandbox" in message) == (figure is None)


def tagged(amount, target, **changes):
    return charge(amount, Tags=json.dumps({"agent": target}), **changes)


@pytest.mark.parametrize("corrections", [["-2"], ["-12", "10"]])
@pytest.mark.parametrize("charge_class", ["", "Correction"])
def test_a_correction_of_usage_changes_what_was_charged(tmp_path, corrections, charge_class):
    rows = [tagged("12", "a"), tagged("10", "b"), tagged("-1", "b", ChargeCategory="Credit")]
    rows += [tagged(amount, "a", ChargeClass=charge_class) for amount in corrections]
    focus_study(tmp_path, {"bill.csv": rows}, {"columns": {"target": "Tags.agent"}})
    assert outcome(tmp_path)[0] == {"a": "1", "b": "1"}


def test_use_that_was_prepaid_in_part_is_not_taken_at_the_rest(tmp_path):
    rows = [tagged("9", "a", EffectiveCost="11"), tagged("10", "b")]
    focus_study(tmp_path, {"bill.csv": rows}, {"columns": {"target": "Tags.agent"}})
    figures, message = outcome(tmp_path)
    assert figures["a"] is None
    assert "Paid for in advance" in message


def test_calls_in_no_run_do_not_lower_the_share_of_runs_that_may_have_made_them(tmp_path):
    model = "claude-sonnet-4-6"
    run = {"target": "a", "task": "t", "status": "passed", "started_at": NOON, "model": model}
    run |= {"input_tokens": 1000, "cached_input_tokens": 0, "output_tokens": 200_000}
    write_csv(tmp_path / "runs.csv", [run])
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 0, "output_tokens": 60_000}
    call = {"timestamp": NOON, "id": "msg_1", "type": "message", "model": model, "usage": usage}
    (tmp_path / "calls.jsonl").write_text(json.dumps(call))
    write_csv(tmp_path / "bill.csv", [{"usage_date_utc": "2026-07-01", "cost_usd": "3"}])
    bill = {"path": "bill.csv", "format": "anthropic", "allocate": True}
    write_settings(tmp_path, bills=[bill], calls=[{"path": "calls.jsonl", "format": "responses"}])
    figures, message = outcome(tmp_path)
    assert figures == {"a": None}
    assert "`run_key`" in message
