"""How often a turn reaches the cloud. The rate says more of the judge than of the tasks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.core.words import counted
from ruhroh_assets.economy.entries import Call
from ruhroh_assets.economy.health.alert import Alert

LIMIT = Fraction(40, 100)
SPIKE = Fraction(15, 100)  # the least rise that matters


@dataclass(frozen=True)
class Turns:
    count: int = 0
    escalated: int = 0

    def __add__(self, other: "Turns") -> "Turns":
        return Turns(self.count + other.count, self.escalated + other.escalated)

    def __str__(self) -> str:
        return f"{self.escalated:,} of {counted(self.count, 'turn')} ({float(self.share):.1%})"

    @property
    def share(self) -> Fraction:
        return Fraction(self.escalated, self.count)

    def wire(self) -> Json:
        rate = float(self.share) if self.count else None
        return {"turns": self.count, "escalated": self.escalated, "rate": rate}


def turns_by_type(calls: Iterable[Call]) -> dict[str, Turns]:
    """`calls` are in order. A turn has the type of its first cloud call, or else of its first."""
    deciding: dict[object, Call] = {}
    for position, call in enumerate(calls):
        turn = (call.session_id, call.run_id, call.turn_id) if call.turn_id else position
        if turn not in deciding or (deciding[turn].tier, call.tier) == ("local", "cloud"):
            deciding[turn] = call
    by_type: dict[str, Turns] = defaultdict(Turns)
    for call in deciding.values():
        by_type[call.task_type] += Turns(1, int(call.tier == "cloud"))
    return dict(sorted(by_type.items()))


def _spikes(now: Turns, before: Turns) -> bool:
    """By Newcombe's 95% interval of the difference, so that a few turns raise no alarm."""
    new, old = float(now.share), float(before.share)
    below, above = new - wilson(new, now.count)[0], wilson(old, before.count)[1] - old
    return now.share - before.share >= SPIKE and (new - old) ** 2 > below**2 + above**2


def escalation_alerts(recent: Mapping[str, Turns], earlier: Mapping[str, Turns]) -> Iterator[Alert]:
    total = sum(recent.values(), Turns())
    if total.count and total.share > LIMIT:
        remedy = "Check the verifier: one that rejects good local output sends everything on."
        if total.share == 1:
            remedy += " If local calls aren't governed, the rate is always 100%."
        finding = f"In 7 days, {total} went to the cloud. The limit is {float(LIMIT):.0%}."
        yield Alert("escalation_rate", finding, remedy)
    for task_type, now in recent.items():
        if (before := earlier.get(task_type)) and _spikes(now, before):
            yield Alert(
                "escalation_spike",
                f"`{task_type}` escalated in {now} in 7 days, against {before} in the 28 before.",
                "Check what changed in that type's verifier, local model or tasks.",
                {"taskType": task_type},
            )
