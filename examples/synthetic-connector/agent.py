"""A synthetic connector. It reads one request, and prints one result for each turn."""

import json
import sys
import urllib.request
from datetime import UTC, datetime

ENFORCED = {("totalTokens", "boundary")}  # as the manifest declares


def call_model(provider_url):
    """Returns the tokens used. A real connector would call its provider where this invents."""
    if provider_url is None:
        return 120
    with urllib.request.urlopen(f"{provider_url}/v1/chat/completions", data=b"{}") as reply:
        return json.load(reply)["usage"]["total_tokens"]


def take_turn(request, number):
    run_id = request["runId"]
    turn_id, call_id = f"{run_id}-turn-{number}", f"{run_id}-call-{number}"
    span = {
        "version": "ruhroh_economic_trace_span_v1",
        "traceId": f"{run_id}-trace",
        "status": "ok",
        "startedAt": datetime.now(UTC).isoformat(),
        "iteration": number,
    }
    observation = {
        "version": "ruhroh_economics_observation_v1",
        "observationId": call_id,
        "seriesId": "calls",
        "sequence": number,
        "scope": "model_call",
        "aggregation": "delta",
        "accounting": "exclusive",
        "coverage": {"status": "complete"},
        "source": {"kind": "adapter", "name": "synthetic", "quality": "reported"},
        "usage": {"modelCalls": 1, "totalTokens": call_model(request.get("providerUrl"))},
    }
    call = {"spanId": call_id, "parentSpanId": turn_id, "resourceObservationRefs": [call_id]}
    return {
        "status": "goal_satisfied" if number == request["turns"] else "continue",
        "economicsObservations": [observation],
        "economicTraceSpans": [
            span | {"kind": "agent_turn", "spanId": turn_id},
            span | {"kind": "inference"} | call,
        ],
    }


def stopped(limit, used):
    status = "overrun" if used > limit else "exhausted"
    tokens = {"resource": "totalTokens", "limit": limit, "observed": used, "status": status}
    outcome = {
        "version": "ruhroh_resource_budget_outcome_v1",
        "scope": "implementation",
        "status": status,
        "limits": [tokens | {"enforcement": "boundary", "coverage": "complete"}],
    }
    return {"status": "policy_blocked", "resourceBudgetOutcome": outcome}


def run(request):
    limits = request.get("budgets", {}).get("limits", [])
    if any((limit["resource"], limit["requiredEnforcement"]) not in ENFORCED for limit in limits):
        yield {"status": "policy_blocked"}
        return
    most, used = limits[0]["max"] if limits else float("inf"), 0
    for number in range(1, request["turns"] + 1):
        turn = take_turn(request, number)
        used += turn["economicsObservations"][0]["usage"]["totalTokens"]
        if used > most or (used == most and turn["status"] == "continue"):
            yield turn | stopped(most, used)
            return
        yield turn


def main():
    request = json.load(sys.stdin)
    for turn in run(request):
        head = {"version": "ruhroh_run_agent_result_v2", "runId": request["runId"]}
        print(json.dumps(head | turn))


if __name__ == "__main__":
    main()
