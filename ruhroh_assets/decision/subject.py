"""What the evidence says about one target, its stop rules and its alternative."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NotRequired, TypedDict

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    FULL_COST,
    PASS_RATE,
    PUBLISHABLE_VIEWS,
    Metric,
    Pair,
    Scope,
)
from ruhroh_assets.analysis.frontier.frontier_v1 import WALL_TIME, FrontierTarget
from ruhroh_assets.analysis.full_cost import TO_COVER
from ruhroh_assets.core.contract import build, compact
from ruhroh_assets.core.money import money_text, per_unit, show_total, totals_text
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.context import Gap
from ruhroh_assets.decision.declaration import Action, StopRule
from ruhroh_assets.decision.full_cost import HumanCost, PacketFullCost
from ruhroh_assets.decision.packet_v1 import (
    Amount,
    Conclusion,
    Containment,
    HumanWork,
    TraceFindings,
    UnitEconomics,
)
from ruhroh_assets.decision.ruhroh_packet import NO_UNIT_ECONOMICS
from ruhroh_assets.technical.declared_budgets import NOT_ENFORCED, STATUSES, TargetBudgets
from ruhroh_assets.technical.runs import PUBLISHABLE_BASES
from ruhroh_assets.technical.totals import Totals

ALTERNATIVE = "The alternative"  # how the packet's remark on it starts
_P95_REMEDY = "Record every run's wall time, and make p95_wall_time one of the objectives."
_COST_REMEDY = "Supply the target's billed or metered cost, all of it in {}."
_FEE_REMEDY = "Read the declared cost in the report, and sign with this item open."
RUNS_REMEDY = "Give the target enough runs of one system in every scenario. The frontier says why."
EXCLUSION_REMEDY = "Revoke the exclusion of runs that the infrastructure did not lose."


@dataclass(frozen=True)
class Subject:
    """One target, as a packet judges it."""

    totals: Totals
    frontier: FrontierTarget | None  # its entry among the frontier's targets
    billed: Mapping[str, Decimal] | None  # per accepted outcome, where the bill is reconciled
    charged: Mapping[str, Decimal] | None = None  # the same before credits and tax
    unexcused: int = 0  # excluded runs that the infrastructure is not known to have lost
    has_bill: bool = False  # the window has one, reconciled or not
    has_fee: bool = False  # a subscription covers some of its runs
    budgets: TargetBudgets | None = None
    session_budgets: Mapping[str, int] = field(default_factory=dict)  # in scale experiments
    findings: Sequence[str] = ()  # the status of each
    remarks: Sequence[str] = ()  # on its drift, scale, rebound and which detectors ran
    rebound_gap: Gap | None = None
    human_cost: HumanCost | None = None  # where the study has a rate

    @property
    def pass_rate_lower_bound(self) -> float | None:
        """The 95% lower bound in its weakest scenario, if its pass rate can be judged."""
        if not self.frontier or self._doubts:
            return None
        return min(result.pass_rate_ci95.lower for result in self.frontier.quality.scenario_results)

    @property
    def p95_wall_time_ms(self) -> float | None:
        return self.frontier.values_on_all_runs.get(WALL_TIME) if self.frontier else None

    @property
    def cost(self) -> tuple[Decimal, str] | None:
        """The cost of an accepted outcome, if it is one amount and no estimate."""
        reported = self.totals.cost_basis in PUBLISHABLE_BASES
        amounts = self.billed or (self.totals.cost_per_accepted_outcome if reported else None)
        if not amounts or len(amounts) > 1:
            return None
        ((currency, amount),) = amounts.items()
        return (amount, currency) if amount >= 0 else None

    @property
    def full_cost(self) -> PacketFullCost | None:
        """That cost with human time, if the study has a rate for it."""
        return self.human_cost.with_agent(*self.cost) if self.human_cost and self.cost else None

    def cost_for_rules(self, currency: str | None) -> Decimal | None:
        """Return what was paid or, if higher, charged: a one-off credit must not clear a rule."""
        amounts = [{self.cost[1]: self.cost[0]} if self.cost else None, self.charged]
        whole = [by_code for by_code in amounts if by_code]
        if not currency or not whole or any(by_code.keys() != {currency} for by_code in whole):
            return None
        return max(by_code[currency] for by_code in whole)

    @property
    def _doubts(self) -> list[str]:
        """Why its pass rate can't be judged, in the frontier's reason codes."""
        if not self.frontier:
            return ["not on the frontier"]
        if self.unexcused:
            runs = counted(self.unexcused, "run")
            return [f"it leaves out {runs} not known as lost to the infrastructure"]
        results = self.frontier.quality.scenario_results
        codes = [code for code in self.frontier.reason_codes if "quality_floor" not in code]
        for result in results:
            codes += result.reason_codes if result.floor_status == "indeterminate" else []
        return [code.replace("_", " ") for code in dict.fromkeys(codes)]

    def quality(self, floor: float, max_p95_ms: float | None) -> tuple[Conclusion, list[str]]:
        """Return the technical tier: how the target stands against a floor and a time limit."""
        lowest, p95 = self.pass_rate_lower_bound, self.p95_wall_time_ms
        if lowest is None:
            return "inconclusive", [f"The pass rate can't be judged: {listed(self._doubts)}."]
        met = lowest >= floor
        reasons = [
            f"The pass rate's 95% lower bound is {lowest:.3f} in its weakest scenario, "
            f"which {'meets' if met else 'misses'} the floor of {floor:g}."
        ]
        if max_p95_ms is not None:
            if p95 is None:
                reasons.append("The p95 wall time has a limit, but is not on the frontier.")
                return "inconclusive" if met else "not_supported", reasons
            side = "within" if p95 <= max_p95_ms else "over"
            reasons.append(f"The p95 wall time is {p95:,.0f} ms, {side} {max_p95_ms:,.0f} ms.")
            met = met and p95 <= max_p95_ms
        return "supported" if met else "not_supported", reasons

    @property
    def quality_remedy(self) -> str:
        """What to do about a technical tier that is inconclusive."""
        if self.unexcused:
            return EXCLUSION_REMEDY
        if self.pass_rate_lower_bound is not None:
            return _P95_REMEDY
        return RUNS_REMEDY

    def unit_economics(self) -> UnitEconomics:
        """Return the cost and tokens of an accepted outcome, or why there is no cost."""
        totals = self.totals
        if cost := self.cost:
            view = "reconciled bill" if self.billed else f"runs' own {totals.cost_basis} cost"
            scope = "without the excluded runs" if self.unexcused else "failed runs included"
            reasons = [f"From the {view}, {scope}."]
            if self.charged and self.charged != self.billed:
                charged = show_total(totals_text(self.charged))
                reasons.append(f"Before credits and tax, it is {charged}.")
            return build(
                UnitEconomics,
                status="supported",
                coverage="complete",
                cost_per_accepted_outcome=Amount(amount=float(cost[0]), currency=cost[1]),
                tokens_per_accepted_outcome=totals.tokens_per_accepted_outcome,
                reasons=reasons,
            )
        # As on the frontier, a complete figure that can't be published counts as partial.
        coverage = "partial" if totals.cost_coverage == "complete" else totals.cost_coverage
        status: Conclusion = "inconclusive" if totals.accepted else "not_supported"
        reasons = [self.why_no_cost]
        # The contract has one coverage for both ratios, so complete tokens are given in words.
        if (tokens := totals.tokens_per_accepted_outcome) is not None:
            reasons.append(f"An accepted outcome took {tokens:,.0f} tokens.")
        return UnitEconomics(status=status, coverage=coverage, reasons=reasons)

    @property
    def why_no_cost(self) -> str:
        totals = self.totals
        if not totals.accepted:
            return "No outcome was accepted, so there is no cost per accepted outcome."
        if self.billed or totals.cost_basis in PUBLISHABLE_BASES:
            if self.billed or totals.cost_coverage == "complete":
                return "The cost is in several currencies, or credits exceed it."
            return "The cost of some runs is missing or incomplete."
        if self.has_fee:
            return "The cost is a declared subscription fee, which is not billed, so not published."
        if self.has_bill:
            return "The bill is not reconciled, or does not cover all of the target's runs."
        if totals.cost_basis:
            return f"The cost is {totals.cost_basis}, and only billed or metered cost is published."
        return "The runs record no cost, and no bill covers them."

    @property
    def cost_remedy(self) -> str:
        if self.has_fee:
            return _FEE_REMEDY
        if self.has_bill and not self.billed:
            return "Do what the check `reconciled` says, so that the bill covers every run."
        return NO_UNIT_ECONOMICS.remedy

    def trace_findings(self) -> TraceFindings:
        return build(
            TraceFindings,
            confirmed=self.findings.count("confirmed"),
            candidate=self.findings.count("candidate"),
            not_observable=self.findings.count("not_observable"),
        )

    def containment(self) -> Containment | None:
        """Return the worst status of its runs and sessions, or None if none had a budget."""
        sessions = {s: self.session_budgets[s] for s in STATUSES if s in self.session_budgets}
        if not (self.budgets or sessions):
            return None
        runs = self.budgets["runs"] if self.budgets else {}
        limits = self.budgets["budgets"] if self.budgets else []
        seen = {*runs, *sessions}
        reasons = [
            f"{counted(counts[status], noun)}: {status}."
            for noun, counts in (("run", runs), ("scale session", sessions))
            for status in reversed(STATUSES)
            if status in counts
        ]
        if bare := self.budgets["runsWithoutBudget"] if self.budgets else self.totals.runs:
            seen.add("unobservable")
            reasons.append(f"{counted(bare, 'run')} had no budget.")
        if not all(budget["enforced"] for budget in limits):
            reasons.append(NOT_ENFORCED)
        bases = {budget["costBasis"] for budget in limits if "costBasis" in budget}
        if weak := sorted(bases.difference(PUBLISHABLE_BASES)):
            reasons.append(f"The cost that was held against a budget is {listed(weak)}.")
        worst = max(seen, key=STATUSES.index)
        return build(Containment, budget_status=worst, reasons=reasons)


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


RuleStatus = Literal["fired", "clear", "unchecked"]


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
        if self.value is not None and self.measure.final:
            rule["value"] = money_text(self.value)
        elif self.value is not None:
            rule["lowerBound"] = money_text(self.value)
        return rule


def _for_cost_rule(currency: str | None, subject: Subject) -> str:
    """Return the remedy for a rule on cost that can't be checked. A plan has no bill to supply."""
    return _FEE_REMEDY if subject.has_fee else _COST_REMEDY.format(currency)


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
        f"{TO_COVER} Name each event's run or target, give the rate in {currency}, and wait until "
        "the rework period ends."
    )
    return Measure(least, remedy, least == most, most)


