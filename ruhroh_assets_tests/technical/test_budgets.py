import subprocess
import sys

import pytest
from pydantic import ValidationError

from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.budgets import (
    BudgetOutcome,
    ProcessTermination,
    ResourceBudgets,
    after_turn,
    preflight,
)
from ruhroh_assets.technical.observations import Envelope
from ruhroh_assets_tests.ruhroh_documents import adapter_manifest, envelope, observation


def limit(resource, most=100, enforcement="boundary", **more):
    return {"resource": resource, "max": most, "requiredEnforcement": enforcement} | more


def budgets(*limits):
    header = {"version": "ruhroh_resource_budgets_v1", "scope": "implementation"}
    return ResourceBudgets.model_validate(header | {"onUnobservable": "fail", "limits": [*limits]})


def manifest(enforcement, observable=True):
    return AdapterManifest.model_validate(adapter_manifest(enforcement, observable))


def outcome(limits, *observations, finished=False):
    """After a turn that reported the last of the observations."""
    run = Envelope.model_validate(envelope(*observations))
    return after_turn(budgets(*limits), None, run, run.observations[-1:], finished=finished)


def test_one_limit_per_resource_and_for_cost_per_currency():
    usd, eur = limit("cost", currency="USD"), limit("cost", currency="EUR")
    assert len(budgets(usd, eur).limits) == 2
    for limits in ([usd, usd], [limit("toolCalls")] * 2, [limit("cost")], []):
        with pytest.raises(ValidationError):
            budgets(*limits)


def test_what_cannot_be_observed_cannot_be_enforced():
    with pytest.raises(ValidationError, match="must be unsupported"):
        manifest("boundary", observable=False)


@pytest.mark.parametrize(
    ("offer", "needed", "problem"),
    [
        (("preemptive",), "preemptive", None),
        (("preemptive",), "boundary", None),
        (("boundary",), "boundary", None),
        (("boundary",), "preemptive", "needs preemptive"),
        (("unsupported",), "boundary", "can't be enforced"),
        (("unsupported", False), "boundary", "can't be observed"),
        (None, "boundary", "is not declared"),
    ],
)
def test_preflight(offer, needed, problem):
    wanted = budgets(limit("wallTimeMs", 1, "preemptive"), limit("totalTokens", 1, needed))
    errors = preflight(wanted, offer and manifest(*offer))
    assert len(errors) == bool(problem)
    assert all(error.startswith(f"limits[1]: totalTokens {problem}") for error in errors)


@pytest.mark.parametrize(
    ("tokens", "coverage", "finished", "status", "failure"),
    [
        (99, "complete", False, "within", None),
        (100, "complete", True, "within", None),
        (100, "complete", False, "exhausted", "resource_budget_exhausted"),
        (101, "complete", True, "overrun", "resource_budget_exhausted"),
        (1, "partial", True, "unobservable", "resource_budget_unobservable"),
        (101, "unknown", True, "unobservable", "resource_budget_unobservable"),
    ],
)
def test_limits_are_inclusive_and_fail_closed(tokens, coverage, finished, status, failure):
    turn = observation("a", tokens=tokens, coverage={"status": coverage})
    found = outcome([limit("totalTokens"), limit("wallTimeMs", 1e6)], turn, finished=finished)
    assert (found.status, found.failure_kind) == (status, failure)
    assert [item.enforcement for item in found.limits] == ["boundary", "preemptive"]
    assert BudgetOutcome.model_validate(found.wire()) == found


def test_an_omitted_resource_or_another_currency_is_unobservable():
    limits = [limit("totalTokens"), *(limit("cost", 1, currency=c) for c in ("USD", "EUR"))]
    found = outcome(limits, observation("a", tokens=1), observation("b", usd=2))
    assert [item.status for item in found.limits] == ["unobservable", "overrun", "unobservable"]
    assert (found.status, found.limits[0].coverage) == ("unobservable", "unavailable")


@pytest.mark.parametrize(
    "edit",
    [
        lambda o: o["limits"][0].update(observed=101),
        lambda o: o["limits"][0].update(coverage="partial"),
        lambda o: o["limits"][0].pop("observed"),
        lambda o: o["limits"][0].update(status="exhausted"),
        lambda o: o.update(status="overrun"),
    ],
)
def test_a_stored_status_must_agree_with_its_figures(edit):
    document = outcome([limit("totalTokens")], observation("a", tokens=5)).wire()
    edit(document)
    with pytest.raises(ValidationError, match="make it"):
        BudgetOutcome.model_validate(document)


@pytest.mark.parametrize(
    "changes",
    [
        {"signalsSent": ["SIGKILL"]},
        {"signalsSent": ["SIGTERM", "SIGTERM"]},
        {"gracePeriodMs": 4000},
        {"timeoutObservedAtMs": 1300},
        {"overrunMs": 202},
        {"reason": "iteration_timeout"},
    ],
)
def test_a_termination_must_be_a_possible_history(changes):
    stopped = {
        "version": "ruhroh_process_termination_v1",
        "scope": "process",
        "reason": "wall_time_limit",
        "timeoutMs": 1000,
        "timeoutObservedAtMs": 1001,
        "gracePeriodMs": 5000,
        "signalsSent": ["SIGTERM"],
        "terminatedBy": "SIGTERM",
        "terminationDurationMs": 199,
        "terminatedAtMs": 1200,
        "limitMs": 1000,
        "overrunMs": 201,
    }
    ProcessTermination.model_validate(stopped)
    with pytest.raises(ValidationError):
        ProcessTermination.model_validate(stopped | changes)


@pytest.mark.integration
def test_a_connector_loads_no_table_library():
    code = "import sys, ruhroh_assets.economy.connector; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not {"numpy", "pandas", "pyarrow"} & set(loaded.split())
