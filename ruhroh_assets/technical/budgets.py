"""Resource budgets: those that Ruhroh enforces, and those that a study declares.

A run is within only the limits that were observed. A declared budget is checked after the fact, so
it stopped nothing, and its status changes no outcome.

Connectors import this module on every turn, so what needs pyarrow is in `budget_statuses`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, Self, TypedDict, get_args

from pydantic import Field, field_validator, model_validator

from ruhroh_assets.core.contract import (
    Contract,
    Coverage,
    Currency,
    NonNegative,
    Opt,
    Settings,
    Text,
    Timestamp,
    build,
    require,
)
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import EXACT, PUBLISHABLE_BASES, CostBasis, money_text
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.adapters import AdapterManifest, Enforcement, capabilities
from ruhroh_assets.technical.observations import RUNTIME_RESOURCES, Envelope, Observation, Resource

BudgetStatus = Literal["within", "exhausted", "overrun", "unobservable"]  # best first
STATUSES: tuple[BudgetStatus, ...] = get_args(BudgetStatus)
NOT_ENFORCED = "The study's budgets were checked after the fact, and not enforced."
# A comma could be either mark, and `$` is the sign of many currencies.
_AMOUNT = r"(?P<amount>\d{1,15}(\.\d{1,15})?)"
_CURRENCY = r"(?P<currency>[A-Z]{3})"
_USED_UP = "Find out why those runs used so much, or raise the budget."
_FAILURES: dict[BudgetStatus, tuple[str, str]] = {
    "overrun": ("overran", _USED_UP),
    "exhausted": ("exhausted", _USED_UP),
    "unobservable": (
        "had no complete figure for",
        "Record the figure on every run, and cost in the budget's currency. A missing figure "
        "can't show that a run stayed within a budget.",
    ),
}


def limit_status(
    limit: float, observed: float | None, coverage: Coverage, *, finished: bool
) -> BudgetStatus:
    """Return a figure's status under a limit. A lower bound can't show that it was kept."""
    if coverage != "complete" or observed is None:
        return "unobservable"
    if observed > limit:
        return "overrun"
    return "exhausted" if observed == limit and not finished else "within"


def worst(statuses: Iterable[BudgetStatus]) -> BudgetStatus:
    return max(statuses, key=STATUSES.index, default="within")


class _Limited(Contract):
    resource: Resource
    currency: Opt[Currency] = None

    @model_validator(mode="after")
    def _cost_has_a_currency(self) -> Self:
        require(self.resource != "cost" or self.currency, "currency is required for cost")
        return self


def _require_one_limit_each(limits: Sequence[_Limited]) -> None:
    seen = set()
    for index, limit in enumerate(limits):
        key = limit.currency if limit.resource == "cost" else limit.resource
        require(key not in seen, f"limits[{index}]: repeats the limit on {limit.resource}")
        seen.add(key)


class Limit(_Limited):
    max: NonNegative
    required_enforcement: Enforcement


class ResourceBudgets(Contract):
    version: Literal["ruhroh_resource_budgets_v1"]
    scope: Literal["implementation"]
    on_unobservable: Literal["fail"]
    limits: Annotated[list[Limit], Field(min_length=1)]

    @model_validator(mode="after")
    def _one_limit_each(self) -> Self:
        _require_one_limit_each(self.limits)
        return self


class LimitOutcome(_Limited):
    limit: NonNegative
    observed: Opt[NonNegative] = None
    enforcement: Enforcement
    coverage: Coverage
    status: BudgetStatus
    trigger_span_id: Opt[Text] = None
    triggered_at: Opt[Timestamp] = None


class ProcessTermination(Contract):
    """How a run that was out of time was stopped. Times count from the run's start."""

    version: Literal["ruhroh_process_termination_v1"]
    scope: Literal["process_group", "process"]
    reason: Literal["wall_time_limit", "iteration_timeout"]
    timeout_ms: NonNegative
    timeout_observed_at_ms: NonNegative
    grace_period_ms: Annotated[float, Field(ge=5000, le=5000)]
    signals_sent: list[Literal["SIGTERM", "SIGKILL"]]
    terminated_by: Literal["already_exited", "SIGTERM", "SIGKILL", "not_found"]
    termination_duration_ms: NonNegative
    terminated_at_ms: NonNegative
    limit_ms: Opt[NonNegative] = None
    overrun_ms: Opt[NonNegative] = None

    @model_validator(mode="after")
    def _is_a_possible_history(self) -> Self:
        require(
            self.signals_sent == ["SIGTERM", "SIGKILL"][: len(self.signals_sent)],
            "signalsSent must have each signal once, and SIGKILL only after SIGTERM",
        )
        require(
            self.terminated_at_ms >= self.timeout_observed_at_ms,
            "terminatedAtMs must not be before timeoutObservedAtMs",
        )
        if self.reason == "iteration_timeout":
            require(
                self.limit_ms is None and self.overrun_ms is None,
                "an iteration_timeout has no limitMs or overrunMs",
            )
        elif self.limit_ms is None or self.overrun_ms is None:
            raise ValueError("a wall_time_limit needs limitMs and overrunMs")
        else:
            require(
                abs(self.overrun_ms - max(0, self.terminated_at_ms - self.limit_ms)) <= 1,
                "overrunMs must be the time from limitMs to terminatedAtMs, or 0",
            )
        return self


