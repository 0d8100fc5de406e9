"""What a connector returns after one turn."""

from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.core.contract import Json, OpenContract, Opt, Text, require
from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.budgets import BudgetOutcome
from ruhroh_assets.technical.observations import Observation, normalize
from ruhroh_assets.technical.traces import TraceSpan, graph_errors


class RunAgentResult(OpenContract):
    """A turn's status, with the observations and spans that it adds to its run."""

    version: Literal["ruhroh_run_agent_result_v2"]
    status: Literal[
        "goal_satisfied",
        "continue",
        "cannot_satisfy",
        "policy_blocked",
        "out_of_scope",
        "runtime_failure",
        "infra_failure",
        "cancelled",
    ]
    run_id: Opt[Text] = None
    thread_id: Opt[Text] = None
    adapter_version: Opt[Text] = None
    model: Opt[Json] = None
    economics_observations: Opt[list[Observation]] = None
    economic_trace_spans: Opt[list[TraceSpan]] = None
    adapter_manifest: Opt[AdapterManifest] = None
    resource_budget_outcome: Opt[BudgetOutcome] = None
    artifacts: Opt[dict[str, str]] = None

    @model_validator(mode="after")
    def _its_evidence_holds_together(self) -> Self:
        series = normalize(self.economics_observations or []).errors
        graph = graph_errors(self.economic_trace_spans or [])
        errors = [f"economicsObservations{error.removeprefix('observations')}" for error in series]
        errors += [f"economicTraceSpans[{position}].{problem}" for position, problem in graph]
        require(not errors, "; ".join(errors[:10]))
        return self