def _measure(rule: StopRule, subject: Subject, work: LoggedWork | None) -> Measure:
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
            return Measure(subject.p95_wall_time_ms, _P95_REMEDY)
    remedy = "Log all human work with its minutes, until the rework period ends."
    if not work:
        return Measure(None, remedy)
    if rule.metric == "interventions":
        return Measure(work.counts.disqualifying_interventions, remedy, work.count_is_final)
    return Measure(work.counts.attributable_rework_minutes, remedy, work.minutes_are_final)


def check_rule(rule: StopRule, subject: Subject, work: LoggedWork | None) -> RuleResult:
    """Check a stop rule against the target's figures. `work` is None without a ledger."""
    return RuleResult(rule, _measure(rule, subject, work))


def rule_remarks(results: Sequence[RuleResult]) -> Iterator[str]:
    """Yield what a packet says of the rules: no bounds, since the terms aren't public."""
    for number, result in enumerate(results, 1):
        if result.status == "fired":
            yield f"Stop rule {number}, on {result.rule.metric}, fired: {result.rule.action}."
        elif result.status == "unchecked":
            yield f"Stop rule {number}, on {result.rule.metric}, can't be checked."
    clear = sum(result.status == "clear" for result in results)
    yield f"Clear: {clear} of {counted(len(results), 'stop rule')}."


