"""A decision's stop rules, each checked against the target's figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NotRequired, TypedDict

from ruhroh_assets.analysis.full_cost import TO_COVER
from ruhroh_assets.core.contract import Contract, Opt, VersionedRef
from ruhroh_assets.core.money import money_text, per_unit
from ruhroh_assets.core.words import counted
from ruhroh_assets.decision.context import Action, StopRule
from ruhroh_assets.decision.packet_v1 import HumanWork
from ruhroh_assets.decision.subject import (
    EXCLUSION_REMEDY,
    FEE_REMEDY,
    P95_REMEDY,
    PacketFullCost,
    StatedPair,
    Subject,
)

_COST_REMEDY = "Supply the target's billed or metered cost, all of it in {}."

RuleStatus = Literal["fired", "clear", "unchecked"]


@dataclass(frozen=True)
class Measure:
    """The figure that a stop rule is checked against."""

    value: Decimal | float | None
    remedy: str  # for when it can't settle a rule
    final: bool = True  # or else it is a lower bound
    most: Decimal | None = None  # that a lower bound can rise to


@dataclass(frozen=True)
class LoggedWork:
    """The target's human work, and whether its figures are final or only lower bounds."""

    counts: HumanWork
    has_rows: bool
    untimed_rework: int

    @property
    def count_is_final(self) -> bool:
        counts = self.counts
        return self.has_rows and counts.coverage_complete and counts.observation_window_complete

    @property
    def minutes_are_final(self) -> bool:
        return self.count_is_final and not self.untimed_rework


class CheckedRule(TypedDict):
    """A stop rule's result, as stop-rules.json and `--json` give it."""

    condition: str
    action: Action
    status: RuleStatus
    value: NotRequired[str]
    lowerBound: NotRequired[str]


def fired_finding(rule: CheckedRule) -> str:
    return f"A rule says {rule['action']}: {rule['condition']}."


@dataclass(frozen=True)
class RuleResult:
    """A stop rule against its figure. One that can't be checked is never taken as clear."""

    rule: StopRule
    measure: Measure

    @property
    def value(self) -> Decimal | None:
        return None if self.measure.value is None else Decimal(str(self.measure.value))

    @property
    def status(self) -> RuleStatus:
        if self.value is None:
            return "unchecked"
        crossed = self.rule.crossed_by(self.value)
        # A lower bound settles only what a higher value would not change.
        most = self.measure.most
        at_most = self.rule.above is not None if most is None else self.rule.crossed_by(most)
        if not self.measure.final and crossed != at_most:
            return "unchecked"
        return "fired" if crossed else "clear"

    def wire(self) -> CheckedRule:
        rule = CheckedRule(
            condition=self.rule.condition, action=self.rule.action, status=self.status
        )
        if self.value is not None:
            rule["value" if self.measure.final else "lowerBound"] = money_text(self.value)
        return rule

    def remark(self, number: int) -> str:
        """Return what a packet says unless it is clear: no bound, since the terms aren't public."""
        said = f"fired: {self.rule.action}" if self.status == "fired" else "can't be checked"
        return f"Stop rule {number}, on {self.rule.metric}, {said}."


def _for_cost_rule(currency: str | None, subject: Subject) -> str:
    """Return the remedy for a rule on cost that can't be checked. A plan has no bill to supply."""
    return FEE_REMEDY if subject.has_fee else _COST_REMEDY.format(currency)


def _full_cost(currency: str | None, subject: Subject, work: LoggedWork | None) -> Measure:
    if not subject.human_cost:
        rate = f"`costs: {{currency: {currency}, human_per_hour: RATE}}`"
        return Measure(None, f"Give human time its rate in study.yaml: {rate}.")
    if not currency or (agent := subject.cost_for_rules(currency)) is None:
        return Measure(None, _for_cost_rule(currency, subject))
    least, most = subject.human_cost.bounds(agent, currency)
    if not (work and work.counts.observation_window_complete):
        most = None
    remedy = (
        f"{TO_COVER} Name each event's run, give the rate in {currency}, and wait until the "
        "rework period ends."
    )
    return Measure(least, remedy, least == most, most)


def measure_for(rule: StopRule, subject: Subject, work: LoggedWork | None) -> Measure:
    """Return the target's figure for a stop rule. `work` is None without a ledger."""
    totals = subject.totals
    if subject.unexcused and rule.metric not in ("interventions", "rework_minutes"):
        return Measure(None, EXCLUSION_REMEDY)
    match rule.metric:
        case "pass_rate":
            return Measure(per_unit(Decimal(totals.accepted), totals.runs), "")
        case "pass_rate_lower_bound":
            return Measure(subject.pass_rate_lower_bound, subject.quality_remedy)
        case "cost_per_accepted_outcome":
            remedy = _for_cost_rule(rule.currency, subject)
            return Measure(subject.cost_for_rules(rule.currency), remedy)
        case "full_cost_per_accepted_outcome":
            return _full_cost(rule.currency, subject, work)
        case "tokens_per_accepted_outcome":
            return Measure(totals.tokens_per_accepted_outcome, "Record the tokens of every run.")
        case "p95_wall_time_ms":
            return Measure(subject.p95_wall_time_ms, P95_REMEDY)
    remedy = "Log all human work with its minutes, until the rework period ends."
    if not work:
        return Measure(None, remedy)
    if rule.metric == "interventions":
        return Measure(work.counts.disqualifying_interventions, remedy, work.count_is_final)
    return Measure(work.counts.attributable_rework_minutes, remedy, work.minutes_are_final)


def rule_remarks(results: Sequence[RuleResult]) -> Iterator[str]:
    """Yield what a packet says of the rules."""
    yield from (each.remark(n) for n, each in enumerate(results, 1) if each.status != "clear")
    clear = sum(result.status == "clear" for result in results)
    yield f"Clear: {clear} of {counted(len(results), 'stop rule')}."


class StatedRule(Contract):
    """A `CheckedRule` as a contract."""

    condition: str
    action: Action
    status: RuleStatus
    value: Opt[str] = None
    lower_bound: Opt[str] = None


class StopRulesDocument(Contract):
    """stop-rules.json, which has the terms that stay out of the packet."""

    version: Literal["ruhroh_assets_stop_rules_v1"]
    context_ref: VersionedRef
    target: str
    alternative: str
    against_alternative: list[StatedPair]
    rules: list[StatedRule]
    full_cost: Opt[PacketFullCost] = None