class BudgetOutcome(Contract):
    version: Literal["ruhroh_resource_budget_outcome_v1"]
    scope: Literal["implementation"]
    status: BudgetStatus
    limits: list[LimitOutcome]
    termination: Opt[ProcessTermination] = None

    @model_validator(mode="after")
    def _statuses_follow_from_the_figures(self) -> Self:
        _require_one_limit_each(self.limits)
        for index, item in enumerate(self.limits):
            # The outcome doesn't say whether the work was finished, so either answer may stand.
            finished = item.status != "exhausted"
            due = limit_status(item.limit, item.observed, item.coverage, finished=finished)
            require(item.status == due, f"limits[{index}].status: its figures make it {due}")
        overall = worst(item.status for item in self.limits)
        require(self.status == overall, f"status: its limits make it {overall}")
        return self

    @property
    def failure_kind(self) -> str | None:
        """Why the run scores 0, if its budget stopped it."""
        if self.status == "within":
            return None
        return f"resource_budget_{'unobservable' if self.status == 'unobservable' else 'exhausted'}"


def preflight(budgets: ResourceBudgets, manifest: AdapterManifest | None) -> list[str]:
    """Return the limits that can't be kept, found before anything is spent."""
    offered, errors = capabilities(manifest), []
    for index, limit in enumerate(budgets.limits):
        capability = offered.get(limit.resource)
        if capability is None:
            problem = "is not declared by the connector"
        elif not capability.observable:
            problem = "can't be observed by the connector"
        elif capability.enforcement == "unsupported":
            problem = "can't be enforced by the connector"
        elif capability.enforcement not in ("preemptive", limit.required_enforcement):
            problem = "needs preemptive enforcement, and is only checked between turns"
        else:
            continue
        errors.append(f"limits[{index}]: {limit.resource} {problem}")
    return errors


def after_turn(
    budgets: ResourceBudgets,
    manifest: AdapterManifest | None,
    envelope: Envelope,
    turn: Iterable[Observation],
    *,
    finished: bool,
) -> BudgetOutcome:
    """Judge the run so far by every limit. A resource that `turn` omits is unavailable."""
    reported = {*RUNTIME_RESOURCES, *(resource for item in turn for resource in item.resources)}
    offered = capabilities(manifest)
    preemptive = {name for name, item in offered.items() if item.enforcement == "preemptive"}

    def outcome(limit: Limit) -> LimitOutcome:
        observed = envelope.observed(limit.resource, limit.currency)
        coverage = envelope.status(limit.resource) if limit.resource in reported else "unavailable"
        return build(
            LimitOutcome,
            resource=limit.resource,
            limit=limit.max,
            currency=limit.currency,
            observed=observed,
            enforcement="preemptive" if limit.resource in preemptive else "boundary",
            coverage=coverage,
            status=limit_status(limit.max, observed, coverage, finished=finished),
        )

    limits = [outcome(limit) for limit in budgets.limits]
    return BudgetOutcome(
        version="ruhroh_resource_budget_outcome_v1",
        scope="implementation",
        status=worst(item.status for item in limits),
        limits=limits,
    )


class DeclaredLimit(NamedTuple):
    resource: Literal["cost", "totalTokens", "wallTimeMs"]  # by Ruhroh's names
    max: Decimal
    currency: str | None = None