_COST: Metric = "cost_per_accepted_outcome"
_TOKENS: Metric = "tokens_per_accepted_outcome"
# Named one by one, so that no estimate and no text of a pair can reach a packet.
_KEPT = ("metric", "view", "a", "b", "design", "estimate", "lower", "upper", "verdict")
_QUALITY = {
    "no_worse": "is no worse in quality",
    "worse": "passes less often",
    "unclear": "isn't shown to be as good",
}


@dataclass(frozen=True)
class Alternative:
    """The decision's target against its declared alternative, from the window's comparisons."""

    target: str
    name: str | None  # None unless it is a target here: the terms stay out of the packet
    pairs: Sequence[Pair] = ()
    full_cost: Pair | None = None  # it rests on the rate, so no public sentence has it

    @classmethod
    def of(cls, target: str, name: str, compared: Scope) -> "Alternative":
        if name not in compared.targets:
            return cls(target, None)
        pairs = {(p.metric, p.view): p for p in compared.pairs if {p.a, p.b} == {target, name}}
        cost = next((pairs[_COST, v] for v in PUBLISHABLE_VIEWS if (_COST, v) in pairs), None)
        chosen = pairs.get((PASS_RATE, None)), cost, pairs.get((_TOKENS, None))
        full = next(
            (pairs[FULL_COST, v] for v in PUBLISHABLE_VIEWS if (FULL_COST, v) in pairs), None
        )
        return cls(target, name, [pair for pair in chosen if pair], full)

    def wire(self) -> list[dict[str, str | float]]:
        """Return the pairs as stop-rules.json states them."""
        pairs = filter(None, [*self.pairs, self.full_cost])
        return [compact({key: getattr(pair, key) for key in _KEPT}) for pair in pairs]

    @property
    def finding(self) -> str:
        """The comparison as the packet states it, or why there is none."""
        if not self.name:
            return f"{ALTERNATIVE} was not evaluated: it is no target with runs in this window."
        if not self.pairs:
            return f"{ALTERNATIVE}, {self.name}, was not evaluated: the runs can't be compared."
        return " ".join([f"{ALTERNATIVE} is {self.name}.", *self._differences()])

    def _differences(self) -> Iterator[str]:
        for pair in self.pairs:
            yield self._difference(pair)
            if pair.metric == _COST and pair.cheaper_quality:
                cheaper = pair.b if pair.verdict == "b_lower" else pair.a
                yield f"The cheaper, {cheaper}, {_QUALITY[pair.cheaper_quality]}."
        if not any(pair.metric == _COST for pair in self.pairs):
            yield "Cost was not compared: no comparison of billed or metered cost could be made."

    def _difference(self, pair: Pair) -> str:
        """Return the target's figure against the alternative's, whichever side it is."""
        is_b, is_rate = pair.b == self.target, pair.metric == PASS_RATE
        figures = [pair.estimate, pair.lower, pair.upper]
        if not is_b:
            figures = [0.0 - x if is_rate else 1 / x for x in (figures[0], *figures[:0:-1])]
        estimate, lower, upper = (f"{100 * x:+.1f}" if is_rate else f"{x:.3g}" for x in figures)
        noun = f"{pair.view} cost" if pair.view else "use of tokens"
        noun = "pass rate" if is_rate else f"{noun} per accepted outcome"
        side = "lower" if (pair.verdict == "b_lower") == is_b else "higher"
        side = "not clearly different" if pair.verdict == "indistinguishable" else side
        size = f"{estimate} {'points' if is_rate else 'times'}, 95% interval {lower} to {upper}"
        return f"{self.target}'s {noun} is {side} ({size}, {pair.design})."
