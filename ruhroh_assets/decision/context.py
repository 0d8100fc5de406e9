"""The value of `decision_context`: the terms that study.yaml declares before the evidence is in."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from ruhroh_assets.core.artifact import Artifact, FileRef
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import (
    Contract,
    Currency,
    NonNegative,
    Opt,
    Ordinal,
    Rate,
    SchemaUrl,
    Settings,
    Text,
    Timestamp,
    VersionedRef,
    build,
    require,
    schema_url,
)
from ruhroh_assets.core.json_text import known_encoding
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import Bound, format_instant, parse_instant
from ruhroh_assets.core.words import listed
from ruhroh_assets.human.work import Clock, Period
from ruhroh_assets.human.workload import Binding, TimeSpan

if TYPE_CHECKING:  # the `decision-packet` command needs only the contract, and starts quickly
    from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim

REWORK_DAYS = 7

Action = Literal["continue", "modify", "stop"]
Metric = Literal[
    "pass_rate",
    "pass_rate_lower_bound",
    "cost_per_accepted_outcome",
    "full_cost_per_accepted_outcome",
    "tokens_per_accepted_outcome",
    "p95_wall_time_ms",
    "interventions",
    "rework_minutes",
]
Number = Annotated[Decimal, Field(max_digits=30)]

# What only the user knows is blank, so that the block is refused until it is filled in.
EXAMPLE = """\
decision:
  target:                # the target that is decided on
  alternative:           # another target, or what you would do without it
  declared:              # the date on which these terms were fixed, as YYYY-MM-DD
  hypothesis:            # what you expect it to achieve
  indicator:             # how the business would see that
    name:
    unit:
    baseline:            # its value without the target; leave it out for new work
    below:               # or above: the hypothesis holds past this value
  owners:
    technical:
    product:
    financial:
    governance:
    accountable:         # signs the decision
  rework_days: 7
  stop_rules:
    - {metric: pass_rate_lower_bound, below: 0.5, action: stop}
    - {metric: cost_per_accepted_outcome, above: 2.50, currency: USD, action: modify}
  # observed:            # later: each window's value, and a table with a column for the indicator
  #   all: {value: 12, unit: minutes, file: ticket-export.csv}
"""


@dataclass(frozen=True)
class Gap:
    """Evidence that a decision still lacks, and how a study supplies it."""

    finding: str
    remedy: str


NO_DECISION = Gap(
    "The study declares no decision.",
    "Fill in the `decision:` block of study.yaml: the target, its owners and its terms.",
)
NO_FLOOR = Gap(
    "The suite has no objective, so no target is judged against a quality floor.",
    "Name one of the suite's `objectives`, even one that the runs lack, or use a v2 suite.",
)


class Threshold(Settings):
    """A strict bound: a value that equals it has not crossed it."""

    above: Number | None = None
    below: Number | None = None

    @model_validator(mode="after")
    def _has_one_side(self) -> "Threshold":
        require((self.above is None) != (self.below is None), "needs either above or below")
        return self

    def crossed_by(self, value: Decimal) -> bool:
        return (self.above is not None and value > self.above) or (
            self.below is not None and value < self.below
        )

    @property
    def bound(self) -> str:
        sides = {"above": self.above, "below": self.below}
        return next(f"{side} {money_text(at)}" for side, at in sides.items() if at is not None)


class StopRule(Threshold):
    metric: Metric
    currency: Currency | None = None
    action: Action

    @model_validator(mode="after")
    def _fits_its_metric(self) -> "StopRule":
        is_cost = self.metric.endswith("cost_per_accepted_outcome")
        require(self.currency or not is_cost, "needs a currency, such as USD")
        require(is_cost or not self.currency, "takes a currency only for a cost")
        if self.metric.startswith("pass_rate"):
            require(0 <= (self.above or self.below or 0) <= 1, "a rate lies between 0 and 1")
        return self

    @property
    def condition(self) -> str:
        return f"{self.metric} is {self.bound} {self.currency or ''}".rstrip()


class Indicator(Threshold):
    """The hypothesis holds if the observed value crosses the bound."""

    name: Text
    unit: Text
    baseline: Number | None = None  # without one, the value is net new
    statistic: Literal["mean", "median", "sum"] = "mean"  # of a record's rows in one window


class Owners(Settings):
    technical: Text
    product: Text
    financial: Text
    governance: Text
    accountable: Text


class Observed(Settings):
    """The indicator's value in one window, and the outside record that shows it."""

    value: Number
    unit: Text
    file: Text
    # How to read the file, as for any other table.
    columns: dict[Literal["value", "period"], Text] = {}
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal_mark: Literal["point", "comma"] | None = None
    sheet: Text | None = None
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    possible_totals: Literal["skip", "count"] | None = None