class BudgetSettings(Settings):
    """The most that one run may use."""

    cost: str | None = None
    tokens: Annotated[int, Field(ge=0, le=10**15)] | None = None
    wall_time_s: Annotated[Decimal, Field(ge=0, le=10**9, decimal_places=3)] | None = None

    @field_validator("cost", mode="before")
    @classmethod
    def _amount_and_currency(cls, cost: object) -> str:
        for pattern in (rf"{_AMOUNT}\s*{_CURRENCY}", rf"{_CURRENCY}\s*{_AMOUNT}"):
            if found := re.fullmatch(pattern, str(cost).strip().upper()):
                return f"{money_text(Decimal(found['amount']))} {found['currency']}"
        raise ValueError("must be an amount and its currency, such as 2.50 USD")

    def limits(self) -> list[DeclaredLimit]:
        limits = []
        if self.cost is not None:
            amount, currency = self.cost.split()
            limits.append(DeclaredLimit("cost", Decimal(amount), currency))
        if self.tokens is not None:
            limits.append(DeclaredLimit("totalTokens", Decimal(self.tokens)))
        if self.wall_time_s is not None:
            limits.append(DeclaredLimit("wallTimeMs", EXACT.multiply(self.wall_time_s, 1000)))
        return limits


def limits_of(*blocks: BudgetSettings | None) -> list[DeclaredLimit]:
    """Return the blocks' limits. A later one replaces an earlier one on the same resource."""
    by_resource = {limit.resource: limit for block in blocks if block for limit in block.limits()}
    return list(by_resource.values())


class ExampleRun(TypedDict):
    runId: str
    file: str


class LimitTerms(TypedDict, total=False):
    """A declared limit. The runtime's own budget has none of these."""

    resource: str
    max: str
    currency: str
    costBasis: CostBasis


class BudgetTally(LimitTerms):
    """How one target's runs fared under one budget."""

    enforced: bool
    runs: dict[BudgetStatus, int]
    examples: dict[BudgetStatus, ExampleRun]  # of each status other than `within`


class TargetBudgets(TypedDict):
    status: BudgetStatus  # the worst of its runs'
    runs: dict[BudgetStatus, int]
    runsWithoutBudget: int
    budgets: list[BudgetTally]


def runs_with_budget(targets: Mapping[str, TargetBudgets]) -> int:
    return sum(sum(target["runs"].values()) for target in targets.values())


def budget_name(budget: BudgetTally) -> str:
    """Return a budget's name within a sentence, such as "the budget of 2 USD"."""
    if budget["enforced"]:
        return "the runtime's budget"
    most = Decimal(budget["max"])
    if budget["resource"] == "totalTokens":
        return f"the budget of {most:,} tokens"
    if budget["resource"] == "wallTimeMs":
        return f"the budget of {money_text(most / 1000)} s"
    basis = budget.get("costBasis")
    label = f" (cost is {basis})" if basis and basis not in PUBLISHABLE_BASES else ""
    return f"the budget of {most:,f} {budget['currency']}{label}"


def enforcement_notes(targets: Mapping[str, TargetBudgets]) -> list[str]:
    """Return the note that is due if any budget was only declared."""
    enforced = (budget["enforced"] for target in targets.values() for budget in target["budgets"])
    return [] if all(enforced) else [NOT_ENFORCED]


def budget_verdict(targets: Mapping[str, TargetBudgets]) -> Verdict:
    """Return the result of the check `budget`."""
    if not targets:
        return Verdict.passing("budget", "Not assessed. No run has a budget.")
    budgets = [(name, budget) for name, target in targets.items() for budget in target["budgets"]]
    notes, findings, remedies = enforcement_notes(targets), [], []
    for status, (verb, remedy) in _FAILURES.items():
        for target, budget in budgets:
            if count := budget["runs"].get(status):
                runs, example = sum(budget["runs"].values()), budget["examples"][status]
                findings.append(
                    f"{target}: {count:,} of {counted(runs, 'run')} {verb} {budget_name(budget)}, "
                    f"such as {example['runId']} in {example['file']}."
                )
                remedies.append(remedy)
    if findings:
        return Verdict.failing("budget", [*notes, *findings], remedies)
    names = listed(dict.fromkeys(budget_name(budget) for _, budget in budgets))
    within = f"{counted(runs_with_budget(targets), 'run')} with a budget stayed within {names}."
    return Verdict.passing("budget", " ".join([within, *notes]))
