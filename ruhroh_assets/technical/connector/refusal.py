"""The budget step: what the connector can't enforce, it refuses before it calls a provider."""

from collections.abc import Callable, Iterator

from ruhroh_assets.core.canonical import document_bytes, json_sha256
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.budgets import ResourceBudgets, preflight
from ruhroh_assets.technical.connector.protocol import Execution
from ruhroh_assets.technical.connector.report import Evidence, Outcome
from ruhroh_assets.technical.connector.turns import OUTPUT, Recording, observations_of, spans_of
from ruhroh_assets.technical.observations import RESOURCES, Resource

_AMPLE = 1_000_000_000  # so that no refusal is for want of room
_REFUSE = (
    "Compare the request's budgets with the manifest before any call, and refuse with one "
    "policy_blocked turn that has no usage."
)


def _budget(resource: Resource, enforcement: str) -> ResourceBudgets:
    limit = {
        "resource": resource,
        "currency": "USD" if resource == "cost" else None,
        "max": _AMPLE,
        "requiredEnforcement": enforcement,
    }
    return ResourceBudgets.model_validate(
        {
            "version": "ruhroh_resource_budgets_v1",
            "scope": "implementation",
            "onUnobservable": "fail",
            "limits": [compact(limit)],
        }
    )


def unsupported_budgets(manifest: AdapterManifest) -> Iterator[ResourceBudgets]:
    """For each resource, the least demanding limit that the manifest can't keep."""
    for resource in RESOURCES:
        demands = (_budget(resource, how) for how in ("boundary", "preemptive"))
        if found := next((budget for budget in demands if preflight(budget, manifest)), None):
            yield found


def _not_refused(budget: ResourceBudgets, execution: Execution) -> Outcome | None:
    limit = budget.limits[0]
    asked = f"Asked for a {limit.required_enforcement} limit on {limit.resource}, the command"
    if execution.reached_provider:
        return Outcome.failed(f"{asked} called the provider.", _REFUSE)
    if execution.failure:
        return Outcome.failed(f"{asked} {execution.failure}.", execution.remedy)
    answer = Recording.parse(OUTPUT, execution.printed)
    if answer.faults:
        return Outcome.of(answer.faults)
    if [(t.status, t.run_id) for t in answer.turns] != [("policy_blocked", execution.run_id)]:
        return Outcome.failed(f"{asked} did not refuse under the request's runId.", _REFUSE)
    if observations_of(answer.turns) or any(s.kind != "agent_turn" for s in spans_of(answer.turns)):
        return Outcome.failed(f"{asked} refused, but only after it had recorded work.", _REFUSE)
    return None


def judge_refusal(
    manifest: AdapterManifest, watched: Callable[[ResourceBudgets | None], Execution]
) -> Outcome:
    """`watched` runs the command against a stand-in provider, and says if that was called."""
    budgets = list(unsupported_budgets(manifest))
    if not budgets:
        return Outcome.not_run(
            "The manifest claims preemptive enforcement of everything, so nothing can be refused.",
            "Declare only what the connector enforces.",
        )
    for budget in budgets:
        if failed := _not_refused(budget, watched(budget)):
            return failed
    # Silence at the stand-in means nothing unless the command's calls would have arrived there.
    control = watched(None)
    if not control.reached_provider:
        ending = f" It {control.failure}." if control.failure else ""
        return Outcome.failed(
            "With no budget the command did not call the stand-in provider either, so its "
            f"refusals don't show that nothing was spent.{ending}",
            "Send every provider call to the request's providerUrl when it has one.",
        )
    record = {
        "version": "ruhroh_assets_connector_refusals_v1",
        "manifestSha256": json_sha256(manifest.wire()),
        "refusedWithoutProviderCall": [budget.limits[0].wire() for budget in budgets],
        "calledProviderWithoutBudget": control.reached_provider,
    }
    return Outcome.passed(
        f"It refused {counted(len(budgets), 'unsupported budget')} with no call to the stand-in "
        "provider, which it did call when it had no budget.",
        Evidence("refusals.json", document_bytes(record)),
    )