class DecisionSettings(Settings):
    target: Text
    alternative: Text
    declared: Bound
    hypothesis: Text
    indicator: Indicator
    owners: Owners
    stop_rules: Annotated[list[StopRule], Field(min_length=1)]
    rework_days: Annotated[int, Field(ge=1, le=3650)] = REWORK_DAYS
    quality_floor: Annotated[float, Field(ge=0, lt=1)] | None = None  # or else the suite's
    max_p95_wall_time_ms: Annotated[float, Field(ge=0)] | None = None
    workload: Text | None = None  # or else the suite's id
    observed: dict[str, Observed] = {}  # by window

    @model_validator(mode="after")
    def _has_a_choice(self) -> "DecisionSettings":
        require(self.target != self.alternative, "the alternative must differ from the target")
        return self


class PublicSettings(Settings):
    """The names that a bundle shows as they are. The others become pseudonyms."""

    run_ids: bool = False  # with sample ids and seeds
    task_names: bool = False

    @property
    def run_files(self) -> bool:
        """Return whether files of runs are named. Their paths and hashes can give away both."""
        return self.run_ids and self.task_names


class QualityEnvelope(Contract):
    minimum_pass_rate_wilson_lower: Rate
    maximum_p95_implementation_wall_time_ms: Opt[NonNegative] = None


class ValueHypothesis(Contract):
    mode: Literal["displaced_work", "net_new_value_or_risk"]
    indicator_id: Text
    unit: Text
    baseline: Opt[float] = None
    hypothesis: Text

    @model_validator(mode="after")
    def _displaces_something(self) -> "ValueHypothesis":
        has_baseline = self.mode != "displaced_work" or self.baseline is not None
        require(has_baseline, "baseline is required for displaced_work")
        return self


class InterventionPolicy(Contract):
    autonomy: Literal["strict_zero_touch"]
    # Not a Literal, which would let 0 stand for false.
    passive_observation_counts_as_intervention: bool
    rework_window_days: Ordinal

    @model_validator(mode="after")
    def _watching_is_free(self) -> "InterventionPolicy":
        counts = self.passive_observation_counts_as_intervention
        require(not counts, "passiveObservationCountsAsIntervention must be false")
        return self


class StatedStopRule(Contract):
    id: Text
    condition: Text
    action: Action


class OwnerRoles(Contract):
    model_config = ConfigDict(alias_generator=None)

    technical_owner: Text
    product_workload_owner: Text
    financial_owner: Text
    governance_owner: Text
    accountable_decision_owner: Text


class Privacy(Contract):
    classification: Literal["public", "internal", "restricted"]
    public_reporting_grain: Literal["workload", "project"]
    redaction_policy_ref: Opt[VersionedRef] = None


class ContextDocument(Contract):
    schema_url: SchemaUrl = None
    version: Literal["ruhroh_decision_context_v1"]
    context_id: Text
    authored_at: Timestamp
    workload_binding: Binding
    benchmark_claim_ref: VersionedRef
    quality_envelope: QualityEnvelope
    value: ValueHypothesis
    observation_window: TimeSpan
    intervention_policy: InterventionPolicy
    stop_rules: Annotated[list[StatedStopRule], Field(min_length=1)]
    owners: OwnerRoles
    privacy: Privacy

    @property
    def attribution(self) -> Period:
        """The observation window and the rework period that follows it."""
        return self.observation_window.period.extended(self.intervention_policy.rework_window_days)


@dataclass(frozen=True)
class DecisionTerms:
    """The `decision:` block for one window, without any window's observed value."""

    window_id: str
    decision: DecisionSettings | None
    digest: str


class ContextDetails(TypedDict, total=False):
    gap: list[str]  # without a context: the finding and the remedy
    observed: list[str]  # without a context: the start and end of the period that it would have
    # The terms that Ruhroh's contract has no exact field for.
    alternative: str
    goal: str


class DecisionContext(Artifact):
    """The declared terms, bound to one window's claim."""

    ASSET = "decision_context"
    FILE = "decision-context.json"

    details: ContextDetails

    @cached_property
    def document(self) -> ContextDocument | None:
        """Ruhroh's context, or None if there is a `gap`."""
        return None if self.gap else ContextDocument.model_validate(self.json(self.FILE))

    @property
    def gap(self) -> Gap | None:
        """Why the window has no context."""
        return Gap(*self.details["gap"]) if "gap" in self.details else None

    @property
    def observed(self) -> Period | None:
        """The period that a decision is about, or would be. None if nothing is dated."""
        if self.document:
            return self.document.observation_window.period
        ends = self.details.get("observed")
        return Period(*map(parse_instant, ends)) if ends else None


