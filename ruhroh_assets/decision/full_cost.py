"""A target's full cost as a packet may have it: never from an estimate, and never in a bundle."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from ruhroh_assets.analysis.comparisons.comparisons_v1 import Amounts, FullCost, HumanTime
from ruhroh_assets.core.contract import Contract, Opt, build
from ruhroh_assets.core.money import EXACT, per_unit, show_total, totals_by_currency, totals_text

FULL_COST_REMARK = "The full cost per accepted outcome"  # how the packet's remark starts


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
    # The time that belongs to no target, were it all this one's. None if its cost is unknown.
    unassigned: dict[str, Decimal] | None

    @classmethod
    def of(cls, full: FullCost, unassigned: HumanTime | None, accepted: int) -> "HumanCost":
        apart: dict[str, Decimal] | None = {}
        if unassigned and (unassigned.untimed or not unassigned.totals or not accepted):
            apart = None
        elif unassigned:
            apart = {code: per_unit(Decimal(x), accepted) for code, x in unassigned.totals.items()}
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
