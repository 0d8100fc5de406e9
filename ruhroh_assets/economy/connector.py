"""A governed agent as a connector: its calls as Ruhroh's observations and spans."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.economy.attempts import Refused
from ruhroh_assets.economy.entries import Call, attempts_of, fingerprint_of, tokens_of
from ruhroh_assets.economy.governor import Governor
from ruhroh_assets.ruhroh.connector.protocol import Request
from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.budgets import ResourceBudgets, after_turn, preflight
from ruhroh_assets.technical.observations import RUNTIME_RESOURCES, Observation, build_envelope

_ENFORCEMENT = {
    "cost": "preemptive",
    "totalTokens": "boundary",
    **dict.fromkeys(("modelCalls", "inputTokens", "outputTokens"), "unsupported"),
}
MANIFEST = AdapterManifest.model_validate(
    {
        "version": "ruhroh_adapter_manifest_v1",
        "adapterId": "ruhroh-assets-economy",
        "adapterVersion": "1.0.0",
        "resultProtocol": "ruhroh_run_agent_result_v2",
        "traceProtocol": "ruhroh_economic_trace_span_v1",
        "resources": {
            name: {"observable": True, "enforcement": how, "source": "connector"}
            for name, how in _ENFORCEMENT.items()
        },
    }
)
# Ruhroh's normalizer sees a gap only in an observation that names the resource.
_NOTHING_MORE: dict[str, Json] = {
    "tokens": {"usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}},
    "cost": {"cost": {"amount": 0, "currency": "USD", "kind": "estimated"}},
}


def _figures(call: Call) -> dict[str, Json | None]:
    tokens = tokens_of(call)
    usage = {
        "inputTokens": tokens.input_tokens,
        "outputTokens": tokens.output_tokens,
        "totalTokens": tokens.total_tokens,
    }
    basis, amount = call.cost_basis or "estimated", call.cost_usd
    cost = None if amount is None else {"amount": float(amount), "currency": "USD", "kind": basis}
    return {
        "calls": {"usage": {"modelCalls": 1}},
        "tokens": None if tokens.total_tokens is None else {"usage": usage},
        "cost": cost and {"cost": cost},
    }


def observations_of(calls: Sequence[Call]) -> Iterator[tuple[Call, Observation]]:
    """Yield the observations of one run's calls. A series is partial from its first gap on."""
    begun, broken = set[str](), set[str]()
    for sequence, call in enumerate(calls, 1):
        for series, figures in _figures(call).items():
            (begun if figures else broken).add(series)
            if series not in begun:
                continue
            quality = (call.cost_basis or "estimated") if series == "cost" else "reported"
            document = {
                "version": "ruhroh_economics_observation_v1",
                "observationId": f"{call.call_id}-{series}",
                "seriesId": series,
                "sequence": sequence,
                "scope": "model_call",
                "aggregation": "delta",
                "accounting": "exclusive",
                "coverage": {"status": "partial" if series in broken else "complete"},
                "source": {"kind": "sdk", "name": MANIFEST.adapter_id, "quality": quality},
            }
            yield call, Observation.model_validate(document | (figures or _NOTHING_MORE[series]))


def _call_span(call: Call, observed: Sequence[tuple[Call, Observation]]) -> Json:
    inference = {
        "provider": call.provider,
        "model": call.model,
        "modelVersion": fingerprint_of(call),
        "requestIdHash": call.request_id and sha256(call.request_id),
    }
    took = None if call.duration_ms is None else timedelta(milliseconds=call.duration_ms)
    refs = [item.observation_id for source, item in observed if source is call]
    return {
        "kind": "inference",
        "spanId": call.call_id,
        "parentSpanId": call.turn_id,
        "status": call.status,
        "startedAt": format_instant(call.ts),
        "endedAt": None if took is None else format_instant(call.ts + took),
        "inference": compact(inference),
        "resourceObservationRefs": refs,
    }


def _connector_limits(budgets: ResourceBudgets | None) -> ResourceBudgets | None:
    limits = [x for x in budgets.limits if x.resource not in RUNTIME_RESOURCES] if budgets else []
    return budgets.model_copy(update={"limits": limits}) if budgets and limits else None


def _turns(
    request: Request, governor: Governor, take_turn: Callable[[int], bool], run_id: str
) -> Iterator[Json]:
    budgets = _connector_limits(request.budgets)
    for number in range(1, request.turns + 1):
        started, last = format_instant(governor.now()), number == request.turns
        with governor.turn() as turn_id:
            try:
                done = take_turn(number)
                status = "goal_satisfied" if done else "cannot_satisfy" if last else "continue"
            except Refused:
                status = "policy_blocked"
        calls = attempts_of(line for line in governor.entries() if line.run_id == run_id)
        observed = list(observations_of(calls))
        new = [item for call, item in observed if call.turn_id == turn_id]
        result: Json = {"status": status, "economicsObservations": [item.wire() for item in new]}
        if budgets:
            envelope = build_envelope([item for _, item in observed])
            # A turn without a call adds nothing, so the totals so far still hold.
            seen = new or envelope.observations
            outcome = after_turn(budgets, MANIFEST, envelope, seen, finished=status != "continue")
            result["resourceBudgetOutcome"] = outcome.wire()
            result["status"] = status if outcome.status == "within" else "policy_blocked"
        root = {"kind": "agent_turn", "spanId": turn_id, "status": "ok", "startedAt": started}
        spans = [root, *(_call_span(c, observed) for c in calls if c.turn_id == turn_id)]
        head = {"version": "ruhroh_economic_trace_span_v1", "traceId": run_id, "iteration": number}
        yield result | {"economicTraceSpans": [compact(head | span) for span in spans]}
        if result["status"] != "continue":
            return


def answer(
    request: Request,
    open_governor: Callable[[Decimal | None], Governor],
    take_turn: Callable[[Governor, int], bool],
    *,
    task: str,
    target: str,
) -> Iterator[Json]:
    """Run the agent's turns, and yield one `ruhroh_run_agent_result_v2` for each.

    `open_governor` is given the hard cap of its session, if there is one. `take_turn` is given the
    turn's number, and says whether the task is done.
    """
    head = {"version": "ruhroh_run_agent_result_v2", "runId": request.run_id}
    limits = request.budgets.limits if request.budgets else []
    caps = {x.currency: Decimal(repr(x.max)) for x in limits if x.resource == "cost"}
    if request.budgets and (preflight(request.budgets, MANIFEST) or caps.keys() - {"USD"}):
        yield head | {"status": "policy_blocked"}
        return
    governor = open_governor(caps.get("USD"))
    with governor.session(), governor.run(task, target=target) as run:
        for result in _turns(request, governor, lambda n: take_turn(governor, n), run.id):
            run.accepted = result["status"] == "goal_satisfied"
            yield head | result