def declared_context(
    decision: DecisionSettings,
    window_id: str,
    period: Period,
    *,
    suite_id: str,
    quality_floor: float,
    claim_ref: FileRef,
) -> ContextDocument:
    """Return the declared terms in Ruhroh's contract, for one window."""
    indicator, owners = decision.indicator, decision.owners
    return build(
        ContextDocument,
        schema_url=schema_url("decision-context-v1"),
        version="ruhroh_decision_context_v1",
        context_id=f"context-{window_id}",
        authored_at=format_instant(decision.declared),
        workload_binding=build(
            Binding,
            version="ruhroh_workload_binding_v1",
            experiment_id=decision.target,  # the contract has no field for a target
            workload_id=decision.workload or suite_id,
            project_id=suite_id,
        ),
        benchmark_claim_ref=VersionedRef.model_validate(claim_ref),
        quality_envelope=build(
            QualityEnvelope,
            minimum_pass_rate_wilson_lower=quality_floor,
            maximum_p95_implementation_wall_time_ms=decision.max_p95_wall_time_ms,
        ),
        value=build(
            ValueHypothesis,
            mode="net_new_value_or_risk" if indicator.baseline is None else "displaced_work",
            indicator_id=indicator.name,
            unit=indicator.unit,
            baseline=None if indicator.baseline is None else float(indicator.baseline),
            hypothesis=decision.hypothesis,
        ),
        observation_window=build(
            TimeSpan, started_at=format_instant(period.start), ended_at=format_instant(period.end)
        ),
        intervention_policy=build(
            InterventionPolicy,
            autonomy="strict_zero_touch",
            passive_observation_counts_as_intervention=False,
            rework_window_days=decision.rework_days,
        ),
        stop_rules=[
            StatedStopRule(id=f"rule-{number}", condition=rule.condition, action=rule.action)
            for number, rule in enumerate(decision.stop_rules, 1)
        ],
        owners=OwnerRoles(
            technical_owner=owners.technical,
            product_workload_owner=owners.product,
            financial_owner=owners.financial,
            governance_owner=owners.governance,
            accountable_decision_owner=owners.accountable,
        ),
        privacy=build(Privacy, classification="internal", public_reporting_grain="workload"),
    )


def _without_context(clock: Clock, gap: Gap) -> DecisionContext:
    details = ContextDetails(gap=[gap.finding, gap.remedy])
    if period := clock.observed:
        details["observed"] = [format_instant(period.start), format_instant(period.end)]
    return DecisionContext(details=details)


def build_context(terms: DecisionTerms, claim: "BenchmarkClaim", clock: Clock) -> DecisionContext:
    """Bind the terms to the window's claim and period, or say why they can't be."""
    if not (decision := terms.decision):
        return _without_context(clock, NO_DECISION)
    if not claim.document:
        remedy = "Add them under `runs:` in study.yaml."
        return _without_context(clock, Gap("This window has no runs to decide on.", remedy))
    targets = [row.benchmark_target_id for row in claim.document.target_summaries]
    if decision.target not in targets:
        remedy = f"Check `decision.target` in study.yaml. The targets here are {listed(targets)}."
        finding = "The target of the decision has no runs in this window."
        return _without_context(clock, Gap(finding, remedy))
    if not clock.observed:
        remedy = "Give the runs their start times, since a decision is about a period."
        return _without_context(clock, Gap("Neither the window nor its runs have dates.", remedy))
    if not (method := claim.document.outcome_frontier.methodology):
        return _without_context(clock, NO_FLOOR)
    floor, indicator = decision.quality_floor, decision.indicator
    context = declared_context(
        decision,
        terms.window_id,
        clock.observed,
        suite_id=method.suite_id,
        quality_floor=method.quality_floor.threshold if floor is None else floor,
        claim_ref=claim.ref(claim.FILE),
    )
    goal = f"{indicator.name} {indicator.bound} {indicator.unit}"
    if indicator.baseline is not None:
        goal += f", from a baseline of {money_text(indicator.baseline)}"
    return DecisionContext(
        {DecisionContext.FILE: document_bytes(context.wire())},
        summary={"artifacts": {"decision_context": DecisionContext.FILE}},
        details={"alternative": decision.alternative, "goal": goal},
    )
