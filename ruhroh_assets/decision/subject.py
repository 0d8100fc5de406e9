"""What the evidence says about one target, alone and against its alternative."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    FULL_COST,
    PASS_RATE,
    PUBLISHABLE_VIEWS,
    Amounts,
    FullCost,
    HumanTime,
    Metric,
    Pair,
    PairVerdict,
    Scope,
    View,
)
from ruhroh_assets.analysis.difference import Design
from ruhroh_assets.analysis.frontier.frontier_v1 import WALL_TIME, FrontierTarget
from ruhroh_assets.core.contract import Contract, Excerpt, Opt, build
from ruhroh_assets.core.money import (
    EXACT,
    PUBLISHABLE_BASES,
    per_unit,
    show_total,
    totals_by_currency,
    totals_text,
)
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.context import Gap
from ruhroh_assets.decision.packet_v1 import (
    Amount,
    Conclusion,
    Containment,
    TraceFindings,
    UnitEconomics,
)
from ruhroh_assets.decision.ruhroh_packet import NO_UNIT_ECONOMICS
from ruhroh_assets.technical.budgets import NOT_ENFORCED, STATUSES, TargetBudgets
from ruhroh_assets.technical.totals import Totals

FULL_COST_REMARK = "The full cost per accepted outcome"  # how the packet's remark starts
ALTERNATIVE = "The alternative"  # how the packet's remark on it starts
P95_REMEDY = "Record every run's wall time, and make p95_wall_time one of the objectives."
FEE_REMEDY = "Read the declared cost in the report, and sign with this item open."
RUNS_REMEDY = "Give the target enough runs of one system in every scenario. The frontier says why."
EXCLUSION_REMEDY = "Revoke the exclusion of runs that the infrastructure did not lose."
_COST: Metric = "cost_per_accepted_outcome"
_TOKENS: Metric = "tokens_per_accepted_outcome"
_QUALITY = {
    "no_worse": "is no worse in quality",
    "worse": "passes less often",
    "unclear": "isn't shown to be as good",
}


class PacketFullCost(Contract):
    """Amounts per accepted outcome, by currency."""

    per_accepted_outcome: Opt[Amounts] = None
    at_least: Opt[Amounts] = None  # in its place, where human time is not all known
    agent: Amounts
    human: Amounts
    evidence_level: Literal["measured", "declared"]  # the latter without timed rows

    @property
    def remark(self) -> str:
        """The packet's sentence on it."""
        if not self.per_accepted_outcome:
            least = show_total(self.at_least or {})
            return f"{FULL_COST_REMARK} is at least {least}, as some human time is unknown."
        total, agent, human = map(show_total, (self.per_accepted_outcome, self.agent, self.human))
        declared = ", as declared" if self.evidence_level == "declared" else ""
        parts = f"{agent} for the agent and {human} for human time{declared}"
        return f"{FULL_COST_REMARK} is {total}: {parts}."


@dataclass(frozen=True)
class HumanCost:
    """The cost of human time per accepted outcome. It has no figure of the agent's."""

    amounts: dict[str, Decimal]  # empty where nothing is known
    is_complete: bool
    has_rows: bool
    rework_is_open: bool
    # Time that belongs to no target, and late rework, were it all this one's. None is unknown.
    unassigned: dict[str, Decimal] | None

    @classmethod
    def of(cls, full: FullCost, unassigned: HumanTime | None, accepted: int) -> "HumanCost":
        apart: dict[str, Decimal] | None = {}
        times = [time for time in (unassigned, full.late_time) if time]
        if any(time.untimed or not time.totals or not accepted for time in times):
            apart = None
        elif times:
            amounts = ((code, Decimal(x)) for time in times for code, x in time.totals.items())
            totals = totals_by_currency(amounts)
            apart = {code: per_unit(total, accepted) for code, total in totals.items()}
        return cls(
            {code: Decimal(amount) for code, amount in full.parts["human"].items()},
            is_complete=bool(full.parts["human"]) and not full.human_is_unknown,
            has_rows=not (full.log_is_empty or full.minutes_are_declared),
            rework_is_open=bool(full.rework_is_open),
            unassigned=apart,
        )

    def bounds(self, agent: Decimal, currency: str) -> tuple[Decimal, Decimal | None]:
        """Return the least and the most that the full cost is in a currency, if it has a most."""
        least = EXACT.add(agent, self.amounts.get(currency, 0))
        is_settled = self.is_complete and self.has_rows and not self.rework_is_open
        if not is_settled or self.unassigned is None:
            return least, None
        amounts = (*self.amounts.items(), *self.unassigned.items())
        if any(amount and code != currency for code, amount in amounts):
            return least, None
        return least, EXACT.add(least, self.unassigned.get(currency, 0))

    def with_agent(self, agent: Decimal, currency: str) -> PacketFullCost:
        """Return the full cost, given the agent's billed or metered cost."""
        added = [(code, amount) for code, amount in self.amounts.items() if amount]
        total = totals_text(totals_by_currency([(currency, agent), *added]))
        return build(
            PacketFullCost,
            per_accepted_outcome=total if self.is_complete else None,
            at_least=None if self.is_complete else total,
            agent=totals_text({currency: agent}),
            human=totals_text(self.amounts),
            evidence_level="measured" if self.has_rows else "declared",
        )


@dataclass(frozen=True)
class Subject:
    """One target, as a packet judges it."""

    totals: Totals
    frontier: FrontierTarget | None  # its entry among the frontier's targets
    billed: Mapping[str, Decimal] | None  # per accepted outcome, where the bill is reconciled
    charged: Mapping[str, Decimal] | None  # the same before credits and tax
    unexcused: int  # excluded runs that the infrastructure is not known to have lost
    has_bill: bool  # the window has one, reconciled or not
    has_fee: bool  # a subscription covers some of its runs
    budgets: TargetBudgets | None
    session_budgets: Mapping[str, int]  # in scale experiments
    findings: Sequence[str]  # the status of each
    remarks: Sequence[str]  # on its drift, scale, rebound and which detectors ran
    rebound_gap: Gap | None
    human_cost: HumanCost | None  # where the study has a rate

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
        return RUNS_REMEDY if self.pass_rate_lower_bound is None else P95_REMEDY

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
            return FEE_REMEDY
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


class StatedPair(Excerpt):
    """The part of a pair that stop-rules.json states. None of its text can reach a packet."""

    metric: Metric
    view: Opt[View] = None
    a: str
    b: str
    design: Design
    estimate: float
    lower: float
    upper: float
    verdict: PairVerdict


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

        def publishable(metric: Metric) -> Pair | None:
            return next((pairs[metric, v] for v in PUBLISHABLE_VIEWS if (metric, v) in pairs), None)

        chosen = pairs.get((PASS_RATE, None)), publishable(_COST), pairs.get((_TOKENS, None))
        return cls(target, name, [pair for pair in chosen if pair], publishable(FULL_COST))

    @property
    def stated(self) -> list[StatedPair]:
        pairs = filter(None, [*self.pairs, self.full_cost])
        return [StatedPair.model_validate(pair.wire()) for pair in pairs]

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
