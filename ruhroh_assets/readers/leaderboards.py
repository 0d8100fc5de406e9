"""What leaderboards share: an outcome and a cost for each instance, beside published figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import Field, StrictBool

from ruhroh_assets.core.contract import Count, Coverage
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import exact_sum, per_unit, show_money
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.base import Item, SourceFile
from ruhroh_assets.readers.json_fields import (
    Dollars,
    Name,
    Part,
    known_text,
    plain_name,
    set_estimate,
)
from ruhroh_assets.readers.systems import harness_controls, identity_text, system_settings
from ruhroh_assets.technical.model_usage import unknown_fields, unknown_text
from ruhroh_assets.technical.runs import Run, status_for

# How `{"INSTANCE": {"resolved": ...` starts, with the instance's keys in any order.
FIRST_INSTANCE = r'\{\s*"[^"]+"\s*:\s*\{[^{}]*"resolved"\s*:'
Percent = Annotated[Decimal, Field(ge=0, le=100, max_digits=100)]
_COST_TOLERANCE = Decimal("0.05")
_UNEXPLAINED = "The instances' own figures are counted. Ask the publisher which are right."
_SCORE_DIFFERS = "the outcomes don't add up to the published score"
_FLAGGED = "the publisher shows a warning beside the entry"


class Instance(Part, extra="allow"):  # to name figures that we don't know
    resolved: StrictBool | None
    cost: Dollars | None = None
    api_calls: Annotated[Count, Field(lt=10**15)] | None = None

    @property
    def unknown(self) -> tuple[str, ...]:
        stated = (self.model_extra or {}).items()
        figures = {name: value for name, value in stated if type(value) in (int, Decimal, dict)}
        return unknown_fields(figures, ()) if figures else ()


Instances = dict[Name, Instance]


def resolved_count(instances: Instances) -> int:
    return sum(instance.resolved is True for instance in instances.values())


def _rounding(published: Decimal) -> Decimal:
    """Return half of the last digit that was written."""
    return Decimal(5).scaleb(min(int(published.as_tuple().exponent), 0) - 1)


@dataclass(frozen=True, kw_only=True)
class Submission:
    """One target's single attempt at each instance of one benchmark."""

    file: SourceFile
    place: str | None = None
    target: str
    benchmark: str
    scenario: str
    instances: Instances
    at: datetime | None = None
    agent: str | None = None
    version: str | None = None
    model: str | None = None
    scores: tuple[Decimal, ...] = ()  # as published, in percent: the headline, then other readings
    mean_cost: Decimal | None = None  # as published
    settings: Mapping[str, object] = field(default_factory=dict)
    flagged: bool = False  # the publisher shows a warning beside it

    def items(self) -> Iterator[Item]:
        """Yield a run for each instance, and a fault for each published figure they miss."""
        wrong_score, (wrong_cost, coverage) = self._score_mismatch(), self._cost_check()
        for problem in filter(None, [wrong_score, wrong_cost]):
            yield Fault(self.file.ref, self.place, problem, _UNEXPLAINED, "coverage", self.at)
        unknown = {name: instance.unknown for name, instance in self.instances.items()}
        if names := sorted({name for found in unknown.values() for name in found}):
            problem = f"has figures that we don't know, which may be spend: {listed(names)}"
            remedy = "Costs are lower bounds. Upgrade ruhroh-assets, or remove those fields."
            yield Fault(self.file.ref, self.place, problem, remedy, "coverage", self.at)
        doubts = [_SCORE_DIFFERS] * bool(wrong_score) + [_FLAGGED] * self.flagged
        audit = known_text({"evalWarnings": doubts or None})
        # The version is only a control, since it changes between benchmarks.
        harness = {"name": self.agent} if self.agent else None
        identity = identity_text(self.model, system_settings(self.settings), harness)
        controls = known_text(harness_controls(self.agent, self.version, self.model))
        for name, instance in self.instances.items():
            task = plain_name(name)
            score = None if instance.resolved is None else float(instance.resolved)
            run = Run(
                file=self.file.ref,
                place=self.place,
                run_id=f"{self.target}/{self.benchmark}/{task}",
                target=self.target,
                scenario=self.scenario,
                task=task,
                started_at=self.at,
                status=status_for(score),
                score=score,
                model=self.model,
                model_calls=instance.api_calls,
                unknown_usage=unknown_text(unknown[name]),
                connector=self.agent,
                identity=identity,
                controls=controls,
                audit=audit,
            )
            if instance.cost:  # 0 stands for a model without a price, or for usage that was lost
                set_estimate(run, instance.cost)
                lacking = unknown[name] and coverage == "complete"
                run.cost_coverage = "partial" if lacking else coverage
            yield run

    def _score_mismatch(self) -> str | None:
        resolved, count = resolved_count(self.instances), len(self.instances)
        score = per_unit(Decimal(100 * resolved), count)
        if not self.scores or any(abs(score - s) <= _rounding(s) for s in self.scores):
            return None
        return (
            f"{resolved:,} of {count:,} instances are resolved, which is {score:.2f}% "
            f"against a published {self.scores[0]:f}%"
        )

    def _counts(self) -> list[int]:
        """Return the numbers of instances that the published mean may be over, the file's first.

        A score that also counts instances which were never run says how many there are in all.
        """
        resolved, count = resolved_count(self.instances), len(self.instances)
        implied = (round(100 * resolved / score) for score in self.scores[1:] if score)
        return [count, *(more for more in implied if more > count)]

    def _cost_check(self) -> tuple[str | None, Coverage]:
        """Return how the costs contradict the published mean, and the coverage that they keep."""
        if not (published := self.mean_cost):
            return None, "complete"
        costs = [instance.cost for instance in self.instances.values() if instance.cost]
        # The OpenHands Index fills in the mean where it has no usage.
        if costs[1:] and set(costs) == {published}:
            return "every cost is the published mean, and not the instance's own", "unknown"
        mean, *others = (per_unit(exact_sum(costs), count) for count in self._counts())
        whole = len(costs) == len(self.instances)
        # A lower bound contradicts the published figure only from above.
        gap = min(abs(x - published) if whole else x - published for x in (mean, *others))
        if gap <= max(published * _COST_TOLERANCE, _rounding(published)):
            return None, "complete"
        problem = (
            f"an instance costs {'' if whole else 'at least '}{show_money(mean, 'USD')} on "
            f"average, against a published {show_money(published, 'USD')}"
        )
        return problem, "partial" if mean < published else "unknown"
